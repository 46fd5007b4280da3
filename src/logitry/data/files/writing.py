"""Write a table that arrives in chunks, as CSV or Parquet."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from logitry.datasets.spill import cache_folder

WRITABLE = (".csv", ".tsv", ".txt", ".parquet", "")

# A spreadsheet runs what starts like this, unless it is just a number or just the sign.
_FORMULA = r"^\s*[-+=@][\s\S]|^[\t\r]"
_NUMBER = r"^[-+][0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?$"


def write_table(
    frames: Iterable[pl.DataFrame], file: BinaryIO, suffix: str, *, escape_formulas: bool
) -> None:
    """Write in the format that the suffix names."""
    if suffix == ".parquet":
        _write_parquet(frames, file)
    else:
        _write_csv(frames, file, "\t" if suffix == ".tsv" else ",", escape_formulas)


def _write_csv(
    frames: Iterable[pl.DataFrame], file: BinaryIO, delimiter: str, escape_formulas: bool
) -> None:
    for number, frame in enumerate(frames):
        columns = [
            _as_cells(column.alias(f"_{k}"), escape_formulas) for k, column in enumerate(frame)
        ]
        # The names go out as a row, because escaping them could make two alike.
        if number == 0:
            names = _as_cells(pl.Series(frame.columns), escape_formulas)
            file.write(_csv(names.to_frame().transpose(), delimiter))
        file.write(_csv(pl.DataFrame(columns), delimiter))


def _csv(frame: pl.DataFrame, delimiter: str) -> bytes:
    # Not straight to the file: Polars would turn a closed pipe into an error of its own.
    return frame.write_csv(separator=delimiter, include_header=False).encode()


def _as_cells(column: pl.Series, escape_formulas: bool) -> pl.Series:
    if column.dtype == pl.Boolean:
        return column.cast(pl.String).str.to_titlecase()  # As the classes are spelled elsewhere.
    if column.dtype.is_numeric():
        return column
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        values = [None if value is None else str(value) for value in column.to_list()]
        column = pl.Series(column.name, values, pl.String)
    column = column.cast(pl.String)
    if not escape_formulas:
        return column
    runs = (column.str.contains(_FORMULA) & ~column.str.contains(_NUMBER)).fill_null(False)
    return column.zip_with(~runs, "'" + column) if runs.any() else column


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    # Polars cannot append to Parquet, but it can stream many parts into one file.
    with tempfile.TemporaryDirectory(prefix="logitry-", dir=cache_folder()) as folder:
        parts, group_rows = [], 1
        for number, frame in enumerate(frames):
            parts.append(Path(folder) / f"{number}.arrow")
            frame.write_ipc(parts[-1])
            group_rows = max(group_rows, frame.height)
        try:
            # A row group is encoded whole, so it may be no larger than a chunk.
            pl.scan_ipc(parts, glob=False).sink_parquet(file, row_group_size=group_rows)
        except pl.exceptions.ComputeError as error:  # This is how Polars reports a full disk.
            raise OSError(str(error).rpartition("IO error: ")[2]) from error
