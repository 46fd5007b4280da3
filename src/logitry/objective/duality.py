"""A proven bound on the gap of a lasso or elastic-net fit.

Any probabilities q for the rows give a lower bound on the optimum, and the gap to it is

    mean KL(q ‖ p)  +  Σ_j [ penalty_j(θ_j) + penalty_j*(-g_j) + θ_j g_j ],    g = mean (q - y) z.

The fitted p would make the first part zero, but two repairs keep the second part finite:

1. An unpenalised coefficient needs g_j = 0 exactly. So q takes the linearised Newton step of those
   coefficients. With decrement δ², that adds at most δ² to the first part, and by Cauchy-Schwarz
   it moves any other g_j by at most δ times the size of its column.
2. A lasso coefficient needs |g_j| ≤ l1_j. So q moves a share ε of the way to the labels y, which
   scales all of g by 1 - ε.

That gap is proportional to the error of the gradient. If the non-zero coefficients take the step
as well, to where their g_j is optimal, only δ² is left, which is proportional to its square. Any
subset of the rows may take the step for all: their Hessian is smaller, and δ² larger to match.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from logitry.data.block import Block
from logitry.matrices import Array
from logitry.matrices.base import namespace
from logitry.objective.blockwise import curved
from logitry.objective.cholesky import SubsetCholesky
from logitry.objective.losses import CROSS_ENTROPY, weigh
from logitry.objective.objective import Objective, Point
from logitry.objective.penalty import Penalty
from logitry.objective.preconditioners import stiffen_shifts


def rough_gap(penalty: Penalty, point: Point) -> float:
    """Return the gap without the first repair, which needs no pass and is only an estimate."""
    gradient, rows = point.gradient.copy(), penalty.exempt
    gradient[rows] = 0
    return float(np.abs(point.gradient[rows]).sum()) + _gap(penalty, point, gradient, 0, 0, 10)


def certified_gap(
    objective: Objective,
    point: Point,
    column_sizes: Array,
    repaired: Array,
    repair: "Repair",
    pearson: float = np.nan,
) -> float:
    """Return a proven bound on the gap, or infinity.

    `repaired` marks the rows of θ that take the Newton step: the unpenalised ones, and any besides.
    `column_sizes` is (1 + p, 1), the root mean squares in the objective's coordinates. `pearson`,
    from `mean_pearson`, can sharpen the bound.
    """
    gradient, rows = point.gradient.copy(), np.flatnonzero(repaired)
    gradient[rows] = _optimal_gradient(objective, point, rows)
    decrement = repair.decrement(repaired, point.gradient - gradient)
    if not np.isfinite(decrement):
        return np.inf
    slack = column_sizes * (np.sqrt(decrement) / 2)  # No row's curvature exceeds 1/4.
    slack[rows] = 0
    return _gap(objective.penalty, point, gradient, slack, decrement, pearson)


class Repair:
    """The Newton step that makes q, with a Hessian that can serve for many points.

    `part` is the objective restricted to `rows`, outside which θ is zero, and perhaps to some of
    the data's rows, at their own weights. Only the `movable` ones of `rows` can take the step.
    """

    def __init__(self, part: Objective, rows: Array, theta: Array, movable: Array) -> None:
        self._part, self._rows = replace(part, penalty=Penalty.none(len(rows) - 1)), rows
        self._curvature, self._movable = self._part.curvature(theta[rows]), rows[movable]
        if not movable.all():
            self._curvature = self._curvature.restricted(np.flatnonzero(movable[1:]))
        hessian, own = np.ascontiguousarray(self._curvature.matrix()), self._curvature.objective
        self._is_flat = hessian.diagonal().reshape(own.shape) == 0
        stiffen_shifts(hessian, own.balanced)
        self._cholesky, self._staleness = SubsetCholesky(hessian), 1.0

    def move_to(self, theta: Array) -> float:
        """Serve another point, and return the factor by which that loosens the bound.

        The step keeps the rows' old curvature. Its χ² and its reach then grow by no more than the
        largest factor by which a probability has fallen.
        """
        self._staleness = self._curvature.excess_over(self._part.curvature(theta[self._rows]))
        return self._staleness

    def decrement(self, repaired: Array, leftover: Array) -> float:
        """Return the χ² of the step that cancels the leftover gradient in the repaired rows."""
        own, leftover = self._curvature.objective, leftover[self._movable]
        chosen = repaired[self._movable, None] & (
            np.ones(own.shape, dtype=bool) if own.free is None else own.free
        )
        step = -self._cholesky.solve(chosen.ravel(), leftover.ravel()).reshape(own.shape)
        reach = self._curvature.reach(step) if len(step) > 1 else 2 * np.abs(step).max()
        # Where there is no curvature, no step can cancel more than rounding.
        is_left = np.abs(leftover[self._is_flat]).max(initial=0) > 1e-12
        if is_left or not self._staleness * reach < 0.5:
            return np.inf
        return self._staleness * abs(float(np.vdot(step, leftover)))


def mean_pearson(objective: Objective, theta: Array) -> float:
    """Return the mean of χ²(y ‖ p), which is (1 - p_y) / p_y."""
    coefficients = objective.coordinates.coefficients(theta)
    summed = objective.dataset.reduce(partial(_pearson, coefficients=coefficients))
    return summed / objective.total_weight


def _optimal_gradient(objective: Objective, point: Point, rows: Array) -> Array:
    """Return a gradient that some q can give these rows, as near to optimality as it can be."""
    theta, l1, l2 = point.theta[rows], objective.penalty.l1[rows], objective.penalty.l2[rows]
    wanted = np.where(theta == 0, np.clip(point.gradient[rows], -l1, l1), -l1 * np.sign(theta))
    if theta.shape[1] == 1:
        return wanted
    # The loss's gradient sums to zero over the classes. Zero coefficients have room to make it so.
    is_whole = True if objective.free is None else objective.free[rows].all(axis=1, keepdims=True)
    excess = (wanted - l2 * theta).sum(axis=1, keepdims=True) * is_whole
    room = np.where(theta == 0, l1 + wanted * np.sign(excess), 0)
    room = np.where(room.any(axis=1, keepdims=True), room, 1.0)
    return wanted - excess * room / room.sum(axis=1, keepdims=True)


def _pearson(block: Block, coefficients: Array) -> float:
    xp = namespace(block.labels)
    if coefficients.shape[1] == 1:
        A = block.activations(coefficients)
        odds = xp.exp(A * (1 - 2 * xp.astype(block.labels, A.dtype)[:, None]))
    else:
        P = curved(block, CROSS_ENTROPY, coefficients).curvature.values  # type: ignore[attr-defined]
        odds = 1 / xp.take_along_axis(P, xp.astype(block.labels, xp.int64)[:, None], axis=1) - 1
    return float(xp.sum(weigh(odds, block.weights)))


def _gap(
    penalty: Penalty,
    point: Point,
    gradient: Array,
    slack: Array | float,
    decrement: float,
    pearson: float,
) -> float:
    """`gradient` includes the ridge, and is known to within `slack`."""
    # A zero coefficient with room to spare adds nothing, and on wide data most are such.
    tight = np.flatnonzero((point.theta != 0) | (np.abs(gradient) > penalty.l1 - slack))
    rows = tight // gradient.shape[1]
    theta, l1, l2 = point.theta.take(tight), penalty.l1.take(rows), penalty.l2.take(rows)
    slack = slack.take(rows) if isinstance(slack, np.ndarray) else slack
    pull = gradient.take(tight) - l2 * theta
    size = np.abs(pull) + slack
    own = float(l1 @ np.abs(theta) + l2 @ theta**2 / 2)
    cross = float(theta @ pull + (np.abs(theta) * slack).sum())

    best, ridged = np.inf, l2 > 0
    for scaled in (~ridged, l1 > 0) if ridged.any() else (~ridged,):
        over = scaled & (size > l1)
        scale = float((l1[over] / size[over]).min(initial=1.0))
        excess = np.maximum(scale * size[ridged] - l1[ridged], 0)
        conjugate = float(excess @ (excess / l2[ridged])) / 2
        # The divergence is bounded both by its χ² and by its convexity.
        by_chi = (np.sqrt(decrement) + (1 - scale) * np.sqrt(pearson)) ** 2
        divergence = np.fmin(by_chi, decrement + (1 - scale) * point.loss)
        best = min(best, divergence + max(own + conjugate + scale * cross, 0))
    return float(best) + 4 * np.finfo(float).eps * point.value
