"""Logistic and softmax regression: the cross-entropy of two classes, and of more.

Nothing here takes the logarithm of a probability or subtracts one from 1, so results keep their
relative accuracy at any activation. The core takes rows in this process's memory. Rows on a device
take the array-API path, against which the core is tested.
"""

from functools import cache
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from logitry.caching import cached_property
from logitry.core import passes
from logitry.datasets import Block
from logitry.families.base import CurvedBlock, Family, weigh
from logitry.matrices import Array, Dense, Scaling, namespace

# A class without rows starts with this share of the weight of the rarest one.
_ABSENT_SHARE = 1e-3
# The products of pairs of probabilities are formed for this many cells at a time.
_PAIR_CELLS = 1 << 19
_TILE_ROWS, _NEGLIGIBLE = 1024, 1e-20
# From this many classes, a float32 product repays a copy of the rows, and beats the core on any.
_MANY_CLASSES = 16


class CurvedLogit(CurvedBlock):
    """`values` is p(1 - p), of shape (n, 1)."""

    def product(self, scaling: Scaling, direction: Array) -> Array:
        if not (X := self.X.storage):
            return super().product(scaling, direction)
        return passes.hessian_product(X, scaling, self.values, self.weights, direction)

    def hessian(self, scaling: Scaling, dtype: DTypeLike) -> Array:
        if not (X := self.X.storage):
            return self._hessian_on_device(scaling, dtype)
        return passes.hessian(X, scaling, self.values, self.weights, dtype == np.float32)

    def reach(self, scaling: Scaling, step: Array) -> float:
        if not (X := self.X.storage):
            return super().reach(scaling, step)
        return passes.reach(X, scaling, self.values, self.weights, step)

    def _hessian_on_device(self, scaling: Scaling, dtype: DTypeLike) -> Array:
        return super().hessian(scaling, dtype)


class CurvedSoftmax(CurvedLogit):
    """`values` is p, of shape (n, K). A row's Hessian is diag(p) - p pᵀ."""

    def diagonal(self) -> Array:
        return weigh(self.values * (1 - self.values), self.weights)

    def times(self, D: Array) -> Array:
        return weigh(self.values * self._centred(D), self.weights)

    def swing(self, D: Array) -> Array:
        return super().swing(self._centred(D))

    def _centred(self, D: Array) -> Array:
        return D - namespace(D).sum(self.values * D, axis=1, keepdims=True)

    def rough_product(self, scaling: Scaling, direction: Array) -> Array:
        """With many classes this is two large products, which BLAS forms fastest, in float32."""
        if not isinstance(self.X, Dense):
            return self.product(scaling, direction)
        in_place = self.X.values.dtype == np.float32 and scaling.is_mild
        if direction.shape[1] < _MANY_CLASSES and (self.X.by_rows or not in_place):
            return self.product(scaling, direction)
        V = scaling.coefficients(direction) if in_place else direction
        size = np.abs(V).max() or 1.0  # Whatever its size, float32 must be able to hold it.
        V, product = (V / size).astype(np.float32), np.zeros(V.shape)
        for first in range(0, self.X.shape[0], _TILE_ROWS):
            rows = slice(first, first + _TILE_ROWS)
            P, Z = self._narrowed[rows], self.X.values[rows]
            if not in_place:
                Z = np.multiply(Z - scaling.center, scaling.unit, out=np.empty_like(Z, np.float32))
            D = Z @ V[1:] + V[0]
            D -= np.einsum("nk,nk->n", P, D)[:, None]
            D *= P
            if self.weights is not None:
                D *= self.weights[rows, None] / self._heaviest
            product[0] += D.sum(axis=0)
            product[1:] += Z.T @ D
        product *= size * self._heaviest
        return scaling.gradient(product) if in_place else product

    @cached_property
    def _narrowed(self) -> Array:
        """The probabilities in float32, but for those that would make subnormal, slow numbers."""
        narrowed = self.values.astype(np.float32)
        narrowed[narrowed < _NEGLIGIBLE] = 0
        return narrowed

    @cached_property
    def _heaviest(self) -> float:
        return 1.0 if self.weights is None else self.weights.max(initial=1e-300)

    def _hessian_on_device(self, scaling: Scaling, dtype: DTypeLike) -> Array:
        """Weigh the rows by p_k p_l for each pair of classes. The blocks of a class sum to zero."""
        xp, (n_rows, width), size = namespace(self.values), self.values.shape, 1 + self.X.shape[1]
        first, second = np.triu_indices(width, 1)
        grams = np.zeros((len(first), size, size))
        step = max(256, _PAIR_CELLS // len(first))
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            P = self.values[rows, :].T
            weighted = P if self.weights is None else P * self.weights[rows]
            pairs = xp.concat([weighted[k : k + 1, :] * P[k + 1 :, :] for k in range(width - 1)])
            grams += self.X.rows(rows).grams(pairs.T, scaling, dtype)
        blocks = np.zeros((width, width, size, size))
        blocks[first, second] = blocks[second, first] = -grams
        blocks[range(width), range(width)] = -blocks.sum(axis=1)
        return blocks.transpose(2, 0, 3, 1)


class Logit(Family):
    is_cross_entropy = is_exponential = True
    curved_block: ClassVar[type[CurvedLogit]]

    def start(self, size: int, label_weights: Array) -> Array:
        """Every row gets each class's share."""
        theta, shares = np.zeros((size, self.width)), label_weights / label_weights.sum()
        logs = np.log(np.maximum(shares, _ABSENT_SHARE * min(filter(None, shares.tolist()))))
        theta[0] = logs[-self.width :] - logs[0]
        return theta

    def loss_and_gradient(
        self, block: Block, scaling: Scaling, theta: Array
    ) -> tuple[float, Array]:
        if not (X := block.X.storage):
            return super().loss_and_gradient(block, scaling, theta)
        return passes.loss_and_gradient(
            X, scaling, block.labels, block.weights, block.offset, theta
        )

    def curved(self, block: Block, scaling: Scaling, theta: Array) -> CurvedBlock:
        if not (X := block.X.storage):
            return super().curved(block, scaling, theta)
        values = passes.row_curvature(X, scaling, block.offset, theta)
        return self.curved_block(block.X, values, block.weights)

    # Prediction, from (n, width) activations.

    def log_probabilities(self, A: Array) -> Array:
        return log_probabilities(A)

    def probabilities(self, A: Array) -> Array:
        return probabilities(A)

    def likeliest(self, A: Array, cut: float = 0.0) -> Array:
        return likeliest(A, cut)

    def slopes(self, chances: Array, k: int) -> Array:
        """The derivative of class k's probability in each activation, given all (n, K) of them."""
        if self.width == 1:
            return (chances[:, 0] * chances[:, 1])[:, None]
        slopes = chances * -chances[:, k : k + 1]
        slopes[:, k] += chances[:, k]
        return slopes

    def curving(self, chances: Array, k: int, rates: Array) -> Array:
        """The derivative of those `slopes`, as the activations move at some rates."""
        rates = per_class(rates)
        rates = rates - (chances * rates).sum(axis=1, keepdims=True)
        own = self.slopes(chances, k) * rates[:, k : k + 1]
        return own - chances[:, k : k + 1] * per_activation(chances * rates)

    def log_odds(self, A: Array) -> tuple[Array, Array]:
        """Each reported class against the rest, (n, m), and the slopes of that, (n, m, width)."""
        is_own = np.eye(self.n_classes, dtype=bool)[self.reported]
        rivals = np.where(is_own, -np.inf, per_class(A)[:, None])
        total = np.logaddexp.reduce(rivals, axis=2)
        return A - total, np.where(is_own, 1, -np.exp(rivals - total[..., None]))[
            ..., self.reported
        ]


class Binomial(Logit):
    curved_block = CurvedLogit

    def evaluate(self, A: Array, block: Block) -> tuple[float, Array]:
        xp = namespace(A)
        sign = 1 - 2 * xp.astype(block.labels, A.dtype)[:, None]
        wrongness = sign * A
        size = xp.abs(wrongness)
        small = xp.exp(-size)
        losses = (size + wrongness) / 2 + xp.log1p(small)
        residuals = sign * xp.maximum(small, xp.sign(wrongness)) / (1 + small)
        return float(xp.sum(weigh(losses, block.weights))), weigh(residuals, block.weights)

    def curvature(self, A: Array, block: Block) -> CurvedBlock:
        small = namespace(A).exp(-abs(A))
        return CurvedLogit(block.X, small / (1 + small) ** 2, block.weights)


class Multinomial(Logit):
    shift_invariant = True
    curved_block = CurvedSoftmax

    def evaluate(self, A: Array, block: Block) -> tuple[float, Array]:
        xp, log_p, is_label = namespace(A), log_probabilities(A), _is_class(block.labels, A)
        losses = -xp.sum(xp.where(is_label, log_p, xp.zeros_like(A)), axis=1, keepdims=True)
        residuals = xp.where(is_label, xp.expm1(-losses), xp.exp(log_p))
        return float(xp.sum(weigh(losses, block.weights))), weigh(residuals, block.weights)

    def curvature(self, A: Array, block: Block) -> CurvedBlock:
        return CurvedSoftmax(block.X, probabilities(A), block.weights)


@cache
def logit(n_classes: int) -> Logit:
    return Binomial(2) if n_classes == 2 else Multinomial(n_classes)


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


def likeliest(A: Array, cut: float = 0.0) -> Array:
    """Return each row's class. A tie goes to the earlier; the second of two must pass the cut."""
    xp = namespace(A)
    return xp.astype(A[:, 0] > cut, xp.int64) if A.shape[1] == 1 else xp.argmax(A, axis=1)


def per_class(values: Array) -> Array:
    """Turn (n, width, ...) into (n, K, ...): of two classes, the first scores zero."""
    return values if values.shape[1] > 1 else np.concatenate([np.zeros_like(values), values], 1)


def per_activation(values: Array) -> Array:
    """Turn (n, K, ...) into (n, width, ...), dropping the first of two classes."""
    return values[:, 1:] if values.shape[1] == 2 else values


def against_reference(theta: Array) -> Array:
    """Shift all classes alike, which softmax ignores, so that the first is zero."""
    return theta - theta[:, :1] if theta.shape[1] > 1 else theta


def _is_class(codes: Array, A: Array) -> Array:
    return codes[:, None] == namespace(A).arange(A.shape[1], dtype=codes.dtype, device=A.device)
