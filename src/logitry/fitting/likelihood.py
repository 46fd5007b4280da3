"""The unpenalised fit: screen the columns, maximise, decide if that was possible, and report."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitry.data.dataset import Dataset
from logitry.errors import (
    CollinearityWarning,
    ConvergenceWarning,
    DataWarning,
    InputError,
    LogitryWarning,
    SeparationWarning,
    warn,
)
from logitry.fitting.settings import Estimate, Names, Settings, watcher
from logitry.inference import MAX_COEFFICIENTS, Inference, Separation, covariance, wording
from logitry.inference.collinearity import Basis, against_reference
from logitry.inference.finish import Step, fits_hessian, n_coefficients
from logitry.inference.firth import Firth
from logitry.inference.maximum import anchor, approach, settle
from logitry.inference.refits import null_log_likelihood
from logitry.inference.result import FEW_CLUSTERS
from logitry.inference.scoring import Scoring, precision
from logitry.inference.separation import Maximum
from logitry.inference.summits import Summits
from logitry.inference.weights import unlike_counts
from logitry.matrices import Array
from logitry.objective import Objective
from logitry.objective.preconditioners import WholeHessian
from logitry.solvers import SGD, GradientDescent, Report, Solution, choose_solver, solve
from logitry.solvers.driver import shortfall


class _Fit(NamedTuple):
    theta: Array
    report: Report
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
    basis = Basis.of(dataset, settings.fit_intercept, names.terms)
    _check(basis.objective, settings)
    if basis.redundant:
        warn(wording.redundancy(basis.redundant, names.terms), CollinearityWarning)
    theta = None if start is None else basis.objective.project(basis.theta(start))
    fit = _with_firth(basis, settings) if settings.firth else _plainly(basis, settings, theta)
    if fit.separation:
        warn(wording.separation(fit.separation, *names), SeparationWarning)

    head = dataset.head()
    class_weighted = head.importance is not None
    cov = "HC0" if class_weighted and settings.cov == "model" else settings.cov
    factor, n_clusters = _covariance(basis, fit, cov)
    if n_clusters and n_clusters < FEW_CLUSTERS:
        warn(wording.few_clusters(n_clusters), DataWarning)
    # Clustered errors hold for weights of any kind.
    counts_rows = head.weights is not None and cov != "cluster" and not settings.proportional
    if counts_rows and factor is not None and (oddity := unlike_counts(dataset)):
        warn(wording.not_counts(oddity), DataWarning)
    inference = Inference(
        cov=cov,  # type: ignore[arg-type]
        n_parameters=int(basis.free.sum()),
        null_log_likelihood=null_log_likelihood(basis.objective, settings.fit_intercept),
        covariance_factor=factor,
        n_clusters=n_clusters,
        redundant=basis.redundant,
        separation=fit.separation,
        penalized_log_likelihood=fit.penalized_log_likelihood,
        class_weighted=class_weighted,
    )
    if not fits_hessian(basis.objective):
        warn(wording.too_large(n_coefficients(basis.objective)), LogitryWarning)
    report = replace(fit.report, passes=dataset.passes.count)
    log_likelihood = 0.0 - fit.loss * basis.objective.total_weight
    return Estimate(basis.coefficients(fit.theta), report, log_likelihood, inference)


def _check(objective: Objective, settings: Settings) -> None:
    if settings.cov not in ("model", "HC0", "cluster"):
        raise InputError(f"cov is 'model', 'HC0' or 'cluster', not {settings.cov!r}.")
    if settings.cov == "cluster" and objective.dataset.head().clusters is None:
        raise InputError("cov='cluster' needs the column that names the clusters, as cluster=.")
    if settings.firth and settings.solver != "auto":
        raise InputError("firth=True has a solver of its own. Leave solver at 'auto'.")
    if (settings.firth or settings.cov != "model") and not fits_hessian(objective):
        option = "firth=True" if settings.firth else f"cov={settings.cov!r}"
        raise InputError(
            f"{option} needs the whole Hessian, and {n_coefficients(objective):,} coefficients are "
            f"more than the limit of {MAX_COEFFICIENTS:,}. Use fewer terms, or drop it."
        )


def _plainly(basis: Basis, settings: Settings, start: Array | None) -> _Fit:
    solver = choose_solver(settings.solver, basis.objective)
    # Whoever asks for a first-order method wants to see how far it gets by itself.
    alone = isinstance(solver, GradientDescent | SGD)
    arguments = solver, settings.tol, settings.max_iter, start, watcher(settings, solver)
    solution = solve(basis.objective, *arguments) if alone else approach(basis, *arguments)
    report, point = solution.report, solution.point
    is_cut_short = report.status != "converged" and (
        alone or report.iterations == settings.max_iter
    )
    if is_cut_short and not fits_hessian(basis.objective) and report.gap > settings.tol:
        return _cut_short(basis, solution, report, None, settings)

    best = settle(basis, point, settings.tol, check_signs=True)
    excess = 1 - best.step.loss / point.loss if point.loss else 0.0
    if is_cut_short and not excess <= settings.tol:
        report = replace(report, gap=excess if excess < 1 else 1.0, certified=False)
        return _cut_short(basis, solution, report, best.separation, settings)
    return _finished(best, report, settings.tol)


def _finished(best: Maximum, report: Report, tol: float) -> _Fit:
    step = best.step
    gap = min(step.decrement / step.loss, 1.0) if step.loss > 0 else 0.0
    is_done = step.is_short and gap <= tol
    report = replace(
        report,
        status="separated" if best.separation else "converged" if is_done else "stalled",
        objective=step.loss,
        gap=gap if step.is_short or best.separation else 1.0,
        certified=step.proves_existence and step.hessian is not None,
        history=(*report.history[:-1], step.loss),
    )
    if report.status == "stalled":
        _warn_short(report, tol)
    hessian = step.hessian if step.is_short else None
    return _Fit(best.theta, report, step.loss, best.objective, step.theta, hessian, best.separation)


def _cut_short(
    basis: Basis, solution: Solution, report: Report, found: Separation | None, settings: Settings
) -> _Fit:
    """Report the point at which the solver was stopped, and not the optimum."""
    if report.status == "max_iter":
        _warn_short(report, settings.tol)
    else:
        warn(str(solution.shortfall), ConvergenceWarning)
    objective, point = anchor(basis, solution.point)
    hessian = None
    if found:
        report = replace(report, status="separated")
    elif fits_hessian(objective) and np.isfinite(point.value):
        hessian = Step.at(objective, point, basis.sizes).hessian
    theta = against_reference(point.theta)
    return _Fit(theta, report, point.loss, objective, theta, hessian, found)


def _with_firth(basis: Basis, settings: Settings) -> _Fit:
    firth, solver = Firth.on(basis.anchored), Scoring()
    aim = min(settings.tol, precision(firth, 1e-7))

    def climb(start: Array | None) -> Solution:
        return solve(firth, solver, aim, settings.max_iter, start, watcher(settings, solver))

    solution = climb(None)
    if solution.report.status != "max_iter":
        solution = Summits(firth, basis.sizes).highest(solution, climb)
    point, report = solution.point, solution.report
    if report.gap <= settings.tol:
        report = replace(report, status="converged")
    else:
        _warn_short(report, settings.tol)
    hessian, penalized = WholeHessian(firth.curvature(point.theta)), firth.log_likelihood(point)
    return _Fit(point.theta, report, point.loss, firth, point.theta, hessian, None, penalized)


def _warn_short(report: Report, tol: float) -> None:
    if report.status == "max_iter":
        reason = f"Raise max_iter above {report.iterations}."
    else:
        reason = "Rounding errors hide any further progress. Raise tol, or add a penalty."
    warn(shortfall(report, tol, reason), ConvergenceWarning)


def _covariance(basis: Basis, fit: _Fit, cov: str) -> tuple[Array | None, int | None]:
    if fit.hessian is None or not fit.hessian.cholesky.smallest_pivot > 0:
        return None, None
    objective = fit.objective
    factor = covariance.inverse_factor(fit.hessian.cholesky, objective.shape)
    factor /= np.sqrt(objective.total_weight)
    if cov == "cluster":
        clustered, n_clusters = covariance.cluster_sandwich(objective, fit.center, factor)
        clustered, own = basis.coefficients(clustered), basis.coefficients(factor)
        return covariance.without_vanished(clustered, own, objective), n_clusters
    if cov == "HC0":
        factor = covariance.row_sandwich(objective, fit.center, factor)
    return basis.coefficients(factor), None
