"""A column of lists is the same model as its entries in columns of their own."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy

import logitry
from logitry.data.files import Files
from logitry.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
E = rng.normal(size=(300, 3)).astype(np.float32).astype(float)
OTHERS = {"age": rng.normal(size=300), "g": rng.choice(["a", "b"], 300)}
OTHERS["y"] = 1 * (E @ [1, -1, 0.5] + OTHERS["age"] + rng.logistic(size=300) > 0)
ROWS = pl.DataFrame({"e": E.tolist(), **OTHERS})
SPREAD = pl.DataFrame({"e0": E[:, 0], "e1": E[:, 1], "e2": E[:, 2], **OTHERS})
TRUTH = logitry.fit(SPREAD, target="y")


def written(rows, path):
    (rows.write_parquet if path.suffix == ".parquet" else rows.write_ndjson)(path)
    return path


def on_dask(rows, folder):
    dd = pytest.importorskip("dask.dataframe")
    for k, part in enumerate(rows.iter_slices(100)):
        part.write_parquet(folder / f"{k}.parquet")
    return dd.read_parquet(folder)


def as_objects(rows, _):
    return pd.DataFrame(rows.to_dict(as_series=False))


SOURCES = {
    "polars list": lambda rows, _: rows,
    "polars array": lambda rows, _: rows.cast({"e": pl.Array(pl.Float32, 3)}),
    "lazy": lambda rows, _: rows.lazy(),
    "arrow": lambda rows, _: pa.table(rows.to_dict(as_series=False)),
    "arrow fixed": lambda rows, _: rows.cast({"e": pl.Array(pl.Float64, 3)}).to_arrow(),
    "pandas lists": as_objects,
    "pandas arrays": lambda rows, _: rows.to_pandas(),
    "pandas arrow": lambda rows, _: rows.to_pandas(use_pyarrow_extension_array=True),
    "dict": lambda rows, _: rows.to_dict(as_series=False),
    "records": lambda rows, _: rows.to_dicts(),
    "parquet": lambda rows, folder: written(rows, folder / "rows.parquet"),
    "jsonl": lambda rows, folder: written(rows, folder / "rows.jsonl"),
    "dask": on_dask,
}
# The first hundred rows have no list, and one row lacks an entry.
HOLES = np.where(np.arange(300)[:, None] < 100, np.nan, E)
HOLES[150, 1] = np.nan
GAPPY = ROWS.with_columns(
    e=pl.Series(
        [None] * 100 + [[v if v == v else None for v in row] for row in HOLES[100:].tolist()]
    )
)


@pytest.mark.parametrize("source", SOURCES)
def test_entries_are_terms(source, tmp_path):
    data = SOURCES[source](ROWS, tmp_path)
    model = logitry.fit(data, target="y")
    assert model.terms == ("e[0]", "e[1]", "e[2]", "age", "g[b]")
    np.testing.assert_allclose(model.coef, TRUTH.coef, atol=1e-9)
    np.testing.assert_allclose(np.asarray(model.predict_proba(data)), TRUTH.predict_proba(SPREAD))


@pytest.mark.parametrize("source", SOURCES)
def test_missing_lists_and_entries(source, tmp_path):
    data, is_gap = SOURCES[source](GAPPY, tmp_path), np.isnan(HOLES).any(axis=1)
    with pytest.warns(DataWarning, match="101 in 'e'"):
        model = logitry.fit(data, "y ~ e")
    np.testing.assert_allclose(model.coef, logitry.fit(ROWS.filter(~is_gap), "y ~ e").coef)
    assert (np.isnan(np.asarray(model.predict_proba(data))[:, 0]) == is_gap).all()
    by_hand = {"e": np.where(np.isnan(HOLES), np.nanmean(HOLES, axis=0), E), "gap": 1 * is_gap}
    truth = logitry.fit(by_hand | OTHERS, "y ~ e + gap")
    model = logitry.fit(data, "y ~ e", missing="indicator")
    np.testing.assert_allclose(model.coef, truth.coef, atol=1e-9)
    np.testing.assert_allclose(np.asarray(model.predict_proba(data)), truth.predict_proba(by_hand))


@pytest.mark.parametrize(
    "source", [name for name in SOURCES if name not in ("polars array", "arrow fixed")]
)
def test_ragged_lists_are_refused(source, tmp_path):
    ragged = ROWS.with_columns(e=pl.Series(E[:200].tolist() + E[200:, :2].tolist()))
    with pytest.raises(InputError, match="'e' differ in length, from 2 to 3"):
        logitry.fit(SOURCES[source](ragged, tmp_path), target="y")


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_long_lists_are_streamed_within_the_limit(suffix, tmp_path):
    wide = np.random.default_rng(1).normal(size=(4000, 60)).round(3)
    rows = pl.DataFrame(
        {"e": [None] * 900 + wide[900:].tolist(), "y": 1 * (wide[:, 0] > wide[:, 1])}
    )
    path, options = (
        written(rows, tmp_path / f"rows.{suffix}"),
        {"alpha": 0.1, "missing": "indicator"},
    )
    assert Files(path).size > 1_000_000
    model = logitry.fit(path, target="y", memory_limit="1MB", tol=1e-13, **options)
    truth = logitry.fit(rows, target="y", tol=1e-13, **options)
    np.testing.assert_allclose(model.coef, truth.coef, atol=1e-6)


def test_a_matrix_in_a_dict():
    for matrix in (E, np.asfortranarray(E, np.float32), pd.DataFrame(E), pl.DataFrame(E)):
        model = logitry.fit({"e": matrix} | OTHERS, target="y")
        np.testing.assert_allclose(model.coef, TRUTH.coef, atol=1e-9)


@pytest.mark.parametrize("entry", [0.5, None, "n/a"])
def test_lists_stored_as_text_are_named(entry):
    rows = OTHERS | {"e": [str([entry, *row]) for row in E.tolist()]}
    with pytest.warns(DataWarning, match="lists stored as text"):
        assert logitry.fit(rows, target="y").terms == ("age", "g[b]")
    with pytest.warns(DataWarning, match="lists stored as text"):
        logitry.fit(rows, "y ~ e", alpha=1)


def test_one_row_in_a_dict(tmp_path):
    logitry.fit(ROWS, target="y").save(tmp_path / "model.json")
    model = pickle.loads(pickle.dumps(logitry.load(tmp_path / "model.json")))
    row, expected = ROWS.row(0, named=True), TRUTH.predict_proba(SPREAD[:1])
    for form in (row, row | {"e": E[0]}, row | {"e": E[:1]}, [row], ROWS.to_pandas().iloc[0]):
        np.testing.assert_allclose(model.predict_proba(form), expected)
    for gap in (None, [np.nan] * 3, [None, 1, 2]):
        assert np.isnan(model.predict_proba(row | {"e": gap})).tolist() == [[True, True]]
    for wrong, message in [
        ([1.0, 2.0], "list of 3 numbers"),
        (1.0, "list of 3"),
        ([1, 2, np.inf], "infinite"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(row | {"e": wrong})


def test_interactions_and_effects():
    model = logitry.fit(ROWS, "y ~ e + g + age + e:g + e:age")
    truth = logitry.fit(
        SPREAD, "y ~ e0 + e1 + e2 + g + age + (e0 + e1 + e2):g + (e0 + e1 + e2):age"
    )
    np.testing.assert_allclose(model.coef, truth.coef, atol=1e-9)
    for ours, theirs in [
        (model.marginal_effects(ROWS), truth.marginal_effects(SPREAD)),
        (model.margins(ROWS, at={"age": [0, 1]}), truth.margins(SPREAD, at={"age": [0, 1]})),
    ]:
        np.testing.assert_allclose(ours[:, 2:], theirs[:, 2:], atol=1e-9)
    assert model.wald_tests()["df"].to_list() == [3, 1, 1, 3, 3]
    assert "e[2]" in str(model.summary())
    assert logitry.validate(ROWS, "y ~ e + g", folds=3).log_loss == pytest.approx(
        logitry.validate(SPREAD, "y ~ e0 + e1 + e2 + g", folds=3).log_loss
    )


@pytest.mark.parametrize(
    ("lists", "formula", "message"),
    [
        (E, "y ~ log(e)", "one number in each row"),
        (E, "y ~ ns(e, df=2)", "one number in each row"),
        (E, "y ~ C(e)", "cannot be categories"),
        (E, "e ~ age", "an outcome"),
        (scipy.sparse.csr_array(E), "y ~ e", "sparse matrix"),
        ([[]] * 300, "y ~ e", "empty lists"),
        ([[[1.0]]] * 300, "y ~ e", "lists of lists"),
        ([[1.0], 2.0] * 150, "y ~ e", "both lists and single values"),
        ([["1.5"]] * 300, "y ~ e", "lists of text"),
        (np.where(E > 2, np.inf, E), "y ~ e", "infinite in row"),
    ],
)
def test_other_uses_are_refused(lists, formula, message):
    with pytest.raises(InputError, match=message):
        logitry.fit(OTHERS | {"e": lists}, formula)


@pytest.mark.parametrize("names", [["e"], ["y", "e", "*", "fixed"]])
@pytest.mark.parametrize("has_arrow", [True, False])
def test_lists_stream_across_row_groups_beside_their_own_rows(
    names, has_arrow, tmp_path, monkeypatch
):
    lists = pl.Series([None, *E[1:].tolist()], dtype=pl.List(pl.Float32))
    rows = pl.DataFrame({"*": range(300), "e": lists, "fixed": E, "y": OTHERS["g"]})
    rows.write_parquet(path := tmp_path / "rows.parquet", row_group_size=70)
    monkeypatch.setattr("logitry.data.files.parquet._LEAST_WINDOW_BYTES", 0)
    if not has_arrow:
        monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    streamed = pl.concat(Files(path).chunks(names, chunk_bytes=500))
    assert streamed.equals(pl.DataFrame([rows.get_column(name) for name in names]))
    assert streamed["e"].dtype == lists.dtype
