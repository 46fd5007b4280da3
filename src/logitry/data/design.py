"""From the columns of a table to the columns of the model.

Each effect of a formula is a product of predictors. Its numbers multiply; its factors combine into
one code per row, and are never expanded into indicator columns. All effects without a factor share
one dense array.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, product
from math import prod
from typing import Any

import numpy as np

from logitry.data.columns import Label
from logitry.data.formula import MAX_ORDER
from logitry.data.predictors import Factor, Features, Numeric, Predictor, Unknown, columns_used
from logitry.data.table import Table
from logitry.errors import InputError
from logitry.matrices import Codes, Dense, Matrix, Sparse, stack

MAX_COLUMNS = 20_000_000

_IGNORE_UNKNOWN = ' To give such a level no effect, pass unknown="ignore".'


@dataclass(frozen=True)
class Effect:
    """A product of predictors, by number. Factors among the `contrasts` omit their reference."""

    predictors: tuple[int, ...]
    contrasts: tuple[int, ...] = ()


@dataclass(frozen=True)
class Design:
    """The predictors and effects of a formula, ready to encode any table."""

    predictors: tuple[Predictor, ...]
    effects: tuple[Effect, ...]

    def __post_init__(self) -> None:
        for effect in self.effects:
            self._check(effect)
        if self.n_columns > MAX_COLUMNS:
            widest = max(
                self.variables,
                key=lambda name: self.variables[name].stop - self.variables[name].start,
            )
            raise InputError(
                f"The model would have more than the limit of {MAX_COLUMNS:,} terms, "
                f"most of them from {widest}."
            )

    @property
    def n_columns(self) -> int:
        return self._starts[-1]

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The name of each column, such as `age:race[black]`."""
        return tuple(name for effect in self.effects for name in self._names(effect))

    @cached_property
    def variables(self) -> dict[str, range]:
        """The columns of each effect, under a name such as `age:race`."""
        names = effect_names(self.predictors, [effect.predictors for effect in self.effects])
        return dict(zip(names, map(range, self._starts, self._starts[1:]), strict=True))

    @cached_property
    def inputs(self) -> dict[str, tuple[Label, ...] | None]:
        """The table columns that are read, with the levels of the categorical ones."""
        names = (name for predictor in self.predictors for name in columns_used(predictor))
        levels = {p.column: p.levels for p in self.predictors if isinstance(p, Factor)}
        return {name: levels.get(name) for name in names}

    @cached_property
    def is_plain(self) -> bool:
        """Whether each term is a column of numbers, as it stands."""
        numbers = all(isinstance(p, Numeric) and not p.basis for p in self.predictors)
        return numbers and self.terms == tuple(self.inputs)

    @property
    def indicators(self) -> np.ndarray:
        """Which columns only mark a level or a cell, and so have no units."""
        pure = [not self._of_kind(effect, Numeric | Features) for effect in self.effects]
        return np.array(pure, dtype=bool).repeat(np.diff(self._starts))

    def columns_of(self, effect: Effect) -> set[str]:
        return {name for i in effect.predictors for name in columns_used(self.predictors[i])}

    def matrix(self, table: Table, unknown: Unknown = "error") -> Matrix:
        if table.matrix is not None:
            return _given_matrix(self, table.matrix)
        refuse_missing(table, self.inputs)
        return self._assemble(table, unknown, None)

    def derivative(self, table: Table, name: str) -> Matrix:
        """The derivative of `matrix(table)` with respect to one numeric input."""
        if self.is_plain:
            return _unit_column(self, table, name)
        return self._assemble(table, "error", name)

    def _assemble(self, table: Table, unknown: Unknown, by: str | None) -> Matrix:
        encoded = _Encoded(self.predictors, table, unknown)
        dense_width = sum(self._width(e) for e in self.effects if self._is_dense(e))
        dense = np.empty((table.n_rows, dense_width), order="F")
        parts: list[Matrix] = [Dense(dense)] if dense_width or not self.effects else []
        filled = 0
        for effect in self.effects:
            numbers = encoded.numbers(self._of_kind(effect, Numeric), by)
            if self._is_dense(effect):
                dense[:, filled : (filled := filled + numbers.shape[1])] = numbers
            elif factors := self._of_kind(effect, Factor):
                codes, n_cells = encoded.cells(factors, effect.contrasts)
                scales = [None] if numbers is None else np.ascontiguousarray(numbers.T)
                parts += [Codes(codes, n_cells, values) for values in scales]
            else:
                features = self.predictors[effect.predictors[0]].values(table)
                parts.append(Sparse(features if by is None else 0 * features))
        return stack(parts, self._order)

    @cached_property
    def _order(self) -> np.ndarray | None:
        """Where each term is stored, once the dense columns have been gathered at the front."""
        coded = np.array([not self._is_dense(effect) for effect in self.effects], dtype=bool)
        if (coded == np.sort(coded)).all():
            return None
        return np.argsort(np.argsort(coded.repeat(np.diff(self._starts)), kind="stable"))

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(self._width, self.effects))]

    def _width(self, effect: Effect) -> int:
        return prod(self.predictors[i].width - (i in effect.contrasts) for i in effect.predictors)

    def _is_dense(self, effect: Effect) -> bool:
        return all(isinstance(self.predictors[i], Numeric) for i in effect.predictors)

    def _of_kind(self, effect: Effect, kind: Any) -> list[int]:
        return [i for i in effect.predictors if isinstance(self.predictors[i], kind)]

    def _names(self, effect: Effect) -> list[str]:
        """Levels vary faster than curves and, within each kind, the first predictor fastest."""
        slowest_first = [
            *self._of_kind(effect, Factor),
            *self._of_kind(effect, Numeric | Features),
        ][::-1]
        names = [self.predictors[i].names[i in effect.contrasts :] for i in slowest_first]
        if len(names) == 1:
            return names[0]
        as_written = [slowest_first.index(i) for i in effect.predictors]
        return [":".join(cell[place] for place in as_written) for cell in product(*names)]

    def _check(self, effect: Effect) -> None:
        members = set(effect.predictors)
        if not 0 < len(members) == len(effect.predictors) <= MAX_ORDER or not all(
            0 <= i < len(self.predictors) for i in members
        ):
            raise InputError("An effect must be a product of a few distinct predictors.")
        if len(members) > 1 and self._of_kind(effect, Features):
            raise InputError("Sparse features cannot be part of an interaction.")
        for i in effect.contrasts:
            factor = self.predictors[i] if i in members else None
            if not isinstance(factor, Factor):
                raise InputError("Only a factor of an effect can omit its reference level.")
            if factor.width == 1:
                raise InputError(
                    f"Column {factor.column!r} is {factor.levels[0]!r} in every row used, so it "
                    "cannot predict. Take it out of the formula, or leave it out with exclude=."
                )


@dataclass(frozen=True)
class PlainDesign:
    """The columns of an array, taken as they are. It costs nothing to build, however wide."""

    n_columns: int
    names: tuple[str, ...] | None = None

    is_plain = True

    def __post_init__(self) -> None:
        if self.names is not None:
            object.__setattr__(self, "names", tuple(map(str, self.names)))
            if not len(set(self.names)) == len(self.names) == self.n_columns:
                raise InputError(f"There must be {self.n_columns:,} distinct names of terms.")

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{j}" for j in range(self.n_columns))

    @cached_property
    def variables(self) -> dict[str, range]:
        return {name: range(j, j + 1) for j, name in enumerate(self.terms)}

    @cached_property
    def inputs(self) -> dict[str, tuple[Label, ...] | None]:
        return dict.fromkeys(self.terms)

    def matrix(self, table: Table, unknown: Unknown = "error") -> Matrix:
        if table.matrix is not None:
            return _given_matrix(self, table.matrix)
        refuse_missing(table, self.inputs)
        columns = np.array([table.numbers(name) for name in self.terms])
        return Dense(columns.reshape(self.n_columns, table.n_rows).T)

    def derivative(self, table: Table, name: str) -> Matrix:
        return _unit_column(self, table, name)


def effect_names(predictors: Sequence[Predictor], effects: Sequence[Sequence[int]]) -> list[str]:
    """Name effects as in `age:race`. A column used both ways is `C(year)` as a factor."""
    numeric = {p.name for p in predictors if isinstance(p, Numeric)}
    names = [
        f"C({p.name})" if isinstance(p, Factor) and p.name in numeric else p.name
        for p in predictors
    ]
    return [":".join(names[i] for i in effect) for effect in effects]


def refuse_missing(table: Table, names: Iterable[str], remedy: str = "") -> None:
    for name in names:
        if (missing := table[name].missing) is not None:
            raise InputError(
                f"Column {name!r} is missing (NaN or null) in {table.where(missing)}. "
                f"Fill in or remove such rows{remedy}."
            )


class _Encoded:
    """The predictors of one table, each worked out once however many effects use it."""

    def __init__(self, predictors: Sequence[Any], table: Table, unknown: Unknown) -> None:
        self._predictors, self._table, self._unknown = predictors, table, unknown
        self._known: dict[int, np.ndarray] = {}

    def numbers(self, members: list[int], by: str | None) -> Any:
        """Every product of one curve from each member, or its derivative; None stands for ones."""
        with np.errstate(all="ignore"):
            values = [self._encode(i) for i in members]
            result = reduce(_row_products, values) if values else None
            if by is not None:
                result = np.zeros((self._table.n_rows, 1) if result is None else result.shape)
                for k, predictor in enumerate(self._predictors[i] for i in members):
                    if by in predictor.expression.columns:
                        slope = predictor.derivative(self._table, by)
                        result += reduce(_row_products, [*values[:k], slope, *values[k + 1 :]])
        if len(members) > 1 or (members and self._predictors[members[0]].basis):
            self._refuse_overflow(result, members)
        return result

    def cells(self, members: list[int], contrasts: tuple[int, ...]) -> tuple[np.ndarray, int]:
        """One code for each row's combination of levels, and the number of combinations."""
        cells, n_cells = None, 1
        for i in members:
            codes = np.maximum(self._encode(i) - 1, -1) if i in contrasts else self._encode(i)
            if cells is not None:
                codes = np.where((cells < 0) | (codes < 0), -1, cells + n_cells * codes)
            cells, n_cells = codes, n_cells * (self._predictors[i].width - (i in contrasts))
        return np.asarray(cells, np.int32), n_cells

    def _encode(self, i: int) -> np.ndarray:
        predictor = self._predictors[i]
        if i in self._known:
            return self._known[i]
        if isinstance(predictor, Factor):
            self._known[i] = predictor.codes(self._table, self._unknown, _IGNORE_UNKNOWN)
        elif predictor.basis:
            self._known[i] = predictor.values(self._table)
        else:  # Cheap to redo, and keeping it could hold a second copy of the whole table.
            return predictor.values(self._table)
        return self._known[i]

    def _refuse_overflow(self, values: Any, members: list[int]) -> None:
        if not np.isfinite(values).all():
            name = ":".join(self._predictors[i].name for i in members)
            where = self._table.where(~np.isfinite(values).all(axis=1))
            raise InputError(f"{name} overflows in {where}. Correct or rescale its columns.")


def _row_products(fast: np.ndarray, slow: np.ndarray) -> np.ndarray:
    return (slow[:, :, None] * fast[:, None, :]).reshape(len(fast), fast.shape[1] * slow.shape[1])


def _given_matrix(design: Design | PlainDesign, matrix: Matrix) -> Matrix:
    if not design.is_plain:
        raise InputError(
            "This model has categories or transforms, so it needs rows with named columns: "
            "a data frame, a dict of columns or a file."
        )
    if matrix.shape[1] != design.n_columns:
        raise InputError(
            f"The array has {matrix.shape[1]:,} columns, but the model has {design.n_columns:,}."
        )
    return matrix


def _unit_column(design: Design | PlainDesign, table: Table, name: str) -> Matrix:
    return Codes(np.full(table.n_rows, design.variables[name].start, np.int32), design.n_columns)
