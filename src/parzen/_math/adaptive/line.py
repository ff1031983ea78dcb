"""The adaptive estimate of one column: shrinkage across scales."""

from __future__ import annotations

import math

import numpy as np

from parzen._math.adaptive.assemble import assemble
from parzen._math.adaptive.clusters import Clusters, combine, gather
from parzen._math.adaptive.mirror import mirrored
from parzen._math.adaptive.layer import Layer
from parzen._math.adaptive.pyramid import KERNEL, Level, build
from parzen._math.adaptive.shrink import denoised, trained_network
from parzen._math.sample import Floats, Sample

_CELLS_PER_BANDWIDTH = 16
_CELL_PER_STEP = 0.36  # Cells this wide, in rounding steps, hide the rounding.
_NUDGE = 1e-6  # In cells. Keeps round values off the cell walls, where rounding error would pick their side.
_TOP_CELLS = 4  # The data span at most this many cells of the top level.
_REACH = 7  # Cells past a bound whose kernels still matter inside it.


def adapt_line(sample: Sample, bandwidth: float, low: float, high: float, periodic: bool) -> list[Layer]:
    """Layers for a sample of one column. Their weights are in proportion only."""
    origin, width, levels, layers = pyramid_of(sample, bandwidth, low, high, periodic)
    for index, nodes, weights in assemble(levels, denoised(levels, trained_network())):
        cell = math.ldexp(width, index)
        first, last = (low - origin) / cell, (high - origin) / cell
        kept = (nodes >= 0) & (nodes < last - 0.5) if periodic else (nodes > first - _REACH) & (nodes < last + _REACH)
        if kept.any():
            layers.append(Layer(origin + cell * nodes[None, kept], weights[kept], KERNEL * cell / bandwidth))
    return layers


def pyramid_of(
    sample: Sample, bandwidth: float, low: float, high: float, periodic: bool
) -> tuple[float, float, list[Level], list[Layer]]:
    """The origin and width of the finest cells, the levels, and a layer of point masses if there are any.

    The levels continue the data past the ends of the domain.
    """
    least, most = float(sample.low[0]), float(sample.high[0])
    width = bandwidth / _CELLS_PER_BANDWIDTH
    span = max(most - least, _TOP_CELLS * bandwidth)
    bounds = [bound for bound, end in ((low, least), (high, most)) if periodic or abs(bound - end) < span]
    origin = bounds[0] if bounds else least
    if len(bounds) == 2:  # Both ends fall on the walls of every level's cells.
        span = high - low
        width = span / 2 ** max(round(math.log2(span / width)), 2)
    if span > 2.0**36 * width and not periodic:  # Far from 0, the bulk of the data would lose its digits.
        origin = min(max(0.0, least), most)
    depth = math.ceil(math.log2(span / (_TOP_CELLS * width)) - 1e-9)

    clusters = gather(sample, origin - _NUDGE * width, width)
    smallest_cell = min(max(_CELL_PER_STEP * _rounding_step(clusters), 1), _CELLS_PER_BANDWIDTH)
    skipped = min(math.ceil(math.log2(smallest_cell)), depth)
    clusters, places, masses = _without_point_masses(clusters)
    spikes = [Layer(origin + width * places[None], masses, 2**skipped * width / bandwidth)] if len(masses) else []
    if periodic:
        parts = [clusters._replace(mean=clusters.mean + turn * round(span / width)) for turn in range(-2, 3)]
    else:
        parts = [clusters] + [mirrored(clusters, (bound - origin) / width + _NUDGE, 2**skipped) for bound in bounds]
    levels = build(combine(parts, 2**skipped), depth - skipped)
    return origin, math.ldexp(width, depth + 1 - len(levels)), levels, spikes


def _without_point_masses(clusters: Clusters) -> tuple[Clusters, Floats, Floats]:
    """Level the cells that tower over both their occupied neighbours, since filters would ring around them.

    Also returns the places and the masses of what was taken off.
    """
    padded = np.concatenate(([0], clusters.mass, [0]))
    beside = np.maximum(np.maximum(padded[:-2], padded[2:]), np.minimum(clusters.mass, 1e-3))
    excess = clusters.mass - beside
    towers = (excess > 3 * beside) & (excess * excess > 12 * clusters.noise)
    mass = np.where(towers, beside, clusters.mass)
    levelled = clusters._replace(mass=mass, noise=clusters.noise * (mass / clusters.mass))
    return levelled, clusters.mean[towers], excess[towers]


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
