"""Excel and OpenDocument workbooks, read by fastexcel."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import polars as pl

from logitry.data.files.layout import HEAD_ROWS, Row, find_layout
from logitry.data.files.source import Cells, Request, Source, line_numbers
from logitry.errors import InputError, suggestion

if TYPE_CHECKING:
    from fastexcel import ExcelReader


class Workbook(Source):
    """One sheet. It is held in memory, as a sheet has at most about a million rows."""

    settings = ("sheet", "header_row")
    unit = "row"

    def _open(self) -> list[str]:
        import fastexcel

        try:
            # From bytes, so that the content decides the kind of workbook, not the file's name.
            with self.stream.open() as file:
                book = fastexcel.read_excel(file.read())
            sheet = self._choose_sheet(book)
            shown, exact = _load(book, sheet, "string"), _load(book, sheet, "float")
        except fastexcel.FastExcelError as error:
            raise InputError(
                f"{self.name} is not a workbook that can be read: it may be damaged, protected "
                "by a password, or another kind of archive."
            ) from error
        self.name = f"{self.name} (sheet {sheet!r})"
        if shown.is_empty():
            raise InputError(f"{self.name} is empty.")
        self._grid = pl.DataFrame([_precise(*pair) for pair in zip(shown, exact, strict=True)])
        self._filled = self._grid.select(pl.any_horizontal(pl.all() != ""))[:, 0]
        first = max((self.options.header_row or 0) - 1, 0)
        indices = (self._filled[first:].arg_true().head(HEAD_ROWS) + first).to_list()
        self._layout = find_layout([Row(k + 1, list(self._grid.row(k))) for k in indices], self)
        # A stored number always has a point, whatever the program that saved it displays.
        self.habits.decimal = self.habits.decimal or "."
        return list(self._layout.positions)

    @property
    def size(self) -> int:
        return int(self._grid.estimated_size())

    def blocks(self, request: Request) -> Iterator[Cells]:
        start = self._layout.header.line if self._layout.header else 0
        grid, lines = self._grid[start:], line_numbers(start + 1, self._grid.height - start)
        if not request.keep_empty_rows:
            grid, lines = grid.filter(self._filled[start:]), lines.filter(self._filled[start:])
        yield self._layout.select(Cells(grid, lines), request.columns, self)

    def _choose_sheet(self, book: "ExcelReader") -> str:
        names, wanted = book.sheet_names, self.options.sheet
        listing = ", ".join(map(repr, names))
        if wanted is None:
            sheets = (book.load_sheet(name, header_row=None) for name in names)
            filled = [s for s in sheets if s.total_height and s.visible == "visible"]
            # A cover sheet has a few cells, and should not hide the table behind it.
            used = [s.name for s in sorted(filled, key=lambda s: s.width < 2 or s.height < 8)]
            if len(used) > 1:
                self.notify(
                    f"{self.name} has the sheets {listing}, and {used[0]!r} was read. "
                    "Give --sheet to choose another."
                )
            wanted = used[0] if used else 1
        if wanted in names:
            return str(wanted)
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise InputError(
            f"{self.name} has no sheet {wanted!r}, only {listing}.{suggestion(str(wanted), names)}"
        )


def _load(book: "ExcelReader", sheet: str, dtype: Literal["string", "float"]) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))


def _precise(shown: pl.Series, exact: pl.Series) -> pl.Series:
    """The cells as text, with the digits restored that fastexcel rounds off past the ninth."""
    rounded = (shown.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(rounded, shown).str.strip_chars().fill_null("")
