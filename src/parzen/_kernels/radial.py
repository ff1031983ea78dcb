"""A kernel's shape as a function of the distance, in any number of columns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from parzen._kernels.continuous import Kernel
from parzen._sample import Floats

_PANELS = 1 << 13  # Between their ends, a straight line follows the mass within a radius to 1e-6.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_NEGLIGIBLE = 1e-18  # Of the peak.


@dataclass(frozen=True, eq=False)
class RadialKernel:
    """The density proportional to k(|u|), at a scale of 1.

    Attributes
    ----------
    log_volume : ln ∫k(|u|)du
    deviation : the standard deviation along any one axis
    radii, masses : a table of the probability within each radius
    """

    log_volume: float
    deviation: float
    radii: Floats
    masses: Floats

    def reach(self, mass: float) -> float:
        """The radius that leaves out this much of the probability."""
        return float(self.radii[self.masses.searchsorted(1 - mass)])

    def mass_over_square(self, squares: Floats) -> Floats:
        """The probability within each radius over its square, given that. In two columns it is smooth at zero."""
        table = self.masses[1:] / self.radii[1:] ** 2
        places = np.clip(np.sqrt(squares) / self.radii[1] - 1, 0, len(table) - 1)
        below = places.astype(np.intp)
        inner = table[below] + (places - below) * np.append(np.diff(table), 0)[below]
        return inner * self.radii[-1] ** 2 / np.maximum(squares, self.radii[-1] ** 2)

    def quantiles(self, levels: Floats) -> Floats:
        """The radii that hold these probabilities."""
        return np.interp(levels, self.masses, self.radii)


@lru_cache(maxsize=64)
def radial_kernel(kernel: Kernel, dimension: int, largest: float = math.inf) -> RadialKernel:
    """The kernel in so many columns, cut off at the ``largest`` distance that the space has."""
    # The mass moves outwards as columns are added.
    end = kernel.support if kernel.support < math.inf else kernel.density.reach(_NEGLIGIBLE) + 3 * (dimension - 1)
    radii = np.linspace(0, min(end, largest), _PANELS + 1)
    nodes = radii[:-1, None] + radii[1] * (_NODES + 1) / 2
    with np.errstate(divide="ignore"):
        logs = np.log(np.maximum(kernel(nodes), 0)) + (dimension - 1) * np.log(nodes)
    shells = np.exp(logs - logs.max()) * _WEIGHTS * radii[1] / 2
    masses = np.append(0.0, shells.sum(axis=1).cumsum())
    log_surface = math.log(2) + dimension / 2 * math.log(math.pi) - math.lgamma(dimension / 2)
    return RadialKernel(
        log_volume=log_surface + logs.max() + math.log(shells.sum()),
        deviation=math.sqrt((shells * nodes**2).sum() / masses[-1] / dimension),
        radii=radii,
        masses=masses / masses[-1],
    )
