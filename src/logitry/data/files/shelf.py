"""Hold blocks of rows until their types are known."""

from collections import deque
from collections.abc import Iterator

import polars as pl

from logitry.data.files.reader import Reader
from logitry.datasets import ONE_THREAD
from logitry.datasets.spill import Spill


class Shelf:
    """Blocks in memory up to `room` bytes, or without limit if that is None, and then on disk."""

    def __init__(self, room: int | None) -> None:
        self._room = room
        self._blocks: deque[tuple[pl.DataFrame | int, Reader]] = deque()
        self._spill: Spill | None = None

    def __len__(self) -> int:
        return len(self._blocks)

    def put(self, frame: pl.DataFrame, reader: Reader) -> None:
        if self._room is not None:
            self._room -= int(frame.estimated_size())
            if self._room < 0 and self._spill is None:
                self._spill = Spill(ONE_THREAD)
        self._blocks.append((frame if self._spill is None else self._spill.append(frame), reader))

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Reader]]:
        """Each block once. It is let go as it is taken."""
        while self._blocks:
            block, reader = self._blocks.popleft()
            if isinstance(block, int):
                assert self._spill is not None
                yield self._spill[block], reader
            else:
                yield block, reader

    def close(self) -> None:
        self._blocks.clear()
        if self._spill is not None:
            self._spill.close()
