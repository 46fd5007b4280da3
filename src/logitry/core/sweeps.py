"""The loops of the lasso: core/sweeps.cpp and twins.cpp.

Arrays are shaped like θ, (size, width), except that `l1`, `l2` and `slack` are (size, 1).
"""

import numpy as np

from logitry.core.library import FLAG, INDEX, Array, call, changed, given, places, sides
from logitry.core.storage import SparsePart
from logitry.errors import InputError

Limits = tuple[Array, Array] | None  # The least and the most of each coefficient.


def lassos(l1: Array, l2: Array, limits: Limits, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Return the penalty as the core takes it."""
    (low, high), by_row = limits or (None, None), (shape[0], 1)
    return given(l1, by_row), given(low, shape), given(high, shape), given(l2, by_row)


def sweep_columns(
    columns: SparsePart,
    curvature: Array,
    shares: Array | None,
    l1: Array,
    l2: Array,
    diagonal: Array,
    slope: Array,
    sweeps: int,
    theta: Array,
    limits: Limits = None,
) -> None:
    """Update θ from the columns, where a row's Hessian is diag(curvature) - curvature sharesᵀ.

    Those two are (width, n), and two classes have no shares. Coefficients with no `diagonal` stay.
    """
    _, width = shape = columns.n_lines, sides(theta)[1]
    rows = (given(each, (width, columns.n_columns)) for each in (curvature, shares))
    model = *lassos(l1, l2, limits, shape), given(diagonal, shape), given(slope, shape)
    call("sweep_columns", columns, width, *rows, *model, sweeps, changed(theta, shape))


def violation(theta: Array, slope: Array, l1: Array, curvature: Array) -> float:
    """Return the squared size of the smallest subgradient, in units of the curvature."""
    size, width = shape = sides(theta)
    point, result = (given(theta, shape), given(slope, shape)), np.zeros(1)
    call("violation", size, width, *point, given(l1, (size, 1)), given(curvature, shape), result)
    return result.item()


def best_shifts(theta: Array, l1: Array, l2: Array, can_shift: Array) -> Array:
    """Return what is best taken from all classes alike, in the rows that a mask allows."""
    (size, width), shifts = sides(theta), np.zeros((len(theta), 1))
    by_row = given(l1, (size, 1)), given(l2, (size, 1)), given(can_shift, (size, 1), FLAG)
    call("best_shifts", size, width, given(theta, theta.shape), *by_row, shifts)
    return shifts


def penalty_gap(
    theta: Array, gradient: Array, slack: Array, l1: Array, l2: Array, within_l1: bool
) -> list[float]:
    """Return the factor that makes the gradient dual feasible, and the penalty's gap."""
    size, width = shape = sides(theta)
    point, results = (given(theta, shape), given(gradient, shape)), np.zeros(2)
    by_row = given(slack, (size, 1)), given(l1, (size, 1)), given(l2, (size, 1))
    call("penalty_gap", size, width, *point, *by_row, within_l1, results)
    return results.tolist()


def likeliest_twins(columns: SparsePart, glimpse: SparsePart, norms: Array, least: float) -> Array:
    """Return, for each column, the commoner one with the largest cosine above the least, or -1."""
    count = columns.n_lines
    if (glimpse.n_columns, glimpse.n_lines) != (count, columns.n_columns):
        raise InputError("A glimpse must have the rows and columns of its matrix.")
    partners = np.empty(count, INDEX)
    call("likeliest_twins", columns, glimpse, given(norms, (count,)), float(least), partners)
    return partners


def column_products(columns: SparsePart, pairs: Array) -> tuple[Array, Array, Array]:
    """Return the products of (2, m) pairs of columns, cell by cell, as the arrays of CSR."""
    n_pairs = sides(pairs)[1]
    fault = "A pair names a column that the matrix lacks."
    rarer, commoner = places(pairs, (2, n_pairs), columns.n_lines, fault)
    most = columns.lengths()[rarer].sum()
    products, rows, starts = np.empty(most), np.empty(most, INDEX), np.zeros(n_pairs + 1, INDEX)
    call("column_products", columns, n_pairs, rarer, commoner, products, rows, starts)
    return products[: starts[-1]], rows[: starts[-1]], starts
