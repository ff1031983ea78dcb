"""Reading arrays, lists, series and frames as typed NumPy columns."""

from __future__ import annotations

import datetime as dt
import numbers
import re
import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

_LIBRARIES = ("pandas", "polars")  # Those whose types results come back in.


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


def is_vector(data: Any) -> bool:
    """Whether this is a plain float64 column, which needs no reading."""
    return type(data) is np.ndarray and data.ndim == 1 and data.dtype == np.float64 and data.size > 0


def as_frame(data: Any) -> Any:
    """A Narwhals frame or series if this is one from a data-frame library, else None."""
    if isinstance(data, np.ndarray | list | tuple | numbers.Number | Mapping | str):
        return None
    import narwhals as nw

    if isinstance(data, nw.DataFrame | nw.Series):
        return data
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray):
        data = pandas.Series(data)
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


def by_name(row: Any, names: Sequence[Hashable | None]) -> Any:
    """A pandas series that is indexed by the columns' names, as a dict; anything else as it is."""
    is_series = hasattr(row, "iloc") and row.ndim == 1
    return row.to_dict() if is_series and all(name in row.index for name in names) else row


def in_order_of(data: Any, series: Any, what: str) -> Any:
    """A pandas series in the order of pandas data that have the same index labels; anything else as it is.

    Indexes with no label in common can only be meant to pair by position. Those with some could be meant either way.
    """
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(series, pandas.Series) and isinstance(data, pandas.Series | pandas.DataFrame)):
        return series
    if len(series) != len(data) or series.index.equals(data.index):  # The callers refuse another length.
        return series
    ours, theirs = data.index.to_flat_index(), series.index.to_flat_index()
    is_shared = ours.isin(theirs)
    if not is_shared.any():
        return series
    if is_shared.all() and ours.is_unique:
        return series.iloc[theirs.get_indexer(ours)]
    raise ValueError(
        f"the index of {what} differs from the data's, and their labels do not match one to one; "
        "give both the same index, or use .to_numpy() to pair the rows by position"
    )


def as_array(data: Any, what: str) -> np.ndarray:
    """An array of any shape. Rows that mix numbers and labels keep both, and masked values become missing."""
    if isinstance(data, np.ma.MaskedArray):
        kind = data.dtype.kind
        values = np.ma.getdata(data).astype(np.float64 if kind in "iuf" else data.dtype if kind in "Mm" else object)
        values[np.ma.getmaskarray(data)] = None
        return values
    try:
        array = np.asarray(list(data) if hasattr(data, "__next__") else data)
    except ValueError:
        raise ValueError(f"{what} has rows of different lengths; give every row one value for each column") from None
    return np.array(data, dtype=object) if array.dtype.kind in "US" and not isinstance(data, np.ndarray) else array


def read_column(data: Any, what: str, name: Hashable | None = None, are_labels: bool = False) -> RawColumn:
    """One column, of any shape if it is an array. If the values ``are_labels``, Python objects of any type will do."""
    series = as_frame(data)
    if series is None or hasattr(series, "get_column"):
        return _from_array(as_array(data, what), what, name, are_labels)
    name = name if name is not None or series.name == "" else series.name
    library = series.implementation.value
    return replace(_from_series(series, what, name, are_labels), library=library if library in _LIBRARIES else None)


def _from_series(series: Any, what: str, name: Hashable | None, are_labels: bool) -> RawColumn:
    import narwhals as nw

    dtype, is_pandas = series.dtype, series.implementation.is_pandas_like()
    if dtype.is_numeric():
        return RawColumn((series if dtype.is_float() else series.cast(nw.Float64)).to_numpy(), name)
    if dtype in (nw.Datetime, nw.Duration):
        zone = getattr(dtype, "time_zone", None)
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zone else series
        return RawColumn(series.to_numpy(), name, time_zone=zone and _zone_name(zone))
    if dtype == nw.Time and series.implementation.is_polars():
        return RawColumn(series.cast(nw.Duration("us")).to_numpy(), name, is_time_of_day=True)
    if is_pandas and dtype in (nw.String, nw.Categorical, nw.Enum, nw.Boolean):
        native = series.to_native().astype("category").cat
        native = native if native.ordered else native.remove_unused_categories().cat
        codes = native.codes.to_numpy()
        return RawColumn(np.where(codes < 0, np.nan, codes), name, tuple(native.categories.tolist()), native.ordered)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        text = series.cast(nw.String)
        levels = dtype.categories if dtype == nw.Enum else text.drop_nulls().unique().sort().to_list()
        codes = text.replace_strict(levels, range(len(levels)), return_dtype=nw.Float64)
        return RawColumn(codes.to_numpy(), name, tuple(levels), dtype == nw.Enum)
    return _from_array(series.to_numpy(), what, name, are_labels)


def _from_array(array: np.ndarray, what: str, name: Hashable | None, are_labels: bool) -> RawColumn:
    kind = array.dtype.kind
    if kind == "m" and np.datetime_data(array.dtype)[0] in "YM":
        raise ValueError(f"{what} has dtype {array.dtype}, whose unit has no fixed length; convert it to days")
    if kind in "iufMm":
        return RawColumn(array, name)
    if kind in "bUST":
        levels, codes = np.unique(array, return_inverse=True)
        return RawColumn(codes.reshape(array.shape), name, tuple(levels.tolist()))
    if kind != "O":
        raise ValueError(f"{what} has dtype {array.dtype}; give real numbers, labels, dates or durations")
    items = array.ravel()
    is_known = np.array([not (item is None or type(item).__name__ == "NAType" or item != item) for item in items], bool)
    known = _from_objects(items[is_known].tolist(), what, are_labels)
    values = np.full(len(items), None, known.values.dtype)
    values[is_known] = known.values
    return replace(known, values=values.reshape(array.shape), name=name)


def _from_objects(items: list[Any], what: str, are_labels: bool) -> RawColumn:
    """Python objects, none of them missing."""
    types = set(map(type, items))

    def all_are(*wanted: type) -> bool:
        return all(issubclass(kind, wanted) for kind in types)

    if types and (all_are(str) or all_are(bool, np.bool_) or (are_labels and all_are(Hashable))):
        distinct = dict.fromkeys(items) if are_labels else sorted(set(items))
        codes = {level.item() if isinstance(level, np.generic) else level: code for code, level in enumerate(distinct)}
        return RawColumn(np.array([codes[item] for item in items], np.float64), levels=tuple(codes))
    if all_are(dt.timedelta, np.timedelta64) and types:
        return RawColumn(np.array([_to_numpy_time(item) for item in items], "m8"))
    if all_are(numbers.Number) and not any(issubclass(kind, complex | np.timedelta64) for kind in types):
        return RawColumn(np.array(items, np.float64))
    if all_are(dt.datetime) and all(item.tzinfo for item in items):
        in_utc = [_to_numpy_time(item.astimezone(dt.UTC).replace(tzinfo=None)) for item in items]
        return RawColumn(np.array(in_utc, "M8"), time_zone=_zone_name(items[0].tzinfo))
    if all_are(dt.date, np.datetime64) and not any(getattr(item, "tzinfo", None) for item in items):
        return RawColumn(np.array([_to_numpy_time(item) for item in items], "M8"))
    if all_are(dt.time):
        spans = [dt.datetime.combine(dt.date.min, item, None) - dt.datetime.min for item in items]
        return RawColumn(np.array(spans, "m8[us]"), is_time_of_day=True)
    if all_are(dt.datetime):
        raise ValueError(f"{what} mixes times with and without a time zone; give them all one")
    examples = ", ".join(repr(item)[:40] for item in {type(item): item for item in items}.values())
    raise ValueError(f"{what} holds values that are not all numbers, labels, dates or durations (such as {examples})")


def _to_numpy_time(item: Any) -> Any:
    """A pandas time or duration as NumPy's, with its nanoseconds; anything else as it is."""
    return item.to_numpy() if isinstance(item, dt.datetime | dt.timedelta) and hasattr(item, "to_numpy") else item


def _zone_name(zone: dt.tzinfo | str) -> str:
    """A name such as Europe/Paris or UTC+02:00. dateutil's zones show theirs only inside a file's path."""
    if not isinstance(zone, str) and (offset := zone.utcoffset(None)) is not None:
        return str(dt.timezone(offset))
    return re.sub(r"^tzfile\('(?:.*/zoneinfo/)?(.*)'\)$", r"\1", str(zone))
