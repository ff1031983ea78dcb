"""What an estimate remembers about its columns, to read queries and to give results back in the user's terms.

The mathematics sees only float64 *working* values. A column's codec counts the user's values from an origin, and the
column then takes logarithms or wraps them into a period. The origin is what keeps the digits of values far from zero.
"""

from __future__ import annotations

import datetime as dt
import importlib
import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from parzen._geometry.domain import Domain
from parzen._inputs.table import (
    EXACT_INTEGERS,
    RawColumn,
    as_array,
    by_name,
    is_a,
    is_series,
    named_columns,
    native,
    read_column,
)
from parzen._limits import check_values
from parzen._sample import Floats

TIME_UNITS = {
    "W": "week",
    "D": "day",
    "h": "hour",
    "m": "minute",
    "s": "second",
    "ms": "millisecond",
    "us": "microsecond",
    "ns": "nanosecond",
}

FAR = 2**20
"""Values are far from zero at this many times their range, where float64 has 32 of its bits left for that range."""

Exact = int | Fraction


# Codecs


@dataclass(frozen=True)
class Numbers:
    """Real numbers, counted from ``origin``.

    Attributes
    ----------
    gives_integers : results are integers, because the data were, and floats of their size are too coarse for them
    roundoff : the most by which working values may be off, if the data are exact but too widely spread for float64
    """

    origin: Exact = 0
    gives_integers: bool = False
    roundoff: float = 0.0

    def encode(self, raw: RawColumn, what: str) -> Floats:
        if raw.levels is not None or raw.is_time:
            raise ValueError(f"{what} must be numbers, not {_described(raw)}")
        if not self.origin:
            return raw.values.astype(np.float64, copy=False)
        exact, is_finite = raw.exact()
        values = raw.values.astype(np.float64)
        values[is_finite] = difference(exact, self.origin)
        return values

    def encode_modulo(self, raw: RawColumn, what: str, period: float) -> Floats:
        """The same but for whole periods, which are taken off before they cost any digits."""
        values = self.encode(raw, what)
        if not (np.abs(values) >= min(FAR * period, EXACT_INTEGERS)).any():
            return values
        exact, is_finite = raw.exact()
        if exact.dtype == object:
            remainders = [float(as_fraction(value) % Fraction(period)) for value in exact]
        elif exact.dtype.kind == "f":
            remainders = np.fmod(exact, np.float64(period))
        else:
            last_bits = exact & np.uint32(2**32 - 1)  # These, and the others, are each exact as floats.
            remainders = np.fmod(exact - last_bits, period, dtype=np.float64) + np.fmod(last_bits, period)
        values = values.copy()
        values[is_finite] = np.subtract(remainders, float(self.origin % Fraction(period)))
        return values

    def decode(self, values: Floats) -> Any:
        if not self.origin:
            return values
        if not (self.gives_integers and np.isfinite(values).all()):
            leading, rest = _in_two_floats(self.origin)
            return values + rest + leading
        steps = np.rint(values).ravel()
        least, most = int(steps.min(initial=0)), int(steps.max(initial=0))
        for dtype in (np.int64, np.uint64):
            limits = np.iinfo(dtype)
            if limits.min <= self.origin + least and self.origin + most <= limits.max and most - least < 2**63:
                wrapped = steps.astype(np.int64).view(np.uint64) + np.uint64(int(self.origin) % 2**64)
                return wrapped.view(dtype).reshape(values.shape)
        return np.array([int(self.origin) + int(step) for step in steps], object).reshape(values.shape)

    def precise(self, values: Floats) -> np.ndarray:
        """Numbers that are not rounded to integers: fractions, where neither integers nor floats will do."""
        if not (self.gives_integers and np.isfinite(values).all()):
            return self.decode(values)
        if self.origin.denominator == 1 and (values == np.rint(values)).all():
            return self.decode(values)
        return np.array([self.origin + Fraction(value) for value in values.flat], object).reshape(values.shape)


@dataclass(frozen=True)
class Labels:
    """Categories, numbered in the order of ``levels``."""

    levels: tuple[Any, ...]

    def encode(self, raw: RawColumn, what: str) -> Floats:
        is_known = np.isfinite(raw.values)
        if raw.levels is None:
            present, index = np.unique(raw.exact()[0], return_inverse=True)
            labels = present.tolist()
        else:
            index = raw.values[is_known].astype(np.intp)
            labels = raw.levels
        numbers = {level: code for code, level in enumerate(self.levels)}
        found = np.array([numbers.get(label, -1) for label in labels], np.float64)[index]
        if found.min(initial=0) < 0:
            shown = ", ".join(map(repr, self.levels[:12])) + (", ..." if len(self.levels) > 12 else "")
            unknown = labels[index[found.argmin()]]
            raise ValueError(f"{what} has the category {unknown!r}, which the data do not; theirs are {shown}")
        codes = np.full(raw.values.shape, np.nan)
        codes[is_known] = found
        return codes

    def decode(self, values: Floats) -> Any:
        is_missing = np.isnan(values)
        has_numpy_type = len(set(map(type, self.levels))) == 1 and isinstance(self.levels[0], str | int | float)
        is_plain = has_numpy_type and not is_missing.any()
        labels = np.array(self.levels) if is_plain else np.fromiter((*self.levels, None), object)
        codes = np.where(is_missing, -1, np.clip(values, 0, len(self.levels) - 1)).astype(np.intp)
        return labels[codes.ravel()].reshape(codes.shape)


@dataclass(frozen=True)
class Times:
    """Dates, times or durations, as a number of ``unit`` since ``origin``.

    Attributes
    ----------
    dtype : the NumPy type that results are rounded to
    origin : a number of days; for dates and times, since 1970
    on_wall_clock : read times as the clocks in ``time_zone`` show them, as a period such as a day needs
    """

    dtype: str
    unit: str
    origin: Exact = 0
    time_zone: str | None = None
    on_wall_clock: bool = False
    is_time_of_day: bool = False
    library: str | None = None

    @property
    def is_duration(self) -> bool:
        return np.dtype(self.dtype).kind == "m"

    @property
    def zone(self) -> dt.tzinfo | None:
        from zoneinfo import ZoneInfo

        if self.time_zone is None:
            return None
        name = self.time_zone.removeprefix("UTC") or "+00:00"
        return dt.datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)

    def length(self, span: Any) -> float:
        """A duration, or a number of the unit, as a number of the unit."""
        if isinstance(span, dt.timedelta | np.timedelta64):
            return float(read_column(span, "a duration").values / np.timedelta64(1, self.unit))  # type: ignore[call-overload]
        return span

    def encode(self, raw: RawColumn, what: str) -> Floats:
        values = raw.values
        if values.dtype.kind == "f" and np.isnan(values).all():  # No values, or only missing ones, have no type.
            return np.full(values.shape, np.nan)
        if raw.levels is not None and not self.is_duration and all(isinstance(level, str) for level in raw.levels):
            moments = np.array([*(_parsed(text, what) for text in raw.levels), np.datetime64("NaT", "D")])
            values = moments[np.nan_to_num(values, nan=-1).astype(np.intp)]
        elif self.is_duration and raw.levels is None and not raw.is_time:
            return Numbers(self.origin * per_day(self.unit)).encode(raw, what).copy()
        if values.dtype.kind != np.dtype(self.dtype).kind:
            wanted = "durations" if self.is_duration else "dates or times"
            raise ValueError(f"{what} must be {wanted}, as the data were, not {_described(raw)}")
        if raw.time_zone and not self.time_zone:
            raise ValueError(
                f"{what} has the time zone {raw.time_zone} and the data had none; drop it, or give them one"
            )
        if raw.time_zone and self.on_wall_clock:
            values = self._change_clock(values, to_utc=False)
        elif self.time_zone and not raw.time_zone and not self.on_wall_clock:
            raise ValueError(f"{what} has no time zone and the data were in {self.time_zone}; give it one")

        ticks, ticks_per_day = as_ticks(np.asarray(values))
        numbers = difference(ticks.ravel(), self.origin * ticks_per_day).reshape(ticks.shape)
        numbers[np.isnat(values)] = np.nan
        ticks_per_unit = ticks_per_day / per_day(self.unit)
        if ticks_per_unit < 1:  # Either factor is a whole number, which rounds least.
            return np.multiply(numbers, float(1 / ticks_per_unit), out=numbers)
        return np.divide(numbers, float(ticks_per_unit), out=numbers)

    def decode(self, values: Floats) -> Any:
        """Times of the type that the data had."""
        resolution = np.datetime_data(self.dtype)[0]
        times = self._as_numpy(values, resolution if resolution in TIME_UNITS else "D")
        is_series = self.library is not None and times.ndim == 1
        if self.is_time_of_day:
            times = _for_each(np.datetime64(0, "us") + times, dt.datetime.time)
        elif self.time_zone:
            times = self._change_clock(times, to_utc=True) if self.on_wall_clock else times
            if not is_series:
                zone = self.zone
                return _for_each(times, lambda at: at.replace(tzinfo=dt.UTC).astimezone(zone))
        if not is_series:
            return times
        series = importlib.import_module(str(self.library)).Series(times.tolist() if self.is_time_of_day else times)
        if not self.time_zone:
            return series
        if self.library == "pandas":
            return series.dt.tz_localize("UTC").dt.tz_convert(self.zone)
        return series.dt.replace_time_zone("UTC").dt.convert_time_zone(self.time_zone)

    def precise(self, values: Floats) -> np.ndarray:
        """NumPy times, to a microsecond at least; in UTC unless read on the wall clock."""
        return self._as_numpy(values, "ns" if self.dtype.endswith("[ns]") else "us")

    def _as_numpy(self, values: Floats, resolution: str) -> np.ndarray:
        """Rounded to the resolution, with NaT for what is beyond its range."""
        whole, part = divmod(self.origin * per_day(resolution), 1)
        steps = np.round(values * float(per_day(resolution) / per_day(self.unit)) + float(part))
        rough = steps + float(whole)
        is_held = np.abs(rough) < 2.0**63
        is_near = is_held & (np.abs(steps) < 2.0**62) & (abs(whole) < 2**63)
        ticks = np.where(is_held, rough, -(2.0**63)).astype(np.int64)  # The least integer is NaT.
        if is_near.any():
            ticks[is_near] = np.asarray(steps)[is_near].astype(np.int64) + whole
        return ticks.view(f"{np.dtype(self.dtype).kind}8[{resolution}]")

    def _change_clock(self, times: np.ndarray, to_utc: bool) -> np.ndarray:
        """From UTC to the wall clock, or back. Offsets change at most once a day, and only on quarter hours."""
        times = times.astype(np.promote_types(times.dtype, "M8[s]"), copy=False)
        known = times[~np.isnat(times)]
        if not known.size:
            return times
        zone = self.zone
        source = zone if to_utc else dt.UTC

        def offsets(moments: np.ndarray) -> np.ndarray:
            found = _for_each(moments, lambda at: at.replace(tzinfo=source).astimezone(zone).utcoffset())
            return np.array(found, "m8[s]")

        day = np.timedelta64(1, "D")
        first, last = known.min().astype("M8[D]"), known.max().astype("M8[D]")
        is_dense = (last - first) / day < len(known)
        days = np.arange(first, last + day, day) if is_dense else np.unique(known.astype("M8[D]"))
        changing = days[offsets(days) != offsets(days + day)]
        marks = np.union1d(days, changing[:, None] + np.arange(96).astype("m8[15m]"))
        shifts = offsets(marks)
        starts = np.flatnonzero(shifts[1:] != shifts[:-1]) + 1
        ticks = marks[starts].astype(times.dtype).view(np.int64)  # Integers are quicker to search.
        shift = shifts[np.r_[0, starts]][ticks.searchsorted(times.view(np.int64), "right")]
        return times - shift if to_utc else times + shift


Codec = Numbers | Labels | Times


def difference(values: np.ndarray, origin: Exact) -> Floats:
    """``values - origin`` for a row of numbers, which is rounded to float64 only after the subtraction."""
    if values.dtype == object:
        exact = (value if type(value) is int else as_fraction(value) for value in values)
        return np.array([value - origin for value in exact], np.float64)
    leading, rest = _in_two_floats(origin)
    if values.dtype.kind == "f":
        return (values - np.float64(leading) - rest).astype(np.float64, copy=False)
    whole, part = divmod(origin, 1)
    wrapped = np.subtract(values, np.uint64(whole % 2**64), dtype=np.uint64, casting="unsafe")
    result = wrapped.view(np.int64) - float(part)
    if values.size and max(whole - int(values.min()), int(values.max()) - whole) >= 2**63:
        rough = values - leading
        np.copyto(result, rough, where=np.abs(rough) > 2.0**62)
    return result


def as_fraction(value: Any) -> Fraction:
    """The exact value of any finite number."""
    return Fraction(int(value)) if isinstance(value, np.integer) else Fraction(*value.as_integer_ratio())


def _in_two_floats(value: Exact) -> tuple[float, float]:
    """The nearest float, and what it leaves."""
    leading = float(value)
    return leading, float(value - Fraction(leading))


_PER_DAY: dict[str, Exact] = {"W": Fraction(1, 7), "D": 1, "h": 24, "m": 1440}
_PER_DAY |= {unit: 86400 * 1000**power for power, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])}


def per_day(unit: str) -> Fraction:
    return Fraction(_PER_DAY[unit])


def as_ticks(times: np.ndarray) -> tuple[np.ndarray, Fraction]:
    """NumPy's times as integers, on which arithmetic is several times quicker, and how many of those make a day."""
    unit, multiple = np.datetime_data(times.dtype)
    if unit not in _PER_DAY:  # Months and years vary in length.
        return as_ticks(times.astype(f"{times.dtype.kind}8[D]"))
    return times.astype(times.dtype.newbyteorder("="), copy=False).view(np.int64), per_day(unit) / multiple


def _parsed(text: str, what: str) -> np.datetime64:
    if re.search(r":\d\d.*[Z+-]", text):
        raise ValueError(f"{what} has a time zone in the text {text!r}; give a datetime instead")
    try:
        return np.datetime64("NaT", "D") if text.lower() in ("", "nat") else np.datetime64(text)
    except ValueError:
        raise ValueError(f"{what} has the text {text!r}, which is no date such as 2024-03-01T12:30") from None


def _for_each(times: np.ndarray, convert: Callable[[dt.datetime], Any]) -> np.ndarray:
    """An array of Python objects, with None for NaT."""
    moments = times.astype("M8[us]").ravel().tolist()
    converted = [convert(at) if isinstance(at, dt.datetime) else None for at in moments]
    return np.array(converted, object).reshape(times.shape)


def _described(raw: RawColumn) -> str:
    return f"labels such as {raw.levels[0]!r}" if raw.levels else f"values of dtype {raw.values.dtype}"


# Columns

_NUMBERS = Numbers()
_WHOLE_LINE = Domain()


@dataclass(frozen=True)
class Column:
    """A column's name and type, and the scale it is smoothed on. ``domain`` is on that working scale."""

    name: Hashable | None = None
    codec: Codec = _NUMBERS
    is_log: bool = False
    domain: Domain = _WHOLE_LINE
    is_whole_numbers: bool = False  # Smoothed by an ordered kernel; the domain then ends half a step outside.
    was_integers: bool = field(default=False, compare=False)  # The data came as integers, so rounded draws do too.
    dtype: str | None = field(default=None, compare=False)  # As for ``RawColumn``. A table's rounded draws have it.

    @property
    def origin(self) -> Exact:
        """The value that is zero on the working scale, in that scale's unit."""
        if isinstance(self.codec, Times):
            return self.codec.origin * per_day(self.codec.unit)
        return self.codec.origin if isinstance(self.codec, Numbers) else 0

    @property
    def gives_floats(self) -> bool:
        return isinstance(self.codec, Numbers) and not self.codec.gives_integers

    def shift_to(self, other: Column) -> float:
        """What to add to this column's working values, to count them from the origin of another of its type."""
        return float(self.origin - other.origin)

    def working(self, values: Floats, wrap: bool = True) -> Floats:
        """The codec's numbers on the working scale: logarithms (-inf for what has none), or wrapped into the period."""
        if self.is_log:
            with np.errstate(divide="ignore"):
                return np.log(np.maximum(values, 0))
        low, high = self.domain.low, self.domain.high
        if self.domain.periodic and wrap and values.size and not low <= values.min() <= values.max() < high:
            with np.errstate(invalid="ignore"):
                values = values - (high - low) * np.floor((values - low) / (high - low))
            return np.where((values >= high) | (values < low), low, values)
        return values

    def natural(self, values: Floats) -> Floats:
        """The codec's numbers, from the working scale. They are in the data's units, but counted from ``origin``."""
        if not self.is_log:
            return values
        with np.errstate(over="ignore"):
            return np.exp(values)

    def numbers(self, raw: RawColumn, what: str, wrap: bool = True) -> Floats:
        """The codec's numbers for the user's values."""
        if wrap and self.domain.periodic and isinstance(self.codec, Numbers):
            return self.codec.encode_modulo(raw, what, self.domain.high - self.domain.low)
        return self.codec.encode(raw, what)

    def encode(self, data: Any, what: str, wrap: bool = True) -> Floats:
        """The user's values on the working scale. ``what`` is the argument that they came in."""
        raw = read_column(data, what, are_labels=isinstance(self.codec, Labels))
        return self.working(self.numbers(raw, what, wrap), wrap)

    def decode(self, values: Floats) -> Any:
        """Values of the data's own type, from the working scale."""
        decoded = self.codec.decode(self.natural(np.asarray(values)))
        return decoded[()] if isinstance(decoded, np.ndarray) and decoded.ndim == 0 else decoded

    def axis(self, values: Floats) -> np.ndarray:
        """The same as an array to draw with: times and integers are not rounded to the data's resolution."""
        natural = self.natural(np.asarray(values))
        return self.codec.decode(natural) if isinstance(self.codec, Labels) else self.codec.precise(natural)

    def representable(self, values: Floats) -> Floats:
        """The nearest working values that ``axis`` shows exactly. Floats far from zero are coarser than those."""
        return self.encode(self.axis(values), "x", wrap=False) if self.gives_floats and self.origin else values


@dataclass(frozen=True)
class Schema:
    """The columns of an estimate.

    Attributes
    ----------
    is_table : the data had an axis of columns, even if there was just one
    library : the data-frame library that they came from
    """

    columns: tuple[Column, ...]
    is_table: bool = False
    library: str | None = None

    @property
    def names(self) -> list[Hashable | None]:
        return [column.name for column in self.columns]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(self.label, range(len(self.columns))))

    def label(self, position: int) -> str:
        """What messages call a column."""
        name = self.columns[position].name
        if name is None:
            return "the data" if len(self.columns) == 1 else f"column {position}"
        return f"column {name!r}"

    def select(self, positions: Sequence[int]) -> Schema:
        return replace(self, columns=tuple(self.columns[j] for j in positions), is_table=len(positions) > 1)

    def position(self, key: Hashable, what: str) -> int:
        """The position of a column given by name or by position."""
        return position_of(key, self.names, what)

    def encode(self, x: Any, wrap: bool = True) -> tuple[Floats, tuple[int, ...]]:
        """Queries as (q, m) points on the working scale, and the shape of the answer."""
        count = len(self.columns)
        encoded = [
            column.encode(part, self.label(j) if count > 1 and isinstance(column.codec, Labels) else "x", wrap)
            for j, (column, part) in enumerate(zip(self.columns, self._split(x), strict=True))
        ]
        if count == 1:
            return encoded[0].reshape(1, -1), encoded[0].shape
        shapes = [values.shape for values in encoded]
        if len(set(shapes)) > 1:
            try:
                shape = np.broadcast_shapes(*shapes)
            except ValueError:
                raise ValueError(f"the columns of x have shapes {shapes}, which do not match") from None
            if shape not in shapes:
                check_values(math.prod(shape), count, f"x, whose columns broadcast to the shape {shape},")
            encoded = list(np.broadcast_arrays(*encoded))
        return np.array(encoded).reshape(count, -1), encoded[0].shape

    def _split(self, x: Any) -> list[Any]:
        """Each column's part of the queries."""
        names = self.names
        x = native(by_name(x, names) if len(names) > 1 else x)
        if len(names) == 1 and is_a(x, "xarray", "DataArray"):
            x = x.data
        if (table := named_columns(x)) is not None:
            if None in names and len(table) == len(names):
                return list(table.values())
            if missing := [name for name in names if name not in table]:
                needed = names if None in names else missing
                raise ValueError(f"x has the columns {list(table)}, but the estimate needs {needed}")
            return [table[name] for name in names]
        if len(names) == 1 and is_series(x := native(x)):
            return [x]
        array = as_array(x, "x")
        if len(names) == 1:
            is_rows = self.is_table and array.ndim > 1 and array.shape[-1] == 1
            return [array[..., 0] if is_rows else array]
        array = array.reshape(0, len(names)) if array.shape == (0,) else array
        if array.shape[-1:] != (len(names),):
            hint = "; transpose it" if array.shape[:1] == (len(names),) else ""
            raise ValueError(
                f"x has shape {array.shape}, but each of its rows must be a point of {len(names)} values{hint}"
            )
        return [array[..., j] for j in range(len(names))]

    def decode(self, points: Floats) -> Any:
        """Points as a column, an (m, q) array of numbers, or a table where the types differ."""
        return self.assembled([column.decode(values) for column, values in zip(self.columns, points, strict=True)])

    def assembled(self, decoded: list[Any], keeps_names: bool = False) -> Any:
        """The same, from columns that are in the data's own types already, or a table if it ``keeps_names``."""
        if len(decoded) == 1:
            return decoded[0]
        are_numbers = all(isinstance(column.codec, Numbers) for column in self.columns)
        are_numbers &= not (keeps_names and self.columns[0].name is not None)
        if are_numbers and len({values.dtype for values in decoded}) == 1:
            return np.stack(decoded, axis=1)
        if are_numbers or self.columns[0].name is None:
            return np.stack([np.asarray(values).astype(object) for values in decoded], axis=1)
        table = dict(zip(self.names, decoded, strict=True))
        return table if self.library is None else importlib.import_module(self.library).DataFrame(table)

    @property
    def logged(self) -> list[int]:
        """The positions of the columns on a log scale."""
        return [j for j, column in enumerate(self.columns) if column.is_log]

    def log_slope(self, points: Floats) -> Floats | None:
        """The log of the working scale's stretch at points on it, which a density in the data's units gains."""
        logged = self.logged
        return -np.clip(points[logged], -1e300, 1e300).sum(axis=0) if logged else None


def shaped(values: Floats, shape: tuple[int, ...]) -> Any:
    """An answer in the shape of the queries: a number for a single point."""
    return values.reshape(shape)[()]


# Arguments that are given for each column


def position_of(key: Hashable, names: Sequence[Hashable | None], what: str) -> int:
    if key is not None and key in names:
        return names.index(key)
    if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return int(key) % len(names)
    known = f"0 to {len(names) - 1}" if None in names else ", ".join(map(repr, names))
    raise ValueError(f"{what} names the column {key!r}, but the columns are {known}")


def per_column(
    value: Any, names: Sequence[Hashable | None], what: str, applies: Sequence[bool] | None = None
) -> list[Any]:
    """An option for each column, from a list, a dict, or one value for every column that it ``applies`` to."""
    if value is None or isinstance(value, (str, float, int)):
        return _for_all(value, len(names), applies)
    value = by_name(value, names)
    if isinstance(value, Mapping):
        chosen = {position_of(key, names, what): item for key, item in value.items()}
        return [chosen.get(j) for j in range(len(names))]
    if not isinstance(value, list | tuple) and np.ndim(value) == 0:
        return _for_all(value, len(names), applies)
    if len(value) != len(names):
        raise ValueError(
            f"{what} has {len(value)} entries, but the data have {len(names)} column(s); give one for each"
        )
    return list(value)


def as_pairs(
    value: Any, names: Sequence[Hashable | None], what: str, applies: Sequence[bool] | None = None
) -> list[Any]:
    """The same for an option whose values are (low, high) pairs."""
    is_one_pair = (
        not isinstance(value, Mapping)
        and hasattr(value, "__len__")
        and len(value) == 2
        and not any(isinstance(end, list | tuple | np.ndarray) for end in value)
    )
    pairs = _for_all(value, len(names), applies) if is_one_pair else per_column(value, names, what)
    for pair in pairs:
        if pair is not None and (not hasattr(pair, "__len__") or len(pair) != 2):
            raise ValueError(
                f"{what}={value!r} must be (low, high), with None for an open end, or one such pair for each column"
            )
    return pairs


def _for_all(value: Any, count: int, applies: Sequence[bool] | None) -> list[Any]:
    """If the value applies to no column then all get it, so that one of them refuses it."""
    if applies is None or not any(applies):
        return [value] * count
    return [value if does_apply else None for does_apply in applies]
