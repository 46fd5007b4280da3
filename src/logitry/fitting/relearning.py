"""A design learned from some of the rows alone, wherever they live.

Fills and pooled levels depend on the rows, so a fold cannot share those of the whole. The raw
columns go through the same encoder as any design, and so come out in blocks that a split can
divide. Each fold learns from its part of those, and then all rows are encoded anew for it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self, TypeGuard

import numpy as np

from logitry.data.encoding.design import Design, PlainDesign
from logitry.data.encoding.predictors import Factor, Unknown, marks_gaps
from logitry.data.encoding.survey import Survey
from logitry.data.formulas.calls import Mention
from logitry.data.learning.learn import IsPenalised, Reduce, relearn_design
from logitry.data.learning.request import Request
from logitry.data.tables.columns import Numbers
from logitry.data.tables.table import Table
from logitry.datasets import Block, Dataset
from logitry.errors import DataWarning, InputError, muted_warnings, warn
from logitry.fitting.folds import Folds
from logitry.fitting.resampling import Learned, Split
from logitry.matrices import Array, Dense, Matrix, Rows

_CASES = "(cases in the sample)"


def fills_or_pools(design: Design | PlainDesign) -> TypeGuard[Design]:
    return isinstance(design, Design) and any(
        marks_gaps(each) or (isinstance(each, Factor) and each.unseen is not None)
        for each in design.predictors
    )


@dataclass(frozen=True)
class Relearner(Generic[Learned]):
    """`learn` gives a sample's design, and whatever goes by its terms. `encode` gives all rows."""

    raw: Dataset  # The rows under `unencoded`, without class weights.
    learn: Callable[[Reduce], tuple[Design, Learned]]
    encode: Callable[[Design], Dataset]
    survey: Survey | None = None

    def __call__(self, split: Split) -> tuple[Dataset, Learned] | None:
        """Return the rows as the split's training part would encode them, if it can."""

        def reduce(function: Callable[[Table], Any]) -> Any:
            return self.raw.reduce(partial(_on_training, function, split, self.survey))

        try:
            with muted_warnings():
                design, learned = self.learn(reduce)
        except InputError as error:
            warn(
                "A fold shares the fills and levels of all rows, since it could not learn its own: "
                f"{error}",
                DataWarning,
            )
            return None
        return self.encode(design), learned

    def dealt(self, folds: Folds) -> Self:
        def deal(rows: Dataset) -> Dataset:
            return folds.like(rows).dealt(rows)

        return replace(self, raw=deal(self.raw), encode=lambda design: deal(self.encode(design)))


def sample_request(request: Request) -> Request:
    """Ask a `sample` for the same predictors. A design has no use for any other role."""
    formula = replace(request.formula, outcome=Mention.of_column(_CASES))
    return Request(formula, _CASES, categorical=request.categorical, missing=request.missing)


def sample(table: Table, weights: Array, survey: Survey | None) -> Table:
    """The rows that have weight, with their cases. Sampling weights have no say in a design."""
    table, weights = table.take(weights > 0), weights[weights > 0]
    if survey and (sampled := survey.weighed(table, None)) is not None:
        weights = weights / sampled
    return replace(table, columns=table.columns | {_CASES: Numbers(weights)})


def design_of(reduce: Reduce, request: Request, is_penalised: IsPenalised) -> Design:
    """Learn from a `sample`, given its `sample_request`, a design that takes any other row too."""
    design = relearn_design(reduce, request, is_penalised)
    return _Lenient(design.predictors, design.effects)


def unencoded(design: Design) -> Design:
    """Stand in for a design, and keep its rows as they are."""
    return _Unencoded(design.predictors, design.effects)


class _Lenient(Design):
    """Held-out rows may bring new levels and gaps, and that is nothing to tell the user."""

    def matrix(self, table: Table, unknown: Unknown = "error") -> Matrix:
        with muted_warnings():
            return super().matrix(table, "ignore")


class _Unencoded(Design):
    def matrix(self, table: Table, unknown: Unknown = "error") -> Matrix:
        return _RawRows(table)


class _RawRows(Dense):
    """A matrix of no columns, which carries the table that its rows come from."""

    def __init__(self, table: Table) -> None:
        super().__init__(np.empty((table.n_rows, 0)))
        self.table = table

    @property
    def n_cells(self) -> int:
        return self.table.n_rows * len(self.table.columns)

    def rows(self, rows: Rows) -> "_RawRows":
        return _RawRows(self.table.take(rows))


def _on_training(
    function: Callable[[Table], Any], split: Split, survey: Survey | None, block: Block
) -> Any:
    assert isinstance(block.X, _RawRows)
    return function(sample(block.X.table, split(block)[0] * block.frequencies, survey))
