"""Outcomes, bins, scales and diagnostics are the same from a frame, a stream and Dask."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from pytest import approx

import logitry
from logitry.data.encoding.schema import row_numbers
from logitry.data.source import open_source

pytestmark = pytest.mark.filterwarnings("ignore::logitry.DataWarning")

TERMS = "scale(b) + cut(c, 4) + clip(a, -1, 1) + C(a > 1 | town < 3)"
OUTCOMES = ["I(share > 0.5 & trials > 1)", "cbind(share * trials, trials - share * trials, paid)"]


def assert_as_in_memory(frame, rows, outcome, **limit):
    formula = f"{outcome} ~ {TERMS}"
    model, wanted = logitry.fit(rows, formula, cov="HC0", **limit), logitry.fit(frame, formula)
    assert model.terms == wanted.terms
    assert_allclose(model.coef, wanted.coef, 1e-6, 1e-9)
    assert model.residual_df == wanted.residual_df
    assert model.residual_deviance == approx(wanted.residual_deviance)
    assert_frame_equal(model.diagnostics(rows, **limit), wanted.diagnostics(frame))
    assert_frame_equal(model.goodness_of_fit(rows, **limit), wanted.goodness_of_fit(frame))


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_stream(frame, csv, outcome):
    assert_as_in_memory(frame, csv, outcome, memory_limit="1MB")


@pytest.mark.usefixtures("either")
def test_dask(frame):
    rows = dd.from_pandas(frame[::6].to_pandas(), npartitions=3)
    assert_as_in_memory(frame[::6], rows, OUTCOMES[1])


@pytest.mark.usefixtures("either")
def test_rows_are_numbered_across_partitions(frame):
    """Rows of counts are dealt into folds by these numbers."""
    rows = dd.from_pandas(frame[:300].to_pandas(), npartitions=3)
    tables = open_source(rows, {"a": None}).tables()
    numbers = [row_numbers(table.select(["a"]).take(slice(None, None, 2))) for table in tables]
    assert np.concatenate(numbers).tolist() == list(range(0, 300, 2))
