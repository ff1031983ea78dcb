"""Minimising a cross-validation score over a bandwidth matrix and the categories' smoothing weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parzen._math.bandwidth.categories import Categorical, largest_weight
from parzen._math.bandwidth.joint_scores import JointScores, Score
from parzen._math.bandwidth.subsample import representative
from parzen._math.domain import Domain
from parzen._math.sample import Floats, Sample

MOST_ROWS = 4000
_LEAST_WEIGHT = 1e-10  # Reported as zero.
_FIRST_STEP = 0.25  # The optimiser's first step has length 1; a long one could jump into a pit made by ties.
_MOST_STEPS = 300


@dataclass(frozen=True)
class Optimum:
    """A square root of the continuous columns' bandwidth matrix, the smoothing weights, and how the search ended."""

    root: Floats
    smoothing: Floats
    rows: int
    at_floor: np.ndarray
    at_ceiling: np.ndarray
    converged: bool


class CrossValidation:
    """The search for a sample whose first columns are continuous, one for each domain, and the rest categorical.

    Past ``MOST_ROWS`` distinct rows it runs on a subsample, and the result is scaled to the full size at the asymptotic
    rates: n^(-1/(q+4)) for bandwidths, and its square for smoothing weights (1/n if no column is continuous).
    """

    def __init__(
        self, sample: Sample, start: Floats, domains: Sequence[Domain], kernels: Sequence[Categorical]
    ) -> None:
        q = len(start)
        spreads = np.sqrt(np.einsum("ij,ij->i", start, start))
        subsample = representative(sample, np.append(spreads, np.ones(len(kernels))), MOST_ROWS)
        share = min(subsample.effective_size / sample.effective_size, 1.0)
        self._shrink, self._weight_shrink = share ** (1 / (q + 4)), share ** (2 / (q + 4) if q else 1)
        self.start, self.kernels, self.rows = start / self._shrink, kernels, round(subsample.effective_size)
        centre = np.median(subsample.columns[:q], axis=1)
        columns = subsample.columns.copy()
        columns[:q] = np.linalg.solve(self.start / spreads[:, None], (columns[:q] - centre[:, None]) / spreads[:, None])
        scaled = [
            Domain((domain.low - middle) / scale, (domain.high - middle) / scale, domain.periodic)
            for domain, middle, scale in zip(domains, centre, self.start.diagonal(), strict=True)
        ]
        self.scores = JointScores(
            Sample.of(columns, subsample.weights, subsample.is_counts, sample.workers), scaled, kernels
        )

    def minimise(self, rule: str, full: bool, floors: Floats, ceilings: Floats) -> Optimum:
        """Search from the start. The diagonal of the root, which is lower triangular, stays within the given ends."""
        from scipy.optimize import minimize

        q, reference = len(self.start), self.start.diagonal() * self._shrink
        upper = np.triu_indices(q if full else 0, 1)
        tops = np.array([largest_weight(kernel) for kernel in self.kernels])
        free = np.full(len(upper[0]), np.inf)
        lows = np.concatenate([np.log(floors / reference), np.full(len(tops), _LEAST_WEIGHT), -free])
        highs = np.concatenate([np.log(ceilings / reference), np.maximum(tops, _LEAST_WEIGHT), free])
        unit = 1.0 if rule == "lcv" else 0.0

        def unpack(point: Floats) -> tuple[Floats, Floats]:
            whitening = np.diag(np.exp(-point[:q]))
            whitening[upper] = point[q + len(tops) :]
            return whitening, point[q : q + len(tops)]

        def loss(steps: Floats) -> tuple[float, Floats]:
            nonlocal unit
            whitening, smoothing = unpack(steps * _FIRST_STEP)
            score: Score = (self.scores.likelihood if rule == "lcv" else self.scores.least_squares)(
                whitening, smoothing
            )
            unit = unit or abs(score.value)
            slope = np.linalg.solve(whitening.T, score.stretch)
            gradient = np.concatenate([-slope.diagonal() * whitening.diagonal(), score.smoothing, slope[upper]])
            factor = (-1 if rule == "lcv" else 1) / (unit * _FIRST_STEP**2)
            return score.value * factor, gradient * (factor * _FIRST_STEP)

        first = np.clip(np.concatenate([np.zeros(q), tops / 4, np.zeros(len(free))]), lows, highs)
        found = minimize(
            loss,
            first / _FIRST_STEP,
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([lows, highs]) / _FIRST_STEP,
            options={"gtol": 1e-4, "ftol": 1e-12, "maxiter": _MOST_STEPS, "maxcor": 20},
        )
        point = found.x * _FIRST_STEP
        whitening, smoothing = unpack(point)
        smoothing = np.where(smoothing >= tops, tops, smoothing * self._weight_shrink * (smoothing > 2 * _LEAST_WEIGHT))
        root = self.start @ np.linalg.inv(whitening).T * self._shrink
        return Optimum(root, smoothing, self.rows, (point <= lows)[:q], (point >= highs)[:q], found.nit < _MOST_STEPS)
