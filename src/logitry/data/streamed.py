"""Tables that are too large for memory, a chunk at a time.

The chunks are spilled as they arrive, so that the passes which find the classes and levels need not
parse them again. They are then encoded, once, into a second spill that the solver passes over.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from logitry.data.tables.table import Table, as_table
from logitry.datasets import Block, Dataset, Resources, Totals, merge_all
from logitry.datasets.cluster import SentPartitions, placed
from logitry.datasets.spill import Spill
from logitry.datasets.stored import StoredDataset, footprint, for_storing

Result = TypeVar("Result")
Encode = Callable[[Table], Block]

_TRIAL_ROWS = 256


class StreamedSource:
    def __init__(self, tables: Iterable[Table], resources: Resources, row_bytes: int = 0) -> None:
        """`row_bytes` is what the work on one row takes, if that is known yet."""
        self._spill, self.resources, self._n_rows = Spill(resources), resources, 0
        self._most_rows = resources.most_rows(row_bytes) if row_bytes else None
        for table in tables:
            self._spill.append(table.starting_at(self._n_rows))
            self._n_rows += table.n_rows

    def reduce(self, function: Callable[[Table], Result]) -> Result:
        return self._spill.reduce(partial(reduce_slices, function, self._most_rows))

    def map(self, function: Callable[[Table], np.ndarray]) -> np.ndarray:
        return _join_rows(map(function, self.tables()), self._n_rows)

    def tables(self) -> Iterator[Table]:
        return (piece for table in self._spill for piece in slices(table, self._most_rows))

    def dataset(self, encode: Encode, n_classes: int) -> Dataset:
        return dataset_within(self.resources, self.tables(), encode, n_classes)


def dataset_within(
    resources: Resources, tables: Iterable[Table], encode: Encode, n_classes: int
) -> Dataset:
    """Encode the tables to disk. The blocks go on to the cluster, or come back if they fit.

    So a cluster's workers get rows that were read as without one, and need no access to the files.
    """
    blocks, totals = _spill_blocks(resources, tables, encode, n_classes)
    if resources.client:
        return StoredDataset.of(SentPartitions(resources.client, blocks), totals, resources, placed)
    stored = StoredDataset.of(blocks, totals, resources)
    is_small = resources.holds_fit(blocks.n_bytes, n_classes * stored.totals.n_rows)
    return stored.holding(list(blocks)) if is_small else stored


def _spill_blocks(
    resources: Resources, tables: Iterable[Table], encode: Encode, n_classes: int
) -> tuple[Spill, list[Any]]:
    """Return the blocks that have rows, or else one that has none, and the totals of each."""
    spill, totals, first_row = Spill(resources), [], 0
    pieces = _pieces(tables, encode, n_classes, resources)
    for block in resources.map(encode, pieces, resources.chunk_bytes):
        if len(block):
            spill.append(replace(for_storing(block), first_row=first_row))
            totals.append(Totals.of(block, n_classes))
            first_row += len(block)
    if not totals:
        spill.append(block)
        totals.append(Totals.of(block, n_classes))
    return spill, totals


def as_tables(frames: Iterable[Any], names: list[str], resources: Resources) -> Iterator[Table]:
    """Convert Polars frames that follow one another, joining those that are small."""
    return (as_table(frame, names) for frame in _joined(frames, resources.chunk_bytes // 2))


def lazy_tables(query: Any, names: list[str], resources: Resources) -> Iterator[Table]:
    """Run a Polars query a batch at a time. Its empty head stands in if it gives no rows."""
    from logitry.data.tables.lists import cells_per_row

    yield as_table(query.head(0), names)
    n_cells = sum(cells_per_row(query := query.select(names)).values())
    batches = query.collect_batches(chunk_size=max(resources.chunk_bytes // n_cells // 8, 1))
    yield from as_tables(batches, names, resources)


def encoded_row_bytes(table: Table, encode: Encode, n_classes: int) -> int:
    """The footprint of a row, found by encoding a few. It is 0 if no row of the table counts."""
    trials = filter(len, map(encode, slices(table, _TRIAL_ROWS)))
    return next((footprint(trial, n_classes) // len(trial) for trial in trials), 0)


def _pieces(
    tables: Iterable[Table], encode: Encode, n_classes: int, resources: Resources
) -> Iterator[Table]:
    """Cut the tables so that they are still small once splines or many classes widen them."""
    row_bytes = 0
    for table in tables:
        row_bytes = row_bytes or encoded_row_bytes(table, encode, n_classes)
        yield from slices(table, resources.most_rows(row_bytes))


def _joined(frames: Iterable[Any], least_bytes: int) -> Iterator[Any]:
    import polars as pl

    waiting, n_bytes = [], 0
    for frame in frames:
        waiting.append(frame)
        n_bytes += max(frame.estimated_size(), 8 * frame.height * frame.width)
        if n_bytes >= least_bytes:
            yield pl.concat(waiting)
            waiting, n_bytes = [], 0
    if waiting:
        yield pl.concat(waiting)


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
    return _join_rows(map(function, slices(table, most_rows)), table.n_rows)


def _join_rows(parts: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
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
