import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import parzen
from parzen._blas import one_blas_thread

LEVELS = np.array([0.05, 0.5, 0.95])


def table(n, seed):
    rng = np.random.default_rng(seed)
    x, junk = rng.random((2, n))
    group = rng.choice(["a", "b", "c"], n)
    mean = np.sin(6 * x) + 2 * (group == "b")
    return pd.DataFrame({"y": rng.normal(mean, 0.1 + 0.4 * x), "x": x, "junk": junk, "group": group}), mean


@pytest.fixture(scope="module")
def model():
    return parzen.conditional_kde(table(2000, 0)[0], target="y")


@pytest.fixture(scope="module", params=["linear", "log"])
def censored(request):
    rng = np.random.default_rng(1)
    x = rng.random(1500)
    y = np.where(rng.random(1500) < x, rng.gamma(3, 1 + x).clip(max=10), 0)
    return parzen.conditional_kde({"x": x, "y": y}, bounds=(0, 10), scale=request.param)


def steps(x):
    return 3 * ((x[:, 0] > 0.5) & (x[:, 1] > 0.5)) + 3 * ((x[:, 3] > 0.3) & (x[:, 4] > 0.6)) + 2 * x[:, 2]


@pytest.fixture(scope="module")
def stepped():
    rng = np.random.default_rng(0)
    x = rng.random((600, 5))
    return parzen.conditional_kde(np.c_[x, steps(x) + 0.3 * rng.normal(size=600)])


def test_it_follows_the_trend_and_the_spread(model):
    rows, mean = table(2000, 1)
    d = model.given(rows)
    assert np.abs(d.mean() - mean).mean() < 0.04
    assert np.abs(d.std() / (0.1 + 0.4 * rows.x) - 1).mean() < 0.1
    assert stats.kstest(d.cdf(rows.y), "uniform").statistic < 0.04
    assert d.logpdf(rows.y).mean() > stats.norm.logpdf(rows.y, mean, 0.1 + 0.4 * rows.x).mean() - 0.04


def test_an_irrelevant_column_drops_out(model):
    assert np.ptp(model.given({"x": 0.3, "junk": np.linspace(0, 1, 9), "group": "a"}).median()) < 0.06
    assert model.summary().splitlines()[-1].split()[0] == "junk"


def test_the_shape_changes_with_a_column_that_moves_neither_mean_nor_spread():
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    two_modes = rng.choice([-0.95, 0.95], 3000) + 0.31 * rng.normal(size=3000)
    m = parzen.conditional_kde(np.c_[x, np.where(x < 0.5, rng.normal(size=3000), two_modes)])
    at_centre, at_mode = m.given([0.2, 0.8]).pdf([[0.0], [0.95]])
    assert at_centre == pytest.approx([0.4, 0.01], abs=0.09)
    assert at_mode == pytest.approx([0.25, 0.64], abs=0.12)


def test_the_methods_describe_one_distribution(model):
    d = model.given(table(4, 2)[0])
    y = np.linspace(-8, 10, 40_001)[:, None]
    chances = d.pdf(y) * (y[1] - y[0])
    np.testing.assert_allclose(chances.cumsum(axis=0), d.cdf(y), atol=2e-3)
    np.testing.assert_allclose((chances * y).sum(axis=0), d.mean(), atol=2e-3)
    np.testing.assert_allclose((chances * (y - d.mean()) ** 2).sum(axis=0), d.var(), rtol=0.01)
    np.testing.assert_allclose(d.cdf(y) + d.sf(y), 1)
    np.testing.assert_allclose(d.cdf(d.quantiles(LEVELS).T), LEVELS[:, None].repeat(4, 1))
    np.testing.assert_allclose(d.interval(0.9), d.ppf([[0.05], [0.95]]))
    np.testing.assert_allclose(d.sample(20_000, rng=0).mean(axis=0), d.mean(), atol=0.02)
    assert np.isfinite(d.logpdf(1e6)).all()
    assert d.ppf([0, 1, 0, 1]).tolist() == [-np.inf, np.inf] * 2


def test_point_masses_and_bounds(censored):
    d = censored.given([0.1, 0.5, 0.9])
    assert d.cdf(0) == pytest.approx([0.9, 0.5, 0.1], abs=0.06)
    assert (d.cdf(-1e-9).max(), d.sf(10).max(), d.pdf(11).max(), d.ppf(0.03).max()) == (0, 0, 0, 0)
    assert np.isfinite(d.logpdf(0)).all()
    draws = d.sample(20_000, rng=0)
    assert draws.min() == 0
    assert draws.max() <= 10 + 1e-12
    np.testing.assert_allclose((draws <= 3).mean(axis=0), d.cdf(3), atol=0.01)
    np.testing.assert_allclose([draws.mean(axis=0), draws.std(axis=0)], [d.mean(), d.std()], atol=0.06)


def test_a_target_of_a_few_values_is_all_point_masses():
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    d = parzen.conditional_kde(np.c_[x, rng.random(1000) < x]).given([0.1, 0.9])
    assert d.mean() == pytest.approx([0.1, 0.9], abs=0.08)
    assert d.quantiles([0, 0.5, 1]).tolist() == [[0, 0, 1], [0, 1, 1]]
    assert parzen.conditional_kde(np.c_[x, np.full(1000, 7.0)]).given(0.5).interval() == (7, 7)


def test_a_target_that_is_never_negative_stays_so():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.random(300), rng.exponential(size=300)]
    assert parzen.conditional_kde(rows).given(0.5).ppf(0) == 0
    assert parzen.conditional_kde(rows, bounds=(None, None)).given(0.5).cdf(0) > 0.005


def test_it_is_honest_where_rows_are_few():
    rng = np.random.default_rng(0)
    x = np.r_[rng.exponential(20, 3000), 450]
    d = parzen.conditional_kde(np.c_[x, x + rng.normal(0, 20, 3001)]).given([20, 450])
    low, high = d.interval(0.9)
    assert 55 < high[0] - low[0] < 75
    assert low[1] < 430 < 470 < high[1] < low[1] + 250
    assert d.effective_size[0] > 100 > 10 > d.effective_size[1]


def test_a_forest_finds_steps_and_lets_a_trend_go_on(stepped):
    assert stepped._model.smooth.leaves
    x = np.random.default_rng(1).random((500, 5))
    assert np.abs(stepped.given(x).median() - steps(x)).mean() < 0.47
    far = stepped.given([[0.2, 0.2, along, 0.2, 0.2] for along in (0.5, 50)]).median()
    assert far[1] - far[0] == pytest.approx(49.5 * 2, rel=0.15)


def test_the_leaves_improve_the_quantiles_and_keep_the_coverage(stepped):
    rng = np.random.default_rng(2)
    x = rng.random((1000, 5))
    y = steps(x) + 0.3 * rng.normal(size=1000)
    smooth = replace(stepped._model.smooth, leaves=None)
    without = replace(stepped, _model=replace(stepped._model, smooth=smooth))
    errors = y[:, None] - np.array([m.given(x).quantiles(LEVELS) for m in (stepped, without)])
    loss, plain_loss = np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=(1, 2))
    assert loss < 0.85 * plain_loss
    assert 0.88 < np.mean((errors[0, :, 0] > 0) & (errors[0, :, 2] < 0)) < 0.98


def test_distances_are_in_values_or_ranks_as_suits_the_target():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=(300, 2))
    for y, share in (np.sin(2 * x).prod(axis=1), 0.15), (np.sin(6 * np.exp(-x)).prod(axis=1), 0.9):
        m = parzen.conditional_kde(np.c_[x, y + 0.03 * rng.normal(size=300)])
        assert m._model.codings[0].rank_share == share


def test_a_table_of_counts_is_its_rows_repeated():
    rows = np.array([[1, 1], [1, 2], [2, 2], [2, 3], [3, 3], [3, 5.0]])
    counts = np.array([50, 50, 10, 90, 50, 50])
    expected = parzen.conditional_kde(rows.repeat(counts, axis=0)).given([1, 2, 3])
    found = parzen.conditional_kde(rows, counts=counts).given([1, 2, 3])
    np.testing.assert_allclose([found.mean(), found.std()], [expected.mean(), expected.std()], rtol=1e-6)
    many = parzen.conditional_kde(rows, counts=counts * 10**9).given([1, 2, 3])
    assert many.mean() == pytest.approx([1.5, 2.9, 4], abs=0.02)


def test_blas_keeps_one_thread_for_as_long_as_any_fit_runs():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() == {1}
        assert threads() == {2}


def test_a_small_category_takes_nothing_from_unlike_ones():
    rng = np.random.default_rng(0)
    labels = np.r_[rng.integers(0, 30, 3000), [30] * 8]
    y = np.where(labels == 30, 410, 40 + 6 * labels) + rng.normal(0, 12, len(labels))
    low, high = parzen.conditional_kde({"to": labels, "y": y}, categories=["to"]).given({"to": 30}).interval(0.9)
    assert 365 < low < 400 < 420 < high < 455


def test_a_new_category_may_be_like_any_other(model):
    d = model.given({"x": 0.0, "junk": 0.5, "group": ["a", "new", "b"]}, new_categories="allow")
    low, high = d.interval(0.9)
    assert low[1] < low[0] < high[0] < low[2] < high[1]
    assert d[::2].median() == pytest.approx(model.given({"x": 0.0, "junk": 0.5, "group": ["a", "b"]}).median())
    assert (d[1].shape, d[1].interval(0.9)) == ((), pytest.approx((low[1], high[1])))


def test_the_zeros_of_counts_are_a_point_mass():
    rng = np.random.default_rng(0)
    x = rng.random(1500)
    d = parzen.conditional_kde(np.c_[x, rng.poisson(0.5 + 4 * x)]).given([0.1, 0.5])
    assert d.cdf(0) == pytest.approx(np.exp([-0.9, -2.5]), abs=0.06)


def test_copies_order_and_units_change_nothing():
    rows = table(300, 3)[0]
    expected = parzen.conditional_kde(rows, "y").given(rows[:5]).quantiles(LEVELS)
    copies = pd.concat([rows] * 4).sample(frac=1, random_state=0)
    np.testing.assert_allclose(parzen.conditional_kde(copies, "y").given(rows[:5]).quantiles(LEVELS), expected)
    moved = rows.assign(x=1e3 * rows.x + 1e6, y=rows.y * 1e-100)
    found = parzen.conditional_kde(moved, "y").given(moved[:5]).quantiles(LEVELS)
    np.testing.assert_allclose(found * 1e100, expected, atol=0.01)


def test_weights_count():
    gaps = []
    is_heavy = np.arange(800) % 2
    for seed in range(3):  # A sample may have a wiggle that one fit just takes and the other just leaves.
        rng = np.random.default_rng(seed)
        x = rng.random(800)
        rows = np.c_[x, 5 * is_heavy + rng.normal(size=800)]
        weighted, heavy = parzen.conditional_kde(rows, weights=0.01 + is_heavy), parzen.conditional_kde(rows[1::2])
        gaps.append(weighted.given(x).median() - heavy.given(x).median())
    assert np.median(np.abs(gaps).max(axis=1)) < 0.1
    assert np.abs(np.mean(gaps, axis=1)).max() < 0.03


@pytest.mark.parametrize("column", [0, 1])
def test_a_fill_value_does_not_spoil_the_other_rows(column):
    rng = np.random.default_rng(0)
    x = rng.random(600)
    rows = np.c_[x, 3 * x + 0.1 * rng.normal(size=600)]
    rows[0, column] = 1e20
    found = parzen.conditional_kde(rows).given([0.2, 0.8]).quantiles(LEVELS)
    np.testing.assert_allclose(found, [[0.44, 0.6, 0.76], [2.24, 2.4, 2.56]], atol=0.07)


def test_times_and_periods():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 360, 500)
    hours = 48 * np.cos(np.radians(angle)) + rng.normal(size=500)
    when = np.datetime64("2024-03-10T00:00:00") + (3600 * hours).astype("m8[s]")
    d = parzen.conditional_kde({"when": when, "angle": angle}, "when", period=360).given([0, 360, 180])
    assert d.median()[0] == d.median()[1]
    assert abs(d.mean()[2] - np.datetime64("2024-03-08")) < np.timedelta64(1, "h")


def test_shapes_and_missing_rows(model):
    rows = table(5000, 4)[0]
    rows.loc[1, "x"] = np.nan
    d = model.given(rows)
    assert (len(d), d.sample(rng=0).shape, d.quantiles(LEVELS).shape) == (5000, (5000,), (5000, 3))
    for values in d.mean(), d.ppf(0.3), d.cdf(0), d.effective_size:
        assert np.flatnonzero(np.isnan(values)).tolist() == [1]
    assert model.given(rows.iloc[-1]).ppf(LEVELS) == pytest.approx(d.quantiles(LEVELS)[-1])
    assert model.given(rows[:0]).mean().shape == model.given(rows[:0]).ppf(0.5).shape == (0,)


def test_it_saves_and_pickles(model, censored, stepped, tmp_path):
    rng = np.random.default_rng(0)
    places = rng.random((200, 2)).repeat(4, axis=0)
    effects = rng.normal(size=200).repeat(4)
    fine = parzen.conditional_kde(np.c_[places, effects] + rng.random((800, 3)) * [1e-4, 1e-4, 0.01])
    assert fine._model.smooth.neighbours
    for m, rows in (model, table(5, 5)[0]), (censored, [0.2, 0.7]), (fine, places[::50]), (stepped, np.eye(5)):
        m.save(tmp_path / "m")
        expected = m.given(rows)
        for d in parzen.load(tmp_path / "m").given(rows), pickle.loads(pickle.dumps(expected)):
            np.testing.assert_allclose(d.quantiles(LEVELS), expected.quantiles(LEVELS), atol=1e-9)


def test_the_fan_shows_the_quantiles(model):
    ax = model.plot(along="x", given={"group": "b", "junk": 0.5}, levels=[0.9])
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, model.given({"x": x, "group": "b", "junk": 0.5}).median())
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("x", "y", "junk = 0.5, group = b")
    assert len(model.plot(along="group").patches) == 9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: parzen.conditional_kde([1.0, 2, 3]), "give a target"),
        (lambda m: parzen.conditional_kde(table(9, 0)[0], "z"), "target names"),
        (lambda m: parzen.conditional_kde(table(9, 0)[0], "group"), "categories"),
        (lambda m: parzen.conditional_kde(table(9, 0)[0], "y", period={"y": 4}), "period"),
        (lambda m: parzen.conditional_kde(table(2, 0)[0], "y"), "at least 3"),
        (lambda m: parzen.conditional_kde({"zip": np.arange(30).astype(str), "y": np.arange(30)}), "categories="),
        (lambda m: m.given({"x": 1}), "junk"),
        (lambda m: m.given({"x": 1, "junk": 1, "group": "z"}), "column 'group' has the category 'z'"),
        (lambda m: m.given(table(5, 0)[0]).ppf(LEVELS), r"quantiles\(levels\)"),
        (lambda m: m.given(table(5, 0)[0]).ppf(2), "probability"),
        (lambda m: m.plot(levels=[90]), "between 0 and 1"),
    ],
)
def test_bad_input_is_named(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
