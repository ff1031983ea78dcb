"""``parzen.kde``: from data and options to an estimate."""

from __future__ import annotations

from typing import Any, Literal

from parzen._api.estimate import KDE
from parzen._api.fit import assemble, check_settings, is_adaptive, is_smoothing_named, without_log_zeros
from parzen._api.fit_groups import fit_each, fit_leaning, fit_like
from parzen._api.fit_spatial import fit_spatial
from parzen._api.grouped import GroupedKDE
from parzen._api.joint import fit_joint, suits_joint
from parzen._inference.dependence import check_assumption
from parzen._inputs.grouping import is_group_by, read_grouping, split
from parzen._inputs.places import is_geographic_frame
from parzen._inputs.resolve import Inputs, read_inputs
from parzen._inputs.smoothing import resolve_smoothing
from parzen._inputs.table import is_lazy


def kde(
    data: Any,
    bandwidth: Any = None,
    *,
    by: Any = None,
    adjust: Any = 1.0,
    kernel: Any = None,
    half_width: Any = None,
    covariance: Literal["diagonal", "full"] | None = None,
    weights: Any = None,
    counts: Any = None,
    bounds: Any = None,
    boundary: Literal["auto", "reflect"] = "auto",
    scale: Any = "linear",
    period: Any = None,
    time_unit: Any = None,
    sphere: bool | None = None,
    radial: bool | None = None,
    region: Any = None,
    crs: Any = None,
    adaptive: bool | None = None,
    dependence: Literal["auto", "independent", "serial"] = "auto",
    nan_policy: Literal["raise", "omit"] = "raise",
    rtol: float = 1e-6,
    workers: int | None = None,
) -> KDE:
    """Estimate a density.

    The smoothing varies with position, and point masses, rounding and hard edges are found in the data. In several
    columns the kernels also follow local correlation.
    Naming a ``bandwidth``, ``kernel``, ``half_width``, ``covariance``, ``boundary="reflect"`` or ``adaptive=False``
    gives the textbook estimator with nothing inferred:
    ``f(x) = Σᵢ wᵢ Πⱼ k((xⱼ - Xᵢⱼ)/hⱼ)/hⱼ / Σᵢ wᵢ``, with k scaled to unit variance.

    Options that concern a column take one value for all columns, a list, or a dict by name or position.

    Parameters
    ----------
    data : (n,) or (n, q) array or list; pandas or polars series or frame; dict of columns
        Rows are observations: numbers, labels, dates, times or durations. The estimate keeps its own copy.
        A Dask array, series or frame is summarised where it lies, as :class:`Sketch` describes.
    bandwidth : str, float, one for each column, or (q, q) array, optional
        A rule (auto, silverman, scott, nrd0, sj, dpi, isj, lscv, lcv, bcv); the kernel's standard deviation in the
        data's units, whatever the kernel; or the covariance of a Gaussian kernel. On a log scale it is in units of
        ln x, for times it may be a duration, and for categories it is the smoothing weight.
    by : column name, (n,) labels, or a list of those, optional
        Fit each group of rows, and return a :class:`GroupedKDE`. The data may also be a pandas or polars group-by.
        By default the groups of one column share its rounding, bounds and point masses, and a small group's smoothing
        leans on the others'. With named smoothing, each estimate is that of its group alone.
    adjust : float
        How many times as much to smooth. It multiplies the bandwidth.
    kernel : str, Kernel or callable, optional
        Gaussian by default; see :func:`parzen.kernel` and :meth:`Kernel.from_function`. For categories:
        aitchison_aitken, li_racine_unordered, li_racine_ordered or wang_van_ryzin, which make numbers categories too.
    half_width : float, optional
        The bandwidth of a compact kernel, as the half-width of its support.
    covariance : {"diagonal", "full"}, optional
        Whether a rule returns a bandwidth for each column, as by default, or a full matrix.
    weights, counts : (n,) array or column name, optional
        Relative weights, with Kish's effective sample size; or how often each row occurred. A pandas series is
        matched to pandas data by its index.
    bounds : (low, high), optional
        Where the density ends; None leaves an end open. Giving any, even ``(None, None)``, stops the search for edges.
    boundary : {"auto", "reflect"}
        "auto" continues the density's shape to a bound and, with an automatic bandwidth in one column, smooths more
        where a simple shape fits the edge. "reflect" is plain reflection.
    scale : {"linear", "log"}
        "log" smooths ln x, and still reports the density per unit of x. Unless the smoothing is named, zeros are
        allowed, and become a point mass.
    period : float or duration, optional
        The length of a circle that the values lie on. It is cut at ``bounds``, or else at zero, which for dates is
        the start of Monday 2024-01-01.
    time_unit : {"W", "D", "h", "m", "s", "ms", "us", "ns"}, optional
        What a density of times is per. By default a day for dates, an hour for times of day, a second for durations.
    sphere : bool, optional
        The columns are longitude and latitude in degrees; the bandwidth is in km, and the density per km². By default
        a GeoDataFrame's CRS decides. This, the next three and a GeoDataFrame give a :class:`SpatialKDE`.
    radial : bool, optional
        The kernel is a function of the distance, with one bandwidth, and not a product over the columns.
    region : shapely polygon, GeoDataFrame, or GeoJSON or its path, optional
        Where all the probability lies.
    crs : str, int or pyproj.CRS, optional
        The coordinate reference system of points that have none of their own. They then count as a GeoDataFrame.
    adaptive : bool, optional
        True is the default estimate or, if you name a bandwidth, lets the smoothing vary from that.
    dependence : {"auto", "independent", "serial"}
        Whether each row depends on those before it, as in a Markov chain or a time series. "auto" finds that, and
        repeated rows, from the data; a table that is only sorted or grouped counts as independent. Dependent rows
        lower ``effective_size`` and widen intervals and tests. They never change named smoothing.
    nan_policy : {"raise", "omit"}
        What to do with rows that have a missing or infinite value.
    rtol : float
        The most that ``pdf`` may differ from the exact sum, relative to it, anywhere. 0 allows rounding only.
    workers : int, optional
        How many threads to use; by default, all the cores that the process is allowed. Results do not depend on it.

    Examples
    --------
    >>> import parzen
    >>> f = parzen.kde([1.0, 2.0, 4.0], bandwidth=0.5)
    >>> f.pdf([1.5, 4.0]).round(4)
    array([0.3226, 0.2661])
    """
    check_settings(boundary, rtol, workers)
    check_assumption(dependence)
    if sphere or radial or region is not None or crs is not None or is_geographic_frame(data):
        others = {"by": by, "covariance": covariance, "bounds": bounds, "period": period, "time_unit": time_unit}
        unused = {name: value is not None for name, value in others.items()}
        unused |= {"boundary": boundary != "auto", "scale": scale != "linear"}
        space = {"sphere": sphere, "radial": radial, "region": region, "crs": crs, "unused": unused}
        widths = {"bandwidth": bandwidth, "adjust": adjust, "kernel": kernel, "half_width": half_width}
        reading = {"weights": weights, "counts": counts, "nan_policy": nan_policy, "workers": workers}
        options: dict[str, Any] = {"adaptive": adaptive, "dependence": dependence, "rtol": float(rtol)}
        return fit_spatial(data, **(space | widths | reading | options))  # type: ignore[return-value]
    is_named = is_smoothing_named(bandwidth, kernel, half_width, covariance, boundary)
    described = {"bounds": bounds, "scale": scale, "period": period, "time_unit": time_unit, "nan_policy": nan_policy}
    leans = not is_named and adaptive is not False
    grouping = None
    if by is not None or is_group_by(data):
        data, grouping = read_grouping(data, by)
    if is_lazy(data):
        from parzen._dask.fit import dask_kde, gathered_if_categories

        data, weights, counts = gathered_if_categories(data, weights, counts)
    if is_lazy(data):
        if dependence == "serial":
            raise ValueError("dependence='serial' needs the rows in their order; compute the Dask data first")
        shape = {"bandwidth": bandwidth, "adjust": adjust, "kernel": kernel, "half_width": half_width}
        rest = {"covariance": covariance, "boundary": boundary, "adaptive": adaptive, "rtol": float(rtol)}
        return dask_kde(data, weights, counts, described, shape | rest, workers)  # type: ignore[return-value]
    described["takes_zeros"] = not is_named if adaptive is None else adaptive
    inputs = read_inputs(data, weights=weights, counts=counts, kernel=kernel, workers=workers, **described)
    is_joint = not is_named and adaptive in (None, True) and suits_joint(inputs)
    adaptive = is_adaptive(adaptive, is_named, inputs.kernels)
    bandwidth = "auto" if bandwidth is None else bandwidth
    covariance = "diagonal" if covariance is None else covariance

    def fit(rows: Inputs, bandwidth: Any = bandwidth, half_width: Any = half_width, adjust: Any = adjust) -> KDE:
        if is_joint and isinstance(bandwidth, str):  # A tiny group is given the pooled bandwidth.
            return fit_joint(rows, adjust, float(rtol), dependence, bounds is None)
        sample, schema = rows.sample, rows.schema
        positive = without_log_zeros(sample, schema)
        smoothing = resolve_smoothing(positive, schema, rows.kernels, bandwidth, half_width, adjust, covariance)
        about_rows = (rows.dropped, rows.is_kept, dependence, len(rows.chains or ()))
        findings = (bounds is None, grouping is not None)
        return assemble(sample, schema, smoothing, boundary, adaptive, float(rtol), *about_rows, *findings)

    if grouping is None:
        return fit(inputs)
    pooled, parts = split(inputs, grouping, nan_policy)
    if adaptive and pooled.sample.dimension == 1:
        estimates = fit_like(fit(pooled), parts, adjust, bounds is None)
    else:
        estimates = (fit_leaning if leans else fit_each)(pooled, parts, fit)
    return GroupedKDE(estimates, grouping.names, pooled.dropped)  # type: ignore[return-value]
