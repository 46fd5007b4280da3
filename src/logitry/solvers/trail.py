"""What the last few optima of a path foretell of the next.

A Newton step from the last optimum follows the path's tangent, and the path bends away from it. A
polynomial through the last few optima, and through their gradients, gives a point near the next
one whose gradient is known without a pass. Where a coefficient enters or leaves the path has a
kink, but θ and its gradient kink together, so the pair stays true to the loss.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from logitry.matrices import Array
from logitry.objective import Penalty, Point

DEPTH = 3
# Penalties further apart than this, in logarithms, say little about each other.
LONGEST_STRIDE = 0.5


class Forecast(NamedTuple):
    """A move away from the last optimum, and the change in the gradient that goes with it."""

    move: Array
    change: Array

    def rows(self, rows: Array) -> "Forecast":
        return Forecast(self.move[rows], self.change[rows])


class Trail:
    def __init__(self) -> None:
        self.optima: deque[tuple[float, Array, Array]] = deque(maxlen=DEPTH)

    def add(self, penalty: Penalty, point: Point) -> None:
        self.optima.append(
            (_place(penalty), point.theta, point.gradient - penalty.l2 * point.theta)
        )

    def forecast(self, penalty: Penalty) -> Forecast | None:
        if len(self.optima) < 2:
            return None
        places, thetas, gradients = zip(*self.optima, strict=True)
        place = _place(penalty)
        strides = -np.diff([*places, place])
        if not 0 < strides.max() <= min(LONGEST_STRIDE, 2 * strides.min()):
            return None
        weights = np.array(  # Lagrange's.
            [np.prod([(place - b) / (a - b) for b in places if b != a]) for a in places]
        )
        weights[-1] -= 1
        move, change = (np.tensordot(weights, each, 1) for each in (thetas, gradients))
        return Forecast(move, change + penalty.l2 * move)


def _place(penalty: Penalty) -> float:
    return math.log(penalty.l1.max() or penalty.l2.max() or 1)
