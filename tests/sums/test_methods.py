"""Every method, forced by name, with and without the compiled loops."""

import math
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from sums.problems import LOG_KERNELS, SHAPES, assert_logs_close, exact_logs, problem, scales_for

import parzen
from parzen._geometry.domain import Domain
from parzen._geometry.images import Geometry, SlopeCorrection
from parzen._kernels.categories import CategoryKernel
from parzen._sample import Sample
from parzen._sums import budget, updating
from parzen._sums.factors import Factor, Integral
from parzen._sums.kernel_sum import evaluate, kernel_sum
from parzen._sums.plan import METHODS, plan
from parzen._sums.problem import Mesh, Moments, Problem, Sources, grid_points

GAUSSIAN = parzen.kernel("gaussian")
RTOL = 1e-6


def plain_problem(name, dimension, is_warm, shape="normal", signed=False, mesh=False, rows=3000, count=300, **options):
    sample, targets = problem(shape, dimension, rows, count, weighted=True)
    weights = sample.weights * np.where(np.arange(rows) % 3, 1, -0.5) if signed else None
    factors = tuple(Factor(parzen.kernel(name).density, float(s)) for s in scales_for(name, dimension, 0.3))
    if mesh:
        targets = Mesh([np.linspace(-3, 2.2, size) for size in ((201,), (23, 18), (7, 6, 9))[dimension - 1]])
    return Problem(Sources(sample, weights, is_warm), factors, targets, RTOL, of_peak=mesh, **options)


def with_categories(p, columns):
    """The problem with codes of three categories in these columns."""
    points, targets, factors = p.sample.columns.copy(), p.points.copy(), list(p.factors)
    for j in columns:
        points[j], targets[j] = np.floor(points[j] * 5) % 3, np.floor(targets[j] * 5) % 3
        factors[j] = Factor(CategoryKernel("aitchison_aitken", 3, 0.2).density, 1.0, is_discrete=True)
    return replace(p, sources=p.sources.derived(points, p.sources.weights), targets=targets, factors=tuple(factors))


def with_geometry(p, kind):
    """The problem on the unit square, with its kernels reflected or wrapped."""
    correction = SlopeCorrection((0.4, -0.3), 0.1, 0.2, 0.9) if kind == "corrected" else None
    geometry = Geometry(Domain(0.0, 1.0, kind == "wrapped"), correction)
    factors = tuple(f._replace(scale=f.scale / 3, geometry=geometry) for f in p.factors)
    sources = p.sources.derived(special.ndtr(p.sample.columns), p.sources.weights)
    return replace(p, sources=sources, targets=special.ndtr(p.points) * (1 - 1e-9), factors=factors)


def every_term(p):
    """The sums and the sums of their terms' sizes, shaped as the problem's outputs, from each term in turn."""
    gaps = p.points[:, :, None] - p.sample.columns[:, None]
    if p.metric:
        gaps = np.linalg.norm(gaps, axis=0, keepdims=True)
        gaps = 2 * np.arcsin(np.minimum(gaps / 2, 1)) if p.metric == "arc" else gaps
    if p.cholesky is not None:
        gaps = np.einsum("ij,jmn->imn", np.linalg.inv(p.cholesky), gaps)
    columns = []
    for j, (factor, y) in enumerate(zip(p.factors, p.sample.columns[: p.dimension], strict=True)):
        parts = [(gaps[j], 1.0)]
        for image in factor.geometry.images(0.0, 1.0, 4.0) if factor.geometry else ():
            parts.append((p.points[j][:, None] - image.of(y), factor.geometry.weights(image, y)))
        columns.append([(gap / factor.scale, factor.profile(gap, factor.scale) * weight) for gap, weight in parts])

    def product(powers):
        terms = np.ones(gaps.shape[1:])
        for j, power in enumerate(powers):
            series = p.moments.coefficients[j, power - 1, :, :, None] if power else np.ones((1, 1, 1))
            terms *= sum(k * sum(c * u**d for d, c in enumerate(series)) for u, k in columns[j])
        if p.skipped is not None:
            terms[np.arange(p.count), p.skipped] = 0
        return terms

    weights = np.ones(p.sample.rows) if p.sources.weights is None else p.sources.weights
    plain = product([0] * p.dimension)
    sizes = np.abs(weights) @ np.abs(plain).T
    if p.moments is None:
        return weights @ plain.T, sizes
    # Terms are cut off where the kernel has faded, and a polynomial is larger there.
    outputs = [product(powers).T for powers in p.moments.powers]
    return np.array([weights @ o for o in outputs]), np.array(
        [np.abs(weights) @ np.abs(o) + 50 * sizes for o in outputs]
    )


def own_rows(p):
    return replace(p, targets=p.sample.columns[:, :300].copy(), skipped=np.arange(300))


def in_the_tails(p):
    return replace(p, targets=np.vstack([np.r_[-3.9, 4.3:6:11j], p.points[1:, :12]]))


def in_the_bulk(p):
    """Rows close enough together for a few targets to repay bins over them all."""
    sources = p.sources.derived(p.sample.columns / 8, p.sources.weights)
    return replace(p, sources=sources, targets=np.sin(p.points) / 4)


def radial(p, stretch=1.0):
    return replace(p, factors=(p.factors[0]._replace(scale=p.factors[0].scale * stretch),), metric="straight")


def on_the_sphere(p):
    points, targets = (x / np.linalg.norm(x, axis=0) for x in (p.sample.columns, p.points))
    return replace(radial(p), sources=p.sources.derived(points, p.sources.weights), targets=targets, metric="arc")


def as_integrals(p):
    return replace(p, factors=tuple(factor._replace(profile=GAUSSIAN.cumulative) for factor in p.factors))


def with_outputs(p, per_target=False):
    """Two rows of weights, and three moments."""
    rng = np.random.default_rng(1)
    weights = np.array([p.sample.weights, rng.normal(size=p.sample.rows)])
    basis = rng.normal(size=(p.dimension, 2, 3, p.count)) if per_target else None
    powers = np.array([[0] * p.dimension, [1] + [0] * (p.dimension - 1), [2] * p.dimension])
    return replace(p, sources=Sources(p.sample, weights, p.sources.is_warm), moments=Moments(powers, basis))


CASES = {
    "gram": [("gaussian", 1), ("gaussian", 5)],
    "direct": [("gaussian", 1), ("laplace", 2), ("biweight", 3)],
    "separable": [("gaussian", 2, "mesh"), ("epanechnikov", 3, "mesh")],
    "aligned_cells": [("gaussian", 1, "mesh"), ("laplace", 1, "mesh"), ("logistic", 1, "mesh")],
    "gauss_transform": [("gaussian", 1), ("logistic", 1), ("gaussian", 1, "mesh")],
    "proxy_treecode": [("gaussian", 1), ("logistic", 1)],
    "updating": [(name, 1) for name in ("uniform", "triangular", "epanechnikov", "biweight", "tricube", "cosine")],
    "treecode": [("gaussian", 1), ("laplace", 1), ("triweight", 1), ("cosine", 1, own_rows)],
    "linear_binning": [("epanechnikov", 1, in_the_bulk), ("laplace", 1)],
    "chebyshev": [
        ("gaussian", 2, "mesh"),
        ("logistic", 2, "mesh"),
        ("gaussian", 2, lambda p: replace(p, of_peak=True)),
    ],
    "spreading": [("laplace", 1, "mesh"), ("gaussian", 2, "mesh"), ("uniform", 2, "mesh"), ("gaussian", 3, "mesh")],
    "gridding": [("gaussian", 2), ("gaussian", 3)],
    "gaussian_blocks": [("gaussian", 2), ("gaussian", 6), ("gaussian", 3, own_rows)],
    "blocks": [("gaussian", 2), ("epanechnikov", 2), ("laplace", 5), ("logistic", 2, own_rows)],
    "whitening": [("gaussian", 2, lambda p: replace(p, cholesky=np.array([[2.0, 0.0], [-1.5, 0.7]])))],
    "images": [
        (name, dimension, lambda p, kind=kind: with_geometry(p, kind))
        for name, dimension in (("gaussian", 1), ("epanechnikov", 1), ("gaussian", 2))
        for kind in ("reflected", "wrapped", "corrected")
    ],
    "own_term": [("gaussian", 1, own_rows), ("biweight", 2, own_rows)],
    "separately": [("gaussian", 1, with_outputs), ("biweight", 1, with_outputs), ("gaussian", 2, with_outputs)],
    "tails": [
        ("triweight", 1, in_the_tails),
        *[("gaussian", dimension, as_integrals, in_the_tails) for dimension in (1, 3)],
    ],
    "contingency_table": [("gaussian", 2, lambda p: with_categories(p, [0, 1]))],
    "by_category": [("gaussian", 2, lambda p: with_categories(p, [1]))],
    "product": [("gaussian", 3, radial), ("gaussian", 2, "mesh", radial), ("biweight", 1, radial)],
    "radial_direct": [("laplace", 2, radial, own_rows), ("cosine", 3, on_the_sphere)],
    "radial_blocks": [("logistic", 2, radial, own_rows), ("biweight", 4, radial), ("gaussian", 3, on_the_sphere)],
    "arc_gaussians": [("gaussian", 3, on_the_sphere)],
    "stamps": [("tricube", 2, "mesh", radial)],
    "chords": [("biweight", 2, "mesh", radial)],
    "disc_convolution": [("biweight", 2, "mesh", lambda p: radial(p, 4))],
}
for name in ("direct", "blocks"):
    CASES[name] += [("gaussian", 2, lambda p, kind=kind: with_geometry(p, kind)) for kind in ("wrapped", "corrected")]
    CASES[name] += [
        ("epanechnikov", 2, lambda p: with_outputs(with_geometry(p, "corrected"))),
        ("gaussian", 3, lambda p: with_outputs(with_geometry(p, "reflected"), per_target=True)),
        ("biweight", 2, lambda p: with_outputs(p, per_target=True)),
    ]
CASES["gaussian_blocks"].append(("gaussian", 4, lambda p: with_outputs(p, per_target=True)))
CASES["separately"].append(("gaussian", 1, lambda p: with_outputs(with_geometry(p, "wrapped"), per_target=True)))


def test_every_method_has_a_case():
    assert set(CASES) == set(METHODS)


@pytest.mark.parametrize(("is_warm", "signed"), [(True, False), (True, True), (False, False), (False, True)])
@pytest.mark.parametrize(("method", "index"), [(name, k) for name, cases in CASES.items() for k in range(len(cases))])
def test_a_method_meets_the_tolerance_wherever_it_answers(method, index, is_warm, signed):
    name, dimension, *changes = CASES[method][index]
    signed &= method not in ("linear_binning", "disc_convolution", "arc_gaussians")
    p = plain_problem(name, dimension, is_warm, signed=signed, mesh="mesh" in changes)
    for change in filter(callable, changes):
        p = change(p)
    chosen = METHODS[method]
    assert chosen.cost(p) < math.inf
    found = (chosen.run(p, evaluate) if chosen.is_reduction else chosen.run(p)).values()
    exact, sizes = every_term(p)
    is_answered = ~np.isnan(found)
    assert is_answered.mean() > (0.6 if chosen.certificate else 0.999)
    allowed = RTOL * (sizes.max() if p.of_peak else sizes) + 1e-290
    assert (np.abs(found - exact) <= allowed)[is_answered].all()
    assert (np.abs(evaluate(p, method).values() - exact) <= allowed).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("method", ["gauss_transform", "proxy_treecode", "gridding", "gaussian_blocks", "gram"])
def test_gaussian_certificates_hold_on_hard_shapes(method, shape):
    dimension = 1 if method in ("gauss_transform", "proxy_treecode") else 2
    p = plain_problem("gaussian", dimension, True, shape)
    found = kernel_sum(p.sources, p.factors, p.points, rtol=RTOL, method=method).logs()
    assert_logs_close(found, exact_logs(p.sample, p.scales, LOG_KERNELS["gaussian"], p.points), RTOL)


@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["uniform", "epanechnikov", "triweight"])
def test_updating_in_batches_agrees_with_the_treecode(name, shape, is_warm, monkeypatch):
    monkeypatch.setattr(updating, "BATCH", 128)
    kernel, (sample, targets) = parzen.kernel(name), problem(shape, 1, 4000, 1000, weighted=len(shape) % 2)
    targets[0, 100:300] = np.round(targets[0, 100:300] * 4) / 4  # With tied data, edges fall on points.
    for profile in (kernel.density, kernel.cumulative, kernel.survival):
        found, exact = (
            kernel_sum(Sources(sample, is_warm=is_warm), [Factor(profile, 0.5)], targets, rtol=rtol, method=method)
            for rtol, method in ((RTOL, "updating"), (0.0, "treecode"))
        )
        assert_logs_close(found.logs(), exact.logs(), RTOL)


@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize("far", [2.0**47, 2.0**51, -(2.0**52), 2.0**53, 1e20, -9.96921e36])
@pytest.mark.parametrize("method", [name for name, cases in CASES.items() if cases[0][1:] == (1,)] + ["blocks"])
def test_points_where_floats_are_as_sparse_as_the_kernel_is_wide(method, far, is_warm):
    rng = np.random.default_rng(0)
    sample = Sample.of(np.r_[rng.normal(size=300), far + 2 * rng.normal(size=400)])
    targets = sample.columns[:, ::3].copy()
    for name, *_ in (case for case in CASES[method] if case[1] == 1 or method == "blocks"):
        factors = [Factor(parzen.kernel(name).density, 0.7)]
        found = kernel_sum(Sources(sample, is_warm=is_warm), factors, targets, rtol=RTOL, method=method)
        assert_logs_close(found.logs(), exact_logs(sample, [0.7], LOG_KERNELS[name], targets), RTOL)


@pytest.mark.parametrize("method", ["images", "blocks", "direct"])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("dimension", [1, 2])
def test_integrals_from_the_end_of_a_domain(dimension, upper, method):
    p = with_geometry(plain_problem("gaussian", dimension, True, rows=500), "reflected")
    integral = Integral(GAUSSIAN.cumulative, GAUSSIAN.survival, float(upper), upper)
    targets, terms = p.points.clip(1e-3, 1 - 1e-3), 1.0
    for factor, x, y in zip(p.factors, targets, p.sample.columns, strict=True):
        places = np.array([y, -y, 2 - y, y + 2, y - 2])[:, None]
        below, at_end = (special.ndtr((at - places) / factor.scale) for at in (x[:, None], float(upper)))
        terms = terms * np.abs(below - at_end).sum(axis=0)
    factors = [factor._replace(integral=integral) for factor in p.factors]
    found = kernel_sum(p.sources, factors, targets, rtol=RTOL, method=method).values()
    np.testing.assert_allclose(found, terms @ p.sample.weights, rtol=1e-4)
    np.testing.assert_allclose(found, terms @ p.sample.weights, rtol=0, atol=RTOL * p.sample.total)


def large_problem(name, dimension, rows, targets, is_warm=True):
    rng = np.random.default_rng(0)
    if not isinstance(targets, int):
        targets = Mesh([np.linspace(-5, 5, size) for size in targets])
    else:
        targets = rng.normal(size=(dimension, targets))
    factors = (Factor(parzen.kernel(name).density, rows ** (-1 / (dimension + 4))),) * dimension
    sources = Sources(Sample.of(rng.normal(size=(dimension, rows))), is_warm=is_warm)
    return Problem(sources, factors, targets, RTOL, of_peak=isinstance(targets, Mesh), asked=np.prod(targets.shape))


@pytest.mark.parametrize(
    ("name", "dimension", "rows", "targets", "method"),
    [
        ("gaussian", 1, 200, 200, "gram"),
        ("gaussian", 1, 300_000, 100_000, "gauss_transform"),
        ("gaussian", 1, 300_000, (1024,), "aligned_cells"),
        ("epanechnikov", 1, 300_000, 10_000, "updating"),
        ("epanechnikov", 1, 300_000, 1, "treecode"),
        ("laplace", 1, 300_000, 300_000, "linear_binning"),
        ("gaussian", 2, 300_000, (256, 256), "chebyshev"),
        ("gaussian", 2, 50_000, 50_000, "gridding"),
        ("gaussian", 3, 50_000, 50_000, "gridding"),
        ("gaussian", 3, 100_000, (64, 64, 64), "spreading"),
        ("gaussian", 8, 20_000, 5000, "gaussian_blocks"),
    ],
)
def test_the_planner_takes_a_quick_method_that_answers_most_targets(name, dimension, rows, targets, method):
    """Otherwise the sweeps would pass on the direct methods alone, and large problems would crawl."""
    p = large_problem(name, dimension, rows, targets)
    assert plan(p)[0] == method
    assert np.isnan(METHODS[method].run(p).totals).mean() < 0.05


@pytest.mark.parametrize("name", ["gaussian", "epanechnikov", "laplace"])
@pytest.mark.parametrize(("dimension", "targets"), [(1, 1000), (1, (1024,)), (2, 1000), (2, (128, 128)), (6, 100)])
def test_a_small_problem_does_not_wait_for_the_loops(name, dimension, targets):
    assert not METHODS[plan(large_problem(name, dimension, 1000, targets, is_warm=False))[0]].needs_loops


def test_the_shares_of_each_tolerance_add_up_to_at_most_one():
    tables = [vars(shares) for shares in vars(budget).values() if isinstance(shares, budget.Shares)]
    assert len(tables) > 10
    assert max(sum(shares.values()) for shares in tables) <= 1


def test_a_mesh_has_its_shape_after_the_outputs():
    p = with_outputs(plain_problem("gaussian", 2, True, mesh=True))
    found = kernel_sum(p.sources, p.factors, p.targets, rtol=RTOL, moments=p.moments).values()
    at_nodes = kernel_sum(p.sources, p.factors, grid_points(p.axes), rtol=0, moments=p.moments).values()
    assert found.shape == (3, 2, 23, 18)
    np.testing.assert_allclose(found.reshape(3, 2, -1), at_nodes, atol=1e-5 * at_nodes.max())


def test_the_loops_stay_within_their_arrays(tmp_path):
    """The cases above, with every index checked. Vector loads are not: their arrays have spare entries."""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", __file__, "-k", "True-False or batches"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-2000:]
