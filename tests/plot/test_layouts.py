"""Each layout of groups, read back from the axes; and pictures that used to mislead."""

import itertools
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import parzen
from parzen._plot.detail import without_confetti
from parzen._plot.shapes import place_text

PENGUINS = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv").dropna()
MASS = PENGUINS["body_mass_g"]
SPECIES = parzen.kde(MASS, "scott", by=PENGUINS["species"])
PAIRS = parzen.kde(MASS, "scott", by=PENGUINS[["species", "sex"]])
SIZES = PENGUINS["species"].value_counts().sort_index().tolist()


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(labels):
    return [label.get_text() for label in labels]


def quartile_lines(ax):
    return [line for line in ax.lines if line.get_gid() == "quartiles"]


def test_groups_are_named_in_the_legend(ax):
    legend = SPECIES.plot(ax).get_legend()
    assert (legend.get_title().get_text(), texts(legend.get_texts())) == ("species", list(SPECIES))


def test_counts_are_areas(ax):
    areas = [np.trapezoid(*line.get_data()[::-1]) for line in SPECIES.plot(ax, height="count").lines]
    assert areas == pytest.approx(SIZES, rel=0.01)


def test_vertical_curves(ax):
    heights, values = SPECIES.plot(ax, orientation="vertical").lines[0].get_data()
    assert heights == pytest.approx(SPECIES["Adelie"].pdf(values))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("density", "body_mass_g")


def test_a_cumulative_curve_jumps_at_a_point_mass(ax, rng):
    f = parzen.kde(np.r_[np.zeros(300), rng.normal(1, 1, 700)])
    x, y = f.plot(ax, cumulative=True).lines[0].get_data()
    assert y[x != 0] == pytest.approx(f.cdf(x[x != 0]), abs=1e-5)
    assert np.ptp(y[x == 0]) == pytest.approx(0.3)


def test_a_stack_adds_up_to_the_density_of_all(ax):
    x, top = SPECIES.plot(ax, layout="stacked").lines[0].get_data()
    assert top == pytest.approx(sum(f.n * f.pdf(x) for f in SPECIES.values()) / len(MASS), abs=1e-3 * top.max())


def test_filled_curves_are_shares(ax):
    x, last = SPECIES.plot(ax, layout="filled").lines[-1].get_data()
    assert last == pytest.approx(
        SIZES[2] * SPECIES["Gentoo"].pdf(x) / sum(f.n * f.pdf(x) for f in SPECIES.values()), abs=1e-3
    )
    assert ax.get_ylim() == (0, 1)


@pytest.mark.parametrize("orientation", ["vertical", "horizontal"])
def test_every_violin_has_its_width_quartiles_and_size(ax, orientation, rng):
    groups = {"large": rng.normal(0, 1, 5000), "small": rng.normal(-3, 3, 12)}
    g = parzen.kde(np.concatenate(list(groups.values())), by=np.repeat(list(groups), [5000, 12]))
    g.plot(ax, layout="violins", orientation=orientation, order="median")
    along = int(orientation == "vertical")
    for line, name in zip(quartile_lines(ax), ["small", "large"], strict=True):
        assert line.get_data()[along] == pytest.approx(np.quantile(groups[name], [0.25, 0.5, 0.75]))
    small, large = (np.ptp(body.get_paths()[0].vertices[:, 1 - along]) for body in ax.collections)
    assert small == pytest.approx(large)
    assert "n = 5,000" in " ".join(texts([*ax.get_xticklabels(), *ax.texts]))


def test_split_violins_have_a_side_each(ax):
    PAIRS.plot(ax, split=True)
    sides = [body.get_paths()[0].vertices[:, 0] for body in ax.collections]
    assert [side.max() for side in sides[::2]] == [side.min() for side in sides[1::2]] == [0, 1, 2]
    assert (ax.get_xlabel(), texts(ax.get_legend().get_texts())) == ("species", ["sex:", "female", "male"])


def test_an_order_picks_groups(ax):
    SPECIES.plot(ax, layout="ridges", order=["Gentoo", "Adelie"])
    assert texts(ax.get_yticklabels()) == ["Adelie", "Gentoo"]
    ax = PAIRS.plot(Figure().subplots(), layout="overlay", order=["Gentoo"])
    assert texts(ax.get_legend().texts) == ["Gentoo, female", "Gentoo, male"]


@pytest.mark.parametrize("rows", [300, 120_000])
def test_a_scatter_is_coloured_by_density(ax, rng, rows):
    f = parzen.kde(rng.normal(size=(rows, 2)), 0.3)
    (dots,) = f.plot(ax, layout="scatter").collections
    assert len(dots.get_array()) > 0.99 * rows
    assert np.allclose(dots.get_array(), f.pdf(dots.get_offsets().data), 5e-3)
    assert (np.diff(dots.get_array()) >= 0).all()


def test_a_heat_map(ax, rng):
    f = parzen.kde(rng.normal(size=(300, 2)) * [1, 5], [0.3, 2])
    (mesh,) = f.plot(ax, layout="heatmap", cmap="magma").collections
    corners = mesh.get_coordinates().data
    assert np.allclose(mesh.get_array(), f.pdf((corners[1:, 1:] + corners[:-1, :-1]) / 2), atol=1e-6)
    assert (mesh.get_cmap().name, len(ax.figure.axes)) == ("magma", 2)


def test_detail_finer_than_a_pixel_is_averaged(ax, rng):
    hours = 24 * rng.integers(0, 365, 100_000) + rng.normal(13, 3, 100_000)
    f = parzen.kde(np.datetime64("2013-01-01") + (3600 * hours).astype("m8[s]"), np.timedelta64(1, "h"))
    _, y = f.plot(ax).lines[0].get_data()
    assert y[20:-20] == pytest.approx(1 / 365, rel=0.2)
    assert "period" in ax.texts[0].get_text()


def test_a_towering_peak_does_not_flatten_the_others(ax, rng):
    groups = [rng.normal(5, 1, 30), rng.normal(6, 1, 30), [5.013, 5.021]]
    parzen.plot(dict(enumerate(map(parzen.kde, groups))), ax)
    assert min(line.get_ydata().max() for line in ax.lines) > 0.4 * ax.get_ylim()[1]
    assert any(text.startswith("peak") for text in texts(ax.texts))


@pytest.mark.parametrize("layout", ["overlay", "stacked", "ridges", "violins"])
def test_a_needle_does_not_flatten_the_rest(ax, rng, layout):
    parzen.kde(np.r_[rng.normal(size=700), rng.normal(2, 0.005, 300)]).plot(ax, layout=layout, orientation="horizontal")
    x, y = ax.lines[0].get_data()
    assert np.abs(y[np.abs(x) < 0.2]).max() > 0.07 * np.ptp(ax.get_ylim())
    assert any("peak" in text for text in texts(ax.texts))


def test_a_needle_does_not_leave_the_other_rows_dark(ax, rng):
    rows = np.r_[rng.normal(size=(700, 2)), rng.normal(2, 0.01, (300, 2))]
    (dots,) = parzen.kde(rows, 0.1).plot(ax, layout="scatter").collections
    assert np.ma.median(dots.norm(dots.get_array())) > 0.4
    (dots,) = parzen.kde(rows, 0.1).plot(Figure().subplots(), layout="scatter", vmax=2, norm="log").collections
    assert dots.get_clim() == (0.002, 2)


def test_confetti_is_joined_and_clean_contours_are_left_alone(rng):
    squares = np.linspace(-4, 4, 200) ** 2
    clean = np.exp(-np.add.outer(squares, squares) / 2)
    assert without_confetti(clean, lambda _: [0.05, 0.5]) is clean
    joined = without_confetti(clean * rng.gamma(10, 0.1, clean.shape), lambda _: [0.05, 0.5])
    assert np.abs(joined - clean).max() < 0.3 and np.mean((joined > 0.5) != (clean > 0.5)) < 0.01


@pytest.mark.parametrize(
    ("value", "span", "text"),
    [
        (2.999998987, 25, "3"),
        (-9999.0, 5, "-9,999"),
        (2007.0, 3, "2007"),
        (1234567.0, 1e8, "1,234,567"),
        (1e6 + 0.25, 2, "1,000,000.25"),
    ],
)
def test_a_point_mass_is_named_as_finely_as_the_axis_shows(value, span, text):
    assert place_text(value, span) == text


def test_many_distribution_functions_are_overlaid(ax):
    assert len(PAIRS.plot(ax, cumulative=True).get_legend().texts) == 6


def test_panels_name_their_numbers():
    axes = parzen.kde(MASS, "scott", by=PENGUINS["year"]).plot(Figure().subplots(1, 3), layout="panels")
    assert axes[0].get_title() == "year = 2007"
    assert len({ax.get_ylim() for ax in axes}) == 1


def test_the_groups_of_pandas_and_polars_keep_their_names(ax):
    parzen.plot(PENGUINS.groupby("species")["body_mass_g"].apply(parzen.kde), ax, cmap="Set2")
    assert (ax.get_xlabel(), ax.get_legend().get_title().get_text()) == ("body_mass_g", "species")
    assert ax.lines[1].get_color() == mpl.colormaps["Set2"](1)
    parts = pl.from_pandas(PENGUINS).group_by("species")
    ax = parzen.plot({key: parzen.kde(rows["body_mass_g"], "scott") for key, rows in parts}, Figure().subplots())
    assert sorted(texts(ax.get_legend().get_texts())) == list(SPECIES)


@pytest.mark.parametrize("layout", ["overlay", "ridges", "violins", "filled"])
def test_a_small_picture_is_clear(layout):
    g = parzen.kde(MASS, "scott", by=PENGUINS["species"] + " penguins of the Palmer Archipelago", scale="log")
    ax = g.plot(Figure((3.4, 2.4)).subplots(), layout=layout)
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    ticks = [label.get_window_extent() for label in ax.get_xticklabels() if low <= label.get_position()[0] <= high]
    assert not any(first.overlaps(second) for first, second in itertools.pairwise(ticks))
    assert min(label.get_window_extent().x0 for label in ax.get_yticklabels()) >= 0
    if legend := ax.get_legend():
        box = legend.get_window_extent()
        assert box.x1 <= ax.figure.bbox.x1
        assert not any(box.count_contains(ax.transData.transform(line.get_xydata())) for line in ax.lines)


@pytest.mark.parametrize("spread", [0.15, 0.5, 0.8])
def test_the_ticks_of_a_log_axis_have_room(rng, spread):
    ax = parzen.kde(rng.lognormal(10, spread, 300), "scott", scale="log").plot(Figure((4.5, 3)).subplots())
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    ticks = [label.get_window_extent() for label in ax.get_xticklabels() if low <= label.get_position()[0] <= high]
    assert len(ticks) > 1 and not any(first.overlaps(second) for first, second in itertools.pairwise(ticks))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "heatmap"}, "needs two columns"),
        ({"split": True}, "two groups"),
        ({"split": True, "layout": "ridges"}, "goes with violins"),
        ({"layout": "violins", "cumulative": True}, "show densities"),
        ({"layout": "stacked", "band": True}, "a band"),
        ({"height": "counts"}, "height='counts'"),
        ({"order": ["Emperor"]}, "Emperor"),
        ({"palette": "Set2"}, "palette= is neither"),
    ],
)
def test_what_does_not_combine_is_refused(ax, options, message):
    with pytest.raises(ValueError, match=message):
        SPECIES.plot(ax, **options)
