"""The model file: strict JSON with a version and a checksum.

Python writes the shortest digits that read back as the same float, so the round trip is exact.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, TypeVar

from logitry.errors import InputError
from logitry.fitted import records

FORMAT = "logitry-model"
MAX_BYTES = 1_000_000_000

Record = TypeVar("Record")


def write(model: Any, path: str | os.PathLike[str]) -> None:
    from logitry.data.files import atomic_write

    content = dumps(model)
    with atomic_write(_checked(path)) as file:
        file.write(content)


def read(kind: type[Record], path: str | os.PathLike[str]) -> Record:
    try:
        with _checked(path).open("rb") as file:
            content = bytearray(file.read(4096))
            # Look before reading on, so that a data file given by mistake is refused at once.
            if _opens_an_object(content):
                _refuse_size(os.fstat(file.fileno()).st_size)
                while block := file.read(1 << 20):
                    content += block
                    _refuse_size(len(content))
        return loads(kind, content)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError:
        raise InputError(f"Cannot load {path}. It does not fit in memory.") from None
    except InputError as error:
        raise InputError(f"Cannot load {path}. {error}") from None


def dumps(model: Any) -> bytes:
    """One line for each of the model's fields, so that the head of the file can be read by eye."""
    record = records.write(records.of_model(vars(model)), as_text=True)
    lines = ",\n".join(
        f'  "{name}": {json.dumps(record[name], allow_nan=False)}' for name in record
    )
    version = records.version()
    head = f'"format": "{FORMAT}",\n "version": {version},\n "checksum": "{checksum(record)}"'
    content = f'{{{head},\n "model": {{\n{lines}\n }}\n}}\n'.encode()
    _refuse_size(len(content))
    return content


def loads(kind: type[Record], content: bytes | bytearray) -> Record:
    document = _parse(content)
    if document.get("format") != FORMAT:
        raise InputError("It is not a logitry model file.")
    version = document["version"] if type(document.get("version")) is int else 0
    records.refuse_newer(version)
    try:
        if version < 1 or document.keys() != {"format", "version", "checksum", "model"}:
            raise InputError("its header is not as it was written")
        if document["checksum"] != checksum(document["model"]):
            raise InputError("its checksum does not match")
        model = kind(**records.read(document["model"], version))
        _check_agreement(model)
        return model
    except (InputError, RecursionError) as error:
        raise InputError(
            f"It was edited or damaged: {str(error).rstrip('.')}. Restore it or fit the model "
            "again; Model.from_coefficients builds a model from numbers of your own. If a later "
            "logitry wrote it, upgrade."
        ) from None


def checksum(record: Any) -> str:
    """SHA-256 of the content, whatever its layout."""
    strict = json.JSONEncoder(
        sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
    )
    try:
        return hashlib.sha256(strict.encode(record).encode()).hexdigest()
    except ValueError:
        raise InputError("The model holds a number or a character that JSON forbids.") from None


def _check_agreement(model: Any) -> None:
    """Each part is well formed by now, but the parts must also describe one and the same fit."""
    # After `partial_fit`, or with `refit=False`, a model has rows but no likelihood.
    is_fitted = model._maximum is not None
    if is_fitted and (model.report is None or not model.total_weight):
        raise InputError("its account of the fit is incomplete")
    if model.inference is not None and not is_fitted:
        raise InputError("it has inference but no fit")


def _parse(content: bytes | bytearray) -> dict[str, Any]:
    if not _opens_an_object(content):
        raise InputError("It is not a logitry model file." if content else "It is empty.")
    try:
        return json.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"It is not complete JSON, so it is truncated or damaged ({error})."
        ) from None


def _opens_an_object(content: bytes | bytearray) -> bool:
    return content[:4096].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def _refuse_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(f"A model file cannot be larger than {MAX_BYTES:,} bytes.")


def _checked(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"The place of a model file must be a path, not {path!r:.60}.")
    return Path(path).expanduser()
