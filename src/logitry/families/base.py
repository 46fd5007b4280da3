"""What a family must supply, and what follows from that.

The parameters θ are (1 + p, width): a row of intercepts, then one for each column. They give each
row of a block `width` activations, and a family says what loss those bring. Families and curved
blocks are small and can be pickled, so their methods run on any thread or worker. They take θ with
the scaling that gives it meaning, and return sums over the rows in θ.

This is the array-API path. A family with passes of its own in the core overrides it where it can.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from logitry.datasets import Block
from logitry.matrices import Array, Matrix, Rows, Scaling, namespace, take_rows, to_numpy


@dataclass(frozen=True)
class CurvedBlock:
    """A block's rows, with the second derivative of their loss in their activations.

    Here that is diagonal, and `values` holds it. Where activations pull on each other, within a
    row or a set of rows, a subclass says how in `diagonal`, `times`, `hessian` and `shrinkage`.
    """

    X: Matrix
    values: Array  # (n, width)
    weights: Array | None

    def diagonal(self) -> Array:
        """Return (n, width), with the weights."""
        return weigh(self.values, self.weights)

    def times(self, D: Array) -> Array:
        """Multiply a change in the activations."""
        return self.diagonal() * D

    def hessian(self, scaling: Scaling, dtype: DTypeLike) -> Array:
        """Return (1 + p, width, 1 + p, width). `dtype` is the least precision of the products."""
        grams = self.X.grams(self.diagonal(), scaling, dtype)
        return np.einsum("kij,kl->ikjl", grams, np.eye(len(grams)), order="C")

    def shrinkage(self, D: Array) -> Array:
        """Bound the share by which a change in activations lowers each linearised probability."""
        return namespace(D).abs(D)

    def product(self, scaling: Scaling, direction: Array) -> Array:
        change = self.X.affine(scaling.coefficients(direction))
        return scaling.gradient(self.X.taffine(self.times(change)))

    def rough_product(self, scaling: Scaling, direction: Array) -> Array:
        """The same to about five digits, where that is quicker."""
        return self.product(scaling, direction)

    def reach(self, scaling: Scaling, step: Array) -> float:
        """Return a step's largest `shrinkage` among the activations that still matter."""
        xp, moves = (
            namespace(self.values),
            self.shrinkage(self.X.affine(scaling.coefficients(step))),
        )
        matters = weigh(self.values, self.weights) > 0
        return float(xp.max(xp.where(matters, moves, 0 * self.values))) if moves.shape[0] else 0

    def moments(self, scaling: Scaling) -> Array:
        return self.X.column_moments(self.diagonal(), scaling)

    def rows(self, rows: Rows, factors: Array) -> Self:
        """Return some rows, with their weights multiplied by the factors."""
        weights = factors if self.weights is None else factors * take_rows(self.weights, rows)
        return replace(
            self, X=self.X.rows(rows), values=take_rows(self.values, rows), weights=weights
        )

    def columns(self, indices: Array) -> Self:
        return replace(self, X=self.X.columns(indices))


@dataclass(frozen=True)
class Family(ABC):
    n_classes: int

    # The proofs of a gap and the verdict on separation are derived for softmax's cross-entropy.
    is_cross_entropy: ClassVar[bool] = False
    # Whether adding one number to all of a row's activations leaves its loss unchanged.
    shift_invariant: ClassVar[bool] = False
    # Whether the rows of a `Block.sets` share one loss. They are then never sampled one by one.
    in_sets: ClassVar[bool] = False

    @property
    def width(self) -> int:
        """The number of activations in a row. Of two classes, the first scores zero."""
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def n_own(self) -> int:
        """How many of the last columns are the family's, such as cut-points. All fits keep them."""
        return 0

    def start(self, size: int, class_weights: Array) -> Array:
        """Return the θ of a model without slopes."""
        return np.zeros((size, self.width))

    @abstractmethod
    def evaluate(self, A: Array, block: Block) -> tuple[float, Array]:
        """Return the weighted sum of the losses, and its derivative in each activation."""

    @abstractmethod
    def curvature(self, A: Array, block: Block) -> CurvedBlock: ...

    def loss_and_gradient(
        self, block: Block, scaling: Scaling, theta: Array
    ) -> tuple[float, Array]:
        """The loss is not finite unless the gradient is too."""
        value, residuals = self.evaluate(block.activations(scaling.coefficients(theta)), block)
        gradient = scaling.gradient(block.X.taffine(residuals))
        return value + 0 * float(gradient.sum()), gradient

    def curved(self, block: Block, scaling: Scaling, theta: Array) -> CurvedBlock:
        return self.curvature(block.activations(scaling.coefficients(theta)), block)

    def residuals(self, block: Block, coefficients: Array) -> Array:
        """Return (n, width), without the weights. Times (1, x), these are the rows' scores."""
        unweighted = replace(block, weights=None)
        return to_numpy(self.evaluate(block.activations(coefficients), unweighted)[1])


def weigh(values: Array, weights: Array | None) -> Array:
    """Multiply each row of an (n, m) array by its weight."""
    return values if weights is None else values * weights[:, None]
