"""Gradient descent: step against the gradient, by a fixed rate or as far as a line search says.

A fixed rate converges only if it is below 2 / λ, where λ is the largest curvature, and then crawls
along the directions of least curvature. The line search starts from the lengths that the last step
revealed (Barzilai and Borwein's), which serve stiff and soft directions in turn.
Barzilai and Borwein (1988), Two-point step size gradient methods.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from logitry.matrices import Array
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
from logitry.solvers.line_search import BLUR, line_search

# A sound rate lowers the objective at every step. This many without a new low convict it.
PROBATION = 10


@dataclass(frozen=True)
class GradientDescent(Solver):
    """Gradient descent on all rows.

    learning_rate: the fixed η of v ← v - η ∇R(v). By default a line search chooses each step.
    standardize: step as if the columns were centred and scaled. By default a line search does,
        and a fixed rate does not.
    """

    learning_rate: float | None = None
    standardize: bool | None = None

    name = "gd"
    max_iter = 10_000
    patience = 100

    def __post_init__(self) -> None:
        check_rate(self.learning_rate)
        check_switch("standardize", self.standardize)

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        point = objective.evaluate(objective.origin() if start is None else start)
        rate, gauge = self.learning_rate, Gauge(objective)
        standardize = rate is None if self.standardize is None else self.standardize
        stepper = _Search(objective) if rate is None else _FixedRate(objective, rate, point.value)
        plain = Metric.of_data_units(objective)
        origin = point if start is None or rate else objective.evaluate(objective.origin())
        for iteration in count():
            # Curvature changes fastest at first. A fixed rate needs a fixed metric.
            if iteration == 0 or (rate is None and iteration.bit_count() == 1 and iteration > 2):
                scaled = Metric.standardizing(objective.curvature(where_to_scale(point, origin)))
            yield gauge.iterate(point, scaled)
            following = stepper.step(point, scaled if standardize else plain)
            if following is None:
                return
            point = following


class _FixedRate:
    def __init__(self, objective: Objective, rate: float, first: float) -> None:
        self.objective, self.rate, self.first = objective, rate, first
        self.lowest, self.steps_since_lowest = np.inf, 0

    def step(self, point: Point, metric: Metric) -> Point:
        if point.value < self.lowest * (1 - BLUR):
            self.lowest, self.steps_since_lowest = point.value, 0
        self.steps_since_lowest += 1
        is_above = point.value > self.lowest * (1 + BLUR)
        direction = self.objective.project(-metric.solve(point.gradient))
        following = self.objective.evaluate(point.theta + self.rate * direction)
        is_stuck = is_above and self.steps_since_lowest > PROBATION
        if is_stuck or point.value > BLOW_UP * self.first or not following.value < OVERFLOW:
            raise Stalled(divergence(self.rate))
        return following


class _Search:
    def __init__(self, objective: Objective) -> None:
        self.objective, self.length = objective, 1.0
        self.short_lengths: deque[float] = deque(maxlen=5)

    def step(self, point: Point, metric: Metric) -> Point | None:
        direction = self.objective.project(-metric.solve(point.gradient))
        lower = line_search(self.objective, point, direction, wolfe=1.0, length=self.length)
        if lower:
            self._learn(point, lower, direction, metric)
        return lower

    def _learn(self, point: Point, lower: Point, direction: Array, metric: Metric) -> None:
        step, change = lower.theta - point.theta, lower.gradient - point.gradient
        curving = np.vdot(step, change)
        taken = np.vdot(step, point.gradient) / np.vdot(direction, point.gradient)
        if not curving > 0:  # Far out, the loss is a straight line.
            self.length = float(2 * taken)
            return
        long = -taken * np.vdot(step, point.gradient) / curving
        short = curving / np.vdot(change, metric.solve(change))
        self.short_lengths.append(short)
        # The two agree when one direction of curvature is left, which the long step finishes.
        self.length = float(long if short > 0.8 * long else min(self.short_lengths))
