"""The normal distribution that fits a sample best."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import special

from parzen._estimate import describe
from parzen._estimate.classical.reading import read_numbers
from parzen._estimate.fitted import FittedInLogs
from parzen._estimate.grid import Grid, working_axes
from parzen._estimate.reading.layout import Layout, shaped
from parzen._math.bandwidth.matrices import correlation
from parzen._math.density.slicing import regression
from parzen._math.engine.kernel_sum import grid_points
from parzen._math.sample import Floats, Sample

_GRID_REACH = 4.8  # In deviations: the density is under 1e-5 of its peak there.


def normal(
    data: Any,
    *,
    ddof: float = 0,
    weights: Any = None,
    counts: Any = None,
    time_unit: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> Normal:
    """Fit a normal distribution by maximum likelihood: the mean, and the covariance with divisor n.

    Parameters
    ----------
    data, weights, counts, time_unit, nan_policy
        As for :func:`parzen.kde`, without categories.
    ddof : float
        The divisor is ``effective_size - ddof``, so 1 gives the sample variance.

    Examples
    --------
    >>> import parzen
    >>> f = parzen.normal([1.0, 2.0, 6.0], ddof=1)
    >>> float(f.mean()), round(float(f.var()), 9), float(f.cdf(3))
    (3.0, 7.0, 0.5)
    """
    layout, sample, dropped = read_numbers(data, weights, counts, nan_policy, time_unit)
    for label, low, high in zip(layout.labels, sample.low, sample.high, strict=True):
        if low == high:
            raise ValueError(f"{label} has zero spread: every value is {low:.10g}, so no normal density fits")
    if not isinstance(ddof, numbers.Real) or not 0 <= ddof < sample.effective_size:
        raise ValueError(f"ddof={ddof!r} must be at least 0 and under the sample size, {sample.effective_size:.6g}")
    deviations = sample.std(0) / math.sqrt(1 - ddof / sample.effective_size)
    matrix = correlation(sample, layout.labels, "a normal density", "") if sample.dimension > 1 else np.ones((1, 1))
    root = np.linalg.cholesky(matrix)
    return Normal(layout, sample, sample.mean, deviations[:, None] * root, dropped)


@dataclass(frozen=True, eq=False, repr=False)
class Normal(FittedInLogs):
    """A normal distribution, made by :func:`parzen.normal`. Its methods mean what those of :class:`KDE` do.

    Above two columns, SciPy integrates its probabilities, to about 1e-5.
    """

    _layout: Layout
    _sample: Sample
    _centre: Floats
    _root: Floats  # The Cholesky factor of the covariance.
    dropped: int

    @property
    def covariance(self) -> Floats:
        """The (q, q) covariance matrix."""
        return self._root @ self._root.T

    @property
    def _deviations(self) -> Floats:
        return np.hypot.reduce(self._root, axis=1)

    def _logpdf(self, points: Floats) -> Floats:
        white = np.linalg.inv(self._root / self._deviations[:, None]) @ self._standardised(points)
        return (self.dimension - (white**2).sum(axis=0)) / 2 - self.entropy()

    def _standardised(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip((points - self._centre[:, None]) / self._deviations[:, None], -1e100, 1e100)

    def logcdf(self, x: Any) -> Any:
        """The log of ``cdf``; in one column it is right in the far tail too."""
        return self._log_probability(x, 1)

    def logsf(self, x: Any) -> Any:
        """The log of ``sf``; in one column it is right in the far tail too."""
        return self._log_probability(x, -1)

    def _log_probability(self, x: Any, sign: int) -> Any:
        points, shape = self._layout.encode(x)
        z = sign * self._standardised(points)
        if self.dimension == 1:
            return shaped(special.log_ndtr(z[0]), shape)
        from scipy.stats import multivariate_normal

        unit_root = self._root / self._deviations[:, None]
        standard = multivariate_normal(cov=unit_root @ unit_root.T, allow_singular=True, seed=0)
        chances, is_known = np.full(z.shape[1], np.nan), ~np.isnan(z).any(axis=0)
        if is_known.any():
            chances[is_known] = standard.cdf(z[:, is_known].T.clip(-40, 40))
        with np.errstate(divide="ignore"):
            return shaped(np.log(chances.clip(0, 1)), shape)

    def _quantiles(self, levels: Floats) -> Floats:
        return self._centre[0] + self._root[0, 0] * special.ndtri(levels)

    def _draw(self, size: int, rng: np.random.Generator) -> Floats:
        return self._centre[:, None] + self._root @ rng.standard_normal((self.dimension, size))

    def _moments(self, position: int) -> tuple[float, float]:
        return self._centre[position], self._deviations[position]

    def entropy(self) -> float:
        """The differential entropy, in nats."""
        return float(np.log(self._root.diagonal() * math.sqrt(2 * math.pi * math.e)).sum())

    def grid(self, size: Any = None, limits: Any = None) -> Grid:
        """The density on a regular grid, as in :meth:`KDE.grid`."""
        low, high = (self._centre + side * _GRID_REACH * self._deviations for side in (-1, 1))
        axes = working_axes(self._layout, size, limits, lambda j: (low[j], high[j]), [])
        return Grid.of(self._layout, axes, np.exp(self._logpdf(grid_points(axes))))

    def marginal(self, columns: Any) -> Normal:
        """The distribution of some columns, given by name or position."""
        kept = self._kept_by_marginal(columns)
        return self._of_columns(kept, self._centre[kept], self.covariance[np.ix_(kept, kept)])

    def conditional(self, given: Mapping[Any, Any]) -> Normal:
        """The distribution of the other columns where those in ``given`` have the given values."""
        values, kept = self._read_given(given)
        slopes, covariance, _ = regression(self._root, kept, list(values))
        gaps = np.array([value - self._centre[j] for j, value in values.items()])
        return self._of_columns(kept, self._centre[kept] + slopes @ gaps, covariance)

    def _of_columns(self, kept: list[int], centre: Floats, covariance: Floats) -> Normal:
        root = np.linalg.cholesky(covariance).astype(np.float64)
        layout, sample = self._layout.select(kept), self._sample.select(kept)
        return replace(self, _layout=layout, _sample=sample, _centre=centre, _root=root)

    def summary(self) -> str:
        """A description of the data and the fit."""
        return describe.table("Normal distribution", self, [])

    def __repr__(self) -> str:
        return describe.call(self, f"mean={describe.numbers(self.mean())}", f"sd={describe.numbers(self.std())}")
