"""Arithmetic on columns, such as `log(income + 1)`, as a tree over a fixed list of operations.

Nothing here can reach Python's evaluator. Each operation is listed with its partial derivatives,
so the chain rule gives marginal effects exactly.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logitry.data.tables.table import Table
from logitry.errors import InputError

NAME = r"[^\W\d][\w.]*"

Function = Callable[..., Any]

# name: (value, derivative)
FUNCTIONS: dict[str, tuple[Function, ...]] = {
    "I": (np.positive, lambda x: 1.0),
    "log": (np.log, lambda x: 1 / x),
    "log2": (np.log2, lambda x: 1 / (x * np.log(2))),
    "log10": (np.log10, lambda x: 1 / (x * np.log(10))),
    "log1p": (np.log1p, lambda x: 1 / (1 + x)),
    "exp": (np.exp, np.exp),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "abs": (np.abs, np.sign),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
}


def _comparison(test: Function) -> tuple[Function, ...]:
    # NaN must survive, or `I(log(x) > 0)` would hide a negative x.
    def value(x: Any, y: Any) -> Any:
        return np.where(np.isnan(x) | np.isnan(y), np.nan, test(x, y))

    return value, lambda x, y: 0.0, lambda x, y: 0.0


# symbol: (value, derivative by the left side, derivative by the right side)
_OPERATIONS: dict[str, tuple[Function, ...]] = {
    **FUNCTIONS,
    "negate": (np.negative, lambda x: -1.0),
    "+": (np.add, lambda x, y: 1.0, lambda x, y: 1.0),
    "-": (np.subtract, lambda x, y: 1.0, lambda x, y: -1.0),
    "*": (np.multiply, lambda x, y: y, lambda x, y: x),
    "/": (np.divide, lambda x, y: 1 / y, lambda x, y: -x / y**2),
    "^": (np.power, lambda x, y: y * x ** (y - 1), lambda x, y: x**y * np.log(x)),
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
}

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# How tightly each operator binds, as in R.
PRECEDENCE = dict.fromkeys(COMPARISONS, 1) | {
    "+": 2,
    "-": 2,
    "*": 3,
    "/": 3,
    "negate": 4,
    "^": 5,
}
_TIGHTEST = 6


class Expression(NamedTuple):
    """An operation on `arguments`, or else a "column" or a "number" with its `value`."""

    operation: str
    arguments: tuple[Expression, ...] = ()
    value: Any = None

    @staticmethod
    def of_column(name: str) -> Expression:
        return Expression("column", (), name)

    @property
    def column(self) -> str | None:
        """The column's name, if this is a bare column."""
        return self.value if self.operation == "column" else None

    @property
    def columns(self) -> tuple[str, ...]:
        if self.operation == "column":
            return (self.value,)
        return tuple(dict.fromkeys(name for part in self.arguments for name in part.columns))

    @property
    def depth(self) -> int:
        return 1 + max((part.depth for part in self.arguments), default=0)

    def evaluate(self, table: Table) -> np.ndarray:
        """One finite number per row."""
        if self.column is not None:
            return table.numbers(self.column)
        with np.errstate(all="ignore"):
            return self._finite(self._value(table), table, f"{self}")

    def derivative(self, table: Table, name: str) -> np.ndarray:
        """The derivative with respect to one column, row by row."""
        with np.errstate(all="ignore"):
            slope = np.broadcast_to(self._slope(table, name), table.n_rows)
        return self._finite(slope, table, f"The derivative of {self}")

    def _value(self, table: Table) -> Any:
        if not self.arguments:
            return np.float64(self.value) if self.column is None else table.numbers(self.column)
        return _OPERATIONS[self.operation][0](*(part._value(table) for part in self.arguments))

    def _slope(self, table: Table, name: str) -> Any:
        if not self.arguments:
            return float(self.column == name)
        values = [part._value(table) for part in self.arguments]
        return sum(
            partial(*values) * part._slope(table, name)
            for partial, part in zip(_OPERATIONS[self.operation][1:], self.arguments, strict=True)
            if name in part.columns
        )

    def _finite(self, values: np.ndarray, table: Table, subject: str) -> np.ndarray:
        undefined = ~np.isfinite(values)
        if undefined.any():
            row = undefined.argmax()
            cause = " and ".join(f"{name} is {table.numbers(name)[row]:g}" for name in self.columns)
            raise InputError(
                f"{subject} is not a finite number in {table.where(undefined)}, where {cause}. "
                "Remove such rows or choose another transform."
            )
        return values

    def __str__(self) -> str:
        """Spell it as a formula would, so that parsing the text gives this expression again."""
        if self.column is not None:
            return quote(self.column)
        if self.operation == "number":
            return spell_number(self.value)
        if self.operation in FUNCTIONS:
            return f"{self.operation}({self.arguments[0]})"
        level = PRECEDENCE[self.operation]
        if self.operation == "negate":
            return f"-{self.arguments[0]._within(level)}"
        left, right = self.arguments
        if self.operation == "^":
            return f"{left._within(level + 1)}^{right._within(level - 1)}"
        symbol = "/" if self.operation == "/" else f" {self.operation} "
        return f"{left._within(level)}{symbol}{right._within(level + 1)}"

    def _within(self, level: int) -> str:
        return f"{self}" if PRECEDENCE.get(self.operation, _TIGHTEST) >= level else f"({self})"


def quote(name: str) -> str:
    """Spell a column's name so that a formula can hold it."""
    return name if re.fullmatch(NAME, name) else "`" + name.replace("`", "``") + "`"


def spell_number(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
