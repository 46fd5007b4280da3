"""Cholesky factors: core/cholesky.cpp and subset.cpp."""

import numpy as np

from logitry.core.library import (
    FLAG,
    FLOAT,
    INDEX,
    WIDEST_VECTOR,
    Array,
    Record,
    call,
    changed,
    fields,
    given,
)


def equilibrate(H: Array, free: Array | None) -> tuple[Array, int]:
    """Scale H in place to a unit diagonal. Return the units, which are zero for a coordinate that
    is not free or has no curvature, and the number of free ones that have none."""
    size = len(H)
    unit, n_lost = np.empty(size), np.zeros(1, INDEX)
    call("equilibrate", size, changed(H, (size, size)), given(free, (size,), FLAG), unit, n_lost)
    return unit, int(n_lost[0])


def solve(R: Array, gradient: Array, unit: Array) -> Array:
    """Return U (RᵀR)⁻¹ U g, for a diagonal U and the upper triangle of R, which may be float32."""
    size, is_float32, step = gradient.size, R.dtype == np.float32, np.empty(gradient.shape)
    R = given(R, (size, size), R.dtype if is_float32 else FLOAT)
    vectors = given(unit, (size,)), given(gradient, gradient.shape)
    call("cholesky_solve", R, is_float32, size, *vectors, step)
    return step


class SubsetCholesky(Record):
    """Solves with some rows and columns of a matrix, altering its factor as the choice changes."""

    _fields_ = fields("entries factor members is_member work", "size step count")

    def __init__(self, matrix: Array) -> None:
        size = len(matrix)
        self.matrix, step = changed(matrix, (size, size)), size + WIDEST_VECTOR
        arrays = np.zeros((size, step)), np.zeros(size, INDEX), np.zeros(size, FLAG), np.zeros(size)
        super().__init__(matrix, *arrays, size, step, 0)

    def add_to_diagonal(self, extra: Array) -> None:
        if extra.any():
            self.matrix.flat[:: self.size + 1] += extra.ravel()
            self.count = 0

    def solve(self, chosen: Array, gradient: Array) -> Array:
        """Return the solution on the coordinates that a mask chooses, and zero elsewhere."""
        step = np.empty(shape := (self.size,))
        call("subset_solve", self, given(chosen, shape, FLAG), given(gradient, shape), step)
        return step
