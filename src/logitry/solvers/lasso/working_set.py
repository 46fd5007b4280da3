"""Proximal Newton steps on the columns that a lasso is likely to use."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.objective.costs import Costs
from logitry.objective.duality import Repair, rough_gap
from logitry.objective.moments import column_peaks
from logitry.solvers.lasso.columns import Columns
from logitry.solvers.lasso.products import HessianProducts
from logitry.solvers.lasso.stored import StoredHessian
from logitry.solvers.line_search import proximal_search
from logitry.solvers.preconditioning import Plan
from logitry.solvers.trail import Forecast

MAX_INNER_STEPS = 30
# A stored Hessian is worth this many passes, or this many ns, against sweeping the columns.
STORED_PASSES, STORED_TIME = 60, 2e7
# The factor by which an old Hessian may loosen the certificate.
STALEST = 4


class Goal(NamedTuple):
    """Steps on a working set end when either kind of gap is small enough."""

    first_gap: float  # The plain one, before any step.
    plain_gap: float
    second_order_gap: float
    is_rough: bool  # Stop once steps gain little, since the set may still lack columns.


@dataclass
class WorkingSet:
    """Some rows of θ, the objective restricted to them, and what has been learned of it."""

    rows: Array
    objective: Objective
    sample: Objective | None = None  # Gives the first Hessian.
    hessian: StoredHessian | None = None
    is_rough: bool = False
    rate: float = 0.0  # The factor by which the last step shrank the gap.
    built_at: float = np.inf
    steps_since_hessian: int = 0
    decrement: float = np.inf  # As estimated after the last step.
    caution: float = 2.0  # How far such estimates have fallen short of the certificate.
    repair: Repair | None = None
    costs: Costs = field(init=False)
    plan: Plan = field(init=False)

    def __post_init__(self) -> None:
        self.costs, self.plan = Costs.of(self.objective), Plan.of(self.objective)

    @cached_property
    def _is_stored(self) -> bool:
        """Say whether the Hessian is kept whole, or else only multiplied by."""
        costs = self.costs
        affordable = max(STORED_PASSES * costs.one_pass, STORED_TIME)
        return costs.can_hold(costs.n_coefficients**2) and costs.hessian(costs.n_rows) <= affordable

    def is_all(self, objective: Objective) -> bool:
        return len(self.rows) == objective.shape[0]

    def minimize(self, point: Point, goal: Goal, forecast: Forecast | None) -> Point:
        """Take proximal Newton steps until the gap on these rows is about the goal."""
        objective, is_stored, first_value = self.objective, self._is_stored, point.value
        gap, gain, target = goal.first_gap, point.value, goal.plain_gap
        for _ in range(MAX_INNER_STEPS):
            if is_stored:
                lower, forecast = self._stored_step(point, target / gap, forecast), None
            else:
                share = min(0.02, max(abs(gain) / point.value, (0.3 * target / gap) ** 2))
                model = HessianProducts(objective, point, self._columns, self._peaks)
                lower = proximal_search(objective, point, model.minimize(point, share))
            if not lower:
                break
            if self._expected_gap <= goal.second_order_gap:
                self.rate = 0.0
                return lower
            gain, previous = point.value - lower.value, gap
            point, gap = lower, rough_gap(objective.penalty, lower)
            self.rate = min(gap / previous, 1)
            is_exact = not is_stored or (self.steps_since_hessian == 1 and not self.is_rough)
            is_at_rounding = is_exact and self.rate > 0.5 and abs(gain) < 1e-11 * point.value
            is_flat = gain < (first_value - point.value) / 10
            if gap <= target or is_at_rounding or (goal.is_rough and is_flat):
                break
        return point

    def is_done(self, objective: Objective, point: Point, tol: float) -> bool:
        """Say whether the second-order gap of the whole objective is likely to be within tol."""
        if not self._expected_gap <= 1.01 * tol * point.value:
            return False
        violates = np.abs(point.gradient) > objective.penalty.l1
        return np.count_nonzero(violates) == np.count_nonzero(violates[self.rows])

    def repair_at(self, theta: Array) -> Repair:
        """Return the Hessian that proves the second-order gap."""
        if not (self.repair and self.repair.move_to(theta) <= STALEST):
            share = self._witness_share
            part = self.objective.thinned(share) if share < 1 else self.objective
            self.repair = Repair(part, self.rows, theta, np.ones(len(self.rows), dtype=bool))
        return self.repair

    def calibrate(self, gap: float) -> None:
        """Learn from a second-order gap that has been computed."""
        seen = np.clip(gap / max(self._expected_gap, 1e-300), 1e-2, 1e4)
        self.caution, self.decrement = max(self.caution * seen**0.5, 1), np.inf

    @cached_property
    def _columns(self) -> Columns | None:
        return Columns.of(self.objective)

    @cached_property
    def _peaks(self) -> Array:
        return column_peaks(self.objective)

    @property
    def _expected_gap(self) -> float:
        return self.caution * self.decrement / self._witness_share

    @cached_property
    def _witness_share(self) -> float:
        """As many rows as take about a pass, and enough to give every direction some curvature."""
        costs = self.costs
        per_row = costs.hessian(1) - costs.hessian(0)
        share = max(costs.one_pass / 2 / per_row, 3 * costs.n_coefficients, 200) / costs.n_rows
        return share if share < 0.5 else 1.0

    def _stored_step(
        self, point: Point, shrinkage: float, forecast: Forecast | None
    ) -> Point | None:
        """Take a step. `shrinkage` is the factor by which the gap has yet to fall."""
        # Build again if progress is slow, the old one has earned its keep, and the end is not near.
        price = self.plan.passes
        is_slow = self.rate > 0.2 and self.rate**price > shrinkage
        if not self.hessian or (is_slow and self.steps_since_hessian >= price / 2):
            self.hessian = self._build(point)
        model, start, self.decrement = self.hessian, point, np.inf
        model.serve(self.objective)
        if not self.costs.is_dense:
            model.damp(point, self._peaks)
        if forecast:
            bend = forecast.change - model.product(forecast.move)
            start = point._replace(gradient=point.gradient + bend)
        lower = proximal_search(self.objective, point, model.minimize(start, 1e-8))
        if lower:
            model.learn(point, lower)
            self.steps_since_hessian += 1
            if self.costs.in_memory:
                self.decrement = model.decrement_after(point, lower)
        elif forecast or self.steps_since_hessian or self.is_rough:
            self.hessian = self.hessian if forecast else None
            return self._stored_step(point, shrinkage, None)
        return lower

    def _build(self, point: Point) -> StoredHessian:
        """Build a rough Hessian if an exact one is dear, unless a rough one has failed here."""
        objective, costs = self.objective, self.costs
        has_moved = abs(point.value - self.built_at) > 1e-6 * point.value
        # Where the certificate needs the Hessian of all rows, one serves for both.
        is_shared = self._witness_share == 1 and costs.in_memory
        is_dear = costs.hessian(costs.n_rows) > (STORED_TIME if is_shared else 2e6)
        self.is_rough = has_moved and (bool(self.sample) or is_dear)
        source, self.sample = self.sample, None
        self.built_at, self.steps_since_hessian = np.inf if source else point.value, 0
        if is_shared and not self.is_rough:
            self.repair = None
            return StoredHessian(objective, self.repair_at(point.theta).hessian.copy())
        if not self.is_rough:
            return StoredHessian(objective, objective.curvature(point.theta).matrix())
        n_rows = None if source else self.plan.n_rows
        matrix = (source or objective).curvature(point.theta).matrix(np.float32, n_rows)
        matrix.flat[:: len(matrix) + 1] *= 1 + 1e-6  # Outweighs the rounding of float32.
        if source and not matrix.diagonal().all():  # The sample has missed a rare column.
            return self._build(point)
        return StoredHessian(objective, matrix)
