"""The routes that only large data takes: samples, class blocks, wide preconditioners."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from solvers.test_properties import SEEDS
from truth import draw, largest_violation

from logitry.datasets import Block, MemoryDataset
from logitry.fitting.estimate import estimate, unit_penalty
from logitry.fitting.settings import Settings
from logitry.matrices import Codes, Dense, Sparse, as_matrix, for_fitting, stack
from logitry.objective import Objective, Plan
from logitry.objective.plan import Build
from logitry.objective.sparse_preconditioners import SchurComplement
from logitry.solvers.lasso import columns
from logitry.solvers.lasso.elimination import Pattern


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
def test_class_blocks_reach_the_optimum(n_rows):
    plan = Plan(preconditioner=Build("blocks", n_rows, 5))
    problem = draw(2, 3000, 8, 5, signal=3, alpha=1e-4)
    assert problem.excess(problem.fit(n_blocks=2, solver="lbfgs", plan=plan)) < 1e-7


def words(n_classes, n_rows=4000, n_columns=6000):
    """Rows of a few columns each, drawn by Zipf's law as words are."""
    rng = np.random.default_rng(3)
    columns = (n_columns ** rng.random((n_rows, 12))).astype(int) - 1
    X = sparse.coo_array(
        (rng.random(columns.size), (np.arange(n_rows).repeat(12), columns.ravel()))
    )
    scores = X @ rng.normal(size=(X.shape[1], n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("has_columns", [True, False])
def test_wide_sparse_data_needs_no_hessian(n_classes, l1_ratio, has_columns):
    plan = Plan(small_hessian=100, copies_columns=has_columns)  # Rows on disk have no columns.
    X, y = words(n_classes)
    dataset = MemoryDataset.of(Block(as_matrix(X), y), n_classes)
    fitted = estimate(
        dataset, Settings(2e-4, l1_ratio, tol=1e-8 if l1_ratio else 1e-13, plan=plan), None
    )
    assert fitted.report.solver == ("cd" if l1_ratio else "dual")
    assert largest_violation(X, y, fitted.coefficients, 2e-4, l1_ratio) < 1e-3


def rare_levels(seed):
    """Factors whose levels mostly have a row or two, beside numbers on any scale."""
    rng = np.random.default_rng(seed)
    n_rows, n_classes = int(rng.integers(500, 5000)), int(rng.choice([2, 2, 3, 4]))
    counts = [int(n_rows * 10 ** rng.uniform(-1, 0)), 20, 2]
    factors = [Codes((n ** rng.random(n_rows) - 0.5).astype(int), n).to_sparse() for n in counts]
    X = sparse.hstack([*factors, rng.lognormal(size=(n_rows, 2))], format="csr")
    scores = X @ rng.normal(size=(X.shape[1], n_classes)) * 10 ** rng.uniform(-1, 0)
    y = (scores + 2 * rng.normal(size=n_classes) + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return X * 10 ** rng.uniform(-2, 2), y, 10 ** rng.uniform(-4.5, -2.5)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 6])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_standardised_rare_levels_reach_the_optimum(seed, l1_ratio):
    X, y, alpha = rare_levels(seed)
    dataset = MemoryDataset.of(Block(as_matrix(X), y), y.max() + 1)
    settings = Settings(alpha, l1_ratio, standardize=np.ones(X.shape[1], bool), tol=1e-10)
    coefficients = estimate(dataset, settings, None).coefficients
    deviations = np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
    coefficients[1:] *= deviations[:, None]
    standardised = X @ sparse.diags_array(1 / np.where(deviations > 0, deviations, 1))
    assert largest_violation(standardised, y, coefficients, alpha, l1_ratio) < 0.1


def test_one_factor_of_many_levels_is_eliminated_exactly():
    rng = np.random.default_rng(5)
    codes, x = rng.integers(1500, size=20_000), rng.normal(size=(20_000, 2)) * [1, 300] + 900
    X = stack([Codes(codes, 1500), Dense(x), Codes(codes % 7, 7)])
    dataset = MemoryDataset.of(Block(X, rng.integers(2, size=20_000)), 2)
    objective = Objective.of(dataset)
    objective = replace(objective, penalty=unit_penalty(objective, Settings()).times(1e-4))
    curvature = objective.curvature(0.3 * rng.normal(size=objective.shape))
    step = rng.normal(size=objective.shape)
    assert_allclose(SchurComplement.of(curvature).solve(curvature.product(step)), step, atol=1e-8)

    X, y = words(2, 12_000, 3000)
    objective = Objective.of(MemoryDataset.of(Block(as_matrix(X), y), 2))
    objective = replace(objective, penalty=unit_penalty(objective, Settings()))
    assert SchurComplement.of(objective.curvature(objective.origin())) is None


@pytest.mark.parametrize("weighted", [False, True])
def test_nested_factors_with_a_few_rare_levels_take_few_passes(weighted):
    rng = np.random.default_rng(6)
    codes, towns = rng.integers(3000, size=30_000), (60 ** rng.random(30_000) ** 4).astype(int)
    X = stack([Codes(codes, 3000), Codes(codes % 7, 7), Codes(towns, 60)])
    y = (rng.normal(size=3000)[codes] + rng.logistic(size=30_000) > 0).astype(int)
    weights = np.full(30_000, 3.0) if weighted else None
    fitted = estimate(MemoryDataset.of(Block(X, y, weights), 2), Settings(1e-5, tol=1e-13), None)
    assert fitted.report.passes < 110
    assert largest_violation(X.to_sparse(), y, fitted.coefficients, 1e-5, 0) < 1e-3


def test_a_million_levels_fit_under_ridge():
    rng = np.random.default_rng(4)
    codes, x = rng.integers(10**6, size=100_000), rng.normal(size=(100_000, 1))
    y = (x[:, 0] + codes % 2 + rng.logistic(size=len(x)) > 0).astype(int)
    X = stack([Dense(x), Codes(codes, 10**6)])
    fitted = estimate(MemoryDataset.of(Block(X, y), 2), Settings(1e-5, tol=1e-13), None)
    assert largest_violation(X.to_sparse(), y, fitted.coefficients, 1e-5, 0) < 1e-3


def test_rare_columns_do_not_hold_back_a_weakly_penalised_fit():
    X, y = words(4)
    dataset, settings = MemoryDataset.of(Block(as_matrix(X), y), 4), Settings(1e-6)
    tamed = estimate(dataset, settings, None).report
    plain = estimate(dataset, replace(settings, plan=Plan(tames_steps=False)), None).report
    assert tamed.objective == pytest.approx(plain.objective, rel=1e-7)
    assert tamed.iterations < plain.iterations


def test_columns_that_occur_together_are_found_to_be_twins():
    rng = np.random.default_rng(8)
    X = (rng.random((3000, 40)) < 0.02) * rng.uniform(0.5, 1, (3000, 40))
    X[:, 30], X[:, 7] = X[:, 3] * (rng.random(3000) < 0.9), -2 * X[:, 21]
    dataset = MemoryDataset.of(Block(as_matrix(sparse.csr_array(X)), np.arange(3000) % 2), 2)
    pairs, products = columns.Columns.of(Objective.of(dataset)).twins
    assert sorted(map(sorted, (pairs.T - 1).tolist())) == [[3, 30], [7, 21]]
    assert_allclose(products.toarray(), (X[:, pairs[0] - 1] * X[:, pairs[1] - 1]).T)


@pytest.mark.parametrize(("weighted", "fit_intercept"), [(False, True), (True, False)])
def test_many_classes_share_one_covariance_and_stay_exact(weighted, fit_intercept):
    weights = np.random.default_rng(0).integers(1, 4, 1200) * 1e30 if weighted else None
    problem = draw(
        9, 1200, 12, 40, signal=3, alpha=1e-3, weights=weights, fit_intercept=fit_intercept
    )
    problem = problem.but(X=(problem.X.cumsum(axis=1) + 2) * np.geomspace(1e-3, 1e3, 12))
    plan = Plan(preconditioner_passes=4, small_hessian=200, largest_hessian=200)
    assert Objective.of(problem.dataset(), plan=plan).costs.preconditioner().kind == "shared"
    fitted, exact = problem.fit(n_blocks=2, plan=plan), problem.fit(solver="newton", tol=1e-14)
    assert (fitted.report.solver, fitted.report.status) == ("newton-cg", "converged")
    assert problem.value(fitted.coefficients) / problem.value(exact.coefficients) - 1 < 1e-8


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_array_that_is_nearly_all_zeros_is_fitted_as_sparse(order):
    X = sparse.random_array((2000, 600), density=0.01, rng=np.random.default_rng(0)).toarray(order)
    stored = for_fitting(Dense(X))
    assert isinstance(stored, Sparse)
    assert (stored.to_dense() == X).all()
    assert isinstance(for_fitting(Dense(X + 1)), Dense)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_faint_lasso_on_two_factors_of_tiny_levels_takes_few_passes(n_classes):
    problem, rng = draw(0, 1500, 2, n_classes, alpha=1e-6, l1_ratio=1.0), np.random.default_rng(0)
    levels = rng.integers(700, size=1500), rng.zipf(1.5, 1500) % 200
    X = np.hstack([problem.X, *(np.eye(each.max() + 1)[each] for each in levels)])
    problem = problem.but(X=X)
    fitted = problem.fit(
        lambda X: Sparse(sparse.csr_array(X)), plan=Plan(stored_hessian=0, stored_passes=0)
    )
    assert fitted.report.status == "converged" and fitted.report.passes < 1000
    assert largest_violation(X, problem.y, fitted.coefficients, 1e-6, 1.0) < 1e-3


@pytest.mark.parametrize(("n_classes", "order"), [(5, "C"), (5, "F"), (17, "C")])
@pytest.mark.parametrize("shift", [0.5, 1e4])
def test_float32_products_are_close_and_the_answer_is_exact(n_classes, order, shift):
    weights = np.random.default_rng(0).integers(1, 4, 1500).astype(float)
    problem = draw(2, 1500, 10, n_classes, signal=3, alpha=1e-4, weights=weights)
    narrow = (problem.X.cumsum(axis=1) + shift).astype(np.float32, order=order)
    problem, storage = problem.but(X=narrow.astype(float)), lambda _: Dense(narrow)
    objective = Objective.of(problem.dataset(storage))
    theta, direction = np.random.default_rng(1).normal(size=(2, *objective.shape))
    exact, rough = (objective.curvature(theta).product(direction, rough) for rough in (False, True))
    assert_allclose(rough, exact, atol=1e-5 * np.abs(exact).max())
    assert problem.excess(problem.fit(storage, solver="newton-cg")) < 1e-8


def test_a_faint_lasso_on_many_tiny_levels_is_finished_by_a_sparse_factor(monkeypatch):
    rng = np.random.default_rng(0)
    levels, numbers = rng.integers(900, size=1200), rng.normal(size=(1200, 3))
    y = (numbers + rng.gumbel(size=(1200, 3))).argmax(axis=1)
    X = stack([Dense(numbers), Codes(levels.astype(np.int32), 900)])
    calls, hessian = [], Pattern.hessian
    monkeypatch.setattr(Pattern, "hessian", lambda *given: calls.append(1) or hessian(*given))
    fitted = estimate(MemoryDataset.of(Block(X, y), 3), Settings(1e-8, 1.0), None)
    assert calls
    assert (fitted.report.status, fitted.report.certified) == ("converged", True)
    assert largest_violation(X.to_dense(), y, fitted.coefficients, 1e-8, 1.0) < 1e-2
