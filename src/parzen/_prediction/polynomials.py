"""Local polynomial regression (Fan and Gijbels 1996), from the local moments that one kernel sum gives."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from parzen._kernels.continuous import Kernel
from parzen._kernels.products import product
from parzen._sample import Floats, Sample
from parzen._sums import binning
from parzen._sums.factors import Factor
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import Moments, Sources
from parzen._threads import cached_property

MOST_MOMENTS = 2000
"""The limit on the outputs of a sum, which grow with the degree and the predictors."""

_SUM_SHARE = 1e-4  # Of rtol, for the sums. Where solving magnifies their errors by more, they are redone exactly.
_SINGULAR = 1e-11  # A term is dropped where the lower ones explain all but this share of it.
_VALUES_AT_ONCE = 1 << 22
_UNSURE_LEVERAGE = 0.01  # A row with (1 - leverage)² under this says less about its noise than the others do.
_CELL = 0.3  # In bandwidths: rows this near share one draw of a band's noise.
_SEPARATE_FITS = 10_000  # Up to so many rows, each has a fit of its own to find its residual.
_FEWEST_CELLS = 24  # Along a predictor. However wide the kernel, the polynomial varies across the rows.
_HIGH_LEVERAGE = 1.0, 2.0  # Where widening starts, since one row there would be surer, and where it is complete.
MOST_LOADINGS = 1 << 23


def powers_up_to(degree: int, columns: int) -> np.ndarray:
    """The powers of each monomial, shaped (terms, columns), from the constant up."""
    choices = (itertools.combinations_with_replacement(range(columns), k) for k in range(degree + 1))
    return np.array([np.bincount(np.array(choice, int), minlength=columns) for choice in itertools.chain(*choices)])


def monomials(values: Floats, powers: np.ndarray) -> Floats:
    """Those of (q, ...) values, shaped (terms, ...)."""
    return np.array([math.prod(row**k for row, k in zip(values, term, strict=True)) for term in powers.tolist()])


def solve_normal_equations(grams: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Solve (t, t, ...) systems for (t, ...) right sides by elimination, and give each one's least relative pivot.

    A term that the earlier ones explain gets the coefficient 0, so a fit to too few rows falls back to a lower degree.
    """
    terms = len(grams)
    sizes = np.array([grams[j, j] for j in range(terms)])
    grams = grams.copy()
    right = right.copy()
    inverses = np.empty(sizes.shape)
    least = np.ones(sizes.shape[1:])
    for j in range(terms):
        pivot = grams[j, j]
        least = np.minimum(least, pivot / np.maximum(sizes[j], 1e-300))
        inverses[j] = 1 / np.where(pivot > _SINGULAR * np.abs(sizes[j]) + 1e-290, pivot, np.inf)
        multiples = grams[j + 1 :, j] * inverses[j]
        grams[j + 1 :, j + 1 :] -= multiples[:, None] * grams[j, j + 1 :]
        right[j + 1 :] -= multiples * right[j]
    for j in reversed(range(terms)):
        right[j] = (right[j] - (grams[j, j + 1 :] * right[j + 1 :]).sum(axis=0)) * inverses[j]
    return right, least


def equivalent_scale(kernel: Kernel) -> float:
    """The scale at which it smooths as a Gaussian of bandwidth 1 does (Marron and Nolan 1988)."""
    return (2 * math.sqrt(math.pi) * kernel.roughness / kernel.second_moment**2) ** 0.2


def corrected_degree(degree: int) -> int:
    """The next even one, whose fit is this one's less its estimated bias (Calonico et al. 2018)."""
    return degree // 2 * 2 + 2


def centre_and_unit(sample: Sample) -> tuple[float, float]:
    """What standardises the last column, so that an offset costs no digits and squares cannot overflow."""
    values = np.sort(sample.columns[-1, :: sample.rows // 256 + 1])
    centre = values.item(len(values) // 2)
    return centre, max(sample.high.item(-1) - centre, centre - sample.low.item(-1)) or 1.0


def left_out_variances(sample: Sample, responses: Floats, fitted: Floats, leverages: Floats) -> Floats:
    """The variance of each row's weighted response, from its leave-one-out residual (HC3).

    The leverages are those of a unit of weight.
    """
    weights = np.ones(sample.rows) if sample.weights is None else sample.weights
    own_weights = 1.0 if sample.is_counts else weights
    remainders = np.square(1 - (own_weights * leverages).clip(0, 1))
    squares = np.square(responses - fitted)
    prior = _UNSURE_LEVERAGE * (1 - remainders)
    freedom = weights @ remainders
    is_interpolated = freedom < weights.min()
    pooled = responses.var() if is_interpolated else weights @ squares / freedom
    return weights * own_weights * (squares + prior * pooled) / (remainders + prior) + 1e-200


class LocalFits(NamedTuple):
    """The weighted least squares at m targets, in u = (target - row) / scale.

    Attributes
    ----------
    coefficients : (terms, m), which are NaN where no row has weight
    levers : (terms, m) the polynomial that, times a row's weight and kernel over exp(shift), is its part in the value
    """

    coefficients: Floats
    levers: Floats
    shifts: Floats


@dataclass(frozen=True, eq=False)
class LocalPolynomial:
    """The fit of the sample's last column to the others. ``scales`` stretch the kernel's textbook form.

    If it ``widens``, then where a row would have a high leverage it passes smoothly to the fit at twice the scales, and
    so on. That keeps it steady in gaps and thin tails (compare Seifert and Gasser 1996).
    """

    sample: Sample
    kernel: Kernel
    scales: Floats
    degree: int
    rtol: float
    widens: bool

    def stretched(self, factor: float) -> LocalPolynomial:
        return replace(self, scales=factor * self.scales)

    @property
    def _weights(self) -> Floats:
        return np.ones(self.sample.rows) if self.sample.weights is None else self.sample.weights

    @cached_property
    def _predictors(self) -> Sample:
        sample = self.sample
        return Sample(sample.columns[:-1], sample.low[:-1], sample.high[:-1], None, False, sample.workers)

    @cached_property
    def _centre_and_unit(self) -> tuple[float, float]:
        return centre_and_unit(self.sample)

    @property
    def _responses(self) -> Floats:
        centre, unit = self._centre_and_unit
        return (self.sample.columns[-1] - centre) / unit

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self._predictors, np.array([self._weights, self._weights * self._responses]))

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The powers of the moments, and the moment that is the product of each two of the polynomial's terms."""
        powers = powers_up_to(2 * self.degree, len(self.scales))
        numbers = {tuple(term): k for k, term in enumerate(powers)}
        own = powers[powers.sum(axis=1) <= self.degree]
        return powers, np.array([[numbers[tuple(a + b)] for b in own] for a in own])

    def _moments(self, sources: Sources, factors: list[Factor], points: Floats, rtol: float) -> tuple[Floats, Floats]:
        """The sums, shaped (moments, k, m), over the exponential of a shift for each target; and that shift."""
        sums = kernel_sum(sources, factors, points, rtol=rtol, moments=Moments(self._terms[0]) if self.degree else None)
        shape = (len(self._terms[0]), len(sources.magnitudes), points.shape[1])
        totals = sums.totals.reshape(shape)
        shifts = np.zeros(shape) if sums.shifts is None else sums.shifts.reshape(shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            common = shifts[0, 0] + np.log(totals[0, 0])
            return np.sign(totals) * np.exp(np.log(np.abs(totals)) + shifts - common), common

    def _solved(self, points: Floats, scales: Floats, rtol: float) -> LocalFits:
        factors = [Factor(self.kernel.density, scale) for scale in scales.tolist()]
        moments, shifts = self._moments(self._sources, factors, points, rtol * _SUM_SHARE)
        pairs = self._terms[1]
        right = np.zeros((len(pairs), 2, points.shape[1]))
        right[:, 0] = moments[: len(pairs), 1]
        right[0, 1] = 1
        solutions, pivots = solve_normal_equations(moments[pairs, :1], right)
        fits = LocalFits(solutions[:, 0], solutions[:, 1], shifts)
        if rtol and (unsure := np.flatnonzero(pivots[0] < math.sqrt(_SUM_SHARE))).size:
            for whole, part in zip(fits, self._solved(points[:, unsure], scales, 0.0), strict=True):
                whole[..., unsure] = part
        return fits

    def _local_fits(self, points: Floats, scales: Floats) -> LocalFits:
        step = _VALUES_AT_ONCE // (self._terms[1].size + 2 * len(self._terms[0])) + 1
        starts = range(0, max(points.shape[1], 1), step)
        parts = [self._solved(points[:, start : start + step], scales, self.rtol) for start in starts]
        return LocalFits(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def _leverages(self, fits: LocalFits) -> Floats:
        """The part in the value that a row of unit weight would have, if it lay at the target."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.kernel.density(np.zeros(1)) ** len(self.scales) * fits.levers[0] * np.exp(-fits.shifts)

    def _steadied(
        self, answer: Callable[[Floats, Floats, LocalFits], Floats], points: Floats, scales: Floats
    ) -> Floats:
        """The answer for some points, scales and their fits, shaped (..., m), widened where that is needed."""
        fits = self._local_fits(points, scales)
        found = answer(points, scales, fits)
        if not self.widens or (scales > 2 * (self._predictors.high - self._predictors.low)).all():
            return found
        leverages = np.nan_to_num(self._leverages(fits) * (self.sample.total / self.sample.effective_size), nan=1.0)
        shares = np.interp(leverages, _HIGH_LEVERAGE, (0, 1))
        if (thin := np.flatnonzero((shares > 0) & ~np.isnan(points).any(axis=0))).size:
            own = np.where(shares[thin] < 1, found[..., thin], 0)
            found[..., thin] = own + shares[thin] * (self._steadied(answer, points[:, thin], 2 * scales) - own)
        return found

    def scales_at(self, points: Floats) -> Floats:
        """Shaped (q, m). Where two fits are blended, so are their scales."""
        return self._steadied(lambda at, scales, _: scales[:, None] + 0 * at, points, self.scales)

    def values(self, points: Floats) -> Floats:
        centre, unit = self._centre_and_unit
        return centre + unit * self._steadied(lambda _, __, fits: fits.coefficients[0], points, self.scales)

    def derivatives(self, points: Floats, order: int) -> Floats:
        """The local polynomial's gradient (m, q) or Hessian (m, q, q), for an order up to the degree."""
        linear = slice(1, len(self.scales) + 1)

        def derivative(_: Floats, scales: Floats, fits: LocalFits) -> Floats:
            if order == 1:
                return -fits.coefficients[linear] / scales[:, None]
            factors = (1 + np.eye(len(scales))) / scales / scales[:, None]
            return fits.coefficients[self._terms[1][linear, linear]] * factors[..., None]

        return np.moveaxis(self._steadied(derivative, points, self.scales), -1, 0) * self._centre_and_unit[1]

    @cached_property
    def corrected(self) -> LocalPolynomial:
        return replace(self, degree=corrected_degree(self.degree))

    @cached_property
    def noise_variances(self) -> Floats:
        """Each row's. Among many rows, those in one small cell share the polynomial of one of them."""
        rows = self._predictors.columns
        labels = chosen = np.arange(self.sample.rows)
        if self.sample.rows > _SEPARATE_FITS:
            labels, count = binning.cells(rows, self._cell_widths)
            chosen = binning.members(labels, count)
        fits = replace(self, rtol=max(self.rtol, 0.01))._local_fits(rows[:, chosen], self.scales)
        gaps = (rows[:, chosen[labels]] - rows) / self.scales[:, None]
        terms = zip(fits.coefficients, self._terms[0], strict=False)
        fitted = np.zeros(self.sample.rows)
        for coefficients, powers in terms:
            fitted += coefficients[labels] * monomials(gaps, powers[None])[0]
        return left_out_variances(self.sample, self._responses, fitted, self._leverages(fits)[labels])

    @property
    def _cell_widths(self) -> Floats:
        spans = (self._predictors.high - self._predictors.low + 1e-9 * self.scales) / _FEWEST_CELLS
        return np.minimum(_CELL * self.scales * math.sqrt(self.kernel.second_moment), spans)

    @cached_property
    def _squared_sources(self) -> Sources:
        squared = self.sample.squared_weights().weights
        squared = np.ones(self.sample.rows) if squared is None else squared
        return Sources(self._predictors, np.array([squared, self.noise_variances]))

    def uncertainty(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The corrected estimate, its sandwich standard error, and how many rows' worth of weight it rests on."""
        centre, unit = self._centre_and_unit
        estimates, errors, sizes = self._steadied(self._sandwich, points, self.scales)
        return centre + unit * estimates, unit * errors, sizes

    def _sandwich(self, points: Floats, scales: Floats, _: LocalFits) -> Floats:
        fits = self.corrected._local_fits(points, scales)
        profile, stretch = product(self.kernel.density, (1.0, 1.0), (1.0,))
        factors = [Factor(profile, scale * stretch) for scale in scales.tolist()]
        moments, shifts = self.corrected._moments(self._squared_sources, factors, points, self.rtol * _SUM_SHARE)
        powers, pairs = self.corrected._terms
        moments *= stretch ** powers.sum(axis=1)[:, None, None]
        forms = np.einsum("am,abkm,bm->km", fits.levers, moments[pairs], fits.levers)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            squares, variances = np.abs(forms) * np.exp(shifts - 2 * fits.shifts)
            return np.array([fits.coefficients[0], np.sqrt(variances), 1 / squares])

    def loadings(self, points: Floats) -> Floats | None:
        """How the corrected estimate at points that are apart depends on independent noises; None if too many."""
        widths = self._cell_widths
        points = points[:, binning.members(*binning.cells(points, widths / 2))]
        rows, variances = binning.merged(self._predictors.columns, self.noise_variances, widths)
        powers, pairs = self.corrected._terms
        if len(pairs) * points.shape[1] * len(variances) > MOST_LOADINGS:
            return None
        gaps = ((points[:, :, None] - rows[:, None]) / self.scales[:, None, None]).clip(-1e6, 1e6)
        levers = self.corrected._local_fits(points, self.scales).levers
        polynomials = np.einsum("am,amn->mn", levers, monomials(gaps, powers[: len(pairs)]))
        return polynomials * self.kernel.density(gaps, 1.0).prod(axis=0) * np.sqrt(variances / variances.max())
