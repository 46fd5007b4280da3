"""What gradient descent and SGD share: the metric of their steps, and an honest gap.

A gradient says which way is down only once lengths are agreed. In the data's own units, one column
in metres and one in millimetres leave no rate that suits both. A metric M makes the step M⁻¹g, as
if the columns had been standardised or whitened, while the data stays as it is.
"""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from logitry.caching import cached_property
from logitry.errors import InputError, require_number
from logitry.matrices import Array
from logitry.objective import CentredDiagonal, Curvature, Objective, Point, WholeHessian
from logitry.objective.preconditioners import solve_centred
from logitry.solvers.driver import Gap, Iterate
from logitry.solvers.newton import NewtonStep
from logitry.solvers.newton_cg import CAREFUL

# A fixed rate that has multiplied the objective by this much is taken to diverge.
BLOW_UP = 100
# An objective this large has overflowed, or soon will.
OVERFLOW = 1e100


class Metric(NamedTuple):
    """M⁻¹ in θ, as plain arrays that the core can read: RᵀR, or else two arrays like θ."""

    root: Array
    means: Array
    inverse: Array  # Of each column's curvature about its mean.

    @classmethod
    def of_data_units(cls, objective: Objective) -> "Metric":
        """The textbook's metric, in which the coefficients move by minus the rate times g."""
        scaling, ones = objective.scaling, np.ones(objective.shape)
        means = -np.append(0, scaling.center)[:, None] * scaling.units
        free = ones if objective.free is None else objective.free
        return cls(np.empty((0, 0)), means * ones, free / scaling.units / scaling.units)

    @classmethod
    def standardizing(cls, curvature: Curvature) -> "Metric":
        diagonal = CentredDiagonal(curvature)
        return cls(np.empty((0, 0)), diagonal.means, diagonal.inverse)

    @classmethod
    def whitening(cls, curvature: Curvature) -> "Metric":
        root = WholeHessian(curvature).cholesky.inverse_root()
        return cls(root, np.empty((0, 0)), np.empty((0, 0)))

    def solve(self, gradient: Array) -> Array:
        if len(self.root):
            return (self.root @ gradient.ravel() @ self.root).reshape(gradient.shape)
        return solve_centred(gradient, self.means, self.inverse)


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
        if self.objective.costs.has_few_coefficients:
            step = NewtonStep.at(self._sample, point)
            if self._sample is not self.objective and not step.smallest_pivot:
                step = NewtonStep.at(self.objective, point)  # The sample may have missed a column.
            size, certified = step.gap()
            if size < np.inf:
                return Gap(size, certified and step.curvature.objective is self.objective)
        else:  # What first-order steps leave undone lies in the soft directions, which come last.
            step = NewtonStep.at(self.objective, point, CAREFUL)
        holds = step.inverse.holds_at(point.theta + 3 * step.direction)
        return Gap(step.decrement if holds else np.inf)

    @cached_property
    def _sample(self) -> Objective:
        n_rows = self.objective.costs.gauge_rows
        return self.objective.sampled(n_rows) if n_rows else self.objective


def where_to_scale(point: Point, origin: Point) -> Array:
    """A point that is worse than no fit may leave the rows no curvature to scale by."""
    return point.theta if point.value <= origin.value else origin.theta


def check_rate(rate: Any) -> None:
    if rate is not None:
        what = "a positive number or None"
        require_number("learning_rate", rate, Real, lambda x: 0 < x < np.inf, what)


def check_switch(name: str, value: Any) -> None:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True, False or None, not {value!r}.")


def divergence(rate: float) -> str:
    return (
        f"learning_rate={rate:g} diverges: its steps overshoot, and the objective rises. "
        "Lower it, or leave it out to have it chosen."
    )
