"""Write a file completely or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from logitry.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` only if the block finishes."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():
            # A device or a pipe, such as /dev/stdout, must be written to and never replaced.
            with target.open("wb") as file:
                yield file
        else:
            with _replacement(target.resolve()) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _replacement(target: Path) -> Iterator[BinaryIO]:
    # Beside the target, because a rename is atomic only within one file system.
    draft = target.with_name(f".logitry-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
