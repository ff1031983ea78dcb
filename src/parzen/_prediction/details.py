"""What a smooth location misses: the nearest rows' residuals, and a forest's steps.

Each takes the share that gives the least left-out error (Breiman 1996, "Stacked regressions"), which may be none.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from parzen._prediction.features import Features
from parzen._prediction.forest import Forest, grow
from parzen._prediction.neighbours import Neighbours, tune_neighbours
from parzen._prediction.ridge import Ridge, Tuning, fit_differences
from parzen._sample import Floats

_FAR = 3.0  # In scales of the noise. A residual counts for no more in its neighbours' means.
_CORNER = 0.5  # In those scales: where the loss turns from squares to absolute values.
_REWEIGHTINGS = 4
_WHOLE_ROWS = 8000  # The most that the forest sees, and that the ridge is fitted again to.
_REFIT_PENALTY = 0.3  # Times the first, as the neighbours take much of what that took for noise.
_LEAST_GAIN = 1.0  # In log-likelihood, for the forest's share.
_USUAL_DISSENT = 0.95  # The forest is heeded less where it differs by more than twice this quantile of its differences.


class Steps(NamedTuple):
    """A forest, and the share of its difference from a location that is taken.

    A difference far beyond ``reach`` is ignored: there the location follows a trend out of the rows, and no tree can.
    """

    forest: Forest
    share: float
    reach: float

    def changes(self, forest_values: Floats, locations: Floats) -> Floats:
        differences = (forest_values - locations).clip(-1e100, 1e100)
        return self.share * differences / (1 + np.square(differences / self.reach))


@dataclass(frozen=True, eq=False)
class Details:
    neighbours: Neighbours | None
    steps: Steps | None

    def __call__(self, places: Floats, smooth: Floats) -> tuple[Floats, Floats]:
        """The locations, from their smooth part; and the support that each has from its neighbours, from 0 to 1."""
        means, supports = self.neighbours(places, workers=1) if self.neighbours else np.zeros((2, len(places)))
        locations = smooth + means
        if self.steps:
            locations += self.steps.changes(self.steps.forest(places), locations)
        return locations, supports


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
    details: Details
    smooth: Floats
    left_out: Floats
    supports: Floats


def fit_details(features: Features, rough: Rough, workers: int) -> Detailed:
    """Rows must be in random order."""
    return _with_steps(features.places, rough, _with_neighbours(features, rough, workers))


def _with_neighbours(features: Features, rough: Rough, workers: int) -> Detailed:
    residuals = rough.values - rough.left_out
    smooth = rough.values - residuals / (1 + rough.precisions * rough.variances)
    tamed = residuals.clip(-_FAR * rough.scales, _FAR * rough.scales)
    neighbours = tune_neighbours(features, tamed, rough.weights)
    if not neighbours:
        return Detailed(rough.ridge, Details(None, None), smooth, rough.left_out, np.zeros(len(smooth)))
    if len(residuals) > _WHOLE_ROWS:
        means, supports = neighbours(features.places, workers, leave_out=True)
        share = _shares(means[None], residuals, rough).item()
        details = Details(replace(neighbours, residuals=share * tamed), None)
        return Detailed(rough.ridge, details, smooth, rough.left_out + share * means, supports)

    # The ridge has chased detail that the neighbours find better, so it is blended with one that leaves them that.
    smoother = neighbours.smoother(features.places, workers, first_own=0)
    values = rough.left_out + tamed
    tuning = rough.tuning._replace(penalty=_REFIT_PENALTY * rough.tuning.penalty)
    refit, fitted, errors = fit_differences(rough.ridge, features, values[:, None], rough.precisions, tuning, smoother)
    changes = np.array([smoother @ tamed, tamed - errors[:, 0]])
    near, anew = shares = _shares(changes, residuals, rough)
    return Detailed(
        ridge=replace(rough.ridge, coefficients=(1 - anew) * rough.ridge.coefficients + anew * refit.coefficients),
        details=Details(replace(neighbours, residuals=near * tamed + anew * (values - fitted[:, 0])), None),
        smooth=(1 - anew) * smooth + anew * fitted[:, 0],
        left_out=rough.left_out + shares @ changes,
        supports=smoother.sum(axis=1),
    )


def _with_steps(places: Floats, rough: Rough, found: Detailed) -> Detailed:
    rows = slice(_WHOLE_ROWS)
    forest, values = grow(places[rows], rough.values[rows], rough.precisions[rows])
    reach = 2 * float(np.quantile(np.abs(values - found.left_out[rows]), _USUAL_DISSENT)) + 1e-30
    changes = Steps(forest, 1.0, reach).changes(values, found.left_out[rows])
    residuals = rough.values[rows] - found.left_out[rows]
    share = min(_shares(changes[None], residuals, rough).item(), 1.0)
    before, after = (rough.weights[rows] @ _sizes(residuals - k * changes, rough) for k in (0, share))
    if len(residuals) * math.log(before / after) < _LEAST_GAIN:
        return found
    steps = Steps(forest, share, reach)
    changes = steps.changes(np.r_[values, forest(places[_WHOLE_ROWS:])], found.left_out)
    return found._replace(details=replace(found.details, steps=steps), left_out=found.left_out + changes)


def _sizes(residuals: Floats, rough: Rough) -> Floats:
    """The loss of each of the first rows."""
    return np.hypot(_CORNER * rough.scales[: len(residuals)], residuals)


def _shares(changes: Floats, residuals: Floats, rough: Rough) -> Floats:
    """The multiples of (k, n) changes, none negative, that leave the first n rows the least loss."""
    shares = np.zeros(len(changes))
    for _ in range(_REWEIGHTINGS):
        roots = np.sqrt(rough.weights[: len(residuals)] / _sizes(residuals - shares @ changes, rough))
        shares = nnls((changes * roots).T, residuals * roots)[0]
    return shares
