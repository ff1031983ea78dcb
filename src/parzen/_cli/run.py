"""One run of the command: read, fit, write and report."""

import json
import shutil
import sys
from contextlib import nullcontext

import click

import parzen
from parzen._cli import output, report
from parzen._cli.estimates import Panel, Request, fit_panels
from parzen._cli.pictures import loading_matplotlib
from parzen._cli.stages import stage
from parzen._cli.tables import Options, open_stack


def run(request: Request, options: Options) -> None:
    """Do all the work before printing, so that a failed run prints nothing but its error."""
    if request.output is not None:
        output.check_target(request.output, request.files)
    meanwhile = loading_matplotlib() if output.is_picture(request.output) else nullcontext()
    with parzen.progress():
        with stage("reading and fitting"), meanwhile, open_stack(request.files, options) as table:
            panels = fit_panels(table, request)
        with stage("evaluating"):
            text = _report(panels, table.notes, request)
        if request.output is not None:
            with stage("writing"):
                output.write(panels, request.output)
    click.echo(text)


def _report(panels: list[Panel], notes: list[str], request: Request) -> str:
    if request.as_json:
        return json.dumps(report.as_object(panels, notes, request.at), indent=2, allow_nan=False)
    text = report.as_text(panels, notes, request.at, shutil.get_terminal_size().columns)
    return text if sys.stdout.encoding.lower().startswith("utf") else text.translate(report.ASCII)
