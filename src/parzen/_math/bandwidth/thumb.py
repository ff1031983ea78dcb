"""Rules of thumb: a multiple of each column's spread."""

from __future__ import annotations

import numpy as np

from parzen._math.bandwidth.column import Column
from parzen._math.domain import Domain
from parzen._math.sample import Floats, Sample

THUMB_RULES = ("silverman", "scott", "nrd0")


def normal_factor(size: float, dimension: int) -> float:
    """The Gaussian bandwidth of least asymptotic error for standard normal data."""
    return float((4 / ((dimension + 2) * size)) ** (1 / (dimension + 4)))


def rule_of_thumb(sample: Sample, rule: str, domains: tuple[Domain, ...]) -> Floats:
    """Each column's bandwidth. Where the quartiles coincide, or the column is a circle, ``nrd0`` uses σ alone."""
    size, dimension, spread = sample.effective_size, sample.dimension, sample.std()
    if rule == "nrd0":
        first, third = sample.quantiles([0.25, 0.75])
        spread = np.where(third > first, np.minimum(spread, (third - first) / 1.34), spread)
    for position, domain in enumerate(domains):
        if domain.periodic:
            column = Column(sample.select([position]), domain)
            spread[position] = column.std() * column.unit
    if rule == "silverman":
        return spread * normal_factor(size, dimension)
    return spread * ((0.9 if rule == "nrd0" else 1.0) * size ** (-1 / (dimension + 4)))
