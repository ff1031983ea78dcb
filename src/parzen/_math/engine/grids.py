"""Sums on grids of two or three columns, to a tolerance relative to their peak."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from parzen._math.kernels.profiles import Profile
from parzen._math.sample import Floats, Sample

_EPSILON = 2.0**-52
_NARROW = 0.45  # Of a Gaussian's deviation, for spreading.


def spread_grid(
    sample: Sample, scales: Floats, profiles: Sequence[Profile], tolerance: float, axes: Sequence[Floats]
) -> Floats | None:
    """Add each point's terms to the nodes it reaches; None if those are too many.

    Where a Gaussian would reach many, a narrower one goes onto a coarser lattice, which is then smoothed.
    """
    from parzen._loops.lattice import MAX_WINDOW
    from parzen._math.engine.lattice import Axis, smooth_first_axis, spacing_ratio, spread

    plan, remaining = [], []
    for nodes, scale, profile in zip(axes, scales, profiles, strict=True):
        spacing = float(nodes[-1] - nodes[0]) / (len(nodes) - 1)
        blur = 8 * _EPSILON * max(abs(nodes[0]), abs(nodes[-1]))
        reach = profile.reach(tolerance / (8 * len(axes))) * scale + blur
        rest = 0.0
        if profile.is_gaussian and 2 * reach > 16 * spacing and blur < tolerance * scale / 16:
            narrow, rest = _NARROW * scale, math.sqrt(1 - _NARROW**2) * scale
            spacing = _NARROW * rest / spacing_ratio(len(axes), tolerance)
            nodes = np.arange(nodes[0] - reach - spacing, nodes[-1] + reach + 2 * spacing, spacing)
            scale, reach = narrow, _NARROW * reach
        plan.append(Axis(nodes, profile, float(scale), reach, int(2 * reach / spacing) + 1))
        remaining.append(rest)
    if any(min(axis.window, len(axis.nodes)) > MAX_WINDOW for axis in plan):
        return None
    grid = spread(sample, plan)
    for axis, targets, rest in zip(plan, axes, remaining, strict=True):
        grid = smooth_first_axis(grid, axis.nodes, targets, rest) / _NARROW if rest else np.moveaxis(grid, 0, -1)
    return np.ascontiguousarray(grid)
