"""Rows about which the training data say nothing, such as those of an empty cell of an interaction.

A redundant term and those that it depends on obey an equation in every training row. A row that
breaks it has a prediction only by the accident of which term was dropped: it is not an
estimable function.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from logitry.data.encoding.predictors import Unknown
from logitry.data.encoding.schema import Schema
from logitry.data.tables.table import Table
from logitry.errors import CollinearityWarning, warn
from logitry.fitted.unseen import count_ignored, warn_of_ignored
from logitry.inference import Redundancy
from logitry.matrices import Array, Matrix

# An equation holds if it misses by less than this share of the terms that cancel.
ROUNDING = 1e-9
# A derivative or a contrast has no slack to fall back on, so its share is wider.
DERIVATIVE_ROUNDING = 1e-6


def undetermined(redundant: Sequence[Redundancy], X: Matrix, is_derivative: bool = False) -> Array:
    """A mask of such rows. Rows that are derivatives lack the intercept, and the data's units."""
    if not redundant:
        return np.zeros(X.shape[0], bool)
    ones = scipy.sparse.csc_array(np.full((X.shape[0], 1), float(not is_derivative)))
    columns = scipy.sparse.hstack([ones, X.to_sparse()], format="csc")
    return _breaking(redundant, columns, has_units=not is_derivative)


def inestimable(redundant: Sequence[Redundancy], weights: Array) -> Array:
    """A mask of the sums of coefficients that are not estimable, for weights (m, 1 + p, width)."""
    if not redundant:
        return np.zeros(len(weights), bool)
    by_class = map(scipy.sparse.csc_array, weights.transpose(2, 0, 1))
    return np.any([_breaking(redundant, each, has_units=False) for each in by_class], axis=0)


def _breaking(redundant: Sequence[Redundancy], columns: Any, has_units: bool) -> Array:
    result = np.zeros(columns.shape[0], bool)
    for each in redundant:
        terms = columns[:, [each.term, *each.depends_on]]
        if each.factors is None or each.slack is None:
            # Without its factors, an equation is surely broken only if one term stands alone.
            result |= np.ravel((terms != 0).sum(axis=1)) == 1
            continue
        equation = np.array([-1, *each.factors])
        sizes = abs(terms) @ np.abs(equation)
        allowed = ROUNDING * sizes + each.slack if has_units else DERIVATIVE_ROUNDING * sizes
        result |= np.abs(terms @ equation) > allowed
    return result


@dataclass(frozen=True)
class Caveats:
    """Counts of what is amiss in the predictions of some rows. They add up over chunks."""

    n_undetermined: int = 0
    ignored: Counter[str] = field(default_factory=Counter)  # Unseen cells, by factor.

    @classmethod
    def of(
        cls, schema: Schema, redundant: Sequence[Redundancy], unknown: Unknown, table: Table
    ) -> "Caveats":
        count = 0
        if redundant and schema.within is None:  # There, the equations hold only within sets.
            X = schema.design.matrix(table.take(schema.complete(table)), "ignore")
            count = int(undetermined(redundant, X).sum())
        return cls(count, count_ignored(schema, table) if unknown == "ignore" else Counter())

    def __add__(self, other: "Caveats") -> "Caveats":
        return Caveats(self.n_undetermined + other.n_undetermined, self.ignored + other.ignored)

    def warn(self, schema: Schema) -> None:
        if count := self.n_undetermined:
            warn(
                f"The training data do not determine the prediction of {count:,} of these rows, "
                "which combine values in a way that no training row did. Those predictions would "
                "change with the order of the terms. Drop the redundant terms, or fit with "
                "alpha > 0.",
                CollinearityWarning,
            )
        warn_of_ignored(schema, self.ignored)
