"""What tied values tell about a density, and at which scales.

Rounding moves a row by less than a step, so at coarser scales the counts vary just as those of independent rows do.
Rows that were copied, or heaped on favourite values, move together, and the counts vary more at every scale. So one
measurement decides what ties are worth: how much the counts vary at the finest scale that hides the steps.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from parzen._sample import Floats, inner
from parzen._threads import cached_property

SLACK = 1 + 1e-6  # Gaps on a lattice meet a round ratio exactly, and rounding error must not pick their side.
_EVEN = 1.75  # Between random values, 27% of the gaps are within this ratio of the next.
_LATTICE = (0.4, 0.7)  # The share of such gaps, as values come to look like a lattice.
_VOID = 4.5  # A gap up to so many times the one on the other side is a step, and a longer one is a void.
_BIN_WIDTHS = np.array([1.0, 2.0, 4.0])  # In steps: the scales at which the counts are looked at.
_FOURTH_DIFFERENCE = np.array([1.0, -4, 6, -4, 1])
_SPLINE_VARIANCE = 42432 / 5040  # The integral of the square of a cubic B-spline's fourth difference.
_SUPPORT = 8  # Of that fourth difference, in bins.
_WINDOW = np.array([0.0, 0.06, 0.17, 0.27, 0.27, 0.17, 0.06, 0.0]) * _SPLINE_VARIANCE  # About its square, by bin.
_OFF_LATTICE = 0.37  # In steps. Keeps round values off the walls of bins.
_END_VOTE = 0.05  # An edge of the density looks like noise, so the bins that reach one count only if there is no other.
_MOST_DOUBT = 0.7  # In the log of a variance.
_PRECISE = 0.15  # A relative error.
_WILD = 10.0  # A chi-square that one bin in 600 reaches.
_MEDIAN_CHI_SQUARE = 0.455
_MEDIAN_ERROR = 3.5  # The relative standard error of that median, times √bins, where neighbouring bins overlap.


@dataclass(frozen=True, eq=False)
class Rounding:
    """The distinct values of a column that has ties.

    Attributes
    ----------
    values : increasing
    counts : the weight of each, in effective observations
    variances : the sampling variance of each count, if its rows are independent
    steps : the distance from each tied value to the nearest that is about as frequent; 0 for a value of one row
    excess : the share of ``pairs`` that shows as variance of the counts in bins of 1, 2 and 4 steps; it never rises
    grain : the width of the cells that the values stand for, if they come from a sketch
    """

    values: Floats
    counts: Floats
    variances: Floats
    steps: Floats
    excess: Floats
    grain: float = 0.0

    @classmethod
    def of(cls, values: Floats, counts: Floats, variances: Floats, grain: float = 0.0) -> Rounding:
        """Measure the steps and the excess."""
        pairs = _tied_pairs(counts, variances)
        steps, is_even = steps_between(values, counts)
        steps = np.maximum(steps, grain) * (pairs > 0)
        evenness = pairs.sum(where=is_even) / max(pairs.sum(), 1e-300)
        caution = 0.0 if grain else float(np.interp(evenness, _LATTICE, (1.0, 0.0)))
        excess = _excess(values, counts, variances, steps, grain, caution)
        if excess[0] and not grain:
            excess = np.minimum(excess, _excess_along_lattice(values, counts, variances))
        return cls(values, counts, variances, steps, excess, grain)

    @cached_property
    def pairs(self) -> Floats:
        """What each count's variance gains if all its rows come and go together."""
        return _tied_pairs(self.counts, self.variances)

    @property
    def dependence(self) -> float:
        """From 0 where rounding explains all the ties, to 1 where equal rows are worth no more than one."""
        return self.excess.item(-1)

    @property
    def noise(self) -> Floats:
        """The variance of each count, at scales above its step."""
        return self.variances + self.dependence * self.pairs

    @property
    def effective_size(self) -> float:
        return float(self.counts.sum() ** 2 / self.noise.sum())

    @property
    def unexplained_pairs(self) -> float:
        """The variance that ties add at the scale of a typical step. Those with a far longer step add all of theirs."""
        pairs = self.pairs
        is_apart = self.steps > 4 * SLACK * weighted_median(self.steps, np.sqrt(pairs * self.counts))
        return inner(pairs, np.where(is_apart & (not self.grain), 1.0, self.excess[0]))

    @cached_property
    def step(self) -> float:
        """The step of a typical row; 0 if most rows are not tied, or are copies at unevenly spaced values."""
        step = weighted_median(self.steps, self.counts)
        is_even = self.counts.sum(where=np.abs(self.steps - step) <= step / 8 * SLACK) > 0.3 * self.counts.sum()
        return step if is_even or self.dependence < 0.5 else 0.0

    def cells(self) -> tuple[Floats, Floats]:
        """The interval that each value stands for: half its step either way."""
        return self.values - self.steps / 2, self.values + self.steps / 2


def steps_between(values: Floats, counts: Floats) -> tuple[Floats, np.ndarray]:
    """The step that each value has if it is tied, and whether it lies a typical step from its peers on both sides."""
    nearer, further = _distances_to_peers(values, counts)
    # The step is the longer gap, within reason: a value at the end of a cluster has the step of that cluster.
    typical = weighted_median(nearer, counts * counts)
    is_step = further <= np.maximum(_VOID * nearer, 2 * typical) * SLACK
    is_even = (np.maximum(further, typical) * SLACK < _EVEN * nearer) & (nearer * SLACK < _EVEN * typical)
    return np.where(is_step, further, nearer), is_even


def weighted_median(values: Floats, weights: Floats) -> float:
    order = values.argsort()
    below = weights[order].cumsum()
    return float(values[order[below.searchsorted(below[-1] / 2)]])


def _tied_pairs(counts: Floats, variances: Floats) -> Floats:
    pairs = counts * counts - variances
    pairs[pairs < 1e-9 * variances] = 0.0
    return pairs


def _distances_to_peers(values: Floats, counts: Floats) -> Floats:
    """From each value to the nearer and the further of its two peers, which have a quarter to a half of its count."""
    span = values[-1] - values[0]
    distances, places = np.empty((2, len(values))), np.arange(len(values))
    ranks = np.frexp(np.maximum(counts, 2.0))[1]
    for rank in range(2, ranks.max() + 1):
        if rank > 2:
            is_peer = counts >= 2.0 ** (rank - 2)
            values, counts, places, ranks = values[is_peer], counts[is_peer], places[is_peer], ranks[is_peer]
        gaps = np.concatenate(([span], values[1:] - values[:-1], [span]))
        (own,) = (ranks == rank).nonzero()
        nearer, further = np.minimum(gaps[own], gaps[own + 1]), np.maximum(gaps[own], gaps[own + 1])
        distances[:, places[own]] = nearer, further
    return distances


def _excess(values: Floats, counts: Floats, variances: Floats, steps: Floats, grain: float, caution: float) -> Floats:
    """For each bin width, the share of the tied pairs in the variance of the counts, there or at a finer one.

    ``caution`` standard errors are added, since ties that are no lattice had better be taken for copies if in doubt.
    """
    pairs = _tied_pairs(counts, variances)
    shares, ratio = np.zeros(len(_BIN_WIDTHS)), float(pairs.sum() / variances.sum())
    if not ratio:
        return shares
    step = weighted_median(steps, np.sqrt(pairs * counts))
    middle = values.item(counts.cumsum().searchsorted(counts.sum() * (0.5 - 1e-9)))
    if grain:  # A spline whose knots are the walls of cells has the same sum over their points as over their rows.
        step = grain * max(round(step / grain), 1)
        middle = grain * math.floor(middle / grain)
    positions = ((values - middle) / step).clip(-1e15, 1e15) + (0.0 if grain else _OFF_LATTICE)
    most, least_bound = math.log1p(ratio), math.inf
    for index, width in enumerate(_BIN_WIDTHS.tolist()):
        share, error = _excess_variance(positions / width, counts, variances, pairs)
        found = math.log1p(share * ratio)  # The log of the variance, over that of independent rows.
        if found + error < least_bound:
            least_bound = found + error
            # A measurement within its error of either pure case is taken for that case, gradually (firm thresholding).
            doubt = min(1.5 * error, most / 4, _MOST_DOUBT)
            knots = [doubt, 2 * doubt, most - 2 * doubt, most - doubt]
            shares[index:] = math.expm1(np.interp(found + caution * error, knots, [0, *knots[1:3], most])) / ratio
        if not shares[index]:
            break
    return np.minimum.accumulate(np.minimum(shares, 1))


def _excess_along_lattice(values: Floats, counts: Floats, variances: Floats) -> float:
    """The same share from one value to the next, as far as they are evenly spaced; otherwise 1.

    That follows a step that drifts, as on a log scale, and tells a density with many sharp peaks from heaps.
    """
    gaps = values[1:] - values[:-1]
    if len(gaps) < _SUPPORT:
        return 1.0
    pairs = _tied_pairs(counts, variances)[1:-1] + 1e-300
    is_even = np.abs(gaps[1:] - gaps[:-1]) * SLACK < gaps[1:] / 8
    doubt = np.interp(pairs.sum(where=is_even) / pairs.sum(), (0.6, 0.9), (1.0, 0.0))
    found = (counts[2:] + counts[:-2] - 2 * counts[1:-1]) ** 2 / 6 / _MEDIAN_CHI_SQUARE - variances[1:-1]
    return max(weighted_median(found / np.maximum(pairs, 1e-9 * pairs.max()), np.sqrt(pairs)), 0.0) + float(doubt)


def _excess_variance(positions: Floats, counts: Floats, variances: Floats, pairs: Floats) -> tuple[float, float]:
    """The share of ``pairs`` in the variance of bins of unit width, and the relative error of that variance.

    Fourth differences take out the density, and a median ignores its few sharp features (after Gasser, Sroka and
    Jennen-Steinmetz 1986). The bins are cubic B-splines, against which a lattice of values does not beat.
    """
    bins = np.floor(positions)
    t = positions - bins
    slots = np.zeros(len(bins), np.intp)
    slots[1:] = np.minimum(bins[1:] - bins[:-1], _SUPPORT).cumsum()
    length = slots[-1] + 4
    s = 1 - t
    shares = np.array([s * s * s, 4 + t * t * (3 * t - 6), 4 + s * s * (3 * s - 6), t * t * t]) * (counts / 6)
    binned = np.bincount((slots + np.arange(4)[:, None]).ravel(), shares.ravel(), length)
    found = np.convolve(binned, _FOURTH_DIFFERENCE) ** 2
    plain, tied = (np.convolve(np.bincount(slots, part), _WINDOW) for part in (variances, pairs))
    trust = np.full(len(found), _END_VOTE)
    trust[_SUPPORT - 1 : 1 - _SUPPORT] = 1.0
    votes = np.sqrt(tied) * trust
    shares = (found / _MEDIAN_CHI_SQUARE - plain) / np.maximum(tied, 1e-9 * tied.max())
    share = max(weighted_median(shares, votes), 0.0)
    error = _MEDIAN_ERROR * math.sqrt(inner(votes, votes)) / votes.sum()
    if error < _PRECISE:  # A mean is more precise still, and among so many bins it need only leave out the wildest.
        found = np.minimum(found, _WILD * (plain + share * tied + share * plain * tied.sum() / plain.sum()))
        share, error = max(inner(trust, found - plain) / inner(trust, tied), 0.0), error / 2
    return share, error
