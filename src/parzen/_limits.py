"""The limits on arrays that a small request can ask for."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

MAX_VALUES = 1 << 30
MAX_ITERATED = 1 << 25


def check_values(points: int, columns: int, what: str) -> None:
    """Refuse so many points before their memory is taken. ``what`` is the request, for the message."""
    if points * columns > MAX_VALUES:
        raise ValueError(
            f"{what} asks for {points * columns:,} values, over the limit of {MAX_VALUES:,} for one call; "
            "work in batches"
        )


def count_values(data: Any) -> int:
    """How many values an array made from these nested sequences would have, going by the first of each."""
    if isinstance(data, list | tuple):
        return len(data) * count_values(data[0]) if data else 0
    if isinstance(data, range):
        return (data[-1] - data[0]) // data.step + 1 if data else 0  # len() overflows.
    return data.size if isinstance(data, np.ndarray) else 1


def check_size(data: Any, what: str) -> None:
    """Refuse a range, list or broadcast view of too many values. An array that really holds them has no limit."""
    if (count := count_values(data)) > MAX_VALUES:
        start, stop = np.lib.array_utils.byte_bounds(data) if isinstance(data, np.ndarray) else (0, 0)
        if stop - start < count * getattr(data, "itemsize", 1):
            check_values(count, 1, what)


def sample_size(size: Any, columns: int, what: str = "size") -> int:
    """The checked number of random points to draw."""
    if not isinstance(size, numbers.Integral) or int(size) < 0:
        raise ValueError(f"{what}={size!r} must be a whole number of at least 0")
    check_values(int(size), columns, f"{what}={size}")
    return int(size)
