"""Preconditioners for wide sparse data, where a few common columns stand beside many rare ones."""

from functools import partial
from typing import Any

import numpy as np

from logitry.core import passes
from logitry.families import CurvedBlock
from logitry.matrices import Array, Matrix
from logitry.objective.cholesky import Cholesky
from logitry.objective.objective import Curvature
from logitry.objective.preconditioners import Preconditioner, factor_blocks

# Up to this many of the commonest columns get exact blocks, and fewer if the classes are many.
COMMON_COLUMNS, _COMMON_COEFFICIENTS = 250, 3000
# A column is common if it is non-zero in this share of a sample of about this many cells.
_COMMON_SHARE, _SAMPLE_CELLS = 1 / 2000, 100_000


class CommonColumns:
    """Exact class blocks for the commonest columns, which is where wide data is correlated."""

    def __init__(self, curvature: Curvature, columns: Array) -> None:
        self.rows = 1 + columns
        self.factors = factor_blocks(curvature.restricted(columns))

    @classmethod
    def of(cls, curvature: Curvature) -> "CommonColumns | None":
        width = curvature.objective.shape[1]
        columns = _common_columns(
            curvature, most=min(COMMON_COLUMNS, int(_COMMON_COEFFICIENTS / width**0.5))
        )
        return cls(curvature, columns) if len(columns) else None

    def solve(self, centred: Array) -> Array:
        """A zero in the intercept's place makes each block act as if its columns were centred."""
        gradients = np.vstack([np.zeros(centred.shape[1]), centred[self.rows]]).T
        steps = [factor.solve(g) for factor, g in zip(self.factors, gradients, strict=True)]
        return np.column_stack(steps)[1:]


class SchurComplement(Preconditioner):
    """The whole Hessian of a two-class model whose many rare columns seldom share a row.

    That is a table with one factor of many levels. Its block D of H = [[A, Bᵀ], [B, D]] is
    diagonal, so it can be eliminated, which leaves a small system in A - Bᵀ D⁻¹ B for the common
    columns. A row with m rare columns counts m times in D, which keeps the whole definite.
    """

    def __init__(self, curvature: Curvature, columns: Array) -> None:
        super().__init__(curvature, curvature.diagonal)
        objective = curvature.objective
        rare = np.setdiff1d(np.arange(objective.shape[0] - 1), columns)
        self.near, self.far = np.append(0, 1 + columns), 1 + rare
        sums, squares = curvature.blocks.reduce(partial(_border, common=columns))
        border = objective.scaling.columns(columns).gradient(sums.T)
        border /= objective.total_weight
        self.inverse = 1 / (squares / objective.total_weight + objective.penalty.l2[self.far, 0])
        self.eliminated = border * self.inverse  # Bᵀ D⁻¹
        common = curvature.restricted(columns).matrix()
        self.cholesky = Cholesky(common - self.eliminated @ border.T)

    @classmethod
    def of(cls, curvature: Curvature) -> "SchurComplement | None":
        """Return None unless the data has this form."""
        objective, costs = curvature.objective, curvature.objective.costs
        is_plain = (
            objective.shape[1] == 1
            and not objective.family.in_sets
            and objective.free is None
            and costs.in_memory
        )
        if costs.is_dense or not (is_plain and costs.can_hold(COMMON_COLUMNS * costs.size)):
            return None
        columns = _common_columns(curvature, COMMON_COLUMNS)
        scaling, is_rare = objective.scaling, np.ones(costs.size - 1, dtype=bool)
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


def _common_columns(curvature: Curvature, most: int) -> Array:
    """Return the columns that are most often non-zero, unless too many are for a few to matter."""
    counts, n_rows = curvature.blocks.reduce(_count_non_zeros)
    columns = np.flatnonzero(counts > max(n_rows * _COMMON_SHARE, 1))
    columns = columns[np.argsort(-counts[columns], kind="stable")]
    return np.sort(columns[: 0 if counts[columns[most:]].max(initial=0) > n_rows / 2 else most])


def _some_rows(X: Matrix) -> Any:
    """Return evenly spread rows as a SciPy array."""
    return X.rows(np.arange(0, X.shape[0], 1 + X.n_cells // _SAMPLE_CELLS)).to_sparse()


def _count_non_zeros(block: CurvedBlock) -> tuple[Array, int]:
    sample = _some_rows(block.X)
    return np.bincount(sample.indices, minlength=sample.shape[1]), sample.shape[0]


def _count_shared_rows(block: CurvedBlock, is_rare: Array) -> int:
    """Count, in a sample, the rows with more than one rare column, if they are over 1 in 50."""
    counts = np.diff(_some_rows(block.X)[:, is_rare].indptr)
    return max(int((counts > 1).sum()) - len(counts) // 50, 0)


def _border(block: CurvedBlock, common: Array) -> tuple[Array, Array]:
    """Return B, in the data's own units, and D without the ridge."""
    assert block.X.storage  # Rows on a device are dense.
    is_rare = np.ones(block.X.shape[1], dtype=bool)
    is_rare[common] = False
    return passes.rare_border(block.X.storage, block.diagonal()[:, 0], is_rare)
