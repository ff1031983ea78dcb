"""``parzen.Sketch``: one pass over data that need not fit in memory."""

from __future__ import annotations

import math
import numbers
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from parzen._estimate.arrays import RawColumn
from parzen._estimate.codecs import Numbers
from parzen._estimate.estimate import KDE
from parzen._estimate.fit import check_settings
from parzen._estimate.inputs import EmptyData, Table, read_table, take_sample
from parzen._estimate.layout import Layout
from parzen._estimate.options import read_columns
from parzen._estimate.sketch_fit import fit_summary
from parzen._math.sample import Sample
from parzen._math.sketch.stream import DEFAULT_CELLS, Stream, Summary
from parzen._math.threads import run_ranges

FEWEST_CELLS = 32
MOST_CELLS = {1: 1 << 26, 2: 1 << 20, 3: 1 << 20}
_LARGEST_WEIGHT = 1e140  # Their squares are summed.
_LARGEST_VALUE = 1e307
_WEIGHTINGS = {"none": "no weights", "weights": "weights=", "counts": "counts="}


@dataclass(frozen=True)
class SketchState:
    """A sketch at one moment. The last two fields are None until it has had a row."""

    options: dict[str, Any]
    cells: int | None
    nan_policy: str
    dropped: int
    weighting: str
    layout: Layout | None
    summary: Summary | None


class Sketch:
    """A summary of a stream of one to three columns, from which to estimate its density afterwards.

    It keeps moments on a grid that coarsens as rows arrive, so it needs no range and no bandwidth in advance, and its
    memory is bounded. Neither the order of the batches nor that of merges matters, beyond rounding. Threads may share it.

    Parameters
    ----------
    bounds, scale, period, time_unit, nan_policy, workers
        As for :func:`parzen.kde`.
    cells : int, optional
        The most cells that may be occupied along each column: 524,288 in one column, 1,024 in two and 160 in three.
        Empty cells cost nothing, and occupied ones 48, 104 and 112 bytes.

    Examples
    --------
    >>> import numpy as np, parzen
    >>> rng, sketch = np.random.default_rng(0), parzen.Sketch()
    >>> for _ in range(4):
    ...     sketch.update(rng.standard_normal(10_000))
    >>> f = (sketch + sketch).kde(bandwidth=0.1)
    >>> f.n, round(float(f.pdf(0)), 2)
    (80000, 0.4)
    """

    def __init__(
        self,
        *,
        bounds: Any = None,
        scale: Any = "linear",
        period: Any = None,
        time_unit: Any = None,
        cells: int | None = None,
        nan_policy: Literal["raise", "omit"] = "raise",
        workers: int | None = None,
    ) -> None:
        check_settings("auto", 0, workers)
        if nan_policy not in ("raise", "omit"):
            raise ValueError(f"nan_policy={nan_policy!r} must be 'raise' or 'omit'")
        if cells is not None and not (isinstance(cells, numbers.Integral) and FEWEST_CELLS <= cells <= MOST_CELLS[1]):
            raise ValueError(f"cells={cells!r} must be a whole number from {FEWEST_CELLS} to {MOST_CELLS[1]:,}")
        self._options = {"bounds": bounds, "scale": scale, "period": period, "time_unit": time_unit}
        self._cells, self._nan_policy, self._workers = cells and int(cells), str(nan_policy), workers
        self._dropped, self._weighting = 0, "none"
        self._layout: Layout | None = None
        self._stream: Stream | None = None
        self._lock, self._is_torn = threading.RLock(), False

    @property
    def rows(self) -> int:
        """How many rows it has taken in, whatever their weights."""
        return 0 if self._stream is None else self._stream.rows

    @property
    def dropped(self) -> int:
        """How many rows were left out as missing."""
        return self._dropped

    @property
    def cells(self) -> int | None:
        """The most cells that may be occupied along each column; None until a default is settled by the first batch."""
        return self._cells

    def update(self, batch: Any, *, weights: Any = None, counts: Any = None) -> None:
        """Take in more rows. A batch that raises an error changes nothing, and an empty one is allowed.

        Parameters
        ----------
        batch : array, list, series, frame or dict of columns
            Numbers or times, with the columns of the earlier batches; named ones are matched by name.
        weights, counts : (n,) array or column name, optional
            As for :func:`parzen.kde`. Weights are on one scale for the whole stream: give them with every batch or none.
        """
        with self._lock:
            try:
                table = read_table(batch, weights, counts)
                weighting = "none" if table.weights is None else "counts" if table.is_counts else "weights"
                layout = self._layout or self._first_layout(table)
                self._check_weighting(weighting)
                sample, dropped = self._checked_rows(_in_order(table, layout), layout)
            except EmptyData as empty:
                self._dropped += empty.dropped
                return
            with self._changing(layout, weighting) as stream:
                stream.add(sample)
                self._dropped += dropped

    def _first_layout(self, table: Table) -> Layout:
        if len(table.columns) > 3:
            raise ValueError(
                f"a sketch holds 1 to 3 columns, and the batch has {len(table.columns)}; choose some, or pass a Dask "
                "array or frame to parzen.kde"
            )
        if (self._cells or 0) > (most := MOST_CELLS[len(table.columns)]):
            raise ValueError(f"cells={self._cells:,} is over the limit of {most:,} along each of several columns")
        for raw in table.columns:
            if raw.levels is not None:
                raise ValueError(
                    f"a sketch holds numbers and times, and {'the batch' if raw.name is None else repr(raw.name)} "
                    "holds categories; keep a sketch for each category"
                )
        # Dates are counted from 1970, not from the batch's first, so that every sketch counts them alike.
        blank = [replace(raw, values=np.zeros(1, raw.values.dtype)) for raw in table.columns]
        return read_columns(replace(table, columns=blank), None, **self._options)[0]

    def _check_weighting(self, weighting: str) -> None:
        if self._stream is not None and weighting != self._weighting:
            raise ValueError(
                f"the sketch has had {_WEIGHTINGS[self._weighting]}, so it cannot take rows with "
                f"{_WEIGHTINGS[weighting]}; weight every batch in the same way"
            )

    def _checked_rows(self, table: Table, layout: Layout) -> tuple[Sample, int]:
        sample, dropped = _borrowed(table, layout, self._workers), 0
        if sample is None:
            sample, dropped = take_sample(table, layout, self._nan_policy, self._workers, rescale=False)
        if sample.weights is not None and sample.weights.max() > _LARGEST_WEIGHT:
            raise ValueError(f"a weight of {sample.weights.max():g} is over the limit of 1e140; rescale the weights")
        if (largest := max(-sample.low.min(), sample.high.max())) > _LARGEST_VALUE:
            raise ValueError(f"a value of size {largest:g} is over the limit of 1e307; rescale the data")
        return sample, dropped

    @contextmanager
    def _changing(self, layout: Layout, weighting: str) -> Iterator[Stream]:
        """The stream, which is refused from then on if the work on it is cut short."""
        if self._is_torn:
            raise ValueError("the sketch was interrupted part-way through a batch; start again, or load a saved one")
        if self._stream is None:
            self._layout, self._weighting = layout, weighting
            self._cells = self._cells or DEFAULT_CELLS[len(layout.columns)]
            self._stream = Stream(len(layout.columns), self._cells, weighting == "weights", self._workers)
        self._is_torn = True
        yield self._stream
        self._is_torn = False

    def __add__(self, other: Sketch) -> Sketch:
        """The sketch of both streams. The two need the same columns and settings."""
        if not isinstance(other, Sketch):
            return NotImplemented
        states = sorted((self._state(), other._state()), key=lambda state: state.summary is None)
        total = Sketch._from_state(states[0], self._workers)
        total._absorb(states[1])
        return total

    def __radd__(self, other: Any) -> Sketch:
        """So that ``sum(sketches)`` works."""
        return (
            Sketch._from_state(self._state(), self._workers) if isinstance(other, int) and not other else NotImplemented
        )

    def _absorb(self, state: SketchState) -> None:
        if state.layout is not None and state.summary is not None:
            if self._layout is not None and self._layout.columns != state.layout.columns:
                ours, theirs = ([column.name for column in layout.columns] for layout in (self._layout, state.layout))
                what = "types, bounds, scales or periods" if ours == theirs else f"columns, {ours} and {theirs}"
                raise ValueError(f"sketches with different {what} cannot be added; make both in the same way")
            if self._cells != state.cells:
                raise ValueError(
                    f"sketches with cells={self._cells} and {state.cells} cannot be added; give both the same"
                )
            self._check_weighting(state.weighting)
            with self._changing(state.layout, state.weighting) as stream:
                stream.absorb(state.summary)
        self._dropped += state.dropped

    def kde(
        self,
        bandwidth: Any = "auto",
        *,
        adjust: Any = 1.0,
        kernel: Any = "gaussian",
        half_width: Any = None,
        covariance: Literal["diagonal", "full"] = "diagonal",
        boundary: Literal["auto", "reflect"] = "auto",
        adaptive: bool = False,
        rtol: float | None = None,
    ) -> KDE:
        """The estimate of the rows so far. The options are those of :func:`parzen.kde`, but for one.

        Parameters
        ----------
        rtol : float, optional
            The most that the density may differ from the exact sum, relative to its peak: by default 1e-6 in one
            column, 1e-5 in two and 1e-2 in three.

        Raises
        ------
        ValueError
            If the cells are too coarse for the bandwidth and ``rtol``. It says how far to raise ``cells``.
        """
        state = self._state()
        if state.layout is None or state.summary is None or state.cells is None:
            raise ValueError("the sketch is empty; update it with at least one observation")
        return fit_summary(
            state.summary, state.layout, state.weighting == "weights", state.cells, state.dropped, self._workers,
            bandwidth, adjust, kernel, half_width, covariance, boundary, adaptive, rtol,
        )  # fmt: skip

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sketch to a file, atomically, for :func:`parzen.load`. Small sketches hold their raw rows."""
        from parzen._storage import save

        save(self, path)

    def _state(self) -> SketchState:
        with self._lock:
            summary = None
            if self._layout is not None:
                with self._changing(self._layout, self._weighting) as stream:
                    summary = stream.summary()
            settings = (self._options, self._cells, self._nan_policy, self._dropped, self._weighting)
            return SketchState(*settings, self._layout, summary)

    @staticmethod
    def _from_state(state: SketchState, workers: int | None = None) -> Sketch:
        sketch = Sketch(**state.options, cells=state.cells, nan_policy=state.nan_policy, workers=workers)  # type: ignore[arg-type]
        sketch._absorb(state)
        return sketch

    def __reduce__(self) -> tuple[Any, ...]:
        return Sketch._from_state, (self._state(), self._workers)

    def __repr__(self) -> str:
        columns = "" if self._layout is None else f", dimension={len(self._layout.columns)}, cells={self._cells:_}"
        return f"Sketch(rows={self.rows:_}{columns})"


def _in_order(table: Table, layout: Layout) -> Table:
    """The batch with its columns in the sketch's order, once they are known to be of its types."""
    names = [column.name for column in layout.columns]
    is_named = None not in names and None not in table.names
    if len(names) != len(table.names) or (is_named and set(names) != set(table.names)):
        theirs, ours = (repr(given) if is_named else len(given) for given in (table.names, names))
        raise ValueError(f"the columns of the batch ({theirs}) must be those of the sketch ({ours})")
    columns: list[RawColumn] = [table.columns[table.names.index(name)] for name in names] if is_named else table.columns
    for raw, column, label in zip(columns, layout.columns, layout.labels, strict=True):
        if raw.levels is not None or (raw.values.dtype.kind in "Mm") == isinstance(column.codec, Numbers):
            wanted = "numbers" if isinstance(column.codec, Numbers) else "times"
            raise ValueError(f"{label} must be {wanted} in every batch, as in the first")
    return replace(table, columns=columns)


def _borrowed(table: Table, layout: Layout, workers: int | None) -> Sample | None:
    """A sample in the batch's own memory, if that is one column of plain numbers with nothing wrong in it."""
    values, (column, *others) = table.columns[0].values, layout.columns
    is_plain = values.dtype == np.float64 and values.flags.c_contiguous and values.flags.aligned
    if others or table.weights is not None or column.is_log or not is_plain:
        return None

    def ends(start: int, stop: int) -> tuple[float, float]:
        block = values[start:stop]
        return block.min(), block.max()

    found = np.array(run_ranges(ends, len(values), 1 << 17, workers))
    low, high = found.min(keepdims=True)[0], found.max(keepdims=True)[0]
    is_sound = column.domain.low <= low[0] <= high[0] < column.domain.high and low[0] > -math.inf
    return Sample(values[None], low, high, workers=workers) if is_sound else None
