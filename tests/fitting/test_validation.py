"""Folds, and the choice of alpha by `fit`."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import logitry
from logitry.datasets import ONE_THREAD, Block, MemoryDataset
from logitry.fitting import validation
from logitry.fitting.folds import Folds
from logitry.matrices import as_matrix


@pytest.fixture(autouse=True)
def short_grid(monkeypatch):
    monkeypatch.setattr(validation, "alpha_grid", partial(validation.alpha_grid, n_alphas=16))


def assign_folds(labels, n_folds, clusters=None, seed=0):
    block = Block(as_matrix(np.empty((len(labels), 0))), labels, clusters=clusters)
    return Folds.of(MemoryDataset.of(block, labels.max() + 1), n_folds, seed)(block)


def columns(X, **others):
    return {f"x{j}": x for j, x in enumerate(X.T)} | others


@pytest.mark.parametrize("seed", range(20))
def test_folds_are_stratified_and_even(seed):
    rng = np.random.default_rng(seed)
    labels, n_folds = rng.geometric(0.4, rng.integers(10, 300)), int(rng.integers(2, 11))
    counts = np.zeros((n_folds, labels.max() + 1))
    np.add.at(counts, (assign_folds(labels, n_folds, seed=seed), labels), 1)
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


def test_folds_follow_the_seed_and_no_period_of_the_rows():
    labels = np.zeros(5000, int)
    folds = assign_folds(labels, 5)
    assert_array_equal(folds, assign_folds(labels, 5))
    assert (folds == assign_folds(labels, 5, seed=1)).mean() == pytest.approx(0.2, abs=0.05)
    assert_allclose(np.bincount(folds[::5]), 200, atol=50)


def test_clusters_stay_whole_and_a_rare_class_is_spread():
    clusters = np.arange(400) % 40 * 3
    labels = (np.arange(400) < 5).astype(int)
    folds = assign_folds(labels, 5, clusters)
    assert len(set(zip(clusters, folds, strict=True))) == 40
    assert sorted(folds[:5]) == [0, 1, 2, 3, 4]
    assert len(set(assign_folds(labels, 41, clusters))) == 40


@pytest.mark.parametrize("clusters", [None, np.arange(240) // 7])
def test_blocks_work_out_the_folds_of_the_whole(clusters, make_rows):
    X, y = make_rows(3)
    whole = Block(as_matrix(X), y, clusters=clusters)
    ends = [(0, 3), (3, 3), (3, 100), (100, 240)]
    blocks = [replace(whole.rows(slice(*each)), first_row=each[0]) for each in ends]
    folds = Folds.of(MemoryDataset(blocks=blocks, n_classes=3, resources=ONE_THREAD), 5, seed=0)
    assert_array_equal(np.concatenate(list(map(folds, blocks))), assign_folds(y, 5, clusters))


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1), (3, 0)])
def test_the_curve_is_that_of_separate_weighted_fits(n_classes, l1_ratio, make_rows):
    X, y = make_rows(n_classes, n_rows=120)
    w = 1.0 + np.arange(120) % 3
    options = {"target": "y", "weights": "w", "l1_ratio": l1_ratio, "tol": 1e-12}
    model = logitry.fit(columns(X, y=y, w=w), alpha="cv-1se", **options)
    curve, folds = model.validation, assign_folds(y, 10)
    best = curve.mean_loss.argmin()
    losses = []
    for held in (folds == fold for fold in range(10)):
        fit = logitry.fit(columns(X[~held], y=y[~held], w=w[~held]), alpha=curve.best, **options)
        losses.append(log_loss(y[held], fit.predict_proba(X[held]), sample_weight=w[held]))
    variance = np.cov(losses, aweights=np.bincount(folds, w), ddof=0)
    assert curve.mean_loss[best] == pytest.approx(np.average(losses, weights=np.bincount(folds, w)))
    assert curve.std_error[best] == pytest.approx(np.sqrt(variance / 9), rel=1e-4)
    within = curve.mean_loss <= curve.mean_loss[best] + curve.std_error[best]
    assert model.alpha == curve.one_se == curve.alphas[within][0] > curve.best


def test_whole_clusters_keep_copied_rows_from_flattering_a_weak_penalty():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 12)).repeat(5, axis=0), (np.arange(30) % 2).repeat(5)
    leaky = logitry.fit(columns(X, y=y), target="y", alpha="cv")
    data = columns(X, y=y, person=np.arange(150) // 5)
    honest = logitry.fit(data, target="y", alpha="cv", cluster="person")
    assert honest.validation.mean_loss.min() > 0.62 > leaky.validation.mean_loss.min()


def test_a_class_of_one_row_and_fewer_rows_than_folds(make_rows, capsys):
    X, y = make_rows(n_rows=8, n_columns=2)[0], np.array([0, 1, 0, 1, 0, 1, 0, 2])
    model = logitry.fit(columns(X, y=y), target="y", alpha="cv", progress=True)
    # Under the strongest penalty, a held-out row gets its class's share of the other seven.
    wanted = -(4 * np.log(3 / 7) + 3 * np.log(2 / 7)) / 7
    assert model.validation.mean_loss[0] == pytest.approx(wanted, rel=1e-3)
    assert "8 of 8 folds done" in capsys.readouterr().err
    with pytest.raises(logitry.InputError, match="at least two rows"):
        logitry.fit(columns(X[:2], y=y[:2]), "y ~ x0", alpha="cv")
