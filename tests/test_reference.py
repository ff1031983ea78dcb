"""Densities, probabilities and conditionals against the values of other packages."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import columns_of, dataset, records

import parzen

NAMES = {
    "aitchisonaitken": "aitchison_aitken",
    "liracine_unordered": "li_racine_unordered",
    "liracine_ordered": "li_racine_ordered",
    "wangvanryzin": "wang_van_ryzin",
}
pytestmark = pytest.mark.parametrize("rtol", [0, 1e-6])


def fit(record, rtol):
    columns, params = columns_of(record), record["params"]
    if "h" not in params:
        kernels = [NAMES.get(name, name) for name in params.get("kernels", ["gaussian"] * len(columns))]
        return parzen.kde(columns, params.get("H") or params["bandwidths"], kernel=kernels, rtol=rtol)
    values, *weights = columns.values()
    kernel = record["method"].removesuffix("_weighted")
    width = {"half_width" if kernel == "uniform" else "bandwidth": params["h"]}
    return parzen.kde(values, kernel=kernel, weights=weights[0] if weights else None, rtol=rtol, **width)


@pytest.mark.parametrize("record", records("density", "density_nd", "density_mixed", "cdf"))
def test_record(record, rtol):
    f, points, wanted = fit(record, rtol), record["params"]["points"], record["value"]
    relative, absolute = record["tolerance"]["rtol"], record["tolerance"]["atol"]
    assert wanted.keys() & {"density", "cdf"}
    if "density" in wanted:
        assert_allclose(f.pdf(points), wanted["density"], rtol=relative + rtol, atol=absolute)
    if "log_density" in wanted:
        assert_allclose(f.logpdf(points), wanted["log_density"], rtol=relative, atol=absolute + rtol)
    if "cdf" in wanted:
        assert_allclose(f.cdf(points), wanted["cdf"], rtol=relative, atol=absolute + rtol)
    if "n_effective" in wanted:
        assert f.effective_size == pytest.approx(wanted["n_effective"], rel=relative)


@pytest.mark.parametrize("record", records("conditional"))
def test_conditional_record(record, rtol):
    f, others = fit(record, rtol), record["columns"][1:]
    got = [f.conditional(dict(zip(others, rest, strict=True))).pdf(y) for y, *rest in record["params"]["points"]]
    assert_allclose(got, record["value"]["density"], rtol=record["tolerance"]["rtol"] + rtol)


def test_the_naive_estimate_is_the_slope_of_the_empirical_cdf(rtol):
    data, x = dataset("ten.csv")["x"], np.linspace(-3, 3, 50)
    steps = parzen.ecdf(data)
    for h in (0.5, 1, 1.5):
        naive = parzen.kde(data, kernel="naive", half_width=h, rtol=rtol)
        assert_allclose(naive(x), (steps(x + h) - steps(x - h)) / (2 * h), atol=1e-15)
