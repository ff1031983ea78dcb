"""Sums of a Gaussian's derivatives over all pairs in one column, from the power spectrum of its cell moments."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from parzen._math.bandwidth.column import Column
from parzen._math.sample import Floats

# Level k has cells of width 2⁻ᵏ, for Gaussians at least 4 cells wide. Levels are 4 apart while they are cheap, then 2.
_LAST_CHEAP_LEVEL = 12
_FIRST_CIRCLE_LEVEL = 8
_REACH = 8  # Deviations beyond which two points do not interact.
_THIN_FROM = 1 << 14
_NEGLIGIBLE_PAIRS = 1e-6
_MOST_CELLS = 1 << 21


class PairSums:
    """Call with (g, r) for g^(2r+1) (-1)^r Σᵢ Σⱼ wᵢ wⱼ φ^(2r)(xᵢ - xⱼ), where φ is the N(0, g²) density.

    The sum includes i = j. It estimates the integral of the squared r-th derivative of the density, and the power of
    g frees it of units, so that it cannot overflow. Lengths are in the column's ``unit``.
    """

    def __init__(self, column: Column) -> None:
        self.column, self.size = column, column.size
        self._spectra: dict[int, tuple[Floats, list[Floats], float, float]] = {}

    def __call__(self, g: float, order: int, cells: float = 4.0) -> float:
        """Fewer ``cells`` for each deviation give a rougher sum from a cheaper level."""
        level = self._level(g, cells)
        squares, terms, width, length = self._spectra.get(level) or self._add_level(level)
        while len(terms) <= order:
            terms.append(terms[-1] * squares)
        g /= width
        count = int((1.1 + 0.04 * order) * length / g) + 2  # Higher frequencies are smoothed away.
        total = float(terms[order][:count].dot(np.exp(squares[:count] * (-0.5 * g * g))))
        return total * g ** (2 * order + 1) + 1e-100  # On a circle, the sum can vanish.

    def is_affordable(self, g: float, cells: float) -> bool:
        """False if a large sample would need a costly level, finer than any so far."""
        return self.size < _THIN_FROM or self._level(g, cells) <= max(_LAST_CHEAP_LEVEL + 2, *self._spectra)

    def _level(self, g: float, cells: float) -> int:
        level = math.ceil(math.log2(cells / g))
        level += -level % (4 if level <= _LAST_CHEAP_LEVEL else 2)
        return max(level, _FIRST_CIRCLE_LEVEL) if self.column.is_closed else level

    def _add_level(self, level: int) -> tuple[Floats, list[Floats], float, float]:
        column, width = self.column, 2.0**-level
        column.refine(width)
        values, weights = column.values, column.weights
        positions = values / width
        if column.is_mirrored:
            positions, weights = np.abs(positions), weights * math.sqrt(0.5)
            if values[0] < 0:
                positions, weights = positions[::-1], weights[::-1]
            positions, weights = np.append(-positions[::-1], positions), np.append(weights[::-1], weights)
        reach = _REACH * (64 if level <= _LAST_CHEAP_LEVEL else 16)
        power, length = _power_spectrum(positions, weights, 1 / width if column.is_closed else math.inf, reach)
        power *= 2 / length
        power[0] /= 2
        spectrum = self._spectra[level] = (_frequencies(length)[0], [power], width, float(length))
        return spectrum


def _power_spectrum(positions: Floats, weights: Floats, period: float, reach: int) -> tuple[Floats, int]:
    """|Σ w exp(-iωx)|² at ω = 2πk/length, for sorted positions in cells, after closing the gaps that no pair spans."""
    lone = 0.0
    if _THIN_FROM < positions[-1] - positions[0] <= period - reach:
        positions, weights, lone = _thin(positions, weights, reach)
    cells = np.floor(positions)
    offsets = positions - cells - 0.5
    if period <= _THIN_FROM:
        length = int(period)
        slots = cells.astype(np.intp) % length
    elif cells[-1] - cells[0] <= 2 * reach and period == math.inf:
        slots = (cells - cells[0]).astype(np.intp)
        length = fast_length(int(slots[-1]) + reach)
    else:
        slots, length = _close_gaps(cells, period, reach)
    moments, term = np.empty((4, length)), weights
    for power in range(4):
        moments[power] = np.bincount(slots, term, length)
        term = term * offsets
    transform = (np.fft.rfft(moments) * _frequencies(length)[1]).sum(axis=0)
    return transform.real**2 + transform.imag**2 + lone, length


def _close_gaps(cells: Floats, period: float, reach: int) -> tuple[np.ndarray, int]:
    """Each cell's place on a shorter circle, with the same distances between the cells that interact."""
    gaps = np.append(np.diff(cells), cells[0] + period - cells[-1])
    steps = np.minimum(gaps, reach).astype(np.intp)
    length, widest = int(steps.sum()), int(gaps.argmax())
    if gaps[widest] >= reach:
        steps[widest] += fast_length(length) - length
        length = fast_length(length)
    length = min(length, _MOST_CELLS)  # A longer circle is wound round more than once.
    return (np.cumsum(steps) - steps) % length, length


def _thin(positions: Floats, weights: Floats, reach: int) -> tuple[Floats, Floats, float]:
    """Drop the loneliest points, which hold a negligible share of the close pairs; return their Σw² too."""
    below = np.append(0.0, np.cumsum(weights))
    near = below[np.searchsorted(positions, positions + reach, "right")]
    near -= below[np.searchsorted(positions, positions - reach)] + weights
    order = np.argsort(near)
    pairs = np.cumsum((weights * near)[order])
    is_kept = np.ones(len(weights), bool)
    is_kept[order[: min(int(np.searchsorted(pairs, _NEGLIGIBLE_PAIRS * pairs[-1])), len(order) - 1)]] = False
    return positions[is_kept], weights[is_kept], float(weights[~is_kept] @ weights[~is_kept])


def fast_length(least: int) -> int:
    """The next length of the form 2ᵏ times 5, 6, 7 or 8."""
    step = 1 << max(least.bit_length() - 3, 0)
    return -(-least // step) * step


def _frequencies(length: int) -> tuple[Floats, np.ndarray]:
    """The squared frequencies, and the Taylor factors (-iω)ᵏ/k! that turn the moments' transforms into the points'."""
    return (_remembered_frequencies if length <= _THIN_FROM else _new_frequencies)(length)


def _new_frequencies(length: int) -> tuple[Floats, np.ndarray]:
    omega = np.arange(length // 2 + 1) * (2 * math.pi / length)
    squares = omega * omega
    return squares, np.stack([np.ones(len(omega)), -1j * omega, -squares / 2, 1j / 6 * omega * squares])


_remembered_frequencies = lru_cache(16)(_new_frequencies)
