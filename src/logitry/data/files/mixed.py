"""A column in which some cells are stored as numbers and others as text, as a workbook allows.

A stored 1.125 must never meet the rules for text, under which it could be 1125. So the two sorts of
cell travel side by side, each with nulls in the other's rows.
"""

import polars as pl

MIXED = pl.Struct({"written": pl.String, "stored": pl.String})


def of(cells: pl.Series, is_stored: pl.Series) -> pl.Series:
    """The cells stay plain text unless a stored one has a point, which alone can be misread."""
    is_stored = is_stored & cells.str.contains(".", literal=True).fill_null(False)
    if not is_stored.any():
        return cells
    sorts = {"written": cells.set(is_stored, None), "stored": cells.set(~is_stored, None)}
    return pl.DataFrame(sorts).to_struct(cells.name)


def parts(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    return column.struct.field("written"), column.struct.field("stored")


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype != MIXED:
        return column
    written, stored = parts(column)
    return written.fill_null(stored).alias(column.name)
