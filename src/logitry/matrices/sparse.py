"""Compressed sparse rows, used where they lie and never made dense."""

from typing import Any

import numpy as np
import scipy

from logitry.caching import cached_property
from logitry.core.storage import SparsePart, malformed
from logitry.matrices.base import Array, Matrix, Rows
from logitry.matrices.dense import SCALING_ROWS
from logitry.matrices.hosted import Scattered


class Sparse(Scattered):
    def __init__(self, matrix: Any) -> None:
        _check_indices(matrix)
        matrix = matrix.tocsr()
        if matrix.dtype not in (np.float32, np.float64):
            SparsePart.of(matrix)  # Converting the values also follows the indices.
            matrix = matrix.astype(np.float64)
        self.data, self.indices, self.indptr = matrix.data, matrix.indices, matrix.indptr
        self.shape = (int(matrix.shape[0]), int(matrix.shape[1]))
        self.__dict__["_scipy"] = matrix
        _ = self.part  # Which checks the indices, before SciPy can follow them.

    @classmethod
    def _view(cls, data: Array, indices: Array, indptr: Array, n_columns: int) -> "Sparse":
        """Wrap existing arrays. SciPy's constructor would copy a small slice of a large array."""
        view = cls.__new__(cls)
        view.data, view.indices, view.indptr = data, indices, indptr
        view.shape = (len(indptr) - 1, n_columns)
        return view

    @cached_property
    def part(self) -> SparsePart:
        return SparsePart(self.data, self.indices, self.indptr, self.shape)

    @property
    def n_cells(self) -> int:
        return int(self.indptr[-1])

    def rows(self, rows: Rows) -> "Sparse":
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return Sparse(self.to_sparse()[rows])
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.indptr[start : max(start, stop) + 1]
        cells = slice(indptr[0], indptr[-1])
        return self._view(self.data[cells], self.indices[cells], indptr - indptr[0], self.shape[1])

    def columns(self, indices: Array) -> "Sparse":
        return Sparse(self.to_sparse()[:, indices])

    def compacted(self) -> tuple["Sparse", Array]:
        """Return the columns in use and their indices, at a cost set by the cells alone."""
        cells = slice(0, self.n_cells)
        used, places = np.unique(self.indices[cells], return_inverse=True)
        return self._view(self.data[cells], places, self.indptr, len(used)), used

    def to_dense(self) -> Array:
        return self.to_sparse().toarray().astype(np.float64, copy=False)

    def to_sparse(self) -> Any:
        if "_scipy" in self.__dict__:
            return self.__dict__["_scipy"]
        matrix = scipy.sparse.csr_array(self.shape, dtype=self.data.dtype)
        matrix.data, matrix.indices, matrix.indptr = self.data, self.indices, self.indptr
        return matrix

    def join(self, below: list[Matrix]) -> "Sparse":
        parts = [part.to_sparse() for part in (self, *below)]
        return Sparse(scipy.sparse.vstack(parts, format="csr"))

    def without_duplicates(self) -> "Sparse":
        if not self.part.has_duplicates():
            return self
        copy = self.to_sparse().copy()
        copy.sum_duplicates()
        return Sparse(copy)

    def far_columns(self) -> Array:
        """Find the columns, such as years, whose size in a few rows dwarfs their spread."""
        if not self.n_cells:
            return np.array([], dtype=int)
        sample = self.to_sparse()[np.linspace(0, self.shape[0] - 1, SCALING_ROWS).astype(int)]
        present, counts = np.unique(sample.indices, return_counts=True)
        full = present[counts > 0.9 * SCALING_ROWS]
        low, high = np.sort(sample[:, full].toarray(), axis=0)[[7, -8]]
        return full[(np.abs(low) > 100 * (high - low)) & (low != 1)]


def _check_indices(matrix: Any) -> None:
    """SciPy converts these forms to CSR without a look at their indices, and could crash."""
    if matrix.format == "csc":
        SparsePart.of(matrix)
    elif matrix.format == "bsr":
        n_rows, n_columns = np.floor_divide(matrix.shape, matrix.blocksize)
        SparsePart(matrix.data[:, 0, 0], matrix.indices, matrix.indptr, (n_rows, n_columns))
    elif matrix.format == "coo":
        for indices, size in zip(matrix.coords, matrix.shape, strict=True):
            if indices.shape != matrix.data.shape or ((indices < 0) | (indices >= size)).any():
                raise malformed("has an index outside its shape")
