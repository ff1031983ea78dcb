"""Spreading points onto a lattice of up to three axes, and reading them back, through a product of profiles.

A lattice always has three axes; those that the data lack come first and have one node. Its last axis, and each row
of ``nodes``, has ``LANES`` spare entries. ``axes`` has a row (reach, 1/spacing, nodes, window) for each column.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import LANES, exp2, lane_sum, load, scratch, splat, store
from parzen._loops.terms import COEFFICIENTS, LINEAR, ROOT_QUADRATIC, Floats, Integers, pieces_between, profile_at

MAX_WINDOW = 2048
_STRIDE = MAX_WINDOW + LANES
_BUFFER = 3 * _STRIDE


@inline
def _fill_window(
    points: Floats, point: int, axis: int, axes: Floats, nodes: Floats, table: Floats, offsets: Integers, values: Any
) -> tuple[int, int]:
    """Put the profile at the nodes near a point in ``values``. Return the first node and how many there are."""
    column = axis - 3 + len(points)
    if column < 0:
        values[axis * _STRIDE] = 1.0
        return 0, 1
    y, count = points[column, point], axes[column, 2]
    position = np.ceil((y - nodes[column, 0] - axes[column, 0]) * axes[column, 1])
    start = int(min(max(position, 0.0), count))
    stop = min(position + axes[column, 3], np.floor((y - nodes[column, 0] + axes[column, 0]) * axes[column, 1]) + 1)
    length = int(min(max(stop, 0.0), count)) - start
    begin, end = offsets[column], offsets[column + 1]
    is_bell = end - begin == 1 and table[begin, LINEAR] == 0
    for i in range(0, length, LANES):
        distance = load(nodes, column * nodes.shape[1] + start + i) - y
        if is_bell:
            root = distance * table[begin, ROOT_QUADRATIC]
            value = exp2(0.0 - root * root) * table[begin, COEFFICIENTS]
        else:
            low, high = nodes[column, start + i] - y, nodes[column, start + i + LANES - 1] - y
            first, last = pieces_between(table, begin, end, low, high)
            value, exponent = profile_at(table, first, last, distance)
            if table[first, LINEAR] + table[first, ROOT_QUADRATIC] > 0:
                value *= exp2(exponent)
        store(values, axis * _STRIDE + i, value)
    return start, length


@loop
def exchange(
    points: Floats,
    order: Integers,
    weights: Floats,
    axes: Floats,
    nodes: Floats,
    table: Floats,
    offsets: Integers,
    lattice: Floats,
    out: Floats,
) -> None:
    """Spread the points listed in ``order`` onto the lattice or, if ``out`` is not empty, read it at them."""
    values = scratch(_BUFFER, np.float64)
    _, height, width = lattice.shape
    starts, lengths = scratch(3, np.intp), scratch(3, np.intp)
    for point in order:
        for axis in range(3):
            starts[axis], lengths[axis] = _fill_window(points, point, axis, axes, nodes, table, offsets, values)
        weight = weights[point] if len(weights) else 1.0
        total = splat(0.0)
        for k in range(0, lengths[2], LANES):
            along = load(values, 2 * _STRIDE + k) * weight
            for i in range(lengths[0]):
                at = ((starts[0] + i) * height + starts[1]) * width + starts[2] + k
                scaled = along * values[i]
                if len(out):
                    plane = splat(0.0)
                    for j in range(lengths[1]):
                        plane += load(lattice, at + j * width) * values[_STRIDE + j]
                    total += plane * scaled
                else:
                    for j in range(lengths[1]):
                        store(lattice, at + j * width, load(lattice, at + j * width) + scaled * values[_STRIDE + j])
        if len(out):
            out[point] = lane_sum(total)
