"""The spread of each column, for penalties that should not depend on units."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from logitry.data.block import Block
from logitry.matrices import Array, Matrix, Scaling
from logitry.objective.blockwise import CurvedBlock
from logitry.objective.curvature import Curvature
from logitry.objective.objective import Objective


def column_moments(objective: Objective) -> tuple[Array, Array]:
    """Return each column's weighted mean and mean square, in the objective's coordinates."""
    summed = objective.dataset.reduce(partial(_sums, scaling=objective.coordinates.scaling))
    means, squares = summed[1:, :, 0].T / objective.total_weight
    return means, squares


def standard_deviations(objective: Objective) -> Array:
    """Return the standard deviations in the objective's coordinates, and zero if constant.

    The divisor is the total weight, so that weights equal repeated rows.
    """
    means, squares = column_moments(objective)
    variances = squares - means**2
    return np.sqrt(np.where(variances > 1e-14 * squares, variances, 0))


def column_peaks(objective: Objective) -> Array:
    """Return (1 + p, 1): roughly the most that a unit of each θ moves any row's activation."""
    return np.append(1, objective.dataset.reduce(_Peaks.of).sizes)[:, None]


@dataclass(frozen=True)
class _Peaks:
    sizes: Array

    @classmethod
    def of(cls, block: Block) -> "_Peaks":
        return cls(block.X.peaks())

    def merge(self, other: "_Peaks") -> "_Peaks":
        return _Peaks(np.maximum(self.sizes, other.sizes))


def common_columns(curvature: Curvature, most: int) -> Array:
    """Return the columns that are most often non-zero, unless too many are for a few to matter."""
    counts, n_rows = curvature.blocks.reduce(_count_non_zeros)
    columns = np.flatnonzero(counts > max(n_rows / 2000, 1))
    columns = columns[np.argsort(-counts[columns], kind="stable")]
    return np.sort(columns[: 0 if counts[columns[most:]].max(initial=0) > n_rows / 2 else most])


def some_rows(X: Matrix) -> Any:
    """Return evenly spread rows with about 100,000 cells, as a SciPy array."""
    return X.rows(np.arange(0, X.shape[0], 1 + X.n_cells // 100_000)).to_sparse()


def _count_non_zeros(block: CurvedBlock) -> tuple[Array, int]:
    sample = some_rows(block.X)
    return np.bincount(sample.indices, minlength=sample.shape[1]), sample.shape[0]


def _sums(block: Block, scaling: Scaling) -> Array:
    weights = block.X.beside(np.ones(len(block))) if block.weights is None else block.weights
    return block.X.column_moments(weights[:, None], scaling)
