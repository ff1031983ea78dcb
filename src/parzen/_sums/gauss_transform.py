"""One column and a smooth profile, without sorting: the fast Gauss transform of Greengard and Strain (1991).

Sixteen moments stand for the points in each cell of the dense range, and the moments of nearby cells give a polynomial
for the sum on each cell. Chebyshev interpolation takes the place of their Hermite series, so any smooth profile serves.

The relative error of a term grows with its distance d from the target. A sum of at least ``Σ|w| × profile(d)`` owes
next to nothing to terms beyond d, so its own value shows whether it can be trusted.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from parzen import _loops
from parzen._kernels.profiles import NODES, Profile, cell_polynomials, chebyshev_nodes, node_weights
from parzen._sample import Floats, dense_range
from parzen._sums import budget
from parzen._sums.cells import accumulate, windows
from parzen._sums.problem import Problem, Sources, Sums
from parzen._sums.treecode import SortedPoints
from parzen._threads import run_ranges

_DEPTH = 7.0  # The least distance, in scales, out to which terms are accurate.
_FARTHEST = 80  # Scales at which every smooth profile has reached its limit.
_MAX_CELLS = 1 << 18
_PARTS = 6  # A large sample's cells are filled in parts, which are accurate as far out as float64 reaches,
_MOST_DIVIDED = 1024  # if there are at most so many cells,
_LEAST_ROWS_PER_DIVIDED = 256  # and they hold so many rows on average.
_EMPTY_CELL_COST = 0.15  # In rows that are summed as they are.
_LIVE_CELL_COST = 1.5
_PRODUCTS_AT_ONCE = (1 << 18) - 1  # So that the windows stay in cache, and OpenBLAS starts no threads.


def gauss_transform(problem: Problem) -> Sums:
    """One evaluation of a polynomial for each target."""
    profile = problem.factors[0].profile
    expansions = _expansions(problem)
    table = problem.sources.kept("table", (expansions, profile), lambda: _table(expansions, profile), most=16)
    least = problem.sources.magnitude * profile.peak * math.exp(-(expansions.depth**2) / 2)
    least = least if least > problem.floor else 0.0
    return Sums(table.values(problem.points[0], least, problem.sources.compiled, problem.sample.workers))


def proxy_treecode(problem: Problem) -> Sums:
    """The treecode over the cells' proxy points and the rows outside the cells. It serves tails and gaps."""
    profile, scale = problem.factors[0][:2]
    tolerance = problem.tolerance
    shares = budget.GAUSS_TRANSFORM
    expansions = _expansions(problem)
    points, centres, origin = problem.sources.kept("proxies", expansions, lambda: _proxies(expansions), most=4)
    targets = problem.points[0] - origin
    sums = points.sums(profile, scale, tolerance * shares.treecode, targets, log_floor=problem.log_floor)
    logs = np.maximum(sums.log_sizes(), problem.log_floor) - math.log(problem.sources.magnitude)
    is_sure = logs >= math.log(profile.peak) - (expansions.depth * expansions.parts) ** 2 / 2
    if not is_sure.all():  # Far from the cells, it is enough that their terms are too small to matter.
        gaps = (targets - centres.take(np.add.outer([-1, 0], centres.searchsorted(targets)))) / scale
        factor, exponent = profile.split((gaps - [[expansions.width], [-expansions.width]]).clip(-1e150, 1e150))
        with np.errstate(divide="ignore"):
            from_cells = np.log(np.abs(factor) * np.isfinite(gaps)) + (0 if exponent is None else exponent)
        is_faint = from_cells.max(axis=0) <= logs + math.log(tolerance * shares.distant_cells)
        is_sure |= is_faint & (np.abs(gaps).min(axis=0) > expansions.depth)
    if origin:  # Measuring from it rounds positions.
        is_sure &= 2.0**-52 * np.abs(targets) * np.sqrt(2 + np.abs(logs)) < scale * tolerance * shares.rounding
    sums.totals[~is_sure] = np.nan
    return sums


class Expansions:
    """The points as moments in the cells of their dense range, and the points outside those.

    Attributes
    ----------
    width : of a cell, in scales
    depth : the distance, in scales, out to which terms are within their share of the tolerance
    cells, parts : the moments, with each cell in this many parts, which are accurate this many times as far
    """

    def __init__(self, sources: Sources, scale: float, tolerance: float) -> None:
        sample = sources.sample
        self.scale = scale
        self.tolerance = tolerance
        self.workers = sample.workers
        self.width, self.depth = _design(tolerance)
        length = self.width * scale
        most = int(min(_MAX_CELLS, tolerance * budget.GAUSS_TRANSFORM.rounding * 2**50))  # Positions among more round.
        low, high = dense_range(sample, length, most, _EMPTY_CELL_COST, _LIVE_CELL_COST)
        count = int((high - low) * (1 / length)) + 1
        self.parts = _PARTS if count <= min(_MOST_DIVIDED, sample.rows // _LEAST_ROWS_PER_DIVIDED) else 1
        self.cells = accumulate(
            sample, low, length / self.parts, count * self.parts, compiled=sources.compiled, terms=NODES
        )


def _expansions(problem: Problem) -> Expansions:
    key = (problem.factors[0].scale, problem.tolerance)
    return problem.sources.kept("expansions", key, lambda: Expansions(problem.sources, *key), most=4)


def _design(tolerance: float) -> tuple[float, float]:
    """The width of a cell, and the distance out to which it is accurate, in scales."""
    # Interpolating exp(-d·t) on a cell of width w is off by 2 (d·w/4)¹⁶ exp(d·w/2) / 16! of its least value. That
    # happens at the point and at the target, and the exponential is under 45 for the spans that are allowed.
    allowed = tolerance * budget.GAUSS_TRANSFORM.interpolation / (2 * 2 * 45)
    span = min(4 * (allowed * math.factorial(NODES)) ** (1 / NODES), 7.6)
    width = 1 / math.ceil(_DEPTH / span)
    return width, span / width


def _proxies(expansions: Expansions) -> tuple[SortedPoints, Floats, float]:
    """The rows outside, with signed weights at the Chebyshev points of the occupied parts.

    Also the centres of those parts, and the origin of all these: zero, unless that would round the points.
    """
    cells = expansions.cells
    occupied = np.flatnonzero(cells.moments.any(axis=1))
    origin = cells.origin if abs(cells.origin) > expansions.scale * expansions.tolerance * 2.0**40 else 0.0
    centres = (occupied + 0.5) * cells.width + (cells.origin - origin)
    values = centres[:, None] + chebyshev_nodes() * (cells.width / 2)
    points = cells.with_outside(values.ravel(), node_weights(cells.moments[occupied]).ravel(), origin)
    return SortedPoints(*points, expansions.workers, is_sorted=True), np.r_[-np.inf, centres, np.inf], origin


class PiecewisePolynomial:
    """A polynomial of degree 15 in the offset from the centre of each cell of a line.

    Cell c starts at ``origin + c * width`` and has the coefficients ``series[rows[c - first]]``. The first and the last
    of ``rows`` serve all the cells beyond them too.
    """

    def __init__(self, origin: float, width: float, first: int, rows: np.ndarray, series: Floats) -> None:
        self.layout = (float(origin), 1 / float(width), first, rows, series)

    def values(self, targets: Floats, least: float, is_compiled: bool, workers: int | None) -> Floats:
        """NaN where they are under ``least`` in size."""
        origin, inverse, first, rows, series = self.layout
        out = np.empty(len(targets))

        def compiled(start: int, stop: int) -> None:
            _loops.tables.look_up(targets[start:stop], *self.layout, least, out[start:stop])

        def in_numpy(start: int, stop: int) -> None:
            position = np.clip((targets[start:stop] - origin) * inverse, first, first + len(rows) - 1)
            cell = np.floor(position)
            t = position - cell - 0.5
            terms = series.take(rows.take(cell.astype(np.intp) - first), axis=0).T
            while len(terms) > 1:  # Estrin's scheme.
                terms = terms[1::2] * t + terms[::2]
                t = t * t
            out[start:stop] = np.where(np.abs(terms[0]) < least, np.nan, terms[0])

        fill, step = (compiled, 1 << 17) if is_compiled else (in_numpy, 1 << 12)
        run_ranges(fill, len(targets), step, workers)
        return out


def _table(expansions: Expansions, profile: Profile) -> PiecewisePolynomial:
    """The sum on each cell that the rows outside the cells do not reach; NaN on the others."""
    cells = expansions.cells
    share = math.exp(-(expansions.depth**2) / 2) * expansions.tolerance * budget.GAUSS_TRANSFORM.truncation
    matrix, reach, below, above = _translation(profile, expansions.width, share)
    count = len(cells.moments) // expansions.parts
    moments = np.zeros((count + 4 * reach, NODES))
    moments[2 * reach : -2 * reach] = cells.coarsened(expansions.parts).moments
    is_lower = cells.outside < cells.origin
    has_lower = bool(is_lower.any())
    has_higher = not is_lower.all()

    # Window i is centred on cell i - reach. Only those that hold a point need the matrix.
    chosen = np.arange(2 * reach * has_lower, count + 2 * reach * (not has_higher))
    is_near = np.convolve(moments.any(axis=1), np.ones(2 * reach + 1), "valid")[chosen] > 0
    near = chosen[is_near]
    unknown, zero, all_above, all_below = range(len(near), len(near) + 4)
    series = np.zeros((len(near) + 4, NODES))
    nearby = windows(moments, count + 2 * reach, len(matrix), NODES)
    step = max(_PRODUCTS_AT_ONCE // matrix.size, 1)
    for at in range(0, len(near), step):
        some = near[at : at + step]
        np.dot(nearby[some], matrix, out=series[at : at + len(some)])
    series[unknown] = np.nan
    if below:
        running = np.cumsum(np.append(cells.outside_weights[is_lower].sum(), moments[:, 0]))
        series[: len(near), 0] += below * running[near]
        series[all_below, 0] = below * running[-1]
    if above:
        running = np.cumsum(np.append(cells.outside_weights[~is_lower].sum(), moments[::-1, 0]))[::-1]
        series[: len(near), 0] += above * running[near + 2 * reach + 1]
        series[all_above, 0] = above * running[0]

    rows = np.empty(len(chosen) + 2, np.intp)
    rows[0] = unknown if has_lower else all_above
    rows[1:-1] = np.where(is_near, np.cumsum(is_near) - 1, unknown if below or above else zero)
    rows[-1] = unknown if has_higher else all_below
    if not len(chosen):
        rows[:] = unknown
    first = 2 * reach * has_lower - reach - 1
    return PiecewisePolynomial(cells.origin, expansions.width * expansions.scale, first, rows, series)


@lru_cache(maxsize=64)
def _translation(profile: Profile, width: float, share: float) -> tuple[Floats, int, float, float]:
    """The matrix from a window of moments to the polynomial of its middle cell, and the cells to each side of that.

    Beyond them the profile is within ``share`` of its peak from the last two results: its value for points below the
    target, and for those above.
    """
    distances = np.arange(0.0, _FARTHEST, width, dtype=np.float64)
    below, above = profile(np.array([1e6, -1e6])).tolist()
    gaps = np.maximum(np.abs(profile(distances) - below), np.abs(profile(-distances) - above))
    reach = int(np.flatnonzero(gaps > share * profile.peak)[-1]) + 1
    nodes = chebyshev_nodes() / 2
    values = profile((np.arange(reach, -reach - 1, -1)[:, None, None] + nodes[:, None] - nodes) * width)
    matrix = cell_polynomials(cell_polynomials(values).transpose(0, 2, 1))
    return matrix.reshape(-1, NODES), reach, below, above
