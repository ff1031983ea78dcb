"""Densities of a learner's features, for scikit-learn's classifier and outlier detector.

New rows must always get a finite score, so these densities have no inferred bounds or point masses. Features are held
as a dict of arrays, with categories as text.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import issparse
from scipy.special import log_softmax, softmax

from parzen._api.estimate import KDE
from parzen._api.joint import fit_joint, suits_joint
from parzen._inputs.resolve import read_inputs
from parzen._inputs.schema import Labels
from parzen._inputs.table import named_columns, native, read_table
from parzen._joint.rows import sorted_order
from parzen._kde import kde
from parzen._sample import Floats

Features = dict[Hashable, np.ndarray]

_CLASS = ("class",)  # The name of the labels' column. A feature's is text or a number.
_FOLDS = 4
_LEAST_LOG = -200.0
_RIDGE = 0.5  # Holds the calibration near the densities' own odds, with the weight of about one row.
_UNCALIBRATED = np.array([0.2, 1.0, 0.0])


def mixed_features(X: Any) -> Features | None:
    """The columns of a frame that holds categories or times; None for anything else."""
    if issparse(X) or named_columns(native(X)) is None:
        return None
    columns = read_table(X, is_batch=True).columns
    if all(column.levels is None and not column.is_time for column in columns):
        return None
    features: Features = {}
    for column in columns:
        values, is_finite = column.exact()
        if not is_finite.all():
            raise ValueError(f"feature {column.name!r} contains NaN or infinity; drop those rows, or impute them")
        is_text = column.levels is not None
        features[column.name] = (
            np.array(list(map(str, column.levels or ())))[values.astype(np.intp)] if is_text else values
        )
    return features


def rows_of(features: Features, rows: np.ndarray) -> Features:
    return {name: values[rows] for name, values in features.items()}


def fit_features(features: Features, rtol: float, workers: int | None) -> KDE:
    """The density of the features that vary."""
    varying = {name: values for name, values in features.items() if (values != values[0]).any()}
    if not varying:
        raise ValueError("every feature is constant, so there is no density to estimate")
    inputs = read_inputs(varying, workers=workers)
    if suits_joint(inputs):
        return fit_joint(inputs, 1.0, rtol, "independent", finds_edges=False, lists_masses=False)
    return kde(varying, "auto", rtol=rtol, workers=workers)


def feature_logs(f: KDE, features: Features) -> tuple[Floats, np.ndarray]:
    """The log density of each row, without any category of its own that is new; and which rows had none such."""
    names = list(f.names)
    is_known = np.ones((len(names), len(features[names[0]])), bool)
    for marks, column in zip(is_known, f._schema.columns, strict=True):
        if isinstance(column.codec, Labels):
            marks[:] = np.isin(features[column.name], column.codec.levels)
    logs = np.zeros(is_known.shape[1])
    for pattern in is_known.T[:1] if is_known.all() else np.unique(is_known.T, axis=0):
        rows = (pattern == is_known.T).all(axis=1)
        if kept := [name for name, flag in zip(names, pattern, strict=True) if flag]:
            part = f if pattern.all() else f.marginal(kept)
            logs[rows] = part.logpdf({name: features[name][rows] for name in kept})
    return logs, np.asarray(is_known.all(axis=0))


def fit_classes(features: Features, classes: np.ndarray, rtol: float, workers: int | None) -> tuple[list[KDE], Floats]:
    """Densities of the features and the class together, each fitted without one fold; and their calibration.

    Classes are numbered from 0. The calibration is the weight of each of ``_evidence``'s terms that predicts the
    held-out rows best (after Guo, Pleiss, Sun and Weinberger 2017).
    """
    counts = np.bincount(classes)
    ranks = np.array([classes, *(np.unique(values, return_inverse=True)[1] for values in features.values())])
    order = sorted_order(ranks.astype(np.float64))
    order = order[np.random.default_rng(0).permutation(len(order))]
    folds = np.empty(len(classes), np.intp)
    folds[order[classes[order].argsort(kind="stable")]] = np.arange(len(classes)) % _FOLDS
    folds[counts[classes] == 1] = -1  # Every fit must see every class.
    table = features | {_CLASS: classes.astype(str)}
    held = [folds == fold for fold in np.unique(folds[folds >= 0])]
    if not held:
        return [fit_features(table, rtol, workers)], _UNCALIBRATED
    fits = [fit_features(rows_of(table, ~rows), rtol, workers) for rows in held]
    terms = np.vstack([_evidence(f, rows_of(features, rows), counts) for f, rows in zip(fits, held, strict=True)])
    truth = np.eye(len(counts))[np.concatenate([classes[rows] for rows in held])]
    truth += (1 - len(counts) * truth) / (len(truth) + len(counts))  # Some doubt, even if all are right (Platt 1999).

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs, gaps = log_softmax(terms @ weights, axis=1), weights - _UNCALIBRATED
        slopes = np.einsum("nc,nck->k", np.exp(logs) - truth, terms) + 2 * _RIDGE * gaps
        return _RIDGE * gaps @ gaps - (truth * logs).sum(), slopes

    return fits, minimize(loss, _UNCALIBRATED, jac=True, bounds=[(0, None), (0, None), (None, None)]).x


def class_probabilities(fits: Sequence[KDE], calibration: Floats, counts: np.ndarray, features: Features) -> Floats:
    """Shaped (rows, classes)."""
    return np.mean([softmax(_evidence(f, features, counts) @ calibration, axis=1) for f in fits], axis=0)


def _evidence(f: KDE, features: Features, counts: np.ndarray) -> Floats:
    """For each row and class: the log probability by Bayes' rule; the same with its extremes tamed; and the prior."""
    rows = len(next(iter(features.values())))
    logs = np.array([feature_logs(f, features | {_CLASS: np.full(rows, str(k))})[0] for k in range(len(counts))]).T
    logs = np.maximum(log_softmax(np.maximum(logs, -1e300), axis=1), _LEAST_LOG)
    return np.stack([logs, -np.log1p(-logs), np.broadcast_to(np.log(counts), logs.shape)], axis=2)
