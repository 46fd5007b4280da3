"""Linear solves with a positive semidefinite matrix."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from logitry.core import cholesky as factors
from logitry.matrices import Array

# Below this pivot, the rounding of float32 products could hide a real direction.
FLOAT32_PIVOT = 1e-4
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

    def inverse_root(self) -> Array:
        """Return the lower triangle R for which RᵀR is H⁻¹."""
        return solve_triangular(self.factor, np.diag(self.unit), lower=True)

    def halved(self) -> "Cholesky":
        """Keep the factor in float32 if that is accurate enough, for half the time and memory."""
        if self.smallest_pivot > FLOAT32_PIVOT:
            self.factor = self.factor.astype(np.float32)
        return self
