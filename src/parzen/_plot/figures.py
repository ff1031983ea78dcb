"""Whole figures: charts laid out, the difference of two densities, and a bandwidth selector's objective."""

from __future__ import annotations

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np

try:
    import matplotlib as mpl
    from matplotlib import ticker
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
except ModuleNotFoundError as error:
    raise ImportError("plots need Matplotlib. Install with: pip install 'parzen[plot]'") from error

from parzen._inputs.schema import Column
from parzen._plot.axis import Axis
from parzen._plot.fans import Fan
from parzen._plot.layouts import OF_TWO_COLUMNS
from parzen._plot.marks import colour_scale, draw_chart, note_outside
from parzen._plot.pen import Key
from parzen._plot.shapes import Chart, Picture, Surface
from parzen._plot.ticks import coordinates, fitted, label_side, plain, points, set_up
from parzen._sample import Floats

_TICKS = 8  # On a side of a lone chart.
_SMALL_INCHES = 3.4  # Narrower axes get a compact legend.
_MOST_IN_ROW = 4  # Entries of a legend above the axes.
_TINY_INCHES = 2.4  # And these a smaller one still.
_AXES_SHARE = 0.87  # Of a new figure's width.
_SHRINKING = 1.12  # Of the axes, as the figure's layout makes room for their labels.
_MOST_STRETCH = 1.5  # Of the view's height, to make room for a legend.
_OBJECTIVES = {
    "lscv": "least-squares cross-validation score",
    "bcv": "biased cross-validation score",
    "lcv": "leave-one-out log-likelihood",
}


def show(picture: Picture, ax: Any, style: Mapping[str, Any]) -> Any:
    """Draw on the given axes, or on a new pyplot figure. Return the axes: an array of them for several charts."""
    if ax is None:
        from matplotlib import pyplot

        ax = _subplots(pyplot.figure(figsize=_size(picture), layout="constrained"), picture)
    places = np.ravel(ax)
    needed = max(i for i, chart in enumerate(picture.charts, 1) if chart)
    if len(places) < needed or (picture.is_corner and len(places) != needed):
        shape = f"{picture.rows}, {picture.columns}"
        raise ValueError(f"ax has {len(places)} axes, but this picture needs {needed}; use plt.subplots({shape})")
    _draw(picture, places, style)
    return places[0] if len(picture.charts) == 1 else ax


def width_of(ax: Any) -> float:
    """That of the first of the axes, or of those of a new figure, in points."""
    return _AXES_SHARE * 72 * mpl.rcParams["figure.figsize"][0] if ax is None else points(np.ravel(ax)[0])[0]


def _new_axes() -> Any:
    """The axes of a new pyplot figure."""
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def encode(picture: Picture, form: str, dpi: float = 150, size: tuple[float, float] | None = None) -> bytes:
    """The picture as a PNG, SVG or PDF file. It leaves pyplot, and its choice of a window system, alone."""
    figure = Figure(figsize=_size(picture, size), layout="constrained")
    _draw(picture, _subplots(figure, picture).ravel(), {})
    figure.savefig(file := BytesIO(), format=form, dpi=dpi)
    return file.getvalue()


def _size(picture: Picture, single: tuple[float, float] | None = None) -> tuple[float, float]:
    width, height = single or mpl.rcParams["figure.figsize"]
    rows = [chart for chart in picture.charts if chart and chart.layout in ("ridges", "violins")]
    ridges = max(
        (len(chart.shapes) * (0.7 if chart.is_split else 1) for chart in rows if not chart.is_vertical), default=0
    )
    width = max([width, *(1 + 0.22 * len(chart.shapes) for chart in rows if chart.is_vertical)])
    if picture.is_corner:
        side = max(width, 1.8 * picture.columns)
        return side, side
    if len(picture.charts) > 1:
        width, height = max(width / picture.columns, 0.55 * width), 0.6 * height
    return width * picture.columns, max(height, 1 + 0.22 * ridges) * picture.rows


def _subplots(figure: Figure, picture: Picture) -> np.ndarray:
    shared = picture.is_shared
    return figure.subplots(picture.rows, picture.columns, squeeze=False, sharex=shared, sharey=shared)


def _draw(picture: Picture, places: np.ndarray, style: Mapping[str, Any]) -> None:
    keys = []
    for i, (ax, chart) in enumerate(zip(places, picture.charts, strict=False)):
        if chart is None:
            ax.set_axis_off()
            continue
        room = round(np.clip(1.6 * ax.bbox.width / ax.figure.dpi, 3, 9))
        keys.append(key := draw_chart(ax, chart, style, room))
        if chart.layout in ("ridges", "violins") and not chart.is_vertical:
            _keep_names_in_view(ax)
        if picture.is_corner:
            _trim_corner(ax, *divmod(i, picture.columns), picture.columns)
        elif picture.is_shared:
            _trim_shared(ax, i, picture)
        if not picture.is_corner or i % (picture.columns + 1) == 0:
            note_outside(ax, chart, picture.is_shared and chart.layout == "panels" and not key)
        if not picture.is_corner and (len(keys) == 1 or list(key) != list(keys[-2])):
            _legend(ax, key, chart)
    if picture.is_shared and (first := picture.charts[0]) and not isinstance(first.y, Axis):
        _one_height([ax for ax, chart in zip(places, picture.charts, strict=False) if chart], first)
    if (first := picture.charts[0]) and first.layout in OF_TWO_COLUMNS:
        title = "count" if first.is_counts else "density"
        shapes = [shape for chart in picture.charts if chart for shape in chart.shapes.values()]
        is_passed = any(shape.density.max(initial=0) > first.peak for shape in shapes if isinstance(shape, Surface))
        look = {"label": title, "ticks": ticker.MaxNLocator(4), "extend": "max" if is_passed else "neither"}
        places[0].figure.colorbar(colour_scale(first, style), ax=list(places), **look)
    if picture.is_corner and (first := picture.charts[0]):
        _legend(places[picture.columns - 1], keys[0] | keys[1], first, loc="upper right")
        for i, ax in enumerate(places):  # Each column of charts takes the range of its lowest.
            if picture.charts[i]:
                ax.set_xlim(places[i % picture.columns - picture.columns].get_xlim())


def _one_height(panels: list[Any], chart: Chart) -> None:
    """Give panels one scale, even on axes that do not share it."""
    side = "x" if chart.is_vertical else "y"
    top = max(getattr(ax, f"get_{side}lim")()[1] for ax in panels)
    for ax in panels:
        getattr(ax, f"set_{side}lim")(0, top, auto=None)


def _trim_corner(ax: Any, row: int, column: int, count: int) -> None:
    if row < count - 1:
        ax.set_xlabel("")
        ax.tick_params(labelbottom=False)
        ax.xaxis.get_offset_text().set_visible(False)
    if column > 0 or row == 0:
        ax.set_ylabel("")
        ax.tick_params(labelleft=False)
        ax.yaxis.get_offset_text().set_visible(False)
    if row == column:
        ax.set_yticks([])


def _trim_shared(ax: Any, place: int, picture: Picture) -> None:
    if any(picture.charts[place + picture.columns :: picture.columns]):
        ax.set_xlabel("")
    else:
        ax.tick_params(labelbottom=True)
    if place % picture.columns:
        ax.set_ylabel("")


def _legend(ax: Any, key: Key, chart: Chart, **options: Any) -> None:
    """Explain what was just drawn, after whatever the user has labelled on these axes."""
    if key:
        handles, labels = ax.get_legend_handles_labels()
        key = dict(zip(labels, handles, strict=True)) | key
        title = plain(chart.legend_title) if len(chart.shapes) > 1 else None
        if (inches := ax.bbox.width / ax.figure.dpi) < _SMALL_INCHES:
            size = "small" if inches > _TINY_INCHES else "x-small"
            options |= {"fontsize": size, "title_fontsize": size, "handlelength": 1.0, "labelspacing": 0.3}
        if chart.layout == "violins" and len(key) <= _MOST_IN_ROW and not chart.title:
            _legend_above(ax, key, title)
            return
        legend = ax.legend(key.values(), key.keys(), title=title, ncols=1 + len(key) // 16, **options)
        if "loc" not in options and not isinstance(chart.y, Axis) and not _find_room(ax, legend, chart):
            _set_outside(ax, legend)


def _legend_above(ax: Any, key: Key, title: str | None) -> None:
    """One row, which starts with the title."""
    key = ({f"{title}:": Patch(visible=False)} if title else {}) | key
    spacing = {"handlelength": 1.0, "handletextpad": 0.4, "columnspacing": 0.8, "borderaxespad": 0, "borderpad": 0.2}
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": len(key), "frameon": False}
    ax.legend(key.values(), key.keys(), fontsize="small", **place, **spacing)


def _keep_names_in_view(ax: Any) -> None:
    """Move the axes' left side in, if no layout will and the groups' names would be cut off."""
    names = None if ax.figure.get_layout_engine() else ax.yaxis.get_tightbbox()
    if names is not None and (beyond := ax.figure.bbox.x0 - names.x0) > 0:
        box = ax.get_position()
        shift = min(beyond / ax.figure.bbox.width + 0.01, box.width / 2)
        ax.set_position([box.x0 + shift, box.y0, box.width - shift, box.height])
        ax.set_in_layout(True)


def _find_room(ax: Any, legend: Any, chart: Chart) -> bool:
    """Put the legend over one end of the curves, and raise the view if it must. False if that would squash them."""
    if chart.layout in ("filled", "violins"):
        return False
    if chart.layout == "ridges" or ax.patches:
        return True  # Matplotlib finds a place.
    if chart.is_cumulative:  # It does here too, if there is one.
        ax.get_xlim(), ax.get_ylim()
        box = legend.get_window_extent()
        return not any(box.count_contains(ax.transData.transform(line.get_xydata())) for line in ax.lines)
    legend.set_loc("upper right")
    size = legend.get_window_extent().size / ax.bbox.size * _SHRINKING + 0.03
    ax.get_xlim(), ax.get_ylim()  # These settle the view.
    drawn = np.concatenate([line.get_xydata() for line in ax.lines])
    drawn = (ax.transData - ax.transAxes).transform(drawn[np.isfinite(drawn).all(axis=1)])
    (length, height), (along, across) = (size[::-1], drawn.T[::-1]) if chart.is_vertical else (size, drawn.T)
    labels = [
        (ax.transData - ax.transAxes).transform(text.xy) for text in ax.texts if getattr(text, "xycoords", "") == "data"
    ]
    for place in labels:
        start, level = place[::-1] if chart.is_vertical else place
        along, across = np.append(along, [start, start + 0.15]), np.append(across, [level + 0.08] * 2)
    first, last = (across.max(initial=0, where=is_under) for is_under in (along < length, along > 1 - length))
    if last > max(first, 1 - height):
        legend.set_loc("lower right" if chart.is_vertical else "upper left")
    stretch = min(first, last) / max(1 - height, 1e-9)
    if stretch > _MOST_STRETCH or length > 1:
        return False
    if stretch > 1:
        get, put = (ax.get_xlim, ax.set_xlim) if chart.is_vertical else (ax.get_ylim, ax.set_ylim)
        put(get()[0], get()[0] + stretch * (get()[1] - get()[0]), auto=None)
    return True


def _set_outside(ax: Any, legend: Any) -> None:
    """Put the legend to the right of the axes, which make room for it unless the figure's layout will."""
    if legend.get_window_extent().width > ax.bbox.width / 2:
        texts = legend.get_texts()
        for text, short in zip(
            texts, fitted([text.get_text().replace("\\$", "$") for text in texts], ax, 100), strict=True
        ):
            text.set(text=short, fontsize="x-small")
    legend.set_loc("upper left")
    legend.set_bbox_to_anchor((1, 1))
    legend.set_frame_on(False)
    if ax.figure.get_layout_engine() is None:
        box = ax.get_position()
        share = min(legend.get_window_extent().width / ax.bbox.width, 0.5)
        ax.set_position([box.x0, box.y0, box.width * (1 - share), box.height])
        ax.set_in_layout(True)


def draw_difference(test: Any, ax: Any, style: Mapping[str, Any]) -> Any:
    """Draw the first density less the second, and mark where the band leaves out zero."""
    columns = test._schema.columns
    points = test._points
    if len(columns) > 1 and not (isinstance(test.x, tuple) and np.ndim(test.difference) == 2):
        raise ValueError("the difference is drawn for one column, or for two without x; compare marginals instead")
    ax = _new_axes() if ax is None else ax
    axes = [
        Axis(column, *np.quantile(row[np.isfinite(row)], [0, 1])) for column, row in zip(columns, points, strict=True)
    ]
    if len(axes) == 1:
        _difference_curve(ax, test, axes[0], points[0], style)
    else:
        _difference_map(ax, test, axes, points.reshape(2, *test.difference.shape), style)
    for side, axis in zip("xy", axes, strict=False):
        set_up(ax, side, axis, _TICKS)
    if not ax.get_title():
        ax.set_title(plain(test.summary()), fontsize="medium")
    return ax


def _difference_curve(ax: Any, test: Any, axis: Axis, positions: Floats, style: Mapping[str, Any]) -> None:
    order = np.argsort(positions)
    x = coordinates(axis, positions[order])
    stretch = axis.stretch(positions[order])
    middle, low, high = (np.ravel(values)[order] * stretch for values in (test.difference, test.low, test.high))
    band = plain(f"{100 * test.level:g}% band")
    ax.axhline(0, color=mpl.rcParams["axes.edgecolor"], linewidth=0.6)
    if axis.is_discrete:
        (dots,) = ax.plot(x, middle, "o", **style)
        ax.vlines(x, low, high, color=dots.get_color(), label=band)
        ax.update_datalim([(x[0] - 0.5, 0), (x[-1] + 0.5, 0)])
        ax.autoscale_view()
    else:
        (line,) = ax.plot(x, middle, **style)
        line.sticky_edges.x[:] = [x[0], x[-1]]
        ax.fill_between(x, low, high, facecolor=line.get_color(), alpha=0.25, linewidth=0, label=band)
        if np.any(test.significant):
            gap = np.clip(0, low, high)
            ax.fill_between(x, 0, gap, facecolor="C1", alpha=0.8, linewidth=0, label="clear of zero")
    label_side(ax.yaxis, f"difference in {axis.density_title}")
    ax.legend()


def _difference_map(ax: Any, test: Any, axes: list[Axis], points: Floats, style: Mapping[str, Any]) -> None:
    nodes = points[0, :, 0], points[1, 0]
    x, y = (coordinates(axis, row) for axis, row in zip(axes, nodes, strict=True))
    difference = (test.difference * np.outer(axes[0].stretch(nodes[0]), axes[1].stretch(nodes[1]))).T
    reach = np.abs(difference).max() or 1.0
    ink = "black"  # The colours are pale in any style.
    colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, **style}
    if any(axis.is_discrete for axis in axes):
        shading = ax.pcolormesh(x, y, difference, **colours)
        marked = np.nonzero(test.significant)
        ax.plot(x[marked[0]], y[marked[1]], ".", color=ink, markersize=2, label="band clear of zero")
    else:
        shading = ax.contourf(x, y, difference, np.linspace(-reach, reach, 16), **colours)
        if test.significant.any():
            ax.contour(x, y, np.maximum(test.low, -test.high).T, [0], colors=[ink], linewidths=1)
            ax.plot([], [], color=ink, linewidth=1, label="band clear of zero")
    ax.figure.colorbar(shading, ax=ax, label="difference in density", ticks=ticker.MaxNLocator(6, symmetric=True))
    if test.significant.any():
        ax.legend()


def draw_objective(bandwidth: Floats, objective: Floats, rule: str, ax: Any, style: Mapping[str, Any]) -> Any:
    """Draw the objective over a log axis, and mark its best local optimum, or every root of an equation."""
    ax = _new_axes() if ax is None else ax
    order = np.argsort(bandwidth)
    logs = np.log(bandwidth[order])
    values = objective[order]
    (line,) = ax.plot(bandwidth[order], values, **style)
    if rule in _OBJECTIVES:
        scores = -values if rule == "lcv" else values
        dips = 1 + np.flatnonzero((scores[1:-1] < scores[:-2]) & (scores[1:-1] <= scores[2:]))
        best = dips[np.argsort(scores[dips])[:1]]
        marks = logs[best]
        heights = values[best]
    else:
        ax.axhline(0, color=ax.spines["bottom"].get_edgecolor(), linewidth=0.6)
        i = np.flatnonzero((values[:-1] < 0) != (values[1:] < 0))
        marks = logs[i] + (logs[i + 1] - logs[i]) * values[i] / (values[i] - values[i + 1])
        heights = np.zeros(len(i))
    ax.plot(np.exp(marks), heights, "o", color=line.get_color())
    for mark, height in zip(np.exp(marks), heights, strict=True):
        offset = (0, -15 if rule == "lcv" else 8)
        ax.annotate(f"{mark:.3g}", (mark, height), offset, textcoords="offset points", ha="center", fontsize="small")
    set_up(ax, "x", Axis(Column("bandwidth", is_log=True), logs[0], logs[-1]), _TICKS)
    label_side(ax.yaxis, _OBJECTIVES.get(rule, f"{rule} equation, zero at a solution"))
    return ax


def encode_fan(fan: Fan, form: str, dpi: float = 150) -> bytes:
    """A fan as a PNG, SVG or PDF file."""
    figure = Figure(layout="constrained")
    draw_fan(fan, figure.subplots(), {})
    figure.savefig(file := BytesIO(), format=form, dpi=dpi)
    return file.getvalue()


def draw_fan(fan: Fan, ax: Any, style: Mapping[str, Any]) -> Any:
    """Draw a line within its bands, over the observations. Along categories, the bands are boxes."""
    ax = _new_axes() if ax is None else ax
    x = coordinates(fan.x, fan.nodes)
    dashes = {
        "linestyle": "none",
        "marker": "_",
        "ms": min(14, 300 / len(x)),
        "mew": 2,
        "mec": mpl.rcParams["text.color"],
    }
    marks = dashes if fan.x.is_discrete else {}
    (line,) = ax.plot(x, coordinates(fan.y, fan.line), **{"label": fan.line_label, "zorder": 3, **marks, **style})
    for i, (label, edges) in enumerate(fan.bands.items()):
        low, high = (coordinates(fan.y, edge) for edge in edges)
        shade = {"facecolor": line.get_color(), "alpha": 0.2 + 0.1 * i, "linewidth": 0, "label": plain(label)}
        if fan.x.is_discrete:
            for box in ax.bar(x, high - low, 0.6, low, **shade):
                box.sticky_edges.y.clear()  # Or the lowest would lie on the frame, and look cut off.
        else:
            ax.fill_between(x, low, high, **shade)
    if fan.dots is not None:
        dots = fan.dots[:, fan.x.holds(fan.dots[0]) & fan.y.holds(fan.dots[1])]
        ink = {"color": mpl.rcParams["text.color"], "alpha": float(np.clip(12 / np.sqrt(1 + dots.shape[1]), 0.2, 0.6))}
        ax.plot(coordinates(fan.x, dots[0]), coordinates(fan.y, dots[1]), ".", ms=4, mew=0, zorder=0.5, **ink)
    for side, axis in zip("xy", (fan.x, fan.y), strict=True):
        set_up(ax, side, axis, _TICKS)
    if ax.get_autoscaley_on():  # A band may be very wide where rows are few.
        ends = np.array([fan.y.low, fan.y.high]) + np.array([-0.25, 0.25]) * (fan.y.high - fan.y.low)
        ax.set_ylim(np.clip(ax.get_ylim(), *coordinates(fan.y, ends)), auto=None)
    if fan.title and not ax.get_title():
        ax.set_title(plain(fan.title), fontsize="medium")
    ax.legend()
    return ax
