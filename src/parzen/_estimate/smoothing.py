"""Reading the bandwidth options, and choosing what they leave open."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parzen._estimate.codecs import Times
from parzen._estimate.layout import Layout
from parzen._estimate.options import per_column
from parzen._math.bandwidth import select
from parzen._math.categories import CategoryKernel
from parzen._math.kernels import Kernel
from parzen._math.mixture import AnyKernel
from parzen._math.sample import Floats, Sample


@dataclass(frozen=True)
class Smoothing:
    """A settled bandwidth.

    Attributes
    ----------
    bandwidth : (q,) standard deviations (smoothing weights for categories), or a (q, q) covariance
    scales : (q,) what stretches each kernel's textbook form; kept apart so that a half-width stays exact
    root : the Cholesky factor of a covariance that is not diagonal
    """

    bandwidth: Floats
    kernels: tuple[AnyKernel, ...]
    scales: Floats
    root: Floats | None
    rule: str
    reason: str
    warnings: tuple[str, ...] = ()


def settle(
    sample: Sample,
    layout: Layout,
    kernels: tuple[AnyKernel, ...],
    bandwidth: Any,
    half_width: Any,
    adjust: Any,
    covariance: str,
) -> Smoothing:
    if covariance not in ("diagonal", "full"):
        raise ValueError(f"covariance={covariance!r} must be 'diagonal' or 'full'")
    names, count = [column.name for column in layout.columns], len(kernels)
    is_continuous = [isinstance(kernel, Kernel) for kernel in kernels]
    factors = np.array(
        [_positive(1.0 if a is None else a, "adjust") for a in per_column(adjust, names, "adjust", is_continuous)]
    )
    if _is_matrix(bandwidth):
        if half_width is not None:
            raise ValueError("give bandwidth or half_width, not both")
        return _from_matrix(np.array(bandwidth, np.float64), factors, layout, kernels, "given", "It was given.", ())

    is_rule = isinstance(bandwidth, str)
    given = per_column(None if is_rule else bandwidth, names, "bandwidth", is_continuous)
    halves = per_column(half_width, names, "half_width", is_continuous)
    widths, scales = np.full(count, np.nan), np.full(count, np.nan)
    for j, (kernel, column) in enumerate(zip(kernels, layout.columns, strict=True)):
        if given[j] is not None and halves[j] is not None:
            raise ValueError("give bandwidth or half_width, not both")
        length = column.codec.length if isinstance(column.codec, Times) and not column.is_log else lambda value: value
        if halves[j] is not None:
            if not isinstance(kernel, Kernel) or kernel.support == math.inf:
                raise ValueError(
                    f"half_width needs a kernel with an edge, which {kernel.name} lacks; give bandwidth instead"
                )
            scales[j] = _positive(length(halves[j]), "half_width") / kernel.support
            widths[j] = scales[j] * math.sqrt(kernel.second_moment)
        elif given[j] is not None:
            widths[j] = (
                _positive(length(given[j]), "bandwidth") if isinstance(kernel, Kernel) else _weight(given[j], kernel)
            )

    rule, reason, warnings = "given", "It was given.", ()
    is_open = np.isnan(widths)
    if is_rule and bandwidth != "auto" and not is_open.any():
        raise ValueError(f"give bandwidth={bandwidth!r} or half_width, not both")
    if is_open.any():
        is_full = covariance == "full" and count > 1
        if is_full:
            _check_full_is_possible(layout, kernels)
            if not is_open.all():
                raise ValueError("covariance='full' chooses the whole matrix; give no column a bandwidth of its own")
        # A column whose bandwidth is given may be constant, which no rule accepts.
        used = [j for j in range(count) if is_open[j] or sample.low[j] < sample.high[j]]
        chosen = select(
            sample if len(used) == count else sample.select(used),
            bandwidth if is_rule else "auto",
            tuple(kernels[j] for j in used),
            is_full,
            tuple(layout.labels[j] for j in used),
            tuple(layout.columns[j].domain for j in used),
        )
        rule, reason, warnings = chosen.rule, chosen.reason, chosen.warnings  # type: ignore[assignment]
        if is_full:
            return _from_matrix(chosen.bandwidth, factors, layout, kernels, rule, reason, warnings)
        widths[used] = np.where(is_open[used], chosen.bandwidth, widths[used])

    settled = list(kernels)
    for j, kernel in enumerate(kernels):
        widths[j] *= factors[j]
        if isinstance(kernel, CategoryKernel):
            settled[j], scales[j] = replace(kernel, smoothing=_weight(widths[j], kernel)), 1.0
        else:
            scales[j] = widths[j] / math.sqrt(kernel.second_moment) if math.isnan(scales[j]) else scales[j] * factors[j]
    return Smoothing(widths, tuple(settled), scales, None, rule, reason + _adjusted(factors), warnings)


def _adjusted(factors: Floats) -> str:
    if (factors == 1).all():
        return ""
    return f" It was then multiplied by {', '.join(dict.fromkeys(f'{factor:g}' for factor in factors))}."


def _is_matrix(bandwidth: Any) -> bool:
    return (
        (isinstance(bandwidth, list | tuple)
        and any(np.ndim(row) for row in bandwidth))
        or getattr(bandwidth, "ndim", 0) > 1
    )


def _positive(value: Any, what: str) -> float:
    value = value[()] if isinstance(value, np.ndarray) else value
    if (
        not isinstance(value, numbers.Real)
        or isinstance(value, bool | np.timedelta64)
        or not 1e-290 < float(value) < 1e290
    ):
        shown = float(value) if isinstance(value, np.floating) else value
        raise ValueError(f"{what}={shown!r} must be a positive, finite number")
    return float(value)


def _weight(value: Any, kernel: CategoryKernel) -> float:
    top = kernel.most_smoothing
    if (
        not isinstance(value, numbers.Real)
        or not 0 <= float(value) <= top * (1 + 1e-12)
        or (kernel.is_ordered and float(value) >= 1)
    ):
        raise ValueError(
            f"bandwidth={value} is no smoothing weight for {kernel.name}: it must be from 0 to {'under 1' if kernel.is_ordered else f'{top:.6g}'}"
        )
    return float(value)


def _check_full_is_possible(layout: Layout, kernels: tuple[AnyKernel, ...]) -> None:
    for column, label, kernel in zip(layout.columns, layout.labels, kernels, strict=True):
        if not kernel.density.is_gaussian:
            raise ValueError(
                f"a full bandwidth matrix needs the gaussian kernel, but {label} has {kernel.name}: "
                "only for that does a covariance settle the kernel's shape; give one bandwidth for each column"
            )
        if not column.domain.is_whole_line:
            raise ValueError(
                f"a full bandwidth matrix cannot be combined with the bounds or period of {label}: "
                "a tilted kernel has no mirror image; give one bandwidth for each column"
            )


def _from_matrix(
    matrix: Floats,
    factors: Floats,
    layout: Layout,
    kernels: tuple[AnyKernel, ...],
    rule: str,
    reason: str,
    warnings: tuple[str, ...],
) -> Smoothing:
    count = len(kernels)
    if matrix.shape != (count, count):
        raise ValueError(
            f"bandwidth has shape {matrix.shape}, but a kernel covariance for {count} column(s) is ({count}, {count})"
        )
    fault = ValueError(f"bandwidth={matrix.tolist()} must be a finite, symmetric, positive definite kernel covariance")
    matrix = matrix * np.outer(factors, factors)
    if not np.isfinite(matrix).all() or (matrix.diagonal() <= 0).any():
        raise fault
    deviations = np.sqrt(matrix.diagonal())
    correlation = matrix / deviations / deviations[:, None]
    if np.abs(correlation - correlation.T).max() > 1e-8 or np.linalg.eigvalsh(correlation)[0] < 1e-14:
        raise fault
    root = None
    if np.count_nonzero(matrix) > count or any(isinstance(kernel, CategoryKernel) for kernel in kernels):
        _check_full_is_possible(layout, kernels)
        root = deviations[:, None] * np.linalg.cholesky(correlation)
    scales = deviations / np.sqrt([kernel.second_moment for kernel in kernels])
    return Smoothing(
        matrix if count > 1 else deviations, kernels, scales, root, rule, reason + _adjusted(factors), warnings
    )
