"""The unpenalised fit: screen the columns, maximise, decide if that was possible, and report."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitry.datasets import Dataset
from logitry.errors import (
    CollinearityWarning,
    DataWarning,
    InputError,
    LogitryWarning,
    SeparationWarning,
    warn,
)
from logitry.families import against_reference
from logitry.fitting.constrained import Box, Face
from logitry.fitting.settings import Estimate, Names, Settings, watcher
from logitry.inference import MAX_COEFFICIENTS, Inference, Separation, wording
from logitry.inference.collinearity import Basis
from logitry.inference.covariance import COVARIANCES, inverse_factor, unlike_counts
from logitry.inference.existence import Step
from logitry.inference.firth import SECANTS, Firth, Summits
from logitry.inference.maximum import anchor, approach, settle
from logitry.inference.refits import null_log_likelihood
from logitry.inference.scoring import Scoring, precision
from logitry.inference.separation.limit import Maximum
from logitry.matrices import Array
from logitry.objective import Objective, WholeHessian
from logitry.solvers import SGD, Gap, GradientDescent, Solution, choose_solver, solve
from logitry.solvers.driver import ROUNDING
from logitry.solvers.tempering import unless_wild


class _Fit(NamedTuple):
    theta: Array
    solution: Solution
    loss: float
    # The covariance is that of this objective at `center`, where its Hessian is as given.
    objective: Objective
    center: Array
    hessian: WholeHessian | None
    separation: Separation | None = None
    penalized_log_likelihood: float | None = None


def maximize_likelihood(
    dataset: Dataset, settings: Settings, names: Names, start: Array | None
) -> Estimate:
    objective = settings.objective(dataset)
    basis = Basis.of(objective, names.terms)
    _check(basis.objective, settings)
    family, box = objective.family, None
    if settings.is_constrained:
        box = Box.of(objective, basis, settings, names.terms)
    if basis.redundant:
        warn(wording.redundancy(basis.redundant, names.terms, family), CollinearityWarning)
    null = null_log_likelihood(basis.objective, settings.fit_intercept)
    if box:
        face, fit = _within(box, settings, start)
        basis, coefficients = face.basis, face.basis.coefficients(face.held + fit.theta)
    else:
        theta = None if start is None else basis.objective.project(basis.theta(start))
        fit = _with_firth(basis, settings) if settings.firth else _plainly(basis, settings, theta)
        coefficients = basis.coefficients(fit.theta)
    head = dataset.head()
    class_weighted = head.importance is not None
    if fit.separation:
        is_plain = not (box or class_weighted)
        warn(wording.separation(fit.separation, *names, family, is_plain), SeparationWarning)

    wanted = "HC0" if class_weighted and settings.cov == "model" else settings.cov
    cov, factor, n_clusters = COVARIANCES[wanted] if isinstance(wanted, str) else wanted, None, None
    hessian = fit.hessian
    # It may predate the last step, and a sandwich would magnify the difference.
    if hessian and cov.name != "model" and not fit.objective.costs.repeats_hessian:
        hessian = WholeHessian(fit.objective.curvature(fit.center))
    if hessian and hessian.cholesky.smallest_pivot > 0:
        bread = inverse_factor(hessian.cholesky, fit.objective.shape)
        bread /= np.sqrt(fit.objective.total_weight)
        factor, n_clusters = cov.estimate(basis, fit.objective, fit.center, bread)
    counts_rows = head.weights is not None and cov.weights_are_counts and not settings.proportional
    if counts_rows and factor is not None and (oddity := unlike_counts(dataset)):
        warn(wording.not_counts(oddity), DataWarning)
    inference = Inference(
        cov=cov.name,
        n_parameters=int(basis.free.sum()),
        null_log_likelihood=null,
        covariance_factor=factor,
        n_clusters=n_clusters,
        redundant=basis.redundant,
        separation=fit.separation,
        penalized_log_likelihood=fit.penalized_log_likelihood,
        class_weighted=class_weighted,
        n_strata=cov.n_strata,
    )
    _warn_of_rough_errors(basis, inference, names)
    if not basis.objective.costs.allows_inference:
        warn(wording.too_large(basis.objective.costs.n_estimable), LogitryWarning)
    report = replace(fit.solution, passes=basis.objective.dataset.passes.count).report
    log_likelihood = 0.0 - fit.loss * basis.objective.total_weight
    return Estimate(coefficients, report, log_likelihood, inference)


def _warn_of_rough_errors(basis: Basis, inference: Inference, names: Names) -> None:
    if inference.has_few_clusters:
        warn(wording.few_clusters(inference), DataWarning)
    if inference.has_small_design:
        warn(wording.small_design(inference), DataWarning)
    factor = inference.covariance_factor
    if factor is not None and inference.names_lost_errors:
        is_lost = (basis.free[: len(factor)] & ~factor.any(axis=2)).any(axis=1)
        if is_lost.any():
            warn(wording.without_error(names.terms, np.flatnonzero(is_lost).tolist()), DataWarning)


def _check(objective: Objective, settings: Settings) -> None:
    if settings.firth and settings.solver != "auto":
        raise InputError("firth=True has a solver of its own. Leave solver at 'auto'.")
    if (objective.given or settings.is_constrained) and not objective.costs.allows_inference:
        option = f"family={objective.family.name!r}" if objective.given else "a fit under limits"
        raise InputError(
            f"Without a penalty, {option} needs the whole Hessian, and "
            f"{objective.costs.n_estimable:,} coefficients are more than the limit of "
            f"{MAX_COEFFICIENTS:,}. Use fewer terms, or a penalty such as alpha=0.01."
        )
    if (settings.firth or settings.cov != "model") and not objective.costs.allows_inference:
        option = f"cov={settings.cov!r}" if isinstance(settings.cov, str) else "A survey design"
        option = "firth=True" if settings.firth else option
        raise InputError(
            f"{option} needs the whole Hessian, and {objective.costs.n_estimable:,} coefficients "
            f"are more than the limit of {MAX_COEFFICIENTS:,}. Use fewer terms, or drop it."
        )


def _plainly(basis: Basis, settings: Settings, start: Array | None) -> _Fit:
    solver = choose_solver(settings.solver, basis.objective)
    start = None if start is None else unless_wild(basis.objective, start)
    # Whoever asks for a first-order method wants to see how far it gets by itself.
    alone = isinstance(solver, GradientDescent | SGD)
    arguments = solver, settings.tol, settings.max_iter, start, watcher(settings, solver)
    solution = solve(basis.objective, *arguments) if alone else approach(basis, *arguments)
    is_cut_short = solution.status != "converged" and (
        alone or solution.report.iterations == settings.max_iter
    )
    solution, point = replace(solution, tol=settings.tol), solution.point
    if is_cut_short and solution.shortfall and not basis.objective.costs.allows_inference:
        return _cut_short(basis, solution, None)

    best = settle(basis, point, settings.tol, check_signs=True)
    excess = point.loss - best.step.loss if point.loss else 0.0
    if is_cut_short and not excess <= settings.tol * point.loss:
        return _cut_short(basis, replace(solution, gap=Gap(excess)), best.separation)
    return _finished(best, solution)


def _within(box: Box, settings: Settings, start: Array | None) -> tuple[Face, _Fit]:
    solution = box.approach(settings, start)
    theta = solution.point.theta
    if solution.status == "max_iter" and solution.report.iterations == settings.max_iter:
        face = box.face(theta, box.reached(theta))
        point = face.basis.objective.evaluate(theta - face.held)
        facts: Any = {"gap": Gap(np.inf), "history": (*solution.history[:-1], point.value)}
        return face, _cut_short(face.basis, replace(solution, point=point, **facts), None)
    face, best = box.settle(theta, settings.tol)
    return face, _finished(best, replace(solution, tol=settings.tol))


def _finished(best: Maximum, solution: Solution) -> _Fit:
    step, is_separated = best.step, best.separation is not None
    size = (step.decrement if step.loss > 0 else 0) if step.is_short or is_separated else np.inf
    gap = Gap(size, step.proves_existence and step.hessian is not None)
    facts: Any = {"history": (*solution.history[:-1], step.loss), "obstacle": ROUNDING}
    solution = replace(solution, gap=gap, is_separated=is_separated, **facts)
    solution.warn_if_short()
    hessian = step.hessian if step.is_short else None
    return _Fit(
        best.theta, solution, step.loss, best.objective, step.theta, hessian, best.separation
    )


def _cut_short(basis: Basis, solution: Solution, found: Separation | None) -> _Fit:
    """Report the point at which the solver was stopped, and not the optimum."""
    solution.warn_if_short()
    (objective, point), hessian = anchor(basis, solution.point), None
    if not found and objective.costs.allows_inference and np.isfinite(point.value):
        with np.errstate(all="ignore"):  # Far from the optimum, the step may overflow.
            hessian = Step.at(objective, point, basis.sizes).hessian
    theta, solution = against_reference(point.theta), replace(solution, is_separated=bool(found))
    return _Fit(theta, solution, point.loss, objective, theta, hessian, found)


def _with_firth(basis: Basis, settings: Settings) -> _Fit:
    firth, solver = Firth.on(basis.anchored), Scoring(memory=SECANTS)
    aim = min(settings.tol, precision(firth, 1e-7))

    def climb(start: Array | None) -> Solution:
        return solve(firth, solver, aim, settings.max_iter, start, watcher(settings, solver))

    solution = climb(None)
    if solution.status != "max_iter":
        solution = Summits(firth, basis.sizes).highest(solution, climb)
    point, solution = solution.point, replace(solution, tol=settings.tol)
    solution.warn_if_short()
    hessian, penalized = WholeHessian(firth.curvature(point.theta)), firth.log_likelihood(point)
    return _Fit(point.theta, solution, point.loss, firth, point.theta, hessian, None, penalized)
