"""Compressed sparse rows, used where they lie and never made dense."""

from functools import cached_property
from typing import Any

import numpy as np

from logitry.errors import InputError
from logitry.matrices.base import Array, Matrix, Rows, Scaling, Storage
from logitry.matrices.dense import SCALING_ROWS, Dense
from logitry.matrices.scattered import Scattered, compressed


class Sparse(Scattered):
    def __init__(self, matrix: Any) -> None:
        matrix = matrix.tocsr()
        if matrix.dtype not in (np.float32, np.float64):
            matrix = matrix.astype(np.float64)
        self.data, self.indices, self.indptr = matrix.data, matrix.indices, matrix.indptr
        self.shape = (int(matrix.shape[0]), int(matrix.shape[1]))
        self.__dict__["_scipy"] = matrix

    @classmethod
    def _view(cls, data: Array, indices: Array, indptr: Array, n_columns: int) -> "Sparse":
        """Wrap existing arrays. SciPy's constructor would copy a small slice of a large array."""
        view = cls.__new__(cls)
        view.data, view.indices, view.indptr = data, indices, indptr
        view.shape = (len(indptr) - 1, n_columns)
        return view

    @property
    def n_cells(self) -> int:
        return int(self.indptr[-1])

    def dot(self, V: Array) -> Array:
        return self.to_sparse() @ V

    def _plain_tdot(self, R: Array) -> Array:
        return self.to_sparse().T @ R

    def column_moments(self, weights: Array, scaling: Scaling) -> Array:
        if not self.is_large(weights.shape[1]):
            return super().column_moments(weights, scaling)
        from logitry.matrices.kernels.sparse import add_moments

        moments = np.zeros((self.shape[1], 2, weights.shape[1]))
        add_moments(self._compressed, np.require(weights, float, ["C", "W"]), moments)
        return moments

    def squared(self) -> "Sparse":
        squares = np.square(self.data, dtype=np.float64)
        return self._view(squares, self.indices, self.indptr, self.shape[1])

    def rows(self, rows: Rows) -> "Sparse":
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return Sparse(self.to_sparse()[rows])
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.indptr[start : max(start, stop) + 1]
        cells = slice(indptr[0], indptr[-1])
        return self._view(self.data[cells], self.indices[cells], indptr - indptr[0], self.shape[1])

    def columns(self, indices: Array) -> "Sparse":
        return Sparse(self.to_sparse()[:, indices])

    def to_dense(self) -> Array:
        return self.to_sparse().toarray().astype(np.float64, copy=False)

    def to_sparse(self) -> Any:
        if "_scipy" in self.__dict__:
            return self.__dict__["_scipy"]
        from scipy.sparse import csr_array

        matrix = csr_array(self.shape, dtype=self.data.dtype)
        matrix.data, matrix.indices, matrix.indptr = self.data, self.indices, self.indptr
        return matrix

    def join(self, below: list["Sparse"]) -> "Sparse":
        from scipy.sparse import vstack

        return Sparse(vstack([part.to_sparse() for part in (self, *below)], format="csr"))

    def storage(self) -> Storage:
        return Storage(sparse=self._compressed)

    @cached_property
    def _compressed(self) -> tuple[Any, ...]:
        return (*compressed(self), self.shape[1])

    def for_fitting(self) -> Matrix:
        """Add up duplicate entries, and store densely the full columns that lie far from zero."""
        from logitry.matrices.stack import stack

        tidy = self._without_duplicates()
        far = tidy._far_columns()
        if not len(far):
            return tidy
        rest = np.setdiff1d(np.arange(self.shape[1]), far)
        parts = [Dense(tidy.columns(far).to_dense()), tidy.columns(rest)]
        return stack(parts, np.argsort(np.concatenate([far, rest])))

    def _without_duplicates(self) -> "Sparse":
        used = self.indices[: self.n_cells]
        if len(used) and (used.min() < 0 or used.max() >= self.shape[1]):
            raise InputError("The sparse matrix has a column index outside its shape. Rebuild it.")
        if self.is_large():
            from logitry.matrices.kernels.sparse import has_duplicates

            if not has_duplicates(*self._compressed[1:]):
                return self
        copy = self.to_sparse().copy()
        copy.sum_duplicates()
        return Sparse(copy)

    def _far_columns(self) -> Array:
        """Find the columns, such as years, whose size in a few rows dwarfs their spread."""
        if not self.n_cells:
            return np.array([], dtype=int)
        sample = self.to_sparse()[np.linspace(0, self.shape[0] - 1, SCALING_ROWS).astype(int)]
        present, counts = np.unique(sample.indices, return_counts=True)
        full = present[counts > 0.9 * SCALING_ROWS]
        low, high = np.sort(sample[:, full].toarray(), axis=0)[[7, -8]]
        return full[(np.abs(low) > 100 * (high - low)) & (low != 1)]
