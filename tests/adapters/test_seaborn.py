"""With a bandwidth method the pictures are seaborn's; without one they are parzen's default."""

import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import parzen
from parzen.seaborn import kdeplot, violinplot

PENGUINS = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")
PENGUINS["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(PENGUINS["flipper_length_mm"], "D")
MASS, BILL = "body_mass_g", "bill_length_mm"


@pytest.fixture
def sns():
    yield pytest.importorskip("seaborn")
    plt.close("all")


def drawn(function, *data, **options):
    return function(*data, ax=Figure().subplots(), **options)


def assert_same_picture(ours, theirs):
    shapes = [
        [line.get_xydata() for line in ax.lines if len(line.get_xdata())]
        + [c.levels if hasattr(c, "levels") else np.vstack([p.vertices for p in c.get_paths()]) for c in ax.collections]
        for ax in (ours, theirs)
    ]
    for own, other in zip(*shapes, strict=True):
        scale = np.abs(other).max(axis=0) + 1e-9
        assert_allclose(own / scale, other / scale, atol=1e-5)
    labels = [
        (ax.get_xlabel(), ax.get_ylabel(), [t.get_text() for t in ax.get_legend().texts] if ax.get_legend() else None)
        for ax in (ours, theirs)
    ]
    assert labels[0] == labels[1]


@pytest.mark.parametrize(
    "options",
    [
        {"x": MASS, "hue": "species"},
        {"y": MASS, "hue": "year", "common_norm": False, "fill": True, "bw_method": 0.2, "bw_adjust": 1.5},
        {"x": MASS, "hue": "sex", "multiple": "stack", "weights": BILL, "bw_method": "silverman"},
        {"x": MASS, "hue": "species", "multiple": "fill", "hue_order": ["Gentoo", "Adelie"], "cut": 0},
        {"x": MASS, "hue": "species", "hue_order": ["Gentoo", "Adelie"], "common_grid": True, "gridsize": 50},
        {"x": MASS, "cumulative": True, "clip": (3500, None), "gridsize": 30},
        {"x": MASS, "log_scale": True, "bw_method": lambda fit: fit.n**-0.3},
        {"x": MASS, "log_scale": 2, "clip": (11.5, 12.5)},
        {"x": "day"},
        {"x": MASS, "weights": BILL},
        {"x": PENGUINS[MASS][:100], "hue": "sex"},
        {"x": MASS, "y": BILL, "gridsize": 8, "cumulative": True, "levels": [0.2, 0.6]},
        {"data": PENGUINS[[BILL, "bill_depth_mm", "sex"]]},
        {"data": PENGUINS[MASS]},
        {"x": MASS, "y": BILL, "gridsize": 60, "levels": [0.1, 0.5]},
        {"x": MASS, "y": BILL, "gridsize": 60, "hue": "sex", "fill": True, "thresh": 0.2},
        {"x": MASS, "y": BILL, "gridsize": 60, "hue": "sex", "common_norm": False, "log_scale": (True, False)},
    ],
)
def test_densities_are_seaborns(sns, options):
    options = {"data": PENGUINS, "bw_method": "scott"} | options
    assert_same_picture(drawn(kdeplot, **options), drawn(sns.kdeplot, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"x": "species", "y": MASS},
        {"x": MASS, "y": "species", "hue": "sex", "inner": "quart", "cut": 0, "common_norm": True},
        {"x": "species", "y": MASS, "hue": "sex", "split": True, "gap": 0.1, "density_norm": "count", "inner": "quart"},
        {"x": "species", "y": MASS, "hue": "species", "order": ["Gentoo", "Emperor", "Adelie"], "inner": None},
        {"x": "year", "y": MASS, "native_scale": True, "log_scale": True, "density_norm": "width", "width": 0.5},
        {"y": "year", "x": MASS, "orient": "h", "formatter": lambda year: f"{year % 2}", "inner": None},
        {"x": "sex", "y": MASS, "inner": "stick", "split": True},
        {"x": "year", "y": MASS, "native_scale": True, "log_scale": (True, False), "inner": None},
        {"x": "species", "y": "day", "inner": None},
        {"x": MASS, "fill": False, "bw_method": 0.1},
        {"data": PENGUINS[[BILL, "bill_depth_mm"]]},
    ],
)
def test_violins_are_seaborns(sns, options):
    options = {"data": PENGUINS, "bw_method": "scott"} | options
    assert_same_picture(drawn(violinplot, **options), drawn(sns.violinplot, **options))


def test_without_a_method_the_curves_are_the_default():
    g = parzen.kde(PENGUINS[[BILL, "species"]], by="species", nan_policy="omit")
    ax = drawn(kdeplot, pl.from_pandas(PENGUINS), x=BILL, hue="species", hue_order=list(g))
    for line, f in zip(ax.lines[::-1], g.values(), strict=True):
        x, y = line.get_data()
        assert_allclose(y, f.pdf(x) * f.n / g.n, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"common_grid": True}])
def test_the_curves_of_heavy_tails_are_the_default(rng, options):
    values, labels = rng.pareto(1, 3000), np.arange(3000) % 2
    ax = drawn(kdeplot, x=values, hue=labels, common_norm=False, **options)
    for line, f in zip(ax.lines[::-1], parzen.kde(values, by=labels).values(), strict=True):
        x, y = line.get_data()
        assert_allclose(y, f.pdf(x), atol=1e-6 * y.max())


def test_the_default_shows_point_masses_and_keeps_to_its_bounds(rng):
    spending = np.r_[np.zeros(400), rng.exponential(100, 600)]
    curve, stem = (ax := drawn(kdeplot, spending)).lines
    assert (curve.get_xdata()[0], stem.get_xdata()[0], ax.texts[0].get_text()) == (0, 0, "40% at 0")
    assert np.trapezoid(*curve.get_data()[::-1]) == pytest.approx(0.6, abs=0.01)
    ax = drawn(violinplot, y=spending, inner=None)
    assert (ax.collections[0].get_paths()[0].vertices[:, 1].min(), list(ax.lines[0].get_ydata())) == (0, [0, 0])


@pytest.mark.parametrize("values", [lambda z: np.r_[z, 1e6], lambda z: z + 1.7e9])
def test_far_values_leave_the_curve_whole(rng, values):
    x, y = drawn(kdeplot, values(rng.normal(size=1000))).lines[0].get_data()
    is_near = np.abs(x - x[y.argmax()]) < 4
    assert np.trapezoid(y[is_near], x[is_near]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("method", [None, "scott"])
def test_data_with_no_spread(method):
    with pytest.warns(parzen.ParzenWarning, match="no spread"):
        assert not drawn(kdeplot, [2.0, 2.0], bw_method=method).lines
    assert list(drawn(violinplot, y=[2.0, 2.0], bw_method=method).lines[0].get_ydata()) == [2, 2]
    assert not drawn(kdeplot, [np.nan], bw_method=method).lines


def test_seaborns_grids(sns):
    rows = PENGUINS.dropna()
    grid = sns.FacetGrid(rows, col="sex", hue="species").map(kdeplot, MASS, fill=True).add_legend()
    assert ([len(ax.collections) for ax in grid.axes.flat], len(grid.legend.texts)) == ([3, 3], 3)
    grid = sns.FacetGrid(rows, col="sex").map(violinplot, "species", MASS, order=["Gentoo", "Adelie"])
    assert [len(ax.collections) for ax in grid.axes.flat] == [2, 2]
    grid = sns.JointGrid(rows, x=MASS, y=BILL, hue="sex").plot_marginals(kdeplot)
    assert grid.ax_marg_y.lines[0].get_ydata().mean() == pytest.approx(45, abs=5)
    grid = sns.FacetGrid(rows, col="sex").map_dataframe(kdeplot, x=MASS, y=BILL, bw_method="scott", gridsize=30)
    assert [len(ax.collections) for ax in grid.axes.flat] == [1, 1]
    grid = sns.PairGrid(rows, vars=[BILL, "bill_depth_mm"], hue="sex", palette="deep")
    grid.map_diag(kdeplot).map_offdiag(kdeplot, bw_method="scott", gridsize=30).add_legend()
    assert (len(grid.diag_axes[0].lines), len(grid.axes[1, 0].collections), len(grid.legend.texts)) == (2, 2, 2)
    assert grid.diag_axes[0].lines[-1].get_color() == sns.color_palette("deep")[0]


def test_a_name_has_one_place_on_shared_axes():
    left, right = Figure().subplots(1, 2, sharex=True)
    for ax, island in ((left, "Biscoe"), (right, "Dream")):
        violinplot(PENGUINS[PENGUINS["island"] == island], x="species", y=MASS, ax=ax)
    assert [label.get_text() for label in left.get_xticklabels()] == ["Adelie", "Gentoo", "Chinstrap"]
    assert (right.lines[-1].get_xdata()[0], left.get_xlim()) == (2, (-0.5, 2.5))


def test_the_default_keeps_needles_and_barcodes_out_of_the_picture(rng):
    ax = drawn(kdeplot, np.r_[rng.normal(size=700), rng.normal(2, 0.005, 300)])
    assert ax.get_ylim()[1] < 2 < ax.lines[0].get_ydata().max()
    assert ax.texts[0].get_text().startswith("peak")
    ax = drawn(kdeplot, rng.integers(0, 365, 100_000) + rng.normal(0.5, 0.1, 100_000))
    x, y = ax.lines[0].get_data()
    assert y[(x > 10) & (x < 355)] == pytest.approx(1 / 365, rel=0.2)
    assert ax.get_ylim()[0] == 0


def test_a_far_row_leaves_the_defaults_contours_whole(rng):
    x, y = np.c_[rng.normal(size=(2, 400)), [1e6, 0]]
    (contours,) = drawn(kdeplot, x=x, y=y, levels=[0.5], gridsize=50).collections
    assert np.hypot(*contours.get_paths()[0].vertices.T) == pytest.approx(np.sqrt(2 * np.log(2)), rel=0.3)


def test_filled_contours_keep_their_shades_with_alpha():
    (contours,) = drawn(kdeplot, PENGUINS, x=MASS, y=BILL, bw_method=0.5, gridsize=20, fill=True, alpha=0.5).collections
    assert (np.diff(contours.get_facecolor()[:, 0]) < 0).all()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (kdeplot, {"x": MASS, "shade": True}, "shade.*use fill"),
        (kdeplot, {"x": MASS, "kernel": "cos"}, "does not support kernel"),
        (kdeplot, {"x": MASS, "y": BILL, "banana": 1}, "does not support banana"),
        (kdeplot, {"x": "mass"}, "x='mass' names no column"),
        (kdeplot, {"x": "species"}, "x must be a vector of numbers"),
        (kdeplot, {"x": MASS, "multiple": "dodge"}, "multiple='dodge'"),
        (violinplot, {"x": MASS, "scale": "count"}, "scale.*use density_norm"),
        (violinplot, {"x": MASS, "hue": "sex", "palette": {"male": "red"}}, "no colour for"),
    ],
)
def test_what_is_not_supported_is_named(function, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        drawn(function, PENGUINS, **options)


def test_seaborn_is_not_needed():
    code = "import sys; sys.modules['seaborn'] = None; import parzen.seaborn as s; s.violinplot(x=[1, 2, 4])"
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)
