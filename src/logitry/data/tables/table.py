"""A chunk of rows in memory: named columns, or one matrix whose columns have no names."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from logitry.data.tables.columns import (
    Column,
    Label,
    Labels,
    Numbers,
    Vectors,
    from_values,
    is_empty,
)
from logitry.data.tables.frames import Frame, as_column, is_frame
from logitry.errors import InputError, listing, suggestion
from logitry.matrices import Matrix, as_matrix, is_device_array, to_numpy

# The names under which the members of a tuple (X, y, weights) become columns.
OUTCOME, WEIGHTS = "(y)", "(weights)"
_WORTH_SHARING = 10_000  # Rows.


@dataclass(frozen=True, eq=False)
class Table:
    """`positions` holds each row's place in the user's data, so that errors can point at it."""

    columns: dict[str, Column]
    positions: range | np.ndarray
    matrix: Matrix | None = None
    rows_before: int = 0  # On a cluster `positions` count within a partition, which follows these.

    @property
    def n_rows(self) -> int:
        return len(self.positions)

    def __getitem__(self, name: str) -> Column:
        if name not in self.columns:
            require([name], self.columns)
        return self.columns[name]

    def starting_at(self, first_row: int) -> Table:
        """The same rows, as a chunk that follows `first_row` others."""
        return replace(self, positions=range(first_row, first_row + self.n_rows), rows_before=0)

    def select(self, names: Iterable[str]) -> Table:
        return Table(
            {name: self[name] for name in names}, self.positions, self.matrix, self.rows_before
        )

    def take(self, rows: np.ndarray | slice | None) -> Table:
        """The rows picked by indices, a mask or a slice; all of them for None."""
        if rows is None:
            return self
        positions: Any = self.positions
        if not isinstance(rows, slice):
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            if isinstance(positions, range):
                positions = np.arange(positions.start, positions.stop, positions.step)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix.rows(rows)
        return Table(columns, positions[rows], matrix, self.rows_before)

    def with_value(self, name: str, value: Label | None) -> Table:
        """The same rows, with one column set to a constant."""
        constant = from_values(name, [value]).take(np.zeros(self.n_rows, np.intp))
        return replace(self, columns={**self.columns, name: constant})

    def numbers(self, name: str) -> np.ndarray:
        """A column as floats: NaN where missing, and never infinite."""
        column = self[name]
        if isinstance(column, Numbers):
            if not column.finite:
                self._refuse_infinite(name, np.isinf(column.values))
            return column.values.astype(float, copy=False)
        if isinstance(column, Labels) and column.kind in ("number", "boolean"):
            return column.as_floats(name)
        if isinstance(column, Vectors):
            raise InputError(f"Column {name!r} must hold one number in each row, but holds lists.")
        values = column.labels.present()
        if not values:
            return np.full(self.n_rows, np.nan)
        example = next((value for value in values if not reads_as_number(value)), values[0])
        raise InputError(
            f"Column {name!r} must hold numbers, but holds {column.kind} such as {example!r}."
        )

    def vectors(self, name: str, width: int) -> np.ndarray:
        """A column of lists as floats, (n, width): NaN where missing, and never infinite."""
        column = self[name]
        if not isinstance(column, Vectors) or column.values.shape[1] != width:
            if not self.n_rows or is_empty(column):
                return np.full((self.n_rows, width), np.nan)
            found = (
                f"lists of {column.values.shape[1]:,}"
                if isinstance(column, Vectors)
                else f"one {column.kind} value"
            )
            raise InputError(
                f"Column {name!r} must hold a list of {width:,} numbers in each row, as in "
                f"training, but holds {found}."
            )
        if not column.finite:
            self._refuse_infinite(name, np.isinf(column.values).any(axis=1))
        return column.values

    def _refuse_infinite(self, name: str, infinite: np.ndarray) -> None:
        if infinite.any():
            raise InputError(
                f"Column {name!r} is infinite in {self.where(infinite)}. "
                "Correct the value or mark it as missing."
            )

    def side_by_side(self, names: Sequence[str]) -> np.ndarray:
        """Some columns as floats, (n, p). It is no copy if they are neighbours in one array."""
        shape = (self.n_rows, len(names))
        if self.n_rows >= _WORTH_SHARING and _are_neighbours(map(self.numbers, names)):
            return as_strided(self.numbers(names[0]), shape, (8, 8 * shape[0]), writeable=False)
        values = np.empty(shape, order="F")
        for place, name in enumerate(names):
            values[:, place] = self.numbers(name)
        return values

    def complete(self, names: Iterable[str]) -> np.ndarray | None:
        """A mask of the rows with a value in each named column, or None if that is every row."""
        masks = [mask for name in names if (mask := self[name].missing) is not None]
        return ~np.logical_or.reduce(masks) if masks else None

    def refuse_missing(self, names: Iterable[str], remedy: str = "") -> None:
        for name in names:
            if (missing := self[name].missing) is not None:
                raise InputError(
                    f"Column {name!r} is missing (NaN or null) in {self.where(missing)}. "
                    f"Fill in or remove such rows{remedy}."
                )

    def where(self, mask: Any) -> str:
        """Name the first of some rows, for an error message."""
        others = int(mask.sum()) - 1
        first = f"row {self.positions[int(mask.argmax())] + 1:,} (counting from 1)"
        return f"{first} and {others:,} more" if others else first


def as_table(data: Any, names: Sequence[str] | None = None, threads: int = 1) -> Table:
    """Convert a frame (only the named columns), a matrix, or a tuple (X, y) or (X, y, weights)."""
    if isinstance(data, Table):
        return data if names is None or data.matrix is not None else data.select(names)
    if frame := Frame.of(data):
        require(names or (), frame.places)
        columns, n_rows = frame.columns(list(frame.places) if names is None else names, threads)
        return Table(columns, range(n_rows))
    if is_labelled(data):
        return _with_outcome(data, names)
    matrix = _as_finite_matrix(data)
    return Table({}, range(matrix.shape[0]), matrix)


def is_labelled(data: Any) -> bool:
    """Whether `data` is a tuple (X, y) or (X, y, weights)."""
    return (
        isinstance(data, tuple) and len(data) in (2, 3) and (is_frame(data[0]) or _is_2d(data[0]))
    )


def require(names: Iterable[str], known: Collection[str]) -> None:
    """Refuse the first name that is not a column."""
    names = list(names)
    lookup = set(known) if len(names) > 8 else known
    for name in names:
        if name in (OUTCOME, WEIGHTS) and name not in lookup:
            raise InputError("This model has no name for its outcome, so give a tuple (X, y).")
        if name not in lookup:
            hint = suggestion(name, known) or f" The columns are {listing(known)}."
            raise InputError(f"There is no column named {name!r}.{hint if known else ''}")


def reads_as_number(value: Label) -> bool:
    try:
        return bool(np.isfinite(float(value)))
    except (ValueError, OverflowError):
        return False


def _are_neighbours(columns: Iterator[np.ndarray]) -> bool:
    """Whether each column starts where the one before ends, in memory that one owner keeps."""
    first = next(columns, None)
    if first is None or first.base is None:
        return False
    return all(
        column.base is first.base
        and column.flags.contiguous
        and column.ctypes.data == first.ctypes.data + place * first.nbytes
        for place, column in enumerate(chain([first], columns))
    )


def _is_2d(data: Any) -> bool:
    return (len(data.shape) if hasattr(data, "shape") else np.ndim(data)) == 2


def _with_outcome(data: tuple[Any, ...], names: Sequence[str] | None) -> Table:
    table = as_table(data[0], names and [name for name in names if name not in (OUTCOME, WEIGHTS)])
    columns = dict(table.columns)
    for name, values in zip((OUTCOME, WEIGHTS), data[1:], strict=False):
        if values is not None:
            values = to_numpy(values) if is_device_array(values) else values
            if len(values) != table.n_rows:
                raise InputError(
                    f"X has {table.n_rows:,} rows but {name[1:-1]} has {len(values):,}."
                )
            columns[name] = as_column(name, values)
            if isinstance(columns[name], Vectors):
                raise InputError(
                    f"{name[1:-1]} must be one-dimensional, with a value for each row."
                )
    return replace(table, columns=columns)


def _as_finite_matrix(data: Any) -> Matrix:
    is_sparse = hasattr(data, "tocsr")
    if not (is_sparse or hasattr(data, "shape") or isinstance(data, list | tuple)):
        raise InputError(
            "Rows must be a data frame, a dict of columns, a path, or a two-dimensional array of "
            f"numbers, not this {type(data).__name__}."
        )
    matrix = as_matrix(to_numpy(data) if is_device_array(data) else data)
    if not np.isfinite(data.tocsr().data if is_sparse else matrix.to_dense()).all():
        cells = matrix.to_sparse().tocoo()
        first = np.isfinite(cells.data).argmin()
        raise InputError(
            f"The array holds {cells.data[first]} at [{cells.row[first]}, {cells.col[first]}]. "
            "Remove or fill in every NaN and infinity."
        )
    return matrix
