"""What one block contributes to a pass.

The core takes cross-entropy on rows in this process's memory. Rows on a device, and the losses that
are only there for comparison, take the array-API path, against which the core is tested.

These are pure functions of picklable arguments, so they run on any thread or worker. They take θ
with the scaling that gives it meaning, and return sums over the rows in θ.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from logitry.core import passes
from logitry.data.block import Block, linear_map
from logitry.matrices import Array, Matrix, Scaling
from logitry.matrices.base import namespace, to_numpy
from logitry.objective.coordinates import Coordinates
from logitry.objective.losses import (
    BinaryCurvature,
    CrossEntropy,
    EntropyCurvature,
    Loss,
    RowCurvature,
    SoftmaxCurvature,
)


class CurvedBlock(NamedTuple):
    """A block's rows, with their curvature at one point."""

    X: Matrix
    curvature: RowCurvature


def loss_and_gradient(
    block: Block, loss: Loss, scaling: Scaling, theta: Array
) -> tuple[float, Array]:
    """The loss is not finite unless the gradient is too."""
    X, labels, weights = block.X, block.labels, block.weights
    if X.storage and isinstance(loss, CrossEntropy):
        return passes.loss_and_gradient(X.storage, scaling, labels, weights, block.offset, theta)
    coordinates = Coordinates(scaling)
    activations = block.activations(coordinates.coefficients(theta))
    value, residual = loss.evaluate(activations, labels, weights)
    gradient = coordinates.gradient(transposed_map(X, residual))
    return value + 0 * float(gradient.sum()), gradient


def curved(block: Block, loss: Loss, scaling: Scaling, theta: Array) -> CurvedBlock:
    X = block.X
    if X.storage and isinstance(loss, CrossEntropy):
        kind = BinaryCurvature if theta.shape[1] == 1 else SoftmaxCurvature
        values = passes.row_curvature(X.storage, scaling, block.offset, theta)
        return CurvedBlock(X, kind(values, block.weights))
    activations = block.activations(Coordinates(scaling).coefficients(theta))
    return CurvedBlock(X, loss.curvature(activations, block.labels, block.weights))


def hessian_product(block: CurvedBlock, scaling: Scaling, direction: Array) -> Array:
    X, rows = block
    if X.storage and isinstance(rows, EntropyCurvature):
        return passes.hessian_product(X.storage, scaling, rows.values, rows.weights, direction)
    coordinates = Coordinates(scaling)
    change = linear_map(X, coordinates.coefficients(direction))
    return coordinates.gradient(transposed_map(X, rows.product(change)))


def hessian(block: CurvedBlock, scaling: Scaling, dtype: DTypeLike) -> Array:
    """Return (1 + p, width, 1 + p, width). `dtype` is the least precision of the products."""
    X, rows = block
    if X.storage and isinstance(rows, EntropyCurvature):
        return passes.hessian(X.storage, scaling, rows.values, rows.weights, dtype == np.float32)
    return rows.hessian(X, scaling, dtype)


def reach(block: CurvedBlock, scaling: Scaling, step: Array) -> list[float]:
    X, rows = block
    if X.storage and isinstance(rows, EntropyCurvature):
        return [passes.reach(X.storage, scaling, rows.values, rows.weights, step)]
    return [rows.reach(linear_map(X, Coordinates(scaling).coefficients(step)))]


def transposed_map(X: Matrix, R: Array) -> Array:
    """Return (1, X)ᵀ R: (1 + p, width)."""
    return np.concatenate([to_numpy(namespace(R).sum(R, axis=0, keepdims=True)), X.tdot(R)])
