"""What every storage kind offers.

A fit needs few things from its n x p matrix X: the products X V and Xᵀ R, and weighted sums of
squares. The products act on the stored values. The sums of squares act on z = (x - center) * unit,
because squaring a column that lies far from zero would round its variation away.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logitry.core.library import Array
from logitry.core.storage import Scaling, Storage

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
        """Return this matrix with the rows of others of its own kind under it."""

    def to_sparse(self) -> Any:
        """Return the values as a SciPy CSR array, which the caller must not change."""
        from scipy.sparse import csr_array

        return csr_array(self.to_dense())

    def scaling(self) -> Scaling:
        """Return a rough centre and unit. Kinds that would lose their zeros to it keep (0, 1)."""
        return Scaling.identity(self.shape[1])

    def peaks(self) -> Array:
        """Return roughly the largest |z| in each column, which `scaling` makes about one."""
        return np.ones(self.shape[1])

    def for_fitting(self) -> "Matrix":
        """Return the same values, stored so that sums of squares are accurate."""
        return self

    def beside(self, array: Array) -> Array:
        """Return a row-sized NumPy array on the device that holds this matrix."""
        return array

    def first_non_finite(self) -> tuple[int, int] | None:
        """Return the row and column of a NaN or infinity, if there is one."""
        bad_rows = np.flatnonzero(np.isnan(to_numpy(self.dot(np.zeros((self.shape[1], 1))))))
        if not len(bad_rows):
            return None
        row = int(bad_rows[0])
        return row, int(np.isfinite(self.rows(slice(row, row + 1)).to_dense()).argmin())


def pass_work(n_rows: int, n_cells: int, width: int = 1) -> int:
    """Return the size of a pass. The loss of a row takes about as long as 16 of its cells."""
    return (n_cells + 16 * n_rows) * width


def namespace(array: Any) -> Any:
    """Return the array-API namespace of an array."""
    if isinstance(array, np.ndarray):
        return np
    from logitry.errors import import_extra

    return import_extra("array_api_compat", "gpu").array_namespace(array)


def to_numpy(array: Any) -> Array:
    """Return an array from any device as a NumPy array."""
    if isinstance(array, np.ndarray):
        return array
    if hasattr(array, "cpu"):  # PyTorch
        return array.detach().cpu().numpy()
    if hasattr(array, "get"):  # CuPy
        return array.get()
    return np.from_dlpack(array, device="cpu")


def is_finite(array: Any) -> bool:
    """Say whether every entry of an array on any device is."""
    if isinstance(array, np.ndarray):
        return np.count_nonzero(np.isfinite(array)) == array.size
    xp = namespace(array)
    return bool(xp.all(xp.isfinite(array)))


def take_rows(array: Any, rows: Rows) -> Array:
    """Return some rows of an array on any device."""
    if isinstance(rows, slice):
        return array[slice(*rows.indices(array.shape[0])), ...]
    if isinstance(array, np.ndarray):
        return array[rows]
    xp = namespace(array)
    return xp.take(array, xp.asarray(rows, device=array.device), axis=0)
