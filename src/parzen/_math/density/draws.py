"""Random points from a mixture."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from parzen._math.density.mixture import Component, Mixture
from parzen._math.density.quantiles import quantiles
from parzen._math.kernels.categories import CategoryKernel
from parzen._math.sample import Floats, Sample

_BATCH_VALUES = 1 << 21


def draw(mixture: Mixture, size: int, rng: np.random.Generator) -> Floats:
    """Pick points by weight and add kernel noise. Reject what leaves the box or is cancelled by negative components."""
    positive = mixture.positive_part()
    totals = np.array([part.coefficient * part.sample.total for part in positive.components])
    if mixture.dimension == 1 and mixture.mass < totals.sum() / 100:  # Nearly everything would be rejected.
        return quantiles(mixture, rng.random(size))[None]
    batches, missing = [np.empty((mixture.dimension, 0))], size
    while missing > 0:
        count = min(int(1.05 * missing * totals.sum() / mixture.mass) + 16, 1 << 22) if mixture.bounded else missing
        if len(totals) == 1:
            points = _from_component(mixture, positive.components[0], count, rng)
        else:
            counts = rng.multinomial(count, totals / totals.sum()).tolist()
            parts = [_from_component(mixture, p, k, rng) for p, k in zip(positive.components, counts, strict=True)]
            points = np.hstack(parts).take(rng.permutation(count), axis=1)
        if mixture.bounded:
            points = points[:, ~mixture.is_outside(points)]
        if positive is not mixture:
            points = points[:, rng.random(points.shape[1]) * positive.pdf(points) <= mixture.pdf(points)]
        batches.append(points[:, :missing])
        missing -= points.shape[1]
    return batches[1] if len(batches) == 2 else np.hstack(batches)


def draw_rows(sample: Sample, size: int, rng: np.random.Generator) -> Floats:
    """Rows of a sample, drawn with replacement by their weights."""
    if sample.weights is None:
        return sample.columns.take(rng.integers(sample.rows, size=size), axis=1)
    running = np.cumsum(sample.weights)
    rows = running[:-1].searchsorted(np.sort(rng.random(size)) * running[-1], "right")  # Sorted, to stay in cache.
    return sample.columns.take(rng.permutation(rows), axis=1)


def _from_component(mixture: Mixture, part: Component, size: int, rng: np.random.Generator) -> Floats:
    points = draw_rows(part.sample, size, rng)
    if mixture.root is not None:
        return points + part.factor * mixture.root @ rng.standard_normal((mixture.dimension, size))
    for column, kernel, scale in zip(points, mixture.kernels, mixture.scales_of(part), strict=True):
        noise = kernel.draw(size, rng)
        column += np.multiply(noise, scale, out=noise)
        if isinstance(kernel, CategoryKernel) and not kernel.is_ordered:
            column %= kernel.levels
    return points


def at_seeded_draws(function: Callable[[Floats], Floats], mixture: Mixture, size: int) -> Floats:
    """A function's values at the same random points every time, drawn in batches where the columns are many."""
    rng, batch = np.random.default_rng(0), _BATCH_VALUES // mixture.dimension
    return np.concatenate([function(draw(mixture, min(batch, size - done), rng)) for done in range(0, size, batch)])
