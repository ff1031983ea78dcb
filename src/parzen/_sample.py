"""Weighted observations and their summary statistics."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parzen._threads import cached_property, run_ranges

Floats = NDArray[np.float64]

_BLOCK = 1 << 17  # Values that stay in cache between NumPy calls.
_SKETCH_ROWS = 2048
_FREE_CELLS = 256  # So few cost less than finding where they are needed.
_NEGLIGIBLE_COST = 1e-3  # Of a pass over the rows.


@dataclass(frozen=True, eq=False)
class Sample:
    """Finite observations, one row of ``columns`` for each variable. Nothing may change the arrays.

    Attributes
    ----------
    columns : (q, n) C-contiguous float64
    low, high : (q,) the range of each column
    weights : (n,) positive, or None for equal weights
    is_counts : the weights are frequencies: the sample stands for its rows repeated
    workers : threads for work on this sample; None for all cores
    """

    columns: Floats
    low: Floats
    high: Floats
    weights: Floats | None = None
    is_counts: bool = False
    workers: int | None = None

    @classmethod
    def of(
        cls, columns: Floats, weights: Floats | None = None, is_counts: bool = False, workers: int | None = None
    ) -> Sample:
        """Wrap (q, n) or (n,) values, copying them only if their layout needs it."""
        columns = np.ascontiguousarray(np.atleast_2d(columns), dtype=np.float64)
        return cls(columns, columns.min(axis=1), columns.max(axis=1), weights, is_counts, workers)

    def with_columns(self, columns: Floats) -> Sample:
        """The same rows and weights, with other values."""
        return Sample.of(columns, self.weights, self.is_counts, self.workers)

    def rescaled(self) -> Sample:
        """The same, with the largest of any relative weights at 1, so that no product of them overflows."""
        if self.weights is None or self.is_counts:
            return self
        return replace(self, weights=np.maximum(self.weights / self.weights.max(), 1e-300))

    def select(self, positions: list[int]) -> Sample:
        """The given columns alone."""
        columns = self.columns[positions[0], None] if len(positions) == 1 else self.columns[positions]
        return Sample(columns, self.low[positions], self.high[positions], self.weights, self.is_counts, self.workers)

    @property
    def dimension(self) -> int:
        return self.columns.shape[0]

    @property
    def rows(self) -> int:
        return self.columns.shape[1]

    @property
    def observations(self) -> int:
        """The rows, or the sum of their counts."""
        return round(self.total) if self.is_counts else self.rows

    @cached_property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.rows if self.weights is None else self.weights.sum())

    @cached_property
    def effective_size(self) -> float:
        """The n of every formula: the number of observations, or Kish's (Σw)²/Σw² for relative weights."""
        if self.weights is None or self.is_counts:
            return self.total
        total = self.total
        squares = float(np.einsum("i,i", self.weights, self.weights))
        if squares < 1e-280:  # The squares of an adaptive component's weights can underflow.
            return 1 / float(np.square(self.weights / total).sum())
        return total**2 / squares

    def squared_weights(self) -> Sample:
        """The sample whose sums are those of w² over the observations. A count is that many weights of one."""
        if self.weights is None or self.is_counts:
            return self
        return Sample(self.columns, self.low, self.high, np.maximum(self.weights**2, 1e-300), False, self.workers)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats, Floats]:
        """The mean, a unit for each column, and the covariance (divisor n) in those units, which cannot overflow."""
        unit = np.where(self.high > self.low, self.high - self.low, 1.0)

        def block_moments(start: int, stop: int) -> tuple[float, Floats, Floats]:
            scaled = self.columns[:, start:stop] - self.low[:, None]
            scaled /= unit[:, None]
            weights = None if self.weights is None else self.weights[start:stop]
            total = float(stop - start if weights is None else weights.sum())
            mean = (scaled.sum(axis=1) if weights is None else np.einsum("in,n->i", scaled, weights)) / total
            scaled -= mean[:, None]
            other = scaled if weights is None else scaled * weights
            return total, mean, scaled @ other.T if len(scaled) > 3 else np.einsum("in,jn->ij", scaled, other)

        blocks = run_ranges(block_moments, self.rows, _BLOCK // self.dimension, self.workers)
        total, mean, scatter = blocks[0]
        for more, other_mean, other_scatter in blocks[1:]:
            gap = other_mean - mean
            share = more / (total + more)
            scatter = scatter + other_scatter + np.outer(gap, gap) * total * share
            total = total + more
            mean = mean + gap * share
        return self.low + mean * unit, unit, scatter / total

    @property
    def mean(self) -> Floats:
        return self._moments[0]

    def covariance(self, ddof: int = 1) -> Floats:
        """The (q, q) covariance, with divisor ``effective_size - ddof``."""
        _, unit, scaled = self._moments
        return scaled * np.outer(unit, unit) / (1 - ddof / self.effective_size)

    def std(self, ddof: int = 1) -> Floats:
        if (
            self.weights is None
            and self.dimension == 1
            and self.rows < 4096
            and 1e-100 < self.high[0] - self.low[0] < 1e100
        ):
            gaps = self.columns[0] - self.low[0]  # The same in a third of the time, which small fits notice.
            gaps -= np.add.reduce(gaps) / self.rows
            return np.array([math.sqrt(gaps.dot(gaps) / (self.rows - ddof))])
        _, unit, scaled = self._moments
        return unit * np.sqrt(scaled.diagonal() / (1 - ddof / self.effective_size))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Linearly interpolated (type 7) quantiles, shaped (len(levels), q).

        Counts give the quantiles of the repeated rows. Relative weights count as frequencies that add up to the
        effective size, so equal weights give the unweighted answer.
        """
        levels = np.atleast_1d(levels)
        if self.weights is None:
            return np.quantile(self.columns, levels, axis=1)
        starts = levels * (self.effective_size - 1)
        result = np.empty((len(levels), self.dimension))
        for position, column in enumerate(self.columns):
            order = np.argsort(column)
            ranks = np.cumsum(self.weights[order]) * (self.effective_size / self.total)
            for index, start in enumerate(starts):  # The mean of the quantile function over one unit of rank.
                first, last = np.searchsorted(ranks, [start, start + 1])
                shares = np.diff(np.clip(ranks[first : last + 1], start, start + 1), prepend=start)
                values = column[order[first : last + 1]]
                result[index, position] = values[0] + shares @ (values - values[0]) / shares.sum()
        return result

    @cached_property
    def sorted_subsample(self) -> Floats:
        """Up to 2,048 rows' values, each column sorted. For planning work: it depends on the order of the rows."""
        if self.rows <= _SKETCH_ROWS:
            return np.sort(self.columns, axis=1)
        return np.sort(self.columns[:, (_golden_fractions() * self.rows).astype(np.intp)], axis=1)


def dense_range(
    sample: Sample, width: float, most: int, empty_cost: float = 0.0, live_cost: float = 0.0
) -> tuple[float, float]:
    """The interval, of at most ``most`` cells of this width, that holds the most rows of one column.

    If cells have a cost, counted in rows, it is the interval whose rows most exceed that. Every cell has
    ``empty_cost``, and those within ten of a row have ``live_cost`` too. It is found from the sorted subsample, so it
    may decide how work is done, but never a result.
    """
    low, high = sample.low.item(0), sample.high.item(0)
    length = most * width
    cells = (high - low) / width
    is_cheap = cells <= _FREE_CELLS or cells * (empty_cost + live_cost) <= _NEGLIGIBLE_COST * sample.rows
    if cells <= most and is_cheap:
        return low, high
    values = sample.sorted_subsample[0]
    stops = values.searchsorted(values + length, "right")
    start = (stops - np.arange(len(values))).argmax()
    values = values[start : stops[start]]
    margin = math.inf
    if empty_cost or live_cost:  # The run of gaps with the greatest gain (Kadane's algorithm).
        rows = sample.rows / sample.sorted_subsample.size  # For which each value stands.
        gaps = np.diff(values) / width
        gains = np.append(0.0, (rows - empty_cost * gaps - live_cost * np.minimum(gaps, 20 * rows)).cumsum())
        last = (gains - np.minimum.accumulate(gains)).argmax()
        values = values[gains[: last + 1].argmin() : last + 1]
        margin = max(_FREE_CELLS / 4 * width, (values.item(-1) - values.item(0)) / 8)
    begin = values.item(0)
    end = values.item(-1)
    margin = min(margin, max(length - (end - begin), 0.0) / 2)
    return max(low, begin - margin), min(high, end + margin)


def inner(first: np.ndarray, second: np.ndarray) -> float:
    """The inner product, without the threads that BLAS wakes for long vectors in double precision."""
    return float(first.dot(second) if len(first) < 8192 or first.itemsize == 4 else np.einsum("i,i", first, second))


def distinct(values: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    """The sorted distinct values, and the total weight of each; None if all of those are 1."""
    if weights is None:
        values = values.copy()
        values.sort()
    else:
        order = values.argsort()
        values = values[order]
        weights = weights[order]
    is_last = values[1:] != values[:-1]
    if np.count_nonzero(is_last) == len(is_last):
        return values, weights
    edges = np.concatenate([[-1], is_last.nonzero()[0], [len(is_last)]])
    totals = (
        np.subtract(edges[1:], edges[:-1], dtype=float) if weights is None else np.add.reduceat(weights, edges[:-1] + 1)
    )
    return values.take(edges[1:]), totals


@lru_cache(4)
def random_rows(rows: int, draws: int) -> np.ndarray:
    """The distinct row numbers among so many seeded draws, in order."""
    picks = np.sort(np.random.default_rng(0).integers(rows, size=draws))
    return picks[np.append(True, picks[1:] != picks[:-1])]


@lru_cache(1)
def _golden_fractions() -> Floats:
    """Evenly spread fractions that share no period with the rows."""
    return np.arange(_SKETCH_ROWS, dtype=np.float64) * 0.6180339887498949 % 1.0
