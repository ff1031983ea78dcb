"""The simple estimates that a table's density is a weighted mean of.

Each starts from a pilot, and puts a kernel on every row with the covariance of the row's cluster times h². It pulls the
kernel towards the cluster's mean by √(1 - h²), which keeps the variance (West 1993). At h = 1 that is the pilot itself,
and a larger h gives it heavier tails.

Where rows come in runs, as a panel's do, a row differs from its neighbour quite unlike it does from its cluster. So
other estimates give every kernel the covariance of those differences, and no pull.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from parzen import _loops
from parzen._joint.batches import LayerBatch
from parzen._joint.layers import NormalLayer
from parzen._joint.pilots import RIDGE, Pilot, WarpedRows, inverted, memberships, whole_vectors
from parzen._joint.warps import Warp
from parzen._sample import Floats

_CELL = 1.5  # In the kernels' widths. A lattice of them has a ripple of 3e-5.
_MERGED_REACH = 4.0  # In a cluster's deviations. Kernels further out are too sparse to merge.
_MOST_CELLS = 1 << 18
_RUN = 48  # Kernels. In two columns, those that follow each other are near.
_ASKED_ROWS = 384  # Their neighbours give the differences.
_METRIC_STEPS = 24
_SETTLED = 0.02  # The most that a step may change the shape by, and be the last.
_CLOSE = 0.3  # Of the median squared difference. Each difference counts by its direction alone, unless it is less.


@dataclass(frozen=True, eq=False)
class ClusteredRows:
    """The rows of each cluster of a pilot, from which its kernels of any width are made.

    Attributes
    ----------
    starts : cluster k has the entries ``starts[k]:starts[k + 1]``
    offsets : (q, N) from the cluster's mean to each of its rows, whitened
    weights : (N,) that add up to 1 in each cluster
    is_pulled : whether the kernels keep the clusters' variances
    """

    pilot: Pilot
    starts: np.ndarray
    offsets: Floats
    weights: Floats
    is_pulled: bool

    @classmethod
    def of(cls, pilot: Pilot, rows: WarpedRows, root: Floats | None = None) -> ClusteredRows:
        """``root`` is the Cholesky factor of a covariance for all kernels, instead of their clusters'."""
        count = len(pilot.shares)
        listed = memberships(pilot, rows)
        if root is not None:
            pilot = pilot._replace(roots=np.tile(root, (count, 1, 1)), inverses=np.tile(inverted(root), (count, 1, 1)))
        sizes = np.bincount(listed.clusters, minlength=count).clip(min=1)  # With no rows, a kernel at its mean.
        starts = np.append(0, sizes.cumsum())
        offsets = np.zeros((len(rows.points), starts[-1]))
        weights = np.ones(starts[-1])
        places = starts[:-1].copy()
        _loops.clusters.whiten_members(
            rows.points, tuple(listed), pilot.means, pilot.inverses, places, offsets, weights
        )
        weights /= np.add.reduceat(weights, starts[:-1]).repeat(sizes)
        return cls(pilot, starts, offsets, np.maximum(weights, 1e-300, out=weights), root is None)

    def kernels(self, width: float) -> LayerBatch:
        """The estimate whose kernels are ``width`` times as wide as their shapes. If pulled, that is under 1."""
        pull = math.sqrt(1 - width**2) if self.is_pulled else 1.0
        merged, lost = self._merged(_CELL * width)
        widths = np.sqrt(width**2 + pull**2 * lost)
        offsets = merged.offsets * (pull / widths).repeat(np.diff(merged.starts))
        shares, means, _, inverses, tables = self.pilot
        narrower = inverses / widths[:, None, None]
        return LayerBatch(np.log(shares), means, narrower, tables, merged.starts, offsets, merged.weights)

    def rough_logs(self, width: float, rows: WarpedRows, typical: Floats, spare: float) -> Floats:
        """Its log density at some rows, mixed with ``spare`` of a ``typical`` one there, and about that accurate."""
        batch = self.kernels(width)
        if len(self.offsets) <= 2 and len(batch.weights) > 4 * _RUN * len(self.pilot.shares):
            totals = batch.in_runs(_RUN).add_logs(typical, rows.points, rows.codes, spare, spare)
        elif self.is_pulled:
            totals = batch.add_rough_logs(typical, rows.points, rows.codes, width, spare)
        else:
            totals = batch.add_logs(typical, rows.points, rows.codes, spare, spare)
        return totals + np.log1p(-(1 - spare) * np.exp(np.minimum(typical - totals, 0))) - math.log1p(spare)

    def _merged(self, step: float) -> tuple[ClusteredRows, Floats]:
        """With one entry for each cell of this size, and the variance that each cluster lost by that.

        Kernels about as wide as the cells cannot show the difference. In few columns, it leaves far fewer of them.
        """
        side = math.ceil(2 * _MERGED_REACH / step)
        cells = side ** len(self.offsets)
        lost = np.zeros(len(self.starts) - 1)
        if cells > min(_MOST_CELLS, 4 * len(self.weights)) or not self.is_pulled:
            return self, lost
        starts, offsets, weights = merged = tuple(map(np.empty_like, (self.starts, self.offsets, self.weights)))
        kernels = (self.starts, self.offsets, self.weights)
        _loops.layers.merge_cells(kernels, step, side, np.empty(cells, np.intp), merged, lost)
        return replace(self, starts=starts, offsets=offsets[:, : starts[-1]], weights=weights[: starts[-1]]), lost


def heavy_stretch(width: float, warps: Sequence[Warp]) -> Floats:
    """What a width above 1 does to each column. In one with a bound, it would only heap mass against that."""
    return np.array([width if warp.domain.is_whole_line else 1.0 for warp in warps])


def clusters_alone(pilot: Pilot, stretch: Floats | float) -> LayerBatch:
    """The pilot as an estimate, with each cluster stretched so much in each column."""
    count, q = pilot.means.shape
    lone = (np.arange(count + 1), np.zeros((q, count)), np.ones(count))
    return LayerBatch(np.log(pilot.shares), pilot.means, pilot.inverses / stretch, pilot.tables, *lone)


def layers_of(batch: LayerBatch, weight: float, stretches: Floats, levels: tuple[int, ...]) -> list[NormalLayer]:
    """The layers of an estimate that has this weight, with each one's kernels stretched so much in each column."""
    roots = inverted(batch.inverses)
    columns = [batch.tables[:, first:last] for first, last in pairwise(np.cumsum([0, *levels]))]
    layers = []
    for k, (first, last) in enumerate(pairwise(batch.starts.tolist())):
        centres = batch.means[k, :, None] + roots[k] @ batch.offsets[:, first:last]
        log_share = math.log(weight) + batch.log_shares.item(k)
        tables = tuple(column[k] for column in columns)
        layers.append(
            NormalLayer(log_share, centres, batch.weights[first:last].copy(), roots[k] * stretches[k, :, None], tables)
        )
    return layers


def neighbours_root(rows: WarpedRows, start: Floats) -> Floats:
    """The Cholesky factor of the typical difference between a row and its nearest, in the metric of those differences.

    The two are found in turn, from the factor ``start``. The shape is Tyler's (1987), which lone rows cannot swamp.
    """
    points = rows.points.take(whole_vectors(len(rows)), axis=1)
    asked = np.arange(0, len(rows), 1 + len(rows) // _ASKED_ROWS)
    nearest = np.empty_like(asked)
    q, root = len(points), start
    for _ in range(_METRIC_STEPS):
        whitened = np.einsum("ij,jn->in", inverted(root), points)
        _loops.clusters.find_neighbours(whitened, asked, nearest)
        squares = np.square(whitened[:, asked] - whitened[:, nearest]).sum(axis=0)
        typical = np.median(squares) + RIDGE
        directions = (points[:, asked] - points[:, nearest]) / np.sqrt(squares / typical + _CLOSE)
        # The old shape counts for one difference, which keeps the new one whole.
        scatter = (1 + _CLOSE) * directions @ directions.T + typical * root @ root.T
        before = root
        root = np.linalg.cholesky(scatter / (len(asked) + 1) + RIDGE * np.eye(q)).astype(np.float64)
        if np.abs(np.log(root.diagonal() / before.diagonal())).max() < _SETTLED:
            break
    return root
