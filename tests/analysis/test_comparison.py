"""Comparing and pooling models, and the refusal of those that do not belong together."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from analysis.test_effects import cells, example
from pytest import approx

import logitry
from logitry import InputError, LogitryWarning

DATA = pl.DataFrame(example(3)[1])
fit = partial(logitry.fit, DATA, weights="w", offset="o")


def test_each_model_is_tested_against_the_one_before_in_either_order():
    small, large = fit("y ~ a"), fit("y ~ a + g")
    found = logitry.compare([small, large, small, fit("y ~ b")])
    wanted = large.lr_tests(DATA).row(1)[1:]
    assert found["model"].to_list() == ["1", "2", "3", "4"]
    assert found.row(1)[1:5] == (8, large.log_likelihood, large.aic, large.bic)
    assert found.row(1)[5:] == found.row(2)[5:] == approx(wanted)
    assert found.row(3)[5:] == (None, 0, None)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("1", "a"),
        ("a", "ns(a, 3)"),
        ("poly(a, 2)", "poly(a, 3)"),
        ("a * b", "g + b * a"),
        ("w", "C(w)"),
    ],
)
def test_nested_models_are_tested_without_a_word(small, large):
    assert logitry.compare([fit(f"y ~ {small}"), fit(f"y ~ {large}")])["p_value"][1] >= 0


@pytest.mark.parametrize(
    ("small", "options", "message"),
    [
        ("b", {}, "only the smaller uses 'b'"),
        ("a", {"cov": "HC1"}, "cov='HC1' does not"),
        ("a", {"firth": True}, "Firth"),
    ],
)
def test_a_test_that_would_not_hold_is_null(small, options, message):
    with pytest.warns(LogitryWarning, match=message):
        found = logitry.compare([fit(f"y ~ {terms}", **options) for terms in (small, "a + g")])
    assert found["p_value"].null_count() == 2
    assert found["aic"].null_count() == 0


def test_nesting_that_cannot_be_seen_is_left_to_the_user():
    with pytest.warns(LogitryWarning, match="only if the smaller model is a special case"):
        assert logitry.compare([fit("y ~ I(a > 0)"), fit("y ~ ns(a, 3)")])["p_value"][1] >= 0


def test_the_same_rows_may_come_in_any_order_or_grouping():
    expanded = DATA[np.arange(400).repeat(DATA["w"])].reverse()
    other = logitry.fit(expanded, "y ~ a + g", offset="o")
    found = logitry.compare([fit("y ~ a"), other])["statistic"][1]
    assert found == approx(other.lr_tests(expanded)["statistic"][1])
    models = logitry.fit(DATA, "y ~ a"), logitry.fit(DATA, "y ~ a + g", reference=2)
    assert logitry.compare(models)["df"][1] == 4


@pytest.mark.filterwarnings("ignore::logitry.DataWarning")
@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (DATA[1:], {}, "count 400 and 399 rows"),
        (DATA.with_columns(b=pl.when(pl.col("a") < 2).then("b")), {}, "rows that miss 'b'"),
        (DATA.with_columns(pl.col("y") % 2), {}, "classes"),
        (DATA.with_columns(y=2 - pl.col("y")), {}, "outcomes differ"),
        (DATA.with_columns(y=2 - pl.col("y")), {"reference": 1}, "outcomes differ"),
        (DATA.with_columns(pl.col("y").reverse()), {}, "values of a differ"),
    ],
)
def test_other_rows_are_refused(other, options, message):
    models = {"one": logitry.fit(DATA, "y ~ a"), "two": logitry.fit(other, "y ~ a + b", **options)}
    with pytest.raises(InputError, match=f"'one' and 'two' were fitted on different.*{message}"):
        logitry.compare(models)


@pytest.mark.parametrize("function", [logitry.compare, logitry.pool])
def test_only_unpenalised_models_are_taken(function):
    model = fit("y ~ a")
    for models, message in [
        ([fit("y ~ a", alpha=0.1)] * 2, "penalty shrinks"),
        ([model, "y ~ b"], "is a str"),
        (model, "a dict or a list"),
        ({}, "none"),
    ]:
        with pytest.raises(InputError, match=message):
            function(models)


@pytest.mark.parametrize("function", [logitry.compare, logitry.pool])
def test_an_estimator_stands_for_its_model(function):
    estimator = logitry.LogisticRegression(C=np.inf).fit([[0], [1], [2], [3]], [0, 1, 0, 1])
    assert function([estimator] * 2).equals(function([estimator.model_] * 2))


def test_pooling_equal_imputations_adds_no_variance():
    model = fit("y ~ a", cluster="b")
    found, columns = logitry.pool([model] * 3), ["estimate", "std_error"]
    assert found[columns].to_numpy() == approx(model.coefficients()[columns].to_numpy())
    assert found["df"].to_numpy() == approx(399 * 400 / 402)


def test_what_one_imputation_cannot_estimate_is_null():
    with pytest.warns(logitry.SeparationWarning):
        models = [logitry.fit(cells({"pa": 3, "qa": k}), "y ~ g") for k in (0, 1)]
    with pytest.warns(LogitryWarning, match=r"no finite estimate with an error for 'g\[q\]'"):
        assert logitry.pool(models)["estimate"].to_list() == approx([np.log(3 / 7), None])


def test_only_fits_of_one_model_are_pooled():
    model = fit("y ~ a")
    for others, message in [
        ([], "at least two"),
        ([fit("y ~ a + b")], "differ in their terms: 'b'"),
        ([fit("y ~ a", reference=1)], "differ in their classes"),
        ([fit("y ~ a", cov="HC0")], "differ in their cov"),
        ([fit("y ~ a", weights=None)], "not imputations of one table"),
    ]:
        with pytest.raises(InputError, match=message):
            logitry.pool([model, *others])
    tables = DATA, DATA.with_columns(pl.col("a").clip(-1, 1))
    with pytest.warns(LogitryWarning, match="its own basis"):
        logitry.pool([logitry.fit(each, "y ~ poly(a, 2)") for each in tables])
