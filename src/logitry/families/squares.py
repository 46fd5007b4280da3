"""Squared losses: ½(a - t)² on the activation, and ½(σ(a) - t)² after the logistic function.

They are here to be compared with cross-entropy. With more than two classes each activation is
held to its own one-hot target, so a row's curvature is diagonal.
"""

from dataclasses import dataclass

import numpy as np

from logitry.datasets import Block
from logitry.families.base import CurvedBlock, Family, weigh
from logitry.families.logit import probabilities
from logitry.matrices import Array


class Squared(Family):
    def evaluate(self, A: Array, block: Block) -> tuple[float, Array]:
        error = A - _targets(block.labels, A)
        return float(weigh(error**2, block.weights).sum()) / 2, weigh(error, block.weights)

    def curvature(self, A: Array, block: Block) -> CurvedBlock:
        return CurvedBlock(block.X, np.ones(A.shape), block.weights)


@dataclass(frozen=True)
class LogisticSquared(Family):
    """This loss is not convex. Solvers need a curvature that is never negative, so unless `exact`
    is set it gives Gauss and Newton's, the square of the logistic function's slope."""

    exact: bool = False

    def evaluate(self, A: Array, block: Block) -> tuple[float, Array]:
        error, slope, _ = _through_logistic(A, block.labels)
        return float(weigh(error**2, block.weights).sum()) / 2, weigh(error * slope, block.weights)

    def curvature(self, A: Array, block: Block) -> CurvedBlock:
        error, slope, second = _through_logistic(A, block.labels)
        return CurvedBlock(block.X, slope**2 + self.exact * error * second, block.weights)


def _targets(labels: Array, A: Array) -> Array:
    return labels[:, None] == (1 if A.shape[1] == 1 else np.arange(A.shape[1]))


def _through_logistic(A: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Return σ(a) - t, and the first and second derivatives of σ."""
    q, p = probabilities(A.reshape(-1, 1)).T.reshape(2, *A.shape)
    return np.where(_targets(labels, A), -q, p), p * q, p * q * (q - p)
