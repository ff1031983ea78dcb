"""Requests just past each limit, run under caps on memory and time. It prints each outcome as JSON for test_limits."""

import contextlib
import io
import itertools
import json
import resource
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import parzen
from parzen.scipy import gaussian_kde
from parzen.sklearn import KernelDensity

RNG = np.random.default_rng(0)
LINE, PLANE, BOX = RNG.normal(size=50), RNG.normal(size=(50, 2)), RNG.random((60, 14))
VIEW = np.broadcast_to(1.0, 10**12)
ORDERED = {"kernel": "li_racine_ordered"}


def wide(columns):
    return dict.fromkeys(range(columns), LINE[:3])


def labels(count):
    return np.char.add("label ", np.arange(count).astype(str))


def sparse(name, size, start=b""):
    """A file that takes no room on the disk."""
    with open(name, "wb") as file:
        file.write(start)
        file.truncate(len(start) + size)
    return name


def long_array(rows):
    np.lib.format.write_array_header_1_0(
        head := io.BytesIO(), {"descr": "|i1", "fortran_order": False, "shape": (rows, 4)}
    )
    return sparse("long.npy", 4 * rows, head.getvalue())


def text(content):
    Path("table.csv").write_text(content)
    return "table.csv"


def workbook_with_a_stray_cell():
    stray = b'<row r="1048576"><c r="CR1048576"><v>1</v></c></row></sheetData>'
    original = Path(__file__).parent / "data" / "tables" / "report.xlsx"
    with zipfile.ZipFile(original) as source, zipfile.ZipFile("stray.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"</sheetData>", stray))
    return "stray.xlsx"


def command(*arguments):
    """The command, with its error message raised."""
    from parzen._cli import main

    sys.argv[1:] = arguments
    with contextlib.redirect_stderr(io.StringIO()) as errors, contextlib.suppress(SystemExit):
        main()
    raise ValueError(errors.getvalue())


def resample(size):
    gaussian_kde(LINE).resample(size)


def sklearn_sample(size):
    KernelDensity().fit(PLANE).sample(size)


# For each name: the request, and the limit as its refusal must state it.
REFUSED = {
    "columns": (lambda: parzen.kde(wide(4097), 1.0), "4,096"),
    "categories": (lambda: parzen.kde(labels(100_001)), "100,000"),
    "grid": (lambda: parzen.kde(LINE).grid(2**27 + 1), "134,217,728"),
    "grid in many columns": (lambda: parzen.kde(wide(2000), 1.0).grid(), "134,217,728"),
    "grid of whole numbers": (lambda: parzen.kde([0, 2**27], 0.5, **ORDERED).grid(), "134,217,728"),
    "bins": (lambda: parzen.histogram(LINE, 2**24 + 1), "16,777,216"),
    "bins from a rule": (lambda: parzen.histogram(np.r_[LINE, 1e15], "fd"), "16,777,216"),
    "sample": (lambda: parzen.kde(PLANE).sample(2**29 + 1), "1,073,741,824"),
    "sample of a normal": (lambda: parzen.normal(LINE).sample(2**30 + 1), "1,073,741,824"),
    "sample for SciPy": (lambda: resample(2**30 + 1), "1,073,741,824"),
    "sample for scikit-learn": (lambda: sklearn_sample(2**29 + 1), "1,073,741,824"),
    "broadcast": (lambda: parzen.kde(PLANE).pdf({0: np.zeros((2**15, 1)), 1: np.zeros(2**14 + 1)}), "1,073,741,824"),
    "range": (lambda: parzen.kde(range(10**12)), "1,073,741,824"),
    "range past len": (lambda: parzen.kde({"a": range(10**30)}), "1,073,741,824"),
    "range of weights": (lambda: parzen.kde(LINE, weights=range(10**12)), "1,073,741,824"),
    "range of queries": (lambda: parzen.kde(LINE).pdf(range(2**30 + 1)), "1,073,741,824"),
    "range of levels": (lambda: parzen.kde(LINE).ppf(range(10**12)), "1,073,741,824"),
    "pandas range": (lambda: parzen.kde(pd.RangeIndex(10**12)), "1,073,741,824"),
    "repeated rows": (lambda: parzen.kde([[0.0] * 2**11] * 2**20), "1,073,741,824"),
    "view": (lambda: parzen.kde(VIEW), "1,073,741,824"),
    "view of rows": (lambda: parzen.kde(np.broadcast_to(PLANE[0], (10**12, 2))), "1,073,741,824"),
    "view in a series": (lambda: parzen.kde(pd.Series(VIEW, copy=False)), "1,073,741,824"),
    "view of weights": (lambda: parzen.kde(LINE, weights=VIEW), "1,073,741,824"),
    "view of queries": (lambda: parzen.kde(LINE).pdf(VIEW), "1,073,741,824"),
    "view of points": (lambda: parzen.kde(PLANE).pdf(np.broadcast_to(PLANE[0], (10**12, 2))), "1,073,741,824"),
    "view for a histogram": (lambda: parzen.histogram(VIEW), "1,073,741,824"),
    "view for a sketch": (lambda: parzen.Sketch().update(VIEW), "1,073,741,824"),
    "range for SciPy": (lambda: gaussian_kde(range(10**12)), "1,073,741,824"),
    "view for scikit-learn": (lambda: KernelDensity().fit(VIEW[:, None]), "1,073,741,824"),
    "narrow kernel": (lambda: parzen.kde(LINE, 1e-291), "1e-290"),
    "laps": (lambda: parzen.kde([0.5], 1000, period=1), "4,096"),
    "whole numbers": (lambda: parzen.kde([0, 5], 1 - 1e-6, **ORDERED).entropy(), "16,777,216"),
    "whole numbers in a region": (lambda: parzen.kde([0, 5], 1 - 1e-6, **ORDERED).hdr(), "16,777,216"),
    "correlated cdf": (lambda: parzen.kde(BOX, np.eye(14) + 0.5).cdf(BOX[0]), "4,194,304"),
    "joint rule": (lambda: parzen.kde(RNG.normal(size=(300, 201)), "dpi"), "200"),
    "cross-validated matrix": (lambda: parzen.kde(RNG.normal(size=(99, 51)), "lcv", covariance="full"), "50"),
    "matrix from few rows": (lambda: parzen.kde(wide(4096), covariance="full"), "3 rows are too few"),
    "modes": (lambda: parzen.kde(wide(33), 1.0).modes(), "32"),
    "Hessian": (lambda: parzen.kde(wide(33), 1.0).derivative(np.zeros(33), 2), "32"),
    "derivative": (lambda: parzen.kde(LINE).derivative(0, 9), "0 to 8"),
    "draws": (lambda: parzen.compare(LINE, LINE, draws=10**6 + 1), "1,000,000"),
    "sketch columns": (lambda: parzen.Sketch().update(BOX[:, :4]), "1 to 3"),
    "sketch cells": (lambda: parzen.Sketch(cells=2**26 + 1), "67,108,864"),
    "sketch cells in two columns": (lambda: parzen.Sketch(cells=2**20 + 1).update(PLANE), "1,048,576"),
    "saved file": (lambda: parzen.load(sparse("large.parzen", 2**33 + 1)), "8,589,934,592"),
    "plotted estimates": (lambda: parzen.plot([parzen.kde(LINE)] * 101), "100"),
    "plotted columns": (lambda: parzen.kde(BOX[:, :11], 1.0).plot(), "10"),
    "plotted bars": (lambda: parzen.kde(labels(2001), 0.1).plot(), "2,000"),
    "plotted bins": (lambda: parzen.histogram(LINE, 100_001).plot(), "100,000"),
    "plotted discs": (lambda: parzen.kde({"a": labels(317), "b": labels(317)}, 0.1).plot(), "100,000"),
    "groups": (lambda: command(text("x,g\n" + "".join(f"{i},g{i}\n" for i in range(101))), "x", "--by", "g"), "100"),
    "file columns": (lambda: command(text(("1," * 20_000 + "1\n") * 3)), "20,000"),
    "first line": (lambda: command(text("a" * (2**20 + 1) + "\n1\n2\n")), "1,048,576"),
    "sheet cells": (lambda: command(workbook_with_a_stray_cell()), "100,000,000"),
    "file cells": (
        lambda: command(long_array(10**9 // 4 + 1), *(f"column {j}" for j in (1, 2, 3, 4))),
        "1,000,000,000",
    ),
}

# Small inputs that invite a table with a node for every bandwidth, or for every whole number.
ANSWERED = {
    "entropy": lambda: parzen.kde(LINE, 1e-12).entropy(),
    "region": lambda: parzen.kde(LINE, 1e-12).hdr().mass,
    "modes of spikes": lambda: len(parzen.kde(PLANE, 1e-9).modes()),
    "plot": lambda: len(parzen.kde(LINE, 1e-12).plot().lines),
    "modes of far whole numbers": lambda: parzen.kde([0, 0, 10**12], 0.5, **ORDERED).modes().x.tolist(),
    "region of far whole numbers": lambda: parzen.kde([0, 10**12], 0.1, **ORDERED).hdr(0.8).categories.tolist(),
    "entropy in many columns": lambda: parzen.kde(dict.fromkeys(range(256), (0.0,)), 1.0).entropy(),
}


def endless():
    """How each endless iterator is refused. Tracing would slow them, so the cap on memory is their check."""
    requests = (
        lambda: parzen.kde(itertools.count()),
        lambda: parzen.kde(LINE, weights=itertools.repeat(LINE)),
        lambda: parzen.kde(PLANE).pdf(itertools.repeat(np.zeros((2**16, 2)))),
    )
    for request in requests:
        try:
            request()
        except ValueError as error:
            yield str(error)


def outcome(request):
    tracemalloc.start()
    try:
        result = {"answer": request()}
    except ValueError as error:
        result = {"refusal": str(error)}
    except MemoryError as error:
        result = {"failure": repr(error)}
    result["peak"] = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result


if __name__ == "__main__":
    import matplotlib.pyplot  # noqa: F401 (tracing would slow these imports)

    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (120,) * 2)
    requests = {name: request for name, (request, _) in REFUSED.items()} | ANSWERED
    outcomes = {name: outcome(request) for name, request in requests.items()}
    print(json.dumps({**outcomes, "endless": {"refusals": list(endless())}}, default=repr))
