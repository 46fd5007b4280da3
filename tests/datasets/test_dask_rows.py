"""Each row of a Dask collection keeps its own label and weight, whatever made the collection."""

from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics

import logitry
from logitry import DataWarning, LogisticRegression, LogisticRegressionCV

COLUMNS = ["x", "z"]
TOWNS = pd.DataFrame({"town": range(50), "size": range(50)})
STEPS = {
    "read": lambda rows: rows,
    "fillna": lambda rows: rows.fillna(0),
    "sort": lambda rows: rows.sort_values("town"),
    "index": lambda rows: rows.set_index("town"),
    "shuffle": lambda rows: rows.shuffle("town"),
    "merge": lambda rows: rows.merge(dd.from_pandas(TOWNS, 4), on="town", broadcast=False),
}


@pytest.fixture(autouse=True)
def several_threads(either):
    """With one thread, a shuffle would give the same order every time."""
    with dask.config.set(num_workers=4):
        yield


@pytest.fixture(scope="module")
def table():
    """Wide enough that Dask would join the files when it reads only a few columns."""
    rng, n = np.random.default_rng(0), 2000
    table = pd.DataFrame(rng.normal(size=(n, 12)), columns=[*COLUMNS, *"abcdefghij"])
    y = (rng.logistic(size=n) < 3 * table.x) * 1
    weights = rng.integers(0, 3, n) + 4 * y * (y > table.z)
    return table.assign(y=y, town=rng.integers(0, 50, n), w=weights)


@pytest.fixture(scope="module")
def stored(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(table, 8).to_parquet(folder, write_index=False)
    return dd.read_parquet(folder)


@pytest.fixture(scope="module")
def truth(table):
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    return peer.fit(table[COLUMNS], table.y, table.w)


@pytest.mark.parametrize("step", STEPS)
def test_fits_and_scores(stored, table, truth, step):
    rows = STEPS[step](stored)
    members, in_memory = ((r[COLUMNS], r.y, r.w) for r in (rows, table))
    estimator = LogisticRegression(tol=1e-13).fit(*members)
    assert_allclose(estimator.coef_, truth.coef_, atol=1e-6)
    assert estimator.score(*members) == pytest.approx(truth.score(*in_memory))

    loss = metrics.log_loss(table.y, truth.predict_proba(in_memory[0]), sample_weight=table.w)
    assert estimator.model_.evaluate(members).log_loss == pytest.approx(loss)
    search = LogisticRegressionCV(Cs=[1], cv=2, scoring="neg_log_loss", tol=1e-13).fit(*in_memory)
    assert search.score(*members) == pytest.approx(-loss)


def test_folds_are_scored_with_each_row_s_own_weight(stored, table):
    """A row weighs 1 if the obvious rule gets it right, and next to nothing if not."""
    rows = stored.shuffle("town")
    weights = ((rows.x > 0) == rows.y) + 1e-9
    search = LogisticRegressionCV(
        Cs=[1], cv=2, class_weight="balanced", use_legacy_attributes=False
    )
    assert search.fit(rows[COLUMNS], rows.y, weights).scores_.min() > 0.97
    assert np.mean((table.x > 0) == table.y) < 0.87


@pytest.mark.parametrize("count", [1, 3, 11])
def test_labels_that_are_cut_differently(stored, table, truth, count):
    rows = stored.shuffle("town")
    y = rows.y.repartition(npartitions=count)
    make = partial(LogisticRegression, tol=1e-13)
    assert_allclose(make().fit(rows[COLUMNS], y, rows.w).coef_, truth.coef_, atol=1e-6)
    y, weights = dd.from_pandas(table.y, count), da.from_array(table.w.to_numpy(), 900)
    assert_allclose(make().fit(stored[COLUMNS], y, weights).coef_, truth.coef_, atol=1e-6)


def test_arrays_that_share_a_task_run_it_once(table, truth):
    def shuffled(part):
        return part[[*COLUMNS, "y", "w"]].sample(frac=1).to_numpy()

    halves = (dask.delayed(shuffled)(part) for part in (table[:1000], table[1000:]))
    rows = da.concatenate([da.from_delayed(half, (1000, 4), float) for half in halves])
    estimator = LogisticRegression(tol=1e-13).fit(rows[:, :2], rows[:, 2], rows[:, 3])
    assert_allclose(estimator.coef_, truth.coef_, atol=1e-6)


@pytest.mark.parametrize("step", ["shuffle", "merge"])
def test_arrays_from_separate_runs_of_a_shuffle_are_pointed_out(stored, truth, step):
    rows = STEPS[step](stored)
    for X, y in [(rows[COLUMNS].values, rows.y.values), (rows[COLUMNS], rows.y.compute())]:
        with pytest.warns(DataWarning, match=r"not computed from the same.*persist"):
            LogisticRegression().fit(X, y)
    rows = rows.persist()
    estimator = LogisticRegression(tol=1e-13).fit(rows[COLUMNS].values, rows.y.values, rows.w)
    assert_allclose(estimator.coef_, truth.coef_, atol=1e-6)


def test_predictions_follow_the_rows(stored, table):
    model = logitry.fit(table, "y ~ x")
    for rows in (stored, stored.fillna(0), stored[stored.z > 0], stored.shuffle("town").persist()):
        lazy = model.predict_proba(rows)
        assert lazy.numblocks[0] == rows.npartitions
        assert_allclose(lazy.compute(), model.predict_proba(rows.compute()))
    by_size = stored.repartition(partition_size="20KB")  # Fewer columns make fewer partitions.
    assert_allclose(model.activations(by_size).compute(), model.activations(table))
    with pytest.warns(DataWarning, match=r"persist\(\) the rows"):
        lazy = model.activations(stored.sort_values("town"))
    assert_allclose(np.sort(lazy.compute()), np.sort(model.activations(table)))


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")  # Older Dask warns.
def test_only_the_columns_used_are_read(stored, monkeypatch):
    from pyarrow.parquet import ParquetFile

    wanted, read = set(), ParquetFile.read

    def record(file, columns=None, **options):
        wanted.update(columns)
        return read(file, columns, **options)

    monkeypatch.setattr(ParquetFile, "read", record)
    rows = stored.shuffle("town", shuffle_method="tasks")
    with dask.config.set(scheduler="threads"):
        LogisticRegression().fit(rows[COLUMNS], rows.y)
    assert wanted == {"x", "z", "y", "town"}
