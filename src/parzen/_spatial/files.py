"""Polygons on the globe and in other projections, and the files that a GIS opens."""

from __future__ import annotations

import json
import os
from typing import Any

import numpy as np
import shapely

from parzen._files import replacing
from parzen._geometry.spaces import EARTH_RADIUS
from parzen._sample import Floats

_SHORT_EDGE = 0.05  # Degrees, over which an edge is as good as straight in any projection.
_SEAM = 1e-10  # Degrees. Rounding to this closes the gap where a shape meets itself round a pole.
_PIECES = 2048  # Of a shape's longer side, for the same.


def polygons_of(shapes: Any) -> Any:
    """One valid multipolygon, with its outer rings anticlockwise as GeoJSON wants."""
    parts = shapely.get_parts(shapely.get_parts(shapely.union_all(shapely.make_valid(shapes))))
    polygons = [part for part in parts if part.geom_type == "Polygon" and not part.is_empty]
    return shapely.orient_polygons(shapely.MultiPolygon(polygons))


def within_longitudes(shape: Any, west: float = -180.0) -> Any:
    """A shape on the globe, cut at a meridian and moved to the 360 degrees east of it."""
    turned = [shapely.transform(shape, np.array([turn, 0.0]).__add__) for turn in (-720, -360, 0, 360, 720)]
    parts = shapely.intersection(shapely.make_valid(turned), shapely.box(west, -90, west + 360, 90))
    return polygons_of(shapely.set_precision(parts, _SEAM))


def area_on_sphere(shape: Any) -> float:
    """In km², by Lambert's cylindrical equal-area projection."""
    radians = shapely.transform(shapely.segmentize(shape, _SHORT_EDGE), np.radians)
    return shapely.transform(radians, lambda x, y: (x, np.sin(y)), interleaved=False).area * EARTH_RADIUS**2


def reprojected(shape: Any, source: Any, target: Any, holding: Floats | None = None) -> Any:
    """Polygons in another CRS, where their edges bend. In degrees they are cut at the date line.

    A GIS moves the vertices alone. So does this, if that gives a valid shape ``holding`` all of some (2, n) points.
    """
    import pyproj

    source, target = pyproj.CRS(source), pyproj.CRS(target)
    if shape.is_empty or source.equals(target, ignore_axis_order=True):
        return shape
    transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    if holding is not None:
        moved = shapely.transform(shape, transformer.transform, interleaved=False)
        if moved.is_valid and shapely.intersects_xy(moved, *holding).all():
            return moved
    west, south, east, north = shape.bounds
    polygons = []
    for polygon in shapely.get_parts(shapely.segmentize(shape, max(east - west, north - south) / _PIECES)):
        rings = [
            np.array(transformer.transform(*shapely.get_coordinates(ring).T)) for ring in shapely.get_rings(polygon)
        ]
        if not all(np.isfinite(ring).all() for ring in rings):
            raise ValueError(f"part of the region has no place in {target.name}; cut it to the area of the points")
        outer, *holes = (
            _enclosed(ring) if target.is_geographic else polygons_of(shapely.Polygon(ring.T)) for ring in rings
        )
        polygons.append(outer - shapely.union_all(holes) if holes else outer)
    return polygons_of(polygons)


def _enclosed(ring: Floats) -> Any:
    """What a ring of degrees encloses. If it goes round the globe, that holds the nearer pole."""
    longitudes, latitudes = np.unwrap(ring[0], period=360), ring[1]
    if abs(longitudes[-1] - longitudes[0]) > 180:
        longitudes = np.append(longitudes, longitudes[[-1, 0]])
        latitudes = np.append(latitudes, [np.copysign(90, latitudes.mean())] * 2)
    shape = polygons_of(shapely.Polygon(np.c_[longitudes, latitudes]))
    return shape if np.abs(longitudes).max() <= 180 else within_longitudes(shape)


def write_geojson(regions: list[Any], path: str | os.PathLike[str]) -> None:
    """A feature for each region. With a CRS, they go in longitude and latitude, as RFC 7946 requires."""
    features = []
    for region in regions:
        shape = region.geometry if region.crs is None else reprojected(region.geometry, region.crs, "EPSG:4326")
        properties = {"mass": region.mass, "level": region.level, "area": region.area}
        features.append({"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties})
    with replacing(path) as draft:
        draft.write_text(json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False))


def write_geotiff(axes: Any, values: Floats, crs: Any, path: str | os.PathLike[str]) -> None:
    """One band, north up, with a pixel centred on each node."""
    import rasterio

    xs, ys = axes
    width, height = ((axis[-1] - axis[0]) / (len(axis) - 1) for axis in axes)
    transform = rasterio.Affine(width, 0, xs[0] - width / 2, 0, -height, ys[-1] + height / 2)
    layout = {"width": len(xs), "height": len(ys), "count": 1, "dtype": "float64", "compress": "deflate"}
    with replacing(path) as draft, rasterio.open(draft, "w", "GTiff", crs=crs, transform=transform, **layout) as file:
        file.write(values.T[::-1], 1)
