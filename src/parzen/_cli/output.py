"""Files written with -o. The target changes only once the whole new file exists."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from parzen._cli.curves import curves, spreadsheet_text
from parzen._cli.estimates import Panel
from parzen._files import replacing

_ENDINGS = (".png", ".svg", ".pdf", ".csv", ".parquet")


def check_target(target: str, files: Sequence[str]) -> None:
    """Refuse a target that cannot or must not be written, before any work is done."""
    path = Path(target)
    if path.suffix.lower() not in _ENDINGS:
        raise ValueError(f"-o {target!r} must end in one of {', '.join(_ENDINGS)}")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"-o {target!r}: the folder does not exist")
    if not os.access(path.resolve().parent, os.W_OK):
        raise ValueError(f"-o {target!r}: the folder cannot be written to")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise ValueError(f"-o {target!r} is not a file that can be written")
    for file in files:
        with suppress(OSError):  # Either may not exist.
            if os.path.samestat(path.stat(), os.stat(sys.stdin.fileno() if file == "-" else file)):
                raise ValueError(f"-o {target!r} is the input file; choose another name")


def write(content: bytes | list[Panel], target: str) -> None:
    """Write a picture's bytes, or the panels' curves."""
    with replacing(target) as draft:
        if isinstance(content, bytes):
            draft.write_bytes(content)
        elif Path(target).suffix.lower() == ".csv":
            curves(content, spreadsheet_text).write_csv(draft)
        else:
            curves(content).write_parquet(draft)
