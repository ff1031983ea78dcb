"""The command line: options and errors. Nothing heavy is imported until there is work, so that --help is instant."""

import io
import sys
import warnings
from dataclasses import fields
from typing import Any

import click

from parzen import ParzenWarning
from parzen._cli.wording import in_options
from parzen._text import printable

_EXAMPLES = """\b
Examples:
  parzen faithful.csv                    each numeric column
  parzen faithful.csv eruptions waiting  their joint density
  parzen iris.xlsx "petal length" --by species
  parzen sales.csv price --by region --layout violins -o price.png
  parzen sales.csv price --log --band -o price.png
  parzen sales.csv price --bounds 0, --at 10 --at 20 --json
  parzen diamonds.csv price --given carat
  parzen logs/*.parquet latency --log
  parzen quakes.csv lon lat --sphere --region coast.geojson -o heat.tif
  seq 100 | parzen - -o curve.csv
"""


def _bandwidth(context: click.Context, option: click.Parameter, text: str | None) -> str | float | list[float] | None:
    if text is None or text[:1].isalpha():
        return text and text.lower()
    widths = [click.FLOAT(part, option, context) for part in text.split(",")]
    return widths if len(widths) > 1 else widths[0]


def _separator(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    separator = text and {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise click.BadParameter(f"{text!r} is not one ASCII character, 'tab' or 'space'")
    return separator


def _encoding(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    try:
        "a".encode(name or "utf-8")
    except LookupError:
        raise click.BadParameter(f"{name!r} is unknown; common ones are utf-8, cp1252, cp1251 and shift_jis") from None
    return name


@click.command(no_args_is_help=True, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("file")
@click.argument("columns", nargs=-1, metavar="[COLUMN]...")
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="One density for each label in this column; two get a test. With no COLUMN, rank the columns. Repeatable.",
)
@click.option(
    "--given",
    multiple=True,
    metavar="COLUMN",
    help="Predict the COLUMN from this one: its quantiles, drawn as a fan. Repeatable.",
)
@click.option("--weights", metavar="COLUMN", help="Relative weight of each row.")
@click.option("--counts", metavar="COLUMN", help="How many times each row was observed.")
@click.option(
    "--bandwidth",
    metavar="H|RULE",
    callback=_bandwidth,
    help="The kernel's standard deviation in data units (H1,H2 for two columns), or a rule: "
    "auto (the default), silverman, scott, nrd0, sj, dpi, isj, lscv, lcv, bcv.",
)
@click.option(
    "--kernel",
    metavar="NAME",
    help="gaussian (the default), epanechnikov, uniform, triangular, biweight, triweight, tricube, cosine, laplace "
    "or logistic.",
)
@click.option(
    "--bounds",
    multiple=True,
    metavar="[COLUMN=]LOW,HIGH",
    help="Where the density ends. Leave one out for an open end, as in 0, for values that cannot be negative.",
)
@click.option("--log", is_flag=True, help="Smooth and draw on a log scale.")
@click.option("--log-of", multiple=True, metavar="COLUMN", help="The same for this column alone. Repeatable.")
@click.option(
    "--period",
    multiple=True,
    metavar="[COLUMN=]P",
    help="The values wrap round, such as angles at 360. For dates: day, week or a number of days.",
)
@click.option("--sphere", is_flag=True, help="Map longitude and latitude on the globe, with the bandwidth in km.")
@click.option("--region", metavar="PATH", help="Map the density within the polygons of a GeoJSON file.")
@click.option("--radial", is_flag=True, help="Map with a round kernel.")
@click.option("--crs", metavar="CRS", help="Map coordinates in this system, such as EPSG:32633.")
@click.option("--half-width", type=float, metavar="R", help="Map with a compact kernel of this radius.")
@click.option("--intensity", is_flag=True, help="Write a map's grid as points per unit of area.")
@click.option("--adaptive/--no-adaptive", default=None, help="Let the smoothing vary with position, or keep it fixed.")
@click.option(
    "--dependence",
    type=click.Choice(["auto", "independent", "serial"]),
    default="auto",
    help="Whether each row depends on those before it, as in a chain or a time series.",
)
@click.option("--band", is_flag=True, help="Show a 95% confidence band, and intervals for --at.")
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    help="Show the band at this confidence level instead.",
)
@click.option("--at", multiple=True, metavar="X", help="Report the density at X (X,Y for two columns). Repeatable.")
@click.option("--json", "as_json", is_flag=True, help="Print only a JSON summary.")
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="Write a .png, .svg or .pdf, the curve as .csv or .parquet, the estimate as .parzen for parzen.load, "
    "or a map as .tif or .geojson.",
)
@click.option(
    "--layout",
    type=click.Choice(["overlay", "ridges", "violins", "stacked", "filled", "panels", "heatmap", "scatter"]),
    help="Of the picture that -o writes. The last two are for two columns.",
)
@click.option("--height", type=click.Choice(["density", "count"]), help="What the picture's heights show.")
@click.option("--cumulative", is_flag=True, help="Picture the distribution function.")
@click.option("--orientation", type=click.Choice(["horizontal", "vertical"]), help="Of the column's axis there.")
@click.option("--order", type=click.Choice(["median"]), help="Sort the picture's groups.")
@click.option("--split", is_flag=True, help="Picture violins with a side for each of the last --by's two labels.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet, by name or number.")
@click.option("--separator", metavar="CHAR", callback=_separator, help="What separates cells: a character, or tab.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option(
    "--date-format",
    metavar="[COLUMN=]FORMAT",
    help="How dates are written, such as %d/%m/%Y, or excel for day numbers like 45321.",
)
@click.option("--encoding", metavar="NAME", callback=_encoding, help="The encoding, if not Unicode, such as cp1252.")
@click.option("--comment", metavar="TEXT", help="What starts a comment line: # (the default), another mark, or none.")
@click.option("--header-row", metavar="N", type=click.IntRange(0), help="The row of column names; 0 for none.")
@click.option("--footer-rows", metavar="N", type=click.IntRange(0), help="How many rows at the end are not data.")
@click.option("--subtotals", type=click.Choice(["drop", "keep"]), help="For rows that look like totals.")
@click.option("--missing", multiple=True, metavar="TEXT", help="Treat such cells as empty, such as -999. Repeatable.")
@click.version_option(package_name="parzen")
def command(**given: Any) -> None:
    """Estimate the density of COLUMN in FILE, print its summary and draw it.

    FILE is CSV, TSV, a list of numbers, Parquet, Excel, JSON Lines or .npy, compressed or not; - is standard input.
    More files with the same ending, or a pattern such as 'part-*.csv', are read as one table. Large ones are streamed.
    COLUMN is a name or a position from 1. Several give their joint density; none shows each numeric column.

    A file's layout and formats are recognised. Where they are ambiguous, the error names the option to give.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from parzen._cli.maps import is_map, run_map
        from parzen._cli.request import Request
        from parzen._cli.run import run
        from parzen._tables import ReadOptions, split_files

        options = ReadOptions(**{field.name: given.pop(field.name) for field in fields(ReadOptions)})
        given["files"], given["columns"] = split_files(given.pop("file"), given["columns"])
        mapping = {name: given.pop(name) for name in ("sphere", "region", "crs", "radial", "half_width", "intensity")}
        if given.pop("band"):
            given["level"] = given["level"] or 0.95
        with warnings.catch_warnings(action="default", category=ParzenWarning):
            warnings.showwarning = _show_warning
            if is_map(request := Request(**given), mapping):
                run_map(request, options, mapping)
            else:
                run(request, options)
    except (BrokenPipeError, KeyboardInterrupt):
        raise  # Click ends quietly on these.
    except BaseException as error:  # A panic inside polars is not an Exception.
        raise click.ClickException(printable(_explain(error))) from None


def _show_warning(message: object, *_: object, **__: object) -> None:
    click.echo(f"Warning: {printable(in_options(message))}", err=True)


def _explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "there is not enough memory; name fewer columns"
    if not isinstance(error, ValueError | OSError | ImportError):
        return f"unexpected {type(error).__name__}: {error}"
    return in_options(error)
