"""Radial kernels of a few widths, each with all of its weight inside any outline."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from parzen._density.slicing import rows_of
from parzen._geometry.spaces import Space, Sphere
from parzen._kernels.continuous import Kernel
from parzen._kernels.radial import RadialKernel, radial_kernel
from parzen._sample import Floats, Sample
from parzen._spatial.shares import shares_inside
from parzen._sums import budget
from parzen._sums.factors import Factor
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import Mesh, Sources, Sums, combine, grid_points
from parzen._threads import cached_property

if TYPE_CHECKING:
    from parzen._spatial.outline import Outline

_LEAST_MIRRORED = 1e-3  # A smaller share of a kernel is not worth an image, and too roughly known to divide by.
_MOST_REJECTED = 1 << 28  # Draws that fall outside, which take a minute or so.
_MOST_PROPOSALS = 1 << 20  # Draws at a time.


class RadialComponent(NamedTuple):
    """The kernels of one scale, or their mirror images.

    Attributes
    ----------
    sources : their positions. Over the sample's total, their weights are probabilities, were there no outline
    rows : those of the sample that they belong to
    """

    sources: Sources
    rows: np.ndarray | slice
    scale: float
    radial: RadialKernel


@dataclass(frozen=True, eq=False)
class SpatialDensity:
    """A density in a space.

    Attributes
    ----------
    sample : the coordinates
    scales : one for each row, with few distinct values, or one for all
    is_mirrored : what a kernel loses over an edge comes back from its mirror image, which leaves an even density
        even. Otherwise the kernel is scaled up (Jones 1993; Diggle's correction in spatstat)
    emphases : a factor on each row's weight, with a mean of 1. Only the default has them, even if all are 1
    """

    sample: Sample
    space: Space
    kernel: Kernel
    scales: Floats
    rtol: float
    outline: Outline | None = None
    is_mirrored: bool = False
    emphases: Floats | None = None

    @cached_property
    def centres(self) -> Sample:
        """The sample, with the weights of its kernels."""
        if self.emphases is None:
            return self.sample
        weights = self.emphases if self.sample.weights is None else self.emphases * self.sample.weights
        return replace(self.sample, weights=weights, is_counts=False)

    @cached_property
    def positions(self) -> Sample:
        """The sample, in the space's positions."""
        positions = self.space.positions(self.sample.columns)
        return self.sample if positions is self.sample.columns else self.sample.with_columns(positions)

    @cached_property
    def components(self) -> list[RadialComponent]:
        """From the narrowest to the widest."""
        return [component for scale in np.unique(self.scales).tolist() for component in self._of_scale(scale)]

    def _of_scale(self, scale: float) -> Iterator[RadialComponent]:
        rows = slice(None) if len(self.scales) == 1 else np.flatnonzero(self.scales == scale)
        points = replace(self.positions, weights=self.centres.weights, is_counts=self.centres.is_counts)
        points = points if len(self.scales) == 1 else rows_of(points, self.scales == scale)
        radial = radial_kernel(self.kernel, self.sample.dimension, self.space.diameter / scale)
        if self.outline is None:
            yield RadialComponent(Sources(points), rows, scale, radial)
            return
        images = self.outline.mirrored(points.columns) if self.is_mirrored else None
        factors = edge_factors(self.outline, points.columns, images, self.kernel, scale, self.rtol, points.workers)
        factors *= 1.0 if points.weights is None else points.weights
        yield RadialComponent(Sources(points, factors[0]), rows, scale, radial)
        if images is not None and (kept := np.flatnonzero(factors[1])).size:
            sources = Sources(Sample.of(images[:, kept], factors[1, kept], workers=points.workers))
            yield RadialComponent(sources, np.arange(self.sample.rows)[rows][kept], scale, radial)

    def log_height(self, component: RadialComponent) -> float:
        """What turns a component's sums into densities."""
        log_volume = component.radial.log_volume + self.sample.dimension * math.log(component.scale)
        return -log_volume - math.log(self.sample.total)

    def _sum(self, component: RadialComponent, targets: Floats | Mesh, **options: Any) -> Sums:
        """Without its height."""
        rtol = self.rtol * budget.MIXTURE.sums / (len(self.components) if options.get("of_peak") else 1)
        factors = [Factor(self.kernel.density, component.scale)]
        return kernel_sum(component.sources, factors, targets, rtol=rtol, metric="straight", **options)

    @property
    def is_whole(self) -> bool:
        """Whether the space is flat, and no outline cuts the kernels."""
        return self.outline is None and not isinstance(self.space, Sphere)

    @property
    def is_product(self) -> bool:
        """Whether each kernel is a product over the columns."""
        return self.is_whole and (self.kernel.density.is_gaussian or self.sample.dimension == 1)

    def inside(self, coordinates: Floats) -> np.ndarray:
        """The numbers of the points that are finite, and in any outline."""
        live = np.flatnonzero(np.isfinite(coordinates).all(axis=0))
        return live[self.outline.contains(coordinates[:, live])] if self.outline else live

    def log_kernels(self, positions: Floats) -> Floats:
        """The log density, were it not cut off at the outline."""
        parts = [self._sum(component, positions).times(self.log_height(component)) for component in self.components]
        return combine(parts, [1.0] * len(parts)).logs()

    def logpdf(self, coordinates: Floats) -> Floats:
        logs = np.where(np.isnan(coordinates).any(axis=0), np.nan, -np.inf)
        if (live := self.inside(coordinates)).size:
            logs[live] = self.log_kernels(self.space.positions(coordinates[:, live]))
        return logs

    def held_out_logs(self) -> Floats:
        """At each point, the log density without one observation of it or its image. The other kernels stay."""
        sample, positions = self.sample, self.positions.columns
        weights = np.ones(sample.rows) if self.centres.weights is None else self.centres.weights
        staying = 1 - 1 / sample.weights if sample.is_counts and sample.weights is not None else np.zeros(sample.rows)
        logs = np.full(sample.rows, -np.inf)
        for component in self.components:
            is_own = np.zeros(sample.rows, bool)
            is_own[component.rows] = True
            part = np.empty(sample.rows)
            part[~is_own] = self._sum(component, positions[:, ~is_own]).logs()
            part[is_own] = self._sum(component, positions[:, is_own], leave_out=True).logs()
            centres = component.sources.sample
            if sample.is_counts and centres.weights is not None:  # Its repeats stay.
                distances = np.linalg.norm(positions[:, is_own] - centres.columns, axis=0)
                repeats = centres.weights * staying[is_own] * self.kernel(distances / component.scale)
                with np.errstate(divide="ignore"):
                    part[is_own] = np.logaddexp(part[is_own], np.log(repeats))
            logs = np.logaddexp(logs, part + self.log_height(component))
        # Adding up the others keeps their digits where one weight is nearly all of the total.
        others = np.append(0, weights[:-1].cumsum()) + np.append(weights[:0:-1].cumsum()[::-1], 0) + weights * staying
        return logs + np.log(sample.total / others)

    def probability(self, part: Outline) -> float:
        """That of a polygon, which lies within any outline."""
        total = 0.0
        for sources, _, scale, _ in self.components:
            shares = shares_inside(part, sources.sample.columns, self.kernel, scale, self.rtol, self.sample.workers)
            total += float(shares.sum() if sources.weights is None else shares @ sources.weights)
        return min(max(total / self.sample.total, 0.0), 1.0)

    def grid(self, axes: list[Floats], is_cut: bool = True) -> Floats:
        """The density on a mesh. Unless it ``is_cut``, the kernels go on past the outline."""
        targets = self.space.positions(grid_points(axes)) if isinstance(self.space, Sphere) else Mesh(axes)
        parts = (
            self._sum(c, targets, of_peak=True).values(self.log_height(c), overwrite=True) for c in self.components
        )
        density = reduce(operator.iadd, parts).reshape(tuple(map(len, axes)))
        np.maximum(density, 0, out=density)
        return density * self.outline.on_mesh(*axes) if self.outline and is_cut else density

    def extent(self, mass: float) -> Floats:
        """The (q, 2) limits of the outline, or else of all but this much of each kernel."""
        if self.outline:
            return self.outline.extent()
        widest = self.components[-1]
        is_box = len(self.scales) == 1 and not isinstance(self.space, Sphere)
        points = np.array([self.sample.low, self.sample.high]).T if is_box else self.sample.columns
        return self.space.extent(points, self.scales * widest.radial.reach(mass))

    def draw(self, size: int, rng: np.random.Generator, is_even: bool = False) -> tuple[Floats, np.ndarray]:
        """Draws from whole kernels, of which those inside are kept; and the row that each came from.

        If ``is_even``, the rows and the radii are stratified, which suits a mean over the draws.
        """
        q = self.sample.dimension
        totals = np.array([component.sources.magnitude for component in self.components]) / self.sample.total
        if (size + 1) * (totals.sum() - 1) > _MOST_REJECTED:
            raise ValueError(
                f"only {1 / totals.sum():.2g} of the kernels' probability is in the region, too little to draw from; "
                "check the bandwidth's units, or leave out islands that are far smaller than it"
            )
        places, owners = [np.empty((q, 0))], [np.empty(0, np.intp)]
        while (missing := size - sum(map(len, owners))) > 0:
            proposals = min(math.ceil(missing * totals.sum()) + 16, _MOST_PROPOSALS)
            counts = rng.multinomial(proposals, totals / totals.sum())
            parts = [
                self._proposed(component, count, rng, is_even)
                for component, count in zip(self.components, counts, strict=True)
            ]
            drawn, rows = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
            kept = rng.permutation(self.inside(drawn))
            places.append(drawn[:, kept])
            owners.append(rows[kept])
        return np.hstack(places)[:, :size], np.hstack(owners)[:size]

    def _proposed(
        self, component: RadialComponent, count: int, rng: np.random.Generator, is_even: bool
    ) -> tuple[Floats, np.ndarray]:
        sources, rows, scale, radial = component
        picks, levels = rng.random((2, count))
        if is_even:
            picks, levels = (np.arange(count) + picks) / count, (rng.permutation(count) + levels) / count
        running = np.arange(1.0, sources.sample.rows + 1) if sources.weights is None else sources.weights.cumsum()
        chosen = running[:-1].searchsorted(picks * running[-1], "right")
        offsets = rng.standard_normal((self.sample.dimension, count))
        offsets *= scale * radial.quantiles(levels) / np.linalg.norm(offsets, axis=0)
        drawn = self.space.coordinates(self.space.moved(sources.sample.columns[:, chosen], offsets))
        return drawn, chosen if isinstance(rows, slice) else rows[chosen]


def edge_factors(
    outline: Outline,
    positions: Floats,
    images: Floats | None,
    kernel: Kernel,
    scale: float,
    rtol: float,
    workers: int | None,
) -> Floats:
    """Factors on each kernel, and in a second row on any image of it, that make their mass inside 1."""
    centres = positions if images is None else np.hstack([positions, images])
    shares = shares_inside(outline, centres, kernel, scale, rtol, workers).reshape(-1, positions.shape[1])
    if images is None:
        if shares.min() <= 0:
            raise ValueError("the bandwidth is far wider than the region; check that they are in the same units")
        return 1 / shares
    own, mirrored = np.maximum(shares, 1e-300)
    # In a right-angled corner, one image stands for three.
    returned = np.minimum(1 - own, 3 * mirrored) * (np.minimum(1 - own, mirrored) > _LEAST_MIRRORED)
    return np.array([np.ones(len(own)), returned / mirrored]) / (own + returned)
