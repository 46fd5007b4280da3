"""Fuzz the file readers with atheris: `python fuzz/files.py -max_total_time=300`.

Any bytes must give a table or a LogitryError. A table must be the same in chunks, by the routes of
long files, and when Python's csv module splits every block in place of Polars.

Deciding what columns hold costs many Polars queries, so most inputs stop once the cells are split.
"""

import io
import sys
import tempfile
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from unittest import mock

import atheris
import polars as pl

with atheris.instrument_imports(include=["logitry.data.files"]):
    from logitry.data.files import Files, delimited, tally
    from logitry.data.files.reader import Selection
    from logitry.errors import DataWarning, LogitryError

# Random bytes rarely form a table, so most inputs pick from these and are laid out as one.
CELLS = (
    *("1", "25", "-3", "007", "1.5", "1,5", "1.234", "1e3", "inf", "nan", "9" * 20, "5%", "$4"),
    *("", " ", "NA", "None", "yes", "Yes", "true", "é", "*", "^a$", " 7", "7 ", "\0", "\u00a0"),
    *('"', '""', '"1"', '"a,b"', '"a\nb"', 'a"b', '"a""b"', ' "a"', '"a" ', '"a"b', "\n", "\r"),
)
JSON_VALUES = ("1", "2.5", "null", "true", '"x"', '"1"', "NaN", "[1]", "{}", "1e999", "9" * 25)
STARTS = (b"", b"a,b\n", b"sep=", b'{"a":', b"1 1:2\n", b"\xff\xfe", b"\x1f\x8b", b"PAR1\x15")


def binary_files() -> list[bytes]:
    frame = pl.DataFrame({"a": [1.5, None, 3.0], "b": ["x", "y", None], "c": [1, 2, 3]})
    frame = frame.with_columns(d=frame["b"].cast(pl.Categorical))
    frame.write_parquet(parquet := io.BytesIO(), compression="uncompressed")
    frame.write_excel(workbook := io.BytesIO())
    return [parquet.getvalue(), workbook.getvalue()]


def damaged(content: bytes, edits: bytes) -> bytes:
    """Each three bytes say where to put which byte."""
    result = bytearray(content)
    for k in range(0, min(len(edits) - 2, 9), 3):
        result[int.from_bytes(edits[k : k + 2]) % len(result)] = edits[k + 2]
    return bytes(result)


def content_of(data: bytes) -> bytes:
    mode, rest = data[0], data[1:]
    if mode >= 240:
        return damaged(BINARY_FILES[mode % 2], rest)
    if mode % 4 == 0:
        return STARTS[mode // 4 % len(STARTS)] + rest
    if mode % 16 == 1:
        values = (f'{{"{"ab"[b // 128]}":{JSON_VALUES[b % len(JSON_VALUES)]}}}\n' for b in rest)
        return "".join(values).encode()
    delimiter, width = ",;\t"[mode // 4 % 3], mode % 4
    cells = [CELLS[byte % len(CELLS)] for byte in rest]
    rows = ["abc"[:width], *(cells[k : k + width] for k in range(0, len(cells) - width + 1, width))]
    return "\n".join(delimiter.join(row) for row in rows).encode()


def split(path: Path) -> None:
    with suppress(LogitryError):
        (reader,) = Files(path)._readers
        for cells in reader.blocks(Selection(reader.columns, (), 1 << 16, keep_empty_rows=False)):
            assert cells.frame.height == len(cells.lines)


def outcome(path: Path, chunk_bytes: int = 1 << 16) -> pl.DataFrame | None:
    try:
        frame = pl.concat(Files(path).chunks(chunk_bytes=chunk_bytes))
    except LogitryError:
        return None
    return pl.DataFrame(
        [c.cast(pl.String) if isinstance(c.dtype, pl.Categorical) else c for c in frame]
    )


def check(data: bytes) -> None:
    if not data:
        return
    PATH.write_bytes(content := content_of(data))
    route = zlib.crc32(data) % 12  # Not a byte of its own, which the fuzzer would come to favour.
    if route > 2:
        split(PATH)
        return
    whole = outcome(PATH)
    # Blocks are judged one by one to be UTF-8 or not, which other bytes can tell apart.
    if route == 0 or not content.isascii():
        with mock.patch.object(delimited.Delimited, "_parse_quickly", return_value=None):
            other = outcome(PATH)
    elif route == 1:
        other = outcome(PATH, chunk_bytes=24)
    else:
        with (
            mock.patch.object(delimited, "_AHEAD_BYTES", 0),
            mock.patch.object(tally, "_SHORT_BLOCK", 0),
        ):
            other = outcome(PATH, chunk_bytes=24)
    same = other is None if whole is None else other is not None and whole.equals(other)
    assert same, (content, whole, other)


if __name__ == "__main__":
    BINARY_FILES = binary_files()
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", DataWarning)
    with tempfile.TemporaryDirectory() as folder:
        PATH = Path(folder) / "table"
        atheris.Setup([*sys.argv, "-max_len=48", "-len_control=0"], check)
        atheris.Fuzz()
