"""Cell moments: the one-pass summary of a column that the engine, the selectors and streams share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from parzen._math.compiler import NO_WEIGHTS, SMALL_ROWS, aligned_zeros, compiler_is_warm
from parzen._math.sample import Floats, Sample
from parzen._math.threads import run_ranges

TIED_VARIANCE = 1e-11
"""In squared widths. A cell with less holds tied values, and rounding."""

_ROWS_PER_TASK = 1 << 19


@dataclass(frozen=True)
class Cells:
    """Sums of w·tᵏ, k = 0 to 3, for each point's offset t in [-1/2, 1/2) from the centre of its cell.

    Cell j starts at ``origin + j * width``. Points in no cell are kept as they are.
    """

    origin: float
    width: float
    moments: Floats
    outside: Floats
    outside_weights: Floats

    def points(self, origin: float = 0.0) -> tuple[Floats, Floats]:
        """Sorted values, measured from ``origin``, and positive weights that have the same moments in every cell.

        Each cell becomes its two-point Gauss rule, so the sum of a function g over them is off by at most
        ``|g''''| width⁴ / 1536`` for each unit of weight.
        """
        occupied = np.flatnonzero(self.moments[:, 0])
        total, first, second, third = self.moments[occupied].T
        mean = first / total
        variance = second / total - mean * mean
        # Rounding can skew a tight cluster until a point leaves the cell. Limit the skew, and keep the mean.
        below, above = np.maximum(0.5 + mean, 1e-30), np.maximum(0.5 - mean, 1e-30)
        variance = np.clip(variance, 0, below * above)
        third = third / total - mean * (3 * variance + mean * mean)
        third = np.clip(third, variance * (variance / below - below), variance * (above - variance / above))
        steps, shares = two_point_rule(variance, third)
        offsets = np.clip(mean + steps, -0.5, 0.5).T
        values = ((occupied[:, None] + 0.5 + offsets) * self.width + (self.origin - origin)).ravel()
        weights = (total * shares).T.ravel()
        values, weights = values[weights > 0], weights[weights > 0]
        if not self.outside.size:
            return values, weights
        order = np.argsort(self.outside)
        outside, outside_weights = self.outside[order] - origin, self.outside_weights[order]
        below = np.count_nonzero(self.outside < self.origin)
        return (
            np.concatenate([outside[:below], values, outside[below:]]),
            np.concatenate([outside_weights[:below], weights, outside_weights[below:]]),
        )


def two_point_rule(variance: Floats, third: Floats) -> tuple[Floats, Floats]:
    """Two offsets from the mean, and their shares of the weight, that have these central moments."""
    is_spread = variance > TIED_VARIANCE
    lean = third / np.where(is_spread, 2 * variance, np.inf)
    root = np.sqrt(lean * lean + np.where(is_spread, variance, 0.0))
    upper_share = np.where(is_spread, 0.5 - 0.5 * lean / np.where(is_spread, root, 1.0), 0.0)
    return np.array([lean - root, lean + root]), np.array([1 - upper_share, upper_share])


def accumulate(
    sample: Sample,
    origin: float,
    width: float,
    count: int,
    cuts: tuple[float, ...] = (),
    margin: float = 0.0,
    compiled: bool | None = None,
    keep_outside: bool = True,
) -> Cells:
    """Summarise a sample of one column in ``count`` cells.

    Up to two ``cuts``, increasing offsets t, divide every cell into parts with a row of moments each. Points within
    ``margin`` of a cut then count as outside. ``compiled=None`` uses Numba unless a small sample would wait for it.
    """
    values, weights = sample.columns[0], sample.weights
    slots = count * (len(cuts) + 1)
    if compiled is None:
        compiled = sample.rows > SMALL_ROWS or (sample.rows > 1024 and compiler_is_warm())
    if compiled:
        from parzen._loops.cells import SPARE_ROWS, add_moments

        def add_range(start: int, stop: int) -> tuple[Floats, np.ndarray]:
            part, spilled = aligned_zeros((slots + SPARE_ROWS, 4)), np.empty((stop - start + 1) * keep_outside, np.intp)
            share = NO_WEIGHTS if weights is None else weights[start:stop]
            arguments = (float(origin), 1 / float(width), np.array(cuts, np.float64), float(margin))
            spills = add_moments(values[start:stop], share, *arguments, part, spilled)
            return part[:slots], spilled[:spills] + start

        # Each task pays for its own copy of the cells. A power of two shares them out evenly.
        tasks = min(-(-sample.rows // _ROWS_PER_TASK), max(2, sample.rows // (128 * slots)), 64)
        parts = run_ranges(add_range, sample.rows, -(-sample.rows >> (tasks.bit_length() - 1)), sample.workers)
        moments = parts[0][0]
        for more, _ in parts[1:]:
            moments += more
        outside = np.concatenate([spilled for _, spilled in parts])
    else:
        position = np.clip((values - origin) * (1 / width), -1.0, count)
        cell = np.floor(position)
        t = position - cell - 0.5
        kept = (cell >= 0) & (cell < count)
        slot = cell.astype(np.intp) * (len(cuts) + 1)
        for cut in cuts:
            slot += t >= cut
            kept &= np.abs(t - cut) >= margin
        outside = np.flatnonzero(~kept)
        slot[outside] = slots
        outside = outside if keep_outside else outside[:0]
        term = np.ones(sample.rows) if weights is None else weights.copy()
        moments = np.empty((slots, 4))
        for power in range(4):
            moments[:, power] = np.bincount(slot, term, slots + 1)[:-1]
            term *= t
    return Cells(
        origin, width, moments, values[outside], np.ones(len(outside)) if weights is None else weights[outside]
    )
