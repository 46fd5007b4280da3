"""Proximal Newton steps on the columns that a lasso is likely to use."""

from dataclasses import dataclass, field

import numpy as np

from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.objective.costs import Costs
from logitry.objective.duality import rough_gap
from logitry.solvers.columns import Columns
from logitry.solvers.line_search import proximal_search
from logitry.solvers.preconditioning import Plan
from logitry.solvers.quadratic import HessianProducts, StoredHessian

MAX_INNER_STEPS = 30
# A stored Hessian is worth this many passes, or this many ns, against sweeping the columns.
STORED_PASSES, STORED_TIME = 60, 2e7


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
    columns: Columns | None = None
    steps_since_hessian: int = 0
    costs: Costs = field(init=False)
    plan: Plan = field(init=False)

    def __post_init__(self) -> None:
        self.costs, self.plan = Costs.of(self.objective), Plan.of(self.objective)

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
                lower = self._stored_step(point, target / gap)
            else:
                share = min(0.02, max(abs(gain) / point.value, (0.3 * target / gap) ** 2))
                self.columns = self.columns or Columns.of(objective)
                model = HessianProducts(objective.curvature(point.theta), self.columns)
                lower = proximal_search(objective, point, model.minimize(point, share))
            if not lower:
                break
            gain, previous = point.value - lower.value, gap
            point, gap = lower, rough_gap(objective.penalty, lower)
            self.rate = min(gap / previous, 1)
            is_exact = not is_stored or (self.steps_since_hessian == 1 and not self.is_rough)
            is_at_rounding = is_exact and self.rate > 0.5 and abs(gain) < 1e-11 * point.value
            is_flat = gain < (first_value - point.value) / 10
            if gap <= target or is_at_rounding or (roughly and is_flat):
                break
        return point

    def _stored_step(self, point: Point, shrinkage: float) -> Point | None:
        """Take a step. `shrinkage` is the factor by which the gap has yet to fall."""
        # Build again if progress is slow, the old one has earned its keep, and the end is not near.
        price = self.plan.passes
        is_slow = self.rate > 0.2 and self.rate**price > shrinkage
        if not self.hessian or (is_slow and self.steps_since_hessian >= price / 2):
            self.hessian = self._build(point)
        self.hessian.serve(self.objective)
        lower = proximal_search(self.objective, point, self.hessian.minimize(point, 1e-8))
        if lower:
            self.hessian.learn(point, lower)
            self.steps_since_hessian += 1
        elif self.steps_since_hessian or self.is_rough:
            self.hessian = None
            return self._stored_step(point, shrinkage)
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
        n_rows = None if source else self.plan.n_rows
        matrix = (source or objective).curvature(point.theta).matrix(np.float32, n_rows)
        matrix.flat[:: len(matrix) + 1] *= 1 + 1e-6  # Outweighs the rounding of float32.
        if source and not matrix.diagonal().all():  # The sample has missed a rare column.
            return self._build(point)
        return StoredHessian(objective, matrix)
