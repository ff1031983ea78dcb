"""The density of a table: layers of normal kernels, in a few charts that warp each column in their own way.

Dropping a column or fixing its value leaves such a density, so marginals and conditionals are exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from parzen._column.masses import NO_MASSES, Masses
from parzen._density.mixture import Mixture
from parzen._joint.charts import NEGLIGIBLE, WarpedLayers
from parzen._joint.layers import NormalLayer
from parzen._joint.warps import Warp
from parzen._sample import Floats
from parzen._sums.problem import grid_points
from parzen._threads import cached_property, run_quietly, run_tasks

CDF_DRAWS = 1 << 18
_VALUES_AT_ONCE = 1 << 20
_WITHIN_MASS = 7  # Points across a point mass's interval, to condition on it.
_UNDERFLOW = 39.0  # In deviations.
_FAINTEST = -700.0  # A layer's log share.


@dataclass(frozen=True, eq=False)
class Stack:
    """A density on the working scale, at points shaped (q, m).

    Attributes
    ----------
    levels : for each column, its increasing values if it is discrete, or else None
    """

    charts: tuple[WarpedLayers, ...]
    levels: tuple[Floats | None, ...]
    rtol: float

    @cached_property
    def continuous(self) -> list[int]:
        return [j for j, levels in enumerate(self.levels) if levels is None]

    @cached_property
    def discrete(self) -> dict[int, Floats]:
        return {j: levels for j, levels in enumerate(self.levels) if levels is not None}

    @cached_property
    def layers(self) -> list[NormalLayer]:
        return [layer for chart in self.charts for layer in chart.layers]

    def warp_of(self, column: int) -> Warp:
        """One of a continuous column's warps. All have the same domain and point masses."""
        return self.charts[0].warps[self.continuous.index(column)]

    def codes(self, points: Floats) -> tuple[list[np.ndarray], np.ndarray]:
        """The number of each point's level in each discrete column, and whether the point has one in all."""
        codes = [levels[:-1].searchsorted(points[j]) for j, levels in self.discrete.items()]
        is_found = np.ones(points.shape[1], bool)
        for (j, levels), numbers in zip(self.discrete.items(), codes, strict=True):
            is_found &= levels[numbers] == points[j]
        return codes, is_found

    def images(self, points: Floats) -> Iterator[Floats]:
        """The places at which the charts give these points some density."""
        yield points

    def logpdf(self, points: Floats, within: float | None = 0.5) -> Floats:
        """Within ``rtol``. ``within`` says what to make of point masses, as for ``Warp.forward``."""
        logs = np.where(np.isnan(points).any(axis=0), np.nan, -np.inf)
        (live,) = (np.isfinite(points).all(axis=0) & self.codes(points)[1]).nonzero()
        batches = np.array_split(live, 1 + len(live) * len(points) // _VALUES_AT_ONCE)

        def evaluate(index: int) -> None:
            logs[batches[index]] = self._logs(points.take(batches[index], axis=1), within)

        run_tasks(lambda index: run_quietly(lambda _: evaluate(index), 1, 1), len(batches), 1)
        return logs

    def _logs(self, points: Floats, within: float | None) -> Floats:
        numbers = self.codes(points)[0]
        firsts = np.cumsum([0, *map(len, self.discrete.values())], dtype=np.intp)[:-1, None]
        codes = np.array(numbers, np.intp).reshape(len(numbers), points.shape[1]) + firsts
        rtol = max(self.rtol, 1e-16) / len(self.charts)
        logs = np.full(points.shape[1], -np.inf)
        for chart in self.charts:
            logs = chart.add_logs(logs, points[self.continuous], codes, within, rtol)
        return logs

    def grid(self, axes: Sequence[Floats]) -> Floats:
        """The smooth part on some axes, within ``rtol`` of its peak."""
        if self.discrete or len(axes) == 1:
            return self._grid_by_level(axes) if len(self.continuous) > 1 else self._at_nodes(axes)
        tolerance = max(self.rtol, 1e-13) / 2
        workers = self.layers[0].workers if len(axes) == 2 else 1  # In more columns, each sum has its own threads.
        parts = run_quietly(lambda k: self.charts[k].grid(axes, tolerance), len(self.charts), workers)
        return np.maximum(sum(parts), 0.0)

    def _at_nodes(self, axes: Sequence[Floats]) -> Floats:
        return np.exp(self.logpdf(grid_points(axes), None)).reshape(list(map(len, axes)))

    def _grid_by_level(self, axes: Sequence[Floats]) -> Floats:
        j = next(iter(self.discrete))
        grid = np.zeros(list(map(len, axes)))
        others = [k for k in range(len(axes)) if k != j]
        for index in np.flatnonzero(np.isin(axes[j], self.discrete[j])):
            part = self._sliced(others, {j: axes[j][index]})
            np.moveaxis(grid, j, 0)[index] = part.grid([axes[k] for k in others])
        return grid

    def log_probability(self, points: Floats, upper: bool) -> Floats:
        """The log of the chance that every column is at most (or above) its entry of each point.

        With more than two continuous columns it is the share among ``CDF_DRAWS`` seeded draws.
        """
        logs = np.full(points.shape[1], np.nan)
        is_known = ~np.isnan(points).any(axis=0)
        points = points[:, is_known]
        if len(self.continuous) > 2:
            draws = self.draw(CDF_DRAWS, np.random.default_rng(0))
            shares = [((draws > x[:, None]) if upper else (draws <= x[:, None])).all(axis=0).mean() for x in points.T]
            with np.errstate(divide="ignore"):
                logs[is_known] = np.log(shares)
            return logs
        passed = [levels.searchsorted(points[j], "right") for j, levels in self.discrete.items()]
        total = np.full(points.shape[1], -np.inf)
        for chart in self.charts:
            warped = np.empty((len(chart.warps), len(total)))
            for row, warp, j in zip(warped, chart.warps, self.continuous, strict=True):
                row[:] = warp.threshold(points[j])
            for layer in chart.layers:
                part = layer.log_orthant(warped, upper, self._cdf_tolerance)
                for table, numbers in zip(layer.tables, passed, strict=True):
                    chances = np.append(table[::-1].cumsum()[::-1], 0) if upper else np.append(0, table.cumsum())
                    with np.errstate(divide="ignore"):
                        part = part + np.log(chances)[numbers]
                np.logaddexp(total, part, out=total)
        logs[is_known] = np.where(total < -1e150, -np.inf, np.minimum(total, 0.0))
        return logs

    @property
    def _cdf_tolerance(self) -> float:
        """Taking point masses off a probability cancels its leading digits."""
        return 0.0 if any(len(warp.masses.values) for warp in self.charts[0].warps) else self.rtol / 2

    def nearest_possible(self, points: Floats, columns: Sequence[int]) -> Floats:
        """The points, with these columns moved within their bounds or to their nearest levels."""
        nearest = points.copy()
        for j in columns:
            if (levels := self.levels[j]) is None:
                nearest[j] = points[j].clip(self.warp_of(j).domain.low, self.warp_of(j).domain.high)
                at_mass = self.warp_of(j).masses.labels(points[j]) > 0
                nearest[j, at_mass] = points[j, at_mass]
            else:
                nearest[j] = levels[((levels[1:] + levels[:-1]) / 2).searchsorted(points[j])]
        return nearest

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        shares = np.exp([layer.log_share for layer in self.layers])
        counts = iter(rng.multinomial(size, shares / shares.sum()).tolist())
        drawn = np.empty((len(self.levels), size))
        stop = 0
        for chart in self.charts:
            first = stop
            for layer in chart.layers:
                if count := next(counts):
                    start, stop = stop, stop + count
                    drawn[self.continuous, start:stop], codes = layer.draw(count, rng)
                    for (j, levels), numbers in zip(self.discrete.items(), codes, strict=True):
                        drawn[j, start:stop] = levels[numbers]
            for j, warp in zip(self.continuous, chart.warps, strict=True):
                drawn[j, first:stop] = warp.backward(drawn[j, first:stop])
        return drawn.take(rng.permutation(size), axis=1)

    def sliced(self, kept: list[int], given: Mapping[int, float]) -> Stack:
        """The density of some columns, where some others have the given values."""
        stack = self._sliced(kept, given)
        if not stack.layers:
            raise ValueError("the density is zero at the given values, so there is nothing to condition on")
        return stack.normalised()

    def normalised(self) -> Stack:
        total = float(np.logaddexp.reduce([layer.log_share for layer in self.layers]))
        charts = []
        for chart in self.charts:
            shifted = [replace(layer, log_share=layer.log_share - total) for layer in chart.layers]
            if live := tuple(layer for layer in shifted if layer.log_share > _FAINTEST):
                charts.append(WarpedLayers(chart.warps, live))
        return replace(self, charts=tuple(charts))

    def _sliced(self, kept: list[int], given: Mapping[int, float]) -> Stack:
        """The same, not scaled to a mass of one."""
        discrete = list(self.discrete)
        staying = [self.continuous.index(j) for j in kept if j not in discrete]
        tables = [discrete.index(j) for j in kept if j in discrete]
        known = [self.continuous.index(j) for j in given if j not in discrete]
        values = np.array([value for j, value in given.items() if j not in discrete])
        is_level = {discrete.index(j): self.discrete[j] == value for j, value in given.items() if j in discrete}
        at_mass = any(self.charts[0].warps[k].masses.labels(values[[i]])[0] for i, k in enumerate(known))
        count = _WITHIN_MASS if at_mass else 1
        charts = []
        for chart in self.charts if all(marks.any() for marks in is_level.values()) else ():
            warps, layers = chart.warps, chart.layers
            warped, slopes = np.empty((len(known), count)), np.zeros(count)
            for i, k in enumerate(known):  # Each column goes through its interval in another order.
                within = (np.arange(count) * (1 + i % (_WITHIN_MASS - 1)) % count + 0.5) / count
                warped[i], logs = warps[k].forward(np.full(count, values[i]), within)
                slopes += logs
            parts = []
            for layer in layers if np.isfinite(slopes).all() else ():
                chance = sum(math.log(layer.tables[k][marks].item()) for k, marks in is_level.items())
                parts += [
                    layer.sliced(staying, tables, known, z, chance + log)
                    for z, log in zip(warped.T, slopes, strict=True)
                ]
            charts.append(WarpedLayers(tuple(warps[k] for k in staying), tuple(parts)))
        return Stack(tuple(charts), tuple(self.levels[j] for j in kept), self.rtol)

    # What follows is for one column.

    def extent(self) -> tuple[float, float]:
        """The interval outside which the density underflows."""
        ends = []
        for chart in self.charts:
            reach = max(np.abs(layer.centres).max() + _UNDERFLOW * layer.deviations[0] for layer in chart.layers)
            ends += chart.warps[0].backward(np.array([-reach, reach])).tolist()
        domain = self.warp_of(0).domain
        return domain.low if domain.low > -np.inf else min(ends), domain.high if domain.high < np.inf else max(ends)

    @cached_property
    def masses(self) -> Masses:
        if self.discrete:
            return Masses(self.discrete[0], sum(math.exp(layer.log_share) * layer.tables[0] for layer in self.layers))  # type: ignore[arg-type]
        masses = self.warp_of(0).masses
        if not len(masses.values):
            return NO_MASSES
        shares = np.zeros(len(masses.values))
        for chart in self.charts:
            ends = chart.warps[0].intervals.reshape(1, -1)
            for layer in chart.layers:
                low, high = np.exp(layer.log_orthant(ends, False, 0.0)).reshape(2, -1)
                shares += high - low
        return replace(masses, shares=np.maximum(shares, 1e-300))

    @cached_property
    def quadrature(self) -> tuple[Floats, Floats]:
        """Points and probabilities that integrate against the smooth part: Gauss-Legendre panels in each chart."""
        nodes, weights = np.polynomial.legendre.leggauss(5)
        points, chances = [], []
        for chart in self.charts:
            (warp,) = chart.warps
            if not (live := [layer for layer in chart.layers if layer.log_share > NEGLIGIBLE]):
                continue
            breaks = np.concatenate([np.arange(-64, 65) / 16, *(layer.breaks() for layer in live)])
            breaks = np.union1d(breaks, warp.intervals.clip(breaks.min(), breaks.max()))
            radii = np.diff(breaks)[:, None] / 2
            warped = (breaks[:-1, None] + radii * (nodes + 1)).reshape(1, -1)
            logs = chart.add_warped_logs(
                np.full(warped.size, -np.inf), warped, np.empty((0, warped.size), np.intp), 1e-9
            )
            is_smooth = warp.intervals.T.ravel().searchsorted(warped[0]) % 2 == 0
            points.append(warp.backward(warped[0, is_smooth]))
            chances.append((np.exp(logs) * (radii * weights).ravel())[is_smooth])
        every, shares = np.concatenate(points), np.maximum(np.concatenate(chances), 1e-300)
        order = every.argsort()
        return every[order], shares[order] / shares.sum()


@dataclass(frozen=True, eq=False)
class StackedMixture(Mixture):
    """A stack, in the place of the fixed estimate that it started from.

    The components are that fixed estimate's, which confidence limits use. As everywhere, the mixture of one column is
    its smooth part alone.
    """

    stack: Stack = field(kw_only=True)

    @property
    def _log_smooth_share(self) -> float:
        return math.log(self.stack.masses.smooth_share or 1.0) if self.dimension == 1 else 0.0

    def pdf(self, points: Floats) -> Floats:
        return np.exp(self.logpdf(points))

    def logpdf(self, points: Floats) -> Floats:
        return self.stack.logpdf(points, None if self.dimension == 1 else 0.5) - self._log_smooth_share

    def grid(self, axes: Sequence[Floats]) -> Floats:
        return self.stack.grid(axes) / math.exp(self._log_smooth_share)

    def log_probability(self, points: Floats, upper: bool) -> Floats:
        logs = self.stack.log_probability(points, upper)
        if self.dimension > 1 or not len((masses := self.stack.masses).values):
            return logs
        is_counted = (masses.values - masses.tolerance <= points.T) != upper
        with np.errstate(divide="ignore"):
            rest = np.log(np.maximum(np.exp(logs) - is_counted @ masses.shares, 0))
        return np.minimum(np.where(is_counted.any(axis=1), rest, logs) - self._log_smooth_share, 0.0)
