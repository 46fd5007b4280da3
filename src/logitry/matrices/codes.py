"""Categorical variables as integer codes: one column for each level, and none of them stored."""

from typing import Any

import numpy as np
import scipy

from logitry.caching import cached_property
from logitry.core.storage import CodedPart
from logitry.matrices.base import Array, Rows
from logitry.matrices.hosted import Scattered


class Codes(Scattered):
    """Row i holds `values[i]` (or one) in column `codes[i]`, and nothing if that code is -1.

    Codes of shape (n, v) hold v variables at once, which must not share a column.
    """

    def __init__(self, codes: Array, n_levels: int, values: Array | None = None) -> None:
        self.codes = _as_table(_narrowed(codes), np.int32)
        self.values = None if values is None else _as_table(values, np.float64)
        self.shape = (len(codes), n_levels)
        _ = self.part  # Which checks the codes, before anything can follow them.

    @cached_property
    def part(self) -> CodedPart:
        return CodedPart(self.codes, self.values, self.shape[1])

    @classmethod
    def side_by_side(cls, parts: list["Codes"]) -> "Codes":
        starts = np.cumsum([0] + [part.shape[1] for part in parts]).tolist()
        shifted = [
            np.where(part.codes < 0, part.codes, part.codes + start)
            for part, start in zip(parts, starts, strict=False)
        ]
        if all(part.values is None for part in parts):
            return cls(np.hstack(shifted), starts[-1])
        return cls(np.hstack(shifted), starts[-1], np.hstack([part._values() for part in parts]))

    @property
    def n_cells(self) -> int:
        return self.codes.size

    def rows(self, rows: Rows) -> "Codes":
        values = None if self.values is None else self.values[rows]
        return Codes(self.codes[rows], self.shape[1], values)

    def columns(self, indices: Array) -> "Codes":
        renumbered = np.full(self.shape[1] + 1, -1, dtype=np.int32)
        renumbered[indices] = np.arange(len(indices))
        return Codes(renumbered[self.codes], len(indices), self.values)

    def to_dense(self) -> Array:
        padded = np.zeros((self.shape[0], self.shape[1] + 1))  # Code -1 lands in the last column.
        np.put_along_axis(padded, self.codes, self._values(), axis=1)
        return padded[:, :-1]

    def to_sparse(self) -> Any:
        present = self.codes >= 0
        starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
        return scipy.sparse.csr_array(
            (self._values()[present], self.codes[present], starts), self.shape
        )

    def join(self, below: list["Codes"]) -> "Codes":
        parts = (self, *below)
        is_plain = all(part.values is None for part in parts)
        values = None if is_plain else np.vstack([part._values() for part in parts])
        return Codes(np.vstack([part.codes for part in parts]), self.shape[1], values)

    def _values(self) -> Array:
        return np.broadcast_to(1.0, self.codes.shape) if self.values is None else self.values


def _narrowed(codes: Array) -> Array:
    """A code too large for 32 bits must stay out of range, and not wrap around."""
    return codes if np.can_cast(codes.dtype, np.int32) else codes.clip(-2, np.iinfo(np.int32).max)


def _as_table(array: Array, dtype: type) -> Array:
    return np.ascontiguousarray(array[:, None] if array.ndim == 1 else array, dtype=dtype)
