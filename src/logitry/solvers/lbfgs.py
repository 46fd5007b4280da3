"""L-BFGS on the exact gradient, preconditioned by an approximate Hessian.

A step costs one pass. The preconditioner does most of the work and the secant pairs repair its
errors; it is built again when that would take fewer passes than going on without. Tall problems
are first solved on a sample, which gives both a start and a first preconditioner.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import log

import numpy as np

from logitry.errors import InputError
from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.objective.preconditioners import Preconditioner, WholeHessian
from logitry.solvers.driver import Gap, Iterate, Solver
from logitry.solvers.line_search import line_search
from logitry.solvers.newton_cg import estimate_gap
from logitry.solvers.preconditioning import Plan
from logitry.solvers.secants import SecantInverse
from logitry.solvers.warm_start import first_point


@dataclass(frozen=True)
class LBFGS(Solver):
    """Preconditioned L-BFGS, which keeps `memory` secant pairs. Suits large dense data."""

    memory: int = 20

    name = "lbfgs"
    max_iter = 2000
    wants_polish = True

    def __post_init__(self) -> None:
        if not isinstance(self.memory, int) or self.memory < 1:
            raise InputError(f"memory must be a whole number of at least 1, not {self.memory!r}.")

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        return self.for_path().iterates(objective, start, tol)

    def for_path(self, polish: bool = True) -> Solver:
        return _Workspace(self, polish)


class _Workspace(Solver):
    """Hands the preconditioner on from one penalty to the next, while it serves well."""

    name, max_iter = LBFGS.name, LBFGS.max_iter

    def __init__(self, solver: LBFGS, polish: bool) -> None:
        self.solver, self.wants_polish = solver, polish
        self.last: _Model | None = None

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        point, first = self._start(objective, start)
        model = self.last = _Model(objective, self.solver.memory, point, first)
        while True:
            direction = model.direction()
            yield Iterate(model.point, model.gap, partial(model.verify, tol))
            if model.is_worn(tol):
                model.rebuild()
                direction = model.direction()
            lower = line_search(
                objective, model.point, direction, flatness=0.9 if model.inverse.pairs else 0.25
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
        last, self.last = self.last, None
        if last and start is not None and last.would_serve(objective):
            return objective.evaluate(start), last.preconditioner
        point, sample = first_point(objective, start, self.solver)
        hessian = WholeHessian(sample.curvature(point.theta), rough=True) if sample else None
        return point, hessian if hessian and hessian.cholesky.smallest_pivot > 0 else None


class _Model:
    """The inverse Hessian as L-BFGS knows it, and how well it has been doing."""

    def __init__(
        self, objective: Objective, memory: int, point: Point, first: Preconditioner | None
    ) -> None:
        self.objective, self.memory, self.point = objective, memory, point
        self.effort, self.plan = 1, Plan.of(objective)
        if first:
            self._adopt(first)
            self.is_fresh, self.built_at = False, np.inf
        else:
            self.rebuild()

    def would_serve(self, objective: Objective) -> bool:
        """Say whether the preconditioner was quick for this penalty, and suits another."""
        built_for = self.preconditioner.objective.penalty.l2.max()
        wanted = objective.penalty.l2.max()
        is_quick = len(self.decrements) <= 3 + self.plan.passes / 3
        return is_quick and wanted / 3 <= built_for <= 3 * wanted

    def rebuild(self) -> None:
        vars(self).update(preconditioner=None, inverse=None)  # Frees the old one first.
        self._adopt(self.plan.build(self.objective, self.point.theta))
        self.is_fresh, self.built_at = True, self.point.value

    def _adopt(self, preconditioner: Preconditioner) -> None:
        self.preconditioner, self.is_refuted = preconditioner, False
        self.inverse, self.scale = SecantInverse(preconditioner.solve, self.memory), 1.0
        self.solved = preconditioner.solve(self.point.gradient)
        self.decrements: list[float] = []

    def direction(self) -> Array:
        gradient = self.point.gradient
        step = self.inverse.solve(gradient, self.solved, self.scale)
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

    def verify(self, tol: float) -> Gap:
        point, preconditioner = self.point, self.preconditioner
        if self.plan.kind == "diagonal":  # It knows nothing of how columns are correlated.
            gap = estimate_gap(self.objective.curvature(point.theta), preconditioner, point, tol)
        else:
            gap = Gap(
                self.gap if preconditioner.holds_at(point.theta - 10 * self.solved) else np.inf
            )
        self.is_refuted = gap.size == np.inf
        return gap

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

    def advance(self, point: Point) -> None:
        s, y = point.theta - self.point.theta, point.gradient - self.point.gradient
        solved = self.preconditioner.solve(point.gradient)
        solved_y = solved - self.solved
        sy, yy = float(np.vdot(s, y)), float(np.vdot(y, solved_y))
        if sy > 0 and yy > 0:
            self.inverse.learn(s, y, solved_y)
            self.scale = sy / yy
        self.point, self.solved, self.is_fresh = point, solved, False
