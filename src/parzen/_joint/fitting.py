"""A table's density: the members that the search chose, fitted again to all the rows, and a heavy tail."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from parzen._blas import one_blas_thread
from parzen._joint import pilots
from parzen._joint.charts import WarpedLayers
from parzen._joint.circles import unrolled, wrapped
from parzen._joint.edges import EdgeBox
from parzen._joint.layers import NormalLayer
from parzen._joint.levels import near_their_rows
from parzen._joint.margins import ColumnModel
from parzen._joint.matching import with_margins
from parzen._joint.members import ClusteredRows, clusters_alone, heavy_stretch, layers_of
from parzen._joint.pilots import Pilot, WarpedRows
from parzen._joint.search import BY_CATEGORY, Member, Recipe, Trial, search
from parzen._joint.stack import Stack
from parzen._joint.table import THREADED_ROWS, WarpedTable, thinned
from parzen._joint.warps import Warp
from parzen._sample import Floats, Sample
from parzen._threads import run_quietly

_CATEGORIES_WEIGHT = 0.004  # The pilot with a cluster for each category has at least this, for the rare ones.
_REFITTED_ROWS = 1 << 16
_REFITTED_IN_A_PLANE = 1 << 14  # There they are stratified in every column.
_GUARDS = 3.0 ** np.arange(1, 7)  # Widths, in the table's deviations, of kernels that make a tail like Student's t₃.
_UNKNOWN_SPREAD = 5.0  # Over n: about what Hotelling's 95% region for a new row adds to the variance.


@one_blas_thread()
def fit_stack(
    sample: Sample, margins: Sequence[ColumnModel | Floats], adjust: Floats, rtol: float, chain_share: float = 0.0
) -> Stack:
    """The density of a table's rows. ``adjust`` is how many times as much to smooth each column.

    ``margins`` has the levels of each discrete column. A chain's row is worth ``chain_share`` of another.
    """
    models = {j: margin for j, margin in enumerate(margins) if isinstance(margin, ColumnModel)}
    circles = {j: model.circle for j, model in models.items() if model.circle}
    sample = unrolled(sample, {j: models[j].smooth.domains[0] for j in circles})
    table = WarpedTable.of(sample, margins, chain_share)
    adjust = adjust[list(models)]
    stack = Stack(_charts(table, adjust), table.levels, rtol).normalised()
    is_matched = (adjust == 1) & [not len(model.ties.masses.values) for model in models.values()]
    if len(models) <= 2:  # In a plane, an open margin is as good as its column's own already.
        is_matched &= [not model.smooth.domains[0].is_whole_line for model in models.values()]
    matched = {number: model.smooth for number, model in enumerate(models.values()) if is_matched[number]}
    return wrapped(with_margins(stack, matched, float(table.charts[0].weights.sum())) if matched else stack, circles)


def _charts(table: WarpedTable, adjust: Floats) -> tuple[WarpedLayers, ...]:
    rows = table.charts[0]
    is_plain = not rows.levels and (adjust == 1).all()
    box = EdgeBox.at_an_edge(table.values, table.warps[0]) if is_plain else None
    weights, trials, cuts = search(table, box)
    if (for_rare_levels := Recipe(0, BY_CATEGORY)) in trials:
        weights.setdefault(Member(for_rare_levels, 1.0), _CATEGORIES_WEIGHT)
    recipes = sorted({member.recipe for member in weights if not member.recipe.is_cut})

    def fit(index: int) -> list[NormalLayer]:
        widths = {member.width: weight for member, weight in weights.items() if member.recipe == recipes[index]}
        return _fitted(table, recipes[index], trials[recipes[index]], widths, adjust)

    groups = run_quietly(fit, len(recipes), table.workers if len(rows) > THREADED_ROWS else 1)
    layers: list[list[NormalLayer]] = [[] for _ in table.warps]
    for recipe, group in zip(recipes, groups, strict=True):
        layers[recipe.chart] += group
    if rows.levels:
        layers = near_their_rows(table, layers)
    layers[0] += _guards(rows, table.warps[0])
    if box and (starts := [(cuts[recipe], weight) for (recipe, _), weight in weights.items() if recipe.is_cut]):
        layers[0].append(box.layer([(box.fitted(table.values, rows.weights, start), share) for start, share in starts]))
    return tuple(
        WarpedLayers(warps, tuple(replace(layer, workers=table.workers) for layer in own))
        for warps, own in zip(table.warps, layers, strict=True)
        if own
    )


def for_later_rows(stack: Stack, size: float) -> Stack:
    """A chain's density, widened for what ``size`` independent rows leave unknown of its mean and spread.

    Held-out blocks lie beside those that were fitted, so they show little of that.
    """
    charts = []
    for chart in stack.charts:
        stretch = heavy_stretch(math.sqrt(1 + _UNKNOWN_SPREAD / size), chart.warps)[:, None]
        layers = (replace(layer, centres=layer.centres * stretch, root=layer.root * stretch) for layer in chart.layers)
        charts.append(replace(chart, layers=tuple(layers)))
    return replace(stack, charts=tuple(charts))


def _fitted(
    table: WarpedTable, recipe: Recipe, trial: Trial, weights: dict[float, float], adjust: Floats
) -> list[NormalLayer]:
    """The layers of a recipe's members, whose ``weights`` are by their widths."""
    rows, warps = table.charts[recipe.chart], table.warps[recipe.chart]
    pilot = _refitted(recipe, trial, rows)
    clustered = cache(partial(ClusteredRows.of, pilot, rows, trial.root))
    sharper = float(np.exp(np.log(adjust.clip(max=1)).mean()))
    # More smoothing adds the variance of a wider bandwidth, by the normal rule for each cluster's rows.
    bandwidths = (pilot.shares * rows.weights.sum()).clip(min=1)[:, None] ** (-1 / (len(adjust) + 4))
    layers = []
    for width, weight in weights.items():
        heavy = 1.0 if recipe.by_neighbours else max(width, 1.0)
        narrowed = sharper * width / heavy
        batch = clustered().kernels(narrowed) if recipe.by_neighbours or narrowed < 1 else clusters_alone(pilot, 1.0)
        smoother = np.sqrt(1 + (adjust.clip(min=1) ** 2 - 1) * (bandwidths / narrowed).clip(max=1) ** 2)
        stretches = heavy_stretch(heavy, warps) * adjust.clip(max=1) / sharper * smoother
        layers += layers_of(batch, weight, stretches, rows.levels)
    return layers


def _refitted(recipe: Recipe, trial: Trial, rows: WarpedRows) -> Pilot:
    if recipe.size == BY_CATEGORY:
        return pilots.by_category(rows)
    if recipe.size == 1:
        return pilots.single(rows, recipe.independence)
    most = _REFITTED_IN_A_PLANE if len(rows.points) <= 2 else _REFITTED_ROWS
    return pilots.refitted(trial.pilot, thinned(rows, most), trial.coarser)


def _guards(rows: WarpedRows, warps: Sequence[Warp]) -> list[NormalLayer]:
    """Very wide kernels with a small part of one row's weight, so that no new row is impossibly unlikely."""
    counts = np.bincount(rows.codes.ravel(), np.tile(rows.weights, len(rows.codes)), sum(rows.levels))
    tables = tuple(np.split(rows.level_shares(counts.astype(np.float64)), np.cumsum(rows.levels, dtype=np.intp))[:-1])
    # Stay away from a lone bound, as the tail on the other side is the one that needs the guard.
    inwards = np.array([int(math.isfinite(w.domain.low)) - int(math.isfinite(w.domain.high)) for w in warps])
    is_open = np.array([not math.isfinite(warp.domain.width) for warp in warps])
    layers = []
    for width in _GUARDS.tolist():
        deviations = np.where(is_open, width, 1.0)
        centre = (inwards * width)[:, None].astype(np.float64)
        log_share = -math.log((rows.weights.sum() + 10) * width**3)
        layers.append(NormalLayer(log_share, centre, np.ones(1), np.diag(deviations), tables))
    return layers
