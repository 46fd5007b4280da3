"""The inner loop of SGD. A minibatch's gradient is the fused pass over a view of its rows."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from logitry.matrices.base import Array, Matrix, frozen
from logitry.matrices.kernels import inner, kernel
from logitry.matrices.kernels.passes import many_classes, tile_rows, two_classes

# Compiled code does not notice Ctrl-C, so it returns after about this many multiplications.
_CALL_WORK = 100_000_000


def descend(X: Matrix, rows: Any, plan: Any, problem: Any, metric: Any, walk: Any) -> None:
    """Do what `solvers.minibatches.Walk.advance` does, which names the parts of each argument."""
    (labels, weights, offset), (scaling, ridge, anchor, drift) = rows, problem
    storage, width = X.storage(), drift.shape[1]
    assert storage is not None
    weights = np.empty(0) if weights is None else weights
    offset = np.empty((0, width)) if offset is None else offset
    tile = min(tile_rows(storage.dense, width), int(np.diff(plan[0]).max()))
    data = (tile, frozen(labels), frozen(weights), frozen(offset))

    # The fused pass wants coefficients in the data's units, and in the order of the storage.
    places = np.arange(len(drift)) if X.order is None else np.append(0, 1 + X.order)
    centers, units = np.append(0, scaling.center), np.append(1, scaling.unit)
    anchor = np.ascontiguousarray(anchor[places] if len(anchor) else anchor)
    frame = (places.astype(np.uint64), centers[places], units[places])
    pull = (np.array(ridge[:, 0]), np.ascontiguousarray(drift))
    metric = tuple(map(np.ascontiguousarray, metric))
    # Numba compiles no branch that depends on an argument which is None.
    two, many = (True, None) if width == 1 else (None, True)
    edges, *per_step, momentum = plan
    n_steps = len(edges) - 1
    stride = max(1, _CALL_WORK // (8 * drift.size + metric[0].size + X.n_cells * width // n_steps))
    for t in range(0, n_steps, stride):
        part = (edges[t : t + stride + 1], *(each[t : t + stride] for each in per_step), momentum)
        _descend(*storage, two, many, data, part, frame, anchor, pull, metric, walk)


def _from_row(part: Any, row: int) -> Any:
    """Return one part of a storage without its first rows. Only compiled code may call this."""


@overload(_from_row)
def _compile_from_row(part, row):  # type: ignore[no-untyped-def]
    if isinstance(part, types.NoneType):
        return lambda part, row: None
    if len(part) == 3:  # Codes
        return lambda part, row: (part[0][row:], part[1][row:], part[2])
    if isinstance(part[3], types.Boolean):  # Dense
        return lambda part, row: (part[0][row * part[1] if part[3] else row :], *part[1:])
    return lambda part, row: (part[0], part[1], part[2][row:], part[3])


@kernel
def _descend(
    dense: Any,
    sparse: Any,
    codes: Any,
    two: Any,
    many: Any,
    data: Any,
    plan: Any,
    frame: Any,
    anchor: Array,
    pull: Any,
    metric: Any,
    walk: Any,
) -> None:
    tile, labels, weights, offset = data
    edges, rates, shares, scales, momentum = plan
    theta = walk[0]
    V, gradient, step = np.empty_like(theta), np.empty_like(theta), np.empty_like(theta)
    G, G_anchor, nothing = np.zeros_like(theta), np.zeros_like(theta), np.empty_like(theta[:0])
    for t in range(len(rates)):
        a, b = edges[t], edges[t + 1]
        X = _from_row(dense, a), _from_row(sparse, a), _from_row(codes, a)
        rows = b - a, tile, labels[a:b], weights[a:b]
        _coefficients(theta, frame, V)
        for side in range(2 if len(anchor) else 1):
            at, into = (anchor, G_anchor) if side else (V, G)
            if two is not None:
                shifts = offset.ravel()[a:b]
                two_classes(*X, *rows, shifts, nothing.ravel(), at.ravel(), into.ravel())
            if many is not None:
                many_classes(*X, *rows, offset[a:b], nothing, at, into)
        _collect(G, G_anchor, scales[t], theta, frame, pull, gradient)
        _solve(metric, gradient, step)
        _move(walk, step.ravel(), rates[t], momentum, shares[t])


@inner
def _coefficients(theta: Array, frame: Any, V: Array) -> None:
    places, centers, units = frame
    for k in range(theta.shape[1]):
        shift = 0.0
        for j in range(len(V)):
            V[j, k] = theta[places[j], k] * units[j]
            shift += centers[j] * V[j, k]
        V[0, k] -= shift


@inner
def _collect(
    G: Array, G_anchor: Array, scale: float, theta: Array, frame: Any, pull: Any, gradient: Array
) -> None:
    """Turn the sums over a minibatch into a gradient in θ, and clear them for the next."""
    (places, centers, units), (ridge, drift) = frame, pull
    for k in range(G.shape[1]):
        residual = G[0, k] - G_anchor[0, k]
        for j, place in enumerate(places):
            summed = (G[j, k] - G_anchor[j, k] - centers[j] * residual) * units[j]
            gradient[place, k] = scale * summed + drift[place, k] + ridge[place] * theta[place, k]
            G[j, k] = G_anchor[j, k] = 0.0


@kernel
def _solve(metric: Any, gradient: Array, step: Array) -> None:
    root, means, inverse = metric
    if len(root):
        np.dot(root.T, np.dot(root, gradient.ravel()), step.ravel())
        return
    for k in range(step.shape[1]):
        shift = 0.0
        for j in range(len(step)):
            step[j, k] = (gradient[j, k] - means[j, k] * gradient[0, k]) * inverse[j, k]
            shift += means[j, k] * step[j, k]
        step[0, k] -= shift


@kernel  # ravel may allocate.
def _move(walk: Any, step: Array, rate: float, momentum: float, share: float) -> None:
    theta, velocity, average = walk[0].ravel(), walk[1].ravel(), walk[2].ravel()
    for i in range(len(step)):
        velocity[i] = momentum * velocity[i] - rate * step[i]
        theta[i] += velocity[i]
        average[i] += share * (theta[i] - average[i])
