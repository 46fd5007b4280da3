"""Coordinate descent on a quadratic plus an L1 penalty: each step is one soft threshold."""

import numpy as np

from logitry.matrices.base import Array
from logitry.matrices.kernels import kernel, ordered_inner, ordered_kernel


@ordered_inner
def _best(value: float, slope: float, bend: float, l1: float) -> float:
    """Minimise slope (x - value) + bend (x - value)² / 2 + l1 |x|."""
    pull = bend * value - slope
    return 0.0 if abs(pull) <= l1 else value - (slope + (l1 if pull > 0 else -l1)) / bend


@kernel
def sweep_gram(hessian: Array, l1: Array, free: Array, sweeps: int, x: Array, slope: Array) -> None:
    """Update x and the quadratic's slope at x, until the signs settle or the sweeps run out."""
    for _ in range(sweeps):
        settled = True
        for j in range(len(x)):
            if free[j] and hessian[j, j] > 0:
                new = _best(x[j], slope[j], hessian[j, j], l1[j])
                change = new - x[j]
                if change != 0:
                    settled &= new * x[j] > 0
                    x[j] = new
                    for other in range(len(x)):
                        slope[other] += change * hessian[j, other]
        if settled:
            return


@ordered_kernel
def sweep_columns(
    values: Array,
    rows: Array,
    starts: Array,
    curvature: Array,
    shares: Array,
    l1: Array,
    l2: Array,
    bend: Array,
    slope: Array,
    sweeps: int,
    x: Array,
) -> None:
    """Update x, of shape (columns, width), from the compressed columns and the rows' curvature.

    A row's Hessian is diag(curvature) - curvature sharesᵀ. Both are (width, n), and `shares` is
    empty for two classes. `slope` is that at the starting x. Coefficients with no `bend` stay.
    """
    width, coupled = x.shape[1], len(shares) > 0
    first = x.copy()
    moved, mean_moved = np.zeros(curvature.shape), np.zeros(curvature.shape[1])
    for _ in range(sweeps):
        for k in range(width):
            h, own = curvature[k], moved[k]
            for j in range(len(x)):
                if bend[j, k] <= 0:
                    continue
                total = slope[j, k] + l2[j] * (x[j, k] - first[j, k])
                for cell in range(starts[j], starts[j + 1]):
                    total += values[cell] * own[rows[cell]]
                if coupled:
                    for cell in range(starts[j], starts[j + 1]):
                        total -= values[cell] * h[rows[cell]] * mean_moved[rows[cell]]
                new = _best(x[j, k], total, bend[j, k], l1[j])
                change, x[j, k] = new - x[j, k], new
                if change == 0:
                    continue
                for cell in range(starts[j], starts[j + 1]):
                    own[rows[cell]] += change * values[cell] * h[rows[cell]]
                if coupled:
                    for cell in range(starts[j], starts[j + 1]):
                        mean_moved[rows[cell]] += change * values[cell] * shares[k, rows[cell]]
