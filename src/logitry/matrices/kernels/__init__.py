"""Compiled loops for large data. Importing this package imports Numba, so it is done late.

Kernels release the interpreter lock and start no threads: the data set runs one block on each
plain Python thread, which keeps results repeatable and survives `fork`.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.extending import register_jitable

# Numba's cache notices a change in a kernel's own file, but not in those of the kernels it calls.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Callable[..., Any], reorder: bool = True) -> Any:
    """Compile a loop whose sums may be reordered. NaN and infinity still propagate."""
    function.__qualname__ += f"_{_SOURCES:08x}"  # This names its files in the cache.
    try:
        return njit(cache=True, nogil=True, **_options(reorder))(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return njit(nogil=True, **_options(reorder))(function)


def ordered_kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop whose accuracy depends on the order of its operations."""
    return kernel(function, reorder=False)


def inner(function: Callable[..., Any], reorder: bool = True) -> Any:
    """Mark a loop that only kernels call and that allocates nothing, which compiles much sooner."""
    return register_jitable(_nrt=False, **_options(reorder))(function)


def ordered_inner(function: Callable[..., Any]) -> Any:
    """Mark such a loop whose accuracy depends on the order of its operations."""
    return inner(function, reorder=False)


def _options(reorder: bool) -> dict[str, Any]:
    fastmath = {"contract", "reassoc", "nsz"} if reorder else {"contract"}
    return {"fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True}
