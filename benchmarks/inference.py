"""Coverage of 95% intervals and bands, beside statsmodels and lpdensity: ``python -m benchmarks.inference``."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable

import numpy as np
from scipy import optimize, signal, stats

import parzen
from benchmarks.densities import DENSITIES, PLANAR, Density
from benchmarks.edge_densities import BOUNDED

SIZE = 1000
NAMES = ("MW1 ", "MW2 ", "MW4 ", "MW6 ", "MW7 ", "MW8 ", "lognormal", "Student t3", "Gumbel and logistic")
TESTED = [density for density in DENSITIES if density.name.startswith(NAMES)]
MEAN_TARGET, TURN_TARGET, BAND_TARGET = (93, 97), (90, 100), (92, 98)


def quantile(density: Density, level: float) -> float:
    return optimize.brentq(lambda x: density.cdf(x) - level, *density.limits)


def checkpoints(density: Density) -> tuple[np.ndarray, int]:
    """101 even steps over the central 99%, then the modes and troughs; and how many of those there are."""
    low, high = quantile(density, 0.005), quantile(density, 0.995)
    fine = np.linspace(low, high, 20_001)
    turns = np.concatenate([fine[signal.find_peaks(sign * density.pdf(fine))[0]] for sign in (1, -1)])
    return np.r_[np.linspace(low, high, 101), turns], len(turns)


def holds(limits, truth: np.ndarray) -> np.ndarray:
    return (limits[0] <= truth) & (truth <= limits[1])


def ours(f, x: np.ndarray, rng, **options) -> tuple[tuple, tuple]:
    interval, band = f.confidence_interval(x, **options), f.confidence_band(x, rng=rng, **options)
    return (interval.low, interval.high), (band.low, band.high)


def mark(value: float, target: tuple[float, float]) -> str:
    return f"{value:9.1f}{' ' if target[0] <= value <= target[1] else '!'}"


def simulate(name: str, trial: Callable, truth: np.ndarray, turns: int, runs: int) -> None:
    """Print one row. ``trial(rng)`` gives the limits of intervals and of a band; the last points are the hard ones."""
    results = [trial(np.random.default_rng([run, *name.encode()])) for run in range(runs)]
    intervals, bands = (np.array([result[k] for result in results]).swapaxes(0, 1) for k in (0, 1))
    even = slice(len(truth) - turns)
    coverage = 100 * holds(intervals, truth).mean(axis=0)
    widths = (np.mean(limits[1, :, even] - limits[0, :, even]) for limits in (intervals, bands))
    print(
        f"{name:44}{mark(coverage[even].mean(), MEAN_TARGET)}{mark(coverage[even.stop :].min(), TURN_TARGET)}"
        f"{mark(100 * holds(bands, truth).all(axis=1).mean(), BAND_TARGET)}" + "".join(f"{w:10.4f}" for w in widths),
        flush=True,
    )


def header(title: str, hard: str, runs: int) -> None:
    print(f"\n{title}: {runs} samples of {SIZE:,}; ! marks a miss")
    print(f"{'':44}{'mean %':>9} {hard:>9} {'band %':>9} {'width':>10}{'of band':>10}")
    print(f"{'target':44}{'93-97':>9} {'>= 90':>9} {'92-98':>9}")


def line(runs: int, is_weighted: bool = False) -> None:
    header("Exponential weights" if is_weighted else "Equal weights", "turns %", runs)
    for density in TESTED:
        x, turns = checkpoints(density)

        def trial(rng, density=density, x=x):
            weights = rng.exponential(size=SIZE) if is_weighted else None
            return ours(parzen.kde(density.sample(SIZE, rng), weights=weights), x, rng)

        simulate(density.name, trial, density.pdf(x), turns, runs)


def edges(runs: int) -> None:
    header("With bounds", "edge %", runs)
    for case in BOUNDED:
        if case.truth.name in ("uniform", "half-normal", "exponential", "ramp", "valley", "gamma 2", "beta(2, 2)"):
            ends = [end for end in case.bounds if end is not None]
            x = np.r_[np.linspace(0, case.bounds[1] or quantile(case.truth, 0.995), 101), ends]

            def trial(rng, case=case, x=x):
                return ours(parzen.kde(case.truth.sample(SIZE, rng), bounds=case.bounds), x, rng)

            simulate(f"{case.kind}: {case.truth.name}", trial, case.truth.pdf(x), len(ends), runs)


def options(runs: int) -> None:
    header("Other options", "mode %", runs)
    x, bimodal = np.r_[np.linspace(-2.5, 2.5, 101), 0], TESTED[3]
    normal, angles, labels = stats.norm.pdf(x), np.r_[np.linspace(0, 2 * np.pi, 101), 0], np.arange(SIZE) // 10

    def tilted(rng):  # Drawn from a wider, shifted density and weighted back.
        values = rng.normal(0.5, 1.3, SIZE)
        return parzen.kde(values, weights=stats.norm.pdf(values) / stats.norm.pdf(values, 0.5, 1.3))

    def conditional(rng, covariance):
        pairs = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1.36]], SIZE)
        return parzen.kde(pairs, covariance=covariance).conditional({0: 1.0})

    def grouped(rng):
        is_first = rng.random(SIZE) < 0.4
        return parzen.kde({"x": rng.normal(size=SIZE) + ~is_first, "first": is_first}).conditional({"first": True})

    def clustered(rng):
        return parzen.kde(0.8 * rng.normal(size=SIZE // 10)[labels] + 0.6 * rng.normal(size=SIZE))

    cases = {
        "importance weights": (tilted, x, normal),
        "epanechnikov": (lambda rng: parzen.kde(rng.normal(size=SIZE), kernel="epanechnikov"), x, normal),
        "adaptive": (lambda rng: parzen.kde(bimodal.sample(SIZE, rng), adaptive=True), x + 1, bimodal.pdf(x + 1)),
        "log scale": (lambda rng: parzen.kde(rng.lognormal(size=SIZE), scale="log"), np.exp(x), normal / np.exp(x)),
        "periodic": (
            lambda rng: parzen.kde(rng.vonmises(0, 1.5, SIZE), period=2 * np.pi),
            angles,
            stats.vonmises.pdf(angles, 1.5),
        ),
        "given a number": (lambda rng: conditional(rng, "diagonal"), x + 0.6, normal),
        "given a number, full matrix": (lambda rng: conditional(rng, "full"), x + 0.6, normal),
        "given a category": (grouped, x, normal),
    }
    for name, (fit, points, truth) in cases.items():
        simulate(name, lambda rng, fit=fit, points=points: ours(fit(rng), points, rng), truth, 1, runs)
    simulate("100 clusters of 10", lambda rng: ours(clustered(rng), x, rng, cluster=labels), normal, 1, runs)
    simulate("the same without cluster=", lambda rng: ours(clustered(rng), x, rng), normal, 1, runs)


def plane(runs: int) -> None:
    header("Two columns, on the nodes of a 25 x 25 grid with over 1% of the peak", "mode %", runs)
    nodes = np.stack(np.meshgrid(*[np.linspace(-3, 3, 25)] * 2), axis=-1).reshape(-1, 2)
    for density in (PLANAR[0], PLANAR[1], PLANAR[4]):
        heights = density.pdf(nodes)
        x = np.vstack([nodes[heights > heights.max() / 100], nodes[heights.argmax()]])

        def trial(rng, density=density, x=x):
            return ours(parzen.kde(density.sample(SIZE, rng)), x, rng)

        simulate(density.name, trial, density.pdf(x), 1, runs)


def statsmodels_limits(values: np.ndarray, x: np.ndarray) -> tuple[tuple, tuple]:
    """It has no band, so its intervals stand in."""
    from statsmodels.nonparametric.kde import KDEUnivariate

    f = KDEUnivariate(values).fit()
    limits = tuple(f.kernel.density_confint(f.evaluate(x), len(values)).T)
    return limits, limits


def lpdensity_limits(values: np.ndarray, x: np.ndarray) -> tuple[tuple, tuple]:
    from lpdensity import lpdensity

    f = lpdensity(values, grid=x)
    return tuple(tuple(f.confint(CIuniform=is_band)[["CI_l_q", "CI_r_q"]].to_numpy().T) for is_band in (False, True))


def peer(limits: Callable, runs: int) -> None:
    header(limits.__name__.removesuffix("_limits") + " with its defaults, at every fifth point", "turns %", runs)
    for density in TESTED:
        x, turns = checkpoints(density)
        x = np.r_[x[:101:5], x[101:]]
        simulate(density.name, lambda rng, d=density, x=x: limits(d.sample(SIZE, rng), x), density.pdf(x), turns, runs)


PARTS = {
    "plain": (line, 1000),
    "weights": (lambda runs: line(runs, is_weighted=True), 1000),
    "edges": (edges, 500),
    "options": (options, 400),
    "plane": (plane, 300),
    "statsmodels": (lambda runs: peer(statsmodels_limits, runs), 1000),
    "lpdensity": (lambda runs: peer(lpdensity_limits, runs), 50),
}


def run_parts(parts: dict[str, tuple[Callable, int]], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--runs", type=int, help="samples for each row")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.parts or parts:
        part, runs = parts[name]
        part(arguments.runs or runs)


if __name__ == "__main__":
    run_parts(PARTS, __doc__)
