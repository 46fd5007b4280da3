"""Convert a column that holds numbers, once its decimal mark and its unit are settled."""

import math

import polars as pl

from logitry.data.files import mixed, numbers
from logitry.data.files.reader import Reader
from logitry.data.files.streams import Notify
from logitry.data.files.tally import Converter, Marks, Tally, trim
from logitry.errors import InputError


def to_numbers(tally: Tally, stored: set[pl.DataType], notify: Notify) -> Converter:
    """`stored` holds the types of the blocks that came as numbers already."""
    decimals = {reader: _decimal(tally, reader, notify) for reader in tally.marks}
    percent = _unit(tally) == "%"
    if percent:
        notify(f"Column {tally.name!r} holds percentages, read as fractions: 50% is 0.5.")
    whole = tally.whole and all(dtype.is_integer() for dtype in stored)
    dtype: pl.DataType = pl.Int64() if whole else pl.Float64()
    if whole and stored & {pl.UInt64(), pl.Int128()}:
        dtype = pl.Int128()
    if len(stored) == 1 and not tally.numbers.count:
        (dtype,) = stored
    markers = tuple(tally.options.na or ())
    sentinels = numbers.among(markers)

    def convert(column: pl.Series, reader: Reader) -> pl.Series:
        if column.dtype == mixed.MIXED:
            written, as_stored = mixed.parts(column)
            exact = convert(numbers.parse_plain(as_stored, whole), reader)
            return exact.fill_null(convert(written, reader))
        if column.dtype == pl.String:
            column = trim(column).replace(markers, None) if markers else trim(column)
            if tally.plain and decimals[reader] == ".":
                column = numbers.parse_plain(column, whole)
            else:
                column = numbers.parse_written(column, decimals[reader], whole)
        if sentinels:
            # In the column's own precision: no single-precision number equals -999.9.
            precision = column.dtype if column.dtype.is_float() else pl.Float64
            rounded = pl.Series(sentinels).cast(precision).cast(pl.Float64).to_list()
            column = column.set(column.cast(pl.Float64).is_in(rounded), None)
        if column.dtype != dtype:
            column = column.cast(dtype, strict=False)
        if dtype.is_float() and math.isnan(column.sum()):
            column = column.fill_nan(None)
        return column / 100 if percent else column

    return convert


def _decimal(tally: Tally, reader: Reader, notify: Notify) -> str:
    """The decimal mark of a column in one file: by its own cells, or else by the file's habits."""
    marks, habits = tally.marks[reader], reader.habits
    if marks.point.count or marks.comma.count:
        return _proven_decimal(marks, tally)
    example = marks.either.first
    if example and habits.is_from_fit:
        notify(
            f"{example.place(tally.name)}: {example.value!r} was read with the decimal mark "
            f"{habits.decimal!r}, as in the model's fit. Give --decimal to be sure of the mark."
        )
    if habits.decimal or example is None:
        return habits.decimal or "."
    if habits.likely_decimal and not any("," in value for value in marks.either.values):
        return "."
    doubt = f"{example.place(tally.name)}: the mark in {example.value!r} may be a decimal mark"
    if habits.delimiter == ",":
        notify(f"{doubt}, but was read as a thousands separator. --decimal , says otherwise.")
        return "."
    raise InputError(
        f"{doubt} or a thousands separator, and nothing in the file shows which. "
        "Give --decimal . or --decimal , to name the decimal mark."
    )


def _proven_decimal(marks: Marks, tally: Tally) -> str:
    given = tally.options.decimal
    decimal = given or ("." if marks.point.count >= marks.comma.count else ",")
    if odd := (marks.comma if decimal == "." else marks.point).first:
        reason = "--decimal says" if given else "the column's other numbers show"
        raise InputError(
            f"{odd.place(tally.name)}: {odd.value!r} is not a number if the decimal mark is "
            f"{decimal!r}, as {reason}. Correct the cell, or check --decimal."
        )
    return decimal


def _unit(tally: Tally) -> str:
    """The column's currency or percent sign. A bare amount may stand among one currency."""
    units = tally.units
    rivals = [unit for unit in units if unit or "%" in units]
    rivals.sort(key=lambda unit: -units[unit].count)
    if len(rivals) > 1:
        usual, odd = units[rivals[0]].first, units[rivals[1]].first
        assert usual and odd
        raise InputError(
            f"{odd.place(tally.name)}: {odd.value!r} is not in the same unit as {usual.value!r}. "
            "Write the whole column in one unit."
        )
    return rivals[0] if rivals else ""
