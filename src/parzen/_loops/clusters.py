"""Normal mixtures: their seeds, their EM steps, and the rows of each cluster. See ``_joint.pilots``.

``rows`` is (points, codes, weights), shaped (q, n), (d, n) and (n,). A code is a column of the tables.
``clusters`` is (peaks, means, inverses, tables): for each cluster the log2 of its share of the density at its mean, the
inverse of its Cholesky factor, and the log2 of each level's probability.
``moments[k]`` holds the weighted sums of the products of 1 and the columns, in its lower triangle.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from parzen._loops.jit import inline, loop
from parzen._loops.simd import (
    LANES,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    minimum,
    quick_exp2,
    scratch,
    splat,
    store,
    where_less,
)
from parzen._loops.terms import Floats, Integers

BLOCK = 4 * LANES
MOST_COLUMNS = 64

_BLOCK_VALUES = (MOST_COLUMNS + 1) * BLOCK
_HALF_LOG2_E = 0.5 / math.log(2)
_ABSENT = -1e300
_FAINT = 2.0**-14  # A membership that adds nothing to a cluster.
_OUT_OF_REACH = 2.0**-32  # One that a few steps will not bring back (Neal and Hinton 1998).
_GOLDEN = (math.sqrt(5) - 1) / 2


@inline
def _gather(rows: Any, order: Integers, start: int, block: Any) -> None:
    """Copy a block of rows, with their weights last. Past the end, the last row is repeated with no weight."""
    points, _, weights = rows
    for i in range(BLOCK):
        row = order[min(start + i, len(order) - 1)]
        for j in range(len(points)):
            block[j * BLOCK + i] = points[j, row]
        block[len(points) * BLOCK + i] = weights[row] if start + i < len(order) else 0.0


@inline
def _cluster_logs(block: Any, clusters: Any, k: int, logs: Floats) -> None:
    peaks, means, inverses, _ = clusters
    first = second = third = fourth = splat(0.0)
    for i in range(means.shape[1]):
        a = b = c = d = splat(0.0)
        offset = 0.0
        for j in range(i + 1):
            entry = inverses[k, i, j]
            offset += entry * means[k, j]
            a += entry * load(block, j * BLOCK)
            b += entry * load(block, j * BLOCK + LANES)
            c += entry * load(block, j * BLOCK + 2 * LANES)
            d += entry * load(block, j * BLOCK + 3 * LANES)
        first += (a - offset) * (a - offset)
        second += (b - offset) * (b - offset)
        third += (c - offset) * (c - offset)
        fourth += (d - offset) * (d - offset)
    store(logs, k * BLOCK, peaks[k] - _HALF_LOG2_E * first)
    store(logs, k * BLOCK + LANES, peaks[k] - _HALF_LOG2_E * second)
    store(logs, k * BLOCK + 2 * LANES, peaks[k] - _HALF_LOG2_E * third)
    store(logs, k * BLOCK + 3 * LANES, peaks[k] - _HALF_LOG2_E * fourth)


@inline
def _block_memberships(
    block: Any, codes: Integers, order: Integers, start: int, clusters: Any, is_near: Any, chances: Floats
) -> None:
    """The chances of a block's rows, among the clusters near it. Then each row's likeliest cluster."""
    count = len(is_near)
    tables = clusters[3]
    for k in range(count):
        if is_near[k]:
            _cluster_logs(block, clusters, k, chances)
            for j in range(len(codes)):
                for i in range(BLOCK):
                    chances[k, i] += tables[k, codes[j, order[min(start + i, len(order) - 1)]]]
    for i in range(0, BLOCK, LANES):
        top = splat(_ABSENT)
        likeliest = splat(0.0)
        for k in range(count):
            if is_near[k]:
                value = load(chances, k * BLOCK + i)
                likeliest = where_less(top, value, float(k), likeliest)
                top = maximum(top, value)
        total = splat(0.0)
        for k in range(count):
            if is_near[k]:
                value = quick_exp2(maximum(load(chances, k * BLOCK + i) - top, -200.0))
                store(chances, k * BLOCK + i, value)
                total += value
        share = 1.0 / total
        for k in range(count):
            if is_near[k]:
                store(chances, k * BLOCK + i, load(chances, k * BLOCK + i) * share)
        store(chances, count * BLOCK + i, likeliest)


@inline
def _largest(chances: Floats, k: int) -> float:
    low = maximum(load(chances, k * BLOCK), load(chances, k * BLOCK + LANES))
    return lane_max(maximum(low, maximum(load(chances, k * BLOCK + 2 * LANES), load(chances, k * BLOCK + 3 * LANES))))


@inline
def _add_moments(block: Any, q: int, chances: Floats, k: int, sums: Floats) -> None:
    """Add to the lower triangle of a cluster's moments, which ``sums[k]`` holds lane by lane."""
    at = k * sums.shape[1]
    for i in range(-1, q):
        a = load(chances, k * BLOCK) * load(block, q * BLOCK)
        b = load(chances, k * BLOCK + LANES) * load(block, q * BLOCK + LANES)
        c = load(chances, k * BLOCK + 2 * LANES) * load(block, q * BLOCK + 2 * LANES)
        d = load(chances, k * BLOCK + 3 * LANES) * load(block, q * BLOCK + 3 * LANES)
        if i >= 0:
            a *= load(block, i * BLOCK)
            b *= load(block, i * BLOCK + LANES)
            c *= load(block, i * BLOCK + 2 * LANES)
            d *= load(block, i * BLOCK + 3 * LANES)
        store(sums, at, load(sums, at) + (a + b) + (c + d))
        at += LANES
        for j in range(i + 1):
            total = load(sums, at) + a * load(block, j * BLOCK) + b * load(block, j * BLOCK + LANES)
            store(sums, at, total + c * load(block, j * BLOCK + 2 * LANES) + d * load(block, j * BLOCK + 3 * LANES))
            at += LANES


@loop
def expect(rows: Any, order: Integers, clusters: Any, is_near: Any, chances: Floats, sums: Floats, found: Any) -> None:
    """The E step. It fills ``found``: the moments, the counts of the levels, and each row's likeliest cluster.

    ``is_near[block, k]`` is cleared where a cluster is out of reach, which pays if like rows are together in ``order``.
    """
    points, codes, _ = rows
    moments, counts, labels = found
    q = len(points)
    count = len(moments)
    block = scratch(_BLOCK_VALUES, np.float64)
    for at in range(0, sums.size, LANES):
        store(sums, at, splat(0.0))
    for k in range(count):
        for level in range(counts.shape[1]):
            counts[k, level] = 0.0
    for start in range(0, len(order), BLOCK):
        near = is_near[start // BLOCK]
        used = min(BLOCK, len(order) - start)
        _gather(rows, order, start, block)
        _block_memberships(block, codes, order, start, clusters, near, chances)
        for i in range(used):
            labels[order[start + i]] = int(chances[count, i])
        for k in range(count):
            largest = _largest(chances, k) if near[k] else 0.0
            near[k] = largest > _OUT_OF_REACH
            if largest > _FAINT:
                _add_moments(block, q, chances, k, sums)
                for j in range(len(codes)):
                    for i in range(used):
                        counts[k, codes[j, order[start + i]]] += chances[k, i] * block[q * BLOCK + i]
    for k in range(count):
        at = k * sums.shape[1]
        for i in range(q + 1):
            for j in range(i + 1):
                moments[k, i, j] = moments[k, j, i] = lane_sum(load(sums, at))
                at += LANES


@loop
def maximise(moments: Floats, counts: Floats, prior: Any, clusters: Any, root: Floats) -> None:
    """The M step, with a conjugate prior: (its scatter for each cluster, the rows that it is worth, its counts)."""
    scatters, prior_rows, prior_counts = prior
    peaks, means, inverses, tables = clusters
    q = means.shape[1]
    for k in range(len(peaks)):
        size = moments[k, 0, 0]
        if size < _FAINT:
            peaks[k] = -1e6
            continue
        for j in range(q):
            means[k, j] = moments[k, 0, j + 1] / size
        peaks[k] = math.log2(size)
        for i in range(q):  # Cholesky's factor, and its inverse, a row at a time.
            for j in range(i + 1):
                scatter = moments[k, i + 1, j + 1] - size * means[k, i] * means[k, j] + scatters[k, i, j]
                rest = scatter / (size + prior_rows - 1)
                for m in range(j):
                    rest -= root[i, m] * root[j, m]
                root[i, j] = rest / root[j, j] if j < i else math.sqrt(max(rest, 1e-12))
            inverses[k, i, i] = 1 / root[i, i]
            for j in range(i):
                rest = 0.0
                for m in range(j, i):
                    rest -= root[i, m] * inverses[k, m, j]
                inverses[k, i, j] = rest * inverses[k, i, i]
            peaks[k] -= math.log2(root[i, i])
        for level in range(counts.shape[1]):
            tables[k, level] = math.log2((counts[k, level] + prior_counts[level]) / (size + prior_counts[-1]))


@loop
def add_groups(rows: Any, groups: Integers, moments: Floats, counts: Floats) -> None:
    """Add each row to the moments and counts of its group."""
    points, codes, weights = rows
    for row in range(len(groups)):
        k = groups[row]
        moments[k, 0, 0] += weights[row]
        for i in range(len(points)):
            weighted = weights[row] * points[i, row]
            moments[k, i + 1, 0] += weighted
            for j in range(i + 1):
                moments[k, i + 1, j + 1] += weighted * points[j, row]
        for j in range(len(codes)):
            counts[k, codes[j, row]] += weights[row]


@loop
def list_memberships(
    rows: Any, order: Integers, clusters: Any, least: float, is_near: Any, chances: Floats, found: Any
) -> int:
    """Fill ``found`` with the clusters, rows and weights of memberships, and count them.

    A chance under ``least`` is rounded to that or to nothing, without bias.
    """
    owners, members, weights = found
    q = len(rows[0])
    count = len(is_near)
    block = scratch(_BLOCK_VALUES, np.float64)
    cuts = scratch(BLOCK, np.float64)
    listed = 0
    for start in range(0, len(order), BLOCK):
        used = min(BLOCK, len(order) - start)
        _gather(rows, order, start, block)
        _block_memberships(block, rows[1], order, start, clusters, is_near, chances)
        for i in range(BLOCK):
            turns = (start + i + 1) * _GOLDEN
            cuts[i] = least * max(turns - int(turns), 0.02) if i < used else 2.0
        for k in range(count):
            for first in range(0, BLOCK, LANES):
                if lane_max(load(chances, k * BLOCK + first) - load(cuts, first)) > 0:
                    for i in range(first, min(first + LANES, used)):
                        owners[listed] = k
                        members[listed] = order[start + i]
                        weights[listed] = max(chances[k, i], least) * block[q * BLOCK + i]
                        listed = min(listed + (chances[k, i] > cuts[i]), len(owners) - 1)
    return listed


@loop
def whiten_members(
    points: Floats, listed: Any, means: Floats, inverses: Floats, places: Integers, offsets: Floats, weights: Floats
) -> None:
    """Put each listed row, whitened by its cluster, and its weight at that cluster's next place."""
    owners, members, shares = listed
    for entry in range(len(owners)):
        k = owners[entry]
        for i in range(len(points)):
            offset = 0.0
            for j in range(i + 1):
                offset += inverses[k, i, j] * (points[j, members[entry]] - means[k, j])
            offsets[i, places[k]] = offset
        weights[places[k]] = shares[entry]
        places[k] += 1


@inline
def _squares(points: Floats, first: int, row: int) -> Any:
    """The squared distances from one row to eight, which may run past the last."""
    total = splat(0.0)
    for j in range(len(points)):
        gap = load(points, j * points.shape[1] + first) - points[j, row]
        total += gap * gap
    return total


@loop
def seed(points: Floats, codes: Floats, weights: Floats, uniforms: Floats, nearest: Floats, groups: Floats) -> None:
    """Draw a seed for each uniform number, by weight times distance from the others, and give each row its nearest.

    The rows are a whole number of vectors. A code that differs adds 1 to a squared distance.
    """
    for k in range(len(uniforms)):
        total = 0.0
        for row in range(len(weights)):
            total += weights[row] * math.sqrt(nearest[row] + 1e-12)
        left = uniforms[k] * total
        row = -1
        while left >= 0 and row < len(weights) - 1:
            row += 1
            left -= weights[row] * math.sqrt(nearest[row] + 1e-12)
        for first in range(0, len(weights), LANES):
            squares = _squares(points, first, row)
            for j in range(len(codes)):
                gap = load(codes, j * codes.shape[1] + first) - codes[j, row]
                squares += minimum(gap * gap, 1.0)
            store(groups, first, where_less(squares, load(nearest, first), float(k), load(groups, first)))
            store(nearest, first, minimum(squares, load(nearest, first)))


@loop
def find_neighbours(points: Floats, asked: Integers, neighbours: Integers) -> None:
    """The nearest row to each asked one that is not equal to it. The rows are a whole number of vectors."""
    for i in range(len(asked)):
        least = splat(np.inf)
        rows = splat(float(asked[i]))
        for first in range(0, points.shape[1], LANES):
            squares = _squares(points, first, asked[i])
            squares = where_less(0.0, squares, squares, np.inf)
            rows = where_less(squares, least, lane_numbers() + first, rows)
            least = minimum(squares, least)
        neighbours[i] = int(lane_max(where_less(-lane_max(0.0 - least), least, -1.0, rows)))
