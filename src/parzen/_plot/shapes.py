"""An estimate's numbers, on the axes of a picture, and the charts that hold them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from parzen._plot.axis import MAX_BARS, Axis, column_of, smooth_part
from parzen._plot.detail import shown_height
from parzen._sample import Floats, Sample
from parzen._sketch.condensed import is_grainy, require_rows

Label = str | tuple[str, ...]
"""Of an estimate in a picture."""

MAX_MARKS = 100_000  # Bins of a histogram, or pairs of categories.
CURVE_NODES = 700
_BAND_NODES = 200
_PEAK_ROOM = 40  # In pixels. A curve with more full-height peaks than have this room may be too fine to draw.
_BLUR = 1.5  # In pixels: the standard deviation of the average that then replaces it.
_OUTLINE_BLUR = 0.007  # The same as a share of the view, where only a curve's outline matters.
_RAGGED = 0.9  # Such a curve is averaged if that leaves it less than this share of its ups and downs.
_AUTOMATIC_BINS = (8, 100)  # The fewest and the most in view.
_BARS_IN_VIEW = 20  # Of the histogram whose bars the stems are as tall as.
_TALLEST_STEM = 1.15  # Of the highest curve.
_CHOICES = {"height": ("density", "count"), "orientation": ("horizontal", "vertical", None), "order": ("median", None)}
_YEARS = (1500, 2200)  # Which are written without a comma.
_MOST_POINTS = 2000  # Observations drawn one by one.


@dataclass(frozen=True)
class Extras:
    """What to draw besides the estimate. :func:`parzen.plot` describes each."""

    band: bool | float = False
    rug: bool = False
    histogram: bool | int = False
    normal: bool = False
    fill: bool = True
    masses: Sequence[float] = (0.25, 0.5, 0.75, 0.95)
    height: str = "density"
    cumulative: bool = False
    orientation: str | None = None
    order: str | None = None
    split: bool = False
    pixels: int = CURVE_NODES
    """Roughly how many the picture has along an axis."""
    points: float = 400.0
    """Its width, in the unit of the size of text."""

    def __post_init__(self) -> None:
        if not isinstance(self.band, bool) and not (isinstance(self.band, numbers.Real) and 0 < self.band < 1):
            raise ValueError(f"band={self.band!r} must be True, False, or a level between 0 and 1")
        if not (isinstance(self.histogram, numbers.Integral) and 0 <= self.histogram <= MAX_BARS):
            raise ValueError(f"histogram={self.histogram!r} must be True, False, or at most {MAX_BARS:,} bins")
        if np.ndim(self.masses) != 1 or not len(self.masses) or not all(0 < mass < 1 for mass in self.masses):
            raise ValueError(f"masses={self.masses!r} must be a list of shares between 0 and 1")
        for name, choices in _CHOICES.items():
            if not isinstance(getattr(self, name), str | None) or getattr(self, name) not in choices:
                raise ValueError(f"{name}={getattr(self, name)!r} must be {' or '.join(map(repr, choices))}")

    @property
    def level(self) -> float:
        return 0.95 if self.band is True else float(self.band)


@dataclass(frozen=True)
class Band:
    x: Floats
    low: Floats
    high: Floats
    level: float


@dataclass(frozen=True)
class Stem:
    """A point mass. Its position may lie out of view."""

    x: float
    probability: float
    label: str
    base: float = 0.0
    """The probability that it is stacked on."""


@dataclass(frozen=True)
class Curve:
    """Heights at positions. Steps hold each height until the next position."""

    x: Floats
    y: Floats
    form: Literal["line", "steps", "bars"] = "line"
    outside: float = 0.0
    """The mass out of view."""
    band: Band | None = None
    histogram: Curve | None = None
    normal: Curve | None = None
    rug: Floats | None = None
    stems: Sequence[Stem] = ()
    is_averaged: bool = False
    """It had detail too fine to draw."""
    is_cut: bool = False
    """A narrow peak was cut short."""
    weight: float = 1.0
    """What its heights have been multiplied by."""
    base: Floats | None = None
    """The heights that it is stacked on."""
    quartiles: Floats | None = None
    size: int = 0

    def height(self, is_cumulative: bool) -> float:
        """How much of it to keep in view."""
        if is_cumulative or self.is_cut or self.form != "line":
            return float(np.fmax.reduce(self.y, initial=0))
        return shown_height(self.x, self.y)

    def times(self, factor: float) -> Curve:
        return replace(
            self,
            y=factor * self.y,
            band=self.band and replace(self.band, low=factor * self.band.low, high=factor * self.band.high),
            histogram=self.histogram and self.histogram.times(factor),
            normal=self.normal and self.normal.times(factor),
            stems=[replace(stem, probability=factor * stem.probability) for stem in self.stems],
            weight=factor * self.weight,
        )


@dataclass(frozen=True)
class Surface:
    """A joint density at ``(x[i], y[j])``, and the heights above which it holds the masses, which fall."""

    x: Floats
    y: Floats
    density: Floats
    masses: Floats
    levels: Floats
    outside: float
    points: Floats | None
    point_densities: Floats | None = None
    brightest: float = 0.0
    """The density at the top of a scale of colours."""
    is_averaged: bool = False


@dataclass(frozen=True)
class Chart:
    """What one pair of axes shows: curves under a title for their heights, or surfaces over a second axis."""

    x: Axis
    y: Axis | str
    shapes: Mapping[Label, Curve | Surface]
    """By label; a lone shape's may be empty."""
    title: str = ""
    legend_title: str = ""
    place_title: str = ""
    """Of the axis along which ridges or violins stand."""
    layout: str = "overlay"
    is_filled: bool = False
    is_vertical: bool = False
    """The curves' axis, ``x``, runs upwards."""
    is_counts: bool = False
    is_cumulative: bool = False
    is_split: bool = False
    peak: float = 0.0
    """The highest density of all the charts, if they share a scale."""


@dataclass(frozen=True)
class Picture:
    """Charts in reading order, ``columns`` to a row, with None for an empty place."""

    charts: Sequence[Chart | None]
    columns: int = 1
    is_corner: bool = False
    is_shared: bool = False
    """The charts have one scale and one colour."""

    @classmethod
    def tiled(cls, charts: Sequence[Chart | None], is_shared: bool = False) -> Picture:
        columns = len(charts) if len(charts) <= 3 else math.ceil(math.sqrt(len(charts)))
        empty = [None] * (-len(charts) % columns)
        return cls([*charts, *empty], columns, is_shared=is_shared)

    @property
    def rows(self) -> int:
        return len(self.charts) // self.columns


def curve(f: Any, axis: Axis, extras: Extras, is_outline: bool = False) -> Curve:
    """An estimate of one column: its density, or its distribution function if it has none.

    One that ``is_outline`` has no scale to read its heights from, as in a violin.
    """
    if axis.is_discrete:
        bars = _probabilities(f, axis, extras)
        return replace(bars, y=bars.y.cumsum()) if extras.cumulative else bars
    if extras.cumulative and hasattr(f, "pdf"):
        return _cumulative(f, axis, extras)
    smooth, share = smooth_part(f)  # All that has a height is of the rows at no point mass.
    x, y, form = _outline(smooth, axis)
    is_outline = is_outline and getattr(f, "adaptive", False)
    average = averaged(smooth, axis, y, extras.pixels, is_outline) if form == "line" else None
    x, y = average or (x, y)
    inside = 1.0 if column_of(f).domain.periodic else float(np.diff(smooth.cdf(axis.values([axis.low, axis.high])))[0])
    return Curve(
        x,
        share * y,
        form,
        outside=share * (1 - inside),
        band=band(f, axis, axis.nodes(_BAND_NODES), extras.level) if extras.band else None,
        histogram=_histogram(smooth, axis, extras.histogram).times(share) if extras.histogram else None,
        normal=_normal(smooth, axis).times(share) if extras.normal else None,
        rug=observed(smooth, [axis])[0] if extras.rug else None,
        stems=stems(f, axis),
        is_averaged=average is not None,
    )


def _cumulative(f: Any, axis: Axis, extras: Extras) -> Curve:
    """The distribution function, with an upright step at each point mass."""
    smooth, share = smooth_part(f)
    masses = stems(f, axis)
    places = np.array([stem.x for stem in masses])
    x = np.sort(np.r_[axis.nodes(CURVE_NODES), places[axis.holds(places)].repeat(2)])
    start = 0.0 if column_of(f).domain.periodic else share * float(smooth.cdf(axis.values(x[:1]))[0])
    y = start + np.append(0, cell_probabilities(f, axis, x).cumsum())
    for stem in masses:
        y[x.searchsorted(stem.x) + int(axis.low <= stem.x) :] += stem.probability
    return Curve(x, y, rug=observed(smooth, [axis])[0] if extras.rug else None)


def cell_probabilities(f: Any, axis: Axis, edges: Floats) -> Floats:
    """The smooth part's probability between each two edges. On a circle, its cut may lie anywhere among them."""
    smooth, share = smooth_part(f)
    column = column_of(f)
    if not column.domain.periodic:
        return share * np.diff(smooth.cdf(axis.values(edges)))
    own = Axis(column, column.domain.low, column.domain.high)
    turns, rest = np.divmod(own.positions(axis.column, edges, wrap=False) - own.low, own.high - own.low)
    return share * np.diff(turns + smooth.cdf(own.values(own.low + rest))).clip(0)


def averaged(f: Any, axis: Axis, heights: Floats, pixels: int, is_outline: bool) -> tuple[Floats, Floats] | None:
    """The density averaged over a few pixels, if most of its ups and downs are finer; they would draw false bands."""
    variation = _variation(heights)
    if variation <= 2 * heights.max() * (1 / _RAGGED if is_outline else pixels / _PEAK_ROOM):
        return None
    edges = axis.nodes(2 * pixels + 1)
    means = cell_probabilities(f, axis, edges) / np.diff(edges) * axis.step
    blur = max(_BLUR, is_outline * _OUTLINE_BLUR * pixels)
    reach = round(8 * blur)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (2 * blur)) ** 2)
    padded = np.pad(means, reach, "wrap") if axis.column.domain.periodic else np.pad(means, reach, "symmetric")
    means = np.convolve(padded, taps / taps.sum(), "valid")
    if _variation(means) > variation * (_RAGGED if is_outline else 0.5):
        return None
    return edges, np.interp(edges, (edges[1:] + edges[:-1]) / 2, means)


def _variation(heights: Floats) -> float:
    return float(np.abs(np.diff(heights)).sum())


def stems(f: Any, axis: Axis) -> list[Stem]:
    """An estimate's point masses, labelled like "45% at 0"."""
    positions = axis.mass_positions(f)
    if not len(positions):
        return []
    masses = f.point_masses
    span = math.inf if axis.column.is_log else axis.high - axis.low
    places = [place_text(value, span) if isinstance(value, float) else str(value) for value in masses.x]
    parts = zip(positions, masses.probability, places, strict=True)
    return [Stem(x, share, f"{percent(share)} at {place}") for x, share, place in parts]


def place_text(value: float, span: float) -> str:
    """A value to five digits, or to as many more as its whole part has or an axis of this span tells apart."""
    unit = min(span / 1000, 1.0)
    digits = math.floor(math.log10(abs(value) / unit)) + 1 if abs(value) > unit else 0
    may_be_year = _YEARS[0] <= value <= _YEARS[1] and span < np.ptp(_YEARS)
    return f"{value:{'' if may_be_year else ','}.{min(max(digits, 5), 15)}g}"


def percent(share: float) -> str:
    return f"{100 * share:.4g}%" if share > 0.995 else f"{100 * share:.2g}%"


def stem_scale(stems: Sequence[Stem], axis: Axis, peak: float) -> tuple[float, float]:
    """A stem's height per unit of probability, and the chart's peak with its stems, given that of its curves.

    Stems are as tall as a histogram's bars would be, unless they would dwarf the curves. Alone, they are probabilities.
    """
    heaviest = max((stem.base + stem.probability for stem in stems), default=0.0)
    if not (peak and heaviest):
        return 1.0, peak or heaviest or 1.0
    scale = min(_BARS_IN_VIEW * axis.step / (axis.high - axis.low), _TALLEST_STEM * peak / heaviest)
    return scale, max(peak, scale * heaviest)


def _outline(f: Any, axis: Axis) -> tuple[Floats, Floats, Literal["line", "steps"]]:
    column = column_of(f)
    if hasattr(f, "edges"):
        marks = axis.positions(column, f._edges)
        if (count := np.count_nonzero(axis.holds(marks)) - 1) > MAX_MARKS:
            raise ValueError(f"the plot would have {count:,} bins, and the limit is {MAX_MARKS:,}; give fewer bins")
        x = np.unique(np.r_[axis.low, marks[axis.holds(marks)], axis.high])
        return x, f.pdf(axis.values((x + np.append(x[1:], x[-1])) / 2)), "steps"
    # Nodes at observations catch the peaks that are narrower than an even step.
    marks = axis.positions(column, f._sample.sorted_subsample[0])
    if not hasattr(f, "pdf"):
        x = np.unique(np.r_[axis.nodes(CURVE_NODES), marks[axis.holds(marks)]])
        return x, f.cdf(axis.values(x)), "steps"
    marks = marks[:: 1 + len(marks) // CURVE_NODES]
    x = np.unique(np.r_[axis.nodes(CURVE_NODES), marks[axis.holds(marks)]])
    return x, f.pdf(axis.values(x)) * axis.stretch(x), "line"


def _probabilities(f: Any, axis: Axis, extras: Extras) -> Curve:
    if extras.rug or extras.normal:
        raise ValueError("categories have no rug or normal fit; histogram=True marks their observed shares")
    x = axis.nodes(0)
    if axis.kind == "category":
        x = np.sort(axis.positions(column_of(f), np.arange(len(Axis(column_of(f)).levels), dtype=np.float64)))
    y = f.pdf(axis.values(x))
    shares = None
    if extras.histogram:
        sample = f._sample
        edges = np.append(x - 0.5, x[-1] + 0.5)
        totals, _ = np.histogram(axis.positions(column_of(f), sample.columns[0]), edges, weights=sample.weights)
        shares = Curve(x, totals / sample.total, "bars")
    return Curve(x, y, "bars", 1 - y.sum(), band(f, axis, x, extras.level) if extras.band else None, shares)


def band(f: Any, axis: Axis, x: Floats, level: float) -> Band:
    """The confidence band that is simultaneous over the positions. Its random draws are seeded."""
    if not hasattr(f, "confidence_band"):
        raise ValueError(f"band needs a kernel estimate, not a {type(f).__name__}; use parzen.kde")
    found = f.confidence_band(axis.values(x), level=level, rng=0)
    return Band(x, found.low * axis.stretch(x), found.high * axis.stretch(x), level)


def _histogram(f: Any, axis: Axis, bins: bool | int) -> Curve:
    """The share of all the data in bins over the view. Automatic bins hold whole steps of rounded data."""
    sample = f._sample
    span = axis.high - axis.low
    count = int(np.clip(round(3 * sample.effective_size ** (1 / 3)), *_AUTOMATIC_BINS)) if bins is True else bins
    _check_rows_were_saved(sample, "histogram=True")
    edges = np.linspace(axis.low, axis.high, count + 1)
    marks = np.unique(axis.positions(column_of(f), sample.sorted_subsample[0]))
    if bins is True and len(marks) > 1 and span / count / 8 < (step := np.diff(marks).min()) < span / 4:
        width = step * max(1, round(span / count / step))
        start = marks[0] - step / 2
        multiples = np.arange(math.floor((axis.low - start) / width), math.ceil((axis.high - start) / width) + 1)
        edges = np.unique(np.clip(start + width * multiples, axis.low, axis.high))
    totals, _ = np.histogram(axis.positions(column_of(f), sample.columns[0]), edges, weights=sample.weights)
    return Curve(edges, np.append(totals / sample.total / np.diff(edges) * axis.step, 0), "steps")


def _normal(f: Any, axis: Axis) -> Curve:
    """The maximum-likelihood normal density on the axis's scale: a lognormal one, on a log axis."""
    if axis.column.domain.periodic:
        raise ValueError("normal=True has no meaning on a circle; leave it out, or fit without period")
    _check_rows_were_saved(f._sample, "normal=True")
    positions = Sample.of(axis.positions(column_of(f), f._sample.columns[0]), f._sample.weights)
    if positions.low[0] == positions.high[0]:
        raise ValueError("the data have zero spread, so no normal density fits; leave out normal=True")
    deviation = positions.std(0)[0]
    x = axis.nodes(400)
    heights = np.exp(-(((x - positions.mean[0]) / deviation) ** 2) / 2) / (deviation * math.sqrt(2 * math.pi))
    return Curve(x, heights * axis.step)


def _check_rows_were_saved(sample: Any, what: str) -> None:
    if is_grainy(sample) and np.isinf(sample.grain).any():
        require_rows(sample, what)


def observed(f: Any, axes: Sequence[Axis]) -> Floats:
    """The positions of the observations in view, or of a seeded sample of many, drawn by weight."""
    sample = f._sample
    if is_grainy(sample):
        require_rows(sample, "rug=True")
    rng = np.random.default_rng(0)
    if sample.weights is None:
        rows = rng.choice(sample.rows, min(sample.rows, _MOST_POINTS), replace=False)
    else:
        # Priority sampling (Duffield, Lund and Thorup, 2007).
        priorities = sample.weights / sample.weights.max() / (1 - rng.random(sample.rows))
        # A conditional has every row, however far from the condition, so each shows with a chance by its weight.
        rows = np.flatnonzero(priorities >= 1) if getattr(f, "_source", None) else np.arange(sample.rows)
        rows = rows[np.argsort(-priorities[rows])[:_MOST_POINTS]]
    parts = zip(axes, f._schema.columns, sample.columns[:, rows], strict=True)
    points = np.array([axis.positions(column, values) for axis, column, values in parts])
    return points[:, np.all([axis.holds(values) for axis, values in zip(axes, points, strict=True)], axis=0)]
