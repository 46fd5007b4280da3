"""Evidence about the cells of one column, gathered block by block in bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from logitry.data.files import numbers
from logitry.data.files.options import ReadOptions
from logitry.data.files.reader import Reader

#: Past this many different labels a column is passed on as written.
MAX_LABELS = 200_000
_FEW = 50
_FEW_LABELS = 1000
# Up to here Python counts a block's cells in less time than Polars takes to plan a query.
_SHORT_BLOCK = 10_000
# Spaces, and the invisible characters that exports leave around a cell.
_PADDING = " \t\n\r\0\u00a0\u200b\u202f\u3000\ufeff"

#: From a block of a column, as it was kept, to its final type.
Converter = Callable[[pl.Series, Reader], pl.Series]


@dataclass(frozen=True)
class Example:
    """A cell, and where the user can find it."""

    value: str
    reader: Reader
    line: int

    def place(self, column: str) -> str:
        return f"{self.reader.name}, {self.reader.unit} {self.line}, column {column!r}"


@dataclass
class Sort:
    """The cells of one sort: how many, the first, and a few of the different ones."""

    count: int = 0
    first: Example | None = None
    values: set[str] = field(default_factory=set)

    def add(self, cells: pl.DataFrame, reader: Reader) -> None:
        if cells.height:
            values = cells["cell"].head(_FEW).to_list()
            self.note(values, int(cells["count"].sum()), reader, cells[0, "line"])

    def note(self, values: Sequence[str], count: int, reader: Reader, first_line: int) -> None:
        self.count += count
        self.first = self.first or Example(values[0], reader, first_line)
        if len(self.values) < _FEW:
            self.values.update(values[:_FEW])


@dataclass
class Marks:
    """The numbers in one file that only a decimal point, only a comma, or either explains."""

    point: Sort = field(default_factory=Sort)
    comma: Sort = field(default_factory=Sort)
    either: Sort = field(default_factory=Sort)


class Tally:
    """What the text cells of a column are: numbers of some style, markers, or words."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self.options = name, options
        self.numbers, self.words = Sort(), Sort()
        self.marks: dict[Reader, Marks] = {}
        self.units: dict[str, Sort] = {}
        self.labels: Counter[str] | None = Counter()
        self.whole = True  # Every number is an integer.
        self.plain = True  # Every number is written as programs write them.
        self.padded = False  # Some integer has a leading zero.
        self.canonical = True  # Every number is an integer that would be written back the same.
        self.untidy = False  # Some cell has spaces around it, or nothing else.
        self.markers_seen = False
        self.lengths: set[int] = set()

    def add(
        self, column: pl.Series, lines: pl.Series, reader: Reader, stored: bool = False
    ) -> None:
        """Cells that were `stored` as numbers say nothing about the decimal mark of the others."""
        marks = Marks() if stored else self.marks.setdefault(reader, Marks())
        if self._add_words(column, lines, reader):
            return
        cells = _distinct(column.cast(pl.String), lines)
        self.untidy |= bool(cells["untidy"].any())
        self._count_labels(cells.select("cell", "count").iter_rows(), cells.height)
        missing = cells["marker"]
        if self.options.na:
            missing |= cells["cell"].is_in(self.options.na)
        if missing.any():
            self.markers_seen = self.markers_seen or any(cells["cell"].filter(missing))
            cells = cells.filter(~missing)
        if not cells["numeric"].any():
            self.words.add(cells, reader)
            return
        cell = cells["cell"]
        point, comma = (cell.str.contains(numbers.PATTERNS[mark]) for mark in ".,")
        self.words.add(cells.filter(~(point | comma)), reader)
        marks.point.add(cells.filter(point & ~comma), reader)
        marks.comma.add(cells.filter(comma & ~point), reader)
        marks.either.add(cells.filter(point & comma & cell.str.contains("[.,]")), reader)
        self._add_numbers(cells.filter(point | comma), reader)

    def _add_words(self, column: pl.Series, lines: pl.Series, reader: Reader) -> bool:
        """The shortcut for the usual labels. It declines a block with numbers or padding."""
        counts = self._quick_counts(column)
        if counts is None or any(c != c.strip(_PADDING) or numbers.is_number(c) for c in counts):
            return False
        self.untidy |= bool(counts.pop("", 0))
        self._count_labels(counts.items(), len(counts))
        given = self.options.na or ()
        words = [cell for cell in counts if not (numbers.is_marker(cell) or cell in given)]
        self.markers_seen |= len(words) < len(counts)
        if words:
            count = sum(counts[word] for word in words)
            first = (
                self.words.first.line
                if self.words.first
                else lines[column.to_list().index(words[0])]
            )
            self.words.note(words, count, reader, first)
        return True

    def _quick_counts(self, column: pl.Series) -> dict[str, int] | None:
        """Count a short block in order, or a coded one that brings no new label in any order."""
        if len(column) <= _SHORT_BLOCK:
            return {cell: n for cell, n in Counter(column.to_list()).items() if cell is not None}
        if not isinstance(column.dtype, pl.Categorical):
            return None
        counts = np.bincount(column.drop_nulls().to_physical().to_numpy()).tolist()
        found = {str(c): n for c, n in zip(column.dtype.categories, counts, strict=False) if n}
        return found if found.keys() <= (self.labels or {}).keys() else None

    def is_worth_coding(self, column: pl.Series) -> bool:
        """Whether this is a long block of what has so far been a few tidy labels."""
        is_few = 0 < len(self.labels or ()) <= _FEW_LABELS
        return len(column) > _SHORT_BLOCK and is_few and not (self.numbers.count or self.untidy)

    def _add_numbers(self, cells: pl.DataFrame, reader: Reader) -> None:
        if cells.is_empty():
            return
        self.numbers.add(cells, reader)
        cell = cells["cell"]
        plain = not numbers.parse_plain(cell, whole=False).has_nulls()
        self.plain &= plain
        if self.whole:
            integers = numbers.parse_plain(cell, whole=True)
            self.whole = not integers.has_nulls()
            self.canonical &= bool(integers.cast(pl.String).eq_missing(cell).all())
        self.padded |= bool(cell.str.contains("^0[0-9]+$").any())
        self.lengths.update(cell.str.len_bytes().unique())
        # Zero is zero in any unit, and spreadsheets often write it bare.
        cells = cells.filter(cell.str.contains("[1-9]"))
        signs = pl.lit("") if plain else numbers.units(cells["cell"])
        for (unit,), group in cells.with_columns(unit=signs).group_by("unit", maintain_order=True):
            self.units.setdefault(unit, Sort()).add(group, reader)

    def _count_labels(self, counts: Iterable[tuple[str, int]], n_labels: int) -> None:
        if self.labels is None or max(len(self.labels), n_labels) > MAX_LABELS:
            self.labels = None
        else:
            for label, count in counts:
                self.labels[label] += count
            self.labels.pop("", None)


def _distinct(column: pl.Series, lines: pl.Series) -> pl.DataFrame:
    """Each different cell, trimmed, with its count and first line, in the order of the file."""
    cell = pl.col("cell")
    trimmed = cell.str.strip_chars(_PADDING)
    return (
        pl.LazyFrame({"cell": column, "line": lines})
        .group_by("cell")
        .agg(pl.col("line").min(), count=pl.len())
        .drop_nulls()
        .with_columns(trimmed, untidy=(trimmed != cell) | (cell == ""))
        .with_columns(
            marker=cell.str.to_lowercase().is_in(numbers.MISSING_MARKERS),
            numeric=cell.str.contains(numbers.ROUGH_PATTERN),
        )
        .sort("line")
        .collect()
    )


def trim(column: pl.Series) -> pl.Series:
    return column.str.strip_chars(_PADDING)
