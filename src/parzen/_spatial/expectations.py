"""Probabilities and moments of a density of places."""

from __future__ import annotations

import math

import numpy as np

from parzen._geometry.spaces import Sphere
from parzen._sample import Floats
from parzen._spatial.density import SpatialDensity

_NEGLIGIBLE = 1e-9  # Of a kernel's probability.


def quadrant_probabilities(density: SpatialDensity, corners: Floats, upper: bool) -> Floats:
    """In two columns, that of the places south-west of each corner or, if ``upper``, north-east of it.

    Longitudes count from the meridian opposite the middle of the map.
    """
    import shapely

    from parzen._spatial.files import polygons_of, within_longitudes
    from parzen._spatial.outline import Outline

    (west, east), (south, north) = density.extent(_NEGLIGIBLE)
    whole = density.outline.shape if density.outline else shapely.box(west, south, east, north)
    xs, ys = corners
    if isinstance(density.space, Sphere):
        cut = (west + east) / 2 - 180
        whole = within_longitudes(whole, cut)
        with np.errstate(invalid="ignore"):
            xs = np.where((np.abs(xs - cut - 180) <= 180) | np.isinf(xs), xs, (xs - cut) % 360 + cut)
    west, south, east, north = whole.bounds
    found = np.where(np.isnan(corners).any(axis=0), np.nan, 0.0)
    for i in np.flatnonzero(found == 0):
        x, y = np.clip([xs[i], ys[i]], [west, south], [east, north])
        box = shapely.box(x, y, east, north) if upper else shapely.box(west, south, x, y)
        if box.area and not (part := polygons_of(whole & box)).is_empty:
            found[i] = density.probability(Outline.of(part, density.space))
    return found


def moments(density: SpatialDensity, draws: Floats, rows: np.ndarray) -> tuple[Floats, Floats]:
    """Each coordinate's mean and deviation. On the globe, the mean is that of the direction.

    Some ``draws`` show what the kernels of their ``rows`` add to the points' own moments. That leaves far less noise
    than the draws' moments have.
    """
    sample, space = density.centres, density.space

    def mean(of_points: Floats, of_draws: Floats) -> Floats:
        return np.average(of_points, 1, sample.weights) + (of_draws - of_points[:, rows]).mean(axis=1)

    def squares(coordinates: Floats) -> Floats:
        gaps = coordinates - centre[:, None]
        return ((gaps + 180) % 360 - 180) ** 2 if isinstance(space, Sphere) else gaps**2

    centre = space.coordinates(mean(density.positions.columns, space.positions(draws)))
    return centre, np.sqrt(np.maximum(mean(squares(sample.columns), squares(draws)), 0))


def moments_of_whole_kernels(density: SpatialDensity) -> tuple[Floats, Floats]:
    """The same in flat space, with no outline."""
    spread = sum(c.sources.magnitude * (c.scale * c.radial.deviation) ** 2 for c in density.components)
    return density.centres.mean, np.hypot(density.centres.std(0), math.sqrt(spread / density.sample.total))
