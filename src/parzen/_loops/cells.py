"""The pass over one column that adds up moments in cells."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from parzen._loops.jit import loop
from parzen._loops.simd import add_powers, scratch

Floats = NDArray[np.float64]

_BLOCK = 256


@loop
def add_moments(
    values: Floats,
    weights: Floats,
    origin: float,
    inverse_width: float,
    cuts: Floats,
    margin: float,
    moments: Floats,
    spilled: NDArray[np.intp],
) -> int:
    """Add w·(1, t, t², t³) to each value's row of ``moments``; return how many positions were put in ``spilled``.

    ``weights`` is empty for equal weights. Up to two ``cuts`` in t give each cell more rows. The last row of
    ``moments`` is spare: it takes values outside the cells or within ``margin`` of a cut.
    """
    parts = len(cuts) + 1
    spare = len(moments) - 1
    count = float(spare // parts)
    first_cut = cuts[0] if parts > 1 else 2.0
    second_cut = cuts[1] if parts > 2 else 2.0
    offsets, slots = scratch(_BLOCK, np.float64), scratch(_BLOCK, np.int32)
    spills = 0
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        for i in range(len(block)):
            position = (block[i] - origin) * inverse_width
            cell = np.floor(position)
            t = position - cell - 0.5
            slot = cell * parts + (1.0 if t >= first_cut else 0.0) + (1.0 if t >= second_cut else 0.0)
            kept = (cell >= 0) & (cell < count) & (abs(t - first_cut) >= margin) & (abs(t - second_cut) >= margin)
            slots[i] = np.int32(4 * (slot if kept else float(spare)))
            offsets[i] = t
        if len(weights):
            for i in range(len(block)):
                add_powers(moments, slots[i], weights[np.uintp(start + i)], offsets[i])
        else:
            for i in range(len(block)):
                add_powers(moments, slots[i], 1.0, offsets[i])
        if moments[spare, 0] != 0:
            moments[spare, 0] = 0
            for i in range(len(block)):
                spilled[spills] = start + i
                spills += slots[i] == 4 * spare
    return spills
