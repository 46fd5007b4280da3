"""A quadratic model that keeps its whole Hessian."""

import numpy as np

from logitry.core.sweeps import sweep_gram
from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.objective.cholesky import SubsetCholesky
from logitry.objective.preconditioners import stiffen_shifts
from logitry.solvers.lasso.quadratic import TIE, Quadratic, damping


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

    def damp(self, point: Point, peaks: Array) -> None:
        """Add `damping`, which later updates can take away again."""
        extra = damping(self.objective.penalty, point, self.diagonal, peaks)
        if extra.any():
            self.matrix.flat[:: len(self.matrix) + 1] += extra.ravel()
            self.cholesky.forget()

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

    def sweep(self, theta: Array, slope: Array, wanted: Array) -> tuple[Array, Array]:
        theta, slope = theta.copy(), slope.copy()
        sweep_gram(self.matrix, self.objective.penalty.l1, wanted, 20, theta, slope)
        return theta, slope

    def solve(self, theta: Array, support: Array, slope: Array, share: float) -> Array:
        step = self.cholesky.solve(support.ravel(), slope.ravel())
        if self.cholesky.is_frail:
            # Some of the support is redundant, as when both levels of a factor are in it. A faint
            # dislike of earlier coefficients carries the step along the flat until one is zero.
            dislike = self.objective.penalty.l1 * np.sign(theta) * 10 * TIE
            ranks = np.linspace(0, -1, theta.size) * min(theta.size, 100)
            step += self.cholesky.solve(support.ravel(), dislike.ravel() * ranks)
        return -step.reshape(slope.shape)
