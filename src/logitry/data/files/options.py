"""What a user can say about a file that logitry would otherwise work out."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from logitry.errors import InputError

FORMATS = ("csv", "xlsx", "parquet", "jsonl", "svmlight", "stata", "spss", "sas")

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read files. Whatever is left as None is detected.

    format: "csv" (any delimited text), "xlsx", "parquet", "jsonl", "svmlight", "stata", "spss"
        or "sas".
    delimiter: the character between cells, or "tab" or "space".
    decimal: "." or ",". The other one then separates thousands.
    encoding: the name of a text encoding, such as "cp1251".
    sheet: a workbook's sheet, by name or by position from 1.
    header_row: the line with the column names, from 1; 0 if there is none.
    na: what marks a missing value. In text columns it replaces the usual markers.
    numeric: columns that are numbers even though they look like codes, such as 0830, or have
        value labels.
    keep_case: keep labels apart that differ only in case, such as the genotypes Aa and aa.
    """

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None
    na: Sequence[str] | None = None
    numeric: Sequence[str] = ()
    keep_case: bool = False

    def __post_init__(self) -> None:
        if self.na is not None:
            object.__setattr__(self, "na", _spelled("na", self.na))
        object.__setattr__(self, "numeric", _spelled("numeric", self.numeric))
        if self.delimiter is not None:
            object.__setattr__(self, "delimiter", _checked_delimiter(self.delimiter))
        if self.format not in (None, *FORMATS):
            raise InputError(f"format is one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is '.' or ',', not {self.decimal!r}.")
        row = self.header_row
        if row is not None and not (isinstance(row, Integral) and row >= 0):
            raise InputError(f"header_row is a line number, or 0 for no header, not {row!r}.")
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except (LookupError, TypeError, ValueError):
                raise InputError(f"{self.encoding!r} is not a text encoding.") from None


def _spelled(option: str, given: Any) -> tuple[str, ...]:
    """One value or several, as a file would spell them."""
    if isinstance(given, Mapping):
        raise InputError(f"{option} takes a list, which holds for every column, and not a dict.")
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        given = () if given is None else [given]
    return tuple(str(each).strip() for each in given)


def _checked_delimiter(given: Any) -> str:
    delimiter = _DELIMITER_NAMES.get(given, given) if isinstance(given, str) else ""
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise InputError(f"delimiter is one ASCII character, 'tab' or 'space', not {given!r}.")
    return delimiter
