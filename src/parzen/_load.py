"""``parzen.load`` and ``parzen.from_record``: from a record to the thing that it holds."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Self

import parzen
from parzen._api.estimate import KDE
from parzen._api.joint import JointKDE
from parzen._boundary import with_edges, with_images
from parzen._density.mixture import Component, Mixture
from parzen._density.slicing import of_columns
from parzen._storage.archive import read_archive
from parzen._storage.columns import read_kernel, read_schema
from parzen._storage.migrations import Refused, upgraded
from parzen._storage.record import Record

# The public class of each kind that a file may hold. Looking it up by name loads no other's module.
_CLASSES = {
    "kde": "KDE",
    "ecdf": "ECDF",
    "normal": "Normal",
    "histogram": "Histogram",
    "sketch": "Sketch",
    "spatial": "SpatialKDE",
    "regression": "Regression",
    "regression_curve": "Regression",
    "conditional_kde": "ConditionalKDE",
}


def load(path: str | os.PathLike[str], *, max_bytes: int = 1 << 33) -> Any:
    """Read an estimate, its groups or a sketch that ``save`` wrote. The file holds only data: loading runs none of it.

    Parameters
    ----------
    path : str or path
    max_bytes : int
        A larger file is refused before it is read; 8 GiB by default.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, too large, or in a newer format.

    Examples
    --------
    >>> import pathlib, tempfile, parzen
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     parzen.kde([1.0, 2.0, 4.0], bandwidth=0.5).save(pathlib.Path(folder, "f.parzen"))
    ...     parzen.load(pathlib.Path(folder, "f.parzen")).bandwidth
    0.5
    """
    return read_archive(path, max_bytes, _read_saved)


def from_record(record: dict[str, Any]) -> Any:
    """Rebuild something from its versioned record. Every pickle of parzen's calls this, and you need not."""
    try:
        fields = Record(upgraded(record))
    except Refused as refusal:
        raise ValueError(f"the pickle {refusal}") from None
    match fields.text("kind"):
        case "kernel":
            return read_kernel(fields)
        case "schema":
            return read_schema(fields)
        case "result":
            return getattr(parzen, fields.text("type", parzen.__all__))(**fields.take("fields", dict))
        case "partitioned":
            from parzen._dask.partitioned import PartitionedKDE

            return PartitionedKDE._from_record(fields)
    return _read_saved(fields)


from_record.__module__ = "parzen"  # Pickles name it by this, so it may move.


def _read_saved(record: Record) -> Any:
    variants: dict[str, type[KDE]] = {"joint": JointKDE, "fitted_marginals": FittedMarginals}
    kind = record.text("kind", (*_CLASSES, *variants, "groups"))
    if kind == "groups":
        return parzen.GroupedKDE._from_record(record, _read_saved)
    return (getattr(parzen, _CLASSES[kind]) if kind in _CLASSES else variants[kind])._from_record(record)


class FittedMarginals(KDE):
    """The kind ``fitted_marginals``: each marginal gets edges of its own when it is taken."""

    def _record(self) -> dict[str, Any]:
        return super()._record() | {"kind": "fitted_marginals"}

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        f = super()._from_record(record)
        if f._mixture.root is not None:
            raise ValueError("a full matrix has no edges")
        return replace(f, _mixture=with_images(f._mixture, record.text("boundary")))

    def _marginal(self, kept: list[int]) -> Mixture:
        bare = of_columns(self._mixture, kept, [Component(self._sample.select(kept))])
        return with_edges(replace(bare, geometries=()), str(self._boundary))
