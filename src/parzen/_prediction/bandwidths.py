"""The automatic bandwidths of a local polynomial in several predictors, as a Gaussian kernel's standard deviations."""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import minimize

from parzen._blas import one_blas_thread
from parzen._prediction.features import centre_and_spread
from parzen._prediction.polynomials import monomials, powers_up_to, solve_normal_equations
from parzen._sample import Floats, Sample

_TUNING_ROWS = 2000
_TUNING_TARGETS = 500


@one_blas_thread()
def cross_validated(sample: Sample, degree: int) -> Floats:
    """Least squares leave-one-out cross-validation on a subsample, carried to all the rows at the optimal rate."""
    rows = np.random.default_rng(0).choice(sample.rows, min(sample.rows, _TUNING_ROWS), replace=False)
    centres, spreads = np.array([centre_and_spread(values) for values in sample.columns[:, rows]]).T
    standard = ((sample.columns[:, rows] - centres[:, None]) / spreads[:, None]).clip(-1e6, 1e6)
    points = standard[:-1]
    responses = standard[-1]
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    count = min(len(rows), _TUNING_TARGETS)
    terms = monomials(points, powers_up_to(degree, len(points)))
    products = (terms[:, None] * terms).reshape(-1, len(rows))
    squared_gaps = np.square(points[:, :count, None] - points[:, None])

    def objective(logs: Floats) -> tuple[float, Floats]:
        rates = np.exp(-2 * logs)
        exponents = np.tensordot(rates / 2, squared_gaps, 1)
        np.fill_diagonal(exponents, np.inf)
        kernels = np.exp(np.maximum(exponents.min(axis=1, keepdims=True) - exponents, -100)) * weights
        right = np.stack([(terms * responses) @ kernels.T, terms[:, :count]], axis=1)
        solutions = solve_normal_equations((products @ kernels.T).reshape(len(terms), -1, 1, count), right)[0]
        errors = responses[:count] - (solutions[:, 0] * terms[:, :count]).sum(axis=0)
        loss = weights[:count] @ errors**2 + 1e-300
        kernels *= (solutions[:, 1] * (-2 * weights[:count] * errors / loss)).T @ terms
        kernels *= responses - solutions[:, 0].T @ terms
        return math.log(loss), np.tensordot(squared_gaps, kernels, 2) * rates

    rate = 1 / (len(points) + 4 * (degree // 2 + 1))
    start = np.full(len(points), -rate * math.log(len(rows)))
    limits = [(start[0] - 4, 5.0)] * len(points)
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=limits, options={"maxfun": 30, "ftol": 1e-4})
    return spreads[:-1] * np.exp(best.x) * (len(rows) / sample.rows) ** rate
