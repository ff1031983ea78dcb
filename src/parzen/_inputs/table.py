"""Reading the user's arrays, lists and frames as a table of typed NumPy columns.

A column's type is the one that its library declares or, for Python objects, the one that all its values share. No
library is imported to recognise its objects: none can exist unless it is loaded already.
"""

from __future__ import annotations

import datetime as dt
import math
import numbers
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count, islice
from typing import Any

import numpy as np

from parzen._limits import MAX_ITERATED, check_size, count_values
from parzen._sample import Floats

MAX_COLUMNS = 4096
EXACT_INTEGERS = 2**53
"""float64 holds every integer up to this size, and not all beyond it."""

NO_ROWS = "the data are empty; a density needs at least one observation"

_BATCH = 1 << 12  # Values taken from an iterator at a time, and labels in a subsample.
_BUILT_IN = (np.ndarray, list, tuple, float, int, dict, str, range)
_RAGGED = "{} has rows of different lengths; give every row one value for each column"


class EmptyData(ValueError):
    """No row counts, which a stream allows. ``dropped`` rows were missing."""

    def __init__(self, message: str, dropped: int = 0) -> None:
        super().__init__(message)
        self.dropped = dropped


@dataclass(slots=True)
class RawColumn:
    """A column as the user gave it. ``values`` may be the user's own memory.

    Attributes
    ----------
    values : real numbers, datetime64 (in UTC if there is a time zone), timedelta64, or codes into ``levels``;
        missing values are NaN or NaT
    levels : the labels of a column of categories
    is_time_of_day : the durations are times of day
    library : "pandas" or "polars" if the column came from there
    unrounded : where ``values`` are floats made from integers or decimals, a function that gives those
    dtype : that library's name for its type of numbers; or "category" or "ordered"
    """

    values: np.ndarray
    name: Hashable | None = None
    levels: tuple[Any, ...] | None = None
    is_ordered: bool = False
    time_zone: str | None = None
    is_time_of_day: bool = False
    library: str | None = None
    unrounded: Callable[[], np.ndarray] | None = None
    dtype: str | None = None

    @property
    def is_time(self) -> bool:
        return self.values.dtype.kind in "Mm"

    def exact(self) -> tuple[np.ndarray, np.ndarray]:
        """The finite values with all their digits, and a mask of where they stand."""
        is_finite = np.isfinite(self.values)
        values = self.values if self.unrounded is None else self.unrounded()
        return values.ravel() if is_finite.all() else values[is_finite], is_finite


@dataclass(frozen=True)
class RawTable:
    """The user's columns and weights, typed but not yet checked or copied.

    Attributes
    ----------
    is_table : the data had an axis of columns, even if there was just one
    hidden : the rows that a masked array hides
    chains : the lengths of the Markov chains that the rows are, one after another, if xarray's dimensions say so
    """

    columns: list[RawColumn]
    is_table: bool
    weights: Floats | None
    is_counts: bool
    hidden: np.ndarray | None = None
    chains: tuple[int, ...] | None = None

    @property
    def names(self) -> list[Hashable | None]:
        return [column.name for column in self.columns]


# Tables


def read_table(data: Any, weights: Any = None, counts: Any = None, is_batch: bool = False) -> RawTable:
    """Split data into columns. ``weights`` or ``counts`` may name one of a frame's columns.

    A batch is part of a table, so it may have fewer rows than columns.
    """
    what, given = weighting(weights, counts)
    data = native(data)
    chains = None
    if is_a(data, "xarray", "DataArray", "Dataset"):
        chains = _chain_lengths(data)
        given = _weights_as_rows(given, data)
        data = _as_rows(data)
    table = named_columns(data)
    if isinstance(given, str):
        if table is None or given not in table:
            raise ValueError(f"{what}={given!r} names no column of the data; give a column's name or an array")
        given = table.pop(given)
    indexed = data
    if table and isinstance(data, Mapping):
        indexed = next((values for values in table.values() if is_a(values, "pandas", "Series")), None)
        table = {name: in_order_of(indexed, values, f"column {name!r}") for name, values in table.items()}

    hidden = None
    if table is not None:
        columns = [read_column(values, f"column {name!r}", name) for name, values in table.items()]
    elif is_series(data) or isinstance(data, RawColumn):
        columns = [read_column(data, "data")]
    else:
        array = as_array(data, "data")
        if not is_batch:
            _check_shape(array.shape, data)
        if np.ma.is_masked(data):
            hidden = np.asarray(np.ma.getmaskarray(data).reshape(len(array), -1).any(axis=1))
        columns = [read_column(column, "data") for column in (array.T if array.ndim == 2 else [array])]

    shapes = {column.values.shape for column in columns}
    if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
        raise ValueError(f"the columns of the data have shapes {sorted(shapes)}; each must be one value for each row")
    if not columns or not len(columns[0].values):
        raise EmptyData(NO_ROWS)
    _check_columns(len(columns))
    is_table = table is not None or len(getattr(data, "shape", ())) == 2 or len(columns) > 1
    if given is not None:
        given = _read_weights(in_order_of(indexed, given, what), what, len(columns[0].values))
    return RawTable(columns, is_table, given, what == "counts", hidden, chains)


def weighting(weights: Any, counts: Any) -> tuple[str, Any]:
    """Which of the two keywords was given, and its value."""
    if weights is not None and counts is not None:
        raise ValueError("give weights (relative importance) or counts (how often each row occurred), not both")
    return ("weights", weights) if counts is None else ("counts", counts)


def _check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"the data have {count:,} columns, over the limit of {MAX_COLUMNS:,}")


def _check_shape(shape: tuple[int, ...], data: Any) -> None:
    if not shape:
        raise ValueError(f"data={data!r:.60} must be an array, a list, a dict of columns, a series or a frame")
    if len(shape) > 2:
        raise ValueError(f"data has shape {shape}; give (n,) for one column or (n, q) with a row for each observation")
    if len(shape) == 2 and 0 < shape[0] < shape[1] and shape[1] > (10 if shape[0] <= 3 else 50):
        raise ValueError(
            f"data has shape {shape}, but the layout is (n, q), with a row for each observation; transpose it "
            "(data.T), or pass a data frame if there really are more columns than rows"
        )


def _read_weights(given: Any, what: str, rows: int) -> Floats:
    raw = read_column(given, what)
    values = raw.values
    if raw.levels and all(isinstance(level, bool) for level in raw.levels):
        values = np.array([*raw.levels, np.nan])[np.nan_to_num(values, nan=-1).astype(np.intp)]
    elif raw.levels is not None or raw.is_time:
        raise ValueError(f"{what} must be numbers")
    values = values.astype(np.float64, copy=False)
    if values.shape != (rows,):
        raise ValueError(f"{what} has shape {values.shape}, but the data have {rows:,} rows; give one for each")
    if not values.min() >= 0 and (negative := np.count_nonzero(values < 0)):
        raise ValueError(
            f"{negative:,} of {rows:,} {what} are negative (smallest {np.nanmin(values):g}); they must be at least 0"
        )
    if what == "counts" and (is_fraction := np.floor(values) < values).any():
        raise ValueError(
            f"counts must be whole numbers, not {values[is_fraction][0]:g}; use weights= for relative weights"
        )
    return values


# Containers


def is_a(data: Any, library: str, *classes: str) -> bool:
    """Whether this is of one of a library's classes."""
    module = sys.modules.get(library)
    if module is None or type(data) in _BUILT_IN:
        return False
    return isinstance(data, tuple(getattr(module, name, ()) for name in classes))


def is_series(data: Any) -> bool:
    """Whether this is one typed column of a data-frame library."""
    return is_a(data, "pandas", "Series") or is_a(data, "polars", "Series") or is_a(data, "pyarrow", "ChunkedArray")


def is_lazy(data: Any) -> bool:
    """Whether this is a Dask collection that is to be read where it lies. Chains are not: they need their order."""
    if is_a(data, "xarray", "DataArray", "Dataset", "DataTree"):
        return bool(data.chunksizes) and not is_a(data, "xarray", "DataTree") and not _has_draws(data)
    return hasattr(type(data), "__dask_graph__")


def native(data: Any) -> Any:
    """Any frame or series as the plain, in-memory one of pandas, polars, Arrow or xarray; anything else as it is."""
    if isinstance(data, dict) and data and all(_has_draws(values) for values in data.values()):
        data = sys.modules["xarray"].Dataset(data)
    if isinstance(data, _BUILT_IN) or is_series(data):
        return data
    if is_a(data, "pandas", "DataFrame") or is_a(data, "polars", "DataFrame") or is_a(data, "pyarrow", "Table"):
        return data
    if is_a(data, "pandas", "RangeIndex"):
        check_size(range(data.start, data.stop, data.step), "a RangeIndex")
    if is_a(data, "pandas", "Index") or is_a(data, "pandas.api.extensions", "ExtensionArray"):
        return sys.modules["pandas"].Series(data)
    if is_a(data, "pyarrow", "Array"):
        return sys.modules["pyarrow"].chunked_array([data])
    if is_a(data, "pyarrow", "RecordBatch", "RecordBatchReader"):
        return sys.modules["pyarrow"].table(data)
    if is_a(data, "xarray", "DataTree"):
        data = data.to_dataset()
    if hasattr(type(data), "__dask_graph__"):  # xarray's classes have it, wherever their data are.
        return data.compute()
    if isinstance(data, RawColumn | numbers.Number | Mapping | Iterator):
        return data
    import narwhals as nw

    other = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(other, nw.LazyFrame):
        other = other.collect()
    if not isinstance(other, nw.DataFrame | nw.Series):
        return data
    return other.to_pandas() if other.implementation.is_pandas_like() else other.to_native()


def named_columns(data: Any) -> dict[Hashable, Any] | None:
    """The columns of a native frame, a dict or an array of records; None for anything else."""
    if isinstance(data, np.ndarray):
        return {name: data[name] for name in data.dtype.names} if data.dtype.names else None
    if is_a(data, "xarray", "DataArray", "Dataset"):
        return _xarray_columns(data)
    if isinstance(data, Mapping):
        return dict(data)
    if is_a(data, "polars", "DataFrame"):
        return data.to_dict()
    if is_a(data, "pandas", "DataFrame"):
        pairs = list(data.items())
    elif is_a(data, "pyarrow", "Table"):
        pairs = list(zip(data.column_names, data.columns, strict=True))
    else:
        return None
    return _unique(pairs)


def _unique(pairs: list[tuple[Hashable, Any]]) -> dict[Hashable, Any]:
    columns = dict(pairs)
    if len(columns) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"the frame has several columns named {max(names, key=names.count)!r}; make them unique")
    return columns


def by_name(row: Any, names: Sequence[Hashable | None]) -> Any:
    """A pandas series that is indexed by the columns' names, as a dict; anything else as it is."""
    return row.to_dict() if is_a(row, "pandas", "Series") and all(name in row.index for name in names) else row


def in_order_of(data: Any, series: Any, what: str) -> Any:
    """A pandas series in the order of pandas data that have the same index labels; anything else as it is.

    Indexes with no label in common can only be meant to pair by position. Those with some could be meant either way.
    """
    if not (is_a(series, "pandas", "Series") and is_a(data, "pandas", "Series", "DataFrame")):
        return series
    if len(series) != len(data) or series.index.equals(data.index):  # The callers refuse another length.
        return series
    ours = data.index.to_flat_index()
    theirs = series.index.to_flat_index()
    is_shared = ours.isin(theirs)
    if not is_shared.any():
        return series
    if is_shared.all() and ours.is_unique:
        return series.iloc[theirs.get_indexer(ours)]
    raise ValueError(
        f"the index of {what} differs from the data's, and their labels do not match one to one; "
        "give both the same index, or use .to_numpy() to pair the rows by position"
    )


# xarray


def _has_draws(data: Any) -> bool:
    return is_a(data, "xarray", "DataArray", "Dataset") and ("draw" in data.dims or "draw" in data.coords)


def _row_dimensions(data: Any) -> list[Hashable]:
    """The dimensions along which the rows lie: chain and draw, the one that stacks them, or else the first."""
    if "draw" in data.dims:
        return [name for name in ("chain", "draw") if name in data.dims]
    if "draw" in data.coords and data["draw"].ndim == 1:
        return list(data["draw"].dims)
    first = next(iter(data.values()), data) if is_a(data, "xarray", "Dataset") else data
    return list(first.dims)[:1]


def _xarray_columns(data: Any) -> dict[Hashable, Any] | None:
    """A column for each variable and each label of its further dimensions, such as ``theta[Choate]``.

    None for an array that is one column, or whose dimensions say no more than NumPy's would.
    """
    rows = _row_dimensions(data)
    is_dataset = is_a(data, "xarray", "Dataset")
    has_draws = _has_draws(data)
    is_labelled = len(data.dims) == 2 and list(data.dims)[1] in data.coords
    if not is_dataset and not (data.ndim > len(rows) and (has_draws or is_labelled)):
        return None
    pairs = []
    for variable in data.values() if is_dataset else [data]:
        if not set(rows) <= set(variable.dims):
            raise ValueError(
                f"the variable {variable.name!r} has the dimensions {variable.dims}, but the rows lie along "
                f"{tuple(rows)}; leave it out"
            )
        further = [dimension for dimension in variable.dims if dimension not in rows]
        labels = [variable.get_index(dimension).tolist() for dimension in further]
        _check_columns(math.prod(map(len, labels)))
        values = variable.transpose(*further, *rows).data
        for index in np.ndindex(values.shape[: len(further)]):
            label = [names[at] for names, at in zip(labels, index, strict=True)]
            name = label[0] if len(label) == 1 else tuple(label)
            if is_dataset or (has_draws and variable.name is not None):
                name = f"{variable.name}[{', '.join(map(str, label))}]" if label else variable.name
            pairs.append((name, values[index] if index else values))
    return _unique(pairs)


def _as_rows(data: Any) -> Any:
    """xarray's data as a dict of columns, one column or a plain array, with one chain after another."""
    rows = _row_dimensions(data)
    if (columns := _xarray_columns(data)) is not None:
        return {name: values.ravel() for name, values in columns.items()}
    if data.ndim == len(rows) > 0:
        return read_column(data.transpose(*rows).data.ravel(), "data", data.name)
    return data.values


def _weights_as_rows(weights: Any, data: Any) -> Any:
    """Weights that have the dimensions of xarray's rows, or their shape, in the order of those rows."""
    sizes = {dimension: data.sizes[dimension] for dimension in _row_dimensions(data)}
    if is_a(weights, "xarray", "DataArray") and set(weights.dims) <= set(sizes):
        return weights.reindex_like(data).variable.set_dims(sizes).values.ravel()
    as_stored = [dimension for dimension in data.dims if dimension in sizes]
    if isinstance(weights, np.ndarray) and weights.shape == tuple(map(sizes.get, as_stored)):
        return (weights if as_stored == list(sizes) else weights.T).ravel()
    return weights


def _chain_lengths(data: Any) -> tuple[int, ...] | None:
    """None unless the rows are draws from chains, in their order."""
    if "draw" in data.dims:
        return (data.sizes["draw"],) * data.sizes.get("chain", 1)
    if not all(name in data.coords and list(data[name].dims) == _row_dimensions(data) for name in ("chain", "draw")):
        return None
    chain = data["chain"].values
    draw = data["draw"].values
    if (np.lexsort([draw, chain]) != np.arange(len(draw))).any():
        return None
    return tuple(np.unique(chain, return_counts=True)[1].tolist())


# Columns


def read_column(data: Any, what: str, name: Hashable | None = None, are_labels: bool = False) -> RawColumn:
    """One column, of any shape if it is an array. If the values ``are_labels``, Python objects of any type will do."""
    if isinstance(data, RawColumn):
        return data
    data = native(data)
    if is_a(data, "pandas", "Series"):
        column = _from_pandas(data, what, are_labels)
        column.name = data.name
        column.library = "pandas"
        column.dtype = _type_name(column, str(data.dtype), data.dtype.kind in "iuf")
    elif is_a(data, "polars", "Series"):
        column = _from_polars(data, what, are_labels)
        column.name = data.name
        column.library = "polars"
        column.dtype = _type_name(column, str(data.dtype), data.dtype.is_integer() or data.dtype.is_float())
    elif is_a(data, "pyarrow", "ChunkedArray"):
        column = _from_arrow(data, what, are_labels)
    else:
        column = _from_array(as_array(data, what), what, are_labels)
    if name is not None or column.name == "":
        column.name = name
    return column


def _type_name(column: RawColumn, name: str, is_number: bool) -> str | None:
    if column.levels is None:
        return name if is_number else None
    return "ordered" if column.is_ordered else "category" if name.lower().startswith("categor") else None


def _from_pandas(series: Any, what: str, are_labels: bool) -> RawColumn:
    pandas = sys.modules["pandas"]
    dtype = series.dtype
    if isinstance(dtype, pandas.ArrowDtype):
        return _from_arrow(series.array.__arrow_array__(), what, are_labels)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return RawColumn(series.dt.tz_convert(None).to_numpy(), time_zone=_zone_name(dtype.tz))
    if isinstance(dtype, pandas.CategoricalDtype) and dtype.ordered:
        codes = series.cat.codes.to_numpy()
        return RawColumn(np.where(codes < 0, np.nan, codes), levels=tuple(dtype.categories.tolist()), is_ordered=True)
    if dtype.kind in "iuf" and not isinstance(dtype, np.dtype) and series.hasnans:
        unrounded = None if dtype.kind == "f" else series.fillna(0).to_numpy
        return RawColumn(series.to_numpy(np.float64, na_value=np.nan), unrounded=unrounded)
    if dtype.kind in "bO" and pandas.api.types.infer_dtype(series) in ("string", "boolean", "categorical"):
        codes, found = series.factorize()
        order = found.argsort()
        return RawColumn(np.append(order.argsort(), np.nan).take(codes), levels=tuple(found.take(order).tolist()))
    return _from_array(as_array(series.to_numpy(), what), what, are_labels)


def _from_polars(series: Any, what: str, are_labels: bool) -> RawColumn:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_decimal() or str(dtype).endswith("Int128"):  # NumPy has neither.
        return RawColumn(series.cast(polars.Float64).to_numpy(), unrounded=lambda: np.array(series.to_list(), object))
    if dtype.is_integer() and series.null_count():
        return RawColumn(series.cast(polars.Float64).to_numpy(), unrounded=lambda: series.fill_null(0).to_numpy())
    if dtype == polars.Datetime:
        return RawColumn(series.to_numpy(), time_zone=dtype.time_zone)
    if dtype == polars.Time:
        return RawColumn(series.cast(polars.Duration("us")).to_numpy(), is_time_of_day=True)
    if dtype in (polars.String, polars.Categorical, polars.Enum, polars.Boolean):
        is_ordered = dtype == polars.Enum
        levels = dtype.categories.to_list() if is_ordered else sorted(series.unique().drop_nulls().to_list())
        codes = series.replace_strict(levels, range(len(levels)), default=None, return_dtype=polars.Float64)
        return RawColumn(codes.to_numpy(), levels=tuple(levels), is_ordered=is_ordered)
    return _from_array(series.to_numpy(), what, are_labels)


def _from_arrow(array: Any, what: str, are_labels: bool) -> RawColumn:
    arrow = sys.modules["pyarrow"]
    dtype, types = array.type, arrow.types
    if types.is_decimal(dtype):
        return RawColumn(array.cast("float64").to_numpy(), unrounded=lambda: np.array(array.to_pylist(), object))
    if types.is_integer(dtype) and array.null_count:
        return RawColumn(array.cast("float64", safe=False).to_numpy(), unrounded=lambda: array.fill_null(0).to_numpy())
    if types.is_timestamp(dtype):
        return RawColumn(array.to_numpy(), time_zone=dtype.tz and _zone_name(dtype.tz))
    if types.is_time(dtype):
        ticks = array.cast(arrow.time64("us"), safe=False).cast("int64")
        return RawColumn(ticks.cast(arrow.duration("us")).to_numpy(), is_time_of_day=True)
    if dtype in (arrow.string(), arrow.large_string(), arrow.bool_()):
        array = array.dictionary_encode()
    elif str(dtype) == "string_view":
        array = array.cast("large_string").dictionary_encode()
    elif not types.is_dictionary(dtype):
        return _from_array(array.to_numpy(), what, are_labels)

    coded = array.combine_chunks()  # It joins the chunks' dictionaries too.
    labels = coded.dictionary.to_pylist()
    present = (
        labels if coded.type.ordered else [labels[code] for code in coded.indices.drop_null().unique().to_pylist()]
    )
    levels = [label for label in dict.fromkeys(present) if label is not None]
    places = {level: place for place, level in enumerate(levels if coded.type.ordered else sorted(levels))}
    recoded = np.array([places.get(label, np.nan) for label in [*labels, None]], np.float64)
    codes = recoded[coded.indices.cast("int64").fill_null(-1).to_numpy()]
    return RawColumn(codes, levels=tuple(places), is_ordered=coded.type.ordered)


def _zone_name(zone: dt.tzinfo | str) -> str:
    """A name such as Europe/Paris or UTC+02:00. A fixed offset is named by its size, whatever it calls itself."""
    if isinstance(zone, str):
        return _zone_name(dt.datetime.strptime(zone, "%z").tzinfo or zone) if zone[0] in "+-" else zone
    if (offset := zone.utcoffset(None)) is not None:
        return str(dt.timezone(offset))
    return re.sub(r"^tzfile\('(?:.*/zoneinfo/)?(.*)'\)$", r"\1", str(zone))  # dateutil shows only a file's path.


# Arrays and Python objects


def as_array(data: Any, what: str) -> np.ndarray:
    """An array of any shape, of objects where no NumPy type holds the values. Masked values become missing."""
    check_size(data, what)
    if type(data) is np.ndarray:
        return data
    if isinstance(data, np.ndarray) and isinstance(data, np.ma.MaskedArray):  # The first test saves loading np.ma.
        values = np.ma.getdata(data)
        is_number = data.dtype.kind == "f" or (data.dtype.kind in "iu" and not has_large(values))
        values = values.astype(np.float64 if is_number else data.dtype if data.dtype.kind in "Mm" else object)
        values[np.ma.getmaskarray(data)] = None
        return values
    if isinstance(data, range) and max(abs(data.start), abs(data.stop)) < 2**62:
        return data.start + data.step * np.arange(len(data))
    if hasattr(data, "__next__"):
        return _drained(data, what)
    if isinstance(data, list) and data and isinstance(data[0], str):
        return np.fromiter(data, object, len(data))
    try:
        array = np.asarray(data)
    except ValueError:
        raise ValueError(_RAGGED.format(what)) from None
    # NumPy makes text of numbers that stand beside text, and floats of integers that stand beside floats.
    is_changed = array.dtype.kind in "US" or (array.dtype.kind == "f" and has_large(array))
    return np.array(data, object) if is_changed and not hasattr(data, "dtype") else array


def has_large(values: np.ndarray) -> bool:
    """Whether any of these numbers is of a size at which float64 lacks some integers."""
    return bool(((values >= EXACT_INTEGERS) | (values <= -EXACT_INTEGERS)).any())


def _drained(rows: Iterator[Any], what: str) -> np.ndarray:
    """An iterator's rows, packed a batch at a time, so that an endless one is refused before it takes much memory."""
    parts: list[np.ndarray] = []
    total = 0
    while batch := list(islice(rows, 1)):
        width = max(count_values(batch), 1)
        batch += islice(rows, _BATCH // width)
        total += width * len(batch)
        if total > MAX_ITERATED:
            raise ValueError(
                f"{what} is an iterator of over {MAX_ITERATED:,} values, the limit; if it has an end, make an array "
                "with numpy.fromiter, or give it to a parzen.Sketch in batches"
            )
        part = as_array(batch, what)
        parts.append(np.array(batch, object) if part.dtype.kind in "Mm" else part)  # A later batch may hold None.
        if part.shape[1:] != parts[0].shape[1:]:
            raise ValueError(_RAGGED.format(what))
    is_mixed = len({part.dtype for part in parts}) > 1
    return np.concatenate(parts, dtype=object if is_mixed else None) if parts else np.empty(0)


def _from_array(array: np.ndarray, what: str, are_labels: bool) -> RawColumn:
    kind = array.dtype.kind
    if kind == "m" and np.datetime_data(array.dtype)[0] in "YM":
        raise ValueError(f"{what} has dtype {array.dtype}, whose unit has no fixed length; convert it to days")
    if kind in "iufMm":
        return RawColumn(array)
    if kind in "bUS":
        levels, codes = _factorized(array.ravel())
        return RawColumn(codes.reshape(array.shape), levels=tuple(levels.tolist()))
    if kind not in "OT":  # NumPy's strings of any length, T, may be missing, and it searches them wrongly.
        raise ValueError(f"{what} has dtype {array.dtype}; give real numbers, labels, dates or durations")

    items = array.ravel().tolist()
    types = set(map(type, items))
    if types <= {float, int, type(None)} and not are_labels:
        return RawColumn(_as_floats(array, what), unrounded=array.view if int in types else None)
    index = None
    if str in types and all(issubclass(kind, Hashable) for kind in types):  # Labels repeat, so look at each once.
        places: dict[Any, int] = defaultdict(count().__next__)
        index = np.fromiter(map(places.__getitem__, items), np.intp, len(items))
        items = list(places)
    is_known = [not (item is None or type(item).__name__ == "NAType" or item != item) for item in items]
    known = _from_objects(list(compress(items, is_known)), what, are_labels)
    values = np.full(len(items), None, known.values.dtype)
    values[np.array(is_known, bool)] = known.values
    values = values if index is None else values[index]
    is_number = known.levels is None and not known.is_time
    return replace(known, values=values.reshape(array.shape), unrounded=array.view if is_number else None)


def _as_floats(values: Any, what: str) -> Floats:
    try:
        return np.array(values, np.float64)
    except OverflowError:
        raise ValueError(f"{what} has an integer too large for float64; rescale it") from None


def _factorized(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels and each one's place. Searching among those of a subsample is quicker than sorting them all."""
    seen = np.unique(labels[:: len(labels) // _BATCH + 1])
    codes = seen.searchsorted(labels)
    is_new = seen.take(codes, mode="clip") != labels
    if not is_new.any():
        return seen, codes
    levels = np.union1d(seen, labels[is_new])
    codes = levels.searchsorted(seen).take(codes, mode="clip")
    codes[is_new] = levels.searchsorted(labels[is_new])
    return levels, codes


def _from_objects(items: list[Any], what: str, are_labels: bool) -> RawColumn:
    """Python objects, none of them missing."""
    types = set(map(type, items))

    def all_are(*wanted: type) -> bool:
        return all(issubclass(kind, wanted) for kind in types)

    if not items:
        return RawColumn(np.empty(0))
    if all_are(str) or all_are(bool, np.bool_) or (are_labels and all_are(Hashable)):
        distinct = dict.fromkeys(items) if are_labels else sorted(set(items))
        codes = {level.item() if isinstance(level, np.generic) else level: code for code, level in enumerate(distinct)}
        return RawColumn(np.array([codes[item] for item in items], np.float64), levels=tuple(codes))
    if all_are(dt.timedelta, np.timedelta64):
        return RawColumn(np.array(list(map(_with_nanoseconds, items)), "m8"))
    if all_are(numbers.Number) and not any(issubclass(kind, complex | np.timedelta64) for kind in types):
        return RawColumn(_as_floats(items, what))
    if all_are(dt.datetime) and all(item.tzinfo for item in items):
        in_utc = [_with_nanoseconds(item.astimezone(dt.UTC).replace(tzinfo=None)) for item in items]
        return RawColumn(np.array(in_utc, "M8"), time_zone=_zone_name(items[0].tzinfo))
    if all_are(dt.date, np.datetime64) and not any(getattr(item, "tzinfo", None) for item in items):
        return RawColumn(np.array(list(map(_with_nanoseconds, items)), "M8"))
    if all_are(dt.time):
        spans = [dt.datetime.combine(dt.date.min, item, None) - dt.datetime.min for item in items]
        return RawColumn(np.array(spans, "m8[us]"), is_time_of_day=True)
    if all_are(dt.datetime):
        raise ValueError(f"{what} mixes times with and without a time zone; give them all one")
    examples = ", ".join(repr(item)[:40] for item in {type(item): item for item in items}.values())
    raise ValueError(f"{what} holds values that are not all numbers, labels, dates or durations (such as {examples})")


def _with_nanoseconds(item: Any) -> Any:
    """A pandas time or duration as NumPy's, which would otherwise round it to a microsecond; anything else as it is."""
    return item.to_numpy() if is_a(item, "pandas", "Timestamp", "Timedelta") else item
