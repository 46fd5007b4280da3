"""The subproblem of a proximal Newton step under orderings or a group lasso, and any limits.

A proximal gradient step finds the face of the penalty on which the minimum lies, and Newton steps
cross that face, stopping at its edges. The two alternate, as in Moré and Toraldo (1991), On the
solution of large quadratic programming problems with bound constraints.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import blas

from logitry.core.structured import Face
from logitry.matrices import Array
from logitry.objective import CentredDiagonal, Cholesky, Objective, Point
from logitry.objective.preconditioners import solve_centred, stiffen_shifts
from logitry.penalties import Penalty, StructuredNet, ridge
from logitry.solvers.lasso.quadratic import (
    MAX_PRODUCTS,
    SHORT_STEP,
    can_shift,
    damped,
    damping,
    free_mask,
)
from logitry.solvers.lasso.radial import GroupBlocks, RadialHessian
from logitry.solvers.newton_cg import conjugate_gradients
from logitry.solvers.starts import Forecast

# The share of its squared violation that a step on a stored Hessian may leave, and that a step of
# conjugate gradients should at least.
LEFT, LOOSEST_SOLVE = 1e-6, 1e-2
# A squared violation under this share of the norms' squared gradient is rounding.
ROUNDING = 1e-27
# The most that a norm's curvature is raised by, as a share.
BRAKE = 0.1
# A step to a corner goes this much further, so that rounding cannot leave it just short.
PAST = 1 + 1e-9
# Up to this many coefficients a new factor is cheaper than conjugate gradients with an old one.
# Beyond, it takes as long as a product for each so many of them.
FEW, PER_PRODUCT = 120, 60
# No coefficient counts as having less than this share of the largest curvature.
LEAST_CURVATURE = 1e-30


class FaceModel(ABC):
    """A quadratic plus a penalty. The Hessian includes the ridge."""

    most_rounds: int
    diagonal: Array

    def __init__(self, objective: Objective) -> None:
        self.penalty, self.free = objective.penalty, free_mask(objective)
        self.can_shift, self.length = can_shift(objective), 1.0

    @abstractmethod
    def product(self, direction: Array) -> Array: ...

    @abstractmethod
    def newton(self, face: Face, slope: Array, share: float) -> Array:
        """Return the Newton step along a face, to a share of its squared residual."""

    def descend(self, theta: Array, slope: Array, share: float) -> tuple[Array, Array]:
        """Return a θ that leaves a share of the squared violation of optimality, and its slope."""
        penalty, diagonal = self.penalty, self.diagonal
        weights = np.divide(self.free, diagonal, np.zeros(diagonal.shape), where=diagonal > 0)

        def size(vector: Array) -> float:
            return float(np.vdot(vector * weights, vector))

        least, face = penalty.subgradient(theta, slope), penalty.face(theta, self.free)
        left, is_inside, is_stuck = size(least), True, False
        target = max(share * left, ROUNDING * size(face.tilt * face.support))
        for count in range(self.most_rounds):
            if left <= target:
                break
            before, face = theta, penalty.face(theta, self.free) if count else face
            tilted = face.along(slope + face.tilt)
            # Until the minimum of a face is reached, what leaves it would only come back.
            if leaves := is_inside and (is_stuck or size(least - tilted) > target / 4):
                theta, slope = self._shift(*self._proximal_step(theta, slope))
                face = penalty.face(theta, self.free)
                tilted = face.along(slope + face.tilt)
            theta, slope, is_inside = self._newton_step(face, slope, tilted, target / left)
            least = penalty.subgradient(theta, slope)
            previous, left = left, size(least)
            is_stuck = is_inside and left >= previous
            if is_stuck and leaves and self._is_rounding(before, theta):
                break
        return theta, slope

    def _start(self, point: Point, forecast: Forecast | None) -> tuple[Array, Array]:
        """The model is made to be right at a forecast, and starts from there if it can."""
        if not forecast:
            return point.theta, point.gradient
        face = self.penalty.face(point.theta, self.free)
        theta = face.moved(face.along(forecast.move))
        change = forecast.change + self.product(theta - point.theta - forecast.move)
        return theta, (point.gradient + change) * self.free

    @staticmethod
    def _is_rounding(before: Array, after: Array) -> bool:
        return bool(np.abs(after - before).max() <= 1e-13 * np.abs(after).max())

    def _proximal_step(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        curvature = np.maximum(self.diagonal, LEAST_CURVATURE * self.diagonal.max() + 1e-300)
        for cuts in range(12):
            length = min(2 * self.length, 1) / 4**cuts
            moved = self.penalty.proximal_step(theta, slope, length / curvature)
            if found := self._if_lower(theta, slope, moved):
                self.length = length
                return found
            if np.abs(moved - theta).max() <= 1e-15 * np.abs(theta).max():
                break
        return theta, slope

    def _shift(self, theta: Array, slope: Array) -> tuple[Array, Array]:
        if not self.can_shift.any():
            return theta, slope
        shifts = self.penalty.best_shifts(theta, self.can_shift)
        return self.penalty.nearest(theta - shifts), slope - self.penalty.l2 * shifts

    def _newton_step(
        self, face: Face, slope: Array, tilted: Array, share: float
    ) -> tuple[Array, Array, bool]:
        """Also say whether it met no corner."""
        theta = face.theta
        if not tilted.any():
            return theta, slope, True
        self._brake(face, tilted)
        step = self.newton(face, tilted, min(share / 4, LOOSEST_SOLVE))
        first = PAST * face.first_corner(step)
        # Stopping many coefficients at once may spoil a step. Going as far as the first cannot.
        bold = [length for length in (1, SHORT_STEP) if length > first]
        for length in (*bold, *(min(first, 1) / 4**cuts for cuts in range(4))):
            if found := self._if_lower(theta, slope, face.moved(length * step)):
                return *found, length < first
        return theta, slope, True

    def _brake(self, face: Face, tilted: Array) -> None:
        """Redundant columns leave flat directions, on which a step would run from corner to corner.
        So each norm curves more, in proportion to its violation, which fades at the optimum."""
        if isinstance(self.penalty, StructuredNet) and self.penalty.is_grouped:
            pulls, tilts = (self.penalty.sums(each**2) for each in (tilted, face.tilt))
            face.across *= 1 + BRAKE * np.sqrt(np.minimum(pulls, tilts) / (tilts + 1e-300))
        else:
            pulls = BRAKE * np.minimum(np.abs(tilted), np.abs(face.tilt))
            np.divide(pulls, np.abs(face.theta), face.across, where=pulls > 0)

    def _if_lower(self, theta: Array, slope: Array, moved: Array) -> tuple[Array, Array] | None:
        change = self.product(move := moved - theta)
        rise = np.vdot(move, slope + change / 2) + self.penalty.change(theta, moved)
        return (moved, slope + change) if rise < 0 else None

    def _refined(
        self, face: Face, solve: Callable[[Array], Array], slope: Array, share: float, most: int
    ) -> tuple[Array, int]:
        """Run conjugate gradients along a face, and count their products."""
        direction, lengths, _ = conjugate_gradients(
            lambda direction: face.along(self.product(direction), direction),
            lambda residual: face.along(solve(residual)),
            slope,
            share,
            most,
        )
        return direction, len(lengths)


class StoredFaces(FaceModel):
    """For few coefficients. Like `StoredHessian`, it needs no rows once built."""

    def __init__(self, objective: Objective, matrix: Array) -> None:
        super().__init__(objective)
        self.matrix, self.most_rounds = np.ascontiguousarray(matrix), 30 + len(matrix)
        stiffen_shifts(self.matrix, objective.balanced)
        self.diagonal = self.matrix.diagonal().reshape(objective.shape)
        self.factor: tuple[Array, Cholesky] | None = None
        self.spent = 0  # Products with this factor.

    def serve(self, penalty: Penalty) -> None:
        """Serve the same loss under this penalty."""
        if penalty is not self.penalty:
            self._add((penalty.l2 - self.penalty.l2).repeat(self.free.shape[1]))
            self.penalty = penalty

    def damp(self, point: Point, peaks: Array) -> None:
        self._add(damping(self.penalty, point, self.diagonal, peaks).ravel())

    def minimize(self, point: Point, forecast: Forecast | None) -> Array:
        return self.descend(*self._start(point, forecast), LEFT)[0]

    def learn(self, before: Point, after: Point) -> float:
        """Make the BFGS update if it is believable, and estimate the next Newton decrement."""
        move, seen = after.theta - before.theta, after.gradient - before.gradient
        expected = self.product(move)
        curving, foreseen = np.vdot(move, seen), np.vdot(move, expected)
        if foreseen > 1e-26 * after.value and 0.1 * foreseen < curving < 10 * foreseen:
            for vector, weight in ((seen.ravel(), 1 / curving), (expected.ravel(), -1 / foreseen)):
                blas.dger(weight, vector, vector, a=self.matrix.T, overwrite_a=True)
        was, now = (
            self.penalty.violation(p.theta, p.gradient, self.diagonal) for p in (before, after)
        )
        return abs(curving) * now / was if now < was else np.inf

    def product(self, direction: Array) -> Array:
        return (self.matrix @ direction.ravel()).reshape(direction.shape) * self.free

    def newton(self, face: Face, slope: Array, share: float) -> Array:
        members = np.flatnonzero(face.support)
        budget = len(members) // PER_PRODUCT if len(members) > FEW else 0
        if self.factor and self.spent < budget:
            step, count = self._refined(face, self._inverse(face), slope, share, 2 * budget)
            self.spent += max(count - 3, 0)  # A few are the price of any old factor.
            if count < 2 * budget:
                return step
        self.factor, self.spent = (members, Cholesky(face.reduce(self.matrix))), 0
        return -face.along(self._inverse(face)(slope))

    def _inverse(self, face: Face) -> Callable[[Array], Array]:
        """The factor, with a diagonal for the coefficients that have entered since."""
        assert self.factor
        (members, factor), diagonal = self.factor, self.diagonal + face.across - face.radial**2
        inverse = np.divide(1, diagonal, np.zeros(diagonal.shape), where=diagonal > 0)

        def solve(residual: Array) -> Array:
            step = residual * inverse
            step.ravel()[members] = factor.solve(residual.ravel()[members])
            return step

        return solve

    def _add(self, diagonal: Array) -> None:
        self.matrix.flat[:: len(self.matrix) + 1] += diagonal


class ProductFaces(FaceModel):
    """For many coefficients: every product with the Hessian is a pass."""

    most_rounds = 12
    coarse: RadialHessian | None = None

    def move_to(self, objective: Objective, point: Point, peaks: Array) -> None:
        """Model the same loss at this point, under this objective's penalty."""
        self.penalty, self.curvature = objective.penalty, damped(objective, point, peaks)
        self.diagonal = self.curvature.diagonal

    def minimize(self, point: Point, share: float, forecast: Forecast | None = None) -> Array:
        return self.descend(*self._start(point, forecast), share)[0]

    def product(self, direction: Array) -> Array:
        return self.curvature.product(direction)

    def newton(self, face: Face, slope: Array, share: float) -> Array:
        own = self.curvature.objective
        if not (self.coarse and self.coarse.suits(face)):
            self.coarse = RadialHessian.of(self.curvature, face)
        smooth = replace(own, penalty=ridge(own.penalty.l2 + face.across), free=face.support)
        fine, coarse = CentredDiagonal(self.curvature.serving(smooth)), self.coarse
        if not coarse and face.radial.any():
            fine.common = GroupBlocks(self.penalty, face, fine.inverse)

        def solve(residual: Array) -> Array:
            step = solve_centred(residual, fine.means, fine.inverse, fine.common)
            return step + coarse.solve(residual) if coarse else step

        return self._refined(face, solve, slope, share, MAX_PRODUCTS)[0]
