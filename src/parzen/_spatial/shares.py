"""How much of each kernel falls inside an outline."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from parzen._geometry.spaces import Sphere
from parzen._kernels.continuous import Kernel
from parzen._kernels.profiles import lagrange
from parzen._kernels.radial import radial_kernel
from parzen._sample import Floats, Sample
from parzen._sums.factors import Factor
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import Sources, grid_points

if TYPE_CHECKING:
    from parzen._spatial.outline import Outline

_PIECE = 0.2  # In bandwidths.
_PAIRS = 1 << 17  # Of a point and a piece, at a time.
_NUDGE = np.array([[0.6180339887], [0.7861513778]]) * 1e-9  # In scales, so that no point is on a vertex.
_SLIP = 1e-5  # The most by which a computed share can pass 0 or 1.
_SPACING = 0.25  # Of a lattice, in bandwidths.
_MOST_SPACING = 2.0  # In degrees.
_MOST_NODES = 1 << 21
_PAIRS_A_NODE = 8  # That take as long as one node of a lattice,
_FEW_PAIRS = 1 << 18  # and as making any lattice.


def shares_inside(
    outline: Outline, positions: Floats, kernel: Kernel, scale: float, rtol: float, workers: int | None
) -> Floats:
    """The probability inside, of a kernel at each position."""
    if kernel.density.is_gaussian and not isinstance(outline.space, Sphere):
        return _of_flat_gaussians(outline, positions, kernel, scale, rtol, workers)
    return _by_angles(outline, positions, kernel, scale, rtol, workers)


def _on_edges(start: Floats, stop: Floats, order: int) -> tuple[Floats, Floats]:
    """Gauss's nodes on some pieces, and their weights in an integral over the second coordinate."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    places = start[..., None] + (stop - start)[..., None] * (nodes + 1) / 2
    return places.reshape(2, -1), np.outer(stop[1] - start[1], weights / 2).ravel()


def _of_flat_gaussians(
    outline: Outline, positions: Floats, kernel: Kernel, scale: float, rtol: float, workers: int | None
) -> Floats:
    """By Green's theorem it is -∮ Φ((x - s)/h) φ((y - t)/h) dt/h: a kernel sum over nodes (s, t) on the edges."""
    start, stop = outline.pieces(outline.shape, scale)
    longest = np.hypot(*(stop - start)).max() / scale
    places, rises = _on_edges(start, stop, next((k for k in range(2, 8) if (longest / 6) ** (2 * k) < rtol), 8))
    sources = Sources(Sample.of(places, workers=workers), -rises / scale)
    factors = [Factor(kernel.cumulative, scale), Factor(kernel.density, scale)]
    size = min(1.0, outline.shape.area / (2 * math.pi * scale**2))
    return kernel_sum(sources, factors, positions, rtol=rtol / 8, log_floor=math.log(size)).values()


def _by_angles(
    outline: Outline, positions: Floats, kernel: Kernel, scale: float, rtol: float, workers: int | None
) -> Floats:
    """It is 1 inside and 0 outside, less ∮ (1 - G(r)) dθ/2π, where G is the probability within a radius.

    Gaussians that reach too many pieces of the edge for that are summed over a lattice.
    """
    import shapely
    from scipy.spatial import KDTree

    space = outline.space
    radial = radial_kernel(kernel, 2, space.diameter / scale)
    slip = max(rtol, _SLIP)
    length = scale * radial.deviation * min(_PIECE * (slip / _SLIP) ** 0.25, 1)  # The rule is of the fourth order.
    start, stop = outline.pieces(shapely.simplify(outline.shape, rtol * scale / space.unit), length)
    tree = KDTree((start + stop).T / 2)
    reach = radial.reach(slip / 10) * scale + length
    if kernel.density.is_gaussian:
        some = positions.T[:: 1 + positions.shape[1] // 256]
        pairs = tree.query_ball_point(some, reach, return_length=True).mean() * positions.shape[1]
        axes = _lattice_axes(outline, scale)
        if axes and pairs > _FEW_PAIRS + _PAIRS_A_NODE * (len(axes[0]) * len(axes[1]) + positions.shape[1]):
            areas, factors = _areas(outline, axes, workers), [Factor(kernel.density, scale)]
            floor = math.log(min(scale**2, areas.magnitude) / 16)
            sums = kernel_sum(areas, factors, positions, rtol=slip, metric="straight", log_floor=floor)
            return sums.values(-radial.log_volume - 2 * math.log(scale))
    counts = tree.query_ball_point(positions.T, reach, return_length=True)
    near = np.flatnonzero(counts)
    shares = outline.contains(space.coordinates(positions)).astype(np.float64)
    for chosen in np.split(near, np.flatnonzero(np.diff(counts[near].cumsum() // _PAIRS)) + 1):
        pairs = KDTree(positions[:, chosen].T).sparse_distance_matrix(tree, reach, output_type="ndarray")
        points, pieces = (np.ascontiguousarray(pairs[key]) for key in "ij")
        a, b = (
            space.offsets(positions[:, chosen], ends.take(pieces, axis=1), points) / scale + _NUDGE
            for ends in (start, stop)
        )
        cross = a[0] * b[1] - a[1] * b[0]
        nodes = (0.5 - math.sqrt(1 / 12), 0.5 + math.sqrt(1 / 12))  # Gauss's two.
        within = sum(radial.mass_over_square(((a + t * (b - a)) ** 2).sum(axis=0)) for t in nodes) * cross / 2
        beyond = np.arctan2(cross, (a * b).sum(axis=0)) - within
        shares[chosen] -= np.bincount(points, beyond, len(chosen)) / (2 * math.pi)
    # A point that is all but on an edge may be on the other side of its straight piece.
    return shares + (shares < -slip) - (shares > 1 + slip)


def _lattice_axes(outline: Outline, scale: float) -> list[Floats]:
    """Longitudes and latitudes over the outline, with a margin; none if they are too many."""
    west, south, east, north = outline.shape.bounds
    step = min(_SPACING * scale / outline.space.unit, _MOST_SPACING)
    across = min(step / math.cos(math.radians(min(max(south, 0), north))), _MOST_SPACING)
    sides = [(west, across, (east - west) / across + 8), (south, step, (north - south) / step + 8)]
    if sides[0][2] * sides[1][2] > _MOST_NODES:
        return []
    return [low + spacing * (np.arange(count) - 3) for low, spacing, count in sides]


def _areas(outline: Outline, axes: list[Floats], workers: int | None) -> Sources:
    """Nodes on the globe, weighted to integrate a smooth function over the outline, to the fourth order.

    By Green's theorem that is ∮ F dy, where F is the function's integral along a parallel. F is interpolated between
    its values at the nodes, and those are running sums by the corrected midpoint rule.
    """
    import shapely

    from parzen._spatial.outline import edges_of

    spacings = np.array([[axis[1] - axis[0]] for axis in axes])
    origin = np.array([[axes[0][0] + spacings.item(0) / 2], [axes[1][0]]])
    in_spacings = shapely.transform(outline.shape, lambda vertices: (vertices - origin.T) / spacings.T)
    places, rises = _on_edges(*edges_of(shapely.segmentize(in_spacings, 0.25)), order=2)
    rows, columns = cells = np.floor(places).astype(np.intp)
    down, along = (lagrange(np.arange(-1.0, 3), offsets).T for offsets in places - cells)
    weights = np.zeros(tuple(map(len, axes)))
    for i, j in np.ndindex(4, 4):
        np.add.at(weights, (rows + i - 1, columns + j - 1), rises * down[i] * along[j])
    weights = weights[::-1].cumsum(axis=0)[::-1]
    weights[1:-1] += np.diff(weights, 2, axis=0) / 24
    kept = np.abs(weights.ravel()) > 1e-9 * np.abs(weights).max()
    nodes = grid_points(axes)[:, kept]
    areas = weights.ravel()[kept] * np.cos(np.radians(nodes[1])) * spacings.prod() * outline.space.unit**2
    return Sources(Sample.of(outline.space.positions(nodes), workers=workers), areas)
