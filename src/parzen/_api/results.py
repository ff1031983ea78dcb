"""What the inference methods return, and the checks of their numeric arguments."""

from __future__ import annotations

import math
import numbers
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from parzen._inference.regions import TIE
from parzen._inputs.places import require_geo
from parzen._inputs.schema import Schema
from parzen._sample import Floats
from parzen._storage.record import Result
from parzen._text import pvalue_text
from parzen._threads import cached_property

if TYPE_CHECKING:
    from parzen._api.estimate import KDE
    from parzen._api.spatial import SpatialKDE

_MOST_MODES_SHOWN = 10


def probability(value: Any, what: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{what}={value!r} must be a number between 0 and 1, such as 0.95")
    return float(value)


def positive(value: Any, what: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{what}={value!r} must be a positive, finite number")
    return float(value)


@dataclass(frozen=True)
class Confidence(Result):
    """Limits for the true density, or a regression's true mean, each in the shape of the queries.

    Attributes
    ----------
    estimate : float or array
        The estimate that the limits are built round. By default its bias is corrected, so it is not ``f.pdf(x)``.
    stderr : float or array
        Its standard error.
    low, high : float or array
        The limits. Those of a density are never negative.
    level : float
        The confidence level.
    critical_value : float
        How many standard errors the limits are from the estimate, where observations are many.
    """

    estimate: Any
    stderr: Any
    low: Any
    high: Any
    level: float
    critical_value: float


@dataclass(frozen=True)
class Modes(Result):
    """The local maxima of an estimate, from the highest down.

    Attributes
    ----------
    x : array
        Where they are: (k,) in one column, in the data's own type; (k, q) or a table in several.
    density : (k,) array
        The estimate there.
    pvalue : (k,) array
        The chance that noise would raise a peak this far above the saddle to a higher one, anywhere.
    significant : (k,) bool array
        Whether the p-value is at most 1 - level.
    """

    x: Any
    density: Floats
    pvalue: Floats
    significant: np.ndarray

    def __len__(self) -> int:
        return len(self.density)

    def __repr__(self) -> str:
        """The significant ones, since a long tail has a peak at every lone observation."""
        rows = np.flatnonzero(self.significant)[:_MOST_MODES_SHOWN]
        is_dict = isinstance(self.x, dict)
        x = np.array([list(column) for column in self.x.values()], object).T if is_dict else np.asarray(self.x)
        shown = np.array2string(x[rows], separator=", ", formatter={"float_kind": "{:.6g}".format}).replace("\n", "")
        more = " and more" if np.count_nonzero(self.significant) > len(rows) else ""
        return f"Modes({len(self):,} found, {np.count_nonzero(self.significant):,} significant at {shown}{more})"


@dataclass(frozen=True)
class Region(Result):
    """A highest-density region: the points where the estimate is at least ``level``.

    Attributes
    ----------
    level : float
        The density on its edge; infinite if point masses alone make it up.
    mass : float
        The chance that a new row is in it. This exceeds the mass asked for if the density has a plateau there.
    intervals : (k, 2) array or None
        For one continuous column, its disjoint intervals in order. One that crosses the cut of a circle comes as two,
        and a point mass apart from them as one of no length.
    categories : array or None
        For one column of categories, those that it holds.
    """

    level: float
    mass: float
    intervals: Any
    categories: Any
    _estimate: KDE | SpatialKDE = field(repr=False, compare=False)

    def contains(self, x: Any) -> Any:
        """Whether each point lies in the region."""
        f: Any = self._estimate
        if not getattr(f, "_has_masses", False):
            return f.pdf(x) >= self.level * (1 - TIE)
        points, shape = f._schema.encode(x)
        order = np.argsort(-f._masses.shares, kind="stable")
        before = np.cumsum(f._masses.shares[order]) - f._masses.shares[order]
        is_held = np.isin(f._masses.labels(f._with_log_zeros(x, points)), 1 + order[before < self.mass * (1 - TIE)])
        return (is_held | (f._pdf(points) >= self.level * (1 - TIE))).reshape(shape)[()]

    @property
    def crs(self) -> str | None:
        """The coordinate reference system of ``geometry``."""
        return getattr(self._estimate, "crs", None)

    @cached_property
    def geometry(self) -> Any:
        """For two columns of numbers, a valid shapely multipolygon, traced on grids and cut at the date line."""
        f: Any = self._estimate
        if f.dimension != 2 or not all(column.gives_floats for column in f._schema.columns):
            raise ValueError("a region is a polygon only in two columns of numbers")
        require_geo("a region's polygon")
        from parzen._api import polygons

        return (polygons.of_map if hasattr(f, "sphere") else polygons.of_table)(f, self.level * (1 - TIE))

    @property
    def area(self) -> float:
        """That of ``geometry``; in km² on the sphere."""
        shape = self.geometry
        from parzen._spatial.files import area_on_sphere

        return area_on_sphere(shape) if getattr(self._estimate, "sphere", False) else shape.area

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        return self.geometry.__geo_interface__

    def to_geojson(self, path: str | os.PathLike[str]) -> None:
        """Write the polygon with its mass, level and area, atomically. With a CRS, it goes in degrees of WGS 84."""
        require_geo("to_geojson")
        from parzen._spatial.files import write_geojson

        write_geojson([self], path)


@dataclass(frozen=True)
class AsymptoticError(Result):
    """The leading terms of an estimate's error, at each query or integrated over all points.

    Attributes
    ----------
    bias, variance : float or array
        When integrated, ``bias`` is the root of the integrated squared bias.
    bandwidth : float or array
        The bandwidth that they are for.
    n : float
        The (effective) sample size that they are for.
    """

    bias: Any
    variance: Any
    bandwidth: Any
    n: float
    _fixed: AsymptoticError | None = field(default=None, repr=False)  # For an adaptive estimate's fixed bandwidth.

    @property
    def mse(self) -> Any:
        """The mean squared error: ``bias² + variance``."""
        return self.bias**2 + self.variance

    @property
    def _dimension(self) -> int:
        return len(np.atleast_1d(self.bandwidth))

    @property
    def optimal_bandwidth(self) -> Any:
        """The multiple of the bandwidth with the least ``mse``, on trailing axes if the bandwidth has any.

        It is infinite where the bias vanishes, and NaN where the density does too. For an adaptive estimate it is the
        best fixed bandwidth.
        """
        if self._fixed:
            return self._fixed.optimal_bandwidth
        q = self._dimension
        with np.errstate(divide="ignore", invalid="ignore"):
            factor = (np.sqrt(q * self.variance) / np.abs(2 * self.bias)) ** (2 / (q + 4))
            return np.multiply.outer(factor ** max(np.ndim(self.bandwidth), 1), self.bandwidth)

    @property
    def optimal_mse(self) -> Any:
        """The ``mse`` at the optimal bandwidth."""
        if self._fixed:
            return self._fixed.optimal_mse
        q = self._dimension
        return (
            (1 + q / 4) * self.variance ** (4 / (q + 4)) * (2 * np.abs(self.bias) / math.sqrt(q)) ** (2 * q / (q + 4))
        )

    def size_for(self, mse: float) -> Any:
        """The sample size at which ``optimal_mse``, which falls as n^(-4/(4+q)), reaches this value."""
        return np.ceil(self.n * (self.optimal_mse / positive(mse, "mse")) ** (1 + self._dimension / 4))


@dataclass(frozen=True)
class Comparison(Result):
    """A test that two samples have the same density, and where their densities differ.

    Attributes
    ----------
    statistic : float
        The largest of six measures of the difference, each scaled so that equal densities give a median of 0 and
        a 95th percentile of 1.
    pvalue : float
        The chance of so large a statistic if the densities are equal. It is at least 1/(draws + 1).
    x : array, tuple of arrays or table
        Where the difference is given: an axis in one column, a pair of axes in two, and rows of the data in more.
    difference : array
        The density of the first sample less that of the second, both corrected for bias.
    low, high : array
        A band that holds the true difference at every x at once.
    level : float
        The band's confidence level.
    bandwidth : float or array
        The bandwidth of both estimates.
    names : tuple
        The columns' names.
    distance : float
        The total variation distance: the share of either density that would have to move to make it the other. It
        runs from 0 to 1, and is corrected for sampling noise.
    draws : int
    """

    statistic: float
    pvalue: float
    x: Any = field(repr=False)
    difference: Any = field(repr=False)
    low: Any = field(repr=False)
    high: Any = field(repr=False)
    level: float
    bandwidth: Any
    names: tuple[Any, ...]
    _schema: Schema = field(repr=False)
    _points: Floats = field(repr=False)  # x, on the working scale.
    distance: float = math.nan
    draws: int = field(default=0, repr=False)

    def summary(self) -> str:
        """The size of the difference and its p-value, in a line."""
        return f"distance {self.distance:.3f}, {pvalue_text(self.pvalue, self.draws)}"

    def __repr__(self) -> str:
        return f"Comparison({self.summary()})"

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the difference and where its band leaves out zero, in one or two columns, and return the axes."""
        from parzen._plot.figures import draw_difference

        return draw_difference(self, ax, style)

    @property
    def significant(self) -> Any:
        """Where the band leaves out zero."""
        return (self.low > 0) | (self.high < 0)
