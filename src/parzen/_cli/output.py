"""Files written with -o. The target changes only once the whole new file exists."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from parzen._cli.curves import curves, spreadsheet_text
from parzen._cli.estimates import Panel
from parzen._cli.pictures import picture_file
from parzen._files import replacing

_WRITERS: dict[str, Callable[[list[Panel], Path], object]] = {
    ".png": lambda panels, path: path.write_bytes(picture_file(panels, "png")),
    ".svg": lambda panels, path: path.write_bytes(picture_file(panels, "svg")),
    ".pdf": lambda panels, path: path.write_bytes(picture_file(panels, "pdf")),
    ".csv": lambda panels, path: curves(panels, spreadsheet_text).write_csv(path),
    ".parquet": lambda panels, path: curves(panels).write_parquet(path),
}


def check_target(target: str, files: Sequence[str]) -> None:
    """Refuse a target that cannot or must not be written, before any work is done."""
    path = Path(target)
    if path.suffix.lower() not in _WRITERS:
        raise ValueError(f"-o {target!r} must end in one of {', '.join(_WRITERS)}")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"-o {target!r}: the folder does not exist")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise ValueError(f"-o {target!r} is not a file that can be written")
    for file in files:
        with suppress(OSError):  # Either may not exist.
            if os.path.samestat(path.stat(), os.stat(sys.stdin.fileno() if file == "-" else file)):
                raise ValueError(f"-o {target!r} is the input file; choose another name")


def is_picture(target: str | None) -> bool:
    return target is not None and Path(target).suffix.lower() in (".png", ".svg", ".pdf")


def write(panels: list[Panel], target: str) -> None:
    with replacing(target) as draft:
        _WRITERS[Path(target).suffix.lower()](panels, draft)
