"""Rounding, heaps and repeated rows leave the curve that the unrounded rows would give."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import signal, stats

from parzen import kde
from parzen._column.ties import find_ties
from parzen._sample import Sample

z = np.random.RandomState(0).standard_normal(5000)
u = np.random.RandomState(1).random_sample(5000)
X = np.linspace(-2, 2, 400)


def peaks(curve):
    return len(signal.find_peaks(curve, prominence=0.01 * curve.max())[0])


def rounded(values, step):
    return np.round(values / step) * step


BRACKETS = np.array([-9, -2.5, -2, -1.6, -1.2, -0.9, -0.6, -0.3, 0, 0.3, 0.6, 0.9, 1.3, 1.7, 2.2, 2.8, 9])
TIED = {
    "coarse": rounded(z, 0.5),
    "fine": rounded(z, 0.002),
    "mixed steps": rounded(z, np.select([u < 0.5, u < 0.8], [0.02, 0.1], 0.2)),
    "partly rounded": np.where(u < 0.2, rounded(z, 0.2), z),
    "a few strays": np.where(u < 0.01, z, rounded(z, 1 / 3)),
    "converted": rounded(rounded(z, 0.0555), 0.01),
    "uneven steps": np.log(np.round(np.exp(4 + z / 3))) * 3 - 12,
    "brackets": np.clip((BRACKETS[1:] + BRACKETS[:-1]) / 2, -2.9, 3.1)[BRACKETS.searchsorted(z) - 1],
    "copies": np.random.RandomState(2).permutation(np.repeat(z[:1000], 5)),
}


@pytest.mark.parametrize("name", TIED)
def test_ties_give_one_smooth_peak(name):
    f = kde(TIED[name])
    assert len(f.point_masses) == 0 and f.bounds == (None, None)
    assert peaks(f.pdf(X)) == 1
    assert np.abs(f.pdf(X) - stats.norm.pdf(X)).max() < 0.03


@pytest.mark.parametrize(("name", "worth"), [("coarse", 5000), ("converted", 5000), ("copies", 1000)])
def test_rounded_rows_keep_their_worth_and_copies_lose_it(name, worth):
    assert find_ties(Sample.of(TIED[name])).rounding.effective_size == approx(worth, rel=0.05)


@pytest.mark.parametrize("rows", [2000, 50_000])
def test_a_few_rows_off_a_converted_lattice_change_little(rows, rng):
    degrees = np.where(rng.random(rows) < 0.5, rng.normal(40, 7, rows), rng.normal(70, 6, rows))
    on_lattice = np.round((np.round(degrees) - 32) / 1.8, 1)
    mixed = np.where(rng.random(rows) < 0.01, np.round((degrees - 32) / 1.8, 1), on_lattice)
    x = np.linspace(-5, 30, 200)
    f, g = kde(on_lattice), kde(mixed)
    assert np.abs(g.pdf(x) - f.pdf(x)).max() < 0.04 * f.pdf(x).max()
    assert g.bandwidth == approx(f.bandwidth, rel=0.2)


@pytest.mark.parametrize("rows", [3000, 60_000])
@pytest.mark.parametrize("kind", ["sum", "timestamps", "single precision"])
def test_float_noise_is_no_detail(kind, rows, rng):
    clean = np.round(rng.gamma(9, 0.1, rows), 1)
    other = rng.uniform(0, 1000, rows)
    noisy = {
        "sum": (clean + other) - other,
        "timestamps": np.diff(1.7e9 + np.cumsum(np.r_[0, clean])),
        "single precision": np.where(other < 500, clean, clean.astype("f4")),
    }[kind]
    x = np.linspace(0.3, 1.8, 100)
    assert kde(noisy).pdf(x) == approx(kde(clean).pdf(x), rel=0.02)
    assert kde(noisy).bandwidth == approx(kde(clean).bandwidth, rel=0.01)


def test_tight_real_clusters_are_no_float_noise():
    data = np.round(z, 2) + 1e4 * (u * 3 // 1)
    assert kde(data).pdf([0, 1e4, 2e4]) == approx(stats.norm.pdf(0) / 3, rel=0.1)


def test_a_growing_heap_moves_the_cdf_gradually():
    heaped = rounded(z, np.where(u < 0.6, 0.05, 0.25))
    curves = [kde(np.r_[heaped, np.full(extra, 0.5)]).cdf(X) for extra in range(0, 600, 25)]
    assert np.abs(np.diff(curves, axis=0)).max() < 0.02  # Each step adds 0.005 of the rows.


def test_groups_rounded_alike_show_the_same_peaks(rng):
    """As the carats of diamonds do, whose weights crowd just above a few round ones."""
    marks = np.array([0.3, 0.5, 0.7, 1.0, 1.5])
    for rows in (1600, 5000, 12_000, 21_000):
        f = kde(np.round(rng.choice(marks, rows) * (1 + rng.exponential(0.07, rows)), 2), scale="log")
        assert (f.pdf(1.04 * marks) > 5 * f.pdf(0.93 * marks)).all()


def test_the_summary_names_the_step():
    assert "rounding to steps of 0.5" in kde(TIED["coarse"]).summary()
    assert "smoothed over" not in kde(z).summary()


@pytest.mark.parametrize(("step", "rows"), [(0.01, 200), (0.25, 200), (5, 100), (2.54, 5000), (1 / 3, 150)])
def test_rounded_draws_are_on_the_step(step, rows):
    data = rounded(step * (100 + 30 * z[:rows]), step)
    draws = kde(data).sample(3000, rng=0, rounded=True)
    assert np.abs(draws / step - np.round(draws / step)).max() < 1e-9
    assert draws.std() == approx(data.std(), rel=0.1)


def test_values_that_barely_differ_from_a_whole_number_are_not_rounded_to_it():
    assert kde(1 + 1e-9 * z).sample(500, rng=0, rounded=True).std() == approx(1e-9, rel=0.2)


def test_rounded_draws_keep_the_type_the_brackets_and_the_bounds(rng):
    for options in ({}, {"scale": "log"}, {"bounds": (0, None)}, {"period": 24}):
        counts = rng.geometric(0.2, 300) - 1
        draws = kde(counts, **options).sample(2000, rng=0, rounded=True)
        assert draws.dtype == np.int64 and draws.min() == 0
    assert np.isin(kde(TIED["brackets"]).sample(500, rng=0, rounded=True), TIED["brackets"]).all()
    assert np.array_equal(kde(z).sample(9, rng=0, rounded=True), kde(z).sample(9, rng=0))


def test_rounded_draws_of_a_frame_are_a_frame():
    table = pd.DataFrame({"age": np.round(40 + 9 * z).astype(int), "score": np.round(u, 2)})
    draws = kde(table, adaptive=False).sample(50, rng=0, rounded=True)
    assert draws.dtypes.tolist() == table.dtypes.tolist() and (draws.score == draws.score.round(2)).all()


@pytest.mark.parametrize("seed", range(6))
def test_rounded_values_give_the_same_estimate_in_any_units(seed):
    rng = np.random.default_rng(seed)
    data = np.round(rng.gamma(1 + seed % 3, 40, 1000)) / 100
    logs = kde(data).logpdf(data)
    for unit in (2.54, 10, np.pi / 180):
        assert kde(data * unit).logpdf(data * unit) + np.log(unit) == approx(logs, abs=1e-4)
