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
_LEAST_WINDOW = 4.0  # In bandwidths.
_INNER = 0.65  # The share of its window that a model is used in, unless that holds nearly all the data.

# These were tuned on the densities of benchmarks.edge_densities that are not held out.
_PENALTY, _DOUBT = 5.0, 3.0  # The deviance that a term must save; more for a cube, or a power that does not vanish.
_MOST_SCORE = _BINS + 3 * (_PENALTY - 1) + 2 * math.sqrt(2 * _BINS)  # Two deviations above a true model of 3 terms.
_WAVES, _MOST_WAVINESS = 8, 21.0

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
_HAS_CUBE, _HAS_POWER = (_MODELS == _T3).any(axis=1), (_MODELS == _LOG).any(axis=1)
_PLACES = np.eye(_NONE + 1)[_MODELS]

# Bins are even in √t, which makes them fine at the edge. Each is integrated by a two-point Gauss rule.
_BIN_ENDS = np.linspace(0, 1, _BINS + 1) ** 2
_GAUSS_NODES = 0.5 + np.array([[-1], [1]]) / math.sqrt(12)
_NODE_ROOTS = ((np.arange(_BINS) + _GAUSS_NODES) / _BINS).ravel()


def _terms(t: Floats, span: Floats | float) -> Floats:
    """The terms, along the first axis, at shares t of a window that covers the share ``span`` of the domain."""
    far, log = np.log(np.maximum(1 - t * span, 1e-9)), np.log(t)
    terms = np.zeros((_NONE + 1, *far.shape))
    terms[_ONE] = 1
    for index, term in enumerate([t, t * t, t * t * t, log, log * log, np.sqrt(t), np.log(t + 0.25), far], _T):
        terms[index] = term
    return terms


@dataclass(frozen=True, eq=False)
class Shape:
    """A density, up to a factor, by distance from an edge.

    Attributes
    ----------
    window, span : how far in it was fitted, as a length and as a share of the domain
    reach : how far in it may be used
    fits : whether it passed the tests of fit
    """

    coefficients: Floats
    window: float
    span: float
    reach: float
    fits: bool

    def __call__(self, distances: Floats) -> Floats:
        """Past the window, the log density goes on in a line that rises little."""
        t = distances / self.window
        logs = self.coefficients @ _terms(np.append(np.clip(t, 1e-6, 1), (0.9, 1)), self.span)
        beyond = np.minimum(10 * (logs[-1] - logs[-2]) * np.maximum(t - 1, 0), 1)
        return np.exp(np.clip(logs[:-2] + beyond, -200, 30))

    def masses(self, ends: Floats) -> Floats:
        """The integrals between successive distances, by a rule that suits a pole."""
        roots = np.sqrt(ends)
        nodes = roots[:-1] + np.diff(roots) * _GAUSS_NODES
        return (self(nodes.ravel() ** 2).reshape(nodes.shape) * nodes).sum(axis=0) * np.diff(roots)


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
        spans = windows / self.width
        for batch in np.split(np.arange(usable), [start for start in (2, 8) if start < usable]):
            for i, fitted, scores, means in zip(batch, *_fit_models(counts[batch], spans[batch]), strict=True):
                best, is_whole = scores.argmin(), counts[i].sum() > 0.99 * self.size
                # In part of the data, a supple model can follow the flank of a mode and miss the edge.
                waviness = _waviness(counts[i], means[best]) + _PENALTIES[best] * (0.4 if is_whole else 1.0)
                if scores[best] <= _MOST_SCORE and waviness <= _MOST_WAVINESS:
                    votes, reach = np.exp((scores[best] - scores) / 2), windows[i] * (1.0 if is_whole else _INNER)
                    return Shape(votes @ fitted / votes.sum(), windows[i], spans[i], reach, True)
        return Shape(fitted[0], windows[i], spans[i], _INNER * windows[i], False)


def _fit_models(counts: Floats, spans: Floats) -> tuple[Floats, Floats, Floats]:
    """Poisson regressions of each window's counts on each model: coefficients, penalised deviances and means."""
    at_nodes = _terms(_NODE_ROOTS**2, spans[:, None]).swapaxes(0, 1)[:, _MODELS]  # Window, model, term, node.
    terms, counts = (at_nodes[..., :_BINS] + at_nodes[..., _BINS:]) / 2, counts[:, None, None, :]
    across, ridge = terms.swapaxes(2, 3), 1e-4 * np.eye(_MODELS.shape[1])

    def solve(weights: Floats, residuals: Floats) -> np.ndarray:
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
    vanishes = means[:, :, 0, 0] / _BIN_ENDS[1] < 0.4 * means[:, :, 0, 3] / (_BIN_ENDS[4] - _BIN_ENDS[3])
    scores = deviances + _PENALTIES + _DOUBT * (_HAS_CUBE | (_HAS_POWER & ~vanishes))
    return (coefficients @ _PLACES)[:, :, 0], scores, means[:, :, 0]


def _waviness(counts: Floats, means: Floats) -> float:
    """Neyman's smooth statistic of the residuals, which notices a missed bump sooner than the deviance does."""
    total = means.sum()
    phases = (np.cumsum(means) - means / 2) * (math.pi / total)
    sums = np.cos(np.arange(1, _WAVES + 1)[:, None] * phases) @ (counts - means)
    return float(2 * sums @ sums / total)


def edges_of(sample: Sample, domain: Domain, bandwidth: float) -> tuple[list[Edge], Sample]:
    """The finite ends of a sample of one column, and a short sample that is the same once smoothed."""
    short, cell = _summary(sample, domain) if sample.observations > SMALL_ROWS else (sample, 0.0)
    if short.weights is None:
        values, totals = np.unique(short.columns[0], return_counts=True)
    else:
        values, ranks = np.unique(short.columns[0], return_inverse=True)
        totals = np.bincount(ranks, short.weights)
    ends = [inwards for inwards, end in ((1, domain.low), (-1, domain.high)) if math.isfinite(end)]
    edges = [Edge(sample, domain, inwards, values, totals / sample.total) for inwards in ends]
    return edges, short if cell <= bandwidth / 4 else sample


def _summary(sample: Sample, domain: Domain) -> tuple[Sample, float]:
    """The bulk of a large sample as two points in each cell, and the cells' width.

    Other rows stay as they are. So do those next to a bound, since the density there may be far from flat. The cells
    are dyadic, and placed by weight, so they are the same for any order of the rows and for a sketch of them.
    """
    start, stop = float(sample.low[0]), float(sample.high[0])
    for _ in range(4):  # Close in on the bulk.
        if not stop - start > 1e-9 * max(abs(start), abs(stop), 1e-280):
            break
        width = 2.0 ** math.ceil(math.log2((stop - start) / _SUMMARY_CELLS / 1.5))
        origin = (math.floor(start / width) + (start - domain.low < width)) * width
        cells = accumulate(sample, origin, width, math.ceil((stop - origin) / width) - (domain.high - stop < width))
        before = cells.outside_weights[cells.outside < origin].sum() + np.append(0, np.cumsum(cells.moments[:, 0]))
        first, last = origin + width * (before.searchsorted(np.array([0.01, 0.99]) * sample.total) + np.array([-1, 0]))
        if last - first > (stop - start) / 6:
            return Sample.of(*cells.points(), workers=sample.workers), width
        start, stop = max(start, 2 * first - last), min(stop, 2 * last - first)
    return sample, 0.0
