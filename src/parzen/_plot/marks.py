"""Drawing one chart on Matplotlib's axes. Colours, lines and fonts come from the user's style."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.colors import Normalize, PowerNorm, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from parzen._plot.axis import WORTH_A_NOTE, Axis
from parzen._plot.detail import ceiling
from parzen._plot.layouts import OF_TWO_COLUMNS
from parzen._plot.pen import LEAST_LABELLED, STEM_MARGIN, Key, Pen, colours, stem_position
from parzen._plot.shapes import Chart, Curve, Stem, Surface, stem_scale
from parzen._plot.ticks import coordinates, fitted, label_side, plain, points, set_up, space_ticks
from parzen._plot.violins import draw_violins
from parzen._sample import Floats
from parzen._text import plain_number

_RIDGE_HEIGHT = 1.7  # Of the tallest, in the distance between two.
_TYPICAL_RIDGE = 0.9
_STEP = 0.85  # The height of a cumulative ridge, which would hide all that is behind it.
_LOWEST_RIDGE = 0.45
_TALLEST_RIDGE = 3.0
_RIDGE_STEM = 0.8  # The most height of the heaviest stem.
_DARKEST = 0.8  # The opacity of a lone surface's innermost region.
_LOWEST_STEM = 0.05  # Of the peak.
_MOST_LABELS = 4  # For the stems of one curve.
_MOST_FILLED = 3  # Overlaid curves. More would turn each other's colours to mud.
_LABEL_SIZE = (62, 11)  # In points, roughly.
_NOTE_SIZE = (4, 9)  # That of a note's character.
_COLOUR_OPTIONS = ("vmin", "vmax", "s", "marker", "shading")  # That are no property of an artist.
_FAINTEST = 1e-3  # Of the brightest density: where a logarithmic scale of colours starts.
_MOST_VECTOR_DOTS = 5000  # More are drawn as pixels, even in an SVG or PDF file.


def draw_chart(ax: Any, chart: Chart, style: Mapping[str, Any], room: int = 8) -> Key:
    """Draw a chart with about ``room`` ticks a side, and return what its legend should explain."""
    if chart.layout in OF_TWO_COLUMNS:
        key = _coloured(ax, chart, style)
    elif unknown := [name for name in style if name != "cmap" and not hasattr(Line2D, f"set_{name}")]:
        raise ValueError(f"{unknown[0]}= is neither an option of plot nor a property of Matplotlib's lines")
    elif chart.layout == "violins":
        key = draw_violins(ax, chart, style)
    else:
        key = _shapes(ax, chart, dict(style))
    _decorate(ax, chart, room)
    return key


def _shapes(ax: Any, chart: Chart, style: dict[str, Any]) -> Key:
    key: Key = {}
    parts: Key = {}
    count = len(chart.shapes)
    is_ridges = chart.layout == "ridges"
    cmap = style.get("cmap") if count == 1 else None
    takes_cycle = "cmap" not in style and count <= (1 if is_ridges else len(mpl.rcParams["axes.prop_cycle"]))
    palette = [{}] * count if takes_cycle else [{"color": color} for color in colours(style, count, is_ridges)]
    peaks = list(map(_peak, chart.shapes.values()))
    highest = chart.peak or _highest(chart, peaks)
    stems = [stem for shape in chart.shapes.values() if isinstance(shape, Curve) for stem in shape.stems]
    scale, peak = (1.0, 1.0) if chart.layout == "filled" else stem_scale(stems, chart.x, highest)
    heaviest = max((stem.probability for stem in stems), default=1.0)
    stem_height = min(_RIDGE_STEM / heaviest, _RIDGE_HEIGHT * scale / peak)
    labelled: list[tuple[float, float]] = []
    for index, (label, shape) in enumerate(chart.shapes.items()):
        named = {"label": plain(label)} if label and not is_ridges else {}
        (line,) = ax.plot([], [], **(named | palette[index] | style))
        handle = line
        if isinstance(shape, Surface):
            assert isinstance(chart.y, Axis)
            parts |= _surface(ax, line, shape, (chart.x, chart.y), index, count, peak, cmap)
        elif is_ridges:
            base = index if chart.is_vertical else count - 1 - index
            pen = Pen(ax, chart.x, chart.is_vertical, base, _ridge_scale(chart, shape, peaks, peak))
            line.set_zorder(2 + (count - 1 - base) / count)
            parts |= _curve(line, shape, chart, pen, 0, 1)
            _ridge_stems(pen, shape, stem_height / pen.scale, line.get_color(), peak, count)
        else:
            pen = Pen(ax, chart.x, chart.is_vertical)
            if shape.base is None:
                parts |= _curve(line, shape, chart, pen, index, count)
            else:
                handle = _layer(line, shape, pen)
            _stems(
                pen,
                _labelled(shape, count > 1 or chart.peak > 0),
                scale,
                line.get_color(),
                labelled,
                peak,
                is_bar=shape.base is not None,
            )
            if peaks[index] > peak and (shape.base is None or index == 0) and chart.layout != "filled":
                _note_peak(pen, shape, peak, line.get_color() if shape.base is None else None, labelled)
        if not line.get_label().startswith("_"):
            key[line.get_label()] = handle
    is_cut = max(peaks) > peak and not (is_ridges or chart.layout == "filled")
    # Matplotlib would take a stem in the margin for one on the curves' edge, and its frame would hide a needle there.
    if is_cut or (stems and chart.x.column.is_log):
        for line in ax.lines:
            (line.sticky_edges.y if chart.is_vertical else line.sticky_edges.x).clear()
    if chart.layout == "filled" or is_cut:
        (ax.set_xlim if chart.is_vertical else ax.set_ylim)(0, peak)
    return key | parts


def _highest(chart: Chart, peaks: Sequence[float]) -> float:
    """The height to keep in view. Counts and stacks differ by their sizes, so none of those towers by accident."""
    curves = [shape for shape in chart.shapes.values() if isinstance(shape, Curve)]
    if not curves or chart.layout == "filled":
        return max(peaks)
    heights = [curve.height(chart.is_cumulative) for curve in curves]
    if chart.layout == "stacked":
        return heights[0]
    return max(heights) if chart.is_counts else ceiling(heights)


def _ridge_scale(chart: Chart, curve: Curve, peaks: Sequence[float], peak: float) -> float:
    """One scale, at which the typical ridge is not flat. A density that would be flat or hide many has its own."""
    if chart.is_cumulative:
        return _STEP / peak
    scale = min(max(_RIDGE_HEIGHT / peak, _TYPICAL_RIDGE / (float(np.median(peaks)) or peak)), _TALLEST_RIDGE / peak)
    if chart.is_counts or not (own := _peak(curve)):
        return scale
    smooth_share = 1 - sum(stem.probability for stem in curve.stems)
    return float(np.clip(scale, _LOWEST_RIDGE * smooth_share / own, _TALLEST_RIDGE / own))


def _peak(shape: Curve | Surface) -> float:
    return float(np.fmax.reduce(shape.density if isinstance(shape, Surface) else shape.y, axis=None, initial=0))


def _note_peak(pen: Pen, curve: Curve, top: float, color: Any, labelled: list[tuple[float, float]]) -> None:
    """Say how high a curve goes that the view cuts off, under any labels that are there already."""
    position = curve.x[curve.y.argmax()]
    along = (position - pen.axis.low) / (pen.axis.high - pen.axis.low)
    length, height = _label_extent(pen)
    level = 1 - height
    while _is_taken(labelled, along, level, length, height):
        level -= height / 4
    if level > 0.5:
        labelled.append((along, level))
        text = f"peak {plain_number(curve.y.max(), curve.y.max(), 2)}"
        _label_stem(pen, text, position, level * top, color or mpl.rcParams["text.color"], is_after=along < 1 - length)


def _label_extent(pen: Pen) -> Floats:
    """The shares of the chart that a label takes, along the axis and across it."""
    extent = np.divide(_LABEL_SIZE, points(pen.ax))
    return extent[::-1] if pen.is_vertical else extent * [1, 1.4]


def _is_taken(labelled: list[tuple[float, float]], along: float, level: float, length: float, height: float) -> bool:
    return any(abs(along - other) < length and abs(level - taken) < height for other, taken in labelled)


def _decorate(ax: Any, chart: Chart, room: int) -> None:
    set_up(ax, "y" if chart.is_vertical else "x", chart.x, room)
    across = ax.xaxis if chart.is_vertical else ax.yaxis
    if isinstance(chart.y, Axis):
        set_up(ax, "y", chart.y, room)
    elif chart.layout == "ridges":
        labels = fitted(list(chart.shapes), ax, len(chart.shapes))
        across.set_ticks(range(len(labels)), labels if chart.is_vertical else labels[::-1])
        if points(ax)[1] < _LABEL_SIZE[1] * (len(labels) + 2):
            across.set_tick_params(labelsize="x-small")
        if chart.is_vertical and len(labels) * max(map(len, labels)) > 7 * room:
            across.set_tick_params(labelrotation=90)
        label_side(across, chart.place_title)
    elif chart.layout != "violins":
        label_side(across, chart.y)
        space_ticks(across)
    if chart.title:
        ax.set_title(plain(chart.title), fontsize="medium")
    ax.autoscale_view()


def note_outside(ax: Any, chart: Chart, is_panel: bool) -> None:
    """Say in a corner how much of the density the view leaves out, and whether it is averaged or cut."""
    notes = []
    if any(shape.is_averaged for shape in chart.shapes.values()):
        notes.append("finer detail averaged" + "; a period may show it" * (chart.x.kind == "date"))
    if any(isinstance(shape, Curve) and shape.is_cut for shape in chart.shapes.values()):
        notes.append("narrow peaks cut")
    outside = max(shape.outside for shape in chart.shapes.values())
    if outside > (2 * WORTH_A_NOTE if isinstance(chart.y, Axis) else WORTH_A_NOTE):
        notes.append(f"up to {outside:.1%} out of view" if len(chart.shapes) > 1 else f"{outside:.1%} out of view")
    if not notes:
        return
    for old in [old for old in ax.texts if old.get_gid() == "parzen-outside"]:
        old.remove()
    is_short = len("; ".join(notes)) * _NOTE_SIZE[0] < points(ax)[0]
    text = ("; " if is_short else "\n").join(map(plain, notes))
    is_under_legend = chart.layout == "violins" and chart.legend_title and not chart.title
    lift = 3 + (_LABEL_SIZE[1] if is_under_legend else 0)
    place = {"xytext": (-3, -3), "va": "top"} if is_panel else {"xytext": (-3, lift), "va": "bottom"}
    look = {"ha": "right", "fontsize": "x-small", "alpha": 0.7, "gid": "parzen-outside"}
    ax.annotate(text, (1, 1), xycoords="axes fraction", textcoords="offset points", **place, **look)
    if chart.title and not is_panel:
        ax.set_title(ax.get_title(), fontsize="medium", pad=6 + _NOTE_SIZE[1] * (1 + text.count("\n")))


def _curve(line: Any, curve: Curve, chart: Chart, pen: Pen, index: int, count: int) -> Key:
    ax = pen.ax
    color = line.get_color()
    key: Key = {}
    if curve.form == "bars":
        return _bars(curve, color, pen, index, count)
    is_ridge = chart.layout == "ridges"
    neutral = mpl.rcParams["text.color"] if count == 1 else color
    depth = {"zorder": line.get_zorder() - 1e-3} if is_ridge else {}
    pen.trace(line, curve)
    if is_ridge:
        pen.shade(curve.x, 0, curve.y, ax.get_facecolor(), 0.85, **depth)
    if curve.histogram:
        bins = curve.histogram
        pen.shade(bins.x, 0, bins.y, neutral, 0.13, step="post", **depth)
        key["histogram"] = _grey(0.13)
    elif not curve.band and (chart.is_filled or (is_ridge and chart.is_cumulative)) and count <= _MOST_FILLED:
        step = "post" if curve.form == "steps" else None
        pen.shade(curve.x, 0, curve.y, color, 0.3 if is_ridge else 0.15, step=step, **depth)
    if curve.band:
        band = curve.band
        shading = pen.shade(band.x, band.low, band.high, color, 0.25, **depth)
        key[plain(f"{100 * band.level:g}% band")] = shading if count == 1 else _grey(0.25)
    if curve.normal:
        (dashes,) = ax.plot([], [], color=neutral, linestyle="--", linewidth=0.8 * line.get_linewidth(), **depth)
        pen.trace(dashes, curve.normal)
        key["lognormal fit" if pen.axis.column.is_log else "normal fit"] = dashes
    if curve.rug is not None:
        alpha = float(np.clip(8 / np.sqrt(1 + len(curve.rug)), 0.15, 0.7))
        marker = mpl.markers.TICKRIGHT if pen.is_vertical else mpl.markers.TICKUP
        ticks = {"marker": marker, "markersize": 7, "markeredgewidth": 0.8, "linestyle": "none"}
        ax.plot(*pen.place(curve.rug, 0 * curve.rug), color=color, alpha=alpha, **ticks, **depth)
    return key


def _layer(line: Any, curve: Curve, pen: Pen) -> Any:
    """One of the stacked curves, and its sample for the legend."""
    pen.trace(line, curve)
    line.set_linewidth(line.get_linewidth() / 2)
    return pen.shade(curve.x, curve.base, curve.y, line.get_color(), 0.7)


def _stem(pen: Pen, stem: Stem, scale: float, color: Any, peak: float, is_bar: bool = False) -> tuple[float, float]:
    """Draw a point mass, with a margin round it, and return the position and height of its head."""
    position = stem_position(stem, pen.axis)
    margin = STEM_MARGIN * (pen.axis.high - pen.axis.low)
    heights = scale * np.array([stem.base, stem.base + stem.probability])
    if is_bar:
        look = {"linewidth": 5, "solid_capstyle": "butt"}
    else:
        heights[1] = max(heights[1], _LOWEST_STEM * peak)
        look = {"linestyle": "-" if position == stem.x else ":", "marker": "o", "markersize": 4, "markevery": [1]}
    pen.ax.plot(*pen.place(np.full(2, position), heights), color=color, zorder=3, **look)
    pen.reach(position + np.array([-margin, margin]), heights)
    return position, heights[1]


def _labelled(curve: Curve, is_one_of_many: bool) -> list[Stem]:
    """The curve's stems, with labels on the heaviest few; on just one, if other curves need room too."""
    heaviest = sorted(curve.stems, key=lambda stem: -stem.probability)[:_MOST_LABELS]
    if is_one_of_many and curve.base is None:
        heaviest = [stem for stem in heaviest[:1] if stem.probability >= LEAST_LABELLED * curve.weight]
    return [stem if stem in heaviest else replace(stem, label="") for stem in curve.stems]


def _stems(
    pen: Pen,
    stems: Sequence[Stem],
    scale: float,
    color: Any,
    labelled: list[tuple[float, float]],
    peak: float,
    is_bar: bool,
) -> None:
    """Draw and label point masses. One that is out of view stands in the margin, dotted.

    ``labelled`` has the places of the chart's labels so far, as shares of its length and its peak, to keep clear of.
    """
    axis = pen.axis
    length, height = _label_extent(pen)
    for stem in stems:
        position, top = _stem(pen, stem, scale, color, peak, is_bar)
        if not stem.label:
            continue
        along = (position - axis.low) / (axis.high - axis.low)
        level = min(top / peak, 1 - 1.5 * height) if is_bar else top / peak
        while _is_taken(labelled, along, level, length, height):
            level += height / 4
        if level > (1 - height if is_bar else 1.3):  # The chart has no room for more.
            continue
        labelled.append((along, level))
        pen.reach(np.array([position]), np.array([(level + height) * peak]))
        ink = mpl.rcParams["text.color"] if is_bar else color
        _label_stem(pen, stem.label, position, level * peak, ink, is_after=along < 1 - length)


def _ridge_stems(pen: Pen, curve: Curve, scale: float, color: Any, peak: float, count: int) -> None:
    """The same, with a label on the heaviest if the ridges are far enough apart."""
    spacing = points(pen.ax)[0 if pen.is_vertical else 1] / (count + 1)
    needed = _LABEL_SIZE[0 if pen.is_vertical else 1]
    heaviest = max(curve.stems, key=lambda stem: stem.probability, default=None)
    for stem in curve.stems:
        position, top = _stem(pen, stem, scale, color, peak)
        if stem is heaviest and stem.probability >= LEAST_LABELLED * curve.weight and spacing > needed:
            is_after = position < 0.2 * pen.axis.low + 0.8 * pen.axis.high
            _label_stem(pen, stem.label, position, min(top, 0.3 / pen.scale), color, is_after)


def _label_stem(pen: Pen, text: str, position: float, height: float, color: Any, is_after: bool) -> None:
    if pen.is_vertical:
        placing = {"xytext": (4, 3 if is_after else -3), "va": "bottom" if is_after else "top"}
    else:
        placing = {"xytext": (4 if is_after else -4, 3), "ha": "left" if is_after else "right"}
    box = {"facecolor": pen.ax.get_facecolor(), "alpha": 0.7, "linewidth": 0, "pad": 1}
    where = np.ravel(pen.place(np.array([position]), np.array([height])))
    pen.ax.annotate(plain(text), where, textcoords="offset points", color=color, fontsize="small", bbox=box, **placing)


def _grey(alpha: float) -> Patch:
    """A legend's sample of what each estimate has in its own colour."""
    return Patch(facecolor=mpl.rcParams["text.color"], alpha=alpha, linewidth=0)


def _bars(curve: Curve, color: Any, pen: Pen, index: int, count: int) -> Key:
    """Bars, beside those of the other estimates."""
    key: Key = {}
    ax = pen.ax
    ink = mpl.rcParams["text.color"]
    width = 0.8 / count
    x = curve.x + (index - (count - 1) / 2) * width
    (ax.barh if pen.is_vertical else ax.bar)(x, pen.scale * curve.y, width, pen.base, color=color, alpha=0.8)
    if curve.band:
        low, high = (pen.base + pen.scale * end for end in (curve.band.low, curve.band.high))
        key[plain(f"{100 * curve.band.level:g}% band")] = (ax.hlines if pen.is_vertical else ax.vlines)(
            x, low, high, color=ink
        )
    if curve.histogram:
        (key["observed"],) = ax.plot(*pen.place(x, curve.histogram.y), "o", color=ink, markersize=4)
    return key


def _surface(
    ax: Any, line: Any, shape: Surface, axes: tuple[Axis, Axis], index: int, count: int, peak: float, cmap: Any
) -> Key:
    color = line.get_color()
    key: Key = {}
    x, y = coordinates(axes[0], shape.x), coordinates(axes[1], shape.y)
    shift = 0.9 * (index - (count - 1) / 2) / count
    if axes[0].is_discrete and axes[1].is_discrete:  # Discs with areas in proportion to the probabilities.
        inches = min(ax.bbox.width / len(x), ax.bbox.height / len(y)) / ax.figure.dpi
        areas = (0.6 * 72 * inches / count) ** 2 * shape.density / peak
        ax.scatter(*np.meshgrid(x + shift, y, indexing="ij"), areas, color=color, alpha=0.7, linewidths=0)
        ax.update_datalim([(x.min() - 0.5, y.min() - 0.5), (x.max() + 0.5, y.max() + 0.5)])
    elif axes[0].is_discrete or axes[1].is_discrete:  # Violins, with widths in proportion to the density.
        is_upright = axes[0].is_discrete
        fill, centres, along = (ax.fill_betweenx, x, y) if is_upright else (ax.fill_between, y, x)
        for centre, density in zip(centres + shift, shape.density if is_upright else shape.density.T, strict=True):
            half = 0.45 / count * density / peak
            fill(along, centre - half, centre + half, facecolor=to_rgba(color, 0.5), linewidth=0)
    else:
        key = _regions(ax, x, y, shape, color, _DARKEST if count == 1 else 0.55, cmap)
    if shape.points is not None:
        ink = mpl.rcParams["text.color"] if count == 1 else color
        dots = (coordinates(axis, values) for axis, values in zip(axes, shape.points, strict=True))
        ax.plot(*dots, ".", color=ink, markersize=3, markeredgewidth=0, alpha=0.6)
    return key if count == 1 else {text: _grey(0.8 * patch.get_facecolor()[3]) for text, patch in key.items()}


def _regions(ax: Any, x: Floats, y: Floats, shape: Surface, color: Any, darkest: float, cmap: Any) -> Key:
    """Fill the highest-density regions, the smaller the darker."""
    levels, first = np.unique(shape.levels, return_index=True)  # A flat top gives several masses one level.
    if not len(levels):
        return {}
    shades = [to_rgba(color, darkest * ((i + 1) / len(levels)) ** 1.3) for i in range(len(levels))]
    if cmap is not None:
        shades = colours({"cmap": cmap}, len(levels))
    ax.contourf(x, y, shape.density.T, [*levels, 2 * max(levels[-1], shape.density.max())], colors=shades)
    outlines = ax.contour(x, y, shape.density.T, levels, colors=[color], linewidths=0.6)
    ax.plot(*outlines.get_paths()[0].vertices.T, color=color, linestyle="none")  # Legends avoid lines, not contours.
    handles = {
        plain(f"{100 * mass:g}%"): Patch(facecolor=shade, edgecolor=color, linewidth=0.6)
        for mass, shade in zip(shape.masses[first], shades, strict=True)
    }
    return dict(reversed(handles.items()))


def _coloured(ax: Any, chart: Chart, style: Mapping[str, Any]) -> Key:
    """A heat map, or the rows coloured by their density with the densest on top."""
    (shape,) = chart.shapes.values()
    assert isinstance(shape, Surface) and isinstance(chart.y, Axis)
    scale = colour_scale(chart, style)
    artist = QuadMesh if chart.layout == "heatmap" else PathCollection
    if unknown := [name for name in style if name not in _COLOUR_OPTIONS and not hasattr(artist, f"set_{name}")]:
        raise ValueError(f"{unknown[0]}= is neither an option of plot nor a property of Matplotlib's {artist.__name__}")
    style = {**style, "cmap": scale.cmap, "norm": scale.norm, "vmin": None, "vmax": None}
    if chart.layout == "heatmap":
        x, y = coordinates(chart.x, shape.x), coordinates(chart.y, shape.y)
        ax.pcolormesh(x, y, shape.density.T, **{"rasterized": True, **style})
    if shape.points is None:
        return {}
    x, y = coordinates(chart.x, shape.points[0]), coordinates(chart.y, shape.points[1])
    if shape.point_densities is None:
        ax.plot(x, y, ".", color="white", markersize=2, markeredgewidth=0, alpha=0.6)
        return {}
    area = float(np.clip(0.1 * points(ax).prod() / max(len(x), 1) ** 0.8, 2, 25))
    look = {"s": area, "linewidths": 0, "rasterized": len(x) > _MOST_VECTOR_DOTS}
    ax.scatter(x, y, c=shape.point_densities, **(look | style))
    return {}


def colour_scale(chart: Chart, style: Mapping[str, Any]) -> ScalarMappable:
    """Colours go by the square root of the density, which shows thin parts beside a peak."""
    norm, top = style.get("norm"), style.get("vmax") or chart.peak or 1.0
    scale = ScalarMappable(norm or PowerNorm(0.5), style.get("cmap"))
    if not isinstance(norm, Normalize):
        scale.set_clim(style.get("vmin") or (_FAINTEST * top if norm == "log" else 0.0), top)
    return scale
