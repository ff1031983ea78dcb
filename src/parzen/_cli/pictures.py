"""Panels as one picture."""

from dataclasses import replace

from parzen._cli.estimates import Panel
from parzen._plot.charts import Chart, Picture, marginals, picture
from parzen._plot.shapes import Extras

MAX_CHARTS = 100
_MOST_OVERLAID = 5
_MOST_IN_RUG = 1000


def arrange(panels: list[Panel]) -> Picture:
    """One panel's picture, or the charts of several side by side."""
    if len(panels) > MAX_CHARTS:
        raise ValueError(f"a picture holds up to {MAX_CHARTS} columns, and there are {len(panels):,}; name one")
    pictures = [_picture(panel) for panel in panels]
    return pictures[0] if len(pictures) == 1 else Picture.tiled([shown.charts[0] for shown in pictures])


def _picture(panel: Panel) -> Picture:
    estimates = {label or "": f for label, f in panel.estimates.items()}
    crowded = {1: "ridges", 2: "panels"}.get(len(panel.columns), "overlay")
    layout = crowded if len(estimates) > _MOST_OVERLAID else "overlay"
    is_small = len(panel.columns) <= 2 and sum(f.n for f in estimates.values()) <= _MOST_IN_RUG
    extras = Extras(band=panel.level or False, rug=is_small)
    has_margins = len(panel.columns) == 2 and panel.level
    if len(panel.columns) > 1 and len(estimates) > 1 and (layout == "overlay" or has_margins):
        extras = replace(extras, masses=(0.5, 0.95))
    if has_margins:  # A surface cannot show a band, so each column's curve does, in a corner plot.

        def part(positions: list[int], extras: Extras) -> Chart | None:
            kept, axes = marginals(estimates, positions), [panel.axes[j] for j in positions]
            return picture(kept, "overlay", extras, by=panel.by or "", axes=axes).charts[0]

        joint = part([0, 1], replace(extras, band=False))
        return Picture([part([0], extras), None, joint, part([1], extras)], 2, is_corner=True)
    shown = picture(estimates, layout, extras, by=panel.by or "", axes=panel.axes)
    if panel.comparison is not None and len(shown.charts) == 1 and (chart := shown.charts[0]):
        return Picture([replace(chart, title=f"test of equal densities: p = {panel.comparison.pvalue:.3g}")])
    return shown
