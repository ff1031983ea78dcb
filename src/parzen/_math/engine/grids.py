"""Sums on evenly spaced grids, to a tolerance relative to their peak. Each route returns None where it does not fit."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from parzen._math.cells import accumulate
from parzen._math.engine.plain import plain_grid
from parzen._math.kernels.profiles import Profile, chebyshev_nodes, interpolate
from parzen._math.sample import Floats, Sample

_MAX_CELLS = 1 << 18
_EPSILON = 2.0**-52
_NARROW = 0.45  # Of a Gaussian's deviation, for spreading.


def moment_grid(
    sample: Sample, scale: float, profile: Profile, tolerance: float, axis: Floats, compiled: bool
) -> Floats | None:
    """One column: correlate cell moments with the profile's cubic on each cell.

    Cells are aligned with the grid and cut where a knot falls, so no cubic has to cross one.
    """
    spacing = float(axis[-1] - axis[0]) / (len(axis) - 1)
    # A cubic is off by |k''''| width⁴ / 3072; the polynomial kernels have the largest fourth derivatives.
    widest = scale * (tolerance * (1.0 if profile.support[1] < math.inf else 50.0)) ** 0.25
    per_node = math.ceil(spacing / widest)
    width = spacing / per_node
    reach = math.ceil(profile.reach(tolerance / 100) * scale / width) + 1
    count = (len(axis) - 1) * per_node + 2 * reach
    cuts = sorted({-knot * scale / width % 1.0 - 0.5 for knot in profile.knots if knot})
    blur = 4 * _EPSILON * (max(abs(axis[0]), abs(axis[-1])) + count * width)
    if len(cuts) > 2 or count > _MAX_CELLS or reach * len(axis) > 1 << 22 or blur > tolerance * scale / 16:
        return None
    margin = blur / width if profile.has_jumps else 0.0
    if profile.has_jumps and 0.5 - max(map(abs, cuts)) < 2 * margin:  # The jumps are where cells meet.
        cuts = [-0.5, 0.5]
    cells = accumulate(sample, axis[0] - reach * width, width, count, tuple(cuts), margin, compiled, margin > 0)

    edges = np.array([-0.5, *cuts, 0.5])
    centres, radii = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    offsets = centres[:, None] + radii[:, None] * chebyshev_nodes(4)
    distances = (reach - 0.5 - np.arange(2 * reach))[:, None, None] - offsets
    cubics = interpolate(profile(distances * width, scale))
    if cuts:
        cubics[:, radii < 1e-4, 1:] = 0  # A sliver's slopes are all rounding, but its moments about the centre are not.
        taps = np.einsum("cpj,pjk->cpk", cubics, _recentre(centres, np.maximum(radii, 1e-4))).ravel()
    else:
        taps = (cubics * [1, 2, 4, 8]).ravel()
    moments = cells.moments.ravel()
    windows = np.lib.stride_tricks.as_strided(moments, (len(axis), len(taps)), (32 * per_node * len(centres), 8))
    total = np.vecdot(windows, taps)
    if margin and (close := np.abs(cells.outside - cells.origin - count * width / 2) < count * width / 2).any():
        values, weights = np.unique(cells.outside[close], return_counts=True)
        if sample.weights is not None:
            weights = np.bincount(values.searchsorted(cells.outside[close]), cells.outside_weights[close])
        on_jumps = Sample.of(values, weights.astype(np.float64))
        total += plain_grid(on_jumps, np.array([scale]), [profile], [axis])
    return total


def _recentre(centres: Floats, radii: Floats) -> Floats:
    """For each part of a cell, the coefficient of tᵏ in ((t - centre) / radius)ʲ."""
    j, k = np.arange(4)[:, None], np.arange(4)
    binomials = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 2, 1, 0], [1, 3, 3, 1]])
    return binomials * (-centres[:, None, None]) ** np.maximum(j - k, 0) / radii[:, None, None] ** j


def spread_grid(
    sample: Sample, scales: Floats, profiles: Sequence[Profile], tolerance: float, axes: Sequence[Floats]
) -> Floats | None:
    """Up to three columns: add each point's terms to the nodes it reaches.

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
