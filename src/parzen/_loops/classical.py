"""Finding values among sorted marks through even buckets, and summing Chebyshev series."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from parzen._loops.jit import inline, loop
from parzen._loops.simd import scratch
from parzen._loops.terms import Floats, Integers

_RUN = 256


@inline
def _bucket(value: float, origin: float, inverse: float, last: float) -> int:
    """It never falls as the value rises, and is 0 for NaN."""
    position = (value - origin) * inverse
    position = position if position > 0 else 0.0
    return np.int32(position if position < last else last)  # type: ignore[return-value]


@loop
def index_marks(marks: Floats, origin: float, inverse: float, firsts: NDArray[np.uint32]) -> None:
    """Turn zeros into the number of marks before each bucket, and then of them all. A NaN follows the last mark."""
    last = len(firsts) - 2.0
    for i in range(len(marks) - 1):
        firsts[np.uintp(_bucket(marks[i], origin, inverse, last) + 1)] = i + 1
    before = firsts[0]
    for bucket in range(len(firsts)):
        firsts[bucket] = before = max(before, firsts[bucket])


@inline
def _rank(marks: Floats, firsts: NDArray[np.uint32], bucket: int, value: float) -> int:
    low = np.uintp(firsts[bucket])
    low += np.uintp(marks[low] <= value)
    if marks[low] <= value:
        count = np.uintp(firsts[bucket + np.uintp(1)]) - low
        while count > 1:
            half = count >> np.uintp(1)
            low += half if marks[low + half] <= value else np.uintp(0)
            count -= half
        low += np.uintp(1)
    return low  # type: ignore[return-value]


@loop
def rank_values(
    marks: Floats,
    origin: float,
    inverse: float,
    firsts: NDArray[np.uint32],
    values: Floats,
    weights: Floats,
    ranks: Integers,
    totals: Floats,
) -> None:
    """Count the marks at or below each value: all of them for NaN. Or add its weight to that entry of ``totals``."""
    buckets, last = scratch(_RUN, np.uint32), len(firsts) - 2.0
    for start in range(0, len(values), _RUN):
        run = values[start : start + _RUN]
        for i in range(len(run)):
            buckets[i] = _bucket(run[i], origin, inverse, last)
        if len(weights):
            shares = weights[start:]
            for i in range(len(run)):
                totals[_rank(marks, firsts, buckets[i], run[i])] += shares[i]
        elif len(totals):
            for i in range(len(run)):
                totals[_rank(marks, firsts, buckets[i], run[i])] += 1.0
        else:
            out = ranks[start:]
            for i in range(len(run)):
                out[i] = _rank(marks, firsts, buckets[i], run[i]) if run[i] == run[i] else np.uintp(len(marks))


@loop
def sum_chebyshev(series: Floats, values: Floats) -> None:
    """Replace values in [-1, 1] by the series there, with Clenshaw's recurrence. It has an odd number of terms."""
    odd, even = scratch(_RUN, np.float64), scratch(_RUN, np.float64)
    for start in range(0, len(values), _RUN):
        run = values[start : start + _RUN]
        for i in range(len(run)):
            odd[i] = even[i] = 0.0
        for k in range(len(series) - 1, 0, -2):
            upper, lower = series[k], series[k - 1]
            for i in range(len(run)):
                even[i] = 2 * run[i] * odd[i] + (upper - even[i])
                odd[i] = 2 * run[i] * even[i] + (lower - odd[i])
        for i in range(len(run)):
            run[i] = run[i] * odd[i] + (series[0] - even[i])
