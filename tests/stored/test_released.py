"""Whatever a release stored opens whole. `samples.py` wrote the folders, each with its release."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import make_interp_spline
from stored import samples

import logitry


def stored(*patterns):
    paths = sorted(path for each in patterns for path in samples.HERE.glob(f"*/{each}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def known(path, name=None):
    return json.loads((path.parent / "answers.txt").read_text())[name or path.name]


def assert_tells(told, expected, rtol=1e-10):
    """A later release may tell more, but nothing less and nothing else."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert_tells(told[key], item, rtol)
    elif isinstance(expected, list):
        for pair in zip(told, expected, strict=True):
            assert_tells(*pair, rtol)
    elif isinstance(expected, float):
        assert told == pytest.approx(expected, rel=rtol, nan_ok=True)
    else:
        assert (told, type(told)) == (expected, type(expected))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in samples.FILES.items():
        Path(name).write_text(text)


@pytest.mark.filterwarnings("ignore:Column 'share' holds percentages")
@stored("*.json")
def test_a_model_file_opens_whole(path):
    model, (data, _) = logitry.load(path), samples.MODELS[path.stem]
    assert_tells(samples.answers(model, data), known(path))
    assert all(term in str(model.summary()) for term in model.terms)
    pickle.loads(pickle.dumps(model)).save("again.json")
    assert Path("again.json").read_bytes() == path.read_bytes()


@stored("*.pickle")
def test_a_pickle_opens_whole(path):
    opened, (data, _) = pickle.loads(path.read_bytes()), samples.PICKLES[path.stem]
    for each in (opened, pickle.loads(pickle.dumps(opened))):
        assert_tells(samples.answers(each, data), known(path))


def test_opening_an_old_spline_leaves_other_pickles_of_scipy_as_they_were():
    pickle.loads((samples.HERE / "0.1.0" / "curves.pickle").read_bytes())
    x = np.arange(6.0)
    spline = pickle.loads(pickle.dumps(make_interp_spline(x, [x, x**3], axis=1)))
    assert spline(2.5) == pytest.approx([2.5, 2.5**3])


def test_a_pickled_evaluation_and_summary_open():
    """No sample is stored, since the pickle of a frame depends on the release of Polars."""
    model = logitry.fit(samples.ROWS, "y ~ x")
    evaluation, summary = model.evaluate(samples.ROWS), model.summary()
    del vars(evaluation)["calibration_intercept"], vars(evaluation)["net_benefit"]
    pickled = pickle.dumps((evaluation, summary), protocol=0)
    for now, then in {b"report.document": b"report.summary", b".report.": b".model."}.items():
        pickled = pickled.replace(now, then)
    opened = pickle.loads(pickled)
    assert (opened[0].to_dict()["auc"], opened[0].calibration_intercept) == (evaluation.auc, None)
    assert str(opened[1]) == str(summary)


@stored("early-*", "late-*")
def test_partial_fit_carries_on_from_a_pickle(path):
    opened, (X, _) = pickle.loads(path.read_bytes()), samples.PICKLES[path.stem]
    for each in (pickle.loads(pickle.dumps(opened)), opened):
        assert_tells(samples.carried_on(each, X), known(path, f"{path.stem} carried on"), 1e-6)


@stored("curves.*")
def test_a_stored_model_still_knows_its_training_rows(path):
    model = logitry.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    assert model.lr_tests(samples.ROWS)["df"].to_list() == [4, 2, 2]
    with pytest.raises(logitry.InputError, match="not the 140 rows"):
        model.lr_tests(samples.ROWS[1:])
