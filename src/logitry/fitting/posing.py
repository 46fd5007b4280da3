"""A penalised problem, posed so that it has one optimum.

The terms that the penalty leaves free may be redundant, or separate the classes. Either gives a
direction without curvature, along which only rounding would steer a solver, as far as 1e15. So they
are first fitted by themselves. What is redundant is then held at zero, and the rows that they
separate are taken to their limit.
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
    direction: pairs.Direction | None = None  # That of any separation.
    has_redundant: bool = False

    @classmethod
    def of(cls, original: Objective) -> "Posed":
        posed, penalty = cls(original, original), original.penalty
        is_open = penalty.exempt & penalty.smooth_rows[:, 0]
        # What cannot be told is no reason to refuse a penalised fit.
        with suppress(LogitryError):
            if np.count_nonzero(is_open) > 1 + original.family.n_own:
                posed = posed._with_open(np.flatnonzero(is_open))
            if np.count_nonzero(penalty.exempt != is_open):
                posed = posed._with_limited(np.flatnonzero(penalty.exempt))
        if not posed.direction:
            return posed
        return posed._replace(objective=pairs.beyond(posed.objective, posed.direction))

    def finite(self, theta: Array) -> Array:
        """Return the original's θ, just far enough out to make any separated rows certain."""
        if not (direction := self.direction):
            return theta.copy()
        distance = pairs.survey(self.original, direction, theta)[0]
        return self.original.project(theta + distance * direction.theta)

    def _with_open(self, rows: Array) -> "Posed":
        """Take account of the rows of θ that have neither a penalty nor limits."""
        best, posed = maximize(basis := self._basis(rows)), self
        # The limit's pins are of use only if they name the same columns.
        own = best.objective if best.direction and basis.mixing is None else basis.objective
        if own.free is not None:
            free = np.ones(self.original.shape, dtype=bool)
            free[rows] = own.free
            posed = self._replace(objective=replace(self.original, free=free))
        if best.direction:
            posed = posed._along(rows, _moves(basis, best.direction), best.direction.tie)
        return posed._replace(has_redundant=bool(basis.redundant))

    def _with_limited(self, rows: Array) -> "Posed":
        """With those that have limits, more may be separated, by moves that cross no limit."""
        basis, penalty = self._basis(rows), self.original.penalty.rows(rows)
        if not (basis.objective.costs.allows_inference and (best := maximize(basis)).direction):
            return self
        assert isinstance(penalty, StructuredNet)
        size, width = basis.objective.shape
        has_low, has_high = np.isfinite(penalty.low), np.isfinite(penalty.high)
        # A softmax meets a limit on one side only by shifting all classes.
        shifts = self.original.family.shift_invariant & ~(has_low & has_high)[:, :1]
        effects = np.zeros((size, width, size * width))
        terms = basis.coefficients(np.eye(size * width).reshape(effects.shape))[:, :width]
        effects[: len(terms)] = terms
        rises = (
            np.diff(effects[chain], axis=0).reshape(-1, size * width) for chain in penalty.chains
        )
        walls = np.vstack([effects[has_low & ~shifts], -effects[has_high & ~shifts], *rises])
        if not (cone := confined(basis, best.theta, walls)):
            return self
        moves = _moves(basis, cone.direction(cone.inside))
        moves -= (shifts & has_low) * moves.min(axis=1, keepdims=True)
        moves -= (shifts & has_high) * moves.max(axis=1, keepdims=True)
        return self._along(rows, moves)

    def _basis(self, rows: Array) -> Basis:
        return reduced_basis(self.original, rows[1:] - 1, has_intercept(self.original))

    def _along(self, rows: Array, moves: Array, tie: float = 0.0) -> "Posed":
        """Add a separating move of some coefficients, in the data's units."""
        scaling, whole = self.original.scaling, np.zeros(self.original.shape)
        whole[rows] = moves
        theta = scaling.theta(whole) + (self.direction.theta if self.direction else 0)
        return self._replace(direction=pairs.Direction(theta, scaling, tie))


def _moves(basis: Basis, direction: pairs.Direction) -> Array:
    return basis.objective.family.compact(basis.coefficients(direction.theta))
