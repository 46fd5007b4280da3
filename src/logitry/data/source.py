"""Where tables come from. Data in memory is the case of one chunk.

Fitting and predicting only ever hand a source pure functions of one table, so they do not know
how many chunks there are or where they live.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from logitry.data.streamed import (
    StreamedSource,
    as_tables,
    dataset_within,
    encoded_row_bytes,
    lazy_tables,
    map_slices,
    reduce_slices,
    slices,
)
from logitry.data.tables.frames import Frame, PolarsQuery
from logitry.data.tables.table import Table, as_table, is_labelled
from logitry.datasets import ONE_THREAD, Block, Dataset, MemoryDataset, Resources
from logitry.errors import InputError, suggestion

Result = TypeVar("Result")

_SURELY_FITS = 1 << 22


class Source(Protocol):
    @property
    def resources(self) -> Resources: ...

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
    """If the work on the whole table would pass a memory limit, it goes a slice at a time."""

    table: Table
    resources: Resources = ONE_THREAD
    row_bytes: int = 0

    def reduce(self, function: Callable[[Table], Result]) -> Result:
        return reduce_slices(function, self._most_rows, self.table)

    def map(self, function: Callable[[Table], np.ndarray]) -> np.ndarray:
        return map_slices(function, self._most_rows, self.table)

    def tables(self) -> Iterator[Table]:
        return slices(self.table, self._most_rows)

    def dataset(self, encode: Callable[[Table], Block], n_classes: int) -> Dataset:
        if self.resources.memory_limit:
            n_rows, row_bytes = self.table.n_rows, encoded_row_bytes(self.table, encode, n_classes)
            if not self.resources.holds_fit(n_rows * row_bytes, n_rows * n_classes):
                return dataset_within(self.resources, self.tables(), encode, n_classes)
        return MemoryDataset.of(encode(self.table), n_classes, self.resources)

    @property
    def _most_rows(self) -> int | None:
        if self.resources.holds(self.table.n_rows * self.row_bytes):
            return None
        return self.resources.most_rows(self.row_bytes)


class Located(NamedTuple):
    data: Any
    resources: Resources = ONE_THREAD


def located(data: Any, read_options: Mapping[str, Any]) -> Located:
    """`locate` data, and find what the work on it may use: `memory_limit` is among the options."""
    options = dict(read_options)
    limit = options.pop("memory_limit", None)
    data = locate(data, options)
    return Located(data, (data.resources if is_files(data) else ONE_THREAD).within(limit))


def locate(data: Any, read_options: Mapping[str, Any] | None = None) -> Any:
    """Turn paths into `Files`, and named columns in memory into a `Frame`. The rest stays.

    Pass the result on in place of the data: an Arrow stream can be read only once.
    """
    is_paths = _is_path(data) or (
        isinstance(data, list | tuple) and len(data) > 0 and all(map(_is_path, data))
    )
    if not is_paths and not read_options:
        if is_labelled(data):
            return (locate(data[0]), *data[1:])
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
        return column_names(data[0])
    frame = Frame.of(data)
    return None if frame is None else list(frame.places)


def open_source(
    data: Any,
    kinds: Mapping[str, Any],
    resources: Resources = ONE_THREAD,
    keep_empty_rows: bool = False,
    row_bytes: int = 0,
) -> Source:
    """Open the columns named in `kinds`. A kind says how a file's text is read; None detects it.

    `row_bytes` is what the work on one row will take, which keeps the chunks within the limit.
    """
    names = list(kinds)
    if is_dask(data[0] if is_labelled(data) else data):
        from logitry.data.dask_source import DaskSource

        return DaskSource.of(data, names, resources, row_bytes)
    if is_files(data):
        if resources.client or not fits_in_memory(data, resources):
            resources = resources.limited()
            frames = data.chunks(
                names, kinds, resources.chunk_bytes, keep_empty_rows=keep_empty_rows
            )
            return StreamedSource(as_tables(frames, names, resources), resources, row_bytes)
        resources = _for_files(data, resources)
        data = data.read(names, kinds, keep_empty_rows=keep_empty_rows)
    elif resources.memory_limit and names and isinstance(data, PolarsQuery):
        return StreamedSource(lazy_tables(data.data, names, resources), resources, row_bytes)
    return MemorySource(as_table(data, names, resources.threads), resources, row_bytes)


def fits_in_memory(files: Any, resources: Resources) -> bool:
    """Whether files may be read whole."""
    return _for_files(files, resources).holds(files.size)


def _for_files(files: Any, resources: Resources) -> Resources:
    """Small files are spared the question of how much memory is free."""
    return resources if files.size < _SURELY_FITS else resources.limited()


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "_meta")


def is_files(data: Any) -> bool:
    # Asking by module keeps the readers, and Polars, from loading for those who pass arrays.
    return type(data).__module__.startswith("logitry.data.files")


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)
