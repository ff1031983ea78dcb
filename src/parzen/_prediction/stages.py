"""Fitting the model of a conditional density.

Each stage is fitted to the leave-one-out residuals of the one before, so the spread is that of new rows, and it
widens where the location rests on few of them.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from parzen._blas import one_blas_thread
from parzen._column.masses import LOG_ZERO
from parzen._column.ties import find_ties
from parzen._geometry.domain import Domain
from parzen._prediction.details import Rough, fit_details
from parzen._prediction.features import DOUBT_RANGE, DOUBT_TREND, Coding, Features, centre_and_spread, features_of
from parzen._prediction.forest import grow
from parzen._prediction.leaves import fit_leaves
from parzen._prediction.model import ConditionalModel, Shares, SmoothPart, rank_cosines, shapes_of, widening
from parzen._prediction.noise import Noise, Shifted
from parzen._prediction.ridge import Effort, Ridge, Tuning, fit_ridge, tune, untuned_loss
from parzen._sample import Floats, Sample
from parzen._threads import thread_count

FEWEST_ROWS = 3
"""A spread can be cross-validated from so many."""

_TUNED_FREQUENCIES = 4
_FAR = 10  # Spreads from the median, beyond which a value may not sway the first fit.
_HUBER = 1.2  # Scales from the location, beyond which a row's pull stops growing.
_LEAST_EXTENT = 10  # Times the usual reach of an interval. A few values say little about their range.
_THIN_OPTIMISM = 0.35  # In the log scale, where a fit rests on no rows. It is from held-out rows of real tables.
_FOREST_ROWS = 8000
_RANK_SHARES = 0.15, 0.5, 0.9
_CODING_ROWS = 8000
_MOST_REPEATS = 50_000  # The rows that a table of counts is spread over, beyond its own.
_NARROWING = 0.35  # Of the noise, times the product of the two shares. It keeps the coverage of real tables.
_TAIL_LEVEL = 0.8
_TAIL_SOFTNESS = 0.2  # In the log size.
_TAIL_PENALTIES = np.array([1.0, 1.0, 0.0])
_SCORING_STEPS = 6
_HEAP = 0.01  # The share of the rows that makes a bound a point mass.
_FEWEST_LANDMARKS = 384
_ROWS_PER_LANDMARK = 8  # Among fewer, the neighbours find what more landmarks would.
_SCORE_KNOTS = 65
_CURVE_PENALTIES = np.array([0.3, 1.0, 0.1, 0.1])  # They keep the chances of a clean split from reaching 0 and 1.
_NEWTON_STEPS = 12

# The later stages see weaker signals. With more detail, they would swing between the values of a rounded predictor.
_LOCATION = Effort(96, 512, penalty=0.07, detail=12, corner=0.3)
_SCALE = Effort(32, 96, penalty=5, detail=7)
_SHAPE = Effort(24, 96, penalty=30, detail=5)
_SHARES = Effort(48, 192, penalty=1, detail=7)


@one_blas_thread()
def fit_model(
    sample: Sample, domains: list[Domain], is_categorical: list[bool], is_log: bool, zero: float | None
) -> ConditionalModel:
    """The model of the sample's last column. If no value is below ``zero``, that is a bound."""
    columns, weights = _shuffled(sample)
    y = columns[-1]
    bounds = (zero if zero is not None and sample.low[-1] >= zero else domains[-1].low, domains[-1].high)
    masses = np.union1d(_point_masses(y, weights, is_log), _heaps_on_bounds(y, weights, bounds))
    periods = [domain.high - domain.low if domain.periodic else None for domain in domains[:-1]]
    codings = _best_codings(list(map(Coding.of, columns[:-1], is_categorical, periods)), columns, weights)
    features = features_of(codings, columns[:-1])
    is_smooth = ~np.isin(y, masses)
    if np.count_nonzero(is_smooth) < FEWEST_ROWS or np.ptp(y[is_smooth]) == 0:  # Nothing is left to smooth.
        masses = np.unique(y)
        is_smooth[:] = False
    workers = thread_count(sample.workers)
    shares = None
    if len(masses):
        indicators = y[:, None] == masses
        shares = _fit_shares(
            features, np.c_[indicators, is_smooth] if is_smooth.any() else indicators, weights, workers
        )
    smooth = None
    if is_smooth.any():
        own_weights = weights[is_smooth] / weights[is_smooth].mean()
        smooth = _fit_smooth(features.at(is_smooth), y[is_smooth], own_weights, bounds, workers)
    return ConditionalModel(codings, is_log, bounds, masses, shares, smooth)


def _shuffled(sample: Sample) -> tuple[Floats, Floats]:
    """The rows in a random order that does not depend on the given one, and their weights, with a mean of 1.

    If rows with the same predictors mostly have the same target too, they are copies. Those are merged, since a row
    that is left out would otherwise be predicted by its copy. Otherwise they are separate observations, and so are
    those that a count stands for.
    """
    order = np.lexsort(sample.columns[::-1])
    columns = sample.columns[:, order]
    weights = np.ones(sample.rows) if sample.weights is None else sample.weights[order]
    differs = columns[:, 1:] != columns[:, :-1]
    starts = np.flatnonzero(np.r_[True, differs.any(axis=0)])
    distinct_predictors = 1 + np.count_nonzero(differs[:-1].any(axis=0))
    if 2 * distinct_predictors > len(starts):
        columns = columns[:, starts]
        weights = np.add.reduceat(weights, starts)
    elif sample.is_counts:
        repeats = np.ceil(weights * min(_MOST_REPEATS / weights.sum(), 1)).astype(np.intp)
        columns = columns.repeat(repeats, axis=1)
        weights = weights.repeat(repeats) / repeats.repeat(repeats)
    order = np.random.default_rng(0).permutation(len(weights))
    return columns[:, order], np.maximum(weights[order] / weights.mean(), 1e-12)


def _best_codings(codings: list[Coding], columns: Floats, weights: Floats) -> tuple[Coding, ...]:
    """With the blend of ranks and values that predicts best: ranks suit designed levels, and values smooth laws."""
    rows = slice(_CODING_ROWS)
    values = _standardised(columns[-1, rows])[0].clip(-_FAR, _FAR)
    blends = (tuple(coding._replace(rank_share=share) for coding in codings) for share in _RANK_SHARES)
    return min(blends, key=lambda b: untuned_loss(features_of(b, columns[:-1, rows]), values, weights[rows], _LOCATION))


def _standardised(y: Floats) -> tuple[Floats, float, float]:
    """As an (n, 1) array, with its centre and spread."""
    centre, spread = centre_and_spread(y)
    with np.errstate(over="ignore"):
        return ((y - centre) / spread).clip(-1e100, 1e100)[:, None], centre, spread


def _point_masses(y: Floats, weights: Floats, is_log: bool) -> Floats:
    """Those that the column has by itself. Rows that float noise has moved off them are put back."""
    is_zero = (y == LOG_ZERO) & is_log
    if is_zero.all():
        return y[:1]
    own_weights = None if np.ptp(weights) == 0 else weights[~is_zero]
    masses = find_ties(Sample.of(y[~is_zero], own_weights)).masses
    labels = masses.labels(y)
    y[labels > 0] = masses.values[labels[labels > 0] - 1]
    return np.r_[y[is_zero][:1], masses.values]


def _heaps_on_bounds(y: Floats, weights: Floats, bounds: tuple[float, float]) -> Floats:
    """Bounds that many rows lie on, as counts do on zero. No interval of a smooth density would hold those rows."""
    return np.array([end for end in bounds if (y == end).sum() > 1 and weights @ (y == end) > _HEAP * len(y)])


def _fit_smooth(
    features: Features, y: Floats, weights: Floats, bounds: tuple[float, float], workers: int
) -> SmoothPart:
    values, centre, spread = _standardised(y)

    tuning = tune(features, values.clip(-_FAR, _FAR), weights, _LOCATION)
    residuals, scales, scale_tuning = _first_fit(features, values, weights, tuning, workers)

    # The location gives noisy and outlying rows less weight.
    precisions = weights / np.hypot(scales, residuals / _HUBER)
    precisions /= precisions.mean()
    landmarks = int(np.clip(len(y) // _ROWS_PER_LANDMARK, _FEWEST_LANDMARKS, _LOCATION.landmarks))
    location, fitted, variances = fit_ridge(features, values, precisions, tuning, landmarks, workers)
    rough = Rough(location, tuning, values[:, 0], fitted[:, 0], variances, scales, weights, precisions)
    location, neighbours, smooth_locations, locations, supports = fit_details(features, rough, workers)

    # The scale has the location as a feature, and is less where neighbours know the answer.
    located = features.beside(smooth_locations, variances)
    residuals = (values[:, 0] - locations) / widening(variances)
    log_sizes = _log_sizes(residuals)
    log_scale, left_out, _ = fit_ridge(located, log_sizes, weights, scale_tuning, _SCALE.landmarks, workers)
    stretch, support_slope = _tail_slopes(residuals, left_out[:, 0], supports, weights)
    log_scales = stretch * left_out[:, 0] + support_slope * supports
    scales = np.exp(log_scales)
    log_scale_range = np.array([log_scales.min(), log_scales.max()])

    # All the rows share one noise, and each reweights it by a shape of its own.
    noise = Noise.of(residuals / scales, weights)
    scales *= spread * widening(variances)
    none = np.empty(0)
    pooled = Shifted(noise, bounds, (centre + spread * locations).clip(*bounds), scales, none, none, none, none)
    shape, cosines = _fit_shape(located, pooled.ranks(y), weights, workers)

    # The leaves take a share of that shape.
    some = slice(_FOREST_ROWS)
    grown = grow(features.places[some], values[some, 0], precisions[some])
    shaped = replace(pooled, locations=pooled.locations[some], scales=scales[some], shapes=shapes_of(cosines[some]))
    leaves = fit_leaves(grown, shaped, y[some], weights[some])
    if leaves:  # A mixture of two calibrated distributions is too wide (Gneiting and Ranjan 2013).
        noise = noise._replace(nodes=noise.nodes * (1 - _NARROWING * leaves.share * (1 - leaves.share)))

    # Tuning has flattered the left-out residuals, by the log-likelihood that AIC charges for its settings.
    optimism = tuning.freedom / max(len(y) - tuning.freedom, 1)
    # The weights and the shares have too, where few rows decide the fit, so those get more than well-known places do.
    usual_doubt = np.quantile(located.lines[:, DOUBT_TREND], 0.25) / DOUBT_RANGE
    noise = noise._replace(nodes=noise.nodes * math.exp(min(optimism, 2.0) - _THIN_OPTIMISM * usual_doubt))
    log_scale = log_scale.plus_trend(stretch, DOUBT_TREND, _THIN_OPTIMISM / DOUBT_RANGE)
    log_scale_range[1] += _THIN_OPTIMISM
    extent = max(np.abs(values).max(), _LEAST_EXTENT * np.median(scales) / spread * noise.reach)
    return SmoothPart(
        centre, spread, location, neighbours, log_scale, log_scale_range, support_slope, extent, noise, shape, leaves
    )


def _first_fit(
    features: Features, values: Floats, weights: Floats, tuning: Tuning, workers: int
) -> tuple[Floats, Floats, Tuning]:
    """A rough location's left-out residuals, the scale of the noise at each row, and the tuning of that scale."""
    tempered = weights / np.maximum(np.abs(values[:, 0]) / _FAR, 1)
    _, fitted, variances = fit_ridge(features, values, tempered, tuning, 2 * _LOCATION.tuning_landmarks, workers)
    residuals = (values - fitted)[:, 0] / widening(variances)
    located = _beside_fit(features, values, fitted, variances, tempered)
    scale_tuning = tune(located, _log_sizes(residuals), weights, _SCALE)
    _, left_out, _ = fit_ridge(located, _log_sizes(residuals), weights, scale_tuning, _SCALE.landmarks, workers)
    scales = np.exp(left_out[:, 0])
    scales *= centre_and_spread(residuals / scales)[1]
    return residuals, scales, scale_tuning


def _beside_fit(features: Features, values: Floats, left_out: Floats, variances: Floats, weights: Floats) -> Features:
    """With the fit to all the rows and its left-out variance as features.

    The left-out fit would not do. It moves against the row's own residual, which a later stage could read from it.
    """
    return features.beside(values[:, 0] - (values - left_out)[:, 0] / (1 + weights * variances), variances)


def _log_sizes(residuals: Floats) -> Floats:
    """The logarithms of their sizes, softened so that those near zero by chance do not stand out."""
    sizes = np.abs(residuals)
    return np.log(sizes + 0.2 * np.median(sizes) + 1e-12)[:, None]


def _tail_slopes(residuals: Floats, log_scales: Floats, supports: Floats, weights: Floats) -> tuple[float, float]:
    """The slopes of a high quantile of the residuals' log size: in the fitted log scale, and in the support.

    That fit is of a softened mean, so it differs less between rows than their intervals should. The quantile
    regression is smoothed (Fernandes, Guerre and Horta 2021), and solved by scoring.
    """
    gaps = np.log(np.abs(residuals) + 1e-30) - log_scales
    terms = np.array([log_scales - log_scales.mean(), supports - supports.mean(), np.ones(len(gaps))])
    gram = terms * weights @ terms.T
    slopes = np.array([0, 0, np.quantile(gaps, _TAIL_LEVEL)])
    for _ in range(_SCORING_STEPS):
        below = expit((slopes @ terms - gaps) / _TAIL_SOFTNESS)
        curvature = gram * max(np.mean(below * (1 - below)), 0.02) / _TAIL_SOFTNESS + np.diag(_TAIL_PENALTIES)
        slopes += np.linalg.solve(curvature, terms @ (weights * (_TAIL_LEVEL - below)) - _TAIL_PENALTIES * slopes)
    return float(np.clip(1 + slopes[0], 0, 2)), min(float(slopes[1]), 0.0)


def _fit_shape(features: Features, ranks: Floats, weights: Floats, workers: int) -> tuple[Ridge, Floats]:
    """The regression of each cosine of the rank, and its left-out values.

    It is shrunk to its mean by as much as cross-validation asks.
    """
    cosines = rank_cosines(ranks)
    tuning = tune(features, cosines[:, :_TUNED_FREQUENCIES], weights, _SHAPE)
    ridge, fitted, _ = fit_ridge(features, cosines, weights, tuning, _SHAPE.landmarks, workers)
    means = weights @ cosines / len(weights)
    fitted -= means
    kept = (weights @ (fitted * (cosines - means)) / (weights @ fitted**2 + 1e-300)).clip(0, 1)
    coefficients = ridge.coefficients * kept
    constants = (1 - kept) * means * (len(weights) * means**2 > 4)  # A mean within its noise is dropped.
    coefficients[-1] += constants
    return replace(ridge, coefficients=coefficients), kept * (fitted + means) + constants


def _fit_shares(features: Features, indicators: np.ndarray, weights: Floats, workers: int) -> Shares:
    """Regress the indicators, and turn each score into the share that rows with such a left-out score really have."""
    outcomes = indicators.astype(np.float64)
    tuning = tune(features, outcomes, weights, _SHARES)
    ridge, scores, _ = fit_ridge(features, outcomes, weights, tuning, _SHARES.landmarks, workers)
    low, high = np.quantile(scores, [0.001, 0.999], axis=0)
    knots = np.linspace(low, high, _SCORE_KNOTS, axis=1)
    chances = np.array([_logistic_curve(*column, weights) for column in zip(scores.T, outcomes.T, knots, strict=True)])
    return Shares(ridge, knots, chances)


def _logistic_curve(scores: Floats, outcomes: Floats, knots: Floats, weights: Floats) -> Floats:
    """The chance of the outcome at the knots, by a lightly penalised logistic regression on a cubic in the score."""
    terms = np.vander(2 * scores.clip(knots[0], knots[-1]) - 1, 4)
    coefficients = np.zeros(4)
    for _ in range(_NEWTON_STEPS):
        chances = expit(terms @ coefficients)
        curvature = (terms.T * (weights * chances * (1 - chances))) @ terms + np.diag(_CURVE_PENALTIES)
        slope = terms.T @ (weights * (outcomes - chances)) - _CURVE_PENALTIES * coefficients
        coefficients += np.linalg.solve(curvature, slope)
    return expit((np.vander(2 * knots - 1, 4) @ coefficients).clip(-30, 30))
