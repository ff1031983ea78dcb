"""A polygon that holds all of a density."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from parzen._geometry.spaces import Space, Sphere
from parzen._sample import Floats
from parzen._threads import cached_property

MAX_VERTICES = 1 << 22
_MOST_PIECES = 1 << 23  # That the edges are cut into.
_LONGEST_ARC = 50.0  # In km. An edge that is straight in degrees bends little over this.
_BESIDE = np.array([[1e-9], [0.0]])  # In degrees.
_PAST_EDGE = 1e-4  # Of the way to it, so that rounding leaves no point outside.


@dataclass(frozen=True, eq=False)
class Outline:
    """A valid multipolygon, with the inside on the left of every edge. Its edges are straight in the coordinates."""

    shape: Any
    space: Space

    @classmethod
    def of(cls, shape: Any, space: Space) -> Outline:
        if (vertices := shapely.get_num_coordinates(shape)) > MAX_VERTICES:
            raise ValueError(
                f"the region has {vertices:,} vertices, over the limit of {MAX_VERTICES:,}; thin it by shapely.simplify"
            )
        if not shape.is_valid:
            raise ValueError(f"the region is not valid: {shapely.is_valid_reason(shape)}; see shapely.make_valid")
        oriented = shapely.orient_polygons(shapely.multipolygons(shapely.get_parts(shapely.force_2d(shape))))
        shapely.prepare(oriented)
        return cls(oriented, space)

    @classmethod
    def from_arrays(cls, space: Space, vertices: Floats, ring_sizes: Floats, polygon_sizes: Floats) -> Outline:
        if ring_sizes.sum() != len(vertices) or polygon_sizes.sum() != len(ring_sizes) or ring_sizes.min() < 4:
            raise ValueError("the region's rings do not fit its vertices")
        rings = np.split(vertices, ring_sizes.cumsum()[:-1].astype(np.intp))
        ends = polygon_sizes.cumsum().astype(np.intp)
        polygons = [shapely.Polygon(rings[start], rings[start + 1 : stop]) for start, stop in pairwise([0, *ends])]
        return cls.of(shapely.MultiPolygon(polygons), space)

    def arrays(self) -> dict[str, Floats]:
        """All the vertices, how many each ring has, and how many rings each polygon has."""
        polygons = shapely.get_parts(self.shape)
        return {
            "vertices": shapely.get_coordinates(self.shape),
            "ring_sizes": shapely.get_num_coordinates(shapely.get_rings(polygons)).astype(np.float64),
            "polygon_sizes": shapely.get_num_interior_rings(polygons) + 1.0,
        }

    def borders(self, length: float = np.inf) -> tuple[Floats, Floats]:
        """Where the edges start and stop, once cut to this length, but for those along a pole or the date line.

        A polygon on the globe has such edges only because it is cut open there.
        """
        start, stop = self._cut(self.shape, length)
        if not isinstance(self.space, Sphere):
            return start, stop
        is_seam = (np.abs(start[1]) == 90) & (start[1] == stop[1])
        (upright,) = ((start[0] == stop[0]) & (start[0] % 180 == 0)).nonzero()
        middles = (start + stop)[:, upright] / 2
        is_seam[upright] = self.contains(middles + _BESIDE) & self.contains(middles - _BESIDE)
        return start[:, ~is_seam], stop[:, ~is_seam]

    def contains(self, coordinates: Floats) -> np.ndarray:
        """Whether each point is inside or on an edge."""
        x, y = coordinates
        if not isinstance(self.space, Sphere):
            return shapely.intersects_xy(self.shape, x, y)
        x = x - 360 * np.floor((x - self.shape.bounds[0]) / 360)
        return shapely.intersects_xy(self.shape, x, y) | shapely.intersects_xy(self.shape, x + 360, y)

    def nearest_inside(self, coordinates: Floats) -> Floats:
        """The points, with those outside moved to just within the nearest edge."""
        moved = coordinates.copy()
        outside = np.flatnonzero(~self.contains(coordinates))
        points = coordinates[:, outside]
        if isinstance(self.space, Sphere):
            west, _, east, _ = self.shape.bounds
            points[0] -= 360 * np.rint((points[0] - (west + east) / 2) / 360)
        edges = shapely.get_coordinates(shapely.shortest_line(self.shape, shapely.points(points.T)))[::2].T
        moved[:, outside] = edges + (edges - points) * _PAST_EDGE
        return moved

    def on_mesh(self, xs: Floats, ys: Floats) -> np.ndarray:
        """Whether each node is inside, by the parity of the edges below it."""
        crossings = np.zeros((len(xs), len(ys) + 1), np.uint8)
        turns = (-360, 0, 360) if isinstance(self.space, Sphere) else (0,)
        start, stop = edges_of(self.shape)
        for nodes in (xs + turn for turn in turns):
            first, last = np.sort(nodes.searchsorted([start[0], stop[0]]), axis=0)
            edges = np.repeat(np.arange(len(first)), last - first)
            rows = np.arange(len(edges)) - (np.cumsum(last - first) - last)[edges]
            (x, y), (run, rise) = start[:, edges], (stop - start)[:, edges]
            np.add.at(crossings, (rows, ys.searchsorted(y + (nodes[rows] - x) / run * rise)), 1)
        is_inside = (crossings.cumsum(axis=1, dtype=np.uint8)[:, :-1] & 1).view(bool)
        # A default grid's outermost nodes lie on the edges.
        for row in (0, -1):
            is_inside[row] = self.contains(np.array([np.full(len(ys), xs[row]), ys]))
            is_inside[:, row] = self.contains(np.array([xs, np.full(len(xs), ys[row])]))
        return is_inside

    def extent(self) -> Floats:
        if isinstance(self.space, Sphere):
            return self.space.extent(shapely.get_coordinates(shapely.segmentize(self.shape, 1)).T, 0.0)
        return np.reshape(self.shape.bounds, (2, 2)).T

    @cached_property
    def _short_pieces(self) -> tuple[Floats, Floats, KDTree]:
        """And a tree of their middles. Its cells are square, which is quicker for places far from a curve."""
        start, stop = map(self.space.positions, self.borders(self.shape.length * self.space.unit / 8192))
        return start, stop, KDTree((start + stop).T / 2, 32, compact_nodes=False, balanced_tree=False)

    def mirrored(self, positions: Floats) -> Floats:
        """Each position's image in the nearest point of an edge."""
        start, stop, tree = self._short_pieces
        if not tree.n:  # It is the whole globe.
            return positions
        nearest = tree.query(positions.T)[1]
        start, way = start[:, nearest], (stop - start)[:, nearest]
        along = ((positions - start) * way).sum(axis=0) / np.maximum((way**2).sum(axis=0), 1e-300)
        pivots = self.space.positions(self.space.coordinates(start + way * along.clip(0, 1)))
        return self.space.moved(pivots, -self.space.offsets(pivots, positions, np.arange(len(nearest))))

    def pieces(self, shape: Any, length: float) -> tuple[Floats, Floats]:
        """The positions at which the edges start and stop, once cut to this length."""
        start, stop = self._cut(shape, length)
        return self.space.positions(start), self.space.positions(stop)

    def _cut(self, shape: Any, length: float) -> tuple[Floats, Floats]:
        step = (min(length, _LONGEST_ARC) if isinstance(self.space, Sphere) else length) / self.space.unit
        if shape.length / step > _MOST_PIECES:
            raise ValueError(
                "the bandwidth is too small for so long an outline; check its units, or cut the region to the data"
            )
        return edges_of(shapely.segmentize(shape, min(step, shape.length)))


def edges_of(shape: Any) -> tuple[Floats, Floats]:
    vertices, rings = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(shape)), return_index=True)
    is_edge = rings[1:] == rings[:-1]
    return vertices[:-1][is_edge].T, vertices[1:][is_edge].T
