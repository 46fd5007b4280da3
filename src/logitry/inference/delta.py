"""The delta method: the standard error of any smooth function of the coefficients.

With the gradient g and the covariance F Fᵀ, it is the length of gᵀF.
"""

from dataclasses import dataclass

import numpy as np

from logitry.inference.result import Inference
from logitry.matrices import Array, Matrix

# An error under this share of the errors of its terms is only rounding.
CANCELLED = 1e-8
# So is a move along a separating direction, under this share of the terms that add up to it.
UNMOVED = 1e-7
# A covariance is singular if some sum has this share of the errors of its terms. Clustered scores
# often are, and their factor comes from squares, which keep half the digits.
SINGULAR, SINGULAR_CLUSTERED = 1e-14, 1e-6


@dataclass(frozen=True)
class Gradients:
    """The gradients of some quantities: `values` is (..., 1 + p, width).

    For quantities that each belong to a row of `X`, it is (n, m, width) in that row's activations.
    """

    values: Array
    X: Matrix | None = None

    def standard_errors(self, inference: Inference | None) -> Array:
        """NaN stands for no value."""
        if inference is None or (factor := inference.covariance_factor) is None:
            return np.full(self.values.shape[: -2 if self.X is None else -1], np.nan)
        errors = lengths(self._along(factor))
        # With few clusters, or strata, some sums of coefficients fit them exactly: no error.
        if inference.n_strata or inference.has_few_clusters:
            errors[errors <= CANCELLED * self._without_cancelling(lengths(factor))] = np.nan
        return errors

    def moved_by(self, direction: Array) -> Array:
        """Say which quantities change along a direction, such as one without a finite estimate."""
        moves = np.abs(self._along(direction[..., None])[..., 0])
        return moves > UNMOVED * self._without_cancelling(np.abs(direction))

    def _along(self, directions: Array) -> Array:
        if self.X is None:
            return np.tensordot(self.values, directions)
        return self.values @ self.X.mapped(directions)

    def _without_cancelling(self, sizes: Array) -> Array:
        if self.X is None:
            return np.tensordot(np.abs(self.values), sizes)
        by_row = sizes[0] + abs(self.X.to_sparse()) @ sizes[1:]
        return (np.abs(self.values) * by_row[:, None]).sum(axis=2)


def wald_statistic(
    weights: Array, parameters: Array, factor: Array, cluster_df: int | None
) -> float:
    """Test that m independent sums of coefficients are zero. NaN if their covariance is singular.

    The squares are never formed, so terms that nearly cancel keep their digits.
    """
    if not len(weights):
        return 0.0
    sizes = np.tensordot(np.abs(weights), lengths(factor))
    if not sizes.all() or len(weights) > min(factor.shape[-1], cluster_df or np.inf):
        return np.nan
    vectors, spreads, _ = np.linalg.svd(np.tensordot(weights, factor) / sizes[:, None], False)
    if spreads[-1] <= (SINGULAR_CLUSTERED if cluster_df else SINGULAR):
        return np.nan
    z = (np.tensordot(weights, parameters) / sizes) @ vectors / spreads
    return float(z @ z)


def lengths(vectors: Array) -> Array:
    """Euclidean lengths along the last axis, which neither overflow nor underflow."""
    largest = np.abs(vectors).max(axis=-1, initial=1e-300)
    return largest * np.linalg.norm(vectors / largest[..., None], axis=-1)
