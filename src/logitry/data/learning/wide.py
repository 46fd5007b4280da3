"""A wide frame of ordinary numbers, taken as one matrix.

Profiling and encoding cost some microseconds for each column, which adds up to more than the fit
when there are thousands. Two sweeps over one matrix show whether there is anything to find.
"""

from collections.abc import Collection

import numpy as np

from logitry.data.learning.extents import any_suspect
from logitry.data.learning.profiles import may_object
from logitry.data.tables.frames import Frame
from logitry.matrices import Dense

_FEWEST_COLUMNS = 256


def is_wide(columns: Collection[str]) -> bool:
    return len(columns) >= _FEWEST_COLUMNS


def ordinary_numbers(frame: Frame, others: set[str]) -> tuple[list[str], Dense] | None:
    """The names and values of all columns but the `others`, or None if any needs a closer look."""
    names, values = frame.numbers(others)
    if values is None or not values.size or "Intercept" in names:
        return None
    low, high = values.min(axis=0), values.max(axis=0)
    if not np.isfinite([low, high]).all() or may_object(names, low, high, len(values)):
        return None
    return None if any_suspect(names, values, low, high) else (names, Dense(values))
