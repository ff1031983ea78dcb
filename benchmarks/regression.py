"""Kernel regression against R's dpill with locpoly, and statsmodels: error, time, and the coverage of bands.

The curves are simulated, and the automatic fit was tuned on them, with other seeds. R's rows are skipped unless
Rscript, with KernSmooth, is on the path.
"""

import itertools
import shutil
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
from statsmodels.nonparametric.kernel_regression import KernelReg

import parzen
from benchmarks.running import run_parts, timed

# Each is a mean, the noise's standard deviation, and the two parameters of the beta distribution of x.
CURVES = {
    "sine": (lambda x: np.sin(8 * x), lambda x: 0.3, (1, 1)),
    "bump": (lambda x: 4 * x - 2 + 2 * np.exp(-16 * (4 * x - 2) ** 2), lambda x: 0.4, (1, 1)),
    "chirp": (lambda x: np.sin(20 * x**2), lambda x: 0.5, (1, 1)),
    "parabola": (lambda x: 4 * (x - 0.3) ** 2, lambda x: 0.1 + x, (1, 1)),
    "skewed x": (lambda x: np.log(0.05 + x), lambda x: 0.3, (1.5, 5)),
    "step": (lambda x: np.tanh(20 * (x - 0.5)), lambda x: 0.5, (2, 2)),
    "line": (lambda x: x, lambda x: 0.5, (1, 1)),
    "fan": (lambda x: x, lambda x: 0.1 + x, (2, 3)),
}
NODES = 401
ERROR_RUNS = {100: 100, 1000: 60, 10**4: 20, 10**5: 8, 10**6: 2}
COVERAGE_RUNS = 300

R_SCRIPT = """
suppressMessages(library(KernSmooth))
a <- commandArgs(TRUE); n <- as.integer(a[3]); rows <- file(a[1], "rb"); out <- file(a[2], "wb")
while (length(x <- readBin(rows, "double", n))) {
  y <- readBin(rows, "double", n)
  start <- Sys.time()
  fit <- tryCatch(locpoly(x, y, bandwidth = dpill(x, y))$y, error = function(e) rep(NaN, 401))
  writeBin(c(as.numeric(Sys.time() - start, units = "secs"), fit), out)
}
close(out)
"""


def draw(name, n, seed):
    mean, deviation, shape = CURVES[name]
    rng = np.random.default_rng([seed, n, *name.encode()])
    x = rng.beta(*shape, n)
    return x, mean(x) + deviation(x) * rng.normal(size=n)


def by_r(samples):
    """For each sample, the seconds taken and then the fit at the nodes; None without R."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        rows, fits, script = (Path(folder, name) for name in ("rows", "fits", "fit.R"))
        np.array(samples).tofile(rows)
        script.write_text(R_SCRIPT)
        done = subprocess.run(["Rscript", script, rows, fits, str(len(samples[0][0]))], check=False)
        return None if done.returncode else np.fromfile(fits).reshape(len(samples), NODES + 1)


def nodes_of(x):
    return np.linspace(x.min(), x.max(), NODES)


def by_parzen(x, y):
    return parzen.regression(x, y)(nodes_of(x))


def error(name, x, fit):
    """The mean squared error at the rows."""
    return np.mean((np.interp(x, nodes_of(x), fit) - CURVES[name][0](x)) ** 2)


def errors():
    print("Mean squared error over R's, in the runs where R gives a fit (target: at most 1)")
    print(f"{'rows':>9}", *(f"{name:>9}" for name in CURVES), "geometric mean")
    for n, runs in ERROR_RUNS.items():
        samples = [(name, *draw(name, n, seed)) for name in CURVES for seed in range(runs)]
        if (theirs := by_r([rows for _, *rows in samples])) is None:
            print("skipped: R with KernSmooth was not found")
            return
        pairs = [
            (error(name, x, by_parzen(x, y)), error(name, x, fit[1:]))
            for (name, x, y), fit in zip(samples, theirs, strict=True)
        ]
        ratios = [np.divide(*p[np.isfinite(p[:, 1])].sum(axis=0)) for p in np.reshape(pairs, (len(CURVES), runs, 2))]
        print(f"{n:>9,}", *(f"{ratio:9.2f}" for ratio in ratios), f"{np.exp(np.log(ratios).mean()):9.2f}", flush=True)


def by_statsmodels(x, y):
    return KernelReg(y, x, "c").fit(nodes_of(x))


def speed():
    print(f"\nChoosing the bandwidth and fitting at {NODES} points")
    print("(targets: 500x statsmodels on 1,000 rows, and 3x R on 100,000 and 1,000,000)")
    for n, name in itertools.product((1000, 10**5, 10**6), ("sine", "bump")):
        x, y = draw(name, n, 0)
        ours = min(timeit.repeat(lambda x=x, y=y: by_parzen(x, y), number=1, repeat=7))
        peers = {}
        if (fits := by_r([(x, y)] * 3)) is not None:
            peers["R"] = fits[:, 0].min()
        if n == 1000:
            peers["statsmodels"] = timed(by_statsmodels, x, y)[1]
        against = "".join(f"; {peer} {1e3 * took:,.1f} ms ({took / ours:,.1f}x)" for peer, took in peers.items())
        print(f"{n:>9,} rows, {name}: {1e3 * ours:.1f} ms{against}", flush=True)


def coverage(runs=COVERAGE_RUNS):
    print(f"\nHow often 95% limits hold the curve, over the middle 98% of the rows, in {runs} runs (target: 92 to 98%)")
    print(f"{'':>21}", *(f"{name:>9}" for name in CURVES), "      all")
    for n in (200, 2000):
        held = np.empty((2, len(CURVES), runs))
        for k, seed in np.ndindex(len(CURVES), runs):
            name = list(CURVES)[k]
            x, y = draw(name, n, seed)
            at = np.linspace(*np.quantile(x, [0.01, 0.99]), 100)
            r = parzen.regression(x, y)
            truth = CURVES[name][0](at)
            band, points = (
                (c.low <= truth) & (truth <= c.high) for c in (r.confidence_band(at), r.confidence_interval(at))
            )
            held[:, k, seed] = band.all(), points.mean()
        for what, shares in zip(("bands", "intervals"), held.mean(axis=2), strict=True):
            print(f"{n:>6,} rows {what:<9}", *(f"{share:9.1%}" for share in [*shares, shares.mean()]), flush=True)


if __name__ == "__main__":
    run_parts(__doc__, errors, speed, coverage)
