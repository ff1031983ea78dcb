"""``kdeplot``'s marks for two variables."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgba

from parzen._errors import ParzenWarning
from parzen._plot.detail import without_confetti
from parzen._sample import Floats
from parzen._seaborn.fits import Subset

_INTEGRATED_NODES = 800  # Along each side, at least, for a cumulative surface.
_PALEST = 0.1  # The opacity of the lowest filled contour.
_LEVELS_TESTED = 10  # For confetti.


def shares_of(levels: Any, thresh: float | None) -> Floats:
    """The probability outside each contour."""
    shares = np.linspace(thresh or 0, 1, levels) if isinstance(levels, numbers.Integral) else np.asarray(levels, float)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"levels={levels!r} and thresh={thresh!r} must be shares from 0 to 1")
    return shares


def cumulative_surface(subset: Subset, axes: Sequence[Floats]) -> Floats:
    """The probability between the grid's first node and each of the others."""
    from scipy.integrate import cumulative_trapezoid

    step = -(-_INTEGRATED_NODES // len(axes[0]))
    finer = [np.linspace(axis[0], axis[-1], (len(axis) - 1) * step + 1) for axis in axes]
    below = surface_of(subset, finer)
    for j, axis in enumerate(finer):
        below = cumulative_trapezoid(below, axis, axis=j, initial=0)
    return below[::step, ::step]


def surface_of(subset: Subset, axes: Sequence[Floats]) -> Floats:
    assert subset.estimate is not None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ParzenWarning)  # The caller chose the nodes.
        f: Any = getattr(subset.estimate, "_pictured", subset.estimate)
        return f.grid([len(axis) for axis in axes], [(axis[0], axis[-1]) for axis in axes]).density


def joined(density: Floats, shares: Floats) -> Floats:
    """The default's grid, blurred if its contours would be confetti."""
    inner = shares[(shares > 0) & (shares < 1)]
    return without_confetti(density, lambda grid: contour_levels([grid], inner[:: 1 + len(inner) // _LEVELS_TESTED]))


def contour_levels(densities: Sequence[Floats], shares: Floats) -> Floats:
    """The heights below which these shares of the grids' total lie."""
    falling = -np.sort(-np.concatenate([density.ravel() for density in densities]))
    above = falling.cumsum() / falling.sum()
    return np.unique(falling.take(above.searchsorted(1 - shares), mode="clip"))


def draw_contours(
    ax: Any, axes: Sequence[Floats], density: Floats, levels: Floats, colour: Any, fill: bool, style: dict[str, Any]
) -> Any:
    if "cmap" not in style and "colors" not in style:
        palest: Any = to_rgba(colour, _PALEST)
        if style.get("alpha") is not None:  # That takes the place of the shades' own, so they are mixed with the paper.
            palest = _PALEST * np.array(to_rgba(colour, 1.0)) + (1 - _PALEST) * np.array(to_rgba(ax.get_facecolor(), 1))
        shades = LinearSegmentedColormap.from_list("shades", [palest, to_rgba(colour, 1.0)])
        style = {"cmap": shades, **style} if fill else {"colors": [colour], **style}
    return (ax.contourf if fill else ax.contour)(*axes, density.T, levels=levels, **style)
