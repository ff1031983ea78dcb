"""The bandwidths of a local polynomial in one predictor, as a Gaussian kernel's standard deviation in cells.

They have the least squared error if a pilot fit were the truth (Härdle, Hall and Marron 1992): over all the rows, and
over those round each place (Fan and Gijbels 1995). The bias is that of the real design, so edges and gaps count, and
the noise may vary. All work is on linearly binned rows.
"""

from __future__ import annotations

import math
from bisect import bisect
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from parzen._prediction.condensing import CellSums, Lattice
from parzen._prediction.polynomials import solve_normal_equations
from parzen._sample import Floats, Sample

MOST_CELLS = 1 << 14

_FIRST_CELLS = 128
_MANY_ROWS = 20_000, 300_000  # From each of these, there are twice as many cells at first.
_RESOLVED = 0.8  # Cells are halved while a bandwidth is under so many of them,
_FEWEST_FILLED = 16  # or the rows in effect fill fewer than these.
_NARROWEST = 0.6  # The first candidate, in cells,
_STEP = 1.45  # and the ratio between two.
_KEPT_NODES = 1025  # The kernels' spectra are kept for lattices up to this size.
_TAIL = 0.005  # The share of rows at each end that may lie outside the cells,
_FENCE = 100.0  # as do those that are so many times the middle 80% away from it.
_SQUARED_TRACE = 0.707, 0.707, 0.795  # tr(SᵀS) / tr(S), for a smoother S of each degree.
_PARSIMONY = 1.35  # On the degrees of freedom, against the odd pilot that follows noise (Kim and Gu 2004).
_USED_FREEDOM = 1.25  # tr(2S - SᵀS) / tr(S), which the residuals lack.
_PILOT_WINDOW = 5  # In steps from the pilot's bandwidth. It holds about a dozen of its degrees of freedom.
_TEMPERATURE = 3.0  # Akaike's weights have 2.
_ROUNDING = 1e-11  # Of a total. It stands above the transforms' errors.
_REALISED_SHARE = 0.45  # Of a local error, that is this sample's own distance from the pilot, and not its expectation.
_SHARPNESS = 6  # Candidates are averaged, weighted by this inverse power of their errors, so the choice has no jumps.


class Bandwidths(NamedTuple):
    overall: float
    at_nodes: Floats


def choose(sample: Sample, responses: Floats, degree: int, adjust: float) -> tuple[CellSums, Bandwidths]:
    """The rows in cells that are fine enough for the bandwidths times ``adjust``, and the bandwidths."""
    low, high = _bulk(sample)
    squared = sample.squared_weights()
    cells = _FIRST_CELLS << bisect(_MANY_ROWS, sample.rows)
    while True:
        width = (high - low) / (cells - 1)
        lattice = Lattice(low - width / 2, width, cells)
        sums = CellSums.of(sample, responses, lattice)
        totals = sums.moments[0, 0]
        is_last = cells == MOST_CELLS or 2 * np.count_nonzero(totals) > sample.rows or sums.are_ties()
        if is_last or totals.sum() ** 2 > _FEWEST_FILLED * (totals @ totals):
            binned = sums.at_nodes()
            squares = binned if squared is sample else CellSums.of(squared, responses, lattice).at_nodes()
            found = _best(binned, squares, degree)
            if is_last or found.at_nodes.min() * min(adjust, 1) > _RESOLVED:
                return sums, found
        cells *= 2


def _bulk(sample: Sample) -> tuple[float, float]:
    """The range of the predictor, without its far tails."""
    values = sample.select([0]).sorted_subsample[0]
    ranks = np.array([_TAIL, 0.1, 0.9, 1 - _TAIL]) * (len(values) - 1)
    low, inner_low, inner_high, high = values[ranks.round().astype(np.intp)].tolist()
    room = (high - low) / 4 or math.inf
    fence = _FENCE * (inner_high - inner_low) or math.inf
    return (
        max(low - room, inner_low - fence, sample.low.item(0)),
        min(high + room, inner_high + fence, sample.high.item(0)),
    )


def _best(weighted: Floats, squared: Floats, degree: int) -> Bandwidths:
    """From the sums of w, wy and wy² at the nodes, and those with w² for w."""
    smoothers = _Smoothers(weighted[0], degree // 2 * 2 + 3)
    weighted = weighted[:, smoothers.live]
    squared = squared[:, smoothers.live]
    totals = weighted[0]
    own = smoothers.polynomials(degree)
    fits = smoothers.fits(own, weighted[1])
    pilot, noise = _pilot(smoothers, fits[-1], own[0, -1], weighted, squared)

    biases = smoothers.fits(own, totals * pilot) - pilot
    expected = biases * biases * totals + _SQUARED_TRACE[degree] * own[0] * noise
    logs = np.log(smoothers.candidates)
    errors = np.log(expected.sum(axis=1) + 1e-300)

    # Each candidate is judged by the rows that it uses, or by those that the best overall one does if they are more.
    risks = expected + _REALISED_SHARE * (np.square(fits - pilot) * totals - expected)
    windows = np.maximum(np.arange(len(logs)), errors.argmin())
    local = smoothers.window_sums(risks, windows) / smoothers.window_totals[windows]
    shares = (local.min(axis=0) / local) ** _SHARPNESS
    at_nodes = np.interp(np.arange(smoothers.nodes), smoothers.live, logs @ shares / shares.sum(axis=0))
    return Bandwidths(math.exp(_lowest(logs, errors)), np.exp(at_nodes))


def _pilot(
    smoothers: _Smoothers, plainest: Floats, plainest_levers: Floats, weighted: Floats, squared: Floats
) -> tuple[Floats, Floats]:
    """A fit, and the noise's sum of squares about it, at each node.

    It is a mean of the fits of higher degree and the plainest one, weighted by their corrected AIC round the node
    (Hurvich, Simonoff and Tsai 1998). The one with the least AIC overall sets the size of that neighbourhood.
    """
    higher = smoothers.polynomials(smoothers.degree)
    pilots = np.vstack([smoothers.fits(higher, weighted[1]), plainest])
    levers = np.vstack([higher[0], plainest_levers])
    total = weighted[0].sum()
    rows_per_weight = total / squared[0].sum()
    errors = _residual_squares(weighted, pilots)
    freedoms = levers * squared[0] * rows_per_weight
    sizes = weighted[0] * rows_per_weight

    best = _corrected_aic(errors.sum(axis=1), freedoms.sum(axis=1), total * rows_per_weight).argmin()
    window = min(best + _PILOT_WINDOW, len(smoothers.candidates) - 1)
    local = smoothers.window_sums(np.vstack([errors, freedoms, sizes]), window)
    scores = _corrected_aic(local[: len(pilots)], local[len(pilots) : -1], local[-1])
    shares = np.exp(np.maximum(scores.min(axis=0) - scores, -500) / _TEMPERATURE)
    shares /= shares.sum(axis=0)
    pilot = np.einsum("cn,cn->n", shares, pilots)
    used = np.einsum("cn,cn->", shares, freedoms) / sizes.sum()
    return pilot, _residual_squares(squared, pilot) / max(1 - _USED_FREEDOM * used, 0.1)


def _residual_squares(sums: Floats, fitted: Floats) -> Floats:
    return np.maximum(sums[2] + fitted * (fitted * sums[0] - 2 * sums[1]), 1e-300)


def _corrected_aic(errors: Floats, freedoms: Floats, sizes: Floats) -> Floats:
    return sizes * (np.log(errors) + 2 * _PARSIMONY * (freedoms + 1) / np.maximum(sizes - freedoms - 2, 1e-9))


def _lowest(x: Floats, y: Floats) -> float:
    """Where y is least, by the parabola through three evenly spaced points."""
    k = int(y.argmin())
    if not 0 < k < len(x) - 1:
        return x[k]
    before, at, after = y[k - 1 : k + 2]
    return x[k] + (x[1] - x[0]) * (before - after) / (2 * (before - 2 * at + after) + 1e-300)


@cache
def _kernel_spectra(nodes: int, degree: int) -> tuple[Floats, np.ndarray]:
    """The candidates, and the spectra of uᵏ exp(-u²/2) for each, for convolutions that do not wrap round."""
    candidates = _NARROWEST * _STEP ** np.arange(math.log(nodes / _NARROWEST, _STEP) + 0.5)
    length = 2 * fft.next_fast_len(nodes, real=True)
    u = fft.fftfreq(length, 1 / length) / candidates[:, None]
    kernels = [np.exp(-np.minimum(u * u / 2, 100))]
    for _ in range(2 * degree):
        kernels.append(kernels[-1] * u)
    return candidates, fft.rfft(np.array(kernels))


class _Smoothers:
    """The local polynomials up to a degree, for every candidate bandwidth. Values are at the ``live`` nodes alone."""

    def __init__(self, totals: Floats, degree: int) -> None:
        self.degree = degree
        self.nodes = len(totals)
        self.live = np.flatnonzero(totals > 1e-9 * totals.max())
        spectra = _kernel_spectra if self.nodes <= _KEPT_NODES else _kernel_spectra.__wrapped__
        self.candidates, self._spectra = spectra(self.nodes, degree)
        self._moments = self._convolved(self._spectra, totals[self.live])
        self._ridge = _ROUNDING * totals.sum()
        self.window_totals = self._moments[0]

    def _convolved(self, spectra: np.ndarray, values: Floats) -> Floats:
        padded = np.zeros((*values.shape[:-1], 2 * (spectra.shape[-1] - 1)))
        padded[..., self.live] = values
        return fft.irfft(spectra * fft.rfft(padded), overwrite_x=True).take(self.live, axis=-1)

    def polynomials(self, degree: int) -> Floats:
        """What multiplies the kernel in each fit's weights, shaped (terms, candidates, nodes).

        The constant term is the leverage of a unit of weight.
        """
        terms = np.arange(degree + 1)
        grams = self._moments[terms[:, None] + terms]
        grams[terms[1:], terms[1:]] += self._ridge
        first = np.zeros(grams.shape[1:])
        first[0] = 1
        return solve_normal_equations(grams, first)[0]

    def fits(self, polynomials: Floats, sums: Floats) -> Floats:
        """Those to the sums of wy."""
        return np.einsum("kcn,kcn->cn", polynomials, self._convolved(self._spectra[: len(polynomials)], sums))

    def window_sums(self, values: Floats, candidates: Any) -> Floats:
        """The positive sums of each row of values, under the kernel of one candidate or of one for each row."""
        floor = _ROUNDING * values.sum(axis=1, keepdims=True) + 1e-200
        return np.maximum(self._convolved(self._spectra[0, candidates], values), floor)
