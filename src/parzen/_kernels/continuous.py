"""Continuous kernels and their constants."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parzen._kernels.custom import checked_profile
from parzen._kernels.profiles import Piece, Profile, fit_pieces, integrate, mirror
from parzen._sample import Floats
from parzen._threads import cached_property

_OTHER_NAMES = {"naive": "uniform", "quartic": "biweight"}
_EPANECHNIKOV_ROUGHNESS = 3 / (5 * math.sqrt(5))  # At unit variance: the least of any kernel.


@dataclass(frozen=True)
class Kernel:
    """A symmetric density k, in its textbook form: compact kernels live on [-1, 1].

    Get one from :func:`parzen.kernel`, or make your own with :meth:`from_function`. Calling it evaluates k.

    Attributes
    ----------
    name : str
    second_moment : float
        κ₂ = ∫u²k(u)du.
    roughness : float
        κ = ∫k(u)²du.

    Examples
    --------
    >>> import parzen
    >>> k = parzen.kernel("epanechnikov")
    >>> float(k(0)), round(k.second_moment, 6), round(k.roughness, 6), round(k.silverman_constant, 3)
    (0.75, 0.2, 0.6, 2.345)
    """

    name: str
    second_moment: float
    roughness: float
    density: Profile = field(repr=False)

    @classmethod
    def from_function(
        cls, function: Callable[[Floats], ArrayLike], *, support: float | None = None, name: str = "custom"
    ) -> Kernel:
        """Make a kernel from a function of an array, checking that it is one.

        The function is copied, to rounding, into polynomial pieces. So it runs at the speed of the built-in kernels,
        and estimates that use it pickle.

        Parameters
        ----------
        function : callable
            Non-negative and symmetric, with unit area and a finite, positive second moment.
        support : float, optional
            The function counts as zero beyond ±support. By default this is found from its values.

        Examples
        --------
        >>> import numpy as np, parzen
        >>> k = parzen.Kernel.from_function(lambda u: (1 + np.cos(np.pi * u)) / 2, support=1, name="raised cosine")
        >>> round(k.roughness, 9)
        0.75
        """
        return _from_polynomials(name, checked_profile(function, support))

    def __call__(self, u: ArrayLike) -> Floats:
        points = np.asarray(u, dtype=np.float64)
        return np.where(np.isnan(points), np.nan, self.density(np.clip(points, -1e100, 1e100)))

    @property
    def support(self) -> float:
        """The half-width of the support; infinite if there is no end to it."""
        return self.density.support[1]

    @property
    def unit_roughness(self) -> float:
        """The roughness of the kernel when scaled to unit variance."""
        return self.roughness * math.sqrt(self.second_moment)

    @property
    def efficiency(self) -> float:
        """The share of its sample with which the Epanechnikov kernel would reach the same asymptotic error."""
        return _EPANECHNIKOV_ROUGHNESS / self.unit_roughness

    @property
    def silverman_constant(self) -> float:
        """C = (8√π κ / (3 κ₂²))^(1/5). Silverman's rule scales the textbook form by C σ n^(-1/5)."""
        return float((8 * math.sqrt(math.pi) * self.roughness / (3 * self.second_moment**2)) ** 0.2)

    @cached_property
    def cumulative(self) -> Profile:
        """The kernel's distribution function."""
        return _UNBOUNDED[self.name][0]() if self._is_unbounded_builtin else _integral(self.density)

    @cached_property
    def survival(self) -> Profile:
        return self.cumulative.mirrored()

    @property
    def _is_unbounded_builtin(self) -> bool:
        return self.support == math.inf

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Random values from the kernel."""
        if self._is_unbounded_builtin:
            return getattr(rng, _UNBOUNDED[self.name][1])(size=size)
        # Rejection from a step function over the pieces.
        starts = self.density.arrays[0][0]
        widths = np.diff(starts[1:])
        heights = self.density.bounds[1:-1]
        area = widths @ heights
        drawn = np.empty(0)
        while len(drawn) < size:
            step = rng.choice(len(widths), int((size - len(drawn)) * area) + 16, p=widths * heights / area)
            proposed = starts[1 + step] + widths[step] * rng.random(len(step))
            drawn = np.append(drawn, proposed[heights[step] * rng.random(len(step)) < self.density(proposed)])
        return drawn[:size]


def _from_polynomials(name: str, density: Profile) -> Kernel:
    second_moment = integrate(density, lambda u, k: u * u * k).sum()
    return Kernel(name, float(second_moment), float(integrate(density, lambda _, k: k * k).sum()), density)


def _integral(density: Profile) -> Profile:
    """The distribution function of a compact density made of polynomials."""
    pieces = [Piece(-math.inf)]
    below = 0.0
    for piece, following in pairwise(density.pieces[1:]):
        start, stop = ((end - piece.anchor) * piece.stretch for end in (piece.start, following.start))
        series = np.polynomial.polynomial.polyint(piece.coefficients, k=below, lbnd=start, scl=1 / piece.stretch)
        pieces.append(piece._replace(coefficients=tuple(series.tolist())))
        below = float(np.polynomial.polynomial.polyval(stop, series))
    return Profile((*pieces, Piece(density.pieces[-1].start, (1.0,))), density.knots)


def _compact(name: str) -> Kernel:
    """A kernel on [-1, 1]. It has a corner at zero unless its polynomial is one of u²."""
    v = np.polynomial.Polynomial([0.0, 1.0])
    shape = _COMPACT[name](v)
    left = [Piece(-math.inf), Piece(-1.0, tuple(map(float, shape.coef.real)), anchor=-1.0)]
    has_corner = bool(np.abs(shape(1 - v).coef[1::2]).max(initial=0.0) > 1e-9)
    knots = (-1.0, 0.0, 1.0) if has_corner else (-1.0, 1.0)
    return _from_polynomials(name, Profile((*left, *mirror(left, 0.0)), knots, has_jumps=bool(shape.coef[0])))


def _left_tail(
    function: Callable[[Floats], Floats], end: float, quadratic: float = 0, linear: float = 0
) -> list[Piece]:
    """``function`` times the exponent below zero, with the function taken as constant beyond ``end``."""
    edges = [end, *(-(2.0**power) for power in range(int(math.log2(-end - 1)), -1, -1)), 0.0]
    pieces = [Piece(-math.inf, (float(function(np.array(end))),)), *fit_pieces(function, edges)]
    return [piece._replace(quadratic=float(quadratic), linear=float(linear)) for piece in pieces]


def _normal_cdf(u: Floats) -> Floats:
    """Without SciPy, whose import would take longer than a small problem does."""
    return np.vectorize(math.erfc, otypes=[float])(-u / math.sqrt(2)) / 2


def _scaled_normal_tail(u: Floats) -> Floats:
    """Φ(u) exp(u²/2) for u ≤ 0; below -4, by Laplace's continued fraction."""
    near = np.maximum(u, -4)
    far = np.maximum(-u, 4)
    fraction = far
    for depth in range(48 if far.min() < 8 else 16, 0, -1):
        fraction = far + depth / fraction
    return np.where(u > -4, _normal_cdf(near) * np.exp(near**2 / 2), 1 / (fraction * math.sqrt(2 * math.pi)))


def _gaussian_cumulative() -> Profile:
    left = _left_tail(_scaled_normal_tail, -(2.0**30), quadratic=0.5)
    right = fit_pieces(_normal_cdf, [0.0, 1.0, 2.0, 3.0, 4.0, 6.0, 8.5])
    return Profile((*left, *right, Piece(8.5, (1.0,))), stiffness=1.2)


def _laplace_cumulative() -> Profile:
    right = fit_pieces(lambda u: 1 - np.exp(-u) / 2, [0.0, 38.0])
    return Profile((Piece(-math.inf, (0.5,), linear=1.0), *right, Piece(38.0, (1.0,))), (0.0,), stiffness=0.7)


def _logistic_cumulative() -> Profile:
    left = _left_tail(lambda u: 1 / (1 + np.exp(u)), -38.0, linear=1.0)
    right = fit_pieces(lambda u: 1 / (1 + np.exp(-u)), [0.0, 38.0])
    return Profile((*left, *right, Piece(38.0, (1.0,))), stiffness=1.6)


# The distribution function of each kernel without an edge, and the generator's method that draws from it.
_UNBOUNDED: dict[str, tuple[Callable[[], Profile], str]] = {
    "gaussian": (_gaussian_cumulative, "standard_normal"),
    "laplace": (_laplace_cumulative, "laplace"),
    "logistic": (_logistic_cumulative, "logistic"),
}

# Each compact kernel, as a polynomial in the distance v = 1 - |u| from the edge.
_SINE = [(k % 2) * (-1) ** (k // 2) * (math.pi / 2) ** k / math.factorial(k) for k in range(22)]
_COMPACT: dict[str, Callable[[Any], Any]] = {
    "epanechnikov": lambda v: 3 / 4 * v * (2 - v),
    "uniform": lambda v: v**0 / 2,
    "triangular": lambda v: v,
    "biweight": lambda v: 15 / 16 * (v * (2 - v)) ** 2,
    "triweight": lambda v: 35 / 32 * (v * (2 - v)) ** 3,
    "tricube": lambda v: 70 / 81 * (1 - (1 - v) ** 3) ** 3,
    "cosine": lambda v: math.pi / 4 * np.polynomial.Polynomial(_SINE)(v),
}
KERNEL_NAMES = ("gaussian", *_COMPACT, "laplace", "logistic")


@cache
def kernel_named(name: str) -> Kernel:
    """The built-in kernel of this name, with its constants.

    Parameters
    ----------
    name : str
        gaussian, epanechnikov, uniform (or naive), triangular, biweight (or quartic), triweight, tricube,
        cosine, laplace or logistic.
    """
    if name in _OTHER_NAMES:
        return kernel_named(_OTHER_NAMES[name])
    if name in _COMPACT:
        return _compact(name)
    if name == "gaussian":
        whole = Piece(-math.inf, (1 / math.sqrt(2 * math.pi),), quadratic=0.5)
        return Kernel(name, 1.0, 0.5 / math.sqrt(math.pi), Profile((whole,)))
    if name == "laplace":
        return Kernel(name, 2.0, 0.25, Profile((Piece(-math.inf, (0.5,), linear=1.0),), (0.0,)))
    if name == "logistic":
        left = _left_tail(lambda u: (1 + np.exp(u)) ** -2.0, -38.0, linear=1.0)
        return Kernel(name, math.pi**2 / 3, 1 / 6, Profile((*left, *mirror(left, 0.0)), stiffness=1.6))
    raise ValueError(f"unknown kernel {name!r}; choose one of {', '.join(KERNEL_NAMES)}, or pass a function")


kernel = kernel_named
