"""Linear solves with a positive semidefinite matrix, or with a changing part of one."""

import numpy as np
from scipy.linalg import blas, lapack

from logitry.core import cholesky as factors
from logitry.matrices import Array

# Below this pivot, the rounding of float32 products could hide a real direction.
FLOAT32_PIVOT = 1e-4
# Below this one, a factor is made afresh and not altered.
FIRM_PIVOT = 1e-9
# Added in turn to a unit diagonal, until the matrix is definite.
JITTERS = (0.0, *(10.0**power for power in range(-14, 1, 2)))


class Cholesky:
    """Solves H x = g for a positive semidefinite H, whatever the units of its coordinates.

    Coordinates without curvature, or outside `free`, get zero. If H is singular to rounding, just
    enough is added to its diagonal, and `smallest_pivot` is zero. H is overwritten.
    """

    def __init__(self, hessian: Array, free: Array | None = None) -> None:
        hessian = hessian if hessian.flags.carray else hessian.copy()
        self.unit, n_lost = factors.equilibrate(hessian, free)
        for jitter in (*JITTERS, len(hessian)):
            if jitter:
                np.fill_diagonal(hessian, 1 + jitter)
            self.factor, failure = lapack.dpotrf(hessian.T, lower=True)
            pivot = 0 if failure else min(self.factor.diagonal().tolist()) ** 2
            if pivot > 1e-15:
                break
        self.smallest_pivot = 0.0 if jitter or n_lost else pivot

    def solve(self, gradient: Array) -> Array:
        """The gradient may have any shape, which the result keeps."""
        return factors.solve(self.factor.T, gradient, self.unit)

    def halved(self) -> "Cholesky":
        """Keep the factor in float32 if that is accurate enough, for half the time and memory."""
        if self.smallest_pivot > FLOAT32_PIVOT:
            self.factor = self.factor.astype(np.float32)
        return self


class SubsetCholesky:
    """Solves with some rows and columns of a matrix, altering its factor as the choice changes."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self._root = matrix, np.empty(matrix.shape)
        self.forget()

    def forget(self) -> None:
        """To be called when the matrix has changed."""
        self._members = np.empty(0, dtype=np.intp)
        self.is_near_singular = False  # Then the root has a jitter, and can only lose coordinates.

    def solve(self, chosen: Array, gradient: Array) -> Array:
        """Return the solution on the coordinates that a mask chooses, and zero elsewhere."""
        diagonal = self.matrix.diagonal()
        chosen = chosen & (diagonal > 1e-300) & (diagonal < np.inf)
        if not self._alter(chosen):
            self._factorize(np.flatnonzero(chosen))
        step = np.zeros(len(gradient))
        step[self._members] = factors.solve(self._root, gradient[self._members])
        return step

    def exchange(self, gained: Array, lost: Array) -> None:
        """Add one vector's outer product to the matrix, and subtract another's."""
        pair = np.stack([gained, lost]).T
        blas.dgemm(1.0, pair * [1, -1], pair, 1.0, self.matrix.T, trans_b=True, overwrite_c=True)
        if self.is_near_singular or not (
            factors.update(self._root, gained[self._members], 1.0)
            and factors.update(self._root, lost[self._members], -1.0)
        ):
            self.forget()

    def _alter(self, chosen: Array) -> bool:
        """Bring the factor to these coordinates, unless starting again would be better."""
        leaving, is_new = np.flatnonzero(~chosen[self._members]), chosen.copy()
        is_new[self._members] = False
        joining = np.flatnonzero(is_new)
        is_many = len(leaving) + len(joining) > 2 + len(self._members) // 12
        if is_many or (self.is_near_singular and len(joining)):
            return False
        for count, place in enumerate(leaving[::-1].tolist()):
            factors.remove(self._root, len(self._members) - count, place)
        self._members = self._members[chosen[self._members]]
        return all(map(self._append, joining.tolist()))

    def _append(self, index: int) -> bool:
        members = np.append(self._members, index)
        if not factors.append(self._root, self.matrix[index, members]) > FIRM_PIVOT:
            return False
        self._members = members
        return True

    def _factorize(self, members: Array) -> None:
        if not len(members):
            self.forget()
            return
        cholesky = Cholesky(self.matrix.take(members, axis=0).take(members, axis=1))
        self._members, size = members, len(members)
        self.is_near_singular = cholesky.smallest_pivot <= FIRM_PIVOT
        np.divide(cholesky.factor.T, cholesky.unit, out=self._root[:size, :size])
