"""The histogram, as a density."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from parzen._estimate import describe
from parzen._estimate.classical.bin_rules import BIN_RULES
from parzen._estimate.classical.reading import read_numbers
from parzen._estimate.fitted import Fitted
from parzen._estimate.grid import Grid, working_axes
from parzen._estimate.reading.layout import Column, Layout, shaped
from parzen._math.density.expectations import root_mean_square
from parzen._math.sample import Floats, Sample

MAX_BINS = 1 << 24


def histogram(
    data: Any,
    bins: Any = "auto",
    *,
    bounds: Any = None,
    weights: Any = None,
    counts: Any = None,
    time_unit: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> Histogram:
    """The histogram of one column: in each bin, its share of the data over its width.

    A bin holds its left edge, and the last one its right edge too.

    Parameters
    ----------
    bins : str, int or array
        A rule (auto, sturges, sqrt, rice, scott, scott_r, fd, dpi), a number of equal bins, or increasing edges that
        cover the data.
    bounds : (low, high), optional
        Where equal bins start and end; by default, at the ends of the data.
    data, weights, counts, time_unit, nan_policy
        As for :func:`parzen.kde`, without categories.

    Examples
    --------
    >>> import parzen
    >>> f = parzen.histogram([0.5, 1.0, 1.5, 3.0], bins=[0, 2, 4])
    >>> f.counts.tolist(), f.pdf([1, 3, 5]).tolist()
    ([3.0, 1.0], [0.375, 0.125, 0.0])
    """
    layout, sample, dropped = read_numbers(data, weights, counts, nan_policy, time_unit, bounds)
    if sample.dimension > 1:
        raise ValueError(f"a histogram takes one column, not {sample.dimension}; pick one, or use parzen.kde")
    column, width = layout.columns[0], None
    if isinstance(bins, str | numbers.Number):
        edges, width = _equal_edges(bins, sample, column)
        totals, _ = np.histogram(sample.columns[0], len(edges) - 1, (edges[0], edges[-1]), weights=sample.weights)
    elif bounds is not None:
        raise ValueError("give the edges as bins, or bounds, not both")
    else:
        edges = _given_edges(bins, sample, column)
        index = edges[1:-1].searchsorted(sample.columns[0], "right")
        totals = np.bincount(index, sample.weights, len(edges) - 1)  # np.histogram would subtract running sums.
    rule = bins if isinstance(bins, str) else "given"
    return Histogram(layout, sample, edges, totals.astype(np.float64), rule, width, dropped)


def _equal_edges(bins: Any, sample: Sample, column: Column) -> tuple[Floats, float | None]:
    """The edges, and the width that a rule asked for."""
    low = column.domain.low if math.isfinite(column.domain.low) else float(sample.low[0])
    high = column.domain.high if math.isfinite(column.domain.high) else float(sample.high[0])
    if bins not in BIN_RULES and not (isinstance(bins, numbers.Integral) and int(bins) > 0):
        raise ValueError(f"bins={bins!r} must be a positive whole number, edges, or one of {', '.join(BIN_RULES)}")
    if low == high or (bins in BIN_RULES and (sample.low[0] == sample.high[0] or sample.effective_size < 1.5)):
        raise ValueError("the data have zero spread, or one effective observation; give the edges as bins")
    width = float(BIN_RULES[bins](sample)) if bins in BIN_RULES else None
    if width == 0:
        raise ValueError(f"bins={bins!r} gives a width of zero, as the quartiles coincide; use bins='auto'")
    count = bins if width is None else (high - low) / width * (1 - 1e-12)
    if count > MAX_BINS:
        raise ValueError(f"bins={bins!r} asks for {count:.3g} bins, over the limit of {MAX_BINS:,}; give fewer")
    return np.histogram_bin_edges([], math.ceil(count), (low, high)), width


def _given_edges(bins: Any, sample: Sample, column: Column) -> Floats:
    edges = np.array(column.encode(bins, "bins"))
    if edges.ndim != 1 or len(edges) < 2 or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
        raise ValueError(f"bins={bins!r:.80} must be two or more finite, increasing edges")
    if outside := np.count_nonzero((sample.columns < edges[0]) | (sample.columns > edges[-1])):
        raise ValueError(
            f"{outside:,} of {sample.rows:,} values lie outside the edges in bins (the data run from "
            f"{column.decode(sample.low[0])} to {column.decode(sample.high[0])}); widen the edges or drop them"
        )
    return edges


@dataclass(frozen=True, eq=False, repr=False)
class Histogram(Fitted):
    """A density that is constant on each bin, made by :func:`parzen.histogram`.

    Its methods mean what those of :class:`KDE` do.

    Attributes
    ----------
    rule : str
        The rule that chose the bins, or "given".
    rule_width : float or None
        The width that the rule asked for, before the number of bins was rounded up.
    """

    _layout: Layout
    _sample: Sample
    _edges: Floats
    _totals: Floats
    rule: str
    rule_width: float | None
    dropped: int

    @property
    def edges(self) -> np.ndarray:
        """The edges of the bins: one more than there are bins."""
        return self._layout.columns[0].axis(self._edges.copy())

    @property
    def counts(self) -> Floats:
        """The observations in each bin. Relative weights are scaled to add up to ``n``."""
        return self._totals * (self.n / self._sample.total)

    @property
    def density(self) -> Floats:
        """The height of each bin."""
        return self._shares / np.diff(self._edges)

    @property
    def _shares(self) -> Floats:
        return self._totals / self._totals.sum()

    def pdf(self, x: Any) -> Any:
        """The density."""
        points, shape = self._layout.encode(x)
        return shaped(self._pdf(points[0]), shape)

    __call__ = pdf

    def _pdf(self, values: Floats) -> Floats:
        heights = self.density[self._edges[1:-1].searchsorted(values, "right")]
        return np.where(np.isnan(values), np.nan, heights * ((values >= self._edges[0]) & (values <= self._edges[-1])))

    def logpdf(self, x: Any) -> Any:
        """The log of the density."""
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def cdf(self, x: Any) -> Any:
        """P(X ≤ x), which is linear within each bin."""
        points, shape = self._layout.encode(x)
        return shaped(np.interp(points[0], self._edges, _running_shares(self._totals)), shape)

    def sf(self, x: Any) -> Any:
        """P(X > x)."""
        points, shape = self._layout.encode(x)
        return shaped(np.interp(points[0], self._edges, _running_shares(self._totals[::-1])[::-1]), shape)

    def _quantiles(self, levels: Floats) -> Floats:
        below, occupied = _running_shares(self._totals), np.flatnonzero(self._totals)
        index = occupied[below[occupied[:-1] + 1].searchsorted(levels)]
        return np.minimum(self._edges[index] + (levels - below[index]) / self.density[index], self._edges[index + 1])

    def _draw(self, size: int, rng: np.random.Generator) -> Floats:
        return self._quantiles(rng.random(size))[None]

    def _moments(self, position: int) -> tuple[float, float]:
        widths = np.diff(self._edges)
        centres = self._edges[:-1] + widths / 2
        mean = float(self._shares @ centres)
        return mean, root_mean_square(np.hypot(centres - mean, widths / math.sqrt(12)), self._shares)

    def entropy(self) -> float:
        """The differential entropy, in nats."""
        is_occupied = self._totals > 0
        return -float(self._shares[is_occupied] @ np.log(self.density[is_occupied]))

    def grid(self, size: Any = None, limits: Any = None) -> Grid:
        """The density on a regular grid, as in :meth:`KDE.grid`."""
        axes = working_axes(self._layout, size, limits, lambda _: (self._edges[0], self._edges[-1]), [])
        return Grid.of(self._layout, axes, self._pdf(axes[0]))

    def summary(self) -> str:
        """A description of the data, the bins and the histogram's spread."""
        return describe.table("Histogram", self, [("bins", f"{len(self._totals):,} ({self.rule})")])

    def __repr__(self) -> str:
        return describe.call(self, f"bins={len(self._totals)}", f"rule={self.rule!r}")


def _running_shares(totals: Floats) -> Floats:
    running = np.append(0, np.cumsum(totals))
    return running / running[-1]
