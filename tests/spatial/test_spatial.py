"""The sphere, radial kernels, regions and their files, against formulas, spatstat and the readers of a GIS."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import signal, stats
from sklearn import neighbors
from spatial.land import LAND, normal, on_land

import parzen
from parzen._cli.command import command
from parzen._inference.dependence import find_dependence
from parzen._spatial.emphasis import emphases
from parzen._spatial.widths import _finer_rungs
from parzen._sums.problem import grid_points
from parzen.sklearn import KernelDensity

R = 6371.0088


def vectors(places):
    lon, lat = np.radians(places).T
    return np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]


def total(f, grid):
    values = grid.density * (np.cos(np.radians(grid.axes[1])) * np.radians(R) ** 2 if f.sphere else 1)
    return np.trapezoid(np.trapezoid(values, grid.axes[1]), grid.axes[0])


@pytest.mark.parametrize("bandwidth", [150, 9000])
def test_the_sphere_has_von_mises_fisher_kernels(bandwidth):
    places = np.array([[179.9, 0], [-179.5, 1], [0, 90], [33, -89.5], [350, 10]])
    queries = np.array([[180, 0], [-180, 0], [77, 90], [-147, -89.5], [-10, 11]])
    kernels = [stats.vonmises_fisher(mu, (R / bandwidth) ** 2).pdf(vectors(queries)) for mu in vectors(places)]
    assert_allclose(parzen.kde(places, bandwidth, sphere=True)(queries), np.mean(kernels, axis=0) / R**2, rtol=1e-6)


@pytest.mark.parametrize(
    ("centre", "options"),
    [((180, -20), {}), ((0, 84), {"kernel": "biweight", "half_width": 900}), ((0, 84), {"bandwidth": 5000})],
)
def test_mass_and_draws_on_the_sphere(centre, options):
    f = parzen.kde(centre + normal(100, 2) * [4, 1.5], sphere=True, **options)
    assert total(f, f.grid(200)) == pytest.approx(1, abs=2e-3)
    heights = f(f.sample(20_000, rng=1))
    half = f.hdr(0.5)
    assert np.mean((heights >= half.level) / heights) == pytest.approx(half.area, rel=0.03)


def test_the_quartic_kernel_of_a_gis():
    f = parzen.kde([[500_000.0, 5e6]] * 2, kernel="quartic", half_width=500, radial=True, weights=[3, 4])
    assert_allclose(f.intensity([[500_300, 5e6], [500_400, 5_000_400]]), [7 * 3 / np.pi / 500**2 * 0.64**2, 0])
    assert f.bandwidth == pytest.approx(500 / 8**0.5)
    assert_allclose(f.sample(40_000, rng=0).std(axis=0), f.bandwidth, rtol=0.02)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"])
@pytest.mark.parametrize(("metric", "features"), [("euclidean", 2), ("euclidean", 3), ("haversine", 2)])
def test_scikit_learns_numbers(kernel, metric, features):
    X, queries, weights = normal(400, features) / 3, normal(300, features, seed=1) / 3, np.exp(normal(400))
    options = {"kernel": kernel, "metric": metric, "bandwidth": 0.3}
    ours, theirs = (
        np.exp(model(**options).fit(X, sample_weight=weights).score_samples(queries))
        for model in (KernelDensity, neighbors.KernelDensity)
    )
    assert_allclose(ours, theirs, rtol=2e-6, atol=1e-10)


def test_spatstats_diggle_correction():
    stored = json.loads((Path(__file__).parents[1] / "data" / "spatstat.json").read_text())
    points = np.c_[stored["x"], stored["y"]]
    # spatstat takes each kernel's share from pixels.
    assert_allclose(parzen.kde(points, stored["sigma"], region=LAND).intensity(points), stored["intensity"], rtol=3e-3)


def test_a_rectangles_shares_are_exact():
    points = np.r_[np.random.default_rng(0).uniform(size=(300, 2)), [[0, 0], [1, 0.5]]]
    shares = (stats.norm.cdf(1, points, 0.1) - stats.norm.cdf(0, points, 0.1)).prod(axis=1)
    exact = stats.norm.pdf(points[:, None], points, 0.1).prod(axis=2) @ (1 / shares) / len(points)
    assert_allclose(parzen.kde(points, 0.1, region=shapely.box(0, 0, 1, 1))(points), exact, rtol=1e-6)


@pytest.mark.parametrize("sphere", [False, True])
@pytest.mark.parametrize("kernel", [None, "gaussian", "biweight"])
def test_all_the_mass_is_in_the_region(kernel, sphere):
    points = np.r_[on_land(100), [[0, 0], [5, 0], [3, 4], [12, 4]]]
    f = parzen.kde(points, kernel and (90 if sphere else 0.8), kernel=kernel, region=LAND, sphere=sphere)
    grid = f.grid((400, 301), [(-0.51, 13.52), (-0.53, 8.54)])
    assert total(f, grid) == pytest.approx(1, abs=3e-3)
    assert_allclose(
        grid.density[::7, ::5],
        f(np.dstack(np.meshgrid(*grid.axes, indexing="ij"))[::7, ::5]),
        atol=1e-6 * grid.density.max(),
    )
    assert not f([[3, 2.5], [10.5, 2], [-1, 0]]).any()
    assert shapely.intersects_xy(LAND, f.sample(500, rng=0)).all()


def test_kernels_far_wider_than_the_region_are_flat_and_refuse_to_draw():
    f = parzen.kde(on_land(9), 1e6, region=LAND)
    assert f([1, 1]) == pytest.approx(1 / LAND.area)
    with pytest.raises(ValueError, match="units"):
        f.hdr()


def test_the_default_has_no_dip_at_the_edge():
    even = grid_points([np.arange(0.01, 1, 0.02)] * 2).T
    f = parzen.kde(even, 0.08, adaptive=True, region=shapely.box(0, 0, 1, 1))
    assert_allclose(f([[0, 0.5], [0.05, 0.5], [0.5, 0.5], [0.5, 1]]), 1, atol=0.06)


def test_fitted_weights_restore_a_peak():
    plain = parzen.kde(stats.norm.ppf(grid_points([np.arange(0.5, 40) / 40] * 2).T), 0.5, radial=True)._density
    fitted = replace(plain, emphases=emphases(plain))
    peaks = [np.exp(density.logpdf(np.zeros((2, 1)))).item() * 2 * np.pi for density in (plain, fitted)]
    assert_allclose(peaks, [1 / (1 + 0.5**2), 1], atol=0.02)
    assert fitted.emphases.mean() == pytest.approx(1)


@pytest.mark.parametrize(("spread", "rungs"), [(0.02, 2), (30.0, 0)])
def test_many_rows_narrow_the_kernels_only_for_finer_clusters(spread, rungs):
    points = np.repeat(normal(1000, 2), 6, axis=0) + spread * np.random.default_rng(1).normal(size=(6000, 2))
    density = parzen.kde(points, 0.15 + spread / 4, radial=True, dependence="independent")._density
    density = replace(density, scales=np.repeat(density.scales, 6000), rtol=1e-3)
    assert _finer_rungs(density, find_dependence(density.sample, "independent"), np.ptp(points)) == rungs


def test_held_out_points_decide_whether_weights_are_fitted():
    airports = np.loadtxt(Path(__file__).parents[2] / "examples" / "airports.csv", delimiter=",", skiprows=1)
    assert "weights are fitted" not in str(parzen.kde(airports, sphere=True).summary())
    assert "weights are fitted" in str(parzen.kde(normal(600, 2), radial=True).summary())


def test_compare_sends_maps_to_density_ratio():
    points = normal(30, 2)
    f, frame = parzen.kde(points, 50, sphere=True), geopandas.GeoDataFrame(geometry=shapely.points(points))
    for samples in (f, f), (points, f), ([f, f, f],), (frame, frame):
        with pytest.raises(ValueError, match=r"does not take maps.*density_ratio"):
            parzen.compare(*samples)


def test_a_survey_plot_by_plot_is_no_track_and_a_walk_is_one():
    points = np.random.default_rng(0).uniform(size=(500, 2))
    rows, plots = np.floor(points.T * [[3], [12]])
    survey = points[np.lexsort((np.floor(points[:, 0] * 12) * (-1) ** plots, plots, rows))]
    walk = signal.lfilter([1], [1, -0.95], normal(500, 2), axis=0) / 40 + 0.5
    options = {"bandwidth": 0.1, "region": shapely.box(0, 0, 1, 1)}
    assert parzen.kde(survey, 0.1, radial=True).effective_size < 50
    assert parzen.kde(survey, **options).effective_size == 500
    assert parzen.kde(walk, **options).effective_size < 50


def test_wide_kernels_on_a_detailed_coast_keep_their_mass_inside():
    angles = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    coast = shapely.Polygon(np.c_[np.cos(angles), np.sin(angles)] * (8 + np.sin(60 * angles))[:, None] + [178, 60])
    f = parzen.kde([178, 60] + normal(400, 2).clip(-2, 2) * 2, 400, sphere=True, region=coast)
    assert total(f, f.grid(300)) == pytest.approx(1, abs=1e-3)


def test_a_region_across_the_date_line():
    halves = shapely.box(175, -20, 180, -10) | shapely.box(-180, -20, -175, -10)
    points = np.array([[179.0, -15], [180, -12], [-178, -19], [184, -11]])
    split, whole = (parzen.kde(points, 200, sphere=True, region=r) for r in (halves, shapely.box(175, -20, 185, -10)))
    assert_allclose(split(points), whole(points), rtol=1e-4)
    assert_allclose(split.grid(40).axes[0][[0, -1]], [175, 185])
    assert total(split, split.grid(200)) == pytest.approx(1, abs=1e-3)
    assert not any((ends[0] % 180 == 0).all() for ends in np.transpose(split._density.outline.borders(), (2, 1, 0)))
    assert halves.buffer(1e-9).contains(whole.hdr().geometry)


@pytest.mark.parametrize("radial", [False, True])
def test_a_regions_area(radial):
    region = parzen.kde([[5.0, 7.0]] * 2, 2.0, radial=radial).hdr(0.9)
    assert region.area == pytest.approx(np.pi * 4 * stats.chi2.ppf(0.9, 2), rel=0.015)
    assert shapely.geometry.shape(region).is_valid


@pytest.mark.parametrize("options", [{}, {"radial": True}, {"sphere": True}])
def test_polygons_resolve_small_clusters_far_apart(options):
    bandwidth = 1e-3 * (np.radians(R) if "sphere" in options else 1)
    region = parzen.kde([[0.0, 0], [179.9999, 0], [-70, 0]], bandwidth, **options).hdr(0.9)
    assert region.area == pytest.approx(3 * np.pi * bandwidth**2 * stats.chi2.ppf(0.9, 2), rel=0.03)
    assert region.geometry.is_valid


def test_the_default_of_a_table_has_polygons_in_its_own_units():
    f = parzen.kde(np.exp(normal(150, 2) * 2), scale=["log", "linear"])
    shape = shapely.geometry.shape(f.hdr(0.8))
    assert shape.is_valid
    assert shapely.intersects_xy(shape, f.sample(4000, rng=1)).mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("crs", "centre"), [(3832, [3_339_585, -2e6]), (3031, [0, 0])])
def test_geojson_from_a_projection_crosses_the_date_line_and_holds_a_pole(crs, centre, tmp_path):
    f = parzen.kde(centre + 1e5 * normal(20, 2), 1e5, crs=crs)
    f.hdr(0.9).to_geojson(tmp_path / "f.geojson")
    shape = geopandas.read_file(tmp_path / "f.geojson").geometry[0]
    draws = geopandas.GeoSeries(shapely.points(f.sample(2000, rng=1)), crs=crs).to_crs(4326)
    assert shape.is_valid
    assert draws.intersects(shape).mean() == pytest.approx(0.9, abs=0.025)


def test_geojson_in_degrees_serves_projected_points():
    f = parzen.kde([[500_000, 5_540_000]], 900, crs=32633, region=shapely.box(14.9, 49.9, 15.3, 50.2).__geo_interface__)
    assert f(shapely.Point(500_000, 5_540_000)) == pytest.approx(1 / (2 * np.pi * 900**2))


def test_a_track_has_a_wider_home_range_than_its_points_shuffled():
    track = signal.lfilter([1], [1, -0.97], normal(600, 2), axis=0)
    shuffled = np.random.default_rng(0).permutation(track)
    assert parzen.kde(track, radial=True).hdr().area > 1.2 * parzen.kde(shuffled, radial=True).hdr().area


def test_the_crs_decides_and_travels(tmp_path):
    places = geopandas.GeoDataFrame({"w": [1.0, 3.0]}, geometry=shapely.points([[15, 50], [15.1, 50.1]]), crs=4326)
    border = geopandas.GeoSeries([shapely.box(14.9, 49.9, 15.3, 50.2)], crs=4326)
    globe = parzen.kde(places, 2, weights="w", region=border)
    flat = parzen.kde(places.to_crs(32633), 2000, weights="w", region=border)
    assert (globe.sphere, flat.sphere) == (True, False)
    assert_allclose(flat(places) * 1e6, globe(places), rtol=1e-3)
    for f, epsg in (globe, 4326), (flat, 32633):
        f.grid(200).to_geotiff(tmp_path / "f.tif")
        with rasterio.open(tmp_path / "f.tif") as file:
            assert file.crs.to_epsg() == epsg
            values = file.read(1)
            assert f(file.xy(*np.unravel_index(values.argmax(), values.shape))) == pytest.approx(values.max(), 1e-5)
        f.hdr(0.9).to_geojson(tmp_path / "f.geojson")
        read = geopandas.read_file(tmp_path / "f.geojson")
        assert read.is_valid.all() and places.within(read.geometry[0]).all()
        assert read.to_crs(32633).area[0] == pytest.approx(read["area"][0] * (1e6 if f.sphere else 1), rel=0.01)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.geojson", "f.tif"]


def test_it_saves_pickles_and_draws(tmp_path):
    points = np.r_[on_land(60), 7 + normal(60, 2) / 8 - [0, 5]]
    f = parzen.kde(points, region=LAND.__geo_interface__, sphere=True)
    f.save(tmp_path / "f.parzen")
    for copy in parzen.load(tmp_path / "f.parzen"), pickle.loads(pickle.dumps(f)):
        assert_allclose(copy(points), f(points), rtol=1e-6)
        assert copy.summary() == f.summary() and copy.region.equals(LAND)
    assert f.adaptive
    assert parzen.plot(parzen.kde([[0, 60]], 50, sphere=True), rug=True).get_aspect() == pytest.approx(2, 0.01)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[40, 120], [41, 121]], {"sphere": True}, "2 latitudes .* swapped"),
        ({"lat": [1, 2], "lon": [3, 4]}, {"sphere": True}, "swapped"),
        ({"decimalLatitude": [1, 2], "start_lng": [3, 4]}, {"sphere": True}, "swapped"),
        ([[1, 1]], {"crs": "nowhere"}, "no known coordinate"),
        ([[5e5, 1], [6e5, 2]], {"sphere": True}, "projected"),
        ([[1, 1], [3, 3], [20, 1]], {"region": LAND}, "2 of 3 points lie outside"),
        ([[2, 12], [1, 9]], {"region": LAND}, "seem swapped"),
        ([[1, 1]], {"region": shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])}, "not valid"),
        ([[1, 1]], {"region": shapely.Point(1, 1)}, "must hold polygons"),
        ([[1, 1]], {"region": 3}, "region must be"),
        ([[1, 1]] * 3, {"radial": True}, "one place"),
        (normal(9, 3), {"sphere": True}, "2 columns"),
        (normal(9, 2), {"radial": True, "bandwidth": [1, 2]}, "one number"),
        (normal(9, 2), {"radial": True, "bounds": (-9, 9)}, "bounds= does not combine"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        parzen.kde(data, **options)


def test_the_command_does_the_whole_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points = on_land(50)
    np.savetxt("quakes.csv", points, delimiter=",", header="lon,lat", comments="")
    Path("coast.geojson").write_text(shapely.to_geojson(LAND))

    def run(*more):
        return CliRunner().invoke(command, ["quakes.csv", "lon", "lat", "--sphere", "--region", "coast.geojson", *more])

    for target in "heat.tif", "range.geojson", "map.png":
        result = run("--bandwidth", "100", "-o", target)
        assert result.exit_code == 0, result.output
    with rasterio.open("heat.tif") as file:
        assert next(file.sample([(7, 2)]))[0] == pytest.approx(
            parzen.kde(points, 100, sphere=True, region=LAND)([7, 2]), 0.01
        )
    assert_allclose(geopandas.read_file("range.geojson")["mass"], [0.95, 0.5], atol=1e-3)
    assert json.loads(run("--json", "--at", "3,3").output)["at"][0]["density"] == 0
    assert run("--bandwidth", "100", "--crs", "EPSG:4269", "-o", "f.parzen").exit_code == 0
    assert parzen.load("f.parzen").crs == "EPSG:4269"
    assert "input file" in run("-o", "coast.geojson").output
    assert "--log does not combine" in run("--log").output
