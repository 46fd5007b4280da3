"""What a row says of its outcome: one class, or how its cases are shared among the classes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitry.data.formulas.expressions import Expression
from logitry.data.tables.columns import Numbers
from logitry.data.tables.table import Table
from logitry.errors import InputError

# What is left of 1 - a - b when it should be zero, in single and in double precision.
_ROUNDING_BELOW, _ROUNDING_ABOVE = 1e-6, 1e-15


class Outcome(NamedTuple):
    """The column `name`, unless there are `parts`: one that computes it, or a count per class."""

    name: str
    parts: tuple[Expression, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        names = (name for part in self.parts for name in part.columns)
        return tuple(dict.fromkeys(names)) or (self.name,)

    @property
    def is_counts(self) -> bool:
        return len(self.parts) > 1

    def computed(self, table: Table) -> Table:
        """Complete rows, with a computed outcome among their columns."""
        if len(self.parts) != 1:
            return table
        return replace(table, columns=table.columns | {self.name: self.parts[0].as_column(table)})

    def weights(self, table: Table, column: str | None) -> np.ndarray | None:
        """The cases in each row, with NaN where that is not known, or None for one in each."""
        weights = read_weights(table, column)
        if not self.is_counts or not table.columns.keys() >= set(self.columns):
            return weights
        weights = np.ones(table.n_rows) if weights is None else weights.copy()
        known = weights > 0
        if (complete := table.complete(self.columns)) is not None:
            weights[known & ~complete] = np.nan
            known &= complete
        weights[known] *= self._counts(table.select(self.columns).take(known)).sum(axis=1)
        return weights

    def shares(self, table: Table) -> np.ndarray | None:
        """Each class's share of the cases, for `computed` rows that hold counts or proportions."""
        if self.is_counts:
            counts = self._counts(table)
            return counts / counts.sum(axis=1, keepdims=True)
        if fractions(table, self.name) is None:
            return None
        share = table.numbers(self.name)
        return None if ((share < 0) | (share > 1)).any() else np.column_stack([1 - share, share])

    def _counts(self, table: Table) -> np.ndarray:
        counts = np.column_stack([part.evaluate(table) for part in self.parts])
        unit = np.abs(counts).max(axis=1, keepdims=True).clip(max=1)
        is_rounding = (counts >= -_ROUNDING_BELOW * unit) & (counts <= _ROUNDING_ABOVE * unit)
        counts[is_rounding & [part.column is None for part in self.parts]] = 0
        for part, count in zip(self.parts, counts.T, strict=True):
            if (negative := count < 0).any():
                raise InputError(
                    f"Counts cannot be negative, but {part} is {count[negative][0]:g} in "
                    f"{table.where(negative)}. Correct the row, or mark its value as missing."
                )
        return counts


def read_weights(table: Table, name: str | None) -> np.ndarray | None:
    """The weights, with NaN where missing, or None if the table has no such column."""
    if name is None or name not in table.columns:
        return None
    weights = table.numbers(name)
    if (negative := weights < 0).any():
        raise InputError(
            f"Weights cannot be negative, but column {name!r} is {weights[negative][0]:g} in "
            f"{table.where(negative)}. Correct it, or give the row a weight of 0 to leave it out."
        )
    return weights


def fractions(table: Table, name: str) -> np.ndarray | None:
    """A mask of the rows in which a column of numbers is not whole, or None if there are none."""
    column = table[name]
    if not isinstance(column, Numbers) or column.values.dtype.kind != "f":
        return None
    values = table.numbers(name)
    fractional = np.floor(values) < values
    return fractional if fractional.any() else None
