"""What to report when the likelihood has no maximum: its limit.

Pairs that a diverging fit has left with a visible probability usually overlap, and the cheap test
can prove it. Every separating direction then ties on all of them, which leaves the linear programs
a small subspace, often a line. The pairs that no direction separates make a model of their own,
whose optimum gives the finite estimates. The coefficients that it leaves open are the infinite ones.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitry.data.block import Block
from logitry.inference import pairs, rows
from logitry.inference.algebra import NullSpace, gram_null_space, product
from logitry.inference.collinearity import Basis, against_reference
from logitry.inference.cone import Cone
from logitry.inference.finish import FAINT, Step, finish
from logitry.inference.pairs import TIE, Direction
from logitry.inference.result import Separation
from logitry.matrices import Array
from logitry.matrices.base import to_numpy
from logitry.objective import Objective
from logitry.objective.preconditioners import CentredDiagonal
from logitry.solvers.newton_cg import conjugate_gradients

# The model that predicts gives a closed pair these log-odds against it: a probability of 1e-10.
CERTAIN = 23.0


@dataclass(frozen=True)
class Limit:
    """A finite θ whose predictions are those of the limit, and the model of the open pairs."""

    theta: Array
    objective: Objective
    step: Step
    separation: Separation


def find_limit(basis: Basis, step: Step, tol: float, check_signs: bool) -> Limit | Array:
    """Return the limit or, if the optimum is finite after all, a θ from which to look for it."""
    if step.hessian is None:
        return _limit_without_hessian(basis, step) or step.theta
    objective, sizes = basis.anchored, basis.sizes
    span, theta = _overlap(objective, step, sizes, tol)
    cone = Cone(objective, sizes, span)
    if not cone.explore(step.theta):
        return theta
    direction = cone.direction(cone.inside)
    limit = _pinned(pairs.beyond(objective, direction), cone.pins)
    start = theta - cone.direction((theta.ravel() * cone.sizes)[cone.pins]).theta
    start = limit.project(start)
    step = finish(limit, limit.evaluate(start), sizes, tol, patient=True)
    distance, perfect, partial_rows = _survey(objective, direction, step.theta)
    theta = step.theta + distance * direction.theta

    effects = product(basis.matrix() / cone.sizes, cone.span, TIE)
    infinite = effects.any(axis=1)
    certain, all_checked = np.zeros(len(effects), dtype=bool), False
    if check_signs:
        certain[infinite], all_checked = cone.check_signs(effects[infinite])
    leaning = np.where(certain, effects @ cone.inside, basis.coefficients(theta).ravel())
    separation = Separation(
        signs=(np.where(leaning < 0, -1, 1) * infinite).reshape(theta.shape),
        undetermined=(infinite & ~certain).reshape(theta.shape),
        signs_checked=all_checked,
        drift=basis.coefficients(cone.drift.theta) * infinite.reshape(theta.shape),
        perfect_rows=perfect,
        partial_rows=partial_rows,
    )
    return Limit(theta, limit, step, separation)


def _overlap(objective: Objective, step: Step, sizes: Array, tol: float) -> tuple[NullSpace, Array]:
    """Return a subspace that holds every separating direction, and the θ of the proof."""
    assert objective.free is not None
    free, visible = objective.free.ravel(), objective
    for _ in range(4):
        faint = max(10 * min(step.decrement, step.point.value), FAINT * step.point.value)
        visible = pairs.without_faint_pairs(visible, step.theta, faint * objective.total_weight)
        span = gram_null_space(pairs.even_curvature(visible, sizes).matrix(), free, 1e-9)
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


def _limit_without_hessian(basis: Basis, step: Step) -> Limit | None:
    """Turn a diverged θ into a separating direction, by removing what moves the open pairs.

    A pair whose margin does not survive is opened too. The direction that is left proves
    separation, though it may not show all of it.
    """
    objective, theta = basis.objective, step.theta
    faint = max(10 * min(step.decrement, step.point.value), FAINT * step.point.value)
    visible = pairs.without_faint_pairs(objective, theta, faint * objective.total_weight)
    for _ in range(12):
        direction = Direction(theta, objective.coordinates, tie=1e-4)
        n_rising, n_unclear = objective.dataset.reduce(partial(_count_margins, direction))
        if not n_rising:
            return None
        if not n_unclear:
            break
        if theta is not step.point.theta:
            visible = pairs.beyond(objective, replace(direction, tie=1.0))
        curvature = pairs.even_curvature(visible, basis.sizes)
        solved = conjugate_gradients(
            curvature, CentredDiagonal(curvature), curvature.product(theta), 1e-16
        )
        theta = theta + solved.direction
    else:
        return None
    _, perfect, partial_rows = _survey(objective, direction, step.theta)
    theta = against_reference(theta)
    theta = theta * (np.abs(theta) * basis.sizes[:, None] > 1e-3)
    magnitudes = np.abs(basis.coefficients(np.abs(theta)))
    drift = basis.coefficients(theta)
    drift *= np.abs(drift) > 1e-4 * magnitudes
    signs = np.sign(drift).astype(int)
    separation = Separation(signs, signs != 0, False, drift, perfect, partial_rows)
    return Limit(step.theta, objective, step, separation)


def _count_margins(direction: Direction, block: Block) -> tuple[int, int]:
    """Count the pairs that clearly separate, and those that neither do so nor tie."""
    margins = direction.margins(block)
    return int((margins > 1).sum()), int(((margins != 0) & (margins <= 1)).sum())


def _survey(
    objective: Objective, direction: Direction, theta: Array
) -> tuple[float, tuple[int, ...], int]:
    """Return how far to go from θ to make the closed pairs certain, and count their rows."""
    survey = partial(_survey_block, direction, objective.coordinates.coefficients(theta))
    distances, perfect, partial_rows = objective.dataset.reduce(survey)
    return max(distances), tuple(perfect.tolist()), partial_rows


def _survey_block(
    direction: Direction, coefficients: Array, block: Block
) -> tuple[list[float], Array, int]:
    margins, labels = direction.margins(block), to_numpy(block.labels)
    scores = rows.per_class(to_numpy(block.activations(coefficients)))
    leads = scores[np.arange(len(block)), labels][:, None] - scores
    closed, n_classes = margins > 0, margins.shape[1]
    distance = float(np.max((CERTAIN - leads[closed]) / margins[closed], initial=0))
    perfect = closed.sum(axis=1) == n_classes - 1
    n_partial = int((closed.any(axis=1) & ~perfect).sum())
    return [distance], np.bincount(labels[perfect], minlength=n_classes), n_partial
