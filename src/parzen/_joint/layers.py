"""Normal kernels that share a covariance. Points are warped, and shaped (q, m)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parzen._density.correlated import quadrant
from parzen._kernels.continuous import kernel_named
from parzen._sample import Floats, Sample
from parzen._sums.factors import Factor
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import Mesh, Sources, grid_points
from parzen._threads import cached_property

_PAIRS_AT_ONCE = 1 << 16
_CERTAIN = 8.5  # In deviations. A normal has less than 1e-17 beyond.
_FAINTEST = -700.0  # A log weight, relative to the largest.


@dataclass(frozen=True, eq=False)
class NormalLayer:
    """Kernels with one shape.

    Attributes
    ----------
    log_share : the log of the layer's probability
    centres, weights : (q, n), and (n,) that add up to 1
    root : the Cholesky factor of each kernel's covariance
    tables : for each discrete column, the probability of each level
    """

    log_share: float
    centres: Floats
    weights: Floats
    root: Floats
    tables: tuple[Floats, ...]
    workers: int | None = None

    @cached_property
    def mean(self) -> Floats:
        return (self.centres @ self.weights)[:, None]

    @cached_property
    def deviations(self) -> Floats:
        return np.linalg.norm(self.root, axis=1)

    @cached_property
    def inverse(self) -> Floats:
        return np.linalg.inv(self.root).astype(np.float64)

    @cached_property
    def log_peak(self) -> float:
        return self.log_share - float(np.log(self.root.diagonal() * math.sqrt(2 * math.pi)).sum())

    def whitened(self, points: Floats) -> Floats:
        return self.inverse @ (points - self.mean)

    @cached_property
    def _sources(self) -> Sources:
        return Sources(Sample.of(self.whitened(self.centres), self.weights, workers=self.workers))

    @cached_property
    def _radius(self) -> float:
        return float(np.linalg.norm(self.whitened(self.centres), axis=0).max())

    def log_bounds(self, whitened: Floats) -> Floats:
        """The most that the log density can be at some points. For a lone kernel, that is its value."""
        gaps = np.einsum("jm,jm->m", whitened, whitened)
        if len(self.weights) > 1:
            gaps = np.maximum(np.sqrt(gaps) - self._radius, 0) ** 2
        return self.log_peak - gaps / 2

    def add_logs(self, logs: Floats, points: Floats, offsets: Floats, rtol: float, spare: float) -> None:
        """Add this layer, times ``exp(offsets)``, to log densities. It may leave out ``spare`` times each."""
        whitened = self.whitened(points)
        bounds = self.log_bounds(whitened) + offsets
        (near,) = (bounds > logs + math.log(spare)).nonzero()
        if not near.size:
            return
        if len(self.weights) == 1:
            logs[near] = np.logaddexp(logs[near], bounds[near])
            return
        floor = float((logs[near] - offsets[near]).min()) + math.log(spare / rtol)
        logs[near] = np.logaddexp(logs[near], self.logs(whitened.take(near, axis=1), rtol, floor) + offsets[near])

    def logs(self, whitened: Floats, rtol: float, log_floor: float) -> Floats:
        """The log density, within ``rtol`` of the larger of itself and the floor."""
        factors = [Factor(kernel_named("gaussian").density, 1.0)] * len(whitened)
        scale = self.log_peak + len(whitened) * math.log(2 * math.pi) / 2
        return kernel_sum(self._sources, factors, whitened, rtol=rtol, log_floor=log_floor - scale).logs() + scale

    def on_grid(self, axes: Sequence[Floats], tolerance: float) -> tuple[tuple[slice, ...], Floats] | None:
        """Where among increasing axes the layer matters, and its density there, within ``tolerance`` of its peak.

        Warped axes are not even, so it is summed on a mesh and carried to them, as in ``planes.py``.
        """
        digits = math.log(2 * len(axes) / tolerance)
        reach = math.sqrt(2 * digits) * self.deviations
        lows, highs = self.centres.min(axis=1) - reach, self.centres.max(axis=1) + reach
        box = tuple(slice(*axis.searchsorted(ends)) for axis, *ends in zip(axes, lows, highs, strict=True))
        axes = [axis[part] for axis, part in zip(axes, box, strict=True)]
        if not (nodes := math.prod(map(len, axes))):
            return None
        covariance = self.root @ self.root.T
        least = np.linalg.eigvalsh(covariance / np.outer(self.deviations, self.deviations))[0]
        widths = self.deviations * math.sqrt(max(least, 1e-300) / 2)
        steps = widths * math.pi / math.sqrt(digits)
        lows = np.maximum(lows, [axis[0] for axis in axes] - reach)
        counts = np.ceil((np.minimum(highs, [axis[-1] for axis in axes] + reach) - lows) / steps) + 1
        if np.log(counts).sum() > math.log(2 * nodes):
            floor = self.log_peak + math.log(self.weights.max() * tolerance)
            logs = np.full(nodes, floor)
            self.add_logs(logs, grid_points(axes), np.zeros(nodes), tolerance, 1.0)
            return box, (np.exp(logs) - math.exp(floor)).reshape(list(map(len, axes)))
        mesh = [low + step * np.arange(count) for low, step, count in zip(lows, steps, counts, strict=True)]
        root = np.linalg.cholesky(covariance - np.diag(widths**2)).astype(np.float64)
        sources = Sources(Sample.of(self.centres, self.weights, workers=self.workers))
        factors = [Factor(kernel_named("gaussian").density, 1.0)] * len(axes)
        sums = kernel_sum(sources, factors, Mesh(mesh), rtol=tolerance, cholesky=root)
        values = sums.values(self.log_share - float(np.log(root.diagonal() * widths / steps).sum()))
        for axis, even, width in zip(axes, mesh, widths, strict=True):
            carriers = np.exp(np.maximum(((even[:, None] - axis) / width) ** 2 / -2, -100)) / math.sqrt(2 * math.pi)
            values = np.tensordot(values, carriers, (0, 0))
        return box, values

    def log_orthant(self, points: Floats, upper: bool, rtol: float) -> Floats:
        """The log of the layer's probability below (or above) each point, in at most two columns."""
        from scipy.special import log_ndtr, ndtr

        if not len(points):
            return np.full(points.shape[1], self.log_share)
        sign = -1 if upper else 1
        if len(points) == 1 and len(self.weights) == 1:
            return self.log_share + log_ndtr(sign * self.whitened(points)[0])
        if len(points) == 1:
            kernel = kernel_named("gaussian")
            factor = Factor(kernel.survival if upper else kernel.cumulative, 1.0)
            return self.log_share + kernel_sum(self._sources, [factor], self.whitened(points), rtol=rtol).logs()
        chances = np.empty(points.shape[1])
        for start in range(0, len(chances), step := max(_PAIRS_AT_ONCE // len(self.weights), 1)):
            x, y = (
                sign * (points[:, start : start + step, None] - self.centres[:, None]) / self.deviations[:, None, None]
            )
            each = ndtr(np.minimum(x, y)) * (np.minimum(x, y) > -_CERTAIN)
            is_cut = np.maximum(np.abs(x), np.abs(y)) < _CERTAIN
            each[is_cut] = quadrant(x[is_cut], y[is_cut], *self.root[1] / self.deviations[1])
            chances[start : start + step] = each @ self.weights
        with np.errstate(divide="ignore"):
            return self.log_share + np.log(np.maximum(chances, 0))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Floats, list[np.ndarray]]:
        """Random points, and the numbers of their levels."""
        centres = self.centres.take(self.weights.cumsum()[:-1].searchsorted(rng.random(size)), axis=1)
        codes = [table.cumsum()[:-1].searchsorted(rng.random(size)) for table in self.tables]
        return centres + self.root @ rng.standard_normal(centres.shape), codes

    def sliced(
        self, kept: list[int], tables: list[int], known: list[int], values: Floats, log_factor: float
    ) -> NormalLayer:
        """Some continuous and discrete columns, where the ``known`` continuous ones have these values."""
        k = len(known)
        root = np.array(np.linalg.qr(self.root[known + kept].T, "r"), np.float64).T
        root *= np.sign(root.diagonal())
        centres, weights = self.centres[kept], self.weights
        if known:
            gaps = np.linalg.solve(root[:k, :k], values[:, None] - self.centres[known])
            logs = np.log(weights) - np.einsum("jn,jn->n", gaps, gaps) / 2
            top = logs.max()
            is_live = logs - top > _FAINTEST
            weights = np.exp(logs[is_live] - top)
            log_factor += top + math.log(weights.sum()) - float(np.log(root.diagonal()[:k]).sum())
            weights /= weights.sum()
            centres = (centres + root[k:, :k] @ gaps)[:, is_live]
        if not kept:
            centres, weights = np.empty((0, 1)), np.ones(1)
        chosen = tuple(self.tables[j] for j in tables)
        return NormalLayer(self.log_share + log_factor, centres, weights, root[k:, k:], chosen, self.workers)

    def breaks(self) -> Floats:
        """For one column: points a deviation or two apart, wherever the layer has mass. Layers share a lattice."""
        step = 2.0 ** math.ceil(math.log2(self.deviations[0]))
        cells = np.unique(np.floor(self.centres[0, self.weights > 1e-18] / step))
        return step * np.unique(cells[:, None] + np.arange(-8, 10))
