"""The kernel density estimate."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parzen._errors import ParzenWarning
from parzen._estimate import describe
from parzen._estimate.codecs import Labels, Numbers, Times
from parzen._estimate.grid import Grid, working_axes
from parzen._estimate.layout import Column, Layout, shaped
from parzen._estimate.smoothing import Smoothing
from parzen._math import expectations, slicing
from parzen._math.categories import CategoryKernel
from parzen._math.draws import draw
from parzen._math.engine.kernel_sum import grid_points
from parzen._math.images import Edges
from parzen._math.mixture import Component, Mixture
from parzen._math.quantiles import extent, monotone, quantiles
from parzen._math.sample import Floats, Sample

_GRID_MARGIN = 1e-5  # A default grid ends where the outermost kernel has fallen to this share of its peak.


@dataclass(frozen=True, eq=False, repr=False)
class KDE:
    """A kernel density estimate, made by :func:`parzen.kde`.

    It is immutable, owns its data, pickles, and is safe to share between threads. In one column, queries may have
    any shape and the answer has the same. In q columns they are (..., q) arrays, or frames or dicts matched by name.

    Attributes
    ----------
    adaptive : bool
        Whether the smoothing varies with position.
    dropped : int
        How many rows were left out as missing.
    """

    _layout: Layout
    _sample: Sample
    _smoothing: Smoothing
    _mixture: Mixture
    _boundary: str | None  # None once slicing has made the images differ from those of the sample.
    adaptive: bool
    dropped: int

    @property
    def bandwidth(self) -> Any:
        """The kernel's standard deviation: a float, (q,) for a product kernel, or a (q, q) covariance."""
        bandwidth = self._smoothing.bandwidth
        return float(bandwidth[0]) if self.dimension == 1 else bandwidth.copy()

    @property
    def rule(self) -> str:
        """The rule that chose the bandwidth, or "given"."""
        return self._smoothing.rule

    @property
    def kernel(self) -> Any:
        """The kernel, or a tuple of them in several columns."""
        return self._mixture.kernels[0] if self.dimension == 1 else self._mixture.kernels

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings that the fit gave."""
        return self._smoothing.warnings

    @property
    def n(self) -> int:
        """The number of observations: the rows used, or the sum of their counts."""
        return round(self._sample.total) if self._sample.is_counts else self._sample.rows

    @property
    def effective_size(self) -> float:
        """The n of the formulas: Kish's (Σw)²/Σw² with relative weights."""
        return self._sample.effective_size

    @property
    def dimension(self) -> int:
        return len(self._layout.columns)

    @property
    def names(self) -> tuple[Hashable | None, ...]:
        """The columns' names; None where the data had none."""
        return tuple(column.name for column in self._layout.columns)

    @property
    def rtol(self) -> float:
        return self._mixture.rtol

    @property
    def time_unit(self) -> Any:
        """The unit of time that the density is per, such as "D"; None for other columns; a tuple for several."""
        units = tuple(c.codec.unit if isinstance(c.codec, Times) else None for c in self._layout.columns)
        return units[0] if self.dimension == 1 else units

    def pdf(self, x: Any) -> Any:
        """The density, within ``rtol`` of the exact sum, relative to it, at every point. NaN gives NaN."""
        points, shape = self._layout.encode(x)
        return shaped(self._pdf(points), shape)

    __call__ = pdf

    def _pdf(self, points: Floats) -> Floats:
        slope = self._layout.log_slope(points)
        return self._mixture.pdf(points) if slope is None else np.exp(self._mixture.logpdf(points) + slope)

    def logpdf(self, x: Any) -> Any:
        """The log of the density, within ``rtol``, absolute. It is finite wherever a kernel's support reaches."""
        points, shape = self._layout.encode(x)
        logs, slope = self._mixture.logpdf(points), self._layout.log_slope(points)
        return shaped(logs if slope is None else logs + slope, shape)

    def cdf(self, x: Any) -> Any:
        """P(X ≤ x), in every column at once, within ``rtol``. On a circle it counts from the cut."""
        return np.exp(self.logcdf(x))

    def sf(self, x: Any) -> Any:
        """P(X > x), in every column at once, within ``rtol``."""
        return np.exp(self.logsf(x))

    def logcdf(self, x: Any) -> Any:
        """The log of ``cdf``, right in the far tail too."""
        return self._log_probability(x, upper=False)

    def logsf(self, x: Any) -> Any:
        """The log of ``sf``, right in the far tail too."""
        return self._log_probability(x, upper=True)

    def _log_probability(self, x: Any, upper: bool) -> Any:
        self._require_order("a cdf")
        points, shape = self._layout.encode(x, wrap=False)
        for j, column in enumerate(self._layout.columns):
            if isinstance(column.codec, Times) and not column.codec.is_duration and column.domain.periodic:
                points[j] = column.working(points[j])
        logs = self._mixture.log_probability(points, upper)
        return shaped(monotone(points[0], logs, upper) if self.dimension == 1 else logs, shape)

    def ppf(self, p: Any) -> Any:
        """The quantiles of an estimate of one column: the least x with cdf(x) ≥ p, in the data's own type."""
        if self.dimension > 1:
            raise ValueError(
                f"quantiles need one column, and there are {self.dimension}; use f.marginal(column).ppf(p)"
            )
        self._require_order("a quantile")
        levels = np.asarray(p, np.float64)
        if (is_wrong := (levels < 0) | (levels > 1)).any():
            raise ValueError(f"p={levels[is_wrong][0]:g} must be a probability, from 0 to 1")
        return self._layout.columns[0].decode(quantiles(self._mixture, levels.ravel()).reshape(levels.shape))

    def _require_order(self, what: str) -> None:
        for kernel, label in zip(self._mixture.kernels, self._layout.labels, strict=True):
            if isinstance(kernel, CategoryKernel) and not kernel.is_ordered:
                raise ValueError(
                    f"{what} needs an order, which the categories of {label} lack; take a marginal or a conditional"
                )

    def sample(self, size: int = 1, rng: Any = None) -> Any:
        """Random points: (size,) in one column, (size, q) in several, or a table if those are not all numbers.

        ``rng`` is a seed or a NumPy generator.
        """
        if not isinstance(size, numbers.Integral) or size < 0:
            raise ValueError(f"size={size!r} must be a whole number of at least 0")
        return self._layout.decode(draw(self._mixture, int(size), np.random.default_rng(rng)))

    def grid(self, size: Any = None, limits: Any = None) -> Grid:
        """The density on a regular grid, within ``rtol`` of its peak, and never negative.

        Parameters
        ----------
        size : int or one for each column, optional
            Nodes along each axis: 1024 by default, or 128 in three columns.
        limits : (low, high) or one for each column, optional
            By default the grid covers all the data and their kernels.

        Warns
        -----
        ParzenWarning
            If the nodes are so far apart that peaks can fall between them.
        """
        layout, mixture = self._layout, self._mixture
        axes = working_axes(layout, size, limits, self._extent, mixture.discrete)
        self._warn_if_coarse(axes)
        wrapped = [
            column.working(axis)
            if column.domain.periodic and (axis[0] < column.domain.low or axis[-1] > column.domain.high)
            else axis
            for column, axis in zip(layout.columns, axes, strict=True)
        ]
        # Dividing by x would magnify an error that is relative to the peak, and wrapping breaks even spacing.
        if any(column.is_log for column in layout.columns) or any(
            a is not b for a, b in zip(axes, wrapped, strict=True)
        ):
            density = self._pdf(grid_points(wrapped)).reshape([len(axis) for axis in axes])
        else:
            density = mixture.grid(axes)
        return Grid(tuple(c.axis(axis) for c, axis in zip(layout.columns, axes, strict=True)), density, self.names)

    def _extent(self, position: int) -> tuple[float, float]:
        column = self._layout.columns[position]
        if isinstance(column.codec, Labels):
            return 0, len(column.codec.levels) - 1
        if column.domain.periodic:
            return column.domain.low, column.domain.high
        return extent(self._mixture, position, _GRID_MARGIN)

    def _warn_if_coarse(self, axes: list[Floats]) -> None:
        mixture = self._mixture
        for j, axis in enumerate(axes):
            if j not in mixture.discrete:
                steps = (axis[1] - axis[0]) / (mixture.scales[j] * math.sqrt(mixture.kernels[j].second_moment))
                if steps > 2.5:
                    warnings.warn(
                        f"the grid is too coarse for the bandwidth: its nodes along {self._layout.labels[j]} are "
                        f"{steps:.3g} bandwidths apart, so peaks can fall between them; give narrower limits, "
                        f"such as f.ppf([0.005, 0.995]), or size={math.ceil(len(axis) * steps / 2.4)}",
                        ParzenWarning,
                        stacklevel=3,
                    )

    def mean(self) -> Any:
        """The estimate's mean, for each column. On a circle it is the mean direction."""
        means = [
            column.codec.decode(np.asarray(self._moments(j)[0]))[()] for j, column in enumerate(self._layout.columns)
        ]
        if self.dimension == 1:
            return means[0]
        return np.array(means, None if all(isinstance(c.codec, Numbers) for c in self._layout.columns) else object)

    def var(self) -> Any:
        """The estimate's variance, for each column: the data's (divisor n) plus the kernel's, if nothing is cut off.

        For times it is in squared ``time_unit``; on a circle, it is of the shorter way to the mean direction.
        """
        variances = np.array([self._moments(j)[1] for j in range(self.dimension)])
        return variances[0] if self.dimension == 1 else variances

    def std(self) -> Any:
        """The square root of ``var``."""
        return np.sqrt(self.var())

    def _moments(self, position: int) -> tuple[float, float]:
        column: Column = self._layout.columns[position]
        if isinstance(column.codec, Labels):
            raise ValueError(
                f"{self._layout.labels[position]} holds categories, which have no mean; take a marginal of the others"
            )
        alone = self._mixture if self.dimension == 1 else slicing.marginal(self._mixture, [position])
        if column.is_log:
            return expectations.moments_of_exponential(alone)
        return expectations.circular_moments(alone) if column.domain.periodic else expectations.mean_and_variance(alone)

    def entropy(self) -> float:
        """The differential entropy -∫ f ln f, in nats.

        It comes from quadrature in one column, and in two or three where a grid can hold the density. Otherwise it is
        the mean of -ln f over 65,536 seeded draws, with a standard error of about 0.003 √q.
        """
        logged = [j for j, column in enumerate(self._layout.columns) if column.is_log]
        stretch = sum(expectations.mean_and_variance(slicing.marginal(self._mixture, [j]))[0] for j in logged)
        return expectations.entropy(self._mixture) + stretch

    def loo_logpdf(self) -> Floats:
        """For each row used, the log density there of the estimate without that observation, at the same bandwidth.

        With counts, one observation of the row is left out and its repeats stay.
        """
        if self.adaptive or self._boundary is None:
            raise ValueError(
                "leave-one-out densities are not defined for an adaptive estimate, whose smoothing depends on every row, "
                "or for a slice of a bounded one; fit those columns directly, without adaptive=True"
            )
        if self.n < 2:
            raise ValueError("leaving one out needs at least 2 observations, and there is 1")
        mixture = self._mixture
        if len(mixture.components) > 1:
            mixture = replace(mixture, components=(Component(self._sample),), known_mass=None)
        logs, slope = Edges(mixture, self._boundary).leave_one_out(), self._layout.log_slope(self._sample.columns)
        return logs if slope is None else logs + slope

    def marginal(self, columns: Any) -> KDE:
        """The estimate of some columns, given by name or position, with the others integrated out."""
        keys = list(columns) if isinstance(columns, list | tuple | range | np.ndarray) else [columns]
        kept = [self._layout.position(key, "marginal") for key in keys]
        if not kept or len(set(kept)) < len(kept):
            raise ValueError(f"marginal needs one or more different columns, not {columns!r}")
        return self._sliced(kept, self._sample.select(kept), slicing.marginal(self._mixture, kept), "a marginal")

    def conditional(self, given: Mapping[Any, Any]) -> KDE:
        """The estimate of the other columns where those in ``given``, by name or position, have the given values.

        Examples
        --------
        >>> import parzen
        >>> f = parzen.kde({"x": [0.0, 1.0, 9.0], "group": ["a", "a", "b"]}, bandwidth={"x": 1.0, "group": 0.0})
        >>> float(f.conditional(given={"group": "a"}).mean())
        0.5
        """
        values = {}
        for key, value in given.items():
            position = self._layout.position(key, "given")
            encoded = self._layout.columns[position].encode(value, f"given[{key!r}]")
            if encoded.shape or not np.isfinite(encoded):
                raise ValueError(f"given[{key!r}]={value!r} must be one value at which the density can be positive")
            values[position] = float(encoded)
        kept = [j for j in range(self.dimension) if j not in values]
        if not values or not kept:
            raise ValueError(f"given={given!r} must fix at least one column and leave at least one")
        mixture = slicing.conditional(self._mixture, values)
        rows, _ = slicing.condition(self._mixture, Component(self._sample), values)
        return self._sliced(kept, rows or mixture.components[0].sample, mixture, "a conditional")

    def _sliced(self, kept: list[int], sample: Sample, mixture: Mixture, what: str) -> KDE:
        whole = self._smoothing
        if whole.bandwidth.ndim == 1:
            bandwidth = whole.bandwidth[kept]
        elif mixture.root is not None:
            bandwidth = mixture.root @ mixture.root.T
        else:
            bandwidth = mixture.scales * np.sqrt([kernel.second_moment for kernel in mixture.kernels])
        reason = f"It is that of {what} of {self.dimension} columns. {whole.reason}"
        smoothing = Smoothing(
            bandwidth, mixture.kernels, mixture.scales, mixture.root, whole.rule, reason, whole.warnings
        )
        boundary = None if self._mixture.bounded else self._boundary
        return KDE(self._layout.select(kept), sample, smoothing, mixture, boundary, self.adaptive, self.dropped)

    def summary(self) -> str:
        """A description of the data, the smoothing and why it was chosen, and the estimate's spread."""
        return describe.summary(self)

    def __repr__(self) -> str:
        return describe.one_line(self)
