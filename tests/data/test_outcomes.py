"""Computed and counted outcomes, and the transforms that learn, against columns made by hand."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import logitry
from logitry import DataWarning, InputError
from logitry.data.encoding import bases
from logitry.fitted import file

_rng = np.random.default_rng(0)
_x, _n = _rng.normal(size=200), _rng.integers(1, 12, 200)
_counts = _rng.multinomial(_n, np.c_[np.exp(_x), np.ones((200, 2))] / (np.exp(_x) + 2)[:, None])
ROWS = pd.DataFrame(
    {
        **dict(zip("abc", _counts.T, strict=True)),
        "n": _n,
        "x": _x,
        "age": _rng.integers(15, 80, 200),
        "flag": _rng.random(200) < 0.5,
        "y": _rng.random(200) < 1 / (1 + np.exp(-_x)),
        "w": _rng.integers(1, 4, 200),
        "fate": _rng.choice(["alive", "dead", 'said "no"'], 200),
    }
)


def one_row_a_case(**columns):
    parts = [ROWS.loc[ROWS.index.repeat(counts)].assign(y=y) for y, counts in columns.items()]
    return pd.concat(parts, ignore_index=True)


def assert_same_fit(model, other, rows=ROWS, other_rows=ROWS):
    for column in ("estimate", "std_error"):
        assert_allclose(model.coefficients()[column], other.coefficients()[column], 1e-6)
    assert model.log_likelihood == approx(other.log_likelihood)
    ours, theirs = model.evaluate(rows), other.evaluate(other_rows)
    assert (ours.auc, ours.log_loss) == approx((theirs.auc, theirs.log_loss))
    ours, theirs = model.marginal_effects(rows), other.marginal_effects(other_rows)
    assert_allclose(ours["estimate", "std_error"], theirs["estimate", "std_error"], 1e-6)


@pytest.mark.parametrize(
    ("outcome", "column"),
    [
        ("I(a > 1)", ROWS.a > 1),
        ("a > 1", ROWS.a > 1),
        ("I(fate == 'dead')", ROWS.fate == "dead"),
        ("fate != 'alive' & a > 0", (ROWS.fate != "alive") & (ROWS.a > 0)),
        ("(a > b) | flag & c == 0", (ROWS.a > ROWS.b) | (ROWS.flag & (ROWS.c == 0))),
        ("clip(a, None, 2)", ROWS.a.clip(upper=2)),
        ("cut(a, [0, 2])", np.digitize(ROWS.a, [0, 2], right=True)),
    ],
)
def test_a_computed_outcome_is_its_column(outcome, column):
    by_hand = ROWS.assign(y=column)
    model = logitry.fit(ROWS, f"{outcome} ~ x")
    assert_same_fit(model, logitry.fit(by_hand, "y ~ x"), other_rows=by_hand)
    assert len(model.predict({"x": [0, 1]})) == 2


@pytest.mark.parametrize(
    ("outcome", "options"),
    [("cbind(a, n - a)", {}), ("cbind(a, b + c)", {}), ("I(a / n)", {"weights": "n"})],
)
def test_successes_are_so_many_rows(outcome, options):
    cases = one_row_a_case(yes=ROWS.a, no=ROWS.n - ROWS.a)
    terms = "ns(x, df=2) + cut(age, 3) + scale(w)"
    model = logitry.fit(ROWS, f"{outcome} ~ {terms}", **options)
    assert_same_fit(model, logitry.fit(cases, f"y ~ {terms}"), other_rows=cases)
    assert (model.classes, model.n_rows, model.residual_df) == ((0, 1), 200, 194)


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("cbind(a, b, c)", {}),
        ("cbind(a, b, c)", {"reference": "c", "offset": ["x", "w", "flag"]}),
        ("cbind(a=a / n, b=b / n, c=1 - a / n - b / n)", {"weights": "n"}),
    ],
)
def test_counts_of_several_classes_are_so_many_rows(outcome, options):
    cases = one_row_a_case(a=ROWS.a, b=ROWS.b, c=ROWS.c)
    model = logitry.fit(ROWS, f"{outcome} ~ x", **options)
    other = logitry.fit(cases, "y ~ x", **options | {"weights": None})
    assert model.classes == other.classes
    assert_same_fit(model, other, other_rows=cases)


def test_soft_labels_are_recovered_exactly():
    rows = ROWS.assign(p=1 / (1 + np.exp(1 - 2 * ROWS.x)))
    model = logitry.fit(rows, "cbind(sick=p, well=1 - p) ~ x", tol=1e-14)
    assert model.classes == ("well", "sick")
    assert (model.intercept[0], model.coef[0, 0]) == approx((-1, 2))
    assert model.residual_deviance == approx(0, abs=1e-9)


def test_rows_without_cases_or_with_gaps_do_not_count():
    more = pd.DataFrame({"a": [0, None, 1], "n": [0, 3, 2], "x": [99, 0, None], "kind": "rare"})
    rows = pd.concat([ROWS.assign(kind=np.where(ROWS.flag, "p", "q")), more])
    with pytest.warns(DataWarning, match="Dropped 2 of 203 rows"):
        model = logitry.fit(rows, "cbind(a, n - a) ~ scale(x) + kind")
    plain = logitry.fit(rows[:200], "cbind(a, n - a) ~ scale(x) + kind")
    assert_allclose(model.coef, plain.coef)
    assert model.residual_df == plain.residual_df


def test_a_dot_leaves_out_the_columns_of_the_outcome():
    assert logitry.fit(ROWS[["a", "n", "x"]], "cbind(a, n - a) ~ .").terms == ("x",)
    assert logitry.fit(ROWS, "cbind(a, n - a) ~ log(n)").terms == ("log(n)",)


def test_trials_in_place_of_failures_are_noticed():
    with pytest.warns(DataWarning, match=r"write cbind\(a, n - a\)"):
        logitry.fit(ROWS, "cbind(a, n) ~ x")
    logitry.fit(ROWS, "cbind(yes=a, no=n) ~ x")


def test_a_penalty_is_chosen_as_for_proportions():
    counted = logitry.fit(ROWS[:60], "cbind(a, n - a) ~ x", alpha="cv", cv=2)
    shares = logitry.fit(
        ROWS[:60].assign(p=ROWS.a / ROWS.n), "p ~ x", weights="n", alpha="cv", cv=2
    )
    assert_allclose(counted.validation.mean_loss, shares.validation.mean_loss)


def test_bins_are_named_and_ordered_by_their_edges():
    model = logitry.fit(ROWS, "y ~ 0 + cut(age * 2, [90, 100.5])")
    levels = [term.removeprefix("cut(age * 2, [90, 100.5])") for term in model.terms]
    assert levels == ["[(-inf, 90]]", "[(90, 100.5]]", "[(100.5, inf)]"]
    assert_allclose(model.activations({"age": [-1e9, 45, 45.1, 1e9]}), model.coef[0, [0, 0, 1, 2]])
    other = logitry.fit(ROWS, "y ~ C(cut(age, [40], right=False), ref='[40, inf)')")
    assert other.terms == ("cut(age, [40], right=False)[(-inf, 40)]",)
    close = logitry.fit(ROWS, "y ~ cut(1000 + x / 1000, 4)")
    assert len(set(close.terms)) == 3


def test_a_bin_without_rows_has_no_term():
    model = logitry.fit(ROWS, "y ~ cut(age, [0, 40, 100])")
    assert len(model.terms) == 1
    with pytest.raises(InputError, match=r"'\(100, inf\)', which the model has never seen"):
        model.predict({"age": 101})
    with pytest.warns(DataWarning, match="never seen"):
        assert model.activations({"age": 101}, unknown="ignore") == approx(model.intercept)


def test_an_edge_falls_on_a_tie_even_among_very_many_values(monkeypatch):
    monkeypatch.setattr(bases, "MAX_DISTINCT", 70)
    rows = ROWS.assign(x=np.r_[np.zeros(80), np.full(40, 0.1), np.linspace(1, 2, 80)])
    model = logitry.fit(rows, "y ~ cut(x, 4)")
    assert model.terms[0] == "cut(x, 4)[(0, 0.1]]"


def test_tied_quantiles_make_fewer_bins():
    with pytest.warns(DataWarning, match="only 3 bins"):
        assert len(logitry.fit(ROWS, "y ~ cut(w, 10)").terms) == 2


@pytest.mark.parametrize("term", ["cut(x, 3)", "C(x > 0 & flag)", "I(x > 0 | flag)"])
def test_the_effect_of_a_computed_level_is_that_of_its_column(term):
    columns = {
        "c": pd.qcut(ROWS.x, 3, False),
        "C": (ROWS.x > 0) & ROWS.flag,
        "I": (ROWS.x > 0) | ROWS.flag,
    }
    by_hand = ROWS.assign(level=columns[term[0]])
    model = logitry.fit(ROWS, f"y ~ age * {term}")
    assert_same_fit(model, logitry.fit(by_hand, "y ~ age * C(level)"), other_rows=by_hand)


def test_slopes_pass_through_scale_and_clip():
    model = logitry.fit(ROWS, "y ~ clip(scale(x), -1, 1) + scale(x)^2 + clip(age, 30, 60)")
    for name, effect in model.marginal_effects(ROWS)["term", "estimate"].iter_rows():
        up, down = (
            model.predict_proba(ROWS.assign(**{name: ROWS[name] + h})) for h in (1e-6, -1e-6)
        )
        assert effect == approx((up - down)[:, 1].mean() / 2e-6, rel=1e-5)


def test_scale_is_accurate_far_from_zero_and_free_of_the_units_of_small_weights():
    rows = ROWS.assign(far=ROWS.age + 1e12, tiny=1e-3)
    plain = logitry.fit(rows.assign(z=(ROWS.age - ROWS.age.mean()) / ROWS.age.std()), "y ~ z")
    assert_allclose(logitry.fit(rows, "y ~ scale(far)").coef, plain.coef, 1e-6)
    with pytest.warns(DataWarning, match="whole numbers"):
        assert_allclose(logitry.fit(rows, "y ~ scale(age)", weights="tiny").coef, plain.coef, 1e-6)


@pytest.mark.parametrize(
    "outcome",
    [
        "I(fate == 'said \"no\"' | flag)",
        "cut(a, [0, 2])",
        "cbind(a, n - a)",
        "cbind(a, b, rest=n - a - b)",
    ],
)
def test_what_was_learned_is_saved(outcome, tmp_path):
    terms = "scale(x - 3) + cut(log(age), 3) + clip(x, -1, None) + C(w > 1 | y)"
    ROWS.to_csv(path := tmp_path / "rows.csv", index=False)
    model = logitry.fit(path, f"{outcome} ~ {terms}")
    model.save(tmp_path / "model.json")
    for twin in (logitry.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert twin.schema == model.schema
        assert_allclose(twin.predict_proba(ROWS[:3]), model.predict_proba(path)[:3])
        assert twin.evaluate(path).log_loss == approx(-model.log_likelihood / model.total_weight)


@pytest.mark.parametrize("text", ["scale(x)", "cut(x, 3)", "cut(x, [1])", "cbind(x, x)", "3", 3])
def test_a_file_cannot_hold_what_was_not_learned(text):
    model = logitry.fit(ROWS, "cbind(a, b) ~ scale(x)")
    for is_outcome in (False, True):
        document = json.loads(file.dumps(model))
        schema = document["model"]["schema"]
        if is_outcome:
            schema["response"][0] = text
        else:
            schema["design"]["predictors"][0]["expression"] = text
        document["checksum"] = file.checksum(document["model"])
        with pytest.raises(InputError, match="edited or damaged"):
            file.loads(logitry.Model, json.dumps(document).encode())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("cbind(a, b - n) ~ x", r"negative, but b - n is -\d+ in row"),
        ("y ~ I(a > 0 and b > 0)", "write I.a > 0 & b > 0"),
        ("cbind(a) ~ x", "for each class"),
        ("cbind(a, 10) ~ x", "for each class"),
        ("cbind(a, a) ~ x", "twice"),
        ("cbind(a, b, 0 * c) ~ x", r"0 \* c is 0 in every row"),
        ("cbind(0 * a, 0 * b) ~ x", "every count or weight is zero"),
        ("cbind(a, nn - a) ~ x", "no column named 'nn'"),
        ("y ~ cbind(a, b)", "only be the whole outcome"),
        ("I(a > 1) ~ a", "cannot also be a predictor"),
        ("I(a > 99) ~ x", "only one class"),
        ("log(n) ~ x", r"continuous.*C\(log\(n\)\)"),
        ("I(fate == 'dead' | fate == 'alve') ~ x", "Did you mean 'alive'"),
        ("I(fate == 'Dead') ~ x", "Spell them alike"),
        ("I(a == 'b') ~ x", "backticks"),
        ("I(fate > 'b') ~ x", "Only numbers"),
        ("cut(a, 3) ~ x", "need their edges"),
        ("scale(a) ~ x", "cannot be used in the outcome"),
        ("poly(a, 2) ~ x", "must be a column"),
        ("y ~ cut(x)", "from 2 to"),
        ("y ~ cut(x, 1)", "from 2 to"),
        ("y ~ cut(x, 2.5)", "from 2 to"),
        ("y ~ cut(x, [2, 1])", "rising"),
        ("y ~ cut(x, [-Inf, Inf])", "from 2 to"),
        ("y ~ cut(0 * x, 3)", "tied"),
        ("y ~ log(cut(x, 3))", "several terms"),
        ("y ~ clip(x)", "low below high"),
        ("y ~ clip(x, 2, 1)", "low below high"),
        ("y ~ clip(x, Inf, 1)", "low below high"),
        ("y ~ clip(x, 0, age)", "finite number"),
        ("y ~ scale(0 * x + 0.1)", "0.1 in every row"),
        ("y ~ scale(1e200 * x)", "too large"),
        ("y ~ scale(x, scale=FALSE)", "no options"),
        ("y ~ ns(scale(x), 3)", "its own units"),
        ("y ~ I(w == 1 | 2)", "must be a condition"),
        ("y ~ I(w & flag)", r"w is [23] in row"),
        ("y ~ I(log(x) > 0 | flag)", "not a finite number"),
        ("y ~ I(!flag)", "opposite"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(InputError, match=message):
        logitry.fit(ROWS, formula)
