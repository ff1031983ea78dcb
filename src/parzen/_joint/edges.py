"""Estimates for two columns whose density is cut off at a bound, as a posterior's often is.

A warp stretches the ground beside a bound without end, so kernels there rest on few rows. A mixture of normals that are
themselves cut has no such trouble. It is fitted to a histogram (Cadez, Smyth, McLachlan and McLaren 2002), as a sum of
exponentials of quadratics, which may also be flat or rise towards the bound. Then it is redrawn as narrow kernels on a
lattice in a chart, so that its marginals and conditionals are those of any other layer.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parzen._joint import pilots
from parzen._joint.layers import NormalLayer
from parzen._joint.pilots import WarpedRows
from parzen._joint.table import thinned
from parzen._joint.warps import Warp
from parzen._sample import Floats
from parzen._sums.problem import grid_points
from parzen._threads import cached_property

_CELLS = 56  # Of the histogram, in each column.
_OUTSIDE = 5e-4  # The box is that of all rows but so many on each side,
_PADDING = 0.15  # with this share of its width added, up to any bound.
_SEEDED_ROWS = 1024
_SEED_ROUNDS = (8,)
_MOST_STEPS = 25
_CONVERGED = 0.05  # A gain in the log likelihood.
_RIDGE = 1e-4  # In rows. It keeps the step of a nearly empty cluster finite.
_NODES = 96  # Of the lattice, in each column.
_DEEPEST = 4.6  # How far it follows a warp towards a bound.
_KERNEL_WIDTH = 0.8  # In its steps. That leaves a ripple of 1e-5.
_SHARPENINGS = 4
_LEAST_MASS = 1e-12


@dataclass(frozen=True, eq=False)
class EdgeBox:
    """Where the rows are: the low and the high corner, and the warps of the chart in which estimates are redrawn."""

    corners: Floats
    warps: Sequence[Warp]

    @classmethod
    def at_an_edge(cls, values: Floats, warps: Sequence[Warp]) -> EdgeBox | None:
        """That of some rows on the working scale, if they are of two smooth columns and come near a bound."""
        if len(warps) != 2 or all(w.domain.is_whole_line for w in warps) or any(len(w.masses.values) for w in warps):
            return None
        low, high = np.quantile(values, [_OUTSIDE, 1 - _OUTSIDE], axis=1)
        bounds = np.array([(warp.domain.low, warp.domain.high) for warp in warps]).T
        corners = np.array([low - _PADDING * (high - low), high + _PADDING * (high - low)]).clip(*bounds)
        return cls(corners, warps) if (corners == bounds).any() and (high > low).all() else None

    def unit(self, values: Floats) -> Floats:
        """From -1 to 1 within the box."""
        low, high = self.corners[..., None]
        return 2 * (values - low) / (high - low) - 1

    def fitted(self, values: Floats, weights: Floats, start: Floats | int) -> Floats:
        """The (K, 6) coefficients of a mixture, fitted from some others or from so many seeded clusters."""
        places = self.unit(values)
        is_inside = (np.abs(places) <= 1).all(axis=0)
        places, weights = places.compress(is_inside, axis=1), weights[is_inside]
        i, j = ((places + 1) * (_CELLS / 2)).astype(np.intp).clip(max=_CELLS - 1)
        counts = np.bincount(i * _CELLS + j, weights, _CELLS**2).astype(np.float64)
        coefficients = _seeded(places, weights, start) if isinstance(start, int) else start
        return _climbed(coefficients, counts)

    def kernels_at(self, points: Floats) -> list[Floats]:
        """For each column, the lattice's kernels at some warped points."""
        return list(map(_kernels, self._nodes[0], self._widths, points))

    def logs(self, coefficients: Floats, kernels: list[Floats]) -> Floats:
        """The log density of a mixture as it is redrawn, at the points where these kernels were taken."""
        across, up = kernels
        return np.log(np.einsum("mj,mj->m", across @ self._redrawn(coefficients), up) + 1e-300)

    def layer(self, mixtures: Sequence[tuple[Floats, float]]) -> NormalLayer:
        """The sum of some mixtures, from the coefficients and the weight of each."""
        masses = np.sum([weight * self._redrawn(coefficients).ravel() for coefficients, weight in mixtures], axis=0)
        (kept,) = (masses > _LEAST_MASS).nonzero()
        total = float(masses[kept].sum())
        centres = grid_points(self._nodes[0]).take(kept, axis=1)
        return NormalLayer(math.log(total), centres, masses[kept] / total, np.diag(self._widths), ())

    def _redrawn(self, coefficients: Floats) -> Floats:
        """The masses of the lattice's kernels that add up to a mixture, by the deconvolution of Gold (1964)."""
        _, terms, log_slopes = self._nodes
        logs = coefficients @ terms - log_slopes
        wanted = np.exp(np.maximum(logs - logs.max(), -60)).sum(axis=0).reshape(_NODES, _NODES)
        steps = np.arange(_NODES, dtype=np.float64)
        smoother = _kernels(steps, _KERNEL_WIDTH, steps)
        masses = wanted.copy()
        for _ in range(_SHARPENINGS):
            masses *= wanted / (smoother @ masses @ smoother)
        return masses / masses.sum()

    @cached_property
    def _nodes(self) -> tuple[list[Floats], Floats, Floats]:
        """The lattice's axes; and at its nodes, the quadratic's terms and the log of the chart's Jacobian."""
        axes, values, slopes = [], [], []
        for warp, ends in zip(self.warps, self.corners.T, strict=True):
            is_bound = ends == [warp.domain.low, warp.domain.high]
            first, last = np.where(is_bound, [-_DEEPEST, _DEEPEST], warp.threshold(ends))
            axes.append(np.linspace(first, last, _NODES))
            values.append(warp.backward(axes[-1]))
            slopes.append(warp.forward(values[-1], None)[1])
        return axes, _terms(self.unit(grid_points(values))), grid_points(slopes).sum(axis=0)

    @property
    def _widths(self) -> Floats:
        return _KERNEL_WIDTH * np.array([axis[1] - axis[0] for axis in self._nodes[0]])


def _kernels(axis: Floats, width: float, points: Floats) -> Floats:
    exponents = np.square((points[:, None] - axis) * (math.sqrt(0.5) / width))
    return np.exp(-exponents.clip(max=100)) / (width * math.sqrt(2 * math.pi))


def _terms(places: Floats) -> Floats:
    x, y = places
    return np.array([np.ones(len(x)), x, y, x * x, x * y, y * y])


def _seeded(places: Floats, weights: Floats, count: int) -> Floats:
    """The coefficients of an ordinary mixture, whose exponentials are counts in the cells."""
    rows = thinned(WarpedRows(places, np.empty((0, len(weights)), np.intp), (), weights), _SEEDED_ROWS)
    pilot = pilots.refined(pilots.seeded_groups(rows, count, np.random.default_rng(count)), rows, _SEED_ROUNDS)
    precisions = pilot.inverses.mT @ pilot.inverses
    precisions /= np.maximum(precisions.trace(axis1=1, axis2=2) / _CELLS**2, 1)[:, None, None]  # No finer than a cell.
    slopes = np.einsum("kij,kj->ki", precisions, pilot.means)
    heights = pilot.shares * np.sqrt(np.linalg.det(precisions)) * (2 * weights.sum() / math.pi / _CELLS**2)
    constants = np.log(heights) - (slopes * pilot.means).sum(axis=1) / 2
    return np.c_[constants, slopes, -precisions[:, 0, 0] / 2, -precisions[:, 0, 1], -precisions[:, 1, 1] / 2]


def _climbed(coefficients: Floats, counts: Floats) -> Floats:
    """EM on the Poisson likelihood of a histogram, with one of Newton's steps for each M step (Lange 1995)."""
    terms = _terms(grid_points([(np.arange(_CELLS) + 0.5) * (2 / _CELLS) - 1] * 2))
    products = (terms[:, None] * terms).reshape(-1, terms.shape[1]).T
    best, move = -math.inf, np.zeros(coefficients.shape)
    for _ in range(_MOST_STEPS):
        parts = np.exp(((coefficients + move) @ terms).clip(-60, 60))
        expected = parts.sum(axis=0)
        likelihood = counts @ np.log(expected) - expected.sum()
        if likelihood < best:
            move /= 3
            continue
        coefficients, gain, best = coefficients + move, likelihood - best, likelihood
        if gain < _CONVERGED:
            break
        curvatures = (parts @ products).reshape(-1, len(terms), len(terms)) + _RIDGE * np.eye(len(terms))
        move = np.linalg.solve(curvatures, (parts @ (terms * (counts / expected - 1)).T)[..., None])[..., 0]
    return coefficients
