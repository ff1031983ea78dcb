"""How the curves of several estimates combine: their order, their heights, and their stacking."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from parzen._plot.axis import Axis, column_of
from parzen._plot.detail import shown_height
from parzen._plot.shapes import Curve, Extras, Label
from parzen._sample import Floats

LAYOUTS = ("overlay", "ridges", "violins", "stacked", "filled", "panels", "heatmap", "scatter")
OF_ONE_COLUMN = ("ridges", "violins", "stacked", "filled")
OF_TWO_COLUMNS = ("heatmap", "scatter")

_MOST_OVERLAID = 5
_MOST_OVERLAID_CUMULATIVE = 10
_EMPTY = 1e-3  # Of the peak of the total. Under it, the groups' shares are those of their kernels' tails.


def default_layout(groups: int, dimension: int, is_cumulative: bool = False) -> str:
    """Distribution functions seldom cross, so many can be overlaid."""
    most = _MOST_OVERLAID_CUMULATIVE if is_cumulative else _MOST_OVERLAID
    return {1: "ridges", 2: "panels"}.get(dimension, "overlay") if groups > most else "overlay"


def quartiles(f: Any, axis: Axis) -> Floats:
    """The positions of the rows' quartiles, or of the estimate's if it may have no rows."""
    levels = np.array([0.25, 0.5, 0.75])
    values = f._sample.quantiles(levels)[:, 0] if hasattr(f, "kernel") else f._quantiles(levels)
    return axis.positions(column_of(f), values)


def by_median(estimates: Mapping[Label, Any], axis: Axis, keeps_pairs: bool) -> list[Label]:
    """The labels, from the lowest median up. If it ``keeps_pairs``, those with one first part stay together."""
    medians = {label: quartiles(f, axis)[1] for label, f in estimates.items()}
    if not (keeps_pairs and all(isinstance(label, tuple) for label in estimates)):
        return sorted(medians, key=medians.__getitem__)
    firsts = dict.fromkeys(label[0] for label in medians)
    means = {first: np.mean([medians[label] for label in medians if label[0] == first]) for first in firsts}
    return sorted(medians, key=lambda label: means[label[0]])


def arranged(
    curves: Mapping[Label, Curve], estimates: Mapping[Label, Any], axis: Axis, layout: str, extras: Extras
) -> dict[Label, Curve]:
    """The curves at the heights that the layout gives them."""
    totals = np.array([f._sample.total for f in estimates.values()])
    factors = np.ones(len(totals))
    if extras.height == "count":
        factors = totals / totals.sum() * sum(f.n for f in estimates.values())
    elif layout in ("stacked", "filled"):
        factors = totals / totals.sum()
    scaled = [curve.times(factor) for curve, factor in zip(curves.values(), factors.tolist(), strict=True)]
    if layout in ("ridges", "violins") and not extras.cumulative:  # They have no axis to cut a peak off.
        scaled = list(map(_without_needle, scaled))
    if layout == "violins":
        parts = zip(scaled, estimates.values(), strict=True)
        scaled = [replace(curve, quartiles=quartiles(f, axis), size=f.n) for curve, f in parts]
    elif layout in ("stacked", "filled"):
        covered = _covered(estimates, axis) if layout == "filled" else None
        scaled = _stacked(scaled[::-1], axis, extras, covered)[::-1]  # The first is on top, as in a legend.
    return dict(zip(curves, scaled, strict=True))


def _covered(estimates: Mapping[Label, Any], axis: Axis) -> Floats:
    """The positions of the lowest and the highest row. Beyond them, shares would be those of the kernels' tails."""
    if axis.column.domain.periodic:
        return np.array([axis.low, axis.high])
    ends = [axis.positions(column_of(f), np.r_[f._sample.low, f._sample.high]) for f in estimates.values()]
    return np.array([np.min(ends), np.max(ends)])


def _stacked(curves: Sequence[Curve], axis: Axis, extras: Extras, covered: Floats | None) -> list[Curve]:
    """Each curve and stem on top of those before it. Within a range that is ``covered``, they are shares."""
    are_shares = covered is not None
    x = curves[0].x if len({len(curve.x) for curve in curves}) == 1 and extras.cumulative else axis.nodes(extras.pixels)
    tops = np.cumsum([np.zeros(len(x)), *(np.interp(x, curve.x, curve.y) for curve in curves)], axis=0)
    totals: dict[float, float] = {}
    bases = []
    for curve in curves:
        bases.append([totals.get(stem.x, 0.0) for stem in curve.stems])
        totals |= {stem.x: totals.get(stem.x, 0.0) + stem.probability for stem in curve.stems}
    if covered is not None:
        is_known = (tops[-1] > _EMPTY * shown_height(x, tops[-1])) & (x >= covered[0]) & (x <= covered[1])
        tops /= np.where(is_known, tops[-1], np.nan)
        if len(known := np.flatnonzero(np.isfinite(tops[-1]))) > 1:
            x, tops = x[known[0] : known[-1] + 1], tops[:, known[0] : known[-1] + 1]
    stacked = []
    for k, curve in enumerate(curves):
        stems = []
        for stem, base in zip(curve.stems, bases[k], strict=True):
            unit = totals[stem.x] if are_shares else 1.0
            label = f"{totals[stem.x] / sum(c.weight for c in curves):.0%} at {stem.label.partition(' at ')[2]}"
            is_top = np.isclose(base + stem.probability, totals[stem.x])
            stems.append(
                replace(stem, probability=stem.probability / unit, base=base / unit, label=label if is_top else "")
            )
        stacked.append(replace(curve, x=x, y=tops[k + 1], base=tops[k], form="line", stems=stems))
    return stacked


def _without_needle(curve: Curve) -> Curve:
    top = shown_height(curve.x, curve.y) if curve.form == "line" else math.inf
    return replace(curve, y=np.minimum(curve.y, top), is_cut=True) if top < curve.y.max() else curve
