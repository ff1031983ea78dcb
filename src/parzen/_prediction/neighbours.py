"""The mean residual of the nearest rows, which holds whatever detail is too fine for a smooth fit."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from parzen._prediction.features import Features
from parzen._prediction.ridge import batches
from parzen._sample import Floats
from parzen._threads import cached_property

_LEAST_GAIN = 0.2  # In log-likelihood, for each setting that was tuned.
_NEAREST = 24
_SLACK = 1.0  # A row may stand in for one that is half as far. Exact searches take quadratic time in many columns.
_TUNING_ROWS = 2500
_TUNING_QUERIES = 500
_TUNING_DISTANCES = 1 << 23
_PRIOR_DEVIATION = 2.0  # Of the logarithm of each setting.
_MOST_STEPS = 12


@dataclass(frozen=True, eq=False)
class Neighbours:
    """``Σ wᵢ kᵢ rᵢ / (Σ wᵢ kᵢ + damping)`` over the nearest rows, where k is ``exp(-Σⱼ rateⱼ |xⱼ - Xᵢⱼ|)``."""

    rates: Floats
    damping: float
    places: Floats
    residuals: Floats
    weights: Floats

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.places * self.rates, balanced_tree=False)

    def smoother(self, places: Floats, workers: int, first_own: int | None = None) -> csr_array:
        """The part of each residual in the mean at each place.

        If the places are the rows' own from ``first_own`` on, each does without itself.
        """
        count = min(_NEAREST, len(self.places))
        distances, nearest = self._tree.query(places * self.rates, range(1, count + 1), _SLACK, p=1, workers=workers)
        kernels = np.exp(-distances) * self.weights[nearest]
        if first_own is not None:
            kernels[nearest == first_own + np.arange(len(places))[:, None]] = 0
        kernels /= kernels.sum(axis=1, keepdims=True) + self.damping
        starts = np.arange(len(places) + 1) * count
        return csr_array((kernels.ravel(), nearest.ravel(), starts), (len(places), len(self.places)))

    def __call__(self, places: Floats, workers: int, leave_out: bool = False) -> Floats:
        """The means, and the share of their weight that the rows hold against the damping; shaped (2, m)."""
        found = np.empty((2, len(places)))
        for rows in batches(len(places), _NEAREST):
            smoother = self.smoother(places[rows], workers, rows.start if leave_out else None)
            found[:, rows] = smoother @ self.residuals, smoother.sum(axis=1)
        return found


def tune_neighbours(features: Features, residuals: Floats, weights: Floats) -> Neighbours | None:
    """None if they do not help. Rows must be in random order."""
    rows = slice(_TUNING_ROWS)
    settings, gain = _tune(features.at(rows), residuals[rows], weights[rows])
    if gain <= _LEAST_GAIN * len(settings):
        return None
    return Neighbours(settings[features.place_columns], settings[-1], features.places, residuals, weights)


def _tune(features: Features, residuals: Floats, weights: Floats) -> tuple[Floats, float]:
    """Each column's rate and then the damping, and the leave-one-out log-likelihood that they gain."""
    rows = len(residuals)
    columns = features.columns
    queries = min(rows, _TUNING_QUERIES, _TUNING_DISTANCES // (rows * columns) + 1)
    distances = np.zeros((columns, queries, rows), np.float32)
    for column, values in zip(features.place_columns, features.places.T.astype(np.float32), strict=True):
        distances[column] += np.abs(values[:queries, None] - values)
    flat = distances.reshape(columns, -1)
    summed = np.column_stack([weights, weights * residuals]).astype(np.float32)
    wanted = residuals[:queries]
    corner = np.mean(wanted**2) / 4 + 1e-30
    start = np.log(np.r_[np.full(columns, 16 / columns), 0.3])

    def objective(logs: Floats) -> tuple[float, Floats]:
        settings = np.exp(logs).astype(np.float32)
        exponents = np.dot(-settings[:-1], flat)
        kernels = np.exp(np.maximum(exponents, -40, out=exponents), out=exponents).reshape(queries, rows)
        np.fill_diagonal(kernels, 0)
        totals, sums = (kernels @ summed).T
        totals += settings[-1]
        means = sums / totals
        sizes = np.sqrt((wanted - means) ** 2 + corner)
        pulls = ((wanted - means) / (sizes * sizes.mean() * totals)).astype(np.float32)
        kernels *= np.column_stack([-pulls * means, pulls]) @ summed.T
        strays = (logs - start) / _PRIOR_DEVIATION
        slopes = np.r_[flat @ kernels.ravel(), pulls @ means] * settings
        return queries * math.log(sizes.mean()) + strays @ strays / 2, slopes + strays / _PRIOR_DEVIATION

    limits = np.column_stack([start - 10, start + 10])
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=limits, options={"maxfun": _MOST_STEPS})
    return np.exp(best.x), queries * math.log(np.sqrt(wanted**2 + corner).mean()) - best.fun
