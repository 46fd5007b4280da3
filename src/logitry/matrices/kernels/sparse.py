"""Products of a tile of sparse rows, given as (values, column indices, row starts, p)."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from logitry.matrices.base import Array
from logitry.matrices.kernels import inner, kernel, ordered_inner
from logitry.matrices.kernels.lanes import add_scaled, prefetch


@ordered_inner  # Rows are short, and a vector gather would cost more than it saves.
def forward(matrix: Any, start: int, v: Array, a: Array) -> None:
    values, indices, starts, _ = matrix
    for i in range(len(a)):
        total = 0.0
        for cell in range(starts[start + i], starts[start + i + 1]):
            total += values[cell] * v[indices[cell]]
        a[i] += total


@kernel
def backward(matrix: Any, start: int, r: Array, g: Array) -> None:
    values, indices, starts, _ = matrix
    for i in range(len(r)):
        residual = r[i]
        for cell in range(starts[start + i], starts[start + i + 1]):
            g[indices[cell]] += values[cell] * residual


@register_jitable(inline="always")
def _fetch_ahead(indices: Array, cell: Any, V: Array) -> None:
    """Rows of V are met in no order, so ask for each a few cells before it is needed."""
    first = np.int64(indices[min(cell + 8, len(indices) - 1)]) * V.shape[1]
    for position in range(first, first + V.shape[1], 8):
        prefetch(V, position)


@inner
def forward_wide(matrix: Any, start: int, V: Array, A: Array) -> None:
    values, indices, starts, _ = matrix
    width, step = V.shape[1], A.shape[1]
    for i in range(len(A)):
        for cell in range(starts[start + i], starts[start + i + 1]):
            _fetch_ahead(indices, np.int64(cell), V)
            add_scaled(A, i * step, values[cell], V, np.int64(indices[cell]) * width, width)


@kernel
def backward_wide(matrix: Any, start: int, R: Array, G: Array) -> None:
    values, indices, starts, _ = matrix
    width, step = G.shape[1], R.shape[1]
    for i in range(len(R)):
        for cell in range(starts[start + i], starts[start + i + 1]):
            _fetch_ahead(indices, np.int64(cell), G)
            add_scaled(G, np.int64(indices[cell]) * width, values[cell], R, i * step, width)


@kernel
def add_moments(matrix: Any, weights: Array, moments: Array) -> None:
    """moments[j] += Σ_i w_i (x_ij, x_ij²), for (n, m) weights and (p, 2, m) moments."""
    values, indices, starts, _ = matrix
    width = weights.shape[1]
    for i in range(len(weights)):
        for cell in range(starts[i], starts[i + 1]):
            value, place = np.float64(values[cell]), 2 * width * np.int64(indices[cell])
            if width == 1:
                moments[indices[cell], 0, 0] += weights[i, 0] * value
                moments[indices[cell], 1, 0] += weights[i, 0] * value * value
            else:
                add_scaled(moments, place, value, weights, i * width, width)
                add_scaled(moments, place + width, value * value, weights, i * width, width)


@kernel
def add_gram(values: Array, indices: Array, starts: Array, weights: Array, half: Array) -> None:
    """Add to `half` so that half + halfᵀ = Σ w (1, x)(1, x)ᵀ, visiting each pair of cells once."""
    one = np.uint64(1)
    for i in range(len(weights)):
        half[0, 0] += weights[i] / 2
        for cell in range(starts[i], starts[i + 1]):
            line, weighted = half[indices[cell] + one], weights[i] * values[cell]
            line[0] += weighted
            line[indices[cell] + one] += weighted * values[cell] / 2
            for other in range(starts[i], cell):
                line[indices[other] + one] += weighted * values[other]


@kernel
def add_border(matrix: Any, weights: Array, places: Array, border: Array, diagonal: Array) -> None:
    """border[j] += Σ w x_j (1, x_common) and diagonal[j] += Σ w m x_j², for each rare column j.

    m counts a row's rare columns. `places` numbers the common ones from 1, and the rare from -1.
    """
    values, indices, starts = matrix
    for i in range(len(weights)):
        for cell in range(starts[i], starts[i + 1]):
            j = -1 - places[indices[cell]]
            if j < 0:
                continue
            weighted = weights[i] * values[cell]
            border[j, 0] += weighted
            for other in range(starts[i], starts[i + 1]):
                if places[indices[other]] > 0:
                    border[j, places[indices[other]]] += weighted * values[other]
                else:
                    diagonal[j] += weighted * values[cell]


@kernel
def has_duplicates(indices: Array, starts: Array, n_columns: int) -> bool:
    """Say whether any row names a column twice, without sorting the rows."""
    last_row = np.full(n_columns, -1)
    for i in range(len(starts) - 1):
        for cell in range(starts[i], starts[i + 1]):
            if last_row[indices[cell]] == i:
                return True
            last_row[indices[cell]] = i
    return False
