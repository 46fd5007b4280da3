"""Separation past the limit of the Hessian, from products with it alone.

A diverged θ is a finite part plus a separating direction. Conjugate gradients remove whatever
moves the open pairs, and a pair whose margin does not survive that is opened too. A direction
that is left proves separation, though it may not show all of it.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from logitry.datasets import Block
from logitry.families import against_reference
from logitry.inference.collinearity import Basis
from logitry.inference.existence import Step
from logitry.inference.result import Separation
from logitry.inference.separation import pairs
from logitry.inference.separation.pairs import Direction
from logitry.objective import CentredDiagonal, Objective
from logitry.solvers.newton_cg import conjugate_gradients

MAX_ROUNDS = 12
# Margins here are in log-odds. Those between these two sizes neither tie nor clearly separate.
UNMOVED, CLEAR = 1e-4, 1.0


def separation_along(basis: Basis, step: Step, direction: Direction) -> Separation:
    _, perfect, partial_rows = pairs.survey(basis.objective, direction, step.theta)
    theta = against_reference(_trimmed(basis, direction).theta)
    theta = theta * (np.abs(theta) * basis.sizes[:, None] > 10 * UNMOVED)
    drift = basis.coefficients(theta)
    scaling = basis.objective.scaling
    drift[0] *= np.abs(drift[0]) > UNMOVED * (np.abs(scaling.center) @ np.abs(drift[1:]))
    signs = np.sign(drift).astype(int)
    return Separation(signs, signs != 0, False, drift, perfect, partial_rows)


def separating_direction(basis: Basis, step: Step) -> Direction | None:
    objective = basis.objective
    direction = Direction(step.theta, objective.scaling, UNMOVED)
    for round_ in range(MAX_ROUNDS):
        n_clear, n_unclear = _count(objective, direction)
        if not (n_clear and n_unclear):
            return direction if n_clear else None
        if round_:
            visible = pairs.beyond(objective, replace(direction, tie=CLEAR))
        else:
            visible = pairs.without_faint_pairs(objective, step)
        curvature = pairs.even_curvature(visible, basis.sizes)
        moves = curvature.product(direction.theta)
        solved = conjugate_gradients(
            curvature.product, CentredDiagonal(curvature).solve, moves, 1e-16
        )
        direction = replace(direction, theta=direction.theta + solved.direction)
    return None


def _trimmed(basis: Basis, direction: Direction) -> Direction:
    """Blame only the columns that no open pair uses, if those separate just as much.

    Otherwise redundant columns, which may move without changing any margin, are named as well.
    """
    objective, theta = basis.objective, direction.theta
    used = pairs.even_curvature(pairs.beyond(objective, direction), basis.sizes).diagonal > 0
    shared = (theta * used).sum(axis=1) / np.maximum(used.sum(axis=1), 1)
    bare = replace(direction, theta=(theta - shared[:, None]) * ~used)
    return bare if _count(objective, bare) == _count(objective, direction) else direction


def _count(objective: Objective, direction: Direction) -> tuple[int, int]:
    """Count the pairs that clearly separate, and those that neither do so nor tie."""
    return objective.dataset.reduce(partial(_count_block, direction))


def _count_block(direction: Direction, block: Block) -> tuple[int, int]:
    margins = direction.margins(block)
    return int((margins > CLEAR).sum()), int(((margins != 0) & (margins <= CLEAR)).sum())
