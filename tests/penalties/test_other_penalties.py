"""The seam holds penalties that differ in kind: bounds, and norms over groups of coefficients."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from truth import draw

from logitry.objective import Objective, Plan
from logitry.penalties import Kinks, Penalty
from logitry.solvers import CoordinateDescent, solve


@dataclass(frozen=True)
class OnSlopes(Penalty):
    strengths: np.ndarray  # Zero for the intercept.

    @property
    def smooth_rows(self):
        return self.strengths == 0

    def times(self, factor):
        return type(self)(self.l2 * factor, self.strengths * factor)

    def rows(self, indices):
        return type(self)(self.l2[indices], self.strengths[indices])

    def conjugate_gaps(self, theta, gradient, slack):
        """With a ridge, the conjugate is the square of what the corner cannot absorb."""
        pull = gradient - self.l2 * theta
        worst = (pull - slack, pull + np.copysign(slack, pull))
        excess = np.maximum(*(self.subgradient(0 * theta, each) ** 2 for each in worst))
        sides = self.l2 * theta**2 / 2 + theta * pull + excess / 2 / np.maximum(self.l2, 1e-300)
        return [(1.0, self.value(theta) + (sides + np.abs(theta) * slack)[1:].sum())]


class NonNegative(OnSlopes):
    is_piecewise_linear = True

    def value(self, theta):
        return 0.0 if (theta[1:] >= 0).all() else np.inf

    def proximal_step(self, theta, slope, rates):
        return np.maximum(theta - rates * slope, np.where(self.smooth_rows, -np.inf, 0))

    def subgradient(self, theta, slope):
        return np.where((theta == 0) & ~self.smooth_rows, np.minimum(slope, 0), slope)

    def urgency(self, gradient):
        return np.where((gradient < 0).any(axis=1) | self.smooth_rows[:, 0], np.inf, 0)

    def kinks(self, theta, step):
        falls = (step < 0) & ~self.smooth_rows
        return Kinks(np.where(falls, -theta / step, np.inf), 0.0, np.full(theta.shape, np.inf))


def norms(array):
    return np.linalg.norm(array, axis=1, keepdims=True)


class GroupLasso(OnSlopes):
    """A column enters for all classes or for none."""

    def value(self, theta):
        return float(np.vdot(self.strengths, norms(theta)))

    def change(self, before, after):
        squares = ((after - before) * (after + before)).sum(axis=1, keepdims=True)
        return np.vdot(self.strengths, squares / (norms(after) + norms(before)).clip(1e-300))

    def proximal_step(self, theta, slope, rates):
        rates = rates.min(axis=1, keepdims=True, where=rates > 0, initial=1e300) * (rates > 0)
        return self._shrunk(theta - rates * slope, rates.max(axis=1, keepdims=True))

    def subgradient(self, theta, slope):
        tilt = self.strengths * theta / np.maximum(norms(theta), 1e-300)
        return np.where(norms(theta) > 0, slope + tilt, self._shrunk(slope, 1))

    def urgency(self, gradient):
        return np.where(self.smooth_rows, np.inf, norms(gradient) / self.strengths)[:, 0]

    def _shrunk(self, array, rates):
        return array * np.maximum(1 - rates * self.strengths / np.maximum(norms(array), 1e-300), 0)


@pytest.mark.parametrize("plan", [Plan(), Plan(small_hessian=0, largest_hessian=20)])
@pytest.mark.parametrize(
    ("kind", "n_classes"), [(NonNegative, 2), (NonNegative, 3), (GroupLasso, 4)]
)
def test_the_optimum_is_reached_with_exact_zeros_and_a_proof(kind, n_classes, plan):
    problem = draw(0, 400, 12, n_classes, alpha=0.01)
    objective = Objective.of(problem.dataset(), plan=plan)
    units = objective.scaling.units * (np.arange(13) > 0)[:, None]
    objective = replace(objective, penalty=kind(0.01 * units**2, 0.05 * units))
    solution = solve(objective, CoordinateDescent())
    assert (solution.status, solution.gap.certified) == ("converged", True)

    # Plain proximal gradient descent, in the data's own units.
    Z, V = np.c_[np.ones(400), problem.X], np.zeros(objective.shape)
    targets = np.eye(n_classes)[problem.y]
    for _ in range(2000):
        residuals = (np.exp(problem._log_p(Z @ V)) - targets)[:, -problem.width :]
        V -= Z.T @ residuals / 400 + np.vstack([0 * V[0], 0.01 * V[1:]])
        shrunk = np.maximum(1 - 0.05 / norms(V[1:]).clip(1e-300), 0)
        V[1:] *= shrunk if kind is GroupLasso else V[1:] > 0
    found = objective.scaling.coefficients(solution.point.theta)
    assert 0 < np.count_nonzero(V[1:]) < V[1:].size
    assert ((found[1:] == 0) == (V[1:] == 0)).all()
    assert_allclose(found[1:], V[1:], atol=1e-4)
