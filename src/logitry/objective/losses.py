"""Cross-entropy and its derivatives, computed from activations through the array API.

Activations are (n, width). Width one means two classes, of which the first scores zero. Nothing
here takes the logarithm of a probability or subtracts one from 1, so results keep their relative
accuracy at any activation. Devices use these functions, and the core is tested against them.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from logitry.core import passes
from logitry.matrices import Array, Matrix, Scaling
from logitry.matrices.base import Rows, namespace, take_rows


def log_probabilities(A: Array) -> Array:
    """Return (n, K) log-probabilities."""
    if isinstance(A, np.ndarray):
        return passes.probabilities(A, as_logarithms=True)
    xp = namespace(A)
    if A.shape[1] == 1:
        shared, size = xp.log1p(xp.exp(-xp.abs(A))), xp.abs(A)
        return -xp.concat([(size + A) / 2 + shared, (size - A) / 2 + shared], axis=1)
    gaps = A - xp.max(A, axis=1, keepdims=True)
    is_top = _is_class(xp.argmax(gaps, axis=1), A)
    others = xp.where(is_top, xp.zeros_like(A), xp.exp(gaps))
    return gaps - xp.log1p(xp.sum(others, axis=1, keepdims=True))


def probabilities(A: Array) -> Array:
    """Return (n, K) probabilities."""
    if isinstance(A, np.ndarray):
        return passes.probabilities(A, as_logarithms=False)
    xp = namespace(A)
    if A.shape[1] == 1:
        with np.errstate(over="ignore"):  # 1 / (1 + inf) is the right answer.
            return 1 / (1 + xp.exp(xp.concat([A, -A], axis=1)))
    scaled = xp.exp(A - xp.max(A, axis=1, keepdims=True))
    return scaled / xp.sum(scaled, axis=1, keepdims=True)


class RowCurvature(Protocol):
    """The second derivative of each row's weighted loss in its own activations."""

    def diagonal(self) -> Array:
        """Return (n, width)."""

    def product(self, D: Array) -> Array:
        """Multiply a change in the activations, (n, width)."""

    def hessian(self, X: Matrix, scaling: Scaling, dtype: DTypeLike) -> Array:
        """Return the rows' summed Hessian in the coefficients: (1 + p, width, 1 + p, width)."""

    def reach(self, D: Array) -> float:
        """Return the largest share by which a change shrinks any linearised probability."""

    def rows(self, rows: Rows, factors: Array) -> "RowCurvature":
        """Return some rows, with their weights multiplied by the factors."""


class Loss(Protocol):
    # Whether adding one number to all of a row's K activations leaves its loss unchanged.
    shift_invariant: bool

    def evaluate(self, A: Array, labels: Array, weights: Array | None) -> tuple[float, Array]:
        """Return the weighted sum of the losses, and its derivative in each activation."""

    def curvature(self, A: Array, labels: Array, weights: Array | None) -> RowCurvature: ...


class CrossEntropy:
    shift_invariant = True

    def evaluate(self, A: Array, labels: Array, weights: Array | None) -> tuple[float, Array]:
        xp = namespace(A)
        if A.shape[1] == 1:
            sign = 1 - 2 * xp.astype(labels, A.dtype)[:, None]
            wrongness = sign * A
            size = xp.abs(wrongness)
            small = xp.exp(-size)
            losses = (size + wrongness) / 2 + xp.log1p(small)
            residual = sign * xp.maximum(small, xp.sign(wrongness)) / (1 + small)
        else:
            log_p, is_label = log_probabilities(A), _is_class(labels, A)
            losses = -xp.sum(xp.where(is_label, log_p, xp.zeros_like(A)), axis=1, keepdims=True)
            residual = xp.where(is_label, xp.expm1(-losses), xp.exp(log_p))
        return float(xp.sum(weigh(losses, weights))), weigh(residual, weights)

    def curvature(self, A: Array, labels: Array, weights: Array | None) -> RowCurvature:
        xp = namespace(A)
        if A.shape[1] > 1:
            return SoftmaxCurvature(probabilities(A), weights)
        small = xp.exp(-xp.abs(A))
        return BinaryCurvature(small / (1 + small) ** 2, weights)


CROSS_ENTROPY = CrossEntropy()


@dataclass(frozen=True)
class EntropyCurvature:
    values: Array
    weights: Array | None

    def rows(self, rows: Rows, factors: Array) -> Any:
        weights = factors if self.weights is None else factors * take_rows(self.weights, rows)
        return type(self)(take_rows(self.values, rows), weights)

    def _largest(self, moves: Array) -> float:
        """Return the largest move among the activations that still matter to the loss."""
        xp = namespace(moves)
        matters = weigh(self.values, self.weights) > 0
        return (
            float(xp.max(xp.where(matters, moves, xp.zeros_like(moves)))) if moves.shape[0] else 0
        )


class BinaryCurvature(EntropyCurvature):
    """`values` is p(1 - p), of shape (n, 1)."""

    def diagonal(self) -> Array:
        return weigh(self.values, self.weights)

    def product(self, D: Array) -> Array:
        return self.diagonal() * D

    def hessian(self, X: Matrix, scaling: Scaling, dtype: DTypeLike) -> Array:
        return X.grams(self.diagonal(), scaling, dtype)[0][:, None, :, None]

    def reach(self, D: Array) -> float:
        return self._largest(namespace(D).abs(D))


class SoftmaxCurvature(EntropyCurvature):
    """`values` is p, of shape (n, K). A row's Hessian is diag(p) - p pᵀ."""

    def diagonal(self) -> Array:
        return weigh(self.values * (1 - self.values), self.weights)

    def product(self, D: Array) -> Array:
        return weigh(self.values * self._relative(D), self.weights)

    def hessian(self, X: Matrix, scaling: Scaling, dtype: DTypeLike) -> Array:
        """Weigh the rows by p_k p_l for each pair of classes. The blocks of a class sum to zero."""
        xp, (n_rows, width), size = namespace(self.values), self.values.shape, 1 + X.shape[1]
        first, second = np.triu_indices(width, 1)
        grams = np.zeros((len(first), size, size))
        step = max(256, (1 << 19) // len(first))
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            P = self.values[rows, :].T
            weighted = P if self.weights is None else P * self.weights[rows]
            pairs = xp.concat([weighted[k : k + 1, :] * P[k + 1 :, :] for k in range(width - 1)])
            grams += X.rows(rows).grams(pairs.T, scaling, dtype)
        blocks = np.zeros((width, width, size, size))
        blocks[first, second] = blocks[second, first] = -grams
        blocks[range(width), range(width)] = -blocks.sum(axis=1)
        return blocks.transpose(2, 0, 3, 1)

    def reach(self, D: Array) -> float:
        return self._largest(-self._relative(D))

    def _relative(self, D: Array) -> Array:
        return D - namespace(D).sum(self.values * D, axis=1, keepdims=True)


def weigh(values: Array, weights: Array | None) -> Array:
    """Multiply each row of an (n, m) array by its weight."""
    return values if weights is None else values * weights[:, None]


def _is_class(codes: Array, A: Array) -> Array:
    return codes[:, None] == namespace(A).arange(A.shape[1], dtype=codes.dtype, device=A.device)
