"""From a sample and its options to an estimate, for data in memory, a sketch or a Dask partition."""

from __future__ import annotations

import numbers
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from parzen._adaptive.column import find_domain, fit_smooth_part, with_log_zeros
from parzen._adaptive.several import adapted
from parzen._api.estimate import KDE
from parzen._boundary import with_edges
from parzen._column.masses import LOG_ZERO, Masses
from parzen._column.ties import Ties, find_ties, with_far_codes, with_stays
from parzen._density.mixture import AnyKernel, Component, Mixture
from parzen._errors import ParzenWarning
from parzen._inputs.schema import Schema
from parzen._inputs.smoothing import Smoothing
from parzen._kernels.continuous import Kernel
from parzen._sample import Sample


def is_smoothing_named(bandwidth: Any, kernel: Any, half_width: Any, covariance: Any, boundary: str) -> bool:
    return boundary == "reflect" or any(option is not None for option in (bandwidth, kernel, half_width, covariance))


def is_adaptive(adaptive: bool | None, is_named: bool, kernels: tuple[AnyKernel, ...]) -> bool:
    """What the option comes to. Left out, it is True for one continuous column whose smoothing is not named."""
    if adaptive is None:
        return not is_named and len(kernels) == 1 and isinstance(kernels[0], Kernel)
    if adaptive not in (False, True):
        raise ValueError(f"adaptive={adaptive!r} must be True or False")
    return bool(adaptive)


def without_log_zeros(sample: Sample, schema: Schema) -> Sample:
    """The rows that a bandwidth is chosen from."""
    if not (schema.columns[0].is_log and sample.low[0] == LOG_ZERO):
        return sample
    if sample.high[0] == LOG_ZERO:
        raise ValueError(f"every value of {schema.label(0)} is zero, and scale='log' needs some positive ones")
    return Masses(np.array([LOG_ZERO]), np.zeros(1)).other_rows(sample)


def check_settings(boundary: str, rtol: float, workers: int | None) -> None:
    if boundary not in ("auto", "reflect"):
        raise ValueError(f"boundary={boundary!r} must be 'auto' or 'reflect'")
    if not isinstance(rtol, (float, numbers.Real)) or not 0 <= rtol < 1:
        raise ValueError(f"rtol={rtol!r} must be at least 0 and under 1")
    if workers is not None and (not isinstance(workers, numbers.Integral) or workers < 1):
        raise ValueError(f"workers={workers!r} must be a positive whole number, or None for all cores")


def bare_mixture(sample: Sample, schema: Schema, smoothing: Smoothing, rtol: float) -> Mixture:
    """One fixed kernel on each row, with nothing done about the bounds."""
    domains = tuple([column.domain for column in schema.columns])
    return Mixture((Component(sample),), smoothing.kernels, smoothing.scales, domains, rtol, smoothing.root)


def assemble(
    sample: Sample,
    schema: Schema,
    smoothing: Smoothing,
    boundary: str,
    adaptive: bool,
    rtol: float,
    dropped: int,
    is_kept: np.ndarray | None = None,
    dependence: str = "independent",
    chains: int = 0,
    finds_edges: bool = False,
    is_pooled: bool = False,
) -> KDE:
    """The estimate for a checked sample and a settled bandwidth.

    The default of a column that ``is_pooled`` serves only for its groups to lean on. It keeps its ties, and has a
    density of its own only where a group may have none: beside point masses.
    """
    ties = smoothing.ties
    if ties is not None:
        smoothing = replace(smoothing, ties=None)
    mixture = bare_mixture(sample, schema, smoothing, rtol)
    if adaptive:
        _check_can_adapt(smoothing.kernels, boundary)
        mixture = mixture if sample.dimension == 1 else adapted(mixture)
    elif mixture.bounded:
        mixture = with_edges(mixture, boundary, smoothing.adjust)
    f = KDE(schema, sample, smoothing, mixture, boundary, adaptive, dropped, None, is_kept, dependence, chains)
    if adaptive and sample.dimension == 1:
        return _with_column_model(f, ties, finds_edges, is_pooled)
    for message in smoothing.warnings:
        warnings.warn(message, ParzenWarning, stacklevel=4)
    return f


def _check_can_adapt(kernels: tuple[AnyKernel, ...], boundary: str) -> None:
    if {kernel.name for kernel in kernels if isinstance(kernel, Kernel)} != {"gaussian"}:
        raise ValueError("adaptive=True needs a continuous column, and the gaussian kernel in each of those")
    if boundary == "reflect":
        raise ValueError("adaptive=True has its own treatment of bounds; leave out boundary='reflect'")


def _with_column_model(f: KDE, ties: Ties | None, finds_edges: bool, is_pooled: bool) -> KDE:
    """The default estimate, from the fixed one. Its warnings go: they are about what one bandwidth cannot do."""
    sample, schema, (column,) = f._sample, f._schema, f._schema.columns
    positive = without_log_zeros(sample, schema)
    found = ties or find_ties(positive)
    ties = with_far_codes(positive, found)
    if f._assumption != "independent":
        ties = with_stays(positive, ties)
    if positive is not sample:
        ties = with_log_zeros(ties, 1 - positive.total / sample.total)
    finds_edges = finds_edges and column.domain.is_whole_line
    if is_pooled and not len(ties.masses.values):
        mixture, domain = f._mixture, find_domain(sample, ties, f._settings) if finds_edges else column.domain
    else:
        mixture = fit_smooth_part(sample, ties, f._settings, finds_edges)
        domain = mixture.domains[0]
    return replace(
        f,
        _schema=replace(schema, columns=(replace(column, domain=domain),)),
        _smoothing=replace(f._smoothing, warnings=(), ties=found if is_pooled else None),
        _mixture=mixture,
        _masses=ties.masses,
        _has_found_edges=domain != column.domain,
    )
