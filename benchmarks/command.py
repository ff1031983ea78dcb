"""The command beside the scripts that it replaces, as whole processes: ``python -m benchmarks.command``."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

SMALL = Path(__file__).parents[1] / "tests" / "data" / "faithful.csv"

CURVE_ONLY = """
import sys, numpy as np, pandas as pd
from scipy.stats import gaussian_kde
x = pd.read_csv(sys.argv[1])["eruptions"]
gaussian_kde(x)(np.linspace(x.min(), x.max(), 1024))
"""

TO_PNG = """
import sys, matplotlib, pandas as pd
matplotlib.use("agg")
import matplotlib.pyplot as plt
from KDEpy import FFTKDE
path = sys.argv[1]
table = pd.read_csv(path, usecols=["x"]) if path.endswith("csv") else pd.read_parquet(path, columns=["x"])
plt.plot(*FFTKDE(bw="silverman").fit(table["x"].to_numpy()).evaluate(1024))
plt.savefig(sys.argv[2])
"""


def write_tables(folder: Path, rows: int) -> list[Path]:
    """Four columns, of which one is wanted."""
    rng = np.random.default_rng(0)
    groups = pl.Series(["alpha", "beta"])[rng.integers(0, 2, rows)]
    x, y = rng.normal(size=rows).round(6), rng.lognormal(size=rows).round(3)
    table = pl.DataFrame({"id": np.arange(rows), "x": x, "group": groups, "y": y})
    table.write_csv(folder / "table.csv")
    table.write_parquet(folder / "table.parquet")
    return [folder / "table.csv", folder / "table.parquet"]


def fastest(commands: list[list], repeats: int) -> np.ndarray:
    """Each command's least time, taking turns. Python may cache bytecode, as it does for installed packages."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def seconds(command: list) -> float:
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
        return time.perf_counter() - start

    return np.min([[seconds(command) for command in commands] for _ in range(repeats)], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--repeats", type=int, default=4)
    given = parser.parse_args()
    parzen, python = shutil.which("parzen", path=Path(sys.executable).parent) or "parzen", [sys.executable, "-c"]

    def report(work: str, ours: list, peer: str, theirs: list) -> None:
        us, them = fastest([ours, theirs], given.repeats)
        print(f"{work:36}{us:6.2f} s  {peer:28}{them:6.2f} s {them / us:5.2f}x (target 2x)", flush=True)

    print(f"{'--help':36}{fastest([[parzen, '--help']], given.repeats)[0]:6.2f} s")
    report("272 rows to the terminal", [parzen, SMALL, "eruptions"], "pandas, SciPy", [*python, CURVE_ONLY, SMALL])
    with TemporaryDirectory() as folder:
        image = Path(folder, "x.png")
        for path in write_tables(Path(folder), given.rows):
            ours, theirs = [parzen, path, "x", "-o", image], [*python, TO_PNG, path, image]
            report(f"{given.rows:,} rows, {path.suffix[1:]} to PNG", ours, "pandas, KDEpy, Matplotlib", theirs)


if __name__ == "__main__":
    main()
