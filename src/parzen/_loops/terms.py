"""Evaluating packed profiles eight distances at a time, and adding the terms up in log space.

A packed profile is a run of rows of a table, one for each piece, in data units and with exponents in base 2.
A running sum is ``total * 2**shift``; ``size`` is the same with every term taken as positive.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from parzen._loops.jit import inline
from parzen._loops.simd import LANES, Vector, absolute, exp2, lane_max, lane_sum, load, maximum, splat, where_less

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

START, ANCHOR, STRETCH, ROOT_QUADRATIC, LINEAR, LOG_BOUND, DEGREE, COEFFICIENTS = range(8)
EMPTY_SHIFT = -1e305


@inline
def pieces_between(table: Floats, begin: int, end: int, low: float, high: float) -> tuple[int, int]:
    """The first and last of the rows ``begin:end`` that distances from low to high fall in."""
    first, count = begin, end - begin
    while count > 1:
        half = count >> 1
        first += half if table[first + half, START] <= low else 0
        count -= half
    last = first
    while last + 1 < end and table[last + 1, START] <= high:
        last += 1
    return first, last


@inline
def log_bound(table: Floats, first: int, last: int, low: float, high: float) -> float:
    """An upper bound on log2 |profile| at distances from low to high."""
    bound = -np.inf
    for row in range(first, last + 1):
        nearest = max(low, table[row, START], -high, -table[row + 1, START] if row < last else 0.0, 0.0)
        root = nearest * table[row, ROOT_QUADRATIC]
        bound = max(bound, table[row, LOG_BOUND] - root * root - nearest * table[row, LINEAR])
    return bound


@inline
def profile_at(table: Floats, first: int, last: int, distance: Vector) -> tuple[Vector, Vector]:
    """The factor and the exponent at distances that fall in rows first to last."""
    factor, exponent = splat(0.0), splat(0.0)
    for row in range(first, last + 1):
        local = (distance - table[row, ANCHOR]) * table[row, STRETCH]
        degree = int(table[row, DEGREE])
        value = splat(table[row, COEFFICIENTS + degree])
        for column in range(COEFFICIENTS + degree - 1, COEFFICIENTS - 1, -1):
            value = value * local + table[row, column]
        root = distance * table[row, ROOT_QUADRATIC]
        power = absolute(distance) * -table[row, LINEAR] - root * root
        factor = where_less(distance, table[row, START], factor, value)
        exponent = where_less(distance, table[row, START], exponent, power)
    return factor, exponent


@inline
def add_terms(
    factors: Any, exponents: Any, count: int, total: float, size: float, shift: float
) -> tuple[float, float, float]:
    """Add ``count`` terms ``factor * 2**exponent`` to a running sum."""
    top = splat(shift)
    for i in range(0, count, LANES):
        top = maximum(top, where_less(0.0, absolute(load(factors, i)), load(exponents, i), EMPTY_SHIFT))
    new_shift = lane_max(top)
    if new_shift > shift:
        ratio = lane_max(exp2(splat(shift - new_shift)))
        total, size = total * ratio, size * ratio
    terms, sizes = splat(0.0), splat(0.0)
    for i in range(0, count, LANES):
        exponent = load(exponents, i) - new_shift
        term = load(factors, i) * exp2(where_less(exponent, 0.0, exponent, 0.0))
        terms += term
        sizes += absolute(term)
    return total + lane_sum(terms), size + lane_sum(sizes), new_shift
