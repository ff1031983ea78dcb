"""The default estimate of several columns."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter
from scipy.special import logsumexp

import parzen


def curved(rows, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return np.c_[x, x**2 + noise / 4]


@pytest.fixture(scope="module")
def curve():
    return parzen.kde(curved(1500))


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(1), 900
    group = rng.choice(["a", "b", "rare"], n, p=[0.6, 0.39, 0.01])
    x = rng.normal(size=n) + 3 * (group == "b") + 30 * (group == "rare")
    wait = rng.exponential(size=n)
    debt = np.where(rng.random(n) < 0.4, 0, np.ceil(50 * wait + rng.gamma(2, 30, n))).astype(int)
    year = rng.integers(2007, 2010, n)
    return pd.DataFrame({"x": x, "wait": wait, "debt": debt, "group": group, "year": year, "flat": 7.0, "twin": 2 * x})


@pytest.fixture(scope="module")
def mixed(frame):
    return parzen.kde(frame)


def test_new_rows_are_nearly_as_likely_as_under_the_truth(curve):
    new = curved(5000, seed=1)
    truth = (stats.norm.logpdf(new[:, 0]) + stats.norm.logpdf(new[:, 1], new[:, 0] ** 2, 0.25)).mean()
    fixed = parzen.kde(curved(1500), adaptive=False).logpdf(new).mean()
    assert truth - curve.logpdf(new).mean() < min(0.06, (truth - fixed) / 2)


def test_regions_hold_their_mass_of_new_rows_at_a_correlation_of_0_999():
    truth = stats.multivariate_normal(cov=[[1, 0.999], [0.999, 1]])
    f, new = parzen.kde(truth.rvs(4000, random_state=0)), truth.rvs(10_000, random_state=1)
    for mass in (0.5, 0.68, 0.95):
        assert f.hdr(mass).contains(new).mean() == pytest.approx(mass, abs=0.02)


def test_values_meet_rtol_against_every_term(curve):
    points = np.r_[curved(200, seed=2), 30 * curved(20, seed=3)]
    terms = []
    for chart in curve._stack.charts:
        warped, slopes = chart.forward(points.T)
        for layer in chart.layers:
            each = stats.multivariate_normal(cov=layer.root @ layer.root.T).logpdf(warped.T[:, None] - layer.centres.T)
            terms.append(logsumexp(each.reshape(len(points), -1), 1, layer.weights) + layer.log_share + slopes)
    assert_allclose(curve.logpdf(points), logsumexp(terms, 0), rtol=0, atol=1e-6)


def test_a_far_row_is_not_impossible(curve):
    assert curve.logpdf([[20, -20], [500, 500]]).min() > -50


@pytest.mark.parametrize("options", [{}, {"bounds": {0: (-4.5, 4.5)}}])
def test_the_grid_is_the_density_and_has_mass_one(options):
    f = parzen.kde(curved(400), **options)
    grid = f.grid(size=250)
    nodes = np.stack(np.meshgrid(*(axis[::7] for axis in grid.axes), indexing="ij"), axis=-1)
    assert_allclose(grid.density[::7, ::7], f.pdf(nodes), rtol=0, atol=1e-6 * grid.density.max())
    assert np.trapezoid(np.trapezoid(grid.density, grid.axes[1]), grid.axes[0]) == pytest.approx(1, abs=2e-3)


def test_slices_are_those_of_the_joint_density(curve):
    y = np.linspace(-15, 15, 6001)
    joint, margin = curve.pdf(np.c_[np.full(len(y), 0.7), y]), curve.marginal(0).pdf(0.7)
    assert np.trapezoid(joint, y) == pytest.approx(margin, rel=1e-4)
    given = curve.conditional({0: 0.7})
    assert_allclose(given.pdf(y[::200]), joint[::200] / margin, rtol=1e-5)
    assert_allclose(given.cdf(given.ppf([1e-9, 0.3, 0.99])), [1e-9, 0.3, 0.99], rtol=1e-5)
    assert given.mean() == pytest.approx(np.trapezoid(y * joint, y) / margin, abs=1e-3)


def test_draws_follow_the_cdf_and_the_moments(curve):
    draws, corner = curve.sample(100_000, rng=0), np.array([0.3, 1.0])
    assert (draws <= corner).all(axis=1).mean() == pytest.approx(curve.cdf(corner), abs=0.005)
    assert (draws > corner).all(axis=1).mean() == pytest.approx(curve.sf(corner), abs=0.005)
    assert_allclose(draws.mean(axis=0), curve.mean(), atol=0.015)
    assert_allclose(draws.std(axis=0), curve.std(), rtol=0.03)


@pytest.mark.parametrize("options", [{"scale": {0: "log"}}, {"bounds": {0: (0, None)}}])
def test_derivatives_match_differences(options):
    rows = curved(200)
    f = parzen.kde(np.c_[np.exp(rows[:, 0]), rows[:, 1]], rtol=0, **options)
    point, steps = np.array([0.8, 0.2]), 1e-5 * np.eye(2)
    assert_allclose(f.derivative(point), (f.pdf(point + steps) - f.pdf(point - steps)) / 2e-5, rtol=1e-5)
    differences = (f.derivative(point + steps) - f.derivative(point - steps)) / 2e-5
    assert_allclose(f.derivative(point, 2), differences, rtol=1e-4)


def test_two_clusters_have_two_significant_modes():
    rng = np.random.default_rng(0)
    modes = parzen.kde(rng.normal(size=(600, 2)) + 6 * rng.integers(2, size=(600, 1))).modes()
    assert_allclose(np.sort(modes.x[modes.significant], axis=0), [[0, 0], [6, 6]], atol=0.4)


def test_units_order_and_counts_change_nothing():
    rows, points, units = curved(300), curved(20, seed=1), np.array([1e-6, 3e4])
    logs = parzen.kde(rows).logpdf(points)
    assert_allclose(parzen.kde(np.random.default_rng(0).permutation(rows)).logpdf(points), logs, atol=1e-5)
    assert_allclose(parzen.kde(rows * units).logpdf(points * units) + np.log(units).sum(), logs, atol=1e-4)
    counts = 1 + np.arange(300) % 3
    repeated = parzen.kde(np.repeat(rows, counts, axis=0), dependence="independent").logpdf(points)
    assert_allclose(parzen.kde(rows, counts=counts, dependence="independent").logpdf(points), repeated, atol=1e-4)


def test_weights_tilt_the_estimate():
    rows = np.random.default_rng(0).normal(size=(2000, 2))
    assert_allclose(parzen.kde(rows, weights=np.exp(rows[:, 0] / 2)).mean(), [0.5, 0], atol=0.08)


def test_a_fill_value_leaves_the_other_rows_alone():
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    assert parzen.kde(np.r_[rows, [[9.96921e36, 0]]]).pdf([0, 0]) == pytest.approx(1 / (2 * math.pi), rel=0.2)


def test_synthetic_rows_are_possible(frame, mixed):
    rows = mixed.sample(5000, rng=0, rounded=True)
    assert list(rows.dtypes) == list(frame.dtypes)
    assert rows.debt.min() == 0 <= rows.wait.min()
    assert (rows.debt == 0).mean() == pytest.approx((frame.debt == 0).mean(), abs=0.04)
    assert set(rows.year) == {2007, 2008, 2009}
    assert set(rows.flat) == {7}
    assert np.quantile(np.abs(rows.twin - 2 * rows.x), 0.99) < 0.05


def test_a_category_takes_nothing_from_unlike_ones(mixed):
    rare = mixed.marginal(["x", "group"]).conditional({"group": "rare"})
    assert rare.cdf(8) < 0.04  # Where the other 99% of the rows are.
    assert_allclose(rare.ppf([0.1, 0.9]), 30, atol=2)


def test_margins_have_the_columns_masses_and_bounds(frame, mixed):
    debt = mixed.marginal("debt")
    assert_array_equal(debt.point_masses.x, [0])
    assert debt.cdf(0) == pytest.approx(debt.point_masses.probability[0])
    assert (debt.cdf(-1), debt.ppf(0.2)) == (0, 0)
    assert debt.mean() == pytest.approx(frame.debt.mean(), rel=0.05)
    assert mixed.marginal("wait").pdf(-0.01) == 0
    assert mixed.marginal("group").pdf("a") == pytest.approx((frame.group == "a").mean(), abs=0.01)


def test_the_summary_names_odd_columns(mixed):
    text = " ".join(mixed.summary().split())
    assert (
        "constant column 'flat' point masses column 'debt', column 'year' collinear column 'x', column 'twin'" in text
    )


@pytest.mark.parametrize("columns", [None, "debt", "year", "group", ["group", "year"]])
def test_saving_keeps_the_density(frame, mixed, columns, tmp_path):
    f, rows = (mixed, frame[:20]) if columns is None else (mixed.marginal(columns), frame[columns][:20])
    f.save(tmp_path / "f.parzen")
    for copy in (parzen.load(tmp_path / "f.parzen"), pickle.loads(pickle.dumps(f))):
        assert_allclose(copy.logpdf(rows), f.logpdf(rows), atol=1e-6)


def test_a_map_shows_the_rows_at_a_point_mass(mixed):
    pictured = mixed.marginal(["wait", "debt"])._pictured
    assert pictured.cdf([np.inf, 10]) == pytest.approx(0.4, abs=0.06)
    assert not len(pictured.marginal(1).point_masses)


@pytest.mark.parametrize("rows", [2, 3, 7])
def test_a_few_rows_give_a_density(rows):
    assert np.isfinite(parzen.kde(curved(rows)).logpdf(curved(5, seed=1))).all()


def test_progress_can_stop_a_fit():
    def stop(done, total):
        if (done, total) == (1, 8):
            raise KeyboardInterrupt

    with parzen.progress(stop), pytest.raises(KeyboardInterrupt):
        parzen.kde(curved(300))


def test_kernels_follow_the_runs_of_a_panel():
    rng = np.random.default_rng(0)
    units, along = rng.normal(size=(60, 1, 4)), np.array([0.3, -0.2, 0.1, 0.25])
    rows = units + rng.normal(size=(60, 16, 1)) * along + 0.003 * rng.normal(size=(60, 16, 4))
    train, new = rows[:, :12].reshape(-1, 4), rows[:, 12:].reshape(-1, 4)
    truth = stats.multivariate_normal(cov=np.outer(along, along) + 0.003**2 * np.eye(4))
    best = logsumexp(truth.logpdf(new[:, None] - units[:, 0]), axis=1, b=1 / 60).mean()
    assert best - parzen.kde(rng.permutation(train)).logpdf(new).mean() < 1.5


@pytest.fixture(scope="module")
def posterior():
    a, b, c = np.random.default_rng(0).normal(size=(3, 4000))
    return np.c_[abs(a), b + abs(a) / 2, stats.norm.cdf(0.6 * b + 0.8 * c)]


def test_two_columns_beat_a_fixed_bandwidth_at_a_hard_edge(posterior):
    x, y = np.meshgrid(np.linspace(0, 0.3, 31), np.linspace(-3, 3, 61))
    truth = 2 * stats.norm.pdf(x) * stats.norm.pdf(y, x / 2)
    fits = (parzen.kde(posterior[:, :2], bounds={0: (0, None)}, adaptive=each) for each in (True, False))
    default, fixed = (np.mean((f.pdf(np.stack([x, y], axis=-1)) - truth) ** 2) for f in fits)
    assert default < fixed / 2


def test_margins_are_those_of_the_columns_alone(posterior):
    f = parzen.kde(posterior, bounds=[(0, None), (None, None), (0, 1)])
    x = np.array([0, 1e-16, 1e-9, 0.01, 0.3, 0.9, 1 - 1e-15, 1])
    for j, bounds in enumerate(f.bounds):
        assert_allclose(f.marginal(j).pdf(x), parzen.kde(posterior[:, j], bounds=bounds).pdf(x), rtol=0.02)
    assert f.pdf([-0.01, 0, 0.5]) == 0


def test_a_row_past_an_inferred_limit_is_unlikely_but_possible(frame, mixed):
    rows = frame[:1].loc[[0] * 4].assign(wait=[0.01, -0.01, -5, 0.01], year=[2008, 2008, 2008, 2010])
    usual, near, far, next_year = mixed.logpdf(rows)
    assert usual - 10 > near > far > usual - 40
    assert usual - 10 > next_year > usual - 40


def test_rows_between_the_data_and_a_far_code_are_possible():
    rows = np.random.default_rng(0).normal(size=(600, 2))
    rows[:20, 0] = -9999
    assert parzen.kde(rows).logpdf([-50, 0]) > -40


def test_a_short_track_has_a_wider_density_than_its_rows():
    rows = lfilter([math.sqrt(1 - 0.98**2)], [1, -0.98], np.random.default_rng(0).normal(size=(1300, 2)), axis=0)[300:]
    f = parzen.kde(rows)
    assert f.effective_size < 40
    assert (f.std() > 1.08 * rows.std(axis=0)).all()


def test_regions_hold_their_mass_of_new_rounded_rows():
    rng = np.random.default_rng(0)
    minutes = np.round(rng.normal(180, 50, 3000), 1)
    rows = np.c_[minutes, np.round(0.17 * minutes, 2), rng.normal(size=3000)]
    f = parzen.kde(rows[:1000])
    assert_allclose([f.hdr(mass).contains(rows[1000:]).mean() for mass in (0.5, 0.95)], [0.5, 0.95], atol=0.04)


def test_copies_of_rows_make_no_spikes():
    rng = np.random.default_rng(0)
    rows, new = rng.normal(size=(2, 800, 2))
    for copies in (rows[rng.integers(800, size=800)], rng.permutation(np.tile(rows, (2, 1)))):
        assert parzen.kde(copies).logpdf(new).mean() > stats.norm.logpdf(new).sum(axis=1).mean() - 0.05


def test_adjust_widens_as_a_bandwidth_would():
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    assert_allclose(parzen.kde(rows, adjust=2).std(), parzen.kde(rows, adjust=2, adaptive=False).std(), rtol=0.08)


def test_a_far_code_keeps_its_share_of_the_variance():
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    rows[:30, 0] = -9999
    assert parzen.kde(rows).std()[0] == pytest.approx(rows[:, 0].std(), rel=0.1)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_synthetic_rows_keep_totals_duplicates_and_types(library, tmp_path):
    rng = np.random.default_rng(0)
    a, b = rng.poisson(9, (2, 400))
    size = pd.Categorical(rng.choice(["S", "M", "L"], 400), ["S", "M", "L"], ordered=True)
    table = pd.DataFrame({"a": a.astype("u1"), "b": b, "copy": b, "sum": pd.array(a + b, "Int64"), "size": size})
    table["x"], table["kind"] = rng.normal(size=400).astype("f4"), pd.Categorical(rng.choice(["p", "q"], 400))
    if library == "polars":
        table = pl.from_pandas(table).cast({"size": pl.Enum(["S", "M", "L"])})
    parzen.kde(table).save(tmp_path / "f.parzen")
    rows = parzen.load(tmp_path / "f.parzen").sample(1000, rng=0, rounded=True)
    assert list(rows.dtypes) == list(table.dtypes)
    assert (rows["copy"] == rows["b"]).all()
    assert (rows["sum"] == rows["a"] + rows["b"]).all()
