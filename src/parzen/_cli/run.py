"""One run of the command: read, fit, write and report."""

import json
import shutil
import sys
from contextlib import nullcontext

import click

import parzen
from parzen._cli import output, report
from parzen._cli.estimates import Request, fit_panels
from parzen._cli.pictures import loading_matplotlib
from parzen._cli.tables import Options, open_table


def run(request: Request, options: Options) -> None:
    """Do all the work before printing, so that a failed run prints nothing but its error."""
    if request.output is not None:
        output.check_target(request.output, request.file)
    with parzen.progress():
        meanwhile = loading_matplotlib() if output.is_picture(request.output) else nullcontext()
        with meanwhile, open_table(request.file, options) as table:
            panels = fit_panels(table, request)
        if request.as_json:
            text = json.dumps(report.as_object(panels, table.notes, request.at), indent=2, allow_nan=False)
        else:
            text = report.as_text(panels, table.notes, request.at, shutil.get_terminal_size().columns)
            if not sys.stdout.encoding.lower().startswith("utf"):
                text = text.translate(report.ASCII)
        if request.output is not None:
            output.write(panels, request.output)
    click.echo(text)
