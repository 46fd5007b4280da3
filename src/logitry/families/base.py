"""What a family must supply, and what follows from that.

The parameters θ are (1 + p, width): a row of intercepts, then one for each column. They give each
row of a block `width` activations, and a family says what loss those bring. Families and curved
blocks are small and can be pickled, so their methods run on any thread or worker. They take θ with
the scaling that gives it meaning, and return sums over the rows in θ.

This is the array-API path. A family with passes of its own in the core overrides it where it can.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from logitry.datasets import Block
from logitry.matrices import Array, Matrix, Rows, Scaling, namespace, take_rows, to_numpy

# The offset that rules out the wrong class of a row.
CLOSED = 1e100


@dataclass(frozen=True)
class CurvedBlock:
    """A block's rows, with the second derivative of their loss in their activations.

    Here that is diagonal, and `values` holds it. Where activations pull on each other, within a
    row or a set of rows, a subclass says how in `diagonal`, `times`, `hessian` and `swing`.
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

    def swing(self, D: Array) -> Array:
        """Bound the share by which a change in activations moves each linearised probability."""
        return namespace(D).abs(D)

    def product(self, scaling: Scaling, direction: Array) -> Array:
        change = self.X.affine(scaling.coefficients(direction))
        return scaling.gradient(self.X.taffine(self.times(change)))

    def rough_product(self, scaling: Scaling, direction: Array) -> Array:
        """The same to about five digits, where that is quicker."""
        return self.product(scaling, direction)

    def reach(self, scaling: Scaling, step: Array) -> float:
        """Return a step's largest `swing` among the activations that still matter."""
        xp, moves = namespace(self.values), self.swing(self.X.affine(scaling.coefficients(step)))
        matters = weigh(self.values, self.weights) > 0
        return float(xp.max(xp.where(matters, moves, 0 * self.values))) if moves.shape[0] else 0

    def excess_over(self, other: Self) -> float:
        """Bound the factor by which a probability here exceeds that of the same rows elsewhere."""
        return largest_ratio(to_numpy(self.values), to_numpy(other.values))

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
class Family:
    n_classes: int

    name: ClassVar[str] = "auto"  # As `family=` gives it.
    # Whether the loss is softmax's cross-entropy, for which the core has loops of its own.
    is_cross_entropy: ClassVar[bool] = False
    # Whether it is a sum of log-partition functions less linear terms. Its duality gap is then a
    # Kullback-Leibler divergence, on which the proofs of a gap rest.
    is_exponential: ClassVar[bool] = False
    # A bound on the loss's Hessian in one column of activations. A lasso's proof needs it too.
    most_curvature: ClassVar[float] = 1 / 4
    # Whether adding one number to all of a row's activations leaves its loss unchanged.
    shift_invariant: ClassVar[bool] = False
    # Whether the loss of a `Block.sets` is no sum over its rows, which are then never sampled.
    in_sets: ClassVar[bool] = False

    @property
    def width(self) -> int:
        """The number of columns of θ. Of two classes, the first scores zero."""
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def n_own(self) -> int:
        """How many of the last columns are the family's, such as cut-points. All fits keep them."""
        return 0

    @property
    def n_labels(self) -> int:
        return self.n_classes

    def arranged(self, block: Block) -> Block:
        """Return the rows that the loss reads, with any columns and labels of the family's own."""
        return block

    def cases(self, label_weights: Array) -> Array:
        """Turn the weight of each of those labels into the weights that the mean loss is over."""
        return label_weights

    def start(self, size: int, label_weights: Array) -> Array:
        """Return the θ of a model without slopes."""
        return np.zeros((size, self.width))

    # A family supplies these two, or else overrides the three after them.

    def evaluate(self, A: Array, block: Block) -> tuple[float, Array]:
        """Return the weighted sum of the losses, and its derivative in each activation."""
        raise NotImplementedError

    def curvature(self, A: Array, block: Block) -> CurvedBlock:
        raise NotImplementedError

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

    # A model's coefficients have a column for each activation, and θ may be a shorter form of them.

    @property
    def n_activations(self) -> int:
        return self.width

    @property
    def reported(self) -> range:
        """The classes whose probabilities are shown. Of two, the first is implied."""
        return range(self.n_classes == 2, self.n_classes)

    def widened(self, compact: Array) -> Array:
        """Map coefficients laid out as θ, or a stack of directions, to those of the model."""
        return compact

    def compact(self, wide: Array) -> Array:
        return wide

    # A likelihood has no maximum just if some logistic or softmax regression is separated.

    def pairs(self, block: Block) -> Block:
        """Return the rows of that regression. Their columns are the same."""
        return block

    def closing(self, block: Block, closed: Array) -> Block:
        """Return the limit of a block, given a mask of the `pairs` that separation has closed."""
        return shifted(block, CLOSED * (closed * (2 * self.pairs(block).labels - 1))[:, None])

    def beyond(self, direction: Array) -> Self:
        """Return the limit of the family itself, far along a direction that separates."""
        return self

    def certain(self, block: Block, closed: Array) -> tuple[Array, int]:
        """Count the rows of each class that are predicted perfectly, and those partly so."""
        return np.bincount(block.labels[closed], minlength=self.n_classes), 0


def shifted(block: Block, offset: Array) -> Block:
    return replace(block, offset=offset + (0 if block.offset is None else to_numpy(block.offset)))


def largest_ratio(old: Array, new: Array) -> float:
    return float((old / np.maximum(new, 1e-320)).max(initial=1))


def weigh(values: Array, weights: Array | None) -> Array:
    """Multiply each row of an (n, m) array by its weight."""
    return values if weights is None else values * weights[:, None]
