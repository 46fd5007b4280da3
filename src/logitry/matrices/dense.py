"""Dense rows, in C or Fortran order and in either precision, used where they lie."""

from typing import Any

import numpy as np
import scipy

from logitry.core.storage import DensePart, in_lines
from logitry.matrices.arrays import spread_rows
from logitry.matrices.base import Array, Matrix, Rows, Scaling
from logitry.matrices.hosted import OneKind

SCALING_ROWS = 63
# A sparse cell costs about eight dense ones, and the copy some five passes.
_MOSTLY_ZEROS, _WORTH_COPYING = 1 / 32, 1_000_000
_MASK_CELLS = 1 << 18


class Dense(OneKind):
    def __init__(self, values: Array) -> None:
        self.values = in_lines(values)
        self.shape = (values.shape[0], values.shape[1])

    @property
    def part(self) -> DensePart:
        return DensePart(self.values)

    @property
    def n_cells(self) -> int:
        return self.values.size

    @property
    def by_rows(self) -> bool:
        return self.values.strides[1] == self.values.itemsize

    def rows(self, rows: Rows) -> "Dense":
        if isinstance(rows, slice) or self.by_rows:
            return Dense(self.values[rows])
        return Dense(self.values.T[:, rows].T)

    def columns(self, indices: Array) -> "Dense":
        return Dense(self.values[:, indices])

    def to_dense(self) -> Array:
        return self.values.astype(np.float64, copy=False)

    def to_sparse(self) -> Any:
        """A few lines at a time, from a mask, in which NumPy finds cells far faster."""
        lines, cells, places = self.values if self.by_rows else self.values.T, [], []
        step = 1 + _MASK_CELLS // (1 + lines.shape[1])
        for first in range(0, max(len(lines), 1), step):
            part = lines[first : first + step]
            found = np.flatnonzero(part != 0)
            cells.append(part.take(found).astype(float))
            places.append(found + first * lines.shape[1])
        line, place = np.divmod(np.concatenate(places), max(lines.shape[1], 1))
        parts = np.concatenate(cells), place, line.searchsorted(np.arange(len(lines) + 1))
        matrix = scipy.sparse.csr_array(parts, lines.shape)
        return matrix if self.by_rows else matrix.T.tocsr()

    def is_mostly_zeros(self) -> bool:
        """Judge by a few rows whether a sparse copy would soon repay its making."""
        if self.n_cells < _WORTH_COPYING or self.shape[1] < 1 / _MOSTLY_ZEROS:
            return False
        sample = self.values[spread_rows(self.shape[0], SCALING_ROWS)]
        return int(np.count_nonzero(sample)) < _MOSTLY_ZEROS * sample.size

    def join(self, below: list[Matrix]) -> "Dense":
        parts = (part.values if isinstance(part, Dense) else part.to_dense() for part in below)
        return Dense(np.concatenate([self.values, *parts]))

    def scaling(self) -> Scaling:
        """Take medians and powers of two from a few rows: outliers and rounding move neither."""
        return robust_scaling(self.values[spread_rows(self.shape[0], SCALING_ROWS)])


def robust_scaling(sample: Array) -> Scaling:
    """Return the median of each column, and a power of two that brings its spread near one."""
    ordered = sample.astype(np.float64)
    ordered.sort(axis=0)
    center, spread = ordered[len(ordered) // 2].copy(), ordered[-1] - ordered[0]
    center[~np.isfinite(center)] = 0
    spread = np.where((spread > 0) & (spread < np.inf), spread, center)
    exponents = np.minimum(np.maximum(np.frexp(spread)[1], -1000), 1000)
    return Scaling(center, np.ldexp(1.0, -exponents))
