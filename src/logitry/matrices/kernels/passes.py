"""The fused pass: activations, loss and gradient from a single read of the matrix.

Rows go through in tiles small enough to stay in cache between X V and Xᵀ R. With labels, the
step between those two is the loss, and the rows' curvature can be kept. Without, it multiplies by
a kept curvature, which gives a Hessian product. Numba drops the branches of absent parts.
"""

from typing import Any

import numpy as np

from logitry.matrices.base import Array, Matrix, frozen
from logitry.matrices.kernels import codes as code_tiles
from logitry.matrices.kernels import dense as dense_tiles
from logitry.matrices.kernels import inner, kernel, rows
from logitry.matrices.kernels import sparse as sparse_tiles
from logitry.matrices.kernels.lanes import LANES, add_scaled

NO_LABELS = np.empty(0, dtype=np.int32)


def fused_pass(
    X: Matrix,
    coefficients: Array,
    labels: Array = NO_LABELS,
    weights: Array | None = None,
    offset: Array | None = None,
    curvature: Array | None = None,
) -> tuple[float, Array]:
    """Return the summed loss and its gradient, or without labels zero and a Hessian product.

    `curvature` is (n, width): p(1 - p) for two classes and p for more, without the weights.
    Given labels as well, the pass only fills it in.
    """
    storage, width = X.storage(), coefficients.shape[1]
    assert storage is not None
    places = slice(None) if X.order is None else np.append(0, 1 + X.order)
    V = np.require(coefficients[places], float, ["C", "W"])
    nothing = np.empty((0, width))
    G = nothing if len(labels) and curvature is not None else np.zeros(V.shape)
    offset = frozen(nothing if offset is None else offset)
    curvature = nothing if curvature is None else curvature
    weights = frozen(np.empty(0) if weights is None else weights)
    shared = (*storage, X.shape[0], tile_rows(storage.dense, width), frozen(labels), weights)
    if width == 1:
        loss = two_classes(*shared, offset.ravel(), curvature.ravel(), V.ravel(), G.ravel())
    else:
        loss = many_classes(*shared, offset, curvature, V, G)
    if X.order is not None and len(G):
        G[places] = G.copy()
    return loss, G


def tile_rows(dense: Any, width: int) -> int:
    if width > 1:
        return 64
    if dense is None:
        return 512
    _, _, n_columns, by_rows = dense
    return min(max(50_000 // (1 + n_columns) // 16 * 16, 16), 1024) if by_rows else 1024


@inner
def _ends(dense: Any, sparse: Any) -> tuple[int, int]:
    """Return where the dense and the sparse columns end, in coefficients led by the intercept."""
    dense_end = 1
    if dense is not None:
        dense_end += dense[2]
    sparse_end = dense_end
    if sparse is not None:
        sparse_end += sparse[3]
    return dense_end, sparse_end


@kernel
def two_classes(
    dense: Any,
    sparse: Any,
    codes: Any,
    n_rows: int,
    tile: int,
    labels: Array,
    weights: Array,
    offset: Array,
    curvature: Array,
    v: Array,
    g: Array,
) -> float:
    dense_end, sparse_end = _ends(dense, sparse)
    scratch = np.zeros((4, min(tile, n_rows)))
    loss = 0.0
    for start in range(0, n_rows, tile):
        size = min(tile, n_rows - start)
        stop = start + size
        a, losses = scratch[0][:size], scratch[1][:size]
        h = curvature[start:stop] if len(curvature) else scratch[2][:size]
        for i in range(size):
            a[i] = v[0]
        for i, shift in enumerate(offset[start:stop]):
            a[i] += shift

        if dense is not None:
            dense_tiles.forward(dense, start, v[1:dense_end], a)
        if sparse is not None:
            sparse_tiles.forward(sparse, start, v[dense_end:sparse_end], a)
        if codes is not None:
            code_tiles.forward(codes, start, v[sparse_end:], a)

        if len(labels):
            rows.logistic(a, labels[start:stop], losses, h, scratch[3])
        else:
            for i in range(size):
                a[i] *= h[i]
        if not len(g):
            continue
        for i, weight in enumerate(weights[start:stop]):
            a[i] *= weight
            losses[i] *= weight
        tile_loss = tile_residual = 0.0
        for i in range(size):
            tile_loss += losses[i]
            tile_residual += a[i]
        loss += tile_loss
        g[0] += tile_residual

        if dense is not None:
            dense_tiles.backward(dense, start, a, g[1:dense_end])
        if sparse is not None:
            sparse_tiles.backward(sparse, start, a, g[dense_end:sparse_end])
        if codes is not None:
            code_tiles.backward(codes, start, a, g[sparse_end:])
    return loss


@inner
def _add(source: Array, target: Array, width: int) -> None:
    """Add the first `width` columns of one array to those of another."""
    for i in range(len(target)):
        add_scaled(target, i * target.shape[1], 1.0, source, i * source.shape[1], width)


@kernel
def many_classes(
    dense: Any,
    sparse: Any,
    codes: Any,
    n_rows: int,
    tile: int,
    labels: Array,
    weights: Array,
    offset: Array,
    curvature: Array,
    V: Array,
    G: Array,
) -> float:
    dense_end, sparse_end = _ends(dense, sparse)
    width = V.shape[1]
    # Rows of classes are padded with zeros to whole vectors, so a tile is one unbroken run.
    lanes = -(-width // LANES) * LANES
    buffers = np.zeros((3, tile, lanes))
    activations, intercepts, residuals = buffers[0], buffers[1], buffers[2]
    row_losses, work = np.zeros(tile), np.zeros((width + 3, tile))
    dense_V, dense_G = np.zeros((dense_end - 1, lanes)), np.zeros((dense_end - 1, lanes))
    _add(V[1:dense_end], dense_V, width)
    for i in range(tile):
        add_scaled(intercepts, i * lanes, 1.0, V, 0, width)
    loss = 0.0
    for start in range(0, n_rows, tile):
        size = min(tile, n_rows - start)
        stop = start + size
        A, losses = activations[:size], row_losses[:size]
        A.fill(0.0)
        add_scaled(A, 0, 1.0, intercepts, 0, A.size)
        if len(offset):
            _add(offset[start:stop], A, width)

        if dense is not None:
            dense_tiles.forward_wide(dense, start, dense_V, A)
        if sparse is not None:
            sparse_tiles.forward_wide(sparse, start, V[dense_end:sparse_end], A)
        if codes is not None:
            code_tiles.forward_wide(codes, start, V[sparse_end:], A)

        if len(labels):
            rows.softmax(A, labels[start:stop], losses, curvature[start:stop], work)
        else:
            rows.softmax_curvature(A, curvature[start:stop])
        if not len(G):
            continue
        for i, weight in enumerate(weights[start:stop]):
            losses[i] *= weight
            for k in range(lanes):
                A[i, k] *= weight
        tile_loss = 0.0
        for i in range(size):
            tile_loss += losses[i]
        loss += tile_loss
        add_scaled(residuals, 0, 1.0, A, 0, A.size)

        if dense is not None:
            dense_tiles.backward_wide(dense, start, A, dense_G)
        if sparse is not None:
            sparse_tiles.backward_wide(sparse, start, A, G[dense_end:sparse_end])
        if codes is not None:
            code_tiles.backward_wide(codes, start, A, G[sparse_end:])
    for i in range(tile if len(G) else 0):
        add_scaled(G, 0, 1.0, residuals, i * lanes, width)
    _add(dense_G, G[1:dense_end], width)
    return loss
