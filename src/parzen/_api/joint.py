"""The default estimate of several columns."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from parzen._api import describe
from parzen._api.estimate import KDE
from parzen._api.fit import bare_mixture
from parzen._api.grid import Grid, working_axes
from parzen._api.inference import RIPPLE, wanted_orders
from parzen._api.joint_margins import margins_of
from parzen._api.results import AsymptoticError, Region, probability
from parzen._api.synthetic import linear_relations, synthetic_rows
from parzen._column.masses import NO_MASSES
from parzen._density import expectations, slicing
from parzen._density.mixture import Component, Mixture
from parzen._density.quantiles import monotone_log_probability, quantiles
from parzen._geometry.domain import Domain
from parzen._inference.regions import own_mass_for
from parzen._inputs.resolve import Inputs
from parzen._inputs.schema import Labels, Schema, per_column, shaped
from parzen._inputs.smoothing import resolve_smoothing
from parzen._joint.circles import MOST_CIRCLES
from parzen._joint.fitting import fit_stack, for_later_rows
from parzen._joint.margins import ColumnModel
from parzen._joint.rows import FOLDS, MOST_ROWS, folds_of, sorted_order
from parzen._joint.shape import StackLogDensity, relative_derivatives
from parzen._joint.stack import Stack, StackedMixture
from parzen._kernels.categories import CategoryKernel
from parzen._limits import sample_size
from parzen._sample import Floats, Sample
from parzen._storage.record import Record
from parzen._storage.stacks import read_stack, write_stack
from parzen._sums.problem import grid_points
from parzen._threads import cached_property

MOST_COLUMNS = 64  # ``_loops.clusters`` has room for no more.
MOST_LEVELS = 4096

_DRAWS = 1 << 16
_GRID_TAIL = 2e-4  # A default grid leaves out at most this probability on each side.
_REFITS = 6
_ERROR_DRAWS = 4096
_CALIBRATED_ROWS = 3000
_LEAK = 1e-7  # Of the density at an inferred limit, just beyond it. Its whole probability is then under rtol.


def suits_joint(inputs: Inputs) -> bool:
    """Whether this model can describe the columns. It has no kernels for whole numbers."""
    columns = inputs.schema.columns
    levels = [len(column.codec.levels) for column in columns if isinstance(column.codec, Labels)]
    if sum(column.domain.periodic for column in columns) > MOST_CIRCLES or any(c.is_whole_numbers for c in columns):
        return False
    return len(levels) < len(columns) <= MOST_COLUMNS and len(columns) > 1 and max(levels, default=0) <= MOST_LEVELS


def fit_joint(
    inputs: Inputs, adjust: Any, rtol: float, dependence: str, finds_edges: bool, lists_masses: bool = True
) -> KDE:
    sample, schema = inputs.sample, inputs.schema
    is_numbers = [not isinstance(column.codec, Labels) for column in schema.columns]
    is_constant = (sample.low == sample.high) & is_numbers
    # A constant column is a point mass, so its bandwidth is never used. With no other, the rule's refusal stands.
    given = [1.0 if flag else None for flag in is_constant] if 0 < is_constant.sum() < sum(is_numbers) else "auto"
    smoothing = resolve_smoothing(sample, schema, inputs.kernels, given, None, adjust, "diagonal")
    smoothing = replace(smoothing, warnings=(), ties=None)
    factors = [1.0 if each is None else each for each in per_column(adjust, schema.names, "adjust", is_numbers)]
    mixture = bare_mixture(sample, schema, smoothing, rtol)
    about_rows = (inputs.dropped, None, inputs.is_kept, dependence, len(inputs.chains or ()))
    start = KDE(schema, sample, smoothing, mixture, "auto", True, *about_rows)
    return fitted(start, margins_of(start, finds_edges, lists_masses), np.array(factors, np.float64))


def fitted(start: KDE, margins: list[ColumnModel | Floats], adjust: Floats) -> JointKDE:
    """The estimate of a fixed one's rows, within the bounds that the margins have."""
    dependence = start._dependence
    chain_share = dependence.smoothing_size / start._sample.effective_size if dependence.blocks else 0.0
    stack = fit_stack(start._sample, margins, adjust, start.rtol, chain_share)
    if dependence.blocks:
        stack = for_later_rows(stack, dependence.effective_size)
    columns = [
        replace(column, domain=margin.circle or margin.smooth.domains[0]) if isinstance(margin, ColumnModel) else column
        for column, margin in zip(start._schema.columns, margins, strict=True)
    ]
    schema = replace(start._schema, columns=tuple(columns))
    has_found = start._has_found_edges or schema != start._schema
    return JointKDE.of(replace(start, _schema=schema, _has_found_edges=has_found), stack, adjust)


@dataclass(frozen=True, eq=False, repr=False)
class JointKDE(KDE):
    """A :class:`KDE` whose kernels follow the local correlation and scale of a table, or a slice of one."""

    _mixture: StackedMixture
    _adjust: tuple[float, ...] = ()

    @classmethod
    def of(cls, f: KDE, stack: Stack, adjust: Any) -> Self:
        """The fixed estimate, with this density in place of its own."""
        domains = tuple(column.domain for column in f._schema.columns)
        start = f._mixture
        mixture = StackedMixture((Component(f._sample),), start.kernels, start.scales, domains, start.rtol, stack=stack)
        masses = stack.masses if f.dimension == 1 else NO_MASSES
        return cls(**_state(f, _mixture=mixture, _masses=masses, _adjust=tuple(map(float, adjust))))

    @property
    def _stack(self) -> Stack:
        return self._mixture.stack

    def _working_logpdf(self, points: Floats) -> Floats:
        logs = self._mixture.logpdf(points)
        (beyond,) = ((logs == -np.inf) & np.isfinite(points).all(axis=0)).nonzero()
        if self.dimension > 1 and beyond.size:
            nearest = self._stack.nearest_possible(points[:, beyond], self._with_inferred_limits)
            distances = np.abs(points[:, beyond] - nearest) / self._mixture.scales[:, None]
            leaks = np.where(distances > 0, math.log(_LEAK) - 2 * np.log1p(distances), 0.0)
            logs[beyond] = self._mixture.logpdf(nearest) + leaks.sum(axis=0)
        return logs

    @property
    def _with_inferred_limits(self) -> list[int]:
        """The columns of numbers whose bounds or few values were only read from the data."""
        found = [
            j for j in self._stack.continuous if self._has_found_edges and not self._schema.columns[j].domain.periodic
        ]
        return found + [j for j in self._stack.discrete if j not in self._mixture.discrete]

    def _pdf(self, points: Floats) -> Floats:
        return np.exp(self._logpdf(points))

    def _quantiles(self, levels: Floats) -> Floats:
        ends = self._stack.extent()

        def solve(inner: Floats) -> Floats:
            return quantiles(self._mixture, inner, ends)

        if not self._has_masses:
            return solve(levels)
        below = np.exp(monotone_log_probability(self._mixture, self._masses.values, upper=False))
        return self._masses.quantiles(levels, below, solve)

    def _draw(self, size: int, rng: np.random.Generator) -> Floats:
        return self._stack.draw(size, rng)

    def sample(self, size: int = 1, rng: Any = None, rounded: bool = False) -> Any:
        """Random points: (size,) in one column, (size, q) in several, or a table if those are not all numbers.

        ``rng`` is a seed or a NumPy generator. If ``rounded``, each column has the data's rounding step and type, and
        stays within the data's range; and a total or a duplicate agrees with the columns that decide it.
        """
        if not rounded:
            return super().sample(size, rng)
        return synthetic_rows(self, sample_size(size, self.dimension), np.random.default_rng(rng))

    def grid(self, size: Any = None, limits: Any = None) -> Grid:
        """The density on a regular grid, as for any estimate. A column with only a few values has those as its axis."""
        axes = working_axes(self._schema, size, limits, self._extent, self._mixture.discrete)
        for j, levels in self._stack.discrete.items():
            axes[j] = levels[(levels >= axes[j][0]) & (levels <= axes[j][-1])]
        return Grid.of(self._schema, axes, self._on_grid(axes), self.point_masses)

    def _on_grid(self, axes: list[Floats]) -> Floats:
        columns = self._schema.columns
        axes = [
            column.working(axis) if column.domain.periodic else axis for column, axis in zip(columns, axes, strict=True)
        ]
        if not self._schema.logged:
            return self._stack.grid(axes)
        points = grid_points(axes)  # Dividing by x would magnify an error that is relative to the peak.
        return np.exp(self._stack.logpdf(points, None) - points[self._schema.logged].sum(axis=0))

    @cached_property
    def _seeded_draws(self) -> Floats:
        return self._draw(_DRAWS, np.random.default_rng(0))

    def _extent(self, position: int) -> tuple[float, float]:
        if (levels := self._stack.levels[position]) is not None:
            pad = 0.0 if position in self._mixture.discrete else self._mixture.scales.item(position)
            return levels.item(0) - pad, levels.item(-1) + pad
        if (domain := self._mixture.domains[position]).periodic:
            return domain.low, domain.high
        ends = [] if self._source else [self._sample.low.item(position), self._sample.high.item(position)]
        if self._source or self.effective_size < 2 / _GRID_TAIL:  # More rows reach as far themselves.
            ends += np.quantile(self._seeded_draws[position], [_GRID_TAIL, 1 - _GRID_TAIL]).tolist()
        low, high = min(ends), max(ends)
        pad = (high - low) / 20 or self._mixture.scales.item(position)
        return max(low - pad, domain.low), min(high + pad, domain.high)

    @cached_property
    def _pictured(self) -> KDE:
        """What a map shows. It has no room for lines of point masses, so it spreads each over half a bandwidth."""
        if not (listed := self._listed_values):
            return self
        values, columns = self._sample.columns.copy(), list(self._schema.columns)
        rng = np.random.default_rng(0)
        for j, masses in listed.items():
            (rows,) = np.isin(values[j], masses).nonzero()
            domain = columns[j].domain
            if values[j].min() < domain.low or values[j].max() > domain.high:
                columns[j] = replace(columns[j], domain=(domain := Domain()))
            half = min(self._mixture.scales.item(j) / 4, np.diff(masses).min(initial=np.inf) / 4)
            values[j, rows] = rng.uniform(
                np.maximum(values[j, rows] - half, domain.low), np.minimum(values[j, rows] + half, domain.high)
            )
        spread = replace(self, _sample=self._sample.with_columns(values), _source=None)
        start = spread._fixed(replace(self._schema, columns=tuple(columns)))
        return fitted(start, margins_of(start, False, lists_masses=False), np.array(self._adjust))

    @property
    def _listed_values(self) -> dict[int, Floats]:
        """The point masses of each column of numbers that has any."""
        stack = self._stack
        listed = {j: stack.warp_of(j).masses.values for j in stack.continuous} | stack.discrete
        return {j: values for j, values in listed.items() if len(values) and j not in self._mixture.discrete}

    def _fixed(self, schema: Schema) -> KDE:
        mixture = bare_mixture(self._sample, schema, self._smoothing, self.rtol)
        return KDE(**_state(self, _schema=schema, _mixture=mixture, _masses=NO_MASSES))

    def _moments(self, position: int) -> tuple[float, float]:
        column = self._schema.columns[position]
        if isinstance(column.codec, Labels):
            return super()._moments(position)
        stack = self._stack.sliced([position], {}) if self.dimension > 1 else self._stack
        masses = self._masses if self.dimension == 1 else stack.masses
        points, chances = stack.quadrature if masses.smooth_share else (np.empty(0), np.empty(0))
        if column.domain.periodic:
            return expectations.moments_on_circle(
                lambda _: (points, chances), column.domain, masses.values, masses.shares
            )
        values = column.natural(np.append(points, masses.values))
        return expectations.pooled(np.append(chances * masses.smooth_share, masses.shares), values, np.zeros(1))

    def entropy(self) -> float:
        """The differential entropy -∫ f ln f, in nats. In several columns it is a mean over 65,536 seeded draws."""
        if self.dimension > 1:
            return -float(self._seeded_logs.mean())
        points, chances = self._stack.quadrature
        logs = self._mixture.logpdf(points[None]) - points * self._schema.columns[0].is_log
        return self._masses.entropy(-float(chances @ np.maximum(logs, -1e3)))

    @cached_property
    def _seeded_logs(self) -> Floats:
        return self._logpdf(self._seeded_draws)

    def hdr(self, mass: float = 0.9) -> Region:
        """The highest-density region: the smallest set that holds this share of new rows.

        In three or more columns the estimate is a little wider than new rows are, so held-out rows set the level.
        """
        if self.dimension == 1:
            return super().hdr(mass)
        mass = own = probability(mass, "mass")
        if self.dimension > 2 and self._can_hold_out and not self._dependence.blocks:
            own = own_mass_for(mass, *self._held_out_depths)
        level = float(np.quantile(self._seeded_logs, 1 - own, method="lower"))
        return Region(math.exp(level), mass, None, None, self)

    @cached_property
    def _held_out_depths(self) -> tuple[Floats, Floats]:
        """For some rows, the mass of the least region that holds each, in a fit without it; and their weights."""
        sample, rng = self._sample, np.random.default_rng(0)
        depths, weights = [], []
        for rows, stack in islice(self._fits_without_folds(), math.ceil(_CALIBRATED_ROWS * FOLDS / sample.rows)):
            rows = rows[sorted_order(sample.columns[:, rows])][:: 1 + len(rows) // _CALIBRATED_ROWS]
            points = np.hstack([sample.columns[:, rows], stack.draw(_ERROR_DRAWS, rng)])
            held, drawn = np.split(self._logs_under(stack, points), [len(rows)])
            depths.append(1 - np.sort(drawn).searchsorted(held) / len(drawn))
            weights.append(np.ones(len(rows)) if sample.weights is None else sample.weights[rows])
        return np.concatenate(depths), np.concatenate(weights)

    def _log_density(self) -> StackLogDensity:
        if len(self._stack.discrete) > len(self._mixture.discrete):
            label = self._schema.label(next(j for j in self._stack.discrete if j not in self._mixture.discrete))
            raise ValueError(
                f"modes need continuous columns, and {label} has few values; take a marginal or a conditional"
            )
        return StackLogDensity.of(self._mixture, self._schema.logged, RIPPLE)

    def derivative(self, x: Any, order: Any = 1) -> Any:
        """A first or second derivative of ``pdf``. ``order`` is as for any estimate."""
        wanted, stack = wanted_orders(self, order), self._stack
        if max(map(sum, wanted)) > 2:
            raise ValueError(f"order={order!r} is over 2, the most for this estimate; fit with adaptive=False")
        points, shape = self._schema.encode(x)
        logs, continuous_slopes, continuous_bends = relative_derivatives(stack, points)
        slopes, bends = np.zeros(points.T.shape), np.zeros((len(logs), self.dimension, self.dimension))
        slopes[:, stack.continuous] = continuous_slopes
        bends[np.ix_(range(len(logs)), stack.continuous, stack.continuous)] = continuous_bends
        is_log = np.isin(range(self.dimension), self._schema.logged)
        rows = []
        for orders in wanted:  # With y = ln x the density is g(y)/x, whose r-th derivative is (D - 1)...(D - r) g/xʳ⁺¹.
            ratios = np.ones(len(logs))
            if axes := np.repeat(range(self.dimension), orders).tolist():
                i, j = axes[0], axes[-1]
                ratios = slopes[:, i] - is_log[i]
                if len(axes) == 2:
                    ratios = bends[:, i, j] - is_log[i] * slopes[:, j] - is_log[j] * (1 + (i == j)) * ratios
            powers = (np.array(orders) + 1)[is_log] @ points[is_log].clip(-1e300, 1e300)
            rows.append(ratios * np.exp(logs - powers))
        count = int(order) if isinstance(order, numbers.Integral) and self.dimension > 1 else 0
        return shaped(np.ascontiguousarray(np.transpose(rows)), shape + (self.dimension,) * count)

    def error(self, x: Any = None) -> AsymptoticError:
        """The bias and the variance at x or, without x, integrated over all points.

        They come from fitting the estimate again to a few samples of its own draws, so they are rough, and slow.
        """
        if self._source or self._stack.discrete or self._listed_values:
            raise ValueError(
                "the bias and the variance are not known for a table's categories, point masses or conditionals; "
                "use confidence_interval, which has a standard error for those"
            )
        points, shape = (self._seeded_draws[:, :_ERROR_DRAWS], ()) if x is None else self._schema.encode(x)
        rng, size = np.random.default_rng(1), self._dependence.smoothing_size
        curves = []
        for _ in range(_REFITS):
            rows = Sample.of(self._draw(min(max(round(size), 2), MOST_ROWS), rng), workers=self._sample.workers)
            start = replace(self, _sample=rows, _assumption="independent", _chains=0)._fixed(self._schema)
            curves.append(fitted(start, margins_of(start, False, False), np.array(self._adjust))._mixture.pdf(points))
        own = self._mixture.pdf(points)
        bias, variance = np.mean(curves, axis=0) - own, np.var(curves, axis=0, ddof=1)
        if x is None:
            squared = max(np.mean((bias**2 - variance / _REFITS) / own), 0.0)
            return AsymptoticError(math.sqrt(squared), float(np.mean(variance / own)), self.bandwidth, size)
        stretch = np.exp(-np.nan_to_num(points[self._schema.logged], neginf=0).sum(axis=0))
        return AsymptoticError(
            shaped(bias * stretch, shape), shaped(variance * stretch**2, shape), self.bandwidth, size
        )

    def loo_logpdf(self) -> Floats:
        """For each row used, the log density there of a fit to the four fifths of the rows that it is not among."""
        if not self._can_hold_out:
            raise ValueError(
                "held-out densities need at least 3 rows and a continuous column, and are not defined for a "
                "conditional; fit with adaptive=False"
            )
        logs = np.empty(self._sample.rows)
        for rows, stack in self._fits_without_folds():
            logs[rows] = self._logs_under(stack, self._sample.columns[:, rows])
        return logs

    def _logs_under(self, stack: Stack, points: Floats) -> Floats:
        """Another fit's log density, in the data's units."""
        logs, slope = stack.logpdf(points), self._schema.log_slope(points)
        return logs if slope is None else logs + slope

    @property
    def _can_hold_out(self) -> bool:
        return not self._source and bool(self._stack.continuous) and self._sample.rows >= 3

    def _fits_without_folds(self) -> Iterator[tuple[np.ndarray, Stack]]:
        """The rows of each fold, and the density of the others."""
        sample = self._sample
        folds = folds_of(sample.columns, np.random.default_rng(1))
        margins = margins_of(self._fixed(self._schema), False, lists_masses=bool(self._listed_values))
        for fold in np.unique(folds):
            others = slicing.rows_of(sample, folds != fold)
            yield np.flatnonzero(folds == fold), fit_stack(others, margins, np.array(self._adjust), self.rtol)

    def _marginal(self, kept: list[int]) -> Mixture:
        return slicing.of_columns(self._mixture, kept, [Component(self._sample.select(kept))])

    def _sliced(self, kept: list[int], sample: Sample, mixture: Mixture, given: dict[int, float]) -> KDE:
        stack = self._stack.sliced(kept, given)
        f = replace(super()._sliced(kept, sample, mixture, given), _has_found_edges=self._has_found_edges)
        if len(kept) > 1 or stack.continuous:
            return JointKDE.of(f, stack, [self._adjust[j] for j in kept])
        if not isinstance(kernel := mixture.kernels[0], CategoryKernel):
            return replace(f, _masses=stack.masses)
        kernels = (replace(kernel, smoothing=0.0),)
        shares = Component(Sample.of(stack.masses.values, stack.masses.shares))
        mixture = replace(mixture, components=(shares,), kernels=kernels)
        smoothing = replace(f._smoothing, kernels=kernels, bandwidth=np.zeros(1))
        return replace(f, _mixture=mixture, _smoothing=smoothing, adaptive=False)

    def summary(self) -> str:
        """A description of the data, what was inferred from them, and the estimate's spread."""
        return describe.summary(self, self._about_structure() if self.dimension > 1 else None)

    def _about_structure(self) -> describe.Rows:
        labels, sample = self._schema.labels, self._sample
        rows = [("", "The kernels follow local correlation and scale; adaptive=False keeps to that one bandwidth.")]
        numbers = [j for j in range(self.dimension) if j not in self._mixture.discrete]
        varying = [j for j in numbers if sample.low[j] < sample.high[j]]
        found = {
            "constant": [j for j in numbers if j not in varying],
            "point masses": [j for j in varying if j in self._listed_values],
            "collinear": sorted({k for j, others in linear_relations(sample, varying).items() for k in (j, *others)}),
        }
        return rows + [(key, ", ".join(labels[j] for j in columns)) for key, columns in found.items() if columns]

    def _record(self) -> dict[str, Any]:
        return super()._record() | {
            "kind": "joint",
            "stack": write_stack(self._stack),
            "adjust": np.array(self._adjust),
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        f = KDE._from_record(record)
        stack = read_stack(record.record("stack"), f._schema, f._mixture.rtol, f._sample.workers)
        return replace(cls.of(f, stack, record.array("adjust", f.dimension, above=0)), _masses=f._masses)


def _state(f: KDE, **changes: Any) -> dict[str, Any]:
    return {field.name: getattr(f, field.name) for field in fields(KDE)} | changes
