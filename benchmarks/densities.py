"""Densities with a known truth, for measuring an estimator's error.

``TUNING`` may guide the design of a method. ``HELD_OUT`` is kept aside, and reported separately.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, stats

_MARRON_WAND_FILE = Path(__file__).parents[1] / "tests" / "data" / "marron_wand.json"


@dataclass(frozen=True, eq=False)
class Density:
    """A mixture of frozen SciPy distributions."""

    name: str
    weights: tuple[float, ...]
    parts: tuple[Any, ...]
    held_out: bool = False

    def pdf(self, x):
        return sum(weight * part.pdf(x) for weight, part in zip(self.weights, self.parts, strict=True))

    def cdf(self, x):
        return sum(weight * part.cdf(x) for weight, part in zip(self.weights, self.parts, strict=True))

    def sample(self, size: int, rng=0) -> np.ndarray:
        """Independent draws, (size,) or (size, q); ``rng`` is a seed or a Generator."""
        rng = np.random.default_rng(rng)
        counts = rng.multinomial(size, np.divide(self.weights, sum(self.weights)))
        draws = [part.rvs(count + 2, random_state=rng)[:count] for part, count in zip(self.parts, counts, strict=True)]
        return rng.permutation(np.concatenate(draws))  # Two spare draws stop SciPy from squeezing a single row.

    @cached_property
    def limits(self) -> tuple[float, float]:
        """In one column, an interval that holds all but a negligible part of the integral of the squared density."""
        low, high = min(part.ppf(1e-4) for part in self.parts), max(part.isf(1e-4) for part in self.parts)
        low, first, third, high = (
            optimize.brentq(lambda x, level=level: self.cdf(x) - level, low, high)
            for level in (2e-4, 0.25, 0.75, 0.9998)
        )
        spread = third - first
        return max(low, first - 20 * spread) - spread, min(high, third + 20 * spread) + spread


def _marron_wand() -> tuple[Density, ...]:
    return tuple(
        Density(
            f"MW{entry['number']} {entry['name'].lower()}",
            tuple(entry["weights"]),
            tuple(map(stats.norm, entry["means"], entry["sds"])),
            held_out=entry["number"] % 3 == 0,
        )
        for entry in json.loads(_MARRON_WAND_FILE.read_text())["densities"]
    )


def _planar(name: str, *parts: tuple[float, ...], held_out: bool = False) -> Density:
    """A normal mixture from rows of weight, two means, two standard deviations and a correlation."""
    normals = tuple(
        stats.multivariate_normal([x, y], [[sx * sx, rho * sx * sy], [rho * sx * sy, sy * sy]])
        for _, x, y, sx, sy, rho in parts
    )
    return Density(name, tuple(part[0] for part in parts), normals, held_out)


MARRON_WAND = _marron_wand()

NON_NORMAL = (
    Density("lognormal", (1,), (stats.lognorm(1),)),
    Density("Student t3", (1,), (stats.t(3),)),
    Density("Laplace", (1,), (stats.laplace(),)),
    Density("gamma 2", (1,), (stats.gamma(2),)),
    Density("uniform", (1,), (stats.uniform(),)),
    Density("two betas", (0.6, 0.4), (stats.beta(3, 12), stats.beta(14, 4))),
    Density("Cauchy", (1,), (stats.cauchy(),), held_out=True),
    Density("exponential", (1,), (stats.expon(),), held_out=True),
    Density("triangular", (1,), (stats.triang(0.25),), held_out=True),
    Density("Gumbel and logistic", (0.7, 0.3), (stats.gumbel_r(), stats.logistic(6, 0.25)), held_out=True),
)

DENSITIES = MARRON_WAND + NON_NORMAL
TUNING = tuple(density for density in DENSITIES if not density.held_out)
HELD_OUT = tuple(density for density in DENSITIES if density.held_out)

PLANAR = (
    _planar("correlated normal", (1, 0, 0, 1, 1, 0.7)),
    _planar("skewed", (0.2, 0, 0, 1, 1, 0), (0.2, 0.5, 0.5, 0.67, 0.67, 0), (0.6, 1.08, 1.08, 0.56, 0.56, 0)),
    _planar("peaked", (2 / 3, 0, 0, 1, 2, 0.5), (1 / 3, 0, 0, 0.33, 0.2, -0.5)),
    _planar("two modes", (0.5, -1.5, 0, 0.25, 1, 0), (0.5, 1.5, 0, 0.25, 1, 0)),
    _planar("crossed modes", (0.5, 1, -1, 0.67, 0.67, 0.7), (0.5, -1, 1, 0.67, 0.67, 0)),
    _planar(
        "three modes", (0.45, -1.2, 1.2, 0.6, 0.6, 0.3), (0.45, 1.2, -1.2, 0.6, 0.6, -0.6), (0.1, 0, 0, 0.25, 0.25, 0.2)
    ),
    _planar("dumbbell", (0.36, -2, 2, 1, 1, 0), (0.28, 0, 0, 0.9, 0.9, -0.9), (0.36, 2, -2, 1, 1, 0), held_out=True),
    _planar(
        "comet",
        (0.4, 0, 0, 0.3, 0.3, 0.3),
        (0.35, 0.7, 0.5, 0.6, 0.5, 0.6),
        (0.25, 2, 1.2, 1.2, 0.9, 0.6),
        held_out=True,
    ),
    _planar(
        "four modes",
        (0.125, -1, 1, 0.67, 0.67, 0.4),
        (0.375, -1, -1, 0.67, 0.67, 0.6),
        (0.125, 1, -1, 0.67, 0.67, -0.7),
        (0.375, 1, 1, 0.67, 0.67, -0.5),
        held_out=True,
    ),
)
