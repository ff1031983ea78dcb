"""Fitting the groups of a picture: by parzen's default, or with SciPy's bandwidth if a method is named."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from parzen._adaptive.column import visible_range
from parzen._api.estimate import KDE
from parzen._inputs.grouping import Grouping
from parzen._inputs.table import EmptyData, RawColumn, read_column
from parzen._kde import kde
from parzen._sample import Floats, Sample
from parzen.scipy import gaussian_kde

_MOST_CUT = 6.0  # Standard deviations, beyond which no picture shows a kernel.
_FAR_SHARE = 0.005  # Of the rows, on each side: a tenth of what lies outside the usual lowest contour.
_COLLINEAR = 1 - 1e-12  # A correlation.


@dataclass(frozen=True)
class Subset:
    """A group's rows, and its estimate unless it has too little spread for one."""

    rows: Sample
    estimate: KDE | None
    unweighted: Floats | None = None
    """The kernel's covariance without the weights, by which seaborn lays out its grid."""

    @property
    def deviations(self) -> Floats:
        """The kernel's, along each column."""
        assert self.estimate is not None
        bandwidth = np.atleast_1d(self.estimate.bandwidth) if self.unweighted is None else self.unweighted
        return np.sqrt(bandwidth.diagonal()) if bandwidth.ndim == 2 else bandwidth

    def span(self, j: int, cut: float, clip: tuple[float, float] = (-math.inf, math.inf)) -> tuple[float, float]:
        """From ``cut`` bandwidths below the rows of a column to as many above, within ``clip`` and its bounds."""
        assert self.estimate is not None
        rows = self.estimate._smooth_part._sample if self.rows.dimension == 1 else self.rows
        domain = self.estimate._schema.columns[j].domain
        origin = float(self.estimate._schema.columns[j].origin)
        reach = cut * self.deviations[j]
        low = max(rows.low[j] - reach, domain.low) if self.rows.dimension == 1 else rows.low[j] - reach - origin
        high = min(rows.high[j] + reach, domain.high) if self.rows.dimension == 1 else rows.high[j] + reach - origin
        if self.rows.dimension == 1 and self.estimate.adaptive and cut > 0:  # Some kernels are wider than that.
            f = self.estimate
            first, last = visible_range(f._mixture, f._sample, f._masses, math.exp(-(min(cut, _MOST_CUT) ** 2) / 2))
            low, high = min(low, first), max(high, last)
        elif self.rows.dimension == 2 and self.estimate.adaptive:  # A few far rows would leave the others no nodes.
            first, last = np.quantile(rows.sorted_subsample[j], [_FAR_SHARE, 1 - _FAR_SHARE]) - origin
            room = max((last - first) / 2, reach)
            low, high = max(low, first - room), min(high, last + room)
        return max(low + origin, clip[0]), min(high + origin, clip[1])


def fit_subsets(
    columns: list[Floats], weights: Any, codes: np.ndarray, count: int, bw_method: Any, bw_adjust: float
) -> dict[int, Subset]:
    """The groups that have any complete rows, by their code."""
    if not (isinstance(bw_adjust, numbers.Real) and 0 < float(bw_adjust) < math.inf):
        raise ValueError(f"bw_adjust={bw_adjust!r} must be a positive number")
    if weights is not None:
        weights = read_column(weights, "weights").values.astype(np.float64, copy=False)
    if bw_method is None and (subsets := _by_default(columns, weights, codes, count, bw_adjust)) is not None:
        return subsets
    is_usable = (
        np.isfinite(columns).all(axis=0)
        if weights is None
        else np.isfinite(columns).all(axis=0) & (weights != 0) & ~np.isnan(weights)
    )
    members = Grouping(
        (None,), list(range(count)), codes if is_usable.all() else np.where(is_usable, codes, -1)
    ).members()
    subsets = {}
    for code, rows in enumerate(members):
        if len(rows):
            sample = Sample.of(
                np.array([c.take(rows) for c in columns]), None if weights is None else weights.take(rows)
            )
            subsets[code] = _as_scipy(sample, bw_method, bw_adjust)
    return subsets


def _by_default(
    columns: list[Floats], weights: Floats | None, codes: np.ndarray, count: int, adjust: float
) -> dict[int, Subset] | None:
    """None if a column has no spread at all."""
    if not len(codes) or any(not np.fmin.reduce(values) < np.fmax.reduce(values) for values in columns):
        return None
    data = dict(enumerate(columns))
    by = RawColumn(codes, levels=tuple(range(count))) if count > 1 or codes.min() < 0 else None
    try:
        fitted: Any = kde(data, by=by, weights=weights, adjust=adjust, nan_policy="omit")
    except EmptyData:
        return {}
    subsets = {}
    for code, f in (fitted if by else {0: fitted}).items():
        origins = np.array([[float(column.origin)] for column in f._schema.columns])
        subsets[code] = Subset(f._sample.with_columns(f._sample.columns + origins) if origins.any() else f._sample, f)
    return subsets


def _as_scipy(sample: Sample, method: Any, adjust: float) -> Subset:
    if (sample.low == sample.high).any():
        return Subset(sample, None)
    if sample.dimension == 2 and abs(sample.covariance(0)[0, 1]) > _COLLINEAR * sample.std(0).prod():
        return Subset(sample, None)
    covariance = gaussian_kde(sample.columns, method, sample.weights).covariance * adjust**2
    unweighted = None if sample.weights is None else gaussian_kde(sample.columns, method).covariance * adjust**2
    return Subset(sample, kde(dict(enumerate(sample.columns)), covariance, weights=sample.weights), unweighted)


def total_weight(columns: list[Floats], weights: Any, is_counted: np.ndarray) -> float:
    for values in columns:
        is_counted = is_counted & np.isfinite(values)
    if weights is None:
        return int(np.count_nonzero(is_counted))
    return float(np.nansum(read_column(weights, "weights").values, where=is_counted))


def clip_of(pair: Any) -> tuple[float, float]:
    """seaborn clips the positions, so on a log axis the limits are logarithms."""
    low, high = (None, None) if pair is None else pair
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)
