"""From a request and a table to fitted estimates."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

import parzen
from parzen._cli import values
from parzen._cli.tables import Column, Table, complete_rows, fold
from parzen._plot.axis import Axis
from parzen._plot.charts import axes_of

MAX_GROUPS = 100

Domains = dict[str, dict[str, Any]]
"""The library's options for single columns, each by the columns' titles."""


@dataclass(frozen=True)
class Request:
    """The command's arguments, other than those on how to read the file."""

    file: str
    columns: tuple[str, ...]
    by: str | None
    weights: str | None
    counts: str | None
    bandwidth: str | float | list[float]
    kernel: str
    bounds: tuple[str, ...]
    log: bool
    log_of: tuple[str, ...]
    period: tuple[str, ...]
    adaptive: bool
    band: bool
    level: float | None
    at: tuple[str, ...]
    as_json: bool
    output: str | None

    @property
    def band_level(self) -> float | None:
        return self.level or (0.95 if self.band else None)


@dataclass(frozen=True)
class Panel:
    """The estimates that share one picture: of one column or several jointly, and one for each group."""

    columns: list[Column]
    by: str | None
    estimates: dict[str | None, parzen.KDE]
    """By group label, or under None without groups."""
    dropped: int
    notes: list[str]
    level: float | None = None
    """Of the confidence band, if one is wanted."""
    comparison: "parzen.Comparison | None" = None
    """The test of equal densities, for two groups."""

    @cached_property
    def axes(self) -> list[Axis]:
        return axes_of(self.estimates)


class _NoSpreadError(ValueError):
    """Too few distinct values to estimate from; other columns and groups can still be shown."""


def fit_panels(table: Table, request: Request) -> list[Panel]:
    """Fit the named columns jointly, or else each numeric column alone."""
    wanted = {"by": request.by, "weights": request.weights, "counts": request.counts}
    roles = {role: table.find(name) for role, name in wanted.items() if name is not None}
    names = [table.find(name) for name in request.columns] or _default_columns(table, list(roles.values()))
    if len({*names, *roles.values()}) < len(names) + len(roles):
        raise ValueError("a column is named twice; each can serve once, as COLUMN, --by, --weights or --counts")
    read = table.read([*names, *roles.values()], labels=[roles["by"]] if "by" in roles else [])
    columns, helpers = read[: len(names)], dict(zip(roles, read[len(names) :], strict=True))
    for role, column in [*(("COLUMN", column) for column in columns), *helpers.items()]:
        _check_kind(role, column)
    if request.band_level and len(request.columns) > 1:
        raise ValueError(f"--band goes with the curve of one column, and {len(request.columns)} are named")
    domains = _domains(table, columns, request)
    if request.columns or len(columns) == 1:
        return [_fit_panel(columns, helpers, domains, request)]
    parts = {column.name: ([column], helpers, domains, request) for column in columns}
    return list(_each(parts, _fit_panel).values())


def _domains(table: Table, columns: list[Column], request: Request) -> Domains:
    """Read --bounds, --log and --period. A value is for every column, unless COLUMN= comes before it."""

    def named(name: str, option: str) -> list[Column]:
        found = table.find(name)
        if chosen := [column for column in columns if column.name == found]:
            return chosen
        raise ValueError(f"{option} names {found!r}, which is not among the columns to estimate")

    def each(texts: tuple[str, ...], option: str, read: Callable[[str, Column], Any]) -> dict[str, Any]:
        given = [text.rpartition("=") for text in texts]
        if len({name for name, *_ in given}) < len(given):
            raise ValueError(f"{option} is given twice; put COLUMN= before each value to say which column it is for")
        return {
            values.title(column): read(value, column)
            for name, _, value in sorted(given)
            for column in (named(name, option) if name else columns)
        }

    logged = columns if request.log else [column for name in request.log_of for column in named(name, "--log-of")]
    return {
        "bounds": each(request.bounds, "--bounds", values.bounds),
        "period": each(request.period, "--period", values.period),
        "scale": {values.title(column): "log" for column in logged},
    }


def _default_columns(table: Table, taken: list[str]) -> list[str]:
    kinds = {name: table.kind(name) for name in table.names if name not in taken}
    names = [name for name, kind in kinds.items() if kind == "number"]
    if names := names or [name for name, kind in kinds.items() if kind != "label"]:
        return names
    listed = ", ".join(map(repr, list(kinds)[:20]))
    raise ValueError(f"no numbers, dates or times are under {listed}; see --separator, --header-row and --missing")


def _check_kind(role: str, column: Column) -> None:
    if role == "by" or column.kind == "number" or (role == "COLUMN" and column.kind != "label"):
        return
    if (example := column.values.drop_nulls().first()) is None:
        raise ValueError(f"column {column.name!r} is empty")
    advice = "give it to --by, or see --decimal and --date-format" if role == "COLUMN" else f"--{role} needs numbers"
    raise ValueError(f"column {column.name!r} holds {column.kind}s, such as {str(example)[:60]!r}; {advice}")


def _fit_panel(columns: list[Column], helpers: dict[str, Column], domains: Domains, request: Request) -> Panel:
    complete, dropped = complete_rows([*columns, *helpers.values()])
    data = pl.DataFrame([values.typed(column) for column in complete[: len(columns)]])
    settings: dict[str, Any] = {"bandwidth": request.bandwidth, "kernel": request.kernel, "adaptive": request.adaptive}
    for option, given in domains.items():
        if chosen := {name: value for name, value in given.items() if name in data.columns}:
            settings[option] = chosen
    extras = {role: column.values for role, column in zip(helpers, complete[len(columns) :], strict=True)}
    notes = [f"{column.name}: {column.note}" for column in complete if column.note]
    if data.is_empty():
        raise _NoSpreadError(f"every row has an empty cell under {' or '.join(repr(c.name) for c in complete)}")
    if "by" not in extras:
        return Panel(columns, None, {None: _fit(data, extras, settings)}, dropped, notes, request.band_level)

    by, labels = helpers["by"].name, extras.pop("by")
    groups = labels.unique().to_frame("label").sort(pl.first().cast(pl.Float64, strict=False), "label").to_series()
    if len(groups) > MAX_GROUPS:
        raise ValueError(f"--by {by!r} has {len(groups):,} different labels, and the limit is {MAX_GROUPS}")
    notes += _near_labels(by, groups.to_list())
    parts = {}
    for label in groups:
        rows = labels == label
        parts[label] = (data.filter(rows), {role: cells.filter(rows) for role, cells in extras.items()}, settings)
    estimates = _each(parts, _fit)
    comparison = _compare(*estimates.values()) if len(parts) == len(estimates) == 2 else None
    return Panel(columns, by, estimates, dropped, notes, request.band_level, comparison)


def _near_labels(by: str, labels: list[str]) -> list[str]:
    """Point out labels that may be spellings of one: they stay apart, since a and A can also be two."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[fold(label).rstrip(".")].append(repr(label))
    return [f"{by}: {' and '.join(alike)} are separate groups" for alike in spellings.values() if len(alike) > 1]


def _compare(first: parzen.KDE, second: parzen.KDE) -> "parzen.Comparison | None":
    try:
        return parzen.compare(first, second, rng=0)
    except ValueError as cause:  # The estimates stand without it.
        warnings.warn(f"the groups are not tested: {cause}", parzen.ParzenWarning, stacklevel=1)
        return None


def _fit(data: pl.DataFrame, weighting: dict[str, pl.Series], settings: dict[str, Any]) -> parzen.KDE:
    arrays: dict[str, Any] = {role: cells.to_numpy() for role, cells in weighting.items()}
    try:
        return parzen.kde({cells.name: values.as_data(cells) for cells in data}, **settings, **arrays)
    except ValueError:
        for cells in data if isinstance(settings["bandwidth"], str) else []:
            if cells.min() == cells.max():
                raise _NoSpreadError(
                    f"{cells.name!r} has the one value {str(cells[0]).removesuffix('.0')}, so no rule can choose a "
                    "bandwidth; give --bandwidth a number"
                ) from None
        raise


def _each(arguments: dict[str, tuple], fit: Any) -> dict[Any, Any]:
    """Fit each part. One without spread is left out with a warning, unless all are."""
    fitted, failed = {}, []
    for name, given in arguments.items():
        try:
            fitted[name] = fit(*given)
        except _NoSpreadError as error:
            failed.append((name, error))
    if not fitted:
        raise failed[0][1]
    for name, cause in failed:
        warnings.warn(f"{name!r} is left out: {cause}", parzen.ParzenWarning, stacklevel=1)
    return fitted
