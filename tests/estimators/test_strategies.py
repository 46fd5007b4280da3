"""One-versus-rest, its form with K - 1 fits, one-versus-one, and partial_fit under each."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

from logitry import InputError, LogisticRegression, LogisticRegressionCV

REDUCTIONS = ["ovr", "ovr-last", "ovo"]


@pytest.mark.parametrize(
    ("name", "wrapper", "methods"),
    [
        ("ovr", OneVsRestClassifier, ["decision_function", "predict", "predict_proba"]),
        ("ovo", OneVsOneClassifier, ["decision_function", "predict"]),
    ],
)
def test_reductions_match_scikit_learns(name, wrapper, methods, make_rows, their_estimator):
    X, y = make_rows(4)
    ours = LogisticRegression(C=0.3, multi_class=name, tol=1e-13).fit(X, y)
    theirs = wrapper(their_estimator(C=0.3)).fit(X, y)
    assert_allclose(ours.coef_, [each.coef_[0] for each in theirs.estimators_], atol=1e-6)
    for method in methods:
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
    assert_allclose([model.coef[0] for model in ours.model_], ours.coef_)
    assert len(ours.report_) == len(ours.n_iter_) == len(ours.coef_)


def test_the_last_class_takes_what_nobody_claims(make_rows):
    X, y = make_rows(4)
    fitted = LogisticRegression(multi_class="ovr-last").fit(X, y)
    assert_allclose(fitted.coef_, LogisticRegression(multi_class="ovr").fit(X, y).coef_[:-1])
    A = X @ fitted.coef_.T + fitted.intercept_
    assert_array_equal(fitted.predict(X), np.where(A.max(axis=1) > 0, A.argmax(axis=1), 3))
    assert_array_equal(fitted.predict(X), fitted.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize(
    ("name", "activations", "winner"),
    [
        ("ovr", [-3, -1, -2], 1),
        ("ovr", [1, 2, 2], 1),
        ("ovr-last", [0, 0], 2),
        ("ovo", [0, 0, 0], 0),
        ("ovo", [-1, 3, -1], 2),  # 0 beats 1, 1 beats 2, and 2 beats 0 by the most.
        ("ovo", [-0.1, -0.1, 50], 0),  # Votes count before margins.
    ],
)
def test_ties(name, activations, winner, make_rows):
    fitted = LogisticRegression(multi_class=name).fit(*make_rows(3))
    fitted.intercept_ = np.array(activations, dtype=float)
    assert fitted.predict(np.zeros((1, 4))) == [winner]


def test_pairs_that_agree_with_a_softmax_give_its_probabilities(make_rows):
    fitted = LogisticRegression(multi_class="ovo").fit(*make_rows(4))
    scores, (first, second) = np.array([0.3, -2, 1, 0.5]), np.triu_indices(4, 1)
    fitted.intercept_ = scores[second] - scores[first]
    assert_allclose(fitted.predict_proba(np.zeros((1, 4)))[0], softmax(scores))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_two_classes_need_no_reduction(name, make_rows):
    X, y = make_rows()
    reduced = LogisticRegression(multi_class=name).fit(X, y)
    assert_array_equal(reduced.predict_proba(X), LogisticRegression().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("name", ["multinomial", *REDUCTIONS])
def test_batches_approach_the_full_fit(name, make_rows):
    X, y = make_rows(3, n_rows=4000)
    labels = np.array(["a", "b", "c"])[y]
    online = LogisticRegression(multi_class=name, random_state=0)
    for rows in np.split(np.arange(4000), [1, *range(200, 4000, 200)]):
        online = pickle.loads(pickle.dumps(online.partial_fit(X[rows], labels[rows], list("cab"))))
    full = LogisticRegression(multi_class=name).fit(X, labels)
    losses = [log_loss(labels, each.predict_proba(X)) for each in (online, full)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
def test_batches_continue_a_fit(kind, make_rows):
    X, y = make_rows(n_rows=1100)
    estimator = kind(**{"Cs": [1.0]} if kind is LogisticRegressionCV else {}).fit(
        X[:1000], y[:1000]
    )
    before = estimator.predict_proba(X)
    after = estimator.partial_fit(X[1000:], y[1000:]).predict_proba(X)
    assert not np.array_equal(before, after)
    assert log_loss(y, after) == pytest.approx(log_loss(y, before), rel=0.02)
    assert estimator.model_.n_rows == 1100


def test_bad_batches_are_refused_and_change_nothing(make_rows):
    X, y = make_rows()
    estimator = LogisticRegression()
    with pytest.raises(InputError, match="classes must be passed"):
        estimator.partial_fit(X, y)
    twin = pickle.loads(pickle.dumps(estimator.partial_fit(X, y, [0, 1])))
    for batch, message in [
        ((X, y + 1), "y holds 2"),
        ((X, y, [0, 1, 2]), "not the same"),
        ((X * np.nan, y), "NaN"),
        ((X[:, :2], y), "expecting 4"),
    ]:
        with pytest.raises(InputError, match=message):
            estimator.partial_fit(*batch)
    assert_array_equal(estimator.partial_fit(X, y).coef_, twin.partial_fit(X, y).coef_)


@pytest.mark.parametrize(
    "options", [{"l1_ratio": 0.5}, {"class_weight": "balanced"}, {"solver": "newton"}], ids=str
)
def test_partial_fit_is_absent_where_it_cannot_honour_an_option(options, make_rows):
    assert not hasattr(LogisticRegression(**options), "partial_fit")
    with pytest.raises(InputError, match="partial_fit"):
        LogisticRegression(**options).partial_fit(*make_rows(), [0, 1])
