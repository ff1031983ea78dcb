"""What the command prints: text for people, or an object for programs."""

from collections.abc import Sequence
from typing import Any

import click
import numpy as np

from parzen import KDE
from parzen._cli.estimates import Panel
from parzen._cli.terminal import draw
from parzen._cli.text import printable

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
            for point in _points(panel, estimate, at):
                results = ", ".join(f"{name} {value:.6g}" for name, value in point.items() if name != "x")
                lines.append(printable(f"at {point['x']}: {results}"))
            blocks.append("\n".join(lines))
        blocks.append(draw(panel, width))
    return "\n\n".join(filter(None, blocks))


def as_object(panels: list[Panel], notes: list[str], at: Sequence[str]) -> dict[str, Any]:
    """Return one estimate's summary, or with groups or several panels a list of them under "estimates"."""
    summaries = [
        {
            "columns": [axis.name for axis in panel.axes],
            "units": [axis.unit or None for axis in panel.axes],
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
    return (summaries[0] if single else {"estimates": summaries}) | {"notes": all_notes}


def _notes(notes: list[str]) -> str:
    return "\n".join(click.style(f"Note: {printable(note)}", fg="yellow") for note in notes)


def _points(panel: Panel, estimate: KDE, at: Sequence[str]) -> list[dict[str, Any]]:
    """Evaluate an estimate at the points given with --at."""
    points = []
    for text in at:
        parts = [part.strip() for part in text.split(",")]
        if len(parts) != len(panel.axes):
            raise ValueError(f"--at {text!r} needs one value for each column; repeat --at for more points")
        x = np.array([axis.parse(part) for axis, part in zip(panel.axes, parts, strict=True)])
        shown = [
            value if a.kind == "number" else part for a, value, part in zip(panel.axes, x.tolist(), parts, strict=True)
        ]
        if len(x) == 1:
            points.append({"x": shown[0], "density": estimate.pdf(x).item(), "cdf": estimate.cdf(x).item()})
        else:
            points.append({"x": shown, "density": estimate.pdf(x[None]).item()})
    return points
