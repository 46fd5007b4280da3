"""Damped Newton on the exact Hessian: few iterations, and a proof of how close the last one is.

The step Δ solves H Δ = -g. Linearising each row's probabilities along Δ gives a dual point. If
those are all still positive it is feasible, and its duality gap is at most the decrement -g·Δ,
because a Kullback-Leibler divergence never exceeds the matching χ².
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from logitry.matrices import Array
from logitry.objective import Curvature, Objective, Point
from logitry.objective.losses import CROSS_ENTROPY
from logitry.objective.preconditioners import WholeHessian
from logitry.solvers.driver import Gap, Iterate, Solver
from logitry.solvers.line_search import line_search

# One would do in exact arithmetic.
SAFE_REACH = 0.5


@dataclass(frozen=True)
class NewtonStep:
    curvature: Curvature
    hessian: WholeHessian
    direction: Array
    decrement: float

    @classmethod
    def at(cls, objective: Objective, point: Point) -> "NewtonStep":
        curvature = objective.curvature(point.theta)
        hessian = WholeHessian(curvature)
        direction = -hessian.solve(point.gradient)
        return cls(curvature, hessian, direction, abs(float(np.vdot(point.gradient, direction))))

    def gap(self, gained: float = 0.0) -> Gap:
        """Bound the gap at this point, or at one whose objective is lower by `gained`."""
        if not self.curvature.reach(self.direction) < SAFE_REACH:
            return Gap(np.inf)
        exact = self.hessian.cholesky.smallest_pivot > 1e-13
        certified = exact and self.curvature.objective.loss is CROSS_ENTROPY
        return Gap(self.remaining(gained), certified)

    def remaining(self, gained: float) -> float:
        # A step gains half of the decrement, so a much larger gain may be rounding.
        return max(self.decrement - gained, self.decrement / 2)


@dataclass(frozen=True)
class Newton(Solver):
    """Newton's method with a line search. Suits up to a few thousand coefficients."""

    name = "newton"
    max_iter = 200

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        point = objective.evaluate(objective.origin() if start is None else start)
        step = NewtonStep.at(objective, point)
        yield Iterate(point, np.inf, step.gap)
        # Each bound is carried over to the point after its step, which is far closer still.
        while lower := line_search(objective, point, step.direction, flatness=0.25):
            gained, point = point.value - lower.value, lower
            yield Iterate(point, step.remaining(gained), partial(step.gap, gained))
            step = NewtonStep.at(objective, point)
        yield Iterate(point, step.decrement, step.gap)
