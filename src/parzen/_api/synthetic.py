"""Draws from a table's estimate that could have been rows of it: in range, in its exact relations, and of its types."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from parzen._api.estimate import KDE
from parzen._inputs.schema import Column, Labels, Numbers
from parzen._sample import Floats, Sample

_REDRAWS = 12
_MOST_MOVED = 1e-3  # Of a column's range.
_COLLINEAR = 1e-6  # The share of a column's variance that others may leave unexplained.


def synthetic_rows(f: KDE, size: int, rng: np.random.Generator) -> Any:
    whole = f._source.whole._sample.select(f._source.kept) if f._source else f._sample
    plain = [j for j, column in enumerate(f._schema.columns) if _is_plain(column)]
    relations = linear_relations(whole, plain)

    def draw(count: int) -> Floats:
        points = f._draw(count, rng)
        for j in {j for weights in relations.values() for j in weights}:
            points[j] = f._rounded(j, points[j])
        for j, weights in relations.items():
            points[j] = whole.mean[j] + sum(weight * (points[k] - whole.mean[k]) for k, weight in weights.items())
            is_unseen = np.abs(f._rounded(j, points[j]) - points[j]) > _MOST_MOVED * (whole.high[j] - whole.low[j])
            points[j, is_unseen] = np.inf  # Rounding would break the relation, so draw again.
        return points

    gaps = [np.diff(np.unique(values)) for values in whole.sorted_subsample]
    half_steps = np.array([[np.median(each) / 2 if each.size else 0.0] for each in gaps])
    low, high = whole.low[:, None], whole.high[:, None]
    points = draw(size)
    for _ in range(_REDRAWS):
        outside = np.flatnonzero(((points < low - half_steps) | (points > high + half_steps)).any(axis=0))
        if not outside.size:
            break
        points[:, outside] = draw(len(outside))
    columns = [f._rounded(j, values) for j, values in enumerate(points.clip(low, high))]
    table = f._schema.assembled(columns, keeps_names=True)
    if f.dimension == 1 or isinstance(table, dict | np.ndarray):
        return table
    types = {column.name: _frame_type(column, f._schema.library) for column in f._schema.columns if column.dtype}
    return table.astype(types) if f._schema.library == "pandas" else table.cast(types)


def linear_relations(sample: Sample, columns: list[int]) -> dict[int, dict[int, float]]:
    """The totals and duplicates among some columns, each with the coefficients of the narrower ones that decide it."""
    columns = [j for j in columns if sample.low[j] < sample.high[j]]
    if not 1 < len(columns) < sample.rows - 1:
        return {}
    chosen = sample.select(columns)
    deviations = chosen.std(0)
    correlations = chosen.with_columns((chosen.columns - chosen.mean[:, None]) / deviations[:, None]).covariance(0)
    free: list[int] = []
    relations = {}
    for k in deviations.argsort(kind="stable").tolist():
        slopes = np.linalg.solve(correlations[np.ix_(free, free)], correlations[free, k])
        if 1 - slopes @ correlations[free, k] > _COLLINEAR:
            free.append(k)
            continue
        involved = [(i, slope) for i, slope in zip(free, slopes.tolist(), strict=True) if slope**2 > _COLLINEAR**2]
        relations[columns[k]] = {columns[i]: slope * deviations[k] / deviations[i] for i, slope in involved}
    return relations


def _is_plain(column: Column) -> bool:
    """Whether its working scale is its own numbers."""
    return isinstance(column.codec, Numbers) and not (column.origin or column.is_log or column.domain.periodic)


def _frame_type(column: Column, library: str | None) -> Any:
    module = sys.modules[library or ""]
    if not isinstance(column.codec, Labels):
        return column.dtype if library == "pandas" else getattr(module, str(column.dtype))
    levels, is_ordered = list(column.codec.levels), column.dtype == "ordered"
    if library == "pandas":
        return module.CategoricalDtype(levels, is_ordered)
    return module.Enum(levels) if is_ordered else module.Categorical
