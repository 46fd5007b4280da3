"""Loading the compiled core, and calling it with nothing but checked arrays.

ctypes releases the interpreter's lock for each call. The core keeps no state and starts no threads,
so any number of calls may run at once, and a fork loses nothing.
"""

import ctypes
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitry.core.variants import INSTRUCTION_SETS, library_name, source_digest
from logitry.errors import BuildError, InputError

Array = NDArray[Any]
Index = ctypes.c_int64
FLOAT, INDEX, CODE, FLAG = map(np.dtype, (np.float64, np.int64, np.int32, np.bool_))

# Python sees Ctrl-C between calls, so a long job is cut into calls of about this many products.
WORK_PER_CALL = 4_000_000_000
# The doubles in a vector of the widest instruction set, for arrays that are padded to whole ones.
WIDEST_VECTOR = 8

BAD_LABEL = "A class label lies outside the classes of the model."
_NO_MEMORY, _NO_SUCH_CLASS = 1, 2  # As `Status` in core/core.h.
_HERE = Path(__file__).parent
_SOURCES = _HERE.parents[2] / "core"  # Only in a checkout.
_Memory: Any = ctypes.c_char * 0


@cache
def load(instruction_set: str) -> ctypes.CDLL:
    is_checkout = (_SOURCES / "core.h").exists()
    remedy = f"Run: python {_SOURCES / 'build.py'}" if is_checkout else "Install logitry again."
    try:
        library = ctypes.CDLL(str(_HERE / library_name(instruction_set, os.name == "nt")))
    except OSError as error:
        raise BuildError(f"logitry's compiled core cannot be loaded ({error}). {remedy}") from None
    for name in ("source_digest", "usable_instruction_sets"):
        getattr(library, name).restype = Index
    if is_checkout and library.source_digest() != source_digest(_SOURCES):
        raise BuildError(f"The C++ has changed since logitry's core was compiled. {remedy}")
    return library


def usable_instruction_sets() -> list[str]:
    """Return those that this processor has, from the lowest up."""
    return list(INSTRUCTION_SETS)[: load("baseline").usable_instruction_sets()]


def instruction_set() -> str:
    """Return the best one that the processor has and that LOGITRY_SIMD allows."""
    names = list(INSTRUCTION_SETS)
    limit = os.environ.get("LOGITRY_SIMD") or names[-1]
    if limit not in names:
        raise InputError(f"LOGITRY_SIMD must be one of {', '.join(names)}, not {limit!r}.")
    return usable_instruction_sets()[: names.index(limit) + 1][-1]


active = load(instruction_set())


def call(name: str, *arguments: Any) -> None:
    """Call a function of the core. Each array must have come through `given` or `changed`, or be
    newly made. None is a null pointer."""
    status = getattr(active, name)(*[_CONVERTERS[type(each)](each) for each in arguments])
    if status == _NO_MEMORY:
        raise MemoryError(f"There is not enough memory for the working arrays of {name}.")
    if status == _NO_SUCH_CLASS:
        raise InputError(BAD_LABEL)


def given(array: Any, shape: tuple[int, ...], dtype: np.dtype = FLOAT) -> Any:
    """Return an array that the core can read, which is a copy only if it must be. None stays."""
    if array is None:
        return None
    is_typed = type(array) is np.ndarray and array.dtype == dtype
    if not (is_typed and (flags := array.flags).c_contiguous and flags.aligned):
        array = np.array(array, dtype, order="C")
    if array.shape != shape:
        raise InputError(f"Expected an array of shape {shape}, and got one of {array.shape}.")
    return array


def sides(matrix: Array) -> tuple[int, int]:
    """Return the shape of an array that must have two dimensions."""
    if matrix.ndim != 2:
        raise InputError(f"Expected a matrix, and got an array of shape {matrix.shape}.")
    return matrix.shape


def places(array: Any, shape: tuple[int, ...], end: int, fault: str) -> Array:
    """Return indices that the core can follow into something of length `end`."""
    array = given(array, shape, INDEX)
    if array.size and array.view(np.uint64).max() >= end:  # A negative one becomes huge.
        raise InputError(fault)
    return array


def changed(array: Array, shape: tuple[int, ...]) -> Array:
    """Return an array that the core can change in place."""
    if given(array, shape) is not array or not array.flags.writeable:
        raise InputError("Expected a writable float64 array in C order.")
    return array


class Record(ctypes.Structure):
    """A structure of the core's. It takes arrays for its pointers, and keeps them alive."""

    def __init__(self, *fields: Any) -> None:
        self.kept = fields
        super().__init__(*[_address(each) if type(each) is np.ndarray else each for each in fields])

    def __init_subclass__(cls) -> None:
        _CONVERTERS[cls] = ctypes.byref


def fields(pointers: str = "", indices: str = "") -> list[tuple[str, Any]]:
    """Describe a record that has some pointers, and then some integers."""
    return [(name, ctypes.c_void_p) for name in pointers.split()] + [
        (name, Index) for name in indices.split()
    ]


def _address(array: Array) -> int:
    return ctypes.addressof(_Memory.from_buffer(array)) if array.flags.carray else array.ctypes.data


def _pointer(array: Array) -> Any:
    # NumPy's own way takes several times as long, which a small fit would notice.
    return _Memory.from_buffer(array) if array.flags.carray else array.ctypes


_CONVERTERS: dict[type, Any] = {
    np.ndarray: _pointer,
    int: Index,
    bool: Index,
    float: ctypes.c_double,
    bytes: ctypes.c_char_p,
    type(None): ctypes.c_void_p,
}
