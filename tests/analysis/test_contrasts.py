"""Odds ratios, contrasts and Wald tests, against refits that ask the same in other words."""

import numpy as np
import pytest
from analysis.test_effects import cells, example
from inference import plain
from numpy.random import default_rng
from pytest import approx

import logitry
from logitry import InputError


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_covariance_is_the_inverse_information(n_classes):
    X, y = plain.draw(default_rng(0), 90, 2, n_classes)
    Z = plain.with_ones(X)
    wanted = np.linalg.inv(plain.information(Z, plain.newton(Z, y)))
    assert plain.fit(X, y)[0].covariance() == approx(wanted)
    aliased = plain.fit(np.c_[X, X.sum(axis=1)], y)[0].covariance()
    known = np.tile([True, True, True, False], n_classes - 1)
    assert aliased[np.ix_(known, known)] == approx(wanted)
    assert np.isnan(aliased[~known]).all() and np.isnan(aliased[:, ~known]).all()


@pytest.mark.parametrize("step", [10, -0.5])
def test_odds_ratios_per_step_are_those_of_other_units(step):
    _, data = example(3)
    found = logitry.fit(data, "y ~ a * g + a:b").odds_ratios({"a": step}, 0.9)
    wanted = logitry.fit(data | {"a": data["a"] / step}, "y ~ a * g + a:b").coefficients(0.9)
    wanted = wanted.filter(wanted["term"] != "Intercept")
    assert found.columns == ["class", "term", "odds_ratio", "ci_low", "ci_high", "p_value"]
    assert found[:, :2].equals(wanted[:, :2])
    assert found[:, 2:5].to_numpy() == approx(np.exp(wanted["estimate", "ci_low", "ci_high"]))
    assert found["p_value"].to_numpy() == approx(wanted["p_value"].to_numpy())


def test_a_contrast_is_a_coefficient_under_other_references():
    _, data = example(3)
    options = {"weights": "w", "offset": ["o", "a", "b"], "cov": "HC3"}
    model = logitry.fit(data, "y ~ a + g", **options)
    found = model.contrast({(2, "g[r]"): 1, (2, "g[q]"): -1, ("1", "g[r]"): -1, (1, "g[q]"): 1})
    data["g"] = np.where(data["g"] == "p", "z", data["g"])
    wanted = logitry.fit(data, "y ~ a + g", reference=1, **options).coefficients()
    assert found.row(0) == approx(wanted.filter(**{"class": "2", "term": "g[r]"}).row(0)[2:])


def test_a_joint_test_counts_each_hypothesis_once_in_any_units():
    _, data = example(2)
    model = logitry.fit(data | {"a": data["a"] * 1e12}, "y ~ a + g")
    levels = [{"g[q]": 1}, {"g[r]": 1e-14}, {"g[r]": 1, "g[q]": -1}]
    assert model.contrast(levels, joint=True).row(0) == approx(model.wald_tests().row(1)[1:])
    found = model.contrast([{"a": 1e12, "g[q]": 1}, {"a": 1e12}], joint=True)
    assert found.row(0) == approx(model.contrast([{"a": 1}, {"g[q]": 1}], joint=True).row(0))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wald_tests_do_not_depend_on_coding(n_classes):
    _, data = example(n_classes)
    found = logitry.fit(data, "y ~ a * g + poly(b, 3)").wald_tests()
    data |= {"a": data["a"] + 50, "b": data["b"] + 100, "g": np.char.replace(data["g"], "p", "z")}
    other = logitry.fit(data, "y ~ a * g + poly(b, 3, raw=True)", reference=1).wald_tests()
    assert found["df"].to_list() == [df * (n_classes - 1) for df in (1, 2, 3, 2)]
    assert found["statistic"].to_numpy() == approx(other["statistic"].to_numpy(), rel=1e-5)


def test_only_estimable_sums_are_tested():
    rng = default_rng(4)
    town = rng.integers(0, 6, 300)
    data = {"town": town, "county": town // 3, "x": rng.normal(size=300)}
    data["y"] = rng.integers(0, 2, 300)
    within = [{"town[1]": 1}, {"town[2]": 1}, *({f"town[{t}]": 1, "town[3]": -1} for t in (4, 5))]
    wanted = logitry.fit(data, "y ~ x + C(town)").contrast(within, joint=True).row(0)
    for terms in ("C(county) + C(town)", "C(town) + C(county)"):
        with pytest.warns(logitry.CollinearityWarning):
            model = logitry.fit(data, f"y ~ x + {terms}")
        tests = model.wald_tests()
        assert tests["df"].equals(model.lr_tests(data)["df"])
        assert tests.filter(variable="county").row(0)[1:] == (None, 0, None)
        assert tests.filter(variable="town").row(0)[1:] == approx(wanted)
        assert model.contrast(within, joint=True).row(0) == approx(wanted)
        with pytest.warns(logitry.CollinearityWarning, match="contrast is null"):
            found = model.contrast([{"town[4]": 1}, {"town[4]": 1, "county[1]": 1}])
        assert found["estimate"].is_null().to_list() == [True, False]


def test_a_difference_of_infinite_terms_can_be_finite():
    with pytest.warns(logitry.SeparationWarning):
        model = logitry.fit(cells({"pa": 0, "qa": 7, "ra": 2, "sa": 0}), "y ~ g")
    found = model.contrast({"g[q]": 1, "g[r]": -1})
    wanted = np.log(7 / 3 * 8 / 2), np.sqrt(1 / 7 + 1 / 3 + 1 / 8 + 1 / 2)
    assert found.row(0)[:2] == approx(wanted)
    with pytest.warns(logitry.SeparationWarning, match="no finite estimate"):
        found = model.contrast([{"g[q]": 1, "g[r]": 1}, {"g[q]": -2}, {"g[s]": 1}])
        assert model.wald_tests().row(0) == ("g", None, 3, None)
        assert model.contrast([{"g[q]": 1}], joint=True).row(0) == (None, 1, None)
    assert found["estimate", "std_error"].rows() == [(np.inf, None), (-np.inf, None), (None, None)]


@pytest.mark.filterwarnings("ignore:There are only")
@pytest.mark.parametrize(("n_clusters", "variable"), [(2, "g"), (10, "C(site)")])
def test_clusters_cannot_test_more_than_they_vary_in(n_clusters, variable):
    _, data = example(2)
    data["site"] = np.arange(400) % n_clusters
    model = logitry.fit(data, f"y ~ a + {variable}", cluster="site")
    with pytest.warns(logitry.DataWarning, match="singular"):
        assert model.wald_tests()["statistic"].is_null().to_list() == [False, True]


def test_a_penalised_model_says_why_it_has_no_errors():
    model = logitry.fit(example(2)[1], "y ~ a", alpha=0.1)
    assert model.odds_ratios({"a": 2}).row(0)[2:] == approx(
        (np.exp(2 * model.coef[0, 0]), *[None] * 3)
    )
    for ask in (model.covariance, model.wald_tests, lambda: model.contrast({"a": 1})):
        with pytest.raises(InputError, match="penalty shrinks"):
            ask()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"g[Q]": 1}, r"no term 'g\[Q\]'. Did you mean 'g\[q\]'"),
        ({"g[q]:a": 1}, r"Did you mean 'a:g\[q\]'"),
        ({"g": 1}, r"terms are 'g\[q\]', 'g\[r\]'"),
        ({"g[p]": 1}, "reference level"),
        ({"a": 1}, r"Say which, with a key such as \(1, 'a'\)"),
        ({(5, "a"): 1}, "5, which is not a class"),
        ({(0, "a"): 1}, "zero whatever the data"),
        ({(1, "a"): "1"}, "finite number"),
        ({(1, "a"): np.inf}, "finite number"),
        ("a", "a dict from terms to weights"),
        ([], "a dict from terms to weights"),
    ],
)
def test_a_bad_contrast_is_named(weights, message):
    with pytest.raises(InputError, match=message):
        example(3)[0].contrast(weights)


@pytest.mark.parametrize(
    ("per", "message"),
    [
        ({"aa": 2}, "Did you mean 'a'"),
        ({"g": 2}, "contrast or margins"),
        ({"a": 0}, "other than 0"),
        (10, "per is a dict"),
    ],
)
def test_a_bad_step_is_named(per, message):
    with pytest.raises(InputError, match=message):
        example(2)[0].odds_ratios(per)
