"""The estimate of places: with a radial kernel, on the globe, or within a region."""

from __future__ import annotations

import html
import math
import warnings
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from parzen._api.fitted import FittedInLogs
from parzen._api.grid import Grid, PointMasses, working_axes
from parzen._api.results import Region, probability
from parzen._api.spatial_inference import SpatialInference
from parzen._errors import ParzenWarning
from parzen._geometry.spaces import Space, Sphere
from parzen._inference.regions import TIE
from parzen._inputs.places import check_degrees, coordinates_of, is_geographic_frame, plain_points, require_geo
from parzen._inputs.schema import Column, Schema, shaped
from parzen._kernels.continuous import Kernel
from parzen._sample import Floats, Sample
from parzen._spatial import expectations
from parzen._spatial.density import SpatialDensity
from parzen._storage.columns import read_kernel, read_schema, write_kernel
from parzen._storage.densities import read_points, write_points
from parzen._storage.record import Record, require
from parzen._text import printable
from parzen._threads import cached_property

_GRID_MARGIN = 1e-3  # A default grid leaves out this much of the outermost kernel.
_UNSEEN = 0.01  # The probability that a picture may leave out.
_LONGER_SIDE = 1024
_DRAWS = 1 << 16  # They place a region's probability to about 0.002.
_MOST_STEPS = 2.5  # Bandwidths between a grid's nodes.
_MOST_SCALES = 64  # In a file.


@dataclass(frozen=True, eq=False, repr=False)
class SpatialKDE(FittedInLogs, SpatialInference):
    """An estimate whose kernel depends on distance alone, made by :func:`parzen.kde`.

    That gives one for ``sphere``, ``radial`` or ``region``, and for a GeoDataFrame. It is immutable, and pickles.
    Queries are (..., q) arrays, frames or dicts matched by name, shapely points, or a GeoDataFrame in any CRS.

    Attributes
    ----------
    bandwidth : float
        The kernel's standard deviation along any axis; in km on the sphere. Adaptive kernels vary round it.
    rule : str
        "auto" or "given".
    crs : str or None
        The coordinate reference system.
    events : float
        The number of points, or the sum of their counts or weights.
    dropped : int
        How many rows were left out as missing.
    """

    _schema: Schema
    _density: SpatialDensity
    bandwidth: float
    rule: str
    crs: str | None
    _effective_size: float
    events: float
    dropped: int

    @property
    def _sample(self) -> Sample:  # type: ignore[override]
        return self._density.sample

    @property
    def effective_size(self) -> float:
        """How many independent, equally weighted points the data are worth."""
        return self._effective_size

    @property
    def point_masses(self) -> PointMasses:
        """There are none."""
        return PointMasses()

    @property
    def warnings(self) -> tuple[str, ...]:
        """The fit gives none."""
        return ()

    @property
    def bounds(self) -> Any:
        """For each column, (low, high) of the region, or else (None, None)."""
        if self._density.outline:
            return tuple(map(tuple, self._density.outline.extent().tolist()))
        return (None, None) if self.dimension == 1 else ((None, None),) * self.dimension

    @property
    def kernel(self) -> Kernel:
        """The kernel's shape along a radius."""
        return self._density.kernel

    @property
    def rtol(self) -> float:
        """The most that ``pdf`` differs from the exact sum, relative to it."""
        return self._density.rtol

    @property
    def sphere(self) -> bool:
        """Whether the columns are longitude and latitude, and the density is per km²."""
        return isinstance(self._density.space, Sphere)

    @property
    def adaptive(self) -> bool:
        """Whether the smoothing varies with position."""
        return len(self._density.scales) > 1 or self._density.emphases is not None

    @property
    def region(self) -> Any:
        """The shapely multipolygon that holds all the probability, or None."""
        return self._density.outline and self._density.outline.shape

    def _in_own_crs(self, x: Any) -> Any:
        return coordinates_of(x, self.crs).to_numpy() if is_geographic_frame(x) else plain_points(x)

    def _encoded(self, x: Any) -> tuple[Floats, tuple[int, ...]]:
        points, shape = self._schema.encode(self._in_own_crs(x))
        if self.sphere:
            check_degrees(points[:, np.isfinite(points).all(axis=0)], "x")
        return points, shape

    def _logpdf(self, points: Floats) -> Floats:
        return self._density.logpdf(points)

    def logpdf(self, x: Any) -> Any:
        """The log density; -inf outside the region. NaN gives NaN."""
        points, shape = self._encoded(x)
        return shaped(self._logpdf(points), shape)

    def pdf(self, x: Any) -> Any:
        """The density, per km² on the sphere."""
        return np.exp(self.logpdf(x))

    __call__ = pdf

    def intensity(self, x: Any) -> Any:
        """The expected events in a unit of area: ``events * pdf(x)``."""
        return self.events * self.pdf(x)

    def logcdf(self, x: Any) -> Any:
        """The log of ``cdf``, the probability to the west and south of x.

        Unless the kernels are whole Gaussians in flat space, it is within about 10⁻⁴ of the whole, and found for one x
        at a time. Longitudes count from the meridian opposite the middle of the map.
        """
        return self._log_probability(x, upper=False)

    def logsf(self, x: Any) -> Any:
        """The log of ``sf``, the probability to the east and north of x. See :meth:`logcdf`."""
        return self._log_probability(x, upper=True)

    def _log_probability(self, x: Any, upper: bool) -> Any:
        if self._as_kde or self.dimension != 2:
            whole = self._ordinary("a cdf in over 2 columns", "count the draws of f.sample")
            return whole._log_probability(self._in_own_crs(x), upper)
        require_geo("the cdf of a map")
        points, shape = self._encoded(x)
        with np.errstate(divide="ignore"):
            return shaped(np.log(expectations.quadrant_probabilities(self._density, points, upper)), shape)

    def _quantiles(self, levels: Floats) -> Floats:
        return self._ordinary("a quantile", "take those of f.sample")._quantiles(levels)

    def _draw(self, size: int, rng: np.random.Generator) -> Floats:
        return self._density.draw(size, rng)[0]

    def _moments(self, position: int) -> tuple[float, float]:
        density = self._density
        found = (
            expectations.moments_of_whole_kernels(density)
            if density.is_whole
            else expectations.moments(density, *self._draws)
        )
        return found[0].item(position), found[1].item(position)

    def entropy(self) -> float:
        """The differential entropy -∫ f ln f in nats, with areas in km² on the sphere, as a rule from seeded draws."""
        return self._as_kde.entropy() if self._as_kde else -float(self._heights.mean())

    def loo_logpdf(self) -> Floats:
        """For each row used, the log density there without that observation. The other kernels keep their widths."""
        if self.n < 2:
            raise ValueError("leaving one out needs at least 2 observations, and there is 1")
        return self._density.held_out_logs()

    def grid(self, size: Any = None, limits: Any = None, *, intensity: bool = False) -> Grid:
        """The density on a regular grid, within ``rtol`` of its peak, and zero outside the region.

        Parameters
        ----------
        size : int or one for each column, optional
            Nodes along each axis. By default a map's pixels are square, with 1024 along its longer side.
        limits : (low, high) or one for each column, optional
            By default those of the region, or else of the kernels. Longitudes may run past 180.
        intensity : bool
            Give events in a unit of area instead.
        """
        axes = self._axes(size, limits)
        self._warn_if_coarse(axes, "give narrower limits, or a larger size")
        values = self._density.grid(axes)
        return replace(Grid.of(self._schema, axes, values * self.events if intensity else values), crs=self.crs)

    def _axes(self, size: Any, limits: Any, longer_side: int = _LONGER_SIDE) -> list[Floats]:
        extent = self._density.extent(_GRID_MARGIN)
        axes = working_axes(self._schema, size, limits, lambda j: tuple(extent[j].tolist()), [])
        if self.sphere:
            check_degrees(np.array([axis[[0, -1]] for axis in axes]), "limits")
        if size is not None or self.dimension != 2:
            return axes
        step = max(map(np.ptp, axes)) / (longer_side - 1)
        return [np.linspace(axis[0], axis[-1], max(round(np.ptp(axis) / step) + 1, 2)) for axis in axes]

    def _warn_if_coarse(self, axes: list[Floats], advice: str) -> None:
        steps = max(axis[1] - axis[0] for axis in axes) * self._density.space.unit / self.bandwidth
        if steps > _MOST_STEPS:
            message = f"the grid's nodes are {steps:.3g} bandwidths apart, so peaks can fall between them; {advice}"
            warnings.warn(message, ParzenWarning, stacklevel=3)

    def hdr(self, mass: float = 0.95) -> Region:
        """The smallest region with this probability, such as a home range. Its level comes from seeded draws."""
        level = np.quantile(self._heights, 1 - probability(mass, "mass"), method="lower")
        return Region(math.exp(level), float(np.mean(self._heights >= level - TIE)), None, None, self)

    @cached_property
    def _draws(self) -> tuple[Floats, np.ndarray]:
        """And the row that each came from."""
        return self._density.draw(_DRAWS, np.random.default_rng(0), is_even=True)

    @cached_property
    def _heights(self) -> Floats:
        return self._density.logpdf(self._draws[0])

    def _view(self) -> Any:
        """A picture's limits: those of the region, or else of all but the faintest tails."""
        if self._density.outline:
            return None
        visible = self._draws[0][:, self._heights >= np.quantile(self._heights, _UNSEEN)]
        return self._density.space.extent(visible, self.bandwidth / 2).tolist()

    def plot(self, ax: Any = None, *, masses: Any = (0.5, 0.95), rug: bool = False, limits: Any = None) -> Any:  # type: ignore[override]
        """Draw a map of the intensity with Matplotlib, and return the axes.

        It has the region's outline, and the edges of the regions of these ``masses``. ``rug`` marks the points.
        """
        if self.dimension != 2:
            return self._ordinary("a picture of other than 2 columns", "plot f.sample(10_000)").plot(ax, rug=rug)
        from parzen._plot.maps import draw_estimate

        return draw_estimate(self, ax, masses, rug, limits)

    def _repr_html_(self) -> str:
        text = f"<pre>{html.escape(self.summary())}</pre>"
        if self.dimension != 2 or find_spec("matplotlib") is None:
            return text
        from parzen._plot.maps import as_image_tag

        return as_image_tag(self) + text

    def summary(self) -> str:
        """A description of the data, the space and the smoothing."""
        density = self._density
        unit = " km" if self.sphere else ""
        lines = [
            f"Density of {self.n:,} points {'on the sphere, per km²' if self.sphere else 'in flat space'}",
            f"Kernel: radial {self.kernel.name}, with a bandwidth of {self.bandwidth:.4g}{unit} ({self.rule})",
        ]
        if np.ptp(density.scales):
            lines.append(
                f"Kernels are from {density.scales.min():.4g} to {density.scales.max():.4g}{unit} wide, by how crowded "
                "the points are; adaptive=False gives one width."
            )
        if density.emphases is not None and np.ptp(density.emphases):
            lines.append("Their weights are fitted to keep peaks from flattening; adaptive=False leaves them alone.")
        if density.outline:
            how = "mirrored in its edge" if density.is_mirrored else "scaled up by Diggle's correction"
            lines.append(f"All the probability is in the region: kernels are {how}.")
        worth = f"The points are worth {self.effective_size:,.0f} independent ones"
        if self.effective_size < 0.99 * self._sample.effective_size:
            lines.append(f'{worth}, as on a track or with copies; dependence="independent" turns this off.')
        elif self.effective_size < 0.99 * self.n:
            lines.append(f"{worth}.")
        if self.dropped:
            lines.append(f"Rows left out as missing: {self.dropped:,}")
        if self.crs:
            lines.append(f"CRS: {self.crs:.100}")
        return "\n".join(map(printable, lines))

    def __repr__(self) -> str:
        return (
            f"SpatialKDE(n={self.n:,}, bandwidth={self.bandwidth:.4g}, sphere={self.sphere}, adaptive={self.adaptive})"
        )

    def _record(self) -> dict[str, Any]:
        density = self._density
        return {
            **self._common_record("spatial"),
            "data": write_points(density.sample),
            "sphere": self.sphere,
            "kernel": write_kernel(density.kernel),
            "scales": density.scales,
            "emphases": density.emphases,
            "rtol": density.rtol,
            "region": density.outline and density.outline.arrays(),
            "mirrored": density.is_mirrored,
            "bandwidth": self.bandwidth,
            "rule": self.rule,
            "crs": self.crs,
            "effective_size": self.effective_size,
            "events": self.events,
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        schema = read_schema(record)
        sample = read_points(record.record("data"), len(schema.columns))
        space = Sphere() if record.flag("sphere") else Space()
        kernel = read_kernel(record.record("kernel"))
        scales = record.array("scales", None, above=0)
        require(len(scales) in (1, sample.rows) and len(np.unique(scales)) <= _MOST_SCALES, "scales do not fit")
        require(sample.dimension == 2 or not (record.flag("sphere") or record.has("region")), "a map has 2 columns")
        if not isinstance(kernel, Kernel) or any(column != Column(column.name) for column in schema.columns):
            raise ValueError("the columns are not plain numbers")
        outline = None
        if record.has("region"):
            require_geo("an estimate with a region")
            from parzen._spatial.outline import Outline

            region = record.record("region")
            sizes = (region.array(key, None, above=0) for key in ("ring_sizes", "polygon_sizes"))
            outline = Outline.from_arrays(space, region.array("vertices", None, 2), *sizes)
            require(outline.contains(sample.columns).all(), "points lie outside the region")
        rtol = record.number("rtol", 0, 1)
        emphases = record.array("emphases", sample.rows, above=0) if record.has("emphases") else None
        mean = 1.0 if emphases is None else np.average(emphases, weights=sample.weights)
        require(math.isclose(mean, 1), "emphases do not have a mean of 1")
        return cls(
            _schema=schema,
            _density=SpatialDensity(sample, space, kernel, scales, rtol, outline, record.flag("mirrored"), emphases),
            bandwidth=record.number("bandwidth", 0),
            rule=record.text("rule"),
            crs=record.text("crs") if record.has("crs") else None,
            _effective_size=record.number("effective_size", 0),
            events=record.number("events", 0),
            dropped=record.count("dropped"),
        )
