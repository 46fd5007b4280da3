import warnings

import numpy as np
import pytest
from truth import draw

import logitry
from logitry import ConvergenceWarning, InputError

PROBLEM = draw(0, 200, 5, signal=4, alpha=1e-3)


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "newton-cg", "cd"])
def test_the_history_falls_to_the_objective(solver):
    report = PROBLEM.fit(solver=solver).report
    assert (report.solver, len(report.history)) == (solver, report.iterations + 1)
    assert report.history[-1] == report.objective == pytest.approx(PROBLEM.optimum(), rel=1e-8)
    assert (np.diff(report.history) < 1e-12).all()


def test_a_fit_cut_short_says_how_far_off_it_is():
    with pytest.warns(ConvergenceWarning, match=r"3 iterations.*about \d\.\de-\d+.*max_iter"):
        fitted = PROBLEM.fit(solver="newton-cg", max_iter=3)
    assert fitted.report.status == "max_iter"
    assert 0.3 < fitted.report.gap / PROBLEM.excess(fitted) < 3


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "newton-cg", "cd"])
def test_an_unreachable_tol_ends_as_stalled_at_the_optimum(solver):
    with pytest.warns(ConvergenceWarning, match="Rounding"):
        fitted = PROBLEM.fit(solver=solver, tol=0)
    assert fitted.report.status == "stalled"
    assert PROBLEM.excess(fitted) < 1e-13


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "newton-cg", "cd"])
@pytest.mark.parametrize("shift", [-800, 5000])
def test_the_intercept_undoes_an_offset_that_makes_every_row_certain(solver, shift):
    shifted = PROBLEM.but(offset=np.full((200, 1), float(shift))).fit(solver=solver)
    assert shifted.report.objective == pytest.approx(PROBLEM.optimum(), rel=1e-7)


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "newton-cg"])
def test_rows_that_are_certain_and_wrong_do_not_pass_for_the_optimum(solver):
    risk = logitry.theory.Risk([0, 0, 1, 1], [0, 1, 0, 1])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        report = logitry.theory.minimize(risk, solver, start=[0, 5000]).report
    assert (report.status == "converged") == (report.objective == pytest.approx(np.log(2)))


def test_progress_goes_to_standard_error_only_when_asked_for(capsys):
    PROBLEM.fit()
    assert capsys.readouterr() == ("", "")
    PROBLEM.fit(progress=True)
    assert "newton: objective 0." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: PROBLEM.fit(solver="lbgfs"), "Did you mean 'lbfgs'"),
        (lambda: PROBLEM.but(l1_ratio=1).fit(solver="newton"), "smooth"),
        (lambda: draw(0, 5, 13_000, alpha=1).fit(solver="newton"), "12,000"),
        (lambda: PROBLEM.fit(tol=-1), "tol"),
        (lambda: PROBLEM.fit(max_iter=2.5), "max_iter"),
        (lambda: PROBLEM.fit(threads=0), "threads"),
        (lambda: PROBLEM.fit(firth=True), "unpenalised"),
        (lambda: logitry.LBFGS(memory=0), "memory"),
    ],
)
def test_an_impossible_request_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


@pytest.mark.parametrize("solver", ["lbfgs", "newton-cg"])
@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_small_fit_is_good_to_six_digits(solver, C, n_classes):
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4))
    y = (X[:, :n_classes] + 2 * rng.gumbel(size=(60, n_classes))).argmax(axis=1)
    exact = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-13).fit(X, y).coef_
    found = logitry.LogisticRegression(C=C, solver=solver).fit(X, y)
    assert found.coef_ == pytest.approx(exact, rel=1e-6)
    assert found.report_.status == "converged"
