"""Reading arrays, lists, series and frames as typed NumPy columns."""

from __future__ import annotations

import datetime as dt
import numbers
import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class RawColumn:
    """A column as the user gave it. ``values`` may be the user's own memory.

    Attributes
    ----------
    values : real numbers, datetime64 (in UTC if there is a time zone), timedelta64, or codes into ``levels``;
        missing values are NaN or NaT
    levels : the labels of a column of categories
    library : "pandas" or "polars" if the column came from there
    is_time_of_day : the durations are times of day
    """

    values: np.ndarray
    name: Hashable | None = None
    levels: tuple[Any, ...] | None = None
    is_ordered: bool = False
    time_zone: str | None = None
    is_time_of_day: bool = False
    library: str | None = field(default=None, compare=False)


def as_frame(data: Any) -> Any:
    """A Narwhals frame or series if this is one from a data-frame library, else None."""
    if isinstance(data, np.ndarray | list | tuple | numbers.Number | Mapping | str):
        return None
    import narwhals as nw

    if "pandas" in sys.modules and isinstance(
        data, (sys.modules["pandas"].Index, sys.modules["pandas"].api.extensions.ExtensionArray)
    ):
        data = sys.modules["pandas"].Series(data)
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        return wrapped.collect()
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def named_columns(data: Any) -> dict[Hashable, Any] | None:
    """The columns of a frame or a dict, unread; None for anything else."""
    if isinstance(data, Mapping):
        return dict(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    frame = as_frame(data)
    return {name: frame.get_column(name) for name in frame.columns} if hasattr(frame, "get_column") else None


def as_array(data: Any, what: str) -> np.ndarray:
    """An array of any shape. Rows that mix numbers and labels keep both, and masked values become missing."""
    if isinstance(data, np.ma.MaskedArray):
        return (
            data.astype(np.float64).filled(np.nan)
            if data.dtype.kind in "iuf"
            else np.where(data.mask, None, data.data.astype(object))
        )  # type: ignore[call-overload]
    try:
        array = np.asarray(list(data) if hasattr(data, "__next__") else data)
    except ValueError:
        raise ValueError(f"{what} has rows of different lengths; give every row one value for each column") from None
    return np.array(data, dtype=object) if array.dtype.kind in "US" and not isinstance(data, np.ndarray) else array


def read_column(data: Any, what: str, name: Hashable | None = None) -> RawColumn:
    """One column, of any shape if it is an array."""
    series = as_frame(data)
    if series is not None and not hasattr(series, "get_column"):
        return _from_series(series, what, name)
    return _from_array(as_array(data, what), what, name)


def _from_series(series: Any, what: str, name: Hashable | None) -> RawColumn:
    import narwhals as nw

    dtype, library = series.dtype, "pandas" if series.implementation.is_pandas_like() else "polars"
    name = name if name is not None else None if series.name == "" else series.name
    if dtype.is_numeric():
        return RawColumn((series if dtype.is_float() else series.cast(nw.Float64)).to_numpy(), name, library=library)
    if dtype in (nw.Datetime, nw.Duration):
        zone = getattr(dtype, "time_zone", None)
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zone else series
        return RawColumn(series.to_numpy(), name, time_zone=zone, library=library)
    if dtype in (nw.String, nw.Categorical, nw.Enum) and library == "polars":
        is_ordered = dtype == nw.Enum
        levels = dtype.categories if is_ordered else series.cast(nw.String).drop_nulls().unique().sort().to_list()
        codes = series.cast(nw.String).replace_strict(levels, range(len(levels)), return_dtype=nw.Float64)
        return RawColumn(codes.to_numpy(), name, tuple(levels), is_ordered, library=library)
    if dtype in (nw.String, nw.Categorical, nw.Enum, nw.Boolean) and library == "pandas":
        native = series.to_native().astype("category").cat
        native = native if native.ordered else native.remove_unused_categories().cat
        codes = native.codes.to_numpy()
        return RawColumn(
            np.where(codes < 0, np.nan, codes), name, tuple(native.categories.tolist()), native.ordered, library=library
        )
    values = series.to_numpy()
    column = _from_array(
        np.where(series.is_null().to_numpy(), None, values) if values.dtype == object else values, what, name
    )  # type: ignore[call-overload]
    return RawColumn(**{**column.__dict__, "library": library})


def _from_array(array: np.ndarray, what: str, name: Hashable | None) -> RawColumn:
    kind = array.dtype.kind
    if kind in "iufMm":
        return RawColumn(array, name)
    if kind in "bUST":
        levels, codes = np.unique(array, return_inverse=True)
        return RawColumn(codes.reshape(array.shape), name, tuple(levels.tolist()))
    if kind == "O":
        return _from_objects(array, what, name)
    raise ValueError(f"{what} has dtype {array.dtype}; give real numbers, labels, dates or durations")


def _from_objects(array: np.ndarray, what: str, name: Hashable | None) -> RawColumn:
    items = array.ravel().tolist()
    is_known = np.array([not (item is None or type(item).__name__ == "NAType" or item != item) for item in items], bool)
    known = [item for item, keep in zip(items, is_known, strict=True) if keep]
    types = set(map(type, known))

    def column(values: Any, **details: Any) -> RawColumn:
        values = np.asarray(values)
        full = np.full(len(items), None, values.dtype)
        full[is_known] = values
        return RawColumn(full.reshape(array.shape), name, **details)

    def all_are(*wanted: type) -> bool:
        return all(issubclass(kind, wanted) for kind in types)

    if types and (all_are(str) or all_are(bool, np.bool_)):
        levels, codes = np.unique(known, return_inverse=True)
        return column(codes.astype(np.float64), levels=tuple(levels.tolist()))
    if all_are(numbers.Number) and not any(issubclass(kind, complex) for kind in types):
        return column(np.array(known, np.float64))
    if all_are(dt.datetime) and all(item.tzinfo for item in known):
        in_utc = [item.astimezone(dt.UTC).replace(tzinfo=None) for item in known]
        return column(np.array(in_utc, "M8[us]"), time_zone=str(known[0].tzinfo).removeprefix("UTC") or "UTC")
    if all_are(dt.date, np.datetime64) and not any(getattr(item, "tzinfo", None) for item in known):
        return column(np.array(known, "M8"))
    if all_are(dt.timedelta, np.timedelta64):
        return column(np.array(known, "m8"))
    if all_are(dt.time):
        since_midnight = [
            dt.datetime.combine(dt.date.min, item.replace(tzinfo=None)) - dt.datetime.min for item in known
        ]
        return column(np.array(since_midnight, "m8[us]"), is_time_of_day=True)
    examples = ", ".join(repr(item)[:40] for item in {type(item): item for item in known}.values())
    raise ValueError(f"{what} holds values that are not all numbers, labels, dates or durations (such as {examples})")
