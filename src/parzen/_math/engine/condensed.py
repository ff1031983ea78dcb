"""One column and a smooth profile, without sorting: condense the values, and tabulate the sum where queries crowd.

Both steps replace the profile by polynomials, whose relative error grows with a term's distance d from the query.
A sum of at least ``total weight × profile(d)`` owes next to nothing to terms beyond d, so its own value shows whether
it can be trusted. What cannot comes back as NaN, for a slower route.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from parzen._loops.line import count_in_cells, look_up
from parzen._math.cells import accumulate
from parzen._math.engine.line import Line
from parzen._math.kernels.profiles import NODES, Profile, chebyshev_nodes, interpolate
from parzen._math.sample import Floats, Sample
from parzen._math.threads import run_ranges

NEAR, FAR = 10.0, 36.0
"""Distances, in scales, out to which the two levels of condensing are accurate."""

_MAX_CELLS = 1 << 17
_MAX_TABLE_CELLS = 1 << 18


def _least_trusted(total: float, profile: Profile, depth: float) -> float:
    return total * profile.peak * math.exp(-depth * depth / 2)


class Condensed:
    """The sample as two points in each of many narrow cells. Points outside the bulk are kept as they are."""

    def __init__(self, sample: Sample, scale: float, tolerance: float, depth: float) -> None:
        self.scale, self.tolerance, self.depth = scale, tolerance, depth
        width = scale * (1536 * tolerance / 4) ** 0.25 / depth
        low, high = np.clip(bulk(sample, width * min(_MAX_CELLS, sample.rows // 16)), *sample.glimpse[0, [0, -1]])
        count = int((high - low) / width) + 1
        self.origin, self.radius = low + count * width / 2, count * width / 2
        self.line = Line(
            *accumulate(sample, low, width, count, compiled=True).points(self.origin), sample.workers, True
        )

    def sums(self, profile: Profile, queries: Floats) -> tuple[Floats, Floats]:
        """The sum at each query as ``total * exp(shift)``."""
        offsets = queries - self.origin
        totals, shifts = self.line.sums(profile, self.scale, self.tolerance / 8, offsets)
        beyond = (offsets - np.clip(offsets, -self.radius, self.radius)) / self.scale
        factor, exponent = profile.split(beyond)
        with np.errstate(divide="ignore"):
            logs = np.log(np.abs(totals)) + shifts
            # Far from the cells, it is enough that their terms are too small for their error to matter.
            from_cells = np.log(self.line.total * np.abs(factor)) + (0 if exponent is None else exponent)
        is_trusted = logs >= math.log(_least_trusted(self.line.total, profile, self.depth))
        is_trusted |= (np.abs(beyond) > self.depth) & (logs >= from_cells - math.log(self.tolerance / 8))
        # Measuring from the origin rounds positions.
        is_trusted &= np.abs(offsets) * np.sqrt(2 + np.abs(shifts)) < self.scale * self.tolerance * 2.0**48
        return np.where(is_trusted, totals, np.nan), shifts


def bulk(sample: Sample, length: float) -> tuple[float, float]:
    """An interval of at most this length that holds as many of the values as it can."""
    low, high = float(sample.low[0]), float(sample.high[0])
    if high - low <= length:
        return low, high
    glimpse = sample.glimpse[0]
    ends = glimpse.searchsorted(glimpse + length, "right") - 1
    first = int(np.argmax(ends - np.arange(len(glimpse))))
    start = max(low, float(glimpse[first] + glimpse[ends[first]] - length) / 2)
    return start, min(high, start + length)


def tabulated(
    evaluate: Callable[[Floats], Floats],
    sample: Sample,
    profile: Profile,
    scale: float,
    tolerance: float,
    queries: Floats,
) -> Floats:
    """Interpolate ``evaluate`` on the cells that hold more queries than it takes to fit them."""
    width = scale / 2 if tolerance >= 1e-7 else scale / 4
    low, high = bulk(sample, width * min(_MAX_TABLE_CELLS, len(queries)))
    origin, count = low - NEAR * scale, int((high - low + 2 * NEAR * scale) / width) + 1
    if max(abs(low), abs(high)) > scale * tolerance * 2.0**53 / (256 * NEAR):  # Floats are too sparse for the nodes.
        return np.full(len(queries), np.nan)
    stride = 7 if len(queries) > 200 * count else 1
    counts = np.zeros(count, np.intp)
    count_in_cells(queries, origin, 1 / width, stride, counts)
    crowded = np.flatnonzero(counts * stride > NODES)
    nodes = origin + (crowded[:, None] + (chebyshev_nodes() + 1) / 2) * width
    at_nodes = evaluate(nodes.ravel()).reshape(nodes.shape)
    at_nodes[np.abs(at_nodes).min(axis=1) < _least_trusted(sample.total, profile, NEAR)] = np.nan
    series = np.vstack([np.full(NODES, np.nan), interpolate(at_nodes)])
    rows = np.zeros(count, np.intp)
    rows[crowded] = np.arange(1, len(series))
    out = np.empty(len(queries))
    run_ranges(
        lambda start, stop: look_up(queries[start:stop], origin, 1 / width, rows, series, out[start:stop]),
        len(queries),
        1 << 18,
        sample.workers,
    )
    return out
