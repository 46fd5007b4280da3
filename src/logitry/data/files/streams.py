"""From what the user named to blocks of whole lines of UTF-8 text."""

import codecs
import glob
import gzip
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from logitry.data.streaming.spill import cache_folder
from logitry.errors import InputError, suggestion

PathLike = str | os.PathLike[str]
Notify = Callable[[str], None]

MAX_LINE_BYTES = 32 << 20

_GZIP = b"\x1f\x8b"
# UTF-32 comes first, because its mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Stream:
    """One input that can be read any number of times, even if it arrived through a pipe."""

    def __init__(self, name: str) -> None:
        self.name = "standard input" if name == "-" else name
        self.path = Path(name)
        with self._reporting_errors():
            if name == "-":
                self._keep(sys.stdin.buffer)
            elif not self.path.is_file():
                with self.path.open("rb") as pipe:
                    self._keep(pipe)
            with self.path.open("rb") as file:
                self.compressed = file.read(2) == _GZIP
            with self.open() as file:
                self.start = file.read(4096)

    @property
    def size(self) -> int:
        """The bytes in the file; a generous guess if it is compressed."""
        return self.path.stat().st_size * (8 if self.compressed else 1)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        opener = gzip.open if self.compressed else open
        with self._reporting_errors(), opener(self.path, "rb") as file:
            yield cast(IO[bytes], file)

    def whole(self) -> Path | bytes:
        """What to hand to a library that needs to seek."""
        if not self.compressed:
            return self.path
        with self.open() as file:
            return file.read()

    def lines(self, size: int, encoding: str | None, notify: Notify) -> Iterator[bytes]:
        """Blocks of about `size` bytes of UTF-8, in which every line ends with a line feed."""
        encoding = encoding or next(
            (name for mark, name in _MARKS.items() if self.start.startswith(mark)), None
        )
        pieces = self._pieces(size)
        if encoding:
            pieces = (text.encode() for text in codecs.iterdecode(pieces, encoding))
        try:
            for block in _whole_lines(pieces, self.name):
                yield self._as_utf8(block.removeprefix(codecs.BOM_UTF8), notify)
        except UnicodeError:
            raise InputError(
                f"{self.name} is not {encoding or 'UTF-8 or Windows-1252'} text. "
                "If it is text, name its encoding with --encoding."
            ) from None

    def _pieces(self, size: int) -> Iterator[bytes]:
        with self.open() as file:
            # A small first block shows what the rest will be like, at little cost.
            yield self._piece(file, min(size, 1 << 16))
            yield from iter(lambda: self._piece(file, size), b"")

    def _piece(self, file: IO[bytes], size: int) -> bytes:
        """Read on to a line's end if looking ahead is cheap, which spares joining the pieces."""
        if not self.compressed:
            start = file.tell()
            file.seek(start + size)
            size += len(file.readline(size // 8))
            file.seek(start)
        return file.read(size)

    def _as_utf8(self, block: bytes, notify: Notify) -> bytes:
        try:
            if not block.isascii():
                block.decode()
        except UnicodeDecodeError:
            block = block.decode("cp1252").encode()
            notify(
                f"{self.name} is not UTF-8, so it was read as Windows-1252. "
                "If names look wrong, give --encoding."
            )
        return block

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
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is a damaged or incomplete gzip file.") from error
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror or error}.") from error


def _whole_lines(pieces: Iterator[bytes], name: str) -> Iterator[bytes]:
    rest = bytearray()
    for piece in pieces:
        # A final carriage return may be half of a Windows line end, so it waits for the next piece.
        last_feed = piece.rfind(b"\n")
        end = max(last_feed, piece.rfind(b"\r", last_feed + 1, -1)) + 1
        if piece and end == len(piece) and not rest:
            yield _with_line_feeds(piece)
        elif end:
            yield _with_line_feeds(b"".join((rest, memoryview(piece)[:end])))
            rest.clear()
        rest += piece[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(
                f"{name} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MB. "
                "Is it a table?"
            )
    if rest:
        yield _with_line_feeds(bytes(rest) + b"\n")


def _with_line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def expand(sources: PathLike | Sequence[PathLike]) -> list[str]:
    """The files that paths and glob patterns name, in order."""
    several = [sources] if isinstance(sources, str | os.PathLike) else sources
    names = [name for source in several for name in _matches(os.fspath(source))]
    if not names:
        raise InputError("No files were given.")
    return names


def _matches(name: str) -> list[str]:
    path = Path(name).expanduser()
    try:
        if path.is_dir():
            raise InputError(f"{name} is a folder. Name its files, as in '{path / '*.csv'}'.")
        # A file that exists is never a pattern, even with brackets in its name.
        if name == "-" or path.exists():
            return [str(path)]
        if matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
            return matches
        neighbours = [str(each) for each in path.parent.glob("*")]
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name[:80]!r} cannot be the name of a file.") from error
    if "://" in name:
        raise InputError(f"{name} is an address. Download the file and give its path.")
    raise InputError(f"There is no file {name}.{suggestion(str(path), neighbours)}")
