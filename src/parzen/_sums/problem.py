"""What a kernel sum is asked, and what it answers."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from parzen._compiler import SMALL_ROWS, compiler_is_warm, loops_can_run
from parzen._sample import Floats, Sample
from parzen._sums.factors import Factor, ImageSum

T = TypeVar("T")

Metric = Literal["straight", "arc"]
"""The distance of a radial kernel: Euclidean, or the angle between unit vectors."""


class Sources:
    """Weighted points, which keep what the methods prepare from them for the next call.

    Attributes
    ----------
    sample : the points. If there is one row of weights, it has them
    weights : (k, n) or (n,), of any sign; or None for one row of ones
    magnitudes : Σ|w| for each row of weights
    is_warm : whether the compiled loops were loaded, or worth loading, when these were made. It is fixed so that the
        same call always takes the same methods, and gives the same bits
    """

    def __init__(self, sample: Sample, weights: Floats | None = None, is_warm: bool | None = None) -> None:
        """``weights`` replace the sample's own."""
        self.is_warm = (sample.rows > SMALL_ROWS or compiler_is_warm()) if is_warm is None else is_warm
        self._kept: dict[Hashable, tuple[tuple[Hashable, Any], ...]] = {}
        if weights is None:
            self.sample = sample
            self.weights = sample.weights
            self.magnitudes = [sample.total]
            self.is_signed = False
            return
        self.weights = np.ascontiguousarray(weights, np.float64)
        rows = self.weights.reshape(-1, sample.rows)
        only_row = rows[0] if len(rows) == 1 else None
        self.sample = Sample(sample.columns, sample.low, sample.high, only_row, False, sample.workers)
        self.is_signed = bool(rows.min() < 0)
        self.magnitudes = np.maximum((np.abs(rows) if self.is_signed else rows).sum(axis=1), 1e-300).tolist()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kept": {}}

    @property
    def compiled(self) -> bool:
        """Whether the loops come at no cost."""
        return self.is_warm and loops_can_run()

    @property
    def magnitude(self) -> float:
        return max(self.magnitudes)

    def derived(self, columns: Floats, weights: Floats | None) -> Sources:
        """Other points, to be summed on behalf of these."""
        return Sources(Sample.of(columns, workers=self.sample.workers), weights, self.is_warm)

    def kept(self, name: Hashable, key: Hashable, build: Callable[[], T], most: int = 1) -> T:
        """What ``build`` gave for this name and key, if that is among the name's ``most`` latest keys."""
        entries = self._kept.get(name, ())
        for known, built in entries:
            if known == key:
                return built
        built = build()
        self._kept[name] = ((key, built), *entries[: most - 1])
        return built


class Mesh(NamedTuple):
    """Targets at every combination of the nodes of some axes. Each axis rises evenly through two or more nodes."""

    axes: Sequence[Floats]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))


def grid_points(axes: Sequence[Floats]) -> Floats:
    """Every node of a grid, shaped (q, nodes), in the order of its flattened values."""
    if len(axes) == 1:
        return np.array(axes, np.float64)
    return np.stack(np.meshgrid(*axes, indexing="ij")).reshape(len(axes), -1)


class Moments(NamedTuple):
    """Local moments: output o multiplies each term by ``Πⱼ uⱼ ** powers[o, j]``, for u = (target - point) / scale.

    Attributes
    ----------
    powers : (outputs, q) whole numbers
    basis : the coefficients, from the constant up, of a polynomial to stand for each power from 1. It is shaped
        (q, powers, degree + 1), with a last axis of m if each target has its own
    """

    powers: np.ndarray
    basis: Floats | None = None

    @property
    def coefficients(self) -> Floats:
        """The basis, shaped (q, powers, degree + 1, 1 or m)."""
        if self.basis is None:
            monomials = np.eye(self.powers.max() + 1)[1:, :, None]
            return np.broadcast_to(monomials, (self.powers.shape[1], *monomials.shape))
        return self.basis if self.basis.ndim == 4 else self.basis[..., None]

    def at(self, chosen: np.ndarray | slice) -> Moments:
        """Those of some of the targets."""
        return self if self.coefficients.shape[3] == 1 else Moments(self.powers, self.coefficients[..., chosen])


class Sums(NamedTuple):
    """The sums ``totals * exp(shifts)``, so that none underflows. The shifts are None if all are zero."""

    totals: Floats
    shifts: Floats | None = None

    def values(self, log_factor: float = 0.0, overwrite: bool = False) -> Floats:
        """The sums times ``exp(log_factor)``. They may take the place of the totals if ``overwrite`` is set."""
        if abs(log_factor) >= 700:
            return self.times(log_factor).values()
        if self.shifts is None:
            return np.multiply(self.totals, math.exp(log_factor), out=self.totals if overwrite else None)
        shifted = np.flatnonzero(self.shifts != 0)
        half = np.exp((log_factor + self.shifts.take(shifted)) / 2)  # Two steps avoid underflow.
        found = self.totals.take(shifted) * half * half
        with np.errstate(over="ignore"):  # Only totals that are about to be replaced can.
            values = Sums(self.totals).values(log_factor, overwrite)
        values.put(shifted, found)
        return values

    def logs(self) -> Floats:
        """Their logarithms, or -inf where they are not positive."""
        with np.errstate(divide="ignore"):
            logs = np.log(np.maximum(self.totals, 0))
        return logs if self.shifts is None else np.add(logs, self.shifts, out=logs)

    def log_sizes(self) -> Floats:
        """The logarithms of their absolute values."""
        return Sums(np.abs(self.totals), self.shifts).logs()

    def times(self, log_factor: float) -> Sums:
        """The sums times ``exp(log_factor)``."""
        return Sums(self.totals, log_factor + (np.zeros(self.totals.shape) if self.shifts is None else self.shifts))

    def at(self, chosen: np.ndarray | slice) -> Sums:
        """Those at some of the targets."""
        return Sums(self.totals[..., chosen], None if self.shifts is None else self.shifts[..., chosen])

    def put(self, chosen: np.ndarray, other: Sums) -> Sums:
        """These sums, which it overwrites, with others at the chosen targets."""
        totals, shifts = self
        if shifts is None and other.shifts is not None:
            if (np.abs(other.log_sizes()[other.totals != 0]) < 600).all():  # They need none either.
                other = Sums(other.values())
            else:
                shifts = np.zeros(totals.shape)
        totals[..., chosen] = other.totals
        if shifts is not None:
            shifts[..., chosen] = 0.0 if other.shifts is None else other.shifts
        return Sums(totals, shifts)


def combine(parts: Sequence[Sums], coefficients: Sequence[Floats | float]) -> Sums:
    """A linear combination."""
    if all(part.shifts is None for part in parts):
        return Sums(sum(c * part.totals for c, part in zip(coefficients, parts, strict=True)))  # type: ignore[arg-type]
    shifts = [np.where(part.totals == 0, -1e305, 0.0 if part.shifts is None else part.shifts) for part in parts]
    top = np.max(np.broadcast_arrays(*shifts), axis=0)
    terms = (c * part.totals * np.exp(shift - top) for c, part, shift in zip(coefficients, parts, shifts, strict=True))
    return Sums(sum(terms), top)  # type: ignore[arg-type]


@dataclass(eq=False, slots=True)
class Problem:
    """The arguments of ``kernel_sum``, as the methods see them.

    Attributes
    ----------
    targets : finite, and near enough that no squared distance overflows
    skipped : for each target, a row to leave out
    asked : how many targets the call had that this is a part of
    metric : with one, there is a single factor, which is of that distance
    """

    sources: Sources
    factors: tuple[Factor, ...]
    targets: Floats | Mesh
    tolerance: float
    moments: Moments | None = None
    cholesky: Floats | None = None
    of_peak: bool = False
    log_floor: float = -math.inf
    skipped: np.ndarray | None = None
    asked: float = math.inf
    metric: Metric | None = None

    @property
    def sample(self) -> Sample:
        return self.sources.sample

    @property
    def dimension(self) -> int:
        return len(self.factors)

    @property
    def count(self) -> int:
        """The number of targets."""
        return math.prod(self.targets.shape) if isinstance(self.targets, Mesh) else self.targets.shape[1]

    @property
    def points(self) -> Floats:
        """The targets, shaped (q, m)."""
        return grid_points(self.targets.axes) if isinstance(self.targets, Mesh) else self.targets

    @property
    def axes(self) -> Sequence[Floats]:
        """Those of a mesh; empty for scattered targets."""
        return self.targets.axes if isinstance(self.targets, Mesh) else ()

    @property
    def scales(self) -> Floats:
        return np.array([factor.scale for factor in self.factors])

    @property
    def outputs(self) -> tuple[int, ...]:
        """The shape of the answer at one target."""
        weights = self.sources.weights
        moments = () if self.moments is None else self.moments.powers.shape[:1]
        return moments + (() if weights is None else weights.shape[:-1])

    @property
    def has_images(self) -> bool:
        """Whether some column's factor has several terms."""
        return any(factor.geometry or factor.integral for factor in self.factors)

    @property
    def is_basic(self) -> bool:
        """Whether this is one sum of a product of profiles over all the rows, which every method can take."""
        return self.cholesky is None and self.skipped is None and not self.outputs and not self.has_images

    @property
    def floor(self) -> float:
        return math.exp(min(self.log_floor, 700))

    def image_sums(self, share: float) -> list[ImageSum]:
        """Each column's factor, with every image that can be ``share`` of it."""
        ranges = zip(self.factors, self.sample.low.tolist(), self.sample.high.tolist(), strict=True)
        return [ImageSum.of(factor, low, high, share) for factor, low, high in ranges]

    def unanswered(self) -> Sums:
        return Sums(np.full((*self.outputs, self.count), np.nan))

    def at(self, chosen: np.ndarray) -> Problem:
        """The same problem at some of the targets."""
        return replace(
            self,
            targets=self.points.take(chosen, axis=1),
            moments=self.moments and self.moments.at(chosen),
            skipped=None if self.skipped is None else self.skipped[chosen],
        )


Evaluate = Callable[[Problem], Sums]
"""How a reduction has its simpler problems solved."""
