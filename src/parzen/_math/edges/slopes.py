"""Weights for mirror images that continue a density's slope across a bound."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from parzen._math.sample import Floats, Sample

_WINDOW = 1.5  # The deviation of the weights that the slope is fitted with, in bandwidths.
FIT_REACH = 6 * _WINDOW
_FARTHEST = 3.0  # In bandwidths: further images are weighted as if they were here.
_SLOPES = np.r_[np.linspace(-1, 0, 21), np.geomspace(0.03, 16, 40)]  # Of ln f at the edge, per bandwidth.


def _shape(slope: Floats | float, distance: Floats) -> Floats:
    """The density near an edge, relative to its value there: a line if it rises inwards, an exponential if it falls."""
    return np.where(np.greater(slope, 0), 1 + slope * distance, np.exp(np.minimum(slope, 0) * distance))


@dataclass(frozen=True)
class MirrorWeight:
    """The factor for the image of a point at a distance from the edge, in a domain of length ``width``.

    It is at least ``-floor``, and negative only at the point's nearer edge, so the point makes up for it everywhere.
    """

    slope: float
    bandwidth: float
    width: float
    floor: float

    def __call__(self, distances: Floats) -> Floats:
        least = -0.5 / max(self.slope, 1)  # A point that stands for a sketch's cell may lie just outside.
        near = np.clip(distances, least * self.bandwidth, _FARTHEST * self.bandwidth) / self.bandwidth
        if self.slope <= 0:
            return np.exp(-2 * self.slope * near)
        lowest = self.floor * np.clip(8 * distances / self.width - 4, -1, 0)
        return np.maximum((1 - self.slope * near) / (1 + self.slope * near), lowest)


def fit_slope(distances: Floats, weights: Floats, sample: Sample, width: float) -> float:
    """Fit the slope to the mean distance of nearby points, shrunk by what noise explains. Lengths are in bandwidths."""
    distances = np.minimum(distances, 30.0)
    window = np.exp(-0.5 * (distances / _WINDOW) ** 2)
    total = float(weights @ window)
    if total < 1e-6 * sample.total:
        return 0.0
    mean = float((weights * window) @ distances) / total
    variance = float(weights @ (window * (distances - mean)) ** 2) / total**2 * sample.total / sample.effective_size
    nodes = (np.arange(256) + 0.5) / 256 * min(width, FIT_REACH)
    models = _shape(_SLOPES[:, None], nodes) * np.exp(-0.5 * (nodes / _WINDOW) ** 2)
    expected = models @ nodes / models.sum(axis=1)
    flat = float(expected[20])
    shrunk = flat + (mean - flat) * max(0.0, 1 - variance / max((mean - flat) ** 2, 1e-300))
    return float(np.interp(shrunk, expected, _SLOPES))
