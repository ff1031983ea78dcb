"""``violinplot``'s marks."""

from __future__ import annotations

import colorsys
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from parzen._inputs.schema import Column
from parzen._plot.axis import Axis
from parzen._plot.detail import shown_height
from parzen._plot.shapes import Stem, stem_scale
from parzen._sample import Floats
from parzen._seaborn.curves import Support, curve_of
from parzen._seaborn.fits import Subset
from parzen._seaborn.variables import Scale
from parzen._threads import cached_property

INNERS = ("box", "quart", "quartile", "quartiles", "point", "points", "stick", "sticks", None)
_WHISKER = 1.5  # In interquartile ranges.


@dataclass(frozen=True)
class Silhouette:
    """A group's density at positions, and its point masses as heights on the same scale."""

    rows: Floats
    x: Floats
    y: Floats
    masses: list[tuple[float, float]]

    @classmethod
    def of(cls, subset: Subset, support: Support) -> Silhouette:
        rows = subset.rows.columns[0]
        if subset.estimate is None or subset.rows.low[0] == subset.rows.high[0]:
            return cls(rows, rows[:0], rows[:0], [(rows[0], np.inf)])
        x, y = curve_of(subset, None, support, cumulative=False, is_outline=True)
        y = np.minimum(y, shown_height(x, y)) if subset.estimate.adaptive else y
        found = subset.estimate.point_masses
        stems = [Stem(place, share, "") for place, share in zip(found.x, found.probability, strict=True)]
        unit, _ = stem_scale(stems, Axis(Column(), x[0], x[-1]), y.max())
        return cls(rows, x, y, [(stem.x, unit * stem.probability) for stem in stems])

    @cached_property
    def box(self) -> Floats:
        """The ends of the whiskers, and between them the quartiles."""
        rows = np.sort(self.rows)
        first, median, third = _quartiles(rows)
        reach = _WHISKER * (third - first)
        inside = rows[rows.searchsorted(first - reach) : rows.searchsorted(third + reach, "right")]
        return np.array([inside[0], first, median, third, inside[-1]])

    @property
    def peak(self) -> float:
        return max([self.y.max(initial=0), *(height for _, height in self.masses if height < np.inf)])


@dataclass(frozen=True)
class Violin:
    """An outline in its place: a density of y reaches from ``base + sides[0] * y`` to ``base + sides[1] * y``."""

    ax: Any
    scale: Scale
    outline: Silhouette
    base: float
    sides: tuple[float, float]
    most: float
    """The density that fills its room."""

    @property
    def across(self) -> Scale:
        return Scale(self.ax.xaxis if self.scale.target is self.ax.yaxis else self.ax.yaxis)

    def points(self, positions: Any, across: Any) -> tuple[Any, Any]:
        values, across = self.scale.values(positions), self.across.values(across)
        return (across, values) if self.scale.target is self.ax.yaxis else (values, across)

    def ends(self, heights: Any) -> Floats:
        return self.base + np.multiply.outer(self.sides, np.minimum(heights, self.most) / self.most)

    def draw(self, look: dict[str, Any], line: dict[str, Any]) -> None:
        outline = self.outline
        if outline.y.any():
            first, second = self.ends(outline.y)
            along = np.r_[outline.x[0], outline.x, outline.x[-1], outline.x[::-1]]
            ring = np.column_stack(self.points(along, np.r_[second[0], first, second[-1], second[::-1]]))
            # ``fill_between`` draws the same, but rescales the axes for each violin.
            self.ax.add_collection(PolyCollection([ring], **look), autolim=False)
            self.ax.update_datalim(ring)
        for place, height in outline.masses:
            bar = line | {"linewidth": 2 * line["linewidth"], "solid_capstyle": "butt"} if height < np.inf else line
            self.ax.plot(*self.points([place, place], self.ends(height)), **bar)

    def draw_inner(self, inner: str, line: dict[str, Any], paper: Any, options: dict[str, Any]) -> None:
        outline = self.outline
        if not len(outline.x):
            return
        if inner.startswith("point"):
            dots = {"s": (2 * line["linewidth"]) ** 2, "color": line["color"], "zorder": 3} | options
            self.ax.scatter(*self.points(outline.rows, np.full(len(outline.rows), self.base)), **dots)
        elif inner.startswith("stick"):
            ends = self.ends(np.interp(outline.rows, outline.x, outline.y))
            segments = np.stack([np.transpose(self.points(outline.rows, end)) for end in ends], axis=1)
            sticks = {"color": line["color"], "linewidth": line["linewidth"] / 2} | options
            self.ax.add_collection(LineCollection(list(segments), **sticks), autolim=False)
        elif inner.startswith("quart"):
            for place, dashes in zip(outline.box[1:-1], (":", "--", ":"), strict=True):
                ends = self.ends(np.interp(place, outline.x, outline.y))
                look = line | {"linestyle": dashes} | normalize_kwargs(options, Line2D)
                self.ax.plot(*self.points([place, place], ends), **look)
        else:
            self._box(line, paper, dict(options))

    def _box(self, line: dict[str, Any], paper: Any, options: dict[str, Any]) -> None:
        lowest, first, median, third, highest = self.outline.box
        box_width = options.pop("box_width", 4.5 * line["linewidth"])
        whisker_width = options.pop("whis_width", box_width / 3)
        marker = options.pop("marker", "_" if self.scale.target is self.ax.yaxis else "|")
        look = line | normalize_kwargs(options, Line2D)
        if 0 in self.sides:  # Half of a split violin has its box on its own side.
            shift = np.sign(sum(self.sides)) * box_width / 2 / 72
            right, up = (shift, 0) if self.scale.target is self.ax.yaxis else (0, -shift)
            look["transform"] = self.ax.transData + ScaledTranslation(right, up, self.ax.figure.dpi_scale_trans)
        dot = {"marker": marker, "markersize": box_width / 1.2, "markeredgewidth": box_width / 5}
        for positions, style in (
            ([lowest, highest], look | {"linewidth": whisker_width}),
            ([first, third], look | {"linewidth": box_width, "solid_capstyle": "butt"}),
            ([median], dot | {"markeredgecolor": paper, "markerfacecolor": paper} | look),
        ):
            self.ax.add_line(Line2D(*self.points(positions, [self.base] * len(positions)), **style))


def _quartiles(ordered: Floats) -> Floats:
    """As ``np.quantile`` gives them, which takes longer than a sort."""
    below, part = np.divmod((len(ordered) - 1) * np.array([0.25, 0.5, 0.75]), 1)
    low, high = ordered.take([below.astype(np.intp), below.astype(np.intp) + 1], mode="clip")
    return low + part * (high - low)


def desaturated(colour: Any, saturation: float) -> tuple[float, float, float]:
    hue, lightness, own = colorsys.rgb_to_hls(*to_rgb(colour))
    return colorsys.hls_to_rgb(hue, lightness, own * saturation)
