"""Compare the wages of women and men, with weights, confidence bands and a test.

The data are 526 workers in the 1976 US Current Population Survey, from J. M. Wooldridge (2000), Introductory
Econometrics, by way of R's np package. The file has no survey weights, so these are made up for the example: a worker
counts once, and once more for each dependant.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

import parzen

WAGE = "hourly wage (dollars)"


def main():
    survey = pl.read_csv(Path(__file__).with_name("wage1.csv"))
    survey = survey.with_columns(pl.col("lwage").exp().round(2).alias(WAGE), people=1 + pl.col("numdep"))
    # Wages heap on round figures. A named bandwidth, here about 15% of a wage, smooths both groups alike over those.
    groups = parzen.kde(
        survey.select(WAGE, "people"), 0.15, by=survey["female"].alias("sex"), weights="people", scale="log"
    )
    test = parzen.compare(groups)

    for label, f in groups.items():
        print(f"{label}: {f.n} workers, worth {f.effective_size:.0f} of equal weight; median ${f.ppf(0.5):.2f}")
    print(f"Their difference: {test.summary()}")
    for label, is_clear in ("Female", test.low > 0), ("Male", test.high < 0):
        stretches = np.flatnonzero(np.diff(np.r_[False, is_clear, False])).reshape(-1, 2)
        wages = ", ".join(f"${test.x[start]:.2f} to ${test.x[stop - 1]:.2f}" for start, stop in stretches)
        print(f"Clearly more common for {label}: {wages}")

    _, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    groups.plot(left, band=True, limits=(1, 30))
    test.plot(right, label="Female less Male")
    return groups, test


if __name__ == "__main__":
    main()
    plt.show()
