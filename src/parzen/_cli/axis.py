"""A column as the plain numbers that an estimate takes, and the way back to dates and times."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

import numpy as np
import polars as pl

from parzen._cli.tables import Column

_UNITS = {"date": "days", "time": "hours", "duration": "seconds"}
_MICROSECONDS = {"days": 86400e6, "hours": 3600e6, "seconds": 1e6}
_CLOCK_STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200]  # Seconds.


@dataclass(frozen=True)
class Axis:
    """Dates count in days from the first one's midnight, times of day in hours, and durations in seconds."""

    name: str
    kind: str
    unit: str
    origin: datetime = datetime(1970, 1, 1)

    @classmethod
    def of(cls, column: Column) -> "Axis":
        unit = _UNITS.get(column.kind, column.unit)
        if isinstance(first := column.values.min() if column.kind == "date" else None, datetime):
            return cls(column.name, column.kind, unit, datetime.combine(first, time()))
        return cls(column.name, column.kind, unit)

    @property
    def title(self) -> str:
        unit = f"days since {self.origin.date()}" if self.kind == "date" else self.unit
        return f"{self.name} ({unit})" if unit else self.name

    def to_numbers(self, values: pl.Series) -> pl.Series:
        if self.kind == "number":
            return values
        elapsed = values - self.origin if self.kind == "date" else values
        return elapsed.dt.total_microseconds() / _MICROSECONDS[self.unit]

    def to_values(self, numbers: np.ndarray) -> np.ndarray:
        """Turn numbers back into dates; other kinds stay in the axis's unit."""
        if self.kind != "date":
            return numbers
        return np.datetime64(self.origin, "us") + np.round(numbers * _MICROSECONDS["days"]).astype("m8[us]")

    def parse(self, text: str) -> float:
        """Read a point given with --at."""
        try:
            if self.kind == "date":
                moment = datetime.fromisoformat(text)
                return self._days(moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment)
            if self.kind != "number" and ":" in text:
                seconds = sum(float(part) * 60 ** (2 - i) for i, part in enumerate(text.split(":")))
                return seconds * 1e6 / _MICROSECONDS[self.unit]
            if math.isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        example = {"number": "2.5", "date": "2024-01-31 or 2024-01-31T14:30"}.get(self.kind, "14:30:00")
        raise ValueError(f"--at {text!r} is not a {self.kind}; write it like {example}")

    def ticks(self, low: float, high: float, most: int) -> dict[float, str]:
        """Return about `most` round positions between the limits, with their labels."""
        least = (high - low) / most
        if self.kind == "date" and least > 14:
            return self._month_ticks(low, high, least / 30.4)
        if self.kind in ("date", "time"):
            second = 1e6 / _MICROSECONDS[self.unit]
            step = next((step * second for step in _CLOCK_STEPS if step * second >= least), math.ceil(least))
            clock = "%H:%M:%S" if step < 60 * second else "%H:%M"
            style = clock if self.kind == "time" else "%Y-%m-%d" if step >= 1 else f"%b %d {clock}"
            moments = {x: self.origin + timedelta(seconds=round(x / second)) for x in _multiples(step, low, high)}
            return {x: moment.strftime(style) for x, moment in moments.items()}
        step = _round_step(least)
        digits = max(6, 2 + int(math.log10(max(abs(low), abs(high)) / step)))
        return {x: f"{x:.{digits}g}" for x in _multiples(step, low, high)}

    def _month_ticks(self, low: float, high: float, least: float) -> dict[float, str]:
        step = next((step for step in (1, 2, 3, 6, 12) if step >= least), 12 * round(_round_step(least / 12)))
        first, last = (12 * self.origin.year + self.origin.month + days / 30.437 for days in (low - 62, high + 62))
        months = _multiples(step, max(first, 12), min(last, 12 * 9999))
        starts = [datetime(int(month // 12), int(month % 12) + 1, 1) for month in months]
        style = "%Y" if step >= 12 else "%Y-%m"
        return {self._days(start): start.strftime(style) for start in starts if low <= self._days(start) <= high}

    def _days(self, moment: datetime) -> float:
        return (moment - self.origin) / timedelta(days=1)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
