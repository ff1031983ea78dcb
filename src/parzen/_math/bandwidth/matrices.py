"""The shape of a full bandwidth matrix."""

from __future__ import annotations

import numpy as np

from parzen._math.sample import Floats, Sample

_COLLINEAR = 1e-12  # The least eigenvalue of a correlation matrix that is more than rounding.


def correlation(
    sample: Sample,
    names: tuple[str, ...],
    what: str = 'covariance="full"',
    way_out: str = ', or use covariance="diagonal"',
) -> Floats:
    """The correlation matrix, or an error that names the columns that depend on each other."""
    matrix = sample.covariance() / sample.std() / sample.std()[:, None]
    levels, axes = np.linalg.eigh(matrix)
    if levels[0] > _COLLINEAR * len(levels):
        return matrix
    if sample.rows <= sample.dimension:
        problem = f"{sample.rows} rows are too few for {sample.dimension} columns"
    else:
        involved = np.abs(axes[:, levels <= _COLLINEAR * len(levels)]).max(axis=1) > 1e-4
        problem = f"{', '.join(np.array(names)[involved])} are collinear (linearly dependent); drop one of them"
    raise ValueError(f"{what} needs data that spread in every direction, but {problem}{way_out}")


def without_outliers(sample: Sample) -> Sample:
    """A sample of about unit spread, with far rows weighted down so that none can dominate the covariance."""
    first, middle, third = sample.quantiles([0.25, 0.5, 0.75])
    distances = np.abs(sample.columns - middle[:, None]) / np.maximum(third - first, 1.0)[:, None]
    weights = np.clip(distances.max(axis=0) / 3, 1.0, 1e70) ** -4
    return Sample.of(sample.columns, weights if sample.weights is None else weights * sample.weights)


def widened(root: Floats, floors: Floats) -> Floats:
    """A square root of ``root @ root.T`` once it is raised to at least ``diag(floors²)`` in every direction."""
    axes, needs, _ = np.linalg.svd(np.linalg.solve(root, np.diag(floors)))
    return root @ (axes * np.maximum(needs, 1.0)) if needs[0] > 1 else root
