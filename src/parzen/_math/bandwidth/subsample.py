"""A small sample that stands for a large one, whatever the order of its rows and the units of its columns."""

from __future__ import annotations

import numpy as np

from parzen._math.sample import Floats, Sample


def representative(sample: Sample, scales: Floats, most: int) -> Sample:
    """At most ``most`` rows, evenly spaced along a slanted line through the columns divided by ``scales``.

    Equal rows are merged into counts first, so a sample with few distinct rows loses nothing.
    """
    slant = np.sqrt(np.arange(sample.dimension) + np.pi) / scales
    key = np.zeros(sample.rows)
    for column, factor in zip(sample.columns, slant, strict=True):
        key += (column - column[np.argmin(np.abs(column))]) * factor
    order = np.argsort(key)
    middles = (np.arange(most) + 0.5) / most
    if sample.weights is not None and not sample.is_counts:
        rows = order if sample.rows <= most else order[(middles * sample.rows).astype(np.intp)]
        return Sample.of(sample.columns[:, rows], sample.weights[rows])
    is_new = np.diff(key[order], prepend=-np.inf) != 0
    repeats = np.flatnonzero(~is_new)
    is_new[repeats] = (sample.columns[:, order[repeats]] != sample.columns[:, order[repeats - 1]]).any(axis=0)
    starts = np.flatnonzero(is_new)
    counts = np.add.reduceat(np.ones(sample.rows) if sample.weights is None else sample.weights[order], starts)
    if len(starts) > most:
        kept, counts = np.unique(np.searchsorted(np.cumsum(counts), middles * sample.total), return_counts=True)
        starts = starts[kept]
    return Sample.of(sample.columns[:, order[starts]], counts.astype(np.float64), is_counts=True)
