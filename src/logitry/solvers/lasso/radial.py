"""A coarse Hessian for the group lasso, with one direction for each group.

A norm curves across its own direction, and there a diagonal preconditions well. Along it only the
loss curves, so those directions are as badly conditioned as a lasso's support. They are few, and
get an exact block: Nicolaides (1987), Deflation of conjugate gradients with applications to
boundary value problems.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy

from logitry.core.structured import Face
from logitry.families import CurvedBlock
from logitry.matrices import Array, Dense, Scaling
from logitry.objective import Cholesky, Curvature
from logitry.penalties import Penalty, StructuredNet

# The factor's diagonal is raised by this share, since the rows may not tell all directions apart.
FIRMNESS = 1e-6
# It preconditions until θ has moved by this share.
NEAR = 0.1
# A difference from one that is smaller than this may be rounding.
LEAST_PIVOT = 1e-12


class RadialHessian:
    def __init__(self, curvature: Curvature, face: Face, lines: Array) -> None:
        """`lines` numbers the direction that each coefficient of the support is part of."""
        objective, self.face, self.lines = curvature.objective, face, lines.ravel()
        sizes, count = np.where(face.across > 0, face.theta, face.support), lines.max() + 1
        self.sizes, rows = sizes.ravel(), np.arange(len(lines))
        bases = [
            scipy.sparse.csr_array((own[at], (line[at], rows[at])), (count, len(rows)))
            for own, line, at in zip(sizes.T, lines.T, face.support.T, strict=True)
        ]
        self.matrix = curvature.blocks.reduce(partial(_gram, objective.scaling, bases))
        self.matrix /= objective.total_weight
        penalised = self._gathered(face.along(objective.penalty.l2 * sizes, sizes))
        self.matrix.flat[:: count + 1] += penalised.clip(0)
        self.factor = Cholesky(self.matrix + np.diag(FIRMNESS * self.matrix.diagonal()))

    @classmethod
    def of(cls, curvature: Curvature, face: Face) -> "RadialHessian | None":
        """Return None if there is no group, or there are too many."""
        objective, is_curved = curvature.objective, face.across > 0
        blocks, penalty = objective.dataset.blocks, objective.penalty
        if not (face.radial.any() and objective.family.is_cross_entropy and blocks):
            return None
        assert isinstance(penalty, StructuredNet)
        # A coefficient without a norm, such as an intercept, is a direction of its own.
        alone = -1 - np.arange(is_curved.size).reshape(face.shape)
        names, lines = np.where(is_curved, penalty.blocks[:, None], alone), np.zeros_like(alone)
        lines[face.support] = np.unique(names[face.support], return_inverse=True)[1]
        is_affordable = blocks[0].X.storage and objective.costs.suits_coarse(lines.max() + 1)
        return cls(curvature, face, lines) if is_affordable else None

    def suits(self, face: Face) -> bool:
        """Say whether a face has the same support, and nearly the same directions."""
        own = self.face
        is_near = np.linalg.norm(face.theta - own.theta) <= NEAR * np.linalg.norm(own.theta)
        return bool(is_near and (face.support == own.support).all())

    def solve(self, residual: Array, refinements: int = 0) -> Array:
        steps = self.factor.solve(wanted := self._gathered(residual))
        for _ in range(refinements):
            steps += self.factor.solve(wanted - self.matrix @ steps)
        return (self.sizes * steps[self.lines]).reshape(residual.shape)

    def _gathered(self, values: Array) -> Array:
        return np.bincount(self.lines, self.sizes * values.ravel())


class GroupBlocks:
    """Where a `RadialHessian` is too dear: each group's own block of a diagonal plus the penalty's
    Hessian, inverted by Sherman and Morrison's formula."""

    def __init__(self, penalty: Penalty, face: Face, inverse: Array) -> None:
        assert isinstance(penalty, StructuredNet)
        self.rows, self.sums = np.arange(len(inverse)), penalty.sums
        self.inverse, self.lines = inverse, face.radial * inverse
        self.pivots = np.maximum(1 - self.sums(face.radial * self.lines), LEAST_PIVOT)

    def solve(self, centred: Array) -> Array:
        return self.inverse * centred + self.lines * (self.sums(self.lines * centred) / self.pivots)


def _gram(scaling: Scaling, bases: list[Any], block: CurvedBlock) -> Array:
    """A softmax row's Hessian is diag(p) - p pᵀ."""
    X = block.X.values if isinstance(block.X, Dense) else block.X.to_sparse()
    roots = np.sqrt(1 if block.weights is None else block.weights)
    gram: Any = 0
    mean: Any = 0
    for basis, values in zip(bases, block.values.T, strict=True):
        slopes = (basis[:, 1:] * scaling.unit).tocsr()
        moves = slopes @ X.T
        moves = moves.toarray() if scipy.sparse.issparse(moves) else moves
        moves += basis[:, :1].toarray() - slopes @ scaling.center[:, None]
        if len(bases) > 1:
            mean = mean + moves * (roots * values)
        moves *= roots * np.sqrt(values)
        gram = gram + moves @ moves.T
    return gram - mean @ mean.T if len(bases) > 1 else gram
