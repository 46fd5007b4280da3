"""What every storage kind offers.

A fit needs few things from its n x p matrix X: the products X V and Xᵀ R, and weighted sums of
squares. The products act on the stored values. The sums of squares act on z = (x - center) * unit,
because squaring a column that lies far from zero would round its variation away.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy
from numpy.typing import DTypeLike

from logitry.core.library import Array
from logitry.core.scaling import Scaling
from logitry.core.storage import Storage
from logitry.matrices.arrays import namespace, to_numpy

Rows = slice | Array


class Matrix(ABC):
    """One block of rows. Coefficient-sized arguments and results are NumPy float64 arrays."""

    shape: tuple[int, int]

    @property
    def storage(self) -> Storage | None:
        """The arrays as the core reads them, if they are in this process's memory."""
        return None

    @property
    @abstractmethod
    def n_cells(self) -> int:
        """The number of stored values."""

    @abstractmethod
    def dot(self, V: Array, intercept: Array | None = None) -> Array:
        """Return intercept + X V, of shape (n, width), for V of shape (p, width)."""

    @abstractmethod
    def tdot(self, R: Array) -> Array:
        """Return Xᵀ R, of shape (p, width), for R of shape (n, width)."""

    @abstractmethod
    def grams(self, weights: Array, scaling: Scaling, dtype: DTypeLike = np.float64) -> Array:
        """Return Σ w_i (1, z_i)(1, z_i)ᵀ for each of m columns of weights: (m, 1 + p, 1 + p).

        `dtype` is the least precision in which the products may be formed.
        """

    @abstractmethod
    def column_moments(self, weights: Array, scaling: Scaling) -> Array:
        """Return Σ w_i (1, z_i) and its like for z_i², under m weights: (1 + p, 2, m)."""

    @abstractmethod
    def row_squares(self, scaling: Scaling, factors: Array) -> Array:
        """Return Σ_j factor_j z_ij² for each row: (n,)."""

    @abstractmethod
    def rows(self, rows: Rows) -> "Matrix":
        """Return some rows. A slice shares memory with this matrix."""

    @abstractmethod
    def columns(self, indices: Array) -> "Matrix":
        """Return the given distinct columns, in that order."""

    @abstractmethod
    def to_dense(self) -> Array:
        """Return the values as a float64 array, which the caller must not change."""

    @abstractmethod
    def join(self, below: list[Any]) -> "Matrix":
        """Put the rows of others of this kind under these. Dense and sparse mix."""

    def affine(self, V: Array) -> Array:
        """Return (1, X) V, of shape (n, width), for V of shape (1 + p, width)."""
        return self.dot(V[1:], V[0])

    def taffine(self, R: Array) -> Array:
        """Return (1, X)ᵀ R, of shape (1 + p, width)."""
        return np.concatenate([to_numpy(namespace(R).sum(R, axis=0, keepdims=True)), self.tdot(R)])

    def mapped(self, V: Array) -> Array:
        """Return (1, X) V as a NumPy array, for V of shape (1 + p, ...)."""
        return to_numpy(self.affine(V.reshape(len(V), -1))).reshape(self.shape[0], *V.shape[1:])

    def to_sparse(self) -> Any:
        """Return the values as a SciPy CSR array, which the caller must not change."""
        return scipy.sparse.csr_array(self.to_dense())

    def scaling(self) -> Scaling:
        """Return a rough centre and unit. Kinds that would lose their zeros to it keep (0, 1)."""
        return Scaling.identity(self.shape[1])

    def peaks(self) -> Array:
        """Return roughly the largest |z| in each column, which `scaling` makes about one."""
        return np.ones(self.shape[1])

    def to_device(self, array: Array) -> Array:
        """Return a row-sized NumPy array on the device that holds this matrix."""
        return array

    def first_non_finite(self) -> tuple[int, int] | None:
        """Return the row and column of a NaN or infinity, if there is one."""
        bad_rows = np.flatnonzero(np.isnan(to_numpy(self.dot(np.zeros((self.shape[1], 1))))))
        if not len(bad_rows):
            return None
        row = int(bad_rows[0])
        return row, int(np.isfinite(self.rows(slice(row, row + 1)).to_dense()).argmin())
