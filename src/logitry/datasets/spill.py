"""A list of chunks on disk, for data that is parsed once and read many times.

The file has no name. The system frees it when it is closed or the process ends, so no error and no
signal can leave it behind. It is read with plain reads, because the pages of a mapped file would
count as this process's memory.
"""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from logitry.datasets.dataset import merge_all
from logitry.datasets.resources import Resources
from logitry.errors import InputError

Result = TypeVar("Result")


class Spill:
    """Objects that are each read back as a fresh copy, as many at once as memory allows."""

    def __init__(self, resources: Resources) -> None:
        self.n_bytes = 0
        self._resources = resources
        self._records: list[tuple[int, list[int]]] = []  # Where each starts; its pieces' sizes.
        self._lock = threading.Lock()
        self._folder = cache_folder()
        with self._reporting_errors():
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)
        if resources.cleanup:  # A traceback that is kept could otherwise keep the file too.
            resources.cleanup.callback(self.close)

    @classmethod
    def of(cls, items: Iterable[Any], resources: Resources) -> "Spill":
        spill = cls(resources)
        for item in items:
            spill.append(item)
        return spill

    def append(self, item: Any) -> int:
        """Write an item and return its index. Arrays go straight from memory to the file."""
        arrays: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(item, protocol=5, buffer_callback=arrays.append)
        pieces = [memoryview(outline), *(array.raw() for array in arrays)]
        with self._lock, self._reporting_errors():
            self._file.seek(self.n_bytes)
            for piece in pieces:
                while piece:
                    piece = piece[self._file.write(piece) :]
            self._records.append((self.n_bytes, list(map(len, pieces))))
            self.n_bytes = self._file.tell()
            return len(self._records) - 1

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Any:
        start, sizes = self._records[index]
        # Each array gets memory of its own, so that keeping a small one does not keep them all.
        pieces = [np.empty(size, np.uint8).data for size in sizes]
        with self._lock, self._reporting_errors():
            self._file.seek(start)
            for piece in pieces:
                while piece:
                    piece = piece[self._read_into(piece) :]
        return pickle.loads(pieces[0], buffers=pieces[1:])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def apply(self, function: Callable[[Any], Result], index: int) -> Result:
        return function(self[index])

    def map(self, function: Callable[[Any], Result]) -> Iterator[Result]:
        largest = max(sum(sizes) for _, sizes in self._records)
        return self._resources.map(partial(self.apply, function), range(len(self)), largest)

    def reduce(self, function: Callable[[Any], Result]) -> Result:
        return merge_all(self.map(function))

    def _read_into(self, piece: memoryview) -> int:
        if not (count := self._file.readinto(piece)):
            raise OSError("the file ends too soon")
        return count

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot keep the parsed rows in {self._folder}, after {self.n_bytes / 1e6:,.0f} "
                f"MB: {error.strerror or error}. Free some space, or set TMPDIR to a folder that "
                "has it."
            ) from error


def cache_folder() -> str:
    """The temporary folder, unless the user chose none and the system keeps /tmp in memory."""
    folder, on_disk = tempfile.gettempdir(), "/var/tmp"
    if folder == "/tmp" and "TMPDIR" not in os.environ and os.access(on_disk, os.W_OK):
        mounts = Path("/proc/mounts")
        if mounts.exists() and b" /tmp tmpfs " in mounts.read_bytes():
            return on_disk
    return folder
