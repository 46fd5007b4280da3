"""Seeded random problems. Set LOGITRY_SWEEP to a larger number to try that many of each."""

import os
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from truth import STORAGE, draw

from logitry.errors import ConvergenceWarning

SEEDS = range(int(os.environ.get("LOGITRY_SWEEP", 25)))


def awkward_problem(seed, l1_ratio=0.0):
    """Draw a size, a penalty, and some of the traits that make real data hard."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = int(10 ** rng.uniform(1.2, 3.3)), int(rng.integers(2, 13))
    problem = draw(seed, n_rows, n_columns, rng.choice([2, 2, 3, 4]), 10 ** rng.uniform(-1, 1))
    X = problem.X
    if rng.random() < 0.4:
        X = X[:, :1] + X * 10 ** rng.uniform(-3, 0)
    if rng.random() < 0.3:
        X = np.exp(X * rng.uniform(0.5, 2.5))
    if rng.random() < 0.3:
        X = X * (rng.random(X.shape) < rng.uniform(0.02, 0.5))
    if rng.random() < 0.4:
        X = (X + rng.normal(size=n_columns) * 10 ** rng.uniform(0, 3)) * 10 ** rng.uniform(
            -3, 3, n_columns
        )
    if rng.random() < 0.2:
        X[rng.integers(n_rows), rng.integers(n_columns)] = 10 ** rng.uniform(3, 8)
    problem = problem.but(
        X=X,
        alpha=10 ** rng.uniform(-6, 0),
        l1_ratio=l1_ratio,
        weights=10 ** rng.normal(size=n_rows) if rng.random() < 0.3 else None,
        offset=rng.normal(size=(n_rows, problem.width)) if rng.random() < 0.2 else None,
        fit_intercept=rng.random() < 0.85,
    )
    return problem, list(STORAGE.values())[rng.integers(len(STORAGE))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_the_default_fit_reaches_the_optimum(seed, l1_ratio):
    problem, storage = awkward_problem(seed, l1_ratio)
    assert problem.excess(problem.fit(storage)) < 1e-7


@pytest.mark.parametrize(("seed", "l1_ratio"), [(150, 1.0), (484, 1.0), (9527, 0.0)])
def test_problems_that_test_the_certificate_or_the_line_search(seed, l1_ratio):
    problem, storage = awkward_problem(seed, l1_ratio)
    assert problem.excess(problem.fit(storage)) < 1e-7


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("solver", ["newton", "lbfgs", "newton-cg", "cd"])
def test_no_report_claims_more_than_is_true(seed, solver):
    problem, storage = awkward_problem(
        seed + 10_000, l1_ratio=[1, 0.3][seed % 2] * (solver == "cd")
    )
    optimum = problem.optimum(problem.fit(storage))
    for options in ({"tol": 1e-3}, {"tol": 1e-8}, {"max_iter": 1 + seed % 4}):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fitted = problem.fit(storage, solver=solver, **options)
        report, value = fitted.report, problem.value(fitted.coefficients)
        true_gap = (value - optimum) / value
        assert report.objective == pytest.approx(value, rel=1e-8)
        assert [w.category for w in caught] == [ConvergenceWarning] * (report.status != "converged")
        if report.status == "converged":
            assert true_gap <= 100 * options.get("tol", 1e-8)
        if report.certified:
            assert true_gap <= report.gap + 1e-12


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.7])
def test_row_order_blocks_and_repeats_do_not_change_the_fit(n_classes, l1_ratio):
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 4, 200)
    problem = draw(0, 200, 5, n_classes, alpha=0.02, l1_ratio=l1_ratio)
    rows = rng.permutation(np.arange(200).repeat(counts))
    repeated = problem.but(X=problem.X[rows], y=problem.y[rows]).fit(n_blocks=7, tol=1e-12)
    weighted = problem.but(weights=counts.astype(float)).fit(tol=1e-12)
    assert_allclose(repeated.coefficients, weighted.coefficients, atol=1e-8)
    assert repeated.log_likelihood == pytest.approx(weighted.log_likelihood)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"standardize": np.ones(4, dtype=bool)}])
def test_units_do_not_change_an_unpenalised_or_standardised_fit(n_classes, options):
    problem = draw(1, 200, 4, n_classes, alpha=0.05 if options else 0)
    units = np.array([1e-120, 1e-3, 1e7, 1e120])
    rescaled = problem.but(X=problem.X * units).fit(**options).coefficients
    assert_allclose(
        rescaled[1:] * units[:, None], problem.fit(**options).coefficients[1:], atol=1e-7
    )


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "newton-cg", "cd"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_any_number_of_threads_gives_the_same_bits(solver, n_classes):
    problem = draw(2, 40_000, 6, n_classes, alpha=1e-3, l1_ratio=float(solver == "cd"))
    fits = [problem.fit(n_blocks=4, threads=threads, solver=solver) for threads in (1, 2, 2)]
    assert len({fitted.coefficients.tobytes() for fitted in fits}) == 1
