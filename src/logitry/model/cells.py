"""Cells that a model does not take as they stand: markers, other spellings and unseen levels.

A file's reader deals with the first two. Rows from anywhere else get the same rules here, so that
one model has one answer for a row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset
from logitry.data.encoding.predictors import Factor
from logitry.data.encoding.schema import Schema
from logitry.data.source import Source
from logitry.data.streaming.budget import Budget
from logitry.data.streaming.stored import Chain
from logitry.data.tables.columns import Column, Labels, Numbers, recode
from logitry.data.tables.table import OUTCOME, Table, reads_as_number
from logitry.errors import DataWarning, warn

Result = TypeVar("Result")

_MOST_SHOWN = 4


@dataclass(frozen=True)
class AsFitted:
    """A source whose tables are read as the files of a fit were."""

    schema: Schema
    source: Source

    @property
    def budget(self) -> Budget | None:
        return self.source.budget

    def reduce(self, function: Callable[[Table], Result]) -> Result:
        return self.source.reduce(self._read.then(function))

    def map(self, function: Callable[[Table], np.ndarray]) -> Any:
        return self.source.map(self._read.then(function))

    def tables(self) -> Iterator[Table]:
        return map(self._read, self.source.tables())

    def dataset(self, encode: Callable[[Table], Block], n_classes: int) -> Dataset:
        return self.source.dataset(self._read.then(encode), n_classes)

    @property
    def _read(self) -> Chain:
        return Chain((partial(_as_fitted, self.schema),))


def warn_of_ignored(schema: Schema, source: Source) -> None:
    """Say how many cells `unknown="ignore"` gives no effect. It takes a pass over the rows."""
    if _factors(schema):
        warn_of_unseen(schema, source.reduce(partial(count_unseen, schema)))


def warn_of_unseen(schema: Schema, counts: np.ndarray) -> None:
    """`counts` is a sum of results of `count_unseen`."""
    pairs = zip(_factors(schema), counts, strict=True)
    if found := [f"{count:,} in {factor.column!r}" for factor, count in pairs if count]:
        warn(
            f"Cells with a level that the model has never seen had no effect: {_few(found)}.",
            DataWarning,
        )


def _as_fitted(schema: Schema, table: Table) -> Table:
    if schema.na and (markers := [float(each) for each in schema.na if reads_as_number(each)]):
        table = _with_names(schema, table)
        columns = {name: _without(markers, column) for name, column in table.columns.items()}
        table = replace(table, columns=columns)
    outcome = OUTCOME if OUTCOME in table.columns else schema.outcome
    labelled = [Factor(outcome, schema.classes)] if outcome in table.columns else []
    for factor in (*_factors(schema), *labelled):
        column = table.columns.get(factor.column)
        if isinstance(column, Labels) and column.kind == "text":
            unseen = column.take(_is_unseen(factor, table))
            if len(unseen.codes):
                known = _respelled(factor, column, unseen.present(), schema.na)
                table = replace(table, columns=table.columns | {factor.column: known})
    return table


def _with_names(schema: Schema, table: Table) -> Table:
    """A matrix has no way to hold a gap, so it becomes columns."""
    matrix, design = table.matrix, schema.design
    if matrix is None or not design.is_plain or matrix.shape[1] != design.n_columns:
        return table
    columns = dict(zip(design.terms, map(Numbers, matrix.to_dense().T), strict=True))
    return Table(table.columns | columns, table.positions)


def _without(markers: list[float], column: Column) -> Column:
    """Make a gap of each number that is a marker."""
    if column.kind != "number":
        return column
    if isinstance(column, Labels):
        places = [-1 if level in markers else i for i, level in enumerate(column.levels)]
        return replace(column, codes=recode(column.codes, places))
    assert isinstance(column, Numbers)
    # A Python float is compared in the column's precision. No float32 is exactly -999.9.
    is_marker = np.logical_or.reduce([column.values == marker for marker in markers])
    if not is_marker.any():
        return column
    is_float = column.values.dtype.kind == "f" and column.exact is None
    exact: Any = None if is_float else _without(markers, column.labels)
    return Numbers(np.where(is_marker, np.nan, column.values), exact)


def _respelled(
    factor: Factor, column: Labels, unseen: list[Any], na: tuple[str, ...] | None
) -> Labels:
    """Make a gap of each unseen label that is a marker, and a level of each that spells one."""
    from logitry.data.files import labels  # It loads Polars.

    markers = {"", *(labels.MISSING_MARKERS if na is None else na)}.difference(factor.levels)
    missing = {label for label in unseen if label.strip() in markers}
    words = [level for level in factor.levels if isinstance(level, str)]
    spelled = labels.onto_levels(set(unseen) - missing, words, keep_case=False)
    if spelled:
        read = _few([f"{label[:40]!r} as {level[:40]!r}" for label, level in spelled.items()])
        warn(f"Column {factor.column!r} spells a level in another way: read {read}.", DataWarning)
    places: dict[Any, int] = {}
    codes = [
        -1 if label in missing else places.setdefault(spelled.get(str(label), label), len(places))
        for label in column.levels
    ]
    return replace(column, codes=recode(column.codes, codes), levels=list(places))


def _factors(schema: Schema) -> list[Factor]:
    return [each for each in getattr(schema.design, "predictors", ()) if isinstance(each, Factor)]


def _is_unseen(factor: Factor, table: Table) -> np.ndarray:
    return (factor.codes(table, "ignore") < 0) & (table[factor.column].labels.codes >= 0)


def count_unseen(schema: Schema, table: Table) -> np.ndarray:
    rows = table.take(table.complete(table.columns))
    return np.array([_is_unseen(factor, rows).sum() for factor in _factors(schema)])


def _few(phrases: list[str]) -> str:
    more = len(phrases) - _MOST_SHOWN
    return ", ".join(phrases[:_MOST_SHOWN]) + f" and {more:,} more" * (more > 0)
