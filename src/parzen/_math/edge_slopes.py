"""Weights for mirror images that continue a density's slope across a bound."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from parzen._math.sample import Floats, Sample

_WINDOW = 1.5  # The deviation of the weights that the slope is fitted with, in bandwidths.
_SLOPES = np.r_[np.linspace(-1, 0, 21), np.geomspace(0.03, 16, 40)]  # Of ln f at the edge, per bandwidth.


def _shape(slope: Floats | float, distance: Floats) -> Floats:
    """The density near an edge, relative to its value there: a line if it rises inwards, an exponential if it falls."""
    return np.where(
        np.greater(slope, 0), 1 + slope * distance, np.exp(np.minimum(slope, 0) * np.clip(distance, -3, None))
    )


@dataclass(frozen=True)
class MirrorWeight:
    """The factor for the image of a point at a distance from the edge. It is above -1, so no density is negative."""

    slope: float
    bandwidth: float

    def __call__(self, distance: Floats) -> Floats:
        near = np.minimum(distance / self.bandwidth, 3.0)
        return _shape(self.slope, -near) / _shape(self.slope, near)


def fit_mirror_weight(
    distances: Floats, weights: Floats, sample: Sample, bandwidth: float, width: float
) -> MirrorWeight:
    """Fit the slope to the mean distance of nearby points from the edge, shrunk by what noise would explain."""
    scaled = np.minimum(distances / bandwidth, 30.0)
    window = np.exp(-0.5 * (scaled / _WINDOW) ** 2)
    total = float(weights @ window)
    if total < 1e-9 * sample.total:
        return MirrorWeight(0.0, bandwidth)
    mean = float((weights * window) @ scaled) / total
    variance = float(weights @ (window * (scaled - mean)) ** 2) / total**2 * sample.total / sample.effective_size
    nodes = (np.arange(256) + 0.5) / 256 * min(width / bandwidth, 6 * _WINDOW)
    models = _shape(_SLOPES[:, None], nodes) * np.exp(-0.5 * (nodes / _WINDOW) ** 2)
    expected = models @ nodes / models.sum(axis=1)
    flat = float(expected[20])
    shrunk = flat + (mean - flat) * max(0.0, 1 - variance / max((mean - flat) ** 2, 1e-300))
    return MirrorWeight(float(np.interp(shrunk, expected, _SLOPES)), bandwidth)
