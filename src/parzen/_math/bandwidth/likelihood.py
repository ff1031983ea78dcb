"""The leave-one-out log-likelihood of one column, in time linear in the number of cells."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from parzen._math.bandwidth.column import Column
from parzen._math.bandwidth.plug_in import PEAK
from parzen._math.cells import Cells
from parzen._math.sample import Floats

_REACH = 6.5  # Bandwidths.
_BLOCK = 1 << 15  # Pairs that stay in cache.
_FEW_POINTS = 3


class Likelihood:
    """Call with a bandwidth, in the column's unit, for the weighted mean of the logs of the leave-one-out estimates.

    Points are merged into cells at most half a bandwidth wide. Each then meets a fixed number of neighbours on either
    side, however far off they are, so an isolated point's term is exact. A count leaves out one observation at a time,
    a relative weight its whole row.
    """

    def __init__(self, column: Column) -> None:
        self.column = column
        self._levels: dict[float, tuple[Floats, Floats, Floats]] = {}
        self._rows: tuple[Floats, Floats, Floats] | None = None
        sample = column.sample
        if sample.weights is not None and not sample.is_counts:
            order = np.argsort(sample.columns[0])
            weights = sample.weights[order] / sample.total
            self._rows = (sample.columns[0, order] - column.anchor) / column.unit, weights, weights

    def __call__(self, h: float, finest: float | None = None) -> float:
        """Calls with the same ``finest`` bandwidth share their cells, and so lie on one smooth curve."""
        width = 2.0 ** math.floor(math.log2((finest or h) / 2))
        if width not in self._levels:
            self._levels[width] = self._merged(width)
        values, weights, own = self._levels[width]
        sources, masses, first = self._with_images(values, weights, _REACH * h)
        count = len(values)
        ahead = np.searchsorted(sources, sources + _REACH * h, "right") - np.arange(len(sources))
        band = min(int(ahead.max()) + 2 * _FEW_POINTS, len(sources) - 1)
        padding, scale = np.zeros(band), 1 / (math.sqrt(2) * h)
        places = np.concatenate([padding - np.inf, sources * scale, padding + np.inf])
        near_places = sliding_window_view(places, 2 * band + 1)[first : first + count]
        near_masses = sliding_window_view(np.concatenate([padding, masses, padding]), 2 * band + 1)[
            first : first + count
        ]
        rest = weights - own  # Of the point's own weight; below zero only beside a heavier Gauss point.
        is_alone = np.abs(rest) < 1e-6 * own
        nearest = np.diff(places[band + first - 1 : band + first + count + 1])
        shift = np.where(is_alone, np.minimum(nearest[:-1], nearest[1:]) ** 2, 0.0)
        totals = np.where(is_alone, 0.0, rest)
        for start in range(0, count, step := max(_BLOCK // band, 1)):
            rows = slice(start, start + step)
            terms = near_places[rows] - near_places[rows, band, None]
            terms[:, band] = np.inf
            np.square(terms, out=terms)
            np.subtract(shift[rows, None], terms, out=terms)
            totals[rows] += np.einsum(
                "ij,ij->i", np.exp(np.maximum(terms, -600, out=terms), out=terms), near_masses[rows]
            )
        return float(weights @ (np.log(np.maximum(totals, 1e-300) / (1 - own)) - shift)) + math.log(PEAK / h)

    def _merged(self, width: float) -> tuple[Floats, Floats, Floats]:
        """Values, weights and the weight that each leaves out, with two Gauss points for each crowded cell."""
        column = self.column
        if self._rows is None:
            column.refine(width)
        values, weights, own = self._rows or (
            column.values,
            column.weights,
            np.full(len(column.values), 1 / column.size),
        )
        positions = values / width
        cells = np.floor(positions)
        starts = np.append(0, np.flatnonzero(cells[1:] != cells[:-1]) + 1)
        sizes = np.diff(starts, append=len(cells))
        is_crowded = sizes > _FEW_POINTS
        if len(values) < 128 or not is_crowded.any():
            return values, weights, own
        offsets = (positions - cells - 0.5) / 2  # Halved, so that every Gauss point lies well inside its numbered cell.
        terms = (weights, first := weights * offsets, second := first * offsets, second * offsets, weights * own)
        sums = np.stack([np.add.reduceat(term, starts)[is_crowded] for term in terms], axis=1)
        places, masses = Cells(0.0, 1.0, sums[:, :4], np.empty(0), np.empty(0)).points()
        cell = places.astype(np.intp)
        merged = (cells[starts[is_crowded]][cell] + 0.5 + 2 * (places - cell - 0.5)) * width
        is_kept = np.repeat(~is_crowded, sizes)
        points = np.concatenate(
            [[merged, masses, (sums[:, 4] / sums[:, 0])[cell]], [values[is_kept], weights[is_kept], own[is_kept]]],
            axis=1,
        )
        return tuple(points[:, np.argsort(points[0], kind="stable")])

    def _with_images(self, values: Floats, weights: Floats, reach: float) -> tuple[Floats, Floats, int]:
        """The points, their images beyond the domain's ends, and the position of the first point among them."""
        column = self.column
        if column.is_mirrored:
            mirror, reverse = -values[::-1], weights[::-1]
            if column.is_closed:
                below, above = (mirror, reverse), (mirror + 1, reverse)
            else:
                nothing = (values[:0], weights[:0])
                below, above = (nothing, (mirror, reverse)) if values[0] < 0 else ((mirror, reverse), nothing)
        elif column.is_closed:
            below, above = (values - 1, weights), (values + 1, weights)
        else:
            return values, weights, 0
        start = max(int(np.searchsorted(below[0], values[0] - reach)) - 1, 0)
        stop = int(np.searchsorted(above[0], values[-1] + reach)) + 1
        sources, masses = (
            np.concatenate([b[start:], x, a[:stop]]) for b, x, a in zip(below, (values, weights), above, strict=True)
        )
        return sources, masses, len(below[0]) - start
