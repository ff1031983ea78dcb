"""Compact radial kernels on a mesh of two columns."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from parzen import _loops
from parzen._compiler import NO_WEIGHTS, aligned_zeros
from parzen._kernels.profiles import Profile, chebyshev_nodes, lagrange
from parzen._sample import Floats
from parzen._sums import budget
from parzen._sums.packing import pack
from parzen._sums.problem import Problem, Sums
from parzen._threads import run_ranges

_EPSILON = 2.0**-52
_ROWS_PER_TASK = 1 << 18
_MOST_CELLS_BEYOND = 2048  # Past either end of an axis. Points farther out are taken one at a time.
_HIGHEST_POWER = 3  # Whose polynomials fit in a vector, beside a count.
_STRIP = 4  # In radii. Rounding grows as this to the polynomial's degree.
_STRIP_ROUNDING = 1e-10
_SPREAD = 3.0  # The width over which points are about even, in interquartile ranges.
_LEAST_RADIUS = 1.0  # In spacings along a row; a shorter one has no chords to speak of.
_MOST_RADIUS = 8192.0  # The tables of chords grow with it.


class Frame(NamedTuple):
    """An axis of the mesh. See ``_loops.discs``."""

    origin: float
    inverse: float
    nodes: float
    radius: float
    first_cell: float
    last_cell: float

    @property
    def cells(self) -> int:
        return int(self.last_cell - self.first_cell) + 1


def frames(problem: Problem) -> list[Frame]:
    profile, scale = problem.factors[0][:2]
    found = []
    for axis in problem.axes:
        inverse = (len(axis) - 1) / float(axis[-1] - axis[0])
        radius = float(scale * profile.support[1] * inverse)
        beyond = float(math.ceil(min(radius + 2, _MOST_CELLS_BEYOND)))
        found.append(Frame(float(axis[0]), inverse, float(len(axis)), radius, -beyond, len(axis) + beyond))
    return found


def _unevenness(problem: Problem) -> float:
    """The most by which rounding has moved a node, in spacings."""
    return max(4 * _EPSILON * max(abs(a[0]), abs(a[-1])) * len(a) / float(a[-1] - a[0]) for a in problem.axes)


def is_even(problem: Problem, share: float) -> bool:
    """Whether taking the nodes to be evenly spaced loses under this share of the tolerance."""
    return _unevenness(problem) <= problem.tolerance * share * min(frame.radius for frame in frames(problem))


def _in_cells(problem: Problem, down: Frame, along: Frame) -> tuple[Floats, np.ndarray]:
    """The points that reach the mesh, in the order of their cells, and where each column of cells starts."""
    sample = problem.sample
    sides = (tuple(down), tuple(along))
    width = 2 + (sample.weights is not None)

    def deal(start: int, stop: int, places: np.ndarray, points: Floats) -> np.ndarray:
        weights = NO_WEIGHTS if sample.weights is None else sample.weights[start:stop]
        _loops.discs.deal(*sample.columns[:, start:stop], weights, *sides, places, points)
        return places

    def count(start: int, stop: int) -> tuple[int, np.ndarray]:
        return start, deal(start, stop, np.zeros(along.cells, np.intp), np.empty((0, width)))

    step = max(_ROWS_PER_TASK, 16 * along.cells)
    firsts, counts = zip(*run_ranges(count, sample.rows, step, sample.workers), strict=True)
    starts = np.append(0, np.sum(counts, axis=0).cumsum())
    places = dict(zip(firsts, starts[:-1] + np.cumsum(counts, axis=0) - counts, strict=True))
    points = np.empty((starts[-1], width))
    run_ranges(lambda start, stop: deal(start, stop, places[start], points), sample.rows, step, sample.workers)

    def sort(start: int, stop: int) -> None:
        some = starts[start : stop + 1]
        spare = np.empty((np.diff(some).max(), width))
        _loops.discs.sort_columns(points, some, sides[0], np.empty(down.cells + 1, np.intp), spare)

    run_ranges(sort, along.cells, 1 + along.cells * _ROWS_PER_TASK // sample.rows, sample.workers)
    return points, starts


def _by_bands(problem: Problem, add: Callable[[int, Floats], None], factor: float = 1.0) -> Sums:
    """The mesh, times a factor, from ``add(top, band)`` for each band of its rows."""
    height, width = map(len, problem.axes)
    totals = np.empty((height, width))
    lanes = _loops.simd.LANES

    def fill(top: int, stop: int) -> None:
        # Rows have entries to spare, and an odd number of cache lines, which keeps them apart in the cache.
        band = np.zeros((stop - top, (width // lanes + 2 | 1) * lanes))
        add(top, band)
        np.multiply(band[:, :width], factor, out=totals[top:stop])

    run_ranges(fill, height, _loops.discs.BAND, problem.sample.workers)
    return Sums(totals.ravel())


def stamps(problem: Problem) -> Sums:
    """Any cap: add each point's terms to the nodes in its disc."""
    if _unevenness(problem) > 0.001:
        return problem.unanswered()
    profile, scale = problem.factors[0][:2]
    down, along = frames(problem)
    lanes = _loops.simd.LANES
    xs, ys = np.array(problem.axes[0], np.float64), np.pad(np.array(problem.axes[1], np.float64), (0, lanes), "edge")
    arguments = (*_in_cells(problem, down, along), tuple(down), tuple(along), pack((profile,), (scale,))[0], xs, ys)
    return _by_bands(problem, lambda top, band: _loops.discs.stamp(*arguments, top, band))


@lru_cache(maxsize=16)
def power_of(profile: Profile) -> int:
    """The p for which a profile is a multiple of (1 - u²)ᵖ within ±1, or 0 if there is none up to the highest."""
    u = np.linspace(-1.25, 1.25, 41)
    shape = profile(u) / profile(np.zeros(1))
    powers = range(1, _HIGHEST_POWER + 1) if profile.is_cap else ()
    return next((p for p in powers if np.allclose(shape, np.maximum(1 - u**2, 0) ** p, 0, 1e-14)), 0)


def suits_chords(problem: Problem) -> bool:
    down, along = frames(problem)
    is_exact_enough = problem.tolerance * budget.CHORDS.rounding >= _STRIP_ROUNDING
    is_sized = min(down.radius, along.radius) >= _LEAST_RADIUS and max(down.radius, along.radius) <= _MOST_RADIUS
    return bool(power_of(problem.factors[0].profile)) and is_exact_enough and is_sized


def crowding(problem: Problem) -> float:
    """Roughly how many points share a cell, from the spread of each column and its number of distinct values."""
    quartiles = np.quantile(problem.sample.sorted_subsample, [0.25, 0.75], axis=1)
    sides = np.ptp(quartiles, axis=0) * _SPREAD * [frame.inverse for frame in frames(problem)]
    gaps = np.count_nonzero(np.diff(problem.sample.sorted_subsample), axis=1)
    return max(problem.sample.rows / np.prod(np.minimum(sides, gaps) + 1.0), 1.0)


def _strip(along: Frame, power: int) -> tuple[int, Floats, Floats]:
    """How many columns of cells a strip has, its knots, and their shares at each node that those cells can reach."""
    columns = math.ceil(_STRIP * along.radius)
    width = int(min(columns + 2 * along.radius + 3, along.nodes))
    knots = (chebyshev_nodes(2 * power + 1) + 1) * width / 2
    spare = (0, _loops.simd.LANES - len(knots))
    return columns, np.pad(knots, spare), np.pad(lagrange(knots, np.arange(float(width))), [(0, 0), spare])


def _stencil(down: Frame, along: Frame, power: int) -> tuple[Any, ...]:
    """What the points of one cell have in common, for each row that they can reach.

    Returns
    -------
    knots, basis : knots down the rows, in radii from the cell's middle, and their shares in each row
    halves : how many nodes on either side of the cell are in all its points' discs
    starts : where each row's nodes begin on the rim, which is in only some of the discs
    nodes : the rim's rows, and its columns from the cell's
    rim : for each node (a, b) in radii, the coefficients 1 - a² - b², 2a and 2b
    """
    reach = math.ceil(down.radius)
    offsets = np.arange(2 * reach) - reach + 0.5

    def nodes_within(margin: float) -> Floats:
        return np.sqrt(np.maximum(1 - ((np.abs(offsets) + margin) / down.radius) ** 2, 0)) * along.radius

    halves = np.floor(nodes_within(0.5)).astype(np.intp)
    counts = 2 * (np.ceil(nodes_within(-0.5)).astype(np.intp) - halves)
    starts = np.append(0, counts.cumsum())
    rows = np.repeat(np.arange(len(counts)), counts)
    steps, sides = np.divmod(np.arange(len(rows)) - starts[rows], 2)
    columns = np.where(sides, halves[rows] + steps + 1, -halves[rows] - steps)
    a, b = offsets[rows] / down.radius, (columns - 0.5) / along.radius
    rim = np.pad([1 - a**2 - b**2, 2 * a, 2 * b], [(0, 0), (0, 2 * _loops.simd.LANES)])
    knots = np.array(chebyshev_nodes(2 * power + 1))
    return knots, lagrange(knots, offsets / down.radius), halves, starts, np.stack([rows, columns], axis=1), rim


def chords(problem: Problem) -> Sums:
    """(1 - r²)ᵖ, in time that grows with a disc's rim and not its area.

    Along a row of the mesh, a point's kernel is one polynomial over a chord of its disc. So that polynomial is added
    where the chord starts and taken away where it ends, and a running sum gives the row (Chan, U, Choi and Xu 2022,
    "SLAM"). A polynomial is held as its values at a few knots. Those span a strip of a few radii, to keep its digits.

    The points of a crowded cell share the chords that lie in all their discs, and only the rim takes their terms.
    """
    profile = problem.factors[0].profile
    down, along = frames(problem)
    if not is_even(problem, budget.CHORDS.nodes):
        return problem.unanswered()
    power = power_of(profile)
    strip = _strip(along, power)
    shape = (tuple(down), tuple(along), (0,) * power, strip, _stencil(down, along, power))
    arguments = (*_in_cells(problem, down, along), *shape)
    own = threading.local()

    def add(top: int, band: Floats) -> None:
        if not hasattr(own, "changes"):
            own.changes = aligned_zeros((_loops.discs.BAND, (len(strip[2]) + 1) | 1, _loops.simd.LANES))
        _loops.discs.add_chords(*arguments, own.changes, top, band)

    return _by_bands(problem, add, profile(np.zeros(1)).item())
