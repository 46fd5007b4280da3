"""A file that cannot be trusted is refused, with the place and the remedy."""

import gzip
import os
import random
import stat
from contextlib import suppress

import pytest
import xlsxwriter

from logitry.data.files import Files, ReadOptions, atomic_write, text
from logitry.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::logitry.errors.DataWarning")

ROWS = "".join(f"{k},{k}.5,w\n" for k in range(9000))
HEADER = "a,b,c\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + ROWS + "1,oops,w\n", r"table.csv, line 9002, column 'b': 'oops'.*--na.*--categ"),
        (HEADER + '1,2,"x\ny"\n\n' + ROWS + "1,oops,w\n", "line 9005, column 'b': 'oops'"),
        (HEADER + '1,2,"x\ny"\n3,4,w\n1,oops,w\n', "line 5, column 'b': 'oops'"),
        (HEADER + "1,lost,w\n" * 20 + "".join(f"1,{k},w\n" for k in range(12)), "'lost'"),
        (
            HEADER + ROWS + "1,2\n" + ROWS,
            "line 9002 has 2 cells instead of 3.*'2', before column 'c'",
        ),
        (HEADER + ROWS + "1,2,w,extra\n", "line 9002 has 4 cells.*Column 4 holds 'extra'"),
        (HEADER + "1,2,w\n1,2\n1,2,w,\n", "line 3 has 2 cells"),
        (HEADER + '1,2,"a,b"\n1,2\n', "line 3 has 2 cells"),
        ("a,b,c\n1,2,3,4\n5,6,7,8\n", "line 2 has 4 cells"),
        ("title\na,b, a\n1,2,3\n", "line 2: columns 1 and 3 are both named 'a'"),
        (HEADER + '1,2,"open\n' + ROWS, "line 2: a quoted cell"),
        (HEADER + '1,2,"open\n3,4,"shut"\n', "line 2: a quoted cell"),
        ("a;b\n1.234;x\n2.500;y\n", "line 2, column 'a'.*'1.234'.*--decimal"),
        ("a\tb\n1,234\tx\n", "'1,234'.*--decimal"),
        ("a;b\n1,5;x\n2,5;x\n3.5;y\n", "line 4, column 'a': '3.5'"),
        ("a,b\n$1,x\n$2,x\n€3,y\n", "line 4, column 'a': '€3' is not in the same unit"),
        ("a,b\n1%,x\n2%,x\n0.3,y\n", "line 4, column 'a': '0.3' is not in the same unit"),
        ("a,b;c\nd,e;f\n", "--delimiter"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "--header-row 0"),
        ("", "is empty"),
        (HEADER, "no rows"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81", "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (gzip.compress((HEADER + ROWS).encode())[:-200], "incomplete gzip"),
        (b"PK\x03\x04 not really", "not a workbook"),
        (b"PAR1\x15\x04 not really", "Parquet"),
        ('{"a": 1}\n\n{"a": \n', "line 3 is not one JSON object"),
        ('{"a": 1}\n{"a": ' + "[" * 100_000 + "\n", "line 2 is not one JSON object"),
        ('{"a": 1}\n{"a": 2}\n{"a": "x"}\n', "line 3, column 'a': 'x'"),
        ("1 1:2\n0 3:x\n", "line 2: '3:x'"),
        ("1 1:2\n0 99999999999:1\n", "line 2: '99999999999:1'"),
        ("1 1:2\n0 3:1 2:1 3:2\n", "line 2: '3:2' repeats"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_files(saved, content, message):
    with pytest.raises(InputError, match=message):
        Files(saved(content)).read()


def test_names_that_do_not_exist_get_a_suggestion(saved, tmp_path):
    path = saved("income,b\n1,2\n")
    with pytest.raises(InputError, match="Did you mean 'income'"):
        Files(path).read(["incme"])
    with pytest.raises(InputError, match=r"Did you mean .*table\.csv"):
        Files(tmp_path / "tabel.csv")
    with pytest.raises(InputError, match="is a folder"):
        Files(tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {"sheet": "Loans"},
        {"decimal": ";"},
        {"delimiter": "::"},
        {"encoding": "zip"},
        {"header_row": -1},
        {"header_row": 50},
        {"format": "docx"},
        {"numeric": "absent"},
    ],
    ids=str,
)
def test_an_option_that_cannot_apply_is_refused(saved, options):
    with pytest.raises(InputError):
        Files(saved("a,b\n1,2\n"), ReadOptions(**options))


@pytest.mark.parametrize("options", [{"na": {"a": [-9]}}, {"delimiter": 9}, {"encoding": 1252}])
def test_an_option_of_another_type_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ReadOptions(**options)


def test_an_endless_line_is_refused(saved, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MB"):
        Files(saved(gzip.compress(b"a,b\n" + b"1" * (3 << 20)))).read()


def test_a_vast_table_is_refused_before_it_is_laid_out(saved, tmp_path):
    with pytest.raises(InputError, match="200,000 columns"):
        Files(saved("," * 300_000))
    for stray in (None, "stray"):
        with xlsxwriter.Workbook(tmp_path / f"{stray}.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["x", 1])
            sheet.write("XFD1048576", stray, book.add_format({"bold": True}))
    assert Files(tmp_path / "None.xlsx").read().rows() == [(1,)]
    with pytest.raises(InputError, match="stray cells"):
        Files(tmp_path / "stray.xlsx")


def test_damaged_text_gives_a_table_or_an_input_error(saved):
    generator, tables = random.Random(0), 0
    for _ in range(150):
        content = bytearray(b'a,b,c\n1,2.5,"x, y"\n3,NA,z\n4,$5,"q\nr"\n')
        for _ in range(2):
            content[generator.randrange(len(content))] = generator.choice(b'",;\n\r 0.\0\xff')
        with suppress(InputError):
            tables += Files(saved(bytes(content))).read().height > 0
    assert 0 < tables < 150


def test_a_failed_write_leaves_the_old_file_and_nothing_else(saved, tmp_path):
    path = saved("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(InputError, match="Cannot write"), atomic_write(tmp_path / "no" / "such"):
        pass


@pytest.mark.skipif(os.name != "posix", reason="needs permissions and links")
def test_a_write_keeps_links_and_permissions(saved, tmp_path):
    path = saved("old")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    with atomic_write(tmp_path / "link") as file:
        file.write(b"new")
    assert path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "content",
    [
        HEADER + ROWS + "1," * 300_000,
        "c " * 300_000 + "\n" + "1 " * 300_000,
        "{" + ", ".join(f'"{k}": 1' for k in range(200_002)) + "}",
    ],
    ids=["a late line", "spaces", "JSON"],
)
def test_too_many_columns_are_refused_wherever_they_are(saved, content):
    with pytest.raises(InputError, match="200,000 columns"):
        Files(saved(content)).read()


def test_delimiters_inside_a_long_cell_are_not_columns(saved):
    assert Files(saved(f'a,b\n1,"{"x," * 300_000}"\n2,y\n')).read().shape == (2, 2)


@pytest.mark.parametrize("rows", ["u,v,w\nx,y,z\n", ROWS], ids=["labels", "numbers"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_joined_end_to_end_are_refused_at_the_second_header(saved, rows, mark):
    line = len(rows.splitlines()) + 2
    with pytest.raises(InputError, match=f"line {line} repeats the header"):
        Files(saved((mark + HEADER + rows) * 2)).read()


def test_a_file_named_twice_gets_a_notice(saved, tmp_path):
    files = Files([saved(HEADER + ROWS), tmp_path / "*.csv"])
    assert "table.csv was named 2 times" in files.notices[0]
