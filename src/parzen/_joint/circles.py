"""Periodic columns of a table: unrolled onto a window two periods long, fitted there, and wrapped round again.

Each value has two images in the window. It goes to one with a probability that falls smoothly to zero at the window's
ends, and the two probabilities add up to 1. So the unrolled density is as smooth as the periodic one, and wraps to it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from parzen._column.masses import NO_MASSES, Masses
from parzen._geometry.domain import Domain
from parzen._joint.stack import Stack
from parzen._sample import Floats, Sample
from parzen._threads import cached_property

MOST_CIRCLES = 3
"""Each doubles the work of a density."""

_LEAN = 1e-9  # Gives a direction to values that balance exactly.
_OFF_LATTICE = 0.00731  # Of a period. Keeps round values off the window's ends.
_IRRATIONALS = np.sqrt([2.0, 3.0, 5.0]) % 1


def window_for(column: Sample, circle: Domain) -> Domain:
    """Two periods about the mean direction, so that few rows of a concentrated column go to their other image."""
    turns = np.exp(2j * math.pi * (column.columns[0] - circle.low) / circle.width)
    direction = np.angle(np.average(turns, weights=column.weights) + _LEAN) / (2 * math.pi)
    middle = circle.low + circle.width * float((direction + _OFF_LATTICE) % 1)
    return Domain(middle - circle.width, middle + circle.width)


def unrolled(sample: Sample, windows: Mapping[int, Domain]) -> Sample:
    """With each value of some columns at one of its images. The choices are spread evenly through the sorted rows."""
    for step, (j, window) in zip(_IRRATIONALS, windows.items(), strict=False):
        period = window.width / 2
        middle = window.low + period
        upper, lower = sample.columns.copy(), sample.columns.copy()
        is_low = sample.columns[j] < middle
        upper[j, is_low] += period
        lower[j, ~is_low] -= period
        chances = np.sin(math.pi / 2 * (upper[j] - middle) / period) ** 2  # Of the lower image.
        uniforms = np.empty(sample.rows)
        uniforms[np.lexsort((*upper, upper[j]))] = (np.arange(sample.rows) + 0.5) * step % 1
        if sample.is_counts and sample.weights is not None:
            counts = np.floor(sample.weights * chances + uniforms)
            counts = np.append(sample.weights - counts, counts)
            sample = Sample.of(np.hstack([upper, lower])[:, counts > 0], counts[counts > 0], True, sample.workers)
        else:
            sample = sample.with_columns(np.where(uniforms < chances, lower, upper))
    return sample


def wrapped(stack: Stack, circles: Mapping[int, Domain]) -> Stack:
    """The density of unrolled columns, by their positions, on their circles."""
    return WrappedStack(stack.charts, stack.levels, stack.rtol, circles=dict(circles)) if circles else stack


@dataclass(frozen=True, eq=False)
class WrappedStack(Stack):
    """A stack whose density at a point is that of its charts at all the point's images."""

    circles: dict[int, Domain] = field(kw_only=True)

    @cached_property
    def unrolled(self) -> Stack:
        return Stack(self.charts, self.levels, self.rtol)

    def images(self, points: Floats) -> Iterator[Floats]:
        for shift in self._shifts(self.circles):
            moved = points + shift[:, None]
            for j in self.circles:
                window = self.warp_of(j).domain
                moved[j, (moved[j] <= window.low) | (moved[j] >= window.high)] = np.inf
            yield moved

    def logpdf(self, points: Floats, within: float | None = 0.5) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.logaddexp.reduce([self.unrolled.logpdf(moved, within) for moved in self.images(points)])

    def grid(self, axes: Sequence[Floats]) -> Floats:
        total = np.zeros(list(map(len, axes)))
        for shift in self._shifts(self.circles):
            total += self.unrolled.grid([axis + by for axis, by in zip(axes, shift, strict=True)])
        return total

    def log_probability(self, points: Floats, upper: bool) -> Floats:
        """Each image counts between the point and its period's end: a difference of the unrolled probabilities."""
        if len(self.continuous) > 2:
            return super().log_probability(points, upper)
        points = points.copy()
        for j, circle in self.circles.items():
            points[j] = points[j].clip(circle.low, circle.high)
        total = np.zeros(points.shape[1])
        for are_ends in product((False, True), repeat=len(self.circles)):
            corner = points.copy()
            for (j, circle), is_end in zip(self.circles.items(), are_ends, strict=True):
                corner[j] = (circle.high if upper else circle.low) if is_end else points[j]
            corners = np.hstack([corner + shift[:, None] for shift in self._shifts(self.circles)])
            distinct, inverse = np.unique(corners, axis=1, return_inverse=True)
            chances = np.exp(self._exact.log_probability(distinct, upper))[inverse.ravel()]
            total += (-1) ** sum(are_ends) * chances.reshape(-1, len(total)).sum(axis=0)
        with np.errstate(divide="ignore"):
            return np.log(total.clip(0, 1))

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        drawn = super().draw(size, rng)
        for j, circle in self.circles.items():
            drawn[j] = circle.low + (drawn[j] - circle.low) % circle.width
        return drawn

    def _sliced(self, kept: list[int], given: Mapping[int, float]) -> Stack:
        parts = [
            self.unrolled._sliced(kept, {j: value + shift[j] for j, value in given.items()})
            for shift in self._shifts([j for j in self.circles if j in given])
        ]
        charts = tuple(chart for part in parts for chart in part.charts)
        circles = {kept.index(j): circle for j, circle in self.circles.items() if j in kept}
        return wrapped(Stack(charts, parts[0].levels, self.rtol), circles)

    def _shifts(self, columns: Sequence[int] | Mapping[int, Domain]) -> Iterator[Floats]:
        """Every move of these columns by a period or none."""
        for turns in product((0, -1, 1), repeat=len(columns)):
            shift = np.zeros(len(self.levels))
            shift[list(columns)] = [turn * self.circles[j].width for turn, j in zip(turns, columns, strict=True)]
            yield shift

    @cached_property
    def _exact(self) -> Stack:
        """For probabilities whose leading digits cancel."""
        return Stack(self.charts, self.levels, 0.0)

    # What follows is for one column.

    def extent(self) -> tuple[float, float]:
        return self.circles[0].low, self.circles[0].high

    @cached_property
    def masses(self) -> Masses:
        return NO_MASSES

    @cached_property
    def quadrature(self) -> tuple[Floats, Floats]:
        points, chances = self.unrolled.quadrature
        points = self.circles[0].low + (points - self.circles[0].low) % self.circles[0].width
        order = points.argsort()
        return points[order], chances[order]
