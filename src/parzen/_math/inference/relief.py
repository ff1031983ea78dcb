"""The peaks of a density, and the passes that join them."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from parzen._math.density.expectations import whole_numbers
from parzen._math.density.mixture import Mixture
from parzen._math.density.quantiles import extent
from parzen._math.inference import binning
from parzen._math.sample import Floats, Sample

_NODES_PER_BANDWIDTH = 8
_PROBE = 0.02  # The step of finite differences, in bandwidths.
_MAX_NODES = 1 << 15
_MAX_CLIMBS = 1 << 11


class Peaks(NamedTuple):
    """Peaks from the highest down, each with the highest pass that leads to a higher one.

    Where none does, the pass is NaN if the density falls to zero somewhere, and otherwise its lowest point.
    ``nodes`` cover the data, and have the log densities ``heights``.
    """

    points: Floats
    passes: Floats
    nodes: Floats
    heights: Floats


@dataclass(frozen=True, eq=False)
class Relief:
    """A mixture's density in the data's units, as a function on the working scale. ``logged`` columns hold ln x.

    A relative rise of less than ``ripple`` is no peak.
    """

    mixture: Mixture
    logged: list[int]
    ripple: float = 0.0

    def heights(self, points: Floats) -> Floats:
        """The log of the density."""
        points = self._inside(points)
        return np.maximum(self.mixture.logpdf(points) - points[self.logged].sum(axis=0), -1e300)

    def _inside(self, points: Floats) -> Floats:
        points = points.copy()
        for j in self.mixture.bounded:
            low, high = self.mixture.domains[j].low, self.mixture.domains[j].high
            wrapped = low + (points[j] - low) % (high - low) if self.mixture.domains[j].periodic else points[j]
            points[j] = np.clip(wrapped, low, high)
        return points

    @cached_property
    def _deviations(self) -> Floats:
        """Of the narrowest kernel, and no more than a fraction of the bounds' width."""
        mixture = self.mixture
        deviations = mixture.scales * np.sqrt([kernel.second_moment for kernel in mixture.kernels])
        widths = np.array([domain.high - domain.low for domain in mixture.domains])
        return np.minimum(deviations * min(part.factor for part in mixture.components), widths / 8)

    @cached_property
    def _basis(self) -> Floats:
        """Its columns are steps of one bandwidth."""
        root = self.mixture.root
        return np.diag(self._deviations) if root is None else root * (self._deviations / self.mixture.scales)[:, None]

    @cached_property
    def line(self) -> tuple[Floats, Floats]:
        """For one column: sorted nodes, between which the density has no peak, and the heights there."""
        mixture = self.mixture
        kernel, (low, high) = mixture.kernels[0], extent(mixture, 0, 1e-17)
        if mixture.discrete:
            nodes = whole_numbers(mixture, 1e-17)
            return nodes, self.heights(nodes[None])
        stretches = []
        for part in mixture.components:
            width = min(part.factor * mixture.scales[0] * math.sqrt(kernel.second_moment), (high - low) / 8)
            values = part.sample.columns[0]
            used = np.floor((values[binning.members(*binning.axis_cells(values, width / 2))] - low) / width)
            around = np.arange(-3 - (math.ceil(min(width, 40)) if self.logged else 0), 4)  # Dividing by x moves peaks.
            fine = _NODES_PER_BANDWIDTH * (4 if kernel.density.knots else 1)
            stretches.append(
                low + width * (np.unique(used[:, None] + around)[:, None] + np.arange(fine) / fine).ravel()
            )
        if self.logged:
            low = max(min(low, *(stretch[0] for stretch in stretches)), mixture.domains[0].low)
        nodes = np.unique(np.clip(np.concatenate([[low, high], *stretches]), low, high))
        gaps = np.flatnonzero(np.diff(nodes) > self._deviations[0])
        nodes = np.union1d(nodes, nodes[gaps] + np.diff(nodes)[gaps] / 2)
        heights = self.heights(nodes[None])
        starts = np.flatnonzero(_is_top(heights))
        if self.ripple:
            passes = _passes(heights, starts, self._slopes(heights))
            starts = starts[(passes < 0) | (heights[starts] - heights[passes] > self.ripple)]
        tops, top_heights = self._climb(nodes[None, starts], 1 / _NODES_PER_BANDWIDTH)
        nodes, first = np.unique(np.r_[nodes, tops[0]], return_index=True)
        return nodes, np.r_[heights, top_heights][first]

    def _slopes(self, heights: Floats) -> np.ndarray:
        """For one column: edges between neighbouring turning points, as rows of two ends and the lower one."""
        turns = np.flatnonzero(_is_top(heights) | _is_top(-heights))
        left, right = (turns, np.roll(turns, -1)) if self.mixture.domains[0].periodic else (turns[:-1], turns[1:])
        return np.array([left, right, np.where(heights[left] < heights[right], left, right)])

    def _climb(self, points: Floats, radius: float, most_steps: int = 200) -> tuple[Floats, Floats]:
        """Newton's method uphill from all the points at once, in steps of at most ``radius`` bandwidths."""
        q = len(points)
        unit, pairs = np.eye(q), list(itertools.combinations(range(q), 2))
        stencil = (
            self._basis @ np.array([0 * unit[0], *unit, *-unit, *(unit[i] + unit[j] for i, j in pairs)]).T * _PROBE
        )
        ends = np.array([(-np.inf, np.inf) if d.periodic else (d.low, d.high) for d in self.mixture.domains])
        low, high, margin = ends[:, :1], ends[:, 1:], self._deviations[:, None] * _PROBE
        points, heights, active = points.copy(), self.heights(points), np.arange(points.shape[1])
        for _ in range(most_steps):
            here = points[:, active]
            probes = np.clip(here, low + margin, high - margin)[:, :, None] + stencil[:, None]
            around = self.heights(probes.reshape(q, -1)).reshape(len(active), -1)
            rises = np.clip(around[:, 1:] - around[:, :1], -1e3, 1e3)
            ahead, behind = rises[:, :q], rises[:, q : 2 * q]
            slopes, bends = (ahead - behind) / (2 * _PROBE), (ahead + behind)[:, None] * unit
            for index, (i, j) in enumerate(pairs):
                bends[:, i, j] = bends[:, j, i] = rises[:, 2 * q + index] - ahead[:, i] - ahead[:, j]
            is_free = ~(((here <= low).T & (slopes < 0)) | ((here >= high).T & (slopes > 0)))
            curvatures, axes = np.linalg.eigh(bends * is_free[:, None] * is_free[..., None] / _PROBE**2)
            along = np.einsum("mij,mi->mj", axes, slopes * is_free) / np.maximum(np.abs(curvatures), 1e-6)
            steps = np.einsum("mij,mj->im", axes, along)
            lengths = np.linalg.norm(steps, axis=0)
            steps = self._basis @ (steps * radius / np.maximum(lengths, radius))
            tries = self._inside((here[:, :, None] + steps[:, :, None] * [1, 1 / 4, 1 / 32]).reshape(q, -1))
            reached = self.heights(tries)
            best = reached.reshape(-1, 3).argmax(axis=1) + 3 * np.arange(len(active))
            is_higher = reached[best] > heights[active]
            points[:, active[is_higher]], heights[active[is_higher]] = (
                tries[:, best[is_higher]],
                reached[best[is_higher]],
            )
            active = active[is_higher & (lengths > 1e-4)]
            if not active.size:
                break
        return points, heights

    def _coarse(self) -> Relief:
        """Nearly the same density from fewer points, if there are many."""
        parts = []
        for part in self.mixture.components:
            if (sample := part.sample).rows > _MAX_NODES:
                steps = np.linalg.solve(self._basis, sample.columns - sample.low[:, None])
                labels, count = binning.cells(steps, [1 / 3] * sample.dimension)
                centres, weights = binning.centroids(sample.columns, sample.weights, labels, count)
                part = replace(part, sample=Sample.of(centres, weights, workers=sample.workers))
            parts.append(part)
        return replace(self, mixture=replace(self.mixture, components=tuple(parts), known_mass=self.mixture.mass))

    def peaks(self) -> Peaks:
        if self.mixture.dimension > 1:
            nodes, heights, candidates, edges = self._network()
        else:
            nodes, heights = self.line[0][None], self.line[1]
            candidates, edges = np.flatnonzero(_is_top(heights)), self._slopes(heights)
        passes = _passes(heights, candidates, edges)
        # A rise within the error of the sums is no peak.
        is_peak = (passes < 0) | (
            heights[candidates] - heights[passes] > max(2 * self.mixture.rtol, self.ripple, 1e-12)
        )
        order = np.flatnonzero(is_peak & (heights[candidates] > -1e300))
        order = order[np.argsort(-heights[candidates[order]], kind="stable")]
        is_closed = all(math.isfinite(domain.high - domain.low) for domain in self.mixture.domains)
        ground = nodes[:, [heights.argmin()]] if is_closed else np.nan
        lowest = np.where(passes[order] < 0, ground, nodes[:, passes[order]])
        return Peaks(nodes[:, candidates[order]], lowest, nodes, heights)

    def _network(self) -> tuple[Floats, Floats, np.ndarray, np.ndarray]:
        """Nodes, their heights, which are summits, and edges as rows of two ends and the lowest node between."""
        from scipy.spatial import KDTree

        mixture = self.mixture
        rows = np.hstack([part.sample.columns for part in mixture.components if part.coefficient > 0])
        rows = rows[:, ~mixture.is_outside(rows)]
        origin, inverse, q = rows[:, :1], np.linalg.inv(self._basis), mixture.dimension
        nodes = rows[:, binning.members(*binning.cells(inverse @ (rows - origin), [0.5] * q))]
        most = _MAX_NODES if q <= 3 else _MAX_CLIMBS
        if nodes.shape[1] > most:
            nodes = nodes[:, np.random.default_rng(0).choice(nodes.shape[1], most, replace=False)]
        periods = np.array([d.high - d.low if d.periodic else 0.0 for d in mixture.domains])
        laps = periods / self._deviations

        def placed(points: Floats) -> Floats:
            steps = (inverse @ (points - origin)).T
            steps[:, laps > 0] = steps[:, laps > 0] % laps[laps > 0] % laps[laps > 0]
            return steps

        def are_highest(points: Floats, heights: Floats, radius: float) -> np.ndarray:
            i, j = KDTree(placed(points), boxsize=laps).query_pairs(radius, output_type="ndarray").T
            return np.setdiff1d(np.arange(len(heights)), np.where(heights[i] < heights[j], i, j))

        heights = self.heights(nodes)
        starts = are_highest(nodes, heights, 1.0)
        tops, top_heights = self._coarse()._climb(nodes[:, starts[np.argsort(-heights[starts])[:_MAX_CLIMBS]]], 0.5)
        tops, top_heights = self._climb(tops[:, are_highest(tops, top_heights, 0.25)], 0.25, 4)
        distinct = are_highest(tops, top_heights, 0.25)
        nodes, heights, count = (
            np.hstack([tops[:, distinct], nodes]),
            np.r_[top_heights[distinct], heights],
            len(distinct),
        )

        def links(size: int, neighbours: int, stops: int) -> tuple[np.ndarray, Floats, Floats]:
            """Straight paths among the first nodes, with the lowest point found on each and its height."""
            places = placed(nodes[:, :size])
            near = KDTree(places, boxsize=laps).query(places, list(range(1, min(neighbours, size) + 1)))[1]
            first, second = np.arange(size)[:, None], near
            ends = np.array(np.divmod(np.unique(np.minimum(first, second) * size + np.maximum(first, second)), size))
            gaps = nodes[:, ends[1]] - nodes[:, ends[0]]
            gaps -= periods[:, None] * np.round(gaps / np.where(periods > 0, periods, np.inf)[:, None])
            path = self._inside(
                (nodes[:, ends[0], None] + gaps[..., None] * np.arange(1, stops) / stops).reshape(q, -1)
            )
            along = self.heights(path)
            lowest = along.reshape(-1, stops - 1).argmin(axis=1) + (stops - 1) * np.arange(ends.shape[1])
            return ends, path[:, lowest], along[lowest]

        ends, dips, dip_heights = map(
            np.hstack, zip(links(len(heights), 5 + 2 * q, 2), links(count, 6, 16), strict=True)
        )
        edges = np.vstack([ends, len(heights) + np.arange(len(dip_heights))])
        nodes, heights = np.hstack([nodes, dips]), np.r_[heights, dip_heights]
        edges[2] = np.take_along_axis(edges, heights[edges].argmin(axis=0)[None], 0)
        return nodes, heights, np.arange(count), edges


def _is_top(heights: Floats) -> np.ndarray:
    padded = np.r_[-np.inf, heights, -np.inf]
    return (heights > padded[:-2]) & (heights >= padded[2:])


def _passes(heights: Floats, summits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Lower a level through the edges. For each summit, the node at which its island joins a higher summit's, or -1."""
    leader, rank = list(range(len(heights))), np.full(len(heights), -np.inf)
    rank[summits] = heights[summits]
    ranks, passes = rank.tolist(), np.full(len(heights), -1)

    def island(node: int) -> int:
        while leader[node] != node:
            leader[node] = node = leader[leader[node]]
        return node

    for first, second, lowest in edges.T[np.argsort(-heights[edges[2]], kind="stable")].tolist():
        first, second = island(first), island(second)
        if first != second:
            lower, higher = (first, second) if ranks[first] < ranks[second] else (second, first)
            leader[lower], passes[lower] = higher, lowest
    return passes[summits]
