"""The estimators in scikit-learn's own checks and tools."""

import inspect
import pickle
import warnings

import numpy as np
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import exceptions, linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import logitry
from logitry import LogisticRegression, LogisticRegressionCV


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LogisticRegression(multi_class="ovr"),
        LogisticRegressionCV(Cs=[0.1, 10], cv=3),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    check_estimator(estimator)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_columns_out_of_order_or_without_names_are_noticed(make_rows):
    X, y = make_rows()
    frame = pl.DataFrame(X, schema=list("abcd"), orient="row")
    fitted = LogisticRegression().fit(frame, y)
    with pytest.raises(logitry.InputError, match="same order"):
        fitted.predict(frame.select(*"badc"))
    with pytest.warns(logitry.DataWarning, match="does not have valid feature names"):
        fitted.predict(X)
    with pytest.warns(logitry.DataWarning, match="fitted without feature names"):
        fitted.fit(X, y).predict(frame)


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_every_parameter_and_method_of_theirs_is_here(name, make_rows):
    ours, theirs = getattr(logitry, name), getattr(linear_model, name)
    methods = {name for name, _ in inspect.getmembers(theirs, callable) if name[0] != "_"}
    assert methods - set(dir(ours)) <= {"set_score_request"}
    assert ours(**theirs().get_params()).fit(*make_rows()).report_.status == "converged"


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_pipeline_in_a_parallel_grid_search(make_rows, their_estimator):
    def search(estimator, n_jobs):
        pipeline = make_pipeline(StandardScaler(), estimator)
        grid = {"logisticregression__C": [0.01, 1.0]}
        found = GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss", n_jobs=n_jobs)
        return found.fit(*make_rows(3)).cv_results_["mean_test_score"]

    assert_allclose(search(LogisticRegression(), 2), search(their_estimator(), 1), rtol=1e-5)


def test_calibration(make_rows, their_estimator):
    X, y = make_rows()
    ours, theirs = (
        CalibratedClassifierCV(each, cv=3).fit(X, y).predict_proba(X)
        for each in (LogisticRegression(), their_estimator())
    )
    assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"penalty": "l1"}])
def test_selection_keeps_what_the_lasso_keeps(options, make_rows):
    X, y = make_rows(n_columns=12)
    selector = SelectFromModel(LogisticRegression(C=0.05, **options), threshold=1e-9).fit(X, y)
    assert 0 < selector.get_support().sum() < 12
    assert_array_equal(selector.get_support(), selector.estimator_.coef_[0] != 0)


def test_pickle_sparsify_and_clone(make_rows):
    X, y = make_rows(3)
    fitted = LogisticRegression(C=0.02, l1_ratio=1).fit(X, y)
    wanted = fitted.predict_proba(X)
    copy = pickle.loads(pickle.dumps(fitted.sparsify()))
    assert sparse.issparse(copy.coef_)
    assert_array_equal(copy.predict_proba(X), wanted)
    assert_allclose(copy.model_.predict_proba(X), wanted)
    assert isinstance(copy.densify().coef_, np.ndarray)
    assert not hasattr(clone(copy), "model_")


def test_coefficients_assigned_by_hand_predict():
    estimator = LogisticRegression()
    estimator.classes_, estimator.coef_ = np.array(["no", "yes"]), np.array([[2.0]])
    estimator.intercept_ = np.array([-1.0])
    assert estimator.predict([[0], [1]]).tolist() == ["no", "yes"]


@pytest.mark.parametrize("kind", [exceptions.ConvergenceWarning, logitry.ConvergenceWarning])
@pytest.mark.parametrize("estimator", [LogisticRegression, LogisticRegressionCV])
def test_either_filter_catches_the_convergence_warning(estimator, kind, make_rows):
    X, y = make_rows()
    with pytest.warns(kind, match="max_iter"):
        estimator(max_iter=1).fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kind)
        estimator(max_iter=1).fit(X, y)


def test_their_filter_does_not_reach_logitry_fit(make_rows):
    X, y = make_rows()
    with pytest.warns(logitry.ConvergenceWarning) as caught:
        logitry.fit({"x": X[:, 0], "y": y}, target="y", alpha=0.01, max_iter=0)
    assert not issubclass(caught[0].category, exceptions.ConvergenceWarning)


def test_metadata_reaches_the_fit_the_splitter_and_the_scorer(make_rows):
    X, y = make_rows()
    groups, weights = np.arange(len(y)) % 8, 1.0 + np.arange(len(y)) % 3
    options = {"Cs": [0.01, 1], "use_legacy_attributes": False}
    splits = list(GroupKFold(4).split(X, y, groups))
    wanted = LogisticRegressionCV(cv=splits, scoring="neg_log_loss", **options).fit(X, y, weights)
    with pytest.raises(logitry.InputError, match="enable_metadata_routing"):
        LogisticRegressionCV(cv=GroupKFold(4)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=True)
        routed = LogisticRegressionCV(cv=GroupKFold(4), scoring=scorer, **options)
        routed.fit(X, y, weights, groups=groups)
        inner = LogisticRegression().set_fit_request(sample_weight=True)
        outer = cross_val_score(
            inner, X, y, cv=splits, scoring=scorer, params={"sample_weight": weights}
        )
    assert_allclose(routed.scores_, wanted.scores_)
    assert_allclose(outer, wanted.scores_[:, 0, 1], rtol=1e-4)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
def test_callbacks_see_the_fitted_estimator(kind, routing, make_rows):
    callback = pytest.importorskip("sklearn.callback")
    seen = []

    class Recorder(callback.FitCallback):
        def setup(self, estimator, context):
            seen.append("setup")

        def on_fit_task_begin(self, estimator, context):
            seen.append("begin")

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            seen.append(fitted_estimator.coef_.shape)

        def teardown(self, estimator, context):
            seen.append("teardown")

    X, y = make_rows()
    with sklearn.config_context(enable_metadata_routing=routing):
        scorer = get_scorer("accuracy")
        options = {"cv": 2, "scoring": scorer} if kind is LogisticRegressionCV else {}
        if routing:
            scorer.set_score_request(sample_weight=True)
        kind(**options).set_callbacks(Recorder()).fit(X, y, np.ones(len(y)))
    assert seen == ["setup", "begin", (1, 4), "teardown"]


def test_alpha_is_the_inverse_of_C_as_in_scikit_learn_1_10(make_rows):
    X, y = make_rows()
    for alpha, C in [(4, 0.25), (0, np.inf)]:
        by_alpha, by_C = LogisticRegression(alpha=alpha), LogisticRegression(C=C)
        assert_array_equal(clone(by_alpha).fit(X, y).coef_, by_C.fit(X, y).coef_)
    # At the optimum of Σ loss + alpha / 2 * |w|², the two gradients cancel.
    fitted = LogisticRegression(alpha=4, tol=1e-14).fit(X, y)
    assert_allclose((y - fitted.predict_proba(X)[:, 1]) @ X, 4 * fitted.coef_[0], rtol=1e-5)
    with pytest.raises(logitry.InputError, match="not both"):
        LogisticRegression(C=2, alpha=2).fit(X, y)


def test_alphas_are_the_inverse_of_Cs(make_rows):
    X, y = make_rows()
    options = {"scoring": "neg_log_loss", "use_legacy_attributes": False}
    by_alpha = LogisticRegressionCV(alphas=[100, 4, 0], **options).fit(X, y)
    by_C = LogisticRegressionCV(Cs=[0.01, 0.25, np.inf], **options).fit(X, y)
    assert_array_equal(by_alpha.scores_, by_C.scores_)
    assert_array_equal(by_C.alphas_, [100, 4, 0])
    assert by_alpha.alpha_ == [100, 4, 0][by_alpha.scores_.mean(axis=0).argmax()]
    assert_allclose(LogisticRegressionCV(alphas=3).fit(X, y).alphas_, [1e4, 1, 1e-4])
    with pytest.raises(logitry.InputError, match="not both"):
        LogisticRegressionCV(Cs=3, alphas=[1]).fit(X, y)


@pytest.mark.parametrize(("version", "layout"), [("1.9.1", dict), ("1.10.0rc1", np.ndarray)])
def test_the_default_layout_is_that_of_the_installed_version(
    version, layout, monkeypatch, make_rows
):
    monkeypatch.setattr(sklearn, "__version__", version)
    assert isinstance(LogisticRegressionCV(Cs=2, cv=2).fit(*make_rows()).scores_, layout)
