"""Narrow rows that splines or many classes make wide are still worked on within the limit."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import logitry
from logitry.cli import main

# The files may be read whole, but their rows take 19 MB or more once they are widened.
N_ROWS, N_CLASSES, LIMIT = 24_000, 100, 16_000_000
FORMULAS = {"splines": "y ~ bs(x, df=10):bs(z, df=10)", "classes": "k ~ x + z"}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x, z = rng.integers(-9, 10, size=(2, N_ROWS)) / 4
    y, k = rng.logistic(size=N_ROWS) < x, np.arange(N_ROWS) % N_CLASSES
    return pl.DataFrame({"x": x, "z": z, "y": y, "k": k})


@pytest.fixture(scope="module")
def path(rows, tmp_path_factory):
    rows.write_csv(path := tmp_path_factory.mktemp("wide") / "rows.csv")
    return path


@pytest.fixture(scope="module", params=FORMULAS)
def model(request, rows):
    return logitry.fit(rows[:1000], FORMULAS[request.param], alpha=1)


def within_limit(job, *arguments, **options):
    tracemalloc.start()
    try:
        result = job(*arguments, **options)
        assert tracemalloc.get_traced_memory()[1] < LIMIT + getattr(result, "nbytes", 0)
    finally:
        tracemalloc.stop()
    return result


def test_fit(model, rows, path):
    formula = model.schema.formula
    expected = logitry.fit(rows, formula, alpha=1)
    fitted = within_limit(logitry.fit, path, formula, alpha=1, memory_limit=LIMIT)
    assert_allclose(fitted.report.objective, expected.report.objective, rtol=1e-8)


@pytest.mark.parametrize("kind", ["file", "frame", "query", "dask"])
def test_predictions(model, rows, path, kind):
    parts = dd.from_pandas(rows.to_pandas(), npartitions=1)
    data = {"file": path, "frame": rows, "query": rows.lazy(), "dask": parts}[kind]
    expected = model.predict_proba(rows)
    found = within_limit(lambda: np.asarray(model.predict(data, memory_limit=LIMIT)))
    assert (found == np.take(model.classes, expected.argmax(axis=1))).all()
    if kind != "dask":  # Dask copies the result as it gathers it.
        assert_allclose(within_limit(model.predict_proba, data, memory_limit=LIMIT), expected)


def test_evaluation(model, rows, path):
    expected = model.evaluate(rows)
    found = within_limit(model.evaluate, path, memory_limit=LIMIT)
    assert_allclose([found.log_loss, found.auc], [expected.log_loss, expected.auc])


@pytest.mark.parametrize("model", ["splines"], indirect=True)
def test_marginal_effects(model, rows, path):
    expected = model.marginal_effects(rows)
    found = within_limit(model.marginal_effects, path, memory_limit=LIMIT)
    assert_allclose(found["estimate"], expected["estimate"])


def test_the_command_line(model, rows, path, tmp_path):
    model.save(saved := tmp_path / "model.json")
    output = tmp_path / "scored.parquet"
    words = ["predict", saved, path, "-o", output, "--memory-limit", LIMIT]
    assert within_limit(CliRunner().invoke, main, list(map(str, words))).exit_code == 0
    assert_allclose(pl.read_parquet(output).drop("prediction"), model.predict_proba(rows))


def test_a_gap_in_a_late_slice_of_numeric_classes(rows):
    model = logitry.fit(rows[:1000], "k ~ x", alpha=1)
    gapped = pl.concat([rows, rows.clear(1)])
    assert model.predict(gapped, memory_limit=LIMIT).tolist() == [*model.predict(rows), None]


def test_the_command_line_counts_doubtful_rows_once_in_all(tmp_path):
    known = {"g": ["a", "b"] * 20, "x": [0, 1] * 20, "y": [0, 0, 1, 1] * 10}
    with pytest.warns(logitry.CollinearityWarning):
        logitry.fit(known, "y ~ g + x").save(saved := tmp_path / "model.json")
    pl.DataFrame({"g": ["new"] * N_ROWS, "x": 1}).write_csv(path := tmp_path / "new.csv")
    words = ["predict", saved, path, "--unknown", "ignore", "--memory-limit", "1MB"]
    said = " ".join(CliRunner().invoke(main, list(map(str, words))).stderr.split())
    assert said.count("never seen") == said.count("do not determine") == 1
    assert f"{N_ROWS:,} in 'g'" in said
    assert f"{N_ROWS:,} of these rows" in said
