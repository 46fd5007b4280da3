"""Sweeps of dual coordinate ascent: core/dual.cpp."""

import ctypes
from typing import Any

import numpy as np

from logitry.core.library import (
    BAD_LABEL,
    CODE,
    INDEX,
    WIDEST_VECTOR,
    WORK_PER_CALL,
    Array,
    Record,
    call,
    changed,
    fields,
    given,
    places,
)
from logitry.core.scaling import Scaling
from logitry.core.storage import Storage
from logitry.errors import InputError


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
        if labels.view(np.uint32).max(initial=0) >= max(width, 2):
            raise InputError(BAD_LABEL)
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
            1 if width == 1 else -(-width // WIDEST_VECTOR) * WIDEST_VECTOR,
            slopes[0] if is_even else 1.0,
            rates[0],
        )

    def sweep(self, scaling: Scaling, order: Array, state: Array, theta: Array) -> float:
        """Visit these rows, which changes their state and θ. Return their summed gap, roughly."""
        order = places(order, (len(order),), self.n_rows, "A sweep names a row that is not there.")
        scaled, gap = scaling.for_core(self.storages[0]), np.zeros(1)
        changing = (
            changed(state, (self.n_rows, max(self.step, 2))),
            changed(theta, (self.size, self.step)),
        )
        row_cells = sum(X.n_cells for X in self.storages) // max(self.n_rows, 1)
        row_work = (100 + 8 * row_cells) * self.step
        for first in range(0, len(order), count := max(WORK_PER_CALL // row_work, 1)):
            part = order[first : first + count]
            call("dual_sweep", self, scaled, part, len(part), *changing, gap)
        return gap.item()
