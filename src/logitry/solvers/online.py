"""SGD on rows that arrive a block at a time and are never seen again, for `partial_fit`.

There is no full gradient to cancel the noise with, so the rate decays and the iterates are
averaged. The metric comes from all rows so far, at the curvature they have when θ is zero: that
depends on no label, so a run of one class cannot flatten it.
Polyak and Juditsky (1992), Acceleration of stochastic approximation by averaging.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitry.caching import cached_property
from logitry.datasets import ONE_THREAD, Block, MemoryDataset, Resources
from logitry.datasets.sampling import shuffled
from logitry.errors import InputError
from logitry.matrices import SCALING_ROWS, Array, Scaling
from logitry.objective import Curvature, Objective
from logitry.penalties import ridge
from logitry.penalties.elastic_net import LARGEST_UNIT
from logitry.solvers.driver import Report, report_update
from logitry.solvers.first_order import OVERFLOW, Metric, divergence
from logitry.solvers.sgd import DECAY_STEPS, SCHEDULES, SGD, Walk, batch_size, plan_steps

# The least curvature granted to any coefficient, as a share of what one row gives to a step.
FLOOR = 0.01


class OnlineSGD:
    """The state that lasts from one block to the next. It can be pickled.

    `start` holds coefficients to continue from. If they were fitted to `earlier_rows` rows, the
    rate begins as low as it would be after those, so that a small block does not undo the fit.
    """

    coefficients: Array  # (1 + p, width), in the data's units
    _state: "_State"

    def __init__(
        self,
        solver: SGD,
        n_classes: int,
        fit_intercept: bool = True,
        start: Array | None = None,
        earlier_rows: int = 0,
    ) -> None:
        if solver.learning_rate is None and solver.schedule is None:
            solver = replace(solver, schedule="inverse_sqrt")
        self.solver, self.n_classes, self.fit_intercept = solver, n_classes, fit_intercept
        self.start, self.earlier_rows = start, earlier_rows
        self.n_rows, self.total_weight, self.n_updates = 0, 0.0, 0
        # Too few rows cannot tell the scale of a column, so the first are kept until more come.
        self._early: list[Block] | None = []

    def update(self, block: Block, alpha: float, resources: Resources = ONE_THREAD) -> Report:
        """Make one shuffled pass. If the block is refused, nothing has changed."""
        rows = Block.join([*map(Block.on_host, [*self._early, block])]) if self._early else block
        objective = Objective.of(
            MemoryDataset.of(rows, self.n_classes, resources), self.fit_intercept
        )
        if not objective.total_weight > 0:
            raise InputError("Every weight in this batch is zero, so there is nothing to learn.")
        state = self._state if self._early is None else self._first_state(objective)
        units = state.scaling.units
        l2 = alpha * np.minimum(units, LARGEST_UNIT) ** 2 * (np.arange(len(units)) > 0)[:, None]
        objective = replace(objective, scaling=state.scaling, penalty=ridge(l2))
        with np.errstate(all="ignore"):
            before = objective.evaluate(state.walk.average)  # This also refuses a NaN.
            state = state.after(self.solver, objective, self.n_updates)
            after = objective.evaluate(objective.project(state.walk.average.copy()))
        if not after.value < OVERFLOW:
            raise InputError(divergence(self.solver.learning_rate or 0.0))

        self._state, self.n_updates = state, self.n_updates + 1
        self.n_rows, self.total_weight = state.n_rows, state.weight
        self.coefficients = state.scaling.coefficients(after.theta)
        waits = self.solver.learning_rate is None and state.n_rows < SCALING_ROWS
        self._early = [rows.rows(np.arange(len(rows)))] if waits else None
        passes = objective.dataset.passes.count
        return report_update(SGD.name, self.n_updates, passes, before.value, after.value)

    def _first_state(self, objective: Objective) -> "_State":
        # The steps depend on the scaling, and a pickle of 0.1.0 expects that of evenly spaced rows.
        head, start = objective.dataset.head(), self.start
        present = np.flatnonzero(head.frequencies)
        few = head.rows(present[:: -(-len(present) // SCALING_ROWS) or 1]) or head
        scaling = objective.anew(objective.dataset.holding([few]), self.fit_intercept).scaling
        theta = np.zeros(objective.shape) if start is None else scaling.theta(start)
        steps = self.earlier_rows / batch_size(self.solver, objective)
        return _State(scaling, Walk.at(objective.project(theta)), steps=steps)


@dataclass(frozen=True)
class _State:
    scaling: Scaling
    walk: Walk
    n_rows: int = 0
    weight: float = 0.0
    steps: float = 0.0
    moments: Any = 0.0  # The weighted sum of the blocks' Hessians, or of what a diagonal needs.
    stiffness: float = 0.0  # The largest curvature of a typical minibatch, in the metric.

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "coordinates" in state:  # As in the pickles of 0.1.0.
            state["scaling"] = state.pop("coordinates").scaling
        vars(self).update(state)

    def after(self, solver: SGD, objective: Objective, turn: int) -> "_State":
        n_rows, size = objective.totals.n_rows, batch_size(solver, objective)
        state = replace(
            self,
            walk=deepcopy(self.walk),
            n_rows=self.n_rows + n_rows,
            weight=self.weight + objective.total_weight,
        )
        rate, metric, part = solver.learning_rate, Metric.of_data_units(objective), 1.0
        if rate is None:
            state, metric = state._with_metric(solver, objective, size)
            part = min(1.0, n_rows / size)  # A block below a minibatch is only part of a step.
            rate = part * (1 - solver.momentum) / state.stiffness
        # A block of heavy rows counts for more than its predecessors, by more and longer steps.
        heaviness = objective.total_weight / n_rows * state.n_rows / state.weight
        repeats, steps = max(1, round(heaviness)), self.steps
        for repeat in range(repeats):
            for block in shuffled(
                objective.dataset, objective.totals, 1.0, (solver.seed, turn, repeat)
            ):
                plan = plan_steps(solver, len(block), size, rate * heaviness / repeats, steps)
                plan = plan._replace(shares=np.where(plan.shares < 1, part * plan.shares, 1))
                state.walk.advance(objective, block, plan, metric, float(solver.momentum))
                steps += part * len(plan.rates)
        return replace(state, steps=steps)

    def _with_metric(self, solver: SGD, objective: Objective, size: int) -> tuple["_State", Metric]:
        bare = replace(objective, penalty=objective.penalty.times(0))
        flat, is_whole = bare.curvature(np.zeros(bare.shape)), bare.costs.has_few_coefficients
        own = flat.matrix() if is_whole else np.array([flat.diagonal, flat.intercept_row])
        moments = self.moments + objective.total_weight * own
        # A rare column has little curvature, and without a floor its first rows would fling it far.
        decay = (1 + self.steps / DECAY_STEPS) ** SCHEDULES[solver.schedule or "constant"]
        floor = objective.penalty.l2 + FLOOR / (size * decay * bare.dataset.n_classes)
        curvature = _Remembered(objective, flat.blocks, moments / self.weight, floor)
        metric = Metric.whitening(curvature) if is_whole else Metric.standardizing(curvature)

        seen = _stiffness(bare, metric, size)
        share = objective.total_weight / self.weight
        stiffness = max(1.0, self.stiffness + share * (seen - self.stiffness))
        return replace(self, moments=moments, stiffness=stiffness), metric


@dataclass(frozen=True)
class _Remembered(Curvature):
    """The mean curvature of all blocks so far, in the form that a metric asks for."""

    moments: Array
    l2: Array

    def matrix(self, dtype: Any = np.float64, n_rows: int | None = None) -> Array:
        return self.moments + np.diag(np.repeat(self.l2, self.objective.shape[1]))

    @cached_property
    def diagonal(self) -> Array:
        return self.moments[0] + self.l2

    @cached_property
    def intercept_row(self) -> Array:
        return self.moments[1]


def _stiffness(objective: Objective, metric: Metric, size: int) -> float:
    """Return the largest curvature of one minibatch in the metric, by power iteration."""
    n_rows = objective.totals.n_rows
    batch = objective.sampled(size) if n_rows > 4 * size else objective
    curvature = batch.curvature(np.zeros(objective.shape))
    pushed, largest = curvature.product(np.random.default_rng(0).normal(size=objective.shape)), 1.0
    for _ in range(3):
        direction = metric.solve(pushed)
        length = np.vdot(direction, pushed)
        pushed = curvature.product(direction)
        largest = np.vdot(direction, pushed) / length
    return float(np.nan_to_num(largest, nan=1.0) * min(1.0, n_rows / size))
