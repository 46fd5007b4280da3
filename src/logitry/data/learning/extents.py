"""What the two ends of a column of numbers give away: codes for "no answer", and identifiers.

Most columns cost only a look at their least and greatest value. Extents add up over chunks, and
the verdicts do not depend on how the rows were cut.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from logitry.data.tables.columns import Label, Numbers, as_label

_NINES = [10**digits - 1 for digits in range(2, 11)]
# 999 and its companions in surveys, 998, 997, 888 and 777; and 999.9 from instruments.
_LONG_CODES = [
    *(code for n in _NINES for code in (n, n - 1, n - 2, n // 9 * 8, n // 9 * 7)),
    *(round(n + decimals, 2) for n in _NINES[:4] for decimals in (0.9, 0.99)),
]
_CODES = (9, -1, -7, -8, -9, -999.25, *_LONG_CODES, *(-code for code in _LONG_CODES))
# Each code under the value that stores it, in double and in single precision.
CODES = {float(kind(code)): code for kind in (np.float32, float) for code in _CODES}

# With fewer values, a wide gap or a common length is often chance.
_FEWEST_VALUES = 30
# A long tail can end in a lone 99, but seldom this many times the others' range beyond them.
_LONE_GAP = 5
# A short code, such as 9 or -1, is also an everyday number, so it has to recur.
_SHORT_CODE_REPEATS = 5
# Up to here, -1 may well be one end of a scale.
_LONGEST_SCALE = 10
# Measurements this long nearly always differ in length. Account and phone numbers do not.
# At eight digits there are still dates, and volumes of trade.
_IDENTIFIER_DIGITS = 9
_SHORTEST_IDENTIFIER = 10 ** (_IDENTIFIER_DIGITS - 1)
# Fewer groups than this are as likely to be numbered in an order that means something.
_FEWEST_IDENTIFIED = 20
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|ssn|zip|(zip|post|postal)[\W_]?code|fips|isbn)$|^id[\W_]"
    r"|^(rownames?|rowid|(tele)?phone|account|customer|patient|subject|serial|invoice)"
    r"([\W_]?(id|no|nr|num|number))?$)|[a-z]I[Dd]$"
)


class Extent(NamedTuple):
    """`low` and `high` bound all values but the `outer` ones, which are counted: possible codes.

    `whole` is only looked into where the column could be an identifier, and is false elsewhere.
    """

    size: int
    low: float
    high: float
    outer: dict[float, int]
    whole: bool

    @staticmethod
    def of(name: str, column: Numbers) -> Extent:
        values = column.values if column.finite else column.values[np.isfinite(column.values)]
        size, outer = len(values), dict[float, int]()
        while len(values):
            # On short columns, `min` and `max` take several times as long.
            low, high = float(values[values.argmin()]), float(values[values.argmax()])
            end = high if high in CODES else low
            if end not in CODES:
                whole = _could_identify(name, low, high) and not (values % 1).any()
                return Extent(size, low, high, outer, whole)
            others = values[values != end]
            outer[CODES[end]], values = len(values) - len(others), others
        return Extent(size, math.inf, -math.inf, outer, True)

    def __add__(self, other: Extent) -> Extent:  # type: ignore[override]
        codes = self.outer | other.outer
        return Extent(
            self.size + other.size,
            min(self.low, other.low),
            max(self.high, other.high),
            {code: self.outer.get(code, 0) + other.outer.get(code, 0) for code in codes},
            self.whole and other.whole,
        )

    def codes(self) -> tuple[dict[Label, int], float, float]:
        """The values that stand apart like codes, with their counts, and the range of the rest."""
        low, high, found = self.low, self.high, {}
        if self.size >= _FEWEST_VALUES and low <= high:
            # From the inside out, so that a true 99 widens the range before 999 is judged.
            for code in sorted(self.outer, key=lambda code: (max(low - code, code - high), code)):
                if _stands_apart(code, self.outer[code], low, high):
                    found[as_label(code)] = self.outer[code]
                else:
                    low, high = min(low, code), max(high, code)
        return found, low, high

    def identifies(self, name: str) -> bool:
        return (
            self.whole
            and self.size >= _FEWEST_VALUES
            and self.high - self.low + 1 >= _FEWEST_IDENTIFIED
            and _could_identify(name, self.low, self.high)
        )


def any_suspect(names: list[str], values: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether any column of a matrix, whose ranges these are, holds codes or identifies."""
    ends_in_code = np.isin(high, list(CODES)) | np.isin(low, list(CODES))
    ends_in_code &= (low != -1) | (high > 1)  # A table scaled from -1 to 1 needs no closer look.
    is_whole = (low % 1 == 0) & (high % 1 == 0) & (high - low + 1 >= _FEWEST_IDENTIFIED)
    for place in np.flatnonzero(ends_in_code | is_whole):
        name = names[place]
        if ends_in_code[place] or _could_identify(name, float(low[place]), float(high[place])):
            extent = Extent.of(name, Numbers(values[:, place]))
            if extent.codes()[0] or extent.identifies(name):
                return True
    return False


def _stands_apart(code: float, count: int, low: float, high: float) -> bool:
    gap, spread = max(low - code, code - high), high - low
    if gap <= 0 or not spread:
        return False
    if abs(code) < 10 and count < _SHORT_CODE_REPEATS:
        return False
    if code == -1:
        return low >= 0 and high > _LONGEST_SCALE
    return code < 0 <= low or gap >= spread * (1 if count > 1 else _LONE_GAP)


def _could_identify(name: str, low: float, high: float) -> bool:
    """If this holds for a column, it holds for each of its chunks."""
    if low < 0 or not (low.is_integer() and high.is_integer()):
        return False
    is_long = low >= _SHORTEST_IDENTIFIER and len(f"{low:.0f}") == len(f"{high:.0f}")
    return is_long or _IDENTIFIER_NAME.search(name) is not None
