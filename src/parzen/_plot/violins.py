"""Drawing violins: each group's density on both sides of a line, with its quartiles and its size."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from parzen._plot.pen import LEAST_LABELLED, STEM_MARGIN, Key, Pen, colours, stem_position
from parzen._plot.shapes import Chart, Curve, Label, stem_scale
from parzen._plot.ticks import CHARACTER_POINTS, fitted, label_side, plain, points

_WIDTH = 0.86  # Of the violins at one place, in the distance between places.
_THIN = 4e-3  # Of a violin's width. Its ends are cut off where it is thinner.
_NARROWEST = 0.2  # Of the full width: a body that point masses leave little to.
_OPACITY = 0.55
_SIZES_SHARE = 0.22  # Of the axes' width: the most that the groups' sizes may take.
_SIZE_POINTS = 8  # The height of one.
_ROOM_FOR_TEXT = 24  # Points across a violin.


def draw_violins(ax: Any, chart: Chart, style: Mapping[str, Any]) -> Key:
    """With two labels, the first gives a violin's place and the rest its colour. Split violins have a side each."""
    curves = {label: shape for label, shape in chart.shapes.items() if isinstance(shape, Curve)}
    parts = {label: _place_and_hue(label, chart.is_split) for label in curves}
    places = list(dict.fromkeys(place for place, _ in parts.values()))
    by_place = [[hue for own, hue in parts.values() if own == place] for place in places]
    hues = list(dict.fromkeys(hue for own in sorted(by_place, key=len, reverse=True) for hue in own))
    if chart.is_split and len(hues) != 2:
        raise ValueError(f"split=True needs two groups, or a last label that has two values; there are {len(hues)}")
    has_hues = hues != [""]
    style = dict(style)
    palette = colours(style, len(hues if has_hues else places), is_uniform=not has_hues)
    room = _WIDTH if chart.is_split else _WIDTH / len(hues)
    breadth = points(ax)[0 if chart.is_vertical else 1] * room / len(places)
    everything = [stem for curve in curves.values() for stem in curve.stems]
    common = stem_scale(everything, chart.x, max(curve.y.max() for curve in curves.values()))

    for label, curve in curves.items():
        place, hue = places.index(parts[label][0]), hues.index(parts[label][1])
        offset = 0.0 if chart.is_split else (hue - (len(hues) - 1) / 2) * room
        sides = (hue - 1, hue) if chart.is_split else (-1, 1)
        scale, peak = common if chart.is_counts else _own_scale(curve, chart)
        pen = Pen(ax, chart.x, chart.is_vertical, base=place + offset, scale=0.48 * room / peak)
        colour = palette[hue if has_hues else place]
        _body(pen, curve, sides, colour, style)
        _masses(pen, curve, sides, scale, colour, breadth >= _ROOM_FOR_TEXT * (2 if chart.is_split else 1))
        thickness = float(np.clip(breadth / (16 if chart.is_split else 9), 1.5, 4.0))
        _quartiles(pen, curve, sum(sides) * (thickness + 1) / breadth * room / pen.scale, thickness)

    sizes = [[curves[label].size for label in curves if parts[label][0] == place] for place in places]
    _label_places(ax, chart, places, sizes)
    return {
        plain(hue): Patch(facecolor=to_rgba(colour, _OPACITY), edgecolor=colour)
        for hue, colour in zip(hues, palette, strict=False)
        if has_hues
    }


def _own_scale(curve: Curve, chart: Chart) -> tuple[float, float]:
    """A bar's height per unit of probability, and the height that fills the room. Point masses narrow the body."""
    scale, peak = stem_scale(curve.stems, chart.x, curve.y.max())
    smooth_share = 1 - sum(stem.probability for stem in curve.stems)
    peak = max(peak, curve.y.max() / max(smooth_share, _NARROWEST))
    return max(scale, peak), peak


def _place_and_hue(label: Label, is_split: bool) -> tuple[Label, Label]:
    if isinstance(label, tuple):
        return (label[:-1], label[-1]) if is_split else (label[0], label[1:])
    return ("", label) if is_split else (label, "")


def _body(pen: Pen, curve: Curve, sides: tuple[int, int], colour: Any, style: Mapping[str, Any]) -> None:
    thick = np.flatnonzero(curve.y > _THIN * curve.y.max())
    if not len(thick):
        return
    kept = slice(max(thick[0] - 1, 0), thick[-1] + 2)
    x, y = curve.x[kept], curve.y[kept]
    pen.shade(x, sides[0] * y, sides[1] * y, colour, _OPACITY)
    outline = pen.place(np.r_[x, x[::-1], x[0]], np.r_[sides[0] * y, sides[1] * y[::-1], sides[0] * y[0]])
    pen.ax.plot(
        *outline, color=colour, **{"linewidth": 0.8, **mpl.cbook.normalize_kwargs(dict(style), mpl.lines.Line2D)}
    )
    if curve.rug is not None:
        reach = np.interp(curve.rug, x, y)
        ticks = np.array([sides[0] * reach, sides[1] * reach, reach * np.nan]).T.ravel()
        alpha = float(np.clip(5 / np.sqrt(1 + len(reach)), 0.1, 0.8))
        pen.ax.plot(*pen.place(curve.rug.repeat(3), ticks), color=colour, linewidth=0.6, alpha=alpha)


def _masses(pen: Pen, curve: Curve, sides: tuple[int, int], scale: float, colour: Any, has_room: bool) -> None:
    """A bar at each point mass. If clear of the bulk, the heaviest has a label, as has any that is out of view."""
    heaviest = max(curve.stems, key=lambda stem: stem.probability, default=None)
    for stem in curve.stems:
        position = stem_position(stem, pen.axis)
        ends = np.array(sides) * max(scale * stem.probability, 0.02 / pen.scale)
        pen.ax.plot(*pen.place(np.full(2, position), ends), color=colour, linewidth=2.5, solid_capstyle="butt")
        is_clear = np.interp(position, curve.x[1:-1], curve.y[1:-1], 0, 0) <= curve.y.max() / 2
        is_notable = stem is heaviest and stem.probability >= LEAST_LABELLED * curve.weight
        if has_room and is_clear and (is_notable or position != stem.x):
            text = stem.label if position != stem.x else stem.label.partition(" at ")[0]
            outward = -1 if position < (pen.axis.low + pen.axis.high) / 2 else 1
            where = np.ravel(pen.place(np.array([position]), np.array([sum(sides) * 0.2 / pen.scale])))
            if pen.is_vertical:
                placing = {"xytext": (0, 5 * outward), "ha": "center", "va": "bottom" if outward > 0 else "top"}
            else:
                placing = {"xytext": (5 * outward, 0), "va": "center", "ha": "left" if outward > 0 else "right"}
            pen.ax.annotate(plain(text), where, textcoords="offset points", fontsize="x-small", **placing)
            margin = _ROOM_FOR_TEXT / points(pen.ax)[int(pen.is_vertical)] * (pen.axis.high - pen.axis.low) / 2
            pen.reach(np.array([position + margin * outward]), np.zeros(1))


def _quartiles(pen: Pen, curve: Curve, shift: float, thickness: float) -> None:
    """A bar from the first quartile to the third, with a dot at the median."""
    assert curve.quartiles is not None
    ink = mpl.rcParams["text.color"]
    margin = STEM_MARGIN * (pen.axis.high - pen.axis.low)
    x, y = pen.place(curve.quartiles.clip(pen.axis.low - margin, pen.axis.high + margin), np.full(3, shift))
    dot = {"marker": "o", "markevery": [1], "markersize": thickness + 1.5, "markeredgewidth": 0.8}
    dot["markerfacecolor"] = pen.ax.get_facecolor()
    pen.ax.plot(x, y, color=ink, linewidth=thickness, solid_capstyle="butt", zorder=3, gid="quartiles", **dot)


def _label_places(ax: Any, chart: Chart, places: list[Label], sizes: list[list[int]]) -> None:
    """Name each place, and give the sizes of its groups: under the name, or at the far end if they have room."""
    counts = [[f"{n:,}" for n in (own if len(own) <= 2 else [sum(own)])] for own in sizes]
    width, height = points(ax)
    if chart.is_vertical:
        texts = [f"{plain(place)}\nn = {' + '.join(own)}".strip() for place, own in zip(places, counts, strict=True)]
        if max(len(text.rpartition("\n")[2]) for text in texts) * CHARACTER_POINTS > width / len(places):
            texts = [text.replace(" + ", "\n+ ") for text in texts]
        ax.set_xlim(-0.55, len(places) - 0.45)
        ax.set_xticks(range(len(places)), texts, fontsize="small")
        label_side(ax.xaxis, chart.place_title)
        return
    ax.set_ylim(len(places) - 0.45, -0.55)
    ax.set_yticks(range(len(places)), fitted(places, ax, len(places)), fontsize="small")
    label_side(ax.yaxis, chart.place_title)
    full = ["n = " + "\n+ ".join(own) for own in counts]
    for texts in (full, [f"n={sum(own):,}" for own in sizes]):
        lines = [text.split("\n") for text in texts]
        share = max(len(line) for own in lines for line in own) * 0.8 * CHARACTER_POINTS / width
        if share < _SIZES_SHARE and height / len(places) > _SIZE_POINTS * max(map(len, lines)):
            axis = chart.x
            Pen(ax, axis).reach(np.array([axis.high + share / (1 - share) * (axis.high - axis.low)]), np.zeros(1))
            look = {"ha": "right", "va": "center", "fontsize": "x-small", "alpha": 0.75}
            for place, text in enumerate(texts):
                ax.text(0.99, place, text, transform=ax.get_yaxis_transform(), **look)
            return
