"""The polygon of a highest-density region of two columns."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from parzen._geometry.spaces import Space
from parzen._spatial.files import polygons_of, within_longitudes
from parzen._spatial.tracing import Tracer

_DRAWS = 1 << 15


def of_map(f: Any, level: float) -> Any:
    """The kernels go on past any outline, so that the polygon can be cut along its very edge."""
    density, is_in = f._density, np.exp(f._heights) >= level
    limits = np.array([[-np.inf, np.inf]] * 2)
    shape = Tracer(lambda axes: density.grid(axes, False), level, density.space, limits, f._draws[0], is_in).traced()
    if f.region is None:
        return shape
    return polygons_of(shape & (within_longitudes(f.region) if f.sphere else f.region))


def of_table(f: Any, level: float) -> Any:
    """It is traced on the working scale."""
    columns = f._schema.columns
    draws = f._draw(_DRAWS, np.random.default_rng(0))
    heights = f._pdf(draws)
    limits = np.array([(column.domain.low, column.domain.high) for column in columns])
    shape = Tracer(f._on_grid, level, Space(), limits, draws, heights >= min(level, heights.max())).traced()

    def in_own_units(vertices: np.ndarray) -> np.ndarray:
        return np.array([column.axis(values) for column, values in zip(columns, vertices.T, strict=True)], float).T

    return polygons_of(shapely.transform(shape, in_own_units))
