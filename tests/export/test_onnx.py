import sys

import numpy as np
import polars as pl
import pytest
from onnx import TensorProto

import logitry
from logitry import InputError, Model

ROWS = pl.DataFrame(
    {
        "_0": [1.0, 2.0, 3.0, 4.0],
        "a job": ["it's", "猫", "猫", "it's"],
        "smokes": [True, False, False, True],
        "list": [[1.0, 2.0], [0.0, 1.0], [3.0, 1.0], [2.0, 2.0]],
        "y": ["no", "no", "yes", "yes"],
    }
)


def described(values):
    return [
        (x.name, x.type.tensor_type.elem_type, [d.dim_value for d in x.type.tensor_type.shape.dim])
        for x in values
    ]


def test_there_is_an_input_for_each_raw_column(onnx):
    model = logitry.fit(ROWS, "y ~ log(`_0`) + `a job` + smokes + list", alpha=1)
    graph, double, string = model.to_onnx().graph, TensorProto.DOUBLE, TensorProto.STRING
    assert described(graph.input) == [
        *(("_0", double, [0]), ("a job", string, [0])),
        *(("smokes", double, [0]), ("list", double, [0, 2])),
    ]
    assert described(graph.output) == [
        ("prediction", string, [0]),
        ("probabilities", double, [0, 2]),
    ]
    for rows in (ROWS, ROWS[:1]):
        np.testing.assert_allclose(onnx(model, rows)[1], model.predict_proba(rows), 0, 1e-9)


def test_no_rows_have_no_predictions(onnx):
    model = logitry.fit(ROWS, "y ~ `_0` * `a job`", alpha=1)
    assert onnx(model, ROWS[:0])[1].shape == (0, 2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Model.from_coefficients({"prediction": 1}, 0), "cannot be called 'prediction'"),
        (Model.from_coefficients([1], 0, ["", "a"]), "the class ''"),
        (logitry.fit(ROWS, "y ~ 1"), "uses no column"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(InputError, match=message):
        model.to_onnx()


def test_only_onnx_needs_an_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    model = Model.from_coefficients([1], 0)
    assert "SELECT" in model.to_sql("rows")
    with pytest.raises(ImportError, match="'onnx' extra"):
        model.to_onnx()


def test_a_cosine_holds_at_its_turns_and_zeros(onnx):
    x = np.r_[0, 1e-9, np.pi, np.pi / 2, 1e6, np.linspace(-9, 9, 45)]
    rows = pl.DataFrame({"x": x, "y": np.arange(50) % 2})
    model = logitry.fit(rows, "y ~ cos(x)", alpha=0.1)
    np.testing.assert_allclose(onnx(model, rows)[1], model.predict_proba(rows), 1e-12)
