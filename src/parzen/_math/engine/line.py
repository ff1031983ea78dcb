"""One column, any profile, any tolerance: a tree of proxy points over the sorted values."""

from __future__ import annotations

import math

import numpy as np

from parzen._loops.line import build_line, count_below, sum_line
from parzen._loops.simd import LANES
from parzen._math.compiler import NO_ROWS, NO_WEIGHTS
from parzen._math.engine.packing import pack
from parzen._math.kernels.profiles import NODES, Profile, chebyshev_nodes, chebyshev_transform
from parzen._math.sample import Floats
from parzen._math.threads import run_ranges

_MAX_LEAVES = 1 << 18


class Line:
    """Sums in time logarithmic in the number of values, exact but for terms that add up to under ``tolerance``."""

    def __init__(self, values: Floats, weights: Floats | None, workers: int | None, is_sorted: bool = False) -> None:
        self.workers, self.rows = workers, len(values)
        self.total = float(self.rows if weights is None else np.abs(weights).sum())
        self.order = order = slice(None) if is_sorted or weights is None else np.argsort(values)
        self.values = np.append(values[order], np.zeros(LANES))
        self.weights = NO_WEIGHTS if weights is None else np.append(weights[order], np.zeros(LANES))
        if weights is None and not is_sorted:
            self.values[:-LANES].sort()
        leaves = min(1 << ((self.rows - 1) // 64).bit_length(), _MAX_LEAVES)
        self.leaf = LANES * -(-self.rows // (LANES * leaves))
        self.ranges, self.proxies = np.empty((2 * leaves, 2)), np.empty((2 * leaves, NODES))
        build_line(
            self.values, self.weights, self.leaf, chebyshev_nodes(), chebyshev_transform(), self.ranges, self.proxies
        )

    def sums(
        self, profile: Profile, scale: float, tolerance: float, queries: Floats, skipped: np.ndarray | None = None
    ) -> tuple[Floats, Floats]:
        """The sum at each query as ``total * exp(shift)``, leaving out row ``skipped[query]`` if that is given."""
        positions = NO_ROWS if skipped is None else self._positions(skipped, queries)
        table, _ = pack((profile,), (scale,))
        knots = np.array([*profile.knots, math.inf]) * scale
        if profile.bounds[-1] == 0:  # The right end of a support belongs to it, so the break is just past it.
            end = profile.support[1] * scale
            knots = np.union1d(knots[knots != end], math.nextafter(end, math.inf))
        tree = (self.values, self.weights, self.leaf, chebyshev_nodes(), self.ranges, self.proxies)
        # Proxy weights have mixed signs, so the running size may overstate the sum a few times.
        shape = (table, knots, profile.stiffness / scale, math.log2(tolerance / (8 * self.total)))
        totals, shifts = np.empty(len(queries)), np.empty(len(queries))

        def sum_range(start: int, stop: int) -> None:
            order = start + queries[start:stop].argsort()  # Neighbours take the same branches.
            found = np.empty((2, stop - start))
            sum_line(*tree, *shape, queries[order], positions[order] if len(positions) else positions, *found)
            totals[order], shifts[order] = found

        run_ranges(sum_range, len(queries), min(max(512, len(queries) // 64), 1 << 15), self.workers)
        return totals, shifts * math.log(2)

    def box_values(self, profile: Profile, scale: float, tolerance: float, queries: Floats) -> Floats:
        """The sums of a box-shaped profile, as differences of running weights; NaN where those would cancel."""
        values = self.values[:-LANES]
        cells = self.rows // 4 + 1
        width = max(float(values[-1] - values[0]) / cells, 1e-300)
        starts = np.zeros(cells + 1, np.intp)
        np.cumsum(np.bincount(((values - values[0]) / width).astype(np.intp), minlength=cells)[:cells], out=starts[1:])
        running = np.append(0.0, np.cumsum(self.weights)) if len(self.weights) else None
        edges = profile.starts(scale)[[1, -1]]
        out = np.empty(len(queries))

        def sum_range(start: int, stop: int) -> None:
            ends = np.empty((2, stop - start), np.intp)
            for end, edge in zip(ends, edges, strict=True):
                count_below(self.values, starts, 1 / width, queries[start:stop], edge, end)
            counts = ends[0] - ends[1]
            is_sure = ~np.isnan(queries[start:stop])
            if running is not None:
                upper = running[ends[0]]
                rounding, counts = 2.0**-53 * counts * upper, upper - running[ends[1]]
                is_sure &= rounding <= tolerance * counts
            out[start:stop] = np.where(is_sure, counts * profile.peak, np.nan)

        run_ranges(sum_range, len(queries), 1 << 15, self.workers)
        return out

    def _positions(self, rows: np.ndarray, values: Floats) -> np.ndarray:
        """Where these rows, which have these values, were sorted to. Unweighted ties are interchangeable."""
        if isinstance(self.order, slice):
            return self.values[:-LANES].searchsorted(values)
        positions = np.empty(self.rows, np.intp)
        positions[self.order] = np.arange(self.rows)
        return positions[rows]
