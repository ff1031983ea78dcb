"""Image points beyond bounds and round periods."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from parzen._math.cells import accumulate
from parzen._math.compiler import SMALL_ROWS
from parzen._math.density.mixture import Component, Mixture
from parzen._math.domain import Domain
from parzen._math.edges.slopes import FIT_REACH, MirrorWeight, fit_slope
from parzen._math.kernels.continuous import Kernel
from parzen._math.sample import Floats, Sample

MAX_IMAGES = 1 << 22
"""How many values the images may hold, beyond ten times the data's."""
MAX_LAPS = 4096
"""How many times the width of its domain a kernel may reach."""

_CANCELLATION = 60.0  # The most by which negative images, in all columns together, may magnify a relative error.
_SLOPED_CUTS = (1e-4, 1e-2, 0.1)  # Sloped images end at this share of the kernel's peak: the first that has room.


class TooManyImages(ValueError):
    """The images have no room."""

    def __str__(self) -> str:
        return (
            f"these bounds or periods need over {MAX_IMAGES:,} image values beyond ten times the data, or over "
            f"{MAX_LAPS:,} laps of the domain; take a marginal of fewer columns, bound only those whose data reach "
            "their bounds, or use a bandwidth that is smaller beside the width of the bounds"
        )


class Points(NamedTuple):
    """Columns, signed weights, and the row of the data that each point comes from."""

    columns: Floats
    weights: Floats
    sources: np.ndarray

    def take(self, chosen: np.ndarray) -> Points:
        rows = np.flatnonzero(chosen)
        return Points(*(array.take(rows, axis=-1) for array in self))

    def components(self, of: Component) -> list[Component]:
        """The positive and the negative points, with the kernels of the component that they are images of."""
        parts = []
        for sign in (1, -1):
            chosen = sign * self.weights > 1e-300
            if chosen.any():
                columns, weights, _ = self if chosen.all() else self.take(chosen)
                sample = Sample.of(columns, weights if sign > 0 else -weights, workers=of.sample.workers)
                parts.append(Component(sample, of.factor, sign * of.coefficient))
        return parts


def images_of(bare: Mixture, part: Component, columns: list[int], is_sloped: bool, may_condense: bool) -> Points:
    """A component's images in these columns, and their images in turn.

    At bounds they have their points' weights, unless ``is_sloped``. If ``may_condense``, they need not stand for rows.
    """
    sample, room = part.sample, MAX_IMAGES + 10 * part.sample.columns.size
    # A kernel that is far wider than its domain leaves no slope to continue.
    narrow = [j for j in columns if bare.scales[j] < 2 * (bare.domains[j].high - bare.domains[j].low)]
    sloped = [j for j in narrow if is_sloped and not bare.domains[j].periodic]
    reaches = _reaches(bare, part, columns, sloped, room)
    if may_condense and bare.dimension == 1 and not sloped:
        sample = _condensed(bare, part, reaches[0])
    laps = [min(reach) / (bare.domains[j].high - bare.domains[j].low) for j, reach in reaches.items()]
    if max(laps, default=0) > MAX_LAPS or _expected_values(bare, sample, reaches) > 1.5 * room:
        raise TooManyImages
    images = Points(np.empty((bare.dimension, 0)), np.empty(0), np.empty(0, np.intp))
    for j, reach in reaches.items():
        domain, found, held = bare.domains[j], [images], images.columns.size
        for side, edge in enumerate((domain.low, domain.high)):
            if not math.isfinite(edge):
                continue
            # A point near this edge has an image beyond it or, on a circle, beyond the other.
            beyond = 1 - side if domain.periodic else side
            weigh = _mirror_weight(bare, part, j, side, len(sloped)) if j in sloped else None
            for points in (_rows_near(sample, j, edge, side, reach[beyond]), images):
                for count, more in enumerate(_generations(points, j, domain, beyond, reach)):
                    factors = weigh((2 * side - 1) * (more.columns[j] - edge)) if weigh and not count else None
                    found.append(more if factors is None else more._replace(weights=more.weights * factors))
                    if (held := held + more.columns.size) > room:
                        raise TooManyImages
        images = Points(*(np.concatenate(arrays, axis=-1) for arrays in zip(*found, strict=True)))
    return images


def _generations(points: Points, j: int, domain: Domain, beyond: int, reach: tuple[float, float]) -> Iterator[Points]:
    """The points' images beyond the low (0) or high (1) edge of column j, then the images of those, and so on."""
    while len(points.weights):
        edge, outwards = ((domain.low, -1), (domain.high, 1))[beyond]
        if not math.isfinite(edge):
            return
        values = points.columns[j]
        moved = values + outwards * (domain.high - domain.low) if domain.periodic else edge + (edge - values)
        is_kept = outwards * (moved - edge) <= reach[beyond]
        points = points.take(is_kept)
        points.columns[j] = moved[is_kept]
        yield points
        beyond = beyond if domain.periodic else 1 - beyond


def _reaches(
    bare: Mixture, part: Component, columns: list[int], sloped: list[int], room: int
) -> dict[int, tuple[float, float]]:
    """For each column, how far below and above the domain images are kept.

    Those of equal weight are kept while they can matter, relative to the density. With several columns that can mean
    all of the nearest ones. Where those have no room, tails that underflow are given up first, and then other tails.
    """
    sample, scales = part.sample, bare.scales_of(part)
    lightest = 1.0 if sample.weights is None else float(sample.weights.min())
    share = max(max(bare.rtol, 1e-16) / 16 * lightest / sample.total, 1e-300)
    for deepest, cut in ((None, _SLOPED_CUTS[0]), (1e-300, _SLOPED_CUTS[0]), *((share, cut) for cut in _SLOPED_CUTS)):
        reaches = {}
        for j in columns:
            profile, domain, low, high = bare.kernels[j].density, bare.domains[j], sample.low[j], sample.high[j]
            # Past the nearest image, the rest fade at least as fast as a kernel does from its centre.
            gaps = np.array([low - domain.low, domain.high - high])
            if bare.dimension > 1:
                gaps = np.array([high - domain.low, domain.high - low])
            gaps = np.full(2, gaps.max()) if domain.periodic else gaps
            most = cut if j in sloped else deepest
            limit = profile.support[1] if most is None else profile.reach(most)
            reaches[j] = tuple(np.minimum(gaps + profile.reach(share) * scales[j], limit * scales[j]).tolist())
        budget = MAX_IMAGES if deepest is None else room
        if bare.dimension == 1 or _expected_values(bare, sample, reaches) <= 0.7 * budget:
            break
    return reaches


def _expected_values(bare: Mixture, sample: Sample, reaches: dict[int, tuple[float, float]]) -> float:
    """About how many values the images will hold, if the columns are independent."""
    copies = 1.0
    for j, (below, above) in reaches.items():
        domain, values = bare.domains[j], sample.glimpse[j]
        width, each = domain.high - domain.low, 1.0
        for reach, distances in ((below, values - domain.low), (above, domain.high - values)):
            if math.isfinite(distances[0]):
                each += reach / width if reach > width else float(np.mean(distances <= reach))
        copies *= each
    return (copies - 1) * sample.columns.size


def _rows_near(sample: Sample, column: int, edge: float, side: int, reach: float) -> Points:
    values = sample.columns[column]
    rows = np.flatnonzero(values >= edge - reach if side else values <= edge + reach)
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights.take(rows)
    return Points(sample.columns.take(rows, axis=1), weights, rows)


def _mirror_weight(bare: Mixture, part: Component, column: int, side: int, sloped_columns: int) -> MirrorWeight:
    kernel, domain = bare.kernels[column], bare.domains[column]
    assert isinstance(kernel, Kernel)
    h = float(bare.scales_of(part)[column]) * math.sqrt(kernel.second_moment)
    edge, width = (domain.low, domain.high)[side], domain.high - domain.low
    near = _rows_near(part.sample.select([column]), 0, edge, side, FIT_REACH * h)
    slope = fit_slope((1 - 2 * side) * (near.columns[0] - edge) / h, near.weights, part.sample, width / h)
    # A point outweighs its image only under a kernel that falls all the way from its centre.
    heights = kernel(np.linspace(0, kernel.density.reach(1e-12), 512))
    magnified = _CANCELLATION ** (1 / sloped_columns) if (np.diff(heights) <= 1e-12 * heights[0]).all() else 1.0
    return MirrorWeight(slope, h, width, (magnified - 1) / (magnified + 1))


def _condensed(bare: Mixture, part: Component, reach: tuple[float, float]) -> Sample:
    """A large column, much of which has images, as two points in each narrow cell."""
    sample, profile, scale = part.sample, bare.kernels[0].density, float(bare.scales_of(part)[0])
    if sample.rows <= SMALL_ROWS or profile.knots or _expected_values(bare, sample, {0: reach}) < sample.rows / 8:
        return sample
    depth = max(max(length for length in reach if length < math.inf) / scale, 4.0)
    width, low, high = scale * (384 * bare.rtol) ** 0.25 / depth, float(sample.low[0]), float(sample.high[0])
    if 16 * (high - low) >= sample.rows * width or depth > 40:
        return sample
    values, weights = accumulate(sample, low, width, int((high - low) / width) + 1).points()
    return Sample.of(np.clip(values, low, high), weights)
