"""Reading ``by``: which group each row is in."""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parzen._inputs.resolve import MAX_CATEGORIES, Inputs
from parzen._inputs.schema import Times
from parzen._inputs.table import RawColumn, in_order_of, is_a, is_lazy, is_series, named_columns, native, read_column
from parzen._sample import Sample

_MOST_KEYS = 64  # A longer list is of each row's label.
_MOST_COUNTED = 1 << 16  # Whole numbers in a narrower range are counted, which is quicker than sorting them.


@dataclass(frozen=True)
class Grouping:
    """The rows' groups.

    Attributes
    ----------
    names : of the columns of labels; None where one has none
    labels : of the groups, in order; tuples if there are several names
    codes : each row's position in ``labels``, or -1 if its label is missing
    omits_missing : whoever made the groups chose to leave those rows out
    """

    names: tuple[Hashable | None, ...]
    labels: list[Any]
    codes: np.ndarray
    omits_missing: bool = False

    @classmethod
    def of(cls, keys: list[RawColumn]) -> Grouping:
        """The combinations of these columns' values that occur, sorted, or in the order of a categorical type."""
        if len({key.values.shape for key in keys}) > 1 or keys[0].values.ndim != 1:
            raise ValueError(f"by has labels of shapes {[key.values.shape for key in keys]}; give one for each row")
        labels, codes = _factorized(keys[0])
        for count, key in enumerate(keys[1:]):
            levels, own = _factorized(key)
            pairs = np.where((codes < 0) | (own < 0), np.nan, codes * float(len(levels)) + own)
            present, codes = _factorized(RawColumn(pairs))
            places = [divmod(int(pair), len(levels)) for pair in present]
            labels = [(*(labels[i] if count else [labels[i]]), levels[j]) for i, j in places]
        return cls(tuple(key.name for key in keys), labels, codes)

    def members(self) -> Iterator[np.ndarray]:
        """Each group's row numbers, increasing."""
        codes = self.codes.astype(np.min_scalar_type(-len(self.labels)))  # NumPy sorts short integers by radix.
        order = codes.argsort(kind="stable")
        starts = codes.searchsorted(np.arange(len(self.labels), dtype=codes.dtype), sorter=order)
        return iter(np.split(order, starts)[1:])


def is_group_by(data: Any) -> bool:
    if is_a(data, "polars.lazyframe.group_by", "LazyGroupBy"):
        raise ValueError("a lazy group-by does not show its rows; give the lazy frame itself, with by=")
    return is_a(data, "pandas.api.typing", "DataFrameGroupBy", "SeriesGroupBy") or is_a(
        data, "polars.dataframe.group_by", "GroupBy"
    )


def tables_of(grouped: Any) -> dict[Any, Any]:
    """The rows of each group of a group-by, without their labels."""
    data, grouping = read_grouping(grouped, None)
    return {
        label: {name: values[rows] for name, values in data.items()} if isinstance(data, dict) else data.iloc[rows]
        for label, rows in zip(grouping.labels, grouping.members(), strict=True)
        if len(rows)
    }


def read_grouping(data: Any, by: Any) -> tuple[Any, Grouping]:
    """The data without their columns of labels, and the groups."""
    if is_group_by(data):
        if by is not None:
            raise ValueError("the data are grouped already; leave out by, or give the frame itself")
        if is_a(data, "polars.dataframe.group_by", "GroupBy"):
            return read_grouping(data.df, data.df.select(*data.by, **data.named_by).get_columns())
        return _from_pandas(data)
    if is_lazy(data):
        raise ValueError("by needs the rows in memory; compute the Dask data, or give each group a parzen.Sketch")
    data = native(data)
    table = named_columns(data)
    indexed = next((values for values in (table or {}).values() if is_a(values, "pandas", "Series")), data)
    keys = []
    if any(is_a(key, "polars", "Expr") for key in (by if isinstance(by, list | tuple) else [by])[:_MOST_KEYS]):
        raise ValueError("by takes no expression; give the data as frame.group_by(expression)")
    levels = [name for name in indexed.index.names if name is not None] if is_a(indexed, "pandas", "Series") else []
    named_index = {name: indexed.index.get_level_values(name) for name in levels if name not in (table or {})}
    for key in _keys(by, named_index | (table or {})):
        if _is_name(key) and key in named_index:
            keys.append(read_labels(named_index[key].to_series(), key))
            continue
        if _is_name(key):
            if table is None or key not in table:
                known = "the data have no names" if table is None else f"those left are {list(table)[:20]}"
                raise ValueError(f"by={key!r} names no column ({known}); give a column's name, or each row's label")
            keys.append(read_labels(table.pop(key), key))
            continue
        if table and is_series(key) and _is_same(table.get(getattr(key, "name", None)), key):
            del table[key.name]
        keys.append(read_labels(in_order_of(indexed, key, "by")))
    if table == {}:
        raise ValueError("by takes every column of the data, and leaves none to estimate")
    return data if table is None else table, Grouping.of(keys)


def _keys(by: Any, table: dict[Hashable, Any]) -> list[Any]:
    """Each name or column of labels. A list that is as long as the data is itself one column of labels."""
    if (columns := named_columns(native(by))) is not None:
        return [read_labels(values, name) for name, values in columns.items()]
    if not isinstance(by, list | tuple) or (isinstance(by, tuple) and all(map(_is_name, by)) and by in table):
        return [by]
    if not by:
        raise ValueError("by=[] names no column; give at least one, or leave it out")
    is_each_a_key = all(key in table if _is_name(key) else True for key in by)
    is_too_short = table and len(by) < len(next(iter(table.values())))
    return list(by) if is_each_a_key or (is_too_short and len(by) <= len(table)) else [np.fromiter(by, object, len(by))]


def _is_name(key: Any) -> bool:
    return key is None or np.isscalar(key) or isinstance(key, tuple | dt.date)


def _is_same(column: Any, key: Any) -> bool:
    return type(column) is type(key) and bool(column.equals(key))


def read_labels(values: Any, name: Hashable | None = None) -> RawColumn:
    """Labels of one type are sorted. Python objects of several types keep the order in which they first occur."""
    try:
        column = read_column(values, "by", name)
    except ValueError:
        column = read_column(values, "by", name, are_labels=True)
    return column


def _from_pandas(grouped: Any) -> tuple[Any, Grouping]:
    """The selected columns of a pandas group-by, and its groups in its own order."""
    given = grouped.level if grouped.keys is None else grouped.keys
    keys = given if isinstance(given, list) and len(given) < len(grouped.obj) else [given]
    keys = [getattr(key, "key", key) if is_a(key, "pandas", "Grouper") else key for key in keys]
    names = tuple(key if _is_name(key) else getattr(key, "name", None) for key in keys)
    if grouped.keys is None:  # Levels of the index, which may go by number.
        names = tuple(grouped.obj.index.get_level_values(level).name for level in keys)
    numbers = grouped.ngroup().to_numpy()
    members = {_unwrapped(label): rows for label, rows in grouped.indices.items() if len(rows)}
    labels = sorted(
        (label for label in members if numbers[members[label][0]] >= 0), key=lambda label: numbers[members[label][0]]
    )
    codes = np.full(len(numbers), -1)
    for code, label in enumerate(labels):
        codes[members[label]] = code
    data = grouped.obj
    if data.ndim == 2:
        own = [name for name, key in zip(names, keys, strict=True) if _is_name(key) or _is_same(data.get(name), key)]
        data = data[[name for name in grouped.head(0).columns if name not in own]]
    labels = [label.item() if isinstance(label, np.number | np.bool_) else label for label in labels]
    return data, Grouping(names, labels, codes, omits_missing=True)


def _unwrapped(label: Any) -> Any:
    return label[0] if isinstance(label, tuple) and len(label) == 1 else label


def _factorized(key: RawColumn) -> tuple[list[Any], np.ndarray]:
    """A column's labels, and each row's position among them; -1 if it is missing."""
    values = key.values
    if key.levels is not None:
        labels = list(key.levels)
        is_float = values.dtype.kind == "f"
        codes = np.fmax(values, -1, out=np.empty(len(values), np.intp), casting="unsafe") if is_float else values
    elif values.dtype.kind == "i" and len(values) and int(values.max()) - int(values.min()) < _MOST_COUNTED:
        offsets = np.subtract(values, values.min(), dtype=np.intp)
        is_present = np.bincount(offsets) > 0
        labels = (np.flatnonzero(is_present) + values.min()).tolist()
        codes = (is_present.cumsum() - 1).take(offsets)
    else:
        known, is_known = key.exact()
        levels, places = np.unique(known, return_inverse=True)
        labels = _as_times(key, levels) if key.is_time else levels.tolist()
        codes = np.full(len(values), -1)
        codes[is_known] = places
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(f"by has {len(labels):,} different labels, over the limit of {MAX_CATEGORIES:,}; bin them")
    return labels, codes


def _as_times(key: RawColumn, times: np.ndarray) -> list[Any]:
    """Python's dates, times or durations; or NumPy's, if those would lose nanoseconds."""
    coarse = times if np.datetime_data(times.dtype)[0] in "YMWD" else times.astype(f"{times.dtype.kind}8[us]")
    if (coarse != times).any():
        return list(times)
    if key.is_time_of_day:
        return [(dt.datetime.min + span).time() for span in coarse.tolist()]
    zone = Times(str(times.dtype), "D", time_zone=key.time_zone).zone
    return [moment.replace(tzinfo=dt.UTC).astimezone(zone) if zone else moment for moment in coarse.tolist()]


def split(inputs: Inputs, grouping: Grouping, nan_policy: str) -> tuple[Inputs, dict[Any, Inputs]]:
    """The rows that have a label, together and group by group. Labels with no usable row are left out."""
    codes = grouping.codes
    is_kept = inputs.is_kept
    rows = inputs.sample.rows if is_kept is None else len(is_kept)
    if len(codes) != rows:
        raise ValueError(f"by has {len(codes):,} labels, but the data have {rows:,} rows; give one for each")
    places = None if is_kept is None else is_kept.cumsum() - 1  # Of the given rows, in the sample.

    def part(members: np.ndarray) -> Inputs | None:
        if is_kept is None or places is None:
            return replace(inputs, sample=_taken(inputs.sample, members), chains=None) if len(members) else None
        kept = is_kept[members]
        if not kept.any():
            return None
        counted = len(members) if inputs.has_weight is None else np.count_nonzero(inputs.has_weight[members])
        sample = _taken(inputs.sample, places[members[kept]])
        dropped = int(counted - sample.rows)
        return replace(inputs, sample=sample, dropped=dropped, is_kept=None if kept.all() else kept, chains=None)

    pooled: Inputs | None = inputs
    if codes.min() < 0:
        is_missing = codes < 0 if inputs.has_weight is None else (codes < 0) & inputs.has_weight
        if nan_policy == "raise" and not grouping.omits_missing and is_missing.any():
            raise ValueError(
                f"by: {np.count_nonzero(is_missing):,} of {rows:,} labels are missing, the first in row "
                f"{is_missing.argmax()}; pass nan_policy='omit' to drop those rows"
            )
        pooled = part(np.flatnonzero(codes >= 0))
    if pooled is None:
        raise ValueError("the data are empty once the rows with no label are dropped")
    if pooled is not inputs:
        counted = rows if inputs.has_weight is None else np.count_nonzero(inputs.has_weight)
        pooled = replace(pooled, dropped=int(counted - pooled.sample.rows))
    parts = zip(grouping.labels, map(part, grouping.members()), strict=True)
    return pooled, {label: found for label, found in parts if found}


def _taken(sample: Sample, rows: np.ndarray) -> Sample:
    weights = None if sample.weights is None else sample.weights.take(rows)
    return Sample.of(sample.columns.take(rows, axis=1), weights, sample.is_counts, sample.workers)
