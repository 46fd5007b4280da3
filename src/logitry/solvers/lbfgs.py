"""L-BFGS on the exact gradient, preconditioned by an approximate Hessian.

A step costs one pass. The preconditioner does most of the work and the secant pairs repair its
errors; it is built again when that would take fewer passes than going on without. Tall problems
are first solved on a sample, which gives both a start and a first preconditioner.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import log

import numpy as np

from logitry.errors import InputError
from logitry.matrices import Array
from logitry.objective import Objective, Penalty, Point
from logitry.objective.costs import Costs
from logitry.objective.preconditioners import Preconditioner, WholeHessian
from logitry.solvers.driver import Gap, Iterate, Solver, solve
from logitry.solvers.line_search import line_search
from logitry.solvers.preconditioning import Plan


@dataclass(frozen=True)
class LBFGS(Solver):
    """Preconditioned L-BFGS, which keeps `memory` secant pairs. Suits large dense data."""

    memory: int = 20

    name = "lbfgs"
    max_iter = 2000

    def __post_init__(self) -> None:
        if not isinstance(self.memory, int) or self.memory < 1:
            raise InputError(f"memory must be a whole number of at least 1, not {self.memory!r}.")

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        point, preconditioner = self._start(objective, start)
        model = _Model(objective, self.memory, point, preconditioner)
        while True:
            direction = model.direction()
            yield Iterate(model.point, model.gap, model.verify)
            if model.is_worn(tol):
                model.rebuild()
                direction = model.direction()
            lower = line_search(
                objective, model.point, direction, flatness=0.9 if model.pairs else 0.5
            )
            if lower:
                model.advance(lower)
            elif model.is_fresh:
                return
            else:
                model.rebuild()

    def _start(
        self, objective: Objective, start: Array | None
    ) -> tuple[Point, Preconditioner | None]:
        n_rows = _sample_size(objective)
        if not n_rows:
            return objective.evaluate(objective.origin() if start is None else start), None
        sample = objective.sampled(n_rows)
        if start is not None:
            point = objective.evaluate(start)
        else:
            point = self._start_from_sample(objective, sample)
        hessian = WholeHessian(sample.curvature(point.theta), rough=True)
        return point, hessian if hessian.cholesky.smallest_pivot > 0 else None

    def _start_from_sample(self, objective: Objective, sample: Objective) -> Point:
        # The faint extra ridge keeps the answer finite when the sample happens to be separated.
        n_rows, penalty = sample.totals.n_rows, objective.penalty
        ridge = penalty.l2 + np.append(0, np.full(len(penalty.l2) - 1, 0.01 / n_rows))[:, None]
        sampling_error = np.prod(objective.shape) / n_rows
        try:
            guarded = replace(sample, penalty=Penalty(penalty.l1, ridge))
            solution = solve(guarded, self, 0.1 * sampling_error, max_iter=50)
        except InputError:  # Let the whole data set report it, with the right row number.
            return objective.evaluate(objective.origin())
        point = objective.evaluate(solution.point.theta)
        if point.value < solution.report.history[0] or point.value < 1.05 * solution.point.value:
            return point
        # Far-out rows that the sample missed can make its answer worse than none.
        return min(point, objective.evaluate(objective.origin()), key=lambda p: p.value)


def _sample_size(objective: Objective) -> int:
    """Return how many rows to start from, or zero if the problem is not tall enough to gain."""
    costs = Costs.of(objective)
    row_cells = 1 + costs.n_cells / costs.n_rows
    most = min(1000 * costs.n_coefficients + 20_000, objective.dataset.sample_cells / row_cells)
    n_rows = int(min(costs.n_rows / 12, most))
    enough = n_rows >= max(2000, 20 * costs.n_coefficients)
    return n_rows if enough and Plan.of(objective).kind == "whole" else 0


class _Model:
    """The inverse Hessian as L-BFGS knows it, and how well it has been doing."""

    def __init__(
        self, objective: Objective, memory: int, point: Point, first: Preconditioner | None
    ) -> None:
        self.objective, self.point = objective, point
        self.pairs: deque[tuple[Array, Array, Array, float]] = deque(maxlen=memory)
        self.effort, self.plan = 1, Plan.of(objective)
        self.preconditioner = first or self.plan.build(objective, point.theta)
        self.is_fresh, self.is_refuted = first is None, False
        self.built_at = np.inf if first else point.value
        self.decrements: list[float] = []
        self.scale = 1.0
        self.solved = self.preconditioner.solve(point.gradient)

    def direction(self) -> Array:
        """The two-loop recursion. Pairs carry M⁻¹y, so that it needs no solve of its own."""
        gradient, weights = self.point.gradient, []
        rest, step = gradient.copy(), self.solved.copy()
        for s, y, solved_y, sy in reversed(self.pairs):
            weights.append(np.vdot(s, rest) / sy)
            rest -= weights[-1] * y
            step -= weights[-1] * solved_y
        step *= self.scale
        for (s, y, _, sy), weight in zip(self.pairs, reversed(weights), strict=True):
            step += (weight - np.vdot(y, step) / sy) * s
        # The pairs may remember curvature that has since gone, so they may only raise the estimate.
        decrement = max(float(np.vdot(gradient, step)), float(np.vdot(gradient, self.solved)))
        self.decrements.append(max(decrement, 1e-300))
        return -step

    @property
    def rate(self) -> float:
        """The factor by which each of the last few steps shrank the decrement."""
        recent = self.decrements[-(3 + len(self.decrements) // 3) :]
        return min((recent[-1] / recent[0]) ** (1 / (len(recent) - 1)), 0.99) if recent[1:] else 0.5

    @property
    def gap(self) -> float:
        """Twice what the model expects to gain, summed over the steps to come."""
        return self.decrements[-1] / (1 - self.rate)

    def verify(self) -> Gap:
        self.is_refuted = not self.preconditioner.holds_at(self.point.theta - 10 * self.solved)
        return Gap(np.inf if self.is_refuted else self.gap)

    def is_worn(self, tol: float) -> bool:
        age, price = len(self.decrements) - 1, self.plan.passes
        if self.is_fresh or self.is_refuted:
            return not self.is_fresh
        steps_left = log(max(tol * self.point.value / self.gap, 1e-300)) / log(max(self.rate, 1e-9))
        if age < max(1, price / 2) or steps_left < price + 2:
            return False
        if self.built_at > self.point.value * (1 + 1e-3):
            return True
        # The Hessian has barely changed since the last build, so only more rows could help.
        if self.plan.n_rows and age > 3 * price and steps_left > 4 * price:
            self.effort *= 4
            self.plan = Plan.of(self.objective, self.effort)
            return True
        return age > 10 * price

    def rebuild(self) -> None:
        self.preconditioner = self.plan.build(self.objective, self.point.theta)
        self.solved = self.preconditioner.solve(self.point.gradient)
        self.is_fresh, self.is_refuted, self.built_at, self.scale = True, False, self.point.value, 1
        self.pairs.clear()
        self.decrements.clear()

    def advance(self, point: Point) -> None:
        s, y = point.theta - self.point.theta, point.gradient - self.point.gradient
        solved = self.preconditioner.solve(point.gradient)
        sy, yy = float(np.vdot(s, y)), float(np.vdot(y, solved - self.solved))
        if sy > 0 and yy > 0:
            self.pairs.append((s, y, solved - self.solved, sy))
            self.scale = sy / yy
        self.point, self.solved, self.is_fresh = point, solved, False
