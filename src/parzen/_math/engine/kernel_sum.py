"""Choosing a route for each sum."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from parzen._math.compiler import SMALL_ROWS, compiler_is_warm, note_numpy_work
from parzen._math.engine.grids import moment_grid, spread_grid
from parzen._math.engine.plain import gaussian_by_products, plain_grid, plain_sums
from parzen._math.profiles import Profile
from parzen._math.sample import Floats, Sample

if TYPE_CHECKING:
    from parzen._math.engine.line import Line

T = TypeVar("T")

_ROUNDING = 2.0**-54  # What rtol=0 means for pruning.
_FINEST_APPROXIMATION = 1e-10  # Below this tolerance every route is a direct sum.
_COLD_TERMS, _WARM_TERMS = 1 << 25, 1 << 16  # The most that NumPy takes on, before and after the loops are loaded.
_FARTHEST = 1e100  # In scales: queries are brought this near, so that no square overflows.


class KernelSum:
    """``Σᵢ wᵢ Πⱼ profileⱼ((xⱼ - Xᵢⱼ) / scaleⱼ)`` for any profiles and any queries x, shaped (q, m).

    The error is at most ``rtol`` times the sum of the terms' sizes. Fast routes answer the queries they can vouch
    for, and pass the rest on. Which route answers depends on the sample, the queries, and on whether the loops were
    loaded when this object was made, so the same call always gives the same bits.
    """

    def __init__(self, sample: Sample, scales: Floats, rtol: float) -> None:
        self.sample, self.scales = sample, scales
        self.tolerance = min(max(rtol, _ROUNDING), 1e-3)
        self._numpy_terms = 0 if sample.rows > SMALL_ROWS else _WARM_TERMS if compiler_is_warm() else _COLD_TERMS
        self._built: dict[object, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_built": {}}

    def values(self, profiles: Sequence[Profile], queries: Floats, log_factor: float = 0.0) -> Floats:
        """The sums times ``exp(log_factor)``. NaN queries give NaN."""
        totals, shifts = self._sums(tuple(profiles), queries)
        if shifts is None and abs(log_factor) < 700:
            return np.multiply(totals, math.exp(log_factor), out=totals)
        half = np.exp((log_factor if shifts is None else shifts + log_factor) / 2)  # In two steps, against underflow.
        return totals * half * half

    def logs(self, profiles: Sequence[Profile], queries: Floats) -> Floats:
        """The logarithms of the sums, however small those are."""
        return _logs(*self._sums(tuple(profiles), queries))

    def logs_of_others(self, profiles: Sequence[Profile]) -> Floats:
        """For each row of the sample, the logarithm of the sum there over all the other rows."""
        sample, profiles = self.sample, tuple(profiles)
        logs, rows = np.empty(sample.rows), np.arange(sample.rows)
        if sample.dimension <= 3 and not self._is_small(sample.rows):
            # Taking away a row's own term at most doubles the error, if that term is under half of the sum.
            finer = KernelSum(sample, self.scales, self.tolerance / 2)
            everything = finer._quick_values(profiles, sample.columns)
            if everything is not None:
                own = math.prod(float(profile(np.zeros(1))[0]) for profile in profiles)
                others = everything - own * (1.0 if sample.weights is None else sample.weights)
                logs = _logs(others, None)
                rows = np.flatnonzero(~(2 * others >= everything))
        if rows.size:
            logs[rows] = _logs(*self._direct_sums(profiles, sample.columns[:, rows], rows))
        return logs

    def grid(self, profiles: Sequence[Profile], axes: Sequence[Floats]) -> Floats:
        """The sums on a grid of evenly spaced axes, to within ``rtol`` of their peak."""
        sample, shape = self.sample, [len(axis) for axis in axes]
        grid = None
        if sample.dimension == 1 and self.tolerance >= _FINEST_APPROXIMATION:
            compiled = sample.rows * 64 > self._numpy_terms
            grid = moment_grid(sample, float(self.scales[0]), profiles[0], self.tolerance, axes[0], compiled)
        if grid is not None:
            return grid
        if sample.dimension > 3 or self._is_small(sum(shape) // sample.dimension + math.prod(shape) // 256):
            return plain_grid(sample, self.scales, profiles, axes)
        if sample.dimension > 1 or self.tolerance >= _FINEST_APPROXIMATION:
            wide = 2 * profiles[0].reach(self.tolerance) * self.scales[0] > 64 * (axes[0][1] - axes[0][0])
            if sample.dimension > 1 or not wide:
                grid = spread_grid(sample, self.scales, profiles, self.tolerance, axes)
        if grid is not None:
            return grid
        return self.values(profiles, grid_points(axes)).reshape(shape)

    def _is_small(self, count: int) -> bool:
        terms = self.sample.rows * count * (3 + self.sample.dimension) // 4
        if _WARM_TERMS < terms <= self._numpy_terms:
            note_numpy_work(terms)
        return terms <= self._numpy_terms

    def _once(self, key: object, build: Callable[[], T]) -> T:
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]

    def _sums(self, profiles: tuple[Profile, ...], queries: Floats) -> tuple[Floats, Floats | None]:
        """The sums as ``total * exp(shift)``, or with no shifts if none needs one."""
        queries = np.require(queries, np.float64, "CW")
        totals = self._quick_values(profiles, queries)
        if totals is None:
            return self._direct_sums(profiles, queries)
        left = np.flatnonzero(np.isnan(totals))
        if not left.size:
            return totals, None
        shifts = np.zeros(len(totals))
        totals[left], shifts[left] = self._direct_sums(profiles, queries[:, left])
        return totals, shifts

    def _direct_sums(
        self, profiles: tuple[Profile, ...], queries: Floats, skipped: np.ndarray | None = None
    ) -> tuple[Floats, Floats]:
        sample = self.sample
        if not np.abs(queries).max(initial=0.0) < _FARTHEST * self.scales.min():
            is_known = ~np.isnan(queries).any(axis=0)
            room = np.minimum(self.scales, 1e200) * _FARTHEST
            near = np.clip(queries[:, is_known], (sample.low - room)[:, None], (sample.high + room)[:, None])
            totals, shifts = np.full(len(is_known), np.nan), np.zeros(len(is_known))
            totals[is_known], shifts[is_known] = self._finite_sums(profiles, near, skipped)
            return totals, shifts
        return self._finite_sums(profiles, queries, skipped)

    def _finite_sums(
        self, profiles: tuple[Profile, ...], queries: Floats, skipped: np.ndarray | None
    ) -> tuple[Floats, Floats]:
        sample, count = self.sample, queries.shape[1]
        if not count or self._is_small(count):
            return plain_sums(sample, self.scales, profiles, queries, skipped)
        if sample.dimension == 1:
            return self._line().sums(profiles[0], float(self.scales[0]), self.tolerance, queries[0], skipped)

        from parzen._math.engine.blocks import Blocks, can_rescale

        is_gaussian = all(p.is_gaussian for p in profiles) and can_rescale(sample, self.scales, self.tolerance)
        is_ordered = count > (1024 if is_gaussian else 128) * (1 if sample.dimension <= 6 else 8)
        blocks = self._once((is_gaussian, is_ordered), lambda: Blocks(sample, self.scales, is_gaussian, is_ordered))
        return blocks.sums(profiles, self.tolerance, queries, skipped)

    def _line(self) -> Line:
        from parzen._math.engine.line import Line

        return self._once("line", lambda: Line(self.sample.columns[0], self.sample.weights, self.sample.workers))

    def _quick_values(self, profiles: tuple[Profile, ...], queries: Floats) -> Floats | None:
        """The sums by an approximate route, NaN where it cannot meet the tolerance; None if no such route pays."""
        if self.tolerance < _FINEST_APPROXIMATION or not queries.size:
            return None
        sample, is_small = self.sample, self._is_small(queries.shape[1])
        if sample.dimension == 1 and not is_small:
            return None if profiles[0].knots else self._smooth_values(profiles[0], queries[0])
        if not all(profile.is_gaussian for profile in profiles) or not (is_small or sample.dimension <= 3):
            return None
        if is_small:
            with np.errstate(over="ignore"):
                values = gaussian_by_products(sample, self.scales, self.tolerance, queries)
        else:
            from parzen._math.engine.lattice import gaussian_values

            values = gaussian_values(sample, self.scales, self.tolerance, queries)
        return None if values is None else values * math.prod(profile.peak for profile in profiles)

    def _smooth_values(self, profile: Profile, queries: Floats) -> Floats:
        from parzen._math.engine.condensed import FAR, NEAR, Condensed, tabulated

        sample, scale = self.sample, float(self.scales[0])

        def evaluate(points: Floats) -> Floats:
            values = np.full(len(points), np.nan)
            is_left = np.abs(points - sample.low[0]) < _FARTHEST * scale
            for depth in (NEAR, FAR) if sample.rows > SMALL_ROWS else ():
                if is_left.any():
                    level = self._once(depth, lambda depth=depth: Condensed(sample, scale, self.tolerance, depth))  # type: ignore[misc]
                    values[is_left] = level.values(profile, points[is_left])
                    is_left &= np.isnan(values)
            if is_left.any():
                totals, shifts = self._line().sums(profile, scale, self.tolerance / 4, points[is_left])
                values[is_left] = np.where(shifts > -600, totals * np.exp(shifts), np.nan)
            return values

        if len(queries) < 1024:
            return evaluate(queries)
        values = tabulated(evaluate, sample, profile, scale, self.tolerance, queries)
        left = np.flatnonzero(np.isnan(values))
        values[left] = evaluate(queries[left])
        return values


def grid_points(axes: Sequence[Floats]) -> Floats:
    """Every node of a grid, shaped (q, nodes), in the order of its flattened values."""
    return np.stack(np.meshgrid(*axes, indexing="ij")).reshape(len(axes), -1)


def _logs(totals: Floats, shifts: Floats | None) -> Floats:
    with np.errstate(divide="ignore"):
        logs = np.log(np.maximum(totals, 0))
    return logs if shifts is None else np.add(logs, shifts, out=logs)
