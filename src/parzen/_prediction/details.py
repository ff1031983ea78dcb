"""What a smooth location misses, from the nearest rows' residuals.

They take the share that gives the least left-out error (Breiman 1996, "Stacked regressions"), which may be none.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from parzen._prediction.features import Features
from parzen._prediction.neighbours import Neighbours, tune_neighbours
from parzen._prediction.ridge import Ridge, Tuning, fit_differences
from parzen._sample import Floats

_FAR = 3.0  # In scales of the noise. A residual counts for no more in its neighbours' means.
_CORNER = 0.5  # In those scales: where the loss turns from squares to absolute values.
_REWEIGHTINGS = 4
_REFIT_ROWS = 8000  # The most that the ridge is fitted again to.
_REFIT_PENALTY = 0.3  # Times the first, as the neighbours take much of what that took for noise.


class Rough(NamedTuple):
    """The smooth location, and what its fit found at each row.

    Attributes
    ----------
    left_out, variances : its value and variance without the row
    scales : those of the noise
    precisions : the weights that it was fitted with
    """

    ridge: Ridge
    tuning: Tuning
    values: Floats
    left_out: Floats
    variances: Floats
    scales: Floats
    weights: Floats
    precisions: Floats


class Detailed(NamedTuple):
    """The whole location. At each row: the ridge's value, and the location and its support without that row."""

    ridge: Ridge
    neighbours: Neighbours | None
    smooth: Floats
    left_out: Floats
    supports: Floats


def fit_details(features: Features, rough: Rough, workers: int) -> Detailed:
    """Rows must be in random order."""
    residuals = rough.values - rough.left_out
    smooth = rough.values - residuals / (1 + rough.precisions * rough.variances)
    tamed = residuals.clip(-_FAR * rough.scales, _FAR * rough.scales)
    neighbours = tune_neighbours(features, tamed, rough.weights)
    if not neighbours:
        return Detailed(rough.ridge, None, smooth, rough.left_out, np.zeros(len(smooth)))
    if len(residuals) > _REFIT_ROWS:
        means, supports = neighbours(features.places, workers, leave_out=True)
        share = _shares(means[None], residuals, rough).item()
        neighbours = replace(neighbours, residuals=share * tamed)
        return Detailed(rough.ridge, neighbours, smooth, rough.left_out + share * means, supports)

    # The ridge has chased detail that the neighbours find better, so it is blended with one that leaves them that.
    smoother = neighbours.smoother(features.places, workers, first_own=0)
    values = rough.left_out + tamed
    tuning = rough.tuning._replace(penalty=_REFIT_PENALTY * rough.tuning.penalty)
    refit, fitted, errors = fit_differences(rough.ridge, features, values[:, None], rough.precisions, tuning, smoother)
    changes = np.array([smoother @ tamed, tamed - errors[:, 0]])
    near, anew = shares = _shares(changes, residuals, rough)
    return Detailed(
        ridge=replace(rough.ridge, coefficients=(1 - anew) * rough.ridge.coefficients + anew * refit.coefficients),
        neighbours=replace(neighbours, residuals=near * tamed + anew * (values - fitted[:, 0])),
        smooth=(1 - anew) * smooth + anew * fitted[:, 0],
        left_out=rough.left_out + shares @ changes,
        supports=smoother.sum(axis=1),
    )


def _shares(changes: Floats, residuals: Floats, rough: Rough) -> Floats:
    """The multiples of (k, n) changes, none negative, that leave the least loss."""
    shares = np.zeros(len(changes))
    for _ in range(_REWEIGHTINGS):
        roots = np.sqrt(rough.weights / np.hypot(_CORNER * rough.scales, residuals - shares @ changes))
        shares = nnls((changes * roots).T, residuals * roots)[0]
    return shares
