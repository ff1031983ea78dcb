"""Sums at the evenly spaced nodes of one axis."""

from __future__ import annotations

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import LANES, Vector, exp2, lane_sum, load, prefetch, scratch, splat, store
from parzen._loops.terms import IS_CAP, LINEAR, ROOT_QUADRATIC, Floats, cap_at, pieces_between, profile_at

_RUN = 256
_BUFFER = _RUN + LANES


@inline
def _terms(table: Floats, low: float, high: float, distance: Vector) -> Vector:
    if table[0, IS_CAP]:
        return cap_at(table, 1, distance)
    first, last = pieces_between(table, 0, len(table), low, high)
    term, exponent = profile_at(table, first, last, distance)
    return term * exp2(exponent) if table[0, LINEAR] + table[0, ROOT_QUADRATIC] > 0 else term


@loop
def spread_on_axis(values: Floats, weights: Floats, table: Floats, reach: float, nodes: Floats, out: Floats) -> None:
    """Add each value's terms to the nodes within ``reach`` of it. The last two arrays have ``LANES`` spare entries.

    A vector holds one value's nodes or, where values reach few, a node for each of several values.
    """
    count = len(nodes) - LANES
    origin, inverse = nodes[0], (count - 1) / (nodes[count - 1] - nodes[0])
    starts, stops = scratch(_RUN, np.int32), scratch(_RUN, np.int32)
    listed, terms = scratch(_BUFFER, np.uint32), scratch(_BUFFER, np.float64)
    for begin in range(0, len(values), _RUN):
        block, most = values[begin : begin + _RUN], np.int32(0)
        prefetch(block, _RUN, _RUN)
        for i in range(len(block)):
            starts[i] = np.int32(min(max(np.ceil((block[i] - origin - reach) * inverse), 0.0), float(count)))
            stops[i] = np.int32(min(max(np.floor((block[i] - origin + reach) * inverse) + 1, 0.0), float(count)))
            most = max(most, np.int32(stops[i] - starts[i]))
        if most > 3:
            for i in range(len(block)):
                y, weight = block[i], weights[begin + i] if len(weights) else 1.0
                for at in range(starts[i] & -LANES, stops[i], LANES):
                    term = _terms(table, nodes[at] - y, nodes[at + LANES - 1] - y, load(nodes, at) - y)
                    store(out, at, load(out, at) + term * weight)
            continue
        for step in range(most):
            found = 0
            for i in range(len(block)):
                listed[found] = i
                found += starts[i] + step < stops[i]
            for k in range(found):
                terms[k] = nodes[np.uint32(starts[listed[k]] + step)] - block[listed[k]]
            store(terms, found, splat(0.0))
            for k in range(0, found, LANES):
                store(terms, k, _terms(table, -reach, reach, load(terms, k)))
            for k in range(found):
                weight = weights[begin + listed[k]] if len(weights) else 1.0
                out[np.uint32(starts[listed[k]] + step)] += terms[k] * weight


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
