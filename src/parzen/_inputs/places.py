"""Points and regions from the geographic libraries, and the checks of coordinates."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from parzen._inputs.table import is_a
from parzen._sample import Floats

_LATITUDE_NAMES = {"lat", "latitude"}
_LONGITUDE_NAMES = {"lon", "long", "lng", "longitude"}
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # As in start_lat, decimalLatitude or LAT.


def require_geo(what: str) -> None:
    if missing := [name for name in ("shapely", "pyproj", "rasterio", "contourpy") if not find_spec(name)]:
        raise ImportError(f"{what} needs {missing[0]}; install parzen with its geo extra")


def is_geographic_frame(data: Any) -> bool:
    return is_a(data, "geopandas", "GeoDataFrame") or is_a(data, "geopandas", "GeoSeries")


def coordinates_of(frame: Any, crs: str | None = None) -> Any:
    """A pandas frame of the points' x and y, in this CRS if both have one. An empty point is missing."""
    points = frame.geometry if crs is None or frame.crs is None else frame.geometry.to_crs(crs)
    if others := set(points.geom_type.dropna()) - {"Point"}:
        raise ValueError(f"the geometry must be points, but it holds a {min(others)}; take its centroid, or explode it")
    return points.x.to_frame("x").assign(y=points.y.to_numpy())


def plain_points(x: Any) -> Any:
    """The coordinates of a shapely point, or of a sequence of them. Anything else is left alone."""
    is_sequence = isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.ndim == 1)
    first = x[0] if is_sequence and len(x) else x
    if not is_a(first, "shapely", "Point"):
        return x
    import shapely

    return np.stack([shapely.get_x(x), shapely.get_y(x)], axis=-1)


def settled_crs(own: str | None, given: Any) -> str | None:
    """The CRS of some points, as text, from their own and from the option."""
    if given is None:
        return own
    require_geo("crs=")
    import pyproj

    try:
        system = pyproj.CRS(given)
    except pyproj.exceptions.CRSError:
        raise ValueError(f"crs={given!r} is no known coordinate reference system, such as 'EPSG:32633'") from None
    if own and not system.equals(own):
        raise ValueError(f"crs={given!r} is not the data's own, {own:.60}; convert them by to_crs, and leave it out")
    return system.to_string()


def unit_of(crs: str) -> str:
    import pyproj

    return pyproj.CRS(crs).axis_info[0].unit_name.lower()


def is_in_degrees(crs: str) -> bool:
    import pyproj

    system = pyproj.CRS(crs)
    if system.is_geographic and unit_of(crs) != "degree":
        raise ValueError(f"the angles of {system.name} are not in degrees; use to_crs(4326) first")
    return system.is_geographic


def read_region(region: Any, is_projected: bool) -> tuple[Any, str | None]:
    """The union of its polygons, and its CRS if it states one.

    GeoJSON that states none, beside points whose CRS ``is_projected``, is in degrees if it can be, as RFC 7946 says.
    """
    import shapely
    from shapely.geometry import shape

    crs = None
    if is_geographic_frame(region):
        crs = region.crs and region.crs.to_string()
        shapes = list(region.geometry.dropna())
    elif isinstance(region, shapely.Geometry):
        shapes = [region]
    else:
        try:
            found = _geojson(region)
            crs = (found.get("crs") or {}).get("properties", {}).get("name")
            geometries = [feature.get("geometry", feature) for feature in found.get("features", [found])]
            shapes = [shape(geometry) for geometry in geometries if geometry]
            if is_projected and not crs and (np.abs(shapely.total_bounds(shapes)) <= [360, 90, 360, 90]).all():
                crs = "EPSG:4326"
        except (ValueError, TypeError, KeyError, AttributeError, shapely.errors.ShapelyError) as cause:
            raise ValueError(
                f"region must be a shapely polygon, a GeoDataFrame, or GeoJSON or its path, but: {cause}"
            ) from None
    parts = shapely.get_parts(shapely.get_parts(shapes))
    if not len(parts) or any(part.geom_type != "Polygon" or part.is_empty for part in parts):
        raise ValueError("region must hold polygons, and nothing else")
    for part in parts:
        if not part.is_valid:
            raise ValueError(f"the region is not valid: {shapely.is_valid_reason(part)}; see shapely.make_valid")
    return parts[0] if len(parts) == 1 else shapely.union_all(parts), crs


def _geojson(region: Any) -> Mapping[str, Any]:
    if isinstance(region, str) and region.lstrip().startswith("{"):
        return json.loads(region)
    if isinstance(region, str | os.PathLike):
        return json.loads(Path(region).read_bytes())
    return getattr(region, "__geo_interface__", region)


def check_order(names: Sequence[Hashable | None]) -> None:
    first, second = ({word.lower() for word in _WORD.findall(str(name))} for name in names)
    if (first & _LATITUDE_NAMES and not first & _LONGITUDE_NAMES) or (
        second & _LONGITUDE_NAMES and not second & _LATITUDE_NAMES
    ):
        raise ValueError(f"the columns {list(names)} are swapped: give the longitude first, and then the latitude")


def check_degrees(coordinates: Floats, what: str) -> None:
    longitudes, latitudes = coordinates
    if (is_wrong := np.abs(longitudes) > 360).any():
        raise ValueError(
            f"{is_wrong.sum():,} longitudes of {what} are beyond ±360, such as {longitudes[is_wrong][0]:g}; "
            "the sphere takes degrees, and projected coordinates need the plane"
        )
    if (is_wrong := np.abs(latitudes) > 90).any():
        raise ValueError(
            f"{is_wrong.sum():,} latitudes of {what} are beyond ±90, such as {latitudes[is_wrong][0]:g}; "
            "if the columns are swapped, give the longitude first"
        )
