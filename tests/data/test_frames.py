"""Every kind of frame, and every way of cutting it into chunks, gives one schema and one matrix."""

import datetime
import pickle
import subprocess
import sys
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import polars as pl
import pytest

import logitry
from logitry.data.formulas.formula import parse_formula
from logitry.data.learning.census import Census
from logitry.data.learning.learn import learn_design, learn_schema
from logitry.data.learning.profiles import Profiles
from logitry.data.learning.request import Request
from logitry.data.tables.table import as_table


def columns(n):
    rng = np.random.default_rng(n)

    def with_gaps(values):
        return [None if rng.random() < 0.05 else value for value in values.tolist()]

    return {
        "y": with_gaps(rng.choice(["no", "yes"], n)),
        "x": with_gaps(rng.normal(size=n)),
        "count": with_gaps(rng.integers(0, 4, n)),
        "flag": with_gaps(rng.random(n) < 0.5),
        "text": with_gaps(rng.choice(["b", "B", "a", "é", "10", "9"], n)),
    }


def schema_of(chunks, formula="y ~ x * text + C(count) + flag + ns(x, 3)"):
    request = Request(parse_formula(formula, list(chunks[0].columns)))
    census = reduce(add, (Census.of(chunk, request) for chunk in chunks))
    return learn_schema(census, request, lambda name, columns: False)


FRAMES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas arrow": lambda data: pd.DataFrame(data).convert_dtypes(dtype_backend="pyarrow"),
    "pandas category": lambda data: pd.DataFrame(data).astype({"text": "category"}),
    "pandas series": lambda data: {name: pd.Series(values) for name, values in data.items()},
    "polars": pl.DataFrame,
    "records": lambda data: pl.DataFrame(data).to_dicts(),
    "polars lazy": pl.LazyFrame,
    "polars category": lambda data: pl.DataFrame(data).cast({"text": pl.Categorical}),
    "arrays": lambda data: {name: np.array(values) for name, values in data.items()},
    "arrow": lambda data: pytest.importorskip("pyarrow").table(data),
}


@pytest.mark.parametrize("n", [50, 300])
@pytest.mark.parametrize("kind", FRAMES)
def test_every_frame_encodes_like_a_dict(kind, n):
    data = columns(n)
    expected, table = schema_of([as_table(data)]), as_table(FRAMES[kind](data))
    assert schema_of([table]) == expected
    assert expected.design.inputs["text"] == ("10", "9", "B", "a", "b", "é")
    assert "flag[True]" in expected.design.terms
    block, wanted = expected.encode(table), expected.encode(as_table(data))
    np.testing.assert_array_equal(block.X.to_dense(), wanted.X.to_dense())
    np.testing.assert_array_equal(block.labels, wanted.labels)
    assert len(block.labels) == len(pd.DataFrame(data).dropna())


def test_chunks_give_the_schema_of_the_whole():
    frame = pl.DataFrame(columns(300)).sort("y", "text")
    chunks = [as_table(frame[start:stop]) for start, stop in [(0, 0), (0, 1), (1, 150), (150, 300)]]
    schema = schema_of(chunks)
    assert schema == schema_of([as_table(frame)])
    encode = pickle.loads(pickle.dumps(schema.encode))
    np.testing.assert_array_equal(
        np.vstack([encode(chunk).X.to_dense() for chunk in chunks]),
        encode(as_table(frame)).X.to_dense(),
    )


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["mid", "low", "high"], ["low", "mid", "unused", "high"], ordered=True),
        pl.Series(["mid", "low", "high"], dtype=pl.Enum(["low", "mid", "unused", "high"])),
    ],
)
def test_an_ordered_categorical_keeps_its_order(column):
    assert learn_design(as_table({"g": column})).terms == ("g[low]", "g[mid]", "g[high]")


def test_an_unordered_categorical_is_sorted_and_its_numbers_are_levels():
    column = pd.Categorical([10, 9, 2], categories=[9, 10, 2])
    assert learn_design(as_table({"g": column})).terms == ("g[2]", "g[9]", "g[10]")


@pytest.mark.parametrize("frame", [dict, pl.DataFrame, lambda d: pd.DataFrame(d, dtype=object)])
def test_huge_integers_stay_distinct_levels(frame):
    levels = (2**60, 2**60 + 1)
    table = as_table(frame({"y": [0, 1, 1] * 30, "g": [*levels, None] * 30}))
    assert schema_of([table], "y ~ C(g)").design.inputs["g"] == levels
    assert schema_of([table], "y ~ g").design.terms == ("g",)


def test_many_levels_are_never_expanded():
    n = 200_000
    table = as_table(pl.DataFrame({"g": pl.int_range(n, eager=True).cast(pl.String)}))
    matrix = learn_design(table).matrix(table)
    assert matrix.shape == (n, n)
    assert sorted(matrix.dot(np.arange(n, dtype=float)[:, None])[:, 0]) == list(range(n))


def test_pandas_needs_no_pyarrow():
    program = (
        "import sys; sys.modules['pyarrow'] = None; import pandas, logitry\n"
        "frame = pandas.DataFrame({'y': list('nyynny') * 20, 'g': list('abab') * 30})\n"
        "print(logitry.fit(frame, 'y ~ g').terms)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.strip() == "('g[b]',)", result.stderr


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "differ in length"),
        ({"a": [1, 2], "b": {3, 4}}, "one value per row"),
        ({"a": [1, "two"]}, "mixes kinds of value"),
        ({"a": np.zeros((2, 2, 2))}, "one-dimensional"),
        ({"a": [["x"], ["y"]]}, "lists of text"),
        ({"a": [1j]}, "complex"),
        (pl.DataFrame({"a": [["x"], ["y"]]}), "List"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "More than one column"),
        (np.array([[1, np.nan]]), r"nan at \[0, 1\]"),
        (np.ones(3), "one row per example"),
        ([[1, 2], [3]], "rectangle"),
        (None, "Rows must be"),
    ],
)
def test_unusable_data_is_refused(data, message):
    with pytest.raises(logitry.InputError, match=message):
        as_table(data)


def test_the_survey_finds_unfit_columns_in_any_chunking():
    n, rng = 6000, np.random.default_rng(0)
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(int(d)) for d in rng.integers(0, 30, n)]
    unfit = {
        "email": ([f"u{i}@x.org" for i in range(n)], "identifier-like"),
        "customer_id": (rng.permutation(10 * n)[:n], "identifier-like"),
        "counter": (np.arange(n) + 1001, "identifier-like"),
        "note": ([f"rang us about order {i % 4000}" for i in range(n)], "free text"),
        "day": (days, "dates"),
        "day_text": ([day.strftime("%d/%m/%Y") for day in days], "dates"),
        "pay": (["?", *map(str, rng.normal(size=n - 1).round(6))], "numbers stored as text"),
        "one": ([7] * n, "constant"),
        "same": (["x", None] * (n // 2), "constant"),
        "nothing": ([None] * n, "empty"),
    }
    fit = {
        "income": rng.permutation(10 * n)[:n],
        "x": rng.normal(size=n),
        "store_id": rng.integers(0, 9, n),
        "town": [f"town {i % 900}" for i in range(n)],
    }
    frame = pl.DataFrame({name: values for name, (values, _) in unfit.items()} | fit)
    for size in (n, 700):
        surveys = (
            Profiles.of(as_table(part), frame.columns, None) for part in frame.iter_slices(size)
        )
        assert reduce(add, surveys).left_out() == {name: why for name, (_, why) in unfit.items()}


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (np.array([0.1, 0.2], "f4"), [0.1, 0.2]),
        (np.array([b"a", b"b"]), ["a", "b"]),
        (pd.Series(pd.to_datetime(["2024-01-01", "2024-01-02"])), ["2024-01-01", "2024-01-02"]),
        (np.array(["2024-01-01", "NaT"], "M8[D]"), ["2024-01-01"]),
        (pd.cut([1, 3], [0, 2, 4]), ["(0, 2]", "(2, 4]"]),
    ],
)
def test_levels_are_spelled_as_a_file_would_hold_them(column, levels):
    assert as_table({"g": column})["g"].labels.present() == levels


def test_a_lazy_frames_names_are_not_patterns():
    table = as_table(pl.LazyFrame({"a": [1], "*": [2], "^a$": [3]}), ["^a$", "*"])
    assert [table.numbers(name)[0] for name in table.columns] == [3, 2]


def test_an_ordered_arrow_dictionary_keeps_its_order():
    pa = pytest.importorskip("pyarrow")
    sizes = pd.Categorical(["S", "M", "L"] * 4, ["XS", "S", "M", "L"], ordered=True)
    table = pa.Table.from_pandas(pd.DataFrame({"y": [0, 1] * 6, "size": sizes}))
    columns = {name: table[name] for name in table.column_names}
    for data in (table, table.to_batches()[0], table.to_reader(), columns):
        assert logitry.fit(data, "y ~ size").terms == ("size[M]", "size[L]")


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize("storage", ["python", "pyarrow"])
def test_text_in_pandas_may_come_in_pieces_and_have_gaps(repeats, storage):
    pieces = [["M", None, "S"], ["L", "S"]] * repeats
    sizes = pd.concat(pd.Series(piece, dtype=pd.StringDtype(storage)) for piece in pieces)
    labels = as_table(sizes.to_frame("size"))["size"].labels
    spelled = [None if code < 0 else labels.levels[code] for code in labels.codes]
    assert spelled == ["M", None, "S", "L", "S"] * repeats


def test_a_repeated_formula_follows_the_columns_of_each_frame():
    data = {"y": [0, 1, 0, 1, 1, 0], "a": [1.0, 2, 3, 4, 2, 3], "b": [2, 1, 1, 3, 2, 2]}
    assert logitry.fit(data, "y ~ .", alpha=1).terms == ("a", "b")
    assert logitry.fit(data, "y ~ .", alpha=1, weights="b").terms == ("a",)
    assert logitry.fit({"y": data["y"], "c": data["a"]}, "y ~ .", alpha=1).terms == ("c",)


def test_series_in_different_orders_are_not_paired_by_position():
    y, x = pd.Series([0, 1, 0, 1, 1]), pd.Series([1.0, 2, 3, 4, 2])
    with pytest.raises(logitry.InputError, match="different orders"):
        logitry.fit({"y": y, "x": x.sort_values()}, "y ~ x")


def test_a_column_may_be_named_by_a_numpy_integer():
    frame = pd.DataFrame([[0, 1.0], [1, 2], [0, 3], [1, 4]])
    assert logitry.fit(frame, target=np.int64(0)).terms == ("1",)


@pytest.mark.parametrize(
    ("pattern", "is_date"),
    [
        *((p, True) for p in ("2020-0{}", "2020/{}", "0{}/2021", "{}-1999", "2020M0{}", "Jan-2{}")),
        *((p, True) for p in ("March 202{}", "202{}-Sep", "2020Q{}", "Q{} 2020", "2020-W0{}")),
        *((p, False) for p in ("1{}-20", "1000-{}", "Q{}", "decile-1{}", "market 202{}", "2{}/30")),
    ],
)
def test_months_quarters_and_weeks_are_dates(pattern, is_date):
    table = as_table({"when": [pattern.format(k) for k in (1, 2, 3) * 5]})
    assert Profiles.of(table, ["when"], None).left_out() == ({"when": "dates"} if is_date else {})


def test_polars_categories_of_their_own_or_shared_give_the_levels_in_use():
    kind = pl.Categorical(pl.Categories.random())
    others = pl.Series([f"other{k}" for k in range(5)], dtype=kind)
    for size in (70, 7000):
        column = as_table(pl.DataFrame({"g": pl.Series(["b", None, "a"] * size, dtype=kind)}))["g"]
        assert [column.levels[code] for code in column.codes[[0, 2]]] == ["b", "a"]
        assert (sorted(column.present()), column.missing.sum()) == (["a", "b"], size)
    assert set(others) < set(kind.categories)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_few_rows_of_a_type_with_many_levels(library):
    levels = [f"u{k}" for k in range(5000, 0, -1)]
    values = ["u7", None, "u4999", "u7"]
    if library == "pandas":
        frame = pd.DataFrame({"u": pd.Categorical(values, levels, ordered=True)})
    else:
        frame = pl.DataFrame({"u": pl.Series(values, dtype=pl.Enum(levels))})
    column = as_table(frame)["u"]
    assert [column.levels[code] if code >= 0 else None for code in column.codes] == values
    assert (len(column.levels), list(column.order)) == (3, levels)


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("holder", [np.asarray, list, pd.Series])
def test_a_duration_is_no_number_in_any_unit(holder, unit):
    column = as_table({"t": holder(np.array([1, 2], "m8[s]").astype(f"m8[{unit}]"))})["t"]
    assert (column.kind, len(column.levels)) == ("date", 2)


def test_a_single_value_of_any_type_stands_for_every_row():
    table = as_table({"x": [1, 2], "z": np.array(0.5), "g": b"ab"})
    assert table.numbers("z").tolist() == [0.5, 0.5]
    assert table["g"].levels == ["ab"]
