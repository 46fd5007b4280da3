"""CSV and its relatives.

Polars parses each block of lines, with plain numbers going straight to numeric columns. It is
quick but forgives short rows, rejects loose quotes and cannot say on which line, so a block that
it cannot vouch for goes to Python's csv module instead.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from logitry.data.encoding.schema import Schema
from logitry.data.files import numbers
from logitry.data.files.dialect import Records, declared_delimiter, detect_delimiter, quote_error
from logitry.data.files.layout import HEAD_ROWS, Row, find_layout
from logitry.data.files.reader import Cells, Reader, Selection, line_numbers
from logitry.data.files.text import MAX_LINE_BYTES
from logitry.errors import InputError, counted

_HEAD_BYTES = 1 << 20
_AHEAD_BYTES = 3 << 20
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_PLAIN = re.compile(r"[-+]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][-+]?[0-9]+)?")

#: For some positions in a row: the type of number expected there, and its marker for missing.
Guesses = dict[int, tuple[type[pl.DataType], str | None]]


class Delimited(Reader):
    settings = ("delimiter", "encoding", "header_row")

    def _open(self) -> list[str]:
        text = self._head()
        declared = declared_delimiter(text)
        if declared:
            text = text[text.index("\n") :]
        skipped = max((self.options.header_row or 0) - 1, 0)
        text = "".join(text.split("\n", skipped)[skipped:])
        self._delimiter = self.options.delimiter or declared or detect_delimiter(text, self.name)
        self.habits.delimiter = self._delimiter
        records = Records(text, self._delimiter, skipped + 1, self.name)
        rows = list(islice((row for row in records if row.filled), HEAD_ROWS))
        if not rows and text.count("\n") > records.used:
            raise quote_error(self.name, skipped + records.used + 1, text)
        self._layout = find_layout(rows, self)
        self._skip = skipped + bool(declared and not skipped)
        if above := self._layout.above:
            # The header's quoted names may take several lines.
            again = Records(text, self._delimiter, skipped + 1, self.name)
            self._skip = next(skipped + again.used for row in again if row.line == above.line)
        self._notice_one_column()
        return list(self._layout.positions)

    def expect(self, schema: Schema) -> None:
        """The decimal mark of the fit yields to what a file shows of its own."""
        habits, decimal = self.habits, schema.decimal
        if decimal is not None and self.options.decimal is None and habits.decimal != decimal:
            habits.decimal = habits.decimal or decimal
            self.notify(
                f"{self.name} was read with the decimal mark {habits.decimal!r}, and the "
                f"model was fitted with {decimal!r}. Give --decimal to be sure of the mark."
            )

    def _notice_one_column(self) -> None:
        """A table that was not split would only be said to lack the column that is asked for."""
        header, body = self._layout.header, self._layout.body
        if self._layout.width > 1 or not body:
            return
        cells = [row.cells[0] for row in (header, *body) if row]
        if all(self._delimiter in cell for cell in cells):
            self.notify(
                f"{self.name} was read as one column, because each line is in quotes. If it is a "
                "table that a spreadsheet held in one column, split that there and save it again."
            )
        elif self.options.delimiter is None and all(" " in cell for cell in cells):
            self.notify(
                f"{self.name} was read as one column. If spaces separate its cells, give "
                "--delimiter space."
            )

    def _head(self) -> str:
        head = b""
        above = self.options.header_row or 0
        for block in self._lines(1 << 16):
            head += block
            rows = head.count(b"\n") - above
            enough = rows > HEAD_ROWS or (rows > 10 and len(head) > _HEAD_BYTES)
            if (enough and head.strip() and head.count(b'"') % 2 == 0) or len(head) > 8 << 20:
                break
        if head.count(b"\0") > len(head) // 10 or b"\0" in head.partition(b"\n")[0]:
            raise InputError(
                f"{self.name} is not a table in a format that logitry reads. If it is UTF-16 "
                "text without a byte order mark, give --encoding utf-16-le."
            )
        present = bytes(mark for mark in b",;\t|" if mark in head) or b" "
        self._limit_separators(head, (self.options.delimiter or "").encode() or present)
        return head.decode()

    def blocks(self, selection: Selection) -> Iterator[Cells]:
        positions = self._layout.positions
        guesses = self._guesses(
            [positions[c] for c in selection.columns if c not in selection.as_text]
        )
        line, rest, is_open = self._skip + 1, b"", False  # Whether `rest` ends inside a quote.
        for whole, parsed in self._parsed_ahead(selection.block_bytes, guesses):
            if is_open and len(rest) > MAX_LINE_BYTES:
                break
            if is_open and b'"' not in whole:
                rest += whole
                continue
            (block, rest), is_open = _cut_outside_quotes(rest + whole), False
            n_lines = _count(block, "\n")
            parsed = parsed if block is whole else None
            cells = self._parse_quickly(block, parsed, line, n_lines, guesses, selection)
            if cells is None:
                cells, used = self._parse_carefully(block, line, selection)
                is_open = used < n_lines and not rest
                rest, n_lines = block.split(b"\n", used)[used] + rest, used
            line += n_lines
            yield self._layout.select(cells, selection.columns, self)
        if rest and not is_open:
            cells, used = self._parse_carefully(rest, line, selection)
            line, rest = line + used, rest.split(b"\n", used)[used]
            yield self._layout.select(cells, selection.columns, self)
        if rest:
            raise quote_error(self.name, line, rest.partition(b"\n")[0].decode())

    def _parsed_ahead(
        self, size: int, guesses: Guesses
    ) -> Iterator[tuple[bytes, pl.DataFrame | None]]:
        """Each block, with what Polars made of it while the one before was in hand, if anything."""
        waiting: deque[tuple[bytes, Guesses, Future[pl.DataFrame | None] | None]] = deque()

        def oldest() -> tuple[bytes, pl.DataFrame | None]:
            block, used, future = waiting.popleft()
            return block, future.result() if future and used == guesses else None

        with ThreadPoolExecutor(2, "logitry-reader") as pool:
            for block in self._body(size):
                self._limit_separators(block, self._delimiter.encode())
                used, is_long = dict(guesses), len(block) >= _AHEAD_BYTES and self._delimiter != " "
                waiting.append(
                    (block, used, pool.submit(self._polars, block, used) if is_long else None)
                )
                if len(waiting) > (2 if is_long else 0):
                    yield oldest()
            while waiting:
                yield oldest()

    def _body(self, size: int) -> Iterator[bytes]:
        skip = self._skip
        for block in self._lines(size):
            if skip:
                *skipped, block = block.split(b"\n", skip)
                skip -= len(skipped)
            if block:
                yield block

    def _guesses(self, positions: Sequence[int]) -> Guesses:
        """The columns whose first cells are all plain numbers."""
        rows = [row.cells for row in self._layout.body if row.width == self._layout.width]
        points = self.habits.likely_decimal == "."
        guesses: Guesses = {}
        for position in positions:
            cells = {row[position] for row in rows} - {""}
            markers = set(filter(numbers.is_marker, cells))
            marker, cells = min(markers, default=None), cells - markers
            if cells and all(map(_WHOLE.fullmatch, cells)):
                # Digits of one length may be codes, whose leading zeros matter.
                lengths = set(map(len, cells))
                padded = any(cell.startswith("0") for cell in cells - {"0"})
                if not padded and (len(lengths) > 1 or lengths == {1}):
                    guesses[position] = pl.Int64, marker
            elif points and any("." in c for c in cells) and all(map(_PLAIN.fullmatch, cells)):
                guesses[position] = pl.Float64, marker
        return guesses

    def _parse_quickly(
        self,
        block: bytes,
        frame: pl.DataFrame | None,
        line: int,
        n_lines: int,
        guesses: Guesses,
        selection: Selection,
    ) -> Cells | None:
        quoted = b'"' in block
        loosely_quoted = quoted and (f'{self._delimiter} "'.encode() in block or b'\n "' in block)
        if loosely_quoted or self._delimiter == " " or block.startswith(b' "'):
            return None
        frame = self._polars(block, guesses) if frame is None else frame
        if frame is None and guesses and (frame := self._polars(block, {})) is not None:
            self._guess_again(frame, guesses)
        if frame is None:
            return None
        text = frame.select(pl.col(pl.String)) if quoted else pl.DataFrame()
        # Polars refuses long rows, so the right total of delimiters means that none is short.
        if frame[:, -1].has_nulls() or quoted:
            inside = sum(c.str.count_matches(self._delimiter, literal=True).sum() for c in text)
            if _count(block, self._delimiter) - inside != frame.height * (frame.width - 1):
                return None
        if any(column.str.contains('"', literal=True).any() for column in text) and re.search(
            b'[^"\n%b]"[^"\n%b]' % ((re.escape(self._delimiter.encode()),) * 2), block
        ):
            return None  # A lone quote inside a cell, such as an inch sign, can hide a delimiter.
        lines = line_numbers(line, frame.height)
        if n_lines != frame.height:
            if not text.width:
                return None
            breaks = text.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).to_series()
            lines += breaks.cum_sum() - breaks
        if selection.keep_empty_rows or (filled := _filled_rows(frame)).all():
            return Cells(frame, lines)
        if any(marker for _, marker in guesses.values()):
            return None  # A row of NA now looks empty, but must be counted among the dropped.
        return Cells(frame.filter(filled), lines.filter(filled))

    def _polars(self, block: bytes, guesses: Guesses) -> pl.DataFrame | None:
        schema = {str(k): guesses.get(k, (pl.String,))[0] for k in range(self._layout.width)}
        markers = {str(k): marker for k, (_, marker) in guesses.items() if marker}
        # OSError: Polars takes text that starts like a compressed stream for one.
        with suppress(pl.exceptions.PolarsError, OSError):
            return pl.read_csv(
                block,
                has_header=False,
                separator=self._delimiter,
                quote_char='"' if b'"' in block else None,
                schema=schema,
                null_values=markers or None,
            )
        return None

    def _guess_again(self, frame: pl.DataFrame, guesses: Guesses) -> None:
        """Learn from a block that the guesses did not fit, so that the next one is quick again."""
        for position, (_, marker) in list(guesses.items()):
            cells = frame[:, position]
            values = numbers.as_plain_numbers(
                cells, "." if self.habits.likely_decimal == "." else None
            )
            if values is None:
                del guesses[position]
            else:
                markers = filter(None, cells.filter(values.is_null()))
                guesses[position] = type(values.dtype), next(markers, marker)

    def _parse_carefully(self, block: bytes, line: int, selection: Selection) -> tuple[Cells, int]:
        width = self._layout.width
        records = Records(block.decode(), self._delimiter, line, self.name)
        rows = []
        for row in records:
            if any(row.cells):
                if row.width != width:
                    raise self._ragged(row)
                rows.append(row)
            elif selection.keep_empty_rows and max(row.width, 1) == width:
                rows.append(Row(row.line, [""] * width))
        columns = list(zip(*(row.cells for row in rows), strict=True)) or [()] * width
        frame = pl.DataFrame([pl.Series(str(k), c, pl.String) for k, c in enumerate(columns)])
        return Cells(frame, pl.Series([row.line for row in rows], dtype=pl.Int64)), records.used

    def _ragged(self, row: Row) -> InputError:
        width, found = self._layout.width, row.width
        if found > width:
            detail = (
                f"Column {width + 1} holds {row.cells[width][:60]!r}. "
                f"Put quotes around any cell that contains {self._delimiter!r}"
            )
        else:
            names = {position: name for name, position in self._layout.positions.items()}
            detail = (
                f"It ends at {row.cells[-1][:60]!r}, before column "
                f"{names.get(found, found + 1)!r}. Complete the row or delete it"
            )
        return InputError(
            f"{self.name}, line {row.line} has {counted(found, 'cell')} instead of "
            f"{width}. {detail}; or check --delimiter and --header-row."
        )


def _filled_rows(frame: pl.DataFrame) -> pl.Series:
    if any(column.dtype != pl.String and not column.has_nulls() for column in frame):
        return pl.Series([True])
    text = pl.col(pl.String).str.strip_chars().replace("", None)
    return frame.with_columns(text).select(pl.any_horizontal(pl.all().is_not_null())).to_series()


def _count(block: bytes, character: str) -> int:
    """`block.count`, ten times faster: NumPy compares many bytes at once, within the cache."""
    data, step = np.frombuffer(block, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(data[start : start + step] == ord(character)))
        for start in range(0, len(data), step)
    )


def _cut_outside_quotes(block: bytes) -> tuple[bytes, bytes]:
    """Split off the last lines, if they start a record that only the next block finishes."""
    if b'"' not in block or _count(block, '"') % 2 == 0:
        return block, b""
    end = len(block)
    for _ in range(1000):
        end = block.rfind(b"\n", 0, end - 1) + 1
        if end == 0:
            break
        if block.count(b'"', end) % 2:
            return block[:end], block[end:]
    return block, b""
