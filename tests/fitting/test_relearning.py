"""The folds that choose a penalty learn their own fills and pools, as separate fits would."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import logitry
from logitry import DataWarning, LogisticRegression, LogisticRegressionCV
from logitry.datasets import Block, MemoryDataset
from logitry.fitting import validation
from logitry.fitting.folds import Folds
from logitry.matrices import Dense

KEEP = {"missing": "indicator", "tol": 1e-12}
TERMS = "x * job + once + C(town, min_count=9)"


@pytest.fixture(autouse=True)
def short_grid(monkeypatch):
    monkeypatch.setattr(validation, "alpha_grid", lambda *problem: np.array([0.03, 0.01]))


def make_rows(n):
    """Each fold has its own mean of x and its own towns. One holds the only gap in `once`."""
    rng = np.random.default_rng(0)
    pair, x = rng.permutation(n) // 4, rng.normal(size=n)
    town = np.minimum(rng.geometric(40 / n, n), n // 12)
    latent = x + town % 2 + rng.logistic(size=n)
    rows = pd.DataFrame({"pair": pair, "fold": pair % 3, "town": town.astype(str)})
    rows["x"] = np.where(rng.random(n) < 0.3, np.nan, x + 2 * rows.fold)
    rows["once"] = np.where(np.arange(n) == 5, np.nan, rng.normal(size=n) + latent / 4)
    rows["job"] = rng.choice(np.array(["a", "b", None]), n)
    rows["y"], rows["k"] = (latent > 0.5).astype(int), np.digitize(latent, [-0.5, 1.5])
    rows["chosen"] = (pd.Series(latent).groupby(pair).rank() == 4).astype(int)
    rows["w"], rows["shift"] = 1 + pair % 2, rng.normal(size=n) / 3
    rows["hits"] = rng.binomial(3, 1 / (1 + np.exp(-x)))
    rows["inside"] = rng.random(n) < 0.9
    return rows


ROWS = make_rows(180)


def dealt(labels, count, clusters=None):
    block = Block(Dense(np.empty((len(labels), 0))), np.array(labels), clusters=clusters)
    return Folds.of(MemoryDataset.of(block, max(labels) + 1), count, seed=0)(block)


def loss_and_weight(model, rows, options):
    proba = model.predict_proba(rows, unknown="ignore")
    if model.schema.outcome.startswith("cbind"):
        counts = np.column_stack([3 - rows.hits, rows.hits])
    else:
        counts = np.eye(len(model.classes))[rows[model.schema.outcome]]
    if "within" in options:
        counts[:, 0] = 0
    for name in {"weights", "sampling_weights", "subset"} & options.keys():
        counts = counts * rows[[options[name]]].to_numpy()
    counts = counts * [options.get("class_weight", {}).get(k, 1) for k in model.classes]
    return -(counts * np.log(proba)).sum(), counts.sum()


def curve_by_hand(rows, formula, folds, alphas, options):
    sums = []
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        for held in (folds == k for k in np.unique(folds)):
            path = logitry.fit_path(rows[~held], formula, alphas=alphas, **options)
            sums.append([loss_and_weight(model, rows[held], options) for model in path])
    return np.divide(*np.sum(sums, axis=0).T)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (f"y ~ {TERMS}", {}),
        ("y ~ shift + C(town, min_count=9)", {"missing": "drop", "l1_ratio": 1}),
        ("y ~ ns(x, df=2) + cut(once, 3) + I(scale(x)^2)", {"offset": "shift"}),
        (f"k ~ {TERMS}", {"weights": "w", "l1_ratio": 0.5, "group_lasso": True}),
        (f"k ~ {TERMS}", {"family": "ordinal", "class_weight": {2: 3}}),
        (f"chosen ~ {TERMS}", {"family": "conditional", "within": "pair"}),
        (f"cbind(hits, 3 - hits) ~ {TERMS}", {}),
        (f"y ~ {TERMS}", {"sampling_weights": "w", "subset": "inside"}),
        ("y ~ x + once + job", {"penalty_factor": {"job": 0, "once": 2}, "monotone": {"x": -1}}),
        (None, {"target": "y", "exclude": ["pair", "k", "chosen", "hits"]}),
    ],
)
def test_the_curve_is_that_of_fits_on_each_folds_rows_alone(formula, options):
    options = KEEP | options
    model = logitry.fit(ROWS, formula, alpha="cv", cv="fold", **options)
    rows, curve = ROWS.drop(columns="fold"), model.validation
    wanted = curve_by_hand(rows, formula, ROWS.fold, curve.alphas, options)
    assert_allclose(curve.mean_loss, wanted, rtol=2e-6)
    assert not model.notices


@pytest.fixture(scope="module")
def client():
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(processes=False, n_workers=1, set_as_default=False, **quiet) as own:
        yield own


@pytest.mark.parametrize(
    ("outcome", "options", "grouping"),
    [
        ("y", {}, {}),
        ("k", {"family": "ordinal"}, {"cluster": "pair"}),
        ("chosen", {"family": "conditional", "within": "pair"}, {}),
    ],
)
def test_every_source_deals_and_learns_alike(outcome, options, grouping, client, tmp_path):
    rows, formula, options = ROWS, f"{outcome} ~ {TERMS}", KEEP | options
    rows.to_csv(path := tmp_path / "rows.csv", index=False)

    def curve(data, **more):
        given = options | grouping | more
        return logitry.fit(data, formula, alpha="cv", cv=2, **given).validation

    found = [curve(rows), curve(path), curve(path, memory_limit=1000)]
    found.append(curve(dd.from_pandas(rows, 3), memory_limit=1000))
    with client.as_current():
        found.append(curve(dd.from_pandas(rows, 2)))
    folds = dealt(rows[outcome], 2, None if outcome == "y" else rows.pair.to_numpy())
    wanted = curve_by_hand(rows, formula, folds, found[0].alphas, options)
    for each in found:
        assert_allclose(each.mean_loss, wanted, rtol=2e-6)


def test_the_folds_within_a_refit_learn_too(monkeypatch):
    formula, folds, found = f"y ~ {TERMS}", dealt(ROWS.y, 2), []
    curve = validation._curve
    monkeypatch.setattr(validation, "_curve", lambda *a: found.append(curve(*a)) or found[-1])
    logitry.validate(ROWS, formula, folds=2, alpha="cv", cv="fold", **KEEP)
    for k, own in zip(range(2), found[1:], strict=True):
        rows = ROWS[folds != k]
        wanted = curve_by_hand(rows, formula, rows.fold, own.alphas, KEEP)
        assert_allclose(own.mean_loss, wanted, rtol=2e-6)


def test_a_fold_that_cannot_learn_says_so():
    rows = ROWS.assign(x=ROWS.x.where(ROWS.fold == 0))
    with pytest.warns(DataWarning, match="A fold shares.*x is missing in every row"):
        model = logitry.fit(rows, "y ~ x + once", alpha="cv", cv="fold", **KEEP)
    assert len(model.notices) == 1 and np.isfinite(model.validation.mean_loss).all()


def own_log_loss(estimator, X, y):
    return estimator.predict_log_proba(X)[np.arange(len(y)), y].mean()


@pytest.mark.parametrize(
    ("outcome", "columns", "scoring", "options"),
    [
        ("y", ["x", "once"], "neg_log_loss", {"limits": {1: (None, 0.1)}}),
        ("y", ["x", "once", "job", "town"], own_log_loss, {"penalty_factor": {"job": 0}}),
        ("k", ["x", "once", "job", "town"], "roc_auc_ovr", {"class_weight": {2: 3}}),
        ("k", ["x", "job"], "neg_log_loss", {"multi_class": "ovr"}),
    ],
)
def test_the_estimator_scores_as_a_grid_search_does(outcome, columns, scoring, options):
    rows, Cs = ROWS.sort_values("fold"), [0.1, 3.0]
    X, y, options = rows[columns], rows[outcome].to_numpy(), KEEP | options
    X = X if "job" in X else X.to_numpy()
    searched = {"cv": KFold(3), "scoring": scoring}
    found = LogisticRegressionCV(Cs=Cs, use_legacy_attributes=False, **searched, **options)
    found.fit(X, y)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        plain = LogisticRegression(unknown="ignore", **options)
        results = GridSearchCV(plain, {"C": Cs}, **searched).fit(X, y).cv_results_
    wanted = [results[f"split{k}_test_score"] for k in range(3)]
    assert_allclose(found.scores_[:, 0], wanted, rtol=2e-6)


def test_the_paths_of_the_folds_are_laid_out_by_the_final_terms():
    X, y, w = ROWS[["once", "x", "job"]], ROWS.y, ROWS.w
    options = KEEP | {"Cs": [1.0], "cv": 3, "use_legacy_attributes": False}
    found = LogisticRegressionCV(**options).fit(X, y, w)
    (train, _), *_ = StratifiedKFold(3).split(X, y)
    own = LogisticRegression(**KEEP).fit(X.iloc[train], y.iloc[train], w.iloc[train])
    wanted = dict(zip(own.model_.terms, own.coef_[0], strict=True))
    assert "missing(once)" in set(found.model_.terms) - wanted.keys()
    wanted = [*(wanted.get(term, 0) for term in found.model_.terms), *own.intercept_]
    assert_allclose(found.coefs_paths_[0, 0, 0, 0], wanted, atol=1e-6)
    lazy = dd.from_pandas(ROWS, 3)
    spread = LogisticRegressionCV(**options).fit(lazy[list(X)], lazy.y, lazy.w)
    assert_allclose(spread.coefs_paths_, found.coefs_paths_, atol=1e-6)
    assert_allclose(spread.scores_, found.scores_)
