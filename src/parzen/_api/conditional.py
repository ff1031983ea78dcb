"""``parzen.conditional_kde``: the density of one column given the others, fitted for prediction."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from parzen._api.distributions import Distributions
from parzen._api.fit import check_settings
from parzen._api.target import check_target, model_of
from parzen._inputs.resolve import resolve_schema, take_rows
from parzen._inputs.schema import Column, Labels, Schema, per_column, position_of
from parzen._inputs.table import by_name, read_table
from parzen._kernels.categories import UNORDERED_KERNELS
from parzen._plot.fans import LEVELS, conditional_fan, some_rows
from parzen._prediction.model import ConditionalModel, Predictions
from parzen._sample import Floats
from parzen._storage.archive import write_archive
from parzen._storage.columns import read_schema, write_schema
from parzen._storage.densities import read_workers
from parzen._storage.models import read_model, write_model
from parzen._storage.record import Record, Recorded
from parzen._text import numbers
from parzen._threads import cached_property

MOST_PREDICTORS = 256
_PROBE_ROWS = 256  # On which the influence of a predictor is measured.
_NO_INFLUENCE = 0.05  # Of the width of a typical 80% interval.


def conditional_kde(
    data: Any,
    target: Hashable = -1,
    *,
    categories: Sequence[Hashable] = (),
    weights: Any = None,
    counts: Any = None,
    bounds: Any = None,
    scale: Any = "linear",
    period: Any = None,
    time_unit: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    workers: int | None = None,
) -> ConditionalKDE:
    """Estimate the density of one column given all the others, with its smoothing chosen by cross-validation.

    The location, spread and shape may all change with the predictors, and those that do not help drop out. The
    target's point masses are found as :func:`parzen.kde` finds them.

    Parameters
    ----------
    data : (n, q) array, frame or dict of columns
        The predictors may be numbers, labels, dates, times or durations; the target any of those but labels.
    target : name or position
        The column to predict; by default the last.
    categories : list of names or positions
        Predictors to treat as labels although they are numbers.
    bounds : (low, high), optional
        Where the target ends. One that is never negative ends at zero, unless this is ``(None, None)``.
    scale : {"linear", "log"}
        "log" models ln y, for effects that multiply. Zeros are then a point mass. A dict may name predictors too.
    period : dict, optional
        The periods of predictors that lie on a circle.
    weights, counts, time_unit, nan_policy, workers
        As for :func:`parzen.kde`.

    Examples
    --------
    >>> import numpy as np, parzen
    >>> x, noise = np.random.default_rng(0).uniform(size=(2, 2000))
    >>> m = parzen.conditional_kde({"x": x, "y": 10 * x + 2 * noise}, target="y")
    >>> m.given({"x": [0.2, 0.8]}).mean().round()
    array([3., 9.])
    """
    check_settings("auto", 0.0, workers)
    table = read_table(data, weights, counts)
    names = table.names
    if not 2 <= len(names) <= MOST_PREDICTORS + 1:
        raise ValueError(f"the data have {len(names):,} column(s); give a target and 1 to {MOST_PREDICTORS} predictors")
    position = position_of(target, names, "target")
    key = position if names[position] is None else names[position]
    bounds, scale = (o if isinstance(by_name(o, names), Mapping) else {key: o} for o in (bounds, scale))
    is_predictor = [j != position for j in range(len(names))]
    is_number = [raw.levels is None for raw in table.columns]
    periods = per_column(period, names, "period", np.logical_and(is_predictor, is_number).tolist())
    order = [*np.flatnonzero(is_predictor), position]
    labelled = [
        position_of(key, names, "categories") for key in ([categories] if isinstance(categories, str) else categories)
    ]
    kernels = [UNORDERED_KERNELS[0] if j in labelled else None for j in range(len(names))]
    try:
        schema = resolve_schema(table, kernels, bounds, scale, periods, time_unit)[0].select(order)
    except ValueError as error:
        raise ValueError(re.sub(r"name a kernel such as '\w+'", "list the column in categories=", str(error))) from None
    if periods[position] is None and table.columns[position].is_time_of_day:  # A target is not on a circle.
        *predictors, day = schema.columns
        schema = replace(schema, columns=(*predictors, replace(day, domain=replace(day.domain, periodic=False))))
    check_target(schema)
    table = replace(table, columns=[table.columns[j] for j in order])
    sample, dropped, _ = take_rows(table, schema, nan_policy, workers, takes_zeros=True)
    finds_zero = per_column(bounds, names, "bounds")[position] is None
    model = model_of(schema, sample, finds_zero)
    return ConditionalKDE(schema, model, some_rows(sample.columns), workers, sample.observations, dropped)


def _with_labels_of(column: Column, values: Any) -> Column:
    """If it holds categories, with the values' own after those."""
    if not isinstance(column.codec, Labels):
        return column
    levels = dict.fromkeys([*column.codec.levels, *np.ravel(np.asarray(values, object)).tolist()])
    return replace(column, codec=replace(column.codec, levels=tuple(levels)))


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalKDE(Recorded):
    """The density of a target given predictors, made by :func:`parzen.conditional_kde`. It is immutable, and pickles.

    Attributes
    ----------
    n : int
        The number of observations.
    dropped : int
        How many rows were left out as missing.
    """

    _schema: Schema  # The predictors, and then the target.
    _model: ConditionalModel
    _some_rows: Floats
    _workers: int | None
    n: int
    dropped: int

    @property
    def target(self) -> Hashable | None:
        """The target's name."""
        return self._schema.names[-1]

    @property
    def predictors(self) -> tuple[Hashable | None, ...]:
        """The predictors' names; None where the data had none."""
        return tuple(self._schema.names[:-1])

    def given(self, rows: Any, *, new_categories: Literal["raise", "allow"] = "raise") -> Distributions:
        """The target's distribution for each row.

        ``rows`` is a frame or a dict, whose other columns are ignored, or an (m, q) array of the predictors in order.
        A label that the data lack is an error, unless ``new_categories="allow"``: its row's distribution is then wide.
        """
        if new_categories not in ("raise", "allow"):
            raise ValueError(f"new_categories={new_categories!r} must be 'raise' or 'allow'")
        schema = replace(self._schema, columns=self._schema.columns[:-1], is_table=True)
        if new_categories == "allow":
            schema = replace(schema, columns=tuple(map(_with_labels_of, schema.columns, schema._split(rows))))
        points, shape = schema.encode(rows)
        return self._given(points.copy(), shape)

    def _given(self, points: Floats, shape: tuple[int, ...]) -> Distributions:
        return Distributions(self, len(points), tuple(range(len(points))), points, shape)

    def _conditioned(self, target: int, known: tuple[int, ...], points: Floats) -> Predictions:
        return self._model.at(points, self._workers)

    @cached_property
    def _influences(self) -> Floats:
        """How far shuffling each predictor moves the deciles 1, 5 and 9, in widths of a typical 80% interval."""
        points = self._some_rows[:-1, :_PROBE_ROWS]
        shuffles = np.repeat(points[:, None], len(points) + 1, axis=1)
        for j, values in enumerate(points):
            shuffles[j, j + 1] = np.roll(values, 1)
        found = self._given(shuffles.reshape(len(points), -1), shuffles.shape[1:])
        deciles = self._schema.columns[-1].natural(found._at_every_row(np.array([0.1, 0.5, 0.9])))
        width = np.mean(deciles[2, 0] - deciles[0, 0]) or 1.0
        return np.abs(deciles[:, 1:] - deciles[:, :1]).mean(axis=(0, 2)) / width

    def summary(self) -> str:
        """The data, what was inferred from them, and how much each predictor matters."""
        target = self._schema.columns[-1]
        names = [f"predictor {j}" if name is None else str(name) for j, name in enumerate(self.predictors)]
        lines = [
            f"Conditional density of {'the target' if self.target is None else self.target} given {', '.join(names)}",
            f"n = {self.n:,}" + (f" ({self.dropped:,} dropped as missing)" if self.dropped else ""),
        ]
        if target.is_log:
            lines.append("It is modelled on a log scale.")
        if self._model.bounds[0] > target.domain.low:
            lines.append("It is never negative, so it ends at 0; bounds=(None, None) turns that off.")
        if len(self._model.masses):
            lines.append(f"Point masses: {numbers(np.asarray(target.decode(self._model.masses)).tolist())[1:-1]}")
        lines.append("Influence, as the shift from shuffling a predictor over the width of an 80% interval:")
        for j in np.argsort(-self._influences, kind="stable"):
            influence = self._influences[j]
            note = "  (next to none)" if influence < _NO_INFLUENCE else ""
            lines.append(f"  {names[j]:<{max(map(len, names))}}  {influence:.2f}{note}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<ConditionalKDE of {self._schema.label(len(self.predictors))}: n={self.n:,}>"

    def plot(
        self,
        ax: Any = None,
        *,
        along: Hashable | None = None,
        given: Mapping[Any, Any] | None = None,
        levels: Sequence[float] = LEVELS,
        rug: bool | None = None,
        **style: Any,
    ) -> Any:
        """Draw the median and central intervals against one predictor with Matplotlib, and return the axes.

        Parameters
        ----------
        along : name or position among the predictors, optional
            By default the one with the most influence.
        given : dict, optional
            Values for other predictors. The rest are held at their median, or their commonest category.
        levels : list of float
            The probabilities of the intervals.
        rug : bool, optional
            Mark the rows, or a sample of 2,000. By default they are marked if there is one predictor.
        **style
            Properties of the line.
        """
        from parzen._plot.figures import draw_fan

        return draw_fan(conditional_fan(self, along, given or {}, levels, rug), ax, style)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file for :func:`parzen.load`. It holds rows of the data."""
        write_archive(self._record(), path)

    def _record(self) -> dict[str, Any]:
        return {
            "kind": "conditional_kde",
            **write_schema(self._schema),
            **write_model(self._model),
            "rows": self._some_rows,
            "n": self.n,
            "dropped": self.dropped,
            "_workers": self._workers,
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        schema = read_schema(record)
        rows = record.array("rows", len(schema.columns), None)
        model = read_model(record, schema)
        return cls(schema, model, rows, read_workers(record), record.count("n"), record.count("dropped"))
