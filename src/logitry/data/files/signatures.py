"""Tell the format of a file, by its content first and its name second."""

import re

from logitry.data.files.streams import Stream
from logitry.errors import InputError

# A key is a format that has a reader, or else what to call the file in a refusal.
_BINARY = {
    "parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",
    "xlsx": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "spss": rb"\$FL[23]@",
    "sas": rb"\0{12}\xc2\xea\x81\x60",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a\x07",
    "a tar archive": rb"(?s).{257}ustar[\0 ]",
    "an LZ4 archive": rb"\x04\x22\x4d\x18",
    "a Unix compress archive": rb"\x1f\x9d",
    "an archive within an archive": rb"\x1f\x8b",
    "an R data file": rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]",
    "an Arrow or Feather file": rb"ARROW1\0|FEA1|\xff\xff\xff\xff",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an HDF5 file": rb"\x89HDF",
    "a NetCDF file": rb"CDF[\x01\x02\x05]",
    "a NumPy file": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb"(?s).{8}DUCK.\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE) DB",
    "a dBase file": rb"(?s)[\x03\x83].[\x01-\x0c][\x01-\x1f]",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC",
    "a SAS catalog of formats": rb"\0{12}\xc2\xea\x81\x63",
}
_TEXT = {
    "jsonl": rb'\s*\{\s*"',
    # Remarks and rows without features; then a row with labels, or one that starts with pairs.
    "svmlight": rb"(#.*\n|[-+.\d]* *\r?\n)*(([-+.\d]+|\d+(,\d+)+)[ \t]+(qid|\d+):[-+.\deE]+\s"
    rb"|[ \t]*(qid|\d+):[-+.\deE]+(\s+\d+:[-+.\d]|\s*\Z))",
    "spss": rb"(?s).{0,80}SPSS PORT FILE",
    "sas": rb"HEADER RECORD\*{7}LIB",
    "a SAS CPORT file": rb"\*\*COMPRESSED\*\*",
    "a Weka ARFF file": rb"(?i)\s*(%.*\n\s*)*@relation\s",
    "a Matrix Market file": rb"%%MatrixMarket",
    "a PDF document": rb"%PDF-",
    "an HTML or XML document": rb"(?i)\s*<(!doctype|\?xml|html|table)[\s>]",
    "a JSON array (not JSON Lines)": rb"\s*\[\s*[{\[]\s*[-\d\"]",
}
_SUFFIXES = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), "svmlight"),
    ".por": "spss",
    ".arff": "a Weka ARFF file",
}


def detect_format(stream: Stream) -> str:
    start = stream.start
    # The signatures of text are ASCII, and this leaves them whole in every detected encoding.
    letters = start.translate(None, bytes([0, *range(128, 256)]))
    is_binary = re.search(rb"[\0-\x08\x0e-\x1f]", start)
    found = (
        (_first_match(_BINARY, start) if is_binary else None)
        or _first_match(_TEXT, letters)
        or _SUFFIXES.get(stream.suffix, "csv")
    )
    if "archive" in found:
        raise InputError(f"{stream.name} is {found}. Unpack it first.")
    if " " in found:
        raise InputError(
            f"{stream.name} is {found}, which logitry does not read. Save the table as CSV or "
            "Parquet, or load it in Python and give the frame to logitry.fit."
        )
    return found


def _first_match(signatures: dict[str, bytes], start: bytes) -> str | None:
    return next((name for name, sign in signatures.items() if re.match(sign, start)), None)
