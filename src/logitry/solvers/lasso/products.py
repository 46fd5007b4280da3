"""A quadratic model that only multiplies by its Hessian."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from logitry.core.sweeps import sweep_columns
from logitry.data.dataset import MemoryDataset
from logitry.matrices import Array
from logitry.objective import Objective, Penalty, Point
from logitry.objective.preconditioners import CentredDiagonal
from logitry.solvers.lasso.columns import Columns, TwinBlocks
from logitry.solvers.lasso.quadratic import Quadratic, damping
from logitry.solvers.newton_cg import conjugate_gradients


class HessianProducts(Quadratic):
    """For many coefficients. Sweeps read the columns if those are in memory."""

    rounds, solves_cheaply = 5, False

    def __init__(
        self, objective: Objective, point: Point, columns: Columns | None, peaks: Array
    ) -> None:
        self.objective, self.columns = objective, columns
        exact, penalty = objective.curvature(point.theta), objective.penalty
        l2 = penalty.l2 + damping(penalty, point, exact.diagonal, peaks).max(1, keepdims=True)
        self.curvature = exact.serving(replace(objective, penalty=Penalty(penalty.l1, l2)))
        self.diagonal = self.curvature.diagonal

    def product(self, direction: Array) -> Array:
        return self.curvature.product(direction)

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        """The rows' curvature values, (width, n), with and without their shares of the weight."""
        assert isinstance(self.curvature.blocks, MemoryDataset)
        rows = [block.curvature for block in self.curvature.blocks.blocks]
        values = np.ascontiguousarray(np.concatenate([each.values for each in rows]).T)
        weights = 1 if rows[0].weights is None else np.concatenate([each.weights for each in rows])
        return values * (weights / self.objective.total_weight), values

    def sweep(self, theta: Array, slope: Array, wanted: Array) -> tuple[Array, Array]:
        if self.columns is None:
            return self._shrink_all(theta, slope, wanted)
        penalty, (h, shares) = self.curvature.objective.penalty, self._rows
        rows, moved = (h, shares if theta.shape[1] > 1 else None), theta.copy()
        model = penalty.l1, penalty.l2, self.diagonal * wanted, slope
        sweep_columns(self.columns.lines, *rows, *model, 3, moved)
        return moved, slope + self.product(moved - theta)

    def _shrink_all(self, theta: Array, slope: Array, wanted: Array) -> tuple[Array, Array]:
        """Take every coordinate's step at once, as short as it must be to descend."""
        penalty, usable = self.objective.penalty, wanted & (self.diagonal > 0)
        for length in 0.25 ** np.arange(12):
            rates = np.divide(length, self.diagonal, np.zeros(theta.shape), where=usable)
            moved = theta - rates * slope
            moved = np.sign(moved) * np.maximum(np.abs(moved) - rates * penalty.l1, 0)
            change = self.product(moved - theta)
            if np.vdot(moved - theta, slope + change / 2) + penalty.lasso_change(theta, moved) < 0:
                return moved, slope + change
        return theta, slope

    def solve(self, theta: Array, support: Array, slope: Array, share: float) -> Array:
        # Redundant columns leave flat directions, on which conjugate gradients would run away. The
        # brake holds each move to about twice its coefficient, and fades at the optimum.
        own = self.curvature.objective
        is_bounded = (theta != 0) & (own.penalty.l1 > 0)
        brake = np.abs(np.divide(slope, 2 * theta, np.zeros(theta.shape), where=is_bounded))
        # With the signs held the lasso is a tilt. Shifts of all classes are left to `_shifted`.
        smooth = Penalty(np.zeros(own.penalty.l1.shape), own.penalty.l2 + brake)
        held = self.curvature.serving(replace(own, penalty=smooth, free=support))
        preconditioner = CentredDiagonal(held)
        if self.columns:
            (pairs, products), h = self.columns.twins, self._rows[0].T
            cross = products @ h - preconditioner.means[pairs[0]] * held.intercept_row[pairs[1]]
            if h.shape[1] > 1:  # A class's own curvature is p - p².
                cross -= products @ (h * self._rows[1].T)
            preconditioner.common = TwinBlocks(pairs, cross, preconditioner.inverse)
        return conjugate_gradients(held, preconditioner, slope, share, 60).direction
