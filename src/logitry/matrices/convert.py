"""From whatever array a user holds to the storage kind that suits it."""

from typing import Any

import numpy as np

from logitry.errors import InputError
from logitry.matrices.base import Matrix
from logitry.matrices.dense import Dense
from logitry.matrices.device import Device
from logitry.matrices.sparse import Sparse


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


def is_device_array(X: Any) -> bool:
    """Say whether X is an array of PyTorch, CuPy or another array-API library than NumPy."""
    return not isinstance(X, np.ndarray) and hasattr(X, "__dlpack__") and hasattr(X, "device")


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
