"""Penalties with corners, such as the lasso and limits: proximal Newton on a working set.

Each iteration ranks all columns by how nearly they violate optimality, solves the problem on the
non-zero ones and the best of the rest, and then checks every column again. So screening can cost
an iteration, but never the answer. A duality gap ends the fit.
Lee, Sun and Saunders (2014), Proximal Newton-type methods for minimizing composite functions;
Massias, Gramfort and Salmon (2018), Celer: a fast solver for the lasso with dual extrapolation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.solvers.driver import Gap, Iterate, Solver, solve
from logitry.solvers.lasso.certificate import rough_gap
from logitry.solvers.lasso.working_set import Certifier, Goal, WorkingSet
from logitry.solvers.starts import Extrapolation, first_point

# Where passes are quick, we go this far beyond tol, for the coefficients' sake. Otherwise we aim
# a little within it, so that one certificate is usually enough.
POLISH, WITHIN = 1e-5, 0.7
# A penalty this many times weaker than one that zeroes everything is approached by stages.
WEAK = 200
# A working set is a copy of its columns, which must be repaid by much cheaper passes. So past this
# share of the columns all are used: the first if their whole Hessian is affordable.
MOST_BESIDE_HESSIAN, MOST_COPIED = 0.25, 0.7
# An estimate of the gap that proves about right is believed for this many more fits.
TRUSTED = 9


@dataclass(frozen=True)
class CoordinateDescent(Solver):
    """Proximal Newton with coordinate descent inside. The one solver for corners."""

    name = "cd"
    max_iter = 200
    handles_corners = True
    patience = 5

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        return self.for_path().iterates(objective, start, tol)

    def for_path(self, polish: bool = True) -> Solver:
        return _Workspace(polish)


class _Workspace(Solver):
    """The solver's state, which a path keeps from one penalty to the next on the same data."""

    name, max_iter = CoordinateDescent.name, CoordinateDescent.max_iter
    handles_corners, patience = True, CoordinateDescent.patience

    def __init__(self, polish: bool) -> None:
        self.polish, self.trust = polish, 0
        self.working: WorkingSet | None = None
        self.last: tuple[Objective, Point] | None = None
        self.certifier: Certifier | None = None
        self.path = Extrapolation()

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        point, costs = self._first_point(objective, start), objective.costs
        certifier = self.certifier = self.certifier or Certifier(objective)
        forecast = self.path.forecast(objective.penalty)
        # Off memory a Hessian costs no more than any other pass, and proves far more.
        is_remote = not costs.in_memory and costs.preconditioner().kind == "whole"
        enough = max(tol, tol**0.5 / 30) if is_remote else tol
        aim = tol * (
            POLISH if self.polish and costs.one_pass < objective.plan.quick_pass else WITHIN
        )
        previous_gap = previous_value = np.inf
        while True:
            self.last, previous = (objective, point), self.working
            certify = partial(certifier.gap, objective, point, tol, previous)
            if previous_gap < np.inf and previous and previous.is_done(objective, point, aim):
                yield Iterate(point, 0, partial(self._shortcut, objective, point, previous))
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
            rows = slice(None) if working.is_all(objective) else working.rows
            before = Point(point.theta[rows], point.value, point.gradient[rows], point.loss)
            after, forecast = working.minimize(before, goal, forecast and forecast.rows(rows)), None
            if after is before:
                yield Iterate(point, gap, partial(certify, True))
                return
            point = certifier.widened(objective, working, after)

    def _shortcut(self, objective: Objective, point: Point, working: WorkingSet) -> Gap:
        """A path that is only scored proves a gap now and then, to keep its estimates honest."""
        assert self.certifier
        if self.polish or not self.trust:
            expected, gap = working.expected_gap, self.certifier.shortcut(objective, point, working)
            self.trust = TRUSTED if gap.size <= 10 * expected else 0
            return gap
        self.trust -= 1
        return Gap(working.expected_gap)

    def _first_point(self, objective: Objective, start: Array | None) -> Point:
        if self.last and start is self.last[1].theta:
            self.path.add(self.last[0].penalty, self.last[1])
            return objective.repriced(*self.last)
        wished = objective.origin() if start is None else start
        if ((allowed := objective.penalty.nearest(wished)) != wished).any():
            start = allowed
        point, sample = first_point(objective, start, CoordinateDescent())
        if sample:
            self.working = WorkingSet(np.arange(objective.shape[0]), objective, sample)
        costs = objective.costs
        is_wide = costs.in_memory and costs.is_dense and costs.n_rows < 3 * costs.size
        return self._approach(objective, point) if is_wide and start is None else point

    def _approach(self, objective: Objective, point: Point) -> Point:
        """Follow a coarse path to a faint penalty, so that the support never outgrows the rows."""
        penalty = objective.penalty
        ratio = penalty.urgency(point.gradient)[~penalty.smooth_rows[:, 0]].max(initial=1)
        if not WEAK < ratio < np.inf:
            return point
        for factor in np.geomspace(ratio, 1, min(2 + int(np.log(ratio)), 30))[1:-1]:
            stronger = objective.with_penalty(penalty.times(factor))
            point = solve(stronger, self, 0.1, 10, point.theta, verify=False).point
        return objective.repriced(stronger, point)

    def _choose(self, objective: Objective, point: Point) -> tuple[WorkingSet, bool]:
        """Return the working set, and whether it holds every column that violates optimality."""
        penalty, size = objective.penalty, objective.shape[0]
        if self.working and self.working.is_all(objective):
            self.working.objective = objective
            return self.working, True
        is_needed = penalty.whole(point.theta.any(axis=1) | penalty.smooth_rows[:, 0])
        urgency = np.where(is_needed, np.inf, penalty.urgency(point.gradient))
        n_needed, n_urgent = int(is_needed.sum()), int((urgency > 1).sum())
        if not self.working or (urgency[self.working.rows] > 1).sum() < n_urgent:
            least = max(100, min(size // 20, objective.totals.n_rows))
            spare = n_urgent // (2 if penalty.is_separable else 6)
            count = min(max(2 * n_needed, least), n_urgent + spare + 20)
            has_hessian = objective.costs.preconditioner().kind == "whole"
            if count > size * (MOST_BESIDE_HESSIAN if has_hessian else MOST_COPIED):
                self.working = WorkingSet(np.arange(size), objective)
            else:
                is_needed[np.argpartition(-urgency, count)[:count]] = True
                rows = np.flatnonzero(penalty.whole(is_needed))
                self.working = WorkingSet(rows, objective.restricted(rows[1:] - 1))
        working = self.working
        working.objective = working.objective.with_penalty(penalty.rows(working.rows))
        return working, len(working.rows) >= n_urgent
