"""Adding up the weight of each distinct value in a hash table."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from parzen._loops.jit import loop
from parzen._loops.terms import Floats


@loop
def tally(
    bits: NDArray[np.uint64], weights: Floats, keys: NDArray[np.uint64], totals: Floats, room: int
) -> tuple[int, int]:
    """Put each distinct entry of ``bits`` in ``keys`` and add its weight to ``totals``, while there is ``room``.

    Return how many entries were taken, and the room left. Both tables start as zeros, and their length is a power of
    two above the room. ``weights`` is empty for equal weights.
    """
    mask = np.uint64(len(keys) - 1)
    for i in range(len(bits)):
        key = bits[i]
        place = ((key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & mask
        while keys[place] != key:
            if keys[place] == 0 and totals[place] == 0:
                if room == 0:
                    return i, 0
                keys[place], room = key, room - 1
                break
            place = (place + np.uint64(1)) & mask
        totals[place] += weights[i] if len(weights) else 1.0
    return len(bits), room
