"""scikit-learn estimators: a stand-in for ``sklearn.neighbors.KernelDensity``, and learners built on densities."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammainc
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import parzen
from parzen._api.results import positive
from parzen._features import (
    Features,
    class_probabilities,
    feature_logs,
    fit_classes,
    fit_features,
    mixed_features,
    rows_of,
)
from parzen._geometry.spaces import EARTH_RADIUS, Sphere, unit_vectors
from parzen._inputs.table import has_large, read_table
from parzen._kernels.radial import radial_kernel
from parzen._limits import check_size, sample_size
from parzen._sums.factors import Factor
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import Sources

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from parzen._sample import Floats

__all__ = ["KDEClassifier", "KDEOutlierDetector", "KernelDensity", "KernelRegressor"]

# scikit-learn's radial kernels, and parzen's names for their shapes.
_RADIAL = {
    "tophat": "uniform",
    "epanechnikov": "epanechnikov",
    "exponential": "laplace",
    "linear": "triangular",
    "cosine": "cosine",
}
_UNSCALED_RULES = ("scott", "silverman")
_SCALED_RULES = {"scaled_scott": "scott", "scaled_silverman": "silverman"}
_FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]
_MOST_COSINE_FEATURES = 170  # Past this, a factorial overflows.
_EUCLIDEAN = ("euclidean", "l2", "minkowski", "p")


class KernelDensity(BaseEstimator):
    """Kernel density estimation with the interface and conventions of ``sklearn.neighbors.KernelDensity``.

    Parameters
    ----------
    bandwidth : float, one for each feature, or str
        A number is a radius: the half-width of a compact kernel, or the scale of a Gaussian or exponential one.
        "scott" and "silverman" are scikit-learn's, which take the data's standard deviation to be 1. "scaled_scott"
        and "scaled_silverman" measure it. parzen's other rules are auto, nrd0, sj, dpi, isj, lscv, lcv and bcv.
    kernel : str or parzen.Kernel
        scikit-learn's gaussian, tophat, epanechnikov, exponential, linear or cosine, which are radial; or any other
        parzen kernel, which is a product over the features.
    rtol : float
        The most that a density may differ from the exact sum, relative to it. 0 allows rounding only.
    metric, metric_params
        Euclidean, or "haversine" for latitude and longitude in radians.
    algorithm, atol, breadth_first, leaf_size
        Accepted, and not needed: they tune scikit-learn's tree.
    workers : int, optional
        How many threads to use; by default, all the cores that the process is allowed.

    Attributes
    ----------
    bandwidth_ : float or (n_features,) array
        The radius; one for each feature if a parzen rule chose them.
    estimate_ : parzen.KDE or parzen.SpatialKDE
        The fitted density, with ``grid`` and the rest. For haversine it is the one of ``sphere=True``.
    n_features_in_ : int
    feature_names_in_ : (n_features,) array

    Examples
    --------
    >>> from parzen.sklearn import KernelDensity
    >>> KernelDensity(bandwidth=0.5).fit([[1.0], [2.0], [4.0]]).score_samples([[1.5], [4.0]]).round(4)
    array([-1.1313, -1.3241])
    """

    def __init__(
        self,
        *,
        bandwidth: Any = 1.0,
        algorithm: str = "auto",
        kernel: Any = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 1e-6,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
        workers: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.kernel = kernel
        self.metric = metric
        self.atol = atol
        self.rtol = rtol
        self.breadth_first = breadth_first
        self.leaf_size = leaf_size
        self.metric_params = metric_params
        self.workers = workers

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the density of the rows of X. ``sample_weight`` holds relative weights, and ``y`` is ignored."""
        if self.metric not in (*_EUCLIDEAN, "haversine") or (self.metric_params or {"p": 2}) != {"p": 2}:
            raise ValueError(
                f"metric={self.metric!r} with metric_params={self.metric_params!r} is not Euclidean or haversine "
                "distance; leave both out and give each feature a bandwidth, or keep sklearn.neighbors.KernelDensity"
            )
        is_measured = isinstance(self.bandwidth, str) and self.bandwidth not in _UNSCALED_RULES
        rows = _read_rows(self, X, reset=True, least=2 if is_measured else 1).copy()
        check_size(sample_weight, "sample_weight")
        weights = None if sample_weight is None else np.array(sample_weight, np.float64)
        if weights is not None and not np.isfinite(weights).all():
            raise ValueError("sample_weight contains NaN or infinity; give those rows a weight of 0")
        if weights is not None and not weights.ndim:
            weights = np.full(len(rows), weights)
        kernel = _read_kernel(self.kernel)
        if self.metric == "haversine" or (self.kernel in _RADIAL and rows.shape[1] > 1):
            self.estimate_, self.bandwidth_ = _fit_radial(self, rows, kernel, weights)
        else:
            self.estimate_, self.bandwidth_ = _fit(self, rows, kernel, weights, is_open=self.kernel == "tophat")
        self._rows = rows
        self._weights = weights
        return self

    @property
    def tree_(self) -> NoReturn:
        """There is none."""
        raise AttributeError("parzen builds no tree_; use estimate_ for the density, or fit a sklearn.neighbors.KDTree")

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log density at each row of X."""
        _check_is_fitted(self)
        rows = _read_rows(self, X, reset=False)
        logs = self._scores_by_angle(rows) if self.metric == "haversine" else self.estimate_.logpdf(rows)
        return logs + _log_cosine_mass(rows.shape[1]) if self.kernel == "cosine" else logs

    def _scores_by_angle(self, rows: np.ndarray) -> Floats:
        """scikit-learn's kernel is one of the angle, and it keeps the constant of the plane."""
        sample, kernel = self.estimate_._density.sample, self.estimate_.kernel
        points, targets = (unit_vectors(*np.asarray(x, np.float64).T[::-1]) for x in (self._rows, rows))
        if self._weights is not None:
            points = points[:, self._weights > 0]
        sources = Sources(sample.with_columns(points))
        scale = self.bandwidth_ / (kernel.support if kernel.support < math.inf else 1)
        sums = kernel_sum(sources, [Factor(kernel.density, scale)], targets, rtol=self.rtol, metric="arc")
        return sums.logs() - math.log(sample.total * scale**2) - radial_kernel(kernel, 2).log_volume

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The log-likelihood of the rows of X, in total. ``y`` is ignored."""
        return self.score_samples(X).sum()

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """(n_samples, n_features) random points, for any kernel; where scikit-learn can draw, the same ones."""
        _check_is_fitted(self)
        rng = check_random_state(random_state)
        rows = self._rows
        n_samples = sample_size(n_samples, rows.shape[1], "n_samples")
        if self.metric == "haversine":
            return np.radians(self.estimate_.sample(n_samples, rng.randint(2**31, size=4)))[:, ::-1]
        if self.kernel not in ("gaussian", "tophat"):
            return np.asarray(self.estimate_.sample(n_samples, rng.randint(2**31, size=4)), np.float64).reshape(
                n_samples, rows.shape[1]
            )
        levels = rng.random_sample(n_samples)
        if self._weights is None:
            centres = rows.take((levels * len(rows)).astype(np.intp), axis=0)
        else:
            running = self._weights.cumsum()
            centres = rows.take(running.searchsorted(levels * running[-1]), axis=0)
        noise = rng.standard_normal(centres.shape)
        if self.kernel == "tophat":  # A normal vector's length, through its own cdf, is uniform.
            lengths = np.linalg.norm(noise, axis=1, keepdims=True)
            noise *= gammainc(rows.shape[1] / 2, lengths**2 / 2) ** (1 / rows.shape[1]) / lengths
        noise *= self.bandwidth_
        return np.add(noise, centres.astype(np.float64, copy=False), out=noise)


class KDEOutlierDetector(OutlierMixin, BaseEstimator):
    """Flag the points where a kernel density estimate is low.

    A training row's own kernel raises the density there, by a huge factor when there are many features. So the
    threshold comes from held-out densities, which are distributed as those of new points are. A point that is a
    training row, up to rounding, gets its held-out density too, so that training and new data are judged alike.

    Parameters
    ----------
    bandwidth : float, one for each feature, or str, optional
        As for :class:`KernelDensity`, for a fixed Gaussian kernel on numbers. By default the kernels follow local
        structure, frames may hold categories and times, and features may be constant. A row with a new category, or
        another value of a constant feature, is then an outlier.
    rtol, workers
        As for :class:`KernelDensity`.
    contamination : float
        The share of ordinary points to flag: above 0 and at most 0.5.

    Attributes
    ----------
    offset_ : float
        The log density below which a point is an outlier.
    training_scores_ : (n_samples,) array
        The held-out log density of each training row.
    bandwidth_, estimate_, n_features_in_, feature_names_in_
        As for :class:`KernelDensity`.

    Examples
    --------
    >>> import numpy as np
    >>> from parzen.sklearn import KDEOutlierDetector
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> KDEOutlierDetector(contamination=0.05).fit(X).predict([[0, 0, 0], [4, 4, 4]])
    array([ 1, -1])
    """

    _constants: Mapping[Hashable, Any] = MappingProxyType({})  # Pickles from before 0.3.0 have none.

    def __init__(
        self,
        *,
        bandwidth: Any = None,
        contamination: float = 0.05,
        rtol: float = 1e-6,
        workers: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.contamination = contamination
        self.rtol = rtol
        self.workers = workers

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Estimate the density of the rows of X, and set the threshold. ``y`` is ignored."""
        if not (isinstance(self.contamination, float | np.floating) and 0 < self.contamination <= 0.5):
            raise ValueError(f"contamination={self.contamination!r} must be a share above 0 and at most 0.5")
        if self.bandwidth is None:
            features = _read_features(self, X, reset=True, least=3)
            self.estimate_ = fit_features(features, self.rtol, self.workers)
            self.bandwidth_ = self.estimate_.bandwidth
            self._constants = {name: values[0] for name, values in features.items() if name not in self.estimate_.names}
        else:
            rows = _read_rows(self, X, reset=True, least=2)
            self.estimate_, self.bandwidth_ = _fit(self, rows, parzen.kernel("gaussian"))
            features = _by_name(self, rows)
            self._constants = {}
        self.training_scores_ = self.estimate_.loo_logpdf()
        # A new score falls below the k-th least of n with chance k / (n + 1): Weibull's plotting position.
        self.offset_ = float(np.quantile(self.training_scores_, self.contamination, method="weibull"))
        # A pipeline's fit_transform and transform may round the same row differently.
        is_single = any(values.dtype == np.float32 for values in features.values())
        self._rounding = math.sqrt(np.finfo(np.float32 if is_single else np.float64).eps)
        self._known = KDTree(self._in_bandwidths(features), balanced_tree=False)
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log density at each row of X; for a training row, without that row. Lower is more unusual."""
        _check_is_fitted(self)
        features = _read_features(self, X, reset=False)
        scores, is_possible = feature_logs(self.estimate_, features)
        for name, value in self._constants.items():
            is_near = isinstance(value, np.floating) and np.isclose(features[name], value, self._rounding, 0)
            is_possible &= is_near | (features[name] == value)
        if (rows := np.flatnonzero(is_possible)).size:
            places = self._in_bandwidths(rows_of(features, rows))
            distances, nearest = self._known.query(places, distance_upper_bound=self._rounding)
            scores[rows[distances < np.inf]] = self.training_scores_[nearest[distances < np.inf]]
        # What no training row had is less likely than any of them, by the odds against one more row.
        unseen = np.minimum(scores, self.training_scores_.min()) - math.log(len(self.training_scores_))
        return np.where(is_possible, scores, unseen)

    def _in_bandwidths(self, features: Features) -> Floats:
        f = self.estimate_
        return f._schema.encode({name: features[name] for name in f.names})[0].T / f._smoothing.scales

    def decision_function(self, X: ArrayLike) -> Floats:
        """``score_samples(X) - offset_``: negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """-1 for each outlier among the rows of X, and 1 for the others."""
        return np.where(self.decision_function(X) < 0, -1, 1)


class KDEClassifier(ClassifierMixin, BaseEstimator):
    """Classify by Bayes' rule, from the default estimate of the features and the class together.

    Four estimates are fitted, each without a quarter of the rows. Those rows calibrate the probabilities, which are the
    mean over the four. Frames may hold categories and times. Constant features, and categories that the training rows
    lack, are ignored.

    Parameters
    ----------
    rtol, workers
        As for :class:`KernelDensity`.

    Attributes
    ----------
    classes_, class_count_ : (n_classes,) arrays
    estimates_ : list of parzen.KDE
    n_features_in_, feature_names_in_
        As for :class:`KernelDensity`.

    Examples
    --------
    >>> import numpy as np
    >>> from parzen.sklearn import KDEClassifier
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> KDEClassifier().fit(X, np.hypot(*X.T) > 1).predict([[0, 0], [2, -1]])
    array([False,  True])
    """

    def __init__(self, *, rtol: float = 1e-6, workers: int | None = None) -> None:
        self.rtol = rtol
        self.workers = workers

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the classes y of the rows of X."""
        labels = validate_data(self, y=y)
        features = _read_features(self, X, reset=True)
        check_consistent_length(next(iter(features.values())), labels)
        check_classification_targets(labels)
        self.classes_, classes, self.class_count_ = np.unique(labels, return_inverse=True, return_counts=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {self.classes_[0]!r}, and a classifier needs two or more")
        self.estimates_, self._calibration = fit_classes(features, classes, self.rtol, self.workers)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each class, in the order of ``classes_``, for each row of X."""
        check_is_fitted(self, "estimates_")
        features = _read_features(self, X, reset=False)
        return class_probabilities(self.estimates_, self._calibration, self.class_count_, features)

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each row of X."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class KernelRegressor(RegressorMixin, BaseEstimator):
    """Predict a target's mean or quantiles from its conditional density, as :func:`parzen.conditional_kde` fits it.

    Parameters
    ----------
    quantiles : float or list of float, optional
        What ``predict`` gives by default, in place of the mean.
    bounds, scale, categories, workers
        As for :func:`parzen.conditional_kde`. ``categories`` names or numbers the features that are codes. A frame may
        also hold text, categories and times. A category that the fit has not seen gets a wide distribution.

    Attributes
    ----------
    estimate_ : parzen.ConditionalKDE
        The fitted model, with ``given``, ``plot`` and ``summary``.
    n_features_in_, feature_names_in_
        As for :class:`KernelDensity`.

    Examples
    --------
    >>> import numpy as np
    >>> from parzen.sklearn import KernelRegressor
    >>> x, noise = np.random.default_rng(0).uniform(size=(2, 2000))
    >>> KernelRegressor().fit(x[:, None], 10 * x + 4 * noise).predict([[0.5]], quantiles=[0.25, 0.75]).round()
    array([[6., 8.]])
    """

    def __init__(
        self,
        *,
        quantiles: Any = None,
        bounds: Any = None,
        scale: str = "linear",
        categories: Any = (),
        workers: int | None = None,
    ) -> None:
        self.quantiles = quantiles
        self.bounds = bounds
        self.scale = scale
        self.categories = categories
        self.workers = workers

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the density of y given the rows of X. ``sample_weight`` holds relative weights."""
        check_size(X, "X")
        targets = validate_data(self, y=y, y_numeric=True)
        columns = _read_features(self, X, reset=True, least=3)
        check_consistent_length(next(iter(columns.values())), targets)
        target = "y"
        while target in columns:
            target += "_"
        weights = None if sample_weight is None else np.asarray(sample_weight, np.float64)
        self.estimate_ = parzen.conditional_kde(
            {**columns, target: targets.astype(np.float64)},
            target,
            weights=np.full(len(targets), weights) if weights is not None and not weights.ndim else weights,
            bounds=self.bounds,
            scale=self.scale,
            categories=self.categories,
            workers=self.workers,
        )
        return self

    def predict(self, X: ArrayLike, quantiles: Any = None) -> Floats:
        """The mean for each row of X; or one quantile, or an (n, k) array for a list of k."""
        _check_is_fitted(self)
        found = self.estimate_.given(_read_features(self, X, reset=False), new_categories="allow")
        levels = self.quantiles if quantiles is None else quantiles
        if levels is None:
            return found.mean()
        return found.quantiles(levels) if np.ndim(levels) else found.ppf(levels)


def _read_features(model: Any, X: Any, reset: bool, least: int = 1) -> Features:
    if (features := mixed_features(X)) is None:
        return _by_name(model, _read_rows(model, X, reset, least))
    validate_data(model, X, reset=reset, skip_check_array=True)
    return dict(zip(_names(model), features.values(), strict=True))


def _names(model: Any) -> list[Hashable]:
    return list(getattr(model, "feature_names_in_", range(model.n_features_in_)))


def _by_name(model: Any, rows: np.ndarray) -> Features:
    """Named columns, because an array that is wider than it is long is refused as transposed."""
    return dict(zip(_names(model), rows.T, strict=True))


def _check_is_fitted(model: BaseEstimator) -> None:
    if "estimate_" not in vars(model):
        check_is_fitted(model, "estimate_")


def _read_rows(model: Any, X: Any, reset: bool, least: int = 1) -> np.ndarray:
    """The rows as scikit-learn validates them, but with all the digits of any large integers."""
    check_size(X, "X")
    # Validation would be most of the work of scoring points one by one, so an array that is plainly fine skips it.
    is_plain = type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.size and len(X) >= least
    if is_plain and "feature_names_in_" not in vars(model) and np.isfinite(X).all():
        if reset:
            model.n_features_in_ = X.shape[1]
        if model.n_features_in_ == X.shape[1]:
            return X
    rows = validate_data(model, X, reset=reset, dtype=_FLOATS, ensure_min_samples=least)
    if not has_large(rows):
        return rows
    columns = read_table(X, is_batch=True).columns
    exact = [
        raw.exact()[0] if raw.levels is None and not raw.is_time else floats
        for raw, floats in zip(columns, rows.T, strict=True)
    ]
    if all(values.dtype.kind == "f" for values in exact):
        return rows
    return np.array(exact, None if len({values.dtype for values in exact}) == 1 else object).T


def _read_kernel(kernel: Any) -> parzen.Kernel:
    if isinstance(kernel, parzen.Kernel):
        return kernel
    if not isinstance(kernel, str):
        raise ValueError(f"kernel={kernel!r} must be a name or a parzen.Kernel")
    return parzen.kernel(_RADIAL.get(kernel, kernel))


def _unscaled(rule: str, count: int, features: int) -> float:
    return (count * (1 if rule == "scott" else (features + 2) / 4)) ** (-1 / (features + 4))


def _log_cosine_mass(features: int) -> float:
    """What scikit-learn's cosine kernel integrates to. It is 1 for an odd number of features.

    For an even number, its constant lacks the last term of ∫ cos(πr/2) rᵠ⁻¹ dr. Where that leaves it negative, and so
    scikit-learn's scores NaN, the true constant is kept.
    """
    if features % 2 or features > _MOST_COSINE_FEATURES:
        return 0.0
    from scipy.integrate import quad

    whole = quad(lambda r: math.cos(math.pi * r / 2) * r ** (features - 1), 0, 1)[0]
    theirs = whole - (-1) ** (features // 2) * math.factorial(features - 1) * (2 / math.pi) ** features
    return math.log(whole / theirs) if theirs > 0 else 0.0


def _fit_radial(
    model: KernelDensity, rows: np.ndarray, kernel: parzen.Kernel, weights: Floats | None
) -> tuple[Any, float]:
    """The estimate and its radius, for a kernel of the distance."""
    count, features = rows.shape
    columns = dict(zip(getattr(model, "feature_names_in_", range(features)), rows.T, strict=True))
    options: dict[str, Any] = {"kernel": kernel, "weights": weights, "rtol": model.rtol, "workers": model.workers}
    unit = 1.0
    if model.metric == "haversine":
        if features != 2:
            raise ValueError(f"metric='haversine' needs 2 features, latitude and longitude, not {features}")
        places = Sphere().coordinates(unit_vectors(*np.asarray(rows, np.float64).T[::-1]))
        columns = {"longitude": places[0], "latitude": places[1]}
        options["sphere"] = True
        unit = EARTH_RADIUS
    is_compact = kernel.support < math.inf
    deviation = radial_kernel(kernel, features).deviation / (kernel.support if is_compact else 1)  # At a radius of 1.
    radius = model.bandwidth
    if isinstance(radius, str) and radius not in _UNSCALED_RULES:
        estimate = parzen.kde(columns, radius, radial=True, **options)
        return estimate, estimate.bandwidth / deviation / unit
    radius = positive(_unscaled(radius, count, features) if isinstance(radius, str) else radius, "bandwidth")
    if is_compact:
        options["half_width"] = unit * (math.nextafter(radius, 0) if model.kernel == "tophat" else radius)
    else:
        options["bandwidth"] = unit * radius * deviation
    return parzen.kde(columns, radial=True, **options), radius


def _fit(
    model: KernelDensity | KDEOutlierDetector,
    rows: np.ndarray,
    kernel: parzen.Kernel,
    weights: Floats | None = None,
    is_open: bool = False,
) -> tuple[parzen.KDE, Any]:
    """The estimate and its radius. An open kernel leaves out the points at exactly that distance."""
    count, features = rows.shape
    columns = _by_name(model, rows)
    options: dict[str, Any] = {"kernel": kernel, "weights": weights, "rtol": model.rtol, "workers": model.workers}
    radius = model.bandwidth
    is_compact = kernel.support < math.inf
    deviation = math.sqrt(kernel.second_moment) / (kernel.support if is_compact else 1)  # At a radius of 1.
    if isinstance(radius, str):
        if radius not in _UNSCALED_RULES:
            if constant := [name for name, values in columns.items() if values.min() == values.max()]:
                raise ValueError(
                    f"feature {constant[0]!r} is constant, so bandwidth={radius!r} cannot be measured for it; drop "
                    "that column, as sklearn.feature_selection.VarianceThreshold() does, or give bandwidth as numbers"
                )
            estimate = parzen.kde(columns, _SCALED_RULES.get(radius, radius), **options)
            return estimate, estimate.bandwidth / deviation
        radius = _unscaled(radius, count, features)
    radii = np.asarray(radius)
    if (
        radii.dtype.kind not in "iuf"
        or radii.shape not in ((), (features,))
        or not 0 < radii.min() <= radii.max() < np.inf
    ):
        raise ValueError(
            f"bandwidth={radius!r} must be a rule, a positive number, or one for each of {features} features"
        )
    radii = radii.astype(np.float64)[()]
    if is_compact:
        options["half_width"] = np.nextafter(radii, 0) if is_open else radii
    else:
        options["bandwidth"] = radii * deviation
    return parzen.kde(columns, **options), radii if radii.ndim else float(radii)
