"""Error and time with bounds, beside GetDist and pyvinecopulib's Kde1d: ``python -m benchmarks.edges``."""

from __future__ import annotations

import argparse
import logging
import timeit
import warnings

import numpy as np
from scipy.stats import gmean

import parzen
from benchmarks.edge_densities import BOUNDED, KINDS

_SEED = 2  # Tuning used other samples.


def _getdist(x, bounds):
    import getdist

    getdist.chains.print_load_details = False
    density = getdist.MCSamples(samples=x, names=["x"], ranges={"x": bounds}, sampler="uncorrelated").get1DDensity("x")
    density.normalize()
    return density.Prob


def _kde1d(x, bounds):
    from pyvinecopulib.core import Kde1d

    return Kde1d(*bounds).fit(x).pdf


_ESTIMATORS = (
    _getdist,
    _kde1d,
    lambda x, bounds: parzen.kde(x, bounds=bounds).pdf,
    lambda x, bounds: parzen.kde(x, bounds=bounds, adaptive=True).pdf,
)


def _mean_errors(index: int, size: int, samples: int) -> np.ndarray:
    case = BOUNDED[index]
    draws = [case.truth.sample(size, [index, size, repeat, _SEED]) for repeat in range(samples)]
    return np.array([np.mean([case.error(fit(x, case.bounds)) for x in draws]) for fit in _ESTIMATORS])


def accuracy(sizes: list[int], samples: int, is_detailed: bool) -> None:
    print(
        "Mean ISE over GetDist's / over Kde1d's, geometric mean over densities. Target: default under 1, but for poles."
    )
    print(f"{'edge':11}{'n':>7}  {'default':14}{'held out':14}{'worst':14}{'adaptive':14}target")
    for size in sizes:
        errors = np.array([_mean_errors(index, size, samples) for index in range(len(BOUNDED))])
        default, adaptive = errors[:, 2:3] / errors[:, :2], errors[:, 3:] / errors[:, :2]
        for kind in KINDS:
            chosen = [index for index, case in enumerate(BOUNDED) if case.kind == kind]
            held_out = [index for index in chosen if BOUNDED[index].truth.held_out]
            pairs = [gmean(default[chosen]), gmean(default[held_out]), default[chosen].max(0), gmean(adaptive[chosen])]
            verdict = "" if kind == "pole" else "met" if pairs[0].max() < 1 else "MISSED"
            print(f"{kind:11}{size:7,}  " + "".join(f"{a:.2f} / {b:<7.2f}" for a, b in pairs) + verdict, flush=True)
            for index in chosen if is_detailed else ():
                print(f"{'':20}{default[index, 0]:.2f} / {default[index, 1]:<7.2f}{BOUNDED[index].truth.name}")


def _milliseconds(x: np.ndarray, **options) -> float:
    return 1e3 * min(timeit.repeat(lambda: parzen.kde(x, **options).grid(), number=1, repeat=15))


def speed() -> None:
    def draw(name: str, *shape: float) -> np.ndarray:
        return getattr(np.random.default_rng(0), name)(*shape, size=10**6)

    cases = {
        "exponential, one bound": (draw("exponential"), {"bounds": (0, None)}),
        "gamma 2, one bound": (draw("gamma", 2), {"bounds": (0, None)}),
        "uniform, two bounds": (draw("uniform"), {"bounds": (0, 1)}),
        "beta(2, 5), two bounds": (draw("beta", 2, 5), {"bounds": (0, 1)}),
        "beta(2, 5), reflected": (draw("beta", 2, 5), {"bounds": (0, 1), "boundary": "reflect"}),
        "lognormal 0.5, log scale": (draw("lognormal", 0, 0.5), {"scale": "log"}),
        "von Mises, periodic": (draw("vonmises", 0, 2) % (2 * np.pi), {"period": 2 * np.pi}),
    }
    print("Fit and grid at n = 1,000,000, in ms, over a plain fit of the same data. Target: at most 2 by default.")
    print(f"{'':26}{'default':26}given bandwidth")
    for name, (x, options) in cases.items():
        columns = []
        for is_given in (False, True):
            with_it, plain = (
                _milliseconds(x, bandwidth=parzen.kde(x, **used).bandwidth if is_given else "auto", **used)
                for used in (options, {})
            )
            columns.append(f"{with_it:5.1f} / {plain:4.1f} = {with_it / plain:<11.1f}")
        print(f"{name:26}" + "".join(columns), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["accuracy", "speed"], default=["accuracy", "speed"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 1000, 10_000])
    parser.add_argument("--samples", type=int, default=60)
    parser.add_argument("--each", action="store_true", help="show every density")
    options = parser.parse_args()
    warnings.simplefilter("ignore", parzen.ParzenWarning)
    logging.disable(logging.WARNING)  # GetDist reports its fallbacks.
    if "accuracy" in options.parts:
        accuracy(options.sizes, options.samples, options.each)
    if "speed" in options.parts:
        speed()


if __name__ == "__main__":
    main()
