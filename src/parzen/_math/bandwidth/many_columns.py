"""Running a selector on several columns, or on columns of categories."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from parzen._math.bandwidth.cross_validation import Optimum, cross_validate
from parzen._math.bandwidth.joint_plug_in import plug_in_root
from parzen._math.bandwidth.matrices import correlation, swamped_bulk, widened, without_outliers
from parzen._math.bandwidth.one_column import ColumnSelector
from parzen._math.bandwidth.selection import TITLES, WAY_OUT, Selection, sentence
from parzen._math.bandwidth.thumb import normal_factor
from parzen._math.domain import Domain
from parzen._math.kernels.categories import CategoryKernel
from parzen._math.sample import Floats, Sample

MOST_JOINT_COLUMNS = 200
_BLOCK = 1 << 17
_LEEWAY = 1.5  # Above the noise of a column's own bandwidth, so that near-normal columns keep their σ.


class TableSelector:
    """Gaussian bandwidths for continuous columns. Each column's own selector supplies its scale and its ties."""

    def __init__(self, sample: Sample, names: tuple[str, ...], domains: Sequence[Domain], full: bool) -> None:
        self.sample, self.names, self.domains, self.full = sample, names, domains, full
        self.margins = _margins(sample, names, self.domains)
        self.units = np.array([margin.column.unit for margin in self.margins])
        self.rounding_floors = self.units * [margin.rounding_floor for margin in self.margins]
        self.ceilings = self.units * [margin.top for margin in self.margins]
        self.factor = normal_factor(sample.effective_size, sample.dimension)
        self.warnings = sum((margin.atom_warnings for margin in self.margins), ())

    def plug_in(self, rule: str) -> Selection:
        """``auto`` or ``dpi``."""
        floors, notes = self.rounding_floors, []
        if rule == "auto":  # A column with point masses keeps the bandwidth that it needs without them.
            floors = np.maximum(floors, self.units * [m.automatic * bool(m.column.ties.excess) for m in self.margins])
        if any(margin.column.is_closed or margin.column.is_mirrored for margin in self.margins):
            alone = np.concatenate([margin.select(rule).bandwidth for margin in self.margins])
            root = np.diag(
                np.minimum(alone * self.factor / normal_factor(self.sample.effective_size, 1), self.ceilings)
            )
            notes.append("applied to each column within its own domain, and scaled to the number of columns")
        elif self.full and rule == "auto" and (bulk := swamped_bulk(self.sample, _scales(self.margins, rule))):
            correlation(bulk, self.names)
            root = np.diag(_scales(self.margins, rule) * self.factor)
            notes.append("without a tilt, as outliers among so few rows set the scale")
        elif self.sample.dimension > MOST_JOINT_COLUMNS:
            scales, shape, _ = self._standardised(rule)
            root = scales[:, None] * shape * self.factor
            notes.append("applied to each column for its scale, with Silverman's factor for the number of columns")
        else:
            scales, shape, scaled = self._standardised(rule)
            root = scales[:, None] * (shape @ plug_in_root(scaled, self.full, rule == "auto"))
            notes.append("fitted to all columns together")
        spreads = np.hypot.reduce(np.abs(root), axis=1)
        if (raised := floors > spreads).any():
            notes.append(f"kept wide enough to hide the ties in {self._list(raised)}")
        return Selection(self._finished(root, floors), rule, sentence(TITLES[rule], *notes), self.warnings)

    def cross_validate(self, rule: str, table: Sample, kernels: Sequence[CategoryKernel]) -> tuple[Selection, Floats]:
        """``lscv`` or ``lcv``, and the smoothing weights. ``table`` has these columns, then the ``kernels``'."""
        scales, shape, _ = self._standardised("auto")
        start = scales[:, None] * np.linalg.cholesky(shape @ shape.T) * self.factor
        if rule == "lcv":  # A row at distance d from all others holds the bandwidth above d/√n.
            least = self.units * [margin.column.isolation for margin in self.margins] / table.effective_size**0.5
            start += np.diag(np.maximum(least - start.diagonal(), 0))
        floors = np.maximum(
            self.rounding_floors, 1e-2 * scales * self.factor * [bool(m.column.ties.excess) for m in self.margins]
        )
        start = np.diag(np.clip(start.diagonal(), floors, self.ceilings)) + np.tril(start, -1)
        lowest = np.maximum(floors, start.diagonal() * 1e-6)
        optimum = cross_validate(table, rule, start, lowest, self.ceilings, self.full, self.domains, kernels)
        if (collapsed := optimum.at_floor & (lowest > self.rounding_floors)).any():
            raise ValueError(
                f"bandwidth={rule!r} has no solution: ties in {self._list(collapsed)} pull the bandwidth "
                f"towards zero; {WAY_OUT}"
            )
        ends = (
            (optimum.at_floor, "raised to hide the ties from rounding"),
            (optimum.at_ceiling, "held at the widest that the search allows"),
        )
        warnings = [f"the {rule} bandwidth for {self._list(where)} was {what}" for where, what in ends if where.any()]
        if not optimum.converged:
            warnings.append(f"the search for the {rule} bandwidth was still improving when it stopped")
        reason = sentence(TITLES[rule], subsample_note(optimum, table), *warnings)
        bandwidth = self._finished(optimum.root, self.rounding_floors)
        return Selection(bandwidth, rule, reason, (*self.warnings, *warnings)), optimum.smoothing

    def _standardised(self, rule: str) -> tuple[Floats, Floats, Sample]:
        """Column scales s, a matrix B, and the sample as B⁻¹(x/s), which has about unit spread in every direction."""
        sample = self.sample
        scales = _scales(self.margins, rule)
        centres = np.array([m.column.anchor + m.column.unit * m.column.median for m in self.margins])
        values = sample.columns - centres[:, None]  # The one copy; every later step changes it in place.
        values /= scales[:, None]
        scaled = sample.with_columns(values)
        if not self.full:
            return scales, np.eye(len(scales)), scaled
        bulk = without_outliers(scaled) if rule == "auto" and scaled.std().max() > 10 else scaled
        _, axes = np.linalg.eigh(correlation(bulk, self.names) * np.outer(bulk.std(), bulk.std()))
        del bulk  # Its weights are as long as a column.
        axes *= np.sign(np.sqrt(np.arange(len(axes)) + np.pi) @ axes)  # Rounding must not decide which way they point.
        for block in np.array_split(values, 1 + values.size // _BLOCK, axis=1):
            block[:] = axes.T @ block
        widths = _scales(_margins(sample.with_columns(values), self.names, self.domains), rule)
        values /= widths[:, None]
        return scales, axes * widths, sample.with_columns(values)

    def _finished(self, root: Floats, floors: Floats) -> Floats:
        spreads = np.hypot.reduce(np.abs(root), axis=1)
        if not self.full:
            return np.maximum(spreads, floors)
        root = spreads[:, None] * widened(root / spreads[:, None], floors / spreads)
        return root @ root.T

    def _list(self, chosen: np.ndarray) -> str:
        return ", ".join(np.array(self.names)[chosen])


def subsample_note(optimum: Optimum, table: Sample) -> str:
    return f"run on {optimum.rows:,} rows and scaled to all" if optimum.rows < table.effective_size - 1 else ""


def _margins(sample: Sample, names: tuple[str, ...], domains: Sequence[Domain]) -> list[ColumnSelector]:
    return [ColumnSelector(sample.select([j]), names[j], domains[j]) for j in range(sample.dimension)]


def _scales(margins: list[ColumnSelector], rule: str) -> Floats:
    """Each column's spread. For ``auto``, not much more than that of a normal column that needs the same bandwidth."""
    if rule == "dpi":
        return np.array([margin.column.robust_std() * margin.column.unit for margin in margins])
    widths = [min(m.column.std(), _LEEWAY * m.automatic / normal_factor(m.column.size, 1)) for m in margins]
    return np.array(widths) * [margin.column.unit for margin in margins]
