"""A profile of the distance, at any targets and in any number of columns."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from parzen import _loops
from parzen._sample import Sample
from parzen._sums import blocks, budget
from parzen._sums.factors import NO_EXPONENT
from parzen._sums.packing import LOG2_E, pack
from parzen._sums.problem import Evaluate, Problem, Sums
from parzen._threads import run_ranges

_TERMS = 1 << 16  # At a time, so that they stay in cache.
_TERMS_PER_TASK = 1 << 26
_LEAST_EXPONENT = -700.0  # Underflow is slow.
_LEAST_SUM = 1e-250  # Over the total weight. A smaller one may have lost its terms to underflow.


def _log_surplus(problem: Problem) -> float:
    """By how much a product of the profile over the columns is higher than the profile."""
    return (problem.sample.dimension - 1) * math.log(problem.factors[0].profile.peak)


def in_columns(problem: Problem) -> Problem:
    """The problem whose kernel is the product of the profile over the columns."""
    factors = problem.factors * problem.sample.dimension
    return replace(problem, factors=factors, metric=None, log_floor=problem.log_floor + _log_surplus(problem))


def product(problem: Problem, evaluate: Evaluate) -> Sums:
    """A Gaussian of the straight distance is a product over the columns, and so is anything in one column."""
    sums = evaluate(in_columns(problem))
    if sums.shifts is None and problem.of_peak:
        return Sums(sums.values(-_log_surplus(problem), overwrite=True))
    return sums.times(-_log_surplus(problem))


def radial_direct(problem: Problem) -> Sums:
    """Every term, in NumPy."""
    sample = problem.sample
    profile, scale = problem.factors[0][:2]
    points = problem.points
    weights = np.ones(sample.rows) if sample.weights is None else sample.weights
    totals, shifts = np.empty(problem.count), np.zeros(problem.count)

    def sum_range(start: int, stop: int) -> None:
        squares = sum((x[start:stop, None] - y) ** 2 for x, y in zip(points, sample.columns, strict=True))
        distances = np.sqrt(squares)
        if problem.metric == "arc":
            distances = 2 * np.arcsin(np.minimum(distances / 2, 1))
        terms, exponents = profile.split(distances, scale)
        if problem.skipped is not None:
            terms[np.arange(stop - start), problem.skipped[start:stop]] = 0.0
        if exponents is not None:
            exponents[terms == 0] = NO_EXPONENT
            shifts[start:stop] = exponents.max(axis=1, initial=NO_EXPONENT)
            terms *= np.exp(np.maximum(exponents - shifts[start:stop, None], _LEAST_EXPONENT))
        totals[start:stop] = np.vecdot(terms, weights)

    run_ranges(sum_range, problem.count, _TERMS // sample.rows, sample.workers)
    return Sums(totals, None if profile.is_polynomial else shifts)


def _tree(problem: Problem) -> blocks.Tree:
    unmoved = (np.zeros(problem.sample.dimension), np.ones(problem.sample.dimension))
    return blocks.tree_of(in_columns(problem), _loops.radial.BLOCK, *unmoved, is_gaussian=False)


def radial_blocks(problem: Problem) -> Sums:
    """Direct sums over the leaves of a k-d tree, but for those that cannot matter, as in ``blocks``."""
    sample = problem.sample
    profile, scale = problem.factors[0][:2]
    tree = _tree(problem)
    points = np.ascontiguousarray(problem.points.T)
    homes, skipped = blocks.homes_in(problem, tree, points)
    order = np.argsort(homes, kind="stable")  # Neighbours read the same blocks.
    log_share = math.log2(problem.tolerance * budget.BLOCKS.pruning) - math.log2(problem.sources.magnitude)
    kernel = (pack((profile,), (scale,))[0], problem.metric == "arc", log_share, problem.log_floor * LOG2_E)
    totals, shifts = np.empty((2, problem.count))

    def sum_range(start: int, stop: int) -> None:
        chosen = order[start:stop]
        found = np.empty((2, len(chosen)))
        targets = (points[chosen], skipped[chosen] if len(skipped) else skipped)
        _loops.radial.sum_blocks(tree.blocks, tree.weights[0], tree.boxes, sample.rows, *kernel, *targets, *found)
        totals[chosen], shifts[chosen] = found

    run_ranges(sum_range, problem.count, min(max(256, _TERMS_PER_TASK // sample.rows), 4096), sample.workers)
    return Sums(totals, None if profile.is_cap else shifts * math.log(2))


def suits_arc_gaussians(problem: Problem) -> bool:
    is_plain = problem.skipped is None and not problem.sources.is_signed and problem.sample.dimension == 3
    is_exact_enough = problem.tolerance * budget.BLOCKS.exponential > blocks.QUICK_EXPONENTIAL
    return problem.metric == "arc" and problem.factors[0].profile.is_gaussian and is_plain and is_exact_enough


def arc_gaussians(problem: Problem) -> Sums:
    """Gaussians of the angle on a sphere, over the same tree, for a vector of neighbouring targets at a time."""
    sample, lanes = problem.sample, _loops.simd.LANES
    profile, scale = problem.factors[0][:2]
    tree = _tree(problem)
    weights, magnitude = tree.weights[0], problem.sources.magnitude
    heaviest = weights.reshape(-1, _loops.radial.BLOCK).sum(axis=1).max() if len(weights) else _loops.radial.BLOCK
    least = max(_LEAST_SUM * magnitude, _LEAST_SUM)
    accuracy = (problem.tolerance * budget.BLOCKS.pruning, least)
    arguments = (tree.blocks, weights, tree.boxes, float(heaviest), sample.rows, -LOG2_E / 2 / scale**2, *accuracy)
    order = blocks.kd_order(Sample.of(problem.points, workers=sample.workers), np.ones(3), _loops.radial.BLOCK)
    groups = np.pad(order, (0, -len(order) % lanes), "edge").reshape(-1, lanes)
    totals = np.empty(problem.count)

    def sum_range(start: int, stop: int) -> None:
        chosen = groups[start:stop]
        found = np.empty(chosen.shape)
        _loops.radial.sum_arc_gaussians(*arguments, problem.points.take(chosen, axis=1).swapaxes(0, 1).copy(), found)
        totals[chosen] = np.where(found > least, found * profile.peak, np.nan)

    run_ranges(sum_range, len(groups), max(_TERMS_PER_TASK // (sample.rows * lanes), 32), sample.workers)
    return Sums(totals)
