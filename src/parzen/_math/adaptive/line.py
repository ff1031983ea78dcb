"""The adaptive estimate of one column: shrinkage across scales."""

from __future__ import annotations

import math

import numpy as np

from parzen._math.adaptive.clusters import Clusters, combine, gather
from parzen._math.adaptive.edges import mirrored
from parzen._math.adaptive.layer import Layer
from parzen._math.adaptive.pyramid import KERNEL, Level, build, rebuild
from parzen._math.adaptive.shrink import denoised, trained_network
from parzen._math.sample import Sample

_CELLS_PER_BANDWIDTH = 16
_CELL_PER_STEP = math.sqrt(2) - 1  # Coarse enough to hide rounding; irrational, so rounded values miss cell walls.
_TOP_CELLS = 4  # The data span at most this many cells of the top level.
_REACH = 7  # Cells past a bound whose kernels still matter inside it.


def adapt_line(sample: Sample, bandwidth: float, low: float, high: float, periodic: bool) -> list[Layer]:
    """Layers for a sample of one column. Their weights are in proportion only."""
    origin, width, levels = pyramid_of(sample, bandwidth, low, high, periodic)
    layers = []
    for index, nodes, weights in rebuild(levels, denoised(levels, trained_network())):
        cell = math.ldexp(width, index)
        first, last = (low - origin) / cell, (high - origin) / cell
        kept = (nodes >= 0) & (nodes < last - 0.5) if periodic else (nodes > first - _REACH) & (nodes < last + _REACH)
        if kept.any():
            layers.append(Layer(origin + cell * nodes[None, kept], weights[kept], KERNEL * cell / bandwidth))
    return layers


def pyramid_of(
    sample: Sample, bandwidth: float, low: float, high: float, periodic: bool
) -> tuple[float, float, list[Level]]:
    """The origin and width of the finest cells, and the levels, with the data continued past the ends of the domain."""
    least, most = float(sample.low[0]), float(sample.high[0])
    width = bandwidth / _CELLS_PER_BANDWIDTH
    origin = least if most - least < 2.0**36 * width else min(max(0.0, least), most)  # Keep the bulk's digits.
    if periodic:
        origin = low
    clusters = gather(sample, origin - width * _CELL_PER_STEP, width)
    clusters = clusters._replace(mean=clusters.mean - _CELL_PER_STEP)
    coarsening = min(max(_CELL_PER_STEP * _rounding_step(clusters), 1), _CELLS_PER_BANDWIDTH)

    if periodic:  # The period is a whole number of cells on every level.
        period = (high - low) / width
        depth = max(math.floor(math.log2(period / (_TOP_CELLS * coarsening))), 0)
        coarsening = period / (_TOP_CELLS * 2**depth)
        parts = [clusters._replace(mean=clusters.mean + turn * period) for turn in range(-2, 3)]
    else:
        span = max(clusters.mean[-1] - clusters.mean[0], _CELLS_PER_BANDWIDTH * _TOP_CELLS)
        depth = math.ceil(math.log2(span / (_TOP_CELLS * coarsening)))
        ends = ((low - origin) / width, clusters.mean[0]), ((high - origin) / width, clusters.mean[-1])
        parts = [clusters] + [mirrored(clusters, bound) for bound, end in ends if abs(bound - end) < span]
    parts = [part._replace(mean=part.mean / coarsening, variance=part.variance / coarsening**2) for part in parts]
    levels = build(combine(parts), depth)
    return origin, math.ldexp(width * coarsening, depth + 1 - len(levels)), levels


def _rounding_step(clusters: Clusters) -> float:
    """The spacing of the values if most observations are ties, and otherwise 0.

    The heaviest value has no vote: one point mass among continuous data is not rounding.
    """
    if len(clusters.mean) < 2:
        return 0.0
    votes = clusters.mass.copy()
    votes[votes.argmax()] = 0
    tied = (clusters.variance < 1e-9) & (clusters.mass**2 > 1.5 * clusters.noise)
    if votes @ tied <= votes.sum() / 2:
        return 0.0
    gaps = np.diff(clusters.mean)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    return float(np.quantile(nearest[tied], 0.9, weights=votes[tied], method="inverted_cdf"))
