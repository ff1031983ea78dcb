"""Groups in one table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from parzen._api import describe
from parzen._api.estimate import KDE
from parzen._inputs.schema import Column, Labels, Numbers
from parzen._sample import Sample
from parzen._text import aligned, label_text, plain_number, printable

_QUANTILES = {"5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95}
_MOST_GROUPS = 100
_MOST_COLUMNS = 12
_MOST_MASSES = 3  # That get a column of the table.
_DIGITS = 3  # Of a typical group's spread.


def summary(groups: Mapping[Any, KDE], by: tuple[Hashable | None, ...], dropped: int) -> describe.Text:
    """A row for each group and column, and under the table what the estimates share."""
    first = next(iter(groups.values()))
    shown = dict(list(groups.items())[:_MOST_GROUPS])
    estimates = list(shown.values())
    key = ", ".join(str(name) for name in by if name is not None)
    table = {key or "group": [label_text(label) for label in shown], "n": [f"{f.n:,}" for f in estimates]}
    if any(round(f.effective_size) != f.n for f in estimates):
        table["effective"] = [f"{f.effective_size:,.0f}" for f in estimates]
    names = [f"column {j}" if name is None else str(name) for j, name in enumerate(first.names[:_MOST_COLUMNS])]
    blocks = [_statistics(estimates, j) for j in range(len(names))]
    if first.dimension == 1:
        header = [*table, *blocks[0], *(masses := _mass_shares(estimates))]
        rows = list(zip(*table.values(), *blocks[0].values(), *masses.values(), strict=True))
    else:
        measures = list(dict.fromkeys(measure for block in blocks for measure in block))
        header = ["column", *table, *measures]
        rows = [
            (name, *(cells[i] for cells in table.values()), *(block[m][i] if m in block else "" for m in measures))
            for name, block in zip(names, blocks, strict=True)
            for i in range(len(estimates))
        ]
    title = "Kernel density estimates" + (f" of {', '.join(names)}" if None not in first.names else "")
    lines = [printable(title + (f", by {key}" if key else "")), *aligned(header, rows, 1 + (first.dimension > 1))]
    lines += [f"  and {len(groups) - len(shown):,} more groups"] * (len(groups) > len(shown))
    lines += [f"  {printable(note)}" for note in _notes(estimates, dropped)]
    return describe.Text("\n".join(lines))


def _statistics(estimates: list[KDE], position: int) -> dict[str, list[str]]:
    """The cells that describe one column, by their heading."""
    column = estimates[0]._schema.columns[position]
    samples = [f._sample.select([position]) for f in estimates]
    if isinstance(column.codec, Labels):
        return {"commonest": [_commonest(sample, column.codec) for sample in samples]}
    samples = [sample.with_columns(column.natural(sample.columns)) for sample in samples]
    quantiles = np.array([sample.quantiles(list(_QUANTILES.values()))[:, 0] for sample in samples])
    spreads = quantiles[:, -2] - quantiles[:, 1]
    spread = float(np.median(spreads) or spreads.max() or np.ptp(quantiles) or np.abs(quantiles).max() or 1.0)
    cells = {}
    if not column.domain.periodic:  # A circle has neither, and its quantiles count from its cut.
        cells["mean"] = [_value(column, sample.mean[0], spread) for sample in samples]
        cells["sd"] = [
            plain_number(sample.std()[0], spread, _DIGITS) + describe.unit_text(column)
            if sample.effective_size > 1
            else ""
            for sample in samples
        ]
    for heading, values in zip(_QUANTILES, quantiles.T, strict=True):
        cells[heading] = [_value(column, value, spread) for value in values]
    if not estimates[0].adaptive and estimates[0]._smoothing.bandwidth.ndim == 1:
        widths = [f._smoothing.bandwidth[position] for f in estimates]
        cells["bandwidth"] = [plain_number(width, min(widths) or 1.0, _DIGITS) for width in widths]
    return cells


def _value(column: Column, value: float, spread: float) -> str:
    if isinstance(column.codec, Numbers) and not column.origin:
        return plain_number(value, spread, _DIGITS)
    return describe.value_text(column, value, spread, _DIGITS)


def _commonest(sample: Sample, codec: Labels) -> str:
    totals = np.bincount(sample.columns[0].astype(np.intp), sample.weights)
    return f"{codec.levels[totals.argmax()]} ({totals.max() / sample.total:.0%})"


def _mass_shares(estimates: list[KDE]) -> dict[str, list[str]]:
    """Each group's probability at the heaviest point masses."""
    column = estimates[0]._schema.columns[0]
    shares = [dict(zip(f._masses.values.tolist(), f._masses.shares.tolist(), strict=True)) for f in estimates]
    values = {value for own in shares for value in own}
    heaviest = sorted(values, key=lambda value: -sum(own.get(value, 0.0) for own in shares))[:_MOST_MASSES]
    cells = {}
    for value in sorted(heaviest):
        place = describe.value_text(column, column.natural(np.array(value)), 0, 10)
        cells[f"at {place}"] = [f"{own.get(value, 0.0):.1%}" for own in shares]
    if len(values) > len(heaviest):
        cells["other masses"] = [f"{sum(own[value] for value in own if value not in heaviest):.1%}" for own in shares]
    return cells


def _notes(estimates: list[KDE], dropped: int) -> list[str]:
    first = estimates[0]
    largest = max(estimates, key=lambda f: f.n * f._masses.smooth_share)
    notes = ["The figures are those of the rows, without smoothing."]
    if first.adaptive:
        notes.append("The smoothing varies with position. adaptive=False keeps to one bandwidth, and infers nothing.")
    else:
        notes.append(f"kernel: {describe.kernel_names(first)}; bandwidth: {largest.rule}")
    if first.dimension == 1:
        notes += [f"{key}: {text}" for key, text in describe.about_scale(largest, is_brief=False)]
        codes = (text for f in estimates if f._masses.smooth_share for _, text in describe.about_codes(f)[:1])
        notes += [text for text in [next(codes, "")] if text]
    if any(f._dependence.time > 1 for f in estimates):
        notes.append('"effective" allows for rows that repeat or follow each other; dependence="independent" does not.')
    if dropped:
        notes.append(f"{dropped:,} dropped as missing")
    return notes
