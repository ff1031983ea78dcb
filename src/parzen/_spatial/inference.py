"""What places say about the density that they came from: its value with a standard error, and its modes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from parzen._density.mixture import Component, Mixture
from parzen._geometry.domain import Domain
from parzen._inference.estimator import Reading
from parzen._inference.log_density import NO_DENSITY, LogDensity
from parzen._inference.modes import ModeTree
from parzen._kernels.continuous import kernel_named
from parzen._sample import Floats, Sample
from parzen._spatial.density import SpatialDensity
from parzen._spatial.shares import shares_inside
from parzen._sums import binning
from parzen._sums.factors import Factor
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import Sources

_GAUSSIAN = kernel_named("gaussian")
_ROUGH = 1e-4  # A tolerance that is far below any standard error.
_RIPPLE = 1e-3  # A relative rise that can be left by a climb along an edge.

# The default's kernels are wide enough to leave much bias. In simulations, intervals cover at this share of that width.
_NARROWING = 0.25


def _local_bandwidths(density: SpatialDensity, positions: Floats) -> Floats:
    """That of the kernel on the point nearest to each position."""
    from scipy.spatial import KDTree

    nearest = KDTree(density.positions.columns.T).query(positions.T)[1] if len(density.scales) > 1 else 0
    return np.broadcast_to(density.scales[nearest], positions.shape[1]) * density.components[0].radial.deviation


def _narrowing(density: SpatialDensity) -> float:
    return 1.0 if density.emphases is None else _NARROWING


def corrected(density: SpatialDensity, coordinates: Floats, size: float) -> Reading:
    """An estimate from two Gaussians, whose leading biases cancel (Schucany and Sommers 1977)."""
    width = _narrowing(density)
    return _read(density, coordinates, [(2.0, width), (-1.0, math.sqrt(2) * width)], size)


def _read(density: SpatialDensity, coordinates: Floats, mix: list[tuple[float, float]], size: float) -> Reading:
    """A linear estimate at places inside any outline, from points that are worth ``size`` independent ones.

    ``mix`` has a coefficient and a width, in local bandwidths, for each of some Gaussians. Each is divided by its share
    inside the outline at the place (Diggle 1985), so that an even density has no bias there.
    """
    sample, outline, q = density.positions, density.outline, density.sample.dimension
    positions = density.space.positions(coordinates)
    bandwidths = _local_bandwidths(density, positions)
    points, squared = Sources(sample), Sources(sample.squared_weights())
    estimate, square, step = np.zeros((3, len(bandwidths)))

    def mean_of(sources: Sources, targets: Floats, width: float) -> Floats:
        """Of exp(-r²/2), in widths."""
        sums = kernel_sum(sources, [Factor(_GAUSSIAN.density, width)], targets, rtol=_ROUGH, metric="straight")
        return sums.values() / (sources.magnitude * _GAUSSIAN.density.peak)

    def height(targets: Floats, width: float) -> Floats:
        volume = (2 * math.pi * width**2) ** (q / 2) * -math.expm1(-0.5 * (density.space.diameter / width) ** 2)
        shares = shares_inside(outline, targets, _GAUSSIAN, width, _ROUGH, sample.workers) if outline else 1
        return np.ones(targets.shape[1]) / (volume * shares)

    for bandwidth in np.unique(bandwidths).tolist():
        chosen = bandwidths == bandwidth
        targets = positions[:, chosen]
        terms = [(c * height(targets, width * bandwidth), width * bandwidth) for c, width in mix]
        for first, width in terms:
            estimate[chosen] += first * mean_of(points, targets, width)
            step[chosen] += first
            for second, other in terms:
                square[chosen] += first * second * mean_of(squared, targets, width * other / math.hypot(width, other))
    # Under a Gaussian, the ratio of a term's third moment to its second is (2/3)^(q/2) of its peak.
    step *= (2 / 3) ** (q / 2) / size
    return Reading(estimate, np.maximum(square - estimate**2, 0) / size, step, np.zeros(len(step)))


def distinct_places(density: SpatialDensity, coordinates: Floats) -> int:
    """How many of these are half a bandwidth apart. Nearer ones have almost the same noise."""
    positions = density.space.positions(coordinates)
    bandwidths = _local_bandwidths(density, positions) * _narrowing(density)
    widths = np.unique(bandwidths).tolist()
    return sum(binning.cells(positions[:, bandwidths == width], [width / 2] * len(positions))[1] for width in widths)


@dataclass(frozen=True, eq=False)
class Landscape(LogDensity):
    """The log density among the positions. Off the globe or outside the outline, it falls away from the nearest place.

    The mixture serves only to say where the kernels are, and how wide.
    """

    density: SpatialDensity = field(kw_only=True)

    @classmethod
    def of(cls, density: SpatialDensity) -> Landscape:
        q = density.positions.dimension
        narrowest = density.components[0]
        deviation = narrowest.scale * narrowest.radial.deviation
        points = Component(Sample.of(density.positions.columns))
        mixture = Mixture((points,), (_GAUSSIAN,) * q, np.full(q, deviation), (Domain(),) * q, density.rtol)
        return cls(mixture, [], _RIPPLE, density=density)

    def coordinates(self, positions: Floats) -> Floats:
        """Those of the nearest places."""
        coordinates = self.density.space.coordinates(positions)
        return self.density.outline.nearest_inside(coordinates) if self.density.outline else coordinates

    def inside(self, points: Floats) -> Floats:
        return self.density.space.positions(self.coordinates(points))

    def heights(self, points: Floats) -> Floats:
        places = self.inside(points)
        falls = (((points - places) / self.deviations[:, None]) ** 2).sum(axis=0) / 2
        return np.maximum(self.density.log_kernels(places) - falls, NO_DENSITY)

    def coarse(self) -> LogDensity:
        return self

    def _exact_shape(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        return self._probed_shape(points, np.array(-np.inf), np.array(np.inf))


def mode_pvalues(landscape: Landscape, tree: ModeTree, size: float) -> Floats:
    """The least level at which a band for all places would leave a gap between each mode and its saddle."""
    from scipy.special import ndtr

    density = landscape.density
    pvalues = np.zeros(tree.points.shape[1])
    if (tested := np.flatnonzero(~np.isnan(tree.saddles[0]))).size:
        top, low = (_read(density, landscape.coordinates(x[:, tested]), [(1.0, 1.0)], size) for x in tree[:2])
        rises = (top.estimate - low.estimate) / np.maximum(np.sqrt(top.variance) + np.sqrt(low.variance), 1e-300)
        places = distinct_places(density, density.sample.columns)
        pvalues[tested] = 1 - (1 - 2 * ndtr(-np.maximum(rises, 0))) ** places
    return pvalues
