"""The adaptive estimate of several columns: a bandwidth for each row, wider where the data are sparse."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from parzen._math.adaptive.edges import REACH, Copy, Images, mirror_ratio
from parzen._math.adaptive.layer import Layer
from parzen._math.engine import KernelSum
from parzen._math.kernels.continuous import kernel_named
from parzen._math.sample import Floats, Sample

_PILOT = 2.5  # The pilot's bandwidth, as a multiple of the fixed one.
_PILOT_TOLERANCE = 1e-6
_POWER = 0.45  # Just under Abramson's 1/2, whose wide kernels bias the centre of a large sample.
_ANCHOR_LEVEL, _ANCHOR_FACTOR = 0.75, 1.05  # At this quantile of the pilot, the bandwidth has this factor.
_FIRST_RUNG, _LAST_RUNG = -1, 6  # A layer's variance is 2**rung times the fixed kernel's.


def adapt_points(
    sample: Sample, bandwidth: Floats, low: Floats, high: Floats, periodic: tuple[bool, ...]
) -> list[Layer]:
    """Layers for a sample of several columns. Their weights are in proportion only."""
    counts = np.ones(sample.rows) if sample.weights is None else sample.weights * (sample.effective_size / sample.total)
    widths = _PILOT * bandwidth
    wrapped = Images(sample.columns, counts, np.broadcast_to(widths[:, None], sample.columns.shape))
    for column in np.flatnonzero(periodic).tolist():
        values, first, last = sample.columns[column], low[column], high[column]
        wrapped.add(
            column, [(values + (last - first), values - first, 1.0), (values - (last - first), last - values, 1.0)]
        )
    neighbours = KernelSum(
        Sample.of(wrapped.centres, wrapped.weights, workers=sample.workers), widths, _PILOT_TOLERANCE
    )
    pilot = _counts_near(neighbours, sample.columns)

    bounded = np.flatnonzero((np.isfinite(low) | np.isfinite(high)) & ~np.array(periodic)).tolist()
    for column in bounded:  # Make up for the part of the pilot's kernel that lies outside.
        from scipy.special import ndtr

        values = sample.columns[column]
        pilot /= ndtr((high[column] - values) / widths[column]) - ndtr((low[column] - values) / widths[column])
    variances = _variances(pilot, counts)

    images = Images(sample.columns, counts, bandwidth[:, None] * np.sqrt(variances))
    for column in bounded:
        reach = REACH * bandwidth[column] * np.sqrt(variances)
        bounds = filter(np.isfinite, (low[column], high[column]))
        images.add(column, [_mirror(sample, neighbours, column, bound, reach) for bound in bounds])
    return _ladder(images.centres, images.weights, variances[images.rows])


def _counts_near(sums: KernelSum, at: Floats) -> Floats:
    """Sums of the weights under Gaussian windows of height 1."""
    dimension = len(at)
    return sums.values([kernel_named("gaussian").density] * dimension, at, dimension / 2 * np.log(2 * np.pi))


def _mirror(sample: Sample, neighbours: KernelSum, column: int, bound: float, reach: Floats) -> Copy:
    """The images in one bound, each weighted by the slope of the density at the edge beside it."""
    values, width, data = sample.columns[column], neighbours.scales[column], neighbours.sample
    distance, ratio = np.abs(values - bound), np.zeros(sample.rows)
    near = np.flatnonzero(distance < reach)
    if len(near):
        feet = sample.columns.take(near, axis=1)
        feet[column] = bound
        shifted = 1 + np.minimum(np.abs(data.columns[column] - bound) / width, 40)  # The 1 keeps weights positive.
        moments = KernelSum(replace(data, weights=data.weights * shifted), neighbours.scales, _PILOT_TOLERANCE)
        count = _counts_near(neighbours, feet) + 1e-30
        ratio[near] = mirror_ratio(distance[near] / width, _counts_near(moments, feet) / count - 1, count)
    return 2 * bound - values, distance, ratio


def _variances(pilot: Floats, counts: Floats) -> Floats:
    """Each kernel's variance, as a multiple of the fixed kernel's."""
    votes = counts * (pilot < pilot.max() * (1 - 1e-9))  # A point mass does not set the scale for the other rows.
    anchor = np.quantile(pilot, _ANCHOR_LEVEL, weights=votes, method="inverted_cdf") if votes.any() else pilot.max()
    variances = _ANCHOR_FACTOR**2 * (anchor / (pilot + 1e-300)) ** (2 * _POWER)
    return variances.clip(2.0**_FIRST_RUNG, 2.0**_LAST_RUNG)


def _ladder(centres: Floats, weights: Floats, variances: Floats) -> list[Layer]:
    """Share each kernel between the layers either side of it, keeping its variance.

    Rounding to the nearest layer instead would leave ridges in the estimate where one layer gives way to the next.
    """
    rungs = np.floor(np.log2(variances))
    upper = variances / 2**rungs - 1
    layers = []
    for rung in range(_FIRST_RUNG, _LAST_RUNG + 1):
        shares = weights * ((rungs == rung) * (1 - upper) + (rungs == rung - 1) * upper)
        members = np.flatnonzero(shares > 1e-300)
        if len(members):
            layers.append(Layer(centres.take(members, axis=1), shares[members], 2 ** (rung / 2)))
    return layers
