"""Compact radial kernels on a mesh of two columns, a band of its rows at a time.

Each axis has a *frame*: its first node, the inverse of its spacing, its number of nodes, the kernel's radius in
spacings, and the first and last cell. Cell k lies between nodes k and k + 1, and the end cells hold all beyond them.
``points`` has a row of x, y and any weight for each point, in order of the cell of y and then that of x. Those of each
cell of y, a *column*, begin at ``starts``. ``totals`` is the band from row ``top``, with ``LANES`` spare columns.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import (
    LANES,
    Vector,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    minimum,
    scratch,
    splat,
    sqrt,
    store,
    store_whole,
    where_less,
)
from parzen._loops.terms import Floats, Integers, cap_at

Frame = tuple[float, float, float, float, float, float]
ORIGIN, INVERSE, NODES, RADIUS, FIRST_CELL, LAST_CELL = range(6)

BAND = 64
_PADDED = BAND + LANES
_CROWD = 256  # The most points of a cell that are taken together,
_FEW = 3  # and the fewest.
_COUNT = LANES - 1  # The lane that counts the discs over a node.


@inline
def _place(value: float, frame: Frame) -> float:
    return (value - frame[ORIGIN]) * frame[INVERSE]


@inline
def _cell(place: float, frame: Frame) -> int:
    """Counted from the first."""
    return int(min(max(np.floor(place), frame[FIRST_CELL]), frame[LAST_CELL]) - frame[FIRST_CELL])


@inline
def _reaches(place: float, frame: Frame) -> bool:
    return -frame[RADIUS] - 1 < place < frame[NODES] + frame[RADIUS]


@loop
def deal(xs: Floats, ys: Floats, weights: Floats, down: Frame, along: Frame, places: Integers, points: Floats) -> None:
    """Put each point that reaches the mesh at the next of its column's ``places``. With no ``points``, only count."""
    for i in range(len(xs)):
        place = _place(ys[i], along)
        if _reaches(place, along) and _reaches(_place(xs[i], down), down):
            column = np.uintp(_cell(place, along))
            at = np.uintp(places[column])
            places[column] += 1
            if len(points):
                points[at, 0], points[at, 1] = xs[i], ys[i]
                if len(weights):
                    points[at, 2] = weights[i]


@loop
def sort_columns(points: Floats, starts: Integers, down: Frame, places: Integers, spare: Floats) -> None:
    """A counting sort of each column by the cell of x. ``places`` has room for the cells, and one more."""
    for column in range(len(starts) - 1):
        run = points[starts[column] : starts[column + 1]]
        if len(run) < 2:
            continue
        for cell in range(len(places)):
            places[cell] = 0
        for i in range(len(run)):
            places[np.uintp(_cell(_place(run[i, 0], down), down) + 1)] += 1
            for j in range(run.shape[1]):
                spare[i, j] = run[i, j]
        running = 0
        for cell in range(len(places)):
            running += places[cell]
            places[cell] = running
        for i in range(len(run)):
            own = np.uintp(_cell(_place(spare[i, 0], down), down))
            at = np.uintp(places[own])
            places[own] += 1
            for j in range(run.shape[1]):
                run[at, j] = spare[i, j]


@inline
def _first_from(points: Floats, start: int, stop: int, cell: int, down: Frame) -> int:
    """The first of a column's points whose cell of x is at least this."""
    while start < stop:
        middle = (start + stop) >> 1
        if _cell(_place(points[middle, 0], down), down) < cell:
            start = middle + 1
        else:
            stop = middle
    return start


@inline
def _near_band(points: Floats, starts: Integers, column: int, top: int, height: int, down: Frame) -> tuple[int, int]:
    """The run of a column's points that may reach the rows from ``top`` on."""
    stop = starts[column + 1]
    start = _first_from(points, starts[column], stop, _cell(top - down[RADIUS] - 0.01, down), down)
    return start, _first_from(points, start, stop, _cell(top + height - 0.99 + down[RADIUS], down) + 1, down)


@inline
def _weight(points: Floats, i: int) -> float:
    return points[i, 2] if points.shape[1] > 2 else 1.0


@inline
def _nodes_within(place: float, radius: float, first: int, count: int) -> tuple[int, int]:
    """Which of so many nodes from the first lie within the radius, counted from that."""
    start = min(max(np.ceil(place - radius) - first, 0.0), count)
    return int(start), int(min(max(np.floor(place + radius) + 1 - first, start), count))


@loop
def stamp(
    points: Floats,
    starts: Integers,
    down: Frame,
    along: Frame,
    table: Floats,
    xs: Floats,
    ys: Floats,
    top: int,
    totals: Floats,
) -> None:
    """Add each point's cap to the nodes under it. ``ys`` has ``LANES`` entries to spare."""
    height, width = totals.shape
    for column in range(len(starts) - 1):
        start, stop = _near_band(points, starts, column, top, height, down)
        for i in range(start, stop):
            x, y, weight = points[i, 0], points[i, 1], _weight(points, i)
            place = _place(x, down)
            first, last = _nodes_within(place, down[RADIUS] + 0.01, top, height)
            for row in range(first, last):
                share = max(abs(top + row - place) - 0.01, 0.0) / down[RADIUS]
                half = math.sqrt(max(1 - share * share, 0.0)) * along[RADIUS] + 0.01
                left, right = _nodes_within(_place(y, along), half, 0, int(along[NODES]))
                across = (xs[top + row] - x) ** 2
                for k in range(left, right, LANES):
                    gap = load(ys, k) - y
                    term = cap_at(table, 1, sqrt(gap * gap + across)) * weight
                    store(totals, row * width + k, load(totals, row * width + k) + term)


@inline
def _times_power(factor: Any, base: Vector, power: tuple[int, ...]) -> Vector:
    """The length of ``power`` is the exponent, so that it is known at compile time."""
    product = base
    for _ in range(len(power) - 1):
        product = product * base
    return product * factor


@inline
def _add_chord(changes: Floats, start: int, stop: int, values: Vector) -> None:
    store(changes, start, load(changes, start) + values)
    store(changes, stop, load(changes, stop) - values)


@inline
def _add_point(
    x: float,
    y: float,
    weight: float,
    down: Frame,
    along: Frame,
    power: tuple[int, ...],
    knots: Vector,
    top: int,
    height: int,
    width: int,
    changes: Floats,
) -> None:
    """Add one point's chords. x is a place on the mesh, and y and the knots are counted from the strip's first node."""
    starts, stops, rooms = scratch(_PADDED, np.intp), scratch(_PADDED, np.intp), scratch(_PADDED, np.float64)
    first, last = _nodes_within(x, down[RADIUS], top, height)
    for row in range(first, last, LANES):
        across = (lane_numbers() + (top + row - x)) * (1 / down[RADIUS])
        room = 1.0 - across * across
        half = sqrt(maximum(room, 0.0)) * along[RADIUS]
        store(rooms, row, room)
        at = (lane_numbers() + row) * changes.shape[1]
        store_whole(starts, row, at + minimum(maximum(y + 1.0 - half, 0.0), float(width)))
        store_whole(stops, row, at + minimum(maximum(y + 1.0 + half, 0.0), float(width)))
    is_value = where_less(lane_numbers(), _COUNT, 1.0, 0.0)
    gaps = (knots - y) * (1 / along[RADIUS])
    taken = where_less(lane_numbers(), _COUNT, gaps * gaps, -1.0)
    weights = where_less(lane_numbers(), _COUNT, weight, 1.0)
    for row in range(first, last):
        values = _times_power(weights, is_value * rooms[row] - taken, power)
        _add_chord(changes, starts[row] * LANES, stops[row] * LANES, values)


@inline
def _add_interior(
    crowd: Any,
    count: int,
    cell_row: int,
    cell_column: int,
    along: Frame,
    power: tuple[int, ...],
    knots: Vector,
    stencil: Any,
    top: int,
    height: int,
    width: int,
    changes: Floats,
) -> None:
    """Add the chords that lie in the discs of all a cell's points, whose sum is a polynomial down the rows too."""
    row_knots, row_basis, halves, _, _, _ = stencil
    sums = scratch(56, np.float64)
    size = 2 * len(power) + 1
    for m in range(size):
        store(sums, m * LANES, splat(0.0))
    offsets = (knots - (cell_column + 0.5)) * (1 / along[RADIUS])
    for i in range(count):
        gaps = offsets - crowd[4 * i + 1]
        room = 1.0 - gaps * gaps
        for m in range(size):
            across = splat(row_knots[m] - crowd[4 * i])
            values = _times_power(crowd[4 * i + 3], room - across * across, power)
            store(sums, m * LANES, load(sums, m * LANES) + values)
    for m in range(size):
        store(sums, m * LANES, where_less(lane_numbers(), _COUNT, load(sums, m * LANES), 1.0))
    highest = cell_row + 1 - len(halves) // 2 - top
    for row in range(max(highest, 0), min(highest + len(halves), height)):
        k = np.uintp(row - highest)
        values = load(sums, 0) * row_basis[k, 0]
        for m in range(1, size):
            values += load(sums, m * LANES) * row_basis[k, m]
        at = row * changes.shape[1]
        start = min(max(cell_column + 1 - halves[k], 0), width)
        stop = min(max(cell_column + 1 + halves[k], 0), width)
        _add_chord(changes, (at + start) * LANES, (at + stop) * LANES, values)


@inline
def _add_rim(
    crowd: Any,
    count: int,
    cell_row: int,
    cell_column: int,
    power: tuple[int, ...],
    stencil: Any,
    top: int,
    totals: Floats,
) -> None:
    """Add every term of a cell's points at the nodes that only some of their discs may cover."""
    _, _, halves, rim_starts, rim_nodes, rim = stencil
    height, width = totals.shape
    sums = scratch(16, np.float64)
    highest = cell_row + 1 - len(halves) // 2 - top
    start = rim_starts[min(max(-highest, 0), len(halves))]
    stop = rim_starts[min(max(height - highest, 0), len(halves))]
    size = rim.shape[1]
    for k in range(start, stop, 2 * LANES):
        room, down, along = load(rim, k), load(rim, size + k), load(rim, 2 * size + k)
        j = k + LANES
        next_room, next_down, next_along = load(rim, j), load(rim, size + j), load(rim, 2 * size + j)
        total = next_total = splat(0.0)
        for i in range(0, 4 * count, 4):
            u, v, square, weight = crowd[i], crowd[i + 1], crowd[i + 2], crowd[i + 3]
            total += _times_power(weight, maximum(room - square + down * u + along * v, 0.0), power)
            next_total += _times_power(weight, maximum(next_room - square + next_down * u + next_along * v, 0.0), power)
        store(sums, 0, total)
        store(sums, LANES, next_total)
        for lane in range(min(2 * LANES, stop - k)):
            node = np.uintp(k + lane)
            column = min(np.uintp(cell_column + rim_nodes[node, 1]), np.uintp(width - 1))  # Off the mesh is a spare.
            totals[np.uintp(highest + rim_nodes[node, 0]), column] += sums[lane]


@inline
def _sweep(changes: Floats, basis: Floats, first: int, left: int, width: int, totals: Floats) -> None:
    """Run along each row of a strip, adding its polynomial's value at each node, and leave the changes at zero."""
    for row in range(len(totals)):
        at = row * changes.shape[1] * LANES
        running = splat(0.0)
        discs = 0.0
        sums = totals[row, left:]
        for k in range(first, width):
            running += load(changes, at + k * LANES)
            discs += changes[row, np.uintp(k), _COUNT]
            store(changes, at + k * LANES, splat(0.0))
            value = lane_sum(running * load(basis, k * LANES))
            sums[np.uintp(k)] += value if discs > 0.5 else 0.0
        store(changes, at + width * LANES, splat(0.0))


@loop
def add_chords(
    points: Floats,
    starts: Integers,
    down: Frame,
    along: Frame,
    power: tuple[int, ...],
    strip: tuple[int, Floats, Floats],
    stencil: Any,
    changes: Floats,
    top: int,
    totals: Floats,
) -> None:
    """Add (1 - r²) to a power. ``_sums.discs`` describes the method, the strips and the stencil.

    ``changes`` holds zeros, shaped (``BAND``, a strip's nodes + 1, ``LANES``), and is left so.
    """
    columns, knots, basis = strip
    height, nodes = len(totals), int(along[NODES])
    crowd = scratch(1024, np.float64)
    last_row, last_column = _cell(np.inf, down), len(starts) - 2
    for begin in range(0, last_column + 1, columns):
        end = min(begin + columns, last_column + 1)
        # The end columns hold points that are farther out, but those reach no other nodes.
        left = int(min(max(np.floor(begin + along[FIRST_CELL] - along[RADIUS]), 0.0), nodes - 1))
        width = min(len(basis), nodes - left)
        nearest, farthest = np.inf, -np.inf
        for column in range(begin, end):
            i, stop = _near_band(points, starts, column, top, height, down)
            cell_column = column + int(along[FIRST_CELL])
            if i < stop:
                nearest, farthest = min(nearest, cell_column - left), cell_column - left
            while i < stop:
                row = _cell(_place(points[i, 0], down), down)
                count = 1
                while count < min(stop - i, _CROWD) and _cell(_place(points[i + count, 0], down), down) == row:
                    count += 1
                if count < _FEW or not (0 < row < last_row and 0 < column < last_column):
                    for k in range(i, i + count):
                        x, y = _place(points[k, 0], down), _place(points[k, 1], along) - left
                        weight = _weight(points, k)
                        _add_point(x, y, weight, down, along, power, load(knots, 0), top, height, width, changes)
                else:
                    row += int(down[FIRST_CELL])
                    for k in range(count):
                        u = (_place(points[i + k, 0], down) - (row + 0.5)) * (1 / down[RADIUS])
                        v = (_place(points[i + k, 1], along) - (cell_column + 0.5)) * (1 / along[RADIUS])
                        crowd[4 * k], crowd[4 * k + 1], crowd[4 * k + 2] = u, v, u * u + v * v
                        crowd[4 * k + 3] = _weight(points, i + k)
                    _add_interior(
                        crowd, count, row, cell_column - left, along, power, load(knots, 0), stencil,
                        top, height, width, changes,
                    )  # fmt: skip
                    _add_rim(crowd, count, row, cell_column, power, stencil, top, totals)
                i += count
        if nearest <= farthest:
            first = int(min(max(nearest - along[RADIUS] - 1, 0.0), width))
            _sweep(changes, basis, first, left, int(min(max(farthest + along[RADIUS] + 3, 0.0), width)), totals)
