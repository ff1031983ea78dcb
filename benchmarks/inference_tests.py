"""False alarms and power of ``compare`` and of significant modes: ``python -m benchmarks.inference_tests``."""

from __future__ import annotations

import numpy as np
from scipy import stats

import parzen
from benchmarks.densities import MARRON_WAND, PLANAR
from benchmarks.inference import mark, run_parts

DRAWS = 199  # A test at 5% has its exact level with this many.


def generators(name: str, runs: int):
    return (np.random.default_rng([run, *name.encode()]) for run in range(runs))


def pvalue(a, b, rng, **options) -> float:
    return parzen.compare(a, b, a[:1], draws=DRAWS, rng=rng, **options).pvalue


def weighted(rng, sizes=(500, 500), columns=()) -> float:
    a, b = (rng.normal(size=(size, *columns)) for size in sizes)
    return pvalue(a, b, rng, weights=[rng.exponential(size=size) for size in sizes])


def reweighted(rng) -> float:
    """The second sample comes from another density, and is weighted back."""
    a, b = rng.normal(size=500), rng.normal(0.5, 1.3, 500)
    return pvalue(a, b, rng, weights=(None, stats.norm.pdf(b) / stats.norm.pdf(b, 0.5, 1.3)))


NULLS = {
    "normal, 30 and 30": lambda rng: pvalue(*rng.normal(size=(2, 30)), rng),
    "lognormal, 50 and 1,000": lambda rng: pvalue(rng.lognormal(size=50), rng.lognormal(size=1000), rng),
    "claw, 500 and 500": lambda rng: pvalue(*(MARRON_WAND[9].sample(500, rng) for _ in "ab"), rng),
    "normal, 5,000 and 5,000": lambda rng: pvalue(*rng.normal(size=(2, 5000)), rng),
    "exponential weights, 500 and 500": weighted,
    "exponential weights, 100 and 2,000": lambda rng: weighted(rng, (100, 2000)),
    "importance weights, 500 and 500": reweighted,
    "two columns, 100 and 100": lambda rng: pvalue(*rng.normal(size=(2, 100, 2)), rng),
    "two columns, weights, 150 and 150": lambda rng: weighted(rng, (150, 150), (2,)),
    "five columns, 60 and 60": lambda rng: pvalue(*rng.normal(size=(2, 60, 5)), rng),
}


def level(runs: int, names) -> None:
    print(f"\nTrue nulls that compare rejects at 5%, of {runs}; target 4 to 6%, and ! marks a miss")
    for name in names:
        print(f"{name:40}{mark(100 * np.mean([NULLS[name](rng) <= 0.05 for rng in generators(name, runs)]), (4, 6))}")


def bumped(rng, share: float, centre: float, width: float) -> np.ndarray:
    return np.where(rng.random(500) < share, rng.normal(centre, width, 500), rng.normal(size=500))


def power(runs: int) -> None:
    print(f"\nPower at 5% against 500 standard normal values, % of {runs}; target: more against a bump")
    print(f"{'500 values with':40}{'compare':>10}{'KS':>10}")
    changes = {
        "a bump: 8% at 0, deviation 0.05": lambda rng: bumped(rng, 0.08, 0, 0.05),
        "a bump: 8% at 1, deviation 0.1": lambda rng: bumped(rng, 0.08, 1, 0.1),
        "a bump: 5% at 2.5, deviation 0.1": lambda rng: bumped(rng, 0.05, 2.5, 0.1),
        "deviation 1.2": lambda rng: rng.normal(0, 1.2, 500),
        "mean 0.2": lambda rng: rng.normal(0.2, 1, 500),
    }
    for name, changed in changes.items():
        pairs = [(rng.normal(size=500), changed(rng), rng) for rng in generators(name, runs)]
        pvalues = np.array([(pvalue(a, b, rng), stats.ks_2samp(a, b).pvalue) for a, b, rng in pairs])
        print(f"{name:40}" + "".join(f"{100 * share:10.1f}" for share in (pvalues <= 0.05).mean(axis=0)), flush=True)


def modes(runs: int) -> None:
    print(f"\nSamples of 1,000 with more significant modes than the truth has, and with as many: % of {runs}")
    cases = {
        "uniform, bounds not given": (lambda rng: parzen.kde(rng.random(1000)), 1),
        "uniform, bandwidth 0.01": (lambda rng: parzen.kde(rng.random(1000), 0.01), 1),
        "uniform on a circle": (lambda rng: parzen.kde(rng.random(1000), 0.03, period=1), 0),
        "Student t3": (lambda rng: parzen.kde(rng.standard_t(3, 1000)), 1),
        "uniform in two columns": (lambda rng: parzen.kde(rng.random((1000, 2))), 1),
    }
    for density, count in (MARRON_WAND[0], 1), (MARRON_WAND[5], 2), (MARRON_WAND[6], 2), (PLANAR[3], 2):
        cases[density.name] = (lambda rng, density=density: parzen.kde(density.sample(1000, rng)), count)
    for name, (fit, count) in cases.items():
        found = np.array([fit(rng).modes(rng=rng).significant.sum() for rng in generators(name, runs)])
        print(f"{name:40}{100 * np.mean(found > count):10.1f}{100 * np.mean(found == count):10.1f}", flush=True)


PARTS = {f"null{number}": (lambda runs, name=name: level(runs, [name]), 3000) for number, name in enumerate(NULLS)}

if __name__ == "__main__":
    run_parts(PARTS | {"power": (power, 400), "modes": (modes, 200)}, __doc__)
