"""From a request and a table to fitted estimates."""

import warnings
from dataclasses import dataclass
from typing import Any

import polars as pl

import parzen
from parzen._cli.axis import Axis
from parzen._cli.tables import Column, Table, complete_rows

MAX_GROUPS = 100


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
    at: tuple[str, ...]
    as_json: bool
    output: str | None


@dataclass(frozen=True)
class Panel:
    """The estimates that share one picture: of one column or several jointly, and one for each group."""

    axes: list[Axis]
    by: str | None
    estimates: dict[str | None, parzen.KDE]
    """By group label, or under None without groups."""
    dropped: int
    notes: list[str]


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
    if request.columns or len(columns) == 1:
        return [_fit_panel(columns, helpers, request)]
    return list(_each({column.name: ([column], helpers, request) for column in columns}, _fit_panel).values())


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


def _fit_panel(columns: list[Column], helpers: dict[str, Column], request: Request) -> Panel:
    complete, dropped = complete_rows([*columns, *helpers.values()])
    axes = [Axis.of(column) for column in columns]
    data = pl.DataFrame({axis.title: axis.to_numbers(c.values) for axis, c in zip(axes, complete, strict=False)})
    extras = {role: column.values for role, column in zip(helpers, complete[len(columns) :], strict=True)}
    notes = [f"{column.name}: {column.note}" for column in complete if column.note]
    if data.is_empty():
        raise _NoSpreadError(f"every row has an empty cell under {' or '.join(repr(c.name) for c in complete)}")
    if "by" not in extras:
        return Panel(axes, None, {None: _fit(data, extras, request)}, dropped, notes)

    by, labels = helpers["by"].name, extras.pop("by")
    groups = labels.unique().to_frame("label").sort(pl.first().cast(pl.Float64, strict=False), "label").to_series()
    if len(groups) > MAX_GROUPS:
        raise ValueError(f"--by {by!r} has {len(groups):,} different labels, and the limit is {MAX_GROUPS}")
    parts = {}
    for label in groups:
        rows = labels == label
        parts[label] = (data.filter(rows), {role: values.filter(rows) for role, values in extras.items()}, request)
    return Panel(axes, by, _each(parts, _fit), dropped, notes)


def _fit(data: pl.DataFrame, weighting: dict[str, pl.Series], request: Request) -> parzen.KDE:
    arrays: dict[str, Any] = {role: values.to_numpy() for role, values in weighting.items()}
    try:
        return parzen.kde(
            {values.name: values.to_numpy() for values in data},
            bandwidth=request.bandwidth,
            kernel=request.kernel,
            **arrays,
        )
    except ValueError:
        for values in data if isinstance(request.bandwidth, str) else []:
            if values.min() == values.max():
                raise _NoSpreadError(
                    f"{values.name!r} has the one value {values[0]:g}, so no rule can choose a bandwidth; "
                    "give --bandwidth a number"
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
