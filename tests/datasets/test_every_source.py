"""One table gives one fit and one prediction, through every kind of source."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import logitry
from logitry.datasets import Resources

pytestmark = pytest.mark.filterwarnings("ignore::logitry.DataWarning")

N_ROWS = 240
MARKER = -999
OUTCOMES = [["no", "yes"], [False, True], ["low", "mid", "top"], [3, 10, 20]]
FORMULA = "y ~ x + count + flag + home + C(code)"
FITTING, READING = {"weights": "w", "tol": 1e-12}, {"na": [str(MARKER)]}


def draw(seed):
    """A table with gaps in every column, markers among its numbers, and labels spelled oddly."""
    rng = np.random.default_rng(seed)
    classes = OUTCOMES[seed % len(OUTCOMES)]
    x = (rng.normal(size=N_ROWS) * 10.0 ** rng.integers(-2, 3)).round(6)
    scores = np.outer(x / x.std(), range(len(classes))) + rng.gumbel(size=(N_ROWS, len(classes)))
    columns = {
        "y": np.array(classes)[scores.argmax(axis=1)],
        "x": x,
        "count": rng.poisson(3, N_ROWS),
        "flag": rng.random(N_ROWS) < 0.5,
        "home": rng.choice(["own", "rent", "für, lau"], N_ROWS),
        "code": rng.choice([2, 10, 31], N_ROWS),
        "w": rng.integers(0, 4, N_ROWS),
    }
    oddities = {"x": [float(MARKER)], "count": [MARKER], "home": ["RENT", " own "]}
    cells = {name: values.tolist() for name, values in columns.items()}
    for name, values in cells.items():
        for odd in (None, *oddities.get(name, ())):
            for row in rng.integers(0, N_ROWS, 4):
                values[row] = odd
    return pl.DataFrame(cells)


def tidied(table):
    numbers = pl.col("x", "count").replace(MARKER, None)
    return table.with_columns(numbers, pl.col("home").str.strip_chars().str.to_lowercase())


def write_stata(table, path):
    """Stata has no booleans: it keeps them as 0 and 1."""
    pyreadstat.write_dta(table.cast({pl.Boolean: pl.Int8}).to_pandas(), path)


FRAMES = {
    "dict": lambda table: table.to_dict(as_series=False),
    "pandas": pl.DataFrame.to_pandas,
    "nullable pandas": lambda table: table.to_pandas().convert_dtypes(),
    "pandas on Arrow": lambda table: table.to_arrow().to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.DataFrame.clone,
    "lazy Polars": pl.DataFrame.lazy,
    "Arrow": pl.DataFrame.to_arrow,
    "Dask": lambda table: dd.from_pandas(table.to_pandas().convert_dtypes(), npartitions=3),
}
FILES = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "xlsx": pl.DataFrame.write_excel,
    "dta": write_stata,
}


@pytest.fixture(params=[*FRAMES, *FILES])
def kind(request):
    return request.param


@pytest.fixture(scope="module", params=range(len(OUTCOMES)))
def seed(request):
    return request.param


@pytest.fixture(scope="module")
def expected(seed, tmp_path_factory):
    draw(seed).write_csv(path := tmp_path_factory.mktemp("sources") / "training.csv")
    return logitry.fit(path, FORMULA, **FITTING, **READING)


@pytest.fixture
def source(kind, tmp_path):
    def make(table):
        if kind in FRAMES:
            return FRAMES[kind](table)
        FILES[kind](table, path := tmp_path / f"rows.{kind}")
        return path

    return make


@pytest.fixture
def limit(seed, monkeypatch):
    """Every other table is streamed, in several slices."""
    monkeypatch.setattr(Resources, "most_rows", lambda budget, row_bytes: N_ROWS // 3)
    return {"memory_limit": "2KB"} if seed % 2 else {}


def test_one_fit(source, kind, seed, limit, expected):
    """Only a file has markers and spellings to tidy. A frame is fitted as it stands."""
    data, reading = (draw(seed), READING) if kind in FILES else (tidied(draw(seed)), {})
    model = logitry.fit(source(data), FORMULA, **FITTING, **reading, **limit)
    assert model.classes == expected.classes
    assert model.terms == tuple(
        t.removesuffix("[True]") if kind == "dta" else t for t in expected.terms
    )
    assert (model.n_rows, model.dropped) == (expected.n_rows, expected.dropped)
    for column in ("estimate", "std_error"):
        assert_allclose(model.coefficients()[column], expected.coefficients()[column], rtol=1e-6)


def test_one_prediction(source, seed, limit, expected):
    model, table = expected, draw(seed + len(OUTCOMES))
    data, tidy = source(table), tidied(table)
    probabilities = np.asarray(model.predict_proba(data, **limit))
    assert_allclose(probabilities, model.predict_proba(tidy), rtol=1e-12)
    classes = model.predict(data, **limit)
    classes = classes.compute() if hasattr(classes, "compute") else classes
    assert classes.tolist() == model.predict(tidy).tolist()
    figures, wanted = model.evaluate(data, **limit), model.evaluate(tidy)
    assert (figures.n_rows, figures.n_dropped) == (wanted.n_rows, wanted.n_dropped)
    assert_allclose([figures.log_loss, figures.auc], [wanted.log_loss, wanted.auc])


@pytest.mark.parametrize("first", [2**53 + 1, 2**63 - 2, 2**63 + 1, 10**25 + 1])
def test_long_codes_in_text_match_a_model_of_numbers(first, tmp_path):
    codes = [first + row % 3 for row in range(30)]
    table = pl.DataFrame({"id": pl.Series(codes, dtype=pl.Int128), "y": np.arange(30) % 7 < 3})
    model = logitry.fit(table, "y ~ C(id)", alpha=0.01)
    assert len(model.terms) == 3
    table = pl.concat([table, table.clear(1), table[:1].with_columns(id=pl.col("id") + 2**64)])
    for suffix in ("csv", "jsonl"):
        FILES[suffix](table, path := tmp_path / f"rows.{suffix}")
        with pytest.warns(logitry.DataWarning, match="1 in 'id'"):
            predictions = [model.predict_proba(rows, unknown="ignore") for rows in (path, table)]
        assert_allclose(*predictions)
