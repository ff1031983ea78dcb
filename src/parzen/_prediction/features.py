"""Predictors of any type as coordinates of like size, in which to measure distances and fit trends."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from parzen._sample import Floats

MOST_LEVELS = 512
"""The commonest categories of a column, so many, each have an effect of their own."""

DOUBT_TREND = 1
"""Which trend of :meth:`Features.beside` is the doubt."""

DOUBT_RANGE = 20.0
"""The most doubt. It gives that feature the spread of the others, among a thousand rows."""

_KNOTS = 65
_CATEGORY_AXES = 8  # Up to so many categories are all equally far apart, and more are nearly so.
_FARTHEST = 1e6  # In standard deviations. Trends stop there, so that nothing overflows.


@dataclass(frozen=True, eq=False)
class Features:
    """Rows as the fits see them.

    Attributes
    ----------
    places : (n, d) coordinates for kernels
    lines : (n, d) the terms of a linear trend in them
    levels : (n, c) for each column of categories, the number of the row's indicator, or -1 if it has none
    place_columns, trend_columns : the column that each place, and each line and then each indicator, came from
    """

    places: Floats
    lines: Floats
    levels: np.ndarray
    place_columns: np.ndarray
    trend_columns: np.ndarray

    @property
    def columns(self) -> int:
        return int(self.place_columns.max()) + 1

    @property
    def trends(self) -> Floats:
        """The lines, and then the categories' indicators."""
        indicators = np.zeros((len(self.lines), len(self.trend_columns) - self.lines.shape[1] + 1))
        np.put_along_axis(indicators, self.levels, 1.0, axis=1)
        return np.hstack([self.lines, indicators[:, :-1]])

    def at(self, rows: slice | np.ndarray) -> Features:
        return replace(self, places=self.places[rows], lines=self.lines[rows], levels=self.levels[rows])

    def beside(self, locations: Floats, variances: Floats) -> Features:
        """With a fit's value and its doubt as two more columns, and trends that rise only as logarithms do."""
        places = np.column_stack(
            [np.arcsinh(locations), DOUBT_RANGE * np.sqrt(variances / (1 + variances)), self.places]
        )
        added = self.columns + np.arange(2)
        return Features(places, places, self.levels, np.r_[added, self.place_columns], np.r_[added, self.trend_columns])


class Coding(NamedTuple):
    """How one predictor becomes features: by its period if it has one, by its levels if it has no ranks.

    Attributes
    ----------
    knots : rising values; or the codes of the categories that have an effect
    ranks : the standardised rank of each knot
    centre, spread : a robust location and scale
    deviation : the standard deviation
    rank_share : that of a number's place which is its rank. Ranks spread out crowded values; the rest keeps the gaps
    """

    knots: Floats
    ranks: Floats | None = None
    centre: float = 0.0
    spread: float = 1.0
    deviation: float = 1.0
    period: float | None = None
    rank_share: float = 0.0

    @classmethod
    def of(cls, values: Floats, is_categorical: bool, period: float | None) -> Coding:
        if is_categorical:
            counts = np.bincount(values.astype(np.intp))
            return cls(np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS]).astype(np.float64))
        levels = np.linspace(0, 1, _KNOTS)
        knots, index = np.unique(np.quantile(values, levels, method="nearest"), return_inverse=True)
        ranks = np.bincount(index, levels - 0.5) / np.bincount(index) * math.sqrt(12)
        centre, spread = centre_and_spread(values)
        reach = np.abs(values - centre).max() or 1.0
        return cls(knots, ranks, centre, spread, float(reach * np.std((values - centre) / reach)) or 1.0, period)

    def places_and_lines(self, values: Floats) -> tuple[Floats, Floats]:
        if self.period:
            angles = values * (2 * math.pi / self.period)
            circle = np.column_stack([np.cos(angles), np.sin(angles)])
            return circle, circle
        if self.ranks is None:
            count = len(self.knots)
            corners = np.random.default_rng(0).normal(size=(count, _CATEGORY_AXES)) / math.sqrt(_CATEGORY_AXES)
            corners = np.eye(count) if count <= _CATEGORY_AXES else corners
            places = np.vstack([corners, np.zeros(corners.shape[1])])[self.levels(values)]
            return places, np.zeros(places.shape)
        with np.errstate(over="ignore"):
            gaps = values - self.centre
            softened = 2 * np.arcsinh((gaps / (2 * self.spread)).clip(-1e100, 1e100))
            lines = (gaps / self.deviation).clip(-_FARTHEST, _FARTHEST)
        places = self.rank_share * np.interp(values, self.knots, self.ranks) + (1 - self.rank_share) * softened
        return places[:, None], lines[:, None]

    def is_new(self, values: Floats) -> np.ndarray:
        """Which are categories with no effect of their own."""
        return self.levels(values) < 0 if self.ranks is None else np.zeros(len(values), bool)

    def beyond(self, values: Floats) -> Floats:
        """How far they are outside the rows' range, in standard deviations. A new category is very far."""
        if self.ranks is None or self.period:
            return _FARTHEST * self.is_new(values)
        with np.errstate(over="ignore"):
            return (np.maximum(self.knots[0] - values, values - self.knots[-1]) / self.deviation).clip(0, _FARTHEST)

    def levels(self, codes: Floats) -> np.ndarray:
        """Each category's place among the knots, or -1."""
        index = self.knots.searchsorted(codes).clip(0, len(self.knots) - 1)
        return np.where(self.knots[index] == codes, index, -1)


def centre_and_spread(values: Floats) -> tuple[float, float]:
    """The median, and a positive scale that ignores far values and is the standard deviation of a normal."""
    centre = float(np.median(values))
    gaps = np.abs(values - centre)
    return centre, float(np.quantile(gaps[gaps > 0], 0.6827, method="lower")) if gaps.any() else 1.0


def features_of(codings: tuple[Coding, ...], points: Floats) -> Features:
    """The features of (q, n) finite points."""
    places, lines = zip(*(c.places_and_lines(values) for c, values in zip(codings, points, strict=True)), strict=True)
    place_columns = np.repeat(np.arange(len(codings)), [part.shape[1] for part in places])
    levels = np.empty((points.shape[1], 0), np.intp)
    indicator_columns: list[int] = []
    for j, coding in enumerate(codings):
        if coding.ranks is None:
            own = coding.levels(points[j])
            levels = np.column_stack([levels, np.where(own < 0, -1, own + len(indicator_columns))])
            indicator_columns += [j] * len(coding.knots)
    trend_columns = np.r_[place_columns, indicator_columns].astype(np.intp)
    return Features(np.hstack(places), np.hstack(lines), levels, place_columns, trend_columns)
