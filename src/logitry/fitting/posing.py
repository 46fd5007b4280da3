"""A penalised problem, posed so that the terms which the penalty leaves out have one optimum.

They may be redundant, or separate the classes. Either gives a direction without curvature, along
which only rounding would steer a solver, as far as 1e15. So they are first fitted by themselves.
What is redundant is then held at zero, and the rows that they separate are taken as certain.
A term that has limits cannot be held so. It is left to the solver, and only counts in the verdict.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitry.errors import LogitryError
from logitry.inference.collinearity import Basis, has_intercept
from logitry.inference.maximum import maximize
from logitry.inference.refits import reduced_basis
from logitry.inference.separation import pairs
from logitry.inference.separation.limit import confined
from logitry.matrices import Array
from logitry.objective import Objective
from logitry.penalties import StructuredNet


class Posed(NamedTuple):
    objective: Objective
    original: Objective
    has_redundant: bool = False
    is_separated: bool = False
    direction: pairs.Direction | None = None  # `objective` is the original's, far along this.

    @classmethod
    def of(cls, original: Objective) -> "Posed":
        posed, penalty = cls(original, original), original.penalty
        is_open = penalty.exempt & penalty.smooth_rows[:, 0]
        # What cannot be told is no reason to refuse a penalised fit.
        with suppress(LogitryError):
            if np.count_nonzero(is_open) > 1 + original.family.n_own:
                posed = cls._for_rows(original, np.flatnonzero(is_open))
            if np.count_nonzero(penalty.exempt != is_open) and not posed.is_separated:
                posed = posed._replace(is_separated=_separates_within_limits(original))
        return posed

    @classmethod
    def _for_rows(cls, original: Objective, rows: Array) -> "Posed":
        """These rows of θ have neither a penalty nor limits."""
        best, objective = maximize(basis := _basis(original, rows)), original
        direction, scaling = best.direction, original.scaling
        # What separation leaves undetermined can be held too, unless its columns were mixed.
        own = best.objective if direction and basis.mixing is None else basis.objective
        if own.free is not None:
            free = np.ones(original.shape, dtype=bool)
            free[rows] = own.free
            objective = replace(objective, free=free)
        if direction:
            moves = np.zeros(original.shape)
            moves[rows] = original.family.compact(basis.coefficients(direction.theta))
            direction = replace(direction, theta=scaling.theta(moves), scaling=scaling)
            objective = pairs.beyond(objective, direction)
        return cls(objective, original, bool(basis.redundant), bool(direction), direction)

    def finite(self, theta: Array) -> Array:
        """Return the original's θ, just far enough out to make any separated rows certain."""
        if not (direction := self.direction):
            return theta.copy()
        distance = pairs.survey(self.original, direction, theta)[0]
        return self.original.project(theta + distance * direction.theta)


def _basis(objective: Objective, rows: Array) -> Basis:
    return reduced_basis(objective, rows[1:] - 1, has_intercept(objective))


def _separates_within_limits(objective: Objective) -> bool:
    """Say whether the unpenalised terms do so by a move that no limit or ordering stops."""
    rows = np.flatnonzero(objective.penalty.exempt)
    basis, penalty = _basis(objective, rows), objective.penalty.rows(rows)
    if not (basis.objective.costs.allows_inference and (best := maximize(basis)).separation):
        return False
    assert isinstance(penalty, StructuredNet)
    has_low, has_high = np.isfinite(penalty.low), np.isfinite(penalty.high)
    if objective.family.shift_invariant:  # A shift of all classes meets a limit on one side.
        binds = (has_low & has_high)[:, :1]
        has_low, has_high = has_low & binds, has_high & binds
    # How each term's coefficients move with each entry of the basis's θ.
    size, width = basis.objective.shape
    effects = np.zeros((size, width, size * width))
    terms = basis.coefficients(np.eye(size * width).reshape(effects.shape))[:, :width]
    effects[: len(terms)] = terms
    rises = [np.diff(effects[chain], axis=0).reshape(-1, size * width) for chain in penalty.chains]
    walls = np.vstack([effects[has_low], -effects[has_high], *rises])
    # A redundant term may make a move that the limits deny to the others, or one of no effect.
    free = np.ones((size, width), dtype=bool)
    free[0] = has_intercept(objective)
    basis = replace(basis, objective=basis.objective.with_free(free))
    if not (cone := confined(basis, best.theta, walls)):
        return False
    _, perfect, n_partial = pairs.survey(basis.anchored, cone.direction(cone.inside), best.theta)
    return bool(sum(perfect) + n_partial)
