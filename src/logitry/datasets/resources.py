"""What a piece of work may use: threads, memory and a cluster."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from math import inf
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar

from logitry.datasets.threads import blas_limit, n_cores, ordered_map
from logitry.errors import InputError

Result = TypeVar("Result")

_SIZE = re.compile(r"\s*(\d+\.?\d*(?:e\d+)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_SMALLEST_LIMIT = 1000
# The work on a chunk may hold this many times its size.
_COPIES = 8

# Where each version of Linux control groups keeps a limit, the use, and the use that is only cache.
_CONTROL_GROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


@dataclass(frozen=True)
class Resources:
    """Data sets and sources carry this value, so no work depends on where it is called from."""

    threads: int = 1
    memory_limit: int | None = None  # In bytes. Without one, everything counts as fitting.
    client: Any = None  # Of the Dask cluster to which files are sent.
    cleanup: ExitStack | None = None  # Frees what is kept on disk, once the work is done.

    @contextmanager
    def claimed(self, threads: int | None = None) -> Iterator["Resources"]:
        """Take this many threads, by default as many as BLAS is allowed, and hold BLAS to one."""
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise InputError(f"threads must be a whole number of at least 1, not {threads!r}.")
        allowed, cores = blas_limit().acquire(), n_cores()
        with ExitStack() as cleanup:
            cleanup.callback(blas_limit().release)
            count = min(threads or allowed or cores, cores)
            yield Resources(count, self.memory_limit, self.client, cleanup)

    def within(self, size: Any) -> "Resources":
        """Set the limit to a size such as "500MB", unless that is None."""
        return self if size is None else replace(self, memory_limit=parse_size(size))

    def limited(self) -> "Resources":
        """Where no limit was set, take half of the free memory."""
        return self if self.memory_limit else replace(self, memory_limit=free_memory() // 2 + 1)

    def holds(self, table_bytes: int) -> bool:
        """Whether a table may be read whole. Parsing and encoding it each make copies."""
        return _COPIES * table_bytes <= self._bytes

    def holds_fit(self, block_bytes: int, n_activations: int) -> bool:
        """Whether encoded rows may stay in memory.

        There a fit also keeps the curvature of every row, and a lasso copies the columns.
        """
        return 4 * block_bytes + 24 * n_activations <= self._bytes

    def most_rows(self, row_bytes: int) -> int:
        """How many rows make a chunk, if the work on each takes so many bytes."""
        return max(self.chunk_bytes // max(row_bytes, 1), 1)

    @property
    def chunk_bytes(self) -> int:
        return min(max(self._bytes // (4 * _COPIES), 1 << 18), 1 << 23)

    @property
    def sample_cells(self) -> int:
        """A third of the limit, for cells of 8 bytes that are held twice as they are joined."""
        return min(max(self._bytes // 48, 1 << 19), 1 << 25)

    def map(
        self, function: Callable[[Any], Result], chunks: Iterable[Any], chunk_bytes: int
    ) -> Iterator[Result]:
        """Work on only as many chunks at once as fit, with their temporary copies."""
        at_once = self._bytes // (_COPIES * max(chunk_bytes, self.chunk_bytes))
        waiting = iter(chunks)
        while batch := list(islice(waiting, max(at_once, 1))):
            yield from ordered_map(function, batch, self.threads)

    @property
    def _bytes(self) -> int:
        return self.memory_limit or sys.maxsize


ONE_THREAD = Resources()


def parse_size(size: Any) -> int:
    """Return the bytes in a number, or in text such as "500MB" or "2 GiB"."""
    count: Any = size if isinstance(size, Real) and not isinstance(size, bool) else 0
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, binary = match.groups()
        power = " kmgt".index((prefix or " ").lower())
        count = float(number) * (1024 if binary else 1000) ** power
    if not _SMALLEST_LIMIT <= count < inf:
        raise InputError(
            f"The memory limit must be a size with its unit, such as '500MB' or '2GiB', or a "
            f"number of bytes from {_SMALLEST_LIMIT:,} up, not {size!r}."
        )
    return int(count)


def free_memory() -> int:
    """The bytes that this process could still take, whatever limits it."""
    import psutil

    return max(min([psutil.virtual_memory().available, *container_room(), *_ulimit_room()]), 0)


def _ulimit_room() -> Iterator[int]:
    """What is left under `ulimit -v` and `ulimit -d`, which batch schedulers set on Linux."""
    import psutil

    if psutil.LINUX:
        used = (process := psutil.Process()).memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken


def container_room(root: Path = Path("/")) -> Iterator[int]:
    """What is left under each limit on this process's control group, and on those above it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controller, name = membership.split(":", 2)
        if controller in _CONTROL_GROUPS:
            mount, limit, use, cache = _CONTROL_GROUPS[controller]
            group = Path(name.lstrip("/"))
            for folder in (root / mount / each for each in (group, *group.parents)):
                # A group may be hidden from inside a container, or have "max" for its limit.
                with suppress(OSError, ValueError):
                    room = int((folder / limit).read_text()) - int((folder / use).read_text())
                    yield room + _statistic(folder, cache)


def _statistic(folder: Path, name: str) -> int:
    words = (folder / "memory.stat").read_text().split()
    return int(words[words.index(name) + 1]) if name in words else 0
