"""LogisticRegressionCV against scikit-learn's, and against plain fits on each fold."""

import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import KFold, StratifiedKFold

from logitry import InputError, LogisticRegression, LogisticRegressionCV, SeparationWarning

CS = [1.0, 0.003, 0.05]
ATTRIBUTES = ["coef_", "intercept_", "C_", "l1_ratio_", "Cs_", "scores_", "coefs_paths_"]


def search(**options):
    defaults = {"Cs": CS, "cv": 3, "tol": 1e-13, "use_legacy_attributes": False}
    return LogisticRegressionCV(**defaults | options)


@pytest.mark.skipif(
    "use_legacy_attributes" not in inspect.signature(linear_model.LogisticRegressionCV).parameters,
    reason="This scikit-learn has only one layout.",
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratios": None},
        {"l1_ratios": [0.0], "fit_intercept": False},
        {"l1_ratios": [0], "refit": False},
    ],
    ids=str,
)
def test_attributes_match_scikit_learns(n_classes, legacy, options, make_rows):
    X, y = make_rows(n_classes)
    ours = search(scoring="neg_log_loss", use_legacy_attributes=legacy, **options).fit(X, y)
    theirs = linear_model.LogisticRegressionCV(
        Cs=CS, cv=3, scoring="neg_log_loss", use_legacy_attributes=legacy, **options
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        theirs.set_params(solver="newton-cg", tol=1e-9).fit(X, y)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.l1_ratios_.tolist() == theirs.l1_ratios_.tolist()
    for name in ATTRIBUTES:
        mine, wanted = getattr(ours, name), getattr(theirs, name)
        assert type(mine) is type(wanted)
        if isinstance(wanted, dict):
            assert list(mine) == list(wanted)
            mine, wanted = list(mine.values()), list(wanted.values())
        assert_allclose(np.array(mine, float), np.array(wanted, float), atol=1e-5, strict=True)


def wary_accuracy(estimator, X, y, sample_weight):
    size = np.average(estimator.decision_function(X) ** 2, weights=sample_weight)
    return estimator.score(X, y, sample_weight) - size / 10


@pytest.mark.parametrize(
    "scoring", [None, "neg_log_loss", "f1_macro", "roc_auc", "neg_brier_score", wary_accuracy]
)
def test_each_score_is_that_of_a_plain_weighted_fit(scoring, make_rows):
    X, y = make_rows()
    weights = 1.0 + np.arange(len(y)) % 4
    found = search(scoring=scoring, l1_ratios=[0, 0.5]).fit(sparse.coo_array(X), y, weights)
    scorer = get_scorer(scoring or "accuracy")
    train, test = list(StratifiedKFold(3).split(X, y))[1]
    plain = LogisticRegression(C=CS[2], l1_ratio=0.5, tol=1e-13)
    plain.fit(X[train], y[train], weights[train])
    wanted = scorer(plain, X[test], y[test], sample_weight=weights[test])
    assert found.scores_[1, 1, 2] == pytest.approx(wanted, rel=1e-5)

    ratio, C = np.unravel_index(found.scores_.sum(axis=0).argmax(), (2, 3))
    assert (found.l1_ratio_, found.C_) == ([0, 0.5][ratio], CS[C])
    plain.set_params(C=found.C_, l1_ratio=found.l1_ratio_).fit(X, y, weights)
    assert_allclose(found.coef_, plain.coef_, atol=1e-5)
    assert found.score(X, y, weights) == pytest.approx(
        scorer(plain, X, y, sample_weight=weights), rel=1e-5
    )


def test_without_refit_the_best_fits_of_the_folds_are_averaged(make_rows):
    X, y = make_rows(3)
    found = search(l1_ratios=[0.2, 1], refit=False, scoring="neg_log_loss").fit(X, y)
    best = [np.unravel_index(scores.argmax(), scores.shape) for scores in found.scores_]
    fits = [path[place] for path, place in zip(found.coefs_paths_, best, strict=True)]
    assert_allclose(np.c_[found.coef_, found.intercept_], np.mean(fits, axis=0))
    assert found.l1_ratio_ == pytest.approx(np.mean([[0.2, 1][ratio] for ratio, _ in best]))
    assert_allclose(found.model_.predict_proba(X), found.predict_proba(X))


@pytest.mark.parametrize("name", ["ovr", "ovr-last", "ovo"])
def test_reductions_are_scored_as_a_whole(name, make_rows):
    X, y = make_rows(4)
    found = search(multi_class=name, scoring="neg_log_loss", class_weight={0: 2}).fit(X, y)
    train, test = next(StratifiedKFold(3).split(X, y))
    plain = LogisticRegression(multi_class=name, class_weight={0: 2}, tol=1e-13)
    probabilities = plain.fit(X[train], y[train]).predict_proba(X[test])
    assert found.scores_[0, 0, 0] == pytest.approx(-log_loss(y[test], probabilities))
    assert len(found.set_params(use_legacy_attributes=True).fit(X, y).scores_) == len(plain.coef_)


@pytest.mark.parametrize("name", ["multinomial", "ovr", "ovo"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_class_missing_from_a_fold(name, l1_ratio, make_rows):
    X, y = make_rows(3)
    y[0] = 3
    options = {"multi_class": name, "tol": 1e-8}
    found = search(cv=KFold(3), scoring="neg_log_loss", l1_ratios=[l1_ratio], **options).fit(X, y)
    assert np.isfinite(found.scores_).all()
    without = LogisticRegression(l1_ratio=l1_ratio, **options).fit(X[80:], y[80:])
    found.coef_, found.intercept_ = (
        found.coefs_paths_[0, 0, 0, :, :-1],
        found.coefs_paths_[0, 0, 0, :, -1],
    )
    assert_allclose(found.predict_proba(X)[:, :3], without.predict_proba(X), atol=1e-3)


def test_no_penalty_among_the_candidates_text_labels_and_categories(make_rows):
    X, y = make_rows()
    labels = np.array(["stay", "leave"])[y]
    found = search(Cs=[np.inf, 1e-4], scoring="f1").fit(X, labels)
    assert np.inf == found.C_
    assert found.model_.aic == pytest.approx(LogisticRegression(C=np.inf).fit(X, y).model_.aic)
    frame = pd.DataFrame({"x": X[:, 0], "band": pd.cut(X[:, 1], 3)})
    assert search().fit(frame, labels).coefs_paths_.shape == (3, 1, 3, 1, 5)


def test_threads_do_not_change_the_answer(make_rows):
    X, y = make_rows(3, n_rows=3000)
    one, two = (search(n_jobs=n_jobs, tol=1e-8).fit(X, y).coefs_paths_ for n_jobs in (1, 2))
    assert (one == two).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": [1, -1]}, "Cs"),
        ({"l1_ratios": 0.5}, "l1_ratios"),
        ({"penalty": "elasticnet"}, "l1_ratios"),
        ({"scoring": "best"}, "best"),
        ({"cv": 1}, "n_splits"),
        ({"cv": [([0, 999], [1])]}, "999"),
        ({"cv": []}, "at least one split"),
        ({"scoring": lambda *_: np.nan}, "NaN"),
    ],
)
def test_bad_parameters_are_named(options, message, make_rows):
    with pytest.raises(InputError, match=message):
        search(**options).fit(*make_rows())


def test_weights_that_no_scorer_requests_are_refused(make_rows):
    X, y = make_rows()
    weights = 1.0 + np.arange(len(y)) % 4
    with config_context(enable_metadata_routing=True):
        declining = get_scorer("accuracy").set_score_request(sample_weight=False)
        for scoring in (declining, lambda estimator, X, y, sample_weight=None: 0.5):
            with pytest.raises(TypeError, match="sample_weight, which its scoring does not"):
                search(scoring=scoring).fit(X, y).score(X, y, weights)
        found = search(scoring=get_scorer("accuracy").set_score_request(sample_weight=True))
        score = found.fit(X, y).score(X, y, weights)
    assert score == pytest.approx(np.average(found.predict(X) == y, weights=weights))


def test_a_fold_without_a_penalty_names_classes_plainly():
    X, y = np.arange(8.0)[:, None], np.arange(8) // 4
    with pytest.warns(SeparationWarning) as caught:
        LogisticRegressionCV(Cs=[np.inf], cv=2).fit(X, y)
    assert all("of class 1" in str(each.message) for each in caught)
