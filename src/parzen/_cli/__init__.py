"""The `parzen` command."""

import atexit
import gc
import os
import sys
from importlib.util import find_spec

_EXTRA = ("click", "polars", "fastexcel", "isal")


def main() -> None:
    """Run the command, or say what to install first."""
    if absent := [package for package in _EXTRA if find_spec(package) is None]:
        sys.exit(f"Error: the parzen command needs {', '.join(absent)}. Install with: pip install 'parzen[cli]'")
    # Most of a short run is imports, whose objects are not worth searching for garbage, during the run or at its end.
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # Its idle threads would spin on the cores that we need.
    from parzen._cli.command import command

    command(prog_name="parzen")
