"""A tall problem is first solved on a sample of its rows, for a fraction of one pass."""

from dataclasses import replace

import numpy as np

from logitry.errors import InputError
from logitry.matrices import Array
from logitry.objective import Objective, Penalty, Point
from logitry.objective.costs import Costs
from logitry.solvers.driver import Solver, solve
from logitry.solvers.preconditioning import Plan


def first_point(
    objective: Objective, start: Array | None, solver: Solver
) -> tuple[Point, Objective | None]:
    """Return where to begin, and the sample if one was worth drawing."""
    n_rows = _sample_size(objective)
    sample = objective.sampled(n_rows) if n_rows else None
    if sample and start is None:
        return _solve_sample(objective, sample, solver), sample
    return objective.evaluate(objective.origin() if start is None else start), sample


def _sample_size(objective: Objective) -> int:
    costs = Costs.of(objective)
    row_cells = costs.width + costs.n_cells / costs.n_rows
    most = min(1000 * costs.n_coefficients + 20_000, objective.dataset.sample_cells / row_cells)
    n_rows = int(min(costs.n_rows / 12, most))
    enough = n_rows >= max(2000, 20 * costs.n_coefficients)
    return n_rows if enough and Plan.of(objective).kind == "whole" else 0


def _solve_sample(objective: Objective, sample: Objective, solver: Solver) -> Point:
    # The faint extra ridge keeps the answer finite when the sample happens to be separated.
    n_rows, penalty = sample.totals.n_rows, objective.penalty
    ridge = penalty.l2 + np.append(0, np.full(len(penalty.l2) - 1, 0.01 / n_rows))[:, None]
    guarded = replace(sample, penalty=Penalty(penalty.l1, ridge))
    sampling_error = float(np.prod(objective.shape)) / n_rows
    try:
        solution = solve(guarded, solver, 0.3 * sampling_error, max_iter=50, verify=False)
    except InputError:  # Let the whole data set report it, with the right row number.
        return objective.evaluate(objective.origin())
    point = objective.evaluate(solution.point.theta)
    if point.value < solution.report.history[0] or point.value < 1.05 * solution.point.value:
        return point
    # Far-out rows that the sample missed can make its answer worse than none.
    return min(point, objective.evaluate(objective.origin()), key=lambda p: p.value)
