"""What a file stores with a type of its own stays what it is."""

import json
import warnings
from datetime import datetime
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import logitry
from logitry.data.files import Files, ReadOptions
from logitry.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::logitry.errors.DataWarning")


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    x = random.normal(size=240)
    return pd.DataFrame({"x": x, "y": (random.logistic(size=240) < x) * 1})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows"


def as_workbook(path, cells):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", *cells])
        sheet.write_column(0, 1, ["y", *["a"] * len(cells)])


def as_json_lines(path, cells):
    path.write_text("".join(json.dumps({"x": cell, "y": "a"}) + "\n" for cell in cells))


@pytest.mark.parametrize("write", [as_workbook, as_json_lines])
@pytest.mark.parametrize("kind", [None, "number", "category"])
@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        ([1.125, 20.375], {"decimal": ","}, [1.125, 20.375]),
        ([1.125, 2.5, 7, "NA"], {"decimal": ","}, [1.125, 2.5, 7, None]),
        ([1.125, "2,5", "1.234,5", 3], {}, [1.125, 2.5, 1234.5, 3]),
        ([1.125, "1.125"], {"decimal": ","}, [1.125, 1125]),
        ([1.125, "1,125.5", 1e-7], {}, [1.125, 1125.5, 1e-7]),
        ([1.125, -999.9, "2,5"], {"na": ["-999.9"]}, [1.125, None, 2.5]),
    ],
)
def test_a_stored_number_never_meets_the_rules_for_text(path, write, kind, cells, options, values):
    write(path, cells)
    files = Files(path, ReadOptions(**options))
    assert files.read(kinds={"x": kind})["x"].to_list() == values
    assert pl.concat(files.chunks(kinds={"x": kind}, chunk_bytes=30))["x"].to_list() == values


@pytest.mark.parametrize("write", [as_workbook, as_json_lines])
@pytest.mark.parametrize(("decimal", "text"), [(",", "1.250"), (",", "1,250"), (".", "1,250")])
def test_the_decimal_mark_of_a_fit_holds_for_text_alone(saved, path, write, decimal, text):
    model = logitry.fit(saved("x;y\n1;0\n2;1\n3;0\n4;1\n"), "y ~ x", decimal=decimal)
    write(path, [1.125, 2.5])
    with warnings.catch_warnings(action="error"):
        assert model.activations(path) == pytest.approx(model.activations({"x": [1.125, 2.5]}))
    write(path, [text, 1.125])
    with pytest.warns(DataWarning, match="as in the model's fit"):
        found = model.activations(path)
    meant = 1.25 if decimal in text else 1250
    assert found == pytest.approx(model.activations({"x": [meant, 1.125]}))


def test_stored_numbers_keep_their_value_beside_a_file_of_decimal_commas(saved, path):
    pl.DataFrame({"x": [1.125], "y": "a"}).write_parquet(path)
    files = Files([path, saved("x;y\n1.125;a\n2,5;a\n")], ReadOptions(decimal=","))
    assert files.read()["x"].to_list() == [1.125, 1125, 2.5]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_marker_matches_in_the_precision_of_its_column(path, dtype):
    pd.DataFrame({"x": np.array([1.5, -999.9], dtype)}).to_parquet(path)
    assert Files(path, ReadOptions(na="-999.9")).read()["x"].to_list() == [1.5, None]


@pytest.mark.parametrize("places", ["", ".00"])
def test_long_decimal_identifiers_keep_their_digits(frame, path, places):
    group = np.arange(240) % 30
    frame.assign(g=group, id=[Decimal(f"{10**20 + int(g)}{places}") for g in group]).to_parquet(
        path
    )
    long, short = (logitry.fit(path, "y ~ x", cluster=c).coefficients() for c in ("id", "g"))
    np.testing.assert_allclose(long["std_error"], short["std_error"], rtol=1e-12)


@pytest.mark.parametrize("first", [10, 10**17, 10**20])
@pytest.mark.parametrize("places", ["", ".00"])
def test_decimal_levels_are_the_same_in_a_file_and_in_a_frame(frame, path, first, places):
    frame["id"] = [Decimal(f"{first + k % 3}{places}") for k in range(240)]
    frame.to_parquet(path)
    rates = frame.groupby("id")["y"].transform("mean")
    sources = (path, frame, pl.read_parquet(path))
    for fitted in sources:
        model = logitry.fit(fitted, "y ~ C(id)")
        assert model.terms == (f"id[{first + 1}]", f"id[{first + 2}]")
        for rows in sources:
            np.testing.assert_allclose(model.predict_proba(rows)[:, 1], rates, rtol=1e-6)


@pytest.mark.parametrize("places", ["", ".25"])
def test_decimals_are_amounts_too(frame, path, places):
    amounts = [Decimal(f"{round(9 * x)}{places}") for x in frame["x"]]
    frame.assign(x=amounts).to_parquet(path)
    expected = logitry.fit(frame.assign(x=np.array(amounts, float)), "y ~ x")
    np.testing.assert_allclose(logitry.fit(path, "y ~ x").coef, expected.coef, rtol=1e-12)


def test_a_stored_row_index_is_no_predictor(frame, path, tmp_path):
    frame = frame.sample(frac=0.9, random_state=0).sort_index()
    dd.from_pandas(frame, npartitions=2).to_parquet(path)
    frame.to_parquet(tmp_path / "one.parquet")
    for data in (path, path / "*.parquet", tmp_path / "one.parquet", pa.Table.from_pandas(frame)):
        assert logitry.fit(data, target="y").terms == logitry.fit(data, "y ~ .").terms == ("x",)
    assert logitry.fit(path, target="y", exclude="__null_dask_index__").terms == ("x",)
    assert logitry.fit(path, "y ~ __null_dask_index__").terms == ("__null_dask_index__",)


def test_a_row_index_with_a_name_is_pointed_out(frame, path):
    frame.assign(patient=np.arange(240) ** 2).set_index("patient").to_parquet(path)
    with pytest.warns(DataWarning, match="'patient' was saved as the row index"):
        logitry.fit(path, target="y")


def test_a_period_is_a_time_and_not_a_count(frame, path):
    frame["month"] = pd.period_range("2024-01", periods=3, freq="M").repeat(80)
    frame.to_parquet(path)
    assert list(logitry.fit(path, target="y").left_out) == ["month"]
    model = logitry.fit(path, "y ~ C(month)")
    assert model.terms == ("month[2024-02]", "month[2024-03]")
    np.testing.assert_array_equal(model.predict_proba(path), model.predict_proba(frame))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([0], pa.timestamp("us", "+05:30")),
        pa.array([[0]], pa.list_(pa.timestamp("us", "-03:30"))),
        pa.array([Decimal(1)], pa.decimal256(60, 2)),
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array([b"0123456789abcdef"], pa.uuid()),
        pa.array([None]),
        pa.array(pd.Series(pd.interval_range(0, 1))),
        pa.array(pd.Series(pd.period_range("2024", periods=1, freq="Q"))),
    ],
    ids=lambda column: str(column.type)[:24],
)
def test_an_unused_column_cannot_stop_a_fit(frame, path, column):
    pq.write_table(pa.table(frame).append_column("other", column.take([0] * 240)), path)
    assert logitry.fit(path, "y ~ x").coef == logitry.fit(frame, "y ~ x").coef
    assert logitry.fit(path, target="y", exclude="other").terms == ("x",)


def test_a_timestamp_is_one_level_however_it_is_stored(path, tmp_path):
    times = [datetime(2020, 1, 1, *rest) for rest in [(), (9, 30), (9, 30, 10, 250_000)]]
    rows = pl.DataFrame({"at": times * 2, "y": [0, 1, 1, 0, 0, 1]})
    model = logitry.fit(rows, "y ~ C(at, min_count=1)", alpha=0.1)
    expected = model.predict_proba(rows)
    rows.write_parquet(path)
    np.testing.assert_allclose(model.predict_proba(path), expected)
    for name, write in ("rows.csv", rows.write_csv), ("rows.jsonl", rows.write_ndjson):
        write(tmp_path / name)
        with pytest.warns(DataWarning, match="in several ways"):
            np.testing.assert_allclose(model.predict_proba(tmp_path / name), expected)


def test_a_time_with_an_offset_from_utc_keeps_its_moment(path):
    pd.DataFrame({"when": [moment := pd.Timestamp("2024-01-01T10:00+05:30")]}).to_parquet(path)
    assert Files(path).read().item() == moment


@pytest.mark.parametrize("pattern", ["", "*/*/*.parquet"])
def test_a_partitioned_folder_gives_its_partition_columns(frame, tmp_path, pattern):
    keys = {"region": ["north/east", "São Paulo", None] * 80, "year": [2023] * 120 + [2024] * 120}
    frame = frame.assign(**keys)
    frame.to_parquet(folder := tmp_path / "run=3", partition_cols=list(keys))
    (folder / "_SUCCESS").touch()
    found = Files(folder / pattern).read().sort("x")
    assert found.equals(pl.from_pandas(frame).sort("x"))


def test_partition_values_that_are_codes_keep_their_spelling(frame, path):
    frame.assign(site=["007", "12"] * 120).to_parquet(path, partition_cols=["site"])
    assert Files(path).read()["site"].to_list() == ["007"] * 120 + ["12"] * 120


def test_the_parts_of_a_folder_come_in_the_order_of_their_numbers(frame, path):
    dd.from_pandas(frame, npartitions=12).to_parquet(path, write_index=False)
    assert Files(path).read().equals(pl.from_pandas(frame))


def test_a_delta_table_is_not_taken_for_its_files(frame, path):
    (path / "_delta_log").mkdir(parents=True)
    frame.to_parquet(path / "part-0.parquet")
    with pytest.raises(InputError, match="Delta table"):
        Files(path)


@pytest.mark.parametrize("error", ["#NULL!", "#DIV/0!", "#REF!", "#WERT!"])
def test_a_spreadsheet_error_is_missing_among_labels_and_numbers(saved, error):
    files = Files(saved(f"sex,age\nmale,1\n{error},2\nfemale,{error}\n"))
    assert files.read().rows() == [("male", 1), (None, 2), ("female", None)]
    assert f"{error!r} (1 cell) was read as missing" in files.notices[0]
