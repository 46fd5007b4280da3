import pickle
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special

from logitry import ConvergenceWarning, GradientDescent, InputError, SeparationWarning, theory

SMOOTH = ["cross_entropy", "squared", "logistic_squared"]
SOLVERS = ["auto", "newton", "newton-cg", "lbfgs", "gd", "sgd"]
BITS = [[0, 0], [0, 1], [1, 0], [1, 1]]


def examples(n_classes, n_rows=120):
    random = np.random.default_rng(n_classes)
    X = random.normal(size=(n_rows, 2))
    scores = X @ random.normal(size=(2, n_classes)) + random.gumbel(size=(n_rows, n_classes))
    return X + np.array([1, -0.5]), scores.argmax(axis=1)


def differences(function, v, h=1e-5):
    return np.array([(function(v + h * e) - function(v - h * e)) / (2 * h) for e in np.eye(len(v))])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("loss", [*SMOOTH, "zero_one"])
def test_value_is_the_mean_loss_in_the_stated_layout(loss, n_classes):
    X, y = examples(n_classes)
    risk = theory.Risk(X, y, loss)
    v = np.random.default_rng(0).normal(size=risk.size)
    A = np.column_stack([b + X @ w for b, *w in v.reshape(-1, 3)])
    scores = np.column_stack([0 * A, A]) if n_classes == 2 else A
    T = np.eye(n_classes)[y][:, -A.shape[1] :]
    expected = {
        "cross_entropy": -special.log_softmax(scores, axis=1)[range(len(y)), y],
        "squared": ((A - T) ** 2).sum(axis=1) / 2,
        "logistic_squared": ((special.expit(A) - T) ** 2).sum(axis=1) / 2,
        "zero_one": scores.argmax(axis=1) != y,
    }
    assert risk.value(v) == pytest.approx(expected[loss].mean(), rel=1e-13)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("loss", SMOOTH)
def test_derivatives_match_differences(loss, n_classes):
    random = np.random.default_rng(0)
    risk = theory.Risk(*examples(n_classes), loss, weights=random.integers(4, size=120), alpha=0.1)
    v = random.normal(size=risk.size)
    assert_allclose(risk.gradient(v), differences(risk.value, v), atol=1e-8)
    assert_allclose(risk.hessian(v), differences(risk.gradient, v), atol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_only_the_squared_logistic_has_negative_curvature(n_classes):
    def least_curvature(loss):
        risk = theory.Risk(*examples(n_classes), loss)
        points = 3 * np.random.default_rng(0).normal(size=(20, risk.size))
        return min(np.linalg.eigvalsh(risk.hessian(v))[0] for v in points)

    assert least_curvature("cross_entropy") > -1e-14
    assert least_curvature("squared") > 0
    assert least_curvature("logistic_squared") < -1e-3


def test_weights_are_repeats_and_storage_does_not_matter():
    X, y = examples(3)
    counts, v = np.arange(120) % 3, np.linspace(-1, 1, 9)
    weighted = theory.Risk(sparse.csr_array(X), np.array(["a", "b", "c"])[y], weights=counts)
    repeated = theory.Risk(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.hessian(v), repeated.hessian(v), atol=1e-14)
    assert_array_equal(weighted.predict(v), np.array(["a", "b", "c"])[repeated.predict(v, X)])


@pytest.mark.parametrize(("loss", "solver"), [*product(SMOOTH, SOLVERS), ("cross_entropy", "cd")])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_all_solvers_reach_the_same_optimum(loss, n_classes, solver):
    risk = theory.Risk(*examples(n_classes), loss, alpha=0.001)
    truth = optimize.minimize(risk.value, np.zeros(risk.size), jac=risk.gradient, tol=1e-10)
    run = theory.minimize(risk, solver)
    assert run.report.status == "converged"
    assert risk.value(run.v) == pytest.approx(truth.fun, rel=1e-8)
    assert_allclose([risk.value(v) for v in run.path], run.report.history, rtol=1e-12)


def test_a_start_with_a_common_shift_still_reaches_the_ridge_optimum():
    risk = theory.Risk(*examples(3), alpha=0.1)
    assert_allclose(risk.gradient(theory.minimize(risk, start=np.ones(9)).v), 0, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("solver", "size"), [("gd", 300), ("gd", 3e5), ("sgd", 300)])
def test_a_line_search_descends_from_where_every_row_is_certain(n_classes, solver, size):
    risk = theory.Risk(*examples(n_classes))
    best = theory.minimize(risk).v
    start = size * np.random.default_rng(0).normal(size=best.shape)
    found = theory.minimize(risk, solver, start=start).v
    assert risk.value(found) == pytest.approx(risk.value(best), rel=1e-7)


def test_squared_loss_is_least_squares_and_decides_at_a_half():
    X, y = examples(2)
    risk = theory.Risk(X, y, "squared")
    v, _ = theory.minimize(risk)
    assert_allclose(v, np.linalg.lstsq(np.column_stack([np.ones(120), X]), y)[0])
    assert_array_equal(risk.predict(v), v[0] + X @ v[1:] > 0.5)


def test_squared_loss_punishes_confident_right_answers():
    x, t = [-3, -2, -1, 0.1, -0.1, 1, 40, 40], [0, 0, 0, 0, 1, 1, 1, 1]
    risks = [theory.Risk(x, t, loss) for loss in ("squared", "cross_entropy")]
    squared, entropy = (risk.predict(theory.minimize(risk).v, [-1.0, 1.0]) for risk in risks)
    assert list(entropy) == [0, 1]
    assert list(squared) == [0, 0]


def test_squared_logistic_loses_its_gradient_on_confident_wrong_answers():
    assert abs(theory.Risk([1], [1], "logistic_squared").gradient([0, -20])[1]) < 1e-8
    assert theory.Risk([1], [1]).gradient([0, -20])[1] == pytest.approx(-1)


def test_a_plateau_is_not_taken_for_the_optimum():
    risk = theory.Risk([-2, -1, 1, 2], [0, 0, 1, 1], "logistic_squared")
    with pytest.warns(ConvergenceWarning):
        theory.minimize(risk, GradientDescent(1.0), start=[0, -25], max_iter=20)


@pytest.mark.parametrize("solver", [GradientDescent(2.0), "newton"])
def test_separable_examples_have_no_optimum(solver):
    risk = theory.Risk(BITS, [0, 0, 0, 1])
    with pytest.warns(SeparationWarning, match="no finite optimum"):
        run = theory.minimize(risk, solver, max_iter=100)
    assert np.abs(run.v).max() < 100
    assert run.report.status == "separated"
    assert list(risk.predict(run.v)) == [0, 0, 0, 1]


def test_xor_is_best_left_undecided():
    run = pickle.loads(pickle.dumps(theory.minimize(theory.Risk(BITS, [0, 1, 1, 0]), "gd")))
    assert run.report.status == "converged"
    assert_array_equal(run.path, [[0, 0, 0]])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: theory.minimize(theory.Risk([0, 1], [0, 1], "zero_one")), "gradient is zero"),
        (lambda: theory.Risk([0, 1], [0, 1], "crossentropy"), "Did you mean 'cross_entropy'"),
        (lambda: theory.Risk([0, 1], [0, 1, 1]), "2 rows but y has 3"),
        (lambda: theory.Risk([0, np.inf], [0, 1]), "infinity"),
        (lambda: theory.Risk([0, 1], [0.2, 1]), "fractions"),
        (lambda: theory.Risk([0, 1], [None, 1]), "missing"),
        (lambda: theory.Risk([0, 1], ["a", "a"]), "only the class 'a'"),
        (lambda: theory.Risk([0, 1], [0, 1], weights=[1, -1]), "negative"),
        (lambda: theory.Risk(BITS, [0, 1, 2, 2]).value([0, 0, 0]), "9 finite numbers"),
        (lambda: theory.minimize(theory.Risk([0, 1], [0, 1]), tol=-1), "tol"),
        (lambda: theory.minimize(theory.Risk([0, 1], [0, 1], "squared"), "cd"), "duality gap"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(InputError, match=words):
        call()
