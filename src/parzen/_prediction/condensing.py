"""The rows of a regression on one predictor, as two points in each cell of a lattice."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from parzen._sample import Floats, Sample
from parzen._sums.cells import TIED_VARIANCE, accumulate, two_point_rule

_FARTHEST = 1e40  # In cells. Powers of a distance up to this do not overflow.


class Lattice(NamedTuple):
    """Cell j lies between the nodes ``origin + j * width`` and the next."""

    origin: float
    width: float
    cells: int

    def places(self, x: Floats) -> Floats:
        """Positions, counted in cells from the origin."""
        with np.errstate(over="ignore"):
            return ((x - self.origin) / self.width).clip(-_FARTHEST, _FARTHEST)


class CellSums(NamedTuple):
    """The sums of w·yʲ·tᵏ, shaped (j ≤ 2, k ≤ 3, cells), for each row's offset t from the centre of its cell."""

    lattice: Lattice
    moments: Floats

    @classmethod
    def of(cls, sample: Sample, responses: Floats, lattice: Lattice) -> CellSums:
        moments = []
        weights = sample.weights
        for power in range(3):
            if power:
                weights = responses if weights is None else weights * responses
            rows = Sample(sample.columns[:1], sample.low[:1], sample.high[:1], weights, False, sample.workers)
            moments.append(accumulate(rows, *lattice, keep_outside=False).moments.T)
        return cls(lattice, np.array(moments))

    def are_ties(self) -> bool:
        """Whether each cell holds one value of the predictor, so that finer ones would show no more."""
        total, first, second, _ = self.moments[0]
        return bool((total * second - first * first <= TIED_VARIANCE * total * total).all())

    def at_nodes(self) -> Floats:
        """The sums of w, wy and wy², shared out linearly."""
        halves = self.moments[:, 0] / 2
        sums = np.zeros((3, self.lattice.cells + 1))
        sums[:, :-1] = halves - self.moments[:, 1]
        sums[:, 1:] += halves + self.moments[:, 1]
        return sums

    def points(self) -> Floats:
        """The rising places, weights and responses of each cell's two-point Gauss rule, on the cell's own line.

        They have the rows' first four moments, so a response that is a line or a parabola stays exactly on it.
        """
        occupied = np.flatnonzero(self.moments[0, 0])
        totals = self.moments[0, 0, occupied]
        (_, mean, second, third), (level, cross, _, _) = self.moments[:2, :, occupied] / totals
        variance = second - mean * mean
        steps, shares = two_point_rule(variance, third - mean * (3 * variance + mean * mean))
        slope = (cross - level * mean) / np.where(variance > TIED_VARIANCE, variance, np.inf)
        steps = (mean + steps).clip(-0.5, 0.5) - mean
        points = np.array([occupied + 0.5 + mean + steps, totals * shares, level + slope * steps])
        return points.transpose(0, 2, 1)[:, shares.T > 0]


def condensed(sample: Sample, responses: Floats, sums: CellSums) -> Floats:
    """The cells' points, and the rows beyond the lattice as they are."""
    points = sums.points()
    origin, width, cells = sums.lattice
    if sample.low[0] >= origin and (sample.high[0] - origin) * (1 / width) < cells:
        return points
    x = sample.columns[0]
    rows = np.flatnonzero((x < origin) | ((x - origin) * (1 / width) >= cells))
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
    points = np.hstack([points, [sums.lattice.places(x[rows]), weights, responses[rows]]])
    return points[:, points[0].argsort(kind="stable")]
