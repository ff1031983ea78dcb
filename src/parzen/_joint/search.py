"""Trying ever finer pilots on held-out rows, and then ever narrower kernels on the best, until they add nothing."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from parzen._joint import pilots, stacking
from parzen._joint.edges import EdgeBox
from parzen._joint.margins import CHARTS
from parzen._joint.members import ClusteredRows, clusters_alone, heavy_stretch, neighbours_root
from parzen._joint.pilots import Pilot, WarpedRows
from parzen._joint.rows import FOLDS, ORDERED_ROWS
from parzen._joint.table import WarpedTable, thinned
from parzen._sample import Floats
from parzen._threads import progress_listener, run_quietly

BY_CATEGORY = 0

_ALWAYS_TRIED = 4  # So many clusters, times the patience.
_ROWS_A_CLUSTER = 6
_WORTHWHILE = 2e-3  # A gain in the held-out log density, for each column.
_ENOUGH_HELD = 300  # Rows, from as many folds as that takes. Twice as many in two columns, where noise is seen.
_INDEPENDENCE = (0.3, 1.0)  # Shrinkages of one cluster's correlations, for tables with few rows a column.
_FEW_ROWS_A_COLUMN = 100
_SEEDED_ROWS = 1 << 12
_HEAVY = 1.8  # The h that gives a pilot heavier tails.
_NEIGHBOUR_WIDTHS = 2.0 * 0.6 ** np.arange(8)
_SPARE = 2e-3  # Of a held-out density: what a layer must add to count, and what kernels borrow from their pilot.
_CUT_SIZES = (1, 2, 4, 8)
_ROWS_A_CUT_CLUSTER = 100
_CUT_PRIOR = 150.0  # At a bound, the few cut mixtures are likelier to be right than all the other members.
_MOST_VALUES = 1 << 22  # In the centres of all kernels.
_THREADED_VALUES = 1 << 13  # With fewer, threads only wait for the interpreter.


class _SearchLimits(NamedTuple):
    """How far a search goes.

    Attributes
    ----------
    sizes, widths : of the pilots and of their kernels, in the order that they are tried
    rounds : the steps of EM in each, from the seeds
    fitted, training, held : the most rows for EM, for kernels, and held out
    patience : the sizes in a row that may add nothing
    finalists : the pilots that are given kernels
    worth_narrowing : the share of the weight that a width must earn beside the one before, for the next to be tried
    """

    sizes: tuple[int, ...]
    widths: Floats
    rounds: tuple[int, ...]
    fitted: int
    training: int
    held: int
    patience: int
    finalists: int
    worth_narrowing: float


_USUAL = _SearchLimits(
    sizes=(1, 2, 4, 8, 16, 40, 100),
    widths=0.65 * 0.55 ** np.arange(10),
    rounds=(6, 24),
    fitted=1 << 14,
    training=1 << 14,
    held=1 << 11,
    patience=2,
    finalists=5,
    worth_narrowing=0.2,
)
# A long plane's rows are stratified and its kernels merge, so fewer trials on more rows say as much.
_LONG_PLANE = _SearchLimits(
    sizes=(1, 4, 14, 40, 100),
    widths=0.55 * 0.42 ** np.arange(8),
    rounds=(6, 50),
    fitted=_SEEDED_ROWS,
    training=1 << 17,
    held=5000,
    patience=1,
    finalists=2,
    worth_narrowing=0.6,
)


class Recipe(NamedTuple):
    """A kind of pilot.

    Attributes
    ----------
    size : so many clusters, or ``BY_CATEGORY``
    independence : the share by which its correlations are shrunk
    by_neighbours : its kernels have the shape of the differences between neighbours
    is_cut : its clusters are cut at the bounds, and it has no kernels
    """

    chart: int
    size: int
    independence: float = 0.0
    by_neighbours: bool = False
    is_cut: bool = False


class Member(NamedTuple):
    recipe: Recipe
    width: float

    @property
    def prior(self) -> float:
        """Its weight before any row is seen, up to a constant. Fewer clusters and wider kernels vary less."""
        return (_CUT_PRIOR if self.recipe.is_cut else min(self.width, 1.0)) / math.sqrt(max(self.recipe.size, 1))


class Trial(NamedTuple):
    """A recipe's pilot, the coarser one that gave it a prior, and the kernels' Cholesky factor if all share one."""

    pilot: Pilot
    coarser: Pilot | None = None
    root: Floats | None = None


class Outcome(NamedTuple):
    """The weight of each member that is worth having; and each recipe's fit to most of the rows, plain or cut."""

    weights: dict[Member, float]
    trials: dict[Recipe, Trial]
    cuts: dict[Recipe, Floats]


def search(table: WarpedTable, box: EdgeBox | None) -> Outcome:
    """``box`` is where mixtures that are cut at the bounds are to be tried, if anywhere."""
    count, q = len(table.folds), len(table.values)
    folds = np.flatnonzero(np.bincount(table.folds))
    if len(folds) == 1:
        recipe = Recipe(0, 1, 1.0)
        return Outcome({Member(recipe, 1.0): 1.0}, {recipe: Trial(pilots.single(table.charts[0], 1.0))}, {})
    limits = _LONG_PLANE if q <= 2 and count > ORDERED_ROWS else _USUAL
    contest = _Contest(table, folds[: math.ceil(_ENOUGH_HELD * (1 + (q <= 2)) * FOLDS / count)], limits)
    listener = progress_listener.get() or (lambda done, total: None)
    steps = len(limits.sizes) + 1
    best, idle = -math.inf, 0
    for step, size in enumerate(limits.sizes):
        listener(step, steps)
        if step and count < _ROWS_A_CLUSTER * size:
            break
        contest.enter([partial(contest.pilot_logs, recipe) for recipe in _recipes(size, table)])
        weights, score = contest.stacked()
        idle = 0 if score > best + _WORTHWHILE * q else idle + 1
        best = max(best, score)
        if idle >= limits.patience and size >= _ALWAYS_TRIED * limits.patience:
            break
    listener(steps - 1, steps)
    # In two columns, the finer pilots find the shape that neighbours would.
    by_neighbours = [Recipe(chart, BY_CATEGORY, by_neighbours=True) for chart in range(CHARTS) if q > 2]
    tries = [partial(contest.kernel_logs, recipe) for recipe in by_neighbours + _heaviest(weights)[: limits.finalists]]
    if box is not None:
        kernels = [box.kernels_at(held.charts[0].points) for held in contest.helds]
        cuts = [Recipe(0, size, is_cut=True) for size in _CUT_SIZES[::-1] if size * _ROWS_A_CUT_CLUSTER <= count]
        tries += [partial(contest.cut_logs, box, kernels, recipe) for recipe in cuts]
    contest.enter(tries)
    listener(steps, steps)
    return contest.outcome()


class _Contest:
    """The members that have been tried, with the log density that each gives to the held-out rows.

    Those only rank the members, so they are rough.
    """

    def __init__(self, table: WarpedTable, folds: np.ndarray, limits: _SearchLimits) -> None:
        self.trainings = [table.take(np.flatnonzero(table.folds != k)).thinned(limits.training) for k in folds]
        self.helds = [table.take(np.flatnonzero(table.folds == k)).thinned(limits.held) for k in folds]
        self.weights = np.concatenate([held.charts[0].weights for held in self.helds])
        self.slopes = np.hstack([held.slopes for held in self.helds])
        self.limits = limits
        self.workers = table.workers if table.values.size >= _THREADED_VALUES else 1
        self.trials: dict[Recipe, list[Trial]] = {}
        self.values = table.values.size
        self.sizes: dict[Member, float] = {}  # How many numbers each member's kernels would take.
        self.cuts: dict[Recipe, Floats] = {}
        self.logs: dict[Member, Floats] = {}

    def enter(self, tries: Sequence[Callable[[], dict[Member, Floats]]]) -> None:
        for logs in run_quietly(lambda index: tries[index](), len(tries), self.workers):
            self.logs |= logs

    def stacked(self) -> tuple[dict[Member, float], float]:
        weights, score = stacking.stacked(np.array(list(self.logs.values())), self.weights)
        return dict(zip(self.logs, weights.tolist(), strict=True)), score

    def outcome(self) -> Outcome:
        members = list(self.logs)
        priors = np.array([member.prior for member in members])
        costs = np.array([self.sizes.get(member, 0) for member in members]) / _MOST_VALUES
        shares = stacking.chosen(np.array(list(self.logs.values())), self.weights, priors, costs)
        trials = {recipe: each[0] for recipe, each in self.trials.items()}
        return Outcome({members[k]: share for k, share in shares.items()}, trials, self.cuts)

    def pilot_logs(self, recipe: Recipe) -> dict[Member, Floats]:
        """Of a new pilot, with heavier tails and as it is."""
        self._fit(recipe)
        logs = {}
        for width in (_HEAVY, 1.0):
            parts = []
            for trial, held in zip(self.trials[recipe], self.helds, strict=True):
                rows = held.charts[recipe.chart]
                batch = clusters_alone(trial.pilot, heavy_stretch(width, held.warps[recipe.chart]))
                parts.append(batch.add_logs(np.full(len(rows), -np.inf), rows.points, rows.codes, _SPARE, _SPARE))
            logs[Member(recipe, width)] = np.concatenate(parts) + self.slopes[recipe.chart]
        return logs

    def kernel_logs(self, recipe: Recipe) -> dict[Member, Floats]:
        """Of a pilot's kernels, down to the width that adds little to the one before."""
        if recipe.by_neighbours:
            self._fit(recipe)
        before = self.logs[Member(Recipe(recipe.chart, 1) if recipe.by_neighbours else recipe, 1.0)]
        slopes = self.slopes[recipe.chart]
        helds = [held.charts[recipe.chart] for held in self.helds]
        typical = np.split(before - slopes, np.cumsum(list(map(len, helds)))[:-1])
        clustered = [
            ClusteredRows.of(trial.pilot, training.charts[recipe.chart], trial.root)
            for trial, training in zip(self.trials[recipe], self.trainings, strict=True)
        ]
        logs = {}
        for width in (_NEIGHBOUR_WIDTHS if recipe.by_neighbours else self.limits.widths).tolist():
            folds = zip(clustered, helds, typical, strict=True)
            parts = [rows.rough_logs(width, held, each, _SPARE) for rows, held, each in folds]
            logs[Member(recipe, width)] = found = np.concatenate(parts) + slopes
            self.sizes[Member(recipe, width)] = self.values * len(clustered[0].weights) / len(self.trainings[0].folds)
            if width < 1 and not stacking.adds_to(found, before, self.weights, self.limits.worth_narrowing):
                break
            before = found
        return logs

    def cut_logs(self, box: EdgeBox, kernels: list[list[Floats]], recipe: Recipe) -> dict[Member, Floats]:
        """Of a new mixture that is cut at the bounds. ``kernels`` are the box's, at each fold's rows."""
        fits = [box.fitted(rows.values, rows.charts[0].weights, recipe.size) for rows in self.trainings]
        self.cuts[recipe] = fits[0]
        return {Member(recipe, 1.0): np.concatenate(list(map(box.logs, fits, kernels))) + self.slopes[0]}

    def _fit(self, recipe: Recipe) -> None:
        rng = np.random.default_rng([recipe.chart, recipe.size])
        coarser: Sequence[Trial | None] = [None] * len(self.helds)
        if recipe.size > 1:
            coarser = self.trials[Recipe(recipe.chart, max(size for size in self.limits.sizes if size < recipe.size))]
        charts = [thinned(training.charts[recipe.chart], self.limits.fitted) for training in self.trainings]
        self.trials[recipe] = [
            _trial(recipe, rows, old, self.limits.rounds, rng) for rows, old in zip(charts, coarser, strict=True)
        ]


def _recipes(size: int, table: WarpedTable) -> list[Recipe]:
    recipes = [Recipe(chart, size) for chart in range(CHARTS)]
    if size == 1 and len(table.folds) < _FEW_ROWS_A_COLUMN * len(table.values):
        recipes += [Recipe(chart, 1, share) for chart in range(CHARTS) for share in _INDEPENDENCE]
    if size == 1 and max(table.charts[0].levels, default=1) > 1:
        recipes += [Recipe(chart, BY_CATEGORY) for chart in range(CHARTS)]
    return recipes


def _heaviest(weights: dict[Member, float]) -> list[Recipe]:
    """The recipes, from the one whose members have the most weight."""
    totals: dict[Recipe, float] = defaultdict(float)
    for member, weight in weights.items():
        totals[member.recipe] += weight
    return sorted(totals, key=lambda recipe: -round(totals[recipe], 6))


def _trial(
    recipe: Recipe, rows: WarpedRows, coarser: Trial | None, rounds: tuple[int, ...], rng: np.random.Generator
) -> Trial:
    if recipe.size == BY_CATEGORY:
        pilot = pilots.by_category(rows)
        root = neighbours_root(rows, pilot.roots[pilot.shares.argmax()]) if recipe.by_neighbours else None
        return Trial(pilot, None, root)
    if coarser is None:
        return Trial(pilots.single(rows, recipe.independence))
    few = thinned(rows, _SEEDED_ROWS)
    pilot = pilots.refined(pilots.seeded_groups(few, recipe.size, rng), few, rounds, coarser.pilot)
    return Trial(pilot if few is rows else pilots.refitted(pilot, rows, coarser.pilot), coarser.pilot)
