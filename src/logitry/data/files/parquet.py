"""Parquet, whose columns carry their own types."""

import base64
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl

from logitry.caching import cached_property
from logitry.data.files.layout import clean_name
from logitry.data.files.reader import Cells, Reader, Selection, line_numbers
from logitry.data.tables.lists import cells_per_row
from logitry.errors import InputError

_BYTES_PER_CELL = 12
_LEAST_WINDOW_BYTES = 8 << 20
_UTC_OFFSET = r"[-+]\d\d:\d\d"


class Parquet(Reader):
    typed = True
    unit = "row"

    def _open(self) -> list[str]:
        with self._reporting_errors():
            whole = self.stream.whole()
            metadata = pl.read_parquet_metadata(whole)
            _allow_utc_offsets(metadata)
            self._ordered, self._index = _noted_by_pandas(metadata)
            scan = pl.scan_parquet(whole, glob=False, hive_partitioning=False)
            self._height = scan.select(pl.len()).collect().item()
            stored = scan.collect_schema()
            keys = self.stream.partition.items()
            self._scan = scan.with_columns(_key(v).alias(k) for k, v in keys if k not in stored)
            return [name for name in self._scan.collect_schema() if clean_name(name)]

    @property
    def size(self) -> int:
        return self._height * self._row_bytes(self.columns)

    def blocks(self, selection: Selection) -> Iterator[Cells]:
        row_bytes = self._row_bytes(selection.columns)
        step = max(selection.block_bytes // row_bytes, 1)
        row = 1
        with self._reporting_errors():
            for window in self._windows(selection, max(8 * step, _LEAST_WINDOW_BYTES // row_bytes)):
                columns = [_usable(each, each.name in selection.as_text) for each in window]
                for frame in pl.DataFrame(columns).iter_slices(step):
                    yield Cells(frame, line_numbers(row, frame.height))
                    row += frame.height

    def _windows(self, selection: Selection, size: int) -> Iterator[list[pl.Series]]:
        """The columns, some rows at a time.

        Polars reads its batches far ahead, which takes memory without bound, so these are slices.
        But a slice of lists costs it as much as their whole row group, which PyArrow can stream.
        """
        columns = dict(zip(selection.columns, self._columns(selection), strict=True))
        lists = [name for name in columns if self._cells[name] > 1]
        if lists and selection.is_kept:
            size += self._height
        elif lists and _has_pyarrow():
            start = 0
            others = self._scan.select(
                [each for name, each in columns.items() if name not in lists]
            )
            with self._in_arrow() as file:
                for batch in file.iter_batches(size, columns=lists, use_threads=False):
                    found = {each.name: each for each in others.slice(start, len(batch)).collect()}
                    found |= {name: pl.Series(name, batch[name]) for name in lists}
                    yield [found[name] for name in columns]
                    start += len(batch)
            return
        chosen = self._scan.select(list(columns.values()))
        for start in range(0, self._height, size):
            yield chosen.slice(start, size).collect().get_columns()

    def _row_bytes(self, names: Sequence[str]) -> int:
        return _BYTES_PER_CELL * sum(map(self._cells.__getitem__, names))

    @cached_property
    def _cells(self) -> dict[str, int]:
        with self._reporting_errors():
            return cells_per_row(self._scan)

    def _columns(self, selection: Selection) -> Iterator[pl.Expr]:
        """By position, since Polars reads a name such as `^a.*$` as a pattern."""
        schema = self._scan.collect_schema()
        places = {name: place for place, name in enumerate(schema)}
        for name in selection.columns:
            column, dtype = pl.nth(places[name]), schema[name]
            is_coded = isinstance(dtype, pl.Categorical)
            if is_coded and (levels := self._ordered_levels(name)):
                column = column.cast(pl.String).cast(pl.Enum(levels))
            elif name in self._ordered and name not in selection.as_text:
                remedy = "Install pyarrow" if is_coded else "Save its levels as text"
                self.notify(
                    f"Column {name!r} was saved as an ordered categorical, but its order cannot be "
                    f"read, so its values were taken as they stand. {remedy} to keep the order."
                )
            elif isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > 38:
                raise InputError(
                    f"Column {name!r} of {self.name} holds decimals of more than 38 digits. "
                    "Save it as floats, or leave it out with --exclude."
                )
            if name in self._index and selection.kinds.get(name) is None:
                self.notify(
                    f"Column {name!r} was saved as the row index. If it only identifies the rows, "
                    "leave it out with --exclude."
                )
            yield column

    def _ordered_levels(self, name: str) -> list[str]:
        """Polars forgets the order of an Arrow dictionary. PyArrow, which wrote it, does not."""
        if not _has_pyarrow():
            return []
        levels = dict[str, None]()
        with suppress(OSError, KeyError), self._in_arrow() as file:
            if getattr(file.schema_arrow.field(name).type, "ordered", False):
                for group in range(file.num_row_groups):
                    for chunk in file.read_row_group(group, [name])[name].chunks:
                        levels |= dict.fromkeys(chunk.dictionary.to_pylist())
                return list(levels)
        return []

    @contextmanager
    def _in_arrow(self) -> Iterator[Any]:
        from pyarrow import ArrowException, parquet

        whole = self.stream.whole()
        source = io.BytesIO(whole) if isinstance(whole, bytes) else whole
        try:
            with parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except ArrowException as error:
            raise OSError(str(error)) from error

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise InputError(f"{self.name} is a damaged or incomplete Parquet file.") from error


def _has_pyarrow() -> bool:
    try:
        import pyarrow.parquet  # noqa: F401
    except ImportError:
        return False
    return True


def _noted_by_pandas(metadata: dict[str, str]) -> tuple[set[str], set[str]]:
    """The columns that pandas marked as ordered, and those that were its index."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        notes = json.loads(metadata["pandas"])
        ordered = {c["name"] for c in notes["columns"] if (c["metadata"] or {}).get("ordered")}
        return ordered, {name for name in notes["index_columns"] if isinstance(name, str)}
    return set(), set()


def _allow_utc_offsets(metadata: dict[str, str]) -> None:
    """Polars opens no file with a time zone such as +05:30, and has only this switch for it."""
    with suppress(KeyError, ValueError):
        if re.search(_UTC_OFFSET.encode(), base64.b64decode(metadata["ARROW:schema"])):
            os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def _key(text: str) -> pl.Expr:
    """The value in a folder's name. Only what would be written back the same is a number."""
    value: Any = None if text == "__HIVE_DEFAULT_PARTITION__" else text
    if text.lower() in ("true", "false"):
        value = text.lower() == "true"
    elif re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text):
        return pl.lit(int(text), pl.Int64)
    elif re.fullmatch(r"-?(0|[1-9][0-9]*)[.][0-9]+", text) and str(float(text)) == text:
        value = float(text)
    return pl.lit(value)


def _usable(column: pl.Series, as_text: bool) -> pl.Series:
    """The column, in a type that Polars can work with."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and re.fullmatch(_UTC_OFFSET, dtype.time_zone or ""):
        return column.dt.convert_time_zone("UTC")
    if not isinstance(dtype, pl.BaseExtension):
        return column
    stored = column.ext.storage()
    if dtype.ext_name() != "pandas.period":
        return stored
    # A period is a count from 1970. It is a time, which only pandas knows how to spell.
    if not as_text:
        return stored.cast(pl.Duration)
    try:
        from pandas import Period
    except ImportError:
        raise InputError(f"Column {column.name!r} holds periods. Install pandas.") from None
    frequency, counts = json.loads(dtype.ext_metadata() or "")["freq"], stored.drop_nulls().unique()
    names = [str(Period(ordinal=count, freq=frequency)) for count in counts]
    return stored.replace_strict(counts, names, default=None, return_dtype=pl.String)
