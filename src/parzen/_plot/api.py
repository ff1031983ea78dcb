"""``parzen.plot``: which shapes go on which axes, and how estimates show themselves in notebooks."""

from __future__ import annotations

import base64
import html
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from parzen._inputs.schema import as_pairs
from parzen._inputs.table import is_a
from parzen._plot.axis import Axis, smooth_part
from parzen._plot.detail import ceiling
from parzen._plot.layouts import LAYOUTS, OF_ONE_COLUMN, OF_TWO_COLUMNS, arranged, by_median, default_layout
from parzen._plot.shapes import (
    CURVE_NODES,
    Chart,
    Curve,
    Extras,
    Label,
    Picture,
    curve,
)
from parzen._plot.surfaces import coloured_rows, heat_map, surface
from parzen._text import label_text, numbers

MAX_ESTIMATES = 100
MAX_CORNER_COLUMNS = 10
_ZOOM = 1.25  # A figure's layout widens its axes by about this much.
_PIXELS = (100, 1400)  # The fewest and the most that a curve is drawn for.
_CHARACTER_POINTS = 5.0  # Of small text.
_SIZE_CHARACTERS = 9  # Of a text such as "n = 1,000".
_BARE = re.compile(r"[-+.,\d\s()\[\]]+|.|true|false|yes|no", re.IGNORECASE)  # Labels that need their column's name.
_MOST_COLUMNS_SHOWN = 4  # In a notebook, unasked.


def plot(
    estimates: Any,
    ax: Any = None,
    *,
    layout: Literal["overlay", "ridges", "violins", "stacked", "filled", "panels", "heatmap", "scatter"] | None = None,
    height: Literal["density", "count"] = "density",
    cumulative: bool = False,
    orientation: Literal["horizontal", "vertical"] | None = None,
    order: Literal["median"] | Sequence[Any] | None = None,
    split: bool = False,
    band: bool | float = False,
    rug: bool = False,
    histogram: bool | int = False,
    normal: bool = False,
    fill: bool = True,
    masses: Sequence[float] = Extras.masses,
    limits: Any = None,
    **style: Any,
) -> Any:
    """Draw estimates: curves for one column, highest-density regions for two, and a corner plot for more.

    Areas are probabilities, so on a log axis the height is the density per decade. The view leaves out far outliers,
    and says how much of the density that is.

    Parameters
    ----------
    estimates : an estimate, groups, a dict or pandas series of estimates by label, or a list
        A list is labelled by what differs: the estimator, kernel or bandwidth.
    ax : Matplotlib axes, optional
        By default those of a new figure. Panels and corner plots take an array of axes.
    layout : str, optional
        "overlay" shares the axes, and "panels" stand side by side on one scale. For one column there are also
        "ridges", "violins", "stacked", and "filled" for each group's share at each value. For two there are "heatmap",
        and "scatter" for the rows coloured by their density. By default estimates are overlaid, but over five groups
        of ``by`` are ridges or panels; over ten, if they are cumulative.
    height : {"density", "count"}
        "count" makes each area the group's number of rows.
    cumulative : bool
        Draw distribution functions.
    orientation : {"horizontal", "vertical"}, optional
        Which way the axis of one column runs. By default it is horizontal, but for violins whose names fit under them.
    order : "median" or list of labels, optional
        Sort the groups by their median, or draw these alone and in this order. Of several labels, the first will do.
    split : bool
        Give each violin two groups, one a side: the two values of the last label.
    band : bool or float
        Shade the simultaneous confidence band, at 95% or the given level.
    rug : bool
        Mark the observations, or a sample of 2,000: as ticks under a curve, or as dots in two columns.
    histogram : bool or int
        Shade the data's histogram, with automatic bins or this many in view.
    normal : bool
        Add the maximum-likelihood normal density; a lognormal one on a log axis.
    fill : bool
        Shade the area under a curve that has no band or histogram.
    masses : list of float
        In two or more columns, the probabilities of the regions.
    limits : (low, high) or one for each column, optional
        The range to show, in the data's own type. None leaves an end automatic.
    **style
        ``cmap``, or properties of Matplotlib's lines, such as ``color`` and ``label``; for a heat map or a scatter,
        those of ``pcolormesh`` or ``scatter``.

    Returns
    -------
    The axes, or an array of them for panels and corner plots.

    Examples
    --------
    >>> import parzen
    >>> ax = parzen.plot([parzen.kde([1.0, 2.0, 4.0], bandwidth=h) for h in (0.3, 1.0)], rug=True)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['bandwidth 0.3', 'bandwidth 1']
    """
    if hasattr(estimates, "sphere"):
        if any((band, histogram, normal, style, layout, height != "density", cumulative, orientation, order, split)):
            raise ValueError("a map takes only the options masses, rug and limits")
        return estimates.plot(ax, masses=masses, rug=rug, limits=limits)
    from parzen._plot.figures import show, width_of

    labelled = _labelled(estimates)
    if order is not None and not isinstance(order, str):
        labelled = _in_order(labelled, order)
    is_grouped = hasattr(estimates, "by") and (ax is None or estimates.dimension == 1)
    usual = default_layout(len(labelled), estimates.dimension, cumulative) if is_grouped else "overlay"
    pixels = CURVE_NODES if ax is None else round(_ZOOM * np.ravel(ax)[0].bbox.width)
    extras = Extras(band, rug, histogram, normal, fill, masses, height, bool(cumulative), orientation)
    extras = replace(extras, split=bool(split), pixels=int(np.clip(pixels, *_PIXELS)), points=width_of(ax))
    extras = replace(extras, order=order) if isinstance(order, str) else extras
    return show(
        picture(labelled, layout or ("violins" if split else usual), extras, limits, _label_names(estimates)), ax, style
    )


def _labelled(estimates: Any) -> dict[Label, Any]:
    if is_a(estimates, "pandas", "Series"):
        estimates = _named_after(estimates)
    given = estimates.values() if isinstance(estimates, Mapping) else estimates
    fits = list(given) if isinstance(given, Iterable) else [given]
    for f in fits:
        if hasattr(f, "sphere"):
            raise ValueError("maps are drawn one at a time; give each its own axes")
        if not hasattr(f, "_moments"):
            raise ValueError(f"estimates must be fitted, as by parzen.kde(data), not of type {type(f).__name__}")
        if hasattr(f, "_partitions"):
            raise ValueError(
                "plot needs the rows together, and these stay in their Dask partitions; fit the one or two columns "
                "to draw, with a larger rtol such as 1e-2, or fit a sample of the rows in memory"
            )
    labels: list[Any] = list(map(as_label, estimates)) if isinstance(estimates, Mapping) else _differences(fits)
    if len(set(map(label_text, labels))) < len(labels):
        labels = [f"{i}: {label_text(label)}".rstrip(": ") for i, label in enumerate(labels, 1)]
    return dict(zip(labels, fits, strict=True))


def _in_order(labelled: dict[Label, Any], order: Sequence[Any]) -> dict[Label, Any]:
    """The estimates with these labels, or with labels that start with them."""
    chosen: dict[Label, Any] = {}
    for key in order:
        wanted = as_label(key)
        found = {label: f for label, f in labelled.items() if wanted in (label, isinstance(label, tuple) and label[0])}
        if not found:
            raise ValueError(f"order has {key!r}, which is not among the labels {list(labelled)[:20]}")
        chosen |= found
    return chosen


def as_label(key: Any) -> Label:
    return tuple(map(label_text, key)) if isinstance(key, tuple) and len(key) > 1 else label_text(key)


def _named_after(series: Any) -> dict[Any, Any]:
    """The estimates of a pandas group-by, which names each one's column after its group, with their true name."""
    estimates = dict(series.items())
    for label, f in estimates.items():
        if hasattr(f, "kernel") and f.names == (label,):
            column = replace(f._schema.columns[0], name=series.name)
            estimates[label] = replace(f, _schema=replace(f._schema, columns=(column,)))
    return estimates


def _label_names(estimates: Any) -> list[str]:
    names = estimates.index.names if is_a(estimates, "pandas", "Series") else getattr(estimates, "by", ())
    return [] if None in names else list(map(str, names))


def _differences(fits: list[Any]) -> list[str]:
    """For each estimate, the traits in which they are not all alike."""

    def traits(f: Any) -> tuple[str, ...]:
        names = ", ".join(str(name) for name in f.names if name is not None)
        if not hasattr(f, "kernel"):
            return names, type(f).__name__.lower(), ""
        if sum(hasattr(other, "kernel") for other in fits) == 1:
            return names, "kernel", ""
        kernel = "adaptive" if f.adaptive else np.ravel(f.kernel)[0].name
        if any(column.is_log for column in f._schema.columns):
            kernel += " on a log scale"
        width = "full matrix" if np.ndim(f.bandwidth) == 2 else numbers(f.bandwidth)
        rule = "" if f.rule == "given" else f" ({f.rule})"
        return names, kernel, "" if f.adaptive else f"bandwidth {width}{rule}"

    table = [traits(f) for f in fits]
    differs = [len(set(trait)) > 1 for trait in zip(*table, strict=True)]
    if differs[:1] == [True]:
        return [row[0] for row in table]
    return [", ".join(text for text, shown in zip(row, differs, strict=True) if shown and text) for row in table]


def axes_of(estimates: Mapping[Any, Any], limits: Any = None) -> list[Axis]:
    """An axis for each of the columns that the estimates have in common."""
    pairs = as_pairs(limits, next(iter(estimates.values())).names, "limits")
    return [Axis.of(list(marginals(estimates, [j]).values()), pair) for j, pair in enumerate(pairs)]


def picture(
    estimates: Mapping[Label, Any],
    layout: str,
    extras: Extras,
    limits: Any = None,
    by: Sequence[str] = (),
    axes: list[Axis] | None = None,
) -> Picture:
    """The picture of labelled estimates that have the same columns, within ``limits`` or on the given axes.

    ``by`` names the parts of the labels.
    """
    dimension = _check(estimates, layout, extras)
    axes = axes or axes_of(estimates, limits)
    unzoomed = axes_of(estimates) if limits is not None and dimension > 1 else None
    if extras.order:
        labels = by_median(marginals(estimates, [0]), axes[0], keeps_pairs=layout == "violins")
        estimates = {label: estimates[label] for label in labels}

    def chart(positions: list[int]) -> Chart:
        parts = marginals(estimates, positions)
        shown = [axes[j] for j in positions]
        if len(positions) == 1:
            is_bars = dimension > 1 and shown[0].is_discrete
            return _curves(parts, shown[0], layout, replace(extras, rug=False, normal=False) if is_bars else extras, by)
        if layout in OF_TWO_COLUMNS:
            return _colours(parts, shown, layout, extras)
        surfaces = {label: surface(f, shown, extras) for label, f in parts.items()}
        if unzoomed:  # Regions do not depend on the part in view.
            for label, f in parts.items():
                regions = surface(f, [unzoomed[j] for j in positions], extras)
                surfaces[label] = replace(surfaces[label], masses=regions.masses, levels=regions.levels)
        return Chart(shown[0], shown[1], surfaces, legend_title=", ".join(by))

    if dimension > 2:
        places = [(i, j) for i in range(dimension) for j in range(dimension)]
        charts = [None if j > i else chart([i] if i == j else [j, i]) for i, j in places]
        return Picture(charts, dimension, is_corner=True)
    whole = chart(list(range(dimension)))
    if layout not in ("panels", *OF_TWO_COLUMNS):
        return Picture([whole])
    if dimension == 1:
        curves = [shape for shape in whole.shapes.values() if isinstance(shape, Curve)]
        heights = [shape.height(whole.is_cumulative) for shape in curves]
        whole = replace(whole, peak=max(heights) if whole.is_counts else ceiling(heights))
    panels = [replace(whole, shapes={"": shape}, title=_title(label, by)) for label, shape in whole.shapes.items()]
    return Picture.tiled(panels, is_shared=True)


def _title(label: Label, by: Sequence[str]) -> str:
    """A panel's label, with the name of each part that means nothing alone, as in "Adelie, year = 2008"."""
    parts = label if isinstance(label, tuple) else (label,)
    if len(parts) != len(by):
        return label_text(label)
    return ", ".join(
        f"{name} = {part}" if _BARE.fullmatch(part) else part for name, part in zip(by, parts, strict=True)
    )


def _curves(estimates: Mapping[Label, Any], axis: Axis, layout: str, extras: Extras, by: Sequence[str]) -> Chart:
    if axis.is_discrete and layout in ("violins", "stacked", "filled"):
        raise ValueError(f"layout={layout!r} needs a continuous column; categories are drawn as bars, by 'overlay'")
    curves = {label: curve(f, axis, extras, layout in ("violins", "filled")) for label, f in estimates.items()}
    is_density = hasattr(next(iter(estimates.values())), "pdf") and not extras.cumulative
    is_counts = extras.height == "count"
    if layout == "filled":
        heights = "share"
    elif not is_density:
        heights = "cumulative count" if is_counts else "cumulative probability"
    elif axis.is_discrete or not any(smooth_part(f)[1] for f in estimates.values()):
        heights = "count" if is_counts else "probability"
    else:
        heights = axis.density_title.replace("density", "count") if is_counts else axis.density_title
        heights += " per unit" * (heights == "count")
    places = {"ridges": len(by), "violins": len(by) - 1 if extras.split else 1}.get(layout, 0)
    is_vertical = extras.orientation == "vertical"
    if layout == "violins" and extras.orientation is None:
        names = {label_text(label[0] if isinstance(label, tuple) else label) for label in estimates}
        longest = max(_SIZE_CHARACTERS, *map(len, names))
        is_vertical = len(names) * longest * _CHARACTER_POINTS < extras.points
    return Chart(
        axis,
        heights,
        arranged(curves, estimates, axis, layout, extras),
        legend_title=", ".join(by[places:]),
        place_title=", ".join(by[:places]),
        layout=layout,
        is_filled=is_density and extras.fill,
        is_vertical=is_vertical,
        is_counts=is_counts,
        is_cumulative=not is_density,
        is_split=extras.split,
    )


def _colours(estimates: Mapping[Label, Any], axes: list[Axis], layout: str, extras: Extras) -> Chart:
    shapes = {}
    for label, f in estimates.items():
        shape = heat_map(f, axes, extras) if layout == "heatmap" else coloured_rows(f, axes)
        if extras.height == "count":
            points = None if shape.point_densities is None else f.n * shape.point_densities
            shape = replace(shape, density=f.n * shape.density, point_densities=points, brightest=f.n * shape.brightest)
        shapes[label] = shape
    peak = ceiling([shape.brightest for shape in shapes.values()])
    return Chart(axes[0], axes[1], shapes, layout=layout, is_counts=extras.height == "count", peak=peak)


def marginals(estimates: Mapping[Any, Any], positions: list[int]) -> dict[Any, Any]:
    """Each estimate of the columns at these positions. Columns go by name if they have one, which may be a number."""
    return {
        label: f.marginal([j if f.names[j] is None else f.names[j] for j in positions])
        if len(positions) < f.dimension
        else f
        for label, f in estimates.items()
    }


def _check(estimates: Mapping[Label, Any], layout: str, extras: Extras) -> int:
    """Refuse what has no picture, and return the number of columns."""
    if layout not in LAYOUTS:
        raise ValueError(f"layout={layout!r} must be one of {', '.join(LAYOUTS)}")
    if not 1 <= len(estimates) <= MAX_ESTIMATES:
        raise ValueError(f"estimates has {len(estimates):,} entries; give from 1 to {MAX_ESTIMATES}")
    first, *others = estimates.values()
    for f in others:
        if f.dimension != first.dimension or (f.dimension > 1 and f.names != first.names):
            raise ValueError(f"the estimates have different columns, {first.names} and {f.names}; take marginals")
        if hasattr(f, "pdf") != hasattr(first, "pdf"):
            raise ValueError("an ECDF has no density to share axes with one; plot it on its own")
    if first.dimension > MAX_CORNER_COLUMNS:
        raise ValueError(
            f"a corner plot takes up to {MAX_CORNER_COLUMNS} columns, not {first.dimension}; plot f.marginal(columns)"
        )
    if first.dimension == 1 and layout in OF_TWO_COLUMNS:
        raise ValueError(f"layout={layout!r} needs two columns, and there is one")
    if first.dimension > (1 if layout in OF_ONE_COLUMN else math.inf if layout == "overlay" else 2):
        raise ValueError(f"layout={layout!r} cannot show {first.dimension} columns; take marginals, or use 'overlay'")
    if first.dimension == 2 and (extras.band or extras.histogram or extras.normal):
        raise ValueError("a band, histogram or normal fit goes with the curve of one column, not with two columns")
    if not hasattr(first, "pdf") and (extras.histogram or extras.normal):
        raise ValueError("histogram and normal are densities, and an ECDF has none; leave them out")
    if first.dimension > 1 and (extras.cumulative or extras.orientation):
        raise ValueError("cumulative and orientation go with the curves of one column; take marginals")
    if first.dimension == 2 and extras.height == "count" and layout not in OF_TWO_COLUMNS:
        raise ValueError("regions hold shares of each group; for counts in two columns use 'heatmap' or 'scatter'")
    if extras.split and layout != "violins":
        raise ValueError(f"split goes with violins, not with layout={layout!r}")
    if layout == "violins" and (extras.cumulative or not hasattr(first, "pdf")):
        raise ValueError("violins show densities; for distribution functions use another layout")
    is_bare = extras.cumulative or layout in ("violins", "stacked", "filled")
    if is_bare and (extras.band or extras.histogram or extras.normal):
        raise ValueError("a band, histogram or normal fit goes with densities that are overlaid, ridges or panels")
    return first.dimension


def as_html(f: Any) -> str:
    """An estimate's summary, under a small picture if Matplotlib is there and the estimate has one."""
    text = f"<pre>{html.escape(f.summary())}</pre>"
    estimates: dict[Label, Any] = _labelled(f) if isinstance(f, Mapping) else {"": f}
    is_drawable = f.dimension <= (_MOST_COLUMNS_SHOWN if hasattr(next(iter(estimates.values())), "pdf") else 1)
    if not is_drawable or find_spec("matplotlib") is None:
        return text
    from parzen._plot.figures import encode

    inches = (5.6, 2.8 if f.dimension == 1 else 3.8)
    try:
        layout = default_layout(len(estimates), f.dimension)
        image = encode(picture(estimates, layout, Extras(), by=_label_names(f)), "png", dpi=100, size=inches)
    except ValueError:  # Too many categories to draw.
        return text
    return f'<img alt="The estimate" src="data:image/png;base64,{base64.b64encode(image).decode()}">{text}'
