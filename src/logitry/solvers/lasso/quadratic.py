"""The subproblem of a proximal Newton step: minimise a quadratic plus a separable penalty.

Coordinate descent quickly finds which coefficients are zero, but crawls when columns are
correlated. A linear solve on the non-zero ones has the opposite virtues. So the two alternate.
Friedman, Hastie and Tibshirani (2010), Regularization paths for generalized linear models via
coordinate descent.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitry.caching import cached_property
from logitry.core.active_set import LassoModel
from logitry.core.cholesky import SubsetCholesky
from logitry.core.sweeps import sweep_columns
from logitry.matrices import Array
from logitry.objective import CentredDiagonal, Curvature, Objective, Point
from logitry.objective.preconditioners import stiffen_shifts
from logitry.penalties import Penalty, ridge
from logitry.solvers.lasso.columns import Columns, TwinBlocks
from logitry.solvers.lasso.elimination import Pattern, SparseFactor
from logitry.solvers.newton_cg import conjugate_gradients
from logitry.solvers.starts import Forecast

# No coefficient, on its own, should move an activation further than this in one step, or else than
# this share of what it adds already, which for an outlier may be millions.
LONGEST_MOVE, LONGEST_SHARE = 4, 0.25
# A gradient this close to its limit is on it, to rounding.
TIE = 1e-10
# A solve that leaves more than this share of the violation is rough, and sweeps do it more cheaply.
ROUGH = 1e-3
# If stopping many coefficients spoils a step, this share of it is tried.
SHORT_STEP = 0.3
# The most rounds of a sweep and a solve, and the most products in one solve: with a diagonal,
# and with a factor.
MOST_ROUNDS, MAX_PRODUCTS, REFINEMENTS = 5, 60, 5
COLUMN_SWEEPS = 3  # Each is about a pass.


class StoredHessian:
    """For a lasso on few coefficients. It needs no rows once built, and secant updates keep it
    current. The core minimises it exactly."""

    def __init__(self, objective: Objective, matrix: Array) -> None:
        matrix, self.penalty = np.ascontiguousarray(matrix), objective.penalty
        stiffen_shifts(matrix, objective.balanced)
        self.diagonal = matrix.diagonal().reshape(objective.shape)
        self.model = LassoModel(SubsetCholesky(matrix), free_mask(objective), can_shift(objective))

    def serve(self, penalty: Penalty) -> None:
        """Serve the same loss under this penalty."""
        if np.count_nonzero(change := penalty.l2 - self.penalty.l2):
            self.model.hessian.add_to_diagonal(change.repeat(self.model.shape[1]))
        self.model.price(penalty.l1, penalty.l2, penalty.limits)
        self.penalty = penalty

    def damp(self, point: Point, peaks: Array) -> None:
        """Add `damping`, which later updates can take away again."""
        self.model.hessian.add_to_diagonal(damping(self.penalty, point, self.diagonal, peaks))

    def minimize(self, point: Point, forecast: Forecast | None) -> Array:
        return self.model.minimize(point.theta, point.gradient, forecast)

    def learn(self, before: Point, after: Point) -> float:
        """Return an estimate of the Newton decrement after the step."""
        pairs = (before.theta, before.gradient), (after.theta, after.gradient)
        return self.model.learn(*pairs, after.value)


class HessianProducts:
    """For a lasso on many coefficients. Sweeps read the columns if those are in memory."""

    def __init__(
        self, objective: Objective, point: Point, columns: Columns | None, peaks: Array
    ) -> None:
        self.objective, self.columns, self.free = objective, columns, free_mask(objective)
        self.penalty, self.curvature = objective.penalty, damped(objective, point, peaks)
        self.diagonal = self.curvature.diagonal * self.free

    def minimize(self, point: Point, share: float) -> Array:
        """Return a θ whose violation of the model's optimality is a share of that at the point."""
        theta, slope, penalty = point.theta, point.gradient, self.penalty
        violation = partial(penalty.violation, curvature=self.diagonal)
        target = share * violation(theta, slope)
        for _ in range(MOST_ROUNDS):
            is_out = _is_cornered(penalty, theta)
            entering = is_out & (penalty.subgradient(theta, slope / (1 + TIE)) != 0)
            if entering.any() or share > ROUGH:
                theta, slope = self._sweep(theta, slope, (entering | ~is_out) & self.free)
            if self.objective.family.shift_invariant:
                shifts = penalty.best_shifts(theta, can_shift(self.objective))
                theta, slope = penalty.nearest(theta - shifts), slope - penalty.l2 * shifts
            if (left := violation(theta, slope)) <= target:
                break
            theta, slope = self._support_step(theta, slope, target / left)
            if violation(theta, slope) <= target:
                break
        return theta

    def _sweep(self, theta: Array, slope: Array, wanted: Array) -> tuple[Array, Array]:
        """Return a lower point and its slope. The wanted coefficients may leave or reach a corner.

        Without the columns, all take their step at once, as short as it must be to descend.
        """
        if self.columns:
            l2, (h, shares), moved = self.curvature.objective.penalty.l2, self._rows, theta.copy()
            rows = self.columns.lines, h, shares if theta.shape[1] > 1 else None
            model = self.penalty.l1, l2, self.diagonal * wanted, slope
            sweep_columns(*rows, *model, COLUMN_SWEEPS, moved, self.penalty.limits)
            return moved, slope + self.curvature.product(moved - theta)
        penalty, usable = self.penalty, wanted & (self.diagonal > 0)
        for length in 0.25 ** np.arange(12):
            rates = np.divide(length, self.diagonal, np.zeros(theta.shape), where=usable)
            moved = penalty.proximal_step(theta, slope, rates)
            change = self.curvature.product(moved - theta)
            if np.vdot(moved - theta, slope + change / 2) + penalty.change(theta, moved) < 0:
                return moved, slope + change
        return theta, slope

    def _support_step(self, theta: Array, slope: Array, share: float) -> tuple[Array, Array]:
        """Take a Newton step with the signs held."""
        penalty = self.penalty
        support = ~_is_cornered(penalty, theta) & self.free
        tilted = penalty.subgradient(theta, slope) * support
        step = self._solve(theta, support, tilted, share)
        corners, arrivals = _next_corners(penalty, theta, step)
        first = min(float(arrivals.min()), 1.0)
        for length in (1.0, SHORT_STEP) if first < SHORT_STEP else (1.0,):
            moved = penalty.nearest(np.where(arrivals <= length, corners, theta + length * step))
            change = self.curvature.product(moved - theta)
            if np.vdot(moved - theta, tilted + change / 2) < 0:
                return moved, slope + change
        # Stopping some coefficients has spoiled the step, so let them pass zero instead.
        change, met = self.curvature.product(step), arrivals < np.inf
        parabola = float(np.vdot(tilted, step)), float(np.vdot(step, change))
        length = _lowest_point(*parabola, arrivals[met], (2 * penalty.l1 * np.abs(step))[met])
        if penalty.limits:
            ends = np.where(step > 0, *penalty.limits[::-1])
            length = min(length, float(_arrivals(theta, step, ends).min()))
        moved = penalty.nearest(np.where(arrivals == length, corners, theta + length * step))
        return moved, slope + length * change

    def _solve(self, theta: Array, support: Array, slope: Array, share: float) -> Array:
        """Return the Newton step for some coefficients, to a share of its squared residual."""
        # Redundant columns leave flat directions, on which conjugate gradients would run away. The
        # brake holds each move to about twice its coefficient, and fades at the optimum.
        own = self.curvature.objective
        is_bounded = (theta != 0) & (own.penalty.l1 > 0)
        brake = np.abs(np.divide(slope, 2 * theta, np.zeros(theta.shape), where=is_bounded))
        # With the signs held the lasso is a tilt. Shifts of all classes are left to `best_shifts`.
        smooth = ridge(own.penalty.l2 + brake)
        held = self.curvature.serving(replace(own, penalty=smooth, free=support))
        columns = self.columns
        if columns and columns.pattern:
            factor = SparseFactor(held, columns.pattern, self._hessian)
            solved = conjugate_gradients(held.product, factor.solve, slope, share, REFINEMENTS)
            return solved.direction
        preconditioner = CentredDiagonal(held)
        if columns:
            (pairs, products), h = columns.twins, self._rows[0].T
            cross = products @ h - preconditioner.means[pairs[0]] * held.intercept_row[pairs[1]]
            if h.shape[1] > 1:  # A class's own curvature is p - p².
                cross -= products @ (h * self._rows[1].T)
            preconditioner.common = TwinBlocks(pairs, cross, preconditioner.inverse)
        solved = conjugate_gradients(held.product, preconditioner.solve, slope, share, MAX_PRODUCTS)
        if columns and len(solved.lengths) == MAX_PRODUCTS:
            columns.pattern = Pattern.of(columns.matrix, support, own.plan)
        return solved.direction

    @cached_property
    def _hessian(self) -> Any:
        assert self.columns and self.columns.pattern
        return self.columns.pattern.hessian(*self._rows)

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        """The rows' curvature values, (width, n), with and without their shares of the weight."""
        rows = self.curvature.blocks.blocks
        values = np.ascontiguousarray(np.concatenate([each.values for each in rows]).T)
        weights = 1 if rows[0].weights is None else np.concatenate([each.weights for each in rows])
        return values * (weights / self.objective.total_weight), values


def free_mask(objective: Objective) -> Array:
    return np.ones(objective.shape, dtype=bool) if objective.free is None else objective.free


def can_shift(objective: Objective) -> Array:
    """Softmax ignores a shift of all classes, so a row takes the one that suits its penalty."""
    is_free, penalty = free_mask(objective).all(axis=1, keepdims=True), objective.penalty
    return (~penalty.smooth_rows | (penalty.l2 > 0)) & is_free & objective.family.shift_invariant


def damping(penalty: Penalty, point: Point, diagonal: Array, peaks: Array) -> Array:
    """Return the curvature that each coefficient lacks for its move to stay within bounds.

    A rare column whose rows are confidently wrong has almost none, and would be flung.
    """
    pulls = np.abs(penalty.subgradient(point.theta, point.gradient))
    longest = np.maximum(LONGEST_MOVE, LONGEST_SHARE * np.abs(point.theta) * peaks)
    return np.maximum(pulls * peaks / longest - diagonal, 0)


def damped(objective: Objective, point: Point, peaks: Array) -> Curvature:
    exact, penalty = objective.curvature(point.theta), objective.penalty
    l2 = penalty.l2 + damping(penalty, point, exact.diagonal, peaks).max(1, keepdims=True)
    return exact.serving(objective.with_ridge(l2))


def _is_cornered(penalty: Penalty, theta: Array) -> Array:
    is_cornered = (theta == 0) & (penalty.l1 > 0)
    for limit in penalty.limits or ():
        is_cornered |= theta == limit
    return is_cornered


def _next_corners(penalty: Penalty, theta: Array, step: Array) -> tuple[Array, Array]:
    """Return the first corner in each coefficient's way, and the share of the step up to it."""
    nears_zero = (step * np.sign(theta) < 0) & (penalty.l1 > 0)
    corners = penalty.nearest(np.where(nears_zero, 0, np.copysign(np.inf, step)))
    return corners, _arrivals(theta, step, corners)


def _arrivals(theta: Array, step: Array, ends: Array) -> Array:
    return np.divide(ends - theta, step, np.full(theta.shape, np.inf), where=step != 0)


def _lowest_point(slope: float, curving: float, kinks: Array, jumps: Array) -> float:
    """Minimise over [0, 1] a parabola whose slope jumps up at some kinks."""
    order = np.argsort(kinks)
    starts = np.minimum(np.append(0, kinks[order]), 1)
    slopes = slope + np.append(0, np.cumsum(jumps[order]))
    lowest = np.minimum(-slopes / max(curving, 1e-300), np.append(starts[1:], 1))
    # The answer is in the last piece that starts downhill.
    return float(lowest[lowest > starts].max(initial=0))
