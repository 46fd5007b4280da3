"""From the columns of a table to the columns of the model.

A design lists predictors, and effects that are products of them. It names the model's columns, says
which belong to each effect, and builds their matrix.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

import numpy as np

from logitry.caching import cached_property
from logitry.data.encoding.predictors import (
    Factor,
    Numeric,
    Predictor,
    Unknown,
    Vector,
    columns_used,
    marks_gaps,
)
from logitry.data.encoding.products import Product, encode
from logitry.data.formulas.formula import MAX_ORDER
from logitry.data.tables.columns import Label
from logitry.data.tables.table import Table
from logitry.errors import DataWarning, InputError, warn
from logitry.matrices import Codes, Dense, Matrix, stack

MAX_COLUMNS = 20_000_000
MAX_CURVES = 10_000
SAME_NAME = (
    "Two terms would have the same name, because a column is called 'Intercept' or is spelled like "
    "another term. Rename that column."
)


@dataclass(frozen=True)
class Effect:
    """A product of predictors, by number. Factors among the `contrasts` omit their reference.

    With `cells`, only those combinations of its factors' levels have terms. `Product` numbers them.
    """

    predictors: tuple[int, ...]
    contrasts: tuple[int, ...] = ()
    cells: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Design:
    """The predictors and effects of a formula, ready to encode any table."""

    predictors: tuple[Predictor, ...]
    effects: tuple[Effect, ...]

    def __post_init__(self) -> None:
        if self.n_columns > MAX_COLUMNS:
            _, widest = max((span.stop - span.start, name) for name, span in self.variables.items())
            raise InputError(
                f"The model would have more than the limit of {MAX_COLUMNS:,} terms, "
                f"most of them from {widest}."
            )
        if len(self.variables) < len(self.effects):
            raise InputError(SAME_NAME)

    @property
    def n_columns(self) -> int:
        return self.starts[-1]

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The name of each column, such as `age:race[black]`."""
        return tuple(itertools.chain(*map(self._names, self.effects, self.products)))

    @cached_property
    def variables(self) -> dict[str, range]:
        """The columns of each effect, under a name such as `age:race`."""
        names = effect_names(self.predictors, [effect.predictors for effect in self.effects])
        return dict(zip(names, map(range, self.starts, self.starts[1:]), strict=True))

    @cached_property
    def inputs(self) -> dict[str, tuple[Label, ...] | None]:
        """The table columns that are read, with the levels of the categorical ones."""
        names = (name for predictor in self.predictors for name in columns_used(predictor))
        levels = {name: factor.levels for name, factor in self.factors.items()}
        return {name: levels.get(name) for name in names}

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The inputs without which a row cannot be encoded."""
        names = (name for p in self.predictors if not p.takes_gaps for name in columns_used(p))
        return tuple(dict.fromkeys(names))

    @cached_property
    def factors(self) -> dict[str, Factor]:
        return {p.column: p for p in self.predictors if isinstance(p, Factor)}

    @cached_property
    def vectors(self) -> dict[str, Vector]:
        return {p.column: p for p in self.predictors if isinstance(p, Vector)}

    @cached_property
    def is_plain(self) -> bool:
        """Whether each term is a column of numbers, as it stands."""
        numbers = all(isinstance(p, Numeric) and not p.basis for p in self.predictors)
        return numbers and self.terms == tuple(self.inputs)

    def named(self, array: Any) -> Any:
        """An array has no way to hold a gap, so a model of filled numbers takes it as columns."""
        if self.required or not isinstance(array, np.ndarray) or array.ndim != 2:
            return array
        flags = {p.name for p in self.predictors if isinstance(p, Numeric) and p.is_flag}
        if self.factors or [term for term in self.terms if term not in flags] != list(self.inputs):
            return array
        _require_width(array, len(self.inputs))
        return dict(zip(self.inputs, array.T, strict=True)) or array

    @property
    def term_variables(self) -> np.ndarray:
        """The place among the `variables` of each term."""
        return np.arange(len(self.effects)).repeat(np.diff(self.starts))

    @property
    def indicators(self) -> np.ndarray:
        """Which columns only mark a level, a cell or a gap, and so have no units."""
        return self._per_column(
            [all(each.is_flag for each in p.numbers) and not p.features for p in self.products]
        )

    @property
    def sources(self) -> list[set[str]]:
        """The table columns behind each of the `variables`."""
        used = [columns_used(predictor) for predictor in self.predictors]
        return [{name for i in effect.predictors for name in used[i]} for effect in self.effects]

    def matrix(self, table: Table, unknown: Unknown = "error") -> Matrix:
        if table.matrix is not None:
            return _given_matrix(self, table.matrix)
        table.refuse_missing(self.required)
        self.warn_of_new_gaps(table)
        return stack(encode(self.products, table, unknown), self._order)

    def dot(self, table: Table, slopes: np.ndarray, unknown: Unknown) -> np.ndarray:
        """`matrix(table).dot(slopes)`, in a time that does not grow with the number of levels."""
        if table.matrix is not None:
            return self.matrix(table).dot(slopes)
        self.warn_of_new_gaps(table)
        dense, *others = encode(self.products, table, unknown)
        dense_terms, other_terms = self._terms_by_storage
        result, done = dense.dot(slopes[dense_terms]), 0
        for part in others:
            if size := part.shape[1]:
                result += part.dot(slopes[other_terms[done] :][:size])
                done += size
        return result

    def derivative(self, table: Table, name: str) -> Matrix:
        """The derivative of `matrix(table)` with respect to a numeric input, or a list's entry."""
        if self.is_plain and self.required:
            return _unit_column(self, table, name)
        return stack(encode(self.products, table, "error", name), self._order)

    def warn_of_new_gaps(self, table: Table) -> None:
        for name, stand_in in self.never_missing.items():
            if table[name].missing is not None:
                warn(
                    f"Column {name!r} has missing values, but had none in training. Those rows "
                    f"were scored {stand_in}.",
                    DataWarning,
                )

    @cached_property
    def never_missing(self) -> dict[str, str]:
        """The inputs whose gaps are filled but have no term, each with what stands in."""
        stand_ins, marked = dict[str, str](), set[str]()
        for p in self.predictors:
            if marks_gaps(p):
                marked.update(columns_used(p))
            elif isinstance(p, Factor) and p.missing is not None:
                phrase = f"as the commonest level, {p.labels[p.missing]!r}"
                stand_ins |= dict.fromkeys(columns_used(p), phrase)
            elif p.takes_gaps:
                stand_ins |= dict.fromkeys(columns_used(p), "at the training average")
        return {name: phrase for name, phrase in stand_ins.items() if name not in marked}

    @cached_property
    def products(self) -> list[Product]:
        return [self._product(effect) for effect in self.effects]

    @cached_property
    def starts(self) -> list[int]:
        return [0, *itertools.accumulate(product.width for product in self.products)]

    @cached_property
    def _terms_by_storage(self) -> tuple[np.ndarray, np.ndarray]:
        """The dense terms, which are stored together at the front, and the others."""
        is_dense = self._per_column([product.is_dense for product in self.products])
        return is_dense.nonzero()[0], (~is_dense).nonzero()[0]

    @cached_property
    def _order(self) -> np.ndarray:
        """Where each term is stored."""
        return np.concatenate(self._terms_by_storage).argsort(kind="stable")

    def _per_column(self, per_effect: list[bool]) -> np.ndarray:
        return np.array(per_effect, dtype=bool).repeat([each.width for each in self.products])

    def _names(self, effect: Effect, product: Product) -> list[str]:
        """Cells vary faster than curves, and among curves the first predictor fastest."""
        names = {i: self.predictors[i].names for i in effect.predictors}
        if len(names) == 1 and product.kept is None:
            return names[effect.predictors[0]][len(effect.contrasts) :]
        factors = [i for i in names if isinstance(self.predictors[i], Factor)]
        curves = [i for i in names if i not in factors]
        sizes = [product.n_cells, *(len(names[i]) for i in curves)]
        cells, *others = np.unravel_index(np.arange(product.width), sizes, "F")
        places = dict(zip(factors + curves, [*product.codes()[cells].T, *others], strict=True))
        parts = (map(names[i].__getitem__, places[i].tolist()) for i in effect.predictors)
        return list(map(":".join, zip(*parts, strict=True)))

    def _product(self, effect: Effect) -> Product:
        members = {
            i: self.predictors[i] for i in effect.predictors if 0 <= i < len(self.predictors)
        }
        if not 0 < len(members) == len(effect.predictors) <= MAX_ORDER:
            raise InputError("An effect must be a product of a few distinct predictors.")
        if not all(isinstance(members.get(i), Factor) for i in effect.contrasts):
            raise InputError("Only a factor of an effect can omit its reference level.")
        product = Product.of(list(members.values()), [i in effect.contrasts for i in members])
        if effect.cells is not None:
            product = product.only(effect.cells)
        if product.features and len(members) > 1:
            raise InputError("Sparse features cannot be part of an interaction.")
        if len(members) > 1 and prod(member.width for member in product.numbers) > MAX_CURVES:
            name = ":".join(member.name for member in product.numbers)
            raise InputError(f"{name} has more than the limit of {MAX_CURVES:,} curves.")
        for factor, omits in product.factors:
            if omits and factor.width == 1:
                raise InputError(
                    f"Column {factor.column!r} is {factor.levels[0]!r} in every row used, so it "
                    "cannot predict. Take it out of the formula, or leave it out with exclude=."
                )
        return product


@dataclass(frozen=True)
class PlainDesign:
    """Columns of numbers, taken as they are. It has the members of a `Design` at no cost."""

    n_columns: int
    names: tuple[str, ...] | None = None

    is_plain = True
    predictors: ClassVar[tuple[Predictor, ...]] = ()  # No column is more than its numbers.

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

    @property
    def required(self) -> tuple[str, ...]:
        return self.terms

    @property
    def factors(self) -> dict[str, Factor]:
        return {}

    @property
    def vectors(self) -> dict[str, Vector]:
        return {}

    @property
    def term_variables(self) -> np.ndarray:
        return np.arange(self.n_columns)

    @property
    def indicators(self) -> np.ndarray:
        return np.zeros(self.n_columns, dtype=bool)

    @property
    def sources(self) -> list[set[str]]:
        return [{name} for name in self.terms]

    def require_names_or_array(self, columns: list[str]) -> None:
        if self.names is None and self.n_columns and "x0" not in columns:
            raise InputError(
                "This model does not know its columns' names, so it cannot match them with a "
                "table's. Pass an array, or name the columns x0, x1, ..."
            )

    def matrix(self, table: Table, unknown: Unknown = "error") -> Matrix:
        if table.matrix is not None:
            return _given_matrix(self, table.matrix)
        table.refuse_missing(self.inputs)
        return Dense(table.side_by_side(self.terms))

    def dot(self, table: Table, slopes: np.ndarray, unknown: Unknown) -> np.ndarray:
        return self.matrix(table).dot(slopes)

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


def _given_matrix(design: Design | PlainDesign, matrix: Matrix) -> Matrix:
    if not design.is_plain:
        raise InputError(
            "This model has categories or transforms, so it needs rows with named columns: "
            "a data frame, a dict of columns or a file."
        )
    _require_width(matrix, design.n_columns)
    return matrix


def _require_width(array: Any, width: int) -> None:
    if array.shape[1] != width:
        raise InputError(f"The array has {array.shape[1]:,} columns, but the model has {width:,}.")


def _unit_column(design: Design | PlainDesign, table: Table, name: str) -> Matrix:
    return Codes(np.full(table.n_rows, design.variables[name].start, np.int32), design.n_columns)
