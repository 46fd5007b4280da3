"""What sparse rows and category codes share: mostly zeros, so never centred or scaled."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logitry.matrices import base
from logitry.matrices.base import Array, Matrix, Scaling, Storage
from logitry.matrices.dense import Dense


class Scattered(Matrix):
    @abstractmethod
    def squared(self) -> "Scattered":
        """Return the matrix of squared values."""

    @abstractmethod
    def _plain_tdot(self, R: Array) -> Array: ...

    def tdot(self, R: Array) -> Array:
        if not self.is_large(R.shape[1]):
            return self._plain_tdot(R)
        from logitry.matrices.kernels import codes, sparse

        storage = self.storage() or Storage()
        tiles, arrays = (sparse, storage.sparse) if storage.sparse else (codes, storage.codes)
        result, R = np.zeros((self.shape[1], R.shape[1])), np.require(R, float, ["C", "W"])
        if R.shape[1] == 1:
            tiles.backward(arrays, 0, R.ravel(), result.ravel())
        else:
            tiles.backward_wide(arrays, 0, R, result)
        return result

    def grams(self, weights: Array, scaling: Scaling, dtype: DTypeLike = np.float64) -> Array:
        n_rows, n_columns = self.shape
        is_small = n_columns <= 300 and not self.is_large(weights.shape[1])
        if is_small or self.n_cells > n_rows * n_columns / 8:  # BLAS wins, a tile at a time.
            tiles = (slice(start, start + 2048) for start in range(0, n_rows, 2048))
            result = np.zeros((weights.shape[1], 1 + n_columns, 1 + n_columns))
            for rows in tiles:
                result += Dense(self.rows(rows).to_dense()).grams(weights[rows], scaling, dtype)
            return result
        from logitry.matrices.kernels.sparse import add_gram

        rows = self.to_sparse()
        result = np.zeros((weights.shape[1], 1 + n_columns, 1 + n_columns))
        for gram, weight in zip(result, weights.T, strict=True):
            add_gram(*compressed(rows), np.array(weight, dtype=np.float64), gram)
            gram += gram.T.copy()
        return result

    def column_moments(self, weights: Array, scaling: Scaling) -> Array:
        sums, squared = self.tdot(weights), self.squared()
        return np.stack([sums, sums if squared is self else squared.tdot(weights)], axis=1)

    def peaks(self) -> Array:
        cells, peaks = self.to_sparse(), np.zeros(self.shape[1])
        peaks[cells.indices] = cells.data  # Any one value will do, and a rare column has few.
        return np.abs(peaks)

    def row_squares(self, scaling: Scaling, factors: Array) -> Array:
        return self.squared().dot(factors[:, None])[:, 0]


def compressed(matrix: Any) -> tuple[Array, Array, Array]:
    """Return the values, indices and line starts of a CSR or CSC matrix, as kernels take them."""
    data, indices, starts = matrix.data, matrix.indices, matrix.indptr
    # Unsigned indices spare the kernels a test for negative ones.
    unsigned = indices.view(f"u{indices.itemsize}")
    return base.frozen(data), base.frozen(unsigned), base.frozen(starts.astype(np.uint64))
