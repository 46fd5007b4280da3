"""A survey's answers are the same from a frame, a dict, a file, a stream and Dask."""

import dask.dataframe as dd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import logitry

pytestmark = pytest.mark.filterwarnings("ignore::logitry.DataWarning")

BY_ROW = {"sampling_weights": "w", "strata": "region", "subset": "adult"}
CASES = [
    ("grade ~ a + c + job", BY_ROW | {"cluster": "town"}),
    ("paid ~ ns(a, 3) + c", BY_ROW),
    ("cbind(share * trials, trials - share * trials) ~ a + job", BY_ROW),
]


@pytest.fixture(scope="module")
def survey(frame):
    """A stratum first appears in the last rows, and no row of the first chunk is in the subset."""
    row = pl.int_range(pl.len())
    return frame.with_columns(
        w=(pl.col("shift") + 3).exp().round(3),
        region=pl.when(pl.col("job") == "actor").then(7).otherwise(row % 12 + 8),
        adult=(row % 5 > 0) & (row > 3100),
    )


def assert_as_in_memory(survey, rows, formula, options, **limit):
    model = logitry.fit(rows, formula, **options, **limit)
    wanted = logitry.fit(survey, formula, **options)
    assert_frame_equal(model.coefficients(), wanted.coefficients(), rel_tol=1e-6)
    assert model.summary().facts == wanted.summary().facts
    assert_frame_equal(model.margins(rows, **limit), wanted.margins(survey), rel_tol=1e-6)
    assert model.evaluate(rows, **limit).auc_interval == approx(
        wanted.evaluate(survey).auc_interval
    )


@pytest.mark.parametrize("case", CASES)
def test_a_dict_a_file_and_a_stream(survey, tmp_path, case):
    survey.write_csv(path := tmp_path / "survey.csv")
    assert_as_in_memory(survey, survey.to_dict(as_series=False), *case)
    assert_as_in_memory(survey, path, *case)
    assert_as_in_memory(survey, path, *case, memory_limit="1MB")


@pytest.mark.parametrize(("true", "false"), [("1", "0"), ("Yes", "No"), ("1.0", "0.0")])
def test_a_file_may_spell_the_subset_in_other_ways(survey, tmp_path, true, false):
    spelled = survey.with_columns(pl.col("adult").replace_strict({True: true, False: false}))
    spelled.write_csv(path := tmp_path / "survey.csv")
    assert_as_in_memory(survey, path, *CASES[1])


@pytest.mark.parametrize("cluster_column", ["town", None])
def test_a_stream_has_the_same_folds(survey, tmp_path, cluster_column):
    survey.write_csv(path := tmp_path / "survey.csv")
    options = BY_ROW | {"cluster": cluster_column, "alpha": "cv", "cv": 2}
    streamed = logitry.fit(path, "paid ~ a", **options, memory_limit="1MB").validation
    assert streamed.mean_loss == approx(
        logitry.fit(survey, "paid ~ a", **options).validation.mean_loss
    )


@pytest.mark.usefixtures("either")
def test_dask(survey):
    rows = dd.from_pandas(survey[::3].to_pandas(), npartitions=4)
    for case in CASES:
        assert_as_in_memory(survey[::3], rows, *case)
