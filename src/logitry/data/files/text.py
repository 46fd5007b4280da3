"""From the bytes of a file to blocks of whole lines of UTF-8."""

import codecs
import io
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO

from logitry.data.files.streams import Notify, Stream
from logitry.errors import InputError

MAX_LINE_BYTES = 32 << 20
_FOR_WIDE_TABLES = 8 << 20  # Larger blocks are only asked for where each one is dear.

_ASCII = bytes(range(128))
# In order of preference: text that is valid UTF-8 is never so by chance.
_ENCODINGS = {"utf_32": "UTF-32", "utf_16": "UTF-16", "utf_8": "UTF-8", "cp1252": "Windows-1252"}


class Text:
    """A file has one encoding. It is chosen at the first byte that is not ASCII, however late."""

    def __init__(self, stream: Stream, encoding: str | None, notify: Notify) -> None:
        self._stream, self._encoding, self._notify = stream, encoding, notify

    def lines(self, size: int) -> Iterator[bytes]:
        """Blocks of about `size` bytes, in which every line ends with a line feed."""
        for block in _whole_lines(self._as_utf8(self._pieces(size)), self._stream.name):
            yield block.removeprefix(codecs.BOM_UTF8)

    def _pieces(self, size: int) -> Iterator[bytes]:
        with self._stream.open() as file:
            # A small first block shows what the rest will be like, at little cost.
            yield self._piece(file, size if size > _FOR_WIDE_TABLES else min(size, 1 << 16))
            yield from iter(lambda: self._piece(file, size), b"")

    def _piece(self, file: IO[bytes], size: int) -> bytes:
        """Read on to a line's end if looking ahead is cheap, which spares joining the pieces."""
        if not self._stream.compression:
            start = file.tell()
            file.seek(start + size)
            size += len(file.readline(size // 8))
            file.seek(start)
        return file.read(size)

    def _as_utf8(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        offset, decoder = 0, None
        for piece in chain(pieces, [b""]):
            if not self._encoding and not piece.isascii():
                self._encoding = self._detect(offset + len(piece) - len(piece.lstrip(_ASCII)))
            offset += len(piece)
            if self._encoding:
                decoder = decoder or codecs.getincrementaldecoder(self._encoding)()
                try:
                    text = decoder.decode(piece, final=not piece)
                    piece = piece if self._encoding == "utf_8" else text.encode()
                except UnicodeError:
                    raise self._not_text(self._encoding) from None
            yield piece

    def _detect(self, offset: int) -> str:
        from charset_normalizer import from_bytes

        # The sample must end between characters. Only wide encodings cannot end after a line feed.
        with self._stream.open() as file:
            file.seek(offset - offset % 4)
            sample = file.read(4)
            sample += b"" if b"\xfe" in sample else file.readline(MAX_LINE_BYTES)
        # No threshold: its score for mess is made for prose, and fails tables of symbols.
        fits = from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=math.inf)
        encoding = min((fit.encoding for fit in fits), key=[*_ENCODINGS].index, default="utf_8")
        if encoding == "cp1252":
            # Nearly any bytes are Windows-1252, so decoding would never notice a mixture.
            if self._first_line("utf_8", is_valid=True):
                raise self._not_text("utf_8")
            self._notify(
                f"{self._stream.name} is not UTF-8, so it was read as Windows-1252. "
                "If names look wrong, give --encoding."
            )
        return encoding

    def _not_text(self, encoding: str) -> InputError:
        line = self._first_line(encoding, is_valid=False) or 1
        fault = f"{self._stream.name}, line {line} is not {_ENCODINGS.get(encoding, encoding)} text"
        if encoding == "utf_8" and (good := self._first_line(encoding, is_valid=True)):
            return InputError(
                f"{fault}, but line {good} is. Save the file again in one encoding; or, if it has "
                "another throughout, name that with --encoding."
            )
        return InputError(f"{fault}. If it is text, name its encoding with --encoding.")

    def _first_line(self, encoding: str, is_valid: bool) -> int | None:
        """Among the lines that are not ASCII, the first that is valid in this encoding, or not."""
        with self._stream.open() as file, suppress(UnicodeError):  # From UTF-16 without its mark.
            read = partial(io.TextIOWrapper(file, encoding, "replace").readline, MAX_LINE_BYTES)
            for number, line in enumerate(iter(read, ""), 1):
                if not line.isascii() and ("\ufffd" not in line) == is_valid:
                    return number
        return None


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
