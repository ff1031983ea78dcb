"""Draws of an estimate's standardised noise over many points at once.

The data enter through the sum of w² in each small cell, which is multiplied by one normal variable in each draw.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from parzen._math.inference import binning
from parzen._math.inference.evidence import Evidence
from parzen._math.inference.limits import normal_critical
from parzen._math.sample import Floats

_CELL = 0.5  # Widths of the data's cells and least spacing of the points, in bandwidths.
_SPACING = 0.2, 1 / 3
_MAX_PRODUCTS = 1 << 26  # For one draw.
_MAX_MATRIX = 1 << 24
_BATCH = 1 << 20

Noise = Callable[[int, np.random.Generator], np.ndarray]
"""Makes a number of draws, shaped (points, draws)."""


def draw_count(level: float, dimension: int) -> int:
    """Enough draws to put 100 beyond the critical value, or 25 where each draw is a surface."""
    return math.ceil((100 if dimension == 1 else 25) / min(max(1 - level, 0.001), 0.05) - 1e-6)


def band_critical(noise: Noise | None, points: int, level: float, draws: int, rng: np.random.Generator) -> float:
    """The bound that the noise keeps at all points with this chance. Without draws, one that is never too small."""
    most = normal_critical(level, points)
    if noise is None or points == 1 or level > 0.999:
        return most
    lowest, highest = extremes(noise, draws, rng)
    return float(np.clip(np.quantile(np.maximum(highest, -lowest), level), normal_critical(level), most))


def extremes(noise: Noise, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The least and the greatest value in each draw."""
    lowest, highest, batch = np.empty(draws), np.empty(draws), 8
    start = 0
    while start < draws:
        values = noise(min(batch, draws - start), rng)
        part = slice(start, start + values.shape[1])
        lowest[part], highest[part] = values.min(axis=0), values.max(axis=0)
        start, batch = part.stop, max(8, _BATCH // max(len(values), 1024))
    return lowest, highest


def thinned(evidence: Evidence, points: Floats) -> Floats:
    """One point from each group whose noise is nearly the same."""
    return points[:, binning.members(*binning.cells(points, _spacings(evidence)))]


def _spacings(evidence: Evidence) -> list[float]:
    return [s.deviation * _SPACING[len(evidence.smoothers) > 1] for s in evidence.smoothers]


def matrix_noise(loadings: Floats) -> Noise:
    """Noise from its (points, sources) loadings on independent normal variables."""
    norms = np.sqrt(np.einsum("ij,ij->i", loadings, loadings))
    unit = _single(loadings / np.maximum(norms, 1e-300)[:, None])
    return lambda draws, rng: unit @ rng.standard_normal((unit.shape[1], draws), np.float32)


def _single(values: Floats) -> np.ndarray:
    """Single precision, without the tiny values whose products are slow."""
    return np.where(np.abs(values) > 1e-9, values, 0).astype(np.float32)


def sampling_noise(evidence: Evidence, points: Floats) -> Noise | None:
    """The noise of independent observations; None where drawing it would take too long."""
    smoothers, rows, weights = evidence.smoothers, evidence.squared.columns, evidence.squared.weights
    is_near = np.ones(rows.shape[1], bool)
    for s, values, x, low, high in zip(
        smoothers, rows, points, evidence.squared.low, evidence.squared.high, strict=True
    ):
        if not s.domain.periodic and max(x.min() - low, high - x.max()) > 8 * s.reach:
            is_near &= (values >= x.min() - s.reach) & (values <= x.max() + s.reach)
    if not is_near.any():
        return None
    if not is_near.all():
        rows, weights = rows[:, is_near], None if weights is None else weights[is_near]
    row_axes = [binning.axis_cells(v, s.deviation * _CELL) for v, s in zip(rows, smoothers, strict=True)]
    point_axes = [binning.axis_cells(x, width) for x, width in zip(points, _spacings(evidence), strict=True)]
    (labels, sources), (groups, targets) = binning.joint_cells(row_axes), binning.joint_cells(point_axes)
    sizes, counts = [size for _, size in row_axes], [count for _, count in point_axes]
    by_axis = sum(math.prod(counts[: j + 1]) * math.prod(sizes[j:]) for j in range(len(sizes)))
    if sources * targets <= min(4 * by_axis, _MAX_MATRIX):
        centres, squares = binning.centroids(rows, weights, labels, sources)
        return matrix_noise(evidence.influence(points[:, binning.members(groups, targets)], centres) * np.sqrt(squares))
    if by_axis > _MAX_PRODUCTS or max(size * count for size, count in zip(sizes, counts, strict=True)) > _MAX_MATRIX:
        return None

    # The kernel is a product, so a lattice of cells is smoothed one axis at a time.
    occupied = np.ravel_multi_index([index[binning.members(labels, sources)] for index, _ in row_axes], sizes)
    wanted = np.ravel_multi_index([index[binning.members(groups, targets)] for index, _ in point_axes], counts)
    totals = np.bincount(labels, weights, sources)
    roots = _single(np.sqrt(totals / totals.max()))[:, None]
    matrices = [
        _single(s.matrix(x[binning.members(*point_axis)], binning.centroids(v[None], weights, *row_axis)[0][0]))
        for s, x, v, point_axis, row_axis in zip(smoothers, points, rows, point_axes, row_axes, strict=True)
    ]

    def smoothed(values: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
        lattice = np.zeros((math.prod(sizes), values.shape[1]), values.dtype)
        lattice[occupied] = values
        for j, matrix in enumerate(matrices):
            lattice = matrix @ lattice.reshape(math.prod(counts[:j]), sizes[j], -1)
        return lattice.reshape(-1, values.shape[1])[wanted]

    norms = np.sqrt(smoothed(np.square(roots, dtype=float), [np.square(m, dtype=float) for m in matrices]))
    inverse = (1 / np.maximum(norms, 1e-30)).astype(np.float32)
    return lambda draws, rng: smoothed(roots * rng.standard_normal((sources, draws), np.float32), matrices) * inverse


def range_pvalues(noise: Noise | None, points: int, rises: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """The chance that the noise spans each rise, or Bonferroni's bound over the pairs of points if that is less."""
    bound = np.minimum([points * (points - 1) * math.erfc(rise / 2) / 2 for rise in rises], 1.0)
    if noise is None:
        return bound
    lowest, highest = extremes(noise, draws, rng)
    return np.minimum(bound, 1 - np.sort(highest - lowest).searchsorted(rises) / (draws + 1))
