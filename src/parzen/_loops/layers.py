"""Many small layers of normal kernels at once, and the splines that warp their columns. See ``_joint.batches``.

Layer k has the kernels ``starts[k]:starts[k + 1]``.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import (
    LANES,
    absolute,
    exp2,
    first_at_least,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    quick_exp2,
    scratch,
    splat,
    store,
    where_less,
)
from parzen._loops.terms import Floats, Integers

CHUNK = 128
ABSENT = -1e300

_HALF_LOG2_E = 0.5 / math.log(2)


@inline
def _power(exponents: Any, is_quick: bool) -> Any:
    return quick_exp2(exponents) if is_quick else exp2(exponents)


@inline
def _whiten(chunk: Floats, means: Floats, inverses: Floats, k: int, first: int, whitened: Floats) -> Any:
    """Store eight of a chunk's points as a layer sees them, and return their squared lengths."""
    squares = splat(0.0)
    for i in range(means.shape[1]):
        value = splat(0.0)
        for j in range(i + 1):
            value += inverses[k, i, j] * (load(chunk, j * CHUNK + first) - means[k, j])
        store(whitened, i * CHUNK + first, value)
        squares += value * value
    return squares


@inline
def _kernel_exponents(centres: Floats, start: int, stop: int, whitened: Floats, i: int, exponents: Floats) -> float:
    """Store log2 of each weighted kernel at one point, and return the largest. The log2 weights follow the centres."""
    q = len(centres) - 1
    top = splat(ABSENT)
    for at in range(start, stop, LANES):
        squares = splat(0.0)
        for j in range(q):
            gap = load(centres, j * centres.shape[1] + at) - whitened[j, i]
            squares += gap * gap
        value = load(centres, q * centres.shape[1] + at) - _HALF_LOG2_E * squares
        value = where_less(lane_numbers(), float(stop - at), value, ABSENT)
        store(exponents, at - start, value)
        top = maximum(top, value)
    return lane_max(top)


@loop
def add_layers(
    layers: Any, bounds: Any, spare: float, is_quick: bool, points: Floats, codes: Integers, logs: Floats, room: Any
) -> None:
    """Add layers to the log2 densities of some points, but for any that are under ``2**spare`` of the sum so far.

    At a whitened distance r, layer k is taken to be at most ``2**(tops[k] - steepness * (r - radii[k])²)``.
    One with no radius is a lone kernel at its mean.
    """
    peaks, means, inverses, tables, starts, centres = layers
    tops, radii, steepness = bounds
    chunk, whitened, exponents = room
    shifts, sums = scratch(CHUNK, np.float64), scratch(CHUNK, np.float64)
    levels, squares = scratch(LANES, np.float64), scratch(LANES, np.float64)
    for begin in range(0, len(logs), CHUNK):
        used = min(CHUNK, len(logs) - begin)
        for i in range(CHUNK):
            point = begin + min(i, used - 1)
            for j in range(len(points)):
                chunk[j, i] = points[j, point]
            shifts[i] = max(logs[point], ABSENT)
            sums[i] = 1.0
        for k in range(len(peaks)):
            count = starts[k + 1] - starts[k]
            least = spare - math.log2(count)  # For a kernel.
            for first in range(0, used, LANES):
                store(squares, 0, _whiten(chunk, means, inverses, k, first, whitened))
                store(levels, 0, splat(0.0))
                for j in range(len(codes)):
                    for lane in range(min(LANES, used - first)):
                        levels[lane] += tables[k, codes[j, begin + first + lane]]
                shift = load(shifts, first)
                if radii[k] == 0:
                    value = peaks[k] + load(levels, 0) - _HALF_LOG2_E * load(squares, 0)
                    ratio = _power(0.0 - absolute(value - shift), is_quick)
                    total = load(sums, first)
                    store(sums, first, where_less(shift, value, total * ratio + 1.0, total + ratio))
                    store(shifts, first, maximum(shift, value))
                    continue
                room_left = maximum((tops[k] - spare + load(levels, 0) - shift) / steepness, 0.0)
                if lane_max(2.0 * (room_left + radii[k] ** 2) - load(squares, 0)) < 0:  # As (a + b)² ≤ 2a² + 2b².
                    continue
                for i in range(first, min(first + LANES, used)):
                    gap = max(math.sqrt(squares[i - first]) - radii[k], 0.0)
                    if tops[k] + levels[i - first] - steepness * gap * gap < shifts[i] + spare:
                        continue
                    largest = _kernel_exponents(centres, starts[k], starts[k + 1], whitened, i, exponents)
                    top = peaks[k] + levels[i - first] + largest
                    if top < shifts[i] + least:
                        continue
                    if top > shifts[i]:
                        sums[i] *= lane_max(_power(splat(shifts[i] - top), is_quick))
                        shifts[i] = top
                    total = splat(0.0)
                    for at in range(0, count, LANES):
                        value = (load(exponents, at) - largest) + (top - shifts[i])
                        if first_at_least(value, least) < LANES:
                            total += _power(value, is_quick)
                    sums[i] += lane_sum(total)
        for i in range(used):
            logs[begin + i] = shifts[i] + math.log2(sums[i]) if shifts[i] > ABSENT else -np.inf


@loop
def merge_cells(kernels: Any, step: float, side: int, slots: Integers, merged: Any, lost: Floats) -> None:
    """Replace the kernels in each cell of a cube about the origin by one at their mean, and note the variance lost.

    ``kernels`` and ``merged`` are (starts, offsets, weights). A layer with few kernels for ``slots`` stays as it is.
    """
    starts, offsets, weights = kernels
    new_starts, centres, totals = merged
    q = len(offsets)
    count = 0
    for k in range(len(lost)):
        new_starts[k] = count
        is_merged = 0 < len(slots) < 4 * (starts[k + 1] - starts[k])
        for cell in range(len(slots) * is_merged):
            slots[cell] = -1
        squares = 0.0
        for kernel in range(starts[k], starts[k + 1]):
            cell = 0
            is_inside = is_merged
            for j in range(q):
                place = offsets[j, kernel] * (1 / step) + side / 2
                is_inside &= 0 <= place < side
                cell = cell * side + (int(place) if is_inside else 0)
            slot = slots[cell] if is_inside else -1
            if slot < 0:
                slot = count
                count += 1
                totals[slot] = 0.0
                for j in range(q):
                    centres[j, slot] = 0.0
                if is_inside:
                    slots[cell] = slot
            totals[slot] += weights[kernel]
            for j in range(q):
                centres[j, slot] += weights[kernel] * offsets[j, kernel]
                squares += weights[kernel] * offsets[j, kernel] ** 2
        for slot in range(new_starts[k], count):
            for j in range(q):
                centres[j, slot] /= totals[slot]
                squares -= totals[slot] * centres[j, slot] ** 2
        lost[k] = min(max(squares / q, 0.0), step**2 / 4) * is_merged
    new_starts[-1] = count


@inline
def _first_above(axis: Floats, count: int, value: float) -> int:
    """As ``searchsorted`` from the right, without branches."""
    low = 0
    while count > 1:
        half = count >> 1
        low += half * (axis[low + half - 1] <= value)
        count -= half
    return low + (axis[low] <= value)


@loop
def spread_on_plane(
    kernels: Any, chosen: Integers, shapes: Floats, digits: float, x: Floats, y: Floats, plane: Floats
) -> None:
    """Add the kernels of the chosen layers to a plane, each down to ``exp(-digits)`` of its peak.

    ``shapes[k]`` is the deviation of x, the slope of y on x, and the deviation of y given x.
    Both axes increase. ``y`` and the plane's rows have a vector of spare entries, at infinity.
    """
    starts, centres, masses = kernels
    columns = len(y) - LANES
    for k in chosen:
        across, slope, up = shapes[k, 0], shapes[k, 1], shapes[k, 2]
        reach = math.sqrt(2 * digits) * across
        for kernel in range(starts[k], starts[k + 1]):
            height = masses[kernel] / (2 * math.pi * across * up)
            low = _first_above(y, columns, centres[1, kernel])
            for i in range(_first_above(x, len(x), centres[0, kernel] - reach), len(x)):
                gap = x[i] - centres[0, kernel]
                if gap > reach:
                    break
                square = (gap * (1 / across)) ** 2
                middle = centres[1, kernel] + slope * gap
                half = up * math.sqrt(max(2 * digits - square, 0.0))
                while low > 0 and y[low - 1] >= middle - half:
                    low -= 1
                while y[low] < middle - half:
                    low += 1
                j = low
                while y[j] <= middle + half:
                    gaps = (load(y, j) - middle) * (1 / up)
                    term = exp2(maximum((gaps * gaps + square) * -_HALF_LOG2_E, -300.0))
                    store(plane, i * len(y) + j, load(plane, i * len(y) + j) + height * term)
                    j = min(j + LANES, columns)


@loop
def spline(knots: Floats, pieces: Floats, x: Floats, values: Floats, slopes: Floats) -> None:
    """A cubic spline and its slope, for x among the knots.

    ``pieces[k]`` is the value at knot k, and then the slope's three Bernstein coefficients up to the next.
    """
    for i in range(len(x)):
        k = min(max(_first_above(knots, len(knots), x[i]) - 1, 0), len(pieces) - 1)
        gap = x[i] - knots[k]
        t = gap / (knots[k + 1] - knots[k])
        s = 1 - t
        first, middle, last = pieces[k, 1], pieces[k, 2], pieces[k, 3]
        values[i] = pieces[k, 0] + gap * (first * (s + t * t / 3) + middle * t * (1 - 2 * t / 3) + last * t * t / 3)
        slopes[i] = first * s * s + 2 * middle * s * t + last * t * t
