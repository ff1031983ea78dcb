"""The adaptive estimate of several columns: a bandwidth for each observation, wider where the data are sparse."""

from __future__ import annotations

import numpy as np

from parzen._math.adaptive.edges import image_ratio, window_slope
from parzen._math.adaptive.layer import Layer
from parzen._math.sample import Floats, Sample

_PILOT = 2.5  # The pilot's bandwidth, as a multiple of the fixed one.
_POWER = 0.45  # Just under Abramson's 1/2, whose wide kernels bias the centre of a large sample.
_ANCHOR_LEVEL, _ANCHOR_FACTOR = 0.75, 1.05  # At this quantile of the pilot, the bandwidth has this factor.
_FIRST_RUNG, _LAST_RUNG = -1, 6  # A layer's variance is 2**rung times the fixed kernel's.
_REACH = 3.5  # Standard deviations beyond which an image's kernel adds nothing that matters.
_MOST_IMAGE_VALUES = 1 << 26


def adapt_points(
    sample: Sample, bandwidth: Floats, low: Floats, high: Floats, periodic: tuple[bool, ...]
) -> list[Layer]:
    """Layers for a sample of several columns. Their weights are in proportion only."""
    counts = np.ones(sample.rows) if sample.weights is None else sample.weights * (sample.effective_size / sample.total)
    pilot_width = _PILOT * bandwidth
    wrapped = _Images(sample.columns, counts, pilot_width[:, None] * np.ones(sample.rows))
    for column in np.flatnonzero(periodic):
        period = high[column] - low[column]
        values = sample.columns[column]
        wrapped.add(
            column, [(values + period, values - low[column], 1.0), (values - period, high[column] - values, 1.0)]
        )

    def window_sums(weights: Floats, at: Floats) -> Floats:
        return _gaussian_sums(Sample.of(wrapped.centres, weights, workers=sample.workers), pilot_width, at)

    pilot = window_sums(wrapped.weights, sample.columns)
    mirrors: dict[int, list[tuple[Floats, Floats, Floats | float]]] = {}
    for column in np.flatnonzero(~np.array(periodic)):
        bounds = [bound for bound in (low[column], high[column]) if np.isfinite(bound)]
        if not bounds:
            continue
        from scipy.special import ndtr

        values, width = sample.columns[column], pilot_width[column]
        pilot /= ndtr((high[column] - values) / width) - ndtr((low[column] - values) / width)
        for bound in bounds:
            distance = np.abs(values - bound)
            near = distance < _REACH * 2 ** (_LAST_RUNG / 2) * bandwidth[column]
            feet = sample.columns[:, near]
            feet[column] = bound
            count = window_sums(wrapped.weights, feet) + 1e-9
            moment = window_sums(wrapped.weights * (distance[wrapped.rows] / width + 1), feet)  # Weights stay positive.
            ratio = np.zeros(sample.rows)
            ratio[near] = image_ratio(*window_slope(moment / count - 1, count), distance[near] / width)
            mirrors.setdefault(column, []).append((2 * bound - values, distance, ratio))

    variances = _variances(pilot, counts)
    images = _Images(sample.columns, counts, bandwidth[:, None] * np.sqrt(variances))
    for column, copies in mirrors.items():
        images.add(column, copies)
    return _ladder(images.centres, images.weights, variances[images.rows])


def _gaussian_sums(sample: Sample, bandwidth: Floats, at: Floats) -> Floats:
    """Σ w·exp(−|x − centre|² / 2), in units of ``bandwidth``, at each column x of ``at``."""
    out = np.zeros(at.shape[1])
    for start in range(0, len(out), 64):
        gaps = (at[:, start : start + 64, None] - sample.columns[:, None]) / bandwidth[:, None, None]
        out[start : start + 64] = np.exp(-0.5 * (gaps * gaps).sum(axis=0)) @ sample.weights
    return out


def _variances(pilot: Floats, counts: Floats) -> Floats:
    """Each kernel's variance, as a multiple of the fixed kernel's."""
    votes = counts * (pilot < pilot.max() * (1 - 1e-9))  # A point mass does not set the scale for the other rows.
    anchor = np.quantile(pilot, _ANCHOR_LEVEL, weights=votes, method="inverted_cdf") if votes.any() else pilot.max()
    variances = _ANCHOR_FACTOR**2 * (anchor / (pilot + 1e-300)) ** (2 * _POWER)
    return variances.clip(2.0**_FIRST_RUNG, 2.0**_LAST_RUNG)


def _ladder(centres: Floats, weights: Floats, variances: Floats) -> list[Layer]:
    """Share each kernel between the layers either side of it, keeping its variance.

    Rounding to the nearest layer instead would leave ridges in the estimate where one layer gives way to the next.
    """
    rungs = np.floor(np.log2(variances))
    upper = variances / 2**rungs - 1
    layers = []
    for rung in range(_FIRST_RUNG, _LAST_RUNG + 1):
        shares = weights * ((rungs == rung) * (1 - upper) + (rungs == rung - 1) * upper)
        members = np.flatnonzero(shares > 1e-300)
        if len(members):
            layers.append(Layer(centres.take(members, axis=1), shares[members], 2 ** (rung / 2)))
    return layers


class _Images:
    """Observations, and those of their images outside the domain whose kernels, of (q, n) ``widths``, reach into it."""

    def __init__(self, columns: Floats, weights: Floats, widths: Floats) -> None:
        self.centres, self.weights, self.rows = columns, weights, np.arange(len(weights))
        self._widths = widths
        self._outside = np.zeros(len(weights))  # Squared distance from the domain, in widths.

    def add(self, column: int, copies: list[tuple[Floats, Floats, Floats | float]]) -> None:
        """Copy all the centres so far. A copy gives each row's new value, distance from the domain and weight ratio."""
        parts = [(self.centres, self.weights, self.rows, self._outside)]
        for values, distance, ratio in copies:
            outside = self._outside + np.minimum(distance / self._widths[column], _REACH)[self.rows] ** 2
            weights = self.weights * np.broadcast_to(ratio, values.shape)[self.rows]
            chosen = np.flatnonzero((outside < _REACH**2) & (weights > 0))
            images = sum(len(part[1]) for part in parts) + len(chosen) - len(values)
            if images * len(self.centres) > max(_MOST_IMAGE_VALUES, 3 * self._widths.size):
                raise ValueError(
                    f"adaptive=True needs over {images:,} images of the {len(values):,} rows for this many bounded or "
                    "periodic columns; give bounds or periods for fewer columns, or use adaptive=False"
                )
            centres = self.centres[:, chosen]
            centres[column] = values[self.rows[chosen]]
            parts.append((centres, weights[chosen], self.rows[chosen], outside[chosen]))
        self.centres, self.weights, self.rows, self._outside = (np.hstack(field) for field in zip(*parts, strict=True))
