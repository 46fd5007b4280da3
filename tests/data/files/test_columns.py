"""What a column is taken to hold."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_svmlight_file

import logitry
from logitry.data.files import Files, ReadOptions
from logitry.data.tables.sparse_rows import to_csr
from logitry.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::logitry.errors.DataWarning")


def uncoded(series):
    return series.cast(pl.String) if isinstance(series.dtype, pl.Categorical) else series


@pytest.fixture
def column(saved):
    """Read cells as the column `x`, and give its values and the notices."""

    def read(cells, kind=None, delimiter="\t", **options):
        lines = [f"x{delimiter}y", *(f"{cell}{delimiter}a" for cell in cells)]
        files = Files(saved("\n".join(lines)), ReadOptions(**options))
        whole = files.read(kinds={"x": kind})["x"]
        chunked = pl.concat(files.chunks(kinds={"x": kind}, chunk_bytes=4000))["x"]
        whole, chunked = map(uncoded, (whole, chunked))
        assert chunked.equals(whole, check_dtypes=True)
        return whole.to_list(), " ".join(files.notices)

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1,234,567", "12,34,567", "1'234"], [1234567, 1234567, 1234]),
        (["-$5", "$-6", "($7.50)", "8"], [-5, -6, -7.5, 8]),
        (["1.234,5-", "2,25", "--", "-3"], [-1234.5, 2.25, None, -3]),
        (["0-17", "18-64", "65-"], ["0-17", "18-64", "65-"]),
        (["50%", "12.5 %", "0"], [0.5, 0.125, 0]),
        (["1e3", "+.5", "5.", "-inf"], [1000, 0.5, 5, -np.inf]),
        (["1,5E+03", "2"], [1500, 2]),
        (["1", "NA", "n/a", "None", "?", ".", "NULL", "nan"], [1] + [None] * 7),
        (["07", "112"], [7, 112]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
    ],
)
def test_spellings(column, cells, values):
    assert column(cells)[0] == values


def test_types_come_from_the_whole_file(column):
    many = [str(k % 50) for k in range(3000)]
    assert column([*many, "NA", "2.5"])[0][-3:] == [49, None, 2.5]
    assert column([*many, "1.234,5"])[0][-1] == 1234.5
    assert column([""] * 3000 + ["word"])[0][-2:] == [None, "word"]
    assert column(["90210"] * 3000 + ["02134"])[0][-2:] == ["90210", "02134"]
    assert column(["1", "1.0"] * 600 + ["a", "b"] * 900)[0][:2] == ["1", "1.0"]


def test_another_column_settles_an_ambiguous_one(saved):
    assert Files(saved("a;b\n1.234;0,5\n")).read().row(0) == (1234, 0.5)
    assert Files(saved("a;b\n1.234;0.5\n")).read().row(0) == (1.234, 0.5)


def test_thousands_in_a_comma_separated_file_are_announced(column):
    values, notices = column(['"1,234"', "999"], delimiter=",")
    assert values == [1234, 999]
    assert "--decimal" in notices
    assert column(['"1,234"', "999"], delimiter=",", decimal=",") == ([1.234, 999], "")


def test_codes_keep_their_zeros_unless_declared_numeric(column):
    values, notices = column(["007", "120"])
    assert values == ["007", "120"]
    assert "--numeric" in notices
    assert "--categorical" in column(["007", "7"])[1]
    assert column(["007", "120"], numeric="x") == ([7, 120], "")


@pytest.mark.parametrize(
    ("cells", "options", "values", "decision"),
    [
        (["male", "NA"], {}, ["male", None], "missing"),
        (["EU", "APAC", "NA"], {}, ["EU", "APAC", "NA"], "a label"),
        (["YES", "NO", "NA"], {}, ["YES", "NO", None], "missing"),
        (["Mild", "None"], {}, ["Mild", "None"], "a label"),
        (["yes", "no", "None"], {}, ["yes", "no", None], "missing"),
        (["male", "NA"], {"na": ""}, ["male", "NA"], "a label"),
        (["EU", "NA", "None"], {"na": ["NA"]}, ["EU", None, "None"], "a label"),
    ],
)
def test_na_and_none_follow_the_rule_and_say_so(column, cells, options, values, decision):
    found, notices = column(cells, **options)
    assert found == values
    assert f"read as {decision}" in notices


@pytest.mark.parametrize("cell", ["($-5)", "-$-5", "+€−5"])
def test_a_number_has_one_sign(column, cell):
    with pytest.raises(logitry.InputError, match="is not a number"):
        column(["$2", "$3", cell])


@pytest.mark.parametrize("kind", [list, set, frozenset, np.array, pd.Series, pl.Series, iter])
def test_markers_may_come_in_any_collection(column, kind):
    assert column(["1", "-9", "-8"], na=kind([-9, -8]))[0] == [1, None, None]


def test_given_markers_apply_to_booleans(column, monkeypatch):
    assert column(["1", "No", "0"], "boolean", na=["0"])[0] == [True, False, None]
    assert column(["", "NA"], "boolean")[0] == [None, None]
    monkeypatch.setattr("logitry.data.files.tally.MAX_LABELS", 3)
    with pytest.raises(logitry.InputError, match="not true or false"):
        column(["true", *"abcde"], "boolean")


def test_given_markers_apply_to_numbers(column):
    assert (
        column(["1.5", "-999", "-999.0", "lost", "NA"], na=[-999, "lost"])[0] == [1.5] + [None] * 4
    )


def test_spellings_merge_into_one_style(column):
    values, notices = column(["Yes", "Yes", "yes", "no", "no", "no", "No", "e\u0301", "é", "é"])
    assert values == ["yes"] * 3 + ["no"] * 4 + ["é"] * 3
    assert "'Yes' as 'yes'" in notices
    assert column(["AA", "Aa", "aa"], keep_case=True) == (["AA", "Aa", "aa"], "")


def test_amounts_with_units_do_not_become_labels_silently(column):
    assert "remove the text" in column([f"{k}.5 mm" for k in range(20)])[1]


def test_a_row_of_totals_is_pointed_out(saved):
    files = Files(saved("town,n\na,1\nb,2\nTotal,3\n"))
    files.read(["n"])
    assert "line 4 starts with 'Total'" in files.notices[0]


def test_a_row_of_markers_is_not_an_empty_row(saved):
    assert Files(saved("a,b\n1,2\nNA,NA\n")).read().rows() == [(1, 2), (None, None)]


def test_parquet_keeps_its_types_and_obeys_markers(tmp_path):
    size = pl.Series(["small", "large", "unknown"], dtype=pl.Enum(["small", "large", "unknown"]))
    pl.DataFrame({"size": size, "code": ["1", "2", "3"]}).write_parquet(tmp_path / "t.parquet")
    frame = Files(tmp_path / "t.parquet", ReadOptions(na="unknown")).read()
    assert frame.dtypes == [size.dtype, pl.String]
    assert frame["size"].to_list() == ["small", "large", None]


def test_known_kinds_override_appearances(column):
    assert column(["7", "12"], "text")[0] == ["7", "12"]
    assert column(["007", "120"], "number")[0] == [7, 120]
    assert column(["1", "2", "3+"], "category")[0] == ["1", "2", "3+"]
    assert column(["10", "2", "NA"], "category")[0] == [10, 2, None]
    assert column(["007", "7"], "category")[0] == ["007", "7"]
    assert column(["1", "FALSE", ""], "boolean")[0] == [True, False, None]
    assert column(["NA", "a", "A", "1.50"], "verbatim")[0] == ["NA", "a", "A", "1.50"]
    assert column(["007", "8"], "verbatim")[0] == ["007", "8"]
    assert column(["7", "8"], "verbatim")[0] == [7, 8]


def test_known_levels_decide_case_and_markers(column):
    assert column(["eu", "NA", "null", "new"], ["EU", "NA"])[0] == ["EU", "NA", None, "new"]
    assert column(["Aa", "aa"], ["AA", "Aa", "aa"])[0] == ["Aa", "aa"]


def test_only_requested_columns_can_fail(saved):
    assert Files(saved("a,b\n1,1\n2,2\n3,oops\n")).read(["a"])["a"].sum() == 6


def test_a_notice_is_one_warning_however_often_the_file_is_read(saved):
    files = Files(saved("a,b\n1,yes\n2,YES\n"))
    with pytest.warns(DataWarning, match="several ways") as caught:
        files.read(), files.read()
    assert [warning.filename for warning in caught] == [__file__]


def test_svmlight_agrees_with_scikit_learn(saved):
    path = saved("# words\n+1 1:0.5 7:-2e1 # first\n-1\n\n-1 qid:3 2:1\t30:4\r\n", "words")
    frame = Files(path).read()
    X, y = load_svmlight_file(str(path), zero_based=True)
    np.testing.assert_array_equal(to_csr(frame["features"]).toarray(), X.toarray())
    np.testing.assert_array_equal(frame["label"], y)


@pytest.mark.parametrize("gap", [" ", "\t"])
def test_the_row_names_of_r_are_left_out(saved, gap):
    rows = ['"sex"|"age"', '"Allen, Miss E"|"f"|29', '"Bo, Mr"|"m"|NA', '"Cy, Mr"|"m"|0.5']
    table = Files(saved("\n".join(rows).replace("|", gap))).read()
    assert table.to_dict(as_series=False) == {"sex": ["f", "m", "m"], "age": [29, None, 0.5]}


@pytest.mark.parametrize(
    "cells",
    [["yes", "No", "Yes", "NA", "", "yes"], ["EU", "NA", "1st", "?"], ["a", "gone", "None", "-"]],
)
def test_short_blocks_are_read_as_long_ones_are(column, monkeypatch, cells):
    short = column(cells), column(cells, na=["gone"])
    monkeypatch.setattr("logitry.data.files.tally._SHORT_BLOCK", 0)
    assert (column(cells), column(cells, na=["gone"])) == short


@pytest.fixture
def sizes():
    order = ["XS", "S", "M", "L"]
    return pd.DataFrame(
        {
            "size": pd.Categorical(["L", "M", None, "S", "S", "L", "M"] * 6, order, ordered=True),
            "kind": pd.Categorical(["b", "a", "a"] * 14, ["b", "a"]),
            "y": pd.Categorical(["low", "high"] * 21, ["low", "high"], ordered=True),
        }
    )


@pytest.mark.parametrize("options", [{}, {"categorical": "size"}, {"memory_limit": "1kB"}])
@pytest.mark.filterwarnings("ignore:Dropped 6")
def test_an_ordered_categorical_keeps_its_order_through_parquet(tmp_path, sizes, options):
    sizes.to_parquet(path := tmp_path / "sizes [1].parquet", row_group_size=2)
    model = logitry.fit(path, target="y", **options)
    assert (model.classes, model.terms) == (("low", "high"), ("size[M]", "size[L]", "kind[b]"))
    np.testing.assert_array_equal(model.predict_proba(path), model.predict_proba(sizes))


def test_an_order_that_parquet_loses_is_pointed_out(tmp_path, sizes, monkeypatch):
    paths = [tmp_path / "one.parquet", tmp_path / "two.parquet"]
    sizes.to_parquet(paths[0])
    sizes.assign(size=sizes["size"].cat.add_categories("XL")).to_parquet(paths[1])
    with pytest.warns(DataWarning, match="do not agree on the order of the levels of 'size'"):
        Files(paths).read()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.warns(DataWarning, match="'size' was saved as an ordered .* Install pyarrow"):
        Files(paths[0]).read(["size", "kind"])


@pytest.mark.parametrize("age", ["", "unknown"])
def test_an_incomplete_first_row_does_not_make_the_next_one_the_header(saved, age):
    rows = f"sex,age,class\nfemale,,\nmale,{age},1st\nmale,3,1st\nmale,4,2nd\n"
    assert Files(saved(rows)).columns == ["sex", "age", "class"]
    assert Files(saved(rows.removesuffix("male,4,2nd\n"))).columns == ["sex", "age", "class"]


def test_rows_that_end_in_empty_cells_are_not_one_column(saved):
    assert Files(saved("a\tb\tc\n20\tx\t\n3\t\t\n4\t\t\n")).columns == ["a", "b", "c"]


@pytest.mark.parametrize("chunk_bytes", [20, 40, 4000])
def test_json_numbers_among_labels_keep_their_spelling_in_every_block(saved, chunk_bytes):
    cells = ["1", "2.5", "1", "1", "2.5", "1", *['"x"'] * 30]
    files = Files(saved("".join(f'{{"a":{cell}}}\n' for cell in cells)))
    found = pl.concat(files.chunks(kinds={"a": "category"}, chunk_bytes=chunk_bytes))["a"]
    assert found.to_list() == [cell.strip('"') for cell in cells]
