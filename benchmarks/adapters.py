"""The adapters beside the originals, and the peers' bandwidth conventions: ``python -m benchmarks.adapters``."""

from __future__ import annotations

import argparse
import copy
import shutil
import subprocess
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import parzen
from parzen.scipy import gaussian_kde
from parzen.sklearn import KDEOutlierDetector, KernelDensity

Fit = Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]
LARGE, PART = 100_000, 200
QUERIES = 1000  # In the sweep, or as many as there are rows.
BUDGET = 0.01  # Seconds to spend on repeating each timing of the sweep.
KERNELS = ("tophat", "epanechnikov", "exponential", "linear", "cosine")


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


SHAPES: dict[str, Callable[[np.ndarray], Any]] = {
    "normal": lambda z: z,
    "Cauchy": lambda z: z / np.random.default_rng(2).normal(size=z.shape),
    "clusters": lambda z: z / 100 + np.random.default_rng(2).integers(0, 5, z.shape),
    "ties": lambda z: np.round(2 * z),
    "float32": lambda z: z.astype(np.float32),
    "strided": lambda z: np.repeat(z, 2, axis=1)[:, ::2],
    "frame": pd.DataFrame,
}


class Trial:
    """The data of one cell of the sweep. Where the original would take long, it gets a part of the work."""

    def __init__(self, rows: int, columns: int, shape: str = "normal") -> None:
        self.X, self.count, self.columns = SHAPES[shape](normal(rows, columns, 0)), rows, columns
        self.points = np.asarray(SHAPES[shape](normal(min(rows, QUERIES), columns, 1)))
        self.weights = np.random.default_rng(3).uniform(0.5, 2, rows)

    def ratio(self, kinds: tuple, work: Callable) -> float:
        """Of the times of ``work(kind)()``, where ``work(kind)`` is not timed."""
        ours, theirs = (best_time(work(kind), BUDGET) for kind in kinds)
        return theirs / ours

    def fit_and_query(self, kinds: tuple, fit: Callable, query: Callable, terms: float = 5e6) -> float:
        ours, theirs = kinds
        seconds = best_time(lambda: query(fit(ours), self.points), BUDGET)
        part = self.points[: max(6, int(terms / self.count / self.columns))]
        if len(part) == len(self.points):
            return best_time(lambda: query(fit(theirs), part), BUDGET) / seconds
        start = time.perf_counter()
        model = fit(theirs)
        fitting = time.perf_counter() - start
        # Two sizes tell the cost of a call from the cost of a point.
        one, some = best_time(partial(query, model, part[:1]), 0), timeit.timeit(partial(query, model, part), number=1)
        return (fitting + one + max(some - one, 0) / (len(part) - 1) * (len(self.points) - 1)) / seconds


def scipy_work(t: Trial) -> dict[str, Callable[[], float] | None]:
    kinds, data, d = (gaussian_kde, stats.gaussian_kde), t.X.T, t.columns
    fitted, corner = cache(lambda kind: kind(data)), np.full(d, 0.5)

    def method(name: str, *arguments: Any) -> Callable[[], float]:
        return lambda: t.ratio(kinds, lambda kind: partial(getattr(fitted(kind), name), *arguments))

    def whole(query: Callable, **options: Any) -> Callable[[], float]:
        return lambda: t.fit_and_query(kinds, lambda kind: kind(data, **options), query)

    def box() -> float:
        part = stats.gaussian_kde(np.asarray(data)[:, :25], fitted(gaussian_kde).factor)
        ours, theirs = (partial(f.integrate_box, -2 * corner, corner, rng=0) for f in (fitted(gaussian_kde), part))
        return timeit.timeit(theirs, number=1) * t.count / 25 / best_time(ours, BUDGET)

    return {
        "fit": lambda: t.ratio(kinds, lambda kind: partial(kind, data)),
        "fit, evaluate": whole(lambda f, points: f(points.T)),
        "fit, logpdf": whole(lambda f, points: f.logpdf(points.T)),
        "weights": whole(lambda f, points: f(points.T), weights=t.weights),
        "one point": method("evaluate", t.points[0]),
        "integrate_box_1d": method("integrate_box_1d", -1.0, 0.5) if d == 1 else None,
        "integrate_box": box if 1 < d <= 5 and t.count <= 10**6 else None,
        "integrate_gaussian": method("integrate_gaussian", corner, np.eye(d)),
        "integrate_kde": method("integrate_kde", stats.gaussian_kde(t.points[:50].T)) if t.count <= 10**4 else None,
        "resample": method("resample", min(t.count, LARGE), np.random.default_rng(0)),
        "marginal": method("marginal", 0),
        "set_bandwidth": method("set_bandwidth", 0.3),
    }


def sklearn_work(t: Trial) -> dict[str, Callable[[], float] | None]:
    kinds = KernelDensity, neighbors.KernelDensity

    def fit(kind: type, weights: np.ndarray | None = None, **options: Any) -> Any:
        return kind(**{"bandwidth": "scott", "rtol": 1e-6} | options).fit(t.X, sample_weight=weights)

    def whole(**options: Any) -> Callable[[], float]:
        return lambda: t.fit_and_query(kinds, partial(fit, **options), lambda f, points: f.score(points), 5e5)

    def method(name: str, *arguments: Any) -> Callable[[], float]:
        return lambda: t.ratio(kinds, lambda kind: partial(getattr(fitted(kind), name), *arguments))

    def search(kind: type) -> Callable:
        return partial(GridSearchCV(kind(rtol=1e-6), {"bandwidth": [0.3, 1.0]}, cv=3).fit, t.X)

    def detector() -> float:
        """Beside the same job with the original: fit, score the training rows for a threshold, and score new ones."""
        original = copy.copy(t)
        original.points = np.r_[np.asarray(t.X), t.points]
        kinds = partial(KDEOutlierDetector, bandwidth="scott"), partial(fit, neighbors.KernelDensity)

        def query(model: Any, points: np.ndarray) -> Any:
            return model.predict(t.points) if isinstance(model, KDEOutlierDetector) else model.score_samples(points)

        return original.fit_and_query(kinds, lambda make: make().fit(t.X) if make is kinds[0] else make(), query, 5e5)

    fitted, is_line = cache(fit), t.columns == 1 and t.count <= 10**4
    return {
        "fit, score": whole(),
        "sample_weight": whole(weights=t.weights) if t.count <= 10**4 else None,
        **{kernel: whole(kernel=kernel) if is_line else None for kernel in KERNELS},
        "one point": method("score_samples", t.points[:1]),
        "sample": method("sample", min(t.count, LARGE), np.random.RandomState(0)),
        "GridSearchCV": (lambda: t.ratio(kinds, search)) if t.count <= 100 else None,
        "KDEOutlierDetector": detector if t.count <= 10**4 else None,
    }


def sweep(work: Callable[[Trial], dict], cells: list[tuple]) -> None:
    """Print how many times faster each piece of work is than the original's, with a column for each cell."""
    found: dict[str, list[str]] = {}
    for cell in cells:
        # On little work, the originals lose milliseconds at random to waking BLAS's threads.
        with threadpool_limits(1) if cell[0] <= 10**4 else nullcontext():
            for name, measure in work(Trial(*cell)).items():
                ratio = measure and measure()
                found.setdefault(name, []).append("" if not ratio else f"{ratio:.{ratio < 10:d}f}")
    labels = [cell[2] if len(cell) > 2 else f"{cell[0]:.0e}x{cell[1]}".replace("e+0", "e") for cell in cells]
    for name, ratios in {"rows x columns": labels, **found}.items():
        if any(ratios):
            print(f"{name:<20}" + "".join(f"{ratio:>9}" for ratio in ratios), flush=True)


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
    sweeps = {"scipy": scipy_work, "sklearn": sklearn_work}
    parts = {part.__name__: part for part in (large, outliers, conventions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*sweeps, "shapes", *parts], default=[*sweeps, "shapes", *parts])
    parser.add_argument("--rows", nargs="+", type=int, default=[50, 100, 10**4, 10**6], help="10000000 takes minutes")
    parser.add_argument("--columns", nargs="+", type=int, default=[1, 2, 3, 5, 20])
    given = parser.parse_args()
    gaussian_kde(normal(LARGE, 1, 0).T)(0)  # Load the compiled loops: all timings are warm.
    for name in given.only:
        if name in sweeps:
            print(f"{name}: times faster than the original. Target: 1 up to 100 rows, and 2 above.")
            for rows in given.rows:
                sweep(sweeps[name], [(rows, columns) for columns in given.columns])
        elif name == "shapes":
            for library, work in sweeps.items():
                print(f"{library}: the same on 10,000 rows of other kinds, in two columns")
                sweep(work, [(10**4, 2, shape) for shape in list(SHAPES)[1:]])
        else:
            parts[name]()
        print()


if __name__ == "__main__":
    main()
