import pickle
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from logitry import SGD, ConvergenceWarning, GradientDescent, InputError, fit, theory
from logitry.datasets import ONE_THREAD, Block, Dataset, MemoryDataset
from logitry.datasets.dataset import merge
from logitry.datasets.sampling import shuffled
from logitry.families import Logit
from logitry.matrices import Codes, Dense, Sparse, stack
from logitry.objective import PLAN, Objective, Plan
from logitry.solvers import Newton, NewtonCG, solve
from logitry.solvers.online import OnlineSGD


def raw_columns(random, n_rows):
    """Correlated, far from zero, and eight orders of magnitude apart."""
    Z = random.normal(size=(n_rows, 4)).cumsum(axis=1) / 2
    return Z, (Z + np.array([0, 300, -5, 20])) * [1e-4, 1, 1e4, 30]


def block_of(kind="dense", n_classes=2, n_rows=600, extras=False):
    random = np.random.default_rng(n_classes)
    Z, raw = raw_columns(random, n_rows)
    scores = Z @ random.normal(size=(4, n_classes)) + random.gumbel(size=(n_rows, n_classes))
    scattered = Sparse(sparse.random_array((n_rows, 3), density=0.3, rng=random) * 50)
    codes = Codes(random.integers(-1, 3, n_rows), 3, random.random(n_rows))
    X = {
        "dense": Dense(raw),
        "sparse": Sparse(sparse.csr_array(Z * (Z > 0))),
        "codes": Codes(np.digitize(Z[:, 0], [-0.5, 0, 0.5]) - 1, 3),
        "stack": stack([codes, Dense(np.asfortranarray(raw)), scattered]),
    }[kind]
    weights = np.floor(random.exponential(size=n_rows) ** 3) if extras else None
    offset = random.normal(size=(n_rows, 1 if n_classes == 2 else n_classes)) if extras else None
    return Block(X, scores.argmax(axis=1), weights, offset)


def objective_of(block, ridge=0.0, fit_intercept=True, plan=PLAN):
    objective = Objective.of(
        MemoryDataset.of(block, block.labels.max() + 1), fit_intercept, plan=plan
    )
    l2 = ridge * (np.arange(objective.shape[0]) > 0)[:, None]
    return objective.with_ridge(l2)


def true_gap(objective, value, solver=None):
    return 1 - solve(objective, solver or Newton(), 1e-13).report.objective / value


def assert_arrives(objective, solver, tol=1e-8, judge=None):
    report = solve(objective, solver, tol).report
    assert report.status == "converged"
    assert -1e-12 < true_gap(objective, report.objective, judge) <= tol
    return report


@pytest.mark.parametrize("solver", [GradientDescent(), SGD()], ids=["gd", "sgd"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["dense", "sparse", "codes", "stack"])
def test_defaults_arrive_on_every_storage_with_weights_and_offsets(kind, n_classes, solver):
    assert_arrives(objective_of(block_of(kind, n_classes, extras=True), 1e-5), solver)


@pytest.mark.parametrize(
    "solver",
    [
        SGD(momentum=0.9),
        SGD(batch_size=5),
        SGD(batch_size=10**6),
        SGD(schedule="inverse", average=False),
        GradientDescent(learning_rate=0.5, standardize=True),
    ],
    ids=repr,
)
def test_options_arrive(solver):
    assert_arrives(objective_of(block_of(n_rows=300)), solver)


@pytest.mark.parametrize("solver", [GradientDescent(), SGD(), GradientDescent(2.0)], ids=repr)
def test_without_an_intercept(solver):
    objective = objective_of(block_of("sparse"), 1e-2, fit_intercept=False)
    assert_arrives(objective, solver)
    assert not solve(objective, solver, 1e-3).point.theta[0].any()


@pytest.mark.parametrize("solver", [GradientDescent(), SGD()], ids=["gd", "sgd"])
def test_too_many_coefficients_to_whiten(solver):
    random = np.random.default_rng(0)
    X = sparse.random_array((800, 700), density=0.02, rng=random, format="csr")
    labels = X @ random.normal(size=700) + random.logistic(size=800) > 0
    assert_arrives(objective_of(Block(Sparse(X), labels), 1e-3), solver, 1e-6, NewtonCG())


@dataclass(frozen=True, eq=False, kw_only=True)
class Elsewhere(Dataset):
    """Blocks that can only be passed over, by functions that survive pickling."""

    hidden: list

    def reduce(self, function):
        return reduce(merge, map(pickle.loads(pickle.dumps(function)), self.hidden))

    def transform(self, function):
        return replace(self, hidden=list(map(function, self.hidden)))

    def head(self):
        return self.hidden[0]


@pytest.mark.parametrize("in_memory", [True, False])
def test_rows_sorted_by_class_with_a_column_that_samples_miss(in_memory):
    block = block_of(n_rows=6000)
    rare = np.full(6000, -1)
    rare[[*np.flatnonzero(block.labels)[:2], *np.flatnonzero(block.labels == 0)[:3]]] = 0
    block = replace(block, X=stack([block.X, Codes(rare, 1)]))
    blocks = [block.rows(rows) for rows in np.split(np.argsort(block.labels), 6)]
    dataset = Elsewhere(hidden=blocks, n_classes=2, resources=ONE_THREAD, sample_cells=5000)
    dataset = dataset.holding(blocks) if in_memory else dataset
    assert assert_arrives(Objective.of(dataset), SGD()).iterations < 100


def test_an_epoch_gives_each_row_its_weight_once():
    weights = np.array([0, 0.01, 1, 2, 500] * 40)
    objective = objective_of(Block(Dense(np.arange(200.0)[:, None]), np.arange(200) % 2, weights))
    blocks = list(
        shuffled(replace(objective.dataset, sample_cells=100), objective.totals, 1.0, (0,))
    )
    joined = Block.join(blocks)
    assert len(blocks) > 1
    assert_allclose(np.bincount(joined.X.values[:, 0].astype(int), joined.weights), weights)
    assert joined.weights.max() <= 1.5 * weights.mean()


def small_risk():
    random = np.random.default_rng(0)
    x = random.normal(loc=1, size=(200, 2))
    return theory.Risk(x, x @ [1, -1] + random.logistic(size=200) > 0)


def stopped(risk, solver, max_iter):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        return theory.minimize(risk, solver, max_iter=max_iter)


def test_a_fixed_rate_is_the_textbook_step_whatever_the_coordinates():
    risk, v = small_risk(), np.zeros(3)
    for visited in stopped(risk, GradientDescent(0.3), 5).path:
        assert_allclose(visited, v, atol=1e-15)
        last, v = v, v - 0.3 * risk.gradient(v)
    scaled = objective_of(risk._examples.block)
    theta = solve(scaled, GradientDescent(0.3), max_iter=5, start=np.zeros((3, 1))).point.theta
    assert_allclose(scaled.scaling.coefficients(theta)[:, 0], last, atol=1e-14)


@pytest.mark.parametrize(("schedule", "power"), [(None, 0), ("inverse_sqrt", 0.5), ("inverse", 1)])
def test_momentum_schedule_and_average_follow_their_formulas(schedule, power):
    risk, velocity, path = small_risk(), 0, [np.zeros(3)]
    for t in range(6):
        velocity = 0.5 * velocity - 0.2 / (1 + t / 100) ** power * risk.gradient(path[-1])
        path.append(path[-1] + velocity)
    solver = SGD(0.2, batch_size=200, momentum=0.5, schedule=schedule)
    assert_allclose(stopped(risk, solver, 6).path, path, atol=1e-14)
    recency = [t * (t + 1) * (t + 2) for t in range(7)]
    averaged = stopped(risk, replace(solver, average=True), 6).v
    assert_allclose(averaged, np.average(path, axis=0, weights=recency), atol=1e-14)


def test_the_seed_fixes_the_path():
    first, again, other = (stopped(small_risk(), SGD(0.1, seed=s), 2).path for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("solver", [SGD(0.1), SGD(), GradientDescent(0.5)], ids=repr)
def test_the_reported_gap_is_the_one_reached(solver):
    risk = small_risk()
    report = stopped(risk, solver, 2 if solver == SGD() else 12).report
    truth = 1 - theory.minimize(risk).report.objective / report.objective
    assert truth <= report.gap <= 3 * truth


@pytest.mark.parametrize("solver", [GradientDescent(30.0), GradientDescent(1e300), SGD(1e3)])
@pytest.mark.parametrize("loss", ["cross_entropy", "squared"])
def test_a_rate_that_diverges_is_reported(solver, loss):
    examples = small_risk()._examples.block
    with pytest.warns(ConvergenceWarning, match="learning_rate=.* diverges"):
        run = theory.minimize(theory.Risk(examples.X.values, examples.labels, loss), solver)
    assert run.report.status == "stalled"
    assert np.isfinite(run.path).all()


@pytest.mark.parametrize("solver", [GradientDescent(0.1), SGD(0.1)], ids=["gd", "sgd"])
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_fit_reports_a_rate_too_large_for_its_columns(solver, alpha):
    rows = {"grams": np.linspace(3000, 6000, 60), "y": np.arange(60) % 3 > 0}
    with pytest.warns(ConvergenceWarning, match="diverges"):
        assert fit(rows, target="y", solver=solver, alpha=alpha).report.status == "stalled"


@pytest.mark.parametrize("few", [0, 600])
@pytest.mark.parametrize("solver", [GradientDescent(), SGD()], ids=["gd", "sgd"])
def test_a_row_that_is_certain_and_wrong_is_not_overlooked(solver, few):
    risk = theory.Risk([0, 0, 1, 1], [0, 1, 0, 1])
    objective = replace(risk._objective(), plan=Plan(few_coefficients=few))
    solution = solve(objective, solver, max_iter=0, start=np.array([[0], [5000.0]]))
    assert "unknown distance" in solution.shortfall


def test_noise_is_not_called_divergence():
    with pytest.warns(ConvergenceWarning, match="noise of the minibatches"):
        theory.minimize(small_risk(), SGD(0.3))


@pytest.mark.parametrize(("kind", "n_classes"), [("stack", 2), ("dense", 3)])
@pytest.mark.parametrize("few", [0, 600])
@pytest.mark.parametrize("solver", [SGD(momentum=0.5), SGD(1e-10, 50, average=True)], ids=repr)
def test_the_core_takes_the_steps_of_the_array_path(kind, n_classes, few, solver, monkeypatch):
    plan = Plan(few_coefficients=few)
    objective = objective_of(block_of(kind, n_classes, extras=True), 1e-3, plan=plan)
    with monkeypatch.context() as patch:
        patch.setattr(Logit, "is_cross_entropy", False)  # Now no loss is the core's.
        plain = solve(objective, solver, max_iter=2).point.theta
    whole = solve(objective, solver, max_iter=2).point.theta
    assert_allclose(whole, plain, rtol=1e-6, atol=1e-9)
    # Returning to Python between steps, to let Ctrl-C in, changes nothing.
    monkeypatch.setattr("logitry.core.passes.WORK_PER_CALL", 5000)
    assert_allclose(solve(objective, solver, max_iter=2).point.theta, whole, rtol=1e-12)


def test_a_small_problem_imports_nothing_heavy():
    script = (
        "import sys; from logitry import theory\n"
        "risk = theory.Risk(range(300), [i % 3 > 0 for i in range(300)])\n"
        "theory.minimize(risk, 'sgd'); theory.minimize(risk, 'gd')\n"
        "assert not {'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def streamed(online, block, size):
    for start in range(0, len(block), size):
        online.update(block.rows(slice(start, start + size)), alpha=0.0)
    return online


def online_gap(block, online):
    objective = objective_of(block)
    point = objective.evaluate(objective.scaling.theta(online.coefficients))
    return true_gap(objective, point.value)


@pytest.mark.parametrize(("n_classes", "size"), [(2, 500), (3, 500), (2, 20)])
def test_one_pass_over_a_stream_of_raw_columns_comes_close(n_classes, size):
    block = block_of(n_classes=n_classes, n_rows=3000)
    assert online_gap(block, streamed(OnlineSGD(SGD(), n_classes), block, size)) < 0.01


def test_single_rows_count_by_their_weights():
    labels = np.arange(400) % 2
    block = Block(Dense(np.empty((400, 0))), labels, 1 + 8.0 * labels)
    intercept = streamed(OnlineSGD(SGD(), 2), block, 1).coefficients[0, 0]
    assert intercept == pytest.approx(np.log(9), abs=0.2)


def test_a_stream_survives_pickling_and_a_refused_block():
    block = block_of()
    halves = block.rows(slice(300)), block.rows(slice(300, None))
    online = streamed(OnlineSGD(SGD(momentum=0.5), 2), halves[0], 100)
    twin = pickle.loads(pickle.dumps(online))
    with pytest.raises(InputError, match="NaN"):
        twin.update(Block(Dense(np.full((1, 4), np.nan)), np.array([0])), 0.0)
    assert_array_equal(*(streamed(o, halves[1], 100).coefficients for o in (online, twin)))


def test_a_small_block_does_not_undo_a_fit():
    block = block_of(n_rows=3000)
    objective = objective_of(block)
    fitted = objective.scaling.coefficients(solve(objective, Newton()).point.theta)
    online = OnlineSGD(SGD(), 2, start=fitted, earlier_rows=3000)
    assert online_gap(block, streamed(online, block.rows(slice(40)), 10)) < 1e-3


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        (GradientDescent, {"learning_rate": 0}),
        (GradientDescent, {"standardize": "yes"}),
        (SGD, {"learning_rate": np.nan}),
        (SGD, {"batch_size": 0}),
        (SGD, {"momentum": 1}),
        (SGD, {"schedule": "cosine"}),
        (SGD, {"average": 10}),
        (SGD, {"seed": -1}),
    ],
)
def test_bad_options_are_named(kind, option):
    with pytest.raises(InputError, match=next(iter(option))):
        kind(**option)
