"""From the user's data and the options that describe them to a schema and a sample."""

from __future__ import annotations

import math
import numbers
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from parzen._column.masses import LOG_ZERO
from parzen._density.mixture import AnyKernel
from parzen._geometry.domain import Domain
from parzen._inputs.schema import (
    FAR,
    TIME_UNITS,
    Codec,
    Column,
    Exact,
    Labels,
    Numbers,
    Schema,
    Times,
    as_fraction,
    as_pairs,
    as_ticks,
    per_column,
    per_day,
)
from parzen._inputs.table import EXACT_INTEGERS, EmptyData, RawColumn, RawTable, read_column, read_table
from parzen._kernels.categories import ORDERED_KERNELS, UNORDERED_KERNELS, CategoryKernel
from parzen._kernels.continuous import Kernel, kernel_named
from parzen._sample import Floats, Sample
from parzen._threads import run_ranges

MAX_CATEGORIES = 100_000
_BLOCK = 1 << 17  # Values that stay in cache between NumPy calls.
_CLOSE = 2**32  # Large integers that are nearer than this may need their last digits.
_MOST_STRAYS = 16  # Fill values that an origin may ignore: too few to widen the cells of the coarsest sketch.
_CUT = 19723  # Of every circle of dates, in days since 1970: a Monday, and the start of 2024.
_NOT_A_TIME = -(2**63)
_CATEGORY_KERNELS = (*UNORDERED_KERNELS, *ORDERED_KERNELS)


@dataclass(frozen=True)
class Inputs:
    """Checked data, on the working scale and in memory of their own.

    Attributes
    ----------
    kernels : one for each column; those for categories have no smoothing weight yet
    dropped : how many rows were left out as missing
    is_kept : which of the given rows the sample has, unless it has all
    chains : the lengths of the Markov chains that the sample's rows are, one after another; None if that is not known
    has_weight : which of the given rows have a weight that is not zero, if there are weights and not all were kept
    """

    schema: Schema
    kernels: tuple[AnyKernel, ...]
    sample: Sample
    dropped: int
    is_kept: np.ndarray | None
    chains: tuple[int, ...] | None
    has_weight: np.ndarray | None = None


def read_inputs(
    data: Any,
    *,
    weights: Any = None,
    counts: Any = None,
    nan_policy: str = "raise",
    workers: int | None = None,
    takes_zeros: bool = False,
    **options: Any,
) -> Inputs:
    """The way in for data in memory. The arguments are those of ``kde``, and ``options`` go to ``resolve_schema``."""
    table = read_table(data, weights, counts)
    schema, kernels = resolve_schema(table, **options)
    sample, dropped, is_kept = take_rows(table, schema, nan_policy, workers, True, takes_zeros and len(kernels) == 1)
    chains = table.chains
    if is_kept is not None:
        sample, schema, kernels = _without_absent_categories(sample, schema, kernels)
        if chains is not None:
            lengths = map(np.count_nonzero, np.split(is_kept, np.cumsum(chains)))
            chains = tuple(int(length) for length in lengths if length)
    has_weight = None if is_kept is None or table.weights is None else table.weights != 0
    return Inputs(schema, kernels, sample, dropped, is_kept, chains, has_weight)


# The schema


def resolve_schema(
    table: RawTable,
    kernel: Any = None,
    bounds: Any = None,
    scale: Any = None,
    period: Any = None,
    time_unit: Any = None,
    wraps_days: bool = True,
    is_batch: bool = False,
) -> tuple[Schema, tuple[AnyKernel, ...]]:
    """Each column's description and kernel. If ``wraps_days``, times of day lie on a circle by default."""
    names = table.names
    unresolved = Schema(tuple(map(Column, names)), table.is_table, table.columns[0].library)
    kernel = None if isinstance(kernel, str) and kernel == "gaussian" else kernel
    is_label = [raw.levels is not None for raw in table.columns]
    kernels = per_column(kernel, names, "kernel", [label == _is_for_categories(kernel) for label in is_label])
    is_continuous = [not (label or _is_for_categories(k)) for label, k in zip(is_label, kernels, strict=True)]
    pairs = as_pairs(bounds, names, "bounds", is_continuous)
    scales = per_column(scale, names, "scale", is_continuous)
    periods = per_column(period, names, "period", is_continuous)
    units = per_column(time_unit, names, "time_unit", [raw.is_time for raw in table.columns])
    columns = []
    for j, (raw, label) in enumerate(zip(table.columns, unresolved.labels, strict=True)):
        if wraps_days and raw.is_time_of_day and periods[j] is None and pairs[j] is None and scales[j] != "log":
            periods[j] = np.timedelta64(1, "D")
        if is_continuous[j]:
            column = _continuous(raw, label, pairs[j], scales[j], periods[j], units[j], is_batch)
            kernels[j] = _read_kernel(kernels[j])
        else:
            column, kernels[j] = _categorical(raw, label, kernels[j], pairs[j], scales[j], periods[j])
        columns.append(column)
    return Schema(tuple(columns), unresolved.is_table, unresolved.library), tuple(kernels)


def continuous_kernels(kernel: Any, schema: Schema) -> tuple[Kernel, ...]:
    """Each column's kernel, where none holds categories."""
    return tuple(map(_read_kernel, per_column(kernel, schema.names, "kernel")))


def _read_kernel(kernel: Any) -> Kernel:
    if kernel is None or isinstance(kernel, str):
        return kernel_named("gaussian" if kernel is None else kernel)
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return Kernel.from_function(kernel)
    raise ValueError(f"kernel={kernel!r} must be a name, a parzen.Kernel or a function")


def _is_for_categories(kernel: Any) -> bool:
    return isinstance(kernel, str) and kernel in _CATEGORY_KERNELS


def _categorical(
    raw: RawColumn, label: str, name: Any, bounds: Any, scale: Any, period: Any
) -> tuple[Column, AnyKernel]:
    is_guessed = name is None and not raw.is_ordered
    name = name or ("li_racine_ordered" if raw.is_ordered else "aitchison_aitken")
    if name not in _CATEGORY_KERNELS:
        raise ValueError(
            f"{label} holds categories, so its kernel must be one of {', '.join(_CATEGORY_KERNELS)}, not {name!r}"
        )
    if scale not in (None, "linear") or period is not None or raw.is_time:
        raise ValueError(f"{label} is treated as categories, which cannot be times or have a log scale or a period")
    is_whole_numbers = raw.levels is None and name in ORDERED_KERNELS
    if bounds is not None and not is_whole_numbers:
        raise ValueError(f"{label} holds categories, which cannot have bounds")
    levels = raw.levels if raw.levels is not None else tuple(np.unique(raw.exact()[0]).tolist())
    if len(levels) > MAX_CATEGORIES:
        raise ValueError(f"{label} has {len(levels):,} categories, over the limit of {MAX_CATEGORIES:,}")
    if is_guessed and len(levels) > 20 and sum(map(_is_quantity_in_text, levels)) > 0.8 * len(levels):
        raise ValueError(
            f"{label} holds dates or numbers as text (such as {levels[len(levels) // 2]!r}); convert them, "
            "or name a kernel such as 'aitchison_aitken' if they are categories"
        )
    kernel = CategoryKernel(name, len(levels))
    if not is_whole_numbers:
        domain = Domain(-0.5, len(levels) - 0.5) if kernel.is_ordered else Domain()
        return Column(raw.name, Labels(levels), domain=domain, dtype=raw.dtype), kernel
    if fractions := [level for level in levels if level != math.floor(level)]:
        raise ValueError(f"{label} has the value {float(fractions[0]):g}, but the kernel {name} needs whole numbers")
    column = Column(raw.name, numbers_codec(raw), is_whole_numbers=True, was_integers=raw.values.dtype.kind in "iu")
    low, high = _ends(bounds, column, label)
    return replace(column, domain=Domain(float(np.ceil(low)) - 0.5, float(np.floor(high)) + 0.5)), kernel


def _is_quantity_in_text(level: Any) -> bool:
    return isinstance(level, str) and re.fullmatch(r"\s*[-+.]?\d[-+.,:/\d\seETZ]*", level) is not None


def _continuous(raw: RawColumn, label: str, bounds: Any, scale: Any, period: Any, unit: Any, is_batch: bool) -> Column:
    if scale not in (None, "linear", "log"):
        raise ValueError(f"scale={scale!r} must be 'linear' or 'log'")
    if scale == "log" and raw.values.dtype.kind == "M":
        raise ValueError(f"{label} holds dates, which have no zero for scale='log'; subtract a start to get durations")
    if unit is not None and not raw.is_time:
        raise ValueError(f"time_unit={unit!r} is for dates and durations, but {label} holds numbers; leave it out")
    codec = _times_codec(raw, unit, period is not None, is_batch) if raw.is_time else Numbers()
    column = Column(raw.name, codec, scale == "log", was_integers=raw.values.dtype.kind in "iu", dtype=raw.dtype)
    if period is not None:
        return _on_circle(column, codec.length(period) if isinstance(codec, Times) else period, bounds, label)
    column = replace(column, codec=codec_near(raw, column, is_batch, bounds is not None))
    return column if bounds is None else replace(column, domain=Domain(*_ends(bounds, column, label)))


def _times_codec(raw: RawColumn, unit: str | None, is_periodic: bool, is_batch: bool) -> Times:
    """Dates count from their first day; but those of a batch from 1970, so that all batches count alike."""
    is_date = raw.values.dtype.kind == "M"
    unit = unit or ("D" if is_date else "h" if raw.is_time_of_day else "s")
    if unit not in TIME_UNITS:
        raise ValueError(f"time_unit={unit!r} must be one of {', '.join(TIME_UNITS)}")
    origin = 0
    if is_date and is_periodic:
        origin = _CUT
    elif is_date and not is_batch and (days := _range_in_days(raw)):
        origin = math.floor(days[0])
    return Times(str(raw.values.dtype), unit, origin, raw.time_zone, is_periodic, raw.is_time_of_day, raw.library)


def _range_in_days(raw: RawColumn) -> list[Fraction]:
    """The first and last of some times, exactly; empty if all are missing."""
    ticks, ticks_per_day = as_ticks(raw.values)
    if ticks.min() == _NOT_A_TIME:
        ticks = ticks[ticks != _NOT_A_TIME]
    return [int(end) / ticks_per_day for end in (ticks.min(), ticks.max())] if len(ticks) else []


def _ends(bounds: Any, column: Column, label: str) -> tuple[float, float]:
    """The bounds on the working scale."""
    low, high = (
        default if end is None or (isinstance(end, float) and end == default) else float(column.encode(end, "bounds"))
        for end, default in zip((None, None) if bounds is None else bounds, (-math.inf, math.inf), strict=True)
    )
    if not low < high:
        raise ValueError(f"bounds={bounds!r} for {label} must have low < high")
    return low, high


def _on_circle(column: Column, period: Any, bounds: Any, label: str) -> Column:
    if not isinstance(period, numbers.Real) or isinstance(period, np.timedelta64) or not 0 < float(period) < math.inf:
        raise ValueError(f"period={period!r} must be a positive number, or a duration for a column of times")
    length = float(period)
    if column.is_log:
        raise ValueError("period and scale='log' cannot be combined: a circle has no logarithm")
    if bounds is not None and isinstance(column.codec, Numbers):
        cuts, _ = read_column(np.array(list(bounds), object), "bounds").exact()
        if len(cuts) and abs(cut := as_fraction(cuts[0])) > FAR * length:
            gives_integers = isinstance(cuts[0], numbers.Integral) and are_floats_coarse(cut, length)
            column = replace(column, codec=Numbers(cut, gives_integers))
    low, high = _ends(bounds, column, label)
    if math.isfinite(high - low) and not math.isclose(high - low, length):
        raise ValueError(
            f"with period={length:g}, bounds only say where the circle is cut, so they must be one period apart"
        )
    start = low if math.isfinite(low) else high - length if math.isfinite(high) else 0.0
    return replace(column, domain=Domain(start, start + length, periodic=True))


# The origin


def codec_near(raw: RawColumn, column: Column, is_batch: bool, is_bounded: bool) -> Codec:
    """The column's codec, with an origin among the values if they are far from the one that it has.

    A stream's origin moves as its range grows, which would round its bounds; so with bounds only integers take one.
    """
    codec = column.codec
    if column.is_log or column.domain.periodic or isinstance(codec, Labels):
        return codec
    if isinstance(codec, Numbers):
        near = numbers_codec(raw)
        return Numbers() if is_batch and is_bounded and math.fabs(near.origin) < EXACT_INTEGERS else near
    days = [] if codec.is_time_of_day or (is_batch and is_bounded) else _range_in_days(raw)
    if not days or (days[0] == days[1] and not is_batch):
        return codec
    low, high = ((day - codec.origin) * per_day(codec.unit) for day in days)
    return replace(codec, origin=codec.origin + origin_within(low, high, False) / per_day(codec.unit))


def numbers_codec(raw: RawColumn) -> Numbers:
    """The codec that keeps the digits of these numbers."""
    values = raw.values
    is_exact = values.dtype.kind in "iu" or raw.unrounded is not None
    if not is_exact and abs(values.item(-1) - values.item(0)) * FAR > abs(values.item(0)):  # It saves most a pass.
        return Numbers()
    least, most = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    is_large = is_exact and max(most, -least) >= EXACT_INTEGERS
    if not (is_large or (most - least) * FAR < abs(least)):
        return Numbers()
    exact, _ = raw.exact()
    if exact.dtype == object:
        exact = np.array([value if type(value) is int else as_fraction(value) for value in exact], object)
    if not len(exact) or (exact.min() == exact.max() and not is_large):
        return Numbers()
    low, high = as_fraction(exact.min()), as_fraction(exact.max())
    crowded = [low, high]
    if is_large and high - low > _CLOSE:
        crowded, is_nearly_all = _crowded_range(exact)
        low, high = crowded if is_nearly_all else (low, high)
    origin = origin_within(low, high, is_large)
    is_whole = is_large and (exact.dtype != object or all(value.denominator == 1 for value in exact))
    roundoff = max((roundoff_at(end - origin) for end in crowded if is_large), default=0.0)
    return Numbers(origin, is_whole and are_floats_coarse(origin, high - low), roundoff)


def _crowded_range(values: np.ndarray) -> tuple[list[Fraction], bool]:
    """The ends of the distinct values that have a close neighbour, and whether only a few strays lie beyond them."""
    ordered = np.sort(values)
    gaps = np.diff(ordered if ordered.dtype == object else ordered.astype(np.uint64))
    close = np.flatnonzero((gaps > 0) & (gaps < _CLOSE))
    if not len(close):
        return [], False
    strays = np.count_nonzero(gaps[: close[0]]) + np.count_nonzero(gaps[close[-1] + 1 :])
    return [as_fraction(ordered[close[0]]), as_fraction(ordered[close[-1] + 1])], bool(
        strays <= min(len(close), _MOST_STRAYS)
    )


def roundoff_at(value: Exact) -> float:
    """The most by which float64 rounds an integer of this size."""
    return math.ulp(value) / 2 if math.fabs(value) > EXACT_INTEGERS else 0.0


def are_floats_coarse(origin: Exact, width: Exact | float) -> bool:
    """Whether integers show a range of this width, at the origin, much better than floats do."""
    return math.fabs(origin) + width >= EXACT_INTEGERS and math.ulp(origin) * FAR > width


def origin_within(low: Exact, high: Exact, are_large_integers: bool) -> Exact:
    """Zero, unless the range is far from it; then the multiple of the highest power of two in the range.

    Such origins differ by whole cells of a sketch, so it can be moved from one to another exactly. And the origin of
    two ranges together follows from their origins alone.
    """
    if high < 0:
        return -origin_within(-high, -low, are_large_integers)
    if (high - low) * (1 if are_large_integers else FAR) >= low:
        return 0
    origin = low
    if low < high:
        step = Fraction(2) ** (math.ceil(math.log2(high - low)) + 1)
        while (origin := math.ceil(low / step) * step) > high:
            step /= 2
    return int(origin) if origin.denominator == 1 else origin


# The rows


def take_rows(
    table: RawTable,
    schema: Schema,
    nan_policy: str,
    workers: int | None,
    rescale: bool = True,
    takes_zeros: bool = False,
) -> tuple[Sample, int, np.ndarray | None]:
    """The sample, how many rows were dropped as missing, and which were kept, unless all were.

    If ``rescale``, relative weights are brought near 1. If it ``takes_zeros``, the last column may have them on
    a log scale.
    """
    check_nan_policy(nan_policy)
    sources = []
    for j, (raw, column) in enumerate(zip(table.columns, schema.columns, strict=True)):
        is_plain = isinstance(column.codec, Numbers) and not (column.origin or column.domain.periodic)
        sources.append(raw.values if is_plain or raw.levels is not None else column.numbers(raw, schema.label(j)))
    columns, low, high = _copy_with_range(sources, workers)
    weights = None
    lightest = heaviest = 1.0
    if table.weights is not None:
        (weights,), (lightest,), (heaviest,) = _copy_with_range([table.weights], workers)

    is_kept = None
    dropped = 0
    if not (0 < lightest <= heaviest < math.inf and all(map(math.isfinite, low.tolist() + high.tolist()))):
        is_kept, dropped = _usable_rows(table, schema, columns, nan_policy)
        columns = np.ascontiguousarray(columns[:, is_kept])
        weights = None if weights is None else weights[is_kept]
        low, high = columns.min(axis=1), columns.max(axis=1)

    for j, column in enumerate(schema.columns):
        if column.is_log or not column.domain.is_whole_line:
            low[j], high[j] = _to_working_scale(
                columns[j], low[j], high[j], column, schema.label(j), workers, takes_zeros and j == len(low) - 1
            )
            _check_bounds(columns[j], low[j], high[j], column, schema.label(j))
        if not math.isfinite(high.item(j) - low.item(j)):
            raise ValueError(
                f"{schema.label(j)} runs from {low[j]:g} to {high[j]:g}, a range too large for float64; rescale it"
            )
    sample = Sample(columns, low, high, weights, table.is_counts, workers)
    is_moderate = lightest > 1e-290 and 2.0**-20 < heaviest < 2.0**20
    return sample.rescaled() if rescale and not is_moderate else sample, dropped, is_kept


def check_nan_policy(nan_policy: str) -> None:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy={nan_policy!r} must be 'raise' or 'omit'")


def _copy_with_range(sources: list[np.ndarray], workers: int | None) -> tuple[Floats, Floats, Floats]:
    """The columns as one (q, n) array, and the least and greatest of each, which are NaN if any value is."""
    first = sources[0]
    columns = np.empty((len(sources), len(first)))
    is_long = len(sources) == 1 and len(first) > 4 * _BLOCK and first.dtype == np.float64 and first.flags.c_contiguous

    def copy(start: int, stop: int) -> tuple[Floats, Floats]:
        block = columns[:, start:stop]
        if is_long:
            from parzen._loops.copying import copy_column

            source = first[start:stop]
            source.flags.writeable = False  # One kind of array, so the loop compiles once.
            low, high = copy_column(source, block[0])
            return np.array([low]), np.array([high])
        for row, source in zip(block, sources, strict=True):
            row[:] = source[start:stop]
        return block.min(axis=1), block.max(axis=1)

    ranges = run_ranges(copy, len(first), 4 * _BLOCK if is_long else max(_BLOCK // len(sources), 4096), workers)
    if len(ranges) == 1:
        return columns, *ranges[0]
    ends = np.array(ranges)
    return columns, ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)


def _usable_rows(table: RawTable, schema: Schema, columns: Floats, nan_policy: str) -> tuple[np.ndarray, int]:
    """Which rows have a weight and no missing value, and how many have a weight but are missing."""
    what = "counts" if table.is_counts else "weights"
    checked = list(zip(columns, schema.labels, strict=True))
    has_weight = np.ones(columns.shape[1], bool)
    if table.weights is not None:
        checked.append((table.weights, what))
        has_weight = table.weights != 0
    is_kept = has_weight if table.hidden is None else has_weight & ~table.hidden
    for values, label in checked:
        is_bad = is_kept & ~np.isfinite(values)
        if is_bad.any() and nan_policy == "raise":
            kinds = {"NaN (missing)": np.isnan(values[is_bad]).sum(), "inf": np.isinf(values[is_bad]).sum()}
            found = " and ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
            raise ValueError(
                f"{label}: {found} among {len(values):,} values, the first in row {is_bad.argmax()}; "
                "pass nan_policy='omit' to drop those rows"
            )
        is_kept = is_kept & ~is_bad
    dropped = int(np.count_nonzero(has_weight) - np.count_nonzero(is_kept))
    if not is_kept.any():
        raise EmptyData(
            "the data are empty once missing values are dropped" if dropped else f"all {what} are zero", dropped
        )
    return is_kept, dropped


def _to_working_scale(
    values: Floats, low: float, high: float, column: Column, label: str, workers: int | None, takes_zeros: bool
) -> tuple[float, float]:
    """Take logarithms or wrap, in place, and return the new range."""
    if column.is_log and (low < 0 or (low == 0 and not takes_zeros)):
        raise ValueError(
            f"{label}: {np.count_nonzero(values <= 0):,} of {len(values):,} values are non-positive "
            f"(smallest {low:g}), and scale='log' needs positive ones; drop them, or use bounds=(0, None)"
        )
    domain = column.domain
    if not column.is_log and (not domain.periodic or domain.low <= low <= high < domain.high):
        return low, high

    def convert(start: int, stop: int) -> tuple[float, float]:
        block = values[start:stop]
        if column.is_log:
            with np.errstate(divide="ignore"):
                np.log(block, out=block)
            if low == 0:
                np.maximum(block, LOG_ZERO, out=block)
        else:
            block[:] = column.working(block)
        return block.min(), block.max()

    ends = run_ranges(convert, len(values), _BLOCK, workers)
    return np.min(ends), np.max(ends)


def _check_bounds(values: Floats, low: float, high: float, column: Column, label: str) -> None:
    domain = column.domain
    for index, word, bound, extreme, sign in ((0, "below", domain.low, low, -1), (1, "above", domain.high, high, 1)):
        if sign * extreme > sign * bound:
            decoded = map(column.decode, np.array([bound, extreme]))
            shown = [f"{at:.12g}" if isinstance(at, float) and not column.origin else str(at) for at in decoded]
            raise ValueError(
                f"{label}: {np.count_nonzero(sign * values > sign * bound):,} of {len(values):,} values lie {word} "
                f"bounds[{index}]={shown[0]} (as far as {shown[1]}); widen bounds or drop them"
            )


def _without_absent_categories(
    sample: Sample, schema: Schema, kernels: tuple[AnyKernel, ...]
) -> tuple[Sample, Schema, tuple[AnyKernel, ...]]:
    """Forget the unordered categories that only dropped rows had, so that those rows leave no trace."""
    columns = list(schema.columns)
    narrowed = list(kernels)
    values = sample.columns
    for j, (column, kernel) in enumerate(zip(schema.columns, kernels, strict=True)):
        if isinstance(column.codec, Labels) and isinstance(kernel, CategoryKernel) and not kernel.is_ordered:
            present, values[j] = np.unique(values[j], return_inverse=True)
            columns[j] = replace(column, codec=Labels(tuple(column.codec.levels[int(code)] for code in present)))
            narrowed[j] = replace(kernel, levels=len(present))
    return sample.with_columns(values), replace(schema, columns=tuple(columns)), tuple(narrowed)
