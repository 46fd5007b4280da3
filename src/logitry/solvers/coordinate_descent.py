"""Lasso and elastic net: proximal Newton on a working set, stopped by a duality gap.

Each iteration ranks all columns by how nearly they violate optimality, solves the problem on the
non-zero ones and the best of the rest, and then checks every column again. So screening can cost
an iteration, but never the answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.objective.costs import Costs
from logitry.objective.duality import certified_gap, rough_gap
from logitry.objective.losses import CROSS_ENTROPY
from logitry.objective.moments import column_moments
from logitry.solvers.driver import Gap, Iterate, Solver
from logitry.solvers.line_search import proximal_search
from logitry.solvers.quadratic import HessianProducts, StoredHessian, compressed_columns

MAX_INNER_STEPS = 30
# A stored Hessian is worth this many passes, or this many ns, against sweeping the columns.
STORED_PASSES, STORED_TIME = 60, 2e7


@dataclass(frozen=True)
class CoordinateDescent(Solver):
    """Proximal Newton with coordinate descent inside. The one solver for an L1 penalty."""

    name = "cd"
    max_iter = 200
    handles_l1 = True
    patience = 5

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        return Workspace().iterates(objective, start, tol)


@dataclass
class _WorkingSet:
    """Some rows of θ, the objective restricted to them, and what has been learned of it."""

    rows: Array
    objective: Objective
    hessian: StoredHessian | None = None
    columns: Any = None
    steps_since_hessian: int = 0
    costs: Costs = field(init=False)

    def __post_init__(self) -> None:
        self.costs = Costs.of(self.objective)

    def minimize(self, point: Point, target: float, roughly: bool) -> Point:
        """Take proximal Newton steps until the gap on these rows is about the target.

        `roughly` stops as soon as steps gain little, since the set may still lack columns.
        """
        objective, costs, first_value = self.objective, self.costs, point.value
        building = costs.hessian(costs.n_rows)
        affordable = max(STORED_PASSES * costs.one_pass, STORED_TIME)
        is_stored = costs.can_hold(costs.n_coefficients**2) and building <= affordable
        gap, rate, gain = rough_gap(objective.penalty, point), 0.0, point.value
        for _ in range(MAX_INNER_STEPS):
            if is_stored:
                lower = self._stored_step(point, rate, building / costs.one_pass)
            else:
                share = min(0.02, max(abs(gain) / point.value, (0.3 * target / gap) ** 2))
                self.columns = self.columns or compressed_columns(objective)
                model = HessianProducts(objective.curvature(point.theta), self.columns)
                lower = proximal_search(objective, point, model.minimize(point, share))
            if not lower:
                break
            gain, previous = point.value - lower.value, gap
            point, gap = lower, rough_gap(objective.penalty, lower)
            rate = gap / previous
            is_at_rounding = rate > 0.5 and gap < 1e-12 * point.value
            if (
                gap <= target
                or is_at_rounding
                or (roughly and gain < (first_value - point.value) / 10)
            ):
                break
        return point

    def _stored_step(self, point: Point, rate: float, price: float) -> Point | None:
        # Build again when progress is slow and the old one has earned its keep.
        if self.hessian and rate > 0.2 and self.steps_since_hessian >= price / 2:
            self.hessian = None
        is_fresh = self.hessian is None
        if self.hessian is None:
            self.hessian = StoredHessian(self.objective.curvature(point.theta))
            self.steps_since_hessian = 0
        self.hessian.serve(self.objective)
        lower = proximal_search(self.objective, point, self.hessian.minimize(point, 1e-8))
        if lower:
            self.hessian.learn(point, lower)
            self.steps_since_hessian += 1
            return lower
        self.hessian = None
        return None if is_fresh else self._stored_step(point, rate, price)


class Workspace(Solver):
    """The solver's state, which a path keeps from one penalty to the next on the same data."""

    name, max_iter = CoordinateDescent.name, CoordinateDescent.max_iter
    handles_l1, patience = True, CoordinateDescent.patience

    def __init__(self) -> None:
        self.working: _WorkingSet | None = None
        self.last: tuple[Objective, Point] | None = None
        self.column_sizes: Array | None = None

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        if self.last and start is self.last[1].theta:
            point = objective.repriced(*self.last)
        else:
            point = objective.evaluate(objective.origin() if start is None else start)
        while True:
            self.last = objective, point
            gap = rough_gap(objective.penalty, point)
            yield Iterate(point, gap, partial(self._certify, objective, point, tol))

            previous = self.working
            working, is_complete = self._choose(objective, point)
            # Checking all columns is dear beside a step on a few, or has just found nothing new.
            is_cheap = working.costs.one_pass < Costs.of(objective).one_pass / 4
            is_final = is_complete and (is_cheap or working is previous)
            rows = working.rows
            before = point._replace(theta=point.theta[rows], gradient=point.gradient[rows])
            after = working.minimize(before, min(tol * point.value, gap) / 2, not is_final)
            if after is before:
                return
            theta = np.zeros(objective.shape)
            theta[rows] = after.theta
            point = after if len(rows) == len(theta) else objective.evaluate(theta)

    def _choose(self, objective: Objective, point: Point) -> tuple[_WorkingSet, bool]:
        """Return the working set, and whether it holds every column that violates optimality."""
        l1, size = objective.penalty.l1[:, 0], objective.shape[0]
        is_needed = point.theta.any(axis=1) | (l1 == 0)
        urgency = np.where(is_needed, np.inf, np.abs(point.gradient).max(axis=1) / l1)
        n_needed, n_urgent = int(is_needed.sum()), int((urgency > 1).sum())
        if not self.working or (urgency[self.working.rows] > 1).sum() < n_urgent:
            most = max(2 * n_needed, 100, size // 20)
            count = min(most, n_urgent + n_urgent // 2 + 20)
            if count > 0.7 * size or (
                objective.free is not None and point.theta[~objective.free].any()
            ):
                self.working = _WorkingSet(np.arange(size), objective)
            else:
                rows = np.sort(np.argpartition(-urgency, count)[:count])
                self.working = _WorkingSet(rows, objective.restricted(rows[1:] - 1))
        working = self.working
        working.objective = replace(working.objective, penalty=objective.penalty.rows(working.rows))
        return working, len(working.rows) >= n_urgent

    def _certify(self, objective: Objective, point: Point, tol: float) -> Gap:
        penalty = objective.penalty
        if self.column_sizes is None:
            self.column_sizes = np.sqrt(np.append(1, column_moments(objective)[1]))[:, None]
        unpenalised = np.broadcast_to((penalty.l1 == 0) & (penalty.l2 == 0), objective.shape)
        narrow, rows = objective, np.arange(objective.shape[0])
        if self.working and np.count_nonzero(point.theta[self.working.rows]) == np.count_nonzero(
            point.theta
        ):
            narrow, rows = self.working.objective, self.working.rows

        # Repairing the non-zero coefficients too costs a Hessian, but rises above more rounding.
        gap = np.inf
        for repaired in (unpenalised, unpenalised | (point.theta != 0)):
            size = repaired.any(axis=1).sum() * objective.shape[1]
            if gap > tol * point.value and Costs.of(objective).can_hold(size**2):
                gap = min(
                    gap, certified_gap(objective, point, self.column_sizes, repaired, narrow, rows)
                )
        return Gap(gap, gap < np.inf and objective.loss is CROSS_ENTROPY)
