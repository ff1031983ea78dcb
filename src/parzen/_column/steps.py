"""Rounding new values as a column's own were rounded."""

from __future__ import annotations

import numpy as np

from parzen._sample import Floats

_UNSEEN = 0.02  # If fewer rows than this share are alone at their value, a new row repeats a value (Good 1953).
_MOST_DIGITS = 9  # Significant ones. Values with more are not rounded to decimals.
_NOISE = 1e-3  # In steps.


def rounded_like(draws: Floats, values: Floats, counts: Floats) -> Floats:
    """The draws on the lattice of the sorted distinct ``values``, or at the nearest of those if no others occur.

    Brackets and other uneven steps are of the second kind. Draws stay as they are if the values are not rounded.
    """
    if len(values) == 1 or np.count_nonzero(counts == 1) < _UNSEEN * counts.sum():
        return values[(values[:-1] + np.diff(values) / 2).searchsorted(draws)]
    origin = values.item(np.abs(values).argmin())
    first = _MOST_DIGITS - int(np.ceil(np.log10(np.median(np.abs(values)))))
    for decimals in range(max(first - _MOST_DIGITS, 0), min(max(first, 0), 22) + 1):
        units = values * 10.0**decimals
        if np.abs(units).max() < 2.0**53 and np.abs(units - units.round()).max() < _NOISE and np.ptp(units.round()):
            start = round(origin * 10.0**decimals)
            step = float(np.gcd.reduce(units.round().astype(np.int64) - start))
            return (start + step * np.round((draws * 10.0**decimals - start) / step)) / 10.0**decimals
    # A lattice in converted units has no short decimals.
    offsets, gaps = values - origin, np.diff(values)
    step = float(np.median(gaps[gaps < 1.5 * np.quantile(gaps, 0.1)]))
    if len(values) > 3 and np.abs(offsets / step - np.round(offsets / step)).max() < _NOISE:
        return origin + step * np.round((draws - origin) / step)
    return draws


def exact_exponentials(logs: Floats) -> Floats:
    """The values that these are the logs of, to the last digit if they had at most twelve."""
    values = np.exp(logs)
    with np.errstate(all="ignore"):
        decimals = 11 - np.floor(logs / np.log(10))
        scale = 10.0 ** np.abs(decimals)
        short = np.where(decimals > 0, np.round(values * scale) / scale, np.round(values / scale) * scale)
        return np.where(np.log(short) == logs, short, values)
