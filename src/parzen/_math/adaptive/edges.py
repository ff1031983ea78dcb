"""Mirror images of the data in a bound, weighted so that the slope of the log density carries on through the edge."""

from __future__ import annotations

import numpy as np

from parzen._math.adaptive.clusters import Clusters
from parzen._math.sample import Floats

_LEAST_COUNT = 12  # Observations in the narrowest window that a slope is measured in.
_AGREEMENT = 1.5  # Standard errors within which the slopes in nested windows must all meet.
_MOST_TILT = 0.7  # The most that the log density is continued upwards.
_HALF_NORMAL_MEAN, _HALF_NORMAL_VARIANCE = np.sqrt(2 / np.pi), 1 - 2 / np.pi


def window_slope(mean_distance: Floats, count: Floats) -> tuple[Floats, Floats]:
    """The log density's slope away from a bound, and its standard error, from the data under a half-Gaussian window.

    Lengths are in standard deviations of the window, whose height at the bound is 1.
    """
    return (mean_distance - _HALF_NORMAL_MEAN) / _HALF_NORMAL_VARIANCE, 1.13 / np.sqrt(count)


def image_ratio(slope: Floats, error: Floats, distance: Floats) -> Floats:
    """The weight of an image as a multiple of its original's. A slope that may be noise counts for less."""
    tilt = -slope * slope**2 / (slope**2 + error**2) * distance
    return np.exp(2 * np.where(tilt > 0, _MOST_TILT * np.tanh(tilt / _MOST_TILT), tilt))


def mirrored(clusters: Clusters, bound: float) -> Clusters:
    """The image of one column, with the slope from the widest window that agrees with all narrower ones."""
    if bound > clusters.mean[0]:
        clusters = clusters.take(slice(None, None, -1))
    distance = np.abs(clusters.mean - bound)
    ratio = np.ones(len(distance))
    chosen, low, high = None, -np.inf, np.inf
    width, coarse = 4.0, clusters._replace(mean=distance)
    while width < distance[-1] / 2:
        near = coarse.take(slice(np.searchsorted(coarse.mean, 16)))
        window = np.exp(-0.5 * (near.mean / 4) ** 2)
        mass = near.mass @ window
        count = mass * mass / (near.noise @ window + 1e-300)
        if count > _LEAST_COUNT:
            slope, error = window_slope(near.mass @ (window * near.mean) / (4 * mass), count)
            low, high = max(low, (slope - _AGREEMENT * error) / width), min(high, (slope + _AGREEMENT * error) / width)
            if low > high:
                break
            chosen = slope, error, width
        width, coarse = 2 * width, coarse.regrouped(2)
    if chosen:
        ratio = image_ratio(chosen[0], chosen[1], distance / chosen[2])
    noise = clusters.noise * ratio * (2 + ratio)  # At the edge, an image and its original err together.
    return Clusters(2 * bound - clusters.mean, clusters.variance, clusters.mass * ratio, noise)
