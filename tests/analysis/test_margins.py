"""Margins, and effects with `at`, `by` and ratios, against predictions averaged by hand."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from analysis.test_effects import cells, delta_method, example
from inference import plain
from numpy.random import default_rng
from polars.testing import assert_frame_equal
from pytest import approx

import logitry
from logitry import InputError

NUMBERS = ["probability", "std_error", "ci_low", "ci_high"]


def mean(model, data, rows=slice(None), **at):
    chances = model.predict_proba(data | at)[rows, len(model.classes) == 2 :]
    return np.average(chances, axis=0, weights=data["w"][rows])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "terms",
    [
        "a * g + log(b) + a:b",
        "ns(a, 3) * g + poly(b, 2):ns(a, 3)",
        "g:poly(b, 2):poly(a, 3) + I(a > 0)",
        "I(a * b) + a + g",
        "cut(a, 3) + scale(b) * g",
    ],
)
def test_margins(n_classes, terms):
    _, data = example(n_classes)
    model = logitry.fit(data, f"y ~ {terms}", weights="w", offset="o", cov="HC1")
    at = {"a": [-0.5, 0.0, 1.0], "g": ["r", "p"], "b": [1.0, 1.5], "o": [0.25]}

    def margins(model):
        points = (dict(zip(at, point, strict=True)) for point in product(*at.values()))
        return np.ravel([mean(model, data, **point) for point in points])

    found = model.margins(data, at)
    assert found.columns == [*at, "class", *NUMBERS]
    assert found[:, :4].unique(maintain_order=True).rows() == list(product(*at.values()))
    assert found["probability"].to_numpy() == approx(margins(model))
    if "ns" not in terms and "poly" not in terms:
        assert found["std_error"].to_numpy() == approx(delta_method(model, margins), rel=1e-4)
    curve = model.margins(data, {"a": at["a"]})
    assert curve["probability"].to_numpy() == approx(
        np.ravel([mean(model, data, a=a) for a in at["a"]])
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_margins_of_one_row_are_its_intervals_on_a_grid(n_classes):
    _, data = example(n_classes)
    model = logitry.fit(data, "y ~ ns(a, 3) * g + poly(b, 2):ns(a, 3)")
    row, grid = {"g": "q", "b": 1.2}, {"a": np.linspace(-1, 1, 5)}
    found = model.margins(row, grid, level=0.8)["probability", "ci_low", "ci_high"]
    assert_frame_equal(found, model.probability_intervals(row | grid, 0.8)[:, 2:], rel_tol=1e-9)


def test_groups_of_a_saturated_model_get_their_shares():
    data = cells({"pa": 2, "pb": 3, "qa": 7, "qb": 4})
    found = logitry.fit(data, "y ~ g * h").margins(data, by=["h", "g"])
    assert found["h", "g"].rows() == list(product("ab", "pq"))
    shares = np.array([0.2, 0.7, 0.3, 0.4])
    assert found["probability"].to_numpy() == approx(shares)
    assert found["std_error"].to_numpy() == approx(np.sqrt(shares * (1 - shares) / 10))


def test_any_column_can_group_and_its_gaps_are_a_group():
    model, data = example(2)
    sizes = np.array(["small", "large", None])[np.arange(400) % 3]
    ordered = pd.Categorical(sizes, ["small", "unused", "large"], ordered=True)
    found = model.margins(pd.DataFrame(data | {"class": ordered}), by="class")
    assert found["by_class"].to_list() == ["small", "large", None]
    wanted = [mean(model, data, slice(first, None, 3)) for first in range(3)]
    assert found["probability"].to_numpy() == approx(np.ravel(wanted))
    treated = model.margins(data, {"g": "p"}, "g").filter(by_g="r")
    assert treated["probability"][0] == approx(mean(model, data, data["g"] == "r", g="p")[0])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_effects_at_values_and_by_group(n_classes):
    model, data = example(n_classes)
    data["side"] = data["a"] > 0
    found = model.marginal_effects(data, at={"b": [1, 2]}, by="side")
    for b, side in product([1, 2], [False, True]):
        rows = {name: column[data["side"] == side] for name, column in data.items()}
        wanted = model.marginal_effects(rows | {"b": b})
        assert_frame_equal(found.filter(b=b, side=side).drop("b", "side"), wanted, rel_tol=1e-9)


def test_the_risk_ratio_of_a_two_by_two_table():
    data = cells({"pa": 2, "qa": 7}) | {"x": np.tile([0, 1], 10)}
    found = logitry.fit(data, "y ~ g").marginal_effects(data, scale="ratio")
    error = np.sqrt(1 / 2 + 1 / 7 - 2 / 10)
    low, high = 3.5 * np.exp(np.array([-1, 1]) * 1.959963984540054 * error)
    assert found.drop("class", "term", "p_value").row(0) == approx(
        (3.5, 3.5 * error, np.log(3.5) / error, low, high)
    )
    ratios = logitry.fit(data, "y ~ g + x").marginal_effects(data, scale="ratio")
    assert ratios["term"].to_list() == ["g[q]"]
    with pytest.raises(InputError, match=r"only numbers.*C\(x\)"):
        logitry.fit(data, "y ~ x").marginal_effects(data, scale="ratio")


def test_bins_and_conditions_move_as_levels():
    _, data = example(2)
    data |= {"bin": np.digitize(data["a"], [-0.5, 0.5]), "both": (data["b"] > 1) & (data["o"] > 0)}
    computed = logitry.fit(data, "y ~ cut(a, [-0.5, 0.5]) + I((b > 1) & (o > 0))")
    stored = logitry.fit(data, "y ~ C(bin) + both")
    for scale in ("difference", "ratio"):
        found, wanted = (m.marginal_effects(data, scale=scale)[:, 2:] for m in (computed, stored))
        assert_frame_equal(found, wanted, rel_tol=1e-6)


def test_every_source_gives_the_same_margins(tmp_path):
    model, data = example(3)
    frame = pl.concat([pl.DataFrame(data)] * 30).with_columns(site=pl.int_range(12_000) // 5000)
    frame.write_csv(tmp_path / "rows.csv")
    options = {"at": {"a": [0, 1]}, "by": "site"}
    for method in (model.margins, model.marginal_effects):
        wanted = method(frame, **options)
        for found in (
            method(tmp_path / "rows.csv", **options, memory_limit="1MB"),
            method(dd.from_pandas(frame.to_pandas(), npartitions=4), **options),
        ):
            assert_frame_equal(found, wanted, rel_tol=1e-9)


def test_arrays_have_margins():
    X, y = plain.draw(default_rng(0), 80, 2, 3)
    model = plain.fit(X, y)[0]
    found = model.margins(X, {"x1": [0, 2]})["probability"].to_numpy()
    wanted = [model.predict_proba(np.c_[X[:, 0], np.full(80, x)]).mean(axis=0) for x in (0, 2)]
    assert found == approx(np.ravel(wanted))


def test_a_penalised_model_has_margins_but_no_errors():
    _, data = example(3)
    model = logitry.fit(data, "y ~ a * g", weights="w", alpha=0.1)
    found = model.margins(data, {"a": [0, 1]})
    wanted = np.ravel([mean(model, data, a=a) for a in (0, 1)])
    assert found["probability"].to_numpy() == approx(wanted)
    assert found["std_error", "ci_low", "ci_high"].null_count().row(0) == (6, 6, 6)
    assert model.marginal_effects(data, scale="ratio")["estimate"].null_count() == 0


def test_an_empty_cell_has_no_margin():
    data = cells({"pa": 2, "pb": 3, "qa": 7})
    with pytest.warns(logitry.CollinearityWarning):
        model = logitry.fit(data, "y ~ g * h")
    with pytest.warns(logitry.CollinearityWarning, match="margins are null"):
        found = model.margins(data, {"g": ["p", "q"]}, "h")
    assert found["probability"].to_list() == approx([0.2, 0.3, 0.7, None])
    assert found["ci_low"].is_null().to_list() == [False, False, False, True]


def test_a_number_cannot_move_without_its_double():
    X, y = plain.draw(default_rng(1), 80, 2)
    model, wanted = plain.fit(np.c_[X, 2 * X[:, 0]], y)[0], plain.fit(X, y)[0]
    rows = np.c_[X, 2 * X[:, 0]]
    assert_frame_equal(model.margins(rows, {"x1": [0, 1]}), wanted.margins(X, {"x1": [0, 1]}))
    with pytest.warns(logitry.CollinearityWarning):
        found = model.margins(rows, {"x0": [1, 2], "x2": 2})["probability"]
    assert found.to_list() == [approx(wanted.margins(X, {"x0": 1})["probability"][0]), None]


def test_a_separated_level_has_its_limit_but_no_interval():
    data = cells({"pa": 2, "qa": 7, "ra": 0}) | {"x": np.tile([0, 1, 1], 10)}
    with pytest.warns(logitry.SeparationWarning):
        model = logitry.fit(data, "y ~ g")
        wider = logitry.fit(data, "y ~ g + C(x)")
    with pytest.warns(logitry.SeparationWarning, match="no interval"):
        found = model.margins(data, {"g": list("pqr")})
    assert found["probability"].to_list() == approx([0.2, 0.7, 0], abs=1e-9)
    assert found["std_error"].to_list() == approx([0.016**0.5, 0.021**0.5, None])
    ratios = model.marginal_effects(data, scale="ratio")
    assert ratios.row(1)[2:] == (0, None, None, None, None, None)
    within = wider.marginal_effects(data, by="g", scale="ratio").filter(term="x[1]")
    assert within["estimate"].is_null().to_list() == [False, False, True]


def test_text_may_spell_a_value():
    _, data = example(2)
    data |= {"flag": data["a"] > 0, "code": data["w"] * 10}
    model = logitry.fit(data, "y ~ b + flag + C(code)")
    found = model.margins(data, {"b": ["1", "1.5"], "flag": "true", "code": "20"})
    assert_frame_equal(found, model.margins(data, {"b": (1, 1.5), "flag": True, "code": 20.0}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"gg": "p"}}, "not a column that the model uses. Did you mean 'g'"),
        ({"at": {"g": "s"}}, "never seen. It knows 'p', 'q', 'r'"),
        ({"at": {"g": None}}, "never seen"),
        ({"at": {"a": "mean"}}, "must be a finite number"),
        ({"at": {"a": [1, np.nan]}}, "must be a finite number"),
        ({"at": {"a": []}}, "needs a value"),
        ({"at": {"b": [1, 0]}}, r"log\(b\) is not a finite number.*b is 0"),
        ({"at": {"a": 1e308, "b": 1e10}}, "overflows"),
        ({"at": ["a"]}, "at is a dict"),
        ({"at": {"a": range(1000), "b": range(1, 1000)}}, "more than the limit"),
        ({"by": "gg"}, "no column named 'gg'"),
        ({"by": ["g", "g"]}, "distinct names"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_options_are_named(options, message):
    model, data = example(2)
    for method in (model.margins, model.marginal_effects):
        with pytest.raises(InputError, match=message):
            method(data, **options)
