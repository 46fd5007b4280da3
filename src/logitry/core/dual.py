"""Sweeps of dual coordinate ascent: core/dual.cpp."""

import ctypes
from typing import Any

import numpy as np

from logitry.core.library import (
    CODE,
    INDEX,
    WORK_PER_CALL,
    Array,
    Record,
    call,
    changed,
    fields,
    given,
)
from logitry.core.scaling import Scaling
from logitry.core.storage import Storage
from logitry.errors import InputError

_WIDEST_VECTOR = 8


class DualProblem(Record):
    """The rows of several blocks. `rates` is (1 + p,), and starts with the intercept's."""

    _fields_ = (
        *fields("blocks ends labels weights offset stiffness rates", "width step"),
        ("rate", ctypes.c_double),
        ("intercept_rate", ctypes.c_double),
    )

    def __init__(
        self, blocks: list[Storage], width: int, outcomes: Any, stiffness: Array, rates: Array
    ) -> None:
        ends = np.cumsum([X.n_rows for X in blocks], dtype=INDEX)
        (labels, weights, offset), n_rows, n_columns = outcomes, int(ends[-1]), len(rates) - 1
        labels, slopes = given(labels, (n_rows,), CODE), given(rates[1:], (n_columns,))
        if {X.n_columns for X in blocks} != {n_columns}:
            raise InputError(f"Every block must have {n_columns} columns.")
        is_even = n_columns > 0 and (slopes == slopes[0]).all()
        self.storages, self.n_rows, self.size = blocks, n_rows, len(rates)
        super().__init__(
            np.frombuffer(b"".join(map(bytes, blocks)), INDEX),
            ends,
            labels,
            given(weights, (n_rows,)),
            given(offset, (n_rows, width)),
            given(stiffness, (n_rows,)),
            None if is_even else slopes,
            width,
            1 if width == 1 else -(-width // _WIDEST_VECTOR) * _WIDEST_VECTOR,
            slopes[0] if is_even else 1.0,
            rates[0],
        )

    def sweep(self, scaling: Scaling, order: Array, state: Array, theta: Array) -> float:
        """Visit these rows, which changes their state and θ. Return their summed gap, roughly."""
        order, gap = given(order, (len(order),), INDEX), np.zeros(1)
        if order.view(np.uint64).max(initial=0) >= self.n_rows:
            raise InputError("A sweep names a row that the matrix lacks.")
        changing = (
            changed(state, (self.n_rows, max(self.step, 2))),
            changed(theta, (self.size, self.step)),
        )
        row_work = (100 + 8 * sum(X.n_cells for X in self.storages) // self.n_rows) * self.step
        for first in range(0, len(order), count := max(WORK_PER_CALL // row_work, 1)):
            part = order[first : first + count]
            call(
                "dual_sweep",
                self,
                scaling.for_core(self.storages[0]),
                part,
                len(part),
                *changing,
                gap,
            )
        return gap.item()
