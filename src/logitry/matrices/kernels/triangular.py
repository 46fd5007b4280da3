"""Changes to a Cholesky factor that cost a square of its size, where starting again costs a cube.

The factor is the upper triangle of the first `size` rows and columns of R, and stands for RᵀR.
"""

import numpy as np

from logitry.matrices.base import Array
from logitry.matrices.kernels import kernel


@kernel
def solve_lower(R: Array, x: Array) -> None:
    """x ← R⁻ᵀ x."""
    for i in range(len(x)):
        x[i] /= R[i, i]
        known = x[i]
        for j in range(np.uint64(i + 1), np.uint64(len(x))):
            x[j] -= known * R[i, j]


@kernel
def solve_upper(R: Array, x: Array) -> None:
    """x ← R⁻¹ x."""
    for i in range(len(x) - 1, -1, -1):
        total = 0.0
        for j in range(np.uint64(i + 1), np.uint64(len(x))):
            total += R[i, j] * x[j]
        x[i] = (x[i] - total) / R[i, i]


@kernel
def add_square(R: Array, first: int, v: Array, sign: float) -> bool:
    """RᵀR += sign v vᵀ, where v is zero before `first`. Say whether that left it well defined."""
    for i in range(first, len(v)):
        old = R[i, i]
        square = old * old + sign * v[i] * v[i]
        if not square > 1e-6 * old * old:
            return False
        R[i, i] = np.sqrt(square)
        cosine, sine = old / R[i, i], v[i] / R[i, i]
        for j in range(np.uint64(i + 1), np.uint64(len(v))):
            line, rest = R[i, j], v[j]
            R[i, j] = cosine * line + sign * sine * rest
            v[j] = cosine * rest - sine * line
    return True


@kernel
def remove(R: Array, size: int, place: int) -> None:
    """Take one row and column out of RᵀR. What the row held passes to those below it."""
    add_square(R, place + 1, R[place, :size].copy(), 1.0)
    for i in range(size - 1):
        first = max(i, place)
        source, target = R[i + (i >= place), first + 1 : size], R[i, first : size - 1]
        for j in range(len(target)):
            target[j] = source[j]
