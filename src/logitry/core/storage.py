"""Matrices as the core reads them. These records mirror those of core/matrix.h.

Each is checked as it is made, so that no index can lead the core outside an array.
"""

from typing import Any

import numpy as np

from logitry.core.library import (
    CODE,
    FLOAT,
    INDEX,
    Array,
    Record,
    call,
    fields,
    given,
    places,
    sides,
)
from logitry.errors import InputError

_FLOAT32 = np.dtype(np.float32)


class DensePart(Record):
    _fields_ = fields("values", "n_columns step by_rows is_float32")

    def __init__(self, values: Array) -> None:
        (self.n_rows, n_columns), values = sides(values), in_lines(values)
        self.n_cells, size = values.size, values.itemsize
        by_rows = values.strides[1] == size
        step = values.strides[0 if by_rows else 1] // size
        super().__init__(values, n_columns, step, by_rows, size == 4)


def in_lines(values: Array) -> Array:
    """Return a 2-D array as floats whose rows, or columns, are unbroken runs of memory."""
    if values.dtype != FLOAT and values.dtype != _FLOAT32:
        values = values.astype(_FLOAT32 if values.itemsize <= 2 else FLOAT)  # Exact either way.
    (down, along), size = values.strides, values.itemsize
    if size in (down, along) and down % size == along % size == 0 and values.flags.aligned:
        return np.asarray(values)
    return np.array(values, order="C")


class SparsePart(Record):
    """Compressed lines: the rows of a CSR matrix, or the columns of a CSC one."""

    _fields_ = fields("values indices starts", "n_lines n_columns is_float32 is_int32")

    def __init__(self, values: Array, indices: Array, starts: Array, shape: tuple[int, int]):
        """`shape` is the number of lines, and the length of each."""
        self.n_rows, self.n_cells, cells = shape[0], len(indices), (len(indices),)
        is_whole = indices.dtype.kind in "iu" and starts.dtype.kind in "iu"
        if not (is_whole and values.shape == cells and starts.shape == (shape[0] + 1,)):
            raise malformed("has arrays that do not match each other or its shape")
        values = given(values, cells, _FLOAT32 if values.dtype == _FLOAT32 else FLOAT)
        indices = given(indices, cells, CODE if indices.dtype == CODE else INDEX)
        starts = given(starts, starts.shape, INDEX)
        kinds = values.itemsize == 4, indices.itemsize == 4
        super().__init__(values, indices, starts, *map(int, shape), *kinds)
        if not _asked("is_well_formed", self, len(indices)):
            raise malformed("has an index outside its shape")

    @classmethod
    def of(cls, matrix: Any) -> "SparsePart":
        """Take a SciPy matrix in CSR or CSC form."""
        shape = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
        return cls(matrix.data, matrix.indices, matrix.indptr, shape)

    def lengths(self) -> Array:
        return np.diff(self.kept[2])

    def has_duplicates(self) -> bool:
        return _asked("has_duplicates", self)


def malformed(fault: str) -> InputError:
    return InputError(f"The sparse matrix {fault}. Rebuild it.")


class CodedPart(Record):
    _fields_ = fields("codes values", "n_variables n_columns")

    def __init__(self, codes: Array, values: Array | None, n_columns: int) -> None:
        (self.n_rows, n_variables), self.n_cells = sides(codes), codes.size
        codes = given(codes, codes.shape, CODE)
        if not _asked("are_codes", codes, codes.size, int(n_columns)):
            raise InputError(f"A level's code must be from 0 to {n_columns - 1}, or -1 for none.")
        super().__init__(codes, given(values, codes.shape), n_variables, int(n_columns))


class Storage(Record):
    """Up to one part of each kind, side by side. Stored column s is the model's `order[s]`."""

    _fields_ = (
        *fields(indices="n_rows"),
        ("dense", DensePart),
        ("sparse", SparsePart),
        ("codes", CodedPart),
        *fields("order"),
    )

    def __init__(self, parts: list[Record], order: Array | None = None) -> None:
        super().__init__(parts[0].n_rows)
        self.parts, self.n_cells, self.n_columns = parts, 0, 0
        if len(parts) > len({*map(type, parts)}):
            raise InputError("A matrix has at most one part of each kind.")
        for part in parts:
            if part.n_rows != self.n_rows:
                raise InputError("The parts of a matrix must have the same number of rows.")
            setattr(self, _PARTS[type(part)], part)
            self.n_cells += part.n_cells
            self.n_columns += part.n_columns
        if order is not None:
            fault = "The order of a matrix's columns names one that it lacks."
            self.own_order = places(order, (self.n_columns,), self.n_columns, fault)
            self.order = self.own_order.ctypes.data


_PARTS: dict[type, str] = {DensePart: "dense", SparsePart: "sparse", CodedPart: "codes"}


def _asked(question: str, *arguments: Any) -> bool:
    answer = np.zeros(1, INDEX)
    call(question, *arguments, answer)
    return bool(answer[0])
