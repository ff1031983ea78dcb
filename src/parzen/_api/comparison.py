"""``parzen.compare``: whether and where two densities differ."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from parzen._api.estimate import KDE
from parzen._api.fit import assemble, check_settings, is_adaptive, without_log_zeros
from parzen._api.ranking import Ranking
from parzen._api.results import Comparison, probability
from parzen._api.spatial import SpatialKDE
from parzen._column.masses import Masses
from parzen._column.ties import find_ties
from parzen._density.mixture import AnyKernel
from parzen._errors import ParzenWarning
from parzen._geometry.domain import Domain
from parzen._inference.bootstrap import MultiplierBootstrap
from parzen._inference.dependence import Dependence, check_assumption, find_dependence
from parzen._inference.equivalent_kernel import EquivalentKernel, equivalent_kernels
from parzen._inference.estimator import LinearEstimator, Rows
from parzen._inference.spreading import Spread, reconciled, with_open_brackets_joined, without_heaps
from parzen._inference.two_sample import Verdict, equal_density_test
from parzen._inputs.grouping import is_group_by, tables_of
from parzen._inputs.places import is_geographic_frame
from parzen._inputs.resolve import read_inputs
from parzen._inputs.schema import Column, Labels, Numbers, Schema, Times, as_pairs, per_column, shaped
from parzen._inputs.smoothing import Smoothing, resolve_smoothing
from parzen._inputs.table import EmptyData, RawTable, read_table
from parzen._kernels.categories import CategoryKernel
from parzen._kernels.continuous import kernel_named
from parzen._sample import Floats, Sample
from parzen._sums.problem import grid_points

MAX_DRAWS = 1_000_000
_NODES = {1: 512, 2: 64}
_ROWS_SHOWN = 256
_RTOL = 1e-6


@dataclass(frozen=True)
class _Group:
    """One of the two samples. ``bandwidth`` is that of an estimate whose smoothing was named, for each column.

    ``is_modelled`` says that it came as the default estimate of one column, and ``finds_edges`` that it may have them.
    """

    sample: Sample
    schema: Schema
    kernels: tuple[AnyKernel, ...]
    dependence: Dependence
    bandwidth: Floats | None = None
    is_modelled: bool = False
    finds_edges: bool = False


@dataclass(frozen=True)
class _TestOptions:
    """What all the tests of one call share."""

    draws: int
    rng: np.random.Generator
    bandwidth: Any = None
    kernel: Any = None
    dependence: str = "auto"


class _Tested(NamedTuple):
    """A test of two samples, and what their difference is estimated from."""

    verdict: Verdict
    schema: Schema
    samples: list[Rows]
    pooled: Sample
    smoothing: Smoothing
    kernels: Sequence[EquivalentKernel]


def compare(
    a: Any,
    b: Any = None,
    x: Any = None,
    *,
    by_column: bool = False,
    weights: Any = None,
    counts: Any = None,
    level: float = 0.95,
    draws: int = 1999,
    rng: Any = 0,
    bandwidth: Any = None,
    kernel: Any = None,
    bounds: Any = None,
    scale: Any = "linear",
    period: Any = None,
    dependence: str = "auto",
    nan_policy: str = "raise",
    workers: int | None = None,
) -> Any:
    """Measure how far independent samples' densities differ, test whether they do, and show where.

    It looks at the integrated squared difference of their Gaussian estimates and at their largest standardised
    difference, each at three bandwidths, and takes whichever stands out most. The p-value allows for that choice. It
    comes from permutations, or from a wild bootstrap if the samples have weights or dependent rows, or are both large.

    Parameters
    ----------
    a, b : data, or estimates made by :func:`parzen.kde`
        They must have the same columns. An estimate brings its weights, kernel, bounds, scale, period and dependence.
        Those options are for data, and are refused where they would have no effect. Without ``b``, ``a`` has
        two or more samples: it is a :class:`GroupedKDE`, a pandas or polars group-by, or a dict or list.
    x : points, optional
        Where to give the difference. By default a grid in one or two columns, and some of the rows in more.
    by_column : bool
        Compare the tables column by column, to find those that have drifted.
    weights, counts : pair of arrays or None, or a column's name, optional
        For ``a`` and for ``b``, or a list with an entry for each sample.
    level : float
        The confidence level of the difference's band.
    draws : int
        How many permutations or bootstrap draws to make.
    rng : seed or NumPy generator
    bandwidth : str, float or one for each column, optional
        A rule is applied to both samples together. By default it is the larger of any bandwidths that were named for
        the estimates, or else the automatic one.
    kernel, bounds, scale, period, dependence, nan_policy, workers
        As for :func:`parzen.kde`.

    Returns
    -------
    Comparison
        For two samples.
    Ranking
        Of more samples, each against all the others; or of the columns.

    Examples
    --------
    >>> import numpy as np, parzen
    >>> rng = np.random.default_rng(0)
    >>> parzen.compare(rng.normal(0, 1, 300), rng.normal(0, 2, 300)).pvalue
    0.0005
    """
    level = probability(level, "level")
    rng = np.random.default_rng(rng)
    if not isinstance(draws, numbers.Integral) or not 19 <= draws <= MAX_DRAWS:
        raise ValueError(f"draws={draws!r} must be a whole number from 19 to {MAX_DRAWS:,}")
    check_settings("auto", 0.0, workers)
    check_assumption(dependence)
    options = {"kernel": kernel, "bounds": bounds, "scale": scale, "period": period}
    given = {"a": a, "b": b} if b is not None else _samples(a)
    _refuse_maps(given.values())
    _check_options_apply(list(given.values()), options, dependence)
    options |= {"nan_policy": nan_policy, "workers": workers, "takes_zeros": bandwidth is None and kernel is None}
    test = _TestOptions(int(draws), rng, bandwidth, kernel, dependence)
    sides = list(
        zip(given, given.values(), _each(weights, "weights", given), _each(counts, "counts", given), strict=True)
    )
    if isinstance(x, KDE):
        raise ValueError("the third argument is where to give the difference; put three samples in a list or dict")
    if x is not None and (by_column or len(given) > 2):
        raise ValueError("x is for the difference of two densities; leave it out of a ranking")
    if by_column:
        return _rank_columns(_by_column(sides, options, test))
    if len(given) > 2:
        verdicts, whole = _against_the_rest(_read_usable(sides, dependence, options), test)
        return Ranking.of(verdicts, whole, "group")

    first, second = (_read(*side, dependence, options) for side in sides)
    first_kernels, second_kernels = (sorted(each.name for each in group.kernels) for group in (first, second))
    groups = _aligned(first, second)
    if kernel is not None and isinstance(sides[0][1], KDE) and first_kernels != second_kernels:  # Both take a's.
        raise ValueError("a is an estimate, which has its own kernel; give that to parzen.kde, or compare the data")
    verdict, schema, samples, pooled, smoothing, kernels = _test(groups, test)
    if x is None:
        x, points, shape = _default_points(pooled, schema, kernels, rng)
    else:
        points, shape = schema.encode(x)
    estimators = [LinearEstimator(rows, kernels, _RTOL, schema.logged) for rows in samples]
    difference, low, high = (shaped(row, shape) for row in _difference(estimators, points, level, rng))
    bandwidth = float(smoothing.bandwidth[0]) if pooled.dimension == 1 else smoothing.bandwidth
    about = (level, bandwidth, tuple(schema.names), schema, points, verdict.distance, test.draws)
    return Comparison(verdict.statistic, verdict.pvalue, x, difference, low, high, *about)


def _test(groups: Sequence[_Group], test: _TestOptions) -> _Tested:
    """Of two samples in one schema."""
    schema = groups[0].schema
    pooled = _pooled([group.sample for group in groups])
    smoothing = _smoothing(without_log_zeros(pooled, schema), groups, test.bandwidth)
    samples = [Rows.of(group.sample, group.dependence) for group in groups]
    domains = [column.domain for column in schema.columns]
    is_named = any(named is not None for named in (test.bandwidth, test.kernel, *(g.bandwidth for g in groups)))
    if any(group.is_modelled for group in groups) or is_adaptive(None, is_named, groups[0].kernels):
        samples, pooled, domains[0] = _modelled(groups, smoothing.bandwidth.item(0))
    kernels = equivalent_kernels(smoothing.kernels, smoothing.scales, domains, 2)
    verdict = equal_density_test(samples, kernels, test.draws, test.rng)
    return _Tested(verdict, schema, samples, pooled, smoothing, kernels)


# More than two samples, and columns one by one.


def _samples(given: Any) -> dict[Any, Any]:
    if is_group_by(given):
        given = tables_of(given)
    samples = (
        dict(given) if isinstance(given, Mapping) else dict(enumerate(given)) if isinstance(given, list | tuple) else {}
    )
    if len(samples) < 2 or any(isinstance(sample, numbers.Number | str) for sample in samples.values()):
        raise ValueError(
            "give a and b, or two or more samples: as a group-by, from kde(data, by=...), or in a dict or list"
        )
    return samples


def _read_usable(sides: Sequence[tuple[Any, ...]], dependence: str, options: dict[str, Any]) -> dict[Any, _Group]:
    """The samples that are large enough for a test."""
    groups = {}
    for label, data, weights, counts in sides:
        try:
            groups[label] = _read(label, data, weights, counts, dependence, options)
        except _TooFew as cause:
            if len(sides) == 2:
                raise
            warnings.warn(f"{cause}, so it is left out", ParzenWarning, stacklevel=3)
    return groups


def _against_the_rest(groups: Mapping[Any, _Group], test: _TestOptions) -> tuple[dict[Any, Verdict], Verdict]:
    """Each group's test against all the others as one sample, and the test that they are all alike."""
    if len(groups) < 2:
        raise ValueError("fewer than two samples are large enough for a test")
    first, *others = groups.values()
    for other in others:  # The first gains every category.
        first, _ = _aligned(first, other)
    aligned = [first, *(_aligned(first, other)[1] for other in others)]
    if len(aligned) == 2:
        verdict = _test(aligned, test).verdict
        return dict.fromkeys(groups, verdict), verdict
    verdicts = {}
    for k, label in enumerate(groups):
        rest = aligned[:k] + aligned[k + 1 :]
        sample = _pooled([group.sample for group in rest])
        is_independent = all(group.dependence.time == 1 for group in rest)
        dependence = find_dependence(sample, "independent" if is_independent else test.dependence)
        largest = max(rest, key=lambda group: group.sample.effective_size)
        verdicts[label] = _test([aligned[k], replace(largest, sample=sample, dependence=dependence)], test).verdict
    sizes = [group.sample.effective_size for group in aligned]
    distance = float(np.average([verdict.distance for verdict in verdicts.values()], weights=sizes))
    return verdicts, Verdict.of_all(list(verdicts.values()), distance)


Reader = Callable[[], tuple[dict[Any, _Group], _TestOptions]]
"""Gives one column's samples, and its options for the test."""


def _by_column(sides: Sequence[tuple[Any, ...]], options: dict[str, Any], test: _TestOptions) -> dict[Any, Reader]:
    """For each column that all the tables have. Unnamed columns go by their position."""
    tables = [
        data if isinstance(data, KDE) else read_table(data, weights, counts) for _, data, weights, counts in sides
    ]
    keys = [[j if name is None else name for j, name in enumerate(table.names)] for table in tables]
    if lacking := list(dict.fromkeys(key for own in keys for key in own if not all(key in other for other in keys))):
        warnings.warn(f"some tables lack the columns {lacking}, which are left out", ParzenWarning, stacklevel=3)
    raws = next(
        (table.columns for table in tables if isinstance(table, RawTable) and table.names == list(tables[0].names)),
        None,
    )
    is_continuous = None if raws is None else [raw.levels is None for raw in raws]
    split = {name: per_column(options[name], keys[0], name, is_continuous) for name in ("kernel", "scale", "period")}
    split["bounds"] = as_pairs(options["bounds"], keys[0], "bounds", is_continuous)
    bandwidths = per_column(test.bandwidth, keys[0], "bandwidth", is_continuous)

    def read(j: int, key: Any) -> tuple[dict[Any, _Group], _TestOptions]:
        parts = []
        for (label, _, *weighting), table, own in zip(sides, tables, keys, strict=True):
            if isinstance(table, KDE):
                parts.append((label, table.marginal([key]), *weighting))
            else:
                weighting = [None, table.weights] if table.is_counts else [table.weights, None]
                parts.append((label, table.columns[own.index(key)], *weighting))
        own_options = options | {name: values[j] for name, values in split.items()}
        own_test = replace(test, bandwidth=bandwidths[j], kernel=own_options["kernel"])
        return _read_usable(parts, test.dependence, own_options), own_test

    return {key: partial(read, j, key) for j, key in enumerate(keys[0]) if key not in lacking}


def rank_estimates(columns: Mapping[Any, Mapping[Any, KDE]]) -> Ranking:
    """Columns that each have their groups' estimates, as ``compare`` would rank them by default."""
    test = _TestOptions(1999, np.random.default_rng(0))

    def read(groups: Mapping[Any, KDE]) -> tuple[dict[Any, _Group], _TestOptions]:
        return _read_usable([(label, f, None, None) for label, f in groups.items()], "auto", {}), test

    return _rank_columns({name: partial(read, groups) for name, groups in columns.items()})


def _rank_columns(readers: Mapping[Any, Reader]) -> Ranking:
    """One that cannot be tested, such as a constant, is left out with a warning, unless all are."""
    verdicts = {}
    causes: dict[Any, ValueError] = {}
    for name, read in readers.items():
        try:
            groups, test = read()
        except (EmptyData, _TooFew) as cause:
            causes[name] = cause
            continue
        try:
            verdicts[name] = _against_the_rest(groups, test)[1]
        except ValueError as cause:
            causes[name] = cause
    if not verdicts:
        raise next(iter(causes.values()), ValueError("the tables have no column in common"))
    for name, error in causes.items():
        warnings.warn(f"{name!r} is left out: {error}", ParzenWarning, stacklevel=3)
    whole = Verdict.of_all(list(verdicts.values()), max(verdict.distance for verdict in verdicts.values()))
    return Ranking.of(verdicts, whole, "column")


# Reading the samples.


class _TooFew(ValueError):
    """A sample is too small for a test."""


def _refuse_maps(samples: Iterable[Any]) -> None:
    if any(isinstance(sample, SpatialKDE) or is_geographic_frame(sample) for sample in samples):
        raise ValueError(
            "compare does not take maps (a GeoDataFrame, or an estimate with sphere=, radial=, region= or crs=), since "
            "its test knows neither the globe nor a region's edge; give both sets of points to parzen.density_ratio, "
            "which shows where they differ significantly"
        )


def _check_options_apply(samples: Sequence[Any], options: dict[str, Any], dependence: str) -> None:
    defaults = {"kernel": "gaussian", "scale": "linear", "dependence": "auto"}
    given = [
        name
        for name, value in (options | {"dependence": dependence}).items()
        if value is not None and not (isinstance(value, str) and value == defaults.get(name))
    ]
    if given and all(isinstance(sample, KDE) for sample in samples):
        raise ValueError(
            f"a and b are estimates, which have their own {' and '.join(given)}; "
            "give that to parzen.kde, or compare the data themselves"
        )


def _each(value: Any, what: str, samples: Mapping[Any, Any]) -> Sequence[Any]:
    if value is None or isinstance(value, str):
        return [value] * len(samples)
    is_listed = isinstance(value, tuple | list) and len(value) == len(samples)
    if not is_listed or any(isinstance(entry, numbers.Number) for entry in value):
        form = f"a pair, ({what} of a, {what} of b)" if len(samples) == 2 else "a list, with an entry for each sample"
        raise ValueError(f"{what} must be {form}, with None for a sample that has none")
    return value


def _read(name: Any, data: Any, weights: Any, counts: Any, dependence: str, options: dict[str, Any]) -> _Group:
    if not isinstance(data, KDE):
        inputs = read_inputs(data, weights=weights, counts=counts, **options)
        found = find_dependence(inputs.sample, dependence, len(inputs.chains or ()))
        group = _Group(inputs.sample, inputs.schema, inputs.kernels, found, finds_edges=options["bounds"] is None)
    elif weights is not None or counts is not None:
        raise ValueError(f"{name} is an estimate, which has its own weights or counts; give them to parzen.kde")
    elif data._source:
        raise ValueError(
            f"{name} is a conditional, whose rows count for other conditions too; compare the rows of the two groups"
        )
    else:
        widths = data._smoothing.bandwidth
        widths = widths if widths.ndim == 1 else np.sqrt(widths.diagonal())
        is_modelled = data.dimension == 1 and data.adaptive
        is_named = data.rule != "auto" or (data.dimension == 1 and not data.adaptive)
        schema = data._schema
        if data._has_found_edges:
            schema = replace(schema, columns=(replace(schema.columns[0], domain=Domain()),))
        smoothing = (widths if is_named else None, is_modelled, data._has_found_edges)
        group = _Group(data._sample, schema, data._mixture.kernels, data._dependence, *smoothing)
    if group.sample.effective_size < 2 - 1e-9:
        raise _TooFew(f"{name} has an effective size of {group.sample.effective_size:.3g}; a test needs at least 2")
    return group


def _aligned(a: _Group, b: _Group) -> tuple[_Group, _Group]:
    """Both samples in one schema: a's, with any categories that only b has."""
    names, other_names = ([column.name for column in group.schema.columns] for group in (a, b))
    is_named = len(names) > 1 and None not in names + other_names
    if len(names) != len(other_names) or (is_named and set(names) != set(other_names)):
        shown = (names, other_names) if is_named else (len(names), len(other_names))
        raise ValueError(f"a and b must have the same columns, but a has {shown[0]} and b has {shown[1]}")
    order = [other_names.index(name) for name in names] if is_named else list(range(len(names)))
    pairs = [
        _aligned_column(a.schema.columns[j], b.schema.columns[k], b.sample.columns[k], a.schema.labels[j])
        for j, k in enumerate(order)
    ]
    columns = tuple(column for column, _ in pairs)
    if order != sorted(order) or any(c.codec != b.schema.columns[j].codec for j, c in enumerate(columns)):
        b = replace(b, sample=b.sample.with_columns(np.array([values for _, values in pairs])))
    kernels = tuple(
        replace(kernel, levels=len(column.codec.levels))
        if isinstance(kernel, CategoryKernel) and isinstance(column.codec, Labels)
        else kernel
        for kernel, column in zip(a.kernels, columns, strict=True)
    )
    a = replace(a, schema=replace(a.schema, columns=columns), kernels=kernels)
    return a, replace(
        b, schema=a.schema, kernels=kernels, bandwidth=None if b.bandwidth is None else b.bandwidth[order]
    )


def _aligned_column(column: Column, other: Column, values: Floats, label: str) -> tuple[Column, Floats]:
    """The column that holds both samples, and the second one's values in it."""
    ours, theirs = column.codec, other.codec
    if isinstance(ours, Labels) and isinstance(theirs, Labels):
        codes = {level: code for code, level in enumerate(dict.fromkeys(ours.levels + theirs.levels))}
        recoded = np.array([codes[level] for level in theirs.levels], np.float64)[values.astype(np.intp)]
        return replace(column, codec=Labels(tuple(codes)), domain=Domain()), recoded
    ends = np.array([other.domain.low, other.domain.high])
    is_alike = isinstance(ours, Numbers) and isinstance(theirs, Numbers)
    if isinstance(ours, Times) and isinstance(theirs, Times):
        is_alike = len({(t.unit, t.is_duration, t.on_wall_clock, t.time_zone is None) for t in (ours, theirs)}) == 1
    if is_alike:
        shift = other.shift_to(column)
        theirs = ours
        values = column.working(values + shift) if shift else values
        ends = ends + (column.domain.low - ends[0] if other.domain.periodic and isinstance(ours, Times) else shift)
    is_same_domain = np.allclose(ends, [column.domain.low, column.domain.high], 1e-12, 0)
    is_same_scale = column.is_log == other.is_log and column.domain.periodic == other.domain.periodic
    if not (ours == theirs and is_same_scale and is_same_domain):
        raise ValueError(f"{label} must have the same type, unit, scale, bounds and period in a and in b")
    return column, values


def _pooled(parts: Sequence[Sample]) -> Sample:
    """The samples as one, each weighing as much as its effective size."""
    first = parts[0]
    columns = np.hstack([part.columns for part in parts])
    if all(part.weights is None for part in parts):
        low, high = np.min([part.low for part in parts], axis=0), np.max([part.high for part in parts], axis=0)
        return Sample(columns, low, high, workers=first.workers)
    weights = [np.ones(s.rows) if s.weights is None else s.weights * (s.effective_size / s.total) for s in parts]
    is_counts = all(s.weights is None or s.is_counts for s in parts)
    return Sample.of(columns, np.concatenate(weights), is_counts, first.workers)


def _smoothing(pooled: Sample, groups: Sequence[_Group], bandwidth: Any) -> Smoothing:
    """The bandwidth that was given, here or to an estimate, or else that of a rule. Categories are not smoothed."""
    schema, kernels = groups[0].schema, groups[0].kernels
    continuous = [j for j, kernel in enumerate(kernels) if not isinstance(kernel, CategoryKernel)]
    named = [group.bandwidth for group in groups if group.bandwidth is not None]
    widths = np.zeros(len(kernels))
    if bandwidth is None and named:
        widths[continuous] = np.max(named, axis=0)[continuous]
    elif bandwidth is not None and not isinstance(bandwidth, str):
        widths = bandwidth
    elif continuous:
        rows = pooled if len(continuous) == len(kernels) else pooled.select(continuous)
        chosen = tuple(kernels[j] for j in continuous)
        rule = "auto" if bandwidth is None else bandwidth
        widths[continuous] = resolve_smoothing(
            rows, schema.select(continuous), chosen, rule, None, 1.0, "diagonal"
        ).bandwidth
        if bandwidth is None:  # The rule sees copies of rows, but not their order.
            size = sum(group.dependence.smoothing_size * group.dependence.repeats for group in groups)
            widths *= (sum(group.sample.effective_size for group in groups) / size) ** (1 / (len(continuous) + 4))
    smoothing = resolve_smoothing(pooled, schema, kernels, widths, None, 1.0, "diagonal")
    if smoothing.root is not None:
        raise ValueError("compare takes one bandwidth for each column, not a full matrix")
    return smoothing


def _modelled(groups: Sequence[_Group], bandwidth: float) -> tuple[list[Rows], Sample, Domain]:
    """One column as its default estimates see it: the rows of each sample, those at no point mass, and their bounds."""
    schema = groups[0].schema
    smoothing = resolve_smoothing(
        groups[0].sample, schema, (kernel_named("gaussian"),), bandwidth, None, 1.0, "diagonal"
    )
    fits, roundings, own_masses = [], [], []
    originals = [group.sample for group in groups]
    found = [find_ties(without_log_zeros(sample, schema)) for sample in originals]
    joined = with_open_brackets_joined(originals, found)
    for group, sample, ties in zip(groups, joined, found, strict=True):
        positive = without_log_zeros(sample, schema)
        ties = ties if sample is group.sample else find_ties(positive)
        settings = (replace(smoothing, ties=ties), "auto", True, _RTOL, 0)
        fits.append(assemble(sample, schema, *settings, finds_edges=group.finds_edges))
        masses = fits[-1]._masses
        with_heaps = find_ties(positive, lists_masses=False).rounding if ties.rounding and len(masses.values) else None
        own_masses.append(without_heaps(masses, with_heaps))
        roundings.append(with_heaps if len(own_masses[-1]) < len(masses.values) else ties.rounding)
    # A value that is a point mass in either sample is one in both.
    tolerance = max(f._masses.tolerance for f in fits)
    shared = [Masses.at(np.union1d(*own_masses), tolerance, sample) for sample in joined]
    samples = [Rows.of(sample, group.dependence) for sample, group in zip(joined, groups, strict=True)]
    middle = float(np.mean([np.median(sample.sorted_subsample) for sample in joined]))
    spreads = list(map(partial(Spread.of, middle=middle), samples, shared, roundings, [f._mixture for f in fits]))
    samples = reconciled(spreads, bandwidth, middle)
    smooth = _pooled([each.other_rows(sample) for each, sample in zip(shared, joined, strict=True)])
    first, second = (f._mixture.domains[0] for f in fits)
    return samples, smooth, replace(first, low=min(first.low, second.low), high=max(first.high, second.high))


def _default_points(
    pooled: Sample, schema: Schema, kernels: Sequence[EquivalentKernel], rng: np.random.Generator
) -> tuple[Any, Floats, tuple[int, ...]]:
    """A grid or some of the rows: as the user sees them, as points on the working scale, and their shape."""
    if pooled.dimension not in _NODES:
        points = pooled.columns[:, rng.choice(pooled.rows, min(pooled.rows, _ROWS_SHOWN), replace=False)]
        return schema.decode(points), points, points.shape[1:]
    axes = [_axis(pooled, j, kernel) for j, kernel in enumerate(kernels)]
    shown = tuple(column.axis(axis) for column, axis in zip(schema.columns, axes, strict=True))
    return shown[0] if len(shown) == 1 else shown, grid_points(axes), tuple(map(len, axes))


def _axis(pooled: Sample, j: int, kernel: EquivalentKernel) -> Floats:
    """Nodes over the data, but for outliers that would leave them too far apart."""
    domain, count = kernel.domain, _NODES[pooled.dimension]
    if kernel.is_discrete:
        return np.unique(pooled.columns[j])
    if domain.periodic:
        return np.linspace(domain.low, domain.high, count, endpoint=False)
    low, high = pooled.low[j], pooled.high[j]
    values = pooled.sorted_subsample[j]
    for share in (0.001, 0.005, 0.025):
        if high - low > count * kernel.deviation and values[0] < values[-1]:
            low, high = np.quantile(values, [share, 1 - share])
    return np.linspace(max(low - kernel.deviation, domain.low), min(high + kernel.deviation, domain.high), count)


def _difference(
    estimators: Sequence[LinearEstimator], points: Floats, level: float, rng: np.random.Generator
) -> Floats:
    """The difference and its band, whose margins join those of the two estimates (Zou and Donner 2008)."""
    is_live, live = estimators[0].locate(points)
    noise = MultiplierBootstrap.of(estimators, live)
    critical = noise.critical_value(level, rng)
    centres, below, above = [], [], []
    for estimator in estimators:
        reading = estimator.read(live)
        low, high = reading.count_limits(estimator.rows.student(critical))
        centres.append(np.maximum(reading.estimate, 0))
        below.append(centres[-1] - low)
        above.append(high - centres[-1])
    margins = np.array([0 * below[0], -np.hypot(below[0], above[1]), np.hypot(above[0], below[1])])
    return estimators[0].densities(centres[0] - centres[1] + margins, points, is_live)
