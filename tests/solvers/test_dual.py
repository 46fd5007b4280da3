"""Dual coordinate ascent, against an optimum that shares no code with it."""

import numpy as np
import pytest
from scipy import sparse
from solvers.test_large import words
from truth import STORAGE, draw, largest_violation

from logitry import InputError
from logitry.core.dual import DualProblem
from logitry.datasets import Block, MemoryDataset
from logitry.fitting.estimate import estimate
from logitry.fitting.settings import Settings
from logitry.matrices import Scaling, as_matrix
from logitry.objective import Plan


def thinned_problem(n_classes, **fields):
    problem = draw(n_classes, 150, 30, n_classes, signal=3, alpha=0.02, **fields)
    return problem.but(X=problem.X * (np.random.default_rng(0).random((150, 30)) < 0.2))


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("n_classes", [2, 3, 11])
@pytest.mark.parametrize("extras", ["none", "weights and offset", "factors", "no intercept"])
def test_the_optimum_is_reached_within_the_proven_gap(storage, n_classes, extras, instruction_set):
    rng = np.random.default_rng(1)
    fields = {
        "none": {},
        "weights and offset": {
            "weights": np.append(rng.integers(0, 3, 130), [1.0] * 20),
            "offset": rng.normal(size=(150, 1 if n_classes == 2 else n_classes)),
        },
        "factors": {"factors": rng.uniform(0.5, 3, 30)},
        "no intercept": {"fit_intercept": False},
    }[extras]
    problem = thinned_problem(n_classes, **fields)
    # A plan under which nothing is small spares the polish, which is Newton-CG's work.
    fitted = problem.fit(
        STORAGE[storage], n_blocks=3, solver="dual", tol=1e-6, plan=Plan(quick_newton=0)
    )
    assert (fitted.report.status, fitted.report.certified) == ("converged", True)
    exact = problem.fit(solver="newton", tol=1e-14).coefficients
    excess = problem.value(fitted.coefficients) / problem.value(exact) - 1
    assert -1e-12 < excess <= fitted.report.gap <= 1e-6


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("alpha", "is_dual_enough"), [(2e-3, True), (1e-7, False)])
def test_documents_get_it_and_a_faint_ridge_is_handed_over(n_classes, alpha, is_dual_enough):
    X, y = words(n_classes)
    order = np.argsort(y)
    dataset = MemoryDataset.of(Block(as_matrix(X.tocsr()[order]), y[order]), n_classes)
    fitted = estimate(dataset, Settings(alpha, tol=1e-11), None)
    assert (fitted.report.solver, fitted.report.status) == ("dual", "converged")
    assert fitted.report.certified == is_dual_enough
    assert largest_violation(X, y, fitted.coefficients, alpha, 0) < 0.1


def test_the_same_bits_on_any_number_of_threads():
    fits = [thinned_problem(3).fit(n_blocks=4, threads=n, solver="dual") for n in (1, 2)]
    assert fits[0].coefficients.tobytes() == fits[1].coefficients.tobytes()


def test_it_is_refused_without_a_ridge_on_every_column():
    problem = thinned_problem(2, factors=np.arange(30.0))
    with pytest.raises(InputError, match="needs a ridge on every column"):
        problem.fit(solver="dual")


def test_a_sweep_stays_within_its_arrays():
    X = as_matrix(sparse.eye_array(3, format="csr"))
    outcomes = np.array([0, 1, 1]), None, None
    problem = DualProblem([X.storage], 1, outcomes, np.ones(3), np.ones(4))
    for order, state in (
        ([3], np.zeros((3, 2))),
        ([-1], np.zeros((3, 2))),
        ([0], np.zeros((2, 2))),
    ):
        with pytest.raises(InputError):
            problem.sweep(Scaling.identity(3), np.array(order), state, np.zeros((4, 1)))
