"""Probabilities and quantiles of a mixture of one column."""

from __future__ import annotations

import math

import numpy as np

from parzen._math.density.mixture import Mixture
from parzen._math.sample import Floats

_MAX_STEPS = 2200  # Enough to halve any interval of floats away.
_SLACK = 2.0**-50  # A probability this near its target, in its logarithm, has reached it.


def monotone_log_probability(mixture: Mixture, points: Floats, upper: bool) -> Floats:
    """The log of the cdf (or, if ``upper``, the sf), where no rounding can let it turn back.

    Sorting is what lets the answers be compared; sorted queries are also quicker to answer.
    """
    order = slice(None) if (points[1:] >= points[:-1]).all() else np.argsort(points)
    ordered = points[order]
    logs = mixture.log_probability(ordered[None], upper)
    known = logs[: ordered.searchsorted(np.inf, "right")][:: -1 if upper else 1]  # NaN is sorted last.
    np.maximum.accumulate(known, out=known)
    result = np.empty(len(points))
    result[order] = logs
    return result


def extent(mixture: Mixture, column: int, share: float) -> tuple[float, float]:
    """The interval outside which every kernel is under ``share`` of its peak, or the density is zero."""
    reach = mixture.kernels[column].density.reach(share)
    low, high, domain = math.inf, -math.inf, mixture.domains[column]
    for part in mixture.components:
        pad = reach * mixture.scales_of(part).item(column)
        low, high = min(low, part.sample.low.item(column) - pad), max(high, part.sample.high.item(column) + pad)
    if domain.periodic and (low < domain.low or high > domain.high):
        return domain.low, domain.high
    return max(low, domain.low), min(high, domain.high)


def quantiles(mixture: Mixture, levels: Floats) -> Floats:
    """The least x whose cdf reaches each level. Each tail is solved on its own log scale, so both keep their digits."""
    result = np.full(len(levels), np.nan)
    low, high = extent(mixture, 0, 1e-305)
    domain = mixture.domains[0]
    is_open = mixture.kernels[0].density.support[1] == np.inf
    first, last = (domain.low, domain.high) if is_open else (low, high)
    if mixture.discrete:  # Those ends lie half a step outside the values.
        first, last = np.ceil(first), np.floor(last)
    result[levels == 0], result[levels == 1] = first, last
    for upper, chosen in ((False, (levels > 0) & (levels <= 0.5)), (True, (levels > 0.5) & (levels < 1))):
        if chosen.any():
            targets = np.log1p(-levels[chosen]) if upper else np.log(levels[chosen])
            result[chosen] = _solve(mixture, targets, upper, low, high)
    return result


def _solve(mixture: Mixture, targets: Floats, upper: bool, low: float, high: float) -> Floats:
    """Newton's method on the log probability, with halving wherever it would leave the bracket."""
    sign = -1.0 if upper else 1.0

    def rising(points: Floats) -> Floats:
        return sign * mixture.log_probability(points[None], upper)

    glimpse = mixture.components[0].sample.glimpse[0]
    marks = np.unique(np.clip(np.r_[low, glimpse[:: -(-len(glimpse) // (8 + len(targets)))], high], low, high))
    active = np.argsort(sign * targets)  # Sorted queries are quicker to answer.
    at_marks, targets = np.maximum.accumulate(rising(marks)), sign * targets[active]
    index = np.clip(at_marks.searchsorted(targets - _SLACK), 1, len(marks) - 1)
    below, above = marks[index - 1], marks[index]
    with np.errstate(invalid="ignore", divide="ignore"):
        share = (targets - at_marks[index - 1]) / (at_marks[index] - at_marks[index - 1])
    x = below + (above - below) * np.where((share > 0) & (share < 1), share, 0.5)
    result = np.empty(len(targets))
    resolution = 2.0**-52 * float(mixture.scales[0])
    for step_number in range(_MAX_STEPS):
        value = rising(x)
        miss = value - targets
        is_past = miss >= -_SLACK
        below, above = np.where(is_past, below, x), np.where(is_past, x, above)
        with np.errstate(all="ignore"):
            step = miss * np.exp(sign * value - mixture.logpdf(x[None])) if not mixture.discrete else miss * np.nan
        is_newton = (x - step >= below) & (x - step <= above) & (step_number < 12 or step_number % 2 == 0)
        has_landed = is_newton & (np.abs(miss) <= max(mixture.rtol / 8, 1e-9)) & (np.abs(step) < mixture.scales[0] / 64)
        following = np.where(is_newton, x - step, below + (above - below) / 2)
        is_narrow = above - below <= np.maximum(resolution, 2.0**-51 * np.abs(above))
        if mixture.discrete:
            is_narrow |= np.floor(above) - np.floor(below) <= 1
        result[active] = np.where(has_landed, following, above)
        left = ~(has_landed | is_narrow)
        active, x, below, above, targets = active[left], following[left], below[left], above[left], targets[left]
        if not active.size:
            break
    return np.floor(result) if mixture.discrete else result
