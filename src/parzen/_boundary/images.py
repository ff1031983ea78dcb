"""Weights for mirror images that continue a density across a bound, where plain reflection would make it level.

An image at distance t should weigh f(−t)/f(t). For a fixed kernel that ratio comes from the slope at the edge
(``fit_slopes``). The adaptive smoother looks further, so there it comes from simple shapes, averaged over shapes and
window widths by their evidence (``image_weights``).
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from parzen._compiler import SMALL_ROWS
from parzen._density.mixture import Mixture
from parzen._geometry.images import SlopeCorrection
from parzen._kernels.continuous import Kernel
from parzen._sample import Floats, Sample
from parzen._sums.cells import accumulate

_WINDOW = 1.5  # The deviation of the weights that the slope is fitted with, in bandwidths.
_FIT_REACH = 6 * _WINDOW
_CUT = 1e-4  # Images end at this share of the kernel's peak.
_CANCELLATION = 60.0  # The most by which negative images, in all columns together, may magnify a relative error.
_SLOPES = np.r_[np.linspace(-1, 0, 21), np.geomspace(0.03, 16, 40)]  # Of ln f at the edge, per bandwidth.

_BINS = 16
_LEAST_COUNT = 10  # Observations in the narrowest window.
_PENALTY = 1.5  # Added to the half log of the count that each coefficient costs in log evidence.
_MOST_LOG_RATIO = 3.0
_AT_THE_BOUND = 1e-9  # In cells. A shorter distance is rounding error.
_NEAREST = np.array([24.0, 48, 96])  # Rows, in which a vanishing density is looked for.
_LEAST_POWER, _CLEAR = 1.4, 4.0  # A flat edge passes both about one time in 200.

_WALLS = np.linspace(0, 1, _BINS + 1)
_CENTRES = (np.arange(_BINS) + 0.5) / _BINS
# Each shape is a polynomial in the distance u, or the exponential of one. Columns: 1, u, u², u³, log u.
_POLYNOMIALS = [[1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [1, 1, 1, 1, 0]]
_TERMS = np.array([*_POLYNOMIALS, *_POLYNOMIALS, [1, 0, 0, 0, 0], [1, 0, 1, 0, 0], [1, 1, 0, 0, 1]])
_IS_EXPONENTIAL = np.arange(len(_TERMS))[:, None] >= len(_POLYNOMIALS)
_DESIGN = np.column_stack((np.vander(_CENTRES, 4, increasing=True), np.log(_CENTRES))) * _TERMS[:, None]


def fit_slopes(uncorrected: Mixture, column: int, sloped_columns: int) -> SlopeCorrection | None:
    """The weights for one of this many columns of the data; None if they would all be 1."""
    kernel, domain, sample = uncorrected.kernels[column], uncorrected.domains[column], uncorrected.components[0].sample
    assert isinstance(kernel, Kernel)
    scale, alone = uncorrected.scales.item(column), sample.select([column])
    h = scale * math.sqrt(kernel.second_moment)
    low, high = (
        _fit_slope(*_near(alone, edge, inwards, h), sample, min(domain.width / h, _FIT_REACH))
        for edge, inwards in ((domain.low, 1), (domain.high, -1))
    )
    cut = kernel.density.reach(_CUT)
    if low == high == 0 and cut == kernel.support:
        return None
    magnified = _CANCELLATION ** (1 / sloped_columns) if _is_falling(kernel) else 1.0
    return SlopeCorrection((low, high), h, (magnified - 1) / (magnified + 1), cut * scale)


@lru_cache(32)
def _is_falling(kernel: Kernel) -> bool:
    """Whether the kernel falls all the way from its centre, so that a point outweighs its image."""
    heights = kernel(np.linspace(0, kernel.density.reach(1e-12), 512))
    return bool((np.diff(heights) <= 1e-12 * heights[0]).all())


def _near(sample: Sample, edge: float, inwards: int, h: float) -> tuple[Floats, Floats]:
    """The distances from an edge, in bandwidths, and the weights, of the values near it or of points like them."""
    values, weights, limit = sample.columns[0], sample.weights, edge + inwards * _FIT_REACH * h
    if not (sample.low[0] <= limit if inwards > 0 else sample.high[0] >= limit):
        return np.empty(0), np.empty(0)
    if sample.rows > SMALL_ROWS and h > 1e9 * math.ulp(edge):
        count = int(16 * (_FIT_REACH + 1))  # Points that stand for a sketch's cells may lie just outside.
        cells = accumulate(sample, min(limit, edge - inwards * h), h / 16, count, keep_outside=False)
        values, weights = cells.points()
    rows = np.flatnonzero(values <= limit if inwards > 0 else values >= limit)
    return inwards * (values.take(rows) - edge) / h, np.ones(len(rows)) if weights is None else weights.take(rows)


def _fit_slope(distances: Floats, weights: Floats, sample: Sample, length: float) -> float:
    """Fit the slope to the mean distance of nearby points, shrunk by what noise explains. Lengths are in bandwidths."""
    window = np.exp(distances * distances * (-0.5 / _WINDOW**2))
    total = float(weights @ window)
    if total < 1e-6 * sample.total:
        return 0.0
    mean = float((weights * window) @ distances) / total
    variance = float(weights @ (window * (distances - mean)) ** 2) / total**2 * sample.total / sample.effective_size
    expected = _mean_distances(length)
    flat = float(expected[20])
    shrunk = flat + (mean - flat) * max(0.0, 1 - variance / max((mean - flat) ** 2, 1e-300))
    return float(np.interp(shrunk, expected, _SLOPES))


@lru_cache(32)
def _mean_distances(length: float) -> Floats:
    """For each slope: the density is a line if it rises inwards, and an exponential if it falls."""
    nodes = (np.arange(256) + 0.5) / 256 * length
    window = np.exp(-0.5 * (nodes / _WINDOW) ** 2)
    moments = np.stack([window, window * nodes, window * nodes * nodes], axis=1)
    sums = moments.sum(axis=0)
    falling = np.exp(_SLOPES[:20, None] * nodes) @ moments[:, :2]
    totals, firsts = np.vstack([falling, sums[:2] + _SLOPES[20:, None] * sums[1:]]).T
    return firsts / totals


def image_weights(distances: Floats, counts: Floats) -> Floats:
    """f(−t)/f(t) at each of the increasing distances t, in cells, of groups with these counts."""
    # Each group is spread to the midpoints between it and its neighbours, so that rounding does not beat with the bins.
    ends = np.concatenate(([0.0], (distances[1:] + distances[:-1]) / 2, distances[-1:] + 0.5))
    below = np.concatenate(([0], counts.cumsum()))
    if _vanishes(distances, counts, ends[1:], below[1:]):
        return np.zeros(len(distances))
    widths = _BINS * 2.0 ** np.arange(max(np.ceil(np.log2(ends[-1] / _BINS)), 0) + 1)
    widths = widths[np.interp(widths, ends, below) >= min(_LEAST_COUNT, below[-1])]
    starts = np.concatenate((0 * widths, widths[:-1]))  # Each window, then the stretches between their ends.
    lengths = np.concatenate((widths, widths[:-1]))
    counts = np.maximum(np.diff(np.interp(starts[:, None] + lengths[:, None] * _WALLS, ends, below)), 0)
    coefficients, evidence = _fit_shapes(counts)
    evidence -= (counts.sum(axis=1) * np.log(lengths))[:, None]
    beyond = np.logaddexp.reduce(evidence[len(widths) :], axis=1)
    evidence = evidence[: len(widths)] + np.append(beyond[::-1].cumsum()[::-1], 0)[:, None]
    belief = np.exp(evidence - evidence.max())
    window, shape = np.nonzero(belief > 1e-4)

    knots = np.exp(np.linspace(np.log(1 / 8), np.log(widths[-1]), 16 * len(widths) + 100))
    u = np.minimum(knots / widths[window, None], 1)
    constant, linear, square, cube, power = coefficients[window, shape].T[..., None]
    even, odd = constant + square * u * u, u * (linear + cube * u * u)
    plain = np.log(np.maximum(even - odd, 1e-9) / np.maximum(even + odd, 1e-3))
    logs = np.where(_IS_EXPONENTIAL[shape], -2 * odd, plain)
    most = np.clip(0.6 * np.log(below[-1] / _LEAST_COUNT), 0.1, _MOST_LOG_RATIO)  # Few, heavy images spill inside.
    ratios = np.exp(np.where(logs > 0, most * np.tanh(logs / most), logs))
    ratios *= (1 - 4 * power).clip(0, 1)  # A density that vanishes as a power of t has no image.
    return np.interp(distances, knots, np.average(ratios, axis=0, weights=belief[window, shape]))


def _vanishes(distances: Floats, counts: Floats, ends: Floats, below: Floats) -> bool:
    """Whether the nearest rows clearly thin out towards the bound, by Hill's (1975) estimate of the cdf's power."""
    last = below[:-1].searchsorted(np.minimum(_NEAREST, below[-1] / 4)).clip(min(2, len(below) - 1))
    near = slice(last[-1] + 1)
    mean_logs = (counts[near] * np.log(np.maximum(distances[near], _AT_THE_BOUND))).cumsum()[last] / below[last]
    inverses = np.maximum(np.log(np.maximum(ends[last], 1e-300)) - mean_logs, 1e-9)
    log_ratios = below[last] * (inverses - 1 - np.log(inverses))  # Of the likelihoods, against a flat density.
    return bool(((inverses < 1 / _LEAST_POWER) & (log_ratios > _CLEAR)).any())


def _fit_shapes(counts: Floats) -> tuple[Floats, Floats]:
    """Poisson regressions of each row of counts on each shape: the coefficients, and Schwarz's log evidence."""
    counts = counts[:, None]
    fitted = counts + np.full((len(_TERMS), 1), 0.5)
    transposed = _DESIGN.transpose(0, 2, 1)
    for _ in range(6):
        weights = np.where(_IS_EXPONENTIAL, fitted, 1 / (fitted + 0.1))
        response = np.where(_IS_EXPONENTIAL, np.log(fitted) + counts / fitted - 1, counts)
        weighted = transposed * (weights / weights.sum(axis=-1, keepdims=True))[..., None, :]
        coefficients = np.linalg.solve(weighted @ _DESIGN + 1e-12 * np.eye(5), weighted @ response[..., None])
        linear = (_DESIGN @ coefficients)[..., 0]
        fitted = np.where(_IS_EXPONENTIAL, np.exp(linear.clip(-20, 100)), linear.clip(1e-3))
    cost = 0.5 * np.log(counts.sum(axis=-1) + 2) + _PENALTY
    return coefficients[..., 0], (counts * np.log(fitted) - fitted).sum(axis=-1) - cost * _TERMS.sum(axis=1)
