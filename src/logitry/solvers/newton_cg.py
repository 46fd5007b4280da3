"""Hessian-free Newton for wide data: each step is found by conjugate gradients on H Δ = -g.

Only products with H are needed, so nothing larger than the coefficients is ever stored.
Nocedal and Wright (2006), Numerical Optimization, section 7.1.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, eigvalsh_tridiagonal

from logitry.matrices import Array
from logitry.objective import Curvature, Objective, Point, Preconditioner
from logitry.objective.preconditioners import SharedCovariance, diagonal_preconditioner
from logitry.objective.sparse_preconditioners import CommonColumns, SchurComplement
from logitry.solvers.driver import Gap, Iterate, Solver
from logitry.solvers.line_search import NEWTON_WOLFE, line_search

# With an eigenvalue below these, the products saved repay an exact, or a better, preconditioner.
UNEVEN, HARD = 0.25, 0.04
# Below this one, float32 products could hide the direction.
ROUGHEST = 1e-5
# Beyond this relative gap, a Newton step may overshoot badly.
DISTANT = 1e-2
# The factors by which the objective must fall before the Schur complement, the blocks of the common
# columns and the diagonal are each built again.
SCHUR_AGE, COMMON_AGE, DIAGONAL_AGE = 1.05, 1.5, 1.01
# An estimate of the gap counts only if the curvature is still there this many steps further on.
LOOK_AHEAD = 10
# A step is tamed once it moves some activation this far.
WILD_MOVE = 3
# The share of the squared residual that a careful solve leaves, with quick products and with dear.
THOROUGH, CAREFUL = 1e-14, 1e-4
# The multiple of tol that may stay hidden in that residual, if a ridge can vouch for it.
HIDDEN = 8


class Solved(NamedTuple):
    direction: Array
    lengths: list[float]
    ratios: list[float]

    def softest(self) -> float:
        """The least eigenvalue of the preconditioned H that was seen. The steps spell out its
        Lanczos tridiagonal form."""
        if not self.lengths:
            return 1.0
        lengths, ratios = np.array(self.lengths), np.array(self.ratios)
        diagonal = 1 / lengths + np.append(0, (ratios / lengths)[:-1])
        off_diagonal = (np.sqrt(ratios) / lengths)[:-1]
        if not np.isfinite(diagonal.sum()):
            return 1.0
        least = eigvalsh_tridiagonal(diagonal, off_diagonal, select="i", select_range=(0, 0))[0]
        return max(float(least), 1e-16)


def conjugate_gradients(
    times: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    gradient: Array,
    share: float,
    max_products: int = 500,
    is_negligible: Callable[[Array], bool] = lambda residual: False,
) -> Solved:
    """Solve H Δ = -g until the squared preconditioned residual falls to a share of its start, or
    the caller finds the residual negligible."""
    step, residual = np.zeros(gradient.shape), -gradient
    search = precondition(residual)
    size = first_size = float(np.vdot(residual, search))
    lengths: list[float] = []
    ratios: list[float] = []
    while size > share * first_size and len(lengths) < max_products:
        product = times(search)
        curving = float(np.vdot(search, product))
        if not curving > 0:
            break
        lengths.append(size / curving)
        blas.daxpy(search.ravel(), step.ravel(), a=lengths[-1])
        blas.daxpy(product.ravel(), residual.ravel(), a=-lengths[-1])
        solved = precondition(residual)
        previous, size = size, float(np.vdot(residual, solved))
        ratios.append(max(size / previous, 0.0))
        if is_negligible(residual):
            break
        blas.daxpy(search.ravel(), solved.ravel(), a=ratios[-1])
        search = solved
    return Solved(step if lengths else search, lengths, ratios)


@dataclass(frozen=True)
class NewtonCG(Solver):
    """Newton's method on Hessian products. Suits sparse, categorical and very wide data."""

    name = "newton-cg"
    max_iter = 200
    wants_polish = True

    def for_path(self, polish: bool = True) -> Solver:
        return self if polish else _Unpolished()

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        point: Point | None = objective.evaluate(objective.origin() if start is None else start)
        common = schur = None
        is_shared = objective.costs.shares_covariance
        is_rough = objective.costs.is_dense and objective.shape[1] >= objective.plan.rough_classes
        preconditioner: Preconditioner | None = None
        softest, built_at, common_at, schur_at = 1.0, np.inf, np.inf, np.inf
        while point:
            curvature = objective.curvature(point.theta)
            # Each part of the preconditioner is built again only when the fit has moved on.
            if softest < UNEVEN and point.value < schur_at / SCHUR_AGE:
                schur = SchurComplement.of(curvature)
                schur_at, built_at = point.value if schur else 0, np.inf
            is_hard = objective.shape[1] > 1 or softest < HARD
            if is_hard and not (schur or is_shared) and point.value < common_at / COMMON_AGE:
                common = CommonColumns.of(curvature)
                common_at, built_at = (point.value, np.inf) if common else (0, built_at)
            if not preconditioner or point.value < built_at / DIAGONAL_AGE:
                preconditioner = (
                    SharedCovariance(curvature)
                    if is_shared
                    else schur or diagonal_preconditioner(curvature, common)
                )
                built_at = point.value
            # g·H⁻¹g / 2 is at most this, if no direction is softer than those seen so far.
            gap = float(np.vdot(point.gradient, preconditioner.solve(point.gradient))) / 2 / softest
            yield Iterate(point, gap, partial(estimate_gap, curvature, preconditioner, point, tol))

            distance = gap / point.value
            if distance > tol:  # Solve roughly while far away, and at last only as well as needed.
                share = min(0.1, max(distance**0.5, 0.3 * tol / distance))
            else:  # The careful estimate has found something that this one missed.
                share, common_at, built_at = _careful_share(curvature), np.inf, np.inf
                is_rough = False
                schur_at = np.inf if schur else schur_at
            times = partial(curvature.product, rough=is_rough)
            solved = conjugate_gradients(times, preconditioner.solve, point.gradient, share)
            direction, softest = solved.direction, min(solved.softest(), 4 * softest)
            tamed = _tamed_step(curvature, point, direction) if distance > DISTANT else None
            last, point = point, line_search(objective, point, direction, wolfe=NEWTON_WOLFE)
            # A flung column is paid for in later steps, so the tamed one need not gain as much.
            if tamed and point and last.value - tamed.value > (last.value - point.value) / 2:
                point = tamed
            if is_rough and not (point and softest > ROUGHEST):
                point, is_rough = point or last, False


class _Unpolished(NewtonCG):
    wants_polish = False


def _tamed_step(curvature: Curvature, point: Point, direction: Array) -> Point | None:
    """Try the step with its largest moves cut to their logarithm, if the columns are sparse.

    A rare column whose rows are confidently wrong has almost no curvature, so Newton flings it,
    and a line search would hold all the others back for its sake.
    """
    objective = curvature.objective
    if objective.costs.is_dense or not objective.plan.tames_steps:
        return None
    squares = (curvature.diagonal - objective.penalty.l2).sum(axis=1, keepdims=True)
    sums = np.abs(curvature.intercept_row).sum(axis=1, keepdims=True)
    moves = np.abs(direction) * np.nan_to_num(squares / sums, posinf=0)  # Of a row's activation.
    is_far = moves > 1
    if not moves.max() > WILD_MOVE:
        return None
    step = direction.copy()
    step[is_far] *= (1 + np.log(moves[is_far])) / moves[is_far]
    return objective.evaluate(point.theta + objective.project(step))


def estimate_gap(
    curvature: Curvature, preconditioner: Preconditioner, point: Point, tol: float
) -> Gap:
    """Estimate the gap by solving for a Newton step, as far as is needed to trust the result."""
    bound, allowed = _ridge_bound(curvature, point.gradient), tol * point.value
    if bound <= allowed:
        return Gap(bound)
    # The gap is what the steps gain plus that of their residual, where a soft direction can hide.
    direction = conjugate_gradients(
        curvature.product,
        preconditioner.solve,
        point.gradient,
        _careful_share(curvature),
        is_negligible=lambda residual: _ridge_bound(curvature, residual) <= HIDDEN * allowed,
    ).direction
    if not preconditioner.holds_at(point.theta + LOOK_AHEAD * direction):
        return Gap(np.inf)
    return Gap(0.75 * abs(float(np.vdot(point.gradient, direction))))


def _ridge_bound(curvature: Curvature, gradient: Array) -> float:
    """Return the gap if the ridge were the slopes' only curvature, which overstates it."""
    l2, sums = curvature.objective.penalty.l2, curvature.intercept_row
    if not l2[1:].all():
        return np.inf
    shift = np.divide(gradient[0], sums[0], np.zeros(sums.shape[1]), where=sums[0] > 0)
    if (np.abs(gradient[0]) > 1e-12)[sums[0] == 0].any():
        return np.inf
    return float(np.sum((gradient - sums * shift)[1:] ** 2 / l2[1:]) / 2 + gradient[0] @ shift)


def _careful_share(curvature: Curvature) -> float:
    """Products on small data are cheap enough to look for very soft directions."""
    objective = curvature.objective
    return THOROUGH if objective.costs.one_pass < objective.plan.quick_product else CAREFUL
