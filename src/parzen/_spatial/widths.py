"""How wide each place's kernel should be, by the likelihood of held-out places.

A kernel's width is the bandwidth times a power of the distance to its k-th neighbour. A power of 1 is Abramson's (1982)
square-root law in two columns, and 0 is a fixed bandwidth.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from parzen._density.slicing import rows_of
from parzen._geometry.spaces import Space
from parzen._inference.dependence import Dependence
from parzen._kernels.continuous import kernel_named
from parzen._sample import Floats, Sample
from parzen._spatial import emphasis
from parzen._spatial.density import SpatialDensity, edge_factors
from parzen._sums.binning import combinations

if TYPE_CHECKING:
    from parzen._spatial.outline import Outline

POWERS = (0.0, 0.5, 1.0)
_RUNG = math.sqrt(2)  # Between the widths that kernels may have.
_MOST_RUNGS = 6  # On either side of the bandwidth.
_MOST_ROWS = 2000  # That are compared, pair by pair.
_MOST_CHECKED_ROWS = 16_000  # That then show whether narrower kernels would do better,
_CLEARLY = 2.0  # by this many standard errors.
_FOLDS = 16
_MEMORY = 2.0  # Autocorrelation times of a track that are left out on either side of a held-out stretch.
_ROUGH = 1e-3  # A tolerance that is enough to compare bandwidths.
_MOST_SINGLE_COLUMNS = 3  # In more, kernels span too wide a range for single precision.
_ROWS_AT_ONCE = 32  # That stay in cache.

# A log prior, in nats, which settles what the likelihood leaves open. In simulations it cuts the error by a tenth.
_FOR_A_WIDER_RUNG = 1.0
_FOR_THE_MIDDLE_POWER = 2.0
_FOR_FITTED_WEIGHTS = 3.0


def _some(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False)) if count > most else np.arange(count)


def sparseness(positions: Floats, outline: Outline | None) -> Floats:
    """The distance to each position's k-th neighbour, in rungs from its geometric mean.

    Mirror images count as neighbours, or every edge would look sparse.
    """
    places = np.unique(positions[:, _some(positions.shape[1], _MOST_ROWS)], axis=1).T
    if len(places) < 2:
        return np.zeros(positions.shape[1])
    neighbour = min(round(math.sqrt(len(places))) + 1, len(places))
    neighbours = np.vstack([places, outline.mirrored(places.T).T]) if outline else places
    radii = KDTree(neighbours).query(places, [neighbour])[0][:, 0]
    gaps, nearest = KDTree(places).query(positions.T)  # Those that are not among the places go by the nearest one.
    rungs = np.log(np.hypot(radii[nearest], gaps)) / math.log(_RUNG)
    return rungs - rungs.mean()


def stretches(sparse: Floats, power: float) -> Floats:
    """Each kernel's width over the bandwidth."""
    return _RUNG ** _rungs(sparse, power)


def _rungs(sparse: Floats, power: float) -> np.ndarray:
    return np.rint(power * sparse).clip(-_MOST_RUNGS, _MOST_RUNGS).astype(np.intp)


def _folds(positions: Floats, rows: np.ndarray, size: int, dependence: Dependence) -> tuple[np.ndarray, np.ndarray]:
    """Each place's fold, and whether it is fitted to when each fold is held out.

    A place is held out with its copies. On a track the folds are stretches, and the places beside them go too.
    """
    copies = combinations(positions)
    if dependence.blocks:
        folds = rows * _FOLDS // size
        lag = min(_MEMORY * dependence.time, size / 4) + size / _FOLDS / 2
        is_fitted = np.abs(rows[:, None] + 0.5 - (np.arange(_FOLDS) + 0.5) * size / _FOLDS) > lag
    else:
        folds = (np.random.default_rng(0).permutation(copies.max() + 1) % _FOLDS)[copies]
        is_fitted = np.ones((len(rows), _FOLDS), bool)
    has_copy = np.zeros((copies.max() + 1, _FOLDS), bool)
    has_copy[copies, folds] = True
    return folds, is_fitted & ~has_copy[copies]


def choose(
    sample: Sample, space: Space, outline: Outline | None, sparse: Floats | None, dependence: Dependence
) -> tuple[float, float, bool]:
    """The Gaussian bandwidth, the power, and whether to use ``emphasis``. Without the rows' sparseness, it is plain."""
    rows = _some(sample.rows, _MOST_ROWS)
    q = sample.dimension
    positions = space.positions(sample.columns[:, rows])
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows] / sample.weights.max()
    distances = cdist(positions.T, positions.T)
    if not distances.any():
        raise ValueError("all the points are at one place, so no bandwidth can be chosen; give one")
    widest = min(float(distances.max()), space.diameter)
    some = distances[:: 1 + len(rows) // 256]
    start = float(np.median(some[some > 0])) * len(rows) ** (-1 / (q + 4)) / 2
    images = outline.mirrored(positions) if outline and sparse is not None else None
    all_distances = [distances] if images is None else [distances, cdist(positions.T, images.T)]
    kind = np.float32 if q <= _MOST_SINGLE_COLUMNS else np.float64
    squares = [np.minimum(d / start, 1e15).astype(kind) ** 2 for d in all_distances]
    folds, is_fitted = _folds(positions, rows, sample.rows, dependence)
    fitted = _normalised(is_fitted * np.maximum(weights[:, None], _faint(kind))).astype(kind)
    size = min(dependence.smoothing_size, sample.rows)
    evidence = min(size, len(rows))

    @cache
    def heights(rung: int) -> Floats:
        """The peak of each kernel and image, over that of a whole one in flat space."""
        scale = start * _RUNG**rung
        peaks = np.ones((1, len(rows))) / -math.expm1(-0.5 * (space.diameter / scale) ** 2)
        if outline is None:
            return peaks
        return peaks * edge_factors(outline, positions, images, kernel_named("gaussian"), scale, _ROUGH, sample.workers)

    @cache
    def scores(rung: int, power: float) -> Floats:
        """With equal weights, and with fitted ones."""
        rungs = rung + _rungs(np.zeros(len(rows)) if sparse is None else sparse[rows], power)
        peaks = np.sum([heights(k) * (rungs == k) for k in np.unique(rungs).tolist()], axis=0)
        # A lone place scores as if under one kernel as wide as all the data, or it would decide the bandwidth.
        log_least = q * math.log(start / widest) - math.log(len(rows))
        peaks *= _RUNG ** (q * (rungs.min() - rungs))
        log_unit = math.log(peaks.max()) - q * rungs.min() * math.log(_RUNG)
        kernels = _kernels(squares, -0.5 / _RUNG ** (2 * rungs), peaks / peaks.max())
        shares: Any = fitted
        estimates = [kernels @ shares]
        for _ in range(0 if sparse is None else emphasis.STEPS):
            means = kernels.T @ (fitted / np.maximum(estimates[-1], _faint(kind)))
            shares = _normalised(shares * np.maximum(means, _ROUGH) ** emphasis.STRIDE)
            estimates.append(kernels @ shares)
        held = np.array([estimates[0], estimates[-1]])[:, np.arange(len(rows)), folds].astype(np.float64)
        logs = np.logaddexp(np.log(np.maximum(held, 1e-300)) + log_unit, log_least)
        prior = _FOR_A_WIDER_RUNG * rung + _FOR_THE_MIDDLE_POWER * (power == POWERS[1])
        return evidence * np.average(logs, axis=1, weights=weights) + prior + [0, _FOR_FITTED_WEIGHTS]

    found = []
    rung = 0
    top = math.ceil(math.log(widest / start, _RUNG))
    for power, refit in [(0.0, 0)] if sparse is None else product(POWERS, (0, 1)):
        for step in (-1, 1):
            while -60 < rung + step <= top and scores(rung + step, power)[refit] > scores(rung, power)[refit]:
                rung += step
        below, here, above = (float(scores(rung + step, power)[refit]) for step in (-1, 0, 1))
        shift = (above - below) / (2 * (2 * here - above - below)) if here > max(below, above) else 0.0
        found.append((here + (above - below) * shift / 4, start * _RUNG ** (rung + shift), power, refit))
    _, bandwidth, power, refit = max(found)
    shrinking = min(len(rows) / size, 1) ** (1 / (q + 4))
    if sparse is not None and size > _MOST_ROWS:
        plain = shrinking * next(each[1] for each in found if each[2:] == (power, 0))
        scales = plain * stretches(sparse, power)
        density = SpatialDensity(sample, space, kernel_named("gaussian"), scales, _ROUGH, outline, bool(outline))
        if finer := _finer_rungs(density, dependence, widest):
            return plain / _RUNG**finer, power, False
    return bandwidth * shrinking, power, bool(refit)


def _finer_rungs(density: SpatialDensity, dependence: Dependence, widest: float) -> int:
    """How many rungs narrower the kernels should clearly be, for clusters that only many rows show."""
    sample, q = density.sample, density.sample.dimension
    rows = _some(sample.rows, _MOST_CHECKED_ROWS)
    folds, is_fitted = _folds(density.positions.columns[:, rows], rows, sample.rows, dependence)
    chosen = np.arange(_FOLDS // 4)
    held, fitted = rows[np.isin(folds, chosen)], rows[is_fitted[:, chosen].all(axis=1)]
    if not (held.size and fitted.size):
        return 0
    size = min(dependence.smoothing_size, sample.rows)
    some = rows_of(sample, np.isin(np.arange(sample.rows), fitted))
    scales = density.scales[fitted] * max(size / len(fitted), 1) ** (1 / (q + 4))
    weights = None if sample.weights is None else sample.weights[held]
    log_least = -q * math.log(widest * math.sqrt(2 * math.pi)) - math.log(len(fitted))
    evidence = min(size / sample.rows * len(rows) * len(chosen) / _FOLDS, len(held))

    def logs(finer: int) -> Floats:
        narrowed = replace(density, sample=some, scales=scales / _RUNG**finer)
        return np.logaddexp(narrowed.log_kernels(density.positions.columns[:, held]), log_least)

    # Narrower than keeps a kernel's number of neighbours, it would only be fitting places that nearly repeat.
    most = min(math.log(size / _MOST_ROWS, _RUNG) * (1 / q - 1 / (q + 4)), _MOST_RUNGS)
    widest_logs = logs(0)
    finer, gain, spread = 0, 0.0, 0.0
    while finer < most:
        gains = logs(finer + 1) - widest_logs
        if (mean := np.average(gains, weights=weights)) <= gain:
            break
        finer, gain, spread = finer + 1, mean, math.sqrt(np.average((gains - mean) ** 2, weights=weights))
    return finer if gain * math.sqrt(evidence) > _CLEARLY * spread else 0


def _faint(kind: Any) -> float:
    """A number so small that it does not matter. Products of three stay clear of underflow, which is slow."""
    return float(np.finfo(kind).tiny) ** 0.3


def _normalised(shares: Floats) -> Floats:
    return shares / np.maximum(shares.sum(axis=0), _faint(shares.dtype))


def _kernels(squares: list[Any], rates: Floats, peaks: Floats) -> Floats:
    """Each place's kernel and image, in a column, at every place."""
    total = np.zeros_like(squares[0])
    faint = _faint(total.dtype)
    rates, peaks = rates.astype(total.dtype), np.maximum(peaks, faint).astype(total.dtype)
    for start in range(0, len(total), _ROWS_AT_ONCE):
        chosen = slice(start, start + _ROWS_AT_ONCE)
        for square, peak in zip(squares, peaks, strict=True):
            exponents = square[chosen] * rates
            total[chosen] += np.exp(np.maximum(exponents, math.log(faint))) * (exponents > math.log(faint)) * peak
    return total
