"""From a data set and settings to coefficients, at one `alpha` or along a path of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from logitry.datasets import Dataset
from logitry.errors import CollinearityWarning, InputError, SeparationWarning, warn
from logitry.fitting.constrained import structured_net
from logitry.fitting.likelihood import maximize_likelihood
from logitry.fitting.posing import Posed
from logitry.fitting.settings import Estimate, Names, Settings, watcher
from logitry.inference import wording
from logitry.matrices import Array
from logitry.objective import Objective
from logitry.penalties import ElasticNet, Penalty
from logitry.penalties.elastic_net import LARGEST_UNIT
from logitry.solvers import Gap, Solution, choose_solver, solve
from logitry.solvers.starts import Extrapolation
from logitry.solvers.tempering import tempered, unless_wild

# A ridge zeroes nothing, so its grid starts where this much lasso would zero everything.
LEAST_L1_RATIO = 1e-3
# Log-odds this small are rounding.
NO_EFFECT = 1e-12


def estimate(
    dataset: Dataset, settings: Settings, names: Names, start: Array | None = None
) -> Estimate:
    """Fit, from the given coefficients if any, and warn if the result is not the optimum."""
    if not settings.alpha:
        return maximize_likelihood(dataset, settings, names, start)
    objective = settings.objective(dataset)
    objective = replace(objective, penalty=unit_penalty(objective, settings).times(settings.alpha))
    posed = Posed.of(objective)
    theta = None if start is None else _start(posed.objective, start)
    solution = minimize(posed.objective, settings, theta)
    if theta is not None and solution.status == "stalled":  # The start may be to blame.
        afresh = minimize(posed.objective, settings)
        if afresh.status == "converged" or afresh.point.value < solution.point.value:
            solution = afresh
    return conclude(posed, settings, solution)


def _start(objective: Objective, coefficients: Array) -> Array | None:
    theta = objective.project(objective.scaling.theta(objective.family.compact(coefficients)))
    if objective.penalty.l1.any():  # An empty column gives a lasso no curvature to move by.
        theta[1:][objective.column_moments()[1] == 0] = 0
    return unless_wild(objective, theta)


def unit_penalty(objective: Objective, settings: Settings) -> Penalty:
    """Return the penalty at alpha = 1, in the objective's coordinates."""
    scales = objective.scaling.units.copy()
    terms = slice(1, len(scales) - objective.family.n_own)
    if settings.standardize is not None and settings.standardize.any():
        deviations = objective.standard_deviations()[: terms.stop - 1]
        chosen = settings.standardize & (deviations > 0)
        scales[terms, 0] = np.where(chosen, deviations, scales[terms, 0])
    scales = np.minimum(scales, LARGEST_UNIT)
    scales[0] = scales[terms.stop :] = 0
    weighted = scales.copy()
    if settings.penalty_factor is not None:
        weighted[terms, 0] *= settings.penalty_factor
    l2, l1 = (1 - settings.l1_ratio) * weighted * scales, settings.l1_ratio * weighted
    groups = settings.groups  # Those of one coefficient each make a plain lasso.
    is_plain = groups is None or (
        objective.shape[1] == 1 and len(set(groups.tolist())) == len(groups)
    )
    if is_plain and not settings.is_constrained:
        return ElasticNet(l2, l1)
    return structured_net(objective, settings, l2, l1)


def minimize(objective: Objective, settings: Settings, start: Array | None = None) -> Solution:
    solver = choose_solver(settings.solver, objective)
    watch, start = watcher(settings, solver), tempered(objective, start)
    return solve(objective, solver, settings.tol, settings.max_iter, start, watch)


def conclude(posed: Posed, settings: Settings, solution: Solution, tells: bool = True) -> Estimate:
    """Unless it `tells`, nothing is said of what the unpenalised terms do."""
    if not solution.point.value:  # Separation has left nothing to fit.
        solution = replace(solution, gap=Gap(0.0))
    solution.warn_if_short()
    if tells and posed.has_redundant:
        warn(wording.UNPENALISED_REDUNDANCY, CollinearityWarning)
    if tells and posed.is_separated:
        solution = replace(solution, is_separated=True)
        warn(wording.UNPENALISED_SEPARATION, SeparationWarning)
    objective, theta = posed.original, posed.finite(solution.point.theta)
    for chain in settings.rising:  # A ridge leaves a factor that is tied throughout at zero.
        theta[1 + chain] *= np.abs(theta[1 + chain]).max(axis=0) > NO_EFFECT
    theta = objective.penalty.nearest(theta)  # Even to the last bit.
    coefficients = objective.scaling.coefficients(theta) + 0.0  # No zero has a sign.
    coefficients = objective.family.widened(coefficients)
    if objective.balanced[0]:
        coefficients[0] -= coefficients[0].mean()
    return Estimate(coefficients, solution.report, -solution.point.loss * objective.total_weight)


def alpha_grid(
    dataset: Dataset, settings: Settings, n_alphas: int = 100, min_ratio: float | None = None
) -> Array:
    """Return a geometric grid, down from the least alpha that zeroes all that is penalised."""
    objective = settings.objective(dataset)
    lasso = unit_penalty(objective, replace(settings, l1_ratio=1.0))
    if lasso.exempt.all():
        raise InputError("No column is penalised, so there is no range of alpha to search.")
    unpenalised = np.flatnonzero(lasso.exempt)
    exact = Settings(tol=1e-13)
    theta = np.zeros(objective.shape)
    narrow = objective.with_penalty(lasso).restricted(unpenalised[1:] - 1)
    theta[unpenalised] = minimize(narrow, exact).point.theta
    urgency = lasso.urgency(objective.evaluate(theta).gradient)
    largest = urgency[~lasso.exempt].max() / max(settings.l1_ratio, LEAST_L1_RATIO)
    if min_ratio is None:
        min_ratio = 1e-4 if objective.totals.n_rows > objective.shape[0] else 1e-2
        min_ratio *= 1 if settings.l1_ratio >= LEAST_L1_RATIO else 1e-2
    # The margin keeps rounding from letting a coefficient in at the first alpha.
    return (largest or 1.0) * (1 + 1e-9) * np.geomspace(1, min_ratio, n_alphas)


def estimate_path(
    dataset: Dataset, settings: Settings, alphas: Iterable[float], polish: bool = True
) -> Iterator[Estimate]:
    """Yield the estimate at each positive alpha. `settings.alpha` is not used.

    Fits that will only be scored need no `polish`: a cheap step or two beyond `tol`, a proof of
    every gap, and word of separation or redundancy.
    """
    objective = settings.objective(dataset)
    penalty, path = unit_penalty(objective, settings), Extrapolation()
    posed = Posed.of(objective.with_penalty(penalty))
    objective, theta = posed.objective, None
    solver = choose_solver(settings.solver, objective).for_path(polish)
    settings = replace(settings, solver=solver)
    for alpha in alphas:
        objective = objective.with_penalty(penalty.times(float(alpha)))
        if forecast := path.forecast(objective.penalty):
            theta = theta + forecast.move
        solution = minimize(objective, settings, theta)
        theta, objective.dataset.passes.count = solution.point.theta, 0
        if not solver.handles_corners:  # A lasso solver extrapolates for itself, past the kinks.
            path.add(objective.penalty, solution.point)
        yield conclude(posed, settings, solution, polish)
