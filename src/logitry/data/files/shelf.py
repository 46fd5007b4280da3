"""Hold blocks of rows until their types are known."""

import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import polars as pl

from logitry.data.files.source import Source
from logitry.errors import InputError


class Shelf(ExitStack):
    """Blocks that wait for the surveys to end: in memory up to `room` bytes, then on disk."""

    def __init__(self, room: int | None) -> None:
        super().__init__()
        self._room = room
        self._blocks: deque[tuple[pl.DataFrame | int, Source]] = deque()
        self._file: IO[bytes] | None = None

    @property
    def is_empty(self) -> bool:
        return not self._blocks

    def put(self, frame: pl.DataFrame, source: Source) -> None:
        if self._room is not None:
            self._room -= int(frame.estimated_size())
        fits = self._room is None or self._room >= 0
        self._blocks.append((frame if fits else self._spill(frame), source))

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, Source]]:
        """Each block once. It is let go as it is taken."""
        if self._file:
            self._file.seek(0)
        while self._blocks:
            block, source = self._blocks.popleft()
            if isinstance(block, int):
                assert self._file
                block = pl.read_ipc_stream(self._file.read(block))
            yield block, source

    def _spill(self, frame: pl.DataFrame) -> int:
        try:
            if self._file is None:
                self._file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            size = self._file.write(frame.write_ipc_stream(None).getbuffer())
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot keep the parsed rows in {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space, or set TMPDIR to a folder that has it."
            ) from error
        return size
