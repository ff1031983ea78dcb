"""The normal fit, the empirical distribution and the histogram, against NumPy, SciPy and reference values."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import columns_of, dataset, records

import parzen

ESTIMATORS = [parzen.normal, parzen.ecdf, parzen.histogram]
z = np.random.default_rng(1).gamma(3, size=300)
Z = np.random.default_rng(2).normal(size=(300, 3)) @ [[1, 0.5, 0], [0, 2, -1], [0, 0, 0.5]]
x, levels = np.linspace(-1, 14, 61), np.linspace(0, 1, 41)


def test_worked_examples():
    ten, large = parzen.normal(dataset("ten.csv")["x"], ddof=1), parzen.normal(dataset("normal10000.csv")["x"])
    assert (ten.mean(), ten.var()) == pytest.approx((0.249, 0.9285211), abs=5e-8)
    assert (large.mean(), large.std()) == pytest.approx((2.009174, 1.48122), abs=5e-7)


@pytest.mark.parametrize(
    ("f", "wanted", "extra"),
    [
        (parzen.normal(z), stats.norm(*stats.norm.fit(z)), ["logcdf", "logsf"]),
        (parzen.histogram(z, 7), stats.rv_histogram(np.histogram(z, 7), density=False), []),
        (
            parzen.histogram(z, [0, 1, 3, 4, 20]),
            stats.rv_histogram(np.histogram(z, [0, 1, 3, 4, 20]), density=False),
            [],
        ),
    ],
)
def test_densities_match_scipy(f, wanted, extra):
    for method in ["pdf", "logpdf", "cdf", "sf", *extra]:
        assert_allclose(getattr(f, method)(x + 0.01), getattr(wanted, method)(x + 0.01), rtol=1e-10, atol=1e-15)
    for method in ("mean", "var", "std", "entropy"):
        assert getattr(f, method)() == pytest.approx(getattr(wanted, method)())
    assert_allclose(f.ppf(levels), wanted.ppf(levels))
    assert stats.kstest(f.sample(5000, rng=0), wanted.cdf).pvalue > 1e-3
    grid = f.grid(4096)
    assert np.trapezoid(grid.density, grid.axes[0]) == pytest.approx(1, abs=2e-3)


def test_normal_in_several_columns():
    f, mean, cov = parzen.normal(Z), Z.mean(axis=0), np.cov(Z.T, ddof=0)
    wanted = stats.multivariate_normal(mean, cov, seed=0)
    assert_allclose(f.covariance, cov)
    assert_allclose(f.logpdf(Z), wanted.logpdf(Z))
    assert_allclose(f.cdf(Z[:3]), wanted.cdf(Z[:3]), atol=1e-4)
    assert_allclose(f.sf(Z[:3]), wanted.cdf(2 * mean - Z[:3]), atol=1e-4)
    assert f.entropy() == pytest.approx(wanted.entropy())
    assert_allclose(np.cov(f.sample(50_000, rng=0).T), cov, atol=0.06)
    assert_allclose(f.marginal([2, 0]).pdf(Z[:, [2, 0]]), parzen.normal(Z[:, [2, 0]]).pdf(Z[:, [2, 0]]))
    points = np.c_[Z[:, 0], np.full(300, 0.7), Z[:, 2]]
    assert_allclose(f.conditional({1: 0.7}).pdf(Z[:, [0, 2]]), f.pdf(points) / f.marginal(1).pdf(0.7))
    assert_allclose(parzen.normal(Z * [1e-150, 1, 1e150]).pdf(Z * [1e-150, 1, 1e150]), f.pdf(Z))


def test_ecdf(rng):
    tied, weights = z.round(), rng.random(300)
    f = parzen.ecdf(tied)
    assert_allclose(f.cdf(x), stats.ecdf(tied).cdf.evaluate(x))
    assert_allclose(f.sf(x), (tied > x[:, None]).mean(axis=1))
    assert_array_equal(parzen.ecdf(z).ppf(parzen.ecdf(z).cdf(z)), z)
    assert (f.mean(), f.var()) == pytest.approx((tied.mean(), tied.var()))
    assert set(f.sample(100, rng=0)) <= set(tied)
    weighted = parzen.ecdf(tied, weights=weights)
    assert_array_equal(weighted.ppf(levels), np.quantile(tied, levels, weights=weights, method="inverted_cdf"))
    joint = parzen.ecdf(Z, weights=weights)
    assert_allclose(joint.cdf(Z), np.average((Z[:, None] >= Z).all(axis=2), axis=1, weights=weights))
    assert_allclose(joint.sf(Z), np.average((Z[:, None] < Z).all(axis=2), axis=1, weights=weights))


@pytest.mark.parametrize("record", records("histogram"))
def test_histogram_record(record):
    rule = {"scott_numpy": "scott", "dpih.exact": "dpi"}.get(record["method"], record["method"])
    f = parzen.histogram(columns_of(record), rule)
    # The plug-in rule takes its pair sums from cell moments, where the record adds up every pair.
    assert f.rule_width == pytest.approx(record["value"]["width"], rel=1e-4 if rule == "dpi" else 1e-12)
    assert len(f.counts) == record["value"].get("bins", len(f.counts))


@pytest.mark.parametrize("rule", ["auto", "sturges", "sqrt", "rice", "scott", "fd"])
def test_histogram_rules_match_numpy(rule):
    counts, edges = np.histogram(z, rule)
    f = parzen.histogram(z, rule)
    assert_array_equal(f.counts, counts)
    assert_allclose(f.edges, edges)


def test_histogram_edges_and_gaps():
    f = parzen.histogram([1, 1, 3, 4], [0, 1, 2, 3, 4])
    assert f.pdf([0.5, 1, 2, 4, 4.1]).tolist() == [0, 0.5, 0, 0.5, 0]
    assert f.ppf([0, 0.5, 0.75, 1]).tolist() == [1, 2, 3.5, 4]
    assert parzen.histogram(z, 4, bounds=(0, 20)).edges.tolist() == [0, 5, 10, 15, 20]
    assert len(parzen.histogram(np.r_[z, 1e12]).counts) < 40


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_inputs_are_those_of_kde(estimator):
    tied = z.round(1)
    wanted, (values, counts) = estimator(tied), np.unique(tied, return_counts=True)
    for f in (
        estimator(values, counts=counts),
        estimator(pd.DataFrame({"x": tied, "w": 7.0}), weights="w"),
        estimator([*tied, None], nan_policy="omit"),
        pickle.loads(pickle.dumps(wanted)),
    ):
        assert f.n == 300
        assert_allclose(f.cdf(x), wanted.cdf(x), atol=1e-14)
    assert np.isnan([wanted(np.nan), wanted.cdf(np.nan), wanted.ppf(np.nan)]).all()
    assert wanted.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    assert wanted(np.ones((2, 3))).shape == (2, 3)
    assert "n=300" in repr(wanted)
    assert f"{wanted.mean():.4g}" in wanted.summary()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_times(estimator):
    times = np.datetime64("2024-03-01") + (z * 86400e6).astype("m8[us]")
    f = estimator(times)
    assert f.ppf(0.5).dtype == times.dtype
    assert f.cdf("2024-03-04") == pytest.approx(estimator(z).cdf(3))
    assert estimator([dt.time(1), dt.time(11), dt.time(12), dt.time(23)]).mean().hour in (11, 12, 13)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: parzen.normal([2.0, 2.0]), "zero spread"),
        (lambda: parzen.normal([1.0, 2.0], ddof=2), "ddof=2"),
        (lambda: parzen.normal(np.c_[z, 2 * z]), "column 0, column 1 are collinear.*drop one of them$"),
        (lambda: parzen.ecdf(["a", "b"]), "categories"),
        (lambda: parzen.ecdf([1.0, np.nan]), "nan_policy"),
        (lambda: parzen.histogram(Z), "one column, not 3"),
        (lambda: parzen.histogram(z, "best"), "bins='best'.*sturges"),
        (lambda: parzen.histogram(z, 2.5), "bins=2.5"),
        (lambda: parzen.histogram(z, None), "bins=None"),
        (lambda: parzen.histogram(z, [3, 1]), "increasing"),
        (lambda: parzen.histogram([0, 1, 9], [0, 2]), "1 of 3 values lie outside"),
        (lambda: parzen.histogram(z, [0, 99], bounds=(0, 99)), "not both"),
        (lambda: parzen.histogram(np.r_[z, 1e12], "fd"), "over the limit"),
        (lambda: parzen.histogram([0] * 9 + [1], "fd"), "quartiles coincide"),
        (lambda: parzen.histogram([3.0, 3.0]), "zero spread"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
