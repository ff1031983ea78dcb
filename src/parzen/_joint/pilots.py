"""Normal mixtures, fitted by EM, whose clusters give the kernels their shapes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from parzen import _loops
from parzen._compiler import aligned_zeros
from parzen._sample import Floats
from parzen._threads import cached_property

RIDGE = 1e-9  # A variance, on warped columns whose own is near 1. It gives collinear columns a density.

_PRIOR_ROWS = 1.5  # A cluster's covariance is shrunk to the pooled one by so many rows, and more for each column.
_PRIOR_ROWS_A_COLUMN = 0.3
_PRIOR_CATEGORIES = 0.05  # The same for its shares of categories.
_OVERALL_SHARE = 0.02  # Of the pooled covariance, from all clusters; the rest is from those near it.
_PRIOR_SIZE = 6.0
_OTHER_LEVEL = 4.0  # A squared distance for each column, so that clusters start within one category if they can.
_LEAST_ROWS = 1.5  # A cluster with fewer is dropped, unless they are far.
_FAR = 12.0  # In deviations. Such a row would swamp a cluster of ordinary ones.
_LEAST_MEMBERSHIP = 0.2  # Smaller chances are rounded to this or to nothing, so that a row has few kernels.
_MOST_GROUPS = 256
_REFIT_STEPS = 6


@dataclass(frozen=True, eq=False)
class WarpedRows:
    """Warped rows.

    Attributes
    ----------
    points : (q, n)
    codes : (d, n) each row's level in each discrete column. The levels of all columns are numbered in one run
    levels : how many each of those columns has
    weights : (n,) in effective observations
    """

    points: Floats
    codes: np.ndarray
    levels: tuple[int, ...]
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray) -> WarpedRows:
        return WarpedRows(self.points.take(rows, 1), self.codes.take(rows, 1), self.levels, self.weights.take(rows))

    @property
    def arrays(self) -> tuple[Floats, np.ndarray, Floats]:
        return self.points, self.codes, self.weights

    @cached_property
    def far(self) -> np.ndarray:
        return np.flatnonzero((np.abs(self.points) > _FAR).any(axis=0))

    def level_shares(self, counts: Floats) -> Floats:
        """The probability of each level from its count, with one more row spread over each column's levels."""
        return (counts + np.repeat(1 / np.array(self.levels), np.array(self.levels, np.intp))) / (
            self.weights.sum() + 1
        )


class Pilot(NamedTuple):
    """K clusters. Within one, the continuous columns are normal, and each discrete one is independent of the rest.

    Attributes
    ----------
    shares : (K,)
    means : (K, q)
    roots, inverses : (K, q, q) Cholesky factors of the covariances, and their inverses
    tables : (K, levels) probabilities
    """

    shares: Floats
    means: Floats
    roots: Floats
    inverses: Floats
    tables: Floats

    @property
    def log_peaks(self) -> Floats:
        return np.log(self.shares) + log_heights(self.inverses)

    def squared_distances(self, points: Floats) -> Floats:
        """Those of Mahalanobis, from each cluster to each point."""
        return np.square(self.inverses @ (points - self.means[..., None])).sum(axis=1)

    def for_loops(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.log_peaks / math.log(2), self.means.copy(), self.inverses.copy(), np.log2(self.tables)


class Totals(NamedTuple):
    """For each cluster, the weighted sums of the products of 1 and the columns, and the weight of each level."""

    moments: Floats
    counts: Floats

    @classmethod
    def zeros(cls, clusters: int, rows: WarpedRows) -> Totals:
        size = len(rows.points) + 1
        return cls(np.zeros((clusters, size, size)), np.zeros((clusters, sum(rows.levels))))

    @classmethod
    def of_groups(cls, rows: WarpedRows, groups: np.ndarray) -> Totals:
        moments, counts = cls.zeros(groups.max() + 1, rows)
        _loops.clusters.add_groups(rows.arrays, groups, moments, counts)
        return cls(moments + np.tril(moments, -1).mT, counts)


class Memberships(NamedTuple):
    """Pairs of a cluster and a row, with the weight that the row has there."""

    clusters: np.ndarray
    rows: np.ndarray
    weights: Floats


def log_heights(inverses: Floats) -> Floats:
    """The log density of normals at their means, from their inverse Cholesky factors."""
    return np.log(inverses.diagonal(axis1=-2, axis2=-1) / math.sqrt(2 * math.pi)).sum(axis=-1)


def inverted(roots: Floats) -> Floats:
    return np.tril(np.linalg.inv(roots))


def single(rows: WarpedRows, independence: float = 0.0) -> Pilot:
    """One cluster, with its correlations shrunk by the share ``independence``; and another for any far rows."""
    return _estimated(rows, _with_far_groups(rows, np.zeros(len(rows), np.intp)), None, independence)[0]


def by_category(rows: WarpedRows) -> Pilot:
    """A cluster for each combination of the discrete columns, or of as many of the finest as leaves few enough."""
    groups = np.zeros(len(rows), np.intp)
    for j in np.argsort(rows.levels, kind="stable")[::-1]:
        finer = np.unique(groups * sum(rows.levels) + rows.codes[j], return_inverse=True)[1]
        groups = finer if finer.max() < _MOST_GROUPS else groups
    return _estimated(rows, _with_far_groups(rows, groups), None)[0]


def seeded_groups(rows: WarpedRows, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's nearest among some that are drawn far from each other (Arthur and Vassilvitskii 2007)."""
    padded = rows.take(whole_vectors(len(rows)))
    padded.weights[len(rows) :] = 0
    points = padded.points.clip(-4, 4) / math.sqrt(_OTHER_LEVEL * len(rows.points))
    nearest = np.full(len(padded), 1e100)
    groups = np.zeros(len(padded))
    _loops.clusters.seed(points, padded.codes.astype(np.float64), padded.weights, rng.random(count), nearest, groups)
    return groups[: len(rows)].astype(np.intp)


def whole_vectors(count: int) -> np.ndarray:
    """The numbers of so many rows, with the last repeated to fill the loops' vectors."""
    return np.arange(count + -count % _loops.simd.LANES).clip(max=count - 1)


def refined(groups: np.ndarray, rows: WarpedRows, rounds: tuple[int, ...], coarser: Pilot | None = None) -> Pilot:
    """A cluster from each group, after rounds of so many steps of EM. Each round estimates the prior afresh."""
    return _after_rounds(_with_far_groups(rows, groups), groups.copy(), rows, rounds, coarser)


def refitted(pilot: Pilot, rows: WarpedRows, coarser: Pilot | None) -> Pilot:
    """A pilot, moved to more rows. Far ones that it does not reach make one more cluster."""
    lost = rows.far[pilot.squared_distances(rows.points[:, rows.far]).min(axis=0) > _FAR**2]
    labels = np.zeros(len(rows), np.intp)
    totals = _after_steps(pilot, None, rows, np.delete(np.arange(len(rows)), lost), 1, labels)
    if lost.size:
        totals = Totals(*map(np.vstack, zip(totals, Totals.of_groups(rows.take(lost), 0 * lost), strict=True)))
    return _after_rounds(totals, labels, rows, (_REFIT_STEPS,), coarser)


def memberships(pilot: Pilot, rows: WarpedRows) -> Memberships:
    count = len(pilot.shares)
    most = len(rows) * min(count, round(1.5 / _LEAST_MEMBERSHIP)) + 1
    found = (np.empty(most, np.intp), np.empty(most, np.intp), np.empty(most))
    room = (np.ones(count, np.uint8), aligned_zeros((count + 1, _loops.clusters.BLOCK)))
    listed = _loops.clusters.list_memberships(
        rows.arrays, np.arange(len(rows)), pilot.for_loops(), _LEAST_MEMBERSHIP, *room, found
    )
    return Memberships(found[0][:listed], found[1][:listed], found[2][:listed])


def _with_far_groups(rows: WarpedRows, groups: np.ndarray) -> Totals:
    """Those of each group's ordinary rows, and of its far ones."""
    groups = groups.copy()
    groups[rows.far] += groups.max() + 1
    return Totals.of_groups(rows, groups)


def _after_rounds(
    totals: Totals, labels: np.ndarray, rows: WarpedRows, rounds: tuple[int, ...], coarser: Pilot | None
) -> Pilot:
    for steps in rounds:
        pilot, prior = _estimated(rows, totals, coarser)
        totals = _after_steps(pilot, prior, rows, labels.astype(np.int16).argsort(kind="stable"), steps, labels)
    return _estimated(rows, totals, coarser)[0]


def _after_steps(
    pilot: Pilot, prior: tuple | None, rows: WarpedRows, order: np.ndarray, steps: int, labels: np.ndarray
) -> Totals:
    """The totals of the last of so many E steps. ``labels`` is filled with each row's likeliest cluster."""
    loops = _loops.clusters
    count, q = pilot.means.shape
    clusters = pilot.for_loops()
    totals = Totals.zeros(count, rows)
    is_near = np.ones((len(order) // loops.BLOCK + 1, count), np.uint8)
    chances = aligned_zeros((count + 1, loops.BLOCK))
    sums = aligned_zeros((count, (q + 1) * (q + 2) // 2 * _loops.simd.LANES))
    root = np.empty((q, q))
    for step in range(steps):
        if step:
            loops.maximise(*totals, prior, clusters, root)
        loops.expect(rows.arrays, order, clusters, is_near, chances, sums, (*totals, labels))
    return totals


def _estimated(
    rows: WarpedRows, totals: Totals, coarser: Pilot | None, independence: float = 0.0
) -> tuple[Pilot, tuple[Floats, float, Floats]]:
    """The M step, and its prior. That pools the clusters that lie within one of a coarser pilot's."""
    q, unit = len(rows.points), np.eye(len(rows.points))
    sizes = totals.moments[:, 0, 0]
    is_far = np.abs(totals.moments[:, 0, 1:]).max(axis=1) > _FAR * sizes + 1e-9
    is_kept = (sizes >= min(_LEAST_ROWS, sizes.max())) | is_far
    moments, counts, sizes = totals.moments[is_kept], totals.counts[is_kept], sizes[is_kept]
    total = sizes.sum()
    means = moments[:, 0, 1:] / sizes[:, None]
    scatters = moments[:, 1:, 1:] - sizes[:, None, None] * means[:, None] * means[..., None]
    ridges = RIDGE * (1 + means**2)[:, None] * unit

    overlaps = np.ones((1, len(sizes))) if coarser is None else _chances(coarser, means.T)
    flat = scatters.reshape(len(sizes), -1)
    pooled = (1 - _OVERALL_SHARE) * overlaps.T @ (overlaps @ flat / (overlaps @ sizes)[:, None])
    pooled = (pooled + _OVERALL_SHARE / total * flat.sum(axis=0)).reshape(scatters.shape)
    # The neighbours lend a cluster their shape. Its own rows say more and more of its size.
    freedom = np.maximum(sizes - 1, 1e-9)
    ratios = np.linalg.solve(pooled + ridges, scatters).trace(axis1=1, axis2=2) / q
    pooled *= ((ratios / freedom).clip(1e-4, 1e4) ** (freedom / (freedom + _PRIOR_SIZE)))[:, None, None]

    prior_rows = _PRIOR_ROWS + _PRIOR_ROWS_A_COLUMN * q
    divisors = (sizes + prior_rows - 1)[:, None, None]
    ridges += total**-4 * unit
    covariances = (scatters + prior_rows * pooled) / divisors
    covariances *= 1 - max(independence, min((q / total) ** 3, 1.0)) * (1 - unit)
    roots = np.linalg.cholesky(covariances + ridges).astype(np.float64, copy=False)
    prior_counts = _PRIOR_CATEGORIES * rows.level_shares(counts.sum(axis=0))
    tables = counts + prior_counts
    if rows.levels:
        firsts = np.cumsum([0, *rows.levels[:-1]])
        tables /= np.add.reduceat(tables, firsts, axis=1).repeat(rows.levels, axis=1)
    prior = (prior_rows * pooled + ridges * divisors, prior_rows, np.append(prior_counts, _PRIOR_CATEGORIES))
    return Pilot(sizes / total, means, roots, inverted(roots), tables), prior


def _chances(pilot: Pilot, points: Floats) -> Floats:
    """That each point is of each cluster."""
    logs = pilot.log_peaks[:, None] - pilot.squared_distances(points) / 2
    chances = np.exp(np.maximum(logs - logs.max(axis=0), -20))
    return chances / chances.sum(axis=0)
