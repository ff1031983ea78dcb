"""Sorting points into cells and tiles, and sharing them among the nodes of a lattice."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from parzen._loops.jit import loop
from parzen._loops.simd import LANES, load, scratch, store
from parzen._loops.terms import Floats, Integers

RUN = 256


@loop
def number_cells(
    points: Floats, start: int, origin: Floats, inverse: Floats, table: NDArray[np.uint64], used: int, labels: Integers
) -> tuple[int, int]:
    """Number the cells of the points from ``start`` on, as they turn up. Return where that stopped, and their count.

    A cell is known by a 64-bit hash of its position. ``table`` has a power of two of rows (hash, number + 1), and the
    loop stops when a quarter of them are used. A column whose ``inverse`` width is infinite has a cell for each value.
    """
    hashes, mask = scratch(RUN, np.uint64), np.uint64(len(table) - 1)
    while start < len(labels) and 4 * (used + RUN) <= len(table):
        count = min(RUN, len(labels) - start)
        for i in range(count):
            hashes[i] = 0
        for j in range(len(points)):
            values, low, factor = points[j, start : start + count], origin[j], inverse[j]
            for i in range(count):
                position = np.floor((values[i] - low) * factor) if factor < np.inf else values[i]
                mixed = hashes[i] ^ np.float64(position + 0.0).view(np.uint64)  # Adding zero turns -0 into 0.
                mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
                mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
                hashes[i] = mixed ^ (mixed >> np.uint64(32))
        for i in range(count):
            place = hashes[i] & mask
            while table[place, 0] != hashes[i] or table[place, 1] == 0:
                if table[place, 1] == 0:
                    used += 1
                    table[place, 0], table[place, 1] = hashes[i], used
                else:
                    place = (place + np.uint64(1)) & mask
            labels[np.uintp(start + i)] = np.intp(table[place, 1]) - 1
        start += count
    return start, used


@loop
def rehash(old: NDArray[np.uint64], table: NDArray[np.uint64]) -> None:
    """Move the rows of a table of cells to a larger, empty one."""
    mask = np.uint64(len(table) - 1)
    for row in range(len(old)):
        if old[row, 1]:
            place = old[row, 0] & mask
            while table[place, 1]:
                place = (place + np.uint64(1)) & mask
            table[place, 0], table[place, 1] = old[row, 0], old[row, 1]


@loop
def add_gaps(points: Floats, weights: Floats, labels: Integers, sums: Floats) -> None:
    """Fill each cell's row of ``sums``: its weight, its first point, and the weighted gaps of its points from that."""
    q = len(points)
    for i in range(len(labels)):
        row, weight = np.uintp(labels[i]), weights[i] if len(weights) else 1.0
        if sums[row, 0] == 0:
            for j in range(q):
                sums[row, 1 + j] = points[j, i]
        sums[row, 0] += weight
        for j in range(q):
            sums[row, 1 + q + j] += weight * (points[j, i] - sums[row, 1 + j])


@loop
def find_tiles(points: Floats, start: int, splits: Floats, tiles: NDArray[np.uint16]) -> None:
    """Number the tiles of the points from ``start`` on. Row j of ``splits`` is a binary search tree for column j."""
    size, nodes = splits.shape[1], scratch(RUN, np.uintp)
    for begin in range(0, len(tiles), RUN):
        part = tiles[begin : begin + RUN]
        for j in range(len(splits)):
            values, tree, width = points[j, start + begin :], splits[j], 1
            for i in range(len(part)):
                nodes[i] = 1
            while width < size:
                for i in range(len(part)):
                    nodes[i] += nodes[i] + np.uintp(values[i] > tree[nodes[i]])
                width *= 2
            for i in range(len(part)):
                place = np.intp(nodes[i]) - size  # Every other row runs backwards, so that no step is long.
                part[i] = part[i] * size + (size - 1 - place if part[i] & 1 else place)


@loop
def deal(values: Floats, tiles: NDArray[np.uint16], places: Integers, out: Floats) -> None:
    """Put each value at the next of its tile's ``places``."""
    for i in range(len(tiles)):
        out[np.uintp(places[tiles[i]])] = values[i]
        places[tiles[i]] += 1


@loop
def share_among_nodes(
    x: Floats, y: Floats, weights: Floats, firsts: Floats, inverse: Floats, series: Floats, lattice: Floats
) -> None:
    """Share each point's weight among the nodes from two below it to three above, unless those leave the lattice.

    Row k of ``series`` has the coefficients of tᵏ in the shares. Its rows fill ``LANES``, and the lattice's have those
    to spare.
    """
    height, width = lattice.shape
    shares = scratch(LANES, np.float64)
    for i in range(len(x)):
        u, v = (x[i] - firsts[0]) * inverse[0] - 2, (y[i] - firsts[1]) * inverse[1] - 2
        if 0 <= u < height - 5 and 0 <= v < width - LANES - 5:
            s, t = u - np.floor(u), v - np.floor(v)
            across = along = load(series, 5 * LANES)
            for k in range(4, -1, -1):
                across, along = across * s + load(series, k * LANES), along * t + load(series, k * LANES)
            store(shares, 0, across * (weights[i] if len(weights) else 1.0))
            for k in range(6):
                at = (int(u) + k) * width + int(v)
                store(lattice, at, load(lattice, at) + along * shares[k])
