"""A density on a regular grid."""

from __future__ import annotations

import importlib
import math
import numbers
import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np

from parzen._inputs.places import require_geo
from parzen._inputs.schema import Schema, as_pairs, per_column
from parzen._inputs.table import is_a
from parzen._sample import Floats
from parzen._storage.record import Result

MAX_GRID_NODES = 1 << 27


@dataclass(frozen=True)
class PointMasses(Result):
    """The values that have a probability of their own. There may be none.

    Attributes
    ----------
    x : array
        The values, increasing, in the data's own type.
    probability : array
    """

    x: Any = field(default_factory=lambda: np.empty(0))
    probability: Floats = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.probability)


@dataclass(frozen=True)
class Grid(Result):
    """A density at every combination of its axes' values.

    Attributes
    ----------
    axes : tuple of arrays
        One for each column. They are evenly spaced, in ln x on a log scale; an axis of categories lists them all.
    density : array
        ``density[i, j]`` is the value at ``(axes[0][i], axes[1][j])``.
    names : tuple
        The columns' names.
    point_masses : PointMasses
        What ``density`` leaves out: it is the smooth part alone, and its integral is the rest of the probability.
    crs : str or None
        The coordinate reference system of a map.
    """

    axes: tuple[np.ndarray, ...]
    density: Floats
    names: tuple[Hashable | None, ...]
    point_masses: PointMasses = field(default_factory=PointMasses)
    _library: str | None = field(default=None, repr=False)
    crs: str | None = None

    @classmethod
    def of(cls, schema: Schema, axes: list[Floats], density: Floats, masses: PointMasses | None = None) -> Grid:
        """From axes on the working scale, and the density at their nodes."""
        shown = tuple(column.axis(axis) for column, axis in zip(schema.columns, axes, strict=True))
        density = density.reshape(tuple(map(len, axes)))
        return cls(shown, density, tuple(schema.names), masses or PointMasses(), schema.library)

    def to_frame(self, library: str | None = None) -> Any:
        """A tidy frame, with a row for each node: its values, and ``density``. Point masses are not in it.

        ``library`` is "pandas" or "polars"; by default that of the data, or else pandas.
        """
        return _frame(
            _dimensions((), self.names), [(axis,) for axis in self.axes], self.density, library or self._library
        )

    def to_xarray(self) -> Any:
        """A ``DataArray`` named density, with a dimension for each column."""
        import xarray

        names = _dimensions((), self.names)
        return xarray.DataArray(self.density, dict(zip(names, self.axes, strict=True)), names, "density")

    def to_geotiff(self, path: str | os.PathLike[str], crs: Any = None) -> None:
        """Write a GeoTIFF, atomically, with a pixel centred on each node. ``crs`` stands in for the grid's own."""
        is_even = (a.dtype.kind in "fi" and np.allclose(np.diff(a) / (a[1] - a[0]), 1) for a in self.axes)
        if len(self.axes) != 2 or not all(is_even):
            raise ValueError("a GeoTIFF needs two columns of numbers, on linear scales")
        require_geo("to_geotiff")
        from parzen._spatial.files import write_geotiff

        write_geotiff(self.axes, self.density, crs or self.crs, path)


@dataclass(frozen=True)
class GroupedGrid(Result):
    """Each group's density on one grid. ``grid[label]`` is a group's own :class:`Grid`.

    Attributes
    ----------
    axes, names
        As for a :class:`Grid`.
    density : array
        ``density[k]`` is that of the group ``labels[k]``.
    labels : tuple
    by : tuple
        The names of the columns of labels.
    point_masses : dict of PointMasses, by label
    """

    axes: tuple[np.ndarray, ...]
    density: Floats
    names: tuple[Hashable | None, ...]
    labels: tuple[Any, ...]
    by: tuple[Hashable | None, ...]
    point_masses: dict[Any, PointMasses] = field(repr=False)
    _library: str | None = field(default=None, repr=False)

    def __getitem__(self, label: Any) -> Grid:
        masses = self.point_masses[label]
        return Grid(self.axes, self.density[self.labels.index(label)], self.names, masses, self._library)

    def to_frame(self, library: str | None = None) -> Any:
        """A tidy frame, with a row for each group and node: its labels, its values, and ``density``.

        ``library`` is as for :meth:`Grid.to_frame`.
        """
        labels = self._label_columns()
        if frame_library(library or self._library).__name__ == "polars":  # It has no intervals or periods.
            labels = tuple([str(x) if is_a(x, "pandas", "Interval", "Period") else x for x in part] for part in labels)
        axes = [labels, *((axis,) for axis in self.axes)]
        return _frame(_dimensions(self.by, self.names), axes, self.density, library or self._library)

    def to_xarray(self) -> Any:
        """A ``DataArray`` with a dimension for each column of labels and of values, and NaN where there is no group."""
        import pandas
        import xarray

        names = _dimensions(self.by, self.names)
        places = [pandas.factorize(pandas.Series(column)) for column in self._label_columns()]
        density = np.full([*(len(levels) for _, levels in places), *self.density.shape[1:]], np.nan)
        density[tuple(codes for codes, _ in places)] = self.density
        values = [*(levels.to_numpy() for _, levels in places), *self.axes]
        return xarray.DataArray(density, dict(zip(names, values, strict=True)), names, "density")

    def _label_columns(self) -> tuple[list[Any], ...]:
        return (list(self.labels),) if len(self.by) == 1 else tuple(map(list, zip(*self.labels, strict=True)))


def _dimensions(by: tuple[Hashable | None, ...], names: tuple[Hashable | None, ...]) -> list[Hashable]:
    """A name for each column of labels and of values, which differs from the others and from "density"."""
    taken: list[Hashable] = ["density"]
    for default, given in (("group", by), ("x", names)):
        for j, name in enumerate(given):
            if name is None:
                name = default if len(given) == 1 else f"{default}{j}"
            while name in taken:
                name = f"{name}_"
            taken.append(name)
    return taken[1:]


def frame_library(name: str | None) -> Any:
    if name not in (None, "pandas", "polars"):
        raise ValueError(f"library={name!r} must be 'pandas' or 'polars'")
    return importlib.import_module(name or ("pandas" if find_spec("pandas") else "polars"))


def _frame(names: list[Hashable], axes: Sequence[tuple[Any, ...]], density: Floats, library: str | None) -> Any:
    """The densities in one column, beside the columns of each of their axes."""
    module = frame_library(library)
    columns = []
    indices: Any = np.indices(density.shape, sparse=True)
    for places, values in zip(indices, axes, strict=True):
        rows = np.broadcast_to(places, density.shape).ravel()
        series = (module.Series(column) for column in values)
        columns += [s.take(rows).reset_index(drop=True) if module.__name__ == "pandas" else s[rows] for s in series]
    keys = names if module.__name__ == "pandas" else map(str, names)
    return module.DataFrame(dict(zip(keys, columns, strict=True)) | {"density": density.ravel()})


def working_axes(
    schema: Schema,
    size: Any,
    limits: Any,
    extent: Callable[[int], tuple[float, float]],
    discrete: list[int],
    groups: int = 1,
) -> list[Floats]:
    """Axes on the working scale. ``extent`` gives a column's default limits; discrete columns step by one."""
    columns = schema.columns
    default = 128 if len(columns) - len(discrete) == 3 else 1024
    names, plans, nodes = [column.name for column in columns], [], groups
    is_continuous = [j not in discrete for j in range(len(names))] if discrete else None
    sizes, pairs = per_column(size, names, "size"), as_pairs(limits, names, "limits", is_continuous)
    for j, column in enumerate(columns):
        count, pair = default if sizes[j] is None else sizes[j], pairs[j]
        if not isinstance(count, (int, numbers.Integral)) or count < 2:
            raise ValueError(f"size={count!r} must be a whole number of at least 2")
        start, stop = (None, None) if pair is None else pair
        low, high = extent(j) if start is None or stop is None else (0.0, 0.0)
        low = low if start is None else float(column.encode(start, "limits", wrap=False))
        high = high if stop is None else float(column.encode(stop, "limits", wrap=False))
        if not (math.isfinite(high - low) and (low < high or (j in discrete and low == high))):
            raise ValueError(f"limits={pair!r} must be finite{', positive' * column.is_log} and have low < high")
        if j in discrete:
            low, high = math.ceil(low), math.floor(high)
            count = high - low + 1
        plans.append((low, high, int(count)))
        nodes *= int(count)
    if nodes > MAX_GRID_NODES:
        shape = " x ".join(
            [f"{groups:,} groups"] * (groups > 1) + [str(count) for *_, count in plans[:6]] + ["..."] * (len(plans) > 6)
        )
        shown = f"{nodes:,}" if nodes < 10**21 else f"about 10^{math.log10(nodes):.0f}"
        raise ValueError(
            f"a grid of size {shape} has {shown} nodes, too large for the "
            f"limit of {MAX_GRID_NODES:,}; give a smaller size, take a marginal, or call pdf at the points you need"
        )
    return [column.representable(_evenly_spaced(*plan)) for column, plan in zip(columns, plans, strict=True)]


def _evenly_spaced(low: float, high: float, count: int) -> Floats:
    """``np.linspace``, in half the time, which a small grid notices."""
    axis = np.arange(float(count))
    axis *= (high - low) / max(count - 1, 1)
    axis += low
    axis[-1] = high
    return axis
