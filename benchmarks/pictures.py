"""Everyday pictures beside seaborn's, and groups beside a loop over SciPy: ``python -m benchmarks.pictures``.

A picture's time is that of the call on new axes and of rendering the figure, and the targets are for both together. The
calls alone are also compared, since no estimator can shorten the rendering, of which empty axes take most.
"""

from __future__ import annotations

import time
from functools import partial

import numpy as np
import pandas as pd
import seaborn
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import stats

import parzen
import parzen.seaborn
from benchmarks.running import run_parts

GROUPS = np.array(["alpha", "beta", "gamma", "delta", "epsilon"])
PATIENCE = 1.5  # Seconds, after which a call is not repeated again.
MOST_REPEATS = 15


def table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    codes = rng.integers(len(GROUPS), size=rows)
    x = rng.normal(codes, 1 + codes / 4)
    return pd.DataFrame({"x": x, "y": x / 2 + rng.normal(size=rows), "group": GROUPS[codes]})


def best(stages) -> np.ndarray:
    """The seconds that each of ``stages()`` takes, in the quickest run."""
    runs = []
    while len(runs) < MOST_REPEATS and sum(map(sum, runs)) < PATIENCE:
        run = []
        for stage in stages():
            start = time.perf_counter()
            stage()
            run.append(time.perf_counter() - start)
        runs.append(run)
    return np.array(min(runs, key=sum))


def picture(draw):
    """The stages of a picture: the call, and rendering."""
    canvas = FigureCanvasAgg(Figure())
    return partial(draw, ax=canvas.figure.subplots()), canvas.draw


def report(job: str, ours: np.ndarray, theirs: np.ndarray, target: float) -> None:
    ratio = theirs.sum() / ours.sum()
    line = f"{job:44}{1000 * ours.sum():6.0f} ms, against {1000 * theirs.sum():6.0f}: {ratio:6.1f}x, target {target:g}x"
    calls = f"; the calls alone {theirs[0] / ours[0]:.1f}x" if len(ours) > 1 else ""
    print(line + ("" if ratio >= target else ", missed") + calls, flush=True)


def against_seaborn(job: str, name: str, options: dict, rows: int, target: float) -> None:
    data = table(rows)
    theirs = best(partial(picture, partial(getattr(seaborn, name), data, **options)))
    for method in (None, "scott"):
        draw = partial(getattr(parzen.seaborn, name), data, bw_method=method, **options)
        draw(ax=Figure().subplots())  # Loads the compiled loops.
        report(f"{job}, {rows:,} rows, {method or 'default'}", best(partial(picture, draw)), theirs, target)


def curves() -> None:
    print(f"Empty axes take {1000 * best(partial(picture, lambda ax: None)).sum():.0f} ms to render.")
    for rows, target in ((100, 1), (100_000, 10), (1_000_000, 30)):
        against_seaborn("kdeplot", "kdeplot", {"x": "x", "hue": "group"}, rows, target)
        against_seaborn("violinplot", "violinplot", {"x": "group", "y": "x"}, rows, target)


def contours() -> None:
    against_seaborn("contours", "kdeplot", {"x": "x", "y": "y"}, 100_000, 50)


def coloured_scatter() -> None:
    """The peer is Matplotlib, drawing the points with their colours."""
    points = table(1_000_000)[["x", "y"]].to_numpy()
    colours = parzen.kde(points, "scott").pdf(points)
    drawing = best(partial(picture, lambda ax: ax.scatter(*points.T, c=colours, s=2, linewidths=0)))
    for rule in (None, "scott"):
        call = partial(picture, lambda ax, rule=rule: parzen.kde(points, rule).plot(ax, layout="scatter"))
        report(
            f"scatter's colours, 1,000,000 rows, {rule or 'default'}", best(lambda call=call: call()[:1]), drawing, 1
        )
        ours = best(lambda rule=rule: [lambda: parzen.kde(points, rule).pdf(points)])
        report("  the same by pdf, within its tolerance", ours, drawing, 1)


def many_groups() -> None:
    """The peer is a loop over SciPy."""
    rng = np.random.default_rng(0)
    rows = rng.normal(rng.normal(size=(1000, 1)), 1, (1000, 1000))
    labels = np.repeat(np.arange(1000), 1000)
    nodes = np.linspace(rows.min(), rows.max(), 1024)
    theirs = best(lambda: [lambda: [stats.gaussian_kde(group)(nodes) for group in rows]])
    for rule in (None, "scott"):
        ours = best(lambda rule=rule: [lambda: parzen.kde(rows.ravel(), rule, by=labels).grid(len(nodes))])
        report(f"1,000 groups of 1,000, {rule or 'default'}", ours, theirs, 2)


if __name__ == "__main__":
    run_parts(__doc__, curves, contours, coloured_scatter, many_groups)
