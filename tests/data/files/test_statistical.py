"""The files of Stata, SPSS and SAS."""

import gzip
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import logitry
from logitry.data.files import Files, ReadOptions
from logitry.errors import DataWarning, InputError, MissingExtraError

pytestmark = pytest.mark.filterwarnings("ignore::logitry.errors.DataWarning")

LABELS = {"DOSE": {1: "low", 2: "médium", 10: "high"}, "ILL": {0: "well", 1: "ill"}}
WRITERS = {
    "dta": pyreadstat.write_dta,
    "old dta": lambda frame, path, **options: pyreadstat.write_dta(
        frame, path, version=8, **options
    ),
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path, **options: pyreadstat.write_sav(
        frame, path, compress=True, **options
    ),
}
UNLABELLED = {"por": pyreadstat.write_por, "xpt": pyreadstat.write_xport}


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    x, dose = random.integers(-99, 99, 200) / 32, random.choice([10, 2, 1], 200)
    return pd.DataFrame({"X": x, "DOSE": dose, "ILL": (random.logistic(size=200) < x) * 1})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows"


@pytest.mark.parametrize("kind", [*WRITERS, *UNLABELLED])
def test_numbers_text_and_gaps_are_read(frame, path, kind):
    frame = frame.assign(X=[np.nan, *frame["X"][1:]], SITE=["", "007"] * 100)
    (WRITERS | UNLABELLED)[kind](frame, path)
    expected = frame.astype(object).where(frame.notna() & (frame != ""), None).to_dict("list")
    assert Files(path).read().to_dict(as_series=False) == expected
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert Files(path).read().to_dict(as_series=False) == expected


@pytest.mark.parametrize("kind", ["dta", "sav", "zsav"])
@pytest.mark.parametrize("options", [{}, {"categorical": "DOSE"}, {"memory_limit": "1kB"}])
def test_value_labels_are_levels_in_the_order_of_their_codes(frame, path, kind, options):
    WRITERS[kind](frame, path, variable_value_labels=LABELS)
    model = logitry.fit(path, target="ILL", **options)
    assert (model.classes, model.terms) == (("well", "ill"), ("X", "DOSE[médium]", "DOSE[high]"))
    coded = logitry.fit(frame, "ILL ~ X + C(DOSE)")
    np.testing.assert_allclose(model.coef, coded.coef, rtol=1e-6)
    np.testing.assert_allclose(model.predict_proba(path), coded.predict_proba(frame), rtol=1e-6)


def test_the_value_labels_of_sas_come_from_its_catalog(frame, path, monkeypatch):
    pyreadstat.write_xport(frame, path, variable_format={"DOSE": "DOSE6."})
    path.with_name("formats.sas7bcat").write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"formats\.sas7bcat cannot be read"):
        Files(path).read()
    # Only SAS itself can write a catalog.
    catalog = None, SimpleNamespace(value_labels=LABELS)
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: catalog)
    assert Files(path).read()["DOSE"].to_list() == [LABELS["DOSE"][code] for code in frame["DOSE"]]


def test_labelled_codes_may_be_read_as_numbers(frame, path):
    pyreadstat.write_sav(frame, path, variable_value_labels=LABELS)
    assert Files(path, ReadOptions(numeric="DOSE")).read()["DOSE"].to_list() == list(frame["DOSE"])


@pytest.mark.parametrize("formula", ["ILL ~ X + DOSE", "ILL ~ X + C(DOSE)"])
def test_a_model_of_the_codes_reads_a_labelled_file(frame, path, formula):
    pyreadstat.write_dta(frame, path, variable_value_labels=LABELS)
    model = logitry.fit(frame, formula)
    assert model.evaluate(path).log_loss == model.evaluate(frame).log_loss


def test_a_quantity_with_a_few_labels_stays_a_number(path):
    labels = {"age": {99: "refused"}}
    pyreadstat.write_dta(pd.DataFrame({"age": [20, 31, 99]}), path, variable_value_labels=labels)
    with pytest.warns(DataWarning, match="only some of its values .99 is 'refused'.*--na"):
        assert Files(path).read()["age"].to_list() == [20, 31, 99]
    for marker in ("99", "refused"):
        files = Files(path, ReadOptions(na=marker))
        assert (files.read()["age"].to_list(), files.notices) == ([20, 31, None], [])


@pytest.mark.parametrize("marker", [99, "refused"])
@pytest.mark.parametrize(
    ("term", "numeric"), [("X", ()), ("X", "X"), ("DOSE", ()), ("DOSE", "DOSE")]
)
def test_a_marker_of_the_fit_is_missing_in_predictions(frame, path, marker, term, numeric):
    frame.loc[0, term] = 99
    labels = {term: LABELS.get(term, {}) | {99: "refused"}}
    pyreadstat.write_sav(frame, path, variable_value_labels=labels)
    model = logitry.fit(path, f"ILL ~ {term}", na=marker, numeric=numeric)
    assert model.n_dropped == 1
    assert np.flatnonzero(np.isnan(model.activations(path))).tolist() == [0]


def test_codes_that_share_a_label_stay_apart(path):
    labels = {"job": {1: "other", 2: "nurse", 3: "other"}}
    pyreadstat.write_sav(pd.DataFrame({"job": [3, 2, 1]}), path, variable_value_labels=labels)
    assert Files(path).read()["job"].to_list() == ["other (3)", "nurse", "other (1)"]


def test_the_declared_missing_values_of_spss_are_missing(path):
    pyreadstat.write_sav(
        pd.DataFrame({"age": [20, 997, 999], "vote": [1, 9, 2], "site": ["a", "b", "zz"]}),
        path,
        missing_ranges={"age": [{"lo": 990, "hi": 999}], "vote": [9], "site": ["zz"]},
        variable_value_labels={"vote": {1: "yes", 2: "no", 9: "refused"}},
    )
    assert Files(path).read().rows() == [(20, "yes", "a"), (None, None, "b"), (None, "no", None)]


def test_the_tagged_missing_values_of_stata_are_missing(path):
    pyreadstat.write_dta(
        pd.DataFrame({"vote": [1, "a", 2], "n": [1, 2, 3]}),
        path,
        missing_user_values={"vote": ["a"]},
        variable_value_labels={"vote": {1: "yes", 2: "no", "a": "refused"}},
    )
    assert Files(path).read()["vote"].to_list() == ["yes", None, "no"]


def test_single_precision_and_dates_of_stata(path):
    days = pd.to_datetime(["2024-01-31", "1959-12-31"])
    frame = pd.DataFrame({"x": np.float32([1.5, -999.9]), "day": days})
    frame.to_stata(path, write_index=False, convert_dates={"day": "td"})
    found = Files(path, ReadOptions(na="-999.9")).read()
    assert found.rows() == [(1.5, days[0].date()), (None, days[1].date())]


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_was_cut_short_is_refused(frame, path, kind):
    WRITERS[kind](frame, path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=r"cannot be read as a file of (Stata|SPSS)"):
        Files(path).read()


def test_without_the_extra_the_format_and_the_remedy_are_named(frame, path, monkeypatch):
    pyreadstat.write_dta(frame, path)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(MissingExtraError, match=r"a file of Stata.*'stats' extra"):
        Files(path)
