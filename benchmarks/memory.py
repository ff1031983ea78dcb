"""The memory that a fit with an automatic bandwidth adds, beside its limit. It reads Linux's /proc."""

import itertools
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import parzen


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def added_by_fit(shape, distribution, covariance):
    """In MiB, once the imports are done."""
    draw = getattr(np.random.default_rng(0), f"standard_{distribution}")
    parzen.kde(draw((100_000, 2)), covariance=covariance)
    data = draw(shape)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident("VmRSS")
    parzen.kde(data, covariance=covariance)
    return resident("VmHWM") - before


def main():
    cases = itertools.product([(10**7, 2), (10**6, 20)], ["normal", "cauchy"], ["diagonal", "full"])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for (rows, columns), distribution, covariance in cases:
            peak = pool.submit(added_by_fit, (rows, columns), distribution, covariance).result()
            limit = (2 * 8 * rows * columns + 200e6) / 2**20
            print(f"{rows:>10,} x {columns:<3}{distribution:8}{covariance:10}{peak:4.0f} MiB, limit {limit:.0f}")


if __name__ == "__main__":
    main()
