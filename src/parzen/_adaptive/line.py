"""The adaptive estimate of one column: a pyramid of its data, less the noise, as Gaussians with positive weights."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from parzen._adaptive.groups import Groups, gather, in_order, sums_by
from parzen._adaptive.pyramid import (
    CELLS_PER_STEP,
    HALVE,
    KERNEL,
    Pyramid,
    TieNoise,
    build,
    gaussian,
    ramp,
    smooth,
    surround,
)
from parzen._adaptive.shrink import denoised, trained_network
from parzen._boundary.images import image_weights
from parzen._column.rounding import SLACK, Rounding, weighted_median
from parzen._column.ties import Ties
from parzen._geometry.domain import Domain
from parzen._sample import Floats, Sample
from parzen._sums.cells import OFF_LATTICE, CellMoments

_CELLS_PER_BANDWIDTH = 16
_MOST_CELLS = 512  # In the middle half of the rows, unless the bandwidth itself is as fine: an edge makes it so.
_RESOLVED_SHARE, _RESOLVED_ROWS = 0.02, 24  # No cell holds more of the rows than the larger of these, even at a pole.
_MOST_HALVINGS = 100  # To that end.
_NUDGE = 1e-6  # In cells. Keeps round values off the cell walls, where rounding error would pick their side.
_TOP_CELLS = 4  # The data span at most this many cells of the top level.
_LEAST_SIZE = 8  # However much smoothing is asked for, the sample counts for so many observations.
_TAIL_ROWS = 8
_FAR_BOUND = 4  # In bandwidths. The data then end in a tail, as if there were none.
_MOST_STRAYS = 8
_STRAY = 1e3  # Even a Cauchy tail seldom puts a row so many times further out than the others range.
_REACH = 7  # Cells past a bound whose kernels still matter inside it.

# These were tuned on benchmarks.columns.
_FINELY_ROUNDED = 0.1  # This share of the rows may have a finer step than the cells can show.
_COMB_POWER = 1.5  # A comb has more power in the band of its step than white noise has.
_TIE_LENGTHS = (1.0, 4.0, 8.0)  # In steps: the longest waves that the bins of ``Rounding.excess`` each leave out.
_LEAST_TIED_SIZE = 300  # Ties leave a column worth so many rows, if it has them.
_CELL_ERROR = 0.018  # The most standard error that ties give one cell, as a share of the rows.
_HEAP_REACH = 0.02  # A heap is spread no further than over this share of the rows, each way.

_LEVELS_PER_LAYER = 2
_NEIGHBOURS = (2, 12)  # An observation's kernel is set as the count in the five cells around it rises between these.
_TRUSTED = (1, 4)  # The pyramid's curve takes over as the number of kernels that reach a node rises between these.
_FLOOR, _CEILING = 0.25, 8  # As multiples of the nearest-neighbour estimate.
_NEGLIGIBLE = 1e-14  # Of one observation's mass.
_NEIGHBOUR_KERNEL = gaussian(1.2, 6)
_REACH_KERNEL = gaussian(3, 12) / gaussian(3, 12).max()


class Layer(NamedTuple):
    """Gaussian kernels of one width, which is ``factor`` times the fixed bandwidth."""

    centres: Floats
    weights: Floats
    factor: float


@dataclass(frozen=True, eq=False)
class Binned:
    """A column in cells of ``width``, counted from ``origin``.

    Attributes
    ----------
    ties : the noise of tied values, one for each group, if there are any
    low, high : the range of the data
    bandwidth : the fixed one, which sets the finest detail that is looked for
    """

    groups: Groups
    ties: TieNoise | None
    origin: float
    width: float
    low: float
    high: float
    bandwidth: float

    @classmethod
    def of(
        cls, sample: Sample, ties: Ties, bandwidth: float, domain: Domain, ends: tuple[float, float] | None = None
    ) -> Binned:
        """The rows of a sample that are at no point mass. The cells follow its range, or these ``ends``."""
        first, last = ends or (sample.low.item(), sample.high.item())
        rounding = ties.rounding
        rows = sample if rounding else ties.other_rows(sample)
        values = rows.sorted_subsample[0] if rounding is None else rounding.values
        low, high = (rows.low.item(0), rows.high.item(0)) if rounding is None else values[[0, -1]].tolist()
        # The cells halve the range, from its middle, as those of the selectors do.
        span = domain.width if domain.periodic else (last - first) * OFF_LATTICE or bandwidth
        origin = domain.low if domain.periodic else first + (last - first) / 2
        width = _finest_width(values, rounding, bandwidth, span, domain.periodic)
        if span > 2.0**36 * width and not domain.periodic:  # From there, most values would lose their digits.
            middle = values.item(len(values) // 2)
            origin = min(max(0.0, low), high) if abs(middle) < 2.0**40 * width else middle
        known = ties.cells if ties.cells and _can_reuse(ties.cells[0], origin, width) else ()
        width = max(width, known[0].width) if known else width
        origin -= _NUDGE * width
        if rounding is None:
            return cls(gather(rows, origin, width, known), None, origin, width, low, high, bandwidth)
        groups, noise = _with_tie_noise(rounding, math.inf if ties.are_stays else sample.effective_size, origin, width)
        return cls(groups, noise, origin, width, low, high, bandwidth)

    @property
    def size(self) -> float:
        """How many independent observations the groups are worth."""
        return float(self.groups.mass.sum() ** 2 / self.groups.noise.sum())

    def without_strays(self) -> Binned:
        """Without a few rows, such as fill values, that lie ``_STRAY`` times further out than the others range."""
        groups, ties = self.groups, self.ties
        if len(groups.mean) <= 2 * _MOST_STRAYS:
            return self
        first, last = groups.mean.item(_MOST_STRAYS), groups.mean.item(-1 - _MOST_STRAYS)
        reach = _STRAY * (last - first)
        (kept,) = ((groups.mean > first - reach) & (groups.mean < last + reach)).nonzero()
        if len(kept) == len(groups.mean) or groups.mass.sum() - groups.mass[kept].sum() > _MOST_STRAYS:
            return self
        low = self.low if kept[0] == 0 else self.origin + (groups.mean.item(kept[0]) - 1) * self.width
        high = (
            self.high
            if kept[-1] == len(groups.mean) - 1
            else self.origin + (groups.mean.item(kept[-1]) + 1) * self.width
        )
        if ties is not None:
            ties = ties._replace(
                places=ties.places[kept], lengths=ties.lengths[:, kept], variances=ties.variances[:, kept]
            )
        return replace(self, groups=groups.take(kept), ties=ties, low=low, high=high)

    def discounted(self, factor: float) -> Binned:
        """The same, with ``factor`` times the relative noise, and a mass that counts independent observations."""
        groups, ties, size = self.groups, self.ties, self.size
        factor = max(min(factor, max(size / _LEAST_SIZE, 1.0)), 1e-6)
        scale = size / factor / float(groups.mass.sum())
        groups = groups._replace(mass=groups.mass * scale, noise=groups.noise * (factor * scale * scale))
        if ties is not None:
            variances = ties.variances * (max(factor, 1.0) * scale * scale)  # No wish for detail brings a comb back.
            ties = ties._replace(variances=variances, most=ties.most * factor * scale * scale, unit=factor * scale)
        return replace(self, groups=groups, ties=ties)

    def pyramid(self, domain: Domain) -> Pyramid:
        """The pyramid of the data, continued past the ends of the domain."""
        groups, ties = self.groups, self.ties
        span = max(self.high - self.low, _TOP_CELLS * self.bandwidth, _TOP_CELLS * self.width)
        ones = np.ones(len(groups.mean))
        images = [(groups.mean, ones, ones)]  # Their places, and the factors on their mass and on their noise.
        if domain.periodic:
            span = domain.width
            images = [(groups.mean + turn * round(span / self.width), ones, ones) for turn in range(-2, 3)]
        else:
            images += [self._mirrored(domain.low, 1)] if self.low - domain.low < span else []
            images += [self._mirrored(domain.high, -1)] if domain.high - self.high < span else []
            span = domain.width if len(images) == 3 else span
        if len(images) > 1:
            groups = in_order([Groups(x, groups.variance, groups.mass * w, groups.noise * v) for x, w, v in images])
            if ties is not None:
                places, _, factors = np.concatenate(images, axis=1)
                variances = np.tile(ties.variances, len(images)) * factors
                ties = ties._replace(places=places, lengths=np.tile(ties.lengths, len(images)), variances=variances)
        return build(groups, max(math.ceil(math.log2(span / _TOP_CELLS) - math.log2(self.width) - 1e-9), 0), ties)

    def _mirrored(self, bound: float, inwards: int) -> tuple[Floats, Floats, Floats]:
        groups, place = self.groups, (bound - self.origin) / self.width
        cell, counts = 1.0, groups.mass
        if self.ties is not None:  # The shape at the edge is fitted in cells that hide a typical step.
            lengths, variances = self.ties.lengths, self.ties.variances
            step = weighted_median(lengths[0], variances[0])
            cell = max(step / CELLS_PER_STEP, 1.0)
            counts = counts * (counts.sum() / (groups.noise.sum() + variances.sum(where=lengths > 2 * SLACK * step)))
        weights = image_weights(np.abs(groups.mean[::inwards] - place) / cell, counts[::inwards])[::inwards]
        return 2 * place - groups.mean, weights, weights * (2 + weights)  # An image and its original err together.


def _with_tie_noise(rounding: Rounding, size: float, origin: float, width: float) -> tuple[Groups, TieNoise]:
    """The distinct values, with the noise that their ties have at all scales; and that which they have at some.

    Noise lets the smoother drop detail. It is limited, so that ties hide none that would visibly move the cdf of all
    ``size`` rows.
    """
    values, counts, pairs = rounding.values, rounding.counts, rounding.pairs
    room = max(size * size / _LEAST_TIED_SIZE - rounding.variances.sum(), 0.0)
    excess = np.minimum(rounding.excess, room / max(pairs.sum(), 1e-300))
    below = counts.cumsum()
    right = values.take(below.searchsorted(below + _HEAP_REACH * size), mode="clip")
    left = values.take(below.searchsorted(below - counts - _HEAP_REACH * size))
    typical = weighted_median(rounding.steps, pairs)
    is_regular = np.abs(rounding.steps - typical) * SLACK < typical / 8  # A comb is spread over its whole step.
    steps = np.where(is_regular, rounding.steps, np.minimum(rounding.steps, np.maximum(right - values, values - left)))

    places = (values - origin) / width
    groups = Groups(places, np.zeros(len(places)), counts, rounding.variances + excess[-1] * pairs)
    variances = np.outer([_COMB_POWER, *-np.diff(excess)], pairs)
    return groups, TieNoise(places, np.outer(_TIE_LENGTHS, steps / width), variances, (_CELL_ERROR * size) ** 2)


def _finest_width(values: Floats, rounding: Rounding | None, bandwidth: float, span: float, must_divide: bool) -> float:
    """Cells as fine as any detail that these sorted values can show, and no finer than their rounding lets them.

    They come from halving the ``span``, or else from the rounding step.
    """
    middle_half = values.item(3 * len(values) // 4) - values.item(len(values) // 4)
    width = max(bandwidth / _CELLS_PER_BANDWIDTH, min(bandwidth / 2, middle_half / _MOST_CELLS))
    lag = max(round(_RESOLVED_SHARE * len(values)), _RESOLVED_ROWS)
    if len(values) > lag and (shortest := float((values[lag:] - values[:-lag]).min())) > 0:
        width = max(min(width, shortest), math.ldexp(width, -_MOST_HALVINGS))
    if rounding is not None:
        order = rounding.steps.argsort()
        below = rounding.counts[order].cumsum()
        step = rounding.steps.item(order[below.searchsorted(_FINELY_ROUNDED * below[-1])])
        if step > CELLS_PER_STEP * width and not must_divide:
            return step / CELLS_PER_STEP
        width = max(width, step / CELLS_PER_STEP)
    return math.ldexp(span, -max(round(math.log2(span) - math.log2(width)), 2 if must_divide else -1000))


def _can_reuse(cells: CellMoments, origin: float, width: float) -> bool:
    """Whether these cells share their walls with ours. They may be a little coarser, as a pass costs more than that."""
    halvings, offset = math.log2(width / cells.width), (cells.origin - origin) / cells.width
    return halvings > -2.5 and abs(halvings - round(halvings)) < 1e-9 and abs(offset - round(offset)) < 1e-6


def adaptive_layers(binned: Binned, domain: Domain) -> list[Layer]:
    """The estimate, with weights that are in proportion only.

    The caller wraps it round a period, or cuts it at the bounds: centres lie beyond one where that makes it right.
    """
    pyramid, layers = binned.pyramid(domain), []
    details = denoised(pyramid, trained_network()) * pyramid.core
    start = pyramid.runs[pyramid.levels.item((details != 0).argmax())].start  # Finer levels had nothing but noise.
    for level, nodes, weights in _positive_weights(pyramid.since(start), details[start:]):
        cell = math.ldexp(binned.width, level)
        first, last = (domain.low - binned.origin) / cell, (domain.high - binned.origin) / cell
        if domain.periodic:
            kept = (nodes >= 0) & (nodes < last - 0.5)
        else:
            kept = (nodes > first - _REACH) & (nodes < last + _REACH)
        if kept.any():
            centres = binned.origin + cell * nodes[kept]
            centres = np.maximum(centres, domain.low) if domain.periodic else centres  # The nudge took one outside.
            layers.append(Layer(centres, weights[kept], KERNEL * cell / binned.bandwidth))
    tail_share = _TAIL_ROWS / float(binned.groups.mass.sum())
    for side, end, bound in ((-1, binned.low, domain.low), (1, binned.high, domain.high)):
        if not domain.periodic and abs(bound - end) > _FAR_BOUND * binned.bandwidth:
            _fade_beyond(layers, side, end, binned.bandwidth, tail_share)
    return layers


def _positive_weights(pyramid: Pyramid, details: Floats) -> list[tuple[int, np.ndarray, Floats]]:
    """Sum the levels' details into (level, nodes, weights), for every second level.

    Sharp filters ring: their sum has ripples where there are no data, and dips below zero where there are few. So a
    nearest-neighbour estimate, which is rough but positive, takes over where the data thin out, and sets limits. Each
    stretch of the curve stops at a lattice no finer than it needs.
    """
    settled = _settled_mass(pyramid)
    plain = smooth(settled, _NEIGHBOUR_KERNEL)
    added = np.array([details, plain, smooth(np.minimum(settled, _NEIGHBOURS[1]), _REACH_KERNEL)])
    runs, layers = pyramid.runs, []
    finest, nodes = min(runs), pyramid.nodes[runs[max(runs)]]
    # Rows: the curve, the nearest-neighbour estimate, the count of its kernels, and the share not yet stopped.
    state = np.zeros((4, len(nodes)))
    state[3] = 1
    for level, run in reversed(runs.items()):
        state[:3, _positions(pyramid.nodes[run], nodes)] += added[:, run]
        below = pyramid.nodes[runs.get(level - 1, slice(0))]
        carried = state[3] > 0
        if (level - finest) % _LEVELS_PER_LAYER == 0:
            refined = below.searchsorted(2 * nodes, "right") > below.searchsorted(2 * nodes)
            curve, plain, reached, share = state
            trust = ramp(reached / (share + 1e-300), *_TRUSTED)
            weights = plain + trust * (np.minimum(np.maximum(curve, _FLOOR * plain), _CEILING * plain) - plain)
            stops = ~refined & (weights > _NEGLIGIBLE)
            layers.append((level, nodes[stops], weights[stops]))
            carried &= refined
        if level > finest:
            doubled = 2 * nodes[carried]
            nodes = surround(np.sort(np.concatenate((doubled, below))), len(HALVE) // 2)
            spaced = np.zeros((4, len(nodes)))
            spaced[:, nodes.searchsorted(doubled)] = state.compress(carried, axis=1)
            state = smooth(spaced.ravel(), HALVE).reshape(spaced.shape)
            state[2:] *= 2  # These rows are heights, not masses.
    return layers


def _positions(some: np.ndarray, nodes: np.ndarray) -> np.ndarray | slice:
    first, last = nodes.searchsorted((some[0], some[-1])).tolist()
    return slice(first, last + 1) if last - first == len(some) - 1 else nodes.searchsorted(some)


def _settled_mass(pyramid: Pyramid) -> Floats:
    """The mass at each node that first has enough neighbours on that level. The top level takes the rest."""
    window, mass = np.ones(5), pyramid.cell_mass
    count = smooth(mass, window) ** 2 / (smooth(pyramid.cell_noise, window) + 1e-300)
    enough = mass * pyramid.core * ramp(count, *_NEIGHBOURS)
    runs, before = list(pyramid.runs.values()), np.zeros(len(mass))
    enough[runs[-1]] = mass[runs[-1]]
    for run, parent in pairwise(runs):
        so_far = np.maximum(before[run], enough[run])
        before[parent] = sums_by(pyramid.parents[run] - parent.start, so_far, parent.stop - parent.start)
    return pyramid.to_nodes(np.maximum(enough - before, 0))


def _fade_beyond(layers: list[Layer], side: int, end: float, bandwidth: float, tail_share: float) -> None:
    """Fade out the weight beyond the last observation, in place, on the scale of the tail before it.

    The widest kernels leave traces far outside the data, which would swamp the moments, above all on a log scale.
    """
    distances = side * (np.concatenate([layer.centres for layer in layers]) - end)
    weights = np.concatenate([layer.weights for layer in layers])
    order = np.argsort(-distances, kind="stable")
    start = np.cumsum(weights[order]).searchsorted(min(tail_share, 0.5) * weights.sum())
    distances /= max(-distances[order[start]] / 3, bandwidth)
    kept = weights * np.exp(-0.5 * np.minimum(np.maximum(distances, 0), 30) ** 2)
    tail = kept * np.minimum(np.maximum(1 + distances / 3, 0), 1) ** 2  # What was lost goes back to it, smoothly.
    kept += tail * ((weights - kept).sum() / max(tail.sum(), 1e-300))
    start = 0
    for layer in layers:
        layer.weights[:] = kept[start : (start := start + len(layer.weights))]
