"""``--given``: one column's distribution as a function of others, as a table of quantiles and a fan."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import parzen
from parzen._cli import output, report, terminal
from parzen._cli.estimates import as_data, check_kind, typed
from parzen._cli.request import Request, point, title
from parzen._cli.wording import in_options
from parzen._files import replacing
from parzen._inputs.schema import Column, Labels
from parzen._plot.fans import LEVELS, NODES, Fan, conditional_fan, points_along
from parzen._sample import Floats
from parzen._tables import FileColumn, FileStack
from parzen._text import aligned, label_text, plain_number, printable

_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_TABLE_ROWS = 8


def check_request(request: Request) -> None:
    if len(request.columns) != 1:
        raise ValueError("--given needs one COLUMN to predict, as in: parzen FILE price --given carat")
    options = {"by": request.by, "band": request.level, **request.smoothing, **request.arrangement}
    if request.dependence != "auto":
        options["dependence"] = request.dependence
    if used := [name for name, value in options.items() if value not in (None, ())]:
        advice = "name that column with another --given" if used[0] == "by" else "leave it out"
        raise ValueError(f"--{used[0]} does not go with --given; {advice}")


@dataclass(frozen=True)
class Forecast:
    """A fitted model, which is shown along its first predictor. ``columns`` has the predictors and then the target."""

    model: "parzen.ConditionalKDE"
    columns: list[FileColumn]
    notes: list[str]

    @classmethod
    def of(cls, stack: FileStack, request: Request) -> "Forecast":
        names = [stack.first.find(name) for name in (*request.given, *request.columns)]
        if len(set(names)) < len(names):
            raise ValueError("a column is named twice; name the COLUMN and each --given once")
        roles = {role: stack.first.find(name) for role, name in request.roles.items()}
        used = list(dict.fromkeys([*names, *roles.values()]))
        found = dict(zip(used, stack.read(used, []), strict=True))
        columns = [found[name] for name in names]
        if columns[-1].kind == "label":
            raise ValueError(f"column {names[-1]!r} holds labels, and the one to predict must hold numbers or times")
        for role, name in roles.items():
            check_kind(role, found[name])

        # Where they name no column, --bounds and --log are for the target, and --period for the first predictor.
        for_target = replace(
            request,
            bounds=tuple(text if "=" in text else f"{names[-1]}={text}" for text in request.bounds),
            period=tuple(text if "=" in text else f"{names[0]}={text}" for text in request.period),
            log=False,
            log_of=(*request.log_of, names[-1]) if request.log else request.log_of,
        )
        options: dict[str, Any] = for_target.domains(columns, stack.first.find)
        cells = {str(j): typed(column) for j, column in enumerate(columns)}
        rows = pl.DataFrame(cells | {role: found[name].values for role, name in roles.items()})
        complete = rows.drop_nulls()
        if not complete.height:
            raise ValueError(f"every row has an empty cell under {' or '.join(map(repr, used))}")
        options |= {role: complete[role].to_numpy() for role in roles}
        options["categories"] = [title(column) for column in columns if column.kind == "label"]
        model = parzen.conditional_kde({title(c): as_data(complete[str(j)]) for j, c in enumerate(columns)}, **options)
        notes = [f"{name}: {'; '.join(column.notes)}" for name, column in found.items() if column.notes]
        return cls(replace(model, dropped=rows.height - complete.height), columns, [*stack.notes, *notes])

    def _fan(self, nodes: int = NODES) -> Fan:
        return conditional_fan(self.model, self.model.predictors[0], {}, LEVELS, None, nodes)

    def _points(self, at: tuple[str, ...]) -> Floats:
        """Those of --at; or else each category of the first predictor, or round values of it."""
        if not at:
            x = self._fan(2).x
            nodes = x.nodes(0) if x.is_discrete else terminal.round_places(x, _TABLE_ROWS)
            return points_along(self.model, 0, {}, nodes)
        predictors = self.columns[:-1]
        points = []
        for text in at:
            parts = text.split(",") if len(predictors) > 1 else [text]
            if len(parts) != len(predictors):
                raise ValueError(f"--at {text!r} needs one value for each --given; repeat --at for more points")
            row = {
                title(column): part.strip() if column.kind == "label" else point(part.strip(), column, "--at")
                for column, part in zip(predictors, parts, strict=True)
            }
            points.append(self.model.given(row)._points)
        return np.hstack(points)

    def _table(self, points: Floats) -> list[tuple[str, Column, Floats]]:
        """The predictors, the mean and the quantiles: each with its heading and type, on the working scale."""
        *predictors, target = self.model._schema.columns
        found = self.model._given(points, points.shape[1:])
        headings = ["mean", *(f"{level:.0%}" for level in _QUANTILES)]
        results = [target.working(found._moments[0]), *found._at_every_row(_QUANTILES)]
        names = [column.name for column in self.columns[:-1]] + headings
        return list(zip(names, predictors + [target] * len(results), [*points, *results], strict=True))

    def as_text(self, at: tuple[str, ...], terminal_width: int) -> str:
        table = self._table(self._points(at))
        cells = [_shown(column, values) for _, column, values in table]
        lines = aligned([name for name, _, _ in table], list(zip(*cells, strict=True)), len(self.columns) - 1)
        summary = map(printable, in_options(self.model.summary()).split("\n"))
        blocks = [report.as_notes(self.notes), "\n".join(summary), "\n".join(lines)]
        return "\n\n".join(filter(None, [*blocks, terminal.draw_fan(self._fan, terminal_width)]))

    def as_json(self, at: tuple[str, ...]) -> str:
        values = [_for_json(column, values) for _, column, values in self._table(self._points(at))]
        count = len(self.columns) - 1
        rows = [
            {
                "x": list(row[:count]) if count > 1 else row[0],
                "mean": row[count],
                "quantiles": dict(zip(map(str, _QUANTILES), row[count + 1 :], strict=True)),
            }
            for row in zip(*values, strict=True)
        ]
        *given, target = (column.name for column in self.columns)
        about = {"columns": [target], "given": given, "n": self.model.n, "dropped": self.model.dropped}
        return json.dumps(about | {"at": rows, "notes": self.notes}, indent=2, allow_nan=False)

    def write(self, target: str) -> None:
        ending = Path(target).suffix.lower()
        if ending == ".parzen":
            self.model.save(target)
            return
        fan = self._fan()
        with replacing(target) as draft:
            if output.is_picture(target):
                from parzen._plot.figures import encode_fan

                draft.write_bytes(encode_fan(fan, ending[1:]))
                return
            as_text = output.spreadsheet_text if ending == ".csv" else str
            columns: list[tuple[str, Any]] = []
            for name, column, values in self._table(points_along(self.model, 0, {}, fan.nodes)):
                if isinstance(column.codec, Labels):
                    columns.append((name, [as_text(str(label)) for label in column.decode(values)]))
                else:
                    columns.append((name, output.writable(column.axis(values), column)))
            frame = output.named_frame(columns, as_text)
            (frame.write_csv if ending == ".csv" else frame.write_parquet)(draft)


def _shown(column: Column, values: Floats) -> list[str]:
    decoded = np.asarray(column.decode(values))
    if decoded.dtype.kind != "f":
        return list(map(label_text, decoded))
    spread = np.median(np.abs(np.diff(decoded))) if len(decoded) > 1 else 0.0
    return [plain_number(value, min(spread or np.inf, abs(decoded).max()) or 1.0, 3) for value in decoded]


def _for_json(column: Column, values: Floats) -> list[Any]:
    decoded = np.asarray(column.decode(values))
    return decoded.tolist() if decoded.dtype.kind in "fiu" else list(map(str, decoded))
