"""Gaussian sums straight from the columns, for problems too small to repay any preparation."""

from __future__ import annotations

import math

import numpy as np

from parzen._loops.jit import loop
from parzen._loops.simd import LANES, exp2, lane_numbers, lane_sum, load, scratch, splat, where_less
from parzen._loops.terms import Floats, weights_at

MAX_COLUMNS = 128
_ROOT_HALF_LOG2_E = math.sqrt(math.log2(math.e) / 2)


@loop
def sum_gaussians(columns: Floats, weights: Floats, scales: Floats, queries: Floats, least: float, out: Floats) -> None:
    """``Σ w exp(-|u|²/2)`` over at least ``LANES`` rows, at each column of ``queries``; NaN where under ``least``."""
    dimension, rows = columns.shape
    inverses = scratch(MAX_COLUMNS, np.float64)
    for j in range(dimension):
        inverses[j] = _ROOT_HALF_LOG2_E / scales[j]
    for query in range(len(out)):
        total = splat(0.0)
        for start in range(0, rows, LANES):
            at, exponent = min(start, rows - LANES), splat(0.0)
            for j in range(dimension):
                u = (load(columns, j * rows + at) - queries[j, query]) * inverses[j]
                exponent -= u * u
            weight = where_less(lane_numbers(), start - at, 0.0, weights_at(weights, at))
            total += exp2(exponent) * weight
        out[query] = lane_sum(total) if lane_sum(total) >= least else np.nan
