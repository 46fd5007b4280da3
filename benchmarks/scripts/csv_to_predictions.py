"""What `logitry predict` does, with pandas and a pipeline saved by `csv_to_model.py`."""

import pickle
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

saved, source, destination = sys.argv[1:]
pipeline = pickle.loads(Path(saved).read_bytes())
P = pipeline.predict_proba(pd.read_csv(source, engine="pyarrow"))
columns = {f"p_{label}": p for label, p in zip(pipeline.classes_, P.T, strict=True)}
scored = {"prediction": pipeline.classes_[P.argmax(axis=1)], **columns}
csv.write_csv(pa.table(scored), destination)  # faster than pandas' own writer
