"""Adding up the weight of each distinct value in a hash table."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from parzen._loops.jit import loop
from parzen._loops.terms import Floats


@loop
def tally(bits: NDArray[np.uint64], weights: Floats, keys: NDArray[np.uint64], totals: Floats) -> bool:
    """Put each distinct entry of ``bits`` in ``keys``, and its weight in ``totals``; False if they get half full.

    Both start as zeros, and their length is a power of two. ``weights`` is empty for equal weights.
    """
    mask, room = np.uint64(len(keys) - 1), len(keys) // 2
    for i in range(len(bits)):
        key = bits[i]
        place = ((key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & mask
        while keys[place] != key:
            if totals[place] == 0:
                keys[place], room = key, room - 1
                if room < 0:
                    return False
                break
            place = (place + np.uint64(1)) & mask
        totals[place] += weights[i] if len(weights) else 1.0
    return True
