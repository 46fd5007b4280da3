"""Decide from all of a column what it holds, and convert its blocks accordingly."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Literal

import polars as pl

from logitry.data.files import labels, numbers
from logitry.data.files.options import ReadOptions
from logitry.data.files.source import Source
from logitry.data.files.streams import Notify
from logitry.data.files.tally import Example, Marks, Tally, trimmed
from logitry.errors import InputError

#: What a column is known to be. "category" is numbers if every cell is one, else text; "verbatim"
#: is a column to copy, not to model; a sequence is text with these known levels.
Kind = Literal["number", "text", "boolean", "category", "verbatim"] | Sequence[str]
Converter = Callable[[pl.Series, Source], pl.Series]

_FEW_WORDS = 10
_MEASURE = re.compile(r"[-+]?[0-9][0-9., ]*\D{1,12}|[A-Z]{3} [-+]?[0-9][0-9., ]*")  # 45 mm, CHF 9


class Survey:
    """One column. Show it every block with `add`, then ask for its `converter`."""

    def __init__(
        self, name: str, kind: Kind | None, options: ReadOptions, as_text: bool = False
    ) -> None:
        self.name, self._options = name, options
        self._kind = kind or ("number" if name in options.numeric else None)
        self._levels = None if isinstance(kind, str | None) else list(kind)
        self._force_text = as_text or kind == "text" or self._levels is not None
        self.as_text = self._force_text or self._kind not in (None, "number")
        self._tally = Tally(tuple(options.na or ()))
        self._dtypes: set[pl.DataType] = set()  # Of the blocks that did not come as text.
        self._declared_text = False

    def add(self, column: pl.Series, lines: pl.Series, source: Source) -> pl.Series:
        """Note what is in a block, and return it in the form to keep for the converter."""
        self._declared_text |= source.typed and column.dtype == pl.String
        column = self._storable(column, source)
        if column.dtype == pl.String:
            self._tally.add(column, lines, source)
        else:
            self._dtypes.add(column.dtype)
        return column

    @property
    def needs_rereading(self) -> bool:
        """Whether blocks that came converted must be seen as text, in the light of the others."""
        tally = self._tally
        if not all(dtype.is_numeric() for dtype in self._dtypes):
            return len(self._dtypes) > 1 or tally.numbers.count + tally.words.count > 0
        points = any(m.point.count and s.habits.decimal == "," for s, m in tally.marks.items())
        return bool(
            self._dtypes and (tally.words.count or tally.padded or not tally.plain or points)
        )

    def converter(self, notify: Notify) -> Converter:
        tally = self._tally
        if stored := next((dtype for dtype in self._dtypes if not dtype.is_numeric()), None):
            return lambda column, _: column.cast(stored, strict=False)
        if self._kind == "verbatim":
            return self._verbatim()
        if self._dtypes or self._holds_numbers(notify):
            return self._numbers(notify)
        missing = self._missing_labels(notify)
        present = set(tally.labels or ()) - missing
        truths = present and all(label.lower() in labels.TRUTH for label in present)
        if self._kind == "boolean" or (truths and self._kind in (None, "category")):
            return self._booleans(missing)
        return self._text(missing, notify)

    def _storable(self, column: pl.Series, source: Source) -> pl.Series:
        dtype = column.dtype
        if dtype == pl.String:
            if self.as_text or source.typed or self._tally.words.count:
                return column
            values = numbers.as_plain_numbers(column, source.habits.likely_decimal)
            return column if values is None else values
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            return column
        wrong_kind = self._kind == "number" and dtype in (pl.Categorical, pl.Enum)
        if self._force_text or wrong_kind or dtype == pl.Null:
            return column.cast(pl.String)
        return column.cast(pl.Float64) if dtype.is_decimal() else column

    def _holds_numbers(self, notify: Notify) -> bool:
        tally, kind = self._tally, self._kind
        found, words = tally.numbers, tally.words
        if kind == "category":
            exact = tally.whole or max(tally.lengths, default=0) < 17 or not tally.plain
            return bool(found.count and exact and not (words.count or tally.padded))
        if kind is None and (self._declared_text or (not found.count and self._has_labels())):
            return False
        if kind is None and tally.padded and tally.whole and len(tally.lengths) == 1:
            notify(
                f"Column {self.name!r} has leading zeros, so it was read as codes, not numbers. "
                "Name it with --numeric if they are amounts."
            )
            return False
        if kind not in (None, "number"):
            return False
        if words.first is None:
            return True
        if kind == "number" or self._words_are_strays():
            raise self._stray(words.first)
        measures = len(words.values) > _FEW_WORDS and all(map(_MEASURE.fullmatch, words.values))
        if measures or found.count > words.count / 10:
            notify(
                f"Column {self.name!r} mixes numbers with text, as in {words.first.value[:40]!r}, "
                "so it was read as labels. If it holds amounts, remove the text."
            )
        return False

    def _has_labels(self) -> bool:
        return self._tally.words.count > 0 or "None" in (self._tally.labels or ())

    def _words_are_strays(self) -> bool:
        """Rare words, or a few different ones among many different numbers."""
        found, words = self._tally.numbers, self._tally.words
        outnumbered = found.count >= words.count or len(found.values) > _FEW_WORDS
        return found.count >= 9 * words.count or (len(words.values) <= _FEW_WORDS and outnumbered)

    def _stray(self, example: Example) -> InputError:
        more = self._tally.words.count - 1
        others = f" (nor are {more:,} more of its cells)" if more > 1 else ""
        value = example.value[:60]
        labelled = "" if self._kind else f", or --categorical {self.name!r} if these are labels"
        header = f" If the column names are here, give --header-row {example.line}."
        return InputError(
            f"{example.place(self.name)}: {value!r} is not a number{others}. Correct it; or give "
            f"--na {value!r} if it means missing{labelled}."
            + (header if example.line <= 3 and "header_row" in example.source.settings else "")
        )

    def _numbers(self, notify: Notify) -> Converter:
        tally = self._tally
        decimals = {
            source: self._decimal(marks, source, notify) for source, marks in tally.marks.items()
        }
        percent = self._unit() == "%"
        if percent:
            notify(f"Column {self.name!r} holds percentages, read as fractions: 50% is 0.5.")
        whole = tally.whole and all(dtype.is_integer() for dtype in self._dtypes)
        dtype: pl.DataType = pl.Int64() if whole else pl.Float64()
        if len(self._dtypes) == 1 and not tally.numbers.count:
            (dtype,) = self._dtypes
        markers = pl.Series(self._options.na or [], dtype=pl.String)
        sentinels = numbers.parse_plain(markers, whole=False).drop_nulls().to_list()

        def convert(column: pl.Series, source: Source) -> pl.Series:
            if column.dtype == pl.String:
                column = _without(_trim(column), markers.to_list())
                if tally.plain and decimals[source] == ".":
                    column = numbers.parse_plain(column, whole)
                else:
                    column = numbers.parse_written(column, decimals[source], whole)
            if column.dtype != dtype:
                column = column.cast(dtype, strict=False)
            if sentinels:
                column = column.set(column.cast(pl.Float64).is_in(sentinels), None)
            if dtype.is_float() and math.isnan(column.sum()):
                column = column.fill_nan(None)
            return column / 100 if percent else column

        return convert

    def _decimal(self, marks: Marks, source: Source, notify: Notify) -> str:
        """The decimal mark of this column in one file."""
        given = self._options.decimal
        proven = {
            mark: sort for mark, sort in ((".", marks.point), (",", marks.comma)) if sort.count
        }
        if proven:
            decimal = given or max(proven, key=lambda mark: proven[mark].count)
            if odd := next((sort.first for mark, sort in proven.items() if mark != decimal), None):
                reason = "--decimal says" if given else "the column's other numbers show"
                raise InputError(
                    f"{odd.place(self.name)}: {odd.value!r} is not a number if the decimal mark "
                    f"is {decimal!r}, as {reason}. Correct the cell, or check --decimal."
                )
            return decimal
        example, habits = marks.either.first, source.habits
        if habits.decimal or example is None:
            return habits.decimal or "."
        commas = any("," in value for value in marks.either.values)
        doubt = f"{example.place(self.name)}: the mark in {example.value!r} may be a decimal mark"
        if habits.likely_decimal and not commas:
            return "."
        if habits.delimiter == ",":
            notify(f"{doubt}, but was read as a thousands separator. --decimal , says otherwise.")
            return "."
        raise InputError(
            f"{doubt} or a thousands separator, and nothing in the file shows which. "
            "Give --decimal . or --decimal , to name the decimal mark."
        )

    def _unit(self) -> str:
        """The column's currency or percent sign. A bare amount may stand among one currency."""
        units = self._tally.units
        rivals = [unit for unit in units if unit or "%" in units]
        rivals.sort(key=lambda unit: -units[unit].count)
        if len(rivals) > 1:
            usual, odd = units[rivals[0]].first, units[rivals[1]].first
            assert usual and odd
            raise InputError(
                f"{odd.place(self.name)}: {odd.value!r} is not in the same unit as "
                f"{usual.value!r}. Write the whole column in one unit."
            )
        return rivals[0] if rivals else ""

    def _missing_labels(self, notify: Notify) -> set[str]:
        seen, given = self._tally.labels, self._options.na
        if self._levels is not None or seen is None:
            usual = labels.MISSING_MARKERS if given is None else given
            return set(usual).difference(self._levels or ())
        for_numbers = set().union(*(source.habits.missing_markers for source in self._tally.marks))
        missing = labels.missing_labels(seen, for_numbers) if given is None else set(given)
        for marker in (m for m in labels.MISSING_MARKERS if m in seen and m not in (given or ())):
            found = f"In column {self.name!r}, {marker!r} ({_cells(seen[marker])}) was read as"
            if marker in missing:
                notify(f"{found} missing. If it is a real label, give --na ''.")
            else:
                notify(f"{found} a label. If it means missing, give --na {marker}.")
        return missing

    def _booleans(self, missing: set[str]) -> Converter:
        meanings = {**labels.TRUTH, "1": True, "0": False, "yes": True, "no": False}
        for label in self._tally.labels or ():
            if label not in missing and label.lower() not in meanings:
                raise InputError(f"Column {self.name!r} holds {label[:60]!r}, not true or false.")
        return lambda column, _: (
            _trim(column).str.to_lowercase().replace_strict(meanings, default=None)
        )

    def _text(self, missing: set[str], notify: Notify) -> Converter:
        seen, keep_case = self._tally.labels, self._options.keep_case
        counts = {label: n for label, n in (seen or {}).items() if label not in missing}
        if self._levels is None:
            merged = labels.merged_spellings(counts, keep_case)
        else:
            merged = labels.onto_levels(counts, self._levels, keep_case)
        if merged:
            shown = ", ".join(f"{a[:40]!r} as {b[:40]!r}" for a, b in sorted(merged.items())[:4])
            more = f" and {len(merged) - 4:,} more" if len(merged) > 4 else ""
            notify(
                f"Column {self.name!r} spells a label in several ways: read {shown}{more}. "
                "Give --keep-case if case matters."
            )
        changes: dict[str, str | None] = {**merged}
        changes |= {label: None for label in missing if seen is None or label in seen}
        if not changes and not self._tally.untidy:
            return lambda column, _: column
        return lambda column, _: _trim(column).replace({"": None, **changes})

    def _verbatim(self) -> Converter:
        tally = self._tally
        if len(self._dtypes) == 1 and not tally.numbers.count:
            (dtype,) = self._dtypes
            return lambda column, _: column.cast(dtype, strict=False)
        if (
            tally.numbers.count
            and tally.canonical
            and not (tally.words.count or tally.markers_seen or self._dtypes)
        ):
            return lambda column, _: numbers.parse_plain(_trim(column), whole=True)
        return lambda column, _: _trim(column.cast(pl.String)).replace("", None)


def _trim(column: pl.Series) -> pl.Series:
    return column.to_frame().select(trimmed(pl.first())).to_series()


def _without(column: pl.Series, markers: list[str]) -> pl.Series:
    return column.replace(markers, None) if markers else column


def _cells(count: int) -> str:
    return f"{count:,} cell{'s' * (count != 1)}"
