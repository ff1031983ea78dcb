"""Telling the noise in a pyramid's detail from the signal, in half-octave bands, two to a level.

A band's coefficient d becomes g·d + g·(1 − g)·p, for a gain g in (0, 1) and a guess p at what coarser scales imply.
That is wavelet shrinkage (Donoho, Johnstone, Kerkyacharian and Picard 1996) with a learnt rule: a small network gives
g and p from the signal-to-noise ratios nearby, on the same level and the levels either side. ``network.json`` holds
its weights, names its inputs and outputs, and says how it was trained.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from parzen._adaptive.pyramid import EVEN, KERNEL, ODD, Pyramid, gaussian, ramp, smooth
from parzen._sample import Floats

Network = list[np.ndarray]  # One matrix for each layer; its last column is the bias.

_LOCAL = ("score", "energy", "near energy", "far energy")
_PER_BAND = (
    *(f"{name} {where}" for where in ("here", "on the parent", "on the child") for name in _LOCAL),
    *("first forecast", "second forecast", "miss of the first forecast", "miss of the second forecast"),
    *("mean energy of the level", "mean energy of the parent", "mean energy of the child"),
)
INPUTS = (*(f"{name}, {band} band" for name in _PER_BAND for band in ("fine", "coarse")), "observations nearby")
"""The rows of the features: numbers with no units, which do not change when the axis is reversed."""

_GUESSES = ("the standard error", "the first forecast", "the second forecast")
OUTPUTS = tuple(
    f"{name}, {band} band"
    for name in ("logit of g, less the energy", *(f"quarter of the weight in p of {guess}" for guess in _GUESSES))
    for band in ("fine", "coarse")
)

_ENERGY = slice(2, 4)  # Each band's log signal-to-noise ratio at the node.
_FAINT = (0.015, 0.06)  # Detail fades out between these average gains: its traces would be false modes.
_NEAR, _FAR, _BLUR = gaussian(3, 8), gaussian(10, 22), gaussian(3.5, 14)
_FILTERS = np.concatenate((EVEN, ODD))
_SQUARES = np.array([np.convolve(taps, gaussian(KERNEL, 4), "same") ** 2 for taps in _FILTERS])
_NORMS = np.sqrt(_SQUARES.sum(axis=1, keepdims=True))
# An even filter's square dips between its lobes. Averaged with the odd one's, it is a smooth window.
_WINDOWS = (_SQUARES / _NORMS**2).reshape(2, 2, -1).mean(axis=0)
_TINY = 1e-30
_NODES_AT_ONCE = 192  # OpenBLAS keeps to one thread under 2¹⁸ multiplications.


@dataclass(frozen=True, eq=False)
class Bands:
    """Measurements at the k core nodes of all levels but the top.

    Attributes
    ----------
    positions : (k,) of those nodes in the pyramid
    coefficients : (2, k) the detail in each band
    guesses : (3, 2, k) its standard error, and two forecasts of it from coarser scales
    features : (39, k) as ``INPUTS`` names them
    """

    positions: np.ndarray
    coefficients: Floats
    guesses: np.ndarray
    features: np.ndarray


def denoised(pyramid: Pyramid, network: Network) -> Floats:
    """Each level's detail, less its noise."""
    kept, count = pyramid.details(), len(pyramid.parents)
    if not count:
        return kept
    bands, core = analyse(pyramid), pyramid.core[:count]
    noise, gain = np.zeros((2, count)), np.zeros(count)
    noise[:, bands.positions], loss, _ = noise_of(bands, _outputs(network, bands.features))
    gain[bands.positions] = 1 - loss.min(axis=0)
    rest = kept[:count]
    rest -= smooth(noise[0], EVEN[0]) + smooth(noise[1], EVEN[1])
    present = np.minimum(pyramid.mass[:count], 1) * core  # Gains matter at the data.
    rest *= ramp(smooth(gain * present, _FAR) / (smooth(present, _FAR) + 1e-9), *_FAINT)
    rest *= ramp(smooth(core * 1.0, _NEAR), 0.8, 1)  # Near a core's end, some of the noise was not measured.
    return kept


def analyse(pyramid: Pyramid) -> Bands:
    """Measure the bands of two or more levels against their sampling noise."""
    core, mass, noise = pyramid.core, pyramid.mass, pyramid.to_nodes(pyramid.cell_noise)
    filtered = smooth(mass, _FILTERS)
    deviation = np.sqrt(smooth(noise, _WINDOWS) + _TINY)
    count = smooth(mass, _NEAR) ** 2 / (smooth(noise, _NEAR) + _TINY)

    scores = (filtered / _NORMS).reshape(2, 2, -1) / deviation * core
    energy = (scores * scores).mean(axis=0)
    near = [smooth(band, _NEAR) for band in energy]
    presence = core * (count / (1 + count) + 1e-9)  # The empty space beside a mode must not dilute a wide average.
    far = np.array([smooth(band * presence, _FAR) for band in energy]) / (smooth(presence, _FAR) + _TINY)
    local = np.concatenate((scores[0], energy, near, far), dtype=np.float32)
    np.arcsinh(local[:2], out=local[:2])
    np.log(local[2:] + 0.5, out=local[2:])

    (positions,) = core[: len(pyramid.parents)].nonzero()
    coefficients, errors = filtered[:2].take(positions, axis=1), deviation.take(positions, axis=1) * _NORMS[:2]
    forecasts = np.array([smooth(curve, EVEN).take(positions, axis=1) for curve in _sharpened(mass)])
    hints = np.arcsinh(np.concatenate((forecasts, coefficients - forecasts)) / errors, dtype=np.float32).reshape(8, -1)
    here, parent, child, means = _across_levels(pyramid, local, positions)
    features = np.concatenate((here, parent, child, hints, means, [np.log1p(count[positions]) / 3]), dtype=np.float32)
    return Bands(positions, coefficients, np.concatenate(([errors], forecasts), dtype=np.float32), features)


def _across_levels(pyramid: Pyramid, local: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
    """The ``local`` features at these nodes, and at the same places on the levels above and below.

    The last array has the mean energies over the whole of those three levels. Zeros stand where a level has no node.
    """
    here, parents, is_odd = local.take(positions, axis=1), pyramid.parents[positions], pyramid.nodes[positions] & 1
    parent = (local.take(parents, axis=1) + local.take(parents + is_odd, axis=1)) / 2
    child, is_even = np.zeros(local.shape, local.dtype), is_odd == 0
    child[:, parents[is_even]] = here.compress(is_even, axis=1)

    mass, starts = pyramid.mass * pyramid.core, [run.start for run in pyramid.runs.values()]
    means = np.zeros((2, len(starts) + 1))
    means[:, 1:] = np.add.reduceat(local[_ENERGY] * mass, starts, axis=1) / (np.add.reduceat(mass, starts) + _TINY)
    by_level = np.concatenate((means[:, 1:-1], means[:, 2:], means[:, :-2]), dtype=np.float32)
    levels = pyramid.levels[positions] - pyramid.levels[0]
    return [here, parent, child.take(positions, axis=1), by_level.take(levels, axis=1)]


def _sharpened(mass: Floats) -> list[Floats]:
    """Forecasts of a level's data from blurred copies, which hold little of its noise.

    The log of a blurred density is nearly a polynomial in the blur's variance, so extrapolate that to no blur.
    """
    once = smooth(mass, _BLUR)
    twice = smooth(once, _BLUR)
    thrice = smooth(twice, _BLUR)
    first, second = once / (twice + _TINY), twice / (thrice + _TINY)
    bend = np.minimum(first / (second + _TINY), 2)
    return [once * first, once * first * bend]


def activations(network: Network, features: np.ndarray) -> list[np.ndarray]:
    """The input and each layer's output. The last holds the two bands' logits of g, then the mix of p."""
    values = [features]
    for matrix in network:
        output = matrix[:, :-1] @ values[-1]
        output += matrix[:, -1:]
        values.append(output if matrix is network[-1] else np.maximum(output, 0, out=output))
    return values


def _outputs(network: Network, features: np.ndarray) -> np.ndarray:
    """The last layer's, from a stack of small products. One large product would wait for the threads of BLAS."""
    count = features.shape[1]
    padded = np.zeros((len(features), -(-count // _NODES_AT_ONCE), _NODES_AT_ONCE), features.dtype)
    padded.reshape(len(features), -1)[:, :count] = features
    return activations(network, padded.swapaxes(0, 1))[-1].swapaxes(0, 1).reshape(len(OUTPUTS), -1)[:, :count]


def noise_of(bands: Bands, outputs: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """The part of each coefficient to remove, 1 − g, and p. The odds of g scale with the signal-to-noise ratio."""
    power = np.exp(-(outputs[:2] + bands.features[_ENERGY]).clip(-30, 30))
    loss = power / (1 + power)
    guess = 4 * (bands.guesses * outputs[2:].reshape(3, 2, -1)).sum(axis=0)
    return loss * (bands.coefficients - (1 - loss) * guess), loss, guess


@cache
def trained_network() -> Network:
    record = json.loads(files("parzen._adaptive").joinpath("network.json").read_text())
    return [np.array(matrix, dtype=np.float32) for matrix in record["layers"]]
