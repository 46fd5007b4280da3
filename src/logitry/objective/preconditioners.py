"""Approximations of the inverse Hessian. They set the speed of a solver, never its answer."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from logitry.matrices import Array
from logitry.objective.cholesky import FLOAT32_PIVOT, Cholesky
from logitry.objective.curvature import Curvature
from logitry.objective.moments import common_columns

COMMON_COLUMNS = 250


class Preconditioner(ABC):
    def __init__(self, curvature: Curvature, diagonal: Array) -> None:
        self.objective, self.diagonal = curvature.objective, diagonal
        is_curved = diagonal > 1e-300
        self._flat = None if np.count_nonzero(is_curved) == diagonal.size else ~is_curved

    def solve(self, gradient: Array) -> Array:
        """Return about H⁻¹ g."""
        step = self._solve(gradient)
        if self._flat is not None:
            # Rows that are certain and wrong have a slope but no curvature, so H cannot say how
            # far to go. Any stride will do, so long as the slope is not overlooked.
            step += 100 * np.sign(gradient) * (self._flat & (np.abs(gradient) > 1e-12))
        return self.objective.project(step)

    @abstractmethod
    def _solve(self, gradient: Array) -> Array: ...

    def holds_at(self, theta: Array) -> bool:
        """Say whether the curvature that this was built from is still there at another point.

        A far-out row can hold nearly all of a column's curvature, and lose it within a few small
        steps. Until then it makes the gap look tiny, even to an exact Newton step.
        """
        holds = self.objective.curvature(theta).diagonal >= 0.1 * self.diagonal
        return bool(
            holds.all() if self.objective.free is None else holds[self.objective.free].all()
        )


class WholeHessian(Preconditioner):
    """Exact when built in float64 from all rows."""

    def __init__(self, curvature: Curvature, rough: bool = False, n_rows: int | None = None):
        objective = curvature.objective
        size, width = objective.shape
        free = None if objective.free is None else objective.free.ravel()
        for dtype in (np.float32, np.float64) if rough else (np.float64,):
            hessian = curvature.matrix(dtype, n_rows)
            diagonal = hessian.diagonal().reshape(size, width).copy()
            if width > 1:
                stiffen_shifts(hessian, objective.balanced)
            self.cholesky = Cholesky(hessian, free)
            if self.cholesky.smallest_pivot > FLOAT32_PIVOT:
                break
        super().__init__(curvature, diagonal if n_rows is None else curvature.diagonal)

    def _solve(self, gradient: Array) -> Array:
        return self.cholesky.solve(gradient)


def stiffen_shifts(hessian: Array, balanced: Array) -> None:
    """Give curvature to the shifts that softmax ignores. Steps never take them, so none changes."""
    rows, size = np.flatnonzero(balanced), len(balanced)
    if len(rows):
        width = len(hessian) // size
        stiffness = hessian.diagonal().reshape(size, width)[rows].mean(axis=1) / width
        hessian.reshape(size, width, size, width)[rows, :, rows, :] += stiffness[:, None, None]


class ClassBlocks(Preconditioner):
    """One block of the Hessian for each class, ignoring how the classes pull on each other."""

    def __init__(self, curvature: Curvature, n_rows: int | None = None) -> None:
        super().__init__(curvature, curvature.diagonal)
        self.factors = _factor_blocks(curvature, n_rows)

    def _solve(self, gradient: Array) -> Array:
        steps = [factor.solve(g) for factor, g in zip(self.factors, gradient.T, strict=True)]
        return np.column_stack(steps)


def _factor_blocks(curvature: Curvature, n_rows: int | None = None) -> list[Cholesky]:
    free = curvature.objective.free
    for dtype in (np.float32, np.float64):
        factors = [
            Cholesky(block, None if free is None else free[:, k]).halved()
            for k, block in enumerate(curvature.class_blocks(dtype, n_rows))
        ]
        if min(factor.smallest_pivot for factor in factors) > FLOAT32_PIVOT:
            break
    return factors


class SomeRows(Protocol):
    """A better inverse than the diagonal for some rows of θ, given their centred gradient."""

    rows: Array

    def solve(self, centred: Array) -> Array: ...


class CommonColumns:
    """Exact class blocks for the commonest columns, which is where wide data is correlated."""

    def __init__(self, curvature: Curvature, columns: Array) -> None:
        self.rows = 1 + columns
        self.factors = _factor_blocks(curvature.restricted(columns))

    @classmethod
    def of(cls, curvature: Curvature) -> "CommonColumns | None":
        width = curvature.objective.shape[1]
        columns = common_columns(curvature, most=min(COMMON_COLUMNS, int(3000 / width**0.5)))
        return cls(curvature, columns) if len(columns) else None

    def solve(self, centred: Array) -> Array:
        """A zero in the intercept's place makes each block act as if its columns were centred."""
        gradients = np.vstack([np.zeros(centred.shape[1]), centred[self.rows]]).T
        steps = [factor.solve(g) for factor, g in zip(self.factors, gradients, strict=True)]
        return np.column_stack(steps)[1:]


class CentredDiagonal(Preconditioner):
    """The diagonal that the Hessian would have if the columns were centred."""

    def __init__(self, curvature: Curvature, common: SomeRows | None = None) -> None:
        super().__init__(curvature, curvature.diagonal)
        self.common = common
        sums, free = curvature.intercept_row, self.objective.free
        centres = sums[0] > 0 if free is None else (sums[0] > 0) & free[0]
        self.means = sums * np.divide(1, sums[0], np.zeros(len(centres)), where=centres)
        self.means[0] = 0
        spread = np.maximum(self.diagonal - self.means * sums, 1e-14 * self.diagonal)
        usable = spread > 1e-300 if free is None else (spread > 1e-300) & free
        self.inverse = np.divide(1, spread, np.zeros(spread.shape), where=usable)

    def _solve(self, gradient: Array) -> Array:
        return solve_centred(gradient, self.means, self.inverse, self.common)


def solve_centred(
    gradient: Array, means: Array, inverse: Array, common: SomeRows | None = None
) -> Array:
    """Centre the gradient, multiply it by an inverse diagonal, and undo the centring."""
    step = means * -gradient[0]
    step += gradient
    in_common = common and common.solve(step)
    step *= inverse
    if common:
        step[common.rows] = in_common
    step[0] -= np.einsum("jk,jk->k", means, step)
    return step
