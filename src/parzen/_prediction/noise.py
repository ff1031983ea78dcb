"""Distributions of the form ``location + scale · noise``, one for each row, within bounds and beside point masses.

The noise has one pooled distribution G, cut to the bounds. Each row then reweights it by a density of its own for
the rank u = G(noise), which lets skewness, tails and modes change with the predictors (Izbicki and Lee 2017).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, log_expit, logit

from parzen._sample import Floats
from parzen._threads import cached_property

RANK_CELLS = 32
"""A row's density of ranks is linear within each of so many equal cells."""

MOMENT_CELLS = 128

_NODES = 2048
_BANDWIDTH = 0.6  # Times n^(-1/5). It is under the normal reference, since the noise may have several modes.
_FAINTEST = 12.0  # The log odds of the tails that moments leave out.


class Noise(NamedTuple):
    """A distribution whose log odds are linear between rising nodes, and go on so beyond them."""

    nodes: Floats
    log_odds: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Noise:
        """A kernel estimate on the asinh scale, so wider in the tails, plus one row's worth of a logistic."""
        size = weights.sum() ** 2 / (weights @ weights)
        softened = np.arcsinh(values)
        width = _BANDWIDTH * size**-0.2
        edges, step = np.linspace(softened.min() - 5 * width, softened.max() + 5 * width, _NODES, retstep=True)
        counts = np.histogram(softened, _NODES - 1, (edges[0], edges[-1]), weights=weights)[0]
        counts = gaussian_filter1d(counts * (size / weights.sum()), width / step, mode="constant")
        nodes = np.sinh(edges)
        guard = nodes * (math.log(size + 1) * 2 / np.abs(nodes).max())
        below = np.r_[0, counts.cumsum()] + expit(guard)
        above = np.r_[counts[::-1].cumsum()[::-1], 0] + expit(-guard)
        return cls(nodes, np.log(below / above) + 1e-12 * np.arange(_NODES))  # Rounding must leave it rising.

    @property
    def reach(self) -> float:
        """The size of the farther end of the central 90%."""
        return float(np.abs(self.inverse(logit([0.05, 0.95]))).max())

    def odds(self, values: Floats) -> Floats:
        """The log odds of falling below the values."""
        return _extended(values, self.nodes, self.log_odds)

    def inverse(self, log_odds: Floats) -> Floats:
        return _extended(log_odds, self.log_odds, self.nodes)

    def logpdf(self, values: Floats) -> Floats:
        slopes = np.diff(self.log_odds) / np.diff(self.nodes)
        odds = self.odds(values)
        return log_expit(odds) + log_expit(-odds) + np.log(slopes)[self.nodes[1:-1].searchsorted(values)]


def normalised(shapes: Floats) -> Floats:
    """(m, RANK_CELLS + 1) heights, as densities of ranks."""
    return shapes / ((shapes[:, 1:] + shapes[:, :-1]).mean(axis=1, keepdims=True) / 2)


def _extended(x: Floats, nodes: Floats, values: Floats) -> Floats:
    """Linear interpolation that goes on along its end segments."""
    first = (values[1] - values[0]) / (nodes[1] - nodes[0])
    last = (values[-1] - values[-2]) / (nodes[-1] - nodes[-2])
    return np.interp(x, nodes, values) + first * np.minimum(x - nodes[0], 0) + last * np.maximum(x - nodes[-1], 0)


@dataclass(frozen=True, eq=False)
class Shifted:
    """The distributions of m rows. Arguments and results are shaped (k, m).

    Attributes
    ----------
    bounds : those of the smooth part
    shapes : (m, RANK_CELLS + 1) each row's density of ranks at the cells' edges
    masses : (j,) rising values
    shares : (j + 1, m) the probability of each of those, and then that of the smooth part
    mass_widths : (j,) what turns the probability of each into a density, to score it as other values are
    """

    noise: Noise
    bounds: tuple[float, float]
    locations: Floats
    scales: Floats
    shapes: Floats
    masses: Floats
    shares: Floats
    mass_widths: Floats

    def _standardised(self, y: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return (y - self.locations) / self.scales

    @cached_property
    def _cut(self) -> tuple[Floats, Floats, Floats]:
        """The pooled noise's probability below, within and above the bounds."""
        low, high = self.noise.odds(self._standardised(np.array(self.bounds)[:, None]))
        return expit(low), np.maximum(expit(high) - expit(low), 1e-300), expit(-high)

    def ranks(self, y: Floats, upper: bool = False) -> Floats:
        """The probability below y (or above it) before each row's reweighting."""
        below, within, above = self._cut
        odds = self.noise.odds(self._standardised(y))
        return ((expit(-odds) - above if upper else expit(odds) - below) / within).clip(0, 1)

    @np.errstate(divide="ignore")
    def at_ranks(self, ranks: Floats) -> Floats:
        """The inverse of ``ranks``."""
        below, within, above = self._cut
        odds = np.log(below + ranks * within) - np.log(above + (1 - ranks) * within)
        values = (self.locations + self.scales * self.noise.inverse(odds)).clip(*self.bounds)
        return np.select([ranks == 0, ranks == 1], self.bounds, values)

    def rank_probabilities(self) -> Floats:
        """The probability up to each edge of the cells, shaped (RANK_CELLS + 1, m)."""
        return self._rank_cells(upper=False)[1]

    def _rank_cells(self, upper: bool) -> tuple[Floats, Floats]:
        """The density of ranks at the edges of the cells, and the probability up to each, from either end."""
        heights = self.shapes.T[:: -1 if upper else 1]
        areas = (heights[1:] + heights[:-1]).cumsum(axis=0) / (2 * RANK_CELLS)
        return heights, np.vstack([np.zeros(len(self.shapes)), areas])

    def _reweighted(self, ranks: Floats, upper: bool = False) -> tuple[Floats, Floats]:
        """The probability up to each rank, and the density of ranks there."""
        heights, areas = self._rank_cells(upper)
        cells = np.minimum(ranks * RANK_CELLS, RANK_CELLS - 1).astype(np.intp)
        offsets = ranks * RANK_CELLS - cells
        left = np.take_along_axis(heights, cells, 0)
        density = left + (np.take_along_axis(heights, cells + 1, 0) - left) * offsets
        return np.take_along_axis(areas, cells, 0) + (left + density) * offsets / (2 * RANK_CELLS), density

    def probability(self, y: Floats, upper: bool) -> Floats:
        """P(Y ≤ y) or, if ``upper``, P(Y > y)."""
        total = self.shares[-1] * self._reweighted(self.ranks(y, upper), upper)[0]
        for mass, share in zip(self.masses, self.shares, strict=False):
            total += share * (y < mass if upper else y >= mass)
        return np.minimum(total, 1.0)

    @np.errstate(divide="ignore")
    def logpdf(self, y: Floats) -> Floats:
        factors = self.shares[-1] * self._reweighted(self.ranks(y))[1] / (self.scales * self._cut[1])
        logs = self.noise.logpdf(self._standardised(y)) + np.log(factors)
        logs[(y < self.bounds[0]) | (y > self.bounds[1])] = -np.inf
        for mass, width, share in zip(self.masses, self.mass_widths, self.shares, strict=False):
            logs = np.where(y == mass, np.log(share / width), logs)
        return logs

    def quantiles(self, levels: Floats) -> Floats:
        on_mass = np.full(levels.shape, np.nan)
        passed = np.zeros(levels.shape)
        for mass, share in zip(self.masses[::-1], self.shares[-2::-1], strict=True):
            top = self.probability(np.full((1, len(share)), mass), upper=False)
            is_on = (levels <= top) & (levels >= top - share)
            on_mass[is_on | (self.shares[-1] == 0) & (np.isnan(on_mass) | (levels <= top))] = mass
            passed += share * (levels > top)
        smooth = self._smooth_quantiles(((levels - passed) / np.maximum(self.shares[-1], 1e-300)).clip(0, 1))
        return np.where(np.isnan(on_mass), smooth, on_mass)

    def _smooth_quantiles(self, levels: Floats) -> Floats:
        heights, areas = self._rank_cells(upper=False)
        cells = sum(edge <= levels for edge in areas[1:-1]) + np.zeros(levels.shape, np.intp)
        left = np.take_along_axis(heights, cells, 0)
        rise = np.take_along_axis(heights, cells + 1, 0) - left
        rest = (levels - np.take_along_axis(areas, cells, 0)) * RANK_CELLS
        offsets = 2 * rest / (left + np.sqrt(left**2 + 2 * rise * rest))
        return self.at_ranks(np.where(levels == 1, 1.0, ((cells + offsets) / RANK_CELLS).clip(0, 1)))

    def moments(self, is_log: bool) -> tuple[Floats, Floats]:
        """The mean and standard deviation of the value, or of its exponential, by the midpoint rule."""
        low, high = np.arcsinh(self.noise.inverse(np.array([-_FAINTEST, _FAINTEST])))
        even = np.sinh(np.linspace(low, high, MOMENT_CELLS // 2))
        crowded = self.noise.inverse(np.linspace(-4, 4, MOMENT_CELLS // 2))
        edges = (self.locations + self.scales * np.sort(np.r_[even, crowded])[:, None]).clip(*self.bounds)
        chances = np.diff(self._reweighted(self.ranks(edges))[0], axis=0)
        chances *= self.shares[-1] / np.maximum(chances.sum(axis=0), 1e-300)
        chances = np.vstack([self.shares[:-1], chances])
        values = np.vstack([np.repeat(self.masses[:, None], edges.shape[1], 1), (edges[1:] + edges[:-1]) / 2])
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.exp(values) if is_log else values
            means = np.einsum("km,km->m", chances, values)
            values -= means
            units = np.maximum(np.abs(values).max(axis=0), 1e-300)
            return means, units * np.sqrt(np.einsum("km,km->m", chances, np.square(values / units)))
