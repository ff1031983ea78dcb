"""Maps: their speed, error and coverage. spatstat is run if ``Rscript`` on the path has it."""

import shutil
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import shapely
from scipy import signal
from sklearn import neighbors

import parzen
from benchmarks.running import run_parts, timed
from parzen.sklearn import KernelDensity

R_PRELUDE = """
suppressMessages(library(spatstat.explore))
ring <- read.table("ring.txt"); xy <- read.table("points.txt")
X <- ppp(xy[, 1], xy[, 2], window = owin(poly = list(x = ring[, 1], y = ring[, 2]), check = FALSE), check = FALSE)
"""
R_SPEED = "cat(system.time(density(X, 0.02, diggle = TRUE, dimyx = c(960, 1280)))[['elapsed']])"
R_ERROR = """
at <- read.table("at.txt"); at <- ppp(at[, 1], at[, 2], window = Window(X), check = FALSE)
for (rule in c(bw.diggle, bw.ppl, bw.CvL)) {
  sigma <- suppressWarnings(rule(X))
  for (diggle in c(FALSE, TRUE)) cat(safelookup(density(X, sigma, diggle = diggle), at, warn = FALSE) / X$n, "\n")
}
"""


def coast(vertices):
    angles = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    radii = 1 + sum(0.45 / k * np.sin(k * angles + k * k) for k in (2, 5, 13, 47, 190) if 4 * k < vertices)
    return shapely.Polygon(np.c_[4 / 3 * radii * np.cos(angles), radii * np.sin(angles)])


def uniform_in(region, count, rng):
    points = rng.uniform(region.bounds[:2], region.bounds[2:], (3 * count + 100, 2))
    return points[shapely.contains_xy(region, points)][:count]


def spatstat(script, region, **tables):
    """The rows of numbers that the script prints, or None without spatstat."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, table in {"ring": region.exterior.coords[:-1], **tables}.items():
            np.savetxt(Path(folder, f"{name}.txt"), table)
        Path(folder, "run.R").write_text(R_PRELUDE + script)
        run = subprocess.run(["Rscript", "run.R"], cwd=folder, capture_output=True, text=True, check=False)
    return None if run.returncode else np.loadtxt(run.stdout.splitlines(), ndmin=2)


def seconds(call, repeats=3):
    return min(timed(call)[1] for _ in range(repeats))


def grid_of(data, bandwidth, shape, kernel):
    return parzen.kde(data, bandwidth, kernel=kernel, radial=kernel != "gaussian").grid(shape)


def speed():
    rng = np.random.default_rng(0)
    region = coast(10_000)
    points = uniform_in(region, 200_000, rng)
    ours = seconds(lambda: parzen.kde(points, 0.02, region=region).grid((1280, 960)))
    theirs = spatstat(R_SPEED, region, points=points)
    peer = "no spatstat" if theirs is None else f"spatstat {theirs.item():.2f} s, {theirs.item() / ours:.1f}x"
    print(f"200,000 points in 10,000 vertices, on 1280 x 960: {ours:.3f} s; {peer} (target 20x)")

    print("A radial quartic grid over a Gaussian one, for normal points (target 2 at most)")
    for rows, shape in product((10**4, 10**5, 10**6, 10**7), ((1024, 1024), (1280, 960))):
        data, cells = rng.normal(size=(rows, 2)), []
        for bandwidth in 0.03, rows ** (-1 / 6), 0.3, 1.0:
            gaussian, quartic = (seconds(partial(grid_of, data, bandwidth, shape, k)) for k in ("gaussian", "quartic"))
            cells.append(f"h = {bandwidth:.2g}: {quartic * 1e3:4.0f} ms, {quartic / gaussian:.1f}x")
        print(f"  {rows:10,} points on {shape[0]} x {shape[1]:4}  " + "   ".join(cells), flush=True)

    centres = rng.uniform([-180, -60], [180, 60], (30, 2))
    places, queries = (centres[rng.integers(30, size=10**5)] + rng.normal(0, 5, (10**5, 2)) for _ in range(2))
    angles, asked = (np.radians(x[:, ::-1]) for x in (places, queries))
    options = {"metric": "haversine", "bandwidth": 150 / 6371.0088, "rtol": 1e-6}
    model = neighbors.KernelDensity(**options).fit(angles)
    theirs = 100 * seconds(lambda: model.score_samples(asked[:1000]), 1)
    print(f"100,000 points at 100,000 on the sphere: scikit-learn {theirs:.0f} s, from 1,000 of the queries")
    ours = seconds(lambda: parzen.kde(places, 150, sphere=True).logpdf(queries), 2)
    print(f"  sphere=True {ours:.2f} s, {theirs / ours:.0f}x (target 50x)")
    ours = seconds(lambda: KernelDensity(**options).fit(angles).score_samples(asked), 2)
    print(f"  the adapter's haversine {ours:.2f} s, {theirs / ours:.0f}x (target 50x)")


def bump(points, x, y, width):
    return np.exp(-((points[:, 0] - x) ** 2 + (points[:, 1] - y) ** 2) / (2 * width**2))


PATTERNS = {
    "trend": lambda p: np.exp(p[:, 0]),
    "waves": lambda p: 1.2 + np.sin(4 * p[:, 0]) * np.cos(3 * p[:, 1]),
    "hot spots": lambda p: 0.1 + 6 * bump(p, 0.4, 0.2, 0.07) + bump(p, -0.5, -0.2, 0.3),
    "coastal": lambda p: 0.05 + (p[:, 0] ** 2 * 9 / 16 + p[:, 1] ** 2) ** 2,
    "towns": lambda p: 0.02 + sum(bump(p, np.sin(k * k), 0.7 * np.cos(5 * k), 0.03 * k) / k for k in range(1, 8)),
}


def error(repeats=2):
    rng = np.random.default_rng(0)
    print("Integrated squared error over that of spatstat's diggle, ppl and CvL, each with its better edge correction")
    region = coast(200)
    pool, at = (uniform_in(region, count, rng) for count in (400_000, 4000))
    ratios = []
    for name, intensity in PATTERNS.items():
        chances = intensity(pool)
        truth = intensity(at) / chances.mean() / region.area
        for rows in 300, 1000:
            errors = []
            for _ in range(repeats):
                points = rng.choice(pool, rows, replace=False, p=chances / chances.sum())
                if (theirs := spatstat(R_ERROR, region, points=points, at=at)) is None:
                    return print("  no spatstat")
                errors.append(((np.vstack([parzen.kde(points, region=region)(at), theirs]) - truth) ** 2).mean(axis=1))
            ours, *others = np.mean(errors, axis=0)
            ratios.append(ours / np.reshape(others, (3, 2)).min(axis=1))
            print(f"  {name:10} n = {rows:5}  {ratios[-1].round(2)}", flush=True)
    worst = np.max(ratios, axis=1)
    print(f"  Geometric means {np.exp(np.log(ratios).mean(axis=0)).round(2)} (target under 1)")
    print(f"  Against the best selector for each pattern: {np.exp(np.log(worst).mean()):.2f} (target under 1)")


def tracks(repeats=8):
    rng = np.random.default_rng(0)
    print("Later positions of an Ornstein-Uhlenbeck track in its 95% home range (target 92 to 98%)")
    for rows, memory in (1000, 1), (1000, 10), (1000, 50), (5000, 100):
        shares = []
        for _ in range(repeats):
            track = signal.lfilter([1], [1, -np.exp(-1 / memory)], rng.normal(size=(rows + 101_000, 2)), axis=0)[1000:]
            fits = (parzen.kde(track[:rows], radial=radial) for radial in (None, True))
            shares.append([f.hdr(0.95).contains(track[rows::20]).mean() for f in fits])
        plain, radial = (f"{np.mean(each):.1%} ± {np.std(each):.1%}" for each in np.transpose(shares))
        print(
            f"  {rows:5} steps, with a memory of {memory:3}: kde(xy) {plain} by track; radial=True {radial}", flush=True
        )


def intervals(repeats=6):
    rng = np.random.default_rng(0)
    print("How often the default's 95% intervals cover, at places all over a region, for 800 points")
    region = coast(200)
    pool, at = (uniform_in(region, count, rng) for count in (200_000, 200))
    for name, intensity in PATTERNS.items():
        chances = intensity(pool)
        truth = intensity(at) / chances.mean() / region.area
        samples = (rng.choice(pool, 800, replace=False, p=chances / chances.sum()) for _ in range(repeats))
        limits = [parzen.kde(points, region=region).confidence_interval(at) for points in samples]
        print(f"  {name:10} {np.mean([(each.low <= truth) & (truth <= each.high) for each in limits]):.1%}")


if __name__ == "__main__":
    run_parts(__doc__, speed, error, tracks, intervals)
