"""``kdeplot``'s marks for one variable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from parzen._adaptive.column import pictured_heights
from parzen._inputs.schema import Column
from parzen._plot.axis import Axis
from parzen._plot.detail import shown_height
from parzen._plot.shapes import Stem, averaged, percent, place_text, stem_scale
from parzen._plot.ticks import plain
from parzen._sample import Floats
from parzen._seaborn.fits import Subset
from parzen._seaborn.variables import Scale
from parzen._text import plain_number

SEABORN_NODES = 200
_DEFAULT_NODES = 800  # The default estimate may have finer detail than Scott's rule leaves.
_OUTLINE_NODES = 400  # A violin's is averaged over more than their distance.
_LEGEND_WIDTH = 0.25  # Of the curves' range, roughly.
_LEGEND_ROW = 0.07  # Of their height.
_MOST_LABELS = 3
_PIXELS = 600  # Along the axes, roughly.


@dataclass(frozen=True)
class Support:
    """Where to evaluate: seaborn's ``gridsize``, ``cut``, and ``clip`` for each variable."""

    size: int | None
    cut: float
    clips: Sequence[tuple[float, float]]

    def nodes(self, subsets: Sequence[Subset], j: int = 0, usual: int = SEABORN_NODES) -> Floats:
        spans = np.array([subset.span(j, self.cut, self.clips[j]) for subset in subsets])
        return np.linspace(spans[:, 0].min(), spans[:, 1].max(), self.size or usual)


def curve_of(
    subset: Subset, shared: Floats | None, support: Support, cumulative: bool, is_outline: bool = False
) -> tuple[Floats, Floats]:
    """Positions and heights. With a named bandwidth, a cumulative curve starts from zero, as seaborn's does.

    The default's detail is averaged where the picture cannot show it, as in :func:`parzen.plot`.
    """
    f = subset.estimate
    assert f is not None
    x = support.nodes([subset], usual=nodes_for(subset, is_outline)) if shared is None else shared
    is_free = f.adaptive and shared is None and support.size is None
    if is_free and cumulative:
        places = f.point_masses.x[(f.point_masses.x >= support.clips[0][0]) & (f.point_masses.x <= support.clips[0][1])]
        x = np.unique(np.r_[x[::4], x[-1], places, places - 1e-9 * (x[-1] - x[0])])
    is_coarse = is_free and x[1] - x[0] > f.bandwidth
    if is_coarse:  # Far rows spread the nodes, so add more where most rows are.
        rows = subset.rows.sorted_subsample[0][::4]
        rows = np.r_[
            rows, np.linspace(rows[0] - 3 * f.bandwidth, rows[len(rows) * 99 // 100] + 3 * f.bandwidth, len(x))
        ]
        x = np.union1d(x, rows[(rows > x[0]) & (rows < x[-1])])
    if cumulative:
        below = f.cdf(x)
        return x, below if f.adaptive else below - below[0]
    column = f._schema.columns[0]
    own = x - float(column.origin)
    if not (f.adaptive and x[0] < x[-1]):
        return x, f._on_grid([own])
    y = f._on_grid([own]) if support.size else f._masses.smooth_share * pictured_heights(f._mixture, own)
    if average := averaged(f, Axis(column, own[0], own[-1]), y, _PIXELS, is_outline and not is_coarse):
        y = np.interp(own, *average)
    return x, y


def nodes_for(subset: Subset, is_outline: bool = False) -> int:
    if not (subset.estimate and subset.estimate.adaptive):
        return SEABORN_NODES
    return _OUTLINE_NODES if is_outline else _DEFAULT_NODES


def draw_curves(
    ax: Any,
    scale: Scale,
    curves: Mapping[int, tuple[Floats, Floats]],
    colours: Sequence[Any],
    names: Sequence[str | None],
    multiple: str,
    fill: bool,
    style: dict[str, Any],
) -> list[Any]:
    """Draw the curves, the first on top, and return a legend's sample for each colour."""
    is_upright = scale.target is ax.yaxis
    style = normalize_kwargs(style, PolyCollection if fill else Line2D)
    alpha = style.pop("alpha", (0.25 if multiple == "layer" else 0.75) if fill else None)

    def look(colour: Any) -> dict[str, Any]:
        if not fill:
            return {"color": colour, "alpha": alpha, **style}
        edge = colour if multiple == "layer" else mpl.rcParams["patch.edgecolor"]
        return {"facecolor": to_rgba(colour, alpha), "edgecolor": edge, **style}

    total = sum(y for _, y in curves.values()) if multiple == "fill" else 1.0
    base: Any = 0.0
    for code, (positions, heights) in reversed(list(curves.items())):
        x = scale.values(positions)
        y = base + np.divide(heights, total, out=np.zeros(len(x)), where=np.greater(total, 0))
        options = {"label": names[code], **look(colours[code])}
        if fill:
            artist = (ax.fill_betweenx if is_upright else ax.fill_between)(x, base, y, **options)
        else:
            (artist,) = ax.plot(*((y, x) if is_upright else (x, y)), **options)
        along, across = artist.sticky_edges[::-1] if is_upright else artist.sticky_edges
        ax.update_datalim([(0, x[0]) if is_upright else (x[0], 0)])
        across[:] = [0, 1] if multiple == "fill" else [0]
        along[:] = [x[0], x[-1]] if multiple == "fill" else []
        base = 0.0 if multiple == "layer" else y
    shown = ("facecolor", "edgecolor", "linewidth", "linestyle", "hatch")
    return [
        Patch(**{key: value for key, value in look(colour).items() if key in shown})
        if fill
        else Line2D([], [], **look(colour))
        for colour in colours
    ]


def height_in_view(curves: Sequence[tuple[Floats, Floats]], multiple: str, may_cut: bool) -> float:
    return max(shown_height(x, y) if may_cut else y.max() for x, y in _outermost(curves, multiple))


def _outermost(curves: Sequence[tuple[Floats, Floats]], multiple: str) -> Sequence[tuple[Floats, Floats]]:
    return curves if multiple == "layer" else [(curves[0][0], np.sum([y for _, y in curves], axis=0))]


def cut_needles(ax: Any, scale: Scale, curves: Sequence[tuple[Floats, Floats]], multiple: str, top: float) -> None:
    """Keep what is over ``top`` out of the automatic view, which later and shared axes may still widen."""
    x, y = max(_outermost(curves, multiple), key=lambda curve: curve[1].max())
    if y.max() <= top:
        return
    value, text = scale.values([x[y.argmax()]])[0], f"peak {plain_number(y.max(), y.max(), 2)}"
    look = {"textcoords": "offset points", "fontsize": "small"}
    if scale.target is ax.yaxis:
        ax.dataLim.x1 = top
        ax.annotate(text, (top, value), (0, 4), ha="right", **look)
    else:
        ax.dataLim.y1 = top
        ax.annotate(text, (value, top), (4, 0), va="top", **look)


def free_corner(curves: Sequence[tuple[Floats, Floats]], peak: float) -> str | None:
    """An upper corner that the curves leave free. It spares Matplotlib a search each time that the figure is drawn."""
    x, y = np.concatenate(curves, axis=1)
    shares = (x - x.min()) / (np.ptp(x) or 1.0)
    room = 1 - _LEGEND_ROW * (len(curves) + 1)
    corners = {"upper right": shares > 1 - _LEGEND_WIDTH, "upper left": shares < _LEGEND_WIDTH}
    return next((name for name, is_under in corners.items() if y.max(initial=0, where=is_under) < room * peak), None)


def draw_stems(
    ax: Any,
    scale: Scale,
    masses: Mapping[int, Any],
    factors: Mapping[int, float],
    curves: Mapping[int, tuple[Floats, Floats]],
    colours: Sequence[Any],
    multiple: str,
    peak: float,
) -> None:
    """Each group's point masses, as stems that stack as its curve does. The heaviest say their share."""
    ends = np.concatenate([x[[0, -1]] for x, _ in curves.values()])
    span = np.ptp(scale.values(ends)) or 1.0
    pooled: dict[float, float] = defaultdict(float)
    for code, own in masses.items():
        for x, probability in zip(own.x.tolist(), own.probability.tolist(), strict=True):
            pooled[x] += factors[code] * probability / sum(factors.values())
    totals: dict[float, float] = {}
    stems = []
    for code, own in reversed(list(masses.items())):
        for x, probability in zip(own.x.tolist(), own.probability.tolist(), strict=True):
            place = f" at {place_text(scale.values([x])[0], span)}" if not scale.target.have_units() else ""
            label = percent(probability if multiple == "layer" else pooled[x]) + place
            stems.append(
                (code, Stem(x, factors[code] * probability, label, 0.0 if multiple == "layer" else totals.get(x, 0.0)))
            )
            totals[x] = totals.get(x, 0.0) + factors[code] * probability
    if not stems:
        return
    axis = Axis(Column(), ends.min(), ends.max())
    unit, _ = stem_scale([stem for _, stem in stems], axis, peak)
    is_upright = scale.target is ax.yaxis
    labelled = sorted(stems, key=lambda item: -item[1].probability)[: _MOST_LABELS if len(masses) == 1 else 1]
    for code, stem in stems:
        x = scale.values([stem.x, stem.x])
        y = np.array([stem.base, stem.base + stem.probability]) * (1 / totals[stem.x] if multiple == "fill" else unit)
        points = (y, x) if is_upright else (x, y)
        ax.plot(*points, color=colours[code], marker="o", markersize=4, markevery=[1])
        if (code, stem) in labelled:
            head = (points[0].mean(), points[1].mean()) if multiple == "fill" else (points[0][1], points[1][1])
            side = -1 if not is_upright and stem.x > 0.15 * axis.low + 0.85 * axis.high else 1
            placing = {"textcoords": "offset points", "ha": "left" if side > 0 else "right", "va": "center"}
            ink = colours[code] if multiple == "layer" else mpl.rcParams["text.color"]
            box = {"facecolor": ax.get_facecolor(), "alpha": 0.7, "linewidth": 0, "pad": 1}
            ax.annotate(plain(stem.label), head, (5 * side, 0), color=ink, fontsize="small", bbox=box, **placing)
