"""Some rows of a problem, as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitry.matrices import Array, Matrix
from logitry.matrices.base import Rows, namespace, take_rows


@dataclass(frozen=True)
class Block:
    X: Matrix
    labels: Array  # (n,) class codes
    weights: Array | None = None  # (n,) frequencies
    offset: Array | None = None  # (n, width), added to the activations
    clusters: Array | None = None  # (n,) codes
    # (n,) a factor within `weights` that gives a row more say, without making it more rows
    importance: Array | None = None
    first_row: int = 0  # How many rows come before these in their data set.

    def __post_init__(self) -> None:
        """Give the row-sized arrays the type, layout and device that passes expect."""
        for name, dtype in (("labels", np.int32), ("weights", float), ("offset", float)):
            array = getattr(self, name)
            if isinstance(array, np.ndarray):
                object.__setattr__(self, name, self.X.beside(np.ascontiguousarray(array, dtype)))

    def __len__(self) -> int:
        return self.X.shape[0]

    def activations(self, coefficients: Array) -> Array:
        """Return b + X W + offset, for (1 + p, width) coefficients in the data's own units."""
        A = linear_map(self.X, coefficients)
        return A if self.offset is None else A + self.offset

    def rows(self, rows: Rows) -> "Block":
        taken: Any = (
            None if array is None else take_rows(array, rows) for array in self._optional()
        )
        return Block(self.X.rows(rows), take_rows(self.labels, rows), *taken)

    def columns(self, indices: Array) -> "Block":
        return replace(self, X=self.X.columns(indices))

    @classmethod
    def join(cls, blocks: Sequence["Block"]) -> "Block":
        """Return the rows of several blocks as one."""
        if len(blocks) == 1:
            return blocks[0]
        X = blocks[0].X.join([block.X for block in blocks[1:]])
        fields: Any = zip(*((block.labels, *block._optional()) for block in blocks), strict=True)
        joined: Any = (None if a[0] is None else namespace(a[0]).concat(a) for a in fields)
        return cls(X, *joined)

    def _optional(self) -> tuple[Array | None, ...]:
        return self.weights, self.offset, self.clusters, self.importance


def linear_map(X: Matrix, coefficients: Array) -> Array:
    """Return (1, X) V: (n, width)."""
    return X.dot(coefficients[1:], coefficients[0])
