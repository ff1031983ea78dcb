"""A joint estimate's conditionals of one column, for many rows."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from parzen._api.distributions import Batch, Conditioned, Distributions
from parzen._column.masses import LOG_ZERO
from parzen._density import slicing
from parzen._density.conditionals import effective_sizes, has_ratios, ratios_of
from parzen._density.mixture import Mixture
from parzen._density.quantiles import monotone_log_probability
from parzen._errors import ParzenWarning
from parzen._inputs.schema import Labels
from parzen._inputs.table import named_columns, native
from parzen._sample import Floats
from parzen._sketch.condensed import Condensed
from parzen._threads import cached_property

if TYPE_CHECKING:
    from parzen._api.estimate import KDE

FEW_ROWS = 5
"""A conditional that rests on fewer says little about the spread."""


def is_many_rows(given: Any) -> bool:
    if isinstance(given, Mapping):
        return any(np.ndim(value) and not isinstance(value, tuple) for value in given.values())
    return named_columns(native(given)) is not None


def conditionals(f: KDE, given: Any) -> Distributions:
    """Those of the one column that the rows leave."""
    schema = f._schema
    table = given if isinstance(given, Mapping) else named_columns(native(given)) or {}
    keys = list(table) if isinstance(given, Mapping) else [key for key in table if key in schema.names]
    values = {schema.position(key, "given"): table[key] for key in keys}
    left = [j for j in range(f.dimension) if j not in values]
    if len(left) != 1 or not values:
        raise ValueError(
            f"many rows must fix all the columns but one, and given leaves {len(left)} of {f.dimension}; leave the "
            "target out of given, and take a marginal of the columns that you need"
        )
    known = sorted(values)
    numbered = replace(schema, columns=tuple(replace(schema.columns[j], name=j) for j in known))
    points, shape = numbered.encode(values)
    found = Distributions(f, left[0], tuple(known), points.copy(), shape)
    if not f.adaptive:
        warn_if_thin(np.ravel(found.effective_size))
    return found


def warn_if_thin(sizes: Floats) -> None:
    if count := np.count_nonzero(sizes < FEW_ROWS):
        what = "the answer rests" if len(sizes) == 1 else f"{count:,} of {len(sizes):,} answers rest"
        warnings.warn(
            f"few rows are near the given values: {what} on as few as {np.nanmin(sizes):.2g}, so the spread may be "
            "far too small; parzen.conditional_kde allows for thin data",
            ParzenWarning,
            stacklevel=3 if len(sizes) == 1 else 4,
        )


def conditioned(f: KDE, target: int, known: tuple[int, ...], points: Floats) -> Conditioned:
    """The default estimate answers by the model for prediction, where that can take its rows; others are sliced."""
    column = f._schema.columns[target]
    is_number = not (isinstance(column.codec, Labels) or column.is_whole_numbers or column.domain.periodic)
    if f.adaptive and is_number and not (f._source or isinstance(f._sample, Condensed)):
        from parzen._api.target import model_of

        order = (*known, target)
        if order not in f._models:
            f._models[order] = model_of(f._schema.select(order), f._sample.select(list(order)), finds_zero=False)
        return f._models[order].at(points, f._sample.workers)
    return Slices(f, target, list(known), points)


@dataclass(frozen=True, eq=False)
class Slices:
    """The exact conditionals at (k, m) points."""

    f: KDE
    target: int
    known: list[int]
    points: Floats
    row_width = 1

    @cached_property
    def effective_sizes(self) -> Floats:
        return effective_sizes(self.f._mixture, self.f._sample, self.known, self.points)

    @cached_property
    def _target_last(self) -> Mixture | None:
        """The mixture with the target as its last column, if its conditionals are plain ratios of sums."""
        mixture = self.f._mixture
        if self.f.adaptive or not has_ratios(mixture, self.target, self.f._schema.columns[self.target].is_log):
            return None
        return slicing.marginal(mixture, [*self.known, self.target])

    def at(self, rows: slice) -> Batch:
        if self._target_last:
            return ratios_of(self._target_last, self.points[:, rows])
        return OneByOne(self.f, self.known, self.points[:, rows])


@dataclass(frozen=True, eq=False)
class OneByOne:
    """Conditionals of any kind, mostly from one slice for each distinct point. They are NaN where there is none."""

    f: KDE
    known: list[int]
    points: Floats

    def _each(self, values: Floats, answer: Callable[[KDE, Floats], Any]) -> Floats:
        found = np.full(values.shape, np.nan)
        distinct, index = np.unique(self.points, axis=1, return_inverse=True)
        for k, point in enumerate(distinct.T.tolist()):
            try:
                one = self.f._conditional(dict(zip(self.known, point, strict=True)))
            except slicing.ZeroDensity:
                continue
            rows = index.ravel() == k
            found[:, rows] = np.reshape(answer(one, values[:, rows].ravel()), (len(values), -1))
        return found

    def logpdf(self, y: Floats) -> Floats:
        if not self.f.adaptive:  # The ratio of two densities needs no slices.
            mixture = self.f._mixture
            joint = np.empty((mixture.dimension, *y.shape))
            joint[:] = y
            joint[self.known] = self.points[:, None]
            margins = slicing.marginal(mixture, self.known).logpdf(self.points)
            logs = mixture.logpdf(joint.reshape(len(joint), -1)).reshape(y.shape)
            return logs - np.where(margins > -np.inf, margins, np.nan)

        def working(one: KDE, values: Floats) -> Floats:
            stretch = np.where(values > LOG_ZERO, values.clip(max=1e300), 0) * one._schema.columns[0].is_log
            return one._logpdf(values[None]) + stretch

        return self._each(y, working)

    def probability(self, y: Floats, upper: bool) -> Floats:
        def logs(one: KDE, values: Floats) -> Floats:
            one._require_order("a cdf")
            return one._masses.log_probability(values, monotone_log_probability(one._mixture, values, upper), upper)

        return np.exp(self._each(y, logs))

    def quantiles(self, levels: Floats) -> Floats:
        return self._each(levels, lambda one, values: one._quantiles(values))

    def moments(self, is_log: bool) -> tuple[Floats, Floats]:
        means, deviations = self._each(np.empty((2, self.points.shape[1])), lambda one, _: one._moments(0))
        return means, deviations
