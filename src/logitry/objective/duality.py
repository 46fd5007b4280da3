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

from functools import partial

import numpy as np

from logitry.data.block import Block
from logitry.matrices import Array
from logitry.matrices.base import namespace
from logitry.objective.losses import CROSS_ENTROPY, weigh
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

    `repaired` marks the coefficients that take the Newton step: the unpenalised ones, and any
    non-zero ones besides. `narrow` is the objective restricted to `rows`, outside which θ is zero.
    `column_sizes` is (1 + p, 1), the root mean squares in the objective's coordinates.
    """
    theta, penalty = point.theta, objective.penalty
    balance = -penalty.l1 * np.sign(theta)
    leftover = np.where(repaired, point.gradient - balance, 0)[rows]
    decrement, pearson = _repair(narrow, theta[rows], leftover, repaired[rows])
    if not np.isfinite(decrement):
        return np.inf
    # No row's curvature exceeds 1/4.
    slack = np.where(repaired, 0, column_sizes * np.sqrt(decrement) / 2)
    gradient = np.where(repaired, balance, point.gradient)
    return _gap(penalty, point, gradient, slack, decrement, pearson)


def _repair(
    objective: Objective, theta: Array, leftover: Array, repaired: Array
) -> tuple[float, float]:
    """Return the decrement of the step that cancels `leftover`, and the mean of χ²(y ‖ p)."""
    columns = np.flatnonzero(repaired[1:].any(axis=1))
    rows = np.append(0, 1 + columns)
    coefficients = objective.coordinates.coefficients(theta)
    frozen = objective.dataset.transform(
        partial(_freeze, coefficients=coefficients, columns=columns)
    )
    free = repaired[rows] if objective.free is None else (repaired & objective.free)[rows]
    coordinates = objective.coordinates.columns(columns)
    block = Objective(frozen, objective.totals, coordinates, Penalty.none(len(columns)), free=free)
    # A shift of all classes cannot cancel anything, so one that is wanted leaves no proof.
    if np.abs(leftover[rows].sum(axis=1, keepdims=True) * block.balanced).max() > 1e-12:
        return np.inf, np.inf
    curvature = block.curvature(np.zeros(block.shape))
    hessian = WholeHessian(curvature)
    step = -hessian.solve(leftover[rows])
    if not curvature.reach(step) < 0.5:
        return np.inf, np.inf
    decrement = abs(float(np.vdot(step, leftover[rows])))
    return decrement, frozen.reduce(_pearson) / objective.total_weight


def _freeze(block: Block, coefficients: Array, columns: Array) -> Block:
    """Keep a few columns, and the present activations as an offset."""
    return Block(
        block.X.columns(columns), block.labels, block.weights, block.activations(coefficients)
    )


def _pearson(block: Block) -> float:
    """Σ (1 - p_y) / p_y, from the residual of each row's own class."""
    assert block.offset is not None
    xp, A = namespace(block.offset), block.offset
    if A.shape[1] == 1:
        odds = xp.exp(A * (1 - 2 * xp.astype(block.labels, A.dtype)[:, None]))
    else:
        missing = -xp.min(CROSS_ENTROPY.evaluate(A, block.labels, None)[1], axis=1, keepdims=True)
        odds = missing / (1 - missing)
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
    tight = (point.theta != 0) | (np.abs(gradient) + slack > penalty.l1)
    rows = np.nonzero(tight)[0]
    theta, l1, l2 = point.theta[tight], penalty.l1[rows, 0], penalty.l2[rows, 0]
    slack = slack[tight] if isinstance(slack, np.ndarray) else slack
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
