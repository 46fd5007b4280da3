"""Decide from all of a column what it holds: numbers, labels, or a mistake."""

import re

import polars as pl

from logitry.data.files import mixed, numbers
from logitry.data.files.options import ReadOptions
from logitry.data.files.reader import Kind, Reader
from logitry.data.files.streams import Notify
from logitry.data.files.tally import Converter, Example, Tally, trim
from logitry.data.files.to_labels import missing_markers, to_booleans, to_text, unchanged
from logitry.data.files.to_numbers import to_numbers
from logitry.data.tables.columns import as_label
from logitry.errors import InputError

_FEW_WORDS = 10
_EXACT_DIGITS = 16
_MEASURE = re.compile(r"[-+]?[0-9][0-9., ]*\D{1,12}|[A-Z]{3} [-+]?[0-9][0-9., ]*")  # 45 mm, CHF 9


class Sniffer:
    """One column. Show it every block with `add`, then ask for its `converter`."""

    def __init__(self, name: str, kind: Kind | None, options: ReadOptions, reread: bool) -> None:
        self.name = name
        self.kind = "number" if name in options.numeric and kind in (None, "category") else kind
        self._levels = None if isinstance(kind, str | None) else list(kind)
        self._reread = reread
        self._force_text = reread or kind == "text" or self._levels is not None
        self.as_text = self._force_text or self.kind not in (None, "number")
        self._tally = Tally(name, options)
        self._stored: set[pl.DataType] = set()  # The types of the blocks that are not text.
        self._declared_text = False
        self._has_mixed = False
        self._coded: pl.Categorical | None = None

    def add(self, column: pl.Series, lines: pl.Series, reader: Reader) -> pl.Series:
        """Note what is in a block, and return it in the form to keep for the converter."""
        self._declared_text |= reader.typed and isinstance(column.dtype, pl.String | pl.Categorical)
        column = self._storable(column, reader)
        if column.dtype == pl.String:
            if self.kind != "verbatim" and self._tally.is_worth_coding(column):
                # Each cell is looked up once. All that follows counts and moves its code.
                self._coded = self._coded or pl.Categorical(pl.Categories.random())
                column = column.cast(self._coded)
            self._tally.add(column, lines, reader)
        elif column.dtype == mixed.MIXED:
            self._has_mixed = True
            written, stored = mixed.parts(column)
            self._tally.add(written, lines, reader)
            self._tally.add(stored, lines, reader, stored=True)
        else:
            self._stored.add(column.dtype)
        return column

    @property
    def needs_rereading(self) -> bool:
        """Whether blocks that came converted must be seen as text, in the light of the others."""
        tally = self._tally
        if not all(dtype.is_numeric() for dtype in self._stored):
            return len(self._stored) > 1 or tally.numbers.count + tally.words.count > 0
        points = any(m.point.count and s.habits.decimal == "," for s, m in tally.marks.items())
        unusual = tally.words.count or tally.padded or not tally.plain or points
        return bool(self._stored and unusual)

    @property
    def is_percent(self) -> bool:
        return "%" in self._tally.units and not self._tally.words.count

    def converter(self, notify: Notify) -> Converter:
        """Labels that were coded, and need no tidying, stay `Categorical`."""
        convert, coded = self._converter(notify), self._coded
        if coded is None:
            return convert
        if convert is unchanged:
            return lambda column, _: column.cast(coded)
        return lambda column, reader: convert(
            column.cast(pl.String) if column.dtype == coded else column, reader
        )

    def _converter(self, notify: Notify) -> Converter:
        tally = self._tally
        if other := next((dtype for dtype in self._stored if not dtype.is_numeric()), None):
            return lambda column, _: column.cast(other, strict=False)
        if self.kind == "verbatim":
            return self._verbatim()
        if self._stored or self._holds_numbers(notify):
            return to_numbers(tally, self._stored, notify)
        convert = self._to_labels(notify)
        if self._has_mixed:
            return lambda column, reader: convert(mixed.as_text(column), reader)
        return convert

    def _to_labels(self, notify: Notify) -> Converter:
        tally = self._tally
        missing = missing_markers(tally, self._levels, notify)
        present = set(tally.labels or ()) - missing
        truths = present and all(label.lower() in ("true", "false") for label in present)
        if self.kind == "boolean" or (truths and self.kind in (None, "category")):
            return to_booleans(tally, missing)
        return to_text(tally, self._levels, missing, notify)

    def _storable(self, column: pl.Series, reader: Reader) -> pl.Series:
        dtype = column.dtype
        if dtype == mixed.MIXED:
            if self.kind == "verbatim":
                return mixed.as_text(column)
            if self.as_text or reader.habits.likely_decimal != ".":
                return column
            values = numbers.as_plain_numbers(mixed.as_text(column), ".")
            return column if values is None else values
        if dtype == pl.String:
            if self.as_text or reader.typed or self._tally.words.count:
                return column
            values = numbers.as_plain_numbers(column, reader.habits.likely_decimal)
            return column if values is None else values
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            return column
        if dtype == pl.Enum and self._reread:
            reader.notify(
                f"The files do not agree on the order of the levels of {self.name!r}, so those "
                "were sorted. Save the column with the same categories in each."
            )
        if dtype.is_decimal() and self.kind != "verbatim":
            # As floats, long codes would lose their last digits.
            if (column == column.floor()).all():
                column = column.cast(pl.Int128)
            elif self.as_text:
                digits = column.cast(pl.String).str.replace("[.]?0*$", "")
                return mixed.of(digits, column.is_not_null())
            else:
                column = column.cast(pl.Float64)
        if self._force_text and dtype.is_float() and self.kind != "verbatim":
            return mixed.of(column.cast(pl.String), column.is_not_null())
        if self._force_text and dtype.is_temporal() and self.kind != "verbatim":
            times = column.drop_nulls().unique()  # Spelled as those of a frame are.
            names = pl.Series(list(map(as_label, times)), dtype=pl.String)
            return column.replace_strict(times, names, default=None, return_dtype=pl.String)
        if self._force_text or isinstance(dtype, pl.Null | pl.Categorical):
            return column.cast(pl.String)
        if dtype == pl.Enum:  # It stays one, to keep its order.
            return column.set(column.cast(pl.String).is_in(self._tally.options.na or [""]), None)
        return column

    def _holds_numbers(self, notify: Notify) -> bool:
        tally = self._tally
        if self.kind is None:
            return not self._declared_text and self._looks_like_numbers(notify)
        if self.kind == "category":
            # Long codes would lose their last digits as floats.
            exact = tally.whole or max(tally.lengths, default=0) <= _EXACT_DIGITS
            return bool(tally.numbers.count and exact and not (tally.words.count or tally.padded))
        if self.kind == "number" and tally.words.first:
            raise self._stray(tally.words.first)
        return self.kind == "number"

    def _looks_like_numbers(self, notify: Notify) -> bool:
        tally = self._tally
        found, words = tally.numbers, tally.words
        if tally.padded and tally.whole and len(tally.lengths) == 1:
            notify(
                f"Column {self.name!r} has leading zeros, so it was read as codes, not numbers. "
                "Name it with --numeric if they are amounts."
            )
            return False
        if words.first is None:
            if tally.padded:
                notify(
                    f"Column {self.name!r} was read as numbers, without its leading zeros. "
                    "Name it with --categorical if they are codes."
                )
            return True
        # Strays are rare words, or a few different ones among many numbers.
        outnumbered = found.count >= words.count or len(found.values) > _FEW_WORDS
        if found.count >= 9 * words.count or (len(words.values) <= _FEW_WORDS and outnumbered):
            raise self._stray(words.first)
        measures = len(words.values) > _FEW_WORDS and all(map(_MEASURE.fullmatch, words.values))
        if measures or found.count > words.count / 10:
            notify(
                f"Column {self.name!r} mixes numbers with text, as in {words.first.value[:40]!r}, "
                "so it was read as labels. If it holds amounts, remove the text."
            )
        return False

    def _stray(self, example: Example) -> InputError:
        value, more = example.value[:60], self._tally.words.count - 1
        others = f" (nor are {more:,} more of its cells)" * (more > 1)
        labelled = f", or --categorical {self.name!r} if these are labels" * (not self.kind)
        near_top = not self.kind and example.line <= 3 and "header_row" in example.reader.settings
        header = f" If the column names are here, give --header-row {example.line}." * near_top
        return InputError(
            f"{example.place(self.name)}: {value!r} is not a number{others}. Correct it; or give "
            f"--na {value!r} if it means missing{labelled}.{header}"
        )

    def _verbatim(self) -> Converter:
        """Text, unless a stored type or plain integers would be written back just the same."""
        tally = self._tally
        has_text = tally.words.count or tally.markers_seen
        if len(self._stored) == 1 and not (tally.numbers.count or has_text):
            (dtype,) = self._stored
            return lambda column, _: column.cast(dtype, strict=False)
        if tally.numbers.count and tally.canonical and not (has_text or self._stored):
            return lambda column, _: numbers.parse_plain(trim(column), whole=True)
        return lambda column, _: trim(column.cast(pl.String)).replace("", None)
