"""What gradient descent and SGD share: the metric of their steps, and an honest gap.

A gradient says which way is down only once lengths are agreed. In the data's own units, one column
in metres and one in millimetres leave no rate that suits both. A metric M makes the step M⁻¹g, as
if the columns had been standardised or whitened, while the data stays as it is.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from logitry.errors import InputError
from logitry.matrices import Array
from logitry.objective import Curvature, Objective, Point
from logitry.objective.costs import Costs
from logitry.objective.preconditioners import (
    CentredDiagonal,
    Preconditioner,
    WholeHessian,
    solve_centred,
)
from logitry.solvers.driver import Gap, Iterate
from logitry.solvers.newton import NewtonStep
from logitry.solvers.newton_cg import conjugate_gradients

# Up to this many coefficients, a whole Hessian is a small thing to build and to multiply by.
FEW_COEFFICIENTS = 600
# A fixed rate that has multiplied the objective by this much is taken to diverge.
BLOW_UP = 100


class Metric(NamedTuple):
    """M⁻¹ in θ, as plain arrays that the core can read: RᵀR, or else two arrays like θ."""

    root: Array
    means: Array
    inverse: Array  # Of each column's curvature about its mean.

    @classmethod
    def of_data_units(cls, objective: Objective) -> "Metric":
        """The textbook's metric, in which the coefficients move by minus the rate times g."""
        coordinates, ones = objective.coordinates, np.ones(objective.shape)
        means = -np.append(0, coordinates.scaling.center)[:, None] * coordinates.units
        free = ones if objective.free is None else objective.free
        return cls(np.empty((0, 0)), means * ones, free / coordinates.units / coordinates.units)

    @classmethod
    def standardizing(cls, curvature: Curvature) -> "Metric":
        diagonal = CentredDiagonal(curvature)
        return cls(np.empty((0, 0)), diagonal.means, diagonal.inverse)

    @classmethod
    def whitening(cls, curvature: Curvature) -> "Metric":
        cholesky = WholeHessian(curvature).cholesky
        root = solve_triangular(cholesky.factor, np.diag(cholesky.unit), lower=True)
        return cls(root, np.empty((0, 0)), np.empty((0, 0)))

    def solve(self, gradient: Array) -> Array:
        if len(self.root):
            return (self.root @ gradient.ravel() @ self.root).reshape(gradient.shape)
        return solve_centred(gradient, self.means, self.inverse)


def has_few_coefficients(objective: Objective) -> bool:
    return objective.shape[0] * objective.shape[1] <= FEW_COEFFICIENTS


@dataclass
class Gauge:
    """Turns g·M⁻¹g into an estimate of the gap, and learns from each check how far off it was."""

    objective: Objective
    correction: float = 1.0

    def iterate(self, point: Point, metric: Metric) -> Iterate:
        size = abs(float(np.vdot(point.gradient, metric.solve(point.gradient))))
        return Iterate(point, self.correction * size, partial(self._verify, point, size))

    def _verify(self, point: Point, size: float) -> Gap:
        gap = self.measure(point)
        self.correction = gap.size / size if gap.size < np.inf and size else 2 * self.correction
        return gap

    def measure(self, point: Point) -> Gap:
        """Find the Newton step, without taking it. It would gain about half of its decrement."""
        preconditioner: Preconditioner
        if has_few_coefficients(self.objective):
            step = NewtonStep.at(self._sample, point)
            if self._sample is not self.objective and not step.hessian.cholesky.smallest_pivot:
                step = NewtonStep.at(self.objective, point)  # The sample may have missed a column.
            size, certified = step.gap()
            if size < np.inf:
                return Gap(size, certified and step.curvature.objective is self.objective)
            preconditioner, direction = step.hessian, step.direction
        else:
            curvature = self.objective.curvature(point.theta)
            preconditioner = CentredDiagonal(curvature)
            # What first-order steps leave undone lies in the soft directions, which come last.
            direction, _ = conjugate_gradients(curvature, preconditioner, point.gradient, 1e-4)
        holds = preconditioner.holds_at(point.theta + 3 * direction)
        return Gap(abs(float(np.vdot(point.gradient, direction))) if holds else np.inf)

    @cached_property
    def _sample(self) -> Objective:
        costs = Costs.of(self.objective)
        n_rows = 50 * costs.n_coefficients + 5000
        is_tall = costs.n_rows > 10 * n_rows and costs.hessian(costs.n_rows) > 2 * costs.one_pass
        return self.objective.sampled(n_rows) if is_tall else self.objective


def check_rate(rate: Any) -> None:
    is_number = isinstance(rate, Real) and not isinstance(rate, bool)
    if rate is not None and not (is_number and 0 < rate < np.inf):
        raise InputError(f"learning_rate must be a positive number or None, not {rate!r}.")


def check_switch(name: str, value: Any) -> None:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True, False or None, not {value!r}.")


def divergence(rate: float) -> str:
    return (
        f"learning_rate={rate:g} diverges: its steps overshoot, and the objective rises. "
        "Lower it, or leave it out to have it chosen."
    )
