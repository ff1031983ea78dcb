"""The methods, what each costs, and the choice among them.

A cost is in nanoseconds on one core, good to a factor of two or so, and infinite where the method does not apply. It
decides only how long a sum takes: every method either meets the tolerance at a target or answers NaN there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from parzen._kernels.profiles import Profile
from parzen._sums import (
    blocks,
    budget,
    categories,
    convolution,
    direct,
    disc_convolution,
    discs,
    gauss_transform,
    gridding,
    images,
    lattice,
    radial,
    reductions,
    treecode,
    updating,
)
from parzen._sums.problem import Problem, Sums

NEVER = math.inf


class Costs:
    """Nanoseconds for each step that the methods are made of. A pair holds NumPy's cost and a compiled loop's."""

    loading = 3e8  # Importing Numba, and reading the loops from its cache.
    numpy_call = 4e3  # For each column or term.
    numpy_gaussian = 1.0  # For each pair of a row and a target, in each column; and so are the next four.
    numpy_profile = 14.0
    loop_gaussian = 0.05
    loop_profile = 0.3
    loop_coefficient = 0.12
    numpy_exponential = 2.0  # For each pair, and so is the next.
    loop_exponential = 0.3
    product = 0.04  # Each multiplication of a matrix product.
    copy = 2.0  # Each value that is gathered, weighted or rescaled.
    sort = 12.0  # Each row, and so are the next four.
    ordering = 80.0
    few_moments = (12.0, 0.7)
    many_moments = (45.0, 1.5)
    interval_moments = (60.0, 1.5)
    polynomial = (40.0, 2.0)  # Each target, and so are the next three.
    window = (300.0, 40.0)
    descent = 600.0
    search = 1500.0
    cell = 400.0  # Each cell of the Gauss transform.
    bin = 60.0  # Each bin of an FFT.
    node = 12.0  # Each node of a lattice.
    window_node = 0.11  # Each node that a point is spread to.
    window_axis = 10.0
    radial_pair = (0.4, 1.2)  # With a cap, and with any other profile.
    chord = 2.8  # Each row of a mesh that a disc covers, and so is the next.
    stamp_row = 8.0
    rim_node = (0.8, 0.085)  # Each node on the rim of a crowded cell; and for each of its points.
    sweep = 4.0  # Each node of a mesh that chords run along.
    share = 7.0  # Each row, among 4 by 4 nodes.
    fft_node = 14.0  # Each node of a lattice, for two convolutions.


_MANY_TARGETS = 256  # A call with fewer is taken to be one of several, which share what is prepared and kept.
_FEW_PAIRS = 1 << 20  # It does not pay to find out how many of these are near.
_TAILS = (0.0, 0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064)  # Shares of the rows, at each end of a column.
_REFINEMENT = 2.0  # Of a second lattice's error where points are even. At a heavy point it is the 2/3 power of this.
_NEAR = 1e-14  # Of a profile's peak.


class Method(NamedTuple):
    """A way to compute sums.

    Attributes
    ----------
    run : answers a problem. That of a reduction also takes the function that solves simpler ones
    cost : beyond its ``overhead``
    certificate : how it knows where it has met the tolerance; None if it always does
    needs_loops : it cannot run without Numba
    is_local : it serves one crowd of targets at a time, so it may run again for the rest
    is_radial : it takes the problems that have a metric, and no others
    """

    run: Callable[..., Sums]
    cost: Callable[[Problem], float]
    overhead: float
    certificate: str | None
    needs_loops: bool = False
    is_reduction: bool = False
    is_local: bool = False
    is_radial: bool = False


def plan(problem: Problem, failed: Collection[str] = ()) -> tuple[str, float]:
    """The cheapest method that has not failed, and its cost.

    It depends on its arguments alone, which say whether the compiled loops are loaded.
    """
    loading = 0.0 if problem.sources.is_warm else Costs.loading
    best = "direct"
    least = NEVER
    for name, method in METHODS.items():
        if method.is_radial != bool(problem.metric):
            continue
        cost = method.overhead + (loading if method.needs_loops else 0.0)
        if cost < least and name not in failed and (cost := cost + method.cost(problem)) < least:
            best = name
            least = cost
    return best, least


def _cheapest(problem: Problem) -> float:
    return plan(problem)[1]


def _each(problem: Problem, costs: tuple[float, float]) -> float:
    return costs[problem.sources.compiled]


def _kept(problem: Problem, cost: float) -> float:
    """This call's part in the cost of a preparation that later calls can use."""
    return cost * min(problem.asked / _MANY_TARGETS, 1.0)


def _allows_approximation(problem: Problem) -> bool:
    return problem.tolerance >= budget.FINEST_APPROXIMATION and problem.is_basic


def _is_gaussian(problem: Problem) -> bool:
    return all(factor.profile.is_gaussian for factor in problem.factors) and not problem.has_images


def _is_smooth(problem: Problem) -> bool:
    return not any(factor.profile.knots for factor in problem.factors)


def _terms(problem: Problem) -> list[tuple[int, Profile]]:
    """For each column, how many times a pair takes its profile, and that profile."""
    if not problem.has_images:
        return [(1, factor.profile) for factor in problem.factors]
    return [(column.size, column.profile) for column in problem.image_sums(problem.tolerance)]


def _some_targets(problem: Problem) -> np.ndarray:
    if not problem.axes:
        return problem.points[:, :: -(-problem.count // 64)]
    places = np.unravel_index(np.arange(64) * (problem.count // 64), [len(axis) for axis in problem.axes])
    return np.array([axis[place] for axis, place in zip(problem.axes, places, strict=True)])


def _near_share(problem: Problem) -> float:
    """The share of pairs of a row and a target that pruning would leave."""
    sample = problem.sample
    if sample.rows * problem.count <= _FEW_PAIRS:
        return 1.0
    targets = _some_targets(problem)
    rows = sample.columns[:, :: -(-sample.rows // 256)]
    is_near = np.ones((targets.shape[1], rows.shape[1]), bool)
    for factor, x, y in zip(problem.factors[:8], targets, rows, strict=False):
        if not factor.integral:
            is_near &= np.abs(x[:, None] - y) <= factor.profile.reach(_NEAR) * factor.scale
    return float(is_near.mean())


def _direct_cost(problem: Problem) -> float:
    if problem.cholesky is not None:
        return NEVER
    terms = _terms(problem)
    each = Costs.numpy_exponential + math.prod(problem.outputs) * Costs.numpy_gaussian
    for count, profile in terms:
        each += count * (Costs.numpy_gaussian if profile.is_gaussian else Costs.numpy_profile)
        each += (count > 1) * count * 3 * Costs.numpy_exponential
    calls = sum([count for count, _ in terms])
    return calls * Costs.numpy_call + problem.sample.rows * problem.count * each


def _gram_cost(problem: Problem) -> float:
    if not (_allows_approximation(problem) and _is_gaussian(problem)):
        return NEVER
    rows = problem.sample.rows
    each = Costs.numpy_exponential * 0.7 + (problem.dimension + 2) * Costs.product
    return (rows + problem.count) * problem.dimension * 2 * Costs.copy + rows * problem.count * each


def _separable_cost(problem: Problem) -> float:
    if len(problem.axes) < 2 or problem.outputs or problem.cholesky is not None:
        return NEVER
    each = problem.count * Costs.product
    for axis, (count, profile) in zip(problem.axes, _terms(problem), strict=True):
        each += len(axis) * count * (2 * Costs.numpy_exponential if profile.is_gaussian else Costs.numpy_profile)
    return problem.sample.rows * each


def _tree_cost(problem: Problem, each: float, is_gaussian: bool) -> float:
    """That of the pruned block sum, for so much a pair."""
    sample = problem.sample
    each += (math.prod(problem.outputs) - (problem.moments is None)) * Costs.loop_exponential
    preparing = sample.columns.size * Costs.copy
    if blocks.is_worth_ordering(problem, is_gaussian):
        preparing += sample.rows * Costs.ordering
        each *= _near_share(problem)
    return _kept(problem, preparing) + problem.count * (Costs.search + sample.rows * each)


def _gaussian_blocks_cost(problem: Problem) -> float:
    if problem.cholesky is not None or not _is_gaussian(problem) or _suits_treecode(problem):
        return NEVER
    return _tree_cost(problem, Costs.loop_exponential + problem.dimension * Costs.loop_gaussian, True)


def _blocks_cost(problem: Problem) -> float:
    if problem.cholesky is not None or _suits_treecode(problem):
        return NEVER
    each = Costs.loop_exponential
    for count, profile in _terms(problem):
        coefficients = len(profile.arrays[1]) * (1 if len(profile.pieces) <= 4 else 2)
        each += count * (Costs.loop_profile + coefficients * Costs.loop_coefficient)
    return _tree_cost(problem, each, False)


def _suits_treecode(problem: Problem) -> bool:
    return problem.dimension == 1 and problem.cholesky is None and not problem.outputs and not problem.has_images


def _treecode_cost(problem: Problem) -> float:
    if not _suits_treecode(problem):
        return NEVER
    return _kept(problem, problem.sample.rows * Costs.sort) + problem.count * Costs.descent


def _gauss_transform_cost(problem: Problem) -> float:
    if not (problem.dimension == 1 and _allows_approximation(problem) and _is_smooth(problem)):
        return NEVER
    sample = problem.sample
    cells = min((sample.high.item(0) - sample.low.item(0)) / problem.factors[0].scale, 20 * sample.rows, 4096)
    moments = _kept(problem, sample.rows * _each(problem, Costs.many_moments) + cells * Costs.cell)
    return moments + problem.count * _each(problem, Costs.polynomial)


def _proxy_treecode_cost(problem: Problem) -> float:
    proxies = _kept(problem, (1 << 15) * Costs.sort)
    return _gauss_transform_cost(problem) + proxies + problem.count * Costs.descent


def _updating_cost(problem: Problem) -> float:
    profile = problem.factors[0].profile
    if not (problem.dimension == 1 and _allows_approximation(problem) and profile.is_spline):
        return NEVER
    spline = updating.spline_of(profile)
    rows = problem.sample.rows
    sorting = rows * Costs.sort * (problem.count > updating.BATCH)
    windows = problem.count * len(spline.breaks) * _each(problem, Costs.window) * math.sqrt(spline.terms / 4)
    return sorting + rows * _each(problem, Costs.interval_moments) + windows


def _linear_binning_cost(problem: Problem) -> float:
    if problem.dimension > 1 or _is_smooth(problem) or not _allows_approximation(problem) or problem.sources.is_signed:
        return NEVER
    profile, scale = problem.factors[0][:2]
    per_scale = convolution.bins_per_scale(profile, problem.tolerance)
    if per_scale is None:
        return NEVER
    sample = problem.sample
    span = min((sample.high.item(0) - sample.low.item(0)) / scale * per_scale, convolution.most_bins(problem))
    bins = span + 2 * profile.reach(_NEAR) * per_scale
    return sample.rows * Costs.many_moments[1] + bins * Costs.bin + problem.count * Costs.polynomial[1]


def _aligned_cells_cost(problem: Problem) -> float:
    profile = problem.factors[0].profile
    is_simple = len(profile.pieces) == 1 or not (profile.knots or profile.is_polynomial)
    if len(problem.axes) != 1 or not is_simple or not _allows_approximation(problem):
        return NEVER
    cells = convolution.alignment(problem)
    if cells is None or (count := problem.count * cells.per_node + 2 * cells.reach) > convolution.MAX_BINS / 2:
        return NEVER
    taps = 8 * cells.reach * (Costs.numpy_profile + problem.count * 3 * Costs.product)
    return problem.sample.rows * _each(problem, Costs.few_moments) + count * 4 * Costs.copy + taps


def _spread_cost(sizes: list[int]) -> float:
    """For one point, with a window of these sizes."""
    vectors = math.prod(sizes[:-1]) * 8 * -(-sizes[-1] // 8)
    return vectors * Costs.window_node + sum(Costs.window_axis + size for size in sizes)


def _gridding_cost(problem: Problem) -> float:
    is_suited = all(gridding.suits_gridding(factor.profile) for factor in problem.factors)
    if not (problem.dimension in (2, 3) and is_suited and _allows_approximation(problem)):
        return NEVER
    box = gridding.box_for(problem)
    served = float(box.holds(gridding.saturated(problem, _some_targets(problem))).mean())
    if not served:
        return NEVER
    window = gridding.design(problem.dimension, problem.tolerance).window
    points = problem.sample.rows + problem.count * served
    integrals = sum(not factor.profile.is_gaussian for factor in problem.factors)  # Each reaches along a whole axis.
    each_node = Costs.node + integrals * box.nodes ** (1 / problem.dimension) * 2 * Costs.product
    # The other crowds of targets are taken to cost as much, for each target.
    return (box.nodes * each_node + points * _spread_cost([window] * problem.dimension)) / served


def _spreading_cost(problem: Problem) -> float:
    plans = gridding.mesh_windows(problem) if 0 < len(problem.axes) <= 3 and problem.is_basic else None
    if plans is None:
        return NEVER
    sizes = [min(windows.size, len(windows.nodes)) for windows, _ in plans]
    nodes = math.prod(len(windows.nodes) for windows, _ in plans)
    some = problem.sample.columns[:, :: -(-problem.sample.rows // _MANY_TARGETS)]
    share = len(lattice.reaching(some, [windows for windows, _ in plans])) / some.shape[1]
    return problem.sample.rows * (Costs.copy / 2 + share * _spread_cost(sizes)) + (nodes + problem.count) * Costs.copy


def _chebyshev_cost(problem: Problem) -> float:
    is_suited = problem.dimension == 2 and problem.of_peak and _allows_approximation(problem) and _is_smooth(problem)
    axes = gridding.chebyshev_cells(problem) if is_suited else None
    if axes is None:
        return NEVER
    points = gridding.CHEBYSHEV_POINTS
    first, second = (cells.size * points for cells in axes)
    reached = 2 * axes[0].reach * problem.factors[0].scale / axes[0].width * points
    smoothing = Costs.copy if problem.axes else reached * (second * Costs.product + 2 * Costs.numpy_profile)
    spreading = problem.sample.rows * points**2 * Costs.window_node
    return spreading + first * second * Costs.node + problem.count * smoothing


def _whitening_cost(problem: Problem) -> float:
    return NEVER if problem.cholesky is None else 0.0  # There is no other way.


def _images_cost(problem: Problem) -> float:
    if not problem.has_images or problem.outputs or problem.skipped is not None:
        return NEVER
    ends = len(images.corners(problem))
    if ends and problem.axes:
        return NEVER
    copies = images.near_images(problem).expected_copies()
    making = _kept(problem, problem.sample.columns.size * (copies - 1) * 4 * Costs.copy)
    return making + _cheapest(images.without_images(problem)) * copies * 2.0 ** min(ends, 100)


def _own_term_cost(problem: Problem) -> float:
    if problem.skipped is None or problem.outputs or problem.cholesky is not None:
        return NEVER
    return _cheapest(reductions.with_own_term(problem)) + problem.count * problem.dimension * Costs.numpy_profile


def _separately_cost(problem: Problem) -> float:
    if not problem.outputs or problem.cholesky is not None:
        return NEVER
    if problem.moments is not None and problem.dimension > 2:  # No quick method takes their profiles there.
        return NEVER
    parts = [part for output in reductions.single_outputs(problem) for _, part in output]
    return len(parts) * _cheapest(parts[-1])


def _tails_cost(problem: Problem) -> float:
    if problem.axes or not problem.is_basic or problem.sample.rows <= _MANY_TARGETS:
        return NEVER
    some = _some_targets(problem)
    tail = reductions.busiest_tail(problem, some)
    served = float(tail.is_served.mean())
    if served < 1 / (4 * problem.dimension):
        return NEVER
    # The other tails are taken to cost as much, for each target.
    cost = problem.sample.rows * Costs.copy / 4 + plan(problem, ["tails"])[1] * reductions.TAIL_SHARE / 2 * served
    if tail.limit and problem.dimension > 1:
        cost += problem.sample.columns.size * Costs.copy * 10 ** (problem.dimension - 2)  # The sum over the others.
    return cost / served


def _contingency_table_cost(problem: Problem) -> float:
    if len(categories.discrete_columns(problem)) < problem.dimension or not problem.is_basic:
        return NEVER
    return (_kept(problem, problem.sample.rows) + problem.count) * problem.dimension * Costs.sort


def _by_category_cost(problem: Problem) -> float:
    discrete = categories.discrete_columns(problem)
    if not 0 < len(discrete) < problem.dimension or not problem.is_basic:
        return NEVER
    sample = problem.sample
    inner = categories.continuous_part(problem)
    if problem.axes:
        groups = problem.count // inner.count
    else:
        groups = int(min(math.prod((sample.high - sample.low)[discrete] + 1), problem.count))
        inner = replace(inner, targets=inner.points[:, ::groups])
    return groups * (sample.rows * 2 * Costs.copy + _cheapest(inner))


def _product_cost(problem: Problem) -> float:
    is_product = problem.sample.dimension == 1 or problem.factors[0].profile.is_gaussian
    return 0.0 if is_product and problem.metric == "straight" else NEVER


def _radial_direct_cost(problem: Problem) -> float:
    return problem.sample.rows * problem.count * (Costs.numpy_profile + problem.sample.dimension * Costs.copy)


def _radial_blocks_cost(problem: Problem) -> float:
    each = Costs.radial_pair[not problem.factors[0].profile.is_cap]
    return _tree_cost(radial.in_columns(problem), each, False)


def _arc_gaussians_cost(problem: Problem) -> float:
    if not radial.suits_arc_gaussians(problem):
        return NEVER
    return _tree_cost(radial.in_columns(problem), Costs.loop_exponential + 3 * Costs.loop_gaussian, False)


def _has_discs(problem: Problem) -> bool:
    return len(problem.axes) == 2 and problem.metric == "straight" and problem.factors[0].profile.is_cap


def _disc_sides(problem: Problem) -> list[float]:
    """How many rows and columns of the mesh a disc covers."""
    return [min(2 * frame.radius + 1, frame.nodes) for frame in discs.frames(problem)]


def _stamps_cost(problem: Problem) -> float:
    if not _has_discs(problem):
        return NEVER
    rows, columns = _disc_sides(problem)
    return problem.sample.rows * (Costs.sort + rows * (Costs.stamp_row + columns * Costs.radial_pair[0]))


def _chords_cost(problem: Problem) -> float:
    if not (_has_discs(problem) and discs.suits_chords(problem)):
        return NEVER
    rows, columns = _disc_sides(problem)
    rim = 2 * (rows + columns)
    crowding = discs.crowding(problem)
    shared = (rows * Costs.chord + rim * Costs.rim_node[0]) / crowding + rim * Costs.rim_node[1]
    return problem.sample.rows * (Costs.sort + min(rows * Costs.chord, shared)) + problem.count * Costs.copy


def _disc_lattice(problem: Problem) -> tuple[float, list[disc_convolution.FineAxis] | None]:
    """The cheapest lattice and its cost. One that leaves the outer rows to ``chords`` is smaller."""
    rows = problem.sample.rows
    each = _disc_sides(problem)[0] * Costs.chord + Costs.sort
    best: tuple[float, list[disc_convolution.FineAxis] | None] = (NEVER, None)
    for tail in _TAILS if discs.suits_chords(problem) else _TAILS[:1]:
        if axes := disc_convolution.lattice_axes(problem, tail):
            outer = 4 * tail * rows * each + problem.count * Costs.sweep if tail else 0.0
            cost = rows * Costs.share + disc_convolution.nodes_of(axes) * Costs.fft_node + outer
            best = (cost, axes) if cost < best[0] else best
    return best


def _disc_convolution_cost(problem: Problem) -> float:
    is_quartic = _has_discs(problem) and discs.power_of(problem.factors[0].profile) == 2
    is_suited = is_quartic and _allows_approximation(problem) and not problem.sources.is_signed
    return _disc_lattice(problem)[0] if is_suited else NEVER


def _disc_convolution(problem: Problem) -> Sums:
    """It answers at all of the nodes, or at none. Uneven points may need a second, finer lattice."""
    axes = _disc_lattice(problem)[1]
    sums, excess = disc_convolution.disc_convolution(problem, axes) if axes else (problem.unanswered(), NEVER)
    if 1 < excess < _REFINEMENT ** (2 / 3):
        cost, axes = _disc_lattice(replace(problem, tolerance=problem.tolerance / _REFINEMENT))
        if axes and cost < _chords_cost(problem):
            sums, excess = disc_convolution.disc_convolution(problem, axes)
    return sums if excess <= 1 else problem.unanswered()


_BOUNDED = "a second convolution bounds the error"
_EVEN = "the nodes' rounding is small"
_SIZE = "the sum is large beside the method's absolute error"

METHODS = {
    # Every term, in NumPy.
    "gram": Method(direct.gram, _gram_cost, 10e3, "the points are near the origin, and the sum does not underflow"),
    "direct": Method(direct.direct, _direct_cost, 15e3, None),
    "separable": Method(direct.separable, _separable_cost, 50e3, None),
    # One column.
    "aligned_cells": Method(convolution.aligned_cells, _aligned_cells_cost, 50e3, _EVEN),
    "gauss_transform": Method(gauss_transform.gauss_transform, _gauss_transform_cost, 90e3, _SIZE),
    "updating": Method(updating.updating, _updating_cost, 100e3, _SIZE),
    "treecode": Method(treecode.treecode, _treecode_cost, 100e3, None, needs_loops=True),
    "proxy_treecode": Method(gauss_transform.proxy_treecode, _proxy_treecode_cost, 10e3, _SIZE, needs_loops=True),
    "linear_binning": Method(convolution.linear_binning, _linear_binning_cost, 1e6, _BOUNDED, needs_loops=True),
    # Up to three.
    "chebyshev": Method(gridding.chebyshev, _chebyshev_cost, 300e3, _EVEN, needs_loops=True),
    "spreading": Method(gridding.spreading, _spreading_cost, 200e3, "the windows fit the loop", needs_loops=True),
    "gridding": Method(gridding.gridding, _gridding_cost, 600e3, _SIZE, needs_loops=True, is_local=True),
    # Any number.
    "gaussian_blocks": Method(
        blocks.gaussian_blocks, _gaussian_blocks_cost, 100e3, "the target is near the origin", needs_loops=True
    ),
    "blocks": Method(blocks.blocks, _blocks_cost, 100e3, None, needs_loops=True),
    # Reductions.
    "whitening": Method(
        reductions.whitening, _whitening_cost, 0.0, "the target is near the origin", is_reduction=True, is_local=True
    ),
    "images": Method(images.images, _images_cost, 150e3, _SIZE, is_reduction=True),
    "own_term": Method(reductions.own_term, _own_term_cost, 50e3, "the term is under half the sum", is_reduction=True),
    "separately": Method(reductions.separately, _separately_cost, 50e3, None, is_reduction=True),
    "tails": Method(reductions.tails, _tails_cost, 1e6, _SIZE, is_reduction=True, is_local=True),
    "contingency_table": Method(categories.contingency_table, _contingency_table_cost, 150e3, None, is_reduction=True),
    "by_category": Method(categories.by_category, _by_category_cost, 150e3, "no weight underflows", is_reduction=True),
    # Radial kernels.
    "product": Method(radial.product, _product_cost, 0.0, None, is_reduction=True, is_radial=True),
    "radial_direct": Method(radial.radial_direct, _radial_direct_cost, 15e3, None, is_radial=True),
    "radial_blocks": Method(radial.radial_blocks, _radial_blocks_cost, 100e3, None, needs_loops=True, is_radial=True),
    "arc_gaussians": Method(radial.arc_gaussians, _arc_gaussians_cost, 300e3, _SIZE, needs_loops=True, is_radial=True),
    "stamps": Method(discs.stamps, _stamps_cost, 300e3, _EVEN, needs_loops=True, is_radial=True),
    "chords": Method(discs.chords, _chords_cost, 1e6, _EVEN, needs_loops=True, is_radial=True),
    "disc_convolution": Method(
        _disc_convolution, _disc_convolution_cost, 2e6, _BOUNDED, needs_loops=True, is_radial=True
    ),
}
