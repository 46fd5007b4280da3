"""From a data set and settings to coefficients. Tables, estimators and paths all come here."""

from dataclasses import replace

import numpy as np

from logitry.data.dataset import Dataset
from logitry.errors import ConvergenceWarning, warn
from logitry.fitting.likelihood import maximize_likelihood
from logitry.fitting.settings import Estimate, Names, Settings, watcher
from logitry.matrices import Array
from logitry.objective import Objective, Penalty
from logitry.objective.moments import standard_deviations
from logitry.solvers import Solution, choose_solver, solve


def estimate(
    dataset: Dataset, settings: Settings, names: Names, start: Array | None = None
) -> Estimate:
    """Fit, from the given coefficients if any, and warn if the result is not the optimum."""
    if not settings.alpha:
        return maximize_likelihood(dataset, settings, names, start)
    objective = Objective.of(dataset, settings.fit_intercept)
    theta = None if start is None else objective.project(objective.coordinates.theta(start))
    objective = replace(objective, penalty=unit_penalty(objective, settings).times(settings.alpha))
    return conclude(objective, minimize(objective, settings, theta))


def unit_penalty(objective: Objective, settings: Settings) -> Penalty:
    """Return the penalty at alpha = 1, in the objective's coordinates."""
    scales = objective.coordinates.units.copy()
    if settings.standardize is not None and settings.standardize.any():
        deviations = standard_deviations(objective)
        chosen = settings.standardize & (deviations > 0)
        scales[1:, 0] = np.where(chosen, deviations, scales[1:, 0])
    scales = np.minimum(scales, 1e150)  # Its square must stay finite.
    scales[0] = 0
    weighted = scales.copy()
    if settings.penalty_factor is not None:
        weighted[1:, 0] *= settings.penalty_factor
    return Penalty(settings.l1_ratio * weighted, (1 - settings.l1_ratio) * weighted * scales)


def minimize(objective: Objective, settings: Settings, start: Array | None = None) -> Solution:
    solver = choose_solver(settings.solver, objective)
    watch = watcher(settings, solver)
    return solve(objective, solver, settings.tol, settings.max_iter, start, watch)


def conclude(objective: Objective, solution: Solution) -> Estimate:
    if solution.shortfall:
        warn(solution.shortfall, ConvergenceWarning)
    coefficients = objective.coordinates.coefficients(solution.point.theta).copy()
    if objective.balanced[0]:
        coefficients[0] -= coefficients[0].mean()
    return Estimate(coefficients, solution.report, -solution.point.loss * objective.total_weight)
