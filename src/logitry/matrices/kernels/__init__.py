"""Compiled loops for large data. Importing this package imports Numba, so it is done late.

Kernels release the interpreter lock and start no threads: the data set runs one block on each
plain Python thread, which keeps results repeatable and survives `fork`.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# Numba's cache notices a change in a kernel's own file, but not in those of the kernels it calls.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Callable[..., Any], reorder: bool = True) -> Any:
    """Compile a loop whose sums may be reordered. NaN and infinity still propagate."""
    fastmath = {"contract", "reassoc", "nsz"} if reorder else {"contract"}
    options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
    function.__qualname__ += f"_{_SOURCES:08x}"  # This names its files in the cache.
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return njit(**options)(function)


def ordered_kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop whose accuracy depends on the order of its operations."""
    return kernel(function, reorder=False)
