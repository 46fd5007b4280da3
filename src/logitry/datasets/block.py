"""Some rows of a problem, as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitry.matrices import Array, Dense, Matrix, Rows, namespace, spread_rows, take_rows, to_numpy


@dataclass(frozen=True)
class Block:
    X: Matrix
    labels: Array  # (n,) class codes
    weights: Array | None = None  # (n,) frequencies
    offset: Array | None = None  # (n, width), added to the activations
    clusters: Array | None = None  # (n,) codes
    # (n,) a factor within `weights` that gives a row more say, without making it more rows
    importance: Array | None = None
    sets: Array | None = None  # (n,) rising codes of the rows that must stay in one block
    folds: Array | None = None  # (n,) of a cross-validation
    strata: Array | None = None  # (n,) codes, of a survey design
    first_row: int = 0  # How many rows come before these in their data set.

    def __post_init__(self) -> None:
        """Give the row-sized arrays the type, layout and device that passes expect."""
        for name, dtype in (("labels", np.int32), ("weights", float), ("offset", float)):
            array = getattr(self, name)
            if isinstance(array, np.ndarray):
                object.__setattr__(self, name, self.X.to_device(np.ascontiguousarray(array, dtype)))

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def frequencies(self) -> Array:
        """The weights as a NumPy array, which are one unless given."""
        return np.ones(len(self)) if self.weights is None else to_numpy(self.weights)

    def activations(self, coefficients: Array) -> Array:
        """Return b + X W + offset, for (1 + p, width) coefficients in the data's own units."""
        A = self.X.affine(coefficients)
        return A if self.offset is None else A + self.offset

    def rows(self, rows: Rows) -> "Block":
        taken: Any = (None if each is None else take_rows(each, rows) for each in self._by_row)
        return Block(self.X.rows(rows), *taken)

    def columns(self, indices: Array) -> "Block":
        return replace(self, X=self.X.columns(indices))

    def spread(self, most: int) -> "Block":
        """Return rows from all over the block. Those of no weight may hold anything, so none is."""
        if self.weights is None:
            return self.rows(spread_rows(len(self), most)) if len(self) > most else self
        present = np.flatnonzero(to_numpy(self.weights))
        return self.rows(present[spread_rows(len(present), most)])

    def on_host(self) -> "Block":
        if self.X.storage:
            return self
        moved: Any = (None if each is None else to_numpy(each) for each in self._by_row)
        return Block(Dense(self.X.to_dense()), *moved)

    @classmethod
    def join(cls, blocks: Sequence["Block"]) -> "Block":
        """Return the rows of several blocks as one."""
        if len(blocks) == 1:
            return blocks[0]
        by_field: Any = zip(*(block._by_row for block in blocks), strict=True)
        joined: Any = (None if a[0] is None else namespace(a[0]).concat(a) for a in by_field)
        return cls(blocks[0].X.join([block.X for block in blocks[1:]]), *joined)

    @property
    def _by_row(self) -> tuple[Array | None, ...]:
        groups = self.clusters, self.importance, self.sets, self.folds, self.strata
        return self.labels, self.weights, self.offset, *groups
