"""Keeping a rare category where its own rows are.

A cluster may hold a few rows of a rare level among many unlike ones, and then gives that level their values. Held-out
rows are too few to show it. So each rare level's probability is moved to the layers that lie near its rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from parzen._joint.layers import NormalLayer
from parzen._joint.table import WarpedTable
from parzen._joint.warps import Warp
from parzen._sample import Floats

_RARE = 0.05  # A share of the rows. Commoner levels have their say in the held-out rows.
_REACH = 3.0  # A level is plausible up to so many deviations from its mean, and one beyond its rows.
_TOLERATED = 0.95  # A layer with this share of the best one's probability there keeps all of the level.
_STRICTNESS = 30.0  # One with a tenth less keeps a twenty-fifth.
_LEAST_KEPT = 1e-6


def near_their_rows(table: WarpedTable, charts: list[list[NormalLayer]]) -> list[list[NormalLayer]]:
    """The layers of each chart, with other shares and tables. Each level keeps its probability."""
    rows = table.charts[0]
    layers = [layer for chart in charts for layer in chart]
    shares = np.exp([layer.log_share for layer in layers])
    tables = [np.array(each) for each in zip(*(layer.tables for layer in layers), strict=True)]
    for column, count in enumerate(rows.levels):
        codes = rows.codes[column] - sum(rows.levels[:column])
        sizes = np.bincount(codes, minlength=count)
        (rare,) = ((sizes > 0) & (sizes < _RARE * len(codes))).nonzero()
        if not rare.size:
            continue
        ends = np.array([_plausible_ends(values, codes, sizes)[:, rare] for values in table.values])
        inside = np.vstack([_inside(own, warps, ends) for own, warps in zip(charts, table.warps, strict=True) if own])
        masses = shares[:, None] * tables[column]
        before = masses[:, rare]
        has_rows = tables[column][:, rare] >= before.sum(axis=0) / shares.sum() / 2  # Not its prior alone.
        nearness = inside / (_TOLERATED * (inside * has_rows).max(axis=0))
        kept = before * nearness.clip(_LEAST_KEPT ** (1 / _STRICTNESS), 1) ** _STRICTNESS
        masses[:, rare] = kept + kept * has_rows * ((before - kept).sum(axis=0) / (kept * has_rows).sum(axis=0))
        shares = masses.sum(axis=1)
        tables[column] = masses / shares[:, None]
    changed = (
        replace(layer, log_share=math.log(shares[k]), tables=tuple(each[k] for each in tables))
        for k, layer in enumerate(layers)
    )
    return [[next(changed) for _ in chart] for chart in charts]


def _plausible_ends(values: Floats, codes: np.ndarray, sizes: np.ndarray) -> Floats:
    """For each level, the low and high end of a column. Its deviation is its own, or that within levels if larger."""
    lows, highs = np.full(len(sizes), values.max()), np.full(len(sizes), values.min())
    np.minimum.at(lows, codes, values)
    np.maximum.at(highs, codes, values)
    unit = float(np.ptp(values)) or 1.0
    means = np.bincount(codes, values, len(sizes)) / sizes.clip(1)
    gaps = (values - means[codes]) / unit
    squares, freedom = np.bincount(codes, gaps**2, len(sizes)), (sizes - 1).clip(0)
    pooled = (squares.sum() + (values / unit).var()) / (freedom.sum() + 1)
    deviations = unit * np.sqrt(np.maximum(squares / freedom.clip(1), pooled))
    reach = _REACH * deviations * np.sqrt(1 + 1 / sizes.clip(1))
    return np.array([np.minimum(lows - deviations, means - reach), np.maximum(highs + deviations, means + reach)])


def _inside(layers: Sequence[NormalLayer], warps: Sequence[Warp], ends: Floats) -> Floats:
    """For each layer, taken as one normal, and each level: its least probability between the ends in any column."""
    from scipy.special import ndtr

    means = np.hstack([layer.mean for layer in layers])
    spreads = [np.square(layer.centres - layer.mean) @ layer.weights + layer.deviations**2 for layer in layers]
    inside = np.ones((len(layers), ends.shape[2]))
    for warp, mean, deviation, own in zip(warps, means, np.sqrt(spreads).T, ends, strict=True):
        low, high = (ndtr((warp.threshold(end) - mean[:, None]) / deviation[:, None]) for end in own)
        np.minimum(inside, high - low, out=inside)
    return inside + 1e-300
