"""Relative risk."""

import pickle

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose

import parzen

rng = np.random.default_rng(0)


def test_it_divides_estimates_with_one_bandwidth():
    cases, controls = rng.lognormal(0.5, 1, 200), rng.lognormal(0, 1, 900)
    risk = pickle.loads(pickle.dumps(parzen.density_ratio(cases, controls, "scott", scale="log")))
    own = [parzen.kde(x, "scott", scale="log").bandwidth for x in (cases, controls)]
    assert risk.bandwidth == pytest.approx(np.sqrt(np.prod(own)))
    f, g = (parzen.kde(x, risk.bandwidth, scale="log") for x in (cases, controls))
    grid = risk.grid(9, (0.5, 8))
    assert_allclose(grid.density, f(grid.axes[0]) / g(grid.axes[0]), rtol=1e-5)


def test_it_finds_a_hot_spot_in_a_region_and_nothing_else():
    cases = np.r_[rng.uniform(size=(150, 2)), rng.uniform(0.7, 0.9, size=(50, 2))]
    risk = parzen.density_ratio(cases, rng.uniform(size=(400, 2)), 0.08, region=shapely.box(0, 0, 1, 1))
    assert risk.significant([[0.8, 0.8], [0.3, 0.3], [2, 2]]).tolist() == [True, False, False]
    assert np.isnan(risk([2, 2]))
    assert risk.grid().density.shape == (256, 256)
    assert risk.plot().get_legend().texts[0].get_text() == "differs from 1 at 95%"


def test_a_flat_ratio_is_smoothed_more_than_its_clustered_densities():
    rng = np.random.default_rng(1)
    cases, controls = (rng.integers(8, size=rows) + rng.normal(0, 0.03, rows) for rows in (200, 600))
    own = parzen.kde(cases, "auto").bandwidth
    assert parzen.density_ratio(cases, controls).bandwidth > 10 * own
    assert parzen.density_ratio(cases + 0.1, controls).bandwidth < 4 * own


def test_equal_densities_are_seldom_marked():
    x = np.linspace(-4, 4, 200)
    risks = (parzen.density_ratio(rng.normal(size=40), rng.normal(size=150)) for _ in range(5))
    assert sum(risk.significant(x).any() for risk in risks) <= 1


def test_columns_must_match():
    with pytest.raises(ValueError, match="same columns"):
        parzen.density_ratio({"a": [1, 2], "b": [1, 3]}, {"b": [1, 2], "a": [1, 3]}, 1)
