"""Giving a table's density the margins of its columns' own models, and keeping its copula (Sklar 1959).

A table's weights are chosen for all columns at once, so a margin G is less accurate than that column's own estimate F,
above all at a bound. Composing each warp with G⁻¹(F(x)) makes them equal. But that moves the column against the others,
which a tight relation among them cannot bear, so it is done only as far as it costs little.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from parzen._density.mixture import Mixture
from parzen._geometry.domain import Domain
from parzen._joint.batches import LayerBatch
from parzen._joint.charts import WarpedLayers
from parzen._joint.pilots import inverted
from parzen._joint.stack import Stack
from parzen._joint.warps import Warp, coefficients_for, greville
from parzen._sample import Floats
from parzen._threads import run_quietly

_MESH = np.sinh(np.linspace(-3.6, 3.6, 257))  # On a warped column, whose deviation is about 1.
_FINE_MESH = np.sinh(np.linspace(-3.6, 3.6, 2049))
_TAIL_ROWS = 10.0  # Beyond so many from an open end, the table's own heavy tail stays.
_BEARABLE = 0.01  # In nats a row: the cost of the move at which half of it is made.
_BULK = 2.3  # In deviations. Beyond, a warp stretches the least move towards a bound into a large one.
_SLOPE_CHANGES = (0.01, 4.0)  # The least and most, at a bound.
_ROUGH = 1e-7


def with_margins(stack: Stack, margins: Mapping[int, Mixture], size: float) -> Stack:
    """``margins`` are by the number of a continuous column with no point masses. ``size`` is the table's, in rows."""
    charts = [_ChartMargins(chart) for chart in stack.charts]
    columns = list(margins)

    def match(index: int) -> list[Warp]:
        return _matched(charts, columns[index], margins[columns[index]], size)

    matched = dict(zip(columns, run_quietly(match, len(columns), stack.layers[0].workers), strict=True))
    changed = [
        replace(chart, warps=tuple(matched[j][k] if j in matched else warp for j, warp in enumerate(chart.warps)))
        for k, chart in enumerate(stack.charts)
    ]
    return replace(stack, charts=tuple(changed))


class _ChartMargins:
    """What a chart's layers give each of its warped columns."""

    def __init__(self, chart: WarpedLayers) -> None:
        self.warps = chart.warps
        self.layers = chart.layers
        self.shares = np.exp([layer.log_share for layer in chart.layers])
        self.means = np.hstack([layer.mean for layer in chart.layers])
        roots = np.array([layer.root for layer in chart.layers])
        self.deviations = np.linalg.norm(roots, axis=2).T
        # The reciprocal of each column's variance within a kernel, given the others, summed over the probability.
        self.precisions = self.shares @ np.square(inverted(roots)).sum(axis=1)
        self.sizes = np.array([len(layer.weights) for layer in chart.layers])
        self.weights = np.concatenate([layer.weights for layer in chart.layers])

    def mesh_logs(self, j: int) -> Floats:
        """The log of a column's density on the mesh. Kernels finer than that are widened to it."""
        means = self.means[j]
        deviations = np.maximum(self.deviations[j], np.interp(means, _MESH, np.gradient(_MESH)))
        offsets = np.concatenate([layer.centres[j] for layer in self.layers]) - means.repeat(self.sizes)
        offsets /= deviations.repeat(self.sizes)
        shapes = (means[:, None].copy(), 1 / deviations[:, None, None], np.empty((len(means), 0)))
        line = LayerBatch(np.log(self.shares), *shapes, np.append(0, self.sizes.cumsum()), offsets[None], self.weights)
        no_codes = np.empty((0, len(_MESH)), np.intp)
        return line.add_logs(np.full(len(_MESH), -100.0), _MESH[None], no_codes, _ROUGH, _ROUGH)

    def below(self, mesh_logs: Floats, warped: Floats) -> Floats:
        """The probability below some values of that column."""
        density = np.exp(_interpolated(_FINE_MESH, _MESH, mesh_logs))
        below = np.append(0, (np.diff(_FINE_MESH) * (density[1:] + density[:-1])).cumsum())
        return _interpolated(warped, _FINE_MESH, below * (self.shares.sum() / below[-1]))


def _matched(charts: Sequence[_ChartMargins], j: int, margin: Mixture, size: float) -> list[Warp]:
    """A column's warp in each chart. They share their knots, so the work is done where their coefficients stand."""
    warps = [chart.warps[j] for chart in charts]
    knots, domain = warps[0].knots, warps[0].domain
    places = greville(knots)
    logs = [chart.mesh_logs(j) for chart in charts]
    lines = [warp.threshold(places).clip(_MESH[0], _MESH[-1]) for warp in warps]
    present = np.sum(list(map(_ChartMargins.below, charts, logs, lines)), axis=0)
    move = _move(present, np.exp(margin.log_probability(places[None], False)), domain, size)

    cost = 0.0
    for chart, line in zip(charts, lines, strict=True):
        bulk = line.clip(-_BULK, _BULK)
        shifts = np.interp(present + move, present, bulk) - bulk
        cost += chart.precisions[j] * (np.gradient(present) @ shifts**2) / 2
    move /= 1 + (cost / _BEARABLE) ** 2
    moved = np.where(np.abs(move) > 1e-12, _interpolated(present + move, present, places), places)
    moved = np.maximum.accumulate(moved)
    warps = [replace(warp, coefficients=coefficients_for(knots, warp.curve(moved)[0])) for warp in warps]

    # A bound itself has no image, so its density is a convention. The slope there makes it that of the column's model.
    for end, inwards in ((0, 1), (-1, -1)):
        if knots[end] in (domain.low, domain.high):
            bound = knots[[end]]
            images = [warp.forward(bound) for warp in warps]
            density = sum(
                np.exp(np.interp(z, _MESH, each) + slope) for (z, slope), each in zip(images, logs, strict=True)
            )
            ratio = float((margin.pdf(bound[None]) / (density + 1e-300)).clip(*_SLOPE_CHANGES).item())
            warps = [_steeper_at(warp, end, inwards, ratio) for warp in warps]
    return warps


def _steeper_at(warp: Warp, end: int, inwards: int, ratio: float) -> Warp:
    """With the slope at one end so many times as large, as far as it stays increasing."""
    coefficients = warp.coefficients.copy()
    first, second, third = coefficients[end::inwards][:3]
    coefficients[end + inwards] = first + inwards * min(ratio * abs(second - first), 0.9 * abs(third - first))
    return replace(warp, coefficients=coefficients)


def _move(present: Floats, wanted: Floats, domain: Domain, size: float) -> Floats:
    """What turns one cdf into another, but for the tails beyond a few rows."""
    steps, wanted_steps = np.diff(present), np.diff(wanted).clip(0)
    below = (present[1:] + present[:-1]) / 2
    trust = np.ones(len(steps))
    for end, tail in ((domain.low, below), (domain.high, 1 - below)):
        if not math.isfinite(end):
            trust *= -np.expm1(-np.square(tail * size / _TAIL_ROWS))
    scale = trust @ steps / max(trust @ wanted_steps, 1e-300)
    return np.append(0, (trust * (scale * wanted_steps - steps)).cumsum())


def _interpolated(x: Floats, nodes: Floats, values: Floats) -> Floats:
    """By cubics that do not overshoot (Fritsch and Carlson 1980). Straight lines would leave ripples in a density."""
    lengths = np.maximum(np.diff(nodes), 1e-30)
    secants = np.diff(values) / lengths
    before, after = secants[:-1], secants[1:]
    slopes = before + (after - before) * lengths[:-1] / (lengths[:-1] + lengths[1:])
    most = 3 * np.minimum(np.abs(before), np.abs(after)) * (np.sign(before) == np.sign(after))
    slopes = np.concatenate([secants[:1], slopes.clip(-most, most), secants[-1:]])
    k = nodes[1:-1].searchsorted(x)
    t = ((x - nodes[k]) / lengths[k]).clip(0, 1)
    bend = (1 - t) * ((slopes[k] - secants[k]) * (1 - t) - (slopes[k + 1] - secants[k]) * t)
    return values[k] + lengths[k] * t * (secants[k] + bend)
