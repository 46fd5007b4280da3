"""Cross-entropy for a tile of rows: from activations to losses, residuals and curvature.

Each function overwrites the activations with the derivative of the loss. `work` is scratch space.
"""

import numpy as np

from logitry.matrices.base import Array
from logitry.matrices.kernels import kernel, ordered_kernel
from logitry.matrices.kernels.elementary import exp_in_place, log1p_in_place


@ordered_kernel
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


@kernel
def _sum(A: Array, i: int) -> float:
    total = 0.0
    for k in range(A.shape[1]):
        total += A[i, k]
    return total


@ordered_kernel
def softmax(A: Array, labels: Array, losses: Array, P: Array, work: Array) -> None:
    n_rows, width = A.shape
    for i in range(n_rows):
        losses[i] = A[i, 0]
    for k in range(1, width):
        for i in range(n_rows):
            losses[i] = A[i, k] if A[i, k] > losses[i] else losses[i]
    for i in range(n_rows):
        top = losses[i]
        work[i] = top - A[i, np.uint32(labels[i])]
        for k in range(width):
            A[i, k] -= top
    exp_in_place(A.reshape(A.size))
    for i in range(n_rows):
        # Summing the other classes apart keeps a tiny loss and residual accurate.
        label = np.uint32(labels[i])
        own, A[i, label] = A[i, label], 0.0
        others = _sum(A, i)
        losses[i] = max((own - 1.0) + others, 0.0)
        share = 1.0 / (own + others)
        for k in range(width):
            A[i, k] *= share
        if len(P):
            for k in range(width):
                P[i, k] = A[i, k]
            P[i, label] = own * share
        A[i, label] = -others * share
    log1p_in_place(losses)
    for i in range(n_rows):
        losses[i] += work[i]


@kernel
def softmax_curvature(D: Array, P: Array) -> None:
    """D ← (diag p - p pᵀ) D, row by row."""
    for i in range(len(D)):
        mean = 0.0
        for k in range(D.shape[1]):
            mean += P[i, k] * D[i, k]
        for k in range(D.shape[1]):
            D[i, k] = P[i, k] * (D[i, k] - mean)
