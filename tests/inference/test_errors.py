"""Standard errors and the figures of a fit, against textbook formulas and simulation."""

import numpy as np
import pytest
from inference import plain
from numpy.random import default_rng
from pytest import approx
from scipy import sparse
from scipy.special import expit

import logitry
from logitry.datasets import ONE_THREAD, Block, MemoryDataset
from logitry.fitting.estimate import estimate
from logitry.fitting.settings import Names, Settings
from logitry.inference.collinearity import Basis
from logitry.inference.covariance import Clustered, ClusterScores, by_class
from logitry.inference.maximum import settle
from logitry.matrices import as_matrix


def test_a_two_by_two_table_has_woolfs_interval():
    counts = np.array([40, 9, 22, 31])
    model, _ = plain.fit([[0], [0], [1], [1]], [0, 1, 0, 1], counts)
    row = model.coefficients(0.9).row(1, named=True)
    ratio, error = 40 * 31 / (9 * 22), np.sqrt((1 / counts).sum())
    assert (row["odds_ratio"], row["std_error"]) == approx((ratio, error), rel=1e-9)
    assert row["ci_high"] == approx(np.log(ratio) + 1.6448536269514722 * error)
    assert model.inference.null_log_likelihood == approx(
        62 * np.log(62 / 102) + 40 * np.log(40 / 102)
    )
    assert model.bic == approx(2 * np.log(102) - 2 * model.log_likelihood)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("cov", ["model", "HC0", "cluster"])
def test_weights_and_offsets_match_the_textbook_on_repeated_rows(n_classes, cov):
    rng = default_rng(n_classes)
    X, y = plain.draw(rng, 150, 2, n_classes)
    counts, shift, groups = rng.integers(0, 4, 150), rng.normal(size=150), rng.integers(0, 20, 150)
    counts[groups == 0] = 0
    options = {"cluster": "g"} if cov == "cluster" else {}
    columns = {"o": shift, "g": groups}
    model, _ = plain.fit(X + 50, y, counts, offset="o", cov=cov, columns=columns, **options)

    Z, y, shift, groups = (a.repeat(counts, 0) for a in (plain.with_ones(X + 50), y, shift, groups))
    offset = shift[:, None] * (np.arange(n_classes) > 0)
    best = plain.newton(Z, y, offset)
    V, scores = (
        np.linalg.inv(plain.information(Z, best, offset)),
        plain.row_scores(Z, y, best, offset),
    )
    if cov == "cluster":
        scores = np.eye(20)[groups].T @ scores * np.sqrt(19 / 18)
    V = V if cov == "model" else V @ scores.T @ scores @ V
    assert plain.column(model, "estimate") == approx(best, rel=1e-7)
    assert plain.column(model, "std_error") == approx(np.sqrt(V.diagonal()), rel=1e-6)
    null = plain.log_likelihood(Z[:, :1], y, plain.newton(Z[:, :1], y, offset), offset)
    assert model.inference.null_log_likelihood == approx(null)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cov", ["model", "HC0", "cluster"])
def test_storage_and_blocks_make_no_difference(n_classes, cov):
    strict = pytest.importorskip("array_api_strict")
    rng = default_rng(1)
    X = rng.normal(size=(240, 3)) * (rng.random((240, 3)) < 0.6)
    y, groups = np.sort(rng.integers(0, n_classes, 240)), rng.integers(0, 30, 240)
    rare = np.isin(np.arange(240), [230, 231])  # Only in the last class, so it separates.
    X = np.c_[X, X[:, 0] - X[:, 1], X[:, 2] + 1e-6 * rng.normal(size=240), rare]

    def errors(wrap, edges):
        whole = Block(as_matrix(wrap(X)), y, clusters=groups)
        blocks = [whole.rows(slice(*ends)) for ends in edges]
        with pytest.warns(logitry.SeparationWarning), pytest.warns(logitry.CollinearityWarning):
            found = estimate(
                MemoryDataset(blocks=blocks, n_classes=n_classes, resources=ONE_THREAD),
                Settings(cov=cov),
                Names("abcdef", "xyz"[:n_classes]),
            )
        assert found.inference.separation.perfect_rows[-1] == 2
        return np.linalg.norm(found.inference.covariance_factor[:-1], axis=2)

    wanted = errors(np.array, [(0, 240)])
    assert errors(sparse.csr_array, [(0, 7), (7, 7), (7, 100), (100, 240)]) == approx(
        wanted, rel=1e-6
    )
    assert errors(strict.asarray, [(0, 240)]) == approx(wanted, rel=1e-6)


def test_95_percent_intervals_cover_95_percent():
    rng, truth, hits = default_rng(0), np.array([-0.5, 1.0, 0.0, -0.7, 0.3]), []
    for _ in range(400):
        X = rng.normal(size=(400, 4))
        model, _ = plain.fit(X, rng.random(400) < expit(plain.with_ones(X) @ truth))
        hits += [(plain.column(model, "ci_low") < truth) & (truth < plain.column(model, "ci_high"))]
    assert np.mean(hits) == approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / 2000))


def test_only_clustered_intervals_cover_when_rows_come_in_copies():
    rng, hits = default_rng(1), {"model": [], "cluster": []}
    for _ in range(150):
        X, y = rng.normal(size=(150, 1)).repeat(4, axis=0), rng.integers(0, 3, 150).repeat(4)
        for cov, options in (("model", {}), ("cluster", {"cluster": "g"})):
            model, _ = plain.fit(X, y, cov=cov, columns={"g": np.arange(600) // 4}, **options)
            hits[cov] += [plain.column(model, "p_value") > 0.05]
    assert np.mean(hits["cluster"]) == approx(0.95, abs=0.03)
    assert np.mean(hits["model"]) < 0.75


def test_a_tall_fit_takes_few_passes_and_is_exact():
    X, y = plain.draw(default_rng(2), 120_000, 5, 4, scale=0.4)
    model, _ = plain.fit(X, y)
    Z, found = plain.with_ones(X), plain.column(model, "estimate")
    V = np.linalg.inv(plain.information(Z, found))
    errors = np.sqrt(V.diagonal())
    assert np.abs(V @ plain.row_scores(Z, y, found).sum(axis=0) / errors).max() < 1e-4
    assert plain.column(model, "std_error") == approx(errors, rel=1e-4)
    assert model.report.certified and model.report.passes <= 10


@pytest.mark.parametrize("suffix", ["", " - 1"])
def test_models_without_terms_or_without_intercept(suffix):
    X, y = plain.draw(default_rng(3), 80, int(bool(suffix)))
    model, warned = plain.fit(X + 3, y, suffix=suffix)
    Z = X + 3 if suffix else np.ones((80, 1))
    best = plain.newton(Z, y)
    assert (plain.column(model, "estimate"), warned) == (approx(best), [])
    assert plain.column(model, "std_error") == approx(plain.information(Z, best)[0] ** -0.5)
    null = -80 * np.log(2) if suffix else model.log_likelihood
    assert model.inference.null_log_likelihood == approx(null)


@pytest.mark.parametrize("options", [{}, {"solver": "gd"}, {"solver": "sgd"}, {"firth": True}])
def test_a_fit_that_is_cut_short_says_so_and_is_not_finished(options):
    X, y = plain.draw(default_rng(4), 200, 3, scale=2)
    model, warned = plain.fit(X, y, max_iter=1, **options)
    assert (model.report.status, warned) == ("max_iter", [logitry.ConvergenceWarning])
    Z, found = plain.with_ones(X), plain.column(model, "estimate")
    assert model.log_likelihood == approx(plain.log_likelihood(Z, y, found))
    assert model.log_likelihood < plain.log_likelihood(Z, y, plain.newton(Z, y)) - 1e-3
    assert "stopped short" in str(model.summary())


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "newton-cg", "cd", "gd"])
def test_every_solver_gives_the_same_table(solver):
    X, y = plain.draw(default_rng(5), 200, 3, 3)
    model, warned = plain.fit(np.c_[X, X[:, 0]], y, solver=solver)
    assert (model.report.solver, warned) == (solver, [logitry.CollinearityWarning])
    found = plain.column(model, "estimate")
    assert found[~np.isnan(found)] == approx(plain.newton(plain.with_ones(X), y))


def test_one_cluster_is_refused():
    X, y = plain.draw(default_rng(6), 50, 1)
    with pytest.raises(logitry.LogitryError, match="cluster"):
        plain.fit(X, y, cov="cluster", cluster="g", columns={"g": np.ones(50)})


def test_an_offset_that_makes_every_row_certain_moves_only_the_intercept():
    X, y = plain.draw(default_rng(7), 200, 2)
    model, warned = plain.fit(X, y, offset="o", columns={"o": np.full(200, 800.0)})
    best = plain.newton(plain.with_ones(X), y) - [800, 0, 0]
    assert (warned, plain.column(model, "estimate")) == ([], approx(best))


def test_a_value_too_large_to_square_is_refused():
    with pytest.raises(logitry.LogitryError, match="x0 has a value over 1e"):
        plain.fit([[1], [2], [3], [1e200], [4]], [0, 1, 0, 1, 1])


def test_a_wild_start_still_ends_at_the_optimum():
    X, y = plain.draw(default_rng(8), 100, 2)
    dataset, start = MemoryDataset.of(Block(as_matrix(X), y), 2), np.array([[8e5], [7e5], [-3e5]])
    found = estimate(dataset, Settings(), Names("ab", "xy"), start)
    assert found.coefficients[:, 0] == approx(plain.newton(plain.with_ones(X), y))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_last_steps_do_not_go_through_a_certain_row(n_classes):
    """It holds at zero a slope that the others would raise, but has no curvature to show for it."""
    rng = default_rng(0)
    X, y = plain.draw(rng, 4000, 1, n_classes)
    X = np.c_[X, rng.normal(size=4000) + 0.03 * (y > 0)]
    X[0, 1], y[0] = 1e11, 0
    v = plain.newton(Z := plain.with_ones(X[1:, :1]), y[1:])
    start = np.c_[v.reshape(-1, 2), np.full(n_classes - 1, -1e-7)].T
    start = start if n_classes == 2 else np.c_[np.zeros(3), start]
    objective = Settings().objective(MemoryDataset.of(Block(as_matrix(X), y), n_classes))
    basis = Basis.of(objective, "ab")
    best = settle(basis, basis.objective.evaluate(basis.theta(start)))
    assert best.step.proves_existence
    assert best.log_likelihood == approx(plain.log_likelihood(Z, y[1:], v), abs=1e-6)


def test_another_covariance_needs_only_its_meat():
    class Stratified(Clustered):
        """A survey design: even clusters are one stratum, and odd ones another."""

        def meat(self, at, theta, bread):
            coefficients = at.scaling.coefficients(theta)
            found = at.dataset.reduce(lambda rows: ClusterScores.of(at.family, coefficients, rows))
            scores = found.scores @ by_class(at.scaling, bread)
            strata = (scores[found.clusters % 2 == k] for k in (0, 1))
            return sum(len(each) * np.cov(each.T) for each in strata), len(scores)

    rng = np.random.default_rng(0)
    (X, y), clusters = plain.draw(rng, 400, 2), rng.integers(40, size=400)
    weights = rng.uniform(50, 900, 400)
    dataset = MemoryDataset.of(Block(as_matrix(X), y, weights, clusters=clusters), 2)
    found = estimate(dataset, Settings(cov=Stratified()), Names("ab", "xy"))

    Z = plain.with_ones(X)
    p = 1 / (1 + np.exp(-Z @ found.coefficients[:, 0]))
    bread = np.linalg.inv(Z.T @ (Z * (weights * p * (1 - p))[:, None]))
    totals = np.eye(40)[clusters].T @ (Z * (weights * (y - p))[:, None])
    centred = np.vstack([totals[k::2] - totals[k::2].mean(axis=0) for k in (0, 1)])
    factor = found.inference.covariance_factor[:, 0]
    assert factor @ factor.T == pytest.approx(bread @ centred.T @ centred @ bread * 20 / 19)


def test_a_robust_error_of_zero_is_null_and_named():
    """The one row of b is of class 3, so no residual tells the other classes apart."""
    data = {"y": [2, 3, 0, 1, 2, 3], "g": list("abcccc")}
    with pytest.warns(logitry.DataWarning, match=r"no standard error for .*g\[b\]"):
        model = logitry.fit(data, "y ~ C(g) - 1", firth=True, cov="HC0")
    table = model.coefficients().filter(term="g[b]")
    assert table["std_error"].is_null().to_list() == [True, True, False]
    assert "no standard error for" in str(model.summary())
