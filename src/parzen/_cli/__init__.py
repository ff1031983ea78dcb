"""The `parzen` command."""

import sys
from importlib.util import find_spec

_EXTRA = ("click", "polars", "fastexcel")


def main() -> None:
    """Run the command, or say what to install first."""
    if absent := [package for package in _EXTRA if find_spec(package) is None]:
        sys.exit(f"Error: the parzen command needs {', '.join(absent)}. Install with: pip install 'parzen[cli]'")
    from parzen._cli.command import command

    command(prog_name="parzen")
