"""Files written with -o: a picture, a table of the curves, or the estimate. The target changes only once whole."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from parzen import KDE
from parzen._cli.estimates import Panel, parts_of
from parzen._files import replacing
from parzen._inputs.schema import Column
from parzen._plot.api import MAX_ESTIMATES, marginals, picture
from parzen._plot.axis import Axis, column_of, smooth_part
from parzen._plot.layouts import OF_TWO_COLUMNS, default_layout
from parzen._plot.shapes import Chart, Extras, Picture

_PICTURES = (".png", ".svg", ".pdf")
ENDINGS = (*_PICTURES, ".csv", ".parquet", ".parzen")

_MOST_IN_RUG = 1000
_MOST_IN_ROW = 6  # Panels of groups, where each column has a row of them.

_GRID_SIZES = {1: 1024, 2: 256, 3: 64}  # Points along each axis, by the number of columns.
_LEAST_GRID_SIZE = 16
_REACH = 6  # Bandwidths round each observation that an uneven curve follows closely.
_MOST_CELLS = 2**16  # Occupied stretches, one bandwidth wide, that it follows.


def is_picture(target: str | None) -> bool:
    return Path(target or "").suffix.lower() in _PICTURES


def check_target(target: str, files: Sequence[str], endings: Sequence[str] = ENDINGS) -> None:
    """Refuse a target that cannot or must not be written, before any work is done."""
    path = Path(target)
    if path.suffix.lower() not in endings:
        raise ValueError(f"-o {target!r} must end in one of {', '.join(endings)}")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"-o {target!r}: the folder does not exist")
    if not os.access(path.resolve().parent, os.W_OK):
        raise ValueError(f"-o {target!r}: the folder cannot be written to")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise ValueError(f"-o {target!r} is not a file that can be written")
    for file in files:
        with suppress(OSError, AttributeError):  # Either may not exist, and standard input may be closed.
            if os.path.samestat(path.stat(), os.stat(sys.stdin.fileno() if file == "-" else file)):
                raise ValueError(f"-o {target!r} is the input file; choose another name")


def write(panels: list[Panel], target: str, arrangement: Mapping[str, Any]) -> None:
    ending = Path(target).suffix.lower()
    if ending == ".parzen":
        if len(panels) > 1:
            raise ValueError(f"-o {target!r} holds one estimate, and there are {len(panels):,}; name a COLUMN")
        (panel,) = panels
        (replace(panel.groups, dropped=panel.dropped) if panel.by else panel.estimates[None]).save(target)
        return
    with replacing(target) as draft:
        if is_picture(target):
            from parzen._plot.figures import encode

            draft.write_bytes(encode(_arrange(panels, arrangement), ending[1:]))
        elif ending == ".csv":
            _curves(panels, spreadsheet_text).write_csv(draft)
        else:
            _curves(panels, str).write_parquet(draft)


def _arrange(panels: list[Panel], arrangement: Mapping[str, Any]) -> Picture:
    """One panel's picture, or the charts of several side by side."""
    if len(panels) > MAX_ESTIMATES:
        raise ValueError(f"a picture holds up to {MAX_ESTIMATES} columns, and there are {len(panels):,}; name one")
    pictures = [_picture(panel, **arrangement) for panel in panels]
    if len(pictures) == 1:
        return pictures[0]
    rows = [[chart for chart in shown.charts if chart] for shown in pictures]
    charts = [chart for row in rows for chart in row]
    has_even_rows = len(set(map(len, rows))) == 1 and 1 < len(rows[0]) <= _MOST_IN_ROW
    return Picture(charts, len(rows[0])) if has_even_rows else Picture.tiled(charts)


def _picture(panel: Panel, layout: str | None = None, **arrangement: Any) -> Picture:
    estimates = {label or "": f for label, f in panel.estimates.items()}
    by = panel.by
    usual = default_layout(len(estimates), len(panel.columns), "cumulative" in arrangement)
    layout = layout or ("violins" if "split" in arrangement else usual)
    is_small = len(panel.columns) <= 2 and sum(f.n for f in estimates.values()) <= _MOST_IN_RUG
    has_rug = is_small and layout in ("overlay", "ridges", "panels")
    extras = Extras(band=panel.level or False, rug=has_rug, **arrangement)
    has_margins = len(panel.columns) == 2 and panel.level and layout not in OF_TWO_COLUMNS
    if len(panel.columns) > 1 and len(estimates) > 1 and (layout == "overlay" or has_margins):
        extras = replace(extras, masses=(0.5, 0.95))
    if has_margins:  # A surface cannot show a band, so each column's curve does, in a corner plot.

        def part(positions: list[int], extras: Extras) -> Chart | None:
            axes = [panel.axes[j] for j in positions]
            return picture(marginals(estimates, positions), "overlay", extras, by=by, axes=axes).charts[0]

        joint = part([0, 1], replace(extras, band=False))
        return Picture([part([0], extras), None, joint, part([1], extras)], 2, is_corner=True)
    shown = picture(estimates, layout, extras, by=by, axes=panel.axes)
    if panel.comparison is not None and len(shown.charts) == 1 and (chart := shown.charts[0]):
        return Picture([replace(chart, title=panel.comparison.summary())])
    return shown


def _curves(panels: list[Panel], as_text: Callable[[str], str]) -> pl.DataFrame:
    """A row for each point and point mass of each estimate. Several panels share the columns `column` and `value`."""
    frames = []
    for panel in panels:
        for label, estimate in panel.estimates.items():
            parts = [_evaluate(estimate, panel.level)]
            if len(masses := estimate.point_masses):
                parts.append(([writable(masses.x, column_of(estimate))], {"probability": masses.probability}))
            for points, results in parts:
                columns: list[tuple[str, Any]] = []
                if len(panels) > 1:
                    columns.append(("column", as_text(panel.columns[0].name)))
                columns += zip(panel.by, map(as_text, parts_of(label)), strict=True)
                for column, values in zip(panel.columns, points, strict=True):
                    columns.append(("value" if len(panels) > 1 else column.name, values))
                frames.append(named_frame([*columns, *results.items()], as_text))
    if len(panels) > 1 and len({frame.schema["value"].is_temporal() for frame in frames}) > 1:
        raise ValueError("dates and times cannot share a written curve; name one column")
    return pl.concat(frames, how="diagonal_relaxed")


def named_frame(columns: list[tuple[str, Any]], as_text: Callable[[str], str]) -> pl.DataFrame:
    named: dict[str, object] = {}
    for name, values in columns:
        while as_text(name) in named:
            name += "_"
        named[as_text(name)] = values
    return pl.DataFrame(named)


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_number = re.fullmatch(r"[-+]\d+\.?\d*", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number else text


def _evaluate(f: KDE, level: float | None) -> tuple[list[np.ndarray], dict[str, Any]]:
    """Each column's values at the points, and what the estimate is there."""
    smooth, share = smooth_part(f)
    if f.dimension == 1 and (nodes := _nodes(smooth)) is not None:
        x = Axis(column_of(f)).values(nodes)
        if x.dtype == object:  # Among huge integers, only whole positions can be written.
            x = np.unique(writable(x, column_of(f)))
        points = [x]
        results = {"density": share * smooth.pdf(x)}
    else:
        grid = smooth.grid(size=_GRID_SIZES.get(f.dimension, _LEAST_GRID_SIZE))
        points = [x.ravel() for x in np.meshgrid(*grid.axes, indexing="ij")]
        results = {"density": share * grid.density.ravel()}
    if level:
        band = f.confidence_band(dict(zip(f.names, points, strict=True)), level=level, rng=0)
        results |= {"low": band.low, "high": band.high}
    return [writable(x, column) for x, column in zip(points, f._schema.columns, strict=True)], results


def writable(x: np.ndarray, column: Column) -> np.ndarray:
    """Durations and times of day as numbers of their unit, and exact positions among huge integers as integers."""
    if x.dtype.kind == "m":
        return column.natural(column.encode(x, "x", wrap=False))
    return column.decode(column.encode(x, "x", wrap=False)) if x.dtype == object else x


def _nodes(f: KDE) -> np.ndarray | None:
    """Even positions, with more round the data where those would miss peaks; None if that takes too many."""
    low, high = f._extent(0)
    even = np.linspace(low, high, _GRID_SIZES[1])
    if even[1] - even[0] <= f.bandwidth:
        return even
    cells = np.unique(np.round((f._sample.columns[0] - low) / f.bandwidth))
    if len(cells) > _MOST_CELLS:
        return None
    near = low + f.bandwidth * np.unique(cells[:, None] + np.arange(-_REACH, _REACH + 0.1, 0.25))
    return np.union1d(even, near[(near > low) & (near < high)])
