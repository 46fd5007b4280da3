"""From a data set and settings to coefficients. Tables, estimators and paths all come here."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from logitry.data.dataset import Dataset
from logitry.errors import ConvergenceWarning, InputError, warn
from logitry.inference import Inference
from logitry.matrices import Array
from logitry.objective import Objective, Penalty
from logitry.objective.moments import standard_deviations
from logitry.solvers import Iterate, Report, Solution, Solver, choose_solver, solve


@dataclass(frozen=True)
class Settings:
    alpha: float = 0.0
    l1_ratio: float = 0.0
    penalty_factor: Array | None = None  # (p,)
    standardize: Array | None = None  # (p,) mask: penalise these per standard deviation
    fit_intercept: bool = True
    firth: bool = False
    cov: str = "model"
    solver: str | Solver = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        _require("alpha", self.alpha, Real, lambda x: 0 <= x < np.inf, "a number of at least 0")
        _require("l1_ratio", self.l1_ratio, Real, lambda x: 0 <= x <= 1, "between 0 and 1")
        _require("tol", self.tol, Real, lambda x: 0 <= x < np.inf, "a number of at least 0")
        if self.max_iter is not None:
            _require("max_iter", self.max_iter, Integral, lambda x: x >= 0, "a whole number")
        if self.alpha and (self.firth or self.cov != "model"):
            option = "firth=True" if self.firth else f"cov={self.cov!r}"
            raise InputError(f"{option} applies only to unpenalised fits. Drop it, or set alpha=0.")


def _require(name: str, value: Any, kind: type, holds: Callable[[Any], bool], what: str) -> None:
    if isinstance(value, bool) or not isinstance(value, kind) or not holds(value):
        raise InputError(f"{name} must be {what}, not {value!r}.")


class Names(NamedTuple):
    """For warnings. `terms` has one name per column, without the intercept."""

    terms: Any
    classes: Any


@dataclass(frozen=True)
class Estimate:
    coefficients: Array  # (1 + p, width), in the data's units, with the intercept first
    report: Report
    log_likelihood: float
    inference: Inference | None = None


def estimate(
    dataset: Dataset, settings: Settings, names: Names, start: Array | None = None
) -> Estimate:
    """Fit, from the given coefficients if any, and warn if the result is not the optimum."""
    if not settings.alpha:
        from logitry.fitting.likelihood import maximize_likelihood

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


def watcher(settings: Settings, solver: Solver) -> Callable[[Iterate], None] | None:
    return partial(_show_progress, solver.name) if settings.progress else None


def conclude(objective: Objective, solution: Solution) -> Estimate:
    if solution.shortfall:
        warn(solution.shortfall, ConvergenceWarning)
    coefficients = objective.coordinates.coefficients(solution.point.theta).copy()
    if objective.balanced[0]:
        coefficients[0] -= coefficients[0].mean()
    return Estimate(coefficients, solution.report, -solution.point.loss * objective.total_weight)


def _show_progress(solver: str, iterate: Iterate) -> None:
    value = iterate.point.value
    print(
        f"{solver}: objective {value:.10g}, gap about {min(iterate.gap / value, 1):.0e}",
        file=sys.stderr,
    )
