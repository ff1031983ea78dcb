"""What a map has in common with any estimate, against its own draws and refits."""

import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose
from spatial.land import LAND, normal, on_land

import parzen

SPOTS = np.r_[[7, 2] + normal(120, 2) / 4, [0, 4] + np.abs(normal(120, 2, seed=1)) / 4]
POINTS = np.random.default_rng(0).permutation(np.r_[on_land(120), SPOTS])
OPTIONS = {
    "flat": {"radial": True},
    "quartic": {"radial": True, "kernel": "quartic", "half_width": 1.2},
    "region": {"region": LAND},
    "sphere": {"sphere": True, "bandwidth": 50, "region": LAND},
}


@pytest.fixture(scope="module", params=OPTIONS)
def f(request):
    return parzen.kde(POINTS, **OPTIONS[request.param])


def test_it_has_every_method_of_an_estimate(f):
    assert not [name for name in dir(parzen.KDE) if name[0] != "_" and not hasattr(f, name)]


def test_probabilities_and_moments_are_those_of_draws(f):
    draws, x = f.sample(30_000, rng=1), [6.9, 4.2]
    assert_allclose([f.cdf(x), f.sf(x)], [(draws <= x).all(axis=1).mean(), (draws > x).all(axis=1).mean()], atol=0.008)
    assert_allclose(f.cdf([[np.inf, np.inf], [-np.inf, 0], [np.nan, 0]]), [1, 0, np.nan], atol=2e-4)
    assert_allclose([f.mean(), f.std()], [draws.mean(axis=0), draws.std(axis=0)], atol=0.05)
    assert f.entropy() == pytest.approx(-f.logpdf(draws).mean(), abs=0.03)


def test_the_two_hot_spots_are_the_significant_modes(f):
    modes = f.modes()
    found = modes.x[modes.significant]
    assert_allclose(found[found[:, 0].argsort()], [[0.15, 4.2], [7, 2]], atol=0.2)
    assert_allclose(f(modes.x), modes.density, rtol=1e-5)


def test_moments_across_the_date_line():
    f = parzen.kde([[179, 0], [-177, 0]], 111.195, sphere=True)
    assert_allclose([f.mean(), f.std()], [[-179, 0], [5**0.5, 1]], atol=0.02)
    assert f.cdf([-179, 0]) == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize("name", ["quartic", "sphere"])
@pytest.mark.parametrize("kind", ["weights", "counts"])
def test_leaving_one_out_is_a_refit(name, kind):
    sizes = np.arange(len(POINTS)) % 3 + 1
    logs = parzen.kde(POINTS, **OPTIONS[name], **{kind: sizes}).loo_logpdf()
    for row in 0, 1:
        rest = sizes - (np.arange(len(sizes)) == row) * (1 if kind == "counts" else sizes)
        assert logs[row] == pytest.approx(
            parzen.kde(POINTS, **OPTIONS[name], **{kind: rest}).logpdf(POINTS[row]), abs=1e-5
        )


def test_intervals_hold_an_even_density_up_to_the_edge():
    f = parzen.kde(on_land(1200), 0.25, region=LAND)
    x = shapely.get_coordinates(shapely.segmentize(LAND.buffer(-1e-3, join_style="mitre"), 0.6))
    each, band = f.confidence_interval(x), f.confidence_band(x)
    assert np.mean((each.low < 1 / LAND.area) & (1 / LAND.area < each.high)) > 0.9
    assert ((band.low < 1 / LAND.area) & (1 / LAND.area < band.high)).all()
    assert np.std((each.estimate - 1 / LAND.area) / np.sqrt(np.mean(each.stderr**2))) == pytest.approx(1, abs=0.25)
    assert f.confidence_interval([3, 2.5]).high == 0


def test_whole_gaussians_have_slices_and_the_rest_say_why_not():
    radial, product = parzen.kde(POINTS, 0.5, radial=True), parzen.kde(POINTS, 0.5)
    assert radial.marginal(0).ppf(0.3) == pytest.approx(product.marginal(0).ppf(0.3))
    assert radial.conditional({0: 7}).mean() == pytest.approx(product.conditional({0: 7}).mean())
    assert_allclose(radial.derivative([7, 1]), product.derivative([7, 1]))
    with pytest.raises(ValueError, match=r"a marginal needs .* is on the sphere"):
        parzen.kde(POINTS, 50, sphere=True).marginal(0)
