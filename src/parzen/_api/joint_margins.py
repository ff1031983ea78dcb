"""The model of each column of a table, as it would be alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from parzen._adaptive.column import Settings, fit_smooth_part
from parzen._api.estimate import KDE
from parzen._bandwidth.choose import select
from parzen._column.ties import find_ties, with_far_codes, with_stays
from parzen._compiler import SMALL_ROWS
from parzen._inputs.schema import Labels
from parzen._joint.circles import unrolled, window_for
from parzen._joint.margins import ColumnModel
from parzen._kernels.continuous import kernel_named
from parzen._sample import Floats, Sample
from parzen._threads import run_quietly


def margins_of(f: KDE, finds_edges: bool, lists_masses: bool = True) -> list[ColumnModel | Floats]:
    """Each column's model; or its levels, if it holds categories or nothing but point masses."""
    workers = f._sample.workers if f._sample.rows > SMALL_ROWS else 1
    settings = list(map(f._settings_of, range(f.dimension)))
    margins = run_quietly(lambda j: _margin(f, j, settings[j], finds_edges, lists_masses), f.dimension, workers)
    if lists_masses and not any(isinstance(margin, ColumnModel) for margin in margins):
        return margins_of(f, finds_edges, lists_masses=False)  # Kernels need a column to spread in.
    return margins


def _margin(f: KDE, position: int, settings: Settings, finds_edges: bool, lists_masses: bool) -> ColumnModel | Floats:
    column, values = f._schema.columns[position], f._sample.select([position])
    if isinstance(column.codec, Labels):
        return np.arange(float(len(column.codec.levels)))
    if values.low[0] == values.high[0]:
        return values.low
    in_order, values = values, _sorted(values)  # A long column is probed by position, and its order must not matter.
    alone = select(values, "auto", [kernel_named("gaussian")], False, (f._schema.label(position),), (column.domain,))
    if lists_masses:
        ties = with_far_codes(values, alone.ties or find_ties(values))
        ties = ties if f._assumption == "independent" else with_stays(in_order, ties)
    else:
        ties = find_ties(values, lists_masses=False)
    if not ties.masses.smooth_share:
        return np.unique(values.columns)
    settings = replace(settings, bandwidth=alone.bandwidth.item(), adjust=1.0)
    if column.domain.periodic:  # A point mass would have two images, so it is left a narrow heap.
        window = window_for(values, column.domain)
        values = unrolled(values, {0: window})
        ties = find_ties(values, lists_masses=False)
        return ColumnModel(ties, fit_smooth_part(values, ties, replace(settings, domain=window)), False, column.domain)
    smooth = fit_smooth_part(values, ties, settings, finds_edges and column.domain.is_whole_line)
    return ColumnModel(ties, smooth, column.is_log)


def _sorted(column: Sample) -> Sample:
    if column.weights is None:
        return replace(column, columns=np.sort(column.columns))
    order = np.lexsort((column.weights, column.columns[0]))
    return replace(column, columns=column.columns.take(order, axis=1), weights=column.weights.take(order))
