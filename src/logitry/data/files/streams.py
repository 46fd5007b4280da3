"""The bytes of one input, unpacked if they are compressed."""

import os
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from logitry.datasets.spill import cache_folder
from logitry.errors import InputError, LogitryError, listing

Notify = Callable[[str], None]

# Each group has xopen's name for it. Looking first spares plain files the import.
_COMPRESSED = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh[1-9]1AY&SY)|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18)"
)
_NAMES = {"gz": "gzip", "bz2": "bzip2", "zst": "Zstandard"}
_NOT_DATA = re.compile(r"(?i)(^|/)(__MACOSX/|[.]|(readme|licen[cs]e)([.](md|txt))?$|$)")


class Stream:
    """One input that can be read any number of times, even if it arrived through a pipe."""

    def __init__(self, name: str, partition: Mapping[str, str]) -> None:
        self.name = "standard input" if name == "-" else name
        self.path, self.partition = Path(name), partition
        self.compression: str | None = None
        with self._reporting_errors():
            if name == "-":
                self._keep(sys.stdin.buffer)
            elif not self.path.is_file():
                with self.path.open("rb") as pipe:
                    self._keep(pipe)
        start = self.read(4096)
        self._member = self._only_member() if start.startswith(b"PK\3\4") else None
        match = _COMPRESSED.match(start)
        self.compression = "zip" if self._member else match.lastgroup if match else None
        self.start = self.read(4096) if self.compression else start
        inner = (self._member or name).lower().removesuffix(f".{self.compression}")
        self.suffix = Path(inner).suffix

    @property
    def size(self) -> int:
        """The bytes in the file; a generous guess if it is compressed."""
        return self.path.stat().st_size * (8 if self.compression else 1)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._reporting_errors(), ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self.compression == "zip":
                file = stack.enter_context(zipfile.ZipFile(file)).open(str(self._member))
            elif self.compression:
                from xopen import xopen

                file = xopen(file, "rb", threads=0, format=self.compression)
            yield stack.enter_context(file)

    def read(self, size: int = -1) -> bytes:
        with self.open() as file:
            return file.read(size)

    def whole(self) -> Path | bytes:
        """What to hand to a library that needs to seek."""
        return self.read() if self.compression else self.path

    def _only_member(self) -> str | None:
        """The table in a zip archive. A workbook is a zip archive too, but is read as one."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                names = archive.namelist()
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
            raise InputError(
                f"{self.name} is not a workbook or zip archive that can be read: it is damaged "
                "or incomplete."
            ) from None
        if "[Content_Types].xml" in names or "content.xml" in names:
            return None
        names = [name for name in names if not _NOT_DATA.search(name)]
        if len(names) != 1:
            raise InputError(
                f"{self.name} is a zip archive of {len(names)} files, not of one table: "
                f"{listing(names, 5) or 'none'}. Unpack it first, and name the files that you mean."
            )
        return names[0]

    def _keep(self, pipe: IO[bytes]) -> None:
        handle, name = tempfile.mkstemp(prefix="logitry-", dir=cache_folder())
        self.path = Path(name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)
        with os.fdopen(handle, "wb") as copy:
            shutil.copyfileobj(pipe, copy)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (LogitryError, MemoryError, ImportError):
            raise
        except Exception as error:  # Each decompressor has exceptions of its own.
            if isinstance(error, OSError) and error.strerror:
                raise InputError(f"Cannot read {self.name}: {error.strerror}.") from error
            if not self.compression:
                raise
            kind = _NAMES.get(self.compression, self.compression)
            locked = ", or has a password" * (kind == "zip")
            raise InputError(
                f"{self.name} is a damaged or incomplete {kind} file{locked}."
            ) from error
