"""Excel and OpenDocument workbooks, read by fastexcel."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

import polars as pl

from logitry.data.files import mixed, numbers
from logitry.data.files.layout import HEAD_ROWS, Row, find_layout
from logitry.data.files.reader import Cells, Reader, Selection, line_numbers
from logitry.errors import InputError, listing, suggestion

if TYPE_CHECKING:
    from fastexcel import ExcelReader

MAX_CELLS = 200_000_000

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, UnicodeError)


class Workbook(Reader):
    """One sheet. It is held in memory, as a sheet has at most about a million rows."""

    settings = ("sheet", "header_row")
    unit = "row"

    def _open(self) -> list[str]:
        import fastexcel

        try:
            # From bytes, so that the content decides the kind of workbook, not the file's name.
            content = self.stream.read()
            _refuse_vast_sheets(content, self.name)
            book = fastexcel.read_excel(content)
            sheet = self._choose_sheet(book)
            shown, exact = _load(book, sheet, "string"), _load(book, sheet, "float")
        except (fastexcel.FastExcelError, *_ZIP_ERRORS) as error:
            raise InputError(
                f"{self.name} is not a workbook that can be read: it may be damaged, protected "
                "by a password, or another kind of archive."
            ) from error
        self._load = partial(_load, book, sheet)
        self._shows_comma = any(map(_shows_decimal_comma, shown))
        self.name = f"{self.name} (sheet {sheet!r})"
        if shown.is_empty():
            raise InputError(f"{self.name} is empty.")
        self._grid = pl.DataFrame([_precise(*pair) for pair in zip(shown, exact, strict=True)])
        self._filled = self._grid.select(pl.any_horizontal(pl.all() != ""))[:, 0]
        first = max((self.options.header_row or 0) - 1, 0)
        indices = (self._filled[first:].arg_true().head(HEAD_ROWS) + first).to_list()
        self._layout = find_layout([Row(k + 1, list(self._grid.row(k))) for k in indices], self)
        self.habits.decimal = self.habits.decimal or "."
        return list(self._layout.positions)

    @property
    def size(self) -> int:
        return int(self._grid.estimated_size())

    def blocks(self, selection: Selection) -> Iterator[Cells]:
        start = self._layout.above.line if self._layout.above else 0
        grid, lines = self._grid[start:], line_numbers(start + 1, self._grid.height - start)
        if not selection.keep_empty_rows:
            grid, lines = grid.filter(self._filled[start:]), lines.filter(self._filled[start:])
        cells = self._layout.select(Cells(grid, lines), selection.columns, self)
        if self._shows_comma or self.habits.decimal == ",":
            # Only a cell that is stored as a number, or as true or false, has a truth value.
            truths, positions = self._load("boolean")[lines - 1], self._layout.positions
            columns = [mixed.of(c, truths[:, positions[c.name]].is_not_null()) for c in cells.frame]
            cells = Cells(pl.DataFrame(columns), lines)
        yield cells

    def _choose_sheet(self, book: "ExcelReader") -> str:
        names, wanted = book.sheet_names, self.options.sheet
        known = listing(names, len(names))
        if wanted is None and len(names) == 1:
            return names[0]
        if wanted is None:
            sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
            filled = [s for s in sheets if s.total_height and s.visible == "visible"]
            # A cover sheet has a few cells, and should not hide the table behind it.
            used = [s.name for s in sorted(filled, key=lambda s: s.width < 2 or s.height < 8)]
            if len(used) > 1:
                self.notify(
                    f"{self.name} has the sheets {known}, and {used[0]!r} was read. "
                    "Give --sheet to choose another."
                )
            wanted = used[0] if used else 1
        if wanted in names:
            return str(wanted)
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise InputError(
            f"{self.name} has no sheet {wanted!r}, only {known}.{suggestion(str(wanted), names)}"
        )


def _refuse_vast_sheets(content: bytes, name: str) -> None:
    """fastexcel lays out every cell up to the furthest one, and aborts the process if it cannot."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for part in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+[.]xml", part):
                continue
            with archive.open(part) as file:
                start = file.read(4096)
                declared = re.findall(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"', start)
                if declared and _area(declared) <= MAX_CELLS:
                    continue
                # Formatting alone can stretch the declared range, so look for the values.
                used = re.findall(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>/]*>', start + file.read())
            if _area(used) > MAX_CELLS:
                raise InputError(
                    f"{name} has a sheet that spans more than the limit of {MAX_CELLS:,} cells. "
                    "Delete the stray cells far to the right of the table, or far below it."
                )


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    """The cells from A1 to the furthest column and row of these, such as (b"AB", b"12")."""
    letters = max((column for column, _ in cells), key=lambda c: (len(c), c), default=b"")
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    return width * max((int(row) for _, row in cells), default=0)


def _shows_decimal_comma(cells: pl.Series) -> bool:
    """Otherwise text and stored numbers are read alike, and need not be told apart."""
    point, comma = (cells.str.strip_chars().str.contains(numbers.PATTERNS[mark]) for mark in ".,")
    return bool((comma & ~point).any())


def _load(
    book: "ExcelReader", sheet: str, dtype: Literal["string", "float", "boolean"]
) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))


def _precise(shown: pl.Series, exact: pl.Series) -> pl.Series:
    """The cells as text, with the digits restored that fastexcel rounds off past the ninth."""
    rounded = (shown.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(rounded, shown).str.strip_chars().fill_null("")
