"""Σ w (1, z)(1, z)ᵀ for up to a few hundred dense columns, where BLAS is at half of its speed."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logitry.matrices.base import Array, Scaling
from logitry.matrices.kernels import ordered_kernel
from logitry.matrices.kernels.lanes import VECTOR_BYTES, panel_4x1, panel_4x2, panel_4x3

TILE = 64
# Longer sums in float32 would lose too many digits.
LONGEST_SUM = 16 * TILE


def gram(matrix: Any, weights: Array, scaling: Scaling, dtype: DTypeLike) -> Array:
    """The matrix is as in `kernels.dense`. No weight may be negative."""
    size = 1 + len(scaling.unit)
    padded = -(-size // 8) * 8
    lower, Z = np.zeros((padded, padded)), np.zeros((TILE, padded), dtype)
    _sum_tiles(matrix, scaling.center, scaling.unit, np.sqrt(weights), Z, lower)
    return lower[:size, :size]


@ordered_kernel
def _sum_tiles(matrix: Any, center: Array, unit: Array, roots: Array, Z: Array, out: Array) -> None:
    flat, step, n_columns, by_rows = matrix
    size, lanes, one = len(out), VECTOR_BYTES // Z.itemsize, np.uint64(1)
    part = np.zeros(out.shape, Z.dtype)
    for start in range(0, len(roots), TILE):
        count = min(TILE, len(roots) - start)
        for i in range(count):
            Z[i, 0] = roots[start + i]
        for i in range(count if by_rows else 0):
            first, root = np.uint64((start + i) * step), roots[start + i]
            for j in range(np.uint64(n_columns)):
                Z[i, j + one] = (flat[first + j] - center[j]) * unit[j] * root
        for j in range(0 if by_rows else n_columns):
            first, shift, scale = np.uint64(j * step + start), center[j], unit[j]
            for i in range(np.uint64(count)):
                Z[i, j + 1] = (flat[first + i] - shift) * scale * roots[np.uint64(start) + i]

        for i in range(0, n_columns + 1, 4):  # Four rows of the result, as far as the diagonal.
            k = 0
            while k < i + 4:
                vectors_left = -(-(i + 4 - k) // lanes)
                if vectors_left == 1:
                    panel_4x1(Z, i, 1, size, count, Z, k, part, i * size + k, size)
                    k += lanes
                elif vectors_left == 2 or vectors_left == 4:
                    panel_4x2(Z, i, 1, size, count, Z, k, part, i * size + k, size)
                    k += 2 * lanes
                else:
                    panel_4x3(Z, i, 1, size, count, Z, k, part, i * size + k, size)
                    k += 3 * lanes

        if (start + TILE) % LONGEST_SUM == 0 or start + count == len(roots):
            for i in range(size):
                for j in range(size):
                    out[i, j] += part[i, j]
                    part[i, j] = 0
    for i in range(size):
        for j in range(i):
            out[j, i] = out[i, j]
