"""Parquet, whose columns carry their own types."""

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
        for name in selection.columns:
            if name in self._ordered and name not in selection.as_text:
                self.notify(
                    f"Column {name!r} was saved as an ordered categorical, but its order cannot be "
                    "read from the file. Its levels were sorted, and the first is the reference."
                )
        row_bytes = _BYTES_PER_CELL * len(selection.columns)
        step = max(selection.block_bytes // row_bytes, 1)
        # By position, since Polars reads a name such as `^a.*$` as a pattern.
        stored = {name: position for position, name in enumerate(self._scan.collect_schema())}
        chosen = self._scan.select(pl.nth([stored[name] for name in selection.columns]))
        # Slices, because Polars reads its batches far ahead, which takes memory without bound.
        window, row = max(8 * step, _LEAST_WINDOW_BYTES // row_bytes), 1
        with self._reporting_errors():
            for start in range(0, self._height, window):
                for frame in chosen.slice(start, window).collect().iter_slices(step):
                    yield Cells(frame, line_numbers(row, frame.height))
                    row += frame.height

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise InputError(f"{self.name} is a damaged or incomplete Parquet file.") from error


def _ordered_by_pandas(metadata: dict[str, str]) -> set[str]:
    """The columns that pandas marked as ordered. Polars does not give their order back."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        columns = json.loads(metadata["pandas"])["columns"]
        return {each["name"] for each in columns if (each["metadata"] or {}).get("ordered")}
    return set()
