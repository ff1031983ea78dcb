"""Saving and loading estimates and sketches, in the format of docs/format.md."""

from __future__ import annotations

import os
from typing import Any

from parzen._storage.archive import read_archive, write_archive
from parzen._storage.estimates import read_estimate, write_estimate
from parzen._storage.sketches import Sketch, read_sketch, write_sketch

__all__ = ["load", "save"]


def save(item: Any, path: str | os.PathLike[str]) -> None:
    write_archive(write_sketch(item) if isinstance(item, Sketch) else write_estimate(item), path)


def load(path: str | os.PathLike[str], *, max_bytes: int = 1 << 33) -> Any:
    """Read an estimate or a sketch that its ``save`` wrote. The file holds only data: loading runs none of it.

    Parameters
    ----------
    path : str or path
    max_bytes : int
        A larger file is refused before it is read; 8 GiB by default.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, too large, or in a newer format.

    Examples
    --------
    >>> import pathlib, tempfile, parzen
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     parzen.kde([1.0, 2.0, 4.0], bandwidth=0.5).save(pathlib.Path(folder, "f.parzen"))
    ...     parzen.load(pathlib.Path(folder, "f.parzen")).bandwidth
    0.5
    """
    return read_archive(
        path, max_bytes, lambda record: (read_sketch if record.text("kind") == "sketch" else read_estimate)(record)
    )
