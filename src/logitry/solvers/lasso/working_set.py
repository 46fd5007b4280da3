"""Proximal Newton steps on the columns that a lasso is likely to use."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitry.caching import cached_property
from logitry.datasets.sampling import thinned
from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.solvers.driver import Gap
from logitry.solvers.lasso.certificate import (
    DualPoint,
    RadialDualPoint,
    certified_gap,
    mean_pearson,
    rough_gap,
)
from logitry.solvers.lasso.columns import Columns
from logitry.solvers.lasso.faces import ProductFaces, StoredFaces
from logitry.solvers.lasso.quadratic import HessianProducts, StoredHessian
from logitry.solvers.lasso.screen import Screen
from logitry.solvers.line_search import proximal_search
from logitry.solvers.starts import Forecast

MAX_INNER_STEPS = 30
# A step without a stored Hessian leaves at most this share of its model's violation.
LOOSEST_SHARE = 0.02
# A gain under this share of the objective is rounding. Past the second, the Hessian has changed.
NO_GAIN, MOVED_ON = 1e-11, 1e-6
# Steps are slow if each leaves more than this share of the gap.
SLOW = 0.2
# The factor by which an old Hessian may loosen the certificate.
STALEST = 4
# A fit that checks all columns this often is likely to go on for long enough to repay a `Screen`.
SCREEN_FROM = 12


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
    hessian: StoredHessian | StoredFaces | None = None
    is_rough: bool = False
    rate: float = 0.0  # The factor by which the last step shrank the gap.
    built_at: float = np.inf
    steps_since_hessian: int = 0
    decrement: float = np.inf  # As estimated after the last step.
    caution: float = 2.0  # How far such estimates have fallen short of the certificate.
    dual: DualPoint | None = None

    def __post_init__(self) -> None:
        self.costs = self.objective.costs  # They outlast a change of penalty.
        self._build_cost = self.costs.preconditioner()
        self._is_separable = self.objective.penalty.is_separable

    def is_all(self, objective: Objective) -> bool:
        return len(self.rows) == objective.shape[0]

    def minimize(self, point: Point, goal: Goal, forecast: Forecast | None) -> Point:
        """Take proximal Newton steps until the gap on these rows is about the goal."""
        objective, is_stored, first_value = self.objective, self.costs.stores_hessian, point.value
        gap, gain, target = goal.first_gap, point.value, goal.plain_gap
        for _ in range(MAX_INNER_STEPS):
            if is_stored:
                lower, forecast = self._stored_step(point, target / gap, forecast), None
            else:
                aim = max(target, self._radial_aim(goal, point))
                share = min(LOOSEST_SHARE, max(abs(gain) / point.value, (0.3 * aim / gap) ** 2))
                lower, forecast = self._product_step(point, share, forecast), None
            if not lower:
                break
            if self.expected_gap <= goal.second_order_gap:
                self.rate = 0.0
                return lower
            gain, previous = point.value - lower.value, gap
            point, gap = lower, rough_gap(objective.penalty, lower)
            self.rate = min(gap / previous, 1)
            is_exact = not is_stored or (self.steps_since_hessian == 1 and not self.is_rough)
            is_at_rounding = is_exact and self.rate > 0.5 and abs(gain) < NO_GAIN * point.value
            is_flat = gain < (first_value - point.value) / 10
            if gap <= target or is_at_rounding or (goal.is_rough and is_flat):
                break
        return point

    def is_done(self, objective: Objective, point: Point, tol: float) -> bool:
        """Say whether the second-order gap of the whole objective is likely to be within tol."""
        if not self.expected_gap <= 1.01 * tol * point.value:
            return False
        if self.is_all(objective):
            return True
        violates = objective.penalty.urgency(point.gradient) > 1
        return np.count_nonzero(violates) == np.count_nonzero(violates[self.rows])

    def dual_at(self, theta: Array) -> DualPoint:
        """Return the Hessian that proves the second-order gap."""
        if not (self.dual and self.dual.move_to(theta) <= STALEST):
            share = self.costs.witness_share
            part = self.objective
            if share < 1:
                part = replace(part, dataset=thinned(part.dataset, share))
            self.dual = DualPoint(part, self.rows, theta, np.ones(len(self.rows), dtype=bool))
        return self.dual

    def calibrate(self, gap: float) -> None:
        """Learn from a second-order gap that has been computed."""
        seen = np.clip(gap / max(self.expected_gap, 1e-300), 1e-2, 1e4)
        self.caution, self.decrement = max(self.caution * seen**0.5, 1), np.inf

    @cached_property
    def _columns(self) -> Columns | None:
        return Columns.of(self.objective)

    @cached_property
    def _faces(self) -> ProductFaces:
        return ProductFaces(self.objective)

    @cached_property
    def _peaks(self) -> Array:
        return self.objective.column_peaks()

    @property
    def expected_gap(self) -> float:
        return self.caution * self.decrement / self.costs.witness_share

    def _product_step(self, point: Point, share: float, forecast: Forecast | None) -> Point | None:
        search = partial(proximal_search, self.objective, point)
        if self._is_separable:
            lasso = HessianProducts(self.objective, point, self._columns, self._peaks)
            return search(lasso.minimize(point, share))
        (model := self._faces).move_to(self.objective, point, self._peaks)
        lower = forecast and search(model.minimize(point, share, forecast))
        lower = lower or search(model.minimize(point, share))
        self.decrement = np.inf
        if lower and self._has_radial_gap:
            self.decrement = rough_gap(model.penalty, lower) ** 2 / lower.value
        return lower

    @property
    def _has_radial_gap(self) -> bool:
        """Whether a `RadialDualPoint` can prove about the square of the plain gap."""
        return not (self._is_separable or self.objective.penalty.limits or not self._faces.coarse)

    def _radial_aim(self, goal: Goal, point: Point) -> float:
        """Return the plain gap whose square would do."""
        squared = goal.second_order_gap * point.value * self.costs.witness_share / self.caution
        return squared**0.5 if self._has_radial_gap else 0

    def _stored_step(
        self, point: Point, shrinkage: float, forecast: Forecast | None
    ) -> Point | None:
        """Take a step. `shrinkage` is the factor by which the gap has yet to fall."""
        # Build again if progress is slow, the old one has earned its keep, and the end is not near.
        price = self._build_cost.passes
        is_slow = self.rate > SLOW and self.rate**price > shrinkage
        if not self.hessian or (is_slow and self.steps_since_hessian >= price / 2):
            self.hessian = self._build(point)
        model, self.decrement = self.hessian, np.inf
        model.serve(self.objective.penalty)
        if not self.costs.is_dense:
            model.damp(point, self._peaks)
        lower = proximal_search(self.objective, point, model.minimize(point, forecast))
        if lower:
            decrement = model.learn(point, lower)
            self.decrement = decrement if self.costs.in_memory else np.inf
            self.steps_since_hessian += 1
        elif forecast or self.steps_since_hessian or self.is_rough:
            self.hessian = self.hessian if forecast else None
            return self._stored_step(point, shrinkage, None)
        return lower

    def _build(self, point: Point) -> StoredHessian | StoredFaces:
        """Build a rough Hessian if an exact one is dear, unless a rough one has failed here."""
        objective, costs, plan = self.objective, self.costs, self.objective.plan
        stored = StoredHessian if self._is_separable else StoredFaces
        has_moved = abs(point.value - self.built_at) > MOVED_ON * point.value
        # Where the certificate needs the Hessian of all rows, one serves for both.
        is_shared = self.costs.witness_share == 1 and costs.in_memory
        is_dear = costs.hessian() > (plan.stored_hessian if is_shared else plan.quick_hessian)
        self.is_rough = has_moved and (bool(self.sample) or is_dear)
        source, self.sample = self.sample, None
        self.built_at, self.steps_since_hessian = np.inf if source else point.value, 0
        if is_shared and not self.is_rough:
            self.dual = None
            return stored(objective, self.dual_at(point.theta).hessian.copy())
        if not self.is_rough:
            return stored(objective, objective.curvature(point.theta).matrix())
        n_rows = None if source else self._build_cost.n_rows
        matrix = (source or objective).curvature(point.theta).matrix(np.float32, n_rows)
        matrix.flat[:: len(matrix) + 1] *= 1 + 1e-6  # Outweighs the rounding of float32.
        if source and not matrix.diagonal().all():  # The sample has missed a rare column.
            return self._build(point)
        return stored(objective, matrix)


class Certifier:
    """Checks all columns, and chooses which gap to compute. It serves one data set."""

    def __init__(self, objective: Objective) -> None:
        self._data, self._checks = objective, 0
        self._screen: Screen | None = None

    def widened(self, objective: Objective, working: WorkingSet, point: Point) -> Point:
        """Return a working set's point with the gradient of every column."""
        if working.is_all(objective):
            return point
        self._checks += 1
        if self._checks == SCREEN_FROM and Screen.suits(objective, self._column_sizes):
            self._screen = Screen(objective, self._column_sizes)
        if self._screen:
            return self._screen.widened(objective, working.objective, working.rows, point)
        theta = np.zeros(objective.shape)
        theta[working.rows] = point.theta
        return objective.evaluate(theta)

    def shortcut(self, objective: Objective, point: Point, working: WorkingSet) -> Gap:
        """Try the second-order gap that the working set expects, and tell it the outcome."""
        dual = (
            working.dual_at(point.theta[working.rows])
            if working.costs.stores_hessian
            else RadialDualPoint(working.objective, working.rows)
        )
        gap = certified_gap(objective, point, self._column_sizes, dual)
        working.calibrate(gap)
        return _as_gap(objective, gap)

    def gap(
        self,
        objective: Objective,
        point: Point,
        tol: float,
        working: WorkingSet | None,
        thorough: bool,
    ) -> Gap:
        """Compute the plain gap, or if `thorough` first the second-order one from all rows."""
        unpenalised = objective.penalty.exempt
        in_use = point.theta.any(axis=1) | unpenalised
        if thorough:
            point = objective.evaluate(point.theta) if self._screen else point
            # The dual point moves every gradient a little, so those near their limit count too.
            slack = self._column_sizes * np.sqrt(tol * point.value) / 2
            in_use |= (
                objective.penalty.urgency(point.gradient + np.copysign(slack, point.gradient)) >= 1
            )
        in_use = objective.penalty.whole(in_use)
        narrow, rows = objective, np.arange(objective.shape[0])
        if working and in_use[working.rows].sum() == in_use.sum():
            narrow, rows = working.objective, working.rows

        gap, costs = np.inf, objective.costs
        for movable in [in_use, unpenalised] if thorough else [unpenalised]:
            if gap > tol * point.value and costs.can_hold(
                (movable.sum() * objective.shape[1]) ** 2
            ):
                # Off memory, the sharper bound is worth another reading only as a last resort.
                is_sharp = costs.in_memory or movable is unpenalised
                pearson = mean_pearson(narrow, point.theta[rows]) if is_sharp else np.nan
                dual = DualPoint(narrow, rows, point.theta[rows], movable[rows])
                gap = min(gap, certified_gap(objective, point, self._column_sizes, dual, pearson))
        return _as_gap(objective, gap)

    @cached_property
    def _column_sizes(self) -> Array:
        return np.sqrt(np.append(1, self._data.column_moments()[1]))[:, None]


def _as_gap(objective: Objective, size: float) -> Gap:
    return Gap(size, size < np.inf and objective.family.is_exponential)
