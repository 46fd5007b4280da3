"""A penalised problem, posed so that it has one optimum.

The terms that the penalty leaves free may be redundant, or separate the classes. Either gives a
direction without curvature, along which only rounding would steer a solver, as far as 1e15. So they
are first fitted by themselves. What is redundant is then held at zero, and the rows that they
separate are taken to their limit.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitry.errors import LogitryError
from logitry.inference.collinearity import has_intercept
from logitry.inference.maximum import maximize
from logitry.inference.refits import reduced_basis
from logitry.inference.separation import pairs
from logitry.matrices import Array
from logitry.objective import Objective


class Posed(NamedTuple):
    objective: Objective
    original: Objective
    direction: pairs.Direction | None = None  # That of any separation.
    has_redundant: bool = False

    @classmethod
    def of(cls, original: Objective) -> "Posed":
        penalty, family = original.penalty, original.family
        columns = np.flatnonzero((penalty.exempt & penalty.smooth_rows[:, 0])[1:])
        if len(columns) <= family.n_own:
            return cls(original, original)
        try:
            basis = reduced_basis(original, columns, has_intercept(original))
            best = maximize(basis)
        except LogitryError:  # It cannot be told, which is no reason to refuse a penalised fit.
            return cls(original, original)
        rows, objective, direction = np.append(0, 1 + columns), original, best.direction
        # The limit's pins are of use only if they name the same columns.
        own = best.objective if direction and basis.mixing is None else basis.objective
        if own.free is not None:
            free = np.ones(original.shape, dtype=bool)
            free[rows] = own.free
            objective = replace(objective, free=free)
        if direction:
            moves = np.zeros(original.shape)
            moves[rows] = family.compact(basis.coefficients(direction.theta))
            scaling = original.scaling
            direction = replace(direction, theta=scaling.theta(moves), scaling=scaling)
            objective = pairs.beyond(objective, direction)
        return cls(objective, original, direction, bool(basis.redundant))

    def finite(self, theta: Array) -> Array:
        """Return the original's θ, just far enough out to make any separated rows certain."""
        if not (direction := self.direction):
            return theta.copy()
        distance = pairs.survey(self.original, direction, theta)[0]
        return self.original.project(theta + distance * direction.theta)
