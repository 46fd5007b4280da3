"""Parquet, whose columns carry their own types."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import polars as pl

from logitry.data.files.layout import clean_name
from logitry.data.files.reader import Cells, Reader, Selection, line_numbers
from logitry.errors import InputError

_BYTES_PER_CELL = 12
_LEAST_WINDOW_BYTES = 8 << 20


class Parquet(Reader):
    typed = True
    unit = "row"

    def _open(self) -> list[str]:
        with self._reporting_errors():
            whole = self.stream.whole()
            self._scan = pl.scan_parquet(whole, glob=False, hive_partitioning=False)
            self._ordered = _ordered_by_pandas(pl.read_parquet_metadata(whole))
            self._height = self._scan.select(pl.len()).collect().item()
            return [name for name in self._scan.collect_schema() if clean_name(name)]

    @property
    def size(self) -> int:
        return self._height * len(self.columns) * _BYTES_PER_CELL

    def blocks(self, selection: Selection) -> Iterator[Cells]:
        row_bytes = _BYTES_PER_CELL * len(selection.columns)
        step = max(selection.block_bytes // row_bytes, 1)
        chosen = self._scan.select(list(self._columns(selection)))
        # Slices, because Polars reads its batches far ahead, which takes memory without bound.
        window, row = max(8 * step, _LEAST_WINDOW_BYTES // row_bytes), 1
        with self._reporting_errors():
            for start in range(0, self._height, window):
                for frame in chosen.slice(start, window).collect().iter_slices(step):
                    yield Cells(frame, line_numbers(row, frame.height))
                    row += frame.height

    def _columns(self, selection: Selection) -> Iterator[pl.Expr]:
        """By position, since Polars reads a name such as `^a.*$` as a pattern."""
        schema = self._scan.collect_schema()
        places = {name: place for place, name in enumerate(schema)}
        for name in selection.columns:
            column, is_coded = pl.nth(places[name]), isinstance(schema[name], pl.Categorical)
            if is_coded and (levels := self._ordered_levels(name)):
                column = column.cast(pl.String).cast(pl.Enum(levels))
            elif name in self._ordered and name not in selection.as_text:
                remedy = "Install pyarrow" if is_coded else "Save its levels as text"
                self.notify(
                    f"Column {name!r} was saved as an ordered categorical, but its order cannot be "
                    f"read, so its values were taken as they stand. {remedy} to keep the order."
                )
            yield column

    def _ordered_levels(self, name: str) -> list[str]:
        """Polars forgets the order of an Arrow dictionary. PyArrow, which wrote it, does not."""
        try:
            from pyarrow import ArrowException, parquet
        except ImportError:
            return []
        whole, levels = self.stream.whole(), dict[str, None]()
        with (
            suppress(ArrowException, OSError, KeyError),
            parquet.ParquetFile(io.BytesIO(whole) if isinstance(whole, bytes) else whole) as file,
        ):
            if getattr(file.schema_arrow.field(name).type, "ordered", False):
                for group in range(file.num_row_groups):
                    for chunk in file.read_row_group(group, [name])[name].chunks:
                        levels |= dict.fromkeys(chunk.dictionary.to_pylist())
                return list(levels)
        return []

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise InputError(f"{self.name} is a damaged or incomplete Parquet file.") from error


def _ordered_by_pandas(metadata: dict[str, str]) -> set[str]:
    """The columns that pandas marked as ordered."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        columns = json.loads(metadata["pandas"])["columns"]
        return {each["name"] for each in columns if (each["metadata"] or {}).get("ordered")}
    return set()
