"""Tell the subtotals inside a table from observations that only have such a word in their label."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from parzen._cli.tables.layout import SUM_LABEL, SUM_WORD
from parzen._cli.tables.source import quote

_NESTED = 30  # The most blocks that one subtotal is tried as the sum of.
_ROUNDING = 1e-3


def labelled_rows(cells: pl.LazyFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Return the `position` and `label` of rows with a cell like Subtotal, East Total or Total 2024."""
    texts = [pl.col(key).str.strip_chars() for key in keys]
    label = pl.coalesce(pl.when(text.str.contains(SUM_LABEL)).then(text) for text in texts)
    return cells.select(label=label).with_row_index("position").drop_nulls().collect()


def are_subtotals(rows: pl.DataFrame, columns: Iterable[pl.Series], first_row: int) -> bool:
    """Whether each labelled row holds the sum of its neighbours in some column. Raise if that is left in doubt."""
    positions = rows["position"].to_numpy()
    is_sum = np.zeros(len(positions), bool)
    for values in columns:
        is_sum |= _sums_its_neighbours(values.to_numpy(), positions)
        if is_sum.all():
            break
    is_bare = rows["label"].str.contains(rf"(?i)^{SUM_WORD}:?$").any()
    if is_sum.all() and (is_bare or len(positions) > 1):  # One name beside one sum can be chance.
        return True
    if is_sum.mean() < 0.5 and not is_bare:
        return False  # Names, such as Total Energies.
    position, label = rows.row(int(is_sum.argmin()))
    raise ValueError(
        f"row {first_row + position} is labelled {quote.repr(label)}, and may or may not be a subtotal; "
        "give --subtotals drop to leave out rows so labelled, or --subtotals keep to count them as data"
    )


class RunningTotal:
    """Notices a column that ends with the sum of its other cells, in a row that no label marks as a total."""

    def __init__(self) -> None:
        self.total, self.nonzero, self.largest, self.last = 0.0, 0, 0.0, 0.0

    def add(self, values: pl.Series) -> None:
        if len(values):
            ends: list[Any] = [self.last, values[:-1].min(), values[:-1].max()]
            self.largest = max(self.largest, *(abs(end or 0.0) for end in ends))
            self.total, self.last = self.total + float(values.sum()), values[-1] or 0.0
            self.nonzero += int((values != 0).sum()) if self.nonzero < 5 else 0

    def refuse(self, name: str, row: int) -> None:
        last = self.last
        if self.nonzero >= 5 and self.largest < abs(last) and abs(self.total - 2 * last) <= 1e-6 * abs(last):
            raise ValueError(
                f"row {row}, column {quote.repr(name)}: {last:.15g} is the sum of the cells above; "
                "give --footer-rows 1 to leave it out as a total, or --footer-rows 0 to keep it"
            )


def _sums_its_neighbours(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    claimed, others = values[positions], np.nan_to_num(values, posinf=0, neginf=0)
    others[positions] = 0
    running = np.cumsum(others)
    marks = np.r_[0, running[positions], running[-1]]
    reaches = [*range(-_NESTED, 0), *range(1, _NESTED + 1), -len(marks), len(marks)]
    found = np.zeros(len(positions), bool)
    for reach in reaches:
        sums = np.sign(reach) * (marks.take(np.arange(1, len(marks) - 1) + reach, mode="clip") - marks[1:-1])
        found |= np.abs(sums - claimed) < _ROUNDING * np.abs(claimed)
    return found
