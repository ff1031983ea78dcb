"""The automatic regression on one predictor: a local polynomial whose bandwidth varies along it.

It is fitted to the condensed rows, at knots under half a bandwidth apart, and a cubic spline joins those. Places and
widths are counted in the cells of the lattice, and responses are standardised.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from parzen._kernels.continuous import Kernel
from parzen._prediction.condensing import CellSums, Lattice, condensed
from parzen._prediction.double_smoothing import choose
from parzen._prediction.polynomials import (
    MOST_LOADINGS,
    centre_and_unit,
    corrected_degree,
    equivalent_scale,
    left_out_variances,
    solve_normal_equations,
)
from parzen._sample import Floats, Sample
from parzen._threads import cached_property

_KNOT_SPACING = 0.4  # In bandwidths,
_FEWEST_KNOTS = 24  # and however wide those are, the polynomial varies across the rows.
_FINEST = 0.25  # In cells, which show nothing finer.
_GROWTH = 0.1  # Of the bandwidth beyond the lattice, for each unit of distance from it.
_WIDENING = 1.05, 1.5  # The least and the most of one step.
_LEAST_SPREAD = 1e-4  # The variance of the rows in a kernel, in squared scales, under which they fix no slope.
_FAINTEST = 1e-12  # Of a kernel's peak.
_WIDEST_FOR_LIMITS = 0.7  # Times the spread and n^(-1/5). Straight lines then keep their level.
_VALUES_AT_ONCE = 1 << 16


class _Fits(NamedTuple):
    """Local polynomials in u = (row - target) / scale, at m targets.

    Attributes
    ----------
    coefficients : (terms, m)
    levers : (terms, m) the polynomial that, times a row's weight and kernel, is that row's part in the value
    spreads : (m,) the variance of u among the weighted rows
    """

    coefficients: Floats
    levers: Floats
    spreads: Floats


@dataclass(frozen=True, eq=False)
class AutomaticCurve:
    """The fit of the sample's second column to its first.

    Attributes
    ----------
    scales : (1,) the best single scale of the kernel, in the predictor's units
    node_scales : the scale at each node of the lattice, before any widening where rows are few
    rows : (3, k) the rising places, the weights and the responses of the condensed rows
    """

    sample: Sample
    kernel: Kernel
    scales: Floats
    degree: int
    lattice: Lattice
    node_scales: Floats
    rows: Floats
    widens = True

    @classmethod
    def of(cls, sample: Sample, kernel: Kernel, degree: int, adjust: float) -> AutomaticCurve:
        stretch = adjust * equivalent_scale(kernel)
        responses = _responses(sample)
        sums, widths = choose(sample, responses, degree, adjust)
        scales = np.array([widths.overall * stretch * sums.lattice.width])
        points = condensed(sample, responses, sums)
        return cls(sample, kernel, scales, degree, sums.lattice, widths.at_nodes * stretch, points)

    @classmethod
    def restored(
        cls, sample: Sample, kernel: Kernel, scales: Floats, degree: int, lattice: Lattice, node_scales: Floats
    ) -> AutomaticCurve:
        responses = _responses(sample)
        rows = condensed(sample, responses, CellSums.of(sample, responses, lattice))
        return cls(sample, kernel, scales, degree, lattice, node_scales, rows)

    def stretched(self, factor: float) -> AutomaticCurve:
        return replace(self, scales=factor * self.scales, node_scales=factor * self.node_scales)

    @property
    def _deviation(self) -> float:
        return math.sqrt(self.kernel.second_moment)

    # Local fits

    def _windows(self, places: Floats, scales: Floats) -> Iterator[tuple[slice, slice, Floats, Floats]]:
        """Runs of rising places, each with the points that it reaches, and u and the kernel between the two."""
        x = self.rows[0]
        reaches = scales * self.kernel.density.reach(_FAINTEST)
        firsts, lasts = x.searchsorted([places - reaches, places + reaches])
        start = 0
        while start < len(places):
            most = slice(start, start + _VALUES_AT_ONCE // max(lasts[start] - firsts[start], 1) + 1)
            lows, highs = np.minimum.accumulate(firsts[most]), np.maximum.accumulate(lasts[most])
            count = int(np.count_nonzero((highs - lows) * np.arange(len(lows)) <= _VALUES_AT_ONCE))
            run, near = slice(start, start + count), slice(lows[count - 1], highs[count - 1])
            u = x[near] - places[run, None]
            u /= scales[run, None]
            yield run, near, u, self.kernel.density(u.clip(-30, 30, out=u))
            start += count

    def _fits(self, places: Floats, scales: Floats, degree: int) -> _Fits:
        _, weights, responses = self.rows
        columns = np.column_stack([weights, weights * responses])
        moments = np.empty((max(2 * degree, 2) + 1, len(places), 2))
        for run, near, u, terms in self._windows(places, scales):
            for moment in moments:
                moment[run] = terms @ columns[near]
                terms *= u
        totals = np.maximum(moments[0, :, 0], 1e-100)
        moments /= totals[:, None]
        moments[0, :, 0] = 1
        powers = np.arange(degree + 1)
        right = np.zeros((degree + 1, 2, len(places)))
        right[:, 0] = moments[: degree + 1, :, 1]
        right[0, 1] = 1 / totals
        solutions = solve_normal_equations(moments[powers[:, None] + powers, None, :, 0], right)[0]
        return _Fits(solutions[:, 0], solutions[:, 1], moments[2, :, 0] - moments[1, :, 0] ** 2)

    def _chosen_scales(self, places: Floats) -> Floats:
        growth = np.abs(places - places.clip(0, self.lattice.cells)) * (_GROWTH / self._deviation)
        return np.interp(places, np.arange(len(self.node_scales)), self.node_scales) + growth

    def _reaching_scales(self, places: Floats) -> Floats:
        """Those, but with the nearest row within a bandwidth."""
        x = self.rows[0]
        after = x.searchsorted(places).clip(1, len(x) - 1)
        distances = np.minimum(np.abs(places - x[after - 1]), np.abs(x[after] - places))
        return np.maximum(self._chosen_scales(places), distances / self._deviation)

    def _steadied(self, places: Floats) -> tuple[Floats, _Fits]:
        """The scales and fits at rising places, widened until they are steady (compare Seifert and Gasser 1996)."""
        scales = self._reaching_scales(places)
        fits = self._fits(places, scales, self.degree)
        x = self.rows[0]
        widest = 2 * np.maximum(x[-1] - places, places - x[0])
        row = self.kernel.density.peak * self.sample.total / self.sample.effective_size
        while True:
            # Above a leverage of 1, one row at the place would be surer than the fit.
            thinness = np.maximum(row * fits.levers[0], _LEAST_SPREAD / np.maximum(fits.spreads, 1e-100))
            thin = np.flatnonzero((thinness > _WIDENING[0]) & (scales < widest))
            if not thin.size:
                return scales, fits
            scales[thin] *= np.minimum(thinness[thin], _WIDENING[1])
            for whole, part in zip(fits, self._fits(places[thin], scales[thin], self.degree), strict=True):
                whole[..., thin] = part

    # From the knots to any place

    @cached_property
    def _knots(self) -> Floats:
        """From the first row to the last."""
        low, high = self.lattice.places(np.array([self.sample.low[0], self.sample.high[0]]))
        cells = self.lattice.cells
        steps = np.expm1(np.arange(_GROWTH, math.log1p(max(-low, high - cells, 0)), _GROWTH))
        nodes = np.concatenate([-steps[::-1], np.arange(cells + 1), cells + steps])
        nodes = np.concatenate([[low], nodes[(nodes > low) & (nodes < high)], [high]])
        spacings = self._reaching_scales((nodes[1:] + nodes[:-1]) / 2) * (self._deviation * _KNOT_SPACING)
        counts = np.append(
            0, ((nodes[1:] - nodes[:-1]) / spacings.clip(_FINEST, (high - low) / _FEWEST_KNOTS)).cumsum()
        )
        return np.interp(np.linspace(0, counts[-1], math.ceil(counts[-1]) + 1), counts, nodes)

    @cached_property
    def _at_knots(self) -> tuple[Floats, _Fits]:
        return self._steadied(self._knots)

    @cached_property
    def _splines(self) -> dict[str, Callable[[Floats], Floats]]:
        return {}

    def _anywhere(self, name: str, answer: Callable[[Floats, Floats, _Fits], Floats], points: Floats) -> Floats:
        """The (..., m) answer for some places, scales and their fits: by a spline among the rows, and itself beyond."""
        knots = self._knots
        if name not in self._splines:
            self._splines[name] = make_interp_spline(knots, answer(knots, *self._at_knots), axis=-1, check_finite=False)
        places = self.lattice.places(points[0])
        found = self._splines[name](places)
        if (beyond := np.flatnonzero((places < knots[0]) | (places > knots[-1]))).size:
            beyond = beyond[places[beyond].argsort()]
            outer = places[beyond]
            found[..., beyond] = answer(outer, *self._steadied(outer))
        return found

    def scales_at(self, points: Floats) -> Floats:
        return np.exp(self._anywhere("scales", lambda _, scales, __: np.log(scales), points))[None] * self.lattice.width

    def _bridged(self, places: Floats, _: Floats, fits: _Fits) -> Floats:
        """The values, but a straight line across each gap, where trends from either side would overshoot."""
        values = fits.coefficients[0]
        if places is not self._knots:
            return values
        is_held = self._reaching_scales(places) == self._chosen_scales(places)
        is_held[[0, -1]] = True
        return np.interp(places, places[is_held], values[is_held])

    def _standard_values(self, points: Floats) -> Floats:
        return self._anywhere("values", self._bridged, points)

    def values(self, points: Floats) -> Floats:
        centre, unit = centre_and_unit(self.sample)
        return centre + unit * self._standard_values(points)

    def derivatives(self, points: Floats, order: int) -> Floats:
        """The local polynomial's slope or curvature, for an order up to the degree."""
        found = self._anywhere(
            f"order {order}", lambda _, scales, fits: fits.coefficients[order] / scales**order, points
        )
        return found * (math.factorial(order) * centre_and_unit(self.sample)[1] / self.lattice.width**order)

    # Uncertainty

    @cached_property
    def _squares(self) -> Floats:
        """The squared weights, and the variances of the weighted responses, of the rows nearest each point."""
        sample = self.sample
        places = self.lattice.places(sample.columns[0])
        fitted = self._standard_values(sample.columns)
        leverages = np.interp(places, self._knots, self._at_knots[1].levers[0]) * self.kernel.density.peak
        variances = left_out_variances(sample, _responses(sample), fitted, leverages)
        x = self.rows[0]
        nearest = ((x[1:] + x[:-1]) / 2).searchsorted(places)
        return np.column_stack([np.bincount(nearest, w, len(x)) for w in (sample.squared_weights().weights, variances)])

    @cached_property
    def for_limits(self) -> AutomaticCurve:
        """The fit that ``uncertainty`` and ``loadings`` are to be asked of, which has no very wide bandwidths.

        A nearly straight curve gets a narrow bandwidth just when its noise looks like a bend. Limits would fail then,
        as well as whenever those at the wide bandwidth do.
        """
        x, weights, _ = self.rows[:, (self.rows[0] >= 0) & (self.rows[0] <= self.lattice.cells)]
        spread = math.sqrt(np.cov(x, aweights=weights, ddof=0))
        widest = max(_WIDEST_FOR_LIMITS * spread * self.sample.effective_size**-0.2, _FINEST) / self._deviation
        return replace(self, node_scales=np.minimum(self.node_scales, widest))

    def _corrected(self, places: Floats, scales: Floats) -> tuple[Floats, Iterator[tuple[slice, slice, Floats]]]:
        """The fit less its estimated bias, and the part in it of a unit of weight at each point."""
        fits = self._fits(places, scales, corrected_degree(self.degree))
        parts = (
            (run, near, kernels * np.polynomial.polynomial.polyval(u, fits.levers[:, run, None], tensor=False))
            for run, near, u, kernels in self._windows(places, scales)
        )
        return fits.coefficients[0], parts

    def _sandwich(self, places: Floats, scales: Floats, _: _Fits) -> Floats:
        estimates, parts = self._corrected(places, scales)
        forms = np.vstack([np.square(part) @ self._squares[near] for _, near, part in parts])
        log_squares, log_variances = np.log(forms.T + 1e-300)
        # Bias is as large as the error at the chosen scale, and in a gap it grows as the square of the scale.
        log_variances += 4 * np.log(self._reaching_scales(places) / self._chosen_scales(places))
        return np.array([estimates, log_squares, log_variances])

    def uncertainty(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The corrected estimate, its sandwich standard error, and how many rows' worth of weight it rests on."""
        centre, unit = centre_and_unit(self.sample)
        estimates, log_squares, log_variances = self._anywhere("sandwich", self._sandwich, points)
        return centre + unit * estimates, unit * np.exp(log_variances / 2), np.exp(-log_squares)

    def loadings(self, points: Floats) -> Floats | None:
        """How the corrected estimate at points that are apart depends on independent noises; None if too many."""
        places = np.sort(self.lattice.places(points[0]))
        knots = self._knots
        ranks = np.interp(places, knots, np.arange(len(knots))) + np.arcsinh(places - places.clip(knots[0], knots[-1]))
        places = places[np.unique(np.round(2 * ranks), return_index=True)[1]]  # Two to a knot.
        if len(places) * len(self._squares) > MOST_LOADINGS:
            return None
        found = np.zeros((len(places), len(self._squares)))
        for run, near, part in self._corrected(places, self._steadied(places)[0])[1]:
            found[run, near] = part
        return found * np.sqrt(self._squares[:, 1] / self._squares[:, 1].max())


def _responses(sample: Sample) -> Floats:
    centre, unit = centre_and_unit(sample)
    responses = sample.columns[1] - centre
    responses /= unit
    return responses
