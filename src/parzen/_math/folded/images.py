"""The rows with their near images, as plain samples that the engine's fast routes can sum."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np

from parzen._math.engine import KernelSum
from parzen._math.folded.fold import Fold
from parzen._math.sample import Floats, Sample

_BATCH_VALUES = 1 << 22  # With their weights.
_BALLAST = 8  # One positive point in this many goes with the negative ones.


class Images:
    """Those within a reach of the domain in each folded column, made a batch at a time so that memory is bounded."""

    def __init__(self, sample: Sample, reaches: Mapping[int, tuple[Fold, float]]) -> None:
        self.sample, self.reaches = sample, reaches
        self._kept: list[tuple[int, KernelSum]] = []
        self.turns = {j: fold.turns(sample.low[j], sample.high[j], reach) for j, (fold, reach) in reaches.items()}

    @cached_property
    def copies(self) -> float:
        """The points for each row; infinite if one row has too many for a batch."""
        total, sample = 0.0, self.sample
        for start in range(0, sample.rows, 1 << 16):
            columns = sample.columns[:, start : start + (1 << 16)]
            copies = np.ones(columns.shape[1])
            for j, turns in self.turns.items():
                count = np.ones(len(copies), np.int16)
                for turn in turns:
                    count += turn.is_within(columns[j], self.reaches[j][1])
                copies *= count
                if copies.max() * sample.dimension > _BATCH_VALUES / 16:
                    return math.inf
            total += copies.sum()
        return total / sample.rows

    @property
    def batches(self) -> int:
        if self.copies == 1:
            return 1
        return math.ceil(self.copies * self.sample.rows * (self.sample.dimension + 1) / _BATCH_VALUES)

    def parts(self, summing: Callable[[Sample], KernelSum], is_relative: bool) -> Iterator[tuple[int, KernelSum]]:
        """Signs, and sums that add up to the whole.

        The fast routes give up where a sum is deep in its own tail. So each batch is spread over all the rows and, if
        it ``is_relative`` error that matters, both signs get some ballast that cancels.
        """
        if self.batches == 1 and is_relative:
            self._kept = self._kept or [(sign, summing(points)) for sign, points in self.signed(slice(None), True)]
            yield from self._kept
            return
        for batch in range(self.batches):
            for sign, points in self.signed(slice(batch, None, self.batches), is_relative):
                yield sign, summing(points)

    def signed(self, rows: slice, has_ballast: bool = False) -> list[tuple[int, Sample]]:
        """The positive and the negative points that come of some rows."""
        sample = self.sample
        columns, weights = self._points(
            sample.columns[:, rows], None if sample.weights is None else sample.weights[rows]
        )
        if weights is None or weights.min() > 0:
            return [(1, Sample.of(columns, weights, workers=sample.workers))]
        has_ballast = has_ballast and weights.min() < 0
        signed = [weights, -weights]
        if has_ballast:
            ballast = np.maximum(weights[::_BALLAST], 0) / 4
            signed[1][::_BALLAST] = np.where(ballast > 0, ballast, signed[1][::_BALLAST])
            weights[::_BALLAST] += ballast
        parts = []
        for sign, shares in zip((1, -1), signed, strict=True):
            if (live := np.flatnonzero(shares > 0)).size:
                points = Sample.of(columns.take(live, axis=1), shares.take(live), workers=sample.workers)
                parts.append((sign, points))
        return parts

    def _points(self, columns: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
        for j, turns in self.turns.items():
            fold, reach = self.reaches[j]
            if not turns:
                continue
            near = [np.flatnonzero(turn.is_within(columns[j], reach)) for turn in turns]
            start, stops = columns.shape[1], columns.shape[1] + np.cumsum([len(rows) for rows in near])
            more, more_weights = np.empty((len(columns), stops[-1])), None
            more[:, :start] = columns
            if weights is not None or (fold.tilt and any(fold.tilt.slopes)):
                more_weights = np.empty(stops[-1])
                more_weights[:start] = 1.0 if weights is None else weights
            for turn, rows, stop in zip(turns, near, stops, strict=True):
                for column in more:
                    column.take(rows, out=column[start:stop], mode="clip")
                if more_weights is not None:
                    more_weights[start:stop] = more_weights.take(rows) * fold.weights(turn, more[j, start:stop])
                more[j, start:stop], start = turn.images(more[j, start:stop]), stop
            columns, weights = more, more_weights
        return columns, weights
