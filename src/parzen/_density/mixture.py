"""The density behind every estimate: weighted kernels, cut to a box and scaled to mass one.

A plain estimate has one component, the data. Bounds and periods give its points images, or add components along the
edges. Adaptive smoothing gives components their own widths. Points are shaped (q, m), on the scale that is smoothed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from parzen._density.correlated import orthant_weights
from parzen._density.tabulated import LEAST_QUERIES, Scaled, tabulated
from parzen._geometry.domain import Domain
from parzen._geometry.images import FARTHEST, Geometry
from parzen._kernels.categories import CategoryKernel
from parzen._kernels.continuous import Kernel
from parzen._kernels.profiles import Profile
from parzen._sample import Floats, Sample
from parzen._sums import budget
from parzen._sums.factors import Factor, Integral
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import Mesh, Sources, Sums, combine, grid_points
from parzen._sums.reductions import whitened
from parzen._threads import cached_property, run_ranges

AnyKernel = Kernel | CategoryKernel

_CANCELLATION = 50  # The most by which negative components may magnify the relative error.
_FLOOR = 1e-10  # Of the highest that a component could be. The fast methods can all answer to within that.
_ROWS_AT_ONCE = 1 << 17
_FEW_ROWS = 1 << 12  # Their kernels are integrated one by one sooner than a sum is planned.


@dataclass(frozen=True)
class Component:
    """Kernels at a sample's points, ``factor`` times as wide as the mixture's, with weights times ``coefficient``.

    A negative component never outweighs the others inside the box.
    """

    sample: Sample
    factor: float = 1.0
    coefficient: float = 1.0


@dataclass(frozen=True, eq=False)
class Mixture:
    """A density, and the sums that evaluate it.

    Attributes
    ----------
    kernels, scales : each column's kernel, and the factor that stretches its textbook form (1 for categories)
    root : for a Gaussian with a full matrix, the Cholesky factor of its covariance; ``scales`` are then its deviations
    known_mass : the components' total weight inside the box, where that is known without integrating
    geometries : for each column, the geometry that gives its points images, or None; empty if no column has one
    densities : each column's kernel as a profile
    discrete, bounded : the positions of the columns of categories, and of those with bounds or a period
    tolerance : what each sum must meet for the density to meet ``rtol``
    sources : each component's points
    """

    components: tuple[Component, ...]
    kernels: tuple[AnyKernel, ...]
    scales: Floats
    domains: tuple[Domain, ...]
    rtol: float
    root: Floats | None = None
    known_mass: float | None = None
    geometries: tuple[Geometry | None, ...] = ()
    densities: tuple[Profile, ...] = field(init=False)
    discrete: list[int] = field(init=False)
    bounded: list[int] = field(init=False)
    tolerance: float = field(init=False)
    sources: list[Sources] = field(init=False)

    def __post_init__(self) -> None:
        bounded = [j for j, domain in enumerate(self.domains) if not domain.is_whole_line]
        tolerance = self.rtol
        if bounded or len(self.components) > 1:
            is_signed = any(part.coefficient < 0 for part in self.components)
            tolerance *= budget.MIXTURE.sums / (_CANCELLATION if is_signed else 1)
        vars(self).update(
            densities=tuple([kernel.density for kernel in self.kernels]),
            discrete=[j for j, kernel in enumerate(self.kernels) if isinstance(kernel, CategoryKernel)],
            bounded=bounded,
            tolerance=tolerance,
            sources=[Sources(part.sample) for part in self.components],
        )

    @property
    def dimension(self) -> int:
        return len(self.kernels)

    def scales_of(self, component: Component) -> Floats:
        scales = self.scales * component.factor
        for j in self.discrete:
            scales[j] = 1.0
        return scales

    def geometry_of(self, column: int) -> Geometry | None:
        return self.geometries[column] if self.geometries else None

    def factors(self, part: Component, profiles: Sequence[Profile] | None = None) -> list[Factor]:
        """A component's kernel, or other profiles in its place. With a full matrix they are along whitened axes."""
        scales = self.scales_of(part).tolist() if self.root is None else [part.factor] * self.dimension
        return [
            Factor(profile, scales[j], self.geometry_of(j), None, j in self.discrete)
            for j, profile in enumerate(profiles or self.densities)
        ]

    def sum(self, k: int, targets: Floats | Mesh, profiles: Sequence[Profile] | None = None, **options: Any) -> Sums:
        """Component k's ``kernel_sum``, which takes the options. ``log_factors[k]`` turns it into density."""
        options.setdefault("rtol", self.tolerance)
        factors = self.factors(self.components[k], profiles)
        return kernel_sum(self.sources[k], factors, targets, cholesky=self.root, **options)

    @cached_property
    def log_factors(self) -> list[float]:
        """For each component, the logarithm of what turns its sum into the size of its part of the density."""
        logs = []
        for part in self.components:
            lengths = self.scales_of(part) if self.root is None else self.root.diagonal() * part.factor
            logs.append(math.log(abs(part.coefficient) / self.mass) - sum(map(math.log, lengths.tolist())))
        return logs

    @property
    def signs(self) -> list[float]:
        return [math.copysign(1, part.coefficient) for part in self.components]

    @property
    def _middle(self) -> Floats:
        values = self.components[0].sample.sorted_subsample
        return values[:, values.shape[1] // 2]

    def whitened(self, points: Floats) -> Floats:
        """Points in coordinates where the kernel is a product. Those far from the middle of the data are rounded."""
        if self.root is None:
            return points
        room = self.scales[:, None] * FARTHEST
        return whitened(
            points.clip(self._middle[:, None] - room, self._middle[:, None] + room), self._middle, self.root
        )

    def unwhitened(self, points: Floats) -> Floats:
        return points if self.root is None else self._middle[:, None] + self.root @ points

    def is_outside(self, points: Floats) -> np.ndarray:
        """Where the density is zero whatever the data."""
        outside = np.zeros(points.shape[1], bool)
        for j in self.bounded:
            outside |= (points[j] < self.domains[j].low) | (points[j] > self.domains[j].high)
        for j in self.discrete:
            outside |= np.floor(points[j]) < points[j]
        return outside

    def pdf(self, points: Floats) -> Floats:
        if self._suits_table(points):
            return _patched(self._tabulated(Mixture._summed_pdf, points), self._summed_pdf, points)
        return self._summed_pdf(points)

    def logpdf(self, points: Floats) -> Floats:
        if self._suits_table(points):
            return _patched(np.log(self._tabulated(Mixture._summed_pdf, points)), self._summed_logpdf, points)
        return self._summed_logpdf(points)

    def _summed_pdf(self, points: Floats) -> Floats:
        def evaluate(inside: Floats) -> Floats:
            sums, log_factor = self._total(inside, log_floor=-746.0)  # Smaller densities underflow.
            values = sums.values(log_factor, overwrite=True)
            return np.maximum(values, 0.0, out=values) if self.bounded or len(self.components) > 1 else values

        return self._inside(evaluate, points, 0.0)

    def _summed_logpdf(self, points: Floats) -> Floats:
        def evaluate(inside: Floats) -> Floats:
            sums, log_factor = self._total(inside, log_floor=-math.inf)
            logs = sums.logs()
            logs += log_factor
            logs[np.isinf(inside).any(axis=0) & ~np.isnan(logs)] = -np.inf
            return logs

        return self._inside(evaluate, points, -np.inf)

    def _inside(self, evaluate: Callable[[Floats], Floats], points: Floats, otherwise: float) -> Floats:
        if not (self.bounded or self.discrete) or not (outside := self.is_outside(points)).any():
            return evaluate(points)
        values = np.where(np.isnan(points).any(axis=0), np.nan, otherwise)
        values[~outside] = evaluate(points[:, ~outside])
        return values

    def _total(self, points: Floats, log_floor: float) -> tuple[Sums, float]:
        """The density, as sums and the logarithm of their factor. Under ``exp(log_floor)`` it need not be accurate.

        A component's own tail is the slowest kind of sum to get right, and is mostly lost beside the others. So all
        are first summed to a common floor, and again without it only where their total is near that floor.
        """
        if len(self.components) == 1:
            return self.sum(0, points, log_floor=log_floor - self.log_factors[0]), self.log_factors[0]
        heights = [
            log + math.log(part.sample.total) for log, part in zip(self.log_factors, self.components, strict=True)
        ]
        log_height = max(heights) + sum(math.log(profile.peak) for profile in self.densities)
        logs = [log - log_height for log in self.log_factors]
        totals = np.zeros(points.shape[1])
        for k, (log, sign) in enumerate(zip(logs, self.signs, strict=True)):
            totals += sign * self.sum(k, points, log_floor=math.log(_FLOOR) - log).values(log)
        faint = np.flatnonzero(totals < _FLOOR * len(logs) / budget.MIXTURE.floor)
        if not faint.size:
            return Sums(totals), log_height
        parts = [
            self.sum(k, points.take(faint, axis=1), log_floor=log_floor - log_height - log).times(log)
            for k, log in enumerate(logs)
        ]
        return Sums(totals).put(faint, combine(parts, self.signs)), log_height

    def _suits_table(self, points: Floats) -> bool:
        """Whether these are many points of a smooth column that has several parts."""
        if points.shape[1] < LEAST_QUERIES or self.dimension > 1 or self.densities[0].knots:
            return False
        return self.rtol >= 1e-9 and self.sources[0].compiled and (len(self.sources) > 1 or bool(self.geometries))

    def _tabulated(self, function: Callable[[Mixture, Floats], Floats], points: Floats) -> Floats:
        """A positive function that is as smooth as the kernels, from a table of it; NaN where that is unsure."""
        finer = replace(self, rtol=self.rtol * budget.TABLE.nodes, known_mass=self.mass)
        for own, copy in zip(self.sources, finer.sources, strict=True):
            copy.is_warm = own.is_warm
        parts = [Scaled(part.sample, self.scales_of(part).item(0)) for part in self.components]
        reach = self.densities[0].reach(1e-30)
        return tabulated(lambda nodes: function(finer, nodes), points[0], parts, reach, self.domains[0], self.rtol)

    def grid(self, axes: Sequence[Floats]) -> Floats:
        """The density on evenly spaced axes, to within ``rtol`` of its peak."""
        shape = list(map(len, axes))
        if min(shape) < 2 or len(self.discrete) == self.dimension:
            return self.pdf(grid_points(axes)).reshape(shape)
        grid = self.sum(0, Mesh(axes)).values(self.log_factors[0], overwrite=True)
        for k in range(1, len(self.components)):
            grid += self.signs[k] * self.sum(k, Mesh(axes)).values(self.log_factors[k])
        for j in self.bounded:
            low, high = self.domains[j].low, self.domains[j].high
            if axes[j].item(0) < low or axes[j].item(-1) > high:
                grid.swapaxes(0, j)[(axes[j] < low) | (axes[j] > high)] = 0
        return np.maximum(grid, 0.0, out=grid)

    @property
    def renormalised(self) -> list[int]:
        """The columns in whose bounds a kernel may not have a mass of one."""
        return [j for j in self.bounded if not (geometry := self.geometry_of(j)) or geometry.correction]

    @cached_property
    def mass(self) -> float:
        """The components' total weight inside the box."""
        if self.known_mass is not None:
            return self.known_mass
        if not self.renormalised:
            return sum([part.coefficient * part.sample.total for part in self.components])
        is_layered = len(self.components) > 1 and max(part.sample.rows for part in self.components) <= _FEW_ROWS
        if self.dimension == 1 and not self.geometries and not is_layered:
            return self._box_weights(np.array([[self.domains[0].high]]), upper=False).values().item()
        return sum(map(self._weight_inside, range(len(self.components))))

    def _weight_inside(self, k: int) -> float:
        part = self.components[k]
        weights = part.sample.weights
        kept = self.masses[k] if self.dimension > 1 else None  # One column's would take as much memory as it does.

        def weight(start: int, stop: int) -> float:
            rows = slice(start, stop)
            shares = self.inside_shares(part, [0], rows) if kept is None else kept[rows]
            return float(shares.sum() if weights is None else np.einsum("i,i", shares, weights[rows]))

        return part.coefficient * sum(run_ranges(weight, part.sample.rows, _ROWS_AT_ONCE, part.sample.workers))

    @cached_property
    def masses(self) -> list[Floats]:
        """For each component, the share of each point's kernel that lies inside the box."""
        return [self.inside_shares(part, self.renormalised) for part in self.components]

    def inside_shares(self, part: Component, columns: Sequence[int], rows: slice = slice(None)) -> Floats:
        """For each of a component's points, the share of its kernel that lies within the bounds of these columns."""
        points = part.sample.columns[:, rows]
        shares = np.ones(points.shape[1])
        tolerance = self.rtol * budget.MIXTURE.mass / self.dimension
        for j in (j for j in self.bounded if j in columns):
            kernel = self.kernels[j]
            scale = self.scales_of(part)[j]
            if geometry := self.geometry_of(j):
                assert isinstance(kernel, Kernel)
                geometry.scale_by_mass(shares, kernel, scale, points[j], tolerance, part.sample.workers)
                continue
            ends = (self.domains[j].low, self.domains[j].high)
            reach = kernel.density.reach(1e-18) * scale
            near = np.flatnonzero((points[j] <= ends[0] + reach) | (points[j] >= ends[1] - reach))
            if not len(near):
                continue
            low, high = (np.clip(end - points[j, near], -FARTHEST * scale, FARTHEST * scale) for end in ends)
            # By symmetry, take the difference in the lower tail, where it keeps its digits.
            low, high = np.where(low > 0, -high, low), np.where(low > 0, -low, high)
            shares[near] *= kernel.cumulative(high, scale) - kernel.cumulative(low, scale)
        return shares

    def log_probability(self, points: Floats, upper: bool) -> Floats:
        """The log of the chance that every column is at most (or, if ``upper``, above) its entry of each point."""
        if not self._suits_table(points):
            return self._summed_log_probability(points, upper)
        chances = self._tabulated(lambda finer, nodes: np.exp(finer._summed_log_probability(nodes, upper)), points)
        chances[(points[0] <= self.domains[0].low) | (points[0] >= self.domains[0].high)] = np.nan
        logs = np.log(np.minimum(chances, 1.0))
        return _patched(logs, lambda rest: self._summed_log_probability(rest, upper), points)

    def _summed_log_probability(self, points: Floats, upper: bool) -> Floats:
        if self.discrete:
            points = points.copy()
            points[self.discrete] = np.floor(points[self.discrete]) + 0.5
        lows = np.array([[domain.low] for domain in self.domains])
        highs = np.array([[domain.high] for domain in self.domains])
        is_below = points <= lows
        is_above = points >= highs
        is_empty = (is_above if upper else is_below).any(axis=0)
        is_whole = (is_below if upper else is_above).all(axis=0)
        logs = np.where(is_empty, -np.inf, 0.0)
        is_open = ~(is_empty | is_whole)
        inner = points if is_open.all() else points[:, is_open]
        weights = self._box_weights(inner.clip(lows, highs) if self.bounded else inner, upper)
        logs[is_open] = np.minimum(weights.logs() - math.log(self.mass), 0.0)
        logs[np.isnan(points).any(axis=0)] = np.nan
        return logs

    def _box_weights(self, points: Floats, upper: bool) -> Sums:
        """The weight between each point and the box's lower (or upper) corner."""
        parts = []
        for part, sources in zip(self.components, self.sources, strict=True):
            if self.root is not None:
                parts.append(orthant_weights(sources, self.root * part.factor, points, upper, self.rtol))
                continue
            factors = self.factors(part)
            for j, (kernel, domain) in enumerate(zip(self.kernels, self.domains, strict=True)):
                integral = Integral(kernel.cumulative, kernel.survival, domain.high if upper else domain.low, upper)
                if factors[j].geometry or math.isfinite(integral.end):
                    factors[j] = factors[j]._replace(integral=integral)
                else:
                    factors[j] = factors[j]._replace(profile=integral.profile)
            parts.append(kernel_sum(sources, factors, points, rtol=self.tolerance))
        return combine(parts, [part.coefficient for part in self.components])

    def signed_part(self, sign: int) -> Mixture | None:
        """The components of one sign, made positive, with the mass of the whole; None if there are none."""
        parts = [part for part in self.components if sign * part.coefficient > 0]
        if len(parts) in (0, len(self.components)):
            return self if parts else None
        parts = [Component(part.sample, part.factor, abs(part.coefficient)) for part in parts]
        return replace(self, components=tuple(parts), known_mass=self.mass)


def _patched(values: Floats, evaluate: Callable[[Floats], Floats], points: Floats) -> Floats:
    """The values, with any that is NaN evaluated."""
    if (left := np.flatnonzero(np.isnan(values))).size:
        values[left] = evaluate(points.take(left, axis=1))
    return values
