"""Random points from a mixture."""

from __future__ import annotations

import numpy as np

from parzen._math.categories import CategoryKernel
from parzen._math.mixture import Component, Mixture
from parzen._math.sample import Floats


def draw(mixture: Mixture, size: int, rng: np.random.Generator) -> Floats:
    """Pick points by weight and add kernel noise. Reject what leaves the box or is cancelled by negative components."""
    positive = mixture.positive_part()
    totals = np.array([part.coefficient * part.sample.total for part in positive.components])
    batches, missing = [np.empty((mixture.dimension, 0))], size
    while missing > 0:
        count = min(int(1.05 * missing * totals.sum() / mixture.mass) + 16, 1 << 22) if mixture.bounded else missing
        if len(totals) == 1:
            points = _from_component(mixture, positive.components[0], count, rng)
        else:
            points, owners = (
                np.empty((mixture.dimension, count)),
                rng.choice(len(totals), count, p=totals / totals.sum()),
            )
            for index, part in enumerate(positive.components):
                points[:, owners == index] = _from_component(mixture, part, np.count_nonzero(owners == index), rng)
        if mixture.bounded:
            points = points[:, ~mixture.is_outside(points)]
        if positive is not mixture:
            points = points[:, rng.random(points.shape[1]) * positive.pdf(points) <= mixture.pdf(points)]
        batches.append(points[:, :missing])
        missing -= points.shape[1]
    return batches[1] if len(batches) == 2 else np.hstack(batches)


def _from_component(mixture: Mixture, part: Component, size: int, rng: np.random.Generator) -> Floats:
    sample = part.sample
    if sample.weights is None:
        rows = rng.integers(sample.rows, size=size)
    else:
        rows = rng.permutation(np.repeat(np.arange(sample.rows), rng.multinomial(size, sample.weights / sample.total)))
    points = sample.columns.take(rows, axis=1)
    if mixture.root is not None:
        return points + part.factor * mixture.root @ rng.standard_normal((mixture.dimension, size))
    for column, kernel, scale in zip(points, mixture.kernels, mixture.scales_of(part), strict=True):
        noise = kernel.draw(size, rng)
        column += np.multiply(noise, scale, out=noise)
        if isinstance(kernel, CategoryKernel) and not kernel.is_ordered:
            column %= kernel.levels
    return points
