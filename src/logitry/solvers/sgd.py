"""Minibatch stochastic gradient descent: many cheap steps, each on a few shuffled rows.

With a given learning rate this is the textbook method, whose noise keeps it at a distance from the
optimum. Without one, three things let it arrive. Steps are taken as if the columns were whitened,
or standardised if they are many. The stopping rule needs the full gradient at the start of each
iteration anyway, so each minibatch's known error at that point is subtracted (SVRG), and the noise
fades as the steps do. And the slope at the end of an iteration tunes the rate for the next.
Johnson and Zhang (2013), Accelerating stochastic gradient descent using predictive variance
reduction.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from math import ceil
from numbers import Integral, Real
from typing import Literal, NamedTuple

import numpy as np

from logitry.core.passes import descend
from logitry.datasets import Block, MemoryDataset
from logitry.datasets.sampling import shuffled
from logitry.errors import InputError, require_count, require_number, suggestion
from logitry.matrices import Array, to_numpy
from logitry.objective import Objective, Point
from logitry.solvers.driver import Iterate, Solver, Stalled
from logitry.solvers.first_order import (
    BLOW_UP,
    OVERFLOW,
    Gauge,
    Metric,
    check_rate,
    check_switch,
    divergence,
    where_to_scale,
)
from logitry.solvers.line_search import line_search

# After t steps the rate is divided by (1 + t / DECAY_STEPS) to this power.
SCHEDULES = {"constant": 0.0, "inverse_sqrt": 0.5, "inverse": 1.0}
DECAY_STEPS = 100
# Step t weighs about t to this power in the average, so that the poor early ones are forgotten.
RECENCY = 3
# A fixed rate is given up after this many epochs without a new low.
PROBATION = 30


@dataclass(frozen=True)
class SGD(Solver):
    """Seeded minibatch SGD. One iteration is an epoch, or a fresh sample where that is enough.

    learning_rate: the η of v ← v - η g, in the data's own units. By default the rate is tuned
        and the noise cancelled, so that any `tol` can be met on unscaled columns.
    batch_size: the rows in a step. By default 32, or more if the coefficients are many.
    momentum: the share of each step that carries on into the next.
    schedule: "constant", "inverse_sqrt" or "inverse": after t steps the rate is divided by
        1 + t / 100 to the power 0, ½ or 1. By default constant, or ½ where `partial_fit` picks
        the rate.
    average: report the average of the iterates, weighted towards recent ones. By default, only
        when the rate is chosen automatically.
    seed: fixes the order of the rows.
    """

    learning_rate: float | None = None
    batch_size: int | None = None
    momentum: float = 0.0
    schedule: Literal["constant", "inverse_sqrt", "inverse"] | None = None
    average: bool | None = None
    seed: int = 0

    name = "sgd"
    max_iter = 1000
    patience = 2 * PROBATION

    def __post_init__(self) -> None:
        check_rate(self.learning_rate)
        check_switch("average", self.average)
        require_count("batch_size", self.batch_size, 1)
        require_number(
            "seed", self.seed, Integral, lambda x: x >= 0, "a whole number of at least 0"
        )
        require_number(
            "momentum", self.momentum, Real, lambda x: 0 <= x < 1, "at least 0 and below 1"
        )
        if self.schedule not in (None, *SCHEDULES):
            raise InputError(
                f"schedule must be one of {', '.join(SCHEDULES)}, not {self.schedule!r}."
                + suggestion(str(self.schedule), SCHEDULES)
            )

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        point = objective.evaluate(objective.origin() if start is None else start)
        if self.learning_rate is None:
            origin = point if start is None else objective.evaluate(objective.origin())
            return _tuned(self, objective, point, origin)
        return _textbook(self, objective, point, self.learning_rate)


class Steps(NamedTuple):
    """The plan of a walk through one block."""

    edges: Array  # (m + 1,) rows at which the minibatches begin and end
    rates: Array  # (m,)
    shares: Array  # (m,) of each new θ in the average


@dataclass
class Walk:
    """θ, its velocity and its running average, which `advance` changes in place."""

    theta: Array
    velocity: Array
    average: Array

    @classmethod
    def at(cls, theta: Array) -> "Walk":
        return cls(theta.copy(), np.zeros(theta.shape), theta.copy())

    def advance(
        self,
        objective: Objective,
        block: Block,
        steps: Steps,
        metric: Metric,
        momentum: float,
        anchor: Point | None = None,
    ) -> None:
        """Step through the block. The noise that a minibatch has at the anchor is subtracted."""
        scaling, l2 = objective.scaling, objective.penalty.l2
        weight = len(block) if block.weights is None else float(to_numpy(block.weights).sum())
        scales = len(block) / weight / np.diff(steps.edges)
        drift = anchor.gradient - l2 * anchor.theta if anchor else np.zeros(objective.shape)
        if block.X.storage and objective.family.is_cross_entropy:
            descend(
                block.X.storage,
                scaling,
                (block.labels, block.weights, block.offset),
                (*steps, scales, momentum),
                (anchor.theta if anchor else None, drift, l2),
                metric,
                (self.theta, self.velocity, self.average),
            )
            return
        gradient_of = partial(objective.family.loss_and_gradient, scaling=scaling)
        for t, (rate, share) in enumerate(zip(steps.rates, steps.shares, strict=True)):
            batch = block.rows(slice(int(steps.edges[t]), int(steps.edges[t + 1])))
            _, summed = gradient_of(batch, theta=self.theta)
            if anchor:
                summed -= gradient_of(batch, theta=anchor.theta)[1]
            gradient = scales[t] * summed + drift + l2 * self.theta
            self.velocity = momentum * self.velocity - rate * metric.solve(gradient)
            self.theta += self.velocity
            self.average += share * (self.theta - self.average)


def batch_size(solver: SGD, objective: Objective) -> int:
    """By default, enough rows that reading them costs as much as updating every coefficient."""
    if solver.batch_size:
        return solver.batch_size
    costs = objective.costs
    is_whitened = solver.learning_rate is None and objective.costs.has_few_coefficients
    update = costs.size * costs.n_coefficients / 8 if is_whitened else costs.size
    return max(32, int(min(update / (1 + costs.n_cells / costs.n_rows), costs.n_rows / 32)))


def plan_steps(solver: SGD, n_rows: int, size: int, rate: float, taken: float) -> Steps:
    """Cut rows into nearly equal batches of at most `size`, after `taken` earlier steps."""
    n_steps = ceil(n_rows / size)
    times = taken + np.arange(n_steps)
    rates = rate / (1 + times / DECAY_STEPS) ** SCHEDULES[solver.schedule or "constant"]
    averages = solver.learning_rate is None if solver.average is None else solver.average
    shares = (1 + RECENCY) / (1 + RECENCY + times) if averages else np.ones(n_steps)
    return Steps(np.arange(n_steps + 1) * n_rows // n_steps, rates, shares)


def _textbook(solver: SGD, objective: Objective, point: Point, rate: float) -> Iterator[Iterate]:
    gauge, walk, size = Gauge(objective), Walk.at(point.theta), batch_size(solver, objective)
    plain = Metric.of_data_units(objective)
    scaled = Metric.standardizing(objective.curvature(point.theta))
    first, lowest, lowest_epoch, taken = point.value, np.inf, 0, 0
    for epoch in count():
        yield gauge.iterate(point, scaled)
        if point.value < lowest:
            lowest, lowest_epoch = point.value, epoch
        elif epoch - lowest_epoch >= PROBATION or point.value > BLOW_UP * first:
            raise Stalled(divergence(rate) if point.value > first else _noise_floor(rate))
        for block in shuffled(objective.dataset, objective.totals, 1.0, (solver.seed, epoch)):
            steps = plan_steps(solver, len(block), size, rate, taken)
            walk.advance(objective, block, steps, plain, float(solver.momentum))
            taken += len(steps.rates)
        point = objective.evaluate(objective.project(walk.average.copy()))
        if not point.value < OVERFLOW:
            raise Stalled(divergence(rate))


def _noise_floor(rate: float) -> str:
    return (
        f"At learning_rate={rate:g} the noise of the minibatches hides any further progress. "
        "Use a schedule or average=True, raise tol, or leave the rate out to have it chosen."
    )


def _tuned(solver: SGD, objective: Objective, point: Point, origin: Point) -> Iterator[Iterate]:
    gauge, size, costs = Gauge(objective), batch_size(solver, objective), objective.costs
    # The error left by an iteration is about the coefficients per row, so more rows would be waste.
    share = min(1.0, (200 * costs.n_coefficients + 10_000) / costs.n_rows)
    rate = min(1.0, 4 * size / (share * costs.n_rows)) * (1 - solver.momentum)
    yield Iterate(point, np.inf, partial(gauge.measure, point))
    failures = 0
    for epoch in count():
        walk, metric, taken = Walk.at(point.theta), None, 0
        for block in shuffled(objective.dataset, objective.totals, share, (solver.seed, epoch)):
            metric = metric or _metric(objective, block, where_to_scale(point, origin))
            steps = plan_steps(solver, len(block), size, rate, taken)
            walk.advance(objective, block, steps, metric, float(solver.momentum), point)
            taken += len(steps.rates)
        direction = objective.project(walk.average - point.theta)
        lower = line_search(objective, point, direction, wolfe=1.0)
        rate *= _best_length(point, lower, direction)
        failures = 0 if lower else failures + 1
        if failures > 10:
            return
        if lower and metric:
            point = lower
            yield gauge.iterate(point, metric)


def _metric(objective: Objective, block: Block, theta: Array) -> Metric:
    if not objective.costs.has_few_coefficients:
        return Metric.standardizing(objective.curvature(theta))
    if 2 * len(block) > objective.totals.n_rows:
        return Metric.whitening(objective.curvature(theta))
    dataset = MemoryDataset.of(block, objective.dataset.n_classes, objective.dataset.resources)
    penalty = objective.penalty
    sample = replace(objective, dataset=dataset, totals=dataset.totals)
    # A column that the sample lacks may still have about a row's worth of curvature.
    is_lacking = (sample.curvature(theta).diagonal <= penalty.l2).all(axis=1, keepdims=True)
    guarded = sample.with_ridge(penalty.l2 + is_lacking * 0.25 / len(block))
    return Metric.whitening(guarded.curvature(theta))


def _best_length(start: Point, end: Point | None, direction: Array) -> float:
    """Return by what factor the walk should have been longer, judging by its two slopes."""
    if end is None:
        return 0.1
    first, last = (np.sum(point.gradient * direction) for point in (start, end))
    taken = np.vdot(start.gradient, end.theta - start.theta) / first
    return float(np.clip(taken * first / (first - last) if last > first else 2, 0.1, 2))
