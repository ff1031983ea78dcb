"""Increasing maps of a column onto the whole line, where normal kernels suit it.

A warp is z = Φ⁻¹(F(x)) for some distribution F on the column's domain, so no kernel on z can leak past a bound. A point
mass of F takes up an interval of z.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from parzen import _loops
from parzen._column.masses import NO_MASSES, Masses
from parzen._geometry.domain import Domain
from parzen._sample import Floats
from parzen._threads import cached_property

DEGREE = 3
FAR = 1e100  # On the line. Its square is finite.
EDGE = 2e-3  # A bound itself has no image, so it takes the density at this probability from it.
_AT_A_BOUND = 1e-6  # Of what is cut off there. So does a point that near it, where wide kernels would make a pole.
_ALIKE = 1e4  # So far out, z is g but for rounding, which would swamp the difference of their squares.
_TABLE_STEPS = 8  # Between knots, to start an inverse from.
_NEWTON_STEPS = 4


def greville(knots: Floats) -> Floats:
    """The point at which each of a spline's coefficients is about its height."""
    padded = np.pad(knots, DEGREE - 1, "edge")
    return (padded[:-2] + padded[1:-1] + padded[2:]) / DEGREE


def coefficients_for(knots: Floats, heights: Floats) -> Floats:
    """Those of an increasing spline that follows a function with these heights at the Greville points.

    Taking off a share of the curvature makes it exact for parabolas (de Boor and Fix 1973). Without that, uneven knots
    would leave ripples in its slope.
    """
    padded, places = np.pad(knots, DEGREE - 1, "edge"), greville(knots)
    widths = places[2:] - places[:-2]
    spread = sum(np.square((padded[k : k + len(places)] - places)[1:-1] / widths) for k in range(DEGREE))
    rises = np.diff(heights)
    excess = np.diff(rises / np.diff(places)) * widths * spread / 6
    most = np.minimum(rises[1:], rises[:-1]) / 4
    return heights - np.pad(excess.clip(-most, most), 1)


@dataclass(frozen=True, eq=False)
class Warp:
    """The warp whose F is Φ(g(x)), cut to the domain, with the point masses added.

    Attributes
    ----------
    knots, coefficients : of the increasing cubic spline g, which goes on straight beyond its ends
    is_log : the column holds logarithms. Then g goes on straight in their exponential, so that has a finite mean
    """

    knots: Floats
    coefficients: Floats
    domain: Domain
    masses: Masses = NO_MASSES
    is_log: bool = False

    @cached_property
    def _pieces(self) -> Floats:
        """For each interval, g at its start, and the three Bernstein coefficients of g's slope."""
        padded = np.pad(self.knots, DEGREE - 1, "edge")
        middles = DEGREE * np.diff(self.coefficients) / (padded[DEGREE:] - padded[:-DEGREE])
        gaps = np.diff(padded[1:-1])
        before, after = gaps[:-1], gaps[1:]
        slopes = middles[:-1] + before / (before + after) * np.diff(middles)
        values = self.coefficients[1:-1] + (slopes * before - middles[:-1] * after) / DEGREE
        return np.column_stack([values[:-1], slopes[:-1], middles[1:-1], slopes[1:]])

    @property
    def _is_plain(self) -> bool:
        return self.domain.is_whole_line and not len(self.masses.values)

    def curve(self, x: Floats) -> tuple[Floats, Floats]:
        """g, and the log of its slope."""
        inside = x.clip(self.knots[0], self.knots[-1])
        heights, slopes = np.empty((2, *x.shape))
        _loops.layers.spline(self.knots.copy(), self._pieces, inside.ravel(), heights.ravel(), slopes.ravel())
        logs = np.log(np.maximum(slopes, 1e-300, out=slopes))
        with np.errstate(over="ignore"):
            beyond = x - inside
            if self.is_log:
                logs += beyond.clip(0, 700)
                beyond = np.where(beyond > 0, np.expm1(beyond), beyond)
            return (heights + slopes * beyond).clip(-FAR, FAR), logs

    def _inverse_curve(self, heights: Floats) -> Floats:
        places = np.arange((len(self.knots) - 1) * _TABLE_STEPS + 1) / _TABLE_STEPS
        nodes = np.interp(places, np.arange(len(self.knots)), self.knots)
        table = self.curve(nodes)[0]
        inside = heights.clip(table[0], table[-1])
        cells = table.searchsorted(inside).clip(1, len(table) - 1)
        x = np.interp(inside, table, nodes)
        for _ in range(_NEWTON_STEPS):
            reached, logs = self.curve(x)
            x = (x - (reached - inside) * np.exp(-logs)).clip(nodes[cells - 1], nodes[cells])
        beyond = (heights - inside) * np.exp(-self.curve(x)[1])
        return x + (np.where(beyond > 0, np.log1p(np.abs(beyond)), beyond) if self.is_log else beyond)

    @cached_property
    def _cut(self) -> tuple[float, float, float]:
        """The logs of the probability under Φ(g) that lies below the domain, above it and within it."""
        from scipy.special import log_ndtr

        low, high = self.curve(np.array([self.domain.low, self.domain.high]))[0]
        below, above = float(log_ndtr(low)), float(log_ndtr(-high))
        return below, above, math.log1p(-math.exp(below) - math.exp(above))

    def _tails(self, heights: Floats) -> tuple[Floats, Floats]:
        """The logs of the probability that F's smooth part has below and above these values of g."""
        from scipy.special import log_ndtr

        below, above, within = self._cut
        scale = math.log(self.masses.smooth_share) - within
        return _log_difference(log_ndtr(heights), below) + scale, _log_difference(log_ndtr(-heights), above) + scale

    def _with_masses(self, tails: tuple[Floats, Floats], passed: np.ndarray) -> Floats:
        shares = self.masses.shares
        if not len(shares):
            return _probit(*tails)
        with np.errstate(divide="ignore", invalid="ignore"):
            before = np.log(np.append(0, shares.cumsum()))[passed]
            after = np.log(np.append(shares[::-1].cumsum()[::-1], 0))[passed]
            return _probit(np.logaddexp(tails[0], before), np.logaddexp(tails[1], after))

    def threshold(self, x: Floats) -> Floats:
        """The z such that Z ≤ z just when X ≤ x."""
        heights = self.curve(x)[0]
        if self._is_plain:
            return heights
        passed = (self.masses.values - self.masses.tolerance).searchsorted(x, "right")
        return self._with_masses(self._tails(self.curve(x.clip(self.domain.low, self.domain.high))[0]), passed)

    @cached_property
    def intervals(self) -> Floats:
        """The lower and upper ends of each point mass on the line, shaped (2, masses)."""
        tails = self._tails(self.curve(self.masses.values.clip(self.domain.low, self.domain.high))[0])
        passed = np.arange(len(self.masses.values))
        return np.array([self._with_masses(tails, passed), self._with_masses(tails, passed + 1)])

    def forward(self, x: Floats, within: Floats | float | None = 0.5) -> tuple[Floats, Floats]:
        """z, and the log of its slope, which is -inf outside the domain.

        A value at a point mass goes ``within`` its interval, by that share of its probability, and has the slope of an
        ordinary row. With None, it is taken as a value of the smooth part.
        """
        if self._is_plain:
            return self.curve(x)
        from scipy.special import ndtr, ndtri

        heights, logs = self.curve(x.clip(self.domain.low, self.domain.high))
        lower, upper = self._tails(heights)
        least = math.log(EDGE * self.masses.smooth_share)
        at_low, at_high = (beyond + math.log(_AT_A_BOUND * self.masses.smooth_share) for beyond in self._cut[:2])
        tails = np.where(lower <= at_low, least, lower), np.where(upper <= at_high, least, upper)
        z = self._with_masses(tails, (self.masses.values - (self.masses.values <= self.domain.low)).searchsorted(x))
        stretch = (z - heights) * (z + heights) / 2 + math.log(self.masses.smooth_share) - self._cut[2]
        logs += np.where(np.abs(z) < _ALIKE, stretch, 0.0)
        logs[(x < self.domain.low) | (x > self.domain.high)] = -np.inf
        if within is not None and (labels := self.masses.labels(x)).any():
            (rows,) = labels.nonzero()
            low, high = ndtr(self.intervals)[:, labels[rows] - 1]
            z[rows] = ndtri(low + (high - low) * np.broadcast_to(within, x.shape)[rows])
            logs[rows] = self._ordinary_log_density + (z[rows] ** 2 + math.log(2 * math.pi)) / 2
        return z, logs

    def derivatives(self, x: Floats) -> Floats:
        """The slope, and the first two derivatives of its logarithm, at values of the smooth part."""
        x = x.clip(self.domain.low, self.domain.high)
        heights, logs = self.curve(x)
        inside = x.clip(self.knots[0], self.knots[-1])
        piece = self.knots[1:-1].searchsorted(inside, "right")
        length = np.diff(self.knots)[piece]
        t = (inside - self.knots[piece]) / length
        slopes = np.exp(logs)
        first, middle, last = self._pieces[piece, 1:].T / slopes
        lean = 2 * ((middle - first) * (1 - t) + (last - middle) * t) / length
        turn = np.where(x == inside, 2 * (first - 2 * middle + last) / length / length - lean**2, 0.0)
        lean = np.where(x == inside, lean, self.is_log & (x > inside))
        if self._is_plain:
            return np.array([slopes, lean, turn])
        z, logs = self.forward(x, None)  # The log of its slope is that of g's, plus (z² - g²)/2 and a constant.
        stretch = np.exp(logs)
        total = lean + z * stretch - heights * slopes
        return np.array([stretch, total, turn + stretch * (stretch + z * total) - slopes * (slopes + heights * lean)])

    @cached_property
    def _ordinary_log_density(self) -> float:
        """The mean log density of F's smooth part, scaled as the score of a point mass is in one column."""
        from scipy.special import ndtri

        below, _, within = self._cut
        heights = ndtri(math.exp(below) + math.exp(within) * (np.arange(256) + 0.5) / 256)
        logs = self.curve(self._inverse_curve(heights))[1] - (heights**2 + math.log(2 * math.pi)) / 2 - within
        return float(logs.mean()) + math.log(max(self.masses.smooth_share, self.masses.heaviest[1]))

    def backward(self, z: Floats) -> Floats:
        """The value of the column at each z."""
        from scipy.special import log_ndtr

        if self._is_plain:
            return self._inverse_curve(z)
        shares = self.masses.shares
        passed = self.intervals[1].searchsorted(z)
        below, above, within = self._cut
        scale = within - math.log(self.masses.smooth_share)
        with np.errstate(divide="ignore"):
            lower = _log_difference(log_ndtr(z), np.log(np.append(0, shares.cumsum()))[passed])
            upper = _log_difference(log_ndtr(-z), np.log(np.append(shares[::-1].cumsum()[::-1], 0))[passed])
        x = self._inverse_curve(_probit(np.logaddexp(lower + scale, below), np.logaddexp(upper + scale, above)))
        is_mass = z >= np.append(self.intervals[0], np.inf)[passed]
        return np.where(is_mass, np.append(self.masses.values, 0)[passed], x.clip(self.domain.low, self.domain.high))


def _log_difference(larger: Floats, smaller: Floats | float) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return larger + np.log(-np.expm1(np.fmin(smaller - larger, 0)))


def _probit(lower: Floats, upper: Floats) -> Floats:
    """Φ⁻¹, from the logs of a probability and of its complement."""
    from scipy.special import ndtri_exp

    return (ndtri_exp(np.minimum(lower, upper).clip(None, 0)) * np.where(lower < upper, 1, -1)).clip(-FAR, FAR)
