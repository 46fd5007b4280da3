"""The files of Stata, SPSS and SAS, read by pyreadstat. Declared missing values come as null."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import polars as pl

from logitry.data.files import numbers
from logitry.data.files.reader import Cells, Reader, Selection, line_numbers
from logitry.data.tables.columns import as_label
from logitry.errors import InputError, MissingExtraError, import_extra

#: The label of each code, for one column.
ValueLabels = dict[Any, str]

_BYTES_PER_CELL = 12
_MOST_SHOWN = 3


class Statistical(Reader):
    """The columns in use are held in memory, since labels apply to a whole column or not at all."""

    settings = ("encoding",)
    typed = True
    unit = "row"
    package: ClassVar[str]

    @property
    def _function(self) -> str:
        """The name of pyreadstat's reader for this file."""
        return "read_dta"

    def _open(self) -> list[str]:
        try:
            self._library = import_extra("pyreadstat", "stats")
        except MissingExtraError as error:
            raise MissingExtraError(f"{self.name} is a file of {self.package}. {error}") from None
        _, self._about = self._read(metadataonly=True)
        return list(self._about.column_names)

    @property
    def size(self) -> int:
        cells = (self._about.number_rows or 0) * len(self.columns)
        return max(cells * _BYTES_PER_CELL, self.stream.size)

    def blocks(self, selection: Selection) -> Iterator[Cells]:
        frame, about = self._read(usecols=list(selection.columns))
        labels, columns = self._value_labels(about), []
        for name in selection.columns:
            column = _as_stored(frame.get_column(name), about.readstat_variable_types[name])
            if name in labels and (column.dtype == pl.String or column.dtype.is_numeric()):
                column = self._labelled(column, labels[name], selection)
            columns.append(column)
        step, row = max(selection.block_bytes // (_BYTES_PER_CELL * len(columns)), 1), 1
        for block in pl.DataFrame(columns).iter_slices(step):
            yield Cells(block, line_numbers(row, block.height))
            row += block.height

    def _value_labels(self, about: Any) -> dict[str, ValueLabels]:
        return about.variable_value_labels

    def _labelled(self, codes: pl.Series, given: ValueLabels, selection: Selection) -> pl.Series:
        """Levels in the order of their codes. If only some values have labels, it is a quantity."""
        is_text = codes.dtype == pl.String
        # Tagged missing values, such as Stata's .a, have labels too.
        labels = {c: s.strip() for c, s in given.items() if isinstance(c, str) == is_text and s}
        markers = self.options.na or ()
        missing = {"", *markers, *numbers.among(tuple(markers))}
        missing |= {code for code, label in labels.items() if label in markers}
        present = [code for code in codes.drop_nulls().unique() if code not in missing]
        unmarked = codes.set(~codes.is_in(present), None) if markers else codes
        if selection.kinds.get(codes.name) in ("number", "boolean"):
            return unmarked
        if all(code in labels for code in present) or codes.name in selection.as_text or is_text:
            names = _level_names({code: labels.get(code) for code in {*labels, *present} - missing})
            new = [names[code] for code in present]
            text = codes.replace_strict(present, new, default=None, return_dtype=pl.String)
            return text.cast(pl.Enum(list(names.values())))
        if labelled := sorted(labels.keys() & set(present)):
            shown = ", ".join(f"{c:g} is {labels[c][:40]!r}" for c in labelled[:_MOST_SHOWN])
            self.notify(
                f"Column {codes.name!r} has labels for only some of its values ({shown}), so it "
                "was read as numbers. Give --na for a code that means missing, or name the column "
                "with --categorical."
            )
        return unmarked

    def _read(self, **options: Any) -> tuple[pl.DataFrame, Any]:
        if self.options.encoding is not None:
            options["encoding"] = self.options.encoding
        whole = self.stream.whole()
        source = io.BytesIO(whole) if isinstance(whole, bytes) else str(whole)
        with self._reporting_errors(self.name):
            return getattr(self._library, self._function)(source, output_format="polars", **options)

    @contextmanager
    def _reporting_errors(self, name: str) -> Iterator[None]:
        library = self._library
        try:
            yield
        except (library.ReadstatError, library.PyreadstatError, ValueError, OverflowError) as error:
            raise InputError(
                f"{name} cannot be read as a file of {self.package}: {error}. It may be "
                "damaged, or its text may need --encoding."
            ) from error


class Stata(Statistical):
    package = "Stata"


class Spss(Statistical):
    package = "SPSS"

    @property
    def _function(self) -> str:
        if self.stream.start.startswith(b"$FL"):
            return "read_sav"
        if self.options.encoding is not None:
            raise InputError(f"--encoding does not apply to {self.name}, a portable SPSS file.")
        return "read_por"


class Sas(Statistical):
    package = "SAS"

    @property
    def _function(self) -> str:
        return "read_xport" if self.stream.start.startswith(b"HEADER") else "read_sas7bdat"

    def _value_labels(self, about: Any) -> dict[str, ValueLabels]:
        """SAS keeps them in a catalog beside the data."""
        path = self.stream.path
        catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if (catalog := next((each for each in catalogs if each.is_file()), None)) is None:
            return {}
        with self._reporting_errors(str(catalog)):
            _, found = self._library.read_sas7bcat(
                str(catalog), encoding=self.options.encoding, output_format="dict"
            )
        formats = {
            name: each.rstrip(".0123456789") for name, each in about.variable_to_label.items()
        }
        return {n: found.value_labels[f] for n, f in formats.items() if f in found.value_labels}


def _as_stored(column: pl.Series, stored_type: str) -> pl.Series:
    """pyreadstat widens single precision, and SPSS and SAS have no type for whole numbers."""
    if column.dtype != pl.Float64:
        return column
    column = column.fill_nan(None)
    if ((column == column.round()) & (column.abs() <= 2**53)).all():
        return column.cast(pl.Int64)
    return column.cast(pl.Float32) if stored_type == "float" else column


def _level_names(labels: dict[Any, str | None]) -> ValueLabels:
    """In the order of the codes. Codes that share a label stay apart."""
    spelled = {code: str(as_label(code)) for code in sorted(labels)}
    names = {code: labels[code] or spelled[code] for code in spelled}
    counts = Counter(names.values())
    return {c: name if counts[name] == 1 else f"{name} ({spelled[c]})" for c, name in names.items()}
