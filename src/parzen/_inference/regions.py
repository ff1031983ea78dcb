"""Highest-density regions: the smallest sets that hold a given probability (Hyndman 1996)."""

from __future__ import annotations

import math

import numpy as np

from parzen._column.masses import Masses
from parzen._density.draws import at_seeded_draws
from parzen._inference.log_density import LogDensity
from parzen._sample import Floats

TIE = 1e-9
"""Densities this close to the level, relative to it, count as reaching it."""

_DRAWS = 1 << 16
_SPARE_STOPS = 1 << 12  # Heights that cost no more than the call for them.


def level_from_draws(density: LogDensity, mass: float) -> tuple[float, float]:
    """The log density that this share of seeded draws reach, and the share that do, ties included."""
    heights = at_seeded_draws(density.heights, density.mixture, _DRAWS)
    level = float(np.quantile(heights, 1 - mass, method="lower"))
    return level, float(np.mean(heights >= level - TIE))


def level_of_categories(chances: Floats, mass: float) -> tuple[float, float]:
    """The largest chance such that those at least as large add up to ``mass``, and their sum."""
    ordered = np.sort(chances)[::-1]
    level = ordered[np.cumsum(ordered[:-1]).searchsorted(mass * (1 - 1e-12))]
    return float(level), float(chances[chances >= level * (1 - TIE)].sum())


def with_point_masses(density: LogDensity, masses: Masses, mass: float) -> tuple[float, float, Floats]:
    """For one column: the level, the probability and the intervals. Point masses take no room, so they go in first."""
    order = np.argsort(-masses.shares, kind="stable")
    running = np.r_[0, np.cumsum(masses.shares[order])]
    taken = min(int(running.searchsorted(mass * (1 - 1e-12))), len(order))
    held = float(running[taken])
    values = np.sort(masses.values[order[:taken]])
    if held >= mass * (1 - 1e-12) or not masses.smooth_share:
        return math.inf, held, np.c_[values, values]
    height, smooth, ends = _intervals(density, (mass - held) / masses.smooth_share)
    apart = values[~((ends[:, :1] <= values) & (values <= ends[:, 1:])).any(axis=0)]
    ends = np.vstack([ends, np.c_[apart, apart]])
    return math.exp(height) * masses.smooth_share, held + smooth * masses.smooth_share, ends[ends[:, 0].argsort()]


def _intervals(density: LogDensity, mass: float) -> tuple[float, float, Floats]:
    """For one column: the log of the level, the probability above it, and the (k, 2) intervals where it is reached."""
    nodes, heights = density.line

    def region(level: float) -> tuple[float, float, Floats]:
        """The probability, how fast that falls as the level rises, and the intervals."""
        is_in = np.concatenate([[False], heights >= level, [False]])
        changes = np.flatnonzero(is_in[1:] != is_in[:-1]).reshape(-1, 2)
        steps = np.eye(2, dtype=np.intp)
        pairs = np.array([(changes - steps[1]).ravel(), np.clip(changes - steps[0], 0, len(nodes) - 1).ravel()]).T
        ends, runs = _crossings(density, level, nodes[pairs], heights[pairs])
        # A kernel narrower than the spacing of floats has all its mass on one of them, so the ends count in full.
        beyond = np.nextafter(ends, np.resize([-np.inf, np.inf], len(ends)))
        below = np.exp(density.mixture.log_probability(beyond[None], False))
        with np.errstate(over="ignore", invalid="ignore"):
            fall = float(runs @ np.exp(level + (ends if density.logged else 0 * ends)))
        return float((below[1::2] - below[::2]).sum()), fall, ends.reshape(-1, 2)

    # Newton's method within a bracket, which is halved instead where that is slow: the mass jumps at a plateau.
    top = float(heights.max())
    slack = 1e-7 * min(mass, 1 - mass) + density.mixture.rtol / 4
    low, high = max(float(heights.min()), top - 700), top + TIE
    level = _guess(density, mass)
    found = None
    last_miss = np.inf
    while high - low > 1e-10:
        level = level if low < level < high else (low + high) / 2
        trial = region(level)
        if (miss := trial[0] - mass) >= 0:
            low, found = level, trial
            if miss <= slack:
                break
        else:
            high = level
        is_quick = trial[1] > 0 and abs(miss) < last_miss / 2
        last_miss = abs(miss)
        level = level + (miss - slack / 2) / trial[1] if is_quick else _between(heights, low, high)
    is_steep = found is not None and 0 < found[1] * TIE < slack / 8 and found[0] - mass <= slack
    held, _, ends = found if found and is_steep else region(low - TIE)
    return low, min(held, 1.0), ends


def _between(heights: Floats, low: float, high: float) -> float:
    """The middle one of the heights between two levels, where a plateau would be, or else half-way."""
    inner = heights[(heights > low + 2 * TIE) & (heights < high - 2 * TIE)]
    if len(inner):
        return float(np.partition(inner, len(inner) // 2)[len(inner) // 2])
    return (low + high) / 2


def _guess(density: LogDensity, mass: float) -> float:
    nodes, heights = density.line
    order = np.argsort(-heights)
    logs = heights + (nodes if density.logged else 0)
    running = np.cumsum((np.exp(logs - logs.max()) * np.gradient(nodes))[order])
    return float(heights[order[running.searchsorted(mass * running[-1])]])


def _crossings(density: LogDensity, level: float, places: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """Where the height falls below the level between each inner and outer place, and the run for a unit fall there.

    Each round looks at even steps, which a jump needs, and closely on either side of where a straight line crosses.
    """
    deviation = density.deviations[0]
    has_jumps = density.mixture.densities[0].has_jumps
    finest = np.minimum(np.abs(places[:, 1] - places[:, 0]), deviation) * (1e-11 if has_jumps else 1e-6)
    runs = np.zeros(len(places))
    while True:
        gaps = places[:, 1] - places[:, 0]
        (left,) = (np.abs(gaps) > np.maximum(finest, 4 * np.spacing(np.abs(places).max(axis=1)))).nonzero()
        if not left.size:
            return places[:, 0], np.zeros(len(runs)) if has_jumps else runs
        falls = np.maximum(heights[left, 0] - heights[left, 1], 1e-300)
        runs[left] = np.abs(gaps[left]) / falls
        margins = np.clip(np.abs(gaps[left]) / 4, 1e-7 * deviation, deviation / 8) / deviation
        around = ((heights[left, 0] - level) / falls).clip(0, 1)[:, None] + margins[:, None] * [-1, 1]
        steps = min(max(_SPARE_STOPS // len(left), 2), 32)
        shares = np.sort(np.hstack([np.tile(np.arange(1, steps) / steps, (len(left), 1)), around.clip(0, 1)]), axis=1)
        points = places[left, :1] + gaps[left, None] * shares
        found = density.heights(points.reshape(1, -1)).reshape(points.shape)
        bracket = np.cumprod(found >= level, axis=1).sum(axis=1)[:, None] + np.arange(2)
        for table, inner in (places, points), (heights, found):
            table[left] = np.take_along_axis(np.hstack([table[left, :1], inner, table[left, 1:]]), bracket, axis=1)


def own_mass_for(mass: float, depths: Floats, weights: Floats) -> float:
    """The probability that an estimate must give a region, for it to hold ``mass`` of new rows.

    ``depths`` are the least such probabilities that held each of some held-out rows. A change that chance could explain
    is shrunk away (James and Stein 1961).
    """
    change = float(np.quantile(depths, mass, weights=weights, method="inverted_cdf")) - mass
    variance = mass * (1 - mass) * float(weights @ weights) / float(weights.sum()) ** 2
    return mass + change * max(1 - 2 * variance / (change**2 or 1.0), 0.0)
