"""What can be told about ties when only points that stand for a sketch's cells are left."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from parzen._math.bandwidth.ties import MATERIAL_TIES, Ties, find_ties
from parzen._math.sample import Floats
from parzen._math.sketch.condensed import Condensed

_FEWEST_BINS = 200  # In fewer, a sharp peak could pass for noise.
_SPLINE_NOISE = 42432 / 5040  # The integral of the square of a cubic B-spline's fourth difference.
_STEP_IN_CELLS = 0.9  # Cells count as rounding, so that no selector looks for detail inside them.


def cell_ties(values: Floats, counts: Floats, sample: Condensed) -> Ties:
    """The ties behind a sample's sorted distinct values. Point masses and repeated rows show in the cells' counts."""
    grain, size = float(sample.grain[0]), sample.effective_size
    cells, slots, points = np.unique(np.floor(values / grain), return_inverse=True, return_counts=True)
    totals = np.bincount(slots, counts)
    if totals[points == 1].sum() > 0.9 * size:
        ties = find_ties(values, counts / size, size)
        return replace(ties, step=max(ties.step, _STEP_IN_CELLS * grain))
    squares = totals
    if sample.squares is not None:
        squares = np.bincount(cells.searchsorted(np.floor(sample.columns[0] / grain)), sample.squares)
    beside = np.maximum(np.append(totals[1:], 0.0), np.append(0.0, totals[:-1]))
    masses = np.where((totals > 3 * beside) & (totals * totals > 8 * squares), totals - beside, 0.0)
    masses *= masses @ masses >= MATERIAL_TIES * size
    kept, step = counts * (1 - masses / totals)[slots], _STEP_IN_CELLS * grain
    repeats = _repeats(values / grain, kept, kept * (squares / totals)[slots])
    if repeats == 1 and not masses.any():
        return Ties(step=step)
    heaviest = int(np.argmax(counts * (slots == masses.argmax())))
    atom = round(float(values[heaviest]), -math.floor(math.log10(grain))) + 0.0, float(masses.max()) / size
    excess = float(masses @ masses + (repeats - 1) * kept.sum()) / size**2
    return Ties(kept, float(kept.sum()) / repeats, step, excess, atom if masses.any() else None)


def _repeats(positions: Floats, counts: Floats, squares: Floats) -> float:
    """How often a typical row is repeated. That multiplies the noise at all fine scales alike, as no shape does."""
    fine, count = _dispersion(positions / 2, counts, squares)
    if count < _FEWEST_BINS or fine < 1 + max(MATERIAL_TIES, 12 / math.sqrt(count)):
        return 1.0
    return fine if 2 / 3 < _dispersion(positions / 4, counts, squares)[0] / fine < 1.5 else 1.0


def _dispersion(positions: Floats, counts: Floats, squares: Floats) -> tuple[float, float]:
    """The variance of the counts' fourth differences, over that of independent rows; and how many bins it rests on.

    Counts are taken under cubic splines, which cells give exactly, and which finely rounded values do not beat against.
    """
    bins = np.floor(positions)
    t, slots = positions - bins, np.append(0, np.cumsum(np.minimum(np.diff(bins), 8))).astype(np.intp)
    shares = ((1 - t) ** 3, 4 + t * t * (3 * t - 6), 1 + 3 * t * (1 + t - t * t), t**3)

    def splined(weights: Floats) -> Floats:
        return sum(np.bincount(slots + k, weights * share, slots[-1] + 4) for k, share in enumerate(shares)) / 6  # type: ignore[return-value]

    found = np.convolve(splined(counts), [1.0, -4, 6, -4, 1]) ** 2
    expected = np.convolve(splined(squares), [0.2] * 5) * _SPLINE_NOISE
    ratios = found / np.maximum(expected, 1e-300)
    is_usual = ratios <= 40 * np.quantile(ratios, 0.5, weights=expected, method="inverted_cdf")  # Not at an edge.
    return float(found @ is_usual / (expected @ is_usual)), float(expected.sum() ** 2 / (expected @ expected))
