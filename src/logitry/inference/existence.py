"""The last exact Newton steps, which sharpen an estimate and prove that it exists.

Linearise each row's probabilities along an exact Newton step. The results satisfy the score
equations exactly. If they are all still positive, no direction can raise every row's margin at
once, so the optimum is finite. On separated data the step always takes some probability to zero
or below. The proof only needs the rows that still have curvature to determine every coefficient.
Albert and Anderson (1984), On the existence of maximum likelihood estimates in logistic regression
models.
"""

from dataclasses import dataclass, replace

import numpy as np

from logitry.caching import cached_property
from logitry.matrices import Array
from logitry.objective import Objective, Point, WholeHessian
from logitry.solvers import line_search
from logitry.solvers.line_search import BLUR, NEWTON_WOLFE
from logitry.solvers.newton import SAFE_REACH, NewtonStep

MAX_STEPS = 100
# Under this share of the objective, a gain that leaves existence unproven looks like divergence.
NEGLIGIBLE = 1e-10
# Past the limit of the Hessian, a step leaves this share of its squared residual.
CG_SHARE = 1e-6
# The last step may leave this many standard errors, and reach this far where Hessians are quick.
LEFT_UNDONE, VANISHING = 1e-5, 1e-8


@dataclass(frozen=True)
class Step:
    """A Newton step from a point. Past the limit it is solved for without forming the Hessian."""

    point: Point
    direction: Array
    decrement: float
    reach: float
    hessian: WholeHessian | None
    sizes: Array

    @classmethod
    def at(cls, objective: Objective, point: Point, sizes: Array) -> "Step":
        step = NewtonStep.at(
            objective, point, None if objective.costs.allows_inference else CG_SHARE
        )
        direction, decrement, hessian = step.direction, step.decrement, step.hessian
        reach, is_any_certain = step.curvature.reach_and_certainty(direction)
        # A certain row has no curvature to warn of it, and a far one may cross to the wrong side.
        if is_any_certain and reach < SAFE_REACH:
            rise = objective.evaluate(point.theta + direction).value - point.value
            reach = reach if rise + decrement / 4 <= NEGLIGIBLE * point.value else np.inf
        # Where every row is certain and some are wrong, there is a slope but no curvature.
        if not step.smallest_pivot:
            is_flat = (hessian.cholesky.unit if hessian else step.inverse.diagonal) == 0
            slopes = point.gradient / sizes[:, None] * is_flat.reshape(direction.shape)
            if np.abs(slopes).max() > NEGLIGIBLE:
                direction, reach = direction - slopes / sizes[:, None], np.inf
                decrement = abs(float(np.vdot(point.gradient, direction)))
        return cls(point, direction, decrement, reach, hessian, sizes)

    @property
    def is_short(self) -> bool:
        return self.reach < SAFE_REACH

    @cached_property
    def proves_existence(self) -> bool:
        hessian = self.hessian
        return self.is_short and (not hessian or _is_reliable(hessian, self.point, self.sizes))

    @property
    def theta(self) -> Array:
        """The best θ known."""
        return self.point.theta + self.direction if self.is_short else self.point.theta

    @property
    def loss(self) -> float:
        """The loss there. A short Newton step gains half of its decrement, to third order."""
        return self.point.loss - self.decrement / 2 * self.is_short


def _is_reliable(hessian: WholeHessian, point: Point, sizes: Array) -> bool:
    """Say whether the curvature stands clear of rounding in every direction."""
    cholesky = hessian.cholesky
    left = cholesky.factor.diagonal().reshape(point.theta.shape) ** 2 * hessian.diagonal
    # The rounding error of the gradient is in proportion to the loss.
    clear = left > NEGLIGIBLE * point.loss * sizes[:, None] ** 2
    free = hessian.objective.free
    return cholesky.smallest_pivot > NEGLIGIBLE and bool(
        (clear if free is None else clear[free]).all()
    )


def finish(
    objective: Objective, point: Point, sizes: Array, tol: float, patient: bool = False
) -> Step:
    """Take Newton steps until one is negligible. Unless `patient`, stop at signs of divergence."""
    costs = objective.costs
    # The Hessian changes along a step by at most the step's reach, and the covariance with it.
    close = VANISHING if costs.repeats_hessian else min(10 * tol**0.5, 1e-3)
    if not costs.allows_inference:
        close = SAFE_REACH
    previous = np.inf
    for _ in range(MAX_STEPS):
        step = Step.at(objective, point, sizes)
        # What is left after the step, in standard errors.
        error = step.reach * np.sqrt(step.decrement * objective.total_weight)
        is_precise = error <= LEFT_UNDONE or step.hessian is None
        if step.reach < close and is_precise and step.decrement <= tol * point.value:
            break
        if step.is_short and step.decrement >= previous / 2:  # Only rounding is left.
            break
        if step.is_short:
            lower: Point | None = objective.evaluate(step.theta)
        elif not patient and _is_faint(objective, step):
            break
        else:
            lower = line_search(objective, point, step.direction, NEWTON_WOLFE)
        if not (lower and lower.value <= point.value * (1 + BLUR)):
            return replace(step, reach=np.inf)
        point, previous = lower, step.decrement if step.is_short else np.inf
    return step


def _is_faint(objective: Objective, step: Step) -> bool:
    """Say whether next to nothing is left of the gain, or of the loss itself."""
    weights, value = objective.totals.class_weights, step.point.value
    shares = weights[weights > 0] / weights.sum()
    return step.decrement <= NEGLIGIBLE * value or value <= NEGLIGIBLE * -(shares @ np.log(shares))
