"""Laying a picture out on a Matplotlib figure."""

from __future__ import annotations

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from parzen._plot.charts import Chart, Picture
from parzen._plot.draw.decoration import plain
from parzen._plot.draw.marks import Key, draw_chart, note_outside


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


def new_axes() -> Any:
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
    ridges = max(len(chart.shapes) * chart.is_ridges for chart in picture.charts if chart)
    if picture.is_corner:
        return (side := max(width, 1.8 * picture.columns)), side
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
        if picture.is_corner:
            _trim_corner(ax, *divmod(i, picture.columns), picture.columns)
        elif picture.is_shared:
            _trim_shared(ax, i, picture)
        if not picture.is_corner or i % (picture.columns + 1) == 0:
            note_outside(ax, chart)
        if not picture.is_corner and (len(keys) == 1 or list(key) != list(keys[-2])):
            _legend(ax, key, chart)
    if picture.is_corner and (first := picture.charts[0]):
        _legend(places[picture.columns - 1], keys[0] | keys[1], first, loc="upper right")
        for i, ax in enumerate(places):  # Each column of charts takes the range of its lowest.
            if picture.charts[i]:
                ax.set_xlim(places[i % picture.columns - picture.columns].get_xlim())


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
        title = plain(chart.legend_title) if len(chart.shapes) > 1 and not chart.is_ridges else None
        ax.legend(key.values(), key.keys(), title=title, ncols=1 + len(key) // 16, **options)
