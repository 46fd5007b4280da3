"""Wherever the rows live, the answer is that of a fit in memory."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import logitry
from logitry.data.files.table import Files
from logitry.data.source import located
from logitry.datasets import ONE_THREAD
from logitry.fitted.rows import open_rows
from logitry.fitting.settings import Settings
from logitry.fitting.validation import validation_curve

pytestmark = pytest.mark.filterwarnings("ignore::logitry.DataWarning")

BINARY, SOFTMAX = "paid ~ a + b + c + job", "grade ~ a + b + c + job"


@pytest.fixture(params=["streamed", "cluster"])
def data(request, frame, csv):
    if request.param == "streamed":
        return Files(csv, resources=ONE_THREAD.within("100KB"))
    request.getfixturevalue("client")
    return dd.from_pandas(frame.to_pandas(), npartitions=4)


def assert_same(model, expected):
    assert model.report.status == expected.report.status
    assert (model.classes, model.terms) == (expected.classes, expected.terms)
    assert (model.n_rows, model.dropped) == (expected.n_rows, expected.dropped)
    assert_allclose(model.report.objective, expected.report.objective, rtol=1e-8)


def assert_same_table(table, expected):
    assert_frame_equal(table, expected, rel_tol=1e-4, abs_tol=1e-5)


@pytest.mark.parametrize("formula", [BINARY, SOFTMAX])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_penalised(data, frame, formula, l1_ratio):
    options = {"alpha": 0.003, "l1_ratio": l1_ratio}
    model = logitry.fit(data, formula, **options)
    assert model.report.status == "converged"
    assert_same(model, logitry.fit(frame, formula, **options))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (BINARY, {}),
        (SOFTMAX, {"cov": "HC0"}),
        (BINARY, {"cov": "cluster", "cluster": "town", "offset": "shift"}),
        ("share ~ a + job", {"weights": "trials"}),
        ("paid ~ ns(a, df=3) + poly(b, 2) + c:job", {}),
        ("paid ~ a + job", {"firth": True}),
    ],
)
def test_estimates_and_standard_errors(data, frame, formula, options):
    model = logitry.fit(data, formula, tol=1e-12, **options)
    expected = logitry.fit(frame, formula, tol=1e-12, **options)
    assert_same(model, expected)
    assert_same_table(model.coefficients(), expected.coefficients())


@pytest.mark.parametrize("outcome", ["paid", "grade"])
def test_separation_by_a_level_of_the_last_rows(data, frame, outcome):
    formula = f"{outcome} ~ a + job + log(b)"
    certain = frame.filter((pl.col("job") != "actor") | (pl.col("grade") == "high"))
    if isinstance(data, dd.DataFrame):
        data = data[(data.job != "actor") | (data.grade == "high")]
    else:
        certain.write_csv(path := data.paths[0].with_name("certain.csv"))
        data = Files(path, resources=data.resources)
    with pytest.warns(logitry.SeparationWarning):
        model = logitry.fit(data, formula)
    with pytest.warns(logitry.SeparationWarning):
        expected = logitry.fit(certain, formula)
    assert model.report.status == "separated"
    assert_same(model, expected)
    assert_frame_equal(model.coefficients(), expected.coefficients(), rel_tol=1e-2, abs_tol=1e-3)


def test_target_leaves_out_the_same_columns(data, frame):
    options = {"target": "paid", "exclude": "grade", "alpha": 0.01}
    assert_same(logitry.fit(data, **options), logitry.fit(frame, **options))


def test_path(data, frame):
    models = logitry.fit_path(data, BINARY, l1_ratio=1, n_alphas=3)
    expected = logitry.fit_path(frame, BINARY, l1_ratio=1, n_alphas=3, memory_limit="1TB")
    for model, other in zip(models, expected, strict=True):
        assert_same(model, other)


def test_methods_that_take_rows(data, frame):
    model = logitry.fit(frame, "paid ~ a + c + job")
    assert_allclose(np.asarray(model.predict_proba(data)), model.predict_proba(frame))
    figures, expected = model.evaluate(data), model.evaluate(frame)
    assert (figures.n_rows, figures.n_dropped) == (expected.n_rows, expected.n_dropped)
    assert_allclose([figures.log_loss, figures.auc], [expected.log_loss, expected.auc])
    for method in (model.marginal_effects, model.lr_tests, model.probability_intervals):
        assert_same_table(method(data), method(frame))


def test_cross_validation_deals_the_same_folds(data, frame):
    model = logitry.fit(frame, BINARY)
    sources = (open_rows(model.schema, located(rows, {})) for rows in (data, frame))
    datasets = [source.dataset(model.schema.encode, 2) for source in sources]
    assert [bool(dataset.blocks) for dataset in datasets] == [False, True]
    curves = [
        validation_curve(each, Settings(1.0, tol=1e-13), 3, alphas=[0.1]) for each in datasets
    ]
    assert_allclose(*((curve.mean_loss, curve.std_error) for curve in curves), rtol=1e-4)
