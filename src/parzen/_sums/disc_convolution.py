"""A wide quartic kernel on a mesh of two columns, by a fine lattice and the FFT.

Sharing a point among 4 by 4 nodes replaces its kernel by a cubic interpolant. That is all but exact, except near the
rim, where the kernel's curvature jumps. So a second convolution, with a thin ring, bounds the error at every node.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from parzen import _loops
from parzen._compiler import NO_WEIGHTS
from parzen._sample import Floats
from parzen._sums import budget, discs
from parzen._sums.lattice import filled
from parzen._sums.problem import Problem, Sums
from parzen._threads import thread_count

_MOST_NODES = 11 << 20

# At d spacings from the rim, the error is under the interpolant of _RIM_ERROR sech(_RIM_DECAY d), times the spacing
# squared; and inside the rim, under _INNER_ERROR times its fourth power. Lengths are in radii.
_RIM_ERROR = 0.4
_RIM_DECAY = 1.86
_INNER_ERROR = 1.5
_FRINGE = 14  # Spacings past the rim, by which that has faded.
_EVEN_ERROR = 4.2  # Over the spacing cubed: what it adds up to where the points are even.
_NOISE = 1e-13  # Of the peak: the FFT's rounding.
_ROWS_AT_ONCE = 64  # That stay in cache.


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


def lattice_axes(problem: Problem) -> list[FineAxis] | None:
    """Those over the points that reach the mesh; None if there are no such points, or too many nodes."""
    from scipy.fft import next_fast_len

    widest = (problem.tolerance * budget.DISC_CONVOLUTION.interpolation / _EVEN_ERROR) ** (1 / 3)
    found = []
    for frame, low, high in zip(discs.frames(problem), problem.sample.low, problem.sample.high, strict=True):
        fineness = math.ceil(1 / (widest * frame.radius))
        reach = math.ceil(frame.radius + _FRINGE / fineness)
        first = math.floor(np.clip((low - frame.origin) * frame.inverse, -reach, frame.nodes + reach)) - 2
        last = math.ceil(np.clip((high - frame.origin) * frame.inverse, -reach, frame.nodes + reach)) + 3
        reached = range(max(first - reach, 0), min(last + reach, int(frame.nodes)))
        if not reached:
            return None
        period = next_fast_len(max(reached.stop - first, last - reached.start) + reach, real=True)
        found.append(FineAxis(fineness, 1 / (fineness * frame.radius), first, last - first, reached, period))
    return found if nodes_of(found) <= _MOST_NODES else None


def nodes_of(axes: list[FineAxis]) -> int:
    return math.prod(axis.fineness * axis.period for axis in axes)


def error_envelope(radii: Floats, spacing: float) -> Floats:
    """A function whose interpolant is at least the error of the kernel's."""
    depths = np.maximum(radii - 1, 0) / spacing
    decay = np.exp(-_RIM_DECAY * np.minimum(np.abs(radii - 1) / spacing, 40))
    inner = _INNER_ERROR * spacing**4 * np.where(depths > 0, decay, 1)
    return _RIM_ERROR * spacing**2 * 2 * decay / (1 + decay**2) + inner


def _spread(problem: Problem, axes: list[FineAxis]) -> Floats:
    sample, lanes = problem.sample, _loops.simd.LANES
    sides = zip(discs.frames(problem), axes, strict=True)
    frame = np.array([(f.origin + axis.first / f.inverse, f.inverse * axis.fineness) for f, axis in sides])
    lagrange = np.pad(np.linalg.inv(np.vander(np.arange(-1.0, 3), increasing=True)), [(0, 0), (0, lanes - 4)]).copy()

    def add(lattice: Floats, start: int, stop: int) -> None:
        weights = NO_WEIGHTS if sample.weights is None else sample.weights[start:stop]
        _loops.sharing.share_among_nodes(*sample.columns[:, start:stop], weights, frame, lagrange, lattice)

    height, width = (axis.fineness * axis.length for axis in axes)
    return filled(sample, (height, width + lanes), 16, add)[:, :width]


def _cosines(axis: FineAxis) -> Floats:
    """The matrix that takes half of an even function to half of its transform."""
    size = axis.fineness * axis.period
    turns = np.outer(np.arange(size // 2 + 1), np.arange(math.ceil(1 / axis.spacing) + _FRINGE)) % size
    cosines = 2 * np.cos(2 * np.pi / size * np.arange(size)).take(turns)
    cosines[:, 0] = 1.0
    return cosines


def disc_convolution(problem: Problem) -> Sums:
    """It answers at all of the nodes, or at none."""
    from scipy import fft

    axes = lattice_axes(problem)
    if axes is None or not discs.is_even(problem, budget.DISC_CONVOLUTION.nodes):
        return problem.unanswered()
    down, along = axes
    height, width = (axis.fineness * axis.period for axis in axes)
    workers = thread_count(problem.sample.workers)
    spectrum = fft.rfft(_spread(problem, axes), width, workers=workers)
    spectrum = fft.fft(spectrum, height, axis=0, overwrite_x=True, workers=workers)
    left, right = map(_cosines, axes)
    radii = np.hypot(np.arange(left.shape[1])[:, None] * down.spacing, np.arange(right.shape[1]) * along.spacing)
    rows, columns = ((np.array(axis.reached) - axis.first) % axis.period for axis in axes)

    def at_nodes(quadrant: Floats, kind: type) -> Floats:
        across = (quadrant / down.fineness) @ right.T
        folded: np.ndarray = np.zeros((down.period, len(right)), kind)
        for start in range(0, height, down.period):  # Taking every so many rows folds the spectrum.
            for top in range(0, down.period, _ROWS_AT_ONCE):
                chosen = np.arange(start + top, start + min(top + _ROWS_AT_ONCE, down.period))
                response = left[np.minimum(chosen, height - chosen)] @ across
                folded[top : top + len(chosen)] += spectrum[chosen[0] : chosen[-1] + 1] * response
        lines = fft.ifft(folded, axis=0, overwrite_x=True, workers=workers)
        return fft.irfft(lines, width, workers=workers)[:, :: along.fineness]

    values = at_nodes(np.maximum(1 - radii**2, 0) ** 2, np.complex128).take(rows, axis=0).take(columns, axis=1)
    worst = at_nodes(error_envelope(radii, max(down.spacing, along.spacing)), np.complex64).max()
    profile = problem.factors[0].profile
    peak = values.max()
    if worst > problem.tolerance * budget.DISC_CONVOLUTION.interpolation * peak:
        return problem.unanswered()
    values *= (values > _NOISE * peak) * profile(np.zeros(1))
    totals = np.zeros(tuple(map(len, problem.axes)))
    totals[down.reached.start : down.reached.stop, along.reached.start : along.reached.stop] = values
    return Sums(totals.ravel())
