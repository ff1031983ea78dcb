"""Sorting points into the occupied cells of a lattice, in any number of columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from parzen._math.sample import Floats


def _ranks(keys: np.ndarray, span: float) -> tuple[np.ndarray, int]:
    """Number the distinct whole parts of keys in [0, span], in order."""
    if span > 4 * len(keys) + 4096:
        distinct, ranks = np.unique(np.floor(keys) if keys.dtype.kind == "f" else keys, return_inverse=True)
        return ranks, len(distinct)
    keys = keys.astype(np.intp, copy=False)
    is_used = np.zeros(int(span) + 1, bool)
    is_used[keys] = True
    running = np.cumsum(is_used)
    return (running - 1)[keys], int(running[-1])


def axis_cells(values: Floats, width: float) -> tuple[np.ndarray, int]:
    """Each value's number among the occupied cells of one axis, and how many those are."""
    positions = values - values.min()
    positions /= width
    return _ranks(positions, float(positions.max()))


def joint_cells(axes: Sequence[tuple[np.ndarray, int]]) -> tuple[np.ndarray, int]:
    """The same for the cells of several axes together."""
    labels, count = axes[0]
    for more, size in axes[1:]:
        labels, count = _ranks(labels * size + more, count * size)
    return labels, count


def cells(points: np.ndarray, widths: Sequence[float] | Floats) -> tuple[np.ndarray, int]:
    return joint_cells([axis_cells(values, width) for values, width in zip(points, widths, strict=True)])


def members(labels: np.ndarray, count: int) -> np.ndarray:
    """The index of one point from each cell."""
    chosen = np.empty(count, np.intp)
    chosen[labels] = np.arange(len(labels))
    return chosen


def centroids(points: Floats, weights: Floats | None, labels: np.ndarray, count: int) -> tuple[Floats, Floats]:
    """Each cell's mean point, which is exact if its points agree, and its weight."""
    totals, centres = np.bincount(labels, weights, count).astype(np.float64), points[:, members(labels, count)]
    for centre, values in zip(centres, points, strict=True):
        gaps = values - centre[labels]
        centre += np.bincount(labels, gaps if weights is None else gaps * weights, count) / np.maximum(totals, 1e-300)
    return centres, totals
