"""Sums of a profile of the distance, over the tree of ``blocks``, skipping the nodes that cannot matter."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import (
    LANES,
    Vector,
    absolute,
    lane_sum,
    load,
    log2_floor,
    minimum,
    scratch,
    splat,
    sqrt,
    store,
)
from parzen._loops.terms import (
    COEFFICIENTS,
    EMPTY_SHIFT,
    IS_CAP,
    IS_GAUSSIAN,
    ROOT_QUADRATIC,
    Floats,
    Integers,
    add_terms,
    cap_at,
    log_bound,
    pieces_between,
    profile_at,
)

BLOCK = 128

# For a chord c of the unit circle, the squared arc is Σ 2 c²ᵏ / (k² C(2k, k)). These terms are exact up to a c of 1/4.
_ARC_SERIES = tuple(2 / (k * k * math.comb(2 * k, k)) for k in range(8, 0, -1))
_SHORT_CHORD = 0.25


@inline
def _squared_gap(boxes: Floats, first: int, last: int, target: Floats) -> float:
    """From the target to the box of the blocks ``first:last``."""
    node = 2 * first if last - first == 1 else 2 * ((first + last) >> 1) - 1
    total = 0.0
    for j in range(len(target)):
        total += max(boxes[node, 0, j] - target[j], target[j] - boxes[node, 1, j], 0.0) ** 2
    return total


@inline
def _squared_arcs(squares: Vector, halvings: int) -> Vector:
    """From squared chords, which are short once their arcs have been halved so many times."""
    for _ in range(halvings):
        squares = squares / (2.0 + sqrt(4.0 - minimum(squares, 4.0)))
    series = splat(0.0)
    for coefficient in _ARC_SERIES:
        series = series * squares + coefficient
    return series * squares * float(4**halvings)


@inline
def _fill_squares(blocks: Floats, block: int, target: Floats, squares: Any) -> None:
    dimension = len(target)
    for i in range(0, BLOCK, LANES):
        total = splat(0.0)
        for j in range(dimension):
            gap = load(blocks, (block * dimension + j) * BLOCK + i) - target[j]
            total += gap * gap
        store(squares, i, total)


@inline
def _bend(boxes: Floats, block: int, target: Floats, squares: Any) -> None:
    """Turn the squared chords to a block into squared arcs."""
    farthest = 0.0
    for j in range(len(target)):
        farthest += max(target[j] - boxes[2 * block, 0, j], boxes[2 * block, 1, j] - target[j]) ** 2
    halvings = 0
    while farthest > _SHORT_CHORD**2:
        farthest /= 2 + math.sqrt(max(4 - farthest, 0.0))
        halvings += 1
    for i in range(0, BLOCK, LANES):
        store(squares, i, _squared_arcs(load(squares, i), halvings))


@inline
def _add_block(
    table: Floats, squares: Any, factors: Any, nearest: float, total: float, size: float, shift: float
) -> tuple[float, float, float]:
    """Add the terms at these squared distances to a running sum. ``factors`` comes with their weights."""
    if table[0, IS_CAP]:
        terms = sizes = splat(0.0)
        for i in range(0, BLOCK, LANES):
            term = cap_at(table, 1, sqrt(load(squares, i))) * load(factors, i)
            terms += term
            sizes += absolute(term)
        return total + lane_sum(terms), size + lane_sum(sizes), 0.0
    first, last = pieces_between(table, 0, len(table), nearest, np.inf)
    for i in range(0, BLOCK, LANES):
        if table[0, IS_GAUSSIAN]:
            factor, exponent = splat(table[0, COEFFICIENTS]), load(squares, i) * -(table[0, ROOT_QUADRATIC] ** 2)
        else:
            factor, exponent = profile_at(table, first, last, sqrt(load(squares, i)))
        store(factors, i, factor * load(factors, i))
        store(squares, i, exponent)
    return add_terms(factors, squares, BLOCK, total, size, shift)


@loop
def sum_blocks(
    blocks: Floats,
    weights: Floats,
    boxes: Floats,
    rows: int,
    table: Floats,
    is_arc: bool,
    log_share: float,
    log_floor: float,
    targets: Floats,
    skipped: Integers,
    totals: Floats,
    shifts: Floats,
) -> None:
    """Fill each target's ``total * 2**shift``, going to the nearer child first.

    A node is pruned when its kernels are under ``2**log_share`` of the sizes so far, or of ``2**log_floor``.
    ``weights`` is empty if all are one, and ``skipped`` if no target leaves out a point.
    """
    firsts, lasts, gaps = scratch(128, np.intp), scratch(128, np.intp), scratch(128, np.float64)
    squares, factors = scratch(BLOCK, np.float64), scratch(BLOCK, np.float64)
    for t in range(len(targets)):
        target = targets[t]
        total, size, shift = 0.0, 0.0, EMPTY_SHIFT
        floor = log_floor + log_share
        firsts[0], lasts[0], gaps[0] = 0, len(blocks), 0.0
        depth = 1
        while depth:
            depth -= 1
            first, last = firsts[depth], lasts[depth]
            nearest = math.sqrt(gaps[depth])
            if is_arc:
                nearest = 2 * math.asin(min(nearest / 2, 1.0))
            low, high = pieces_between(table, 0, len(table), nearest, np.inf)
            if log_bound(table, low, high, nearest, np.inf) <= floor:
                continue
            if last - first > 1:
                middle = (first + last) >> 1
                left, right = _squared_gap(boxes, first, middle, target), _squared_gap(boxes, middle, last, target)
                at = depth + (left < right)
                firsts[at], lasts[at], gaps[at] = first, middle, left
                at = 2 * depth + 1 - at
                firsts[at], lasts[at], gaps[at] = middle, last, right
                depth += 2
                continue
            _fill_squares(blocks, first, target, squares)
            if is_arc:
                _bend(boxes, first, target, squares)
            for i in range(0, BLOCK, LANES):
                store(factors, i, load(weights, first * BLOCK + i) if len(weights) else splat(1.0))
            for i in range(rows - first * BLOCK, BLOCK):
                factors[i] = 0.0
            if len(skipped) and skipped[t] // BLOCK == first:
                factors[skipped[t] % BLOCK] = 0.0
            total, size, shift = _add_block(table, squares, factors, nearest, total, size, shift)
            if size > 0:
                floor = max(shift + log2_floor(size), log_floor) + log_share
        totals[t], shifts[t] = total, shift
