"""Weighted points that stand for the rows of a stream."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from parzen._math.sample import Floats, Sample


@dataclass(frozen=True, eq=False, kw_only=True)
class Condensed(Sample):
    """A sample whose size and variance are those of the rows behind it. Its weights count as frequencies.

    Attributes
    ----------
    count : the number of observations
    squares : (n,) the part of the rows' Σw² that each point stands for, unless that follows from its weight
    grain : (q,) the width of the cells that the points come from; 0 where the values are the rows' own
    rtol : the error that an estimate from it promises, relative to its peak
    margins : finer samples of each column alone, for a sample that only selectors see
    """

    count: int
    grain: Floats
    squares: Floats | None = None
    rtol: float = 0.0
    margins: tuple[Condensed, ...] = ()

    @property
    def observations(self) -> int:
        return self.count

    def squared_weights(self) -> Sample:
        if self.squares is None:
            return super().squared_weights()
        return Sample(self.columns, self.low, self.high, np.maximum(self.squares, 1e-300), False, self.workers)

    def with_columns(self, columns: Floats) -> Sample:
        """The same points after a linear map, which the grain follows."""
        plain, grain = super().with_columns(columns), np.zeros(len(columns))
        if self.grain.any():
            some = np.random.default_rng(0).integers(self.rows, size=256)
            before, after = (values[:, some] - values[:, some[:1]] for values in (self.columns, plain.columns))
            units = np.where(before.any(axis=1), np.abs(before).max(axis=1), 1.0)
            slopes = np.abs(np.linalg.lstsq(before.T / units, after.T)[0])
            grain = self.grain / units @ np.where(slopes > 1e-9 * slopes.max(axis=0), slopes, 0.0)
        return replace(self, columns=plain.columns, low=plain.low, high=plain.high, grain=grain, margins=())

    def select(self, positions: list[int]) -> Sample:
        if self.margins and len(positions) == 1:
            return self.margins[positions[0]]
        plain, margins = super().select(positions), tuple(self.margins[j] for j in positions if self.margins)
        grain = self.grain[positions]
        return replace(self, columns=plain.columns, low=plain.low, high=plain.high, grain=grain, margins=margins)

    def quantiles(self, levels: ArrayLike) -> Floats:
        if self.margins:
            return np.hstack([margin.quantiles(levels) for margin in self.margins])
        return super().quantiles(levels)


def require_rows(sample: Sample, what: str) -> None:
    if isinstance(sample, Condensed):
        raise ValueError(f"{what} needs the raw rows, which a sketch does not keep; use parzen.kde on data in memory")


def is_grainy(sample: Sample) -> bool:
    """Whether the points follow a pattern of cells, which is no feature of the data."""
    return isinstance(sample, Condensed) and bool(sample.grain.any())


def smooth_counts(sample: Sample, width: float, offset: float, shape: list[int]) -> Floats:
    """The shares in bins that wrap round, with each point spread by a quadratic spline along the columns with a grain.

    Whole points would beat against the bins, and leave ripples that look like curvature.
    """
    assert isinstance(sample, Condensed)
    positions = np.clip(sample.columns * (1 / width) + offset, -1e15, 1e15)
    counts, bins = np.zeros(math.prod(shape)), np.floor(positions)
    t = positions - bins
    shares = np.array([(1 - t) ** 2 / 2, 0.5 + t * (1 - t), t * t / 2])
    shares[1, sample.grain == 0] = 1.0
    places = (bins.astype(np.intp) + np.arange(-1, 2)[:, None, None]) % np.array(shape)[:, None]
    for steps in itertools.product(*(range(3) if grain else [1] for grain in sample.grain)):
        slots, parts = 0, sample.weights
        for axis, step in enumerate(steps):
            slots, parts = slots * shape[axis] + places[step, axis], parts * shares[step, axis]
        counts += np.bincount(slots, parts, len(counts))
    smooth = counts.reshape(shape)
    for axis in np.flatnonzero(sample.grain):  # Take back the spline's variance.
        smooth = (10 * smooth - np.roll(smooth, 1, axis) - np.roll(smooth, -1, axis)) / 8
    return smooth / sample.total
