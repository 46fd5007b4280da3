"""The two-loop recursion of L-BFGS: core/secants.cpp."""

import ctypes
from collections.abc import Collection

from logitry.core.library import Array, Record, call, fields, given
from logitry.errors import InputError


class Secant(Record):
    """A step s and its change in gradient y, with M⁻¹y for the first guess M, and s·y."""

    _fields_ = (*fields("s y guessed_y"), ("sy", ctypes.c_double))

    def __init__(self, s: Array, y: Array, guessed_y: Array, sy: float) -> None:
        self.shape = s.shape
        super().__init__(given(s, s.shape), given(y, s.shape), given(guessed_y, s.shape), sy)


def two_loops(pairs: Collection[Secant], gradient: Array, guessed: Array, scale: float) -> Array:
    """Given M⁻¹g, return the same product for the BFGS update of `scale` × M⁻¹."""
    shape = gradient.shape
    if {pair.shape for pair in pairs} - {shape}:
        raise InputError(f"Secant pairs must have the gradient's shape, {shape}.")
    table, step = b"".join(map(bytes, pairs)), given(guessed, shape).copy()
    call("two_loops", table, len(pairs), step.size, given(gradient, shape), float(scale), step)
    return step
