"""Products of a tile of dense rows.

The matrix is (flat memory, step between lines, p, whether lines are rows). In either order a
product is made of two loops over whole lines: dot each line with a vector, or add up multiples of
the lines. Both take a line from each quarter of the tile at once: four unbroken streams of memory
arrive much faster than one.
"""

from typing import Any

import numpy as np

from logitry.matrices.base import Array
from logitry.matrices.kernels import inner, kernel, ordered_inner, ordered_kernel
from logitry.matrices.kernels.lanes import LANES, panel_1x1, panel_4x2, panel_4x3, panel_8x1


@inner
def _dot_lines(flat: Array, first: int, step: int, vector: Array, out: Array) -> None:
    """out[i] += line i · vector."""
    length, quarter = np.uint64(len(vector)), len(out) // 4
    apart = np.uint64(quarter * step)
    for i in range(quarter):
        a = np.uint64(first + i * step)
        b, c, d = a + apart, a + apart + apart, a + apart + apart + apart
        sum_a = sum_b = sum_c = sum_d = 0.0
        for j in range(length):
            sum_a += flat[a + j] * vector[j]
            sum_b += flat[b + j] * vector[j]
            sum_c += flat[c + j] * vector[j]
            sum_d += flat[d + j] * vector[j]
        out[i] += sum_a
        out[i + quarter] += sum_b
        out[i + 2 * quarter] += sum_c
        out[i + 3 * quarter] += sum_d
    for i in range(4 * quarter, len(out)):
        a, sum_a = np.uint64(first + i * step), 0.0
        for j in range(length):
            sum_a += flat[a + j] * vector[j]
        out[i] += sum_a


@inner
def _add_lines(flat: Array, first: int, step: int, factors: Array, out: Array) -> None:
    """out += Σ factors[i] × line i."""
    length, quarter = np.uint64(len(out)), len(factors) // 4
    apart = np.uint64(quarter * step)
    for i in range(quarter):
        a = np.uint64(first + i * step)
        b, c, d = a + apart, a + apart + apart, a + apart + apart + apart
        fa, fb = factors[i], factors[i + quarter]
        fc, fd = factors[i + 2 * quarter], factors[i + 3 * quarter]
        if fa == fb == fc == fd == 0:  # Common under a lasso, and the lines need not be read.
            continue
        for j in range(length):
            out[j] += fa * flat[a + j] + fb * flat[b + j] + fc * flat[c + j] + fd * flat[d + j]
    for i in range(4 * quarter, len(factors)):
        a, fa = np.uint64(first + i * step), factors[i]
        for j in range(length):
            out[j] += fa * flat[a + j]


@inner
def forward(matrix: Any, start: int, v: Array, a: Array) -> None:
    """a += X v, for the len(a) rows from `start`."""
    flat, step, _, by_rows = matrix
    if by_rows:
        _dot_lines(flat, start * step, step, v, a)
    else:
        _add_lines(flat, start, step, v, a)


@inner
def backward(matrix: Any, start: int, r: Array, g: Array) -> None:
    """g += Xᵀ r, for the len(r) rows from `start`."""
    flat, step, _, by_rows = matrix
    if by_rows:
        _add_lines(flat, start * step, step, r, g)
    else:
        _dot_lines(flat, start, step, r, g)


@inner
def _multiply(flat: Array, first: int, down: int, along: int, B: Array, C: Array) -> None:
    """C += A B, where A[i, j] is flat[first + i * down + j * along]. Widths are whole vectors."""
    (height, width), length = C.shape, len(B)
    whole, wide = height - height % 8, width - width % (3 * LANES)
    for i in range(0, whole, 4):
        a, c = first + i * down, i * width
        for k in range(0, wide, 3 * LANES):
            panel_4x3(flat, a, down, along, length, B, k, C, c + k, width)
        if width - wide == 2 * LANES:
            panel_4x2(flat, a, down, along, length, B, wide, C, c + wide, width)
        elif width > wide and i % 8 == 0:
            panel_8x1(flat, a, down, along, length, B, wide, C, c + wide, width)
    for i in range(whole, height):
        for k in range(0, width, LANES):
            panel_1x1(flat, first + i * down, down, along, length, B, k, C, i * width + k, width)


@inner
def forward_wide(matrix: Any, start: int, V: Array, A: Array) -> None:
    """A += X V, with the classes padded to a multiple of `LANES`."""
    flat, step, _, by_rows = matrix
    down, along = (step, 1) if by_rows else (1, step)
    _multiply(flat, start * down, down, along, V, A)


@inner
def backward_wide(matrix: Any, start: int, R: Array, G: Array) -> None:
    """G += Xᵀ R, with the classes padded to a multiple of `LANES`."""
    flat, step, _, by_rows = matrix
    down, along = (step, 1) if by_rows else (1, step)
    _multiply(flat, start * down, along, down, R, G)


@kernel
def add_moments(
    matrix: Any, center: Array, unit: Array, weights: Array, sums: Array, squares: Array
) -> None:
    """sums[j] += Σ_i w_i z_ij, and squares[j] += Σ_i w_i z_ij²."""
    flat, step, n_columns, by_rows = matrix
    if by_rows:
        for i in range(len(weights)):
            first, weight = np.uint64(i * step), weights[i]
            for j in range(np.uint64(n_columns)):
                z = _scaled(flat[first + j], center[j], unit[j])
                sums[j] += weight * z
                squares[j] += weight * z * z
    else:
        for j in range(n_columns):
            first, total, total_square = np.uint64(j * step), 0.0, 0.0
            for i in range(np.uint64(len(weights))):
                z = _scaled(flat[first + i], center[j], unit[j])
                total += weights[i] * z
                total_square += weights[i] * z * z
            sums[j] += total
            squares[j] += total_square


@ordered_inner
def _scaled(value: float, center: float, unit: float) -> float:
    return (value - center) * unit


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
