"""Shared by the tests: the reference data, and the estimator written out as plain sums over NumPy and SciPy."""

import csv
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

DATA = Path(__file__).parent / "data"
LARGE = 40_000  # Rows enough to take the compiled routes.

# Each kernel's textbook form, and its variance.
COMPACT = {
    "epanechnikov": (lambda u: 3 / 4 * (1 - u**2), 1 / 5),
    "uniform": (lambda u: 1 / 2 + 0 * u, 1 / 3),
    "triangular": (lambda u: 1 - u, 1 / 6),
    "biweight": (lambda u: 15 / 16 * (1 - u**2) ** 2, 1 / 7),
    "triweight": (lambda u: 35 / 32 * (1 - u**2) ** 3, 1 / 9),
    "tricube": (lambda u: 70 / 81 * (1 - u**3) ** 3, 35 / 243),
    "cosine": (lambda u: np.pi / 4 * np.cos(np.pi * u / 2), 1 - 8 / np.pi**2),
}
UNBOUNDED = {
    "gaussian": (lambda u: np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi), 1.0),
    "laplace": (lambda u: np.exp(-u) / 2, 2.0),
    "logistic": (lambda u: special.expit(u) * special.expit(-u), np.pi**2 / 3),
}
KERNELS = UNBOUNDED | COMPACT


def textbook_kernel(name, u):
    shape, size = KERNELS[name][0], np.abs(u)
    return np.where(size <= 1, shape(np.minimum(size, 1)), 0) if name in COMPACT else shape(size)


def kernel_terms(gaps, bandwidth, kernel="gaussian"):
    """A kernel whose standard deviation is the bandwidth."""
    scale = bandwidth / np.sqrt(KERNELS[kernel][1])
    return textbook_kernel(kernel, gaps / scale) / scale


def exact_pdf(data, points, bandwidth, kernel="gaussian", weights=None):
    """The sum over every pair, for a product kernel or a Gaussian with a covariance matrix."""
    data, points = (np.reshape(array, (len(array), -1)) for array in (data, points))
    gaps = points[:, None] - data
    if np.ndim(bandwidth) == 2:
        terms = stats.multivariate_normal(cov=bandwidth).pdf(gaps).reshape(gaps.shape[:2])
    else:
        terms = kernel_terms(gaps, np.asarray(bandwidth), kernel).prod(axis=2)
    return np.average(terms, axis=1, weights=weights)


def panels(edges, order=6):
    """Gauss-Legendre points and weights, shaped (panels, order), between the edges."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    radii = np.diff(edges)[:, None] / 2
    return np.asarray(edges)[:-1, None] + radii * (nodes + 1), radii * weights


@cache
def dataset(name):
    """A file in tests/data, as a dict of columns."""
    with open(DATA / name, newline="") as file:
        header, *rows = csv.reader(file)
    columns = dict(zip(header, map(np.array, zip(*rows, strict=True)), strict=True))
    return {key: values if values[0].isalpha() else values.astype(float) for key, values in columns.items()}


def records(*kinds):
    """The target records of these kinds, as pytest parameters."""
    found = json.loads((DATA / "values.json").read_text())
    return [pytest.param(r, id=r["id"]) for r in found if r["kind"] in kinds and r["role"] == "target"]


def columns_of(record):
    return {name: dataset(record["data"])[name] for name in record["columns"]}
