"""What a model predicts, and how it is saved."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax

import logitry
from logitry import InputError, Model
from logitry.fitted import file

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(2), 200
    x, g = rng.uniform(1, 9, n), rng.choice(["a", "b", 'ü\n"'], n)
    score = np.log(x) - 1.5 + (g == "b") + rng.logistic(size=n)
    y, k = np.where(score > 0, "yes", "no"), np.digitize(score, [-1, 1])
    return pd.DataFrame({"y": y, "k": k, "x": x, "g": g, "flag": rng.random(n) < 0.5})


@pytest.fixture(scope="module")
def model(rows):
    return logitry.fit(rows, "y ~ log(x) + g")


def test_given_coefficients_predict_by_the_formula():
    X = np.array([[1.0, 2], [0, -1], [400, 0]])
    binary = Model.from_coefficients([2, -1], 0.5, ["no", "yes"])
    a = X @ [2, -1] + 0.5
    for same in (
        X,
        X.tolist(),
        X.astype("f4"),
        sparse.coo_array(X),
        {"x1": X[:, 1], "x0": X[:, 0]},
    ):
        assert_allclose(binary.activations(same), a)
        assert_allclose(binary.predict_proba(same), expit(np.c_[-a, a]))
    assert binary.predict_log_proba(X)[2, 0] == -800.5

    W, b = np.array([[1, 0], [0, 1], [-1, -1]]), np.array([0, 0.5, 0])
    assert_allclose(Model.from_coefficients(W, b).predict_proba(X), softmax(X @ W.T + b, axis=1))
    pair = Model.from_coefficients(W[:2], b[:2])
    assert_allclose(pair.predict_proba(X), softmax(X @ W[:2].T + b[:2], axis=1))


def test_thresholds_costs_and_ties():
    model, X = Model.from_coefficients([1], 0), [[-1], [0], [1], [3]]
    assert model.predict(X).tolist() == [0, 0, 1, 1]
    assert model.predict(X, 0.9).tolist() == [0, 0, 0, 1]
    assert model.predict(X, -0.5, on="activation").tolist() == [0, 1, 1, 1]
    assert model.predict(X, costs={(1, 0): 10}).tolist() == [1, 1, 1, 1]
    with pytest.raises(InputError, match="from 0 to 1"):
        model.predict(X, 2)
    with pytest.raises(InputError, match="two classes"):
        Model.from_coefficients([[1], [2], [3]], 0).predict(X, 0, on="activation")


def test_each_input_row_gets_an_entry(model):
    new = {"g": ["a", None, "b", "b"], "x": [2, 3, None, 4], "unused": [None] * 4}
    assert np.isnan(model.predict_proba(new)).all(axis=1).tolist() == [False, True, True, False]
    assert model.predict(new)[1:3].tolist() == [None, None]
    expected = model.intercept[0] + model.coef[0, :2] @ [np.log(4), 1]
    assert model.activations(new)[3] == pytest.approx(expected)
    assert model.activations({"g": "b", "x": 4}) == pytest.approx([expected])
    assert model.predict_proba({"g": [], "x": []}).shape == (0, 2)
    assert model.predict({"g": [None], "x": [None]}).tolist() == [None]


def test_a_row_of_a_frame_is_one_row_whatever_its_other_cells_hold(model):
    row = pd.Series({"g": "b", "x": 4, "tags": ["new", "urgent"]})
    assert model.activations(row) == pytest.approx(model.activations({"g": "b", "x": 4}))


def test_labelled_costs_are_not_taken_in_another_order(model, rows):
    costs = pd.DataFrame([[0, 1], [9, 0]], model.classes, model.classes)
    assert_array_equal(model.predict(rows, costs=costs), model.predict(rows, 0.1))
    with pytest.raises(InputError, match="order 'no', 'yes'"):
        model.predict(rows, costs=costs[::-1])


def test_an_unseen_level_is_named_or_ignored(model):
    new = {"g": ["a", "bb"], "x": [2, 2]}
    with pytest.raises(InputError, match=r"'g' holds 'bb'.* row 2 .*Did you mean 'b'.*unknown="):
        model.predict(new)
    with pytest.warns(logitry.DataWarning, match="no effect: 1 in 'g'"):
        first, second = model.activations(new, unknown="ignore")
    assert first == second
    assert len(model.predict({"g": pd.Categorical(["a"], ["a", "unused"]), "x": [1]})) == 1


def test_text_may_spell_true_and_false_as_in_a_file(rows):
    model = logitry.fit(rows, "y ~ flag")
    with pytest.warns(logitry.DataWarning, match="'no' as 'False'"):
        found = model.activations({"flag": ["true", "no", "False", "NA"]})
    assert_array_equal(found, model.activations({"flag": [True, False, False, None]}))


def test_levels_match_across_number_types_and_spellings(rows):
    model = logitry.fit(rows, "flag ~ C(k)")
    expected = model.activations({"k": [0, 2]})
    for column in ([0.0, 2.0], ["0", "2"], np.array([0, 2], "u1")):
        assert_array_equal(model.activations({"k": column}), expected)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda m: m.predict({"G": ["a"], "x": [1]}), "no column named 'g'. Did you mean 'G'"),
        (lambda m: m.predict({"g": ["a"], "x": ["one"]}), "must hold numbers"),
        (lambda m: m.predict(np.ones((1, 3))), "named columns"),
        (lambda m: m.predict({"g": ["a"], "x": [1]}, unknown="zero"), "unknown is"),
        (lambda m: Model.from_coefficients([1, 2], 0).predict([[1]]), "1 columns.* has 2"),
        (lambda m: Model.from_coefficients([0], 0).predict(np.array([[np.nan]])), "nan"),
        (lambda m: Model.from_coefficients([9], 0).predict(np.array([[1e308]])), "overflows"),
        (lambda m: Model.from_coefficients([1], 0).evaluate(([[1e200]], [0])), "overflows"),
        (lambda m: Model.from_coefficients([np.inf], 0), "finite"),
        (lambda m: Model.from_coefficients([[1e308], [-1e308]], 0), "finite"),
        (lambda m: Model.from_coefficients([10**400], 0), "arrays of numbers"),
        (lambda m: m.with_coefficients({"g[b]": -1e308}), "less than 1e.307"),
        (lambda m: Model.from_coefficients([[1], [2], [3]], [0, 1]), "do not match"),
        (lambda m: Model.from_coefficients([1], 0, "abc"), "2 classes, not 3"),
    ],
)
def test_misuse_is_refused(model, use, message):
    with pytest.raises(InputError, match=message):
        use(model)


def test_given_coefficients_may_carry_their_names():
    row = {"b": 1.0, "a": 10.0}
    for coef in ({"a": 2, "b": 3}, pd.Series({"a": 2, "b": 3}), pd.DataFrame({"a": [2], "b": [3]})):
        assert Model.from_coefficients(coef, 1).activations(row).tolist() == [24]
        assert Model.from_coefficients(coef, 1, terms=["b", "a"]).coef.tolist() == [[3, 2]]
    many = Model.from_coefficients({"a": [0, 1, 2], "b": [3, 4, 5]}, 0)
    assert many.activations(row).tolist() == [[3, 14, 25]]
    for wrong in ({"classes": 2}, {"classes": {"x", "y"}}, {"terms": 2}, {"terms": ["a", "c"]}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            Model.from_coefficients({"a": 2, "b": 3}, 1, **wrong)


def test_a_row_of_a_pandas_frame_is_one_row(model, rows):
    assert_array_equal(model.predict_proba(rows.iloc[3]), model.predict_proba(rows.iloc[3:4]))


def test_outcomes_passed_as_a_threshold_are_explained(model, rows):
    with pytest.raises(InputError, match=r"as \(X, y\)"):
        model.evaluate(rows, rows["y"])


@pytest.mark.filterwarnings("ignore::logitry.LogitryWarning")
def test_no_part_of_a_model_can_change(rows, tmp_path):
    data = rows.assign(x=rows["x"].where(rows.index > 3), site=1)
    separated = logitry.fit(data, target="y")
    validated = logitry.fit(data.head(30), "y ~ x", alpha="cv")
    separated.save(tmp_path / "model.json")
    for each in (
        separated,
        pickle.loads(pickle.dumps(separated)),
        logitry.load(tmp_path / "model.json"),
    ):
        assert (each.dropped, each.left_out) == ({"x": 4}, {"site": "constant"})
        for change in (each.dropped.clear, lambda m=each: m.left_out.update(x="")):
            with pytest.raises(TypeError, match="cannot be changed"):
                change()
        assert not each.inference.covariance_factor.flags.writeable
        assert not each.inference.separation.signs.flags.writeable
    assert not validated.validation.mean_loss.flags.writeable


def test_a_model_is_immutable_and_small(model, rows):
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert repr(each) == "<Model: 'yes' against 'no'; 3 terms; 200 rows; converged>"
        with pytest.raises(dataclasses.FrozenInstanceError):
            each.coef = None
        with pytest.raises(ValueError, match="read-only"):
            each.coef[0, 0] = 1
    larger = logitry.fit(pd.concat([rows] * 50), "y ~ log(x) + g")
    assert len(pickle.dumps(larger)) < 8000


def test_only_the_training_rows_pass_for_them(model, rows):
    assert len(model.lr_tests(rows.sample(frac=1, random_state=0))) == 2
    swapped = rows.assign(x=np.r_[rows.x[1], rows.x[0], rows.x[2:]], y=rows.y)
    for other in (
        rows[1:],
        rows.assign(x=rows.x * 1.001),
        rows.assign(y=rows.y[::-1].values),
        swapped,
    ):
        with pytest.raises(InputError, match="not the 200 rows"):
            model.lr_tests(other)


@pytest.mark.filterwarnings("ignore::logitry.LogitryWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ g * log(x + 0.1) + flag + poly(x, 2) + bs(x, 4)", {}),
        ("k ~ ns(x, 3) + g", {"cov": "HC0", "offset": "x"}),
        ("y ~ C(k) + x + I(2 * x)", {}),
        ("flag ~ 0 + C(k)", {"firth": True}),
        ("y ~ x + g", {"alpha": 0.01, "l1_ratio": 1}),
    ],
)
def test_the_file_round_trips_exactly(rows, tmp_path, formula, options):
    model, path = logitry.fit(rows, formula, **options), tmp_path / "model.json"
    model.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = logitry.load(path)
    assert loaded.schema == model.schema
    assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert loaded.coefficients().equals(model.coefficients())
    assert str(loaded.summary()) == str(model.summary())
    assert file.dumps(loaded) == path.read_bytes()


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    (path := tmp_path / "model.json").write_text("old")
    monkeypatch.setattr(file, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="larger than"):
        model.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    path.write_text("{" + " " * 200)
    with pytest.raises(InputError, match="larger than"):
        logitry.load(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "empty"),
        (lambda text: "y,x\n1,2\n", "not a logitry model"),
        (lambda text: '{"a": 1}', "not a logitry model"),
        (lambda text: '{"a":' + "[" * 100_000, "truncated or damaged"),
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2.*Upgrade"),
        (lambda text: text.replace('"n_rows": 200', '"n_rows": 201'), "edited.*checksum"),
        (lambda text: text.replace('"yes"', r'"\ud800"'), "JSON forbids"),
        (lambda text: text.replace('"alpha": 0.0', '"alpha": NaN'), "edited"),
    ],
)
def test_damaged_files_are_refused(model, tmp_path, damage, message):
    (path := tmp_path / "model.json").write_text(damage(file.dumps(model).decode()))
    with pytest.raises(InputError, match=message):
        logitry.load(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.pop("coef"), "missing required field `coef`"),
        (lambda m: m.update(extra=1), "unknown field `extra`.*upgrade"),
        (lambda m: m.update(n_rows="many"), "Expected `int`, got `str`.*n_rows"),
        (lambda m: m.update(n_rows=-1), ">= 0.*n_rows"),
        (lambda m: m.update(alpha="0.5"), "alpha"),
        (lambda m: m.update(alpha=10**400), "alpha"),
        (lambda m: m.update(report=None), "incomplete"),
        (lambda m: m.update(log_likelihood=None), "inference but no fit"),
        (lambda m: m.update(coef=None), "coef must have the shape"),
        (lambda m: m["coef"].update(shape=[3, 1]), "shape"),
        (lambda m: m["coef"].update(shape=[0, 2**62, 2**62], values=[]), "shape"),
        (lambda m: m["coef"].update(values="AAAA"), "shape"),
        (lambda m: m["coef"].update(type="int", values=[1, 2, "nan"]), "its type"),
        (lambda m: m["schema"].update(classes=["no", "no"]), "all different"),
        (lambda m: m["schema"]["design"]["effects"][0].update(predictors=[9]), "effect"),
        (
            lambda m: m["schema"]["design"]["predictors"][0].update(expression="eval(x)"),
            "no function 'eval'",
        ),
    ],
)
def test_a_valid_checksum_does_not_excuse_invalid_content(model, edit, message):
    document = json.loads(file.dumps(model))
    edit(document["model"])
    document["checksum"] = file.checksum(document["model"])
    with pytest.raises(InputError, match=message):
        file.loads(Model, json.dumps(document).encode())


def test_reformatting_a_file_is_no_edit(model):
    content = json.dumps(json.loads(file.dumps(model)), indent=4, sort_keys=True)
    assert_array_equal(file.loads(Model, content.encode()).coef, model.coef)


def test_a_large_array_is_packed_exactly():
    model = Model.from_coefficients(np.random.default_rng(0).normal(size=(3, 50_000)), 0)
    content = file.dumps(model)
    assert len(content) < 11 * model.coef.size
    assert_array_equal(file.loads(Model, content).coef, model.coef)


@pytest.mark.parametrize("name", ["formula", "separated", "validated"])
def test_version_1_files_keep_their_meaning(name):
    """These files stand for those that users hold. Change the reader to suit them, never them."""
    path = FIXTURES / f"version-1-{name}.json"
    known = json.loads((FIXTURES / "version-1-predictions.json").read_text())
    model = logitry.load(path)
    assert_allclose(model.predict_proba(known["rows"]), known["probabilities"][name], rtol=1e-10)
    assert all(term in str(model.summary()) for term in model.terms)
    assert json.loads(file.dumps(model)) == json.loads(path.read_text())
