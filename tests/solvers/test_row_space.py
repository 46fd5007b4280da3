"""A ridge on far more columns than rows, against an optimum that shares no code with it."""

import numpy as np
import pytest
from truth import STORAGE, draw, largest_violation

from logitry.fitting.estimate import estimate_path
from logitry.objective import Plan

# Under this plan nothing is small enough for exact Newton.
PLAN = Plan(quick_newton=0)


@pytest.mark.parametrize("storage", ["rows", "columns", "mixed"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("extras", ["weights and offset", "factors", "no intercept", "twin rows"])
def test_a_few_passes_reach_the_optimum(storage, n_classes, extras):
    rng = np.random.default_rng(1)
    problem = draw(3, 24, 60, n_classes, signal=3, alpha=1e-3)
    X = (problem.X.cumsum(axis=1) + 5) * np.geomspace(0.1, 10, 60)
    fields = {
        "weights and offset": {
            "weights": np.append(rng.integers(0, 3, 20), [1.0] * 4),
            "offset": rng.normal(size=(24, problem.width)),
        },
        "factors": {"factors": rng.uniform(0.5, 3, 60)},
        "no intercept": {"fit_intercept": False},
        "twin rows": {"X": X[np.arange(24) // 3]},
    }[extras]
    problem = problem.but(**{"X": X} | fields)
    fitted = problem.fit(STORAGE[storage], n_blocks=2, plan=PLAN)
    assert (fitted.report.status, fitted.report.iterations) == ("converged", 1)
    assert problem.excess(fitted) < 1e-8


@pytest.mark.parametrize("size", [1e6, 1e9, 1e200])
def test_a_column_that_swamps_the_products_costs_only_time(size):
    problem = draw(4, 24, 60, signal=3, alpha=1e-2)
    scales = np.append(size, np.ones(59))
    fitted = problem.but(X=problem.X * scales).fit(plan=PLAN)
    assert fitted.report.status == "converged"
    free = problem.but(factors=scales**-2)
    coefficients = fitted.coefficients * np.append(1, scales)[:, None]
    assert free.value(coefficients) / free.optimum() - 1 < 1e-7


def test_a_path_is_optimal_throughout():
    problem, alphas = draw(5, 40, 2500, 3, signal=3), np.geomspace(10, 1e-2, 20)
    fits = estimate_path(problem.dataset(), problem.settings(), alphas)
    for alpha, fitted in zip(alphas, fits, strict=True):
        assert fitted.report.passes < 10
        assert largest_violation(problem.X, problem.y, fitted.coefficients, alpha, 0) < 1e-4
