"""Sums at the evenly spaced nodes of one axis."""

from __future__ import annotations

import numpy as np

from parzen._loops.jit import loop
from parzen._loops.simd import LANES, exp2, lane_sum, load, scratch, splat, store
from parzen._loops.terms import LINEAR, ROOT_QUADRATIC, Floats, pieces_between, profile_at

_RUN = 256


@loop
def spread_on_axis(values: Floats, weights: Floats, table: Floats, reach: float, nodes: Floats, out: Floats) -> None:
    """Add each value's terms to the nodes within ``reach`` of it. The last two have ``LANES`` spare entries."""
    count = len(nodes) - LANES
    origin, inverse = nodes[0], (count - 1) / (nodes[count - 1] - nodes[0])
    fades = table[0, LINEAR] + table[0, ROOT_QUADRATIC] > 0
    starts, stops = scratch(_RUN, np.int32), scratch(_RUN, np.int32)
    for begin in range(0, len(values), _RUN):
        block, reached = values[begin : begin + _RUN], 0
        for i in range(len(block)):
            start = min(max(np.ceil((block[i] - origin - reach) * inverse), 0.0), float(count))
            stop = min(max(np.floor((block[i] - origin + reach) * inverse) + 1, 0.0), float(count))
            starts[i], stops[i] = np.int32(start), np.int32(stop)
            reached += start < stop
        for i in range(len(block) if reached else 0):
            if starts[i] < stops[i]:
                y, weight = block[i], weights[begin + i] if len(weights) else 1.0
                for at in range(starts[i] & -LANES, stops[i], LANES):
                    first, last = pieces_between(table, 0, len(table), nodes[at] - y, nodes[at + LANES - 1] - y)
                    term, exponent = profile_at(table, first, last, load(nodes, at) - y)
                    store(out, at, load(out, at) + (term * exp2(exponent) if fades else term) * weight)


@loop
def correlate(moments: Floats, taps: Floats, step: int, out: Floats) -> None:
    """``out[j] = taps · moments[j * step:]``, for at least four nodes and a multiple of ``LANES`` taps."""
    for begin in range(0, len(out), 4):
        j = min(begin, len(out) - 4)
        a, b, c, d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for k in range(0, len(taps), LANES):
            tap, at = load(taps, k), j * step + k
            a, b = a + tap * load(moments, at), b + tap * load(moments, at + step)
            c, d = c + tap * load(moments, at + 2 * step), d + tap * load(moments, at + 3 * step)
        out[j], out[j + 1], out[j + 2], out[j + 3] = lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)
