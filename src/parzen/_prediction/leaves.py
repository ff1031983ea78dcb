"""The values in a row's leaves of the forest, mixed into its distribution.

They are a conditional density of their own (Meinshausen 2006), which assumes no location, scale or smoothness. So it
is right where those fail: at clumps of values, at sharp edges, and for heavy tails. It is held as a density of their
ranks in the row's distribution, which keeps every answer in closed form.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from parzen._prediction.forest import Forest, Grown
from parzen._prediction.noise import RANK_CELLS, Shifted, normalised
from parzen._sample import Floats

MOST_SHARE = 0.8
"""Of the probability. The rest keeps every value possible."""

_BANDWIDTH = 0.7  # In cells of the ranks.
_USUAL_SHARE = 0.15  # Among real tables, with the next as its standard deviation. They steady the share of few rows.
_SHARE_DEVIATION = 0.15
_UNDERRATING = 1.75  # A left-out row has few of the trees, and tuning has flattered the other fit. From real tables.
_LEAST_SHARE = 0.12  # Less gains next to nothing, and makes the quantiles ragged.


@dataclass(frozen=True, eq=False)
class Leaves:
    """A forest, the values and weights of its rows, and the share of the probability that they have."""

    forest: Forest
    values: Floats
    weights: Floats
    share: float

    def shapes(self, rows: Shifted, nodes: np.ndarray, is_used: np.ndarray | bool = True) -> Floats:
        """Each row's density of the ranks of the values in its (TREES, m) leaves, or in those that it uses."""
        members = np.moveaxis(self.forest.members[nodes], -1, 0)
        count = nodes.shape[1]
        weights = (self.weights[members] * is_used).ravel()
        places = RANK_CELLS * rows.ranks(self.values[members])
        cells = np.minimum(places.astype(np.intp), RANK_CELLS - 1)
        upper = weights * (places - cells).ravel()
        edges = (cells + (RANK_CELLS + 1) * np.arange(count)).ravel()
        size = (RANK_CELLS + 1) * count
        heights = (np.bincount(edges, weights - upper, size) + np.bincount(edges + 1, upper, size)).reshape(count, -1)
        heights[:, [0, -1]] *= 2  # Those edges have a cell on one side only.
        return normalised(gaussian_filter1d(heights, _BANDWIDTH, mode="mirror"))

    def mixed_into(self, rows: Shifted, places: Floats, beyond: Floats) -> Shifted:
        """The rows with their leaves' share. It fades ``beyond`` the data, since no tree follows a trend."""
        changes = self.shapes(rows, self.forest.leaves(places)) - rows.shapes
        shares = self.share / (1 + beyond**2)
        return replace(rows, shapes=rows.shapes + shares[:, None] * changes)


def fit_leaves(grown: Grown, left_out: Shifted, values: Floats, weights: Floats) -> Leaves | None:
    """With the share that gives the forest's rows the least left-out CRPS; None if that is slight.

    The CRPS is the integral of a squared error of the cdf, so the share is the slope of a regression.
    """
    leaves = Leaves(grown.forest, values, weights, 0.0)
    own = left_out.rank_probabilities()
    changes = (
        replace(left_out, shapes=leaves.shapes(left_out, grown.leaves, grown.is_unseen)).rank_probabilities() - own
    )
    ranks = np.linspace(0, 1, RANK_CELLS + 1)[:, None]
    errors = (left_out.ranks(values) <= ranks) - own
    ends = left_out.at_ranks((ranks[1:] + ranks[:-1]) / 2).clip(values.min(), values.max())
    lengths = np.diff(ends, axis=0) / np.ptp(values)  # Of the range of values round each inner edge.
    pulls = weights * lengths * changes[1:-1]
    gains = (pulls * errors[1:-1]).sum(axis=0)

    # Its variance is a sandwich, by which it is shrunk to the usual share.
    information = (pulls * changes[1:-1]).sum() + 1e-300
    prior = (gains @ gains) / information / _SHARE_DEVIATION**2
    share = _UNDERRATING * float((gains.sum() + prior * _USUAL_SHARE) / (information + prior))
    return replace(leaves, share=min(share, MOST_SHARE)) if share > _LEAST_SHARE else None
