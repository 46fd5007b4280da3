"""Give each file the reader of its format."""

from collections import Counter
from pathlib import Path

from logitry.data.files.delimited import Delimited
from logitry.data.files.json_lines import JsonLines
from logitry.data.files.options import ReadOptions
from logitry.data.files.parquet import Parquet
from logitry.data.files.paths import Partition
from logitry.data.files.reader import Reader
from logitry.data.files.signatures import detect_format
from logitry.data.files.statistical import Sas, Spss, Stata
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
    "stata": Stata,
    "spss": Spss,
    "sas": Sas,
}


def open_readers(files: list[Partition], options: ReadOptions, notify: Notify) -> list[Reader]:
    names = [name for name, _ in files]
    if names.count("-") > 1:
        raise InputError("Standard input (-) can be given only once.")
    for path, count in Counter(Path(name).resolve() for name in names).items():
        if count > 1:
            notify(f"{path.name} was named {count} times, so each of its rows counts as often.")
    streams = [Stream(*file) for file in files]
    formats = [options.format or detect_format(stream) for stream in streams]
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
