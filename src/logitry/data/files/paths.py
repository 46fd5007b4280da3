"""The files that paths, patterns and Parquet folders name."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from logitry.errors import InputError, suggestion

PathLike = str | os.PathLike[str]

#: A file, and the values that the folders above it give its rows, as `region=north/` does.
Partition = tuple[str, dict[str, str]]


def expand(sources: PathLike | Sequence[PathLike]) -> list[Partition]:
    """The files in order. Only folders below the one that holds all of them give values."""
    several = [sources] if isinstance(sources, str | os.PathLike) else sources
    found = [match for source in several for match in _matches(os.fspath(source))]
    if not found:
        raise InputError("No files were given.")
    levels = zip(*(folder.absolute().parts for _, folder in found), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    keys = {name: _keys(Path(name).absolute().parts[depth:-1]) for name, _ in found}
    shared = set.intersection(*map(set, keys.values()))
    return [(name, {k: v for k, v in keys[name].items() if k in shared}) for name, _ in found]


def _matches(name: str) -> list[tuple[str, Path]]:
    """Each file, with the deepest folder that the user may have meant as its root."""
    path = Path(name).expanduser()
    try:
        if path.is_dir():
            return [(str(file), path) for file in _parquet_folder(path)]
        # A file that exists is never a pattern, even with brackets in its name.
        if name == "-" or path.exists():
            return [(str(path), path.parent)]
        if matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
            root = next(folder for folder in path.parents if not glob.has_magic(str(folder)))
            return [(match, root) for match in matches]
        neighbours = [str(each) for each in path.parent.glob("*")]
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name[:80]!r} cannot be the name of a file.") from error
    if "://" in name:
        raise InputError(f"{name} is an address. Download the file and give its path.")
    raise InputError(f"There is no file {name}.{suggestion(str(path), neighbours)}")


def _parquet_folder(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise InputError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Export it as Parquet."
        )
    files = []
    for file in folder.rglob("*"):
        parts = file.relative_to(folder).parts
        # Writers keep their notes under names such as _SUCCESS, _metadata and .part.crc.
        if file.is_file() and not any(part[0] in "._" and "=" not in part for part in parts):
            with file.open("rb") as opened:
                if opened.read(4) != b"PAR1":
                    example = folder / ("*.parquet" if any(folder.glob("*.parquet")) else "*.csv")
                    raise InputError(f"{folder} is a folder. Name its files, as in '{example}'.")
            files.append(file)
    if not files:
        raise InputError(f"{folder} is a folder without files.")
    # As they were written, so that predictions line up: part.2 comes before part.10.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _keys(folders: Sequence[str]) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in folders)
    return {unquote(key): unquote(value) for key, sign, value in pairs if key and sign}
