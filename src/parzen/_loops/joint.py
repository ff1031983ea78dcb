"""Finding the occupied cells of two or three columns in a hash table, and adding up moments in them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from parzen._loops.jit import loop
from parzen._loops.terms import Floats

Bits = NDArray[np.uint64]
Slots = NDArray[np.int32]


@loop
def find_slots(keys: Bits, index: Slots, known: Bits, used: int, slots: Slots) -> int:
    """Put in ``slots`` the row of ``known`` that equals each column of ``keys``; return how many rows are then used.

    New keys are appended, so ``known`` must have room for them all. ``index`` is a hash table of row numbers plus one,
    whose length is a power of two above that of ``known``.
    """
    q, count = keys.shape
    mask = len(index) - 1
    for i in range(count):
        mixed = np.uint64(0)
        for j in range(q):
            mixed = (mixed ^ keys[j, i] ^ (keys[j, i] >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        slots[i] = np.int64((mixed * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(33)) & mask
    for i in range(count):
        place = np.int64(slots[i])
        while True:
            row = index[place] - 1
            if row < 0:
                row, used = used, used + 1
                index[place] = used
                for j in range(q):
                    known[row, j] = keys[j, i]
                break
            is_same = True
            for j in range(q):
                is_same &= known[row, j] == keys[j, i]
            if is_same:
                break
            place = (place + 1) & mask
        slots[i] = row
    return used


@loop
def add_columns(terms: Floats, slots: Slots, sums: Floats) -> None:
    """Add each column of ``terms`` to its row of ``sums``."""
    for i in range(len(slots)):
        row = np.uintp(slots[i])
        for k in range(len(terms)):
            sums[row, k] += terms[k, i]
