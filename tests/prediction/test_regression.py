import pickle

import numpy as np
import pandas as pd
import pytest

import parzen
from parzen._prediction.polynomials import monomials, powers_up_to

RNG = np.random.default_rng(1)
X = RNG.normal(size=(300, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] / 2 + 0.3 * RNG.normal(size=300)
W = RNG.uniform(0.2, 2, 300)
AT = RNG.normal(size=(12, 2)) * 0.7
x = X[:, 0]


def smoother(rows, point, widths, degree, kernel, weights):
    """The rows of the weighted least squares that give each coefficient."""
    gaps = (rows - point).T
    k = parzen.kernel(kernel)
    local = weights * k(gaps / widths[:, None] * np.sqrt(k.second_moment)).prod(axis=0)
    design = monomials(gaps, powers_up_to(degree, len(point)))
    return np.linalg.solve(design * local @ design.T, design * local)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("q", [1, 2])
def test_a_given_bandwidth_is_weighted_least_squares(q, degree, kernel):
    widths = np.array([0.4, 0.7])[:q]
    r = parzen.regression(X[:, :q], Y, widths, degree=degree, kernel=kernel, weights=W)
    exact = np.array([smoother(X[:, :q], point, widths, degree, kernel, W) @ Y for point in AT[:, :q]])
    np.testing.assert_allclose(r(AT[:, :q]), exact[:, 0], atol=1e-7)
    if degree:
        np.testing.assert_allclose(r.derivative(AT[:, :q]).reshape(-1, q), exact[:, 1 : q + 1], atol=1e-6)
    if degree == 2:
        hessians = exact[:, 2] * 2 if q == 1 else exact[:, [[3, 4], [4, 5]]] * [[2, 1], [1, 2]]
        np.testing.assert_allclose(r.derivative(AT[:, :q], 2), hessians, atol=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("degree", "kind"), [(0, "lc"), (1, "ll")])
def test_it_matches_statsmodels(degree, kind):
    peer = pytest.importorskip("statsmodels.nonparametric.kernel_regression")
    expected, _ = peer.KernelReg(Y, X, "cc", kind, bw=[0.3, 0.5]).fit(AT)
    np.testing.assert_allclose(parzen.regression(X, Y, [0.3, 0.5], degree=degree)(AT), expected, rtol=1e-6)


def test_fast_sums_keep_the_tolerance_out_into_the_tails():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=100_000)
    y = 1e6 + np.sin(3 * rows) + rng.normal(size=len(rows))
    at = np.linspace(-4, 4, 401)
    exact = [smoother(rows[:, None], [t], np.array([0.1]), 1, "gaussian", 1)[0] @ (y - 1e6) for t in at[::40]]
    np.testing.assert_allclose(parzen.regression(rows, y, 0.1)(at)[::40] - 1e6, exact, atol=1e-6)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_the_standard_error_is_the_sandwich_of_the_corrected_fit(kernel):
    rng = np.random.default_rng(0)
    rows = rng.uniform(-2, 2, (300, 1))
    width = np.array([0.4])
    hat = np.array([smoother(rows, point, width, 1, kernel, W)[0] for point in rows])
    left_out = (Y - hat @ Y) / (1 - hat.diagonal())
    parts = np.array([smoother(rows, point, width, 2, kernel, W)[0] for point in AT[:, :1]])
    found = parzen.regression(rows, Y, 0.4, kernel=kernel, weights=W).confidence_interval(AT[:, 0])
    np.testing.assert_allclose(found.estimate, parts @ Y, atol=1e-6)
    np.testing.assert_allclose(found.stderr, np.sqrt(parts**2 @ left_out**2), rtol=2e-3)


def test_rows_that_share_their_fits_give_the_same_standard_errors(monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=2000)
    y = 5 * rows + np.sin(2 * rows) + 0.1 * rng.normal(size=2000)
    separate = parzen.regression(rows, y, 0.15).confidence_interval(AT[:, 0])
    monkeypatch.setattr("parzen._prediction.polynomials._SEPARATE_FITS", 100)
    np.testing.assert_allclose(
        parzen.regression(rows, y, 0.15).confidence_interval(AT[:, 0]).stderr, separate.stderr, rtol=0.02
    )


def test_counts_stand_for_repeated_rows():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 4, 300)
    fits = parzen.regression(x, Y, counts=counts), parzen.regression(x.repeat(counts), Y.repeat(counts))
    assert fits[0].bandwidth == pytest.approx(fits[1].bandwidth, rel=0.05)
    fits = parzen.regression(x, Y, 0.3, counts=counts), parzen.regression(x.repeat(counts), Y.repeat(counts), 0.3)
    np.testing.assert_allclose(*(r.confidence_interval(AT[:, 0]).high for r in fits), rtol=1e-4)


@pytest.mark.parametrize(("frequency", "n"), [(8, 5000), (400, 200_000)])
def test_the_automatic_bandwidth_is_near_the_optimum(frequency, n):
    rng = np.random.default_rng(0)
    rows = rng.random(n)
    r = parzen.regression(rows, np.sin(frequency * rows) + 0.3 * rng.normal(size=n))
    assert r.bandwidth == pytest.approx((0.09 / (n * np.sqrt(np.pi) * frequency**4)) ** 0.2, rel=0.12)


def test_the_automatic_fit_follows_units_and_ignores_a_fill_value():
    r = parzen.regression(x, Y)
    assert parzen.regression(1e9 + 50 * x, 1e-8 * Y).bandwidth == pytest.approx(50 * r.bandwidth, rel=1e-3)
    np.testing.assert_allclose(parzen.regression(np.r_[x, 1e15], np.r_[Y, 0])(AT[:, 0]), r(AT[:, 0]), atol=0.05)


def test_the_automatic_fit_is_steady_in_a_thin_tail():
    rng = np.random.default_rng(0)
    rows = rng.lognormal(size=20_000)
    y = np.sin(6 / (0.3 + rows)) + 0.2 * rng.normal(size=len(rows))
    r = parzen.regression(rows, y)
    at = np.linspace(5, rows.max(), 500)
    steady, fixed = (
        np.abs(fit(at) - np.sin(6 / (0.3 + at))).max() for fit in (r, parzen.regression(rows, y, r.bandwidth))
    )
    assert steady < 4 * 0.2 < fixed / 2  # It is nowhere less sure than one row.


def test_the_automatic_bandwidth_narrows_at_a_bump_and_beats_every_fixed_one():
    rng = np.random.default_rng(0)
    rows = rng.random(5000)
    mean = rows + np.exp(-np.square((rows - 0.5) / 0.02))
    y = mean + 0.2 * rng.normal(size=len(rows))
    r = parzen.regression(rows, y)
    assert 4 * r.bandwidth_at(0.5) < r.bandwidth_at([0.1, 0.9]).min()
    fixed = [np.mean((parzen.regression(rows, y, r.bandwidth * k)(rows) - mean) ** 2) for k in (0.7, 1, 1.4)]
    assert np.mean((r(rows) - mean) ** 2) < 0.6 * min(fixed)


@pytest.mark.parametrize(("degree", "kernel"), [(0, "gaussian"), (1, "gaussian"), (2, "gaussian"), (1, "biweight")])
def test_the_automatic_fit_is_least_squares_at_its_own_bandwidths(degree, kernel):
    r = parzen.regression(x, Y, degree=degree, kernel=kernel, weights=W)
    at = np.r_[AT[:, 0], x.max() + 0.5]
    widths = r.bandwidth_at(at)
    exact = np.array([smoother(X[:, :1], [t], h[None], degree, kernel, W) @ Y for t, h in zip(at, widths, strict=True)])
    np.testing.assert_allclose(r(at), exact[:, 0], atol=3e-3)
    if degree:
        np.testing.assert_allclose(r.derivative(at), exact[:, 1], atol=0.03)
    if degree == 2:
        np.testing.assert_allclose(r.derivative(at, 2), 2 * exact[:, 2], atol=0.1)


@pytest.mark.parametrize("degree", [1, 2])
def test_the_automatic_fit_keeps_its_polynomial(degree):
    at = np.linspace(-4, 4, 50)
    np.testing.assert_allclose(parzen.regression(x, 1 + x**degree, degree=degree)(at), 1 + at**degree, atol=1e-6)


def test_the_automatic_curvature_is_not_mostly_noise():
    rng = np.random.default_rng(0)
    rows = rng.uniform(0, 6, 5000)
    at = np.linspace(0.5, 5.5, 50)
    r = parzen.regression(rows, np.sin(rows) + 0.3 * rng.normal(size=5000))
    assert np.abs(r.derivative(at, 2) + np.sin(at)).mean() < 0.15


def test_a_gap_is_bridged_and_its_limits_are_wide():
    rng = np.random.default_rng(0)
    rows = rng.random(600) + 5 * (np.arange(600) % 2)
    r = parzen.regression(rows, np.sin(6 * rows) + 0.2 * rng.normal(size=600))
    at = np.linspace(1.3, 4.7, 30)
    assert np.abs(r(at)).max() < 1.5
    limits = r.confidence_interval(at)
    assert ((limits.low < -1) & (limits.high > 1)).all()


def test_an_irrelevant_predictor_is_smoothed_away():
    rng = np.random.default_rng(0)
    widths = parzen.regression(X, np.sin(2 * x) + 0.2 * rng.normal(size=300)).bandwidth
    assert widths[1] > 4 * widths[0]


def test_bands_hold_the_curve_and_are_wider_than_intervals():
    at = np.linspace(0.02, 0.98, 60)
    held = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rows = rng.random(400)
        r = parzen.regression(rows, np.sin(8 * rows) + (0.1 + 0.4 * rows) * rng.normal(size=400))
        band = r.confidence_band(at)
        held += ((band.low < np.sin(8 * at)) & (np.sin(8 * at) < band.high)).all()
    assert held >= 26
    assert r.confidence_interval(at).critical_value + 0.5 < band.critical_value < 3.4
    assert band.stderr[-10:].mean() > 2 * band.stderr[:10].mean()


def test_a_straight_line_has_a_wide_bandwidth_but_limits_that_would_hold_a_bend():
    rows = np.linspace(0, 1, 2000)
    y = rows + np.random.default_rng(0).normal(size=2000)
    r = parzen.regression(rows, y)
    narrow = parzen.regression(rows, y, 0.7 * rows.std() * 2000**-0.2)
    assert r.bandwidth > 3 * narrow.bandwidth
    np.testing.assert_allclose(*(fit.confidence_interval(rows[::100]).high for fit in (r, narrow)), atol=0.01)


def test_frames_dates_and_missing_rows():
    days = np.datetime64("2024-01-01") + np.arange(200)
    frame = pd.DataFrame({"sales": np.r_[np.nan, 2.0 * np.arange(1, 200)], "day": days})
    r = parzen.regression(frame, "sales", np.timedelta64(7, "D"), nan_policy="omit")
    assert (r.n, r.dropped, r.bandwidth) == (199, 1, 7)
    assert (r("2024-01-11"), r.derivative("2024-01-11")) == pytest.approx((20, 2))
    assert "sales on day" in r.summary()
    shuffled = parzen.regression(frame.day, frame.sales.sample(frac=1, random_state=0), nan_policy="omit")
    assert shuffled("2024-01-11") == pytest.approx(20)


def test_degenerate_rows_and_queries():
    assert parzen.regression(x, np.full(300, 3.0))([0, 9]) == pytest.approx([3, 3])
    assert parzen.regression([0, 0, 1, 1], [1, 3, 5, 7], degree=2)([0, 1]) == pytest.approx([2, 6], abs=1e-6)
    assert np.isnan(parzen.regression(x, Y, 0.1, kernel="uniform")([50, np.nan])).all()
    r = parzen.regression(x, Y)
    assert r([]).shape == r.confidence_band([]).low.shape == (0,)
    assert np.isnan(r.confidence_band([0, 1, np.nan]).low).tolist() == [False, False, True]


def test_it_saves_pickles_and_plots(tmp_path):
    r = parzen.regression({"$x$": x}, Y, weights=W, degree=2)
    r.save(tmp_path / "r")
    for copy in parzen.load(tmp_path / "r"), pickle.loads(pickle.dumps(r)):
        np.testing.assert_allclose(copy(AT[:, 0]), r(AT[:, 0]))
        assert copy.summary() == r.summary()
    ax = r.plot()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), r(ax.lines[0].get_xdata()))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["mean", "95% band"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: parzen.regression(x, Y[1:]), "one value for each"),
        (lambda: parzen.regression(x, Y, degree=3), "0, 1 or 2"),
        (lambda: parzen.regression(x, Y, "sj"), "'auto'"),
        (lambda: parzen.regression(x, Y, -1), "positive"),
        (lambda: parzen.regression({"a": x}, "b"), "must name"),
        (lambda: parzen.regression(["a", "b"], [1, 2]), "conditional_kde"),
        (lambda: parzen.regression([1, 1, 1], [1, 2, 3]), "constant"),
        (lambda: parzen.regression([1, 2, 3], [1, np.nan, 3]), "nan_policy"),
        (lambda: parzen.regression(np.zeros((99, 30)), Y[:99], degree=2), "over the limit"),
        (lambda: parzen.regression(X, Y, 1.0).plot(), "one predictor"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
