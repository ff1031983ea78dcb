"""Sums over a table with categories, one combination of them at a time.

At a fixed combination the category kernels are only weights, which leaves a sum over the continuous columns alone, and
that has fast routes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from parzen._math.engine import KernelSum
from parzen._math.engine.kernel_sum import grid_points
from parzen._math.kernels.profiles import Profile
from parzen._math.sample import Floats, Sample

_LEAST_QUERIES = 128  # Fewer at one combination do not pay for reweighting the rows.
_LEAST_TERMS = 1 << 20


def combinations(codes: Floats) -> np.ndarray:
    """Number the distinct columns of a (k, n) array from zero."""
    groups = np.unique(codes[0], return_inverse=True)[1]
    for row in codes[1:]:
        distinct, index = np.unique(row, return_inverse=True)
        groups = np.unique(groups * len(distinct) + index, return_inverse=True)[1]
    return groups


class CategorySum(KernelSum):
    """A ``KernelSum`` whose ``discrete`` columns hold codes."""

    def __init__(self, sample: Sample, scales: Floats, rtol: float, discrete: list[int]) -> None:
        super().__init__(sample, scales, rtol)
        self.discrete, self.continuous = discrete, [j for j in range(sample.dimension) if j not in discrete]

    def values(self, profiles: Sequence[Profile], queries: Floats, log_factor: float = 0.0) -> Floats:
        return self._by_combination(profiles, queries, partial(KernelSum.values, log_factor=log_factor))

    def logs(self, profiles: Sequence[Profile], queries: Floats) -> Floats:
        return self._by_combination(profiles, queries, KernelSum.logs)

    def logs_of_others(self, profiles: Sequence[Profile]) -> Floats:
        columns = self.sample.columns
        peak = np.prod([profile(np.zeros(1)) for profile in profiles])
        own = np.log(peak * (1.0 if self.sample.weights is None else self.sample.weights))
        # Taking away a row's own term at most doubles the error, if that term is under half of the sum.
        everything = CategorySum(self.sample, self.scales, self.tolerance / 2, self.discrete).logs(profiles, columns)
        shares = np.exp(own - everything)
        logs = everything + np.log1p(-np.minimum(shares, 0.5))
        if (rows := np.flatnonzero(shares > 0.5)).size:
            totals, shifts = self._direct_sums(tuple(profiles), columns[:, rows], rows)
            with np.errstate(divide="ignore"):
                logs[rows] = np.log(totals) + shifts
        return logs

    def _grid(self, profiles: Sequence[Profile], axes: Sequence[Floats]) -> Floats:
        grid = np.zeros([len(axis) for axis in axes])
        by_category = np.moveaxis(grid, self.discrete, range(len(self.discrete)))
        indices = np.ndindex(by_category.shape[: len(self.discrete)])
        for index, codes in zip(indices, grid_points([axes[j] for j in self.discrete]).T, strict=True):
            if sums := self._weighted(self._weights_at(profiles, codes)[0]):
                by_category[index] = sums.grid(self._of_continuous(profiles), self._of_continuous(axes))
        return grid

    def _of_continuous(self, items: Sequence) -> list:
        return [items[j] for j in self.continuous]

    def _by_combination(self, profiles: Sequence[Profile], queries: Floats, evaluate: Callable[..., Floats]) -> Floats:
        count = queries.shape[1]
        if count < _LEAST_QUERIES or count * self.sample.rows < _LEAST_TERMS:
            return evaluate(self, profiles, queries)
        groups = combinations(queries[self.discrete])
        if not self.continuous:
            distinct = np.empty((len(queries), groups.max() + 1))
            distinct[:, groups] = queries
            return evaluate(self, profiles, distinct)[groups]
        results, is_left = np.empty(count), np.ones(count, bool)
        sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
        stops = np.cumsum(sizes)
        for group in np.flatnonzero(sizes >= max(_LEAST_QUERIES, _LEAST_TERMS // self.sample.rows)):
            chosen = order[stops[group] - sizes[group] : stops[group]]
            if not (np.abs(codes := queries[self.discrete, chosen[0]]) < 1e100).all():
                continue
            weights, has_underflow = self._weights_at(profiles, codes)
            if not has_underflow and (sums := self._weighted(weights)):
                results[chosen] = evaluate(sums, self._of_continuous(profiles), queries[:, chosen][self.continuous])
                is_left[chosen] = False
        results[is_left] = evaluate(self, profiles, queries[:, is_left])
        return results

    def _weights_at(self, profiles: Sequence[Profile], codes: Floats) -> tuple[Floats, bool]:
        """Each row's weight times its category kernels at these codes, and whether any is too small to work with."""
        sample = self.sample
        weights = np.ones(sample.rows) if sample.weights is None else sample.weights.copy()
        is_positive = np.ones(sample.rows, bool)
        for j, code in zip(self.discrete, codes, strict=True):
            factor, exponent = profiles[j].split(code - sample.columns[j])
            weights *= factor if exponent is None else factor * np.exp(exponent)
            is_positive &= factor > 0
        return weights, bool((weights[is_positive] < 1e-200).any())

    def _weighted(self, weights: Floats) -> KernelSum | None:
        if not (is_live := weights > 1e-300).any():
            return None
        columns = self.sample.columns[self.continuous][:, is_live]
        sample = Sample.of(columns, weights[is_live], workers=self.sample.workers)
        sums = KernelSum(sample, self.scales[self.continuous], self.tolerance)
        sums._numpy_terms = self._numpy_terms  # The same routes whenever it is made.
        return sums
