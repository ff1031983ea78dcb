"""Kernel ridge regression on landmarks, tuned by leave-one-out cross-validation.

The fit is a linear trend plus Matérn kernels at some of the rows: the subset of regressors of Rasmussen and Williams
(2006, section 8.3.1). Each column has a length scale and a penalty on its trend, so one that does not help drops out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.sparse import csr_array

from parzen._prediction.features import Features
from parzen._sample import Floats
from parzen._threads import run_tasks

_JITTER = 1e-7  # Of a kernel's height. It keeps coincident landmarks solvable.
_REDUNDANT = 1e-4  # A landmark is left out if the others explain all but this share of its kernel, over the penalty.
_VALUES_AT_ONCE = 1 << 18
_KEPT_BATCHES = 8  # The basis of so many is kept between the two passes of a fit, which takes one thread.
_MOST_LANES = 16
_PRIOR_DEVIATION = 1.0  # Of the logarithm of each setting. It steadies the search on few rows.
_WIDEST_SEARCH = 12.0  # In those logarithms.
_MOST_STEPS = 16
_STIFFER = 0.0, 2.5, 5.0  # Rises in the log penalty. Tuning starts from the best, so noisy rows stay smooth.
_SETTLED = 1e-4  # A step that gains this share of the loss is the last.
_TUNING_ROWS = 1000, 8000  # At least and at most; between them, an eighth of the rows.


class Effort(NamedTuple):
    """How much a fit may do.

    Attributes
    ----------
    tuning_landmarks, landmarks : the most in tuning, and in the fit
    penalty : the least at which tuning starts
    detail : how far it may lower the log of that penalty, and twice how far it may raise the log of each rate
    corner : where the loss turns from squares to absolute values, in standard deviations of the errors
    """

    tuning_landmarks: int
    landmarks: int
    penalty: float
    detail: float
    corner: float = 10.0


class Tuning(NamedTuple):
    """The inverse length scale of each place, the penalty on each trend, and the penalty on the kernels.

    ``freedom`` is how many of the settings the rows have in effect decided (MacKay 1992).
    """

    rates: Floats
    trend_penalties: Floats
    penalty: float
    freedom: float = 0.0


@dataclass(frozen=True, eq=False)
class Ridge:
    """A fitted function, with one or more outputs.

    Attributes
    ----------
    rates : (d,) what multiplies the places
    landmarks : (m, d) the kernels' centres, so multiplied
    coefficients : (m + trends + 1, outputs) of the kernels, the trends and a constant
    root : an upper triangle R, where R Rᵀ is the coefficients' covariance for noise of variance 1
    """

    rates: Floats
    landmarks: Floats
    coefficients: Floats
    root: Floats

    def __call__(self, features: Features) -> Floats:
        """The values, shaped (n, outputs)."""
        return _basis(features, self.rates, self.landmarks) @ self.coefficients

    def plus_trend(self, multiple: float, trend: int, slope: float) -> Ridge:
        """A multiple of this function, with a slope added to one trend."""
        coefficients = multiple * self.coefficients
        coefficients[len(self.landmarks) + trend] += slope
        return replace(self, coefficients=coefficients)

    def with_variances(self, features: Features) -> tuple[Floats, Floats]:
        """The values, and their variance for noise of variance 1."""
        return self._with_variances(_basis(features, self.rates, self.landmarks))

    def _with_variances(self, basis: Floats) -> tuple[Floats, Floats]:
        half = len(self.root) // 2  # Two products skip half of the zeros and, unlike SciPy's dtrmm, release the GIL.
        parts = basis[:, :half] @ self.root[:half, :half], basis @ self.root[:, half:]
        return basis @ self.coefficients, np.sum([np.einsum("ik,ik->i", part, part) for part in parts], axis=0)


def batches(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows whose tables of this width take bounded memory."""
    step = max(_VALUES_AT_ONCE // width, 1)
    return (slice(start, start + step) for start in range(0, max(rows, 1), step))


def _matern(places: Floats, landmarks: Floats) -> tuple[Floats, Floats]:
    """``(1 + d) exp(-d)`` at each distance d, and ``exp(-d)``."""
    distances = places @ (-2 * landmarks.T)
    distances += np.einsum("ij,ij->i", places, places)[:, None]
    distances += np.einsum("ij,ij->i", landmarks, landmarks)
    np.sqrt(np.clip(distances, 0, 100**2, out=distances), out=distances)  # Subnormal kernels would be slow.
    decays = np.exp(-distances)
    distances += 1
    return np.multiply(distances, decays, out=distances), decays


def _with_trends(kernels: Floats, trends: Floats) -> Floats:
    return np.column_stack([kernels, trends, np.ones(len(trends))])


def _basis(features: Features, rates: Floats, landmarks: Floats) -> Floats:
    return _with_trends(_matern(features.places * rates, landmarks)[0], features.trends)


def _inverse_root(gram: Floats, kernels: Floats, tuning: Tuning) -> Floats:
    """The upper triangle R with R Rᵀ = (gram + penalties)⁻¹. It overwrites ``gram``."""
    count = len(kernels)
    gram[:count, :count] += tuning.penalty * kernels
    diagonal = np.r_[np.full(count, tuning.penalty * _JITTER), tuning.trend_penalties, 0.0]
    gram[np.diag_indices_from(gram)] += diagonal + 1e-13 * gram.diagonal()
    return lapack.dtrtri(np.linalg.cholesky(gram), lower=1)[0].T


def fit_ridge(
    features: Features, responses: Floats, weights: Floats, tuning: Tuning, most_landmarks: int, workers: int
) -> tuple[Ridge, Floats, Floats]:
    """The fit, and at each row the values and variance of the fit without that row. Rows must be in random order."""
    candidates = features.places[:most_landmarks] * tuning.rates
    kernels = _matern(candidates, candidates)[0]
    _, pivots, rank, _ = lapack.dpstrf(kernels, tol=min(_REDUNDANT * tuning.penalty, 0.01))
    landmarks = candidates[pivots[:rank] - 1]

    width = rank + len(tuning.trend_penalties) + 1
    parts = list(batches(len(weights), width))

    @lru_cache(maxsize=len(parts) if len(parts) <= _KEPT_BATCHES else 0)
    def basis_of(part: int) -> Floats:
        return _basis(features.at(parts[part]), tuning.rates, landmarks)

    return _solve(parts, basis_of, responses, weights, tuning, landmarks, workers)


def fit_differences(
    ridge: Ridge, features: Features, responses: Floats, weights: Floats, tuning: Tuning, smoother: csr_array
) -> tuple[Ridge, Floats, Floats]:
    """The ridge fitted again to what an (n, n) smoother leaves of it and of the responses (Speckman 1988).

    It then spends nothing on detail that the smoother can find. Also at each row its values, and the errors of both
    together without that row.
    """
    basis = _basis(features, ridge.rates, ridge.landmarks)
    differences = basis - smoother @ basis
    rest = responses - smoother @ responses
    refit, left_out, _ = _solve([slice(None)], lambda _: differences, rest, weights, tuning, ridge.landmarks, 1)
    return refit, basis @ refit.coefficients, rest - left_out


def _solve(
    parts: list[slice],
    basis_of: Callable[[int], Floats],
    responses: Floats,
    weights: Floats,
    tuning: Tuning,
    landmarks: Floats,
    workers: int,
) -> tuple[Ridge, Floats, Floats]:
    """As ``fit_ridge``, from the basis in each part of the rows."""
    width = len(landmarks) + len(tuning.trend_penalties) + 1
    lanes = min(len(parts) // _KEPT_BATCHES + 1, _MOST_LANES)

    def products(lane: int) -> Floats:
        found = np.zeros((width, width + responses.shape[1]))
        for part in range(lane, len(parts), lanes):
            roots = np.sqrt(weights[parts[part], None])
            basis = basis_of(part) * roots
            found[:, :width] += basis.T @ basis
            found[:, width:] += basis.T @ (responses[parts[part]] * roots)
        return found

    gram, totals = np.hsplit(np.sum(run_tasks(products, lanes, workers), axis=0), [width])
    root = _inverse_root(gram, _matern(landmarks, landmarks)[0], tuning)
    ridge = Ridge(tuning.rates, landmarks, root @ (root.T @ totals), root)
    fits = run_tasks(lambda part: ridge._with_variances(basis_of(part)), len(parts), min(workers, lanes))
    values, variances = map(np.concatenate, zip(*fits, strict=True))
    remainders = np.maximum(1 - weights * variances, 1e-9)
    return ridge, responses - (responses - values) / remainders[:, None], variances / remainders


class _TuningRows(NamedTuple):
    """Rows to try settings on. Those come as logs: the columns' rates, their trend penalties, the penalty."""

    features: Features
    responses: Floats
    weights: Floats
    effort: Effort

    @classmethod
    def of(cls, features: Features, responses: Floats, weights: Floats, effort: Effort) -> _TuningRows:
        rows = slice(int(np.clip(len(weights) // 8, *_TUNING_ROWS)))
        return cls(features.at(rows), responses[rows], weights[rows], effort)

    def tuning(self, logs: Floats) -> Tuning:
        rates, trend_penalties = np.exp(logs[:-1]).reshape(2, -1)
        features = self.features
        return Tuning(rates[features.place_columns], trend_penalties[features.trend_columns], np.exp(logs[-1]))

    def loss(self, logs: Floats) -> tuple[float, Callable[[], Tuning]]:
        count = min(self.effort.tuning_landmarks, len(self.weights) // 2 + 1)
        return _left_out_loss(self.features, self.responses, self.weights, self.tuning(logs), count, self.effort.corner)

    def start(self) -> tuple[float, Floats]:
        """The least loss with all the columns alike, and its settings."""
        columns = self.features.columns
        alike = np.log([0.7 / np.sqrt(columns), 10 * self.effort.penalty]).repeat(columns)
        starts = (np.r_[alike, np.log(self.effort.penalty) + rise] for rise in _STIFFER)
        return min(((self.loss(logs)[0], logs) for logs in starts), key=lambda tried: tried[0])


def untuned_loss(features: Features, responses: Floats, weights: Floats, effort: Effort) -> float:
    """The leave-one-out loss where ``tune`` would start: a quick way to compare features."""
    return _TuningRows.of(features, responses, weights, effort).start()[0]


def tune(features: Features, responses: Floats, weights: Floats, effort: Effort) -> Tuning:
    """The settings with the least leave-one-out loss on the first rows, which must be in random order."""
    rows = _TuningRows.of(features, responses, weights, effort)
    columns = features.columns
    _, start = rows.start()
    # This makes the loss a log-likelihood.
    size = responses.shape[1] * rows.weights.sum() ** 2 / (rows.weights @ rows.weights)

    def objective(logs: Floats) -> tuple[float, Floats]:
        loss, find_slopes = rows.loss(logs)
        slopes = find_slopes()
        by_rates = np.bincount(features.place_columns, slopes.rates, columns)
        by_trends = np.bincount(features.trend_columns, slopes.trend_penalties, columns)
        strays = (logs - start) / _PRIOR_DEVIATION
        value = size * loss + strays @ strays / 2
        return value, size * np.r_[by_rates, by_trends, slopes.penalty] + strays / _PRIOR_DEVIATION

    limits = start[:, None] + np.array([-_WIDEST_SEARCH, _WIDEST_SEARCH])
    limits[:columns, 1] = start[:columns] + effort.detail / 2
    limits[-1, 0] = start[-1] - effort.detail
    options = {"maxfun": _MOST_STEPS, "ftol": _SETTLED}
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=limits, options=options).x
    freedom = np.minimum(np.square((best - start) / _PRIOR_DEVIATION), 1).sum()
    return rows.tuning(best)._replace(freedom=float(freedom))


def _left_out_loss(
    features: Features, responses: Floats, weights: Floats, tuning: Tuning, count: int, corner: float
) -> tuple[float, Callable[[], Tuning]]:
    """The log of the mean size of the leave-one-out errors, and what finds its slope in the log of each setting."""
    places = features.places * tuning.rates
    landmarks = places[:count]
    count = len(landmarks)
    kernels, decays = _matern(places, landmarks)
    roots = np.sqrt(weights)[:, None]
    basis = _with_trends(kernels, features.trends) * roots
    root = _inverse_root(basis.T @ basis, kernels[:count], tuning)
    influence = basis @ (root @ root.T)
    coefficients = influence.T @ (responses * roots)
    residuals = responses * roots - basis @ coefficients
    remainders = np.maximum(1 - np.einsum("ik,ik->i", basis, influence), 1e-9)[:, None]
    errors = residuals / remainders

    # The loss is Σ w √(e² + c²), where c² is a share of the mean of e².
    floor = corner**2 * np.square(errors).sum() / weights.sum() + 1e-20
    sizes = np.sqrt(np.square(errors).sum(axis=1) / weights + floor)
    total = weights @ sizes

    def slopes() -> Tuning:
        """Back through the errors, the leverages and the solution, to the basis and the penalties."""
        by_error = errors * (1 / sizes + corner**2 * (weights @ (1 / sizes)) / weights.sum())[:, None] / total
        by_residual = by_error / remainders
        by_leverage = (by_residual * errors).sum(axis=1)[:, None]
        pulled = influence.T @ by_residual
        leaning = by_leverage * influence
        curvature = influence.T @ leaning
        by_penalties = pulled @ coefficients.T - curvature
        by_kernels = np.hstack([basis @ pulled - by_residual, -residuals]) @ np.hstack([coefficients, pulled])[:count].T
        by_kernels += 2 * (leaning[:, :count] - basis @ curvature[:, :count])
        by_kernels *= roots
        by_kernels[:count] += tuning.penalty * by_penalties[:count, :count]
        by_kernels *= decays
        by_rates = 2 * np.einsum("ij,ij->j", places, by_kernels @ landmarks)
        by_rates -= by_kernels.sum(axis=1) @ places**2 + by_kernels.sum(axis=0) @ landmarks**2
        by_trends = by_penalties.diagonal()[count:-1] * tuning.trend_penalties
        by_penalty = tuning.penalty * (by_penalties[:count, :count] * (kernels[:count] + _JITTER * np.eye(count))).sum()
        return Tuning(by_rates, by_trends, by_penalty)

    return float(np.log(total / weights.sum())), slopes
