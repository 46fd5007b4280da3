"""A working set stored by columns, for the lasso on wide data that is in memory.

Coordinate sweeps read these columns. They also reveal twins, such as "united" and "states", which
nearly always occur together. Twins are what makes such problems slow, and a 2 x 2 block for each
pair takes most of that away.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from logitry.caching import cached_property
from logitry.core.storage import SparsePart
from logitry.core.sweeps import column_products, likeliest_twins
from logitry.matrices import Array
from logitry.objective import Objective
from logitry.solvers.lasso.elimination import Pattern

# A column's twin is looked for in this many of its rows, and must have at least this cosine.
GLIMPSE, LEAST_COSINE = 6, 0.3
# Identical twins would make their block singular.
MOST_CORRELATED = 0.999


@dataclass
class Columns:
    matrix: Any  # CSC, in θ's coordinates, led by the intercept
    pattern: Pattern | None = None  # Once conjugate gradients have failed on these columns.

    @classmethod
    def of(cls, objective: Objective) -> "Columns | None":
        dataset, scaling = objective.dataset, objective.scaling
        is_wanted = objective.plan.copies_columns and objective.family.is_cross_entropy
        if not (is_wanted and dataset.blocks and dataset.head().X.storage):
            return None
        rows = scipy.sparse.vstack([block.X.to_sparse() for block in dataset.blocks], format="csr")
        ones = scipy.sparse.csc_array(np.ones((rows.shape[0], 1)))
        matrix = scipy.sparse.hstack([ones, rows.tocsc()], format="csc", dtype=np.float64)
        if not scaling.is_identity:
            shifts = -(scaling.center * scaling.unit)[None]
            change = scipy.sparse.block_array(
                [[[[1.0]], shifts], [None, scipy.sparse.diags_array(scaling.unit)]]
            )
            matrix = matrix @ change
            matrix.sort_indices()
        return cls(scipy.sparse.csc_array(matrix))

    @cached_property
    def lines(self) -> SparsePart:
        return SparsePart.of(self.matrix)

    @cached_property
    def twins(self) -> tuple[Array, Any]:
        """(2, pairs) distinct rows of θ, and the (pairs, n) products of their columns."""
        matrix = self.matrix
        squares = scipy.sparse.csc_array(
            (matrix.data**2, matrix.indices, matrix.indptr), matrix.shape
        )
        norms = np.sqrt(squares.sum(axis=0))
        partners = likeliest_twins(
            self.lines, SparsePart.of(self._glimpse(norms)), norms, LEAST_COSINE
        )
        first = np.flatnonzero(partners[1:] > 0) + 1
        second, shape = partners[first], (len(first), matrix.shape[0])
        products = scipy.sparse.csr_array(
            column_products(self.lines, np.stack([first, second])), shape
        )
        cosines = np.abs(products.sum(axis=1)) / (norms[first] * norms[second])
        taken: set[int] = set()
        kept = []
        for pair in np.argsort(-cosines, kind="stable")[: np.sum(cosines > LEAST_COSINE)]:
            if taken.isdisjoint(members := (first[pair], second[pair])):
                taken.update(members)
                kept.append(pair)
        return np.stack([first[kept], second[kept]]), products[kept]

    def _glimpse(self, norms: Array) -> Any:
        """Return a few evenly spread cells of each column, scaled to stand for its unit vector."""
        matrix = self.matrix
        counts = np.minimum(np.diff(matrix.indptr), GLIMPSE)
        columns = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(columns)) - np.repeat(np.cumsum(counts) - counts, counts)
        cells = matrix.indptr[columns] + place * np.diff(matrix.indptr)[columns] // counts[columns]
        seen = np.bincount(columns, matrix.data[cells] ** 2, len(counts))
        scaled = matrix.data[cells] * norms[columns] / seen[columns]
        return scipy.sparse.csr_array((scaled, (matrix.indices[cells], columns)), matrix.shape)


class TwinBlocks:
    """The centred 2 x 2 blocks of the Hessian for pairs of rows of θ, in each class."""

    def __init__(self, pairs: Array, cross: Array, inverse: Array) -> None:
        self.rows, self.roots = pairs, np.sqrt(inverse[pairs])
        self.correlation = np.clip(
            cross * self.roots.prod(axis=0), -MOST_CORRELATED, MOST_CORRELATED
        )

    def solve(self, centred: Array) -> Array:
        scaled = centred[self.rows] * self.roots
        return self.roots * (scaled - self.correlation * scaled[::-1]) / (1 - self.correlation**2)
