"""Null spaces, found so that each vector names one dependent coordinate and what it depends on."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from logitry.matrices import Array

_PANEL = 64  # Columns that are updated in one product.


class NullSpace(NamedTuple):
    vectors: Array  # (size, d). The rows `pins` form an identity matrix.
    pins: Array  # (d,) coordinates. Holding them at zero leaves the rest determined.


def gram_null_space(
    gram: Array, wanted: Array, least_pivot: float, floors: Array | None = None
) -> NullSpace:
    """Find the `wanted` columns that earlier ones explain, from their sums of products.

    A column is explained if what is left of its sum of squares is under the share `least_pivot`,
    or under its floor. This is Cholesky's factorisation, skipping such columns.
    """
    squares = gram.diagonal()
    present = wanted & (squares > 1e-300)
    unit = np.divide(1, np.sqrt(np.abs(squares)), np.zeros(len(gram)), where=present)
    scaled = gram * unit * unit[:, None]
    np.fill_diagonal(scaled, 1)
    least = np.maximum(least_pivot, (0 if floors is None else floors) * unit**2) * present
    factor, failure = lapack.dpotrf(scaled, lower=True)
    solid = present
    if failure or (factor.diagonal() ** 2 <= least).any():
        factor = _skipping_cholesky(scaled, least)
        solid = present & (factor.diagonal() > 0)

    pins = np.flatnonzero(wanted & ~solid)
    vectors = np.zeros((len(gram), len(pins)))
    if len(pins) and solid.any():
        triangle, rows = factor[np.ix_(solid, solid)], factor[np.ix_(pins, solid)]
        shares = solve_triangular(triangle, rows.T, lower=True, trans="T", check_finite=False)
        vectors[solid] = -shares * unit[solid, None] * np.sqrt(np.abs(squares[pins]))
    vectors[pins, np.arange(len(pins))] = 1
    return NullSpace(vectors, pins)


def _skipping_cholesky(scaled: Array, least: Array) -> Array:
    factor = np.zeros(scaled.shape, order="F")
    for first in range(0, len(scaled), _PANEL):
        done, panel = factor[first:, :first], factor[first:, first : first + _PANEL]
        left = scaled[first:, first : first + _PANEL] - done @ done[:_PANEL].T
        for j in range(panel.shape[1]):
            column = left[j:, j] - panel[j:, :j] @ panel[j, :j]
            if column[0] > least[first + j]:
                panel[j:, j] = column / np.sqrt(column[0])
    return factor


def null_space(rows: Array, tolerance: float) -> NullSpace:
    """Find the vectors that the rows, none of them zero, map to zero."""
    triangle, order = qr(rows / np.abs(rows).max(axis=1, keepdims=True), mode="r", pivoting=True)
    rank = int((np.abs(triangle.diagonal()) > tolerance).sum())
    vectors = np.zeros((rows.shape[1], rows.shape[1] - rank))
    vectors[order[:rank]] = -solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
    vectors[order[rank:], np.arange(vectors.shape[1])] = 1
    return NullSpace(vectors, order[rank:])


def product(left: Array, right: Array, tolerance: float) -> Array:
    """Multiply matrices, with an exact zero wherever the terms of a sum cancel."""
    result = left @ right
    result[np.abs(result) <= tolerance * (np.abs(left) @ np.abs(right))] = 0
    return result


def without_specks(vectors: Array, tolerance: float) -> Array:
    """Zero the entries that are negligible beside the largest in their column."""
    sizes = np.abs(vectors)
    return np.where(sizes > tolerance * sizes.max(axis=0, initial=0), vectors, 0)
