"""The table reader gives the values a person would read, or an error that names the row and the way out."""

import bz2
import gzip
import io
import lzma
import zipfile
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from parzen._cli.tables import Options, complete_rows, open_table

BOOKS = Path(__file__).parent / "data" / "tables"
VALUES = [1240.02, -35.5, 2240.0]
CLEAN = "site,x\na,1240.02\nb,-35.5\nc,2240\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="x", **options):
        path = content
        if not isinstance(content, Path):
            path = tmp_path / "table [1].csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(str(path), Options(**options)) as table:
            return table.read([table.find(name)])[0].values.to_list()

    return read


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in [";", "\t", "|", "   ", ", "]),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\n\n", ",\n"]),
        *(CLEAN.replace("a", "ü").encode(code) for code in ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]),
        *(pack(CLEAN.encode()) for pack in [gzip.compress, bz2.compress, lzma.compress, zipped]),
        "x\n1240,02\n-35,5\n2240\n",
        "x\n1,240.02\n-35.5\n2,240\n",
        "site;x\na;1.240,02\nb;−35,5\nc;2.240\n",
        "site;x\na;1\u00a0240,02 €\nb;35,50- €\nc;2\u202f240 €\n".replace("- €", " €-"),
        'site,x\na,"$1,240.02"\nb,($35.50)\nc,"2,240"\n',
        "site;x\na;1'240.02 kg\nb;-35.5 kg\nc;2'240 kg\n",
        "x\n1240.02%\n-35.5%\n２２４０%\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales 2024\n\n" + CLEAN,
        "Exported:,2024-03-01\nBy:,Ann\n\n" + CLEAN,
        "# a comment\n" + CLEAN,
        "Survey,\n" + CLEAN,
        CLEAN.replace("x\n", " X \n,(kg)\n"),
        CLEAN.replace("x\n", "x\n-,-\n"),
        CLEAN.replace("c,", "Subtotal,1204.52\nc,") + "Subtotal,2240\nTotal,3444.52\n",
        CLEAN.replace("c,", "East Total,1204.52\n\nc,") + "West Total,2240\nGrand Total,3444.52\n",
        CLEAN.replace("a,", "Total,3444.52\na,"),
        CLEAN.replace("b,", "Total Energies,"),
        "s,n,x\na,1,1240.02\nb,2,-35.5\nEast Total,3,602.26\nc,5,2240\nWest Total,5,2240\n",
        "site;x\nZürich;1.240,02 €\nb;-35,50 €\nc;2.240,00 €\n".encode("cp1252"),
        CLEAN + "Total,3444.52\n,\n\n",
        CLEAN + "\nSource: a survey\n",
        CLEAN.replace("a,", '5" pipe,'),
        CLEAN.replace("a,", '"two\nlines, ""quoted""",'),
        CLEAN.replace("site", "x^2"),
        "# y x\n1 1.24002e3\n2 -3.55e1\n3 2.24e3\n",
        '{"x": 1240.02}\n{"x": -35.5, "y": [1]}\n{"x": 2240}\n',
        '\ufeff{"x": 1240.02}\n{"x": "-35.5"}\n{"x": 2240}\n',
    ],
)
def test_saved_forms_give_the_clean_values(read, content):
    assert read(content) == VALUES


@pytest.mark.parametrize(
    "content", ["1240.02\n-35.5\n2240", "1240,02\n-35,5\n2240\n", "1240.02 -35.5 2240\n", "[1240.02, -35.5, 2240]"]
)
def test_bare_lists_keep_their_first_value(read, content):
    assert read(content, "1") == VALUES


def test_windows_text_is_western_unless_named(read, tmp_path):
    (path := tmp_path / "t.csv").write_bytes("Größe\nZürich\n".encode("cp1252"))
    assert read(path, "größe") == ["Zürich"]
    with open_table(str(path)) as table:
        assert "Windows-1252" in table.notes[0]
    assert read("x\nКиев\n".encode("cp1251"), encoding="cp1251") == ["Киев"]


def test_a_subtotal_may_be_labelled_in_the_column_that_is_read(read):
    table = "x,n\n2024-01-30,1\n2024-01-31,2\nTotal,3\n2024-02-01,4\nTotal,4\n"
    assert read(table) == [datetime(2024, 1, 30), datetime(2024, 1, 31), datetime(2024, 2, 1)]


def test_years_can_be_names(read):
    assert read("country,2019,2020\na,1.5,2\nb,2.5,3\n", "2020") == [2, 3]


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("s;x\na;980\nb;2.240\n", "row 3.*'2.240' is ambiguous.*--decimal", {"decimal": ","}, [980, 2240]),
        ("s,x\na,980\nb,2.240\n", "row 3.*ambiguous", {"decimal": "."}, [980, 2.24]),
        ("s\tx\na\t1,234\n", "row 2.*ambiguous", {"decimal": "."}, [1234]),
        ("x\n01/02/2024\n", "row 2.*--date-format", {"date_format": "%d/%m/%Y"}, [datetime(2024, 2, 1)]),
        ("x\n45:30\n", "row 2.*--date-format", {"date_format": "%M:%S"}, [timedelta(minutes=45.5)]),
        ("x\n1\n#DIV/0!\n2\n", "row 3.*#DIV/0!.*--missing", {"missing": ("#DIV/0!",)}, [1, None, 2]),
        ("x\n1.5\ninf\n2\n", "row 3.*finite", {"missing": ("inf",)}, [1.5, None, 2]),
        ("x\n1\n2\n3\n5\n11\n", "row 6.*sum.*--footer-rows", {"footer_rows": 1}, [1, 2, 3, 5]),
        ("x\n£1\n£2\n£3\n".encode() + b"\xa34\n", "row 5.*--encoding", {"footer_rows": 1}, [1, 2, 3]),
        ("s,x\na,1\nb,2\nTotal,9\nc,4\nTotal,4\n", "row 4.*--subtotals", {"subtotals": "drop"}, [1, 2, 4]),
        ("s,x\na,1\nb,2\nTotal Recall,3\nc,4\n", "row 4.*--subtotals", {"subtotals": "keep"}, [1, 2, 3, 4]),
        ("s,x\na,1\nTotal,9\nc,4\n", "row 3.*--subtotals", {"subtotals": "keep"}, [1, 9, 4]),
    ],
)
def test_doubt_is_an_error_that_its_option_settles(read, content, message, options, expected):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **options) == expected


def test_a_list_with_commas_is_one_column_or_two(read):
    with pytest.raises(ValueError, match=r"row 1.*--separator.*--decimal"):
        read("1240,02\n35,5\n", "1")
    assert read("1240,02\n35,5\n", "1", decimal=",") == [1240.02, 35.5]
    assert read("1240,02\n35,5\n", "1", separator=",") == [1240, 35]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\n1 kg\n2 kg\n500 g\n", "row 4.*'500 g'"),
        ("x\n10%\n20%\n0.3\n", "row 4.*'0.3'"),
        ("x\n$1\n$2\n€3\n", "row 4.*'€3'"),
        ("s;x\na;1.5\nb;2.5\nc;3,5\n", "row 4.*'3,5'"),
        ("s,x\na,pending\nb,3\nc,5\n", "row 2.*'pending'"),
        ("x\nabout 5\n2\n3\n", "row 2.*'about 5'"),
        ("x,s\n1,a\n1,240.5,b\n3,c\n", "row 3 has more cells"),
        ("x\n2024-01-01 10:00Z\n2024-01-02 10:00Z\n2024-01-03 10:00\n", "row 4"),
        ('s,x\na,1\n"b,2\nc,3\n', "quot|more cells"),
        ("", "empty"),
        ("s,x\n", "no data rows"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (bytes(range(256)) + bytes(50), "not a table"),
        pytest.param("1," * 2**20, "limit", id="long line"),
        pytest.param("a," * 20_001 + "\n" + "1," * 20_001, "limit", id="many columns"),
    ],
)
def test_unreadable_input_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_other_columns_and_the_separator_settle_the_decimal_mark(read):
    assert read("y;x\n0,5;2.240\n1,25;980\n") == [2240, 980]
    assert read("y,x\n1,2.240\n2,1.125\n") == [2.24, 1.125]


@pytest.mark.parametrize(("last", "expected"), [("0.25", 0.25), ("0,25", 0.25), ("n/a", None), ("1 000", 1000)])
def test_late_cells_are_not_forced_into_the_first_rows_type(read, last, expected):
    assert read("s;x\n" + "a;7\n" * 1500 + f"a;{last}\n") == [7] * 1500 + [expected]


def test_a_late_cell_settles_or_unsettles_the_whole_column(read):
    assert read("s;x\n" + "a;1.500\n" * 1500 + "a;2,5\n")[0] == 1500
    assert read("x\n" + "01/02/2024\n" * 1500 + "01/13/2024\n")[0] == datetime(2024, 1, 2)
    with pytest.raises(ValueError, match=r"row 1502.*ambiguous"):
        read("s;x\n" + "a;7\n" * 1500 + "a;2.240\n")


def test_a_total_is_found_at_the_end_of_a_long_file(read):
    assert read("s,x\n" + "abcdefgh,1.5\n" * 100_000 + "\nTotal,150000\n\n") == [1.5] * 100_000


def test_a_recurring_label_is_not_a_total(read):
    assert read("s,x\nmean,1\nsd,2\nmean,4\n") == [1, 2, 4]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, datetime(2024, 1, 31)) for cell in ["2024-01-31", "1/31/24", "31.01.2024", "31-Jan-24"]),
        ('"January 31, 2024"', datetime(2024, 1, 31)),
        ("2024-01-31T15:30:00+01:00", datetime(2024, 1, 31, 14, 30)),
        ("1/31/2024 2:30 PM", datetime(2024, 1, 31, 14, 30)),
        ("14:30", timedelta(hours=14.5)),
        ("2:30 PM", timedelta(hours=14.5)),
        ("36:00:01.5", timedelta(hours=36, seconds=1.5)),
        ("1 days 02:00:00", timedelta(hours=26)),
    ],
)
def test_dates_and_times(read, cell, expected):
    assert read(f"s,x\na,{cell}\n") == read(f"x\n{cell}\n") == [expected]


def test_empty_cells_are_counted_and_empty_rows_are_not(tmp_path):
    (path := tmp_path / "t.csv").write_text("s,x\nNA,1\n,\nb,\n\nb,N/A\n,5\n b ,-999\n b ,2\n")
    with open_table(str(path), Options(missing=("-999",))) as table:
        (labels, values), dropped = complete_rows(table.read(["s", "x"], labels=["s"]))
    assert (labels.values.to_list(), values.values.to_list(), dropped) == (["NA", "b"], [1, 2], 4)


def test_a_wrong_name_gets_the_nearest(read):
    with pytest.raises(ValueError, match=r"nearest: 'Height'$"):
        read("Height,age\n1,2\n", "hieght")
    with pytest.raises(ValueError, match=r"'x \(column 1\)', 'x \(column 2\)'"):
        read("x,x\n1,2\n")


def test_workbook(read):
    book = BOOKS / "report.xlsx"
    assert read(book, "mass") == [1.234567890123e-12, 2.245, 1e22, 3]
    assert read(book, "fixed") == [1.125, 2.245, 3.375, 4.625]
    assert read(book, "typed") == [1.5, 2240.25, 7, None]
    assert read(book, "day") == [datetime(2024, 3, day) for day in (1, 2, 3, 4)]
    assert read(book, "clock") == [timedelta(hours=hour + 0.5) for hour in (3, 4, 5, 6)]
    assert read(book, "lap") == [timedelta(days=day + 0.5) for day in range(4)]
    with pytest.raises(ValueError, match=r"row 7.*#DIV/0!"):
        read(book, "ratio")


def test_text_in_a_workbook_can_be_ambiguous(read):
    assert read(BOOKS / "typed.xlsx", "stored", sheet="1") == [2.245, 1.125, 0]
    with pytest.raises(ValueError, match=r"row 2.*'2.245' is ambiguous"):
        read(BOOKS / "typed.xlsx", "typed", sheet="alone")
    assert read(BOOKS / "typed.xlsx", "typed", sheet="alone", decimal=",") == [2245, 1125]


def test_several_sheets_with_data_need_a_choice(read):
    with pytest.raises(ValueError, match="--sheet"):
        read(BOOKS / "years.xlsx")
    assert read(BOOKS / "years.xlsx", sheet="year 2024") == [2024, 1.5, 4]


def test_parquet_and_npy(read, tmp_path):
    columns = {"^x$": [1.5, float("nan"), None], "day": [date(2024, 1, 31)] * 3, "list": [[1]] * 3}
    pl.DataFrame(columns).write_parquet(parquet := tmp_path / "t[1].parquet")
    assert read(parquet, "^x$") == [1.5, None, None]
    assert read(parquet, "day") == [datetime(2024, 1, 31)] * 3
    with pytest.raises(ValueError, match="single value"):
        read(parquet, "list")
    np.save(array := tmp_path / "t.npy", np.array([[1, 2], [3, 4]], ">i4"))
    assert read(array, "2") == [2, 4]
    np.save(array, np.array([{}], object))
    with pytest.raises(ValueError, match="objects"):
        read(array, "1")


def test_a_settled_format_converts_batches(tmp_path):
    (path := tmp_path / "t.csv").write_text("s;x\na;1.240,5\n")
    with open_table(str(path)) as table:
        form = table.settle("x")
        assert table.convert("x", form, pl.Series(["2.240"]), first_row=500).to_list() == [2240]
        with pytest.raises(ValueError, match="row 501"):
            table.convert("x", form, pl.Series(["1", "2.5"]), first_row=500)
