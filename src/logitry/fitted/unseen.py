"""Labels that no training row had: markers, other spellings of a level, and new levels."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from logitry.data.encoding.predictors import Factor
from logitry.data.encoding.schema import Schema
from logitry.data.tables.columns import Labels, recode
from logitry.data.tables.table import Table
from logitry.errors import DataWarning, some, warn

_MOST_SHOWN = 4


def respelled(table: Table, factor: Factor, markers: Collection[str]) -> Table:
    """Make a gap of each unseen label that is a marker, and a level of each that spells one."""
    column = table.columns.get(factor.column)
    if not isinstance(column, Labels) or column.kind != "text":
        return table
    if not len((unseen := column.take(factor.is_unseen(table))).codes):
        return table
    meant = {label: factor.meaning(label, markers) for label in sorted(map(str, unseen.present()))}
    if read := [f"{a[:40]!r} as {b[:40]!r}" for a, b in meant.items() if b is not None and b != a]:
        warn(
            f"Column {factor.column!r} spells a level in another way: read "
            f"{some(read, _MOST_SHOWN)}.",
            DataWarning,
        )
    places: dict[Any, int] = {}
    labels = (meant.get(str(label), label) for label in column.levels)
    codes = [-1 if label is None else places.setdefault(label, len(places)) for label in labels]
    column = replace(column, codes=recode(column.codes, codes), levels=list(places))
    return replace(table, columns=table.columns | {factor.column: column})


def count_ignored(schema: Schema, table: Table) -> Counter[str]:
    """Count, for each factor, the cells to which `unknown="ignore"` gives no effect."""
    rows, factors = table.take(schema.usable(table)), schema.design.factors.values()
    return Counter({f.column: int(f.is_unseen(rows).sum()) for f in factors if f.unseen is None})


def warn_of_ignored(schema: Schema, counts: Mapping[str, int]) -> None:
    if found := [f"{n:,} in {name!r}" for name in schema.design.factors if (n := counts.get(name))]:
        warn(
            "Cells with a level that the model has never seen had no effect: "
            f"{some(found, _MOST_SHOWN)}.",
            DataWarning,
        )
