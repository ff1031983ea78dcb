"""A kernel whose shape follows the data: how often two rows share a leaf of a randomised tree (Scornet 2016).

The trees are those of Geurts, Ernst and Wehenkel (2006). They find the steps and narrow cells that a smooth fit blurs.
All of them grow together, a level at a time.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from parzen._sample import Floats

TREES = 32

MEMBERS = 2
"""The rows that a node keeps."""

UNCUT = float(np.finfo(np.float64).max)
"""The cut of a node with one child."""

_DEEPEST = 16
_CUTS = 8  # Random cuts that are tried in each node.
_LINE_LEAF_ROWS = 24  # The most in a leaf on one axis. With more axes the trees differ more, so fewer will do.
_BAG = 0.75  # The share of the rows that a tree sees.
_WALKS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False)
class Forest:
    """Nodes, of which the first ``TREES`` are roots.

    A row goes to ``children[node]``, or to the node after that if its place in ``axes[node]`` is over ``cuts[node]``.
    A leaf is its own child, and is ``UNCUT``. Its ``members`` are rows drawn from it.
    """

    axes: np.ndarray
    cuts: Floats
    children: np.ndarray
    members: np.ndarray

    def leaves(self, places: Floats) -> np.ndarray:
        """Each tree's leaf for (n, d) places, shaped (TREES, n)."""
        found = np.empty((TREES, len(places)), np.intp)
        step = _WALKS_AT_ONCE // TREES
        for start in range(0, len(places), step):
            some = places[start : start + step]
            flat = some.ravel()
            offsets = np.arange(len(some)) * some.shape[1]
            nodes = np.repeat(np.arange(TREES)[:, None], len(some), axis=1)
            for _ in range(_DEEPEST):
                nodes = self.children.take(nodes) + (flat.take(offsets + self.axes.take(nodes)) > self.cuts.take(nodes))
            found[:, start : start + step] = nodes
        return found


class Grown(NamedTuple):
    """A forest. For each tree and each of its n rows: the leaf, and whether the tree was grown without that row."""

    forest: Forest
    leaves: np.ndarray
    is_unseen: np.ndarray


def grow(places: Floats, values: Floats, weights: Floats) -> Grown:
    """The forest of two or more rows."""
    rng = np.random.default_rng(0)
    bag = np.arange(TREES) < round(_BAG * TREES)
    is_seen = rng.permuted(np.repeat(bag[:, None], len(places), axis=1), axis=0)
    is_seen[:, :2] = np.column_stack([bag, bag[::-1]])  # No tree is empty.
    forest = _grown(places, values, weights, is_seen, rng)
    return Grown(forest, forest.leaves(places), ~is_seen)


def _grown(places: Floats, values: Floats, weights: Floats, is_seen: np.ndarray, rng: np.random.Generator) -> Forest:
    dimension = places.shape[1]
    leaf_rows = max(_LINE_LEAF_ROWS // dimension**4, MEMBERS)
    rows = np.nonzero(is_seen)[1]  # Those of the level's nodes, one node after another.
    sizes = is_seen.sum(axis=1)
    flat = places.ravel()
    levels = []
    first = 0
    for depth in range(_DEEPEST + 1):
        starts = sizes.cumsum() - sizes
        axes = np.zeros(len(sizes), np.intp)
        cuts = np.full(len(sizes), UNCUT)
        children = first + np.arange(len(sizes))
        first += len(sizes)
        picks = (np.arange(MEMBERS) + rng.random((len(sizes), 1))) / MEMBERS
        members = rows.take(starts[:, None] + (picks * sizes[:, None]).astype(np.intp))
        levels.append((axes, cuts, children, members))
        is_open = (sizes > leaf_rows) & (depth < _DEEPEST)
        if not is_open.any():
            break
        rows = rows[is_open.repeat(sizes)]
        nodes = np.flatnonzero(is_open)
        sizes = sizes[nodes]
        starts = sizes.cumsum() - sizes
        own_weights = weights.take(rows)
        own_values = values.take(rows)
        totals = np.add.reduceat(own_weights, starts)
        means = np.add.reduceat(own_weights * own_values, starts) / totals
        pulls = own_weights * (own_values - means.repeat(sizes))

        # Each cut lies between two of the node's rows.
        tried = rng.integers(dimension, size=(_CUTS, len(nodes)))
        draws = rng.random((3, *tried.shape))
        low, high = flat.take(rows.take(starts + (draws[:2] * sizes).astype(np.intp)) * dimension + tried)
        tried_cuts = low + draws[2] * (high - low)
        is_over = flat.take(rows * dimension + tried.repeat(sizes, axis=1)) > tried_cuts.repeat(sizes, axis=1)
        over = np.add.reduceat(is_over * own_weights, starts, axis=1)
        balances = over * (totals - over)
        gains = np.add.reduceat(is_over * pulls, starts, axis=1) ** 2 / np.where(balances > 1e-100, balances, np.inf)
        best = gains.argmax(axis=0)
        goes_over = is_over.ravel().take(best.repeat(sizes) * len(rows) + np.arange(len(rows)))
        overs = np.add.reduceat(goes_over, starts, dtype=np.intp)

        # A node that no cut divided has one child, which tries again.
        is_cut = (overs > 0) & (overs < sizes)
        chosen = best, np.arange(len(nodes))
        axes[nodes] = tried[chosen]
        cuts[nodes[is_cut]] = tried_cuts[chosen][is_cut]
        lower = (1 + is_cut).cumsum() - 1 - is_cut
        children[nodes] = first + lower
        owners = lower.repeat(sizes) + (goes_over & is_cut.repeat(sizes))
        rows = rows.take(owners.argsort(kind="stable"))
        sizes = np.bincount(owners)
    return Forest(*map(np.concatenate, zip(*levels, strict=True)))
