"""Derivatives of a mixture."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from parzen._math.density.mixture import Mixture
from parzen._math.inference.shapes import derivative
from parzen._math.sample import Floats

Operator = Mapping[tuple[int, ...], float]
"""A sum of partial derivatives: the order in each column, and a coefficient."""


@dataclass(frozen=True)
class Derivatives:
    """A mixture's derivatives at points on the working scale. Its kernels must be smooth enough."""

    mixture: Mixture
    points: Floats
    _sums: dict[tuple[int, ...], Floats] = field(default_factory=dict, init=False)

    def partial(self, orders: Sequence[int], logged: Sequence[int] = (), units: Floats | float = 1.0) -> Floats:
        """Of the density in the data's units, for steps of ``units``. The ``logged`` columns hold y = ln x.

        There the density is g(y)/x, and its r-th derivative is (D - 1)...(D - r) g(y) / xʳ⁺¹.
        """
        mixture, q = self.mixture, self.mixture.dimension
        slopes = np.eye(q) if mixture.root is None else np.linalg.inv(mixture.root / mixture.scales[:, None])
        operator: Operator = {(0,) * q: 1.0}
        for j, order in enumerate(orders):
            for step in range(order):
                shift = -(step + 1) * mixture.scales[j] if j in logged else 0.0
                operator = _times(operator, slopes[:, j], shift)
        total = sum(coefficient * self._in_scales(key) for key, coefficient in operator.items())
        exponent = -float(np.log(mixture.scales / units) @ orders) - sum(
            (orders[j] + 1) * self.points[j] for j in logged
        )
        return total * np.exp(np.where(total == 0, 0, exponent))

    def _in_scales(self, orders: tuple[int, ...]) -> Floats:
        """A partial derivative along the axes where the kernel is a product, per scale."""
        if orders not in self._sums:
            mixture = self.mixture
            profiles = [p for p in map(derivative, mixture.densities, orders) if p is not None]
            whitened, total = mixture.whitened(self.points), np.zeros(self.points.shape[1])
            for part, sums, log_factor in zip(mixture.components, mixture.sums, mixture.log_factors, strict=True):
                sign = math.copysign(1, part.coefficient)
                total += sign * sums.values(profiles, whitened, log_factor - sum(orders) * math.log(part.factor))
            total[mixture.is_outside(self.points) & ~np.isnan(total)] = 0
            self._sums[orders] = total
        return self._sums[orders]


def _times(operator: Operator, slopes: np.ndarray, shift: float) -> Operator:
    """An operator followed by ``shift + Σ slopesⱼ ∂ⱼ``."""
    result: dict[tuple[int, ...], float] = Counter()  # type: ignore[assignment]
    for orders, coefficient in operator.items():
        result[orders] += coefficient * shift
        for j in np.flatnonzero(slopes):
            result[(*orders[:j], orders[j] + 1, *orders[j + 1 :])] += coefficient * slopes[j]
    return {orders: coefficient for orders, coefficient in result.items() if coefficient}
