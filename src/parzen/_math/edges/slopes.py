"""Weights for mirror images that continue a density's slope across a bound."""

from __future__ import annotations

import math

import numpy as np

from parzen._math.density.mixture import Mixture
from parzen._math.folded import Tilt
from parzen._math.kernels.continuous import Kernel
from parzen._math.sample import Floats, Sample

_WINDOW = 1.5  # The deviation of the weights that the slope is fitted with, in bandwidths.
_FIT_REACH = 6 * _WINDOW
_CUT = 1e-4  # Images end at this share of the kernel's peak.
_CANCELLATION = 60.0  # The most by which negative images, in all columns together, may magnify a relative error.
_SLOPES = np.r_[np.linspace(-1, 0, 21), np.geomspace(0.03, 16, 40)]  # Of ln f at the edge, per bandwidth.


def _shape(slope: Floats | float, distance: Floats) -> Floats:
    """The density near an edge, relative to its value there: a line if it rises inwards, an exponential if it falls."""
    return np.where(np.greater(slope, 0), 1 + slope * distance, np.exp(np.minimum(slope, 0) * distance))


def fit_tilt(bare: Mixture, column: int, tilted_columns: int) -> Tilt:
    """The weights for one of this many columns of the data."""
    kernel, domain, sample = bare.kernels[column], bare.domains[column], bare.components[0].sample
    assert isinstance(kernel, Kernel)
    scale, values, slopes = bare.scales.item(column), sample.columns[column], []
    h = scale * math.sqrt(kernel.second_moment)
    for edge, inwards in ((domain.low, 1), (domain.high, -1)):
        rows = np.flatnonzero(values <= edge + _FIT_REACH * h if inwards > 0 else values >= edge - _FIT_REACH * h)
        weights = np.ones(len(rows)) if sample.weights is None else sample.weights.take(rows)
        slopes.append(_fit_slope(inwards * (values.take(rows) - edge) / h, weights, sample, domain.width / h))
    # A point outweighs its image only under a kernel that falls all the way from its centre.
    heights = kernel(np.linspace(0, kernel.density.reach(1e-12), 512))
    magnified = _CANCELLATION ** (1 / tilted_columns) if (np.diff(heights) <= 1e-12 * heights[0]).all() else 1.0
    return Tilt((slopes[0], slopes[1]), h, (magnified - 1) / (magnified + 1), kernel.density.reach(_CUT) * scale)


def _fit_slope(distances: Floats, weights: Floats, sample: Sample, width: float) -> float:
    """Fit the slope to the mean distance of nearby points, shrunk by what noise explains. Lengths are in bandwidths."""
    distances = np.minimum(distances, 30.0)
    window = np.exp(-0.5 * (distances / _WINDOW) ** 2)
    total = float(weights @ window)
    if total < 1e-6 * sample.total:
        return 0.0
    mean = float((weights * window) @ distances) / total
    variance = float(weights @ (window * (distances - mean)) ** 2) / total**2 * sample.total / sample.effective_size
    nodes = (np.arange(256) + 0.5) / 256 * min(width, _FIT_REACH)
    models = _shape(_SLOPES[:, None], nodes) * np.exp(-0.5 * (nodes / _WINDOW) ** 2)
    expected = models @ nodes / models.sum(axis=1)
    flat = float(expected[20])
    shrunk = flat + (mean - flat) * max(0.0, 1 - variance / max((mean - flat) ** 2, 1e-300))
    return float(np.interp(shrunk, expected, _SLOPES))
