"""From the bytes on disk to text: compression, encodings, and formats that are only named."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from scipy.io import savemat
from xopen import xopen

from logitry.data.files import Files, ReadOptions
from logitry.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::logitry.errors.DataWarning")

PLAIN = "town,n\n" + "Bern,1\n" * 30_000  # Several blocks.
FRAME = pl.DataFrame({"town": ["Zürich", "Bern"], "n": [1, 2]})


def zipped(content, *others):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("data/table", *others):
            archive.writestr(name, content)
    return buffer.getvalue()


def zstandard(content):
    buffer = io.BytesIO()
    with xopen(buffer, "wb", format="zst", threads=0) as file:
        file.write(content)
    return buffer.getvalue()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard, zipped]


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("kind", ["csv", "parquet", "ndjson", "excel"])
def test_every_format_may_be_compressed_in_every_way(saved, compress, kind):
    content = compress(written(getattr(FRAME, f"write_{kind}")))
    assert Files(saved(content, "misnamed.txt")).read().equals(FRAME)


@pytest.mark.parametrize("compress", COMPRESSORS[:-1])
def test_compressed_parts_that_were_joined_are_all_read(saved, compress):
    content = compress(PLAIN.encode()) + compress("Zürich,2\n".encode())
    frame = Files(saved(content)).read()
    assert (frame.height, frame.row(-1)) == (30_001, ("Zürich", 2))


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_compressed_file_that_was_cut_short_is_refused(saved, compress):
    content = compress(pl.DataFrame({"n": range(200_000)}).write_csv().encode())
    with pytest.raises(InputError, match="damaged or incomplete"):
        Files(saved(content[:-50])).read()


def test_a_zip_archive_must_hold_one_table(saved):
    content = FRAME.write_csv()
    assert Files(saved(zipped(content, "README.txt", "__MACOSX/._table"))).read().equals(FRAME)
    with pytest.raises(InputError, match="2 files, not of one table: 'data/table', 'other"):
        Files(saved(zipped(content, "other.csv")))


def test_a_file_that_was_unpacked_under_its_old_name_is_read(saved):
    assert Files(saved(FRAME.write_csv(), "table.csv.gz")).read().equals(FRAME)


def test_a_plain_file_loads_no_library_for_the_others(saved):
    script = (
        "import sys; from logitry.data.files import Files; Files(sys.argv[1]).read()\n"
        "print({'xopen', 'charset_normalizer', 'pyreadstat'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, saved(PLAIN)]).strip() == b"set()"


@pytest.mark.parametrize("label", ["Zürich", "é", "€ ½ ° µ", "L’Haÿ", "þing"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("above", ["n,town\n", "n,town\n" + "1,Bern\n" * 30_000], ids=len)
def test_the_first_accent_may_come_anywhere(saved, label, encoding, above):
    for padding in range(4):
        files = Files(saved(f"{above}{10**padding},{label}".encode(encoding)))
        assert files.read().row(-1) == (10**padding, label)
        assert any("Windows-1252" in notice for notice in files.notices) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_no_character_is_cut_between_blocks(saved, encoding, compress):
    labels = ["男", "😊" * 40, "Достопримечательность" * 50, "ਊ"] * 5
    content = ("\ufeff名\n" + "".join(f"{label}\n" for label in labels)).encode(encoding)
    chunks = Files(saved(compress(content))).chunks(chunk_bytes=101)
    assert pl.concat(chunks)["名"].to_list() == labels


@pytest.mark.parametrize("between", [0, 30_000])
@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")], ids=str)
def test_a_file_that_mixes_encodings_is_refused(saved, between, encodings):
    first, last = ("Zürich,1\n".encode(encoding) for encoding in encodings)
    path = saved(b"town,n\n" + first + b"Bern,1\n" * between + last)
    lines = dict(zip(encodings, (2, between + 3), strict=True))
    message = f"line {lines['cp1252']} is not UTF-8 text, but line {lines['utf-8']} is.*--encoding"
    with pytest.raises(InputError, match=message):
        Files(path).read()
    assert Files(path, ReadOptions(encoding="cp1252")).read().height == between + 2


def test_a_given_encoding_that_does_not_fit_is_refused_at_its_line(saved):
    with pytest.raises(InputError, match="line 30002 is not utf-8 text"):
        Files(saved(PLAIN.encode() + b"Z\xfcrich,2\n"), ReadOptions(encoding="utf-8")).read()


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t (x)")
        return connection.serialize()


def tar(buffer):
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("table.csv"))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (written(FRAME.write_ipc), "Feather"),
        (written(FRAME.write_avro), "Avro"),
        (written(FRAME.write_json), "JSON array"),
        (written(lambda file: np.save(file, np.eye(2))), "NumPy"),
        (written(lambda file: savemat(file, {"x": np.eye(2)})), "MATLAB"),
        (written(tar), "tar archive. Unpack"),
        (pickle.dumps([1, 2]), "pickle"),
        (database(), "SQLite"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3"), "R data"),
        (b"7z\xbc\xaf\x27\x1c\0\4", "7-Zip archive. Unpack"),
        ("% A clinic\n@RELATION clinic\n@attribute x real\n@data\n1\n", "ARFF"),
        ("<!DOCTYPE html>\n<title>Sign in</title>\n", "HTML"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_another_known_format_is_named(saved, content, name):
    with pytest.raises(InputError, match=f"is an? .*{name}"):
        Files(saved(content))


@pytest.mark.parametrize("name", ["ORC", "PAR1", "BZh", "RDX2", "X", "Obj", "FEA1"])
def test_a_column_may_be_named_like_a_signature(saved, name):
    assert Files(saved(f"{name}\n1\n2\n")).read()[name].to_list() == [1, 2]
