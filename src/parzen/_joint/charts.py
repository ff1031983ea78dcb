"""One chart of a table's density: a warp for each continuous column, and layers of kernels on the warped columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from parzen._joint.batches import LayerBatch
from parzen._joint.layers import NormalLayer
from parzen._joint.planes import CarriedLayer, Plane
from parzen._joint.warps import Warp
from parzen._sample import Floats
from parzen._threads import cached_property, run_ranges

NEGLIGIBLE = -45.0
"""A log share under which a layer adds nothing to a grid or an integral."""

_GRID_DEPTH = 2e-3  # Of rtol, for each kernel. Their errors add up, and a warp can magnify them.
_MOST_BATCHED = 2048  # Kernels. A larger layer repays the planning and the tree of its own ``kernel_sum``.
_TERMS_A_TASK = 1 << 24
_MANY_TERMS = 1 << 27  # From so many pairs, and so many points, condensing a plane's layers pays.
_MANY_POINTS = 1 << 13
_NODES = (1 << 18, 1 << 20)  # Of the condensed layer: for fewer points than the first, and for more.


@dataclass(frozen=True, eq=False)
class WarpedLayers:
    warps: tuple[Warp, ...]
    layers: tuple[NormalLayer, ...]

    def forward(self, points: Floats, within: float | None = 0.5) -> tuple[Floats, Floats]:
        """The warped points, and the log of the Jacobian."""
        warped, logs = np.empty(points.shape), np.zeros(points.shape[1])
        for j, warp in enumerate(self.warps):
            warped[j], slopes = warp.forward(points[j], within)
            logs += slopes
        return warped, logs

    def add_logs(self, logs: Floats, points: Floats, codes: np.ndarray, within: float | None, rtol: float) -> Floats:
        """Log densities with this chart's added, within ``rtol`` of the sum."""
        warped, slopes = self.forward(points, within)
        is_inside = slopes > -np.inf
        slopes[~is_inside] = 0
        return np.where(is_inside, self.add_warped_logs(logs - slopes, warped, codes, rtol) + slopes, logs)

    def add_warped_logs(self, logs: Floats, warped: Floats, codes: np.ndarray, rtol: float) -> Floats:
        """The same for the density of the warped columns."""
        is_many = len(logs) * self._sum.kernels > _MANY_TERMS and len(logs) > _MANY_POINTS
        if len(self.warps) != 2 or len(codes) or not is_many:
            return self._sum.added_to(logs, warped, codes, rtol)
        nodes = _NODES[len(logs) > _NODES[0]]
        if (rtol, nodes) not in self._condensed:
            condensed = self._plane.condensed(rtol / 4, nodes, self.layers[0].workers)
            rest = () if condensed is None else tuple(compress(self.layers, ~condensed.is_replaced))
            self._condensed[rtol, nodes] = condensed, LayerSum(rest)
        condensed, narrow = self._condensed[rtol, nodes]
        if condensed is None:
            return self._sum.added_to(logs, warped, codes, rtol)
        whitened = condensed.layer.whitened(warped)
        is_inside = ((whitened > condensed.box[0, :, None]) & (whitened < condensed.box[1, :, None])).all(axis=0)
        least = condensed.log_error - math.log(rtol / 4)
        wide = condensed.layer.logs(whitened * is_inside, rtol / 4, least)
        found = narrow.added_to(np.logaddexp(logs, wide), warped, codes, rtol / 4)
        (unsure,) = (~is_inside | (found < least)).nonzero()
        found[unsure] = self._sum.added_to(logs[unsure], warped[:, unsure], codes[:, unsure], rtol)
        return found

    def grid(self, axes: Sequence[Floats], rtol: float) -> Floats:
        """The density on some axes, within ``rtol`` of its peak."""
        pairs = [warp.forward(axis, None) for warp, axis in zip(self.warps, axes, strict=True)]
        orders = [warped.argsort(kind="stable") for warped, _ in pairs]  # A bound's image lies further in.
        ordered = [warped[order] for (warped, _), order in zip(pairs, orders, strict=True)]
        if len(axes) == 2:
            grid = self._plane.on_axes(ordered[0], ordered[1], rtol / 2, _GRID_DEPTH)
        else:
            grid = np.zeros(list(map(len, axes)))
            for layer in self.layers:
                if layer.log_share > NEGLIGIBLE and (found := layer.on_grid(ordered, rtol * _GRID_DEPTH)):
                    grid[found[0]] += found[1]
        for j, ((_, slopes), order) in enumerate(zip(pairs, orders, strict=True)):
            grid = grid.take(order.argsort(), axis=j) if (np.diff(order) < 0).any() else grid
            grid.swapaxes(j, -1)[...] *= np.exp(slopes)
        return grid

    @cached_property
    def _sum(self) -> LayerSum:
        return LayerSum(self.layers)

    @cached_property
    def _plane(self) -> Plane:
        return Plane.of(self.layers)

    @cached_property
    def _condensed(self) -> dict[tuple[float, int], tuple[CarriedLayer | None, LayerSum]]:
        return {}


class LayerSum:
    """Layers in the order that sums them quickest: the more of a density is known, the more terms can be left out."""

    def __init__(self, layers: Sequence[NormalLayer]) -> None:
        ordered = sorted(layers, key=lambda layer: (len(layer.weights) > 1, -layer.log_share))
        small = [layer for layer in ordered if len(layer.weights) <= _MOST_BATCHED]
        self.kernels = sum(len(layer.weights) for layer in layers)
        self._layers = ordered
        self._batch = LayerBatch.of(small) if small else None

    def added_to(self, logs: Floats, points: Floats, codes: np.ndarray, rtol: float) -> Floats:
        spare = rtol / 2 / max(len(self._layers), 1)
        logs = logs.copy()
        if (batch := self._batch) is not None:

            def add(start: int, stop: int) -> None:
                part = slice(start, stop)
                logs[part] = batch.add_logs(logs[part], points[:, part], codes[:, part].copy(), rtol / 2, spare)

            run_ranges(add, len(logs), max(_TERMS_A_TASK // len(batch.weights), 128), self._layers[0].workers)
        for layer in self._layers:
            if len(layer.weights) > _MOST_BATCHED:
                offsets = np.log(np.concatenate([[], *layer.tables]))[codes].sum(axis=0)
                layer.add_logs(logs, points, offsets, rtol / 2, spare)
        return logs
