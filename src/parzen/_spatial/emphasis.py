"""Weights that undo part of the smoothing, by a few steps of EM from equal ones (Laird and Louis 1991).

A step multiplies each kernel's weight by the kernel's mean of the data over the estimate. That lifts peaks and deepens
troughs, so wider kernels fit as well with less noise. The density stays a positive mixture.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from parzen._sample import Floats, Sample
from parzen._spatial.density import SpatialDensity
from parzen._sums import binning
from parzen._sums.factors import Factor
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import Sources

STEPS = 5
STRIDE = 1.6  # The power of each step's factor. Under 2, the steps still settle.
_CELL = 1 / 3  # In a kernel's widths. Points in one such cell share a weight.
_ROUGH = 1e-3


def emphases(density: SpatialDensity) -> Floats:
    """A factor on each point's kernel, with a mean of 1."""
    cells, labels = _in_cells(density)
    sample = cells.positions
    shares = np.asarray(sample.weights) / sample.total
    components = cells.components
    found = np.ones(sample.rows)

    def sums(sources: Sources, scale: float, targets: Floats) -> Floats:
        factors = [Factor(density.kernel.density, scale)]
        floor = np.log(sources.magnitude * _ROUGH / sample.rows)
        return kernel_sum(sources, factors, targets, rtol=_ROUGH, metric="straight", log_floor=floor).values()

    logs = np.array([cells.log_height(part) for part in components])
    peaks = np.maximum(np.exp(logs - logs.max()), 1e-100)  # The steps do not depend on their units.
    heights = [np.asarray(part.sources.weights) * peak for part, peak in zip(components, peaks, strict=True)]
    for _ in range(STEPS):
        estimate = sum(
            sums(Sources(part.sources.sample, height * found[part.rows]), part.scale, sample.columns)
            for part, height in zip(components, heights, strict=True)
        )
        ratios = Sources(sample, shares / np.maximum(estimate, 1e-200))
        means = np.zeros(sample.rows)
        for part, height in zip(components, heights, strict=True):
            means[part.rows] += height * sums(ratios, part.scale, part.sources.sample.columns)
        found *= np.maximum(means / shares, _ROUGH) ** STRIDE
        found /= found @ shares
    return found[labels]


def _in_cells(density: SpatialDensity) -> tuple[SpatialDensity, np.ndarray]:
    """Nearly the same density from one point for each small cell, and the cell of each row."""
    sample, positions = density.sample, density.positions.columns
    scales = np.broadcast_to(density.scales, sample.rows)
    labels, count = np.empty(sample.rows, np.intp), 0
    for scale in np.unique(density.scales).tolist():
        own, more = binning.cells(positions[:, scales == scale], [scale * _CELL] * len(positions))
        labels[scales == scale], count = own + count, count + more
    centres, weights = binning.centroids(positions, sample.weights, labels, count)
    members = binning.members(labels, count)
    places = sample.columns[:, members]
    inside = density.inside(coordinates := density.space.coordinates(centres))
    places[:, inside] = coordinates[:, inside]
    merged = Sample.of(places, weights, workers=sample.workers)
    return replace(density, sample=merged, scales=scales[members], rtol=_ROUGH), labels
