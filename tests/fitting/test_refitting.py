"""Class weights, a start from an earlier model, and paths on arrays."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import sparse

import logitry
from logitry import InputError


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(1), 900
    x, town = rng.normal(size=n), rng.integers(6, size=n)
    latent = x + town / 4 + rng.logistic(size=n)
    columns = {
        "x": x,
        "town": town.astype(str),
        "row": np.arange(n),
        "times": rng.integers(1, 4, n),
    }
    return pl.DataFrame(
        columns | {"y": np.where(latent > 2, "bad", "good"), "k": np.digitize(latent, [0, 2])}
    )


@pytest.mark.parametrize(("outcome", "family"), [("y", "auto"), ("k", "auto"), ("k", "ordinal")])
def test_class_weights_are_sampling_weights(rows, outcome, family):
    formula, n = f"{outcome} ~ x + town", len(rows)
    model = logitry.fit(rows, formula, class_weight="balanced", family=family)
    shares = rows.with_columns(w=1 / pl.len().over(outcome))
    survey = logitry.fit(shares, formula, sampling_weights="w", family=family)
    assert_allclose(model.coef, survey.coef, atol=1e-8)
    assert_allclose(model.covariance() * n / (n - 1), survey.covariance(), rtol=1e-6)
    assert np.multiply(model.class_weights, model.class_totals) == approx(n / len(model.classes))
    assert model.aic is None and "Class weights" in str(model.summary())
    wrong = model.predict(rows) != rows[outcome].to_numpy()
    assert model.training_error_rate == approx(wrong.mean())


@pytest.mark.parametrize("family", ["auto", "ordinal"])
@pytest.mark.parametrize("cov", ["model", "HC1"])
def test_frequencies_stay_repeated_rows_beside_class_weights(rows, family, cov):
    options = {"class_weight": {"2": 4}, "family": family, "cov": cov}
    counted = logitry.fit(rows, "k ~ x", weights="times", **options)
    repeated = logitry.fit(rows[np.arange(len(rows)).repeat(rows["times"])], "k ~ x", **options)
    assert_allclose(counted.covariance(), repeated.covariance(), rtol=1e-6)


def test_a_penalty_and_the_folds_see_class_weights(rows):
    weighted = rows.with_columns(w=pl.when(pl.col("y") == "bad").then(5).otherwise(1))
    model = logitry.fit(rows, "y ~ x + town", alpha=0.1, class_weight={"bad": 5})
    assert_allclose(model.coef, logitry.fit(weighted, "y ~ x + town", alpha=0.1, weights="w").coef)
    tested = logitry.validate(rows, "y ~ x", class_weight={"bad": 20}, folds=3)
    in_sample = logitry.fit(rows, "y ~ x", class_weight={"bad": 20}).evaluate(rows)
    assert tested.log_loss == approx(in_sample.log_loss, rel=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 0.01},
        {"alpha": 0.01, "l1_ratio": 1},
        {"family": "ordinal"},
        {"monotone": {"x": -1}},
    ],
)
def test_a_start_is_matched_by_name_and_leaves_the_answer(rows, options):
    formula = "k ~ town + x"
    earlier = logitry.fit(rows.filter(pl.col("town") != "3"), "k ~ x + town", **options)
    with pytest.warns(logitry.ConvergenceWarning):
        unmoved = logitry.fit(rows, formula, start=earlier, max_iter=0, **options)
    known = rows.filter(pl.col("town") != "3")
    assert_allclose(unmoved.predict_proba(known), earlier.predict_proba(known))
    assert not unmoved.coef[:, unmoved.terms.index("town[3]")].any()
    started, fresh = (logitry.fit(rows, formula, start=s, **options) for s in (earlier, None))
    assert_allclose(started.predict_proba(rows), fresh.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize("outcome", ["y", "k"])
@pytest.mark.parametrize("unit", [-1e6, 1e10])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"alpha": 0.01, "l1_ratio": 1}], ids=str)
def test_a_start_in_other_units_leaves_the_answer(rows, outcome, unit, options):
    formula = f"{outcome} ~ x + town"
    earlier, rescaled = logitry.fit(rows, formula), rows.with_columns(pl.col("x") * unit)
    started, fresh = (logitry.fit(rescaled, formula, start=s, **options) for s in (earlier, None))
    assert started.report.status == "converged"
    assert_allclose(started.predict_proba(rescaled), fresh.predict_proba(rescaled), atol=1e-6)


@pytest.mark.parametrize("outcome", ["y", "k"])
@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_a_start_in_other_units_stalls_no_first_order_method(rows, outcome, solver):
    formula = f"{outcome} ~ x + town"
    earlier, rescaled = logitry.fit(rows, formula), rows.with_columns(pl.col("x") * -1e6)
    started = logitry.fit(rescaled, formula, start=earlier, solver=solver)
    assert started.report.status == "converged"
    assert started.report.objective == pytest.approx(earlier.report.objective, rel=1e-7)


def test_a_start_may_have_another_reference_class(rows):
    earlier = logitry.fit(rows, "y ~ x", reference="good")
    model = logitry.fit(rows, "y ~ x", start=earlier)
    assert model.report.history[0] == approx(earlier.report.objective)


def test_what_cannot_be_meant_is_refused(rows):
    other = logitry.fit(rows, "k ~ x")
    for formula, options, message in [
        ("y ~ x", {"class_weight": {"bda": 2}}, "'bda', which is not a class"),
        ("y ~ x", {"class_weight": {"bad": 0}}, "above 0"),
        ("y ~ x", {"class_weight": "even"}, "'balanced'"),
        ("y ~ x", {"class_weight": "balanced", "family": "conditional", "within": "town"}, "set"),
        ("y ~ x", {"start": "model.json"}, "logitry.load"),
        ("y ~ x", {"start": other}, "same outcome"),
        ("k ~ town", {"start": other}, "none of this model's terms"),
        ("k ~ x", {"start": other, "family": "ordinal"}, "same family"),
        ("k ~ x", {"start": other, "firth": True}, "does not take start"),
    ]:
        with pytest.raises(InputError, match=message):
            logitry.fit(rows, formula, **options)


def test_a_path_takes_arrays(rows):
    X, y, w = rows.select("x", "times").to_numpy(), rows["k"].to_numpy(), rows["row"].to_numpy() % 3
    options = {"l1_ratio": 0.5, "n_alphas": 5, "penalty_factor": [1, 2]}
    wanted = logitry.fit_path(rows, "k ~ x + times", **options)
    for given in [(X, y), ((X, y),), (sparse.csr_array(X), y), (rows["x", "times"], rows["k"])]:
        path = logitry.fit_path(*given, **options)
        assert_allclose(path.alphas, wanted.alphas)
        assert_allclose(path[3].predict_proba(X), wanted[3].predict_proba(rows), atol=1e-6)
    weighted = logitry.fit_path(rows.with_columns(w=w), "k ~ x + times", weights="w", **options)
    assert_allclose(logitry.fit_path((X, y, w), **options)[3].coef, weighted[3].coef, atol=1e-6)
    assert logitry.fit_path(X, y, limits={0: (0.1, 0.1)}, n_alphas=2)[1].coef[:, 0] == approx(0.1)
    by_place = logitry.fit_path(X, y, **options | {"penalty_factor": {1: 2}, "monotone": {0: -1}})
    by_name = logitry.fit_path(rows, "k ~ x + times", **options, monotone={"x": -1})
    assert_allclose(by_place[3].coef, by_name[3].coef, atol=1e-6)
    for given in [(X, y[:-1]), ((X, y), "k ~ x"), (np.where(X > 2, np.nan, X), y)]:
        with pytest.raises(InputError):
            logitry.fit_path(*given)
