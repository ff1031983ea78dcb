"""Sums of a polynomial over a window that slides along sorted values."""

from __future__ import annotations

from typing import Any

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import (
    LANES,
    Vector,
    first_less,
    lane_numbers,
    lane_sum,
    load,
    scratch,
    splat,
    store,
    where_less,
)
from parzen._loops.terms import ANCHOR, DEGREE, START, STRETCH, Floats, weights_at

TERMS = 16


@inline
def _count_beyond(values: Floats, x: float, distance: float) -> int:
    """How many of the values y have ``x - y >= distance``."""
    low, high = 0, len(values) - LANES
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if x - values[middle] >= distance else (low, middle)
    return low


@inline
def _local(values: Floats, at: int, centre: float, row: Floats) -> Vector:
    return (centre - load(values, at) - row[ANCHOR]) * row[STRETCH]


@inline
def _advance(
    values: Floats,
    weights: Floats,
    at: int,
    x: float,
    distance: float,
    centre: float,
    row: Floats,
    sums: Any,
    degree: int,
) -> int:
    """Add the powers of the values from ``at`` that are at least ``distance`` below x. Return where those stop."""
    while at + 5 * LANES <= len(values) and x - values[at + 4 * LANES - 1] >= distance:
        t, u = _local(values, at, centre, row), _local(values, at + LANES, centre, row)
        v, w = _local(values, at + 2 * LANES, centre, row), _local(values, at + 3 * LANES, centre, row)
        a, b = weights_at(weights, at), weights_at(weights, at + LANES)
        c, d = weights_at(weights, at + 2 * LANES), weights_at(weights, at + 3 * LANES)
        for k in range(degree + 1):
            store(sums, k * LANES, load(sums, k * LANES) + ((a + b) + (c + d)))
            a, b, c, d = a * t, b * u, c * v, d * w
        at += 4 * LANES
    while True:
        count = min(first_less(x - load(values, at), distance), len(values) - LANES - at)
        t = where_less(lane_numbers(), count, _local(values, at, centre, row), 0.0)
        term = where_less(lane_numbers(), count, weights_at(weights, at), 0.0)
        for k in range(degree + 1):
            store(sums, k * LANES, load(sums, k * LANES) + term)
            term *= t
        if count < LANES:
            return at + count
        at += LANES


@loop
def slide(
    values: Floats,
    weights: Floats,
    row: Floats,
    stop: float,
    taylor: Floats,
    queries: Floats,
    totals: Floats,
    masses: Floats,
) -> None:
    """Add the piece of a packed profile in ``row``, up to ``stop``, at each sorted query.

    ``masses`` gains the weight that rounding has acted on. The window's moments are those of the values that have
    entered less those that have left, and start afresh each time it has moved by the piece's own unit. ``taylor[j, k]``
    is the coefficient of sʲtᵏ in the polynomial of s + t. ``values`` and ``weights`` have ``LANES`` spare entries.
    """
    degree = min(int(row[DEGREE]), TERMS - 1)
    entered, left, factors = scratch(128, np.float64), scratch(128, np.float64), scratch(TERMS, np.float64)
    unit = 1 / abs(row[STRETCH]) if degree else np.inf
    centre, low, high = queries[0], 0, 0
    for query in range(len(queries)):
        x = queries[query]
        if query == 0 or x - centre > unit:
            centre = x
            low = high = _count_beyond(values, x, stop)
            for k in range(degree + 1):
                store(entered, k * LANES, splat(0.0))
                store(left, k * LANES, splat(0.0))
        high = _advance(values, weights, high, x, row[START], centre, row, entered, degree)
        low = _advance(values, weights, low, x, stop, centre, row, left, degree)
        if low < high:
            s, first, second = (x - centre) * row[STRETCH] if degree else 0.0, splat(0.0), splat(0.0)
            for j in range(degree, -1, -1):
                first, second = first * s + load(taylor, j * TERMS), second * s + load(taylor, j * TERMS + LANES)
            store(factors, 0, first)
            store(factors, LANES, second)
            total = splat(0.0)
            for k in range(degree + 1):
                total += (load(entered, k * LANES) - load(left, k * LANES)) * factors[k]
            totals[query] += lane_sum(total)
            masses[query] += lane_sum(load(entered, 0))
