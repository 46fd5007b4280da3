"""Categorical variables as integer codes: one column for each level, and none of them stored."""

from collections.abc import Iterator
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logitry.matrices.base import Array, Rows, Scaling, Storage, frozen
from logitry.matrices.scattered import Scattered

_COMBINATIONS = 4096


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
        if not self.is_large() and self._groups:
            return reduce(iadd, (table.dot(V).take(rows, axis=0) for rows, table in self._groups))
        result = np.zeros((self.shape[0], V.shape[1]))
        # Code -1 picks the last row. A row of zeros there costs too much if levels outnumber rows.
        is_padded = self.shape[1] < self.shape[0]
        V = np.vstack([V, np.zeros(V.shape[1])]) if is_padded else V
        for variable, codes in enumerate(self.codes.T if self.shape[1] else ()):
            term = V.take(codes, axis=0)
            if not is_padded:
                term[codes < 0] = 0
            result += term if self.values is None else term * self.values[:, variable, None]
        return result

    def _plain_tdot(self, R: Array) -> Array:
        if self._groups:
            return reduce(
                iadd, (table._plain_tdot(_summed(R, rows, table)) for rows, table in self._groups)
            )
        result = np.zeros((R.shape[1], 1 + self.shape[1]))
        for bins, values in self._variables():
            for sums, residual in zip(result, R.T, strict=True):
                terms = residual if values is None else residual * values
                sums += np.bincount(bins, terms, len(sums))
        return result[:, 1:].T

    def grams(self, weights: Array, scaling: Scaling, dtype: DTypeLike = np.float64) -> Array:
        size, n_variables = 1 + self.shape[1], self.codes.shape[1]
        if self.is_large() or size**2 > 16 * self.shape[0] or 8 * n_variables > size:
            return super().grams(weights, scaling, dtype)
        # Each pair of variables is a table of counts.
        result, variables = np.zeros((weights.shape[1], size, size)), list(self._variables())
        for u, (first, left) in enumerate(variables):
            for v, (second, right) in enumerate(variables[: u + 1]):
                cells = first * size + second
                for gram, weight in zip(result, weights.T, strict=True):
                    terms = weight if left is None else weight * left * right
                    table = np.bincount(cells, terms, size**2).reshape(size, size)
                    gram += table if u == v else table + table.T
        result[:, 0, 0] = weights.sum(axis=0)
        result[:, 0, 1:] = result[:, 1:, 0] = self._plain_tdot(weights).T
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

    @cached_property
    def _groups(self) -> list[tuple[Array, "Codes"]]:
        """Variables with few levels, taken together so that NumPy visits the rows once for all.

        A group is a table of every combination of its levels, and each row's place in that table.
        """
        if self.values is not None or self.codes.shape[1] < 2 or self.shape[0] < 8 * _COMBINATIONS:
            return []
        groups: list[tuple[Array, Array]] = []
        for bins, _ in self._variables():
            levels = np.flatnonzero(np.bincount(bins))
            places = np.zeros(levels[-1] + 1, np.intp)
            places[levels] = np.arange(len(levels))
            if len(levels) > _COMBINATIONS:
                return []
            rows, table = places.take(bins), levels[:, None] - 1
            if groups and len(groups[-1][1]) * len(levels) <= _COMBINATIONS:
                earlier_rows, earlier = groups.pop()
                rows += earlier_rows * len(levels)
                table = np.hstack(
                    [earlier.repeat(len(levels), 0), np.tile(table, (len(earlier), 1))]
                )
            groups.append((rows, table))
        return [(rows, Codes(table, self.shape[1])) for rows, table in groups]

    def _variables(self) -> Iterator[tuple[Array, Any]]:
        """Yield each variable's bins for counting, where 0 is no column, and its values or None."""
        for k, codes in enumerate(self.codes.T):
            yield (
                np.add(codes, 1, dtype=np.intp),
                None if self.values is None else self.values[:, k],
            )

    def _values(self) -> Array:
        return np.broadcast_to(1.0, self.codes.shape) if self.values is None else self.values


def _summed(R: Array, rows: Array, table: Codes) -> Array:
    """Add up the rows of R that have the same place in the table."""
    return np.column_stack([np.bincount(rows, each, table.shape[0]) for each in R.T])


def _as_table(array: Array, dtype: type) -> Array:
    return np.ascontiguousarray(array[:, None] if array.ndim == 1 else array, dtype=dtype)
