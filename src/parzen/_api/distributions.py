"""One conditional distribution for each of many rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from parzen._api.results import probability
from parzen._column.masses import LOG_ZERO
from parzen._inputs.schema import Column, Labels, shaped
from parzen._limits import check_values, sample_size
from parzen._sample import Floats
from parzen._storage.record import Result
from parzen._threads import cached_property

_VALUES_AT_ONCE = 1 << 18


class Batch(Protocol):
    """The distributions of m rows, on the working scale. Arguments and results are shaped (k, m)."""

    def logpdf(self, y: Floats) -> Floats: ...
    def probability(self, y: Floats, upper: bool) -> Floats: ...
    def quantiles(self, levels: Floats) -> Floats: ...
    def moments(self, is_log: bool) -> tuple[Floats, Floats]: ...


class Conditioned(Protocol):
    """What a model or a joint estimate says at some finite points."""

    @property
    def row_width(self) -> int:
        """The values that a row takes in a batch, whatever it is asked."""

    @property
    def effective_sizes(self) -> Floats: ...
    def at(self, rows: slice) -> Batch: ...


@dataclass(frozen=True, eq=False, repr=False)
class Distributions(Result):
    """The distribution of one column for each of m rows, from ``ConditionalKDE.given`` or ``KDE.conditional``.

    Every method answers for all the rows, in the column's own type. Arguments broadcast against the rows as in NumPy:
    give one value, one for each row, or a (k, 1) array for k answers at every row. Incomplete rows give NaN.
    """

    _source: Any
    _target: int
    _known: tuple[int, ...]
    _points: Floats
    shape: tuple[int, ...]

    @property
    def _column(self) -> Column:
        return self._source._schema.columns[self._target]

    @cached_property
    def _live(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self._points).all(axis=0))

    @cached_property
    def _conditioned(self) -> Conditioned:
        return self._source._conditioned(self._target, self._known, self._points[:, self._live])

    def __len__(self) -> int:
        return self._points.shape[1]

    def __getitem__(self, rows: Any) -> Distributions:
        """Those of some rows, chosen as from a NumPy array: by position, slice or mask."""
        chosen = np.arange(len(self)).reshape(self.shape)[rows]
        return replace(self, _points=self._points[:, chosen.ravel()], shape=chosen.shape)

    def __repr__(self) -> str:
        rows = "1 row" if len(self) == 1 else f"{len(self):,} rows"
        return f"<Distributions of {self._source._schema.label(self._target)} for {rows}>"

    def _batches(self, width: int) -> Iterator[tuple[np.ndarray, Batch]]:
        if not len(self._live):
            return
        step = _VALUES_AT_ONCE // max(width, self._conditioned.row_width) + 1
        for start in range(0, len(self._live), step):
            yield self._live[start : start + step], self._conditioned.at(slice(start, start + step))

    def _each(self, values: Floats, what: str, answer: Callable[[Batch, Floats], Floats]) -> Floats:
        """The answers for values that broadcast against the rows."""
        try:
            shape = np.broadcast_shapes(values.shape, self.shape)
        except ValueError:
            raise ValueError(
                f"{what} has shape {values.shape}, but the rows have {self.shape}; give one value, one for each row, "
                "or a (k, 1) array. For several quantiles of every row, there is quantiles(levels)"
            ) from None
        check_values(int(np.prod(shape, dtype=object)), 1, f"{what}, at every row,")
        rows = np.broadcast_to(np.arange(len(self)).reshape(self.shape), shape).ravel()
        order = rows.argsort(kind="stable").reshape(len(self), len(rows) // max(len(self), 1)).T
        values = np.broadcast_to(values, shape).ravel()
        answers = np.full(len(rows), np.nan)
        for chosen, batch in self._batches(len(order)) if order.size else ():
            asked = values[order[:, chosen]]
            answers[order[:, chosen]] = answer(batch, np.where(np.isnan(asked), 0.0, asked))
        answers[np.isnan(values)] = np.nan
        return answers.reshape(shape)

    def _encode(self, y: Any, wrap: bool = True) -> Floats:
        column = self._column
        values = column.encode(y, "y", wrap)
        return np.where(Column(codec=column.codec).encode(y, "y") == 0, LOG_ZERO, values) if column.is_log else values

    def logpdf(self, y: Any) -> Any:
        """The log density. At a point mass it is the log of the probability over the column's spread."""
        values = self._encode(y)
        logs = self._each(values, "y", lambda batch, asked: batch.logpdf(asked))
        if self._column.is_log:
            logs -= np.where(values > LOG_ZERO, values.clip(max=1e300), 0.0)
        return logs[()]

    def pdf(self, y: Any) -> Any:
        """The density."""
        return np.exp(self.logpdf(y))

    def cdf(self, y: Any) -> Any:
        """P(Y ≤ y)."""
        return self._each(self._encode(y, wrap=False), "y", lambda batch, asked: batch.probability(asked, False))[()]

    def sf(self, y: Any) -> Any:
        """P(Y > y)."""
        return self._each(self._encode(y, wrap=False), "y", lambda batch, asked: batch.probability(asked, True))[()]

    def _quantiles(self, levels: Floats) -> Floats:
        if (is_wrong := (levels < 0) | (levels > 1)).any():
            raise ValueError(f"p={levels[is_wrong][0]:g} must be a probability, from 0 to 1")
        return self._each(levels, "p", lambda batch, asked: batch.quantiles(asked))

    def _at_every_row(self, levels: Floats) -> Floats:
        return self._quantiles(levels.reshape(-1, *[1] * len(self.shape)))

    def ppf(self, p: Any) -> Any:
        """The least y with cdf(y) ≥ p."""
        return self._column.decode(self._quantiles(Column().encode(p, "p")))

    def quantiles(self, levels: Any) -> Any:
        """The same k quantiles of every row, shaped (m, k)."""
        return self._column.decode(np.moveaxis(self._at_every_row(Column().encode(levels, "levels")), 0, -1))

    def median(self) -> Any:
        """``ppf(0.5)``."""
        return self.ppf(0.5)

    def interval(self, level: float = 0.9) -> tuple[Any, Any]:
        """The low and high ends of the central interval that holds a new value with this chance."""
        tail = (1 - probability(level, "level")) / 2
        low, high = self._at_every_row(np.array([tail, 1 - tail]))
        return self._column.decode(low), self._column.decode(high)

    def sample(self, size: int | None = None, rng: Any = None) -> Any:
        """One random value for each row, or (size, m) of them. ``rng`` is a seed or a NumPy generator."""
        shape = self.shape if size is None else (sample_size(size, len(self)), *self.shape)
        return self._column.decode(self._quantiles(np.random.default_rng(rng).uniform(2.0**-53, 1, shape)))

    @cached_property
    def _moments(self) -> Floats:
        if isinstance(self._column.codec, Labels):
            raise ValueError(f"{self._source._schema.label(self._target)} holds categories, which have no mean")
        moments = np.full((2, len(self)), np.nan)
        for chosen, batch in self._batches(1):
            moments[:, chosen] = batch.moments(self._column.is_log)
        return moments

    def mean(self) -> Any:
        """The mean."""
        means = self._column.codec.decode(self._moments[0].reshape(self.shape).copy())
        return means if self.shape else means[()]

    def std(self) -> Any:
        """The standard deviation; for times, in their ``time_unit``."""
        return shaped(self._moments[1].copy(), self.shape)

    def var(self) -> Any:
        """The square of ``std``."""
        return self.std() ** 2

    @property
    def effective_size(self) -> Any:
        """How many rows of the data each answer rests on: the number whose plain mean would be as precise."""
        sizes = np.full(len(self), np.nan)
        sizes[self._live] = self._conditioned.effective_sizes if len(self._live) else []
        return shaped(sizes, self.shape)
