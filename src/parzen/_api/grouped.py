"""The estimates of a table's groups."""

from __future__ import annotations

import html
import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from parzen._api import describe
from parzen._api.describe_groups import summary
from parzen._api.estimate import KDE
from parzen._api.grid import GroupedGrid, working_axes
from parzen._plot.api import MAX_ESTIMATES, as_html, plot
from parzen._storage.archive import write_archive
from parzen._storage.record import Record, Result, require, users


@dataclass(frozen=True, eq=False, repr=False)
class GroupedKDE(Result, Mapping[Any, KDE]):
    """A read-only mapping from each group's label to its :class:`KDE`, made by ``parzen.kde(data, by=...)``.

    Labels are sorted, or in the order of a categorical type. With several columns of labels they are tuples.

    Attributes
    ----------
    by : tuple
        The names of the columns of labels; None where one had none.
    dropped : int
        How many rows were left out, for a missing value or a missing label.

    Examples
    --------
    >>> import parzen
    >>> g = parzen.kde({"x": [1.0, 2.0, 4.0, 7.0, 9.0], "side": ["a", "a", "a", "b", "b"]}, by="side")
    >>> list(g), g["b"].n
    (['a', 'b'], 2)
    """

    _estimates: dict[Any, KDE]
    by: tuple[Hashable | None, ...] = (None,)
    dropped: int = 0

    def __getitem__(self, label: Any) -> KDE:
        try:
            return self._estimates[label]
        except KeyError:
            raise KeyError(f"{label!r} is no group; their labels are like {next(iter(self))!r}") from None

    def __iter__(self) -> Iterator[Any]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    @property
    def names(self) -> tuple[Hashable | None, ...]:
        """The names of the estimated columns."""
        return self._any.names

    @property
    def dimension(self) -> int:
        """The number of estimated columns."""
        return self._any.dimension

    @property
    def n(self) -> int:
        """The number of observations in all the groups."""
        return sum(f.n for f in self.values())

    @property
    def _any(self) -> KDE:
        return next(iter(self.values()))

    def summary(self) -> str:
        """One table of the groups' sizes, means, standard deviations and quantiles: those of the rows themselves."""
        return summary(self, self.by, self.dropped)

    def marginal(self, columns: Any) -> GroupedKDE:
        """Each group's estimate of some columns, given by name or position."""
        return GroupedKDE({label: f.marginal(columns) for label, f in self.items()}, self.by, self.dropped)

    def grid(self, size: Any = None, limits: Any = None) -> GroupedGrid:
        """Every group's density on one regular grid, which by default covers them all. See :meth:`KDE.grid`."""

        def extent(position: int) -> tuple[float, float]:
            ends = np.array([f._extent(position) for f in self.values()])
            return ends.min(), ends.max()

        axes = working_axes(self._any._schema, size, limits, extent, self._any._mixture.discrete, len(self))
        typical = sorted(self.values(), key=lambda f: f._smoothing.scales.prod())[len(self) // 2]
        typical._warn_if_coarse(axes)
        density = np.empty((len(self), *map(len, axes)))
        for values, f in zip(density, self.values(), strict=True):
            values[...] = f._on_grid(axes).reshape(values.shape)
        schema = self._any._schema
        shown = tuple(column.axis(axis) for column, axis in zip(schema.columns, axes, strict=True))
        masses = {label: f.point_masses for label, f in self.items()}
        return GroupedGrid(shown, density, self.names, tuple(self), self.by, masses, schema.library)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the groups with Matplotlib, and return the axes. :func:`parzen.plot` describes the options."""
        return plot(self, ax, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the groups to one file, atomically, for :func:`parzen.load`. It holds the rows of the data."""
        groups = [{"label": users(label), "estimate": f._record()} for label, f in self.items()]
        write_archive({"kind": "groups", "by": users(self.by), "dropped": self.dropped, "groups": groups}, path)

    @classmethod
    def _from_record(cls, record: Record, read_estimate: Callable[[Record], Any]) -> Self:
        by, groups = record.value("by"), record.records("groups")
        estimates = {group.value("label"): read_estimate(group.record("estimate")) for group in groups}
        require(0 < len(estimates) == len(groups), "there is no group, or two have one label")
        require(all(isinstance(f, KDE) for f in estimates.values()), "a group is no kernel estimate")
        require(len({f.names for f in estimates.values()}) == 1, "the groups have different columns")
        require(isinstance(by, tuple) and by, "by is no tuple of names")
        are_whole = (isinstance(label, tuple) and len(label) == len(by) for label in estimates)
        require(len(by) == 1 or all(are_whole), "a label lacks a part")
        return cls(estimates, by, record.count("dropped"))

    def _repr_html_(self) -> str:
        return as_html(self) if len(self) <= MAX_ESTIMATES else f"<pre>{html.escape(self.summary())}</pre>"

    def __repr__(self) -> str:
        by = self.by[0] if len(self.by) == 1 else list(self.by)
        return describe.call(self, *[f"by={by!r}"] * (by is not None), f"groups={len(self):_}")

    @property
    def time_unit(self) -> Any:
        """As for each estimate."""
        return self._any.time_unit
