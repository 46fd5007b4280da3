"""Categorical variables as integer codes: one column for each level, and none of them stored."""

from typing import Any

import numpy as np

from logitry.matrices.base import Array, Rows, Storage, frozen
from logitry.matrices.scattered import Scattered


class Codes(Scattered):
    """Row i holds `values[i]` (or one) in column `codes[i]`, and nothing if that code is -1.

    Codes of shape (n, v) hold v variables at once, which must not share a column.
    """

    def __init__(self, codes: Array, n_levels: int, values: Array | None = None) -> None:
        self.codes = _as_table(codes, np.int32)
        self.values = None if values is None else _as_table(values, np.float64)
        self.shape = (len(codes), n_levels)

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

    def dot(self, V: Array) -> Array:
        result = np.zeros((self.shape[0], V.shape[1]))
        for variable, codes in enumerate(self.codes.T if self.shape[1] else ()):
            term = V.take(codes, axis=0)
            term[codes < 0] = 0
            result += term if self.values is None else term * self.values[:, variable, None]
        return result

    def _plain_tdot(self, R: Array) -> Array:
        bins = (self.codes + 1).ravel()
        result = np.empty((self.shape[1], R.shape[1]))
        for k, residual in enumerate(R.T):
            terms = (residual[:, None] * self._values()).ravel()
            result[:, k] = np.bincount(bins, terms, minlength=1 + self.shape[1])[1:]
        return result

    def squared(self) -> "Codes":
        return self if self.values is None else Codes(self.codes, self.shape[1], self.values**2)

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
        from scipy.sparse import csr_array

        present = self.codes >= 0
        starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
        return csr_array((self._values()[present], self.codes[present], starts), self.shape)

    def join(self, below: list["Codes"]) -> "Codes":
        parts = (self, *below)
        values = None if self.values is None else np.vstack([part._values() for part in parts])
        return Codes(np.vstack([part.codes for part in parts]), self.shape[1], values)

    def storage(self) -> Storage:
        values = np.empty((0, 0)) if self.values is None else self.values
        return Storage(codes=(frozen(self.codes), frozen(values), self.shape[1]))

    def _values(self) -> Array:
        return np.broadcast_to(1.0, self.codes.shape) if self.values is None else self.values


def _as_table(array: Array, dtype: type) -> Array:
    return np.ascontiguousarray(array[:, None] if array.ndim == 1 else array, dtype=dtype)
