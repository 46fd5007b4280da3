"""Evaluation against scikit-learn's metrics, SciPy's KS statistic and worked examples."""

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import logitry
from logitry.analysis import evaluation
from logitry.data.source import Located
from logitry.fitted.prediction import Rule
from logitry.fitted.rows import open_rows

FIGURES = (
    "error_rate",
    "baseline_error_rate",
    "log_loss",
    "brier",
    "auc",
    "ks",
    "calibration_slope",
)


def problem(n_classes, n=600):
    """A model that is too sure of itself, and rows with tied scores and uneven weights."""
    random = np.random.default_rng(n_classes)
    X, coef = random.normal(size=(n, 2)).round(1), random.normal(size=(n_classes, 2))
    y = (X @ coef.T + random.gumbel(size=(n, n_classes))).argmax(axis=1)
    model = logitry.Model.from_coefficients(2 * coef, np.full(n_classes, 0.1) * range(n_classes))
    return model, X, y, random.integers(0, 4, n)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_weighted_figures_match_scikit_learn(n_classes):
    model, X, y, w = problem(n_classes)
    found, p, predicted = model.evaluate((X, y, w)), model.predict_proba(X), model.predict(X)
    weighted, scores = {"sample_weight": w}, p[:, 1] if n_classes == 2 else p
    assert found.accuracy == pytest.approx(metrics.accuracy_score(y, predicted, **weighted))
    assert found.baseline_error_rate == pytest.approx(1 - np.bincount(y, w).max() / w.sum())
    assert found.log_loss == pytest.approx(metrics.log_loss(y, p, **weighted))
    assert found.auc == pytest.approx(
        metrics.roc_auc_score(y, scores, multi_class="ovr", **weighted)
    )
    briers = [metrics.brier_score_loss(y == k, p[:, k], **weighted) for k in range(n_classes)]
    assert found.brier == pytest.approx(briers[1] if n_classes == 2 else sum(briers))
    np.testing.assert_allclose(
        found.confusion[:, 1:], metrics.confusion_matrix(y, predicted, **weighted)
    )
    np.testing.assert_allclose(
        found.per_class["precision", "recall", "f1"].to_numpy().T,
        metrics.precision_recall_fscore_support(y, predicted, **weighted)[:3],
    )
    assert found.n_rows == np.count_nonzero(w)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_weights_equal_repeats(n_classes):
    model, X, y, w = problem(n_classes)
    weighted, repeated = model.evaluate((X, y, w)), model.evaluate((X.repeat(w, 0), y.repeat(w)))
    for name in FIGURES:
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name))
    np.testing.assert_allclose(weighted.calibration, repeated.calibration)


def test_ks_and_calibration():
    model, X, y, _ = problem(2)
    found, a = model.evaluate((X, y)), model.activations(X)
    assert found.ks == pytest.approx(ks_2samp(a[y == 0], a[y == 1]).statistic)
    line = LogisticRegression(C=1e12, tol=1e-12, solver="newton-cholesky").fit(a[:, None], y)
    assert found.calibration_slope == pytest.approx(line.coef_.item(), rel=1e-5)
    curve = found.calibration
    assert curve["observed"].dot(curve["weight"]) == pytest.approx(y.sum())
    assert curve["predicted"].dot(curve["weight"]) == pytest.approx(
        model.predict_proba(X)[:, 1].sum()
    )
    assert curve["weight"].is_between(55, 65).all()


@pytest.mark.parametrize(("limit", "tolerance"), [(10**6, 1e-12), (2000, 1e-3)])
def test_blocks_add_up_in_bounded_memory(monkeypatch, limit, tolerance):
    model, X, y, _ = problem(2, n=20_000)
    X = X + np.random.default_rng(0).normal(size=X.shape) / 100
    whole = model.evaluate((X, y))
    monkeypatch.setattr(evaluation, "_MAX_SCORES", limit)
    blocks = (Located((X[k::50], y[k::50])) for k in range(50))
    sources = [open_rows(model.schema, rows) for rows in blocks]
    parts = [evaluation.add_up(model, source, Rule(), "error")[0] for source in sources]
    totals = sum(parts[1:], parts[0])
    assert len(totals.scores[0].hits) <= limit
    pooled = totals.figures(model.classes, Rule())
    for name in FIGURES:
        assert pooled[name] == pytest.approx(getattr(whole, name), abs=tolerance)


def test_costs_imply_a_threshold():
    model, X, y, _ = problem(2)
    by_costs = model.evaluate((X, y), costs={(1, 0): 4})
    assert by_costs.confusion.equals(model.evaluate((X, y), threshold=0.2).confusion)
    assert by_costs.confusion.equals(model.evaluate((X, y), costs=[[0, 1], [4, 0]]).confusion)
    (_, false_alarms), (misses, _) = by_costs.confusion[:, 1:].rows()
    assert by_costs.expected_cost == pytest.approx((false_alarms + 4 * misses) / len(y))


def test_extreme_scores_stay_finite_and_ranked():
    model = logitry.Model.from_coefficients([[0.0], [1.0], [-1.0]], [0, 0, 0])
    found = model.evaluate((np.array([[800.0], [700.0], [-800.0]]), np.array([1, 0, 2])))
    assert found.log_loss == pytest.approx(700 / 3)
    assert found.per_class["auc"].to_list() == [1, 1, 1]
    assert found.calibration_slope is None


def test_what_one_class_cannot_define_is_none():
    model, X, y, _ = problem(2)
    found = model.evaluate((X[y == 1], y[y == 1]))
    assert (found.auc, found.ks, found.calibration_slope) == (None, None, None)
    assert found.per_class["recall"][0] is None
    assert "majority baseline 0.0%" in str(found)


def test_proportions_count_as_successes_and_failures():
    grouped = {"x": [0.0, 1.0, 2.0], "y": [0.25, 0.5, 0.75], "n": [4, 4, 4]}
    found = logitry.fit(grouped, "y ~ x", weights="n").evaluate(grouped)
    assert (found.n_rows, found.total_weight) == (3, 12)
    assert found.error_rate == pytest.approx(4 / 12)
    assert found.calibration_slope == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    ("n_classes", "rule", "message"),
    [
        (4, {"threshold": 0.3}, "two classes"),
        (2, {"threshold": 3}, "from 0 to 1"),
        (2, {"threshold": 0.3, "costs": {(1, 0): 2}}, "not both"),
        (2, {"costs": [1, 2]}, "2 by 2"),
        (2, {"costs": {(1, 0): np.nan}}, "finite"),
        (2, {"costs": {(7, 0): 2}}, "not a class"),
    ],
)
def test_bad_rules(n_classes, rule, message):
    model, X, y, _ = problem(n_classes)
    with pytest.raises(logitry.InputError, match=message):
        model.evaluate((X, y), **rule)
