"""Rules of thumb."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from parzen._math.sample import Floats, Sample

RULES = ("auto", "silverman", "scott", "nrd0")


@dataclass(frozen=True, eq=False)
class Selection:
    bandwidth: Floats
    rule: str
    reason: str
    warnings: tuple[str, ...] = ()


def select(sample: Sample, rule: str, kernels: tuple[Any, ...], full: bool, names: tuple[str, ...]) -> Selection:
    q, n = sample.dimension, sample.effective_size
    if rule not in RULES:
        raise ValueError(f"bandwidth={rule!r} is not a known rule; give a number or one of {', '.join(RULES)}")
    if n < 1.5:
        raise ValueError(f"the effective sample size is {n:.3g}, too small for a rule; give a bandwidth as a number")
    if (sample.low == sample.high).any():
        raise ValueError(f"{names[np.argmax(sample.low == sample.high)]} has zero spread; give a bandwidth as a number")
    scale = std = sample.std()
    factor = n ** (-1 / (q + 4))
    if rule == "silverman":
        factor *= (4 / (q + 2) * math.prod(k.unit_roughness * 2 * math.sqrt(math.pi) for k in kernels)) ** (1 / (q + 4))
    elif rule != "scott":
        first, third = sample.quantiles([0.25, 0.75])
        scale = 0.9 * np.where(third > first, np.minimum(std, (third - first) / 1.34), std)
    h = scale * factor
    return Selection(
        sample.covariance() * np.outer(h / std, h / std) if full and q > 1 else h, rule, "A rule of thumb."
    )
