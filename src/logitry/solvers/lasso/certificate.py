"""A proven bound on the gap of a fit whose penalty has corners, by Fenchel duality.

Any probabilities q for the rows give a lower bound on the optimum, and the gap to it is

    mean KL(q ‖ p)  +  Σ_j [ penalty_j(θ_j) + penalty_j*(-g_j) + θ_j g_j ],    g = mean (q - y) z.

The fitted p would make the first part zero, but two changes keep the second part finite:

1. An unpenalised coefficient needs g_j = 0 exactly. So q takes the linearised Newton step of those
   coefficients. With decrement δ², that adds at most δ² to the first part, and by Cauchy-Schwarz
   it moves any other g_j by at most δ times the size of its column.
2. A lasso coefficient needs |g_j| ≤ l1_j. So q moves a share ε of the way to the labels y, which
   scales all of g by 1 - ε.

That gap is proportional to the error of the gradient. If the non-zero coefficients take the step
as well, to where their g_j is optimal, only δ² is left, which is proportional to its square. Any
subset of the rows may take the step for all: their Hessian is smaller, and δ² larger to match.
Under limits or a group lasso that step is the exact minimum of the quadratic model, and the
conjugate is taken at its end, where the new g is a subgradient. A group lasso too wide for that
steps only along each group's own direction: an error across it alters ‖g‖ by its square.

The plain gap costs a pass or two. The second-order one saves most steps, but costs a Hessian.
The scaling of the dual point follows Koh, Kim and Boyd (2007), An interior-point method for
large-scale ℓ1-regularized logistic regression.
"""

import sys
from functools import partial

import numpy as np

from logitry.caching import cached_property
from logitry.core.cholesky import SubsetCholesky
from logitry.datasets import Block
from logitry.families import probabilities, weigh
from logitry.matrices import Array, namespace
from logitry.objective import Curvature, Objective, Point
from logitry.penalties import ElasticNet, Penalty, StructuredNet
from logitry.solvers.lasso.faces import StoredFaces
from logitry.solvers.lasso.quadratic import free_mask
from logitry.solvers.lasso.radial import RadialHessian
from logitry.solvers.newton import SAFE_REACH

# A rough gap takes this for the mean of χ²(y ‖ p), which would cost a pass.
USUAL_PEARSON = 10
# A gradient under this share of its column's size is rounding.
CANCELLED = 1e-12
# The share of its squared violation that the step for a dual point may leave.
EXACT = 1e-16


def rough_gap(penalty: Penalty, point: Point) -> float:
    """Return the gap without the first change to q, which needs no pass and is only an estimate."""
    gradient, rows = point.gradient.copy(), penalty.exempt
    gradient[rows] = 0
    # An unpenalised row owes its gradient, less what its limits withstand.
    left = penalty.subgradient(point.theta, point.gradient) if penalty.limits else point.gradient
    leftover = float(np.abs(left[rows]).sum())
    still = point.theta, gradient, np.zeros(penalty.l2.shape)
    return leftover + _gap(penalty, point, *still, 0, USUAL_PEARSON)


def certified_gap(
    objective: Objective,
    point: Point,
    column_sizes: Array,
    dual: "DualPoint | RadialDualPoint",
    pearson: float = np.nan,
) -> float:
    """Return a proven bound on the gap, or infinity.

    `column_sizes` is (1 + p, 1), the root mean squares in the objective's coordinates. `pearson`,
    from `mean_pearson`, can sharpen the bound.
    """
    penalty, rows, gradient = objective.penalty, dual.movable, point.gradient.copy()
    theta, own = point.theta.copy(), penalty.rows(rows)
    theta[rows], gradient[rows], decrement = dual.step(own, theta[rows], gradient[rows])
    left = own.subgradient(theta[rows], gradient[rows])
    is_cancelled = np.abs(left) <= CANCELLED * column_sizes[rows]
    if not (np.isfinite(decrement) and is_cancelled[own.exempt].all()):
        return np.inf
    # On a column of huge numbers, rounding may be as strong as the penalty.
    gradient[rows] -= left * is_cancelled
    slack = column_sizes * np.sqrt(decrement * objective.family.most_curvature)
    slack[rows] = 0
    return _gap(penalty, point, theta, gradient, slack, decrement, pearson)


class DualPoint:
    """The Newton step that makes q, with a Hessian that can serve for many points.

    `part` is the objective restricted to `rows`, outside which θ is zero, and perhaps to some of
    the data's rows, at their own weights. `theta` is shaped for it. The Hessian covers those of
    `rows` that a mask calls `movable`, which must include the unpenalised ones.
    """

    def __init__(self, part: Objective, rows: Array, theta: Array, movable: Array) -> None:
        self._part, self.movable = part, rows[movable]
        self._curvature, self._staleness = part.curvature(theta), 1.0
        if not movable.all():
            self._curvature = self._curvature.restricted(np.flatnonzero(movable[1:]))
        self.hessian = np.ascontiguousarray(self._curvature.matrix())
        self._cholesky = SubsetCholesky(self.hessian)

    def move_to(self, theta: Array) -> float:
        """Serve another point, and return the factor by which that loosens the bound.

        The step keeps the rows' old curvature. Its χ² and its reach then grow by no more than the
        largest factor by which a probability has fallen.
        """
        self._staleness = self._curvature.excess_over(self._part.curvature(theta))
        return self._staleness

    def step(self, penalty: Penalty, theta: Array, gradient: Array) -> tuple[Array, Array, float]:
        """Return the movable rows of a θ whose subgradient the gradient under q should cancel, that
        gradient, and a bound on the χ² between q and p."""
        own, ridge = self._curvature.objective, 0.0
        if isinstance(penalty, ElasticNet) or penalty.is_smooth:
            step, gradient = self._with_signs_held(penalty, theta, gradient)
        else:
            self._faces.serve(penalty)
            moved = self._faces.descend(theta, gradient, EXACT)[0]
            step, theta, ridge = moved - theta, moved, penalty.l2 * (moved - theta)
        change = (self.hessian @ step.ravel()).reshape(own.shape) - own.penalty.l2 * step
        change *= free_mask(own)
        decrement = _chi_square(self._curvature, step, change, self._staleness)
        return theta, gradient + change + ridge, decrement

    @cached_property
    def _faces(self) -> StoredFaces:
        return StoredFaces(self._curvature.objective, self.hessian.copy())

    def _with_signs_held(
        self, penalty: Penalty, theta: Array, gradient: Array
    ) -> tuple[Array, Array]:
        own, hessian = self._curvature.objective, self.hessian
        free, is_loose = free_mask(own), (theta != 0) | penalty.smooth_rows
        chosen = (is_loose | (penalty.subgradient(theta, gradient) != 0)) & free
        if own.family.shift_invariant:
            # The loss's gradient sums to zero over the classes, so one of them follows the rest.
            rounding = (gradient - penalty.l2 * theta).mean(axis=1, keepdims=True)
            gradient = gradient - rounding * free.all(axis=1, keepdims=True)
            whole = np.flatnonzero(chosen.all(axis=1) & (penalty.l2[:, 0] == 0))
            chosen[whole, hessian.diagonal().reshape(own.shape)[whole].argmax(axis=1)] = False
        leftover = penalty.subgradient(theta, gradient)
        return -self._cholesky.solve(chosen.ravel(), leftover.ravel()).reshape(own.shape), gradient


class RadialDualPoint:
    """The same for a group lasso without limits, from a `RadialHessian` at this very point."""

    def __init__(self, part: Objective, rows: Array) -> None:
        self._part, self.movable = part, rows

    def step(self, penalty: Penalty, theta: Array, gradient: Array) -> tuple[Array, Array, float]:
        assert isinstance(penalty, StructuredNet)
        curvature, face = self._part.curvature(theta), penalty.face(theta, free_mask(self._part))
        if not (coarse := RadialHessian.of(curvature, face)):
            return theta, gradient, np.inf
        step = -coarse.solve(gradient + face.tilt, refinements=3)
        change = curvature.product(step) - penalty.l2 * step
        bare = gradient + change - penalty.l2 * theta
        theta = penalty.turned(theta + step, -bare)
        return theta, bare + penalty.l2 * theta, _chi_square(curvature, step, change)


def _chi_square(curvature: Curvature, step: Array, change: Array, staleness: float = 1) -> float:
    """Bound χ²(q ‖ p) from a step and its change in the loss's gradient, if q is valid."""
    reach = curvature.reach(step) if len(step) > 1 else 2 * np.abs(step).max()
    is_feasible = staleness * reach < SAFE_REACH
    return staleness * abs(float(np.vdot(step, change))) if is_feasible else np.inf


def mean_pearson(objective: Objective, theta: Array) -> float:
    """Return the mean of χ²(y ‖ p), which is (1 - p_y) / p_y."""
    if not objective.family.is_cross_entropy:
        return np.nan
    coefficients = objective.scaling.coefficients(theta)
    summed = objective.dataset.reduce(partial(_pearson, coefficients=coefficients))
    return summed / objective.total_weight


def _pearson(block: Block, coefficients: Array) -> float:
    xp = namespace(block.labels)
    if coefficients.shape[1] == 1:
        A = block.activations(coefficients)
        odds = xp.exp(A * (1 - 2 * xp.astype(block.labels, A.dtype)[:, None]))
    else:
        P = probabilities(block.activations(coefficients))
        odds = 1 / xp.take_along_axis(P, xp.astype(block.labels, xp.int64)[:, None], axis=1) - 1
    return float(xp.sum(weigh(odds, block.weights)))


def _gap(
    penalty: Penalty,
    point: Point,
    theta: Array,
    gradient: Array,
    slack: Array,
    decrement: float,
    pearson: float,
) -> float:
    """The conjugate is taken at θ, and the penalty's gap carried from there to the point."""
    best, carried, pull = np.inf, 0.0, 0.0
    if theta is not point.theta and (back := point.theta - theta).any():
        carried = penalty.change(theta, point.theta) + float(
            np.vdot(gradient + penalty.l2 * back / 2, back)
        )
        pull = abs(float(np.vdot(gradient - penalty.l2 * theta, back)))
    for scale, rest in penalty.conjugate_gaps(theta, gradient, slack):
        rest += carried + (1 - scale) * pull
        # The divergence is bounded both by its convexity and, if that is known, by its χ².
        divergence = decrement + (1 - scale) * point.loss
        root = decrement**0.5 + (1 - scale) * abs(pearson) ** 0.5
        best = min(best, min(divergence, root * root) + max(rest, 0))
    return float(best) + 4 * sys.float_info.epsilon * point.value
