"""What the command prints: text for people, or an object for programs."""

from collections.abc import Sequence
from typing import Any

import click
import numpy as np

from parzen import KDE
from parzen._cli import values
from parzen._cli.estimates import Panel
from parzen._cli.terminal import draw
from parzen._text import printable

ASCII = str.maketrans("▁▂▃▄▅▆▇█░▒▓─┬│┤└", "__..::##.:*-+|++")


def as_text(panels: list[Panel], notes: list[str], at: Sequence[str], width: int) -> str:
    """Return each panel's summaries and picture, after what was assumed in reading."""
    blocks = [_notes(notes)]
    for panel in panels:
        dropped = [f"dropped {panel.dropped:,} row{'s' * (panel.dropped > 1)} with an empty cell"] * (panel.dropped > 0)
        blocks.append(_notes(panel.notes + dropped))
        for label, estimate in panel.estimates.items():
            lines = [] if label is None else [click.style(printable(f"{panel.by} = {label}"), bold=True)]
            lines += map(printable, estimate.summary().split("\n"))
            for text, point in zip(at, _points(panel, estimate, at), strict=True):
                results = ", ".join(f"{name} {point[name]:.6g}" for name in ("density", "cdf") if name in point)
                if panel.level:
                    results += f"; {100 * panel.level:g}% interval {point['low']:.4g} to {point['high']:.4g}"
                lines.append(printable(f"at {text}: {results}"))
            blocks.append("\n".join(lines))
        blocks.append(draw(panel, width))
        if (test := panel.comparison) is not None:
            first, second = map(printable, panel.estimates)
            result = f"p = {test.pvalue:.3g} (statistic {test.statistic:.4g})"
            blocks.append(f"Test of equal densities, {first} against {second}: {result}")
    return "\n\n".join(filter(None, blocks))


def as_object(panels: list[Panel], notes: list[str], at: Sequence[str]) -> dict[str, Any]:
    """Return one estimate's summary, or with groups or several panels a list of them under "estimates"."""
    summaries = [
        {
            "columns": [column.name for column in panel.columns],
            "units": [values.unit(column) or None for column in panel.columns],
            **({} if label is None else {"by": panel.by, "group": label}),
            "n": estimate.n,
            "dropped": panel.dropped,
            "bandwidth": np.asarray(estimate.bandwidth).tolist(),
            **({"at": _points(panel, estimate, at)} if at else {}),
        }
        for panel in panels
        for label, estimate in panel.estimates.items()
    ]
    all_notes = list(dict.fromkeys(notes + [note for panel in panels for note in panel.notes]))
    single = len(panels) == 1 and panels[0].by is None
    tests = [
        {
            "columns": [column.name for column in panel.columns],
            "groups": list(panel.estimates),
            "statistic": float(panel.comparison.statistic),
            "pvalue": float(panel.comparison.pvalue),
        }
        for panel in panels
        if panel.comparison is not None
    ]
    whole = summaries[0] if single else {"estimates": summaries}
    return whole | ({"tests": tests} if tests else {}) | {"notes": all_notes}


def _notes(notes: list[str]) -> str:
    return "\n".join(click.style(f"Note: {printable(note)}", fg="yellow") for note in notes)


def _points(panel: Panel, estimate: KDE, at: Sequence[str]) -> list[dict[str, Any]]:
    """Evaluate an estimate at the points given with --at."""
    points = []
    for text in at:
        parts = [part.strip() for part in text.split(",")]
        if len(parts) != len(panel.columns):
            raise ValueError(f"--at {text!r} needs one value for each column; repeat --at for more points")
        given = list(zip(panel.columns, parts, strict=True))
        x = {values.title(column): values.point(part, column, "--at") for column, part in given}
        shown = [float(part) if column.kind == "number" else part for column, part in given]
        point = {"x": shown if len(x) > 1 else shown[0], "density": float(estimate.pdf(x))}
        if len(x) == 1:
            point["cdf"] = float(estimate.cdf(x))
        if panel.level:
            interval = estimate.confidence_interval(x, level=panel.level)
            point |= {"low": float(interval.low), "high": float(interval.high)}
        points.append(point)
    return points
