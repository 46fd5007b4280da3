"""Fuzz the file readers with atheris: `python fuzz/files.py -max_total_time=300`.

Any bytes must give a table or a LogitryError. A table must be the same in chunks, and the same when
Python's csv module splits every block in place of Polars.
"""

import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import atheris
import polars as pl

with atheris.instrument_imports(include=["logitry.data.files"]):
    from logitry.data.files import Files
    from logitry.data.files.delimited import Delimited
    from logitry.errors import DataWarning, LogitryError

# Random bytes rarely form a table, so most inputs pick from these and are laid out as one.
CELLS = (
    *("1", "25", "-3", "007", "1.5", "1,5", "1.234", "1e3", "inf", "nan", "9" * 20, "5%", "$4"),
    *("", " ", "NA", "None", "yes", "Yes", "true", "é", "*", "^a$", " 7", "7 ", "\0", "\u00a0"),
    *('"', '""', '"1"', '"a,b"', '"a\nb"', 'a"b', '"a""b"', ' "a"', '"a" ', '"a"b', "\n", "\r"),
)
JSON_VALUES = ("1", "2.5", "null", "true", '"x"', '"1"', "NaN", "[1]", "{}", "1e999", "9" * 25)
STARTS = (b"", b"a,b\n", b"sep=", b'{"a":', b"1 1:2\n", b"\xff\xfe", b"\x1f\x8b", b"PAR1\x15")


def content_of(data: bytes) -> bytes:
    mode, rest = data[0], data[1:]
    if mode % 4 == 0:
        return STARTS[mode // 4 % len(STARTS)] + rest
    if mode % 16 == 1:
        values = (f'{{"{"ab"[b // 128]}":{JSON_VALUES[b % len(JSON_VALUES)]}}}\n' for b in rest)
        return "".join(values).encode()
    delimiter, width = ",;\t"[mode // 4 % 3], mode % 4
    cells = [CELLS[byte % len(CELLS)] for byte in rest]
    rows = ["abc"[:width], *(cells[k : k + width] for k in range(0, len(cells) - width + 1, width))]
    return "\n".join(delimiter.join(row) for row in rows).encode()


def outcome(path: Path, chunked: bool = False) -> pl.DataFrame | None:
    try:
        files = Files(path)
        return pl.concat(files.chunks(chunk_bytes=24)) if chunked else files.read()
    except LogitryError:
        return None


def check(data: bytes) -> None:
    if not data:
        return
    PATH.write_bytes(content := content_of(data))
    whole = outcome(PATH)
    with mock.patch.object(Delimited, "_parse_quickly", return_value=None):
        careful = outcome(PATH)
    # Blocks are judged one by one to be UTF-8 or not, which other bytes can tell apart.
    for other in (careful, outcome(PATH, chunked=True)) if content.isascii() else (careful,):
        same = other is None if whole is None else other is not None and whole.equals(other)
        assert same, (content, whole, other)


if __name__ == "__main__":
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", DataWarning)
    with tempfile.TemporaryDirectory() as folder:
        PATH = Path(folder) / "table"
        atheris.Setup([*sys.argv, "-max_len=48", "-len_control=0"], check)
        atheris.Fuzz()
