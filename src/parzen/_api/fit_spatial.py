"""From points and options to a :class:`SpatialKDE`."""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from parzen._api.results import positive
from parzen._api.spatial import SpatialKDE
from parzen._geometry.spaces import Space, Sphere
from parzen._inference.dependence import Dependence, find_dependence
from parzen._inputs import places
from parzen._inputs.grouping import is_group_by
from parzen._inputs.resolve import Inputs, read_inputs
from parzen._inputs.schema import Column, Numbers
from parzen._inputs.table import is_lazy, read_table
from parzen._kernels.continuous import Kernel
from parzen._kernels.radial import radial_kernel
from parzen._sample import Floats, Sample
from parzen._spatial.density import SpatialDensity
from parzen._spatial.emphasis import emphases

if TYPE_CHECKING:
    from parzen._spatial.outline import Outline

_UNEVEN_STEPS = 3.0  # Their mean square over the median one, which is 1.44 for a random walk.
_LONG_STEPS = 1.5  # Their mean square over that of a random walk with the same memory.


def fit_spatial(
    data: Any,
    *,
    sphere: bool | None,
    radial: bool | None,
    region: Any,
    crs: Any,
    unused: dict[str, bool],
    bandwidth: Any,
    adjust: Any,
    kernel: Any,
    half_width: Any,
    adaptive: bool | None,
    dependence: str,
    rtol: float,
    **reading: Any,
) -> SpatialKDE:
    """The arguments are those of ``kde``. ``unused`` says whether each option that has no meaning here was given."""
    for name, value in {"sphere": sphere, "radial": radial, "adaptive": adaptive}.items():
        if not isinstance(value, bool | np.bool_ | None):
            raise ValueError(f"{name}={value!r} must be True or False")
    for name in (name for name, is_given in unused.items() if is_given):
        raise ValueError(f"{name}= does not combine with sphere=, radial=, region=, crs= or a GeoDataFrame")
    if is_lazy(data) or is_group_by(data):
        raise ValueError("sphere=, radial= and region= need one table in memory; compute it, or fit each group")
    inputs, events, own = _read_points(data, kernel, **reading)
    crs = places.settled_crs(own, crs)
    sample, shape = inputs.sample, inputs.kernels[0]
    if not isinstance(shape, Kernel) or any(other != shape for other in inputs.kernels):
        raise ValueError("a radial kernel has one shape; name a single continuous kernel")
    if radial is False and not shape.density.is_gaussian:
        raise ValueError("on a map every kernel is radial; leave out radial=False")
    polygon = None
    if region is not None:
        polygon, crs = _read_region(region, crs or ("EPSG:4326" if sphere else None), sample)
    space, crs = _space(sphere, crs)
    if sample.dimension != 2 and (polygon is not None or isinstance(space, Sphere)):
        raise ValueError(f"a map needs 2 columns, x or longitude and then y or latitude, not {sample.dimension}")
    if isinstance(space, Sphere):
        places.check_order(inputs.schema.names)
        places.check_degrees(sample.columns, "the data")
    outline = None if polygon is None else _outline(polygon, space, sample)

    if adaptive is None:
        adaptive = bandwidth is None and half_width is None and kernel is None
    if adaptive and not shape.density.is_gaussian:
        raise ValueError("adaptive=True needs the gaussian kernel")
    deviation = radial_kernel(shape, sample.dimension).deviation
    scale = _given_scale(bandwidth, half_width, shape, deviation, space)
    rule = "auto" if scale is None else "given"
    found = find_dependence(sample, dependence, len(inputs.chains or ()))
    if outline and dependence == "auto" and found.blocks and _is_survey(space.positions(sample.columns), found.time):
        found = Dependence(found.size, found.repeats, found.repeats, found.repeats)
    stretches, is_refitted = np.ones(1), False
    if scale is None or adaptive:
        from parzen._spatial import widths

        sparse = widths.sparseness(space.positions(sample.columns), outline) if adaptive else None
        power = widths.POWERS[-1]
        if scale is None:
            chosen, power, is_refitted = widths.choose(sample, space, outline, sparse, found)
            scale = chosen / deviation
        if sparse is not None and power:
            stretches = widths.stretches(sparse, power)
    scale *= positive(adjust, "adjust")
    density = SpatialDensity(sample, space, shape, scale * stretches, rtol, outline, bool(adaptive and outline))
    if adaptive and rule == "auto":
        density = replace(density, emphases=emphases(density) if is_refitted else np.ones(sample.rows))
    is_own_number = isinstance(bandwidth, numbers.Real)
    reported = float(bandwidth * adjust) if is_own_number else scale * deviation
    return SpatialKDE(inputs.schema, density, reported, rule, crs, found.effective_size, events, inputs.dropped)


def _read_points(data: Any, kernel: Any, weights: Any, counts: Any, **reading: Any) -> tuple[Inputs, float, str | None]:
    """The points as plain floats, their total weight, and their CRS."""
    crs = None
    if places.is_geographic_frame(data):
        crs = data.crs.to_string() if data.crs else None
        weights, counts = (_column(data, given) for given in (weights, counts))
        data = places.coordinates_of(data)
    inputs = read_inputs(data, weights=weights, counts=counts, kernel=kernel, **reading)
    schema, sample = inputs.schema, inputs.sample
    for column, label in zip(schema.columns, schema.labels, strict=True):
        if not isinstance(column.codec, Numbers):
            raise ValueError(f"distances need numbers, which {label} does not hold")
    origins = np.array([float(column.origin) for column in schema.columns])
    if origins.any():
        sample = sample.with_columns(sample.columns + origins[:, None])
    events = sample.total
    if weights is not None:  # The sample's are relative.
        given = np.asarray(read_table(data, weights, None).weights)
        events = float((given if inputs.is_kept is None else given[inputs.is_kept]).sum())
    schema = replace(schema, columns=tuple(map(Column, schema.names)))
    return replace(inputs, schema=schema, sample=sample), events, crs


def _column(frame: Any, given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if given not in getattr(frame, "columns", ()):
        raise ValueError(f"the data have no column {given!r}")
    return frame[given]


def _read_region(region: Any, crs: str | None, sample: Sample) -> tuple[Any, str | None]:
    """The region in the points' CRS. Points without one are taken to be in the region's."""
    places.require_geo("region=")
    polygon, own = places.read_region(region, crs is not None and not places.is_in_degrees(crs))
    if own and crs and own != crs and sample.dimension == 2:
        from parzen._spatial.files import reprojected

        polygon = reprojected(polygon, own, crs, holding=sample.columns)
    return polygon, crs or own


def _space(sphere: bool | None, crs: str | None) -> tuple[Space, str | None]:
    is_degrees = crs == "EPSG:4326" or (crs is not None and places.is_in_degrees(crs))
    if sphere and crs and not is_degrees:
        raise ValueError(f"sphere=True needs degrees, but the CRS {crs:.60} is projected; leave it out")
    if sphere or (sphere is None and is_degrees):
        return Sphere(), crs or "EPSG:4326"
    return Space(), crs


def _outline(polygon: Any, space: Space, sample: Sample) -> Outline:
    from parzen._spatial.outline import Outline

    if isinstance(space, Sphere):
        places.check_degrees(np.reshape(polygon.bounds, (2, 2)).T, "the region")
    outline = Outline.of(polygon, space)
    outside = sample.columns[:, ~outline.contains(sample.columns)]
    if outside.size:
        is_swapped = outline.contains(sample.columns[::-1]).all()
        advice = "the columns seem swapped: give x or longitude first" if is_swapped else "drop them, or widen it"
        if outside.size == sample.columns.size and not is_swapped:
            advice = "check that it has the points' units and CRS"
        raise ValueError(
            f"{outside.shape[1]:,} of {sample.rows:,} points lie outside the region, such as "
            f"({outside[0, 0]:.8g}, {outside[1, 0]:.8g}); {advice}"
        )
    return outline


def _is_survey(positions: Floats, memory: float) -> bool:
    """Whether the order is that of a sweep of the region, plot by plot, and not of a track.

    A sweep makes short steps with leaps between them, and a walk that leapt so far would forget its past sooner.
    """
    squares = (np.diff(positions) ** 2).sum(axis=0)
    walk = 4 * positions.var(axis=1).sum() / memory
    return bool(squares.mean() > max(_UNEVEN_STEPS * np.median(squares), _LONG_STEPS * walk))


def _given_scale(bandwidth: Any, half_width: Any, kernel: Kernel, deviation: float, space: Space) -> float | None:
    if half_width is not None:
        if bandwidth is not None:
            raise ValueError("give bandwidth or half_width, and not both")
        if kernel.support == np.inf:
            raise ValueError(f"half_width needs a compact kernel, such as 'biweight', and {kernel.name} has no end")
        return space.chord(positive(half_width, "half_width")) / kernel.support
    if bandwidth is None or (isinstance(bandwidth, str) and bandwidth == "auto"):
        return None
    if not isinstance(bandwidth, numbers.Real):
        raise ValueError(f"bandwidth={bandwidth!r} must be one number or 'auto', since the kernel is radial")
    return positive(bandwidth, "bandwidth") / deviation
