"""The variables of a fitted formula, each with what it learned from the training rows."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, repeat
from typing import Any, Literal

import numpy as np
import scipy

from logitry.caching import cached_property
from logitry.data.encoding.bases import Basis
from logitry.data.formulas.expressions import Expression
from logitry.data.tables import spellings
from logitry.data.tables.columns import Label, Labels, SparseRows, recode
from logitry.data.tables.table import Table
from logitry.errors import DataWarning, InputError, listing, suggestion, warn

Unknown = Literal["error", "ignore"]


def checked(unknown: Unknown) -> Unknown:
    if unknown not in ("error", "ignore"):
        raise InputError(f"unknown is 'error' or 'ignore', not {unknown!r}.")
    return unknown


@dataclass(frozen=True)
class Numeric:
    """Arithmetic on columns, which a basis may turn into several curves.

    `fill` is the value of the whole `expression` in a row that misses any of its columns.
    """

    name: str
    expression: Expression
    basis: Basis | None = None
    fill: float | None = None

    @staticmethod
    def flag(column: str) -> "Numeric":
        """The term that is 1 where a column is missing."""
        expression = Expression("missing", (Expression.of_column(column),))
        return Numeric(str(expression), expression)

    def __post_init__(self) -> None:
        if not np.isfinite(self.fill or 0):
            raise InputError(f"The values of {self.name} are too large to average.")
        if self.expression.operation == "cut":
            raise InputError(f"{self.name} holds bins, which are not numbers.")
        _require_arithmetic(self.name, self.expression, self.basis is None and self.fill is None)

    @property
    def width(self) -> int:
        return self.basis.width if self.basis else 1

    @property
    def is_bare(self) -> bool:
        """Whether this is a column as it stands."""
        return not self.basis and self.fill is None and self.expression.column is not None

    @property
    def is_flag(self) -> bool:
        return self.expression.operation == "missing"

    @property
    def takes_gaps(self) -> bool:
        return self.fill is not None or self.is_flag

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[{k + 1}]" for k in range(self.width)] if self.basis else [self.name]

    def values(self, table: Table) -> np.ndarray:
        """An (n, width) array."""
        x = self.filled(table)
        return self.basis(x) if self.basis else x[:, None]

    def filled(self, table: Table) -> np.ndarray:
        """The value of the expression in each row."""
        return self._with_gaps(self.expression.evaluate, table, self.fill)

    def derivative(self, table: Table, column: str) -> np.ndarray | None:
        """None stands for zeros."""
        if column not in self.expression.columns:
            return None
        slope = self._with_gaps(partial(self.expression.derivative, name=column), table, 0)[:, None]
        return slope * self.basis(self.filled(table), derivative=True) if self.basis else slope

    def _with_gaps(
        self, function: Callable[[Table], np.ndarray], table: Table, gap: float | None
    ) -> np.ndarray:
        if self.fill is None or (known := table.complete(self.expression.columns)) is None:
            return function(table)
        values = np.full(table.n_rows, gap, float)
        values[known] = function(table.select(self.expression.columns).take(known))
        return values


@dataclass(frozen=True)
class Vector:
    """A column of lists, whose entries are terms. `fill` has the value of each that is missing."""

    column: str
    width: int
    fill: tuple[float, ...] | None = None

    basis = None
    is_bare = is_flag = False

    def __post_init__(self) -> None:
        if self.width < 1 or (self.takes_gaps and len(self.fill or ()) != self.width):
            raise InputError(f"Column {self.column!r} needs some entries, and one fill for each.")
        if not np.isfinite(self._fill).all():
            raise InputError(f"The values of {self.column} are too large to average.")

    @property
    def name(self) -> str:
        return self.column

    @property
    def takes_gaps(self) -> bool:
        return self.fill is not None

    @cached_property
    def names(self) -> list[str]:
        return [f"{self.column}[{k}]" for k in range(self.width)]

    def values(self, table: Table) -> np.ndarray:
        """An (n, width) array, in the column's own precision."""
        values = table.vectors(self.column, self.width)
        if self.fill is None or table[self.column].missing is None:
            return values
        return np.where(np.isnan(values), self._fill, values)

    def derivative(self, table: Table, entry: str) -> np.ndarray | None:
        """By one of its `names`. None stands for zeros."""
        if entry not in self.names:
            return None
        slopes, place = np.zeros((table.n_rows, self.width)), self.names.index(entry)
        slopes[:, place] = ~np.isnan(table.vectors(self.column, self.width)[:, place])
        return slopes

    @cached_property
    def _fill(self) -> np.ndarray:
        return np.array(self.fill or ())


@dataclass(frozen=True)
class Factor:
    """A categorical column. Its first level is the reference.

    With an `expression` it is computed from other columns, and `column` is only its name.

    After the `levels` may come two more, which no label names: the `pooled_level` of the `rare`
    labels, and then the `missing_level`. `unseen` is the place of any other label, and `missing`
    that of a gap. Where training had no such row, it is that of a label which stands in. Gaps
    that were as few as a rare label go to the pooled level.
    """

    column: str
    levels: tuple[Label, ...]
    expression: Expression | None = None
    rare: tuple[Label, ...] = ()
    unseen: int | None = None
    missing: int | None = None

    def __post_init__(self) -> None:
        if self.expression:
            _require_arithmetic(self.column, self.expression)
        if not self.levels or len(self.places) < len(self.levels) + len(self.rare):
            raise InputError(f"The levels of {self.column!r} must be distinct, and at least one.")
        if len({issubclass(kind, str) for kind in set(map(type, self.places))}) > 1:
            raise InputError(f"The levels of {self.column!r} must be all text or all numbers.")
        is_binned = self.expression and self.expression.operation == "cut"
        if self.expression and isinstance(self.levels[0], str) != is_binned:
            raise InputError(f"The levels of {self.column!r} are not values of {self.expression}.")
        is_pooled = self.unseen == len(self.levels)
        if is_pooled != bool(self.rare) or max(self.unseen or 0, self.missing or 0) >= self.width:
            raise InputError(f"Gaps and unseen labels of {self.column!r} must go to its levels.")

    @property
    def name(self) -> str:
        return self.column

    @cached_property
    def width(self) -> int:
        return len(self.levels) + bool(self.rare) + (self.missing_level is not None)

    @property
    def pooled_level(self) -> int | None:
        """The place of the level that rare labels share, if there is one."""
        return len(self.levels) if self.rare else None

    @property
    def missing_level(self) -> int | None:
        """The place of the level for missing values, if there is one. It is the last."""
        return self.missing if self.missing == len(self.levels) + bool(self.rare) else None

    @property
    def takes_gaps(self) -> bool:
        return self.missing is not None

    @property
    def examples(self) -> tuple[Label | None, ...]:
        """For each level, a value that falls in it."""
        return (*self.levels, *self.rare[:1], *[None] * (self.missing_level is not None))

    @property
    def labels(self) -> list[Label]:
        """What each level is called."""
        labels = list(self.levels)
        for label, place in (("(other)", self.pooled_level), ("(missing)", self.missing_level)):
            if place is not None:
                while label in self.places:
                    label = f"({label})"
                labels.append(label)
        return labels

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{label}]" for label in self.labels]

    def read(self, table: Table) -> Labels:
        return (self.expression.as_column(table) if self.expression else table[self.column]).labels

    def codes(self, table: Table, unknown: Unknown = "error", remedy: str = "") -> np.ndarray:
        """Each row's place among the levels, or -1 for an unknown level that is ignored."""
        labels = self.read(table)
        places = self._places_of(labels)
        codes = recode(labels.codes, places, -1 if self.missing is None else self.missing)
        if -1 not in places or not (unseen := (codes < 0) & (labels.codes >= 0)).any():
            return codes
        if self.unseen is not None:
            codes[unseen] = self.unseen
            self.warn_of_stand_in()
        elif unknown == "error":
            level = labels.levels[labels.codes[unseen.argmax()]]
            near = suggestion(str(level), map(str, self.levels[:1000]))
            raise InputError(
                f"Column {self.column!r} holds {level!r}, which the model has never seen, in "
                f"{table.where(unseen)}.{near or f' It knows {listing(self.levels)}.'}{remedy}"
            )
        return codes

    def warn_of_stand_in(self) -> None:
        """For when some labels were unseen. A pooled level is meant for them, and needs no word."""
        if self.unseen is not None and not self.rare:
            warn(
                f"Column {self.column!r} holds levels that the model has never seen. No level "
                "was rare in training, so those were scored as the commonest, "
                f"{self.levels[self.unseen]!r}.",
                DataWarning,
            )

    def meaning(self, unseen: str, markers: Collection[str]) -> str | None:
        """None for a marker, the known label that this one spells, or else itself."""
        if (bare := unseen.strip()) in markers and bare not in self.places:
            return None
        return self._labels_by_key.get(spellings.key(unseen), unseen)

    def is_unseen(self, table: Table) -> np.ndarray:
        """A mask of the rows with a label that no training row had."""
        labels = self.read(table)
        return recode(labels.codes, self._places_of(labels), 0) < 0

    def _places_of(self, labels: Labels) -> list[int]:
        places = list(map(self.places.get, labels.levels, repeat(-1)))
        # Another reader may have taken the level 2 for the text "2", or the reverse.
        if -1 in places and isinstance(self.levels[0], str) != isinstance(labels.levels[0], str):
            return [self._places_by_text.get(str(level), -1) for level in labels.levels]
        return places

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the indexes, which would double it.
        return Factor, (
            self.column,
            self.levels,
            self.expression,
            self.rare,
            self.unseen,
            self.missing,
        )

    @cached_property
    def places(self) -> dict[Label, int]:
        """The place of each label that training had."""
        places = dict(zip(self.levels, range(len(self.levels)), strict=True))
        places.update(dict.fromkeys(self.rare, len(self.levels)))
        return places

    @cached_property
    def _labels_by_key(self) -> dict[str, str]:
        if isinstance(self.levels[0], bool):
            return {word: str(truth) for word, truth in spellings.BOOLEANS.items()}
        return spellings.levels_by_key(label for label in self.places if isinstance(label, str))

    @cached_property
    def _places_by_text(self) -> dict[str, int]:
        return {str(level): place for level, place in self.places.items()}


@dataclass(frozen=True)
class Features:
    """A column of sparse vectors. Only the `indices` that some training row used get a term."""

    column: str
    indices: tuple[int, ...]

    takes_gaps = True  # It never has any.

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


Predictor = Numeric | Vector | Factor | Features


def _require_arithmetic(name: str, expression: Expression, may_flag: bool = False) -> None:
    """A model file spells an outcome and a flag in the same language as a predictor."""
    if not expression.columns:
        raise InputError(f"{name} uses no column.")
    if expression.tested_labels or (expression.operation == "missing" and not may_flag):
        raise InputError(f"{name} cannot be computed as {expression}.")


def columns_used(predictor: Predictor) -> tuple[str, ...]:
    expression = None if isinstance(predictor, Vector | Features) else predictor.expression
    return expression.columns if expression else (predictor.name,)


def marks_gaps(predictor: Predictor) -> bool:
    """Whether training had rows that miss its columns, and it has a term for them."""
    if isinstance(predictor, Factor):
        return (predictor.missing or 0) >= len(predictor.levels)
    return isinstance(predictor, Numeric) and predictor.is_flag
