"""A sparse Laplacian pyramid (Burt and Adelson 1983): a coarse curve, plus the detail that each halving adds.

A level holds a curve as the weights of Gaussians, ``KERNEL`` cells wide, at whole-numbered nodes. It has nodes only
near places that may have detail at its scale, so a gap or an outlier costs nothing at the fine levels. All the runs of
nodes, of all the levels, lie end to end in one array, with margins wide enough for a convolution to ignore the joins.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cache
from typing import NamedTuple

import numpy as np

from parzen._adaptive.groups import Groups, sums_by
from parzen._sample import Floats
from parzen._threads import cached_property

KERNEL = 0.9  # Wide enough that a row of these Gaussians ripples by less than 1e-6.
CELLS_PER_STEP = 2.8  # A level with no more cells than this to a rounding step does not see the rounding.

_LAST_NODE = 1 << 50  # Not far beyond this, floats skip whole numbers.
_LEVEL = 4 * _LAST_NODE  # A node's key is its number plus this times its level, so that keys sort by level.
_CUTOFF = 1.1  # Of a level's low-pass filter, in radians per cell.
_CORE = 32  # Nodes either side of a seed that get the level's detail: the reach of the parent's filters.
_MARGIN = 20  # Further nodes, which only feed the filters.
_SIGNIFICANT = 3.7  # Standard errors of a second difference that make a cell a seed.
_FEW_CELLS = 256  # On a level with no more occupied cells, any crowded cell is a seed.
_CROWDED = 2.5  # Observations in three cells.
_LOOKAHEAD = 2  # Levels below a seed that are searched for weaker detail.
_BLOCK, _PHASES = 16, 4  # The results of one window of a convolution, and how many blocks a window may span.
_STRIDE = _BLOCK * _PHASES
_DEPOSIT_REACH = np.arange(-4, 6)[:, None]


def gaussian(deviation: float, reach: int) -> Floats:
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    return taps / taps.sum()


def _filters() -> tuple[Floats, Floats, Floats]:
    """The low-pass filter, then for two half-octave bands the even and odd filters.

    Each undoes one Gaussian of width ``KERNEL``: that of the deposit, or that of the result. An even filter applied
    twice gives the band's response, and the two bands add up to this level's low-pass less its parent's.
    """
    frequency = 2 * np.pi * np.fft.rfftfreq(256)
    sharpen = np.exp(0.5 * (KERNEL * frequency) ** 2)
    passes = np.exp(-((frequency / (_CUTOFF * 0.5 ** np.array([[0], [0.5], [1]]))) ** 4))
    bands = np.sqrt(passes[:-1] - passes[1:]) * sharpen

    def taps(response: np.ndarray, reach: int, total: float) -> Floats:
        cut = np.roll(np.fft.irfft(response), reach, axis=-1)[..., : 2 * reach + 1]
        return cut + (total - cut.sum(axis=-1, keepdims=True)) * gaussian(reach / 2, reach)

    return taps(passes[0] * sharpen**2, 12, 1), taps(bands, 18, 0), taps(1j * frequency * bands, 18, 0)


LOW_PASS, EVEN, ODD = _filters()
HALVE = gaussian(np.sqrt(3) * KERNEL, 8)  # One Gaussian as a sum of Gaussians half as wide.


def smooth(values: Floats, taps: Floats) -> Floats:
    """A centred convolution, as long as ``values``, with up to 49 taps; or one for each row of ``taps``.

    It is a product of windows of the values with a banded matrix, which takes under half the time of ``np.convolve``.
    Windows that are ``_PHASES`` apart do not overlap, so BLAS reads them in place.
    """
    bands, length, reach = _banded(taps.tobytes(), taps.shape[-1]), len(values), taps.shape[-1] // 2
    count = -(-length // _STRIDE)
    padded = np.zeros((count + 1) * _STRIDE)
    padded[reach : reach + length] = values
    windows = np.ndarray((_PHASES, count, _BLOCK + 2 * reach), float, padded, 0, (8 * _BLOCK, 8 * _STRIDE, 8))
    result = np.empty((len(bands), count, _PHASES, _BLOCK))
    np.matmul(windows, bands, out=result.swapaxes(1, 2))
    return result.reshape(len(bands), -1)[:, :length] if taps.ndim > 1 else result.ravel()[:length]


@cache
def _banded(taps: bytes, count: int) -> Floats:
    """For each filter, the matrix that takes a window of values to the ``_BLOCK`` results in its middle."""
    filters = np.frombuffer(taps).reshape(-1, count)
    bands = np.zeros((len(filters), 1, _BLOCK + count - 1, _BLOCK))
    for place in range(_BLOCK):
        bands[:, 0, place : place + count, place] = filters[:, ::-1]
    return bands


def ramp(values: Floats, start: float, stop: float) -> Floats:
    """A smooth rise from 0 at ``start`` to 1 at ``stop``."""
    part = np.minimum(np.maximum((values - start) / (stop - start), 0.0), 1.0)
    return part * part * (3 - 2 * part)


def surround(cells: np.ndarray, reach: int) -> np.ndarray:
    """Every whole number within ``reach`` of the sorted ``cells``."""
    (breaks,) = (cells[1:] - cells[:-1] > 2 * reach).nonzero()
    if len(cells) and not len(breaks):
        return np.arange(cells[0] - reach, cells[-1] + reach + 1)
    first = np.concatenate((cells[:1], cells[breaks + 1])) - reach
    lengths = np.concatenate((cells[breaks], cells[-1:])) + reach + 1 - first
    return (first - (lengths.cumsum() - lengths)).repeat(lengths) + np.arange(lengths.sum())


class TieNoise(NamedTuple):
    """What tied values add to the noise, on the levels that can see their steps. Lengths are in the finest cells.

    Attributes
    ----------
    places : (m,) of the values
    lengths, variances : (k, m) each variance counts at scales under its length. The first row is the comb itself.
    most : the most variance that the other rows, and ties at all scales, may give a cell
    unit : the variance of one unit of mass, without ties
    """

    places: Floats
    lengths: Floats
    variances: Floats
    most: float
    unit: float = 1.0


@dataclass(frozen=True, eq=False)
class Pyramid:
    """The data on lattices of 1, 2, 4 ... cells, the finest first.

    Attributes
    ----------
    keys : of the nodes, increasing
    core : marks the nodes far enough from the ends of their run to be filtered
    mass : the data, spread over the nodes
    cell_mass, cell_noise, cell_mean : of the cell that starts at each node; the mean is measured from there
    """

    keys: np.ndarray
    core: np.ndarray
    mass: Floats
    cell_mass: Floats
    cell_noise: Floats
    cell_mean: Floats

    @cached_property
    def levels(self) -> np.ndarray:
        return (self.keys + _LEVEL // 2) // _LEVEL

    @cached_property
    def nodes(self) -> np.ndarray:
        return self.keys - self.levels * _LEVEL

    @cached_property
    def runs(self) -> dict[int, slice]:
        """The nodes of each level, from the finest that any place needs."""
        levels = range(self.levels.item(0), self.levels.item(-1) + 1)
        starts = self.levels.searchsorted(np.arange(levels.start, levels.stop + 1)).tolist()
        return dict(zip(levels, map(slice, starts, starts[1:]), strict=True))

    @cached_property
    def parents(self) -> np.ndarray:
        """For each node below the top level, the position of the cell that holds it on the next."""
        below = slice(self.runs[self.levels.item(-1)].start)
        return self.keys.searchsorted((self.levels[below] + 1) * _LEVEL + (self.nodes[below] >> 1))

    def since(self, start: int) -> Pyramid:
        """Without the levels before the one that starts at this position."""
        return Pyramid(*[getattr(self, field.name)[start:] for field in fields(self)])

    def to_nodes(self, cell_totals: Floats) -> Floats:
        """Share a total for each cell between the nodes at its two ends."""
        upper = cell_totals * self.cell_mean
        totals = cell_totals - upper
        totals[1:] += upper[:-1]
        return totals

    def details(self) -> Floats:
        """What each level adds to its parent, before any noise is removed. The top level adds all that it has."""
        curves, count = smooth(self.mass, LOW_PASS), len(self.parents)
        if count:
            curves[:count] -= smooth(curves[self.parents] * (1 - (self.nodes[:count] & 1)), HALVE)
        return curves


def build(groups: Groups, depth: int, ties: TieNoise | None = None) -> Pyramid:
    """Levels with cells of 1, 2 ... 2**depth, less any fine levels that no place needs."""
    levels, groups = groups.on_levels(depth)
    if (is_far := np.abs(groups.mean) >= _LAST_NODE >> _LOOKAHEAD).any():
        levels, groups = levels[~is_far], groups.take(~is_far)
    cells = np.floor(groups.mean).astype(np.int64)
    keys = levels * _LEVEL + cells
    if ties is not None:
        comb, others = _tie_noise(ties, keys, depth)
        others = np.minimum(groups.noise + others, np.maximum(groups.mass * ties.unit, ties.most))
        groups = groups._replace(noise=comb + others)
    is_seed = _shows_detail(groups, keys, levels) | (levels == depth)
    seeds = _with_kin(levels[is_seed], cells[is_seed], depth)

    nodes = surround(seeds, _CORE + _MARGIN)
    core = np.zeros(len(nodes), dtype=bool)
    core[nodes.searchsorted(surround(seeds, _CORE))] = True
    place = nodes[5:-6].searchsorted(keys) + 5
    (near,) = (nodes[place] == keys).nonzero()
    groups, place = groups.take(near), place[near]

    # Spread each group over the nodes, so that each of its observations is KERNEL cells wide.
    offset = groups.mean - cells[near]
    shares = np.square(_DEPOSIT_REACH - offset)
    shares *= -0.5 / (KERNEL**2 + groups.variance)
    np.exp(shares, out=shares)
    shares *= groups.mass / shares.sum(axis=0)
    mass = sums_by((_DEPOSIT_REACH + place).ravel(), shares.ravel(), len(nodes))
    by_cell = np.zeros((3, len(nodes)))
    by_cell[:, place] = groups.mass, groups.noise, offset
    return Pyramid(nodes, core, mass, *by_cell)


def _tie_noise(ties: TieNoise, keys: np.ndarray, depth: int) -> Floats:
    """The variance that ties add to the cell of each key: by their comb, and otherwise."""
    rows, columns = ((ties.variances > 0) & (ties.lengths > CELLS_PER_STEP)).nonzero()
    lengths = ties.lengths[rows, columns]
    seen = np.minimum(np.ceil(np.log2(lengths / CELLS_PER_STEP)), depth + 1).astype(np.intp)
    entries = np.arange(len(seen)).repeat(seen)  # One for each level that sees the variance.
    levels = np.arange(len(entries)) - (seen.cumsum() - seen)[entries]
    widths = np.ldexp(1.0, levels)
    cells = np.floor(ties.places[columns][entries] / widths).clip(-_LAST_NODE, _LAST_NODE).astype(np.int64)
    found = keys[:-1].searchsorted(wanted := levels * _LEVEL + cells)
    noise = ties.variances[rows, columns][entries] * (np.abs(keys[found] - wanted) <= 1)
    noise *= ramp(lengths[entries] / widths, CELLS_PER_STEP, 1.5 * CELLS_PER_STEP)
    return sums_by(found + len(keys) * (rows > 0)[entries], noise, 2 * len(keys)).reshape(2, -1)


def _shows_detail(groups: Groups, keys: np.ndarray, levels: np.ndarray) -> np.ndarray:
    adjacent = keys[1:] - keys[:-1] == 1

    def neighbours(values: Floats) -> Floats:
        total = np.zeros(len(values))
        total[1:] = values[:-1] * adjacent
        total[:-1] += values[1:] * adjacent
        return total

    mass, noise = neighbours(groups.mass), neighbours(groups.noise)
    is_crowded = (groups.mass + mass) ** 2 > _CROWDED * (groups.noise + noise)
    is_bent = (groups.mass - mass / 2) ** 2 > _SIGNIFICANT**2 * (groups.noise + noise / 4)
    return np.where((np.bincount(levels) <= _FEW_CELLS)[levels], is_crowded, is_bent)


def _with_kin(levels: np.ndarray, cells: np.ndarray, depth: int) -> np.ndarray:
    """The sorted keys of these cells, of their starts on the levels just below, and of all cells that hold them."""
    starts = levels.searchsorted(np.arange(depth + 2)).tolist()
    keys, held = [], cells[:0]
    for level in range(levels.item(0), depth + 1):
        held = np.concatenate((held, cells[starts[level] : starts[level + 1]]))
        keys.append(held + level * _LEVEL)
        held = held >> 1 if len(held) < 4096 else np.unique(held >> 1)
    for drop in range(1, min(_LOOKAHEAD, depth) + 1):
        keys.append((levels[starts[drop] :] - drop) * _LEVEL + (cells[starts[drop] :] << drop))
    return np.sort(np.concatenate(keys))
