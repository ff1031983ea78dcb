"""All that is known of earlier formats, and of the pickles of 0.1.0 and 0.2.0.

Those pickles name private classes, in modules that are gone. Each such name is answered with a shell, which holds the
object's state and does nothing. The shell of something that users held is translated to a record of format 2, which is
upgraded and read like any other. So nothing here depends on today's classes.

``import parzen`` loads this module, so it imports nothing slow, not even NumPy.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Fields = dict[str, Any]


class Refused(ValueError):
    """A record that is not read, though it may be sound."""


def _to_format_2(old: Fields) -> Fields:
    return _with_source({"folds": None} | old, _to_format_2) if old["kind"] == "kde" else old


def _to_format_3(old: Fields) -> Fields:
    """Each new field gets the value under which the estimate answers as it did."""
    new = dict(old)
    if "columns" in old:
        new["columns"] = list(map(_column_of_format_3, old["columns"]))
    if "options" in old:
        new["options"] = {name: {"object": value} for name, value in old["options"].items()}
    if old["kind"] == "sketch":
        new |= {"frequent": None, "has_bounds": False}
    if old["kind"] == "ecdf":
        new["data"] = _points_of_format_3(old["data"])
    if old.get("_data"):
        new["_data"] = _points_of_format_3(old["_data"])
    if old["kind"] != "kde":
        return new
    new["kind"] = "fitted_marginals" if old["marginals_only"] else "kde"
    new["data"] = _points_of_format_3(old["data"])
    new["components"] = [
        part | {"points": None if _is_data(part["points"], old["data"]) else _points_of_format_3(part["points"])}
        for part in old["components"]
    ]
    new["folds"] = old["folds"] or []
    new["left_out"] = old.get("_left_out")
    new |= {"dependence": "independent", "chains": 0}
    new["point_masses"] = None
    new["found_edges"] = False
    return _with_source(new, _to_format_3)


def _column_of_format_3(old: Fields) -> Fields:
    origin = {"origin": str(old.get("origin", 0)), "gives_integers": False, "roundoff": 0.0, "was_integers": False}
    return old | origin | {key: {"object": old[key]} for key in ("name", "labels") if key in old}


def _points_of_format_3(old: Fields) -> Fields:
    unknown = dict.fromkeys(("least", "greatest", "tied_values"))
    return old | {"sketched": old["sketched"] and unknown | old["sketched"]}


def _is_data(points: Fields | None, data: Fields) -> bool:
    """A shell's record has None for the data. A file's has the same references to arrays."""
    return points is None or (isinstance(points["values"], dict) and points == data)


def _with_source(kde: Fields, upgrade: Callable[[Fields], Fields]) -> Fields:
    source = kde["sliced_from"]
    return kde | {"sliced_from": source and source | {"estimate": upgrade(source["estimate"])}}


def _with_no_dtypes(old: Any) -> Any:
    """Every column, wherever its kind of file holds it, gains a ``dtype``. A user's own object stays as it is."""
    if type(old) is list:
        return list(map(_with_no_dtypes, old))
    if type(old) is not dict or "object" in old:
        return old
    return {key: _with_no_dtypes(value) for key, value in old.items()} | (
        {"dtype": None} if "was_integers" in old else {}
    )


def _to_format_4(old: Fields) -> Fields:
    old = _with_no_dtypes(old)
    if old["kind"] == "conditional_kde":
        smooth = old["smooth"] and old["smooth"] | {"leaves": None, "support_slope": 0.0, "extent": 1e200}
        return old | {"smooth": smooth, "codings": [coding | {"rank_share": 0.85} for coding in old["codings"]]}
    return {"emphases": None} | old if old["kind"] == "spatial" else old


_UPGRADES = (_to_format_2, _to_format_3, _to_format_4)
VERSION = len(_UPGRADES) + 1


def upgraded(record: Fields) -> Fields:
    """A record of any format so far, in today's."""
    version = record["version"]
    if record["format"] != "parzen" or type(version) is not int or version < 1:
        raise ValueError("it has no format and version of parzen's")
    if version > VERSION:
        raise Refused(f"is in format {version}, and this parzen reads up to format {VERSION}; upgrade parzen")
    for upgrade in _UPGRADES[version - 1 :]:
        record = upgrade(record)
    return record


# No module of today's may take one of these names.
_RETIRED_PACKAGES = ("parzen._estimate", "parzen._math")
_RETIRED_MODULES = ("parzen._storage.estimates", "parzen._dask.estimate", "parzen._dask.partitions")

_NAMED_TUPLES = ("Source", "Piece", "Turn", "Term", "Factor", "Axis", "Peaks", "Reading")


class RetiredModules:
    """An import hook that makes up the modules that old pickles name. ``from_record`` is the ordinary reader."""

    def __init__(self, from_record: Callable[[Fields], Any]) -> None:
        self._from_record = from_record

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in _RETIRED_MODULES or ".".join(name.split(".")[:2]) in _RETIRED_PACKAGES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """An ordinary empty module will do."""

    def exec_module(self, module: ModuleType) -> None:
        module.__getattr__ = self._shell_class  # type: ignore[method-assign]

    def _shell_class(self, name: str) -> type:
        if name.startswith("__"):  # Tools that look through all modules ask for these.
            raise AttributeError(name)
        base = _TupleShell if name in _NAMED_TUPLES else _Shell
        return type(name, (base,), {"_from_record": staticmethod(self._from_record)})


class _TupleShell(tuple[Any, ...]):
    def __new__(cls, *items: Any) -> _TupleShell:
        return super().__new__(cls, items)


class _Shell:
    """The state of an object of an earlier release."""

    _from_record: Callable[[Fields], Any]

    def __getattr__(self, name: str) -> Any:
        """A cache may hold a bound method, which is unpickled by looking it up."""
        if name.startswith("__"):
            raise AttributeError(name)
        return self.__setstate__

    def __setstate__(self, state: Fields) -> None:
        vars(self).update(state)
        if translate := _TRANSLATIONS.get(type(self).__name__):
            record = translate(self)
            real = self._read(record)
            # The unpickler has given this very object to its holders, so it must become the real one. They may be
            # shells too, which want its record.
            self.__dict__ = vars(real) | {"_old_record": record}
            self.__class__ = type(real)

    @classmethod
    def _read(cls, record: Fields) -> Any:
        return cls._from_record({"format": "parzen", "version": 2, **record})

    @classmethod
    def _from_state(cls, state: Any, workers: int | None) -> Any:
        """A sketch was pickled as a call to this."""
        return cls._read(_sketch(state, workers))


def _is_a(shell: Any, name: str) -> bool:
    return type(shell).__name__ == name


def _schema(layout: Any) -> Fields:
    return {"columns": list(map(_column, layout.columns)), "table": layout.is_table, "library": layout.library}


def _column(column: Any) -> Fields:
    codec = column.codec
    domain = column.domain
    fields = {
        "name": column.name,
        "type": "integers" if column.is_whole_numbers else "numbers",
        "scale": "log" if column.is_log else "linear",
        "low": domain.low if math.isfinite(domain.low) else None,
        "high": domain.high if math.isfinite(domain.high) else None,
        "periodic": domain.periodic,
    }
    if _is_a(codec, "Labels"):
        fields |= {"type": "labels", "labels": list(codec.levels)}
    if _is_a(codec, "Times"):
        family, _, resolution = codec.dtype.rstrip("]").partition("[")
        is_duration = family.lstrip("<>").startswith(("timedelta", "m"))
        fields |= {
            "type": "times_of_day" if codec.is_time_of_day else "durations" if is_duration else "dates",
            "resolution": resolution.lstrip("0123456789"),
            "unit": codec.unit,
            "origin": codec.origin,
            "time_zone": codec.time_zone,
            "wall_clock": codec.on_wall_clock,
            "library": codec.library,
        }
    return fields


def _kernel(kernel: Any) -> Fields:
    pieces = kernel.density.pieces
    if not (kernel.density.has_jumps and len(kernel.density.knots) == len(pieces) - 1):
        return {"kind": "kernel", "type": "named", "name": kernel.name}  # Only a user's has a knot at every piece.
    starts, coefficients, anchors, stretches, *_ = zip(*pieces[1:-1], strict=True)
    terms = max(map(len, coefficients))
    return {
        "kind": "kernel",
        "type": "polynomials",
        "name": str(kernel.name),
        "second_moment": kernel.second_moment,
        "roughness": kernel.roughness,
        "edges": [*starts, pieces[-1][0]],
        "anchors": anchors,
        "stretches": stretches,
        "coefficients": [[*row, *[0.0] * (terms - len(row))] for row in coefficients],
    }


def _category_kernel(kernel: Any) -> Fields:
    fields = {"name": kernel.name, "levels": kernel.levels, "smoothing": kernel.smoothing}
    return {"kind": "kernel", "type": "categories", **fields}


def _points(sample: Any) -> Fields:
    sketched = None
    if _is_a(sample, "Condensed"):
        sketched = {
            "n": sample.count,
            "widths": sample.grain,
            "squared_weights": sample.squares,
            "rtol": sample.rtol,
            "least": sample.low,
            "greatest": sample.high,
        }
    return {
        "values": sample.columns,
        "weights": sample.weights,
        "counts": sample.is_counts,
        "sketched": sketched,
        "_workers": sample.workers,
    }


def _size(sample: Any) -> Fields:
    weights = sample.weights
    n = effective_size = sample.columns.shape[1]
    if weights is not None and sample.is_counts:
        effective_size = weights.sum()
        n = round(effective_size)
    elif weights is not None:
        effective_size = weights.sum() ** 2 / (weights @ weights)
    state = vars(sample)  # A sample that stands for more rows than it has may say how many.
    return {"n": state.get("count", n), "effective_size": state.get("size", effective_size)}


def _rows_and_size(sample: Any) -> Fields:
    return {"_data": None if _is_a(sample, "Condensed") else _points(sample), **_size(sample)}


def _smoothing(smoothing: Any) -> Fields:
    return {
        "kernels": [kernel._old_record for kernel in smoothing.kernels],
        "scales": smoothing.scales,
        "cholesky": smoothing.root,
        "bandwidth": smoothing.bandwidth,
        "rule": smoothing.rule,
        "reason": smoothing.reason,
        "warnings": smoothing.warnings,
        "edge_adjust": smoothing.adjust,
    }


def _estimate(kind: str, f: Any) -> Fields:
    return {"kind": kind, **_schema(f._layout), "dropped": f.dropped}


def _kde(f: Any) -> Fields:
    mixture = vars(f).get("_fitted", f._mixture)  # Its name in 0.1.0.
    has_no_joint = _is_a(mixture, "Edges")  # As in 0.1.0 with many bounded columns.
    if has_no_joint:
        mixture = mixture.bare
    components = [
        {
            "points": None if part.sample is f._sample else _points(part.sample),
            "factor": part.factor,
            "coefficient": part.coefficient,
        }
        for part in mixture.components
    ]
    folds = enumerate(vars(mixture).get("folds", ()))
    has_left_out = f._is_kept is not None and not f._is_kept.all()
    return {
        **_estimate("kde", f),
        **_smoothing(f._smoothing),
        "data": _points(f._sample),
        "components": components,
        "marginals_only": has_no_joint or _is_a(f, "FittedMarginals"),
        "folds": [{"column": j, "tilt": fold.tilt and _tilt(fold.tilt)} for j, fold in folds if fold],
        "mass": mixture.known_mass,
        "rtol": mixture.rtol,
        "boundary": f._boundary,
        "adaptive": bool(f.adaptive),
        "sliced_from": f._source and _source(*f._source),
        "_left_out": (~f._is_kept).nonzero()[0] if has_left_out else None,
    }


def _tilt(tilt: Any) -> Fields:
    low, high = tilt.slopes
    return {"low": low, "high": high, "bandwidth": tilt.bandwidth, "floor": tilt.floor, "cut": tilt.cut}


def _source(whole: Any, kept: list[int], given: dict[int, float]) -> Fields:
    fixed = [{"column": position, "value": value} for position, value in given.items()]
    return {"estimate": whole._old_record, "kept": kept, "given": fixed}


def _partitioned(f: Any) -> Fields:
    return {
        **_estimate("partitioned", f),
        **_smoothing(f._smoothing),
        **_size(f._sample),
        "least": f._sample.low,
        "greatest": f._sample.high,
        "nan_policy": f._nan_policy,
        "rtol": f.rtol,
        "weighting": f._partitions.weighting,
        "_batches": f._partitions.batches,
        "_weights": f._partitions.weights,
        "_workers": f._workers,
    }


def _ecdf(f: Any) -> Fields:
    return {**_estimate("ecdf", f), "data": _points(f._sample)}


def _normal(f: Any) -> Fields:
    return {**_estimate("normal", f), **_rows_and_size(f._sample), "mean": f._centre, "cholesky": f._root}


def _histogram(f: Any) -> Fields:
    bins = {"edges": f._edges, "totals": f._totals, "rule": f.rule, "rule_width": f.rule_width}
    return {**_estimate("histogram", f), **_rows_and_size(f._sample), **bins}


def _sketch(state: Any, workers: int | None) -> Fields:
    settings = {"cells": state.cells, "nan_policy": state.nan_policy, "dropped": state.dropped, "_workers": workers}
    summary = state.summary
    if summary is None:
        return {"kind": "sketch", **settings, "rows": 0, "options": state.options}
    has_rows = summary.joint is None
    return {
        "kind": "sketch",
        **settings,
        **_schema(state.layout),
        "rows": summary.rows,
        "weighting": state.weighting,
        "least": summary.low,
        "greatest": summary.high,
        "data": {"values": summary.kept, "weights": summary.kept_weights} if has_rows else None,
        "margins": None if has_rows else [vars(table) for table in summary.margins],
        "joint": vars(summary.joint) if len(summary.margins) > 1 else None,
    }


def _result(result: Any) -> Fields:
    fields = dict(vars(result))
    if "_layout" in fields:
        fields["_schema"] = result._read({"kind": "schema", **_schema(fields.pop("_layout"))})
    return {"kind": "result", "type": type(result).__name__, "fields": fields}


_RESULTS = ("Grid", "BandwidthCurve", "Confidence", "Modes", "Region", "AsymptoticError", "Comparison")
_TRANSLATIONS: dict[str, Callable[[Any], Fields]] = {
    "KDE": _kde,
    "FittedMarginals": _kde,
    "PartitionedKDE": _partitioned,
    "ECDF": _ecdf,
    "Normal": _normal,
    "Histogram": _histogram,
    "Kernel": _kernel,
    "CategoryKernel": _category_kernel,
    **dict.fromkeys(_RESULTS, _result),
}
