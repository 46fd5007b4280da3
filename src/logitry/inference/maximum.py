"""The maximum of the likelihood, or its limit where there is none."""

from collections.abc import Callable

import numpy as np

from logitry.families import against_reference
from logitry.inference.collinearity import Basis
from logitry.inference.existence import NEGLIGIBLE, finish
from logitry.inference.separation.limit import Maximum, find_limit
from logitry.matrices import Array
from logitry.objective import Objective, Point
from logitry.solvers import Iterate, Solution, Solver, choose_solver, solve
from logitry.solvers.tempering import tempered

# A run that is still going after this many iterations is handed over to exact Newton steps.
HANDOVER = 60


def maximize(basis: Basis) -> Maximum:
    """Approach and settle, for a fit that no user's settings bear on."""
    return settle(basis, approach(basis, choose_solver("auto", basis.objective)).point)


def approach(
    basis: Basis,
    solver: Solver,
    tol: float = 1e-8,
    max_iter: int | None = None,
    start: Array | None = None,
    show: Callable[[Iterate], None] | None = None,
) -> Solution:
    """Run a solver until it believes that it is close, or until the run looks separated."""
    objective, values = basis.objective, []
    is_exact = objective.costs.allows_inference

    def watch(iterate: Iterate) -> bool:
        if show:
            show(iterate)
        values.append(iterate.point.value)
        return values[-1] <= NEGLIGIBLE * values[0] or (is_exact and len(values) > HANDOVER)

    # One more cheap pass can spare a second Hessian. Past 1e-13, rounding would stall the run.
    aim = max(min(tol, 1e-8) / 100, 1e-13) if is_exact else min(tol, NEGLIGIBLE)
    # The solver's word is taken for its gap, since the exact Newton step that follows is the check.
    return solve(objective, solver, aim, max_iter, tempered(objective, start), watch, verify=False)


def anchor(basis: Basis, point: Point) -> tuple[Objective, Point]:
    """Hold the reference class at zero, where the Hessian is to be formed and inverted."""
    if not basis.objective.costs.allows_inference:
        return basis.objective, point
    theta, gradient = against_reference(point.theta), point.gradient * basis.free
    return basis.anchored, point._replace(theta=theta, gradient=gradient)


def settle(basis: Basis, point: Point, tol: float = 1e-8, check_signs: bool = False) -> Maximum:
    """From any point, reach the maximum and prove that it is one, or else find the limit."""
    objective, point = anchor(basis, point)
    with np.errstate(all="ignore"):  # Trial steps may overflow, and are then rejected.
        step = finish(objective, point, basis.sizes, tol)
        if not step.proves_existence:
            # From a wild start every row is certain, and there is no curvature to steer by.
            origin = objective.evaluate(objective.origin())
            if not step.point.value <= origin.value:
                step = finish(objective, origin, basis.sizes, tol)
        if not step.proves_existence:
            found = find_limit(basis, step, tol, check_signs)
            if isinstance(found, Maximum):
                return found
            point = objective.evaluate(found)
            point = point if point.value <= step.point.value * (1 + NEGLIGIBLE) else step.point
            step = finish(objective, point, basis.sizes, tol, patient=True)
    return Maximum(against_reference(step.theta), objective, step)
