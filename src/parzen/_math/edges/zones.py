"""Bounds of one column with a Gaussian kernel: near each, the estimate is a model times a smooth ratio of data to model.

With g the model, R smoothing by the reflected kernel and fₙ the data, that is ``g · R fₙ / R g``, which has no bias
where the model holds. A wide Gaussian is a sum of narrow ones on a lattice, so the change from the plain estimate is
made by narrow kernels with signed weights, and the data's own component stays as it is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from parzen._math.bandwidth.pair_sums import fast_length
from parzen._math.edges.shapes import Edge, Shape, edges_of
from parzen._math.engine import KernelSum
from parzen._math.mixture import Component, Mixture
from parzen._math.sample import Floats, Sample

# Lengths in bandwidths.
_KERNEL_REACH = 6.5
_PLAIN_ZONE, _WIDENED_ZONE = 16.0, 4096.0  # The most that a model is used for.
_FADE = 4.0

_HANDOVER = 0.3  # Each of two edges has this share of the domain to itself, and they blend in the rest.
_LEAST_NODES = 256
_KEPT = 1 / 24  # The share of the plain estimate that is never cancelled.
_NODE_TOLERANCE = 1e-8
_SCORE_CELLS = 256
_VARIANCE_CHARGE = 2.85  # Cross-validation has 2; more steadies its choice.
_POLE_LAYERS, _POLE_RATIO, _POLE_CORE = 3, 8, 4.0


@dataclass(frozen=True)
class Zone:
    """An edge, with the model that is used out to ``end`` and the deviation ``spread`` of the ratio's smoothing."""

    edge: Edge
    shape: Shape | None
    bandwidth: float
    end: float
    spread: float

    def side(self, distances: Floats) -> Floats:
        """This edge's share of the estimate. That of the opposite edge is the rest."""
        return _ease((1 - _HANDOVER - distances / self.edge.width) / (1 - 2 * _HANDOVER))

    def trust(self, distances: Floats) -> Floats:
        """The model's part of that share. Plain reflection has the rest."""
        if self.shape is None:
            return np.zeros(len(distances))
        return _ease((self.end - distances) / (_FADE * self.bandwidth))


def _ease(t: Floats) -> Floats:
    """A smooth step from 0 to 1."""
    t = np.minimum(np.maximum(t, 0), 1)
    return t * t * t * (10 + t * (6 * t - 15))


def can_model(bare: Mixture) -> bool:
    """Whether a lattice suits this mixture: the kernel is not far wider than the domain, nor near the rounding."""
    domain, h = bare.domains[0], float(bare.scales[0])
    if bare.dimension > 1 or domain.periodic or not bare.kernels[0].density.is_gaussian:
        return False
    rounding = max(math.ulp(end) for end in (domain.low, domain.high) if math.isfinite(end))
    sample = bare.components[0].sample
    return 1e8 * rounding < h <= 2 * float(sample.high[0] - sample.low[0])


def zones_of(bare: Mixture, adjust: float | None) -> list[Zone]:
    """A zone for each edge that has data near it. ``adjust`` is as for ``Edges``."""
    h, zones = float(bare.scales[0]), []
    for edge in edges_of(bare.components[0].sample, bare.domains[0]):
        if edge.nearest > _PLAIN_ZONE * h and edge.width * _HANDOVER > _KERNEL_REACH * h:
            continue
        shape = edge.shape(h)
        zone = Zone(edge, shape, h, 0.0 if shape is None else shape.window + _FADE * h / 2, h)
        if shape is not None and shape.fits and adjust is not None:
            zone = replace(zone, end=min(zone.end, _WIDENED_ZONE * h))
            zone = replace(zone, spread=max(_best_spread(edge, shape, zone.end, h / adjust) * adjust, h))
        zones.append(zone if zone.spread > h else replace(zone, end=min(zone.end, _PLAIN_ZONE * h)))
    return zones


def _smoothed(rows: Floats, deviations: Floats | float) -> Floats:
    """Rows of cells smoothed by Gaussians with these deviations, in cells, and reflected at both ends."""
    count = rows.shape[-1]
    spectra = np.fft.rfft(np.concatenate([rows, rows[..., ::-1]], axis=-1))
    exponents = 0.5 * (np.arange(count + 1) * (math.pi / count) * deviations) ** 2
    return np.fft.irfft(spectra * np.exp(-np.minimum(exponents, 60)))[..., :count]


def _model_on(shape: Shape, distances: Floats) -> Floats:
    """The model, raised enough that smoothing it by FFT keeps its digits."""
    values = shape(distances)
    return values + 1e-9 * values.max()


def _best_spread(edge: Edge, shape: Shape, end: float, narrowest: float) -> float:
    """The smoothing of the ratio with the least cross-validated squared error."""
    length = min(end, shape.window)
    step = length / _SCORE_CELLS
    least = max(narrowest, step)
    spreads = least * 2 ** np.arange(0, max(math.log2(length / 2 / least), 0) + 1e-9, 0.5)
    centres, counts = (np.arange(_SCORE_CELLS) + 0.5) * step, edge.counts(np.arange(_SCORE_CELLS + 1) * step)
    model = _model_on(shape, centres)
    data, smooth_model = _smoothed(np.stack([counts, model])[:, None], spreads[:, None] / step)
    factors = model / smooth_model
    factors *= counts.sum() / (factors * data).sum(axis=1, keepdims=True)
    fitted, near = factors * data, np.exp(-2 * np.minimum(centres / spreads[:, None], 6) ** 2)
    own = factors * (1 + near + near[:, ::-1]) * (step / math.sqrt(2 * math.pi) / spreads[:, None])
    best = int(np.argmin((fitted * (fitted - 2 * counts) + _VARIANCE_CHARGE * own * counts).sum(axis=1)))
    return float(spreads[best]) if best else narrowest


def modelled(bare: Mixture, zones: list[Zone]) -> Mixture:
    """The mixture with the zones' narrow kernels."""
    (data,) = bare.components
    parts, mass = [data], data.sample.total
    for zone in zones:
        layers, gain = _layers(bare, zone)
        mass += gain
        for distances, weights, deviation in layers:
            places = zone.edge.place + zone.edge.inwards * distances
            for sign in (1, -1):
                if (chosen := sign * weights > 1e-13 * data.sample.total).any():
                    kernels = Sample.of(places[chosen], sign * weights[chosen], workers=data.sample.workers)
                    parts.append(Component(kernels, deviation / zone.bandwidth, sign))
    return replace(bare, components=tuple(parts), known_mass=mass if bare.rtol >= 50 * _NODE_TOLERANCE else None)


Layer = tuple[Floats, Floats, float]  # Kernels' distances from the edge, their weights, and their deviation.


def _layers(bare: Mixture, zone: Zone) -> tuple[list[Layer], float]:
    """The kernels that a zone adds, and what they and the cut at its edge add to the mass."""
    h, width = zone.bandwidth, zone.edge.width
    margin, shared = _KERNEL_REACH * h, (1 - _HANDOVER) * width
    length = shared if _HANDOVER * width < margin else min(max(zone.end, margin), shared)
    step = min(h / 3, max(length / _LEAST_NODES, h / 128))
    count = fast_length(math.ceil((max(length, zone.end) + margin) / step))
    if is_whole := count * step + margin > width:
        count = fast_length(max(math.ceil(width / step), 16))
        step = width / count
    outer = math.ceil(margin / step) + 8
    cells = np.arange(-outer, count + outer * is_whole)
    plain = _lattice_weights(bare, zone.edge, (cells + 0.5) * step, step)
    folded = cells % (2 * count)
    target = np.bincount(np.minimum(folded, 2 * count - 1 - folded), plain, count)

    distances, poles = (np.arange(count) + 0.5) * step, []
    if zone.shape is not None and target.any():
        target, poles = _corrected(zone, zone.shape, target, distances, step)
    mirrored, plain_inside = plain[outer - 8 : outer], plain[outer : outer + count]
    # Past the edge, what exceeds the kept share goes on in a line, and each such pair of kernels is positive inside.
    excess = np.maximum(target - _KEPT * plain_inside, 0)
    at_edge = max((15 * excess[0] - 10 * excess[1] + 3 * excess[2]) / 8, 0)
    beyond = excess[7::-1] if poles else 2 * at_edge - excess[7::-1]
    changes = np.concatenate([beyond - (1 - _KEPT) * mirrored, excess - (1 - _KEPT) * plain_inside])
    distances = (np.arange(-8, count) + 0.5) * step
    changes *= zone.side(distances) * (distances < length)

    inside = bare.kernels[0].cumulative(np.arange(-8, 8) + 0.5, 1.0)
    lost = plain[: outer - 8].sum() + (plain[outer - 8 : outer + 8] + changes[:16]) @ (1 - inside)
    gain = changes.sum() - lost + sum(weights.sum() / 2 for _, weights, _ in poles)
    return [(distances, changes, step), *poles], float(gain)


def _lattice_weights(bare: Mixture, edge: Edge, distances: Floats, step: float) -> Floats:
    """Weights for kernels of deviation ``step`` at these distances, which add up to the plain estimate."""
    h = float(bare.scales[0])
    rest = h * math.sqrt(1 - (step / h) ** 2)
    axis = (edge.place + edge.inwards * distances)[:: edge.inwards]
    sums = KernelSum(bare.components[0].sample, np.array([rest]), _NODE_TOLERANCE).grid(bare.densities, [axis])
    return np.maximum(sums[:: edge.inwards], 0) * (step / rest)


def _corrected(
    zone: Zone, shape: Shape, reflected: Floats, distances: Floats, step: float
) -> tuple[Floats, list[Layer]]:
    """The lattice's weights with the model in them, and finer layers for a pole. Together they keep the mass."""
    h, trust = zone.bandwidth, zone.trust(distances)
    model, finest, poles = _model_on(shape, distances), step, []
    near, far = shape(np.array([step / 8, step]))
    if near > 1.15 * far:
        # Each layer has the pole rounded off at its own scale, less what the coarser layers have.
        def rounded(t: Floats, scale: float) -> Floats:
            return _model_on(shape, scale * ((t / scale) ** 4 + _POLE_CORE**4) ** 0.25)

        model, offsets = rounded(distances, step), np.arange(int(4 * _POLE_CORE * _POLE_RATIO)) + 0.5
        for _ in range(_POLE_LAYERS):
            finest /= _POLE_RATIO
            t = offsets * finest
            poles.append((t, np.maximum(rounded(t, finest) - rounded(t, finest * _POLE_RATIO), 0) * finest / step))
    whole = model.copy()
    for t, weights in poles:
        whole += np.bincount(np.minimum(t / step, len(whole) - 1).astype(np.intp), weights, len(whole))

    ratio, expected = reflected, np.maximum(_smoothed(whole, math.sqrt((h / step) ** 2 - 1)), 1e-9 * model.max())
    if zone.spread > h:
        ratio, expected = _smoothed(np.stack([ratio, expected]) * trust, math.sqrt(zone.spread**2 - h * h) / step)
    ratio = np.maximum(ratio, 0) / np.maximum(expected, 1e-12 * expected.max())
    share = trust * zone.side(distances)
    ratio *= (share @ reflected) / max(share @ (ratio * whole), 1e-300)

    layers = []
    for t, weights in poles:
        weights = weights * np.interp(t, distances, ratio * share)
        layers.append((np.concatenate([-t[::-1], t]), np.concatenate([weights[::-1], weights]), float(2 * t[0])))
    return reflected + trust * (ratio * model - reflected), layers
