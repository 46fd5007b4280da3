"""The subproblem of a proximal Newton step: minimise a quadratic plus the L1 penalty.

Coordinate descent quickly finds which coefficients are zero, but crawls when columns are
correlated. A linear solve on the non-zero ones has the opposite virtues. So the two alternate.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from logitry.data.dataset import MemoryDataset
from logitry.matrices import Array
from logitry.matrices.scattered import compressed
from logitry.objective import Curvature, Objective, Point
from logitry.objective.cholesky import SubsetCholesky
from logitry.objective.preconditioners import CentredDiagonal, stiffen_shifts
from logitry.solvers.lasso.columns import Columns, TwinBlocks
from logitry.solvers.newton_cg import conjugate_gradients


class Quadratic(ABC):
    """The curvature of a model of the smooth part. Arrays are shaped like θ."""

    objective: Objective
    diagonal: Array
    rounds: int
    # A small violation can hide a long way to go along a soft direction, which only a solve sees.
    solves_cheaply: bool

    @abstractmethod
    def product(self, direction: Array) -> Array: ...

    @abstractmethod
    def sweep(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        """Return a lower point and its slope. Any coefficient may leave or reach zero."""

    @abstractmethod
    def solve(self, support: Array, slope: Array, share: float) -> Array:
        """Return the Newton step for some coefficients, to a share of its squared residual."""

    def minimize(self, point: Point, share: float) -> Array:
        """Return a θ whose violation of the model's optimality is a share of that at the point."""
        theta, slope = point.theta, point.gradient
        target = share * self.violation(theta, slope)
        for _ in range(self.rounds):
            signs = np.sign(theta)
            # Close to the optimum, sweeps are only needed to bring coefficients in.
            if share > 1e-3 or (np.abs(slope) > self.objective.penalty.l1)[theta == 0].any():
                theta, slope = self.sweep(theta, slope)
            theta, slope = self._shifted(theta, slope)
            left = self.violation(theta, slope)
            if left == 0 or (left <= target and not self.solves_cheaply):
                break
            # A sweep would only bring back what a step has just stopped at zero.
            for _ in range(theta.size if self.solves_cheaply else 1):
                theta, slope, is_whole = self._support_step(theta, slope, target / left)
                if is_whole:
                    break
            # With the same signs as before, more rounds would only chase rounding errors.
            is_settled = self.solves_cheaply and np.array_equal(np.sign(theta), signs)
            if is_settled or self.violation(theta, slope) <= target:
                break
        return theta

    def _shifted(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        """Softmax ignores a shift of all classes, so take the one that the penalty likes best."""
        objective, width = self.objective, theta.shape[1]
        if width == 1 or not objective.loss.shift_invariant:
            return theta, slope
        l1, l2 = objective.penalty.l1, objective.penalty.l2
        rows = (l1[:, 0] > 0) & theta.any(axis=1)
        rows = rows if objective.free is None else rows & objective.free.all(axis=1)
        # It is the median of the coefficients and of the best shift within each gap between them.
        # A pure lasso is flat across the middle gap, and we take an end of it, to gain a zero.
        ordered, balance = np.sort(theta[rows]), np.linspace(-1, 1, width + 1)
        ridged = ordered.mean(axis=1, keepdims=True) + l1[rows] / l2[rows] * balance
        low, high = ordered[:, [(width - 1) // 2]], ordered[:, [width // 2]]
        flat = np.where(np.abs(low) < np.abs(high), low, high)
        shifts = np.zeros(l1.shape)
        shifts[rows] = np.where(
            l2[rows] > 0, np.sort(np.hstack([ordered, ridged]))[:, [width]], flat
        )
        return theta - shifts, slope - l2 * shifts

    def violation(self, theta: Array, slope: Array) -> float:
        """Return the squared size of the smallest subgradient, in units of the curvature."""
        from logitry.matrices.kernels.optimality import violation

        free = self.objective.free
        curvature = self.diagonal * (True if free is None else free)
        theta, slope = np.ascontiguousarray(theta), np.ascontiguousarray(slope)
        return violation(theta, slope, self.objective.penalty.l1, curvature)

    def _support_step(self, theta: Array, slope: Array, share: float) -> tuple[Array, Array, bool]:
        """Take a Newton step with the signs held, and say if no coefficient was stopped at zero."""
        l1, free, signs = self.objective.penalty.l1, self.objective.free, np.sign(theta)
        support = (theta != 0) | (l1 == 0)
        support = support if free is None else support & free
        tilted = (slope + l1 * signs) * support
        step = self.solve(support, tilted, share)
        heads_to_zero = (l1 > 0) & (step * signs < 0)
        arrivals = np.divide(-theta, step, np.full(theta.shape, np.inf), where=heads_to_zero)
        first = min(float(arrivals.min()), 1.0)
        for length in (*(t for t in (1.0, 0.3, 0.03) if t > first), first):
            moved = np.where(arrivals <= length, 0, theta + length * step)
            change = self.product(moved - theta)
            if np.vdot(moved - theta, tilted + change / 2) < 0:
                return moved, slope + change, first == 1
        return theta, slope, True


class StoredHessian(Quadratic):
    """For few coefficients. It needs no rows once built, and secant updates keep it current."""

    rounds, solves_cheaply = 100, True

    def __init__(self, objective: Objective, matrix: Array) -> None:
        self.objective, self.matrix = objective, np.ascontiguousarray(matrix)
        stiffen_shifts(self.matrix, objective.balanced)
        self.cholesky = SubsetCholesky(self.matrix)

    @property
    def diagonal(self) -> Array:  # type: ignore[override]
        return self.matrix.diagonal().reshape(self.objective.shape)

    def serve(self, objective: Objective) -> None:
        """Serve the same loss under another penalty."""
        change = objective.penalty.l2 - self.objective.penalty.l2
        if change.any():
            self.matrix.flat[:: len(self.matrix) + 1] += np.repeat(change, objective.shape[1])
            self.cholesky.forget()
        self.objective = objective

    def learn(self, before: Point, after: Point) -> None:
        """Make the BFGS update, if the change in gradient is believable and not rounding."""
        s, y = (after.theta - before.theta).ravel(), (after.gradient - before.gradient).ravel()
        expected = self.matrix @ s
        seen, foreseen = s @ y, s @ expected
        if foreseen > 1e-26 * after.value and 0.1 * foreseen < seen < 10 * foreseen:
            self.cholesky.exchange(y / np.sqrt(seen), expected / np.sqrt(foreseen))

    def decrement_after(self, before: Point, after: Point) -> float:
        """Estimate it from that of the last step, and from how much smaller the violation is."""
        last = np.vdot(after.theta - before.theta, after.gradient - before.gradient)
        old, new = (self.violation(point.theta, point.gradient) for point in (before, after))
        return abs(float(last)) * new / old if new < old else np.inf

    def product(self, direction: Array) -> Array:
        return (self.matrix @ direction.ravel()).reshape(direction.shape)

    def sweep(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        from logitry.matrices.kernels.descent import sweep_gram

        theta, slope, free = theta.copy(), slope.copy(), self.objective.free
        l1 = np.repeat(self.objective.penalty.l1, theta.shape[1])
        free = np.ones(theta.size, dtype=bool) if free is None else free.ravel()
        sweep_gram(self.matrix, l1, free, 20, theta.ravel(), slope.ravel())
        return theta, slope

    def solve(self, support: Array, slope: Array, share: float) -> Array:
        return -self.cholesky.solve(support.ravel(), slope.ravel()).reshape(slope.shape)


class HessianProducts(Quadratic):
    """For many coefficients. Sweeps read the columns if those are in memory."""

    rounds, solves_cheaply = 5, False

    def __init__(self, curvature: Curvature, columns: Columns | None) -> None:
        self.objective, self.curvature, self.columns = curvature.objective, curvature, columns
        self.diagonal = curvature.diagonal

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

    def sweep(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        if self.columns is None:
            return self._shrink_all(theta, slope)
        from logitry.matrices.kernels.descent import sweep_columns

        objective, (h, shares) = self.objective, self._rows
        shares = shares if theta.shape[1] > 1 else shares[:0]
        bend = self.diagonal if objective.free is None else self.diagonal * objective.free
        l1, l2, moved = objective.penalty.l1.ravel(), objective.penalty.l2.ravel(), theta.copy()
        sweep_columns(*compressed(self.columns.matrix), h, shares, l1, l2, bend, slope, 3, moved)
        return moved, slope + self.product(moved - theta)

    def _shrink_all(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        """Take every coordinate's step at once, as short as it must be to descend."""
        penalty, usable = self.objective.penalty, self.diagonal > 0
        for length in 0.25 ** np.arange(12):
            rates = np.divide(length, self.diagonal, np.zeros(theta.shape), where=usable)
            rates = rates if self.objective.free is None else rates * self.objective.free
            moved = theta - rates * slope
            moved = np.sign(moved) * np.maximum(np.abs(moved) - rates * penalty.l1, 0)
            change = self.product(moved - theta)
            if np.vdot(moved - theta, slope + change / 2) + penalty.lasso_change(theta, moved) < 0:
                return moved, slope + change
        return theta, slope

    def solve(self, support: Array, slope: Array, share: float) -> Array:
        held = self.curvature.holding(replace(self.objective, free=support))
        preconditioner = CentredDiagonal(held)
        if self.columns:
            (pairs, products), h = self.columns.twins, self._rows[0].T
            cross = products @ h - preconditioner.means[pairs[0]] * held.intercept_row[pairs[1]]
            if h.shape[1] > 1:  # A class's own curvature is p - p².
                cross -= products @ (h * self._rows[1].T)
            preconditioner.common = TwinBlocks(pairs, cross, preconditioner.inverse)
        return conjugate_gradients(held, preconditioner, slope, share, 60).direction
