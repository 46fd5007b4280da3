"""A sparse factor of the Hessian on a lasso's support, for tables with a factor of many levels.

Under a faint penalty most rows of small levels are all but certain. Their curvature is a millionth
of that of the others, and no diagonal can even that out. But the levels of one factor share no row,
so eliminating the rarest columns first fills in little, and the factor is affordable.
"""

from typing import Any

import numpy as np
import scipy

from logitry.matrices import Array
from logitry.objective import Curvature, Plan, Preconditioner

# Added to a unit diagonal, since the support may be redundant.
JITTER = 1e-12


class Pattern:
    """Which columns share rows, and the products of their cells. They outlast any curvature."""

    def __init__(self, columns: Any) -> None:
        rows, self.size = columns.tocsr(), columns.shape[1]
        self.lengths = np.diff(columns.indptr)
        row_of = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        counts = np.diff(rows.indptr)[row_of]
        first = np.repeat(np.arange(rows.nnz), counts)
        second = np.arange(len(first)) - (np.cumsum(counts) - counts - rows.indptr[row_of])[first]
        keys = rows.indices[first].astype(np.int64) * self.size + rows.indices[second]
        self.pairs, places = np.unique(keys, return_inverse=True)
        cells = rows.data[first] * rows.data[second], (places, row_of[first])
        self.products = scipy.sparse.csr_array(cells, (len(self.pairs), rows.shape[0]))

    @classmethod
    def of(cls, columns: Any, support: Array, plan: Plan) -> "Pattern | None":
        """Return None if the Hessian, or its factor on this support, could be too large."""
        used, width = np.flatnonzero(support.any(axis=1)), support.shape[1]
        n_pairs = (np.bincount(columns.indices) ** 2).sum()
        if n_pairs * max(width**2, 4) > plan.largest_hessian:
            return None
        # Only the columns that share a row with a rarer one can fill in.
        order = used[np.argsort(np.diff(columns.indptr)[used], kind="stable")]
        rows = columns[:, order].tocsr()
        later = np.delete(rows.indices, rows.indptr[:-1][np.diff(rows.indptr) > 0])
        return cls(columns) if support[order[np.unique(later)]].sum() <= plan.filled_in else None

    def hessian(self, curvature: Array, shares: Array) -> Any:
        """Return H for θ.ravel(), where a row's own is diag(curvature) - curvature sharesᵀ.

        Those two are (width, n), and two classes have no such second term.
        """
        width, n_rows = curvature.shape
        blocks = curvature.T[:, :, None] * (np.eye(width) - (width > 1) * shares.T[:, None])
        sums = (self.products @ blocks.reshape(n_rows, -1)).reshape(-1, width, width)
        starts = self.pairs.searchsorted(np.arange(self.size + 1) * self.size)
        shape = (self.size * width,) * 2
        return scipy.sparse.bsr_array((sums, self.pairs % self.size, starts), shape).tocsr()


class SparseFactor(Preconditioner):
    def __init__(self, curvature: Curvature, pattern: Pattern, hessian: Any) -> None:
        """The curvature gives the diagonal, with its ridge, and says which θ are free."""
        super().__init__(curvature, curvature.diagonal)
        diagonal, width = self.diagonal.ravel(), self.diagonal.shape[1]
        assert self.objective.free is not None
        members = np.flatnonzero((self.diagonal > 1e-300) & self.objective.free)
        self.members = members[np.argsort(pattern.lengths[members // width], kind="stable")]
        matrix = hessian[self.members][:, self.members]
        matrix.setdiag(diagonal[self.members] * (1 + JITTER))
        as_cholesky = {"DiagPivotThresh": 0, "SymmetricMode": True, "Equil": False}
        self.factor = scipy.sparse.linalg.splu(matrix.T, "NATURAL", options=as_cholesky)

    def _solve(self, gradient: Array) -> Array:
        step = np.zeros(gradient.size)
        step[self.members] = self.factor.solve(gradient.ravel()[self.members])
        return step.reshape(gradient.shape)
