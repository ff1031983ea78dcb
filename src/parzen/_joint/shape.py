"""The slope and curvature of a table's density, and its landscape for modes and regions."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from parzen._blas import one_blas_thread
from parzen._geometry.domain import Domain
from parzen._inference.log_density import NO_DENSITY, LogDensity, is_top
from parzen._joint.layers import NormalLayer
from parzen._joint.stack import Stack, StackedMixture
from parzen._joint.warps import EDGE
from parzen._sample import Floats
from parzen._threads import cached_property

_PAIRS_AT_ONCE = 1 << 16
_NEGLIGIBLE = 1e-10  # Of the density, for a layer.
_LINE_NODES = 1 << 12


@one_blas_thread()
def relative_derivatives(stack: Stack, points: Floats) -> tuple[Floats, Floats, Floats]:
    """The log density; and over the density, its (m, q) gradient and (m, q, q) Hessian in the continuous columns."""
    logs = stack.logpdf(points, None)
    q, unit = len(stack.continuous), np.eye(len(stack.continuous))
    slopes, bends = np.zeros((len(logs), q)), np.zeros((len(logs), q, q))
    for moved, chart in product(stack.images(points), stack.charts):
        (live,) = (np.isfinite(logs) & np.isfinite(moved).all(axis=0)).nonzero()
        codes, values = stack.codes(moved[:, live])[0], moved[:, live][stack.continuous]
        warped, offsets = chart.forward(values, None)
        share, first, second = np.zeros(len(live)), np.zeros((len(live), q)), np.zeros((len(live), q, q))
        for layer in chart.layers:
            chances = sum(np.log(table)[numbers] for table, numbers in zip(layer.tables, codes, strict=True))
            _add_layer(layer, warped, offsets + chances - logs[live], share, first, second)
        # The density is that of the warped point times each warp's slope, whose logarithm has these two derivatives.
        stretch, lean, turn = np.array([w.derivatives(x) for w, x in zip(chart.warps, values, strict=True)]).T.swapaxes(
            0, 1
        )
        first *= stretch
        crossed = first[:, None] * lean[..., None]
        slopes[live] += first + share[:, None] * lean
        bends[live] += second * stretch[:, None] * stretch[..., None] + crossed + crossed.mT + crossed * unit
        bends[live] += share[:, None, None] * (lean[:, None] * lean[..., None] + turn[:, None] * unit)
    return logs, slopes, bends


def _add_layer(
    layer: NormalLayer, points: Floats, offsets: Floats, share: Floats, first: Floats, second: Floats
) -> None:
    """Add a layer's value and two derivatives, times ``exp(offsets)``."""
    whitened, centres = layer.whitened(points), layer.whitened(layer.centres)
    (near,) = (layer.log_bounds(whitened) + offsets > math.log(_NEGLIGIBLE)).nonzero()
    if not near.size:
        return
    q, inverse = len(points), layer.inverse
    powers = np.vstack([np.ones(centres.shape[1]), centres, (centres[:, None] * centres).reshape(q * q, -1)])
    heights = np.log(layer.weights) - np.einsum("jn,jn->n", centres, centres) / 2
    for rows in np.array_split(near, 1 + len(near) * centres.shape[1] // _PAIRS_AT_ONCE):
        here = whitened.T[rows]
        terms = here @ centres
        terms += heights
        terms += (layer.log_peak + offsets[rows] - np.einsum("mj,mj->m", here, here) / 2)[:, None]
        moments = np.exp(terms.clip(-300, 700, out=terms), out=terms) @ powers.T
        totals, means = moments[:, :1], moments[:, 1 : q + 1]
        gaps = means - totals * here
        squares = (
            moments[:, q + 1 :].reshape(-1, q, q) - means[:, None] * here[..., None] - here[:, None] * gaps[..., None]
        )
        share[rows] += totals[:, 0]
        first[rows] += gaps @ inverse
        second[rows] += inverse.T @ (squares - totals[..., None] * np.eye(q)) @ inverse


@dataclass(frozen=True, eq=False)
class StackLogDensity(LogDensity):
    """The landscape of a stack. Distances are still measured in the fixed bandwidth."""

    mixture: StackedMixture

    @classmethod
    def of(cls, mixture: StackedMixture, logged: list[int], ripple: float) -> StackLogDensity:
        """In several columns, it stops just short of the bounds: the last of a warp's stretch makes no real modes."""
        domains = list(mixture.domains)
        for j in [j for j in mixture.bounded if mixture.dimension > 1 and not domains[j].periodic]:
            inner = np.quantile(mixture.components[0].sample.sorted_subsample[j], [EDGE, 1 - EDGE])
            ends = np.array([domains[j].low, domains[j].high])
            domains[j] = Domain(*np.where(np.isfinite(ends), inner.clip(*ends), ends).tolist())
        return cls(replace(mixture, domains=tuple(domains)), logged, ripple)

    def coarse(self) -> LogDensity:
        return self

    @cached_property
    def line(self) -> tuple[Floats, Floats]:
        points, chances = self.mixture.stack.quadrature
        below, domain = chances.cumsum(), self.mixture.domains[0]
        is_kept = (below > EDGE * math.isfinite(domain.low)) & (below <= 1 - EDGE * math.isfinite(domain.high) + 1e-9)
        nodes = np.unique(points[is_kept | domain.periodic])
        ends = [end for end in (domain.low, domain.high) if math.isfinite(end) and not domain.periodic]
        nodes = np.union1d(nodes[:: 1 + len(nodes) // _LINE_NODES], ends)
        nodes = nodes[np.append(True, np.diff(nodes) > self.deviations[0] / 256) | np.isin(nodes, ends)]
        heights = self.heights(nodes[None])
        starts = np.flatnonzero(is_top(heights) & (heights > heights.max() - 30) & ~np.isin(nodes, ends))
        tops, top_heights = self.climb(nodes[None, starts], 1 / 8, 16)
        nodes, first = np.unique(np.r_[nodes, tops[0]], return_index=True)
        return nodes, np.r_[heights, top_heights][first]

    def _exact_shape(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        logs, slopes, bends = relative_derivatives(self.mixture.stack, points)
        bends -= slopes[:, None] * slopes[..., None]
        slopes[:, self.logged] -= 1
        heights = np.maximum(logs - points[self.logged].sum(axis=0), NO_DENSITY)
        return heights, slopes * self.deviations, bends * np.outer(self.deviations, self.deviations)
