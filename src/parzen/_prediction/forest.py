"""A kernel whose shape follows the data: how often two rows share a leaf of a randomised tree (Scornet 2016).

The trees are those of Geurts, Ernst and Wehenkel (2006). They find the steps and narrow cells that a smooth fit blurs.
All of them grow together, a level at a time.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from parzen._sample import Floats

TREES = 32

UNCUT = float(np.finfo(np.float64).max)
"""The cut of a node with one child."""

_DEEPEST = 16
_CUTS = 4  # Random cuts that are tried in each node.
_LEAF_ROWS = 3  # A node with so many is not cut.
_BAG = 0.7  # The share of the rows that a tree sees.
_WALKS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False)
class Forest:
    """Nodes, of which the first ``TREES`` are roots.

    A row goes to ``children[node]``, or to the node after that if its place in ``axes[node]`` is over ``cuts[node]``.
    A leaf is its own child, and is ``UNCUT``.
    """

    axes: np.ndarray
    cuts: Floats
    children: np.ndarray
    means: Floats

    def __call__(self, places: Floats) -> Floats:
        """The mean of the trees' values."""
        return self.by_tree(places).mean(axis=0)

    def by_tree(self, places: Floats) -> Floats:
        """Each tree's value for (n, d) places, shaped (TREES, n)."""
        found = np.empty((TREES, len(places)))
        step = _WALKS_AT_ONCE // TREES
        for start in range(0, len(places), step):
            some = places[start : start + step]
            flat = some.ravel()
            offsets = np.arange(len(some)) * some.shape[1]
            nodes = np.repeat(np.arange(TREES)[:, None], len(some), axis=1)
            for _ in range(_DEEPEST):
                nodes = self.children.take(nodes) + (flat.take(offsets + self.axes.take(nodes)) > self.cuts.take(nodes))
            found[:, start : start + step] = self.means.take(nodes)
        return found


def grow(places: Floats, values: Floats, weights: Floats) -> tuple[Forest, Floats]:
    """The forest of two or more rows, and at each the mean of the trees that did not see it."""
    rng = np.random.default_rng(0)
    bag = np.arange(TREES) < round(_BAG * TREES)
    is_seen = rng.permuted(np.repeat(bag[:, None], len(places), axis=1), axis=0)
    is_seen[:, :2] = np.column_stack([bag, bag[::-1]])  # No tree is empty.
    forest = _grown(places, values, weights, is_seen, rng)
    return forest, forest.by_tree(places).mean(axis=0, where=~is_seen)


def _grown(places: Floats, values: Floats, weights: Floats, is_seen: np.ndarray, rng: np.random.Generator) -> Forest:
    dimension = places.shape[1]
    rows = np.nonzero(is_seen)[1]  # Those of the level's nodes, one node after another.
    sizes = is_seen.sum(axis=1)
    flat = places.ravel()
    levels = []
    first = 0
    for depth in range(_DEEPEST + 1):
        starts = sizes.cumsum() - sizes
        own_weights = weights.take(rows)
        totals = np.add.reduceat(own_weights, starts)
        means = np.add.reduceat(own_weights * values.take(rows), starts) / totals
        axes = np.zeros(len(sizes), np.intp)
        cuts = np.full(len(sizes), UNCUT)
        children = first + np.arange(len(sizes))
        first += len(sizes)
        levels.append((axes, cuts, children, means))
        is_open = (sizes > _LEAF_ROWS) & (depth < _DEEPEST)
        if not is_open.any():
            break
        rows = rows[is_open.repeat(sizes)]
        nodes = np.flatnonzero(is_open)
        sizes = sizes[nodes]
        starts = sizes.cumsum() - sizes
        own_weights = weights.take(rows)
        pulls = own_weights * (values.take(rows) - means[nodes].repeat(sizes))

        # Each cut lies between two of the node's rows.
        tried = rng.integers(dimension, size=(_CUTS, len(nodes)))
        draws = rng.random((3, *tried.shape))
        low, high = flat.take(rows.take(starts + (draws[:2] * sizes).astype(np.intp)) * dimension + tried)
        tried_cuts = low + draws[2] * (high - low)
        is_over = flat.take(rows * dimension + tried.repeat(sizes, axis=1)) > tried_cuts.repeat(sizes, axis=1)
        over = np.add.reduceat(is_over * own_weights, starts, axis=1)
        balances = over * (totals[nodes] - over)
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
