"""Lasso and elastic net: proximal Newton on a working set, stopped by a duality gap.

Each iteration ranks all columns by how nearly they violate optimality, solves the problem on the
non-zero ones and the best of the rest, and then checks every column again. So screening can cost
an iteration, but never the answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.objective.costs import Costs
from logitry.objective.duality import rough_gap
from logitry.solvers.driver import Iterate, Solver
from logitry.solvers.lasso.certificate import Certifier
from logitry.solvers.lasso.working_set import Goal, WorkingSet
from logitry.solvers.preconditioning import Plan
from logitry.solvers.trail import Trail
from logitry.solvers.warm_start import first_point

# Where a pass takes under this many ns, we go this far beyond tol, for the coefficients' sake.
QUICK_PASS, POLISH = 250_000, 1e-5


@dataclass(frozen=True)
class CoordinateDescent(Solver):
    """Proximal Newton with coordinate descent inside. The one solver for an L1 penalty."""

    name = "cd"
    max_iter = 200
    handles_l1 = True
    patience = 5

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        return self.for_path().iterates(objective, start, tol)

    def for_path(self, polish: bool = True) -> Solver:
        return _Workspace(polish)


class _Workspace(Solver):
    """The solver's state, which a path keeps from one penalty to the next on the same data."""

    name, max_iter = CoordinateDescent.name, CoordinateDescent.max_iter
    handles_l1, patience = True, CoordinateDescent.patience

    def __init__(self, polish: bool) -> None:
        self.polish = polish
        self.working: WorkingSet | None = None
        self.last: tuple[Objective, Point] | None = None
        self.certifier: Certifier | None = None
        self.trail = Trail()

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        point, costs = self._first_point(objective, start), Costs.of(objective)
        certifier = self.certifier = self.certifier or Certifier(objective)
        forecast = self.trail.forecast(objective.penalty)
        # Off memory a Hessian costs no more than any other pass, and proves far more.
        is_remote = not costs.in_memory and Plan.of(objective).kind == "whole"
        enough = max(tol, tol**0.5 / 30) if is_remote else tol
        aim = tol * (POLISH if self.polish and costs.one_pass < QUICK_PASS else 0.7)
        previous_gap = previous_value = np.inf
        while True:
            self.last, previous = (objective, point), self.working
            certify = partial(certifier.gap, objective, point, tol, previous)
            if previous_gap < np.inf and previous and previous.is_done(objective, point, aim):
                yield Iterate(point, 0, partial(certifier.shortcut, objective, point, previous))
                gap = rough_gap(objective.penalty, point)
            else:
                gap = rough_gap(objective.penalty, point)
                # Rounding can keep the plain bound from ever getting within tol.
                is_stuck = gap > previous_gap / 2 and point.value > previous_value * (1 - 1e-9)
                is_due = is_stuck or gap <= enough * point.value
                yield Iterate(point, 0 if is_due else gap, partial(certify, is_stuck or is_remote))
            previous_gap, previous_value = gap, point.value

            working, is_complete = self._choose(objective, point)
            # Checking all columns is dear beside a step on a few, or has just found nothing new.
            is_cheap = working.costs.one_pass < costs.one_pass / 4
            is_final = is_complete and (
                is_cheap or working is previous or working.is_all(objective)
            )
            plain_gap = min(0.6 * enough * point.value, gap / 3)
            goal = Goal(gap, plain_gap, aim * point.value, not is_final)
            rows = working.rows
            before = point._replace(theta=point.theta[rows], gradient=point.gradient[rows])
            after, forecast = working.minimize(before, goal, forecast and forecast.rows(rows)), None
            if after is before:
                yield Iterate(point, gap, partial(certify, True))
                return
            theta = np.zeros(objective.shape)
            theta[rows] = after.theta
            point = after if working.is_all(objective) else objective.evaluate(theta)

    def _first_point(self, objective: Objective, start: Array | None) -> Point:
        if self.last and start is self.last[1].theta:
            self.trail.add(self.last[0].penalty, self.last[1])
            return objective.repriced(*self.last)
        point, sample = first_point(objective, start, CoordinateDescent())
        if sample:
            self.working = WorkingSet(np.arange(objective.shape[0]), objective, sample)
        return point

    def _choose(self, objective: Objective, point: Point) -> tuple[WorkingSet, bool]:
        """Return the working set, and whether it holds every column that violates optimality."""
        l1, size = objective.penalty.l1[:, 0], objective.shape[0]
        is_needed = point.theta.any(axis=1) | (l1 == 0)
        urgency = np.where(is_needed, np.inf, np.abs(point.gradient).max(axis=1) / l1)
        n_needed, n_urgent = int(is_needed.sum()), int((urgency > 1).sum())
        if not self.working or (urgency[self.working.rows] > 1).sum() < n_urgent:
            count = min(max(2 * n_needed, 100, size // 20), n_urgent + n_urgent // 2 + 20)
            # The set is a copy of its columns, which must be repaid by much cheaper passes.
            if count > size * (0.25 if Plan.of(objective).kind == "whole" else 0.7):
                self.working = WorkingSet(np.arange(size), objective)
            else:
                rows = np.sort(np.argpartition(-urgency, count)[:count])
                self.working = WorkingSet(rows, objective.restricted(rows[1:] - 1))
        working = self.working
        working.objective = replace(working.objective, penalty=objective.penalty.rows(working.rows))
        return working, len(working.rows) >= n_urgent
