"""Linear solves with a positive semidefinite matrix, or with a changing part of one."""

import numpy as np
from scipy.linalg import blas, get_blas_funcs, lapack

from logitry.matrices import Array

# Below this pivot, the rounding of float32 products could hide a real direction.
FLOAT32_PIVOT = 1e-4
# Below this one, a factor is made afresh and not altered.
FIRM_PIVOT = 1e-9


class Cholesky:
    """Solves H x = g for a positive semidefinite H, whatever the units of its coordinates.

    Coordinates without curvature, or outside `free`, get zero. If H is singular to rounding, just
    enough is added to its diagonal, and `smallest_pivot` is zero. H is overwritten.
    """

    def __init__(self, hessian: Array, free: Array | None = None) -> None:
        diagonal = hessian.diagonal()
        wanted = np.ones(len(diagonal), dtype=bool) if free is None else free
        usable = wanted & (diagonal > 1e-300) & (diagonal < np.inf)
        self.unit = np.divide(1, np.sqrt(np.abs(diagonal)), np.zeros(len(diagonal)), where=usable)
        hessian *= self.unit
        hessian *= self.unit[:, None]
        if not np.isfinite(hessian.sum()):
            hessian[:], usable = 0, np.zeros_like(usable)
        for jitter in (0.0, *(10.0**power for power in range(-14, 1, 2)), len(diagonal)):
            hessian.flat[:: len(hessian) + 1] = 1 + jitter
            self.factor, failure = lapack.dpotrf(hessian.T, lower=True, clean=False)
            pivot = 0 if failure else float(self.factor.diagonal().min()) ** 2
            if pivot > 1e-15:
                break
        self.smallest_pivot = pivot if not jitter and (usable == wanted).all() else 0.0

    def solve(self, gradient: Array) -> Array:
        substitute = get_blas_funcs("trsv", (self.factor,))
        halfway = substitute(self.factor, self.unit * gradient, lower=True)
        return self.unit * substitute(self.factor, halfway, lower=True, trans=True)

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
        self.is_frail = False  # Then the root has a jitter, and can only lose coordinates.

    def solve(self, chosen: Array, gradient: Array) -> Array:
        """Return the solution on the coordinates that a mask chooses, and zero elsewhere."""
        from logitry.matrices.kernels.triangular import solve_lower, solve_upper

        diagonal = self.matrix.diagonal()
        chosen = chosen & (diagonal > 1e-300) & (diagonal < np.inf)
        if not self._alter(chosen):
            self._factorize(np.flatnonzero(chosen))
        step, part = np.zeros(len(gradient)), gradient[self._members]
        solve_lower(self._root, part)
        solve_upper(self._root, part)
        step[self._members] = part
        return step

    def exchange(self, gained: Array, lost: Array) -> None:
        """Add one vector's outer product to the matrix, and subtract another's."""
        from logitry.matrices.kernels.triangular import add_square

        pair = np.stack([gained, lost]).T
        blas.dgemm(1.0, pair * [1, -1], pair, 1.0, self.matrix.T, trans_b=True, overwrite_c=True)
        if self.is_frail or not (
            add_square(self._root, 0, gained[self._members], 1.0)
            and add_square(self._root, 0, lost[self._members], -1.0)
        ):
            self.forget()

    def _alter(self, chosen: Array) -> bool:
        """Bring the factor to these coordinates, unless starting again would be better."""
        from logitry.matrices.kernels.triangular import remove

        leaving, is_new = np.flatnonzero(~chosen[self._members]), chosen.copy()
        is_new[self._members] = False
        joining = np.flatnonzero(is_new)
        is_many = len(leaving) + len(joining) > 2 + len(self._members) // 12
        if is_many or (self.is_frail and len(joining)):
            return False
        for count, place in enumerate(leaving[::-1]):
            remove(self._root, len(self._members) - count, place)
        self._members = self._members[chosen[self._members]]
        return all(map(self._append, joining.tolist()))

    def _append(self, index: int) -> bool:
        from logitry.matrices.kernels.triangular import solve_lower

        size, own = len(self._members), self.matrix[index, index]
        column = self.matrix[index, self._members]
        solve_lower(self._root, column)
        pivot = own - column @ column
        if not FIRM_PIVOT * own < pivot < np.inf:
            return False
        self._root[:size, size], self._root[size, size] = column, np.sqrt(pivot)
        self._members = np.append(self._members, index)
        return True

    def _factorize(self, members: Array) -> None:
        if not len(members):
            self.forget()
            return
        cholesky = Cholesky(self.matrix.take(members, axis=0).take(members, axis=1))
        self._members, size = members, len(members)
        self.is_frail = cholesky.smallest_pivot <= FIRM_PIVOT
        np.divide(cholesky.factor.T, cholesky.unit, out=self._root[:size, :size])
