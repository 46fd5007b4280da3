"""Where tables come from. Data in memory is the case of one chunk.

Fitting and predicting only ever hand a source pure functions of one table, so they do not know
how many chunks there are or where they live.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Protocol, TypeVar

import numpy as np

from logitry.data.block import Block
from logitry.data.dataset import Dataset, MemoryDataset
from logitry.data.frames import as_frame, is_frame, names_of
from logitry.data.memory import Budget, given_limit
from logitry.data.sending import SentSource, is_connected
from logitry.data.streaming import StreamedSource, as_tables, dataset_within, lazy_tables
from logitry.data.table import Table, as_table, is_labelled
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
    """With a `budget`, the table is encoded a slice at a time, and not copied whole."""

    table: Table
    budget: Budget | None = None

    def reduce(self, function: Callable[[Table], Result]) -> Result:
        return function(self.table)

    def map(self, function: Callable[[Table], np.ndarray]) -> np.ndarray:
        return function(self.table)

    def tables(self) -> Iterator[Table]:
        yield self.table

    def dataset(self, encode: Callable[[Table], Block], n_classes: int) -> Dataset:
        if self.budget is None:
            return MemoryDataset.of(encode(self.table), n_classes)
        return dataset_within(self.budget, self.tables(), encode, n_classes)


@dataclass(frozen=True)
class _Limited:
    """Located data, with the `memory_limit` that was given among its reading options."""

    data: Any
    memory_limit: int | str | None


def locate(data: Any, read_options: Mapping[str, Any] | None = None) -> Any:
    """Turn paths into `Files` and Arrow data into a frame. Anything else stays as it is."""
    if read_options and "memory_limit" in read_options:
        others = {name: value for name, value in read_options.items() if name != "memory_limit"}
        return _Limited(locate(data, others), read_options["memory_limit"])
    is_paths = _is_path(data) or (
        isinstance(data, list | tuple) and len(data) > 0 and all(map(_is_path, data))
    )
    if not is_paths and not read_options:
        return as_frame(data) if not is_dask(data) and is_frame(data) else data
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
    if isinstance(data, _Limited):
        return column_names(data.data)
    if _is_files(data):
        return list(data.columns)
    if is_dask(data):
        return column_names(data._meta)
    if isinstance(data, Table):
        return None if data.matrix is not None else list(data.columns)
    if is_labelled(data):
        return column_names(locate(data[0]))
    return names_of(data) if is_frame(data) else None


def open_source(
    data: Any,
    kinds: Mapping[str, Any],
    memory_limit: int | str | None = None,
    keep_empty_rows: bool = False,
) -> Source:
    """Open the columns named in `kinds`. A kind says how a file's text is read; None detects it."""
    if isinstance(data, _Limited):
        return open_source(data.data, kinds, data.memory_limit, keep_empty_rows)
    names, limit = list(kinds), given_limit(memory_limit)
    if is_dask(data[0] if is_labelled(data) else data):
        from logitry.data.dask_source import DaskSource

        return DaskSource.of(data, names, limit)
    if _is_files(data):
        if is_connected() or not fits_in_memory(data, limit):
            budget = Budget.of(limit)
            frames = data.chunks(names, kinds, budget.chunk_bytes, keep_empty_rows=keep_empty_rows)
            kind = SentSource if is_connected() else StreamedSource
            return kind(as_tables(frames, names, budget), budget)
        data = data.read(names, kinds, keep_empty_rows=keep_empty_rows)
    elif limit and names and hasattr(data, "collect_batches"):
        return StreamedSource(lazy_tables(data, names, Budget(limit)), Budget(limit))
    table = as_table(data, names)
    is_tight = limit and not Budget(limit).holds(8 * table.n_rows * len(names))
    return MemorySource(table, Budget.of(limit) if is_tight else None)


def fits_in_memory(files: Any, limit: int | str | None = None) -> bool:
    """Whether files may be read whole. Small ones are, without asking how much memory is free."""
    if given_limit(limit) is None and files.size < _SURELY_FITS:
        return True
    return Budget.of(limit).holds(files.size)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "_meta")


def files_of(data: Any) -> Any:
    """The `Files` of located data, or None if it is not in files."""
    data = data.data if isinstance(data, _Limited) else data
    return data if _is_files(data) else None


def file_notices(data: Any) -> list[str]:
    """What a reader has had to say about these files, perhaps before this fit began."""
    return list(files.notices) if (files := files_of(data)) else []


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_files(data: Any) -> bool:
    # Asking by module keeps the readers, and Polars, from loading for those who pass arrays.
    return type(data).__module__.startswith("logitry.data.files")
