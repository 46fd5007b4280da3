"""Solvers by name, and the one that `solver="auto"` picks."""

from logitry.errors import InputError, suggestion
from logitry.objective import Objective
from logitry.solvers.driver import Solver
from logitry.solvers.dual import DualAscent, has_dual
from logitry.solvers.gradient_descent import GradientDescent
from logitry.solvers.lasso.coordinate_descent import CoordinateDescent
from logitry.solvers.lbfgs import LBFGS
from logitry.solvers.newton import Newton
from logitry.solvers.newton_cg import NewtonCG
from logitry.solvers.row_space import InRowSpace
from logitry.solvers.sgd import SGD

SOLVERS: dict[str, type[Solver]] = {
    kind.name: kind
    for kind in (Newton, NewtonCG, LBFGS, DualAscent, CoordinateDescent, GradientDescent, SGD)
}


def choose_solver(wanted: str | Solver, objective: Objective) -> Solver:
    if wanted == "auto":
        return _automatic(objective)
    if not isinstance(wanted, Solver):
        if not isinstance(wanted, str) or wanted not in SOLVERS:
            names = ["auto", *SOLVERS]
            raise InputError(
                f"solver must be one of {', '.join(names)}, or a solver object, not {wanted!r}."
                + suggestion(str(wanted), names)
            )
        wanted = SOLVERS[wanted]()
    size, limit = objective.costs.n_coefficients, objective.plan.newton_coefficients
    if isinstance(wanted, Newton) and size > limit:
        raise InputError(
            f"solver='newton' stores the whole Hessian, and {size:,} coefficients are more than "
            f"its limit of {limit:,}. Use solver='auto' or 'newton-cg'."
        )
    return wanted


def _automatic(objective: Objective) -> Solver:
    costs = objective.costs
    if not objective.penalty.is_smooth:
        return CoordinateDescent()
    if costs.is_small:  # Exact Newton gives a certificate.
        return Newton()
    if costs.suits_row_space and has_dual(objective):
        return InRowSpace(_automatic)
    if costs.preconditioner().kind in ("whole", "blocks"):
        return LBFGS()
    return DualAscent() if costs.suits_dual and has_dual(objective) else NewtonCG()
