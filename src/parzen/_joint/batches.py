"""Many layers in a few arrays. A call of ``kernel_sum`` for each would take longer than the small ones' terms do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from parzen import _loops
from parzen._compiler import aligned_zeros
from parzen._joint.layers import NormalLayer
from parzen._joint.pilots import inverted, log_heights
from parzen._sample import Floats
from parzen._sums.packing import LOG2_E
from parzen._threads import cached_property

_QUICK_RTOL = 3e-8  # From here, the quick exponential is close enough.


@dataclass(frozen=True, eq=False)
class LayerBatch:
    """L layers. Layer k has the kernels ``starts[k]:starts[k + 1]``, and at least one.

    Attributes
    ----------
    log_shares, means, inverses, tables : (L,), (L, q), (L, q, q) and (L, levels), as in a pilot
    offsets : (q, N) from its layer's mean to each kernel, whitened
    weights : (N,) that add up to 1 in each layer
    """

    log_shares: Floats
    means: Floats
    inverses: Floats
    tables: Floats
    starts: np.ndarray
    offsets: Floats
    weights: Floats

    @classmethod
    def of(cls, layers: Sequence[NormalLayer]) -> LayerBatch:
        inverses = inverted(np.array([layer.root for layer in layers]))
        offsets = [inverse @ (layer.centres - layer.mean) for layer, inverse in zip(layers, inverses, strict=True)]
        return cls(
            np.array([layer.log_share for layer in layers]),
            np.array([layer.mean[:, 0] for layer in layers]),
            inverses,
            np.array([np.concatenate([[], *layer.tables]) for layer in layers]),
            np.cumsum([0, *(len(layer.weights) for layer in layers)]),
            np.hstack(offsets),
            np.concatenate([layer.weights for layer in layers]),
        )

    def in_runs(self, most: int) -> LayerBatch:
        """The same, with each layer cut into runs of so many. If near kernels are together, few reach a point."""
        starts = np.concatenate([np.arange(first, last, most) for first, last in pairwise(self.starts.tolist())])
        owners = self.starts.searchsorted(starts, "right") - 1
        sizes = np.diff(starts, append=len(self.weights))
        shares = np.add.reduceat(self.weights, starts)
        middles = np.add.reduceat(self.offsets, starts, axis=1) / sizes
        return LayerBatch(
            self.log_shares[owners] + np.log(shares),
            self.means[owners] + np.einsum("kij,jk->ki", inverted(self.inverses)[owners], middles),
            self.inverses[owners],
            self.tables[owners],
            np.append(starts, len(self.weights)),
            self.offsets - middles.repeat(sizes, axis=1),
            self.weights / shares.repeat(sizes),
        )

    def add_logs(self, logs: Floats, points: Floats, codes: np.ndarray, rtol: float, spare: float) -> Floats:
        """Log densities with these layers added. Each may be left out where it is under ``spare`` of the sum."""
        return self._added(logs, points, codes, (self._log2_peaks, self._radii, LOG2_E / 2), spare, rtol > _QUICK_RTOL)

    def add_rough_logs(self, logs: Floats, points: Floats, codes: np.ndarray, width: float, spare: float) -> Floats:
        """The same, if each layer is about a normal ``1 / width`` times as wide as its kernels."""
        tops = self._log2_peaks + len(points) * math.log2(width)
        return self._added(logs, points, codes, (tops, np.full(len(tops), 1e-9), LOG2_E * width**2 / 2), spare, True)

    def _added(
        self, logs: Floats, points: Floats, codes: np.ndarray, bounds: tuple, spare: float, is_quick: bool
    ) -> Floats:
        chunks = aligned_zeros((2, len(points), _loops.layers.CHUNK))
        room = (chunks[0], chunks[1], aligned_zeros((np.diff(self.starts).max() + _loops.simd.LANES,)))
        found = logs * LOG2_E
        points = np.require(points, np.float64, ["C", "W"])
        _loops.layers.add_layers(self._for_loops, bounds, math.log2(spare), is_quick, points, codes, found, room)
        return found / LOG2_E

    @cached_property
    def _log2_peaks(self) -> Floats:
        return (self.log_shares + log_heights(self.inverses)) * LOG2_E

    @cached_property
    def _radii(self) -> Floats:
        return np.sqrt(np.maximum.reduceat(np.square(self.offsets).sum(axis=0), self.starts[:-1]))

    @cached_property
    def _for_loops(self) -> tuple:
        q, count = self.offsets.shape
        kernels = np.zeros((q + 1, count + _loops.simd.LANES))  # The last vector runs past the end.
        kernels[:q, :count] = self.offsets
        kernels[q, :count] = np.log2(self.weights)
        return self._log2_peaks, self.means, self.inverses, np.log2(self.tables), self.starts, kernels
