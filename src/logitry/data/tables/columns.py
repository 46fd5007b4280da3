"""One column of a table, in plain NumPy, whatever library it came from.

Text is dictionary-encoded once, on the way in. Everything after that (finding the levels, matching
them with a model's, dropping rows) touches each distinct value once and otherwise moves integers.
"""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, Literal

import numpy as np

from logitry.caching import cached_property
from logitry.errors import InputError

Label = bool | int | float | str
Kind = Literal["number", "boolean", "text", "date", "sparse", "vector"]

_LARGEST_EXACT_INTEGER = 2**53
_TIMES = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64


@dataclass(frozen=True, eq=False)
class Labels:
    """Row i holds `levels[codes[i]]`, or is missing where the code is -1."""

    codes: np.ndarray
    levels: Sequence[Label]
    kind: Kind
    ordered: bool = False
    # Where a type declares far more levels than there are rows, `levels` has only some of these.
    declared: Any = None

    @property
    def labels(self) -> Labels:
        return self

    @cached_property
    def missing(self) -> np.ndarray | None:
        return _any_or_none(self.codes < 0)

    def take(self, rows: np.ndarray | slice) -> Labels:
        return Labels(self.codes[rows], self.levels, self.kind, self.ordered, self.declared)

    @property
    def order(self) -> Sequence[Label] | None:
        """All the levels, if the column's type gives them an order."""
        if not self.ordered:
            return None
        return (
            self.levels if self.declared is None else list(map(as_label, self.declared.to_list()))
        )

    def totals(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The weight of each level."""
        return self._counts if weights is None else self._add_up(weights)

    @cached_property
    def _counts(self) -> np.ndarray:
        return self._add_up(None)

    def _add_up(self, weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.codes + 1, weights, minlength=len(self.levels) + 1)[1:]

    def as_floats(self, name: str) -> np.ndarray:
        try:
            return np.array([*self.levels, np.nan], dtype=float)[self.codes]
        except OverflowError:
            raise InputError(f"Column {name!r} holds a number that is too large.") from None

    def present(self) -> list[Label]:
        """The levels that some row holds."""
        return list(compress(self.levels, self.totals().tolist()))


@dataclass(frozen=True, eq=False)
class Numbers:
    """Integers or floats, with NaN for a missing value.

    Huge integers with gaps fit neither type, so they keep their `exact` values beside the floats.
    """

    values: np.ndarray
    exact: Labels | None = None
    kind: Kind = "number"

    @cached_property
    def finite(self) -> bool:
        values = self.values  # Counting is quicker than `all` on a single row.
        return values.dtype.kind != "f" or int(np.count_nonzero(np.isfinite(values))) == values.size

    @cached_property
    def missing(self) -> np.ndarray | None:
        return None if self.finite else _any_or_none(np.isnan(self.values))

    @cached_property
    def labels(self) -> Labels:
        """The same column as categories."""
        if self.exact is not None:
            return self.exact
        known = self.values if self.missing is None else self.values[~self.missing]
        distinct, codes = _factorize(known)
        if distinct.dtype.kind == "f" and distinct.itemsize < 8:
            distinct = distinct.astype(str).astype(float)  # 0.1, not 0.10000000149.
        if self.missing is not None:
            codes, known_codes = np.full(len(self.values), -1, np.int32), codes
            codes[~self.missing] = known_codes
        if (abs(distinct) < 2**53).all() and (distinct % 1 == 0).all():  # Identifiers are many.
            return Labels(codes, distinct.astype(np.int64).tolist(), "number")
        return Labels(codes, [as_label(value) for value in distinct.tolist()], "number")

    def take(self, rows: np.ndarray | slice) -> Numbers:
        return Numbers(self.values[rows], self.exact and self.exact.take(rows))


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A sparse vector in each row, as an svmlight file holds."""

    matrix: Any
    kind: Kind = "sparse"
    missing: None = None

    @property
    def labels(self) -> Labels:
        raise InputError("A column of sparse features cannot be used as categories.")

    def take(self, rows: np.ndarray | slice) -> SparseRows:
        return SparseRows(self.matrix[rows])


@dataclass(frozen=True, eq=False)
class Vectors:
    """A list of numbers in each row, (n, width). It counts as missing if any entry is NaN."""

    name: str
    values: np.ndarray
    kind: Kind = "vector"

    @cached_property
    def finite(self) -> bool:
        return bool(np.isfinite(self.values).all())

    @cached_property
    def missing(self) -> np.ndarray | None:
        return None if self.finite else _any_or_none(np.isnan(self.values).any(axis=1))

    @property
    def labels(self) -> Labels:
        raise InputError(
            f"Column {self.name!r} holds lists, so it cannot be categories or an outcome. Those "
            "must be one-dimensional, with one value for each row."
        )

    def take(self, rows: np.ndarray | slice) -> Vectors:
        return Vectors(self.name, self.values[rows])


Column = Numbers | Labels | SparseRows | Vectors


def is_empty(column: Column) -> bool:
    """Whether no row has a value. Its kind is then an accident of how it was read."""
    if isinstance(column, Vectors):
        return column.missing is not None and bool(np.isnan(column.values).all())
    return column.missing is not None and bool(column.missing.all())


def as_label(value: Any) -> Label:
    """A level or class as a plain Python value. 2.0 is 2, so that it is spelled `race[2]`."""
    if isinstance(value, np.generic):
        value = _in_microseconds(value).item()
    if isinstance(value, bool | int):
        return value
    if isinstance(value, Real | Decimal):
        number = float(value)
        if isinstance(value, Decimal) and abs(number) < 1e38 and value == int(value):
            return int(value)  # A long identifier would lose its last digits as a float.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    if isinstance(value, datetime.date):  # Libraries differ on whether a day is its midnight.
        return value.isoformat().removesuffix("T00:00:00")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def place_of(label: Any, labels: Sequence[Label]) -> int | None:
    """Find a level or a class, which may be given by its spelling, as a command line must."""
    if isinstance(labels[0], bool) and isinstance(label, str):
        label = label.capitalize()
    if isinstance(label, str | Real | np.bool_) and as_label(label) in labels:
        return labels.index(as_label(label))
    spellings = list(map(str, labels))
    return spellings.index(str(label)) if str(label) in spellings else None


def from_values(name: str, values: Any) -> Column:
    """Convert a list or an array, with a value or a list of numbers for each row."""
    if not isinstance(values, list | tuple):
        array = np.asanyarray(values)
        if array.ndim not in (1, 2):
            raise InputError(
                f"Column {name!r} must be one-dimensional, or hold a list of numbers in each row, "
                f"and not be of shape {array.shape}."
            )
        if array.ndim == 2:
            return from_entries(name, array)
        if not isinstance(array, np.ma.MaskedArray):
            if array.dtype.kind in "iuf":
                return Numbers(array)
            if array.dtype.kind == "b":
                return Labels(array.astype(np.int32), [False, True], "boolean")
        values = _in_microseconds(array).tolist()
    if all(type(value) is float for value in values):
        return Numbers(np.array(values, dtype=float))
    if holds_lists(values):
        return _from_lists(name, values)
    seen: dict[Any, int] = {}
    try:
        codes = [seen.setdefault(value, len(seen)) for value in values]
    except TypeError:
        raise unusable(name, "lists or other containers") from None
    return from_codes(name, np.array(codes, np.int32), list(seen))


def holds_lists(values: Iterable[Any]) -> bool:
    return _is_list(_first(values))


def is_one_list(values: Any, width: int) -> bool:
    """Tell the entries of one row from a column, which has lists or nothing."""
    first = _first(values)
    return len(values) == width if first is None else isinstance(first, Real | np.bool_)


def _from_lists(name: str, values: Sequence[Any]) -> Column:
    known = np.array([_is_list(value) for value in values])
    if not all(map(_is_missing, compress(values, ~known))):
        raise unusable(name, "both lists and single values")
    lists = list(compress(values, known))
    require_one_length(name, np.array(list(map(len, lists))))
    try:
        entries = np.array(lists)
    except ValueError:
        raise unusable(name, "lists of lists") from None
    return from_entries(name, entries, known)


def from_entries(name: str, entries: np.ndarray, known: np.ndarray | None = None) -> Column:
    """Convert a matrix, which has a row for each that is `known`. Floats are not copied."""
    if entries.ndim != 2 or not entries.shape[1]:
        raise unusable(name, "empty lists" if entries.ndim == 2 else "lists of lists")
    if entries.dtype.kind not in "biuf" or isinstance(entries, np.ma.MaskedArray):
        flat = from_values(name, entries.ravel().tolist())
        if not isinstance(flat, Numbers):
            raise unusable(name, f"lists of {flat.kind}")
        entries = flat.values.reshape(entries.shape)
    entries = np.asarray(entries, np.float32 if entries.dtype == np.float32 else float)
    if known is None or known.all():
        return Vectors(name, entries)
    values = np.full((len(known), entries.shape[1]), np.nan, entries.dtype)
    values[known] = entries
    return Vectors(name, values)


def require_one_length(name: str, lengths: np.ndarray) -> None:
    if len(lengths) and (low := lengths.min()) != (high := lengths.max()):
        raise InputError(
            f"The lists in column {name!r} differ in length, from {low:,} to {high:,}. Each entry "
            "is a term, so give them all one length, with null for a list that is missing, or "
            "leave the column out with exclude=."
        )


def from_codes(
    name: str, codes: np.ndarray, values: list[Any], *, declared: bool = False
) -> Column:
    """Convert dictionary-encoded objects. Numbers stay categories only if `declared` to be such."""
    if set(map(type, values)) == {str}:
        return Labels(codes, values, "text")
    known = np.array([not _is_missing(value) for value in values], dtype=bool)
    if not known.all():
        codes = recode(codes, np.where(known, np.cumsum(known) - 1, -1))
        values = [value for value, keep in zip(values, known, strict=True) if keep]
    kind, levels = _common_kind(name, values), [as_label(value) for value in values]
    labels = Labels(codes, levels, kind)
    if kind != "number" or (declared and levels):
        return labels
    return Numbers(labels.as_floats(name), None if all(map(_fits_a_float, levels)) else labels)


def recode(codes: np.ndarray, new_codes: Any, gap: int = -1) -> np.ndarray:
    """Replace each code by its entry in `new_codes`, and -1 by `gap`."""
    lookup = np.empty(len(new_codes) + 1, np.int32)
    lookup[:-1], lookup[-1] = new_codes, gap
    return lookup.take(codes)


def unusable(name: str, content: object) -> InputError:
    return InputError(
        f"Column {name!r} holds {content}, which cannot be used. "
        "Convert it to numbers or text, or leave it out with exclude=."
    )


def _in_microseconds(values: Any) -> Any:
    """In nanoseconds, NumPy's times and durations would reach Python as plain integers."""
    return values.astype(f"{kind}8[us]") if (kind := values.dtype.kind) in "Mm" else values


def _common_kind(name: str, values: list[Any]) -> Kind:
    examples = {_kind_of(name, value): value for value in values}
    if len(examples) > 1:
        first, second = list(examples.values())[:2]
        raise InputError(
            f"Column {name!r} mixes kinds of value, such as {first!r} and {second!r}. "
            "Correct the stray values, or convert the column to text."
        )
    return next(iter(examples), "number")


def _kind_of(name: str, value: Any) -> Kind:
    if isinstance(value, bool | np.bool_):
        return "boolean"
    if isinstance(value, str | bytes) or type(value).__name__ == "Interval":
        return "text"
    if type(value).__name__ == "Period":
        return "date"
    if isinstance(value, _TIMES):
        return "date"
    if isinstance(value, Real | Decimal):
        return "number"
    raise unusable(name, f"values of type {type(value).__name__}")


def _first(values: Iterable[Any]) -> Any:
    return next((value for value in values if _is_list(value) or not _is_missing(value)), None)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _is_missing(value: Any) -> bool:
    # pandas' NA has no truth value, so it is known by name.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _fits_a_float(level: Any) -> bool:
    return isinstance(level, float) or abs(level) <= _LARGEST_EXACT_INTEGER


def _factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values and each row's index among them."""
    if len(values):
        low, high = values.min().item(), values.max().item()
        # Whole numbers in a narrow range, the usual case, need no sort.
        if max(-low, high) <= _LARGEST_EXACT_INTEGER and high - low <= 4 * len(values):
            integers = values.astype(np.int64)
            if values.dtype.kind != "f" or (integers == values).all():
                integers -= int(low)
                present = np.bincount(integers) > 0
                return present.nonzero()[0] + int(low), recode(integers, present.cumsum() - 1)
    distinct, codes = np.unique(values, return_inverse=True)
    return distinct, codes.astype(np.int32)


def _any_or_none(mask: np.ndarray) -> np.ndarray | None:
    return mask if np.count_nonzero(mask) else None
