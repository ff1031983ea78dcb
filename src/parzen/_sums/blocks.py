"""Any kernel in any number of columns: direct sums over the leaves of a k-d tree, but for those that cannot matter.

The pruning rule is that of Gray and Moore (2003), "Nonparametric density estimation: toward computational
tractability": a node goes when a bound on its terms is within the tolerance of the sum so far.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from parzen import _loops
from parzen._compiler import NO_ROWS, aligned_zeros
from parzen._geometry.images import ITSELF
from parzen._sample import Floats, Sample
from parzen._sums import budget
from parzen._sums.factors import ImageSum
from parzen._sums.packing import LOG2_E, pack
from parzen._sums.problem import Moments, Problem, Sources, Sums
from parzen._threads import run_ranges, run_tasks

_TERMS_PER_TASK = 1 << 27  # Times the columns: about a twentieth of a second.
_ORDERING = 256  # It takes as long as so many Gaussians for each row.
QUICK_EXPONENTIAL = 3e-9  # Its relative error.
_UNIT = math.sqrt(LOG2_E / 2)  # In scales times this, a Gaussian is 2**-|x - y|².


class Tree(NamedTuple):
    """The rows in ``order``, in blocks; their weights; and the box of each node. See ``_loops.blocks``."""

    order: np.ndarray
    blocks: Floats
    weights: Floats
    boxes: Floats


def blocks(problem: Problem) -> Sums:
    """Any problem but a correlated one."""
    dimension = problem.dimension
    size = _loops.product.MAX_BLOCK if dimension > 3 else _loops.product.MAX_BLOCK // 4
    tree = tree_of(problem, size, np.zeros(dimension), np.ones(dimension), is_gaussian=False)
    columns = problem.image_sums(problem.tolerance * budget.BLOCKS.images / dimension)
    points = np.ascontiguousarray(problem.points.T)
    return _traverse(problem, tree, points, columns, 1 / problem.scales)


def gaussian_blocks(problem: Problem) -> Sums:
    """The same for Gaussians, several times quicker on points that are centred and rescaled beforehand."""
    sample = problem.sample
    size = _loops.product.MAX_BLOCK if problem.dimension > 3 else _loops.product.MAX_BLOCK // 2
    origin = sample.sorted_subsample[:, sample.sorted_subsample.shape[1] // 2].copy()
    stretch = _UNIT / problem.scales
    tree = tree_of(problem, size, origin, stretch, is_gaussian=True)
    points = np.ascontiguousarray((problem.points.T - origin) * stretch)
    log_peak = sum(math.log(factor.profile.peak) for factor in problem.factors)
    without_peak = replace(problem, log_floor=problem.log_floor - log_peak)
    totals, shifts = _traverse(without_peak, tree, points, None, np.full(problem.dimension, 1 / _UNIT))
    assert shifts is not None
    # Rescaling moves a point by its rounding, and so an exponent by that times the distance.
    depths = np.minimum(np.abs(shifts), abs(without_peak.log_floor) + abs(math.log(problem.sources.magnitude)))
    errors = 2.0**-51 * np.abs(points).sum(axis=1) * np.sqrt(1 + depths * LOG2_E)
    allowed = max(problem.tolerance * budget.BLOCKS.rescaling, 1e-12) + 2.0**-51 * depths * LOG2_E
    totals[~(errors < allowed)] = np.nan
    return Sums(totals, shifts + log_peak)


def is_worth_ordering(problem: Problem, is_gaussian: bool) -> bool:
    """Whether the pairs that pruning saves repay ordering the points. In many columns it saves few."""
    work = problem.count * ((1 if is_gaussian else 4) + (0 if problem.moments is None else 4))
    return work > _ORDERING * (1 if problem.dimension <= 6 else 32)


def tree_of(problem: Problem, size: int, origin: Floats, stretch: Floats, is_gaussian: bool) -> Tree:
    """That of ``(points - origin) * stretch``."""
    sources = problem.sources
    is_ordered = is_worth_ordering(problem, is_gaussian)

    def build() -> Tree:
        rows = sources.sample.rows
        order = kd_order(sources.sample, problem.scales, size) if is_ordered else np.arange(rows)
        count = -(-rows // size)
        leaves = aligned_zeros((count, problem.dimension, size))
        boxes = np.empty((2 * count - 1, 2, problem.dimension))
        _loops.blocks.fill_blocks(sources.sample.columns, order, origin, stretch, leaves, boxes)
        _loops.blocks.join_boxes(boxes)
        return Tree(order, leaves, _ordered_weights(sources, order, count * size), boxes)

    return sources.kept(("blocks", is_gaussian, is_ordered), problem.scales.tobytes(), build)


def _ordered_weights(sources: Sources, order: np.ndarray, length: int) -> Floats:
    if sources.weights is None:
        return np.empty((1, 0))
    weights = aligned_zeros((len(sources.magnitudes), length))
    weights[:, : len(order)] = sources.weights.take(order, axis=-1)
    return weights


def kd_order(sample: Sample, scales: Floats, size: int) -> np.ndarray:
    """Rows in the order of a tree that halves each run of blocks along its widest column."""
    order = np.arange(sample.rows)

    def split(first: int, last: int) -> list[tuple[int, int]]:
        rows = order[first * size : last * size]
        middle = (first + last) // 2
        few = np.sort(sample.columns[:, rows[:: len(rows) // 32]], axis=1)
        column = ((few[:, -3] - few[:, 2]) / scales).argmax()
        rows[:] = rows[sample.columns[column].take(rows).argpartition((middle - first) * size)]
        return [(a, b) for a, b in ((first, middle), (middle, last)) if b - a > 1]

    runs = [(0, -(-sample.rows // size))] if sample.rows > size else []
    while runs:
        workers = sample.workers if sample.rows > 8192 * len(runs) else 1  # Short runs only fight over the GIL.
        halves = run_tasks(lambda index, runs=runs: split(*runs[index]), len(runs), workers)  # type: ignore[misc]
        runs = [run for pair in halves for run in pair]
    return order


def _traverse(problem: Problem, tree: Tree, points: Floats, columns: list[ImageSum] | None, to_scales: Floats) -> Sums:
    """The sums at (m, q) points in the tree's coordinates. Without ``columns`` the kernel is 2**-|x - y|²."""
    sample = problem.sample
    homes, skipped = homes_in(problem, tree, points)
    order = np.argsort(homes, kind="stable")  # Neighbours go down the tree together.
    points = points[order]
    homes = homes[order]
    skipped = skipped[order] if len(skipped) else skipped

    profiles = None if columns is None else pack(tuple(c.profile for c in columns), tuple(c.scale for c in columns))
    packed = _pack_images(columns or [])
    largest = math.prod([float(c.size) * (c.geometry.most if c.geometry else 1) for c in columns or []])
    log_shares = np.log2(problem.tolerance * budget.BLOCKS.pruning / largest) - np.log2(problem.sources.magnitudes)
    cancellations = sum([c.geometry.cancellation for c in columns or [] if c.geometry], 1.0)
    is_quick = QUICK_EXPONENTIAL * cancellations < problem.tolerance * budget.BLOCKS.exponential
    is_quick &= not any(factor.integral for factor in problem.factors)  # Their terms can cancel altogether.
    accuracy = (log_shares, problem.log_floor * LOG2_E, is_quick)

    outputs = 0 if problem.moments is None else len(problem.moments.powers)
    found = np.empty((len(points), _loops.blocks.FIRST_MOMENT + outputs, len(log_shares)))
    shifts = np.empty(len(points))

    def sum_range(start: int, stop: int) -> None:
        part = slice(start, stop)
        moments = problem.moments and _pack_moments(problem.moments.at(order[part]), to_scales)
        images = packed and (*packed, aligned_zeros((2 * len(packed[0]), _loops.product.MAX_BLOCK)))
        targets = (points[part], homes[part], skipped[part])
        _loops.blocks.sum_blocks(
            *tree[1:], sample.rows, profiles, images, moments, accuracy, *targets, found[part], shifts[part]
        )

    terms = sample.rows * (outputs + (sample.dimension if columns is None else 8 * sum(c.size for c in columns)))
    shared = max(len(points) // 16, _loops.blocks.MAX_GROUP, (1 << 21) // terms)
    run_ranges(sum_range, len(points), min(shared, max(8, _TERMS_PER_TASK // terms)), sample.workers)
    wanted = found[:, _loops.blocks.FIRST_MOMENT :] if outputs else found[:, _loops.blocks.TOTAL]
    totals = np.empty((*problem.outputs, len(points)))
    totals[..., order] = np.moveaxis(wanted, 0, -1).reshape(totals.shape)
    natural = np.empty(totals.shape)
    natural[..., order] = shifts * math.log(2)
    return Sums(totals, natural)


def homes_in(problem: Problem, tree: Tree, points: Floats) -> tuple[np.ndarray, np.ndarray]:
    """A block near each target, and the position in the tree of the row that it leaves out, if any."""
    if problem.skipped is not None:
        positions = np.empty(len(tree.order), np.intp)
        positions[tree.order] = np.arange(len(tree.order))
        skipped = positions[problem.skipped]
        return skipped // tree.blocks.shape[2], skipped
    homes = np.empty(len(points), np.intp)

    def find(start: int, stop: int) -> None:
        _loops.blocks.find_homes(tree.boxes, points[start:stop], homes[start:stop])

    run_ranges(find, len(points), 1 << 15, problem.sample.workers)
    return homes, NO_ROWS


def _pack_images(columns: list[ImageSum]) -> tuple[Floats, np.ndarray] | None:
    """The terms as the table that the loops read, and the row at which each column's start. None if there are none."""
    starts = np.cumsum([0, *(len(column.terms) for column in columns)], dtype=np.intp)
    if not starts[-1]:
        return None
    fields = _loops.product
    table = np.zeros((starts[-1], fields.IMAGE_FIELDS))
    terms = [(column.geometry, term) for column in columns for term in column.terms]
    for row, (geometry, (image, direction, coefficient, fixed)) in zip(table, terms, strict=True):
        row[fields.NEAR] = image.near
        row[fields.INWARDS] = image.inwards
        row[fields.BASE] = image.base
        row[fields.OUTWARDS] = image.outwards
        row[fields.DIRECTION] = direction
        row[fields.COEFFICIENT] = coefficient
        row[fields.FIXED] = math.nan if fixed is None else fixed
        row[fields.DEEPEST] = math.inf
        if geometry and geometry.correction and image is not ITSELF:
            correction = geometry.correction
            row[fields.DEEPEST] = correction.cut - image.extra
            row[fields.SLOPE] = 0.0 if image.extra else correction.slopes[image.side]
            row[fields.BANDWIDTH] = correction.bandwidth
            row[fields.FLOOR] = correction.floor
            row[fields.WIDTH] = geometry.domain.width
    return table, starts


def _pack_moments(moments: Moments, to_scales: Floats) -> tuple[Floats, Floats, np.ndarray, Floats]:
    """The basis by target, what turns distances into u, each output's polynomials, and room for their values.

    Polynomial ``j * powers + p - 1`` stands for power p of column j. Each output's list ends at a -1.
    """
    basis = np.array(np.moveaxis(moments.coefficients, 3, 0), np.float64, order="C")
    _, dimension, powers, _ = basis.shape
    numbers = np.where(moments.powers > 0, np.arange(dimension) * powers + moments.powers - 1, -1)
    lists = np.full((len(numbers), dimension + 1), -1, np.intp)
    lists[:, :-1] = -np.sort(-numbers, axis=1)
    return basis, to_scales, lists, aligned_zeros((dimension * powers, _loops.product.MAX_BLOCK))
