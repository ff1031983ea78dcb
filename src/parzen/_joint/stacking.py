"""The weights of several estimates that best predict held-out rows (Smyth and Wolpert 1999).

``logs`` is (members, rows): the log density of each row under each estimate. ``weights`` are in observations.
"""

from __future__ import annotations

import math

import numpy as np

from parzen._sample import Floats

_STEPS_A_ROW = 0.1  # The climb stops early, which keeps the weights near those that it starts from.
_LEAST_STEPS = 30
_LEAST_EVIDENCE = 0.5  # In standard errors, that an estimate adds to another.
_ROUGH_STEPS = 250
_MOST_TRIES = 40
_STANDARD_ERRORS = 1.5
_MOST_RATIO = 5.0  # A member that alone explains a row has not been lucky.
_MOST_MEMBERS = 16
_LEAST_WEIGHT = 0.004


def stacked(logs: Floats, weights: Floats) -> tuple[Floats, float]:
    """Rough weights of the members, and the mean log density that they give."""
    tops = logs.max(axis=0)
    densities = np.exp(np.maximum(logs - tops, -60))
    shares = weights / weights.sum()
    found = _climbed(np.full(len(logs), 1 / len(logs)), densities, shares, min(_steps(weights), _ROUGH_STEPS))
    return found, float(shares @ (np.log(found @ densities) + tops))


def chosen(logs: Floats, weights: Floats, priors: Floats, costs: Floats) -> dict[int, float]:
    """The weights of the few members that are worth having, by their numbers.

    ``priors`` are where the weights start. The ``costs`` of those that stay add up to at most 1, unless there is one.
    """
    densities = np.exp(np.maximum(logs - logs.max(axis=0), -60))
    shares = weights / weights.sum()
    start = priors / priors.sum()
    # Each member loses a few standard errors of its gain, so that luck alone earns it no weight.
    ratios = (densities / (_climbed(start, densities, shares, _steps(weights)) @ densities)).clip(max=_MOST_RATIO)
    errors = np.sqrt((ratios - 1) ** 2 @ shares**2)
    densities *= np.exp(-_STANDARD_ERRORS * errors)[:, None]
    members = np.arange(len(logs))
    found = _climbed(start, densities, shares, _steps(weights))
    while len(members) > 1:
        # Drop the lightest a few at a time, so that those like them can take over their weight.
        heaviest = np.argsort(-found.round(9), kind="stable")
        if len(members) > _MOST_MEMBERS or found.min() < _LEAST_WEIGHT:
            kept = np.sort(heaviest[: min(len(members) * 7 // 8, np.count_nonzero(found > _LEAST_WEIGHT / 8))])
        elif costs[members].sum() > 1:
            kept = np.delete(np.arange(len(members)), heaviest[costs[members[heaviest]] > 0][-1])
        else:
            break
        members, densities = members[kept], densities[kept]
        found = _climbed(found[kept] / found[kept].sum(), densities, shares, _steps(weights) / 8)
    return dict(zip(members.tolist(), found.tolist(), strict=True))


def adds_to(logs: Floats, before: Floats, weights: Floats, share: float) -> bool:
    """Whether an estimate would get over this share of the weight beside another."""
    ratios = np.exp((logs - before).clip(-30, 30))
    gains = (ratios - 1) / (1 + share * (ratios - 1))
    shares = weights / weights.sum()
    return bool(shares @ gains > _LEAST_EVIDENCE * math.sqrt(shares**2 @ gains**2))


def _steps(weights: Floats) -> float:
    return max(_STEPS_A_ROW * float(weights.sum()), _LEAST_STEPS)


def _climbed(found: Floats, densities: Floats, shares: Floats, steps: float) -> Floats:
    """The weights after so many steps of EM, many taken at once while that gains (Salakhutdinov and Roweis 2003)."""
    mixed = found @ densities
    slopes = np.log(densities @ (shares / mixed))
    stride = 1.0
    for _ in range(_MOST_TRIES):
        trial = np.maximum(found * np.exp(stride * (slopes - slopes.max())), 1e-100)
        trial /= trial.sum()
        new = trial @ densities
        if stride > 1 and shares @ np.log(new / mixed) < 0:
            stride = max(stride / 3, 1.0)
            continue
        found, mixed = trial, new
        steps -= stride
        if steps <= 0:
            break
        slopes = np.log(densities @ (shares / mixed))
        stride = min(2 * stride, steps)
    return found
