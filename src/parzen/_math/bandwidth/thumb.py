"""Rules of thumb: a multiple of each column's spread."""

from __future__ import annotations

import numpy as np

from parzen._math.bandwidth.column import Column
from parzen._math.domain import Domain
from parzen._math.sample import Floats, Sample
from parzen._math.threads import run_ranges

THUMB_RULES = ("silverman", "scott", "nrd0")
_BLOCK = 1 << 17


def normal_factor(size: float, dimension: int) -> float:
    """The Gaussian bandwidth of least asymptotic error for standard normal data."""
    return float((4 / ((dimension + 2) * size)) ** (1 / (dimension + 4)))


def rule_of_thumb(sample: Sample, rule: str, domains: tuple[Domain, ...]) -> Floats:
    """Each column's bandwidth. Where the quartiles coincide, or the column is a circle, ``nrd0`` uses σ alone."""
    size, dimension = sample.effective_size, sample.dimension
    spread = _robust_spread(sample) if rule == "nrd0" else sample.std()
    for position, domain in enumerate(domains):
        if domain.periodic:
            column = Column(sample.select([position]), domain)
            spread[position] = column.std() * column.unit
    if rule == "silverman":
        return spread * normal_factor(size, dimension)
    return spread * ((0.9 if rule == "nrd0" else 1.0) * size ** (-1 / (dimension + 4)))


def _robust_spread(sample: Sample) -> Floats:
    if sample.weights is not None or sample.rows < 4 * _BLOCK:
        std, (first, third) = sample.std(), sample.quantiles([0.25, 0.75])
    else:
        columns = (Column(sample.select([j]), Domain()) for j in range(sample.dimension))
        std, first, third = np.transpose(
            [(column.std() * column.unit, *_exact_quartiles(column)) for column in columns]
        )
    return np.where(third > first, np.minimum(std, (third - first) / 1.34), std)


def _exact_quartiles(column: Column) -> Floats:
    """The quartiles of a long, unweighted column, whose cells say which few values to sort."""
    sample, values = column.sample, column.sample.columns[0]
    margin = 2 * column.width + 1e-12
    brackets = column.anchor + column.unit * (column.quartiles()[:, None] + [-margin, margin])

    def split(start: int, stop: int) -> list[tuple[int, Floats]]:
        block = values[start:stop]
        masks = [(block < low, block <= high) for low, high in brackets]
        return [(int(np.count_nonzero(below)), block.compress(within > below)) for below, within in masks]

    quartiles = []
    for level, parts in zip(
        (0.25, 0.75), zip(*run_ranges(split, sample.rows, _BLOCK, sample.workers), strict=True), strict=True
    ):
        near = np.concatenate([inside for _, inside in parts])
        rank = level * (sample.rows - 1) - sum(below for below, _ in parts)
        if not 0 <= rank < len(near) - 1:  # The quartile lies in a gap.
            return sample.quantiles([0.25, 0.75])[:, 0]
        quartiles.append(np.quantile(near, rank / (len(near) - 1)))
    return np.array(quartiles)
