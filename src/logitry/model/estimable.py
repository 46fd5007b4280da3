"""Rows about which the training data say nothing, such as those of an empty cell of an interaction.

A redundant term and those that it depends on obey an equation in every training row. A row that
breaks it has a prediction only by the accident of which term was dropped: it is not an
estimable function. A model keeps the terms of each equation, but not its factors. So it can tell
that a row breaks one only when exactly one of those terms is not zero there.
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


def undetermined(redundant: Sequence[Redundancy], X: Matrix, intercept: bool = True) -> Array:
    """A mask of such rows. Rows that are derivatives have no `intercept`."""
    result = np.zeros(X.shape[0], bool)
    if not redundant:
        return result
    present = (X.to_sparse() != 0).tocsc()
    for each in redundant:
        terms = np.array([each.term, *each.depends_on])
        counts = np.bincount(present[:, terms[terms > 0] - 1].indices, minlength=len(result))
        result |= counts + (intercept and 0 in terms) == 1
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
