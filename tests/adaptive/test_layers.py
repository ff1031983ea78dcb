"""The adaptive estimate's layers, checked by summing their Gaussians directly."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import signal, special, stats

import parzen

z = np.random.RandomState(0).standard_normal(200)
Z = np.random.RandomState(1).standard_normal((200, 2))


class Fit:
    """The mixture, cut at the bounds and renormalised, or wrapped round the periods."""

    def __init__(self, data, h, low=-np.inf, high=np.inf, periodic=False, weights=None, counts=None):
        data = np.asarray(data, float)
        shape = data.shape[1] if data.ndim > 1 else 1
        h, self.low, self.high, periodic = (np.broadcast_to(v, shape) for v in (h, low, high, periodic))
        ends = list(zip(self.low.tolist(), self.high.tolist(), strict=True))
        periods = [high - low if wraps else None for (low, high), wraps in zip(ends, periodic, strict=True)]
        self.f = parzen.kde(data, h, adaptive=True, bounds=ends, period=periods, weights=weights, counts=counts)
        self.layers = self.f._mixture.components
        self.centres = np.hstack([layer.sample.columns for layer in self.layers]).T
        self.weights = np.hstack([layer.sample.weights for layer in self.layers])
        self.widths = np.hstack([np.full(layer.sample.rows, layer.factor) for layer in self.layers])[:, None] * h
        for column in np.flatnonzero(periodic):
            turn = np.eye(shape)[column] * (self.high[column] - self.low[column])
            self.centres = np.vstack([self.centres + k * turn for k in range(-2, 3)])
            self.weights, self.widths = np.tile(self.weights, 5), np.tile(self.widths, (5, 1))
        self.weights = self.weights / self.mass(self.low, self.high)

    def mass(self, low, high):
        above, below = (special.ndtr((end - self.centres) / self.widths) for end in (high, low))
        return self.weights @ (above - below).prod(axis=1)

    def logpdf(self, x):
        scaled = (np.reshape(x, (-1, 1, self.centres.shape[1])) - self.centres) / self.widths
        heights = np.log(self.weights) - np.log(self.widths * np.sqrt(2 * np.pi)).sum(axis=1)
        return special.logsumexp(heights - 0.5 * (scaled**2).sum(axis=2), axis=1)

    def pdf(self, x):
        return np.exp(self.logpdf(x))


def fixed_pdf(data, h, x):
    gaps = (np.reshape(x, (len(x), 1, -1)) - data.reshape(len(data), -1)) / h
    return (np.exp(-0.5 * gaps**2) / (h * np.sqrt(2 * np.pi))).prod(axis=2).mean(axis=1)


def normal(size, seed=0):
    return np.random.default_rng(seed).standard_normal(size)


def mode_count(fit, low, high):
    return len(signal.find_peaks(fit.pdf(np.linspace(low, high, 1000)))[0])


@pytest.mark.parametrize("data", [z[:1], z[:2], z[:5], np.full(50, 3.7), z, Z[:1], Z[:3], np.ones((9, 2)), Z])
def test_layers_are_a_proper_mixture_centred_on_the_data(data):
    fit = Fit(data, 0.3)
    assert fit.f.pdf(data) == pytest.approx(fit.pdf(data), rel=2e-6)
    assert all(layer.factor > 0 and (layer.sample.weights > 0).all() for layer in fit.layers)
    assert fit.weights @ fit.centres == pytest.approx(data.mean(axis=0), abs=0.1)


@pytest.mark.parametrize("truth", [stats.norm(), stats.laplace(), stats.lognorm(1), stats.uniform(-1, 3)])
def test_one_column_beats_the_best_fixed_bandwidth(truth):
    x, widths = np.linspace(-4, 6, 500), np.geomspace(0.015, 0.3, 7)
    adaptive, fixed = 0, np.zeros(len(widths))
    for seed in range(3):
        data = truth.rvs(3000, random_state=seed)
        adaptive += ((Fit(data, 0.1).pdf(x) - truth.pdf(x)) ** 2).sum()
        fixed += [((fixed_pdf(data, h, x) - truth.pdf(x)) ** 2).sum() for h in widths]
    assert adaptive < 0.8 * fixed.min()


def test_a_narrow_spike_and_a_broad_base_are_both_resolved():
    fit = Fit(np.r_[normal(9500), 1 + 0.01 * normal(500, 1)], 0.05)
    assert fit.pdf(1) == pytest.approx(0.05 * 39.9 + 0.95 * 0.242, rel=0.15)
    base = np.r_[-3:0.7:100j, 1.3:3:50j]
    assert fit.pdf(base) == pytest.approx(0.95 * stats.norm.pdf(base), abs=0.03)


@pytest.mark.parametrize("size", [30, 300, 3000, 30_000])
def test_a_normal_sample_has_one_mode(size):
    assert mode_count(Fit(normal(size), size**-0.2), -2, 2) == 1


@pytest.mark.parametrize("data", [z, normal(30_000), np.round(3 * z), Z], ids=["small", "large", "rounded", "planar"])
def test_units_origin_and_row_order_do_not_matter(data):
    x, dimension = data[:20], data.ndim
    expected = Fit(data, 0.3).pdf(x)
    assert Fit(data[::-1], 0.3).pdf(x) == pytest.approx(expected, rel=1e-5)
    assert Fit(data + 1e6, 0.3).pdf(x + 1e6) == pytest.approx(expected, rel=1e-5)
    for unit in (1e-6, 1e20):
        assert Fit(data * unit, 0.3 * unit).pdf(x * unit) * unit**dimension == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("shape", [(5000,), (40_000,), (600, 2)])
def test_counts_are_repeated_rows(shape):
    data = np.round(normal(shape), 1)
    values, counts = np.unique(data, axis=0, return_counts=True)
    assert Fit(values, 0.2, counts=counts).pdf(data[:20]) == pytest.approx(Fit(data, 0.2).pdf(data[:20]), rel=1e-5)


@pytest.mark.parametrize("size", [5000, 40_000])
def test_importance_weights_give_their_smooth_target(size):
    data = 2 * normal(size)
    weights = stats.norm(1, 0.7).pdf(data) / stats.norm(0, 2).pdf(data)
    fit, x = Fit(data, 0.1, weights=weights), np.linspace(-1, 3, 30)
    assert fit.pdf(x) == pytest.approx(stats.norm(1, 0.7).pdf(x), abs=0.03)
    assert mode_count(fit, -0.5, 2.5) == 1
    assert Fit(data, 0.1, weights=7 * weights).pdf(x) == pytest.approx(fit.pdf(x), rel=1e-5)


@pytest.mark.parametrize("size", [600, 100_000])
def test_rounding_leaves_no_comb(size):
    fit = Fit(np.round(3 * normal(size)), 0.6)
    assert fit.pdf([0, 0.5]) == pytest.approx(0.132, rel=0.1)
    assert mode_count(fit, -6, 6) == 1


@pytest.mark.parametrize("size", [500, 20_000])
def test_repeated_rows_are_not_detail(size):
    chain = np.repeat(normal(size), np.random.default_rng(1).geometric(0.2, size))
    assert mode_count(Fit(chain, 0.15), -2, 2) == 1


@pytest.mark.parametrize("low", [-np.inf, 0])
def test_a_point_mass_keeps_its_weight_and_does_not_ring(low):
    fit = Fit(np.r_[np.zeros(160), 5 + z[:40]], 0.5, low=low)
    assert fit.f.cdf(0.2) - fit.f.cdf(-0.2) == pytest.approx(0.8, abs=0.01)
    assert fit.f.sf(2) == pytest.approx(0.2, abs=0.01)
    assert mode_count(fit, 0.01, 7) == 1


@pytest.mark.parametrize("outliers", [[1e5], [-1e12], [1e37] * 3, [1e150, -1e100]])
def test_outliers_keep_their_mass_and_leave_the_rest_alone(outliers):
    fit = Fit(np.r_[z, outliers], 0.3)
    assert fit.pdf(0) == pytest.approx(Fit(z, 0.3).pdf(0), rel=0.05)
    assert 1 - fit.mass(-100, 100) == pytest.approx(len(outliers) / (200 + len(outliers)), rel=0.5)


@pytest.mark.parametrize("size, gap", [(100, 300), (30_000, 1e7)])
def test_far_apart_modes_leave_the_gap_empty(size, gap):
    fit = Fit(np.r_[normal(size), gap + normal(size, 1)], size**-0.2)
    assert fit.pdf([0, gap]) == pytest.approx(0.195, rel=0.35)
    assert fit.mass(10, gap - 10) < 1e-3


def test_heavy_tails_are_cheap_and_predict_new_data():
    truth = stats.cauchy()
    fit, fresh = Fit(truth.rvs(100_000, random_state=0), 0.1), truth.ppf(np.linspace(1e-4, 1 - 1e-4, 400))
    assert len(fit.weights) < 15_000
    assert 1 - fit.mass(-100, 100) == pytest.approx(2 * truth.sf(100), rel=0.15)
    misses = np.abs(fit.logpdf(fresh) - truth.logpdf(fresh))
    assert misses.mean() < 0.03
    assert misses.max() < 3


@pytest.mark.parametrize(
    "truth, edge", [(stats.uniform(), 1), (stats.expon(), 1), (stats.beta(1, 2), 2), (stats.beta(2, 2), 0)]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_flat_sloping_and_vanishing_edges(truth, edge, sign):
    low, high = np.sort(sign * np.array(truth.support()))
    fits = [Fit(sign * truth.rvs(5000, random_state=seed), 0.04, low, high) for seed in range(4)]
    assert np.mean([fit.pdf(0) for fit in fits]) == pytest.approx(edge, abs=0.08)


@pytest.mark.parametrize("cut", [0, 2, np.pi])
def test_a_circle_gives_the_same_curve_wherever_it_is_cut(cut):
    data, x = stats.vonmises(4).rvs(3000, random_state=0), np.linspace(-np.pi, np.pi, 40)
    fit = Fit((data + cut) % (2 * np.pi), 0.1, 0, 2 * np.pi, periodic=True)
    assert fit.pdf((x + cut) % (2 * np.pi)) == pytest.approx(Fit(data, 0.1).pdf(x), abs=0.01)


@pytest.mark.parametrize("dimension", [2, 3])
def test_several_columns_beat_the_best_fixed_bandwidth_on_a_peak(dimension):
    data = normal((1500, dimension)) * np.repeat([1, 0.3], [1000, 500])[:, None]
    x = 0.7 * normal((700, dimension), 1)
    wide, narrow, proposal = (stats.norm(0, scale).pdf(x).prod(axis=1) for scale in (1, 0.3, 0.7))

    def error(values):
        return ((values - (2 * wide + narrow) / 3) ** 2 / proposal).mean()

    best, h = min((error(fixed_pdf(data, h, x)), h) for h in np.geomspace(0.08, 0.3, 6))
    assert error(Fit(data, h).pdf(x)) < 0.8 * best


def test_several_columns_are_right_on_a_sloping_edge_and_in_a_corner():
    rng = np.random.default_rng(0)
    data = np.c_[rng.exponential(size=6000), rng.random(6000)]
    fit = parzen.kde(data, [0.15, 0.1], bounds=[(0, None), (0, 1)], adaptive=True)
    assert fit.pdf([[0, 0.5], [0, 0], [0, 1], [1, 0]]) == pytest.approx([1, 1, 1, np.exp(-1)], rel=0.15)


def test_several_columns_do_not_depend_on_where_a_circle_is_cut():
    def density(cut):
        data = np.c_[(0.5 * Z[:, 0] + cut) % 6, Z[:, 1]]
        return Fit(data, [0.2, 0.4], [0, -np.inf], [6, np.inf], (True, False)).pdf(data[:30])

    assert density(0) == pytest.approx(density(3), rel=1e-3)


def test_a_point_mass_in_several_columns_does_not_blur_the_other_rows():
    fit = Fit(np.r_[np.full((800, 2), 20), Z], 0.4)
    assert 5 * fit.pdf([0, 0]) == pytest.approx(Fit(Z, 0.4).pdf([0, 0]), rel=1e-3)


@pytest.mark.parametrize("options", [{"bounds": (0, 1)}, {"period": 1.0}])
def test_twenty_columns_may_have_edges(options):
    f = parzen.kde(np.random.default_rng(0).random((2000, 20)), 0.2, adaptive=True, **options)
    assert f.marginal(7).pdf([0, 0.5, 0.99]) == pytest.approx([1, 1, 1], abs=0.15)
    assert np.isfinite(f.logpdf(f.sample(50, rng=0))).all()


def test_a_few_rows_near_an_edge_gain_no_mass_from_their_images():
    data = np.random.default_rng(1).exponential(size=(300, 2))
    data = data[data.max(axis=1) < 5]
    data[:3] = [[5.99, 0.5], [5.97, 1.0], [5.0, 0.2]]
    assert parzen.kde(data, 0.3, bounds=(0, 6), adaptive=True).marginal(0).sf(4) < 2 * np.mean(data[:, 0] > 4)


def test_small_samples_do_not_import_numba():
    script = (
        "import sys, numpy as np, parzen; z = np.random.default_rng(0).normal(size=(200, 2));"
        "parzen.kde(z, 'auto', adaptive=True).pdf(z); parzen.kde(z[:, 0], adaptive=True).pdf(z[:, 0]);"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_adjust_smooths_an_adaptive_estimate_more_or_less():
    rng = np.random.default_rng(0)
    data = np.r_[rng.normal(size=3000), rng.normal(1, 0.05, 200)]
    x = np.linspace(-3, 3, 2001)
    wiggles = [np.abs(np.diff(parzen.kde(data, adaptive=True, adjust=a).pdf(x))).sum() for a in (0.5, 1, 3)]
    assert wiggles[0] > 1.2 * wiggles[1] > 1.44 * wiggles[2]


@pytest.mark.parametrize("seed", range(3))
def test_tails_do_not_swamp_the_moments_on_a_log_scale(seed):
    data = np.exp(2 * np.random.default_rng(seed).normal(size=300))
    assert parzen.kde(data, scale="log", adaptive=True).mean() == pytest.approx(data.mean(), rel=0.75)


def test_a_last_outlier_keeps_its_weight():
    data = np.r_[np.random.default_rng(0).normal(size=300), 1e5]
    assert 301 * parzen.kde(data, adaptive=True).sf(100) == pytest.approx(1, rel=0.15)
