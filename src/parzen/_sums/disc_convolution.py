"""A wide quartic kernel on a mesh of two columns, by a fine lattice and the FFT.

Sharing a point among 4 by 4 nodes replaces its kernel by a cubic interpolant. That is all but exact, except near the
rim, where the kernel's curvature jumps. So a second convolution, with a thin ring, bounds the error at every node.
The lattice need only span the crowded part of the mesh: the points beyond it are few, and are summed exactly.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from parzen import _loops
from parzen._blas import one_blas_thread
from parzen._compiler import NO_WEIGHTS
from parzen._sample import Floats
from parzen._sums import budget, discs
from parzen._sums.lattice import filled
from parzen._sums.problem import Problem, Sums
from parzen._threads import run_ranges, thread_count

_MOST_NODES = 11 << 20

# At d spacings from the rim, the error is under the interpolant of _RIM_ERROR sech(_RIM_DECAY d), times the spacing
# squared; and inside the rim, under _INNER_ERROR times its fourth power. Lengths are in radii, and the spacing
# is that across the rim.
_RIM_ERROR = 0.4
_RIM_DECAY = 1.86
_INNER_ERROR = 1.5
_FRINGE = 14  # Spacings past the rim, by which that has faded.
_EVEN_ERROR = 4.25  # Over the mean of the spacing cubed: what it adds up to where the points are even.
_NOISE = 1e-13  # Of the peak: the FFT's rounding.
_ROWS_AT_ONCE = 64  # That stay in cache.
_ANGLES = (np.arange(16) + 0.5) * np.pi / 32  # Round a quarter of the rim.


class FineAxis(NamedTuple):
    """A lattice along one axis of the mesh.

    Attributes
    ----------
    fineness : its spacings to one of the mesh
    spacing : in radii
    first, length : where it starts and how far it runs, in the mesh's spacings from its first node
    reached : the mesh's nodes that the points reach
    period : of the FFT, in the mesh's spacings
    """

    fineness: int
    spacing: float
    first: int
    length: int
    reached: range
    period: int


def _spacing_across(down: Floats, along: Floats, spacings: tuple[float, float]) -> Floats:
    """The lattice's spacing as the rim meets it in this direction. It is finest along a diagonal."""
    fourth = ((down * spacings[0]) ** 4 + (along * spacings[1]) ** 4) / (down**2 + along**2) ** 2
    return np.sqrt(np.sqrt(fourth))


@lru_cache(maxsize=16)
def _finenesses(radii: tuple[float, float], tolerance: float) -> tuple[int, int]:
    """The coarsest that meet the tolerance where the points are even."""
    allowed = tolerance * budget.DISC_CONVOLUTION.interpolation / _EVEN_ERROR
    enough = [math.ceil(1 / (allowed ** (1 / 3) * radius)) for radius in radii]

    def is_fine(pair: tuple[int, ...]) -> bool:
        spacings = (1 / (pair[0] * radii[0]), 1 / (pair[1] * radii[1]))
        return bool(np.mean(_spacing_across(np.cos(_ANGLES), np.sin(_ANGLES), spacings) ** 3) <= allowed)

    # The first axis is the cheaper one to refine.
    pairs = sorted(product(*(range(max(k - 1, 1), k + 1) for k in enough)), key=lambda p: (p[0] * p[1], p[1]))
    down, along = next(filter(is_fine, pairs), enough)
    return down, along


def lattice_axes(problem: Problem, tail: float) -> list[FineAxis] | None:
    """Those over the points that reach the mesh, but for about this share at each end of each column.

    None if there are no such points, or too many nodes.
    """
    from scipy.fft import next_fast_len

    sample, frames = problem.sample, discs.frames(problem)
    skipped = int(tail * sample.sorted_subsample.shape[1])
    ends = sample.sorted_subsample[:, [skipped, -1 - skipped]] if tail else np.array([sample.low, sample.high]).T
    finenesses = _finenesses((frames[0].radius, frames[1].radius), problem.tolerance)
    found = []
    for frame, fineness, (low, high) in zip(frames, finenesses, ends.tolist(), strict=True):
        reach = math.ceil(frame.radius + _FRINGE / fineness)
        first = math.floor(min(max((low - frame.origin) * frame.inverse, -reach), frame.nodes + reach)) - 2
        last = math.ceil(min(max((high - frame.origin) * frame.inverse, -reach), frame.nodes + reach)) + 3
        reached = range(max(first - reach, 0), min(last + reach, int(frame.nodes)))
        if not reached:
            return None
        period = next_fast_len(max(reached.stop - first, last - reached.start) + reach, real=True)
        found.append(FineAxis(fineness, 1 / (fineness * frame.radius), first, last - first, reached, period))
    return found if nodes_of(found) <= _MOST_NODES else None


def nodes_of(axes: list[FineAxis]) -> int:
    return math.prod(axis.fineness * axis.period for axis in axes)


def error_envelope(down: Floats, along: Floats, spacings: tuple[float, float]) -> Floats:
    """A function of the offsets from a kernel's centre, whose interpolant is at least the error of the kernel's."""
    radii = np.hypot(down, along)
    spacing = _spacing_across(np.where(radii > 0, down, 1), along, spacings)
    decay = np.exp(-_RIM_DECAY * np.minimum(np.abs(radii - 1) / spacing, 40))
    inner = _INNER_ERROR * max(spacings) ** 4 * np.where(radii > 1, decay, 1)
    return _RIM_ERROR * spacing**2 * 2 * decay / (1 + decay**2) + inner


def _spread(problem: Problem, axes: list[FineAxis]) -> tuple[Floats, np.ndarray]:
    """The lattice, and the rows that lie beyond it."""
    sample, lanes = problem.sample, _loops.simd.LANES
    sides = zip(discs.frames(problem), axes, strict=True)
    frame = np.array([(f.origin + axis.first / f.inverse, f.inverse * axis.fineness) for f, axis in sides])
    lagrange = np.pad(np.linalg.inv(np.vander(np.arange(-1.0, 3), increasing=True)), [(0, 0), (0, lanes - 4)]).copy()
    is_shared = np.empty(sample.rows, bool)

    def add(lattice: Floats, start: int, stop: int) -> None:
        weights = NO_WEIGHTS if sample.weights is None else sample.weights[start:stop]
        points = sample.columns[:, start:stop]
        _loops.sharing.share_among_nodes(*points, weights, frame, lagrange, lattice, is_shared[start:stop])

    height, width = (axis.fineness * axis.length for axis in axes)
    return filled(sample, (height, width + lanes), 16, add)[:, :width], np.flatnonzero(~is_shared)


def _cosines(axis: FineAxis) -> Floats:
    """The matrix that takes half of an even function to half of its transform."""
    size = axis.fineness * axis.period
    turns = np.outer(np.arange(size // 2 + 1), np.arange(math.ceil(1 / axis.spacing) + _FRINGE)) % size
    cosines = 2 * np.cos(2 * np.pi / size * np.arange(size)).take(turns)
    cosines[:, 0] = 1.0
    return cosines


def _exactly(problem: Problem, rows: np.ndarray) -> Floats:
    """The sums of these rows alone, shaped as the mesh."""
    sample, shape = problem.sample, tuple(map(len, problem.axes))
    if not rows.size:
        return np.zeros(shape)
    weights = None if sample.weights is None else sample.weights[rows]
    some = replace(problem, sources=problem.sources.derived(sample.columns.take(rows, axis=1), weights))
    return (discs.chords if discs.suits_chords(some) else discs.stamps)(some).totals.reshape(shape)


@one_blas_thread()  # Its idle threads would spin against those of the FFT.
def disc_convolution(problem: Problem, axes: list[FineAxis]) -> tuple[Sums, float]:
    """The sums, and the bound on their error over what the tolerance allows."""
    from scipy import fft

    if not discs.is_even(problem, budget.DISC_CONVOLUTION.nodes):
        return problem.unanswered(), math.inf
    down, along = axes
    height, width = (axis.fineness * axis.period for axis in axes)
    workers = thread_count(problem.sample.workers)
    lattice, beyond = _spread(problem, axes)
    spectrum: np.ndarray = np.zeros((height, width // 2 + 1), np.complex128)

    def transform(start: int, stop: int) -> None:
        spectrum[start:stop] = fft.rfft(lattice[start:stop], width)

    run_ranges(transform, len(lattice), _ROWS_AT_ONCE, workers)
    spectrum = fft.fft(spectrum, axis=0, overwrite_x=True, workers=workers)
    left, right = map(_cosines, axes)
    x: Floats = np.arange(left.shape[1], dtype=np.float64)[:, None] * down.spacing
    y: Floats = np.arange(right.shape[1], dtype=np.float64) * along.spacing
    rows, columns = ((np.array(axis.reached) - axis.first) % axis.period for axis in axes)

    def at_nodes(quadrant: Floats, kind: type) -> Floats:
        response = np.linalg.multi_dot(
            [part.astype(kind, copy=False) for part in (left, quadrant / down.fineness, right.T)]
        )
        pairs: np.ndarray = np.zeros((down.period, 2 * len(right)), kind)
        _loops.sharing.fold_product(spectrum.view(np.float64), response, pairs)  # As if taking every so many rows.
        folded = pairs.view(np.result_type(kind, np.complex64))
        lines = fft.ifft(folded, axis=0, overwrite_x=True, workers=workers)
        return fft.irfft(lines, width, workers=workers)[:, :: along.fineness]

    values = at_nodes(np.maximum(1 - x**2 - y**2, 0) ** 2, np.float64).take(rows, axis=0).take(columns, axis=1)
    worst = at_nodes(error_envelope(x, y, (down.spacing, along.spacing)), np.float32).max()
    height_at_centre = problem.factors[0].profile(np.zeros(1)).item()
    values *= (values > _NOISE * values.max()) * height_at_centre
    totals = _exactly(problem, beyond)
    totals[down.reached.start : down.reached.stop, along.reached.start : along.reached.stop] += values
    allowed = problem.tolerance * budget.DISC_CONVOLUTION.interpolation * float(totals.max())
    return Sums(totals.ravel()), float(worst) * height_at_centre / allowed if allowed > 0 else math.inf
