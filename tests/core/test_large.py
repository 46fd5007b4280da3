"""The routes that only large data takes: samples, class blocks, wide preconditioners, paths."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

from core.truth import draw
from logitry.data.block import Block
from logitry.data.dataset import MemoryDataset
from logitry.fitting.estimate import Settings, estimate
from logitry.fitting.path import alpha_grid, estimate_path
from logitry.matrices import Codes, Dense, as_matrix, stack
from logitry.objective import Objective, costs
from logitry.solvers import preconditioning
from logitry.solvers.lasso import columns


def sorted_by_class(problem):
    order = np.argsort(problem.y, kind="stable")
    return problem.but(X=problem.X[order], y=problem.y[order])


def rare_positives(problem):
    return problem.but(y=problem.y * (np.arange(len(problem.y)) % 150 == 0))


def heavy_tails(problem):
    return problem.but(X=np.exp(2.5 * problem.X))


def rare_column(problem):
    X = problem.X.copy()
    X[6:, 0] = 0
    return problem.but(X=X)


def placeholder_outside_the_sample(problem):
    X = problem.X.copy()
    X[[5, 11], [0, 1]] = 99_999_999
    return problem.but(X=X)


def nearly_equal_columns(problem):
    X = problem.X.copy()
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    return problem.but(X=X, alpha=1e-12)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(
    "spoil",
    [
        sorted_by_class,
        rare_positives,
        heavy_tails,
        rare_column,
        placeholder_outside_the_sample,
        nearly_equal_columns,
    ],
)
def test_a_misleading_sample_does_not_change_the_answer(spoil, l1_ratio):
    problem = spoil(draw(0, 30_000, 6, alpha=1e-5, l1_ratio=l1_ratio))
    fitted = problem.fit(n_blocks=4, solver="cd" if l1_ratio else "lbfgs")
    assert problem.value(fitted.coefficients) < problem.value(
        problem.solution(fitted.coefficients)
    ) * (1 + 1e-7)


def test_runs_of_rows_are_a_fair_sample_of_sorted_data():
    problem = sorted_by_class(draw(7, 60_000, 80))
    objective = Objective.of(problem.dataset(n_blocks=4))
    sample = objective.sampled(55_000)
    assert all(np.shares_memory(block.X.values, problem.X) for block in sample.dataset.blocks)
    assert_allclose(
        sample.totals.class_weights, objective.totals.class_weights * 55 / 60, rtol=0.02
    )


def test_a_well_posed_tall_fit_takes_few_passes_and_no_copy():
    problem = draw(1, 300_000, 30, alpha=1e-6)
    problem = problem.but(X=problem.X * np.geomspace(0.1, 100, 30) + 3)
    problem.fit(n_blocks=8)
    tracemalloc.start()
    report = problem.fit(n_blocks=8).report
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.passes <= 7
    assert peak < problem.X.nbytes / 4


@pytest.mark.parametrize("n_rows", [None, 600])
def test_class_blocks_reach_the_optimum(n_rows, monkeypatch):
    plan = preconditioning.Plan("blocks", n_rows, 5)
    monkeypatch.setattr(preconditioning.Plan, "of", lambda *arguments: plan)
    problem = draw(2, 3000, 8, 5, signal=3, alpha=1e-4)
    assert problem.excess(problem.fit(n_blocks=2, solver="lbfgs")) < 1e-7


def words(n_classes, n_rows=4000, n_columns=6000):
    """Rows of a few columns each, drawn by Zipf's law as words are."""
    rng = np.random.default_rng(3)
    columns = (n_columns ** rng.random((n_rows, 12))).astype(int) - 1
    X = sparse.coo_array(
        (rng.random(columns.size), (np.arange(n_rows).repeat(12), columns.ravel()))
    )
    scores = X @ rng.normal(size=(X.shape[1], n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def largest_violation(X, y, coefficients, alpha, l1_ratio):
    """How far the optimality conditions are from holding, relative to the penalty."""
    A, W = X @ coefficients[1:] + coefficients[0], coefficients[1:]
    P = special.expit(A) if A.shape[1] == 1 else special.softmax(A, axis=1)
    residual = (P - np.eye(y.max() + 1)[y][:, -A.shape[1] :]) / len(y)
    slope, l1 = X.T @ residual + alpha * (1 - l1_ratio) * W, alpha * l1_ratio
    left = np.where(W == 0, np.maximum(np.abs(slope) - l1, 0), slope + l1 * np.sign(W))
    return max(np.abs(left).max(), np.abs(residual.sum(axis=0)).max()) / alpha


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("has_columns", [True, False])
def test_wide_sparse_data_needs_no_hessian(n_classes, l1_ratio, has_columns, monkeypatch):
    monkeypatch.setattr(costs, "SMALL_HESSIAN", 100)
    if not has_columns:  # As for rows on disk or on a device.
        monkeypatch.setattr(columns.Columns, "of", lambda objective: None)
    X, y = words(n_classes)
    dataset = MemoryDataset.of(Block(as_matrix(X), y), n_classes)
    fitted = estimate(dataset, Settings(2e-4, l1_ratio, tol=1e-8 if l1_ratio else 1e-13), None)
    assert fitted.report.solver == ("cd" if l1_ratio else "newton-cg")
    assert largest_violation(X, y, fitted.coefficients, 2e-4, l1_ratio) < 1e-3


def test_a_million_levels_fit_under_ridge():
    rng = np.random.default_rng(4)
    codes, x = rng.integers(10**6, size=100_000), rng.normal(size=(100_000, 1))
    y = (x[:, 0] + codes % 2 + rng.logistic(size=len(x)) > 0).astype(int)
    X = stack([Dense(x), Codes(codes, 10**6)])
    fitted = estimate(MemoryDataset.of(Block(X, y), 2), Settings(1e-5, tol=1e-13), None)
    assert largest_violation(X.to_sparse(), y, fitted.coefficients, 1e-5, 0) < 1e-3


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


def test_a_ridge_path_equals_separate_fits():
    problem = heavy_tails(draw(6, 8000, 45))
    alphas = np.geomspace(10, 1e-6, 8)
    for alpha, fitted in zip(
        alphas, estimate_path(problem.dataset(), problem.settings(), alphas), strict=True
    ):
        exact = problem.but(alpha=alpha).fit(solver="newton", tol=1e-13)
        assert fitted.report.solver == "lbfgs"
        assert_allclose(fitted.report.objective, exact.report.objective, rtol=1e-7)
