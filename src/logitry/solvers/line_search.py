"""How far to go along a direction, on a convex function whose values are blurred by rounding.

The Wolfe conditions, in the approximate form of Hager and Zhang (2005), A new conjugate gradient
method with guaranteed descent and an efficient line search.
"""

from math import sqrt

import numpy as np

from logitry.matrices import Array
from logitry.objective import Objective, Point

SUFFICIENT_DECREASE = 1e-4  # Wolfe's c₁.
# Wolfe's c₂. A Newton step that leaves more of its slope than the second is worth lengthening.
WOLFE, NEWTON_WOLFE = 0.9, 0.25
# A change in value below this share may be rounding, so the slope decides in its place.
BLUR = 1e-7
MAX_TRIALS, LONGEST = 40, 1e6


def line_search(
    objective: Objective, start: Point, direction: Array, wolfe: float = WOLFE, length: float = 1.0
) -> Point | None:
    """Return a lower point at which the slope has risen to `wolfe` times its first value.

    Return None if the direction leads to no lower point.
    """
    first_slope = float(np.vdot(start.gradient, direction))
    if not first_slope < 0:
        return None
    best, short, long = None, 0.0, np.inf
    for count in range(MAX_TRIALS):
        trial = objective.evaluate(start.theta + length * direction)
        slope, change = float(np.vdot(trial.gradient, direction)), trial.value - start.value
        if not _is_lower(start, trial, length, first_slope, slope) or (
            best and trial.value > best.value
        ):
            if best:
                return best
            long, length = length, length * _shrink(length * first_slope, change, count)
        elif slope >= wolfe * first_slope or length >= LONGEST * max(short, 1):
            return trial
        else:
            best, short = trial, length
            length = sqrt(short * long) if long < np.inf else length * _grow(first_slope, slope)
    return best


def proximal_search(objective: Objective, start: Point, target: Array) -> Point | None:
    """Return the target if it is low enough, or else a lower point on the way to it."""
    direction, length = target - start.theta, 1.0
    corners = objective.penalty.change(start.theta, target)
    promised = float(np.vdot(start.gradient, direction)) + corners
    if not promised < 0:
        return None
    for count in range(MAX_TRIALS):
        trial = objective.evaluate(target if length == 1 else start.theta + length * direction)
        slope = float(np.vdot(trial.gradient, direction)) + corners
        if _is_lower(start, trial, length, promised, slope):
            return trial
        length *= _shrink(length * promised, trial.value - start.value, count)
    return None


def _is_lower(start: Point, trial: Point, length: float, first_slope: float, slope: float) -> bool:
    change = trial.value - start.value
    if abs(change) <= BLUR * start.value and slope <= -0.8 * first_slope:
        return True
    return change <= SUFFICIENT_DECREASE * length * first_slope


def _shrink(predicted: float, change: float, n_failures: int) -> float:
    """Aim for the lowest point of the parabola that matches what was seen, within limits.

    Far out the loss is a straight line, for which a parabola would only ever halve the step.
    """
    fitted = predicted / (2 * (predicted - change)) if predicted < change < np.inf else 0
    return min(max(fitted, 0.01), 0.5 ** (1 + n_failures // 3))


def _grow(first_slope: float, slope: float) -> float:
    return min(max(first_slope / (first_slope - slope), 2), 10) if slope > first_slope else 10
