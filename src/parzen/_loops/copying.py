"""Copying a column and finding its range in one pass."""

from __future__ import annotations

import numpy as np

from parzen._loops.jit import loop
from parzen._loops.simd import LANES, lane_max, lane_sum, load, maximum, splat, store
from parzen._loops.terms import Floats


@loop
def copy_column(source: Floats, target: Floats) -> tuple[float, float]:
    """Return the least and greatest of at least ``LANES`` values, or NaN if any is not finite.

    With an empty ``target``, nothing is copied.
    """
    negated_low, high, poison = splat(-np.inf), splat(-np.inf), splat(0.0)
    for start in range(0, len(source), LANES):
        at = min(start, len(source) - LANES)
        values = load(source, at)
        if len(target):
            store(target, at, values)
        negated_low, high, poison = maximum(negated_low, 0.0 - values), maximum(high, values), poison + values * 0.0
    return lane_sum(poison) - lane_max(negated_low), lane_sum(poison) + lane_max(high)
