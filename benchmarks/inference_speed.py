"""Time of each inference call on a million rows, as a multiple of the fit: ``python -m benchmarks.inference_speed``."""

from __future__ import annotations

import timeit

import numpy as np

import parzen

SIZE = 1_000_000
TARGETS = {"interval": 5, "band": 30, "compare": 100}


def seconds(call, repeats: int = 3) -> float:
    call()
    return min(timeit.repeat(call, number=1, repeat=repeats))


def row(name: str, a: np.ndarray, b: np.ndarray, x: np.ndarray, weights=None, **options) -> None:
    """The fit is ``parzen.kde`` alone, with its automatic bandwidth."""
    f = parzen.kde(a, weights=weights, **options)
    fit = seconds(lambda: parzen.kde(a, weights=weights, **options), 5)
    times = {
        "interval": seconds(lambda: f.confidence_interval(x)),
        "band": seconds(lambda: f.confidence_band(x)),
        "compare": seconds(lambda: parzen.compare(a, b, weights=(weights, weights), **options), 1),
        "modes": seconds(f.modes, 1),
        "hdr": seconds(f.hdr, 1),
    }
    cells = (f"{t / fit:9.1f}{'!' if t / fit > TARGETS.get(call, np.inf) else ' '}" for call, t in times.items())
    print(f"{name:24}{1000 * fit:8.1f} {''.join(cells)}", flush=True)


def main() -> None:
    rng, x = np.random.default_rng(0), np.linspace(-4, 4, 1000)
    print(
        f"{'1,000 points; ! is a miss':24}{'fit, ms':>8}"
        + "".join(f"{call:>10}" for call in (*TARGETS, "modes", "hdr"))
    )
    print(f"{'target':32}" + "".join(f"{target:>10}" for target in TARGETS.values()))
    a, b = rng.normal(size=(2, SIZE))
    row("normal", a, b, x)
    row("weighted", a, b, x, rng.exponential(size=SIZE))
    row("Cauchy", *rng.standard_cauchy((2, SIZE)), 3 * x)
    row("bounded", *rng.exponential(size=(2, SIZE)), x + 4, bounds=(0, None))
    row("epanechnikov", a, b, x, kernel="epanechnikov")
    row("two columns", *rng.normal(size=(2, SIZE, 2)), rng.uniform(-3, 3, (1000, 2)))


if __name__ == "__main__":
    main()
