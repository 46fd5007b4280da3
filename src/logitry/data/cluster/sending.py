"""Files on this machine, fitted on a Dask cluster.

They are parsed and encoded here, so they are read exactly as without a cluster, and the workers
need no access to them. Each block is then sent once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from logitry.data.cluster.partitions import LostRows, Partitions, Weighed, placed
from logitry.data.dataset import Dataset
from logitry.data.streaming.spill import Spill
from logitry.data.streaming.stored import Chain, StoredDataset
from logitry.data.streaming.streamed import Encode, StreamedSource, spill_blocks
from logitry.errors import InputError, import_extra

Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_RESENDS = 3

_connected: ContextVar[Any] = ContextVar("client", default=None)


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
        block, workers = self._blocks[index], sorted(self.client.nthreads())
        chosen = [workers[index % len(workers)]] if workers else None
        return [*self.client.scatter([Weighed(block)], chosen, hash=False), block.first_row]


class SentSource(StreamedSource):
    """Files that are parsed and encoded on this machine, and fitted on the connected cluster."""

    def dataset(self, encode: Encode, n_classes: int) -> Dataset:
        blocks, totals = spill_blocks(self.budget, self.tables(), encode, n_classes)
        sent = SentPartitions(_connected.get(), blocks)
        return StoredDataset(sent, totals, self.budget.sample_cells, Chain((placed,)))


def is_connected() -> bool:
    return _connected.get() is not None


@contextmanager
def connect(address: str | None) -> Iterator[None]:
    """Fit files on the cluster whose scheduler has this address, unless it is None."""
    if address is None:
        yield
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r}: {str(error).rstrip('.')}. "
            "Give its address as in tcp://host:8786, and check that it is running."
        ) from error
    token = _connected.set(client)
    try:
        _require_workers(client, address)
        yield
    finally:
        _connected.reset(token)
        client.close()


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
