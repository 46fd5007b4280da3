"""Work on a table a slice at a time, where splines or many classes make its rows much wider."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import TypeVar

import numpy as np

from logitry.data.dataset import merge_all
from logitry.data.tables.table import Table

Result = TypeVar("Result")


def spans(n_rows: int, most_rows: int) -> Iterator[slice]:
    """At least one span, all of about the same length."""
    count = max(-(-n_rows // most_rows), 1)
    return (slice(*ends) for ends in pairwise(n_rows * k // count for k in range(count + 1)))


def slices(table: Table, most_rows: int | None) -> Iterator[Table]:
    if most_rows is None or table.n_rows <= most_rows:
        return iter([table])
    return map(table.take, spans(table.n_rows, most_rows))


def reduce_slices(
    function: Callable[[Table], Result], most_rows: int | None, table: Table
) -> Result:
    return merge_all(map(function, slices(table, most_rows)))


def map_slices(
    function: Callable[[Table], np.ndarray], most_rows: int | None, table: Table
) -> np.ndarray:
    if most_rows is None:
        return function(table)
    return join_rows(map(function, slices(table, most_rows)), table.n_rows)


def join_rows(parts: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    """Concatenate the parts as they come, so that the result is never held twice."""
    filled = 0
    for number, part in enumerate(parts):
        if number == 0:
            result = np.empty((n_rows, *part.shape[1:]), part.dtype)
        # A later part may be the first with a gap, which numeric classes hold only as objects.
        result = result.astype(np.result_type(result, part), copy=False)
        result[filled : filled + len(part)] = part
        filled += len(part)
    return result
