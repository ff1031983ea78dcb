"""Direct sums of a product over columns, where each column's factor is a short weighted sum of one profile.

Term t of point i in block b is ``weights[b, t, i] · profile(slopes[t] · x - places[b, t, i])``. Column j has the terms
``starts[j] : starts[j + 1]``. ``ranges[b, t]`` holds the least and the greatest of a block's places.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import LANES, absolute, exp2, load, log2_floor, maximum, quick_exp2, scratch, splat, store
from parzen._loops.simd import where_less as where
from parzen._loops.terms import EMPTY_SHIFT, Floats, Integers, add_terms, log_bound, pieces_between, profile_at

MAX_BLOCK = 256
_NOTHING = EMPTY_SHIFT / 8192  # The exponent of a factor of zero, which every column may add.


@inline
def _bound(ranges: Floats, block: int, shape: Any, queries: Floats, query: int) -> float:
    """An upper bound on log2 of the product of each column's largest profile value."""
    starts, slopes, _, table, offsets = shape
    bound = 0.0
    for j in range(queries.shape[1]):
        largest = -np.inf
        for t in range(starts[j], starts[j + 1]):
            x = slopes[t] * queries[query, j]
            low, high = x - ranges[block, t, 1], x - ranges[block, t, 0]
            first, last = pieces_between(table, offsets[j], offsets[j + 1], low, high)
            largest = max(largest, log_bound(table, first, last, low, high))
        bound += largest
    return bound


@loop
def survey(ranges: Floats, shape: Any, queries: Floats, floors: Floats, homes: Integers, is_needed: Integers) -> None:
    """Find the block with the highest bound for each query, and mark the blocks with one above its floor."""
    for query in range(len(queries)):
        highest, homes[query] = -np.inf, 0
        for block in range(len(ranges)):
            bound = _bound(ranges, block, shape, queries, query)
            if bound > floors[query]:
                is_needed[block] = 1
            if bound > highest:
                highest, homes[query] = bound, block


@loop
def add_blocks(
    places: Floats,
    weights: Floats,
    ranges: Floats,
    row_weights: Floats,
    shape: Any,
    log_share: float,
    faintest: float,
    is_quick: bool,
    queries: Floats,
    chosen: Integers,
    skipped: Integers,
    sums: Floats,
) -> None:
    """Add the blocks' terms, but for point ``skipped[query]``, to the chosen queries' running ``sums``.

    Those have rows of totals, sizes, shifts and floors. A block is pruned if its bound is under the floor, which is
    ``2**log_share`` of the size. The last of ``ranges`` covers all blocks. A Gaussian column, which has ``roots[j] >
    0``, starts with the point's own term, and drops those that are under ``2**faintest`` of that.
    """
    starts, slopes, roots, table, offsets = shape
    count, _, size = places.shape
    products, exponents = scratch(MAX_BLOCK, np.float64), scratch(MAX_BLOCK, np.float64)
    factors, tops = scratch(MAX_BLOCK, np.float64), scratch(MAX_BLOCK, np.float64)
    live = 0
    for query in chosen:
        chosen[live] = query
        live += _bound(ranges, count, shape, queries, query) > sums[3, query]
    for block in range(count):
        for query in chosen[:live]:
            if _bound(ranges, block, shape, queries, query) <= sums[3, query]:
                continue
            for i in range(0, size, LANES):
                store(products, i, load(row_weights, block * size + i))
                store(exponents, i, splat(0.0))
            for j in range(queries.shape[1]):
                column = (starts[j], starts[j + 1], slopes, queries[query, j])
                if roots[j] > 0:
                    _bells(places, weights, ranges, block, column, roots[j], faintest, is_quick, factors, tops)
                else:
                    _profiles(places, weights, ranges, block, column, table, offsets[j], offsets[j + 1], factors, tops)
                for i in range(0, size, LANES):
                    product, exponent = load(products, i) * load(factors, i), load(exponents, i) + load(tops, i)
                    if j % 4 == 3:  # Keep a product of many within the range of floats.
                        is_small = where(absolute(product), 2.0**-200, 1.0, 0.0)
                        is_large = where(2.0**200, absolute(product), 1.0, 0.0)
                        exponent += 200.0 * (is_large - is_small)
                        product *= where(0.0, is_small, 2.0**200, where(0.0, is_large, 2.0**-200, 1.0))
                    store(products, i, product)
                    store(exponents, i, exponent)
            if 0 <= skipped[query] - block * size < size:
                products[skipped[query] - block * size] = 0.0
            total, magnitude, shift = add_terms(
                products, exponents, size, sums[0, query], sums[1, query], sums[2, query]
            )
            sums[0, query], sums[1, query], sums[2, query] = total, magnitude, shift
            if magnitude > 0:
                sums[3, query] = shift + log2_floor(magnitude) + log_share


@inline
def _bells(
    places: Floats, weights: Floats, ranges: Floats, block: int, column: Any, root: float, faintest: float,
    is_quick: bool, factors: Any, tops: Any,
) -> None:  # fmt: skip
    """A Gaussian column's sums, as ``factors * 2**tops``."""
    (begin, end, _, x), (_, terms, size) = column, places.shape
    own = max(ranges[block, begin, 1] - x, x - ranges[block, begin, 0]) * root
    for i in range(0, size, LANES):
        gap = (x - load(places, (block * terms + begin) * size + i)) * root
        store(factors, i, splat(1.0))
        store(tops, i, 0.0 - gap * gap)
    for t in range(begin + 1, end):
        nearest = max(x - ranges[block, t, 1], ranges[block, t, 0] - x, 0.0) * root
        if own * own - nearest * nearest > faintest:
            at = (block * terms + t) * size
            if is_quick:
                for i in range(0, size, LANES):
                    gap = (x - load(places, at + i)) * root
                    _merge(factors, tops, i, load(weights, at + i), 0.0 - gap * gap, True)
            else:
                for i in range(0, size, LANES):
                    gap = (x - load(places, at + i)) * root
                    _merge(factors, tops, i, load(weights, at + i), 0.0 - gap * gap, False)


@inline
def _profiles(
    places: Floats, weights: Floats, ranges: Floats, block: int, column: Any, table: Floats, start: int, stop: int,
    factors: Any, tops: Any,
) -> None:  # fmt: skip
    """The same for the profile in rows ``start:stop`` of the table."""
    (begin, end, slopes, query), (_, terms, size) = column, places.shape
    for t in range(begin, end):
        x, at = slopes[t] * query, (block * terms + t) * size
        low, high = x - ranges[block, t, 1], x - ranges[block, t, 0]
        first, last = pieces_between(table, start, stop, low, high)
        if t == begin or log_bound(table, first, last, low, high) > -np.inf:
            for i in range(0, size, LANES):
                factor, exponent = profile_at(table, first, last, x - load(places, at + i))
                factor *= load(weights, at + i)
                exponent = where(0.0, absolute(factor), exponent, _NOTHING)
                if t == begin:
                    store(factors, i, factor)
                    store(tops, i, exponent)
                else:
                    _merge(factors, tops, i, factor, exponent, False)


@inline
def _merge(factors: Any, tops: Any, i: int, factor: Any, exponent: Any, is_quick: bool) -> None:
    """Add ``factor * 2**exponent`` to ``factors * 2**tops`` at i."""
    before, top = load(factors, i), load(tops, i)
    highest = maximum(top, exponent)
    drop = where(top, exponent, top, exponent) - highest
    ratio = quick_exp2(drop) if is_quick else exp2(drop)
    store(factors, i, where(top, exponent, before, factor) * ratio + where(top, exponent, factor, before))
    store(tops, i, highest)
