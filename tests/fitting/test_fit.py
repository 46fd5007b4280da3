"""`fit` on tables: closed forms, invariances, what it tells the user, and what it refuses."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitry
from logitry import DataWarning, InputError
from logitry.fitting.options import Options
from logitry.fitting.preparation import prepared


@pytest.fixture
def data():
    rng, n = np.random.default_rng(1), 240
    x, g = rng.normal(5, 2, n), rng.choice(list("abc"), n)
    score = 0.5 * (x - 5) + (g == "b") + rng.logistic(size=n)
    return {
        "y": np.where(score > 0, "yes", "no"),
        "k": np.digitize(score, [-1, 1]),
        "x": x,
        "g": g,
        "z": rng.normal(size=n),
        "w": rng.integers(0, 4, n),
    }


def fit(*args, **options):
    return logitry.fit(*args, tol=1e-12, **options)


def test_a_two_by_two_table_gives_its_log_odds():
    table = {"y": [0, 1, 0, 1], "g": ["a", "a", "b", "b"], "n": [30, 10, 15, 45]}
    model = fit(table, target="y", weights="n")
    assert (model.classes, model.terms, model.n_rows) == ((0, 1), ("g[b]",), 4)
    assert_allclose([*model.intercept, *model.coef[0]], np.log([1 / 3, 9]), rtol=1e-7)
    log_likelihood = 75 * np.log(0.75) + 25 * np.log(0.25)
    assert model.log_likelihood == pytest.approx(log_likelihood)
    assert model.aic == pytest.approx(4 - 2 * log_likelihood)
    assert model.bic == pytest.approx(2 * np.log(100) - 2 * log_likelihood)

    shares = fit({"p": [0.25, 0.75], "g": ["a", "b"], "n": [40, 60]}, "p ~ g", weights="n")
    assert shares.classes == (0, 1)
    assert_allclose(shares.coef, model.coef, rtol=1e-7)
    flipped = fit(
        {"p": [0.25, 0.75], "g": ["a", "b"], "n": [40, 60]}, "p ~ g", weights="n", reference=1
    )
    assert_allclose(flipped.coef, -model.coef, rtol=1e-7)


def test_models_without_terms_or_without_an_intercept(data):
    assert_allclose(fit(data, "y ~ 1").predict_proba(data)[:, 1], np.mean(data["y"] == "yes"))
    cells = fit(data, "y ~ 0 + g")
    rates = [np.mean(data["y"][data["g"] == level] == "yes") for level in "abc"]
    assert cells.intercept[0] == 0
    assert_allclose(1 / (1 + np.exp(-cells.coef[0])), rates, rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x * g + z", "k ~ g + ns(x, 2)"])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.01, "l1_ratio": 0.3}])
def test_weights_equal_repeats(data, formula, options):
    repeated = {name: values.repeat(data["w"]) for name, values in data.items()}
    weighted = fit(data, formula, weights="w", **options)
    assert_allclose(weighted.coef, fit(repeated, formula, **options).coef, atol=1e-5)


def test_a_row_of_weight_zero_brings_no_level_class_or_gap(data):
    extra = {"y": "maybe", "k": 0, "x": np.nan, "g": "only here", "z": 0, "w": 0}
    longer = {name: np.append(values, extra[name]) for name, values in data.items()}
    model = fit(longer, "y ~ x + g", weights="w", missing="error")
    assert (model.classes, model.terms) == (("no", "yes"), ("x", "g[b]", "g[c]"))
    assert (model.n_rows, model.n_dropped) == (241, 0)


def test_the_reference_moves_first_and_changes_no_prediction(data):
    usual, other = fit(data, "k ~ x + g"), fit(data, "k ~ x + C(g, ref='c')", reference="2")
    assert (other.classes, other.terms) == ((2, 0, 1), ("x", "g[a]", "g[b]"))
    assert not other.coef[0].any()
    assert_allclose(other.predict_proba(data), usual.predict_proba(data)[:, [2, 0, 1]], atol=1e-6)


def test_an_offset_in_a_predictor_shifts_its_coefficient(data):
    for outcome, shift in (("y", [1]), ("k", [0, 1, 1])):
        plain, shifted = fit(data, f"{outcome} ~ x"), fit(data, f"{outcome} ~ x", offset="x")
        assert_allclose(plain.coef[:, 0] - shifted.coef[:, 0], shift, atol=1e-5)
        assert_allclose(shifted.predict_proba(data), plain.predict_proba(data), atol=1e-6)


def test_offsets_per_class_follow_their_classes(data):
    usual = fit(data, "k ~ g", offset=["x", "z", "w"])
    other = fit(data, "k ~ g", offset=["x", "z", "w"], reference=1)
    assert_allclose(other.predict_proba(data), usual.predict_proba(data)[:, [1, 0, 2]], atol=1e-6)


def test_standardize_scales_numbers_and_leaves_levels_alone(data):
    scaled = data | {"x": data["x"] / data["x"].std()}
    model = fit(data, "y ~ g + x", alpha=0.05)
    by_hand = fit(scaled, "y ~ g + x", alpha=0.05, standardize=False)
    assert model.terms == ("g[a]", "g[b]", "g[c]", "x")
    assert_allclose(model.predict_proba(data), by_hand.predict_proba(scaled), atol=1e-6)


def test_a_penalty_factor_of_zero_frees_a_variable(data):
    options = {"alpha": 10, "l1_ratio": 1, "penalty_factor": {"g": 0, "x": 0}}
    model = fit(data, "y ~ g + z + I(x^2)", **options)
    assert model.terms == ("g[b]", "g[c]", "z", "I(x^2)")
    assert model.coef[0, 2] == 0
    assert_allclose(model.coef[0, [0, 1, 3]], fit(data, "y ~ g + I(x^2)").coef[0], atol=1e-5)


def test_plain_columns_take_penalty_factors_too(data):
    model = fit(data, "y ~ z + x", alpha=10, l1_ratio=1, penalty_factor={"x": 0})
    assert_allclose(model.coef[0], [0, fit(data, "y ~ x").coef[0, 0]], atol=1e-5)
    assert_allclose(model.activations(np.c_[data["z"], data["x"]]), model.activations(data))


@pytest.mark.parametrize(
    "factors",
    [
        [0, 1, 2, 3],
        np.arange(4.0),
        pd.Series({"k": 0, "I(x^2)": 2, "k:z": 3}),
        {"C(k)": 0, "I(x**2)": 2, "z : C(k)": 3},
    ],
)
def test_penalty_factors_in_any_spelling(data, factors):
    data["k"] = np.arange(240) % 3
    formula = "y ~ C(k) + z + I(x^2) + C(k):z"
    expected = fit(data, formula, alpha=0.1, penalty_factor={"k": 0, "x": 2, "k:z": 3})
    assert_allclose(fit(data, formula, alpha=0.1, penalty_factor=factors).coef, expected.coef)


def test_a_list_of_penalty_factors_counts_the_columns_left_out(data):
    table = {"site": np.ones(240), "y": data["y"], "z": data["z"], "x": data["x"]}
    with pytest.warns(DataWarning, match="site"):
        model = fit(table, target="y", alpha=10, l1_ratio=1, penalty_factor=[1, 1, 0])
    assert_allclose(model.coef[0], [0, fit(data, "y ~ x").coef[0, 0]], atol=1e-5)


@pytest.mark.filterwarnings("ignore:There are only . clusters")
def test_a_cluster_column_alone_gives_clustered_errors(data):
    expected = fit(data, "y ~ x", cov="cluster", cluster="w").coefficients()
    assert fit(data, "y ~ x", cluster="w").coefficients().equals(expected)
    assert not fit(data, "y ~ x").coefficients().equals(expected)


@pytest.mark.filterwarnings("ignore::logitry.DataWarning")
@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"y": [None, *"ab" * 59, "c"]},
        {"count": np.arange(120) % 3, "single": np.linspace(0, 1, 120, dtype=np.float32)},
        {"constant": np.full(120, 0.5)},
        {"counter": np.arange(120.0)},
        {"id": np.arange(120) * 7},
        {"gap": [np.nan, *np.linspace(0, 1, 119)]},
        {"flag": np.arange(120) % 3 > 0},
        {"text": list("abc" * 40)},
    ],
    ids=lambda extra: "-".join(extra),
)
def test_a_wide_frame_fits_as_its_columns_do(frame, extra):
    X = np.random.default_rng(0).normal(size=(120, 260))
    columns = {"y": X[:, 1] > 0, **{f"v{j}": X[:, j] for j in range(260)}, **extra}
    options = {"target": "y", "alpha": 1, "offset": "v3", "exclude": "v5"}
    table = frame(columns)
    model, expected = logitry.fit(table, **options), logitry.fit(columns, **options)
    assert list(table.columns) == list(columns)
    for name in ("schema", "n_rows", "dropped", "left_out", "notices"):
        assert getattr(model, name) == getattr(expected, name)
    assert_allclose(model.coef, expected.coef, atol=1e-12)


def test_dropped_rows_are_counted_by_column(data):
    data["x"][:7], data["z"][5:9] = np.nan, np.nan
    with pytest.warns(DataWarning, match=r"Dropped 9 of 240 rows .* 7 in 'x', 4 in 'z'") as caught:
        model = fit(data, "y ~ x + z")
    assert (model.n_rows, model.n_dropped, model.dropped) == (231, 9, {"x": 7, "z": 4})
    assert model.notices == tuple(str(each.message) for each in caught)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert fit(data, "y ~ . - x - z - k").n_dropped == 0
    with pytest.raises(InputError, match=r"'x' is missing .* row 1 "):
        fit(data, "y ~ x", missing="error")


def test_a_warning_comes_when_the_dropped_rows_differ(data):
    data["x"][np.flatnonzero(data["y"] == "yes")[:40]] = np.nan
    with pytest.warns(DataWarning) as caught:
        fit(data, "y ~ x")
    assert "100.0% of them are 'yes'" in str(caught[-1].message)


def test_unfit_columns_are_left_out_before_rows_are_dropped(data):
    data |= {"name": [None, *(f"n{i}" for i in range(239))], "site": ["north"] * 240}
    with pytest.warns(DataWarning, match=r"'name' \(identifier-like\), 'site' \(constant\)"):
        model = fit(data, target="y", exclude=["k", "z"], categorical="w")
    assert model.terms == ("x", "g[b]", "g[c]", "w[1]", "w[2]", "w[3]")
    assert model.n_dropped == 0
    assert model.left_out == {"name": "identifier-like", "site": "constant"}


def test_a_file_gives_the_fit_of_its_frame(data, tmp_path):
    data["g"] = np.array(["007", "070", "700"])[np.unique(data["g"], return_inverse=True)[1]]
    data["flag"] = data["z"] > 0
    frame, path = pl.DataFrame(data), tmp_path / "rows.csv"
    frame.write_csv(path, separator=";")
    formula = "y ~ x + g + C(w) + I(flag * x)"
    with pytest.warns(DataWarning, match="leading zeros"):
        model = fit(path, formula, delimiter=";")
    assert len(model.notices) == 1
    assert model.terms == fit(frame, formula).terms
    assert_allclose(model.predict_proba(str(path)), fit(frame, formula).predict_proba(frame))


def test_svmlight_features_stay_sparse_terms(data, tmp_path):
    rows = zip(data["k"], data["x"], data["z"], strict=True)
    (path := tmp_path / "rows.svm").write_text("".join(f"{k} 1:{x} 7:{z}\n" for k, x, z in rows))
    model = fit(path, target="label")
    assert model.terms == ("features[1]", "features[7]")
    assert_allclose(model.coef, fit(data, "k ~ x + z").coef, atol=1e-6)
    (new := tmp_path / "new.svm").write_text("0 3:5 7:2 9:1\n")
    assert_allclose(model.activations(new)[0], model.intercept + 2 * model.coef[:, 1])


def test_inputs_are_not_modified(data):
    frame = pd.DataFrame(data).astype({"g": "category", "w": float})
    before = frame.copy(deep=True)
    fit(frame, "k ~ x * g", weights="w", offset="z", alpha=0.1).predict(frame)
    pd.testing.assert_frame_equal(frame, before)


def test_a_path_holds_the_fits_at_its_alphas(data):
    path = logitry.fit_path(data, "y ~ x + g + z", l1_ratio=1, n_alphas=6, tol=1e-12)
    assert len(path) == len(path.alphas) == 6
    assert [model.alpha for model in path] == sorted(path.alphas, reverse=True)
    assert not path[0].coef.any()
    assert fit(data, "y ~ x + g + z", alpha=0.99 * path.alphas[0], l1_ratio=1).coef.any()
    alone = fit(data, "y ~ x + g + z", alpha=path.alphas[3], l1_ratio=1)
    assert_allclose(path[3].predict_proba(data), alone.predict_proba(data), atol=1e-5)
    assert list(logitry.fit_path(data, "y ~ x", alphas=[0.01, 0.1]).alphas) == [0.1, 0.01]


def test_cross_validation_keeps_its_curve(data, tmp_path):
    logitry.fit(data, "y ~ x + z", alpha="cv-1se", tol=1e-4).save(tmp_path / "model.json")
    model = logitry.load(tmp_path / "model.json")
    curve = model.validation
    assert model.alpha == curve.one_se > curve.best == curve.alphas[curve.mean_loss.argmin()]


def test_a_proportion_stays_in_one_fold():
    table = {"p": [0.2, 1, 0.5], "x": [0, 1, 2], "n": [5, 5, 4]}
    arguments = inspect.signature(logitry.fit).bind(table, "p ~ x", weights="n", alpha="cv")
    arguments.apply_defaults()
    with prepared(table, Options.of(arguments.arguments)) as problem:
        block = problem.dataset.head()
    assert block.clusters.tolist() == block.X.to_dense()[:, 0].tolist() == [0, 1, 2, 0, 2]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"y": ["a"] * 4}, {}, "only one class, 'a'"),
        ({"y": [], "x": [], "w": []}, {}, "no rows"),
        ({"x": [None] * 4}, {}, "No rows are left.*'x'"),
        ({"w": [0] * 4}, {"weights": "w"}, "every weight is zero"),
        ({"w": [1, -1, 1, 1]}, {"weights": "w"}, "negative.* row 2"),
        ({"w": [1, np.inf, 1, 1]}, {"weights": "w"}, "'w' is infinite"),
        ({"w": list("abcd")}, {"weights": "w"}, "must hold numbers"),
        ({"x": [1, 2, np.inf, 4]}, {}, "'x' is infinite in row 3"),
        ({"y": [0, 0.5, 1, 1]}, {}, "continuous.*weights="),
        ({"y": [0, 0.5, 1, 7]}, {"weights": "w"}, "continuous"),
        ({"x": ["a", "\udce9"] * 2}, {}, "broken Unicode"),
        ({"x": ["a"] * 4}, {}, "'a' in every row"),
        ({"x": np.arange(4).astype("M8[D]")}, {}, "dates"),
        ({"y": range(50), "x": range(50), "w": range(50)}, {}, "looks continuous"),
        ({"y": [0, 1] * 25, "x": [*map(str, range(49)), "?"], "w": range(50)}, {}, r"such as '\?'"),
        ({}, {"weights": "ww"}, "Did you mean 'w'"),
        ({}, {"weights": np.ones(4)}, "name of a column"),
        ({}, {"offset": np.ones(4)}, "names of columns"),
        ({}, {"offset": ["x", "w", "x"]}, "one for each"),
        ({}, {"weights": "y"}, "cannot be the weights"),
        ({}, {"target": "y"}, "either a formula"),
        ({}, {"reference": 2}, "no class 2"),
        ({}, {"exclude": "x"}, "excluded"),
        ({}, {"categorical": "w"}, "neither the outcome nor a term"),
        ({}, {"missing": "keep"}, "missing is"),
        ({}, {"alpha": -1}, "alpha"),
        ({}, {"alpha": "best"}, "alpha"),
        ({}, {"alpha": 1, "l1_ratio": 2}, "l1_ratio"),
        ({}, {"l1_ratio": 1}, "alpha"),
        ({}, {"penalty_factor": {"x": 2}}, "alpha"),
        ({}, {"alpha": 1, "penalty_factor": {"xx": 2}}, "Did you mean 'x'"),
        ({}, {"alpha": 1, "penalty_factor": {"x": -1}}, "at least 0"),
        ({}, {"alpha": 1, "firth": True}, "(?i)firth"),
        ({}, {"alpha": 1, "cov": "HC0"}, "penal"),
        ({}, {"cov": "cluster"}, "cluster="),
        ({}, {"cluster": "w", "cov": "model"}, "cov="),
        ({}, {"cluster": "w", "alpha": 1}, "no effect"),
        ({}, {"alpha": 1, "penalty_factor": [1] * 9}, "one number for each"),
        ({}, {"cov": "cluster", "cluster": "w"}, "only one cluster"),
        ({}, {"solver": "magic"}, "solver"),
        ({}, {"standardize": "no"}, "standardize"),
        ({}, {"sheet": 2}, "not a path"),
        ({}, {"weight": "w"}, "Did you mean 'weights'"),
    ],
)
def test_bad_input_is_refused_with_the_cause(changes, options, message):
    table = {"y": [0, 1, 1, 0], "x": [1, 2, 3, 4], "w": [1] * 4} | changes
    with pytest.raises(InputError, match=message):
        logitry.fit(table, "y ~ x", **options)


def test_the_number_of_classes_is_limited():
    with pytest.raises(InputError, match="limit of 10,000 classes"):
        logitry.fit({"y": np.arange(40_000) // 3}, "y ~ 1")


def test_arrays_are_sent_to_the_estimator():
    with pytest.raises(InputError, match="LogisticRegression"):
        logitry.fit(np.ones((4, 2)), target=0)


def test_a_target_needs_some_predictor():
    with pytest.raises(InputError, match=r"No column is left .* 'id' \(identifier-like\)"):
        logitry.fit({"y": [0, 1] * 10, "id": range(20)}, target="y")
