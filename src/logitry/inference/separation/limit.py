"""What to report when the likelihood has no maximum: its limit.

Pairs that a diverging fit has left with a visible probability usually overlap, and the cheap test
can prove it. Every separating direction then ties on all of them, which leaves the linear programs
a small subspace, often a line. The pairs that no direction separates make a model of their own,
whose optimum gives the finite estimates. The coefficients that it leaves open are infinite.
"""

from dataclasses import dataclass, replace

import numpy as np

from logitry.families import against_reference
from logitry.inference.algebra import NullSpace, gram_null_space, product
from logitry.inference.collinearity import Basis
from logitry.inference.existence import Step, finish
from logitry.inference.result import Separation
from logitry.inference.separation import pairs
from logitry.inference.separation.cone import Cone
from logitry.inference.separation.pairs import TIE, Direction
from logitry.inference.separation.wide import separating_direction, separation_along
from logitry.matrices import Array
from logitry.objective import Objective

# The open pairs leave a direction free if its pivot is under this.
LEAST_PIVOT = 1e-9
MAX_ROUNDS = 4


@dataclass(frozen=True)
class Maximum:
    """The maximum of the likelihood or, under separation, its limit."""

    theta: Array  # Always finite, and zero for the reference class.
    objective: Objective  # Under separation, that of the pairs which overlap.
    step: Step  # The last Newton step on it.
    separation: Separation | None = None
    direction: Direction | None = None  # It closes the other pairs.
    # The signs of a separating θ that moves all that any of them moves.
    heading: Array | None = None

    @property
    def log_likelihood(self) -> float:
        return -self.step.loss * self.objective.total_weight


def find_limit(basis: Basis, step: Step, tol: float, check_signs: bool) -> Maximum | Array:
    """Return the limit or, if the optimum is finite after all, a θ from which to look for it."""
    if step.hessian is None:
        if not (direction := separating_direction(basis, step)):
            return step.theta
        found = separation_along(basis, step, direction)
        return Maximum(against_reference(step.theta), basis.objective, step, found, direction)
    objective, sizes = basis.anchored, basis.sizes
    softmax = pairs.as_softmax(objective)
    span, theta = _overlap(softmax, step, sizes, tol)
    cone = Cone(softmax, sizes, span)
    if not cone.explore(step.theta):
        return theta
    direction = cone.direction(cone.inside)
    limit = _pinned(pairs.beyond(objective, direction), cone.pins)
    starts = (limit.evaluate(limit.project(cone.unpinned(t))) for t in (theta, objective.level()))
    step = finish(limit, min(starts, key=lambda point: point.value), sizes, tol, patient=True)
    theta = cone.just_certain(step.theta)
    distance, perfect, partial_rows = pairs.survey(objective, direction, theta)
    theta = theta + distance * direction.theta

    separation = Separation(*_infinite(basis, cone, theta, check_signs), perfect, partial_rows)
    heading = np.sign(np.where(direction.theta, direction.theta, cone.drift.theta))
    return Maximum(theta, limit, step, separation, direction, heading)


def within_limits(
    basis: Basis, theta: Array, found: Separation, low: Array, high: Array
) -> tuple[Array, Separation]:
    """Say again what is infinite, now that a direction may leave a limit but never cross one.

    θ has closed every pair that the limits let it. It is returned clear of those it can leave.
    """
    axes = np.eye(theta.size)
    walls = np.r_[axes[np.isfinite(low).ravel()], -axes[np.isfinite(high).ravel()]]
    if not (cone := confined(basis, theta, walls)):
        return theta, found
    theta = np.clip(theta + cone.direction(cone.inside).theta, low, high)
    return theta, Separation(
        *_infinite(basis, cone, theta, True), found.perfect_rows, found.partial_rows
    )


def confined(basis: Basis, theta: Array, walls: Array) -> Cone | None:
    """Return the separating directions that make no row of `walls` negative, if there are any.

    θ makes certain every pair that they could close.
    """
    softmax, free = pairs.as_softmax(basis.anchored), basis.free.ravel()
    even = pairs.even_curvature(pairs.without_certain_pairs(softmax, theta), basis.sizes)
    cone = Cone(softmax, basis.sizes, gram_null_space(even.matrix(), free, LEAST_PIVOT))
    cone.confine(walls)
    return cone if cone.explore(np.zeros(theta.shape)) else None


def _infinite(
    basis: Basis, cone: Cone, theta: Array, check: bool
) -> tuple[Array, Array, bool, Array]:
    """Return the fields of a `Separation` that describe the coefficients."""
    effects = product(basis.matrix() / cone.sizes, cone.span, TIE)
    infinite = effects.any(axis=1)
    certain, all_checked = np.zeros(len(effects), dtype=bool), False
    if check:
        certain[infinite], all_checked = cone.check_signs(effects[infinite])
    found = basis.coefficients(theta)
    leaning = np.where(certain, effects @ cone.inside, found.ravel())
    signs = (np.where(leaning < 0, -1, 1) * infinite).reshape(found.shape)
    drift = basis.coefficients(cone.drift.theta) * (signs != 0)
    return signs, (infinite & ~certain).reshape(found.shape), all_checked, drift


def _overlap(objective: Objective, step: Step, sizes: Array, tol: float) -> tuple[NullSpace, Array]:
    """Return a subspace that holds every separating direction, and the θ of the proof."""
    assert objective.free is not None
    free, visible = objective.free.ravel(), objective
    for _ in range(MAX_ROUNDS):
        visible = pairs.without_faint_pairs(visible, step)
        span = gram_null_space(pairs.even_curvature(visible, sizes).matrix(), free, LEAST_PIVOT)
        pinned = _pinned(visible, span.pins)
        step = finish(pinned, pinned.evaluate(step.theta), sizes, tol)
        if step.proves_existence:
            return span, step.theta
    return NullSpace(np.eye(len(free))[:, free], np.flatnonzero(free)), step.theta


def _pinned(objective: Objective, pins: Array) -> Objective:
    assert objective.free is not None
    free = objective.free.copy()
    free.flat[pins] = False
    return replace(objective, free=free)
