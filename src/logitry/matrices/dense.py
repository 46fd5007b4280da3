"""Dense rows, in C or Fortran order and in either precision, used where they lie."""

import numpy as np

from logitry.core.storage import DensePart, in_lines
from logitry.matrices.base import Array, Rows, Scaling
from logitry.matrices.hosted import OneKind

SCALING_ROWS = 63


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

    def rows(self, rows: Rows) -> "Dense":
        if isinstance(rows, slice) or self.values.strides[1] == self.values.itemsize:
            return Dense(self.values[rows])
        return Dense(self.values.T[:, rows].T)

    def columns(self, indices: Array) -> "Dense":
        return Dense(self.values[:, indices])

    def to_dense(self) -> Array:
        return self.values.astype(np.float64, copy=False)

    def join(self, below: list["Dense"]) -> "Dense":
        return Dense(np.concatenate([part.values for part in (self, *below)]))

    def scaling(self) -> Scaling:
        """Take medians and powers of two from a few rows: outliers and rounding move neither."""
        return robust_scaling(self.values[:: -(-self.shape[0] // SCALING_ROWS)])


def robust_scaling(sample: Array) -> Scaling:
    """Return the median of each column, and a power of two that brings its spread near one."""
    ordered = sample.astype(np.float64)
    ordered.sort(axis=0)
    center, spread = ordered[len(ordered) // 2].copy(), ordered[-1] - ordered[0]
    center[~np.isfinite(center)] = 0
    spread = np.where((spread > 0) & (spread < np.inf), spread, center)
    exponents = np.minimum(np.maximum(np.frexp(spread)[1], -1000), 1000)
    return Scaling(center, np.ldexp(1.0, -exponents))
