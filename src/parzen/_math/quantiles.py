"""Probabilities and quantiles of a mixture of one column."""

from __future__ import annotations

import numpy as np

from parzen._math.mixture import Mixture
from parzen._math.sample import Floats

_MAX_STEPS = 2200  # Enough to halve any interval of floats away.


def monotone(points: Floats, values: Floats, is_falling: bool) -> Floats:
    """Undo rounding that would let a distribution function turn back, in place."""
    order = np.argsort(-points if is_falling else points)
    ordered = values[order]
    values[order] = np.where(np.isnan(ordered), np.nan, np.fmax.accumulate(ordered))
    return values


def extent(mixture: Mixture, column: int, share: float) -> tuple[float, float]:
    """The interval outside which every kernel is under ``share`` of its peak, or the density is zero."""
    reach = mixture.kernels[column].density.reach(share)
    ends = [
        (part.sample.low[column] - pad, part.sample.high[column] + pad)
        for part in mixture.components
        for pad in [reach * mixture.scales_of(part)[column]]
    ]
    domain = mixture.domains[column]
    return max(float(np.min(ends)), domain.low), min(float(np.max(ends)), domain.high)


def quantiles(mixture: Mixture, levels: Floats) -> Floats:
    """The least x whose cdf reaches each level. Each tail is solved on its own log scale, so both keep their digits."""
    result = np.full(len(levels), np.nan)
    low, high = extent(mixture, 0, 1e-305)
    domain = mixture.domains[0]
    is_open = mixture.kernels[0].density.support[1] == np.inf
    result[levels == 0], result[levels == 1] = (domain.low, domain.high) if is_open else (low, high)
    for upper, chosen in ((False, (levels > 0) & (levels <= 0.5)), (True, (levels > 0.5) & (levels < 1))):
        if chosen.any():
            targets = np.log1p(-levels[chosen]) if upper else np.log(levels[chosen])
            result[chosen] = _solve(mixture, targets, upper, low, high)
    return np.floor(result + 0.5) if mixture.discrete else result


def _solve(mixture: Mixture, targets: Floats, upper: bool, low: float, high: float) -> Floats:
    """Newton's method on the log probability, with halving wherever it would leave the bracket."""
    sign = -1.0 if upper else 1.0

    def rising(points: Floats) -> Floats:
        return sign * mixture.log_probability(points[None], upper)

    glimpse = mixture.components[0].sample.glimpse[0]
    marks = np.unique(np.clip(np.r_[low, glimpse[:: -(-len(glimpse) // min(2048, 8 + len(targets)))], high], low, high))
    at_marks, targets = np.maximum.accumulate(rising(marks)), sign * targets
    index = np.clip(at_marks.searchsorted(targets), 1, len(marks) - 1)
    below, above = marks[index - 1], marks[index]
    with np.errstate(invalid="ignore", divide="ignore"):
        share = (targets - at_marks[index - 1]) / (at_marks[index] - at_marks[index - 1])
    x = below + (above - below) * np.where((share > 0) & (share < 1), share, 0.5)
    result, active = np.empty(len(targets)), np.arange(len(targets))
    resolution = 2.0**-52 * float(mixture.scales[0])
    for step_number in range(_MAX_STEPS):
        value = rising(x)
        miss = value - targets
        is_past = miss >= -(2.0**-50)
        below, above = np.where(is_past, below, x), np.where(is_past, x, above)
        with np.errstate(all="ignore"):
            step = miss * np.exp(sign * value - mixture.logpdf(x[None])) if not mixture.discrete else miss * np.nan
        is_newton = (x - step >= below) & (x - step <= above) & (step_number < 12 or step_number % 2 == 0)
        has_landed = is_newton & (np.abs(miss) <= max(mixture.rtol / 8, 1e-9)) & (np.abs(step) < mixture.scales[0] / 64)
        following = np.where(is_newton, x - step, below + (above - below) / 2)
        is_narrow = above - below <= np.maximum(resolution, 2.0**-51 * np.abs(above))
        result[active] = np.where(has_landed, following, above)
        left = ~(has_landed | is_narrow)
        active, x, below, above, targets = active[left], following[left], below[left], above[left], targets[left]
        if not active.size:
            break
    return np.floor(result) if mixture.discrete else result
