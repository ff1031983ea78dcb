"""Image points beyond bounds and round periods, which make a mixture right at its edges."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from parzen._math.cells import accumulate
from parzen._math.compiler import SMALL_ROWS
from parzen._math.edge_slopes import MirrorWeight, fit_mirror_weight
from parzen._math.kernels import Kernel
from parzen._math.mixture import Component, Mixture, log_sum
from parzen._math.sample import Floats, Sample

MAX_IMAGES = 1 << 22
"""How many values the images may hold, beyond ten times the data's."""


class Points(NamedTuple):
    """Columns, signed weights, and the row of the data that each point comes from."""

    columns: Floats
    weights: Floats
    sources: np.ndarray

    def take(self, chosen: np.ndarray) -> Points:
        return Points(self.columns[:, chosen], self.weights[chosen], self.sources[chosen])


def _joined(parts: list[Points]) -> Points:
    return Points(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Edges:
    """How to treat the bounds of a mixture of the data alone.

    ``boundary`` is "reflect" for mirror images of equal weight, "auto" for images weighted to continue the density's
    slope, or "given" where the components already reach past the bounds. Periods always wrap.
    """

    bare: Mixture
    boundary: str

    @property
    def _columns(self) -> list[int]:
        mixture = self.bare
        continuous = [j for j in mixture.bounded if j not in mixture.discrete]
        return [j for j in continuous if self.boundary != "given" or mixture.domains[j].periodic]

    def mixture(self) -> Mixture:
        """The mixture with its images."""
        bare = self.bare
        if not self._columns:
            return bare
        added = [
            image for part in bare.components for image in _components(self._images(part, may_condense=True), part)
        ]
        keeps_mass = self._columns == bare.bounded and (
            self.boundary == "reflect" or all(bare.domains[j].periodic for j in bare.bounded)
        )
        mass = sum(part.coefficient * part.sample.total for part in bare.components) if keeps_mass else None
        return replace(bare, components=(*bare.components, *added), known_mass=mass)

    def leave_one_out(self) -> Floats:
        """The log density at each row without that observation or its images, all else being as fitted."""
        (part,) = self.bare.components
        sample = part.sample
        images = self._images(part, may_condense=False)
        whole = replace(self.bare, components=(part, *_components(images, part)))
        weights = np.ones(sample.rows) if sample.weights is None else sample.weights
        removed = np.ones(sample.rows) if sample.is_counts else weights
        peak = math.prod(float(profile(np.zeros(1))[0]) for profile in whole.densities)
        with np.errstate(divide="ignore"):
            logs = np.logaddexp(whole.sums[0].logs_of_others(whole.densities), np.log((weights - removed) * peak))
        masses = np.ones(sample.rows)
        if whole.bounded:
            masses = whole.inside_shares(part, whole.bounded)
        if len(images.weights):
            logs = _with_images(whole, images, logs, removed / weights)
            shares = whole.inside_shares(Component(Sample.of(images.columns)), whole.bounded)
            masses += np.bincount(images.sources, shares * images.weights, sample.rows) / weights
        # Summing the others' mass from both ends keeps its digits when one weight dominates.
        each = masses * weights
        others = np.r_[0, np.cumsum(each)[:-1]] + np.r_[np.cumsum(each[::-1])[-2::-1], 0] + masses * (weights - removed)
        return logs + whole.log_factors[0] + np.log(whole.mass / others)

    def _images(self, part: Component, may_condense: bool) -> Points:
        mixture, sample = self.bare, part.sample
        images = Points(np.empty((mixture.dimension, 0)), np.empty(0), np.empty(0, np.intp))
        for j in self._columns:
            kernel, domain, scale = mixture.kernels[j], mixture.domains[j], float(mixture.scales_of(part)[j])
            assert isinstance(kernel, Kernel)
            reach = self._reach(part, j, scale)
            near = _near_edges(sample, j, domain.low + reach, domain.high - reach, kernel, scale, mixture, may_condense)
            points, fresh = _joined([near, images]), [images]
            room = MAX_IMAGES + 10 * sample.columns.size
            if len(points.weights) * mixture.dimension * 2 * reach / (domain.high - domain.low) > 4 * room:
                raise _too_many_images()
            weigh: list[MirrorWeight | None] = [None, None]
            if self.boundary == "auto" and not domain.periodic:
                deviation, width = scale * math.sqrt(kernel.second_moment), domain.high - domain.low
                weigh = [
                    fit_mirror_weight(np.abs(near.columns[j] - edge), near.weights, sample, deviation, width)
                    if math.isfinite(edge)
                    else None
                    for edge in (domain.low, domain.high)
                ]
            for first_side in (0, 1):  # Each image beyond one edge has an image beyond the other, and so on.
                current, side = points, first_side
                while len(current.weights):
                    edge, outward = ((domain.low, -1), (domain.high, 1))[side]
                    if domain.periodic:
                        moved = current.columns[j] + outward * (domain.high - domain.low)
                    else:
                        moved = edge + (edge - current.columns[j])
                    is_near = outward * (moved - edge) <= reach if math.isfinite(edge) else np.zeros(len(moved), bool)
                    current = current.take(is_near)
                    current.columns[j] = moved[is_near]
                    if (weight := weigh[side]) is not None:
                        current.weights[:] *= weight(np.abs(current.columns[j] - edge))
                    fresh.append(current)
                    side = side if domain.periodic else 1 - side
            if sum(part.columns.size for part in fresh) > room:
                raise _too_many_images()
            images = _joined(fresh)
        return images

    def _reach(self, part: Component, column: int, scale: float) -> float:
        """How far beyond an edge images can matter to the density, relative to its value."""
        mixture, sample = self.bare, part.sample
        profile, domain = mixture.kernels[column].density, mixture.domains[column]
        reach = profile.reach(max(mixture.rtol, 1e-16) / (16 * sample.rows)) * scale
        if profile.support[1] * scale <= reach:
            return reach
        if mixture.dimension == 1:  # Past the nearest image, the rest fade at least as fast as they do from zero.
            gaps = [gap for gap in (sample.low[0] - domain.low, domain.high - sample.high[0]) if gap < math.inf]
            return reach + float(max(gaps))
        width = domain.high - domain.low
        whole = (
            width
            if width < math.inf
            else float(min(sample.high[column] - domain.low, domain.high - sample.low[column]))
        )
        if sample.columns.size * 3 ** min(len(self._columns), 30) > MAX_IMAGES:
            whole = min(whole, profile.reach(1e-300) * scale)  # Enough for every density that does not underflow.
        if sample.columns.size * 3 ** min(len(self._columns), 30) > 64 * MAX_IMAGES:
            return reach
        return max(reach, whole)


def _too_many_images() -> ValueError:
    return ValueError(
        f"these bounds or periods need over {MAX_IMAGES:,} image values beyond ten times the data; "
        "bound fewer columns, or use a bandwidth that is smaller beside the width of the bounds"
    )


def _near_edges(
    sample: Sample, j: int, low: float, high: float, kernel: Kernel, scale: float, mixture: Mixture, may_condense: bool
) -> Points:
    """The rows at or beyond low or high in a column. A large column on a short interval is condensed first."""
    domain = mixture.domains[j]
    width = scale * (384 * mixture.rtol / 64) ** 0.25 / 40
    cells = (domain.high - domain.low) / width if width else math.inf
    is_short = domain.high - domain.low < 64 * scale and 8 * cells < sample.rows > SMALL_ROWS
    if may_condense and mixture.dimension == 1 and not kernel.density.knots and is_short:
        values, weights = accumulate(sample, domain.low, width, int(cells) + 1).points()
        sample = Sample.of(np.clip(values, domain.low, domain.high), weights)
    rows = np.flatnonzero((sample.columns[j] <= low) | (sample.columns[j] >= high))
    return Points(sample.columns[:, rows], np.ones(len(rows)) if sample.weights is None else sample.weights[rows], rows)


def _components(images: Points, of: Component) -> list[Component]:
    signed = ((sign, images.take(sign * images.weights > 1e-300)) for sign in (1, -1))
    return [
        Component(
            Sample.of(part.columns, sign * part.weights, workers=of.sample.workers), of.factor, sign * of.coefficient
        )
        for sign, part in signed
        if len(part.weights)
    ]


def _with_images(whole: Mixture, images: Points, logs: Floats, removed: Floats) -> Floats:
    """Add the images' terms to each row's log sum, but for the share ``removed`` of its own images."""
    data = whole.components[0].sample.columns

    def terms(gaps: Floats) -> tuple[Floats, Floats]:
        factors, exponents = np.ones(gaps.shape[1]), np.zeros(gaps.shape[1])
        for profile, gap, scale in zip(whole.densities, gaps, whole.sums[0].scales, strict=True):
            factor, exponent = profile.split(gap, scale)
            factors, exponents = factors * factor, exponents + (0 if exponent is None else exponent)
        return factors, exponents

    factors, exponents = terms(data[:, images.sources] - images.columns)
    own = removed * np.bincount(images.sources, images.weights * factors * np.exp(exponents), len(logs))
    signs = [math.copysign(1, part.coefficient) for part in whole.components]
    total = log_sum([logs, *(sums.logs(whole.densities, data) for sums in whole.sums[1:])], signs)
    is_swamped = 2 * np.abs(own) > np.exp(total)
    total += np.log1p(-np.divide(own, np.exp(total), out=np.zeros(len(own)), where=~is_swamped & (own != 0)))
    for row in np.flatnonzero(is_swamped):  # Subtracting would cancel, so add the others up.
        factors, exponents = terms(data[:, row, None] - images.columns)
        factors *= images.weights * np.where(images.sources == row, 1 - removed[row], 1.0)
        top = max(logs[row], exponents[factors != 0].max(initial=-1e300))
        with np.errstate(divide="ignore"):
            total[row] = top + np.log(
                max(math.exp(logs[row] - top) + factors @ np.exp(np.minimum(exponents - top, 0)), 0)
            )
    return total
