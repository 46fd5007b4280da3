"""What users may have stored, and what it should say when they open it.

To add the files of a release, run this with that release installed:

    python tests/stored/samples.py

It writes a folder named after the version, or as its argument says. A folder stands for what users
hold, so it is never written again: change the readers to suit it.
"""

import dataclasses
import json
import os
import pickle
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import logitry
from logitry import SGD, LogisticRegression, LogisticRegressionCV, Model

HERE = Path(__file__).parent
ROWS = pd.read_csv(HERE / "rows.csv")
NUMBERS, MIXED = ROWS[["x", "z"]].to_numpy(), ROWS[["x", "g"]]
GAPS = ROWS.assign(x=ROWS.x.where(ROWS.index > 3), site=1)[["y", "x", "g", "site"]]
SETS = ROWS.assign(set=ROWS.index // 4, stratum=ROWS.index % 3, misses=ROWS.town % 3)
# Gaps in a number, a factor and a list, among the rows whose predictions are kept.
HOLES = ROWS.assign(
    x=ROWS.x.where(ROWS.index % 9 != 1),
    g=ROWS.g.where(ROWS.index % 11 != 2),
    both=[None if r.Index % 13 == 3 else [r.z, r.half] for r in ROWS.itertuples()],
)
UNSEEN = HOLES.assign(town=HOLES.town.where(HOLES.index != 4, 99))
SURVEY = {"sampling_weights": "w", "strata": "stratum", "cluster": "town", "subset": "flag"}
SVMLIGHT = "".join(f"{int(r.flag)} {r.w}:{r.x} 9:{r.z}\n" for r in ROWS.itertuples())
GERMAN = "y;x;share;flag\n" + "".join(
    f"{r.y};{'?' if r.Index == 7 else r.x};{r.z}%;{r.flag}\n".replace(".", ",")
    for r in ROWS.itertuples()
)
FILES = {"rows.svm": SVMLIGHT, "german.csv": GERMAN}

MODEL_FACTS = (
    "classes terms coef intercept alpha l1_ratio firth n_rows n_dropped total_weight n_parameters "
    "log_likelihood aic bic training_error_rate baseline_error_rate dropped left_out notices "
    "report validation family group_lasso class_weights at_limit cut_points n_sets "
    "n_uninformative_sets class_totals residual_deviance residual_df pseudo_log_likelihood"
)


def fitted(data, *arguments, new=None, **options):
    return data if new is None else new, lambda: logitry.fit(data, *arguments, **options)


def estimated(X, y, kind=LogisticRegression, **options):
    return X, lambda: kind(**options).fit(X, y)


def begun(X, y, n_rows, **options):
    """Stopped in the middle of `partial_fit`. Up to 63 rows, it still holds them."""
    estimator = LogisticRegression(random_state=0, **options)
    return X, lambda: estimator.partial_fit(X[:n_rows], y[:n_rows], sorted(set(y)))


def model_of(sample):
    return sample[0], lambda: sample[1]().model_


SEARCH = {"kind": LogisticRegressionCV, "Cs": 3, "cv": 2}

# name: (rows to predict, how it was made)
MODELS = {
    "curves": fitted(ROWS, "y ~ bs(x, 4) + ns(z, 2) + poly(w, 2)"),
    "interactions": fitted(ROWS, "k ~ log(x + 1) * g + poly(z, 2, raw=True)", reference=1),
    "levels": fitted(ROWS, "flag ~ 0 + C(k) + C(half) + I(z * other) + other:x"),
    "separated": fitted(ROWS.assign(y=ROWS.y.where(ROWS.g != "a", "no")), "y ~ g + x + I(2 * x)"),
    "validated": fitted(ROWS, "y ~ x + z + g", alpha="cv", l1_ratio=0.5),
    "clustered": fitted(ROWS, "y ~ x + g", cluster="town", weights="w", offset="z"),
    "sandwich": fitted(ROWS, "k ~ x", cov="HC0", offset=["z", "half", "w"]),
    "firth": fitted(ROWS, "y ~ x + g", firth=True),
    "unfinished": fitted(ROWS, "y ~ x + z", alpha=0.01, solver="gd", max_iter=1),
    "gaps": fitted(GAPS, target="y"),
    "plain": fitted(ROWS[["y", "x", "z"]], target="y"),
    "sparse": fitted("rows.svm", target="label", alpha=0.01),
    "german": fitted("german.csv", "y ~ x + share + I(x * flag)", na=["?"], decimal=","),
    "given": (NUMBERS, lambda: Model.from_coefficients([[1, 2], [0, -1], [3, 0.1]], [0, 1, 2])),
    "estimator": model_of(estimated(NUMBERS, ROWS.y, C=np.inf)),
    "online": model_of(begun(MIXED, ROWS.y, 80)),
    "averaged": model_of(estimated(NUMBERS, ROWS.y, **SEARCH, refit=False)),
    "ordinal": fitted(
        ROWS, "g ~ x + k", family="ordinal", order=sorted(set(ROWS.g))[::-1], cov="HC1"
    ),
    "conditional": fitted(SETS, "y ~ x + g", family="conditional", within="set"),
    "survey": fitted(SETS, "y ~ x + g", **SURVEY),
    "limited": fitted(ROWS, "y ~ cut(x, 5) + z", monotone={"x": 1}, limits={"z": (-0.01, 0.01)}),
    "grouped": fitted(ROWS, "k ~ x + g + z", alpha=0.04, l1_ratio=1, group_lasso=True),
    "balanced": fitted(ROWS, "I(x > 6) ~ scale(z) + g", class_weight="balanced", cov="HC3"),
    "counts": fitted(SETS, "cbind(w, misses) ~ x + clip(z, -1, 1)"),
    "cells": fitted(ROWS[ROWS.k + (ROWS.g == "a") < 3], "y ~ g:C(k)", alpha=0.01),
    "filled": fitted(
        HOLES, "y ~ log(x + 1) + g + both + C(town, min_count=8)", missing="indicator", new=UNSEEN
    ),
    "edited": (ROWS, lambda: logitry.fit(ROWS, "y ~ x + g").with_coefficients({"x": 0.5})),
}
PICKLED = "curves separated validated sparse given ordinal conditional survey limited filled"
PICKLES = {name: MODELS[name] for name in PICKLED.split()}
PICKLES |= {
    "path": (ROWS, lambda: logitry.fit_path(ROWS, "y ~ x + g", n_alphas=3, l1_ratio=1)),
    "grouped-path": (
        ROWS,
        lambda: logitry.fit_path(
            ROWS, "k ~ g", n_alphas=2, l1_ratio=1, group_lasso=True, family="ordinal"
        ),
    ),
    "weighted": estimated(MIXED, ROWS.y, class_weight="balanced", C=np.inf),
    "array": estimated(NUMBERS, ROWS.k, C=np.inf, solver=logitry.LBFGS(memory=5)),
    "frame": estimated(MIXED, ROWS.y, l1_ratio=1),
    "ovr": estimated(MIXED, ROWS.k, multi_class="ovr"),
    "ovo": estimated(NUMBERS, ROWS.g, multi_class="ovo", C=np.inf),
    "search-array": estimated(NUMBERS, ROWS.y, **SEARCH, use_legacy_attributes=True),
    "search-frame": estimated(MIXED, ROWS.k, **SEARCH, multi_class="ovr", refit=False),
    "early-array": begun(NUMBERS, ROWS.y, 30),
    "early-frame": begun(MIXED, ROWS.k, 30, multi_class="ovr"),
    "late-array": begun(NUMBERS, ROWS.k, 80, solver=SGD(momentum=0.5)),
    "late-frame": begun(MIXED, ROWS.y, 80),
}


def answers(stored, data):
    """All that it tells through public names, as JSON values."""
    if isinstance(stored, Model):
        told = {name: getattr(stored, name) for name in MODEL_FACTS.split()}
        told["table"] = stored.coefficients().to_dict(as_series=False)
        with suppress(logitry.InputError), warnings.catch_warnings(action="ignore"):
            told["contributions"] = stored.contributions(data).head(2).to_dict(as_series=False)
        with suppress(logitry.InputError), warnings.catch_warnings(action="ignore"):
            told["tests"] = stored.wald_tests().to_dict(as_series=False)
    elif hasattr(stored, "coef_"):
        told = {name: value for name, value in vars(stored).items() if not name.startswith("_")}
        told["model_"] = [
            {"terms": model.terms, "table": model.coefficients().to_dict(as_series=False)}
            for model in (stored.model_ if isinstance(stored.model_, tuple) else [stored.model_])
        ]
    else:
        return [answers(model, data) for model in stored]
    told |= {"predict": stored.predict(data)[:8], "predict_proba": stored.predict_proba(data)[:8]}
    return plain(told)


def carried_on(estimator, X):
    """The coefficients after two more batches."""
    y = ROWS.y if len(estimator.classes_) == 2 else ROWS.k
    for rows in (slice(80, 100), slice(100, None)):
        estimator.partial_fit(X[rows], y[rows])
    return plain(np.c_[estimator.intercept_, estimator.coef_])


def plain(value):
    if dataclasses.is_dataclass(value):
        value = dataclasses.asdict(value)
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def write(folder):
    folder.mkdir()
    known = {}
    for name, (data, make) in MODELS.items():
        (model := make()).save(folder / f"{name}.json")
        known[f"{name}.json"] = answers(model, data)
    for name, (data, make) in PICKLES.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(stored := make()))
        known[f"{name}.pickle"] = answers(stored, data)
        if name.startswith(("early", "late")):
            known[f"{name} carried on"] = carried_on(stored, data)
    lines = ",\n".join(f'"{name}": {json.dumps(told)}' for name, told in known.items())
    (folder / "answers.txt").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    destination = HERE.resolve() / [*sys.argv, logitry.__version__][1]
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        os.chdir(scratch)
        for file_name, text in FILES.items():
            Path(file_name).write_text(text)
        write(destination)
