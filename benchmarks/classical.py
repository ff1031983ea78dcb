"""The normal fit, the ECDF and the histogram beside their peers: ``python -m benchmarks.classical [part ...]``.

Each cell is the fastest peer's time over parzen's, and then parzen's time. The target is 2, and ! marks a miss.
"""

from __future__ import annotations

import sys
import time

import fast_histogram
import numpy as np
from scipy import stats
from statsmodels.distributions.empirical_distribution import ECDF

import parzen

SIZES = (100, 10_000, 1_000_000, 10_000_000)
RNG = np.random.default_rng(0)


def seconds(call, budget: float = 0.03) -> float:
    """The least of the timings that fit in the budget after a first call, or that call's if it is long."""
    times: list[float] = []
    while not times or (times[0] < 1 and sum(times[1:]) < budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def row(name: str, contest, sizes=SIZES) -> None:
    """``contest(n)`` gives parzen's call, and then its peers'."""
    cells = []
    for size in sizes:
        ours, *theirs = map(seconds, contest(size))
        ratio = min(theirs) / ours
        cells.append(f"{ratio:8.1f}{'!' if ratio < 2 else ' '}{1000 * ours:8.3g} ms")
    print(f"{name:40}" + "".join(cells), flush=True)


def draws(size: int, q: int = 1, shape: str = "normal") -> np.ndarray:
    values = RNG.standard_cauchy((size, q)) if shape == "cauchy" else RNG.normal(size=(size, q))
    return values[:, 0].copy() if q == 1 else values


def queries(ours, theirs, label: str) -> None:
    """Rows for each method, which ``theirs`` maps to the peers' functions. The columns count queries."""
    for method, peers in theirs.items():

        def contest(size, method=method, peers=peers):
            x = RNG.random(size) if method == "ppf" else draws(size)
            return [lambda call=call: call(x) for call in (getattr(ours, method), *peers)]

        row(f"{label}: {method}, by queries", contest)
        row(f"{label}: {method}, one query", lambda _, m=method, p=peers: one(getattr(ours, m), *p), SIZES[:1])


def one(*calls):
    return [lambda call=call: call(0.3) for call in calls]


def normal() -> None:
    def fit(size):
        x = draws(size)
        return lambda: parzen.normal(x), lambda: stats.norm.fit(x)

    row("normal: fit", fit)
    f, frozen, modern = parzen.normal(draws(1000)), stats.norm(0.1, 1.2), stats.Normal(mu=0.1, sigma=1.2)
    peers = {"pdf": (frozen.pdf, modern.pdf), "cdf": (frozen.cdf, modern.cdf), "ppf": (frozen.ppf, modern.icdf)}
    queries(f, peers, "normal")


def joint() -> None:
    for q in (2, 5, 20):

        def fit(size, q=q):
            x = draws(size, q)
            return lambda: parzen.normal(x), lambda: stats.multivariate_normal(*stats.multivariate_normal.fit(x))

        def pdf(size, q=q):
            x, f = draws(size, q), parzen.normal(draws(1000, q))
            peer = stats.multivariate_normal(f.mean(), f.covariance)
            return lambda: f.pdf(x), lambda: peer.pdf(x)

        row(f"normal, {q} columns: fit", fit, SIZES[:3])
        row(f"normal, {q} columns: pdf, by queries", pdf, SIZES[:3])

    def cdf(size):
        x, f = draws(size, 2), parzen.normal(draws(1000, 2) @ [[1, 0.5], [0, 1]])
        peer = stats.multivariate_normal(f.mean(), f.covariance)
        return lambda: f.cdf(x), lambda: peer.cdf(x)

    row("normal, 2 columns: cdf, by queries", cdf, SIZES[:2])


def ecdf() -> None:
    def whole(size, count):
        x, at = draws(size), draws(count or size)
        peers = (lambda: ECDF(x)(at), lambda: stats.ecdf(x).cdf.evaluate(at))
        return lambda: parzen.ecdf(x).cdf(at), *peers[: 1 if size > 10_000 else 2]  # SciPy's is the slower there.

    def quantiles(size):
        x, levels = draws(size), np.linspace(0.05, 0.95, 19)
        return lambda: parzen.ecdf(x).ppf(levels), lambda: np.quantile(x, levels, method="inverted_cdf")

    row("ecdf: fit and 1,000 queries", lambda size: whole(size, 1000))
    row("ecdf: fit and as many queries", lambda size: whole(size, None), SIZES[:3])
    row("ecdf: fit and 19 quantiles", quantiles)
    x = draws(10_000)
    queries(parzen.ecdf(x), {"cdf": (ECDF(x),)}, "ecdf")


def histogram() -> None:
    def fit(size, bins, shape="normal", is_weighted=False):
        x, weights = draws(size, 1, shape), RNG.random(size) if is_weighted else None
        bins = np.quantile(x, np.linspace(0, 1, 51)) if bins is None else bins
        calls = [lambda: parzen.histogram(x, bins, weights=weights), lambda: np.histogram(x, bins, weights=weights)]
        if isinstance(bins, int):
            calls.append(lambda: fast_histogram.histogram1d(x, bins, (x.min(), x.max() + 1e-9), weights))
        return calls

    row("histogram: 100 bins", lambda size: fit(size, 100))
    row("histogram: 100 bins, weights", lambda size: fit(size, 100, is_weighted=True))
    row("histogram: 50 uneven bins", lambda size: fit(size, None))
    row("histogram: automatic bins", lambda size: fit(size, "auto"))
    row("histogram: automatic bins, Cauchy", lambda size: fit(size, "auto", "cauchy"))
    x = draws(10_000)
    peer = stats.rv_histogram(np.histogram(x, 100), density=False)
    queries(parzen.histogram(x, 100), {"pdf": (peer.pdf,), "cdf": (peer.cdf,), "ppf": (peer.ppf,)}, "histogram")


PARTS = {"normal": normal, "joint": joint, "ecdf": ecdf, "histogram": histogram}

if __name__ == "__main__":
    parzen.histogram(draws(1_000_000))  # Loads the loops.
    print(f"{'rows, or queries':40}" + "".join(f"{size:20,}" for size in SIZES))
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
