"""Bounded densities with a known truth, by the kind of their edge."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from benchmarks.densities import Density

KINDS = ("flat", "sloping", "vanishing", "pole")
_NODES = 1500


@dataclass(frozen=True, eq=False)
class Bounded:
    kind: str
    bounds: tuple[float, float | None]
    truth: Density

    @cached_property
    def _quadrature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nodes that crowd towards the edges, their weights, and the density there.

        The square of a pole may have no integral, so there the outer 1% of the mass is left out.
        """
        tail = 0.01 if self.kind == "pole" else 0.0
        low = min(part.ppf(tail) for part in self.truth.parts)
        high = max(part.isf(tail if self.bounds[1] else 5e-4) for part in self.truth.parts)
        ends = low + (high - low) * np.sin(np.linspace(0, np.pi / 2, _NODES + 1)) ** 2
        nodes = (ends[1:] + ends[:-1]) / 2
        return nodes, np.diff(ends), self.truth.pdf(nodes)

    def error(self, pdf) -> float:
        """The integrated squared error of an estimate."""
        nodes, weights, truth = self._quadrature
        return float(weights @ (pdf(nodes) - truth) ** 2)


def _case(kind: str, name: str, *parts, weights=(1,), held_out: bool = False) -> Bounded:
    high = max(part.support()[1] for part in parts)
    return Bounded(kind, (0.0, float(high) if high < np.inf else None), Density(name, weights, parts, held_out))


def _cut_normal(mean: float, deviation: float, high: float = np.inf):
    return stats.truncnorm(-mean / deviation, (high - mean) / deviation, mean, deviation)


BOUNDED = (
    _case("flat", "uniform", stats.uniform()),
    _case("flat", "half-normal", stats.halfnorm()),
    _case("flat", "bump on a floor", stats.uniform(), stats.beta(12, 12), weights=(0.6, 0.4)),
    _case("flat", "half-normal and a mode", stats.halfnorm(), _cut_normal(3, 0.5), weights=(0.6, 0.4)),
    _case("flat", "half-logistic", stats.halflogistic(), held_out=True),
    _case("flat", "normal cut at its mode and tail", _cut_normal(0, 0.3, 1), held_out=True),
    _case("flat", "two bumps on a floor", stats.uniform(), stats.beta(8, 20), stats.beta(30, 12),
          weights=(0.5, 0.3, 0.2), held_out=True),
    _case("sloping", "exponential", stats.expon()),
    _case("sloping", "ramp", stats.uniform(), stats.beta(2, 1), weights=(0.4, 0.6)),
    _case("sloping", "normal cut below its mode", _cut_normal(1, 1)),
    _case("sloping", "Lomax 4", stats.lomax(4)),
    _case("sloping", "exponential and a mode", stats.expon(), _cut_normal(3, 0.5), weights=(0.7, 0.3)),
    _case("sloping", "beta(1, 4)", stats.beta(1, 4), held_out=True),
    _case("sloping", "normal cut on both sides", _cut_normal(0.35, 0.3, 1), held_out=True),
    _case("sloping", "two exponentials", stats.expon(), stats.expon(scale=4), weights=(0.5, 0.5), held_out=True),
    _case("sloping", "valley", stats.beta(1, 5), stats.beta(3, 1), weights=(0.5, 0.5), held_out=True),
    _case("vanishing", "gamma 2", stats.gamma(2)),
    _case("vanishing", "gamma 4", stats.gamma(4)),
    _case("vanishing", "beta(2, 2)", stats.beta(2, 2)),
    _case("vanishing", "Weibull 1.5", stats.weibull_min(1.5)),
    _case("vanishing", "lognormal 0.6", stats.lognorm(0.6)),
    _case("vanishing", "two betas", stats.beta(2, 8), stats.beta(12, 4), weights=(0.6, 0.4)),
    _case("vanishing", "beta(2, 5)", stats.beta(2, 5), held_out=True),
    _case("vanishing", "Rayleigh", stats.rayleigh(), held_out=True),
    _case("vanishing", "log-logistic 3", stats.fisk(3), held_out=True),
    _case("vanishing", "gamma 3 and a mode", stats.gamma(3), _cut_normal(8, 1), weights=(0.7, 0.3), held_out=True),
    _case("pole", "chi-squared 1", stats.chi2(1)),
    _case("pole", "beta(0.7, 2)", stats.beta(0.7, 2)),
    _case("pole", "arcsine", stats.beta(0.5, 0.5), held_out=True),
    _case("pole", "Weibull 0.8", stats.weibull_min(0.8), held_out=True),
)  # fmt: skip
