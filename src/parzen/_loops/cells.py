"""The pass over one column that adds up moments in cells."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from parzen._loops.jit import loop
from parzen._loops.simd import add_powers, scratch
from parzen._loops.terms import Floats

SPARE_ROWS = 4
_RUN = 64
_BLOCK = SPARE_ROWS * _RUN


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

    ``weights`` is empty for equal weights. Up to two ``cuts`` in t give each cell more rows. The last ``SPARE_ROWS``
    of ``moments`` take values outside the cells or within ``margin`` of a cut, which are listed unless ``spilled`` is
    empty. Four distant runs of values take turns, so that sorted ones do not queue for one row.
    """
    parts = len(cuts) + 1
    spare = len(moments) - SPARE_ROWS
    count = float(spare // parts)
    first_cut = cuts[0] if parts > 1 else 2.0
    second_cut = cuts[1] if parts > 2 else 2.0
    offsets, slots = scratch(_BLOCK, np.float64), scratch(_BLOCK, np.int32)
    quarter = -(-len(values) // _BLOCK) * _RUN
    spills = 0
    for start in range(0, quarter, _RUN):
        for run in range(SPARE_ROWS):
            block = values[start + run * quarter : start + run * quarter + _RUN]
            for i in range(len(block)):
                position = (block[i] - origin) * inverse_width
                cell = np.floor(position)
                t = position - cell - 0.5
                slot = cell * parts + (1.0 if t >= first_cut else 0.0) + (1.0 if t >= second_cut else 0.0)
                kept = (cell >= 0) & (cell < count) & (abs(t - first_cut) >= margin) & (abs(t - second_cut) >= margin)
                slots[run * _RUN + i] = np.int32(4 * (slot if kept else float(spare + run)))
                offsets[run * _RUN + i] = t
        if len(weights) == 0 and start + 3 * quarter + _RUN <= len(values):
            for i in range(_RUN):
                for at in (i, i + _RUN, i + 2 * _RUN, i + 3 * _RUN):
                    add_powers(moments, slots[at], 1.0, offsets[at])
        else:
            for i in range(_RUN):
                for run in range(SPARE_ROWS):
                    row, at = np.uintp(start + run * quarter + i), run * _RUN + i
                    if row < len(values):
                        add_powers(moments, slots[at], weights[row] if len(weights) else 1.0, offsets[at])
        for run in range(SPARE_ROWS if len(spilled) else 0):
            if moments[spare + run, 0] != 0:
                moments[spare + run, 0] = 0
                for i in range(min(_RUN, len(values) - start - run * quarter)):
                    spilled[spills] = start + run * quarter + i
                    spills += slots[run * _RUN + i] >= 4 * spare
    return spills
