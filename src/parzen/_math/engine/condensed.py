"""One column and a smooth profile, without sorting: sixteen moments stand for the values in each cell of the bulk.

That replaces the profile by a polynomial on each cell, whose relative error grows with a term's distance d from the
query. A sum of at least ``total weight × profile(d)`` owes next to nothing to terms beyond d, so its own value shows
whether it can be trusted. What cannot comes back as NaN, for a slower route.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from parzen._math.cells import accumulate
from parzen._math.compiler import SMALL_ROWS
from parzen._math.kernels.profiles import NODES, Profile, chebyshev_nodes, node_weights
from parzen._math.sample import Floats, Sample

if TYPE_CHECKING:
    from parzen._math.engine.line import Line

NEAR, FAR = 7.0, 42.0
"""The least distances, in scales, out to which the two levels of condensing are accurate."""

_FEW_CELLS, _MAX_CELLS = 256, 1 << 16
_ROWS_PER_CELL = 1.5  # A cell costs about as much as this many values that are kept as they are.


class Condensed:
    """The sample as moments in cells. The values outside the bulk, and a large sample's extremes, stay as they are.

    Attributes
    ----------
    width : of a cell, in scales
    depth : the distance, in scales, out to which terms have an eighth of the tolerance
    origin, count : where the cells of the bulk start, and how many there are
    cells : the moments of a run of those that starts at number ``first``, and the values outside that run
    """

    def __init__(self, sample: Sample, scale: float, tolerance: float, depth: float, compiled: bool) -> None:
        self.sample, self.scale, self.tolerance, self.compiled = sample, scale, tolerance, compiled
        # Interpolating exp(-d·t) on a cell of width w is off by 2 (d·w/4)¹⁶ exp(d·w/2) / 16! of its least value.
        span = min(4 * (tolerance * math.factorial(NODES) / 720) ** (1 / NODES), 7.6)
        self.width = 1 / math.ceil(depth / span)
        self.depth, length = span / self.width, self.width * scale
        low, high = bulk(sample, length, int(min(_MAX_CELLS, tolerance * 2**46)), _ROWS_PER_CELL)  # Positions round.
        self.origin, self.count = low, int((high - low) * (1 / length)) + 1
        self.first, last = 0, self.count - 1
        if sample.rows > SMALL_ROWS:  # The extremes make up the far tails, however far.
            ends = (min(max((end - low) / length, 0), last) for end in sample.glimpse[0, [0, -1]].tolist())
            self.first, last = map(int, ends)
        self.cells = accumulate(
            sample, low, length, last + 1 - self.first, compiled=compiled, terms=NODES, first=self.first
        )

    def least_trusted(self, profile: Profile) -> float:
        return self.sample.total * profile.peak * math.exp(-self.depth * self.depth / 2)

    @cached_property
    def _line(self) -> Line:
        """Signed weights at the Chebyshev points of each cell, and the values outside, measured from ``origin``."""
        from parzen._math.engine.line import Line

        cells, occupied = self.cells, np.flatnonzero(self.cells.moments[:, 0])
        values = ((occupied + self.first)[:, None] + (chebyshev_nodes() + 1) / 2) * cells.width
        weights = node_weights(cells.moments[occupied])
        return Line(*cells.with_outside(values.ravel(), weights.ravel(), self.origin), self.sample.workers, True)

    def sums(self, profile: Profile, queries: Floats, negligible: float) -> tuple[Floats, Floats]:
        """The sum at each query as ``total * exp(shift)``. Sums under ``exp(negligible)`` need only stay there."""
        offsets, length = queries - self.origin, self.cells.width
        totals, shifts = self._line.sums(profile, self.scale, self.tolerance / 8, offsets)
        ends = self.first * length, (self.first + len(self.cells.moments)) * length
        beyond = (offsets - offsets.clip(*ends)) / self.scale
        factor, exponent = profile.split(beyond)
        with np.errstate(divide="ignore"):
            logs = np.maximum(np.log(np.abs(totals)) + shifts, negligible)
            # Far from the cells, it is enough that their terms are too small for their error to matter.
            from_cells = np.log(self.sample.total * np.abs(factor)) + (0 if exponent is None else exponent)
        is_trusted = logs >= math.log(self.sample.total * profile.peak) - self.depth * self.depth / 2
        is_trusted |= (np.abs(beyond) > self.depth) & (logs >= from_cells - math.log(self.tolerance / 8))
        # Measuring from the origin rounds positions.
        is_trusted &= np.abs(offsets) * np.sqrt(2 + np.abs(shifts)) < self.scale * self.tolerance * 2.0**48
        return np.where(is_trusted, totals, np.nan), shifts


def bulk(sample: Sample, width: float, most: int, rows_per_cell: float) -> tuple[float, float]:
    """The interval, of at most ``most`` cells of this width, whose values most exceed ``rows_per_cell`` for each."""
    low, high = sample.low.item(0), sample.high.item(0)
    if high - low <= _FEW_CELLS * width:
        return low, high
    glimpse, length = sample.glimpse[0], most * width
    lasts = glimpse.searchsorted(glimpse + length, "right")
    start = int((lasts - np.arange(len(glimpse))).argmax())
    near = glimpse[start : lasts[start]]
    gains = np.arange(len(near)) * (sample.rows / len(glimpse)) - (near - near[0]) / width * rows_per_cell
    last = int((gains - np.minimum.accumulate(gains)).argmax())
    begin, end = near.item(gains[: last + 1].argmin()), near.item(last)
    margin = min(max(_FEW_CELLS / 4 * width, (end - begin) / 8), (length - (end - begin)) / 2)
    return max(low, begin - margin), min(high, end + margin)
