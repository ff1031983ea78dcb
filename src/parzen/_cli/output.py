"""Files written with -o. The target changes only once the whole new file exists."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from parzen._cli.estimates import Panel
from parzen._cli.text import spreadsheet_text

_GRID_SIZES = {1: 1024, 2: 256, 3: 64}  # Points along each axis, by the number of columns.


def check_target(target: str, file: str) -> None:
    """Refuse a target that cannot or must not be written, before any work is done."""
    path = Path(target)
    if path.suffix.lower() not in _WRITERS:
        raise ValueError(f"-o {target!r} must end in one of {', '.join(_WRITERS)}")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"-o {target!r}: the folder does not exist")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise ValueError(f"-o {target!r} is not a file that can be written")
    with suppress(OSError):  # Either may not exist.
        if os.path.samestat(path.stat(), os.stat(sys.stdin.fileno() if file == "-" else file)):
            raise ValueError(f"-o {target!r} is the input file; choose another name")


def write(panels: list[Panel], target: str) -> None:
    path = Path(target).resolve()
    with TemporaryDirectory(prefix=".parzen-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        _WRITERS[Path(target).suffix.lower()](panels, draft)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _curves(panels: list[Panel], as_text: Callable[[str], str] = str) -> pl.DataFrame:
    """Return a row for each grid point of each estimate. Several panels share the columns `column` and `value`."""
    frames = []
    for panel in panels:
        for label, estimate in panel.estimates.items():
            grid = estimate.grid(size=_GRID_SIZES.get(len(panel.axes), 16))
            columns: list[tuple[str, object]] = [("column", as_text(panel.axes[0].name))] * (len(panels) > 1)
            if panel.by is not None and label is not None:
                columns.append((panel.by, as_text(label)))
            for axis, points in zip(panel.axes, np.meshgrid(*grid.axes, indexing="ij"), strict=True):
                columns.append(("value" if len(panels) > 1 else axis.name, axis.to_values(points.ravel())))
            named: dict[str, object] = {}
            for name, values in [*columns, ("density", grid.density.ravel())]:
                while as_text(name) in named:
                    name += "_"
                named[as_text(name)] = values
            frames.append(pl.DataFrame(named))
    return pl.concat(frames)


_WRITERS: dict[str, Callable[[list[Panel], Path], None]] = {
    ".csv": lambda panels, path: _curves(panels, spreadsheet_text).write_csv(path),
    ".parquet": lambda panels, path: _curves(panels).write_parquet(path),
}
