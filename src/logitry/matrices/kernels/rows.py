"""Cross-entropy for a tile of rows: from activations to losses, residuals and curvature.

Each function overwrites the activations with the derivative of the loss. `work` is scratch space.
"""

import numpy as np

from logitry.matrices.base import Array
from logitry.matrices.kernels import inner, ordered_inner
from logitry.matrices.kernels.elementary import exp_in_place, log1p_in_place


@ordered_inner
def logistic(a: Array, labels: Array, losses: Array, curvature: Array, work: Array) -> None:
    for i in range(len(a)):
        losses[i] = -abs(a[i])
    exp_in_place(losses)
    for i in range(len(a)):
        sign = 1.0 - 2.0 * labels[i]
        wrongness, small = sign * a[i], losses[i]
        large = 1.0 / (1.0 + small)
        curvature[i] = small * large * large
        work[i] = wrongness if wrongness > 0 else 0.0
        a[i] = sign * (large if wrongness > 0 else small * large)
    log1p_in_place(losses)
    for i in range(len(a)):
        losses[i] += work[i]


@ordered_inner
def softmax(A: Array, labels: Array, losses: Array, P: Array, work: Array) -> None:
    """A may have spare columns, and `work` has a row for each class and three more.

    Loops over the classes are too short to be fast, so the tile is turned to loop over its rows.
    """
    n_rows, width = np.uint64(len(A)), len(work) - 3
    top, others, share = work[width], work[width + 1], work[width + 2]
    for i in range(n_rows):
        top[i], others[i] = -np.inf, 0.0
    for k in range(width):
        for i in range(n_rows):
            work[k, i] = A[i, k]
        for i in range(n_rows):
            top[i] = work[k, i] if work[k, i] > top[i] else top[i]
    for k in range(width):
        for i in range(n_rows):
            work[k, i] -= top[i]
        exp_in_place(work[k, :n_rows])
    # Summing the other classes apart keeps a tiny loss and residual accurate.
    for i in range(n_rows):
        label = np.uint32(labels[i])
        top[i] -= A[i, label]
        losses[i], work[label, i] = work[label, i], 0.0
    for k in range(width):
        for i in range(n_rows):
            others[i] += work[k, i]
    for i in range(n_rows):
        share[i] = 1.0 / (losses[i] + others[i])
    for k in range(width):
        for i in range(n_rows):
            A[i, k] = work[k, i] * share[i]
    for i in range(len(P)):
        for k in range(np.uint64(width)):
            P[i, k] = A[i, k]
        P[i, np.uint32(labels[i])] = losses[i] * share[i]
    for i in range(n_rows):
        A[i, np.uint32(labels[i])] = -others[i] * share[i]
        losses[i] = max((losses[i] - 1.0) + others[i], 0.0)
    log1p_in_place(losses)
    for i in range(n_rows):
        losses[i] += top[i]


@inner
def softmax_curvature(D: Array, P: Array) -> None:
    """D ← (diag p - p pᵀ) D, row by row."""
    for i in range(len(D)):
        mean = 0.0
        for k in range(P.shape[1]):
            mean += P[i, k] * D[i, k]
        for k in range(P.shape[1]):
            D[i, k] = P[i, k] * (D[i, k] - mean)
