"""The whole Hessian of a two-class model whose many rare columns seldom share a row.

That is a table with one factor of many levels. Its block D of H = [[A, Bᵀ], [B, D]] is diagonal, so
it can be eliminated, which leaves a small system in A - Bᵀ D⁻¹ B for the common columns. A row
with m rare columns counts m times in D, which keeps the whole positive definite.
"""

from functools import partial

import numpy as np

from logitry.core import passes
from logitry.matrices import Array
from logitry.objective.blockwise import CurvedBlock
from logitry.objective.cholesky import Cholesky
from logitry.objective.costs import Costs
from logitry.objective.curvature import Curvature
from logitry.objective.moments import common_columns, some_rows
from logitry.objective.preconditioners import COMMON_COLUMNS, Preconditioner


class BorderedDiagonal(Preconditioner):
    def __init__(self, curvature: Curvature, columns: Array) -> None:
        super().__init__(curvature, curvature.diagonal)
        objective = curvature.objective
        rare = np.setdiff1d(np.arange(objective.shape[0] - 1), columns)
        self.near, self.far = np.append(0, 1 + columns), 1 + rare
        sums, squares = curvature.blocks.reduce(partial(_border, common=columns))
        border = objective.coordinates.columns(columns).gradient(sums.T)
        border /= objective.total_weight
        self.inverse = 1 / (squares / objective.total_weight + objective.penalty.l2[self.far, 0])
        self.eliminated = border * self.inverse  # Bᵀ D⁻¹
        common = curvature.restricted(columns).matrix()
        self.cholesky = Cholesky(common - self.eliminated @ border.T)

    @classmethod
    def of(cls, curvature: Curvature) -> "BorderedDiagonal | None":
        """Return None unless the data has this form."""
        objective, costs = curvature.objective, Costs.of(curvature.objective)
        is_plain = costs.width == 1 and objective.free is None and costs.in_memory
        if costs.is_dense or not (is_plain and costs.can_hold(COMMON_COLUMNS * costs.size)):
            return None
        columns = common_columns(curvature, COMMON_COLUMNS)
        scaling, is_rare = objective.coordinates.scaling, np.ones(costs.size - 1, dtype=bool)
        is_rare[columns] = False
        is_scaled = (scaling.center != 0) | (scaling.unit != 1)
        if is_scaled[is_rare].any() or not objective.penalty.l2[1:][is_rare].all():
            return None
        if curvature.blocks.reduce(partial(_count_shared_rows, is_rare=is_rare)):
            return None
        result = cls(curvature, columns)
        return result if result.cholesky.smallest_pivot > 0 else None

    def _solve(self, gradient: Array) -> Array:
        step, far = np.empty(gradient.shape), gradient[self.far, 0]
        near = self.cholesky.solve(gradient[self.near, 0] - self.eliminated @ far)
        step[self.near, 0], step[self.far, 0] = near, self.inverse * far - near @ self.eliminated
        return step


def _count_shared_rows(block: CurvedBlock, is_rare: Array) -> int:
    """Count, in a sample, the rows with more than one rare column, if they are over 1 in 50."""
    counts = np.diff(some_rows(block.X)[:, is_rare].indptr)
    return max(int((counts > 1).sum()) - len(counts) // 50, 0)


def _border(block: CurvedBlock, common: Array) -> tuple[Array, Array]:
    """Return B, in the data's own units, and D without the ridge."""
    assert block.X.storage  # Rows on a device are dense.
    is_rare = np.ones(block.X.shape[1], dtype=bool)
    is_rare[common] = False
    return passes.rare_border(block.X.storage, block.curvature.diagonal()[:, 0], is_rare)
