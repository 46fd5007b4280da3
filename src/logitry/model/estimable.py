"""Rows about which the training data say nothing, such as those of an empty cell of an interaction.

A redundant term and those that it depends on obey an equation in every training row. A row that
breaks it has a prediction only by the accident of which term was dropped: it is not an
estimable function.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from logitry.data.encoding.schema import Schema
from logitry.data.source import Source
from logitry.data.tables.table import Table
from logitry.errors import CollinearityWarning, warn
from logitry.inference.result import Redundancy
from logitry.matrices import Array, Matrix

# An equation holds if it misses by less than this share of the terms that cancel.
ROUNDING = 1e-9
# A derivative has no slack to fall back on, so its share is wider.
DERIVATIVE_ROUNDING = 1e-6


def undetermined(redundant: Sequence[Redundancy], X: Matrix, is_derivative: bool = False) -> Array:
    """A mask of such rows. Rows that are derivatives lack the intercept, and the data's units."""
    result = np.zeros(X.shape[0], bool)
    if not redundant:
        return result
    from scipy.sparse import csc_array, hstack

    ones = csc_array(np.full((len(result), 1), float(not is_derivative)))
    columns = hstack([ones, X.to_sparse()], format="csc")
    for each in redundant:
        terms = columns[:, [each.term, *each.depends_on]]
        if each.factors is None or each.slack is None:
            # Without its factors, an equation is surely broken only if one term stands alone.
            result |= np.ravel((terms != 0).sum(axis=1)) == 1
            continue
        equation = np.array([-1, *each.factors])
        sizes = abs(terms) @ np.abs(equation)
        allowed = DERIVATIVE_ROUNDING * sizes if is_derivative else ROUNDING * sizes + each.slack
        result |= np.abs(terms @ equation) > allowed
    return result


def warn_of_undetermined(schema: Schema, redundant: Sequence[Redundancy], source: Source) -> None:
    """It takes a pass over the rows."""
    if redundant:
        warn_of_undetermined_count(source.reduce(partial(count_undetermined, schema, redundant)))


def warn_of_undetermined_count(count: int) -> None:
    if count:
        warn(
            f"The training data do not determine the prediction of {count:,} of these rows, "
            "which combine values in a way that no training row did. Those predictions would "
            "change with the order of the terms. Drop the redundant terms, or fit with alpha > 0.",
            CollinearityWarning,
        )


def count_undetermined(schema: Schema, redundant: Sequence[Redundancy], table: Table) -> int:
    X = schema.design.matrix(table.take(schema.complete(table)), "ignore")
    return int(undetermined(redundant, X).sum())
