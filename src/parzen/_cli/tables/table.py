"""An open table: find columns by name, settle their formats, and convert their cells."""

import difflib
import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import polars as pl

from parzen._cli.tables.formats import Format, Kind, best_fits, parse_text, require_agreement, tidy
from parzen._cli.tables.numbers import looks_grouped, number_formats
from parzen._cli.tables.source import (
    BATCH_CELLS,
    HEAD_ROWS,
    OVERFLOW,
    ROW_NAMES,
    Options,
    Source,
    check_cells,
    key,
    quote,
)
from parzen._cli.tables.subtotals import (
    RunningTotal,
    are_subtotals,
    labelled_rows,
    starts_with_subtotals,
    unlabelled_rows,
)
from parzen._cli.tables.times import serial_formats, time_formats

NO_ROWS = "the table has no data rows"
_NO_FIRST = "no first cell"
_LABELS = Format("label")
_NOT_UTF8 = "the file is not UTF-8, so name its encoding, such as --encoding cp1252 for Western Windows"


@dataclass(frozen=True)
class Column:
    """A converted column, with null for each missing cell.

    Numbers are Float64, dates Datetime, labels Categorical, and durations and times since midnight Duration.
    """

    name: str
    kind: Kind
    values: pl.Series
    unit: str = ""
    note: str = ""
    """What was assumed in reading it."""


def complete_rows(columns: Sequence[Column]) -> tuple[list[Column], int]:
    """Drop the rows that miss a cell in any of the columns, and count them."""
    if not any(column.values.has_nulls() for column in columns):
        return list(columns), 0
    kept = pl.DataFrame({key(i): column.values for i, column in enumerate(columns)}).drop_nulls()
    complete = [replace(column, values=values) for column, values in zip(columns, kept, strict=True)]
    return complete, len(columns[0].values) - kept.height


def joined(batches: Iterable[list[Column]]) -> list[Column]:
    """Each column of the batches, whole."""
    return [
        replace(
            same[-1],
            values=pl.concat([part.values for part in same]),
            note="; ".join(dict.fromkeys(part.note for part in same if part.note)),
        )
        for same in zip(*batches, strict=True)
    ]


class Table:
    """A table's column names and notes on its layout. Cells are read only when asked for."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._options = source, options
        names = [" ".join(name.split()) or f"column {i}" for i, name in enumerate(source.names, 1)]
        counts = Counter(names)
        self.names = [name if counts[name] == 1 else f"{name} (column {i})" for i, name in enumerate(names, 1)]
        self.notes = source.notes + [_NOT_UTF8] * any("\ufffd" in name for name in names)
        self._keys = {name: key(i) for i, name in enumerate(self.names)}
        self._samples: dict[str, tuple[pl.Series, list[Format]]] = {}

    @property
    def rows(self) -> int:
        """Estimated, for a text file."""
        return self._source.rows

    def find(self, wanted: str, by_position: bool = True) -> str:
        """Return the name of the column meant by a name, in any case and spacing, or by a position from 1."""
        if wanted in self._keys:
            return wanted
        matches = [name for name in self.names if fold(name) == fold(wanted)]
        if len(matches) == 1:
            return matches[0]
        if by_position and not matches and wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return self.names[int(wanted) - 1]
        folded = {fold(name): name for name in self.names}
        close = [*difflib.get_close_matches(fold(wanted), folded), *(name for name in folded if fold(wanted) in name)]
        near = matches or [folded[name] for name in dict.fromkeys(close)]
        listed = ", ".join(map(quote.repr, (near or self.names)[:20])) + ", ..." * (len(near or self.names) > 20)
        advice = f"the nearest: {listed}" if near else f"the columns: {listed}"
        raise ValueError("; ".join([f"no column is named {quote.repr(wanted)}", advice, *self.notes]))

    def kind(self, name: str) -> Kind:
        """Return what a column holds, judging by its type or its first cells."""
        return self._sample(name)[1][0].kind

    def settle(self, name: str) -> Format:
        """Choose a column's format. Where its first cells leave a choice, all its cells decide."""
        rivals = self._sample(name)[1]
        if len(rivals) == 1:
            return rivals[0]
        if rivals[0].option.startswith("--decimal"):
            text = self._source.scan({}).select(self._keys[name])
            if text.filter(pl.first().str.contains("[.,．，]")).head(1).collect().is_empty():
                return rivals[0]
        cells = self._text(self._source.scan({}), name)
        rivals = best_fits(rivals, cells) or rivals[:1]
        if len(rivals) > 1 and rivals[0].kind == "number" and (mark := self._decimal_elsewhere(cells)):
            return replace(rivals[".,".index(mark)], note=f"{mark!r} as the decimal mark (--decimal changes this)")
        if rivals[0].kind != "time":  # 12:30 is a time of day unless a cell shows otherwise.
            require_agreement(rivals, cells, name)
        return rivals[0]

    def read(self, names: Sequence[str], labels: Collection[str] = ()) -> list[Column]:
        """Read the named columns in full; those also in `labels` stay text, whatever they hold."""
        check_cells(self.rows * len(names))
        if not (batches := list(self.batches(names, labels))):
            raise ValueError(NO_ROWS)
        return joined(batches)

    def batches(self, names: Sequence[str], labels: Collection[str] = ()) -> Iterator[list[Column]]:
        """Read the named columns a batch of rows at a time."""
        unique, start = list(dict.fromkeys(names)), 0
        settle, totals = cache(self.settle), {name: RunningTotal() for name in unique}
        all_subtotals = self._subtotals([name for name in unique if name not in labels])
        for frame in self._frames(unique, labels, max(BATCH_CELLS // len(unique), 1024)):
            columns, stop = {}, start + frame.height
            if len(subtotals := _within(all_subtotals, start, stop)):
                frame = frame.select(pl.when(~pl.row_index().is_in(subtotals.implode())).then(pl.all()).name.keep())
            for name in unique:
                cells = frame[self._keys[name]]
                form = _LABELS if name in labels else settle(name) if cells.dtype == pl.String else None
                form = form or _stored_format(cells.dtype)
                values = self.convert(name, form, cells, self._source.first_row + start)
                if form.kind == "number" and self._source.is_sheet and self._options.footer_rows is None:
                    totals[name].add(values)
                columns[name] = Column(name, form.kind, values, form.unit, form.note)
            has_gaps = all(column.values.has_nulls() for column in columns.values())
            may_be_blank = has_gaps and (_NO_FIRST not in frame or frame[_NO_FIRST].any())
            blanks = _within(self._blank_rows, start, stop) if may_be_blank else subtotals.clear()
            if len(left_out := pl.concat([subtotals, blanks])):
                keep = pl.repeat(True, frame.height, eager=True).scatter(left_out, False)
                columns = {name: replace(c, values=c.values.filter(keep)) for name, c in columns.items()}
            if len(columns[names[0]].values):
                yield [columns[name] for name in names]
            start = stop
        for name, total in totals.items():
            total.refuse(name, self._source.first_row + start - 1)

    def _subtotals(self, names: Sequence[str]) -> pl.Series:
        """The positions of the data rows that are subtotals. Those without a label are looked for in these columns."""
        source, choice = self._source, self._options.subtotals
        found, what = pl.Series(dtype=pl.get_index_type()), "with no label"
        if choice == "keep" or not source.is_sheet:
            return found
        keys = list(self._keys.values()) if choice == "drop" else source.sum_labels
        if keys and not (rows := labelled_rows(source.scan({}), keys)).is_empty():
            columns = (self._values(source.scan({}), name, form) for name, form in self._number_formats(self.names))
            if choice == "drop" or are_subtotals(rows, columns, source.first_row):
                found, what = rows["position"], quote.repr(rows["label"][0])
        for name, form in self._number_formats(names) if found.is_empty() else ():
            if starts_with_subtotals(self._values(source.head.lazy(), name, form), name, source.first_row, choice):
                found = unlabelled_rows(self._values(source.scan({}), name, form), name, source.first_row)
                break
        if len(found):
            note = f"{len(found):,} row{'s' * (len(found) > 1)}, from row {source.first_row + found[0]}, {what}"
            self.notes = list(dict.fromkeys([*self.notes, f"left out as subtotals: {note} (--subtotals changes this)"]))
        return found

    def _number_formats(self, names: Sequence[str]) -> Iterator[tuple[str, Format]]:
        return ((name, form) for name in names for form in self._sample(name)[1] if form.kind == "number")

    def _values(self, frame: pl.LazyFrame, name: str, form: Format) -> pl.Series:
        return parse_text(form, frame.select(self._keys[name]).collect().to_series(), self._options.missing)[0]

    def convert(self, name: str, form: Format, cells: pl.Series, first_row: int) -> pl.Series:
        """Convert a run of a column's cells, the whole or a batch, and raise at the first that does not fit."""
        missing, cell = self._options.missing, pl.first()
        frame = cells.to_frame()
        if cells.dtype.is_nested() or cells.dtype == pl.Binary:
            raise ValueError(f"column {quote.repr(name)} holds {cells.dtype}; name one with a single value per row")
        if form.kind == "label":
            distinct = cells.unique().drop_nulls()  # Labels repeat, so each is tidied once.
            text = distinct.cast(pl.String).str.strip_chars().str.normalize("NFC")
            text = text.set(text.is_in(["", *missing]), None)
            is_tidy = cells.dtype == pl.Categorical and text.equals(distinct.cast(pl.String))
            values = cells if is_tidy else cells.replace_strict(distinct, text.cast(pl.Categorical), default=None)
            spoilt = distinct.filter(text.str.contains("\ufffd", literal=True) & self._source.is_sheet)
            unfit = cells.is_in(spoilt.implode()) if len(spoilt) else pl.Series([False])
        elif cells.dtype == pl.String:
            values, unfit = parse_text(form, cells, missing)
        else:
            values, unfit = frame.select(form.parse(cell)).to_series(), pl.Series([False])
        if form.kind == "number":
            codes = pl.Series(missing, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()
            if codes or not math.isfinite(values.sum()):
                values = (
                    values.to_frame().select(pl.when(cell.is_not_nan() & ~cell.is_in(codes)).then(cell)).to_series()
                )
                unfit = unfit | values.is_infinite()
        if unfit.any():
            position, count = unfit.arg_true()[0], int(unfit.sum())
            raise ValueError(_unfit_message(name, form, str(cells[position]).strip(), first_row + position, count))
        return values

    def _sample(self, name: str) -> tuple[pl.Series, list[Format]]:
        """Return a column's first cells that are not missing, and the formats that fit them best."""
        if name not in self._samples:
            head = self._source.head[self._keys[name]]
            if head.dtype != pl.String or name == ROW_NAMES:
                return head, [_stored_format(head.dtype)]
            cells = self._text(self._source.head.lazy(), name).collect()
            if cells.is_empty():
                cells = self._text(self._source.scan({}), name).head(HEAD_ROWS).collect()
            sample, options = cells["text"].unique(maintain_order=True).head(200).to_list(), self._options
            candidates = time_formats(sample, options.date_format)
            if not (fits := best_fits(candidates, cells.lazy())):
                fits = best_fits(number_formats(sample, options.decimal), cells.lazy())
                fits = serial_formats(name, fits, cells["text"], options.date_format) or fits
            self._samples[name] = cells["text"], fits or [_LABELS]
        return self._samples[name]

    def _text(self, frame: pl.LazyFrame, name: str) -> pl.LazyFrame:
        text = tidy(pl.col(self._keys[name]), self._options.missing)
        return frame.select(text=text).with_row_index("row", self._source.first_row).drop_nulls()

    def _plain_type(self, name: str) -> pl.DataType | None:
        """Return the type that polars can parse a column as, where it could only agree with the settled format."""
        sample, formats = self._sample(name)
        if formats[0].kind != "number":
            return None
        if sample.dtype != pl.String:
            return sample.dtype
        if not sample.cast(pl.Int64, strict=False).has_nulls():
            return pl.Int64()
        if sample.cast(pl.Float64, strict=False).has_nulls() or formats[0].option != "--decimal '.'":
            return None
        settled = len(formats) == 1 or self._decimal_elsewhere(sample.to_frame().lazy()) == "."
        return pl.Float64() if settled else None

    def _decimal_elsewhere(self, cells: pl.LazyFrame) -> str | None:
        """Return the decimal mark that other columns, or the kind of file, suggest for cells like 2.240."""
        marks = self._marks_shown or {self._source.usual_decimal}
        if len(marks) > 1 or (marks == {"."} and cells.select(looks_grouped(pl.col("text"))).collect().item()):
            return None
        return next(iter(marks))

    @cached_property
    def _marks_shown(self) -> set[str | None]:
        """The decimal marks in the table's first rows that cannot be thousands separators."""
        cells = pl.col(pl.String).str.strip_chars()
        patterns = {mark: rf"^-?(?:\d+[{mark}](?:\d\d?|\d{{4,}})|0[{mark}]\d+)$" for mark in ".,"}
        head = self._source.head
        return {mark for mark, shape in patterns.items() if any(map(any, head.select(cells.str.contains(shape).any())))}

    def _frames(self, names: Sequence[str], labels: Collection[str], size: int) -> Iterator[pl.DataFrame]:
        """The cells in runs of about ``size`` rows. Plain numbers are parsed as they are read."""
        plain = {
            name: dtype for name in names if (dtype := pl.Categorical() if name in labels else self._plain_type(name))
        }
        done = 0
        try:
            for frame in self._scanned(names, plain, 0, size):
                yield frame
                done += frame.height
        except pl.exceptions.ComputeError:  # Some later cell is not a plain number.
            yield from self._scanned(names, {}, done, size)

    def _scanned(
        self, names: Sequence[str], types: Mapping[str, pl.DataType], start: int, size: int
    ) -> Iterator[pl.DataFrame]:
        scan = self._source.scan({self._keys[name]: dtype for name, dtype in types.items()})
        overflow = [pl.col(OVERFLOW).str.strip_chars() != ""] * (OVERFLOW in scan.collect_schema())
        # Where cells are missing, a look at the first column now spares a second pass in search of empty rows.
        has_gaps = self._source.is_sheet and all(
            len(self._sample(name)[0]) < self._source.head.height for name in names
        )
        first = pl.col(key(0))
        is_empty = first.is_null()
        if scan.collect_schema()[key(0)] in (pl.String, pl.Categorical):
            is_empty |= first < "!"  # Or it starts with a space.
        no_first = [is_empty.alias(_NO_FIRST)] * has_gaps
        scan = (scan.slice(start) if start else scan).select(
            *(self._keys[name] for name in names), *overflow, *no_first
        )
        for frame in scan.collect_batches(chunk_size=size):
            if overflow and frame[OVERFLOW].any():
                raise ValueError(
                    f"row {self._source.first_row + start + frame[OVERFLOW].arg_true()[0]} has more cells than the "
                    f"header's {len(self.names)}; quote the cells that hold the separator, or give --separator or "
                    "--header-row"
                )
            start += frame.height
            yield frame

    @cached_property
    def _blank_rows(self) -> pl.Series:
        """The positions of the wholly empty rows, which are layout and not missing observations."""
        keys, blank = list(self._keys.values()), pl.Series(dtype=pl.get_index_type())
        # The first column alone usually rules them out, and is quicker to read.
        for checked in (keys[:1], keys) if self._source.is_sheet and len(keys) > 1 else ():
            is_blank = pl.all_horizontal(pl.col(checked).str.strip_chars().fill_null("") == "")
            blank = self._source.scan({}).select(is_blank).collect(engine="streaming").to_series().arg_true()
            if blank.is_empty():
                break
        return blank


def _within(positions: pl.Series, start: int, stop: int) -> pl.Series:
    return positions.filter(positions.is_between(start, stop, "left")) - start if len(positions) else positions


def fold(name: str) -> str:
    """A name without its differences of case, spacing and character width."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _stored_format(dtype: pl.DataType) -> Format:
    """Return the format of a column that has a type already."""
    if dtype.is_numeric():
        return Format("number", lambda cells: cells.cast(pl.Float64, strict=False))
    if dtype in (pl.Date, pl.Datetime):
        note = "dates moved to UTC" if getattr(dtype, "time_zone", None) else ""
        return Format("date", lambda cells: cells.dt.epoch("us").cast(pl.Datetime("us")), note=note)
    if dtype in (pl.Time, pl.Duration):
        return Format("time" if dtype == pl.Time else "duration", lambda cells: cells.cast(pl.Duration("us")))
    return _LABELS


def _unfit_message(name: str, form: Format, cell: str, row: int, count: int) -> str:
    place = f"row {row}, column {quote.repr(name)}: {quote.repr(cell)}"
    if "\ufffd" in cell:
        return f"{place} has unreadable characters; {_NOT_UTF8}"
    expected = "finite number" if form.kind == "number" else form.kind
    option = "--decimal" if form.kind == "number" else "--date-format"
    return (
        f"{place} is not a {expected} like the others{f' ({form.note})' if form.note else ''}"
        f"{f', nor are {count - 1:,} more' if count > 1 else ''}; correct it, drop such cells with "
        f"--missing {quote.repr(cell)}, or see {option}, --header-row and --footer-rows"
    )
