"""One row from a dict takes a route of its own, and scoring needs few libraries."""

import subprocess
import sys
import warnings
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import logitry
from logitry import InputError, Model
from logitry.fitted import prediction

N = 300
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.normal(size=N),
        "z": rng.gamma(3, size=N),
        "n": rng.integers(1, 5, N),
        "g": rng.choice(["a", "b", "c"], N),
        "h": rng.choice(["p", "q", "r", "s"], N),
        "m": rng.choice(list("uvwz"), N, p=[0.4, 0.4, 0.1, 0.1]),
        "flag": rng.random(N) < 0.5,
        "y": rng.integers(0, 2, N),
        "k": rng.integers(0, 3, N),
    }
).query("g != 'c' or h != 'q'")
PARTS = [
    *("x", "z", "g", "h", "flag", "C(n)", "log(z)", "bs(x, 4)", "ns(z, 2)", "poly(z, 2)"),
    *("cut(x, 3)", "I(x > 0)", "C(n + 1)", "I(x * n)", "scale(z)", "I(flag + 1)"),
]
ODDITIES = [
    None,
    np.nan,
    np.inf,
    10**400,
    1e308,
    -1,
    "",
    "NA",
    "A",
    "2",
    True,
    Decimal(2),
    [],
    (1,),
]


def random_model(seed):
    rng = np.random.default_rng(seed)
    terms = [":".join(rng.choice(PARTS, size, replace=False)) for size in (1, 1, 1, 2, 2, 3)]
    outcome, options = [("y", {}), ("k", {}), ("k", {"family": "ordinal"})][seed % 3]
    options |= {"offset": "z"} if seed % 4 == 0 else {}
    formula = f"{outcome} ~ g:h + {' + '.join(terms)}"
    if seed % 2:
        options |= {"missing": "indicator"}
        formula += " + C(m, min_count=75)"
    gaps = np.random.default_rng(seed).random(DATA.shape) < 0.1 * (seed % 2)
    gaps[:20] = gaps[:, ~DATA.columns.isin(["x", "h"])] = False
    return logitry.fit(DATA.mask(gaps), formula, alpha=0.01, **options)


class General(dict):
    """It takes the general route."""


def outcome_of(method, data):
    """The result or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = method(data)
        except InputError as error:
            result = str(error)
    return result, [str(each.message) for each in caught]


@pytest.mark.parametrize("seed", range(12))
def test_one_row_is_scored_as_in_a_table(seed, monkeypatch):
    model, rows = random_model(seed), DATA[:20]
    expected, labels = model.predict_proba(rows), model.predict(rows)
    monkeypatch.setattr(prediction, "open_rows", None)  # The general route is closed.
    for i, row in enumerate(rows.to_dict("records")):
        listed = {name: [rows[name].iloc[i]] for name in row}
        for each in (row, listed):
            assert_allclose(model.predict_proba(each), expected[i : i + 1], rtol=1e-12)
        assert model.predict(row).tolist() == [labels[i]]


@pytest.mark.parametrize("seed", range(4))
def test_an_odd_row_fares_as_on_the_general_route(seed):
    model, row = random_model(seed), DATA.iloc[0].to_dict()
    rows = [row | {name: odd} for name in row for odd in ODDITIES]
    rows += [{}, {"x": 1}, row | {"g": "c", "h": "q"}, row | {"other": [1, 2]}]
    for each in rows:
        (found, said), (expected, meant) = (
            outcome_of(model.activations, kind(each)) for kind in (dict, General)
        )
        assert (type(found), said) == (type(expected), meant), each
        if not isinstance(found, str):  # Of several faults in a row, either may be named.
            assert found.shape == expected.shape
            assert_allclose(found, expected, rtol=1e-12)


def test_a_flagged_gap_is_scored_as_in_a_table(monkeypatch):
    rows = DATA.assign(
        **{
            name: DATA[name].mask(DATA.index % k == 0)
            for name, k in zip("xzg", (3, 5, 7), strict=True)
        }
    )
    formula = "y ~ ns(x, 3) + log(z) * g + cut(z, 3) + I(x * z)"
    model = logitry.fit(rows, formula, missing="indicator", alpha=0.01)
    expected = model.predict_proba(rows[:30])
    monkeypatch.setattr(prediction, "open_rows", None)
    for i, row in enumerate(rows[:30].to_dict("records")):
        for each in (row, {name: None if cell != cell else cell for name, cell in row.items()}):
            assert_allclose(model.predict_proba(each), expected[i : i + 1], rtol=1e-12)


def test_a_gap_comes_before_an_undefined_transform():
    model = logitry.fit(DATA, "y ~ log(z) + g")
    assert np.isnan(model.activations({"z": -1, "g": None})).all()


def test_plain_numbers_and_their_markers(tmp_path):
    given = Model.from_coefficients({"a": 2, "b": -1}, 0.5)
    assert given.activations({"b": 4, "a": 3.0, "id": "x"}).tolist() == [2.5]
    DATA.to_csv(tmp_path / "rows.csv", index=False)
    model = logitry.fit(tmp_path / "rows.csv", "y ~ x", na=["-999"])
    assert np.isnan(model.activations({"x": -999})).all()
    assert_allclose(model.activations({"x": -998}), model.intercept - 998 * model.coef[0])


SERVER = """
import sys

for name in "polars sklearn pandas click jinja2 fastexcel xopen psutil threadpoolctl".split():
    sys.modules[name] = None  # As if it were not installed.

import numpy as np
import logitry

model, plain = logitry.load(sys.argv[1]), logitry.load(sys.argv[2])
row = {"x": 0.5, "z": 2, "g": "b"}
for rows in (row, [row, row], row | {"x": [0.5, None]}):
    print(model.predict_proba(rows)[0, 1])
    model.predict(rows, 0.3), model.predict_log_proba(rows)
assert model.predict(row | {"g": ["NA", " B"]}).tolist() == [None, model.predict(row)[0]]
try:
    model.predict(row | {"g": "new"})
    sys.exit("An unseen level passed.")
except logitry.InputError:
    pass
for rows in (np.array([[1.0, 2]]), np.array([[1, 2]], np.float32), [[1, 2]]):
    print(plain.activations(rows)[0])
"""


def test_scoring_needs_only_numpy_scipy_and_msgspec(tmp_path):
    model, paths = logitry.fit(DATA, "y ~ bs(x, 4) + log(z) * g"), [tmp_path / "a", tmp_path / "b"]
    model.save(paths[0])
    Model.from_coefficients([3, 4], 1).save(paths[1])
    done = subprocess.run([sys.executable, "-c", SERVER, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = model.predict_proba(pd.DataFrame({"x": [0.5], "z": 2, "g": "b"}))[0, 1]
    assert_allclose(list(map(float, done.stdout.split())), [expected] * 3 + [12] * 3)


@pytest.mark.parametrize("unknown", ["error", "ignore"])
def test_a_new_level_stays_on_the_short_route(unknown, monkeypatch):
    formula = "k ~ g * x + g:h + C(n) + C(m, min_count=75) + C(flag, min_count=2):z"
    model, row = logitry.fit(DATA, formula, alpha=0.01), DATA.iloc[0].to_dict()
    changes = [{"m": "new"}, {"flag": 7}, {"g": "new"}, {"n": 9, "h": "new", "flag": 7}]
    changes += [{"n": 9, "h": "", "m": "new"}]  # With a gap, nothing is said of the others.
    score = partial(model.activations, unknown=unknown)
    expected = [outcome_of(score, General(row | change)) for change in changes]
    for change, (wanted, meant) in zip(changes, expected, strict=True):
        with monkeypatch.context() as patch:
            if not isinstance(wanted, str) and "" not in change.values():
                patch.setattr(prediction, "open_rows", None)
            found, said = outcome_of(score, row | change)
        assert sorted(said) == sorted(meant)
        assert found == (wanted if isinstance(wanted, str) else approx(wanted, nan_ok=True))


@pytest.mark.parametrize("missing", ["drop", "indicator"])
def test_a_list_stays_on_the_short_route(missing, monkeypatch):
    lists = np.random.default_rng(1).normal(size=(len(DATA), 3))
    lists[-9:, 0] = np.nan if missing == "indicator" else 0
    columns = {name: DATA[name].to_numpy() for name in DATA} | {"e": lists, "f": lists[:, 1:]}
    model = logitry.fit(columns, "k ~ e + ns(z, 2):e:g + f:x:e", alpha=0.01, missing=missing)
    rows = [{name: column[i] for name, column in columns.items()} for i in (0, 1, 2, -1)]
    odd = [rows.pop(), *(rows[0] | {"e": e} for e in ([1, [2], 3], ["a"] * 3, [1, 2], None, 1))]
    for row in odd:
        found, expected = (outcome_of(model.activations, kind(row)) for kind in (dict, General))
        assert repr(found) == repr(expected)
    expected = model.activations(columns)
    monkeypatch.setattr(prediction, "open_rows", None)
    for i, row in enumerate(rows):
        for e in (row["e"], row["e"].tolist(), [row["e"].tolist()], row["e"][None]):
            assert_allclose(model.activations(row | {"e": e}), expected[i : i + 1], rtol=1e-12)
