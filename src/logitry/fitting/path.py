"""Fits along a descending range of penalties, each starting from the one before."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from logitry.data.dataset import Dataset
from logitry.errors import InputError
from logitry.fitting.estimate import conclude, minimize, unit_penalty
from logitry.fitting.settings import Estimate, Settings
from logitry.matrices import Array
from logitry.objective import Objective
from logitry.solvers import choose_solver
from logitry.solvers.trail import Trail

# A ridge zeroes nothing, so its grid starts where this much lasso would zero everything.
LEAST_L1_RATIO = 1e-3


def alpha_grid(
    dataset: Dataset, settings: Settings, n_alphas: int = 100, min_ratio: float | None = None
) -> Array:
    """Return a geometric grid, down from the least alpha that zeroes all that is penalised."""
    objective = Objective.of(dataset, settings.fit_intercept)
    l1 = unit_penalty(objective, replace(settings, l1_ratio=1.0)).l1[:, 0]
    if not l1.any():
        raise InputError("No column is penalised, so there is no range of alpha to search.")
    unpenalised = np.flatnonzero(l1 == 0)
    exact = Settings(tol=1e-13)
    theta = np.zeros(objective.shape)
    theta[unpenalised] = minimize(objective.restricted(unpenalised[1:] - 1), exact).point.theta
    pulls = np.abs(objective.evaluate(theta).gradient).max(axis=1)
    largest = (pulls[l1 > 0] / l1[l1 > 0]).max() / max(settings.l1_ratio, LEAST_L1_RATIO)
    if min_ratio is None:
        min_ratio = 1e-4 if objective.totals.n_rows > objective.shape[0] else 1e-2
        min_ratio *= 1 if settings.l1_ratio >= LEAST_L1_RATIO else 1e-2
    # The margin keeps rounding from letting a coefficient in at the first alpha.
    return (largest or 1.0) * (1 + 1e-9) * np.geomspace(1, min_ratio, n_alphas)


def estimate_path(
    dataset: Dataset, settings: Settings, alphas: Iterable[float], polish: bool = True
) -> Iterator[Estimate]:
    """Yield the estimate at each positive alpha. `settings.alpha` is not used.

    Fits that will only be scored need no `polish`, which is a cheap step or two beyond `tol`.
    """
    objective = Objective.of(dataset, settings.fit_intercept)
    penalty, trail = unit_penalty(objective, settings), Trail()
    solver = choose_solver(settings.solver, replace(objective, penalty=penalty)).for_path(polish)
    settings = replace(settings, solver=solver)
    theta = None
    for alpha in alphas:
        objective = replace(objective, penalty=penalty.times(float(alpha)))
        # A lasso solver follows a trail of its own, past the kinks.
        if not solver.handles_l1 and (forecast := trail.forecast(objective.penalty)):
            theta = theta + forecast.move
        solution = minimize(objective, settings, theta)
        theta = solution.point.theta
        trail.add(objective.penalty, solution.point)
        yield conclude(objective, solution)
        dataset.passes.count = 0
