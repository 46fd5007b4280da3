"""Run a solver on a risk, and keep every point that it visits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from logitry.data.examples import vector
from logitry.datasets import ONE_THREAD
from logitry.errors import InputError, SeparationWarning, warn
from logitry.fitting.settings import Settings
from logitry.matrices import Array
from logitry.solvers import CoordinateDescent, Gap, Iterate, Report, Solver, choose_solver, solve
from logitry.theory.risk import Risk


class _Pair(NamedTuple):
    v: Array
    path: Array


class Run(_Pair):
    """Unpacks as `v, path`.

    v: the final weights.
    path: (1 + iterations, len(v)), from the start to `v`.
    report: the status, the gap reached, and in `history` the risk at each point of the path.
    """

    report: Report


def minimize(
    risk: Risk,
    solver: str | Solver = "auto",
    *,
    start: ArrayLike | None = None,
    tol: float = 1e-8,
    max_iter: int | None = None,
) -> Run:
    """Minimise a risk from `start`, which is zero by default, and warn unless that succeeded.

    `solver`, `tol` and `max_iter` are those of `logitry.fit`. Softmax ignores a shift common to
    all classes, so any such shift is taken out of `start`.
    """
    if not isinstance(risk, Risk):
        raise InputError(f"minimize takes a theory.Risk, not this {type(risk).__name__}.")
    settings, objective = Settings(solver=solver, tol=tol, max_iter=max_iter), risk._objective()
    method = choose_solver(settings.solver, objective)
    if isinstance(method, CoordinateDescent) and risk._loss != "cross_entropy":
        raise InputError(
            "solver='cd' stops by a duality gap that holds only for cross-entropy. "
            "Use any other solver for a squared loss."
        )
    first = risk._examples.coefficients(np.zeros(risk.size) if start is None else start)
    path: list[Array] = []

    def record(iterate: Iterate) -> bool:
        """Stop early once the risk of separable examples has all but vanished."""
        path.append(vector(iterate.point.theta))
        return iterate.point.value <= tol and _proves_separation(risk, iterate.point.theta)

    with ONE_THREAD.claimed() as resources:
        limits = settings.tol, settings.max_iter
        solution = solve(
            risk._objective(resources), method, *limits, objective.project(first), record
        )
    if _proves_separation(risk, solution.point.theta):
        solution = replace(solution, is_separated=True, gap=Gap(np.inf))
        warn(
            "These weights classify every row correctly, so their multiples lower the risk for "
            "ever and no finite optimum exists. For one that does, use Risk(..., alpha=0.01).",
            SeparationWarning,
        )
    solution.warn_if_short()
    v, report = vector(solution.point.theta), solution.report
    run = Run(v, np.array([*path[: report.iterations], v]))
    run.report = report
    return run


def _proves_separation(risk: Risk, theta: Array) -> bool:
    block = risk._examples.block
    if risk._alpha or risk._loss == "squared":
        return False
    A = block.activations(theta)
    is_target = block.labels[:, None] == (1 if A.shape[1] == 1 else np.arange(A.shape[1]))
    if risk._loss == "cross_entropy" and A.shape[1] > 1:
        is_right = is_target | (A[is_target][:, None] > A)
    else:
        is_right = np.where(is_target, A > 0, A < 0)
    return bool(is_right[slice(None) if block.weights is None else block.weights > 0].all())
