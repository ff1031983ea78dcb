"""The plug-in bandwidth matrix, from a weighted table of the differences between rows."""

from __future__ import annotations

import math

import numpy as np

from parzen._math.bandwidth.pair_sums import fast_length
from parzen._math.bandwidth.subsample import representative
from parzen._math.bandwidth.thumb import normal_factor
from parzen._math.sample import Floats, Sample
from parzen._math.sketch.condensed import binned_power, is_grainy

# By columns: the rows from which to bin, cells in a normal-reference bandwidth, the most cells, and the longest lag.
_BINNING = {2: (150, 4.0, 512, 90), 3: (400, 2.0, 96, 28)}
_TABLE_VALUES = 1 << 20
_SWEEPS = 5
_POWER = 0.35


def plug_in_root(sample: Sample, full: bool, automatic: bool) -> Floats:
    """A square root A of the bandwidth matrix AAᵀ, for a sample that has been scaled to about unit spread.

    Where the kernel is the identity, the gradient of the asymptotic error vanishes when M = ∫Δf ∇²f is a multiple of
    it. Each sweep estimates M and reshapes the kernel by a power of M. The pilot has the kernel's shape, and a
    size that comes from two steps down from a normal reference (Wand and Jones 1994).

    The asymptotic error asks for too narrow a kernel in many columns. ``automatic`` takes a third step, and lets
    least-squares cross-validation widen the kernel as far as the bandwidth of least exact error for normal data.
    """
    q = sample.dimension
    binned = q in _BINNING and sample.rows > _BINNING[q][0]
    differences, weights, n = _binned_pairs(sample) if binned else _listed_pairs(sample)
    root = np.eye(q)
    for sweep in range(_SWEEPS):
        squares = np.einsum("ik,ik->k", differences, differences)
        pilot = _pilot(squares, weights, n, q, 3 if automatic else 2)
        radii = np.minimum(squares / pilot**2, 1000.0)
        terms = weights * np.exp(-0.5 * radii)
        curvature = (
            np.einsum("ik,jk->ij", differences * (terms * (radii - q - 4) * (radii < 1000)), differences) / pilot**2
        )
        curvature -= np.einsum("k,k", terms, radii - q - 2) * np.eye(q)
        levels, axes = np.linalg.eigh(curvature) if full else (curvature.diagonal(), np.eye(q))
        levels = np.maximum(levels, (q + 2) / n / 4)  # Far below the pairs i = j alone, a level is noise.
        stretch = (levels / np.exp(np.log(levels).mean())) ** -_POWER
        if sweep == _SWEEPS - 1 or np.abs(np.log(stretch)).max() < 0.01:
            break
        root, differences = root @ (axes * stretch), (axes / stretch).T @ differences
    size = pilot * (q * 2 ** (-q / 2) / (n * levels.sum())) ** (1 / (q + 4))
    if not automatic:
        return root * size * (n / sample.effective_size) ** (1 / (q + 4))
    widest = _exact_normal(n, q)
    if size < widest:
        size = _validated(squares, weights, n, q, np.geomspace(size, widest, 24))
    return root * size * _exact_normal(sample.effective_size, q) / widest


def _exact_normal(n: float, q: int) -> float:
    """The bandwidth of least mean integrated squared error for n standard normal rows, to 0.2%."""
    h = normal_factor(n, q) * np.exp(np.arange(200) / 250)
    return float(h[np.argmin(h**-q / n + (1 - 1 / n) * (1 + h * h) ** (-q / 2) - 2 * (1 + h * h / 2) ** (-q / 2))])


def _validated(squares: Floats, weights: Floats, n: float, q: int, sizes: Floats) -> float:
    """The size with the least cross-validation score, from a histogram of the distances."""
    width = sizes[0] / 32
    squares = np.minimum(squares, (4 * q + 100) * sizes[-1] ** 2)
    slots = (np.sqrt(squares) / width + 1 / np.pi).astype(np.intp)
    masses = np.bincount(slots, weights)
    is_used = masses > 1e-15
    means, masses = np.bincount(slots, weights * squares)[is_used] / masses[is_used], masses[is_used]
    masses[0] -= 1 / n  # The pairs i = j.
    wide = np.exp(np.outer(-0.25 / sizes**2, means))
    scores = 2 ** (-q / 2) * (1 / n + wide @ masses) - 2 * n / (n - 1) * (wide**2 @ masses)
    return float(sizes[np.argmin(scores * (sizes / sizes[0]) ** -q)])


def _pilot(squares: Floats, weights: Floats, n: float, q: int, stages: int) -> float:
    """The width at which the pairs i = j cancel the bias of the estimate of ∫(Δf)²."""
    g, ratio = math.sqrt(2), 1.0  # ratio: the pair sum at width g, as a share of that of a point mass.
    for order in range(stages + 1, 1, -1):
        g *= (2 / (n * (q + 2 * order) * ratio)) ** (1 / (2 * order + q + 2))
        if order > 2:
            s = np.minimum(squares * (0.5 / g**2), 500.0)
            laguerre = 1 - s / (order * (q / 2 + order - 1))  # Scaled to 1 at zero; Horner's rule.
            for k in range(order - 1, 0, -1):
                laguerre = 1 - laguerre * s * ((order - k + 1) / (k * (q / 2 + k - 1)))
            ratio = max(float(np.einsum("k,k,k", weights, laguerre, np.exp(-s))), 0.25 / n)
    return g


def _listed_pairs(sample: Sample) -> tuple[Floats, Floats, float]:
    """The differences (q, K) between all rows of a subsample, their weights, and the subsample's effective size."""
    sample = representative(sample, np.ones(sample.dimension), math.isqrt(2 * _TABLE_VALUES // sample.dimension))
    assert sample.weights is not None
    first, second = np.triu_indices(sample.rows)
    shares = sample.weights / sample.total
    weights = shares[first] * shares[second] * (1 + (first != second))
    return sample.columns.take(first, axis=1) - sample.columns.take(second, axis=1), weights, sample.effective_size


def _power(sample: Sample, width: float, offset: float, shape: list[int]) -> Floats:
    counts = np.zeros(shape)
    for start in range(0, sample.rows, _TABLE_VALUES):
        rows = slice(start, start + _TABLE_VALUES)
        cells = np.floor(np.clip(sample.columns[:, rows] * (1 / width) + offset, -1e15, 1e15)).astype(np.intp)
        slots = np.ravel_multi_index(tuple(cells % np.array(shape)[:, None]), shape)
        counts += np.bincount(slots, None if sample.weights is None else sample.weights[rows], counts.size).reshape(
            shape
        )
    transform = np.fft.rfftn(counts / sample.total)
    return transform.real**2 + transform.imag**2


def _binned_pairs(sample: Sample) -> tuple[Floats, Floats, float]:
    """The same from the autocorrelation of a histogram. Its axes wrap round, so that far points cost no cells."""
    # Of the rows themselves, if they are a subsample.
    q, n = (
        sample.dimension,
        Sample(sample.columns, sample.low, sample.high, sample.weights, sample.is_counts).effective_size,
    )
    _, per_bandwidth, most, longest = _BINNING[q]
    width = normal_factor(n, q) / per_bandwidth
    shape = [min(fast_length(int(min(span / width, most)) + longest + 2), most) for span in sample.high - sample.low]
    power = (binned_power if is_grainy(sample) else _power)(sample, width, 1 / np.pi, shape)
    products = np.fft.irfftn(power, shape, range(q))
    reaches = [int(min(longest, span / width + 1)) for span in sample.high - sample.low]
    lags = np.indices([2 * reach + 1 for reach in reaches]).reshape(q, -1) - np.array(reaches)[:, None]
    lags = lags[:, lags.shape[1] // 2 :]  # Lag zero, and one of each opposite pair.
    lags = lags[:, np.einsum("ik,ik->k", lags, lags) <= longest**2]
    weights = 2 * products[tuple(lags)]
    weights[0] /= 2
    return lags * width, weights, n
