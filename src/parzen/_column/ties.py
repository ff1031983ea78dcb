"""Finding a column's equal values, and telling its point masses from its rounding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from parzen._column.heaps import LEAST_ROWS, NOTABLE, listed_shares
from parzen._column.masses import NO_MASSES, Masses
from parzen._column.rounding import Rounding, steps_between
from parzen._compiler import SMALL_ROWS
from parzen._sample import Floats, Sample, distinct, inner, random_rows
from parzen._sketch.condensed import Condensed
from parzen._sums.cells import CellMoments
from parzen._sums.hash_table import MOST_TALLIED, Tally

SORTED_ROWS = 1 << 14
"""A longer column is sorted only if a part of it shows ties."""

_INSPECTED_ROWS = 4096  # For a chain that stays.
_FEW_PAIRS = 0.1  # Tied pairs for each row. Fewer add too little to the noise to matter.
_OWN_TIES = 50  # A group with more rows can show a rounding of its own.
_NOISE_GAP = 100.0  # Float noise is at least this many times smaller than any real gap.

_RUNS = 3  # It spreads at least so many values into runs, unless it is in their last digits.


@dataclass(frozen=True, eq=False)
class Ties:
    """What a column's equal values mean.

    Attributes
    ----------
    rounding : of the rows at no point mass, or of all if there are no such rows; None if their ties do not matter
    distinct : the sorted distinct values of all the rows and their weights, if those had to be found
    others, cells : the rows at no point mass, and their moments in cells, if those were; it saves a long column a pass
    are_stays : they are a sampler's rejected moves, so the estimate need not follow the empirical cdf
    """

    masses: Masses = NO_MASSES
    rounding: Rounding | None = None
    distinct: tuple[Floats, Floats | None] | None = None
    others: Sample | None = None
    cells: Sequence[CellMoments] = ()
    are_stays: bool = False

    def other_rows(self, sample: Sample) -> Sample:
        """The rows at no point mass."""
        return self.others or self.masses.other_rows(sample)


@dataclass(frozen=True, eq=False)
class PooledTies:
    """What a whole column shows about its ties, for groups of its rows that may be too small to show it themselves.

    Attributes
    ----------
    listed : for each point mass, the share of the rows at its value that it takes
    rounding : of the rows at no point mass
    """

    masses: Masses
    listed: Floats
    rounding: Rounding | None

    @classmethod
    def of(cls, sample: Sample, masses: Masses, rounding: Rounding | None) -> PooledTies:
        listed = masses.shares / Masses.at(masses.values, masses.tolerance, sample).shares
        return cls(masses, np.where(listed > 1 - 1e-9, 1.0, listed), rounding)

    def of_part(self, sample: Sample, alone: Ties | None = None) -> Ties:
        """A group's own shares at the column's point masses, and the rounding of its other rows.

        ``alone`` are the ties of those other rows by themselves, if they have been found.
        """
        pooled = self.masses
        shares = Masses.at(pooled.values, pooled.tolerance, sample).shares * self.listed
        masses = Masses(pooled.values[shares > 0], shares[shares > 0], pooled.tolerance)
        if not masses.smooth_share:
            return Ties(masses)
        size = sample.effective_size
        if self.rounding is None:  # One group may be rounded although the column is not.
            if alone is not None and alone.rounding is None and not len(alone.masses.values):
                return Ties(masses, cells=alone.cells)
            rows = masses.other_rows(sample)
            return Ties(masses, find_ties(rows, lists_masses=False).rounding if rows.rows > _OWN_TIES else None)

        expected = len(self.rounding.values)
        values, totals = _totals(sample, expected)
        counts = variances = (np.ones(len(values)) if totals is None else totals) * (size / sample.total)
        if (squared := sample.squared_weights()) is not sample:
            squares = _totals(squared, expected)[1]
            assert squares is not None
            variances = squares * (size / squared.total)
        listed = np.append(0.0, self.listed)[pooled.labels(values)]
        values, counts, variances = _without(listed, values, counts, variances)
        # Float noise goes as each value moves to the column's nearest.
        known = self.rounding.values
        nearest = (known[:-1] + np.diff(known) / 2).searchsorted(values)
        places, index = np.unique(nearest, return_inverse=True)
        counts, variances = (np.bincount(index, part).astype(float) for part in (counts, variances))
        rounding = Rounding(known[places], counts, variances, self.rounding.steps[places], self.rounding.excess)
        if counts.sum() > _OWN_TIES and len(places) > 1:  # It may be rounded more coarsely than the others.
            own = steps_between(rounding.values, counts)[0] * ((rounding.pairs > 0) & (counts >= LEAST_ROWS))
            rounding = replace(rounding, steps=np.maximum(rounding.steps, own))
        return Ties(masses, rounding)


def find_ties(sample: Sample, lists_masses: bool = True) -> Ties:
    """The rounding of a sample of one column and, unless they are known to be gone, its point masses."""
    if sample.rows <= SORTED_ROWS or sample.is_counts or isinstance(sample, Condensed):
        return _explained(sample, *distinct(sample.columns[0], sample.weights), lists_masses)
    # In 16√n random rows, about 256 pairs are tied for each pair that a row of the whole column is in.
    probe = sample.columns[0].take(random_rows(sample.rows, 16 * math.isqrt(sample.rows)))
    values, counts = distinct(probe, None)
    if counts is None:
        return Ties()
    values, counts, _, tolerance = _without_float_noise(values, counts, counts)
    pairs = counts * (counts - 1) * (sample.rows / len(probe) ** 2)
    is_heavy = counts > 2 * NOTABLE * len(probe)
    if pairs.sum() < _FEW_PAIRS:
        return Ties()
    if lists_masses and pairs.sum(where=~is_heavy) < _FEW_PAIRS and counts.sum(where=~is_heavy) > len(probe) / 16:
        masses = Masses.at(values[is_heavy], tolerance, sample)  # They are clear, and there are no other ties.
        return Ties(masses, others=masses.other_rows(sample))
    expected = len(values) + np.count_nonzero(counts == 1) ** 2 / (2 * np.count_nonzero(counts == 2) + 1)  # Chao 1984.
    return _explained(sample, *_totals(sample, expected), lists_masses)


def with_far_codes(sample: Sample, ties: Ties) -> Ties:
    """The ties of a long column, with any code at a far extreme that was too rare for a part of the rows to show."""
    if ties.distinct is not None:
        return ties
    rows = ties.other_rows(sample)
    first, last = rows.sorted_subsample[0, [LEAST_ROWS, -1 - LEAST_ROWS] if rows.rows > 2 * LEAST_ROWS else [0, -1]]
    far = [x for x in (rows.low.item(), rows.high.item()) if max(first - x, x - last) > 2 * (last - first)]
    codes = [x for x in far if np.count_nonzero(rows.columns[0] == x) >= LEAST_ROWS]
    if not codes:
        return ties
    return Ties(Masses.at(np.sort(np.append(ties.masses.values, codes)), ties.masses.tolerance, sample))


def with_stays(sample: Sample, ties: Ties) -> Ties:
    """The ties, or none but copies if the order of the rows shows a Metropolis chain that stays where it rejects."""
    if ties.rounding is None or isinstance(sample, Condensed):
        return ties
    rows = sample.columns[0, :_INSPECTED_ROWS]
    (moves,) = (rows[1:] != rows[:-1]).nonzero()
    if not LEAST_ROWS < len(moves) < 0.95 * len(rows):
        return ties
    visited = rows[moves]
    is_never_back = len(np.unique(visited)) > 0.95 * len(visited)
    is_unsorted = 0.25 < np.mean(visited[1:] > visited[:-1]) < 0.75
    # Stays are about geometric, so a fifth are under a quarter of the mean. The groups of a table are more alike.
    is_geometric = np.mean(np.diff(moves) <= max(len(rows) / len(moves) / 4, 1)) > 0.08
    if not (is_never_back and is_unsorted and is_geometric):
        return ties
    rounding = find_ties(sample, lists_masses=False).rounding if len(ties.masses.values) else ties.rounding
    return Ties(rounding=rounding and replace(rounding, excess=np.ones(len(rounding.excess))), are_stays=True)


def _totals(sample: Sample, expected: float) -> tuple[Floats, Floats | None]:
    """As ``distinct``, by a hash table if the ``expected`` number of distinct values is small."""
    values, weights = sample.columns[0], sample.weights
    if sample.rows > SMALL_ROWS and expected <= min(MOST_TALLIED, sample.rows / 16):
        tally = Tally(2, sample.workers)
        tally.add(values, weights)
        return distinct(*tally.entries())
    return distinct(values, weights)


def _explained(sample: Sample, values: Floats, totals: Floats | None, lists_masses: bool) -> Ties:
    """The ties, from the sorted distinct values and their weights."""
    found = Ties(distinct=(values, totals))
    is_condensed = isinstance(sample, Condensed)
    if totals is None or len(values) == 1 or (len(values) == sample.rows and not (sample.is_counts or is_condensed)):
        return found
    size = sample.effective_size
    counts = variances = totals * (size / sample.total)
    if (squared := sample.squared_weights()) is not sample:
        squares = _totals(squared, len(values))[1]
        assert squares is not None
        variances = squares * (size / squared.total)
    values, counts, variances, tolerance = _without_float_noise(values, counts, variances)
    rows = counts * counts / variances
    if inner(counts, counts) < (1 + _FEW_PAIRS) * size and rows.max() < LEAST_ROWS:
        return found

    grain = sample.grain.item(0) if isinstance(sample, Condensed) else 0.0
    listed = listed_shares(values, counts, rows) if lists_masses else np.zeros(len(values))
    if grain and isinstance(sample, Condensed):  # Another heavy point stands for a crowded cell, such as a pole's.
        listed *= np.isin(values, sample.tied_values)
    if np.count_nonzero(listed < 1) < 2:
        listed[:] = 1.0
    masses = Masses(values[listed > 0], (listed * counts)[listed > 0] / size, tolerance)
    if masses.smooth_share and len(masses.values):
        values, counts, variances = _without(listed, values, counts, variances)
    is_tied = inner(counts, counts) > (1 + _FEW_PAIRS) * variances.sum()
    rounding = Rounding.of(values, counts, variances, grain) if is_tied else None
    if rounding and grain and isinstance(sample, Condensed):  # A crowded cell is no heap: its rows lie within it.
        is_cell = (counts > NOTABLE * size) & ~np.isin(values, sample.tied_values)
        rounding = replace(rounding, steps=np.where(is_cell, grain, rounding.steps))
    return replace(found, masses=masses, rounding=rounding)


def _without_float_noise(values: Floats, counts: Floats, variances: Floats) -> tuple[Floats, Floats, Floats, float]:
    """Merge values that only float noise sets apart into the most frequent of them, and say how far it moved them.

    Noise makes several tight runs of values. The more values a run has, the tighter it must be to be no real cluster.
    """
    gaps = values[1:] - values[:-1]
    ordered = np.sort(gaps)
    for void in (ordered[1:] > _NOISE_GAP * ordered[:-1]).nonzero()[0][::-1][:4].tolist():
        starts = np.concatenate(([0], (gaps > ordered[void]).nonzero()[0] + 1))
        members = np.diff(starts, append=len(values))
        extents = values[starts + members - 1] - values[starts]
        is_tight = (extents * members**2).max() * _NOISE_GAP / 4 < ordered[void + 1]
        is_last_digit = (extents <= 8 * np.spacing(np.abs(values[starts]))).all() and extents.max() < 1e-9 * gaps.max()
        if is_tight and (np.count_nonzero(members > 1) >= _RUNS or is_last_digit):
            commonest = np.lexsort((-counts, np.repeat(starts, members)))[starts]
            merged = np.add.reduceat([counts, variances], starts, axis=1)
            return values[commonest], merged[0], merged[1], float(extents.max())
    return values, counts, variances, 0.0


def _without(listed: Floats, values: Floats, counts: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
    """What the point masses leave. One within a lattice would leave a hole, so it keeps a neighbour's count."""
    left = 1 - listed
    (others,) = left.nonzero()
    for index in (listed == 1).nonzero()[0].tolist():
        place = others.searchsorted(index)
        if 2 <= place <= len(others) - 2:
            around = others[place - 2 : place + 2]
            steps = np.diff(values[around])
            if steps[1] < 1.25 * (around[2] - around[1]) * max(steps[0], steps[2]):
                left[index] = min((counts * left)[around[1:3]].min() / counts[index], 1.0)
    is_kept = left > 0
    return values[is_kept], (counts * left)[is_kept], (variances * left)[is_kept]
