"""Which rows stand for a table, and their folds. Neither depends on the columns' units, nor on the rows' order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from parzen._joint.margins import ColumnModel
from parzen._sample import Floats, Sample
from parzen._threads import run_ranges

FOLDS = 5
MOST_ROWS = 1 << 17
ORDERED_ROWS = 1 << 14
"""More are put in an order that makes any even choice of them a stratified sample."""

_MOST_IN_A_PLANE = 1 << 16  # Stratified in both columns, so many rows are worth millions.
_MOST_VALUES = 1 << 20
_HELD_SHARE = 0.06  # Of the rows that are kept.
_MOST_REPEATED = 1 << 22  # Larger counts are scaled down to this total.
_CHAIN_BLOCKS = 10
_BIN_BITS = 10
_BINS_A_UNIT = 64  # Of the asinh of a column's deviations.
_RARE_ROWS = 64  # A bin or a level with so few keeps them all,
_MOST_RARE = 1 / 8  # unless such rows would be over this share of those kept.
_ROWS_AT_ONCE = 1 << 15


class Representatives(NamedTuple):
    """The numbers of some rows, their weights in observations, and their folds."""

    rows: np.ndarray
    weights: Floats
    folds: np.ndarray


def representatives(sample: Sample, margins: Sequence[ColumnModel | Floats], is_chain: bool) -> Representatives:
    """Every row, as often as it was counted; or a stratified sample of a long table's. A chain's folds are blocks."""
    rng = np.random.default_rng(0)
    q = sum(isinstance(margin, ColumnModel) for margin in margins)
    most = _MOST_IN_A_PLANE if q <= 2 else min(MOST_ROWS, _MOST_VALUES // q)
    if sample.observations > ORDERED_ROWS:
        order, keys, rare = _along_a_curve(sample, margins, most)
    else:
        order = sorted_order(sample.columns)
        keys, rare = _runs(sample.columns.take(order, axis=1)), 0
    masses = None if sample.weights is None else sample.weights.take(order)
    if masses is not None and sample.is_counts:
        copies = np.diff(np.round(np.append(0, masses.cumsum()) * min(_MOST_REPEATED / sample.total, 1))).astype(int)
        rare = copies[len(order) - rare :].sum()
        order, keys, masses = order.repeat(copies), keys.repeat(copies), None
    folds = order * _CHAIN_BLOCKS // sample.rows % FOLDS if is_chain else _dealt(sample.columns, order, keys, rng)
    if len(order) <= most:
        scaled = np.ones(len(order)) if masses is None else masses * (sample.effective_size / sample.total)
        return Representatives(order, scaled, folds)

    # Only the first fold is held out. It is sampled apart from the others, so that its noise is its own.
    common = len(order) - rare
    places = [np.arange(common, len(order))]
    weights = [np.ones(rare) if masses is None else masses[common:]]
    is_held = folds[:common] == 0
    for stratum, share in zip(map(np.flatnonzero, (is_held, ~is_held)), (_HELD_SHARE, 1 - _HELD_SHARE), strict=True):
        if count := min(len(stratum), round(share * most)):
            picks, total = _systematic(len(stratum), None if masses is None else masses.take(stratum), count)
            places.append(stratum.take(picks))
            weights.append(np.full(count, total / count))
    kept, shares = np.concatenate(places), np.concatenate(weights)
    worth = stratified_worth(most, q, sample.effective_size)
    return Representatives(order.take(kept), shares * (worth / shares.sum()), folds.take(kept))


def stratified_worth(count: int, columns: int, observations: float) -> float:
    """How many random rows a stratified sample of a table is as good as, for the mean of a rough function."""
    return min(count * max(count ** (1 / columns) / 4, 1.0), observations)


def sorted_order(columns: Floats) -> np.ndarray:
    order = columns[0].argsort()
    first = columns[0].take(order)
    return np.lexsort(columns[::-1]) if (first[1:] == first[:-1]).any() else order


def folds_of(columns: Floats, rng: np.random.Generator) -> np.ndarray:
    """A fold for each row."""
    order = sorted_order(columns)
    folds = np.empty(len(order), np.intp)
    folds[order] = _dealt(columns, order, _runs(columns.take(order, axis=1)), rng)
    return folds


def _runs(ordered: Floats) -> np.ndarray:
    """For each of some sorted rows, the number of its run of equal ones."""
    return np.append(0, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0).cumsum())


def _dealt(columns: Floats, order: np.ndarray, keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A fold for each row in an order. Equal rows, whose keys are too, stay together unless chance explains them."""
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    distinct = len(keys) - len(repeats)
    # Chance explains them if independent columns would make half of the repeats, and under twice the distinct rows.
    most = min(len(keys) - len(repeats) / 2, 2 * distinct)
    if distinct <= FOLDS or (distinct < 0.8 * len(keys) and _distinct_by_chance(columns, order, rng) < most):
        repeats = repeats[:0]
    if len(keys) <= ORDERED_ROWS:  # Chance would leave the folds of few rows uneven.
        groups = np.arange(len(keys)) - np.bincount(repeats, minlength=len(keys)).cumsum()
        return (rng.permutation(groups[-1] + 1) % FOLDS)[groups]
    folds = np.frombuffer(rng.bytes(len(keys)), np.uint8) // np.uint8(256 / FOLDS + 1)
    folds[repeats] = folds[keys.searchsorted(keys[repeats])]
    return folds


def _distinct_by_chance(columns: Floats, order: np.ndarray, rng: np.random.Generator) -> int:
    """How many distinct rows there would be if the columns were independent."""
    hashes = np.zeros(len(order), np.uint64)
    for j, column in enumerate(columns):
        values = column.take(order)
        if j:
            rng.shuffle(values)
        hashes = (hashes ^ (hashes >> 29)) * np.uint64(0x9E3779B97F4A7C15) + values.view(np.uint64)
    hashes.sort()
    return 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))


def _systematic(size: int, masses: Floats | None, count: int) -> tuple[np.ndarray, float]:
    """The middle row of each of ``count`` equal parts of the total mass of so many; and that total."""
    total = float(size if masses is None else masses.sum())
    places = (np.arange(count) + 0.5) * (total / count)
    picks = places.astype(np.intp) if masses is None else masses.cumsum().searchsorted(places)
    return picks.clip(max=size - 1), total


def _along_a_curve(
    sample: Sample, margins: Sequence[ColumnModel | Floats], most: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """An order in which near rows are together, its keys, and how many rare rows it ends with.

    It is Morton's, over bins of the first two continuous columns. Each key is packed with its row's number, as sorting
    integers is several times quicker than finding their order.
    """
    first, second = sorted(range(len(margins)), key=lambda j: not isinstance(margins[j], ColumnModel))[:2]
    row_bits = sample.rows.bit_length()
    place_bits = 62 - 2 * _BIN_BITS - row_bits
    keys = np.empty(sample.rows, np.int64)
    spread = np.sum([(np.arange(1 << _BIN_BITS) >> bit & 1) << 2 * bit for bit in range(_BIN_BITS)], axis=0)
    bins = np.empty(sample.columns.shape, np.uint16)
    sizes = [1 << _BIN_BITS if isinstance(margin, ColumnModel) else len(margin) for margin in margins]
    frequencies = sample.weights if sample.is_counts else None

    def fill(start: int, stop: int) -> Floats:
        places = np.zeros(stop - start)  # A mix of all columns, to order the rows within a cell.
        counts = []
        for j, margin in enumerate(margins):
            values = sample.columns[j, start:stop]
            if isinstance(margin, ColumnModel):
                values = np.arcsinh(margin.deviations(values))
                numbers = (values * _BINS_A_UNIT + sizes[j] / 2).clip(0, sizes[j] - 1).astype(np.intp)
            else:
                numbers = margin.searchsorted(values)
                values = numbers.astype(np.float64)
            places += values * (_BINS_A_UNIT * math.log(j + math.e - 1))
            bins[j, start:stop] = numbers
            counts.append(np.bincount(numbers, None if frequencies is None else frequencies[start:stop], sizes[j]))
        cells = 2 * spread.take(bins[first, start:stop]) + spread.take(bins[second, start:stop], mode="wrap")
        within = (places * 2.0 ** (place_bits - 2)).astype(np.int64) & ((1 << place_bits) - 1)
        keys[start:stop] = (((cells << place_bits) + within) << row_bits) + np.arange(start, stop)
        return np.concatenate(counts)

    counts = np.sum(run_ranges(fill, sample.rows, _ROWS_AT_ONCE, sample.workers), axis=0)
    ordered = np.sort(counts)
    least_common = ordered[min(int(ordered.cumsum().searchsorted(_MOST_RARE * most)), len(ordered) - 1)]
    is_rare = np.split(counts < min(least_common, _RARE_ROWS + 1), np.cumsum(sizes)[:-1])

    def mark(start: int, stop: int) -> int:
        marks = [flags.take(numbers) for flags, numbers in zip(is_rare, bins[:, start:stop], strict=True)]
        rare = np.flatnonzero(np.any(marks, axis=0))
        keys[start + rare] += 1 << 62
        return len(rare)

    rare = sum(run_ranges(mark, sample.rows, _ROWS_AT_ONCE, sample.workers))
    keys.sort()
    order = keys & ((1 << row_bits) - 1)
    keys >>= row_bits
    (tied,) = (keys[1:] == keys[:-1]).nonzero()
    differ = (sample.columns.take(order[tied], axis=1) != sample.columns.take(order[tied + 1], axis=1)).any(axis=0)
    if differ.any():  # Their keys are too short to tell them apart.
        firsts, lasts = (keys.searchsorted(np.unique(keys[tied[differ]]), side) for side in ("left", "right"))
        unsure = np.arange((lasts - firsts).sum()) + (lasts - (lasts - firsts).cumsum()).repeat(lasts - firsts)
        order[unsure] = order[unsure][np.lexsort((*sample.columns[:, order[unsure]], keys[unsure]))]
    return order, keys, rare
