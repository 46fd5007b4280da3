"""From a CSV file to a saved, unpenalised model, with pandas and scikit-learn."""

import pickle
import sys
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

source, destination, engine, solver, tolerance = sys.argv[1:]
table = pd.read_csv(source, engine=engine)
y = table.pop("y")
pipeline = make_pipeline(
    make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(drop="first"),
    ),
    LogisticRegression(C=float("inf"), solver=solver, tol=float(tolerance), max_iter=10_000),
)
Path(destination).write_bytes(pickle.dumps(pipeline.fit(table, y)))
