"""Damped Newton on the exact Hessian: few iterations, and a proof of how close the last one is.

The step Δ solves H Δ = -g. Linearising each row's probabilities along Δ gives a dual point. If
those are all still positive it is feasible, and its duality gap is at most the decrement -g·Δ,
because a Kullback-Leibler divergence never exceeds the matching χ².

Boyd and Vandenberghe (2004), Convex Optimization, section 9.5. Haggstrom (1983), Logistic
regression and discriminant analysis by ordinary least squares.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from logitry.matrices import Array
from logitry.objective import Curvature, Objective, Point, Preconditioner, WholeHessian
from logitry.objective.preconditioners import diagonal_preconditioner
from logitry.solvers.driver import Gap, Iterate, Solver
from logitry.solvers.line_search import NEWTON_WOLFE, line_search
from logitry.solvers.newton_cg import conjugate_gradients

# In exact arithmetic one would do for a softmax, and 0.68 for an ordinal barrier.
SAFE_REACH = 0.5
# Under this pivot, rounding may have spoiled the step on which the proof rests.
EXACT_PIVOT = 1e-13
# The discriminant of classes that barely overlap lies too far out to be a good guess.
LONGEST_FIRST = 4


class NewtonStep(NamedTuple):
    curvature: Curvature
    inverse: Preconditioner
    direction: Array
    decrement: float

    @classmethod
    def at(cls, objective: Objective, point: Point, share: float | None = None) -> "NewtonStep":
        """Solve exactly or, without forming the Hessian, to a share of the squared residual."""
        curvature = objective.curvature(point.theta)
        if share is None:
            inverse: Preconditioner = WholeHessian(curvature)
            direction = -inverse.solve(point.gradient)
        else:
            inverse = diagonal_preconditioner(curvature)
            solved = conjugate_gradients(curvature.product, inverse.solve, point.gradient, share)
            direction = solved.direction
        return cls(curvature, inverse, direction, abs(float(np.vdot(point.gradient, direction))))

    @property
    def hessian(self) -> WholeHessian | None:
        return self.inverse if isinstance(self.inverse, WholeHessian) else None

    @property
    def smallest_pivot(self) -> float:
        return self.hessian.cholesky.smallest_pivot if self.hessian else 0.0

    def gap(self, gained: float = 0.0) -> Gap:
        """Bound the gap at this point, or at one whose objective is lower by `gained`."""
        if not self.curvature.reach(self.direction) < SAFE_REACH:
            return Gap(np.inf)
        is_proof = self.curvature.objective.family.is_exponential
        return Gap(self.remaining(gained), is_proof and self.smallest_pivot > EXACT_PIVOT)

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
        length = _to_discriminant(objective, step) if start is None else 1.0
        # Each bound is carried over to the point after its step, which is far closer still.
        while lower := line_search(objective, point, step.direction, NEWTON_WOLFE, length):
            gained, point, length = point.value - lower.value, lower, 1.0
            yield Iterate(point, step.remaining(gained), partial(step.gap, gained))
            step = NewtonStep.at(objective, point)
        yield Iterate(point, step.decrement, step.gap)


def _to_discriminant(objective: Objective, step: NewtonStep) -> float:
    """Return how far to stretch the step from the origin, which usually falls short.

    It is a least-squares fit, whose R² is the decrement. Divided by 1 - R², its slopes are those of
    Fisher's discriminant, which the optimum approaches where classes are normal. For more than two
    classes, R² is the mean over their contrasts.
    """
    family = objective.family
    r_squared = step.decrement / (family.n_classes - 1) if family.is_cross_entropy else 0
    return 1 / max(1 / LONGEST_FIRST, 1 - r_squared)
