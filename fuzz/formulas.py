"""Fuzz formulas. Any text must give a finite design that survives the model file, or our error.

pip install atheris
python fuzz/formulas.py -max_total_time=120
"""

import sys
import warnings

import atheris
import numpy as np

with atheris.instrument_imports(include=["logitry.data"]):
    from logitry import DataWarning, LogitryError
    from logitry.data.formulas.formula import parse_formula
    from logitry.data.learning.census import Census
    from logitry.data.learning.learn import learn_schema
    from logitry.data.learning.request import Request
    from logitry.data.tables.table import as_table
    from logitry.fitted import file
    from logitry.model import Model

TABLE = as_table(
    {
        "y": [0, 1] * 6,
        "x": np.arange(1.0, 13),
        "z": [-3, 0, 0, 0, 0, 0, 0, 1e-200, 2, 5, 1e200, None],
        "a": list("pqr") * 4,
        "b": [True, True, False] * 4,
        "d": np.arange(12).astype("M8[D]"),
        "two words": np.arange(12) % 4,
    }
)
WORDS = [
    *"xzaby.+-*/:^(),=~[]0123 ",
    *["d", "`two words`", "'p'", "**", "<=", "0.5", "1e308", "1e-320", "True", "c(", "Q("],
    *["C(", "I(", "log(", "exp(", "sqrt(", "poly(", "bs(", "ns(", "Treatment("],
    *[",df=", ",knots=", ",degree=", ",boundary=", ",raw=", ",ref=", "x)", "x,3)", "[2,5]"],
    *["cut(", "clip(", "scale(", "cbind(", "&", "|", "==", ">0", ",None", "Inf", ",right="],
]


def check(data: bytes) -> None:
    # Half of the inputs are spelled in the language's own words, to get past the tokeniser.
    if data[:1] < b"\x80":
        text = "y~" * (data[:1] < b"\x60") + "".join(WORDS[byte % len(WORDS)] for byte in data[1:])
    else:
        text = data[1:].decode(errors="replace")
    try:
        request = Request(parse_formula(text, list(TABLE.columns)))
        schema = learn_schema(Census.of(TABLE, request), request, lambda name, columns: False)
        if schema.design.n_columns > 5_000:
            return
        matrix = schema.encode(TABLE).X.to_dense()
    except LogitryError:
        return
    assert np.isfinite(matrix).all()
    assert matrix.shape[1] == len(schema.design.terms)
    model = Model(schema, np.zeros((schema.width, matrix.shape[1])), np.zeros(schema.width))
    assert file.loads(Model, file.dumps(model)).schema == schema


if __name__ == "__main__":
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", DataWarning)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
