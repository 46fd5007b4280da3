"""Finding columns that nearly always occur together. Matrices are (values, indices, starts)."""

from typing import Any

import numpy as np

from logitry.matrices.base import Array
from logitry.matrices.kernels import kernel


@kernel
def likeliest(columns: Any, glimpse: Any, norms: Array, least: float) -> Array:
    """Return for each column the commoner one with the largest cosine above `least`, or -1.

    `glimpse` holds a few cells of each column, by rows, scaled to stand for its unit vector.
    """
    (values, rows, starts), (seen, viewers, firsts) = columns, glimpse
    count = len(norms)
    partners, best = np.full(count, -1), np.full(count, least)
    overlaps, met, met_by = np.zeros(count), np.empty(count, np.int64), np.full(count, -1)
    for j in range(count):
        n_met, length = 0, starts[j + 1] - starts[j]
        for cell in range(starts[j], starts[j + 1]):
            for view in range(firsts[rows[cell]], firsts[rows[cell] + 1]):
                other = np.int64(viewers[view])
                if met_by[other] != j:
                    met[n_met], met_by[other], overlaps[other] = other, j, 0.0
                    n_met += 1
                overlaps[other] += values[cell] * seen[view]
        for other in met[:n_met]:
            cosine = abs(overlaps[other]) / norms[j]
            # The rarer of two columns has the better view.
            if cosine > best[other] and (starts[other + 1] - starts[other], other) < (length, j):
                partners[other], best[other] = j, cosine
    return partners


@kernel
def products(columns: Any, rarer: Array, commoner: Array) -> tuple[Array, Array, Array]:
    """Return the cell-by-cell products of pairs of sorted columns, as compressed lines."""
    values, rows, starts = columns
    most = np.int64(0)
    for j in rarer:
        most += np.int64(starts[j + 1] - starts[j])
    out_values, out_rows = np.empty(most), np.empty(most, np.int64)
    out_starts, filled = np.zeros(len(rarer) + 1, np.int64), 0
    for pair in range(len(rarer)):
        other, end = np.int64(starts[commoner[pair]]), np.int64(starts[commoner[pair] + 1])
        for cell in range(starts[rarer[pair]], starts[rarer[pair] + 1]):
            while other < end and rows[other] < rows[cell]:
                other += 1
            if other < end and rows[other] == rows[cell]:
                out_values[filled], out_rows[filled] = values[cell] * values[other], rows[cell]
                filled += 1
        out_starts[pair + 1] = filled
    return out_values[:filled], out_rows[:filled], out_starts
