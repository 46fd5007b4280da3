"""Weight space, where a point is a classifier and each example rules out half of the points.

A positive example demands b + w·x > 0 and a negative one b + w·x < 0. Both are linear in (b, w),
so the weights that satisfy every example form a convex cone, and a linear program can find one.
Where the weights are many, maximising the likelihood is far quicker: it heads into that cone.
"""

from typing import Any

import numpy as np
import scipy

from logitry.data.examples import Examples, vector
from logitry.datasets import ONE_THREAD, Block, MemoryDataset
from logitry.errors import InputError
from logitry.families import per_activation, per_class
from logitry.inference.collinearity import Basis
from logitry.inference.maximum import maximize
from logitry.inference.separation.programs import linear_program
from logitry.matrices import Array, Dense, Scaling
from logitry.objective import Objective

# The program starts with this many examples, and takes in at most as many again each round.
ROWS_AT_ONCE = 1000
# Up to this many weights the program is quick, and its answers are the tidier.
FEW_WEIGHTS = 50


def weight_constraints(X: Any, y: Any) -> Array:
    """Return `A` such that `v` classifies every example correctly exactly if `A @ v > 0`.

    Two classes give the row ±(1, x) for each example. K classes give K - 1 rows, one per rival.
    """
    examples = Examples.of(X, y)
    identity = Scaling.identity(examples.block.X.shape[1])
    return _half_spaces(examples.block, len(examples.classes), identity).toarray()


def separating_weights(X: Any, y: Any) -> Array | None:
    """Return a `v` that classifies every row correctly, or None if there is none.

    `v` is `(b, w)`, or `(b_1, w_1, ..., b_K, w_K)`. Each row's class leads by one or more.
    """
    examples = Examples.of(X, y)
    if np.prod(examples.shape) > FEW_WEIGHTS:
        with ONE_THREAD.claimed() as resources:
            dataset = MemoryDataset.of(examples.block, len(examples.classes), resources)
            basis = Basis.of(Objective.of(dataset))
            best = maximize(basis)
        coefficients = basis.coefficients(best.theta)
        if (least := _leads(examples.block, coefficients).min()) > 0:
            return vector(coefficients / min(least, 1))
        if basis.objective.costs.allows_inference and (
            best.separation or best.step.proves_existence
        ):
            return None  # Some rows are proven to overlap.
    return _by_program(examples)


def _by_program(examples: Examples) -> Array | None:
    block, n_classes = examples.block, len(examples.classes)
    scaling = _scaling(block)
    # Few examples bind, so only those that the last answer got wrong are added.
    rows = np.unique(np.linspace(0, len(block) - 1, ROWS_AT_ONCE).astype(int))
    while True:
        v = _smallest_weights(_half_spaces(block.rows(rows), n_classes, scaling))
        if v is None:
            return None
        coefficients = scaling.coefficients(examples.coefficients(v))
        leads = _leads(block, coefficients)
        if leads.min() > 0:
            return vector(coefficients / min(leads.min(), 1)) + 0.0
        worst = np.argsort(leads)[:ROWS_AT_ONCE]
        fresh = np.setdiff1d(worst[leads[worst] <= 0], rows)
        if not len(fresh):
            raise InputError(_TOO_CLOSE)
        rows = np.append(rows, fresh)


_TOO_CLOSE = (
    "The classes lie too close for rounding to tell whether they can be separated. "
    "Centre the columns of X, or round them."
)


def _scaling(block: Block) -> Scaling:
    """Bring the columns near one in size, because the program's tolerances are absolute."""
    if isinstance(block.X, Dense):
        low, high = block.X.values.min(axis=0), block.X.values.max(axis=0)
        return Scaling(low, 1 / np.where(high > low, high - low, 1))
    sizes = abs(block.X.to_sparse()).max(axis=0).toarray().ravel()
    return Scaling(np.zeros(len(sizes)), 1 / np.where(sizes > 0, sizes, 1))


def _half_spaces(block: Block, n_classes: int, scaling: Scaling) -> Any:
    X = block.X.to_dense() - scaling.center if scaling.center.any() else block.X.to_sparse()
    Z = scipy.sparse.hstack(
        [np.ones((len(block), 1)), scipy.sparse.csr_array(X) * scaling.unit], format="csr"
    )
    rows, rivals = np.nonzero(block.labels[:, None] != np.arange(n_classes))
    signs = np.eye(n_classes)[block.labels[rows]] - np.eye(n_classes)[rivals]
    scored = per_activation(signs)
    return scipy.sparse.hstack(
        [scipy.sparse.diags_array(sign) @ Z[rows] for sign in scored.T], format="csr"
    )


def _smallest_weights(A: Any) -> Array | None:
    """Minimise |v|₁ subject to A v ≥ 1, with v as the difference of two non-negative parts."""
    n_rows, size = A.shape
    result = linear_program(np.ones(2 * size), scipy.sparse.hstack([-A, A]), -np.ones(n_rows))
    if result.status not in (0, 2):
        raise InputError(_TOO_CLOSE)
    return result.x[:size] - result.x[size:] if result.success else None


def _leads(block: Block, coefficients: Array) -> Array:
    """Return by how much each example's own class leads its best rival."""
    scores = per_class(block.activations(coefficients))
    is_own = block.labels[:, None] == np.arange(scores.shape[1])
    return scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)
