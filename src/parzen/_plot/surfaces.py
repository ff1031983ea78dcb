"""The numbers of an estimate of two columns, for its regions, its heat map and its coloured rows."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from parzen._errors import ParzenWarning
from parzen._plot.axis import Axis
from parzen._plot.detail import brightest, without_confetti
from parzen._plot.shapes import MAX_MARKS, Extras, Surface, observed
from parzen._sample import Floats
from parzen._sketch.condensed import is_grainy, require_rows

_MAP_NODES = 192
_FINE_MAP_NODES = 320
_UNRESOLVED = 0.02  # A grid that misses more of the rows' probability than this has peaks between its nodes.


def surface(f: Any, axes: Sequence[Axis], extras: Extras, size: tuple[int, int] = (_MAP_NODES, _MAP_NODES)) -> Surface:
    """An estimate of two columns, with the smallest regions of the picture that hold each mass."""
    shape, areas = _gridded(f, axes, extras, size)
    masses = np.unique(extras.masses)[::-1]
    masses = masses[masses < 1 - shape.outside]

    def levels_of(density: Floats) -> Floats:
        order = density.argsort(axis=None)
        below = shape.outside + (density * areas).take(order).cumsum()  # What a grid misses is in its peaks.
        return density.take(order.take(below.searchsorted(1 - masses), mode="clip"))

    may_average = getattr(f, "adaptive", False) and not any(axis.is_discrete for axis in axes)
    density = without_confetti(shape.density, levels_of) if may_average else shape.density
    levels = levels_of(density)
    return replace(shape, density=density, masses=masses, levels=levels, is_averaged=density is not shape.density)


def heat_map(f: Any, axes: Sequence[Axis], extras: Extras) -> Surface:
    shape, areas = _gridded(f, axes, extras, (_FINE_MAP_NODES, _FINE_MAP_NODES))
    return replace(shape, brightest=brightest(shape.density, shape.density * areas))


def coloured_rows(f: Any, axes: Sequence[Axis]) -> Surface:
    """Every row in view with its density, the densest last. Where a grid has fewer nodes, it gives the densities."""
    sample = f._sample
    if is_grainy(sample):
        require_rows(sample, "layout='scatter'")
    x, y = _positions(f, axes)
    rows = np.flatnonzero(axes[0].holds(x) & axes[1].holds(y))
    x, y = x[rows], y[rows]
    if len(rows) <= _FINE_MAP_NODES**2 or any(axis.is_discrete for axis in axes):
        densities = getattr(f, "_pictured", f)._pdf(sample.columns[:, rows]) * axes[0].stretch(x) * axes[1].stretch(y)
    else:
        from scipy.ndimage import map_coordinates

        grid, _ = _gridded(f, axes, Extras(), (_FINE_MAP_NODES, _FINE_MAP_NODES))
        cells = [(at - nodes[0]) / (nodes[1] - nodes[0]) for at, nodes in ((x, grid.x), (y, grid.y))]
        densities = map_coordinates(grid.density, cells, order=1, mode="nearest")
    order = densities.argsort()
    densities, none = densities[order], np.empty(0)
    outside, points = 1 - len(rows) / sample.rows, np.array([x[order], y[order]])
    top = brightest(densities, np.ones(len(rows)))
    return Surface(none, none, densities[-1:], none, none, outside, points, densities, top)


def _gridded(f: Any, axes: Sequence[Axis], extras: Extras, size: tuple[int, int]) -> tuple[Surface, Floats]:
    """A surface with no regions yet, and the area that each of its nodes stands for."""
    f = getattr(f, "_pictured", f)
    if not hasattr(f, "grid"):
        raise ValueError(f"an {type(f).__name__} of several columns has no picture; plot f.marginal(column)")
    if all(axis.is_discrete for axis in axes) and (count := math.prod(len(a.nodes(0)) for a in axes)) > MAX_MARKS:
        raise ValueError(f"the plot would have {count:,} discs, and the limit is {MAX_MARKS:,}; pool the values")
    limits = [None if axis.kind == "category" else tuple(axis.values([axis.low, axis.high])) for axis in axes]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ParzenWarning)  # A picture has no room for peaks between these nodes.
        grid = f.grid(size=list(size), limits=limits)
    x, y = (
        axis.column.encode(nodes, "the data") if axis.kind == "category" else axis.nodes(len(nodes))
        for axis, nodes in zip(axes, grid.axes, strict=True)
    )
    density = grid.density * np.outer(axes[0].stretch(x), axes[1].stretch(y))
    areas = np.outer(_widths(axes[0], x), _widths(axes[1], y))
    outside = 1 - float((density * areas).sum())
    if getattr(f, "adaptive", False) and abs(outside) > _UNRESOLVED:
        outside = _share_outside(f, axes)
    none = np.empty(0)
    return Surface(x, y, density, none, none, outside, observed(f, axes) if extras.rug else None), areas


def _share_outside(f: Any, axes: Sequence[Axis]) -> float:
    """That of the rows."""
    x, y = _positions(f, axes)
    return 1 - float(np.average(axes[0].holds(x) & axes[1].holds(y), weights=f._sample.weights))


def _positions(f: Any, axes: Sequence[Axis]) -> list[Floats]:
    parts = zip(axes, f._schema.columns, f._sample.columns, strict=True)
    return [axis.positions(column, values) for axis, column, values in parts]


def _widths(axis: Axis, nodes: Floats) -> Floats:
    """The trapezoid rule's weights."""
    widths = np.ones(len(nodes))
    if not axis.is_discrete:
        widths[[0, -1]] = 0.5
        widths *= (nodes[1] - nodes[0]) / axis.step
    return widths
