"""The inference methods and slices of an estimate of places."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from parzen._api.estimate import KDE
from parzen._api.inference import check_columns
from parzen._api.results import AsymptoticError, Confidence, Modes, probability
from parzen._density.mixture import Component, Mixture
from parzen._inference.bootstrap import normal_critical
from parzen._inference.dependence import ASSUMPTIONS, find_dependence
from parzen._inference.modes import find_modes
from parzen._inputs.schema import shaped
from parzen._inputs.smoothing import Smoothing
from parzen._spatial import inference
from parzen._threads import cached_property

if TYPE_CHECKING:
    from parzen._api.spatial import SpatialKDE


class SpatialInference:
    """What an estimate of places says about its shape, and about the density that its points came from."""

    @cached_property
    def _as_kde(self) -> KDE | None:
        """The same density as an ordinary estimate, if its kernels are whole, and products over the columns."""
        f = cast("SpatialKDE", self)
        density, q = f._density, f.dimension
        if not density.is_product:
            return None
        kernels, scale = (f.kernel,) * q, f.bandwidth / math.sqrt(f.kernel.second_moment)
        scale = scale if f.adaptive else density.scales.item()
        parts = tuple(Component(part.sources.sample, part.scale / scale) for part in density.components)
        domains = tuple(column.domain for column in f._schema.columns)
        mixture = Mixture(parts, kernels, np.full(q, scale), domains, f.rtol)
        smoothing = Smoothing(np.full(q, f.bandwidth), kernels, mixture.scales, None, f.rule, "")
        assumption = min(
            ASSUMPTIONS, key=lambda a: abs(find_dependence(f._sample, a).effective_size - f.effective_size)
        )
        return KDE(f._schema, f._sample, smoothing, mixture, "auto", f.adaptive, f.dropped, _assumption=assumption)

    def _ordinary(self, what: str, way_out: str) -> KDE:
        if self._as_kde is None:
            f = cast("SpatialKDE", self)
            cause = "is on the sphere" if f.sphere else "has a region" if f.region else f"has a {f.kernel.name} kernel"
            raise ValueError(
                f"{what} needs Gaussian kernels in flat space with no region, and this estimate {cause}; {way_out}"
            )
        return self._as_kde

    def marginal(self, columns: Any) -> KDE:
        """The estimate of some columns. It needs Gaussian kernels in flat space, with no region."""
        return self._ordinary("a marginal", "fit those columns of the data, or of f.sample(100_000)").marginal(columns)

    def conditional(self, given: Any) -> Any:
        """The estimate of the other columns where some have the given values. It needs what ``marginal`` does."""
        return self._ordinary("a conditional", "evaluate pdf along the line, or use conditional_kde").conditional(given)

    def derivative(self, x: Any, order: Any = 1) -> Any:
        """The gradient, the Hessian or a partial derivative of ``pdf``. It needs what ``marginal`` does."""
        f = cast("SpatialKDE", self)
        return self._ordinary("a derivative", "take differences of a grid").derivative(f._in_own_crs(x), order)

    def error(self, x: Any = None) -> AsymptoticError:
        """The leading terms of the error, as for any estimate. It needs what ``marginal`` does."""
        f = cast("SpatialKDE", self)
        return self._ordinary("the asymptotic error", "use confidence_interval").error(f._in_own_crs(x))

    def confidence_interval(self, x: Any, level: float = 0.95) -> Confidence:
        """Limits that hold the true density at each x, taken one at a time, with this chance.

        They are built round Gaussian kernels that follow the local bandwidth, with their bias removed. They allow for
        skewness, for the region's edge and for ``effective_size``. Outside the region they are zero.

        Returns
        -------
        Confidence
            With ``estimate``, ``stderr``, ``low`` and ``high``. Times ``events``, they are of the intensity.
        """
        return _confidence(cast("SpatialKDE", self), x, level, is_band=False)

    def confidence_band(self, x: Any, level: float = 0.95) -> Confidence:
        """Limits that hold the true density at all of x at once, with at least about this chance (Šidák 1967)."""
        return _confidence(cast("SpatialKDE", self), x, level, is_band=True)

    def modes(self, level: float = 0.95) -> Modes:
        """The local maxima of ``pdf``, from the highest down, and which of these hot spots are more than noise.

        One is significant if a band for all places puts it above the saddle to a higher one.

        Returns
        -------
        Modes
            With ``x``, ``density``, ``pvalue`` and ``significant``.
        """
        f = cast("SpatialKDE", self)
        level = probability(level, "level")
        if f.dimension == 1 and self._as_kde:
            return self._as_kde.modes(level)
        check_columns(f, "modes", "fit fewer")
        landscape = inference.Landscape.of(f._density)
        tree = find_modes(landscape)
        places = landscape.coordinates(tree.points)
        pvalues = inference.mode_pvalues(landscape, tree, f.effective_size)
        return Modes(places.T, np.exp(landscape.heights(tree.points)), pvalues, pvalues <= 1 - level)


def _confidence(f: SpatialKDE, x: Any, level: float, is_band: bool) -> Confidence:
    level = probability(level, "level")
    points, shape = f._encoded(x)
    table = np.tile(np.where(np.isnan(points).any(axis=0), np.nan, 0.0), (4, 1))
    critical = normal_critical(level)
    if (live := f._density.inside(points)).size:
        if is_band:
            critical = normal_critical(level, inference.distinct_places(f._density, points[:, live]))
        reading = inference.corrected(f._density, points[:, live], f.effective_size)
        table[:, live] = np.maximum(reading.estimate, 0), np.sqrt(reading.variance), *reading.count_limits(critical)
    estimate, stderr, low, high = (shaped(row, shape) for row in table)
    return Confidence(estimate, stderr, low, high, level, critical)
