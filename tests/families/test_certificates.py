"""The gap of a penalised ordinal or conditional fit is a bound, wherever it is taken."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_array_less
from scipy.optimize import Bounds, minimize
from scipy.special import expit, softmax

from logitry.datasets import ONE_THREAD, Block, MemoryDataset
from logitry.datasets.sampling import thinned
from logitry.families import Conditional, Ordinal, logit
from logitry.fitting.estimate import estimate
from logitry.fitting.settings import Names, Settings
from logitry.matrices import Dense
from logitry.objective import Objective, Plan
from logitry.penalties import ElasticNet
from logitry.solvers import CoordinateDescent, solve
from logitry.solvers.lasso.certificate import DualPoint, certified_gap
from logitry.solvers.newton import NewtonStep

P = 5
FAMILIES = pytest.mark.parametrize("family", [Ordinal(4), Conditional(2)], ids=lambda f: f.name)
TWO_CLASSES = pytest.mark.parametrize(
    "family", [logit(2), Ordinal(2), Conditional(2)], ids=lambda f: f.name
)


def drawn(family, seed):
    """Return rows, and their mean loss as a function of the slopes and then any cuts."""
    rng = np.random.default_rng(seed)
    size, n_sets = rng.integers(2, 6), rng.choice([15, 60])
    X = rng.normal(size=(size * n_sets, P)) + rng.choice([0, 2]) * rng.normal(size=(1, P))
    scores = X @ (rng.normal(size=P) * [1, 1, 0.3, 0, 0]) + rng.logistic(size=len(X))
    sets, weights = np.arange(n_sets).repeat(size), rng.integers(1, 4, n_sets).astype(float)
    if family.name == "ordinal":
        y = np.digitize(scores, np.quantile(scores, [0.3, rng.choice([0.35, 0.6]), 0.8]))

        def loss(v):
            below = expit(np.r_[-np.inf, v[P:], np.inf] - (X @ v[:P])[:, None])
            own = np.diff(below, axis=1)[np.arange(len(y)), y]
            return -np.average(np.log(own.clip(1e-300)), weights=weights[sets])

        block = Block(Dense(X), y.astype(np.int32), weights[sets])
    else:
        n_cases = rng.integers(1, size)
        y = scores.reshape(-1, size).argsort(axis=1).argsort(axis=1) >= size - n_cases
        choices = np.array([np.isin(range(size), at) for at in combinations(range(size), n_cases)])

        def loss(v):
            A = (X @ v[:P]).reshape(-1, size)
            each = np.logaddexp.reduce(A @ choices.T, axis=1) - (A * y).sum(axis=1)
            return np.average(each, weights=weights)

        block = Block(Dense(X), y.ravel().astype(np.int32), weights[sets], sets=sets)
    return MemoryDataset(blocks=[block], n_classes=family.n_classes, resources=ONE_THREAD), loss


def plain(family, coefficients):
    """The slopes and cuts of coefficients that are laid out as θ."""
    cuts = -family.widened(coefficients)[0] if family.name == "ordinal" else []
    return np.append(coefficients[1 : 1 + P, 0], cuts)


def column_sizes(objective):
    return np.sqrt(np.append(1, objective.column_moments()[1]))[:, None]


def least(loss, start, l1, l2, high=np.inf):
    """The lasso as a smooth problem in the positive and negative parts of the slopes."""

    def value(u):
        slopes = u[:P] - u[P : 2 * P]
        return (
            loss(np.append(slopes, u[2 * P :])) + l1 * u[: 2 * P].sum() + l2 * slopes @ slopes / 2
        )

    u = np.r_[start[:P].clip(0), -start[:P].clip(max=0), start[P:]]
    low = np.where(np.arange(len(u)) < 2 * P, 0, -np.inf)
    bounds = Bounds(low, np.where(np.arange(len(u)) < P, high, np.inf))
    return minimize(value, u, method="SLSQP", bounds=bounds, options={"ftol": 1e-15}).fun


@FAMILIES
@pytest.mark.parametrize("seed", range(6))
def test_fits_report_a_proven_gap(family, seed):
    dataset, loss = drawn(family, seed)
    alpha, l1_ratio, high = [0.1, 0.003][seed % 2], [0, 0.5, 1][seed % 3], [np.inf, 0.3][seed // 3]
    l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
    limits = None if high == np.inf else np.tile([-np.inf, high], (P, 1))
    names = Names(list("abcde"), range(family.n_classes))
    for plan in (Plan(quick_pass=0), Plan(stored_passes=0, stored_hessian=0, quick_pass=0)):
        for tol in (1e-2, 1e-8):
            given = Settings(alpha, l1_ratio, limits=limits, tol=tol, family=family, plan=plan)
            fitted = estimate(dataset, replace(given, fit_intercept=not family.in_sets), names)
            v = plain(family, family.compact(fitted.coefficients))
            value = loss(v) + l1 * np.abs(v[:P]).sum() + l2 * v[:P] @ v[:P] / 2
            assert fitted.report.status == "converged" and fitted.report.certified
            assert 1 - least(loss, v, l1, l2, high) / value <= fitted.report.gap + 1e-13


@FAMILIES
@pytest.mark.parametrize("seed", range(4))
def test_the_bound_holds_off_the_path_of_a_solver(family, seed):
    """With a Hessian from another point, from some rows, or of the unpenalised columns alone."""
    rng = np.random.default_rng(seed)
    objective = Objective.of(drawn(family, seed)[0], not family.in_sets, family)
    rows = np.arange(objective.shape[0])
    strengths = 0.02 * ((rows > 0) & (rows <= P))[:, None]
    objective = objective.with_penalty(
        ElasticNet(strengths * (seed % 2), strengths * (seed % 4 < 3))
    )
    best = solve(objective, CoordinateDescent(), 1e-13).point
    sizes = column_sizes(objective)
    some = replace(objective, dataset=thinned(objective.dataset, 0.7))
    gaps, truths = [], []
    for _ in range(40):
        noises = rng.normal(size=(2, *objective.shape)) * 10 ** rng.uniform(-3, -0.5, (2, 1, 1))
        theta, earlier = (best.theta * np.exp(noise) for noise in noises)
        point = objective.evaluate(theta)
        part = objective if family.in_sets or rng.random() < 0.5 else some
        for movable in (rows >= 0, objective.penalty.exempt):
            dual = DualPoint(part, rows, earlier, movable)
            dual.move_to(theta)
            gaps.append(certified_gap(objective, point, sizes, dual))
            truths.append(point.value - best.value)
        if objective.penalty.is_smooth:
            gaps.append(NewtonStep.at(objective, point).gap().size)
            truths.append(point.value - best.value)
    assert_array_less(truths, gaps)
    assert np.mean(np.divide(gaps, truths) < 10) > 0.1


def objective_of(family, X, y):
    """For matched sets, each row is paired with a row of zeros."""
    if family.in_sets:
        X, y = np.stack([X, 0 * X], axis=1).reshape(2 * len(X), -1), np.c_[y, 1 - y].ravel()
    sets = np.arange(len(y)) // 2 if family.in_sets else None
    block = Block(Dense(X), y.astype(np.int32), sets=sets)
    return Objective.of(MemoryDataset.of(block, family.n_classes), not family.in_sets, family)


@np.errstate(over="ignore")  # As under `solve`: an old Hessian may be infinitely stale.
def assert_bounds_along(objective, row, values):
    """Move one coefficient from the optimum, and take the Hessian at each of those points."""
    best = solve(objective, CoordinateDescent(), 1e-13).point
    rows, n_useful = np.arange(objective.shape[0]), 0
    thetas = [np.where(rows[:, None] == row, best.theta * value, best.theta) for value in values]
    for theta, earlier in product(thetas, repeat=2):
        point, dual = objective.evaluate(theta), DualPoint(objective, rows, earlier, rows >= 0)
        dual.move_to(theta)
        gap = certified_gap(objective, point, column_sizes(objective), dual)
        if theta is earlier:
            gap = min(gap, NewtonStep.at(objective, point).gap().size)
        assert point.value - best.value <= gap
        n_useful += gap < 4 * (point.value - best.value)
    assert n_useful


def test_the_barrier_between_close_cuts_is_no_parabola():
    """Such a gap moves no row much, so only the barrier can tell that a step is too long."""
    rng = np.random.default_rng(0)
    objective = objective_of(
        Ordinal(3), rng.normal(size=(200, 1)), np.repeat([0, 1, 2], [99, 2, 99])
    )
    assert_bounds_along(objective, 2, [1e-3, 0.1, 0.25, 0.8, 0.95, 1.2, 3])


@TWO_CLASSES
def test_a_far_row_that_holds_the_curvature_hides_no_gap(family):
    x, y = np.r_[1e3, np.tile([1.0, -1], 50)], np.r_[1, np.tile([1, 0], 40), np.tile([0, 1], 10)]
    assert_bounds_along(objective_of(family, x[:, None], y), 1, [1e-3, 3e-3, 5e-3, 0.5, 0.95, 1.1])


@TWO_CLASSES
def test_a_step_for_the_unpenalised_columns_may_wake_another(family):
    """The second column is held at zero only for as long as its near copy is misplaced."""
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, 400))
    bare = objective_of(family, np.c_[x, x + other / 100], x / 4 + other > rng.logistic(size=400))
    rows, n_woken = np.arange(3), 0
    theta = np.r_[solve(bare.restricted(rows[:1]), CoordinateDescent()).point.theta, [[0]]]
    for move in (-0.004, 0.004):
        moved = theta + move * (rows == 1)[:, None]
        strengths = np.abs(bare.evaluate(moved).gradient) * (rows == 2)[:, None]
        objective = bare.with_penalty(ElasticNet(0 * strengths, strengths))
        point, dual = objective.evaluate(moved), DualPoint(objective, rows, moved, rows < 2)
        best = solve(objective, CoordinateDescent(), 1e-13).point
        gap = certified_gap(objective, point, column_sizes(objective), dual)
        assert point.value - best.value <= gap < np.inf
        n_woken += best.theta[2, 0] != 0
    assert n_woken == 1


@pytest.mark.parametrize(("size", "n_cases"), [(2, 1), (5, 1), (6, 3), (6, 4)])
def test_what_a_set_claims_of_its_choices(size, n_cases):
    rng, family = np.random.default_rng(size), Conditional(2)
    labels = np.array([2] + [1] * (n_cases - 1) + [0] * (size - n_cases))
    choices = np.array([np.isin(range(size), at) for at in combinations(range(size), n_cases)])
    block = Block(Dense(np.eye(size)), labels)
    for A, B in rng.normal(size=(20, 2, size, 1)) * np.geomspace(0.01, 3, 20)[:, None, None, None]:
        old, new = family.curvature(A, block), family.curvature(B, block)
        assert (softmax(choices @ A) / softmax(choices @ B)).max() <= old.excess_over(new)
        assert np.linalg.eigvalsh(old.times(np.eye(size))).max() <= family.most_curvature
