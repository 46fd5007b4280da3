"""The variables of a fitted formula, each with what it learned from the training rows."""

from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any, Literal

import numpy as np
import scipy

from logitry.caching import cached_property
from logitry.data.encoding.bases import Basis
from logitry.data.formulas.expressions import Expression
from logitry.data.tables.columns import Label, Labels, SparseRows, recode
from logitry.data.tables.table import Table
from logitry.errors import InputError, listing, suggestion

Unknown = Literal["error", "ignore"]


def checked(unknown: Unknown) -> Unknown:
    if unknown not in ("error", "ignore"):
        raise InputError(f"unknown is 'error' or 'ignore', not {unknown!r}.")
    return unknown


@dataclass(frozen=True)
class Numeric:
    """Arithmetic on columns, which a basis may turn into several curves."""

    name: str
    expression: Expression
    basis: Basis | None = None

    def __post_init__(self) -> None:
        if self.expression.operation == "cut":
            raise InputError(f"{self.name} holds bins, which are not numbers.")
        if not self.expression.columns:
            raise InputError(f"{self.name} uses no column.")

    @property
    def width(self) -> int:
        return self.basis.width if self.basis else 1

    @property
    def is_bare(self) -> bool:
        """Whether this is a column as it stands."""
        return not self.basis and self.expression.column is not None

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[{k + 1}]" for k in range(self.width)] if self.basis else [self.name]

    def values(self, table: Table) -> np.ndarray:
        """An (n, width) array."""
        x = self.expression.evaluate(table)
        return self.basis(x) if self.basis else x[:, None]

    def derivative(self, table: Table, column: str) -> np.ndarray:
        slope = self.expression.derivative(table, column)[:, None]
        if self.basis is None:
            return slope
        return slope * self.basis(self.expression.evaluate(table), derivative=True)


@dataclass(frozen=True)
class Factor:
    """A categorical column. Its first level is the reference.

    With an `expression` it is computed from other columns, and `column` is only its name.
    """

    column: str
    levels: tuple[Label, ...]
    expression: Expression | None = None

    def __post_init__(self) -> None:
        if self.expression and not self.expression.columns:
            raise InputError(f"{self.column} uses no column.")
        if not self.levels or len(self._index) < len(self.levels):
            raise InputError(f"The levels of {self.column!r} must be distinct, and at least one.")
        if len({issubclass(kind, str) for kind in set(map(type, self.levels))}) > 1:
            raise InputError(f"The levels of {self.column!r} must be all text or all numbers.")

    @property
    def name(self) -> str:
        return self.column

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self.levels]

    def read(self, table: Table) -> Labels:
        return (self.expression.as_column(table) if self.expression else table[self.column]).labels

    def codes(self, table: Table, unknown: Unknown = "error", remedy: str = "") -> np.ndarray:
        """Each row's place among the levels, or -1 for an unknown level that is ignored."""
        labels = self.read(table)
        places = list(map(self._index.get, labels.levels, repeat(-1)))
        if -1 not in places:
            return recode(labels.codes, places)
        # Another reader may have taken the level 2 for the text "2", or the reverse.
        if isinstance(self.levels[0], str) != isinstance(labels.levels[0], str):
            places = [self._index_by_spelling.get(str(level), -1) for level in labels.levels]
        codes = recode(labels.codes, places)
        unseen = (codes < 0) & (labels.codes >= 0)
        if unknown == "error" and unseen.any():
            level = labels.levels[labels.codes[unseen.argmax()]]
            near = suggestion(str(level), map(str, self.levels[:1000]))
            raise InputError(
                f"Column {self.column!r} holds {level!r}, which the model has never seen, in "
                f"{table.where(unseen)}.{near or f' It knows {listing(self.levels)}.'}{remedy}"
            )
        return codes

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the indexes, which would double it.
        return Factor, (self.column, self.levels, self.expression)

    @cached_property
    def _index(self) -> dict[Label, int]:
        return dict(zip(self.levels, range(len(self.levels)), strict=True))

    @cached_property
    def _index_by_spelling(self) -> dict[str, int]:
        return {str(level): place for level, place in self._index.items()}


@dataclass(frozen=True)
class Features:
    """A column of sparse vectors. Only the `indices` that some training row used get a term."""

    column: str
    indices: tuple[int, ...]

    def __post_init__(self) -> None:
        if any(a >= b for a, b in pairwise((-1, *self.indices, 2**31))) or not self.indices:
            raise InputError(f"Column {self.column!r} needs at least one feature, in rising order.")

    @property
    def name(self) -> str:
        return self.column

    @property
    def width(self) -> int:
        return len(self.indices)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{index}]" for index in self.indices]

    def values(self, table: Table) -> Any:
        """A sparse (n, width) matrix."""
        column = table[self.column]
        if not isinstance(column, SparseRows):
            raise InputError(f"Column {self.column!r} must hold sparse features, as in training.")
        rows, indices = column.matrix, self._indices
        places = np.searchsorted(indices, rows.indices).clip(max=self.width - 1)
        known = indices[places] == rows.indices
        starts = np.concatenate([[0], np.cumsum(known)])[rows.indptr]
        return scipy.sparse.csr_array(
            (rows.data[known], places[known], starts), (table.n_rows, self.width)
        )

    @cached_property
    def _indices(self) -> np.ndarray:
        return np.array(self.indices)


Predictor = Numeric | Factor | Features


def columns_used(predictor: Predictor) -> tuple[str, ...]:
    expression = None if isinstance(predictor, Features) else predictor.expression
    return expression.columns if expression else (predictor.name,)
