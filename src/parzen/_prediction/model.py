"""The conditional density of one column: its location, scale, shape and point masses, as functions of the others."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from parzen._blas import one_blas_thread
from parzen._column.masses import LOG_ZERO
from parzen._prediction.features import Coding, Features, centre_and_spread, features_of
from parzen._prediction.leaves import Leaves
from parzen._prediction.neighbours import Neighbours
from parzen._prediction.noise import MOMENT_CELLS, RANK_CELLS, Noise, Shifted, normalised
from parzen._prediction.ridge import Ridge, batches
from parzen._sample import Floats
from parzen._threads import cached_property, run_tasks

FREQUENCIES = 12
"""Cosines in a row's density of ranks."""

_LEAST_DENSITY = 0.03  # Of ranks, so that no value is ruled out.
_DOUBT = 1.5  # Times the location's variance. The rest stands for its bias, which grows with it.
_STAND_INS = 24  # Known categories that are tried in place of a new one.
_NORMAL_REACH = 1.645  # That of a standard normal noise.


@dataclass(frozen=True, eq=False)
class SmoothPart:
    """The values other than point masses. The fits are of ``(y - centre) / spread``.

    Attributes
    ----------
    neighbours : what the nearest rows add to the smooth ``location``, if they help
    log_scale, log_scale_range : the logarithm of the noise's scale, and the range that it is kept within
    support_slope : what the full support of its neighbours adds to that logarithm; it is never positive
    extent : the size of the farthest value. Noise reaches no further, unless the location does
    shape : the cosine coefficients of the density of ranks
    leaves : the forest's own density, if it helps
    """

    centre: float
    spread: float
    location: Ridge
    neighbours: Neighbours | None
    log_scale: Ridge
    log_scale_range: Floats
    support_slope: float
    extent: float
    noise: Noise
    shape: Ridge
    leaves: Leaves | None


@dataclass(frozen=True, eq=False)
class Shares:
    """The probabilities of the point masses and of any smooth part: scores, and the probability at knots of each."""

    scores: Ridge
    knots: Floats
    probabilities: Floats

    def __call__(self, features: Features) -> Floats:
        tables = zip(self.scores(features).T, self.knots, self.probabilities, strict=True)
        shares = np.array([np.interp(*table) for table in tables])
        return shares / shares.sum(axis=0)


class Located(NamedTuple):
    """For each row: the standardised location and scale, the rows behind them, and the location's smooth part."""

    locations: Floats
    scales: Floats
    sizes: Floats
    smooth_locations: Floats


@dataclass(frozen=True, eq=False)
class ConditionalModel:
    """It has ``shares`` if it has point masses, and ``smooth`` unless it has nothing else."""

    codings: tuple[Coding, ...]
    is_log: bool
    bounds: tuple[float, float]
    masses: Floats
    shares: Shares | None
    smooth: SmoothPart | None

    def at(self, points: Floats, workers: int | None) -> Predictions:
        return Predictions(self, points, workers)

    @one_blas_thread()
    def locate(self, points: Floats, workers: int | None) -> Located:
        """The costly part of a prediction, for (q, m) finite points.

        A category with no effect of its own might be like any other, so it takes the mean and the spread of those.
        """
        found = self._locate(points, workers)
        is_new = np.array([coding.is_new(values) for coding, values in zip(self.codings, points, strict=True)])
        rows = np.flatnonzero(is_new.any(axis=0))
        if not (self.smooth and rows.size):
            return found
        rng = np.random.default_rng(0)
        stand_ins = np.array([np.resize(rng.permutation(coding.knots), _STAND_INS) for coding in self.codings])
        locations, scales, sizes, smooth_locations = np.stack(
            [
                self._locate(np.where(is_new[:, rows], codes[:, None], points[:, rows]), workers)
                for codes in stand_ins.T
            ],
            axis=1,
        )
        between = locations.std(axis=0) * _NORMAL_REACH / self.smooth.noise.reach
        found.locations[rows] = locations.mean(axis=0)
        found.smooth_locations[rows] = smooth_locations.mean(axis=0)
        found.scales[rows] = np.hypot(scales.mean(axis=0), between)
        found.sizes[rows] = np.minimum(sizes.min(axis=0), 1)
        return found

    def _locate(self, points: Floats, workers: int | None) -> Located:
        found = Located(*np.ones((len(Located._fields), points.shape[1])))
        smooth = self.smooth
        ridge = smooth.location if smooth else self.shares and self.shares.scores
        assert ridge
        parts = list(batches(points.shape[1], len(ridge.root)))

        def fill(part: int) -> None:
            rows = parts[part]
            features = features_of(self.codings, points[:, rows])
            values, variances = ridge.with_variances(features)
            found.sizes[rows] = 1 / variances
            if smooth:
                log_scales = smooth.log_scale(features.beside(values[:, 0], variances))[:, 0]
                found.smooth_locations[rows] = values[:, 0]
                means, supports = smooth.neighbours(features.places, workers=1) if smooth.neighbours else (0, 0)
                found.locations[rows] = values[:, 0] + means
                log_scales = (log_scales + smooth.support_slope * supports).clip(*smooth.log_scale_range)
                widest = np.hypot(smooth.extent, found.locations[rows]) / smooth.noise.reach
                found.scales[rows] = np.minimum(np.exp(log_scales) * widening(variances), widest)

        run_tasks(fill, len(parts), workers)
        return found

    @one_blas_thread()
    def distributions(self, points: Floats, located: Located) -> Shifted:
        """Those of a batch of located points."""
        features = features_of(self.codings, points)
        shares = self.shares(features) if self.shares else np.ones((1, points.shape[1]))
        if not (smooth := self.smooth):
            shapes = np.ones((points.shape[1], RANK_CELLS + 1))
            shares = np.vstack([shares, np.zeros(points.shape[1])])
            anywhere = (-math.inf, math.inf)
            widths = np.full(len(self.masses), centre_and_spread(self.masses)[1])
            unused = Noise(np.arange(2.0), np.arange(2.0))
            return Shifted(unused, anywhere, located.locations, located.scales, shapes, self.masses, shares, widths)
        shapes = shapes_of(smooth.shape(features.beside(located.smooth_locations, 1 / located.sizes)))
        locations = (smooth.centre + smooth.spread * located.locations).clip(*self.bounds)
        widths = np.full(len(self.masses), smooth.spread)
        if self.is_log:  # Zero has no logarithm, so its width is in the data's units.
            widths[self.masses == LOG_ZERO] *= math.exp(smooth.centre)
        scales = smooth.spread * located.scales
        found = Shifted(smooth.noise, self.bounds, locations, scales, shapes, self.masses, shares, widths)
        if not smooth.leaves:
            return found
        beyond = np.max([coding.beyond(values) for coding, values in zip(self.codings, points, strict=True)], axis=0)
        return smooth.leaves.mixed_into(found, features.places, beyond)


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model at (q, m) finite points. It keeps four numbers for each, and makes the rest a batch at a time."""

    model: ConditionalModel
    points: Floats
    workers: int | None
    row_width = MOMENT_CELLS

    @cached_property
    def _located(self) -> Located:
        return self.model.locate(self.points, self.workers)

    @property
    def effective_sizes(self) -> Floats:
        return self._located.sizes

    def at(self, rows: slice) -> Shifted:
        return self.model.distributions(self.points[:, rows], Located(*(values[rows] for values in self._located)))


def rank_cosines(ranks: Floats) -> Floats:
    return math.sqrt(2) * np.cos(ranks[:, None] * (math.pi * np.arange(1, FREQUENCIES + 1)))


def shapes_of(coefficients: Floats) -> Floats:
    """The densities of ranks that have these (m, FREQUENCIES) coefficients."""
    cosines = rank_cosines(np.linspace(0, 1, RANK_CELLS + 1))
    return normalised(np.maximum(1 + coefficients @ cosines.T, _LEAST_DENSITY))


def widening(variances: Floats) -> Floats:
    """What the location's own variance, in units of the noise's, multiplies the scale by."""
    return np.sqrt(1 + _DOUBT * variances)
