"""The adapters beside the originals, and the peers' bandwidth conventions: ``python -m benchmarks.adapters``."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import stats
from sklearn import neighbors

import parzen
from parzen.scipy import gaussian_kde
from parzen.sklearn import KDEOutlierDetector, KernelDensity

Fit = Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]
LARGE, PART = 100_000, 200


def scipy_style(kind: type) -> Fit:
    def fit(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        estimate = kind(rows.T)
        return lambda points: estimate(points.T)

    return fit


def sklearn_style(kind: type) -> Fit:
    return lambda rows: kind(bandwidth="scott", rtol=1e-6).fit(rows).score_samples


PAIRS = {
    "SciPy": (scipy_style(gaussian_kde), scipy_style(stats.gaussian_kde)),
    "scikit-learn": (sklearn_style(KernelDensity), sklearn_style(neighbors.KernelDensity)),
}


def normal(rows: int, columns: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=(rows, columns))


def best_time(call: Callable[[], object], budget: float = 0.1) -> float:
    """The least of as many runs as fit in the budget, and at least two."""
    first = timeit.timeit(call, number=1)
    return min(first, *timeit.repeat(call, number=1, repeat=max(1, min(500, int(budget / first)))))


def fit_and_evaluate(fit: Fit, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    return fit(rows)(points)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def small() -> None:
    sizes = (50, 100, 200, 500, 2000)
    print("Times faster than the original, to fit n points and evaluate n others. Target: at least 1.")
    print(f"{'':<14}{'columns':>8}", *(f"{f'n={n}':>8}" for n in sizes))
    for name, fits in PAIRS.items():
        for columns in (1, 2, 3, 10):
            ratios = []
            for n in sizes:
                data = normal(n, columns, 0), normal(n, columns, 1)
                ours, theirs = (best_time(partial(fit_and_evaluate, fit, *data)) for fit in fits)
                ratios.append(theirs / ours)
            print(f"{name:<14}{columns:>8}", *(f"{ratio:>8.1f}" for ratio in ratios), verdict(min(ratios) >= 1))


def large() -> None:
    print(f"Fit {LARGE:,} points and evaluate {LARGE:,}. The original evaluates {PART}, and that time is scaled up.")
    for name, columns, target in (("SciPy", 1, 1000), ("SciPy", 2, 100), ("scikit-learn", 10, 20)):
        (ours, theirs), rows, points = PAIRS[name], normal(LARGE, columns, 0), normal(LARGE, columns, 1)
        seconds = best_time(partial(fit_and_evaluate, ours, rows, points), budget=0.5)
        start = time.perf_counter()
        evaluate = theirs(rows)
        fitted = time.perf_counter()
        evaluate(points[:PART])
        original = fitted - start + (time.perf_counter() - fitted) * LARGE / PART
        print(
            f"{name:<14}{columns:>2} columns: {seconds:7.4f} s against {original:5.1f} s, "
            f"{original / seconds:6.0f}x, target {target}x {verdict(original / seconds >= target)}"
        )


def outliers() -> None:
    print("Share of 10,000 new normal points flagged at 5%, from 5,000 training rows. Target: 4 to 6%.")
    for columns in (5, 10, 20):
        rows, points = normal(5000, columns, 0), normal(10_000, columns, 1)
        detector = KDEOutlierDetector(contamination=0.05).fit(rows)
        share, logpdf = np.mean(detector.predict(points) == -1), detector.estimate_.logpdf
        naive = np.mean(logpdf(points) < np.quantile(logpdf(rows), 0.05))
        print(f"{columns:>2} columns: {share:.1%} {verdict(0.04 <= share <= 0.06)}; by training scores {naive:.1%}")


def r_density(x: np.ndarray, arguments: str) -> tuple[np.ndarray, np.ndarray]:
    script = f"d <- density(scan('stdin', quiet=TRUE), {arguments}, n=2^16); cat(d$x, d$y)"
    text = " ".join(map(repr, x.tolist()))
    output = subprocess.run(["Rscript", "-e", script], input=text, capture_output=True, text=True, check=True).stdout
    return tuple(np.array(output.split(), float).reshape(2, -1)[:, ::64])


def peer_calls(x: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray, dict]]:
    """Each call in docs/switching.md: its points and densities, and the options that say the same to parzen.kde."""
    from KDEpy import FFTKDE, NaiveKDE
    from statsmodels.api import nonparametric

    at, shrink = np.linspace(-4, 4, 41), len(x) ** -0.2
    robust = min(x.std(ddof=1), stats.iqr(x) / 1.349) * shrink
    for given, options in (
        ({"bw": 0.5}, {"bandwidth": 0.5}),
        ({"bw": 0.5, "kernel": "epa"}, {"half_width": 0.5, "kernel": "epanechnikov"}),
        ({"bw": "silverman"}, {"bandwidth": 0.9 * robust}),
        ({"bw": "scott"}, {"bandwidth": 1.059 * robust}),
        ({}, {"bandwidth": 1.0592 * robust}),
    ):
        fitted = nonparametric.KDEUnivariate(x).fit(fft=False, **given)
        yield f"KDEUnivariate {given}", fitted.support, fitted.density, options
    fitted = nonparametric.KDEUnivariate(x).fit(bw=0.5)
    yield "KDEUnivariate.evaluate", at, fitted.evaluate(at), {"bandwidth": 0.5}
    for bw, h in (([0.5], 0.5), (None, 1.06 * x.std() * shrink)):
        yield f"KDEMultivariate bw={bw}", at, nonparametric.KDEMultivariate(x, "c", bw).pdf(at), {"bandwidth": h}
    yield "FFTKDE bw=0.5", *FFTKDE(bw=0.5).fit(x).evaluate(1024), {"bandwidth": 0.5}
    for given, options in (
        ({}, {"bandwidth": 1.0}),
        ({"bw": 0.5, "kernel": "epa"}, {"bandwidth": 0.5, "kernel": "epanechnikov"}),
        ({"bw": "silverman"}, {"bandwidth": 1.0592 * robust}),
        ({"bw": "scott"}, {"bandwidth": robust}),
    ):
        yield f"KDEpy {given}", at, NaiveKDE(**given).fit(x).evaluate(at), options
    if not shutil.which("Rscript"):
        print("R is skipped: no Rscript on PATH")
        return
    for arguments, options in (
        ("bw=0.5", {"bandwidth": 0.5}),
        ("adjust=1", {"bandwidth": "nrd0"}),
        ("bw='nrd'", {"bandwidth": "nrd0", "adjust": 1.06 / 0.9}),
        ("bw=0.5, kernel='epanechnikov'", {"bandwidth": 0.5, "kernel": "epanechnikov"}),
        ("bw=0.5, kernel='optcosine'", {"bandwidth": 0.5, "kernel": "cosine"}),
    ):
        yield f"R density {arguments}", *r_density(x, arguments), options


def conventions() -> None:
    print("Largest gap between a peer's call and its translation, over the peak. Target: under 0.001.")
    x = np.random.default_rng(0).standard_t(3, 300)  # Heavy tails tell the rules that use quartiles from the others.
    for label, points, density, options in peer_calls(x):
        gap = np.abs(parzen.kde(x, **options).pdf(points) - density).max() / density.max()
        print(f"{label:<46}{gap:8.0e} {verdict(gap < 1e-3)}")


def main() -> None:
    parts = {part.__name__: part for part in (small, large, outliers, conventions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    chosen = parser.parse_args().only
    gaussian_kde(normal(LARGE, 1, 0).T)(0)  # Load the compiled loops: all timings are warm.
    for name in chosen:
        parts[name]()
        print()


if __name__ == "__main__":
    main()
