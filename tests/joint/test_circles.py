"""The default estimate of a table with periodic columns."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import parzen

DAY = 24.0


def tide(size, seed=0):
    rng = np.random.default_rng(seed)
    hour = rng.uniform(0, DAY, size)
    return np.c_[hour, 2 * np.sin(2 * math.pi * hour / DAY) + rng.normal(0, 0.5, size)]


@pytest.fixture(scope="module")
def f():
    return parzen.kde(tide(1000), period={0: DAY})


def test_new_rows_are_nearly_as_likely_as_under_the_truth(f):
    hour, height = (new := tide(3000, seed=1)).T
    truth = stats.norm.logpdf(height, 2 * np.sin(2 * math.pi * hour / DAY), 0.5).mean() - math.log(DAY)
    assert truth - f.logpdf(new).mean() < 0.06


def test_it_is_periodic_and_has_mass_one(f):
    assert_allclose(f.pdf([[1e-9, 0.2], [DAY - 1e-9, 0.2], [-DAY, 0.2]]), f.pdf([0, 0.2]), rtol=1e-5)
    grid = f.grid(size=200)
    assert_allclose(grid.axes[0][[0, -1]], [0, DAY])
    assert np.trapezoid(np.trapezoid(grid.density, grid.axes[1]), grid.axes[0]) == pytest.approx(1, abs=1e-3)


def test_probabilities_and_slices_are_those_of_the_density(f):
    draws, point = f.sample(50_000, rng=0), np.array([15.0, 0.5])
    assert f.cdf(point) == pytest.approx((draws <= point).all(axis=1).mean(), abs=0.007)
    assert f.sf(point) == pytest.approx((draws > point).all(axis=1).mean(), abs=0.007)
    for known, other in ((0, 1), (1, 0)):
        given = f.conditional({known: point[known]}).pdf(point[other])
        assert given * f.marginal(known).pdf(point[known]) == pytest.approx(f.pdf(point), rel=1e-5)
    steps = 1e-4 * np.eye(2)
    assert_allclose(f.derivative(point), (f.pdf(point + steps) - f.pdf(point - steps)) / 2e-4, rtol=0.02)


def test_two_angles_that_follow_each_other_across_the_cut(tmp_path):
    rng = np.random.default_rng(0)
    first = np.degrees(rng.vonmises(0, 2, 500))
    rows = np.c_[first, first + rng.normal(0, 10, 500)] % 360
    f = parzen.kde(rows, period=360, counts=1 + np.arange(500) % 2)
    assert f.pdf([359, 1]) > 20 * f.pdf([330, 30])
    assert_allclose(np.cos(np.radians(f.mean())), 1, atol=0.01)
    f.save(tmp_path / "f.parzen")
    assert_allclose(parzen.load(tmp_path / "f.parzen").logpdf(rows[:20]), f.logpdf(rows[:20]), atol=1e-6)
