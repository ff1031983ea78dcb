"""Fitting the groups of a table, so that a difference between their estimates is a difference in their data."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from parzen._adaptive.column import fit_smooth_part
from parzen._api.estimate import KDE
from parzen._api.fit import without_log_zeros
from parzen._column.masses import LOG_ZERO, Masses
from parzen._column.ties import PooledTies, find_ties
from parzen._errors import ParzenWarning
from parzen._geometry.domain import Domain
from parzen._inputs.resolve import Inputs
from parzen._inputs.smoothing import Smoothing, resolve_smoothing
from parzen._kernels.continuous import kernel_named
from parzen._sample import Floats, Sample
from parzen._sketch.condensed import is_grainy

Rows = TypeVar("Rows")

_PRIOR_ROWS = 10  # A group with this many rows beyond two trusts its own bandwidth as much as the others'.
_FEW_ROWS = 6  # Fewer say too little about the spread of several columns.
_POSITIVE_ROWS = 20  # So many rows all above zero are taken for a quantity that cannot be negative.
_MOST_SPILT = 0.01  # Of a group's probability, below zero.
_MOST_NAMED = 5  # Groups, in one warning.


def fit_each(
    pooled: Rows, parts: Mapping[Any, Rows], fit: Callable[..., KDE], passes: type[Exception] | tuple[()] = ()
) -> dict[Any, KDE]:
    """Each group's own estimate. One that has too little spread for its rule takes the bandwidth of all the rows.

    An error of the kind that it ``passes`` is no sign of that.
    """
    estimates = {}
    whole = None
    causes = {}
    for label, part in parts.items():
        try:
            estimates[label] = fit(part)
        except passes:
            raise
        except ValueError as cause:
            whole = whole or fit(pooled)  # A fault in the options is raised from here.
            estimates[label] = fit(part, bandwidth=whole.bandwidth, adjust=1.0, half_width=None)
            causes[label] = cause
    if causes:
        named = ", ".join(map(repr, list(causes)[:_MOST_NAMED])) + ", ..." * (len(causes) > _MOST_NAMED)
        cause_text = str(next(iter(causes.values()))).partition(";")[0]
        warnings.warn(f"the bandwidth of all the rows is used for {named}: {cause_text}", ParzenWarning, stacklevel=3)
    return estimates


def fit_leaning(pooled: Inputs, parts: Mapping[Any, Inputs], fit: Callable[..., KDE]) -> dict[Any, KDE]:
    """The same for the default of several columns, where a few rows take the bandwidth of all in any case."""
    large = {label: part for label, part in parts.items() if part.sample.effective_size >= _FEW_ROWS}
    estimates = fit_each(pooled, large, fit)
    if len(large) < len(parts):
        widths = fit(pooled).bandwidth
        estimates |= {
            label: fit(part, bandwidth=widths, adjust=1.0) for label, part in parts.items() if label not in large
        }
    return {label: estimates[label] for label in parts}


def fit_like(whole: KDE, parts: Mapping[Any, Inputs], adjust: Any, finds_edges: bool) -> dict[Any, KDE]:
    """Default estimates of one column that have the rounding, bounds and point masses of the ``whole``."""
    positive = without_log_zeros(whole._sample, whole._schema)
    # A sketch's cells are its own.
    rounding = None if is_grainy(positive) else (whole._smoothing.ties or find_ties(positive)).rounding
    pooled_ties = PooledTies.of(whole._sample, whole._masses, rounding)
    alone = [_smoothing_alone(part, whole, adjust) for part in parts.values()]
    bandwidths = _bandwidths(whole, list(parts.values()), alone)
    estimates = {}
    for (label, part), (own, _), bandwidth in zip(parts.items(), alone, bandwidths, strict=True):
        ties = pooled_ties.of_part(part.sample, own.ties if own else None)
        widths = np.array([bandwidth])
        f = replace(
            whole,
            _sample=part.sample,
            _smoothing=replace(whole._smoothing, bandwidth=widths, scales=widths, ties=None),
            _masses=ties.masses,
            dropped=part.dropped,
            _is_kept=part.is_kept,
            _chains=0,
        )
        if ties.masses.smooth_share:
            f = replace(f, _mixture=fit_smooth_part(part.sample, ties, f._settings))
        estimates[label] = f
    zero = whole._settings.zero
    if finds_edges and zero is not None and _spills_below(zero, whole, estimates.values()):
        return {label: _cut_at(zero, f) for label, f in estimates.items()}
    return estimates


def lean_on(whole: KDE, estimates: Mapping[Any, KDE], finds_edges: bool) -> dict[Any, KDE]:
    """The same, from default estimates of the groups alone. Any that counts from another origin stays as it is."""
    (column,) = whole._schema.columns
    schema = (
        replace(whole._schema, columns=(replace(column, domain=Domain()),)) if whole._has_found_edges else whole._schema
    )
    parts = {
        label: Inputs(schema, whole._smoothing.kernels, f._sample, f.dropped, None, None)
        for label, f in estimates.items()
        if f._schema.columns[0].codec == column.codec
    }
    return dict(estimates) | fit_like(whole, parts, whole._smoothing.adjust, finds_edges)


def _spills_below(zero: float, whole: KDE, estimates: Iterable[KDE]) -> bool:
    """Whether the column is positive and has no lower bound, and a group's wide kernels reach well past zero."""
    sample, (column,) = whole._sample, whole._schema.columns
    if sample.low[0] <= zero or sample.effective_size < _POSITIVE_ROWS or column.domain.low > -math.inf:
        return False
    below = kernel_named("gaussian").cumulative
    near = (f for f in estimates if f._sample.low[0] - zero < 3 * f.bandwidth)
    return any(below(zero - f._sample.sorted_subsample[0], f.bandwidth).mean() > _MOST_SPILT for f in near)


def _cut_at(zero: float, f: KDE) -> KDE:
    """The column thins out before zero, so a group has no mirror image there, which would draw a false mode."""
    (column,) = f._schema.columns
    domain = Domain(zero, column.domain.high)
    schema = replace(f._schema, columns=(replace(column, domain=domain),))
    return replace(f, _schema=schema, _mixture=replace(f._mixture, domains=(domain,)), _has_found_edges=True)


def _smoothing_alone(part: Inputs, whole: KDE, adjust: Any) -> tuple[Smoothing | None, float]:
    """What the rule gives a group's rows at no point mass, if it can; and their effective size."""
    rows = None if whole.rule == "given" else _smooth_rows(part.sample, whole._masses)
    if rows is not None and rows.effective_size > 2:
        with suppress(ValueError):  # The group has too little spread for the rule.
            own = resolve_smoothing(rows, part.schema, part.kernels, whole.rule, None, adjust, "diagonal")
            return own, rows.effective_size
    return None, 0.0


def _bandwidths(whole: KDE, parts: list[Inputs], alone: list[tuple[Smoothing | None, float]]) -> Floats:
    """Each group's own bandwidth, shrunk in logarithms towards what the others suggest for a group of its size.

    Bandwidths go as n^(-1/5), so the groups are compared with that factor taken out. The pooled column counts as one
    more group, which decides if none has enough rows.
    """
    if whole.rule == "given":
        return np.full(len(parts), whole.bandwidth)
    size_terms = np.log([part.sample.effective_size for part in parts]) / 5
    logs = np.zeros(len(parts))
    trust = np.zeros(len(parts))
    for k, (own, size) in enumerate(alone):
        if own is not None:
            logs[k] = math.log(own.bandwidth[0]) + size_terms[k]
            trust[k] = 1 - _PRIOR_ROWS / (size - 2 + _PRIOR_ROWS)
    pooled = math.log(whole.bandwidth) + math.log(whole._sample.effective_size) / 5
    typical = (trust @ logs + pooled) / (trust.sum() + 1)
    return np.exp(trust * logs + (1 - trust) * typical - size_terms)


def _smooth_rows(sample: Sample, masses: Masses) -> Sample | None:
    """The rows at no point mass, if they have any spread."""
    rows = masses.other_rows(sample)
    is_all_masses = rows is sample and len(masses.values) and masses.labels(sample.low)[0]
    return None if is_all_masses or rows.low[0] in (rows.high[0], LOG_ZERO) else rows
