"""Tell the noise in a pyramid's detail from the signal.

Each level's detail is split into two half-octave bands. A band's coefficient d, with standard error s, is replaced by
g·d + (1 − g)·s·p: the usual posterior mean, for a gain g in (0, 1) and a prior guess p. A small network gives g and p
from the signal-to-noise ratios nearby, on this level and those either side. Its inputs have no units and do not change
when the axis is reversed. ``python -m benchmarks.adaptive --train`` fits it, for least error on simulated samples.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from parzen._math.adaptive.pyramid import EVEN, KERNEL, ODD, Level, details, gaussian, ramp, smooth
from parzen._math.sample import Floats

Network = list[np.ndarray]  # One matrix for each layer; its last column is the bias.

_NEAR, _FAR = gaussian(3, 8), gaussian(10, 22)
_BLUR = gaussian(3.5, 14)
_FILTERS = np.concatenate((EVEN, ODD))
_VARIANCES = [smooth(taps, gaussian(KERNEL, 4)) ** 2 for taps in _FILTERS]
# A coefficient's own variance dips between the filter's lobes; the envelope of the pair does not.
_ENVELOPES = [sum(taps / taps.sum() for taps in _VARIANCES[band::2]) / 2 for band in range(2)]
_NORMS = np.sqrt([taps.sum() for taps in _VARIANCES])[:, None]
_FAINT = (0.015, 0.06)  # Detail fades out between these average gains: its traces would be false modes.
_SHARED = 8  # The first rows of a level's features are seen by the levels either side.


@dataclass(frozen=True, eq=False)
class Bands:
    """The coefficients at the core nodes of all levels but the top, end to end. ``features`` is (inputs, k)."""

    coefficients: Floats
    guesses: np.ndarray
    features: np.ndarray


def _sharpened(mass: Floats) -> list[Floats]:
    """Forecasts of a level's data from blurred copies, which hold little of its noise.

    The log of a blurred density is nearly a polynomial in the blur's variance, so extrapolate that to no blur.
    """
    once = smooth(mass, _BLUR)
    twice = smooth(once, _BLUR)
    thrice = smooth(twice, _BLUR)
    first, second = once / (twice + 1e-30), twice / (thrice + 1e-30)
    bend = (first / (second + 1e-30)).clip(0, 2)
    return [once * first, once * first * bend]


def analyse(levels: list[Level]) -> Bands:
    """Measure the bands of two or more levels."""
    core = np.concatenate([level.core for level in levels])
    mass = np.concatenate([level.mass for level in levels])
    noise = np.concatenate([level.to_nodes(level.cell_noise) for level in levels])
    filtered = np.array([smooth(mass, taps) for taps in _FILTERS])
    variance = np.array([smooth(noise, taps) for taps in _ENVELOPES])
    count = smooth(mass, _NEAR) ** 2 / (smooth(noise, _NEAR) + 1e-30)
    deviation = np.sqrt(variance + 1e-30)
    scores = (filtered / _NORMS).reshape(2, 2, -1) / deviation * core
    energy = (scores * scores).mean(axis=0)
    # Averages over wide windows go by the data, so that the empty space beside a mode does not dilute them.
    trust = core * (count / (1 + count) + 1e-9)
    near = np.array([smooth(band, _NEAR) for band in energy])
    far = np.array([smooth(band * trust, _FAR) for band in energy]) / (smooth(trust, _FAR) + 1e-30)
    own = np.concatenate((np.arcsinh(scores[0]), np.log(np.concatenate((energy, near, far)) + 0.5)))[:, core]
    forecasts = np.array([[smooth(curve, taps) for taps in EVEN] for curve in _sharpened(mass)])
    hints = np.concatenate(np.arcsinh([*forecasts, *(filtered[:2] - forecasts)] / (deviation * _NORMS[:2])))[:, core]
    forecasts = forecasts[..., core]

    stops = np.cumsum([level.core.sum() for level in levels])
    blocks = np.split(own, stops[:-1], axis=1)
    nodes = [level.nodes[level.core] for level in levels]
    shares = np.split(mass[core], stops[:-1])
    overall = [block[2:4] @ share / (share.sum() + 1e-30) for block, share in zip(blocks, shares, strict=True)]
    features = np.zeros((3 * _SHARED + 15, stops[-2]), dtype=np.float32)
    features[-15:-7] = hints[:, : stops[-2]]
    features[-1] = np.log1p(count[core][: stops[-2]]) / 3
    for index, rows in enumerate(np.split(features, stops[:-2], axis=1)):
        rows[:_SHARED] = blocks[index]
        place = np.searchsorted(nodes[index + 1], nodes[index] // 2)
        after = place + (nodes[index] % 2).astype(np.intp)
        rows[_SHARED : 2 * _SHARED] = (blocks[index + 1][:, place] + blocks[index + 1][:, after]) / 2
        rows[-7:-3] = np.concatenate(overall[index : index + 2])[:, None]
        if index:
            even = nodes[index - 1] % 2 == 0
            place = np.searchsorted(nodes[index], nodes[index - 1][even] / 2)
            rows[2 * _SHARED : 3 * _SHARED, place] = blocks[index - 1][:, even]
            rows[-3:-1] = overall[index - 1][:, None]
    errors = (deviation * _NORMS[:2])[:, core]
    return Bands(
        filtered[:2, core][:, : stops[-2]],
        np.concatenate(([errors], forecasts))[..., : stops[-2]].astype(np.float32),
        features,
    )


def activations(network: Network, features: np.ndarray) -> list[np.ndarray]:
    """The input and each layer's output. The last holds the two bands' logits of g, then their guesses p."""
    values = [features]
    for matrix in network:
        output = matrix[:, :-1] @ values[-1] + matrix[:, -1:]
        values.append(output if matrix is network[-1] else np.maximum(output, 0))
    return values


def noise_of(bands: Bands, outputs: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """The part of each coefficient to remove, and 1 − g. At a logit of 0 the gain is Wiener's."""
    power = np.exp(-(outputs[:2] + bands.features[2:4]).clip(-30, 30))
    loss = power / (1 + power)
    guess = 4 * (bands.guesses * outputs[2:].reshape(3, 2, -1)).sum(axis=0)
    return loss * (bands.coefficients - (1 - loss) * guess), loss, guess


def denoised(levels: list[Level], network: Network) -> list[Floats]:
    """Each level's detail, less its noise."""
    kept = details(levels)
    if len(levels) == 1:
        return kept
    bands = analyse(levels)
    core = np.concatenate([level.core for level in levels[:-1]])
    noise, gain = np.zeros((2, len(core))), np.zeros(len(core))
    noise[:, core], loss, _ = noise_of(bands, activations(network, bands.features)[-1])
    gain[core] = 1 - loss.min(axis=0)
    rest = np.concatenate(kept[:-1]) - smooth(noise[0], EVEN[0]) - smooth(noise[1], EVEN[1])
    present = np.minimum(np.concatenate([level.mass for level in levels[:-1]]), 1) * core  # Gains matter at the data.
    rest *= ramp(smooth(gain * present, _FAR) / (smooth(present, _FAR) + 1e-9), *_FAINT)
    rest *= ramp(smooth(core * 1.0, _NEAR), 0.8, 1)  # Near a core's end, some of the noise was not measured.
    return [*np.split(rest, np.cumsum([len(level.nodes) for level in levels[:-1]])[:-1]), kept[-1]]


@cache
def trained_network() -> Network:
    matrices = json.loads(files("parzen._math.adaptive").joinpath("network.json").read_text())
    return [np.array(matrix, dtype=np.float32) for matrix in matrices]
