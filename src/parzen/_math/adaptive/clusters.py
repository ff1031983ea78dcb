"""One column's observations, summarised cell by cell."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from parzen._math.cells import accumulate
from parzen._math.sample import Floats, Sample

_SORTED_ROWS = 20_000
_WINDOW = 1 << 15


class Clusters(NamedTuple):
    """Groups of observations, in increasing order. Lengths are in cells, and cell k is [k, k + 1).

    ``mass`` is scaled to add up to the effective sample size, and ``noise`` is its sampling variance, so that
    mass² / noise is the number of observations that a group is worth.
    """

    mean: Floats
    variance: Floats
    mass: Floats
    noise: Floats

    def regrouped(self, width: float = 1.0) -> Clusters:
        """One group for each occupied cell, in new cells that are ``width`` of the old."""
        position = self.mean / width
        cell = np.floor(position)
        offset = position - cell
        starts_group = np.concatenate(([True], cell[1:] != cell[:-1]))
        group = starts_group.cumsum() - 1
        mass = np.bincount(group, self.mass)
        mean = np.bincount(group, self.mass * offset) / mass
        square = np.bincount(group, self.mass * (offset * offset + self.variance / width**2)) / mass
        variance = np.maximum(square - mean * mean, 0)
        return Clusters(cell[starts_group] + mean, variance, mass, np.bincount(group, self.noise))

    def take(self, chosen: np.ndarray | slice) -> Clusters:
        return Clusters(*(field[chosen] for field in self))


def combine(parts: list[Clusters]) -> Clusters:
    """All the groups of ``parts``, which need not be in order, cell by cell."""
    joined = Clusters(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(joined.mean, kind="stable")
    return joined.take(order[joined.mass[order] > 0]).regrouped()


def gather(sample: Sample, origin: float, width: float) -> Clusters:
    """Group a sample of one column in cells of ``width``, counted from ``origin``."""
    values, weights = sample.columns[0], sample.weights
    scale = sample.effective_size / sample.total
    parts = []
    if sample.rows > _SORTED_ROWS:  # One pass takes the bulk. The window moves by whole cells, so its place is moot.
        first = np.floor((np.median(sample.glimpse) - origin) / width) - _WINDOW // 2
        window = (origin + first * width, width, _WINDOW)
        cells = accumulate(sample, *window)
        occupied = np.flatnonzero(cells.moments[:, 0])
        total, offset, square, _ = cells.moments[occupied].T
        mass = noise = total * scale
        if weights is not None and not sample.is_counts:
            noise = accumulate(replace(sample, weights=(weights * scale) ** 2), *window).moments[occupied, 0]
        offset = (offset / total).clip(-0.5, 0.5 - 1e-9)
        parts.append(Clusters(first + occupied + 0.5 + offset, (square / total - offset**2).clip(0), mass, noise))
        values, weights = cells.outside, None if weights is None else cells.outside_weights
    if weights is None:
        values, mass = np.sort(values), np.ones(len(values))
    else:
        order = np.argsort(values)
        values, mass = values[order], weights[order] * scale
    noise = mass if sample.is_counts else mass * mass
    parts.append(Clusters((values - origin) / width, np.zeros(len(values)), mass, noise))
    return combine(parts)
