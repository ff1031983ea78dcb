"""What the model of one column says about each column of a table, and the warps that follow from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from parzen._column.ties import Ties
from parzen._density.mixture import Mixture
from parzen._geometry.domain import Domain
from parzen._joint.warps import Warp, coefficients_for, greville
from parzen._sample import Floats
from parzen._threads import cached_property

CHARTS = 3
"""Straight, which keeps linear relations; unskewed, which straightens products and powers; and normal scores."""

_STRAIGHT = 30.0  # In deviations. Beyond, even the straight warp takes logarithms, so that no row swamps the others.
_QUANTILES = 256
_KNOT_STEP = 0.2  # In the asinh of deviations.
_SCORE_KNOTS = 512
_ROWS_A_KNOT = 4
_FLAT = 4.5  # Normal scores stop rising just beyond this.
_MOST_SORTED = 1 << 13
_BEYOND_BOUND = 0.1  # The probability that a warp's curve puts past a bound, so that it is smooth there.
_UNSKEWED_SHARE = 0.01  # Of the distribution behind the normal scores. It keeps them rising across voids.


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """A continuous column's ties, and the density of its rows at no point mass.

    One that lies on a ``circle`` is described as it is unrolled, and its bounds are the window's.
    """

    ties: Ties
    smooth: Mixture
    is_log: bool
    circle: Domain | None = None

    @cached_property
    def _centre_and_spread(self) -> tuple[float, float]:
        """Rough ones, from the smooth part's kernels."""
        parts = self.smooth.components
        centres = np.concatenate([part.sample.columns[0] for part in parts])
        weights = np.concatenate([part.sample.weights for part in parts])
        order = centres.argsort()
        levels = weights[order].cumsum()
        low, middle, high = np.interp(np.array([0.16, 0.5, 0.84]) * levels[-1], levels, centres[order])
        return middle, (high - low) / 2 + self.smooth.scales.item(0)

    def deviations(self, values: Floats) -> Floats:
        centre, spread = self._centre_and_spread
        return (values - centre) / spread

    def places_in_cells(self, count: int, rng: np.random.Generator) -> Floats | float:
        """For so many rows, how far through its rounding cell or point mass each is taken to lie."""
        if self.ties.rounding is None and not len(self.ties.masses.values):
            return 0.5
        return (rng.permutation(count) + 0.5) / count

    def unrounded(self, values: Floats, shares: Floats | float) -> Floats:
        """Each value moved through this share of its rounding cell's probability. Point masses stay.

        The density within a cell slopes as the column's does. A level one would make stairs for the kernels to find.
        """
        if (rounding := self.ties.rounding) is None or not rounding.step:
            return values
        domain = self.smooth.domains[0]
        half = np.interp(values, rounding.values, rounding.steps) / 2
        low, high = np.maximum(values - half, domain.low), np.minimum(values + half, domain.high)
        walls = (rounding.values + rounding.steps * np.array([[-0.5], [0.5]])).clip(domain.low, domain.high)
        left, right = self.smooth.pdf(walls.reshape(1, -1)).reshape(2, -1)
        tilts = np.interp(values, rounding.values, (right - left) / (right + left + 1e-300))
        within = 2 * shares / (1 - tilts + np.sqrt((1 - tilts) ** 2 + 4 * tilts * shares))
        return np.where(self.ties.masses.labels(values) > 0, values, low + within * (high - low))

    def warps(self, values: Floats, weights: Floats) -> tuple[Warp, ...]:
        """One for each chart, from unrounded rows. A column with point masses has its normal scores in all."""
        from scipy.special import ndtr, ndtri

        masses, domain = self.ties.masses, self.smooth.domains[0]
        is_smooth = masses.labels(values) == 0
        if np.count_nonzero(is_smooth) > 1:
            values, weights = values[is_smooth], weights[is_smooth]
        reached = np.r_[values.min(), values.max(), masses.values]  # A normal tail would not reach a far point mass.
        extremes = np.array([reached.min(), reached.max()])
        count = len(values)
        some = np.arange(0, count, 1 + count // _MOST_SORTED)
        order = some[values[some].argsort()]
        values, weights = values[order], weights[order]
        levels = (weights.cumsum() - weights / 2) / weights.sum()
        quantiles = np.interp((np.arange(_QUANTILES) + 0.5) / _QUANTILES, levels, values)
        centre, unit = _centre_and_unit(quantiles, self.smooth.scales.item(0))

        ends = np.clip(extremes + np.array([-unit, unit]) / 4, domain.low, domain.high)
        first, last = np.arcsinh((ends - centre) / unit)
        even = centre + unit * np.sinh(np.linspace(first, last, int((last - first) / _KNOT_STEP) + 3)[1:-1])
        scored = np.interp(ndtr(np.linspace(-3, 3, min(_SCORE_KNOTS, count // _ROWS_A_KNOT + 2))), levels, values)
        knots = np.unique(np.r_[ends, even, scored])
        knots = np.union1d(knots, (knots[1:] + knots[:-1]) / 2)  # These follow the voids between heaps.
        knots = knots[np.append(True, np.diff(knots) > 1e-9 * np.maximum(unit, np.abs(knots[1:] - centre)))]
        places = greville(knots)

        deviations = (places - centre) / unit
        excess = np.maximum(np.abs(deviations) / _STRAIGHT, 1)
        straight = deviations / excess * (1 + np.log(excess))
        unskewed = _johnson((quantiles - centre) / unit, deviations)
        below = _BEYOND_BOUND * np.isfinite(domain.low)
        above = _BEYOND_BOUND * np.isfinite(domain.high)
        cdf = np.exp(self.smooth.log_probability(places[None], False))
        cdf += _UNSKEWED_SHARE * (ndtr(unskewed) - cdf)
        scores = ndtri((below + (1 - below - above) * cdf).clip(1e-6, 1 - 1e-6))
        scores = np.maximum.accumulate(scores) + _UNSKEWED_SHARE * unskewed
        scores += (places - places.clip(*extremes)) / unit * (np.abs(scores) > _FLAT)  # Or a tail would go on level.
        curves = [scores] * CHARTS if len(masses.values) else [straight, unskewed, scores]
        return tuple(Warp(knots, coefficients_for(knots, curve), domain, masses, self.is_log) for curve in curves)


def _centre_and_unit(quantiles: Floats, least: float) -> tuple[float, float]:
    """A mean and a deviation that far rows cannot swamp."""
    middle = float(np.median(quantiles))
    spread = float(np.quantile(np.abs(quantiles - middle), 0.9)) or least
    near = ((quantiles - middle) / spread).clip(-8, 8)
    return middle + spread * float(near.mean()), spread * float(near.std()) or least


def _johnson(quantiles: Floats, at: Floats) -> Floats:
    """The likeliest of a grid of maps a + b asinh((x - c)/s) to a standard normal (Johnson 1949), at some points."""
    low, high = quantiles[0], quantiles[-1]
    outside = np.array([0.01, 0.05, 0.15, 0.4, 1.0, 3.0])
    centres = np.r_[low - outside, quantiles[8::24], high + outside][:, None, None]
    scales = np.geomspace(0.01, 20, 10)[:, None]
    mapped = np.arcsinh((quantiles - centres) / scales)
    deviations = np.maximum(mapped.std(axis=2), 1e-9)
    costs = np.log(deviations) + np.log(np.hypot(quantiles - centres, scales)).mean(axis=2)
    i, j = np.unravel_index(costs.round(9).argmin(), costs.shape)
    return (np.arcsinh((at - centres[i].item()) / scales[j].item()) - mapped[i, j].mean()) / deviations[i, j]
