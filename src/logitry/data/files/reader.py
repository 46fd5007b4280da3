"""What every file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import polars as pl

from logitry.data.encoding.schema import Schema
from logitry.data.files.options import ReadOptions
from logitry.data.files.streams import Notify, Stream
from logitry.data.files.text import Text
from logitry.errors import InputError

MAX_COLUMNS = 200_000

#: What a column is known to be. "category" is numbers if every cell is one, else text; "verbatim"
#: is a column to copy, not to model; a sequence is text with these known levels.
Kind = Literal["number", "text", "boolean", "category", "verbatim"] | Sequence[str]


@dataclass(frozen=True)
class Selection:
    """What to take from a reader. Columns in `as_text` must come as they were written."""

    columns: Sequence[str]
    as_text: Collection[str]
    block_bytes: int
    keep_empty_rows: bool
    kinds: Mapping[str, Kind | None] = field(default_factory=dict)
    is_kept: bool = False  # Whether all the blocks will stay in memory.


@dataclass(frozen=True)
class Cells:
    """A block of rows, and the line of the file on which each one starts."""

    frame: pl.DataFrame
    lines: pl.Series


@dataclass
class Habits:
    """How a file writes things, judged across its columns. It settles what one column cannot."""

    decimal: str | None = None
    is_from_fit: bool = False  # Whether a model, and not the file, gave the decimal mark.
    delimiter: str | None = None
    missing_markers: set[str] = field(default_factory=set)

    @property
    def likely_decimal(self) -> str | None:
        """Without evidence it is a point, except in the semicolon files of Europe."""
        return self.decimal or (None if self.delimiter == ";" else ".")


class Reader(ABC):
    """One file of one format. Making one reads little more than its header."""

    #: The fields of ReadOptions that this format uses, beyond those that all formats share.
    settings: ClassVar[tuple[str, ...]] = ()
    #: Whether the format stores types, so that a column of strings is known to be text.
    typed: ClassVar[bool] = False
    #: What a position in the file is called.
    unit: ClassVar[str] = "line"

    def __init__(self, stream: Stream, options: ReadOptions, notify: Notify) -> None:
        self.stream, self.options, self.notify = stream, options, notify
        self.name = stream.name
        self.habits = Habits(options.decimal)
        self._lines = Text(stream, options.encoding, notify).lines
        self.columns = self._open()

    @abstractmethod
    def _open(self) -> list[str]:
        """Look at the file and return the names of its columns."""

    @abstractmethod
    def blocks(self, selection: Selection) -> Iterator[Cells]:
        """The rows in order. A column is numeric only where no cell needs interpreting."""

    def expect(self, schema: Schema) -> None:
        """Read text as a model's fit did, unless the file shows decimal commas of its own.

        A point proves nothing, since it may be that of a stored number.
        """
        if schema.decimal and not self.options.decimal and self.habits.decimal != ",":
            self.habits.decimal, self.habits.is_from_fit = schema.decimal, True

    @property
    def size(self) -> int:
        """Roughly the bytes that the table takes in memory."""
        return 2 * self.stream.size

    def _limit_columns(self, count: int) -> None:
        if count > MAX_COLUMNS:
            raise InputError(
                f"{self.name} has more than the limit of {MAX_COLUMNS:,} columns. "
                "Save a table this wide as svmlight."
            )

    def _limit_separators(self, block: bytes, separators: bytes) -> None:
        """Refuse a line of too many cells before any splitting, which would take minutes."""
        step = MAX_COLUMNS // 2  # So long a line covers a whole step.
        if all(block.find(b"\n", k, k + step) >= 0 for k in range(0, len(block), step)):
            return
        for line in block.split(b"\n"):
            if len(line) > MAX_COLUMNS:
                bare = b"".join(line.split(b'"')[::2])
                self._limit_columns(max(map(bare.count, separators)))


def line_numbers(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, eager=True)
