"""One of each kind of thing that can be saved or pickled, and the questions that each is asked.

At a release, ``python tests/storage/specimens.py <version>`` keeps what it writes, in ``tests/data/saved``.
"""

import datetime as dt
import io
import json
import pickle
import sys
import tarfile
import tempfile
import warnings
from fractions import Fraction
from pathlib import Path

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import polars as pl

import parzen
from parzen.scipy import gaussian_kde
from parzen.sklearn import KDEOutlierDetector, KernelDensity

SAVED = Path(__file__).parents[1] / "data" / "saved"

Z = np.random.RandomState(0).standard_normal((120, 3))
z, w = Z[:, 0], np.abs(Z[:, 1])
CUBE = np.random.RandomState(1).uniform(size=(30, 16))
LONG = np.tile(z, 300)  # Enough rows for the compiled loops.
WHEN = np.datetime64("2024-03-01T00:00:00", "us") + np.round(z * 86400).astype("m8[s]")
ZONED = pd.Series(WHEN, name="t").dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
SPANS = pl.DataFrame({"d": WHEN - WHEN[0], "x": w})
CLOCK = [dt.time(hour % 24, 7 * hour % 60) for hour in range(8, 40)]
GRADES = pd.cut(Z[:, 2], [-9, -1, 1, 9])
MIXED = pd.DataFrame({"x": z, ("a", 1): np.where(w > 1, "é", "b"), "grade": GRADES, 3: np.round(w * 2)})
ODD = {frozenset("x"): z, Fraction(1, 3): w}  # Names that only a pickle can hold.
GAPPED = np.r_[np.nan, z[1:]]
x1, x2, x3 = w[:4], np.abs(Z[:4, :2]), np.abs(Z[:4])


def sketch_of(data, weighting=None, **settings):
    sketch = parzen.Sketch(**settings)
    sketch.update(data, **weighting or {})
    return sketch


def raised_cosine():
    return parzen.Kernel.from_function(lambda u: (1 + np.cos(np.pi * u)) / 2, support=1, name="gaussian")


def of_categories():
    return parzen.kde(MIXED, [0.4, 0.1, 0.2, 0.3], kernel={3: "wang_van_ryzin"})


def reloaded(item):
    with tempfile.TemporaryDirectory() as folder:
        item.save(Path(folder, "f"))
        return parzen.load(Path(folder, "f"))


# How to make each, and the points to ask it at.
SQUARE = {"type": "Polygon", "coordinates": [[(-30, -30), (30, -30), (30, 30), (-30, 30), (-30, -30)]]}

ESTIMATES = {
    "plain": (lambda: parzen.kde(z), x1),
    "long": (lambda: parzen.kde(LONG, 0.3, workers=1), x1),
    "long_bounded": (lambda: parzen.kde(np.abs(LONG), 0.3, kernel="biweight", bounds=(0, 9), boundary="reflect"), x1),
    "rule": (lambda: parzen.kde(z, "sj", adjust=1.5, kernel="logistic", rtol=1e-9), x1),
    "warned": (lambda: parzen.kde(np.r_[np.zeros(160), 5 + z[:40]]), x1),
    "serial": (lambda: parzen.kde(np.cumsum(w - w.mean()), 0.4, dependence="serial"), x1),
    "point_masses": (lambda: parzen.kde(np.clip(z, -0.5, 1)), x1),
    "log_zeros": (lambda: parzen.kde(np.maximum(z, 0), scale="log"), x1),
    "found_edge": (lambda: parzen.kde(np.random.RandomState(2).exponential(size=400)), x1),
    "omitted": (lambda: parzen.kde(GAPPED, 0.4, weights=w, nan_policy="omit", kernel="biweight", workers=1), x1),
    "counts": (lambda: parzen.kde(z, half_width=0.5, kernel="uniform", counts=np.arange(120) % 3, rtol=0), x1),
    "custom_kernel": (lambda: parzen.kde(z, 0.3, kernel=raised_cosine()), x1),
    "two_kernels": (lambda: parzen.kde(Z[:, :2], 0.5, kernel=["laplace", "cosine"]), x2),
    "bounded": (lambda: parzen.kde(w, bounds=(0, None)), x1),
    "reflected": (lambda: parzen.kde(w, 0.3, bounds=(0, 9), boundary="reflect"), x1),
    "periodic": (lambda: parzen.kde(z, 0.3, period=3.0), x1),
    "log": (lambda: parzen.kde(w, scale="log"), x1),
    "log_and_period": (lambda: parzen.kde(np.c_[w, z], scale=["log", "linear"], period=[None, 3.0]), x2),
    "tilted": (lambda: parzen.kde(np.abs(Z), 0.3, bounds=[(0, None), (0, 9), None], period=[None, None, 2.0]), x3),
    "many_bounds": (lambda: parzen.kde(CUBE, 0.3, bounds=(0, 1)), CUBE[:2]),
    "marginals_only": (lambda: parzen.load(SAVED.parent / "format1" / "marginals_only.parzen"), CUBE[:2]),
    "full": (lambda: parzen.kde(Z, covariance="full"), x3),
    "adaptive": (lambda: parzen.kde(z, adaptive=True), x1),
    "adaptive_bounded": (lambda: parzen.kde(w, adaptive=True, bounds=(0, None)), x1),
    "joint": (lambda: parzen.kde(np.c_[np.maximum(z, -0.5), w]), x2),
    "joint_period": (lambda: parzen.kde(np.c_[z, w], period=[3.0, None]), x2),
    "groups": (lambda: parzen.kde(np.maximum(GAPPED, -1), by=[GRADES, w > 1], nan_policy="omit"), x1),
    "adaptive_plane": (lambda: parzen.kde(np.c_[w, z], "auto", adaptive=True, bounds=[(0, None), None]), x2),
    "dates": (lambda: parzen.kde(WHEN.astype("M8[D]"), 1.0), WHEN[:4]),
    "zoned": (lambda: parzen.kde(ZONED), ZONED[:4]),
    "wall_clock": (lambda: parzen.kde(ZONED, 0.1, period=dt.timedelta(days=1)), ZONED[:4]),
    "durations": (lambda: parzen.kde(SPANS, "auto", time_unit={"d": "h"}), SPANS[:4]),
    "times_of_day": (lambda: parzen.kde(CLOCK), CLOCK[:4]),
    "categories": (of_categories, MIXED[:4]),
    "odd_names": (lambda: parzen.kde(ODD, 0.4), x2),
    "odd_labels": (lambda: parzen.kde(pd.Series(pd.Categorical([Fraction(k % 3, 7) for k in range(8)])), 0.1), None),
    "marginal": (lambda: parzen.kde(np.abs(Z), 0.3, bounds=(0, None)).marginal([2, 0]), x2),
    "conditional": (lambda: parzen.kde(Z, covariance="full").conditional({1: 0.3}).marginal(0), x1),
    "bounded_conditional": (lambda: parzen.kde(np.abs(Z), 0.4, bounds=(0, None)).conditional({0: 0.1}), x2),
    "from_sketch": (lambda: sketch_of(z, {"weights": w}, cells=64).kde(0.5, rtol=1e-3), x1),
    "from_planar_sketch": (lambda: sketch_of(np.tile(Z[:, :2], (3, 1)), cells=32).kde(0.8, rtol=0.01), x2),
    "large_integers": (lambda: parzen.kde(2**60 + np.round(50 * z).astype(int), 15.0), 2**60 + np.arange(4)),
    "from_dask": (lambda: parzen.kde(da.from_array(z, 50), 0.3), x1),
    "partitioned": (
        lambda: parzen.kde(da.from_array(CUBE[:, :4], 10), weights=da.from_array(w[:30], 10)),
        CUBE[:2, :4],
    ),
    "long_partitioned": (lambda: parzen.kde(da.ones((33000, 16), chunks=(16500, 16)), 0.5), CUBE[:2]),
    "normal": (lambda: parzen.normal(z, ddof=1), x1),
    "joint_normal": (lambda: parzen.normal(Z, weights=w).conditional({2: 0.5}), x2),
    "loaded_normal": (lambda: reloaded(parzen.normal(Z, weights=w)), x3),
    "histogram": (lambda: parzen.histogram(z, weights=w), x1),
    "loaded_histogram": (lambda: reloaded(parzen.histogram(z, weights=w)), x1),
    "histogram_of_dates": (lambda: parzen.histogram(WHEN, 5), WHEN[:4]),
    "ecdf": (lambda: parzen.ecdf(z, counts=np.arange(120) % 3), x1),
    "joint_ecdf": (lambda: parzen.ecdf(Z[:, :2]), x2),
    "regression": (lambda: parzen.regression(Z[:, :2], w, weights=w, degree=2, kernel="biweight"), x2),
    "regression_curve": (lambda: parzen.regression(z, np.sin(3 * z) + Z[:, 1] / 4, weights=w), x1),
    "conditional_kde": (lambda: parzen.conditional_kde(np.c_[Z[:, :2], np.maximum(Z[:, 2], 0)], scale="log"), x2),
    "empty_sketch": (lambda: parzen.Sketch(bounds=(-9, np.inf), workers=1), x1),
    "small_sketch": (lambda: sketch_of(w, scale="log"), x1),
    "sketch": (lambda: sketch_of(z, {"weights": w}, cells=128, workers=1), x1),
    "planar_sketch": (lambda: sketch_of(np.tile(Z[:, :2], (3, 1)), cells=32), x2),
    "spatial_radial": (lambda: parzen.kde(Z, kernel="biweight", half_width=2, radial=True, weights=w), x3),
    "spatial_region": (lambda: parzen.kde(Z[:, :2], sphere=True, region=SQUARE), x3[:, :2]),
}
ONLY_PICKLED = {
    "kernel": (lambda: parzen.kernel("tricube"), x1),
    "own_kernel": (raised_cosine, x1),
    "category_kernel": (lambda: of_categories().kernel[1], None),
    "grid": (lambda: parzen.kde(SPANS, [9.0, 0.5], time_unit={"d": "h"}).grid(16), None),
    "curve": (lambda: parzen.bandwidth_curve(z, "lcv", [0.2, 0.4]), None),
    "confidence": (lambda: parzen.kde(z, 0.4).confidence_interval(x1), None),
    "modes": (lambda: parzen.kde(z, 0.2).modes(), None),
    "region": (lambda: parzen.kde(z, 0.2).hdr(0.5), x1),
    "error": (lambda: parzen.kde(z, 0.4).error(x1), None),
    "comparison": (lambda: parzen.compare(WHEN[:60], WHEN[60:], rng=0), None),
    "scipy": (lambda: gaussian_kde(Z.T, weights=w), x3.T),
    "scipy_factor": (lambda: gaussian_kde(z, lambda kde: 0.3), x1),
    "sklearn": (lambda: KernelDensity(bandwidth=0.4, workers=1).fit(Z, sample_weight=w), x3),
    "sklearn_kernel": (lambda: KernelDensity(bandwidth="auto", kernel=raised_cosine()).fit(Z), x3),
    "detector": (lambda: KDEOutlierDetector(bandwidth="auto").fit(Z), np.r_[x3, Z[:2]]),
}
SPECIMENS = ESTIMATES | ONLY_PICKLED

# Expressions in a specimen f and its points x. A release's answers are those to the questions that it could answer.
QUESTIONS = [
    *("f.pdf(x)", "f.logpdf(x)", "f(x)", "f.cdf(x) if f.dimension < 3 else None", "f.mean()", "f.std()"),
    *("f.cdf(f.ppf([0.2, 0.7]))", "f.marginal(0).std()", "f.loo_logpdf()[:4]", "f.pdf(Fraction(1, 7))"),
    *("f.marginal([1, 2]).pdf([0.1, 0.9])", "f.conditional({0: 0.5}).mean()"),
    *(f"f.{name}" for name in ("n", "effective_size", "dropped", "names", "time_unit", "bandwidth", "rule", "rtol")),
    *("f.warnings", "f.adaptive", "f.kernel.name", "f.kernel(0.3)", "f.edges", "f.counts", "f.rule_width"),
    *("f.point_masses.x", "f.point_masses.probability", "str(f.bounds)"),
    *("f.by", "str(list(f))", "[each.pdf(x) for each in f.values()]"),
    *("f.given(x).quantiles([0.2, 0.9])", "f.given(x).mean()"),
    *("f.rows", "f.cells", "f.kde(0.8, rtol=0.01).pdf(x)", "(f + f).rows"),
    *("f.name", "f.second_moment", "f.roughness", "f.support", "f.levels", "f.smoothing"),
    *("f.axes[0]", "f.axes[1]", "f.density if f.names else None", "f.objective", "f.estimate", "f.stderr", "f.level"),
    *("f.low", "f.high", "f.x", "f.pvalue", "f.significant", "f.intervals", "f.mass", "f.contains(x)", "f.mse"),
    *("f.statistic", "f.difference", "f.factor", "f.covariance", "f.covariance_factor()", "f.integrate_box_1d(0, 1)"),
    *("f.score_samples(x)", "f.predict(x)", "f.bandwidth_", "f.estimate_.n", "f.sample(3, random_state=0).shape"),
]


def answer(question, f, x):
    """As JSON holds it: numbers, or else text."""
    values = np.asarray(eval(question, {"f": f, "x": x, "Fraction": Fraction}), object if "names" in question else None)
    if values.dtype.kind in "Mm":
        return (values - values.dtype.type(0, "s")).astype("m8[s]").astype(float).tolist()
    return values.astype(float).tolist() if values.dtype.kind in "biuf" else list(map(str, values.ravel()))


def answers(f, x):
    found = {}
    for question in QUESTIONS:
        try:
            found[question] = answer(question, f, x)
        except (AttributeError, TypeError, ValueError, IndexError):
            continue
    return found


def check_answers(f, x, wanted, rtol):
    assert wanted
    for question, value in wanted.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(answer(question, f, x), value, rtol=rtol, err_msg=question)
        else:
            assert answer(question, f, x) == value, question


def use(f, x):
    """Fill the caches that a pickle may carry."""
    calls = ["f.sample(3, rng=0)", "f.summary()"]
    if getattr(f, "dimension", 3) < 3:
        calls += ["f.sf(x)", "f.modes()", "f.hdr(0.9)", "f.grid(16)", "f.entropy()"]
        calls += ["f.confidence_interval(x)", "f.derivative(x)"]
    for call in calls:
        try:
            eval(call, {"f": f, "x": x})
        except (AttributeError, TypeError, ValueError):
            continue


def written(name, folder):
    """Write a specimen in every way that this release can, fresh and after use, and return its answers."""
    make, x = SPECIMENS[name]
    f = make()
    (folder / f"{name}.fresh.pickle").write_bytes(pickle.dumps(f, protocol=2))
    found = answers(f, x)
    use(f, x)
    (folder / f"{name}.used.pickle").write_bytes(pickle.dumps(f, protocol=5))
    if name not in ("partitioned", "long_partitioned", "detector"):  # Dask and SciPy need a later protocol.
        (folder / f"{name}.used.text").write_bytes(pickle.dumps(f, protocol=0))
    joblib.dump(f, folder / f"{name}.used.joblib")
    if hasattr(f, "save") and not name.startswith("odd") and "partitioned" not in name:
        f.save(folder / f"{name}.file.parzen")
    return found


def main(version):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(SAVED / f"{version}.tar.xz", "w:xz") as archive:
        folder = Path(folder)
        (folder / "answers.json").write_text(json.dumps({name: written(name, folder) for name in SPECIMENS}))
        for path in sorted(folder.iterdir()):
            member = tarfile.TarInfo(path.name)
            member.size = path.stat().st_size
            archive.addfile(member, io.BytesIO(path.read_bytes()))


if __name__ == "__main__":
    main(sys.argv[1])
