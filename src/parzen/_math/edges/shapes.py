"""Simple models of a density near a bound, each used as far inwards as it fits the data."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from parzen._math.cells import accumulate
from parzen._math.compiler import SMALL_ROWS
from parzen._math.domain import Domain
from parzen._math.sample import Floats, Sample

_SUMMARY_CELLS = 1 << 11
_BINS = 24
_LEAST_COUNT = 15  # In a window.
_LEAST_WINDOW = 3.0  # In bandwidths.
_PENALTY = 5.0  # The deviance that a term must save.
_MOST_SCORE = _BINS + 3 * (_PENALTY - 1) + 2 * math.sqrt(2 * _BINS)  # Two deviations above a true model of 3 terms.

_ONE, _T, _T2, _T3, _LOG, _LOG2, _ROOT, _NEAR, _FAR, _NONE = range(10)
_MODELS = np.array(
    [
        (_ONE, *terms, *[_NONE] * (3 - len(terms)))
        for terms in [
            (_T,),  # First, as the last resort.
            (),
            (_T2,),
            (_NEAR,),
            (_FAR,),
            (_T, _T2),
            (_T, _T2, _T3),
            (_LOG, _T),
            (_LOG, _FAR),
            (_LOG, _LOG2),
            (_LOG, _ROOT),
            (_LOG, _T, _T2),
        ]
    ]
)
"""The terms of the log density in each model."""

_PENALTIES = _PENALTY * (_MODELS != _NONE).sum(axis=1)
_PLACES = np.eye(_NONE + 1)[_MODELS]

# Bins are even in √t, which makes them fine at the edge. Each is integrated by a two-point Gauss rule.
_BIN_ENDS = np.linspace(0, 1, _BINS + 1) ** 2
_NODE_ROOTS = ((np.arange(_BINS) + 0.5 + np.array([[-1], [1]]) / math.sqrt(12)) / _BINS).ravel()


def _terms(t: Floats, span: Floats | float) -> Floats:
    """The terms, along the first axis, at shares t of a window that covers the share ``span`` of the domain."""
    far, log = np.log(np.maximum(1 - t * span, 1e-9)), np.log(t)
    terms = np.zeros((_NONE + 1, *far.shape))
    for index, term in enumerate([1.0, t, t * t, t * t * t, log, log * log, np.sqrt(t), np.log(t + 0.25), far]):
        terms[index] = term
    return terms


@dataclass(frozen=True, eq=False)
class Shape:
    """A density, up to a factor, by distance from an edge. It was fitted out to ``window``, and may have fitted badly."""

    coefficients: Floats
    window: float
    span: float
    fits: bool

    def __call__(self, distances: Floats) -> Floats:
        """Past the window, the log density goes on in a line that rises little."""
        t = distances / self.window
        logs = self.coefficients @ _terms(np.append(np.clip(t, 1e-6, 1), (0.9, 1)), self.span)
        beyond = np.minimum(10 * (logs[-1] - logs[-2]) * np.maximum(t - 1, 0), 1)
        return np.exp(np.clip(logs[:-2] + beyond, -200, 30))


class Edge:
    """One end of a column, from the increasing distances of its distinct values and their shares of the weight.

    Attributes
    ----------
    place, inwards : the bound, and the sign of the direction from it into the domain
    width : the length of the domain
    size : the effective sample size
    """

    def __init__(self, sample: Sample, domain: Domain, inwards: int, values: Floats, shares: Floats) -> None:
        self.place, self.inwards = domain.low if inwards > 0 else domain.high, inwards
        self.width, self.size = domain.high - domain.low, sample.effective_size
        self.nearest, self.farthest = sorted(abs(float(end[0]) - self.place) for end in (sample.low, sample.high))
        distances, shares = inwards * (values[::inwards] - self.place), shares[::inwards]
        # Joining the middles of the steps spreads out ties, such as rounding makes.
        is_inner = (distances > 0) & (distances < self.farthest)
        self._distances = np.concatenate([[0], distances[is_inner], [self.farthest]])
        self._below = np.concatenate([[0], (np.cumsum(shares) - shares / 2)[is_inner], [1]])

    def counts(self, ends: Floats) -> Floats:
        """The effective number of observations between successive distances."""
        return np.maximum(np.diff(np.interp(ends, self._distances, self._below)), 0) * self.size

    def shape(self, bandwidth: float) -> Shape | None:
        """A blend of the models in the longest window where one fits; None where too few values are near."""
        median, tail = np.interp([0.5, 0.999], self._below, self._distances).tolist()
        longest = min(self.farthest, 1.42 * tail, 32 * median)
        if not longest > 0:
            return None
        first = math.ceil(2 * (math.log2(self.farthest) - math.log2(longest)))
        windows = self.farthest * 0.5 ** (np.arange(first, first + 20) / 2)
        windows = windows[: max(np.count_nonzero(windows >= _LEAST_WINDOW * bandwidth), 1)]
        counts = self.counts(windows[:, None] * _BIN_ENDS)
        usable = int(np.count_nonzero((counts.sum(axis=1) >= _LEAST_COUNT) & (windows > self.nearest)))
        if not usable:
            return None
        for batch in np.split(np.arange(usable), [start for start in (2, 8) if start < usable]):
            coefficients, scores = _fit_models(counts[batch], windows[batch] / self.width)
            for window, fitted, score in zip(windows[batch].tolist(), coefficients, scores, strict=True):
                if score.min() <= _MOST_SCORE:
                    votes = np.exp((score.min() - score) / 2)
                    return Shape(votes @ fitted / votes.sum(), window, window / self.width, True)
        return Shape(fitted[0], window, window / self.width, False)


def _fit_models(counts: Floats, spans: Floats) -> tuple[Floats, Floats]:
    """Poisson regressions of each window's counts on each model: the coefficients, and the penalised deviances."""
    at_nodes = _terms(_NODE_ROOTS**2, spans[:, None]).swapaxes(0, 1)[:, _MODELS]  # Window, model, term, node.
    terms, counts = (at_nodes[..., :_BINS] + at_nodes[..., _BINS:]) / 2, counts[:, None, None, :]
    across, ridge = terms.swapaxes(2, 3), 1e-4 * np.eye(_MODELS.shape[1])

    def solve(weights: Floats, residuals: Floats) -> Floats:
        return np.linalg.solve((terms * weights) @ across + ridge, terms @ residuals.swapaxes(2, 3)).swapaxes(2, 3)

    def expected(coefficients: Floats) -> Floats:
        parts = np.exp(np.minimum(np.maximum(coefficients @ at_nodes, -200), 200)) * (_NODE_ROOTS / _BINS)
        return parts[..., :_BINS] + parts[..., _BINS:]

    start, totals = counts + 0.5, counts.sum(axis=3, keepdims=True)
    coefficients = solve(start, start * np.log(start / np.diff(_BIN_ENDS)))
    for _ in range(4):  # Newton's method, with its steps damped where the model is far off.
        means = np.minimum(expected(coefficients), 4 * totals)
        coefficients += solve(np.maximum(means, counts / 3), counts - means)
    means = expected(coefficients)
    deviances = 2 * (counts * np.log(np.maximum(counts, 1e-9) / means) - counts + means).sum(axis=(2, 3))
    coefficients[..., 0] -= np.log(totals[..., 0])
    return (coefficients @ _PLACES)[:, :, 0], deviances + _PENALTIES


def edges_of(sample: Sample, domain: Domain) -> list[Edge]:
    """The finite ends of a sample of one column."""
    values, weights = sample.columns[0], sample.weights
    if sample.rows > SMALL_ROWS and not sample.is_counts:
        values, weights = _summary(sample, domain)
    if weights is None:
        values, totals = np.unique(values, return_counts=True)
    else:
        values, ranks = np.unique(values, return_inverse=True)
        totals = np.bincount(ranks, weights)  # type: ignore[assignment]
    ends = ((1, domain.low), (-1, domain.high))
    return [Edge(sample, domain, inwards, values, totals / sample.total) for inwards, end in ends if math.isfinite(end)]


def _summary(sample: Sample, domain: Domain) -> tuple[Floats, Floats | None]:
    """The bulk of a large sample as two points in each cell, and the rest as it is.

    Rows in the cells next to a bound are kept too, since the density there may be far from flat.
    """
    first, last = sample.glimpse[0, [20, -20]].tolist()
    start, stop = max(float(sample.low[0]), 2 * first - last), min(float(sample.high[0]), 2 * last - first)
    if not last > first:
        return sample.columns[0], sample.weights
    width = (stop - start) / _SUMMARY_CELLS
    low_margin, high_margin = int(start - domain.low < width), int(domain.high - stop < width)
    return accumulate(sample, start + low_margin * width, width, _SUMMARY_CELLS - low_margin - high_margin).points()
