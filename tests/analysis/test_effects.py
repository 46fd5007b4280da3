"""Marginal effects and intervals for probabilities, against numerical derivatives."""

from dataclasses import replace

import numpy as np
import pytest
from inference import plain
from numpy.random import default_rng
from pytest import approx
from scipy.special import expit, logit

import logitry


def example(n_classes):
    rng = default_rng(n_classes)
    X, y = plain.draw(rng, 400, 2, n_classes)
    data = {"a": X[:, 0], "b": np.exp(X[:, 1] / 2), "g": rng.choice(list("pqr"), 400), "y": y}
    data |= {"w": rng.integers(1, 4, 400), "o": rng.normal(size=400)}
    return logitry.fit(data, "y ~ a * g + log(b) + a:b", weights="w", offset="o"), data


def delta_method(model, function):
    def moved(step):
        return function(
            replace(model, coef=model.coef + step[1:].T, intercept=model.intercept + step[0])
        )

    steps = 1e-3 * model.inference.covariance_factor.transpose(2, 0, 1)
    return np.linalg.norm([(moved(step) - moved(-step)) / 2e-3 for step in steps], axis=0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_marginal_effects(n_classes):
    model, data = example(n_classes)

    def effects(model):
        def mean(**changed):
            return np.average(model.predict_proba(data | changed), axis=0, weights=data["w"])

        a, b = ((mean(**{n: data[n] + 1e-4}) - mean(**{n: data[n] - 1e-4})) / 2e-4 for n in "ab")
        p, q, r = (mean(g=[level] * 400) for level in "pqr")
        return np.column_stack([a, q - p, r - p, b])[n_classes == 2 :].ravel()

    found = model.marginal_effects(data)
    assert found["term"].to_list()[:4] == ["a", "g[q]", "g[r]", "b"]
    assert found["estimate"].to_numpy() == approx(effects(model), rel=1e-5)
    assert found["std_error"].to_numpy() == approx(delta_method(model, effects), rel=1e-4)
    unlabelled = {name: column for name, column in data.items() if name != "y"}
    assert model.marginal_effects(unlabelled).equals(found)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probability_intervals(n_classes):
    model, data = example(n_classes)
    new = {name: data[name][:4] for name in "abgo"} | {"a": [0.5, np.nan, -1, 2]}

    def log_odds(model):
        return logit(model.predict_proba(new))[:, int(n_classes == 2) :].ravel()

    margins = 1.959963984540054 * delta_method(model, log_odds)
    wanted = expit(log_odds(model)[:, None] + np.outer(margins, [0, -1, 1]))
    found = model.probability_intervals(new)
    assert found.columns == ["row", "class", "probability", "ci_low", "ci_high"]
    assert found[:, 2:].to_numpy() == approx(wanted, rel=1e-5, nan_ok=True)


def test_what_rests_on_an_infinite_term_has_no_interval():
    X, y = plain.draw(default_rng(0), 60, 1)
    X = np.c_[X, np.isin(np.arange(60), np.flatnonzero(y)[:4])]
    rest = X[:, 1] == 0
    model, overlap = plain.fit(X, y)[0], plain.fit(X[rest, :1], y[rest])[0]
    found = model.probability_intervals(X)["ci_low"].to_numpy()
    assert np.isnan(found[~rest]).all()
    assert found[rest] == approx(overlap.probability_intervals(X[rest, :1])["ci_low"].to_numpy())
    effects, wanted = model.marginal_effects(X), overlap.marginal_effects(X[rest, :1]).row(0)[2:4]
    assert effects.row(0)[2:4] == approx(np.multiply(wanted, 56 / 60))
    assert effects.row(1)[2:4] == (None, None)


def test_a_penalised_model_has_effects_but_no_errors():
    X, y = plain.draw(default_rng(1), 60, 2)
    model, _ = plain.fit(X, y, alpha=0.1)
    effects = model.marginal_effects(X)
    assert effects["estimate"].to_numpy() == approx(
        model.coef[0] * model.predict_proba(X).prod(1).mean()
    )
    assert effects["p_value"].null_count() == 2
    with pytest.raises(logitry.LogitryError, match="shrinks"):
        model.probability_intervals(X)


def cells(counts):
    """Rows with so many successes out of ten in each cell of g and h."""
    rows = [(g, h, int(i < k)) for (g, h), k in counts.items() for i in range(10)]
    return dict(zip("ghy", map(list, zip(*rows, strict=True)), strict=True))


def test_a_threshold_has_the_effect_of_crossing_it():
    data = {"x": np.arange(40) - 19.5, "y": np.r_[np.arange(20) < 5, np.arange(20) < 14]}
    found = logitry.fit(data, "y ~ I(x > 0)").marginal_effects(data)
    error = np.sqrt(0.25 * 0.75 / 20 + 0.7 * 0.3 / 20)
    assert found["term"].to_list() == ["I(x > 0)"]
    assert found.row(0)[2:4] == approx((0.7 - 0.25, error))
    both = logitry.fit(data, "y ~ x + I(x > 0)", alpha=0.1).marginal_effects(data)
    assert both["term"].to_list() == ["x", "I(x > 0)"]


def test_a_separated_level_leaves_the_others_their_errors():
    data = cells({"pa": 2, "qa": 7, "ra": 0})
    with pytest.warns(logitry.SeparationWarning):
        found = logitry.fit(data, "y ~ g").marginal_effects(data)
    assert found.row(0)[2:4] == approx((0.5, np.sqrt(0.2 * 0.8 / 10 + 0.7 * 0.3 / 10)))
    assert found.row(1)[2:4] == (approx(-0.2), None)


@pytest.mark.parametrize("empty", ["pa", "pb", "qa", "rb"])
def test_nothing_is_claimed_of_an_empty_cell(empty):
    counts = {"pa": 2, "pb": 3, "qa": 7, "qb": 4, "ra": 5, "rb": 9}
    del counts[empty]
    data, new = cells(counts), dict(zip("gh", empty, strict=True))
    with pytest.warns(logitry.CollinearityWarning):
        model = logitry.fit(data, "y ~ g * h")
    assert model.predict_proba(data)[::10, 1] == approx(np.divide([*counts.values()], 10))
    assert model.probability_intervals(data)["ci_low"].null_count() == 0
    with pytest.warns(logitry.CollinearityWarning, match="do not determine the prediction of 1 "):
        model.predict(new)
    assert model.probability_intervals(new).row(0)[2:] == (None, None, None)
    effects = dict(model.marginal_effects(data)["term", "estimate"].rows())
    unknown = {"h[b]", *({"g[q]", "g[r]"} if empty[0] == "p" else {f"g[{empty[0]}]"})}
    assert {term for term, estimate in effects.items() if estimate is None} == unknown


def test_effects_do_not_depend_on_the_order_of_redundant_terms():
    X, y = plain.draw(default_rng(2), 80, 2)
    data = {"a": X[:, 0], "twice": 2 * X[:, 0], "b": X[:, 1], "y": y}
    wanted = dict(logitry.fit(data, "y ~ a + b").marginal_effects(data)["term", "estimate"].rows())
    for terms, expected in [
        ("a + twice + b", wanted | {"a": None, "twice": None}),
        ("twice + a + b", wanted | {"a": None, "twice": None}),
        ("a + I(2 * a) + b", wanted),
    ]:
        with pytest.warns(logitry.CollinearityWarning):
            found = logitry.fit(data, f"y ~ {terms}").marginal_effects(data)
        assert dict(found["term", "estimate"].rows()) == approx(expected)


@pytest.mark.parametrize("terms", ["a + b + total + c", "total + c + b + a"])
def test_a_row_that_breaks_a_sum_is_not_estimable(terms, tmp_path):
    X, y = plain.draw(default_rng(3), 80, 3)
    data = dict(zip("abc", X.T, strict=True)) | {"total": X[:, 0] + X[:, 1] + 1e4, "y": y}
    with pytest.warns(logitry.CollinearityWarning):
        logitry.fit(data, f"y ~ {terms}").save(tmp_path / "model.json")
    model = logitry.load(tmp_path / "model.json")
    new = {"a": [1, 1, 0, 900], "b": [2, 2, 0, -3], "c": [0] * 4}
    new["total"] = np.array([3, 3.01, 0, 897]) + 1e4
    unknown = model.probability_intervals(new)["ci_low"].is_null()
    assert unknown.to_list() == [False, True, False, False]
    with pytest.warns(logitry.CollinearityWarning, match="prediction of 1 "):
        model.predict(new)
    effects = dict(model.marginal_effects(data)["term", "estimate"].rows())
    wanted = logitry.fit(data, "y ~ c + a + b").marginal_effects(data)["estimate"][0]
    assert effects == {"a": None, "b": None, "total": None, "c": approx(wanted)}


@pytest.mark.parametrize("terms", ["C(county) + C(town)", "C(town) + C(county)"])
def test_a_town_cannot_move_to_another_county(terms):
    rng = default_rng(4)
    town = rng.integers(0, 6, 300)
    data = {"town": town, "county": town // 3, "y": rng.integers(0, 2, 300)}
    with pytest.warns(logitry.CollinearityWarning):
        model = logitry.fit(data, f"y ~ {terms}")
    assert model.marginal_effects(data)["estimate"].null_count() == 6
    found = model.probability_intervals({"town": [*range(6)] * 2, "county": [0] * 6 + [1] * 6})
    assert found["ci_low"].is_null().to_list() == [False] * 3 + [True] * 6 + [False] * 3


def test_a_model_that_stored_no_factors_still_knows_a_term_that_stands_alone():
    X, y = plain.draw(default_rng(5), 80, 1)
    model, _ = plain.fit(np.c_[X, 2 * X], y)
    bare = tuple(replace(each, factors=None, slack=None) for each in model.inference.redundant)
    model = replace(model, inference=replace(model.inference, redundant=bare))
    found = model.probability_intervals(np.array([[1.0, 2.0], [1.0, 0.0]]))
    assert found["ci_low"].is_null().to_list() == [False, True]
