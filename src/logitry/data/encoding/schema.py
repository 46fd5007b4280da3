"""Everything that is needed to turn a table into a block, with no memory of any row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from logitry.caching import cached_property
from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.encoding.predictors import Factor, Features, Unknown
from logitry.data.tables.columns import Label, Numbers, as_label
from logitry.data.tables.table import OUTCOME, WEIGHTS, Table
from logitry.datasets import Block
from logitry.errors import InputError
from logitry.families import Logit, logit

# Gives each row of a table the code of its cluster.
Clusters = Callable[[Table], np.ndarray]


class Rows(NamedTuple):
    table: Table
    weights: np.ndarray | None
    offset: np.ndarray | None


@dataclass(frozen=True)
class Schema:
    """A design, the classes with the reference first, and the columns that play the other roles.

    `offset` holds no name, one name for every class but the reference, or one name per class.
    """

    design: Design | PlainDesign
    classes: tuple[Label, ...]
    intercept: bool = True
    outcome: str = OUTCOME
    weights: str | None = None
    offset: tuple[str, ...] = ()
    cluster: str | None = None
    formula: str | None = None
    boolean_columns: tuple[str, ...] = ()  # True/false columns that arithmetic takes as 0 and 1.
    # How the files of the fit were read, where that decides what a number means.
    na: tuple[str, ...] | None = None
    decimal: Literal[".", ","] | None = None
    percent_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(as_label, self.classes)))
        n_classes = len(self.classes)
        if n_classes < 2 or len(set(self.classes)) < n_classes:
            raise InputError("A model needs at least two classes, all different.")
        if len({isinstance(label, str) for label in self.classes}) > 1:
            raise InputError("The classes must be all text or all numbers.")
        if len(self.offset) not in (0, 1, n_classes):
            raise InputError(
                f"offset= names {len(self.offset)} columns. Give one, or one for each of the "
                f"{n_classes} classes."
            )

    @property
    def family(self) -> Logit:
        return logit(len(self.classes))

    @property
    def width(self) -> int:
        return self.family.width

    def kinds(self, labelled: bool = False) -> dict[str, Any]:
        """The columns that predictions need, or that fitting needs, and how to read each."""
        kinds = {name: _kind(levels) for name, levels in self.design.inputs.items()}
        if isinstance(self.design, Design):
            kinds |= {p.column: None for p in self.design.predictors if isinstance(p, Features)}
        kinds |= dict.fromkeys(self.offset, "number")
        kinds |= dict.fromkeys(self.boolean_columns, "boolean")
        if labelled:
            kinds[self.outcome] = _kind(self.classes)
            if self.weights is not None:
                kinds.setdefault(self.weights, "number")
            if self.cluster is not None:
                kinds.setdefault(self.cluster, "category")
        return kinds

    def complete(self, table: Table) -> np.ndarray | None:
        """A mask of the rows that can be predicted, or None if that is every row."""
        return table.complete(
            self.offset if table.matrix is not None else [*self.design.inputs, *self.offset]
        )

    def rows(self, table: Table) -> Rows:
        """The rows that count: those that miss nothing and whose weight is not zero."""
        weights = read_weights(table, WEIGHTS if WEIGHTS in table.columns else self.weights)
        roles = (self.outcome, self.cluster, OUTCOME)
        masks = (
            self.complete(table),
            table.complete(name for name in roles if name in table.columns),
            None if weights is None else weights > 0,
        )
        if binding := [mask for mask in masks if mask is not None and not mask.all()]:
            kept = np.logical_and.reduce(binding)
            table, weights = table.take(kept), None if weights is None else weights[kept]
        return Rows(table, weights, self.offsets(table))

    def offsets(self, table: Table) -> np.ndarray | None:
        """What is added to the activations, (n, width)."""
        if not self.offset:
            return None
        columns = np.column_stack([table.numbers(name) for name in self.offset])
        if len(self.offset) == 1:
            columns = columns * (np.arange(len(self.classes)) > 0)
        return columns[:, 1:] - columns[:, :1] if self.width == 1 else columns

    def encode(
        self, table: Table, clusters: Clusters | None = None, unknown: Unknown = "error"
    ) -> Block:
        """Encode the rows that count. A proportion becomes two: its successes and failures."""
        table, weights, offset = self.rows(table)
        outcome = self._outcome if OUTCOME not in table.columns else Factor(OUTCOME, self.classes)
        share = proportions(table, outcome.column) if set(self.classes) == {0, 1} else None
        if share is None or weights is None:
            labels = outcome.codes(table)
        else:
            successes, failures = np.flatnonzero(share > 0), np.flatnonzero(share < 1)
            rows = np.concatenate([successes, failures])
            codes = np.array([self.classes.index(1), self.classes.index(0)], np.int32)
            labels = codes.repeat([len(successes), len(failures)])
            weights = weights[rows] * np.concatenate([share[successes], 1 - share[failures]])
            table, offset = table.take(rows), None if offset is None else offset[rows]
        groups = None if clusters is None else clusters(table)
        return Block(self.design.matrix(table, unknown), labels, weights, offset, groups)

    @cached_property
    def _outcome(self) -> Factor:
        return Factor(self.outcome, self.classes)


def read_weights(table: Table, name: str | None) -> np.ndarray | None:
    """The weights, with NaN where missing, or None if the table has no such column."""
    if name is None or name not in table.columns:
        return None
    weights = table.numbers(name)
    if (negative := weights < 0).any():
        raise InputError(
            f"Weights cannot be negative, but column {name!r} is {weights[negative][0]:g} in "
            f"{table.where(negative)}."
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


def proportions(table: Table, name: str) -> np.ndarray | None:
    """The column, if it lies from 0 to 1 and is not only whole numbers."""
    if fractions(table, name) is None:
        return None
    values = table.numbers(name)
    return None if ((values < 0) | (values > 1)).any() else values


def _kind(levels: tuple[Label, ...] | None) -> Any:
    if levels is not None and isinstance(levels[0], str):
        return levels
    if levels is not None and any(isinstance(n, int) and abs(n) > 2**53 for n in levels):
        return "category"  # Read as floats, such long codes would lose their last digits.
    return "boolean" if levels is not None and isinstance(levels[0], bool) else "number"
