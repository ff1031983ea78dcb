"""Density functionals of one column: estimates of ∫(f⁽ʳ⁾)², the roughness of the density's r-th derivative.

Each is a sum of a Gaussian's derivative over all pairs of rows (Hall and Marron 1987), with the pairs i = j kept
(Jones and Sheather 1991). By Parseval's identity that is a weighted integral of the rows' power spectrum, so one
transform serves every order and a range of widths. A far gap is shortened to the Gaussian's reach first.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from parzen._bandwidth.column import SortedColumn
from parzen._sample import Floats

STEPS = 8
"""Entries in a table for each doubling of the Gaussian's width."""

_OVERLAP_STEPS = 8 * STEPS  # No level's Gaussians are over 2⁸ cells wide.
_ORDERS = range(2, 11)  # Of the tables.
_REACH = 8  # Deviations beyond which two points do not interact.
_ROUGH_REACH = 3  # Of a level's widest Gaussian, which few sums come near.
_ROUGH_REACH_SIZE = 1 << 14  # In a larger sample, even those few would show.
_SMALL_SIZE = 2048  # Up to here, a spectrum costs about the same however fine its cells.
_CHEAP_LEVEL = 12
_LONGEST = 4096  # A longer spectrum is cut down to the lags that its Gaussians reach.
_THIN_FROM = 1 << 13  # Over more cells, lonely stretches are dropped.
_NEGLIGIBLE_PAIRS = 1e-6
_SPARSE = 0.01  # A stretch is sparse if its pairs weigh under this share of all the terms i = j.
_MOST_CELLS = 1 << 21
_TINY = 1e-100  # On a circle a sum can vanish, and its log is taken.


class _Level(NamedTuple):
    """A spectrum on cells of width 2⁻ᵏ, for Gaussians under ``widest`` cells; and its products with powers of ω²."""

    k: int
    widest: int
    length: int
    terms: list[Floats]


class Functionals:
    """Call with (g, r) for g^(2r+1) (-1)^r Σᵢ Σⱼ wᵢ wⱼ φ^(2r)(xᵢ - xⱼ), where φ is the N(0, g²) density.

    The power of g frees it of units, so that it cannot overflow. Lengths are in the column's ``unit``. Sums that may be
    ``rough``, by a percent or so, come from a histogram if the values have no pattern to beat against its cells.
    """

    def __init__(self, column: SortedColumn, rough: bool = False) -> None:
        self.column = column
        self.size = column.size
        self.is_rough = rough
        self._levels: list[_Level] = []  # The finest first.
        self._octaves: dict[int, list[float]] = {}

    def __call__(self, g: float, order: int, cells: int = 4) -> float:
        """Fewer ``cells`` for each deviation, a power of two, allow a rougher sum from a cheaper level."""
        k, _, length, terms = self._level(math.floor(math.log2(g)), cells)
        squares = _squared_frequencies(length)
        while len(terms) <= order:
            terms.append(terms[-1] * squares)
        g = math.ldexp(g, k)
        count = _passed(length, g, order)
        total = float(terms[order][:count].dot(np.exp(squares[:count] * (-0.5 * g * g))))
        return total * g ** (2 * order + 1) + _TINY

    def log(self, u: float, order: int) -> float:
        """The log of the sum at g = exp(u)."""
        return math.log(self(math.exp(u), order))

    def tabulated_log(self, u: float, order: int) -> float:
        """The same from a table, for orders 2 to 10. It moves a bandwidth by about 0.1%."""
        step, fraction = divmod(u * (STEPS / math.log(2)), 1)
        octave, step = divmod(int(step), STEPS)
        logs = self._octaves.get(octave) or self._tabulate(octave)
        at = (STEPS + 1) * (order - _ORDERS.start) + step
        return logs[at] + (logs[at + 1] - logs[at]) * fraction

    def overlaps(self, step: int, count: int) -> list[float]:
        """Up to ``count`` sums of order 0, from g = 2^(step/STEPS) down by factors of √2, to no less than a cell."""
        k, _, length, terms = self._level(step // STEPS, 2)
        first = _OVERLAP_STEPS - step - k * STEPS
        return (_overlap_kernels(length)[first : first + count * STEPS // 2 : STEPS // 2] @ terms[0]).tolist()

    def _tabulate(self, octave: int) -> list[float]:
        k, _, length, terms = self._level(octave, 4)
        kernels = _derivative_kernels(length, octave + k)
        logs = self._octaves[octave] = np.log(kernels.dot(terms[0][: kernels.shape[1]])).tolist()
        return logs

    def _level(self, octave: int, cells: int) -> _Level:
        """A level on which Gaussians from 2^octave to twice that are at least ``cells`` wide."""
        least = cells.bit_length() - 1 - octave
        for level in self._levels:
            if least <= level.k < level.widest.bit_length() - 1 - octave:
                return level
        column = self.column
        k = least + 3 if self.size <= _SMALL_SIZE else min(max(_CHEAP_LEVEL, least + 1), least + 3)
        if column.width:  # Spare another pass over the rows.
            k = min(k, max(least, round(-math.log2(column.width))))
        k = max(k, 4) if column.is_closed else k
        widest = 8 << (k + octave)
        power, length = self._spectrum(2.0**-k, widest)
        level = _Level(k, widest, length, [power])
        self._levels.append(level)
        self._levels.sort(key=lambda level: -level.k)
        return level

    def _spectrum(self, width: float, widest: int) -> tuple[Floats, int]:
        """|Σ w exp(-iωx)|² at ω = 2πk/length, times the share of each ω in an integral over them."""
        column = self.column
        column.refine(width)
        reach = widest * (_ROUGH_REACH if self.is_rough and self.size < _ROUGH_REACH_SIZE else _REACH)
        positions = column.values * (1 / width)
        weights = column.weights
        if column.is_mirrored:
            positions = np.abs(positions)
            if positions[0] > positions[-1]:
                positions, weights = positions[::-1], weights[::-1]
            positions = np.append(-positions[::-1], positions)
            weights = np.append(weights[::-1], weights) * math.sqrt(0.5)
        period = 1 / width if column.is_closed else math.inf
        lone = 0.0
        if _THIN_FROM < positions[-1] - positions[0] <= period - reach:
            share = max(_NEGLIGIBLE_PAIRS, 0.1 * self.is_rough / self.size)
            positions, weights, lone = _thin(positions, weights, reach, min(share, 1e-3), self.is_rough / self.size)
        cells = np.rint(positions)
        slots, length = _slots(cells, period, reach)
        if self.is_rough and column.is_patternless:
            transform = np.fft.rfft(np.bincount(slots, weights, length))
        else:
            transform = _transform(slots, positions - cells, weights, length)
        power = np.abs(transform) ** 2
        if length > _LONGEST:
            lags = np.fft.irfft(power, length)
            length = 2 * _REACH * widest
            power = np.fft.hfft(lags[: length // 2 + 1])[: length // 2 + 1]
        power = (power + lone) * (2 / length)
        power[0] /= 2
        return power, length


def _transform(slots: np.ndarray, offsets: Floats, weights: Floats, length: int) -> np.ndarray:
    """Σ w exp(-iω(slot + offset)), by Taylor's series in the offsets."""
    moments = np.empty((4, length))
    for power in range(4):
        moments[power] = np.bincount(slots, weights, length)
        weights = weights * offsets
    zeroth, first, second, third = np.fft.rfft(moments)
    factor = np.arange(length // 2 + 1) * (-2j * math.pi / length)
    return zeroth + factor * (first + factor * (second / 2 + factor * third / 6))


def _slots(cells: Floats, period: float, reach: int) -> tuple[np.ndarray, int]:
    """Each cell's place on a short circle, with the same distances between the cells that interact; and its length."""
    if period <= _LONGEST:
        return cells.astype(np.intp) % int(period), int(period)
    first, last = cells.item(0), cells.item(-1)
    if last - first <= min(_LONGEST, period) - reach:
        return (cells - first).astype(np.intp), _round_length(int(last - first) + reach)
    gaps = np.append(first + period - last, cells[1:] - cells[:-1])
    steps = gaps.clip(0, reach).astype(np.intp)  # Rounding can put a Gauss point out of order.
    length = int(steps.sum())
    widest = int(steps.argmax())
    if steps[widest] == reach:
        steps[widest] += _round_length(length) - length
        length = _round_length(length)
    steps[0] = 0
    slots = steps.cumsum()
    if slots[-1] < min(length, _MOST_CELLS) == length:
        return slots, length
    return slots % min(length, _MOST_CELLS), min(length, _MOST_CELLS)  # A longer circle is wound round more than once.


def _thin(positions: Floats, weights: Floats, reach: int, share: float, spare: float) -> tuple[Floats, Floats, float]:
    """Drop the loneliest stretches, which hold at most this share of the close pairs; return their Σw² too.

    Sparse ones go too, until their pairs weigh ``spare``. A heavy tail has thousands, whose terms all but cancel.
    """
    blocks = np.rint(positions * (1 / reach))
    edges = np.concatenate([[0], (blocks[1:] != blocks[:-1]).nonzero()[0] + 1, [len(blocks)]])
    starts = edges[:-1]
    masses = np.add.reduceat(weights, starts)
    squares = np.add.reduceat(weights**2, starts)
    across = masses[1:] * masses[:-1] * (np.diff(blocks[starts]) == 1)
    pairs = masses * masses - squares
    pairs[1:] += across
    pairs[:-1] += across
    ranked = np.sort(pairs)
    totals = ranked.cumsum()
    lonely, sparse = ranked.take(totals.searchsorted([share * totals[-1], spare], "right"), mode="clip")
    is_kept = pairs >= max(lonely, min(sparse, _SPARSE * spare)) * (1 - 1e-6)
    is_kept[pairs.argmax()] = True
    rows = is_kept.repeat(edges[1:] - starts)
    return positions[rows], weights[rows], float(squares[~is_kept].sum())


def fast_length(least: int) -> int:
    """The next length of the form 2ᵏ times 5, 6, 7 or 8."""
    step = 1 << max(least.bit_length() - 3, 0)
    return -(-least // step) * step


def _round_length(least: int) -> int:
    """One of few lengths, so that their tables can be kept."""
    return fast_length(-(-least // 512) * 512)


def _passed(length: int, g: float, order: int) -> int:
    """How many frequencies are not smoothed away."""
    return int((1.1 + 0.04 * order) * length / g) + 2


@lru_cache(16)
def _squared_frequencies(length: int) -> Floats:
    return (np.arange(length // 2 + 1) * (2 * math.pi / length)) ** 2


@lru_cache(64)
def _derivative_kernels(length: int, octave: int) -> Floats:
    """A row for each order and each step of an octave, both ends included, to multiply a spectrum by."""
    g = 2.0 ** (octave + np.arange(STEPS + 1)[:, None] / STEPS)
    squares = _squared_frequencies(length)[: _passed(length, 2.0**octave, _ORDERS[-1])] * g * g
    damping = np.exp(-0.5 * np.minimum(squares, 400)) * g
    return np.vstack([damping * squares**order + _TINY for order in _ORDERS])


@lru_cache(16)
def _overlap_kernels(length: int) -> Floats:
    """The same for order 0, for every step from the widest Gaussian of any level down to one cell."""
    g = 2.0 ** (np.arange(_OVERLAP_STEPS, -1, -1)[:, None] / STEPS)
    return np.exp(-0.5 * np.minimum(_squared_frequencies(length) * g * g, 400)) * g
