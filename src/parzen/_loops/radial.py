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
    exp2,
    lane_max,
    lane_sum,
    load,
    log2_floor,
    maximum,
    minimum,
    quick_exp2,
    scratch,
    splat,
    sqrt,
    store,
)
from parzen._loops.terms import (
    COEFFICIENTS,
    EMPTY_SHIFT,
    IS_CAP,
    LOG_BOUND,
    ROOT_QUADRATIC,
    Floats,
    Integers,
    add_terms,
    cap_at,
    log_bound,
    pieces_between,
    profile_at,
    weights_at,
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
def _fill_squares(blocks: Floats, block: int, target: Floats, squares: Any) -> tuple[float, float]:
    """Put the squared distances to a block's points in ``squares``, and return the least and the greatest."""
    at = block * len(target) * BLOCK
    least, most = splat(np.inf), splat(0.0)
    for i in range(0, BLOCK, 2 * LANES):
        first = second = splat(0.0)
        for j in range(len(target)):
            gap, other = (
                load(blocks, at + j * BLOCK + i) - target[j],
                load(blocks, at + j * BLOCK + i + LANES) - target[j],
            )
            first += gap * gap
            second += other * other
        store(squares, i, first)
        store(squares, i + LANES, second)
        least, most = minimum(least, minimum(first, second)), maximum(most, maximum(first, second))
    return -lane_max(0.0 - least), lane_max(most)


@inline
def _halvings(square: float) -> int:
    """How often an arc with this squared chord must be halved to be short."""
    count = 0
    while square > _SHORT_CHORD**2:
        square /= 2 + math.sqrt(max(4 - square, 0.0))
        count += 1
    return count


@inline
def _add_arc_gaussians(
    table: Floats, squares: Any, weights: Floats, at: int, least: float, total: float, size: float, shift: float
) -> tuple[float, float, float]:
    """``_add_block`` in one pass, for Gaussians of short arcs whose least squared chord is known."""
    rate = -(table[0, ROOT_QUADRATIC] ** 2)
    highest = lane_max(_squared_arcs(splat(least), 0)) * rate
    if highest > shift:
        ratio = lane_max(exp2(splat(shift - highest)))
        total, size, shift = total * ratio, size * ratio, highest
    terms = splat(0.0)
    for i in range(0, BLOCK, LANES):
        terms += quick_exp2(_squared_arcs(load(squares, i), 0) * rate - shift) * weights_at(weights, at + i)
    added = lane_sum(terms) * table[0, COEFFICIENTS]
    return total + added, size + abs(added), shift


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
    is_quick: bool,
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
    ``is_quick`` says that the kernel is a Gaussian of the arc, and that ``quick_exp2`` is exact enough.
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
                nearest += nearest**3 / 24  # An arc is at least this.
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
            least, most = _fill_squares(blocks, first, target, squares)
            at, skip = first * BLOCK, (skipped[t] if len(skipped) else -1) - first * BLOCK
            halvings = _halvings(most) if is_arc else 0
            if is_quick and not halvings and at + BLOCK <= rows and not 0 <= skip < BLOCK:
                if -least * table[0, ROOT_QUADRATIC] ** 2 > floor - table[0, LOG_BOUND]:
                    total, size, shift = _add_arc_gaussians(table, squares, weights, at, least, total, size, shift)
            else:
                for i in range(0, BLOCK, LANES):
                    store(factors, i, weights_at(weights, at + i))
                    if is_arc:
                        store(squares, i, _squared_arcs(load(squares, i), halvings))
                for i in range(rows - at, BLOCK):
                    factors[i] = 0.0
                if 0 <= skip < BLOCK:
                    factors[skip] = 0.0
                total, size, shift = _add_block(table, squares, factors, nearest, total, size, shift)
            if size > 0:
                floor = max(shift + log2_floor(size), log_floor) + log_share
        totals[t], shifts[t] = total, shift
