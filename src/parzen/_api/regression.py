"""``parzen.regression``: the mean of one column as a smooth function of others."""

from __future__ import annotations

import math
import numbers
import os
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy import special

from parzen._api.fit import check_settings
from parzen._api.results import Confidence, positive, probability
from parzen._inference.bootstrap import MultiplierBootstrap, draw_of_loadings, normal_critical
from parzen._inputs.resolve import continuous_kernels, resolve_schema, take_rows
from parzen._inputs.schema import Schema, Times, per_column, shaped
from parzen._inputs.table import RawTable, in_order_of, named_columns, native, read_table
from parzen._kernels.continuous import Kernel
from parzen._plot.fans import regression_fan
from parzen._prediction.bandwidths import cross_validated
from parzen._prediction.condensing import Lattice
from parzen._prediction.curve import AutomaticCurve
from parzen._prediction.double_smoothing import MOST_CELLS
from parzen._prediction.polynomials import MOST_MOMENTS, LocalPolynomial, corrected_degree, equivalent_scale
from parzen._sample import Floats
from parzen._storage import densities
from parzen._storage.archive import write_archive
from parzen._storage.columns import read_kernel, read_schema, write_kernel, write_schema
from parzen._storage.record import TINY, Record, Recorded, require
from parzen._text import numbers as shown

_DEGREES = ("constant", "linear", "quadratic")
_SPARE_FREEDOM = 2  # A standard error has these degrees of freedom, and about one for each row that its fit rests on.


def regression(
    x: Any,
    y: Any,
    bandwidth: Any = "auto",
    *,
    degree: int = 1,
    adjust: float = 1.0,
    kernel: Any = "gaussian",
    weights: Any = None,
    counts: Any = None,
    time_unit: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    rtol: float = 1e-6,
    workers: int | None = None,
) -> Regression:
    """Estimate E[y | x] by a polynomial fitted round each x, with the weights ``wᵢ Πⱼ k((xⱼ - Xᵢⱼ)/hⱼ)``.

    Parameters
    ----------
    x : (n,) or (n, q) array, series, frame or dict of columns
        The predictors: numbers, dates, times or durations.
    y : (n,) numbers, or the name of a column of x
    bandwidth : "auto", float, or one for each predictor
        The kernel's standard deviation. Numbers give the textbook estimator. "auto" minimises an estimate of the
        squared error: in one predictor place by place, and in several overall. It widens in gaps and thin tails.
    degree : {0, 1, 2}
        Local constant (Nadaraya-Watson), linear or quadratic.
    adjust, kernel, weights, counts, time_unit, nan_policy, workers
        As for :func:`parzen.kde`. One kernel serves all the predictors.
    rtol : float
        The most that a value may differ from the exact fit, relative to the spread of y round it. The
        automatic fit to one predictor is a spline, which is evaluated exactly.

    Examples
    --------
    >>> import parzen
    >>> r = parzen.regression([0.0, 1.0, 2.0, 3.0], [0.0, 1.0, 4.0, 9.0], bandwidth=1.0, degree=2)
    >>> float(r(1.5).round(4)), float(r.derivative(1.5).round(4))
    (2.25, 3.0)
    """
    check_settings("auto", rtol, workers)
    if not isinstance(degree, numbers.Integral) or not 0 <= degree < len(_DEGREES):
        raise ValueError(f"degree={degree!r} must be 0, 1 or 2")
    table = _joined(x, y, weights, counts)
    schema, _ = resolve_schema(table, time_unit=time_unit, wraps_days=False)
    _check_moments(int(degree), len(schema.columns) - 1, f"degree={degree}")
    sample, dropped, _ = take_rows(table, schema, nan_policy, workers)
    predictors = _predictors(schema)
    if isinstance(kernel, list | tuple | dict):
        raise ValueError(f"kernel={kernel!r} must be one kernel, which serves all the predictors")
    own_kernel = continuous_kernels(kernel, predictors)[0]
    adjust = positive(adjust, "adjust")
    if isinstance(bandwidth, str):
        if bandwidth != "auto":
            raise ValueError(f"bandwidth={bandwidth!r} must be 'auto', a positive number, or one for each predictor")
        if (constant := np.flatnonzero(sample.low[:-1] == sample.high[:-1])).size:
            raise ValueError(f"{schema.label(constant[0])} is constant, so it predicts nothing; leave it out")
        if len(predictors.columns) == 1:
            return Regression(schema, AutomaticCurve.of(sample, own_kernel, int(degree), adjust), dropped)
        scales = cross_validated(sample, int(degree)) * equivalent_scale(own_kernel)
    else:
        given = zip(predictors.columns, per_column(bandwidth, predictors.names, "bandwidth"), strict=True)
        lengths = [column.codec.length(width) if isinstance(column.codec, Times) else width for column, width in given]
        scales = np.array([positive(length, "bandwidth") for length in lengths]) / math.sqrt(own_kernel.second_moment)
    fit = LocalPolynomial(sample, own_kernel, scales * adjust, int(degree), float(rtol), isinstance(bandwidth, str))
    return Regression(schema, fit, dropped)


def _joined(x: Any, y: Any, weights: Any, counts: Any) -> RawTable:
    """The predictors, and then the response."""
    table = read_table(x, weights, counts)
    if isinstance(y, str):
        if y not in table.names or len(table.columns) < 2:
            raise ValueError(f"y={y!r} must name one of two or more columns of x, which has {table.names}")
        table = replace(table, columns=sorted(table.columns, key=lambda column: column.name == y))
    else:
        response = read_table(in_order_of(_first_column(x), y, "y"), is_batch=True)
        shape = (len(response.columns[0].values), len(response.columns))
        if shape != (len(table.columns[0].values), 1):
            rows = len(table.columns[0].values)
            raise ValueError(f"y has shape {shape}, but x has {rows:,} rows; give one value for each")
        masks = [mask for mask in (table.hidden, response.hidden) if mask is not None]
        hidden = np.any(masks, axis=0) if masks else None
        table = replace(table, columns=[*table.columns, *response.columns], hidden=hidden)
    if labelled := [column.name for column in table.columns if column.levels is not None]:
        name = "a column" if labelled[0] is None else f"column {labelled[0]!r}"
        raise ValueError(f"{name} holds categories, which have no polynomial; use parzen.conditional_kde")
    if table.columns[-1].is_time:
        raise ValueError("y must be numbers, not dates or durations; convert it, or use parzen.conditional_kde")
    return table


def _first_column(x: Any) -> Any:
    columns = named_columns(native(x))
    return next(iter(columns.values())) if columns else x


def _predictors(schema: Schema) -> Schema:
    return replace(schema, columns=schema.columns[:-1], is_table=True)


def _check_moments(degree: int, predictors: int, what: str) -> None:
    if (count := math.comb(2 * degree + predictors, predictors)) > MOST_MOMENTS:
        raise ValueError(
            f"{what} in {predictors} predictors needs {count:,} local moments, over the limit of {MOST_MOMENTS:,}; "
            "use fewer predictors, a lower degree, or parzen.conditional_kde"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Recorded):
    """A local polynomial fit, made by :func:`parzen.regression`. Calling it gives the fitted mean.

    Queries are shaped as for a :class:`KDE` of the predictors. Where too few rows have weight to fix the polynomial,
    its degree falls; where a compact kernel of a given bandwidth reaches none, the answer is NaN.

    Attributes
    ----------
    dropped : int
        How many rows were left out as missing.
    """

    _schema: Schema
    _fit: LocalPolynomial | AutomaticCurve
    dropped: int

    @property
    def bandwidth(self) -> Any:
        """The kernel's standard deviation: a float, or one for each of several predictors.

        For "auto" it is the best fixed one, from which :meth:`bandwidth_at` departs.
        """
        widths = self._fit.scales * math.sqrt(self.kernel.second_moment)
        return float(widths[0]) if len(widths) == 1 else widths

    @property
    def rule(self) -> str:
        """How the bandwidth was chosen: "auto" or "given"."""
        return "auto" if self._fit.widens else "given"

    @property
    def kernel(self) -> Kernel:
        """The kernel."""
        return self._fit.kernel

    @property
    def degree(self) -> int:
        """That of the local polynomial."""
        return self._fit.degree

    @property
    def n(self) -> int:
        """The number of observations."""
        return self._fit.sample.observations

    def _encode(self, x: Any) -> tuple[Floats, tuple[int, ...]]:
        points, shape = _predictors(self._schema).encode(x)
        return np.where(np.isfinite(points), points, np.nan), shape

    def _decode(self, values: Floats, shape: tuple[int, ...]) -> Any:
        return shaped(values + float(self._schema.columns[-1].origin), shape)

    def __call__(self, x: Any) -> Any:
        """The fitted mean of y."""
        points, shape = self._encode(x)
        return self._decode(self._fit.values(points), shape)

    def bandwidth_at(self, x: Any) -> Any:
        """The bandwidth that the fit uses at each x; in q predictors, shaped (..., q)."""
        points, shape = self._encode(x)
        widths = self._fit.scales_at(points).T * math.sqrt(self.kernel.second_moment)
        return shaped(widths, shape if len(points) == 1 else (*shape, len(points)))

    def derivative(self, x: Any, order: int = 1) -> Any:
        """The local polynomial's slope or curvature; in q predictors, its (..., q) gradient or (..., q, q) Hessian.

        For an order above the degree, it is that of the polynomial of that order. A given bandwidth stays, and an
        automatic one widens for such a curvature, which would otherwise be mostly noise.
        """
        if order not in (1, 2):
            raise ValueError(f"order={order!r} must be 1 or 2")
        points, shape = self._encode(x)
        _check_moments(order, len(points), f"order={order}")
        fit = self._fit if order <= self.degree else replace(self._fit, degree=order)
        if order == 2 and self.degree < 2 and fit.widens:  # From the best rate for a mean to that for its curvature.
            fit = fit.stretched(fit.sample.effective_size ** (1 / (len(points) + 4) - 1 / (len(points) + 8)))
        derivatives = fit.derivatives(points, order)
        return shaped(derivatives, shape if len(points) == 1 else shape + derivatives.shape[1:])

    def confidence_interval(self, x: Any, level: float = 0.95) -> Confidence:
        """Limits for the true mean at each x. They correct for bias, and let the noise vary with x."""
        return self._confidence(x, level, None)

    def confidence_band(self, x: Any, level: float = 0.95, rng: Any = 0) -> Confidence:
        """Such limits that hold at every x at once. ``rng`` seeds the draws that find the critical value."""
        return self._confidence(x, level, np.random.default_rng(rng))

    def _confidence(self, x: Any, level: float, rng: np.random.Generator | None) -> Confidence:
        level = probability(level, "level")
        points, shape = self._encode(x)
        _check_moments(corrected_degree(self.degree), len(points), "the correction for bias")
        fit = self._fit.for_limits if isinstance(self._fit, AutomaticCurve) else self._fit
        estimate, stderr, sizes = fit.uncertainty(points)
        critical = normal_critical(level)
        live = points[:, np.isfinite(estimate)]
        if rng is not None and live.shape[1] > 1:
            loadings = fit.loadings(live)
            draw = None if loadings is None else draw_of_loadings(loadings)
            critical = MultiplierBootstrap(live.shape[1], len(live), draw).critical_value(level, rng)
        # The standard error is itself an estimate, so the limits are those of Student's t.
        margins = stderr * -special.stdtrit(_SPARE_FREEDOM + sizes, special.ndtr(-critical))
        low, middle, high = (self._decode(estimate + side * margins, shape) for side in (-1, 0, 1))
        return Confidence(middle, shaped(stderr, shape), low, high, level, critical)

    def plot(self, ax: Any = None, *, band: bool | float = True, rug: bool = True, **style: Any) -> Any:
        """Draw the fit to one predictor with Matplotlib, and return the axes.

        ``band`` shades the confidence band, at 95% or the given level. ``rug`` marks the rows, or a sample of 2,000.
        The rest are properties of the line.
        """
        from parzen._plot.figures import draw_fan

        return draw_fan(regression_fan(self, 0.95 if band is True else band, rug), ax, style)

    def summary(self) -> str:
        """The data and the smoothing, in words."""
        *predictors, response = (
            f"x{j}" if name is None else str(name) for j, name in enumerate(self._schema.names, start=1)
        )
        response = "y" if self._schema.names[-1] is None else response
        lines = [
            f"Local {_DEGREES[self.degree]} regression of {response} on {', '.join(predictors)}",
            f"n = {self.n:,}" + (f" ({self.dropped:,} dropped as missing)" if self.dropped else ""),
            f"{self.kernel.name} kernel, bandwidth {shown(self.bandwidth)} ({self.rule})",
        ]
        if isinstance(self._fit, AutomaticCurve):
            widths = self._fit.scales_at(self._fit.sample.sorted_subsample) * math.sqrt(self.kernel.second_moment)
            low, high = map(shown, np.quantile(widths, [0.05, 0.95]).tolist())
            lines.append(f"It varies with the curve, mostly from {low} to {high}; give a bandwidth to fix it.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Regression of degree {self.degree}: n={self.n:,}, bandwidth {shown(self.bandwidth)} ({self.rule})>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its rows, to a file for :func:`parzen.load`."""
        write_archive(self._record(), path)

    def _record(self) -> dict[str, Any]:
        fit = self._fit
        if isinstance(fit, AutomaticCurve):
            own = {"kind": "regression_curve", **fit.lattice._asdict(), "node_scales": fit.node_scales}
        else:
            own = {"kind": "regression", "rtol": fit.rtol, "rule": self.rule}
        return {
            **own,
            **write_schema(self._schema),
            "dropped": self.dropped,
            "data": densities.write_points(self._fit.sample),
            "kernel": write_kernel(self.kernel),
            "scales": self._fit.scales,
            "degree": self.degree,
        }

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        schema = read_schema(record)
        predictors = len(schema.columns) - 1
        kernel = read_kernel(record.record("kernel"))
        require(isinstance(kernel, Kernel), "the kernel is for categories")
        assert isinstance(kernel, Kernel)
        sample = densities.read_points(record.record("data"), predictors + 1)
        degree = record.count("degree", most=2)
        _check_moments(degree, predictors, "the degree")
        scales = record.array("scales", predictors, above=0)
        if record.text("kind") == "regression_curve":
            require(predictors == 1 and sample.low[0] < sample.high[0], "a curve needs one predictor, which varies")
            lattice = Lattice(
                record.number("origin"), record.number("width", TINY), record.count("cells", most=MOST_CELLS)
            )
            node_scales = record.array("node_scales", lattice.cells + 1, above=0)
            return cls(
                schema,
                AutomaticCurve.restored(sample, kernel, scales, degree, lattice, node_scales),
                record.count("dropped"),
            )
        widens = record.text("rule", ("auto", "given")) == "auto"
        fit = LocalPolynomial(sample, kernel, scales, degree, record.number("rtol", 0, 1), widens)
        return cls(schema, fit, record.count("dropped"))
