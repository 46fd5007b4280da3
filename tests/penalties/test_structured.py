"""Limits, orderings and groups, on a stored Hessian and on Hessian products."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from penalties.shaped import Shaped, draw_shaped
from scipy import optimize, sparse, special
from truth import STORAGE

from logitry.errors import ConvergenceWarning, InputError
from logitry.fitting.estimate import alpha_grid, estimate_path
from logitry.matrices import Dense, Sparse, stack
from logitry.objective import Plan
from logitry.penalties import StructuredNet
from logitry.solvers.lasso.certificate import RadialDualPoint

ROUTES = {"stored": Plan(), "products": Plan(stored_passes=0, stored_hessian=0)}
on_both_routes = pytest.mark.parametrize("plan", ROUTES.values(), ids=ROUTES)


def drawn(seed):
    """A problem, and a storage in which its factor is sparse, as a formula's is."""
    problem, n_levels = draw_shaped(seed)

    def mixed(X):
        return stack([Sparse(sparse.csr_array(X[:, :n_levels])), Dense(X[:, n_levels:].copy())])

    return problem, STORAGE["sparse"] if seed % 3 == 0 else mixed


@pytest.mark.parametrize("seed", range(16))
def test_the_optimum_is_reached_and_no_gap_is_understated(seed):
    problem, storage = drawn(seed)
    fits = [problem.fit(storage, 1 + seed % 2, plan=plan) for plan in ROUTES.values()]
    optimum = problem.value(problem.solution(fits[0].coefficients))
    for fitted in fits:
        assert fitted.report.status == "converged" and fitted.report.certified
    for plan in ROUTES.values():
        fits.append(problem.fit(storage, plan=plan, tol=1e-2))
        with pytest.warns(ConvergenceWarning):
            fits.append(problem.fit(storage, plan=plan, tol=1e-17, max_iter=1))
    for fitted in fits:
        value = problem.value(fitted.coefficients)
        assert problem.is_allowed(fitted.coefficients)
        assert_allclose(fitted.report.objective, value, rtol=1e-9)
        assert 1 - optimum / value <= fitted.report.gap + 1e-12


@pytest.mark.parametrize("seed", [153, 310, 579])
def test_sweeps_do_not_leave_a_ridge_off_centre(seed):
    """Beside limits, nothing but a faint ridge decides the shift of an open column's classes."""
    problem = draw_shaped(seed)[0].but(rising=(), groups=None)
    for plan in (ROUTES["products"], replace(ROUTES["products"], copies_columns=False)):
        found, wanted = problem.fit(plan=plan), problem.fit()
        assert found.report.iterations < 20
        assert_allclose(found.coefficients, wanted.coefficients, atol=1e-3)


def wide(seed, n_classes=2, l1_ratio=1.0):
    """More correlated columns than rows, in groups of three and in mixed units."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(50, 90)) + rng.normal(size=(50, 1))
    scores = X[:, :9] @ rng.normal(size=(9, n_classes))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    X = (X + 2) * 2.0 ** rng.uniform(-1, 1, 90)
    weights = rng.integers(1, 4, 50).astype(float)
    return Shaped(X, y, 1.0, l1_ratio, weights, groups=np.arange(90) // 3)


def loss_pulls(problem, V):
    """Minus the gradient of the loss and the ridge."""
    A = problem.X @ V[1:] + V[0]
    P = special.expit(A) if problem.width == 1 else special.softmax(A, axis=1)
    residuals = np.eye(problem.n_classes)[problem.y][:, -problem.width :] - P
    pull = problem.X.T @ (residuals * problem.weights[:, None]) / problem.weights.sum()
    return pull - problem.alpha * (1 - problem.l1_ratio) * V[1:]


def pulls(problem, V):
    """What each group's norm must withstand, as a share of its strength."""
    return loss_pulls(problem, V).reshape(30, -1) / (problem.alpha * problem.l1_ratio * 3**0.5)


def path(problem, storage, **options):
    dataset, settings = problem.dataset(STORAGE[storage]), problem.settings(**options)
    alphas = alpha_grid(dataset, settings, 12, 0.1)
    return alphas, list(estimate_path(dataset, settings, alphas))


@on_both_routes
@pytest.mark.parametrize(
    ("n_classes", "l1_ratio", "storage"), [(2, 1, "columns"), (3, 1, "rows"), (2, 0.5, "sparse")]
)
def test_a_path_of_groups_has_exact_zeros_and_is_optimal(plan, n_classes, l1_ratio, storage):
    problem = wide(n_classes, n_classes, l1_ratio)
    alphas, fits = path(problem, storage, plan=plan, tol=1e-11)
    assert not fits[0].coefficients[1:].any() and fits[1].coefficients[1:].any()
    for alpha, fitted in zip(alphas, fits, strict=True):
        assert fitted.report.status == "converged" and fitted.report.certified
        groups = fitted.coefficients[1:].reshape(30, -1)
        pull, is_in = pulls(problem.but(alpha=alpha), fitted.coefficients), groups.any(axis=1)
        directions = groups[is_in] / np.linalg.norm(groups[is_in], axis=1, keepdims=True)
        assert_allclose(pull[is_in], directions, atol=1e-4)
        assert (np.linalg.norm(pull[~is_in], axis=1) <= 1 + 1e-6).all() and not is_in.all()


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1), (4, 1), (2, 0.5), (3, 0.9)])
@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_a_gap_from_the_groups_own_directions_is_a_bound(n_classes, l1_ratio, tol, monkeypatch):
    problem, steps, step = wide(7, n_classes, l1_ratio), [], RadialDualPoint.step
    monkeypatch.setattr(RadialDualPoint, "step", lambda *given: steps.append(1) or step(*given))
    unpolished = Plan(stored_passes=0, stored_hessian=0, quick_pass=0, screened_cells=(0, 10**6))
    alphas, fits = path(problem, "columns", plan=unpolished, tol=tol)
    assert len(steps) >= 6
    for alpha, rough, exact in zip(alphas, fits, path(problem, "rows", tol=1e-12)[1], strict=True):
        value, optimum = (problem.but(alpha=alpha).value(f.coefficients) for f in (rough, exact))
        assert rough.report.certified and 1 - optimum / value <= rough.report.gap + 1e-13 <= tol


@pytest.mark.parametrize(
    "plan", [*ROUTES.values(), replace(ROUTES["products"], copies_columns=False)]
)
@pytest.mark.parametrize("ends", [(0, np.inf), (-0.1, 0.2), (0.01, 0.3)])
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1), (3, 1), (3, 0.5), (2, 0)])
def test_a_faint_penalty_on_wide_rows_within_limits_is_optimal(plan, ends, n_classes, l1_ratio):
    limits = np.where(np.arange(90)[:, None] % 3, ends, [-np.inf, np.inf])
    problem = wide(5, n_classes, l1_ratio).but(alpha=2e-3, groups=None, limits=limits)
    fitted = problem.fit(plan=plan, tol=1e-11)
    assert fitted.report.status == "converged" and fitted.report.certified
    slopes, (low, high) = fitted.coefficients[1:], np.hsplit(limits, 2)
    pull = loss_pulls(problem, fitted.coefficients) / problem.alpha
    assert (pull <= l1_ratio * np.where(slopes < 0, -1, 1) + 1e-3)[slopes < high].all()
    assert (pull >= l1_ratio * np.where(slopes > 0, 1, -1) - 1e-3)[slopes > low].all()
    assert problem.is_allowed(fitted.coefficients) and ((slopes == low) | (slopes == high)).any()


def test_copies_of_groups_change_neither_the_optimum_nor_much_the_work():
    problem = wide(3)
    tripled = problem.but(X=np.tile(problem.X, 3), groups=np.arange(270) // 3)
    once, thrice = (
        path(each, "columns", plan=ROUTES["products"])[1] for each in (problem, tripled)
    )
    for one, other in zip(once, thrice, strict=True):
        assert_allclose(other.report.objective, one.report.objective, rtol=1e-8)
    assert sum(f.report.passes for f in thrice) < 3 * sum(f.report.passes for f in once)


@on_both_routes
def test_ordered_levels_are_the_isotonic_regression_of_their_rates(plan):
    rates, counts = np.array([1, 3, 2, 5, 4, 4, 8]) / 10, np.array([10, 20, 30, 10, 40, 20, 10])
    X = np.eye(7)[np.repeat(np.arange(7), counts)]
    y = np.concatenate([np.arange(n) < round(n * p) for n, p in zip(counts, rates, strict=True)])
    shape = {"limits": np.tile([-np.inf, np.inf], (7, 1)), "rising": (np.arange(7),)}
    problem = Shaped(X, y.astype(int), 1e-12, fit_intercept=False, **shape)
    found = problem.fit(STORAGE["sparse"], plan=plan).coefficients[1:, 0]
    expected = optimize.isotonic_regression(rates, weights=counts).x
    assert_allclose(special.expit(found), expected, atol=1e-5)
    assert_array_equal(np.diff(found) == 0, np.diff(expected) == 0)


def net(blocks=(0, 1, 1, 1), chain=(1, 2, 3), high=np.inf):
    l1, limits = np.array([[0.0], [1], [1], [1]]), np.full((2, 4, 1), [[[-np.inf]], [[high]]])
    return StructuredNet(0 * l1, l1, *limits, np.array(blocks), (np.array(chain),), True)


def test_a_proximal_step_pools_shrinks_and_clips(instruction_set):
    theta, still, rates = np.array([[0.1], [-1], [3], [1]]), np.zeros((4, 1)), np.ones((4, 1))
    assert_allclose(net().proximal_step(theta, still, rates)[:, 0], [0.1, -2 / 3, 4 / 3, 4 / 3])
    stopped = net(high=1).proximal_step(theta, still, rates)[:, 0]
    first = optimize.brentq(lambda x: x + 1 + x / np.sqrt(x * x + 2), -1, 0, xtol=1e-14)
    assert_allclose(stopped[1], first)
    assert_array_equal(stopped[2:], 1)


@pytest.mark.parametrize(
    "parts", [{"blocks": (0, -1, 1, 1)}, {"blocks": (0, 1)}, {"chain": (3, 4)}, {"chain": (-1, 2)}]
)
def test_a_row_that_the_penalty_lacks_is_refused(parts):
    with pytest.raises(InputError):
        net(**parts).value(np.ones((4, 1)))
