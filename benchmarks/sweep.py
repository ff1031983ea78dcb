"""Every method, kernel and option, on shapes of data that nothing was tuned to.

Each row is a fit and one call, in milliseconds, at growing n; beside it is the fastest peer's time over ours where a
peer does the job, and how much more ten times the data costs. Scattered queries number min(n, 10⁴) unless stated.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from KDEpy import FFTKDE
from scipy.stats import gaussian_kde

import parzen

SIZES = (100, 10**4, 10**6, 10**7)
RNG = np.random.default_rng(7)
SHAPES = {
    "gamma": lambda n: RNG.gamma(5, size=n),
    "heavy tails": lambda n: RNG.standard_t(1.5, n),
    "tight clusters": lambda n: RNG.integers(0, 12, n) + 0.004 * RNG.normal(size=n),
    "heavy ties": lambda n: RNG.poisson(9, n).astype(float),
    "sorted": lambda n: np.sort(RNG.gamma(5, size=n)),
    "float32": lambda n: RNG.gamma(5, size=n).astype(np.float32),
    "strided": lambda n: RNG.gamma(5, size=(n, 3))[:, 1],
    "pandas": lambda n: pd.Series(RNG.gamma(5, size=n)),
    "polars": lambda n: pl.Series(RNG.gamma(5, size=n)),
}
KDEPY_KERNELS = {"epanechnikov": "epa", "uniform": "box", "triangular": "tri"}
METHODS = {
    "pdf": lambda f, x: f.pdf(x),
    "logpdf": lambda f, x: f.logpdf(x),
    "cdf": lambda f, x: f.cdf(x),
    "logsf": lambda f, x: f.logsf(x),
    "ppf, 99 levels": lambda f, x: f.ppf(np.arange(1, 100) / 100),
    "sample": lambda f, x: f.sample(len(x), rng=0),
    "mean, var": lambda f, x: (f.mean(), f.var()),
    "entropy": lambda f, x: f.entropy(),
    "loo_logpdf": lambda f, x: f.loo_logpdf(),
    "summary": lambda f, x: f.summary(),
    "derivative": lambda f, x: f.derivative(x),
    "error": lambda f, x: f.error(x[:1000]),
    "confidence_interval": lambda f, x: f.confidence_interval(x[:1000]),
    "confidence_band": lambda f, x: f.confidence_band(np.linspace(2, 9, 200), rng=0),
    "modes": lambda f, x: f.modes(),
    "hdr": lambda f, x: f.hdr(0.9),
}
OPTIONS = {
    "defaults": {},
    "bounds": {"bounds": (0, None)},
    "reflect": {"bounds": (0, None), "boundary": "reflect"},
    "log": {"scale": "log"},
    "period": {"period": 7.0},
    "adaptive": {"adaptive": True},
}


def seconds(call):
    times = []
    while (sum(times) < 0.15 and len(times) < 50) or len(times) < (2 if sum(times) < 2 else 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def row(label, case, sizes=SIZES):
    """``case(n)`` gives our call and the peers' calls, each with the factor that scales it to the whole job."""
    cells, times = [], []
    for n in sizes:
        ours, *peers = case(n)
        times.append(seconds(ours))
        peer = min((seconds(call) * factor for call, factor in peers), default=None)
        cells.append(f"{times[-1] * 1e3:.3g}" + (f" ({peer / times[-1]:,.1f}x)" if peer else ""))
    growth = (times[-1] / times[-2]) ** (1 / np.log10(sizes[-1] / sizes[-2]))
    print(f"| {label} | {' | '.join(cells + [''] * (len(SIZES) - len(sizes)))} | {growth:.1f} |", flush=True)


def heading(title):
    print(f"\n| {title} | n = 100 | 10⁴ | 10⁶ | 10⁷ | per 10x |\n|---|---|---|---|---|---|")


def bandwidth(n, columns=1):
    return 2 * n ** (-1 / (columns + 4))


def grid_case(data, kernel, n, weighted=False):
    x, h, weights = data[n], bandwidth(n), RNG.random(n) if weighted else None

    def ours():
        return parzen.kde(x, h, kernel=kernel, weights=weights).grid()

    def theirs():
        return FFTKDE(KDEPY_KERNELS.get(kernel, kernel), bw=h).fit(np.asarray(x), weights).evaluate(1024)

    return [ours] + [(theirs, 1)] * (
        kernel not in ("laplace", "logistic")
    )  # KDEpy has no logistic, and fails on its Laplace.


def scipy_peer(x, h, queries, method):
    part = queries[: max(2, 2 * 10**6 // len(x))]
    scale = h / x.std() if x.ndim == 1 else h / 2.2
    return lambda: getattr(gaussian_kde(x.T, scale), method)(part.T), len(queries) / len(part)


def method_case(data, name, n):
    x, h, queries = data[n], bandwidth(n), data[n][: 10**4] + 0.01
    peers = [scipy_peer(x, h, queries, name)] if name in ("pdf", "logpdf") and n < 10**7 else []
    if name == "pdf":
        peers.append((lambda: np.interp(queries, *FFTKDE(bw=h).fit(x).evaluate(1024)), 1))
    if name == "sample":
        peers.append((lambda: gaussian_kde(x).resample(len(queries)), 1))
    return [lambda: METHODS[name](parzen.kde(x, h), queries), *peers]


def one_query_case(columns, n):
    x = RNG.gamma(5, size=(n, columns))
    ours, theirs = parzen.kde(x, bandwidth(n, columns)), gaussian_kde(x.T)
    point = x[0] + 0.01
    return [lambda: ours.pdf(point), (lambda: theirs(point), 1)]


def columns_case(columns, n):
    x, h = RNG.gamma(5, size=(n, columns)), bandwidth(n, columns)
    queries = x[: 10**4 if columns <= 3 else 1000] + 0.01
    return [lambda: parzen.kde(x, h).pdf(queries), scipy_peer(x, h, queries, "pdf")]


def main(parts=("shapes", "kernels", "methods", "options", "columns")):
    warnings.simplefilter("ignore", parzen.ParzenWarning)
    data = {n: SHAPES["gamma"](n) for n in SIZES}
    parzen.kde(data[10**6], 0.1).pdf(data[10**6])  # Warm, as after any large problem.
    if "shapes" in parts:
        heading("Grid, against KDEpy")
        for name, make in SHAPES.items():
            row(name, lambda n, make=make: grid_case({n: make(n)}, "gaussian", n))
        row("weights", partial(grid_case, data, "gaussian", weighted=True))
    if "kernels" in parts:
        heading("Grid by kernel, against KDEpy")
        for name in (*KDEPY_KERNELS, "biweight", "triweight", "tricube", "cosine", "laplace", "logistic"):
            row(name, partial(grid_case, data, name))
    if "methods" in parts:
        heading("Method, against SciPy and KDEpy")
        for name in METHODS:
            row(name, partial(method_case, data, name))
    if "options" in parts:
        heading("Automatic bandwidth and grid")
        for name, options in OPTIONS.items():
            row(name, lambda n, options=options: [lambda: parzen.kde(data[n], **options).grid()])
    if "columns" in parts:
        heading("Columns, against SciPy")
        for columns in (2, 3, 5, 20):
            label = f"pdf, {columns} columns" + ", at most 1,000 queries" * (columns > 3)
            row(label, partial(columns_case, columns), SIZES[: 4 if columns <= 3 else 3])
        for columns in (1, 2, 5, 20):
            row(f"one query, {columns} columns, fitted", partial(one_query_case, columns), SIZES[:3])


if __name__ == "__main__":
    main(*[sys.argv[1:]] * (len(sys.argv) > 1))
