"""Products of a tile of dense rows.

The matrix is (flat memory, step between lines, p, whether lines are rows). In either order a
product is made of two loops over whole lines: dot each line with a vector, or add up multiples of
the lines. Both take four lines at a time, which keeps four streams of memory in flight.
"""

from typing import Any

import numpy as np

from logitry.matrices.base import Array
from logitry.matrices.kernels import kernel, ordered_kernel


@kernel
def _dot_lines(flat: Array, first: int, step: int, vector: Array, out: Array) -> None:
    """out[i] += line i · vector."""
    length, count = np.uint64(len(vector)), len(out)
    for i in range(0, count - 3, 4):
        a, b = np.uint64(first + i * step), np.uint64(first + (i + 1) * step)
        c, d = np.uint64(first + (i + 2) * step), np.uint64(first + (i + 3) * step)
        sum_a = sum_b = sum_c = sum_d = 0.0
        for j in range(length):
            sum_a += flat[a + j] * vector[j]
            sum_b += flat[b + j] * vector[j]
            sum_c += flat[c + j] * vector[j]
            sum_d += flat[d + j] * vector[j]
        out[i] += sum_a
        out[i + 1] += sum_b
        out[i + 2] += sum_c
        out[i + 3] += sum_d
    for i in range(count - count % 4, count):
        a, sum_a = np.uint64(first + i * step), 0.0
        for j in range(length):
            sum_a += flat[a + j] * vector[j]
        out[i] += sum_a


@kernel
def _add_lines(flat: Array, first: int, step: int, factors: Array, out: Array) -> None:
    """out += Σ factors[i] × line i."""
    length, count = np.uint64(len(out)), len(factors)
    for i in range(0, count - 3, 4):
        a, b = np.uint64(first + i * step), np.uint64(first + (i + 1) * step)
        c, d = np.uint64(first + (i + 2) * step), np.uint64(first + (i + 3) * step)
        fa, fb, fc, fd = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(length):
            out[j] += fa * flat[a + j] + fb * flat[b + j] + fc * flat[c + j] + fd * flat[d + j]
    for i in range(count - count % 4, count):
        a, fa = np.uint64(first + i * step), factors[i]
        for j in range(length):
            out[j] += fa * flat[a + j]


@kernel
def forward(matrix: Any, start: int, v: Array, a: Array) -> None:
    """a += X v, for the len(a) rows from `start`."""
    flat, step, _, by_rows = matrix
    if by_rows:
        _dot_lines(flat, start * step, step, v, a)
    else:
        _add_lines(flat, start, step, v, a)


@kernel
def backward(matrix: Any, start: int, r: Array, g: Array) -> None:
    """g += Xᵀ r, for the len(r) rows from `start`."""
    flat, step, _, by_rows = matrix
    if by_rows:
        _add_lines(flat, start * step, step, r, g)
    else:
        _dot_lines(flat, start, step, r, g)


@kernel
def load(matrix: Any, start: int, tile: Array) -> None:
    """Copy rows into a float64 tile that BLAS can multiply by many classes at once."""
    flat, step, _, by_rows = matrix
    n_rows, n_columns = tile.shape
    if by_rows:
        for i in range(n_rows):
            first = np.uint64((start + i) * step)
            for j in range(np.uint64(n_columns)):
                tile[i, j] = flat[first + j]
    else:
        for j in range(n_columns):
            first = np.uint64(j * step + start)
            for i in range(np.uint64(n_rows)):
                tile[i, j] = flat[first + i]


@ordered_kernel
def standardize(
    matrix: Any, start: int, center: Array, unit: Array, factors: Array, lines: Array
) -> None:
    """Write factor × (1, z) for each row from `start`, in lines that run as the matrix's do."""
    flat, step, n_columns, by_rows = matrix
    one = np.uint64(1)
    if by_rows:
        for i in range(len(factors)):
            first, factor = np.uint64((start + i) * step), factors[i]
            lines[i, 0] = factor
            for j in range(np.uint64(n_columns)):
                lines[i, j + one] = (flat[first + j] - center[j]) * unit[j] * factor
    else:
        for i in range(len(factors)):
            lines[0, i] = factors[i]
        for j in range(n_columns):
            first, shift, scale = np.uint64(j * step + start), center[j], unit[j]
            for i in range(np.uint64(len(factors))):
                lines[j + 1, i] = (flat[first + i] - shift) * scale * factors[i]
