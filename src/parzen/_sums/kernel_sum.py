"""The one kernel sum."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from parzen._compiler import loops_can_run, note_numpy_work
from parzen._geometry.images import FARTHEST
from parzen._sample import Floats
from parzen._sums import budget
from parzen._sums.factors import Factor
from parzen._sums.plan import METHODS, plan
from parzen._sums.problem import Mesh, Metric, Moments, Problem, Sources, Sums


def kernel_sum(
    sources: Sources,
    factors: Sequence[Factor],
    targets: Floats | Mesh,
    *,
    rtol: float,
    moments: Moments | None = None,
    cholesky: Floats | None = None,
    metric: Metric | None = None,
    leave_out: bool = False,
    of_peak: bool = False,
    log_floor: float = -math.inf,
    method: str = "auto",
) -> Sums:
    """``Σᵢ wᵢ Πⱼ factorⱼ(xⱼ, Xᵢⱼ)`` at each target x, for each row w of the weights.

    The error is at most ``rtol`` times the sum of the terms' sizes. The result is shaped (moments, k, m), without the
    axes that were not asked for. A NaN target gives NaN.

    Parameters
    ----------
    targets : (q, m) points, or a mesh, whose shape then replaces m, and which implies ``of_peak``
    moments : also multiply the terms by polynomials. The tolerance is then that of the plain sum, times the size
        that the polynomial has where the kernel fades
    cholesky : apply the factors to ``cholesky⁻¹ (x - Xᵢ)``
    metric : the kernel is radial: a single factor of this distance, with one row of weights and no moments
    leave_out : there is a target for each point, as a rule the point itself, and its sum lacks that point's term
    of_peak : the error may be relative to the largest sum anywhere
    log_floor : the error may be relative to ``exp(log_floor)``, where the sum is smaller than that
    method : the name of a method to try first, instead of the planner's choice
    """
    tolerance = min(max(rtol, budget.ROUNDING), budget.COARSEST)
    skipped = np.arange(sources.sample.rows) if leave_out else None
    of_peak = of_peak or isinstance(targets, Mesh)
    if of_peak:  # The largest sum is at least the peak of the heaviest point's own term.
        log_peak = sum([math.log(factor.profile.peak / 2) for factor in factors])
        log_floor = max(log_floor, log_peak + math.log(min(sources.magnitudes)) - math.log(sources.sample.rows))
    problem = Problem(sources, tuple(factors), targets, tolerance, moments, cholesky, of_peak, log_floor, skipped)
    problem.metric = metric
    if isinstance(targets, Mesh):
        totals, shifts = evaluate(problem, method)
        shape = (*problem.outputs, *targets.shape)
        return Sums(totals.reshape(shape), None if shifts is None else shifts.reshape(shape))
    if not targets.size:
        return problem.unanswered()
    problem.asked = problem.count
    problem.targets = targets if targets.flags.carray else targets.copy()  # One kind of array, so loops compile once.
    # Targets that are farther than this from the points are brought in to there.
    lengths = [f.scale * (1.0 if cholesky is None else cholesky.item(j, j)) for j, f in enumerate(factors)]
    if math.sqrt(np.einsum("jm,jm->", targets, targets)) < min(lengths) * FARTHEST:
        return evaluate(problem, method)
    sample = sources.sample
    room = np.minimum(lengths, 1e200) * FARTHEST
    problem.targets = targets.clip((sample.low - room)[:, None], (sample.high + room)[:, None], order="C")
    known = np.flatnonzero(~np.isnan(targets).any(axis=0))
    return problem.unanswered().put(known, evaluate(problem.at(known), method)) if known.size else problem.unanswered()


def evaluate(problem: Problem, method: str = "auto") -> Sums:
    """Run the cheapest method, and plan again for the targets where it could not certify the tolerance."""
    sums: Sums | None = None
    remaining = np.empty(0, np.intp)
    failed: list[str] = []
    while True:
        name, cost = plan(problem, failed) if method == "auto" else (method, 0.0)
        method = "auto"
        chosen = METHODS[name]
        if chosen.needs_loops and not loops_can_run():
            failed.append(name)
            continue
        if not (problem.sources.is_warm or chosen.is_reduction):
            note_numpy_work(int(cost))
        found = chosen.run(problem, evaluate) if chosen.is_reduction else chosen.run(problem)
        if chosen.certificate is None:
            return found if sums is None else sums.put(remaining, found)
        is_left = np.isnan(found.totals)
        left = np.flatnonzero(is_left if is_left.ndim == 1 else is_left.reshape(-1, problem.count).any(axis=0))
        if sums is None:
            sums = found
            remaining = left
        else:
            sums = sums.put(remaining, found)
            remaining = remaining[left]
        if not left.size:
            return sums
        if left.size == problem.count:
            failed.append(name)
            continue
        if not chosen.is_local:
            failed.append(name)
        problem = problem.at(left)
