"""One run of the command: read, fit, write and report."""

import json
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

import click

import parzen
from parzen._cli import given, output, report
from parzen._cli.estimates import Panel, fit_panels, rank
from parzen._cli.request import Request
from parzen._tables import ReadOptions, open_stack

QUIET_SECONDS = 2.0
_LARGE_FILE = 1 << 24  # Bytes that nearly always hold enough rows for the compiled loops.


def run(request: Request, options: ReadOptions) -> None:
    """Do all the work before printing, so that a failed run prints nothing but its error."""
    if request.output is not None:
        output.check_target(request.output, request.files)
    if request.arrangement and not output.is_picture(request.output):
        raise ValueError(f"--{next(iter(request.arrangement))} is for a picture; add -o with a .png, .svg or .pdf")
    if request.given:
        given.check_request(request)
    wanted = [*request.columns, *request.given, *request.roles.values()] if request.columns else []
    with parzen.progress(), ThreadPoolExecutor(1) as importer:
        if any(os.path.isfile(file) and os.path.getsize(file) > _LARGE_FILE for file in request.files):
            importer.submit(import_module, "parzen._loops.cells")  # While the reader works, outside Python.
            if output.is_picture(request.output):
                importer.submit(import_module, "parzen._plot.figures")
        with _stage("reading and fitting"), open_stack(request.files, options, wanted) as stack:
            fitted = given.Forecast.of(stack, request) if request.given else fit_panels(stack, request)
        with _stage("evaluating"):
            text = _report(fitted, stack.notes, request)
        if request.output is not None:
            with _stage("writing"):
                if isinstance(fitted, given.Forecast):
                    fitted.write(request.output)
                else:
                    output.write(fitted, request.output, request.arrangement)
    click.echo(text)


def _report(fitted: list[Panel] | given.Forecast, notes: list[str], request: Request) -> str:
    width = shutil.get_terminal_size().columns
    if isinstance(fitted, given.Forecast):
        text = fitted.as_json(request.at) if request.as_json else fitted.as_text(request.at, width)
    else:
        ranking = rank(fitted) if request.by and not request.columns else None
        if request.as_json:
            return json.dumps(report.as_object(fitted, ranking, notes, request.at), indent=2, allow_nan=False)
        text = report.as_text(fitted, ranking, notes, request.at, width)
    return text if sys.stdout.encoding.lower().startswith("utf") else text.translate(report.ASCII)


@contextmanager
def _stage(activity: str) -> Iterator[None]:
    """Say on standard error what the block is doing, if it takes long."""
    timer = threading.Timer(QUIET_SECONDS, click.echo, [f"\rparzen: {activity}..."], {"err": True})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
