"""Where a solver starts: from the answer on a sample of a tall problem, or from a path so far.

A Newton step from the last optimum follows a path's tangent, and the path bends away from it. A
polynomial through the last few optima, and through their gradients, gives a point near the next
one whose gradient is known without a pass. Where a coefficient enters or leaves the path has a
kink, but θ and its gradient kink together, so the pair stays true to the loss.
"""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitry.errors import InputError
from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.penalties import Penalty
from logitry.solvers.driver import Solver, solve

DEPTH = 3  # Optima in the polynomial.
# Penalties further apart than this, in logarithms, say little about each other.
LONGEST_STRIDE = 0.5
# A ridge worth this many rows keeps a sample's answer finite, should the sample be separated.
GUARD = 0.01
# A sample is solved to this share of its own sampling error, in at most this many steps.
ROUGHLY, MAX_SAMPLE_STEPS = 0.3, 50


class Forecast(NamedTuple):
    """A move away from the last optimum, and the change in the gradient that goes with it."""

    move: Array
    change: Array

    def rows(self, rows: Array | slice) -> "Forecast":
        return Forecast(self.move[rows], self.change[rows])


class Extrapolation:
    def __init__(self) -> None:
        self.places: deque[float] = deque(maxlen=DEPTH)
        self.optima: deque[tuple[Array, Array]] = deque(maxlen=DEPTH)

    def add(self, penalty: Penalty, point: Point) -> None:
        self.places.append(_place(penalty))
        self.optima.append((point.theta, point.gradient - penalty.l2 * point.theta))

    def forecast(self, penalty: Penalty) -> Forecast | None:
        if len(places := self.places) < 2:
            return None
        place = _place(penalty)
        strides = [a - b for a, b in pairwise([*places, place])]
        if not 0 < max(strides) <= min(LONGEST_STRIDE, 2 * min(strides)):
            return None
        # Lagrange's weights.
        weights = [math.prod([(place - b) / (a - b) for b in places if b != a]) for a in places]
        weights[-1] -= 1
        optima: Array = np.array(self.optima)
        move, change = np.dot(weights, optima.reshape(len(places), -1)).reshape(optima.shape[1:])
        return Forecast(move, change + penalty.l2 * move)


def _place(penalty: Penalty) -> float:
    return math.log(penalty.strength or 1)


def beats_origin(objective: Objective, theta: Array) -> bool:
    own, origin = (objective.penalty.nearest(each) for each in (theta, objective.origin()))
    return objective.evaluate(own).value < objective.evaluate(origin).value


def first_point(
    objective: Objective, start: Array | None, solver: Solver
) -> tuple[Point, Objective | None]:
    """Return where to begin, and the sample if one was worth drawing."""
    n_rows = objective.costs.warm_start_rows
    sample = objective.sampled(n_rows) if n_rows else None
    if sample and start is None:
        return _solve_sample(objective, sample, solver), sample
    return objective.evaluate(objective.origin() if start is None else start), sample


def _solve_sample(objective: Objective, sample: Objective, solver: Solver) -> Point:
    n_rows, penalty = sample.totals.n_rows, objective.penalty
    guard = np.append(0, np.full(len(penalty.l2) - 1, GUARD / n_rows))[:, None]
    guarded = sample.with_ridge(penalty.l2 + guard)
    sampling_error = float(np.prod(objective.shape)) / n_rows
    try:
        solution = solve(guarded, solver, ROUGHLY * sampling_error, MAX_SAMPLE_STEPS, verify=False)
    except InputError:  # Let the whole data set report it, with the right row number.
        return objective.evaluate(objective.origin())
    point = objective.evaluate(solution.point.theta)
    if point.value < solution.history[0] or point.value < 1.05 * solution.point.value:
        return point
    # Far-out rows that the sample missed can make its answer worse than none.
    return min(point, objective.evaluate(objective.origin()), key=lambda p: p.value)
