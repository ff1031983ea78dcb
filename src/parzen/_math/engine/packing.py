"""Profiles as the table that the loops read."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from parzen._loops.terms import (
    ANCHOR,
    COEFFICIENTS,
    DEGREE,
    LINEAR,
    LOG_BOUND,
    ROOT_QUADRATIC,
    START,
    STRETCH,
    Integers,
)
from parzen._math.kernels.profiles import Profile
from parzen._math.sample import Floats

LOG2_E = math.log2(math.e)


@lru_cache(maxsize=64)
def pack(profiles: tuple[Profile, ...], scales: tuple[float, ...]) -> tuple[Floats, Integers]:
    """One table for a profile on each column, and the row at which each starts."""
    offsets = np.cumsum([0, *(len(profile.pieces) for profile in profiles)], dtype=np.intp)
    table = np.zeros((offsets[-1], COEFFICIENTS + max(len(profile.arrays[1]) for profile in profiles)))
    for profile, scale, offset in zip(profiles, scales, offsets, strict=False):
        (_, anchor, stretch, quadratic, linear), coefficients = profile.arrays
        rows = table[offset : offset + len(anchor)]
        rows[:, START], rows[:, ANCHOR], rows[:, STRETCH] = profile.starts(scale), anchor * scale, stretch / scale
        rows[:, ROOT_QUADRATIC], rows[:, LINEAR] = np.sqrt(quadratic * LOG2_E) / scale, linear * LOG2_E / scale
        with np.errstate(divide="ignore"):
            rows[:, LOG_BOUND] = np.log2(profile.bounds)
        rows[:, DEGREE] = [len(piece.coefficients) - 1 for piece in profile.pieces]
        rows[:, COEFFICIENTS : COEFFICIENTS + len(coefficients)] = coefficients.T
    return table, offsets
