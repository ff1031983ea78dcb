"""Highest-density regions: the smallest sets that hold a given probability (Hyndman 1996)."""

from __future__ import annotations

import numpy as np

from parzen._math.density.draws import at_seeded_draws
from parzen._math.inference.relief import Relief
from parzen._math.sample import Floats

TIE = 1e-9
"""Densities this close to the level, relative to it, count as reaching it."""

_DRAWS = 1 << 16
_SECTIONS = 16


def level_from_draws(relief: Relief, mass: float) -> tuple[float, float]:
    """The log density that this share of seeded draws reach, and the share that do, ties included."""
    heights = at_seeded_draws(relief.heights, relief.mixture, _DRAWS)
    level = float(np.quantile(heights, 1 - mass, method="lower"))
    return level, float(np.mean(heights >= level - TIE))


def level_of_categories(chances: Floats, mass: float) -> tuple[float, float]:
    """The largest chance such that those at least as large add up to ``mass``, and their sum."""
    ordered = np.sort(chances)[::-1]
    level = ordered[np.cumsum(ordered[:-1]).searchsorted(mass * (1 - 1e-12))]
    return float(level), float(chances[chances >= level * (1 - TIE)].sum())


def intervals(relief: Relief, mass: float) -> tuple[float, float, Floats]:
    """For one column: the log of the level, the probability above it, and the (k, 2) intervals where it is reached."""
    nodes, heights = relief.line

    def region(level: float, rounds: int) -> tuple[float, Floats]:
        is_in = np.r_[False, heights >= level, False]
        changes = np.flatnonzero(is_in[1:] != is_in[:-1]).reshape(-1, 2)
        steps = np.eye(2, dtype=np.intp)
        inner, outer = (changes - steps[1]).ravel(), np.clip(changes - steps[0], 0, len(nodes) - 1).ravel()
        ends = _crossings(relief, level, nodes[inner], nodes[outer], rounds)
        below = np.exp(relief.mixture.log_probability(ends[None], False))
        return float((below[1::2] - below[::2]).sum()), ends.reshape(-1, 2)

    # Regula falsi in the Illinois form, which keeps a bracket: the mass jumps where the density has a plateau.
    top = float(heights.max())
    low, high = max(float(heights.min()), top - 700), top + 1e-9
    rounds = 9 if relief.mixture.densities[0].has_jumps else 5
    found, short = region(low, rounds), -mass
    excess, side, level = found[0] - mass, 0, _guess(relief, mass)
    while high - low > 1e-10 and found[0] - mass > 1e-7 * min(mass, 1 - mass) + relief.mixture.rtol / 4:
        level = level if low < level < high else (low + high) / 2
        trial = region(level, rounds)
        if trial[0] >= mass:
            low, found, excess, short, side = level, trial, trial[0] - mass, short / (1 + (side > 0)), 1
        else:
            high, short, excess, side = level, trial[0] - mass, excess / (1 + (side < 0)), -1
        share = np.clip(excess / (excess - short), 1e-6, 1 - 1e-6)
        level = high + float(np.log(share + (1 - share) * np.exp(low - high)))
    held, ends = region(low - TIE, rounds)
    return low, min(held, 1.0), ends


def _guess(relief: Relief, mass: float) -> float:
    nodes, heights = relief.line
    order = np.argsort(-heights)
    logs = heights + (nodes if relief.logged else 0)
    running = np.cumsum((np.exp(logs - logs.max()) * np.gradient(nodes))[order])
    return float(heights[order[running.searchsorted(mass * running[-1])]])


def _crossings(relief: Relief, level: float, inner: Floats, outer: Floats, rounds: int) -> Floats:
    """Where the height falls below the level between each pair of points."""
    shares, rows = np.arange(_SECTIONS + 1) / _SECTIONS, np.arange(len(inner))
    for _ in range(rounds):
        points = inner[:, None] + (outer - inner)[:, None] * shares
        is_in = relief.heights(points[:, 1:-1].reshape(1, -1)).reshape(-1, _SECTIONS - 1) >= level
        last = np.cumprod(is_in, axis=1).sum(axis=1)
        inner, outer = points[rows, last], points[rows, last + 1]
    return inner
