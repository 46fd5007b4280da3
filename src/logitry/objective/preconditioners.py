"""Approximations of the inverse Hessian. They set the speed of a solver, never its answer."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Protocol

import numpy as np

from logitry.caching import cached_property
from logitry.families import CurvedBlock
from logitry.matrices import Array, Scaling, namespace, to_numpy
from logitry.objective.cholesky import FLOAT32_PIVOT, Cholesky
from logitry.objective.objective import Curvature
from logitry.objective.plan import Build

# A curvature under the first size is none. A slope under the second is only rounding.
_NO_CURVATURE, _NO_SLOPE = 1e-300, 1e-12
# The move of a coefficient that has a slope but no curvature.
_STRIDE = 100
# No class counts as having less than this share of the mean curvature.
_LEAST_SHARE = 1e-12
# A column counts as varying by this share of its mean square, so that a constant one costs no more
# than ten digits.
_LEAST_SPREAD = 1e-10
# A preconditioner holds while every column keeps this share of its curvature.
_LEAST_KEPT = 0.1


class Preconditioner(ABC):
    def __init__(self, curvature: Curvature, diagonal: Array) -> None:
        self.objective, self.diagonal = curvature.objective, diagonal
        is_curved = diagonal > _NO_CURVATURE
        self._flat = None if np.count_nonzero(is_curved) == diagonal.size else ~is_curved

    def solve(self, gradient: Array) -> Array:
        """Return about H⁻¹ g."""
        step = self._solve(gradient)
        if self._flat is not None:
            # Rows that are certain and wrong have a slope but no curvature, so H cannot say how
            # far to go. Any stride will do, so long as the slope is not overlooked.
            step += _STRIDE * np.sign(gradient) * (self._flat & (np.abs(gradient) > _NO_SLOPE))
        return self.objective.project(step)

    @abstractmethod
    def _solve(self, gradient: Array) -> Array: ...

    def holds_at(self, theta: Array) -> bool:
        """Say whether the curvature that this was built from is still there at another point.

        A far-out row can hold nearly all of a column's curvature, and lose it within a few small
        steps. Until then it makes the gap look tiny, even to an exact Newton step.
        """
        holds = self.objective.curvature(theta).diagonal >= _LEAST_KEPT * self.diagonal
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
            if objective.family.shift_invariant:
                stiffen_shifts(hessian, objective.balanced)
            self.cholesky = Cholesky(hessian, free)
            if self.cholesky.smallest_pivot > FLOAT32_PIVOT:
                break
        super().__init__(curvature, diagonal if n_rows is None else curvature.diagonal)

    def _solve(self, gradient: Array) -> Array:
        return self.cholesky.solve(gradient)


def stiffen_shifts(hessian: Array, balanced: Array) -> None:
    """Give curvature to the shifts that softmax ignores. Steps never take them, so none changes."""
    if np.count_nonzero(balanced):
        size, width = len(balanced), len(hessian) // len(balanced)
        blocks = np.einsum("jkjl->jkl", hessian.reshape(size, width, size, width))  # A view.
        blocks += blocks.trace(0, 1, 2)[:, None, None] * (balanced[:, None] / width**2)


class ClassBlocks(Preconditioner):
    """One block of the Hessian for each class, ignoring how the classes pull on each other."""

    def __init__(self, curvature: Curvature, n_rows: int | None = None) -> None:
        super().__init__(curvature, curvature.diagonal)
        self.factors = factor_blocks(curvature, n_rows)

    def _solve(self, gradient: Array) -> Array:
        steps = [factor.solve(g) for factor, g in zip(self.factors, gradient.T, strict=True)]
        return np.column_stack(steps)


def factor_blocks(curvature: Curvature, n_rows: int | None = None) -> list[Cholesky]:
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


class SharedCovariance(Preconditioner):
    """One Gram matrix G of the columns for all classes, so that class k's block is c_k G + ridge.

    One eigendecomposition then inverts every block, however many classes there are.
    """

    def __init__(self, curvature: Curvature) -> None:
        objective, self.curvature = curvature.objective, curvature
        gram, masses = curvature.blocks.reduce(partial(_pooled_gram, objective.scaling))
        l2, self.objective = objective.penalty.l2[:, 0], objective
        # In a basis where G + ridge is the identity, the ridge alone can be diagonal too.
        total = gram[0] / (objective.total_weight * len(masses)) + np.diag(l2)
        cholesky = Cholesky(total, None if objective.free is None else objective.free.max(axis=1))
        self._flat = (cholesky.unit == 0)[:, None]
        root = cholesky.inverse_root()
        shares, rotation = np.linalg.eigh((root * l2) @ root.T)
        self.basis, shares = root.T @ rotation, shares.clip(0, 1)[:, None]
        masses = masses / masses.mean().clip(_NO_CURVATURE)
        self.inverse = 1 / (masses * (1 - shares) + shares).clip(_LEAST_SHARE)

    @cached_property
    def diagonal(self) -> Array:  # type: ignore[override]
        return self.curvature.diagonal

    def _solve(self, gradient: Array) -> Array:
        return self.basis @ (self.inverse * (self.basis.T @ gradient))


def _pooled_gram(scaling: Scaling, block: CurvedBlock) -> tuple[Array, Array]:
    xp = namespace(curvature := block.diagonal())
    gram = block.X.grams(xp.sum(curvature, axis=1, keepdims=True), scaling)
    return gram, to_numpy(xp.sum(curvature, axis=0))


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
        usable = spread > _NO_CURVATURE if free is None else (spread > _NO_CURVATURE) & free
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


class MeansAndDiagonal(Preconditioner):
    """With no intercept to centre them, the columns' means are one stiff direction, which no
    diagonal evens out. It is added to the centred diagonal by Sherman and Morrison's formula."""

    def __init__(self, curvature: Curvature) -> None:
        super().__init__(curvature, curvature.diagonal)
        sums = curvature.intercept_row
        whole = sums[0].clip(_NO_CURVATURE)
        spread = np.maximum(self.diagonal - sums / whole * sums, _LEAST_SPREAD * self.diagonal)
        usable = (spread > _NO_CURVATURE) & self.objective.free
        self.inverse = np.divide(1, spread, np.zeros(spread.shape), where=usable)
        self.line = self.inverse * sums
        self.pivots = whole + np.einsum("jk,jk->k", self.line, sums)

    def _solve(self, gradient: Array) -> Array:
        shares = np.einsum("jk,jk->k", self.line, gradient) / self.pivots
        return self.inverse * gradient - self.line * shares


def diagonal_preconditioner(curvature: Curvature, common: SomeRows | None = None) -> Preconditioner:
    objective = curvature.objective
    is_centred = objective.free is None or objective.free[0].any() or objective.family.in_sets
    if is_centred or common:
        return CentredDiagonal(curvature, common)
    return MeansAndDiagonal(curvature)


def build_preconditioner(curvature: Curvature, build: Build) -> Preconditioner:
    if build.kind == "whole":
        return WholeHessian(curvature, rough=True, n_rows=build.n_rows)
    if build.kind == "blocks":
        return ClassBlocks(curvature, build.n_rows)
    return (SharedCovariance if build.kind == "shared" else diagonal_preconditioner)(curvature)
