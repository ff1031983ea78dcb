"""Find the modes and tail quantiles of heavy-tailed latencies in a large Parquet file: latencies.py [ROWS]

The file is simulated, in a temporary folder. It is read a batch at a time, so it need not fit in memory.
"""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

import parzen

LATENCY = "latency (ms)"
PROBABILITIES = [0.5, 0.99, 0.999, 0.9999]


def write_requests(path, rows):
    """70% are cache hits near 2 ms, 27% are queries near 40 ms, and 3% are retries, of infinite variance."""
    rng = np.random.default_rng(0)
    hits, queries, retries = rng.multinomial(rows, [0.7, 0.27, 0.03])
    times = np.r_[
        rng.lognormal(np.log(2), 0.3, hits),
        rng.lognormal(np.log(40), 0.4, queries),
        600 * rng.pareto(1, retries) ** (1 / 1.8),
    ]
    pl.DataFrame({LATENCY: rng.permutation(times)}).write_parquet(path)


def main(rows=10_000_000):
    sketch = parzen.Sketch(scale="log")
    with tempfile.TemporaryDirectory() as folder:
        write_requests(path := Path(folder, "requests.parquet"), rows)
        for batch in pl.scan_parquet(path).select(LATENCY).collect_batches():
            sketch.update(batch)
    f = sketch.kde()

    modes, quantiles = f.modes(), f.ppf(PROBABILITIES)
    print(f"{f.n:,} requests, with modes at {modes.x[modes.significant].round(1)} ms")
    for probability, quantile in zip(PROBABILITIES, quantiles, strict=True):
        print(f"p{100 * probability:g}: {quantile:,.1f} ms")

    ax = f.plot(limits=(0.5, 30_000))
    for probability, quantile in zip(PROBABILITIES[1:], quantiles[1:], strict=True):
        ax.annotate(
            f"p{100 * probability:g}", (quantile, 0), (quantile, 0.4), ha="center", arrowprops={"arrowstyle": "-"}
        )
    return f, modes, quantiles


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    plt.show()
