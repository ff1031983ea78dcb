"""The rows that a table's density is fitted to, in each chart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from parzen._joint.margins import CHARTS, ColumnModel
from parzen._joint.pilots import WarpedRows
from parzen._joint.rows import representatives, stratified_worth
from parzen._joint.warps import Warp
from parzen._sample import Floats, Sample
from parzen._threads import run_quietly

THREADED_ROWS = 1 << 12


@dataclass(frozen=True)
class WarpedTable:
    """Rows in an order that depends only on their values, moved off their rounding, and dealt into folds.

    Attributes
    ----------
    values : (q, n) the continuous columns on the working scale
    charts : the rows in each chart
    slopes : (charts, n) the log of each chart's Jacobian
    """

    warps: list[tuple[Warp, ...]]
    levels: tuple[Floats | None, ...]
    values: Floats
    charts: list[WarpedRows]
    slopes: Floats
    folds: np.ndarray
    workers: int | None

    @classmethod
    def of(cls, sample: Sample, margins: Sequence[ColumnModel | Floats], chain_share: float) -> WarpedTable:
        """The arguments are those of ``fit_stack``."""
        continuous = [(j, margin) for j, margin in enumerate(margins) if isinstance(margin, ColumnModel)]
        levels = tuple(None if isinstance(margin, ColumnModel) else margin for margin in margins)
        rows, weights, folds = representatives(sample, margins, is_chain=chain_share > 0)
        values = sample.columns.take(rows, axis=1)
        if chain_share:
            weights = weights * min(chain_share * sample.effective_size / weights.sum(), 1.0)
        sizes = tuple(len(each) for each in levels if each is not None)
        numbers = [each.searchsorted(values[j]) for j, each in enumerate(levels) if each is not None]
        codes = np.array(numbers, np.intp).reshape(-1, len(rows)) + np.cumsum([0, *sizes], dtype=np.intp)[:-1, None]
        points = np.empty((CHARTS, len(continuous), len(rows)))
        slopes = np.empty(points.shape)
        unrounded = np.empty(points.shape[1:])
        shares = [margin.places_in_cells(len(rows), np.random.default_rng(j)) for j, margin in continuous]

        def warps_of(i: int) -> tuple[Warp, ...]:
            j, margin = continuous[i]
            unrounded[i] = margin.unrounded(values[j], shares[i])
            return margin.warps(unrounded[i], weights)

        def fill(task: int) -> None:
            i, chart = divmod(task, CHARTS)
            points[chart, i], slopes[chart, i] = warps[i][chart].forward(unrounded[i], shares[i])

        workers = sample.workers if len(rows) > THREADED_ROWS else 1
        warps = run_quietly(warps_of, len(continuous), workers)
        run_quietly(fill, len(continuous) * CHARTS, workers)
        charts = [WarpedRows(each, codes, sizes, weights) for each in points]
        return cls(list(zip(*warps, strict=True)), levels, unrounded, charts, slopes.sum(axis=1), folds, sample.workers)

    def take(self, rows: np.ndarray) -> WarpedTable:
        return self._at(rows, [chart.take(rows) for chart in self.charts])

    def thinned(self, most: int) -> WarpedTable:
        if len(self.folds) <= most:
            return self
        return self._at(_evenly(len(self.folds), most), [thinned(chart, most) for chart in self.charts])

    def _at(self, rows: np.ndarray, charts: list[WarpedRows]) -> WarpedTable:
        values, slopes = self.values.take(rows, axis=1), self.slopes.take(rows, axis=1)
        return replace(self, values=values, charts=charts, slopes=slopes, folds=self.folds.take(rows))


def thinned(rows: WarpedRows, most: int) -> WarpedRows:
    """At most so many rows, evenly spread through their order."""
    if len(rows) <= most:
        return rows
    few = rows.take(_evenly(len(rows), most))
    worth = stratified_worth(most, len(rows.points), rows.weights.sum())
    return replace(few, weights=few.weights * (worth / few.weights.sum()))


def _evenly(count: int, most: int) -> np.ndarray:
    return (2 * np.arange(most) + 1) * count // (2 * most)
