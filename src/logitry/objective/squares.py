"""Squared losses: ½(a - t)² on the activation, and ½(σ(a) - t)² after the logistic function.

They are here to be compared with cross-entropy. With more than two classes each activation is
held to its own one-hot target, so a row's curvature is diagonal.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from logitry.matrices import Array, Matrix, Scaling
from logitry.matrices.base import Rows
from logitry.objective.losses import RowCurvature, probabilities, weigh


class Squared:
    shift_invariant = False

    def evaluate(self, A: Array, labels: Array, weights: Array | None) -> tuple[float, Array]:
        error = A - _targets(labels, A)
        return float(weigh(error**2, weights).sum()) / 2, weigh(error, weights)

    def curvature(self, A: Array, labels: Array, weights: Array | None) -> RowCurvature:
        return DiagonalCurvature(weigh(np.ones(A.shape), weights))


@dataclass(frozen=True)
class LogisticSquared:
    """This loss is not convex. Solvers need a curvature that is never negative, so unless `exact`
    is set it gives Gauss and Newton's, the square of the logistic function's slope."""

    exact: bool = False

    shift_invariant = False

    def evaluate(self, A: Array, labels: Array, weights: Array | None) -> tuple[float, Array]:
        error, slope, _ = _through_logistic(A, labels)
        return float(weigh(error**2, weights).sum()) / 2, weigh(error * slope, weights)

    def curvature(self, A: Array, labels: Array, weights: Array | None) -> RowCurvature:
        error, slope, bend = _through_logistic(A, labels)
        return DiagonalCurvature(weigh(slope**2 + self.exact * error * bend, weights))


@dataclass(frozen=True)
class DiagonalCurvature:
    values: Array  # (n, width), with the weights in them

    def diagonal(self) -> Array:
        return self.values

    def product(self, D: Array) -> Array:
        return self.values * D

    def hessian(self, X: Matrix, scaling: Scaling, dtype: DTypeLike) -> Array:
        grams = X.grams(self.values, scaling, dtype)
        return np.einsum("kij,kl->ikjl", grams, np.eye(len(grams)), order="C")

    def reach(self, D: Array) -> float:
        return float(np.abs(D[self.values > 0]).max(initial=0))

    def rows(self, rows: Rows, factors: Array) -> "DiagonalCurvature":
        return DiagonalCurvature(weigh(self.values[rows], factors))


def _targets(labels: Array, A: Array) -> Array:
    return labels[:, None] == (1 if A.shape[1] == 1 else np.arange(A.shape[1]))


def _through_logistic(A: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Return σ(a) - t, and the first and second derivatives of σ."""
    q, p = probabilities(A.reshape(-1, 1)).T.reshape(2, *A.shape)
    return np.where(_targets(labels, A), -q, p), p * q, p * q * (q - p)
