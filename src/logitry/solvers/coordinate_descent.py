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
from logitry.solvers.preconditioning import Plan
from logitry.solvers.quadratic import HessianProducts, StoredHessian, compressed_columns
from logitry.solvers.warm_start import first_point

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
    sample: Objective | None = None  # Gives the first Hessian.
    hessian: StoredHessian | None = None
    is_rough: bool = False
    rate: float = 0.0  # The factor by which the last step shrank the gap.
    built_at: float = np.inf
    columns: Any = None
    steps_since_hessian: int = 0
    costs: Costs = field(init=False)

    def __post_init__(self) -> None:
        self.costs = Costs.of(self.objective)

    def is_all(self, objective: Objective) -> bool:
        return len(self.rows) == objective.shape[0]

    def minimize(self, point: Point, target: float, roughly: bool) -> Point:
        """Take proximal Newton steps until the gap on these rows is about the target.

        `roughly` stops as soon as steps gain little, since the set may still lack columns.
        """
        objective, costs, first_value = self.objective, self.costs, point.value
        building = costs.hessian(costs.n_rows)
        affordable = max(STORED_PASSES * costs.one_pass, STORED_TIME)
        is_stored = costs.can_hold(costs.n_coefficients**2) and building <= affordable
        gap, gain = rough_gap(objective.penalty, point), point.value
        for _ in range(MAX_INNER_STEPS):
            if is_stored:
                lower = self._stored_step(point, building / costs.one_pass)
            else:
                share = min(0.02, max(abs(gain) / point.value, (0.3 * target / gap) ** 2))
                self.columns = self.columns or compressed_columns(objective)
                model = HessianProducts(objective.curvature(point.theta), self.columns)
                lower = proximal_search(objective, point, model.minimize(point, share))
            if not lower:
                break
            gain, previous = point.value - lower.value, gap
            point, gap = lower, rough_gap(objective.penalty, lower)
            self.rate = gap / previous
            is_exact = not is_stored or (self.steps_since_hessian == 1 and not self.is_rough)
            is_at_rounding = is_exact and self.rate > 0.5 and abs(gain) < 1e-11 * point.value
            if (
                gap <= target
                or is_at_rounding
                or (roughly and gain < (first_value - point.value) / 10)
            ):
                break
        return point

    def _stored_step(self, point: Point, price: float) -> Point | None:
        # Build again when progress is slow and the old one has earned its keep.
        if not self.hessian or (self.rate > 0.2 and self.steps_since_hessian >= price / 2):
            self.hessian = self._build(point)
        self.hessian.serve(self.objective)
        lower = proximal_search(self.objective, point, self.hessian.minimize(point, 1e-8))
        if lower:
            self.hessian.learn(point, lower)
            self.steps_since_hessian += 1
        elif self.steps_since_hessian or self.is_rough:
            self.hessian = None
            return self._stored_step(point, price)
        return lower

    def _build(self, point: Point) -> StoredHessian:
        """Build a rough Hessian if an exact one is dear, unless a rough one has failed here."""
        objective, costs = self.objective, self.costs
        has_moved = abs(point.value - self.built_at) > 1e-6 * point.value
        self.is_rough = has_moved and (bool(self.sample) or costs.hessian(costs.n_rows) > 5e6)
        source, self.sample = self.sample, None
        self.built_at, self.steps_since_hessian = np.inf if source else point.value, 0
        if not self.is_rough:
            return StoredHessian(objective, objective.curvature(point.theta).matrix())
        n_rows = None if source else Plan.of(objective).n_rows
        matrix = (source or objective).curvature(point.theta).matrix(np.float32, n_rows)
        matrix.flat[:: len(matrix) + 1] *= 1 + 1e-6  # Outweighs the rounding of float32.
        if source and not matrix.diagonal().all():  # The sample has missed a rare column.
            return self._build(point)
        return StoredHessian(objective, matrix)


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
            point, sample = first_point(objective, start, CoordinateDescent())
            if sample:
                self.working = _WorkingSet(np.arange(objective.shape[0]), objective, sample)
        # Off memory a Hessian costs no more than any other pass, and proves far more.
        is_remote = not objective.dataset.in_memory and Plan.of(objective).kind == "whole"
        enough = max(tol, tol**0.5 / 30) if is_remote else tol
        previous_gap = previous_value = np.inf
        while True:
            self.last = objective, point
            gap = rough_gap(objective.penalty, point)
            # Rounding can keep the plain bound from ever getting within tol.
            is_stuck = gap > previous_gap / 2 and point.value > previous_value * (1 - 1e-9)
            is_due = is_stuck or gap <= enough * point.value
            certify = partial(self._certify, objective, point, tol)
            yield Iterate(point, 0 if is_due else gap, partial(certify, is_stuck or is_remote))
            previous_gap, previous_value, previous = gap, point.value, self.working

            working, is_complete = self._choose(objective, point)
            # Checking all columns is dear beside a step on a few, or has just found nothing new.
            is_cheap = working.costs.one_pass < Costs.of(objective).one_pass / 4
            is_final = is_complete and (
                is_cheap or working is previous or working.is_all(objective)
            )
            rows = working.rows
            before = point._replace(theta=point.theta[rows], gradient=point.gradient[rows])
            after = working.minimize(before, min(enough * point.value, gap) / 3, not is_final)
            if after is before:
                yield Iterate(point, gap, partial(certify, True))
                return
            theta = np.zeros(objective.shape)
            theta[rows] = after.theta
            point = after if working.is_all(objective) else objective.evaluate(theta)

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

    def _certify(self, objective: Objective, point: Point, tol: float, thorough: bool) -> Gap:
        penalty = objective.penalty
        if self.column_sizes is None:
            self.column_sizes = np.sqrt(np.append(1, column_moments(objective)[1]))[:, None]
        unpenalised, in_use = (penalty.l1 + penalty.l2 == 0)[:, 0], point.theta.any(axis=1)
        narrow, rows = objective, np.arange(objective.shape[0])
        if self.working and in_use[self.working.rows].sum() == in_use.sum():
            narrow, rows = self.working.objective, self.working.rows

        # Repairing the non-zero coefficients too costs a Hessian, but rises above more rounding.
        gap = np.inf
        for repaired in [unpenalised | in_use, unpenalised] if thorough else [unpenalised]:
            size = repaired.sum() * objective.shape[1]
            if gap > tol * point.value and Costs.of(objective).can_hold(size**2):
                bound = certified_gap(objective, point, self.column_sizes, repaired, narrow, rows)
                gap = min(gap, bound)
        return Gap(gap, gap < np.inf and objective.loss is CROSS_ENTROPY)
