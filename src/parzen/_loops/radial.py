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

BLOCK = 128

# For a chord c of the unit circle, the squared arc is Σ 2 c²ᵏ / (k² C(2k, k)). These terms are exact up to a c of 1/4.
_ARC_SERIES = tuple(2 / (k * k * math.comb(2 * k, k)) for k in range(8, 0, -1))
_SHORT_CHORD = 0.25

_PRUNED_SHARE = 1 / 8  # Of the error that is still allowed, for any one node.


@inline
def _node(first: int, last: int) -> int:
    """That of the blocks ``first:last``."""
    return 2 * first if last - first == 1 else 2 * ((first + last) >> 1) - 1


@inline
def _squared_gap(boxes: Floats, first: int, last: int, target: Floats) -> float:
    """From the target to the box of the blocks ``first:last``."""
    node = _node(first, last)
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
def _fill_squares(blocks: Floats, block: int, target: Floats, squares: Any) -> float:
    """Put the squared distances to a block's points in ``squares``, and return the greatest."""
    at = block * len(target) * BLOCK
    most = splat(0.0)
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
        most = maximum(most, maximum(first, second))
    return lane_max(most)


@inline
def _halvings(square: float) -> int:
    """How often an arc with this squared chord must be halved to be short."""
    count = 0
    while square > _SHORT_CHORD**2:
        square /= 2 + math.sqrt(max(4 - square, 0.0))
        count += 1
    return count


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
            most = _fill_squares(blocks, first, target, squares)
            at, skip = first * BLOCK, (skipped[t] if len(skipped) else -1) - first * BLOCK
            halvings = _halvings(most) if is_arc else 0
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


@inline
def _squares_to_box(boxes: Floats, node: int, x: Vector, y: Vector, z: Vector, side: int) -> Vector:
    """From each target to the nearest point of a box, or with a ``side`` of 1 to the farthest."""
    total = splat(0.0)
    for j, place in enumerate((x, y, z)):
        gap = maximum(maximum(boxes[node, side, j] - place, place - boxes[node, 1 - side, j]), 0.0)
        total += gap * gap
    return total


@inline
def _arc_gaussians_of_block(
    blocks: Floats, weights: Floats, block: int, rows: int, x: Vector, y: Vector, z: Vector, rate: float, halvings: int
) -> Vector:
    """In two passes, since the steps of one would wait on each other."""
    exponents = scratch(1024, np.float64)
    count = min(BLOCK, rows - block * BLOCK)
    for i in range(count):
        across, along, up = x - blocks[block, 0, i], y - blocks[block, 1, i], z - blocks[block, 2, i]
        store(exponents, i * LANES, _squared_arcs(across * across + along * along + up * up, halvings) * rate)
    total = splat(0.0)
    for i in range(count):
        total += quick_exp2(load(exponents, i * LANES)) * (
            weights[np.uintp(block * BLOCK + i)] if len(weights) else 1.0
        )
    return total


@loop
def sum_arc_gaussians(
    blocks: Floats,
    weights: Floats,
    boxes: Floats,
    heaviest: float,
    rows: int,
    rate: float,
    tolerance: float,
    least: float,
    targets: Floats,
    totals: Floats,
) -> None:
    """Fill the sums of ``2 ** (rate * arc²)``. Each lane has a target, and they walk the tree together.

    ``targets`` is shaped (groups, 3, ``LANES``), and no block weighs more than ``heaviest``. The
    pruned nodes add up to under ``tolerance`` times the sum, or times ``least`` if that is more.
    """
    firsts, lasts = scratch(128, np.intp), scratch(128, np.intp)
    for group in range(len(targets)):
        at = 3 * group * LANES
        x, y, z = load(targets, at), load(targets, at + LANES), load(targets, at + 2 * LANES)
        total = pruned = splat(0.0)
        firsts[0], lasts[0] = 0, len(blocks)
        depth = 1
        while depth:
            depth -= 1
            first, last = firsts[depth], lasts[depth]
            node = _node(first, last)
            chords = _squares_to_box(boxes, node, x, y, z, 0)
            bound = quick_exp2((chords + chords * chords * (1 / 12)) * rate) * (heaviest * (last - first))
            if lane_max(bound - (maximum(total, least) * tolerance - pruned) * _PRUNED_SHARE) <= 0:
                pruned += bound
            elif last - first > 1:
                middle = (first + last) >> 1
                left = lane_sum(_squares_to_box(boxes, _node(first, middle), x, y, z, 0))
                right = lane_sum(_squares_to_box(boxes, _node(middle, last), x, y, z, 0))
                nearer = depth + (left < right)
                firsts[nearer], lasts[nearer] = first, middle
                firsts[2 * depth + 1 - nearer], lasts[2 * depth + 1 - nearer] = middle, last
                depth += 2
            else:
                halvings = _halvings(min(lane_max(_squares_to_box(boxes, node, x, y, z, 1)), 4.0))
                total += _arc_gaussians_of_block(blocks, weights, first, rows, x, y, z, rate, halvings)
        store(totals, group * LANES, total)
