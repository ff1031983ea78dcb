"""seaborn's ``kdeplot`` and ``violinplot``, with parzen's estimates. seaborn itself is not needed.

With ``bw_method`` given, the curves are seaborn's. Without it they are parzen's default, which respects the data's
bounds and rounding, and draws point masses as stems or bars. Both work in seaborn's ``FacetGrid`` and ``PairGrid``.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

try:
    import matplotlib as mpl
    from matplotlib.collections import PolyCollection
    from matplotlib.contour import QuadContourSet
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch
    from matplotlib.ticker import AutoLocator
except ModuleNotFoundError as error:
    raise ImportError("plots need Matplotlib. Install with: pip install 'parzen[plot]'") from error

from parzen._compiler import SMALL_ROWS
from parzen._errors import ParzenWarning
from parzen._inputs.grouping import read_labels
from parzen._inputs.table import RawColumn
from parzen._plot.detail import ceiling
from parzen._plot.ticks import label_side, plain
from parzen._seaborn import contours, curves
from parzen._seaborn.fits import clip_of, fit_subsets, total_weight
from parzen._seaborn.variables import Levels, Scale, hue_colours, long_form, set_log_scales, wide_form
from parzen._seaborn.violins import INNERS, Silhouette, Violin, desaturated
from parzen._threads import run_tasks

__all__ = ["kdeplot", "violinplot"]

# Arguments that seaborn has retired, and what took their place.
_RETIRED = {
    "shade": "fill",
    "shade_lowest": "thresh",
    "vertical": "y",
    "data2": "y",
    "n_levels": "levels",
    "bw": "bw_method and bw_adjust",
    "scale": "density_norm",
    "scale_hue": "common_norm",
}
_CONTOUR_OPTIONS = ("colors", "linewidths", "linestyles", "extend", "vmin", "vmax", "hatches", "algorithm")
_DENSITY_BINS = 5  # Few readers take a value from that axis, and a tick takes as long to draw as a group to fit.
_ROWS_INSPECTED = 1000
_MOST_IN_BRIEF = 6  # Levels of a numeric hue, in a brief legend.


def kdeplot(
    data: Any = None,
    *vectors: Any,
    x: Any = None,
    y: Any = None,
    hue: Any = None,
    weights: Any = None,
    palette: Any = None,
    hue_order: Any = None,
    hue_norm: Any = None,
    color: Any = None,
    fill: bool | None = None,
    multiple: str = "layer",
    common_norm: bool = True,
    common_grid: bool = False,
    cumulative: bool = False,
    bw_method: Any = None,
    bw_adjust: float = 1,
    warn_singular: bool = True,
    log_scale: Any = None,
    levels: Any = 10,
    thresh: float | None = 0.05,
    gridsize: int | None = None,
    cut: float = 3,
    clip: Any = None,
    legend: bool = True,
    cbar: bool = False,
    cbar_ax: Any = None,
    cbar_kws: Mapping[str, Any] | None = None,
    orientation: str | None = None,
    ax: Any = None,
    **kwargs: Any,
) -> Any:
    """Draw densities as curves, or as contours if both ``x`` and ``y`` are given, and return the axes.

    The arguments are those of ``seaborn.kdeplot``, but for these.

    Parameters
    ----------
    bw_method : "scott", "silverman", float or callable, optional
        As in SciPy. By default the estimate is that of :func:`parzen.kde`, with ``hue`` as its ``by``.
    gridsize : int, optional
        By default 200, or more for parzen's default curves.
    *vectors
        ``y`` after ``x``, as a ``FacetGrid``'s ``map`` passes them.
    orientation : "vertical" or "horizontal", optional
        That ``data`` is ``x``, or ``y``, as a ``JointGrid`` passes its margins.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from parzen.seaborn import kdeplot
    >>> ax = kdeplot(x=[1.0, 2.0, 4.0, 7.0], hue=list("aabb"), ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['a', 'b']
    """
    _check_choice("multiple", multiple, ("layer", "stack", "fill"))
    _check_choice("orientation", orientation, (None, "vertical", "horizontal"))
    if orientation is not None:
        if x is not None or y is not None:
            raise TypeError("kdeplot does not support orientation with x or y; give y for a curve on its side")
        data, x, y = (None, data, None) if orientation == "vertical" else (None, None, data)
    found = long_form(data, vectors, {"x": x, "y": y, "hue": hue, "weights": weights})
    if "x" not in found and "y" not in found:
        found["x"], columns = _wide(data, found)
        found |= {} if columns is None else {"hue": columns}
    sides = [side for side in "xy" if side in found]
    fill = multiple != "layer" and len(sides) == 1 if fill is None else fill
    artist = QuadContourSet if len(sides) == 2 else PolyCollection if fill else Line2D
    _check_style("kdeplot", kwargs, artist, _CONTOUR_OPTIONS if len(sides) == 2 else ())
    ax = _current_axes() if ax is None else ax
    was_empty = not ax.has_data()
    set_log_scales(ax, log_scale, sides)
    scales = [Scale(getattr(ax, f"{side}axis")) for side in sides]
    positions = [scale.positions(found[side], side) for scale, side in zip(scales, sides, strict=True)]
    groups = Levels.of(found["hue"], hue_order) if "hue" in found else Levels.single(len(positions[0]))
    colours = hue_colours(groups, palette, hue_norm) if "hue" in found else [_next_colour(ax, color, kwargs, fill)]

    weights = found.get("weights")
    subsets = fit_subsets(positions, weights, groups.codes, len(groups.labels), bw_method, bw_adjust)
    total = total_weight(positions, weights, groups.is_known)
    if warn_singular and any(subset.estimate is None for subset in subsets.values()):
        message = "data with no spread have no density, and are not drawn; warn_singular=False hides this warning"
        warnings.warn(message, ParzenWarning, stacklevel=2)
    subsets = {code: subset for code, subset in subsets.items() if subset.estimate is not None}
    factors = {code: subset.rows.total / total if common_norm else 1.0 for code, subset in subsets.items()}
    pairs = [clip] * len(sides) if clip is None or np.ndim(clip[0]) == 0 else clip
    if bw_method is None and multiple == "fill" and len(sides) == 1:
        cut = 0  # Beyond the rows, the shares would be those of the kernels' tails.
    support = curves.Support(gridsize, cut, list(map(clip_of, pairs)))

    names = groups.texts if legend and "hue" in found else [kwargs.pop("label", None)] * len(colours)
    place = None
    if not subsets:
        handles = []
    elif len(sides) == 1:
        shared = None
        if common_grid or multiple != "layer":
            everyone = groups.is_known - 1  # As one group, with any levels that hue_order leaves out.
            spanned = subsets if bw_method is None else fit_subsets(positions, None, everyone, 1, bw_method, bw_adjust)
            shared = support.nodes(list(spanned.values()), usual=max(map(curves.nodes_for, subsets.values())))
        shapes = {
            code: curves.curve_of(subset, shared, support, cumulative, multiple == "fill")
            for code, subset in subsets.items()
        }
        shapes = {code: (nodes, factors[code] * heights) for code, (nodes, heights) in shapes.items()}
        may_cut = bw_method is None and not cumulative and multiple != "fill"
        peak = curves.height_in_view(list(shapes.values()), multiple, may_cut)
        top = peak if was_empty else max(peak, ax.dataLim.ymax if sides == ["x"] else ax.dataLim.xmax)
        handles = curves.draw_curves(ax, scales[0], shapes, colours, names, multiple, fill, kwargs)
        masses = {code: s.estimate.point_masses for code, s in subsets.items() if s.estimate and not cumulative}
        if may_cut:
            curves.cut_needles(ax, scales[0], list(shapes.values()), multiple, top)
        curves.draw_stems(ax, scales[0], masses, factors, shapes, colours, multiple, peak)
        if sides == ["x"] and multiple == "layer" and was_empty and mpl.rcParams["legend.loc"] == "best":
            place = curves.free_corner(list(shapes.values()), peak)
        heights_side = ax.yaxis if sides == ["x"] else ax.xaxis
        label_side(heights_side, "Density")
        if may_cut and type(heights_side.get_major_locator()) is AutoLocator:
            heights_side.get_major_locator().set_params(nbins=_DENSITY_BINS)
    else:
        shares = contours.shares_of(levels, thresh)
        grids = {code: [support.nodes([subset], j) for j in (0, 1)] for code, subset in subsets.items()}
        evaluate = contours.cumulative_surface if cumulative else contours.surface_of
        densities = {code: factors[code] * evaluate(subsets[code], grids[code]) for code in subsets}
        if bw_method is None:
            densities = {code: contours.joined(density, shares) for code, density in densities.items()}
        for code, density in densities.items():
            heights = contours.contour_levels(list(densities.values()) if common_norm else [density], shares)
            axes = [scale.values(nodes) for scale, nodes in zip(scales, grids[code], strict=True)]
            drawn = contours.draw_contours(ax, axes, density, heights, colours[code], fill, kwargs)
            if cbar:
                ax.figure.colorbar(drawn, cbar_ax, None if cbar_ax else ax, **(cbar_kws or {}))
        handles = [Patch(facecolor=colour) if fill else Line2D([], [], color=colour) for colour in colours]
        for colour, name in zip(colours, names, strict=True):  # Contours have no place in a legend of their own.
            if name is not None:
                ax.plot([], [], color=colour, label=name)

    for scale, side in zip(scales, sides, strict=True):
        _label(scale.target, found[side])
    if legend and "hue" in found and handles:
        _legend(ax, groups, handles, False, place)
    return ax


def violinplot(
    data: Any = None,
    *vectors: Any,
    x: Any = None,
    y: Any = None,
    hue: Any = None,
    order: Any = None,
    hue_order: Any = None,
    orient: str | None = None,
    color: Any = None,
    palette: Any = None,
    saturation: float = 0.75,
    fill: bool = True,
    inner: str | None = "box",
    split: bool = False,
    width: float = 0.8,
    dodge: bool | str = "auto",
    gap: float = 0,
    linewidth: float | None = None,
    linecolor: Any = "auto",
    cut: float = 2,
    gridsize: int | None = None,
    bw_method: Any = None,
    bw_adjust: float = 1,
    density_norm: str = "area",
    common_norm: bool = False,
    hue_norm: Any = None,
    formatter: Any = None,
    log_scale: Any = None,
    native_scale: bool = False,
    legend: bool | str = "auto",
    inner_kws: Mapping[str, Any] | None = None,
    ax: Any = None,
    **kwargs: Any,
) -> Any:
    """Draw a violin for each group, and return the axes.

    The arguments are those of ``seaborn.violinplot``, but for these.

    Parameters
    ----------
    bw_method : "scott", "silverman" or float, optional
        As in SciPy. By default the estimates are those of :func:`parzen.kde`, with the groups as its ``by``.
    gridsize : int, optional
        By default 100, or more for parzen's default estimates.
    *vectors
        ``y`` and ``hue`` after ``x``, as a ``FacetGrid``'s ``map`` passes them.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from parzen.seaborn import violinplot
    >>> ax = violinplot(x=list("aabb"), y=[1.0, 2.0, 4.0, 7.0], ax=Figure().subplots())
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['a', 'b']
    """
    _check_choice("inner", inner, INNERS)
    _check_choice("density_norm", density_norm, ("area", "count", "width"))
    _check_choice("legend", legend, ("auto", "brief", "full", True, False))
    _check_choice("orient", orient, (None, "v", "h", "x", "y", "vertical", "horizontal"))
    _check_style("violinplot", kwargs, PolyCollection)
    found = long_form(data, vectors, {"x": x, "y": y, "hue": hue})
    is_wide = "x" not in found and "y" not in found
    across = _categorical_side(found, orient)
    along = "y" if across == "x" else "x"
    if is_wide:
        found[along], columns = _wide(data, found)
        found |= {} if columns is None else {across: columns}
    ax = _current_axes() if ax is None else ax
    set_log_scales(ax, log_scale, [along])
    scale = Scale(getattr(ax, f"{along}axis"))
    positions = scale.positions(found[along], along)
    places = Levels.of(found[across], order, formatter) if across in found else Levels.single(len(positions))
    is_coloured_by_place = "hue" not in found and (palette is not None or (is_wide and color is None))
    hues = Levels.of(found["hue"], hue_order) if "hue" in found else places if is_coloured_by_place else None
    colours = [_next_colour(ax, color, {}, True)] if hues is None else hue_colours(hues, palette, hue_norm)
    colours = [desaturated(colour, saturation) for colour in colours] if fill else colours

    count = len(colours)
    codes = (
        places.codes
        if hues is None
        else np.where((places.codes | hues.codes) < 0, -1, places.codes * np.intp(count) + hues.codes)
    )
    subsets = fit_subsets([positions], None, codes, len(places.labels) * count, bw_method, bw_adjust)
    support = curves.Support(gridsize or (bw_method and 100), cut, [clip_of(None)])
    outlines = {divmod(code, count): Silhouette.of(subset, support) for code, subset in subsets.items()}
    if inner == "box" and len(positions) > SMALL_ROWS:  # Sorting is then worth sharing among threads.
        listed = list(outlines.values())
        run_tasks(lambda k: listed[k].box, len(listed), None)
    is_crossed = len({place for place, _ in outlines}) < len(outlines)
    is_native = native_scale and not any(isinstance(label, str | None) for label in places.labels)
    centres, spacing = _set_places(getattr(ax, f"{across}axis"), places, is_native)
    room = width * spacing / (count if (is_crossed if dodge == "auto" else dodge) else 1)
    grey = min(sum(mpl.colors.to_rgb(colour)) for colour in colours) / 5
    linewidth = (1.25 * mpl.rcParams["patch.linewidth"] if fill else 1.5) if linewidth is None else linewidth
    kwargs = mpl.cbook.normalize_kwargs(kwargs, PolyCollection)

    def look(colour: Any) -> dict[str, Any]:
        edge = (
            colour
            if not fill
            else (grey, grey, grey)
            if isinstance(linecolor, str) and linecolor == "auto"
            else linecolor
        )
        return {"facecolor": colour if fill else "none", "edgecolor": edge, "linewidth": linewidth, **kwargs}

    is_redundant = hues is not None and all(places.texts[place] == hues.texts[k] for place, k in outlines)
    has_legend = legend and not (legend == "auto" and is_redundant)
    names = dict(enumerate(hues.texts if hues and has_legend else [kwargs.pop("label", None)]))
    for (place, k), outline in outlines.items():
        peers = [other for (_, j), other in outlines.items() if common_norm or j == k]
        widest = ceiling if bw_method is None else max
        most = widest([other.peak for other in peers]) if density_norm == "area" else outline.peak
        if density_norm == "count":
            most *= max(len(other.rows) for other in peers) / len(outline.rows)
        centre = centres[place] + (0 if room == width * spacing else (k - (count - 1) / 2) * room)
        half = room * (1 - gap) / 2
        base, sides = (centre, (-half, half))
        if split:
            base, sides = (centre - half, (0, 2 * half)) if k % 2 else (centre + half, (-2 * half, 0))
        violin = Violin(ax, scale, outline, base, sides, most or 1.0)
        line = {"color": look(colours[k])["edgecolor"], "linewidth": linewidth}
        violin.draw({"label": names.pop(k, None), **look(colours[k])}, line)  # One stands for its colour.
        if inner is not None:
            violin.draw_inner(inner, line, ax.get_facecolor(), dict(inner_kws or {}))

    ax.autoscale_view()
    if not is_native and places.labels:  # Only now, as drawing would undo it.
        ends = (-0.5, max(*centres, len(getattr(ax, f"get_{across}ticks")()) - 1) + 0.5)
        getattr(ax, f"set_{across}lim")(ends if across == "x" else ends[::-1], auto=None)
    for side in {across, along} & set(found):
        _label(getattr(ax, f"{side}axis"), found[side])
    if hues is not None and has_legend:
        _legend(ax, hues, [Patch(**look(colour)) for colour in colours], is_brief=legend != "full")
    return ax


def _check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name}={value!r} must be one of {', '.join(map(repr, choices))}")


def _check_style(function: str, style: Mapping[str, Any], artist: type, others: Sequence[str] = ()) -> None:
    for name in style:
        if name in _RETIRED:
            raise TypeError(f"{function} does not support {name}, which seaborn has retired; use {_RETIRED[name]}")
        if name not in others and not hasattr(artist, f"set_{name}"):
            raise TypeError(f"{function} does not support {name}, and nor does Matplotlib's {artist.__name__}")


def _wide(data: Any, found: Mapping[str, Any]) -> tuple[Any, Any]:
    if data is None or found:
        raise ValueError(f"give x or y{' with ' + ' and '.join(found) if found else ', or data'}")
    return wide_form(data)


def _current_axes() -> Any:
    from matplotlib import pyplot

    return pyplot.gca()


def _next_colour(ax: Any, color: Any, style: dict[str, Any], is_patch: bool) -> Any:
    """The one that was given, or the next in the axes' cycle for lines or for patches."""
    if (color := style.pop("c", color)) is not None:
        return color
    artist = ax.fill([], [])[0] if is_patch else ax.plot([], [])[0]
    artist.remove()
    return artist.get_facecolor() if is_patch else artist.get_color()


def _label(target: Any, vector: Any) -> None:
    if (name := getattr(vector, "name", None)) is not None:
        label_side(target, str(name))


def _legend(ax: Any, hue: Levels, handles: Sequence[Any], is_brief: bool, place: str | None = None) -> None:
    shown = list(range(len(handles)))
    if is_brief and hue.is_numeric and len(shown) > _MOST_IN_BRIEF:
        shown = np.linspace(0, len(shown) - 1, _MOST_IN_BRIEF).round().astype(int).tolist()
    title = None if hue.name is None else plain(hue.name)
    ax.legend([handles[k] for k in shown], [hue.texts[k] for k in shown], title=title, loc=place)


def _categorical_side(found: Mapping[str, Any], orient: str | None) -> str:
    """The side along which the violins stand."""
    if ("x" in found) != ("y" in found):
        return "y" if "x" in found else "x"
    if orient is not None:
        return "x" if orient[0] in "vx" else "y"
    if "x" not in found:
        return "x"
    return "y" if _likeness_to_labels(found["y"]) > _likeness_to_labels(found["x"]) else "x"


def _likeness_to_labels(vector: Any) -> int:
    """2 for labels, 1 for times, and 0 for numbers."""
    dtype = getattr(vector, "dtype", None)
    if getattr(dtype, "kind", "O") in "iuf":
        return 0
    if str(dtype) in ("category", "str", "string"):
        return 2
    head = read_labels(vector if isinstance(vector, RawColumn) else getattr(vector, "iloc", vector)[:_ROWS_INSPECTED])
    return 2 if head.levels is not None else int(head.is_time)


def _set_places(target: Any, places: Levels, is_native: bool) -> tuple[Any, float]:
    """The violins' centres, and the least distance between two.

    Names become Matplotlib's categories, so that each has one place on shared axes and in later calls.
    """
    if not places.labels:
        return [], 1.0
    if is_native:
        target.update_units(places.labels)
        centres = Scale(target).forward(target.convert_units(places.labels))
        return centres, float(np.diff(np.sort(centres)).min()) if len(centres) > 1 else 1.0
    texts = places.texts
    names = [text + " " * texts[:k].count(text) for k, text in enumerate(texts)]  # Cut short, two may be alike.
    target.update_units(names)
    target.grid(False)
    return target.convert_units(names), 1.0
