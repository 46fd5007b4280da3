"""A proven bound on the gap of a lasso or elastic-net fit.

Any probabilities q for the rows give a lower bound on the optimum, and the gap to it is

    mean KL(q ‖ p)  +  Σ_j [ penalty_j(θ_j) + penalty_j*(-g_j) + θ_j g_j ],    g = mean (q - y) z.

The fitted p would make the first part zero, but two repairs keep the second part finite:

1. An unpenalised coefficient needs g_j = 0 exactly. So q takes the linearised Newton step of those
   coefficients. With decrement δ², that adds at most δ² to the first part, and by Cauchy-Schwarz
   it moves any other g_j by at most δ times the size of its column.
2. A lasso coefficient needs |g_j| ≤ l1_j. So q moves a share ε of the way to the labels y, which
   scales all of g by 1 - ε.
"""

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from logitry.data.block import Block
from logitry.matrices import Array, Matrix
from logitry.matrices.base import namespace
from logitry.objective.blockwise import curved
from logitry.objective.curvature import Curvature
from logitry.objective.losses import CROSS_ENTROPY, RowCurvature, weigh
from logitry.objective.objective import Objective, Point
from logitry.objective.penalty import Penalty
from logitry.objective.preconditioners import WholeHessian


def rough_gap(penalty: Penalty, point: Point) -> float:
    """Return the gap without the first repair, which needs no pass and is only an estimate."""
    unpenalised = ((penalty.l1 == 0) & (penalty.l2 == 0))[:, 0]
    leftover = float(np.abs(point.gradient[unpenalised]).sum())
    return leftover + _gap(penalty, point, point.gradient * ~unpenalised[:, None], 0.0, 0.0, 10.0)


def certified_gap(
    objective: Objective,
    point: Point,
    column_sizes: Array,
    repaired: Array,
    narrow: Objective,
    rows: Array,
) -> float:
    """Return a proven bound on the gap, or infinity.

    `repaired` marks the rows of θ that take the Newton step: the unpenalised ones, and any besides.
    `narrow` is the objective restricted to `rows`, outside which θ is zero. `column_sizes` is
    (1 + p, 1), the root mean squares in the objective's coordinates.
    """
    gradient = point.gradient.copy()
    gradient[repaired] = _optimal_gradient(objective, point, repaired)
    leftover = (point.gradient - gradient)[rows]
    decrement, pearson = _repair(narrow, point.theta[rows], leftover, repaired[rows])
    if not np.isfinite(decrement):
        return np.inf
    # No row's curvature exceeds 1/4.
    slack = np.where(repaired[:, None], 0, column_sizes * np.sqrt(decrement) / 2)
    return _gap(objective.penalty, point, gradient, slack, decrement, pearson)


def _optimal_gradient(objective: Objective, point: Point, rows: Array) -> Array:
    """Return a gradient that some q can give these rows, as near to optimality as it can be."""
    theta, l1, l2 = point.theta[rows], objective.penalty.l1[rows], objective.penalty.l2[rows]
    wanted = np.where(theta == 0, np.clip(point.gradient[rows], -l1, l1), -l1 * np.sign(theta))
    if theta.shape[1] == 1:
        return wanted
    # The loss's gradient sums to zero over the classes. Zero coefficients have room to make it so.
    is_whole = True if objective.free is None else objective.free[rows].all(axis=1, keepdims=True)
    gives_way = ((theta == 0) | theta.all(axis=1, keepdims=True)) & (l1 + l2 > 0)
    excess = (wanted - l2 * theta).sum(axis=1, keepdims=True) * is_whole
    return wanted - gives_way * excess / np.maximum(gives_way.sum(axis=1, keepdims=True), 1)


def _repair(
    objective: Objective, theta: Array, leftover: Array, repaired: Array
) -> tuple[float, float]:
    """Return the decrement of the step that cancels `leftover`, and the mean of χ²(y ‖ p)."""
    columns = np.flatnonzero(repaired[1:])
    leftover = leftover[np.append(0, 1 + columns)]
    coefficients = objective.coordinates.coefficients(theta)
    frozen = objective.dataset.transform(
        partial(_freeze, coefficients=coefficients, columns=columns)
    )
    few = replace(objective.on_columns(columns, frozen), penalty=Penalty.none(len(columns)))
    curvature = Curvature(few, frozen)
    hessian = WholeHessian(curvature)
    step = -hessian.solve(leftover)
    reach = curvature.reach(step) if len(columns) else 2 * np.abs(step).max()
    # Where there is no curvature, no step can cancel more than rounding.
    if not reach < 0.5 or np.abs(leftover[hessian.diagonal == 0]).max(initial=0) > 1e-12:
        return np.inf, np.inf
    decrement = abs(float(np.vdot(step, leftover)))
    if len(columns) and not frozen.in_memory:  # The sharper bound is not worth another reading.
        return decrement, np.nan
    return decrement, frozen.reduce(attrgetter("pearson")) / objective.total_weight


class _Frozen(NamedTuple):
    """A `CurvedBlock` of a few columns, with Σ w (1 - p_y) / p_y over its rows."""

    X: Matrix
    curvature: RowCurvature
    pearson: float


def _freeze(block: Block, coefficients: Array, columns: Array) -> _Frozen:
    curvature: Any
    if coefficients.shape[1] == 1:
        A = block.activations(coefficients)
        xp, curvature = namespace(A), CROSS_ENTROPY.curvature(A, block.labels, block.weights)
        odds = xp.exp(A * (1 - 2 * xp.astype(block.labels, A.dtype)[:, None]))
    else:
        curvature = curved(block, CROSS_ENTROPY, coefficients).curvature
        xp = namespace(curvature.values)
        labels = xp.astype(block.labels, xp.int64)[:, None]
        odds = 1 / xp.take_along_axis(curvature.values, labels, axis=1) - 1
    return _Frozen(block.X.columns(columns), curvature, float(xp.sum(weigh(odds, block.weights))))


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
    tight = (point.theta != 0) | (np.abs(gradient) + slack > penalty.l1)
    rows = np.nonzero(tight)[0]
    theta, l1, l2 = point.theta[tight], penalty.l1[rows, 0], penalty.l2[rows, 0]
    slack = slack[rows, 0] if isinstance(slack, np.ndarray) else slack
    pull = gradient[tight] - l2 * theta
    size = np.abs(pull) + slack
    own = float(l1 @ np.abs(theta) + l2 @ theta**2 / 2)
    cross = float(theta @ pull + np.sum(np.abs(theta) * slack))

    best = np.inf
    for scaled in (l2 == 0, l1 > 0) if l2.any() else (l2 == 0,):
        over = scaled & (size > l1)
        scale = float((l1[over] / size[over]).min(initial=1.0))
        excess = np.maximum(scale * size - l1, 0)[l2 > 0]
        conjugate = float(np.sum(excess**2 / (2 * l2[l2 > 0])))
        # The divergence is bounded both by its χ² and by its convexity.
        by_chi = (np.sqrt(decrement) + (1 - scale) * np.sqrt(pearson)) ** 2
        divergence = np.fmin(by_chi, decrement + (1 - scale) * point.loss)
        best = min(best, divergence + max(own + conjugate + scale * cross, 0))
    return float(best) + 4 * np.finfo(float).eps * point.value
