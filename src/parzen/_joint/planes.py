"""Layers of kernels in two columns, on whole axes at once.

A normal kernel is a narrower one, smoothed by a product kernel: the carrier. So the narrower kernels are summed on an
even mesh that is only as fine as the carrier, which takes the mesh to any axes by two matrix products. The trapezoid
rule's relative error in that convolution is exp(-(π w / step)²), for a carrier of width w that has at most half of the
kernel's variance in every direction.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from parzen import _loops
from parzen._blas import one_blas_thread
from parzen._joint.layers import NormalLayer
from parzen._sample import Floats

_WIDEST_CARRIER = 0.5  # A warped column's deviation is about 1.
_OUTSIDE = 1e-3  # The weight of the kernels that reach past each side of a condensed layer's box.
_DEPTH = 1e-5  # It keeps its relative accuracy down to this share of its kernels' heights.


class CarriedLayer(NamedTuple):
    """One layer on a mesh, in the place of many.

    Attributes
    ----------
    is_replaced : for each of the many
    box : (2, 2) the low and high corner of where it stands for them, as the layer whitens points
    log_error : the most that it is off by there, beyond its relative error
    """

    layer: NormalLayer
    is_replaced: np.ndarray
    box: Floats
    log_error: float


@dataclass(frozen=True, eq=False)
class Plane:
    """Layer k has the kernels ``starts[k]:starts[k + 1]``, with the covariance ``covariances[k]``."""

    starts: np.ndarray
    centres: Floats
    masses: Floats
    covariances: Floats

    @classmethod
    def of(cls, layers: Sequence[NormalLayer]) -> Plane:
        roots = np.array([layer.root for layer in layers])
        return cls(
            np.cumsum([0, *(len(layer.weights) for layer in layers)]),
            np.hstack([layer.centres for layer in layers]),
            np.concatenate([layer.weights * math.exp(layer.log_share) for layer in layers]),
            roots @ roots.mT,
        )

    @one_blas_thread()
    def on_axes(self, x: Floats, y: Floats, rtol: float, depth: float, chosen: np.ndarray | None = None) -> Floats:
        """The chosen layers' density on increasing axes, within ``rtol`` of itself plus ``depth`` of their peaks."""
        chosen = np.arange(len(self.covariances)) if chosen is None else chosen
        digits = _Digits(math.log(4 / rtol), math.log(2 / (rtol * depth)))
        variances = self.covariances.diagonal(axis1=1, axis2=2)
        correlations = np.abs(self.covariances[:, 0, 1]) / np.sqrt(variances.prod(axis=1))
        widest = np.sqrt(variances * np.maximum(1 - correlations, 1e-300)[:, None] / 2)
        widths = 2 ** np.floor(np.log2(widest.clip(max=_WIDEST_CARRIER)))
        for j, axis in enumerate((x, y)):  # A mesh that is finer than the axis saves nothing.
            widths[digits.mesh_size(axis, widths[:, j]) >= len(axis), j] = 0
        narrower = self.covariances - widths[:, None] ** 2 * np.eye(2)
        slopes = narrower[:, 0, 1] / narrower[:, 0, 0]
        shapes = np.c_[np.sqrt(narrower[:, 0, 0]), slopes, np.sqrt(narrower[:, 1, 1] - slopes * narrower[:, 0, 1])]
        kernels = (self.starts, self.centres, self.masses)

        ups = {width: digits.mesh_and_carrier(y, width) for width in set(widths[chosen, 1].tolist())}
        total = np.zeros((len(x), len(y)))
        for width in sorted(set(widths[chosen, 0].tolist())):
            across, carrier = digits.mesh_and_carrier(x, width)
            alike = chosen[widths[chosen, 0] == width]
            part = np.zeros((len(across), len(y)))
            for height in sorted(set(widths[alike, 1].tolist())):
                up, lift = ups[height]
                mesh = np.zeros((len(across), len(up) + _loops.simd.LANES))
                padded = np.append(up, np.full(_loops.simd.LANES, np.inf))
                layers = alike[widths[alike, 1] == height]
                _loops.layers.spread_on_plane(kernels, layers, shapes, digits.of_reach, across, padded, mesh)
                part += mesh[:, : len(up)] if lift is None else mesh[:, : len(up)] @ lift
            total += part if carrier is None else carrier.T @ part
        return total

    def condensed(self, rtol: float, nodes: int, workers: int | None) -> CarriedLayer | None:
        """The layers that are wide enough, as carriers on a mesh of about so many nodes."""
        shares = np.add.reduceat(self.masses, self.starts[:-1])
        sizes = np.trace(self.covariances, axis1=1, axis2=2)
        root = np.linalg.cholesky(np.tensordot(shares / sizes, self.covariances, 1))
        inverse = np.linalg.inv(root)
        centres, covariances = inverse @ self.centres, inverse @ self.covariances @ inverse.T

        deviations = np.sqrt(covariances.diagonal(axis1=1, axis2=2)).T.repeat(np.diff(self.starts), axis=1)
        ends = np.hstack([centres - 3 * deviations, centres + 3 * deviations])
        weights = np.tile(self.masses, 2)
        box = np.quantile(ends, [_OUTSIDE, 1 - _OUTSIDE], axis=1, weights=weights, method="inverted_cdf")
        digits = _Digits(math.log(8 / rtol), math.log(4 / (rtol * _DEPTH)))
        narrowest = np.sqrt(np.linalg.eigvalsh(covariances)[:, 0].clip(0) / 2)
        affordable = math.sqrt(np.diff(box, axis=0).prod() / nodes * digits.of_rule) / math.pi
        is_replaced = narrowest >= affordable
        if not is_replaced.any():
            return None
        width = float(narrowest[is_replaced].min())
        x, y = (digits.mesh(ends, width) for ends in box.T)
        if len(x) * len(y) > 4 * nodes:
            return None

        narrower = covariances - (is_replaced * width**2)[:, None, None] * np.eye(2)
        inner = replace(self, centres=centres, covariances=narrower)
        masses = inner.on_axes(x, y, rtol / 2, _DEPTH, np.flatnonzero(is_replaced)) * ((x[1] - x[0]) * (y[1] - y[0]))
        i, j = masses.nonzero()
        total = float(masses.sum())
        layer = NormalLayer(
            math.log(total), root @ np.array([x[i], y[j]]), masses[i, j] / total, root * width, (), workers
        )
        heights = shares / (2 * math.pi * np.sqrt(np.linalg.det(self.covariances)))
        error = heights[is_replaced].sum() * rtol * _DEPTH
        return CarriedLayer(layer, is_replaced, (box - inverse @ layer.mean[:, 0]) / width, math.log(error))


class _Digits(NamedTuple):
    """How many natural digits the trapezoid rule must give, and how far below its peak a kernel is followed."""

    of_rule: float
    of_reach: float

    def mesh_size(self, axis: Floats, widths: Floats | float) -> Floats:
        return ((axis[-1] - axis[0]) / widths + 2 * math.sqrt(2 * self.of_reach)) * math.sqrt(
            self.of_rule
        ) / math.pi + 2

    def mesh(self, axis: Floats, width: float) -> Floats:
        """One from which a carrier of this width serves a whole axis."""
        step = width * math.pi / math.sqrt(self.of_rule)
        return axis[0] - width * math.sqrt(2 * self.of_reach) + step * np.arange(int(self.mesh_size(axis, width)))

    def mesh_and_carrier(self, axis: Floats, width: float) -> tuple[Floats, Floats | None]:
        """A mesh, and the matrix that takes it to the axis. With no width, the axis is its own mesh."""
        if not width:
            return axis, None
        mesh = self.mesh(axis, width)
        exponents = np.square((mesh[:, None] - axis) * (math.sqrt(0.5) / width))
        return mesh, np.exp(-exponents.clip(max=100)) * math.sqrt(math.pi / (2 * self.of_rule))
