"""Several sums at once over the rows near each query, in any number of columns.

Rows come in blocks of ``BLOCK``, filled up with copies of no weight. ``boxes[0, j]`` and ``boxes[1, j]`` hold each
block's range in column j, filled up to a multiple of ``LANES``; ``bounds`` is room for one such row.
"""

from __future__ import annotations

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import (
    LANES,
    exp2,
    lane_max,
    lane_sum,
    load,
    log2_floor,
    maximum,
    scratch,
    splat,
    store,
    where_less,
)
from parzen._loops.terms import Floats, Integers, pieces_between, profile_at

BLOCK = 64
BELL, BOX_REACH, REACH, SCALE, PEAK = range(5)
"""Rows of ``shapes``: 1/scale for a Gaussian column and else 0; the reach that prunes blocks, and that of one part."""

_HALF_LOG2_E = 0.7213475204444817
_NEGLIGIBLE = 44.0  # In powers of two under the nearest row's term.
_FAINTEST = -480.0  # An exponent whose term can still be squared.


@inline
def _bound_blocks(boxes: Floats, query: Floats, shapes: Floats, bounds: Floats) -> int:
    """The most that log2 of the Gaussian columns' product can be in each block; -inf out of reach. Return the best."""
    _, q, count = boxes.shape
    top = splat(-np.inf)
    for at in range(0, count, LANES):
        bound = splat(0.0)
        for j in range(q):
            gap = maximum(load(boxes, j * count + at) - query[j], query[j] - load(boxes, (q + j) * count + at))
            steps = maximum(gap, 0.0) * shapes[BELL, j]
            bound = where_less(shapes[BOX_REACH, j], gap, -np.inf, bound - steps * steps * _HALF_LOG2_E)
        store(bounds, at, bound)
        top = maximum(top, bound)
    highest, best = lane_max(top), 0
    while bounds[best] < highest:
        best += 1
    return best


@loop
def gaussian_moments(
    columns: Floats,
    weights: Floats,
    boxes: Floats,
    bounds: Floats,
    shapes: Floats,
    pairs: Integers,
    log_share: float,
    work: Floats,
    queries: Floats,
    out: Floats,
) -> None:
    """``Σ w exp(-|u|²/2) uᵢ uⱼ`` for each pair (i, j), where u = (X - x) / scale and u_q = 1. The first pair is (q, q).

    Each row of ``out`` gets a query's sums, and then log2 of their common factor. Blocks are skipped whose terms are
    under ``2**log_share`` of the first sum, for each unit of weight. ``work`` has q + 1 + len(pairs) rows of ``BLOCK``.
    """
    q, rows = columns.shape
    terms, sums = scratch(BLOCK, np.float64), (q + 1) * BLOCK
    for i in range(0, BLOCK, LANES):
        store(work, q * BLOCK + i, splat(1.0))
    for index in range(len(queries)):
        query, shift, floor = queries[index], -1e305, -np.inf
        best = _bound_blocks(boxes, query, shapes, bounds)
        for k in range(len(pairs)):
            store(work, sums + k * LANES, splat(0.0))
        for turn in range(rows // BLOCK):
            block = best + turn if best + turn < rows // BLOCK else rows // BLOCK - 1 - turn
            if bounds[block] <= floor:
                continue
            top = splat(-np.inf)
            for i in range(0, BLOCK, 2 * LANES):
                first, second = splat(0.0), splat(0.0)
                for j in range(q):
                    at = j * rows + block * BLOCK + i
                    u = (load(columns, at) - query[j]) * shapes[BELL, j]
                    v = (load(columns, at + LANES) - query[j]) * shapes[BELL, j]
                    store(work, j * BLOCK + i, u)
                    store(work, j * BLOCK + i + LANES, v)
                    first, second = first - u * u, second - v * v
                store(terms, i, first)
                store(terms, i + LANES, second)
                top = maximum(top, maximum(first, second))
            highest = lane_max(top) * _HALF_LOG2_E
            if highest <= floor:
                continue
            if highest > shift:
                ratio = where_less(shift - highest, -900.0, 0.0, exp2(splat(shift - highest)))
                for k in range(len(pairs)):
                    store(work, sums + k * LANES, load(work, sums + k * LANES) * ratio)
                shift = highest
            for i in range(0, BLOCK, LANES):
                exponent = maximum(load(terms, i) * _HALF_LOG2_E - shift, -900.0)
                term = exp2(where_less(exponent, 0.0, exponent, 0.0)) * load(weights, block * BLOCK + i)
                store(terms, i, where_less(-900.0, exponent, term, 0.0))
            for k in range(len(pairs)):
                left, right, total = pairs[k, 0] * BLOCK, pairs[k, 1] * BLOCK, load(work, sums + k * LANES)
                for i in range(0, BLOCK, LANES):
                    total += load(terms, i) * load(work, left + i) * load(work, right + i)
                store(work, sums + k * LANES, total)
            floor = shift + log2_floor(lane_sum(load(work, sums))) + log_share
        for k in range(len(pairs)):
            out[index, k] = lane_sum(load(work, sums + k * LANES))
        out[index, len(pairs)] = shift


@loop
def power_sums(
    columns: Floats,
    weights: Floats,
    boxes: Floats,
    bounds: Floats,
    shapes: Floats,
    starts: Integers,
    shifts: Floats,
    table: Floats,
    offsets: Integers,
    series: Floats,
    queries: Floats,
    out: Floats,
) -> None:
    """``Σ w M`` and ``Σ w M²``, where M is a product over the columns of sums of parts ``P(u) k(x + shift - X)``.

    Column j has parts ``starts[j]:starts[j + 1]``, each with a packed profile k, and a quadratic P for each query in
    ``series``. A column with a ``BELL`` has one part, a Gaussian.
    """
    q, rows = columns.shape
    factors, exponents, column = scratch(BLOCK, np.float64), scratch(BLOCK, np.float64), scratch(BLOCK, np.float64)
    for index in range(len(queries)):
        query, floor, first_powers, second_powers = queries[index], _FAINTEST, splat(0.0), splat(0.0)
        best = _bound_blocks(boxes, query, shapes, bounds)
        for turn in range(rows // BLOCK):
            block = best + turn if best + turn < rows // BLOCK else rows // BLOCK - 1 - turn
            if bounds[block] <= floor:
                continue
            for i in range(0, BLOCK, LANES):
                store(factors, i, splat(1.0))
                store(exponents, i, splat(0.0))
            for j in range(q):
                at, x, inverse, part = j * rows + block * BLOCK, query[j], 1 / shapes[SCALE, j], starts[j]
                if shapes[BELL, j]:
                    peak = shapes[PEAK, j]
                    a, b, c = (
                        peak * series[index, part, 0],
                        peak * series[index, part, 1],
                        peak * series[index, part, 2],
                    )
                    for i in range(0, BLOCK, LANES):
                        u = (x - load(columns, at + i)) * inverse
                        store(factors, i, load(factors, i) * ((u * c + b) * u + a))
                        store(exponents, i, load(exponents, i) - u * u)
                    continue
                for i in range(0, BLOCK, LANES):
                    store(column, i, splat(0.0))
                for part in range(starts[j], starts[j + 1]):
                    moved, reach = x + shifts[part], shapes[REACH, j]
                    low, high = moved - boxes[1, j, block], moved - boxes[0, j, block]
                    if low > reach or high < -reach:
                        continue
                    first, last = pieces_between(table, offsets[part], offsets[part + 1], low, high)
                    a, b, c = series[index, part, 0], series[index, part, 1], series[index, part, 2]
                    for i in range(0, BLOCK, LANES):
                        distance = moved - load(columns, at + i)
                        value, exponent = profile_at(table, first, last, distance)
                        u = distance * inverse
                        value *= ((u * c + b) * u + a) * exp2(maximum(exponent, _FAINTEST))
                        store(column, i, load(column, i) + where_less(maximum(u, 0.0 - u), reach * inverse, value, 0.0))
                for i in range(0, BLOCK, LANES):
                    store(factors, i, load(factors, i) * load(column, i))
            top = splat(-np.inf)
            for i in range(0, BLOCK, LANES):
                exponent = load(exponents, i) * _HALF_LOG2_E
                term = where_less(_FAINTEST, exponent, load(factors, i) * exp2(maximum(exponent, _FAINTEST)), 0.0)
                weighted = term * load(weights, block * BLOCK + i)
                first_powers, second_powers = first_powers + weighted, second_powers + weighted * term
                top = maximum(top, where_less(0.0, term * term, exponent, -np.inf))
            floor = max(floor, lane_max(top) - _NEGLIGIBLE)
        out[index, 0], out[index, 1] = lane_sum(first_powers), lane_sum(second_powers)
