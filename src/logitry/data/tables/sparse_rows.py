"""A sparse vector in each row of a Polars column, as an svmlight file gives."""

from typing import Any

import numpy as np
import polars as pl
import scipy

SPARSE = pl.List(pl.Struct({"index": pl.Int32, "value": pl.Float64}))


def to_csr(features: pl.Series) -> Any:
    """A column of type SPARSE as a matrix."""
    lengths = features.list.len().fill_null(0)
    pairs = features.filter(lengths > 0).explode().struct
    indices, values = (pairs.field(name).to_numpy(writable=True) for name in ("index", "value"))
    starts = np.concatenate([[0], np.cumsum(lengths.to_numpy(), dtype=np.int64)])
    width = int(indices.max(initial=-1)) + 1
    return scipy.sparse.csr_array((values, indices, starts), shape=(len(features), width))
