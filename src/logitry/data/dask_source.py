"""Dask frames and arrays as a source of tables, one for each partition.

Predictions only extend the user's graph. Anything that passes over the rows computes them once
first: with a `Client` they then stay on its workers, and without one they are streamed from disk.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from logitry.caching import cached_property
from logitry.data.alignment import (
    aligned,
    partitions_of,
    shuffles_behind,
    sizes_of,
    with_known_columns,
)
from logitry.data.streamed import Encode, StreamedSource, map_slices
from logitry.data.tables.frames import names_of
from logitry.data.tables.table import Table, as_table, require
from logitry.datasets import ONE_THREAD, Dataset, Resources, merge_all
from logitry.datasets.cluster import Job, Partitions, active_client
from logitry.datasets.spill import Spill
from logitry.datasets.stored import Chain
from logitry.errors import DataWarning, InputError, warn

Result = TypeVar("Result")


@dataclass(frozen=True)
class DaskSource:
    members: tuple[Any, ...]  # X, then any labels and weights.
    convert: Callable[[Sequence[Any]], Table]  # From one partition of each member.
    resources: Resources = ONE_THREAD
    row_bytes: int = 0  # What the work on one row takes.

    @classmethod
    def of(
        cls, data: Any, names: list[str], resources: Resources, row_bytes: int = 0
    ) -> "DaskSource":
        """Take a collection, or a tuple (X, y) or (X, y, weights) that begins with one."""
        X, *others = data if isinstance(data, tuple) else (data,)
        if X.ndim != 2:
            raise InputError(f"Rows must have two dimensions, and this Dask data has {X.ndim}.")
        if hasattr(X, "columns"):
            keys = dict(zip(names_of(X._meta), X.columns, strict=True))
            require(names, keys)
            X = X[[keys[name] for name in names]] if names else X
        members = (X, *(other for other in others if other is not None))
        return cls(members, partial(_as_table, names), resources, row_bytes)

    def reduce(self, function: Callable[[Table], Result]) -> Result:
        return self._computed.reduce(self._on_table(function))

    def map(self, function: Callable[[Table], np.ndarray]) -> da.Array:
        most_rows = (
            self.resources.most_rows(self.row_bytes) if self.resources.memory_limit else None
        )
        in_slices = partial(map_slices, function, most_rows)
        X, on_chunk = self.members[0], Chain((_listed, self.convert, in_slices))
        return map_chunks(on_chunk, X, empty=on_chunk(_without_rows(X)))

    def tables(self) -> Iterator[Table]:
        if isinstance(self._computed, StreamedSource):
            return self._computed.tables()
        return map(partial(self._computed.apply, self._unpack), range(len(self._computed.items)))

    def dataset(self, encode: Encode, n_classes: int) -> Dataset:
        if isinstance(self._computed, StreamedSource):
            return self._computed.dataset(encode, n_classes)
        return self._computed.dataset(self._on_table(encode), n_classes, self.resources)

    def _on_table(self, function: Callable[[Table], Result]) -> Callable[[Any], Result]:
        """Workers keep the user's own partitions, which they may well hold already."""
        is_converted = isinstance(self._computed, StreamedSource)
        return function if is_converted else self._unpack.then(function)

    @property
    def _unpack(self) -> Chain:
        return Chain((partial(_placed, self.convert),))

    @cached_property
    def _computed(self) -> Partitions | StreamedSource:
        rows, client = aligned(self.members), active_client()
        if client is None:
            return self._streamed(rows)
        if self.resources.memory_limit:
            raise InputError(
                "memory_limit does not apply on a Dask cluster, whose workers each have their own. "
                "Set it where the workers are started."
            )
        futures = client.compute(rows, optimize_graph=False)
        sizes = sizes_of(self.members[0], rows)
        if np.isnan(sizes).any():
            sizes = Partitions(client, [[future] for future in futures]).reduce(_listed_size)
        items = zip(futures, accumulate([0, *sizes[:-1]]), strict=True)
        return Partitions(client, list(map(list, items)))

    def _streamed(self, rows: list[Any]) -> StreamedSource:
        """One run of the graph, so that work which partitions share is done once."""
        resources = self.resources.limited()
        spill, convert = Spill(resources), Job(self.convert)
        keep = dask.delayed(spill.append, name=f"logitry_spill-{uuid4().hex}")
        places = dask.compute(*map(keep, rows), scheduler="threads", optimize_graph=False)
        tables = (convert(i, spill[at]) for i, at in enumerate(places))
        return StreamedSource(tables, resources, self.row_bytes)


def map_chunks(function: Callable[[Any], np.ndarray], X: Any, empty: np.ndarray) -> da.Array:
    """Apply a function lazily to each partition that has rows. `empty` is its result for none."""
    job, name = Job(partial(_like, empty, function)), f"logitry_predict-{uuid4().hex}"
    [parts], zeros = partitions_of(X), (0,) * (empty.ndim - 1)
    if shuffles_behind(parts):
        warn(
            "These rows come from a Dask shuffle, sort or merge, which may order them differently "
            "each time it runs. To match predictions with their rows, persist() the rows first.",
            DataWarning,
        )
    layer: Any = {(name, i, *zeros): (partial(job, i), part.key) for i, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=parts)
    chunks = (sizes_of(X, parts), *((size,) for size in empty.shape[1:]))
    return da.Array(graph, name, chunks, meta=empty)


def sum_chunks(function: Callable[[Sequence[Any]], Result], members: tuple[Any, ...]) -> Result:
    """Add up a function of one partition of each member, and keep none of the partitions."""
    task = dask.delayed(Job(function), name=f"logitry_sum-{uuid4().hex}")
    tasks = [task(i, parts) for i, parts in enumerate(aligned(members))]
    return merge_all(dask.compute(*tasks, optimize_graph=False))


def _like(empty: np.ndarray, function: Callable[[Any], np.ndarray], chunk: Any) -> np.ndarray:
    """Every chunk must have one type, so a gap among numeric classes is masked, and not None."""
    result = function(chunk) if chunk.shape[0] else empty
    if result.dtype != object or empty.dtype == object:
        return result
    gaps = np.equal(result, np.array(None))
    return np.ma.masked_array(np.where(gaps, 0, result).astype(empty.dtype), gaps)


def _without_rows(X: Any) -> Any:
    if not isinstance(X, da.Array):
        return X._meta
    return np.empty((0, *with_known_columns(X).shape[1:]), X.dtype)


def _listed(chunk: Any) -> list[Any]:
    return [chunk]


def _listed_size(item: list[Any]) -> Any:
    return [item[0][0].shape[0]]


def _placed(convert: Callable[[Sequence[Any]], Table], item: list[Any]) -> Table:
    parts, rows_before = item
    return replace(convert(parts), rows_before=rows_before)


def _as_table(names: list[str], parts: Sequence[Any]) -> Table:
    return as_table(tuple(parts) if parts[1:] else parts[0], names)
