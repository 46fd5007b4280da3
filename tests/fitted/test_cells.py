"""One model has one answer for a row, wherever the row comes from."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import logitry
from logitry import DataWarning

NEW = {
    "x": [0.5, -999.9, 0.5, 0.5, 0.5, 0.5, 0.5],
    "home": ["rent", "rent", " RENT", "refused", "", "Own", "own"],
    "kids": [1, 1, 1, 1, 1, 0, -1],
    "y": ["yes", "no", "YES", "no", "no", "no", "no"],
}
FORMS = {
    "dict": lambda: NEW,
    "pandas": lambda: pd.DataFrame(NEW),
    "narrow": lambda: pd.DataFrame(NEW).astype({"x": "f4", "home": "category", "kids": "category"}),
    "polars": lambda: pl.DataFrame(NEW),
    "dask": lambda: dd.from_pandas(pd.DataFrame(NEW), 3),
    "file": lambda: pl.DataFrame(NEW).write_csv("new.csv") or "new.csv",
}


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=200), "home": rng.choice(["own", "rent"], 200)}
    rows |= {"kids": rng.integers(0, 2, 200), "y": rng.choice(["no", "yes"], 200)}
    pl.DataFrame(rows).write_csv("train.csv")
    return lambda formula, **options: logitry.fit("train.csv", formula, **options)


@pytest.mark.filterwarnings("ignore::logitry.DataWarning")
@pytest.mark.parametrize("form", FORMS)
def test_markers_and_spellings_hold_for_any_rows(fit, form):
    model = fit("y ~ x + home + C(kids)", na=["-999.9", "-1", "refused"])
    renting, owning = model.intercept + np.array([[0.5, 1, 1], [0.5, 0, 0]]) @ model.coef[0]
    expected = [renting, np.nan, renting, np.nan, np.nan, owning, np.nan]
    assert_allclose(np.asarray(model.activations(FORMS[form]())), expected)
    evaluation = model.evaluate(FORMS[form]())
    assert (evaluation.n_rows, evaluation.n_dropped) == (3, 4)
    assert_allclose(evaluation.log_loss, -np.log(expit([renting, renting, -owning])).mean())


def test_markers_hold_in_an_array(fit):
    model = fit("y ~ x + kids", na=["-999"])
    expected = [np.nan, model.intercept[0] + model.coef[0] @ [2, 1]]
    assert_allclose(model.activations(np.array([[-999.0, 1], [2, 1]])), expected)


def test_a_respelling_is_pointed_out_and_a_level_is_never_a_marker(fit):
    with pytest.warns(DataWarning, match="'home' spells .* 'RENT' as 'rent'"):
        found = fit("y ~ home").activations({"home": ["RENT", "rent", "N/A"]})
    assert found[0] == found[1]
    assert np.isnan(found[2])
    rows = {"g": ["NA", "NA", "NA", "a", "a", "A", "A", "A"], "y": [0, 1, 1, 0, 1, 0, 0, 1]}
    chances = logitry.fit(rows, "y ~ g").predict_proba({"g": ["NA", "a", "A", "?"]})[:, 1]
    assert_allclose(chances, [2 / 3, 1 / 2, 1 / 3, np.nan], rtol=1e-6)


def test_ignored_cells_are_counted_once_over_all_chunks(fit):
    model, n = fit("y ~ home + C(kids)"), 30_000
    rows = pl.DataFrame({"home": ["boat", "own", "own"] * n, "kids": [7, 7, 0] * n, "y": "no"})
    rows.write_csv("new.csv")
    for method in (model.predict, model.evaluate):
        for data, options in [(rows, {}), ("new.csv", {"memory_limit": "100KB"})]:
            with pytest.warns(DataWarning, match="30,000 in 'home', 60,000 in 'kids'") as caught:
                method(data, unknown="ignore", **options)
            assert len(caught) == 1
    assert len(model.predict(rows[2], unknown="ignore")) == 1  # Warnings are errors here.
