"""What pandas stores in Arrow gives the fit that pandas gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitry

pa = pytest.importorskip("pyarrow")

CODES = np.r_[-1, np.random.default_rng(0).integers(0, 3, 199)]
OUTCOME = np.random.default_rng(1).integers(0, 2, 200)
MONTHS = pd.PeriodIndex(["2020-01", "2020-02", "2020-11", None], freq="M")
HOLDERS = {
    "table": lambda table: table,
    "chunks": lambda table: pa.concat_tables([table[:50], table[50:]]),
    "reader": lambda table: table.to_reader(),
    "dict": lambda table: {name: table[name] for name in table.column_names},
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


def categorical(levels, ordered=True):
    return pd.Categorical.from_codes(CODES, levels, ordered=ordered)


@pytest.mark.filterwarnings("ignore:Dropped 1 of 200")
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    ("column", "formula", "terms"),
    [
        (categorical(["low", "mid", "high"]), "y ~ k", ("k[mid]", "k[high]")),
        (categorical(["low", "mid", "high"], False), "y ~ k", ("k[low]", "k[mid]")),
        (categorical([3, 1, 2]), "y ~ k", ("k[1]", "k[2]")),
        (MONTHS[CODES], "y ~ C(k)", ("k[2020-02]", "k[2020-11]")),
    ],
)
def test_orders_and_periods_are_kept(holder, column, formula, terms):
    frame = pd.DataFrame({"y": OUTCOME, "k": column})
    model = logitry.fit(HOLDERS[holder](pa.Table.from_pandas(frame)), formula)
    assert (model.terms, model.n_dropped) == (terms, 1)
    assert_allclose(model.coef, logitry.fit(frame, formula).coef)


@pytest.mark.parametrize("holder", ["table", "pandas"])
def test_an_estimator_keeps_the_order(holder):
    table = pa.Table.from_pandas(pd.DataFrame({"k": categorical(["low", "mid", "high"])[1:]}))
    estimator = logitry.LogisticRegression(C=np.inf).fit(HOLDERS[holder](table), OUTCOME[1:])
    assert estimator.model_.terms == ("k[mid]", "k[high]")


def test_a_stream_beside_its_labels_is_read_once():
    table = pa.table({"x": CODES})
    model = logitry.fit({"x": CODES, "y": OUTCOME}, "y ~ x")
    assert model.evaluate((table.to_reader(), OUTCOME)).n_rows == len(CODES)
    (found,), (expected,) = (
        logitry.fit_path(X, OUTCOME, alphas=[0.1]) for X in (table.to_reader(), table)
    )
    assert_allclose(found.coef, expected.coef)
