"""Tables that are too large for memory, a chunk at a time.

The chunks are spilled as they arrive, so that the passes which find the classes and levels need not
parse them again. They are then encoded, once, into a second spill that the solver passes over.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset, MemoryDataset, Totals
from logitry.data.streaming.budget import Budget
from logitry.data.streaming.slices import join_rows, reduce_slices, slices
from logitry.data.streaming.spill import Spill
from logitry.data.streaming.stored import StoredDataset, footprint, for_storing
from logitry.data.tables.table import Table, as_table

Result = TypeVar("Result")
Encode = Callable[[Table], Block]

_TRIAL_ROWS = 256


class StreamedSource:
    def __init__(self, tables: Iterable[Table], budget: Budget, row_bytes: int = 0) -> None:
        """`row_bytes` is what the work on one row takes, if that is known yet."""
        self._spill, self.budget, self._n_rows = Spill(budget), budget, 0
        self._most_rows = budget.most_rows(row_bytes) if row_bytes else None
        for table in tables:
            self._spill.append(table.starting_at(self._n_rows))
            self._n_rows += table.n_rows

    def reduce(self, function: Callable[[Table], Result]) -> Result:
        return self._spill.reduce(partial(reduce_slices, function, self._most_rows))

    def map(self, function: Callable[[Table], np.ndarray]) -> np.ndarray:
        return join_rows(map(function, self.tables()), self._n_rows)

    def tables(self) -> Iterator[Table]:
        return (piece for table in self._spill for piece in slices(table, self._most_rows))

    def dataset(self, encode: Encode, n_classes: int) -> Dataset:
        return dataset_within(self.budget, self.tables(), encode, n_classes)


def dataset_within(
    budget: Budget, tables: Iterable[Table], encode: Encode, n_classes: int
) -> Dataset:
    """Encode the tables to disk. The blocks come back if they turn out to be small enough."""
    blocks, totals = spill_blocks(budget, tables, encode, n_classes)
    stored = StoredDataset(blocks, totals, budget.sample_cells)
    if budget.holds_fit(blocks.n_bytes, n_classes * stored.totals.n_rows):
        return MemoryDataset(list(blocks), n_classes)
    return stored


def spill_blocks(
    budget: Budget, tables: Iterable[Table], encode: Encode, n_classes: int
) -> tuple[Spill, list[Any]]:
    """Return the blocks that have rows, or else one that has none, and the totals of each."""
    spill, totals, first_row = Spill(budget), [], 0
    pieces = _pieces(tables, encode, n_classes, budget)
    for block in budget.map(encode, pieces, budget.chunk_bytes):
        if len(block):
            spill.append(replace(for_storing(block), first_row=first_row))
            totals.append(Totals.of(block, n_classes))
            first_row += len(block)
    if not totals:
        spill.append(block)
        totals.append(Totals.of(block, n_classes))
    return spill, totals


def as_tables(frames: Iterable[Any], names: list[str], budget: Budget) -> Iterator[Table]:
    """Convert Polars frames that follow one another, joining those that are small."""
    return (as_table(frame, names) for frame in _joined(frames, budget.chunk_bytes // 2))


def lazy_tables(query: Any, names: list[str], budget: Budget) -> Iterator[Table]:
    """Run a Polars query a batch at a time. Its empty head stands in if it gives no rows."""
    yield as_table(query.head(0), names)
    batches = query.select(names).collect_batches(chunk_size=budget.chunk_bytes // len(names) // 8)
    yield from as_tables(batches, names, budget)


def encoded_row_bytes(table: Table, encode: Encode, n_classes: int) -> int:
    """The footprint of a row, found by encoding a few. It is 0 if no row of the table counts."""
    trials = filter(len, map(encode, slices(table, _TRIAL_ROWS)))
    return next((footprint(trial, n_classes) // len(trial) for trial in trials), 0)


def _pieces(
    tables: Iterable[Table], encode: Encode, n_classes: int, budget: Budget
) -> Iterator[Table]:
    """Cut the tables so that they are still small once splines or many classes widen them."""
    row_bytes = 0
    for table in tables:
        row_bytes = row_bytes or encoded_row_bytes(table, encode, n_classes)
        yield from slices(table, budget.most_rows(row_bytes))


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
