"""Moments and entropy of a mixture."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from parzen._density.draws import at_seeded_draws
from parzen._density.mixture import Mixture
from parzen._density.quantiles import extent
from parzen._density.slicing import rows_of
from parzen._geometry.domain import Domain
from parzen._kernels.categories import CategoryKernel
from parzen._sample import Floats, Sample

_NEGLIGIBLE = 1e-14
MAX_WHOLE_NUMBERS = 1 << 24
_BLOCK = 1 << 16
_MAX_GRID = 1 << 22
_MAX_CORNERS = 1 << 16
_MAX_PANELS = 1 << 18
_CORE = 32  # In deviations from the data.
_DENSE_FLOATS = 1e8  # Within so many scales of zero, floats are close enough for quadrature.
_ENTROPY_DRAWS = 1 << 16


def root_mean_square(values: Floats, shares: Floats) -> float:
    """√(Σ share value²), where the squares themselves might overflow."""
    unit = float(np.abs(values).max()) or 1.0
    return unit * math.sqrt(max(float(shares @ (values / unit) ** 2), 0.0))


def mean_and_deviation(mixture: Mixture) -> tuple[float, float]:
    """Of one column: in closed form for the kernels that no bound cuts, and by quadrature for the others."""
    kernel = mixture.kernels[0]
    domain = mixture.domains[0]
    if mixture.bounded and _has_many_rows(mixture):
        points, chances = quadrature(mixture)
        return pooled(chances, points, np.zeros(1))
    groups = []  # Each one's weight, mean and deviation.
    cut = []
    for part in mixture.components:
        scale = mixture.scales_of(part)[0]
        whole = part.sample
        if mixture.bounded:
            margin = 2 * kernel.density.reach(_NEGLIGIBLE) * scale
            is_cut = (whole.columns[0] < domain.low + margin) | (whole.columns[0] > domain.high - margin)
            if is_cut.any():
                cut.append(replace(part, sample=rows_of(whole, is_cut)))
                if is_cut.all():
                    continue
                whole = rows_of(whole, ~is_cut)
        groups.append((part.coefficient * whole.total, *of_whole_kernels(whole, kernel.second_moment, scale)))
    if cut and (edge := replace(mixture, components=tuple(cut), known_mass=None)).mass > _NEGLIGIBLE * mixture.mass:
        points, chances = quadrature(edge)
        groups.append((edge.mass, *pooled(chances, points, np.zeros(1))))
    return pooled(*np.array(groups).T)


def of_whole_kernels(sample: Sample, second_moment: float, scale: float) -> tuple[float, float]:
    """The mean and deviation of one column's kernels, where no bound cuts them."""
    return sample.mean.item(0), math.hypot(sample.std(0).item(0), math.sqrt(second_moment) * scale)


def pooled(weights: Floats, means: Floats, deviations: Floats) -> tuple[float, float]:
    """The mean and deviation of groups taken together."""
    shares = weights / weights.sum()
    centre = means[weights.argmax()]
    mean = float(centre + shares @ (means - centre))
    return mean, root_mean_square(np.hypot(deviations, means - mean), shares)


def quadrature(mixture: Mixture, breaks: tuple[float, ...] = ()) -> tuple[Floats, Floats]:
    """Points and probabilities that integrate a function, smooth between ``breaks``, against one column's density."""
    points, lengths = _nodes(mixture, _NEGLIGIBLE, breaks)
    chances = lengths * mixture.pdf(points[None])
    return points, chances / chances.sum()


def _nodes(mixture: Mixture, negligible: float, breaks: tuple[float, ...] = ()) -> tuple[Floats, Floats]:
    """Gauss-Legendre panels over the occupied stretches, broken at the density's corners while those are few."""
    kernel = mixture.kernels[0]
    geometry = mixture.geometry_of(0)
    if isinstance(kernel, CategoryKernel):
        levels = whole_numbers(mixture, negligible) if kernel.is_ordered else np.arange(float(kernel.levels))
        return levels, np.ones(len(levels))
    low, high = extent(mixture, 0, negligible)
    edges = [np.array([low, high, *breaks])]
    origin = min(max(low, 0.0), high)
    for part in mixture.components:
        scale = mixture.scales_of(part)[0]
        values = part.sample.columns[0]
        knots = np.array(kernel.density.knots) * scale
        has_few_corners = len(values) * len(knots) <= _MAX_CORNERS
        if has_few_corners:
            corners = (values[:, None] + knots).ravel()
            edges.append(geometry.inside(corners) if geometry else corners)
        if geometry and geometry.domain.periodic:  # What passes one end comes back at the other.
            values = np.append(values, (low, high))
        # Even steps near the data, and growing ones from there, for heavy-tailed kernels.
        deviation = scale * math.sqrt(kernel.second_moment)
        reach = kernel.density.reach(negligible) * scale
        core = _CORE * deviation
        run = min(reach, core)
        stretches = _occupied(values, origin, run)
        finest = math.ceil(run / deviation * (2 if has_few_corners else 32))
        steps = max(min(finest, _MAX_PANELS // len(stretches)), math.ceil(run / deviation / 2))
        edges.append(origin + run * (stretches[:, None] + np.linspace(0, 1, steps + 1)).ravel())
        if reach > core:
            far = np.geomspace(core, reach, 8 + int(8 * math.log2(reach / core)))
            edges += [part.sample.low[0] - far, part.sample.high[0] + far]
    ends = np.unique(np.clip(np.concatenate(edges), low, high))
    nodes, weights = _legendre()
    radii = np.diff(ends)[:, None] / 2
    return (ends[:-1, None] + radii * (nodes + 1)).ravel(), (radii * weights).ravel()


@cache
def _legendre() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(8)


def whole_numbers(mixture: Mixture, negligible: float) -> Floats:
    """Those within an ordered kernel's reach of the data."""
    low, high = extent(mixture, 0, negligible)
    run = math.ceil(min(mixture.kernels[0].density.reach(negligible), high - low))
    values = np.concatenate([part.sample.columns[0] for part in mixture.components])
    starts = run * _occupied(values, 0.0, run)
    starts = starts[(starts + run > low) & (starts <= high)]
    if (count := min(len(starts) * run, high - low)) > MAX_WHOLE_NUMBERS:
        raise ValueError(
            f"the ordered kernel spreads over {count:,.0f} whole numbers, and this sums over at most "
            f"{MAX_WHOLE_NUMBERS:,}; give a smaller bandwidth, or use a continuous kernel"
        )
    levels = (starts[:, None] + np.arange(run)).ravel()
    return levels[(levels >= low) & (levels <= high)]


def _occupied(values: Floats, origin: float, length: float) -> Floats:
    """The numbers of the intervals of this length that hold a value, and of their neighbours."""
    if len(values) > _BLOCK:  # Where some of the values fill all the intervals, the rest can add none.
        some = _occupied(np.append(values[:: len(values) // 4096], (values.min(), values.max())), origin, length)
        if some[-1] - some[0] == len(some) - 1:
            return some
    found = []
    for start in range(0, len(values), _BLOCK):
        numbers = np.floor((values[start : start + _BLOCK] - origin) / length)
        if (least := numbers.min()) > numbers.max() - len(numbers):
            numbers = np.flatnonzero(np.bincount((numbers - least).astype(np.intp))) + least
        found.append(np.unique(numbers))
    return np.unique(np.unique(np.concatenate(found))[:, None] + [-1, 0, 1])


def entropy(mixture: Mixture) -> float:
    """-∫ f ln f: by quadrature in one column, on a grid where a smooth density fits one, or else from seeded draws."""
    for column in range(mixture.dimension):
        mixture = _without_long_gaps(mixture, column)
    if mixture.dimension == 1 and (mixture.bounded or len(mixture.components) > 1 or not _has_many_rows(mixture)):
        points, lengths = _nodes(mixture, _NEGLIGIBLE)
        density = mixture.pdf(points[None])
        return -float(lengths @ (density * np.log(np.maximum(density, 1e-300))))
    if mixture.root is not None:
        parts = [
            replace(p, sample=p.sample.with_columns(mixture.whitened(p.sample.columns))) for p in mixture.components
        ]
        product = replace(mixture, components=tuple(parts), scales=np.ones(mixture.dimension), root=None)
        return entropy(product) + float(np.log(mixture.root.diagonal()).sum())
    if axes := _resolving_axes(mixture):
        grid = mixture.grid(axes).ravel()
        return -float(np.einsum("i,i", grid, np.log(np.maximum(grid, 1e-300))) / grid.sum())
    return -float(at_seeded_draws(mixture.logpdf, mixture, _ENTROPY_DRAWS).mean())


def _resolving_axes(mixture: Mixture) -> list[Floats] | None:
    """A grid on which the trapezoid rule integrates the density well; None if it has edges, or would be too large."""
    if mixture.bounded or mixture.discrete:
        return None
    narrowest = min(part.factor for part in mixture.components)
    deviations = np.sqrt([kernel.second_moment for kernel in mixture.kernels]) * mixture.scales * narrowest
    negligible = 1e-9 if mixture.dimension > 1 else _NEGLIGIBLE
    ranges = np.array([extent(mixture, j, negligible) for j in range(mixture.dimension)])
    lengths = np.ptp(ranges, axis=1) / deviations
    is_smooth = not any(profile.knots for profile in mixture.densities)
    # In nodes for each deviation of the kernel.
    wanted = 3 if is_smooth and mixture.dimension > 1 else 24
    needed = 1.5 if is_smooth else 8
    affordable = math.exp((math.log(_MAX_GRID) - np.log(lengths).sum()) / len(lengths))
    if affordable < needed:
        return None
    sizes = (lengths * min(wanted, affordable)).astype(int)
    return [np.linspace(low, high, size) for (low, high), size in zip(ranges, sizes, strict=True)]


def _has_many_rows(mixture: Mixture) -> bool:
    """Whether a smooth column has so many beside its length that integrating its density beats a pass over them."""
    sample = mixture.components[0].sample
    scale = mixture.scales.item(0)
    if not mixture.densities[0].is_gaussian:
        return False
    return 256 * (sample.high[0] - sample.low[0]) / scale + 1e4 < sample.rows and abs(sample.low[0]) < 1e6 * scale


def _without_long_gaps(mixture: Mixture, column: int) -> Mixture:
    """A mixture with the same entropy, moved together along a column if it lies where floats are too sparse."""
    scales = [mixture.scales_of(part)[column] for part in mixture.components]
    if column in mixture.discrete or max(map(abs, extent(mixture, column, 1e-3))) < _DENSE_FLOATS * min(scales):
        return mixture
    domain = mixture.domains[column]
    ends = [end for end in (domain.low, domain.high) if math.isfinite(end)]
    old = np.unique(np.concatenate([ends, *(part.sample.columns[column] for part in mixture.components)]))
    # A gap may shrink while the kernels on its two sides stay apart.
    reach = mixture.kernels[column].density.reach(_NEGLIGIBLE)
    gaps = np.diff(old)
    needed = np.zeros(len(gaps))
    for part, scale in zip(mixture.components, scales, strict=True):
        values = np.sort(part.sample.columns[column])
        near = 2 * reach * scale
        is_reached = values.searchsorted(old[1:] + near, "right") > values.searchsorted(old[:-1] - near)
        needed[is_reached] = np.maximum(needed[is_reached], 2 * near)
    gaps = np.minimum(gaps, needed)
    # Count from a row with the narrowest kernel, where digits matter most.
    narrowest = mixture.components[int(np.argmin(scales))].sample.sorted_subsample[column]
    zero = old.searchsorted(narrowest[len(narrowest) // 2])
    new = np.concatenate([-np.cumsum(gaps[:zero][::-1])[::-1], [0.0], np.cumsum(gaps[zero:])])

    parts = []
    for part in mixture.components:
        columns = part.sample.columns.copy()
        columns[column] = new[old.searchsorted(columns[column])]
        parts.append(replace(part, sample=part.sample.with_columns(columns)))
    low, high = (float(new[old.searchsorted(end)]) if end in ends else end for end in (domain.low, domain.high))
    domains = list(mixture.domains)
    domains[column] = replace(domain, low=low, high=high)
    geometries = tuple(
        geometry and replace(geometry, domain=new) for geometry, new in zip(mixture.geometries, domains, strict=False)
    )
    return replace(mixture, components=tuple(parts), domains=tuple(domains), geometries=geometries)


def moments_of_exponential(mixture: Mixture) -> tuple[float, float]:
    """The mean and deviation of eˣ in one column. They are infinite where the kernel's tail falls too slowly."""
    last = mixture.kernels[0].density.pieces[-1]
    scale = max(mixture.scales_of(part)[0] for part in mixture.components)
    tail = last.linear / scale if last.linear and mixture.domains[0].high == math.inf else math.inf
    if tail <= 1:
        return math.inf, math.inf
    # Weighting by eˣ or its square moves the mass outwards, so go that much farther into the tails.
    power = 2 if tail > 2 else 1
    points, lengths = _nodes(mixture, math.exp(-min(700, (35 + 20 * scale + 2 * scale**2) / (1 - power / tail))))
    logs = mixture.logpdf(points[None]) + np.log(lengths)
    with np.errstate(over="ignore", divide="ignore"):
        log_mean = np.logaddexp.reduce(logs + points) - np.logaddexp.reduce(logs)
        gaps = np.maximum(points, log_mean) + np.log(-np.expm1(-np.abs(points - log_mean)))
        log_deviation = (np.logaddexp.reduce(logs + 2 * gaps) - np.logaddexp.reduce(logs)) / 2
        return float(np.exp(log_mean)), float(np.exp(log_deviation)) if tail > 2 else math.inf


def circular_moments(mixture: Mixture, values: ArrayLike = (), shares: ArrayLike = ()) -> tuple[float, float]:
    """The mean direction of one periodic column, and the root mean square of the shorter way to it.

    Point masses at ``values`` take their ``shares`` of the probability.
    """
    return moments_on_circle(partial(quadrature, mixture), mixture.domains[0], values, shares)


def moments_on_circle(
    rule: Callable[[tuple[float, ...]], tuple[Floats, Floats]],
    circle: Domain,
    values: ArrayLike = (),
    shares: ArrayLike = (),
) -> tuple[float, float]:
    """The same, from a quadrature rule that takes the places where its panels should break."""
    low, period = circle.low, circle.width

    def turns_and_chances(*breaks: float) -> tuple[Floats, Floats]:
        points, chances = rule(breaks)
        return (np.append(points, values) - low) / period, np.append(chances * (1 - np.sum(shares)), shares)

    turns, chances = turns_and_chances()
    mean = float(np.angle(chances @ np.exp(2j * np.pi * turns))) / (2 * np.pi) % 1
    turns, chances = turns_and_chances(low + (mean + 0.5) % 1 * period)  # The shorter way flips at the far side.
    return low + mean * period, period * root_mean_square((turns - mean + 0.5) % 1 - 0.5, chances)
