"""The format can grow, and pickles go through it."""

import copy
import dataclasses
import io
import json
import pickle
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stored.samples import HERE, MIXED, ROWS

import logitry
from logitry import InputError, LogisticRegression, Model
from logitry.fitted import file, records

OLD = HERE / "0.1.0" / "separated.json"


def classes_named(value):
    named = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Listing(io.BytesIO(pickle.dumps(value))).load()
    return {name for name in named if name.startswith(("logitry", "msgspec"))}


@pytest.mark.parametrize(("record", "kind"), [*records.CLASSES.items(), (records.Model, Model)])
def test_no_field_is_left_out_of_the_file(record, kind):
    """A new field of the class needs one in its record, with a default."""
    assert set(record.__struct_fields__) == {f.name for f in dataclasses.fields(kind) if f.init}


def fields_in_use(value):
    """Those that hold something: not null, not empty and not their default."""
    if isinstance(value, tuple):
        for item in value:
            yield from fields_in_use(item)
    elif isinstance(value, records.Record):
        for field in msgspec.structs.fields(value):
            if (item := getattr(value, field.name)) not in (None, (), {}, field.default):
                yield type(value).__name__, field.name
                yield from fields_in_use(item)


def test_every_field_of_the_format_is_held_by_a_stored_file():
    """A new field needs a sample that uses it. A field that is lost fails the conversion."""
    held = set()
    for path in HERE.glob("*/*.json"):
        document = json.loads(path.read_bytes())
        for step in records.MIGRATIONS[document["version"] - 1 :]:
            document["model"] = step(document["model"])
        record = msgspec.convert(document["model"], records.Model, dec_hook=records._scalar)
        held.update(fields_in_use(record))
    kinds = (*records.CLASSES, records.Model, records.Array)
    assert held == {(kind.__name__, name) for kind in kinds for name in kind.__struct_fields__}


def test_a_new_field_leaves_old_files_as_they_are(monkeypatch):
    @dataclasses.dataclass(frozen=True, eq=False)
    class Later(Model):
        family: str = "auto"

    class LaterRecord(records.Model):
        family: str = "auto"

    monkeypatch.setattr(records, "Model", LaterRecord)
    monkeypatch.setitem(records._RECORDS, LaterRecord, LaterRecord)
    model = file.read(Later, OLD)
    assert model.family == "auto"
    assert file.dumps(model) == OLD.read_bytes()
    ordinal = dataclasses.replace(model, family="ordinal")
    assert file.loads(Later, file.dumps(ordinal)).family == "ordinal"


def test_files_and_pickles_take_the_migrations_that_they_lack(monkeypatch):
    pickled = pickle.dumps(logitry.load(OLD))
    steps = [
        lambda model: model | {"n_dropped": model["n_dropped"] + 4},
        lambda model: model | {"n_dropped": model["n_dropped"] * 3},
    ]
    monkeypatch.setattr(records, "MIGRATIONS", steps[:1])
    second = file.dumps(logitry.load(OLD))
    assert json.loads(second)["version"] == 2
    monkeypatch.setattr(records, "MIGRATIONS", steps)
    for model in (logitry.load(OLD), pickle.loads(pickled), file.loads(Model, second)):
        assert model.n_dropped == 12
    newer = pickle.dumps(model)
    monkeypatch.undo()
    with pytest.raises(InputError, match=r"version 3.*Upgrade"):
        pickle.loads(newer)


def test_a_pickle_names_only_public_classes():
    assert classes_named(logitry.load(OLD)) == {"logitry.model.model.Model"}
    estimator = LogisticRegression(C=np.inf, multi_class="ovo").fit(MIXED, ROWS.k)
    assert classes_named(estimator) == {"logitry.estimators.regression.LogisticRegression"}


def test_models_that_share_a_design_still_share_it():
    path = logitry.fit_path(ROWS, "y ~ x + g", n_alphas=4)
    other = logitry.fit(ROWS, "y ~ z + g", alpha=0.1)
    content = pickle.dumps([path[0], other, path])
    first, different, twins = pickle.loads(content)
    assert all(twin.schema.design is first.schema.design for twin in twins)
    assert (first.terms[0], different.terms[0]) == ("x", "z")
    assert [twin.schema for twin in twins] == [model.schema for model in path]


def test_what_json_cannot_write_comes_back():
    model = logitry.load(OLD)
    report = dataclasses.replace(model.report, gap=np.inf, history=(np.float32(1), -np.inf))
    model = dataclasses.replace(model, report=report, n_rows=np.int64(3), log_likelihood=np.nan)
    for twin in (file.loads(Model, file.dumps(model)), copy.deepcopy(model), copy.copy(model)):
        assert (twin.report, twin.n_rows) == (report, 3)
        assert np.isnan(twin.log_likelihood)
        assert type(twin.report.gap) is float
    odd = Model.from_coefficients([[1], [2], [3]], 0, [2**70, -0.5, np.inf], ["\ud800"])
    assert pickle.loads(pickle.dumps(odd)).schema == odd.schema


def test_an_estimator_keeps_coefficients_that_were_changed_by_hand():
    estimator = LogisticRegression().fit(MIXED, ROWS.y)
    estimator.coef_, estimator.note = np.array([[np.nan, 1]]), "mine"
    twin = pickle.loads(pickle.dumps(estimator))
    assert_array_equal(twin.coef_, estimator.coef_)
    assert (twin.note, twin.report_) == ("mine", estimator.report_)
    assert vars(twin).keys() == vars(estimator).keys()


def test_fitting_does_not_wait_for_the_format():
    code = "import sys, logitry; logitry.fit({'y': [0, 1, 1, 0], 'x': [1, 2, 3, 4]}, 'y ~ x')"
    code += "; sys.exit('logitry.fitted.records' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
