"""Round positions along an axis, and their labels, for the terminal."""

import math
from datetime import datetime

import numpy as np

from parzen._plot.axis import Axis, clock_step, clock_text


def ticks(axis: Axis, most: int) -> dict[float, str]:
    """Return about `most` positions on the axis, with their labels."""
    low, high = axis.low, axis.high
    if axis.column.is_log:
        return {math.log(x): label for x, label in _logarithmic(low / axis.step, high / axis.step, most).items()}
    if axis.kind not in ("date", "clock"):
        return _linear(low, high, most)
    seconds = 86400 * axis.days
    least = (high - low) * seconds / most
    if least > 14 * 86400:
        return _months(axis, least / (30.4 * 86400))
    step = max(clock_step(least), 86400 * (axis.time_format == "%a"))
    positions = _multiples(step / seconds, low, high)
    if axis.time_format == "%H:%M":
        return {x: clock_text(x * seconds, step) for x in positions}
    style = axis.time_format or ("%Y-%m-%d" if step >= 86400 else "%b %d %H:%M" + ":%S" * (step < 60))
    return {x: _moment(axis, x).strftime(style) for x in positions}


def _linear(low: float, high: float, most: int) -> dict[float, str]:
    step = _round_step((high - low) / most)
    digits = max(6, 2 + int(math.log10(max(abs(low), abs(high)) / step)))
    return {x: f"{x:.{digits}g}" for x in _multiples(step, low, high)}


def _logarithmic(low: float, high: float, most: int) -> dict[float, str]:
    """Ticks between two powers of ten."""
    if high - low < 1:
        return _linear(10**low, 10**high, most)
    factors = (1, 2, 5) if 3 * (high - low) <= most else (1,)
    powers = _multiples(math.ceil((high - low) / most), low - 1, high)
    values = [factor * 10.0**power for power in powers for factor in factors]
    return {x: f"{x:g}" for x in values if low <= math.log10(x) <= high}


def _months(axis: Axis, least: float) -> dict[float, str]:
    step = next((step for step in (1, 2, 3, 6, 12) if step >= least), 12 * round(_round_step(least / 12)))
    first, last = axis.values([axis.low, axis.high]).astype("M8[M]").astype(int) + 12 * 1970
    starts = (np.array(_multiples(step, first + 1, last), int) - 12 * 1970).astype("M8[M]")
    labels = starts.astype("M8[Y]" if step >= 12 else "M8[M]").astype(str)
    return dict(zip(axis.column.encode(starts.astype("M8[D]"), "ticks", wrap=False), labels, strict=True))


def _moment(axis: Axis, position: float) -> datetime:
    return (axis.values(position) + np.timedelta64(500, "ms")).astype("M8[s]").item()


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
