"""Random points from a mixture."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from parzen._math.density.mixture import Component, Mixture
from parzen._math.density.quantiles import quantiles
from parzen._math.folded import Fold
from parzen._math.kernels.categories import CategoryKernel
from parzen._math.kernels.continuous import Kernel
from parzen._math.sample import Floats, Sample

_BATCH_VALUES = 1 << 21
_LEAST_TRIES = 512  # In a round of rejection, so that a few stubborn rows do not take many rounds.


def draw(mixture: Mixture, size: int, rng: np.random.Generator) -> Floats:
    """Pick points by weight and add kernel noise. Reject what leaves the box or is cancelled by negative components."""
    positive = mixture.positive_part()
    sources = [_by_folded_mass(mixture, part) for part in positive.components]
    is_cut = any(not mixture.fold_of(j) for j in mixture.bounded)
    totals = np.array([part.coefficient * part.sample.total for part in sources])
    if mixture.dimension == 1 and mixture.mass < totals.sum() / 100:  # Nearly everything would be rejected.
        return quantiles(mixture, rng.random(size))[None]
    batches, missing = [np.empty((mixture.dimension, 0))], size
    while missing > 0:
        count = min(int(1.05 * missing * totals.sum() / mixture.mass) + 16, 1 << 22) if is_cut else missing
        if len(totals) == 1:
            points = _from_component(mixture, sources[0], count, rng)
        else:
            counts = rng.multinomial(count, totals / totals.sum()).tolist()
            parts = [_from_component(mixture, p, k, rng) for p, k in zip(sources, counts, strict=True)]
            points = np.hstack(parts).take(rng.permutation(count), axis=1)
        if is_cut:
            points = points[:, ~mixture.is_outside(points)]
        if positive is not mixture:
            points = points[:, rng.random(points.shape[1]) * positive.pdf(points) <= mixture.pdf(points)]
        batches.append(points[:, :missing])
        missing -= points.shape[1]
    return batches[1] if len(batches) == 2 else np.hstack(batches)


def _by_folded_mass(mixture: Mixture, part: Component) -> Component:
    """The component with each point weighted by the mass of its folded kernels."""
    if not (tilted := [j for j in mixture.leaky if mixture.fold_of(j)]):
        return part
    is_whole = tilted == mixture.leaky and len(mixture.components) == 1
    masses, sample = mixture.masses[0] if is_whole else mixture.inside_shares(part, tilted), part.sample
    weights = masses if sample.weights is None else masses * sample.weights
    return replace(part, sample=Sample(sample.columns, sample.low, sample.high, weights))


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
    if not mixture.folds and all([profile.is_gaussian for profile in mixture.densities]):
        noise = rng.standard_normal(points.shape)
        return np.add(points, np.multiply(noise, part.factor * mixture.scales[:, None], out=noise), out=points)
    for j, (column, kernel, scale) in enumerate(zip(points, mixture.kernels, mixture.scales_of(part), strict=True)):
        if fold := mixture.fold_of(j):
            assert isinstance(kernel, Kernel)
            column[:] = _from_folded(fold, kernel, scale, column, rng)
            continue
        noise = kernel.draw(size, rng)
        column += np.multiply(noise, scale, out=noise)
        if isinstance(kernel, CategoryKernel) and not kernel.is_ordered:
            column %= kernel.levels
    return points


def _from_folded(fold: Fold, kernel: Kernel, scale: float, centres: Floats, rng: np.random.Generator) -> Floats:
    """A value from each centre's folded kernel. Noise that leaves the domain stands for an image's."""
    if (tilt := fold.tilt) is None or not len(centres):
        return fold.inside(centres + scale * kernel.draw(len(centres), rng))
    (low, high), width = (fold.domain.low, fold.domain.high), fold.domain.width
    turns = fold.turns(centres.min(), centres.max(), tilt.cut)
    drawn, left = np.empty(len(centres)), np.arange(len(centres))
    while left.size:
        rows = np.repeat(left, _LEAST_TRIES // len(left) + 1)
        starts = centres.take(rows)
        ends = starts + scale * kernel.draw(len(rows), rng)
        values, chances, most = fold.inside(ends), ((ends >= low) & (ends <= high)) * 1.0, np.ones(len(rows))
        gains, losses = kernel.density(values - starts, scale) if tilt.cancellation > 1 else None, np.zeros(len(rows))
        for turn in turns:
            near = np.flatnonzero(turn.is_within(starts, tilt.cut))
            weights, past = fold.weights(turn, starts.take(near)), -turn.depths(ends.take(near)) - turn.extra
            chances[near] += np.maximum(weights, 0) * ((past > 0) & (past <= width))
            most[near] = np.maximum(most.take(near), weights)
            if gains is not None:
                terms = weights * kernel.density(values.take(near) - turn.images(starts.take(near)), scale)
                gains[near] += np.maximum(terms, 0)
                losses[near] -= np.minimum(terms, 0)
        if gains is not None:
            chances *= 1 - losses / np.maximum(gains, 1e-300)
        kept = np.flatnonzero(rng.random(len(rows)) * most < chances)
        drawn[left] = np.nan
        drawn[rows.take(kept)] = values.take(kept)
        left = left[np.isnan(drawn[left])]
    return drawn


def at_seeded_draws(function: Callable[[Floats], Floats], mixture: Mixture, size: int) -> Floats:
    """A function's values at the same random points every time, drawn in batches where the columns are many."""
    rng, batch = np.random.default_rng(0), _BATCH_VALUES // mixture.dimension
    return np.concatenate([function(draw(mixture, min(batch, size - done), rng)) for done in range(0, size, batch)])
