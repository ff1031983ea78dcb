"""The default estimate of a table that is too long to fit every row of."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import parzen


@pytest.fixture(scope="module")
def rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 150_000))
    return np.c_[x, x**2 + noise / 2]


@pytest.fixture(scope="module")
def f(rows):
    return parzen.kde(rows)


def test_it_is_near_the_truth(rows, f):
    x, y = rows[:20_000].T
    assert np.abs(f.logpdf(rows[:20_000]) - stats.norm.logpdf(x) - stats.norm.logpdf(y, x**2, 0.5)).mean() < 0.04


def test_order_units_and_threads_change_nothing(rows, f):
    units = np.array([1e-3, 7e4])
    other = parzen.kde(np.random.default_rng(1).permutation(rows) * units, workers=1)
    assert_allclose(other.logpdf(rows[:50] * units) + np.log(units).sum(), f.logpdf(rows[:50]), atol=1e-4)


def test_the_order_of_awkward_columns_changes_nothing():
    rng = np.random.default_rng(0)
    table = np.c_[rng.beta(0.3, 0.3, 20_000), rng.standard_cauchy(20_000), rng.normal(size=20_000).clip(0)]
    assert_allclose(
        parzen.kde(rng.permutation(table)).logpdf(table[:50]), parzen.kde(table).logpdf(table[:50]), atol=1e-5
    )


def test_many_points_get_the_values_that_few_do(rows, f):
    points = np.r_[rows[:40_000], 4 * rows[:300], [[np.nan, 0], [1e9, 0]]]
    assert_allclose(f.logpdf(points)[-800:], f.logpdf(points[-800:]), rtol=1e-12, atol=1e-6)


def test_a_rare_category_keeps_all_its_rows(rows):
    table = pd.DataFrame({"x": rows[:, 0], "kind": np.where(rows[:, 1] > 1, "high", "low")})
    table.loc[:7, "x"], table.loc[:7, "kind"] = np.linspace(19, 21, 8), "rare"
    f = parzen.kde(table)
    assert f.marginal("kind").pdf("rare") == pytest.approx(8 / len(table), rel=0.3)
    assert_allclose(f.conditional({"kind": "rare"}).ppf([0.1, 0.9]), [19, 21], atol=0.8)
