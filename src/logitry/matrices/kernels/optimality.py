"""Sums over the coefficients that say how far a lasso is from its optimum.

θ and its gradient are (1 + p, width), and the penalties and slack (1 + p, 1).
"""

import numpy as np

from logitry.matrices.base import Array
from logitry.matrices.kernels import ordered_kernel


@ordered_kernel
def violation(theta: Array, slope: Array, l1: Array, curvature: Array) -> float:
    """Return the squared size of the smallest subgradient, where there is curvature."""
    total = 0.0
    for j in range(len(theta)):
        for k in range(theta.shape[1]):
            least = abs(slope[j, k] + l1[j, 0] * np.sign(theta[j, k]))
            if theta[j, k] == 0:
                least = max(least - l1[j, 0], 0.0)
            if curvature[j, k] > 0:
                total += least * least / curvature[j, k]
    return total


@ordered_kernel
def penalty_gap(
    theta: Array, gradient: Array, slack: Array, l1: Array, l2: Array, within_l1: bool
) -> tuple[float, float]:
    """Return the factor that scales the loss's gradient, and the penalty's part of the gap.

    The factor brings the gradient within l1 where there is no ridge, or if asked, wherever there
    is a lasso. `gradient` includes the ridge, and is known to within `slack`.
    """
    scale = 1.0
    for j in range(len(theta)):
        for k in range(theta.shape[1]):
            size = abs(gradient[j, k] - l2[j, 0] * theta[j, k]) + slack[j, 0]
            if size > l1[j, 0] and (l1[j, 0] > 0 if within_l1 else l2[j, 0] == 0):
                scale = min(scale, l1[j, 0] / size)
    total = 0.0
    for j in range(len(theta)):
        for k in range(theta.shape[1]):
            value, pull = theta[j, k], gradient[j, k] - l2[j, 0] * theta[j, k]
            own = l1[j, 0] * abs(value) + l2[j, 0] * value * value / 2
            total += own + scale * (value * pull + abs(value) * slack[j, 0])
            excess = scale * (abs(pull) + slack[j, 0]) - l1[j, 0]
            if excess > 0 and l2[j, 0] > 0:
                total += excess * excess / (2 * l2[j, 0])
    return scale, total
