"""``parzen.density_ratio``: relative risk, and where it differs from 1."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from parzen._api.grid import Grid, working_axes
from parzen._api.results import probability
from parzen._api.spatial import SpatialKDE
from parzen._inputs.schema import Labels
from parzen._kde import kde
from parzen._sample import Floats
from parzen._storage.record import Result
from parzen._sums.factors import Factor
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import grid_points
from parzen._threads import cached_property

_RELABELLINGS = 199
_MOST_PLACES = 1000  # Of each sample, at which the largest difference is sought.
_MOST_STEPS = 5  # Wider bandwidths that are tried.
_DOUBT = 2.0  # In nats: a narrower bandwidth must do better by this much.
_LONE = 0.02  # Of its label's overall chance: what a lone row keeps, or it would decide the bandwidth.
_SIDE = 256  # Nodes of a default grid.
_SHOWN = 0.99  # Of the controls, in a picture.
_ROUGH = 1e-5  # A tolerance that is enough to rank relabellings.
_OPTIONS = ("kernel", "half_width", "bounds", "scale", "period", "time_unit", "sphere", "radial", "region", "crs")
_SETTINGS = ("nan_policy", "rtol", "workers")

_DensityOfRows = Callable[[np.ndarray, np.ndarray], Floats]
"""The estimate from some of the pooled rows, at some others."""


def density_ratio(cases: Any, controls: Any, bandwidth: Any = "auto", **options: Any) -> DensityRatio:
    """The density of the cases over that of the controls (Kelsall and Diggle 1995).

    Both have one fixed bandwidth, so that their biases cancel where the ratio is flat.

    Parameters
    ----------
    cases, controls : data with the same columns, as for :func:`kde`
    bandwidth : str, float or one for each column
        A rule gives the geometric mean of its choices for the two samples. A ratio is often smoother than either
        density, so "auto" then widens that, up to Scott's rule, for as long as it tells held-out cases from controls
        about as well.
    **options
        ``kernel``, ``half_width``, ``bounds``, ``scale``, ``period``, ``time_unit``, ``sphere``, ``radial``,
        ``region``, ``crs``, ``nan_policy``, ``rtol`` and ``workers``, as for :func:`kde`.

    Examples
    --------
    >>> import parzen
    >>> round(float(parzen.density_ratio([1.0], [0.0], 1.0)(1.5)), 4)
    2.7183
    """
    if unknown := sorted(set(options) - {*_OPTIONS, *_SETTINGS}):
        raise ValueError(
            f"density_ratio does not take {unknown[0]}=; its options are {', '.join(_OPTIONS + _SETTINGS)}"
        )
    if options.get("half_width") is not None and isinstance(bandwidth, str):
        bandwidth = None
    first, second = (kde(data, bandwidth, adaptive=False, **options) for data in (cases, controls))
    for f in first, second:
        if not hasattr(f, "_schema") or any(isinstance(column.codec, Labels) for column in f._schema.columns):
            raise ValueError("density_ratio needs two tables of numbers or times, without categories or groups")
    spaces = [(f.dimension, getattr(f, "crs", None), getattr(f, "time_unit", None)) for f in (first, second)]
    if spaces[0] != spaces[1] or type(first) is not type(second) or _are_renamed(first.names, second.names):
        raise ValueError("cases and controls must have the same columns, in the same order, types and CRS")
    kept = {key: options[key] for key in options if key not in ("half_width", "region")}

    def at(shared: Any) -> DensityRatio:
        return DensityRatio(kde(cases, shared, **options), kde(controls, shared, **options), kept)

    if first.rule == "given":
        return DensityRatio(first, second, kept)
    shared = np.sqrt(first.bandwidth) * np.sqrt(second.bandwidth)
    has_rows = all(f._sample.weights is None and f.n > 1 for f in (first, second))
    if first.rule != "auto" or not has_rows:
        return at(shared)
    stretch = np.maximum(_scotts_rule(first, second) / shared, 1)
    steps = min(math.ceil(2 * math.log2(np.max(stretch))), _MOST_STEPS)
    widths = [shared * stretch ** (step / max(steps, 1)) for step in range(steps + 1)]
    scores = np.array([at(width)._label_score() for width in widths]) if steps else np.zeros(1)
    return at(widths[np.flatnonzero(scores >= scores.max() - _DOUBT)[-1]])


def _scotts_rule(first: Any, second: Any) -> Any:
    """For the smaller sample's size, and the larger one's spread."""
    small, large = sorted((first, second), key=lambda f: f.n)
    if isinstance(large, SpatialKDE):
        spread = np.linalg.norm(large._density.positions.std(0)) / math.sqrt(large.dimension)
    else:
        spread = large._sample.std(0).reshape(np.shape(large.bandwidth))
    return spread * small.n ** (-1 / (large.dimension + 4))


def _are_renamed(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    return first != second and None not in first + second


@dataclass(frozen=True)
class DensityRatio(Result):
    """One density over another. Calling it gives the ratio, which is NaN where both are zero.

    Attributes
    ----------
    cases, controls : KDE or SpatialKDE
    """

    cases: Any
    controls: Any
    _options: dict[str, Any] = field(repr=False)

    @property
    def bandwidth(self) -> Any:
        """That of both estimates."""
        return self.cases.bandwidth

    def log(self, x: Any) -> Any:
        """The log of the ratio."""
        with np.errstate(invalid="ignore"):
            return self.cases.logpdf(x) - self.controls.logpdf(x)

    def __call__(self, x: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(self.log(x))

    def significant(self, x: Any, level: float = 0.95) -> Any:
        """Whether the ratio differs from 1 at each point, allowing for a search of all places.

        The first call fits both estimates again for each of 199 relabellings of the rows.
        """
        rank = math.ceil(probability(level, "level") * (_RELABELLINGS + 1) - 1e-9)
        if rank > _RELABELLINGS:
            raise ValueError(f"level={level!r} must be at most {_RELABELLINGS / (_RELABELLINGS + 1)}")
        return _difference(self.cases.pdf(x), self.controls.pdf(x)) > self._largest_differences[rank - 1]

    def grid(self, size: Any = None, limits: Any = None) -> Grid:
        """The ratio as the ``density`` of a grid over the controls; 256 nodes a side by default."""
        f, axes = self.controls, self._axes(size, limits)
        return replace(Grid.of(f._schema, axes, self(self._nodes(axes))), crs=getattr(f, "crs", None))

    def plot(self, ax: Any = None, *, level: float = 0.95, limits: Any = None) -> Any:
        """Draw the ratio in one or two columns, mark where it is significant, and return the axes.

        It is left blank outside the region that holds 99% of the controls, unless it is significant there.
        A curve ends where the controls do.
        """
        from parzen._plot.ratios import draw_ratio

        f = self.controls
        if f.dimension > 2:
            raise ValueError(f"a picture of a ratio needs 1 or 2 columns, not {f.dimension}")
        axes = self._axes(None, limits)
        grid, nodes = self.grid(None, limits), self._nodes(axes)
        is_marked = self.significant(nodes, level).reshape(grid.density.shape)
        is_shown = is_marked | f.hdr(_SHOWN).contains(nodes).reshape(is_marked.shape)
        if f.dimension == 1:
            is_shown &= (axes[0] >= f._sample.low) & (axes[0] <= f._sample.high)
        return draw_ratio(f, ax, grid.axes, np.ma.masked_array(grid.density, ~is_shown), is_marked, level)

    def _axes(self, size: Any, limits: Any) -> list[Floats]:
        f = self.controls
        if isinstance(f, SpatialKDE):
            return f._axes(size, limits, _SIDE)
        return working_axes(f._schema, _SIDE if size is None else size, limits, f._extent, [])

    def _nodes(self, axes: list[Floats]) -> Any:
        columns = zip(self.controls._schema.columns, grid_points(axes), strict=True)
        return self._table([column.decode(values) for column, values in columns])

    def _label_score(self) -> float:
        """The log likelihood of each row's label, without that row (Kelsall and Diggle 1998)."""
        total, score = self.cases.n + self.controls.n, 0.0
        for own, other in (self.cases, self.controls), (self.controls, self.cases):
            alike = own.loo_logpdf() + math.log(own.n - 1)
            both = np.logaddexp(alike, other.logpdf(self._table(_rows(own))) + math.log(other.n))
            chances = np.exp(alike - np.maximum(both, -1e300))
            score += float(np.log(chances + _LONE * own.n / total).sum())
        return score

    def _table(self, columns: list[Any]) -> Any:
        names = self.controls.names if None in self.cases.names else self.cases.names
        if None in names and len(columns) == 1:
            return columns[0]
        return dict(zip(range(len(names)) if None in names else names, columns, strict=True))

    @cached_property
    def _largest_differences(self) -> np.ndarray:
        """In order, for each random division of the pooled rows."""
        first, second = map(_rows, (self.cases, self.controls))
        pooled = [np.concatenate(pair) for pair in zip(first, second, strict=True)]
        density_of = self._of_places(pooled) if isinstance(self.cases, SpatialKDE) else self._of_table(pooled)
        rng = np.random.default_rng(0)
        largest = []
        for _ in range(_RELABELLINGS):
            parts = np.split(rng.permutation(len(pooled[0])), [len(first[0])])
            places = np.concatenate([rows[:_MOST_PLACES] for rows in parts])
            largest.append(_difference(*(density_of(rows, places) for rows in parts)).max())
        return np.sort(largest)

    def _of_table(self, pooled: list[Any]) -> _DensityOfRows:
        def density_of(rows: np.ndarray, places: np.ndarray) -> Floats:
            f = kde(self._table([column[rows] for column in pooled]), self.bandwidth, **self._options)
            return f.pdf(self._table([column[places] for column in pooled]))

        return density_of

    def _of_places(self, pooled: list[Any]) -> _DensityOfRows:
        """A kernel's share of the region does not depend on its label, so it is found once."""
        whole = replace(self.cases._density, sample=self.cases._sample.with_columns(np.array(pooled)))
        (component,) = whole.components
        positions, weights = component.sources.sample.columns, component.sources.weights
        factors = [Factor(whole.kernel.density, component.scale)]

        def density_of(rows: np.ndarray, places: np.ndarray) -> Floats:
            sources = component.sources.derived(positions[:, rows], None if weights is None else weights[rows])
            sums = kernel_sum(sources, factors, positions[:, places], rtol=_ROUGH, metric="straight", of_peak=True)
            return np.maximum(sums.values(whole.log_height(component) + math.log(whole.sample.rows / len(rows))), 0)

        return density_of


def _rows(f: Any) -> list[Any]:
    """Each column of an estimate's data, in its own type."""
    sample = f._sample
    if sample.weights is not None:
        raise ValueError("significant needs the rows themselves; compute the Dask data first")
    return [column.decode(values) for column, values in zip(f._schema.columns, sample.columns, strict=True)]


def _difference(first: Any, second: Any) -> Any:
    """The root of an estimate has about the same variance everywhere."""
    return np.abs(np.sqrt(first) - np.sqrt(second))
