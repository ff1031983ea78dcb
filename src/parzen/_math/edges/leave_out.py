"""The density at each row without that observation or its images, all else being as fitted."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from parzen._math.density.mixture import Component, Mixture, log_sum
from parzen._math.edges.images import Points
from parzen._math.sample import Floats, Sample


def logs_without_own(bare: Mixture, images: Points) -> tuple[Floats, Mixture]:
    """The log densities, and the mixture of all the rows and images."""
    (part,) = bare.components
    sample, whole = part.sample, replace(bare, components=(part, *images.components(part)))
    weights = np.ones(sample.rows) if sample.weights is None else sample.weights
    removed = np.ones(sample.rows) if sample.is_counts else weights
    peak = math.prod(float(profile(np.zeros(1))[0]) for profile in whole.densities)
    with np.errstate(divide="ignore"):
        logs = np.logaddexp(whole.sums[0].logs_of_others(whole.densities), np.log((weights - removed) * peak))
    masses = whole.inside_shares(part, whole.bounded)
    if len(images.weights):
        logs = _with_images(whole, images, logs, removed / weights)
        shares = whole.inside_shares(Component(Sample.of(images.columns)), whole.bounded)
        masses += np.bincount(images.sources, shares * images.weights, sample.rows) / weights
    # Summing the others' mass from both ends keeps its digits when one weight dominates.
    each = masses * weights
    others = np.r_[0, np.cumsum(each)[:-1]] + np.r_[np.cumsum(each[::-1])[-2::-1], 0] + masses * (weights - removed)
    return logs + whole.log_factors[0] + np.log(whole.mass / others), whole


def _with_images(whole: Mixture, images: Points, logs: Floats, removed: Floats) -> Floats:
    """Add the images' terms to each row's log sum, but for the share ``removed`` of its own images."""
    data = whole.components[0].sample.columns

    def terms(gaps: Floats) -> tuple[Floats, Floats]:
        factors, exponents = np.ones(gaps.shape[1]), np.zeros(gaps.shape[1])
        for profile, gap, scale in zip(whole.densities, gaps, whole.sums[0].scales, strict=True):
            factor, exponent = profile.split(gap, scale)
            factors, exponents = factors * factor, exponents + (0 if exponent is None else exponent)
        return factors, exponents

    factors, exponents = terms(data[:, images.sources] - images.columns)
    own = removed * np.bincount(images.sources, images.weights * factors * np.exp(exponents), len(logs))
    signs = [math.copysign(1, part.coefficient) for part in whole.components]
    total = log_sum([logs, *(sums.logs(whole.densities, data) for sums in whole.sums[1:])], signs)
    is_swamped = 2 * np.abs(own) > np.exp(total)
    total += np.log1p(-np.divide(own, np.exp(total), out=np.zeros(len(own)), where=~is_swamped & (own != 0)))
    for row in np.flatnonzero(is_swamped):  # Subtracting would cancel, so add the others up.
        factors, exponents = terms(data[:, row, None] - images.columns)
        factors *= images.weights * np.where(images.sources == row, 1 - removed[row], 1.0)
        top = max(logs[row], exponents[factors != 0].max(initial=-1e300))
        with np.errstate(divide="ignore"):
            total[row] = top + np.log(
                max(math.exp(logs[row] - top) + factors @ np.exp(np.minimum(exponents - top, 0)), 0)
            )
    return total
