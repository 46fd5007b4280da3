"""Folds and bootstrap samples follow a survey's design."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from pytest import approx
from scipy.special import expit
from sklearn.metrics import log_loss

import logitry
from logitry.datasets import Block
from logitry.fitting import validation
from logitry.fitting.fit import options_of
from logitry.fitting.preparation import prepared
from logitry.fitting.resampling import survey_splits
from logitry.matrices import Dense

DESIGN = {"sampling_weights": "w", "strata": "h", "cluster": "c", "subset": "s"}


@pytest.fixture(scope="module")
def d():
    rng, n = default_rng(0), 900
    x = rng.normal(size=n)
    design = {"h": rng.integers(5, size=n), "c": rng.integers(3, size=n), "s": rng.random(n) < 0.8}
    columns = {"x": x, "y": rng.random(n) < expit(x), "g": rng.choice(list("pqr"), n)}
    return pd.DataFrame(columns | design | {"w": rng.lognormal(5, 0.5, n)})


def folds_of(d, **given):
    options = options_of("y ~ x", DESIGN | {"alpha": "cv", "cv": 3} | given)
    with prepared(d, options) as problem:
        return options.folds(problem.dataset)(problem.dataset.head())


def test_folds_keep_clusters_whole_and_share_each_stratum(d):
    used = d[d.s].assign(fold=folds_of(d))
    assert (used.groupby(["h", "c"]).fold.nunique() == 1).all()
    assert (used.groupby("h").fold.nunique() == 3).all()
    rows = d[d.s].assign(fold=folds_of(d, cluster=None))
    assert np.ptp(pd.crosstab([rows.h, rows.y], rows.fold).to_numpy(), axis=1).max() <= 1


def test_the_seed_moves_clusters_of_small_strata(d):
    pairs = d.assign(c=d.c % 2)
    splits = [folds_of(pairs, seed=seed) for seed in range(6)]
    assert len({(each[:, None] == each).tobytes() for each in splits}) > 1


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ns(x, 3) + g"])
def test_cross_validation_is_refitting_on_a_smaller_subset(d, formula):
    used, chances = d[d.s].assign(fold=folds_of(d)), np.empty(d.s.sum())
    for fold in range(3):
        training = used.assign(s=used.fold != fold)
        model = logitry.fit(training, formula, sampling_weights="w", subset="s")
        chances[used.fold == fold] = model.predict_proba(used[used.fold == fold])[:, 1]
    found = logitry.validate(d, formula, folds=3, **DESIGN)
    assert found.log_loss == approx(log_loss(used.y, chances, sample_weight=used.w))
    assert found.n_rows == len(used) and found.is_clustered
    apparent = logitry.fit(d, formula, **DESIGN).evaluate(d)
    assert np.ptp(found.auc_interval) == approx(np.ptp(apparent.auc_interval), rel=0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"holdout": 0.4, "cluster": None},
        {"bootstrap": 4},
        {"bootstrap": 4, "cluster": None, "alpha": 0.01},
        {"folds": 2, "alpha": "cv", "cv": "c", "cluster": None, "strata": None},
    ],
)
@pytest.mark.parametrize("outcome", ["y", "cbind(y + 1, c)"])
def test_validation_does_not_depend_on_the_scale_of_the_weights(d, outcome, options, monkeypatch):
    monkeypatch.setattr(validation, "alpha_grid", partial(validation.alpha_grid, n_alphas=8))
    first, second = (
        logitry.validate(each, f"{outcome} ~ scale(x)", **DESIGN | options)
        for each in (d, d.assign(w=d.w / 4096))
    )
    assert str(first) == str(second)


def test_a_bootstrap_has_the_variance_of_the_design():
    """The first stratum has a third cluster, which holds no row."""
    units, strata = np.array([4, 0, 0, 1, 2, 3, 4]), np.array([1, 0, 0, 0, 1, 1, 1])
    values, block = np.arange(7.0) ** 2, Block(Dense(np.empty((7, 0))), np.zeros(7))
    splits = survey_splits(units, strata, np.array([3, 3]), 10_000, seed=0)
    totals = [split(block)[0] @ values for split in splits]
    wanted = 3 * np.var([5, 9, 0], ddof=1) + 3 * np.var([16, 25, 36], ddof=1)
    assert (np.mean(totals), np.var(totals)) == approx((values.sum(), wanted), rel=0.03)
