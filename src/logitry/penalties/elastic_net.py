"""Ridge, lasso and their mixture: Σ l1 |θ| + l2 θ² / 2.

Zou and Hastie (2005), Regularization and variable selection via the elastic net.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitry.caching import cached_property
from logitry.core import sweeps
from logitry.matrices import Array
from logitry.penalties.base import Penalty

# A ridge takes the square of a column's unit, which must stay finite.
LARGEST_UNIT = 1e150


@dataclass(frozen=True)
class ElasticNet(Penalty):
    @property
    def is_separable(self) -> bool:
        return True

    @cached_property
    def smooth_rows(self) -> Array:
        return self.l1 == 0

    def times(self, factor: float) -> "ElasticNet":
        return ElasticNet(self.l2 * factor, self.l1 * factor)

    def rows(self, indices: Array) -> "ElasticNet":
        return ElasticNet(self.l2[indices], self.l1[indices])

    def value(self, theta: Array) -> float:
        return 0.0 if self.is_smooth else self._weighed(np.abs(theta))

    def change(self, before: Array, after: Array) -> float:
        """Subtract coefficient by coefficient, so that a tiny change is not lost to rounding."""
        return self._weighed(np.abs(after) - np.abs(before))

    def _weighed(self, sizes: Array) -> float:
        return sum(np.dot(self.l1.ravel(), sizes).tolist())

    def proximal_step(self, theta: Array, slope: Array, rates: Array) -> Array:
        moved = theta - rates * slope
        return np.sign(moved) * np.maximum(np.abs(moved) - rates * self.l1, 0)

    def subgradient(self, theta: Array, slope: Array) -> Array:
        at_zero = np.minimum(np.abs(slope), self.l1)
        return slope + np.where(theta, np.copysign(self.l1, theta), np.copysign(at_zero, -slope))

    def violation(self, theta: Array, slope: Array, curvature: Array) -> float:
        return sweeps.violation(theta, slope, self.l1, curvature)

    def urgency(self, gradient: Array) -> Array:
        pulls, l1 = np.abs(gradient).max(axis=1), self.l1[:, 0]
        return np.divide(pulls, l1, np.full(len(l1), np.inf), where=l1 > 0)

    def conjugate_gaps(self, theta: Array, gradient: Array, slack: Array) -> list[Sequence[float]]:
        """A mixture can scale its gradient as a lasso must, or pay for the excess by its ridge."""
        ways = (False, True) if np.count_nonzero(self.l2) and not self.is_smooth else (False,)
        return [sweeps.penalty_gap(theta, gradient, slack, self.l1, self.l2, way) for way in ways]

    def best_shifts(self, theta: Array, rows: Array) -> Array:
        return sweeps.best_shifts(theta, self.l1, self.l2, rows)


def ridge(l2: Array) -> ElasticNet:
    return ElasticNet(l2, np.zeros((len(l2), 1)))
