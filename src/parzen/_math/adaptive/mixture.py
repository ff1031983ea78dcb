"""A mixture whose smoothing varies with position, from the mixture of the data alone."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from parzen._math.adaptive import adapt
from parzen._math.adaptive.edges import check_room
from parzen._math.density.mixture import Component, Mixture
from parzen._math.density.slicing import of_columns, rows_of
from parzen._math.edges import folded
from parzen._math.engine.category_sum import combinations
from parzen._math.folded.images import Images
from parzen._math.sample import Sample

_LEAST_GROUP = 50  # A smaller effective size shows too little of a group's shape to adapt to.
_MOST_GROUPS = 64


def adapted(bare: Mixture, adjust: float = 1.0) -> Mixture:
    """The adaptive estimate. With categories, the rows of each large combination of them adapt on their own."""
    if bare.discrete:
        return folded(replace(bare, components=_merged(_by_category(bare))), "given")
    sums = bare.sums[0]
    low, high = np.array([(domain.low, domain.high) for domain in bare.domains]).T
    layers = adapt(sums.sample, sums.scales, low, high, tuple(domain.periodic for domain in bare.domains), adjust)
    parts = tuple(
        Component(Sample.of(bare.unwhitened(layer.centres), layer.weights, workers=sums.sample.workers), layer.factor)
        for layer in layers
    )
    return folded(replace(bare, components=parts), "given")


def _by_category(bare: Mixture) -> list[Component]:
    sample, parts = bare.components[0].sample, []
    continuous = [j for j in range(bare.dimension) if j not in bare.discrete]
    groups = combinations(sample.columns[bare.discrete])
    is_left = np.ones(sample.rows, bool)
    for group in np.argsort(-np.bincount(groups, sample.weights), kind="stable")[:_MOST_GROUPS]:
        rows = rows_of(sample, groups == group)
        numbers = rows.select(continuous)
        if rows.effective_size < _LEAST_GROUP or (numbers.low == numbers.high).any():
            continue
        is_left &= groups != group
        alone = adapted(of_columns(bare, continuous, [Component(numbers)]))
        for part in alone.components:
            columns = np.repeat(rows.columns[:, :1], part.sample.rows, axis=1)
            columns[continuous] = part.sample.columns
            parts.append(Component(part.sample.with_columns(columns), part.factor, rows.total / alone.mass))
    if is_left.any():
        parts += _with_images(folded(replace(bare, components=(Component(rows_of(sample, is_left)),)), "auto"))
    return parts


def _with_images(mixture: Mixture) -> list[Component]:
    """Components that reach past the bounds, as those of the adapted groups do."""
    sample, reaches = mixture.components[0].sample, {}
    for j, fold in enumerate(mixture.folds):
        if fold and not fold.domain.periodic:
            reaches[j] = fold, fold.reach(mixture.densities[j], mixture.scales[j], 1e-4)
    images = Images(sample, reaches)
    check_room(images.copies * sample.rows, sample.rows, sample.dimension)
    return [Component(points, 1.0, sign) for sign, points in images.signed(slice(None))]


def _merged(parts: list[Component]) -> tuple[Component, ...]:
    """One component for each sign and width, the positive ones first."""
    alike = defaultdict(list)
    for part in parts:
        alike[part.coefficient < 0, part.factor].append(part)
    merged = []
    for (is_negative, factor), group in sorted(alike.items()):
        columns = np.hstack([part.sample.columns for part in group])
        weights = [
            abs(p.coefficient) * (np.ones(p.sample.rows) if p.sample.weights is None else p.sample.weights)
            for p in group
        ]
        sample = Sample.of(columns, np.concatenate(weights), workers=group[0].sample.workers)
        merged.append(Component(sample, factor, -1.0 if is_negative else 1.0))
    return tuple(merged)
