"""The elastic-net penalty Σ l1 |θ| + l2 θ² / 2, with a strength for each row of θ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitry.matrices import Array


@dataclass(frozen=True)
class Penalty:
    l1: Array  # (1 + p, 1), zero for the intercept
    l2: Array

    @classmethod
    def none(cls, n_columns: int) -> "Penalty":
        return cls(np.zeros((1 + n_columns, 1)), np.zeros((1 + n_columns, 1)))

    @cached_property
    def is_smooth(self) -> bool:
        return not np.count_nonzero(self.l1)

    @cached_property
    def is_elastic(self) -> bool:
        return not self.is_smooth and bool(self.l2.any())

    @cached_property
    def exempt(self) -> Array:
        """The rows of θ that are not penalised."""
        return np.flatnonzero(self.l1 + self.l2 == 0)

    def lasso(self, theta: Array) -> float:
        """Return the part that has no gradient at zero."""
        return 0.0 if self.is_smooth else float((self.l1.T @ np.abs(theta)).sum())

    def lasso_change(self, before: Array, after: Array) -> float:
        """Subtract coefficient by coefficient, so that a tiny change is not lost to rounding."""
        return float((self.l1.T @ (np.abs(after) - np.abs(before))).sum())

    def times(self, factor: float) -> "Penalty":
        return Penalty(self.l1 * factor, self.l2 * factor)

    def rows(self, indices: Array) -> "Penalty":
        return Penalty(self.l1[indices], self.l2[indices])
