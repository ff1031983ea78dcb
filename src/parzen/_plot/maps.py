"""Maps, with the right aspect and the region's outline."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from parzen._inputs.places import unit_of
from parzen._text import printable

_PIXELS = 640
_MOST_DOTS = 2000
_LONG_LABEL = 1e4
_HOTTEST = 0.05  # The probability past the end of the colours, so that one spike does not bleach the map.
_STYLES = ("solid", "dashed", "dotted")
INK = "#222222"
_HIGHEST_LATITUDE = 75.0  # Whose stretch a map makes up for.


def draw_estimate(f: Any, ax: Any, masses: Any, rug: bool, limits: Any) -> Any:
    levels = {mass: f.hdr(mass).level for mass in sorted(np.atleast_1d(masses).tolist())}
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    axes = f._axes(None, f._view() if limits is None else limits, _PIXELS)
    f._warn_if_coarse(axes, "give narrower limits, or smooth more")
    density = f._density.grid(axes, is_cut=False)
    outline = f._density.outline
    density = np.ma.masked_array(density, ~outline.on_mesh(*axes) if outline else False).T
    edges = [end + way * (axis[1] - axis[0]) / 2 for axis in axes for end, way in ((axis[0], -1), (axis[-1], 1))]
    # A square root shows the sparse parts beside the hot spots, and an even density is not all drawn as one.
    top = max(f.hdr(_HOTTEST).level, 2 * f.hdr(0.5).level)
    image = ax.imshow(density * f.events, "YlOrRd", PowerNorm(0.5, 0, top * f.events), origin="lower", extent=edges)
    label = (
        "points per km²" if f.sphere else f"points per square {unit_of(f.crs)}" if f.crs else "points per unit of area"
    )
    extend = "max" if density.max() > top else "neither"
    ax.figure.colorbar(image, cax=ax.inset_axes([1.03, 0, 0.035, 1]), label=label, extend=extend)
    keys = []
    for k, (mass, level) in enumerate(levels.items()):
        style: Any = _STYLES[k % len(_STYLES)]
        if density.min() < level < density.max():
            ax.contour(*axes, density, [level], colors=INK, linewidths=0.5, linestyles=style, alpha=0.7)
            keys.append(Line2D([], [], color=INK, linewidth=0.7, linestyle=style, label=f"{100 * mass:g}%"))
    if keys:
        ax.legend(handles=keys, fontsize="small", frameon=False, ncols=len(keys), loc=(0, 1.0))
    if rug:
        x, y = f._sample.columns[:, :: -(-f._sample.rows // _MOST_DOTS)]
        turns = _turns(f)
        ax.scatter(np.add.outer(turns, x), np.tile(y, len(turns)), 2, INK, linewidths=0, alpha=0.6)
    frame(ax, f, edges)
    return ax


def _turns(f: Any) -> tuple[int, ...]:
    return (-360, 0, 360) if f.sphere else (0,)


def frame(ax: Any, f: Any, edges: Sequence[float]) -> None:
    """The outline, the limits (west, east, south, north), the aspect and the labels."""
    if outline := f._density.outline:
        start, stop = outline.borders()
        runs = np.split(np.arange(start.shape[1]), np.flatnonzero((start[:, 1:] != stop[:, :-1]).any(axis=0)) + 1)
        lines = [np.c_[start[:, run], stop[:, run[-1:]]].T + np.array([turn, 0]) for run in runs for turn in _turns(f)]
        ax.add_collection(LineCollection(lines, colors=INK, linewidths=1), autolim=False)
    ax.set(xlim=edges[:2], ylim=edges[2:])
    latitude = min(abs(edges[2] + edges[3]) / 2, _HIGHEST_LATITUDE)
    ax.set_aspect(1 / math.cos(math.radians(latitude)) if f.sphere else 1)
    ax.ticklabel_format(style="plain", useOffset=False)
    if max(map(abs, edges[:2])) >= _LONG_LABEL:
        ax.locator_params("x", nbins=3)
    names = ("longitude", "latitude") if f.sphere else ["" if name is None else printable(name) for name in f.names]
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)


def save_map(f: Any, path: Any, form: str, dpi: int = 150) -> None:
    """Without pyplot, and its choice of a window system."""
    figure = Figure(layout="constrained")
    f.plot(figure.subplots())
    figure.savefig(path, format=form, dpi=dpi, bbox_inches="tight")


def as_image_tag(f: Any) -> str:
    """A small map, for a notebook."""
    save_map(f, image := io.BytesIO(), "png", dpi=90)
    return f'<img alt="The estimate" src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">'
