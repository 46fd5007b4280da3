"""Find the table in a grid of cells: its header, its columns and its habits.

Spreadsheets carry titles, export details and empty margins around the table. The header is the
first row that names every column in use, unless that row looks like data. This module sees only the
top of a file; what each column holds is decided later, from all of it.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import polars as pl

from logitry.data.files import numbers
from logitry.data.files.reader import Cells, Reader
from logitry.errors import InputError

HEAD_ROWS = 100
_HABIT_COLUMNS = 2000  # Enough to show how a file writes its numbers.

# What pandas and R call a row index once it has been through a file.
_INDEX_NAMES = ("Unnamed: 0", "...1", "__index_level_0__")
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|average|mean)\s*:?\s*", re.IGNORECASE)
# What survey tools write below the names of the columns, in one or two more header rows.
_IMPORT_ID = re.compile(r"""[{]["']ImportId["']:""")
_QUALTRICS = {("ResponseId", "Response ID"), ("StartDate", "Start Date"), ("V1", "ResponseID")}
_SURVEY_MONKEY = {"Response", "Open-Ended Response"}


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        return len(self.cells)

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_values(self) -> bool:
        return any(map(_is_value, filter(None, self.cells)))


@dataclass(frozen=True)
class Layout:
    """`positions` places each named column among the `width` cells of a row of the body.

    The body starts after the row `above`: the end of the header, or of the remarks without one.
    """

    positions: dict[str, int]
    width: int
    body: Sequence[Row]
    header: Row | None
    above: Row | None

    def select(self, cells: Cells, columns: Sequence[str], reader: Reader) -> Cells:
        """Name the wanted columns of a block of whole rows, and point out what else is in it."""
        frame = cells.frame
        for position in sorted(set(range(frame.width)) - set(self.positions.values())):
            if (frame[:, position].str.strip_chars() != "").any():
                role = "taken as a row index and left out" if position == 0 else "left out"
                reader.notify(
                    f"{reader.name}: column {position + 1} has no name, so it was {role}."
                )
        self._refuse_second_header(cells, reader)
        first = frame[:, min(self.positions.values())]
        is_total = frame.height > 1 and _TOTAL.fullmatch(str(first[-1]))
        if is_total and (first == first[-1]).sum() == 1:
            reader.notify(
                f"{reader.name}, {reader.unit} {cells.lines[-1]} starts with {first[-1]!r} and was "
                "read like any other row. If it sums up the others, delete it."
            )
        named = [frame.to_series(self.positions[name]).alias(name) for name in columns]
        return Cells(pl.DataFrame(named), cells.lines)

    def _refuse_second_header(self, cells: Cells, reader: Reader) -> None:
        """Files that were joined end to end keep their headers, which would pass for labels."""
        frame, lines = cells.frame, cells.lines
        if self.header is None or len(self.positions) < 2 or set(frame.dtypes) != {pl.String()}:
            return
        for name, position in self.positions.items():
            same = frame.to_series(position).str.strip_chars(' "\ufeff') == name
            if not same.any():
                return
            frame, lines = frame.filter(same), lines.filter(same)
        raise InputError(
            f"{reader.name}, {reader.unit} {lines[0]} repeats the header. Delete it; or, if files "
            "were joined, name them one by one instead."
        )


def find_layout(rows: Sequence[Row], reader: Reader) -> Layout:
    """Lay out the first rows that are not empty, and note the reader's habits."""
    if not rows:
        raise InputError(f"{reader.name} is empty.")
    if reader.options.header_row == 0:
        width = Counter(row.width for row in rows).most_common(1)[0][0]
        header, start = None, _count_remarks(rows, width, reader)
        names = [f"column_{number + 1}" for number in range(width)]
    else:
        described = _count_descriptions(rows, reader)
        header = rows[0] if described else _header(rows, reader)
        start = rows.index(header) + 1 + described
        names = _aligned([clean_name(cell) for cell in header.cells], rows[start:], reader)
        _refuse_duplicates(names, header, reader)
    body = rows[start:]
    _note_habits(body, reader)
    _notice_odd_first_row(body, reader)
    positions = {name: position for position, name in enumerate(names) if name}
    if not positions:
        raise InputError(f"{reader.name} has no named columns. Check --header-row.")
    return Layout(positions, len(names), body, header, rows[start - 1] if start else None)


def clean_name(cell: str) -> str:
    """A column's name on one line, or nothing if the name only says that it has none."""
    name = unicodedata.normalize("NFC", " ".join(cell.strip().splitlines()))
    return "" if name in _INDEX_NAMES else name


def _count_remarks(rows: Sequence[Row], width: int, reader: Reader) -> int:
    """The lines of prose above rows that have no header."""

    def is_remark(row: Row) -> bool:
        is_prose = row.cells[0].startswith(("#", "%")) or (row.width == 1 and not row.has_values)
        return is_prose and row.width != width

    count = next(number for number, row in enumerate(rows) if not is_remark(row))
    if count:
        reader.notify(
            f"{reader.name}: the rows start at {reader.unit} {rows[count].line}, and the text "
            "above it was skipped."
        )
    return count


def _count_descriptions(rows: Sequence[Row], reader: Reader) -> int:
    """The rows that a survey tool puts between the names and the answers."""
    if len(rows) < 2 or reader.options.header_row not in (None, rows[0].line):
        return 0
    names, below = rows[0].cells, rows[1].cells
    is_respondent = re.fullmatch("respondent.?id", names[0], re.IGNORECASE)
    if len(rows) > 2 and any(map(_IMPORT_ID.match, rows[2].cells)):
        count = 2
    elif (
        any(map(_IMPORT_ID.match, below))
        or _QUALTRICS.intersection(zip(names, below, strict=False))
        or (is_respondent and not below[0] and _SURVEY_MONKEY.intersection(below))
    ):
        count = 1
    else:
        return 0
    reader.notify(
        f"{reader.name} is a survey export with {count + 1} header rows. The first names the "
        f"columns, and the answers start below {reader.unit} {rows[count].line}."
    )
    return count


def _notice_odd_first_row(body: Sequence[Row], reader: Reader) -> None:
    """Questions or units below the names would pass for labels, unless a number is in use."""
    if len(body) < 10 or any(map(numbers.is_number, body[0].cells)):
        return
    cells = zip(body[0].cells, _columns(body[1:]), strict=False)
    pairs = [(cell, column) for cell, column in cells if not numbers.is_marker(cell)]
    if any(cell in column or cell in (reader.options.na or ()) for cell, column in pairs):
        return
    repetitive = sum(4 * len(set(column)) <= len(column) for _, column in pairs)
    if repetitive > 1 or any(_mostly_numbers(column) for _, column in pairs):
        reader.notify(
            f"{reader.name}, {reader.unit} {body[0].line} is unlike the rows below it, but was "
            "read as one of them. If it is a header row or a remark, delete it."
        )


def _header(rows: Sequence[Row], reader: Reader) -> Row:
    if given := reader.options.header_row:
        if header := next((row for row in rows if row.line == given), None):
            return header
        raise InputError(f"{reader.name}: {reader.unit} {given} is empty. Check --header-row.")
    header = _likely_header(rows)
    place = f"{reader.name}, {reader.unit} {header.line}"
    if _looks_like_data(header, rows):
        raise InputError(
            f"{place} holds numbers where column names should be. If there is no header, give "
            f"--header-row 0; if those are the names, give --header-row {header.line}."
        )
    if header is not rows[0]:
        reader.notify(
            f"{place} was taken as the header, and the text above it was skipped. "
            "Give --header-row to choose another."
        )
    return header


def _likely_header(rows: Sequence[Row]) -> Row:
    lower = rows[len(rows) // 2 :]  # Surely below any title.
    columns = _columns(lower)
    used = sum(2 * sum(map(bool, column)) > len(lower) for column in columns)
    index = next(position for position, column in enumerate(columns) if any(column))

    def names_every_column(row: Row) -> bool:
        unnamed_index = row.width > index and not row.cells[index]
        return row.filled + unnamed_index >= used

    first, *later = [row for row in rows if names_every_column(row)] or [rows[0]]
    # Words in a column of numbers cannot be data, so what stands apart above them is a title.
    for row in later:
        if row.has_values:
            break
        if not any(
            cell and _mostly_numbers(c) for cell, c in zip(row.cells, columns, strict=False)
        ):
            continue
        alike = [r for r in rows if first.line < r.line <= row.line and r.width == first.width]
        apart = len(alike) < row.line - first.line
        if apart or row.filled > first.filled or first.has_values:
            first = row
    if not first.has_values:
        return first
    # That looks like data, so the header may have left some columns without a name.
    fullest = max(rows[: rows.index(first)], key=lambda row: row.filled, default=first)
    return fullest if 2 * fullest.filled > used and not fullest.has_values else first


def _looks_like_data(header: Row, rows: Sequence[Row]) -> bool:
    if not header.has_values:
        return False
    body = rows[rows.index(header) + 1 :]
    names = [
        name
        for name, column in zip(header.cells, _columns(body), strict=False)
        if name and _mostly_numbers(column)
    ]
    if not any(map(numbers.is_number, names)) or not all(map(_is_value, names)):
        return False
    # Positions (0, 1, 2) and years (2023, 2024) are names.
    counted = [int(name) for name in names if name.isdecimal() and len(name) < 9]
    return len(names) < 2 or not counted or counted != [counted[0] + k for k in range(len(names))]


def _aligned(names: list[str], body: Sequence[Row], reader: Reader) -> list[str]:
    """The names, fitted to the rows where a known writer pads only one of the two."""
    widths = {row.width for row in body}
    if widths == {len(names) + 1}:
        if not any(row.cells[-1] for row in body):
            return [*names, ""]
        # R's write.table gives its row names no cell in the header. Between commas that could be
        # a stray comma in every row instead, so there they must count the rows.
        firsts = [row.cells[0] for row in body]
        counted = firsts == [str(number + 1) for number in range(len(body))]
        named = reader.habits.delimiter in (" ", "\t") and len(set(firsts)) == len(body) > 2
        if counted or (named and not any("." in c and numbers.is_number(c) for c in firsts)):
            return ["", *names]
    if widths == {len(names) - 1} and not names[-1]:
        return names[:-1]
    return names


def _refuse_duplicates(names: list[str], header: Row, reader: Reader) -> None:
    for name, count in Counter(names).items():
        if name and count > 1:
            first, second, *_ = (k for k, other in enumerate(names, 1) if other == name)
            raise InputError(
                f"{reader.name}, {reader.unit} {header.line}: columns {first} and {second} are "
                f"both named {name!r}. Rename one, or give --header-row if this is not the header."
            )


def _note_habits(body: Sequence[Row], reader: Reader) -> None:
    columns = _columns(body)
    columns = columns[:: 1 + len(columns) // _HABIT_COLUMNS]
    cells = {cell for column in columns if _mostly_numbers(column) for cell in column}
    reader.habits.decimal = reader.habits.decimal or numbers.evident_decimal(cells)
    reader.habits.missing_markers = set(filter(numbers.is_marker, cells))


def _columns(rows: Sequence[Row]) -> list[tuple[str, ...]]:
    return list(zip_longest(*(row.cells for row in rows), fillvalue=""))


def _mostly_numbers(column: Sequence[str]) -> bool:
    present = [cell for cell in column[:20] if not numbers.is_marker(cell)]
    return 2 * sum(map(numbers.is_number, present)) > len(present)


def _is_value(cell: str) -> bool:
    return numbers.is_marker(cell) or numbers.is_number(cell)
