"""Error and cost of ``adaptive=True``, beside GetDist and the fixed bandwidth: ``python -m benchmarks.adaptive``."""

from __future__ import annotations

import argparse
import logging
import timeit

import getdist
import numpy as np
from scipy import stats

import parzen
from benchmarks.densities import DENSITIES, MARRON_WAND, PLANAR, Density

TARGETS = {1000: 0.85, 10_000: 0.65, 100_000: 0.5}
WORST_TARGET, COST_TARGET = 1.5, 10
PEAKED = ("skewed", "peaked", "comet")
EDGES = {
    "flat (uniform)": stats.uniform(),
    "flat (half normal)": stats.halfnorm(),
    "sloping (exponential)": stats.expon(),
    "sloping (beta 1, 2)": stats.beta(1, 2),
    "vanishing (beta 2, 2)": stats.beta(2, 2),
    "vanishing (gamma 2)": stats.gamma(2),
}


def draws(density: Density, size: int, count: int) -> list[np.ndarray]:
    return [density.sample(size, [size, repeat, *density.name.encode()]) for repeat in range(count)]


def getdist_pdf(values: np.ndarray, x: np.ndarray, bounds=(None, None)) -> np.ndarray:
    curve = getdist.MCSamples(samples=values[:, None], names=["x"], ranges={"x": bounds}).get1DDensity("x")
    return curve.normalize().Prob(x)


def error_ratio(samples: list[np.ndarray], x: np.ndarray, truth: np.ndarray, bounds=(None, None)) -> float:
    """Mean squared error on an even grid, over GetDist's."""
    ours = [parzen.kde(values, adaptive=True, bounds=bounds).pdf(x) for values in samples]
    theirs = [getdist_pdf(values, x, bounds) for values in samples]
    return np.sum((ours - truth) ** 2) / np.sum((theirs - truth) ** 2)


def print_row(name: str, values) -> None:
    print(f"{name:42}" + "".join(f"{value:>10}" if isinstance(value, int) else f"{value:10.2f}" for value in values))


def one_column(sizes: list[int], count: int) -> None:
    print_row("Mean ISE over GetDist's (* held out)", sizes)
    ratios = np.empty((len(DENSITIES), len(sizes)))
    for density, row in zip(DENSITIES, ratios, strict=True):
        x = np.linspace(*density.limits, 1 << 15)
        row[:] = [error_ratio(draws(density, size, count), x, density.pdf(x)) for size in sizes]
        print_row(density.name + " *" * density.held_out, row)
    held_out = np.array([density.held_out for density in DENSITIES])
    is_cauchy = np.array([density.name == "Cauchy" for density in DENSITIES])  # Too wide for GetDist's grid.
    groups = {
        "Marron-Wand": slice(len(MARRON_WAND)),
        "tuning": ~held_out,
        "held out": held_out,
        "held out but Cauchy": held_out & ~is_cauchy,
        "all": slice(None),
    }
    for name, chosen in groups.items():
        print_row(f"geometric mean, {name}", stats.gmean(ratios[chosen]))
    print_row("  target: at most", [TARGETS.get(size, np.nan) for size in sizes])
    print_row(f"worst (target: at most {WORST_TARGET})", ratios.max(axis=0))


def edges(sizes: list[int], count: int) -> None:
    print_row("With bounds, mean ISE over GetDist's", sizes)
    for name, truth in EDGES.items():
        density, top = Density(name, (1,), (truth,)), truth.support()[1]
        x = (np.arange(4096) + 0.5) / 4096 * min(top, 2 * truth.isf(1e-3))
        bounds = (0, top if np.isfinite(top) else None)
        print_row(name, [error_ratio(draws(density, size, count), x, truth.pdf(x), bounds) for size in sizes])


def planar(sizes: list[int], count: int) -> None:
    print_row("Two columns, mean ISE over the fixed one's", sizes)
    for density in PLANAR:
        row = []
        for size in sizes:
            errors = np.zeros(2)
            for values in draws(density, size, max(count // 3, 1)):
                fixed = parzen.kde(values)
                for index, f in enumerate((parzen.kde(values, bandwidth=fixed.bandwidth, adaptive=True), fixed)):
                    grid = f.grid(200, limits=[(-6, 6)] * 2)
                    truth = density.pdf(np.stack(np.meshgrid(*grid.axes, indexing="ij"), axis=-1))
                    errors[index] += np.sum((grid.density - truth) ** 2)
            row.append(errors[0] / errors[1])
        print_row(density.name + " *" * density.held_out + " (target: below 1)" * (density.name in PEAKED), row)


def cost(*_) -> None:
    print(f"{'Fit and grid, n = 1,000,000':42}{'plain ms':>10}{'adaptive':>10}{'ratio':>10}  (target: {COST_TARGET})")
    rng, size = np.random.default_rng(0), 10**6
    for name, values, options in (
        ("normal", rng.normal(size=size), {}),
        ("smooth comb", MARRON_WAND[13].sample(size), {}),
        ("Cauchy", rng.standard_cauchy(size), {}),
        ("exponential, bounded", rng.exponential(size=size), {"bounds": (0, None)}),
        ("von Mises, periodic", rng.vonmises(0, 2, size) % (2 * np.pi), {"period": 2 * np.pi}),
        ("normal, two columns", rng.normal(size=(size, 2)), {}),
    ):
        plain, adaptive = (_milliseconds(values, adaptive=flag, **options) for flag in (False, True))
        print_row(name, [plain, adaptive, adaptive / plain])


def _milliseconds(values: np.ndarray, **options) -> float:
    limits = np.quantile(values, [0.01, 0.99], axis=0).T.tolist()
    size, repeat = (1024, 9) if values.ndim == 1 else (256, 3)
    return 1e3 * min(timeit.repeat(lambda: parzen.kde(values, **options).grid(size, limits), number=1, repeat=repeat))


def main() -> None:
    parts = {part.__name__: part for part in (one_column, edges, planar, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sizes", type=int, nargs="+", default=list(TARGETS))
    parser.add_argument("--samples", type=int, default=24, help="for each density and size")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    getdist.chains.print_load_details = False
    for name in options.parts:
        parts[name](options.sizes, options.samples)
        print()


if __name__ == "__main__":
    main()
