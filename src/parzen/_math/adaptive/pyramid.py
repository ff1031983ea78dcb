"""A sparse Laplacian pyramid: a density as a coarse curve plus the detail that each halving of the cell adds.

A level holds a curve as the weights of Gaussians, ``KERNEL`` cells wide, at whole-numbered nodes. It has nodes only
near places that may have detail at its scale, so a gap or an outlier costs nothing at the fine levels. Runs of nodes
are packed end to end in one array, with margins wide enough for ``np.convolve`` to ignore the joins.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from parzen._math.adaptive.clusters import Clusters
from parzen._math.sample import Floats

KERNEL = 0.9  # Wide enough that a row of these Gaussians ripples by less than 1e-6.
_CUTOFF = 1.1  # Of a level's low-pass filter, in radians per cell.
_CORE = 32  # Nodes either side of a seed that get the level's detail: the reach of the parent's filters.
_MARGIN = 28  # Further nodes, which only feed the filters.
_SIGNIFICANT = 3.7  # Standard errors of a second difference that make a cell a seed.
_FEW_CELLS = 256  # On a level with no more occupied cells, any crowded cell is a seed.
_LOOKAHEAD = 2  # Levels below a seed that are searched for weaker detail.
_LEVELS_PER_LAYER = 2
_FLOOR = 0.5  # Scales the sparse-data floor, which then comes to about a third of the density.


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
_FLOOR_KERNEL = gaussian(1.0, 4)
_DEPOSIT_REACH = np.arange(-4, 6)


def smooth(values: Floats, taps: Floats) -> Floats:
    """A centred convolution, as long as ``values``."""
    reach = len(taps) // 2
    return np.convolve(values, taps)[reach : reach + len(values)]


@dataclass(frozen=True, eq=False)
class Level:
    """The data on one lattice. ``core`` marks the nodes far enough from the ends of their run to be filtered."""

    nodes: Floats
    core: np.ndarray
    mass: Floats
    noise: Floats
    floor: Floats


def build(clusters: Clusters, depth: int) -> list[Level]:
    """Levels with cells of 1, 2 ... 2**depth, the finest first, less any fine levels that no place needs."""
    stack = [clusters]
    for _ in range(depth):
        stack.append(stack[-1].regrouped(2))
    seeds = [_seeds(level) for level in stack[:-1]] + [np.floor(stack[-1].mean)]
    levels, wanted = [], np.empty(0)
    for index, level in enumerate(stack):
        above = [cells * 2**step for step, cells in enumerate(seeds[index : index + _LOOKAHEAD + 1])]
        wanted = np.unique(np.concatenate([np.floor(wanted / 2), *above]))
        wanted = wanted[np.abs(wanted) < 2.0**50]  # Beyond this, floats skip nodes.
        if len(wanted):
            levels.append(_deposit(level, wanted))
    return levels


def _seeds(clusters: Clusters) -> Floats:
    """The cells that show signs of detail."""
    cell = np.floor(clusters.mean)
    adjacent = np.diff(cell) == 1

    def neighbours(values: Floats) -> Floats:
        total = np.zeros_like(values)
        total[1:] = values[:-1] * adjacent
        total[:-1] += values[1:] * adjacent
        return total

    mass, noise = neighbours(clusters.mass), neighbours(clusters.noise)
    if len(cell) <= _FEW_CELLS:
        return cell[(clusters.mass + mass) ** 2 > 2.5 * (clusters.noise + noise)]
    return cell[(clusters.mass - mass / 2) ** 2 > _SIGNIFICANT**2 * (clusters.noise + noise / 4)]


def _surround(cells: Floats, reach: int) -> Floats:
    """Every whole number within ``reach`` of the sorted ``cells``."""
    breaks = np.flatnonzero(np.diff(cells) > 2 * reach)
    first = np.concatenate((cells[:1], cells[breaks + 1])) - reach
    lengths = (np.concatenate((cells[breaks], cells[-1:])) + reach + 1 - first).astype(np.intp)
    return np.repeat(first - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def _deposit(clusters: Clusters, seeds: Floats) -> Level:
    """Spread each cluster near a seed over the nodes, so that each of its observations is ``KERNEL`` cells wide."""
    nodes = _surround(seeds, _CORE + _MARGIN)
    core = np.zeros(len(nodes), dtype=bool)
    core[np.searchsorted(nodes, _surround(seeds, _CORE))] = True
    cell = np.floor(clusters.mean)
    place = np.searchsorted(nodes, cell).clip(5, len(nodes) - 6)
    near = np.flatnonzero(nodes[place] == cell)
    clusters, place = clusters.take(near), place[near]
    distance = _DEPOSIT_REACH[:, None] - (clusters.mean - cell[near])
    shares = np.exp(distance * distance * (-0.5 / (KERNEL**2 + clusters.variance)))
    shares *= clusters.mass / shares.sum(axis=0)
    mass = np.bincount((_DEPOSIT_REACH[:, None] + place).ravel(), shares.ravel(), len(nodes))
    own, noise = (np.bincount(place, field, len(nodes)) for field in (clusters.mass, clusters.noise))
    noise = smooth(noise, np.array([0, 0.5, 0.5]))  # A cell lies between two nodes.

    # A nearest-neighbour estimate: each observation counts on the levels where it has about three neighbours.
    window = np.ones(3)
    company = (smooth(own, window) ** 2 / (smooth(noise, window) + 1e-300) - 1).clip(0) / 3
    floor = smooth(own * _FLOOR * (company / (1 + company**2)) ** 2, _FLOOR_KERNEL)
    return Level(nodes, core, mass, noise, floor * core)


def halved(nodes: Floats, values: Floats, onto: Floats) -> Floats:
    """A curve on a lattice, as a curve at the nodes ``onto`` of the lattice below."""
    spaced = np.zeros(len(onto))
    place = np.searchsorted(onto, 2 * nodes).clip(max=len(onto) - 1)
    present = onto[place] == 2 * nodes
    spaced[place[present]] = values[present]
    return smooth(spaced, HALVE)


def details(levels: list[Level]) -> list[Floats]:
    """What each level adds to its parent, before any noise is removed. The top level adds all that it has."""
    curves = [smooth(level.mass, LOW_PASS) for level in levels]
    pairs = zip(levels, curves, levels[1:], curves[1:], strict=False)
    return [curve - halved(parent.nodes, above, level.nodes) for level, curve, parent, above in pairs] + curves[-1:]


def rebuild(levels: list[Level], kept: list[Floats]) -> list[tuple[int, Floats, Floats]]:
    """Add up the levels' ``kept`` details, into (level, nodes, positive weights) for a few of the levels.

    Each stretch of the curve stops at the coarsest lattice that holds it. Where the curve is below the floor, as it is
    where filters ring in the tails, the floor takes its place.
    """
    layers = []
    nodes = levels[-1].nodes
    curve, floor = np.zeros((2, len(nodes)))
    for index in reversed(range(len(levels))):
        level = levels[index]
        place = np.searchsorted(nodes, level.nodes)
        curve[place] += kept[index] * level.core
        floor[place] += level.floor
        below = levels[index - 1].nodes if index else np.empty(0)
        carried = (curve != 0) | (floor != 0)
        if index % _LEVELS_PER_LAYER == 0:
            weights = np.maximum(curve, floor)
            refined = np.searchsorted(below, 2 * nodes, "right") > np.searchsorted(below, 2 * nodes)
            stops = ~refined & (weights > 0)
            layers.append((index, nodes[stops], weights[stops]))
            carried &= refined
        if index:
            finer = _surround(np.sort(np.concatenate((2 * nodes[carried], below))), len(HALVE) // 2)
            curve, floor = (halved(nodes[carried], values[carried], finer) for values in (curve, floor))
            nodes = finer
    return layers
