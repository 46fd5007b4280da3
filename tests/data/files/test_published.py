"""Files as survey tools and archives of data sets publish them."""

import io

import polars as pl
import pytest
import xlsxwriter

import logitry
from logitry.data.files import Files, ReadOptions
from logitry.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::logitry.errors.DataWarning")

ANSWERS = [(f"R_{k}", ["Staff", "Student"][k % 2], 20 + k) for k in range(30)]
QUESTIONS = ("Response ID", "What is\nyour role?", "How old are you?")
IMPORT_IDS = tuple(f'{{"ImportId":"QID{k}"}}' for k in range(3))


def as_csv(rows):
    cells = [[str(cell) or None for cell in row] for row in rows]
    return pl.DataFrame(cells, orient="row").write_csv(include_header=False)


def as_workbook(rows):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return buffer.getvalue()


@pytest.mark.parametrize("write", [as_csv, as_workbook])
@pytest.mark.parametrize("header_row", [None, 1])
@pytest.mark.parametrize(
    "top",
    [
        [("ResponseId", "Q1", "Q2"), QUESTIONS, IMPORT_IDS],
        [("ResponseId", "Q1", "Q2"), QUESTIONS],
        [("Respondent ID", "Role", "Age"), ("", "Response", "Open-Ended Response")],
    ],
    ids=["Qualtrics", "Qualtrics without ids", "SurveyMonkey"],
)
def test_the_header_rows_of_a_survey_are_not_respondents(saved, write, header_row, top):
    files = Files(saved(write(top + ANSWERS)), ReadOptions(header_row=header_row))
    assert (tuple(files.columns), files.read().rows()) == (top[0], ANSWERS)
    assert f"{len(top)} header rows" in files.notices[0]


def test_the_questions_of_a_survey_may_name_its_columns(saved):
    path = saved(as_csv([("ResponseId", "Q1", "Q2"), QUESTIONS, IMPORT_IDS, *ANSWERS]))
    files = Files(path, ReadOptions(header_row=2))
    assert (files.columns[1], files.read().rows()) == ("What is your role?", ANSWERS)


def test_any_other_second_header_row_is_pointed_out(saved):
    header = ("id", "role", "age")
    files = Files(saved(as_csv([header, ("", "(main job)", "(years)"), *ANSWERS])))
    assert "line 2 is unlike the rows below it" in files.notices[0]
    for first in [("R_x", "Staff", "unknown"), ("R_x", "Dean", 61), ("R_x", "Dean", "NA")]:
        assert Files(saved(as_csv([header, first, *ANSWERS]))).notices == []


@pytest.mark.parametrize("remarks", ["|second sample\n", "# id, role\n# Saved in May\n\n"])
def test_remarks_above_rows_without_a_header_are_skipped(saved, remarks):
    files = Files(saved(remarks + as_csv(ANSWERS)), ReadOptions(header_row=0))
    assert files.read().rows() == ANSWERS
    assert f"the rows start at line {len(remarks.splitlines()) + 1}" in files.notices[0]


def test_a_short_first_row_is_no_remark(saved):
    with pytest.raises(InputError, match="line 1 has 2 cells instead of 3"):
        Files(saved("R_x,Staff\n" + as_csv(ANSWERS)), ReadOptions(header_row=0)).read()


def test_spaces_separate_labels_too(saved):
    content = as_csv([("id", "role", "age"), *ANSWERS]).replace(",", " ")
    assert Files(saved(content)).read().rows() == ANSWERS


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ("full name\nAda King\nAlan Turing\n", "--delimiter space"),
        ('"age,""job"""\n"41,""clerk"""\n', "each line is in quotes"),
    ],
)
def test_a_table_that_stays_one_column_says_why(saved, content, remedy):
    files = Files(saved(content))
    assert len(files.columns) == 1
    assert remedy in files.notices[0]


def svmlight(first, labels=("0", "1", "1", "0", "1")):
    return "".join(f"{y} {first}:{k} {first + 1}:{k % 2}\n".lstrip() for k, y in enumerate(labels))


@pytest.mark.parametrize("first", [0, 1])
def test_svmlight_counted_from_another_index_is_pointed_out(saved, first):
    model = logitry.fit(saved(svmlight(first)), target="label", alpha=0.1)
    with pytest.warns(DataWarning, match="If one counts from 0 and the other from 1"):
        model.predict(saved(svmlight(1 - first)))
    model.predict(same := Files(saved(svmlight(first))))
    assert same.notices == []


@pytest.mark.parametrize("labels", [[""] * 5, [""], ["1,2", "3", "", "1", "2,3"]], ids=str)
def test_svmlight_needs_no_single_label_to_be_predicted(saved, labels):
    model = logitry.fit(path := saved(svmlight(1), "old"), target="label", alpha=0.1)
    found = model.predict_proba(saved(svmlight(1, labels), "new"))
    assert found.tolist() == model.predict_proba(path)[: len(labels)].tolist()


def test_svmlight_with_several_labels_is_not_fitted(saved):
    with pytest.raises(InputError, match="line 2: '1,2' is several labels"):
        logitry.fit(saved(svmlight(1, ["1", "1,2", "2"])), target="label")


def test_a_time_of_day_is_not_an_svmlight_pair(saved):
    files = Files(saved("编号,时间\n1,2024-01-01 10:30\n2,2024-01-01 11:45\n"))
    assert files.read().row(0) == (1, "2024-01-01 10:30")
