"""Drawing in a second process, which imports Matplotlib while this one reads and fits.

A thread could not do that, since imports hold the interpreter's lock. This module must stay quick to import.
"""

from __future__ import annotations

import gc
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from parzen import ParzenWarning

if TYPE_CHECKING:
    from parzen._plot.charts import Picture

_BACKENDS = {"png": "agg", "svg": "svg", "pdf": "pdf"}
_START = b"\0"  # Of the picture, after any text that Python's start-up files print.


class Painter:
    """A running process that turns one picture into a file's bytes."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def paint(self, picture: Picture) -> bytes:
        printed, errors = self._process.communicate(pickle.dumps(picture))
        messages = errors.decode(errors="replace").splitlines()
        if self._process.returncode:
            raise ValueError(f"the picture cannot be drawn: {messages[-1] if messages else 'its process was ended'}")
        for message in filter(None, messages):
            warnings.warn(message, ParzenWarning, stacklevel=1)
        return printed.partition(_START)[2]


@contextmanager
def painter_for(target: str | None) -> Iterator[Painter | None]:
    """A painter of this file, or None if it is no picture."""
    if (form := Path(target or "").suffix.lower()[1:]) not in _BACKENDS:
        yield None
        return
    # The same import path as here, which keeps out modules that lie in the current folder.
    start = f"import sys; sys.path[:] = {list(map(str, sys.path))}; from {__name__} import _serve; _serve({form!r})"
    pipe, python = subprocess.PIPE, [sys.executable, "-c", start]
    with (
        TemporaryDirectory(prefix="parzen-") as scratch,  # The process ends abruptly, so it cannot clear up itself.
        subprocess.Popen(python, stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | {"TMPDIR": scratch}) as process,
    ):
        try:
            yield Painter(process)
        finally:
            process.kill()


def _serve(form: str) -> None:
    gc.disable()
    warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
    from parzen._plot.draw.figures import encode

    import_module(f"matplotlib.backends.backend_{_BACKENDS[form]}")
    sys.stdout.buffer.write(_START + encode(pickle.load(sys.stdin.buffer), form))
    sys.stdout.buffer.flush()
    os._exit(0)  # Taking the interpreter apart would only keep the command waiting.
