"""Choose the reader for a file, by its content first and its name second."""

import re
from collections import Counter
from pathlib import Path

from logitry.data.files.delimited import Delimited
from logitry.data.files.json_lines import JsonLines
from logitry.data.files.options import ReadOptions
from logitry.data.files.parquet import Parquet
from logitry.data.files.reader import Reader
from logitry.data.files.streams import Notify, Stream
from logitry.data.files.svmlight import Svmlight
from logitry.data.files.workbook import Workbook
from logitry.errors import InputError

_READERS: dict[str, type[Reader]] = {
    "csv": Delimited,
    "xlsx": Workbook,
    "parquet": Parquet,
    "jsonl": JsonLines,
    "svmlight": Svmlight,
}
_SIGNATURES = {
    "parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",
    "xlsx": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "jsonl": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
    "svmlight": rb"(#[^\n]*\n|[-+.\d]+ *\r?\n)*[-+.\d]+[ \t]+(qid|\d+):[-+.\deE]+\s",
}
# bzip2, xz, Zstandard and 7-Zip. A zip file may be a workbook.
_ARCHIVE = rb"BZh[1-9]1AY&SY|\xfd7zXZ\x00|\x28\xb5\x2f\xfd|7z\xbc\xaf"
_SUFFIXES = {
    "parquet": {".parquet", ".pq"},
    "jsonl": {".jsonl", ".ndjson"},
    "svmlight": {".svm", ".svmlight", ".libsvm"},
}


def open_readers(names: list[str], options: ReadOptions, notify: Notify) -> list[Reader]:
    if names.count("-") > 1:
        raise InputError("Standard input (-) can be given only once.")
    for path, count in Counter(Path(name).resolve() for name in names).items():
        if count > 1:
            notify(f"{path.name} was named {count} times, so each of its rows counts as often.")
    streams = [Stream(name) for name in names]
    formats = [options.format or _detect(stream) for stream in streams]
    for setting in ("delimiter", "encoding", "sheet", "header_row"):
        applies = any(setting in _READERS[name].settings for name in formats)
        if getattr(options, setting) is not None and not applies:
            raise InputError(
                f"--{setting.replace('_', '-')} does not apply to {streams[0].name}, "
                f"which is read as {formats[0]}."
            )
    return [
        _READERS[f](stream, options, notify) for f, stream in zip(formats, streams, strict=True)
    ]


def _detect(stream: Stream) -> str:
    suffix = Path(stream.name.lower().removesuffix(".gz")).suffix
    if re.match(_ARCHIVE, stream.start) or (suffix == ".zip" and stream.start.startswith(b"PK")):
        raise InputError(f"{stream.name} is compressed, but not with gzip. Unpack it first.")
    by_content = (name for name, sign in _SIGNATURES.items() if re.match(sign, stream.start))
    by_name = (name for name, suffixes in _SUFFIXES.items() if suffix in suffixes)
    return next(by_content, None) or next(by_name, "csv")
