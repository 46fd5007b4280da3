"""The parameters that speak of features: `missing`, `penalty_factor`, `limits`, `group_lasso`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from stored.samples import HERE, NUMBERS, ROWS

import logitry
from logitry import DataWarning, InputError, LogisticRegression, LogisticRegressionCV


def plain(**options):
    return LogisticRegression(C=0.1, tol=1e-14, **options)


def searched(**options):
    return LogisticRegressionCV(Cs=[0.1], cv=2, tol=1e-14, **options)


both = pytest.mark.parametrize("make", [plain, searched])


@pytest.fixture
def mixed(make_rows):
    X, y = make_rows()
    levels = np.where(X[:, 2] > 1, "high", np.where(X[:, 3] > 2, "odd", "low"))
    return pd.DataFrame({"a": X[:, 0], "g": levels, "b": X[:, 1]}), y


def with_gaps(X):
    X = X.copy()
    X[::7, 0] = X[::5, 2] = np.nan
    return X


@both
@pytest.mark.parametrize("n_classes", [2, 3])
def test_gaps_are_filled_and_flagged_as_an_imputer_does(
    make, n_classes, make_rows, their_estimator
):
    X, y = make_rows(n_classes)
    X = with_gaps(X)
    theirs = make_pipeline(SimpleImputer(add_indicator=True), their_estimator(C=0.1)).fit(X, y)
    fitted = make(missing="indicator").fit(X, y)
    assert fitted.model_.terms == ("x0", "missing(x0)", "x1", "x2", "missing(x2)", "x3")
    frame = pd.DataFrame(X, columns=list("abcd"))
    for found in (
        fitted.predict_proba(X),
        fitted.model_.predict_proba(X),
        pickle.loads(pickle.dumps(fitted)).predict_proba(X.tolist()),
        clone(fitted).fit(frame, y).predict_proba(frame),
    ):
        assert_allclose(found, theirs.predict_proba(X), atol=1e-7)


def test_a_gap_that_training_lacked_is_scored_with_a_notice(make_rows):
    X, y = make_rows()
    fitted = plain(missing="indicator").fit(X, y)
    expected = plain().fit(X, y).predict_proba([[X[:, 0].mean(), 1, 2, 3]])
    for each in (fitted, fitted.model_):
        with pytest.warns(DataWarning, match="none in training"):
            assert_allclose(each.predict_proba(np.array([[np.nan, 1, 2, 3]])), expected)


def test_gaps_in_categories_are_as_in_fit(mixed):
    X, y = mixed
    X = X.assign(g=X.g.where(X.index % 9 > 0), a=X.a.where(X.index % 4 > 0))
    options = {"missing": "indicator", "standardize": False, "tol": 1e-14}
    model = logitry.fit(X.assign(y=y), "y ~ a + g + b", alpha=10 / len(y), **options)
    fitted = plain(missing="indicator").fit(X, y)
    assert fitted.model_.terms == model.terms
    assert_allclose(fitted.predict_proba(X), model.predict_proba(X), atol=1e-7)


def test_gaps_on_other_routes(make_rows):
    X, y = make_rows()
    X, options = with_gaps(X), {"missing": "indicator", "random_state": 0}
    filled = SimpleImputer(add_indicator=True).fit_transform(X)[:, [0, 4, 1, 2, 5, 3]]
    online, expected = plain(**options), plain(random_state=0)
    assert_allclose(
        online.partial_fit(X, y, [0, 1]).coef_, expected.partial_fit(filled, y, [0, 1]).coef_
    )
    with pytest.raises(InputError, match="missing='indicator' needs"):
        plain(**options).fit(sparse.csr_array(X), y)
    with pytest.raises(InputError, match="missing='indicator'"):
        plain().fit(filled[:, :4], y).predict(X)
    da = pytest.importorskip("dask.array")
    parts = da.from_array(X, (100, 4))
    fitted = plain(**options).fit(parts, da.from_array(y, 100))
    assert_allclose(
        fitted.predict_proba(parts), plain().fit(filled, y).predict_proba(filled), atol=1e-7
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator_with_gaps():
    check_estimator(LogisticRegression(missing="indicator"))


@both
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("given", [[4, 1, 0.25, 1], {0: 4, 2: 0.25}, {"a": 4, 2: 0.25}])
def test_a_penalty_factor_is_a_change_of_units(make, l1_ratio, given, make_rows):
    X, y = make_rows(3)
    units = np.array([4, 1, 0.25, 1]) ** (1 if l1_ratio else 0.5)
    penalty = {"penalty": "l1" if l1_ratio else "l2"}
    fitted = make(penalty_factor=given, **penalty).fit(pd.DataFrame(X, columns=list("abcd")), y)
    assert_allclose(fitted.coef_ * units, plain(**penalty).fit(X / units, y).coef_, atol=1e-6)


@both
@pytest.mark.parametrize("intercept", [True, False])
def test_a_free_category_has_a_reference_as_in_fit(make, intercept, mixed):
    X, y = mixed
    options = {"penalty_factor": {"g": 0, "b": 3}, "tol": 1e-14}
    formula = f"y ~ {int(intercept)} + a + g + b"
    model = logitry.fit(X.assign(y=y), formula, alpha=10 / len(y), standardize=False, **options)
    fitted = make(penalty_factor=options["penalty_factor"], fit_intercept=intercept).fit(X, y)
    assert fitted.model_.terms == model.terms
    assert_allclose(fitted.coef_, model.coef, atol=1e-6)


def test_the_folds_have_the_penalty_factor_too(make_rows):
    X, y = make_rows()
    options = {"scoring": "neg_log_loss", "use_legacy_attributes": False}
    found = searched(penalty_factor={0: 100}, **options).fit(X, y).scores_
    assert_allclose(found, searched(**options).fit(X / [10, 1, 1, 1], y).scores_, atol=1e-7)


def bounded_optimum(X, y, C, bounds):
    """By L-BFGS-B, with a row of `coef_` for each class, or one for two."""
    width, Y = (1, y[:, None]) if y.max() == 1 else (3, np.eye(3)[y])

    def objective(flat):
        V = flat.reshape(-1, width)
        A = V[0] + X @ V[1:]
        totals = np.logaddexp(0, A) if width == 1 else logsumexp(A, axis=1, keepdims=True)
        R = np.exp(A - totals) - Y
        value = totals.sum() - (A * Y).sum() + (V[1:] ** 2).sum() / 2 / C
        return value, np.vstack([R.sum(axis=0), X.T @ R + V[1:] / C]).ravel()

    bounds = [pair for pair in [(None, None), *bounds] for _ in range(width)]
    stop = {"ftol": 0, "gtol": 1e-10}
    found = minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options=stop)
    return found.x.reshape(-1, width)[1:].T


@both
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("limits", [(0, None), {0: (-0.01, 0.01), 3: (None, -0.1)}])
def test_limits_give_the_bounded_optimum(make, n_classes, store, limits, make_rows):
    X, y = make_rows(n_classes)
    bounds = [limits.get(j, (None, None)) if isinstance(limits, dict) else limits for j in range(4)]
    fitted = pickle.loads(pickle.dumps(clone(make(limits=limits, solver="lbfgs")).fit(store(X), y)))
    expected = bounded_optimum(X, y, 0.1, bounds)
    assert_allclose(fitted.coef_, expected, atol=1e-5)
    is_held = np.isin(expected, [0, -0.01, 0.01, -0.1])
    assert is_held.any()
    assert (fitted.coef_[is_held] == expected[is_held]).all()
    assert_allclose(fitted.model_.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_limits_without_a_penalty_are_as_in_fit(n_classes, make_rows):
    X, y = make_rows(n_classes)
    fitted = LogisticRegression(C=np.inf, limits={0: (0, 0.01), 1: (0, 0.01)}).fit(X, y)
    rows = pd.DataFrame(X).add_prefix("x").assign(y=y)
    model = logitry.fit(rows, "y ~ .", limits=dict.fromkeys(["x0", "x1"], (0, 0.01)))
    assert np.isin(fitted.coef_[:, :2], [0, 0.01]).all()
    assert_allclose(fitted.coef_, model.coef, atol=1e-6)
    assert_allclose(fitted.model_.covariance(), model.covariance(), rtol=1e-4)


def test_limits_by_name_spare_the_flag_as_in_fit(mixed):
    X, y = mixed
    X = X.assign(a=X.a.where((y == 1) | (X.index % 3 > 0)))
    options = {"missing": "indicator", "limits": {"a": (0.5, 0.6), "g": (-0.01, 0.01)}}
    model = logitry.fit(
        X.assign(y=y), "y ~ a + g + b", alpha=10 / len(y), standardize=False, tol=1e-14, **options
    )
    fitted = plain(**options).fit(X, y)
    assert_allclose(fitted.coef_, model.coef, atol=1e-6)
    assert fitted.coef_[0, 1] < 0


@both
def test_the_group_lasso_meets_its_conditions(make, mixed, make_rows):
    X, y = mixed[0].assign(noise=np.sin(np.arange(240)) / 9), make_rows(3)[1]
    fitted = make(group_lasso=True, penalty="l1").fit(X, y)
    encoded = pd.get_dummies(X)[["a", "g_high", "g_low", "g_odd", "b", "noise"]].to_numpy(float)
    pulls = 0.1 * encoded.T @ (np.eye(3)[y] - fitted.predict_proba(X))
    for group in ([0], [1, 2, 3], [4], [5]):
        W, size = fitted.coef_.T[group], np.sqrt(len(group))
        if W.any():
            assert_allclose(pulls[group], size * W / np.linalg.norm(W), atol=1e-5)
        else:
            assert np.linalg.norm(pulls[group]) <= size
    assert fitted.coef_[:, 1:4].all()
    assert not fitted.coef_[:, 5].any()


def test_every_fold_keeps_to_the_limits_and_groups(make_rows):
    options = {"l1_ratios": [0, 1], "Cs": [0.02, 1], "cv": 2, "use_legacy_attributes": False}
    fitted = LogisticRegressionCV(limits=(-0.2, 0.2), group_lasso=True, refit=False, **options)
    paths = fitted.fit(*make_rows(3)).coefs_paths_[..., :-1]
    assert np.abs(paths).max() == 0.2
    n_zeros = (paths[:, 1] == 0).sum(axis=2)
    assert set(n_zeros.ravel()) == {0, 3}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"missing": "drop"}, "'error', 'indicator'"),
        ({"penalty_factor": [1, 2]}, "each of the 3 features"),
        ({"limits": (1, 0)}, "cross"),
        ({"limits": {"a": 0}}, "must be .low, high."),
        ({"limits": [(0, 1)] * 3}, "must be .low, high."),
        ({"limits": {"c": (0, 1)}}, "not a feature"),
        ({"group_lasso": "yes"}, "True or False"),
        ({"group_lasso": True}, "L1 part"),
        ({"penalty_factor": 2}, "each of the 3 features"),
        ({"penalty_factor": {"A": 1}}, "Did you mean 'a'"),
        ({"penalty_factor": {3: 1}}, "index below 3"),
        ({"penalty_factor": {"a": 1, 0: 2}}, "twice"),
        ({"penalty_factor": {"a": -1}}, "at least 0"),
        ({"penalty_factor": [1, np.nan, 1]}, "finite"),
    ],
)
@both
def test_bad_values_are_refused(make, options, complaint, mixed):
    with pytest.raises(InputError, match=complaint):
        make(**options).fit(*mixed)


@both
@pytest.mark.parametrize(
    "options", [{"penalty_factor": {0: 2}}, {"limits": (0, 1)}, {"group_lasso": True}]
)
def test_partial_fit_refuses_by_name(make, options):
    with pytest.raises(InputError, match=next(iter(options))):
        make(**options).partial_fit(NUMBERS, ROWS.y, ROWS.y.unique())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_old_pickle_has_the_defaults():
    old = pickle.loads((HERE / "0.1.0" / "array.pickle").read_bytes())
    new = LogisticRegression(**old.get_params())
    assert (new.missing, new.penalty_factor, new.limits, new.group_lasso) == (
        "error",
        None,
        None,
        False,
    )
    assert_allclose(old.fit(NUMBERS, ROWS.y).coef_, new.fit(NUMBERS, ROWS.y).coef_)


def test_a_dask_frame_may_hold_lists_and_text_as_objects(make_rows):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    X, y = make_rows()
    frame = pd.DataFrame({"v": list(X), "g": pd.Series(["a", "b", "c"] * 80, dtype=object)})
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(frame.assign(y=y), 3)
        found = LogisticRegression().fit(lazy[["v", "g"]], lazy.y)
    assert_allclose(found.coef_, LogisticRegression().fit(frame, y).coef_, atol=1e-7)
