"""X, its labels and its weights, cut alike and in one graph, so that each row keeps its label.

Dask optimises each collection on its own. After a shuffle, sort or merge, X and y would then each
run a shuffle of their own, and a shuffle's order of rows differs from run to run.
"""

from collections.abc import Sequence
from math import isnan, nan
from typing import Any

import dask
import dask.array as da
import numpy as np

from logitry.errors import DataWarning, InputError, warn

# How the tasks are named of those shuffles that keep rows in their order of arrival.
_SHUFFLES = ("diskshuffle-", "shuffle-barrier-")


def aligned(members: Sequence[Any]) -> list[Any]:
    """For each partition of X, the first member, a delayed tuple of those rows of every member.

    It is one task, so a worker that dies loses all of it, and none is made again in another order.
    """
    parts = partitions_of(*members)
    columns = (own for own, member in zip(parts, members, strict=True) if not np.isscalar(member))
    if len(set(map(shuffles_behind, columns))) > 1:
        warn(
            "X and its labels or weights were not computed from the same Dask shuffle, sort or "
            "merge, so their rows may be in different orders. Pass them as columns of one Dask "
            "frame, or persist() that frame before turning it into arrays.",
            DataWarning,
        )
    sizes = list(map(sizes_of, members, parts))
    recut = {i for i, own in enumerate(sizes) if not _may_be_equal(own, sizes[0])}
    # A frame that was repartitioned to join the first has as many parts, but cut elsewhere.
    counts = {i: frame.npartitions for i, frame in _frames(members).items()}
    recut |= {i for i in counts if counts[i] != counts[min(counts)]}
    if recut:
        # Rows are counted only if there is no other way, since it takes a run of the graph.
        wanted, *counted = dask.compute(*(_counts(sizes[i], parts[i]) for i in (0, *recut)))
        for i, own in zip(recut, counted, strict=True):
            column = _as_array(members[i], parts[i], own, sum(wanted))
            parts[i] = _runs(column.rechunk({0: tuple(wanted)}))
    return [dask.delayed(_bundle)(*each) for each in zip(*parts, strict=True)]


def partitions_of(*members: Any) -> list[list[Any]]:
    """Each member's runs of whole rows, or none for a member that is in memory."""
    parts = [_runs(member) if isinstance(member, da.Array) else [] for member in members]
    if frames := _frames(members):
        for i, own in zip(frames, _in_one_graph(*frames.values()), strict=True):
            parts[i] = own
    return parts


def sizes_of(member: Any, parts: list[Any]) -> tuple[Any, ...]:
    """The number of rows in each part, or NaN where Dask does not know it."""
    # A frame's `npartitions` will not do, since simplifying it can change their number.
    return member.chunks[0] if isinstance(member, da.Array) else (nan,) * len(parts)


def shuffles_behind(parts: list[Any]) -> frozenset[Any]:
    """The names of the shuffles in the graph of some partitions."""
    names = (key[0] if isinstance(key, tuple) else key for key in (parts[0].dask if parts else ()))
    return frozenset(name for name in names if str(name).startswith(_SHUFFLES))


def with_known_columns(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if isnan(sum(array.shape[1:])) else array


def _frames(members: Sequence[Any]) -> dict[int, Any]:
    return {i: member for i, member in enumerate(members) if hasattr(member, "map_partitions")}


def _in_one_graph(first: Any, *others: Any) -> list[list[Any]]:
    """Frames that one task takes are simplified together, and still read only the columns used.

    Optimising them in full would also join small files, by a rule that differs from frame to frame.
    """
    if not others:
        return [first.simplify().to_delayed(optimize_graph=False)]
    count = first.npartitions
    alike = (o if o.npartitions == count else o.repartition(npartitions=count) for o in others)
    [bundles] = _in_one_graph(
        first.map_partitions(
            _bundle, *alike, meta=(None, object), enforce_metadata=False, align_dataframes=False
        )
    )
    return [[bundle[i] for bundle in bundles] for i in range(1 + len(others))]


def _bundle(*parts: Any) -> tuple[Any, ...]:
    return parts


def _runs(array: da.Array) -> list[Any]:
    whole_rows = with_known_columns(array).rechunk(dict.fromkeys(range(1, array.ndim), -1))
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def _may_be_equal(sizes: Sequence[Any], others: Sequence[Any]) -> bool:
    """Unknown sizes are taken on trust here. Each partition checks them when it is read."""
    pairs = zip(sizes, others, strict=True)
    return len(sizes) == len(others) and all(a == b or isnan(a + b) for a, b in pairs)


def _counts(sizes: Sequence[Any], parts: list[Any]) -> Sequence[Any]:
    return [part.shape[0] for part in parts] if isnan(sum(sizes)) else sizes


def _as_array(member: Any, parts: list[Any], sizes: Sequence[int], n_rows: int) -> da.Array:
    if parts:
        columns, convert = member._meta.shape[1:], dask.delayed(np.asarray)
        runs = zip(map(convert, parts), sizes, strict=True)
        array = da.concatenate([da.from_delayed(run, (n, *columns), object) for run, n in runs])
    else:
        values = np.full(n_rows, member) if np.ndim(member) == 0 else np.asarray(member)
        array = da.from_array(values, chunks=-1, name=False)
    if len(array) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but its labels or weights have {len(array):,}.")
    return array
