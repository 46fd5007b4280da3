"""Fuzz model files. Any bytes must give a model whose methods work, or our error.

    pip install atheris
    python fuzz/model_files.py -max_total_time=120

Random bytes never pass the checksum, so most inputs edit a real file's values and sign it again.
"""

import copy
import json
import sys
import warnings
from contextlib import suppress

import atheris
import numpy as np

with atheris.instrument_imports(include=["logitry.fitted", "logitry.data"]):
    import logitry
    from logitry.fitted import file
    from logitry.model import Model

RANDOM = np.random.default_rng(0)
ROWS = {
    "y": RANDOM.choice(["no", "yes"], 90),
    "k": RANDOM.integers(0, 3, 90),
    "x": RANDOM.uniform(1, 9, 90),
    "g": RANDOM.choice(list("abc"), 90),
    "w": RANDOM.integers(1, 4, 90),
}
VALUES = [None, True, 0, 1, -1, 2, 3, 10**30, 0.0, -0.5, 1e308, 1e-320, "", "x", "g", "inf", "nan"]
VALUES += ["log(", "log(1)", "factor", "features", "int", "bool", [], [0], [[]], {}, "\ud800"]


def originals() -> list[bytes]:
    with warnings.catch_warnings(action="ignore"):
        separated = ROWS | {"y": np.where(ROWS["g"] == "a", "no", ROWS["y"])}
        models = [
            logitry.fit(ROWS, "y ~ log(x) * g + poly(x, 2)", weights="w", offset="k"),
            logitry.fit(ROWS, "k ~ ns(x, 2) + g", cov="HC0"),
            logitry.fit(separated, "y ~ g + x + I(2 * x)"),
            logitry.fit(ROWS, "y ~ bs(x, 4) + g", alpha="cv", l1_ratio=0.5),
            Model.from_coefficients([1.0], 0.5, terms=["x"]),
        ]
    return [file.dumps(model) for model in models]


def places(node: object) -> list[tuple]:
    """Each (container, key) in a JSON value, with only the start of long lists."""
    keys = (
        node if isinstance(node, dict) else range(len(node))[:4] if isinstance(node, list) else ()
    )
    return [place for key in keys for place in [(node, key), *places(node[key])]]


def edited(content: bytes, choices: atheris.FuzzedDataProvider) -> bytes:
    document = json.loads(content)
    for _ in range(choices.ConsumeIntInRange(1, 3)):
        everywhere = places(document["model"])
        node, key = choices.PickValueInList(everywhere)
        other, other_key = choices.PickValueInList(everywhere)
        action = choices.ConsumeIntInRange(0, 3)
        if action == 0:
            del node[key]
        elif action == 1:
            node[key] = copy.deepcopy(other[other_key])
        else:
            node[key] = copy.deepcopy(choices.PickValueInList(VALUES))
    with suppress(logitry.LogitryError):
        document["checksum"] = file.checksum(document["model"])
    return json.dumps(document).encode()


def check(data: bytes) -> None:
    choices = atheris.FuzzedDataProvider(data)
    content = choices.PickValueInList(FILES)
    if choices.ConsumeIntInRange(0, 7):
        content = edited(content, choices)
    else:
        start, length = (choices.ConsumeIntInRange(0, len(content)) for _ in range(2))
        content = content[:start] + choices.ConsumeBytes(64) + content[start + length :]
    try:
        model = file.loads(Model, content)
    except logitry.LogitryError:
        return
    assert file.dumps(file.loads(Model, file.dumps(model))) == file.dumps(model)
    for use in (
        lambda: repr(model),
        lambda: model.predict(ROWS),
        lambda: model.evaluate(ROWS),
        lambda: str(model.summary()),
    ):
        with suppress(logitry.LogitryError):
            use()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FILES = originals()
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
