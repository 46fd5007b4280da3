"""Fisher scoring, for Firth's objective and for fits that hold some coefficients fixed.

The information stands in for the Hessian, and is formed again only when progress slows. Secant
pairs supply what it lacks, which under Firth's correction on few rows can be half the curvature.
A line search makes every step go downhill, so that no start diverges.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from logitry.inference.algebra import null_space
from logitry.matrices import Array
from logitry.objective import Cholesky, Objective, Point
from logitry.solvers import Gap, Iterate, Solver, line_search
from logitry.solvers.lbfgs import SecantInverse

# The information is formed again after a step that leaves more than this share of the decrement.
SLOW = 0.01
SCORING_WOLFE = 0.5


@dataclass(frozen=True, eq=False)
class Scoring(Solver):
    """The rows of `held`, times θ.ravel(), keep their starting values."""

    held: Array | None = None
    information: Array | None = None  # From a point near the start, if one is at hand.
    # Where the information may vanish, a share of this is added, which fades with the gradient.
    damping: Array | None = None
    memory: int = 0  # Secant pairs. Where the information is the exact Hessian, they only spoil it.

    name = "scoring"
    max_iter = 500

    def iterates(self, objective: Objective, start: Array | None, tol: float) -> Iterator[Iterate]:
        point = objective.evaluate(objective.origin() if start is None else start)
        moves = _Moves(objective, self.held)
        information_at = self._information_at(objective)
        pairs: deque[tuple[Array, Array]] = deque(maxlen=self.memory)
        moves.measure(information_at(point) if self.information is None else self.information)
        previous = np.inf
        while True:
            if moves.decrement(point) > previous * SLOW:
                moves.measure(information_at(point))
            previous, inverse = moves.decrement(point), SecantInverse(moves.solve)
            for s, y in pairs:
                inverse.learn(s, y)
            direction = -inverse.solve(point.gradient)
            gap = max(previous, -float(np.vdot(point.gradient, direction)))
            yield Iterate(point, gap, partial(Gap, gap))
            if lower := line_search(objective, point, direction, SCORING_WOLFE):
                # Rounding takes a tiny step off its course, and later steps would build on that.
                s, y = moves.allowed(lower.theta - point.theta), lower.gradient - point.gradient
                if np.vdot(s, y) > 0:  # A useless pair must not crowd out a good one.
                    pairs.append((s, y))
                point = lower
            elif pairs:
                pairs.clear()
            else:
                return

    def _information_at(self, objective: Objective) -> Callable[[Point], Array]:
        def plain(point: Point) -> Array:
            return objective.curvature(point.theta).matrix()

        if (damping := self.damping) is None:
            return plain
        moves = _Moves(objective, self.held)
        moves.measure(damping)
        return lambda point: plain(point) + np.sqrt(abs(moves.decrement(point))) / 100 * damping


class _Moves:
    """The changes to θ that are allowed, and the inverse information among them."""

    def __init__(self, objective: Objective, held: Array | None) -> None:
        assert objective.free is not None
        self.free = objective.free
        self.span = None
        if held is not None:
            self.span, self.pins = null_space(held[:, self.free.ravel()], 1e-13)

    def allowed(self, step: Array) -> Array:
        """Return the allowed change that agrees with this one at the pins of the span."""
        if self.span is None:
            return step
        result = np.zeros(step.shape)
        result[self.free] = self.span @ step[self.free][self.pins]
        return result

    def measure(self, information: Array) -> None:
        free = self.free.ravel()
        reduced = information[np.ix_(free, free)]
        reduced = reduced if self.span is None else self.span.T @ reduced @ self.span
        self.cholesky = Cholesky(reduced) if len(reduced) else None

    def decrement(self, point: Point) -> float:
        return float(np.vdot(point.gradient, self.solve(point.gradient)))

    def solve(self, gradient: Array) -> Array:
        step, wanted = np.zeros(gradient.shape), gradient[self.free]
        if self.cholesky and self.span is None:
            step[self.free] = self.cholesky.solve(wanted)
        elif self.cholesky and self.span is not None:
            step[self.free] = self.span @ self.cholesky.solve(wanted @ self.span)
        return step


def precision(objective: Objective, standard_errors: float) -> float:
    """Return a `tol` that leaves θ within about this many standard errors of the optimum."""
    return min(max(standard_errors**2 / objective.total_weight, 1e-22), standard_errors**2)
