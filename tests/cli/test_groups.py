"""--by is the library's ``by``, and reaches its layouts."""

import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import parzen
from parzen._cli.command import command

FILE = Path(__file__).parents[2] / "examples" / "penguins.csv"


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(command, list(map(str, arguments)), **options)
    assert result.exit_code == status, result.output
    return result


def test_the_table_and_the_estimates_are_the_librarys():
    g = parzen.kde(pl.read_csv(FILE)["body_mass_g", "species", "sex"].drop_nulls(), by=["species", "sex"])
    arguments = (FILE, "body_mass_g", "--by", "species", "--by", "sex", "--at", 4000)
    assert "\n".join(g.summary().split("\n")[:8]) in run(*arguments).stdout
    found = json.loads(run(*arguments, "--json").stdout)["estimates"]
    assert {tuple(e["group"]): e["at"][0]["density"] for e in found} == pytest.approx(
        {k: f(4000) for k, f in g.items()}
    )


def test_a_constant_group_is_kept():
    table = "x,g\n" + "".join(f"{i * i % 17 / 3},a\n" for i in range(12)) + "2,b\n"
    found = json.loads(run("-", "x", "--by", "g", "--json", input=table).stdout)["estimates"]
    assert [(e["group"], e["n"]) for e in found] == [("a", 12), ("b", 1)]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ("--by sex --split --order median --orientation horizontal", "n = 73"),
        ("--layout stacked --height count", "count per unit"),
        ("--layout filled", "share"),
        ("--cumulative", "cumulative probability"),
        ("bill_length_mm --layout scatter", "<!-- density"),
    ],
)
def test_layouts(tmp_path, options, shown):
    run(FILE, "body_mass_g", "--by", "species", "--bandwidth", "scott", *options.split(), "-o", tmp_path / "p.svg")
    assert shown in (tmp_path / "p.svg").read_text()


def test_a_layout_needs_a_picture():
    assert "--layout is for a picture" in run(FILE, "body_mass_g", "--layout", "violins", status=1).stderr


def test_with_no_column_named_the_columns_are_ranked():
    ranking = json.loads(run(FILE, "--by", "sex", "--json").stdout)["ranking"]
    assert (len(ranking), ranking[-1]["column"]) == (5, "year")
    assert ranking[0]["distance"] > 0.25 > ranking[-1]["distance"]
    assert run(FILE, "--by", "sex").stdout.splitlines()[-5].endswith("p < 0.001")


def test_the_estimate_is_saved_with_its_groups(tmp_path):
    path = tmp_path / "f.parzen"
    wanted = parzen.kde(pl.read_csv(FILE)["body_mass_g", "sex"], by="sex", nan_policy="omit")
    run(FILE, "body_mass_g", "--by", "sex", "-o", path)
    assert parzen.load(path).summary() == wanted.summary()
    run(FILE, "body_mass_g", "-o", path)
    assert parzen.load(path).n == 342
    assert "name a COLUMN" in run(FILE, "-o", path, status=1).stderr
