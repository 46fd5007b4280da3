"""Arrays on any device, reached through the array API."""

from functools import lru_cache
from typing import Any

import numpy as np

from logitry.core.library import Array
from logitry.errors import import_extra

_GOLDEN = (5**0.5 - 1) / 2


def is_device_array(X: Any) -> bool:
    """Say whether X is an array of PyTorch, CuPy or another array-API library than NumPy."""
    return not isinstance(X, np.ndarray) and hasattr(X, "__dlpack__") and hasattr(X, "device")


def namespace(array: Any) -> Any:
    """Return the array-API namespace of an array."""
    if isinstance(array, np.ndarray):
        return np
    return import_extra("array_api_compat", "gpu").array_namespace(array)


def to_numpy(array: Any) -> Array:
    """Return an array from any device as a NumPy array."""
    if isinstance(array, np.ndarray):
        return array
    if hasattr(array, "cpu"):  # PyTorch
        return array.detach().cpu().numpy()
    if hasattr(array, "get"):  # CuPy
        return array.get()
    return np.from_dlpack(array, device="cpu")


def is_finite(array: Any) -> bool:
    """Say whether every entry of an array on any device is."""
    if isinstance(array, np.ndarray):
        return np.count_nonzero(np.isfinite(array)) == array.size
    xp = namespace(array)
    return bool(xp.all(xp.isfinite(array)))


def take_rows(array: Any, rows: slice | Array) -> Array:
    """Return some rows of an array on any device."""
    if isinstance(rows, slice):
        return array[slice(*rows.indices(array.shape[0])), ...]
    if isinstance(array, np.ndarray):
        return array[rows]
    xp = namespace(array)
    return xp.take(array, xp.asarray(rows, device=array.device), axis=0)


@lru_cache(maxsize=4)  # A small fit asks several times, and would notice the cost.
def spread_rows(n_rows: int, most: int) -> slice | Array:
    """Pick one row from each of `most` runs, at places that follow the golden ratio.

    A fixed stride would meet only one member of each matched pair, or one wave of a panel.
    """
    if n_rows <= most:
        return slice(None)
    runs = np.arange(most + 1)
    edges = runs * n_rows // most
    return edges[:-1] + (runs[:-1] * _GOLDEN % 1 * (edges[1:] - edges[:-1])).astype(np.intp)
