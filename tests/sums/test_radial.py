"""Kernels of the distance, against every term."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sums.problems import LOG_KERNELS, SHAPES, assert_logs_close, problem

import parzen
from parzen._sample import Sample
from parzen._sums.disc_convolution import disc_convolution, error_envelope, lattice_axes
from parzen._sums.factors import Factor
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.plan import METHODS, plan
from parzen._sums.problem import Mesh, Problem, Sources, grid_points


def on_mesh(name, points, weights, radius, axes):
    sources = Sources(Sample.of(points, weights), is_warm=True)
    factors = (Factor(parzen.kernel(name).density, radius),)
    return Problem(sources, factors, Mesh(axes), 1e-6, of_peak=True, metric="straight")


def every_term(name, p):
    terms = parzen.kernel(name)(cdist(grid_points(p.axes).T, p.sample.columns.T) / p.factors[0].scale)
    return terms.sum(axis=1) if p.sample.weights is None else terms @ p.sample.weights


@pytest.mark.parametrize(("name", "shape"), [*zip(LOG_KERNELS, [*SHAPES] * 2, strict=True)])
def test_the_tree_keeps_its_digits_in_gaps_and_far_tails(name, shape):
    sample, targets = problem(shape, 3, 600, 200, weighted=True)
    exact = logsumexp(LOG_KERNELS[name](cdist(targets.T, sample.columns.T), 0.6) + np.log(sample.weights), axis=1)
    factors = [Factor(parzen.kernel(name).density, 0.6)]
    found = kernel_sum(Sources(sample), factors, targets, rtol=1e-6, metric="straight", method="radial_blocks")
    assert_logs_close(found.logs(), exact, 1e-6)


@pytest.mark.parametrize(
    ("method", "name"),
    [("stamps", "uniform"), ("stamps", "cosine"), *(("chords", k) for k in ("epanechnikov", "biweight", "triweight"))],
)
def test_discs_on_any_mesh(method, name):
    rng = np.random.default_rng(0)
    for shape, radius, half_side in zip(SHAPES, (0.3, 500, 0.5, 1.25, 0.4), (4, 1, 2, 4.375, 0.5), strict=True):
        axes = [np.linspace(-half_side, half_side, 71), np.linspace(-0.5, 1.5, 17)]
        p = on_mesh(name, SHAPES[shape](rng, (2, 900)), rng.random(900) if len(shape) % 2 else None, radius, axes)
        found, exact = METHODS[method].run(p).values(), every_term(name, p)
        assert np.abs(found - exact).max() <= 1e-11 * exact.max()
        beyond = cdist(p.points.T, p.sample.columns.T).min(axis=1) > radius * 1.001
        assert not found[beyond].any()


@pytest.mark.parametrize("ratio", [1, 2 / 3, 0.5, 0.2])
def test_the_envelope_covers_the_error_of_cubic_interpolation(ratio):
    rng = np.random.default_rng(0)
    count, spacing, steps = 40_000, 1 / 50, np.arange(-1.0, 3)
    radii = np.r_[1 + spacing * rng.uniform(-4, 4, count // 2), rng.random(count // 2)]
    angles, (u, v) = rng.uniform(0, 7, count), rng.random((2, count))
    x = radii * np.cos(angles) + spacing * (steps[:, None, None] - u)
    y = radii * np.sin(angles) + spacing * ratio * (steps[:, None] - v)
    across, along = (np.linalg.solve(np.vander(steps).T, np.vander(t, 4).T) for t in (u, v))
    shares = across[:, None] * along
    errors = (shares * np.maximum(1 - x**2 - y**2, 0) ** 2).sum(axis=(0, 1)) - np.maximum(1 - radii**2, 0) ** 2
    assert (np.abs(errors) <= (shares * error_envelope(x, y, (spacing, spacing * ratio))).sum(axis=(0, 1))).all()


@pytest.mark.parametrize("step", [1e-9, 0.013, 0.5])
def test_the_convolution_adds_the_rows_beyond_its_lattice(step):
    rng = np.random.default_rng(0)
    points = np.round(rng.standard_t(4, (2, 20_000)) / 3 / step) * step
    p = on_mesh("biweight", points, rng.random(20_000), 1.0, [np.linspace(-4, 3, 120), np.linspace(-2, 4, 90)])
    (found, excess), exact = disc_convolution(p, lattice_axes(p, 0.03)), METHODS["chords"].run(p).values()
    assert np.abs(found.values() - exact).max() <= excess * 1e-6 * exact.max()
    assert (excess <= 1) == (step < 0.5)


@pytest.mark.parametrize("scale", [0.002, 0.05, 2.0])
def test_gaussians_of_the_arc_keep_their_digits_all_over_the_sphere(scale):
    rng = np.random.default_rng(0)
    points, targets = rng.normal([[3], [0], [0]], rng.choice([0.03, 1], 1501), (3, 1501)), rng.normal(size=(3, 203))
    points, targets = (x / np.linalg.norm(x, axis=0) for x in (points, targets))
    sample = Sample.of(points, np.exp(rng.normal(0, 3, 1501)))
    arcs = 2 * np.arcsin(cdist(targets.T, points.T) / 2)
    exact = logsumexp(LOG_KERNELS["gaussian"](arcs, scale) + np.log(sample.weights), axis=1)
    factors = [Factor(parzen.kernel("gaussian").density, scale)]
    found = kernel_sum(Sources(sample), factors, targets, rtol=1e-6, metric="arc", method="arc_gaussians")
    assert_logs_close(found.logs(), exact, 1e-6)


def test_the_convolution_refines_a_lattice_that_just_fails():
    points = np.round(np.random.default_rng(0).uniform(-2, 2, (2, 100_000)) * 25) / 25 + np.arange(100_000) * 1e-12
    p = on_mesh("biweight", points, None, 1.0, [np.linspace(-2.5, 2.5, 406)] * 2)
    assert disc_convolution(p, lattice_axes(p, 0.0))[1] > 1
    found, exact = (METHODS[method].run(p).values() for method in ("disc_convolution", "chords"))
    assert np.abs(found - exact).max() <= 1e-6 * exact.max()


def test_rounded_points_share_their_chords():
    points = np.round(np.random.default_rng(0).normal(size=(2, 300_000)), 1)
    assert plan(on_mesh("biweight", points, None, 0.7, [np.linspace(-6, 6, 1024)] * 2))[0] == "chords"


def test_the_convolution_declines_a_few_heavy_points():
    p = on_mesh("biweight", np.array([[0.013, 0.4], [0.0, 0.27]]), None, 1.0, [np.linspace(-1.2, 1.2, 90)] * 2)
    assert np.isnan(METHODS["disc_convolution"].run(p).totals).all()


@pytest.mark.parametrize(("radius", "method"), [(0.001, "stamps"), (0.2, "chords"), (3.0, "disc_convolution")])
def test_a_quartic_grid_takes_the_route_for_its_radius(radius, method):
    points = np.random.default_rng(0).normal(size=(2, 300_000))
    assert plan(on_mesh("biweight", points, None, radius, [np.linspace(-7, 7, 1024)] * 2))[0] == method
