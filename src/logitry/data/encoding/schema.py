"""Everything that is needed to turn a table into a block, with no memory of any row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from logitry.caching import cached_property
from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.encoding.outcomes import Outcome
from logitry.data.encoding.predictors import Factor, Features, Unknown, Vector
from logitry.data.encoding.survey import Survey
from logitry.data.formulas.expressions import Expression
from logitry.data.tables.columns import Label, as_label
from logitry.data.tables.spellings import MISSING_MARKERS
from logitry.data.tables.table import OUTCOME, WEIGHTS, Table, reads_as_number
from logitry.datasets import Block
from logitry.errors import InputError
from logitry.families import Conditional, Ordinal, Predicting, logit

# Gives each row of a table the code of its cluster, or of its stratum.
Clusters = Callable[[Table], np.ndarray]


def row_numbers(table: Table) -> np.ndarray:
    """Make each row a cluster of its own."""
    return np.asarray(table.positions, np.intp) + table.rows_before


class Rows(NamedTuple):
    table: Table
    weights: np.ndarray | None
    offset: np.ndarray | None


@dataclass(frozen=True)
class Schema:
    """A design, the classes with the reference first, and the columns that play the other roles.

    `offset` holds no name, one name for every class but the reference, or one name per class.
    `response` computes the outcome, or the count of each class. `outcome` is then only a name.
    A `survey` names its own weights and clusters. An ordinal model's classes are `ordered` from low
    to high, and a conditional model names the column of the sets that it is `within`.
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
    response: tuple[Expression, ...] = ()
    survey: Survey | None = None
    ordered: bool = False
    within: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(as_label, self.classes)))
        n_classes = len(self.classes)
        if n_classes < 2 or len(set(self.classes)) < n_classes:
            raise InputError("A model needs at least two classes, all different.")
        if len({isinstance(label, str) for label in self.classes}) > 1:
            raise InputError("The classes must be all text or all numbers.")
        is_bins = len(self.response) > 1 and any(p.operation == "cut" for p in self.response)
        is_constant = not all(part.columns for part in self.response)
        if len(self.response) not in (0, 1, n_classes) or is_bins or is_constant:
            raise InputError("The outcome must come from columns, with one count for each class.")
        if len(self.offset) not in (0, 1, n_classes):
            raise InputError(
                f"offset= names {len(self.offset)} columns. Give one, or one for each of the "
                f"{n_classes} classes."
            )
        if self.ordered and (len(self.offset) > 1 or not self.intercept or self.within):
            raise InputError(
                "An ordinal model has cut-points in place of an intercept, and one activation that "
                "they cut. So its formula cannot drop the intercept, and offset= is one column."
            )
        if self.within is not None and (n_classes > 2 or self.intercept):
            raise InputError(
                f"A conditional model has no intercept, and an outcome of two classes that says "
                f"whether each row is a case, or was chosen. {self.outcome!r} has {n_classes:,}. "
                "For choices, give each alternative a row of its own."
            )

    @cached_property
    def family(self) -> Predicting:
        if self.within is not None:
            return Conditional(2)
        return (Ordinal if self.ordered else logit)(len(self.classes))

    @property
    def width(self) -> int:
        """The number of activations in a row."""
        return self.family.n_activations

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        return Outcome(self.outcome, self.response).columns

    def kinds(self, labelled: bool = False) -> dict[str, Any]:
        """The columns that predictions need, or that fitting needs, and how to read each."""
        kinds = {name: _kind(levels) for name, levels in self.design.inputs.items()}
        for p in self.design.predictors:
            if isinstance(p, Features | Vector):
                kinds[p.column] = None
            elif isinstance(p, Factor) and p.rare and not p.expression:
                kinds[p.column] = _kind(p.levels + p.rare)
        kinds |= dict.fromkeys(self.offset, "number")
        if self.within is not None:
            kinds.setdefault(self.within, "category")
        if labelled and self.response:
            texts = {name for part in self.response for name, _ in part.tested_labels}
            for name in self.outcome_columns:
                kinds.setdefault(name, "category" if name in texts else "number")
        elif labelled:
            kinds[self.outcome] = _kind(self.classes)
        kinds |= {name: "boolean" for name in self.boolean_columns if name in kinds}
        if labelled:
            if self.weights is not None:
                kinds.setdefault(self.weights, "number")
            if self.cluster is not None:
                kinds.setdefault(self.cluster, "category")
            for name, kind in self.survey.kinds.items() if self.survey else ():
                kinds.setdefault(name, kind)
        return kinds

    def complete(self, table: Table) -> np.ndarray | None:
        """A mask of the rows that can be predicted, or None if that is every row."""
        roles = self.offset if self.within is None else (*self.offset, self.within)
        return table.complete(
            roles if table.matrix is not None else (*self.design.required, *roles)
        )

    @cached_property
    def markers(self) -> list[float]:
        """The numbers that mean "missing"."""
        return [float(each) for each in self.na or () if reads_as_number(each)]

    @cached_property
    def text_markers(self) -> frozenset[str]:
        """The labels that mean "missing", wherever they are not levels."""
        return frozenset(("", *(MISSING_MARKERS if self.na is None else self.na)))

    @cached_property
    def filled(self) -> frozenset[str]:
        """The columns that a row may miss and still count."""
        if isinstance(self.design, PlainDesign):
            return frozenset()
        roles = (*self.outcome_columns, self.weights, *self.offset, self.cluster, self.within)
        roles += tuple(self.survey.kinds) if self.survey else ()
        return frozenset(self.design.inputs).difference(self.design.required, roles)

    def usable(self, table: Table) -> np.ndarray | None:
        """Like `complete`, but a row must also have the table's other columns, as its outcome."""
        return table.complete(name for name in table.columns if name not in self.filled)

    def inside(self, table: Table) -> Table:
        """The rows that the model is about: all of them, unless a survey has a subset."""
        return self.survey.inside(table) if self.survey else table

    def rows(self, table: Table) -> Rows:
        """The rows that count: those `inside` that miss nothing, and stand for some cases."""
        table, outcome = self.inside(table), self._outcome_in(table)
        weights = outcome.weights(table, WEIGHTS if WEIGHTS in table.columns else self.weights)
        roles = [*outcome.columns, self.cluster]
        if self.survey:
            weights = self.survey.weighed(table, weights)
            roles += self.survey.kinds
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
        if self.ordered:
            return columns.repeat(self.width, axis=1)
        if len(self.offset) == 1:
            columns = columns * (np.arange(len(self.classes)) > 0)
        return columns[:, 1:] - columns[:, :1] if self.width == 1 else columns

    def labels(self, table: Table) -> np.ndarray | None:
        """The class of each complete row, or None if the rows hold counts or proportions."""
        observed = self.observed(table)
        return observed if observed.ndim == 1 else None

    def observed(self, table: Table) -> np.ndarray:
        """The class of each row that counts, or else each class's share of it, (n, K)."""
        outcome = self._outcome_in(table)
        table, shares = outcome.computed(table), None
        if outcome.is_counts:
            shares = outcome.shares(table)
        elif set(self.classes) == {0, 1} and (self.weights or WEIGHTS in table.columns):
            shares = outcome.shares(table)
            shares = shares if shares is None or self.classes[0] == 0 else shares[:, ::-1]
        return Factor(outcome.name, self.classes).codes(table) if shares is None else shares

    def encode(
        self,
        table: Table,
        clusters: Clusters | None = None,
        unknown: Unknown = "error",
        strata: Clusters | None = None,
    ) -> Block:
        """Encode the rows that count. One with several classes becomes a weighted row for each."""
        table, weights, offset = self.rows(table)
        labels = observed = self.observed(table)
        sets = None
        if observed.ndim == 2:
            if self.survey:  # The cases of a row were sampled together, so they stay together.
                rows, labels = observed.nonzero()
                sets = row_numbers(table)[rows]
            else:
                from_last, rows = observed.T[::-1].nonzero()
                labels = len(self.classes) - 1 - from_last
            weights = observed[rows, labels] * (1 if weights is None else weights[rows])
            table, offset = table.take(rows), None if offset is None else offset[rows]
        return Block(
            self.design.matrix(table, unknown),
            labels,
            weights,
            offset,
            clusters=None if clusters is None else clusters(table),
            sets=sets,
            strata=None if strata is None else strata(table),
        )

    def _outcome_in(self, table: Table) -> Outcome:
        return (
            Outcome(OUTCOME) if OUTCOME in table.columns else Outcome(self.outcome, self.response)
        )


def _kind(levels: tuple[Label, ...] | None) -> Any:
    if levels is not None and isinstance(levels[0], str):
        return levels
    if levels is not None and any(isinstance(n, int) and abs(n) > 2**53 for n in levels):
        return "category"  # Read as floats, such long codes would lose their last digits.
    return "boolean" if levels is not None and isinstance(levels[0], bool) else "number"
