"""From whatever array a user holds to the storage kind that suits it."""

from typing import Any

import numpy as np

from logitry.errors import InputError
from logitry.matrices.arrays import is_device_array
from logitry.matrices.base import Matrix
from logitry.matrices.dense import Dense
from logitry.matrices.device import Device
from logitry.matrices.sparse import Sparse
from logitry.matrices.stack import Stack, stack


def as_matrix(X: Any) -> Matrix:
    """Wrap a 2-D array, sparse matrix or device array, without a copy where its type allows."""
    if isinstance(X, Matrix):
        return X
    kind: Any = Sparse if hasattr(X, "tocsr") else Device if is_device_array(X) else Dense
    if kind is Dense:
        X = _as_numbers(X)
    if X.ndim != 2:
        raise InputError(
            f"X must have one row per example and one column per feature, but its shape is "
            f"{tuple(X.shape)}. Reshape a single feature with X.reshape(-1, 1)."
        )
    if "complex" in _type_name(X):
        raise InputError(
            "Complex data not supported. Pass the real and imaginary parts as columns."
        )
    return kind(X)


def _type_name(X: Any) -> str:
    return X.dtype.type.__name__ if isinstance(X.dtype, np.dtype) else str(X.dtype)


def _as_numbers(X: Any) -> np.ndarray:
    if np.ma.is_masked(X):
        raise InputError("X has masked cells. Fill them in or leave their rows out.")
    try:
        array = np.asarray(X)
        return array if array.dtype.kind in "biufc" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X must be a rectangle of numbers ({error}). Pass a data frame if it has categories."
        ) from None


def for_fitting(X: Matrix) -> Matrix:
    """Return the same values, stored so that passes are quick and sums of squares accurate.

    Duplicate sparse entries are added up, and full columns that lie far from zero become dense.
    A large array that is nearly all zeros becomes sparse.
    """
    if isinstance(X, Dense) and X.is_mostly_zeros():
        X = Sparse(X.to_sparse())
    if isinstance(X, Stack):
        parts = list(map(for_fitting, X.parts))
        return X if parts == X.parts else stack(parts, np.argsort(X.order))
    if not isinstance(X, Sparse):
        return X
    X = X.without_duplicates()
    if not len(far := X.far_columns()):
        return X
    rest = np.setdiff1d(np.arange(X.shape[1]), far)
    parts = [Dense(X.columns(far).to_dense()), X.columns(rest)]
    return stack(parts, np.argsort(np.concatenate([far, rest])))
