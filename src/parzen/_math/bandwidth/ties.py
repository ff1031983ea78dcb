"""What tied values mean: rounding, point masses or repeated rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from parzen._math.sample import Floats

MATERIAL_TIES = 0.3  # Equal values for each observation; fewer hardly move a selector.
_MOST_GAPS = 1 << 16
_FLOOR_IN_STEPS = 2 / 3  # A Gaussian this wide turns a comb into a ripple of 0.03%.


@dataclass(frozen=True, eq=False)
class Ties:
    """The ties in a column, and the sample that is left when those that rounding does not explain are taken out.

    Attributes
    ----------
    weights, size : the distinct values' weights and the effective size without those ties; None if there are none
    step : the rounding step, or 0
    excess : the chance that two observations are equal for a reason other than rounding
    atom : the value of the heaviest point mass and its share of the weight, if there is one
    is_heaped : some steps are favoured, and ``size`` treats that as noise
    """

    weights: Floats | None = None
    size: float = 0.0
    step: float = 0.0
    excess: float = 0.0
    atom: tuple[float, float] | None = None
    is_heaped: bool = False

    @property
    def floor(self) -> float:
        """The least bandwidth that hides the rounding."""
        return _FLOOR_IN_STEPS * self.step


def find_ties(values: Floats, weights: Floats, size: float) -> Ties:
    """Explain the ties among ``size`` observations, from their sorted distinct values and weights that sum to 1.

    A point mass, far heavier than the values on both sides, is cut down to their weight. Other ties are rounding if
    the values are evenly spaced. If not, rows were repeated, and each distinct value counts as one weighted row.
    Heaps on rounded values count as noise, which lowers the effective size.
    """
    tied = float(weights @ weights) - 1 / size
    if tied * size < MATERIAL_TIES:
        return Ties()
    counts = weights * size
    beside = np.maximum(np.append(counts[1:], 0.0), np.append(0.0, counts[:-1]))
    is_atom = counts > 3 * beside + max(5, math.log(len(counts)))  # More values give chance more tries.
    heaviest = np.argmax(counts * is_atom)
    atom = (float(values[heaviest]), float(weights[heaviest])) if is_atom[heaviest] else None
    kept = np.where(is_atom, beside, counts)
    total, squares = float(kept.sum()), float(kept @ kept)
    step = _rounding_step(values, kept) if squares > (1 + MATERIAL_TIES) * total else 0.0
    neighbours = float(kept[1:] @ (kept[:-1] * (np.diff(values) < 1.5 * step)))  # Pairs one step apart.
    if step and _is_heaped(kept, neighbours):
        return Ties(kept, total**2 / max(squares - neighbours, total), step, tied, atom, is_heaped=True)
    if step:
        return Ties(kept if atom else None, total, step, float(counts @ counts - squares) / size**2, atom)
    return Ties(kept, total**2 / squares, 0.0, tied, atom)


def _is_heaped(counts: Floats, neighbours: float) -> bool:
    """Whether many values are far more ragged in their counts than chance allows, as when people favour round ones."""
    total, squares, bends = counts.sum(), counts @ counts, np.diff(counts, 2)
    if squares < 5 * total and neighbours < 0.75 * (squares - total):  # Few to a step, and then bends tell little.
        return bool(total**2 > 10 * squares)
    excess = bends @ bends / 6 - total
    return bool(total**2 > 20 * squares and excess > max(0.1 * squares, 4 * math.sqrt(squares)))


def _rounding_step(values: Floats, counts: Floats) -> float:
    """The typical gap, if the values lie on a lattice or on a smooth transform of one; otherwise 0."""
    starts = np.arange(0, len(values) - 1, 1 + len(values) // _MOST_GAPS)
    gaps, pairs = values[starts + 1] - values[starts], counts[starts] * counts[starts + 1]
    tied_pairs = counts[starts] @ (counts[starts] - 1)
    # About 27% of the gaps between random values are this close to the next one.
    next_gaps = values.take(starts + 2, mode="clip") - values[starts + 1]
    is_even = np.maximum(gaps, next_gaps) < 1.75 * np.minimum(gaps, next_gaps)
    if pairs @ is_even > 0.55 * pairs.sum():
        return _weighted_quantile(gaps[is_even], pairs[is_even], 0.5)
    # On a thinly filled lattice, about as many pairs are one step apart as are tied.
    step = _weighted_quantile(gaps, pairs, 0.15)
    return step if pairs @ (np.abs(gaps - step) < 0.11 * step) > 0.3 * tied_pairs else 0.0


def _weighted_quantile(values: Floats, weights: Floats, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
