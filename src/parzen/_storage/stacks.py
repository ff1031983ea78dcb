"""The record of a table's density. A chart's layers are joined into a few arrays."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from parzen._column.masses import NO_MASSES, Masses
from parzen._geometry.domain import Domain
from parzen._inputs.schema import Column, Labels, Schema
from parzen._joint.charts import WarpedLayers
from parzen._joint.circles import WrappedStack, wrapped
from parzen._joint.layers import NormalLayer
from parzen._joint.stack import Stack
from parzen._joint.warps import DEGREE, Warp
from parzen._storage.densities import write_masses
from parzen._storage.record import Record, require


def write_stack(stack: Stack) -> dict[str, Any]:
    are_unrolled = [isinstance(stack, WrappedStack) and j in stack.circles for j in stack.continuous]
    charts = [_write_chart(chart, are_unrolled) for chart in stack.charts]
    return {"levels": [{"values": levels} for levels in stack.levels], "charts": charts}


def _write_warp(warp: Warp, is_unrolled: bool) -> dict[str, Any]:
    return {
        "knots": warp.knots,
        "coefficients": warp.coefficients,
        "point_masses": write_masses(warp.masses),
        "window": np.array([warp.domain.low, warp.domain.high]) if is_unrolled else None,
    }


def _write_chart(chart: WarpedLayers, are_unrolled: list[bool]) -> dict[str, Any]:
    layers = chart.layers
    return {
        "warps": list(map(_write_warp, chart.warps, are_unrolled)),
        "log_shares": np.array([layer.log_share for layer in layers]),
        "sizes": np.array([len(layer.weights) for layer in layers], np.float64),
        "weights": np.concatenate([layer.weights for layer in layers]),
        "centres": np.hstack([layer.centres for layer in layers]) if chart.warps else None,
        "cholesky": np.array([layer.root for layer in layers]) if chart.warps else None,
        "tables": [{"probabilities": np.array(rows)} for rows in zip(*(layer.tables for layer in layers), strict=True)],
    }


def read_stack(record: Record, schema: Schema, rtol: float, workers: int | None) -> Stack:
    entries = record.records("levels", len(schema.columns))
    levels = tuple(entry.array("values", None) if entry.has("values") else None for entry in entries)
    columns = [column for column, values in zip(schema.columns, levels, strict=True) if values is None]
    counts = [len(values) for values in levels if values is not None]
    require(not any(isinstance(column.codec, Labels) for column in columns), "a column of categories has no levels")
    require(all(values is None or (np.diff(values) > 0).all() for values in levels), "the levels do not increase")
    charts = tuple(_read_chart(chart, columns, counts, workers) for chart in record.records("charts"))
    require(charts, "there is no chart")
    stack = Stack(charts, levels, rtol)
    return wrapped(stack, {j: domain for j in stack.continuous if (domain := schema.columns[j].domain).periodic})


def _read_chart(record: Record, columns: list[Column], counts: list[int], workers: int | None) -> WarpedLayers:
    q = len(columns)
    warps = tuple(map(_read_warp, record.records("warps", q), columns))
    log_shares = record.array("log_shares", None)
    count = len(log_shares)
    sizes, weights = record.array("sizes", count, above=0), record.array("weights", None, above=0)
    require(sizes.sum() == len(weights) and (sizes % 1 == 0).all(), "the layers do not fit their kernels")
    centres = record.array("centres", q, len(weights)) if q else np.empty((0, len(weights)))
    roots = record.array("cholesky", count, q, q) if q else np.empty((count, 0, 0))
    require((roots.diagonal(axis1=1, axis2=2) > 0).all() and log_shares.max() < 1e-9, "a layer is unsound")
    entries = zip(record.records("tables", len(counts)), counts, strict=True)
    tables = [entry.array("probabilities", count, levels, above=0) for entry, levels in entries]
    cuts = sizes.cumsum()[:-1].astype(np.intp)
    parts = enumerate(zip(np.split(centres, cuts, axis=1), np.split(weights, cuts), strict=True))
    layers = (
        NormalLayer(log_shares.item(k), points.copy(), shares, roots[k], tuple(table[k] for table in tables), workers)
        for k, (points, shares) in parts
    )
    return WarpedLayers(warps, tuple(layers))


def _read_warp(record: Record, column: Column) -> Warp:
    knots = record.array("knots", None)
    coefficients = record.array("coefficients", len(knots) + DEGREE - 1)
    require(len(knots) > 1 and (np.diff(knots) > 0).all() and (np.diff(coefficients) >= 0).all(), "a warp is unsound")
    domain = column.domain
    if domain.periodic:
        low, high = record.array("window", 2).tolist()
        require(
            math.isclose(high - low, 2 * domain.width) and low <= domain.low <= low + domain.width,
            "a window is unsound",
        )
        domain = Domain(low, high)
    warp = Warp(knots, coefficients, domain, NO_MASSES, column.is_log)
    if not record.has("point_masses"):
        return warp
    fields = record.record("point_masses")
    values = fields.array("values", None)
    masses = Masses(values, fields.array("probabilities", len(values), above=0), fields.number("tolerance", 0))
    require(len(values) < 256 and (np.diff(values) > 0).all() and masses.smooth_share, "the point masses are unsound")
    return replace(warp, masses=masses)
