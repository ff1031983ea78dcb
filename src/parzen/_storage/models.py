"""The record of a conditional density's model."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from parzen._inputs.schema import Schema
from parzen._prediction.features import Coding, Features, features_of
from parzen._prediction.forest import MEMBERS, TREES, UNCUT, Forest
from parzen._prediction.leaves import MOST_SHARE, Leaves
from parzen._prediction.model import FREQUENCIES, ConditionalModel, Shares, SmoothPart
from parzen._prediction.neighbours import Neighbours
from parzen._prediction.noise import Noise
from parzen._prediction.ridge import Ridge
from parzen._sample import Floats
from parzen._storage.record import TINY, Record, require


def write_model(model: ConditionalModel) -> dict[str, Any]:
    low, high = (end if math.isfinite(end) else None for end in model.bounds)
    smooth = model.smooth
    shares = model.shares
    return {
        "codings": [coding._asdict() for coding in model.codings],
        "low": low,
        "high": high,
        "point_masses": shares and {**vars(shares), "scores": vars(shares.scores), "values": model.masses},
        "smooth": smooth and _write_smooth(smooth),
    }


def _write_smooth(smooth: SmoothPart) -> dict[str, Any]:
    near = smooth.neighbours
    names = ("rates", "damping", "places", "residuals", "weights")
    return {
        **vars(smooth),
        **{name: vars(getattr(smooth, name)) for name in ("location", "log_scale", "shape")},
        "neighbours": near and {name: getattr(near, name) for name in names},
        "leaves": smooth.leaves and _write_leaves(smooth.leaves),
        "noise": smooth.noise._asdict(),
    }


def _write_leaves(leaves: Leaves) -> dict[str, Any]:
    return {**vars(leaves), "forest": {name: nodes.astype(np.float64) for name, nodes in vars(leaves.forest).items()}}


def read_model(record: Record, schema: Schema) -> ConditionalModel:
    codings = tuple(map(_read_coding, record.records("codings", len(schema.columns) - 1)))
    require(codings and (record.has("smooth") or record.has("point_masses")), "the model is empty")
    features = features_of(codings, np.zeros((len(codings), 1)))
    low = record.number("low") if record.has("low") else -math.inf
    high = record.number("high", low) if record.has("high") else math.inf
    smooth = _read_smooth(record.record("smooth"), features) if record.has("smooth") else None
    masses = np.empty(0)
    shares = None
    if record.has("point_masses"):
        fields = record.record("point_masses")
        masses = _rising(fields, "values", 1)
        knots = fields.array("knots", len(masses) + (smooth is not None), None)
        scores = _read_ridge(fields.record("scores"), features, len(knots))
        shares = Shares(scores, knots, fields.array("probabilities", *knots.shape, above=0))
    return ConditionalModel(codings, schema.columns[-1].is_log, (low, high), masses, shares, smooth)


def _rising(record: Record, key: str, fewest: int) -> Floats:
    values = record.array(key, None)
    require(len(values) >= fewest and (np.diff(values) > 0).all(), f"{key} do not rise")
    return values


def _read_coding(record: Record) -> Coding:
    knots = _rising(record, "knots", 1)
    return Coding(
        knots=knots,
        ranks=record.array("ranks", len(knots)) if record.has("ranks") else None,
        centre=record.number("centre"),
        spread=record.number("spread", TINY),
        deviation=record.number("deviation", TINY),
        period=record.number("period", TINY) if record.has("period") else None,
        rank_share=record.number("rank_share", 0, 1),
    )


def _read_ridge(record: Record, features: Features, outputs: int) -> Ridge:
    axes = len(features.place_columns)
    landmarks = record.array("landmarks", None, axes)
    terms = len(landmarks) + len(features.trend_columns) + 1
    coefficients = record.array("coefficients", terms, outputs)
    return Ridge(record.array("rates", axes), landmarks, coefficients, record.array("root", terms, terms))


def _read_leaves(record: Record, features: Features) -> Leaves:
    values = record.array("values", None)
    nodes = record.record("forest")
    cuts = nodes.array("cuts", None)
    axes, children = (nodes.array(key, len(cuts), above=-TINY) for key in ("axes", "children"))
    members = nodes.array("members", len(cuts), MEMBERS, above=-TINY)
    is_sound = len(cuts) >= TREES and axes.max() < len(features.place_columns) and members.max() < len(values)
    require(is_sound and (children + (cuts < UNCUT)).max() < len(cuts), "the forest is unsound")
    forest = Forest(axes.astype(np.intp), cuts, children.astype(np.intp), members.astype(np.intp))
    return Leaves(forest, values, record.array("weights", len(values), above=0), record.number("share", 0, MOST_SHARE))


def _read_smooth(record: Record, features: Features) -> SmoothPart:
    located = features.beside(np.zeros(1), np.zeros(1))
    neighbours = None
    if record.has("neighbours"):
        near = record.record("neighbours")
        places = near.array("places", None, len(features.place_columns))
        neighbours = Neighbours(
            rates=near.array("rates", places.shape[1]),
            damping=near.number("damping", TINY),
            places=places,
            residuals=near.array("residuals", len(places)),
            weights=near.array("weights", len(places), above=0),
        )
    noise = Noise(*(_rising(record.record("noise"), key, 2) for key in Noise._fields))
    require(len(noise.nodes) == len(noise.log_odds), "the noise is unsound")
    return SmoothPart(
        centre=record.number("centre"),
        spread=record.number("spread", TINY),
        location=_read_ridge(record.record("location"), features, 1),
        neighbours=neighbours,
        log_scale=_read_ridge(record.record("log_scale"), located, 1),
        log_scale_range=record.array("log_scale_range", 2),
        support_slope=record.number("support_slope"),
        extent=record.number("extent", TINY),
        noise=noise,
        shape=_read_ridge(record.record("shape"), located, FREQUENCIES),
        leaves=_read_leaves(record.record("leaves"), features) if record.has("leaves") else None,
    )
