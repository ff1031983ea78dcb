"""Cross-validation scores in several columns, with their gradients.

The log of every kernel between two rows is an inner product of their features, so a block of pairs costs one matrix
product, one ``exp`` and one more product.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from parzen._math.bandwidth.categories import Categorical, log_table
from parzen._math.domain import Domain
from parzen._math.sample import Floats, Sample
from parzen._math.threads import run_ranges

_BLOCK = 1 << 15  # Pairs that stay in cache.
_PAIRS_PER_TASK = 1 << 19
_LEAST_EXPONENT = -600.0
_IMAGE_REACH = 8.0  # Starting bandwidths.
_MOST_IMAGES = 4  # For each row.


class Score(NamedTuple):
    """A value, and its gradients: in a change T → T(I + ε) of the whitening, and in the smoothing weights."""

    value: float
    stretch: Floats
    smoothing: Floats


class JointScores:
    """Scores of a weighted sample whose first columns are continuous, with bandwidths near 1, and the rest categorical.

    The kernel is the standard normal density of ``x @ whitening``, times the categories' kernels.
    """

    def __init__(self, sample: Sample, domains: Sequence[Domain], kernels: Sequence[Categorical]) -> None:
        assert sample.weights is not None
        self.kernels, self.workers, self.weights = kernels, sample.workers, sample.weights / sample.total
        self.own = np.full(sample.rows, 1 / sample.total) if sample.is_counts else self.weights
        self.size = sample.effective_size
        self.places, self.owners = _with_images(sample.columns[: len(domains)].T, domains)
        self.categories = [np.unique(column, return_inverse=True) for column in sample.columns[len(domains) :]]
        self.indicators = [np.eye(len(codes))[rows[self.owners]] for codes, rows in self.categories]
        with np.errstate(divide="ignore"):
            self._log_rest = np.log(np.maximum(1 - self.own / self.weights, 0.0))

    def likelihood(self, whitening: Floats, smoothing: Floats) -> Score:
        """The weighted mean of the logs of the leave-one-out estimates."""
        score = self._sum(whitening, smoothing, convolved=False, logs=True)
        return score._replace(value=score.value - float(self.weights @ np.log1p(-self.own)))

    def least_squares(self, whitening: Floats, smoothing: Floats) -> Score:
        """∫f̂² minus twice the mean of the leave-one-out estimates."""
        square = self._sum(whitening / math.sqrt(2), smoothing, convolved=True, logs=False)
        left_out = self._sum(whitening, smoothing, convolved=False, logs=False)
        factor = 2 * self.size / (self.size - 1)
        return Score(*(first - factor * second for first, second in zip(square, left_out, strict=True)))  # type: ignore[operator, arg-type]

    def _sum(self, whitening: Floats, smoothing: Floats, convolved: bool, logs: bool) -> Score:
        """Σᵢ wᵢ fᵢ or Σᵢ wᵢ log fᵢ, where fᵢ = Σⱼ wⱼ Kᵢⱼ leaves one observation out unless the kernel is convolved."""
        count, q = len(self.weights), len(whitening)
        z, masses = self.places @ whitening, self.weights[self.owners]
        tables = [
            log_table(kernel, codes, weight, convolved)
            for kernel, (codes, _), weight in zip(self.kernels, self.categories, smoothing, strict=True)
        ]
        half_squares, ones = -0.5 * np.einsum("ij,ij->i", z, z), np.ones(len(z))
        rows_of_tables = [table[rows] for (table, _), (_, rows) in zip(tables, self.categories, strict=True)]
        targets = np.column_stack([half_squares[:count], z[:count], *rows_of_tables, ones[:count]])
        features = np.column_stack([ones, z, *self.indicators, half_squares])
        sources, carried = np.ascontiguousarray(features.T), features[:, :-1] * masses[:, None]
        sums, shifts = np.empty((count, carried.shape[1])), np.zeros(count)

        def block(rows: slice, rescaled: bool = False) -> Floats:
            terms = targets[rows] @ sources
            if not convolved:
                terms.reshape(-1)[rows.start :: len(z) + 1][: len(terms)] += self._log_rest[rows]
            if rescaled:
                shifts[rows] = terms.max(axis=1)
                terms -= shifts[rows, None]
            np.exp(np.clip(terms, _LEAST_EXPONENT, 1.0, out=terms), out=terms)
            sums[rows] = terms @ carried
            if logs and not rescaled and sums[rows, 0].min() < 1e-200:
                return block(rows, rescaled=True)
            return (self.weights[rows] / sums[rows, 0] if logs else self.weights[rows]) @ terms

        def add_range(start: int, stop: int) -> Floats:
            step = max(_BLOCK // len(z), 8)
            return np.sum([block(slice(first, min(first + step, stop))) for first in range(start, stop, step)], axis=0)

        pulls = masses * sum(run_ranges(add_range, count, _PAIRS_PER_TASK // len(z), self.workers))
        log_height = np.linalg.slogdet(whitening)[1] - q / 2 * math.log(2 * math.pi)
        shares = sums * (self.weights / sums[:, 0] if logs else self.weights)[:, None]
        mass, cross = float(shares[:, 0].sum()), z[:count].T @ shares[:, 1 : q + 1]
        pulls[:count] += shares[:, 0]
        stretch = mass * np.eye(q) - (z.T * pulls) @ z + cross + cross.T
        by_category = np.split(shares[:, q + 1 :], np.cumsum([len(codes) for codes, _ in self.categories]), axis=1)
        slopes = np.array(
            [
                np.vdot(slope[rows], part)
                for (_, slope), (_, rows), part in zip(tables, self.categories, by_category, strict=False)
            ]
        )
        if logs:
            return Score(float(self.weights @ (np.log(sums[:, 0]) + shifts) + log_height), stretch, slopes)
        height = math.exp(log_height)
        return Score(mass * height, stretch * height, slopes * height)


def _with_images(places: Floats, domains: Sequence[Domain]) -> tuple[Floats, np.ndarray]:
    """The rows, then their nearest reflections or periodic copies beyond the domains' ends; and the row behind each."""
    count = len(places)
    owners, depths = np.arange(count), np.zeros(count)
    for position, domain in enumerate(domains):
        if domain.is_whole_line:
            continue
        x, length = places[:, position], domain.high - domain.low
        images = (
            np.append(x - length, x + length) if domain.periodic else np.append(2 * domain.low - x, 2 * domain.high - x)
        )
        image_depths = np.tile(depths, 2) + np.maximum(domain.low - images, images - domain.high) ** 2
        near = np.flatnonzero(image_depths < _IMAGE_REACH**2)
        copies = places[near % len(x)]
        copies[:, position] = images[near]
        places, owners = np.vstack([places, copies]), np.append(owners, owners[near % len(x)])
        depths = np.append(depths, image_depths[near])
        kept = np.argsort(depths, kind="stable")[: (1 + _MOST_IMAGES) * count]
        places, owners, depths = places[kept], owners[kept], depths[kept]
    return places, owners
