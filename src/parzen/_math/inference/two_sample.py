"""A test that two weighted samples have the same density.

It looks at the integrated squared difference of their Gaussian estimates (Anderson, Hall and Titterington 1994) and at
their largest standardised difference, each at three bandwidths, and takes whichever stands out most. All is computed
on cells chosen blind to which sample a point is from, so their coarseness can cost power but not change the level.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from parzen._math.inference import binning
from parzen._math.inference.smoothers import Smoother
from parzen._math.sample import Floats, Sample

_WIDTHS = (0.5, 1.5, 4.5)  # Multiples of the bandwidth.
_MAX_CELLS = 1024
_MAX_PERMUTED = 2000  # Observations in the smaller sample.
_BATCH = 1000


def equal_density_test(
    first: Sample, second: Sample, smoothers: Sequence[Smoother], draws: int, rng: np.random.Generator
) -> tuple[float, float]:
    """The statistic and its p-value."""
    rows = np.hstack([first.columns, second.columns])
    labels, count = binning.cells(rows, [smoother.deviation / 2 for smoother in smoothers])
    centres = binning.centroids(rows, None, labels, count)[0]
    if count > _MAX_CELLS:
        centres, nearest = _merged(centres, smoothers, rng)
        labels, count = nearest[labels], _MAX_CELLS
    sums, squares, fourths = zip(
        *map(_power_sums, (first, second), np.split(labels, [first.rows]), (count, count)), strict=True
    )
    shares = sums[0] / first.total, sums[1] / second.total

    sizes = first.effective_size, second.effective_size
    pooled = (shares[0] * sizes[0] + shares[1] * sizes[1]) / sum(sizes)

    is_plain = all(sample.weights is None or sample.is_counts for sample in (first, second))
    counts = sums[0] + sums[1]
    if is_plain and min(first.total, second.total) <= _MAX_PERMUTED and counts.sum() < 1e9 and not (counts % 1).any():

        def null(size: int) -> Floats:
            drawn = rng.multivariate_hypergeometric(counts.astype(np.int64), round(first.total), size)
            return drawn / first.total - (counts - drawn) / second.total

    else:

        def null(size: int) -> Floats:
            errors = _noise(squares[0], fourths[0], size, rng) / first.total
            errors -= _noise(squares[1], fourths[1], size, rng) / second.total
            return errors - errors.sum(axis=1, keepdims=True) * pooled

    distances = _squared_distances(centres, centres, smoothers)
    grams = [np.exp(-np.minimum(distances / (4 * width**2), 30), dtype=np.float32) for width in _WIDTHS]

    # A few observations are added to each local variance, so that a lone one cannot stand out.
    precisions = [1 / (pooled @ gram**2 + 2 / min(sizes)).astype(np.float32) for gram in grams]

    def statistics(differences: Floats) -> Floats:
        rows, differences = [], differences.astype(np.float32)
        for gram, precision in zip(grams, precisions, strict=True):
            smooth = differences @ gram
            rows += [np.einsum("dc,dc->d", smooth, differences), (smooth * smooth * precision).max(axis=1)]
        return np.array(rows, np.float64)

    batches = [statistics(null(min(_BATCH, draws - start))) for start in range(0, draws, _BATCH)]
    table = np.hstack([statistics((shares[0] - shares[1])[None]), *batches])
    # The observed value is standardised along with the draws, which keeps a permutation test exact.
    middle, high, top = np.quantile(table, [0.5, 0.95, 1], axis=1)[..., None]
    scores = ((table - middle) / np.maximum(high - middle, 1e-3 * top + 1e-30)).max(axis=0)
    return float(scores[0]), float(np.mean(scores >= scores[0] - 1e-4))  # Ties differ by rounding.


def _power_sums(sample: Sample, labels: np.ndarray, count: int) -> list[np.ndarray]:
    """Σw, Σw² and Σw⁴ in each cell. A row that stands for several observations counts them as of equal weight."""
    weights, squares = sample.weights, sample.squared_weights().weights
    if weights is None or squares is None:
        return [np.bincount(labels, None, count)] * 3
    return [np.bincount(labels, terms, count) for terms in (weights, squares, squares * (squares / weights) ** 2)]


def _noise(squares: Floats, fourths: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Each cell's sum of weights, as if every observation were given a random sign (the wild bootstrap).

    A sign and a normal variable are mixed so as to have the variance and the fourth moment of that sum.
    """
    signed = np.minimum(np.sqrt(fourths), squares)
    errors = rng.standard_normal((size, len(squares))) * np.sqrt(squares - signed)
    return errors + (2.0 * rng.integers(0, 2, errors.shape, np.int8) - 1) * np.sqrt(signed)


def _merged(centres: Floats, smoothers: Sequence[Smoother], rng: np.random.Generator) -> tuple[Floats, np.ndarray]:
    """Some of the centres, and the nearest of those to each."""
    labels, widths = np.arange(centres.shape[1]), np.array([smoother.deviation for smoother in smoothers])
    while centres.shape[1] > 64 * _MAX_CELLS:  # A coarser lattice is quicker than a search from so many.
        coarser, count = binning.cells(centres, widths)
        if count < 4 * _MAX_CELLS:
            break
        centres, labels, widths = binning.centroids(centres, None, coarser, count)[0], coarser[labels], 1.4 * widths
    kept = centres[:, rng.choice(centres.shape[1], _MAX_CELLS, replace=False)]
    blocks = np.array_split(centres, -(-centres.shape[1] // 128), axis=1)
    return kept, np.concatenate([_squared_distances(block, kept, smoothers).argmin(axis=1) for block in blocks])[labels]


def _squared_distances(these: Floats, those: Floats, smoothers: Sequence[Smoother]) -> Floats:
    """In bandwidths, along the chord on a circle. Different categories are four bandwidths apart."""
    total = np.zeros((these.shape[1], those.shape[1]))
    for these_values, those_values, smoother in zip(these, those, smoothers, strict=True):
        gaps = these_values[:, None] - those_values
        if smoother.domain.periodic:
            diameter = (smoother.domain.high - smoother.domain.low) / np.pi
            gaps = diameter * np.sin(gaps / diameter)
        elif smoother.is_discrete:
            gaps = np.sign(gaps)
        gaps /= smoother.deviation
        total += np.square(gaps, out=gaps)
    return total
