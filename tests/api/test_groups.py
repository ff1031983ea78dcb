"""``by``: the groups' labels, their estimates, their table and their grids."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import parzen
from parzen._storage.archive import write_archive

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": rng.normal(size=600), "side": rng.choice(["right", "left"], 600), "size": rng.choice([10, 2, 3], 600)}
)
TABLE["x"] += TABLE["size"] / 4
X = np.linspace(-3, 6, 40)


def by_group(*groups, **options):
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return parzen.kde(np.concatenate(groups), by=labels, **options)


@pytest.mark.parametrize("smoothing", [{"bandwidth": "sj"}, {"adaptive": False}, {"kernel": "biweight"}])
def test_named_smoothing_gives_each_groups_own_estimate(smoothing):
    weights = rng.random(600)
    g = parzen.kde(TABLE[["x", "side"]], by="side", weights=weights, **smoothing)
    assert list(g) == ["left", "right"]
    for label, f in g.items():
        rows = TABLE["side"] == label
        assert_allclose(f.pdf(X), parzen.kde(TABLE["x"][rows], weights=weights[rows], **smoothing).pdf(X), 1e-6)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: parzen.kde(TABLE, by=["side", "size"]),
        lambda: parzen.kde(TABLE["x"], by=[TABLE["side"][::-1], TABLE["size"]]),
        lambda: parzen.kde(TABLE["x"], by=TABLE[["side", "size"]]),
        lambda: parzen.kde(TABLE, by=[TABLE["side"], "size"]),
        lambda: parzen.kde(TABLE.groupby(["side", "size"])),
        lambda: parzen.kde(TABLE.assign(y=0).groupby(["side", "size"])["x"]),
        lambda: parzen.kde(TABLE.assign(y=0).groupby(["side", "size"], as_index=False)[["x"]]),
        lambda: parzen.kde(pl.from_pandas(TABLE), by=("side", "size")),
        lambda: parzen.kde(pl.from_pandas(TABLE).group_by("side", "size")),
        lambda: parzen.kde(TABLE.to_dict("list"), by=["side", "size"]),
    ],
)
def test_every_way_to_give_the_groups_agrees(fit):
    g = fit()
    assert (g.by, g.names) == (("side", "size"), ("x",))
    assert list(g) == [(side, size) for side in ("left", "right") for size in (2, 3, 10)]
    rows = TABLE.query("side == 'left' and size == 10")["x"]
    assert g["left", 10].n == len(rows)
    assert g["left", 10].mean() == pytest.approx(rows.mean(), abs=0.05)


def test_labels_keep_their_type_and_order():
    x = rng.normal(size=6)
    ordered = pd.Categorical(list("bacbab"), ["c", "b", "unused", "a"], ordered=True)
    days = np.array(["2024-02-01", "2024-01-01"] * 3, "M8[D]")
    assert list(parzen.kde(x, by=ordered)) == ["c", "b", "a"]
    assert list(parzen.kde(x, by=days)) == [dt.date(2024, 1, 1), dt.date(2024, 2, 1)]
    assert list(parzen.kde(x, by=[True, False] * 3)) == [False, True]
    assert list(parzen.kde(x, by=[1, "a"] * 3)) == [1, "a"]
    assert list(parzen.kde(x, by=np.array([2**62 + 1, 2**62, 0] * 2))) == [0, 2**62, 2**62 + 1]
    assert list(parzen.kde(TABLE[["x"]], by=TABLE["x"] > 0)) == [False, True]
    assert list(parzen.kde(TABLE.groupby(["side"])["x"])) == ["left", "right"]


def test_missing_values_and_labels_are_counted():
    table = {"x": [1.0, np.nan, 2, 4, 5, 7, 8, np.nan], "g": ["a", "a", "a", None, "b", "b", "b", "c"]}
    g = parzen.kde(table, by="g", nan_policy="omit", weights=[1, 1, 1, 1, 1, 1, 0, 1])
    assert {label: (f.n, f.dropped) for label, f in g.items()} == {"a": (2, 1), "b": (2, 0)}
    assert (g.n, g.dropped) == (4, 3)


def test_the_mapping_is_read_only_and_pickles():
    g = parzen.kde(TABLE[["x", "side"]], by="side")
    with pytest.raises(TypeError):
        g["left"] = None
    assert_allclose(pickle.loads(pickle.dumps(g))["left"].pdf(X), g["left"].pdf(X), 1e-6)
    assert repr(g) == "GroupedKDE(n=600, columns=['x'], by='side', groups=2)"


def test_a_tiny_group_leans_on_the_others():
    g = by_group(rng.normal(5, 1, 30), rng.normal(6, 1, 30), [5.013, 5.021], [4.0], [7.0, 7.0, 7.0])
    peaks = g.grid().density.max(axis=1)
    assert peaks[2:].max() < 4 * peaks[:2].min()


def test_tiny_groups_of_two_columns_lean_too():
    rows = np.r_[np.random.default_rng(1).normal(size=(100, 2)), [[0.013, 0.02], [0.021, 0.01], [1, 1]]]
    peaks = parzen.kde(rows, by=[0] * 100 + [1, 1, 2]).grid(100).density.max(axis=(1, 2))
    assert peaks.max() < 10 * peaks[0]


def test_a_large_tight_group_stays_tight():
    g = by_group(rng.normal(0, 1, 1000), rng.normal(0, 1, 1000), rng.normal(0, 0.001, 500))
    assert g[2].std() == pytest.approx(0.001, rel=0.15)


def test_small_groups_have_the_columns_masses_and_bounds():
    spending = np.r_[np.zeros(500), rng.exponential(100, 1500)]
    g = by_group(spending, [0, 3.0, 40, 90], [2.0, 50, 70], [0.0, 0.0])
    assert [f.point_masses.probability.tolist() for f in g.values()] == [[0.25], [0.25], [], [1.0]]
    assert [f.cdf(-1e-9) for f in g.values()] == [0] * 4
    assert g[3].ppf(0.9) == 0


def test_small_groups_of_a_positive_column_stay_positive():
    large, small = np.random.default_rng(1).gamma(6, size=60), [0.9, 4.0, 11.0]
    assert parzen.kde(np.r_[large, small]).bounds == (None, None)
    g = by_group(large, small)
    assert [(f.bounds, f.cdf(0)) for f in g.values()] == [((0, None), 0)] * 2
    free = by_group(large, small, bounds=(None, None))[1]
    assert free.cdf(0) > 0.01
    assert_allclose(g[1].pdf(small), free.pdf(small) / (1 - free.cdf(0)), 1e-5)
    assert by_group(np.r_[large, -0.1], small)[1].cdf(0) > 0.01


def test_zeros_on_a_log_scale():
    g = by_group(np.r_[np.zeros(100), rng.lognormal(size=300)], [0.0, 0.0], [0.0, 1, 2, 3], scale="log")
    assert [f.cdf(0) for f in g.values()] == pytest.approx([0.25, 1, 0.25])
    assert "at 0" in g.summary()


def test_no_group_shows_the_columns_rounding():
    g = by_group(*(np.round(rng.normal(0, 2, size)) for size in (5000, 300, 40, 12)))
    whole = np.arange(-2.0, 3)
    for f in g.values():
        assert f.pdf(whole).sum() == pytest.approx((f.pdf(whole - 0.5) + f.pdf(whole + 0.5)).sum() / 2, rel=0.08)


def test_a_group_without_spread_takes_the_pooled_bandwidth():
    x = rng.normal(size=50)
    with pytest.warns(parzen.ParzenWarning, match="all the rows is used for 1: .*zero spread"):
        g = by_group(x, [2.0, 2.0], bandwidth="scott", adjust=2)
    assert g[1].bandwidth == pytest.approx(parzen.kde(np.r_[x, 2, 2], "scott", adjust=2).bandwidth)


def test_the_summary_is_one_table_of_plain_numbers():
    table = pd.DataFrame({"price": rng.lognormal(9.5, 0.4, 400), "cut": ["a", "b\x1b"] * 200})
    title, header, first, second, *_ = parzen.kde(table, by="cut").summary().split("\n")
    prices = table["price"][::2]
    figures = [200, prices.mean(), prices.std(), *prices.quantile([0.05, 0.25, 0.5, 0.75, 0.95])]
    assert title == "Kernel density estimates of price, by cut"
    assert header.split() == ["cut", "n", "mean", "sd", "5%", "25%", "median", "75%", "95%"]
    assert first.split() == ["a", *(f"{figure:,.0f}" for figure in figures)]
    assert second.split()[0] == r"b\x1b"


def test_the_summary_of_dates_and_of_several_columns():
    days = np.datetime64("2024-03-01") + rng.integers(0, 90, 600).astype("m8[D]")
    assert "2024-04-" in parzen.kde(days, by=TABLE["side"]).summary()
    rows = parzen.kde(TABLE, "scott", by="size").summary().split("\n")[2:8]
    assert [row.split()[:2] for row in rows] == [[name, size] for name in ("x", "side") for size in ("2", "3", "10")]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_grids_become_tidy_frames_and_xarray(frame):
    g = parzen.kde(frame(TABLE), by=["side", "size"])
    grid = g.grid(size=300)
    tidy = grid.to_frame()
    assert type(tidy) is type(frame(TABLE))
    assert (list(tidy.columns), len(tidy)) == (["side", "size", "x", "density"], 1800)
    part = pd.DataFrame(tidy if frame is pd.DataFrame else tidy.to_dict()).query("side == 'right' and size == 3")
    assert_allclose(part["density"], g["right", 3].pdf(part["x"]), atol=1e-6)
    assert_allclose(grid.to_xarray().sel(side="right", size=3), part["density"])
    assert_allclose(grid.to_xarray().integrate("x"), 1, atol=1e-4)
    assert_allclose(grid["right", 3].to_frame()["density"], part["density"])


def test_a_grid_of_two_columns_becomes_a_frame():
    f = parzen.kde({"density": rng.normal(size=50), "y": rng.normal(size=50)}, 0.5)
    grid = f.grid(size=[20, 30])
    tidy = grid.to_frame()
    assert_allclose(tidy["density"], f.pdf(tidy[["density_", "y"]].to_numpy()), atol=1e-6)
    assert grid.to_xarray().dims == ("density_", "y")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TABLE, {"by": "sied"}, "by='sied' names no column"),
        (TABLE, {"by": ["side", "sied"]}, "by='sied' names no column"),
        (TABLE["x"].to_numpy(), {"by": "side"}, "no names"),
        (TABLE[["side"]], {"by": "side"}, "none to estimate"),
        (TABLE["x"], {"by": ["a", "b"]}, "2 labels, but the data have 600 rows"),
        ([1.0, 2, 3], {"by": ["a", None, "a"]}, "1 of 3 labels are missing"),
        (TABLE.groupby("side"), {"by": "size"}, "grouped already"),
        (TABLE["x"], {"by": TABLE["side"], "bandwidth": "scot"}, "not a known rule"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(ValueError, match=message):
        parzen.kde(data, **options)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda record: record["groups"].clear(), "no group"),
        (lambda record: record["groups"].append(record["groups"][0]), "two have one label"),
        (lambda record: record.update(by={"object": ("a", "b")}), "lacks a part"),
        (lambda record: record["groups"][0].update(estimate=parzen.normal([1, 2])._record()), "no kernel estimate"),
    ],
)
def test_a_damaged_file_of_groups_is_refused(tmp_path, change, fault):
    groups = [{"label": {"object": label}, "estimate": parzen.kde([1, 2], 1.0)._record()} for label in "ab"]
    change(record := {"kind": "groups", "by": {"object": (None,)}, "dropped": 0, "groups": groups})
    write_archive(record, tmp_path / "f")
    with pytest.raises(ValueError, match=fault):
        parzen.load(tmp_path / "f")


def test_a_level_of_the_index_gives_groups():
    values = TABLE.set_index("side")["x"]
    for g in (parzen.kde(values, 1.0, by="side"), parzen.kde(values.groupby(level=0), 1.0)):
        assert (g.by, list(g)) == (("side",), ["left", "right"])


def test_rows_that_pandas_puts_in_no_group_are_dropped():
    g = parzen.kde(pd.DataFrame({"x": [1.0, 2, 3], "k": ["a", None, "a"]}).groupby("k"), 1.0)
    assert (g.n, g.dropped) == (2, 1)


def test_compare_takes_a_group_by():
    wanted = parzen.compare({side: rows["x"] for side, rows in TABLE.groupby("side")}, draws=99)
    for grouped in (TABLE.groupby("side")["x"], pl.from_pandas(TABLE)["side", "x"].group_by("side")):
        assert repr(parzen.compare(grouped, draws=99)) == repr(wanted) == f"Comparison({wanted.summary()})"
