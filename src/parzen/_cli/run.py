"""One run of the command: read, fit, write and report."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

import click

import parzen
from parzen._cli import output, report
from parzen._cli.estimates import Panel, Request, fit_panels
from parzen._cli.stages import stage
from parzen._cli.tables import Options, open_stack

_LARGE_FILE = 1 << 24  # Bytes that nearly always hold enough rows for the compiled loops.


def run(request: Request, options: Options) -> None:
    """Do all the work before printing, so that a failed run prints nothing but its error."""
    if request.output is not None:
        output.check_target(request.output, request.files)
    with parzen.progress():
        with stage("reading and fitting"), _importing_meanwhile(request), open_stack(request.files, options) as table:
            panels = fit_panels(table, request)
        with stage("evaluating"):
            text = _report(panels, table.notes, request)
        if request.output is not None:
            with stage("writing"):
                output.write(panels, request.output)
    click.echo(text)


@contextmanager
def _importing_meanwhile(request: Request) -> Iterator[None]:
    """Import what the run will need during the block, which mostly waits on the reader, outside Python."""
    is_large = any(os.path.isfile(file) and os.path.getsize(file) > _LARGE_FILE for file in request.files)
    modules = ["parzen._loops.cells"] * is_large + ["parzen._plot.draw.figures"] * output.is_picture(request.output)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.map(import_module, modules)
        yield
        list(loading)


def _report(panels: list[Panel], notes: list[str], request: Request) -> str:
    if request.as_json:
        return json.dumps(report.as_object(panels, notes, request.at), indent=2, allow_nan=False)
    text = report.as_text(panels, notes, request.at, shutil.get_terminal_size().columns)
    return text if sys.stdout.encoding.lower().startswith("utf") else text.translate(report.ASCII)
