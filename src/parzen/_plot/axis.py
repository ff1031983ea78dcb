"""The stretch of a column that a picture shows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from parzen._inputs.schema import TIME_UNITS, Column, Labels, Numbers, Times
from parzen._sample import Floats

Kind = Literal["number", "whole", "category", "date", "clock", "duration"]

MAX_BARS = 2000
_FEWEST_FLOATS = 1 << 14  # Across an axis, for a smooth curve and for Matplotlib's ticks.
_TAIL = 5e-4  # Mass left out at each end.
_ENOUGH_ROWS = 4000  # That two lie in each of those tails.
_ROWS_MARGIN = 2.0  # In bandwidths.
_MANY_ROWS = 1 << 17  # From which the exact mass of a far tail would cost a sort.
_NEGLIGIBLE = 1e-5  # Mass that is then not looked into.
_MASS_REACH = 1.0  # How far the view stretches for a point mass, in its own widths.
WORTH_A_NOTE = 4 * _TAIL  # Mass out of view.


@dataclass(frozen=True)
class Axis:
    """A range of positions: numbers on the scale that ``column`` is smoothed on, which is even in the picture."""

    column: Column
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, estimates: Sequence[Any], limits: Any = None) -> Axis:
        """An axis for estimates of one column: the given limits, or the bulk of each without far outliers.

        Point masses are in view unless they would squeeze the curves, as a code for missing values does.
        """
        columns = [column_of(f) for f in estimates]
        axis = cls(min(columns, key=lambda column: column.is_log))
        if len({(cls(column).kind, cls(column).time_unit) for column in columns}) > 1:
            raise ValueError("the estimates differ in their type of data or time_unit, so they cannot share an axis")
        if axis.kind == "category":
            levels = tuple(dict.fromkeys(level for column in columns for level in cls(column).levels))
            return cls(replace(axis.column, codec=Labels(levels)), 0, len(levels) - 1)._checked(None)
        domain = axis.column.domain
        ends = [domain.low, domain.high]
        if not domain.periodic:
            bulks = np.array([axis.positions(column_of(f), _bulk(f), wrap=False) for f in estimates])
            masses = np.concatenate([axis.mass_positions(f) for f in estimates])
            reach = _MASS_REACH * np.ptp(bulks)
            shown = np.append(bulks, masses[(masses > bulks.min() - reach) & (masses < bulks.max() + reach)])
            ends = [shown.min(), shown.max()]
        for side, end in enumerate(() if limits is None else limits):
            ends[side] = ends[side] if end is None else float(axis.column.encode(end, "limits", wrap=False))
        return cls(axis.column, float(ends[0]), float(ends[1]))._checked(limits)

    def _checked(self, limits: Any) -> Axis:
        span = self.high - self.low
        if not (0 < span < math.inf or (span == 0 and self.is_discrete)):
            wanted = "finite, positive" if self.column.is_log else "finite"
            raise ValueError(f"limits={limits!r} must be {wanted} and have low < high")
        if self.is_discrete and span >= MAX_BARS:
            raise ValueError(
                f"the plot would have {span + 1:,.0f} bars, and the limit is {MAX_BARS:,}; pool the values"
            )
        return self

    @property
    def kind(self) -> Kind:
        codec = self.column.codec
        if isinstance(codec, Times):
            return "clock" if codec.is_time_of_day else "duration" if codec.is_duration else "date"
        return "category" if isinstance(codec, Labels) else "whole" if self.column.is_whole_numbers else "number"

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("category", "whole")

    @property
    def levels(self) -> tuple[Any, ...]:
        return self.column.codec.levels if isinstance(self.column.codec, Labels) else ()

    @property
    def time_unit(self) -> str:
        return TIME_UNITS[self.column.codec.unit] if isinstance(self.column.codec, Times) else ""

    @property
    def time_zone(self) -> str | None:
        return getattr(self.column.codec, "time_zone", None)

    @property
    def days(self) -> float:
        """The days in one unit of a column of times."""
        return 1 / self.column.codec.length(np.timedelta64(1, "D")) if isinstance(self.column.codec, Times) else 1.0

    @property
    def time_format(self) -> str | None:
        """How to write times that have no date: those of a day or a week that repeats."""
        period = (self.column.domain.high - self.column.domain.low) * self.days
        if self.kind == "clock" or (self.kind == "date" and self.column.domain.periodic and period < 1.001):
            return "%H:%M"
        return "%a" if self.kind == "date" and self.column.domain.periodic and math.isclose(period, 7) else None

    @property
    def offset(self) -> Decimal:
        """A round number that is taken off the values drawn, if they are too far from zero for floats to draw them."""
        origin, span = self.column.origin, self.high - self.low
        if self.kind == "date" or math.ulp(origin) * _FEWEST_FLOATS <= (span or 1.0):
            return Decimal(0)
        exponent = math.ceil(math.log10(span or 1.0))
        count = round((origin + Fraction(self.low + self.high) / 2) / Fraction(10) ** exponent)
        return Decimal(count * 10**exponent if exponent >= 0 else f"{count}e{exponent}")

    @property
    def zero(self) -> float:
        """The number that is drawn at the position 0, on a linear axis of numbers or durations."""
        return float(self.column.origin - Fraction(self.offset))

    @property
    def title(self) -> str:
        name = "" if self.column.name is None else str(self.column.name)
        if self.offset:
            name = f"{name or 'x'} {'−' if self.offset > 0 else '+'} {abs(self.offset)}"
        unit = f"{self.time_unit}s" if self.kind == "duration" else self.time_zone
        return f"{name} ({unit})" if name and unit else name or unit or ""

    @property
    def density_title(self) -> str:
        per = "decade" if self.column.is_log else self.time_unit
        return "probability" if self.is_discrete else f"density per {per}" if per else "density"

    @property
    def step(self) -> float:
        """The positions in the unit that drawn densities are per, so that areas in the picture are probabilities."""
        return math.log(10) if self.column.is_log else 1.0

    def stretch(self, positions: Floats) -> Floats:
        """What turns a density per unit of the data into the one drawn."""
        return self.step * np.exp(positions) if self.column.is_log else np.ones(len(positions))

    def nodes(self, count: int) -> Floats:
        if self.is_discrete:
            return np.arange(math.ceil(self.low), math.floor(self.high) + 1, dtype=np.float64)
        return np.linspace(self.low, self.high, count)

    def values(self, positions: Any) -> Any:
        """Positions as values that estimates take."""
        column = self.column
        positions = np.asarray(positions, np.float64)
        if self.time_zone and not column.domain.periodic:
            return column.decode(positions)
        if column.is_log:  # Rounding must not carry a bound out of the domain.
            positions = np.clip(positions, column.domain.low + 1e-13, column.domain.high - 1e-13)
        if self.kind == "duration":
            return Numbers(column.origin, column.origin != 0).precise(column.natural(positions))
        return column.axis(positions)

    def positions(self, column: Column, working: Floats, wrap: bool = True) -> Floats:
        """The positions of numbers on another column's working scale."""
        if (column.codec, column.is_log) != (self.column.codec, self.column.is_log):
            working = self.column.encode(Axis(column).values(working), "the data", wrap=False)
        if wrap and self.column.domain.periodic:
            return self.low + (working - self.low) % (self.column.domain.high - self.column.domain.low)
        return working

    def mass_positions(self, f: Any) -> Floats:
        """The positions of an estimate's point masses."""
        if not len(getattr(f, "point_masses", ())):
            return np.empty(0)
        return self.positions(column_of(f), f._masses.values)

    def holds(self, positions: Floats) -> np.ndarray:
        return (positions >= self.low) & (positions <= self.high)


def column_of(f: Any) -> Column:
    return f._schema.columns[0]


def smooth_part(f: Any) -> tuple[Any, float]:
    """An estimate without its point masses, as a distribution of its own, and the probability that it has."""
    return (f._smooth_part, f._masses.smooth_share) if len(getattr(f, "point_masses", ())) else (f, 1.0)


def _bulk(f: Any) -> Floats:
    """The working range that holds an estimate's curve, but for thin tails and what lies beyond Tukey's fences."""
    smooth, smooth_share = smooth_part(f)
    if not smooth_share and len(values := f._masses.values) > 1 and not column_of(f).is_log:
        return values[[0, -1]] + 0.1 * np.ptp(values) * np.array([-1, 1])
    f = smooth
    axis = Axis(column_of(f))
    share = min(max(1.5 / f.effective_size, 0.05), 0.25)  # More than one observation's mass.
    is_by_rows = _follows_its_rows(f)
    if is_by_rows:
        quantiles, cdf = _of_rows(f._sample.columns[0])
    else:
        quantiles, cdf = f._quantiles, lambda marks: f.cdf(axis.values(marks))
    inner = quantiles(np.array([share, 1 - share]))
    outward = np.array([-1, 1])
    fences = inner + (1 + 8 * share) * (inner[1] - inner[0]) * outward  # Tukey's outer fences at the quartiles.
    wider = fences + 0.25 * (fences[1] - fences[0]) * outward
    marks = np.r_[fences, wider]
    if f._sample.rows > _MANY_ROWS and hasattr(f, "kernel") and not axis.is_discrete:
        marks = marks.clip(*quantiles(np.array([_NEGLIGIBLE, 1 - _NEGLIGIBLE])))
    at_fences, at_wider = np.reshape(cdf(marks), (2, 2))
    is_all_near = np.abs(at_wider - [0, 1]) < _TAIL  # Then nothing is worth cutting off.
    levels = np.where(is_all_near, at_wider, at_fences) - _TAIL * outward
    ends = quantiles(levels)
    if is_by_rows:
        domain = axis.column.domain
        ends = (ends + _ROWS_MARGIN * f.bandwidth * outward).clip(domain.low, domain.high)
    if axis.is_discrete:
        return ends
    room = (ends[1] - ends[0]) or 10.0
    if not hasattr(f, "kernel"):  # Steps and bars need a margin.
        ends = ends + 0.04 * room * outward
    bounds = np.array([axis.column.domain.low, axis.column.domain.high])
    return np.where(np.abs(bounds - ends) < 0.15 * room, bounds, ends)  # A bound nearby ends the view.


def _follows_its_rows(f: Any) -> bool:
    """Whether this is a default estimate of so many plain rows that their quantiles will do for its own."""
    if not getattr(f, "adaptive", False) or f._source or f._smoothing.adjust not in (None, 1.0) or f.rule == "given":
        return False
    return f._sample.weights is None and f._sample.rows >= _ENOUGH_ROWS and not Axis(column_of(f)).is_discrete


def _of_rows(values: Floats) -> tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]:
    """Their quantile function, and their distribution function."""
    ordered = np.sort(values)
    last = len(ordered) - 1
    return lambda levels: ordered[
        np.rint(levels * last).astype(np.intp)
    ], lambda x: ordered.searchsorted(x, "right") / (last + 1)


def clock_step(least: float) -> float:
    """A round number of seconds between ticks: at least so many, and whole days beyond half a day."""
    steps = (1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200)
    return next((step for step in steps if step >= least), 86400 * math.ceil(least / 86400))


def clock_text(seconds: float, step: float) -> str:
    """A time of day, with seconds if the ticks are that close."""
    minutes, rest = divmod(round(seconds) % 86400, 60)
    text = f"{minutes // 60:02}:{minutes % 60:02}"
    return f"{text}:{rest:02}" if step < 60 else text
