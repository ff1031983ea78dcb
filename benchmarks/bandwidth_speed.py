"""The selectors' speed beside the peers', and the effect of subsampling: ``python -m benchmarks.bandwidth_speed``."""

from __future__ import annotations

import argparse
import timeit
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from kde_diffusion import kde1d
from statsmodels.nonparametric.kernel_density import KDEMultivariate

import parzen
from benchmarks.bandwidth_planar import run_ks
from benchmarks.densities import PLANAR
from parzen._math.bandwidth import cross_validation, joint_plug_in


def seconds(work, repeats: int = 7) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def report(name: str, ours: float, peer: str, theirs: float, target: int) -> None:
    print(f"{name:42}{ours * 1e3:8.2f} ms  {peer:14}{theirs * 1e3:9.1f} ms {theirs / ours:7.1f}x (target {target}x)")


def one_column() -> None:
    x = np.random.default_rng(0).standard_normal(10**7)
    ours, theirs = seconds(lambda: parzen.kde(x[: 10**6]).grid(1024), 30), seconds(lambda: kde1d(x[: 10**6], 1024), 30)
    report("auto and a grid, n = 1,000,000", ours, "kde-diffusion", theirs, 3)
    plain = seconds(lambda: parzen.kde(x, 0.04).grid(1024))
    print(f"n = 10,000,000, fit and grid, over that with a given bandwidth ({plain * 1e3:.1f} ms; target at most 3):")
    for rule in ("auto", "silverman", "scott", "nrd0", "sj", "dpi", "isj", "lscv", "lcv", "bcv"):
        print(f"  {rule:10}{seconds(lambda rule=rule: parzen.kde(x, rule).grid(1024)) / plain:5.2f}")


def likelihood() -> None:
    rows = np.random.default_rng(0).standard_normal((1000, 3))
    theirs = seconds(lambda: KDEMultivariate(rows, "ccc", "cv_ml"), 1)
    report("lcv, 1,000 x 3", seconds(lambda: parzen.kde(rows, "lcv")), "statsmodels", theirs, 100)
    wages = pd.read_csv(Path(__file__).parents[1] / "tests" / "data" / "wage1.csv")[["lwage", "numdep", "female"]]
    rows = np.column_stack([wages.lwage, wages.numdep, pd.factorize(wages.female)[0]])
    ours = seconds(lambda: parzen.kde(rows, "lcv", kernel=["gaussian", "wang_van_ryzin", "aitchison_aitken"]))
    theirs = seconds(lambda: KDEMultivariate(rows, "cou", "cv_ml"), 1)
    report("lcv, wage1.csv, 526 x 3 with categories", ours, "statsmodels", theirs, 50)


def plug_in() -> None:
    rows = PLANAR[1].sample(10_000)
    if (answers := run_ks([rows] * 3)) is None:
        print("plug-in matrix: skipped, needs Rscript with the ks package")
        return
    ours = seconds(lambda: parzen.kde(rows, "dpi", covariance="full"))
    report("dpi, full matrix, 10,000 x 2", ours, "R ks Hpi", answers[:, -1].min(), 10)


def approximations() -> None:
    """Each approximation beside the same selector on all pairs."""
    print("Change in the bandwidths against all pairs, over the planar densities: median (largest)")
    cases = (
        ("dpi, binned, 2,000 x 2", "dpi", 2000, 1, joint_plug_in, {"_BINNING": {}, "_TABLE_VALUES": 1 << 23}),
        ("dpi, subsample, 2,000 x 4", "dpi", 2000, 2, joint_plug_in, {"_TABLE_VALUES": 1 << 23}),
        ("lcv, subsample, 10,000 x 2", "lcv", 10_000, 1, cross_validation, {"MOST_ROWS": 10_000}),
        ("lscv, subsample, 10,000 x 2", "lscv", 10_000, 1, cross_validation, {"MOST_ROWS": 10_000}),
    )
    for name, rule, size, planes, module, limits in cases:
        changes = []
        for density in PLANAR:
            rows = np.hstack([density.sample(size, seed) for seed in range(planes)])
            approximate = parzen.kde(rows, rule).bandwidth
            with mock.patch.multiple(module, **limits):
                changes.extend(np.abs(approximate / parzen.kde(rows, rule).bandwidth - 1))
        print(f"  {name:30}{np.median(changes):6.1%} ({max(changes):.1%})")


def main() -> None:
    parts = {part.__name__: part for part in (one_column, likelihood, plug_in, approximations)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    warnings.simplefilter("ignore")
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
