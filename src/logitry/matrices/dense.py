"""Dense rows, in C or Fortran order and in either precision, used where they lie."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from logitry.matrices.base import Array, Matrix, Rows, Scaling, Storage

# Temporary copies are made a tile at a time, so that they stay in the processor's cache.
TILE_CELLS = 1 << 17
SCALING_ROWS = 63


class Dense(Matrix):
    def __init__(self, values: Array) -> None:
        if values.dtype not in (np.float32, np.float64):
            exact_in_float32 = values.dtype.itemsize <= 2
            values = values.astype(np.float32 if exact_in_float32 else np.float64)
        if not _is_in_lines(values):
            values = np.array(values, order="C")
        self.values = values
        self.shape = (values.shape[0], values.shape[1])

    @property
    def n_cells(self) -> int:
        return self.values.size

    def dot(self, V: Array) -> Array:
        if self.values.dtype == np.float64:
            return self.values @ V
        result = np.empty((self.shape[0], V.shape[1]))
        for rows in self._tiles():
            np.matmul(self.values[rows].astype(np.float64), V, out=result[rows])
        return result

    def tdot(self, R: Array) -> Array:
        result = np.zeros((self.shape[1], R.shape[1]))
        for rows in self._tiles():
            result += self.values[rows].astype(np.float64, copy=False).T @ R[rows]
        return result

    def grams(self, weights: Array, scaling: Scaling, dtype: DTypeLike = np.float64) -> Array:
        size, count = 1 + self.shape[1], weights.shape[1]
        if size <= 4 * count and size <= 128:
            return self._grams_of_few_columns(weights, scaling, dtype)
        if size <= 256 and self.is_large(count) and weights.min() >= 0:
            from logitry.matrices.kernels.gram import gram

            return np.array([gram(self._lines, weight, scaling, dtype) for weight in weights.T])
        result = np.zeros((count, size, size))
        for rows in self._tiles(least_rows=1024):
            for total, weight in zip(result, weights[rows].T, strict=True):
                Z = self.design(rows, scaling, dtype, np.sqrt(np.abs(weight)))
                # Zᵀ Z costs half of a general product, but cannot carry a negative weight.
                total += Z.T @ (Z * np.sign(weight)[:, None] if weight.min() < 0 else Z)
        return result

    def _grams_of_few_columns(self, weights: Array, scaling: Scaling, dtype: DTypeLike) -> Array:
        """Multiply each pair of columns once, and weigh the pairs in one large product."""
        size, count = 1 + self.shape[1], weights.shape[1]
        upper = np.triu_indices(size)
        packed = np.zeros((len(upper[0]), count))
        for rows in self._tiles(row_cells=len(packed), least_rows=256):
            Z = np.ascontiguousarray(self.design(rows, scaling, dtype).T)
            pairs, filled = np.empty((len(packed), Z.shape[1]), dtype), 0
            for j in range(size):
                np.multiply(Z[j], Z[j:], out=pairs[filled : filled + size - j])
                filled += size - j
            packed += pairs @ weights[rows].astype(dtype, copy=False)
        result = np.empty((count, size, size))
        result[:, upper[0], upper[1]] = result[:, upper[1], upper[0]] = packed.T
        return result

    def column_moments(self, weights: Array, scaling: Scaling) -> Array:
        result = np.zeros((2, 1 + self.shape[1], weights.shape[1]))
        if weights.shape[1] == 1 and self.is_large():
            from logitry.matrices.kernels.dense import add_moments

            sums, squares = result[0, 1:, 0], result[1, 1:, 0]
            add_moments(self._lines, scaling.center, scaling.unit, weights.flatten(), sums, squares)
        else:
            for rows in self._tiles():
                Z = self.design(rows, scaling, np.float64)
                result[0] += Z.T @ weights[rows]
                result[1] += np.square(Z, out=Z).T @ weights[rows]
        return result[:, 1:].swapaxes(0, 1)

    def row_squares(self, scaling: Scaling, factors: Array) -> Array:
        result = np.empty(self.shape[0])
        for rows in self._tiles():
            Z = self.design(rows, scaling, np.float64)
            result[rows] = np.square(Z, out=Z)[:, 1:] @ factors
        return result

    def design(
        self, rows: slice, scaling: Scaling, dtype: DTypeLike, factors: Array | None = None
    ) -> Array:
        """Return a copy of the rows as (1, z), each times its factor."""
        values = self.values[rows]
        factors = np.ones(len(values)) if factors is None else factors
        by_rows = self._lines[-1]
        Z = np.empty((len(values), 1 + self.shape[1]), dtype, order="C" if by_rows else "F")
        if self.is_large():
            from logitry.matrices.kernels.dense import standardize

            lines = Z if by_rows else Z.T
            standardize(self._lines, rows.start or 0, scaling.center, scaling.unit, factors, lines)
        else:
            Z[:, 0] = factors
            scaled = np.subtract(
                values, scaling.center, out=Z[:, 1:] if dtype == np.float64 else None
            )
            scaled *= scaling.unit
            np.multiply(scaled, factors[:, None], out=Z[:, 1:])
        return Z

    def rows(self, rows: Rows) -> "Dense":
        if isinstance(rows, slice) or self._lines[-1]:
            return Dense(self.values[rows])
        return Dense(self.values.T[:, rows].T)

    def columns(self, indices: Array) -> "Dense":
        return Dense(self.values[:, indices])

    def to_dense(self) -> Array:
        return self.values.astype(np.float64, copy=False)

    def join(self, below: list["Dense"]) -> "Dense":
        return Dense(np.concatenate([part.values for part in (self, *below)]))

    def storage(self) -> Storage:
        return Storage(dense=self._lines)

    def scaling(self) -> Scaling:
        """Take medians and powers of two from a few rows: outliers and rounding move neither."""
        sample = self.values[:: -(-self.shape[0] // SCALING_ROWS)]
        return robust_scaling(sample.astype(np.float64))

    @cached_property
    def _lines(self) -> tuple[Any, ...]:
        """The memory as one flat array, the step between its lines, p, and if lines are rows."""
        by_rows = self.values.strides[1] == self.values.itemsize
        lines = self.values if by_rows else self.values.T
        step = lines.strides[0] // lines.itemsize
        length = (len(lines) - 1) * step + lines.shape[1] if lines.size else 0
        flat = as_strided(lines, (length,), (lines.itemsize,), writeable=False)
        return flat, step, self.shape[1], by_rows

    def _tiles(self, row_cells: int | None = None, least_rows: int = 16) -> Iterator[slice]:
        step = max(least_rows, TILE_CELLS // (row_cells or 1 + self.shape[1]))
        return (slice(start, start + step) for start in range(0, self.shape[0], step))


def robust_scaling(sample: Array) -> Scaling:
    """Return the median of each column, and a power of two that brings its spread near one."""
    ordered = np.sort(sample, axis=0)
    center = np.nan_to_num(ordered[len(ordered) // 2], posinf=0, neginf=0)
    spread = np.nan_to_num(ordered[-1] - ordered[0], posinf=0)
    spread = np.where(spread > 0, spread, np.abs(center))
    return Scaling(center, np.ldexp(1.0, -np.clip(np.frexp(spread)[1], -1000, 1000)))


def _is_in_lines(values: Array) -> bool:
    """Say whether each row, or each column, is one unbroken run of memory."""
    size = values.itemsize
    in_steps = all(stride >= 0 and stride % size == 0 for stride in values.strides)
    return size in values.strides and in_steps and values.flags.aligned
