"""The subproblem of a proximal Newton step: minimise a quadratic plus the L1 penalty.

Coordinate descent quickly finds which coefficients are zero, but crawls when columns are
correlated. A linear solve on the non-zero ones has the opposite virtues. So the two alternate.
"""

from abc import ABC, abstractmethod

import numpy as np

from logitry.core.sweeps import violation
from logitry.matrices import Array
from logitry.objective import Objective, Penalty, Point

# No coefficient, on its own, should move an activation further than this in one step.
LONGEST_MOVE = 4
# A gradient this close to its limit is on it, to rounding.
TIE = 1e-10


class Quadratic(ABC):
    """The curvature of a model of the smooth part. Arrays are shaped like θ."""

    objective: Objective
    diagonal: Array
    rounds: int
    # A small violation can hide a long way to go along a soft direction, which only a solve sees.
    solves_cheaply: bool

    @abstractmethod
    def product(self, direction: Array) -> Array: ...

    @abstractmethod
    def sweep(self, theta: Array, slope: Array, wanted: Array) -> tuple[Array, Array]:
        """Return a lower point and its slope. The wanted coefficients may leave or reach zero."""

    @abstractmethod
    def solve(self, theta: Array, support: Array, slope: Array, share: float) -> Array:
        """Return the Newton step for some coefficients, to a share of its squared residual."""

    def minimize(self, point: Point, share: float) -> Array:
        """Return a θ whose violation of the model's optimality is a share of that at the point."""
        theta, slope = point.theta, point.gradient
        target, free = share * self.violation(theta, slope), self._free
        for turn in range(self.rounds):
            signs = np.sign(theta)
            # The support goes first where that is cheap. Where the optimum is not unique, a
            # coefficient that merely ties with it then stays out, and a path does not zigzag.
            is_early = turn == 0 and self.solves_cheaply
            entering = (theta == 0) & (np.abs(slope) > (1 + TIE) * self.objective.penalty.l1)
            if not is_early and (entering.any() or share > 1e-3):
                theta, slope = self.sweep(theta, slope, (entering | (theta != 0)) & free)
            theta, slope = self._shifted(theta, slope)
            left = self.violation(theta, slope)
            if left == 0 or (left <= target and not self.solves_cheaply):
                break
            # A sweep would only bring back what a step has just stopped at zero.
            for _ in range(theta.size if self.solves_cheaply else 1):
                theta, slope, is_whole = self._support_step(theta, slope, target / left)
                if is_whole:
                    break
            # With the same signs as before, more rounds would only chase rounding errors.
            is_same = self.solves_cheaply and np.array_equal(np.sign(theta), signs)
            if (is_same and not is_early) or self.violation(theta, slope) <= target:
                break
        return theta

    @property
    def _free(self) -> Array | bool:
        return True if self.objective.free is None else self.objective.free

    def _shifted(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        """Softmax ignores a shift of all classes, so take the one that the penalty likes best."""
        objective, width = self.objective, theta.shape[1]
        if width == 1 or not objective.loss.shift_invariant:
            return theta, slope
        l1, l2 = objective.penalty.l1, objective.penalty.l2
        rows = (l1[:, 0] > 0) & theta.any(axis=1)
        rows = rows if objective.free is None else rows & objective.free.all(axis=1)
        # It is the median of the coefficients and of the best shift within each gap between them.
        # A pure lasso is flat across the middle gap, and we take an end of it, to gain a zero.
        ordered, balance = np.sort(theta[rows]), np.linspace(-1, 1, width + 1)
        ridged = ordered.mean(axis=1, keepdims=True) + l1[rows] / l2[rows] * balance
        low, high = ordered[:, [(width - 1) // 2]], ordered[:, [width // 2]]
        flat = np.where(np.abs(low) < np.abs(high), low, high)
        shifts = np.zeros(l1.shape)
        shifts[rows] = np.where(
            l2[rows] > 0, np.sort(np.hstack([ordered, ridged]))[:, [width]], flat
        )
        return theta - shifts, slope - l2 * shifts

    def violation(self, theta: Array, slope: Array) -> float:
        """Return the squared size of the smallest subgradient, in units of the curvature."""
        return violation(theta, slope, self.objective.penalty.l1, self.diagonal * self._free)

    def _support_step(self, theta: Array, slope: Array, share: float) -> tuple[Array, Array, bool]:
        """Take a Newton step with the signs held, and say if no coefficient was stopped at zero."""
        l1, signs = self.objective.penalty.l1, np.sign(theta)
        support = ((theta != 0) | (l1 == 0)) & self._free
        tilted = (slope + l1 * signs) * support
        step = self.solve(theta, support, tilted, share)
        heads_to_zero = (l1 > 0) & (step * signs < 0)
        arrivals = np.divide(-theta, step, np.full(theta.shape, np.inf), where=heads_to_zero)
        first = min(float(arrivals.min()), 1.0)
        for length in (1.0, 0.3) if first < 0.3 else (1.0,):
            moved = np.where(arrivals <= length, 0, theta + length * step)
            change = self.product(moved - theta)
            if np.vdot(moved - theta, tilted + change / 2) < 0:
                return moved, slope + change, first == 1
        # Stopping some coefficients has spoiled the step, so let them pass through zero instead.
        change = self.product(step)
        kinks = arrivals[heads_to_zero], 2 * np.abs(l1 * step)[heads_to_zero]
        length = _lowest_point(float(np.vdot(tilted, step)), float(np.vdot(step, change)), *kinks)
        moved = np.where(arrivals == length, 0, theta + length * step)
        return moved, slope + length * change, length == 0 or first == 1


def damping(penalty: Penalty, point: Point, diagonal: Array, peaks: Array) -> Array:
    """Return the curvature that each coefficient lacks for its move to stay within bounds.

    A rare column whose rows are confidently wrong has almost none, and would be flung.
    """
    theta, l1 = point.theta, penalty.l1
    pulls = np.abs(point.gradient + l1 * np.sign(theta)) - l1 * (theta == 0)
    return np.maximum(pulls * peaks / LONGEST_MOVE - diagonal, 0)


def _lowest_point(slope: float, bend: float, kinks: Array, jumps: Array) -> float:
    """Minimise over [0, 1] a parabola whose slope jumps up at some kinks."""
    order = np.argsort(kinks)
    starts = np.minimum(np.append(0, kinks[order]), 1)
    slopes = slope + np.append(0, np.cumsum(jumps[order]))
    lowest = np.minimum(-slopes / max(bend, 1e-300), np.append(starts[1:], 1))
    # The answer is in the last piece that starts downhill.
    return float(lowest[lowest > starts].max(initial=0))
