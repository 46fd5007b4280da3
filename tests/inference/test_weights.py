"""Weights that are not counts, and clusters that are too few, give no false confidence."""

import pickle

import numpy as np
import pytest
from inference import plain
from numpy.random import default_rng
from pytest import approx

import logitry
from logitry import LogisticRegression


def sandwich_errors(Z, y, importance):
    """For one row per trial, and whole importances, which repeating rows can stand in for."""
    heavy = Z.repeat(importance, 0), y.repeat(importance)
    best = plain.newton(*heavy)
    bread = np.linalg.inv(plain.information(heavy[0], best))
    return np.linalg.norm(plain.row_scores(Z, y, best) * importance[:, None] @ bread, axis=0)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("on_dask", [False, True])
def test_class_weights_are_not_more_rows(n_classes, on_dask):
    X, y = plain.draw(default_rng(0), 200, 2, n_classes)
    counts = default_rng(1).integers(0, 4, 200)
    arguments = X, y, counts
    if on_dask:
        arguments = [pytest.importorskip("dask.array").from_array(a, 70) for a in arguments]
    model = (
        LogisticRegression(C=np.inf, class_weight={0: 0.1, 1: 0.5, 2: 0.1}).fit(*arguments).model_
    )
    Z, y = plain.with_ones(X).repeat(counts, 0), y.repeat(counts)
    assert plain.column(model, "std_error") == approx(sandwich_errors(Z, y, 1 + 4 * (y == 1)))


def test_one_against_the_rest_keeps_each_rows_own_class_weight():
    X, y = plain.draw(default_rng(2), 200, 2, 3)
    fitted = LogisticRegression(C=np.inf, class_weight={1: 5}, multi_class="ovr").fit(X, y)
    wanted = sandwich_errors(plain.with_ones(X), (y == 0) * 1, 1 + 4 * (y == 1))
    assert plain.column(fitted.model_[0], "std_error") == approx(wanted)


def test_class_weights_withhold_what_needs_a_likelihood():
    X, y = plain.draw(default_rng(3), 100, 2)
    model = pickle.loads(
        pickle.dumps(LogisticRegression(C=np.inf, class_weight={1: 3}).fit(X, y))
    ).model_
    assert (model.aic, model.bic) == (None, None)
    assert "Class weights are not counts" in model.summary().notes[-1]
    for refit in (model.lr_tests, model.profile_intervals):
        with pytest.raises(logitry.InputError, match="Class weights are not counts"):
            refit((X, y))
    neutral = LogisticRegression(C=np.inf, class_weight={1: 1}).fit(X, y).model_
    assert neutral.aic == approx(plain.fit(X, y)[0].aic)


SURVEY = default_rng(4).lognormal(7, 0.6, 300)


@pytest.mark.parametrize("weights", [SURVEY, SURVEY.round(), SURVEY / SURVEY.mean()])
def test_sampling_weights_are_pointed_out(weights):
    X, y = plain.draw(default_rng(5), 300, 1)
    model, warned = plain.fit(X, y, weights)
    assert warned == [logitry.DataWarning] and "do not look like counts" in model.notices[0]
    assert plain.fit(X, y, weights, alpha=0.1)[1] == []
    assert plain.fit(X, y, weights, cluster="row", columns={"row": np.arange(300)})[1] == []


def test_counts_and_trials_draw_no_notice():
    rng = default_rng(6)
    X, y = plain.draw(rng, 300, 1)
    trials = rng.integers(1, 500, 300)
    assert plain.fit(X, y, trials)[1] == []
    assert plain.fit(X[:12], np.arange(12) % 2, trials[:12] * 1000)[1] == []
    assert plain.fit(X, (rng.binomial(trials, 0.3) / trials).round(2), trials)[1] == []


def test_what_fits_its_clusters_exactly_has_no_error():
    """The first arm is one site, and the second is three."""
    rng = default_rng(7)
    site, y = rng.integers(0, 4, 400), rng.integers(0, 2, 400)
    for arm, without in [(site > 0, [True, False]), (site == 0, [False, False])]:
        model, warned = plain.fit(arm[:, None], y, cluster="g", columns={"g": site})
        assert warned == [logitry.DataWarning] and "only 4 clusters" in model.notices[0]
        assert model.coefficients()["z"].is_null().to_list() == without
        found = model.probability_intervals(arm[:, None] * 1.0)
        assert (found["ci_low"].is_null().to_numpy() == (site == 0)).all()


def test_two_clusters_give_a_treatment_no_error():
    rng = default_rng(8)
    data = {"arm": rng.choice(["a", "b"], 400), "y": rng.integers(0, 2, 400)}
    with pytest.warns(logitry.DataWarning, match="only 2 clusters"):
        model = logitry.fit(data | {"site": data["arm"]}, "y ~ arm", cluster="site")
    assert model.coefficients()["std_error"].null_count() == 2
    assert model.marginal_effects(data)["std_error"].null_count() == 1
