"""The inference methods of a kernel density estimate."""

from __future__ import annotations

import itertools
import math
import numbers
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import numpy as np

from parzen._api import asymptotics
from parzen._api.results import AsymptoticError, Confidence, Modes, Region, positive, probability
from parzen._column.ties import find_ties
from parzen._geometry.domain import Domain
from parzen._inference import regions
from parzen._inference.bootstrap import MultiplierBootstrap, normal_critical
from parzen._inference.derivatives import partials
from parzen._inference.equivalent_kernel import EquivalentKernel, equivalent_kernels, influence
from parzen._inference.estimator import LinearEstimator, Reading, Rows, whitened
from parzen._inference.log_density import LogDensity
from parzen._inference.modes import find_modes, mode_pvalues, without_empty_bumps
from parzen._inference.spreading import Spread
from parzen._inputs.schema import per_column, shaped
from parzen._inputs.table import read_column
from parzen._kernels.categories import CategoryKernel
from parzen._kernels.continuous import Kernel
from parzen._kernels.products import derivative
from parzen._sample import Floats
from parzen._sketch.condensed import require_rows
from parzen._threads import cached_property

if TYPE_CHECKING:
    from parzen._api.estimate import KDE

Method = Literal["auto", "robust", "uncorrected", "textbook"]

MAX_ORDER = 8
MAX_CURVED_COLUMNS = 32  # For modes and Hessians, whose work grows with the cube of their number.
_DEGREES = {"auto": 2, "robust": 2, "uncorrected": 1, "textbook": 1}
RIPPLE = 1e-4  # An adaptive estimate's kernels sit on lattices, which leave relative ripples well under this.


class Source(NamedTuple):
    """The estimate that a conditional, or a marginal of one, was cut from."""

    whole: KDE
    kept: list[int]
    given: dict[int, float]


class Inference:
    """What an estimate says about its shape, and about the density that its data came from."""

    @cached_property
    def _spread(self) -> Spread:
        """Kept, so that asking again takes no pass over the data."""
        f = cast("KDE", self)
        return _as_evidence(f, Rows.of(f._sample, f._dependence))

    def _log_density(self) -> LogDensity:
        f = cast("KDE", self)
        return LogDensity(f._mixture, f._schema.logged, RIPPLE if f.adaptive else 0.0)

    def derivative(self, x: Any, order: Any = 1) -> Any:
        """A derivative of the smooth part of ``pdf``, within ``rtol`` of the sum of its terms' sizes.

        Parameters
        ----------
        x : points
        order : int, or one for each column
            At most 8, and no more than the kernel allows. In q columns, 1 gives the gradient on a last axis of q,
            2 gives the Hessian on two such axes, and a list or dict gives one partial derivative.

        Examples
        --------
        >>> import parzen
        >>> parzen.kde([0.0], bandwidth=1.0).derivative([-1.0, 1.0]).round(4)
        array([ 0.242, -0.242])
        """
        f = cast("KDE", self)
        wanted = wanted_orders(f, order)
        points, shape = f._schema.encode(x)
        values = np.ascontiguousarray(partials(f._mixture, points, wanted, f._schema.logged).T) * f._masses.smooth_share
        axes = order if isinstance(order, numbers.Integral) and f.dimension > 1 else 0
        return shaped(values, shape + (f.dimension,) * int(axes))

    def error(self, x: Any = None) -> AsymptoticError:
        """The estimated leading terms of the error at x or, without x, integrated over all points.

        With hⱼ the bandwidths and κ = ∫k² for the kernel of unit variance, the bias is ``Σ hⱼ² ∂²f/∂xⱼ² / 2`` and the
        variance is ``κ^q f / (n h₁…h_q)``. The curvature comes from a wider Gaussian estimate, which flattens peaks, so
        the bias is a guide; :meth:`confidence_interval` gives limits. On a log scale the integrated error is that of
        the density of ln x.

        An adaptive estimate of one column has no formula. It is fitted again to samples drawn from itself.

        Returns
        -------
        AsymptoticError
            With ``bias``, ``variance``, ``mse`` and ``optimal_bandwidth``.
        """
        return asymptotics.error(cast("KDE", self), x)

    def confidence_interval(
        self, x: Any, level: float = 0.95, *, method: Method = "auto", cluster: Any = None, pilot: float = 1.0
    ) -> Confidence:
        """Limits that hold the true density at each x, taken one at a time, with this chance.

        The smoothing bias is estimated and removed, and the standard error is that of the corrected estimate
        (Calonico, Cattaneo and Farrell 2018). An adaptive estimate starts from its fixed bandwidth; in one column,
        "auto" narrows that on steep flanks and sharp peaks. Chains and repeated rows widen the limits.

        Parameters
        ----------
        x : points
        level : float
        method : {"auto", "robust", "uncorrected", "textbook"}
            "auto" also allows for skewness, so it holds where observations are few or none. "robust" is the corrected
            estimate ± z standard errors. "uncorrected" is the same without the correction, and "textbook" is
            ``pdf ± z √(κ pdf / (n h))``; those two cover the smoothed density, and often miss the true one at a mode.
        cluster : (n,) labels, optional
            For rows that are dependent within groups: a label for each row given, or each row used, in their order.
            They take the place of the estimate's ``dependence``.
        pilot : float
            For "robust": the bandwidth that estimates the bias, as a multiple of the estimate's.

        Returns
        -------
        Confidence
            With ``estimate``, ``stderr``, ``low`` and ``high``.
        """
        return _confidence(cast("KDE", self), x, level, method, cluster, pilot, None)

    def confidence_band(
        self, x: Any, level: float = 0.95, rng: Any = 0, *, method: Method = "auto", cluster: Any = None
    ) -> Confidence:
        """Limits that hold the true density at all of x at once with this chance.

        They are those of :meth:`confidence_interval` with a larger critical value, from a Gaussian multiplier bootstrap
        on cell sums. ``rng`` is a seed or a NumPy generator.
        """
        return _confidence(cast("KDE", self), x, level, method, cluster, 1.0, np.random.default_rng(rng))

    def modes(self, level: float = 0.95, rng: Any = 0) -> Modes:
        """The local maxima of ``pdf``, from the highest down, and which of them are more than noise.

        Point masses are not among them. A mode is significant if it rises further above the saddle to a higher mode
        than noise would anywhere. So the chance that any false mode is called significant is at most about 1 - level.

        On a log scale these are still the peaks of the density per unit of x. They lie below those of a plot, which
        shows the density per decade; for those, fit the logarithms.

        Returns
        -------
        Modes
            With ``x``, ``density``, ``pvalue`` and ``significant``.
        """
        f = cast("KDE", self)
        level = probability(level, "level")
        f._require_order("a mode, which is higher than its neighbours,")
        if f._mixture.discrete and f.dimension > 1:
            raise ValueError(
                "modes in several columns need them all to be continuous, and "
                f"{f._schema.labels[f._mixture.discrete[0]]} holds categories; take a marginal or a conditional"
            )
        check_columns(f, "modes", "take a marginal")
        if not f._masses.smooth_share:
            return Modes(f._schema.decode(np.empty((1, 0))), np.empty(0), np.empty(0), np.empty(0, bool))
        density = f._log_density()
        tree = find_modes(density)
        if f.adaptive and f.dimension == 1:
            tree = without_empty_bumps(density, tree, f._sample.effective_size)
        pvalues = mode_pvalues(
            tree, _estimator(f, _spread(f, 1).rows, 1), f.adaptive, level, np.random.default_rng(rng)
        )
        return Modes(
            f._decoded(tree.points[0]) if f._has_masses else f._schema.decode(tree.points),
            f._pdf(tree.points),
            pvalues,
            pvalues <= 1 - level,
        )

    def hdr(self, mass: float = 0.9) -> Region:
        """The highest-density region: the smallest set to which the estimate gives this probability.

        In one column the probability is met to ``rtol``. In more, the level is a quantile of the density at 65,536
        seeded draws, so the probability has a standard error of at most 0.002. Point masses go in first.

        Returns
        -------
        Region
            With ``level``, ``contains(x)`` and, in one column, ``intervals``.

        Examples
        --------
        >>> import parzen
        >>> parzen.kde([0.0, 10.0], bandwidth=1.0).hdr(0.95).intervals.round(2)
        array([[-1.96,  1.96],
               [ 8.04, 11.96]])
        """
        f = cast("KDE", self)
        mass = probability(mass, "mass")
        density = f._log_density()
        if f.dimension > 1:
            height, mass = regions.level_from_draws(density, mass)
            return Region(math.exp(height), mass, None, None, f)
        column, kernel = f._schema.columns[0], f._mixture.kernels[0]
        if isinstance(kernel, CategoryKernel):
            codes = density.line[0] if kernel.is_ordered else np.arange(float(kernel.levels))
            chances = f._pdf(codes[None])
            level, mass = regions.level_of_categories(chances, mass)
            return Region(level, mass, None, column.decode(codes[chances >= level * (1 - regions.TIE)]), f)
        level, mass, ends = regions.with_point_masses(density, f._masses, mass)
        return Region(level, mass, f._decoded(ends), None, f)


def _is_modelled(f: KDE) -> bool:
    """Whether this is the default estimate of one column."""
    return f.adaptive and f.dimension == 1 and f._source is None


def _as_evidence(f: KDE, rows: Rows) -> Spread:
    """The estimate's rows, where its kernel is a product and with what its model makes of ties."""
    if _is_modelled(f):
        middle = float(np.median(f._sample.sorted_subsample))
        return Spread.of(rows, f._masses, find_ties(f._sample).rounding, f._mixture, middle)
    return Spread(rows if f._mixture.root is None else rows.at(whitened(rows.sample.columns, f._mixture.root)))


def _spread(f: KDE, degree: int, cluster: Any = None) -> Spread:
    if cluster is not None:
        return _as_evidence(f, Rows.of(f._sample, f._dependence).clustered(_cluster_numbers(f, cluster)))
    return f._spread if f._source is None else _as_evidence(f, _sliced_rows(f._source, degree))


def _estimator(f: KDE, rows: Rows, degree: int, pilot: float = 1.0) -> LinearEstimator:
    """The linear estimator with the estimate's fixed bandwidth."""
    mixture = f._mixture
    scales = mixture.scales if mixture.root is None else np.ones(f.dimension)
    domains = [Domain()] * f.dimension if pilot != 1 and f._has_found_edges else mixture.domains
    kernels = equivalent_kernels(mixture.kernels, scales, domains, degree, pilot)
    return LinearEstimator(rows, kernels, mixture.rtol, f._schema.logged, mixture.root)


def _sliced_rows(source: Source, degree: int) -> Rows:
    """The rows of a conditional on the working scale, each weighted by the equivalent kernel at the given values."""
    whole, kept, given = source
    mixture = whole._mixture
    rows = Rows.of(whole._sample, whole._dependence) if whole._source is None else _sliced_rows(whole._source, degree)
    if not given:
        return rows.at(rows.sample.columns[kept])
    known = list(given)
    values = np.array(list(given.values()))[:, None]
    columns, others = rows.sample.columns[known], rows.sample.columns[kept]
    if mixture.root is None:
        kernels = [equivalent_kernels(mixture.kernels, mixture.scales, mixture.domains, degree)[j] for j in known]
    else:  # Whiten the known columns, and take their share out of the others, so that the kernel is a product.
        joint = np.linalg.cholesky(mixture.root[known + kept] @ mixture.root[known + kept].T)
        columns = whitened(columns - values, joint[: len(known), : len(known)])
        others = others - joint[len(known) :, : len(known)] @ columns
        values = np.zeros(values.shape)
        kernels = [EquivalentKernel.of(mixture.kernels[0], 1.0, Domain(), degree)] * len(known)
    return rows.at(others).reweighted(influence(kernels, values, columns)[0])


def _confidence(
    f: KDE, x: Any, level: float, method: str, cluster: Any, pilot: float, rng: np.random.Generator | None
) -> Confidence:
    """Limits at each x, or at all of them at once if there is an ``rng`` to draw with."""
    level = probability(level, "level")
    _check_method(f, method, cluster, pilot)
    points, shape = f._schema.encode(x)
    spread = _spread(f, _DEGREES[method], cluster)
    estimator = _estimator(f, spread.rows, _DEGREES[method], float(pilot))
    is_live, live = estimator.locate(points)
    narrowing = np.ones(1)
    if method == "textbook":
        reading = _textbook_reading(f, estimator, points, is_live)
    elif method == "auto" and _is_modelled(f) and live.size:
        narrowing = estimator.resolving_shares(live[0], spread.least_bandwidths(live[0]))
        reading = estimator.read_narrowed(live[0], narrowing)
    else:
        reading = estimator.read(live)

    critical = normal_critical(level)
    if rng is not None and live.shape[1] > 1:
        critical = MultiplierBootstrap.of([estimator], live).critical_value(level, rng)
        # The chance of a high crossing goes as the length in bandwidths times exp(-z²/2) (Rice 1945).
        critical = math.sqrt(critical**2 + 2 * math.log(np.mean(1 / narrowing)))
    if method != "textbook":
        critical = estimator.rows.student(critical)
    limits = reading.count_limits(critical) if method == "auto" else reading.normal_limits(critical)
    if (narrowing < 1).any():
        limits = np.minimum(limits[0], estimator.caps_on_lower_limits(live[0], narrowing, critical)), limits[1]
    table = np.array([np.maximum(reading.estimate, 0), np.sqrt(reading.variance), *limits])
    table = estimator.densities(table, points, is_live)
    if f._has_found_edges and f.dimension == 1:
        table[3] += _doubt_beyond_edges(f, points[0], critical)
    estimate, stderr, low, high = (shaped(row, shape) for row in table)
    return Confidence(estimate, stderr, low, high, level, critical)


def _doubt_beyond_edges(f: KDE, x: Floats, critical: float) -> Floats:
    """The most that the density can be past an edge that only the last rows put there, rather than zero or a mass.

    Were it higher all the way from the edge, some row would have fallen there.
    """
    domain, zero = f._mixture.domains[0], f._settings.zero
    chance = NormalDist().cdf(-critical)
    doubt = np.zeros(len(x))
    for edge, outwards in (domain.low, -1), (domain.high, 1):
        if math.isfinite(edge) and edge != zero and edge not in f._masses.values:
            is_beyond = np.isfinite(x) & (outwards * (x - edge) > 0)
            if zero is not None and outwards * (zero - edge) > 0:
                is_beyond &= outwards * (zero - x) >= 0
            gaps = np.abs(x[is_beyond] - edge) + f._mixture.scales.item(0) / 8
            slope = f._schema.log_slope(x[None, is_beyond])
            doubt[is_beyond] = (
                -math.log(chance) / (f._dependence.smoothing_size * gaps) * (1 if slope is None else np.exp(slope))
            )
    return doubt


def _textbook_reading(f: KDE, estimator: LinearEstimator, points: Floats, is_live: np.ndarray) -> Reading:
    """``pdf``, with the variance ``κ pdf / (n h)``."""
    unit = estimator.densities(np.ones((1, np.count_nonzero(is_live))), points, is_live)[0, is_live]
    estimate = f._pdf(points[:, is_live]) / np.maximum(unit, 1e-300)
    roughness = math.prod(kernel.roughness for kernel in f._mixture.kernels if isinstance(kernel, Kernel))
    if f._mixture.root is None:  # On a circle, the estimator's kernel may be the narrower.
        roughness *= math.prod([kernel.scale for kernel in estimator.kernels] / f._mixture.scales)
    return Reading(estimate, estimate * roughness / f._dependence.smoothing_size, estimate, 0 * estimate)


def _check_method(f: KDE, method: str, cluster: Any, pilot: float) -> None:
    if not isinstance(method, str) or method not in _DEGREES:
        raise ValueError(f"method={method!r} must be one of {', '.join(map(repr, _DEGREES))}")
    has_bounds = not f._has_found_edges and any(not (d.is_whole_line or d.periodic) for d in f._mixture.domains)
    if positive(pilot, "pilot") != 1 and (method != "robust" or has_bounds or f._source or not 0.25 <= pilot <= 16):
        raise ValueError(
            f"pilot={pilot!r} must be from 0.25 to 16, and needs method='robust' and an estimate that has no bounds "
            "and is no conditional; leave it at 1"
        )
    if method == "textbook" and (cluster is not None or f._mixture.discrete):
        raise ValueError("method='textbook' has no formula for clusters or categories; use method='auto'")


def _cluster_numbers(f: KDE, cluster: Any) -> np.ndarray:
    """Labels of any type as numbers from 0. They may be for all the given rows, or for those that were kept."""
    require_rows(f._sample, "cluster=")
    if f._source:
        raise ValueError(
            "cluster cannot be given for a conditional, which does not keep every row; "
            "fit the rows of the group that you want, or use the joint estimate"
        )
    rows, is_kept = f._sample.rows, f._is_kept
    labels = read_column(cluster, "cluster").values
    if is_kept is not None and labels.shape == is_kept.shape:
        labels = labels[is_kept]
    if labels.shape != (rows,):
        way_out = (
            "leaving out rows that were missing or had no weight, as in cluster[np.isfinite(x) & (weights > 0)]"
            if is_kept is None
            else f"or for each of the {len(is_kept):,} that were given"
        )
        raise ValueError(
            f"cluster has shape {labels.shape}, but the estimate uses {rows:,} rows; give a label for each, {way_out}"
        )
    if missing := np.count_nonzero(labels != labels):
        raise ValueError(f"{missing:,} of {rows:,} cluster labels are missing; give every row a label")
    distinct, numbered = np.unique(labels, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError("cluster has one label for all rows, but a variance needs at least 2 clusters")
    return numbered


def check_columns(f: Any, what: str, way_out: str) -> None:
    if f.dimension > MAX_CURVED_COLUMNS:
        raise ValueError(f"{what} take at most {MAX_CURVED_COLUMNS} columns, not {f.dimension:,}; {way_out}")


def wanted_orders(f: KDE, order: Any) -> list[list[int]]:
    """The order in each column, for each partial derivative that is asked for."""
    q = f.dimension
    if not isinstance(order, numbers.Integral) or int(order) < 0:
        orders = [0 if each is None else each for each in per_column(order, f.names, "order")]
        _check_orders(f, orders, order)
        return [orders]
    if q > 1 and int(order) > 2:
        raise ValueError(f"order={order!r} is neither the gradient nor the Hessian; give an order for each column")
    if order == 2:
        check_columns(f, "Hessians", "give an order for each column")
    for j in range(q):
        _check_orders(f, [order if k == j else 0 for k in range(q)], order)
    return [[axes.count(j) for j in range(q)] for axes in itertools.product(range(q), repeat=int(order))]


def _check_orders(f: KDE, orders: list[Any], given: Any) -> None:
    if not all(isinstance(order, numbers.Integral) and int(order) >= 0 for order in orders) or sum(orders) > MAX_ORDER:
        raise ValueError(f"order={given!r} must be a whole number from 0 to {MAX_ORDER}, or one for each column")
    for kernel, order, label in zip(f._mixture.kernels, orders, f._schema.labels, strict=True):
        if order and isinstance(kernel, CategoryKernel):
            raise ValueError(
                f"{label} holds categories, which have no derivative; give an order for each column, with 0 for it"
            )
        if derivative(kernel.density, order) is None:
            most = max(r for r in range(order) if derivative(kernel.density, r))
            raise ValueError(
                f"the {kernel.name} kernel is too rough for a derivative of order {order}: it has {most} that can be "
                "summed; fit with a smoother one, such as kernel='gaussian'"
            )
