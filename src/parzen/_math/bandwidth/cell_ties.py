"""What can be told about ties when only points that stand for a sketch's cells are left."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from parzen._math.bandwidth.ties import MATERIAL_TIES, Ties, find_ties
from parzen._math.sample import Floats
from parzen._math.sketch.condensed import Condensed

_STEP_IN_CELLS = 0.9  # Cells count as rounding, so that no selector looks for detail inside them.


def cell_ties(values: Floats, counts: Floats, sample: Condensed) -> Ties:
    """The ties behind a sample's sorted distinct values. Repeated rows go unseen, unless they fill cells alone."""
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
    if masses @ masses < MATERIAL_TIES * size:
        return Ties(step=_STEP_IN_CELLS * grain)
    kept, heaviest = counts * (1 - masses / totals)[slots], int(np.argmax(counts * (slots == masses.argmax())))
    atom = round(float(values[heaviest]), -math.floor(math.log10(grain))) + 0.0, float(masses.max()) / size
    return Ties(kept, float(kept.sum()), _STEP_IN_CELLS * grain, float(masses @ masses) / size**2, atom)
