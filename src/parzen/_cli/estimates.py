"""From a request and a table to fitted estimates: in memory, or through sketches if the table is too large to hold."""

import operator
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
import polars as pl

import parzen
from parzen._api.comparison import rank_estimates
from parzen._api.fit_groups import fit_each, lean_on
from parzen._cli.request import Request, title
from parzen._inputs.table import RawColumn
from parzen._plot.api import MAX_ESTIMATES, axes_of
from parzen._plot.axis import Axis
from parzen._tables import FileColumn, FileStack, fold, listed
from parzen._threads import cached_property, progress_listener

MOST_HELD_CELLS = 1 << 25  # Rows times columns. Larger tables are streamed.
_MOST_STREAMED_COLUMNS = 3
_MOST_RANKED = 25  # Groups. Each is a test of each column.
_SHARED_CELLS = {1: 1 << 16, 2: 512, 3: 128}  # For each of many sketches, by their columns.
_TOLERANCES = (None, 1e-4, 1e-2)  # A sketch's default, and those to settle for before reading everything again.

K = TypeVar("K")
T = TypeVar("T")
Label = str | tuple[str, ...] | None
"""A group's label: a tuple with several of --by, and None with none."""


@dataclass(frozen=True)
class Panel:
    """The estimates that share one picture: of one column or several jointly, and one for each group."""

    columns: list[FileColumn]
    by: tuple[str, ...]
    estimates: dict[Label, parzen.KDE]
    dropped: int
    notes: list[str]
    level: float | None
    """Of the confidence band, if one is wanted."""
    comparison: "parzen.Comparison | None"
    """The test of equal densities, for two groups."""

    @property
    def groups(self) -> parzen.GroupedKDE:
        return parzen.GroupedKDE(self.estimates, self.by)

    def heading(self, label: Label) -> str:
        """Such as "cut = Ideal"."""
        return ", ".join(f"{name} = {part}" for name, part in zip(self.by, parts_of(label), strict=True))

    @cached_property
    def axes(self) -> list[Axis]:
        return axes_of(self.estimates)


def parts_of(label: Label) -> tuple[str, ...]:
    return () if label is None else label if isinstance(label, tuple) else (label,)


def _as_label(parts: tuple[str, ...]) -> Label:
    return parts if len(parts) > 1 else next(iter(parts), None)


class NoSpreadError(ValueError):
    """Too few distinct values to estimate from; other columns can still be shown."""


def fit_panels(stack: FileStack, request: Request) -> list[Panel]:
    """Fit the named columns jointly, or else each numeric column alone."""
    roles = {role: stack.first.find(name) for role, name in request.roles.items()}
    names = [stack.first.find(name) for name in request.columns] or _default_columns(stack, list(roles.values()))
    used = [*names, *roles.values()]
    labels = [name for role, name in roles.items() if role.startswith("by")]
    if len(set(names)) < len(names) or any(used.count(name) > 1 for name in labels):
        raise ValueError("a column is named twice; name each COLUMN once, and another column for --by")
    used = list(dict.fromkeys(used))
    selections = [names] if request.columns else [[name] for name in names]

    def fit(batches: Iterable[list[FileColumn]], new_fitter: Callable[[dict[str, Any]], Any]) -> list[Panel]:
        builders: dict[str, _PanelBuilder] = {}
        for batch in batches:
            found = dict(zip(used, batch, strict=True))
            if not builders:
                domains = request.domains([found[name] for name in names], stack.first.find)
                builders = {chosen[0]: _PanelBuilder(request, domains, new_fitter) for chosen in selections}
            for chosen in selections:
                builders[chosen[0]].add([found[name] for name in chosen], {role: found[roles[role]] for role in roles})
        return list(_each(builders, _PanelBuilder.panel).values())

    can_stream = len(request.columns) <= (1 if request.adaptive else _MOST_STREAMED_COLUMNS)
    if not can_stream or request.dependence == "serial" or stack.rows * len(used) <= MOST_HELD_CELLS:
        return fit([stack.read(used, labels)], partial(_HeldRows, dependence=request.dependence))

    from parzen._api.sketch_fit import TooCoarse, refined

    def stream(cells: int | None) -> list[Panel]:
        if cells is None and (labels or len(selections) > 1):
            cells = _SHARED_CELLS[len(selections[0])]
        return fit(_with_progress(stack.batches(used, labels), stack.rows), partial(_SketchedRows, cells=cells))

    try:
        return refined(stream)
    except TooCoarse:
        raise ValueError(
            "the table is too large to hold, and its values span too many bandwidths to stream; "
            "try --log, a wider --bandwidth, or fewer columns"
        ) from None


def _default_columns(stack: FileStack, taken: list[str]) -> list[str]:
    kinds = {name: stack.first.kind(name) for name in stack.first.names if name not in taken}
    numbers = [name for name, kind in kinds.items() if kind == "number"]
    if names := numbers or [name for name, kind in kinds.items() if kind != "label"]:
        return names
    found = f"no numbers, dates or times are under {listed(list(kinds))}"
    raise ValueError("; ".join([found, "see --separator, --header-row and --missing", *stack.notes]))


def _with_progress(batches: Iterator[list[FileColumn]], rows: int) -> Iterator[list[FileColumn]]:
    """The batches, under one bar for all. ``rows`` may be an estimate."""
    report = progress_listener.get() or (lambda *_: None)
    done = 0
    try:
        for batch in batches:
            report(min(done, rows - 1), rows)
            yield batch
            done += len(batch[0].values)
    finally:
        report(rows, rows)


class _HeldRows:
    """The rows in memory, which come in one batch. ``domain`` has the options that describe the columns."""

    is_streamed = False

    def __init__(self, domain: dict[str, Any], dependence: str) -> None:
        self._options: dict[str, Any] = domain | {"dependence": dependence}

    def add(self, data: list[pl.Series], weighting: dict[str, pl.Series], groups: pl.Series | None) -> None:
        self._data = {values.name: as_data(values) for values in data}
        self._options |= {role: values.to_numpy() for role, values in weighting.items()}
        self._groups = groups

    def fit(self, smoothing: dict[str, Any], labels: Sequence[Label]) -> Mapping[Label, parzen.KDE]:
        """The estimates, given the label for each group's number."""
        if self._groups is None:
            return {None: parzen.kde(self._data, **smoothing, **self._options)}
        by = RawColumn(self._groups.to_numpy(), levels=tuple(labels))
        return parzen.kde(self._data, by=by, **smoothing, **self._options)  # type: ignore[return-value]


class _SketchedRows:
    """The same, for rows that pass through a sketch for each group."""

    is_streamed = True

    def __init__(self, domain: dict[str, Any], cells: int | None) -> None:
        self._new_sketch = partial(parzen.Sketch, cells=cells, **domain)
        self._finds_edges = domain.get("bounds") is None
        self._sketches: dict[int, parzen.Sketch] = {}

    def add(self, data: list[pl.Series], weighting: dict[str, pl.Series], groups: pl.Series | None) -> None:
        self._dimension = len(data)
        rows = pl.DataFrame({str(i): values for i, values in enumerate(data)} | weighting)
        parts = {(0,): rows} if groups is None else rows.with_columns(group=groups).partition_by("group", as_dict=True)
        for (number,), part in parts.items():
            if number not in self._sketches:
                self._sketches[number] = self._new_sketch()
                self._sketches[number]._can_reread = True
            columns = {values.name: as_data(part[str(i)]) for i, values in enumerate(data)}
            with parzen.progress(lambda *_: None):  # The bar of the whole stream is showing.
                self._sketches[number].update(columns, **{role: part[role].to_numpy() for role in weighting})

    def fit(self, smoothing: dict[str, Any], labels: Sequence[Label]) -> Mapping[Label, parzen.KDE]:
        from parzen._api.sketch_fit import TooCoarse

        def fit(sketch: parzen.Sketch, **changes: Any) -> parzen.KDE:
            for rtol in _TOLERANCES[:-1]:
                with suppress(TooCoarse):
                    return sketch.kde(**smoothing | changes, rtol=rtol)
            return sketch.kde(**smoothing | changes, rtol=_TOLERANCES[-1])

        sketches = {labels[number]: sketch for number, sketch in self._sketches.items()}
        if len(sketches) == 1:
            return {label: fit(sketch) for label, sketch in sketches.items()}
        pooled = reduce(operator.add, sketches.values())
        if not (self._dimension == 1 and smoothing.get("adaptive", not smoothing)):
            return fit_each(pooled, sketches, fit, passes=TooCoarse)
        with warnings.catch_warnings(action="ignore", category=parzen.ParzenWarning):  # These fits are only a start.
            estimates = fit_each(pooled, sketches, fit, passes=TooCoarse)
        return lean_on(fit(pooled), estimates, self._finds_edges)


@dataclass
class _PanelBuilder:
    """Gathers a panel's complete rows and numbers their groups, batch by batch, and then fits them."""

    request: Request
    domains: dict[str, dict[str, Any]]
    new_rows: Callable[[dict[str, Any]], _HeldRows | _SketchedRows]
    rows: _HeldRows | _SketchedRows | None = None
    numbers: dict[tuple[str, ...], int] = field(default_factory=dict)
    seen: dict[str, set[Any]] = field(default_factory=dict)  # Enough of each column's values to show that it varies.
    dropped: int = 0

    def add(self, columns: list[FileColumn], helpers: dict[str, FileColumn]) -> None:
        for role, column in [*(("COLUMN", column) for column in columns), *helpers.items()]:
            check_kind(role, column)
        self._columns = columns
        self._helpers = helpers
        self._by = {role: column.name for role, column in helpers.items() if role.startswith("by")}
        cells = {str(i): typed(column) for i, column in enumerate(columns)}
        rows = pl.DataFrame(cells | {role: column.values for role, column in helpers.items()})
        complete = rows.drop_nulls() if any(values.has_nulls() for values in rows) else rows
        self.dropped += rows.height - complete.height
        if not complete.height:
            return
        titles = [title(column) for column in columns]
        data = [complete[str(i)].alias(name) for i, name in enumerate(titles)]
        for values in data:
            if len(seen := self.seen.setdefault(values.name, set())) < 2:
                seen |= {values.min(), values.max()}
        self.rows = self.rows or self.new_rows(self._domain(titles))
        weighting = {role: complete[role] for role in helpers if role not in self._by}
        self.rows.add(data, weighting, self._numbered(complete.select(list(self._by))) if self._by else None)

    def _numbered(self, labels: pl.DataFrame) -> pl.Series:
        """Each row's group. Groups are numbered in the order of their labels, after those of earlier batches."""
        present = labels.unique()
        if present.height <= MAX_ESTIMATES:
            for label in _in_order(present.rows()):
                self.numbers.setdefault(label, len(self.numbers))
        if (count := max(present.height, len(self.numbers))) > MAX_ESTIMATES:
            by = " and ".join(map(repr, self._by.values()))
            raise ValueError(f"--by {by} has {count:,} different labels, and the limit is {MAX_ESTIMATES}")
        known = present.with_columns(number=pl.Series([self.numbers[label] for label in present.rows()], dtype=pl.Int8))
        return labels.join(known, labels.columns, "left", maintain_order="left")["number"]

    def _domain(self, titles: Sequence[str]) -> dict[str, Any]:
        own = {
            option: {name: given[name] for name in titles if name in given} for option, given in self.domains.items()
        }
        return {option: given for option, given in own.items() if given}

    def panel(self) -> Panel:
        used = {column.name: column for column in [*self._columns, *self._helpers.values()]}
        if self.rows is None:
            raise NoSpreadError(f"every row has an empty cell under {' or '.join(map(repr, used))}")
        notes = [f"{name}: {'; '.join(column.notes)}" for name, column in used.items() if column.notes]
        by = tuple(self._by.values())
        fitted = self._fit(self.rows, [_as_label(parts) for parts in self.numbers] or [None])
        ordered = _in_order(list(self.numbers))
        estimates = {label: fitted[label] for label in map(_as_label, ordered or [()]) if label in fitted}
        for name, values in zip(by, zip(*ordered, strict=True), strict=True):
            notes += [f"{name}: {' and '.join(alike)} are separate groups" for alike in _near_spellings(values)]
        if self.rows.is_streamed and all(f.adaptive for f in estimates.values()):
            notes.append("streamed, so the rows count as independent")
        elif self.rows.is_streamed:
            notes.append(f"streamed, so densities are within {max(f.rtol for f in estimates.values()):g} of their peak")
        comparison = _compare(*estimates.values()) if len(estimates) == 2 else None
        return Panel(self._columns, by, estimates, self.dropped, notes, self.request.level, comparison)

    def _fit(self, rows: _HeldRows | _SketchedRows, labels: list[Label]) -> Mapping[Label, parzen.KDE]:
        try:
            return rows.fit(self.request.smoothing, labels)
        except ValueError:
            constants = [(name, *values) for name, values in self.seen.items() if len(values) == 1]
            if isinstance(self.request.bandwidth, str | None) and constants:
                name, value = constants[0]
                raise NoSpreadError(
                    f"{name!r} has the one value {str(value).removesuffix('.0')}, so no rule can choose a bandwidth; "
                    "give --bandwidth a number"
                ) from None
            raise


def check_kind(role: str, column: FileColumn) -> None:
    if role.startswith("by") or column.kind == "number" or (role == "COLUMN" and column.kind != "label"):
        return
    if (example := column.values.drop_nulls().first()) is None:
        raise ValueError(f"column {column.name!r} is empty")
    advice = "give it to --by, or see --decimal and --date-format" if role == "COLUMN" else f"--{role} needs numbers"
    raise ValueError(f"column {column.name!r} holds {column.kind}s, such as {str(example)[:60]!r}; {advice}")


def typed(column: FileColumn) -> pl.Series:
    """The values as times of day where they are those, and as whole days where no date has a time."""
    values = column.values
    if column.kind == "time":
        return values.dt.total_nanoseconds().cast(pl.Time)
    if column.kind == "date" and (values.dt.truncate("1d") == values).all():
        return values.dt.date()
    return values


def as_data(values: pl.Series) -> Any:
    """A NumPy array, which spares an import, unless NumPy has no such type."""
    if values.dtype == pl.Time:
        return values
    chunks = [chunk.to_numpy() for chunk in values.get_chunks()]
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)  # Quicker than polars' own joining.


def _in_order(labels: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Labels sorted part by part: as numbers where they are numbers, and otherwise as text."""
    frame = pl.DataFrame(labels, orient="row")
    keys = [key for name in frame.columns for key in (pl.col(name).cast(pl.Float64, strict=False), pl.col(name))]
    return frame.sort(keys).rows() if labels else []


def _near_spellings(labels: Iterable[str]) -> list[list[str]]:
    """Sets of labels that may be spellings of one. They stay apart, since a and A can also be two."""
    spellings = defaultdict(list)
    for label in dict.fromkeys(labels):
        spellings[fold(label).rstrip(".")].append(repr(label))
    return [alike for alike in spellings.values() if len(alike) > 1]


def _compare(first: parzen.KDE, second: parzen.KDE) -> "parzen.Comparison | None":
    try:
        return parzen.compare(first, second, rng=0)
    except ValueError as cause:  # The estimates stand without it.
        warnings.warn(f"the groups are not tested: {cause}", parzen.ParzenWarning, stacklevel=1)
        return None


def rank(panels: list[Panel]) -> "parzen.Ranking | None":
    """The panels' columns, by how far their groups differ."""
    try:
        if (count := max(len(panel.estimates) for panel in panels)) > _MOST_RANKED:
            raise ValueError(f"there are {count} groups, and the limit for that is {_MOST_RANKED}")
        return rank_estimates({panel.columns[0].name: panel.estimates for panel in panels})
    except ValueError as cause:
        warnings.warn(f"the columns are not ranked: {cause}", parzen.ParzenWarning, stacklevel=1)
        return None


def _each(parts: Mapping[K, Any], fit: Callable[[Any], T]) -> dict[K, T]:
    """Fit each part. One without spread is left out with a warning, unless all are."""
    fitted = {}
    failed = {}
    for name, part in parts.items():
        try:
            fitted[name] = fit(part)
        except NoSpreadError as error:
            failed[name] = error
    if not fitted:
        raise next(iter(failed.values()))
    for name, cause in failed.items():
        warnings.warn(f"{name!r} is left out: {cause}", parzen.ParzenWarning, stacklevel=1)
    return fitted
