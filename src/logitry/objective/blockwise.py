"""What one block contributes to a pass. Large blocks take the compiled route, to the same result.

These are pure functions of picklable arguments, so they run on any thread or worker.
Coefficients and gradients here are in the data's own units.
"""

from typing import NamedTuple

import numpy as np

from logitry.data.block import Block, linear_map
from logitry.matrices import Array, Matrix
from logitry.matrices.base import namespace, to_numpy
from logitry.objective.losses import (
    BinaryCurvature,
    CrossEntropy,
    Loss,
    RowCurvature,
    SoftmaxCurvature,
)


class CurvedBlock(NamedTuple):
    """A block's rows, with their curvature at one point."""

    X: Matrix
    curvature: RowCurvature


def loss_and_gradient(block: Block, loss: Loss, coefficients: Array) -> tuple[float, Array]:
    if isinstance(loss, CrossEntropy) and _suits_kernels(block.X, coefficients):
        return _fused(block, coefficients)
    value, residual = loss.evaluate(block.activations(coefficients), block.labels, block.weights)
    return value, transposed_map(block.X, residual)


def curved(block: Block, loss: Loss, coefficients: Array) -> CurvedBlock:
    width = coefficients.shape[1]
    if isinstance(loss, CrossEntropy) and _suits_kernels(block.X, coefficients):
        values = np.empty((len(block), width))
        _fused(block, coefficients, values)
        kind = BinaryCurvature if width == 1 else SoftmaxCurvature
        return CurvedBlock(block.X, kind(values, block.weights))
    activations = block.activations(coefficients)
    return CurvedBlock(block.X, loss.curvature(activations, block.labels, block.weights))


def hessian_product(block: CurvedBlock, direction: Array) -> Array:
    X, rows = block
    if isinstance(rows, BinaryCurvature | SoftmaxCurvature) and _suits_kernels(X, direction):
        from logitry.matrices.kernels.passes import fused_pass

        return fused_pass(X, direction, weights=rows.weights, curvature=rows.values)[1]
    return transposed_map(X, rows.product(linear_map(X, direction)))


def transposed_map(X: Matrix, R: Array) -> Array:
    """Return (1, X)ᵀ R: (1 + p, width)."""
    return np.concatenate([to_numpy(namespace(R).sum(R, axis=0, keepdims=True)), X.tdot(R)])


def _suits_kernels(X: Matrix, coefficients: Array) -> bool:
    return X.is_large(coefficients.shape[1]) and X.storage() is not None


def _fused(block: Block, coefficients: Array, keep: Array | None = None) -> tuple[float, Array]:
    from logitry.matrices.kernels.passes import fused_pass

    return fused_pass(block.X, coefficients, block.labels, block.weights, block.offset, keep)
