"""Dense, sparse and coded columns side by side, as one matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from logitry.caching import cached_property
from logitry.core.storage import Storage
from logitry.matrices.base import Array, Matrix, Rows, Scaling
from logitry.matrices.codes import Codes
from logitry.matrices.dense import Dense
from logitry.matrices.hosted import Hosted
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


def row_differences(X: Matrix, rows: Array, others: Array) -> Matrix:
    """Return some rows less as many others. Only dense columns stay dense."""
    if isinstance(X, Stack):
        return stack([row_differences(part, rows, others) for part in X.parts], X.order.argsort())
    if isinstance(X, Dense):
        differences = X.rows(rows).to_dense()
        differences -= X.rows(others).values
        return Dense(differences)
    return Sparse(X.rows(rows).to_sparse() - X.rows(others).to_sparse())


def _side_by_side(parts: list[Any]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Dense):
        return Dense(np.concatenate([part.values.T for part in parts]).T)
    if isinstance(parts[0], Codes):
        return Codes.side_by_side(parts)
    return Sparse(scipy.sparse.hstack([part.to_sparse() for part in parts], format="csr"))


class Stack(Hosted):
    """At most one part of each kind, the dense one first. `places` are their columns here."""

    def __init__(self, parts: list[Any], places: list[Array], order: Any = None) -> None:
        self.parts, self.places = parts, places
        self.shape = (parts[0].shape[0], sum(map(len, places)))
        self.order = np.concatenate(places) if order is None else order

    @cached_property
    def storage(self) -> Storage:
        is_in_order = (self.order[1:] > self.order[:-1]).all()
        return Storage([each.part for each in self.parts], None if is_in_order else self.order)

    @property
    def n_cells(self) -> int:
        return sum(part.n_cells for part in self.parts)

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
        joined = scipy.sparse.hstack([part.to_sparse() for part in self.parts], format="csr")
        joined.indices = np.concatenate(self.places).astype(joined.indices.dtype)[joined.indices]
        joined.has_sorted_indices = False
        return joined

    def join(self, below: list["Stack"]) -> "Stack":
        parts = [
            part.join([other.parts[i] for other in below]) for i, part in enumerate(self.parts)
        ]
        return Stack(parts, self.places, self.order)

    def scaling(self) -> Scaling:
        each = [part.scaling() for part in self.parts]
        return Scaling(
            self._in_place([scaling.center for scaling in each]),
            self._in_place([scaling.unit for scaling in each]),
        )

    def peaks(self) -> Array:
        return self._in_place([part.peaks() for part in self.parts])

    def _in_place(self, results: list[Array]) -> Array:
        """Put the parts' per-column results in this matrix's column order."""
        joined = np.empty((self.shape[1], *results[0].shape[1:]))
        for own, result in zip(self.places, results, strict=True):
            joined[own] = result
        return joined
