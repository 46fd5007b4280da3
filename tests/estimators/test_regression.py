"""LogisticRegression against scikit-learn's answers, closed forms and invariances."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_expit

import logitry
from logitry import DataWarning, InputError, LogisticRegression
from logitry.estimators.labels import encode_labels


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"C": 0.1},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3.0}},
    ],
    ids=str,
)
def test_matches_scikit_learn(n_classes, options, make_rows, their_estimator):
    X, y = make_rows(n_classes)
    ours, theirs = (
        each.fit(X, y)
        for each in (LogisticRegression(tol=1e-13, **options), their_estimator(**options))
    )
    for name in ("coef_", "intercept_", "classes_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)
    for name in ("decision_function", "predict", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-5, strict=True)
    assert ours.n_iter_.shape == (1,)


@pytest.mark.parametrize("solver", ["lbfgs", "liblinear", "newton-cg", "newton-cholesky", "saga"])
def test_any_of_their_solvers_meets_the_elastic_net_conditions(solver, make_rows):
    X, y = make_rows(3, n_columns=8)
    fitted = LogisticRegression(C=0.05, l1_ratio=0.7, solver=solver, tol=1e-13).fit(X, y)
    pull = (np.eye(3)[y] - fitted.predict_proba(X)).T @ X * 0.05 - 0.3 * fitted.coef_
    is_zero = fitted.coef_ == 0
    assert is_zero.any()
    assert (abs(pull[is_zero]) <= 0.7).all()
    assert_allclose(pull[~is_zero], 0.7 * np.sign(fitted.coef_[~is_zero]), atol=1e-4)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "elasticnet", "l1_ratio": 0.5}, {"l1_ratio": 0.5}),
    ],
    ids=str,
)
def test_both_spellings_of_a_penalty(old, new, make_rows):
    first, second = (LogisticRegression(**each).fit(*make_rows()).coef_ for each in (old, new))
    assert_array_equal(first, second)


@pytest.mark.parametrize("options", [{"penalty": "l2", "l1_ratio": 0.5}, {"penalty": None, "C": 2}])
def test_an_overruled_parameter_is_reported(options, make_rows):
    with pytest.warns(UserWarning, match="overrules"):
        LogisticRegression(**options).fit(*make_rows())


def test_unpenalised_rows_sum_to_zero_and_the_model_has_a_reference(make_rows, tmp_path):
    X, y = make_rows(3)
    fitted = LogisticRegression(C=np.inf).fit(X, y)
    table = logitry.fit({f"x{j}": x for j, x in enumerate(X.T)} | {"y": y}, target="y")
    assert_allclose(fitted.coef_.sum(axis=0), 0, atol=1e-12)
    assert_allclose(fitted.model_.coef, table.coef, atol=1e-6)
    for name in ("estimate", "std_error"):
        assert_allclose(fitted.model_.coefficients()[name], table.coefficients()[name], atol=1e-6)
    assert_allclose(fitted.model_.lr_tests((X, y))["df"], 2)
    fitted.model_.save(tmp_path / "model.json")
    assert_allclose(logitry.load(tmp_path / "model.json").predict_proba(X), fitted.predict_proba(X))


def test_log_probabilities_stay_finite(make_rows):
    fitted = LogisticRegression().fit(*make_rows(n_columns=1))
    scores = np.array([[-800.0], [40.0], [800.0]])
    log_p = fitted.predict_log_proba((scores - fitted.intercept_) / fitted.coef_)
    assert_allclose(log_p, log_expit(scores * [-1, 1]), rtol=1e-10)


def test_thresholds(make_rows):
    X, y = make_rows()
    fitted = LogisticRegression().fit(X, y)
    assert_array_equal(fitted.predict(X, 0.8), fitted.predict_proba(X)[:, 1] > 0.8)
    assert_array_equal(fitted.predict(X, -1, on="activation"), fitted.decision_function(X) > -1)
    with pytest.raises(InputError, match="two classes"):
        fitted.fit(*make_rows(3)).predict(X, 0.8)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("cuts", [[0], [-1, 1]])
def test_a_warm_lasso_drops_a_column_that_is_now_empty(cuts, storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)) * (rng.random((400, 3)) < 0.5)
    y = np.digitize(X @ [1, -1, 3] + rng.logistic(size=400), cuts)
    warm = LogisticRegression(l1_ratio=1, warm_start=True).fit(storage(X), y)
    assert warm.coef_[:, 2].any()
    assert not warm.fit(storage(X * [1, 1, 0]), y).coef_[:, 2].any()


def test_warm_start_needs_no_further_steps(make_rows):
    X, y = make_rows(3)
    estimator = LogisticRegression(warm_start=True).fit(X, y)
    assert estimator.n_iter_[0] > 2
    assert estimator.sparsify().fit(X, y).n_iter_[0] <= 1
    with pytest.raises(InputError, match="warm_start"):
        estimator.fit(X[:, :2], y)
    assert estimator.n_features_in_ == 4


def test_class_weight_on_labels_that_look_like_numbers(make_rows):
    X, y = make_rows()
    named = LogisticRegression(class_weight={"10": 1, "9": 4}).fit(X, np.array(["10", "9"])[y])
    assert_allclose(named.coef_, LogisticRegression().fit(X, y, 1 + 3 * y).coef_)


def test_a_class_of_no_weight_is_no_class(make_rows):
    X, y = make_rows(3)
    weighted = LogisticRegression(tol=1e-13).fit(X, y, y != 1)
    assert weighted.classes_.tolist() == [0, 2]
    dropped = LogisticRegression(tol=1e-13).fit(X[y != 1], y[y != 1])
    assert_allclose(weighted.coef_, dropped.coef_, rtol=1e-6)


@pytest.mark.parametrize(
    "classes",
    [[0, 1], [-1, 1], [0, 1, 2], [0, 2, 2**40], [False, True], [1.0, 2.0, 5.0], ["a", "bb", "c"]],
    ids=str,
)
@pytest.mark.parametrize("as_objects", [False, True])
def test_a_label_seen_once_is_found(classes, as_objects):
    for rare in range(len(classes)):
        codes = np.resize(np.delete(np.arange(len(classes)), rare), 70_001)
        codes[66_001] = rare
        found = encode_labels(np.array(classes, object if as_objects else None)[codes])
        assert found[0].tolist() == classes
        assert_array_equal(found[1], codes)


@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        sparse.coo_matrix,
        sparse.csc_array,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda X: pd.DataFrame(X).astype(object),
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        lambda X: pl.DataFrame(X, orient="row"),
    ],
)
def test_every_container_gives_one_answer(store, make_rows):
    X, y = make_rows()
    wanted = LogisticRegression(tol=1e-13).fit(X, y).predict_proba(X)
    fitted = LogisticRegression(tol=1e-13).fit(store(X), pd.Series(y))
    assert_allclose(fitted.predict_proba(store(X)), wanted, atol=1e-7)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("C", [1.0, np.inf])
def test_categories_equal_their_indicator_columns(library, C, make_rows):
    X, y = make_rows()
    job = np.array(["clerk", "nurse", "pilot"])[np.digitize(X[:, 1], [-0.5, 0.5])]
    frame = library.DataFrame({"age": X[:, 0], "job": job, "owner": X[:, 2] > 1})
    levels = np.unique(job)[int(np.inf == C) :]
    expanded = np.column_stack([X[:, 0], job[:, None] == levels, X[:, 2] > 1])
    fitted = LogisticRegression(C=C, tol=1e-13).fit(frame, y)
    assert_allclose(fitted.coef_, clone_fit(fitted, expanded, y).coef_, atol=1e-6)
    assert fitted.model_.terms == ("age", *(f"job[{level}]" for level in levels), "owner")
    assert fitted.feature_names_in_.tolist() == ["age", "job", "owner"]
    assert_allclose(fitted.model_.predict_proba(frame), fitted.predict_proba(frame))

    stranger = library.DataFrame({"age": [0.0], "job": ["judge"], "owner": [False]})
    with pytest.raises(InputError, match="judge"):
        fitted.predict(stranger)
    assert_allclose(
        fitted.set_params(unknown="ignore").decision_function(stranger), fitted.intercept_
    )


def clone_fit(estimator, X, y):
    return LogisticRegression(**estimator.get_params()).fit(X, y)


def test_a_large_batch_is_predicted_in_order_and_its_bad_row_is_named(make_rows):
    X, y = make_rows(n_rows=300_000)
    fitted = LogisticRegression().fit(X[:500], y[:500])
    assert_allclose(
        fitted.decision_function(X), X @ fitted.coef_[0] + fitted.intercept_, atol=1e-12
    )
    X[299_000, 2], fitted.coef_[0, 2] = np.inf, 0
    with pytest.raises(InputError, match="row 299000"):
        fitted.predict(X)


@pytest.mark.parametrize("order", "CF")
def test_single_precision_rows_are_not_copied(order, make_rows):
    X, y = make_rows(n_rows=200_000, n_columns=30)
    X = np.array(X, np.float32, order=order)
    estimator = LogisticRegression(n_jobs=1).fit(X, y)
    tracemalloc.start()
    estimator.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sample_weight": np.r_[np.ones(239), -1]}, "row 239.*negative"),
        ({"sample_weight": np.full(240, np.nan)}, "NaN"),
        ({"sample_weight": np.zeros(240)}, "non-zero"),
        ({"y": np.ones(240)}, "only one class"),
        ({"y": np.linspace(0, 1, 240)}, "continuous"),
        ({"y": np.r_[np.arange(239) % 2, np.nan]}, "NaN"),
        ({"y": ["a", "b", None] * 80}, "None"),
        ({"y": ["a", "b", np.nan] * 80}, "NaN"),
        ({"y": [0, 1]}, "inconsistent"),
        ({"X": np.full((240, 2), np.nan)}, "NaN"),
        ({"X": np.ma.masked_equal(np.eye(240, 2), 1)}, "masked"),
        ({"X": np.ones(240)}, "Reshape"),
        ({"X": [["a"]] * 240}, "string"),
    ],
)
def test_bad_rows_are_refused(change, message, make_rows):
    estimator = LogisticRegression()
    with pytest.raises(InputError, match=message):
        estimator.fit(**dict(zip("Xy", make_rows(), strict=True)) | change)
    with pytest.raises(logitry.LogitryError, match="not fitted"):
        estimator.predict([[0, 0]])


@pytest.mark.parametrize(
    "options",
    [
        {"C": 0},
        {"C": np.nan},
        {"l1_ratio": 2},
        {"solver": "adam"},
        {"penalty": "l3"},
        {"multi_class": "all"},
        {"class_weight": {0: -1}},
        {"class_weight": {"yes": 2}},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_bad_parameters_are_named(options, make_rows):
    with pytest.raises(InputError, match=next(iter(options))):
        LogisticRegression(**options).fit(*make_rows())


def test_the_model_knows_the_name_of_its_outcome():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 2, 5], "y": list("ababba")})
    model = LogisticRegression(C=np.inf).fit(frame[["x"]], frame["y"]).model_
    assert model.lr_tests(frame).equals(model.lr_tests((frame[["x"]], frame["y"])))


def test_numerals_are_not_taken_for_categories_in_silence():
    frame, y = pd.DataFrame({"age": ["20", "31", "20", "45"]}), [0, 1, 1, 0]
    with pytest.warns(DataWarning, match="'age' holds numbers as text"):
        LogisticRegression().fit(frame, y)
    assert LogisticRegression().fit(frame.astype("category"), y).coef_.shape == (1, 3)


def test_geometry_takes_an_estimator_with_categories():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 2, 5], "g": list("aabbcc")})
    fitted = LogisticRegression().fit(frame, [0, 1, 0, 1, 1, 0])
    distance = logitry.geometry.signed_distance(fitted, frame)[:, 0]
    assert_allclose(distance, fitted.decision_function(frame) / np.linalg.norm(fitted.coef_))


def test_geometry_matches_a_pandas_row_by_name():
    model = logitry.Model.from_coefficients({"a": 3, "b": 4}, 0)
    row = pd.Series({"b": -1.0, "a": 0.0})
    assert_allclose(logitry.geometry.signed_distance(model, row), [-0.8])
    assert_allclose(logitry.geometry.nearest(model, row, 1), [0.48, -0.36], atol=1e-6)


def test_one_versus_one_refuses_too_many_classes():
    with pytest.raises(InputError, match="limit of 1,000"):
        LogisticRegression(multi_class="ovo").fit(np.ones((2002, 1)), np.arange(2002) // 2)


@pytest.mark.parametrize("sparsify", [False, True])
def test_a_few_sparse_rows_get_the_answer_of_many(sparsify):
    from scipy import sparse

    X = sparse.random_array((300, 5000), density=0.004, format="csr", rng=np.random.default_rng(0))
    fitted = LogisticRegression().fit(X, np.arange(300) % 3)
    expected = X[7:9] @ fitted.coef_.T + fitted.intercept_
    assert_allclose((fitted.sparsify() if sparsify else fitted).decision_function(X[7:9]), expected)
