"""What surrounds a Cholesky factorisation: core/cholesky.cpp.

A factor is the upper triangle of the first rows and columns of a square R, and stands for RᵀR.
"""

import numpy as np

from logitry.core.library import FLAG, INDEX, Array, call, changed, given
from logitry.errors import InputError


def equilibrate(H: Array, free: Array | None) -> tuple[Array, int]:
    """Scale H in place to a unit diagonal. Return the units, which are zero for a coordinate that
    is not free or has no curvature, and the number of free ones that have none."""
    size = len(H)
    unit, n_lost = np.empty(size), np.zeros(1, INDEX)
    call("equilibrate", size, changed(H, (size, size)), given(free, (size,), FLAG), unit, n_lost)
    return unit, int(n_lost[0])


def solve(R: Array, gradient: Array, unit: Array | None = None) -> Array:
    """Return U (RᵀR)⁻¹ U g, for a diagonal U. R may be float32."""
    size, is_float32 = gradient.size, R.dtype == np.float32
    R = given(R, _room(R, size), R.dtype if is_float32 else np.dtype(float))
    vectors, step = (
        (given(unit, (size,)), given(gradient, gradient.shape)),
        np.empty(gradient.shape),
    )
    call("cholesky_solve", R, len(R), is_float32, size, *vectors, step)
    return step


def append(R: Array, column: Array) -> float:
    """Give RᵀR one more column, which ends on the diagonal and is overwritten. Return the share
    of its last entry that is left as a pivot. The factor has grown only if that is positive."""
    size, share = len(column) - 1, np.zeros(1)
    R = changed(R, _room(R, size + 1, size))
    call("cholesky_append", R, len(R), size, changed(column, (size + 1,)), share)
    return share.item()


def update(R: Array, v: Array, sign: float) -> bool:
    """RᵀR += sign v vᵀ, which overwrites v. Say whether that left it definite."""
    size, is_definite = len(v), np.zeros(1, INDEX)
    R = changed(R, _room(R, size))
    call("cholesky_update", R, len(R), size, changed(v, (size,)), sign, is_definite)
    return bool(is_definite[0])


def remove(R: Array, size: int, place: int) -> None:
    """Take one row and column out of RᵀR."""
    call("cholesky_remove", changed(R, _room(R, size, place)), len(R), size, place)


def _room(R: Array, size: int, place: int | None = None) -> tuple[int, int]:
    """Return the shape that R must have, if it holds a factor of this size with this row in it."""
    if size > len(R) or not (place is None or 0 <= place < size):
        raise InputError(f"A factor of {len(R)} rows has no such part.")
    return len(R), len(R)
