"""One table, saved in many ways, reads as one table."""

import csv
import gzip
import io
import json
import sys

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from logitry.data.files import Files, ReadOptions, delimited
from logitry.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::logitry.errors.DataWarning")

random = np.random.default_rng(7)
N = 150
TABLE = pl.DataFrame(
    {
        "income": random.integers(50_000, 200_000_000, N) / 100,
        "rate": random.integers(-99, 999, N) / 1000,
        "age": [None if k % 17 == 3 else int(a) for k, a in enumerate(random.integers(5, 99, N))],
        "town": random.choice(["Zürich", "Paris, TX", 'the "Bay"', "two\nlines", "a;b|c"], N),
        "paid": random.choice(["no", "yes"], N),
    }
)


def text(delimiter=",", cell=None, missing="", **dialect):
    """The table as delimited text. `cell(column, value, row)` rewrites one value."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, **{"lineterminator": "\n", **dialect})
    writer.writerow(TABLE.columns)
    for k, row in enumerate(TABLE.iter_rows(named=True)):
        writer.writerow(
            missing if v is None else cell(c, v, k) if cell else v for c, v in row.items()
        )
    return buffer.getvalue()


def german(column, value, row):
    if not isinstance(value, float):
        return value
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def accountant(column, value, row):
    if column == "income":
        return f"${value:,.2f}"
    if column == "rate":
        return f"({-value * 100:.1f}%)" if value < 0 else f"{value * 100:.1f}%"
    return value


def french(column, value, row):
    if column == "income":
        return f"{value:,.2f} €".replace(",", "\u202f").replace(".", ",")
    return str(value).replace(".", ",").replace("-", "−") if column == "rate" else value


def shouting(column, value, row):
    return (
        [value, value, value.title(), value.upper() + " "][row % 4] if column == "paid" else value
    )


def records(prefix="", suffix="", between=""):
    """The text with something around each record."""
    rows = list(csv.reader(io.StringIO(text())))
    quoted = [",".join('"' + c.replace('"', '""') + '"' for c in row) for row in rows]
    return "".join(
        f"{prefix.format(k or '')}{line}{suffix}\n{between}" for k, line in enumerate(quoted)
    )


def workbook():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Loans")
        sheet.write(0, 1, "Loans of 2024")
        for k, row in enumerate([TABLE.columns, *TABLE.rows()]):
            sheet.write_row(2 + k + (k > 5), 1, row)
    return buffer.getvalue()


def parquet():
    buffer = io.BytesIO()
    TABLE.write_parquet(buffer, row_group_size=40)
    return buffer.getvalue()


def json_lines(missing):
    rows = ({c: missing if v is None else v for c, v in r.items()} for r in TABLE.to_dicts())
    return "".join(json.dumps(row) + "\n" for row in rows)


SAVED = {
    "clean": text,
    "semicolons": lambda: text(";"),
    "tabs": lambda: text("\t"),
    "pipes": lambda: text("|"),
    "sep line": lambda: "sep=^\n" + text("^"),
    "decimal commas": lambda: text(";", german),
    "quoted decimal commas": lambda: text(",", german),
    "dollars and percent": lambda: text(",", accountant),
    "euros and spaces": lambda: text("\t", french),
    "utf-8 mark": lambda: text().encode("utf-8-sig"),
    "utf-16": lambda: text("\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 big end": lambda: ("\ufeff" + text()).encode("utf-16-be"),
    "windows-1252": lambda: text().encode("cp1252"),
    "windows lines": lambda: text().replace("\n", "\r\n"),
    "mac lines": lambda: text().replace("\n", "\r"),
    "no final newline": lambda: text().rstrip(),
    "title": lambda: "Loans, by town\n\n" + text(),
    "padded title": lambda: "Loans;;;;\nExported;2024-05-01;;;\n;;;;\n" + text(";"),
    "long title": lambda: "Loans, by town, age, rate, income, and outcome\n" + text(),
    "title as wide": lambda: "Loans, by town, age, rate, and outcome\n\n" + text(),
    "group names": lambda: "Money,,Person,Place,\n" + text(),
    "empty rows": lambda: records(between="\n,,,,\n  \n"),
    "empty columns": lambda: records(prefix=",", suffix=",,"),
    "index": lambda: records(prefix="{},"),
    "spaces": lambda: text(cell=lambda column, value, row: f" {value} "),
    "spaces by quotes": lambda: records().replace('","', '" , "'),
    "case": lambda: text(cell=shouting),
    "NA": lambda: text(missing="NA"),
    "dash": lambda: text(missing="-"),
    "#N/A": lambda: text(";", german, missing="#N/A"),
    "NaN": lambda: text(missing="NaN"),
    "gzip": lambda: gzip.compress(text().encode()),
    "xlsx": workbook,
    "parquet": parquet,
    "jsonl": lambda: json_lines(None),
    "jsonl NaN": lambda: json_lines(float("nan")),
    "jsonl NA": lambda: json_lines("NA"),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(way, saved):
    files = Files(saved(SAVED[way]()))
    assert_frame_equal(files.read(), TABLE, rel_tol=1e-14, abs_tol=0)
    chunks = list(files.chunks(chunk_bytes=1500))
    assert_frame_equal(pl.concat(chunks), files.read(), check_exact=True)


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(workbook()))))
    files = Files("-")
    assert_frame_equal(files.read(), TABLE)
    assert_frame_equal(files.read(["paid"]), TABLE["paid"].to_frame())


def test_files_of_different_dialects_stack_by_column_name(saved, tmp_path):
    saved(text(";", german), "part-1.csv")
    saved(TABLE[::, ::-1].write_csv(), "part-2.csv")
    saved(parquet(), "part-3.parquet")
    assert_frame_equal(Files(tmp_path / "part-*").read(), pl.concat([TABLE] * 3))


def test_a_name_with_brackets_is_not_a_pattern(saved):
    assert_frame_equal(Files(saved(parquet(), "loans [1].parquet")).read(), TABLE)


def test_options_settle_what_is_not_detected(saved):
    path = saved("a b\nb c\nда 1,5\n".encode("cp1251"))
    options = ReadOptions(encoding="cp1251", delimiter="space", header_row=2, decimal=",")
    assert Files(path, options).read().to_dicts() == [{"b": "да", "c": 1.5}]


def test_r_leaves_its_row_numbers_out_of_the_header(saved):
    assert Files(saved('"x"\t"y"\n"1"\t5\t"a"\n"2"\t6\t"b"\n')).read().rows() == [
        (5, "a"),
        (6, "b"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "x y\n1 2\n3   4\n",
        "Report\nx,y\n1,2\n3,4\n",
        "Exported,2024\n\nx,y\n1,2\n3,4\n",
        "# one, two\n# three\nx,y\n1,2\n3,4\n",
        "x,,y\n1,5,2\n3,6,4\n",
    ],
)
def test_small_tables_are_found_too(saved, content):
    assert Files(saved(content)).read().to_dict(as_series=False) == {"x": [1, 3], "y": [2, 4]}


def test_names_are_never_patterns(saved):
    frame = Files(saved("*;^a.*$\n1,5%;a\n2%;NA\n")).read()
    assert frame.to_dict(as_series=False) == {"*": [0.015, 0.02], "^a.*$": ["a", None]}


def test_one_column_of_decimal_commas(saved):
    assert Files(saved("x\n1,5\n2,25\n")).read()["x"].to_list() == [1.5, 2.25]


def test_an_inch_sign_is_not_a_quote(saved):
    frame = Files(saved('size,n\n5" disk,1\n"a\nb",2\n8" disk,3\n')).read()
    assert frame.rows() == [('5" disk', 1), ("a\nb", 2), ('8" disk', 3)]


@pytest.mark.parametrize("size", [64, 1000])
def test_a_quoted_cell_may_span_many_blocks_but_must_close(saved, size):
    cell, rows = "a\n" * 900 + "b", "c,1\n" * 700
    chunks = Files(saved(f'text,n\n{rows}"{cell}",2\n{rows}')).chunks(chunk_bytes=size)
    assert pl.concat(chunks).rows() == [("c", 1)] * 700 + [(cell, 2)] + [("c", 1)] * 700
    with pytest.raises(InputError, match="line 702: a quoted cell is not closed"):
        list(Files(saved(f'text,n\n{rows}"{cell},2\n{rows}')).chunks(chunk_bytes=size))


def test_long_lines_after_an_inch_sign_are_all_read(saved, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 500)
    text = 'size,n\n5" disk,0\n' + f"{'x' * 90},1\n" * 100
    assert len(pl.concat(Files(saved(text)).chunks(chunk_bytes=2000))) == 101


def test_a_workbook_keeps_every_digit_and_offers_its_sheets(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("First").write_column(0, 0, ["x", 0.123456789012345, 1e-12])
        book.add_worksheet("Second").write_column(0, 0, ["code", "007", "012"])
    files = Files(tmp_path / "book.xlsx")
    assert files.read()["x"].to_list() == [0.123456789012345, 1e-12]
    assert "--sheet" in files.notices[0]
    for sheet in ("Second", 2):
        frame = Files(tmp_path / "book.xlsx", ReadOptions(sheet=sheet)).read()
        assert frame["code"].to_list() == ["007", "012"]


def test_a_json_key_may_first_appear_on_the_last_line(saved):
    frame = Files(saved('{"a": 1}\n' * 9000 + '{"a": 2.5, "b": true}\n')).read()
    assert frame.row(0) == (1.0, None)
    assert frame.row(-1) == (2.5, True)


def test_empty_rows_keep_their_place_on_request(saved):
    files = Files(saved("a,b\n1,x\n,\n\n2,y\n"))
    assert files.read().rows() == [(1, "x"), (2, "y")]
    assert files.read(keep_empty_rows=True).rows() == [(1, "x"), (None, None), (2, "y")]
