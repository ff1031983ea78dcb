"""The default estimate of one column: its point masses, its edges, and an adaptive density of the other rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from parzen._adaptive.groups import sums_by
from parzen._adaptive.line import Binned, Layer, adaptive_layers
from parzen._boundary import with_images
from parzen._column.edges import Tail, find_edge
from parzen._column.masses import LOG_ZERO, Masses
from parzen._column.ties import Ties, find_ties
from parzen._density.mixture import Component, Mixture
from parzen._geometry.domain import Domain
from parzen._kernels.continuous import kernel_named
from parzen._sample import Floats, Sample

_FOLDS = 32  # Leaving out one row in so many adds a sixth of the estimate's own error.
_PICTURED_REACH = 6.0  # Standard deviations, at which a kernel has fallen to 2e-8 of its peak.


@dataclass(frozen=True)
class Settings:
    """What is known of a column besides its rows.

    Attributes
    ----------
    bandwidth : the fixed one
    domain : as it was given
    zero : where a quantity that cannot be negative would end, if the column's scale has such a place
    adjust : how many times as much to smooth
    size : how many independent rows the column is worth, if their order makes that fewer than it has
    rtol : that of the density's sums
    """

    bandwidth: float
    domain: Domain
    zero: float | None = None
    adjust: float = 1.0
    size: float = math.inf
    rtol: float = 1e-6


def fit_smooth_part(sample: Sample, ties: Ties, settings: Settings, finds_edges: bool = False) -> Mixture:
    """The density of the rows at no point mass, within the bounds that were given or found."""
    whole, binned = _binned(sample, ties, settings)
    domain = _domain(whole, binned, ties, settings) if finds_edges else settings.domain
    # Bandwidths go as n^(-1/5), so smoothing `adjust` times as much is counting the sample for that much less.
    inflation = max(binned.size / (settings.size * (ties.masses.smooth_share or 1.0)), 1.0)
    layers = adaptive_layers(binned.discounted(inflation * min(settings.adjust, 1e9) ** 5), domain)
    mixture = _mixture(layers, sample, settings, domain)
    if binned is whole:
        return mixture
    # A stray row has the fixed kernel. One as wide as its distance would swamp the entropy and every quadrature.
    rows = ties.other_rows(sample)
    is_stray = (rows.columns[0] < binned.low) | (rows.columns[0] > binned.high)
    weights = (np.ones(rows.rows) if rows.weights is None else rows.weights)[is_stray]
    strays = Layer(rows.columns[0, is_stray], weights * (mixture.mass / (rows.total - weights.sum())), 1.0)
    return _mixture([*layers, strays], sample, settings, domain)


def find_domain(sample: Sample, ties: Ties, settings: Settings) -> Domain:
    """The bounds that :func:`fit_smooth_part` would find."""
    return _domain(*_binned(sample, ties, settings), ties, settings)


def _binned(sample: Sample, ties: Ties, settings: Settings) -> tuple[Binned, Binned]:
    """The rows at no point mass; and the same without strays, which is the one object if there are none."""
    whole = Binned.of(sample, ties, settings.bandwidth, settings.domain)
    binned = whole if settings.domain.periodic else whole.without_strays()
    if binned is not whole:  # The strays must not decide where the others' cells lie.
        values = ties.other_rows(sample).columns[0]
        values = values[(values >= binned.low) & (values <= binned.high)]
        ends = (float(values.min()), float(values.max()))
        binned = Binned.of(sample, ties, settings.bandwidth, settings.domain, ends).without_strays()
    return whole, binned


def _domain(whole: Binned, binned: Binned, ties: Ties, settings: Settings) -> Domain:
    if not ties.masses.smooth_share:
        return settings.domain
    low = _edge(binned, ties, settings, 1) if binned.low == whole.low else -math.inf
    high = _edge(binned, ties, settings, -1) if binned.high == whole.high else math.inf
    return Domain(low, high)


def _mixture(layers: list[Layer], sample: Sample, settings: Settings, domain: Domain) -> Mixture:
    parts = tuple(Component(Sample.of(x, weights, workers=sample.workers), factor) for x, weights, factor in layers)
    scales = np.array([settings.bandwidth])
    return with_images(Mixture(parts, (kernel_named("gaussian"),), scales, (domain,), settings.rtol), "given")


def _kernels(mixture: Mixture) -> tuple[Floats, Floats, Floats]:
    """The centres, weights and factors of the kernels of all layers."""
    samples = [part.sample for part in mixture.components]
    return (
        np.concatenate([sample.columns[0] for sample in samples]),
        np.concatenate([np.ones(sample.rows) if sample.weights is None else sample.weights for sample in samples]),
        np.repeat([part.factor for part in mixture.components], [sample.rows for sample in samples]),
    )


def pictured_heights(mixture: Mixture, x: Floats) -> Floats:
    """The density of layers on a line at a picture's increasing positions, to within 1e-6 of its peak.

    A layer's kernels are about their width apart, so only a dozen of them reach any position. Those pairs are summed
    for all layers together, in less time than it takes to plan a sum for each.
    """
    centres, weights, factors = _kernels(mixture)
    widths = mixture.scales.item(0) * factors
    firsts = x.searchsorted(centres - _PICTURED_REACH * widths)
    counts = x.searchsorted(centres + _PICTURED_REACH * widths, "right") - firsts
    places = (firsts + counts - counts.cumsum()).repeat(counts) + np.arange(counts.sum())
    terms = np.square((x.take(places) - centres.repeat(counts)) / widths.repeat(counts))
    terms = np.exp(-0.5 * terms) * (weights / widths).repeat(counts)
    heights = sums_by(places, terms, len(x)) / (mixture.mass * math.sqrt(2 * math.pi))
    return np.where(mixture.is_outside(x[None]), 0.0, heights)


def visible_range(mixture: Mixture, sample: Sample, masses: Masses, share: float) -> tuple[float, float]:
    """Where the smooth part has rows, or a kernel over ``share`` of the highest one, within the bounds."""
    centres, weights, factors = _kernels(mixture)
    heights = weights / factors
    ends = np.concatenate((sample.low, sample.high))
    ends = ends[masses.labels(ends) == 0]
    # A wide kernel that is low, but holds an outlier's mass, must not be cut short.
    ratios = np.maximum(heights / heights.max(), weights / weights.sum()) / share
    is_visible = ratios > 1
    reaches = mixture.scales.item(0) * factors[is_visible] * np.sqrt(2 * np.log(ratios[is_visible]))
    low = float(np.append(ends, centres[is_visible] - reaches).min())
    high = float(np.append(ends, centres[is_visible] + reaches).max())
    return max(low, mixture.domains[0].low), min(high, mixture.domains[0].high)


def with_log_zeros(ties: Ties, share: float) -> Ties:
    """The ties of a log scale's positive rows, with a point mass for its zeros."""
    masses = ties.masses
    values, shares = np.append(LOG_ZERO, masses.values), np.append(share, (1 - share) * masses.shares)
    return replace(ties, masses=Masses(values, shares, masses.tolerance))


def held_out_logs(sample: Sample, settings: Settings) -> Floats:
    """At each row of a smooth part, the log density of a fit without that observation.

    Distinct values are dealt at random into folds, and each fit lacks one observation of every value in a fold. With
    no more values than folds, that is leaving one out.
    """
    rows = sample.columns[0]
    values, firsts, inverse = np.unique(rows, return_index=True, return_inverse=True)
    folds = np.random.default_rng(0).permutation(len(values)) % _FOLDS
    logs = np.empty(len(values))
    for fold in range(min(len(values), _FOLDS)):
        (held,) = (folds == fold).nonzero()
        weights = np.ones(sample.rows) if sample.weights is None else sample.weights.copy()
        weights[firsts[held]] = weights[firsts[held]] - 1 if sample.is_counts else 0
        is_kept = weights > 0
        kept = None if sample.weights is None else weights[is_kept]
        others = Sample.of(rows[is_kept], kept, sample.is_counts, sample.workers)
        ties = find_ties(others, lists_masses=False)
        logs[held] = fit_smooth_part(others, ties, settings).logpdf(values[None, held])
    return logs[inverse]


def _edge(binned: Binned, ties: Ties, settings: Settings, inwards: int) -> float:
    """Where the smooth part ends on one side; infinite if it does not."""
    extreme, groups = binned.low if inwards > 0 else binned.high, binned.groups.take(slice(None, None, inwards))
    distances = np.maximum(inwards * (groups.mean - (extreme - binned.origin) / binned.width), 0) * binned.width
    step = 0.0
    if ties.rounding and ties.rounding.step:
        step = min(distances.item(1), ties.rounding.step * 4)
    groups = groups._replace(noise=groups.noise * max(binned.size / settings.size, 1.0))

    # A natural limit is the nearest point mass beyond the extreme, or else zero, unless it is far from the data.
    limits = [(inwards * (extreme - value), value, True) for value in ties.masses.values.tolist()]
    if settings.zero is not None:
        limits.append((inwards * (extreme - settings.zero), settings.zero, False))
    limits = [limit for limit in limits if 0 <= limit[0] < binned.high - binned.low]
    gap, limit, is_reached = min(limits, key=lambda item: (item[0], not item[2]), default=(None, 0.0, False))
    found = find_edge(Tail(distances, groups.mass, groups.noise, step), gap, is_reached)
    if found is None:
        return -inwards * math.inf
    if gap is not None and ties.rounding and ties.rounding.grain:  # Unlike rounding, cells move no row past a limit.
        found = min(found, gap)
    return limit if found == gap else extreme - inwards * found
