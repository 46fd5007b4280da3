"""Fits along a range of alpha, and the certificates that let them stop early."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from solvers.test_properties import SEEDS, awkward_problem
from truth import draw, largest_violation

from logitry.datasets.sampling import thinned
from logitry.fitting.estimate import alpha_grid, estimate_path, unit_penalty
from logitry.objective import Objective, Plan
from logitry.solvers.lasso import working_set
from logitry.solvers.lasso.certificate import DualPoint, certified_gap
from logitry.solvers.lasso.screen import Screen


@pytest.mark.parametrize("shape", [(300, 8), (40, 300)])
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1.0), (3, 1.0), (2, 0.4)])
def test_a_path_starts_at_the_edge_of_zero_and_is_optimal_throughout(shape, n_classes, l1_ratio):
    problem = draw(5, *shape, n_classes, l1_ratio=l1_ratio)
    dataset, settings = problem.dataset(), problem.settings()
    alphas = alpha_grid(dataset, settings, 12)
    path = list(estimate_path(dataset, settings, alphas))
    assert not path[0].coefficients[1:].any()
    assert problem.but(alpha=alphas[0] * 0.999).fit().coefficients[1:].any()
    for alpha, fitted in zip(alphas, path, strict=True):
        assert fitted.report.certified
        assert largest_violation(problem.X, problem.y, fitted.coefficients, alpha, l1_ratio) < 1e-3


@pytest.mark.parametrize("alphas", [np.geomspace(10, 1e-6, 8), np.geomspace(1, 0.1, 12)])
def test_a_ridge_path_equals_separate_fits(alphas):
    problem = draw(6, 8000, 45)
    problem = problem.but(X=np.exp(2.5 * problem.X))
    for alpha, fitted in zip(
        alphas, estimate_path(problem.dataset(), problem.settings(), alphas), strict=True
    ):
        exact = problem.but(alpha=alpha).fit(solver="newton", tol=1e-13)
        assert fitted.report.solver == "lbfgs"
        assert_allclose(fitted.report.objective, exact.report.objective, rtol=1e-7)


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1.0), (4, 1.0), (3, 0.5)])
def test_a_fine_path_takes_few_steps_for_each_alpha(n_classes, l1_ratio, monkeypatch):
    search = Mock(wraps=working_set.proximal_search)
    monkeypatch.setattr(working_set, "proximal_search", search)
    problem = draw(7, 5000, 12, n_classes, l1_ratio=l1_ratio)
    alphas = alpha_grid(problem.dataset(), problem.settings(), 100)
    path = list(estimate_path(problem.dataset(), problem.settings(), alphas, polish=False))
    assert 10 <= sum(fitted.report.certified for fitted in path) < 30
    assert search.call_count < 2.5 * len(alphas)
    for alpha, fitted in list(zip(alphas, path, strict=True))[5::9]:
        bound = fitted.report.gap + 1e-12 if fitted.report.certified else 1e-8
        assert problem.but(alpha=alpha).excess(fitted) <= bound


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_a_column_for_every_level_spoils_neither_proof_nor_smoothness(
    n_classes, l1_ratio, monkeypatch
):
    """Such columns add up to the intercept's, so the optimum is not unique."""
    plain = Mock(wraps=working_set.mean_pearson)
    monkeypatch.setattr(working_set, "mean_pearson", plain)
    problem = draw(9, 600, 4, n_classes, signal=2, l1_ratio=l1_ratio)
    levels = [np.eye(n)[np.digitize(problem.X[:, n], [0, 1][: n - 1])] for n in (2, 3)]
    problem = problem.but(X=np.hstack([problem.X[:, :2], *levels]), alpha=1e-3)
    alphas = np.geomspace(0.02, problem.alpha, 30)
    path = list(estimate_path(problem.dataset(), problem.settings(), alphas, polish=False))
    last, slopes = path[-1], np.array([fitted.coefficients[1:] for fitted in path])
    assert np.abs(np.diff(slopes, 2, axis=0)).max() < 0.05 * np.abs(slopes).max()
    assert plain.call_count <= 3
    assert problem.excess(last) <= last.report.gap + 1e-12


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1.0), (3, 0.7)])
def test_checking_columns_in_float32_changes_no_answer(n_classes, l1_ratio, monkeypatch):
    problem = draw(11, 60, 1500, n_classes, signal=3, l1_ratio=l1_ratio)
    problem = problem.but(X=problem.X * np.geomspace(0.3, 3, 1500) + 1e4)
    dataset, settings = problem.dataset(), problem.settings()
    alphas, widened, points = alpha_grid(dataset, settings, 30), Screen.widened, []

    def checked(screen, objective, *rest):
        points.append(point := widened(screen, objective, *rest))
        excess = np.abs(point.gradient) - np.abs(objective.evaluate(point.theta).gradient)
        assert -1e-10 < excess.min() <= excess.max() < 1e-5
        return point

    monkeypatch.setattr(Screen, "widened", checked)
    plain = list(estimate_path(dataset, settings, alphas))
    assert not points
    settings = replace(settings, plan=Plan(screened_cells=(0, 10**9)))
    for one, other in zip(plain, estimate_path(dataset, settings, alphas), strict=True):
        assert other.report.certified
        assert_allclose(other.report.objective, one.report.objective, rtol=1e-8)
    assert len(points) > 15


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_faint_lasso_on_wide_data_reaches_the_optimum(n_classes):
    problem = draw(10, 40, 300, n_classes, signal=3, alpha=1e-5, l1_ratio=1.0)
    coefficients = problem.fit().coefficients
    assert np.count_nonzero(coefficients[1:]) <= 40 * (n_classes - 1)
    assert largest_violation(problem.X, problem.y, coefficients, problem.alpha, 1.0) < 1e-3


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_no_report_along_an_awkward_path_claims_too_much(seed, l1_ratio):
    problem, storage = awkward_problem(seed + 20_000, l1_ratio)
    alphas = problem.alpha * np.geomspace(3, 1, 6)
    *_, fitted = estimate_path(problem.dataset(storage), problem.settings(), alphas, polish=False)
    report = fitted.report
    assert problem.excess(fitted) <= (report.gap + 1e-12 if report.certified else 1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("share", [1.0, 0.2])
@pytest.mark.parametrize("built_at", [1.0, 0.0])
def test_a_second_order_gap_is_close_above_the_true_one(n_classes, share, built_at):
    """Whichever rows the Hessian is from, and even if it is from a point of far more curvature."""
    problem = draw(8, 1500, 4, n_classes, signal=1.5, alpha=0.01, l1_ratio=1.0)
    objective = Objective.of(problem.dataset())
    penalty = unit_penalty(objective, problem.settings()).times(problem.alpha)
    objective, rows = replace(objective, penalty=penalty), np.arange(5)
    best = problem.fit(tol=1e-14).coefficients
    nearby = best * (1 + 1e-5 * np.random.default_rng(0).normal(size=best.shape))
    point = objective.evaluate(objective.scaling.theta(nearby))

    part = replace(objective, dataset=thinned(objective.dataset, share))
    dual = DualPoint(part, rows, built_at * point.theta, rows >= 0)
    staleness = dual.move_to(point.theta)
    bound = certified_gap(objective, point, np.ones((5, 1)), dual)
    true_gap = problem.value(nearby) - problem.value(best)
    assert 1.9 * true_gap < bound < 4 * true_gap * staleness / share
