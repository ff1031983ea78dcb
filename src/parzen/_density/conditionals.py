"""The exact conditionals of one column at many points at once, as ratios of kernel sums."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from parzen._blas import one_blas_thread
from parzen._density import slicing
from parzen._density.mixture import Mixture
from parzen._kernels.continuous import Kernel
from parzen._kernels.products import product
from parzen._sample import Floats, Sample
from parzen._sums.factors import Factor, ImageSum, Integral
from parzen._sums.kernel_sum import kernel_sum
from parzen._sums.problem import Sources
from parzen._threads import cached_property

_MOST_STEPS = 200
_SIZE_RTOL = 1e-3
_MOMENT_SHARE = 1e-3  # Of rtol, since a variance is a difference of sums.
_LOGISTIC_SCALE = math.sqrt(3) / math.pi  # At a variance of 1. Its quantiles are the first guesses.
_REACH = 8.0  # In scales: the Gaussian's tail beyond is under 1e-15,
_LEGENDRE_NODES = 40  # and so many nodes integrate the rest to 1e-12.
_FAINTEST_IMAGE = 1e-15


def effective_sizes(mixture: Mixture, sample: Sample, known: list[int], points: Floats) -> Floats:
    """Kish's size of the rows, weighted by their kernels at (k, m) values of the known columns. Bounds are ignored."""
    rows = sample.select(known)
    root = None if mixture.root is None else slicing.regression(mixture.root, [], known)[2].copy()

    def log_sums(power: int, weighted: Sample) -> Floats:
        factors = []
        for j in known:
            profile, unit = product(mixture.densities[j], (1.0,) * power, (1.0,))
            scale = mixture.scales.item(j) if root is None and j not in mixture.discrete else 1.0
            geometry = mixture.geometry_of(j) if mixture.domains[j].periodic else None
            factors.append(Factor(profile, scale * unit, geometry, None, j in mixture.discrete))
        return kernel_sum(Sources(weighted), factors, points, rtol=_SIZE_RTOL, cholesky=root).logs()

    with np.errstate(invalid="ignore"):
        return np.exp(np.nan_to_num(2 * log_sums(1, rows) - log_sums(2, rows.squared_weights()), nan=0.0))


def has_ratios(mixture: Mixture, target: int, is_log: bool) -> bool:
    """Whether the target's conditionals are the rows' own kernels reweighted, with moments that are at hand."""
    if len(mixture.components) > 1 or mixture.components[0].factor != 1 or target in mixture.discrete:
        return False
    is_gaussian = mixture.densities[target].is_gaussian
    if target in mixture.bounded:
        return is_gaussian and mixture.root is None and not mixture.domains[target].periodic
    return is_gaussian or not is_log


def ratios_of(mixture: Mixture, points: Floats) -> Ratios:
    """For a mixture whose last column ``has_ratios``."""
    return (Ratios if mixture.domains[-1].is_whole_line else BoundedRatios)(mixture, points)


@dataclass(frozen=True, eq=False)
class Ratios:
    """The conditionals of a mixture's last column, which no bound cuts, at (q - 1, m) points.

    Arguments and results are shaped (k, m). They are NaN where the density of the known columns is zero.
    """

    mixture: Mixture
    points: Floats

    @property
    def _kernel(self) -> Kernel:
        kernel = self.mixture.kernels[-1]
        assert isinstance(kernel, Kernel)
        return kernel

    @property
    def _scale(self) -> float:
        """That of the target's kernel, given the other columns."""
        mixture = self.mixture
        return mixture.scales.item(-1) if mixture.root is None else mixture.root.item(-1, -1)

    @cached_property
    def _slopes(self) -> Floats:
        """How a tilted kernel's centre in the target moves with the known columns."""
        known = len(self.points)
        root = self.mixture.root
        return np.zeros(known) if root is None else slicing.regression(root, [known], list(range(known)))[0][0]

    @cached_property
    def _origin(self) -> Floats:
        values = self.mixture.components[0].sample.sorted_subsample
        return values[:, values.shape[1] // 2]

    def _trend(self, points: Floats) -> Floats:
        return self._origin[-1] + self._slopes @ (points - self._origin[:-1, None])

    def _known_sums(self, terms: Floats | None) -> Floats:
        """The logarithms of sums over the known columns alone: of the rows' weights, or of those times each term."""
        mixture = self.mixture
        sample = mixture.components[0].sample
        weights = terms if terms is None or sample.weights is None else terms * sample.weights
        sources = Sources(sample.select(list(range(len(self.points)))), weights)
        root = None if mixture.root is None else np.ascontiguousarray(mixture.root[:-1, :-1])
        factors = mixture.factors(mixture.components[0])[:-1]
        return kernel_sum(sources, factors, self.points, rtol=mixture.rtol * _MOMENT_SHARE, cholesky=root).logs()

    @property
    def _kernel_masses(self) -> Floats | None:
        return None

    @cached_property
    def _log_margin(self) -> Floats:
        logs = self._known_sums(self._kernel_masses)
        is_outside = self.mixture.is_outside(np.vstack([self.points, np.full(len(logs), self._origin[-1])]))
        return np.where(is_outside | np.isinf(logs), np.nan, logs)

    @cached_property
    def _gaps(self) -> Floats:
        """Each row's target, less the trend."""
        columns = self.mixture.components[0].sample.columns
        return columns[-1] - self._trend(columns[:-1])

    def _target_factor(self, side: int) -> Factor:
        """That of the density if ``side`` is 0; of the probability below if it is 1, and above if it is -1."""
        profile = (self._kernel.density, self._kernel.cumulative, self._kernel.survival)[side]
        return self.mixture.factors(self.mixture.components[0])[-1]._replace(profile=profile)

    def _log_ratio(self, side: int, rows: np.ndarray, y: Floats) -> Floats:
        mixture = self.mixture
        factors = [*mixture.factors(mixture.components[0])[:-1], self._target_factor(side)]
        targets = np.vstack([self.points[:, rows], y])
        sums = kernel_sum(mixture.sources[0], factors, targets, rtol=mixture.rtol / 4, cholesky=mixture.root)
        return sums.logs() - self._log_margin[rows]

    def _for_all(self, side: int, y: Floats) -> Floats:
        return self._log_ratio(side, np.tile(np.arange(y.shape[1]), len(y)), y.ravel()).reshape(y.shape)

    def logpdf(self, y: Floats) -> Floats:
        return self._for_all(0, y) - math.log(self._scale) - np.where(np.isinf(y), np.inf, 0)

    def probability(self, y: Floats, upper: bool) -> Floats:
        return np.exp(np.minimum(self._for_all(-1 if upper else 1, y), 0))

    @cached_property
    def _mean_and_deviation(self) -> tuple[Floats, Floats]:
        unit = max(np.abs(self._gaps).max(), self._scale)
        gaps = self._gaps / unit
        terms = np.array([np.maximum(gaps, 0), np.maximum(-gaps, 0), gaps**2])
        above, below, squares = np.exp(self._known_sums(terms) - self._log_margin)
        variances = (
            np.maximum(squares - (above - below) ** 2, 0) + self._kernel.second_moment * (self._scale / unit) ** 2
        )
        return self._trend(self.points) + unit * (above - below), unit * np.sqrt(variances)

    def moments(self, is_log: bool) -> tuple[Floats, Floats]:
        """The mean and standard deviation of the value or, for a Gaussian kernel, of its exponential."""
        if not is_log:
            return self._mean_and_deviation
        top = self._gaps.max()
        first, second = self._known_sums(np.exp(np.outer([1, 2], self._gaps - top))) - self._log_margin
        means = np.exp(first + top + self._trend(self.points) + self._scale**2 / 2)
        return means, means * np.sqrt(np.expm1(np.maximum(second - 2 * first, 0) + self._scale**2))

    @one_blas_thread()  # Its many small sums would each wait on the threads of a busy machine.
    def quantiles(self, levels: Floats) -> Floats:
        """By Newton's method on the log of the nearer tail, with halving wherever it would leave the bracket."""
        found = np.full(levels.shape, np.nan)
        is_live = ~np.isnan(self._log_margin)
        reach = self._kernel.density.reach(1e-305) * self._scale
        domain = self.mixture.domains[-1]
        low = np.maximum(self._trend(self.points) + self._gaps.min() - reach, domain.low)
        high = np.minimum(self._trend(self.points) + self._gaps.max() + reach, domain.high)
        means, deviations = self._mean_and_deviation
        from scipy.special import logit

        guesses = (means + deviations * _LOGISTIC_SCALE * logit(levels)).clip(low, high)
        for side, is_side in ((1, is_live & (levels <= 0.5)), (-1, is_live & (levels > 0.5))):
            rows = np.nonzero(is_side)[1]
            tails = np.minimum(levels, 1 - levels)[is_side]
            found[is_side] = self._solve(side, rows, tails, guesses[is_side], low[rows], high[rows])
        return found

    @np.errstate(all="ignore")
    def _solve(self, side: int, rows: np.ndarray, tails: Floats, y: Floats, below: Floats, above: Floats) -> Floats:
        """The values with these probabilities below them or, if ``side`` is -1, above them; from guesses y."""
        tolerance = max(self.mixture.rtol, 1e-12)
        is_endless = (tails == 0) & (self._kernel.density.support[1] == math.inf)
        y[is_endless] = self.mixture.domains[-1].low if side > 0 else self.mixture.domains[-1].high
        active = np.flatnonzero(~is_endless)
        for step in range(_MOST_STEPS):
            if not active.size:
                break
            logs = self._log_ratio(side, rows[active], y[active])
            misses = side * np.where(
                tails[active] > 0, logs - np.log(tails[active]), np.where(logs > -np.inf, np.inf, -np.inf)
            )
            below[active] = np.where(misses < 0, y[active], below[active])
            above[active] = np.where(misses < 0, above[active], y[active])
            is_open = (np.abs(misses) > tolerance) & (above[active] - below[active] > 1e-10 * self._scale)
            active = active[is_open]
            slopes = np.exp(self._log_ratio(0, rows[active], y[active]) - logs[is_open]) / self._scale
            following = y[active] - misses[is_open] / slopes
            is_newton = (following > below[active]) & (following < above[active]) & (step < 8 or step % 2 == 0)
            y[active] = np.where(is_newton, following, (below[active] + above[active]) / 2)
        return y


class BoundedRatios(Ratios):
    """The same for a Gaussian kernel within bounds, where it has images and may not have a mass of one."""

    @cached_property
    def _kernel_masses(self) -> Floats:
        return self.mixture.inside_shares(self.mixture.components[0], [len(self.points)])

    def _target_factor(self, side: int) -> Factor:
        factor = super()._target_factor(0)
        domain = self.mixture.domains[-1]
        integral = Integral(
            self._kernel.cumulative, self._kernel.survival, domain.low if side > 0 else domain.high, side < 0
        )
        return factor._replace(integral=integral) if side else factor

    def _within(self, y: Floats) -> Floats:
        return y.clip(self.mixture.domains[-1].low, self.mixture.domains[-1].high)

    def logpdf(self, y: Floats) -> Floats:
        return super().logpdf(self._within(y)) - np.where(self._within(y) == y, 0, np.inf)

    def probability(self, y: Floats, upper: bool) -> Floats:
        return super().probability(self._within(y), upper)

    @cached_property
    def _mean_and_deviation(self) -> tuple[Floats, Floats]:
        return self.moments(is_log=False)

    def moments(self, is_log: bool) -> tuple[Floats, Floats]:
        """From those of each row's kernel, by Gauss-Legendre quadrature."""
        values = self.mixture.components[0].sample.columns[-1]
        kernel = ImageSum.of(self._target_factor(0), values.min(), values.max(), _FAINTEST_IMAGE)
        natural = np.exp if is_log else np.asarray
        origin = natural(self._origin[-1])
        unit = np.abs(natural(np.array([values.min(), values.max() + self._scale])) - origin).max()
        reach = self._scale * (_REACH + 2 * self._scale * is_log)
        low, high = self._within(values + np.array([[-reach], [reach]]))
        first, second = np.zeros((2, len(values)))
        for node, weight in zip(*np.polynomial.legendre.leggauss(_LEGENDRE_NODES), strict=True):
            y = low + (high - low) * (node + 1) / 2
            gaps = (natural(y) - origin) / unit
            terms = kernel(y, values) * gaps * (high - low) * (weight / 2 / self._scale)
            first += terms
            second += terms * gaps
        terms = np.array([first, -first, second]).clip(0)
        above, below, squares = np.exp(self._known_sums(terms) - self._log_margin)
        return origin + unit * (above - below), unit * np.sqrt(np.maximum(squares - (above - below) ** 2, 0))
