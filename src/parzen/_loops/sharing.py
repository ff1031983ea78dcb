"""Sharing points among the nodes of a fine lattice, by cubic interpolation, and filtering its spectrum."""

from __future__ import annotations

import numpy as np

from parzen._loops.jit import loop
from parzen._loops.simd import LANES, load, prefetch, scratch, store
from parzen._loops.terms import Floats

_RUN = 256
_AHEAD = 12  # Points whose nodes are fetched in advance.
_FETCHED = 2 * LANES  # A vector seldom lies within one cache line.


@loop
def share_among_nodes(
    xs: Floats, ys: Floats, weights: Floats, frame: Floats, lagrange: Floats, lattice: Floats, is_shared: np.ndarray
) -> None:
    """Share each point's weight among the 4 by 4 nodes round it, unless those leave the lattice, and note which.

    ``frame`` has the origin and the inverse spacing of each axis, and ``lagrange[k]`` the coefficients of tᵏ in the
    shares. The lattice's rows have ``LANES`` entries to spare.
    """
    height, width = lattice.shape
    places, offsets = scratch(_RUN, np.intp), scratch(512, np.float64)
    shares = scratch(LANES, np.float64)
    for begin in range(0, len(xs), _RUN):
        across, along = xs[begin : begin + _RUN], ys[begin : begin + _RUN]
        for i in range(len(across)):
            x, y = (across[i] - frame[0, 0]) * frame[0, 1] - 1, (along[i] - frame[1, 0]) * frame[1, 1] - 1
            row, column = np.floor(x), np.floor(y)
            is_inside = (row >= 0) & (row < height - 3) & (column >= 0) & (column < width - LANES - 3)
            places[i] = np.intp(row * width + column if is_inside else -1.0)
            offsets[i], offsets[_RUN + i] = x - row, y - column
            is_shared[np.uintp(begin + i)] = is_inside
        for i in range(len(across)):
            for k in range(4):
                prefetch(lattice, places[min(i + _AHEAD, len(across) - 1)] + k * width, _FETCHED)
            if places[i] >= 0:
                down = line = load(lagrange, 3 * LANES)
                for power in (2, 1, 0):
                    down = down * offsets[i] + load(lagrange, power * LANES)
                    line = line * offsets[_RUN + i] + load(lagrange, power * LANES)
                store(shares, 0, down * (weights[begin + i] if len(weights) else 1.0))
                for k in range(4):
                    store(lattice, places[i] + k * width, load(lattice, places[i] + k * width) + line * shares[k])


@loop
def fold_product(spectrum: np.ndarray, response: np.ndarray, folded: np.ndarray) -> None:
    """Add each row of a spectrum, times a real response, to the row of ``folded`` that it aliases.

    The response is even, so it has only the first half of the rows. Complex numbers are pairs of floats.
    """
    for row in range(len(spectrum)):
        waves, factors, sums = spectrum[row], response[min(row, len(spectrum) - row)], folded[row % len(folded)]
        for k in range(len(factors)):
            sums[2 * k] += waves[2 * k] * factors[k]
            sums[2 * k + 1] += waves[2 * k + 1] * factors[k]
