"""What all marks share: placing heights along an axis that lies either way, and colours for groups."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np

from parzen._plot.axis import Axis
from parzen._plot.shapes import Curve, Stem
from parzen._plot.ticks import coordinates
from parzen._sample import Floats

Key = dict[str, Any]
"""Legend handles by their text."""

STEM_MARGIN = 0.03
"""Of the view's width."""

LEAST_LABELLED = 0.02
"""The probability of a point mass with a label, among several groups."""

MOST_DISTINCT = 20  # Colours that can be told apart without an order.


@dataclass(frozen=True)
class Pen:
    """Places heights above a baseline, or to the right of it if the axis ``is_vertical``."""

    ax: Any
    axis: Axis
    is_vertical: bool = False
    base: float = 0.0
    scale: float = 1.0

    def place(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        along, across = coordinates(self.axis, x), self.base + self.scale * y
        return (across, along) if self.is_vertical else (along, across)

    def reach(self, x: Floats, y: Floats) -> None:
        """Keep these points in view."""
        self.ax.update_datalim(np.transpose(self.place(x, y)))

    def trace(self, line: Any, curve: Curve) -> None:
        """Give a line the curve's points, and keep the view tight round them."""
        line.set_data(*self.place(curve.x, curve.y))
        if curve.form == "steps":
            line.set_drawstyle("steps-pre" if self.is_vertical else "steps-post")
        edges = line.sticky_edges[::-1] if self.is_vertical else line.sticky_edges
        edges[0][:] = coordinates(self.axis, curve.x[[0, -1]])
        edges[1][:] = [0]
        self.reach(curve.x[[0, -1]], np.array([0, np.fmax.reduce(curve.y, initial=0)]))

    def shade(self, x: Floats, low: Any, high: Floats, color: Any, alpha: float, **options: Any) -> Any:
        fill = self.ax.fill_betweenx if self.is_vertical else self.ax.fill_between
        ends = (self.base + self.scale * end for end in (low, high))
        return fill(coordinates(self.axis, x), *ends, facecolor=color, alpha=alpha, linewidth=0, **options)


def stem_position(stem: Stem, axis: Axis) -> float:
    """Where a point mass is drawn: in the margin, if it is out of view."""
    margin = STEM_MARGIN * (axis.high - axis.low)
    return float(np.clip(stem.x, axis.low - margin, axis.high + margin))


def colours(style: dict[str, Any], count: int, is_uniform: bool = False) -> list[Any]:
    """A colour for each group. It takes ``color`` and ``cmap`` out of the style.

    With neither they are the style's first, if the groups are told apart by place and so the colour ``is_uniform``;
    or else its cycle, unless that is too short.
    """
    cmap = style.pop("cmap", None)
    color = style.pop("color", style.pop("c", None))
    if color is not None or (is_uniform and cmap is None):
        return ["C0" if color is None else color] * count
    if cmap is None and count <= len(mpl.rcParams["axes.prop_cycle"]):
        return [f"C{k}" for k in range(count)]
    if cmap is None and count <= MOST_DISTINCT:
        pairs = mpl.colormaps["tab20"]
        return [pairs(2 * k % MOST_DISTINCT + 2 * k // MOST_DISTINCT) for k in range(count)]  # The dark ones first.
    cmap = mpl.colormaps.get_cmap(cmap)
    if cmap.N <= MOST_DISTINCT:  # A list of distinct colours, such as Set2.
        return [cmap(k % cmap.N) for k in range(count)]
    return list(map(tuple, cmap(np.linspace(0.1, 0.9, count) if count > 1 else [0.6])))
