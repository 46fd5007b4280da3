"""How much memory a fit may use, and how that limit is shared out."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

from logitry.data.threads import ordered_map
from logitry.errors import InputError

Result = TypeVar("Result")

_SIZE = re.compile(r"\s*(\d+\.?\d*(?:e\d+)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_SMALLEST_LIMIT = 1000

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

_limit: ContextVar[int | None] = ContextVar("memory_limit", default=None)


@dataclass(frozen=True)
class Budget:
    """A limit in bytes, and the sizes that follow from it."""

    limit: int

    @classmethod
    def of(cls) -> "Budget":
        """The limit of `limit_memory`, or else half of the free memory."""
        return cls(given_limit() or free_memory() // 2)

    def holds(self, table_bytes: int) -> bool:
        """Whether a table may be read whole. Parsing and encoding it each make copies."""
        return 8 * table_bytes <= self.limit

    def holds_fit(self, block_bytes: int, n_activations: int) -> bool:
        """Whether encoded rows may stay in memory.

        There a fit also keeps the curvature of every row, and a lasso copies the columns.
        """
        return 4 * block_bytes + 24 * n_activations <= self.limit

    def most_rows(self, row_bytes: int) -> int:
        """How many rows make a chunk, if the work on each takes so many bytes."""
        return max(self.chunk_bytes // max(row_bytes, 1), 1)

    @property
    def chunk_bytes(self) -> int:
        return min(max(self.limit // 32, 1 << 18), 1 << 23)

    def map(
        self, function: Callable[[Any], Result], chunks: Iterable[Any], chunk_bytes: int
    ) -> Iterator[Result]:
        """Work on only as many chunks at once as fit, with their temporary copies."""
        at_once, waiting = self.limit // (8 * max(chunk_bytes, self.chunk_bytes)), iter(chunks)
        while batch := list(islice(waiting, max(at_once, 1))):
            yield from ordered_map(function, batch)

    @property
    def sample_cells(self) -> int:
        """A third of the limit, for cells of 8 bytes that are held twice as they are joined."""
        return min(max(self.limit // 48, 1 << 19), 1 << 25)


def parse_size(size: Any) -> int:
    """Return the bytes in a number, or in text such as "500MB" or "2 GiB"."""
    count = size if isinstance(size, Real) and not isinstance(size, bool) else 0
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, binary = match.groups()
        power = " kmgt".index((prefix or " ").lower())
        count = float(number) * (1024 if binary else 1000) ** power
    if not _SMALLEST_LIMIT <= float(count) < float("inf"):
        raise InputError(
            f"The memory limit must be a size with its unit, such as '500MB' or '2GiB', or a "
            f"number of bytes from {_SMALLEST_LIMIT:,} up, not {size!r}."
        )
    return int(float(count))


def given_limit() -> int | None:
    """The limit that the user set, if any."""
    return _limit.get()


@contextmanager
def limit_memory(limit: Any) -> Iterator[None]:
    """Set the limit for all the data that is opened inside, unless it is None."""
    token = _limit.set(given_limit() if limit is None else parse_size(limit))
    try:
        yield
    finally:
        _limit.reset(token)


def free_memory() -> int:
    """The bytes that this process could still take, in a container or not."""
    import psutil

    return max(min([psutil.virtual_memory().available, *container_room()]), 0)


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
