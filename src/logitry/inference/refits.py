"""Comparisons with smaller models: the null model, likelihood-ratio tests and profile intervals.

Venzon and Moolgavkar (1988), A method for computing profile-likelihood-based confidence intervals.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from logitry.caching import cached_property
from logitry.datasets import Block
from logitry.errors import ConvergenceWarning, warn
from logitry.inference.collinearity import Basis
from logitry.inference.firth import SECANTS, Firth, Summits
from logitry.inference.maximum import maximize
from logitry.inference.scoring import Scoring, precision
from logitry.matrices import Array, Scaling, to_numpy
from logitry.objective import Cholesky, Objective, Point
from logitry.solvers import Iterate, solve

MAX_TRIALS, MAX_DIRECT_STEPS = 60, 25
# A last correction is trusted from this many standard errors away. Where others are refitted in
# the same step, they may have this much left to gain, and the correction is good to its square.
CLOSE, LEFT_UNDONE = 1e-5, 1e-6
# A row is far out if it lies this many typical sizes from the centre.
TAME = 1e3
# The most that a first trial may move a typical activation.
BOLDEST = 10.0


def null_log_likelihood(objective: Objective, fit_intercept: bool) -> float:
    """Return the best log-likelihood from the intercept and the offset alone."""
    dataset, weights = objective.dataset, objective.totals.class_weights
    if objective.given and (dataset.head().offset is None or not fit_intercept):
        return -objective.evaluate(objective.origin()).loss * objective.total_weight
    if dataset.head().offset is not None or not objective.family.is_cross_entropy:
        return reduced_fit(objective, np.zeros(0, dtype=int), fit_intercept)[0]
    if not fit_intercept:
        return -objective.total_weight * float(np.log(len(weights)))
    return float(weights[weights > 0] @ np.log(weights[weights > 0] / objective.total_weight))


def reduced_fit(objective: Objective, columns: Array, fit_intercept: bool) -> tuple[float, int]:
    """Return the supremum of the log-likelihood on some columns, and the number of parameters."""
    basis = reduced_basis(objective, columns, fit_intercept)
    return maximize(basis).log_likelihood, int(basis.free.sum())


def reduced_basis(objective: Objective, columns: Array, fit_intercept: bool) -> Basis:
    """The columns are screened afresh, since one that was redundant may now be needed."""
    family, n_columns = objective.family, objective.shape[0] - 1
    columns = np.union1d(columns, np.arange(n_columns - family.n_own, n_columns))
    dataset = objective.dataset.transform(partial(Block.columns, indices=columns))
    return Basis.of(objective.anew(dataset, fit_intercept))


@dataclass(frozen=True)
class Profile:
    """The (penalised) likelihood of a fit, maximised again with some coefficients held fixed.

    Coefficients are numbered as in `coefficients.ravel()`, and are in the data's units.
    """

    objective: Objective
    matrix: Array  # From θ.ravel() to those coefficients.
    best: Point
    sizes: Array
    separated: bool
    # At the best point or, under separation, at zero, since at the limit it has vanished.
    information: Array

    @classmethod
    def of(cls, basis: Basis, coefficients: Array, firth: bool, separated: bool) -> "Profile":
        objective = Firth.on(basis.anchored) if firth else basis.anchored
        best = objective.evaluate(objective.project(basis.theta(coefficients)))
        information = objective.curvature(objective.level() if separated else best.theta).matrix()
        matrix = basis.matrix() * basis.free.ravel()
        return cls(objective, matrix, best, basis.sizes, separated, information)

    def without(self, columns: Array) -> tuple[float, int]:
        """As `reduced_fit`, up to a constant, but keeping the whole model's Firth correction."""
        by_term = self.matrix.reshape(*self.objective.shape, -1)
        held = by_term[1 + columns].reshape(-1, len(self.matrix))
        held = held[held.any(axis=1)]
        point = self._refit(held, self.objective.origin()) if len(held) else self.best
        return -point.value * self.objective.total_weight, -len(held)

    def bound(self, index: int, first_trial: float, z: float) -> float:
        """Find where the likelihood has fallen by z²/2, on the side of the first trial.

        The root of twice the fall is nearly linear in the coefficient, so Newton's method on it
        takes two or three refits. A bracket keeps it safe where the likelihood is flat.
        """
        row, weight = self.matrix[index], self.objective.total_weight
        estimate = float(row @ self.best.theta.ravel())
        side, distance = np.sign(first_trial - estimate), abs(first_trial - estimate)
        lever, inside, outside = self._lever(row), 0.0, np.inf
        if self._is_tame and (found := self._directly(row, lever, side * distance, z)) is not None:
            return estimate + found
        theta = self.objective.origin() if self.separated else self.best.theta
        if not self.separated:  # Where the likelihood is flat, a Wald bound lies far too far out.
            distance = min(distance, BOLDEST / np.abs(lever * self.sizes[:, None]).max())
        for _ in range(MAX_TRIALS):
            start = theta + lever * (estimate + side * distance - row @ theta.ravel())
            if self.objective.family.n_own and self.objective.evaluate(start).value == np.inf:
                distance = (distance + side * (row @ theta.ravel() - estimate)) / 2  # Cuts crossed.
                continue
            # A value that the nearest maximum accepts needs no higher one.
            point = self._refit(row[None], start, self.best.value + (z - 1e-3) ** 2 / 2 / weight)
            theta = point.theta
            root = np.sqrt(2 * weight * max(point.value - self.best.value, 0))
            slope = side * weight * float(np.vdot(point.gradient, lever)) / max(root, 1e-300)
            inside, outside = (distance, outside) if root < z else (inside, distance)
            guess = distance + (z - root) / slope if slope > 0 and root > 1e-3 else np.inf
            if abs(root - z) < CLOSE and np.isfinite(guess):
                return estimate + side * guess
            if not inside < guess < min(outside, 4 * distance):
                guess = min((inside + outside) / 2, 2 * distance)
            if outside - inside < 1e-12 * distance:
                return estimate + side * distance
            distance = guess
        return side * np.inf

    def _directly(self, row: Array, lever: Array, move: float, z: float) -> float | None:
        """Move the coefficient and refit the others in the same steps, on the fit's own Hessian.

        Return how far the bound lies from the estimate, or None if the steps do not soon settle.
        """
        weight, theta = self.objective.total_weight, self.best.theta + move * lever
        with np.errstate(all="ignore"):
            for _ in range(MAX_DIRECT_STEPS):
                point = self.objective.evaluate(theta)
                step = self._cholesky.solve(point.gradient)
                step -= lever * np.vdot(row, step)
                left = weight * np.vdot(point.gradient, step)
                root = np.sqrt(2 * weight * (point.value - self.best.value) - left)
                change = (z - root) * root / weight / np.vdot(point.gradient, lever)
                if not change / move > -1:
                    break
                move += change
                if left + (z - root) ** 2 < LEFT_UNDONE:
                    return move
                theta = theta + (change * lever - step)
        return None

    def _lever(self, row: Array) -> Array:
        """Return the change to θ that raises the coefficient by one at the least cost."""
        change = self._cholesky.solve(row)
        return (change / (row @ change)).reshape(self.objective.shape)

    @cached_property
    def _cholesky(self) -> Cholesky:
        return Cholesky(self.information.copy(), np.count_nonzero(self.matrix, axis=0) > 0).halved()

    @cached_property
    def _is_tame(self) -> bool:
        """Whether the likelihood is concave, and no far-out row holds curvature that may vanish."""
        if self.separated or self._summits:
            return False
        squares = partial(_largest_square, self.objective.scaling, self.sizes)
        return self.objective.dataset.largest(squares) < TAME**2

    @cached_property
    def _summits(self) -> Summits | None:
        return Summits(self.objective, self.sizes) if isinstance(self.objective, Firth) else None

    def _refit(self, held: Array, start: Array, good_enough: float = 0.0) -> Point:
        # Under separation the value converges but θ does not, so there is an end to precision.
        tol = precision(self.objective, 1e-5 if self.separated else 1e-7)
        memory = SECANTS if self._summits else 0
        solver = Scoring(held, self.information, memory=memory)
        if self.separated:
            solver = Scoring(held, damping=self.information, memory=memory)
        weight = self.objective.total_weight

        def is_flat(iterate: Iterate) -> bool:
            return iterate.point.value * weight < 1e-10

        solution = solve(self.objective, solver, tol, None, start, is_flat)
        if self._summits and solution.point.value > good_enough:
            climb = partial(solve, self.objective, Scoring(held, memory=memory), tol, None)
            solution = self._summits.highest(solution, climb, held)
        if solution.report.gap * solution.point.value * weight > 1e-6:
            warn(
                f"A refit fell short, so results may be off. {solution.shortfall}",
                ConvergenceWarning,
            )
        return solution.point


def _largest_square(scaling: Scaling, sizes: Array, block: Block) -> float:
    squares = to_numpy(block.X.row_squares(scaling, sizes[1:] ** -2.0))
    return squares[block.frequencies > 0].max(initial=0)
