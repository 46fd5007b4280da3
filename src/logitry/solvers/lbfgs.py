"""L-BFGS on the exact gradient, preconditioned by an approximate Hessian.

A step costs one pass. The preconditioner does most of the work and the secant pairs repair its
errors; it is built again when that would take fewer passes than going on without. Tall problems
are first solved on a sample, which gives both a start and a first preconditioner.
Liu and Nocedal (1989), On the limited memory BFGS method for large scale optimization.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import log
from numbers import Integral

import numpy as np

from logitry.core.secants import Secant, two_loops
from logitry.errors import require_number
from logitry.matrices import Array
from logitry.objective import Objective, Point, Preconditioner, WholeHessian
from logitry.objective.preconditioners import build_preconditioner
from logitry.solvers.driver import Gap, Iterate, Solver
from logitry.solvers.line_search import NEWTON_WOLFE, WOLFE, line_search
from logitry.solvers.newton_cg import LOOK_AHEAD, estimate_gap
from logitry.solvers.starts import first_point

# A preconditioner serves a ridge within this factor of its own.
NEAR_RIDGE = 3
# Once the objective has fallen by this share, the Hessian may have changed too.
MOVED_ON = 1e-3


@dataclass(frozen=True)
class LBFGS(Solver):
    """Preconditioned L-BFGS, which keeps `memory` secant pairs. Suits large dense data."""

    memory: int = 20

    name = "lbfgs"
    max_iter = 2000
    wants_polish = True

    def __post_init__(self) -> None:
        what = "a whole number of at least 1"
        require_number("memory", self.memory, Integral, lambda x: x >= 1, what)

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
        model = self.last = _Model(objective, int(self.solver.memory), point, first)
        while True:
            direction = model.direction()
            yield Iterate(model.point, model.gap, partial(model.verify, tol))
            if model.is_worn(tol):
                model.rebuild()
                direction = model.direction()
            wolfe = WOLFE if model.inverse.pairs else NEWTON_WOLFE
            if lower := line_search(objective, model.point, direction, wolfe):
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


class SecantInverse:
    """The BFGS update of a guess M⁻¹, kept as pairs of a step s and its change in gradient y."""

    def __init__(self, guess: Callable[[Array], Array], memory: int | None = None) -> None:
        self.guess = guess
        self.pairs: deque[Secant] = deque(maxlen=memory)

    def learn(self, s: Array, y: Array, guessed_y: Array | None = None) -> None:
        sy = float(np.vdot(s, y))
        if sy > 0:
            self.pairs.append(Secant(s, y, self.guess(y) if guessed_y is None else guessed_y, sy))

    def solve(self, gradient: Array, guessed: Array | None = None, scale: float = 1.0) -> Array:
        """Pairs carry M⁻¹y, so given M⁻¹g this needs no solve of its own."""
        guessed = self.guess(gradient) if guessed is None else guessed
        return two_loops(self.pairs, gradient, guessed, scale)


class _Model:
    """The inverse Hessian as L-BFGS knows it, and how well it has been doing."""

    def __init__(
        self, objective: Objective, memory: int, point: Point, first: Preconditioner | None
    ) -> None:
        self.objective, self.memory, self.point = objective, memory, point
        self.effort, self.build = 1, objective.costs.preconditioner()
        if first:
            self._adopt(first)
            self.is_fresh, self.built_at = False, np.inf
        else:
            self.rebuild()

    def would_serve(self, objective: Objective) -> bool:
        """Say whether the preconditioner was quick for this penalty, and suits another."""
        built_for = self.preconditioner.objective.penalty.l2.max()
        wanted = objective.penalty.l2.max()
        is_quick = len(self.decrements) <= 3 + self.build.passes / 3
        return is_quick and wanted / NEAR_RIDGE <= built_for <= NEAR_RIDGE * wanted

    def rebuild(self) -> None:
        vars(self).update(preconditioner=None, inverse=None)  # Frees the old one first.
        self._adopt(build_preconditioner(self.objective.curvature(self.point.theta), self.build))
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
        if self.build.kind in ("shared", "diagonal"):  # These miss much of the Hessian.
            gap = estimate_gap(self.objective.curvature(point.theta), preconditioner, point, tol)
        else:
            gap = Gap(
                self.gap
                if preconditioner.holds_at(point.theta - LOOK_AHEAD * self.solved)
                else np.inf
            )
        self.is_refuted = gap.size == np.inf
        return gap

    def is_worn(self, tol: float) -> bool:
        age, price = len(self.decrements) - 1, self.build.passes
        if self.is_fresh or self.is_refuted:
            return not self.is_fresh
        steps_left = log(max(tol * self.point.value / self.gap, 1e-300)) / log(max(self.rate, 1e-9))
        if age < max(1, price / 2) or steps_left < price + 2:
            return False
        if self.built_at > self.point.value * (1 + MOVED_ON):
            return True
        # The Hessian has barely changed since the last build, so only more rows could help.
        if self.build.n_rows and age > 3 * price and steps_left > 4 * price:
            self.effort *= 4
            self.build = self.objective.costs.preconditioner(self.effort)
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
