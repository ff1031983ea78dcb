"""Whether rows are independent draws, copies of fewer draws, or steps of a chain, and how many draws they are worth."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from parzen._sample import Floats, Sample, distinct, random_rows

ASSUMPTIONS = ("auto", "independent", "serial")

_LEAST_INFLATION = 1.2  # Less than this widens an interval by under a tenth, and is not told from chance.
_MOST_COLUMNS = 32  # That are inspected.

_LEAST_ROWS = 32  # In which an order can show.
_WINDOWS, _WINDOW_ROWS = 8, 512  # The stretches of a long column that are screened.
_BATCH_LENGTHS = (1, 8, 64)  # Longer batches show slow drift under noise, and samplers' interleaved walkers.
_CRITICAL = 3.7  # Independent rows pass the screen once in 1,500 columns.
_SERIES_ROWS = 1 << 13  # From which an autocorrelation time is estimated.
_MOST_BLOCKS = 40  # Student's critical value is then within 4% of the normal one.
_LEAST_SMOOTHING_SIZE = 100  # A trend has no long-run density, so its picture had better follow the rows.
_RANKS = 32
_COSINES = np.cos(np.pi * np.outer([1, 2, 4, 5], np.linspace(0, 1, _RANKS + 1)))
_OVERALL, _DETAIL = _COSINES[:2], _COSINES[2:]
"""Scores of a value's rank: for its position and its spread, and for detail about as fine as a kernel."""

_LEAST_REPEATED = 20  # Fewer distinct values are levels, whatever their spacing.
_SORTED_ROWS = 8192  # A longer column is probed for ties before any of it is sorted.


@dataclass(frozen=True)
class Dependence:
    """How the rows depend on each other.

    Attributes
    ----------
    size : the rows' effective size if they were independent
    time : how many rows it takes to place the distribution as well as one independent row does
    clump : the same for detail as fine as a kernel, which a chain forgets sooner (Lewis 2019)
    repeats : how often a row occurs, on average over the rows, if they are copies
    blocks : for a chain, the number of stretches that count as independent of each other; else 0
    """

    size: float
    time: float = 1.0
    clump: float = 1.0
    repeats: float = 1.0
    blocks: int = 0

    @property
    def effective_size(self) -> float:
        return self.size / self.time

    @property
    def smoothing_size(self) -> float:
        """The n of the formulas for a bandwidth."""
        return self.size / self.clump

    @property
    def overlap(self) -> float:
        """What the variance of the blocks' means is multiplied by, since each remembers some of the one before."""
        return 1 + min(self.blocks / self.effective_size, 0.3)

    def of_part(self, size: float) -> Dependence:
        """That of the rows near a condition. They lie apart, as do those under a kernel."""
        return replace(self, size=size, time=self.clump)

    def describe(self) -> str:
        """A sentence for a summary; empty for independent rows."""
        if self.blocks:
            return 'Each row depends on those before it, as in a chain; dependence="independent" turns this off.'
        if self.repeats > 1:
            return f'Rows are repeated about {self.repeats:.3g} times; dependence="independent" counts every copy.'
        return ""


def check_assumption(dependence: object) -> None:
    if not isinstance(dependence, str) or dependence not in ASSUMPTIONS:
        raise ValueError(f"dependence={dependence!r} must be one of {', '.join(map(repr, ASSUMPTIONS))}")


def find_dependence(sample: Sample, assumption: str, chains: int = 0) -> Dependence:
    """Inspect the rows in their order. ``chains`` says that they are so many equal chains, one after another."""
    size = sample.effective_size
    if assumption == "independent" or size < 4:
        return Dependence(size)
    repeats = _repeats(sample)
    is_declared = assumption == "serial" or chains > 0
    inspected = range(min(sample.dimension, _MOST_COLUMNS))
    overall, detail = max(_autocorrelation_times(sample, j, is_declared, repeats > 1) for j in inspected)
    if assumption != "serial" and overall < _LEAST_INFLATION:
        return Dependence(size, repeats, repeats, repeats)
    if sample.is_counts and sample.weights is not None:  # A count is how long the chain stayed.
        stay = float(sample.weights @ sample.weights) / size
        overall, detail = overall * stay, detail * stay
    effective_size = max(size / max(overall, repeats), 2.0)
    blocks = min(round(1.5 * math.sqrt(effective_size)), _MOST_BLOCKS)
    if 1 < chains <= _MOST_BLOCKS:  # No block then straddles two chains.
        blocks = chains * max(blocks // chains, 1)
    smoothing_size = min(max(size / detail, effective_size, _LEAST_SMOOTHING_SIZE), size / repeats)
    blocks = min(max(blocks, 3 - (chains == 2)), sample.rows)
    return Dependence(size, size / effective_size, size / smoothing_size, repeats, blocks)


def _autocorrelation_times(sample: Sample, column: int, is_declared: bool, has_copies: bool) -> tuple[float, float]:
    """A column's integrated autocorrelation time, overall and for detail. Both are 1 unless its rows form a chain."""
    values, rows = sample.columns[column], sample.rows
    if rows < _LEAST_ROWS:
        return 1.0, 1.0
    ordered = sample.sorted_subsample[column]
    cuts = ordered[(2 * np.arange(_RANKS) + 1) * len(ordered) // (2 * _RANKS)]

    def scores(table: Floats, picked: slice | np.ndarray) -> Floats:
        ranks = (cuts[:, None] < values[picked]).sum(axis=0, dtype=np.uint8)  # Quicker than a binary search.
        found = table.take(ranks, axis=1)
        if sample.weights is None:
            return found - found.mean(axis=1, keepdims=True)
        weights = sample.weights[picked] / sample.weights[picked].max()
        return (found - found @ weights[:, None] / weights.sum()) * weights

    windows = np.arange(min(rows, _WINDOWS * _WINDOW_ROWS))
    if rows > len(windows):
        starts = np.arange(_WINDOWS) * (rows - _WINDOW_ROWS) // (_WINDOWS - 1)
        windows = (starts[:, None] + np.arange(_WINDOW_ROWS)).ravel()
    if has_copies:  # Copies alone do not make a chain.
        windows = windows[np.sort(np.unique(values[windows], return_index=True)[1])]
    critical = math.sqrt(_CRITICAL**2 + 2 * math.log(sample.dimension))
    if len(windows) < _LEAST_ROWS or _strongest_batches(scores(_OVERALL, windows))[0] < critical:
        return 1.0, 1.0
    stride = -(-rows // _SERIES_ROWS) | 1  # Odd, so that it meets all of an even number of walkers.
    if not is_declared:
        stretch, spread = _middle(rows, 1), _middle(rows, stride)
        near = scores(_OVERALL, stretch)
        walker = values[stretch][:: _walkers(near[:1])]
        walker = _moves(walker) if has_copies else walker
        is_cycle = _batch_times(near, 32).max() < 0.75  # Groups that take turns make batch means steadier, not less so.
        if is_cycle or _is_sorted(walker) or not (_wanders(walker) or _forgets(scores(_OVERALL, spread))):
            return 1.0, 1.0

    def time_of(table: Floats, stride: int) -> Floats:
        """From every so many rows in the middle, as few as still show the correlation."""
        while True:
            times = _integrated_times(scores(table, _middle(rows, stride)))
            if stride == 1 or times.max() > 3:
                return stride * times
            stride = stride // 8 | 1

    overall = float(time_of(_OVERALL, stride).max())
    return overall, float(time_of(_DETAIL, min(stride, int(overall / 64) | 1)).min())


def _middle(rows: int, stride: int) -> slice:
    start = max(rows - stride * _SERIES_ROWS, 0) // 2
    return slice(start, start + stride * _SERIES_ROWS, stride)


def _autocovariances(scores: Floats) -> Floats:
    count = scores.shape[1]
    spectrum = np.fft.rfft(scores, 1 << (2 * count - 1).bit_length())
    return np.fft.irfft(spectrum.real**2 + spectrum.imag**2)[:, :count] / count


def _batch_means(scores: Floats, length: int) -> Floats:
    count = scores.shape[1] // length
    return scores[:, : count * length].reshape(len(scores), count, length).sum(axis=2) / length


def _squares(scores: Floats) -> Floats:
    """Each row's mean square, which is never zero."""
    return np.einsum("kn,kn->k", scores, scores) / scores.shape[1] + 1e-20


def _strongest_batches(scores: Floats) -> tuple[float, int]:
    """The largest correlation of neighbouring batch means, in standard errors, and the length of those batches."""
    found = []
    for length in _BATCH_LENGTHS:
        if scores.shape[1] >= 16 * length:
            means = scores if length == 1 else _batch_means(scores, length)
            products = np.einsum("kn,kn->k", means[:, 1:], means[:, :-1])
            found.append((float((products / _squares(means)).max()) / math.sqrt(means.shape[1]), length))
    return max(found)


def _walkers(scores: Floats) -> int:
    """How many chains take turns, as in an ensemble sampler's flat output: the lag that is far more alike than 1."""
    covariances = _autocovariances(scores)[0, : scores.shape[1] // 16 + 1]
    lag = 1 + int(covariances[1:].argmax())
    return lag if covariances[lag] - covariances[1] > 0.3 * covariances[0] else 1


def _moves(values: Floats) -> Floats:
    return values[np.r_[True, values[1:] != values[:-1]]]


def _is_sorted(values: Floats) -> bool:
    """Whether four moves in five go the same way, taken singly or five at a time."""
    moves = _moves(values)
    return len(moves) > 5 and any(abs(np.mean(moves[lag:] > moves[:-lag]) - 0.5) > 0.3 for lag in (1, 5))


def _wanders(values: Floats) -> bool:
    """Whether values get further in five steps than in one. Within a group, or along a slow trend, they do not."""
    for series in (values / 2, _moves(values) / 2):  # Halved, so that no difference overflows.
        if len(series) >= _LEAST_ROWS:
            is_further = np.sign(np.abs(series[5:] - series[:-5]) - np.abs(series[1:-4] - series[:-5]))
            if is_further.mean() > max(0.25, 3 / math.sqrt(len(series))):
                return True
    return False


def _forgets(scores: Floats) -> bool:
    """Whether the variance of batch means has levelled off by 32 batches. With a few groups it keeps growing."""
    batches = min(32, scores.shape[1] // 16)
    coarse, fine = _batch_times(scores, batches), _batch_times(scores, 4 * batches)
    slowest = coarse.argmax()
    return bool(coarse[slowest] < 1.7 or coarse[slowest] - 1 < 2.2 * (fine[slowest] - 1))


def _batch_times(scores: Floats, batches: int) -> Floats:
    """The variance of so many batch means, over what independent rows would give."""
    length = max(scores.shape[1] // batches, 1)
    return length * _squares(_batch_means(scores, length)) / _squares(scores)


def _integrated_times(scores: Floats) -> Floats:
    """``1 + 2 Σ ρₖ`` for each row of scores, by Geyer's (1992) initial monotone sequence on batch means."""
    length = _strongest_batches(scores)[1]
    means = _batch_means(scores, length)
    covariances = _autocovariances(means)[:, : means.shape[1] // 2 * 2]
    pairs = np.minimum.accumulate(covariances[:, ::2] + covariances[:, 1::2], axis=1).clip(0)
    return np.maximum(length * (2 * pairs.sum(axis=1) - covariances[:, 0]) / _squares(scores), 1.0)


def _repeats(sample: Sample) -> float:
    """How often a row occurs, on average over the rows, if its ties are copies rather than rounding; otherwise 1."""
    counts = sample.weights if sample.is_counts else None
    for values in sample.columns[:_MOST_COLUMNS]:
        if (rows := _rows_with_ties(values, counts)) is None:
            continue
        kept = None if counts is None else counts[rows]
        levels, totals = distinct(values[rows], kept)
        if totals is None:
            return 1.0  # No two rows are equal.
        tied = levels[totals > 1]
        if len(tied) < max(len(levels) / 4, _LEAST_REPEATED):
            continue
        is_scattered = _is_scattered(tied) and _is_scattered(levels)
        if is_scattered and levels[-1] - levels[0] < 50:  # They may be the logarithms of rounded values.
            is_scattered = not _has_common_gap(np.exp(tied - levels[0]))
        # Rounded rows that were all copied leave a common factor. Given counts may have one from their own rounding.
        if not is_scattered and (counts is not None or np.gcd.reduce(totals.astype(np.int64)) == 1):
            continue
        if sample.dimension > 1:
            labels = np.unique(sample.columns[:, rows], axis=1, return_inverse=True)[1]
            totals = np.bincount(labels.ravel(), kept).astype(np.float64)
        if not is_scattered:  # A balanced design has one count for all its levels.
            return float(np.gcd.reduce(totals.astype(np.int64))) if len(np.unique(totals)) > 2 else 1.0
        totals = totals[totals <= 20 * np.median(totals)]  # The others are point masses.
        repeats = float(totals @ totals / totals.sum())
        # If a copy were followed by another as often as a row is by its first, they would come to this. Heaps are more.
        copied = np.mean(totals > 1)
        return repeats if _LEAST_INFLATION <= repeats <= 2 * (1 + copied) / (1 - copied + 1e-300) else 1.0
    return 1.0


def _rows_with_ties(values: Floats, counts: Floats | None) -> slice | np.ndarray | None:
    """All the rows of a short column. Of a long one, those in a range of values, unless a probe rules out copies."""
    if len(values) <= _SORTED_ROWS:
        return slice(None)
    # If each row has one copy, about 32 pairs of these rows are equal.
    probe = random_rows(len(values), 8 * math.isqrt(len(values)))
    levels, totals = distinct(values.take(probe), None if counts is None else counts.take(probe))
    if totals is None or len(tied := levels[totals > 1]) < 4 or (len(tied) >= 8 and not _is_scattered(tied)):
        return None
    if len(levels) < _LEAST_REPEATED:
        return None
    low, high = levels[np.clip(len(levels) // 2 + np.array([-128, 128]), 0, len(levels) - 1)]
    return np.flatnonzero((values >= low) & (values <= high))


def _is_scattered(levels: Floats) -> bool:
    """Whether sorted values are spaced like draws from a density, rather than like marks on a ruler.

    Between draws, the share that a gap has of itself and the next is uniform (Pyke 1965), and no length recurs.
    """
    gaps = np.diff(levels / 2) + 1e-300
    shares = np.sort(np.abs(np.diff(gaps)) / (gaps[1:] + gaps[:-1]))
    distance = np.abs(shares - (np.arange(len(shares)) + 0.5) / len(shares)).max()
    most = 1.7 / math.sqrt(len(shares)) + 0.05  # Kolmogorov's 1% point, with room for a few digits' rounding.
    return bool(distance <= most) and not _has_common_gap(levels)


def _has_common_gap(levels: Floats) -> bool:
    gaps = np.diff(levels / 2) + 1e-300
    commonest = np.unique(np.round(1000 * np.log(gaps)), return_counts=True)[1].max()
    return bool(commonest > 2 + 0.12 * len(gaps))
