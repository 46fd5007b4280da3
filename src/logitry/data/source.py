"""Where tables come from. Data in memory is the case of one chunk.

Fitting and predicting only ever hand a source pure functions of one table, so they do not know
how many chunks there are or where they live.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, Protocol, TypeVar

import numpy as np

from logitry.data.block import Block
from logitry.data.cluster.sending import SentSource, is_connected
from logitry.data.dataset import Dataset, MemoryDataset
from logitry.data.streaming.budget import Budget, given_limit, limit_memory
from logitry.data.streaming.slices import map_slices, reduce_slices, slices
from logitry.data.streaming.streamed import (
    StreamedSource,
    as_tables,
    dataset_within,
    encoded_row_bytes,
    lazy_tables,
)
from logitry.data.tables.frames import Frame, PolarsQuery
from logitry.data.tables.table import Table, as_table, is_labelled
from logitry.errors import InputError, suggestion

Result = TypeVar("Result")

_SURELY_FITS = 1 << 22


class Source(Protocol):
    @property
    def budget(self) -> Budget | None:
        """The memory limit that this source works within, if it has to heed one."""

    def reduce(self, function: Callable[[Table], Result]) -> Result:
        """Apply a function to every chunk and add up the results, in order."""

    def map(self, function: Callable[[Table], np.ndarray]) -> Any:
        """Apply a function that gives one entry per row, and join the results."""

    def tables(self) -> Iterator[Table]:
        """The chunks, one at a time."""

    def dataset(self, encode: Callable[[Table], Block], n_classes: int) -> Dataset:
        """Encode every chunk, for a solver to pass over many times."""


@dataclass(frozen=True)
class MemorySource:
    """With a `budget` that the work on the whole table would exceed, it goes a slice at a time."""

    table: Table
    budget: Budget | None = None
    row_bytes: int = 0

    def reduce(self, function: Callable[[Table], Result]) -> Result:
        return reduce_slices(function, self._most_rows, self.table)

    def map(self, function: Callable[[Table], np.ndarray]) -> np.ndarray:
        return map_slices(function, self._most_rows, self.table)

    def tables(self) -> Iterator[Table]:
        return slices(self.table, self._most_rows)

    def dataset(self, encode: Callable[[Table], Block], n_classes: int) -> Dataset:
        if self.budget is not None:
            n_rows, row_bytes = self.table.n_rows, encoded_row_bytes(self.table, encode, n_classes)
            if not self.budget.holds_fit(n_rows * row_bytes, n_rows * n_classes):
                return dataset_within(self.budget, self.tables(), encode, n_classes)
        return MemoryDataset.of(encode(self.table), n_classes)

    @property
    def _most_rows(self) -> int | None:
        if self.budget is None or self.budget.holds(self.table.n_rows * self.row_bytes):
            return None
        return self.budget.most_rows(self.row_bytes)


@contextmanager
def located(data: Any, read_options: Mapping[str, Any]) -> Iterator[Any]:
    """`locate` data for one piece of work, within the `memory_limit` among the options."""
    options = dict(read_options)
    with limit_memory(options.pop("memory_limit", None)):
        yield locate(data, options)


def locate(data: Any, read_options: Mapping[str, Any] | None = None) -> Any:
    """Turn paths into `Files`, and named columns in memory into a `Frame`. The rest stays."""
    is_paths = _is_path(data) or (
        isinstance(data, list | tuple) and len(data) > 0 and all(map(_is_path, data))
    )
    if not is_paths and not read_options:
        return data if is_dask(data) else Frame.of(data) or data
    from logitry.data.files import Files, ReadOptions

    known = [option.name for option in fields(ReadOptions)]
    for name in read_options or ():
        if name not in known:
            raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
        if not is_paths:
            raise InputError(f"{name}= says how to read a file, but the data is not a path.")
    return Files(data, ReadOptions(**(read_options or {})))


def column_names(data: Any) -> list[str] | None:
    """The names of the columns of located data, or None if it is an array."""
    if is_files(data):
        return list(data.columns)
    if is_dask(data):
        return column_names(data._meta)
    if isinstance(data, Table):
        return None if data.matrix is not None else list(data.columns)
    if is_labelled(data):
        return column_names(locate(data[0]))
    frame = Frame.of(data)
    return None if frame is None else list(frame.places)


def open_source(
    data: Any, kinds: Mapping[str, Any], keep_empty_rows: bool = False, row_bytes: int = 0
) -> Source:
    """Open the columns named in `kinds`. A kind says how a file's text is read; None detects it.

    `row_bytes` is what the work on one row will take, which keeps the chunks within the limit.
    """
    names, limit = list(kinds), given_limit()
    if is_dask(data[0] if is_labelled(data) else data):
        from logitry.data.cluster.dask_source import DaskSource

        return DaskSource.of(data, names, limit, row_bytes)
    budget = Budget(limit) if limit else None
    if is_files(data):
        if is_connected() or not fits_in_memory(data):
            budget = Budget.of()
            frames = data.chunks(names, kinds, budget.chunk_bytes, keep_empty_rows=keep_empty_rows)
            kind = SentSource if is_connected() else StreamedSource
            return kind(as_tables(frames, names, budget), budget, row_bytes)
        budget = _budget_for(data)
        data = data.read(names, kinds, keep_empty_rows=keep_empty_rows)
    elif budget and names and isinstance(data, PolarsQuery):
        return StreamedSource(lazy_tables(data.data, names, budget), budget, row_bytes)
    return MemorySource(as_table(data, names), budget, row_bytes)


def fits_in_memory(files: Any) -> bool:
    """Whether files may be read whole."""
    budget = _budget_for(files)
    return budget is None or budget.holds(files.size)


def _budget_for(files: Any) -> Budget | None:
    """Small files are spared the question of how much memory is free."""
    return None if given_limit() is None and files.size < _SURELY_FITS else Budget.of()


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "_meta")


def is_files(data: Any) -> bool:
    # Asking by module keeps the readers, and Polars, from loading for those who pass arrays.
    return type(data).__module__.startswith("logitry.data.files")


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)
