"""Items that stay on the workers of a Dask cluster, and passes over them.

A pass is one graph: a task beside each item, then a tree of merges whose shape depends only on the
number of items. So the result has the same bits whichever worker holds what, and a lost worker
costs only the time to make its items again.
"""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np

from logitry.datasets.block import Block
from logitry.datasets.dataset import Dataset, Totals, merge_all
from logitry.datasets.resources import ONE_THREAD, Resources
from logitry.datasets.spill import Spill
from logitry.datasets.stored import Chain, StoredDataset, footprint, for_storing
from logitry.errors import InputError, import_extra

Result = TypeVar("Result")

# Each level of the tree costs a round of scheduling, which far outweighs adding up its branches.
BRANCHES = 16
_SAMPLE_CELLS = 1 << 24

_CONNECT_SECONDS = 10
_RESENDS = 3


@dataclass(frozen=True)
class Weighed:
    """A block that tells the scheduler its size, so that tasks come to it and it stays put."""

    block: Block

    def __sizeof__(self) -> int:
        return footprint(self.block, n_classes=1)


@dataclass(frozen=True)
class Refusal:
    """Bad input, as a result. So the first in order is reported, and workers log no tracebacks."""

    message: str


class Job:
    """A function as it is now, ready to run on any worker."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        import cloudpickle

        # As bytes it is opaque to Dask, which would otherwise hash it and search it for keys.
        self._pickled = cloudpickle.dumps((function, np.geterr()))

    def __call__(self, index: int, item: Any) -> Any:
        function, on_overflow = pickle.loads(self._pickled)
        try:
            # Dask runs one task on each of a worker's threads, so BLAS must not start more.
            with ONE_THREAD.claimed(1), np.errstate(**on_overflow):
                return function(item)
        except InputError as error:
            raise InputError(f"In Dask partition {index} (counting from 0): {error}") from error


class Partitions:
    """Each item is a list of futures, and perhaps of whole numbers. Functions get their values."""

    def __init__(self, client: Any, items: list[list[Any]]) -> None:
        self.client, self.items = client, items

    def apply(self, function: Callable[[Any], Result], index: int) -> Result:
        return self._reduce(function, [index])

    def reduce(self, function: Callable[[Any], Result]) -> Result:
        return self._reduce(function, range(len(self.items)))

    def gather(self, function: Callable[[Any], Any]) -> "Partitions":
        """Start merging the function's results into a few items, which stay on the workers."""
        return self._start(
            *_tree(self._tasks("logitry_draw", Job(function), range(len(self.items))))
        )

    def dataset(
        self, encode: Callable[[Any], Block], n_classes: int, resources: Resources
    ) -> Dataset:
        job = Job(partial(_weighed_block, encode))
        graph = self._tasks("logitry_block", job, range(len(self.items)))
        blocks = self._start(graph, list(graph))
        totals = blocks.reduce(partial(_listed_totals, n_classes))
        kept = [index for index, each in enumerate(totals) if each[0]] or [0]
        first_rows = [0, *accumulate(each[0] for each in totals)]
        store = Partitions(self.client, [[*blocks.items[i], first_rows[i]] for i in kept])
        dataset = ClusterDataset.of(store, [totals[i] for i in kept], resources, placed)
        return replace(dataset, sample_cells=_SAMPLE_CELLS)

    def _reduce(self, function: Callable[[Any], Result], indices: Sequence[int]) -> Result:
        result = _merged(self._branches(Job(function), indices))
        if isinstance(result, Refusal):
            raise InputError(result.message)
        return _unpacked(result)

    def _branches(self, job: Job, indices: Sequence[int]) -> list[Any]:
        """Return the results just below the root of the tree."""
        from distributed import KilledWorker

        try:
            # Inside a task, `get` gives up the worker's thread while it waits.
            return self.client.get(*_tree(self._tasks("logitry_pass", job, indices)))
        except KilledWorker as error:
            raise InputError(
                "Several Dask workers died on the same partition, most likely for want of memory. "
                "Use smaller partitions, or give the workers more."
            ) from error
        except CancelledError as error:
            raise LostRows(
                "The Dask cluster lost rows that it cannot make again: they were scattered to a "
                "worker that died, or the scheduler is gone. Load the data again."
            ) from error

    def _tasks(self, prefix: str, job: Job, indices: Sequence[int]) -> dict[Any, Any]:
        name = f"{prefix}-{uuid4().hex}"
        return {(name, i): (partial(_attempt, job, i), self.items[i]) for i in indices}

    def _start(self, graph: dict[Any, Any], keys: list[Any]) -> "Partitions":
        futures = self.client.get(graph, keys, sync=False)
        return Partitions(self.client, [[future] for future in futures])


class ClusterDataset(StoredDataset):
    store: Partitions

    def sample(self, draw: Callable[[Any], list[Block]]) -> Dataset:
        """The sample too stays on the workers."""
        self.passes.count += 1
        drawn = self.store.gather(self.chain.then(draw))
        sample = drawn.dataset(Chain((itemgetter(0), Block.join)), self.n_classes, self.resources)
        # Scheduling is most of each pass over it, so a sample of the sample would gain nothing.
        return replace(sample, sample_cells=0)


class LostRows(InputError):
    """Workers held the only copy of some rows."""


def active_client() -> Any:
    """The client that Dask itself would compute with, or None."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler
    from distributed import Client

    client = getattr(get_scheduler(), "__self__", None)
    return client if isinstance(client, Client) else None


def _tree(graph: dict[Any, Any]) -> tuple[dict[Any, Any], list[Any]]:
    """Add levels of merges above some tasks until few results are left. Return their keys too."""
    level = list(graph)
    while len(level) > BRANCHES:
        name, starts = f"logitry_merge-{uuid4().hex}", range(0, len(level), BRANCHES)
        merges = {(name, i): (_merged, level[i : i + BRANCHES]) for i in starts}
        graph, level = graph | merges, list(merges)
    return graph, level


def _attempt(job: Job, index: int, item: list[Any]) -> Any:
    try:
        return item[0] if isinstance(item[0], Refusal) else job(index, item)
    except InputError as error:
        return Refusal(str(error))


def _merged(results: list[Any]) -> Any:
    refusals = (result for result in results if isinstance(result, Refusal))
    return next(refusals, None) or merge_all(results)


def _unpacked(result: Any) -> Any:
    """An array that no merge has copied still lies in its message, perhaps unaligned."""
    if type(result) is tuple:
        return tuple(map(_unpacked, result))
    return np.require(result, None, ["A", "W"]) if isinstance(result, np.ndarray) else result


def _weighed_block(encode: Callable[[Any], Block], item: Any) -> Weighed:
    return Weighed(for_storing(encode(item)))


def _listed_totals(n_classes: int, item: list[Weighed]) -> list[Any]:
    return [Totals.of(item[0].block, n_classes)]


def placed(item: list[Any]) -> Block:
    """A block learns where it starts only once all those before it have been counted."""
    weighed, first_row = item
    return replace(weighed.block, first_row=first_row)


class SentPartitions(Partitions):
    """Blocks sent from this machine. The scheduler cannot make these again, so we resend them."""

    def __init__(self, client: Any, blocks: Spill) -> None:
        super().__init__(client, [])
        self._blocks = blocks
        self.items = [self._send(index) for index in range(len(blocks))]

    def _reduce(self, function: Callable[[Any], Result], indices: Sequence[int]) -> Result:
        for _ in range(_RESENDS):
            try:
                return super()._reduce(function, indices)
            except LostRows:
                for index, (future, _) in enumerate(self.items):
                    if future.status != "finished":
                        self.items[index] = self._send(index)
        return super()._reduce(function, indices)

    def _send(self, index: int) -> list[Any]:
        """Deal the blocks round the workers. If one dies as it receives, try the next."""
        block = self._blocks[index]
        for turn in range(index, index + 1 + _RESENDS):
            with suppress(OSError):
                workers = sorted(self.client.nthreads())
                chosen = [workers[turn % len(workers)]] if workers else None
                return [*self.client.scatter([Weighed(block)], chosen, hash=False), block.first_row]
        raise InputError(
            "The Dask cluster would not take the rows. Check that its scheduler and workers are "
            "running, and that the workers have the memory."
        )


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Yield a client of the cluster whose scheduler has this address."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r}: {str(error).rstrip('.')}. "
            "Give its address as in tcp://host:8786, and check that it is running."
        ) from error
    with closing(client):
        _require_workers(client, address)
        yield client


def _require_workers(client: Any, address: str) -> None:
    from importlib.metadata import version

    try:
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except TimeoutError as error:
        raise InputError(f"The Dask scheduler at {address} has no workers. Start some.") from error
    wanted, versions = version("logitry"), client.get_versions(packages=["logitry"])
    for name, machine in {address: versions["scheduler"], **versions["workers"]}.items():
        if machine["packages"].get("logitry") != wanted:
            raise InputError(f"Install logitry {wanted} where {name} runs.")
