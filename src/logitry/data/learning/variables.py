"""What the predictors learn from the rows: levels, distributions and moments. They all add up."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any, TypeVar

import numpy as np

from logitry.data.encoding.bases import Distribution
from logitry.data.formulas.calls import Mention
from logitry.data.formulas.expressions import Expression
from logitry.data.learning.request import Request
from logitry.data.learning.transforms import Moments
from logitry.data.tables.columns import Column, Kind, Label, Numbers, SparseRows
from logitry.data.tables.table import Table
from logitry.errors import InputError

Key = TypeVar("Key")

_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class Levels:
    """The values seen in a column, and their order if the column has one of its own."""

    seen: Sequence[Label]
    order: Sequence[Label] | None = None

    @staticmethod
    def of(column: Column, name: str) -> Levels:
        labels = column.labels
        seen = labels.present()
        if labels.kind == "number" and (np.inf in seen or -np.inf in seen):
            raise InputError(f"Column {name!r} holds an infinity, which cannot be a category.")
        if labels.kind == "text" and _SURROGATE.search("".join(map(str, seen))):
            raise InputError(
                f"Column {name!r} holds broken Unicode. Read it with its own encoding."
            )
        return Levels(seen, labels.order)

    def __add__(self, other: Levels) -> Levels:
        if not self.seen or not other.seen:
            return self if self.seen else other
        seen = list(dict.fromkeys([*self.seen, *other.seen]))
        return Levels(seen, self.order if self.order == other.order else None)

    def in_order(self) -> list[Label]:
        if self.order is None:
            return sorted(self.seen)
        return list(filter(set(self.seen).__contains__, self.order))


@dataclass(frozen=True, eq=False)
class Variables:
    """What the predictors need to learn. `categories` are the columns not stored as numbers."""

    kinds: dict[str, Kind]
    categories: frozenset[str]
    levels: dict[str, Levels]
    distributions: dict[Mention, Distribution]
    computed_levels: dict[Mention, Levels]
    moments: dict[Expression, Moments]

    @staticmethod
    def of(
        table: Table, request: Request, rows: np.ndarray | None, weights: np.ndarray | None
    ) -> Variables:
        """Look at the picked `rows`, whose `weights` these are."""
        if not table.n_rows or (rows is not None and not rows.any()):
            return Variables({}, frozenset(), {}, {}, {}, {})
        predictors = request.formula.predictors
        categories = frozenset(name for name in predictors if not isinstance(table[name], Numbers))
        computed_from = request.response.columns if request.response.parts else ()
        kinds = {name: table[name].kind for name in (*predictors, *computed_from)}
        found = Variables(kinds, categories, {}, {}, {}, {})
        for mention in request.formula.mentions:
            name = mention.expression.column
            if name is None or mention.function not in ("", "C"):
                found._look_at(mention, table, rows, weights)
            elif name in categories or request.declares(mention):
                found.levels[name] = _levels(table.select([name]).take(rows), name)
        return found

    def _look_at(
        self, mention: Mention, table: Table, rows: np.ndarray | None, weights: np.ndarray | None
    ) -> None:
        expression, unlearned = mention.expression, mention.expression.unlearned
        if not (mention.function or unlearned):
            return
        table = table.select(expression.columns).take(rows)
        if not mention.function:
            for scaled in unlearned:
                self.moments[scaled] = Moments.of(scaled.arguments[0].evaluate(table), weights)
        elif mention.function == "C" and not unlearned:
            self.computed_levels[mention] = Levels.of(expression.as_column(table), mention.name)
        else:
            values = (expression.arguments[0] if unlearned else expression).evaluate(table)
            self.distributions[mention] = Distribution.of(values, weights)

    def __add__(self, other: Variables) -> Variables:
        for name in self.kinds.keys() & other.kinds.keys():
            if self.kinds[name] != other.kinds[name]:
                raise InputError(
                    f"Column {name!r} is of the kind {self.kinds[name]} in some rows and "
                    f"{other.kinds[name]} in others. Give it one type throughout."
                )
        return Variables(
            self.kinds | other.kinds,
            self.categories | other.categories,
            add_by_key(self.levels, other.levels),
            add_by_key(self.distributions, other.distributions),
            add_by_key(self.computed_levels, other.computed_levels),
            add_by_key(self.moments, other.moments),
        )


def _levels(table: Table, name: str) -> Levels:
    column = table[name]
    if isinstance(column, SparseRows):
        return Levels(np.unique(column.matrix.indices).tolist())
    return Levels.of(column, name)


def add_by_key(
    first: dict[Key, Any], second: dict[Key, Any], join: Callable[[Any, Any], Any] = add
) -> dict[Key, Any]:
    return first | {
        key: join(first[key], value) if key in first else value for key, value in second.items()
    }
