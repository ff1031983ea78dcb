"""seaborn's ways to name data, as plain columns; and the levels and colours of a variable."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import dates
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize

from parzen._errors import ParzenWarning
from parzen._inputs.grouping import Grouping, read_labels
from parzen._inputs.table import RawColumn, in_order_of, is_a, is_series, named_columns, native, read_column
from parzen._plot.pen import MOST_DISTINCT, colours
from parzen._plot.ticks import plain
from parzen._sample import Floats

_FOR_NUMBERS = LinearSegmentedColormap.from_list("numbers", ["#e8c4c0", "#a8668f", "#2e1f3d"])
_FIRST_ROWS = 1024  # In which all of a few labels usually occur.


def long_form(data: Any, vectors: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    """The vectors by their role. A grid's ``map`` passes them by position, in the order of ``named``."""
    if vectors:
        if len(vectors) >= len(named) or any(value is not None for value in list(named.values())[: 1 + len(vectors)]):
            raise TypeError("give the data first, and all the other arguments by name")
        named = named | dict(zip(named, [data, *vectors], strict=False))
        data = None
    table = named_columns(native(data)) or {}
    found = {}
    for role, value in named.items():
        if value is not None and (np.isscalar(value) or (isinstance(value, tuple) and value in table)):
            if value not in table and is_a(data, "pandas", "DataFrame") and value in data.index.names:
                table[value] = data.index.get_level_values(value).to_series(data.index)
            if value not in table:
                raise ValueError(f"{role}={value!r} names no column of the data")
            found[role] = table[value] if is_series(table[value]) else read_labels(table[value], value)
        elif value is not None:
            found[role] = native(value)
    first: Any = next((vector for vector in found.values() if is_a(vector, "pandas", "Series")), None)
    if first is not None and first.index.is_unique:  # As in a frame of them, where the missing rows are dropped.
        found = {role: _on_index(vector, first.index) for role, vector in found.items()}
    if len(lengths := {len(v.values if isinstance(v, RawColumn) else v) for v in found.values()}) > 1:
        raise ValueError(f"{', '.join(found)} must have one length, but have {sorted(lengths)}")
    return {role: in_order_of(first, vector, role) for role, vector in found.items()}


def _on_index(vector: Any, index: Any) -> Any:
    is_other = is_a(vector, "pandas", "Series") and len(vector) != len(index) and vector.index.is_unique
    return vector.reindex(index) if is_other else vector


def wide_form(data: Any) -> tuple[RawColumn, RawColumn | None]:
    """All the numbers of a wide table in one column, and the labels of where each came from; None for a flat vector."""
    data = native(data)
    table = named_columns(data)
    if table is None and not is_series(data) and len(data) and np.ndim(data[0]):
        parts = data.T if isinstance(data, np.ndarray) else data
        table = {getattr(part, "name", None) or j: part for j, part in enumerate(parts)}
    if table is None:
        return read_column(data, "data"), None
    columns = {name: read_labels(values, name) for name, values in table.items()}
    numbers = {name: raw.values for name, raw in columns.items() if raw.levels is None and not raw.is_time}
    if not numbers:
        raise ValueError("the data have no column of numbers; name one as x or y")
    codes = np.repeat(np.arange(len(numbers)), [len(values) for values in numbers.values()])
    return RawColumn(np.concatenate(list(numbers.values()))), RawColumn(codes, levels=tuple(numbers), is_ordered=True)


def set_log_scales(ax: Any, log_scale: Any, sides: Sequence[str]) -> None:
    """One value is for the ``sides`` that have data, and a pair is for x and y."""
    bases = dict(zip("xy", log_scale, strict=True)) if np.ndim(log_scale) else dict.fromkeys(sides, log_scale)
    for side, base in bases.items():
        if base:
            getattr(ax, f"set_{side}scale")("log", base=10 if base is True else base)


@dataclass(frozen=True)
class Scale:
    """One side of the axes. Densities are of its positions, which are even in the picture."""

    target: Any

    def positions(self, vector: Any, role: str) -> Floats:
        """NaN for what is missing, or has no place on a log axis."""
        raw = read_column(vector, role)
        values = raw.values
        if raw.levels is not None and set(raw.levels) <= {False, True}:
            values = np.array([*raw.levels, np.nan])[np.nan_to_num(values, nan=-1).astype(np.intp)]
        elif raw.levels is not None or values.dtype.kind == "m" or values.ndim != 1:
            raise TypeError(f"{role} must be a vector of numbers or dates")
        elif raw.is_time:
            self.target.axis_date(raw.time_zone and getattr(getattr(vector, "dt", None), "tz", None))
            if isinstance(self.target.get_major_formatter(), dates.AutoDateFormatter):  # Its labels collide.
                locator = self.target.get_major_locator()
                self.target.set_major_formatter(dates.ConciseDateFormatter(locator, locator.tz))
            values = dates.date2num(values)
        if self.target.get_scale() == "log" and (count := np.count_nonzero(values <= 0)):
            warnings.warn(f"{count:,} values of {role} are not positive, and are left out", ParzenWarning, stacklevel=4)
            values = np.where(values > 0, values, np.nan)
        return self.forward(values)

    def forward(self, values: Any) -> Floats:
        return self.target.get_transform().transform(np.asarray(values, np.float64))

    def values(self, positions: Any) -> Floats:
        return self.target.get_transform().inverted().transform(np.asarray(positions, np.float64))


@dataclass(frozen=True)
class Levels:
    """A variable's values in seaborn's order, and each row's place among them; -1 if it has none."""

    name: Any
    labels: list[Any]
    codes: np.ndarray
    is_numeric: bool
    is_known: np.ndarray
    """Which rows have a value, whether or not the order lists it."""

    @classmethod
    def of(cls, vector: Any, order: Any = None, formatter: Any = None) -> Levels:
        """In the given order, that of a categorical type, by size for numbers, or else as they first occur."""
        raw = read_labels(vector)
        grouping = Grouping.of([raw])
        found = cls(
            raw.name, grouping.labels, grouping.codes, raw.levels is None and not raw.is_time, grouping.codes >= 0
        )
        if set(found.labels) <= {0, 1}:  # These stand for no and yes.
            found = replace(found, is_numeric=False)
        if order is None and hasattr(vector, "cat") and is_a(vector, "pandas", "Series"):
            order = vector.cat.categories.tolist()
            found = replace(found, is_numeric=False)
        elif order is None and raw.levels is not None and not raw.is_ordered and set(raw.levels) - {False, True}:
            order = [found.labels[code] for code in _as_they_occur(found.codes, len(found.labels))]
        order = found.labels if order is None else list(order)
        if formatter is None and order == found.labels:
            return found
        # A level may be given as its text, and a formatter may give several levels one.
        text = formatter or str
        places = {key: place for place, key in enumerate(dict.fromkeys(map(text, order)))}
        exact = {} if formatter else {label: places[str(label)] for label in order}
        recoded = [exact.get(label, places.get(text(label), -1)) for label in found.labels]
        labels = list(places) if formatter else list(dict.fromkeys(order))
        short = np.min_scalar_type(-len(labels) - 1)  # Every later pass over the codes is then quicker.
        return replace(found, labels=labels, codes=np.array([*recoded, -1], short).take(found.codes))

    @property
    def texts(self) -> list[str]:
        return ["" if label is None else plain(str(label)) for label in self.labels]

    @classmethod
    def single(cls, rows: int) -> Levels:
        return cls(None, [None], np.zeros(rows, np.intp), False, np.ones(rows, bool))


def _as_they_occur(codes: np.ndarray, count: int) -> list[int]:
    for rows in (codes[:_FIRST_ROWS], codes):
        present, firsts = np.unique(rows, return_index=True)
        if np.count_nonzero(present >= 0) == count:
            break
    return [code for code in present[firsts.argsort()].tolist() if code >= 0]


def hue_colours(hue: Levels, palette: Any, hue_norm: Any) -> list[Any]:
    """A colour for each level: from a colour map if they are numbers, and otherwise one by one."""
    count = len(hue.labels)
    if isinstance(palette, Mapping):
        if missing := [label for label in hue.labels if label not in palette]:
            raise ValueError(f"palette has no colour for {missing}")
        return [palette[label] for label in hue.labels]
    if not isinstance(palette, str | Colormap | None):
        return [palette[k % len(palette)] for k in range(count)]
    cmap = mpl.colormaps.get(palette) if isinstance(palette, str) else palette
    if cmap is None and palette is not None:
        try:
            import seaborn
        except ModuleNotFoundError:
            raise ValueError(
                f"palette={palette!r} is no colour map of Matplotlib's, and seaborn is not installed"
            ) from None
        return list(seaborn.color_palette(palette, count))
    if cmap is not None and cmap.N <= MOST_DISTINCT:
        return colours({"cmap": cmap}, count)
    if hue.is_numeric:
        norm = hue_norm if isinstance(hue_norm, Normalize) else Normalize(*(hue_norm or ()))
        return list(map(tuple, (cmap or _FOR_NUMBERS)(norm(np.array(hue.labels, float)))))
    return colours({}, count) if cmap is None else list(map(tuple, cmap(np.linspace(0, 1, count + 2)[1:-1])))
