"""Pictures of one density over another."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from parzen._plot.maps import INK, frame
from parzen._text import printable

_LABEL = "density of cases over controls"
_WIDEST = 8.0  # The colours and the axis run from one over this ratio up to it, at most.


def draw_ratio(f: Any, ax: Any, axes: Any, ratios: Any, is_marked: np.ndarray, level: float) -> Any:
    """``f`` is the estimate of the controls, and the ratios are masked where they are not to be shown."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ratios = np.ma.masked_invalid(ratios.clip(1 / _WIDEST**2, _WIDEST**2))
    top = float(np.clip(np.exp(np.abs(np.log(ratios.compressed())).max(initial=0)) * 1.1, 2, _WIDEST))
    key = f"differs from 1 at {100 * level:g}%"
    if len(axes) == 1:
        ax.axhline(1, color=INK, linewidth=0.5)
        (line,) = ax.plot(axes[0], ratios)
        ax.fill_between(axes[0], 1, ratios, where=is_marked, color=line.get_color(), alpha=0.25, linewidth=0, label=key)
        ax.set(yscale="log", ylim=(1 / top, top), ylabel=_LABEL)
        scale, handles = ax.yaxis, ax.get_legend_handles_labels()[0]
    else:
        image = ax.pcolormesh(*axes, ratios.T, cmap="coolwarm", norm=LogNorm(1 / top, top), rasterized=True)
        scale = ax.figure.colorbar(image, cax=ax.inset_axes([1.03, 0, 0.035, 1]), label=_LABEL, extend="both").ax.yaxis
        handles = [Line2D([], [], color=INK, linewidth=1, linestyle="dashed", label=key)]
        if is_marked.any() and not is_marked.all():
            ax.contour(*axes, is_marked.T.astype(float), [0.5], colors=INK, linewidths=1, linestyles="dashed")
    scale.set(major_locator=LogLocator(2), major_formatter=FuncFormatter(lambda x, _: f"{x:g}"))
    scale.set_minor_locator(NullLocator())
    if is_marked.any():
        ax.legend(handles=handles, fontsize="small", frameon=False, loc=(0, 1.0))
    if hasattr(f, "sphere") and len(axes) == 2:
        frame(ax, f, [end for axis in axes for end in axis[[0, -1]]])
        return ax
    for axis, column in zip((ax.xaxis, ax.yaxis), f._schema.columns, strict=False):
        axis.set_label_text("" if column.name is None else printable(column.name), parse_math=False)
        if column.is_log:
            ax.set(**{f"{axis.axis_name}scale": "log"})
    return ax
