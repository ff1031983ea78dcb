"""The command with --given."""

import numpy as np
import polars as pl
import pytest
from cli.test_command import FAITHFUL, run, summary

import parzen


@pytest.fixture
def sales(tmp_path):
    rng = np.random.default_rng(0)
    shop = rng.choice(["=a", "b"], 300)
    day = np.datetime64("2024-01-01") + np.arange(300)
    price = np.exp(np.arange(300) / 100 + (shop == "b") + 0.1 * rng.normal(size=300))
    pl.DataFrame({"day": day, "shop": shop, "price": [None, *price[1:].tolist()]}).write_csv(tmp_path / "sales.csv")
    return tmp_path / "sales.csv"


def test_it_reports_the_librarys_quantiles():
    found = summary(FAITHFUL, "eruptions", "--given", "waiting", "--at", 55, "--at", 80)
    d = parzen.conditional_kde(pl.read_csv(FAITHFUL), "eruptions").given([55, 80])
    assert [row["x"] for row in found["at"]] == [55, 80]
    np.testing.assert_allclose([row["mean"] for row in found["at"]], d.mean())
    np.testing.assert_allclose([row["quantiles"]["0.95"] for row in found["at"]], d.ppf(0.95))


def test_it_prints_a_table_and_a_rising_fan():
    lines = run(FAITHFUL, "eruptions", "--given", "waiting").stdout.splitlines()
    assert ["waiting", "mean", "5%", "25%", "50%", "75%", "95%"] in [line.split() for line in lines]
    medians = [line.index("█") for line in lines if "█" in line and "median" not in line]
    assert medians[0] > medians[-1] + 30


def test_dates_labels_logs_and_files(sales, tmp_path):
    options = ("price", "--given", "day", "--given", "shop", "--log")
    found = summary(sales, *options, "--at", "2024-04-10,b")
    assert (found["dropped"], found["at"][0]["x"]) == (1, ["2024-04-10", "b"])
    assert found["at"][0]["quantiles"]["0.5"] == pytest.approx(np.exp(2), rel=0.05)
    assert "shop = " in run(sales, *options, "-o", tmp_path / "fan.svg").stdout
    assert "median" in (tmp_path / "fan.svg").read_text()
    run(sales, "price", "--given", "shop", "-o", tmp_path / "m.parzen")
    assert parzen.load(tmp_path / "m.parzen").predictors == ("shop",)
    run(sales, "price", "--given", "shop", "-o", tmp_path / "fan.csv")
    assert sorted(pl.read_csv(tmp_path / "fan.csv")["shop"]) == ["'=a", "b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--given day", "one COLUMN"),
        ("price --given price", "named twice"),
        ("shop --given price", "holds labels"),
        ("price --given day --by shop", "another --given"),
        ("price --given day --no-adaptive", "does not go with"),
        ("price --given day --given shop --at 2024-01-05", "one value for each"),
        ("price --given shop --at c", "category 'c'"),
    ],
)
def test_mistakes_are_named(sales, arguments, message):
    assert message in run(sales, *arguments.split(), status=1).stderr
