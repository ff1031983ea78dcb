"""The records of columns and of their kernels. Importing this module makes both pickle as those records."""

from __future__ import annotations

import copyreg
import math
import re
import sys
from fractions import Fraction
from typing import Any

import numpy as np

from parzen._density.mixture import AnyKernel
from parzen._geometry.domain import Domain
from parzen._inputs.schema import TIME_UNITS, Codec, Column, Labels, Numbers, Schema, Times
from parzen._inputs.table import MAX_COLUMNS
from parzen._kernels.categories import ORDERED_KERNELS, UNORDERED_KERNELS, CategoryKernel
from parzen._kernels.continuous import KERNEL_NAMES, Kernel, kernel_named
from parzen._kernels.profiles import NODES, Piece, Profile
from parzen._storage.record import TINY, Record, reduced, require, users

_LIBRARIES = ("pandas", "polars")  # Results are built with the one named, so no other may be.


def write_schema(schema: Schema) -> dict[str, Any]:
    return {"columns": list(map(_write_column, schema.columns)), "table": schema.is_table, "library": schema.library}


def read_schema(record: Record) -> Schema:
    columns = record.records("columns")
    require(0 < len(columns) <= MAX_COLUMNS, f"it has {len(columns)} columns")
    return Schema(tuple(map(_read_column, columns)), record.flag("table"), _library(record))


def _library(record: Record) -> str | None:
    return record.text("library", _LIBRARIES) if record.has("library") else None


def _write_column(column: Column) -> dict[str, Any]:
    codec, domain = column.codec, column.domain
    fields = {
        "name": users(column.name),
        "type": "integers" if column.is_whole_numbers else "numbers",
        "scale": "log" if column.is_log else "linear",
        "low": domain.low if math.isfinite(domain.low) else None,
        "high": domain.high if math.isfinite(domain.high) else None,
        "periodic": domain.periodic,
        "was_integers": column.was_integers,
        "dtype": column.dtype,
    }
    if isinstance(codec, Numbers):
        fields |= {"origin": str(codec.origin), "gives_integers": codec.gives_integers, "roundoff": codec.roundoff}
    if isinstance(codec, Labels):
        fields |= {"type": "labels", "labels": users(list(codec.levels))}
    if isinstance(codec, Times):
        fields |= {
            "type": "times_of_day" if codec.is_time_of_day else "durations" if codec.is_duration else "dates",
            "resolution": np.datetime_data(np.dtype(codec.dtype))[0],
            "unit": codec.unit,
            "origin": str(codec.origin),
            "time_zone": codec.time_zone,
            "wall_clock": codec.on_wall_clock,
            "library": codec.library,
        }
    return fields


def _read_column(record: Record) -> Column:
    kind = record.text("type", ("numbers", "integers", "labels", "dates", "durations", "times_of_day"))
    codec: Codec
    if kind in ("numbers", "integers"):
        codec = Numbers(_origin(record), record.flag("gives_integers"), record.number("roundoff", 0))
    elif kind == "labels":
        codec = Labels(tuple(record.value("labels")))
        require(len(set(codec.levels)) == len(codec.levels) > 0, "labels are missing or repeated")
    else:
        resolution = record.text("resolution", (*TIME_UNITS, "Y", "M", "ps", "fs", "as"))
        codec = Times(
            dtype=f"{'datetime64' if kind == 'dates' else 'timedelta64'}[{resolution}]",
            unit=record.text("unit", TIME_UNITS),
            origin=_origin(record),
            time_zone=record.text("time_zone") if record.has("time_zone") else None,
            on_wall_clock=record.flag("wall_clock"),
            is_time_of_day=kind == "times_of_day",
            library=_library(record),
        )
    low = record.number("low") if record.has("low") else -math.inf
    high = record.number("high") if record.has("high") else math.inf
    require(low < high and (math.isfinite(high - low) or not record.flag("periodic")), "the bounds are out of order")
    name = record.value("name")
    hash(name)  # A list is no name.
    is_log = record.text("scale", ("linear", "log")) == "log"
    domain = Domain(low, high, record.flag("periodic"))
    dtype = record.text("dtype") if record.has("dtype") else None
    return Column(name, codec, is_log, domain, kind == "integers", record.flag("was_integers"), dtype)


def _origin(record: Record) -> Fraction:
    text = record.text("origin")
    require(
        re.fullmatch(r"-?\d{1,700}(/[1-9]\d{0,700})?", text) and abs(Fraction(text)) < sys.float_info.max,
        "an origin is unsound",
    )
    return Fraction(text)


def write_kernel(kernel: AnyKernel) -> dict[str, Any]:
    if isinstance(kernel, CategoryKernel):
        return {"type": "categories", "name": kernel.name, "levels": kernel.levels, "smoothing": kernel.smoothing}
    if kernel.name in KERNEL_NAMES and kernel == kernel_named(kernel.name):
        return {"type": "named", "name": kernel.name}
    (starts, anchors, stretches, *_), coefficients = kernel.density.arrays
    return {
        "type": "polynomials",
        "name": str(kernel.name),
        "second_moment": kernel.second_moment,
        "roughness": kernel.roughness,
        "edges": starts[1:],
        "anchors": anchors[1:-1],
        "stretches": stretches[1:-1],
        "coefficients": coefficients.T[1:-1],
    }


def read_kernel(record: Record) -> AnyKernel:
    kind = record.text("type", ("named", "categories", "polynomials"))
    if kind == "named":
        return kernel_named(record.text("name", KERNEL_NAMES))
    if kind == "categories":
        name = record.text("name", (*ORDERED_KERNELS, *UNORDERED_KERNELS))
        return CategoryKernel(name, record.count("levels", 1, 2**53), record.number("smoothing", 0, 1 + 1e-9))
    second_moment = record.number("second_moment", TINY)
    return Kernel(record.text("name"), second_moment, record.number("roughness", TINY), _read_polynomials(record))


def _read_polynomials(record: Record) -> Profile:
    edges = record.array("edges", None)
    count = len(edges) - 1
    anchors = record.array("anchors", count)
    stretches = record.array("stretches", count)
    coefficients = record.array("coefficients", count, None)
    is_sound = (np.diff(edges) > 0).all() and coefficients.shape[1] <= NODES and coefficients.any() and stretches.all()
    require(is_sound, "the kernel's pieces are unsound")
    pieces = [Piece(-math.inf, stretch=-1.0)]
    for i, row in enumerate(coefficients.tolist()):
        is_constant = not any(row[1:])
        pieces.append(Piece(edges.item(i), tuple(row[:1] if is_constant else row), anchors.item(i), stretches.item(i)))
    pieces.append(Piece(edges.item(-1)))
    return Profile(tuple(pieces), tuple(edges.tolist()), has_jumps=True)


copyreg.pickle(Schema, lambda schema: reduced({"kind": "schema", **write_schema(schema)}))
copyreg.pickle(Kernel, lambda kernel: reduced({"kind": "kernel", **write_kernel(kernel)}))
copyreg.pickle(CategoryKernel, lambda kernel: reduced({"kind": "kernel", **write_kernel(kernel)}))
