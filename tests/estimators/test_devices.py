"""Arrays of other libraries, fitted and predicted where they lie."""

import warnings

import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from logitry import InputError, LogisticRegression, LogisticRegressionCV
from logitry.matrices import Device, to_numpy


@pytest.fixture(params=["array_api_strict", "torch", "cupy"])
def move(request):
    library = pytest.importorskip(request.param)
    device = {"device": xp.Device("device1")} if library is xp else {}
    return lambda array: library.asarray(np.array(array), **device)


@pytest.mark.parametrize(
    ("n_classes", "estimator"),
    [
        (2, LogisticRegression()),
        (3, LogisticRegression(C=np.inf)),
        (3, LogisticRegression(C=0.05, l1_ratio=1)),
        (3, LogisticRegression(solver="lbfgs", class_weight="balanced")),
        (2, LogisticRegression(solver="newton-cg", fit_intercept=False)),
        (3, LogisticRegression(multi_class="ovo")),
        (3, LogisticRegression(multi_class="ovr-last")),
        (2, LogisticRegressionCV(Cs=2, cv=2)),
    ],
    ids=repr,
)
def test_the_answer_is_numpys_and_stays_on_the_device(move, n_classes, estimator, make_rows):
    X, y = make_rows(n_classes)
    weights = 1.0 + np.arange(len(y)) % 3
    methods = ["decision_function", "predict", "predict_proba", "predict_log_proba"]
    wanted = [getattr(estimator.fit(X, y, weights), name)(X) for name in methods]
    estimator.fit(move(X), move(y), move(weights))
    for name, values in zip(methods, wanted, strict=True):
        result = getattr(estimator, name)(move(X))
        assert (type(result), result.device) == (type(move(X)), move(X).device)
        assert_allclose(to_numpy(result), values, atol=1e-3)
    assert estimator.score(move(X), move(y)) == (wanted[1] == y).mean()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_single_precision_far_from_zero_reaches_the_optimum(move, n_classes, l1_ratio, make_rows):
    X, y = make_rows(n_classes, n_rows=2000)
    X = (X + 2000).astype(np.float32)
    fitted, wanted = (LogisticRegression(l1_ratio=l1_ratio).fit(each, y) for each in (move(X), X))
    A = X @ fitted.coef_.T + fitted.intercept_
    A = np.c_[np.zeros(len(A)), A] if n_classes == 2 else A
    penalty = abs(fitted.coef_).sum() if l1_ratio else (fitted.coef_**2).sum() / 2
    objective = ((np.logaddexp.reduce(A, axis=1) - A[np.arange(len(y)), y]).sum() + penalty) / len(
        y
    )
    assert objective == pytest.approx(wanted.report_.objective, rel=2e-8)


@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"l1_ratio": 1}], ids=str)
def test_only_samples_of_the_rows_leave_the_device(move, options, make_rows, monkeypatch):
    fetched, fetch = [], Device.to_dense
    monkeypatch.setattr(Device, "to_dense", lambda X: fetched.append(X.shape[0]) or fetch(X))
    X, y = make_rows(n_rows=5000)
    LogisticRegression(**options).fit(move(X), move(y)).predict(move(X))
    assert 0 < sum(fetched) < len(y) / 4


def test_text_labels_thresholds_and_bad_cells(move, make_rows):
    X, y = make_rows()
    fitted = LogisticRegression().fit(move(X), np.array(["no", "yes"])[y])
    assert_array_equal(fitted.predict(move(X), 0.7), fitted.predict(X, 0.7))
    model = LogisticRegression().fit(move(X), move(y)).model_
    assert model.evaluate((move(X), move(y))).accuracy == model.evaluate((X, y)).accuracy
    X[17, 1] = np.nan
    for method in (lambda X: fitted.fit(X, y), fitted.predict):
        with pytest.raises(InputError, match="row 17"):
            method(move(X))


@pytest.mark.parametrize("warns", [False, True])
def test_a_library_that_truncates_double_precision_is_refused(make_rows, monkeypatch, warns):
    """As JAX does by default, with a warning that a filter may have made an error."""
    X, y = make_rows()
    fitted, rows, asarray = LogisticRegression().fit(X, y), xp.asarray(X.astype("f4")), xp.asarray

    def truncating(values, dtype=None, **options):
        if warns and dtype == xp.float64:
            warnings.warn("Truncated to float32.", stacklevel=1)
        return asarray(values, dtype=xp.float32 if dtype == xp.float64 else dtype, **options)

    monkeypatch.setattr(xp, "asarray", truncating)
    for method in (fitted.predict, lambda X: fitted.fit(X, y)):
        with pytest.raises(InputError, match="float64"):
            method(rows)


def test_a_device_without_double_precision_is_refused(make_rows):
    if "no_float64" not in str(xp.__array_namespace_info__().devices()):
        pytest.skip("This array-api-strict has no such device.")
    X, y = make_rows()
    with pytest.raises(InputError, match="float64"):
        LogisticRegression().fit(xp.asarray(X.astype("f4"), device=xp.Device("no_float64")), y)
