"""A sample as evidence about its density: the estimate at any point, with its sampling variance."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from parzen._math.engine import KernelSum
from parzen._math.inference.plane import Plane
from parzen._math.inference.smoothers import Smoother
from parzen._math.sample import Floats, Sample

MAX_TERMS = 50_000


class Reading(NamedTuple):
    """Attributes
    ----------
    step : about what one more observation at the point would add to the estimate
    edge : the share of the variance that is due to a bound
    """

    estimate: Floats
    variance: Floats
    step: Floats
    edge: Floats | float = 0.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """Observations in the coordinates where the kernel is a product.

    Attributes
    ----------
    sample, squared : the observations weighted by w, and by w²
    opposed : observations whose weight is negative, as a bias-corrected condition makes some
    skew : Σw³ Σw / (Σw²)², by which uneven weights make an estimate more skewed than its variance suggests
    """

    sample: Sample
    squared: Sample
    smoothers: tuple[Smoother, ...]
    rtol: float
    opposed: Sample | None = None
    skew: float = 1.0
    _engines: dict[object, KernelSum] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, sample: Sample, smoothers: tuple[Smoother, ...], rtol: float) -> Evidence:
        squared, skew = sample.squared_weights(), 1.0
        if squared is not sample and squared.weights is not None and sample.weights is not None:
            skew = float(squared.weights @ (squared.weights / sample.weights)) * sample.total / squared.total**2
        return cls(sample, squared, smoothers, rtol, skew=skew)

    @cached_property
    def total(self) -> float:
        return self.sample.total - (self.opposed.total if self.opposed else 0.0)

    def read(self, points: Floats, is_centred: bool = True) -> Reading:
        """The estimate ``Σ w M / Σ w`` and its variance ``Σ w² (M - estimate)² / (Σ w)²`` at finite points.

        They lack the factor 1/scale of each column, whose square could overflow. A difference between two points has
        no use for the centring.
        """
        sample, squared, opposed = self.sample, self.squared, self.opposed
        wanted = dict.fromkeys((part, power) for part in (sample, squared, opposed) if part for power in (1, 2))
        plane = Plane.around(squared, self.smoothers, points, self.rtol)
        sums = plane.sums(list(wanted)) if plane else {key: self._sums(*key, points) for key in wanted}
        estimate = (sums[sample, 1] - (sums[opposed, 1] if opposed else 0)) / self.total
        variance = sums[squared, 2]
        if is_centred:
            variance = variance - estimate * (2 * sums[squared, 1] - estimate * squared.total)
        square, cube = np.prod([s.integrals(x) for s, x in zip(self.smoothers, points, strict=True)], axis=0)
        # The typical weight near each point, as if one observation of the usual weight were there too.
        height, usual = cube / square, squared.total / self.total
        prior = usual * height**2
        weight = (sums[squared, 2] + usual * prior) / (sums[sample, 2] + (sums[opposed, 2] if opposed else 0) + prior)
        edge = 1 - math.prod(smoother.free_integrals[0] for smoother in self.smoothers) / square
        step = height * weight * self.skew / self.total
        return Reading(estimate, np.maximum(variance, 0) / self.total**2, step, np.clip(edge, 0, 1))

    def _sums(self, sample: Sample, power: int, points: Floats) -> Floats:
        """``Σ w M^power`` at each point."""
        is_near = np.array([s.is_near_bound(x) for s, x in zip(self.smoothers, points, strict=True)])
        reach = np.array([smoother.reach for smoother in self.smoothers])
        low, high = (sample.low - reach)[:, None], (sample.high + reach)[:, None]
        sums, patterns = np.zeros(points.shape[1]), np.unique(is_near, axis=1) if is_near.any() else is_near[:, :1]
        if len(self.smoothers) > 3:
            self._check_terms(patterns, points)
        for pattern in patterns.T:
            rows = np.flatnonzero((pattern[:, None] == is_near).all(axis=0))
            group = points[:, rows]
            by_column = [s.terms(x, power, near) for s, x, near in zip(self.smoothers, group, pattern, strict=True)]
            for terms in itertools.product(*by_column):
                profiles, scales, coefficients, shifts = zip(*terms, strict=True)
                moved = group + np.array(shifts)[:, None]
                is_reached = ((moved >= low) & (moved <= high)).all(axis=0)
                if is_reached.any():
                    values = np.zeros(len(rows))
                    values[is_reached] = self._engine(sample, scales).values(profiles, moved[:, is_reached])
                    sums[rows] += math.prod(coefficients) * values
        return sums

    def _check_terms(self, patterns: np.ndarray, points: Floats) -> None:
        """Each bound that a point is near multiplies the sums that its variance takes."""
        lengths = [
            np.where(is_near, *(float(len(s.terms(x[:1], 2, near and is_near.any()))) for near in (True, False)))
            for s, x, is_near in zip(self.smoothers, points, patterns, strict=True)
        ]
        if (count := float(np.exp(np.log(lengths).sum(axis=0).clip(max=600)).sum())) > MAX_TERMS:
            raise ValueError(
                f"confidence limits at these points need {count:.3g} sums, over the limit of {MAX_TERMS:,}, as so many "
                "columns are bounded or periodic; use fewer columns, or bound only those whose data reach their bounds"
            )

    def _engine(self, sample: Sample, scales: tuple[float, ...]) -> KernelSum:
        if (sample, scales) not in self._engines:
            self._engines[sample, scales] = KernelSum(sample, np.array(scales), self.rtol)
        return self._engines[sample, scales]

    def influence(self, points: Floats, rows: Floats) -> Floats:
        """M for each point and each row, shaped (points, rows)."""
        return math.prod(s.matrix(x, values) for s, x, values in zip(self.smoothers, points, rows, strict=True))  # type: ignore[return-value]

    def moved(self, move: Callable[[Floats], Floats], smoothers: Sequence[Smoother]) -> Evidence:
        """The same rows in other coordinates."""
        moved = {s: s.with_columns(move(s.columns)) for s in {self.sample, self.squared, self.opposed} if s}
        opposed = moved[self.opposed] if self.opposed else None
        return Evidence(moved[self.sample], moved[self.squared], tuple(smoothers), self.rtol, opposed, self.skew)

    def select(self, kept: list[int]) -> Evidence:
        sample = self.sample.select(kept)
        return replace(
            self,
            sample=sample,
            squared=sample if self.squared is self.sample else self.squared.select(kept),
            smoothers=tuple(self.smoothers[j] for j in kept),
            opposed=self.opposed.select(kept) if self.opposed else None,
        )

    def given(self, known: list[int], values: Floats) -> Evidence:
        """The evidence weighted by M at these values of some columns: its estimate is then the conditional density."""
        fixed = self.select(known)

        def weighted(sample: Sample, power: int) -> Floats:
            factors = fixed.influence(values[:, None], sample.columns[known])[0] ** power
            factors[np.abs(factors) < 1e-9**power] = 0
            return factors if sample.weights is None else factors * sample.weights

        def positive(columns: Floats, weights: Floats) -> Sample | None:
            live = weights > 0
            return Sample.of(columns[:, live], weights[live], workers=self.sample.workers) if live.any() else None

        columns, weights = self.sample.columns, weighted(self.sample, 1)
        if self.opposed:
            columns, weights = np.hstack([columns, self.opposed.columns]), np.r_[weights, -weighted(self.opposed, 1)]
        sample, squared = positive(columns, weights), positive(self.squared.columns, weighted(self.squared, 2))
        if sample is None or squared is None or weights.sum() <= 0:
            raise ValueError(
                "too few observations lie at the given values to say how sure the conditional density is; "
                "condition on values within the data, or on fewer columns"
            )
        return replace(self, sample=sample, squared=squared, opposed=positive(columns, -weights))
