"""One representation for every function that the engine sums: kernels, their integrals and their derivatives.

A profile is ``exp(-a u² - b |u|) P(u)``, with its own a, b and polynomial P on each piece of the line. Keeping the
exponent apart keeps far tails exact in log space, and expanding P about the edge of a support keeps it exact there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from parzen._sample import Floats
from parzen._threads import cached_property

NODES = 16  # Chebyshev points for every interpolation in the library.
_MAX_PIECES = 4096
_FIT_TOLERANCE = 1e-13


class Piece(NamedTuple):
    """From ``start`` to the next piece: ``exp(-quadratic u² - linear |u|) Σ cₖ ((u - anchor) stretch)ᵏ``."""

    start: float
    coefficients: tuple[float, ...] = (0.0,)
    anchor: float = 0.0
    stretch: float = 1.0
    quadratic: float = 0.0
    linear: float = 0.0


@dataclass(frozen=True)
class Profile:
    """A piecewise function on the whole line.

    Attributes
    ----------
    pieces : in order, the first starting at -inf
    knots : where the function is not analytic
    stiffness : an interval free of knots is interpolated to rounding if its radius is under 1/stiffness (on top of
        what the exponent asks)
    has_jumps : whether the function is discontinuous at a knot
    """

    pieces: tuple[Piece, ...]
    knots: tuple[float, ...] = ()
    stiffness: float = 0.0
    has_jumps: bool = False

    def __hash__(self) -> int:
        return hash(self.peak)  # Cheap, since profiles key caches on every call.

    @cached_property
    def is_gaussian(self) -> bool:
        """Whether this is a constant times exp(-u²/2)."""
        first = self.pieces[0]
        return len(self.pieces) == 1 and len(first.coefficients) == 1 and (first.quadratic, first.linear) == (0.5, 0)

    @cached_property
    def is_polynomial(self) -> bool:
        """Whether no piece has an exponent."""
        return not any(piece.quadratic or piece.linear for piece in self.pieces)

    @cached_property
    def is_spline(self) -> bool:
        """Whether this is a few polynomial pieces."""
        return self.is_polynomial and len(self.pieces) <= 10

    @cached_property
    def is_cap(self) -> bool:
        """Whether this is even, and one polynomial from the left end of its support to zero."""
        is_even = self.pieces == self.mirrored().pieces
        return is_even and self.is_polynomial and len(self.pieces) == 4 and self.bounds[0] == 0

    @cached_property
    def arrays(self) -> tuple[Floats, Floats]:
        """Rows (start, anchor, stretch, quadratic, linear) and rows of coefficients, with a column for each piece."""
        coefficients = np.zeros((max(len(piece.coefficients) for piece in self.pieces), len(self.pieces)))
        for index, piece in enumerate(self.pieces):
            coefficients[: len(piece.coefficients), index] = piece.coefficients
        return np.array([(piece.start, *piece[2:]) for piece in self.pieces]).T.copy(), coefficients

    @cached_property
    def bounds(self) -> Floats:
        """The largest |P| on each piece. An unbounded piece has a constant P."""
        return np.array(
            [
                abs(piece.coefficients[0])
                if len(piece.coefficients) == 1
                else 1.02 * np.abs(polynomial_at(piece, np.linspace(piece.start, stop, 65))).max()
                for piece, stop in self.spans()
            ]
        )

    @cached_property
    def peak(self) -> float:
        """The largest |P|, less what the exponent takes from it on a piece where P is not constant."""
        return max(
            float(bound)
            if len(piece.coefficients) == 1 or not (piece.quadratic or piece.linear)
            else 1.02 * float(np.abs(_faded_at(piece, np.linspace(piece.start, stop, 65))).max())
            for (piece, stop), bound in zip(self.spans(), self.bounds, strict=True)
        )

    @cached_property
    def support(self) -> tuple[float, float]:
        """The profile is zero outside ``low <= u < high``."""
        live = [span for span, bound in zip(self.spans(), self.bounds, strict=True) if bound > 0]
        return live[0][0].start, live[-1][1]

    def spans(self) -> Iterable[tuple[Piece, float]]:
        """Each piece with the point where it stops."""
        return zip(self.pieces, [*(piece.start for piece in self.pieces[1:]), math.inf], strict=True)

    def starts(self, scale: float) -> Floats:
        """Where the pieces start, in data units. The right end of a support belongs to it, as the left one does."""
        starts = self.arrays[0][0] * scale
        for index in self.after_support:
            starts[index] = math.nextafter(starts[index], math.inf)
        return starts

    @cached_property
    def after_support(self) -> list[int]:
        """The pieces that start at the right end of the support."""
        return np.flatnonzero(self.arrays[0][0] == self.support[1]).tolist()

    def reach(self, share: float) -> float:
        """A distance beyond which the profile stays under ``share`` of its peak."""
        return max(self._fading(-1, share), self._fading(1, share))

    @lru_cache(maxsize=512)  # noqa: B019
    def _fading(self, side: int, share: float) -> float:
        """The same on one side of zero."""
        reach = 0.0
        level = share * self.peak
        for (piece, stop), bound in zip(self.spans(), self.bounds, strict=True):
            nearest, farthest = sorted((side * piece.start, side * stop))
            if bound > level:
                room = math.log(bound / level)
                slope = piece.linear + math.sqrt(piece.linear**2 + 4 * piece.quadratic * room)
                fades = 2 * room / slope if slope else math.inf
                if fades >= nearest:
                    reach = max(reach, min(fades, farthest))
        return reach

    def settling(self, side: int, share: float) -> tuple[float, float]:
        """The limit as u goes to ``side`` × ∞, and a distance beyond which the profile is within ``share`` of it."""
        last = self.pieces[-1 if side > 0 else 0]
        if last.coefficients[0] and not (last.quadratic or last.linear):
            return last.coefficients[0], abs(self.pieces[-1 if side > 0 else 1].start) if self.pieces[1:] else 0.0
        return 0.0, self._fading(side, share)

    def split(self, distance: Floats, scale: float = 1.0) -> tuple[Floats, Floats | None]:
        """The factor P and the exponent (None if there is none) at ``u = distance / scale``."""
        shape, coefficients = self.arrays
        index = self.starts(scale)[1:].searchsorted(distance, "right")
        factor = coefficients[-1].take(index)
        if len(coefficients) > 1:
            local = (distance - (shape[1] * scale).take(index)) * (shape[2] / scale).take(index)
            for power in range(len(coefficients) - 2, -1, -1):
                factor *= local
                factor += coefficients[power].take(index)
        if self.is_polynomial:
            return factor, None
        size = np.abs(distance / scale)
        return factor, -size * (shape[3].take(index) * size + shape[4].take(index))

    def __call__(self, distance: Floats, scale: float = 1.0) -> Floats:
        if self.is_gaussian:
            return self.peak * np.exp(-0.5 * (distance / scale) ** 2)
        factor, exponent = self.split(distance, scale)
        return factor if exponent is None else factor * np.exp(exponent)

    def mirrored(self) -> Profile:
        """The profile of -u."""
        return replace(self, pieces=mirror(self.pieces, math.inf), knots=tuple(-knot for knot in self.knots[::-1]))


def mirror(pieces: Sequence[Piece], stop: float) -> tuple[Piece, ...]:
    """Reflect in zero a run of pieces that ends at ``stop``."""
    stops = [*(piece.start for piece in pieces[1:]), stop]
    return tuple(
        piece._replace(start=-end, anchor=-piece.anchor, stretch=-piece.stretch)
        for piece, end in zip(pieces[::-1], stops[::-1], strict=True)
    )


def polynomial_at(piece: Piece, u: Floats) -> Floats:
    return np.asarray(np.polyval(piece.coefficients[::-1], (u - piece.anchor) * piece.stretch), np.float64)


def _faded_at(piece: Piece, u: Floats) -> Floats:
    return polynomial_at(piece, u) * np.exp(-piece.quadratic * u * u - piece.linear * np.abs(u))


@cache
def chebyshev_nodes(count: int = NODES) -> Floats:
    """Chebyshev points of the first kind on [-1, 1], in increasing order."""
    return -np.cos((np.arange(count) + 0.5) * np.pi / count)


@cache
def chebyshev_transform(count: int = NODES) -> Floats:
    """The matrix that takes values at the nodes to Chebyshev coefficients."""
    transform = np.polynomial.chebyshev.chebvander(chebyshev_nodes(count), count - 1).T * (2 / count)
    transform[0] /= 2
    return np.ascontiguousarray(transform)


@cache
def _chebyshev_to_powers(count: int) -> Floats:
    rows = [np.polynomial.chebyshev.cheb2poly(row) for row in np.eye(count)]
    return np.array([np.pad(row, (0, count - len(row))) for row in rows])


def interpolate(values: Floats) -> Floats:
    """Power-series coefficients on [-1, 1] from values at the Chebyshev nodes, along the last axis.

    Two products, because their joint matrix would lose five digits.
    """
    count = values.shape[-1]
    return values @ chebyshev_transform(count).T @ _chebyshev_to_powers(count)


def cell_polynomials(values: Floats) -> Floats:
    """The same on [-1/2, 1/2], where a cell's moments are taken."""
    return interpolate(values) * 2.0 ** np.arange(values.shape[-1])


def node_weights(moments: Floats) -> Floats:
    """Weights at the Chebyshev nodes of each cell that have its moments."""
    return (moments * 2.0 ** np.arange(NODES)) @ _chebyshev_to_powers(NODES).T @ chebyshev_transform()


def integrate(profile: Profile, weight: Callable[[Floats, Floats], Floats]) -> Floats:
    """∫ weight(u, k(u)) du over each bounded piece; exact for the polynomials used here."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    edges = profile.arrays[0][0][1:]
    radius = np.diff(edges) / 2
    points = (edges[:-1] + radius)[:, None] + radius[:, None] * nodes
    return weight(points, profile(points)) @ weights * radius


def fit_pieces(function: Callable[[Floats], Floats], edges: Sequence[float]) -> list[Piece]:
    """Polynomial pieces that match ``function`` between the edges to rounding, relative to its value.

    Intervals are halved until they fit, which also finds corners and jumps.
    """
    checks = np.linspace(-1, 1, 41) * (1 - 2.0**-30)
    pieces: list[Piece] = []
    height = max(abs(float(function(np.array([edge]))[0])) for edge in edges)
    waiting = [(start, stop, math.inf) for start, stop in pairwise(edges)][::-1]
    while waiting:
        start, stop, parent_error = waiting.pop()
        centre = (start + stop) / 2
        radius = (stop - start) / 2
        at_nodes = function(centre + radius * chebyshev_nodes())
        points = centre + radius * checks
        wanted = function(points)
        height = max(height, np.abs(wanted).max())
        is_constant = np.ptp(np.append(at_nodes, wanted)) == 0
        is_tiny = radius <= 2.0**-50 * max(abs(centre), 2.0**-20)
        coefficients = at_nodes[NODES // 2, None] if is_constant or is_tiny else interpolate(at_nodes)
        piece = Piece(start, tuple(coefficients.tolist()), centre, 1 / radius)
        errors = np.abs(polynomial_at(piece, points) - wanted)
        # Beside a zero the function's own rounding is all that is left, and halving does not reduce it.
        largest = np.abs(wanted).max()
        rounding = 4e-15 * height + 2.0**-51 * abs(centre) * np.ptp(wanted) / radius  # Of the value, and of u.
        is_noise = max(parent_error / 5, 1e-14 * largest) < errors.max() < min(rounding, 1e-3 * largest)
        if is_tiny or is_noise or np.all(errors <= _FIT_TOLERANCE * np.abs(wanted) + 1e-305):
            pieces.append(piece)
        else:
            waiting += [(centre, stop, errors.max()), (start, centre, errors.max())]
        if len(pieces) > _MAX_PIECES:
            raise ValueError(
                f"the kernel is too rough near u={centre:.6g} to follow with {_MAX_PIECES:,} polynomial pieces; "
                "compute it in float64, in a form that is piecewise smooth"
            )
    return pieces


def lagrange(knots: Floats, places: Floats) -> Floats:
    """The share of each knot's value in a polynomial's value at each place."""
    others = [np.delete(knots, k) for k in range(len(knots))]
    shares = [((places[:, None] - rest) / (knot - rest)).prod(axis=1) for knot, rest in zip(knots, others, strict=True)]
    return np.stack(shares, axis=1)
