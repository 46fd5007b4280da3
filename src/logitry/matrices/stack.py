"""Dense, sparse and coded columns side by side, as one matrix."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logitry.matrices.base import Array, Matrix, Rows, Scaling, Storage
from logitry.matrices.codes import Codes
from logitry.matrices.dense import TILE_CELLS, Dense
from logitry.matrices.sparse import Sparse


def stack(parts: Sequence[Matrix], order: Array | None = None) -> Matrix:
    """Join matrices side by side. Column j of the result is column `order[j]` of the parts."""
    starts = np.cumsum([0] + [part.shape[1] for part in parts])
    places = np.arange(starts[-1]) if order is None else np.argsort(order)
    pieces: list[tuple[Matrix, Array]] = []
    for part, start, stop in zip(parts, starts, starts[1:], strict=False):
        own = places[start:stop]
        inner = zip(part.parts, part.places, strict=True) if isinstance(part, Stack) else None
        pieces += [(piece, own[where]) for piece, where in inner] if inner else [(part, own)]

    merged, merged_places = [], []
    for kind in (Dense, Sparse, Codes):
        alike = [(part, own) for part, own in pieces if isinstance(part, kind) and len(own)]
        if alike:
            merged.append(_side_by_side([part for part, _ in alike]))
            merged_places.append(np.concatenate([own for _, own in alike]))
    if not merged:
        return Dense(np.empty((parts[0].shape[0], 0)))
    if len(merged) == 1 and (np.diff(merged_places[0]) > 0).all():
        return merged[0]
    return Stack(merged, merged_places)


def _side_by_side(parts: list[Any]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Dense):
        return Dense(np.concatenate([part.values.T for part in parts]).T)
    if isinstance(parts[0], Codes):
        return Codes.side_by_side(parts)
    from scipy.sparse import hstack

    return Sparse(hstack([part.to_sparse() for part in parts], format="csr"))


def _crosses(rest: Matrix, dense: Dense, scaling: Scaling, weights: Array) -> Iterator[Array]:
    """Yield Σ w_i x_i (1, z_i)ᵀ for each column of weights, with x from `rest`."""

    def cross(rows: slice, weight: Array) -> Array:
        return rest.rows(rows).tdot(dense.design(rows, scaling, np.float64, weight))

    if isinstance(rest, Codes) and not rest.is_large(1 + dense.shape[1]):
        for weight in weights.T:
            tiles = dense._tiles(least_rows=1 << 16)
            yield reduce(iadd, (cross(rows, weight[rows].copy()) for rows in tiles))
        return
    transposed = rest.to_sparse().T
    for weight in weights.T:
        yield transposed @ dense.design(slice(None), scaling, np.float64, weight.copy())


class Stack(Matrix):
    """At most one part of each kind, the dense one first. `places` are their columns here."""

    def __init__(self, parts: list[Matrix], places: list[Array], order: Any = None) -> None:
        self.parts, self.places = parts, places
        self.shape = (parts[0].shape[0], sum(map(len, places)))
        self.order = np.concatenate(places) if order is None else order

    @property
    def n_cells(self) -> int:
        return sum(part.n_cells for part in self.parts)

    def dot(self, V: Array) -> Array:
        return reduce(iadd, (part.dot(V[own]) for part, own in self._pieces()))

    def tdot(self, R: Array) -> Array:
        return self._in_place([part.tdot(R) for part in self.parts])

    def grams(self, weights: Array, scaling: Scaling, dtype: DTypeLike = np.float64) -> Array:
        n_rows, size = self.shape[0], 1 + self.shape[1]
        dense = self.parts[0]
        if not isinstance(dense, Dense):
            return Sparse(self.to_sparse()).grams(weights, scaling, dtype)
        if len(self.parts) == 1 or n_rows * size < TILE_CELLS:
            return Dense(self.to_dense()).grams(weights, scaling, dtype)

        rest = stack(self.parts[1:])
        near, far = np.append(0, 1 + self.places[0]), 1 + np.concatenate(self.places[1:])
        own_scaling = scaling.columns(self.places[0])
        result = np.empty((weights.shape[1], size, size))
        result[:, near[:, None], near] = dense.grams(weights, own_scaling, dtype)
        inner = rest.grams(weights, Scaling.identity(len(far)), dtype)
        result[:, far[:, None], far] = inner[:, 1:, 1:]
        crosses = _crosses(rest, dense, own_scaling, weights)
        for gram, cross in zip(result, crosses, strict=True):
            gram[far[:, None], near], gram[near[:, None], far] = cross, cross.T
        return result

    def column_moments(self, weights: Array, scaling: Scaling) -> Array:
        return self._in_place(
            [part.column_moments(weights, scaling.columns(own)) for part, own in self._pieces()]
        )

    def row_squares(self, scaling: Scaling, factors: Array) -> Array:
        sums = [
            part.row_squares(scaling.columns(own), factors[own]) for part, own in self._pieces()
        ]
        return np.sum(sums, axis=0)

    def rows(self, rows: Rows) -> "Stack":
        return Stack([part.rows(rows) for part in self.parts], self.places, self.order)

    def columns(self, indices: Array) -> Matrix:
        renumbered = np.full(self.shape[1], -1)
        renumbered[indices] = np.arange(len(indices))
        kept = [np.flatnonzero(renumbered[own] >= 0) for own in self.places]
        parts = [part.columns(local) for part, local in zip(self.parts, kept, strict=True)]
        places = [renumbered[own[local]] for own, local in zip(self.places, kept, strict=True)]
        return stack(parts, np.argsort(np.concatenate(places)))

    def to_dense(self) -> Array:
        return self._in_place([part.to_dense().T for part in self.parts]).T

    def to_sparse(self) -> Any:
        from scipy.sparse import hstack

        joined = hstack([part.to_sparse() for part in self.parts], format="csr")
        joined.indices = np.concatenate(self.places).astype(joined.indices.dtype)[joined.indices]
        joined.has_sorted_indices = False
        return joined

    def join(self, below: list["Stack"]) -> "Stack":
        parts = [
            part.join([other.parts[i] for other in below]) for i, part in enumerate(self.parts)
        ]
        return Stack(parts, self.places, self.order)

    def storage(self) -> Storage:
        stored = [part.storage() or Storage() for part in self.parts]
        return Storage(*(next(filter(None, kind), None) for kind in zip(*stored, strict=True)))

    def scaling(self) -> Scaling:
        each = [part.scaling() for part in self.parts]
        return Scaling(
            self._in_place([scaling.center for scaling in each]),
            self._in_place([scaling.unit for scaling in each]),
        )

    def peaks(self) -> Array:
        return self._in_place([part.peaks() for part in self.parts])

    def for_fitting(self) -> Matrix:
        parts = [part.for_fitting() for part in self.parts]
        if parts == self.parts:
            return self
        return stack(parts, np.argsort(np.concatenate(self.places)))

    def _pieces(self) -> "zip[tuple[Matrix, Array]]":
        return zip(self.parts, self.places, strict=True)

    def _in_place(self, results: list[Array]) -> Array:
        """Put the parts' per-column results in this matrix's column order."""
        joined = np.empty((self.shape[1], *results[0].shape[1:]))
        for own, result in zip(self.places, results, strict=True):
            joined[own] = result
        return joined
