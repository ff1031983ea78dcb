"""Direct sums over blocks of points in any number of columns, skipping blocks that cannot matter.

``blocks[b, j]`` is column j of block b. The node over blocks ``lo:hi`` has number ``lo + hi - 1`` if it is a single
block and ``2 * middle - 1`` otherwise, where ``middle = (lo + hi) // 2`` is where it splits; ``boxes[node]`` holds the
low and the high corner of its points.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import (
    LANES,
    absolute,
    exp2,
    lane_max,
    lane_sum,
    load,
    log2_floor,
    maximum,
    quick_exp2,
    scratch,
    splat,
    store,
    where_less,
)
from parzen._loops.terms import (
    EMPTY_SHIFT,
    IS_CAP,
    Floats,
    Integers,
    add_terms,
    cap_at,
    log_bound,
    pieces_between,
    profile_at,
    weights_at,
)

MAX_BLOCK = 256
MAX_GROUP = 32


@inline
def _node(lo: int, hi: int) -> int:
    return 2 * lo if hi - lo == 1 else 2 * ((lo + hi) >> 1) - 1


@loop
def fill_blocks(
    columns: Floats, order: Integers, origin: Floats, factor: Floats, blocks: Floats, boxes: Floats
) -> None:
    """Copy ``(columns - origin) * factor`` into blocks, repeating the last row to fill them, and find their boxes."""
    count, dimension, size = blocks.shape
    for block in range(count):
        for j in range(dimension):
            low, high = np.inf, -np.inf
            for i in range(size):
                value = (columns[j, order[min(block * size + i, len(order) - 1)]] - origin[j]) * factor[j]
                blocks[block, j, i] = value
                low, high = min(low, value), max(high, value)
            boxes[2 * block, 0, j], boxes[2 * block, 1, j] = low, high


@loop
def join_boxes(boxes: Floats) -> None:
    """Fill the boxes of the nodes above the blocks."""
    los, his, depth = scratch(128, np.intp), scratch(128, np.intp), 1
    los[0], his[0] = 0, (len(boxes) + 1) // 2
    while depth:
        depth -= 1
        lo, hi = los[depth], his[depth]
        if hi - lo > 1:
            middle = (lo + hi) >> 1
            for j in range(boxes.shape[2]):
                low, high = np.inf, -np.inf
                for block in range(lo, hi):
                    low, high = min(low, boxes[2 * block, 0, j]), max(high, boxes[2 * block, 1, j])
                boxes[2 * middle - 1, 0, j], boxes[2 * middle - 1, 1, j] = low, high
            los[depth], his[depth], los[depth + 1], his[depth + 1] = lo, middle, middle, hi
            depth += 2


@inline
def _box_bound(boxes: Floats, node: int, queries: Floats, query: int, table: Any, offsets: Integers) -> float:
    bound = 0.0
    for j in range(queries.shape[1]):
        low, high = queries[query, j] - boxes[node, 1, j], queries[query, j] - boxes[node, 0, j]
        if table is None:
            gap = max(low, -high, 0.0)
            bound -= gap * gap
        else:
            first, last = pieces_between(table, offsets[j], offsets[j + 1], low, high)
            bound += log_bound(table, first, last, low, high)
    return bound


@inline
def _add_gaussian_block(
    blocks: Floats,
    weights: Floats,
    block: int,
    used: int,
    skip: int,
    queries: Floats,
    query: int,
    is_quick: bool,
    total: float,
    shift: float,
    floor: float,
) -> tuple[float, float]:
    """Add the terms ``w 2**-|x - y|²`` of the first ``used`` points of a block, but for point ``skip``."""
    _, dimension, size = blocks.shape
    exponents = scratch(MAX_BLOCK, np.float64)
    top = splat(-np.inf)
    for i in range(0, size, 4 * LANES):
        a, b, c, d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for j in range(dimension):
            x, at = splat(queries[query, j]), (block * dimension + j) * size + i
            da, db = load(blocks, at) - x, load(blocks, at + LANES) - x
            dc, dd = load(blocks, at + 2 * LANES) - x, load(blocks, at + 3 * LANES) - x
            a, b, c, d = a - da * da, b - db * db, c - dc * dc, d - dd * dd
        store(exponents, i, a)
        store(exponents, i + LANES, b)
        store(exponents, i + 2 * LANES, c)
        store(exponents, i + 3 * LANES, d)
        top = maximum(top, maximum(maximum(a, b), maximum(c, d)))
    if used < size or 0 <= skip < size:
        top = splat(-np.inf)
        for i in range(size):
            if i >= used or i == skip:
                exponents[i] = -np.inf
        for i in range(0, size, LANES):
            top = maximum(top, load(exponents, i))
    highest = lane_max(top)
    if highest <= floor:
        return total, shift
    if highest > shift:
        total, shift = total * lane_max(exp2(splat(shift - highest))), highest
    terms = splat(0.0)
    for i in range(0, size, LANES):
        exponent = load(exponents, i) - shift
        term = quick_exp2(exponent) if is_quick else exp2(exponent)
        terms += term * load(weights, block * size + i) if len(weights) else term
    return total + lane_sum(terms), shift


@inline
def _add_profile_block(
    blocks: Floats,
    weights: Floats,
    boxes: Floats,
    block: int,
    used: int,
    skip: int,
    queries: Floats,
    query: int,
    table: Floats,
    offsets: Integers,
    total: float,
    magnitude: float,
    shift: float,
) -> tuple[float, float, float]:
    _, dimension, size = blocks.shape
    factors, exponents = scratch(MAX_BLOCK, np.float64), scratch(MAX_BLOCK, np.float64)
    for i in range(0, size, LANES):
        store(factors, i, weights_at(weights, block * size + i))
        store(exponents, i, splat(0.0))
    for j in range(dimension):
        x, at, begin = queries[query, j], (block * dimension + j) * size, offsets[j]
        low, high = x - boxes[2 * block, 1, j], x - boxes[2 * block, 0, j]
        if table[begin, IS_CAP]:
            top = splat(0.0)
            for i in range(0, size, LANES):
                factor = load(factors, i) * cap_at(table, begin + 1, x - load(blocks, at + i))
                store(factors, i, factor)
                top = maximum(top, absolute(factor))
            if lane_max(top) == 0:
                return total, magnitude, shift
        else:
            first, last = pieces_between(table, begin, offsets[j + 1], low, high)
            for i in range(0, size, LANES):
                factor, exponent = profile_at(table, first, last, x - load(blocks, at + i))
                store(factors, i, load(factors, i) * factor)
                store(exponents, i, load(exponents, i) + exponent)
        for i in range(0, size if j % 4 == 3 else 0, LANES):  # Keep a product of many from underflowing.
            factor = load(factors, i)
            store(exponents, i, load(exponents, i) + where_less(absolute(factor), 2.0**-200, -200.0, 0.0))
            store(factors, i, factor * where_less(absolute(factor), 2.0**-200, 2.0**200, 1.0))
    for i in range(used, size):
        factors[i] = 0.0
    if 0 <= skip < size:
        factors[skip] = 0.0
    return add_terms(factors, exponents, size, total, magnitude, shift)


@loop
def find_homes(boxes: Floats, queries: Floats, homes: Integers) -> None:
    """A block near each query: the end of the path that always takes the nearer child."""
    for query in range(len(queries)):
        lo, hi = 0, (len(boxes) + 1) // 2
        while hi - lo > 1:
            middle = (lo + hi) >> 1
            left = _box_bound(boxes, _node(lo, middle), queries, query, None, homes)
            right = _box_bound(boxes, _node(middle, hi), queries, query, None, homes)
            lo, hi = (lo, middle) if left >= right else (middle, hi)
        homes[query] = lo


@loop
def sum_blocks(
    blocks: Floats,
    weights: Floats,
    boxes: Floats,
    rows: int,
    table: Any,
    offsets: Integers,
    log_share: float,
    is_quick: bool,
    queries: Floats,
    homes: Integers,
    skipped: Integers,
    totals: Floats,
    shifts: Floats,
) -> None:
    """Sum a product of profiles at each query (a row of ``queries``); ``table=None`` means ``2**-|x - y|²``.

    A node is pruned when its terms are under ``2**log_share`` of the sum so far, for each unit of weight. Queries go
    down the tree in groups, so that a block is read from memory once for all of them. Each starts with its home block.
    """
    count, _, size = blocks.shape
    los, his, masks = scratch(128, np.intp), scratch(128, np.intp), scratch(128, np.intp)
    magnitudes, floors = scratch(MAX_GROUP, np.float64), scratch(MAX_GROUP, np.float64)
    for begin in range(0, len(queries), MAX_GROUP):
        members = min(MAX_GROUP, len(queries) - begin)
        los[0], his[0], masks[0] = 0, count, (1 << members) - 1
        for member in range(members):
            totals[begin + member], shifts[begin + member] = 0.0, EMPTY_SHIFT
            magnitudes[member], floors[member] = 0.0, -np.inf
            home = homes[begin + member]
            los[member + 1], his[member + 1], masks[member + 1] = home, home + 1, 1 << member
        depth, unseeded = members + 1, members
        while depth:
            depth -= 1
            lo, hi, mask = los[depth], his[depth], masks[depth]
            is_seed = unseeded > 0
            unseeded -= 1
            node, active, guide = _node(lo, hi), 0, 0
            for member in range(members):
                query = begin + member
                if not mask >> member & 1 or (hi - lo == 1 and not is_seed and homes[query] == lo):
                    continue
                if _box_bound(boxes, node, queries, query, table, offsets) <= floors[member]:
                    continue
                if hi - lo > 1:
                    active, guide = active | 1 << member, homes[query]
                    continue
                used, skip = min(size, rows - lo * size), (skipped[query] if len(skipped) else -1) - lo * size
                total, shift = totals[query], shifts[query]
                if table is None:
                    total, shift = _add_gaussian_block(
                        blocks, weights, lo, used, skip, queries, query, is_quick, total, shift, floors[member]
                    )
                    magnitude = total
                else:
                    total, magnitude, shift = _add_profile_block(
                        blocks,
                        weights,
                        boxes,
                        lo,
                        used,
                        skip,
                        queries,
                        query,
                        table,
                        offsets,
                        total,
                        magnitudes[member],
                        shift,
                    )
                totals[query], shifts[query], magnitudes[member] = total, shift, magnitude
                if magnitude > 0:
                    floors[member] = shift + log2_floor(magnitude) + log_share
            if active:
                middle = (lo + hi) >> 1
                left = depth + (guide < middle)  # The side of a home block goes on top.
                right = 2 * depth + 1 - left
                los[left], his[left], masks[left] = lo, middle, active
                los[right], his[right], masks[right] = middle, hi, active
                depth += 2
