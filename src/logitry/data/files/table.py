"""One table from one or many files, whole or in chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from logitry.data.encoding.schema import Schema
from logitry.data.files.formats import open_readers
from logitry.data.files.options import ReadOptions
from logitry.data.files.paths import PathLike, expand
from logitry.data.files.reader import Kind, Reader, Selection, line_numbers
from logitry.data.files.shelf import Shelf
from logitry.data.files.sniffer import Sniffer
from logitry.data.tables.forks import require_polars
from logitry.datasets import ONE_THREAD, Resources
from logitry.errors import DataWarning, InputError, listing, suggestion, warn

# Large enough to keep Polars' threads busy, small enough that its memory is reused.
_BLOCK_BYTES = 8 << 20
# A column of a block costs as much Python as parsing this much, so wide tables get larger blocks.
_COLUMN_BYTES, _WIDEST_BLOCK = 8 << 10, 256 << 20


class Files:
    """The table in a path, a glob pattern, a Parquet folder, a list of them, or "-".

    Several files are stacked, with their columns matched by name. Only the columns that are asked
    for are interpreted, so a mess in another column does no harm.
    """

    def __init__(
        self,
        sources: PathLike | Sequence[PathLike],
        options: ReadOptions | None = None,
        resources: Resources = ONE_THREAD,
    ) -> None:
        require_polars()
        self.options, self.resources = options or ReadOptions(), resources
        self.notices: list[str] = []
        files = expand(sources)
        self.paths = [Path(name) for name, _ in files if name != "-"]
        self._notify = _Notices(self.notices)
        self._readers = open_readers(files, self.options, self._notify)
        self.columns = list(dict.fromkeys(c for reader in self._readers for c in reader.columns))
        self._require(self.options.numeric)
        self._percent_columns: set[str] = set()
        self._fitted_percent_columns: Sequence[str] = ()
        self._ahead: tuple[object, pl.DataFrame] | None = None

    @property
    def name(self) -> str:
        others = len(self._readers) - 1
        return self._readers[0].name + (f" and {others} more" if others else "")

    @property
    def size(self) -> int:
        """Roughly the bytes that the whole table takes in memory."""
        return sum(reader.size for reader in self._readers)

    def noted_in(self, schema: Schema) -> Schema:
        """The schema, with what `read_as_fitted` will need to know about this reading."""
        percent = tuple(name for name in self.columns if name in self._percent_columns)
        read: dict[str, Any] = {"na": self.options.na, "decimal": self.options.decimal}
        return replace(schema, percent_columns=percent, **read)

    def read_as_fitted(self, schema: Schema) -> None:
        """Keep to the options of a model's fit, without which numbers would change meaning."""
        self._fitted_percent_columns = schema.percent_columns
        if schema.na is not None:
            markers = dict.fromkeys([*schema.na, *(self.options.na or ())])
            self.options = replace(self.options, na=tuple(markers))
        for reader in self._readers:
            reader.options = self.options
            reader.expect(schema)

    def read(
        self,
        columns: Sequence[str] | None = None,
        kinds: Mapping[str, Kind | None] | None = None,
        *,
        keep_empty_rows: bool = False,
    ) -> pl.DataFrame:
        """The whole table. `keep_empty_rows` keeps rows of empty cells, to predict row for row."""
        ahead, self._ahead = self._ahead, None
        if ahead and ahead[0] == (columns, kinds, keep_empty_rows):
            return ahead[1]
        chunks = list(self.chunks(columns, kinds, keep_empty_rows=keep_empty_rows, spill=False))
        return pl.concat(chunks)

    def read_ahead(self, kinds: Mapping[str, Kind | None], meanwhile: Callable[[], object]) -> None:
        """Read now what the next `read` is expected to ask for, while a thread does other work.

        The notices wait for that thread, because it may be changing the filters of warnings.
        """
        with self._notify.held_back(), ThreadPoolExecutor(1) as pool:
            pool.submit(meanwhile)
            self._ahead = (list(kinds), kinds, False), self.read(list(kinds), kinds)

    def chunks(
        self,
        columns: Sequence[str] | None = None,
        kinds: Mapping[str, Kind | None] | None = None,
        chunk_bytes: int = _WIDEST_BLOCK,
        *,
        keep_empty_rows: bool = False,
        spill: bool = True,
    ) -> Iterator[pl.DataFrame]:
        """The same rows and types as `read`, at least one chunk, in bounded memory.

        Every error about a cell comes before the first chunk. In the meantime the parsed blocks
        `spill` to a temporary file, which has no name and so cannot be left behind.
        """
        names = self.columns if columns is None else list(dict.fromkeys(columns))
        self._require(names)
        block_bytes = min(chunk_bytes, max(_BLOCK_BYTES, _COLUMN_BYTES * len(names)))
        # Without columns there must still be rows to count.
        wanted = names or self.columns[:1]
        kinds = (kinds or {}) if names else {wanted[0]: "verbatim"}
        reread: set[str] = set()
        with ExitStack() as stack:
            while True:
                sniffers = [Sniffer(c, kinds.get(c), self.options, c in reread) for c in wanted]
                as_text = {sniffer.name for sniffer in sniffers if sniffer.as_text}
                shelf = stack.enter_context(closing(Shelf(block_bytes if spill else None)))
                known = {sniffer.name: sniffer.kind for sniffer in sniffers}
                selection = Selection(
                    wanted, as_text, block_bytes, keep_empty_rows, known, not spill
                )
                self._sniff(sniffers, selection, shelf)
                mixed = {sniffer.name for sniffer in sniffers if sniffer.needs_rereading}
                if not mixed:
                    break
                if mixed <= reread:
                    raise InputError(f"Column {min(mixed)!r} has a different type in each file.")
                reread |= mixed
                stack.close()
            converters = [sniffer.converter(self._notify) for sniffer in sniffers]
            self._percent_columns |= {sniffer.name for sniffer in sniffers if sniffer.is_percent}
            for frame, reader in shelf:
                pairs = zip(converters, frame, strict=True)
                block = pl.DataFrame([convert(column, reader) for convert, column in pairs], wanted)
                self._notice_lost_percent_signs(block, reader)
                yield block

    def _notice_lost_percent_signs(self, block: pl.DataFrame, reader: Reader) -> None:
        for name in self._fitted_percent_columns:
            if name in block.columns and name not in self._percent_columns:
                column = block.get_column(name)
                if column.dtype.is_numeric() and (column.abs() > 1).any():
                    reader.notify(
                        f"Column {name!r} held percentages when the model was fitted, but has no % "
                        f"sign in {reader.name}, so 45 is read as 4500%. Write 45% or 0.45."
                    )

    def _sniff(self, sniffers: list[Sniffer], selection: Selection, shelf: Shelf) -> None:
        for reader in self._readers:
            for cells in reader.blocks(selection):
                if cells.frame.height:
                    # Nameless, because Polars would take a name such as `*` for a pattern.
                    pairs = zip(sniffers, cells.frame, strict=True)
                    kept = [
                        sniffer.add(column.alias(""), cells.lines, reader)
                        for sniffer, column in pairs
                    ]
                    shelf.put(_numbered(kept), reader)
        if not shelf:
            if not selection.keep_empty_rows:  # No rows to predict is no error.
                raise InputError(f"{self.name} has no rows of data.")
            nothing, reader = pl.Series(dtype=pl.String), self._readers[0]
            kept = [sniffer.add(nothing, line_numbers(1, 0), reader) for sniffer in sniffers]
            shelf.put(_numbered(kept), reader)

    def _require(self, names: Sequence[str]) -> None:
        for reader in self._readers:
            present = set(reader.columns)
            if (absent := next((name for name in names if name not in present), None)) is not None:
                known = listing([name[:40] for name in reader.columns], 12)
                hint = suggestion(absent, reader.columns) or f" Its columns are {known}."
                raise InputError(f"{reader.name} has no column {absent!r}.{hint}")


def _numbered(columns: list[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame(columns, [f"_{k}" for k in range(len(columns))])


class _Notices:
    """Warn of each thing once, however often the files are read."""

    def __init__(self, issued: list[str]) -> None:
        self._issued = issued
        self._is_held = False

    def __call__(self, message: str) -> None:
        if message not in self._issued:
            self._issued.append(message)
            if not self._is_held:
                warn(message, DataWarning)

    @contextmanager
    def held_back(self) -> Iterator[None]:
        self._is_held, first = True, len(self._issued)
        try:
            yield
        finally:
            self._is_held = False
            for message in self._issued[first:]:
                warn(message, DataWarning)
