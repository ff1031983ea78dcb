"""The limit on arrays that a small request can ask for."""

from __future__ import annotations

import numbers
from typing import Any

MAX_VALUES = 1 << 30


def check_values(points: int, columns: int, what: str) -> None:
    """Refuse so many points before their memory is taken. ``what`` is the request, for the message."""
    if points * columns > MAX_VALUES:
        raise ValueError(
            f"{what} asks for {points * columns:,} values, over the limit of {MAX_VALUES:,} for one call; "
            "work in batches"
        )


def sample_size(size: Any, columns: int, what: str = "size") -> int:
    """The checked number of random points to draw."""
    if not isinstance(size, numbers.Integral) or int(size) < 0:
        raise ValueError(f"{what}={size!r} must be a whole number of at least 0")
    check_values(int(size), columns, f"{what}={size}")
    return int(size)
