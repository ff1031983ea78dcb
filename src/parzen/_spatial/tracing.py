"""Where a density of two columns is above a level, as polygons.

One grid cannot resolve far clusters or thin ridges. So draws from the density say where to put a grid, and check the
polygon that is traced on it. A patch that puts many on the wrong side is split in two, and each is traced again.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import contourpy
import numpy as np
import shapely

from parzen._errors import ParzenWarning
from parzen._geometry.spaces import Space, Sphere
from parzen._sample import Floats
from parzen._spatial.files import polygons_of, within_longitudes

_SIDE = 640  # Nodes along each axis of a patch that has all the draws.
_LEAST_SIDE = 64
_MOST_NODES = 6 << 20  # In all the patches that are tried.
_MARGIN = 0.08  # Of a patch's extent, past its outermost draws.
_ALLOWED = 0.002  # The share of draws on the wrong side that will do,
_WARNED = 0.02  # and that which needs a warning.


class _Patch(NamedTuple):
    """The draws in the region that it serves, its polygon, how many draws it misplaces, and what it cost."""

    members: np.ndarray
    shape: Any
    misses: int
    nodes: int


@dataclass(frozen=True, eq=False)
class Tracer:
    """What tracing needs of a density.

    Attributes
    ----------
    surface : its values on a mesh
    limits : (2, 2) those of its columns
    draws : (2, m) random points from it
    is_in : whether each is in the region
    """

    surface: Callable[[list[Floats]], Floats]
    level: float
    space: Space
    limits: Floats
    draws: Floats
    is_in: np.ndarray

    def traced(self) -> Any:
        """A valid multipolygon. On the globe it is cut at the date line."""
        # Draws at a point mass lie on a line, which no polygon can be expected to hold.
        is_single = np.all([_repeats(values) == 1 for values in self.draws], axis=0)
        patches = [self._patch(np.flatnonzero(self.is_in), is_single)]
        nodes = 0
        while (misses := sum(patch.misses for patch in patches) / len(is_single)) > _ALLOWED and nodes < _MOST_NODES:
            patches.sort(key=lambda patch: patch.misses * (len(patch.members) > 1))
            if len(patches[-1].members) < 2:
                break
            halves = [self._patch(members, is_single) for members in self._halves(patches.pop().members)]
            nodes += sum(half.nodes for half in halves)
            patches += halves
        if misses > _WARNED:
            message = f"the region is too intricate for its polygon, which misplaces {misses:.0%} of the probability"
            warnings.warn(f"{message}; smooth more, or use contains", ParzenWarning, stacklevel=5)
        return polygons_of([patch.shape for patch in patches])

    def _halves(self, members: np.ndarray) -> list[np.ndarray]:
        """Across the widest gap, if that is much of the extent, and otherwise across the middle."""
        positions = self.space.positions(self.draws[:, members])
        orders = positions.argsort(axis=1)
        ordered = np.take_along_axis(positions, orders, axis=1)
        extents = np.ptp(ordered, axis=1)
        gaps = np.diff(ordered) / np.maximum(extents, 1e-300)[:, None]
        if gaps.max() > _MARGIN:
            axis, last = np.unravel_index(gaps.argmax(), gaps.shape)
        else:
            units = 1.0 if isinstance(self.space, Sphere) else np.ptp(self.draws[:, self.is_in], axis=1) + 1e-300
            axis = (extents / units).argmax()
            last = np.count_nonzero(ordered[axis] < ordered[axis, 0] + extents[axis] / 2) - 1
        return np.split(members[orders[axis]], [max(last, 0) + 1])

    def _patch(self, members: np.ndarray, is_checked: np.ndarray) -> _Patch:
        points = self.draws[:, members]
        extents = np.ptp(self.space.positions(points), axis=1, keepdims=True)
        # The fewer the draws, the farther the edge may be from the outermost.
        margins = (extents.max() if isinstance(self.space, Sphere) else extents) * (_MARGIN + 4 / len(members))
        box = self.space.extent(points, margins).clip(self.limits[:, :1], self.limits[:, 1:])
        side = max(round(_SIDE * (len(members) / np.count_nonzero(self.is_in)) ** 0.25), _LEAST_SIDE)
        axes = [np.linspace(low, high, side) for low, high in box]
        for j, values in enumerate(points):
            if _repeats(values).min() > 1:  # A column of a few values has a density only at those.
                axes[j] = np.unique(values)
        if not all(len(axis) > 1 and (np.diff(axis) > 0).all() for axis in axes):
            return _Patch(members, shapely.MultiPolygon(), int(is_checked[members].sum()), _LEAST_SIDE**2)
        shape = _above(axes, self.surface(axes).reshape(len(axes[0]), -1), self.level)
        shape = within_longitudes(shape) if isinstance(self.space, Sphere) else shape
        shapely.prepare(shape)
        lost = ~shapely.intersects_xy(shape, *self.draws[:, members[is_checked[members]]])
        gained = shapely.intersects_xy(shape, *self.draws[:, is_checked & ~self.is_in])
        return _Patch(members, shape, int(lost.sum() + gained.sum()), side**2)


def _repeats(values: Floats) -> np.ndarray:
    _, labels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[labels]


def _above(axes: list[Floats], values: Floats, level: float) -> Any:
    contours = contourpy.contour_generator(axes[0], axes[1], values.T, fill_type="OuterOffset")
    filled: Any = contours.filled(level, np.inf)
    rings = [np.split(points, starts[1:-1]) for points, starts in zip(*filled, strict=True)]
    return polygons_of([shapely.Polygon(outer, holes) for outer, *holes in rings])
