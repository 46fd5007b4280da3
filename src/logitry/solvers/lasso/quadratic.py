"""The subproblem of a proximal Newton step: minimise a quadratic plus the penalty.

Coordinate descent quickly finds which coefficients are zero, but crawls when columns are
correlated. A linear solve on the non-zero ones has the opposite virtues. So the two alternate.
Friedman, Hastie and Tibshirani (2010), Regularization paths for generalized linear models via
coordinate descent; Osborne, Presnell and Turlach (2000), On the lasso and its dual.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from logitry.caching import cached_property
from logitry.matrices import Array
from logitry.objective import CentredDiagonal, Objective, Point
from logitry.objective.cholesky import SubsetCholesky
from logitry.objective.preconditioners import stiffen_shifts
from logitry.penalties import Penalty, ridge
from logitry.solvers.lasso.columns import Columns, TwinBlocks
from logitry.solvers.newton_cg import conjugate_gradients

# No coefficient, on its own, should move an activation further than this in one step.
LONGEST_MOVE = 4
# A gradient this close to its limit is on it, to rounding.
TIE = 1e-10
# A solve that leaves more than this share of the violation is rough, and sweeps do it more cheaply.
ROUGH = 1e-3
# If stopping many coefficients spoils a step, this share of it is tried.
SHORT_STEP = 0.3
# The most products that conjugate gradients may spend on one step.
MAX_PRODUCTS = 60


class Quadratic(ABC):
    """The curvature of a model of the smooth part. Arrays are shaped like θ."""

    objective: Objective
    diagonal: Array
    rounds: int
    # A small violation can hide a long way to go along a soft direction, which only a solve sees.
    solves_cheaply: bool

    @abstractmethod
    def product(self, direction: Array) -> Array: ...

    def sweep(self, theta: Array, slope: Array, wanted: Array) -> tuple[Array, Array]:
        """Return a lower point and its slope. The wanted coefficients may leave or reach zero.

        Where the core has no sweep, all take their step at once, as short as it must be to descend.
        """
        penalty, usable = self.objective.penalty, wanted & (self.diagonal > 0)
        for length in 0.25 ** np.arange(12):
            rates = np.divide(length, self.diagonal, np.zeros(theta.shape), where=usable)
            moved = penalty.proximal_step(theta, slope, rates)
            change = self.product(moved - theta)
            if np.vdot(moved - theta, slope + change / 2) + penalty.change(theta, moved) < 0:
                return moved, slope + change
        return theta, slope

    @abstractmethod
    def solve(self, theta: Array, support: Array, slope: Array, share: float) -> Array:
        """Return the Newton step for some coefficients, to a share of its squared residual."""

    def minimize(self, point: Point, share: float) -> Array:
        """Return a θ whose violation of the model's optimality is a share of that at the point."""
        theta, slope, penalty = point.theta, point.gradient, self.objective.penalty
        target, has_faces = share * self.violation(theta, slope), penalty.is_piecewise_linear
        solves_cheaply = self.solves_cheaply and has_faces
        for turn in range(self.rounds):
            signs = penalty.signs(theta)
            # The support goes first where that is cheap. Where the optimum is not unique, a
            # coefficient that merely ties with it then stays out, and a path does not zigzag.
            if not (is_early := turn == 0 and solves_cheaply):
                entering = (signs == 0) & (penalty.subgradient(theta, slope / (1 + TIE)) != 0)
                if entering.any() or share > ROUGH or not has_faces:
                    theta, slope = self.sweep(theta, slope, (entering | (signs != 0)) & self._free)
            theta, slope = self._shifted(theta, slope)
            left = self.violation(theta, slope)
            if left == 0 or (left <= target and not solves_cheaply):
                break
            # A sweep would only bring back what a step has just stopped at zero.
            for _ in range(theta.size if solves_cheaply else has_faces):
                theta, slope, is_whole = self._support_step(theta, slope, target / left)
                if is_whole:
                    break
            # With the same signs as before, more rounds would only chase rounding errors.
            is_same = solves_cheaply and np.array_equal(penalty.signs(theta), signs)
            if (is_same and not is_early) or self.violation(theta, slope) <= target:
                break
        return theta

    @property
    def _free(self) -> Array | bool:
        return True if self.objective.free is None else self.objective.free

    def _shifted(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        """Softmax ignores a shift of all classes, so take the one that the penalty likes best."""
        objective, penalty = self.objective, self.objective.penalty
        if not objective.family.shift_invariant:
            return theta, slope
        rows = ~penalty.smooth_rows[:, 0] & theta.any(axis=1)
        rows = rows if objective.free is None else rows & objective.free.all(axis=1)
        shifts = penalty.best_shifts(theta, rows)
        return theta - shifts, slope - penalty.l2 * shifts

    def violation(self, theta: Array, slope: Array) -> float:
        return self.objective.penalty.violation(theta, slope, self.diagonal * self._free)

    def _support_step(self, theta: Array, slope: Array, share: float) -> tuple[Array, Array, bool]:
        """Take a Newton step with the signs held, and say if no coefficient met a corner."""
        penalty = self.objective.penalty
        support = ((penalty.signs(theta) != 0) | penalty.smooth_rows) & self._free
        tilted = penalty.subgradient(theta, slope) * support
        step = self.solve(theta, support, tilted, share)
        arrivals, corners, jumps = penalty.kinks(theta, step)
        first = min(float(arrivals.min()), 1.0)
        for length in (1.0, SHORT_STEP) if first < SHORT_STEP else (1.0,):
            moved = np.where(arrivals <= length, corners, theta + length * step)
            change = self.product(moved - theta)
            if np.vdot(moved - theta, tilted + change / 2) < 0:
                return moved, slope + change, first == 1
        # Stopping some coefficients has spoiled the step, so let them pass their corners instead.
        change, met = self.product(step), arrivals < np.inf
        parabola = float(np.vdot(tilted, step)), float(np.vdot(step, change))
        length = _lowest_point(*parabola, arrivals[met], jumps[met])
        moved = np.where(arrivals == length, corners, theta + length * step)
        return moved, slope + length * change, length == 0 or first == 1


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
        is_swept = self.objective.penalty.sweep_gram(self.matrix, wanted, theta, slope)
        return (theta, slope) if is_swept else super().sweep(theta, slope, wanted)

    def solve(self, theta: Array, support: Array, slope: Array, share: float) -> Array:
        step = self.cholesky.solve(support.ravel(), slope.ravel())
        if self.cholesky.is_near_singular:
            # Some of the support is redundant, as when both levels of a factor are in it. Adding a
            # few ties' worth to the penalty, more for earlier coefficients, tilts the flat
            # direction, so the step follows it until one of them is zero.
            tilt = self.objective.penalty.subgradient(theta, np.zeros(theta.shape)) * 10 * TIE
            ranks = np.linspace(0, -1, theta.size) * min(theta.size, 100)
            step += self.cholesky.solve(support.ravel(), tilt.ravel() * ranks)
        return -step.reshape(slope.shape)


class HessianProducts(Quadratic):
    """For many coefficients. Sweeps read the columns if those are in memory."""

    rounds, solves_cheaply = 5, False

    def __init__(
        self, objective: Objective, point: Point, columns: Columns | None, peaks: Array
    ) -> None:
        self.objective, self.columns = objective, columns
        exact, penalty = objective.curvature(point.theta), objective.penalty
        l2 = penalty.l2 + damping(penalty, point, exact.diagonal, peaks).max(1, keepdims=True)
        self.curvature = exact.serving(objective.with_ridge(l2))
        self.diagonal = self.curvature.diagonal

    def product(self, direction: Array) -> Array:
        return self.curvature.product(direction)

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        """The rows' curvature values, (width, n), with and without their shares of the weight."""
        rows = self.curvature.blocks.blocks
        values = np.ascontiguousarray(np.concatenate([each.values for each in rows]).T)
        weights = 1 if rows[0].weights is None else np.concatenate([each.weights for each in rows])
        return values * (weights / self.objective.total_weight), values

    def sweep(self, theta: Array, slope: Array, wanted: Array) -> tuple[Array, Array]:
        if self.columns:
            penalty, (h, shares), moved = self.curvature.objective.penalty, self._rows, theta.copy()
            rows, model = (
                (h, shares if theta.shape[1] > 1 else None),
                (self.diagonal * wanted, slope),
            )
            if penalty.sweep_columns(self.columns.lines, rows, model, moved):
                return moved, slope + self.product(moved - theta)
        return super().sweep(theta, slope, wanted)

    def solve(self, theta: Array, support: Array, slope: Array, share: float) -> Array:
        # Redundant columns leave flat directions, on which conjugate gradients would run away. The
        # brake holds each move to about twice its coefficient, and fades at the optimum.
        own = self.curvature.objective
        is_bounded = (theta != 0) & ~own.penalty.smooth_rows
        brake = np.abs(np.divide(slope, 2 * theta, np.zeros(theta.shape), where=is_bounded))
        # With the signs held the lasso is a tilt. Shifts of all classes are left to `_shifted`.
        smooth = ridge(own.penalty.l2 + brake)
        held = self.curvature.serving(replace(own, penalty=smooth, free=support))
        preconditioner = CentredDiagonal(held)
        if self.columns:
            (pairs, products), h = self.columns.twins, self._rows[0].T
            cross = products @ h - preconditioner.means[pairs[0]] * held.intercept_row[pairs[1]]
            if h.shape[1] > 1:  # A class's own curvature is p - p².
                cross -= products @ (h * self._rows[1].T)
            preconditioner.common = TwinBlocks(pairs, cross, preconditioner.inverse)
        return conjugate_gradients(held, preconditioner, slope, share, MAX_PRODUCTS).direction


def damping(penalty: Penalty, point: Point, diagonal: Array, peaks: Array) -> Array:
    """Return the curvature that each coefficient lacks for its move to stay within bounds.

    A rare column whose rows are confidently wrong has almost none, and would be flung.
    """
    pulls = np.abs(penalty.subgradient(point.theta, point.gradient))
    return np.maximum(pulls * peaks / LONGEST_MOVE - diagonal, 0)


def _lowest_point(slope: float, curving: float, kinks: Array, jumps: Array) -> float:
    """Minimise over [0, 1] a parabola whose slope jumps up at some kinks."""
    order = np.argsort(kinks)
    starts = np.minimum(np.append(0, kinks[order]), 1)
    slopes = slope + np.append(0, np.cumsum(jumps[order]))
    lowest = np.minimum(-slopes / max(curving, 1e-300), np.append(starts[1:], 1))
    # The answer is in the last piece that starts downhill.
    return float(lowest[lowest > starts].max(initial=0))
